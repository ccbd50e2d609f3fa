//! Tables and their columns.

use std::collections::HashMap;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::snowflake::{self, Snowflake};
use intact_core::domain::Domain;
use intact_core::schema::{Column, ColumnType, Entry, EntryKind, Filled, Table, TableName};
use intact_core::{Error, Result};

use super::client::Client;
use crate::sql::Connection;

const TABLES: &str = "SELECT table_schema, table_name, table_type, row_count, bytes, retention_time, created \
    FROM information_schema.tables WHERE table_schema <> 'INFORMATION_SCHEMA'";

#[derive(Clone)]
pub(super) struct Listed {
    pub entry: Entry,
    pub rows: Option<u64>,
    pub bytes: u64,
    /// Whether it keeps its earlier versions.
    pub has_history: bool,
    pub created: String,
}

pub(super) fn list(client: &mut Client) -> Result<HashMap<TableName, Listed>> {
    let listed = |[schema, name, kind, rows, bytes, days, created]: [String; 7]| {
        let (name, is_table) = (TableName::new(Some(&schema), &name), kind == "BASE TABLE");
        let entry = Entry { name: name.clone(), kind: if is_table { EntryKind::Table } else { EntryKind::View } };
        let has_history = is_table && days.parse().is_ok_and(|days: u32| days > 0);
        (name, Listed { entry, rows: rows.parse().ok(), bytes: bytes.parse().unwrap_or(0), has_history, created })
    };
    Ok(client.rows(TABLES)?.into_iter().map(listed).collect())
}

fn column_type(declared: &str) -> ColumnType {
    let (name, collation) = declared.split_once(" COLLATE ").map_or((declared, None), |(name, own)| (name, Some(own)));
    // A structured type arrives as JSON.
    let is_structured = ["OBJECT(", "ARRAY(", "MAP("].iter().any(|start| name.starts_with(start));
    let known = snowflake::resolve(if is_structured { "variant" } else { name });
    let mut ty = known.unwrap_or_else(|| ColumnType::new("UNKNOWN", Domain::Opaque(name.to_owned())));
    ty.attributes.collation = collation.map(|own| own.trim_matches('\'').to_owned());
    ty
}

/// The columns of each of a table's keys of one kind.
pub(super) fn keys(client: &mut Client, kind: &str, table: &TableName) -> Result<Vec<Vec<String>>> {
    let show = format!("SHOW {kind} KEYS IN TABLE {}", Snowflake.qualified(table));
    let mut rows = client.named(&show, ["constraint_name", "key_sequence", "column_name", "schema_name"])?;
    rows.retain(|[.., schema]| Some(schema) == table.schema.as_ref());
    rows.sort_by_key(|[key, place, ..]| (key.clone(), place.parse::<u32>().ok()));
    Ok(rows.chunk_by(|a, b| a[0] == b[0]).map(|key| key.iter().map(|[_, _, name, _]| name.clone()).collect()).collect())
}

pub(super) fn describe(client: &mut Client, Entry { name, kind }: &Entry) -> Result<Table> {
    let (mut table, sql) = (Table::new(name.clone()), format!("DESCRIBE TABLE {}", Snowflake.qualified(name)));
    for [name, ty, kind, null, default, policy] in
        client.named(&sql, ["name", "type", "kind", "null?", "default", "policy name"])?
    {
        let masked = format!("{name} has the masking policy {policy}, so it is read as this role sees it");
        table.notes.extend((!policy.is_empty()).then_some(masked));
        let filled = match (kind.as_str(), default.as_str()) {
            ("COLUMN", "") => Filled::Never,
            ("COLUMN", _) => Filled::ByDefault,
            _ => Filled::Always,
        };
        table.columns.push(Column { filled, ..Column::new(name, column_type(&ty), null == "Y") });
    }
    if table.columns.is_empty() {
        return Err(Error::failed(format!("the server names no columns of {name}")));
    }
    if *kind == EntryKind::Table {
        table.key = keys(client, "PRIMARY", name)?.pop().unwrap_or_default();
    }
    Ok(table)
}
