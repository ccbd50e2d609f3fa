//! Defaults, numbering and foreign keys for a table that has its rows.

use super::{TSql, base_name, literal, reseed_sql};
use crate::dialect::SqlDialect;
use crate::dialect::additions::{Additions, Constraints, Made, NameScope, check_counts_upwards, has_manner};
use crate::domain::{Domain, TemporalDomain, TemporalKind};
use crate::plan::{Clause, Load, LoadColumn};

impl Additions for TSql {
    fn index_names(&self) -> NameScope {
        NameScope::Table
    }

    fn foreign_key_names(&self) -> NameScope {
        NameScope::AmongTables
    }

    fn has_equal_nulls(&self) -> bool {
        true
    }

    fn constraints(&self) -> Result<&dyn Constraints, String> {
        Ok(self)
    }
}

impl Constraints for TSql {
    fn constant(&self, text: String, column: &LoadColumn) -> Option<String> {
        Some(match &column.domain {
            Domain::Bool => u8::from(["true", "1"].contains(&text.as_str())).to_string(),
            // Without the T, a session's language decides which number is the month.
            Domain::Temporal(_) | Domain::Zoned(_) => format!("'{}'", text.replacen(' ', "T", 1)),
            // A backslash at the end of a line joins it to the next.
            _ if text.contains("\\\n") || text.contains("\\\r") => return None,
            _ => literal(&text),
        })
    }

    fn clock(&self, time: &TemporalDomain) -> Option<String> {
        let sql = match time.kind {
            TemporalKind::Date => "CONVERT(date, SYSDATETIME())",
            TemporalKind::Time => return None,
            TemporalKind::Timestamp => "SYSDATETIME()",
            TemporalKind::Instant => "SYSDATETIMEOFFSET()",
        };
        Some(sql.to_owned())
    }

    fn set_default(&self, table: &str, column: &LoadColumn, value: &str) -> Vec<String> {
        vec![format!("ALTER TABLE {table} ADD DEFAULT {value} FOR {}", self.quote(&column.name))]
    }

    fn numbering(&self, load: &Load, column: &LoadColumn, _sequence: &str, last: i128, step: i128) -> Made {
        check_counts_upwards(column, step)?;
        let is_whole = matches!(base_name(&column.ty), "tinyint" | "smallint" | "int" | "bigint")
            || column.ty.name.ends_with(",0)");
        if column.nullable || !is_whole {
            return Err("SQL Server numbers only a whole number that cannot be NULL".to_owned());
        }
        // The column is an identity from the start.
        Ok(vec![reseed_sql(&self.qualified(&load.name), last, step)])
    }

    fn numbering_clause(&self, step: i128, is_second: bool) -> Result<Option<Clause>, String> {
        if is_second {
            return Err("SQL Server numbers only one column of a table".to_owned());
        }
        Ok(Some(Clause::Identity { step }))
    }

    fn foreign_key_rules(&self, rules: &str) -> Result<String, String> {
        if has_manner(rules) {
            return Err(format!("SQL Server has no{rules}"));
        }
        // They differ only for a key that can be deferred.
        Ok(rules.replace("RESTRICT", "NO ACTION"))
    }

    fn can_refer(&self, column: &LoadColumn, referred: &LoadColumn) -> bool {
        self.type_sql(&column.ty) == self.type_sql(&referred.ty)
    }
}
