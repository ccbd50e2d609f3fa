//! Staged loads into an SQL engine, so that a failed run never leaves a table that looks whole.

mod session;
mod sift;

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use intact_core::dialect::{Dialect, NameKind, SqlDialect};
use intact_core::plan::{IfExists, Load, Mode, Obstacle, TablePlan};
use intact_core::schema::{Column, Existing, TableName};
use intact_core::structure::{Detail, Item, Structure};
use intact_core::{Cause, Error, Result};
use parking_lot::Mutex;
use session::SqlSession;

use super::replica::SqlReplica;
use super::store::{self, SqlStore};
use super::{Connection, Replays, Swap, parents_first};
use crate::follow::Replica;
use crate::journal::{self, Departure, Head, Record, RunId, Seal, Standing, Store, Tally, boundary};
use crate::target::{Bin, Session, Staged, Target, TargetOptions};
use crate::{Cancel, Wire};

pub(crate) struct SqlTarget<E: Replays> {
    engine: E,
    options: TargetOptions,
    cancel: Cancel,
    run: RunId,
    /// Holds the run's lock.
    keeper: Mutex<Option<E::Connection>>,
    journal: OnceLock<TableName>,
    /// By table, as the run found or made them.
    records: OnceLock<HashMap<TableName, Record>>,
    /// The columns of each existing table, as the plan saw them.
    planned_for: Mutex<HashMap<TableName, Vec<Column>>>,
    /// The tables whose alterations are committed, though their rows are not.
    altered: Mutex<HashSet<TableName>>,
    has_sync: AtomicBool,
}

impl<E: Replays + 'static> SqlTarget<E> {
    pub fn boxed(engine: E, options: &TargetOptions, cancel: &Cancel) -> Box<dyn Target> {
        Box::new(Self {
            engine,
            options: options.clone(),
            cancel: cancel.clone(),
            run: RunId::new(),
            keeper: Mutex::default(),
            journal: OnceLock::new(),
            records: OnceLock::new(),
            planned_for: Mutex::default(),
            altered: Mutex::default(),
            has_sync: AtomicBool::default(),
        })
    }
}

impl<E: Replays> SqlTarget<E> {
    fn record(&self, load: &Load) -> Result<&Record> {
        let record = self.records.get().and_then(|records| records.get(&load.name));
        record.ok_or_else(|| Error::failed("the table is not in this run"))
    }

    fn sql(&self, table: &TableName) -> String {
        self.engine.dialect().qualified(table)
    }

