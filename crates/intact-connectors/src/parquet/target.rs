//! Writing: each table as one file, of row groups that are encoded side by side.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use intact_core::batch::{Layout, Vector};
use intact_core::dialect::Dialect;
use intact_core::dialect::parquet::Parquet;
use intact_core::plan::{IfExists, Load, LoadColumn, Mode};
use intact_core::schema::{Existing, Table, TableName};
use intact_core::{Error, Result};
use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{KeyValue, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, SchemaDescriptor};

use super::file::{self, ParquetFile};
use super::parts::{self, Written};
use super::write::{ColumnEncoder, PAGE_ROWS, append_group};
use super::{at, folder, metadata, rewrite, schema};
use crate::Cancel;
use crate::endpoint::canonical;
use crate::files::{Shelf, Temporary, file_name};
use crate::journal::{Departure, Done, Head, Record, Standing, Store, Tally};
use crate::target::{Inlet, Session, Staged, Target, WriteError, expect_rows};

/// Readers gain little from more, and a group is held in memory until it is whole.
const MAX_GROUP_ROWS: usize = 1 << 18;

pub(super) struct ParquetTarget {
    shelf: Shelf,
    if_exists: IfExists,
    stages: Mutex<HashMap<TableName, Arc<Stage>>>,
}

struct Stage {
    file: Temporary,
    /// With the columns that only the old rows have.
    load: Load,
    writer: Mutex<SerializedFileWriter<File>>,
    /// The rows that came over from the file that it replaces.
    kept: u64,
}

fn properties(load: &Load, pairs: Vec<KeyValue>, memory: usize) -> WriterProperties {
    let per_column = memory / load.columns.len().max(1);
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        // Dictionaries for hundreds of columns would leave little room for rows.
        .set_dictionary_enabled(per_column >= 256 << 10)
        .set_dictionary_page_size_limit(64 << 10)
        .set_data_page_size_limit((per_column / 8).clamp(1 << 10, 256 << 10))
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_key_value_metadata(Some(pairs));
    for (index, column) in load.columns.iter().enumerate() {
        let path = || ColumnPath::from(column.name.as_str());
        if load.key == [index] {
            builder = builder.set_column_dictionary_enabled(path(), false);
        }
        // The bounds of unsorted text rule out no row group, and cost two comparisons a value.
        if column.domain.layout() == Layout::Bytes && !load.key.contains(&index) {
            builder = builder.set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
    }
    builder.build()
}

impl ParquetTarget {
    pub fn new(path: &Path, if_exists: IfExists, cancel: &Cancel) -> Self {
        Self {
            shelf: Shelf::new(path, folder::is_parquet(path), parts::look, cancel),
            if_exists,
            stages: Mutex::default(),
        }
    }

    /// The table's file, or its folder if it has one with files in it.
    fn home(&self, table: &TableName) -> PathBuf {
        let parts = self.shelf.folder.join(&table.name);
        let has_parts = || parts.is_dir() && folder::files(&parts).map_or(true, |files| !files.is_empty());
        self.shelf.single.clone().unwrap_or_else(|| {
            if has_parts() { parts.clone() } else { self.shelf.folder.join(format!("{}.parquet", table.name)) }
        })
    }

    fn existing(&self, name: &TableName) -> Result<Option<Existing>> {
        let home = self.home(name);
        if !self.shelf.finds(&home) {
            return Ok(None);
        }
        let mut existing =
            Existing { table: Table::new(name.clone()), unique_keys: Vec::new(), has_rows: false, obstacle: None };
        let files = folder::files(&home)?;
        if home.is_dir()
            && (self.if_exists == IfExists::Replace
                || files.is_empty()
                || files.iter().any(|file| !file.partition.is_empty()))
        {
            existing.obstacle =
                Some("it is a folder, which can only be added to, and only if it is not partitioned".to_owned());
        } else if self.if_exists != IfExists::Replace {
            for file in files.iter().rev() {
                let opened = ParquetFile::open(&file.path)?;
                existing.table = opened.table(name, &file.path)?;
                existing.has_rows |= opened.metadata().file_metadata().num_rows() > 0;
            }
        }
        Ok(Some(existing))
    }

    fn stage_of(&self, load: &Load) -> Result<Arc<Stage>> {
        self.stages.lock().get(&load.name).cloned().ok_or_else(|| Error::failed("the table is not staged"))
    }

    fn publish(&self, Staged { load, rows }: Staged<'_>) -> Result<()> {
        let stage = self.stage_of(load)?;
        self.shelf.publish(&stage.file, load.mode, rows + stage.kept)?;
        self.stages.lock().remove(&load.name);
        Ok(())
    }
}

impl Target for ParquetTarget {
    fn dialect(&self) -> &dyn Dialect {
        &Parquet
    }

    fn default_schema(&self) -> Option<String> {
        None
    }

    fn place(&self, table: &TableName) -> String {
        canonical(&self.home(table))
    }

    fn describe(&self, names: &[TableName]) -> Result<Vec<Option<Existing>>> {
        self.shelf.check_room(names.len(), "parquet")?;
        names.iter().map(|name| self.existing(name)).collect()
    }

    fn key(&self, table: &TableName) -> String {
        self.shelf.single.as_deref().map_or_else(|| format!("{}.parquet", table.name), file_name)
    }

    fn store(&self) -> Result<Option<Box<dyn Store + '_>>> {
        Ok(self.shelf.store())
    }

    fn begin(&self, _loads: &[Load], heads: Vec<Head>) -> Result<Vec<Standing>> {
        self.shelf.begin(heads, |table| self.home(table))
    }

    fn session(&self, memory: usize) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(ParquetSession { target: self, memory }))
    }

    fn commit(&self, loads: &[Staged<'_>]) -> Result<()> {
        loads.iter().try_for_each(|staged| self.publish(*staged))
    }

    fn leave(&self) -> Result<Departure> {
        self.shelf.leave()
    }

    fn settle(&self) -> Result<()> {
        self.shelf.settle()
    }

    fn end(&self, keep: &dyn Fn(&Record) -> bool) -> Result<Vec<Record>> {
        self.stages.lock().clear();
        self.shelf.end(keep)
    }
}

