//! One blocking connection, with the session settings that make the server's text canonical.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join;
use intact_core::{Cause, Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::error::SqlState;
use tokio_postgres::{SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Settings;
use crate::Cancel;
use crate::cancel::Hook;
use crate::sql::{Connection, Row};
use crate::with_causes;

/// With `row_security` off, a policy that would hide rows is an error and not a shorter table.
pub(super) const SESSION: &str = "SET timezone = 'UTC'; SET datestyle = 'ISO, YMD'; SET intervalstyle = postgres; \
    SET extra_float_digits = 3; SET bytea_output = hex; SET standard_conforming_strings = on; SET array_nulls = on; \
    SET xmloption = content; SET quote_all_identifiers = off; SET row_security = off; SET synchronize_seqscans = off; \
    SET jit = off; SELECT pg_catalog.set_config(name, '0', false) FROM unnest(ARRAY['statement_timeout', \
    'idle_in_transaction_session_timeout', 'idle_session_timeout', 'transaction_timeout']) name \
    WHERE pg_catalog.current_setting(name, true) IS NOT NULL";

/// The server sends rows 8 kB at a time, and to be woken for each costs both sides more than the rows do.
const NAP: Duration = Duration::from_micros(500);

pub(crate) struct Client {
    pub(super) driver: tokio_postgres::Client,
    /// After the driver, so that it is dropped after it.
    pub(super) link: Link,
    cancel: Cancel,
    /// Statements that go with the next, each with its semicolon.
    waiting: String,
    _interrupt: Hook,
}

/// What moves the connection's bytes, while a call is waiting on it.
pub(super) struct Link {
    runtime: Runtime,
    task: tokio::task::JoinHandle<Result<(), tokio_postgres::Error>>,
    naps: Arc<AtomicBool>,
}

impl Link {
    /// Whether to let bytes gather for a moment whenever none are there, as pays within a long stream of them.
    pub(super) fn set_napping(&self, naps: bool) {
        self.naps.store(naps, Ordering::Relaxed);
    }

    pub(super) fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // A moment to say goodbye, so that the server logs no broken connection.
        let _ = self.runtime.block_on(async { tokio::time::timeout(Duration::from_millis(100), &mut self.task).await });
    }
}

fn runtime(naps: Arc<AtomicBool>) -> Result<Runtime> {
    let nap = move || _ = naps.load(Ordering::Relaxed).then(|| std::thread::sleep(NAP));
    Builder::new_current_thread().enable_all().on_thread_park(nap).build().map_err(Error::failed)
}

fn connector(settings: &Settings) -> MakeRustlsConnect {
    MakeRustlsConnect::new((*settings.tls).clone())
}

/// Tries each way that the `sslmode` allows. The next is worth trying only if TLS, or the lack of it, was the trouble.
fn log_in(settings: &Settings) -> Result<(tokio_postgres::Client, Link)> {
    let naps = Arc::<AtomicBool>::default();
    let runtime = runtime(naps.clone())?;
    let mut first_error = None;
    for config in &settings.attempts {
        match runtime.block_on(config.connect(connector(settings))) {
            Ok((driver, connection)) => return Ok((driver, Link { task: runtime.spawn(connection), runtime, naps })),
            Err(error)
                if error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
                    || error.to_string().contains("TLS") =>
            {
                first_error.get_or_insert_with(|| login_failure(&error));
            }
            Err(error) => return Err(login_failure(&error)),
        }
    }
    Err(first_error.unwrap_or_else(|| Error::failed("no way to connect is allowed")))
}

impl Client {
    pub(super) fn connect(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        // The driver's own limit is for each host's socket, and does not cover a server that never answers.
        let limit = settings.attempts.first().and_then(|config| {
            config.get_connect_timeout()?.checked_mul(config.get_hosts().len().max(1).try_into().ok()?)
        });
        let own = settings.clone();
        let (driver, link) = cancel.await_thread(limit.unwrap_or(Duration::MAX), move || log_in(&own))?;
        let (token, tls) = (driver.cancel_token(), connector(settings));
        let interrupt =
            cancel.hook(move || drop(runtime(Arc::default()).map(|own| own.block_on(token.cancel_query(tls.clone())))));
        let mut client = Self { driver, link, cancel: cancel.clone(), waiting: String::new(), _interrupt: interrupt };
        client.execute(SESSION)?;
        Ok(client)
    }

    fn run(&mut self, sql: &str) -> Result<Vec<SimpleQueryMessage>> {
        self.cancel.check()?;
        let sql = std::mem::take(&mut self.waiting) + sql;
        self.link.wait(self.driver.simple_query(&sql)).map_err(failure)
    }

    /// Prepares a statement in one round trip with those that are waiting.
    pub(super) fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.cancel.check()?;
        let waiting = std::mem::take(&mut self.waiting);
        let (ran, prepared) = self.link.wait(join(self.driver.batch_execute(&waiting), self.driver.prepare(sql)));
        ran.and(prepared).map_err(failure)
    }
}

