//! Writing: each file under a temporary name, synced, then renamed and listed in the folder's manifest.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use intact_core::batch::Layout;
use intact_core::dialect::Dialect;
use intact_core::dialect::parquet::Parquet;
use intact_core::plan::{IfExists, Load, Mode};
use intact_core::schema::{Existing, OWN_PREFIX, Table, TableName};
use intact_core::{Error, Result};
use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use super::file::{self, ParquetFile, Stamp};
use super::manifest::{Listed, Manifest};
use super::write::{ColumnEncoder, PAGE_ROWS, append_group};
use super::{at, folder, metadata, schema};
use crate::endpoint::canonical;
use crate::target::{Inlet, Session, Staged, Target, WriteError, expect_rows};

const MAX_GROUP_ROWS: usize = 1 << 20;
const TEMPORARY_END: &str = ".tmp";

pub(super) struct ParquetTarget {
    folder: PathBuf,
    /// Set when the target is one file and not a folder.
    single: Option<PathBuf>,
    if_exists: IfExists,
    /// What the plan saw of each file that exists.
    seen: Mutex<HashMap<PathBuf, Stamp>>,
    stages: Mutex<HashMap<TableName, Arc<Stage>>>,
    published: Mutex<BTreeMap<String, Listed>>,
}

/// A file under its temporary name, which is locked for as long as its run lives.
struct Stage {
    temporary: PathBuf,
    path: PathBuf,
    writer: Mutex<SerializedFileWriter<File>>,
    /// The rows that came over from the file that it replaces.
    kept: u64,
}

impl Drop for Stage {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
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
    pub fn new(path: &Path, if_exists: IfExists) -> Self {
        let single = folder::is_parquet(path).then(|| path.to_owned());
        let folder = if single.is_some() {
            path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
        } else {
            path
        };
        let folder = folder.to_owned();
        Self {
            folder,
            single,
            if_exists,
            seen: Mutex::default(),
            stages: Mutex::default(),
            published: Mutex::default(),
        }
    }

    /// The table's file, or its folder if it has one with files in it.
    fn home(&self, table: &TableName) -> PathBuf {
        let parts = self.folder.join(&table.name);
        let has_parts = || parts.is_dir() && folder::files(&parts).map_or(true, |files| !files.is_empty());
        self.single.clone().unwrap_or_else(|| {
            if has_parts() { parts.clone() } else { self.folder.join(format!("{}.parquet", table.name)) }
        })
    }

    fn existing(&self, name: &TableName) -> Result<Option<Existing>> {
        let home = self.home(name);
        let Some(stamp) = file::stamp(&home) else { return Ok(None) };
        self.seen.lock().insert(home.clone(), stamp);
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

    /// Keeps other runs from publishing in the folder meanwhile, on systems that can open one. Syncs it afterwards.
    fn in_folder(folder: &Path, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let handle = File::open(folder).ok().inspect(|handle| _ = handle.lock());
        change()?;
        handle.map_or(Ok(()), |handle| handle.sync_all()).map_err(at(folder))
    }

    fn publish(&self, Staged { load, rows }: Staged<'_>) -> Result<()> {
        let stage = self.stage_of(load)?;
        Self::in_folder(stage.path.parent().filter(|_| self.single.is_none()).unwrap_or(&self.folder), || {
            if load.mode != Mode::Replace && file::stamp(&stage.path) != self.seen.lock().get(&stage.path).copied() {
                return Err(at(&stage.path)("someone else wrote it during the copy").with_help("run the command again"));
            }
            if let Ok(old) = stage.path.metadata() {
                fs::set_permissions(&stage.temporary, old.permissions()).map_err(at(&stage.path))?;
            }
            fs::rename(&stage.temporary, &stage.path).map_err(at(&stage.path))
        })?;
        let name = stage.path.strip_prefix(&self.folder).unwrap_or(&stage.path).to_string_lossy().into_owned();
        self.published
            .lock()
            .insert(name, Listed { rows: rows + stage.kept, bytes: stage.writer.lock().bytes_written() as u64 });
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
        if self.single.is_some() && names.len() > 1 {
            return Err(Error::usage(format!("one file holds one table, and {} are selected", names.len()))
                .with_help("name a folder, as in parquet:FOLDER, or pick one table with --table"));
        }
        names.iter().map(|name| self.existing(name)).collect()
    }

    fn begin(&self, _loads: &[Load]) -> Result<()> {
        fs::create_dir_all(&self.folder).map_err(at(&self.folder))?;
        if self.single.is_none() {
            Manifest::read(&self.folder)?;
        }
        for entry in self.folder.read_dir().map_err(at(&self.folder))?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let temporary = name
                .strip_prefix('.')
                .is_some_and(|name| name.starts_with(OWN_PREFIX) && name.ends_with(TEMPORARY_END));
            // One that nobody has locked is a killed run's.
            if temporary && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    fn session(&self, memory: usize) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(ParquetSession { target: self, memory }))
    }

