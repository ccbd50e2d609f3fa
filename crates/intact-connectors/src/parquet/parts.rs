//! The row groups of a file that has no footer yet, as a journal keeps them so that another run can use them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter, RowGroupMetaData,
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::files::Shelf;
use crate::journal::{Record, Sight, run_of};

/// A footer's length and the format's mark, which follow it.
const FOOTER_END: usize = 8;

/// The proof of a part that no other run can use.
pub(super) const UNPROVEN: &str = "-";

/// The groups of one part.
#[derive(Default)]
pub(super) struct Written {
    pub groups: Vec<RowGroupMetaData>,
    /// Of their bytes.
    pub checksum: Xxh3,
}

#[derive(Serialize, Deserialize)]
struct Proof {
    piece: String,
    /// A footer that lists just those groups, in hexadecimal.
    footer: String,
    checksum: u64,
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> ParquetError {
    ParquetError::External(Box::new(error))
}

impl Written {
    /// Empty for a part without rows.
    pub fn proof(self, piece: &str) -> Result<String> {
        let Some(schema) = self.groups.first().map(RowGroupMetaData::schema_descr_ptr) else {
            return Ok(String::new());
        };
        // A footer numbers its groups from 0.
        let renumbered =
            self.groups.into_iter().zip(0..).map(|(group, at)| group.into_builder().set_ordinal(at).build());
        let groups = renumbered.collect::<Result<Vec<_>>>()?;
        let file = FileMetaData::new(1, groups.iter().map(RowGroupMetaData::num_rows).sum(), None, None, schema, None);
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, groups)).finish()?;
        footer.truncate(footer.len().saturating_sub(FOOTER_END));
        let proof = Proof { piece: piece.to_owned(), footer: hex::encode(footer), checksum: self.checksum.digest() };
        serde_json::to_string(&proof).map_err(external)
    }
}

/// Calls `each` with the file, the groups and the checksum of every part that earlier runs wrote rows of.
pub(super) fn earlier(
    shelf: &Shelf,
    record: &Record,
    mut each: impl FnMut(&File, &[RowGroupMetaData], u64) -> Result<()>,
) -> Result<()> {
    record.parts.values().filter(|done| !done.proof.is_empty()).try_for_each(|done| {
        let Proof { piece, footer, checksum } = serde_json::from_str(&done.proof).map_err(external)?;
        run_of(&piece).ok_or_else(|| ParquetError::General(format!("{piece} is no file of a run")))?;
        let footer = ParquetMetaDataReader::decode_metadata(&hex::decode(footer).map_err(external)?)?;
        each(&File::open(shelf.hidden(&piece))?, footer.row_groups(), checksum)
    })
}

pub(super) fn look(shelf: &Shelf, record: &Record) -> Sight {
    if record.parts.values().any(|done| done.proof == UNPROVEN) {
        return Sight::Void;
    }
    let mut buffer = vec![0; 1 << 18];
    let check = |mut file: &File, groups: &[RowGroupMetaData], checksum| {
        let mut found = Xxh3::new();
        for (start, length) in groups.iter().flat_map(RowGroupMetaData::columns).map(|column| column.byte_range()) {
            file.seek(SeekFrom::Start(start))?;
            let mut column = file.take(length);
            while let read @ 1.. = column.read(&mut buffer)? {
                found.update(&buffer[..read]);
            }
        }
        (found.digest() == checksum).then_some(()).ok_or_else(|| ParquetError::General(String::new()))
    };
    earlier(shelf, record, check)
        .map_or_else(|_| Sight::Changed("its temporary file has changed or is gone".to_owned()), |()| Sight::Intact)
}
