//! A landing zone of Fabric Open Mirroring: a folder for each table, with numbered Parquet files that Fabric takes away.

mod changes;
mod folder;
mod target;

use std::path::PathBuf;

use intact_core::dialect::mirror::FabricMirror;
use intact_core::{Error, Result};

use crate::Cancel;
use crate::cloud::Address;
use crate::endpoint::Connector;
use crate::target::{Target, TargetOptions};

pub(crate) struct Zone {
    path: PathBuf,
    dialect: FabricMirror,
}

impl Zone {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (path, option) = text.split_once('?').unwrap_or((text, "types=fabric"));
        let is_lake = Address::parse(path)?.is_some_and(|address| address.host.is_some());
        if path.is_empty() || (path.contains("://") && !is_lake) {
            return Err(Error::usage("a landing zone is a folder, or its URL in OneLake").with_help(
                "the forms are fabric-mirror:FOLDER and \
                 fabric-mirror:https://onelake.dfs.fabric.microsoft.com/WORKSPACE/DATABASE/Files/LandingZone",
            ));
        }
        match option {
            "types=fabric" | "types=standard" => {
                Ok(Self { path: path.into(), dialect: FabricMirror { is_standard: option == "types=standard" } })
            }
            _ => {
                Err(Error::usage("fabric-mirror has no such option")
                    .with_help("choose from types=fabric, types=standard"))
            }
        }
    }
}

impl Connector for Zone {
    fn label(&self) -> String {
        format!("fabric-mirror:{}", self.path.display())
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(Box::new(target::MirrorTarget::new(self, options, cancel)?))
    }
}
