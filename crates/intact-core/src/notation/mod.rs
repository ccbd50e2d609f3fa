//! Other ways to write a value than its canonical text: formats and cultures.

mod culture;
mod date;
mod number;
mod pattern;
#[cfg(test)]
mod tests;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::domain::{Domain, TemporalKind};
use crate::value::calendar::{self, DAY, Parsed, Style};
use crate::value::interval::Interval;
use crate::value::{span, zoned};
pub use culture::Culture;
use date::{DateFormat, Reading};
use number::NumberFormat;

/// Each unit of a Unix time, with the decimals that it takes to reach nanoseconds.
const UNITS: [(&str, u32); 4] = [("seconds", 9), ("milliseconds", 6), ("microseconds", 3), ("nanoseconds", 0)];
/// The times that may follow a culture's date.
const CLOCKS: [&str; 5] = ["H:mm", "H:mm:ss.FFFFFFFFFK", "H:mm:ss.FFFFFFFFF zzz", "h:mm tt", "h:mm:ss.FFFFFFFFF tt"];

/// How a column's values are written as text, where that is not canonical.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notation {
    pub culture: Option<Culture>,
    /// One column's own, for whatever kind of value it has. It wins over those below.
    pub format: Option<String>,
    /// For dates and timestamps, each tried in turn.
    pub dates: Vec<String>,
    /// In their place, for values with an offset.
    pub offset_date: Option<String>,
    pub span: Option<String>,
    /// The texts for true and false, with a slash between.
    pub boolean: Option<String>,
}

impl Notation {
    /// The same text for the same notation, in every release.
    pub(crate) fn spelled(&self) -> String {
        let Self { culture, format, dates, offset_date, span, boolean } = self;
        let culture = culture.map(|culture| culture.to_string());
        serde_json::json!([culture, format, dates, offset_date, span, boolean]).to_string()
    }
}

/// One way of writing one kind of value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spelling(Form);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Date {
        formats: Vec<DateFormat>,
        kind: TemporalKind,
        /// Days stay apart from hours.
        is_interval: bool,
        takes_iso: bool,
    },
    Number(NumberFormat),
    Boolean([String; 2]),
    Guid {
        around: [&'static str; 2],
        hyphens: bool,
    },
    Hex,
    Base64,
    /// `\x` and hexadecimal; or else base64, or `0x` and hexadecimal.
    Marked {
        or_base64: bool,
    },
}

