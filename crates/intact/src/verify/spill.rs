//! Rows that may differ, in a temporary file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use intact_core::value::{Cell, packed};
use intact_core::{Error, Result};

use super::side::{Hashes, Value};

/// Two hashes, the side, and the length of the values.
const HEAD_BYTES: usize = 16 + 16 + 1 + 8;

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub hashes: Hashes,
    pub is_sources: bool,
    /// For each column, whether it fits, and then its cell or how to show it.
    values: Vec<u8>,
}

pub(super) fn no_room(error: io::Error) -> Error {
    Error::failed(format!("cannot keep the rows that differ in a temporary file: {error}"))
        .with_help("name a folder that has room in TMPDIR")
}

impl Row {
    pub fn new<'a>(hashes: Hashes, is_sources: bool, values: impl Iterator<Item = Value<'a>>) -> Self {
        let mut bytes = Vec::new();
        for value in values {
            packed::push_element(value.err().map(|shown| Cell::Bytes(shown.as_bytes())), &mut bytes);
            packed::push_element(value.ok().flatten(), &mut bytes);
        }
        Self { hashes, is_sources, values: bytes }
    }

    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        let mut elements = packed::elements(&self.values);
        std::iter::from_fn(move || {
            Some(match (elements.next()?, elements.next()?) {
                (Some(Cell::Bytes(shown)), _) => Err(str::from_utf8(shown).unwrap_or_default()),
                (_, cell) => Ok(cell),
            })
        })
    }

    pub fn size(&self) -> usize {
        HEAD_BYTES + self.values.len()
    }
}

pub(super) struct Spill {
    file: BufWriter<File>,
    pub rows: u64,
}

impl Spill {
    pub fn new() -> Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile().map_err(no_room)?), rows: 0 })
    }

    pub fn push(&mut self, row: &Row) -> Result<()> {
        let Hashes { key, row: whole } = row.hashes;
        let parts = [
            &key.to_le_bytes()[..],
            &whole.to_le_bytes(),
            &[u8::from(row.is_sources)],
            &(row.values.len() as u64).to_le_bytes(),
            &row.values,
        ];
        self.rows += 1;
        parts.iter().try_for_each(|part| self.file.write_all(part)).map_err(no_room)
    }

    pub fn into_reader(self) -> Result<SpillReader> {
        let mut file = self.file.into_inner().map_err(|error| no_room(error.into_error()))?;
        file.rewind().map_err(no_room)?;
        Ok(SpillReader(BufReader::new(file)))
    }
}

pub(super) struct SpillReader(BufReader<File>);

impl SpillReader {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    pub fn next(&mut self) -> Result<Option<Row>> {
        let mut read = || {
            if self.0.fill_buf()?.is_empty() {
                return Ok(None);
            }
            let hashes = Hashes { key: u128::from_le_bytes(self.array()?), row: u128::from_le_bytes(self.array()?) };
            let (is_sources, length, mut values) =
                (self.array()? == [1], u64::from_le_bytes(self.array()?), Vec::new());
            self.0.by_ref().take(length).read_to_end(&mut values)?;
            Ok(Some(Row { hashes, is_sources, values }))
        };
        read().map_err(no_room)
    }

    /// The row that starts so many bytes in.
    pub fn at(&mut self, offset: u64) -> Result<Row> {
        self.0.seek(SeekFrom::Start(offset)).map_err(no_room)?;
        self.next()?.ok_or_else(|| no_room(io::ErrorKind::UnexpectedEof.into()))
    }
}
