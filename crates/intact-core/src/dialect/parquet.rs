//! Parquet's logical types. Each is named after its domain, so that reader and writer agree on the spelling.

use super::spelling::{Spelling, sized};
use super::{Candidate, Dialect, Engine, Medium, NameKind, Profile, unknown_type};
use crate::Result;
use crate::domain::{Domain, FloatDomain, JsonForm, TemporalDomain, TemporalKind, TextDomain};
use crate::plan::Mapping;
use crate::schema::ColumnType;
use crate::value::calendar::DAY;

pub(super) const PROFILE: Profile = Profile::new("parquet", Medium::TypedFiles, |_| Box::new(Parquet));

/// A byte array's length is a signed 32-bit number.
const MAX_BYTES: u64 = (1 << 31) - 1;
/// The widest decimal that common readers take.
const MAX_DIGITS: u32 = 76;
const UNITS: [(&str, u32); 3] = [("MILLIS", 3), ("MICROS", 6), ("NANOS", 9)];

#[derive(Clone, Copy, Debug)]
pub struct Parquet;

pub fn string() -> ColumnType {
    ColumnType::new("STRING", Domain::Text(TextDomain::unbounded(MAX_BYTES)))
}

pub fn json() -> ColumnType {
    ColumnType::new("JSON", Domain::Json(JsonForm::Verbatim))
}

pub fn binary(fixed: Option<u64>) -> ColumnType {
    match fixed {
        Some(length) => ColumnType::new(format!("BINARY({length})"), Domain::fixed_binary(length)),
        None => ColumnType::new("BINARY", Domain::binary(MAX_BYTES)),
    }
}

pub fn int(bits: u32, signed: bool) -> ColumnType {
    if signed {
        ColumnType::new(format!("INT{bits}"), Domain::signed(bits))
    } else {
        ColumnType::new(format!("UINT{bits}"), Domain::unsigned(bits))
    }
}

pub fn float(single: bool) -> ColumnType {
    ColumnType::new(
        if single { "FLOAT" } else { "DOUBLE" },
        Domain::Float(FloatDomain { single, ..FloatDomain::DOUBLE }),
    )
}

pub fn decimal(precision: u32, scale: i32) -> ColumnType {
    ColumnType::new(format!("DECIMAL({precision},{scale})"), Domain::decimal(precision, scale))
}

/// `precision` is 3, 6 or 9, and does not count for a date.
pub fn temporal(kind: TemporalKind, precision: u32) -> ColumnType {
    let unit = UNITS.iter().find(|(_, digits)| *digits == precision).map_or("", |(name, _)| name);
    let step = TemporalDomain::new(kind, precision, 0, 0).unit();
    // Readers take the largest count for infinity, so the range ends just short of it.
    let counted = |most: i128| TemporalDomain::new(kind, precision, (1 - most) * step, most * step);
    let (name, domain) = match kind {
        TemporalKind::Date => ("DATE".to_owned(), TemporalDomain { precision: 0, ..counted(i32::MAX.into()) }),
        TemporalKind::Time => (format!("TIME({unit})"), TemporalDomain::new(kind, precision, 0, DAY)),
        TemporalKind::Timestamp => (format!("TIMESTAMP({unit})"), counted(i64::MAX.into())),
        TemporalKind::Instant => (format!("TIMESTAMP({unit},UTC)"), counted(i64::MAX.into())),
    };
    ColumnType::new(name, Domain::Temporal(domain))
}

pub fn list(element: ColumnType) -> ColumnType {
    ColumnType::new(format!("LIST<{}>", element.name), Domain::List(Box::new(element.domain)))
}

fn resolve(text: &str) -> Option<ColumnType> {
    let text = text.trim().to_ascii_uppercase();
    match text.strip_prefix("LIST<").and_then(|rest| rest.strip_suffix('>')) {
        Some(element) => resolve_scalar(element).map(list),
        None => resolve_scalar(&text),
    }
}

