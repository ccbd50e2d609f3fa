//! Cutting a JSON file into its records: the elements of an array, or values one after another.
//!
//! It follows only brackets and quotes. Whether a record is JSON is for the parser to say.

use std::io::Read;

use crate::encoding::Encoding;
use crate::text::input::Input;

const MAX_DEPTH: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    ArrayStart,
    AfterElement,
    AfterComma,
}

pub(in crate::text) struct Cutter<R> {
    pub input: Input<R>,
    start: usize,
    end: usize,
    /// The line on which the current record starts, from 1.
    pub line: u64,
    place: Place,
    /// A line that is an array of anything but objects is one record.
    is_lines: bool,
}

/// The length of the value that the text starts with. `None` if the text ends first.
fn value_length(text: &[u8]) -> Result<Option<usize>, String> {
    if !matches!(text.first(), Some(b'{' | b'[' | b'"')) {
        return Ok(text
            .iter()
            .skip(1)
            .position(|byte| byte.is_ascii_whitespace() || b",]".contains(byte))
            .map(|at| at + 1));
    }
    let (mut at, mut depth, mut before) = (0, 0, b',');
    while let Some(&byte) = text.get(at) {
        at += 1;
        match byte {
            b' ' | b'\t' | b'\n' | b'\r' => continue,
            // The record before this one was left open.
            b'{' if !b",:[".contains(&before) => return Ok(Some(at)),
            b'{' | b'[' if depth == MAX_DEPTH => return Err(format!("it is nested more than {MAX_DEPTH} deep")),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => loop {
                let Some(found) = text.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest)) else {
                    return Ok(None);
                };
                at += found + 1;
                match text[at - 1] {
                    b'"' => break,
                    b'\\' => at += 1,
                    _ => return Ok(Some(at)),
                }
            },
            _ => {}
        }
        if depth == 0 {
            return Ok(Some(at));
        }
        before = byte;
    }
    Ok(None)
}

impl<R: Read> Cutter<R> {
    pub fn new(bytes: R, encoding: Encoding, is_lines: bool) -> Self {
        Self { input: Input::new(bytes, encoding), start: 0, end: 0, line: 1, place: Place::Outside, is_lines }
    }

    pub fn record(&self) -> &[u8] {
        &self.input.text[self.start..self.end]
    }

    fn pass(&mut self, bytes: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.input.text[self.start..][..bytes]).count() as u64;
        self.start += bytes;
        self.end = self.start;
    }

    /// Moves to the next record, and says whether there is one.
    pub fn next(&mut self) -> Result<bool, String> {
        self.pass(self.end - self.start);
        loop {
            self.pass(self.input.text[self.start..].iter().take_while(|byte| byte.is_ascii_whitespace()).count());
            let (rest, ended) = (&self.input.text[self.start..], self.input.ended);
            let inner = || rest[1..].trim_ascii_start().first();
            self.place = match (rest.first(), self.place) {
                (None, Place::Outside) if ended => return Ok(false),
                (None, _) if ended => return Err("the file ends inside its array, so it was cut short".to_owned()),
                (Some(b'['), Place::Outside) if !self.is_lines || inner() == Some(&b'{') => Place::ArrayStart,
                (Some(b']'), Place::ArrayStart | Place::AfterElement) => Place::Outside,
                (Some(b','), Place::AfterElement) => Place::AfterComma,
                (Some(b']'), Place::AfterComma) => return Err("a comma follows the last record".to_owned()),
                (Some(_), Place::AfterElement) => {
                    return Err("a comma or the array's end must follow a record".to_owned());
                }
                (first, place) => {
                    let length =
                        if first.is_some() { value_length(rest)?.or(ended.then_some(rest.len())) } else { None };
                    let Some(length) = length else {
                        self.input.fill(std::mem::take(&mut self.start))?;
                        continue;
                    };
                    (self.end, self.place) =
                        (self.start + length, if place == Place::Outside { place } else { Place::AfterElement });
                    return Ok(true);
                }
            };
            self.pass(1);
        }
    }
}
