//! The source's declarations and key, kept in a file's metadata so that copying it back restores them.

use intact_core::dialect;
use intact_core::domain::Domain;
use intact_core::plan::Load;
use intact_core::schema::{Declaration, Table};
use intact_core::{Error, Result};
use parquet::file::metadata::KeyValue;
use serde::{Deserialize, Serialize};

const KEY: &str = "intact.schema";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    key: Vec<String>,
    columns: Vec<StoredColumn>,
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    /// Another tool may rewrite the file and keep its metadata. If this no longer matches, the origin is stale.
    stored_as: String,
    origin: Box<Declaration>,
}

/// For rows that are added to `old`, only what holds for both.
pub(super) fn describe(load: &Load, old: Option<&Table>) -> Result<KeyValue> {
    let columns = load.columns.iter().filter_map(|column| {
        let agrees =
            old.is_none_or(|old| old.columns.iter().any(|own| own.name == column.name && own.origin == column.origin));
        let origin = column.origin.clone().filter(|_| agrees)?;
        Some(StoredColumn { name: column.name.clone(), stored_as: column.ty.name.clone(), origin })
    });
    let key = old.map_or_else(|| load.key_names().map(str::to_owned).collect(), |old| old.key.clone());
    let stored = Stored { version: VERSION, key, columns: columns.collect() };
    Ok(KeyValue::new(KEY.to_owned(), serde_json::to_string(&stored).map_err(Error::failed)?))
}

pub(super) fn restore(pairs: &[KeyValue], table: &mut Table) -> Result<()> {
    let Some(text) = pairs.iter().find(|pair| pair.key == KEY).and_then(|pair| pair.value.as_deref()) else {
        return Ok(());
    };
    let stored: Stored =
        crate::files::read_versioned(text, VERSION).map_err(|error| error.context(format!("its metadata `{KEY}`")))?;
    for StoredColumn { name, stored_as, origin } in stored.columns {
        let Some(column) = table.columns.iter_mut().find(|column| column.name == name && column.ty.name == stored_as)
        else {
            continue;
        };
        // Blanks that were padding in the source still are.
        let was_padded = |domain: &Domain| matches!(domain, Domain::Text(text) if text.padded);
        match (&mut column.ty.domain, dialect::restore(&origin).map(|ty| ty.domain)) {
            (Domain::Text(text), Some(was)) => text.padded = was_padded(&was),
            (Domain::List(element), Some(Domain::Array(was))) => {
                if let Domain::Text(text) = &mut **element {
                    text.padded = was_padded(&was);
                }
            }
            _ => {}
        }
        column.origin = Some(origin);
    }
    if stored.key.iter().all(|name| table.columns.iter().any(|column| column.name == *name)) {
        table.key = stored.key;
    }
    Ok(())
}
