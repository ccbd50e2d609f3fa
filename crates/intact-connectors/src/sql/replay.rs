//! Running a script of changes. Its rows go into the session's own tables by the engine's bulk load, with every check
//! that a copy has, and plain statements move them from there.

use std::collections::HashMap;

use intact_core::batch::{Layout, Vector, held_bytes};
use intact_core::dialect::SqlDialect;
use intact_core::domain::Domain;
use intact_core::plan::{Load, Mode, ROW_NUMBER};
use intact_core::schema::{OWN_PREFIX, TableName};
use intact_core::{Error, Result};

use super::bisect::Few;
use super::{Connection, SqlEngine};
use crate::follow::{Act, LACKS_ROW, Lot, Script, Slice, Step};
use crate::target::{Rows, WriteError, expect_rows};

/// What the stages go by in a statement. No table has such a name.
const KEYS: &str = "_intact_keys";
const ROWS: &str = "_intact_rows";
/// A stage is emptied only once it holds this much, since that costs more than a few rows do.
const STAGE_ROWS: usize = 1000;
const STAGE_BYTES: usize = 1 << 20;

/// The statements of a replay that differ by engine.
pub(crate) trait Replays: SqlEngine {
    /// See [`Replica::moves_keys`](crate::follow::Replica::moves_keys).
    const MOVES_KEYS: bool = true;
    const EMPTY: &str = "DELETE FROM";

    /// Settings for a session that replays.
    fn prepare_to_replay(&self, _connection: &mut Self::Connection) -> Result<()> {
        Ok(())
    }

    /// Keeps foreign keys to and from these tables from refusing or repeating what the source has done.
    fn suspend_foreign_keys(&self, connection: &mut Self::Connection, tables: &[&TableName]) -> Result<()>;

    /// Makes a table for a load that is [numbered](Load::numbered), which the session need not remove, and names it.
    fn make_scratch(&self, connection: &mut Self::Connection, name: TableName, load: &Load) -> Result<TableName>;

    /// Says how many rows it inserted.
    fn insert(&self, connection: &mut Self::Connection, load: &Load, select: &str) -> Result<u64>;

