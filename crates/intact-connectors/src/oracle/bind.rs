//! A row as the `VALUES` of an insert, and what is bound to them.

use std::collections::HashMap;
use std::fmt::Write;

use intact_core::dialect::oracle::Builtin;
use intact_core::domain::{Domain, TemporalKind};
use intact_core::value::calendar::{self, DAY, HOUR, MINUTE, SECOND, Style};
use intact_core::value::number::{self, Number};
use intact_core::value::{self, Cell, json, span, zoned};
use oracledb::{DbType, OracleIntervalDS, OracleIntervalYM, OracleNumber, OracleTimestamp, ToDbValue};
use serde_json::value::RawValue;

use super::shape::Shape;

/// The characters that fit a `VARCHAR2`, whatever they are.
const PIECE_CHARS: usize = 1000;

#[derive(Debug)]
pub(super) enum Bind {
    Null(&'static DbType),
    Bool(bool),
    Number(OracleNumber),
    Single(f32),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    Time(OracleTimestamp),
    Days(OracleIntervalDS),
    Months(OracleIntervalYM),
}

impl Bind {
    pub fn value(&self) -> &dyn ToDbValue {
        match self {
            Self::Null(own) => own,
            Self::Bool(own) => own,
            Self::Number(own) => own,
            Self::Single(own) => own,
            Self::Double(own) => own,
            Self::Text(own) => own,
            Self::Bytes(own) => own,
            Self::Time(own) => own,
            Self::Days(own) => own,
            Self::Months(own) => own,
        }
    }

    fn null(domain: &Domain) -> Self {
        Self::Null(match domain {
            Domain::Bool => oracledb::DB_TYPE_BOOLEAN,
            Domain::Decimal(_) => oracledb::DB_TYPE_NUMBER,
            Domain::Float(float) if float.single => oracledb::DB_TYPE_BINARY_FLOAT,
            Domain::Float(_) => oracledb::DB_TYPE_BINARY_DOUBLE,
            Domain::Temporal(_) | Domain::Zoned(_) => oracledb::DB_TYPE_TIMESTAMP,
            Domain::Span(span) if span.precision.is_some() => oracledb::DB_TYPE_INTERVAL_DS,
            Domain::Span(_) => oracledb::DB_TYPE_INTERVAL_YM,
            Domain::Binary(_) => oracledb::DB_TYPE_RAW,
            _ => oracledb::DB_TYPE_VARCHAR,
        })
    }

