//! SQLite, bundled.

mod alter;
mod catalog;
mod cursors;
mod lock;
mod replay;
mod source;
mod structure;
mod target;

use std::path::PathBuf;
use std::time::Duration;

use intact_core::{Cause, Error, Result};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};

use crate::Cancel;
use crate::cancel::Hook;
use crate::endpoint::{Connector, canonical};
use crate::follow::Cursors;
use crate::source::Source;
use crate::sql::{Connection, Row, SqlTarget};
use crate::target::{Target, TargetOptions};

#[derive(Clone)]
pub(crate) struct Database {
    path: PathBuf,
}

impl Database {
    pub(crate) fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// The state of a sync whose rows go elsewhere.
    #[cfg(any(feature = "fabric-mirror", feature = "kafka", feature = "pubsub"))]
    pub(crate) fn replica(&self, source: &str, cancel: &Cancel) -> Result<Box<dyn crate::follow::Replica + '_>> {
        Ok(Box::new(crate::sql::SqlReplica::open(self, None, source, cancel)?))
    }

    /// A reader's lock would keep a writer from committing, so the whole file counts as one place.
    fn place(&self) -> String {
        canonical(&self.path)
    }

    fn lock_path(&self) -> PathBuf {
        PathBuf::from(self.place() + "-intact-lock")
    }

    fn open(&self, flags: OpenFlags, cancel: &Cancel) -> Result<Client> {
        // An absolute path is never taken for `:memory:` or a URI.
        let path = std::path::absolute(&self.path).map_err(Error::failed)?;
        let driver =
            rusqlite::Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX).map_err(failure)?;
        driver.busy_timeout(Duration::from_secs(5)).map_err(failure)?;
        let handle = driver.get_interrupt_handle();
        Ok(Client {
            driver,
            cancel: cancel.clone(),
            _interrupt: cancel.hook(move || handle.interrupt()),
            run_lock: None,
        })
    }
}

impl Connector for Database {
    fn label(&self) -> String {
        format!("sqlite:{}", self.path.display())
    }

    fn source(&self, cancel: &Cancel) -> Result<Box<dyn Source>> {
        self.path.metadata().map_err(|error| Error::failed(error).with_help("check the path"))?;
        Ok(Box::new(source::SqliteSource::open(self, cancel)?))
    }

    fn cursors(&self, cancel: &Cancel) -> Result<Option<Box<dyn Cursors>>> {
        Ok(Some(Box::new(cursors::SqliteCursors(self.open(OpenFlags::SQLITE_OPEN_READ_ONLY, cancel)?))))
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        Ok(SqlTarget::boxed(self.clone(), options, cancel))
    }
}

pub(crate) struct Client {
    driver: rusqlite::Connection,
    cancel: Cancel,
    _interrupt: Hook,
    run_lock: Option<lock::RunLock>,
}

impl Connection for Client {
    fn execute(&mut self, sql: &str) -> Result<u64> {
        self.cancel.check()?;
        Ok(self.driver.execute(sql, []).map_err(failure)? as u64)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.cancel.check()?;
        let mut statement = self.driver.prepare(sql).map_err(failure)?;
        let count = statement.column_count();
        let text = |value: ValueRef<'_>| match value {
            ValueRef::Integer(int) => int.to_string(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        };
        let rows = statement.query_map([], |row| (0..count).map(|at| row.get_ref(at).map(text)).collect());
        rows.and_then(Iterator::collect).map_err(failure)
    }
}

fn failure(error: rusqlite::Error) -> Error {
    let cause = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => Cause::Passing,
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
            Cause::Surroundings
        }
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => Cause::Data,
        _ => Cause::Other,
    };
    let help = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => "close what else is using the file, then run the command again",
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            "check that the disk has room, then run the command again"
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "check that it is a whole, unencrypted SQLite database"
        }
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
            "check the path, and the permissions of the file and its folder"
        }
        _ => return Error::failed(error).because(cause),
    };
    Error::failed(error).with_help(help).because(cause)
}
