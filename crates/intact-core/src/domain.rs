//! Domains: the values that a column type can hold.

use std::sync::Arc;

use crate::batch::Layout;
use crate::value::calendar::{DAY, MINUTE, SECOND, midnight};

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
    /// A clock's reading with its offset, as text: `2024-06-01 08:00:00+02:00`, then `[Europe/Paris]` if it has a region.
    Zoned(ZonedDomain),
    /// The SQL standard's interval: a count of months, or of nanoseconds.
    Span(SpanDomain),
    /// Months, days and a time, as text. The grain is the finest part that the type keeps.
    Interval {
        grain: Grain,
        infinity: bool,
    },
    Uuid,
    Json(JsonForm),
    /// A node of SQL Server's `hierarchyid`, as its path.
    Hierarchy,
    /// SQL Server's `sql_variant`, [packed](crate::value::variant).
    Variant,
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
    /// What bounds a decimal without declared digits, if its engine keeps a fixed number of them.
    pub floating: Option<Floating>,
    /// The scaled value is a binary integer, as money's is: of 32 bits up to ten digits, and otherwise of 64.
    pub money: bool,
    pub unsigned: bool,
    pub nan: bool,
    pub infinity: bool,
}

/// So many significant digits, of which the first counts from `10^least` to `10^most`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floating {
    pub digits: u32,
    pub least: i32,
    pub most: i32,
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
    /// Set where the engine stores UTF-16, and counts a length in its units.
    pub max_utf16: Option<u64>,
    /// Trailing blanks carry no meaning.
    pub padded: bool,
    /// The engine drops trailing blanks.
    pub trimmed: bool,
    pub empty: bool,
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
    /// Anything that a spreadsheet would not run as a formula.
    NoFormula,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BinaryDomain {
    pub max_bytes: u64,
    /// Every value has exactly `max_bytes`.
    pub fixed: bool,
    /// The engine drops trailing zero bytes.
    pub trimmed: bool,
    pub empty: bool,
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
    pub gaps: Gaps,
}

