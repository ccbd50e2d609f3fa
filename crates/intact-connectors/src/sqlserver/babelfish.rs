//! Everything in which Babelfish for PostgreSQL needs other treatment than SQL Server.

use std::collections::HashMap;

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::tsql::{TSql, literal};
use intact_core::schema::{Entry, EntryKind, TableName};

use super::catalog::{Relation, folded};
use super::client::Client;
use crate::sql::Connection;

/// Its `sys` views have names in lower case, and long ones cut short. `INFORMATION_SCHEMA` has them as written.
const ENTRIES: &str =
    "SELECT TABLE_SCHEMA, CAST(TABLE_NAME AS nvarchar(128)), TABLE_TYPE FROM INFORMATION_SCHEMA.TABLES";
const SPELLINGS: &str = "SELECT TABLE_SCHEMA, CAST(TABLE_NAME AS nvarchar(128)), ORDINAL_POSITION, \
    CAST(COLUMN_NAME AS nvarchar(128)) FROM INFORMATION_SCHEMA.COLUMNS";
/// It has no view of its own for them.
pub(super) const OPEN_TRANSACTIONS: &str =
    "SELECT CAST(virtualxid AS varchar(40)) FROM pg_catalog.pg_locks WHERE locktype = 'virtualxid' AND pid <> @@SPID";
const LONGEST_NAME: usize = 63;

/// `product` is the start of `@@VERSION`.
pub(super) fn is(product: &str) -> bool {
    product.starts_with("Babelfish")
}

pub(super) fn entries(client: &mut Client) -> Result<Vec<Entry>> {
    let entry = |[schema, name, kind]: [String; 3]| {
        let kind = if kind == "VIEW" { EntryKind::View } else { EntryKind::Table };
        (name != "sysdatabases").then_some(Entry { name: TableName { schema: Some(schema), name }, kind })
    };
    Ok(client.rows(ENTRIES)?.into_iter().filter_map(entry).collect())
}

/// Gives tables, which are found by their object id, and their columns the names that they were made with.
pub(super) fn respell(client: &mut Client, found: &mut HashMap<String, Relation>) -> Result<()> {
    let ids: HashMap<_, _> = found.iter().map(|(id, relation)| (folded(&relation.table.name), id.clone())).collect();
    let mut spellings = client.rows::<4>(SPELLINGS)?;
    spellings
        .sort_by_cached_key(|[schema, table, place, _]| (schema.clone(), table.clone(), place.parse::<u32>().ok()));
    for rows in spellings.chunk_by(|a, b| a[..2] == b[..2]) {
        let [schema, name, ..] = &rows[0];
        let written = TableName::new(Some(schema), name);
        let id = match ids.get(&folded(&written)) {
            None if name.len() > LONGEST_NAME => {
                let [id] =
                    client.row(&format!("SELECT OBJECT_ID({})", literal(&TSql::widest().qualified(&written))))?;
                id
            }
            id => id.cloned().unwrap_or_default(),
        };
        let Some(Relation { table, unique_keys, .. }) = found.get_mut(&id) else { continue };
        table.name.name.clone_from(name);
        // A user who may see only some columns gets them as `sys` has them.
        for (column, [.., written]) in table.columns.iter_mut().zip(rows).filter(|(column, [.., written])| {
            written.len() > LONGEST_NAME || written.to_lowercase() == column.name.to_lowercase()
        }) {
            let in_keys = unique_keys.iter_mut().flatten().chain(&mut table.key);
            in_keys.filter(|name| **name == column.name).for_each(|name| name.clone_from(written));
            column.name.clone_from(written);
        }
    }
    Ok(())
}

/// Its collations have names of their own. The default one is what a script would call this.
pub(super) fn collation(name: String) -> String {
    if name == "bbf_unicode_cp1_ci_as" { "SQL_Latin1_General_CP1_CI_AS".to_owned() } else { name }
}

/// Its bulk load cuts the ticks of a `datetime` down to milliseconds, so that `.997` would become `.996`.
pub(super) fn stand_in(ty: &str) -> Option<&'static str> {
    (ty == "datetime").then_some("datetime2(3)")
}

/// It keeps an error for each lock that it turns down, and crashes at the sixth. One that reaches the client clears them.
pub(super) fn forget_errors(client: &mut Client) {
    let _ = client.execute("SELECT 1 / 0");
}

/// A default that is a constant, without the cast that it shows around some.
pub(super) fn constant(definition: &str) -> Option<String> {
    let (value, _) = definition.strip_prefix("CAST(")?.rsplit_once(" AS ")?;
    let text = value.trim_matches(['(', ')']).strip_prefix('\'')?.strip_suffix('\'')?;
    (!text.replace("''", "").contains('\'')).then(|| format!("N'{text}'"))
}
