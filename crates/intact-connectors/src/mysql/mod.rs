//! MySQL and MariaDB: read by the binary protocol, which keeps every bit of a float, and written by LOAD DATA LOCAL.

mod alter;
mod catalog;
mod client;
mod decode;
mod driver;
mod link;
mod load;
mod login;
mod probe;
mod settings;
mod source;
mod structure;
mod target;

use intact_core::Result;
pub(crate) use settings::Settings;

use crate::Cancel;
use crate::endpoint::Connector;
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

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(SqlTarget::boxed(target::MySqlTarget::open(self, options, cancel)?, options, cancel))
    }
}

/// A string constant that reads the same under every SQL mode.
fn literal(text: &str) -> String {
    text.bytes().fold("_utf8mb4 x'".to_owned(), |hex, byte| format!("{hex}{byte:02x}")) + "'"
}
