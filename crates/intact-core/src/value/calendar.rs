//! Dates and times as nanoseconds in the proleptic Gregorian calendar, where the year 0 is 1 BC.

use super::number::{ZEROS, eight_digits};
use super::{INFINITY, NEGATIVE_INFINITY};
use crate::domain::TemporalKind;

const SECOND_64: i64 = 1_000_000_000;
pub(crate) const DAY_64: i64 = 86_400 * SECOND_64;
pub const MICROSECOND: i128 = 1_000;
pub const MILLISECOND: i128 = 1_000_000;
pub const SECOND: i128 = SECOND_64 as i128;
pub const MINUTE: i128 = 60 * SECOND;
pub const HOUR: i128 = 60 * MINUTE;
pub const DAY: i128 = DAY_64 as i128;

/// Dates that no calendar has lie from here up, each on a day numbered by its digits.
const IRREGULAR: i128 = DAY << 70;

/// How canonical text differs by who reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// `-0043-03-15 12:00:00+00:00`, `true`
    Iso,
    /// `0044-03-15 12:00:00+00 BC`, `t`
    Postgres,
    /// No offset, since the session is in UTC; `1` for true.
    MySql,
}

impl Style {
    pub fn boolean(self, value: bool) -> &'static str {
        let (yes, no) = match self {
            Self::Iso => ("true", "false"),
            Self::Postgres => ("t", "f"),
            Self::MySql => ("1", "0"),
        };
        if value { yes } else { no }
    }
}

/// Midnight on a day of the calendar.
#[inline]
pub const fn midnight(year: i64, month: i64, day: i64) -> i128 {
    // Years run from March, which puts the leap day last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    (year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469) as i128 * DAY
}