impl Notation {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// This notation, with what it leaves open taken from `other`.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        Self {
            culture: self.culture.or(other.culture),
            format: self.format.clone().or_else(|| other.format.clone()),
            dates: if self.dates.is_empty() { &other.dates } else { &self.dates }.clone(),
            offset_date: self.offset_date.clone().or_else(|| other.offset_date.clone()),
            span: self.span.clone().or_else(|| other.span.clone()),
            boolean: self.boolean.clone().or_else(|| other.boolean.clone()),
        }
    }

    /// The decimals of the Unix time that the format names, if it names one.
    pub fn unit(&self) -> Option<u32> {
        UNITS.iter().find(|(name, _)| Some(*name) == self.format.as_deref()).map(|(_, decimals)| *decimals)
    }

    /// How values of the domain are read, or else written. `None` for their canonical text.
    pub fn spelling(&self, domain: &Domain, reading: bool) -> Result<Option<Spelling>, String> {
        let (format, culture) = (self.format.as_deref(), self.culture.unwrap_or_default());
        let wrong = |expected: &str| format!("the format `{}` is not {expected}", format.unwrap_or_default());
        let form = match (domain, format) {
            (Domain::Temporal(_) | Domain::Zoned(_) | Domain::Interval { .. } | Domain::Span(_), _) => {
                self.date_form(domain, reading)?
            }
            (Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_), _)
                if format.is_some() || self.culture.is_some() =>
            {
                Some(Form::Number(NumberFormat::new(format, culture)?))
            }
            (Domain::Bool, _) if let Some(both) = format.or(self.boolean.as_deref().filter(|_| !reading)) => {
                let pair = both.split_once('/').filter(|(yes, no)| yes.to_lowercase() != no.to_lowercase());
                let (yes, no) = pair.ok_or_else(|| wrong("a boolean's two texts, as in Y/N"))?;
                Some(Form::Boolean([no.to_owned(), yes.to_owned()]))
            }
            (Domain::Uuid, Some("D" | "N")) => Some(Form::Guid { around: ["", ""], hyphens: format == Some("D") }),
            (Domain::Uuid, Some("B")) => Some(Form::Guid { around: ["{", "}"], hyphens: true }),
            (Domain::Uuid, Some("P")) => Some(Form::Guid { around: ["(", ")"], hyphens: true }),
            (Domain::Uuid, Some(_)) => return Err(wrong("one of D, N, B and P")),
            (Domain::Binary(_) | Domain::Spatial(_), Some("hex")) => Some(Form::Hex),
            (Domain::Binary(_) | Domain::Spatial(_), Some("base64")) => Some(Form::Base64),
            (Domain::Binary(_), Some("utf-8")) | (_, None) => None,
            (Domain::Binary(_) | Domain::Spatial(_), Some(_)) => return Err(wrong("one of hex, base64 and utf-8")),
            (_, Some(_)) => return Err(wrong("for any value of this type; cast the column too")),
        };
        Ok(form.map(Spelling))
    }

    fn date_form(&self, domain: &Domain, reading: bool) -> Result<Option<Form>, String> {
        let kind = match domain {
            Domain::Temporal(time) => time.kind,
            Domain::Zoned(_) => TemporalKind::Instant,
            _ => TemporalKind::Time,
        };
        let (is_span, culture) = (kind == TemporalKind::Time, self.culture.unwrap_or_default());
        let mut formats: Vec<String> = match (&self.format, kind) {
            (Some(own), _) => vec![own.clone()],
            (_, TemporalKind::Time) => self.span.iter().cloned().collect(),
            (_, TemporalKind::Instant) if self.offset_date.is_some() => self.offset_date.iter().cloned().collect(),
            _ => self.dates.clone(),
        };
        if formats == ["c"] {
            formats = [r"hh\:mm\:ss\.FFFFFFFFF", r"d\.hh\:mm\:ss\.FFFFFFFFF"].map(str::to_owned).into();
        } else if formats.is_empty() && reading && self.culture.is_some() {
            let date = if is_span { String::new() } else { culture.date_format() };
            let clocks = CLOCKS.iter().filter(|clock| !is_span || !clock.contains(['K', 'z']));
            formats = clocks
                .map(|clock| format!("{date} {clock}").trim().to_owned())
                .chain((!is_span).then(|| date.clone()))
                .collect();
        }
        let compile = |format: &String| {
            let compiled = DateFormat::new(format, culture, is_span);
            let complete = |own: DateFormat| {
                if is_span || !reading || own.has("y") { Ok(own) } else { Err("it has no year".to_owned()) }
            };
            compiled.and_then(complete).map_err(|why| format!("the format `{format}` cannot be used: {why}"))
        };
        let formats = formats.iter().map(compile).collect::<Result<Vec<_>, _>>()?;
        let takes_iso = self.format.is_none() && !formats.iter().any(DateFormat::swaps_iso);
        let is_interval = !matches!(domain, Domain::Temporal(_) | Domain::Zoned(_));
        Ok((!formats.is_empty()).then_some(Form::Date { formats, kind, is_interval, takes_iso }))
    }
}

impl Spelling {
    /// How files have bytes, unless the user says otherwise.
    pub fn of_bytes_in_file(is_json: bool) -> Self {
        Self(Form::Marked { or_base64: is_json })
    }

    pub fn is_for_numbers(&self) -> bool {
        matches!(self.0, Form::Number(_))
    }

    /// The most decimals that it writes of a number, if there is a limit.
    pub fn decimals(&self) -> Option<u16> {
        if let Form::Number(format) = &self.0 { format.most_decimals } else { None }
    }

    /// Whether it writes all of every value of the domain that it can write at all.
    pub fn keeps(&self, domain: &Domain) -> bool {
        let Form::Date { formats, kind, .. } = &self.0 else { return true };
        let (unit, has_offset) = match domain {
            Domain::Temporal(time) if *kind != TemporalKind::Time => (time.unit(), false),
            Domain::Zoned(zoned) if !zoned.regions => (zoned.instant.unit(), true),
            _ => return false,
        };
        formats.iter().any(|format| format.keeps(unit, has_offset))
    }

