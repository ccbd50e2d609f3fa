//! How `--memory` is shared out, and which rows are too large for it.

use std::ops::RangeInclusive;

use intact_core::batch::{Batch, Layout, Vector};
use intact_core::schema::Table;
use intact_core::{Error, Result};

use crate::pipeline::Limits;

/// Batches that may wait between a reader and a writer.
const QUEUE: RangeInclusive<usize> = 2..=6;
/// A batch should stay in the processor's cache, and still be worth a statement.
const BATCH_BYTES: RangeInclusive<usize> = 16 << 10..=1 << 20;
/// The most for a target that pauses between batches.
const LONG_BATCH_BYTES: usize = 4 << 20;
/// At most how often a row is held at once, by a driver's buffers and by ours, as measured with rows of 100 MB.
const COPIES_READ: usize = 4;
const COPIES_WRITTEN: usize = 4;
const MEGABYTE: usize = 1_000_000;

/// What interrupts the flow of a worker's batches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pauses {
    None,
    /// A target pauses between batches, so they are long.
    InWriting,
    /// Readers may have to wait for their turns, so many batches may queue.
    InReading,
}

/// What each worker may hold.
#[derive(Clone, Copy)]
pub(crate) struct Ration {
    pub batch_bytes: usize,
    pub queue: usize,
    /// What a target's session may hold back.
    pub session_bytes: usize,
    /// A worker has only one batch above this size in flight.
    large_bytes: usize,
    copies: usize,
    workers: usize,
    /// Set if the user has given a limit.
    limit: Option<usize>,
}

impl Ration {
    pub fn new(limits: Limits, workers: usize, targets: usize, pauses: Pauses) -> Self {
        let most_bytes = if pauses == Pauses::InWriting { LONG_BATCH_BYTES } else { *BATCH_BYTES.end() };
        // Half the memory is for batches and half for what writers hold back; a growing buffer can take twice its contents.
        let share = limits.memory / 4 / workers;
        let in_hand = 2 + 2 * targets;
        let spare = if pauses == Pauses::InReading { (share / most_bytes).saturating_sub(in_hand) } else { 0 };
        let queue = spare.clamp(*QUEUE.start(), *QUEUE.end());
        let room = share / (queue + in_hand);
        let batch_bytes = room.clamp(*BATCH_BYTES.start(), most_bytes);
        Self {
            batch_bytes,
            queue,
            session_bytes: share / targets.max(1),
            large_bytes: room.max(2 * batch_bytes),
            copies: COPIES_READ + COPIES_WRITTEN * targets,
            workers,
            limit: limits.is_memory_given.then_some(limits.memory),
        }
    }

    pub fn is_large(&self, batch: &Batch) -> bool {
        batch.size > self.large_bytes
    }

    /// Whether a row of this size breaks the limit. Each worker may meet one at the same time.
    pub fn is_exceeded_by(&self, bytes: usize) -> bool {
        bytes > MEGABYTE && self.limit.is_some_and(|limit| bytes.saturating_mul(self.copies * self.workers) > limit)
    }

    /// Fails with the row of a decoded batch that breaks the limit, if one does.
    pub fn check(&self, table: &Table, batch: &Batch) -> Result<()> {
        let held = |row, values: &Vector| if values.layout() == Layout::Bytes { values.bytes(row).len() } else { 0 };
        let size = |row| (batch.columns.iter().map(|values| held(row, values)).sum(), row);
        let largest = self.is_exceeded_by(batch.size).then(|| (0..batch.rows).map(size).max()).flatten();
        let Some((bytes, row)) = largest.filter(|(bytes, _)| self.is_exceeded_by(*bytes)) else { return Ok(()) };
        let size = bytes.div_ceil(MEGABYTE);
        let mut help = format!("give --memory {}MB", size * self.copies * self.workers);
        help.extend((self.workers > 1).then(|| format!(", or --memory {}MB with --jobs 1", size * self.copies)));
        let key = batch.show_key(table, row);
        Err(Error::failed(format!("the row with {key} has {size} MB, and needs more memory than --memory allows"))
            .with_help(help))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_queue_stays_within_the_memory_for_batches() {
        for (megabytes, workers, targets) in [(16, 1, 1), (64, 2, 1), (80, 2, 2), (256, 2, 1), (256, 8, 3)] {
            let limits = Limits { jobs: workers, memory: megabytes << 20, is_memory_given: true, part_bytes: None };
            let [short, long] = [Pauses::None, Pauses::InReading].map(|it| Ration::new(limits, workers, targets, it));
            assert_eq!(long.batch_bytes, short.batch_bytes);
            assert!((long.queue + 2 + 2 * targets) * long.batch_bytes * workers * 4 <= limits.memory);
            assert_eq!(long.queue > short.queue, megabytes / workers >= 28 + 8 * (targets - 1));
        }
    }
}
