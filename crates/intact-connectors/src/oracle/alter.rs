//! Altering a table's columns, for drift.

use intact_core::dialect::SqlDialect;
use intact_core::dialect::oracle::{Builtin, Oracle};
use intact_core::domain::Domain;
use intact_core::plan::{Alteration, Load};
use intact_core::schema::ColumnType;
use intact_core::{Error, Result};

use super::client::Client;
use super::literal;
use super::target::OracleTarget;
use crate::sql::{self, Connection, SqlEngine};

fn rounds(column: &str, _scale: u32) -> String {
    format!("CAST(CAST({column} AS BINARY_DOUBLE) AS NUMBER) <> {column}")
}

/// A column's values as another type. `None` where the server can alter a column that has values.
fn converted(name: &str, from: &ColumnType, to: &ColumnType) -> Option<String> {
    use Builtin::{AnyNumber, Char, Number, Raw, Timestamp};
    let time = |format: &str| format!("TO_CHAR({name}, '{format}')");
    Some(match (Builtin::parse(&from.name)?, Builtin::parse(&to.name)?, &to.domain) {
        (Number { .. }, Number { .. } | AnyNumber, _)
        | (Raw { .. }, Raw { .. }, _)
        | (Timestamp { .. }, Timestamp { .. }, _) => return None,
        (Char { padded, .. }, Char { padded: stays, .. }, _) if padded == stays => return None,
        (Char { padded: true, .. }, ..) => format!("RTRIM({name}, ' ')"),
        (Builtin::Date, _, Domain::Text(_)) => time("YYYY-MM-DD HH24:MI:SS"),
        (Timestamp { .. }, _, Domain::Text(_)) => time("YYYY-MM-DD HH24:MI:SS.FF9"),
        (Builtin::WithZone { .. }, _, Domain::Text(_)) => time("YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM"),
        (Raw { .. } | Builtin::Blob, _, Domain::Text(_)) => format!("'\\x' || LOWER(RAWTOHEX({name}))"),
        (Builtin::BinaryFloat { single: true }, _, Domain::Text(_)) => {
            format!("TO_CHAR(CAST({name} AS BINARY_DOUBLE))")
        }
        (Builtin::Boolean, _, Domain::Text(_)) => format!("LOWER(TO_CHAR({name}))"),
        (_, _, Domain::Text(_)) if !matches!(from.domain, Domain::Text(_)) => format!("TO_CHAR({name})"),
        _ => name.to_owned(),
    })
}

/// Fails if to rebuild the column would lose an index, or change a value.
fn check_rebuild(client: &mut Client, dialect: &Oracle, load: &Load, alteration: &Alteration) -> Result<()> {
    let (table, name) = (dialect.qualified(&load.name), dialect.quote(&alteration.name));
    let (spoiled, what) = match alteration.from.as_ref().and_then(|from| Builtin::parse(&from.name)) {
        Some(Builtin::Char { padded: true, .. }) => (format!("RTRIM({name}, ' ') IS NULL"), "a value of only blanks"),
        Some(Builtin::Date | Builtin::Timestamp { .. }) => {
            (format!("{name} < DATE '0001-01-01'"), "a year before Christ")
        }
        Some(Builtin::WithZone { .. }) => (format!("TO_CHAR({name}, 'TZR') NOT LIKE '%:%'"), "a zone's region"),
        Some(Builtin::Blob) => ("1 = 1".to_owned(), "a BLOB"),
        _ => ("1 = 0".to_owned(), ""),
    };
    if client.any(&format!("SELECT 1 FROM {table} WHERE {name} IS NOT NULL AND {spoiled}"))? {
        return Err(Error::failed(format!(
            "{name} has {what}, which would not become {} unchanged",
            alteration.to.name
        )));
    }
    let [owner, own, column] =
        [load.name.schema.as_deref().unwrap_or_default(), &load.name.name, &alteration.name].map(literal);
    let indexes = format!(
        "SELECT 1 FROM all_ind_columns WHERE table_owner = {owner} AND table_name = {own} AND column_name = {column}"
    );
    if client.any(&indexes)? { Err(Error::failed(format!("to rebuild {name} would drop its index"))) } else { Ok(()) }
}

/// See [`SqlEngine::alter`].
pub(super) fn run(target: &OracleTarget, client: &mut Client, load: &Load) -> Result<()> {
    client.execute("COMMIT")?;
    sql::check_old_rows(target, client, load, rounds)?;
    let (dialect, mut statements) = (target.dialect(), Vec::new());
    for alteration @ Alteration { from, to, allows_null, nullable, .. } in &load.alterations {
        let (table, name) = (dialect.qualified(&load.name), dialect.quote(&alteration.name));
        let change = |how: &str| format!("ALTER TABLE {table} MODIFY ({name} {how})");
        match from.as_ref().filter(|_| alteration.retypes()).map(|from| converted(&name, from, to)) {
            None if from.is_none() => statements.push(format!("ALTER TABLE {table} ADD {name} {}", to.name)),
            Some(Some(value)) => {
                check_rebuild(client, dialect, load, alteration)?;
                statements.extend(sql::rebuild_sql(dialect, load, alteration, &value)?);
                statements.extend((!nullable).then(|| change("NOT NULL")));
            }
            retyped => {
                statements.extend(retyped.map(|_| change(&to.name)));
                statements.extend(allows_null.then(|| change("NULL")));
            }
        }
    }
    statements.push(OracleTarget::BEGIN.to_owned());
    statements.iter().try_for_each(|statement| client.execute(statement).map(drop))
}