    /// `None` for a value that Oracle has no form for.
    fn of(domain: &Domain, cell: Cell<'_>) -> Option<Self> {
        Some(match (domain, cell) {
            (Domain::Bool, Cell::Int(value)) => Self::Bool(value != 0),
            (Domain::Decimal(_), _) => {
                let (mut text, mut plain) = (Vec::new(), Vec::new());
                value::write_text(domain, cell, Style::Iso, &mut text);
                let number = Number::parse(&text)?;
                number.write_fixed(-number.lowest().unwrap_or(0).min(0), false, &mut plain);
                Self::Number(str::from_utf8(&plain).ok()?.parse().ok()?)
            }
            (Domain::Float(float), Cell::Float(value)) if float.single => Self::Single(number::narrow(value)),
            (_, Cell::Float(value)) => Self::Double(value),
            (Domain::Temporal(_), Cell::Int(nanos)) => Self::Time(timestamp(nanos)?),
            (Domain::Span(span), Cell::Int(nanos)) if span.precision.is_some() => {
                let part = |unit, within| i8::try_from(nanos % within / unit).ok();
                let (days, fraction) = ((nanos / DAY).try_into().ok()?, (nanos % SECOND).try_into().ok()?);
                Self::Days(OracleIntervalDS::new(
                    days,
                    part(HOUR, DAY)?,
                    part(MINUTE, HOUR)?,
                    part(SECOND, MINUTE)?,
                    fraction,
                ))
            }
            (Domain::Span(_), Cell::Int(months)) => {
                Self::Months(OracleIntervalYM::new((months / 12).try_into().ok()?, (months % 12).try_into().ok()?))
            }
            (Domain::Binary(_), Cell::Bytes(bytes)) => Self::Bytes(bytes.to_vec()),
            (_, Cell::Bytes(text)) => Self::Text(String::from_utf8(text.to_vec()).ok()?),
            (_, Cell::Int(_)) => return None,
        })
    }
}

fn timestamp(nanos: i128) -> Option<OracleTimestamp> {
    let (year, month, day) = calendar::civil(i32::try_from(nanos.div_euclid(DAY)).ok()?.into());
    let year = i16::try_from(year - i64::from(year <= 0)).ok().filter(|year| (-4712..=9999).contains(year))?;
    let part = |unit, within| u8::try_from(nanos.rem_euclid(within) / unit).ok();
    let (month, day, fraction) =
        (month.try_into().ok()?, day.try_into().ok()?, nanos.rem_euclid(SECOND).try_into().ok()?);
    Some(OracleTimestamp::new_timestamp(
        year,
        month,
        day,
        part(HOUR, DAY)?,
        part(MINUTE, HOUR)?,
        part(SECOND, MINUTE)?,
        fraction,
    ))
}

/// Rows whose `sql` is the same go in one array.
#[derive(Default)]
pub(super) struct Values {
    pub sql: String,
    pub binds: Vec<Bind>,
}

impl Values {
    fn bind(&mut self, before: &str, value: Bind, after: &str) -> Option<()> {
        self.binds.push(value);
        write!(self.sql, "{before}:{}{after}", self.binds.len()).ok()
    }