    fn commit(&self, loads: &[Staged<'_>]) -> Result<()> {
        loads.iter().try_for_each(|staged| self.publish(*staged))
    }

    fn end(&self) -> Result<()> {
        self.stages.lock().clear();
        let published = std::mem::take(&mut *self.published.lock());
        if self.single.is_some() || published.is_empty() {
            return Ok(());
        }
        Self::in_folder(&self.folder, || {
            let mut manifest = Manifest::read(&self.folder)?;
            manifest.files.extend(published);
            manifest.write(&self.folder)
        })
    }
}

struct ParquetSession<'a> {
    target: &'a ParquetTarget,
    memory: usize,
}

/// Copies a file's row groups as they are, and says how many rows they hold.
fn copy_groups(
    old: &ParquetFile,
    path: &Path,
    writer: &mut SerializedFileWriter<File>,
) -> parquet::errors::Result<u64> {
    let file = File::open(path)?;
    for group in old.metadata().row_groups() {
        let rows_written = group.num_rows().try_into()?;
        let columns = group.columns().iter().map(|column| {
            let (bytes_written, metadata) = (column.compressed_size().unsigned_abs(), column.clone());
            (
                &file,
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
    Ok(old.metadata().file_metadata().num_rows().try_into()?)
}

impl Session for ParquetSession<'_> {
    fn stage(&mut self, load: &Load) -> Result<()> {
        let (home, id) = (self.target.home(&load.name), format!("{:016x}", fastrand::u64(..)));
        let path = if home.is_dir() { home.join(format!("part-{id}.parquet")) } else { home.clone() };
        // Added rows take the schema and metadata that are there.
        let model = matches!(load.mode, Mode::Append | Mode::Fill).then(|| folder::files(&home)).transpose()?;
        let model =
            model.as_ref().and_then(|files| files.first()).map(|file| ParquetFile::open(&file.path)).transpose()?;
        let (schema, pairs) = match &model {
            Some(model) => {
                let own = metadata::describe(load, Some(&model.table(&load.name, &home)?))?;
                let others = model.key_values().iter().filter(|pair| pair.key != own.key).cloned();
                let pairs = others.chain([own.clone()]).collect();
                (model.metadata().file_metadata().schema_descr().root_schema_ptr(), pairs)
            }
            None => (schema::of_load(load).map_err(at(&path))?, vec![metadata::describe(load, None)?]),
        };
        let temporary = self.target.folder.join(format!(".{OWN_PREFIX}{id}{TEMPORARY_END}"));
        let file = File::create_new(&temporary).map_err(at(&path))?;
        // Where files cannot be locked, none is ever taken for a killed run's either.
        let _ = file.try_lock();
        let writer = SerializedFileWriter::new(file, schema, Arc::new(properties(load, pairs, self.memory)))
            .map_err(at(&path))?;
        let mut stage = Stage { temporary, path, writer: Mutex::new(writer), kept: 0 };
        if let Some(old) = model.filter(|_| !home.is_dir()) {
            stage.kept = file::guarded(&home, || copy_groups(&old, &home, stage.writer.get_mut()).map_err(at(&home)))?;
        }
        self.target.stages.lock().insert(load.name.clone(), Arc::new(stage));
        Ok(())
    }

    fn write(&mut self, load: &Load, _part: usize, inlet: &mut dyn Inlet) -> Result<u64, WriteError> {
        let stage = self.target.stage_of(load)?;
        let (schema, properties) = {
            let writer = stage.writer.lock();
            (writer.schema_descr().clone(), writer.properties().clone())
        };
        let column_of =
            |leaf| load.columns.iter().position(|column| column.name == schema.get_column_root(leaf).name());
        let columns: Vec<usize> = (0..schema.num_columns())
            .map(column_of)
            .collect::<Option<_>>()
            .ok_or_else(|| at(&stage.path)("its columns have changed"))?;
        let (mut taken, mut ended) = (0, false);
        while !ended {
            let mut encoders: Vec<ColumnEncoder> =
                (0..columns.len()).map(|leaf| ColumnEncoder::new(&schema, leaf, &properties)).collect();
            let mut held = 0;
            while held == 0
                || held < MAX_GROUP_ROWS && encoders.iter().map(ColumnEncoder::size).sum::<usize>() < self.memory
            {
                let Some(rows) = inlet.next()? else {
                    ended = true;
                    break;
                };
                for (encoder, &column) in encoders.iter_mut().zip(&columns) {
                    let written = encoder.write(rows.columns[column], &load.columns[column].domain);
                    written.map_err(|error| {
                        at(&stage.path)(error).context(format!("column {}", load.columns[column].name))
                    })?;
                }
                held += rows.len;
            }
            if held > 0 {
                let closed = encoders.into_iter().map(ColumnEncoder::close).collect::<Result<Vec<_>, _>>();
                closed
                    .and_then(|closed| append_group::<Bytes>(&mut stage.writer.lock(), closed))
                    .map_err(at(&stage.path))?;
                taken += held as u64;
            }
        }
        Ok(taken)
    }

    fn finish(&mut self, staged: Staged<'_>) -> Result<()> {
        let stage = self.target.stage_of(staged.load)?;
        let mut writer = stage.writer.lock();
        let written = writer.finish().map_err(at(&stage.path))?.file_metadata().num_rows();
        writer.inner().sync_all().map_err(at(&stage.path))?;
        drop(writer);
        expect_rows(staged.rows + stage.kept, written.unsigned_abs())?;
        if staged.load.mode == Mode::Create { self.target.publish(staged) } else { Ok(()) }
    }
}