struct ParquetSession<'a> {
    target: &'a ParquetTarget,
    memory: usize,
}

/// Copies row groups of another file as they are.
fn copy_groups(
    file: &File,
    groups: &[RowGroupMetaData],
    writer: &mut SerializedFileWriter<File>,
) -> parquet::errors::Result<()> {
    for group in groups {
        let rows_written = group.num_rows().try_into()?;
        let columns = group.columns().iter().map(|column| {
            let (bytes_written, metadata) = (column.compressed_size().unsigned_abs(), column.clone());
            (
                file,
                ColumnCloseResult {
                    bytes_written,
                    rows_written,
                    metadata,
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                },
            )
        });
        append_group::<File>(writer, columns)?;
    }
    Ok(())
}

/// Rows on their way into a file's row groups.
struct Groups<'a> {
    stage: &'a Stage,
    schema: SchemaDescriptor,
    properties: Arc<WriterProperties>,
    /// For each of the file's columns, its index in the stage's load.
    columns: Vec<usize>,
    encoders: Vec<ColumnEncoder>,
    held: usize,
    memory: usize,
    written: Written,
}

impl<'a> Groups<'a> {
    fn new(stage: &'a Stage, memory: usize) -> Result<Self> {
        let writer = stage.writer.lock();
        let (schema, properties) = (writer.schema_descr().clone(), writer.properties().clone());
        let column_of =
            |leaf| stage.load.columns.iter().position(|column| column.name == schema.get_column_root(leaf).name());
        let columns = (0..schema.num_columns()).map(column_of).collect::<Option<_>>();
        let columns = columns.ok_or_else(|| at(&stage.file.path)("its columns have changed"))?;
        Ok(Self {
            stage,
            schema,
            properties,
            columns,
            encoders: Vec::new(),
            held: 0,
            memory,
            written: Written::default(),
        })
    }

    /// `values` has a vector for each column of the stage's load.
    fn push(&mut self, values: &[&Vector], rows: usize) -> Result<()> {
        if self.held == 0 {
            self.encoders =
                (0..self.columns.len()).map(|leaf| ColumnEncoder::new(&self.schema, leaf, &self.properties)).collect();
        }
        for (encoder, &index) in self.encoders.iter_mut().zip(&self.columns) {
            let column = &self.stage.load.columns[index];
            let written = encoder.write(values[index], &column.domain);
            written.map_err(|error| at(&self.stage.file.path)(error).context(format!("column {}", column.name)))?;
        }
        self.held += rows;
        let is_full =
            self.held >= MAX_GROUP_ROWS || self.encoders.iter().map(ColumnEncoder::size).sum::<usize>() >= self.memory;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.held) == 0 {
            return Ok(());
        }
        let closed = self.encoders.drain(..).map(ColumnEncoder::close).collect::<Result<Vec<_>, _>>();
        let closed = closed.map_err(at(&self.stage.file.path))?;
        closed.iter().for_each(|(pages, _)| self.written.checksum.update(pages));
        let mut writer = self.stage.writer.lock();
        append_group::<Bytes>(&mut writer, closed).map_err(at(&self.stage.file.path))?;
        self.written.groups.extend(writer.flushed_row_groups().last().cloned());
        Ok(())
    }

    /// Gives the part's proof, once its groups are written.
    fn commit(mut self) -> Result<String> {
        self.flush()?;
        let Stage { file, writer, .. } = self.stage;
        // Others go on writing while this waits for the disk.
        let handle = {
            let mut writer = writer.lock();
            writer.flush().and_then(|()| writer.inner().try_clone())
        };
        handle.and_then(|handle| if file.has_parts { handle.sync_data() } else { Ok(()) }).map_err(at(&file.path))?;
        self.written.proof(&file.piece).map_err(at(&file.path))
    }
}

