//! CSV, JSON and JSON Lines files.
//!
//! A reader hands on each value's text as the file has it. What the whole file shows of a column goes to the planner,
//! and each target then reads the text as its own column's type.

mod csv;
mod file;
mod folder;
mod format;
mod input;
mod json;
mod plain;
mod records;
mod scan;
mod section;
mod seen;
mod source;
mod target;
mod write;

use std::path::PathBuf;

use intact_core::Result;
use intact_core::dialect::Engine;
use intact_core::selector::Selector;

use crate::Cancel;
use crate::endpoint::Connector;
use crate::source::Source;
use crate::target::{Target, TargetOptions};
pub(crate) use folder::engine_of;
pub(crate) use format::Format;
pub use format::{Compression, DataFormat, EmptyRows, Exports, TextFormat};
pub(crate) use records::{Field, Records};

/// One file, a folder of tables, or `-` for standard input.
pub(crate) struct Location {
    pub engine: Engine,
    pub path: PathBuf,
    pub format: TextFormat,
    /// Each wins over `format`, and over those before it.
    pub tables: Vec<(Selector, TextFormat)>,
}

impl Connector for Location {
    fn label(&self) -> String {
        format!("{}:{}", self.engine, self.path.display())
    }

    fn source(&self, cancel: &Cancel) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::TextSource::open(self, cancel)?))
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(Box::new(target::TextTarget::new(self, options, cancel)?))
    }
}
