//! Intervals, whose canonical text is PostgreSQL's: `1 year 2 mons -3 days +04:05:06.789`.

use super::calendar::{self, DAY};
use crate::domain::{Grain, TemporalKind};

/// A month is no number of days, and a day no number of hours, so the three stay apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub nanos: i128,
}

impl Interval {
    /// PostgreSQL 17 stores the two infinite intervals as the extremes of every part.
    const INFINITY: Self = Self { months: i32::MAX, days: i32::MAX, nanos: i64::MAX as i128 * 1000 };
    const NEGATIVE_INFINITY: Self = Self { months: i32::MIN, days: i32::MIN, nanos: i64::MIN as i128 * 1000 };

    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut words = match str::from_utf8(text).ok()? {
            "infinity" => return Some(Self::INFINITY),
            "-infinity" => return Some(Self::NEGATIVE_INFINITY),
            text => text.split(' '),
        };
        let mut interval = Self::default();
        while let Some(word) = words.next() {
            if word.contains(':') {
                let time = calendar::parse(TemporalKind::Time, word.as_bytes()).filter(|time| time.offset == 0)?;
                interval.nanos += time.local;
                continue;
            }
            let count: i32 = word.parse().ok()?;
            match words.next()?.trim_end_matches('s') {
                "year" => interval.months = interval.months.checked_add(count.checked_mul(12)?)?,
                "mon" | "month" => interval.months = interval.months.checked_add(count)?,
                "day" => interval.days = interval.days.checked_add(count)?,
                _ => return None,
            }
        }
        (Self::NEGATIVE_INFINITY.nanos..=Self::INFINITY.nanos).contains(&interval.nanos).then_some(interval)
    }

    pub fn is_infinite(&self) -> bool {
        [Self::INFINITY, Self::NEGATIVE_INFINITY].contains(self)
    }

    /// Whether a type that keeps nothing finer than `grain` holds the value.
    pub fn fits(&self, grain: Grain) -> bool {
        match grain {
            Grain::Nanos(DAY) => self.nanos == 0,
            Grain::Nanos(unit) => self.nanos % unit == 0,
            Grain::Months(unit) => self.nanos == 0 && self.days == 0 && self.months % unit == 0,
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let mut after_negative = false;
        for (count, unit) in [(self.months / 12, " year"), (self.months % 12, " mon"), (self.days, " day")] {
            if count != 0 {
                out.extend((after_negative && count > 0).then_some(b'+'));
                out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
                out.extend_from_slice(unit.as_bytes());
                out.extend_from_slice(if count == 1 { b" " } else { b"s " });
                after_negative = count < 0;
            }
        }
        if self.nanos == 0 && (self.months, self.days) != (0, 0) {
            out.pop();
        } else {
            out.extend((after_negative && self.nanos > 0).then_some(b'+'));
            calendar::write(TemporalKind::Time, self.nanos, calendar::Style::Iso, out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_servers_text_reads_and_writes_back() {
        for text in ["1 year 2 mons -3 days +04:05:06.789", "30 days", "1 mon", "00:00:00", "-1 years -00:00:01"] {
            let mut out = Vec::new();
            Interval::parse(text.as_bytes()).unwrap().write(&mut out);
            assert_eq!(str::from_utf8(&out).unwrap(), text);
        }
        assert_eq!(Interval::parse(b"1 year -3 days"), Some(Interval { months: 12, days: -3, nanos: 0 }));
        assert_eq!(Interval::parse(b"1 fortnight"), None);
    }
}
