//! A file's text: decompressed, decoded, and read a piece at a time.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use crate::encoding::{Decoder, Encoding};
use crate::files::Place;

/// No engine holds a larger value. A longer row has an open quote or the wrong terminator.
pub(super) const MAX_ROW_BYTES: usize = 1 << 30;
const CHUNK_BYTES: usize = 1 << 18;

pub(super) type Bytes = Box<dyn Read + Send>;

/// The whole file, or some bytes of one that is not compressed.
pub(super) fn open(path: &Place, section: Option<Range<u64>>) -> io::Result<Bytes> {
    let mut file = BufReader::new(path.open()?);
    if let Some(Range { start, end }) = section {
        file.seek(SeekFrom::Start(start))?;
        return Ok(Box::new(file.take(end - start)));
    }
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        _ => Box::new(file),
    })
}

pub(crate) struct Input<R> {
    bytes: R,
    chunk: Vec<u8>,
    pub decoder: Decoder,
    pub text: Vec<u8>,
    pub ended: bool,
    /// Some of the text so far has stood for no character.
    pub is_ill_formed: bool,
}

impl<R: Read> Input<R> {
    pub fn new(bytes: R, encoding: Encoding) -> Self {
        Self {
            bytes,
            chunk: Vec::new(),
            decoder: encoding.decoder(),
            text: Vec::new(),
            ended: false,
            is_ill_formed: false,
        }
    }

    /// Drops the text before `start`, and reads at least as much again as is left, so that no row is searched more than
    /// twice over.
    pub fn fill(&mut self, start: usize) -> Result<(), String> {
        self.text.drain(..start);
        if self.text.len() > MAX_ROW_BYTES {
            return Err("the row is over 1 GiB, so a quote or a bracket is open, or rows end otherwise".to_owned());
        }
        let wanted = self.text.len() + CHUNK_BYTES.max(self.text.len()).min(MAX_ROW_BYTES + 1 - self.text.len());
        while !self.ended && self.text.len() < wanted {
            self.chunk.clear();
            let read = self.bytes.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut self.chunk);
            self.ended = read.map_err(|error| format!("it cannot be read further: {error}"))? < CHUNK_BYTES;
            self.is_ill_formed |= !self.decoder.decode(&self.chunk, self.ended, &mut self.text);
        }
        Ok(())
    }
}
