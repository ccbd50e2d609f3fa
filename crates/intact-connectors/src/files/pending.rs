//! The files in a table's folder that do not count: a copy's own until all are in place, and then those it replaces.
//! Writing or removing this list is the one step by which a table of several files changes.

use std::collections::BTreeSet;

use intact_core::Result;
use serde::{Deserialize, Serialize};

use super::manifest::read_versioned;
use super::{Place, at, file_name};

pub(super) const NAME: &str = "_intact_pending.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Pending {
    version: u32,
    files: BTreeSet<String>,
}

pub(super) fn read(folder: &Place) -> Result<Option<BTreeSet<String>>> {
    let list = folder.join(NAME);
    let found = list.text()?.map(|text| read_versioned::<Pending>(&text, VERSION)).transpose();
    Ok(found.map_err(|error| error.context(list.display()))?.map(|pending| pending.files))
}

pub(super) fn write(folder: &Place, files: &BTreeSet<String>) -> Result<()> {
    let text = serde_json::to_string(&Pending { version: VERSION, files: files.clone() }).map_err(at(folder))?;
    folder.join(NAME).rewrite(&format!(".{NAME}"), &text)
}

/// Removes the files that do not count, and then their list.
pub(super) fn sweep(folder: &Place) -> Result<()> {
    let Some(files) = read(folder)? else { return Ok(()) };
    let mut own = files.iter().filter(|name| **name == file_name(name.as_ref()));
    own.try_for_each(|name| folder.join(name).remove())?;
    folder.sync().and_then(|()| folder.join(NAME).remove())
}
