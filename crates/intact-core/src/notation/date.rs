//! Reading and writing dates, times and spans by a format.

use super::Culture;
use super::pattern::{self, Item};
use crate::value::calendar::{self, DAY, HOUR, MINUTE, Parsed, SECOND, write_padded};

/// A year of two digits is at most this one, as in .NET 8.
const LAST_SHORT_YEAR: i64 = 2049;
/// 1 January 1970 was a Thursday.
const FIRST_WEEKDAY: i128 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct DateFormat {
    items: Vec<Item>,
    culture: Culture,
    /// It is for a span or a time of day, and `d` counts whole days.
    is_span: bool,
}

/// A value that was read. Only `local` counts for a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reading {
    pub local: i128,
    pub offset: Option<i128>,
}

#[derive(Default)]
struct Fields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    weekday: Option<i64>,
    hour: Option<i64>,
    minute: Option<i64>,
    second: Option<i64>,
    nanos: Option<i64>,
    half: Option<i64>,
    offset: Option<i64>,
}

struct Text<'a>(&'a str);

impl Text<'_> {
    fn take(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i64> {
        let (digits, rest) = self.0.split_at(self.0.bytes().take(most).take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        (digits.len() >= least).then(|| digits.parse().unwrap_or(0))
    }

    /// The place of the longest name that comes next, in any letter case, and with or without its dot.
    /// `None` if two share it, as the initials of morning and afternoon do in Japanese.
    fn name<'n>(&mut self, names: impl Iterator<Item = &'n str>) -> Option<i64> {
        let spellings = names.zip(0..).flat_map(|(name, place)| [(name, place), (name.trim_end_matches('.'), place)]);
        let is_next =
            |name: &str| self.0.get(..name.len()).is_some_and(|own| own.to_lowercase() == name.to_lowercase());
        let found = Vec::from_iter(spellings.filter(|(name, _)| is_next(name)));
        let &(name, place) = found.iter().max_by_key(|(name, _)| name.len())?;
        found.iter().all(|(other, own)| *own == place || other.len() < name.len()).then_some(())?;
        self.0 = &self.0[name.len()..];
        Some(place)
    }

    /// In minutes.
    fn offset(&mut self, with_minutes: bool) -> Option<i64> {
        let sign = if self.take("-") { -1 } else { self.take("+").then_some(1)? };
        let hours = self.digits(1, 2).filter(|hours| *hours < 24)?;
        let minutes = if with_minutes { (self.take(":"), self.digits(2, 2).filter(|it| *it < 60)?).1 } else { 0 };
        Some(sign * (hours * 60 + minutes))
    }
}

fn initial(name: &str) -> &str {
    &name[..name.chars().next().map_or(0, char::len_utf8)]
}

impl DateFormat {
    pub fn new(format: &str, culture: Culture, is_span: bool) -> Result<Self, String> {
        let own = Self { items: pattern::parse(format, culture)?, culture, is_span };
        match () {
            () if is_span && own.has("yMzKg") => Err("a time or a span has no year, month or offset".to_owned()),
            () if !own.has(if is_span { "dhHms" } else { "ydMhHms" }) => {
                Err("it has no field of a date or time".to_owned())
            }
            () if !is_span && own.has("m") && (!own.has("hH") || own.has("y") && !own.has("M")) => {
                Err("mm is the minute, and MM the month".to_owned())
            }
            () => Ok(own),
        }
    }

    fn width(&self, letters: &str) -> usize {
        let width = |item: &Item| match item {
            Item::Field(letter, count) if letters.contains(*letter) => *count,
            _ => 0,
        };
        self.items.iter().map(width).max().unwrap_or(0)
    }

    pub fn has(&self, letters: &str) -> bool {
        self.width(letters) > 0
    }

    /// Whether it would take an ISO date's month for its day.
    pub fn swaps_iso(&self) -> bool {
        let mut fields = self.items.iter().filter(|item| matches!(item, Item::Field(..)));
        matches!((fields.next(), fields.next()), (Some(Item::Field('y', _)), Some(Item::Field('d', _))))
    }

