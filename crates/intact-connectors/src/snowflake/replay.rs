//! Replaying changes.

use intact_core::dialect::SqlDialect;
use intact_core::dialect::snowflake::Snowflake;
use intact_core::plan::Load;
use intact_core::schema::{Entry, EntryKind, Filled, Table, TableName};
use intact_core::{Cause, Error, Result};

use super::catalog;
use super::client::{Client, Spare};
use super::target::SnowflakeTarget;
use crate::journal::RunId;
use crate::sql::{Connection, Form, Replays, SqlEngine};

impl SnowflakeTarget {
    fn spare(&self, client: &mut Client, table: &TableName) -> Result<Spare> {
        if let Some(spare) = client.spares.get(table) {
            return Ok(spare.clone());
        }
        let entry = Entry { name: table.clone(), kind: EntryKind::Table };
        let Table { columns, mut notes, .. } = catalog::describe(&mut self.connect(&client.link.cancel)?, &entry)?;
        let mut written = columns.iter().filter(|column| column.filled != Filled::Always).map(|it| it.name.as_str());
        let name = Snowflake.qualified(&self.scratch.name(table.schema.clone(), fastrand::u32(..)));
        client.execute(&format!(
            "CREATE TRANSIENT TABLE {name} AS SELECT * FROM {} LIMIT 0",
            Snowflake.qualified(table)
        ))?;
        let spare = Spare { name, columns: Snowflake.name_list(&mut written), masking: notes.pop() };
        client.spares.insert(table.clone(), spare.clone());
        Ok(spare)
    }
}

impl Replays for SnowflakeTarget {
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

    /// No statement removes just one of several equal rows. So the others are set aside whole, with any columns that the
    /// source lacks, and then put back.
    fn delete(&self, client: &mut Client, form: &Form<'_, Self>, from: &str, range: &str) -> Result<u64> {
        let delete = self.delete_sql(form, from, range);
        if !form.load.key.is_empty() {
            return client.execute(&delete);
        }
        let (Spare { name, columns, masking }, table) = (self.spare(client, &form.load.name)?, form.table());
        // With `*`, it fails if the table has gained a column since.
        let others = client.execute(&format!(
            "INSERT INTO {name} SELECT t.* FROM {table} t, {from} WHERE {range} AND {} \
             QUALIFY ROW_NUMBER() OVER (ORDER BY NULL) > 1",
            form.matching("t")
        ))?;
        if let Some(why) = masking.filter(|_| others > 0) {
            let error =
                Error::failed(format!("one of several equal rows cannot be removed from {}: {why}", form.load.name));
            return Err(error.with_help("give the table a key"));
        }
        let (removed, mut restored) = (client.execute(&delete)?, 0);
        if others > 0 {
            restored = client.execute(&format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM {name}"))?;
            client.execute(&format!("DELETE FROM {name}"))?;
        }
        if restored != removed.saturating_sub(1) {
            return Err(
                Error::failed("someone else has changed the rows that equal a deleted one").because(Cause::Passing)
            );
        }
        Ok(removed.min(1))
    }

    /// No statement sets a column's next number.
    fn advance(&self, _client: &mut Client, _table: &TableName, _column: &str, _last: i128) -> Result<bool> {
        Ok(false)
    }
}
