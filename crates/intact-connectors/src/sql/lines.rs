//! Writing rows one after the other, though a column at a time, so that each type has a short loop of its own.

use std::ops::Range;

use intact_core::batch::{Vector, held_bytes};
use intact_core::value::Cell;

use crate::outlet::CACHED_ROWS;
use crate::target::Rows;

/// Rows with more text than this gain nothing, and would be held twice.
const WIDE_ROW_BYTES: usize = 1 << 10;
const SHORT_BYTES: usize = 48;

/// The rows of a batch that are still to be written.
pub(crate) struct Lines {
    left: Range<usize>,
    /// One for each row of a strip. None if the rows are wide.
    lines: Vec<Vec<u8>>,
}

/// Some rows as they are being written.
pub(crate) struct Strip<'a> {
    rows: Range<usize>,
    pub lines: &'a mut [Vec<u8>],
}

impl Lines {
    pub fn of(rows: &Rows<'_>) -> Self {
        let text = held_bytes(rows.columns.iter().copied()) / rows.len.max(1);
        let line = |_| Vec::with_capacity(2 * text + 16 * rows.columns.len() + SHORT_BYTES);
        let count = if text > WIDE_ROW_BYTES { 0 } else { rows.len.min(CACHED_ROWS) };
        Self { left: 0..rows.len, lines: (0..count).map(line).collect() }
    }

    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// Has `fill` write the next few rows, and adds them to `out`.
    pub fn write_strip<T>(&mut self, out: &mut Vec<u8>, fill: impl FnOnce(Strip<'_>) -> T) -> T {
        let rows = self.left.start..self.left.end.min(self.left.start + self.lines.len().max(1));
        self.left.start = rows.end;
        let Some(lines) = self.lines.get_mut(..rows.len()) else {
            return fill(Strip { rows, lines: std::slice::from_mut(out) });
        };
        let filled = fill(Strip { rows, lines });
        for line in lines {
            out.extend_from_slice(line);
            line.clear();
        }
        filled
    }
}

/// Each has `write` add the rows' values to their lines. The error is the row at which that has failed.
///
/// Integers and bytes have their own, since a [`Cell`] that goes through memory costs more than writing it does.
impl Strip<'_> {
    #[inline(always)]
    fn add<T>(
        &mut self,
        column: &Vector,
        values: impl Iterator<Item = T>,
        null: &[u8],
        write: impl Fn(T, &mut Vec<u8>) -> Option<()>,
    ) -> Result<(), usize> {
        let has_nulls = column.has_nulls();
        for ((row, line), value) in self.rows.clone().zip(&mut *self.lines).zip(values) {
            if !has_nulls || column.valid()[row] {
                write(value, line).ok_or(row)?
            } else {
                line.extend_from_slice(null)
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn add_ints(
        &mut self,
        values: &Vector,
        null: &[u8],
        write: impl Fn(i128, &mut Vec<u8>) -> Option<()>,
    ) -> Result<(), usize> {
        let ints = values.ints().get(self.rows.clone()).ok_or(self.rows.start)?;
        self.add(values, ints.iter().copied(), null, write)
    }

    #[inline(always)]
    pub fn add_bytes(
        &mut self,
        values: &Vector,
        null: &[u8],
        write: impl Fn(Field<'_>, &mut Vec<u8>) -> Option<()>,
    ) -> Result<(), usize> {
        let ends = values.ends().get(self.rows.clone()).ok_or(self.rows.start)?;
        let mut start = self.rows.start.checked_sub(1).map_or(0, |before| values.ends()[before]);
        let fields = ends.iter().map(|&end| {
            let start = std::mem::replace(&mut start, end);
            Field { onwards: &values.all_bytes()[start..], len: end - start }
        });
        self.add(values, fields, null, write)
    }

    pub fn add_cells(
        &mut self,
        values: &Vector,
        null: &[u8],
        write: impl Fn(Cell<'_>, &mut Vec<u8>) -> Option<()>,
    ) -> Result<(), usize> {
        let cells = self.rows.clone().map(|row| values.get(row));
        self.add(values, cells, null, |cell, line| write(cell?, line))
    }
}

/// A value's bytes.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    /// With those of the rows after it.
    onwards: &'a [u8],
    pub len: usize,
}

impl Field<'_> {
    /// A short one is copied at a fixed size, which takes neither a call nor a branch on its length.
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        match self.onwards.first_chunk::<SHORT_BYTES>() {
            Some(padded) if self.len <= SHORT_BYTES => {
                let end = out.len() + self.len;
                out.extend_from_slice(padded);
                out.truncate(end);
            }
            _ => out.extend_from_slice(&self.onwards[..self.len]),
        }
    }
}

#[cfg(test)]
mod tests {
    use intact_core::batch::Layout;

    use super::*;

    #[test]
    fn bytes_of_every_length_reach_their_own_line() {
        let text = |row: usize| (row % 7 != 3).then(|| vec![row.to_le_bytes()[0]; row % (2 * SHORT_BYTES)]);
        for count in [1, CACHED_ROWS, 3 * CACHED_ROWS + 5] {
            let (texts, mut values) = (Vec::from_iter((0..count).map(text)), Vector::new(Layout::Bytes));
            values.extend_bytes(&Vec::from_iter(texts.iter().map(Option::as_deref)));
            let (mut lines, mut out) = (Lines::of(&Rows { columns: vec![&values], raw: &[], len: count }), Vec::new());
            let write = |field: Field<'_>, line: &mut Vec<u8>| {
                field.write(line);
                line.push(b',');
                Some(())
            };
            while !lines.is_done() {
                lines.write_strip(&mut out, |mut strip| strip.add_bytes(&values, b"-,", write)).unwrap();
            }
            let expected = texts.into_iter().flat_map(|text| [text.unwrap_or(vec![b'-']), vec![b',']]);
            assert_eq!(out, Vec::from_iter(expected.flatten()));
        }
    }
}