    /// Whether every date that is a multiple of `unit` nanoseconds reads back, in the years 1 to 9999.
    pub fn keeps(&self, unit: i128, has_offset: bool) -> bool {
        let has_day = self.items.iter().any(|item| matches!(item, Item::Field('d', ..=2)));
        let has_clock = (self.has("H") || self.has("h") && self.width("t") > 1) && self.has("m") && self.has("s");
        let finest = (0..self.width("fF")).fold(SECOND, |finest, _| finest / 10);
        let keeps_date = self.width("y") > 2 && self.has("M") && has_day;
        keeps_date
            && (unit == DAY || has_clock && finest <= unit)
            && (!has_offset || self.has("K") || self.width("z") > 2)
    }

    pub fn read(&self, text: &str) -> Option<Reading> {
        let (mut text, mut fields) = (Text(text), Fields::default());
        let sign = if self.is_span && text.take("-") { -1 } else { 1 };
        for (index, item) in self.items.iter().enumerate() {
            match item {
                // The point goes with a fraction that is left out.
                Item::Literal(mark) if self.opens_fraction(index) => drop(text.take(mark)),
                Item::Literal(literal) => text.take(literal).then_some(())?,
                &Item::Field(letter, count) => self.read_field(letter, count, &mut text, &mut fields)?,
            }
        }
        let hour = match (fields.hour.unwrap_or(0), fields.half) {
            (hour @ 1..=12, Some(half)) if self.has("h") => hour % 12 + 12 * half,
            (hour, None) if self.is_span || !self.has("h") || hour <= 12 => hour,
            (hour, Some(half)) if !self.has("h") && hour / 12 == half => hour,
            _ => return None,
        };
        let (minute, second) = (fields.minute.unwrap_or(0), fields.second.unwrap_or(0));
        let clock = i128::from(hour * 3600 + minute * 60 + second) * SECOND + i128::from(fields.nanos.unwrap_or(0));
        let start = match self.is_span {
            true => i128::from(fields.day.unwrap_or(0)) * DAY,
            false => calendar::real_midnight(
                fields.year.filter(|year| *year > 0)?,
                fields.month.unwrap_or(1),
                fields.day.unwrap_or(1),
            )?,
        };
        let is_right_day =
            fields.weekday.is_none_or(|day| i128::from(day) == (start / DAY + FIRST_WEEKDAY).rem_euclid(7));
        let offset = fields.offset.map(|minutes| i128::from(minutes) * MINUTE);
        (text.0.is_empty() && hour < 24 && minute < 60 && second < 60 && is_right_day)
            .then_some(Reading { local: sign * (start + clock), offset })
    }

    fn opens_fraction(&self, index: usize) -> bool {
        matches!(&self.items[index..], [Item::Literal(mark), Item::Field('F', _), ..] if mark == ".")
    }