/// The values that a type lacks though its range and precision cover them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gaps {
    None,
    /// It counts whole minutes.
    Seconds,
    /// It counts 300 to the second, so its milliseconds end in 0, 3 or this digit.
    BetweenTicks(u8),
    /// The ten days of October 1582 that the calendar reform left out.
    Reform,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZonedDomain {
    /// Of the kind [`TemporalKind::Instant`]. Its range holds both on the clock and in UTC.
    pub instant: TemporalDomain,
    /// Offsets are whole minutes, up to this many from UTC.
    pub max_offset: u32,
    pub regions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanDomain {
    /// The digits of its years, or of its days.
    pub leading: u32,
    /// The fractional digits of a span of days and seconds; `None` for one of years and months.
    pub precision: Option<u32>,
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
    /// A vector, which the reader renders as an array of numbers.
    Numbers,
    /// Parsed: one member for each name, no NUL, and numbers with all their digits.
    Decimals,
    /// Parsed: one member for each name, and numbers as 64-bit integers or floats.
    Floats,
}

impl Domain {
    pub fn layout(&self) -> Layout {
        match self {
            Self::Bool | Self::Int(_) | Self::Temporal(_) | Self::Span(_) => Layout::Int,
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

    pub fn money(precision: u32, scale: i32) -> Self {
        Self::Decimal(DecimalDomain { money: true, ..DecimalDomain::new(precision, scale) })
    }

    pub fn binary(max_bytes: u64) -> Self {
        Self::Binary(BinaryDomain::new(max_bytes, false))
    }

    pub fn fixed_binary(bytes: u64) -> Self {
        Self::Binary(BinaryDomain::new(bytes, true))
    }

    /// Each engine's XML is its own type, since most tidy what they are given.
    pub fn is_xml(&self) -> bool {
        matches!(self, Self::Opaque(name) if [VERBATIM_XML, PARSED_XML, ORACLE_XML].contains(&name.as_str()))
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
            Self::Decimal(decimal) => {
                let (whole, scale) = decimal.reach();
                // A floating number is long on one side of the point only.
                let digits = if decimal.floating.is_some() { whole.max(scale + 1) } else { whole + scale };
                short(digits.unsigned_abs() + 2)
            }
            Self::Float(float) => short(if float.single { 15 } else { 24 }),
            Self::Temporal(_) => short(48),
            Self::Zoned(zoned) => short(if zoned.regions { 112 } else { 48 }),
            Self::Span(span) => short(if span.precision.is_some() { 29 } else { 13 }),
            Self::Hierarchy => short(4000),
            Self::Variant => TextDomain::unbounded(GIGABYTE),
            Self::Interval { .. } => short(80),
            Self::Uuid => short(36),
            Self::Dynamic(_) | Self::Binary(_) | Self::Spatial(_) => TextDomain::unbounded(u64::from(u32::MAX)),
            Self::Json(JsonForm::Numbers) => TextDomain { max_chars: None, ..short(GIGABYTE) },
            Self::Json(_) | Self::List(_) | Self::Array(_) | Self::Opaque(_) => {
                TextDomain { nul: false, empty: matches!(self, Self::Opaque(_)), ..TextDomain::unbounded(GIGABYTE) }
            }
        }
    }
}

pub const GIGABYTE: u64 = 1 << 30;
pub const VERBATIM_XML: &str = "xml";
pub const PARSED_XML: &str = "parsed xml";
pub const ORACLE_XML: &str = "xmltype";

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

    /// The nearest ordinary precision and scale within these limits. The digits before the point count for more.
    pub fn within(self, max_precision: u32, max_scale: u32) -> (u32, u32) {
        let (precision, scale) = self.ordinary();
        let whole = (precision - scale).min(max_precision);
        let scale = scale.min(max_scale).min(max_precision - whole);
        (whole + scale, scale)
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

    /// The most digits before the point, and after it.
    pub fn reach(&self) -> (i64, i64) {
        match (self.digits, self.floating) {
            (Some(digits), _) => (digits.whole(), digits.scale.into()),
            (_, Some(Floating { digits, least, most })) => {
                (i64::from(most) + 1, i64::from(digits) - 1 - i64::from(least))
            }
            _ => (Self::MAX_WHOLE.into(), Self::MAX_SCALE.into()),
        }
    }

    /// `None` for decimals that 128 bits cannot hold, which travel as text.
    pub fn scaled(&self) -> Option<Scaled> {
        let digits = self.digits.filter(|digits| digits.precision <= 38)?;
        let scale = u32::try_from(digits.scale).ok().filter(|scale| *scale <= 38)?;
        let most = 10i128.pow(digits.precision) - 1;
        let (min, max) = match (self.money, digits.precision) {
            (true, ..=10) => (i32::MIN.into(), i32::MAX.into()),
            (true, _) => (i64::MIN.into(), i64::MAX.into()),
            (false, _) => (-most, most),
        };
        Some(Scaled { min: if self.unsigned { 0 } else { min }, max, scale })
    }
}

impl FloatDomain {
    pub const DOUBLE: Self =
        Self { single: false, nan: true, infinity: true, negative_zero: true, unsigned: false, digits: None };
    pub const SINGLE: Self = Self { single: true, ..Self::DOUBLE };

    pub fn finite(single: bool) -> Self {
        Self { single, nan: false, infinity: false, ..Self::DOUBLE }
    }
}

impl BinaryDomain {
    pub fn new(max_bytes: u64, fixed: bool) -> Self {
        Self { max_bytes, fixed, trimmed: false, empty: !fixed || max_bytes == 0 }
    }
}

impl TextDomain {
    pub fn unbounded(max_bytes: u64) -> Self {
        Self {
            max_chars: None,
            max_bytes,
            max_utf16: None,
            padded: false,
            trimmed: false,
            empty: true,
            nul: true,
            charset: Charset::Unicode,
            ill_formed: false,
            form: TextForm::Free,
        }
    }

    pub fn varying(max_chars: u64) -> Self {
        Self { max_chars: Some(max_chars), ..Self::unbounded(max_chars.saturating_mul(4)) }
    }

    /// So many UTF-16 units, which an engine lets be half a pair.
    pub fn utf16(units: u64) -> Self {
        Self { max_utf16: Some(units), ill_formed: true, ..Self::varying(units) }
    }

    /// Canonical text of at most this length. It never ends in a blank, so padding cannot harm it.
    fn ascii(length: u64) -> Self {
        Self {
            max_bytes: length,
            nul: false,
            padded: true,
            empty: false,
            charset: Charset::Ascii,
            ..Self::varying(length)
        }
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
        Self { max_chars: length, padded: false, empty: !fixed, form: TextForm::Bits { fixed }, ..digits }
    }

    /// The most characters that a value can have.
    pub fn longest(&self) -> u64 {
        self.max_chars.or(self.max_utf16).map_or(self.max_bytes, |chars| chars.min(self.max_bytes))
    }

    /// The most UTF-16 units that a value can have.
    pub fn longest_utf16(&self) -> u64 {
        let per_char = if self.charset.is_basic() { 1 } else { 2 };
        self.longest().saturating_mul(per_char).min(self.max_bytes).min(self.max_utf16.unwrap_or(u64::MAX))
    }

    /// The most UTF-8 bytes that a value can have.
    pub fn longest_utf8(&self) -> u64 {
        let per_char = if self.charset == Charset::Ascii { 1 } else { 4 };
        self.longest().saturating_mul(per_char).min(self.longest_utf16().saturating_mul(3)).min(self.max_bytes)
    }

    /// Whether a value can end in a blank that means something.
    pub fn has_trailing_blanks(&self) -> bool {
        !self.padded && !self.trimmed && !matches!(self.form, TextForm::Bits { .. })
    }
}

fn holds_nul(texts: &[String]) -> bool {
    texts.iter().any(|text| text.contains('\0'))
}

const CODE_PAGE: &str = "code page";

impl Charset {
    pub fn holds_all(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unicode, _) | (Self::Bmp, Self::Windows1252) => true,
            (Self::Bmp | Self::Windows1252, Self::Ascii) => true,
            (Self::Other(name), Self::Ascii) => name != "swe7",
            _ => self == other,
        }
    }

    /// Whether each character is one UTF-16 unit.
    fn is_basic(&self) -> bool {
        match self {
            Self::Unicode => false,
            Self::Other(name) => name.starts_with(CODE_PAGE),
            _ => true,
        }
    }

    /// A Windows code page; `None` is the one of a database that is not at hand.
    pub fn code_page(number: Option<u32>) -> Self {
        match number {
            Some(1252) => Self::Windows1252,
            Some(65_001) => Self::Unicode,
            _ => Self::Other(number.map_or(CODE_PAGE.to_owned(), |number| format!("{CODE_PAGE} {number}"))),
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
        Self { kind, precision, min, max: end, infinity: false, irregular: false, gaps: Gaps::None }.ending_at(end)
    }

    /// The years 1 to 9999.
    pub fn four_digit_years(kind: TemporalKind, precision: u32) -> Self {
        Self::new(kind, precision, midnight(1, 1, 1), midnight(10_000, 1, 1))
    }

    pub fn time_of_day(precision: u32) -> Self {
        Self::new(TemporalKind::Time, precision, 0, DAY)
    }

    #[must_use]
    pub fn with_gaps(self, gaps: Gaps) -> Self {
        Self { gaps, ..self }.ending_at(self.max + self.unit())
    }

    fn ending_at(self, end: i128) -> Self {
        let steps = if let Gaps::BetweenTicks(digit) = self.gaps { 10 - i128::from(digit) } else { 1 };
        Self { max: end - steps * self.unit(), ..self }
    }

    /// What every value is a multiple of, in nanoseconds.
    pub fn unit(&self) -> i128 {
        match (self.kind, self.gaps) {
            (TemporalKind::Date, _) => DAY,
            (_, Gaps::Seconds) => MINUTE,
            _ => SECOND / 10i128.pow(self.precision.min(9)),
        }
    }
}

impl SpanDomain {
    /// The largest count of months, or of nanoseconds.
    pub fn max(&self) -> i128 {
        self.as_time().map_or(10i128.pow(self.leading) * 12 - 1, |time| time.max)
    }

    /// A span of days and seconds is a time that can be negative and long.
    pub fn as_time(&self) -> Option<TemporalDomain> {
        let time = TemporalDomain::new(TemporalKind::Time, self.precision?, 0, 10i128.pow(self.leading) * DAY);
        Some(TemporalDomain { min: -time.max, ..time })
    }
}
