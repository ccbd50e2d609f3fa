//! Writing: each table as one file, or as more files in its folder.

use intact_core::Result;
use intact_core::dialect::Dialect;
use intact_core::dialect::parquet::Parquet;
use intact_core::plan::{IfExists, Load, Mode};
use intact_core::schema::{Existing, Table, TableName};

use super::file::{self, ParquetFile};
use super::stage::{Groups, Stage, Stages, copy_groups};
use super::{at, folder, metadata, parts, rewrite, schema};
use crate::Cancel;
use crate::files::{Place, Shelf, file_name};
use crate::journal::{Departure, Head, Record, Standing, Store, Tally};
use crate::target::{Inlet, Session, Staged, Target, TargetOptions, WriteError};

pub(super) struct ParquetTarget {
    shelf: Shelf,
    if_exists: IfExists,
    stages: Stages,
}

fn has_files(folder: &Place) -> bool {
    folder.is_dir() && folder::files(folder).map_or(true, |files| !files.is_empty())
}

impl ParquetTarget {
    pub fn new(path: Place, options: &TargetOptions, cancel: &Cancel) -> Result<Self> {
        let is_file = folder::is_parquet(&path);
        Ok(Self {
            shelf: Shelf::new((path, is_file), options.file_size, parts::look, cancel)?,
            if_exists: options.if_exists,
            stages: Stages::default(),
        })
    }

    /// The table's file; or its folder, if that has files in it or the table is new and will be split.
    fn home(&self, table: &TableName) -> Place {
        let [parts, file] = ["", ".parquet"].map(|ending| self.shelf.folder.join(format!("{}{ending}", table.name)));
        let is_folder = || has_files(&parts) || (self.shelf.file_size.is_some() && !file.exists());
        self.shelf.single.clone().unwrap_or_else(|| if is_folder() { parts.clone() } else { file.clone() })
    }

    fn existing(&self, name: &TableName) -> Result<Option<Existing>> {
        let (home, is_split) = (self.home(name), self.shelf.file_size.is_some());
        if !self.shelf.finds(&home) || (is_split && home.is_dir() && !has_files(&home)) {
            return Ok(None);
        }
        let mut existing =
            Existing { table: Table::new(name.clone()), unique_keys: Vec::new(), has_rows: false, obstacle: None };
        let files = folder::files(&home)?;
        if is_split && !home.is_dir() {
            existing.obstacle = Some(crate::files::UNSPLIT.to_owned());
        } else if home.is_dir()
            && ((self.if_exists == IfExists::Replace && !is_split)
                || files.is_empty()
                || files.iter().any(|file| !file.partition.is_empty()))
        {
            existing.obstacle =
                Some("it is a folder, which can be added to, or with --file-size replaced, but only if it is not partitioned".to_owned());
        } else if is_split && self.if_exists == IfExists::Replace {
            let is_nested = files.iter().any(|file| (*file.path).parent() != Some(&*home));
            existing.obstacle = is_nested.then(|| "its folder has folders".to_owned());
        } else if self.if_exists != IfExists::Replace {
            for file in files.iter().rev() {
                let opened = ParquetFile::open(&file.path)?;
                existing.table = opened.table(name, &file.path)?;
                existing.has_rows |= opened.metadata().file_metadata().num_rows() > 0;
            }
        }
        Ok(Some(existing))
    }

    fn publish(&self, Staged { load, .. }: Staged<'_>) -> Result<()> {
        let files = |folder: &Place| Ok(folder::files(folder)?.into_iter().map(|file| file.path).collect());
        self.shelf.publish(&self.stages.get(load)?.file, load.mode, files)?;
        self.stages.remove(load);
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
        self.home(table).canonical()
    }

    fn describe(&self, names: &[TableName]) -> Result<Vec<Option<Existing>>> {
        self.shelf.check_room(names.len(), "parquet")?;
        names.iter().map(|name| self.existing(name)).collect()
    }

    fn keeps_parts(&self) -> bool {
        self.shelf.keeps_parts()
    }

    fn key(&self, table: &TableName) -> String {
        self.shelf.single.as_deref().map_or_else(|| format!("{}.parquet", table.name), file_name)
    }

    fn store(&self) -> Result<Option<Box<dyn Store + '_>>> {
        Ok(self.shelf.store())
    }

    fn begin(&self, _loads: &[Load], heads: Vec<Head>) -> Result<Vec<Standing>> {
        self.shelf.begin(heads, |table| self.home(table).to_path_buf())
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
        self.stages.clear();
        self.shelf.end(keep)
    }
}

struct ParquetSession<'a> {
    target: &'a ParquetTarget,
    memory: usize,
}

impl Session for ParquetSession<'_> {
    fn stage(&mut self, load: &Load) -> Result<()> {
        let home = self.target.home(&load.name);
        let adds_one = home.is_dir() && self.target.shelf.file_size.is_none();
        let path = if adds_one { home.join(format!("part-{:016x}.parquet", fastrand::u64(..))) } else { home.clone() };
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
        let mut stage = Stage::create(&self.target.shelf, load, path, (schema, pairs), self.memory)?;
        match model.filter(|_| !home.is_dir()) {
            Some(old) if stage.load.alterations.is_empty() => {
                let (writer, groups) = (stage.writer.get_mut(), old.metadata().row_groups());
                file::guarded(&home, || {
                    copy_groups(&old.chunks, groups, writer)
                        .map_err(|error| old.chunks.blame(writer.inner().blame(error)))
                })?;
                stage.kept = old.metadata().file_metadata().num_rows().unsigned_abs();
            }
            Some(old) => {
                let mut groups = Groups::new(&stage, &self.target.shelf, self.memory)?;
                rewrite::old_rows(&old, &home, &stage.load, &mut |values, rows| groups.push(values, rows))?;
                groups.flush()?;
                stage.kept = old.metadata().file_metadata().num_rows().unsigned_abs();
            }
            None => {}
        }
        self.target.stages.insert(stage);
        Ok(())
    }

    fn write(&mut self, load: &Load, part: usize, inlet: &mut dyn Inlet) -> Result<Tally, WriteError> {
        self.target.stages.get(load)?.write(&self.target.shelf, load, part, inlet, self.memory)
    }

    fn finish(&mut self, staged: Staged<'_>) -> Result<()> {
        self.target.stages.get(staged.load)?.finish(&self.target.shelf, staged)?;
        if staged.load.mode == Mode::Create { self.target.publish(staged) } else { Ok(()) }
    }
}
