//! A session. The driver can neither be interrupted nor be trusted not to panic, so each call has a thread.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::oracle::Oracle;
use intact_core::{Cause, Error, Result};
use oracledb::{BindParameters, Cursor, ErrorKind, Metadata, ToDbValue};

use super::bind::Bind;
use super::{Settings, decode};
use crate::Cancel;
use crate::sql::table_lock::{Grab, LocksTables, TableLock};
use crate::sql::{Connection, Own, Row};

/// A database or a logon trigger may have other defaults, which would change values or how keys compare.
const SESSION: [&str; 4] = [
    "TIME_ZONE = '+00:00'",
    "NLS_CALENDAR = GREGORIAN NLS_NUMERIC_CHARACTERS = '.,' NLS_COMP = BINARY NLS_SORT = BINARY",
    "NLS_LENGTH_SEMANTICS = BYTE NLS_NCHAR_CONV_EXCP = TRUE",
    "DDL_LOCK_TIMEOUT = 30",
];
const OWN_PAGE_ROWS: u32 = 500;
const NO_TABLE: &str = "ORA-00942";
const BUSY: &str = "ORA-00054";

pub(super) fn failure(error: oracledb::Error) -> Error {
    let (code, text) = match error.kind() {
        ErrorKind::DbError(own) => (own.code(), own.message().lines().next().unwrap_or_default().to_owned()),
        _ => (0, error.to_string()),
    };
    let failed = Error::failed(text);
    let help = match (error.kind(), code) {
        (ErrorKind::DeadConnection | ErrorKind::StreamOperation | ErrorKind::UnableToRecover, _)
        // A session that is ended, a deadlock, a server that starts or stops, and a table that is only seconds old.
        | (_, 28 | 60 | 1033 | 1034 | 1089 | 1092 | 1466 | 3113 | 3114 | 8177) => return failed.because(Cause::Passing),
        (_, 1 | 1400 | 1407 | 1426 | 1438 | 1722 | 2290..=2292 | 12899 | 20000..=20999 | 31011 | 40441 | 51803..=51833) => {
            return failed.because(Cause::Data);
        }
        (ErrorKind::InvalidEncodedString, _) => "the source has text that is not valid Unicode; mend it, or leave the column out",
        (ErrorKind::InvalidServiceName(..) | ErrorKind::InvalidSid(..), _) => "`lsnrctl services` lists the names",
        (ErrorKind::TlsOperation, _) => "name the folder with the server's ewallet.pem in wallet_location",
        (ErrorKind::ServerVersionNotSupported, _) => "the driver needs Oracle 12.1 or later",
        (_, 1017) => "check the user and its password",
        (_, 28000 | 28001) => "have the account unlocked, or its password changed",
        (_, 942 | 1031 | 1045 | 41900) => "check the name, and the user's grants",
        (_, 1555 | 8181) => "raise UNDO_RETENTION, or copy with --consistency none",
        (_, 1536 | 1950 | 1652..=1654 | 1691) => "give the user a larger quota, or the tablespace more room",
        _ => return failed,
    };
    failed.with_help(help).because(Cause::Surroundings)
}

pub(super) fn is(error: &Error, code: &str) -> bool {
    error.to_string().contains(code)
}

/// Adds a last column that never changes.
///
/// The server leaves out the values that a row repeats, and says nothing of a row that repeats none. The driver would take
/// that one to repeat what the row before it did.
pub(super) fn with_constant(query: &str) -> String {
    let is_unquoted = |(at, _): &(usize, _)| query[..*at].matches('"').count().is_multiple_of(2);
    match query.match_indices(" FROM ").find(is_unquoted).filter(|_| !query.starts_with("SELECT * ")) {
        Some((at, _)) => format!("{}, 0 AS same{}", &query[..at], &query[at..]),
        None => format!("SELECT q.*, 0 AS same FROM ({query}) q"),
    }
}

pub(super) struct Client {
    session: Arc<oracledb::Connection>,
    settings: Settings,
    pub cancel: Cancel,
    /// While a transaction is open, whether it has done anything.
    transaction: Option<bool>,
    pub locks: Vec<TableLock<Self>>,
}

/// A query's rows that are still to come.
pub(super) struct Pages {
    cursor: Option<Cursor>,
    size: u32,
    pub columns: Vec<Metadata>,
}

