//! Staged loads into an SQL engine, so that a failed run never leaves a table that looks whole.
//!
//! A run's tables are named `_intact_<run>_<number>` and `_intact_<run>_progress`. The run holds a lock on its id for
//! as long as it lives, which is how the next run tells a killed run's tables from a live one's.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use intact_core::dialect::{Dialect, SqlDialect};
use intact_core::plan::{IfExists, Load, Mode};
use intact_core::schema::{Column, Existing, OWN_PREFIX, TableName};
use intact_core::{Error, Result};
use parking_lot::Mutex;

use super::Connection;
use crate::target::{Inlet, Session, Staged, Target, TargetOptions, WriteError, expect_rows};
use crate::{Cancel, Wire};

/// The version of the progress table's layout.
const FORMAT: u32 = 1;

/// The parts of a staged load that differ by engine.
pub(crate) trait SqlEngine: Send + Sync {
    type Dialect: SqlDialect;
    type Connection: Connection;

    const MAX_SESSIONS: usize = usize::MAX;
    const BEGIN: &str = "BEGIN";
    const COUNT: &str = "count(*)";

    /// A value as text, for a message.
    fn text_sql(value: &str) -> String {
        format!("CAST({value} AS text)")
    }

    /// Text in a form that compares by its characters alone, whatever its collation.
    fn exact_sql(text: &str) -> String;

    /// How a query names a table's own rows.
    fn own_rows(&self, table: &TableName) -> String {
        self.dialect().qualified(table)
    }

    /// Makes the load's alterations, before any row moves. A transaction is open, and is when it returns.
    fn alter(&self, connection: &mut Self::Connection, load: &Load) -> Result<()>;

    fn dialect(&self) -> &Self::Dialect;

    fn default_schema(&self) -> Option<String>;

    fn place(&self, table: &TableName) -> String;

    fn connect(&self, cancel: &Cancel) -> Result<Self::Connection>;

    /// `has_rows` is looked up only for [`IfExists::Stop`], since it needs the right to read.
    fn describe(&self, names: &[TableName], if_exists: IfExists, cancel: &Cancel) -> Result<Vec<Option<Existing>>>;

    fn wire(&self, _load: &Load) -> Option<Wire> {
        None
    }

    /// Creates the schemas that are missing, and the types that the loads need.
    fn set_up(
        &self,
        connection: &mut Self::Connection,
        schemas: &BTreeSet<Option<String>>,
        loads: &[Load],
    ) -> Result<()>;

    /// Takes a run's lock until the connection closes, unless someone has it.
    fn try_lock(&self, connection: &mut Self::Connection, run: i64) -> Result<bool>;

    /// A query for the names of a schema's tables.
    fn list_sql(&self, schema: Option<&str>) -> String;

    fn stage_sql(&self, stage: &TableName, load: &Load) -> String {
        self.dialect().create_table(stage, load, true)
    }

    /// Loads rows within the open transaction, and says how many the server took.
    fn load(
        &self,
        connection: &mut Self::Connection,
        stage: &TableName,
        load: &Load,
        inlet: &mut dyn Inlet,
    ) -> Result<u64, WriteError>;

    /// Checks what only the whole of a staged table shows.
    fn check_stage(&self, _connection: &mut Self::Connection, _stage: &TableName, _staged: Staged<'_>) -> Result<()> {
        Ok(())
    }

    /// Gives a new table its name, and its key if it has none yet.
    fn publish(&self, connection: &mut Self::Connection, stage: &TableName, load: &Load) -> Result<()>;

    /// Moves the staged rows into their tables, within the open transaction.
    fn swap(&self, connection: &mut Self::Connection, swaps: &[Swap<'_>]) -> Result<()>;
}

/// Staged rows for a table that exists. The names are SQL.
pub(crate) struct Swap<'a> {
    pub load: &'a Load,
    /// How many of them are inserted.
    pub rows: u64,
    /// How many update a row.
    pub matches: u64,
    pub table: String,
    pub own_rows: String,
    pub stage: String,
    pub columns: String,
    /// Each of those columns, and each of the key.
    pub names: Vec<String>,
    pub key: Vec<String>,
}

impl Swap<'_> {
    pub fn failed(&self, error: Error) -> Error {
        error.context(format!("table {}", self.load.name))
    }

    /// Fails if the table was empty in the plan and `query` now finds a row.
    pub fn check_still_empty(&self, connection: &mut impl Connection, query: &str) -> Result<()> {
        if self.load.mode == Mode::Fill && connection.any(query)? {
            let error = Error::failed("someone added rows to it during the copy");
            return Err(self.failed(error).with_help("choose --if-exists append or --if-exists replace"));
        }
        Ok(())
    }
}

pub(crate) struct SqlTarget<E: SqlEngine> {
    engine: E,
    options: TargetOptions,
    cancel: Cancel,
    run: i64,
    /// Holds the run's lock.
    keeper: Mutex<Option<E::Connection>>,
    /// Each table's number and staging name.
    stages: OnceLock<HashMap<TableName, (usize, TableName)>>,
    /// The columns of each existing table, as the plan saw them.
    planned_for: Mutex<HashMap<TableName, Vec<Column>>>,
    state_schema: OnceLock<Option<String>>,
    /// The tables that the run must drop.
    made: Mutex<BTreeSet<TableName>>,
}

