//! A sync's session in an SQL engine: its lock, its state, and the transaction that holds both state and rows.

use std::sync::LazyLock;
use std::time::Duration;

use intact_core::dialect::SqlDialect;
use intact_core::plan::{IfExists, Load};
use intact_core::schema::{OWN_PREFIX, TableName};
use intact_core::{Cause, Error, Result};
use serde::Serialize;

use super::Connection;
use super::Own::{Number, Text};
use super::hashes::Hashes;
use super::replay::{Replays, Stages};
use crate::Cancel;
use crate::follow::{Replica, RowHash, Script, State};
use crate::journal::{self, Unreadable, fingerprint};
use crate::target::WriteError;

pub(super) const SYNC_STATE: &str = "_intact_sync";
const FORMAT: u32 = 1;
/// The item that is the course. Every other one is a table.
const COURSE: &str = "course";
/// A server takes a moment to notice that a sync was killed, and first finishes its statement.
const GRACE: Duration = Duration::from_secs(5);

/// Marks this process's sessions, so that it can end those whose connections it has lost.
static PROCESS: LazyLock<i64> = LazyLock::new(|| fastrand::i64(1..));

pub(crate) struct SqlReplica<'a, E: Replays> {
    engine: &'a E,
    connection: E::Connection,
    cancel: Cancel,
    table: TableName,
    /// A hash of the source.
    source: String,
    lock: i64,
    is_open: bool,
    loads: Vec<Load>,
    stages: Stages,
    has_hashes: bool,
}

pub(super) fn number_for(what: &impl Serialize) -> i64 {
    (u64::from_str_radix(&fingerprint(what), 16).unwrap_or(1) >> 1).cast_signed().max(1)
}

impl<'a, E: Replays> SqlReplica<'a, E> {
    pub fn open(engine: &'a E, schema: Option<String>, source: &str, cancel: &Cancel) -> Result<Self> {
        let table = TableName { schema, name: SYNC_STATE.to_owned() };
        Ok(Self {
            engine,
            connection: engine.connect(cancel)?,
            cancel: cancel.clone(),
            lock: number_for(&(source, &table)),
            table,
            source: fingerprint(&source),
            is_open: false,
            loads: Vec::new(),
            stages: Stages::default(),
            has_hashes: false,
        })
    }

    fn sql(&self) -> String {
        self.engine.dialect().qualified(&self.table)
    }

    fn exists(&mut self, table: &TableName) -> Result<bool> {
        let found = self.engine.describe(std::slice::from_ref(table), IfExists::Append, &self.cancel)?;
        Ok(found.iter().any(Option::is_some))
    }

    /// Another sync may be making it too.
    fn create(&mut self, table: &TableName, columns: &str) -> Result<()> {
        if self.exists(table)? {
            return Ok(());
        }
        self.engine.set_up(&mut self.connection, &[table.schema.clone()].into(), &[])?;
        let name = self.engine.dialect().qualified(table);
        match self.connection.execute(&format!("CREATE TABLE {name} ({columns}){}", E::JOURNAL_OPTIONS)) {
            Err(error) if !self.exists(table)? => Err(error
                .context(format!("cannot create {table}"))
                .with_more_help("where this user may not create tables, name another schema with --state-schema")),
            _ => Ok(()),
        }
    }

    fn begin(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_open, true) {
            self.connection.execute_soon(E::BEGIN)?;
        }
        Ok(())
    }

    /// An item's body as it is stored, and its checksum.
    fn encode(&self, item: &str, body: &impl Serialize) -> (String, String) {
        let body = journal::escape(body);
        let checksum = fingerprint(&[&FORMAT.to_string(), &self.source, item, &body]);
        (body, checksum)
    }

    fn insert(&mut self, item: &str, (body, checksum): &(String, String)) -> Result<()> {
        let row = [Number(&FORMAT), Text(&self.source), Text(item), Text(body), Text(checksum)];
        self.connection.insert(&self.sql(), &[row])
    }

    fn hashes_table(&self) -> TableName {
        TableName { name: format!("{OWN_PREFIX}hashes_{}", self.source), ..self.table.clone() }
    }

    fn hashes_of(&mut self, table: &TableName) -> Result<Hashes<'_, E::Connection>> {
        if !std::mem::replace(&mut self.has_hashes, true) {
            self.create(&self.hashes_table(), &Hashes::<E::Connection>::columns(E::BIGINT, E::LONG_TEXT))?;
        }
        self.begin()?;
        let name = self.engine.dialect().qualified(&self.hashes_table());
        Ok(Hashes { connection: &mut self.connection, name, item: number_for(table) })
    }
}

