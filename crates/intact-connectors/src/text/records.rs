//! Cutting a delimited file into rows and fields.
//!
//! CSV libraries do not say whether a field was in quotes, which is all that tells an empty string from NULL.

use std::io::Read;
use std::ops::Range;

use memchr::memmem::{self, Finder};

use super::format::Format;
use super::input::Input;
use super::plain::{self, PlainRows};

#[derive(Clone, Debug)]
pub(crate) struct Field {
    range: Range<usize>,
    pub quoted: bool,
}

pub(crate) struct Records<R> {
    /// The current row is `start..end` of its text.
    pub input: Input<R>,
    /// The lines that are still to be left out before the first row.
    pub to_skip: u64,
    /// What makes the next character in quotes a plain one, beside a doubled quote.
    escape: u8,
    start: usize,
    end: usize,
    pub fields: Vec<Field>,
    /// The line on which the current row starts, from 1. Where rows do not end lines, each counts as one.
    pub line: u64,
    quotes: bool,
    /// The current row is one line, with no quote in it.
    is_plain: bool,
    /// Room for cutting many rows at once.
    starts: Vec<usize>,
    /// Among the lines up to here is one that must be cut by itself.
    singly_until: usize,
    delimiter: Finder<'static>,
    terminator: Finder<'static>,
    /// The terminator with CR LF, until the first row has shown which of the two the file has.
    with_return: Option<Vec<u8>>,
    /// The file's rows end in a line feed alone, where CR LF would have been taken too.
    chose_line_feed: bool,
}

/// `Ok(None)` asks for more text.
type Cut = Result<Option<usize>, String>;

impl<R: Read> Records<R> {
    pub fn new(input: R, format: &Format) -> Self {
        let end = &format.row_terminator;
        Self {
            input: Input::new(input, format.encoding),
            to_skip: format.skip_lines,
            escape: format.escape,
            start: 0,
            end: 0,
            fields: Vec::new(),
            line: 1,
            quotes: format.quotes,
            is_plain: false,
            starts: Vec::new(),
            singly_until: 0,
            delimiter: Finder::new(&format.delimiter).into_owned(),
            terminator: Finder::new(end).into_owned(),
            with_return: (format.any_line_end && end.contains('\n') && !end.contains('\r'))
                .then(|| end.replace('\n', "\r\n").into()),
            chose_line_feed: false,
        }
    }

    pub fn bytes(&self, field: &Field) -> &[u8] {
        &self.input.text[field.range.clone()]
    }

    /// Moves to the next row, and says whether there is one. `width` is the number of fields that it should have.
    pub fn next(&mut self, width: usize) -> Result<bool, String> {
        let mut first_blank = None;
        self.skip_lines()?;
        loop {
            self.pass_row();
            self.end = loop {
                if self.input.ended && self.start == self.input.text.len() {
                    return Ok(false);
                }
                self.fields.clear();
                match if self.quotes { self.cut_csv()? } else { self.cut_bcp(width)? } {
                    Some(end) => break end,
                    None => self.fill()?,
                }
            };
            let is_blank =
                matches!(self.fields.as_slice(), [only] if !only.quoted && self.bytes(only).trim_ascii().is_empty());
            match first_blank {
                // With one column, an empty line is a NULL.
                _ if is_blank && width != 1 => first_blank = first_blank.or(Some(self.line)),
                // Without quotes, it may be the line end of a value beside it.
                Some(line) if !self.quotes => {
                    self.line = line;
                    return Err("the line is empty, so a value next to it may hold the row terminator".to_owned());
                }
                _ if self.is_plain => return Ok(true),
                _ => {
                    self.undouble_quotes();
                    return Ok(true);
                }
            }
        }
    }

    /// Moves past the next few rows, if they are plain, and gives them with the line of the first.
    pub(super) fn next_plain(&mut self, width: usize) -> Option<(PlainRows<'_>, u64)> {
        let &[delimiter] = self.delimiter.needle() else { return None };
        // With one column, a blank line is a row.
        if !self.quotes || width < 2 || self.input.is_ill_formed || self.end < self.singly_until {
            return None;
        }
        self.pass_row();
        let lines = Some(plain::first_lines(&self.input.text[self.end..])).filter(|lines| !lines.is_empty())?;
        self.singly_until = self.end + lines.len();
        let (rows, line) = (PlainRows::cut(lines, delimiter, width, &mut self.starts)?, self.line);
        (self.start, self.end, self.line) = (self.singly_until, self.singly_until, line + rows.len() as u64);
        Some((rows, line))
    }

    fn pass_row(&mut self) {
        let row = &self.input.text[self.start..self.end];
        let ends = if self.is_plain { 1 } else { memchr::memchr_iter(b'\n', row).count() };
        self.line += ends.max(usize::from(!row.is_empty())) as u64;
        (self.start, self.is_plain) = (self.end, false);
    }

