//! Drift, in the transaction that moves the rows.

use intact_core::dialect::SqlDialect;
use intact_core::dialect::tsql::{TSql, base_name, literal};
use intact_core::domain::Domain;
use intact_core::plan::{Alteration, Load};
use intact_core::schema::{ColumnType, OWN_PREFIX};

pub(super) fn rounds(column: &str, scale: u32) -> String {
    format!(
        "{column} IS NOT NULL AND CASE WHEN TRY_CAST(CAST({column} AS float) AS decimal(38,{scale})) = {column} THEN 0 ELSE 1 END = 1"
    )
}

/// The column's values as text, where the server's own conversion would drop digits or take bytes for characters.
fn as_text(name: &str, from: &ColumnType) -> Option<String> {
    Some(match (&from.domain, base_name(from)) {
        (Domain::Float(_), _) => format!("CONVERT(varchar(30), CAST({name} AS float), 3)"),
        (_, "money" | "smallmoney") => format!("CAST(CAST({name} AS decimal(19,4)) AS varchar(30))"),
        (_, "datetime" | "smalldatetime") => format!("CONVERT(varchar(30), {name}, 121)"),
        (Domain::Binary(_), _) => format!("'\\x' + LOWER(CONVERT(varchar(max), CAST({name} AS varbinary(max)), 2))"),
        (Domain::Uuid, _) => format!("LOWER(CAST({name} AS char(36)))"),
        _ => return None,
    })
}

pub(super) fn statements(dialect: &TSql, load: &Load) -> Vec<String> {
    let (table, helper, mut statements) = (dialect.qualified(&load.name), format!("{OWN_PREFIX}altered"), Vec::new());
    for alteration @ Alteration { from, to, nullable, .. } in &load.alterations {
        let (name, ty) = (dialect.quote(&alteration.name), dialect.type_sql(to));
        let Some(from) = from else {
            statements.push(format!("ALTER TABLE {table} ADD {name} {ty} NULL"));
            continue;
        };
        if let Some(text) = as_text(&name, from).filter(|_| matches!(to.domain, Domain::Text(_))) {
            statements.extend([
                format!("ALTER TABLE {table} ADD {helper} {ty} NULL"),
                format!("UPDATE {table} SET {helper} = {text}"),
                format!("ALTER TABLE {table} DROP COLUMN {name}"),
                format!(
                    "EXEC sp_rename {}, {}, 'COLUMN'",
                    literal(&format!("{table}.{helper}")),
                    literal(&alteration.name)
                ),
            ]);
            if *nullable {
                continue;
            }
        }
        // A column that is altered takes NULL unless that is said.
        statements
            .push(format!("ALTER TABLE {table} ALTER COLUMN {name} {ty}{}", if *nullable { "" } else { " NOT NULL" }));
    }
    statements
}