    fn open_store(&self, cancel: &Cancel) -> Result<SqlStore<'_, E>> {
        let (engine, state_schema) = (&self.engine, self.options.state_schema.as_deref());
        Ok(SqlStore {
            engine,
            connection: engine.connect(cancel)?,
            state_schema,
            cancel: cancel.clone(),
            has_sync: &self.has_sync,
        })
    }

    /// A connection that no longer answers may have left a transaction open, so it is given up for `end` to silence.
    fn keep_lock<T>(&self, mut connection: E::Connection, outcome: Result<T>) -> Result<T> {
        *self.keeper.lock() = (outcome.is_ok() || connection.ping().is_ok()).then_some(connection);
        outcome
    }

    /// How a table that [mirrors](TargetOptions::mirrors) takes its rows, once those that must go are gone.
    fn as_mirror(&self, load: &Load) -> Option<Load> {
        let has_own_columns = |columns: &Vec<Column>| {
            columns.iter().any(|own| !load.column_names().any(|name| name == own.name)) && !load.key.is_empty()
        };
        let mut mirror = (self.options.mirrors && load.mode == Mode::Replace).then(|| load.clone())?;
        let updates = self.planned_for.lock().get(&load.name).is_some_and(has_own_columns);
        mirror.mode = if updates { Mode::Upsert } else { Mode::Append };
        Some(mirror)
    }

    /// Creates the stages that shards share, unless another has.
    fn stage_shares(&self, store: &mut SqlStore<'_, E>, loads: &[Load], standings: &[Standing]) -> Result<()> {
        if standings.iter().all(|standing| standing.record.head.shard().is_none()) {
            return Ok(());
        }
        journal::exclusively(store, &self.cancel, |store| {
            let there: HashSet<String> = store.names()?.into_iter().map(|table| table.name).collect();
            let stages = loads.iter().zip(standings.iter().map(|standing| &standing.record.stage));
            stages.filter(|(_, stage)| !there.contains(&stage.name)).try_for_each(|(load, stage)| {
                let created = store.connection.execute(&self.engine.stage_sql(stage, load));
                created.map(drop).map_err(|error| in_users_terms(error, stage, load))
            })
        })
    }

    /// Starts a transaction in which the tables have their alterations.
    fn begin_altered(&self, connection: &mut E::Connection, loads: &[Staged<'_>]) -> Result<()> {
        self.engine.begin(connection, self.run.0)?;
        let is_due = |load: &&Load| !load.alterations.is_empty() && !self.altered.lock().contains(&load.name);
        for load in loads.iter().map(|staged| staged.load).filter(is_due) {
            self.engine.alter(connection, load).map_err(|error| {
                error.context(format!("cannot alter {}", load.name)).with_help(
                    "drop the view, index or constraint that holds the column to its type, or alter it by hand",
                )
            })?;
            self.altered.lock().extend(E::ALTER_COMMITS.then(|| load.name.clone()));
        }
        Ok(())
    }

    /// Adds to a record within the open transaction, unless another run has taken it over. `entry` gets a mark.
    fn note(
        &self,
        connection: &mut E::Connection,
        stage: &TableName,
        entry: impl FnOnce(String) -> journal::Entry,
    ) -> Result<()> {
        let lost = || Error::failed("the run's record of it is gone").because(Cause::Passing);
        let journal = self.sql(self.journal.get().ok_or_else(lost)?);
        let mark = self.engine.mark(connection, &store::touch(&journal, stage))?.ok_or_else(lost)?;
        store::insert(connection, &journal, &[entry(mark)])
    }
}

impl<E: Replays> Target for SqlTarget<E> {
    fn dialect(&self) -> &dyn Dialect {
        self.engine.dialect()
    }

    fn default_schema(&self) -> Option<String> {
        self.engine.default_schema()
    }

    fn place(&self, table: &TableName) -> String {
        self.engine.place(table)
    }

    fn describe(&self, names: &[TableName]) -> Result<Vec<Option<Existing>>> {
        let if_exists = if self.options.mirrors { IfExists::Append } else { self.options.if_exists };
        let found = self.engine.describe(names, if_exists, &self.cancel)?;
        let columns = names
            .iter()
            .zip(&found)
            .filter_map(|(name, found)| Some((name.clone(), found.as_ref()?.table.columns.clone())));
        self.planned_for.lock().extend(columns);
        Ok(found)
    }

    fn max_sessions(&self) -> usize {
        E::MAX_SESSIONS
    }

    fn locks_keys(&self) -> bool {
        E::LOCKS_KEYS
    }

    fn pauses_between_batches(&self) -> bool {
        self.engine.pauses_between_batches()
    }

    fn wire(&self, load: &Load) -> Option<Wire> {
        self.engine.wire(load)
    }

    fn key(&self, table: &TableName) -> String {
        let key = |name: &str, kind| self.engine.dialect().name_key(name, kind);
        let schema = table.schema.as_deref().map(|schema| key(schema, NameKind::Schema));
        serde_json::json!([schema, key(&table.name, NameKind::Table)]).to_string()
    }