    /// A region is set last, since its clock alone does not say which of two hours is meant.
    fn add_zoned(&mut self, text: &[u8]) -> Option<()> {
        let (time, region) = zoned::split_region(text);
        let calendar::Parsed { local, offset } = calendar::parse(TemporalKind::Instant, time)?;
        let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / MINUTE);
        self.bind("FROM_TZ(", Bind::Time(timestamp(local)?), ", ")?;
        self.bind("", Bind::Text(format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)), ")")?;
        region.map_or(Some(()), |name| {
            self.bind(" AT TIME ZONE ", Bind::Text(String::from_utf8(name.to_vec()).ok()?), "")
        })
    }

    /// Only a LOB column takes a long value as it is, so for a function it is put together from pieces.
    fn add_parsed(&mut self, function: &str, text: &[u8]) -> Option<()> {
        let characters = Vec::from_iter(str::from_utf8(text).ok()?.chars());
        self.sql += function;
        for (at, piece) in characters.chunks(PIECE_CHARS).enumerate() {
            self.bind(if at == 0 { "(TO_CLOB(" } else { " || TO_CLOB(" }, Bind::Text(piece.iter().collect()), ")")?;
        }
        (!characters.is_empty()).then(|| self.sql += ")")
    }

    /// An attribute or an element, from its JSON.
    fn add_inner(&mut self, shape: &Shape, own: &RawValue) -> Option<()> {
        let (json, domain) = (own.get().as_bytes(), shape.domain());
        let text = if json.starts_with(b"\"") { json::unquote(json)? } else { json.into() };
        let bytes;
        let cell = match domain {
            _ if json == b"null" => return self.add(shape, None),
            Domain::Bool => Cell::Int((json == b"true").into()),
            Domain::Float(float) => Cell::Float(number::parse_float(&text, float.single)?),
            Domain::Temporal(time) => Cell::Int(calendar::parse(time.kind, &text)?.local),
            Domain::Span(own) => Cell::Int(span::parse(own, &text)?),
            Domain::Binary(_) => {
                bytes = hex::decode(text.strip_prefix(b"\\x")?).ok()?;
                Cell::Bytes(&bytes)
            }
            _ => Cell::Bytes(&text),
        };
        self.add(shape, Some(cell))
    }

    fn construct<'a>(
        &mut self,
        name: &str,
        parts: impl Iterator<Item = Option<(&'a Shape, &'a RawValue)>>,
    ) -> Option<()> {
        write!(self.sql, "{name}(").ok()?;
        for (at, part) in parts.enumerate() {
            self.sql += if at > 0 { ", " } else { "" };
            part.and_then(|(shape, own)| self.add_inner(shape, own))?;
        }
        self.sql.write_char(')').ok()
    }

    /// `None` for a value that Oracle has no form for.
    pub fn add(&mut self, shape: &Shape, cell: Option<Cell<'_>>) -> Option<()> {
        match (shape, cell) {
            (Shape::Leaf(Builtin::WithZone { .. }, _), Some(Cell::Bytes(text))) => self.add_zoned(text),
            (Shape::Leaf(Builtin::WithZone { .. }, domain), None) => {
                self.bind("FROM_TZ(", Bind::null(domain), ", ")?;
                self.bind("", Bind::Text("+00:00".to_owned()), ")")
            }
            (Shape::Leaf(Builtin::Xml, _), Some(Cell::Bytes(text))) => self.add_parsed("XMLTYPE", text),
            (Shape::Leaf(Builtin::Json, _), Some(Cell::Bytes(text))) if text.len() > 4 * PIECE_CHARS => {
                self.add_parsed("JSON", text)
            }
            (Shape::Leaf(Builtin::Vector(_), _), Some(Cell::Bytes(text))) if text.len() > 4 * PIECE_CHARS => {
                self.add_parsed("TO_VECTOR", text)
            }
            (Shape::Leaf(Builtin::Xml, _) | Shape::Object(..) | Shape::List(..), None) => {
                self.sql.write_str("NULL").ok()
            }
            (Shape::Leaf(_, domain), None) => self.bind("", Bind::null(domain), ""),
            (Shape::Leaf(_, domain), Some(cell)) => self.bind("", Bind::of(domain, cell)?, ""),
            (Shape::Object(name, fields), Some(Cell::Bytes(text))) => {
                let members: HashMap<String, &RawValue> = serde_json::from_slice(text).ok()?;
                self.construct(name, fields.iter().map(|(field, shape)| Some((shape, *members.get(field)?))))
            }
            (Shape::List(name, element), Some(Cell::Bytes(text))) => {
                let elements: Vec<&RawValue> = serde_json::from_slice(text).ok()?;
                self.construct(name, elements.into_iter().map(|own| Some((&**element, own))))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(ty: &str, cell: Cell<'_>) -> String {
        let mut values = Values::default();
        values.add(&Shape::leaf(Builtin::parse(ty).unwrap()), Some(cell)).unwrap();
        let shown = |bind: &Bind| match bind {
            Bind::Time(time) => time.to_string(),
            Bind::Days(span) => span.to_string(),
            Bind::Number(number) => number.to_string(),
            other => format!("{other:?}"),
        };
        format!("{} {}", values.sql, Vec::from_iter(values.binds.iter().map(shown)).join(" "))
    }

    #[test]
    fn nanoseconds_regions_and_years_before_christ_are_bound_whole() {
        let paris = Cell::Bytes(b"2024-10-27 02:30:00.000000001+01:00[Europe/Paris]");
        assert_eq!(
            bound("timestamp(9) with time zone", paris),
            r#"FROM_TZ(:1, :2) AT TIME ZONE :3 2024-10-27T02:30:00.000000001 Text("+01:00") Text("Europe/Paris")"#
        );
        assert_eq!(
            bound("date", Cell::Int(calendar::midnight(0, 12, 31) + SECOND)),
            ":1 -001-12-31T00:00:01.000000000"
        );
        assert_eq!(bound("interval day(9) to second(9)", Cell::Int(-DAY - HOUR - 1)), ":1 P-1DT-1H0M0.-00000001S");
        assert_eq!(bound("number", Cell::Bytes(b"1.5e-3")), ":1 0.0015");
    }
}
