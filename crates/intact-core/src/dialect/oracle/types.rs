//! Oracle's built-in types, and the domain of each.

use crate::dialect::spelling::{Shape, sized};
use crate::domain::{
    BinaryDomain, Charset, DecimalDomain, Domain, FloatDomain, Floating, Gaps, JsonForm, ORACLE_XML, SpanDomain,
    TemporalDomain, TemporalKind, TextDomain, ZonedDomain,
};
use crate::value::calendar::midnight;

/// With `MAX_STRING_SIZE=EXTENDED`.
pub(super) const EXTENDED_BYTES: u32 = 32_767;
const LOB_BYTES: u64 = 1 << 44;
const LONG_BYTES: u64 = (1 << 31) - 1;

/// A built-in type, however it is spelled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Builtin {
    Number {
        precision: u32,
        scale: i32,
    },
    /// `NUMBER`.
    AnyNumber,
    /// `NUMBER(*,s)`, which `INTEGER` is too.
    AnyPrecision {
        scale: i32,
    },
    /// A decimal type, in spite of its name and its size in bits.
    Float {
        bits: u32,
    },
    BinaryFloat {
        single: bool,
    },
    Char {
        length: u32,
        unit: Unit,
        padded: bool,
    },
    Clob {
        national: bool,
    },
    Long,
    Raw {
        length: u32,
    },
    Blob,
    LongRaw,
    Date,
    Timestamp {
        precision: u32,
    },
    WithZone {
        precision: u32,
    },
    WithLocalZone {
        precision: u32,
    },
    Interval(SpanDomain),
    Boolean,
    RowId {
        universal: bool,
    },
    Xml,
    Json,
    /// With what its brackets hold.
    Vector(String),
    Bfile,
}

/// What a character type's length counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    Chars,
    /// UTF-16 units, in the national character set.
    National,
}

const SYNONYMS: [(&str, &str); 14] = [
    ("national character varying", "nvarchar2"),
    ("national char varying", "nvarchar2"),
    ("nchar varying", "nvarchar2"),
    ("national character", "nchar"),
    ("national char", "nchar"),
    ("character varying", "varchar2"),
    ("char varying", "varchar2"),
    ("character", "char"),
    ("varchar", "varchar2"),
    ("long varchar", "long"),
    ("numeric", "decimal"),
    ("dec", "decimal"),
    ("double precision", "float"),
    ("bool", "boolean"),
];

impl Builtin {
    pub fn parse(text: &str) -> Option<Self> {
        let shape = Shape::parse(text)?.standard(&SYNONYMS);
        Self::number(&shape)
            .or_else(|| Self::string(&shape))
            .or_else(|| Self::time(&shape))
            .or_else(|| Self::other(&shape))
    }

    fn number(shape: &Shape) -> Option<Self> {
        Some(match (shape.pattern.as_str(), shape.sizes.as_slice()) {
            ("number" | "number(*)", _) => Self::AnyNumber,
            ("integer" | "int" | "smallint" | "decimal", _) => Self::AnyPrecision { scale: 0 },
            ("number(*,#)" | "decimal(*,#)", &[scale @ -84..=127]) => Self::AnyPrecision { scale },
            ("number(#)" | "decimal(#)", &[precision]) => {
                Self::Number { precision: sized(precision, 1, 38)?, scale: 0 }
            }
            ("number(#,#)" | "decimal(#,#)", &[precision, scale @ -84..=127]) => {
                Self::Number { precision: sized(precision, 1, 38)?, scale }
            }
            ("float" | "float(*)", _) => Self::Float { bits: 126 },
            ("real", _) => Self::Float { bits: 63 },
            ("float(#)", &[bits]) => Self::Float { bits: sized(bits, 1, 126)? },
            ("binary_float", _) => Self::BinaryFloat { single: true },
            ("binary_double", _) => Self::BinaryFloat { single: false },
            _ => return None,
        })
    }

    fn string(shape: &Shape) -> Option<Self> {
        let (base, brackets) = shape.split();
        let padded = ["char", "nchar"].contains(&base);
        let length = sized(shape.sizes.first().copied().or(padded.then_some(1))?, 1, EXTENDED_BYTES)?;
        let unit = match (base, brackets) {
            ("char" | "varchar2", "" | "(#)" | "(# byte)") => Unit::Bytes,
            ("char" | "varchar2", "(# char)") => Unit::Chars,
            ("nchar" | "nvarchar2", "" | "(#)" | "(# char)") => Unit::National,
            ("raw", "(#)") => return Some(Self::Raw { length }),
            _ => return None,
        };
        Some(Self::Char { length, unit, padded })
    }

