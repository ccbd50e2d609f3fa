//! How a reader's rows become batches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use intact_core::batch::Batch;
use intact_core::{Error, Result};

/// So many narrow rows stay in the processor's first cache.
pub(crate) const CACHED_ROWS: usize = 64;

/// Where a reader puts rows. It hands each batch on when that is full.
pub struct Outlet<'a> {
    pub batch: Batch,
    /// Rows go into `batch.raw` as they came.
    pub raw: bool,
    /// The size of a full batch, in bytes.
    pub limit: usize,
    /// How long it has taken to hand batches on.
    pub(crate) waited: Duration,
    file: Option<Arc<str>>,
    /// Takes a full batch and gives an empty one.
    exchange: &'a mut dyn FnMut(Batch) -> Result<Batch>,
}

impl<'a> Outlet<'a> {
    pub fn new(batch: Batch, raw: bool, limit: usize, exchange: &'a mut dyn FnMut(Batch) -> Result<Batch>) -> Self {
        Self { batch, raw, limit, waited: Duration::ZERO, file: None, exchange }
    }

    /// Says that the rows from here on are of this file.
    pub fn start_file(&mut self, name: &str) -> Result<()> {
        self.flush().map(|()| self.file = Some(name.into()))
    }

    fn room(&self) -> usize {
        self.limit.saturating_sub(self.batch.size)
    }

    /// Counts rows that are now complete in the batch, with `bytes` of variable-length data among them.
    #[inline]
    pub fn added(&mut self, rows: usize, bytes: usize) -> Result<()> {
        self.batch.count(rows, bytes);
        if self.batch.size >= self.limit { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.batch.columns.iter().any(|column| column.len() != self.batch.rows) {
            return Err(Error::failed("the source sent columns of unequal length"));
        }
        if self.batch.rows > 0 {
            self.batch.file.clone_from(&self.file);
            let offered = Instant::now();
            self.batch = (self.exchange)(std::mem::take(&mut self.batch))?;
            self.waited += offered.elapsed();
        }
        Ok(())
    }
}

/// Undecoded rows, gathered so that each column is decoded in a loop of its own.
pub(crate) struct Block<'a> {
    rows: Vec<&'a [u8]>,
    bytes: usize,
    /// What the batch can still take, and what it counts for a row beside its bytes.
    room: usize,
    row_size: usize,
}

impl<'a> Block<'a> {
    pub fn new(out: &Outlet<'_>) -> Self {
        Self { rows: Vec::with_capacity(CACHED_ROWS), bytes: 0, room: out.room(), row_size: out.batch.row_size() }
    }

    #[inline]
    pub fn push(&mut self, row: &'a [u8]) {
        self.rows.push(row);
        self.bytes += row.len();
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.len() == CACHED_ROWS || self.bytes + self.rows.len() * self.row_size >= self.room
    }

    /// Has `add` put its rows into the batch, and starts afresh.
    pub fn hand_on(
        &mut self,
        out: &mut Outlet<'_>,
        add: impl FnOnce(&mut [&'a [u8]], &mut Outlet<'_>) -> Result<()>,
    ) -> Result<()> {
        if !self.rows.is_empty() {
            add(&mut self.rows, out).and_then(|()| out.added(self.rows.len(), self.bytes))?;
            self.rows.clear();
            (self.bytes, self.room) = (0, out.room());
        }
        Ok(())
    }
}
