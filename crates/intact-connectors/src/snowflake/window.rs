//! An Arrow batch that is too large to hold. Its columns come one after another, so it goes to a file, from which some
//! rows are read at a time.

use std::fs::File;
use std::io::{BufRead, Seek, SeekFrom, Write};
use std::ops::Range;
use std::vec::IntoIter;

use arrow_array::{Array, ArrayRef, RecordBatch, make_array, new_empty_array};
use arrow_ipc::{Buffer, FieldNode};
use arrow_schema::{DataType, SchemaRef};
use intact_core::Result;

use super::reply::spool_failure;
use super::stream::{damaged, piece};

/// Goes once through a batch's arrays and their buffers, which are listed depth first.
struct Window<'a> {
    file: &'a File,
    nodes: IntoIter<FieldNode>,
    buffers: IntoIter<Buffer>,
}

fn disordered() -> intact_core::Error {
    damaged("a batch does not fit its own description")
}

fn scaled(range: &Range<u64>, factor: u64) -> Result<Range<u64>> {
    let end = range.end.checked_mul(factor).ok_or_else(disordered)?;
    Ok(range.start * factor..end)
}

impl Window<'_> {
    /// Of the next buffer.
    fn bytes(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        let buffer = self.buffers.next().filter(|it| range.end <= it.length().unsigned_abs()).ok_or_else(disordered)?;
        self.file.seek(SeekFrom::Start(buffer.offset().unsigned_abs() + range.start)).map_err(spool_failure)?;
        piece(&mut self.file, range.end.checked_sub(range.start).ok_or_else(disordered)?)
    }

    fn bits(&mut self, rows: &Range<u64>) -> Result<Vec<u8>> {
        let bytes = self.bytes(rows.start / 8..rows.end.div_ceil(8))?;
        let next = bytes.iter().skip(1).chain([&0]);
        let shifted =
            |(low, high): (&u8, &u8)| (u16::from_le_bytes([*low, *high]) >> (rows.start % 8)).to_le_bytes()[0];
        Ok(bytes.iter().zip(next).map(shifted).collect())
    }

    /// Their offsets, counted from the first, and their bytes.
    fn strings(&mut self, rows: &Range<u64>) -> Result<Vec<Vec<u8>>> {
        let mut offsets = self.bytes(scaled(&(rows.start..rows.end + 1), 4)?)?;
        let words = offsets.as_chunks_mut::<4>().0;
        let ends = words.first().zip(words.last()).ok_or_else(disordered)?;
        let [first, last] = [*ends.0, *ends.1].map(u32::from_le_bytes);
        for word in words {
            *word = u32::from_le_bytes(*word).checked_sub(first).ok_or_else(disordered)?.to_le_bytes();
        }
        Ok(vec![offsets, self.bytes(first.into()..last.into())?])
    }

    fn array(&mut self, ty: &DataType, rows: &Range<u64>) -> Result<ArrayRef> {
        let node = self.nodes.next().filter(|it| rows.end <= it.length().unsigned_abs()).ok_or_else(disordered)?;
        let valid = match ty {
            DataType::Null => None,
            _ if node.null_count() == 0 => self.bytes(0..0).map(|_| None)?,
            _ => Some(self.bits(rows)?.into()),
        };
        let (mut buffers, mut members) = (Vec::new(), Vec::new());
        match (ty, ty.primitive_width()) {
            (DataType::Null, _) => {}
            (DataType::Boolean, _) => buffers.push(self.bits(rows)?),
            (DataType::Utf8 | DataType::Binary, _) => buffers = self.strings(rows)?,
            (DataType::Struct(fields), _) => {
                members = fields.iter().map(|field| self.array(field.data_type(), rows)).collect::<Result<_>>()?;
            }
            (DataType::FixedSizeList(field, size), _) => {
                members.push(self.array(field.data_type(), &scaled(rows, size.unsigned_abs().into())?)?);
            }
            (_, Some(width)) => buffers.push(self.bytes(scaled(rows, width as u64)?)?),
            _ => return Err(damaged(format!("it has a column of Arrow's type {ty}"))),
        }
        let data = new_empty_array(ty)
            .to_data()
            .into_builder()
            .len(usize::try_from(rows.end - rows.start).map_err(damaged)?)
            .null_bit_buffer(valid)
            .buffers(buffers.into_iter().map(Into::into).collect())
            .child_data(members.iter().map(Array::to_data).collect());
        data.align_buffers(true).build().map(make_array).map_err(damaged)
    }
}

