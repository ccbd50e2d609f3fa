//! Drift, as one `ALTER TABLE` in the transaction that moves the rows.

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::{Postgres, literal};
use intact_core::domain::Domain;
use intact_core::plan::{Alteration, Load};

use super::client::Client;
use crate::sql::Connection;

/// A float's text has all its digits, and its cast to `numeric` only 15.
pub(super) fn rounds(column: &str, _scale: u32) -> String {
    format!("{column}::numeric::float8::text::numeric <> {column}::numeric")
}

/// The value for the new type. Its last cast is left to the assignment, which fails where an explicit one would cut.
fn converted(name: &str, from: &Domain, to: &Domain) -> String {
    match (from, to) {
        (Domain::Json(_), Domain::Json(_)) => format!("{name}::json"),
        (_, Domain::Json(_)) => format!("to_json({name})"),
        (Domain::Bool, Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_)) => format!("{name}::int"),
        (Domain::Decimal(decimal), _) if decimal.money => format!("{name}::numeric"),
        // A cast would drop padding, or add a mask to an address.
        (Domain::Opaque(_) | Domain::Text(_), Domain::Text(_)) => {
            format!("CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END")
        }
        (_, Domain::Text(_)) => format!("{name}::text"),
        _ => name.to_owned(),
    }
}

pub(super) fn alter(client: &mut Client, dialect: &Postgres, load: &Load) -> Result<()> {
    let (table, mut actions) = (dialect.qualified(&load.name), Vec::new());
    let defaults = client.rows::<2>(&format!(
        "SELECT attname, pg_get_expr(adbin, adrelid) FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) \
         WHERE adrelid = {}::regclass",
        literal(&table)
    ))?;
    for alteration @ Alteration { from, to, allows_null, .. } in &load.alterations {
        let (name, ty) = (dialect.quote(&alteration.name), dialect.type_sql(to));
        actions.extend(from.is_none().then(|| format!("ADD {name} {ty}")));
        if let Some(from) = from.as_ref().filter(|_| alteration.retypes()) {
            let convert = |value: &str| converted(value, &from.domain, &to.domain);
            // The server converts a default only by the casts that it would make unasked.
            let needs_cast = from.domain == Domain::Bool || matches!(to.domain, Domain::Json(_));
            let default = defaults.iter().find(|[column, _]| needs_cast && *column == alteration.name);
            actions.extend(default.map(|_| format!("ALTER {name} DROP DEFAULT")));
            actions.push(format!("ALTER {name} TYPE {ty} USING {}", convert(&name)));
            actions.extend(
                default.map(|[_, default]| format!("ALTER {name} SET DEFAULT {}", convert(&format!("({default})")))),
            );
        }
        actions.extend(allows_null.then(|| format!("ALTER {name} DROP NOT NULL")));
    }
    client.execute(&format!("ALTER TABLE {table} {}", actions.join(", "))).map(drop)
}
