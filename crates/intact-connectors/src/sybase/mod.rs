//! SAP (Sybase) ASE, through FreeTDS, which is loaded only when it is needed.

mod catalog;
mod client;
mod cursors;
mod field;
#[expect(unsafe_code, reason = "it is the boundary to a C library")]
mod freetds;
mod load;
mod replay;
mod settings;
mod source;
mod target;
mod text;
mod types;

use intact_core::Result;
pub(crate) use settings::Settings;

use crate::Cancel;
use crate::endpoint::Connector;
use crate::follow::Cursors;
use crate::source::Source;
use crate::sql::{SqlTarget, literal};
use crate::target::{Target, TargetOptions};

impl Connector for Settings {
    fn label(&self) -> String {
        self.label.clone()
    }

    fn source(&self, cancel: &Cancel) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::SybaseSource::open(self, cancel)?))
    }

    fn cursors(&self, cancel: &Cancel) -> Result<Option<Box<dyn Cursors>>> {
        Ok(Some(Box::new(cursors::SybaseCursors(client::Client::connect(self, cancel)?))))
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(SqlTarget::boxed(target::SybaseTarget::open(self, options, cancel)?, options, cancel))
    }
}
