//! One table's folder: what it is known to hold, and giving a file the next number.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use intact_core::Result;
use intact_core::dialect::Dialect;
use intact_core::dialect::mirror::FabricMirror;
use intact_core::plan::Load;
use intact_core::schema::{Column, Existing, Table, TableName};
use serde::{Deserialize, Serialize};

use super::super::file::ParquetFile;
use crate::files::{at, file_name, in_folder, read_versioned, rewrite, sync_folder};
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

pub(super) struct TableFolder(pub PathBuf);

/// A table's folder within a zone.
pub(super) fn relative(table: &TableName) -> PathBuf {
    PathBuf::from_iter(table.schema.iter().map(|schema| format!("{schema}.schema")).chain([table.name.clone()]))
}

/// A data file's number, and whether it is published.
fn number_of(name: &str) -> Option<(u64, bool)> {
    let digits = name.strip_prefix('_').unwrap_or(name).strip_suffix(".parquet").filter(|digits| digits.len() == 20)?;
    Some((digits.parse().ok()?, !name.starts_with('_')))
}

impl TableFolder {
    fn read(&self) -> Result<Option<Ledger>> {
        let path = self.0.join(LEDGER);
        match fs::read_to_string(&path) {
            Ok(text) => read_versioned(&text, VERSION).map(Some).map_err(|error| error.context(path.display())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(at(&path)(error)),
        }
    }

    fn write(&self, name: &str, body: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string(body).map_err(at(&self.0))?;
        rewrite(&self.0.join(name), &self.0.join("_intact_new"), &text)
    }

    fn numbers(&self) -> Result<Vec<(u64, bool)>> {
        let entries = match self.0.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(at(&self.0))?,
        };
        Ok(entries.iter().filter_map(|entry| number_of(&file_name(&entry.path()))).collect())
    }

    pub fn exists(&self) -> bool {
        self.0.join(LEDGER).exists()
    }

    pub fn has_rows(&self) -> Result<bool> {
        Ok(self.read()?.is_some_and(|ledger| ledger.has_rows))
    }

    pub fn describe(&self, name: &TableName) -> Result<Option<Existing>> {
        let mut existing =
            Existing { table: Table::new(name.clone()), unique_keys: Vec::new(), has_rows: false, obstacle: None };
        let Some(ledger) = self.read()? else {
            existing.obstacle = Some("another writer has made its folder, so its types are not known".to_owned());
            return Ok((self.0.join(METADATA).exists() || !self.numbers()?.is_empty()).then_some(existing));
        };
        let has_waiting = self.numbers()?.iter().any(|(_, is_published)| !is_published);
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
        fs::create_dir_all(&self.0).map_err(at(&self.0))?;
        self.0.ancestors().skip(1).take(2).try_for_each(sync_folder)?;
        in_folder(&self.0, || {
            let mut ledger = self.read()?.unwrap_or_default();
            self.release(&mut ledger)?;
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

    /// Publishes the files that have got their numbers. Each is in the ledger before Fabric can take it.
    fn release(&self, ledger: &mut Ledger) -> Result<()> {
        let mut numbers = self.numbers()?;
        numbers.sort_unstable();
        for (number, is_published) in numbers {
            ledger.last = ledger.last.max(number);
            if is_published {
                continue;
            }
            let [waiting, published] = ["_", ""].map(|mark| self.0.join(format!("{mark}{number:020}.parquet")));
            if published.exists() {
                return Err(
                    at(&published)("another writer has published it").with_help(intact_core::dialect::mirror::REBUILD)
                );
            }
            ledger.has_rows = ledger.has_rows || ParquetFile::open(&waiting)?.metadata().file_metadata().num_rows() > 0;
            self.write(LEDGER, ledger)?;
            boundary("file-counted");
            fs::rename(&waiting, &published).map_err(at(&published)).and_then(|()| sync_folder(&self.0))?;
        }
        Ok(())
    }

    /// Publishes what a crash has left waiting, and then this file, which is whole and synced. It is moved, so it
    /// can get only one number. `false` if the table is gone.
    pub fn publish(&self, file: Option<&Path>) -> Result<bool> {
        in_folder(&self.0, || {
            let Some(mut ledger) = self.read()? else { return Ok(false) };
            self.release(&mut ledger)?;
            if let Some(file) = file {
                let waiting = self.0.join(format!("_{:020}.parquet", ledger.last.saturating_add(1)));
                fs::rename(file, &waiting).map_err(at(&waiting)).and_then(|()| sync_folder(&self.0))?;
                file.parent().map(sync_folder).transpose()?;
                boundary("file-numbered");
                self.release(&mut ledger)?;
            }
            Ok(true)
        })
    }
}
