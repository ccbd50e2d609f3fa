//! Cutting an exported file into rows and fields.
//!
//! CSV libraries do not say whether a field was in quotes, which is all that tells an empty string from NULL.

use std::io::Read;
use std::ops::Range;

use memchr::memmem::{self, Finder};

use super::format::Format;
use crate::encoding::Decoder;

/// No engine holds a larger value. A longer row has an open quote or the wrong terminator.
const MAX_ROW_BYTES: usize = 1 << 30;
const CHUNK_BYTES: usize = 1 << 18;

#[derive(Clone, Debug)]
pub(super) struct Field {
    range: Range<usize>,
    pub quoted: bool,
}

pub(super) struct Records<R> {
    input: R,
    pub decoder: Decoder,
    ended: bool,
    chunk: Vec<u8>,
    /// Decoded text. The current row is `start..end`.
    text: Vec<u8>,
    start: usize,
    end: usize,
    pub fields: Vec<Field>,
    /// The line on which the current row starts, from 1.
    pub line: u64,
    quotes: bool,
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
            input,
            decoder: format.encoding.decoder(),
            ended: false,
            chunk: Vec::new(),
            text: Vec::new(),
            start: 0,
            end: 0,
            fields: Vec::new(),
            line: 1,
            quotes: format.quotes,
            delimiter: Finder::new(&format.delimiter).into_owned(),
            terminator: Finder::new(end).into_owned(),
            with_return: (format.any_line_end && end.contains('\n') && !end.contains('\r'))
                .then(|| end.replace('\n', "\r\n").into()),
            chose_line_feed: false,
        }
    }

    pub fn bytes(&self, field: &Field) -> &[u8] {
        &self.text[field.range.clone()]
    }

    /// Moves to the next row, and says whether there is one. `width` is the number of fields that it should have.
    pub fn next(&mut self, width: usize) -> Result<bool, String> {
        loop {
            let row = &self.text[self.start..self.end];
            self.line += memchr::memchr_iter(b'\n', row).count().max(usize::from(row.ends_with(b"\r"))) as u64;
            self.start = self.end;
            self.end = loop {
                if self.ended && self.start == self.text.len() {
                    return Ok(false);
                }
                self.fields.clear();
                match if self.quotes { self.cut_csv()? } else { self.cut_bcp(width)? } {
                    Some(end) => break end,
                    None => self.fill()?,
                }
            };
            // With one column, an empty line is a NULL.
            let is_blank = width != 1
                && matches!(self.fields.as_slice(), [only] if !only.quoted && self.bytes(only).trim_ascii().is_empty());
            if !is_blank {
                self.undouble_quotes();
                return Ok(true);
            }
        }
    }

    /// Reads at least as much again as the unfinished row has, so that no row is searched more than twice over.
    fn fill(&mut self) -> Result<(), String> {
        self.text.drain(..self.start);
        (self.start, self.end) = (0, 0);
        if self.text.len() > MAX_ROW_BYTES {
            return Err("the row is over 1 GiB, so a quote is open or the row terminator is another".to_owned());
        }
        let wanted = self.text.len() + CHUNK_BYTES.max(self.text.len()).min(MAX_ROW_BYTES + 1 - self.text.len());
        while !self.ended && self.text.len() < wanted {
            self.chunk.clear();
            let read = self
                .input
                .by_ref()
                .take(CHUNK_BYTES as u64)
                .read_to_end(&mut self.chunk)
                .map_err(|error| error.to_string())?;
            self.ended = read < CHUNK_BYTES;
            self.decoder.decode(&self.chunk, self.ended, &mut self.text);
        }
        Ok(())
    }

    fn cut_csv(&mut self) -> Cut {
        let (text, delimiter, mut at) = (&self.text, self.delimiter.needle(), self.start);
        loop {
            let quoted = text.get(at) == Some(&b'"');
            let from = at + usize::from(quoted);
            at = from;
            let to = loop {
                let found = if quoted {
                    memchr::memchr(b'"', &text[at..])
                } else {
                    memchr::memchr3(delimiter[0], b'\n', b'\r', &text[at..])
                };
                at = found.map_or(text.len(), |found| at + found);
                match &text[at..] {
                    // What follows decides what this is.
                    rest if !self.ended && rest.len() < delimiter.len() + 2 => return Ok(None),
                    [] if quoted => return Err("a quote opens in this row, and is never closed".to_owned()),
                    [b'"', b'"', ..] if quoted => at += 2,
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
                _ => return Err(format!("field {} goes on after its closing quote", self.fields.len())),
            }
        }
    }

    /// Shortens each quoted field where it lies. The row's line ends stay countable, since what is left over is blanked.
    fn undouble_quotes(&mut self) {
        for field in self.fields.iter_mut().filter(|field| field.quoted) {
            let bytes = &mut self.text[field.range.clone()];
            let Some(first) = memchr::memchr(b'"', bytes) else { continue };
            let (mut from, mut to) = (first, first);
            while from < bytes.len() {
                bytes[to] = bytes[from];
                (from, to) = (from + 1 + usize::from(bytes[to] == b'"'), to + 1);
            }
            bytes[to..].fill(b' ');
            field.range.end = field.range.start + to;
        }
    }

    /// Chooses between LF and CR LF by the first row, and says whether it has been seen.
    fn choose_line_end(&mut self) -> bool {
        let Some(with_return) = &self.with_return else { return true };
        let rest = &self.text[self.start..];
        let returns = match (memmem::find(rest, with_return), self.terminator.find(rest)) {
            (None, None) => return self.ended,
            (Some(crlf), lf) => lf.is_none_or(|lf| crlf < lf),
            (None, _) => false,
        };
        if returns {
            self.terminator = Finder::new(with_return).into_owned();
        }
        (self.with_return, self.chose_line_feed) = (None, !returns && self.terminator.needle() == b"\n");
        true
    }

    /// A row terminator may also stand inside a value, where too few fields have come before it for a whole row.
    fn cut_bcp(&mut self, width: usize) -> Cut {
        if !self.choose_line_end() {
            return Ok(None);
        }
        let (text, delimiter, terminator) = (&self.text, self.delimiter.needle(), self.terminator.needle());
        // Where the next field starts, and where the search for the row's end does.
        let (mut field, mut from) = (self.start, self.start);
        let mut first_line = None;
        loop {
            let (to, next) =
                match self.terminator.find(&text[from..]) {
                    Some(found) => (from + found, from + found + terminator.len()),
                    None if !self.ended => return Ok(None),
                    None if first_line.is_some() => break,
                    // An editor may have dropped the line end that follows a terminator's own characters.
                    None => match Some(terminator.trim_ascii_end())
                        .filter(|marks| !marks.is_empty())
                        .and_then(|marks| text.strip_suffix(marks))
                    {
                        Some(before) if before.len() >= from => (before.len(), text.len()),
                        _ if text[from..].trim_ascii().is_empty() && width != 1 => (text.len(), text.len()),
                        _ => return Err(
                            "the file ends before this row's terminator, so it was cut short or its rows end otherwise"
                                .to_owned(),
                        ),
                    },
                };
            let mut searched = if delimiter == terminator { field } else { from };
            while let Some(found) = self.delimiter.find(&text[searched..to]) {
                self.fields.push(Field { range: field..searched + found, quoted: false });
                field = searched + found + delimiter.len();
                searched = field;
            }
            let count = self.fields.len() + 1;
            let may_go_on =
                count < width && (count > 1 || delimiter == terminator) && next < text.len() + usize::from(!self.ended);
            if !may_go_on && (first_line.is_none() || count == width) {
                if self.chose_line_feed && text[field..to].ends_with(b"\r") {
                    return Err(
                        "this row ends in CR LF and the first in LF; to keep the CR, add --row-terminator 0x0a"
                            .to_owned(),
                    );
                }
                self.fields.push(Field { range: field..to, quoted: false });
                return Ok(Some(next));
            }
            first_line.get_or_insert(count);
            if !may_go_on {
                break;
            }
            from = next;
        }
        Err(super::wrong_width(first_line.unwrap_or_default(), width))
    }
}