fn resolve_scalar(text: &str) -> Option<ColumnType> {
    let spelling = Spelling::parse(text)?;
    let args: Vec<&str> = spelling.args.iter().map(String::as_str).collect();
    let precision = |unit: &str| UNITS.iter().find(|(name, _)| *name == unit).map(|(_, digits)| *digits);
    Some(match (spelling.words.as_str(), args.as_slice()) {
        ("boolean" | "bool", []) => ColumnType::new("BOOLEAN", Domain::Bool),
        ("smallint", []) => int(16, true),
        ("int" | "integer", []) => int(32, true),
        ("bigint", []) => int(64, true),
        ("float" | "real", []) => float(true),
        ("double" | "double precision", []) => float(false),
        ("decimal" | "numeric", _) => match *spelling.numbers()? {
            [digits] => decimal(sized(digits, 1, MAX_DIGITS)?, 0),
            [digits, scale] if (0..=digits).contains(&scale) => decimal(sized(digits, 1, MAX_DIGITS)?, scale),
            _ => return None,
        },
        ("string" | "text" | "varchar", []) => string(),
        ("json", []) => json(),
        ("uuid", []) => ColumnType::new("UUID", Domain::Uuid),
        ("binary" | "byte_array" | "blob" | "bytea", []) => binary(None),
        ("binary", [length]) => binary(Some(sized(length.parse().ok()?, 1, 1 << 20)?.into())),
        ("date", []) => temporal(TemporalKind::Date, 0),
        ("time", []) => temporal(TemporalKind::Time, 6),
        ("time", [unit]) => temporal(TemporalKind::Time, precision(unit)?),
        ("timestamp", []) => temporal(TemporalKind::Timestamp, 6),
        ("timestamp", [unit]) => temporal(TemporalKind::Timestamp, precision(unit)?),
        ("timestamptz", []) => temporal(TemporalKind::Instant, 6),
        ("timestamp", [unit, "UTC"]) => temporal(TemporalKind::Instant, precision(unit)?),
        (words, []) => {
            let bits = words.strip_prefix('u').unwrap_or(words).strip_prefix("int")?.parse().ok();
            int(bits.filter(|bits| [8, 16, 32, 64].contains(bits))?, !words.starts_with('u'))
        }
        _ => return None,
    })
}

/// A table is a file on any system, and readers pass over files that start with a dot or an underscore.
pub(super) fn is_file_name(name: &str) -> bool {
    let unsafe_in_path = |c: char| c.is_control() || "/\\:*?\"<>|".contains(c);
    (1..=200).contains(&name.len()) && !name.starts_with(['.', '_']) && !name.contains(unsafe_in_path)
}

impl Dialect for Parquet {
    fn engine(&self) -> Engine {
        Engine::Parquet
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        resolve(text).ok_or_else(|| unknown_type(text, Engine::Parquet))
    }

    fn exact(&self, domain: &Domain, _key: bool) -> ColumnType {
        match domain {
            Domain::Bool => ColumnType::new("BOOLEAN", Domain::Bool),
            // Signed types come first, since more readers know them.
            Domain::Int(range) => match [8, 16, 32, 64].into_iter().find(|bits| range.fits_signed(*bits)) {
                Some(bits) => int(bits, true),
                None if range.min >= 0 => int(64, false),
                None => decimal(range.digits(), 0),
            },
            Domain::Decimal(number) => match number.digits.map(|digits| digits.ordinary()) {
                Some((precision @ ..=MAX_DIGITS, scale)) => decimal(precision, scale.cast_signed()),
                _ => string(),
            },
            Domain::Float(number) => float(number.single),
            Domain::Binary(_) | Domain::Spatial(_) => binary(None),
            // A span that can be negative or last days is no time of day.
            Domain::Temporal(time) if time.kind == TemporalKind::Time && time.min < 0 => string(),
            // Nanoseconds reach only from 1677 to 2262, and far dates are more common than fine fractions.
            Domain::Temporal(time) => {
                let finest = temporal(time.kind, 9);
                let reaches =
                    matches!(finest.domain, Domain::Temporal(own) if own.min <= time.min && time.max <= own.max);
                if time.precision > 6 && reaches { finest } else { temporal(time.kind, 6) }
            }
            Domain::Zoned(zoned) => self.exact(&Domain::Temporal(zoned.instant), false),
            Domain::Uuid => ColumnType::new("UUID", Domain::Uuid),
            Domain::Json(_) => json(),
            Domain::List(element) | Domain::Array(element) => list(self.exact(element, false)),
            Domain::Text(_)
            | Domain::Interval { .. }
            | Domain::Span(_)
            | Domain::Hierarchy
            | Domain::Variant
            | Domain::Opaque(_)
            | Domain::Dynamic(_) => string(),
        }
    }

    fn only_mapping(&self) -> Option<Mapping> {
        Some(Mapping::Exact)
    }

    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        Ok(resolve(&ty.name))
    }

    fn receiving(&self, ty: &ColumnType, _source: &Domain) -> Result<Domain, String> {
        resolve(&ty.name).map(|ty| ty.domain).ok_or_else(|| format!("{} can be read but not written", ty.name))
    }

    fn fit_table(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        if columns.is_empty() { Err("a Parquet file needs at least one column".to_owned()) } else { Ok(()) }
    }

    fn requires_key(&self) -> bool {
        false
    }

    fn replaces_whole(&self) -> bool {
        true
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        kind == NameKind::Column || is_file_name(name)
    }

    fn name_key(&self, name: &str, kind: NameKind) -> String {
        if kind == NameKind::Column { name.to_owned() } else { name.to_lowercase() }
    }
}
