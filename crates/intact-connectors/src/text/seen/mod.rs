//! What a column's values show of its type, once every one has been seen.

mod hint;
mod moments;
mod numbers;

use hint::hint;
use intact_core::domain::{Charset, Domain, JsonForm, TemporalDomain, TemporalKind, TextDomain};
use intact_core::notation::{Notation, Spelling};
use intact_core::plan::stray_value;
use intact_core::schema::{Column, ColumnType, Written};
use intact_core::value::calendar::{self, DAY, precision};
use intact_core::value::{self, json};
use moments::Moments;
use numbers::Numbers;

/// How a file spells values, beside their canonical text.
#[derive(Clone)]
pub(super) struct Spellings {
    pub notation: Notation,
    number: Option<Spelling>,
    moment: Option<Spelling>,
    scratch: Vec<u8>,
}

impl Spellings {
    pub fn new(notation: Notation) -> Result<Self, String> {
        let moment = Domain::Temporal(TemporalDomain::four_digit_years(TemporalKind::Timestamp, 9));
        let (number, moment) = (notation.spelling(&Domain::signed(64), true)?, notation.spelling(&moment, true)?);
        Ok(Self { notation, number, moment, scratch: Vec::new() })
    }
}

/// Each kind is `None`, or false, once a value has been none of it.
#[derive(Clone, Debug)]
pub(super) struct Seen {
    pub values: u64,
    numbers: Option<Numbers>,
    moments: Option<Moments>,
    /// The fractional digits of the times of day.
    times: Option<u32>,
    booleans: bool,
    /// A boolean is written as one letter.
    has_letter: bool,
    uuids: bool,
    /// Which of JSON's kinds it has: strings, numbers, booleans, and anything else.
    json: [bool; 4],
    /// Files disagree about those kinds, and each by itself has one.
    is_text: bool,
    chars: usize,
    bytes: usize,
    is_ascii: bool,
    has_nul: bool,
    has_empty: bool,
    has_trailing_blank: bool,
    /// Why it is text, where a flag would change that.
    hint: Option<String>,
    /// Its first value is of no kind, and the kinds are those of the others. That is how a second header shows.
    odd_first: Option<String>,
}

impl Default for Seen {
    fn default() -> Self {
        Self {
            values: 0,
            numbers: Some(Numbers::default()),
            moments: Some(Moments::default()),
            times: Some(0),
            booleans: true,
            has_letter: false,
            uuids: true,
            json: [false; 4],
            is_text: false,
            chars: 0,
            bytes: 0,
            is_ascii: true,
            has_nul: false,
            has_empty: false,
            has_trailing_blank: false,
            hint: None,
            odd_first: None,
        }
    }
}

impl Seen {
    /// A CSV field, or the text of a JSON string.
    #[inline]
    pub fn add(&mut self, text: &[u8], spellings: &mut Spellings) {
        self.values += 1;
        if text.len() > self.chars {
            self.chars = self.chars.max(text.iter().filter(|byte| **byte & 0xc0 != 0x80).count());
        }
        self.bytes = self.bytes.max(text.len());
        let was_typed = self.is_typed();
        if was_typed {
            self.classify(text, spellings);
        }
        if !self.is_typed() || spellings.number.is_some() || spellings.moment.is_some() {
            let (any, has_nul) =
                text.iter().fold((0, false), |(any, has_nul), byte| (any | byte, has_nul | (*byte == 0)));
            (self.is_ascii, self.has_nul) = (self.is_ascii && any < 0x80, self.has_nul || has_nul);
            self.has_empty |= text.is_empty();
            self.has_trailing_blank |= text.ends_with(b" ");
            if was_typed && !self.is_typed() {
                self.note_first_text(text, !spellings.notation.dates.is_empty());
            }
        }
    }

