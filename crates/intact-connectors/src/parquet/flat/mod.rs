//! Pages of integers and of text, straight from a batch. The library's writer takes twice as long over them.

mod chunk;
mod dictionary;

use std::ops::Range;

use bytes::Bytes;
use chunk::Chunk;
use dictionary::{Dictionary, pack, write_plain};
use intact_core::batch::{Layout, Vector};
use intact_core::domain::Domain;
use intact_core::value::calendar::{self, DAY, MICROSECOND};
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use super::write::unfit;

/// A page may end after each so many rows.
const STEP_ROWS: usize = 1024;

#[derive(Clone, Copy)]
enum Kind {
    /// Each value is stored as a count of the unit.
    Ints {
        is_wide: bool,
        is_unsigned: bool,
        unit: i128,
    },
    Bytes,
}

pub(super) struct FlatEncoder {
    leaf: ColumnDescPtr,
    kind: Kind,
    chunk: Chunk,
    dictionary: Dictionary,
    /// It ends for good once the dictionary is full.
    is_indexing: bool,
    /// The open page: whether each row has a value, and the values or their numbers.
    valid: Vec<bool>,
    plain: Vec<u8>,
    indexes: Vec<u16>,
    page_bytes: usize,
    page_rows: usize,
    has_statistics: bool,
    nulls: u64,
    /// The least and the greatest integer, with the bits that are stored for each.
    bounds: Option<[(i128, i64); 2]>,
}

/// The commonest units each get a loop, in which dividing is multiplying.
fn counts(ints: &[i128], unit: i128) -> Vec<i64> {
    #[inline(always)]
    fn of(ints: &[i128], unit: i128) -> Vec<i64> {
        #[expect(clippy::cast_possible_truncation, reason = "the bounds are checked first")]
        ints.iter().map(|int| if unit == 1 { *int } else { calendar::whole(*int, unit) } as i64).collect()
    }
    match unit {
        1 => of(ints, 1),
        DAY => of(ints, DAY),
        MICROSECOND => of(ints, MICROSECOND),
        _ => of(ints, unit),
    }
}

impl FlatEncoder {
    /// `None` for a column that only the library can write.
    pub fn new(leaf: ColumnDescPtr, domain: &Domain, properties: &WriterProperties) -> Option<Self> {
        let has_statistics = properties.statistics_enabled(leaf.path()) != EnabledStatistics::None;
        let kind = match (leaf.physical_type(), domain.layout()) {
            (ty @ (Type::INT32 | Type::INT64), Layout::Int) => Kind::Ints {
                is_wide: ty == Type::INT64,
                is_unsigned: matches!(domain, Domain::Int(int) if int.min == 0),
                unit: if let Domain::Temporal(temporal) = domain { temporal.unit() } else { 1 },
            },
            (Type::BYTE_ARRAY, Layout::Bytes) if !has_statistics && !matches!(domain, Domain::Decimal(_)) => {
                Kind::Bytes
            }
            _ => return None,
        };
        let is_flat = leaf.max_rep_level() == 0 && leaf.max_def_level() <= 1;
        (is_flat && properties.compression(leaf.path()) == Compression::SNAPPY).then(|| Self {
            kind,
            chunk: Chunk::default(),
            dictionary: Dictionary::new(properties.dictionary_page_size_limit()),
            is_indexing: properties.dictionary_enabled(leaf.path()),
            valid: Vec::new(),
            plain: Vec::new(),
            indexes: Vec::new(),
            page_bytes: properties.data_page_size_limit(),
            page_rows: properties.data_page_row_count_limit(),
            has_statistics,
            nulls: 0,
            bounds: None,
            leaf,
        })
    }

    pub fn write(&mut self, column: &Vector) -> Result<()> {
        let layout = if matches!(self.kind, Kind::Bytes) { Layout::Bytes } else { Layout::Int };
        let has_nulls = column.has_nulls();
        if column.layout() != layout || (has_nulls && self.leaf.max_def_level() == 0) {
            return Err(unfit());
        }
        for start in (0..column.len()).step_by(STEP_ROWS) {
            let rows = start..column.len().min(start + STEP_ROWS);
            self.add_values(column, rows.clone(), has_nulls)?;
            self.valid.extend_from_slice(&column.valid()[rows]);
            if self.valid.len() >= self.page_rows || self.plain.len() >= self.page_bytes {
                self.close_page()?;
            }
        }
        Ok(())
    }

