//! One blocking connection, with the session settings that make the server's text canonical.

use std::time::Duration;

use futures_util::future::join;
use intact_core::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Settings;
use super::fault::{Fault, failure};
use super::nudger::Nudging;
use crate::Cancel;
use crate::cancel::Hook;
use crate::sql::{Connection, Row};

/// With `row_security` off, a policy that would hide rows is an error and not a shorter table.
pub(super) const SESSION: &str = "SET timezone = 'UTC'; SET datestyle = 'ISO, YMD'; SET intervalstyle = postgres; \
    SET extra_float_digits = 3; SET bytea_output = hex; SET standard_conforming_strings = on; SET array_nulls = on; \
    SET xmloption = content; SET quote_all_identifiers = off; SET row_security = off; SET synchronize_seqscans = off; \
    SET jit = off; SELECT pg_catalog.set_config(name, '0', false) FROM unnest(ARRAY['statement_timeout', \
    'idle_in_transaction_session_timeout', 'idle_session_timeout', 'transaction_timeout']) name \
    WHERE pg_catalog.current_setting(name, true) IS NOT NULL";

pub(crate) struct Client {
    pub(super) driver: tokio_postgres::Client,
    /// After the driver, so that it is dropped after it.
    pub(super) link: Link,
    pub(super) cancel: Cancel,
    /// Statements that go with the next, each with its semicolon.
    waiting: String,
    /// Set once it writes for a run.
    pub(super) nudging: Option<Nudging>,
    _interrupt: Hook,
}

/// What moves the connection's bytes, while a call is waiting on it.
pub(super) struct Link {
    runtime: Runtime,
    task: tokio::task::JoinHandle<Result<(), tokio_postgres::Error>>,
}

impl Link {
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

pub(super) fn runtime() -> Result<Runtime> {
    Builder::new_current_thread().enable_all().build().map_err(Error::failed)
}

fn connector(settings: &Settings) -> MakeRustlsConnect {
    MakeRustlsConnect::new((*settings.tls).clone())
}

/// Tries each way that the `sslmode` allows. The next is worth trying only if TLS, or the lack of it, was the trouble.
fn log_in(settings: &Settings) -> Result<(tokio_postgres::Client, Link)> {
    let (runtime, mut first_error) = (runtime()?, None);
    for config in &settings.attempts {
        match runtime.block_on(config.connect(connector(settings))).map_err(Fault::from) {
            Ok((driver, connection)) => return Ok((driver, Link { task: runtime.spawn(connection), runtime })),
            Err(fault) if fault.is_about_tls() => _ = first_error.get_or_insert_with(|| fault.at_login()),
            Err(fault) => return Err(fault.at_login()),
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
        let interrupt = cancel.hook(move || drop(runtime().map(|own| own.block_on(token.cancel_query(tls.clone())))));
        let mut client =
            Self { driver, link, cancel: cancel.clone(), waiting: String::new(), nudging: None, _interrupt: interrupt };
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