impl<E: Replays> Replica for SqlReplica<'_, E> {
    fn read(&mut self) -> Result<Option<State>> {
        if !self.exists(&self.table.clone())? {
            return Ok(None);
        }
        let query = format!("SELECT * FROM {} WHERE source = '{}'", self.sql(), self.source);
        let unreadable = |why| {
            match why {
            Unreadable::Newer => Error::failed(format!("{} is from a newer release", self.table))
                .with_help("go on with that release"),
            Unreadable::Damaged => Error::failed(format!("the sync's state, in {}, is damaged", self.table)).with_help(
                "drop that table, and any slot and publication whose names start with intact_ that only this sync used; \
                 then sync with --if-exists replace",
            ),
        }
        };
        let (mut course, mut members) = (None, Vec::new());
        for row in self.connection.query(&query)? {
            match row.as_slice() {
                [format, ..] if format.parse().is_ok_and(|format: u32| format > FORMAT) => Err(Unreadable::Newer),
                [.., checksum] if *checksum != fingerprint(&&row[..row.len() - 1]) => Err(Unreadable::Damaged),
                [_, _, item, body, checksum] if item == COURSE => {
                    journal::unescape(body).map(|own| course = Some((own, checksum.clone())))
                }
                [_, _, _, body, _] => journal::unescape(body).map(|member| members.push(member)),
                _ => Err(Unreadable::Damaged),
            }
            .map_err(unreadable)?;
        }
        match course {
            None if !members.is_empty() => Err(unreadable(Unreadable::Damaged)),
            course => Ok(course.map(|(course, checksum)| State::of(course, members, Some(checksum)))),
        }
    }

    fn is_running(&mut self) -> Result<bool> {
        self.engine.is_locked(&mut self.connection, self.lock)
    }

    fn hold(&mut self) -> Result<()> {
        let (engine, connection, own) = (self.engine, &mut self.connection, self.lock ^ *PROCESS);
        if !engine.try_lock(connection, self.lock)? {
            let _ = engine.silence(connection, own, true);
            if !journal::within(GRACE, &self.cancel, || engine.try_lock(connection, self.lock))? {
                return Err(Error::failed("another run is writing to it")
                    .with_help("stop that run first; `intact status` shows it"));
            }
        }
        engine.try_lock(connection, own).and_then(|_| engine.prepare_to_replay(connection))
    }

    fn make_way(&mut self) -> Result<()> {
        if E::MAX_SESSIONS == 1 { self.engine.unlock(&mut self.connection, self.lock) } else { Ok(()) }
    }

    fn adopt(&mut self, loads: &[Load], _state: &State) -> Result<()> {
        self.loads = loads.to_vec();
        self.engine.suspend_foreign_keys(&mut self.connection, &Vec::from_iter(loads.iter().map(|load| &load.name)))
    }

    fn moves_keys(&self) -> bool {
        E::MOVES_KEYS
    }

    fn apply(&mut self, script: &Script) -> Result<(), WriteError> {
        self.begin()?;
        let (engine, connection, [save, undo, release]) = (self.engine, &mut self.connection, E::SAVEPOINT);
        self.stages.ready(engine, connection, &self.loads, script)?;
        connection.execute_soon(save)?;
        let outcome = match self.stages.run(engine, connection, &self.loads, script) {
            Err(WriteError::Other(error)) if error.cause() == Cause::Data => {
                Err(WriteError::Row { row: 0, column: None, reason: error.to_string() })
            }
            Err(WriteError::Other(error)) => return Err(error.into()),
            outcome => outcome,
        };
        if let Err(WriteError::Row { reason, .. }) = &outcome {
            // A trigger may have ended the whole transaction.
            connection.execute(undo).map_err(|error| error.context(format!("cannot go on after this: {reason}")))?;
        }
        (!release.is_empty()).then(|| connection.execute_soon(release)).transpose()?;
        outcome
    }

    fn commit(&mut self, state: &mut State) -> Result<()> {
        if state.stored.is_none() {
            let columns = format!(
                "format int NOT NULL, source varchar(16) NOT NULL, item varchar(16) NOT NULL, body {} NOT NULL, \
                 checksum varchar(16) NOT NULL, PRIMARY KEY (source, item)",
                E::LONG_TEXT
            );
            self.create(&self.table.clone(), &columns)?;
        }
        self.begin()?;
        state.course.turn += 1;
        let (table, course) = (self.sql(), self.encode(COURSE, &state.course));
        let row = |item: &str| format!("source = '{}' AND item = '{item}'", self.source);
        let unsaved = Vec::from_iter(state.take_unsaved().into_iter().map(|name| (fingerprint(&name), name)));
        let removals =
            Vec::from_iter(unsaved.iter().map(|(item, _)| format!("DELETE FROM {table} WHERE {}", row(item))));
        if let Some(stored) = &state.stored {
            let ((body, checksum), own) = (&course, row(COURSE));
            let set = format!("body = {}, checksum = '{checksum}'", E::Connection::long_text(body));
            if self.connection.execute(&format!("UPDATE {table} SET {set} WHERE {own} AND checksum = '{stored}'"))? != 1
            {
                return Err(Error::failed("someone else has changed the sync's state").because(Cause::Passing));
            }
        } else {
            self.insert(COURSE, &course)?;
        }
        for ((item, name), removal) in unsaved.iter().zip(removals) {
            self.connection.execute_soon(&removal)?;
            state.member(name).map(|member| self.insert(item, &self.encode(item, member))).transpose()?;
        }
        journal::boundary("changes-written");
        self.connection.execute("COMMIT")?;
        (self.is_open, state.stored) = (false, Some(course.1));
        journal::boundary("changes-committed");
        Ok(())
    }

    fn forget(&mut self) -> Result<()> {
        let (table, hashes) = (self.sql(), self.engine.dialect().qualified(&self.hashes_table()));
        self.connection.drop_table(&hashes)?;
        self.connection.execute(&format!("DELETE FROM {table} WHERE source = '{}'", self.source))?;
        if !self.connection.any(&format!("SELECT 1 FROM {table}"))? {
            self.connection.execute(&format!("DROP TABLE {table}"))?;
        }
        Ok(())
    }

    fn advance(&mut self, table: &TableName, column: &str, last: i128) -> Result<bool> {
        self.engine.advance(&mut self.connection, table, column, last)
    }

    fn hashes(&mut self, table: &TableName) -> Result<Vec<RowHash>> {
        self.hashes_of(table)?.read()
    }

    fn store_hashes(&mut self, table: &TableName, hashes: &[(RowHash, String)], replaces: bool) -> Result<()> {
        self.hashes_of(table)?.store(hashes, replaces)
    }

    fn take_hashes(&mut self, table: &TableName, hashes: &[RowHash]) -> Result<Vec<String>> {
        self.hashes_of(table)?.take(hashes)
    }

    fn clear_hashes(&mut self, table: &TableName) -> Result<()> {
        self.hashes_of(table)?.clear()
    }
}

impl<E: Replays> Drop for SqlReplica<'_, E> {
    /// Stages that outlast the session are removed by the next copy or `clean`, if not here.
    fn drop(&mut self) {
        let lasting = Vec::from_iter(self.stages.names().filter(|name| journal::run_of(&name.name).is_some()));
        for name in lasting.into_iter().filter(|_| !self.is_open) {
            let _ = self.connection.drop_table(&self.engine.dialect().qualified(name));
        }
    }
}