impl Client {
    pub fn connect(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let config = settings.config.clone();
        let session = cancel.await_thread(settings.connect_timeout, move || {
            let lacking = |_| {
                Err(Error::failed(
                    "the server demands what the driver lacks: native network encryption, or an old password",
                )
                .with_help(
                    "connect by TLS, with protocol=tcps; or set the password anew, so that it gets a 12C verifier",
                ))
            };
            catch_unwind(AssertUnwindSafe(|| oracledb::connect(config).map_err(failure))).unwrap_or_else(lacking)
        })?;
        let (session, settings, cancel) = (Arc::new(session), settings.clone(), cancel.clone());
        let schema = settings.schema.as_ref().map(|name| format!("CURRENT_SCHEMA = {}", Oracle::default().quote(name)));
        let client = Self { session, settings, cancel, transaction: None, locks: Vec::new() };
        for setting in SESSION.map(str::to_owned).into_iter().chain(schema) {
            client.call(move |session| session.execute(&format!("ALTER SESSION SET {setting}"), &[]).map(drop))?;
        }
        Ok(client)
    }

    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&oracledb::Connection) -> Result<T, oracledb::Error> + Send + 'static,
    ) -> Result<T> {
        let session = self.session.clone();
        self.cancel.await_thread(Duration::MAX, move || {
            let beyond = |_| Err(Error::failed("the driver cannot read the server's answer"));
            catch_unwind(AssertUnwindSafe(|| work(&session).map_err(failure))).unwrap_or_else(beyond)
        })
    }

    pub fn version(&self) -> Result<(u32, u32)> {
        let version = self.session.version().map_err(failure)?.to_string();
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
        Ok((numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)))
    }

    /// A query's columns, without running it.
    pub fn describe(&self, query: String) -> Result<Vec<Metadata>> {
        self.call(move |session| {
            let mut statement = session.statement(&query)?.exclude_from_cache().build()?;
            statement.ensure_fully_parsed().map(|()| statement.out_metadata().to_vec())
        })
    }

    /// `size` rows are fetched at once.
    pub fn open(&self, query: String, size: u32) -> Result<Pages> {
        let cursor = self.call(move |session| {
            session.statement(&query)?.exclude_from_cache().prefetch_rows(1).fetch_array_size(size).build()?.query(&[])
        })?;
        Ok(Pages { columns: cursor.columns().to_vec(), cursor: Some(cursor), size })
    }

    /// Empty once all have come.
    pub fn page(&self, pages: &mut Pages) -> Result<Vec<oracledb::Row>> {
        let (Some(cursor), size) = (pages.cursor.take(), pages.size as usize) else { return Ok(Vec::new()) };
        let (cursor, rows) = self.call(move |_| {
            // To drop it during a panic of the driver's would end the process.
            let mut cursor = ManuallyDrop::new(cursor);
            let rows = cursor.by_ref().take(size).collect::<Result<Vec<_>, _>>();
            let (cursor, rows) = (ManuallyDrop::into_inner(cursor), rows?);
            Ok(((rows.len() == size).then_some(cursor), rows))
        })?;
        pages.cursor = cursor;
        Ok(rows)
    }

    fn texts(&self, query: &str, places: impl Fn(&[Metadata]) -> Vec<Option<usize>>) -> Result<Vec<Row>> {
        let (mut pages, mut rows) = (self.open(with_constant(query), OWN_PAGE_ROWS)?, Vec::new());
        let places = places(pages.columns.split_last().map_or(&[], |(_, own)| own));
        while pages.cursor.is_some() {
            for mut row in self.page(&mut pages)? {
                let text =
                    |place: &Option<usize>| place.map_or(Ok(String::new()), |place| decode::text(&mut row, place));
                rows.push(places.iter().map(text).collect::<Result<_>>()?);
            }
        }
        Ok(rows)
    }

    /// Columns of a catalog view, with empty text for one that this release lacks.
    pub fn view<const N: usize>(&self, rest: &str, names: [&str; N]) -> Result<Vec<[String; N]>> {
        let places = |columns: &[Metadata]| {
            names.map(|name| columns.iter().position(|column| column.name().eq_ignore_ascii_case(name))).to_vec()
        };
        Ok(self
            .texts(&format!("SELECT * FROM {rest}"), places)?
            .into_iter()
            .filter_map(|row| row.try_into().ok())
            .collect())
    }

    /// Runs a statement once for each row of values, and says how many rows it changed.
    pub fn execute_array(&mut self, sql: String, rows: Vec<Vec<Bind>>) -> Result<u64> {
        let commits = self.transaction.as_mut().map(|has_work| *has_work = true).is_none();
        self.call(move |session| {
            let values: Vec<Vec<&dyn ToDbValue>> =
                rows.iter().map(|row| row.iter().map(Bind::value).collect()).collect();
            let changed = match values.as_slice() {
                [row] => session.execute(&sql, row)?.rows_affected(),
                _ => {
                    let rows = Vec::from_iter(values.iter().map(Vec::as_slice));
                    session.execute_batch(&sql, BindParameters::Slice(&rows))?.rows_affected()
                }
            };
            if commits { session.commit().map(|()| changed) } else { Ok(changed) }
        })
    }
}

