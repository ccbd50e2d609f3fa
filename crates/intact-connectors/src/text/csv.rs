//! One CSV file: its header, and its rows.

use std::collections::{HashMap, HashSet};

use intact_core::schema::{Places, Table};
use intact_core::value;
use intact_core::{Error, Result};

use super::file::TextFile;
use super::input::Bytes;
use super::scan::{MAX_COLUMNS, Scan};
use super::section::Section;
use super::seen::{Seen, Spellings};
use super::{EmptyRows, Field, Format, Records};
use crate::Cancel;
use crate::encoding::ILL_FORMED;
use crate::source::Outlet;

const OTHER_DELIMITERS: [u8; 4] = *b";\t|,";
const TITLE: &str = "if there is a title above the header, leave it out with --skip-lines N";

pub(super) struct Csv<'a> {
    file: &'a TextFile,
    format: &'a Format,
    pub records: Records<Bytes>,
    /// For each field. Empty for a file with nothing in it.
    pub names: Vec<String>,
    /// Without a header, the first row has been read to count its fields.
    is_pending: bool,
    is_first: bool,
    /// The fields for which the header has no name.
    nameless: Vec<usize>,
    empty_rows: Option<Places>,
}

fn unnamed(index: usize) -> String {
    format!("column_{}", index + 1)
}

#[inline(always)]
fn unless_null<'t>(text: &'t [u8], is_quoted: bool, format: &Format) -> Option<&'t [u8]> {
    let is_null = match format.null.as_deref() {
        None => text.is_empty() && !is_quoted,
        Some("\"\"") => text.is_empty(),
        Some(null) => text == null.as_bytes() && !is_quoted,
    };
    (!is_null).then_some(text)
}

impl<'a> Csv<'a> {
    pub fn open(file: &'a TextFile, format: &'a Format) -> Result<Self> {
        let records = Records::new(file.open()?, format);
        let mut csv = Self {
            file,
            format,
            records,
            names: Vec::new(),
            is_pending: !format.header,
            is_first: true,
            nameless: Vec::new(),
            empty_rows: None,
        };
        if let Some(Section { line, names: Some(names), .. }) = &file.section {
            (csv.names, csv.is_pending, csv.is_first) = (names.to_vec(), false, false);
            (csv.records.line, csv.records.to_skip) = (*line, 0);
            return Ok(csv);
        }
        while csv.advance()? {
            if !format.header || !csv.is_empty_row() {
                csv.names = csv.read_names()?;
                let nameless =
                    csv.fields().enumerate().filter(|(_, name)| format.header && name.trim_ascii().is_empty());
                csv.nameless = nameless.map(|(index, _)| index).collect();
                break;
            }
        }
        // With one column, the empty lines that were passed over are rows.
        if !format.header
            && (csv.names.len() == 1 || (csv.names.is_empty() && csv.records.line > 1 + format.skip_lines))
        {
            (csv.records, csv.names, csv.is_pending) = (Records::new(file.open()?, format), vec![unnamed(0)], false);
        }
        Ok(csv)
    }

    pub fn failed(&self, message: impl std::fmt::Display) -> Error {
        self.file.failed(self.records.line, message)
    }

    fn advance(&mut self) -> Result<bool> {
        let more = self.records.next(self.names.len()).map_err(|message| {
            self.failed(message)
                .with_help("check the row's quotes, and --delimiter; if a backslash escapes a quote, add --escape '\\'")
        })?;
        if more
            && self.records.input.is_ill_formed
            && let Some(field) = self.fields().find(|field| field.contains(&ILL_FORMED))
        {
            let message = format!("`{}` is not {} text", value::show_text(field), self.records.input.decoder.name());
            return Err(self.failed(message).with_help("name the file's encoding, as in --encoding windows-1252"));
        }
        Ok(more)
    }

    fn fields(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.records.fields.iter().map(|field| self.records.bytes(field))
    }

    fn is_empty_row(&self) -> bool {
        self.records.fields.iter().all(|field| !field.quoted && self.records.bytes(field).is_empty())
    }

    /// Help for a row that another delimiter would cut into more fields.
    fn other_delimiter(&self) -> Option<String> {
        let unquoted =
            || self.records.fields.iter().filter(|field| !field.quoted).flat_map(|field| self.records.bytes(field));
        let counts = OTHER_DELIMITERS.map(|mark| (unquoted().filter(|byte| **byte == mark).count(), char::from(mark)));
        let (_, mark) = counts.into_iter().max().filter(|(count, _)| *count >= self.records.fields.len())?;
        Some(format!("if that is what stands between fields, add --delimiter '{}'", mark.escape_default()))
    }

