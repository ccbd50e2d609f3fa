//! Numbers as people write them: with a culture's marks, grouped, padded or signed.

use super::Culture;
use crate::value::number::{self, Number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NumberFormat {
    culture: Culture,
    grouped: bool,
    least_whole: usize,
    least_decimals: usize,
    /// `None` without a format, when every decimal is written.
    pub most_decimals: Option<u16>,
}

impl NumberFormat {
    /// The format is one such as `#,##0.00`.
    pub fn new(format: Option<&str>, culture: Culture) -> Result<Self, String> {
        let Some(format) = format else {
            return Ok(Self { culture, grouped: false, least_whole: 1, least_decimals: 0, most_decimals: None });
        };
        let (whole, decimals) = format.split_once('.').unwrap_or((format, ""));
        let is_made_of = |text: &str, marks: &str| text.len() <= 100 && text.chars().all(|c| marks.contains(c));
        if whole.is_empty() || !is_made_of(whole, "#,0") || !is_made_of(decimals, "0#") {
            return Err("a number's format has only 0, #, commas and a point, as in #,##0.00".to_owned());
        }
        let zeros = |text: &str| text.matches('0').count();
        let most_decimals = u16::try_from(decimals.len()).ok();
        Ok(Self {
            culture,
            grouped: whole.contains(','),
            least_whole: zeros(whole).max(1),
            least_decimals: zeros(decimals),
            most_decimals,
        })
    }

    /// People type a plain blank or apostrophe for the typographer's.
    fn is_group_mark(&self, c: char) -> bool {
        let own = self.culture.group_mark();
        own.contains(c)
            || (c.is_whitespace() && own.contains(char::is_whitespace))
            || ("'’".contains(c) && "'’".contains(own) && !own.is_empty())
    }

    /// Appends the canonical text. Groups must be whole, so that `1.5` is no number where the point groups digits.
    pub fn read(&self, text: &str, out: &mut Vec<u8>) -> Option<()> {
        if number::parse_special(text.as_bytes()).is_some() {
            out.extend(text.bytes());
            return Some(());
        }
        let size = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
        let (size, exponent) = size.split_at(size.find(['e', 'E']).unwrap_or(size.len()));
        let (whole, decimals) =
            size.split_once(self.culture.decimal_mark()).map_or((size, None), |(whole, rest)| (whole, Some(rest)));
        let (count, start) = (whole.split(|c| self.is_group_mark(c)).count(), out.len());
        let is_whole_group = |(place, group): (usize, &str)| match place {
            _ if count == 1 => true,
            0 => (1..=3).contains(&group.len()) && !group.starts_with('0'),
            _ => group.len() == 3 || (group.len() == 2 && place + 1 < count && self.culture.has_pairs()),
        };
        let digits = whole.chars().filter(|c| !self.is_group_mark(*c));
        let is_plain = digits.clone().chain(decimals.unwrap_or_default().chars()).all(|c| c.is_ascii_digit());
        (is_plain
            && size.contains(|c: char| c.is_ascii_digit())
            && whole.split(|c| self.is_group_mark(c)).enumerate().all(is_whole_group))
        .then_some(())?;
        out.extend(text.starts_with(['-', '−']).then_some(b'-'));
        let first_digit = out.len();
        out.extend(digits.skip_while(|digit| *digit == '0').filter_map(|digit| u8::try_from(digit).ok()));
        out.extend((out.len() == first_digit).then_some(b'0'));
        out.extend(decimals.iter().flat_map(|decimals| ".".bytes().chain(decimals.bytes())).chain(exponent.bytes()));
        Number::parse(&out[start..]).map(drop)
    }

    /// With a format, the text has no exponent and no surplus decimal.
    pub fn write(&self, text: &str, out: &mut Vec<u8>) {
        if self.most_decimals.is_none() || number::parse_special(text.as_bytes()).is_some() {
            return out.extend(text.replace('.', self.culture.decimal_mark()).bytes());
        }
        let size = text.trim_start_matches('-');
        let (whole, decimals) = size.split_once('.').unwrap_or((size, ""));
        let whole = format!("{whole:0>width$}", width = self.least_whole);
        out.extend(text[..text.len() - size.len()].bytes());
        for (place, digit) in whole.bytes().enumerate() {
            if self.grouped && place > 0 && (whole.len() - place).is_multiple_of(3) {
                out.extend(self.culture.group_mark().bytes());
            }
            out.push(digit);
        }
        let decimals = format!("{:0<width$}", decimals.trim_end_matches('0'), width = self.least_decimals);
        if !decimals.is_empty() {
            out.extend(self.culture.decimal_mark().bytes().chain(decimals.bytes()));
        }
    }
}
