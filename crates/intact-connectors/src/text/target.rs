//! Writing: each table as one file or as a series of them, in the order in which its rows are read.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use intact_core::dialect::text_file::TextFile as Types;
use intact_core::dialect::{Dialect, Engine};
use intact_core::domain::Charset;
use intact_core::plan::{IfExists, Load, Mode};
use intact_core::schema::{Column, Existing, Table, TableName};
use intact_core::value::Cell;
use intact_core::{Error, Result};
use parking_lot::Mutex;

use super::csv::Csv;
use super::file::TextFile;
use super::json::Json;
use super::write::{self, Shape, Sink};
use super::{Compression, EmptyRows, Format, Location, folder};
use crate::Cancel;
use crate::encoding::Encoding;
use crate::files::{Place, Shelf, Temporary, UNSPLIT, at, file_name};
use crate::journal::{Done, Head, Record, Sight, Standing, Store, Tally};
use crate::target::{Inlet, Session, Staged, Target, TargetOptions, WriteError, expect_rows};

const FLUSH_BYTES: usize = 1 << 18;

pub(super) struct TextTarget {
    shelf: Shelf,
    dialect: Types,
    format: Format,
    encoding: &'static encoding_rs::Encoding,
    compression: Option<Compression>,
    if_exists: IfExists,
    stages: Mutex<HashMap<TableName, Arc<Mutex<Stage>>>>,
}

struct Stage {
    file: Temporary,
    sink: Sink,
    shape: Shape,
    /// Not yet written.
    bytes: Vec<u8>,
    /// What each file starts with.
    head: Vec<u8>,
    /// In this file.
    rows: u64,
    /// The rows that came over from the file that it replaces.
    kept: u64,
}

impl TextTarget {
    pub fn new(
        Location { engine, path, format: given, .. }: &Location,
        options: &TargetOptions,
        cancel: &Cancel,
    ) -> Result<Self> {
        if path == Path::new("-") {
            return Err(Error::usage("standard output is for the run's summary").with_help("name a file or a folder"));
        }
        let path = Place::survey(path, cancel)?;
        let (plain, ending) = folder::uncompressed(&path);
        let is_bucket = path.bucket.is_some() && path.parent().is_none();
        let is_file = !is_bucket
            && (folder::engine_of(&path).is_some()
                || path.is_file()
                || (plain.extension().is_some() && !path.is_dir()));
        let format = Format {
            empty_rows: Some(EmptyRows::Keep),
            is_delimiter_given: given.delimiter.is_some() || given.header == Some(false),
            ..given.for_file(&plain)?
        };
        let encoding = match format.encoding {
            Encoding::Web(encoding) if *engine == Engine::Csv || encoding == UTF_8 => encoding,
            _ => {
                return Err(Error::usage("JSON is written in UTF-8, and CSV in no DOS code page")
                    .with_help("choose another --encoding"));
            }
        };
        let spreadsheet = given.spreadsheet == Some(true);
        if spreadsheet && *engine != Engine::Csv {
            return Err(Error::usage("only CSV is written for a spreadsheet"));
        }
        if format.null.as_ref().is_some_and(|null| null.contains(['"', '\n', '\r']) || null.contains(&format.delimiter))
        {
            return Err(Error::usage("the text for NULL cannot hold a quote, a line end or the delimiter"));
        }
        let charset = match encoding {
            _ if [UTF_8, UTF_16LE, UTF_16BE].contains(&encoding) => Charset::Unicode,
            _ if encoding == WINDOWS_1252 => Charset::Windows1252,
            other => Charset::Other(other.name().to_owned()),
        };
        if is_file && given.compression.is_some_and(|asked| Some(asked) != ending) {
            return Err(Error::usage("a single file is compressed by the ending of its name")
                .with_help("end it with .gz or .zst"));
        }
        let (dialect, compression) =
            (Types { engine: *engine, charset, spreadsheet }, if is_file { ending } else { given.compression });
        Ok(Self {
            // Text is written as one stream, so only a file that is in place is kept.
            shelf: Shelf::new((path, is_file), options.file_size, |_, _| Sight::Void, cancel)?,
            dialect,
            format,
            encoding,
            compression,
            if_exists: options.if_exists,
            stages: Mutex::default(),
        })
    }

    fn ending(&self) -> String {
        let more =
            self.compression.map_or("", |compression| if compression == Compression::Gzip { ".gz" } else { ".zst" });
        format!(".{}{more}", self.dialect.engine)
    }

