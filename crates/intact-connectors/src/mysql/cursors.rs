//! Polling.

use std::collections::BTreeSet;
use std::time::Duration;

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::mysql::MySql;
use intact_core::domain::Domain;
use intact_core::plan::{Mend, Obstacle};
use intact_core::schema::{Column, Table};
use intact_core::value::number::Number;

use super::client::{Client, failure};
use super::link::Fault;
use super::literal;
use super::sessions::{self, Session};
use crate::Cancel;
use crate::follow::{ANY_TRANSACTION, Cursors, damaged_position};
use crate::sql::{Connection, from_floor, needed, polled_replica};

/// A statement takes its time before it has a transaction, and may wait for a lock in between.
const OPEN: &str = "
    SELECT trx_mysql_thread_id, trx_started, trx_mysql_thread_id = CONNECTION_ID() AND INSTR(trx_query, 'MARK') > 0
    FROM information_schema.INNODB_TRX";
/// MySQL cannot give that list while a statement in it holds a character past U+FFFF, or bytes that are no text.
const CANNOT_CONVERT: u16 = 3854;
/// InnoDB makes its list anew only once nobody has read it for a tenth of a second.
const LIST_AGE: Duration = Duration::from_millis(110);
const TRIES: u32 = 10;

pub(super) struct MySqlCursors {
    pub client: Client,
    pub cancel: Cancel,
}

impl MySqlCursors {
    /// Empty if the server cannot give it now.
    fn list_open(&mut self) -> Result<Vec<[String; 3]>, Fault> {
        match self.client.driver.query(&OPEN.replace("MARK", &fastrand::u64(..).to_string())) {
            Err(Fault::Refusal { code: CANNOT_CONVERT, .. }) => Ok(Vec::new()),
            rows => Ok(rows?.into_iter().filter_map(|row| row.try_into().ok()).collect()),
        }
    }
}

impl Cursors for MySqlCursors {
    fn obstacles(&mut self, _tables: &[(&Table, Option<&Column>)]) -> Result<Vec<Obstacle>> {
        let has_source = self.client.driver.query("SHOW REPLICA STATUS").is_ok_and(|sources| !sources.is_empty());
        if has_source || self.client.any("SELECT 1 FROM DUAL WHERE CONCAT(@@read_only) NOT IN ('0', 'OFF')")? {
            return Ok(vec![polled_replica()]);
        }
        let Err(Fault::Refusal { .. }) = self.list_open() else { return Ok(Vec::new()) };
        let reason = "this user may not see the open transactions, whose rows may be committed late";
        Ok(vec![Obstacle::of_source("source-grant", reason, Mend::Statement(self.client.grant_sql("PROCESS")?))])
    }

    fn highest(&mut self, table: &Table, cursor: Option<&Column>) -> Result<Option<String>> {
        let (name, table) = (MySql::default().quote(&needed(cursor)?.name), MySql::default().qualified(&table.name));
        let [highest] = self.client.row(&format!("SELECT MAX({name}) FROM {table}"))?;
        Ok(Some(highest).filter(|text| !text.is_empty() && !text.starts_with("0000-")))
    }

    fn open_transactions(&mut self) -> Result<BTreeSet<String>> {
        let mut open = BTreeSet::from([ANY_TRANSACTION.to_owned()]);
        let is_waiting = |other: &Session| other.state.starts_with("Waiting for") && other.state.ends_with("lock");
        let is_any_waiting = sessions::others(&mut self.client)?.iter().any(is_waiting);
        self.client.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
        for tried in 1..=TRIES {
            // Only a list that is new has this very statement in it.
            let rows = self.list_open().map_err(failure)?;
            if rows.iter().any(|[.., is_own]: &[String; 3]| is_own == "1") {
                let others = rows.into_iter().filter(|[.., is_own]| is_own != "1");
                // A prepared transaction may have left its session.
                let name = |[session, started, _]: [String; 3]| match session.as_str() {
                    "0" => ANY_TRANSACTION.to_owned(),
                    _ => format!("{session} {started}"),
                };
                open = others.map(name).chain(is_any_waiting.then(|| ANY_TRANSACTION.to_owned())).collect();
                break;
            }
            self.cancel.sleep(LIST_AGE + LIST_AGE * fastrand::u32(..tried) / 2)?;
        }
        self.client.execute("COMMIT").map(|_| open)
    }

    fn since(&self, _table: &Table, cursor: Option<&Column>, floor: &str) -> Result<String> {
        let cursor = needed(cursor)?;
        // A number in quotes would be compared as a double.
        let floor = match cursor.ty.domain {
            Domain::Temporal(_) => format!("CAST({} AS DATETIME(6))", literal(floor)),
            _ => Number::parse(floor.as_bytes()).map(|_| floor.to_owned()).ok_or_else(damaged_position)?,
        };
        Ok(from_floor(&MySql::default(), cursor, &floor))
    }
}
