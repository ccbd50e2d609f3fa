//! Parquet files, through the column readers and writers, so that no value passes through Arrow's types.

mod file;
mod folder;
mod leaf;
mod manifest;
mod metadata;
mod nested;
mod schema;
mod source;
mod target;
mod write;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use intact_core::{Error, Result};

use crate::Cancel;
use crate::endpoint::Connector;
use crate::source::Source;
use crate::target::{Target, TargetOptions};

/// One file, or a folder of tables.
#[derive(Clone)]
pub(crate) struct Location {
    path: PathBuf,
}

impl Location {
    pub(crate) fn new(path: &str) -> Self {
        Self { path: path.into() }
    }
}

impl Connector for Location {
    fn label(&self) -> String {
        format!("parquet:{}", self.path.display())
    }

    fn source(&self, _cancel: &Cancel) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::ParquetSource::open(&self.path)?))
    }

    fn target(&self, options: &TargetOptions, _cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(Box::new(target::ParquetTarget::new(&self.path, options.if_exists)))
    }
}

/// An error of the file system or the library, with the file that it is about.
fn at<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| {
        let error =
            Error::failed(format!("{}: {}", path.display(), cause.to_string().trim_start_matches("External: ")));
        if error.to_string().contains("No space left") {
            error.with_help("free space, then run the command again")
        } else {
            error
        }
    }
}
