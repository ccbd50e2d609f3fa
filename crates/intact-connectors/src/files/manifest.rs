//! The list of the whole files that runs have put in a folder.

use std::collections::BTreeMap;

use intact_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Place;

const NAME: &str = "_intact_manifest.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    version: u32,
    /// By path within the folder.
    pub files: BTreeMap<String, Listed>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Listed {
    pub rows: u64,
    pub bytes: u64,
}

/// Reads JSON that has a `version`, unless a later release wrote it.
pub(crate) fn read_versioned<T: DeserializeOwned>(text: &str, known: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged = |error| Error::failed(format!("it is damaged ({error})"));
    match serde_json::from_str(text).map_err(damaged)? {
        Versioned { version } if version > known => {
            Err(Error::failed(format!("it has version {version}, from a newer release")).with_help("upgrade Intact"))
        }
        _ => serde_json::from_str(text).map_err(damaged),
    }
}

impl Manifest {
    pub fn read(folder: &Place) -> Result<Self> {
        let path = folder.join(NAME);
        let Some(text) = path.text()? else { return Ok(Self { version: VERSION, files: BTreeMap::new() }) };
        read_versioned(&text, VERSION)
            .map_err(|error| error.context(path.display()).with_help("remove it, and a new one is started"))
    }

    /// The caller holds the folder's lock.
    pub fn write(mut self, folder: &Place) -> Result<()> {
        folder.list_anew()?;
        self.files.retain(|name, _| folder.join(name).exists());
        let text = serde_json::to_string_pretty(&self).map_err(Error::failed)? + "\n";
        folder.join(NAME).rewrite(&format!(".{NAME}"), &text)
    }
}
