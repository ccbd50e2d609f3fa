//! One JSON or JSON Lines file, as rows.

mod cut;
mod tree;

use intact_core::schema::Places;
use intact_core::value::json::{self, OWN_NULL};
use intact_core::{Error, Result};
use serde_json::value::RawValue;

use super::Format;
use super::file::TextFile;
use super::input::Bytes;
use super::seen::{Seen, Spellings};
use crate::Cancel;
use crate::source::Outlet;
pub(super) use cut::Cutter;
pub(super) use tree::Tree;
use tree::{ELEMENT, Fault, Found, RECORD};

pub(super) struct Json<'a> {
    file: &'a TextFile,
    pub cutter: Cutter<Bytes>,
    pub dropped: Option<Places>,
}

/// One row's values that are not NULL, each with its slot in the tree.
type Row<'r, 'a> = &'r mut dyn Iterator<Item = (usize, &'a str)>;

fn offset(record: &str, part: &str) -> usize {
    part.as_ptr().addr().saturating_sub(record.as_ptr().addr()).min(record.len())
}

impl<'a> Json<'a> {
    pub fn open(file: &'a TextFile, format: &Format, is_lines: bool) -> Result<Self> {
        Ok(Self { file, cutter: Cutter::new(file.open()?, format.encoding, is_lines), dropped: None })
    }

    pub fn next(&mut self) -> Result<bool> {
        self.cutter.next().map_err(|message| {
            self.file.failed(self.cutter.line, message).with_help("mend the file, or fetch it again")
        })
    }

    fn failed(&self, (at, lines, message): Fault<'_>, record: &str) -> Error {
        let line = record[..offset(record, at)].matches('\n').count() + lines;
        let error = self.file.failed(self.cutter.line + line as u64, message);
        match record.lines().nth(line).unwrap_or_default() {
            text if text.contains('\0') => error.with_help("if the file is UTF-16, add --encoding utf-16le"),
            text if text.contains(['“', '”', '„', '‘', '’', '\u{a0}']) => {
                error.with_help("the line has curly quotes or a no-break space; JSON needs plain ones")
            }
            _ => error.with_help("mend the record"),
        }
    }

    fn text(&self) -> Result<&str> {
        let record = self.cutter.record();
        simdutf8::compat::from_utf8(record).map_err(|error| {
            let lines = memchr::memchr_iter(b'\n', &record[..error.valid_up_to()]).count();
            let message = format!("it is not {} text", self.cutter.input.decoder.name());
            self.file
                .failed(self.cutter.line + lines as u64, message)
                .with_help("name the file's encoding, as in --encoding windows-1252")
        })
    }

    /// The current record, if it is JSON.
    pub fn checked(&self) -> Result<&str> {
        let record = self.text()?;
        tree::parse::<&RawValue>(record).map(RawValue::get).map_err(|fault| self.failed(fault, record))
    }

    /// Gives each row with its line.
    fn rows(&mut self, tree: &mut Tree, take: &mut dyn FnMut(Row<'_, '_>, u64) -> Result<()>) -> Result<()> {
        while self.next()? {
            let (record, line) = (self.text()?, self.cutter.line);
            let is_value = |(_, text): &(usize, &str)| {
                *text != "null" || record.as_bytes()[..offset(record, text) + text.len()].ends_with(OWN_NULL)
            };
            let (mut found, failed) = (Found::default(), |fault| self.failed(fault, record));
            tree.visit(RECORD, record, &mut found).map_err(failed)?;
            let elements: Vec<&str> = match found.each.filter(|each| *each != "null") {
                Some(array) if array.starts_with('[') => {
                    tree::parse::<Vec<&RawValue>>(array).map_err(failed)?.into_iter().map(RawValue::get).collect()
                }
                other => other.into_iter().collect(),
            };
            if elements.is_empty() && tree.drops_empty && found.each.is_some_and(|each| each != "null") {
                self.file.count(&mut self.dropped, line);
                continue;
            } else if elements.is_empty() {
                take(&mut found.values.iter().copied().filter(is_value), line)?;
            }
            for element in elements {
                let mut inner = Found::default();
                tree.visit(ELEMENT, element, &mut inner).map_err(failed)?;
                take(&mut found.values.iter().copied().chain(inner.values).filter(is_value), line)?;
            }
        }
        Ok(())
    }

    /// What each slot has, and the count of rows.
    pub fn scan(&mut self, tree: &mut Tree, spellings: &mut Spellings, cancel: &Cancel) -> Result<(Vec<Seen>, u64)> {
        let (mut seen, mut rows, file) = (Vec::new(), 0, self.file);
        self.rows(tree, &mut |values, line| {
            for (slot, text) in values {
                if slot >= seen.len() {
                    seen.resize_with(slot + 1, Seen::default);
                }
                seen[slot].add_json(text.as_bytes(), spellings).ok_or_else(|| {
                    file.failed(line, "a string in this record has half of a surrogate pair, which is no character")
                        .with_help("mend the record")
                })?;
            }
            rows += 1;
            cancel.check()
        })?;
        Ok((seen, rows))
    }

    /// `places` has, for each slot, the columns of the batch that it fills.
    pub fn read(&mut self, tree: &mut Tree, places: &[Vec<usize>], out: &mut Outlet<'_>) -> Result<()> {
        self.rows(tree, &mut |values, line| {
            let mut bytes = 0;
            for (slot, text) in values {
                for place in places.get(slot).into_iter().flatten() {
                    out.batch.columns[*place].push_with(|out| json::write_on_one_line(text.as_bytes(), out));
                    bytes += text.len();
                }
            }
            let rows = out.batch.rows;
            out.batch.columns.iter_mut().filter(|values| values.len() == rows).for_each(|values| values.push_null());
            out.batch.lines.push(line);
            out.added(1, bytes)
        })
    }
}