    fn read_names(&self) -> Result<Vec<String>> {
        let (width, first) = (self.records.fields.len(), self.fields().next().unwrap_or_default());
        if width > MAX_COLUMNS {
            return Err(self
                .failed(format!("the row has {width} fields, and a table may have {MAX_COLUMNS}"))
                .with_help("check --delimiter"));
        } else if self.fields().any(|field| field.contains(&0)) && self.format.header {
            return Err(self
                .failed("the header has NUL characters")
                .with_help("if the file is UTF-16, add --encoding utf-16le"));
        } else if let Some(mark) = first.strip_prefix(b"sep=").filter(|mark| mark.len() <= 1) {
            let mark = mark
                .first()
                .map_or(self.format.delimiter.clone(), |mark| char::from(*mark).escape_default().to_string());
            return Err(self
                .failed("the line is a spreadsheet's note of the delimiter")
                .with_help(format!("add --skip-lines 1 --delimiter '{mark}'")));
        } else if let Some(help) = self.other_delimiter().filter(|_| !self.format.is_delimiter_given) {
            let message =
                format!("`{}` has another delimiter than {:?}", value::show_text(first), self.format.delimiter);
            return Err(self.failed(message).with_help(format!(
                "{help}\n{TITLE}\nor keep it as it is with --delimiter '{}'",
                self.format.delimiter.escape_default()
            )));
        } else if !self.format.header {
            return Ok((0..width).map(unnamed).collect());
        }
        let name = |field: &Field| {
            let name = String::from_utf8_lossy(self.records.bytes(field));
            if field.quoted { name.into_owned() } else { name.trim().to_owned() }
        };
        let mut names: Vec<String> = self.records.fields.iter().map(name).collect();
        if width > 1 && names[1..].iter().all(String::is_empty) {
            return Err(self.failed("only the first field of the header has a name").with_help(TITLE));
        }
        names
            .iter_mut()
            .enumerate()
            .filter(|(_, name)| name.is_empty())
            .for_each(|(index, name)| *name = unnamed(index));
        let mut seen = HashSet::new();
        match names.iter().find(|name| !seen.insert(*name)) {
            Some(twice) => Err(self
                .failed(format!("the header has the column `{twice}` twice"))
                .with_help("rename one, or map the columns by ordinal with --no-header --skip-lines 1")),
            None => Ok(names),
        }
    }

    /// Moves to the next row, and says whether there is one.
    pub fn next(&mut self) -> Result<bool> {
        while !self.names.is_empty() && (std::mem::take(&mut self.is_pending) || self.advance()?) {
            let (count, width, is_empty) = (self.records.fields.len(), self.names.len(), self.is_empty_row());
            if is_empty && (count != width || self.format.empty_rows == Some(EmptyRows::Skip)) {
                continue;
            }
            if count != width {
                let first = if self.format.header { "the header" } else { "the first row" };
                let ends_bare = |has: bool, more: usize, fewer: usize| has && more == fewer + 1;
                let is_trailing = ends_bare(self.fields().last().is_some_and(<[u8]>::is_empty), count, width)
                    || ends_bare(self.nameless.last() == Some(&(width - 1)), width, count);
                let help = if is_trailing {
                    "a delimiter ends some lines and not others; add it to all, or remove it"
                } else if self.is_first || width == 1 {
                    TITLE
                } else {
                    "mend the row; a field that holds the delimiter or a line end goes in double quotes"
                };
                let message =
                    format!("the row has {count} field{}, and {first} has {width}", if count == 1 { "" } else { "s" });
                return Err(self
                    .failed(message)
                    .with_help(self.other_delimiter().filter(|_| self.is_first).as_deref().unwrap_or(help)));
            }
            if is_empty && self.format.empty_rows.is_none() {
                self.file.count(&mut self.empty_rows, self.records.line);
            }
            self.is_first = false;
            return Ok(true);
        }
        Ok(false)
    }

    /// `None` is NULL.
    #[inline]
    pub fn value(&self, field: &Field) -> Option<&[u8]> {
        unless_null(self.records.bytes(field), field.quoted, self.format)
    }

    pub fn scan(mut self, spellings: &mut Spellings, cancel: &Cancel) -> Result<Scan> {
        let (mut seen, mut rows) = (vec![Seen::default(); self.names.len()], 0);
        while self.next()? {
            cancel.check()?;
            for (field, seen) in self.records.fields.iter().zip(&mut seen) {
                self.value(field).into_iter().for_each(|text| seen.add(text, spellings));
            }
            rows += 1;
            while let Some((plain, _)) = self.records.next_plain(self.names.len()) {
                let is_tame = plain.text.is_ascii() && memchr::memchr(0, plain.text).is_none();
                for (place, seen) in seen.iter_mut().enumerate() {
                    let texts = plain.column(place).filter_map(|text| unless_null(text, false, self.format));
                    seen.add_all(texts, is_tame, spellings);
                }
                rows += plain.len() as u64;
            }
        }
        let mut columns: Vec<(String, Seen)> = self.names.into_iter().zip(seen).collect();
        // A delimiter at the end of each line makes no column.
        while columns.last().is_some_and(|(_, seen)| rows > 0 && seen.values == 0)
            && self.nameless.pop_if(|last| *last + 1 == columns.len()).is_some()
        {
            columns.pop();
        }
        let note = self.nameless.first().map(|index| {
            format!("{} has no name in the header; if that has two rows, add --skip-lines 1", unnamed(*index))
        });
        Ok(Scan { columns, rows, lines: self.records.line - 1, note, empty_rows: self.empty_rows, dropped: None })
    }

    pub fn read(mut self, table: &Table, out: &mut Outlet<'_>) -> Result<()> {
        let places: HashMap<&String, usize> = self.names.iter().zip(0..).collect();
        let places: Vec<Option<usize>> = table.columns.iter().map(|column| places.get(&column.name).copied()).collect();
        while self.next()? {
            let mut bytes = 0;
            for (place, values) in places.iter().zip(&mut out.batch.columns) {
                match place.and_then(|place| self.value(&self.records.fields[place])) {
                    Some(text) => (values.push_bytes(text), bytes += text.len()).0,
                    None => values.push_null(),
                }
            }
            out.batch.lines.push(self.records.line);
            out.added(1, bytes)?;
            while let Some((plain, line)) = self.records.next_plain(self.names.len()) {
                let mut texts = Vec::with_capacity(plain.len());
                for (place, values) in places.iter().zip(&mut out.batch.columns) {
                    texts.clear();
                    match *place {
                        Some(place) => texts.extend(plain.column(place).map(|it| unless_null(it, false, self.format))),
                        None => texts.resize(plain.len(), None),
                    }
                    values.extend_bytes(&texts);
                }
                out.batch.lines.extend((line..).take(plain.len()));
                out.added(plain.len(), plain.text.len())?;
            }
        }
        Ok(())
    }
}
