//! Oracle Database 11g and later, with the AL32UTF8 character set.

mod objects;
mod types;

use super::limits::{limit_columns, limit_key_columns, share_key};
use super::profile::Setting;
use super::spelling::Shape;
use super::{Candidate, Dialect, Engine, Kind, Medium, NameKind, Profile, Schemas, SqlDialect, unknown_type};
use crate::convert::ServerRisk;
use crate::domain::{BinaryDomain, DecimalDomain, Domain, Floating, TemporalDomain, TemporalKind, TextDomain};
use crate::schema::{ColumnType, UserType};
use crate::value::calendar::DAY;
use crate::{Error, Result};
pub use objects::{Structured, is_unlisted};
pub use types::{Builtin, Unit};

pub(super) const PROFILE: Profile = Profile {
    options: &["max_string_size=standard", "max_string_size=extended"],
    at_version: |(major, minor), setting| (major >= 11).then(|| configured((major, minor.unwrap_or(2)), setting)),
    kind: |ty| if is_exact_text(ty) { Kind::Text } else { Kind::of(ty.domain.claimed()) },
    ..Profile::new("oracle", Medium::Database, |setting| configured(Oracle::default().version, setting))
};

const STANDARD_BYTES: u32 = 4000;
/// For `CHAR`, and for `RAW` unless strings are extended.
const SHORT_BYTES: u32 = 2000;
/// What an index entry holds in a block of 8 kB, less a length for each column.
const MAX_KEY_BYTES: u64 = 6300;

/// The facts about one database that bear on its types and names.
#[derive(Clone, Debug)]
pub struct Oracle {
    pub version: (u32, u32),
    /// Whether `MAX_STRING_SIZE` is `EXTENDED`. Where that is not known, only a type that the user or the source
    /// declared counts on it.
    pub extended: Option<bool>,
}

impl Default for Oracle {
    fn default() -> Self {
        Self { version: (26, 0), extended: None }
    }
}

fn configured(version: (u32, u32), setting: Setting) -> Box<dyn Dialect> {
    Box::new(Oracle { version, extended: setting.map(|setting| setting == 1) })
}

/// A built-in type, named as it was declared.
pub fn builtin(text: &str) -> Option<ColumnType> {
    Some(ColumnType::new(Shape::parse(text)?.spelled().to_uppercase(), Builtin::parse(text)?.domain()))
}

fn is_exact_text(ty: &ColumnType) -> bool {
    Builtin::parse(&ty.name).is_some_and(|builtin| builtin.is_exact_text())
}

fn offer(name: &str) -> ColumnType {
    builtin(name).unwrap_or_else(|| ColumnType::new(name, Domain::Opaque(name.to_owned())))
}

/// The most bytes that a value takes in an index.
fn width(ty: &ColumnType) -> u64 {
    match Builtin::parse(&ty.name) {
        Some(Builtin::Char { length, unit: Unit::Chars, .. }) => (4 * length).min(STANDARD_BYTES.max(length)).into(),
        Some(Builtin::Char { length, unit: Unit::National, .. }) => (2 * length).into(),
        Some(Builtin::Char { length, .. } | Builtin::Raw { length }) => length.into(),
        _ => 22,
    }
}

impl Oracle {
    /// The bytes that a `VARCHAR2` holds, and those that a `RAW` does.
    fn string_limits(extended: bool) -> (u32, u32) {
        if extended { (types::EXTENDED_BYTES, types::EXTENDED_BYTES) } else { (STANDARD_BYTES, SHORT_BYTES) }
    }

    /// Why this database cannot declare the type.
    fn lacks(&self, ty: &ColumnType) -> Option<String> {
        let standard = self.extended == Some(false) || self.version.0 < 12;
        let since = match Builtin::parse(&ty.name)? {
            Builtin::Boolean | Builtin::Vector(_) => 23,
            Builtin::Json => 21,
            Builtin::Char { .. } | Builtin::Raw { .. } if standard => {
                let most = if matches!(ty.domain, Domain::Text(_)) { STANDARD_BYTES } else { SHORT_BYTES };
                return (width(ty) > most.into()).then(|| format!("{} needs MAX_STRING_SIZE=EXTENDED", ty.name));
            }
            _ => 0,
        };
        (self.version.0 < since)
            .then(|| format!("Oracle {} has no {} type, which came with {since}", self.version.0, ty.name))
    }