    /// The table is `t`.
    fn update_sql(&self, form: &Form<'_, Self>, from: &str, on: &str) -> String;

    /// Of a table without a key, it removes one row, unless the engine has its own [`delete`](Self::delete).
    fn delete_sql(&self, form: &Form<'_, Self>, from: &str, range: &str) -> String;

    /// Says how many rows it removed.
    fn delete(&self, connection: &mut Self::Connection, form: &Form<'_, Self>, from: &str, range: &str) -> Result<u64> {
        connection.execute(&self.delete_sql(form, from, range))
    }

    /// Runs all the steps in one go, if it has a quicker way to than one by one. Their stages are loaded.
    fn run_together(&self, _connection: &mut Self::Connection, _replay: &Replay<'_, Self>) -> Result<bool> {
        Ok(false)
    }

    /// See [`Replica::advance`](crate::follow::Replica::advance).
    fn advance(&self, connection: &mut Self::Connection, table: &TableName, column: &str, last: i128) -> Result<bool>;
}

/// A session's table for the lots of one form. Its rows are numbered on from script to script.
pub(crate) struct Stage {
    pub name: TableName,
    /// With the lot's columns, and then the number.
    load: Load,
    /// The number of the latest lot's first row.
    pub first: usize,
    next: usize,
    held: (usize, usize),
}

/// The stages of a session, by the table, use and columns of their lots.
#[derive(Default)]
pub(super) struct Stages(HashMap<(usize, bool, Vec<usize>), Stage>);

fn form_of(lot: &Lot) -> (usize, bool, Vec<usize>) {
    (lot.table, lot.is_keys, lot.columns.clone())
}

impl Stages {
    /// Makes or empties the script's stages. It must not be taken back by a savepoint.
    pub fn ready<E: Replays>(
        &mut self,
        engine: &E,
        connection: &mut E::Connection,
        loads: &[Load],
        script: &Script,
    ) -> Result<()> {
        for lot in &script.lots {
            let count = self.0.len();
            match self.0.get_mut(&form_of(lot)) {
                Some(stage) if stage.held.0 > STAGE_ROWS || stage.held.1 > STAGE_BYTES => {
                    connection.execute_soon(&format!("{} {}", E::EMPTY, engine.dialect().qualified(&stage.name)))?;
                    stage.held = (0, 0);
                }
                Some(_) => {}
                None => {
                    let whole = &loads[lot.table];
                    let load = whole.with_only(&lot.columns, Mode::Append).numbered(engine.dialect());
                    let name = TableName { name: format!("{OWN_PREFIX}changes_{count}"), ..whole.name.clone() };
                    let name = engine.make_scratch(connection, name, &load)?;
                    self.0.insert(form_of(lot), Stage { name, load, first: 0, next: 0, held: (0, 0) });
                }
            }
        }
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        self.0.values().map(|stage| &stage.name)
    }

    pub fn run<E: Replays>(
        &mut self,
        engine: &E,
        connection: &mut E::Connection,
        loads: &[Load],
        script: &Script,
    ) -> Result<(), WriteError> {
        for lot in &script.lots {
            let stage = self.0.get_mut(&form_of(lot)).ok_or_else(|| Error::failed("a stage is missing"))?;
            stage.fill(engine, connection, lot)?;
        }
        let stages = script.lots.iter().filter_map(|lot| self.0.get(&form_of(lot))).collect();
        let replay = Replay { engine, loads, script, stages };
        if !engine.run_together(connection, &replay)? {
            script.steps.iter().try_for_each(|step| replay.run(connection, step))?;
        }
        Ok(())
    }
}

impl Stage {
    fn fill<E: Replays>(&mut self, engine: &E, connection: &mut E::Connection, lot: &Lot) -> Result<(), WriteError> {
        (self.first, self.next) = (self.next, self.next + lot.len);
        self.held.0 += lot.len;
        self.held.1 += held_bytes(&lot.values);
        let mut numbers = Vector::new(Layout::Int);
        numbers.extend_ints((self.first..self.next).map(|number| i128::from(number as u64)));
        let columns = lot.values.iter().chain([&numbers]).collect();
        let mut rows = Few(Some(Rows { columns, raw: &[], len: lot.len }));
        let taken = engine.load(connection, &self.name, &self.load, &mut rows).map_err(|error| match error {
            WriteError::Row { row, column, reason } => WriteError::Row {
                row,
                column: column.and_then(|column| lot.columns.get(column).copied()),
                reason: reason.replace(&self.name.name, &self.load.name.name),
            },
            other => other,
        })?;
        for (condition, reason) in engine.unfit(&self.load) {
            let (stage, number) = (engine.dialect().qualified(&self.name), engine.dialect().own_name(ROW_NUMBER));
            if connection.any(&format!("SELECT 1 FROM {stage} WHERE {number} >= {} AND {condition}", self.first))? {
                return Err(WriteError::Row { row: 0, column: None, reason });
            }
        }
        Ok(expect_rows(lot.len as u64, taken)?)
    }
}

/// A script whose lots are staged.
pub(crate) struct Replay<'a, E: ?Sized> {
    pub engine: &'a E,
    loads: &'a [Load],
    pub script: &'a Script,
    /// One for each lot.
    pub stages: Vec<&'a Stage>,
}

/// The pieces of a step's statements, where its keys go by one name and its rows by another.
pub(crate) struct Form<'a, E: ?Sized> {
    engine: &'a E,
    pub load: &'a Load,
    /// The load's columns that the rows have.
    columns: &'a [usize],
    keys: Option<&'a str>,
    rows: &'a str,
}

