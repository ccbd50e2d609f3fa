//! PostgreSQL, with rows in its binary format in both directions.

mod alter;
mod catalog;
mod changes;
mod client;
mod cursors;
mod decode;
mod encode;
mod fault;
mod grants;
mod load;
mod login;
mod nudger;
mod reader;
mod replay;
mod settings;
mod snapshot;
mod source;
mod split;
mod structure;
mod target;
mod wire;

pub(crate) use decode::decode_batch;
use intact_core::Result;
use intact_core::value::calendar::midnight;
pub(crate) use settings::Settings;

use crate::Cancel;
use crate::endpoint::Connector;
use crate::follow::{Cursors, Log};
use crate::source::Source;
use crate::sql::SqlTarget;
use crate::target::{Target, TargetOptions};

/// Dates and times count from here.
const EPOCH: i128 = midnight(2000, 1, 1);

/// The sign word of a binary `numeric`.
mod sign {
    pub const POSITIVE: u16 = 0;
    pub const NEGATIVE: u16 = 0x4000;
    pub const NAN: u16 = 0xC000;
    pub const INFINITY: u16 = 0xD000;
    pub const NEGATIVE_INFINITY: u16 = 0xF000;
}

impl Connector for Settings {
    fn label(&self) -> String {
        self.label.clone()
    }

    fn source(&self, cancel: &Cancel) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::PostgresSource::open(self, cancel)?))
    }

    fn log(&self, cancel: &Cancel) -> Result<Option<Box<dyn Log>>> {
        Ok(Some(Box::new(changes::PostgresLog::open(self, cancel)?)))
    }

    fn keeps_log_for_readers(&self) -> bool {
        true
    }

    fn shown_position(&self, position: &str) -> Option<String> {
        changes::shown(position)
    }

    fn cursors(&self, cancel: &Cancel) -> Result<Option<Box<dyn Cursors>>> {
        Ok(Some(Box::new(cursors::PostgresCursors(client::Client::connect(self, cancel)?))))
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(SqlTarget::boxed(target::PostgresTarget::open(self, options, cancel)?, options, cancel))
    }
}
