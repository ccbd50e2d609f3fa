//! What an engine can add to a new table once the rows are in.

use super::SqlDialect;
use crate::domain::{Domain, IntForm, TemporalDomain, TemporalKind};
use crate::plan::{Clause, Load, LoadColumn};

/// Statements, or why there are none.
pub type Made = Result<Vec<String>, String>;

/// Where a name must differ from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameScope {
    Table,
    Schema,
    /// In its schema, and from the names of the tables there too.
    AmongTables,
}

/// A dialect that can add indexes, and perhaps more.
pub trait Additions: SqlDialect {
    /// It holds for sequences too.
    fn index_names(&self) -> NameScope {
        NameScope::AmongTables
    }

    fn foreign_key_names(&self) -> NameScope {
        NameScope::Table
    }

    /// Whether a unique index takes NULLs for equal.
    fn has_equal_nulls(&self) -> bool {
        false
    }

    /// Whether a column's numbering is made in one transaction. If not, its statements can all be run again.
    fn numbers_atomically(&self) -> bool {
        false
    }

    /// Fails, with the reason, if it adds only indexes.
    fn constraints(&self) -> Result<&dyn Constraints, String>;
}

/// Defaults, numbering and foreign keys.
pub trait Constraints {
    /// A value of the column, given as canonical text, as a default. `None` if it cannot be spelled safely.
    fn constant(&self, text: String, column: &LoadColumn) -> Option<String>;

    /// The present, as a default for such a column.
    fn clock(&self, time: &TemporalDomain) -> Option<String> {
        match time.kind {
            TemporalKind::Date => Some("(CURRENT_DATE)".to_owned()),
            TemporalKind::Time => None,
            _ => Some(format!("CURRENT_TIMESTAMP({})", time.precision.min(6))),
        }
    }

    /// `table` and `value` are SQL.
    fn set_default(&self, table: &str, column: &LoadColumn, value: &str) -> Vec<String>;

    /// Numbering that goes on past `last`. `sequence` is a name that is free.
    fn numbering(&self, load: &Load, column: &LoadColumn, sequence: &str, last: i128, step: i128) -> Made;

    /// What a numbered column's definition must have from the start. `is_second` says that its table has one already.
    fn numbering_clause(&self, _step: i128, _is_second: bool) -> Result<Option<Clause>, String> {
        Ok(None)
    }

    /// A foreign key's rules as they are spelled here, or why it cannot have them.
    fn foreign_key_rules(&self, rules: &str) -> Result<String, String>;

    fn can_refer(&self, column: &LoadColumn, referred: &LoadColumn) -> bool;
}

pub(super) fn is_integer(column: &LoadColumn) -> bool {
    matches!(column.domain, Domain::Int(int) if int.form == IntForm::Plain)
}

pub(super) fn check_counts_upwards(column: &LoadColumn, step: i128) -> Result<(), String> {
    if step < 1 || !(is_integer(column) || matches!(column.domain, Domain::Decimal(_))) {
        return Err("only a number that counts upwards is carried".to_owned());
    }
    Ok(())
}

/// Whether a foreign key's rules say when or how it is checked.
pub(super) fn has_manner(rules: &str) -> bool {
    rules.contains("DEFERRABLE") || rules.contains("MATCH")
}