    fn store(&self) -> Result<Option<Box<dyn Store + '_>>> {
        self.engine.exists().then(|| Ok(Box::new(self.open_store(&self.cancel)?) as Box<dyn Store>)).transpose()
    }

    fn obstacles(&self, tables: &[TablePlan], follows: bool) -> Result<Vec<Obstacle>> {
        self.engine.obstacles(tables, follows, &self.cancel)
    }

    fn has_sync(&self) -> bool {
        self.has_sync.load(Ordering::Relaxed)
    }

    fn replica(&self, source: &str, creates: bool) -> Result<Option<Box<dyn Replica + '_>>> {
        let schema = self.engine.default_schema().map(|own| self.options.state_schema.clone().unwrap_or(own));
        let open = || Ok(Box::new(SqlReplica::open(&self.engine, schema, source, &self.cancel)?) as Box<dyn Replica>);
        (creates || self.engine.exists()).then(open).transpose()
    }

    fn structure(&self) -> Result<Structure> {
        self.engine.structure(&mut self.engine.connect(&self.cancel)?)
    }

    fn begin(&self, loads: &[Load], heads: Vec<Head>) -> Result<Vec<Standing>> {
        // A user may have rights only in the schemas that the tables go to.
        let default = self.engine.default_schema();
        let used = loads.iter().find(|load| load.name.schema == default).or(loads.first());
        let state_schema =
            default.and(self.options.state_schema.clone().or(used.and_then(|load| load.name.schema.clone())));
        // A new table is staged where it will live, so that it gets that schema's default grants.
        let record = |(number, head): (usize, Head)| {
            let schema = if head.creates { &head.target.schema } else { &state_schema };
            Record::new(self.run.name(schema.clone(), number), head)
        };
        let fresh: Vec<Record> = heads.into_iter().enumerate().map(record).collect();
        let schemas = fresh.iter().map(|record| record.stage.schema.clone()).chain([state_schema.clone()]).collect();

        let mut store = self.open_store(&self.cancel)?;
        if !journal::within(journal::GRACE, &self.cancel, || self.engine.try_lock(&mut store.connection, self.run.0))? {
            return Err(store::taken());
        }
        let set_up = |store: &mut SqlStore<'_, E>| self.engine.set_up(&mut store.connection, &schemas, loads);
        // Shards start together, and would all create the same things.
        if fresh.iter().any(|record| record.head.share.is_some()) {
            journal::exclusively(&mut store, &self.cancel, set_up)
        } else {
            set_up(&mut store)
        }?;
        let journal = self.journal.get_or_init(|| self.run.journal(state_schema));
        let standings = journal::claim(&mut store, journal, fresh, &self.cancel);
        let standings =
            standings.and_then(|standings| self.stage_shares(&mut store, loads, &standings).map(|()| standings));
        let standings = self.keep_lock(store.connection, standings)?;
        let records = loads.iter().zip(&standings).map(|(load, standing)| (load.name.clone(), standing.record.clone()));
        self.records.get_or_init(|| records.collect());
        Ok(standings)
    }

    fn session(&self, _memory: usize) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(SqlSession { target: self, connection: self.engine.connect(&self.cancel)? }))
    }

    fn commit(&self, loads: &[Staged<'_>]) -> Result<()> {
        // A server that has crashed meanwhile may have emptied the stages, and another run may have the tables now.
        self.keeper.lock().iter_mut().try_for_each(Connection::ping)?;
        // The rows were checked against the columns as they were, and the server would round them to new ones.
        let names: Vec<TableName> = loads.iter().map(|staged| staged.load.name.clone()).collect();
        for (name, now) in names.iter().zip(self.engine.describe(&names, IfExists::Append, &self.cancel)?) {
            let is_as_planned = now.map(|now| now.table.columns).as_ref() == self.planned_for.lock().get(name);
            if !is_as_planned && !self.altered.lock().contains(name) {
                return Err(
                    Error::failed(format!("someone altered {name} during the copy")).with_help("run the command again")
                );
            }
        }
        let removes = loads.iter().any(|staged| staged.load.mode == Mode::Delete);
        let keys = if removes { self.structure()?.items } else { Vec::new() };
        let (mut connection, mut swaps) = (self.engine.connect(&self.cancel)?, Vec::new());
        let mirrors = Vec::from_iter(loads.iter().map(|staged| self.as_mirror(staged.load)));
        if self.options.joins {
            self.engine.suspend_foreign_keys(&mut connection, &Vec::from_iter(&names))?;
        }
        self.begin_altered(&mut connection, loads)?;
        for (Staged { load, rows }, mirror) in loads.iter().copied().zip(&mirrors) {
            let load = mirror.as_ref().unwrap_or(load);
            let mut swap = Swap::new(&self.engine, Staged { load, rows }, self.sql(&self.record(load)?.stage));
            if mirror.is_some() {
                swap.remove_unstaged(&mut connection).map_err(|error| swap.failed(error))?;
            }
            if load.mode == Mode::Upsert {
                swap.matches = swap.count_matches(&self.engine, &mut connection).map_err(|error| swap.failed(error))?;
                swap.rows = rows.saturating_sub(swap.matches);
            }
            swaps.push(swap);
        }
        let (removals, swaps): (Vec<_>, Vec<_>) = swaps.into_iter().partition(|swap| swap.load.mode == Mode::Delete);
        for swap in parents_first(&removals, &keys, |table| self.key(table)).0.iter().rev() {
            let refers = |key: &&Item| matches!(&key.detail, Detail::ForeignKey { parent, .. } if self.key(parent) == self.key(&swap.load.name));
            swap.remove(&self.engine, &mut connection, &Vec::from_iter(keys.iter().filter(refers)))
                .map_err(|error| swap.failed(error))?;
        }
        if self.options.joins {
            self.engine.make_room(&mut connection, &swaps)?;
            swaps.iter().try_for_each(|swap| swap.put(&self.engine, &mut connection))?;
        } else if !swaps.is_empty() {
            self.engine.swap(&mut connection, &swaps)?;
        }
        for Staged { load, .. } in loads {
            let stage = &self.record(load)?.stage;
            self.note(&mut connection, stage, |_| Seal::default().entry(stage))?;
        }
        boundary("rows-moved");
        connection.execute("COMMIT").map(drop)
    }

    fn sift(&self, loads: &[Staged<'_>], bin: &mut dyn Bin) -> Result<Vec<Tally>> {
        let name = |staged: &Staged<'_>| {
            Ok(self.run.name(self.record(staged.load)?.stage.schema.clone(), fastrand::u32(1 << 31..)))
        };
        let copies = loads.iter().map(name).collect::<Result<Vec<_>>>()?;
        let sifted = self.sift_in(&copies, loads, bin);
        // A session that is lost may still hold the copies. The next run removes them.
        if sifted.as_ref().is_err_and(|error| error.cause() == Cause::Passing) {
            return sifted;
        }
        let dropped = self
            .open_store(&Cancel::default())
            .and_then(|mut store| copies.iter().try_for_each(|copy| store.destroy(copy)));
        sifted.and_then(|tallies| dropped.map(|()| tallies))
    }

    fn leave(&self) -> Result<Departure> {
        let not_begun = || Error::failed("the run has not begun");
        let (journal, connection) = self.journal.get().zip(self.keeper.lock().take()).ok_or_else(not_begun)?;
        let state_schema = self.options.state_schema.as_deref();
        let mut store = SqlStore {
            engine: &self.engine,
            connection,
            state_schema,
            cancel: self.cancel.clone(),
            has_sync: &self.has_sync,
        };
        let departure = journal::leave(&mut store, journal, &self.cancel);
        self.keep_lock(store.connection, departure)
    }

    fn end(&self, keep: &dyn Fn(&Record) -> bool) -> Result<Vec<Record>> {
        let keeper = self.keeper.lock().take();
        let Some(journal) = self.journal.get() else { return Ok(Vec::new()) };
        self.run.end();
        // The run's own connections may be cancelled or dead, and the server may still hold their locks.
        let mut store = self.open_store(&Cancel::default())?;
        let _ = self.engine.silence(&mut store.connection, self.run.0, keeper.is_none());
        if keeper.is_none() {
            let _ = self.engine.try_lock(&mut store.connection, self.run.0);
        }
        journal::close(&mut store, journal, keep)
    }
}

/// Servers name the staging table in their messages, which means nothing to the user.
fn in_users_terms(error: Error, stage: &TableName, load: &Load) -> Error {
    error.replacing(&stage.name, &load.name.name)
}