    /// The table's file, unless it is split.
    fn file(&self, table: &TableName) -> Place {
        self.shelf.single.clone().unwrap_or_else(|| self.shelf.folder.join(table.name.clone() + &self.ending()))
    }

    fn home(&self, table: &TableName) -> Place {
        if self.shelf.file_size.is_some() { self.shelf.folder.join(&table.name) } else { self.file(table) }
    }

    fn files(&self, folder: &Place) -> Result<Vec<Place>> {
        if folder.is_dir() { folder::files(folder, self.dialect.engine) } else { Ok(Vec::new()) }
    }

    /// The file whose columns added rows take: the table's own, or the last of its folder.
    fn model(&self, table: &TableName) -> Result<Option<TextFile>> {
        let home = self.home(table);
        let file = if self.shelf.file_size.is_some() { self.files(&home)?.pop() } else { Some(home) };
        Ok(file.map(TextFile::new))
    }

    /// Why a table cannot be written in the form that is asked for.
    fn obstacle(&self, table: &TableName) -> Result<Option<&'static str>> {
        let folder = self.shelf.folder.join(&table.name);
        let files = if self.shelf.single.is_none() { self.files(&folder)? } else { Vec::new() };
        Ok(match self.shelf.file_size {
            None => (!files.is_empty()).then_some("it is a folder of files; remove that, or give a --file-size"),
            Some(_) if self.file(table).exists() => Some(UNSPLIT),
            Some(_) => files.iter().any(|file| (**file).parent() != Some(&folder)).then_some("its folder has folders"),
        })
    }

    fn existing(&self, name: &TableName) -> Result<Option<Existing>> {
        let obstacle = self.obstacle(name)?.map(str::to_owned);
        let mut existing =
            Existing { table: Table::new(name.clone()), unique_keys: Vec::new(), has_rows: false, obstacle };
        let Some(file) = self.model(name)?.filter(|file| existing.obstacle.is_none() && self.shelf.finds(&file.path))
        else {
            return Ok(existing.obstacle.is_some().then_some(existing));
        };
        match self.dialect.engine {
            _ if self.if_exists == IfExists::Replace => {}
            Engine::Csv => {
                let (mut csv, text) = (Csv::open(&file, &self.format)?, self.dialect.parse_type("text")?);
                let (read_as, first_line) =
                    (csv.records.input.decoder.name(), csv.records.input.text.split(|byte| *byte == b'\n').next());
                let has_mark = {
                    let mut start = [0; 3];
                    file.open()?.read_exact(&mut start).is_ok() && start == "\u{feff}".as_bytes()
                } && !self.dialect.spreadsheet
                    && self.encoding == UTF_8;
                if has_mark
                    || read_as != self.encoding.name()
                    || first_line.is_some_and(|line| line.ends_with(b"\r") != self.format.row_terminator.contains('\r'))
                {
                    existing.table.notes.push("its byte order mark, encoding and line ends are not kept; see --spreadsheet, --encoding and --row-terminator".to_owned());
                }
                existing.has_rows = csv.next()?;
                existing.table.columns = csv
                    .names
                    .iter()
                    .filter(|_| self.format.header)
                    .map(|name| Column::new(name, text.clone(), true))
                    .collect();
            }
            engine => existing.has_rows = Json::open(&file, &self.format, engine == Engine::Jsonl)?.next()?,
        }
        existing.has_rows |= self.shelf.file_size.is_some() && self.files(&self.home(name))?.len() > 1;
        Ok(Some(existing))
    }

    fn stage_of(&self, load: &Load) -> Result<Arc<Mutex<Stage>>> {
        self.stages.lock().get(&load.name).cloned().ok_or_else(|| Error::failed("the table is not staged"))
    }

    /// Adds the text that `write` appends, in the file's encoding. `false` if that cannot hold it.
    fn add(&self, stage: &mut Stage, write: impl FnOnce(&Shape, &mut Vec<u8>)) -> Result<bool> {
        let start = stage.bytes.len();
        write(&stage.shape, &mut stage.bytes);
        let is_encoded = write::encode(self.encoding, &mut stage.bytes, start).is_some();
        if stage.bytes.len() >= FLUSH_BYTES {
            stage.sink.write(&std::mem::take(&mut stage.bytes)).map_err(|error| stage.sink.out().blame(error))?;
        }
        Ok(is_encoded)
    }

    fn close(&self, Stage { file, sink, bytes, rows, .. }: &mut Stage) -> Result<()> {
        bytes.extend(if self.dialect.engine == Engine::Json { "\n]\n" } else { "" }.bytes());
        sink.write(bytes).and_then(|()| sink.finish()).map_err(|error| sink.out().blame(error))?;
        file.close(sink.out(), std::mem::take(rows))
    }

    /// Starts the next file, if the table is split and this one is full.
    fn make_room(&self, stage: &mut Stage) -> Result<()> {
        let waiting = if self.compression.is_none() { stage.bytes.len() as u64 } else { 0 };
        if stage.rows > 0 && self.shelf.file_size.is_some_and(|size| stage.sink.out().bytes + waiting >= size) {
            self.close(stage)?;
            stage.sink =
                Sink::new(self.shelf.next_file(&stage.file)?, self.compression).map_err(at(&stage.file.path))?;
            stage.bytes.clone_from(&stage.head);
        }
        Ok(())
    }

    fn add_row(&self, stage: &mut Stage, write: impl FnOnce(&Shape, &mut Vec<u8>)) -> Result<bool> {
        let (before, after) = match self.dialect.engine {
            Engine::Json => (if stage.rows == 0 { "\n" } else { ",\n" }, ""),
            Engine::Jsonl => ("", "\n"),
            _ => ("", ""),
        };
        stage.rows += 1;
        self.add(stage, |shape, out| {
            out.extend(before.bytes());
            write(shape, out);
            out.extend(after.bytes());
        })
    }

    /// Writes the header, and the rows of the file that is added to.
    fn start_csv(&self, stage: &mut Stage, load: &Load, old: Option<&TextFile>) -> Result<()> {
        let mut old = old.map(|file| Csv::open(file, &self.format)).transpose()?;
        let width = old.as_ref().map_or(0, |old| old.names.len());
        let mut names = old.as_ref().filter(|_| self.format.header).map(|old| old.names.clone()).unwrap_or_default();
        names.extend(
            load.column_names()
                .filter(|name| !names.iter().any(|own| own == name))
                .map(str::to_owned)
                .collect::<Vec<_>>(),
        );
        if !self.format.header && ![0, names.len()].contains(&width) {
            return Err(at(&stage.file.path)(format!(
                "its rows have {width} fields, and the new ones {}",
                names.len()
            )));
        }
        let places: HashMap<&str, usize> = load.column_names().zip(0..).collect();
        stage.shape = Shape::Csv(names.iter().map(|name| places.get(name.as_str()).copied()).collect());
        // A spreadsheet takes a file without the mark for its own code page.
        let is_marked =
            [UTF_16LE, UTF_16BE].contains(&self.encoding) || (self.dialect.spreadsheet && self.encoding == UTF_8);
        {
            let out = &mut stage.head;
            out.extend(if is_marked { "\u{feff}" } else { "" }.bytes());
            for (index, name) in names.iter().enumerate().filter(|_| self.format.header) {
                let start = out.len();
                out.extend(name.bytes());
                write::quote(
                    &self.format,
                    out,
                    start,
                    name.contains([',', ';', '\t', '|']) || name.starts_with("sep=") || name.trim() != name,
                );
                out.extend(
                    if index + 1 < names.len() { &self.format.delimiter } else { &self.format.row_terminator }.bytes(),
                );
            }
        }
        if write::encode(self.encoding, &mut stage.head, 0).is_none() {
            return Err(Error::failed(format!("{} cannot hold the columns' names", self.encoding.name()))
                .with_help("rename the columns"));
        }
        stage.bytes.clone_from(&stage.head);
        while let Some(csv) = old.as_mut().filter(|_| self.shelf.file_size.is_none())
            && csv.next()?
        {
            let field = |index, out: &mut Vec<u8>| {
                csv.records
                    .fields
                    .get(index)
                    .and_then(|field| csv.value(field))
                    .map(|text| out.extend_from_slice(text))
                    .is_some()
            };
            // A file with a byte order mark is read by that, whatever encoding is asked for.
            if !self.add_row(stage, |_, out| write::csv_row(&self.format, names.len(), out, field))? {
                let reason = format!("{} lacks one of the row's characters", self.encoding.name());
                return Err(csv.failed(reason).with_help("give the file's own --encoding"));
            }
        }
        Ok(())
    }

    fn start_json(&self, stage: &mut Stage, old: Option<&TextFile>) -> Result<()> {
        stage.head.extend((self.dialect.engine == Engine::Json).then_some(b'['));
        stage.bytes.clone_from(&stage.head);
        let old = old.filter(|_| self.shelf.file_size.is_none());
        let mut old =
            old.map(|file| Json::open(file, &self.format, self.dialect.engine == Engine::Jsonl)).transpose()?;
        while let Some(json) = &mut old
            && json.next()?
        {
            let record = json.checked()?;
            self.add_row(stage, |_, out| out.extend_from_slice(record.as_bytes()))?;
        }
        Ok(())
    }

    fn publish(&self, load: &Load) -> Result<()> {
        let stage = self.stage_of(load)?;
        self.shelf.publish(&stage.lock().file, load.mode, |folder| self.files(folder))?;
        self.stages.lock().remove(&load.name);
        Ok(())
    }
}

