//! Column defaults, and the sequences that they draw from.

use super::{Postgres, literal};
use crate::convert::{Conversion, Converter};
use crate::dialect::SqlDialect;
use crate::domain::{Domain, GIGABYTE, TemporalKind, TextDomain};
use crate::schema::{DefaultValue, Sequence, TableName};
use crate::value::Cell;

impl Postgres {
    /// A default for a column of `domain`, or why it cannot be kept. A sequence must have its name in the target.
    pub fn default_sql(&self, default: &DefaultValue, domain: &Domain) -> Result<String, String> {
        let dated = matches!(domain, Domain::Temporal(time) if time.kind != TemporalKind::Time);
        match default {
            DefaultValue::Literal(hex) if matches!(domain, Domain::Binary(_)) => hex::decode(hex)
                .map(|_| literal(&format!("\\x{hex}")))
                .map_err(|_| "its default is not a value of its type".to_owned()),
            DefaultValue::Literal(text) if holds(domain, text) => Ok(literal(text)),
            DefaultValue::Literal(_) => Err("its default is not plainly a value of its type".to_owned()),
            DefaultValue::Now if dated => Ok("statement_timestamp()".to_owned()),
            DefaultValue::Today if dated => Ok("CURRENT_DATE".to_owned()),
            DefaultValue::Now | DefaultValue::Today => Err("its default is a date, and the column is none".to_owned()),
            DefaultValue::Next(sequence) => {
                let Sequence { name, next, increment, .. } = &**sequence;
                if i64::try_from(next.unwrap_or(1)).and(i64::try_from(*increment)).is_err() {
                    return Err(format!("the sequence {name} counts past 64 bits"));
                }
                match domain {
                    Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) | Domain::Text(_) => {
                        Ok(format!("nextval({})", literal(&self.qualified(name))))
                    }
                    _ => Err("its default is a number, and the column is none".to_owned()),
                }
            }
            DefaultValue::Other(sql) => Err(format!("its default, {sql}, has no sure match on PostgreSQL")),
        }
    }

    pub fn create_sequence(&self, sequence: &Sequence) -> String {
        let (min, max) = bounds(sequence);
        let start = sequence.next.unwrap_or(if sequence.increment > 0 { min } else { max });
        format!(
            "CREATE SEQUENCE IF NOT EXISTS {} INCREMENT BY {} MINVALUE {} MAXVALUE {} START WITH {start}{}",
            self.qualified(&sequence.name),
            sequence.increment,
            min.min(start),
            max.max(start),
            if sequence.cycle { " CYCLE" } else { "" },
        )
    }

    /// Moves a sequence past the numbers in a column, unless it is there already or starts over at its end.
    pub fn advance_sequence(
        &self,
        sequence: &Sequence,
        table: &TableName,
        column: &str,
        domain: &Domain,
    ) -> Option<String> {
        let (name, (min, max)) = (self.qualified(&sequence.name), bounds(sequence));
        let (table, column, id) = (self.qualified(table), self.quote(column), literal(&name));
        let column = match domain {
            Domain::Text(_) => format!("(CASE WHEN {column} ~ '^-?[0-9]{{1,19}} *$' THEN {column}::numeric END)"),
            _ => column,
        };
        let (furthest, reaches) = if sequence.increment > 0 { ("max", ">=") } else { ("min", "<=") };
        // Two tables may draw from one sequence, and be finished at the same moment.
        let statements = format!(
            "SELECT pg_advisory_xact_lock({id}::regclass::oid::bigint); \
             SELECT setval({id}, loaded) FROM {name}, (SELECT {furthest}({column})::bigint AS loaded FROM {table} \
             WHERE {column} BETWEEN {min} AND {max}) AS loaded WHERE loaded {reaches} last_value"
        );
        (!sequence.cycle).then_some(statements)
    }
}

/// PostgreSQL counts in 64 bits, where Oracle has 28 digits.
fn bounds(sequence: &Sequence) -> (i128, i128) {
    let (least, most) = (i128::from(i64::MIN), i128::from(i64::MAX));
    let (min, max) = if sequence.increment > 0 { (1, most) } else { (least, -1) };
    (sequence.min.unwrap_or(min).max(least), sequence.max.unwrap_or(max).min(most))
}

fn holds(domain: &Domain, text: &str) -> bool {
    let conversion = Conversion::between(&Domain::Text(TextDomain::unbounded(GIGABYTE)), domain);
    conversion.is_some_and(|to| Converter::new(&to).convert_one(Cell::Bytes(text.as_bytes())).is_ok())
}
