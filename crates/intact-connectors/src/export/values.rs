//! From a field's text to the value that the source had.
//!
//! The plan trusts each value to be of its column's type, as a server's would be. So each is checked against that here.

use intact_core::batch::Vector;
use intact_core::convert::{Conversion, Converter, Risk, Rule};
use intact_core::dialect::Engine;
use intact_core::domain::{Domain, FloatDomain, TemporalKind, TextDomain};
use intact_core::schema::ColumnType;
use intact_core::value::packed::Stored;
use intact_core::value::{Cell, hierarchy, number, variant};

use super::dates;

/// The steps from a field to its column's domain.
pub(super) fn conversion(domain: &Domain) -> Option<Conversion> {
    let text = Domain::Text(TextDomain::unbounded(u64::MAX));
    let mut conversion = match domain {
        Domain::Float(float) => {
            Conversion::between(&Domain::Float(FloatDomain { single: float.single, ..FloatDomain::DOUBLE }), domain)
        }
        Domain::Binary(_) | Domain::Spatial(_) => Conversion::between(&Domain::binary(u64::MAX), domain),
        Domain::Text(own) => Conversion::between(
            &Domain::Text(TextDomain { padded: own.padded, ..TextDomain::unbounded(u64::MAX) }),
            domain,
        ),
        Domain::Variant => Conversion::between(&text, &text),
        Domain::Dynamic(_) => Conversion::between(&text, &Domain::Dynamic(Some(Box::new(Domain::signed(64))))),
        _ => Conversion::between(&text, domain),
    }?;
    // Such a type keeps only the instant, so the offset in its text is no part of the value.
    if matches!(domain, Domain::Temporal(time) if time.kind == TemporalKind::Instant) {
        conversion.accept(&[Rule::Utc]);
    }
    Some(conversion)
}

pub(super) struct Parser<'a> {
    ty: &'a ColumnType,
    engine: Engine,
    converter: Converter<'a>,
    scaled: Option<intact_core::domain::Scaled>,
    scratch: Vec<u8>,
}

impl<'a> Parser<'a> {
    pub fn new(ty: &'a ColumnType, engine: Engine, conversion: &'a Conversion) -> Self {
        let is_plain = matches!(&ty.domain, Domain::Decimal(_))
            || matches!(&ty.domain, Domain::Int(int) if int.form == intact_core::domain::IntForm::Plain);
        Self {
            ty,
            engine,
            converter: Converter::new(conversion),
            scaled: ty.domain.scaled().filter(|_| is_plain),
            scratch: Vec::new(),
        }
    }

    /// Whether the type has a value with nothing in it. Blanks are part of such a type's values.
    pub fn has_empty(&self) -> bool {
        match self.ty.domain.claimed() {
            Domain::Text(text) => text.empty,
            Domain::Binary(binary) => binary.empty,
            other => matches!(other, Domain::Dynamic(None) | Domain::Opaque(_) | Domain::Hierarchy | Domain::Variant),
        }
    }

    /// Adds the value, or says why the text is none of the column's.
    pub fn push(&mut self, text: &str, out: &mut Vector) -> Result<(), String> {
        let ty = self.ty;
        let misfit = |risk: Risk| match risk {
            Risk::Syntax if matches!(ty.domain, Domain::Temporal(_) | Domain::Zoned(_)) => {
                format!("it is not a value of {} in ISO 8601, as in 2024-01-31 23:59:00", ty.name)
            }
            Risk::Syntax => format!("it is not a value of {}", ty.name),
            risk => risk.reason(&ty.name),
        };
        let trimmed = text.trim_ascii();
        if let Some(scaled) = self.scaled
            && let Some(value) = number::parse_scaled(trimmed.as_bytes(), scaled.scale)
                .filter(|value| (scaled.min..=scaled.max).contains(value))
        {
            out.push_int(value);
            return Ok(());
        }
        let respelled;
        let cell = match &ty.domain {
            Domain::Text(_) | Domain::Json(_) | Domain::Opaque(_) => Cell::Bytes(text.as_bytes()),
            Domain::Variant => {
                out.push_with(|packed| variant::pack(&[], text.as_bytes(), packed));
                return Ok(());
            }
            Domain::Dynamic(claimed) => {
                return self.push_stored(claimed.as_deref(), text, out).ok_or_else(|| misfit(Risk::Syntax));
            }
            Domain::Int(_) | Domain::Decimal(_) => {
                let is_money = self.engine == Engine::Postgres && ty.name == "money" && is_in_dollars(trimmed);
                respelled = if is_money { trimmed.replace(['$', ','], "") } else { plain_number(trimmed) };
                Cell::Bytes(respelled.as_bytes())
            }
            Domain::Float(float) => Cell::Float(float_of(trimmed, float.single).map_err(misfit)?),
            Domain::Binary(_) | Domain::Spatial(_) => {
                unhex(trimmed, &mut self.scratch)
                    .ok_or_else(|| format!("it is not hexadecimal, as a value of {} must be", ty.name))?;
                Cell::Bytes(&self.scratch)
            }
            Domain::Hierarchy if !trimmed.starts_with('/') => {
                let bytes = unhex(trimmed, &mut self.scratch).map(|()| std::mem::take(&mut self.scratch));
                bytes
                    .and_then(|bytes| hierarchy::decode(&bytes, &mut self.scratch))
                    .ok_or_else(|| misfit(Risk::Syntax))?;
                Cell::Bytes(&self.scratch)
            }
            Domain::Temporal(_) | Domain::Zoned(_) if matches!(self.engine, Engine::Oracle | Engine::Sybase) => {
                respelled = self.iso(trimmed)?;
                Cell::Bytes(respelled.as_bytes())
            }
            _ => Cell::Bytes(trimmed.as_bytes()),
        };
        out.push(self.converter.convert_one(cell).map_err(misfit)?);
        Ok(())
    }

