//! Drift, as one `ALTER TABLE` in the transaction that moves the rows.

use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::Postgres;
use intact_core::domain::Domain;
use intact_core::plan::{Alteration, Load};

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
        // The cast of these adds a mask, where their own text has none.
        (Domain::Opaque(_), Domain::Text(_)) => format!("CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END"),
        (_, Domain::Text(_)) => format!("{name}::text"),
        _ => name.to_owned(),
    }
}

pub(super) fn statement(dialect: &Postgres, load: &Load) -> String {
    let mut actions = Vec::new();
    for alteration @ Alteration { from, to, allows_null, .. } in &load.alterations {
        let (name, ty) = (dialect.quote(&alteration.name), dialect.type_sql(to));
        actions.extend(match from {
            None => Some(format!("ADD {name} {ty}")),
            Some(from) => alteration
                .retypes()
                .then(|| format!("ALTER {name} TYPE {ty} USING {}", converted(&name, &from.domain, &to.domain))),
        });
        actions.extend(allows_null.then(|| format!("ALTER {name} DROP NOT NULL")));
    }
    format!("ALTER TABLE {} {}", dialect.qualified(&load.name), actions.join(", "))
}
