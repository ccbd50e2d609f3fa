//! The usual spellings of numbers and dates, read from text in one step. Anything else takes the full route.

use crate::batch::Vector;
use crate::domain::{Domain, IntForm, Scaled, TemporalKind, TextForm};
use crate::value::{calendar, number};

#[derive(Clone, Copy, Debug)]
pub(super) enum Quick {
    Number(Scaled),
    Time(TemporalKind),
}

impl Quick {
    pub fn between(source: &Domain, target: &Domain) -> Option<Self> {
        match (source, target) {
            (Domain::Text(text), _) if text.form != TextForm::Free => None,
            (Domain::Text(_), Domain::Int(int)) if int.form != IntForm::Plain => None,
            (Domain::Text(_), Domain::Int(_) | Domain::Decimal(_)) => target.scaled().map(Self::Number),
            (Domain::Text(_), Domain::Temporal(time)) => Some(Self::Time(time.kind)),
            _ => None,
        }
    }

    /// Reads a whole column into `out`, which is empty, unless a value needs the full route.
    pub fn read_all(self, input: &Vector, out: &mut Vector) -> Option<()> {
        let texts = input.valid().iter().enumerate().map(|(row, is_valid)| is_valid.then(|| input.bytes(row)));
        out.read_ints(texts, |text| self.read(text))
    }

    /// What the conversion's transforms would give. Its checks are still to be made.
    #[inline(always)]
    pub fn read(self, text: &[u8]) -> Option<i128> {
        match self {
            Self::Number(Scaled { min, max, scale }) => {
                let (digits, decimals) = number::parse_plain(text)?;
                let value = match scale.checked_sub(decimals)? {
                    0 => digits.into(),
                    missing => i128::from(digits) * i128::from(10i64.checked_pow(missing)?),
                };
                (min..=max).contains(&value).then_some(value)
            }
            Self::Time(kind) => {
                calendar::parse(kind, text).filter(|parsed| parsed.offset == 0).map(|parsed| parsed.local)
            }
        }
    }
}