    /// Appends the canonical text of what is written, or for bytes those bytes. `None` if it is not written this way.
    pub fn read(&self, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let text = str::from_utf8(text).ok()?;
        match &self.0 {
            Form::Date { formats, kind, is_interval, takes_iso } => {
                match formats.iter().find_map(|format| format.read(text)) {
                    Some(Reading { local, .. }) if *is_interval => span::to_interval(local, false)?.write(out),
                    Some(Reading { local, offset: Some(offset) }) => zoned::write(local, offset, None, out),
                    Some(Reading { local, .. }) if *kind == TemporalKind::Time => {
                        calendar::write(*kind, local, Style::Iso, out)
                    }
                    Some(Reading { local, .. })
                        if local % DAY == 0
                            && !formats.iter().any(|format| format.has("hH") && format.read(text).is_some()) =>
                    {
                        calendar::write(TemporalKind::Date, local, Style::Iso, out)
                    }
                    Some(Reading { local, .. }) => calendar::write(TemporalKind::Timestamp, local, Style::Iso, out),
                    None => takes_iso.then(|| out.extend(text.bytes()))?,
                }
            }
            Form::Number(format) => format.read(text, out)?,
            Form::Boolean(texts) => out.push(if text.to_lowercase() == texts[1].to_lowercase() {
                b'1'
            } else {
                (text.to_lowercase() == texts[0].to_lowercase()).then_some(b'0')?
            }),
            Form::Guid { around: [open, close], .. } => {
                out.extend(text.strip_prefix(open)?.strip_suffix(close)?.bytes())
            }
            Form::Marked { or_base64: true } if !text.starts_with("\\x") => {
                BASE64_STANDARD.decode_vec(text, out).ok()?
            }
            Form::Base64 => BASE64_STANDARD.decode_vec(text, out).ok()?,
            Form::Hex | Form::Marked { .. } => {
                let digits = ["\\x", "0x", "0X"].iter().find_map(|mark| text.strip_prefix(mark));
                out.extend(hex::decode(digits.or((self.0 == Form::Hex || text.is_empty()).then_some(text))?).ok()?);
            }
        }
        Some(())
    }

    /// Appends a value, given as [`read`](Self::read) gives it, and says whether all of it reads back.
    /// `None` for one that cannot be written this way at all.
    pub fn write(&self, value: &[u8], out: &mut Vec<u8>) -> Option<bool> {
        match &self.0 {
            Form::Date { formats, kind, is_interval, .. } => {
                return write_date(formats, *kind, *is_interval, value, out);
            }
            Form::Number(format) => format.write(str::from_utf8(value).ok()?, out),
            Form::Boolean(texts) => out.extend(texts[usize::from(value == b"true")].bytes()),
            Form::Guid { around: [open, close], hyphens } => out.extend(
                open.bytes().chain(value.iter().copied().filter(|c| *hyphens || *c != b'-')).chain(close.bytes()),
            ),
            Form::Base64 => out.extend(BASE64_STANDARD.encode(value).bytes()),
            Form::Hex | Form::Marked { .. } => out.extend(hex::encode(value).bytes()),
        }
        Some(true)
    }
}

/// By the first format that keeps the whole value, or else by the first of all.
fn write_date(
    formats: &[DateFormat],
    kind: TemporalKind,
    is_interval: bool,
    value: &[u8],
    out: &mut Vec<u8>,
) -> Option<bool> {
    let (text, region) = zoned::split_region(value);
    let parsed = match is_interval {
        true => Parsed { local: span::from_interval(Interval::parse(text)?, false)?, offset: 0 },
        false => calendar::parse(kind, text).filter(|parsed| !calendar::is_irregular(parsed.local))?,
    };
    let (start, is_zoned) = (out.len(), kind == TemporalKind::Instant);
    for format in formats {
        format.write(parsed, is_zoned, out)?;
        let back = format.read(str::from_utf8(&out[start..]).ok()?);
        if region.is_none()
            && back.is_some_and(|back| (back.local, back.offset.unwrap_or(0)) == (parsed.local, parsed.offset))
        {
            return Some(true);
        }
        out.truncate(start);
    }
    formats.first()?.write(parsed, is_zoned, out).map(|()| false)
}
