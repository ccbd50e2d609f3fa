//! Drift. SQLite alters no column, so the table is made anew from its own definition, within the open transaction.

use intact_core::dialect::sqlite::{Affinity, Sqlite};
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::plan::{Alteration, Load};
use intact_core::schema::OWN_PREFIX;
use intact_core::script::Definition;
use intact_core::{Error, Result};

use super::Client;
use super::catalog::literal;
use crate::sql::Connection;

/// An integer and a real compare exactly.
pub(super) fn rounds(column: &str, _scale: u32) -> String {
    format!("typeof({column}) = 'integer' AND {column} <> CAST({column} AS REAL)")
}

/// A real's own cast to text may drop digits, and a blob's takes its bytes for characters.
fn as_text(name: &str) -> String {
    format!(
        "CASE typeof({name}) WHEN 'real' THEN quote({name}) WHEN 'blob' THEN '\\x' || lower(hex({name})) ELSE {name} END"
    )
}

/// A `STRICT` table knows only the names of the storage classes.
fn in_strict_table(ty: &str) -> &str {
    match Affinity::of(ty) {
        _ if ty.is_empty() => "ANY",
        Affinity::Text => "TEXT",
        Affinity::Real => "REAL",
        Affinity::Blob => "BLOB",
        Affinity::Integer | Affinity::Numeric => "INTEGER",
    }
}

fn rebuild(client: &mut Client, load: &Load, declared: fn(&str) -> &str) -> Result<()> {
    let (table, own) =
        (Sqlite.qualified(&load.name), format!("tbl_name = {} COLLATE NOCASE", literal(&load.name.name)));
    let [name, mut create] =
        client.row(&format!("SELECT name, sql FROM sqlite_schema WHERE type = 'table' AND {own}"))?;
    let others = client
        .rows::<1>(&format!("SELECT sql FROM sqlite_schema WHERE type <> 'table' AND sql IS NOT NULL AND {own}"))?;
    let columns =
        client.rows::<1>(&format!("SELECT name FROM pragma_table_xinfo({}) WHERE hidden = 0", literal(&name)))?;
    let not_understood = || Error::failed("its definition is not understood").with_help("alter the table by hand");
    for Alteration { name, to, allows_null, .. } in
        load.alterations.iter().filter(|alteration| alteration.from.is_some())
    {
        create = Definition::new(&create, Engine::Sqlite)
            .with_column(name, declared(&to.name), *allows_null)
            .ok_or_else(not_understood)?;
    }
    let becomes_text = |name: &str| {
        load.alterations.iter().any(|it| it.name == name && it.retypes() && Affinity::of(&it.to.name) == Affinity::Text)
    };
    let values =
        columns.iter().map(|[name]| if becomes_text(name) { as_text(&Sqlite.quote(name)) } else { Sqlite.quote(name) });
    let (names, new) =
        (Sqlite.name_list(&mut columns.iter().map(|[name]| name.as_str())), format!("{OWN_PREFIX}altered"));
    let body = Definition::new(&create, Engine::Sqlite).body().ok_or_else(not_understood)?;
    client.execute(&format!("CREATE TABLE {new} {body}"))?;
    // AUTOINCREMENT must not hand out the numbers of deleted rows again.
    if client.any("SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_sequence'")? {
        client.execute(&format!("UPDATE sqlite_sequence SET name = '{new}' WHERE name = {}", literal(&name)))?;
    }
    let statements = [
        format!("INSERT OR ABORT INTO {new} ({names}) SELECT {} FROM {table}", values.collect::<Vec<_>>().join(", ")),
        format!("DROP TABLE {table}"),
        format!("ALTER TABLE {new} RENAME TO {}", Sqlite.quote(&name)),
    ];
    statements.iter().chain(others.iter().flatten()).try_for_each(|statement| client.execute(statement).map(drop))
}

pub(super) fn alter(client: &mut Client, load: &Load) -> Result<()> {
    let is_strict =
        client.any(&format!("SELECT 1 FROM pragma_table_list({}) WHERE strict", literal(&load.name.name)))?;
    let declared: fn(&str) -> &str = if is_strict { in_strict_table } else { |ty| ty };
    if load.alterations.iter().any(|alteration| alteration.from.is_some()) {
        rebuild(client, load, declared)?;
    }
    load.alterations.iter().filter(|alteration| alteration.from.is_none()).try_for_each(
        |Alteration { name, to, .. }| {
            client
                .execute(&format!(
                    "ALTER TABLE {} ADD {} {}",
                    Sqlite.qualified(&load.name),
                    Sqlite.quote(name),
                    declared(&to.name)
                ))
                .map(drop)
        },
    )
}
