//! Replaying changes.

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::snowflake::Snowflake;
use intact_core::plan::Load;
use intact_core::schema::TableName;

use super::client::Client;
use super::target::SnowflakeTarget;
use crate::journal::RunId;
use crate::sql::{Connection, Form, Replays, SqlEngine};

impl Replays for SnowflakeTarget {
    const DELETES_WITHOUT_KEY: bool = false;

    /// It enforces none.
    fn suspend_foreign_keys(&self, _client: &mut Client, _tables: &[&TableName]) -> Result<()> {
        Ok(())
    }

    /// A temporary table would end with its session, which a sync outlives. Its lock keeps others from removing it.
    fn make_scratch(&self, client: &mut Client, name: TableName, load: &Load) -> Result<TableName> {
        if client.leases.iter().all(|lease| lease.id != self.scratch.0) {
            self.try_lock(client, self.scratch.0)?;
        }
        let name = RunId::name(self.scratch, name.schema, fastrand::u32(..));
        client.execute(&self.stage_sql(&name, load)).map(|_| name)
    }

    fn insert(&self, client: &mut Client, load: &Load, select: &str) -> Result<u64> {
        let (table, columns) = (Snowflake.qualified(&load.name), Snowflake.name_list(&mut load.column_names()));
        client.execute(&format!("INSERT INTO {table} ({columns}) {select}"))
    }

    fn update_sql(&self, form: &Form<'_, Self>, from: &str, on: &str) -> String {
        format!("UPDATE {} t SET {} FROM {from} WHERE {on}", form.table(), form.assignments(""))
    }

    fn delete_sql(&self, form: &Form<'_, Self>, from: &str, range: &str) -> String {
        format!("DELETE FROM {} t USING {from} WHERE {range} AND {}", form.table(), form.matching("t"))
    }

    /// No statement sets a column's next number.
    fn advance(&self, _client: &mut Client, _table: &TableName, _column: &str, _last: i128) -> Result<bool> {
        Ok(false)
    }
}