/// It does not branch on the month, which no processor can foresee.
#[inline]
fn is_real(year: i64, month: i64, day: i64) -> bool {
    const DAYS: [i64; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let last = usize::try_from(month).ok().and_then(|month| DAYS.get(month)).unwrap_or(&0);
    (1..=*last).contains(&day) || (month, day) == (2, 29) && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

/// `None` for a day that the calendar does not have.
#[inline]
pub fn real_midnight(year: i64, month: i64, day: i64) -> Option<i128> {
    is_real(year, month, day).then(|| midnight(year, month, day))
}

/// Midnight on a date as MySQL stores it: perhaps with a zero part, or past the month's end.
#[inline]
pub fn lenient_midnight(year: i64, month: i64, day: i64) -> i128 {
    if year > 0 && is_real(year, month, day) {
        midnight(year, month, day)
    } else {
        IRREGULAR + i128::from(year * 10_000 + month * 100 + day) * DAY
    }
}

/// The digits of a second's fraction that are needed.
pub fn precision(nanos: i128) -> u32 {
    let fraction = i64::try_from(nanos - whole(nanos, SECOND) * SECOND).unwrap_or(0);
    (0..9).find(|digits| fraction % 10i64.pow(9 - digits) == 0).unwrap_or(9)
}

#[inline]
pub fn is_irregular(value: i128) -> bool {
    (IRREGULAR..INFINITY).contains(&value)
}

/// Whether the day is one of the ten that the Gregorian reform left out.
pub fn is_in_reform(value: i128) -> bool {
    (midnight(1582, 10, 5)..midnight(1582, 10, 15)).contains(&value)
}

/// Whole `unit`s in `value`, rounded down. Most values fit 64 bits, where dividing is far quicker.
#[inline]
pub fn whole(value: i128, unit: i128) -> i128 {
    match (i64::try_from(value), i64::try_from(unit)) {
        (Ok(value), Ok(unit)) => value.div_euclid(unit).into(),
        _ => value.div_euclid(unit),
    }
}

/// The year, month and day, so many days after 1970 began.
#[inline]
pub fn civil(days: i64) -> (i64, i64, i64) {
    let days = days + 719_468;
    let (era, day_of_era) = (days.div_euclid(146_097), days.rem_euclid(146_097));
    let year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let month = (5 * day_of_year + 2) / 153;
    let (year, day) = (era * 400 + year_of_era, day_of_year - (153 * month + 2) / 5 + 1);
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

#[inline]
pub fn write(kind: TemporalKind, value: i128, style: Style, out: &mut Vec<u8>) {
    if value == INFINITY || value == NEGATIVE_INFINITY {
        return out.extend_from_slice(if value > 0 { b"infinity" } else { b"-infinity" });
    }
    if kind == TemporalKind::Time {
        out.extend((value < 0).then_some(b'-'));
        return write_clock(value.abs(), out);
    }
    let irregular = is_irregular(value);
    let value = if irregular { value - IRREGULAR } else { value };
    let days = whole(value, DAY);
    // Only a damaged file holds a day this far out, and then the text is for a message.
    let day = i64::try_from(days).unwrap_or(i64::MAX).clamp(-(1 << 50), 1 << 50);
    let (year, month, day) = if irregular { (day / 10_000, day / 100 % 100, day % 100) } else { civil(day) };
    let before_christ = style == Style::Postgres && year < 1;
    match year {
        _ if before_christ => {}
        ..0 => out.push(b'-'),
        10_000.. if style == Style::Iso => out.push(b'+'),
        _ => {}
    }
    let year = if before_christ { 1 - year } else { year.abs() };
    if year >= 10_000 {
        write_padded(year / 10_000, 1, out);
    }
    let digits = eight_digits((year % 10_000 * 10_000 + month * 100 + day).unsigned_abs()) | ZEROS;
    let [a, b, c, d, e, f, g, h] = digits.to_le_bytes();
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
    if kind != TemporalKind::Date {
        out.push(b' ');
        write_clock(value - days * DAY, out);
    }
    match (kind, style) {
        (TemporalKind::Instant, Style::Iso) => out.extend_from_slice(b"+00:00"),
        (TemporalKind::Instant, Style::Postgres) => out.extend_from_slice(b"+00"),
        _ => {}
    }
    if before_christ {
        out.extend_from_slice(b" BC");
    }
}

fn write_clock(nanos: i128, out: &mut Vec<u8>) {
    let seconds = whole(nanos, SECOND);
    let fraction = i64::try_from(nanos - seconds * SECOND).unwrap_or(0);
    let seconds = i64::try_from(seconds).unwrap_or(i64::MAX);
    write_padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        write_padded(part, 2, out);
    }
    if fraction > 0 {
        out.push(b'.');
        write_padded(fraction, 9, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

#[inline(always)]
pub(crate) fn write_padded(value: i64, width: usize, out: &mut Vec<u8>) {
    if let (2, Ok(small @ 0..100)) = (width, u8::try_from(value)) {
        return out.extend_from_slice(&[b'0' + small / 10, b'0' + small % 10]);
    }
    if let (4, Ok(year @ 0..10_000)) = (width, u16::try_from(value)) {
        return out.extend_from_slice(&[1000, 100, 10, 1].map(|unit| b'0' + (year / unit % 10) as u8));
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

/// A date or time that was read from text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parsed {
    /// As the clock showed it.
    pub local: i128,
    /// How far that clock is ahead of UTC; 0 if the text does not say.
    pub offset: i128,
}

/// Reads ISO 8601, with a blank or a `T` before the time, and PostgreSQL's `BC` and `infinity`.
#[inline(always)]
pub fn parse(kind: TemporalKind, text: &[u8]) -> Option<Parsed> {
    let date = parse_plain_date(text).filter(|_| kind != TemporalKind::Time);
    date.map(|local| Parsed { local, offset: 0 }).or_else(|| parse_any(kind, text))
}

/// Midnight on a day of the calendar that is written `YYYY-MM-DD`.
#[inline(always)]
pub fn parse_plain_date(text: &[u8]) -> Option<i128> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else { return None };
    let digits @ [a, b, c, d, e, f, g, h] = [a, b, c, d, e, f, g, h].map(|digit| i64::from(digit.wrapping_sub(b'0')));
    digits
        .iter()
        .all(|digit| *digit < 10)
        .then(|| real_midnight(a * 1000 + b * 100 + c * 10 + d, e * 10 + f, g * 10 + h))?
}

fn parse_any(kind: TemporalKind, text: &[u8]) -> Option<Parsed> {
    if let Some(infinite) = super::number::parse_special(text).filter(|value| *value != super::NAN) {
        return Some(Parsed { local: infinite, offset: 0 });
    }
    let (text, before_christ) = text.strip_suffix(b" BC").map_or((text, false), |text| (text, true));
    let mut scanner = Scanner(text);
    let sign = scanner.sign().unwrap_or(1);
    let local = if kind == TemporalKind::Time {
        i128::from(sign) * scanner.clock().filter(|_| !before_christ)?
    } else {
        let year = Some(sign * scanner.digits(4, 9)?).filter(|year| !before_christ || *year > 0)?;
        let year = if before_christ { 1 - year } else { year };
        let (month, day) = (scanner.part(b'-')?, scanner.part(b'-')?);
        let time = if scanner.take(b' ') || scanner.take(b'T') { scanner.clock().filter(|t| *t < DAY)? } else { 0 };
        match year {
            _ if is_real(year, month, day) => midnight(year, month, day) + time,
            0..=9999 if month <= 12 && day <= 31 => lenient_midnight(year, month, day) + time,
            _ => return None,
        }
    };
    let offset = scanner.offset()?;
    scanner.0.is_empty().then_some(Parsed { local, offset })
}

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    fn take(&mut self, byte: u8) -> bool {
        self.0.strip_prefix(&[byte]).map(|rest| self.0 = rest).is_some()
    }

    fn sign(&mut self) -> Option<i64> {
        if self.take(b'-') { Some(-1) } else { self.take(b'+').then_some(1) }
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i64> {
        let length = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(length);
        self.0 = rest;
        (length >= least).then(|| digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
    }

    fn part(&mut self, separator: u8) -> Option<i64> {
        self.take(separator).then(|| self.digits(2, 2)).flatten()
    }

    fn sixtieths(&mut self) -> Option<i128> {
        self.digits(2, 2).filter(|count| *count < 60).map(i128::from)
    }

    fn clock(&mut self) -> Option<i128> {
        let hours = i128::from(self.digits(1, 12)?);
        let mut nanos = hours * HOUR + self.take(b':').then(|| self.sixtieths())?? * MINUTE;
        if self.take(b':') {
            nanos += self.sixtieths()? * SECOND;
            if self.take(b'.') {
                let before = self.0.len();
                let fraction = self.digits(1, 9)?;
                nanos += (before - self.0.len()..9).fold(i128::from(fraction), |sum, _| sum * 10);
            }
        }
        Some(nanos)
    }

    fn offset(&mut self) -> Option<i128> {
        if self.0.is_empty() || self.take(b'Z') {
            return Some(0);
        }
        self.take(b' ');
        let sign = self.sign()?;
        let mut offset = i128::from(self.digits(2, 2).filter(|hours| *hours < 24)?) * HOUR;
        for unit in [MINUTE, SECOND] {
            if !self.0.is_empty() {
                self.take(b':');
                offset += self.sixtieths()? * unit;
            }
        }
        Some(i128::from(sign) * offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use TemporalKind::{Date, Instant, Time, Timestamp};

    fn text(kind: TemporalKind, value: i128, style: Style) -> String {
        let mut out = Vec::new();
        write(kind, value, style, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn known_days_have_their_known_numbers() {
        assert_eq!(midnight(1970, 1, 1), 0);
        assert_eq!(midnight(2000, 1, 1), 10_957 * DAY);
        assert_eq!(midnight(1, 1, 1), -719_162 * DAY);
        assert_eq!(midnight(-4713, 11, 24), -2_440_588 * DAY);
    }

    #[test]
    fn the_real_days_of_four_centuries_follow_each_other() {
        let months = (1800..2200).flat_map(|year| (-1..14).map(move |month| (year, month)));
        let days = months.flat_map(|(year, month)| (-1..33).filter_map(move |day| real_midnight(year, month, day)));
        assert!(days.eq((0..146_097).map(|day| midnight(1800, 1, 1) + day * DAY)));
    }

    #[test]
    fn each_style_spells_the_far_years_its_own_way() {
        let ides = midnight(-43, 3, 15) + 12 * HOUR + 500 * MICROSECOND;
        assert_eq!(text(Instant, ides, Style::Iso), "-0043-03-15 12:00:00.0005+00:00");
        assert_eq!(text(Instant, ides, Style::Postgres), "0044-03-15 12:00:00.0005+00 BC");
        assert_eq!(text(Date, midnight(12345, 6, 7), Style::Iso), "+12345-06-07");
        assert_eq!(text(Timestamp, lenient_midnight(2020, 5, 0) + SECOND, Style::MySql), "2020-05-00 00:00:01");
        assert_eq!(text(Time, -(838 * HOUR + 59 * MINUTE), Style::MySql), "-838:59:00");
    }

    #[test]
    fn offsets_are_read_and_other_spellings_are_not_guessed() {
        let parsed = parse(Instant, b"2024-06-01T08:00:00+05:45").unwrap();
        assert_eq!(parsed, Parsed { local: midnight(2024, 6, 1) + 8 * HOUR, offset: 5 * HOUR + 45 * MINUTE });
        for bad in ["03/04/2025", "2024-13-01", "2024-01-01 24:00:00", "2024-01-01 10:00:60", "24-01-01", ""] {
            assert_eq!(parse(Timestamp, bad.as_bytes()), None, "{bad}");
        }
        for (kind, bad) in [(Time, "12:00:00 BC"), (Date, "0000-01-01 BC"), (Date, "-0043-03-15 BC")] {
            assert_eq!(parse(kind, bad.as_bytes()), None, "{bad}");
        }
    }
}
