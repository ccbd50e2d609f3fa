//! One table's folder: what it is known to hold, and giving a file the next number.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use intact_core::Result;
use intact_core::dialect::Dialect;
use intact_core::dialect::mirror::FabricMirror;
use intact_core::plan::Load;
use intact_core::schema::{Column, Existing, Table, TableName};
use serde::{Deserialize, Serialize};

use super::super::file::ParquetFile;
use crate::files::{Place, at, file_name, in_folder, read_versioned, sync_folder};
use crate::journal::boundary;

const METADATA: &str = "_metadata.json";
const LEDGER: &str = "_intact_table.json";
const VERSION: u32 = 1;

/// What the folder's files no longer show once Fabric has taken them. It is stored.
#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    version: u32,
    key: Vec<String>,
    /// Each with its type.
    columns: Vec<(String, String)>,
    /// The highest number that a file has got.
    last: u64,
    has_rows: bool,
}

#[derive(Clone)]
pub(super) struct TableFolder {
    pub place: Place,
    /// Where a file waits with its number: the folder itself, or for one in OneLake a folder on this machine.
    queue: PathBuf,
}

/// A table's folder within a zone.
pub(super) fn relative(table: &TableName) -> PathBuf {
    PathBuf::from_iter(table.schema.iter().map(|schema| format!("{schema}.schema")).chain([table.name.clone()]))
}

/// A data file's number, and whether it is published.
fn number_of(name: &str) -> Option<(u64, bool)> {
    let digits = name.strip_prefix('_').unwrap_or(name).strip_suffix(".parquet").filter(|digits| digits.len() == 20)?;
    Some((digits.parse().ok()?, !name.starts_with('_')))
}

fn name_of(number: u64, is_published: bool) -> String {
    format!("{}{number:020}.parquet", if is_published { "" } else { "_" })
}

/// In order.
fn numbers(folder: &Place) -> Result<Vec<(u64, bool)>> {
    let paths = match (&folder.bucket, folder.read_dir()) {
        (Some(bucket), _) => bucket.list(folder, false).map(|()| bucket.within(folder, usize::MAX))?,
        (None, Err(error)) if error.kind() == ErrorKind::NotFound => Vec::new(),
        (None, entries) => entries.and_then(|all| all.map(|entry| Ok(entry?.path())).collect()).map_err(at(folder))?,
    };
    let mut numbers = Vec::from_iter(paths.iter().filter_map(|path| number_of(&file_name(path))));
    numbers.sort_unstable();
    Ok(numbers)
}

fn upload(file: &Path, to: &Place) -> Result<()> {
    let Some(bucket) = &to.bucket else { return Ok(()) };
    let (mut upload, mut bytes) = (bucket.upload(to)?, BufReader::new(fs::File::open(file).map_err(at(file))?));
    while let more @ [_, ..] = bytes.fill_buf().map_err(at(file))? {
        let count = upload.write(more).map(|()| more.len())?;
        bytes.consume(count);
    }
    upload.finish()?.complete()
}

impl TableFolder {
    /// The zone itself, whose tables are [`within`](Self::within) it. `desk` is set for one in OneLake.
    pub fn zone(place: Place, desk: Option<&Path>) -> Self {
        Self { queue: desk.map_or_else(|| place.to_path_buf(), |desk| desk.join("queue")), place }
    }

    pub fn within(&self, table: impl AsRef<Path>) -> Self {
        Self { place: self.place.join(&table), queue: self.queue.join(table) }
    }

    fn read(&self) -> Result<Option<Ledger>> {
        let path = self.place.join(LEDGER);
        let ledger = path.text()?.map(|text| read_versioned(&text, VERSION)).transpose();
        ledger.map_err(|error| error.context(path.display()))
    }

    pub fn write(&self, name: &str, body: &impl Serialize) -> Result<()> {
        self.place.join(name).rewrite("_intact_new", &serde_json::to_string(body).map_err(at(&self.place))?)
    }

    /// The numbers of the files in the queue.
    fn waiting(&self) -> Result<Vec<u64>> {
        let all = numbers(&Place::local(&self.queue))?;
        Ok(all.into_iter().filter(|(_, is_published)| !is_published).map(|(number, _)| number).collect())
    }

    /// Where that cannot be told, what is done next fails with the cause.
    pub fn exists(&self) -> bool {
        !matches!(self.read(), Ok(None))
    }

    pub fn has_rows(&self) -> Result<bool> {
        Ok(self.read()?.is_some_and(|ledger| ledger.has_rows))
    }

