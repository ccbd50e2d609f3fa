//! Encoding one row group in memory, so that several can be encoded at once for the same file.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use intact_core::batch::{Layout, Vector};
use intact_core::domain::Domain;
use intact_core::value::{Cell, calendar, number, packed};
use parking_lot::Mutex;
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, ColumnWriterImpl, get_column_writer};
use parquet::data_type::{ByteArray, DataType, Int96};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::flat::FlatEncoder;
use super::leaf::{UNIX_JULIAN_DAY, write_decimal};

pub(super) const PAGE_ROWS: usize = 16_384;

/// Collects a column's compressed pages.
#[derive(Clone)]
struct Pages(Arc<Mutex<TrackedWrite<Vec<u8>>>>);

impl PageWriter for Pages {
    fn write_page(&mut self, page: CompressedPage) -> Result<PageWriteSpec> {
        SerializedPageWriter::new(&mut self.0.lock()).write_page(page)
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct ColumnEncoder(Way);

enum Way {
    Flat(Box<FlatEncoder>),
    Library(Box<LibraryEncoder>),
}

struct LibraryEncoder {
    domain: Domain,
    writer: ColumnWriter<'static>,
    pages: Pages,
    levels: Levels,
    /// The bytes that went in as byte arrays, which a dictionary may be keeping alive.
    lent: usize,
    values: usize,
    /// Without a dictionary, the size at which a page is closed.
    plain_page: Option<usize>,
}

struct Levels {
    leaf: ColumnDescPtr,
    /// The definition level of an empty list.
    empty: i16,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

pub(super) fn unfit() -> ParquetError {
    ParquetError::General("a value, or a NULL in a list, does not fit the file's column".to_owned())
}

/// The nanoseconds of the day, and then its Julian number.
fn int96(nanos: i128) -> Option<Int96> {
    // In microseconds, the division is one instruction.
    const DAY_MICROS: i64 = 86_400_000_000;
    let micros = i64::try_from(calendar::whole(nanos, 1000)).ok()?;
    let day = i128::from(micros.div_euclid(DAY_MICROS));
    let time = u64::try_from(nanos - day * calendar::DAY).ok()?;
    let mut value = Int96::new();
    value.set_data(
        (time & 0xffff_ffff).try_into().ok()?,
        (time >> 32).try_into().ok()?,
        (day + UNIX_JULIAN_DAY).try_into().ok()?,
    );
    Some(value)
}

impl Levels {
    /// Starts on a batch's column. Unless that is of lists, this works out its levels too, and says so.
    fn take_flat(&mut self, column: &Vector) -> bool {
        self.definitions.clear();
        self.repetitions.clear();
        let is_flat = self.leaf.max_rep_level() == 0;
        if is_flat && self.leaf.max_def_level() > 0 {
            self.definitions.extend(column.valid().iter().map(|valid| i16::from(*valid)));
        }
        is_flat
    }

    /// Works out the levels of a batch's column, and calls `each` for every value that is there.
    #[inline]
    fn walk<'a>(&mut self, column: &'a Vector, mut each: impl FnMut(Cell<'a>) -> Option<()>) -> Result<()> {
        let present = self.leaf.max_def_level();
        if self.take_flat(column) {
            return column.cells().flatten().try_for_each(each).ok_or_else(unfit);
        }
        for cell in column.cells() {
            let start = self.definitions.len();
            for element in packed::elements(if let Some(Cell::Bytes(list)) = cell { list } else { &[] }) {
                let level = if element.is_some() {
                    present
                } else {
                    Some(present - 1).filter(|null| *null > self.empty).ok_or_else(unfit)?
                };
                element.map_or(Some(()), &mut each).ok_or_else(unfit)?;
                self.definitions.push(level);
            }
            if self.definitions.len() == start {
                self.definitions.push(if cell.is_some() { self.empty } else { 0 });
            }
            self.repetitions.push(0);
            self.repetitions.resize(self.definitions.len(), 1);
        }
        Ok(())
    }

    fn send<T: DataType>(&self, writer: &mut ColumnWriterImpl<'_, T>, values: &[T::T]) -> Result<()> {
        let given = |levels| Some(levels).filter(|levels: &&[i16]| !levels.is_empty());
        writer.write_batch(values, given(&self.definitions), given(&self.repetitions)).map(drop)
    }

    #[inline]
    fn write<T: DataType>(
        &mut self,
        writer: &mut ColumnWriterImpl<'_, T>,
        column: &Vector,
        convert: impl Fn(Cell<'_>) -> Option<T::T>,
    ) -> Result<()> {
        let mut values = Vec::with_capacity(column.len());
        self.walk(column, |cell| convert(cell).map(|value| values.push(value)))?;
        self.send(writer, &values)
    }

    /// `narrow` is given each value as a count of the unit.
    fn write_ints<T: DataType>(
        &mut self,
        writer: &mut ColumnWriterImpl<'_, T>,
        column: &Vector,
        unit: i128,
        narrow: impl Fn(i128) -> Option<T::T>,
    ) -> Result<()> {
        let convert = |int| narrow(if unit == 1 { int } else { calendar::whole(int, unit) });
        self.write(writer, column, |cell| if let Cell::Int(int) = cell { convert(int) } else { None })
    }

    /// Every value is a slice of one buffer. Says how large that is.
    fn write_bytes<T: DataType<T: From<ByteArray>>>(
        &mut self,
        writer: &mut ColumnWriterImpl<'_, T>,
        column: &Vector,
        domain: &Domain,
    ) -> Result<usize> {
        let width = usize::try_from(self.leaf.type_length()).ok().filter(|width| *width > 0);
        let (mut data, mut ends) = (Vec::with_capacity(column.all_bytes().len()), Vec::with_capacity(column.len()));
        if column.layout() == Layout::Bytes && !matches!(domain, Domain::Decimal(_)) && self.take_flat(column) {
            data.extend_from_slice(column.all_bytes());
            ends.extend(column.ends().iter().zip(column.valid()).filter(|(_, valid)| **valid).map(|(end, _)| *end));
        } else {
            self.walk(column, |cell| {
                match (domain, cell) {
                    (Domain::Decimal(_), _) => write_decimal(cell, width, &mut data)?,
                    (_, Cell::Bytes(bytes)) => data.extend_from_slice(bytes),
                    _ => return None,
                }
                ends.push(data.len());
                Some(())
            })?;
        }
        let (data, mut start) = (Bytes::from(data), 0);
        let values: Vec<T::T> = ends
            .into_iter()
            .map(|end| ByteArray::from(data.slice(std::mem::replace(&mut start, end)..end)).into())
            .collect();
        self.send(writer, &values).map(|()| data.len())
    }
}

impl ColumnEncoder {
    pub fn new(schema: &SchemaDescriptor, leaf: usize, domain: &Domain, properties: &WriterPropertiesPtr) -> Self {
        Self(match FlatEncoder::new(schema.column(leaf), domain, properties) {
            Some(flat) => Way::Flat(flat.into()),
            None => Way::Library(LibraryEncoder::new(schema, leaf, domain, properties).into()),
        })
    }

    pub fn write(&mut self, column: &Vector) -> Result<()> {
        match &mut self.0 {
            Way::Flat(own) => own.write(column),
            Way::Library(own) => own.write(column),
        }
    }

    /// At most about what it holds in memory.
    pub fn size(&self) -> usize {
        match &self.0 {
            Way::Flat(own) => own.size(),
            Way::Library(own) => own.size(),
        }
    }

    pub fn close(self) -> Result<(Bytes, ColumnCloseResult)> {
        match self.0 {
            Way::Flat(own) => own.close(),
            Way::Library(own) => own.close(),
        }
    }
}

impl LibraryEncoder {
    fn new(schema: &SchemaDescriptor, leaf: usize, domain: &Domain, properties: &WriterPropertiesPtr) -> Self {
        let domain = if let Domain::List(element) = domain { Domain::clone(element) } else { domain.clone() };
        let pages = Pages(Arc::new(Mutex::new(TrackedWrite::new(Vec::new()))));
        let writer = get_column_writer(schema.column(leaf), properties.clone(), Box::new(pages.clone()));
        let empty = schema.get_column_root(leaf).is_optional().into();
        let levels = Levels { leaf: schema.column(leaf), empty, definitions: Vec::new(), repetitions: Vec::new() };
        let plain = !properties.dictionary_enabled(levels.leaf.path());
        let plain_page = plain.then(|| properties.data_page_size_limit());
        Self { domain, writer, pages, levels, lent: 0, values: 0, plain_page }
    }

    fn write(&mut self, column: &Vector) -> Result<()> {
        let domain = &self.domain;
        let unit = if let Domain::Temporal(temporal) = domain { temporal.unit() } else { 1 };
        let unsigned = matches!(domain, Domain::Int(int) if int.min == 0);
        let float = |cell: Cell<'_>| if let Cell::Float(float) = cell { Some(float) } else { None };
        self.values += column.len().max(self.levels.definitions.len());
        let levels = &mut self.levels;
        match &mut self.writer {
            ColumnWriter::BoolColumnWriter(writer) => levels.write_ints(writer, column, unit, |int| Some(int != 0)),
            ColumnWriter::Int32ColumnWriter(writer) if unsigned => {
                levels.write_ints(writer, column, unit, |int| u32::try_from(int).ok().map(u32::cast_signed))
            }
            ColumnWriter::Int64ColumnWriter(writer) if unsigned => {
                levels.write_ints(writer, column, unit, |int| u64::try_from(int).ok().map(u64::cast_signed))
            }
            ColumnWriter::Int32ColumnWriter(writer) => {
                levels.write_ints(writer, column, unit, |int| int.try_into().ok())
            }
            ColumnWriter::Int64ColumnWriter(writer) => {
                levels.write_ints(writer, column, unit, |int| int.try_into().ok())
            }
            ColumnWriter::FloatColumnWriter(writer) => {
                levels.write(writer, column, |cell| float(cell).map(number::narrow))
            }
            ColumnWriter::DoubleColumnWriter(writer) => levels.write(writer, column, float),
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                levels.write_bytes(writer, column, domain).map(|bytes| self.lent += bytes)
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
                levels.write_bytes(writer, column, domain).map(|bytes| self.lent += bytes)
            }
            ColumnWriter::Int96ColumnWriter(writer) => levels.write_ints(writer, column, 1, int96),
        }
    }

    fn size(&self) -> usize {
        // The library keeps the open page's dictionary indexes as 64 bits each, and closed pages until the column ends.
        let indexes = self.values.min(PAGE_ROWS) * 8 + self.values * 2;
        let closed = self.pages.0.lock().bytes_written();
        self.plain_page.map_or(closed.max(self.lent) + indexes, |open| closed + open)
    }

    fn close(self) -> Result<(Bytes, ColumnCloseResult)> {
        let closed = self.writer.close()?;
        let pages = std::mem::replace(&mut *self.pages.0.lock(), TrackedWrite::new(Vec::new()));
        Ok((pages.into_inner()?.into(), closed))
    }
}

/// Adds a row group whose columns are encoded already.
pub(crate) fn append_group<R: parquet::file::reader::ChunkReader>(
    file: &mut SerializedFileWriter<impl Write + Send>,
    columns: impl IntoIterator<Item = (impl std::borrow::Borrow<R>, ColumnCloseResult)>,
) -> Result<()> {
    let mut group = file.next_row_group()?;
    columns.into_iter().try_for_each(|(pages, closed)| group.append_column(pages.borrow(), closed))?;
    group.close().map(drop)
}
