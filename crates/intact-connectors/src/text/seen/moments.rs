//! What a column's dates and timestamps need of a type.

use intact_core::domain::{Domain, TemporalDomain, TemporalKind, ZonedDomain};
use intact_core::value::calendar::{self, MINUTE, precision};

#[derive(Clone, Debug, Default)]
pub(super) struct Moments {
    range: Option<(i128, i128)>,
    precision: u32,
    has_date: bool,
    has_local: bool,
    /// The largest offset, in minutes, if any value has one.
    offset: Option<u32>,
    infinity: bool,
    pub is_spelled: bool,
}

impl Moments {
    #[inline(always)]
    pub fn add(&mut self, text: &[u8]) -> bool {
        let Some(midnight) = calendar::parse_plain_date(text) else { return self.add_unusual(text) };
        let (min, max) = self.range.unwrap_or((midnight, midnight));
        (self.range, self.has_date) = (Some((min.min(midnight), max.max(midnight))), true);
        true
    }

    fn add_unusual(&mut self, text: &[u8]) -> bool {
        let is_infinite = text.ends_with(b"infinity");
        let is_real = |parsed: &calendar::Parsed| {
            is_infinite
                || (text.get(4) == Some(&b'-') && !calendar::is_irregular(parsed.local) && !text.ends_with(b"BC"))
        };
        let Some(parsed) = calendar::parse(TemporalKind::Instant, text).filter(is_real) else { return false };
        let mut own = Self { range: Some((parsed.local, parsed.local)), ..Self::default() };
        match text.get(10..).unwrap_or_default() {
            _ if is_infinite => own = Self { infinity: true, ..Self::default() },
            [] => own.has_date = true,
            time if time.iter().any(|byte| matches!(byte, b'Z' | b'+' | b'-')) => {
                own.offset = u32::try_from(parsed.offset.abs() / MINUTE).ok()
            }
            _ => own.has_local = true,
        }
        if !own.has_date && !is_infinite {
            own.precision = precision(parsed.local);
        }
        self.merge(&own);
        parsed.offset % MINUTE == 0
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.range =
            self.range.zip(other.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).or(self.range).or(other.range);
        (self.precision, self.offset) = (self.precision.max(other.precision), self.offset.max(other.offset));
        self.has_date |= other.has_date;
        self.has_local |= other.has_local;
        self.infinity |= other.infinity;
        self.is_spelled |= other.is_spelled;
    }

    pub fn domain(&self) -> Option<Domain> {
        let (min, max) = self.range?;
        let time = |kind| TemporalDomain {
            max,
            infinity: self.infinity,
            ..TemporalDomain::new(kind, self.precision, min, max)
        };
        Some(match (self.offset, self.has_local, self.has_date) {
            (None, false, _) => Domain::Temporal(time(TemporalKind::Date)),
            (None, true, _) => Domain::Temporal(time(TemporalKind::Timestamp)),
            (Some(0), false, false) => Domain::Temporal(time(TemporalKind::Instant)),
            (Some(max_offset), false, false) => {
                Domain::Zoned(ZonedDomain { instant: time(TemporalKind::Instant), max_offset, regions: false })
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_date_shows_what_it_would_by_the_full_route() {
        let (mut quick, mut full) = (Moments::default(), Moments::default());
        for text in
            ["2024-02-29", "0001-01-01", "9999-12-31", "2023-02-29", "2024-00-00", "2024-0a-01"].map(str::as_bytes)
        {
            assert_eq!((quick.add(text), quick.domain()), (full.add_unusual(text), full.domain()));
        }
    }
}
