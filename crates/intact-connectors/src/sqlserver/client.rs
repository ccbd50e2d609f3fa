//! One blocking connection.

use std::sync::Arc;
use std::time::Duration;

use intact_core::{Cause, Error, Result};
use mssql_tds::connection::tds_client::{ResultSet, StatementResult, TdsClient};
use mssql_tds::connection_provider::tds_connection_provider::TdsConnectionProvider;
use mssql_tds::datatypes::column_values::ColumnValues;
use mssql_tds::error::Error as TdsError;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use super::Settings;
use crate::Cancel;
use crate::cancel::Hook;
use crate::sql::{Connection, Row};
use crate::with_causes;

/// With these, a value that does not fit is an error and an error ends its transaction. A server's own defaults
/// could otherwise cut large values and results short.
const SESSION: &str = "SET XACT_ABORT ON; SET NOCOUNT OFF; SET ANSI_WARNINGS ON; SET ANSI_PADDING ON; SET ANSI_NULLS ON; \
    SET ARITHABORT ON; SET QUOTED_IDENTIFIER ON; SET IMPLICIT_TRANSACTIONS OFF; SET TEXTSIZE 2147483647; SET ROWCOUNT 0";
/// Azure's errors for a database that is moving, waking or busy.
const PASSING: [u32; 11] = [4221, 10_928, 10_929, 40_143, 40_197, 40_501, 40_540, 40_613, 49_918, 49_919, 49_920];
/// In seconds. A paused serverless database takes about a minute to wake.
const PAUSES: [u64; 7] = [1, 2, 4, 8, 16, 30, 30];

pub(crate) struct Client {
    pub(super) driver: TdsClient,
    /// After the driver, so that it is dropped after it.
    pub(super) link: Link,
}

/// What moves the connection's bytes, while a call is waiting on it.
pub(super) struct Link {
    runtime: Runtime,
    stopped: CancellationToken,
    _interrupt: Hook,
}

impl Link {
    /// Work that is interrupted leaves the connection unusable. Closing it makes the server roll back.
    pub fn wait<T, E: From<Error>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        self.runtime
            .block_on(self.stopped.run_until_cancelled(work))
            .unwrap_or_else(|| Err(Error::interrupted().into()))
    }
}

/// A row whose values are asked for by name. A column that this version of the server lacks is empty, as NULL is.
#[derive(Debug)]
pub(super) struct Record {
    pub names: Arc<[String]>,
    pub values: Row,
}

impl Record {
    pub fn get(&self, name: &str) -> &str {
        self.names.iter().zip(&self.values).find(|(own, _)| *own == name).map_or("", |(_, value)| value)
    }

    /// Whether it is neither empty nor zero.
    pub fn is(&self, name: &str) -> bool {
        !["", "0"].contains(&self.get(name))
    }

    pub fn number(&self, name: &str) -> i64 {
        self.get(name).parse().unwrap_or(0)
    }
}

impl Client {
    pub(super) fn connect(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let own = settings.clone();
        let (driver, runtime) = cancel.await_thread(Duration::MAX, move || log_in(&own))?;
        let stopped = CancellationToken::new();
        let stop = stopped.clone();
        let link = Link { runtime, stopped, _interrupt: cancel.hook(move || stop.cancel()) };
        cancel.check()?;
        let mut client = Self { driver, link };
        client.execute(SESSION)?;
        Ok(client)
    }

    pub(super) fn records(&mut self, sql: &str) -> Result<Vec<Record>> {
        Ok(self.run(sql)?.0)
    }

    /// The rows of every result, and the count of the last statement that has one.
    fn run(&mut self, sql: &str) -> Result<(Vec<Record>, u64)> {
        let driver = &mut self.driver;
        let results = async {
            let (mut rows, mut count, mut result) = (Vec::new(), 0, driver.execute(sql.to_owned(), ()).await?);
            loop {
                match result {
                    StatementResult::End => return driver.close_query().await.map(|()| (rows, count)),
                    StatementResult::NoRows { rows_affected } => count = rows_affected.unwrap_or(count),
                    StatementResult::Rows => {
                        let names: Arc<[_]> = driver.get_metadata().iter().map(|it| it.column_name.clone()).collect();
                        while let Some(row) = driver.next_row().await? {
                            rows.push(Record { names: names.clone(), values: row.iter().map(as_text).collect() });
                        }
                    }
                }
                result = driver.advance().await?;
            }
        };
        self.link.wait(async { results.await.map_err(failure) })
    }
}

fn log_in(settings: &Settings) -> Result<(TdsClient, Runtime)> {
    let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::failed)?;
    let mut pauses = PAUSES.into_iter();
    loop {
        let provider = TdsConnectionProvider::new();
        match runtime.block_on(provider.create_client(settings.context.clone(), &settings.data_source, None)) {
            Ok(driver) => return Ok((driver, runtime)),
            Err(error) => match pauses.next().filter(|_| numbers(&error).any(|number| PASSING.contains(&number))) {
                Some(seconds) => std::thread::sleep(Duration::from_secs(seconds)),
                None => return Err(login_failure(&error)),
            },
        }
    }
}

