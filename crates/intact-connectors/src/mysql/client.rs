//! One connection, with the session settings under which nothing is converted or cut short.

use std::time::{Duration, Instant};

use intact_core::dialect::SqlDialect;
use intact_core::dialect::mysql::MySql;
use intact_core::{Cause, Error, Result};

use super::Settings;
use super::driver::Driver;
use super::link::Fault;
use super::socket::BUFFER_BYTES;
use crate::Cancel;
use crate::cancel::Hook;
use crate::sql::{Connection, Row};

/// Results come in each column's own character set, since converting them would turn a bad byte into `?` unseen.
const SESSION: &str = "SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', autocommit = 1, \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, sql_notes = 1, \
    lc_messages = 'en_US', net_read_timeout = 86400, net_write_timeout = 86400, wait_timeout = 2147483";

/// What the server adds to it must still fit two reads.
const SERVERS_BUFFER_BYTES: usize = 2 * BUFFER_BYTES - (6 << 10);

pub(crate) struct Client {
    pub(super) driver: Driver,
    /// What its quickest statement has taken.
    pub(super) round_trip: Duration,
    cancel: Cancel,
    /// Ends the running statement.
    _interrupt: Hook,
}

impl Client {
    pub(super) fn connect(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let own = settings.clone();
        let driver = cancel.await_thread(settings.timeout, move || Driver::open(&own).map_err(login_failure))?;
        let (kill, own) = (format!("KILL QUERY {}", driver.id), settings.clone());
        let interrupt = cancel.hook(move || drop(Driver::open(&own).and_then(|mut other| other.query(&kill))));
        let mut client = Self { driver, round_trip: Duration::MAX, cancel: cancel.clone(), _interrupt: interrupt };
        client.execute(SESSION)?;
        // MySQL and MariaDB each know one of these.
        if client.execute("SET max_execution_time = 0").is_err() {
            client.execute("SET max_statement_time = 0")?;
        }
        Ok(client)
    }

    /// The server sends rows a buffer at a time. That has 16 kB, until a longer request has made it grow.
    pub(super) fn enlarge_servers_buffer(&mut self) -> Result<()> {
        let most: usize = self.number("SELECT @@max_allowed_packet")?;
        self.execute(&format!("DO 0{}", " ".repeat(SERVERS_BUFFER_BYTES.min(most / 2)))).map(drop)
    }

    /// The statement that gives this user a right on the whole server.
    pub(super) fn grant_sql(&mut self, right: &str) -> Result<String> {
        let ([user], dialect) = (self.row("SELECT CURRENT_USER()")?, MySql::default());
        let (name, host) = user.rsplit_once('@').unwrap_or((&user, "%"));
        Ok(format!("GRANT {right} ON *.* TO {}@{}", dialect.quote(name), dialect.quote(host)))
    }

    /// The code and text of each warning and note of the last statement.
    pub(super) fn warnings(&mut self) -> Result<Vec<(String, String)>> {
        if self.driver.outcome.warnings == 0 {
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
        self.query(sql).map(|_| self.driver.outcome.affected_rows)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.cancel.check()?;
        let asked = Instant::now();
        self.driver.query(sql).map_err(failure).inspect(|_| self.round_trip = self.round_trip.min(asked.elapsed()))
    }
}

fn plain(fault: &Fault) -> Error {
    match fault {
        Fault::Refusal { code, state, message } => Error::failed(message).because(match code {
            1040 | 1053 | 1205 | 1213 | 1927 | 4031 => Cause::Passing,
            3 | 1021 | 1030 | 1044 | 1114 | 1142 | 1143 | 1153 | 1227 | 1317 => Cause::Surroundings,
            // A cut value, a wrong one, a trigger's own refusal, and checks.
            1265 | 1366 | 1644 | 3819 | 4025 => Cause::Data,
            _ if ["22", "23"].iter().any(|class| state.starts_with(class)) => Cause::Data,
            _ => Cause::Other,
        }),
        Fault::Lost(error) => Error::failed(error).because(Cause::Passing),
        Fault::Unusable(why) => Error::failed(why),
    }
}

fn login_failure(fault: Fault) -> Error {
    let error = plain(&fault);
    let help = match fault {
        Fault::Refusal { code: 1049, .. } => {
            "check the database's name; Intact creates tables, but not the URL's database"
        }
        Fault::Refusal { code: 1040 | 1203 | 1226, .. } => "use fewer connections with --jobs",
        Fault::Refusal { .. } => "check the user and its grants, and give the password in the URL or in MYSQL_PWD",
        _ if ["certificate", "TLS"].iter().any(|word| error.to_string().contains(word)) => {
            "check ssl-mode, the host's name, and that ssl-ca is the server's authority"
        }
        Fault::Unusable(_) => "check that the port is a MySQL server's, and how the user signs in there",
        Fault::Lost(_) => "check the host and port, and that the server is running",
    };
    error.with_help(help)
}

pub(super) fn failure(fault: Fault) -> Error {
    let error = plain(&fault);
    match fault {
        Fault::Refusal { code: 1044 | 1142 | 1143 | 1227, .. } => {
            error.with_help("grant this user that right, or connect as one who has it")
        }
        Fault::Refusal { code: 1021 | 1114, .. } => {
            error.with_help("free space on the server, then run the command again")
        }
        Fault::Refusal { code: 1153, .. } => error.with_help("raise the server's max_allowed_packet"),
        Fault::Lost(_) => error
            .context("the connection to the server was lost")
            .with_help("see why the server went away, or whether a value exceeds its max_allowed_packet"),
        _ => error,
    }
}
