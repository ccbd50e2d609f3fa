//! Defaults that mean in the target what they meant in the source.

use super::{Builder, Made};
use crate::batch::Vector;
use crate::convert::{Conversion, Converter};
use crate::dialect::{Engine, postgres, tsql};
use crate::domain::{Domain, TemporalKind};
use crate::plan::LoadColumn;
use crate::schema::{Column, DefaultValue, Written};
use crate::value::calendar::Style;

/// A value by the way that the column's values go, if it arrives unchanged.
fn converted(text: &str, source: &Column, column: &LoadColumn) -> Option<String> {
    let own = source.ty.domain.claimed();
    // SQLite's rows come with a storage class, which a default has not.
    let onward =
        if *own == source.ty.domain { column.conversion.clone() } else { Conversion::between(own, &column.domain)? };
    let (parsing, mut given) =
        (Conversion::between(&Written::any_text(), own)?, Vector::new(Written::any_text().layout()));
    given.push_bytes(text.as_bytes());
    let (mut parser, mut converter, mut out) = (Converter::new(&parsing), Converter::new(&onward), Vec::new());
    let (values, losses) =
        converter.try_all(parser.convert(&given).ok().filter(|_| !matches!(own, Domain::Dynamic(_)))?);
    crate::value::write_text(&column.domain, values.get(0).filter(|_| losses.is_empty())?, Style::Iso, &mut out);
    String::from_utf8(out).ok()
}

impl Builder<'_> {
    pub(super) fn default(&self, table: usize, column: &LoadColumn, default: &DefaultValue) -> Made {
        let source = &self.source.tables[table].columns[column.source];
        let clock = |domain: &Domain| match domain {
            Domain::Temporal(time) => Some(*time),
            Domain::Zoned(zoned) => Some(zoned.instant),
            _ => None,
        };
        let value = match (default, &column.domain) {
            (DefaultValue::Other(sql), _) => return Err(format!("{sql} has no sure equivalent")),
            (
                DefaultValue::Literal(text),
                Domain::Bool
                | Domain::Int(_)
                | Domain::Decimal(_)
                | Domain::Float(_)
                | Domain::Text(_)
                | Domain::Temporal(_)
                | Domain::Zoned(_)
                | Domain::Interval { .. }
                | Domain::Uuid,
            ) => {
                let unfit = || format!("{} cannot hold {text} as it is", column.ty.name);
                self.literal(converted(text, source, column).ok_or_else(unfit)?, column)
            }
            // SQLite's clock is in UTC, as is a timestamp that came from an instant; the target's is the session's.
            (DefaultValue::Now | DefaultValue::Today, domain)
                if let Some(time) = clock(domain)
                    && clock(&source.ty.domain).is_some_and(|own| own.kind == time.kind) =>
            {
                match (default, time.kind, self.engine() == Engine::SqlServer) {
                    (_, TemporalKind::Date, true) => Some("CONVERT(date, SYSDATETIME())".to_owned()),
                    (_, TemporalKind::Date, false) => Some("(CURRENT_DATE)".to_owned()),
                    (DefaultValue::Today, ..) | (_, TemporalKind::Time, _) => None,
                    (_, TemporalKind::Timestamp, true) => Some("SYSDATETIME()".to_owned()),
                    (_, TemporalKind::Instant, true) => Some("SYSDATETIMEOFFSET()".to_owned()),
                    (.., false) => Some(format!("CURRENT_TIMESTAMP({})", time.precision.min(6))),
                }
            }
            _ => None,
        };
        let value = value.ok_or_else(|| format!("it has no sure equivalent for {}", column.ty.name))?;
        let (table, name) = (self.sql.qualified(&self.loads[table].name), self.sql.quote(&column.name));
        let is_instant = matches!(column.domain, Domain::Temporal(time) if time.kind == TemporalKind::Instant);
        let in_utc = (self.engine() == Engine::Mysql && is_instant).then(|| "SET time_zone = '+00:00'".to_owned());
        let change = match self.engine() {
            Engine::Mysql if self.sql.can_index(&column.ty) => {
                format!("MODIFY {} DEFAULT {value}", self.sql.column_sql(column))
            }
            Engine::Mysql => format!("MODIFY {} DEFAULT ({value})", self.sql.column_sql(column)),
            Engine::SqlServer => format!("ADD DEFAULT {value} FOR {name}"),
            _ => format!("ALTER {name} SET DEFAULT {value}"),
        };
        Ok(in_utc.into_iter().chain([format!("ALTER TABLE {table} {change}")]).collect())
    }

    fn literal(&self, text: String, column: &LoadColumn) -> Option<String> {
        Some(match (self.engine(), &column.domain) {
            (Engine::Mysql, Domain::Bool | Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_)) => text,
            (Engine::Mysql, Domain::Temporal(_)) => format!("'{}'", text.trim_end_matches("+00:00")),
            // In hexadecimal it means the same under every `sql_mode`.
            (Engine::Mysql, _) => {
                let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
                // MariaDB misprints the short form when it stores it as an expression.
                if self.sql.can_index(&column.ty) {
                    format!("_utf8mb4 x'{hex}'")
                } else {
                    format!("CONVERT(x'{hex}' USING utf8mb4)")
                }
            }
            (Engine::SqlServer, Domain::Bool) => u8::from(["true", "1"].contains(&text.as_str())).to_string(),
            // Without the T, a session's language decides which number is the month.
            (Engine::SqlServer, Domain::Temporal(_) | Domain::Zoned(_)) => format!("'{}'", text.replacen(' ', "T", 1)),
            // A backslash at the end of a line joins it to the next.
            (Engine::SqlServer, _) if text.contains("\\\n") || text.contains("\\\r") => return None,
            (Engine::SqlServer, _) => tsql::literal(&text),
            _ => postgres::literal(&text),
        })
    }
}
