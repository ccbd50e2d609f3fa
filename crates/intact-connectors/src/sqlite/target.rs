//! Writing: prepared inserts, with each value bound in the storage class that it is to keep.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::sqlite::{Affinity, Sqlite};
use intact_core::domain::Domain;
use intact_core::plan::{IfExists, Load, Mode};
use intact_core::schema::{Existing, Table, TableName};
use intact_core::structure::Structure;
use intact_core::value::Cell;
use intact_core::value::packed::Stored;
use intact_core::{Cause, Error, Result};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};

use super::catalog::{self, literal};
use super::lock::RunLock;
use super::{Client, Database, alter, failure};
use crate::Cancel;
use crate::sql::{self, Connection, SqlEngine, Swap};
use crate::target::{Inlet, WriteError};

fn existing(client: &mut Client, (mut table, ordinary): (Table, bool), probe: bool) -> Result<Existing> {
    let name = literal(&table.name.name);
    let mut indexes = BTreeMap::from([(String::new(), table.key.clone())]);
    let query = format!(
        "SELECT i.name, c.name FROM pragma_index_list({name}) i, pragma_index_info(i.name) c WHERE i.\"unique\" AND NOT i.partial"
    );
    client.rows(&query)?.into_iter().for_each(|[index, column]| indexes.entry(index).or_default().push(column));
    let triggers = client
        .any(&format!("SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = {name} COLLATE NOCASE"))?;
    table.notes.extend(triggers.then(|| sql::TRIGGER_NOTE.to_owned()));
    let has_rows = probe && ordinary && client.any(&format!("SELECT 1 FROM {}", Sqlite.qualified(&table.name)))?;
    let obstacle = (!ordinary).then(|| "it is a view or a virtual table".to_owned());
    Ok(Existing { table, unique_keys: indexes.into_values().collect(), has_rows, obstacle })
}

impl SqlEngine for Database {
    type Dialect = Sqlite;
    type Connection = Client;

    const MAX_SESSIONS: usize = 1;
    const BEGIN: &str = "BEGIN IMMEDIATE";

    fn moment_sql(value: &str) -> Option<String> {
        Some(format!("rtrim(replace({value}, 'T', ' '), '0:. +Z')"))
    }

    fn exact_sql(text: &str) -> String {
        format!("{text} COLLATE BINARY")
    }

    fn alter(&self, client: &mut Client, load: &Load) -> Result<()> {
        sql::check_old_rows(self, client, load, alter::rounds).and_then(|()| alter::alter(client, load))
    }

    fn dialect(&self) -> &Sqlite {
        &Sqlite
    }

    fn default_schema(&self) -> Option<String> {
        None
    }

    fn place(&self, _table: &TableName) -> String {
        Database::place(self)
    }

    fn connect(&self, cancel: &Cancel) -> Result<Client> {
        self.path.parent().map(fs::create_dir_all).transpose().map_err(Error::failed)?;
        let mut client = self.open(OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE, cancel)?;
        // No delete may cascade, and a rename must not depend on every view in the file being valid.
        client.execute("PRAGMA foreign_keys = OFF")?;
        client.execute("PRAGMA legacy_alter_table = ON")?;
        Ok(client)
    }

    fn describe(&self, names: &[TableName], if_exists: IfExists, cancel: &Cancel) -> Result<Vec<Option<Existing>>> {
        let probe = if_exists == IfExists::Stop;
        if !self.exists() {
            return Ok(vec![None; names.len()]);
        }
        // Read-only, it could not roll back the journal of a run that was killed.
        let client = &mut self.open(OpenFlags::SQLITE_OPEN_READ_WRITE, cancel)?;
        names
            .iter()
            .map(|name| catalog::describe(client, name)?.map(|found| existing(client, found, probe)).transpose())
            .collect()
    }

    fn set_up(&self, _client: &mut Client, _schemas: &BTreeSet<Option<String>>, _loads: &[Load]) -> Result<()> {
        Ok(())
    }

    fn exists(&self) -> bool {
        self.path.exists()
    }

    fn structure(&self, client: &mut Client) -> Result<Structure> {
        super::structure::QUERIES.read(client)
    }

    fn try_lock(&self, client: &mut Client, id: i64) -> Result<bool> {
        if client.run_lock.is_none() {
            client.run_lock = RunLock::take(self.lock_path(), id)?;
        }
        Ok(client.run_lock.is_some())
    }

    fn unlock(&self, client: &mut Client, id: i64) -> Result<()> {
        client.run_lock.take_if(|lock| lock.id == id);
        Ok(())
    }

    fn is_locked(&self, client: &mut Client, run: i64) -> Result<bool> {
        Ok(client.run_lock.is_none() && RunLock::holder(&self.lock_path()) == Some(run))
    }

    fn list_sql(&self, _state_schema: Option<&str>) -> String {
        "SELECT NULL, name FROM sqlite_schema WHERE type = 'table'".to_owned()
    }