    fn read_field(&self, letter: char, count: usize, text: &mut Text<'_>, fields: &mut Fields) -> Option<()> {
        let names = |names: &'static [&'static str]| names.iter().copied();
        let (field, value) = match (letter, count) {
            ('d', _) if self.is_span => (&mut fields.day, text.digits(count, 9)?),
            ('d', 3..) => (&mut fields.weekday, text.name(names(self.culture.weekdays(count > 3)))?),
            ('M', 3..) => (&mut fields.month, 1 + text.name(names(self.culture.months(count > 3)))?),
            ('y', ..=2) => (&mut fields.year, LAST_SHORT_YEAR - (LAST_SHORT_YEAR - text.digits(count, 2)?) % 100),
            ('y', _) => (&mut fields.year, text.digits(count, count.max(4))?),
            ('f' | 'F', _) => {
                let before = text.0.len();
                let digits = text.digits(if letter == 'f' { count } else { 0 }, count)?;
                (&mut fields.nanos, (before - text.0.len()..9).fold(digits, |nanos, _| nanos * 10))
            }
            ('t', 1) => (&mut fields.half, text.name(names(self.culture.halves()).map(initial))?),
            ('t', _) => (&mut fields.half, text.name(names(self.culture.halves()))?),
            ('K', _) if !text.0.starts_with(['Z', '+', '-']) => return Some(()),
            ('K', _) if text.take("Z") => (&mut fields.offset, 0),
            ('K' | 'z', _) => (&mut fields.offset, text.offset(letter == 'K' || count > 2)?),
            ('g', _) => return text.name(["A.D.", "AD"].into_iter()).map(drop),
            ('d', _) => (&mut fields.day, text.digits(count, 2)?),
            ('M', _) => (&mut fields.month, text.digits(count, 2)?),
            ('m', _) => (&mut fields.minute, text.digits(count.min(2), 2)?),
            ('s', _) => (&mut fields.second, text.digits(count.min(2), 2)?),
            _ => (&mut fields.hour, text.digits(count.min(2), 2)?),
        };
        // A field that is there twice must agree with itself.
        (*field.get_or_insert(value) == value).then_some(())
    }

    /// `None` for a value that no format can spell. `is_zoned` says whether the offset is part of it.
    pub fn write(&self, Parsed { local, offset }: Parsed, is_zoned: bool, out: &mut Vec<u8>) -> Option<()> {
        let size = if self.is_span { local.checked_abs()? } else { local };
        let days = i64::try_from(calendar::whole(size, DAY)).ok().filter(|days| days.abs() < 1_000_000_000)?;
        let (year, month, day) = calendar::civil(days);
        let part = |unit, of| i64::try_from(size.rem_euclid(of) / unit).unwrap_or(0);
        let (hour, minutes_ahead) = (part(HOUR, DAY), i64::try_from(offset / MINUTE).ok()?);
        let name = |names: &[&'static str], place: i64| names.get(usize::try_from(place).ok()?).copied();
        (self.is_span || (1..=9999).contains(&year)).then_some(())?;
        out.extend((self.is_span && local < 0).then_some(b'-'));
        for item in &self.items {
            let &Item::Field(letter, count) = item else {
                out.extend(if let Item::Literal(literal) = item { literal.bytes() } else { "".bytes() });
                continue;
            };
            match (letter, count) {
                ('d', _) if self.is_span => write_padded(days, count, out),
                ('d', 3..) => out.extend(name(self.culture.weekdays(count > 3), (days + 4).rem_euclid(7))?.bytes()),
                ('M', 3..) => out.extend(name(self.culture.months(count > 3), month - 1)?.bytes()),
                ('d', _) => write_padded(day, count, out),
                ('M', _) => write_padded(month, count, out),
                ('y', _) => write_padded(if count > 2 { year } else { year % 100 }, count, out),
                ('h', _) if !self.is_span || self.has("t") => write_padded((hour + 11) % 12 + 1, count.min(2), out),
                ('h' | 'H', _) => write_padded(hour, count.min(2), out),
                ('m', _) => write_padded(part(MINUTE, HOUR), count.min(2), out),
                ('s', _) => write_padded(part(SECOND, MINUTE), count.min(2), out),
                ('f' | 'F', _) => write_fraction(part(1, SECOND), count, letter == 'F', out),
                ('t', 1) => out.extend(initial(name(self.culture.halves(), hour / 12)?).bytes()),
                ('t', _) => out.extend(name(self.culture.halves(), hour / 12)?.bytes()),
                ('g', _) => out.extend(b"A.D."),
                ('K', _) if !is_zoned => {}
                ('K', _) if offset == 0 => out.push(b'Z'),
                ('K', _) => write_offset(minutes_ahead, 3, out),
                _ => write_offset(minutes_ahead, count, out),
            }
        }
        Some(())
    }
}

fn write_fraction(nanos: i64, count: usize, trimmed: bool, out: &mut Vec<u8>) {
    let start = out.len();
    write_padded(nanos, 9, out);
    out.truncate(start + count);
    while trimmed && out.len() > start && out.pop_if(|digit| *digit == b'0').is_some() {}
    if out.len() == start {
        out.pop_if(|point| *point == b'.');
    }
}

fn write_offset(minutes: i64, count: usize, out: &mut Vec<u8>) {
    out.push(if minutes < 0 { b'-' } else { b'+' });
    write_padded(minutes.abs() / 60, count.min(2), out);
    if count > 2 {
        out.push(b':');
        write_padded(minutes.abs() % 60, 2, out);
    }
}