    fn fill(&mut self) -> Result<(), String> {
        (self.end, self.singly_until) = (0, 0);
        self.input.fill(std::mem::take(&mut self.start))
    }

    /// A title's quotes need not pair up, so it is left out by its lines.
    fn skip_lines(&mut self) -> Result<(), String> {
        while self.to_skip > 0 {
            let rest = &self.input.text[self.start..];
            match memchr::memchr2(b'\n', b'\r', rest).filter(|at| self.input.ended || at + 1 < rest.len()) {
                Some(at) => self.start += at + 1 + usize::from(rest[at..].starts_with(b"\r\n")),
                None if self.input.ended => (self.start, self.to_skip) = (self.input.text.len(), 1),
                None => {
                    self.fill()?;
                    continue;
                }
            }
            (self.end, self.line, self.to_skip) = (self.start, self.line + 1, self.to_skip - 1);
        }
        Ok(())
    }

    /// Cuts a row that has no quotes, where the delimiter is one byte.
    #[inline]
    fn cut_plain(&mut self) -> Option<usize> {
        let (&[delimiter], rest) = (self.delimiter.needle(), &self.input.text[self.start..]) else { return None };
        let length = memchr::memchr3(b'\n', b'\r', b'"', rest)?;
        let end = match rest[length..] {
            [b'\r', b'\n', ..] => length + 2,
            [b'\n', ..] => length + 1,
            _ => return None,
        };
        let mut from = self.start;
        let mut cut = |at: usize| {
            let end = self.start + at;
            self.fields.push(Field { range: std::mem::replace(&mut from, end + 1)..end, quoted: false });
        };
        plain::find_ends(&rest[..length], delimiter, &mut cut);
        cut(length);
        self.is_plain = true;
        Some(self.start + end)
    }

    fn cut_csv(&mut self) -> Cut {
        if let Some(end) = self.cut_plain() {
            return Ok(Some(end));
        }
        let (text, delimiter, mut at) = (&self.input.text, self.delimiter.needle(), self.start);
        loop {
            let quoted = text.get(at) == Some(&b'"');
            let from = at + usize::from(quoted);
            at = from;
            let to = loop {
                let found = if quoted {
                    memchr::memchr2(b'"', self.escape, &text[at..])
                } else {
                    memchr::memchr3(delimiter[0], b'\n', b'\r', &text[at..])
                };
                at = found.map_or(text.len(), |found| at + found);
                match &text[at..] {
                    // What follows decides what this is.
                    rest if !self.input.ended && rest.len() < delimiter.len() + 2 => return Ok(None),
                    [] if quoted => return Err("a quote opens in this row, and is never closed".to_owned()),
                    [b'"', b'"', ..] if quoted => at += 2,
                    [first, second, ..] if quoted && *first != b'"' && [b'"', self.escape].contains(second) => at += 2,
                    [first, ..] if quoted && *first != b'"' => at += 1,
                    rest @ [first, ..] if !quoted && *first == delimiter[0] && !rest.starts_with(delimiter) => at += 1,
                    _ => break at,
                }
            };
            self.fields.push(Field { range: from..to, quoted });
            at += usize::from(quoted);
            match &text[at..] {
                rest if rest.starts_with(delimiter) => at += delimiter.len(),
                [b'\r', b'\n', ..] => return Ok(Some(at + 2)),
                [b'\r' | b'\n', ..] => return Ok(Some(at + 1)),
                [] => return Ok(Some(at)),
                [other @ (b';' | b'\t' | b'|' | b','), ..] => {
                    let mark = other.escape_ascii();
                    return Err(format!(
                        "`{mark}` follows the quote that closes field {}, as with --delimiter '{mark}'",
                        self.fields.len()
                    ));
                }
                _ => return Err(format!("field {} goes on after its closing quote", self.fields.len())),
            }
        }
    }

    /// Shortens each quoted field where it lies. The row's line ends stay countable, since what is left over is blanked.
    fn undouble_quotes(&mut self) {
        for field in self.fields.iter_mut().filter(|field| field.quoted) {
            let bytes = &mut self.input.text[field.range.clone()];
            let Some(first) = memchr::memchr2(b'"', self.escape, bytes) else { continue };
            let (mut from, mut to) = (first, first);
            while from < bytes.len() {
                let marks = [b'"', self.escape];
                from += usize::from(
                    marks.contains(&bytes[from]) && bytes.get(from + 1).is_some_and(|next| marks.contains(next)),
                );
                bytes[to] = bytes[from];
                (from, to) = (from + 1, to + 1);
            }
            bytes[to..].fill(b' ');
            field.range.end = field.range.start + to;
        }
    }

