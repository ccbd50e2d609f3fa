//! Journals as tables.

use std::sync::atomic::{AtomicBool, Ordering};

use intact_core::dialect::SqlDialect;
use intact_core::plan::IfExists;
use intact_core::schema::TableName;
use intact_core::{Error, Result};

use super::Own::{Number, Text};
use super::replica::SYNC_STATE;
use super::{Connection, SqlEngine};
use crate::Cancel;
use crate::journal::{Entry, HEAD, Record, RunId, Sight, Store, run_of};

/// The lock under which records change hands. No run has this id.
pub(super) const DOOR: i64 = 0;
const ROWS_AT_ONCE: usize = 200;

pub(super) struct SqlStore<'a, E: SqlEngine> {
    pub engine: &'a E,
    pub connection: E::Connection,
    pub state_schema: Option<&'a str>,
    pub cancel: Cancel,
    /// Set once a listing has shown the state of a sync.
    pub has_sync: &'a AtomicBool,
}

/// A transaction is open.
pub(super) fn insert(connection: &mut impl Connection, journal: &str, entries: &[Entry]) -> Result<()> {
    let rows = Vec::from_iter(entries.iter().map(|[format, stage, part, body, checksum]| {
        [Number(format), Text(stage), Number(part), Text(body), Text(checksum), Number(&0)]
    }));
    rows.chunks(ROWS_AT_ONCE).try_for_each(|rows| connection.insert(journal, rows))
}

/// Locks a record until the transaction ends. A run does this before each commit, and so does one that takes it over.
pub(super) fn touch(journal: &str, stage: &TableName) -> String {
    format!("UPDATE {journal} SET touches = touches + 1 WHERE stage = '{}' AND part = {HEAD}", stage.name)
}

/// The condition for their entries. Oracle takes no long list.
fn entries_of(records: &[&Record]) -> String {
    let list =
        |some: &[&Record]| Vec::from_iter(some.iter().map(|record| format!("'{}'", record.stage.name))).join(", ");
    let each = records.chunks(ROWS_AT_ONCE).map(|some| format!("stage IN ({})", list(some)));
    each.reduce(|any, one| format!("{any} OR {one}")).unwrap_or_else(|| "1 = 0".to_owned())
}

impl<E: SqlEngine> SqlStore<'_, E> {
    fn sql(&self, table: &TableName) -> String {
        self.engine.dialect().qualified(table)
    }

    fn in_transaction(&mut self, work: impl FnOnce(&mut E::Connection) -> Result<()>) -> Result<()> {
        self.connection.execute(E::BEGIN)?;
        let done = work(&mut self.connection).and_then(|()| self.connection.execute("COMMIT").map(drop));
        done.inspect_err(|_| _ = self.connection.execute("ROLLBACK"))
    }
}