impl<E: SqlEngine + 'static> SqlTarget<E> {
    pub fn boxed(engine: E, options: &TargetOptions, cancel: &Cancel) -> Box<dyn Target> {
        Box::new(Self {
            engine,
            options: options.clone(),
            cancel: cancel.clone(),
            run: fastrand::i64(0..),
            keeper: Mutex::default(),
            stages: OnceLock::new(),
            planned_for: Mutex::default(),
            state_schema: OnceLock::new(),
            made: Mutex::default(),
        })
    }
}

impl<E: SqlEngine> SqlTarget<E> {
    fn own_table(&self, schema: Option<String>, suffix: impl std::fmt::Display) -> TableName {
        TableName { schema, name: format!("{OWN_PREFIX}{:016x}_{suffix}", self.run) }
    }

    fn state_schema(&self) -> Option<String> {
        self.state_schema.get().cloned().flatten()
    }

    fn progress(&self) -> TableName {
        self.own_table(self.state_schema(), "progress")
    }

    fn stage(&self, load: &Load) -> Result<&(usize, TableName)> {
        self.stages
            .get()
            .and_then(|stages| stages.get(&load.name))
            .ok_or_else(|| Error::failed("the table is not in this run"))
    }

    fn sql(&self, table: &TableName) -> String {
        self.engine.dialect().qualified(table)
    }

    fn drop_killed_runs(&self, connection: &mut E::Connection, schema: Option<&str>) -> Result<()> {
        for [name] in connection.rows(&self.engine.list_sql(schema))? {
            let run =
                name.strip_prefix(OWN_PREFIX).and_then(|rest| rest.split_once('_')).filter(|(run, _)| run.len() == 16);
            if let Some(run) = run.and_then(|(run, _)| i64::from_str_radix(run, 16).ok())
                && self.engine.try_lock(connection, run)?
            {
                // Another user's table is theirs to drop.
                let _ = connection.execute(&format!("DROP TABLE {}", self.sql(&TableName::new(schema, &name))));
            }
        }
        Ok(())
    }
}

impl<E: SqlEngine> Target for SqlTarget<E> {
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
        let found = self.engine.describe(names, self.options.if_exists, &self.cancel)?;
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

    fn wire(&self, load: &Load) -> Option<Wire> {
        self.engine.wire(load)
    }

    fn begin(&self, loads: &[Load]) -> Result<()> {
        // A user may have rights only in the schemas that the tables go to.
        let default = self.engine.default_schema();
        let used = loads
            .iter()
            .find(|load| load.name.schema == default)
            .or(loads.first())
            .and_then(|load| load.name.schema.clone());
        self.state_schema.get_or_init(|| default.and(self.options.state_schema.clone().or(used)));
        // A new table is staged where it will live, so that it gets that schema's default grants.
        let stage = |(number, load): (usize, &Load)| {
            let schema = if load.mode == Mode::Create { load.name.schema.clone() } else { self.state_schema() };
            (load.name.clone(), (number, self.own_table(schema, number)))
        };
        let stages = self.stages.get_or_init(|| loads.iter().enumerate().map(stage).collect());
        let schemas = stages.values().map(|(_, stage)| stage.schema.clone()).chain([self.state_schema()]).collect();

        let mut keeper = self.keeper.lock();
        let connection = keeper.insert(self.engine.connect(&self.cancel)?);
        if !self.engine.try_lock(connection, self.run)? {
            return Err(Error::failed("another run is writing to it").with_help("wait until that run has ended"));
        }
        self.engine.set_up(connection, &schemas, loads)?;
        schemas.iter().try_for_each(|schema| self.drop_killed_runs(connection, schema.as_deref()))?;
        let progress = self.progress();
        let columns = "format int NOT NULL, stage int NOT NULL, part int NOT NULL, row_count bigint NOT NULL";
        let create = format!("CREATE TABLE {} ({columns}, PRIMARY KEY (stage, part))", self.sql(&progress));
        self.made.lock().insert(progress);
        connection.execute(&create).map(drop).map_err(|error| {
            let help = "let this user create tables there, or name a schema where it may with --state-schema";
            Error::new(error.kind(), error).context("cannot create Intact's progress table").with_help(help)
        })
    }

