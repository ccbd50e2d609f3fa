//! Replaying changes.

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::plan::Load;
use intact_core::schema::TableName;

use super::client::Client;
use super::field::Field;
use super::literal;
use super::target::SybaseTarget;
use crate::sql::{self, Connection, Form, Replays, SqlEngine};

impl Replays for SybaseTarget {
    /// An identity column takes no update.
    const MOVES_KEYS: bool = false;

    fn suspend_foreign_keys(&self, client: &mut Client, tables: &[&TableName]) -> Result<()> {
        sql::refuse_ties(
            &self.structure(client)?.items,
            |name| tables.contains(&name),
            |table, key| {
                format!("ALTER TABLE {} DROP CONSTRAINT {}", self.dialect().qualified(table), self.dialect().quote(key))
            },
        )
    }

    fn make_scratch(&self, client: &mut Client, name: TableName, load: &Load) -> Result<TableName> {
        self.locks.make_scratch(self, client, name, load)
    }

    fn insert(&self, client: &mut Client, load: &Load, select: &str) -> Result<u64> {
        self.insert_rows(client, load, select)
    }

    fn update_sql(&self, form: &Form<'_, Self>, from: &str, on: &str) -> String {
        format!("UPDATE {0} SET {1} FROM {0} t, {from} WHERE {on}", form.table(), form.assignments(""))
    }

    fn delete_sql(&self, form: &Form<'_, Self>, from: &str, range: &str) -> String {
        let (table, columns) = (form.table(), &form.load.columns);
        // Only the start of a large value would be compared. This makes the server say that it cannot compare them.
        let large = columns
            .iter()
            .position(|column| form.load.key.is_empty() && Field::of(&column.ty).is_some_and(Field::is_large));
        let refusal = large.map(|column| format!(" AND t.{0} = t.{0}", form.name(column))).unwrap_or_default();
        let top = if form.load.key.is_empty() { "TOP 1 " } else { "" };
        format!("DELETE {top}{table} FROM {table} t, {from} WHERE {range} AND {}{refusal}", form.matching("t"))
    }

    /// Rows that were inserted have moved it on already, and it cannot be set back.
    fn advance(&self, client: &mut Client, table: &TableName, column: &str, last: i128) -> Result<bool> {
        let (is_numbered, table) = (
            self.identities.lock().get(table).is_some_and(|own| own == column),
            literal(&self.dialect().qualified(table)),
        );
        if is_numbered && client.number::<i128>(&format!("SELECT next_identity({table})"))? <= last {
            client.execute(&format!("EXEC sp_chgattribute {table}, 'identity_burn_max', 0, '{last}'"))?;
        }
        Ok(is_numbered)
    }
}