/// The types that catalog queries give.
fn as_text(value: &ColumnValues) -> String {
    match value {
        ColumnValues::String(text) => text.to_utf8_string(),
        ColumnValues::Bytes(bytes) => format!("0x{}", hex::encode_upper(bytes)),
        ColumnValues::Bit(flag) => u8::from(*flag).to_string(),
        ColumnValues::TinyInt(number) => number.to_string(),
        ColumnValues::SmallInt(number) => number.to_string(),
        ColumnValues::Int(number) => number.to_string(),
        ColumnValues::BigInt(number) => number.to_string(),
        ColumnValues::Decimal(number) | ColumnValues::Numeric(number) => number.to_decimal_string(),
        _ => String::new(),
    }
}

impl Connection for Client {
    fn execute(&mut self, sql: &str) -> Result<u64> {
        Ok(self.run(sql)?.1)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        Ok(self.records(sql)?.into_iter().map(|record| record.values).collect())
    }

    fn first(&mut self, columns: &str, rest: &str) -> Result<Option<Row>> {
        Ok(self.query(&format!("SELECT TOP 1 {columns} FROM {rest}"))?.pop())
    }

    fn any(&mut self, sql: &str) -> Result<bool> {
        Ok(!self.query(&format!("SELECT 1 WHERE EXISTS ({sql})"))?.is_empty())
    }
}

fn numbers(error: &TdsError) -> impl Iterator<Item = u32> {
    let errors = if let TdsError::SqlServerError { diagnostics } = error { &diagnostics.errors[..] } else { &[] };
    errors.iter().map(|error| error.number)
}

fn message(error: &TdsError) -> String {
    match error {
        TdsError::SqlServerError { diagnostics } => diagnostics
            .errors
            .iter()
            .map(|error| format!("{} (error {})", error.message, error.number))
            .collect::<Vec<_>>()
            .join(" "),
        TdsError::UsageError(message) => message.clone(),
        other => with_causes(other),
    }
}

fn cause(error: &TdsError) -> Cause {
    match (numbers(error).next(), error) {
        (None, TdsError::Io(_) | TdsError::ConnectionClosed(_) | TdsError::ConnectionError(_)) => Cause::Passing,
        (Some(number), _) if PASSING.contains(&number) => Cause::Passing,
        // A deadlock, a lock's timeout, a changed snapshot, a killed session, and a server that stops or starts.
        (Some(1205 | 1222 | 3961 | 596 | 6005 | 922 | 18_401), _) => Cause::Passing,
        (Some(229 | 230 | 262 | 297 | 1088 | 2760 | 15_247 | 1101 | 1105 | 9002 | 40_544), _) => Cause::Surroundings,
        // NULLs, constraints, keys, lengths, ranges, and a trigger's own refusal.
        (Some(515 | 547 | 1505 | 2601 | 2627 | 2628 | 8152 | 8115 | 3609 | 50_000), _) => Cause::Data,
        _ => Cause::Other,
    }
}

fn login_failure(error: &TdsError) -> Error {
    let text = message(error);
    let help = match numbers(error).next() {
        Some(4060) => {
            "check the database's name, and that this user may open it; Intact creates tables, but no database"
        }
        Some(40_615) => "add this machine's address to the server's firewall rules",
        Some(_) => "check the user and the database; the password goes in the URL or in SQLCMDPASSWORD",
        None if text.contains("Entra") => "check the sign-in's settings; for the Azure CLI, run `az login`",
        None if text.to_lowercase().contains("certificate") => {
            "trust the server's authority with SSL_CERT_FILE, or its certificate with server_certificate=FILE; \
             trust_server_certificate=true turns the check off"
        }
        None if text.to_lowercase().contains("encrypt") => "if the server has no TLS, add encrypt=false",
        None => "check the host and port, and that the server is running; a named instance needs SQL Server Browser",
    };
    Error::failed(text).with_help(help).because(cause(error))
}

pub(super) fn failure(error: TdsError) -> Error {
    let failed = Error::failed(message(&error)).because(cause(&error));
    let help = match (numbers(&error).next(), &error) {
        (Some(229 | 230 | 262 | 297 | 1088 | 2760 | 15_247), _) => {
            "grant this user that right, or connect as one who has it"
        }
        (Some(1101 | 1105 | 9002 | 40_544), _) => "free space in the database or its log, then run the command again",
        (Some(1505 | 2601 | 2627), _) => {
            "SQL Server takes keys for equal if they differ only in trailing blanks; cast the key, or mend it"
        }
        (Some(1205 | 1222 | 3961), _) => "run the command again once nobody is changing the table",
        (None, TdsError::Io(_) | TdsError::ConnectionClosed(_) | TdsError::ConnectionError(_)) => {
            let lost = failed.context("the connection to the server was lost");
            return lost.with_help("see why the server went away, then run the command again");
        }
        _ if message(&error).contains("permission") => "grant this user that right, or connect as one who has it",
        _ => return failed,
    };
    failed.with_help(help)
}
