//! Writing rows one after the other, though a column at a time, so that each type has a short loop of its own.

use std::ops::Range;

use intact_core::batch::{Layout, Vector};
use intact_core::value::Cell;

use crate::target::Rows;

/// So many narrow rows stay in the processor's first cache.
const BLOCK_ROWS: usize = 64;
/// Rows with more text than this gain nothing, and would be held twice.
const WIDE_ROW_BYTES: usize = 1 << 10;

/// The rows of a batch that are still to be written.
pub(crate) struct Lines {
    left: Range<usize>,
    /// One for each row of a block. None if the rows are wide.
    lines: Vec<Vec<u8>>,
}

/// Some rows as they are being written.
pub(crate) struct Block<'a> {
    rows: Range<usize>,
    pub lines: &'a mut [Vec<u8>],
}

impl Lines {
    pub fn of(rows: &Rows<'_>) -> Self {
        let text = rows.columns.iter().map(|values| values.all_bytes().len()).sum::<usize>() / rows.len.max(1);
        let line = |_| Vec::with_capacity(2 * text + 16 * (rows.columns.len() + 1));
        let count = if text > WIDE_ROW_BYTES { 0 } else { rows.len.min(BLOCK_ROWS) };
        Self { left: 0..rows.len, lines: (0..count).map(line).collect() }
    }

    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// Has `fill` write the next few rows, and adds them to `out`.
    pub fn write_block<T>(&mut self, out: &mut Vec<u8>, fill: impl FnOnce(Block<'_>) -> T) -> T {
        let rows = self.left.start..self.left.end.min(self.left.start + self.lines.len().max(1));
        self.left.start = rows.end;
        let Some(lines) = self.lines.get_mut(..rows.len()) else {
            return fill(Block { rows, lines: std::slice::from_mut(out) });
        };
        let filled = fill(Block { rows, lines });
        for line in lines {
            out.extend_from_slice(line);
            line.clear();
        }
        filled
    }
}

impl Block<'_> {
    /// Has `write` add each row's value to its line. The error is the row at which that has failed.
    #[inline(always)]
    pub fn add(
        &mut self,
        values: &Vector,
        null: &[u8],
        write: impl Fn(Cell<'_>, &mut Vec<u8>) -> Option<()>,
    ) -> Result<(), usize> {
        let valid = self.rows.clone().zip(&values.valid()[self.rows.clone()]).zip(&mut *self.lines);
        if values.layout() == Layout::Int {
            for (((row, is_valid), line), int) in valid.zip(&values.ints()[self.rows.clone()]) {
                if *is_valid { write(Cell::Int(*int), line).ok_or(row)? } else { line.extend_from_slice(null) }
            }
            return Ok(());
        }
        for ((row, _), line) in valid {
            match values.get(row) {
                Some(cell) => write(cell, line).ok_or(row)?,
                None => line.extend_from_slice(null),
            }
        }
        Ok(())
    }
}
