//! A landing zone of Fabric Open Mirroring: a folder for each table, with numbered Parquet files that Fabric takes away.

mod changes;
mod folder;
mod target;

use std::path::PathBuf;

use intact_core::dialect::mirror::FabricMirror;
use intact_core::{Error, Result};

use crate::Cancel;
use crate::endpoint::Connector;
use crate::target::{Target, TargetOptions};

#[derive(Clone)]
pub(crate) struct Zone {
    path: PathBuf,
    dialect: FabricMirror,
}

impl Zone {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (path, option) = text.split_once('?').unwrap_or((text, "types=fabric"));
        if path.is_empty() || path.contains("://") {
            return Err(Error::usage("a landing zone must be a folder; this release cannot reach OneLake by its URL")
                .with_help("the form is fabric-mirror:FOLDER"));
        }
        match option {
            "types=fabric" | "types=standard" => {
                Ok(Self { path: path.into(), dialect: FabricMirror { is_standard: option == "types=standard" } })
            }
            _ => Err(Error::usage(format!("`{option}` is not an option of fabric-mirror"))
                .with_help("choose from types=fabric, types=standard")),
        }
    }
}

impl Connector for Zone {
    fn label(&self) -> String {
        format!("fabric-mirror:{}", self.path.display())
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(Box::new(target::MirrorTarget::new(self, options, cancel)))
    }
}