    /// Chooses between LF and CR LF by the first row, and says whether it has been seen.
    fn choose_line_end(&mut self) -> bool {
        let Some(with_return) = &self.with_return else { return true };
        let rest = &self.input.text[self.start..];
        let returns = match (memmem::find(rest, with_return), self.terminator.find(rest)) {
            (None, None) => return self.input.ended,
            (Some(crlf), lf) => lf.is_none_or(|lf| crlf < lf),
            (None, _) => false,
        };
        if returns {
            self.terminator = Finder::new(with_return).into_owned();
        }
        (self.with_return, self.chose_line_feed) = (None, !returns && self.terminator.needle() == b"\n");
        true
    }

    /// A row terminator always ends a row. `bcp` lets one stand in a value, but then two short rows would pass for one.
    fn cut_bcp(&mut self, width: usize) -> Cut {
        if !self.choose_line_end() {
            return Ok(None);
        }
        let (rest, terminator) = (&self.input.text[self.start..], self.terminator.needle());
        // Where fields and rows end alike, only their number tells the two apart.
        let passed = if terminator == self.delimiter.needle() { width.saturating_sub(1) } else { 0 };
        // An editor may have dropped the line end that follows a terminator's own characters.
        let without_line_end = Some(terminator.trim_ascii_end()).filter(|marks| !marks.is_empty());
        let (length, end) = match self.terminator.find_iter(rest).nth(passed) {
            Some(found) => (found, found + terminator.len()),
            None if !self.input.ended => return Ok(None),
            None if let Some(row) = without_line_end.and_then(|marks| rest.strip_suffix(marks)) => {
                (row.len(), rest.len())
            }
            None if rest.trim_ascii().is_empty() && width != 1 => (0, rest.len()),
            None => {
                return Err(
                    "the file ends before this row's terminator, so it was cut short or its rows end otherwise"
                        .to_owned(),
                );
            }
        };
        if self.chose_line_feed && rest[..length].ends_with(b"\r") {
            return Err(
                "this row ends in CR LF and the first in LF; say which ends a row, as 0x0d0a or 0x0a".to_owned()
            );
        }
        let mut from = self.start;
        for found in self.delimiter.find_iter(&rest[..length]).chain([length]) {
            self.fields.push(Field { range: from..self.start + found, quoted: false });
            from = self.start + found + self.delimiter.needle().len();
        }
        Ok(Some(self.start + end))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::text::TextFormat;

    type Row = (u64, Vec<Vec<u8>>);

    /// Each row with its line, how the text ends, and how many of the rows came together.
    fn rows(text: &[u8], width: usize, takes_many: bool) -> (Vec<Row>, Result<u64, String>, usize) {
        let format = TextFormat::default().for_file(Path::new("t.csv")).unwrap();
        let (mut records, mut rows, mut together) = (Records::new(text, &format), Vec::new(), 0);
        loop {
            match records.next(width) {
                Ok(true) => {
                    rows.push((records.line, records.fields.iter().map(|it| records.bytes(it).into()).collect()))
                }
                end => return (rows, end.map(|_| records.line), together),
            }
            while takes_many && let Some((plain, line)) = records.next_plain(width) {
                let field = |row: usize, place| plain.column(place).nth(row).unwrap().to_vec();
                let fields = |row: usize| Vec::from_iter((0..width).map(|place| field(row, place)));
                assert!((0..plain.len()).all(|row| !fields(row).concat().is_empty()));
                assert!((0..width).all(|place| plain.column(place).len() == plain.len()));
                rows.extend((line..).zip((0..plain.len()).map(fields)));
                together += plain.len();
            }
        }
    }

    #[test]
    fn rows_are_the_same_whether_cut_singly_or_together() {
        let (mut random, mut together) = (fastrand::Rng::with_seed(7), 0);
        let odd = ["\"a,\n\"\"b\"", "\"\"", "a\"b", "\r", "\n", "\r\n", ",", " ", "\0", "é", "\"open"];
        for round in 0..300 {
            let (width, rarity, mut text) = (random.usize(1..6), random.usize(2..400), String::new());
            for _ in 0..if round == 0 { 9000 } else { random.usize(..200) } {
                let field = |_| match random.usize(..rarity) {
                    0 if round > 0 => random.choice(odd).unwrap().to_owned(),
                    _ => "7".repeat(random.choice([0, 1, 1, 9, 63, 70]).unwrap()),
                };
                text += &Vec::from_iter((0..width).map(field)).join(",");
                text += if round % 3 == 0 || random.usize(..rarity) == 0 { "\r\n" } else { "\n" };
            }
            let text = if round % 5 == 1 { text.trim_end() } else { &text }.as_bytes();
            let (singly, mixed) = (rows(text, width, false), rows(text, width, true));
            assert_eq!((singly.0, singly.1), (mixed.0, mixed.1), "round {round}");
            together += mixed.2;
        }
        assert!(together > 2000, "{together}");
    }
}
