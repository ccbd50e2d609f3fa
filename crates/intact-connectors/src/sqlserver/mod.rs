//! SQL Server 2016 and later, Azure SQL, and SQL database in Fabric, on Microsoft's `mssql-tds`.

mod alter;
mod babelfish;
mod catalog;
mod changes;
mod client;
mod code_page;
mod column;
mod cursors;
mod decode;
mod encode;
mod entra;
mod load;
mod replay;
mod server;
mod settings;
mod source;
mod structure;
mod target;
#[cfg(test)]
mod tests;

use intact_core::Result;

use crate::Cancel;
use crate::endpoint::Connector;
use crate::follow::{Cursors, Log};
use crate::source::Source;
use crate::sql::SqlTarget;
use crate::target::{Target, TargetOptions};
pub(crate) use settings::Settings;

impl Connector for Settings {
    fn label(&self) -> String {
        self.label.clone()
    }

    fn source(&self, cancel: &Cancel) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::SqlServerSource::open(self, cancel)?))
    }

    fn log(&self, cancel: &Cancel) -> Result<Option<Box<dyn Log>>> {
        Ok(Some(Box::new(changes::SqlServerLog::open(self, cancel)?)))
    }

    fn cursors(&self, cancel: &Cancel) -> Result<Option<Box<dyn Cursors>>> {
        Ok(Some(Box::new(cursors::SqlServerCursors::open(self, cancel)?)))
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(SqlTarget::boxed(target::SqlServerTarget::open(self, options, cancel)?, options, cancel))
    }
}