    fn load(
        &self,
        client: &mut Client,
        stage: &TableName,
        load: &Load,
        inlet: &mut dyn Inlet,
    ) -> Result<u64, WriteError> {
        let insert =
            format!("INSERT INTO {} VALUES ({})", Sqlite.qualified(stage), vec!["?"; load.columns.len()].join(", "));
        let mut statement = client.driver.prepare(&insert).map_err(failure)?;
        let affinities: Vec<Affinity> = load.columns.iter().map(|column| Affinity::of(&column.ty.name)).collect();
        let mut taken = 0;
        while let Some(rows) = inlet.next()? {
            for row in 0..rows.len {
                for (index, (column, values)) in load.columns.iter().zip(&rows.columns).enumerate() {
                    let refused = |reason: String| WriteError::Row { row, column: Some(index), reason };
                    let value = match values.get(row) {
                        None => ValueRef::Null,
                        Some(cell) => bound(&column.domain, cell, affinities[index])
                            .ok_or_else(|| refused(format!("{} would store it as another type", column.ty.name)))?,
                    };
                    statement.raw_bind_parameter(index + 1, value).map_err(|error| refused(error.to_string()))?;
                }
                taken += statement.raw_execute().map_err(|error| match error.sqlite_error_code() {
                    Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
                        WriteError::Row { row, column: None, reason: error.to_string() }
                    }
                    _ => failure(error).into(),
                })? as u64;
            }
        }
        Ok(taken)
    }

    fn publish(&self, client: &mut Client, stage: &TableName, load: &Load) -> Result<()> {
        client
            .execute(&format!("ALTER TABLE {} RENAME TO {}", Sqlite.qualified(stage), Sqlite.qualified(&load.name)))
            .map(drop)
    }

    fn make_room(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        for swap @ Swap { table, .. } in swaps {
            swap.check_still_empty(client, &format!("SELECT 1 FROM {table}"))?;
            if swap.load.mode == Mode::Replace {
                client.execute(&format!("DELETE FROM {table}")).map_err(|error| swap.failed(error))?;
            }
        }
        Ok(())
    }

    /// OR ABORT overrides a table's own ON CONFLICT, which would drop or replace rows unseen.
    fn put(
        &self,
        client: &mut Client,
        swap @ Swap { table, stage, columns, .. }: &Swap<'_>,
    ) -> Result<(Option<u64>, u64)> {
        let update = |set| format!("UPDATE OR ABORT {table} AS t SET {set} FROM {stage} s WHERE {}", swap.same_key());
        let updated = swap.assignments("").map(|set| client.execute(&update(set))).transpose()?;
        Ok((updated, client.execute(&format!("INSERT OR ABORT INTO {table} ({columns}) {}", swap.new_rows()))?))
    }

    fn swap(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        let before = orphans(client, swaps)?;
        self.make_room(client, swaps)?;
        swaps.iter().try_for_each(|swap| swap.put(self, client))?;
        match orphans(client, swaps)?.into_iter().zip(before).find(|((_, now), (_, before))| now > before) {
            Some(((table, _), _)) => {
                Err(Error::failed(format!("rows of {table} would have no parent, against its foreign keys"))
                    .with_help("copy both tables in one run, or drop the foreign key first")
                    .because(Cause::Data))
            }
            None => Ok(()),
        }
    }
}

/// The rows without a parent in each table that has a foreign key to or from a swapped one. SQLite may have let some in.
fn orphans(client: &mut Client, swaps: &[Swap<'_>]) -> Result<Vec<(String, u64)>> {
    let names = swaps.iter().map(|swap| literal(&swap.load.name.name)).collect::<Vec<_>>().join(", ");
    let children = client.rows(&format!(
        "SELECT DISTINCT t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' \
         AND (t.name COLLATE NOCASE IN ({names}) OR k.\"table\" COLLATE NOCASE IN ({names})) ORDER BY 1"
    ))?;
    // A foreign key that SQLite cannot check is one that it never enforces.
    let mut count = |table: &str| {
        client.number(&format!("SELECT count(*) FROM pragma_foreign_key_check({})", literal(table))).unwrap_or(0)
    };
    Ok(children.into_iter().map(|[table]| (table.clone(), count(&table))).collect())
}

/// `None` if the column would not keep the value as it is.
fn bound<'a>(domain: &Domain, cell: Cell<'a>, affinity: Affinity) -> Option<ValueRef<'a>> {
    let stored = match (domain, cell) {
        (_, Cell::Int(int)) => Stored::Integer(int.try_into().ok()?),
        (_, Cell::Float(float)) => Stored::Real(float),
        (Domain::Dynamic(_), Cell::Bytes(bytes)) => {
            Some(Stored::unpack(bytes)).filter(|stored| affinity.keeps(*stored))?
        }
        (Domain::Binary(_), Cell::Bytes(bytes)) => Stored::Blob(bytes),
        (_, Cell::Bytes(text)) => Stored::Text(text),
    };
    Some(match stored {
        Stored::Integer(int) => ValueRef::Integer(int),
        Stored::Real(real) => ValueRef::Real(real),
        Stored::Text(text) => ValueRef::Text(text),
        Stored::Blob(bytes) => ValueRef::Blob(bytes),
    })
}
