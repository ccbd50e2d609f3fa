//! The catalog's indexes, foreign keys, numbering and defaults.

use std::collections::HashMap;

use intact_core::Result;
use intact_core::dialect::tsql::base_name;
use intact_core::schema::Column;
use intact_core::structure::Structure;

use super::babelfish;
use super::catalog::Relation;
use super::client::{Client, Record};
use super::server::Server;
use crate::sql::StructureRows;

const CODE: &str = "SELECT name, type FROM sys.objects WHERE is_ms_shipped = 0
    AND type IN ('TR', 'TA', 'P', 'PC', 'FN', 'FS', 'FT', 'IF', 'TF') ORDER BY type, name";

/// By the ids of a table and a column.
struct Columns<'a>(HashMap<[&'a str; 2], (&'a Relation, &'a Column)>);

impl<'a> Columns<'a> {
    fn of(&self, row: &'a Record, ids: [&str; 2]) -> Option<(&'a Relation, &'a Column)> {
        self.0.get(&ids.map(|id| row.get(id))).copied()
    }
}

fn place(Relation { table, .. }: &Relation) -> [&str; 2] {
    [table.name.schema.as_deref().unwrap_or_default(), &table.name.name]
}

/// The first reason whose condition holds.
fn obstacle<const N: usize>(reasons: [(bool, &str); N]) -> &str {
    reasons.into_iter().find(|(holds, _)| *holds).map_or("", |(_, why)| why)
}

impl Server {
    pub fn structure(&self, client: &mut Client) -> Result<Structure> {
        let names = Vec::from_iter(self.list(client)?.into_iter().map(|entry| entry.name));
        let (relations, mut columns) = (self.describe(client, &names)?, HashMap::new());
        for relation in relations.iter().flatten() {
            let own = relation.column_ids.iter().zip(&relation.table.columns);
            columns.extend(own.map(|(id, column)| ([relation.id.as_str(), id], (relation, column))));
        }
        let (columns, mut all) = (Columns(columns), |view: &str| client.records(&format!("SELECT * FROM sys.{view}")));
        let mut rows = StructureRows {
            indexes: indexes(&columns, &all("indexes")?, all("index_columns")?),
            foreign_keys: foreign_keys(&columns, &all("foreign_keys")?, all("foreign_key_columns")?),
            columns: all("identity_columns")?.iter().filter_map(|row| identity(&columns, row)).collect(),
            code: Vec::new(),
        };
        rows.columns
            .extend(all("default_constraints")?.iter().filter_map(|row| default(&columns, row, self.is_babelfish)));
        for row in client.records(CODE)? {
            let kind = if ["TR", "TA"].contains(&row.get("type").trim()) { "trigger" } else { "routine" };
            rows.code.push(format!("{kind} {}", row.get("name")));
        }
        rows.join()
    }
}

fn indexes(columns: &Columns<'_>, indexes: &[Record], mut parts: Vec<Record>) -> Vec<[String; 7]> {
    fn id(row: &Record) -> [&str; 2] {
        ["object_id", "index_id"].map(|name| row.get(name))
    }
    let indexes: HashMap<_, _> = indexes.iter().map(|index| (id(index), index)).collect();
    parts.sort_by_key(|part| ["object_id", "index_id", "key_ordinal"].map(|name| part.number(name)));
    let row = |part: &Record| {
        let (index, (relation, column)) = (indexes.get(&id(part))?, columns.of(part, ["object_id", "column_id"])?);
        let is_plain = ["1", "2"].contains(&index.get("type"));
        // A column that is only included changes neither its order nor what it keeps unique.
        if index.is("is_primary_key") || !index.is("type") || (is_plain && !part.is("key_ordinal")) {
            return None;
        }
        let kind = format!("it is a {} index", index.get("type_desc").to_lowercase());
        let why = obstacle([
            (!is_plain, &kind),
            (index.is("is_disabled") || index.is("is_hypothetical"), "it is disabled"),
            (index.is("has_filter"), "it is partial"),
            (index.is("ignore_dup_key"), "it drops rows whose keys repeat"),
        ]);
        let ([schema, table], name) = (place(relation), index.get("name"));
        Some(
            [schema, table, name, &column.name, why, index.get("is_unique"), part.get("is_descending_key")]
                .map(String::from),
        )
    };
    parts.iter().filter_map(row).collect()
}

fn foreign_keys(columns: &Columns<'_>, keys: &[Record], mut parts: Vec<Record>) -> Vec<[String; 11]> {
    let keys: HashMap<_, _> = keys.iter().map(|key| (key.get("object_id"), key)).collect();
    parts.sort_by_key(|part| ["constraint_object_id", "constraint_column_id"].map(|name| part.number(name)));
    let row = |part: &Record| {
        // The catalog calls the table that has the key its parent.
        let (child, own) = columns.of(part, ["parent_object_id", "parent_column_id"])?;
        let (parent, referred) = columns.of(part, ["referenced_object_id", "referenced_column_id"])?;
        let key = keys.get(part.get("constraint_object_id")).filter(|key| !key.is("is_disabled"))?;
        let action = |event| key.get(&format!("{event}_referential_action_desc")).replace('_', " ");
        let ([schema, table], [home, parent]) = (place(child), place(parent));
        let (on_delete, on_update) = (action("delete"), action("update"));
        Some(
            [schema, table, key.get("name"), &own.name, "", home, parent, &referred.name, &on_delete, &on_update, ""]
                .map(String::from),
        )
    };
    parts.iter().filter_map(row).collect()
}

fn identity(columns: &Columns<'_>, row: &Record) -> Option<[String; 8]> {
    let (relation, Column { name, .. }) = columns.of(row, ["object_id", "column_id"])?;
    let [last, seed, step] = ["last_value", "seed_value", "increment_value"].map(|it| row.get(it).parse::<i128>().ok());
    let (last, [schema, table]) = (last.or_else(|| seed?.checked_sub(step?))?.to_string(), place(relation));
    Some([schema, table, name, name, "", "identity", &last, row.get("increment_value")].map(String::from))
}

fn default(columns: &Columns<'_>, row: &Record, is_babelfish: bool) -> Option<[String; 8]> {
    let (relation, Column { name, ty, .. }) = columns.of(row, ["parent_object_id", "parent_column_id"])?;
    let constant = babelfish::constant(row.get("definition")).filter(|_| is_babelfish);
    let written = constant.as_deref().unwrap_or(row.get("definition"));
    let mut bare = written;
    while let Some(inner) = bare.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        bare = inner;
    }
    let sql = match bare.to_lowercase().as_str() {
        "sysdatetimeoffset()" => "now()",
        // A `datetimeoffset` would take the local time for UTC.
        "getdate()" | "sysdatetime()" | "current_timestamp" if base_name(ty) == "datetimeoffset" => "(getdate())",
        "getdate()" | "sysdatetime()" => "now()",
        _ if bare.contains(['(', ')']) && !bare.ends_with('\'') => written,
        _ => bare.strip_prefix('N').filter(|rest| rest.starts_with('\'')).unwrap_or(bare),
    };
    let why = obstacle([
        (written.is_empty(), "this user may not see it"),
        (bare.starts_with('\'') && !bare.is_ascii(), "without an N, the database's code page decides what it means"),
        (bare.contains("\\\n") || bare.contains("\\\r"), "the catalog may not spell it exactly"),
    ]);
    let [schema, table] = place(relation);
    Some([schema, table, name, name, why, "sql", sql, ""].map(String::from))
}
