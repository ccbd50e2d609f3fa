//! The domain of each type.

use super::MySql;
use crate::dialect::spelling::{Spelling, sized};
use crate::domain::{
    Charset, DecimalDomain, Digits, Domain, FloatDomain, IntDomain, IntForm, JsonForm, TemporalDomain, TemporalKind,
    TextDomain,
};
use crate::schema::{Attributes, ColumnType};
use crate::value::calendar::{HOUR, SECOND, midnight};

/// MariaDB's address types, which travel as text.
pub(super) const ADDRESSES: [&str; 2] = ["inet4", "inet6"];

const SPATIAL: &str =
    "geometry point linestring polygon multipoint multilinestring multipolygon geometrycollection geomcollection";

/// The column's character set, which its collation implies.
pub fn charset_name(attributes: &Attributes) -> &str {
    let implied = attributes.collation.as_deref().and_then(|collation| collation.split('_').next());
    attributes.charset.as_deref().or(implied).unwrap_or("utf8mb4")
}

/// The most bytes that one character takes.
pub fn char_width(charset: &str) -> u64 {
    match charset {
        "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" => 4,
        "utf8mb3" | "utf8" | "ujis" | "eucjpms" => 3,
        "ucs2" | "big5" | "sjis" | "cp932" | "gbk" | "gb2312" | "euckr" => 2,
        _ => 1,
    }
}

impl MySql {
    pub(super) fn resolve(&self, text: &str, attributes: &Attributes) -> Option<ColumnType> {
        let spelling = Spelling::parse(text)?;
        let words = spelling.words.replace("double precision", "double").replace("character varying", "varchar");
        let (base, flags) = words.split_once(' ').unwrap_or((&words, ""));
        let (name, domain) = match base {
            "enum" | "set" if spelling.quoted && flags.is_empty() => labelled(base, spelling.args),
            "bool" | "boolean" if spelling.args.is_empty() => return self.resolve("tinyint(1)", attributes),
            _ => {
                let base = match base {
                    "integer" => "int",
                    "numeric" | "dec" => "decimal",
                    "character" => "char",
                    other => other,
                };
                let unsigned = ["unsigned", "zerofill", "unsigned zerofill"].contains(&flags);
                let args = spelling.numbers()?;
                let other = || self.other(base, &args, attributes).filter(|_| flags.is_empty());
                let domain =
                    self.number(base, &args, unsigned).filter(|_| unsigned || flags.is_empty()).or_else(other)?;
                (format!("{base}{} {flags}", spelling.brackets()).trim_end().to_owned(), domain)
            }
        };
        let mut ty = ColumnType::new(name, domain);
        match &mut ty.domain {
            Domain::Text(text) => {
                text.charset = match charset_name(attributes) {
                    "utf8mb4" | "utf16" | "utf16le" | "utf32" => Charset::Unicode,
                    "utf8mb3" | "utf8" | "ucs2" => Charset::Bmp,
                    "latin1" => Charset::Windows1252,
                    "ascii" => Charset::Ascii,
                    other => Charset::Other(other.to_owned()),
                };
                text.ill_formed = !["utf8mb4", "utf8mb3", "utf8", "latin1"].contains(&charset_name(attributes));
                ty.attributes = Attributes { srid: None, ..attributes.clone() };
            }
            Domain::Spatial(_) => ty.attributes.srid = attributes.srid,
            _ => {}
        }
        Some(ty)
    }

    fn number(&self, base: &str, args: &[i32], unsigned: bool) -> Option<Domain> {
        let int = |bits| Some(if unsigned { Domain::unsigned(bits) } else { Domain::signed(bits) });
        let digits = |precision: i32, scale: i32, most| {
            let limit = if self.mariadb { 38 } else { 30 };
            (0..=precision.min(limit))
                .contains(&scale)
                .then_some(Digits { precision: sized(precision, 1, most)?, scale })
        };
        let decimal =
            |digits| Some(Domain::Decimal(DecimalDomain { digits: Some(digits), unsigned, ..Default::default() }));
        let float = |single, digits| {
            let negative_zero = !self.mariadb;
            Some(Domain::Float(FloatDomain { single, nan: false, infinity: false, negative_zero, unsigned, digits }))
        };
        match (base, args) {
            ("tinyint", [] | [_]) => int(8),
            ("smallint", [] | [_]) => int(16),
            ("mediumint", [] | [_]) => int(24),
            ("int", [] | [_]) => int(32),
            ("bigint", [] | [_]) => int(64),
            ("decimal", []) => decimal(digits(10, 0, 65)?),
            ("decimal", &[precision]) => decimal(digits(precision, 0, 65)?),
            ("decimal", &[precision, scale]) => decimal(digits(precision, scale, 65)?),
            ("float", [] | [0..=24]) => float(true, None),
            ("double", []) | ("float", [25..=53]) => float(false, None),
            ("float" | "double", &[precision, scale]) => float(base == "float", Some(digits(precision, scale, 255)?)),
            _ => None,
        }
    }

