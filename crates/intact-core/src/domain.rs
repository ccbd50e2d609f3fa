//! Domains: the values that a column type can hold.

use std::sync::Arc;

use crate::batch::Layout;
use crate::value::calendar::{DAY, SECOND};

/// The values that a type can hold. The planner knows types only through their domains.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Domain {
    Bool,
    Int(IntDomain),
    Decimal(DecimalDomain),
    Float(FloatDomain),
    Text(TextDomain),
    Binary(BinaryDomain),
    Temporal(TemporalDomain),
    /// Months, days and a time, as text. The grain is the finest part that the type keeps.
    Interval {
        grain: Grain,
        infinity: bool,
    },
    Uuid,
    Json(JsonForm),
    /// A four-byte SRID, then WKB. The name tells apart types that take different shapes.
    Spatial(String),
    /// One dimension of packed elements.
    List(Box<Domain>),
    /// Any dimensions and bounds, as the literal `{1,NULL}`.
    Array(Box<Domain>),
    /// A type known only by what identifies it, whose values are its server's text.
    Opaque(String),
    /// Each value has its own storage class. The inner domain is what the column claims to hold, if anything.
    Dynamic(Option<Box<Domain>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntDomain {
    pub min: i128,
    pub max: i128,
    pub form: IntForm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntForm {
    Plain,
    /// A bit field of this width.
    Bits(u32),
    /// Zero, or a year from 1901.
    Year,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digits {
    pub precision: u32,
    pub scale: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DecimalDomain {
    /// `None` when each value has its own precision and scale.
    pub digits: Option<Digits>,
    /// The scaled value fits 64 bits, as money's does.
    pub money: bool,
    pub unsigned: bool,
    pub nan: bool,
    pub infinity: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatDomain {
    pub single: bool,
    pub nan: bool,
    pub infinity: bool,
    pub negative_zero: bool,
    pub unsigned: bool,
    /// The decimal digits that the engine rounds to, as in MySQL's `float(7,2)`.
    pub digits: Option<Digits>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextDomain {
    pub max_chars: Option<u64>,
    /// Measured in UTF-8, whatever the engine stores.
    pub max_bytes: u64,
    /// Trailing blanks carry no meaning.
    pub padded: bool,
    pub nul: bool,
    pub charset: Charset,
    /// The engine lets in bytes that stand for no character.
    pub ill_formed: bool,
    pub form: TextForm,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Charset {
    Ascii,
    Windows1252,
    /// Unicode up to U+FFFF.
    Bmp,
    Unicode,
    /// A repertoire that only the server knows.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TextForm {
    Free,
    /// One of these.
    Labels(Arc<[String]>),
    /// Any of these, in this order, joined by commas.
    Members(Arc<[String]>),
    /// The digits 0 and 1; when `fixed`, exactly `max_chars` of them.
    Bits {
        fixed: bool,
    },
    /// Anything that does not look like a number, which the engine would turn into one.
    NotNumeric,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BinaryDomain {
    pub max_bytes: u64,
    /// Every value has exactly `max_bytes`.
    pub fixed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemporalKind {
    Date,
    /// A date and a time on no particular clock.
    Timestamp,
    /// A moment, counted in UTC.
    Instant,
    /// A time of day or a span.
    Time,
}

/// Nanoseconds since 1970, or since midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TemporalDomain {
    pub kind: TemporalKind,
    /// Fractional digits of a second, at most 9.
    pub precision: u32,
    pub min: i128,
    pub max: i128,
    pub infinity: bool,
    /// Dates that no calendar has, such as `0000-00-00`.
    pub irregular: bool,
}

/// Ordered from fine to coarse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grain {
    Nanos(i128),
    Months(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonForm {
    /// The text is kept as written.
    Verbatim,
    /// Nested data that the reader renders as JSON.
    Rendered,
    /// Parsed: one member for each name, no NUL, and numbers with all their digits.
    Decimals,
    /// Parsed: one member for each name, and numbers as 64-bit integers or floats.
    Floats,
}

impl Domain {
    pub fn layout(&self) -> Layout {
        match self {
            Self::Bool | Self::Int(_) | Self::Temporal(_) => Layout::Int,
            Self::Decimal(decimal) if decimal.scaled().is_some() => Layout::Int,
            Self::Float(_) => Layout::Float,
            _ => Layout::Bytes,
        }
    }

    pub fn signed(bits: u32) -> Self {
        Self::Int(IntDomain { min: -(1 << (bits - 1)), max: (1 << (bits - 1)) - 1, form: IntForm::Plain })
    }

    pub fn unsigned(bits: u32) -> Self {
        Self::Int(IntDomain { min: 0, max: (1 << bits) - 1, form: IntForm::Plain })
    }

    pub fn decimal(precision: u32, scale: i32) -> Self {
        Self::Decimal(DecimalDomain::new(precision, scale))
    }

    pub fn binary(max_bytes: u64) -> Self {
        Self::Binary(BinaryDomain { max_bytes, fixed: false })
    }

    /// The values as scaled integers, if they all are.
    pub fn scaled(&self) -> Option<Scaled> {
        match self {
            Self::Bool => Some(Scaled { min: 0, max: 1, scale: 0 }),
            Self::Int(int) => Some(Scaled { min: int.min, max: int.max, scale: 0 }),
            Self::Decimal(decimal) => decimal.scaled(),
            _ => None,
        }
    }

    /// What a dynamic column claims to hold; any other domain is itself.
    pub fn claimed(&self) -> &Self {
        match self {
            Self::Dynamic(Some(claimed)) => claimed,
            other => other,
        }
    }

    /// The texts that the values turn into.
    pub fn as_text(&self) -> TextDomain {
        let short = TextDomain::ascii;
        match self {
            Self::Text(text) => text.clone(),
            Self::Bool => short(5),
            Self::Int(int) => short(u64::from(int.digits()) + u64::from(int.min < 0)),
            Self::Decimal(DecimalDomain { digits: Some(digits), .. }) => {
                let whole = u64::try_from(digits.whole()).unwrap_or(0).max(1);
                short(whole + u64::try_from(digits.scale).map_or(1, |scale| scale + 2))
            }
            Self::Decimal(_) => short(u64::from(DecimalDomain::MAX_WHOLE + DecimalDomain::MAX_SCALE) + 2),
            Self::Float(_) => short(24),
            Self::Temporal(_) => short(48),
            Self::Interval { .. } => short(80),
            Self::Uuid => short(36),
            Self::Dynamic(_) | Self::Binary(_) | Self::Spatial(_) => TextDomain::unbounded(u64::from(u32::MAX)),
            Self::Json(_) | Self::List(_) | Self::Array(_) | Self::Opaque(_) => {
                TextDomain { nul: false, ..TextDomain::unbounded(GIGABYTE) }
            }
        }
    }
}

pub const GIGABYTE: u64 = 1 << 30;

/// Integers from `min` to `max`, with the decimal point `scale` digits from the right.
#[derive(Clone, Copy, Debug)]
pub struct Scaled {
    pub min: i128,
    pub max: i128,
    pub scale: u32,
}

impl IntDomain {
    pub fn fits_signed(&self, bits: u32) -> bool {
        self.min >= -(1 << (bits - 1)) && self.max < 1 << (bits - 1)
    }

    pub fn fits_unsigned(&self, bits: u32) -> bool {
        self.min >= 0 && self.max < 1 << bits
    }

    /// The decimal digits of the longest value.
    pub fn digits(&self) -> u32 {
        self.min.unsigned_abs().max(self.max.unsigned_abs()).checked_ilog10().unwrap_or(0) + 1
    }
}

impl Digits {
    /// The digits before the point; negative when the first ones after it are always zero.
    pub fn whole(self) -> i64 {
        i64::from(self.precision) - i64::from(self.scale)
    }

    /// A precision and a scale from 0 up to it that hold the same values.
    pub fn ordinary(self) -> (u32, u32) {
        match u32::try_from(self.scale) {
            Ok(scale) => (self.precision.max(scale), scale),
            Err(_) => (self.precision + self.scale.unsigned_abs(), 0),
        }
    }
}

impl DecimalDomain {
    /// The limits of a decimal without declared digits.
    pub const MAX_WHOLE: u32 = 131_072;
    pub const MAX_SCALE: u32 = 16_383;

    pub fn new(precision: u32, scale: i32) -> Self {
        Self { digits: Some(Digits { precision, scale }), ..Self::default() }
    }

    /// `None` for decimals that 128 bits cannot hold, which travel as text.
    pub fn scaled(&self) -> Option<Scaled> {
        let digits = self.digits.filter(|digits| digits.precision <= 38)?;
        let scale = u32::try_from(digits.scale).ok().filter(|scale| *scale <= 38)?;
        let most = 10i128.pow(digits.precision) - 1;
        let (min, max) = if self.money { (i64::MIN.into(), i64::MAX.into()) } else { (-most, most) };
        Some(Scaled { min: if self.unsigned { 0 } else { min }, max, scale })
    }
}

impl FloatDomain {
    pub const DOUBLE: Self =
        Self { single: false, nan: true, infinity: true, negative_zero: true, unsigned: false, digits: None };
    pub const SINGLE: Self = Self { single: true, ..Self::DOUBLE };
}

impl TextDomain {
    pub fn unbounded(max_bytes: u64) -> Self {
        Self {
            max_chars: None,
            max_bytes,
            padded: false,
            nul: true,
            charset: Charset::Unicode,
            ill_formed: false,
            form: TextForm::Free,
        }
    }

    pub fn varying(max_chars: u64) -> Self {
        Self { max_chars: Some(max_chars), ..Self::unbounded(max_chars.saturating_mul(4)) }
    }

    /// Canonical text of at most this length. It never ends in a blank, so padding cannot harm it.
    fn ascii(length: u64) -> Self {
        Self { max_bytes: length, nul: false, padded: true, charset: Charset::Ascii, ..Self::varying(length) }
    }

    pub fn labels(labels: Arc<[String]>) -> Self {
        let longest = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
        Self { nul: holds_nul(&labels), form: TextForm::Labels(labels), ..Self::varying(longest.max(1) as u64) }
    }

    pub fn members(members: Arc<[String]>) -> Self {
        let all = members.join(",").chars().count();
        Self { nul: holds_nul(&members), form: TextForm::Members(members), ..Self::varying(all.max(1) as u64) }
    }

    pub fn bits(length: Option<u64>, fixed: bool) -> Self {
        let digits = Self::ascii(length.unwrap_or(GIGABYTE));
        Self { max_chars: length, padded: false, form: TextForm::Bits { fixed }, ..digits }
    }

    /// The most characters that a value can have.
    pub fn longest(&self) -> u64 {
        self.max_chars.unwrap_or(self.max_bytes)
    }
}

fn holds_nul(texts: &[String]) -> bool {
    texts.iter().any(|text| text.contains('\0'))
}

impl Charset {
    pub fn holds_all(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unicode, _) | (Self::Bmp, Self::Windows1252) => true,
            (Self::Bmp | Self::Windows1252, Self::Ascii) => true,
            _ => self == other,
        }
    }

    /// Whether the repertoire has `c`, as far as the client can tell.
    pub fn holds(&self, c: char) -> bool {
        // Windows-1252 puts these where Latin-1 has controls; MySQL keeps the five controls that it leaves unassigned.
        const HIGH: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";
        match self {
            Self::Ascii => c.is_ascii(),
            Self::Windows1252 => c.is_ascii() || ('\u{a0}'..='\u{ff}').contains(&c) || HIGH.contains(c),
            Self::Bmp => c <= '\u{ffff}',
            Self::Unicode | Self::Other(_) => true,
        }
    }
}

impl TemporalDomain {
    /// The values of `kind` from `min` up to, but without, `end`.
    pub fn new(kind: TemporalKind, precision: u32, min: i128, end: i128) -> Self {
        let domain = Self { kind, precision, min, max: end, infinity: false, irregular: false };
        Self { max: end - domain.unit(), ..domain }
    }

    /// The step between two values, in nanoseconds.
    pub fn unit(&self) -> i128 {
        if self.kind == TemporalKind::Date { DAY } else { SECOND / 10i128.pow(self.precision.min(9)) }
    }
}
