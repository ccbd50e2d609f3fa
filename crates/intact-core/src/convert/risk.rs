//! The ways in which a value can fail to fit, and the rules that accept each as a loss.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::Error;

/// A loss that the user accepts for a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Rule {
    /// Round surplus digits, half away from zero; a time rounds to the later one.
    Round,
    /// Drop a time's offset and move it to UTC; where the target keeps offsets, drop only its region.
    Utc,
    /// Cut surplus digits, characters or bytes, or the time of day.
    Truncate,
    /// Write NULL for a value that does not fit.
    Null,
    /// Write U+FFFD, or `?` where the target lacks that, for a character that does not fit.
    Replace,
    /// Put a `'` before text that a spreadsheet would run as a formula.
    Quote,
}

impl Rule {
    const NAMES: [(Self, &str); 6] = [
        (Self::Round, "round"),
        (Self::Utc, "utc"),
        (Self::Truncate, "truncate"),
        (Self::Null, "null"),
        (Self::Replace, "replace"),
        (Self::Quote, "quote"),
    ];
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES.iter().find(|(rule, _)| rule == self).map_or("", |(_, name)| name))
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let known = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        known.map(|(rule, _)| *rule).ok_or_else(|| {
            Error::usage(format!("`{text}` is not a rule; the rules are round, utc, truncate, null and replace"))
        })
    }
}

/// A kind of value that a source can hold and its target cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Risk {
    Range,
    Digits,
    FloatDigits,
    Nan,
    Infinity,
    NegativeZero,
    Fraction,
    TimeOfDay,
    Offset,
    Region,
    ZeroDate,
    CalendarSpan,
    IntervalPart,
    Length,
    Width,
    TrailingBlank,
    TrailingZero,
    Empty,
    Nul,
    Character,
    IllFormed,
    Label,
    LooksNumeric,
    Syntax,
    Format,
    Formula,
    StorageClass,
    Dimensions,
    RepeatedName,
    JsonNul,
    Null,
    Server(ServerRisk),
}

/// A risk that only the target can judge. No rule accepts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerRisk {
    Respelled,
    Constraint,
    Character,
    JsonNumber,
    KeyMerge,
    KeySize,
    RowSize,
}

impl Risk {
    /// The finding's code, which scripts may match, and what the target cannot hold.
    fn facts(self) -> (&'static str, &'static str) {
        match self {
            Self::Range => ("out-of-range", "a value outside its range"),
            Self::Digits => ("surplus-digits", "more decimals than its scale"),
            Self::FloatDigits => ("float-digits", "a number with more digits than it keeps"),
            Self::Nan => ("nan", "NaN"),
            Self::Infinity => ("infinity", "infinity"),
            Self::NegativeZero => ("negative-zero", "negative zero"),
            Self::Fraction => ("fraction-rounded", "finer fractions of a second"),
            Self::TimeOfDay => ("time-of-day", "a time of day"),
            Self::Offset => ("offset-dropped", "an offset from UTC"),
            Self::Region => ("region-dropped", "the region of a time zone"),
            Self::ZeroDate => ("zero-date", "a zero or impossible date"),
            Self::CalendarSpan => ("calendar-span", "a span of months or days"),
            Self::IntervalPart => ("interval-part", "a finer part of an interval"),
            Self::Length => ("too-long", "a value longer than its limit"),
            Self::Width => ("wrong-length", "a value of another length"),
            Self::TrailingBlank => ("trailing-blank", "trailing blanks"),
            Self::TrailingZero => ("trailing-zero", "trailing zero bytes"),
            Self::Empty => ("empty-value", "an empty value"),
            Self::Nul => ("nul-character", "the NUL character"),
            Self::Character | Self::Server(ServerRisk::Character) => {
                ("character-set", "a character outside its character set")
            }
            Self::IllFormed => ("ill-formed-text", "bytes that stand for no single Unicode character"),
            Self::Label => ("not-a-label", "a value that is not in its list"),
            Self::LooksNumeric => ("numeric-affinity", "text that looks like a number"),
            Self::Syntax => ("not-parsable", "text that is not the plain spelling of one of its values"),
            Self::Format => ("format-drops", "the parts of a value that its format leaves out"),
            Self::Formula => ("formula", "text that a spreadsheet would run as a formula"),
            Self::StorageClass => ("storage-class", "a value that the source stores as another type"),
            Self::Dimensions => ("array-dimensions", "an array with several dimensions or other bounds"),
            Self::RepeatedName => ("json-repeated-name", "a JSON object that repeats a name"),
            Self::JsonNul => ("json-nul", "the NUL character in JSON"),
            Self::Null => ("null-value", "NULL in this column"),
            Self::Server(ServerRisk::Respelled) => ("respelled", "text that would not read back as it was written"),
            Self::Server(ServerRisk::Constraint) => ("constraint", "a value that breaks its constraints"),
            Self::Server(ServerRisk::JsonNumber) => ("json-number", "a JSON number that it would round"),
            Self::Server(ServerRisk::KeyMerge) => ("key-merge", "two keys that it compares as equal"),
            Self::Server(ServerRisk::KeySize) => ("key-size", "a key too large for an index entry"),
            Self::Server(ServerRisk::RowSize) => ("row-size", "a value that makes its row too large"),
        }
    }

    pub fn code(self) -> &'static str {
        self.facts().0
    }

    pub fn reason(self, target_type: &str) -> String {
        format!("{target_type} cannot hold {}", self.facts().1)
    }

    /// The rules that turn this risk into a counted loss, the gentlest first.
    pub fn rules(self) -> &'static [Rule] {
        match self {
            Self::Digits | Self::Fraction => &[Rule::Round, Rule::Truncate, Rule::Null],
            Self::FloatDigits | Self::NegativeZero => &[Rule::Round, Rule::Null],
            Self::Formula => &[Rule::Quote],
            Self::TimeOfDay | Self::Format | Self::Length | Self::TrailingBlank | Self::TrailingZero => {
                &[Rule::Truncate, Rule::Null]
            }
            Self::Offset | Self::Region => &[Rule::Utc, Rule::Null],
            Self::Nul | Self::Character | Self::IllFormed => &[Rule::Replace, Rule::Null],
            Self::Null | Self::Server(_) => &[],
            _ => &[Rule::Null],
        }
    }

    /// How the loss is taken where Data Factory's `allowDataTruncation` lets it pass. Long text is an error there too.
    pub fn in_data_factory(self) -> Option<Rule> {
        match self {
            Self::Digits | Self::Fraction | Self::TimeOfDay | Self::Format => Some(Rule::Truncate),
            Self::FloatDigits => Some(Rule::Round),
            Self::Offset | Self::Region => Some(Rule::Utc),
            _ => None,
        }
    }

    /// The rule among `accepted` that settles this risk.
    pub fn settled_by(self, accepted: &[Rule]) -> Option<Rule> {
        self.rules().iter().copied().find(|rule| accepted.contains(rule))
    }
}