    fn time(shape: &Shape) -> Option<Self> {
        let mut sizes = shape.sizes.iter();
        let mut size_after = |word: &str, default| match shape.pattern.contains(&format!("{word}(#)")) {
            true => sized(*sizes.next()?, 0, 9),
            false => Some(default),
        };
        let time = match shape.pattern.replace("(#)", "").as_str() {
            "date" => Self::Date,
            "timestamp" => Self::Timestamp { precision: size_after("timestamp", 6)? },
            "timestamp with time zone" => Self::WithZone { precision: size_after("timestamp", 6)? },
            "timestamp with local time zone" => Self::WithLocalZone { precision: size_after("timestamp", 6)? },
            "interval year to month" => Self::Interval(SpanDomain { leading: size_after("year", 2)?, precision: None }),
            "interval day to second" => {
                Self::Interval(SpanDomain { leading: size_after("day", 2)?, precision: Some(size_after("second", 6)?) })
            }
            _ => return None,
        };
        sizes.next().is_none().then_some(time)
    }

    fn other(shape: &Shape) -> Option<Self> {
        Some(match shape.split() {
            (name @ ("clob" | "nclob"), "") => Self::Clob { national: name == "nclob" },
            ("long", "") => Self::Long,
            ("blob", "") => Self::Blob,
            ("long raw", "") => Self::LongRaw,
            ("boolean", "") => Self::Boolean,
            ("rowid", "") => Self::RowId { universal: false },
            ("urowid", "" | "(#)") => Self::RowId { universal: true },
            ("xmltype", "") => Self::Xml,
            ("json", "") => Self::Json,
            ("bfile", "") => Self::Bfile,
            ("vector", brackets) => {
                let known = ["", "#", "*", "int8", "float32", "float64", "binary", "dense", "sparse"];
                let inner = if brackets.is_empty() { "" } else { brackets.strip_prefix('(')?.strip_suffix(')')? };
                inner.split(',').all(|part| known.contains(&part)).then(|| Self::Vector(shape.spelled()))?
            }
            _ => return None,
        })
    }

    /// Whether it is a number or a span that only its text is sure to hold on another engine.
    pub fn is_exact_text(&self) -> bool {
        matches!(
            self,
            Self::AnyNumber
                | Self::AnyPrecision { .. }
                | Self::Float { .. }
                | Self::BinaryFloat { .. }
                | Self::Interval(_)
        )
    }

    /// The values that a source can have in it.
    pub fn domain(&self) -> Domain {
        let floating = |digits| {
            let floating = Some(Floating { digits, least: -130, most: 125 });
            Domain::Decimal(DecimalDomain { floating, ..Default::default() })
        };
        // Before 1582 it follows the Julian calendar, which has leap days that no other engine takes.
        let dated = |kind, precision| {
            let time = TemporalDomain::new(kind, precision, midnight(-4711, 1, 1), midnight(10_000, 1, 1));
            TemporalDomain { irregular: true, ..time.with_gaps(Gaps::Reform) }
        };
        match *self {
            Self::Number { precision, scale } => Domain::decimal(precision, scale),
            Self::AnyNumber => floating(40),
            Self::AnyPrecision { scale } => Domain::decimal(38, scale),
            Self::Float { bits } => floating((bits * 30_103).div_ceil(100_000)),
            Self::BinaryFloat { single } => {
                Domain::Float(FloatDomain { single, negative_zero: false, ..FloatDomain::DOUBLE })
            }
            Self::Char { length, unit, padded } => {
                let text = match unit {
                    Unit::Chars => TextDomain::varying(length.into()),
                    // In no character set does a UTF-16 unit take less than a byte.
                    Unit::Bytes => TextDomain { ill_formed: false, ..TextDomain::utf16(length.into()) },
                    Unit::National => TextDomain::utf16(length.into()),
                };
                Domain::Text(TextDomain { padded, empty: false, ..text })
            }
            Self::Clob { .. } => Domain::Text(TextDomain::unbounded(LOB_BYTES)),
            Self::Long => Domain::Text(TextDomain { empty: false, ..TextDomain::unbounded(LONG_BYTES) }),
            Self::Raw { length } => {
                Domain::Binary(BinaryDomain { empty: false, ..BinaryDomain::new(length.into(), false) })
            }
            Self::Blob => Domain::binary(LOB_BYTES),
            Self::LongRaw => Domain::Binary(BinaryDomain { empty: false, ..BinaryDomain::new(LONG_BYTES, false) }),
            Self::Date => Domain::Temporal(dated(TemporalKind::Timestamp, 0)),
            Self::Timestamp { precision } => Domain::Temporal(dated(TemporalKind::Timestamp, precision)),
            Self::WithLocalZone { precision } => Domain::Temporal(dated(TemporalKind::Instant, precision)),
            Self::WithZone { precision } => Domain::Zoned(ZonedDomain {
                instant: dated(TemporalKind::Instant, precision),
                max_offset: 14 * 60,
                regions: true,
            }),
            Self::Interval(span) => Domain::Span(span),
            Self::Boolean => Domain::Bool,
            Self::RowId { .. } => {
                let address = TextDomain { max_bytes: 4000, charset: Charset::Ascii, ..TextDomain::varying(4000) };
                Domain::Text(TextDomain { nul: false, empty: false, trimmed: true, ..address })
            }
            Self::Xml => Domain::Opaque(ORACLE_XML.to_owned()),
            Self::Json => Domain::Json(JsonForm::Decimals),
            Self::Vector(_) => Domain::Json(JsonForm::Numbers),
            Self::Bfile => Domain::Opaque("bfile".to_owned()),
        }
    }
}
