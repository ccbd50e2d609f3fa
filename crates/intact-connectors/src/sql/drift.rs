//! Drift: what every engine does before it alters a table.

use intact_core::convert::Risk;
use intact_core::dialect::SqlDialect;
use intact_core::plan::{Alteration, Load};
use intact_core::schema::Table;
use intact_core::{Error, Result};

use super::{Connection, SqlEngine};
use crate::target::old_value;

/// Fails at a row that a column's new float would round. `rounds` gives the condition for that, from a column's name
/// and its scale.
pub(crate) fn check_old_rows<E: SqlEngine>(
    engine: &E,
    connection: &mut E::Connection,
    load: &Load,
    rounds: fn(&str, u32) -> String,
) -> Result<()> {
    let dialect = engine.dialect();
    for alteration in load.alterations.iter().filter(|alteration| alteration.may_round()) {
        let (name, table) = (dialect.quote(&alteration.name), dialect.qualified(&load.name));
        let digits = alteration.from.as_ref().and_then(|from| {
            if let intact_core::domain::Domain::Decimal(own) = &from.domain { own.digits } else { None }
        });
        let rounded = rounds(&name, digits.map_or(0, |digits| digits.ordinary().1));
        let shown: Vec<String> = [name]
            .into_iter()
            .chain(load.key_names().map(|key| dialect.quote(key)))
            .map(|name| E::text_sql(&name))
            .collect();
        if let Some([value, key @ ..]) =
            connection.first(&shown.join(", "), &format!("{table} WHERE {rounded}"))?.as_deref()
        {
            let key: Vec<String> = load.key_names().zip(key).map(|(name, value)| format!("{name} = {value}")).collect();
            let reason = Risk::FloatDigits.reason(&alteration.to.name);
            return Err(old_value(
                &"the table",
                &reason,
                [&load.name.to_string(), &alteration.name, &key.join(", "), value],
            ));
        }
    }
    Ok(())
}

/// The column that holds another's values while that is rebuilt.
pub(crate) const HELPER: &str = "_intact_altered";

/// Statements that each commit, and together give a column a type that the server cannot alter it to. It then takes NULL.
pub(crate) fn rebuild_sql(
    dialect: &impl SqlDialect,
    load: &Load,
    alteration: &Alteration,
    value: &str,
) -> Result<[String; 4]> {
    if load.key_names().any(|key| key == alteration.name) {
        return Err(Error::failed(format!(
            "{} is in its key, and cannot become {}",
            alteration.name, alteration.to.name
        )));
    }
    let (table, [name, helper]) =
        (dialect.qualified(&load.name), [&alteration.name, HELPER].map(|name| dialect.quote(name)));
    Ok([
        format!("ALTER TABLE {table} ADD {helper} {}", dialect.type_sql(&alteration.to)),
        format!("UPDATE {table} SET {helper} = {value}"),
        format!("ALTER TABLE {table} DROP COLUMN {name}"),
        format!("ALTER TABLE {table} RENAME COLUMN {helper} TO {name}"),
    ])
}

/// Why no load can go into a table, if a run has ended between those statements.
pub(crate) fn half_rebuilt(table: &Table) -> Option<String> {
    table.columns.iter().any(|column| column.name == HELPER).then(|| {
        format!(
            "a run ended while it rebuilt a column: if that one is missing, give its name to {HELPER}, \
             and otherwise drop {HELPER}"
        )
    })
}