    /// As [`add`](Self::add) for each. They are tame if all are known to be ASCII without a NUL.
    #[inline]
    pub fn add_all<'a>(
        &mut self,
        mut texts: impl Iterator<Item = &'a [u8]>,
        are_tame: bool,
        spellings: &mut Spellings,
    ) {
        let are_canonical = spellings.number.is_none() && spellings.moment.is_none();
        while let Some(text) = texts.next() {
            self.add(text, spellings);
            if are_canonical && let Some(odd) = self.add_alike(&mut texts, are_tame) {
                self.add(odd, spellings);
            }
        }
    }

    /// Once the column can be of only one kind: adds values until one is not of that, and gives this one.
    #[inline(always)]
    fn add_alike<'a>(&mut self, texts: &mut impl Iterator<Item = &'a [u8]>, are_tame: bool) -> Option<&'a [u8]> {
        let (mut count, mut longest) = (0, 0);
        let mut is_odd = |text: &[u8], is_alike: bool| {
            if is_alike {
                (count, longest) = (count + 1, longest.max(text.len()));
            }
            !is_alike
        };
        let odd = match (&mut self.numbers, &mut self.moments) {
            _ if self.booleans || self.uuids || self.times.is_some() => None,
            (Some(numbers), None) => texts.find(|text| is_odd(text, numbers.add(text, false))),
            (None, Some(moments)) => texts.find(|text| is_odd(text, moments.add(text))),
            (None, None) if are_tame => texts.find(|text| {
                self.has_empty |= text.is_empty();
                self.has_trailing_blank |= text.ends_with(b" ");
                is_odd(text, true)
            }),
            _ => None,
        };
        // Those are all ASCII.
        (self.values, self.chars, self.bytes) = (self.values + count, self.chars.max(longest), self.bytes.max(longest));
        odd
    }

    #[cold]
    fn note_first_text(&mut self, text: &[u8], has_formats: bool) {
        let (known, shown) = (
            hint(text, self.values == 1)
                .filter(|hint| text.len() < 64 && !(has_formats && hint.contains("--date-format"))),
            value::show_text(text),
        );
        let odd = stray_value(&shown) + "; mend that row, or cast the column and --accept null";
        if self.values == 1 && known.is_none() && !self.json[0] {
            let fresh = Self::default();
            (self.numbers, self.moments, self.odd_first) = (fresh.numbers, fresh.moments, Some(odd));
        } else {
            let had_others = self.values > 2 - u64::from(has_formats)
                && self.odd_first.is_none()
                && !text.iter().all(u8::is_ascii_digit);
            self.hint = known.map(str::to_owned).or(had_others.then_some(odd));
        }
    }

    #[inline]
    fn is_typed(&self) -> bool {
        self.numbers.is_some() || self.moments.is_some() || self.booleans || self.uuids || self.times.is_some()
    }

    #[inline]
    fn classify(&mut self, text: &[u8], Spellings { number, moment, scratch, .. }: &mut Spellings) {
        let mut respell = |spelling: &Option<Spelling>, is_spelled: &mut bool, add: &mut dyn FnMut(&[u8]) -> bool| {
            scratch.clear();
            let is_read = spelling.as_ref().is_some_and(|spelling| spelling.read(text, scratch).is_some());
            *is_spelled |= *scratch != text;
            is_read && add(scratch)
        };
        self.numbers.take_if(|own| match number {
            None => !own.add(text, false),
            Some(_) => {
                let (mut is_spelled, is_code) = (
                    own.is_spelled,
                    matches!(text.strip_prefix(b"-").unwrap_or(text), [b'+', ..] | [b'0', b'0'..=b'9', ..]),
                );
                let is_number = !is_code && respell(number, &mut is_spelled, &mut |text| own.add(text, false));
                own.is_spelled = is_spelled;
                !is_number
            }
        });
        self.moments.take_if(|own| match moment {
            None => !own.add(text),
            Some(_) => {
                let mut is_spelled = own.is_spelled;
                let is_moment = respell(moment, &mut is_spelled, &mut |text| own.add(text));
                own.is_spelled = is_spelled;
                !is_moment
            }
        });
        self.booleans =
            self.booleans && [&b"true"[..], b"false", b"t", b"f"].iter().any(|word| text.eq_ignore_ascii_case(word));
        self.has_letter |= self.booleans && text.len() == 1;
        self.uuids = self.uuids
            && text.len() == 36
            && !text.iter().any(u8::is_ascii_uppercase)
            && value::parse_uuid(text).is_some();
        self.times = self.times.and_then(|digits| {
            let is_clock = matches!(text, [_, _, b':', _, _, b':', ..])
                && text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
            let time = calendar::parse(TemporalKind::Time, text).filter(|time| is_clock && time.local < DAY)?;
            Some(digits.max(precision(time.local)))
        });
    }

    /// A JSON value as it is written. `None` for a string that is no text.
    pub fn add_json(&mut self, token: &[u8], spellings: &mut Spellings) -> Option<()> {
        if let [b'"', ..] = token {
            let text = json::unquote(token)?;
            // JSON has no other way to write these numbers.
            let is_special = [&b"NaN"[..], b"Infinity", b"-Infinity"].contains(&&*text);
            self.numbers.take_if(|_| !is_special);
            (self.json[0], self.booleans) = (self.json[0] || !is_special, false);
            self.add(&text, spellings);
            return Some(());
        }
        let kind = match token {
            [b'-' | b'0'..=b'9', ..] => 1,
            [b't' | b'f', ..] => 2,
            _ => 3,
        };
        self.numbers.take_if(|own| kind != 1 || !own.add(token, true));
        (self.moments, self.times, self.uuids, self.booleans) = (None, None, false, self.booleans && kind == 2);
        (self.json[kind], self.values) = (true, self.values + 1);
        (self.chars, self.bytes) = (self.chars.max(token.len()), self.bytes.max(token.len()));
        self.is_ascii = self.is_ascii && token.is_ascii();
        Some(())
    }

    fn is_mixed(&self) -> bool {
        self.json[3] || (!self.is_text && self.json.iter().filter(|has| **has).count() > 1)
    }

    /// Adds what another file shows.
    pub fn merge(&mut self, other: Self) {
        self.is_text = !self.is_mixed() && !other.is_mixed();
        self.numbers = self.numbers.take().zip(other.numbers).map(|(own, other)| own.merge(other));
        self.moments = self.moments.take().zip(other.moments).map(|(mut own, other)| (own.merge(&other), own).1);
        self.times = self.times.zip(other.times).map(|(own, other)| own.max(other));
        self.json = std::array::from_fn(|kind| self.json[kind] || other.json[kind]);
        (self.values, self.chars, self.bytes) =
            (self.values + other.values, self.chars.max(other.chars), self.bytes.max(other.bytes));
        (self.booleans, self.uuids, self.is_ascii) =
            (self.booleans && other.booleans, self.uuids && other.uuids, self.is_ascii && other.is_ascii);
        self.has_letter |= other.has_letter;
        self.has_nul |= other.has_nul;
        self.has_empty |= other.has_empty;
        self.has_trailing_blank |= other.has_trailing_blank;
        (self.hint, self.odd_first) = (self.hint.take().or(other.hint), self.odd_first.take().or(other.odd_first));
    }

    fn text(&self) -> TextDomain {
        // JSON that is carried whole has quotes and escapes, of up to six bytes for one.
        let (chars, bytes) =
            if self.is_mixed() { (6 * self.bytes + 2, 6 * self.bytes + 2) } else { (self.chars, self.bytes) };
        TextDomain {
            max_bytes: bytes.max(1) as u64,
            charset: if self.is_ascii && !self.is_mixed() { Charset::Ascii } else { Charset::Unicode },
            nul: self.has_nul,
            empty: self.has_empty,
            trimmed: !self.has_trailing_blank,
            ..TextDomain::varying(chars.max(1) as u64)
        }
    }

    /// The domains that hold every value, and whether the first does so only by the file's notation.
    fn holds(&self) -> (Vec<Domain>, bool) {
        let moments = self.moments.as_ref().and_then(|own| Some((vec![own.domain()?], own.is_spelled)));
        let numbers = self.numbers.as_ref().filter(|own| own.has_finite).map(|own| (own.domains(), own.is_spelled));
        let mut both = moments.into_iter().chain(numbers).filter(|(domains, _)| !domains.is_empty());
        let only = match () {
            () if self.values == 0 => return (Vec::new(), false),
            () if self.odd_first.is_some() && !self.is_mixed() => Domain::Text(self.text()),
            () if let Some((first, is_spelled)) = both.next() => {
                return (first.into_iter().chain(both.flat_map(|(others, _)| others)).collect(), is_spelled);
            }
            () if self.is_mixed() => Domain::Json(JsonForm::Verbatim),
            () if self.booleans && !self.has_letter => Domain::Bool,
            // PostgreSQL prints booleans as `t` and `f`.
            () if self.booleans => return (vec![Domain::Text(self.text()), Domain::Bool], false),
            // No type has all of these numbers, and as text they would be strings.
            () if !self.is_text && (self.json[1] || self.json[2]) => Domain::Json(JsonForm::Verbatim),
            () if self.uuids => Domain::Uuid,
            () if let Some(digits) = self.times => Domain::Temporal(TemporalDomain::time_of_day(digits)),
            () => Domain::Text(self.text()),
        };
        (vec![only], false)
    }

    /// What the values are taken for. `None` if all are NULL.
    pub fn kind(&self) -> Option<&'static str> {
        Some(match self.holds().0.first()? {
            Domain::Bool => "boolean",
            Domain::Int(_) => "integer",
            Domain::Decimal(_) => "decimal",
            Domain::Float(_) => "double",
            Domain::Temporal(TemporalDomain { kind: TemporalKind::Date, .. }) => "date",
            Domain::Temporal(TemporalDomain { kind: TemporalKind::Time, .. }) => "time",
            Domain::Temporal(TemporalDomain { kind: TemporalKind::Timestamp, .. }) => "timestamp",
            Domain::Temporal(_) | Domain::Zoned(_) => "timestamp with offset",
            Domain::Uuid => "uuid",
            Domain::Json(_) => "json",
            _ => "text",
        })
    }

    /// The column, in a table of so many rows.
    pub fn column(&self, name: String, rows: u64, is_json: bool, notation: &Notation) -> Column {
        let ty = ColumnType::new(self.kind().unwrap_or("text"), Domain::Text(self.text()));
        let (holds, is_spelled) = self.holds();
        let hint = self
            .hint
            .clone()
            .or(self.odd_first.clone().filter(|_| self.is_typed() && self.values > 2))
            .filter(|hint| ty.name == "text" && !(is_json && hint.contains("--null")));
        let mut column = Column::new(name, ty, self.values < rows);
        column.traits.written =
            Some(Box::new(Written { is_json, holds, notation: notation.clone(), is_spelled, hint }));
        column
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KINDS: [&[&str]; 5] = [
        &["0", "7", "-12", "0.00", "-0", "-0.0", "0.5", "123456.75", "1e-3", "NaN", "12345678901234567890"],
        &["2024-02-29", "0001-01-01", "9999-12-31", "2024-01-01 10:00:00.5", "2024-01-01T10:00:00Z", "infinity"],
        &["", "a ", "some words", "007", "2023-02-29", "NULL", "1,5"],
        &["t", "false", "10:00:00", "123e4567-e89b-12d3-a456-426614174000"],
        &["é", "ééééééééé", "a\0"],
    ];

    #[test]
    fn values_show_the_same_whether_added_singly_or_together() {
        let (mut random, mut spellings) = (fastrand::Rng::with_seed(7), Spellings::new(Notation::default()).unwrap());
        for _ in 0..3000 {
            let (usual, mut singly, mut together) = (random.choice(KINDS).unwrap(), Seen::default(), Seen::default());
            for _ in 0..3 {
                let text = |_| {
                    let kind = if random.u8(..12) == 0 { random.choice(KINDS).unwrap() } else { usual };
                    random.choice(kind).unwrap().as_bytes()
                };
                let texts = Vec::from_iter((0..5).map(text));
                let are_tame = texts.concat().iter().all(|byte| (1..0x80).contains(byte));
                texts.iter().for_each(|text| singly.add(text, &mut spellings));
                together.add_all(texts.iter().copied(), are_tame, &mut spellings);
                assert_eq!(format!("{singly:?}"), format!("{together:?}"));
            }
        }
    }
}