    fn iso(&self, text: &str) -> Result<String, String> {
        let kind = if let Domain::Temporal(time) = self.ty.domain { time.kind } else { TemporalKind::Instant };
        let respelled = if kind == TemporalKind::Time { dates::clock(text) } else { dates::date(text)? };
        let text = respelled.as_deref().unwrap_or(text);
        // Oracle prints even a local time by the session's zone, which the file does not tell.
        match (kind == TemporalKind::Instant).then(|| dates::with_region(text)) {
            Some(Some(zoned)) => Ok(zoned?),
            Some(None) if !text.get(10..).is_some_and(|time| time.contains(['+', '-', 'Z'])) => {
                Err("it has neither an offset nor a known region".to_owned())
            }
            _ => Ok(text.to_owned()),
        }
    }

    /// SQLite stores text that looks like a number as one, unless the column is meant for text.
    fn push_stored(&mut self, claimed: Option<&Domain>, text: &str, out: &mut Vector) -> Option<()> {
        let stored = match claimed {
            Some(Domain::Binary(_)) => unhex(text, &mut self.scratch).map(|()| Stored::Blob(&self.scratch))?,
            Some(Domain::Float(_)) => Stored::Real(float_of(text, false).ok().filter(|real| !real.is_nan())?),
            Some(Domain::Bool | Domain::Int(_) | Domain::Decimal(_)) => {
                return self.converter.convert_one(Cell::Bytes(text.as_bytes())).ok().map(|cell| out.push(cell));
            }
            _ => Stored::Text(text.as_bytes()),
        };
        out.push_with(|bytes| stored.pack(bytes));
        Some(())
    }
}

/// PostgreSQL prints money by its locale. This is the way of `C` and `en_US`; others give `,` and `.` other meanings.
fn is_in_dollars(text: &str) -> bool {
    text.contains('$') && text.rfind([',', '.']).is_none_or(|at| matches!(text.as_bytes()[at..], [b'.', _, _]))
}

/// The column is a number's, so a plus and leading zeros mean nothing.
fn plain_number(text: &str) -> String {
    let (sign, digits) =
        text.strip_prefix('-').map_or(("", text.strip_prefix('+').unwrap_or(text)), |digits| ("-", digits));
    let is_digit = |c: char| c.is_ascii_digit();
    if !digits.strip_prefix('.').unwrap_or(digits).starts_with(is_digit) {
        return text.to_owned();
    }
    let short = digits.trim_start_matches('0');
    format!("{sign}{}{short}", if short.starts_with(is_digit) { "" } else { "0" })
}

/// The nearest float, since exports print more digits than they need.
fn float_of(text: &str, single: bool) -> Result<f64, Risk> {
    let value = number::parse_float(text.as_bytes(), single).ok_or(Risk::Syntax)?;
    let has_digits = text.split(['e', 'E']).next().is_some_and(|digits| digits.contains(|c| ('1'..='9').contains(&c)));
    if has_digits && (value == 0.0 || value.is_infinite()) { Err(Risk::Range) } else { Ok(value) }
}

fn unhex(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let digits = ["0x", "0X", "\\x"].iter().find_map(|mark| text.strip_prefix(mark)).unwrap_or(text);
    out.clear();
    out.resize(digits.len() / 2, 0);
    hex::decode_to_slice(digits, out).ok()
}