impl Connection for Client {
    fn execute(&mut self, sql: &str) -> Result<u64> {
        match sql {
            "BEGIN" => _ = self.transaction.get_or_insert(false),
            "COMMIT" | "ROLLBACK" => {
                let commits = sql == "COMMIT";
                self.transaction = None;
                self.call(move |session| if commits { session.commit() } else { session.rollback() })?;
            }
            _ if !["CREATE ", "ALTER ", "DROP "].iter().any(|word| sql.starts_with(word)) => {
                return self.execute_array(sql.to_owned(), vec![Vec::new()]);
            }
            // Here it would commit that work.
            _ if self.transaction == Some(true) => return Self::connect(&self.settings, &self.cancel)?.execute(sql),
            _ => {
                let sql = sql.to_owned();
                self.call(move |session| session.execute(&sql, &[]).map(drop))?;
            }
        }
        Ok(0)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.texts(sql, |columns| (0..columns.len()).map(Some).collect())
    }

    fn insert<const N: usize>(&mut self, table: &str, rows: &[[Own<'_>; N]]) -> Result<()> {
        let bind = |value: &Own<'_>| match value {
            Own::Number(number) => number.to_string().parse().map(Bind::Number).map_err(failure),
            Own::Text(text) => Ok(Bind::Text((*text).to_owned())),
        };
        let rows = rows.iter().map(|row| row.iter().map(bind).collect()).collect::<Result<_>>()?;
        let marks = Vec::from_iter((1..=N).map(|number| format!(":{number}"))).join(", ");
        self.execute_array(format!("INSERT INTO {table} VALUES ({marks})"), rows).map(drop)
    }

    fn long_text(text: &str) -> String {
        let pieces = text.as_bytes().chunks(4000).map(|piece| format!("TO_CLOB('{}')", String::from_utf8_lossy(piece)));
        Vec::from_iter(pieces).join(" || ")
    }

    fn drop_table(&mut self, table: &str) -> Result<()> {
        self.execute(&format!("DROP TABLE {table} PURGE"))
            .map(drop)
            .or_else(|error| is(&error, NO_TABLE).then_some(()).ok_or(error))
    }

    fn ping(&mut self) -> Result<()> {
        self.locks.iter_mut().try_for_each(TableLock::check)?;
        self.call(oracledb::Connection::ping)
    }

    fn first(&mut self, columns: &str, rest: &str) -> Result<Option<Row>> {
        Ok(self.query(&format!("SELECT {columns} FROM {rest} FETCH FIRST 1 ROWS ONLY"))?.pop())
    }

    fn any(&mut self, sql: &str) -> Result<bool> {
        Ok(!self.query(&format!("{sql} FETCH FIRST 1 ROWS ONLY"))?.is_empty())
    }
}

impl LocksTables for Client {
    fn grab(&mut self, table: &str) -> Result<Grab> {
        self.execute("BEGIN")?;
        let Err(error) = self.execute(&format!("LOCK TABLE {table} IN EXCLUSIVE MODE NOWAIT")) else {
            return Ok(Grab::Taken);
        };
        self.execute("ROLLBACK")?;
        match () {
            () if is(&error, BUSY) => Ok(Grab::Busy),
            () if is(&error, NO_TABLE) => Ok(Grab::Missing),
            () => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::with_constant;

    #[test]
    fn every_row_gets_a_value_that_repeats() {
        assert_eq!(with_constant(r#"SELECT "a FROM b" FROM t"#), r#"SELECT "a FROM b", 0 AS same FROM t"#);
        assert_eq!(with_constant("SELECT * FROM t"), "SELECT q.*, 0 AS same FROM (SELECT * FROM t) q");
    }
}
