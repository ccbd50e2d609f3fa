//! A sync's changes as files whose last column says what to do with each row.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use intact_core::batch::Vector;
use intact_core::dialect::mirror::{REBUILD, with_row_marker};
use intact_core::plan::Load;
use intact_core::{Error, Result};
use parquet::file::writer::SerializedFileWriter;
use walkdir::WalkDir;

use super::super::schema;
use super::super::stage::properties;
use super::super::write::{ColumnEncoder, append_group};
use super::folder::{TableFolder, relative};
use super::target::as_stored;
use crate::files::{at, sync_folder};
use crate::follow::outbox::{Outbox, check_whole};
use crate::follow::{Act, Script, State};
use crate::target::WriteError;

/// What pages and dictionaries are sized for.
const MEMORY: usize = 16 << 20;

pub(super) struct Files {
    zone: TableFolder,
    /// Each as it is planned, and as its files have it.
    loads: Vec<(Load, Load)>,
    /// The tables that have files in the batch.
    touched: BTreeSet<usize>,
    count: u64,
}

fn write_file(path: &Path, load: &Load, columns: &[Vector]) -> parquet::errors::Result<()> {
    let properties = Arc::new(properties(load, Vec::new(), MEMORY));
    let mut writer = SerializedFileWriter::new(File::create_new(path)?, schema::of_load(load)?, properties.clone())?;
    let encode = |(leaf, values): (usize, &Vector)| {
        let mut encoder = ColumnEncoder::new(writer.schema_descr(), leaf, &load.columns[leaf].domain, &properties);
        encoder.write(values).and_then(|()| encoder.close())
    };
    let encoded = columns.iter().enumerate().map(encode).collect::<Result<Vec<_>, _>>()?;
    append_group::<Bytes>(&mut writer, encoded)?;
    Ok(writer.into_inner()?.sync_all()?)
}

impl Files {
    pub fn new(zone: TableFolder) -> Self {
        Self { zone, loads: Vec::new(), touched: BTreeSet::new(), count: 0 }
    }

    fn folder(&self, load: &Load) -> TableFolder {
        self.zone.within(relative(&load.name))
    }

    /// By table, the columns of its file.
    fn gather(&self, script: &Script) -> Result<BTreeMap<usize, Vec<Vector>>> {
        let mut tables = BTreeMap::<usize, Vec<Vector>>::new();
        for step in &script.steps {
            let (load, stored) = &self.loads[step.table];
            let (marker, slice) = match step.act {
                Act::Insert => (0, step.rows),
                Act::Update => (1, step.rows),
                Act::Delete | Act::Discard => (2, step.keys),
                Act::Upsert => (4, step.rows),
                Act::Clear => (-1, None),
            };
            let Some((lot, first)) = slice.map(|slice| (&script.lots[slice.lot], slice.first)) else {
                if tables.contains_key(&step.table)
                    || self.touched.contains(&step.table)
                    || self.folder(load).has_rows()?
                {
                    let message = format!("{} must be emptied, as the source's table was, and cannot be", load.name);
                    return Err(Error::failed(message).with_help(REBUILD));
                }
                continue;
            };
            if load.key.is_empty() && step.act != Act::Insert {
                return Err(Error::failed(format!(
                    "a row of {} has changed, and Fabric has no key to find it by",
                    load.name
                ))
                .with_help(format!("give the table a key, and {REBUILD}")));
            }
            check_whole(load, lot)?;
            let empty = || stored.columns.iter().map(|column| Vector::new(column.domain.layout())).collect();
            let Some((markers, columns)) = tables.entry(step.table).or_insert_with(empty).split_last_mut() else {
                continue;
            };
            markers.extend_ints(std::iter::repeat_n(marker, step.count));
            for (index, column) in columns.iter_mut().enumerate() {
                let at = if lot.is_keys { lot.columns.iter().position(|own| *own == index) } else { Some(index) };
                (first..first + step.count).for_each(|row| match at {
                    Some(at) => column.push_from(&lot.values[at], row),
                    None => column.push_null(),
                });
            }
        }
        Ok(tables)
    }
}

impl Outbox for Files {
    /// Fabric takes files one by one, so many small ones would hold it up.
    const PACE: Option<Duration> = Some(Duration::from_secs(5));

    fn adopt(&mut self, loads: &[Load], _state: &State) -> Result<()> {
        self.loads = loads.iter().map(|load| (load.clone(), with_row_marker(as_stored(load)))).collect();
        loads.iter().try_for_each(|load| self.folder(load).publish(None).map(drop))
    }

    /// The batch has the zone's layout.
    fn write(&mut self, batch: &Path, script: &Script) -> Result<(), WriteError> {
        for (table, columns) in self.gather(script)? {
            let (stored, count) = (&self.loads[table].1, self.count);
            let folder = batch.join(relative(&stored.name));
            fs::create_dir_all(&folder).map_err(at(&folder))?;
            let path = folder.join(format!("{count:020}"));
            write_file(&path, stored, &columns).map_err(at(&path))?;
            self.touched.insert(table);
            self.count += 1;
        }
        Ok(())
    }

    fn close(&mut self, batch: &Path) -> Result<()> {
        self.touched.clear();
        let mut folders = WalkDir::new(batch).into_iter().filter_entry(|entry| entry.file_type().is_dir());
        folders.try_for_each(|entry| sync_folder(entry.map_err(at(batch))?.path()))
    }

    /// A table that is gone is loaded anew, with these changes in it.
    fn publish(&mut self, batch: &Path) -> Result<()> {
        for entry in WalkDir::new(batch).sort_by_file_name() {
            let entry = entry.map_err(at(batch))?;
            let table = entry.path().parent().and_then(|folder| folder.strip_prefix(batch).ok());
            if let Some(table) = table.filter(|_| entry.file_type().is_file()) {
                self.zone.within(table).publish(Some(entry.path()))?;
            }
        }
        Ok(())
    }
}
