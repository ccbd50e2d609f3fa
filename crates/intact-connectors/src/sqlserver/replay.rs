//! Replaying changes.

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::tsql::reseed_sql;
use intact_core::plan::{Load, ROW_NUMBER};
use intact_core::schema::TableName;

use super::catalog::folded;
use super::client::Client;
use super::target::SqlServerTarget;
use crate::journal::RunId;
use crate::sql::{self, Connection, Form, Replays, SqlEngine};

impl Replays for SqlServerTarget {
    /// An identity column takes no update.
    const MOVES_KEYS: bool = false;

    fn prepare_to_replay(&self, client: &mut Client) -> Result<()> {
        Self::FAIL_EARLY.map_or(Ok(()), |setting| client.execute(setting).map(drop))
    }

    fn suspend_foreign_keys(&self, client: &mut Client, tables: &[&TableName]) -> Result<()> {
        let is_followed = |name: &TableName| tables.iter().any(|table| folded(table) == folded(name));
        sql::refuse_ties(&self.structure(client)?.items, is_followed, |table, key| {
            format!("ALTER TABLE {} NOCHECK CONSTRAINT {}", self.dialect().qualified(table), self.dialect().quote(key))
        })
    }

    /// The bulk load reads its table's columns from the database's own catalog, which has no temporary tables.
    fn make_scratch(&self, client: &mut Client, name: TableName, load: &Load) -> Result<TableName> {
        let run = RunId::new();
        let name = run.name(name.schema, 0);
        self.try_lock(client, run.0)?;
        client.execute(&self.stage_sql(&name, load))?;
        client.execute(&format!("CREATE INDEX by_row ON {} ({ROW_NUMBER})", self.dialect().qualified(&name)))?;
        Ok(name)
    }

    fn insert(&self, client: &mut Client, load: &Load, select: &str) -> Result<u64> {
        self.insert_rows(client, load, select)
    }

    fn update_sql(&self, form: &Form<'_, Self>, from: &str, on: &str) -> String {
        format!("UPDATE t SET {} FROM {from} CROSS JOIN {} t WHERE {on}", form.assignments(""), form.table())
    }

    fn delete_sql(&self, form: &Form<'_, Self>, from: &str, range: &str) -> String {
        let (table, top) = (form.table(), if form.load.key.is_empty() { "TOP (1) " } else { "" });
        format!(
            "DELETE {top}FROM {table} WHERE EXISTS (SELECT 1 FROM {from} WHERE {range} AND {})",
            form.matching(&table)
        )
    }

    fn advance(&self, client: &mut Client, table: &TableName, _column: &str, last: i128) -> Result<bool> {
        client.execute(&reseed_sql(&self.dialect().qualified(table), last, 1)).map(|_| true)
    }
}