    fn add_values(&mut self, column: &Vector, rows: Range<usize>, has_nulls: bool) -> Result<()> {
        let present = rows.clone().filter(|row| !has_nulls || column.valid()[*row]);
        let Kind::Ints { is_wide, is_unsigned, unit } = self.kind else {
            return self.add(present.map(|row| column.bytes(row)), None);
        };
        let picked = has_nulls.then(|| Vec::from_iter(present.map(|row| column.ints()[row])));
        let ints = picked.as_deref().unwrap_or(&column.ints()[rows]);
        let Some(&first) = ints.first() else { return Ok(()) };
        let (least, most) = ints.iter().fold((first, first), |(least, most), int| (least.min(*int), most.max(*int)));
        let bits = |int| match (calendar::whole(int, unit), is_wide, is_unsigned) {
            (count, false, false) => i32::try_from(count).map(i64::from),
            (count, false, true) => u32::try_from(count).map(i64::from),
            (count, true, false) => i64::try_from(count),
            (count, true, true) => u64::try_from(count).map(u64::cast_signed),
        };
        let [least, most] = [least, most].map(|int| bits(int).map(|bits| (int, bits)).map_err(|_| unfit()));
        let (least, most) = (least?, most?);
        self.bounds = Some(self.bounds.map_or([least, most], |[low, high]| [low.min(least), high.max(most)]));
        let counts = counts(ints, unit);
        match is_wide {
            true => self.add(counts.iter().map(|count| count.to_le_bytes()), Some(size_of::<i64>())),
            false => self.add(counts.iter().map(|count| low_half(*count).to_le_bytes()), Some(size_of::<i32>())),
        }
    }

    #[inline(always)]
    fn add(&mut self, values: impl Iterator<Item: AsRef<[u8]>> + Clone, width: Option<usize>) -> Result<()> {
        if self.is_indexing {
            let before = self.indexes.len();
            if self.dictionary.number_all(values.clone(), width, &mut self.indexes).is_some() {
                return Ok(());
            }
            self.indexes.truncate(before);
            self.close_page()?;
            self.is_indexing = false;
        }
        values.for_each(|value| write_plain(value.as_ref(), width, &mut self.plain));
        Ok(())
    }

    fn close_page(&mut self) -> Result<()> {
        if self.valid.is_empty() {
            return Ok(());
        }
        let mut page = Vec::new();
        if self.leaf.max_def_level() > 0 {
            let mut levels = Vec::new();
            pack(&self.valid, 1, &mut levels);
            write_plain(&levels, None, &mut page);
            self.nulls += self.valid.iter().filter(|is_valid| !**is_valid).count() as u64;
        }
        if let Some(greatest) = self.indexes.iter().max() {
            let width = (greatest | 1).ilog2() + 1;
            page.push(width.try_into()?);
            pack(&self.indexes, width, &mut page);
        }
        page.append(&mut self.plain);
        let encoding = if self.indexes.is_empty() { Encoding::PLAIN } else { Encoding::RLE_DICTIONARY };
        self.chunk.add_page(&page, self.valid.len(), encoding)?;
        self.valid.clear();
        self.indexes.clear();
        Ok(())
    }

    /// About what it holds in memory.
    pub fn size(&self) -> usize {
        let open = self.valid.capacity() + self.plain.capacity() + 2 * self.indexes.capacity();
        self.chunk.size() + self.dictionary.size() + open
    }

    fn statistics(&self) -> Option<Statistics> {
        fn of<T>(bounds: Option<[T; 2]>, nulls: u64, is_signed: bool) -> ValueStatistics<T> {
            let (least, most) = bounds.map(|[least, most]| (least, most)).unzip();
            ValueStatistics::new(least, most, None, Some(nulls), false).with_backwards_compatible_min_max(is_signed)
        }
        let (bounds, is_signed) = (self.bounds.map(|it| it.map(|(_, bits)| bits)), self.leaf.sort_order().is_signed());
        self.has_statistics.then(|| match self.kind {
            Kind::Ints { is_wide: true, .. } => of(bounds, self.nulls, is_signed).into(),
            _ => of(bounds.map(|bounds| bounds.map(low_half)), self.nulls, is_signed).into(),
        })
    }

    pub fn close(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        self.close_page()?;
        let dictionary_size = self.chunk.add_dictionary(self.dictionary.plain(), self.dictionary.len())?;
        let statistics = self.statistics();
        self.chunk.close(self.leaf, dictionary_size, statistics)
    }
}

#[inline(always)]
fn low_half(bits: i64) -> i32 {
    let [a, b, c, d, ..] = bits.to_le_bytes();
    i32::from_le_bytes([a, b, c, d])
}

#[cfg(test)]
mod tests;
