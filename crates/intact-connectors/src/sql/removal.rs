//! Removing rows by whether their keys are staged.

use intact_core::dialect::SqlDialect;
use intact_core::plan::Mode;
use intact_core::structure::{Detail, Item};
use intact_core::{Error, Result};

use super::{Connection, SqlEngine, Swap};

impl Swap<'_> {
    /// Whether a row of `table` has a staged key.
    fn is_staged_sql(&self, table: &str) -> String {
        let keys = &self.own.keys;
        let same_key = Vec::from_iter(self.key.iter().map(|key| format!("{table}.{key} = {keys}.{key}")));
        format!("EXISTS (SELECT 1 FROM {} {keys} WHERE {})", self.stage, same_key.join(" AND "))
    }

    /// Leaves only the rows that the staged ones will update.
    pub(super) fn remove_unstaged(&self, connection: &mut impl Connection) -> Result<()> {
        let others =
            (self.load.mode == Mode::Upsert).then(|| format!(" WHERE NOT {}", self.is_staged_sql(&self.table)));
        connection.execute(&format!("DELETE FROM {}{}", self.own_rows, others.unwrap_or_default())).map(drop)
    }

    /// `referring` are the foreign keys to this table.
    pub(super) fn remove<E: SqlEngine>(
        &self,
        engine: &E,
        connection: &mut E::Connection,
        referring: &[&Item],
    ) -> Result<()> {
        let dialect = engine.dialect();
        for Item { table, name, columns, detail, .. } in referring {
            let Detail::ForeignKey { parent, parent_columns, .. } = detail else { continue };
            let pair =
                |(own, other): (&String, &String)| format!("c.{} = t.{}", dialect.quote(own), dialect.quote(other));
            let on = Vec::from_iter(columns.iter().zip(parent_columns).map(pair)).join(" AND ");
            let mut query = format!(
                "SELECT 1 FROM {} c JOIN {} t ON {on} WHERE {}",
                dialect.qualified(table),
                self.own_rows,
                self.is_staged_sql("t")
            );
            query.extend((table == parent).then(|| format!(" AND NOT {}", self.is_staged_sql("c"))));
            // The key's action would change rows that nobody has compared.
            if connection.any(&query)? {
                let error =
                    Error::failed(format!("rows of {table} refer to its extra rows, by {name}, so none is removed"));
                return Err(error.with_help("repair that table in the same run, or remove those rows first"));
            }
        }
        // No form of `DELETE` with an alias suits every engine.
        match connection.execute(&format!("DELETE FROM {} WHERE {}", self.own_rows, self.is_staged_sql(&self.table)))? {
            matched if matched == self.rows => Ok(()),
            matched => Err(Error::failed(format!(
                "the keys of its {} extra rows pick {matched} rows, so none is removed",
                self.rows
            ))
            .with_help("make the key unique, or copy the table again with --if-exists replace")),
        }
    }
}
