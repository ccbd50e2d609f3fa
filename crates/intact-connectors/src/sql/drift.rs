//! Drift: what every engine does before it alters a table.

use intact_core::Result;
use intact_core::convert::Risk;
use intact_core::dialect::SqlDialect;
use intact_core::plan::Load;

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
