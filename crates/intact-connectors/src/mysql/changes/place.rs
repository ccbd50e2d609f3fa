//! A place in the binary log, between two transactions.

use std::time::Duration;

use intact_core::dialect::mysql::MySql;
use intact_core::{Cause, Error, Result};
use serde::{Deserialize, Serialize};

use super::super::client::Client;
use super::super::sessions;
use super::gtids::{Gtid, Gtids};
use crate::sql::{Connection, Row};
use crate::{Cancel, journal};

/// A flush holds up everyone at a table until the statements on it have ended, even once it has itself given up. So it
/// waits for those that have run for a while, and for another load of ours.
fn has_long_statement(client: &mut Client) -> Result<bool> {
    let [user] = client.row("SELECT SUBSTRING_INDEX(USER(), '@', 1)")?;
    Ok(sessions::others(client)?.iter().filter(|other| !other.statement.is_empty()).any(|other| {
        let is_load = other.command == "Execute" && other.user == user && other.statement.starts_with("SELECT `");
        is_load || ["Query", "Execute"].contains(&other.command.as_str()) && other.seconds > 1
    }))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::mysql) struct Place {
    /// Whose file it is.
    pub server: String,
    pub file: String,
    pub offset: u64,
    /// When the file was begun, once it has been read. A server that is restored or reset uses names again.
    pub born: Option<u32>,
    /// It was reached on another server, and has not caught up on this one since.
    pub has_moved: bool,
    /// The transactions before it, if each has an id.
    pub(super) gtids: Option<Gtids>,
}

pub(super) fn number_of(file: &str) -> u64 {
    file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// The log's file and offset, and the databases that it is kept for and not kept for.
pub(super) fn status(client: &mut Client, dialect: &MySql) -> Result<Row> {
    let is_renamed = !dialect.mariadb && dialect.version >= (8, 2);
    let row = client.query(if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })?.pop();
    row.filter(|row| row.len() >= 4).ok_or_else(|| Error::failed("the server keeps no binary log"))
}

impl Place {
    pub(super) fn read(client: &mut Client, dialect: &MySql) -> Result<Self> {
        let [server, has_gtids, gtids] = client.row(match dialect.mariadb {
            true => "SELECT @@server_id, 1, @@gtid_binlog_pos",
            false => "SELECT @@server_uuid, @@gtid_mode = 'ON', @@global.gtid_executed",
        })?;
        let status = status(client, dialect)?;
        let (file, offset) = (status[0].clone(), status[1].parse().map_err(Error::failed)?);
        let gtids = Gtids::parse(&gtids, dialect.mariadb).filter(|_| has_gtids == "1");
        Ok(Self { server, file, offset, born: None, has_moved: false, gtids })
    }

    /// Does the work while nothing is committed, to these tables at least, and gives the place at which that was.
    pub fn hold_still(
        client: &mut Client,
        dialect: &MySql,
        tables: &[String],
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        // The client itself fails once the run is stopped.
        if !journal::within(Duration::from_secs(60), &Cancel::default(), || Ok(!has_long_statement(client)?))? {
            let error =
                Error::failed("for a minute, some long statement has kept a load from finding its place in the log");
            return Err(error.with_help("SHOW PROCESSLIST lists them").because(Cause::Passing));
        }
        // Writers queue behind a lock that is waiting, so it does not wait long. A hosted server may allow only the second.
        client.execute("SET lock_wait_timeout = 2")?;
        let locked = match client.execute("FLUSH TABLES WITH READ LOCK") {
            Err(error) if error.cause() == Cause::Passing => Err(error),
            Err(_) if !tables.is_empty() => client.execute(&format!("LOCK TABLES {} READ", tables.join(" READ, "))),
            _ => Ok(0),
        };
        locked.map_err(|error| error.context("cannot hold writes off for a moment, to find a place in the log"))?;
        let place = work().and_then(|()| Self::read(client, dialect));
        client.execute("UNLOCK TABLES; SET lock_wait_timeout = 60").and(place)
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(super) fn is_before(&self, other: &Self) -> bool {
        (number_of(&self.file), self.offset) < (number_of(&other.file), other.offset)
    }

    /// Another server's log may have transactions in another order, and so one after it that was applied already.
    pub(super) fn has_applied(&self, id: Option<&Gtid>) -> bool {
        self.has_moved && self.gtids.as_ref().zip(id).is_some_and(|(applied, id)| applied.has(id))
    }

    /// Whether a transaction that starts at `start` comes before it.
    pub(super) fn has_seen(&self, start: &Self, id: Option<&Gtid>) -> bool {
        match self.server == start.server {
            true => start.is_before(self),
            false => self.gtids.as_ref().zip(id).is_some_and(|(seen, id)| seen.has(id)),
        }
    }
}
