//! An answer's body as it arrives. The rows that come with it can be of any size, so they are kept apart from its JSON.

use std::io::{self, BufReader, Read, Seek, Write};

use base64::prelude::BASE64_STANDARD;
use intact_core::{Error, Result};
use memchr::{memchr, memmem, memrchr};
use tempfile::SpooledTempFile;

use super::stream::damaged;
use super::web::Sink;

const ROWS: &[u8] = b"\"rowsetBase64\"";
/// The rest go to a file that has no name.
const HELD_BYTES: usize = 4 << 20;
const LONGEST_ESCAPE: usize = br"\u003d".len();

pub(super) fn spool_failure(error: io::Error) -> Error {
    crate::files::at(&std::env::temp_dir())(error)
}

#[derive(Clone, Copy)]
enum Place {
    /// The rows' name does not start before this offset.
    Before(usize),
    /// What the JSON has from this offset on belongs to the rows.
    Within(usize),
    After,
}

pub(super) struct Reply {
    /// With empty text for the rows.
    pub json: Vec<u8>,
    base64: SpooledTempFile,
    place: Place,
}

impl Default for Reply {
    fn default() -> Self {
        Self { json: Vec::new(), base64: SpooledTempFile::new(HELD_BYTES), place: Place::Before(0) }
    }
}

impl Reply {
    fn look_for_rows(&self, from: usize) -> Place {
        for name in memmem::find_iter(&self.json[from..], ROWS).map(|at| from + at) {
            let mut marks =
                self.json.iter().enumerate().skip(name + ROWS.len()).filter(|(_, it)| !it.is_ascii_whitespace());
            match (marks.next(), marks.next()) {
                (Some((_, b':')), Some((quote, b'"'))) => return Place::Within(quote + 1),
                (_, None) => return Place::Before(name),
                // A column may have that name, and the rows may be null.
                _ => {}
            }
        }
        Place::Before(self.json.len().saturating_sub(ROWS.len()).max(from))
    }

    fn move_rows(&mut self, start: usize) -> Result<()> {
        let text = &self.json[start..];
        let end = memchr(b'"', text);
        let open_escape = || memrchr(b'\\', text).filter(|at| text.len() - at < LONGEST_ESCAPE);
        let whole = &text[..end.or_else(open_escape).unwrap_or(text.len())];
        let written = if memchr(b'\\', whole).is_some() {
            let plain: String = serde_json::from_slice(&[b"\"", whole, b"\""].concat()).map_err(damaged)?;
            self.base64.write_all(plain.as_bytes())
        } else {
            self.base64.write_all(whole)
        };
        self.json.drain(start..start + whole.len());
        self.place = if end.is_some() { Place::After } else { Place::Within(start) };
        written.map_err(spool_failure)
    }

    /// The Arrow stream.
    pub fn rows(&mut self) -> Result<impl Read> {
        self.base64.rewind().map_err(spool_failure)?;
        Ok(base64::read::DecoderReader::new(BufReader::with_capacity(1 << 16, &mut self.base64), &BASE64_STANDARD))
    }
}

impl Sink for Reply {
    fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.json.extend_from_slice(bytes);
        if let Place::Before(from) = self.place {
            self.place = self.look_for_rows(from);
        }
        if let Place::Within(start) = self.place { self.move_rows(start) } else { Ok(()) }
    }

    fn start(&self) -> &[u8] {
        &self.json
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_taken_out_wherever_the_body_is_cut() {
        let around =
            |rows| format!(r#"{{"name":"rowsetBase64","x":"\"rowsetBase64\":\"","rowsetBase64" : "{rows}","n":1}}"#);
        for (text, bytes) in [(r"\/\/\/\u002bAQ\u003d\u003d", &[255, 255, 254, 1][..]), ("AAEC", &[0, 1, 2]), ("", &[])]
        {
            let body = around(text);
            for size in 1..=body.len() {
                let (mut reply, mut rows) = (Reply::default(), Vec::new());
                body.as_bytes().chunks(size).for_each(|piece| reply.add(piece).unwrap());
                reply.rows().unwrap().read_to_end(&mut rows).unwrap();
                assert_eq!((str::from_utf8(&reply.json).unwrap(), &*rows), (&*around(""), bytes));
            }
        }
    }
}
