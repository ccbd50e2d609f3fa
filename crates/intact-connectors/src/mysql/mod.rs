//! MySQL and MariaDB: read by the binary protocol, which keeps every bit of a float, and written by LOAD DATA LOCAL.

mod alter;
mod catalog;
mod changes;
mod client;
mod cursors;
mod decode;
mod driver;
mod encode;
mod link;
mod load;
mod login;
mod probe;
mod reader;
mod replay;
mod scout;
mod sessions;
mod settings;
mod socket;
mod source;
mod structure;
mod target;

use intact_core::Result;
use intact_core::dialect::mysql::literal;
pub(crate) use settings::Settings;

use crate::Cancel;
use crate::endpoint::Connector;
use crate::follow::{Cursors, Log};
use crate::source::Source;
use crate::sql::SqlTarget;
use crate::target::{Target, TargetOptions};

impl Connector for Settings {
    fn label(&self) -> String {
        self.label.clone()
    }

    fn source(&self, cancel: &Cancel) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::MySqlSource::open(self, cancel)?))
    }

    fn log(&self, cancel: &Cancel) -> Result<Option<Box<dyn Log>>> {
        Ok(Some(Box::new(changes::MySqlLog::open(self, cancel)?)))
    }

    fn shown_position(&self, position: &str) -> Option<String> {
        serde_json::from_str(position).ok().map(|changes::Place { file, offset, .. }| format!("{file}:{offset}"))
    }

    fn cursors(&self, cancel: &Cancel) -> Result<Option<Box<dyn Cursors>>> {
        Ok(Some(Box::new(cursors::MySqlCursors {
            client: client::Client::connect(self, cancel)?,
            cancel: cancel.clone(),
        })))
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(SqlTarget::boxed(target::MySqlTarget::open(self, options, cancel)?, options, cancel))
    }
}
