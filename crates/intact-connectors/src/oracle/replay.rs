//! Replaying changes.

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::plan::Load;
use intact_core::schema::TableName;

use super::client::Client;
use super::target::OracleTarget;
use crate::sql::{self, Connection, Form, Replays, SqlEngine};

impl Replays for OracleTarget {
    /// A `MERGE` cannot set what it joins by.
    const MOVES_KEYS: bool = false;

    fn suspend_foreign_keys(&self, client: &mut Client, tables: &[&TableName]) -> Result<()> {
        sql::refuse_ties(
            &self.structure(client)?.items,
            |name| tables.contains(&name),
            |table, key| {
                format!(
                    "ALTER TABLE {} DISABLE CONSTRAINT {}",
                    self.dialect().qualified(table),
                    self.dialect().quote(key)
                )
            },
        )
    }

    fn make_scratch(&self, client: &mut Client, name: TableName, load: &Load) -> Result<TableName> {
        self.locks.make_scratch(self, client, name, load)
    }

    fn insert(&self, client: &mut Client, load: &Load, select: &str) -> Result<u64> {
        let (table, columns) =
            (self.dialect().qualified(&load.name), self.dialect().name_list(&mut load.column_names()));
        client.execute(&format!("INSERT INTO {table} ({columns}) {select}"))
    }

    fn update_sql(&self, form: &Form<'_, Self>, from: &str, on: &str) -> String {
        let table = form.table();
        if let Some(columns) = form.moved() {
            let rest = format!("FROM {from} WHERE {on}");
            return format!(
                "UPDATE {table} t SET ({columns}) = (SELECT {} {rest}) WHERE EXISTS (SELECT 1 {rest})",
                form.values()
            );
        }
        match form.load.key.first().map(|key| form.name(*key)).filter(|_| form.is_all_key()) {
            Some(key) => format!("UPDATE {table} t SET {key} = t.{key} WHERE EXISTS (SELECT 1 FROM {from} WHERE {on})"),
            None => format!(
                "MERGE INTO {table} t USING {from} ON ({on}) WHEN MATCHED THEN UPDATE SET {}",
                form.assignments("")
            ),
        }
    }

    fn delete_sql(&self, form: &Form<'_, Self>, from: &str, range: &str) -> String {
        let (table, found) =
            (form.table(), format!("EXISTS (SELECT 1 FROM {from} WHERE {range} AND {})", form.matching("t")));
        match form.load.key.is_empty() {
            true => format!("DELETE FROM {table} WHERE ROWID = (SELECT MIN(t.ROWID) FROM {table} t WHERE {found})"),
            false => format!("DELETE FROM {table} t WHERE {found}"),
        }
    }

    fn advance(&self, client: &mut Client, table: &TableName, column: &str, last: i128) -> Result<bool> {
        let Some(generation) = self.identities(client)?.remove(&(table.clone(), column.to_owned())) else {
            return Ok(false);
        };
        let (table, column) = (self.dialect().qualified(table), self.dialect().quote(column));
        let numbering = format!("GENERATED {generation} AS IDENTITY (START WITH {})", last.max(0) + 1);
        client.execute(&format!("ALTER TABLE {table} MODIFY ({column} {numbering})")).map(|_| true)
    }
}