    fn session(&self, _memory: usize) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(SqlSession { target: self, connection: self.engine.connect(&self.cancel)? }))
    }

    fn commit(&self, loads: &[Staged<'_>]) -> Result<()> {
        // The rows were checked against the columns as they were, and the server would round them to new ones.
        let names: Vec<TableName> = loads.iter().map(|staged| staged.load.name.clone()).collect();
        for (name, now) in names.iter().zip(self.engine.describe(&names, IfExists::Append, &self.cancel)?) {
            if now.map(|now| now.table.columns).as_ref() != self.planned_for.lock().get(name) {
                return Err(
                    Error::failed(format!("someone altered {name} during the copy")).with_help("run the command again")
                );
            }
        }
        let (dialect, mut connection, mut swaps) =
            (self.engine.dialect(), self.engine.connect(&self.cancel)?, Vec::new());
        connection.execute(E::BEGIN)?;
        for Staged { load, .. } in loads.iter().filter(|staged| !staged.load.alterations.is_empty()) {
            self.engine.alter(&mut connection, load).map_err(|error| {
                error.context(format!("cannot alter {}", load.name)).with_help(
                    "drop the view, index or constraint that holds the column to its type, or alter it by hand",
                )
            })?;
        }
        for &Staged { load, rows } in loads {
            let names: Vec<String> = load.column_names().map(|name| dialect.quote(name)).collect();
            let key = load.key_names().map(|name| dialect.quote(name)).collect();
            let (table, own_rows, stage) =
                (self.sql(&load.name), self.engine.own_rows(&load.name), self.sql(&self.stage(load)?.1));
            let mut swap =
                Swap { load, rows, matches: 0, table, own_rows, stage, columns: names.join(", "), names, key };
            if load.mode == Mode::Upsert {
                swap.matches = swap.count_matches(&self.engine, &mut connection).map_err(|error| swap.failed(error))?;
                swap.rows = rows.saturating_sub(swap.matches);
            }
            if load.mode == Mode::Delete {
                let matched = connection.execute(&swap.removal()).map_err(|error| swap.failed(error))?;
                if matched != rows {
                    let error = Error::failed(format!(
                        "the keys of its {rows} extra rows pick {matched} rows, so none is removed"
                    ));
                    return Err(swap
                        .failed(error)
                        .with_help("make the key unique, or copy the table again with --if-exists replace"));
                }
                continue;
            }
            swaps.push(swap);
        }
        if !swaps.is_empty() {
            self.engine.swap(&mut connection, &swaps)?;
        }
        connection.execute("COMMIT").map(drop)
    }

    fn end(&self) -> Result<()> {
        let (_lock, made) = (self.keeper.lock().take(), std::mem::take(&mut *self.made.lock()));
        if made.is_empty() {
            return Ok(());
        }
        // The run's own connections may be cancelled or dead.
        let mut connection = self.engine.connect(&Cancel::default())?;
        made.iter()
            .try_for_each(|table| connection.execute(&format!("DROP TABLE IF EXISTS {}", self.sql(table))).map(drop))
    }
}

struct SqlSession<'a, E: SqlEngine> {
    target: &'a SqlTarget<E>,
    connection: E::Connection,
}

/// Servers name the staging table in their messages, which means nothing to the user.
fn in_users_terms(error: &Error, stage: &TableName, load: &Load) -> Error {
    let renamed = Error::new(error.kind(), error.to_string().replace(&stage.name, &load.name.name));
    error.help().into_iter().fold(renamed, Error::with_help)
}

impl<E: SqlEngine> Session for SqlSession<'_, E> {
    fn stage(&mut self, load: &Load) -> Result<()> {
        let (_, stage) = self.target.stage(load)?;
        self.target.made.lock().insert(stage.clone());
        let created = self.connection.execute(&self.target.engine.stage_sql(stage, load));
        created.map(drop).map_err(|error| in_users_terms(&error, stage, load))
    }

    fn write(&mut self, load: &Load, part: usize, inlet: &mut dyn Inlet) -> Result<u64, WriteError> {
        let (number, stage) = self.target.stage(load)?;
        self.connection.execute(E::BEGIN)?;
        let rows = self.target.engine.load(&mut self.connection, stage, load, inlet).map_err(|error| match error {
            WriteError::Other(error) => in_users_terms(&error, stage, load).into(),
            WriteError::Row { row, column, reason } => {
                WriteError::Row { row, column, reason: reason.replace(&stage.name, &load.name.name) }
            }
        })?;
        let progress = self.target.sql(&self.target.progress());
        self.connection.execute(&format!("INSERT INTO {progress} VALUES ({FORMAT}, {number}, {part}, {rows})"))?;
        self.connection.execute("COMMIT")?;
        Ok(rows)
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.connection.execute(sql).map(drop)
    }

    fn finish(&mut self, Staged { load, rows }: Staged<'_>) -> Result<()> {
        let (number, stage) = self.target.stage(load)?;
        let progress = self.target.sql(&self.target.progress());
        let recorded = format!("SELECT coalesce(sum(row_count), 0) FROM {progress} WHERE stage = {number}");
        expect_rows(rows, self.connection.number(&recorded)?)?;
        self.target.engine.check_stage(&mut self.connection, stage, Staged { load, rows })?;
        if load.mode == Mode::Create {
            self.target
                .engine
                .publish(&mut self.connection, stage, load)
                .map_err(|error| in_users_terms(&error, stage, load))?;
            self.target.made.lock().remove(stage);
        }
        Ok(())
    }
}