impl Connection for Client {
    fn execute(&mut self, sql: &str) -> Result<u64> {
        Ok(if let Some(SimpleQueryMessage::CommandComplete(rows)) = self.run(sql)?.last() { *rows } else { 0 })
    }

    fn execute_soon(&mut self, sql: &str) -> Result<()> {
        self.waiting.extend([sql, "; "]);
        Ok(())
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let row = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| row.get(at).unwrap_or_default().to_owned()).collect())
            }
            _ => None,
        };
        Ok(self.run(sql)?.iter().filter_map(row).collect())
    }
}

fn login_failure(error: &tokio_postgres::Error) -> Error {
    let text = error.as_db_error().map_or_else(|| with_causes(error), |error| error.message().to_owned());
    let help = match error.code() {
        Some(&SqlState::INVALID_CATALOG_NAME) => "check the database's name; Intact creates tables, but no database",
        Some(&SqlState::TOO_MANY_CONNECTIONS) => "use fewer connections with --jobs",
        _ if text.contains("password") => {
            "give the password in the URL, in PGPASSWORD, or in a password file with mode 0600"
        }
        Some(_) => "check the user, the database and the server's pg_hba.conf",
        None if text.contains("TLS") => {
            "check sslmode, the host's name, and that sslrootcert is the server's authority"
        }
        None => "check the host and port, and that the server is running",
    };
    Error::failed(text).with_help(help).because(cause(error))
}

fn cause(error: &tokio_postgres::Error) -> Cause {
    error.code().map_or(Cause::Passing, |state| cause_of_code(state.code()))
}

pub(super) fn cause_of_code(code: &str) -> Cause {
    match (code.get(..2).unwrap_or_default(), code) {
        ("08", _) | (_, "57P01" | "57P02" | "57P03" | "40001" | "40P01" | "53300" | "55P03") => Cause::Passing,
        // A trigger's own refusal, and a value that is too large for an index.
        ("22" | "23", _) | (_, "P0001" | "54000") => Cause::Data,
        ("53" | "58", _) | (_, "42501" | "57014") => Cause::Surroundings,
        _ => Cause::Other,
    }
}

pub(super) fn failure(error: tokio_postgres::Error) -> Error {
    const GONE: &str = "see why the server went away, then run the command again";
    let Some(refusal) = error.as_db_error() else {
        return Error::failed(format!("the connection to the server was lost: {}", with_causes(&error)))
            .with_help(GONE)
            .because(Cause::Passing);
    };
    let detail = refusal.detail().map(|detail| format!(" ({detail})")).unwrap_or_default();
    let help = match *refusal.code() {
        SqlState::INSUFFICIENT_PRIVILEGE => Some("grant this user that right, or connect as one who has it"),
        SqlState::DISK_FULL => Some("free space on the server, then run the command again"),
        SqlState::ADMIN_SHUTDOWN | SqlState::CRASH_SHUTDOWN => Some(GONE),
        SqlState::LOCK_NOT_AVAILABLE => Some("run the command again once nobody is changing the table's definition"),
        _ => refusal.hint(),
    };
    help.into_iter()
        .fold(Error::failed(format!("{}{detail}", refusal.message())).because(cause(&error)), Error::with_help)
}
