//! One connection, with the session settings under which nothing is converted or cut short.

use std::time::Duration;

use intact_core::{Cause, Error, Result};
use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, OptsBuilder, Value};

use super::Settings;
use crate::Cancel;
use crate::cancel::Hook;
use crate::sql::{Connection, Row};

/// Results come in each column's own character set, since converting them would turn a bad byte into `?` unseen.
const SESSION: &str = "SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', autocommit = 1, \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, sql_notes = 1, \
    lc_messages = 'en_US', net_read_timeout = 86400, net_write_timeout = 86400, wait_timeout = 2147483";

pub(crate) struct Client {
    pub(super) driver: Conn,
    cancel: Cancel,
    /// Ends the running statement.
    pub(super) interrupt: Hook,
}

fn open(settings: &Settings) -> Result<Conn, mysql::Error> {
    match Conn::new(settings.options.clone()) {
        Err(mysql::Error::DriverError(DriverError::TlsNotSupported)) if settings.tls_optional => {
            Conn::new(OptsBuilder::from_opts(settings.options.clone()).ssl_opts(None))
        }
        opened => opened,
    }
}

impl Client {
    pub(super) fn connect(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let (limit, own) = (settings.options.get_tcp_connect_timeout().unwrap_or(Duration::MAX), settings.clone());
        let driver = cancel.await_thread(limit, move || open(&own).map_err(login_failure))?;
        let (kill, own) = (format!("KILL QUERY {}", driver.connection_id()), settings.clone());
        let interrupt = cancel.hook(move || drop(open(&own).and_then(|mut other| other.query_drop(&kill))));
        let mut client = Self { driver, cancel: cancel.clone(), interrupt };
        client.execute(SESSION)?;
        // MySQL and MariaDB each know one of these.
        if client.execute("SET max_execution_time = 0").is_err() {
            client.execute("SET max_statement_time = 0")?;
        }
        Ok(client)
    }

    /// The code and text of each warning and note of the last statement.
    pub(super) fn warnings(&mut self) -> Result<Vec<(String, String)>> {
        if self.driver.warnings() == 0 {
            return Ok(Vec::new());
        }
        let mut listed: Vec<_> = self.rows("SHOW WARNINGS")?.into_iter().map(|[_, code, text]| (code, text)).collect();
        listed.extend(
            listed.is_empty().then(|| (String::new(), "the server gave a warning, but keeps no texts".to_owned())),
        );
        Ok(listed)
    }
}

impl Connection for Client {
    fn execute(&mut self, sql: &str) -> Result<u64> {
        self.cancel.check()?;
        self.driver.query_drop(sql).map_err(failure)?;
        Ok(self.driver.affected_rows())
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.cancel.check()?;
        let text = |value| {
            if let Value::Bytes(bytes) = value { String::from_utf8_lossy(&bytes).into_owned() } else { String::new() }
        };
        self.driver.query_map(sql, |row: mysql::Row| row.unwrap().into_iter().map(text).collect()).map_err(failure)
    }
}

/// The message without the driver's wrapping.
fn message(error: &mysql::Error) -> String {
    match error {
        mysql::Error::MySqlError(refusal) => refusal.message.clone(),
        mysql::Error::IoError(error) => error.to_string(),
        mysql::Error::CodecError(error) if error.to_string().contains("close_notify") => "it was closed".to_owned(),
        mysql::Error::CodecError(error) => crate::url::with_causes(error),
        mysql::Error::DriverError(DriverError::CouldNotConnect(Some((address, why, _)))) => format!("{address}: {why}"),
        mysql::Error::DriverError(error) => error.to_string(),
        other => other.to_string(),
    }
}

fn cause(error: &mysql::Error) -> Cause {
    match error {
        mysql::Error::MySqlError(refusal) => match refusal.code {
            1040 | 1053 | 1205 | 1213 | 1927 | 4031 => Cause::Passing,
            3 | 1021 | 1030 | 1044 | 1114 | 1142 | 1143 | 1153 | 1227 | 1317 => Cause::Surroundings,
            // A cut value, a wrong one, a trigger's own refusal, and checks.
            1265 | 1366 | 1644 | 3819 | 4025 => Cause::Data,
            _ if ["22", "23"].iter().any(|class| refusal.state.starts_with(class)) => Cause::Data,
            _ => Cause::Other,
        },
        mysql::Error::IoError(_)
        | mysql::Error::CodecError(_)
        | mysql::Error::TlsError(_)
        | mysql::Error::DriverError(DriverError::CouldNotConnect(_) | DriverError::ConnectTimeout) => Cause::Passing,
        _ => Cause::Other,
    }
}

fn login_failure(error: mysql::Error) -> Error {
    let text = message(&error);
    let help = match &error {
        mysql::Error::MySqlError(refusal) => match refusal.code {
            1049 => "check the database's name; Intact creates tables, but not the URL's database",
            1040 | 1203 | 1226 => "use fewer connections with --jobs",
            _ => "check the user and its grants, and give the password in the URL or in MYSQL_PWD",
        },
        _ if ["certificate", "Tls", "secure"].iter().any(|word| text.contains(word)) => {
            "check ssl-mode, the host's name, and that ssl-ca is the server's authority"
        }
        _ => "check the host and port, and that the server is running",
    };
    Error::failed(text).with_help(help).because(cause(&error))
}

pub(super) fn failure(error: mysql::Error) -> Error {
    let failed = Error::failed(message(&error)).because(cause(&error));
    match error {
        mysql::Error::MySqlError(mysql::MySqlError { code, .. }) => match code {
            1044 | 1142 | 1143 | 1227 => failed.with_help("grant this user that right, or connect as one who has it"),
            1021 | 1114 => failed.with_help("free space on the server, then run the command again"),
            1153 => failed.with_help("raise the server's max_allowed_packet"),
            _ => failed,
        },
        mysql::Error::IoError(_) | mysql::Error::CodecError(_) => failed
            .context("the connection to the server was lost")
            .with_help("see why the server went away, or whether a value exceeds its max_allowed_packet"),
        _ => failed,
    }
}