    fn other(&self, base: &str, args: &[i32], attributes: &Attributes) -> Option<Domain> {
        let size = |default: Option<u32>, most| match args {
            [] => default,
            [size] => sized(*size, 0, most),
            _ => None,
        };
        let length = |default, most| size(default, most).map(u64::from);
        let temporal = |kind, min, end| {
            let domain = TemporalDomain::new(kind, size(Some(0), 6)?, min, end);
            Some(TemporalDomain { irregular: kind != TemporalKind::Time, ..domain })
        };
        let charset = charset_name(attributes);
        Some(match base {
            "bit" => match size(Some(1), 64).filter(|width| *width > 0)? {
                1 => Domain::Bool,
                width => Domain::Int(IntDomain { min: 0, max: (1 << width) - 1, form: IntForm::Bits(width) }),
            },
            "year" if matches!(args, [] | [4]) => Domain::Int(IntDomain { min: 0, max: 2155, form: IntForm::Year }),
            "char" => Domain::Text(TextDomain { padded: true, ..TextDomain::varying(length(Some(1), 255)?) }),
            "varchar" => Domain::Text(TextDomain::varying(length(None, 65_535)?)),
            "binary" => Domain::fixed_binary(length(Some(1), 255)?),
            "varbinary" => Domain::binary(length(None, 65_535)?),
            "vector" if self.version >= if self.mariadb { (11, 7) } else { (9, 0) } => {
                Domain::binary(4 * length(Some(2048), 16_383)?)
            }
            "datetime" => {
                Domain::Temporal(temporal(TemporalKind::Timestamp, midnight(1, 1, 1), midnight(10_000, 1, 1))?)
            }
            "timestamp" => {
                let bits = if self.mariadb && self.version >= (11, 5) { 32 } else { 31 };
                Domain::Temporal(temporal(TemporalKind::Instant, SECOND, SECOND << bits)?)
            }
            "time" => {
                let time = temporal(TemporalKind::Time, 0, 839 * HOUR)?;
                let max = if self.mariadb { time.max } else { 839 * HOUR - SECOND };
                Domain::Temporal(TemporalDomain { min: -max, max, ..time })
            }
            _ if !args.is_empty() => return None,
            "date" => Domain::Temporal(temporal(TemporalKind::Date, midnight(1, 1, 1), midnight(10_000, 1, 1))?),
            "json" => Domain::Json(if self.mariadb { JsonForm::Verbatim } else { JsonForm::Floats }),
            "uuid" if self.mariadb => Domain::Uuid,
            _ if self.mariadb && ADDRESSES.contains(&base) => Domain::Opaque(base.to_owned()),
            _ if SPATIAL.split(' ').any(|shape| shape == base) => {
                let portable = base.replace("geomcollection", "geometrycollection");
                Domain::Spatial(format!(
                    "{portable} {}",
                    attributes.srid.map(|srid| srid.to_string()).unwrap_or_default()
                ))
            }
            _ => {
                match (base.strip_suffix("text").and_then(large_bytes), base.strip_suffix("blob").and_then(large_bytes))
                {
                    (Some(bytes), _) if charset.starts_with("utf8") => Domain::Text(TextDomain::unbounded(bytes)),
                    (Some(bytes), _) => Domain::Text(TextDomain::varying(bytes)),
                    (_, bytes) => Domain::binary(bytes?),
                }
            }
        })
    }
}

fn large_bytes(size: &str) -> Option<u64> {
    [("tiny", 8), ("", 16), ("medium", 24), ("long", 32)]
        .iter()
        .find(|(name, _)| *name == size)
        .map(|(_, bits)| (1 << bits) - 1)
}

fn labelled(base: &str, labels: Vec<String>) -> (String, Domain) {
    let escape = |label: &String| {
        label.replace('\\', "\\\\").replace('\'', "''").replace('\0', "\\0").replace('\n', "\\n").replace('\r', "\\r")
    };
    let name = format!("{base}('{}')", labels.iter().map(escape).collect::<Vec<_>>().join("','"));
    (
        name,
        Domain::Text(if base == "enum" {
            TextDomain::labels(labels.into())
        } else {
            TextDomain::members(labels.into())
        }),
    )
}
