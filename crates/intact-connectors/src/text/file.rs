//! One text file, or a section of it.

use intact_core::schema::Places;
use intact_core::{Error, Result};

use super::input::{self, Bytes};
use super::section::Section;
use crate::files::{Place, Stamp, at};

#[derive(Clone)]
pub(super) struct TextFile {
    pub path: Place,
    /// For messages.
    pub shown: String,
    pub stamp: Option<Stamp>,
    /// Set where it stands for only a part of the file.
    pub section: Option<Section>,
}

impl TextFile {
    pub fn new(path: Place) -> Self {
        Self { shown: path.display().to_string(), stamp: path.stamp(), path, section: None }
    }

    pub fn open(&self) -> Result<Bytes> {
        input::open(&self.path, self.section.as_ref().map(|section| section.bytes.clone())).map_err(at(&self.path))
    }

    pub fn failed(&self, line: u64, message: impl std::fmt::Display) -> Error {
        Error::failed(format!("{}, line {line}: {message}", self.shown))
    }

    /// Counts one more of something, at this line.
    pub fn count(&self, places: &mut Option<Places>, line: u64) {
        places.get_or_insert_with(|| Places { count: 0, first: format!("{}, line {line}", self.shown) }).count += 1;
    }
}
