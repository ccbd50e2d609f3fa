//! Drift. Each `ALTER TABLE` commits by itself, and none of these changes a value.

use intact_core::dialect::mysql::MySql;
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::domain::{Domain, IntForm};
use intact_core::plan::{Alteration, Load};
use intact_core::schema::{ColumnType, OWN_PREFIX};
use intact_core::script::Definition;
use intact_core::{Error, Result};

use super::client::Client;
use crate::sql::Connection;

pub(super) fn rounds(column: &str, scale: u32) -> String {
    format!("CAST(CAST({column} + 0e0 AS CHAR) AS DECIMAL(65,{scale})) <> {column}")
}

/// The column's values as text, where the server's own conversion would take bytes for that, or drop digits.
fn rebuilt(name: &str, from: &Domain, to: &Domain) -> Option<String> {
    match (from, to) {
        (Domain::Binary(_) | Domain::Spatial(_), Domain::Text(_)) => {
            Some(format!("concat(char(92 USING ascii), 'x', lower(hex({name})))"))
        }
        (Domain::Float(float), Domain::Text(_)) if float.single => Some(format!("CAST({name} * 1e0 AS CHAR)")),
        (Domain::Int(int), Domain::Text(_)) if matches!(int.form, IntForm::Bits(_)) => {
            Some(format!("CAST({name} + 0 AS CHAR)"))
        }
        _ => None,
    }
}

/// A column's default and its `ON UPDATE`, as its new type must have them.
fn for_type(constraints: &str, to: &ColumnType) -> String {
    match &to.domain {
        // The large types take only an expression.
        _ if to.name.ends_with("text") || to.name.ends_with("blob") => {
            Definition::with_default_in_brackets(constraints, Engine::Mysql)
        }
        Domain::Temporal(time) => {
            let (now, digits) = ("CURRENT_TIMESTAMP", time.precision);
            let sized = |words: String, own: &str| words.replace(&format!(" {own} "), &format!(" {now}({digits}) "));
            let spellings = (1..=6).map(|own| format!("{now}({own})")).chain([now.to_owned()]);
            spellings.fold(format!("{constraints} "), |words, own| sized(words, &own))
        }
        _ => constraints.to_owned(),
    }
}

/// The table is locked.
pub(super) fn alter(client: &mut Client, dialect: &MySql, load: &Load) -> Result<()> {
    let table = dialect.qualified(&load.name);
    let [_, create] = client.row(&format!("SHOW CREATE TABLE {table}"))?;
    let definition = Definition::new(&create, Engine::Mysql);
    let (mut first, mut actions, mut helpers) = (Vec::new(), Vec::new(), Vec::new());
    for alteration @ Alteration { from, to, allows_null, nullable, .. } in &load.alterations {
        let (name, mut to) = (dialect.quote(&alteration.name), to.clone());
        // The table's own character set may lack what the plan counts on.
        if matches!(to.domain, Domain::Text(_)) && to.attributes.charset.is_none() && to.attributes.collation.is_none()
        {
            to.attributes.charset = Some("utf8mb4".to_owned());
        }
        let (ty, Some(from)) = (dialect.type_sql(&to), from) else {
            actions.push(format!("ADD {name} {} NULL", dialect.type_sql(&to)));
            continue;
        };
        let cannot = |why| {
            Error::failed(format!("{} cannot become {}: {why}", alteration.name, to.name))
                .with_help("alter the column by hand")
        };
        let rest = definition
            .constraints(&alteration.name, *allows_null)
            .ok_or_else(|| cannot("its definition is not understood"))?;
        match rebuilt(&name, &from.domain, &to.domain) {
            Some(_) if definition.is_named_elsewhere(&alteration.name) => {
                return Err(cannot("it must be rebuilt, and an index or a constraint has it"));
            }
            Some(text) => {
                let helper = dialect.quote(&format!("{OWN_PREFIX}{}", helpers.len()));
                first.push(format!("ADD {helper} {ty} AS ({text}) STORED AFTER {name}"));
                actions.push(format!(
                    "DROP {name}, CHANGE {helper} {name} {ty} {}",
                    if *nullable { "NULL" } else { "NOT NULL" }
                ));
                helpers.push(format!("DROP {helper}"));
            }
            None => actions.push(format!("MODIFY {name} {ty} {}", for_type(&rest, &to))),
        }
    }
    let mut run = |actions: &[String]| {
        if actions.is_empty() {
            Ok(())
        } else {
            client.execute(&format!("ALTER TABLE {table} {}", actions.join(", "))).map(drop)
        }
    };
    run(&first)?;
    run(&actions).inspect_err(|_| _ = run(&helpers))
}