impl<E: Replays> Form<'_, E> {
    pub fn table(&self) -> String {
        self.engine.own_rows(&self.load.name)
    }

    pub fn name(&self, column: usize) -> String {
        self.engine.dialect().quote(&self.load.columns[column].name)
    }

    /// The rows' values, in order.
    pub fn values(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|column| format!("{}.{}", self.rows, self.name(*column)))).join(", ")
    }

    /// The rows' columns, if an update may change the key.
    pub fn moved(&self) -> Option<String> {
        self.keys.map(|_| Vec::from_iter(self.columns.iter().map(|column| self.name(*column))).join(", "))
    }

    /// Whether the rows have nothing but the key.
    pub fn is_all_key(&self) -> bool {
        self.columns.len() == self.load.key.len()
    }

    /// What an update sets, with `prefix` before each of the table's columns.
    pub fn assignments(&self, prefix: &str) -> String {
        let sets_key = self.keys.is_some() || self.is_all_key();
        let columns = self.columns.iter().filter(|column| sets_key || !self.load.key.contains(column));
        let set = |column: &usize| format!("{prefix}{0} = {1}.{0}", self.name(*column), self.rows);
        Vec::from_iter(columns.map(set)).join(", ")
    }

    /// The condition that a row of the table, which goes by `table`, is the one that is meant.
    pub fn matching(&self, table: &str) -> String {
        let (load, other) = (self.load, self.keys.unwrap_or(self.rows));
        let same = |column: usize| {
            let [ours, theirs] = [table, other].map(|side| format!("{side}.{}", self.name(column)));
            let equal = format!("{ours} = {theirs}");
            let exact = format!("{} = {}", E::exact_sql(&ours), E::exact_sql(&theirs));
            match (&load.columns[column].domain, load.key.is_empty()) {
                // A collation must not take two keys for one.
                (Domain::Text(_) | Domain::Dynamic(_), false) => format!("{equal} AND {exact}"),
                (_, false) => equal,
                // Not every type that is held as bytes has an equality.
                (domain, true) => {
                    let same = if domain.layout() == Layout::Bytes { exact } else { equal };
                    format!("({same} OR {ours} IS NULL AND {theirs} IS NULL)")
                }
            }
        };
        let columns = if load.key.is_empty() { (0..load.columns.len()).collect() } else { load.key.clone() };
        Vec::from_iter(columns.into_iter().map(same)).join(" AND ")
    }
}

impl<E: Replays> Replay<'_, E> {
    pub fn form<'f>(&'f self, step: &Step, keys: &'f str, rows: &'f str) -> Form<'f, E> {
        Form {
            engine: self.engine,
            load: &self.loads[step.table],
            columns: step.rows.map_or(&[], |rows| &self.script.lots[rows.lot].columns),
            keys: step.keys.map(|_| keys),
            rows,
        }
    }

    fn run(&self, connection: &mut E::Connection, step: &Step) -> Result<(), WriteError> {
        let [keys, rows, number] = [KEYS, ROWS, ROW_NUMBER].map(|name| self.engine.dialect().own_name(name));
        let (engine, form, count) = (self.engine, self.form(step, &keys, &rows), step.count as u64);
        let side = |(slice, alias): (Option<Slice>, &String)| {
            let stage = self.stages[slice?.lot];
            let first = stage.first + slice?.first;
            let range = format!("{alias}.{number} BETWEEN {first} AND {}", first + step.count - 1);
            Some((format!("{} {alias}", engine.dialect().qualified(&stage.name)), range))
        };
        let (from, range): (Vec<_>, Vec<_>) =
            [(step.keys, &keys), (step.rows, &rows)].into_iter().filter_map(side).unzip();
        let (from, range, table) = (from.join(E::CROSS_JOIN), range.join(" AND "), form.table());
        let on = || format!("{range} AND {}", form.matching("t"));
        let insert = |connection: &mut E::Connection, only: &str| {
            let select = format!("SELECT {} FROM {from} WHERE {range}{only} ORDER BY {rows}.{number}", form.values());
            engine.insert(connection, form.load, &select)
        };
        // Not every engine counts the rows that an update leaves as they were.
        let update =
            |connection: &mut E::Connection| match connection.execute(&engine.update_sql(&form, &from, &on()))? {
                updated if updated == count => Ok(updated),
                _ => connection.number(&format!(
                    "SELECT {} FROM {from}{}{table} t WHERE {}",
                    E::COUNT,
                    E::CROSS_JOIN,
                    on()
                )),
            };
        let taken = match step.act {
            Act::Clear => return Ok(connection.execute(&format!("DELETE FROM {table}")).map(drop)?),
            Act::Delete => engine.delete(connection, &form, &from, &range)?,
            Act::Discard => engine.delete(connection, &form, &from, &range)?.max(count),
            Act::Update => update(connection)?,
            Act::Insert => insert(connection, "")?,
            Act::Upsert => {
                let absent = format!(" AND NOT EXISTS (SELECT 1 FROM {table} t WHERE {})", form.matching("t"));
                update(connection)? + insert(connection, &absent)?
            }
        };
        let reason = match step.act {
            _ if taken == count => return Ok(()),
            _ if taken > count => "the table has several rows with its key",
            Act::Delete | Act::Update => LACKS_ROW,
            _ => "the table did not take the row",
        };
        Err(WriteError::Row { row: 0, column: None, reason: reason.to_owned() })
    }
}
