//! A text file's column, which declares no type.

use crate::domain::{
    DecimalDomain, Digits, Domain, GIGABYTE, TemporalDomain, TemporalKind, TextDomain, TextForm, ZonedDomain,
};
use crate::notation::Notation;

/// What the whole of a text file shows of one column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// Each value is JSON, so a string has its quotes.
    pub is_json: bool,
    /// Narrow domains, each of which holds every value. The first is what they are taken for. None if all are NULL.
    pub holds: Vec<Domain>,
    /// What the user says of the file.
    pub notation: Notation,
    /// Some values are of the first domain only by that notation.
    pub is_spelled: bool,
    /// Why it is taken for text, where a flag would change that.
    pub hint: Option<String>,
}

impl Written {
    pub fn any_text() -> Domain {
        Domain::Text(TextDomain::unbounded(GIGABYTE))
    }

    /// Whether a file can show that its text is of this kind.
    pub fn can_infer(domain: &Domain) -> bool {
        match domain {
            Domain::Text(text) => text.form == TextForm::Free,
            Domain::Temporal(time) => time.kind != TemporalKind::Time,
            other => matches!(
                other,
                Domain::Bool | Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) | Domain::Zoned(_) | Domain::Uuid
            ),
        }
    }

    /// The domain for a new column, with room for what later files may bring.
    pub fn roomy(&self) -> Domain {
        let time = |time: &TemporalDomain| {
            let precision = if time.kind == TemporalKind::Date { 0 } else { time.precision.max(6) };
            let usual = if time.kind == TemporalKind::Time {
                TemporalDomain::time_of_day(precision)
            } else {
                TemporalDomain::four_digit_years(time.kind, precision)
            };
            TemporalDomain { min: usual.min.min(time.min), max: usual.max.max(time.max), ..usual }
        };
        match self.holds.first() {
            Some(Domain::Int(_)) => Domain::signed(64),
            Some(Domain::Decimal(decimal)) => {
                let digits = decimal.digits.map(|digits| Digits { precision: digits.precision.max(38), ..digits });
                Domain::Decimal(DecimalDomain { digits, ..*decimal })
            }
            Some(Domain::Temporal(own)) => Domain::Temporal(time(own)),
            Some(Domain::Zoned(own)) => Domain::Zoned(ZonedDomain { instant: time(&own.instant), ..*own }),
            Some(Domain::Text(_)) | None => Self::any_text(),
            Some(other) => other.clone(),
        }
    }

    /// The same, but each decimal keeps its own scale.
    pub fn loose(&self) -> Domain {
        match self.roomy() {
            Domain::Decimal(decimal) => Domain::Decimal(DecimalDomain { digits: None, ..decimal }),
            other => other,
        }
    }
}
