//! Defaults, numbering and foreign keys for a table that has its rows.

use super::{MySql, literal};
use crate::dialect::additions::{Additions, Constraints, Made, NameScope, has_manner, is_integer};
use crate::dialect::{Dialect, SqlDialect};
use crate::domain::{Domain, TemporalKind};
use crate::plan::{Load, LoadColumn};

impl Additions for MySql {
    fn index_names(&self) -> NameScope {
        NameScope::Table
    }

    fn foreign_key_names(&self) -> NameScope {
        NameScope::Schema
    }

    fn constraints(&self) -> Result<&dyn Constraints, String> {
        Ok(self)
    }
}

impl Constraints for MySql {
    fn constant(&self, text: String, column: &LoadColumn) -> Option<String> {
        Some(match &column.domain {
            Domain::Bool | Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => text,
            Domain::Temporal(_) => format!("'{}'", text.trim_end_matches("+00:00")),
            _ if self.can_index(&column.ty) => literal(&text),
            // MariaDB misprints the short form when it stores it as an expression.
            _ => format!("CONVERT(x'{}' USING utf8mb4)", hex::encode(text)),
        })
    }

    fn set_default(&self, table: &str, column: &LoadColumn, value: &str) -> Vec<String> {
        let is_instant = matches!(column.domain, Domain::Temporal(time) if time.kind == TemporalKind::Instant);
        let in_utc = is_instant.then(|| "SET time_zone = '+00:00'".to_owned());
        let value = if self.can_index(&column.ty) { value } else { &format!("({value})") };
        let change = format!("ALTER TABLE {table} MODIFY {} DEFAULT {value}", self.column_sql(column));
        in_utc.into_iter().chain([change]).collect()
    }

    fn numbering(&self, load: &Load, column: &LoadColumn, _sequence: &str, last: i128, step: i128) -> Made {
        if !is_integer(column) || step != 1 || load.key_names().next() != Some(&column.name) {
            return Err("MySQL numbers only an integer that leads the key, and in steps of 1".to_owned());
        }
        // Without that mode, a row whose number is 0 would get another.
        let mode = "SET sql_mode = CONCAT(@@sql_mode, ',NO_AUTO_VALUE_ON_ZERO')".to_owned();
        let (table, column, next) = (self.qualified(&load.name), self.column_sql(column), last.max(0) + 1);
        Ok(vec![mode, format!("ALTER TABLE {table} MODIFY {column} AUTO_INCREMENT, AUTO_INCREMENT = {next}")])
    }

    fn foreign_key_rules(&self, rules: &str) -> Result<String, String> {
        if rules.contains("SET DEFAULT") || has_manner(rules) {
            return Err(format!("MySQL has no{rules}"));
        }
        Ok(rules.to_owned())
    }

    fn can_refer(&self, column: &LoadColumn, referred: &LoadColumn) -> bool {
        match (&column.domain, &referred.domain) {
            (Domain::Text(_), Domain::Text(_)) => {
                self.can_index(&column.ty) && column.ty.attributes == referred.ty.attributes
            }
            _ => column.ty.name == referred.ty.name,
        }
    }
}