impl<E: SqlEngine> Store for SqlStore<'_, E> {
    fn names(&mut self) -> Result<Vec<TableName>> {
        let rows = self.connection.rows(&self.engine.list_sql(self.state_schema))?.into_iter();
        let name = |[schema, name]: [String; 2]| TableName { schema: Some(schema).filter(|it| !it.is_empty()), name };
        let note = |table: &TableName| _ = self.has_sync.fetch_or(table.name == SYNC_STATE, Ordering::Relaxed);
        Ok(rows.map(name).inspect(note).filter(|table| run_of(&table.name).is_some()).collect())
    }

    fn rows(&mut self, journal: &TableName) -> Result<Vec<Vec<String>>> {
        self.connection.query(&format!("SELECT * FROM {}", self.sql(journal)))
    }

    fn create(&mut self, journal: &TableName) -> Result<()> {
        let create = format!(
            "CREATE TABLE {} (format int NOT NULL, stage varchar(40) NOT NULL, part int NOT NULL, body {} NOT NULL, \
             checksum varchar(16) NOT NULL, touches int NOT NULL, PRIMARY KEY (stage, part)){}",
            self.sql(journal),
            E::LONG_TEXT,
            E::JOURNAL_OPTIONS
        );
        self.connection.execute(&create).map(drop).map_err(|error| {
            let help = "let this user create tables there; or, if the target's tables exist, name another schema with --state-schema";
            error.context("cannot create Intact's progress table").with_more_help(help)
        })
    }

    fn add(&mut self, journal: &TableName, entries: &[Entry]) -> Result<()> {
        let journal = self.sql(journal);
        self.in_transaction(|connection| insert(connection, &journal, entries))
    }

    fn remove(&mut self, journal: &TableName, records: &[&Record]) -> Result<()> {
        self.connection.execute(&format!("DELETE FROM {} WHERE {}", self.sql(journal), entries_of(records))).map(drop)
    }

    fn transfer(&mut self, from: &TableName, to: &TableName, records: &[&Record]) -> Result<()> {
        let (from, to, these) = (self.sql(from), self.sql(to), entries_of(records));
        self.in_transaction(|connection| {
            records.iter().try_for_each(|record| connection.execute(&touch(&from, &record.stage)).map(drop))?;
            connection.execute(&format!("INSERT INTO {to} SELECT * FROM {from} WHERE {these}"))?;
            connection.execute(&format!("DELETE FROM {from} WHERE {these}")).map(drop)
        })
    }

    fn destroy(&mut self, name: &TableName) -> Result<()> {
        self.connection.drop_table(&self.sql(name))
    }

    fn is_live(&mut self, run: RunId) -> Result<bool> {
        self.engine.is_locked(&mut self.connection, run.0)
    }

    fn silence(&mut self, run: RunId) {
        let _ = self.engine.silence(&mut self.connection, run.0, true);
    }

    fn try_enter(&mut self) -> Result<bool> {
        match self.engine.try_lock(&mut self.connection, DOOR)? {
            // Where one run writes at a time, all locks are one.
            false if E::MAX_SESSIONS == 1 => Err(taken()),
            has_entered => Ok(has_entered),
        }
    }

    fn leave(&mut self) -> Result<()> {
        self.engine.unlock(&mut self.connection, DOOR)
    }

    fn release(self: Box<Self>) {
        self.engine.release(self.connection);
    }

    fn look(&mut self, record: &Record) -> Result<Sight> {
        let (head, changed) = (&record.head, |how: &str| Ok(Sight::Changed(how.to_owned())));
        let (name, place) =
            if record.is_placed { (&head.target, "the table") } else { (&record.stage, "its staging table") };
        let found = self.engine.describe(std::slice::from_ref(name), IfExists::Append, &self.cancel)?.pop().flatten();
        let Some(found) = found else { return changed(&format!("{place} is gone")) };
        // Others may write to a table that was only added to.
        if record.is_placed && !head.creates && matches!(head.if_exists, IfExists::Append | IfExists::Upsert) {
            return Ok(Sight::Intact);
        }
        let columns = &found.table.columns;
        let has = |name: &String| columns.iter().any(|column| column.name.to_lowercase() == name.to_lowercase());
        if !head.columns.iter().all(has) || (!record.is_placed && columns.len() != head.columns.len()) {
            return changed(&format!("{place} has other columns now"));
        }
        let (table, rows) = (self.engine.own_rows(name), record.tally().rows);
        let held: u64 = self.connection.number(&format!("SELECT {} FROM {table}", E::COUNT))?;
        if held != rows {
            return changed(&format!("{place} has {held} rows, and was left with {rows}"));
        }
        let marks: Vec<&str> =
            record.parts.values().chain(record.siftings.values()).map(|done| done.proof.as_str()).collect();
        if record.seal.is_none() && self.engine.written_since(&mut self.connection, &table, &marks)? {
            return changed(&format!("someone has written to {place}"));
        }
        Ok(Sight::Intact)
    }
}

pub(super) fn taken() -> Error {
    Error::failed("another run is writing to it").with_help("wait until that run has ended")
}