impl Session for ParquetSession<'_> {
    fn stage(&mut self, load: &Load) -> Result<()> {
        let home = self.target.home(&load.name);
        let path =
            if home.is_dir() { home.join(format!("part-{:016x}.parquet", fastrand::u64(..))) } else { home.clone() };
        // Added rows take the schema and metadata that are there.
        let model = matches!(load.mode, Mode::Append | Mode::Fill).then(|| folder::files(&home)).transpose()?;
        let model =
            model.as_ref().and_then(|files| files.first()).map(|file| ParquetFile::open(&file.path)).transpose()?;
        let old_table = model.as_ref().map(|model| model.table(&load.name, &home)).transpose()?;
        let load = old_table.as_ref().map_or_else(|| load.clone(), |old| load.with_columns_of(old));
        let own = metadata::describe(&load, old_table.as_ref())?;
        let (schema, pairs) = match model.as_ref().filter(|_| load.alterations.is_empty()) {
            Some(model) => {
                let others = model.key_values().iter().filter(|pair| pair.key != own.key).cloned();
                (
                    model.metadata().file_metadata().schema_descr().root_schema_ptr(),
                    others.chain([own.clone()]).collect(),
                )
            }
            None => (schema::of_load(&load).map_err(at(&path))?, vec![own]),
        };
        let (file, handle) = self.target.shelf.create(&load, path)?;
        let writer = SerializedFileWriter::new(handle, schema, Arc::new(properties(&load, pairs, self.memory)))
            .map_err(at(&file.path))?;
        let mut stage = Stage { file, load, writer: Mutex::new(writer), kept: 0 };
        match model.filter(|_| !home.is_dir()) {
            Some(old) if stage.load.alterations.is_empty() => {
                let (file, groups) = (File::open(&home).map_err(at(&home))?, old.metadata().row_groups());
                file::guarded(&home, || copy_groups(&file, groups, stage.writer.get_mut()).map_err(at(&home)))?;
                stage.kept = old.metadata().file_metadata().num_rows().unsigned_abs();
            }
            Some(old) => {
                let mut groups = Groups::new(&stage, self.memory)?;
                rewrite::old_rows(&old, &home, &stage.load, &mut |values, rows| groups.push(values, rows))?;
                groups.flush()?;
                stage.kept = old.metadata().file_metadata().num_rows().unsigned_abs();
            }
            None => {}
        }
        self.target.stages.lock().insert(stage.load.name.clone(), Arc::new(stage));
        Ok(())
    }

    fn write(&mut self, load: &Load, part: usize, inlet: &mut dyn Inlet) -> Result<Tally, WriteError> {
        let stage = self.target.stage_of(load)?;
        let (mut groups, mut taken) = (Groups::new(&stage, self.memory)?, 0);
        let places: HashMap<&str, usize> = load.column_names().zip(0..).collect();
        while let Some(rows) = inlet.next()? {
            let nulls = |layout| {
                let mut nulls = Vector::new(layout);
                (0..rows.len).for_each(|_| nulls.push_null());
                Cow::Owned(nulls)
            };
            let given =
                |column: &LoadColumn| places.get(column.name.as_str()).map(|place| Cow::Borrowed(rows.columns[*place]));
            let values: Vec<_> = stage
                .load
                .columns
                .iter()
                .map(|column| given(column).unwrap_or_else(|| nulls(column.domain.layout())))
                .collect();
            groups.push(&Vec::from_iter(values.iter().map(|values| &**values)), rows.len)?;
            taken += rows.len as u64;
        }
        let done = Done { tally: inlet.conclude(taken)?, proof: groups.commit()? };
        self.target.shelf.commit_part(&stage.file, part, &done)?;
        Ok(done.tally)
    }

    fn finish(&mut self, staged: Staged<'_>) -> Result<()> {
        let stage = self.target.stage_of(staged.load)?;
        let mut writer = stage.writer.lock();
        let (shelf, path) = (&self.target.shelf, &stage.file.path);
        parts::earlier(shelf, shelf.record(staged.load)?, |file, groups, _| copy_groups(file, groups, &mut writer))
            .map_err(at(path))?;
        let written = writer.finish().map_err(at(&stage.file.path))?.file_metadata().num_rows();
        writer.inner().sync_all().map_err(at(&stage.file.path))?;
        drop(writer);
        expect_rows(staged.rows + stage.kept, written.unsigned_abs())?;
        if staged.load.mode == Mode::Create { self.target.publish(staged) } else { Ok(()) }
    }
}
