//! The SQL standard's intervals, whose canonical text is Oracle's: `+000000001-02`, `+000000001 02:03:04.123456000`.

use super::calendar::{self, DAY, HOUR, MINUTE, SECOND, write_padded};
use super::interval::Interval;
use crate::domain::{SpanDomain, TemporalKind};

pub fn write(domain: &SpanDomain, count: i128, out: &mut Vec<u8>) {
    // Each part's mark, unit and digits.
    let parts: &[(u8, i128, usize)] = match domain.precision {
        None => &[(b'+', 12, 9), (b'-', 1, 2)],
        Some(_) => &[(b'+', DAY, 9), (b' ', HOUR, 2), (b':', MINUTE, 2), (b':', SECOND, 2), (b'.', 1, 9)],
    };
    let mut rest = count.abs();
    for &(mark, unit, digits) in parts {
        out.push(if mark == b'+' && count < 0 { b'-' } else { mark });
        write_padded(i64::try_from(rest / unit).unwrap_or(i64::MAX), digits, out);
        rest %= unit;
    }
}

/// Reads the canonical text, with any number of digits in its first and last part.
pub fn parse(domain: &SpanDomain, text: &[u8]) -> Option<i128> {
    let text = str::from_utf8(text).ok()?;
    let digits = |text: &str| text.parse::<u32>().ok().filter(|_| !text.starts_with('+')).map(i128::from);
    let (sign, text) = text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let size = if domain.precision.is_none() {
        let (years, months) = text.split_once('-')?;
        digits(years)? * 12 + digits(months).filter(|months| *months < 12)?
    } else {
        let (days, clock) = text.split_once(' ').filter(|(_, clock)| !clock.contains(['+', '-', 'Z']))?;
        let clock = calendar::parse(TemporalKind::Time, clock.as_bytes()).filter(|clock| clock.local < DAY)?;
        digits(days)? * DAY + clock.local
    };
    Some(sign * size)
}

pub fn to_interval(count: i128, months: bool) -> Option<Interval> {
    Some(match months {
        true => Interval { months: count.try_into().ok()?, ..Interval::default() },
        false => Interval { months: 0, days: (count / DAY).try_into().ok()?, nanos: count % DAY },
    })
}

/// `None` for an interval that would come back as another, such as `1 day -01:00:00`.
pub fn from_interval(interval: Interval, months: bool) -> Option<i128> {
    let count = if months { interval.months.into() } else { i128::from(interval.days) * DAY + interval.nanos };
    // Hours alone are a plain length of time, however many they are.
    let plain_hours = !months && (interval.months, interval.days) == (0, 0);
    (plain_hours || to_interval(count, months) == Some(interval)).then_some(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_spellings_become_the_full_one() {
        let spelled = |precision, text: &str| {
            let (domain, mut out) = (SpanDomain { leading: 9, precision }, Vec::new());
            write(&domain, parse(&domain, text.as_bytes())?, &mut out);
            String::from_utf8(out).ok()
        };
        assert_eq!(spelled(None, "1-2").unwrap(), "+000000001-02");
        assert_eq!(spelled(None, "-999999999-11").unwrap(), "-999999999-11");
        assert_eq!(spelled(Some(9), "+01 02:03:04.123456").unwrap(), "+000000001 02:03:04.123456000");
        assert_eq!(spelled(Some(9), "-0 00:00:00.5").unwrap(), "-000000000 00:00:00.500000000");
        for (precision, bad) in [(None, "1-12"), (None, "1--2"), (Some(6), "1 24:00:00"), (Some(6), "1 -01:00:00")] {
            assert_eq!(spelled(precision, bad), None, "{bad}");
        }
    }
}