    fn text_name(&self, text: &TextDomain, key: bool) -> String {
        let (most, _) = Self::string_limits(self.extended == Some(true));
        match (text.longest().max(1), text.longest_utf8()) {
            (length, bytes) if text.padded && bytes <= SHORT_BYTES.into() => format!("char({length} char)"),
            (length, bytes) if bytes <= most.into() => format!("varchar2({length} char)"),
            _ if key => format!("varchar2({STANDARD_BYTES})"),
            _ => "clob".into(),
        }
    }

    fn exact_name(&self, domain: &Domain, key: bool) -> String {
        let (_, most_raw) = Self::string_limits(self.extended == Some(true));
        match domain {
            Domain::Bool if self.version.0 >= 23 => "boolean".into(),
            Domain::Bool => "number(1)".into(),
            Domain::Int(int) => format!("number({})", int.digits()),
            Domain::Decimal(decimal) => match decimal.digits {
                Some(digits) if digits.precision <= 38 && (-84..=127).contains(&digits.scale) => {
                    format!("number({},{})", digits.precision, digits.scale)
                }
                _ => "number".into(),
            },
            Domain::Float(float) => if float.single { "binary_float" } else { "binary_double" }.into(),
            Domain::Text(text) => self.text_name(text, key),
            Domain::Binary(binary) if binary.max_bytes <= most_raw.into() => {
                format!("raw({})", binary.max_bytes.max(1))
            }
            Domain::Binary(_) | Domain::Spatial(_) => if key { "raw(2000)" } else { "blob" }.into(),
            Domain::Temporal(time) => match (time.kind, time.precision) {
                (TemporalKind::Date, _) => "date".into(),
                (TemporalKind::Time, precision) => {
                    let leading = (time.max.max(-time.min) / DAY).checked_ilog10().map_or(0, |digits| digits + 1);
                    format!("interval day({}) to second({precision})", leading.min(9))
                }
                (TemporalKind::Instant, precision) if !key => format!("timestamp({precision}) with time zone"),
                (_, precision) => format!("timestamp({precision})"),
            },
            Domain::Zoned(zoned) => self.exact_name(&Domain::Temporal(zoned.instant), key),
            Domain::Span(span) => match span.precision {
                Some(precision) => format!("interval day({}) to second({precision})", span.leading),
                None => format!("interval year({}) to month", span.leading),
            },
            Domain::Uuid => "raw(16)".into(),
            // JSON and XML too, since their own types respell what they are given.
            other => self.text_name(&TextDomain { padded: false, ..other.as_text() }, key),
        }
    }
}

impl Dialect for Oracle {
    fn engine(&self) -> Engine {
        Engine::Oracle
    }

    fn version(&self) -> Option<String> {
        Some(format!("{}.{}", self.version.0, self.version.1))
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        let ty = builtin(text).ok_or_else(|| unknown_type(text, Engine::Oracle))?;
        self.lacks(&ty).map_or(Ok(ty), |reason| Err(Error::usage(reason)))
    }

    fn canonical(&self, ty: &ColumnType) -> String {
        Builtin::parse(&ty.name).map_or_else(|| ty.name.clone(), |builtin| format!("{builtin:?}"))
    }

    fn exact(&self, domain: &Domain, key: bool) -> ColumnType {
        offer(&self.exact_name(domain, key))
    }

    fn general(&self, kind: Kind, _domain: &Domain, key: bool) -> Option<ColumnType> {
        Some(offer(match kind {
            Kind::Boolean => "number(1)",
            Kind::Byte => "number(3)",
            Kind::Int16 | Kind::Unsigned16 => "number(5)",
            Kind::Int32 | Kind::Unsigned32 => "number(10)",
            Kind::Int64 => "number(19)",
            Kind::Unsigned64 => "number(20)",
            Kind::Single => "binary_float",
            Kind::Double => "binary_double",
            Kind::Decimal => "number",
            Kind::Guid => "raw(16)",
            // A time with its zone cannot be in a primary key.
            Kind::WithOffset if !key => "timestamp with time zone",
            Kind::DateTime | Kind::WithOffset => "timestamp",
            Kind::Span => "interval day(9) to second(6)",
            Kind::Binary if key => "raw(2000)",
            Kind::Binary => "blob",
            Kind::Text if key => "varchar2(4000)",
            Kind::Text => "clob",
        }))
    }