impl Target for TextTarget {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn default_schema(&self) -> Option<String> {
        None
    }

    fn place(&self, table: &TableName) -> String {
        self.home(table).canonical()
    }

    fn describe(&self, names: &[TableName]) -> Result<Vec<Option<Existing>>> {
        self.shelf.check_room(names.len(), self.dialect.engine.name())?;
        names.iter().map(|name| self.existing(name)).collect()
    }

    fn keeps_order(&self) -> bool {
        true
    }

    fn key(&self, table: &TableName) -> String {
        file_name(&self.file(table))
    }

    fn store(&self) -> Result<Option<Box<dyn Store + '_>>> {
        Ok(self.shelf.store())
    }

    fn begin(&self, _loads: &[Load], heads: Vec<Head>) -> Result<Vec<Standing>> {
        self.shelf.begin(heads, |table| self.home(table).to_path_buf())
    }

    fn session(&self, _memory: usize) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(self))
    }

    fn commit(&self, loads: &[Staged<'_>]) -> Result<()> {
        loads.iter().try_for_each(|staged| self.publish(staged.load))
    }

    fn settle(&self) -> Result<()> {
        self.shelf.settle()
    }

    fn end(&self, keep: &dyn Fn(&Record) -> bool) -> Result<Vec<Record>> {
        self.stages.lock().clear();
        self.shelf.end(keep)
    }
}