    pub fn describe(&self, name: &TableName) -> Result<Option<Existing>> {
        let mut existing =
            Existing { table: Table::new(name.clone()), unique_keys: Vec::new(), has_rows: false, obstacle: None };
        let Some(ledger) = self.read()? else {
            existing.obstacle = Some("another writer has made its folder, so its types are not known".to_owned());
            return Ok((!numbers(&self.place)?.is_empty() || self.place.join(METADATA).exists()).then_some(existing));
        };
        let has_waiting = !self.waiting()?.is_empty();
        // No file has fixed its types yet.
        if ledger.last == 0 && !has_waiting {
            return Ok(None);
        }
        let column =
            |(name, ty): &(String, String)| Ok(Column::new(name, FabricMirror::default().parse_type(ty)?, true));
        existing.table.columns = ledger.columns.iter().map(column).collect::<Result<_>>()?;
        (existing.table.key, existing.has_rows) = (ledger.key, ledger.has_rows || has_waiting);
        Ok(Some(existing))
    }

    /// Makes the folder if it is missing, and notes the load's columns, before any file has them.
    pub fn declare(&self, load: &Load) -> Result<()> {
        fs::create_dir_all(&self.queue).map_err(at(&self.queue))?;
        self.queue.ancestors().skip(1).take(3).try_for_each(sync_folder)?;
        in_folder(&self.queue, || {
            let mut ledger = self.catch_up()?.unwrap_or_default();
            let is_new = ledger.last == 0;
            if is_new {
                ledger = Ledger {
                    version: VERSION,
                    key: load.key_names().map(str::to_owned).collect(),
                    ..Ledger::default()
                };
            }
            let added =
                load.columns.iter().filter(|column| ledger.columns.iter().all(|(name, _)| *name != column.name));
            let mut added = Vec::from_iter(added.map(|column| (column.name.clone(), column.ty.name.clone())));
            ledger.columns.append(&mut added);
            self.write(LEDGER, &ledger)?;
            let metadata = match ledger.key.is_empty() {
                true => serde_json::json!({}),
                false => serde_json::json!({"keyColumns": ledger.key}),
            };
            if is_new { self.write(METADATA, &metadata) } else { Ok(()) }
        })
    }

    /// Publishes what a crash has left waiting. `None` if the table is gone.
    fn catch_up(&self) -> Result<Option<Ledger>> {
        let Some(mut ledger) = self.read()? else {
            // What waits was for the table that has been deleted.
            let stale = if self.place.bucket.is_some() { self.waiting()? } else { Vec::new() };
            stale.into_iter().try_for_each(|number| Place::local(self.queue.join(name_of(number, false))).remove())?;
            return Ok(None);
        };
        let (counted, found) = (ledger.last, numbers(&self.place)?);
        let waiting = self.waiting()?;
        for (number, is_published) in found {
            if is_published {
                ledger.last = ledger.last.max(number);
            } else if number <= counted && !waiting.contains(&number) {
                self.rename(number)?;
            }
        }
        for number in waiting {
            // In OneLake, a file that is counted has gone up whole.
            if number > counted || self.place.bucket.is_none() {
                self.count(number, &mut ledger)?;
            }
            self.rename(number)?;
        }
        Ok(Some(ledger))
    }

    /// Each file is in the ledger before Fabric can take it.
    fn count(&self, number: u64, ledger: &mut Ledger) -> Result<()> {
        let (waiting, published) = (self.queue.join(name_of(number, false)), self.place.join(name_of(number, true)));
        if published.exists() {
            return Err(
                at(&published)("another writer has published it").with_help(intact_core::dialect::mirror::REBUILD)
            );
        }
        upload(&waiting, &self.place.join(name_of(number, false)))?;
        let has_rows = || Ok(ParquetFile::open(&Place::local(&waiting))?.metadata().file_metadata().num_rows() > 0);
        (ledger.last, ledger.has_rows) =
            (ledger.last.max(number), if ledger.has_rows { Ok(true) } else { has_rows() }?);
        self.write(LEDGER, ledger).map(|()| boundary("file-counted"))
    }

    fn rename(&self, number: u64) -> Result<()> {
        let [waiting, published] = [false, true].map(|is_published| self.place.join(name_of(number, is_published)));
        match &self.place.bucket {
            #[cfg(feature = "cloud")]
            Some(bucket) => {
                Place::local(self.queue.join(name_of(number, false))).remove()?;
                bucket.rename(&waiting, &published)
            }
            _ => fs::rename(&*waiting, &*published).map_err(at(&published)).and_then(|()| self.place.sync()),
        }
    }

    /// Publishes what a crash has left waiting, and then this file, which is whole and synced. It is moved, so it
    /// can get only one number. `false` if the table is gone.
    pub fn publish(&self, file: Option<&Path>) -> Result<bool> {
        in_folder(&self.queue, || {
            let Some(mut ledger) = self.catch_up()? else { return Ok(false) };
            if let Some(file) = file {
                let number = ledger.last.saturating_add(1);
                let waiting = self.queue.join(name_of(number, false));
                fs::create_dir_all(&self.queue).and_then(|()| fs::rename(file, &waiting)).map_err(at(&waiting))?;
                sync_folder(&self.queue)?;
                file.parent().map(sync_folder).transpose()?;
                boundary("file-numbered");
                self.count(number, &mut ledger).and_then(|()| self.rename(number))?;
            }
            Ok(true)
        })
    }
}