    fn has_objects(&self) -> bool {
        true
    }

    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        self.lacks(ty).map_or_else(|| Ok(Some(ty.clone())), Err)
    }

    fn receiving(&self, ty: &ColumnType, _source: &Domain) -> Result<Domain, String> {
        let (most, _) = Self::string_limits(self.extended == Some(true));
        Ok(match (Builtin::parse(&ty.name), ty.domain.clone()) {
            (Some(Builtin::Char { length, unit: Unit::Bytes, .. }), Domain::Text(text)) => {
                Domain::Text(TextDomain { max_bytes: length.into(), max_chars: None, max_utf16: None, ..text })
            }
            // A length in characters is still bound by the type's limit in bytes.
            (Some(Builtin::Char { length, unit: Unit::Chars, padded }), Domain::Text(text)) => {
                let bytes = if padded { SHORT_BYTES } else { most.max(length) };
                Domain::Text(TextDomain { max_bytes: text.max_bytes.min(bytes.into()), ..text })
            }
            // What is written as empty reads back as NULL.
            (_, Domain::Text(text)) => Domain::Text(TextDomain { empty: false, ..text }),
            (_, Domain::Binary(binary)) => Domain::Binary(BinaryDomain { empty: false, ..binary }),
            (_, Domain::Temporal(time)) => Domain::Temporal(TemporalDomain { irregular: false, ..time }),
            // Whether a 39th and 40th digit are kept depends on where the point is.
            (_, Domain::Decimal(number @ DecimalDomain { floating: Some(floating), .. })) => {
                let floating = Some(Floating { digits: floating.digits.min(38), ..floating });
                Domain::Decimal(DecimalDomain { floating, ..number })
            }
            (_, own) => own,
        })
    }

    fn takes_own_values_unchanged(&self) -> bool {
        true
    }

    fn server_risk(&self, ty: &ColumnType, _source: &Domain, _key: bool) -> Option<ServerRisk> {
        match Builtin::parse(&ty.name)? {
            Builtin::Json | Builtin::Vector(_) => Some(ServerRisk::JsonNumber),
            Builtin::RowId { .. } => Some(ServerRisk::Constraint),
            _ => None,
        }
    }

    fn can_index(&self, ty: &ColumnType) -> bool {
        use Builtin::{Bfile, Blob, Clob, Json, Long, LongRaw, Vector, WithZone, Xml};
        Builtin::parse(&ty.name).is_some_and(|builtin| {
            !matches!(builtin, Clob { .. } | Blob | Long | LongRaw | WithZone { .. } | Xml | Json | Vector(_) | Bfile)
        })
    }

    fn fit_table(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        limit_columns(columns.len(), 1000, "columns")?;
        limit_key_columns(columns, 32)?;
        share_key(columns, MAX_KEY_BYTES, width, |column, bytes| {
            if width(column.ty) > bytes {
                *column.ty = offer(&format!("{}({bytes})", if column.is_text() { "varchar2" } else { "raw" }));
            }
        })
    }

    fn schemas(&self) -> Schemas {
        Schemas::Many(None)
    }

    fn sql(&self) -> Option<&dyn SqlDialect> {
        Some(self)
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        let longest = if self.version >= (12, 2) { 128 } else { 30 };
        // SQL*Plus reads a script by lines, whatever quotes are open.
        let plain = !name.contains(['"', '\0', '\n', '\r']);
        (1..=longest).contains(&name.len()) && plain && !(kind == NameKind::Column && name == "ROWID")
    }

    fn name_key(&self, name: &str, _kind: NameKind) -> String {
        name.to_owned()
    }
}

impl SqlDialect for Oracle {
    fn own_name(&self, name: &str) -> String {
        self.quote(name)
    }

    fn terminator(&self, statement: &str) -> &'static str {
        if statement.starts_with("CREATE TYPE") { ";\n/" } else { ";" }
    }

    fn create_type(&self, ty: &UserType) -> Option<(Option<String>, String)> {
        Some((None, self.define(ty)?))
    }
}
