//! Rows as CSV or JSON text, and that text as a file's bytes.

use std::io::{self, Write};

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use intact_core::domain::Domain;
use intact_core::plan::Load;
use intact_core::value::calendar::Style;
use intact_core::value::{self, json};

use super::{Compression, Format};
use crate::files::Out;
use crate::target::Rows;

pub(super) enum Sink {
    Plain(Out),
    Gzip(flate2::write::GzEncoder<Out>),
    Zstd(zstd::Encoder<'static, Out>),
}

impl Sink {
    pub fn new(file: Out, compression: Option<Compression>) -> io::Result<Self> {
        Ok(match compression {
            None => Self::Plain(file),
            Some(Compression::Gzip) => Self::Gzip(flate2::write::GzEncoder::new(file, flate2::Compression::default())),
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true).map(|()| Self::Zstd(encoder))?
            }
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
            Self::Zstd(encoder) => encoder.write_all(bytes),
        }
    }

    /// Ends the stream.
    pub fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Gzip(encoder) => encoder.try_finish(),
            Self::Zstd(encoder) => encoder.do_finish(),
        }
    }

    pub fn out(&mut self) -> &mut Out {
        match self {
            Self::Plain(file) => file,
            Self::Gzip(encoder) => encoder.get_mut(),
            Self::Zstd(encoder) => encoder.get_mut(),
        }
    }
}

/// Turns the UTF-8 text from `start` on into the encoding. `None` if that lacks one of its characters.
pub(super) fn encode(encoding: &'static encoding_rs::Encoding, out: &mut Vec<u8>, start: usize) -> Option<()> {
    if encoding == UTF_8 {
        return Some(());
    }
    let text = String::from_utf8(out.split_off(start)).ok()?;
    if [UTF_16LE, UTF_16BE].contains(&encoding) {
        out.extend(text.encode_utf16().flat_map(if encoding == UTF_16LE {
            u16::to_le_bytes
        } else {
            u16::to_be_bytes
        }));
        return Some(());
    }
    // Some encodings take a character for the nearest that they have, so only the way back tells.
    let (bytes, ..) = encoding.encode(&text);
    (encoding.decode_without_bom_handling(&bytes).0 == text).then(|| out.extend_from_slice(&bytes))
}

/// Puts the field from `start` on in quotes, if any reader could take it for something else without them.
pub(super) fn quote(format: &Format, out: &mut Vec<u8>, start: usize, always: bool) {
    let (field, mark) = (&out[start..], format.delimiter.as_bytes());
    let is_special = |byte: &u8| matches!(byte, b'"' | b'\n' | b'\r') || mark.contains(byte);
    let needs_quotes = always
        || field.iter().fold(false, |any, byte| any | is_special(byte))
        || field.trim_ascii().len() < field.len().max(1)
        // PostgreSQL's COPY ends at the second.
        || [format.null.as_deref().unwrap_or_default().as_bytes(), b"\\."].contains(&field)
        || field.starts_with("\u{feff}".as_bytes());
    if needs_quotes {
        let field = out.split_off(start);
        out.push(b'"');
        for part in field.split_inclusive(|byte| *byte == b'"') {
            out.extend(part.iter().chain(part.last().filter(|last| **last == b'"')));
        }
        out.push(b'"');
    }
}

/// One CSV row. `write` appends a field's text, or says that it is NULL.
pub(super) fn csv_row(
    format: &Format,
    width: usize,
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> bool,
) {
    for field in 0..width {
        out.extend_from_slice(if field > 0 { format.delimiter.as_bytes() } else { b"" });
        let start = out.len();
        match write(field, out) {
            true => quote(format, out, start, false),
            false => out.extend_from_slice(format.null.as_deref().unwrap_or_default().as_bytes()),
        }
    }
    out.extend_from_slice(format.row_terminator.as_bytes());
}

/// How one table's rows are written.
pub(super) enum Shape {
    /// For each field, its column of the load.
    Csv(Vec<Option<usize>>),
    /// What goes before each column's value.
    Json(Vec<Vec<u8>>),
}

impl Shape {
    pub fn json(load: &Load) -> Self {
        let member = |(index, name): (usize, &str)| {
            let mut text = Vec::from_iter((index > 0).then_some(b','));
            json::write_string(name.as_bytes(), &mut text);
            [text, vec![b':']].concat()
        };
        Self::Json(load.column_names().enumerate().map(member).collect())
    }

    /// A CSV row with its line end, or a JSON object without.
    pub fn write(&self, format: &Format, domains: &[&Domain], rows: &Rows<'_>, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Csv(places) => csv_row(format, places.len(), out, |field, out| {
                let cell = places[field].and_then(|column| Some((domains[column], rows.columns[column].get(row)?)));
                cell.map(|(domain, cell)| value::write_text(domain, cell, Style::Iso, out)).is_some()
            }),
            Self::Json(members) => {
                out.push(b'{');
                for ((member, domain), values) in members.iter().zip(domains).zip(&rows.columns) {
                    out.extend_from_slice(member);
                    json::write_in_file(domain, values.get(row), out);
                }
                out.push(b'}');
            }
        }
    }
}
