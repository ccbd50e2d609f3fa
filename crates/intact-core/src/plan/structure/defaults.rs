//! Defaults that mean in the target what they meant in the source.

use super::Builder;
use crate::batch::Vector;
use crate::convert::{Conversion, Converter};
use crate::dialect::{Constraints, Made};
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
    pub(super) fn default(
        &self,
        constraints: &dyn Constraints,
        table: usize,
        column: &LoadColumn,
        default: &DefaultValue,
    ) -> Made {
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
                constraints.constant(converted(text, source, column).ok_or_else(unfit)?, column)
            }
            // SQLite's clock is in UTC, as is a timestamp that came from an instant; the target's is the session's.
            (DefaultValue::Now | DefaultValue::Today, domain)
                if let Some(time) = clock(domain)
                    && clock(&source.ty.domain).is_some_and(|own| own.kind == time.kind) =>
            {
                constraints.clock(&time).filter(|_| *default == DefaultValue::Now || time.kind == TemporalKind::Date)
            }
            _ => None,
        };
        let value = value.ok_or_else(|| format!("it has no sure equivalent for {}", column.ty.name))?;
        Ok(constraints.set_default(&self.sql.qualified(&self.loads[table].name), column, &value))
    }
}