/// Gives the batch that `head` describes in about this many `pieces`.
pub(super) fn each(
    mut body: impl BufRead,
    head: arrow_ipc::RecordBatch<'_>,
    schema: &SchemaRef,
    pieces: u64,
    take: &mut dyn FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut file = tempfile::tempfile().map_err(spool_failure)?;
    while let bytes @ [_, ..] = body.fill_buf().map_err(damaged)? {
        let length = file.write_all(bytes).map(|()| bytes.len()).map_err(spool_failure)?;
        body.consume(length);
    }
    let nodes = Vec::from_iter(head.nodes().into_iter().flatten().copied());
    let buffers = Vec::from_iter(head.buffers().into_iter().flatten().copied());
    let (count, mut first) = (head.length().unsigned_abs(), 0);
    while first < count {
        let rows = first..count.min(first + count.div_ceil(pieces));
        let mut window = Window { file: &file, nodes: nodes.clone().into_iter(), buffers: buffers.clone().into_iter() };
        let columns = schema.fields.iter().map(|field| window.array(field.data_type(), &rows));
        take(&RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?).map_err(damaged)?)?;
        first = rows.end;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::types::Float32Type;
    use arrow_array::{
        BinaryArray, BooleanArray, Decimal128Array, FixedSizeListArray, Int8Array, NullArray, StringArray, StructArray,
    };
    use arrow_ipc::writer::StreamWriter;

    use super::super::stream::batches_within;
    use super::*;

    #[test]
    fn a_batch_in_pieces_equals_the_whole() {
        let some = || (0..100i8).map(|row| Some(row).filter(|row| row % 7 != 3));
        let small: ArrayRef = Arc::new(Int8Array::from_iter(some()));
        let vectors = some().map(|row| row.map(|row| [Some(f32::from(row)), Some(0.5)]));
        let columns: [ArrayRef; 8] = [
            Arc::new(NullArray::new(100)),
            Arc::new(BooleanArray::from_iter(some().map(|row| row.map(|row| row % 3 == 0)))),
            Arc::new(Decimal128Array::from_iter_values((0..100).map(|row| (row - 50) << 100))),
            Arc::new(StringArray::from_iter(some().map(|row| row.map(|row| "é".repeat(row.unsigned_abs().into()))))),
            Arc::new(BinaryArray::from_iter_values((0..100).map(|row| [row, 0]))),
            Arc::new(StructArray::try_from(vec![("epoch", small.clone()), ("fraction", small.clone())]).unwrap()),
            Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 2)),
            small,
        ];
        let whole = RecordBatch::try_from_iter(columns.map(|array| ("c", array))).unwrap();
        let mut writer = StreamWriter::try_new(Vec::new(), &whole.schema()).unwrap();
        writer.write(&whole).and_then(|()| writer.write(&whole)).unwrap();
        let bytes = writer.into_inner().unwrap();
        for limit in [1, 500, 1500, 5000] {
            let mut rows = 0;
            let mut check = |piece: &RecordBatch| {
                assert!(piece.num_rows() <= 50);
                assert_eq!(piece.columns(), whole.slice(rows % 100, piece.num_rows()).columns());
                rows += piece.num_rows();
                Ok(())
            };
            batches_within(limit, &*bytes, &mut check).unwrap();
            assert_eq!(rows, 200);
            assert!(batches_within(limit, &bytes[..bytes.len() - 200], &mut |_| Ok(())).is_err());
        }
    }
}
