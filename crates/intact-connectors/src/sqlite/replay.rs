//! Replaying changes.

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::sqlite::Sqlite;
use intact_core::plan::Load;
use intact_core::schema::TableName;

use super::catalog::literal;
use super::{Client, Database};
use crate::sql::{Connection, Form, Replays};

impl Replays for Database {
    /// They are off in every session of ours.
    fn suspend_foreign_keys(&self, _client: &mut Client, _tables: &[&TableName]) -> Result<()> {
        Ok(())
    }

    fn make_scratch(&self, client: &mut Client, name: TableName, load: &Load) -> Result<TableName> {
        client.execute(&Sqlite.create_table(&name, load, true).replacen("CREATE", "CREATE TEMP", 1)).map(|_| name)
    }

    fn insert(&self, client: &mut Client, load: &Load, select: &str) -> Result<u64> {
        let (table, columns) = (Sqlite.qualified(&load.name), Sqlite.name_list(&mut load.column_names()));
        client.execute(&format!("INSERT OR ABORT INTO {table} ({columns}) {select}"))
    }

    fn update_sql(&self, form: &Form<'_, Self>, from: &str, on: &str) -> String {
        format!("UPDATE OR ABORT {} AS t SET {} FROM {from} WHERE {on}", form.table(), form.assignments(""))
    }

    fn delete_sql(&self, form: &Form<'_, Self>, from: &str, range: &str) -> String {
        let (table, same) = (form.table(), form.matching("t"));
        let (key, limit) = match form.load.key.as_slice() {
            [] => (vec!["_rowid_".to_owned()], " LIMIT 1"),
            key => (key.iter().map(|column| form.name(*column)).collect(), ""),
        };
        let found = format!("SELECT t.{} FROM {from} CROSS JOIN {table} t WHERE {range} AND {same}", key.join(", t."));
        format!("DELETE FROM {table} WHERE ({}) IN ({found}{limit})", key.join(", "))
    }

    /// Without `AUTOINCREMENT`, a table numbers on from its highest key.
    fn advance(&self, client: &mut Client, table: &TableName, _column: &str, last: i128) -> Result<bool> {
        if client.any("SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_sequence'")? {
            let name = literal(&table.name);
            client.execute(&format!("UPDATE sqlite_sequence SET seq = max(seq, {last}) WHERE name = {name}"))?;
        }
        Ok(true)
    }
}