impl Session for &TextTarget {
    fn stage(&mut self, load: &Load) -> Result<()> {
        let (file, handle) = self.shelf.create(load, self.home(&load.name), &self.ending())?;
        let old = matches!(load.mode, Mode::Append | Mode::Fill).then(|| self.model(&load.name)).transpose()?.flatten();
        let sink = Sink::new(handle, self.compression).map_err(at(&file.path))?;
        let mut stage =
            Stage { file, sink, shape: Shape::json(load), bytes: Vec::new(), head: Vec::new(), rows: 0, kept: 0 };
        match self.dialect.engine {
            Engine::Csv => self.start_csv(&mut stage, load, old.as_ref())?,
            _ => self.start_json(&mut stage, old.as_ref())?,
        }
        stage.kept = stage.rows;
        self.stages.lock().insert(load.name.clone(), Arc::new(Mutex::new(stage)));
        Ok(())
    }

    fn write(&mut self, load: &Load, part: usize, inlet: &mut dyn Inlet) -> Result<Tally, WriteError> {
        let (stage, domains) = (self.stage_of(load)?, Vec::from_iter(load.columns.iter().map(|column| &column.domain)));
        let (mut stage, mut taken) = (stage.lock(), 0);
        while let Some(rows) = inlet.next()? {
            let mut refused = Vec::new();
            for row in 0..rows.len {
                self.make_room(&mut stage)?;
                if !self.add_row(&mut stage, |shape, out| shape.write(&self.format, &domains, &rows, row, out))? {
                    let lacks = |cell| matches!(cell, Some(Cell::Bytes(text)) if write::encode(self.encoding, &mut text.to_vec(), 0).is_none());
                    let column = rows
                        .columns
                        .iter()
                        .zip(&load.columns)
                        .position(|(values, column)| column.ty.name == "text" && lacks(values.get(row)));
                    stage.rows -= 1;
                    refused.push((row, column));
                }
            }
            taken += (rows.len - refused.len()) as u64;
            let reason = || format!("{} lacks one of its characters", self.encoding.name());
            refused.into_iter().try_for_each(|(row, column)| inlet.refuse(row, column, reason()))?;
        }
        let done = Done { tally: inlet.conclude(taken)?, proof: String::new() };
        self.shelf.commit_part(&stage.file, part, &done)?;
        Ok(done.tally)
    }

    fn finish(&mut self, Staged { load, rows }: Staged<'_>) -> Result<()> {
        {
            let stage = self.stage_of(load)?;
            let stage = &mut *stage.lock();
            self.close(stage).and_then(|()| expect_rows(rows + stage.kept, stage.file.rows()))?;
        }
        if load.mode == Mode::Create { self.publish(load) } else { Ok(()) }
    }
}
