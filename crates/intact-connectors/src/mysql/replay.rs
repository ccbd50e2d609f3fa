//! Replaying changes.

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::plan::Load;
use intact_core::schema::TableName;

use super::client::Client;
use super::target::{MySqlTarget, write_unwarned};
use crate::sql::{Connection, Form, Replays, SqlEngine};

/// Statistics that lag behind a load say that the table is empty, and it would then be scanned for each change.
fn by_index(table: &str) -> String {
    if table.contains("*/") { String::new() } else { format!("/*+ JOIN_INDEX({table}) */") }
}

impl Replays for MySqlTarget {
    fn suspend_foreign_keys(&self, client: &mut Client, _tables: &[&TableName]) -> Result<()> {
        client.execute("SET foreign_key_checks = 0").map(drop)
    }

    fn make_scratch(&self, client: &mut Client, name: TableName, load: &Load) -> Result<TableName> {
        let create = self.dialect().create_table(&name, load, true).replacen("CREATE", "CREATE TEMPORARY", 1);
        let help = "a sync needs the grant CREATE TEMPORARY TABLES";
        client.execute(&create).map(|_| name).map_err(|error| error.with_more_help(help))
    }

    fn insert(&self, client: &mut Client, load: &Load, select: &str) -> Result<u64> {
        let (table, columns) =
            (self.dialect().qualified(&load.name), self.dialect().name_list(&mut load.column_names()));
        write_unwarned(client, &format!("INSERT INTO {table} ({columns}) {select}"))
    }

    fn update_sql(&self, form: &Form<'_, Self>, from: &str, on: &str) -> String {
        format!(
            "UPDATE {} {from} STRAIGHT_JOIN {} t SET {} WHERE {on}",
            by_index("t"),
            form.table(),
            form.assignments("t.")
        )
    }

    fn delete_sql(&self, form: &Form<'_, Self>, from: &str, range: &str) -> String {
        let table = form.table();
        if form.load.key.is_empty() {
            let same = form.matching(&table);
            return format!("DELETE FROM {table} WHERE EXISTS (SELECT 1 FROM {from} WHERE {range} AND {same}) LIMIT 1");
        }
        let hint = by_index(&self.dialect().quote(&form.load.name.name));
        format!("DELETE {hint} {table} FROM {from} STRAIGHT_JOIN {table} WHERE {range} AND {}", form.matching(&table))
    }

    fn advance(&self, client: &mut Client, table: &TableName, _column: &str, last: i128) -> Result<bool> {
        let alter = format!("ALTER TABLE {} AUTO_INCREMENT = {}", self.dialect().qualified(table), last.max(0) + 1);
        client.execute(&alter).map(|_| true)
    }
}
