//! What a connector offers as a source.

use std::sync::Arc;
use std::time::{Duration, Instant};

use intact_core::batch::Batch;
use intact_core::dialect::Engine;
use intact_core::drift::Drift;
use intact_core::mapping::{Records, TableMap};
use intact_core::schema::{Entry, Table, TableName};
use intact_core::structure::Structure;
use intact_core::{Error, Result};
use serde::Deserialize;

use crate::Wire;
pub use crate::split::{Bound, Cuts, Grain, Lasting, Part, Split, Stripe};

/// Which moment of the source a copy shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Consistency {
    /// One moment, read by as many readers as can share it without a lock.
    #[default]
    Snapshot,
    /// One moment, with a brief lock where that lets several readers share it.
    Lock,
    /// Each table, or range of one, at its own moment.
    None,
}

intact_core::parse_by_name!(Consistency);

pub trait Source: Send {
    fn engine(&self) -> Engine;

    fn default_schema(&self) -> Option<String>;

    /// The same text for the same table, by whatever URL or path it is reached, as source or as target.
    fn place(&self, table: &TableName) -> String;

    /// The place that reading anything locks as a whole, if there is one.
    fn file(&self) -> Option<String> {
        None
    }

    /// What the plan should say about the source as a whole.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether its readers say which file each row is from.
    fn has_files(&self) -> bool {
        false
    }

    /// Makes all the files of its folder one table.
    fn take_as_one(&mut self) -> Result<()> {
        Ok(())
    }

    /// How files whose types disagree become one table, and how many threads may read them to describe it.
    fn configure(&mut self, _drift: Drift, _jobs: usize) {}

    /// Tells it how a table will be mapped, before that is described. `false` if it has no records to take apart.
    fn shape(&mut self, _table: &TableName, map: &TableMap) -> bool {
        map.records == Records::default()
    }

    fn list(&mut self) -> Result<Vec<Entry>>;

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>>;

    fn describe_query(&mut self, query: &str, name: TableName) -> Result<Table>;

    /// The indexes, foreign keys, numbering and defaults of all its tables, if they can be read.
    fn structure(&mut self) -> Result<Option<Structure>> {
        Ok(None)
    }

    /// For the plan: what the choice means here, with the locks and grants that it needs.
    fn explain(&self, consistency: Consistency) -> &'static str;

    /// Before [`begin`](Self::begin): makes that take the moment of any live process that has given the same name.
    fn share_moment(&mut self, _name: &str) {}

    /// Before it too: makes that note its place in the source's [log](crate::follow::Log), where the engine can.
    fn place_in_log(&mut self) {}

    /// After it: that place, or else the same text for all that have come to read one moment.
    fn moment(&self) -> Option<String> {
        None
    }

    /// Fixes the moment to read, and opens from one to `most` readers of it.
    fn begin(&mut self, tables: &[Table], consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>>;

    /// Differs once the table is another one than it was: made anew, or read from other files or in another way.
    fn identity(&self, _table: &Table) -> String {
        String::new()
    }

    /// Whether it can be opened again, which a pipe cannot.
    fn can_reopen(&self) -> bool {
        true
    }

    /// Cuts a table into parts that together hold each row once.
    fn split(&mut self, table: &Table, grain: Grain) -> Result<Split>;

    /// Whether each row is still in the part in which an earlier run's cuts had it.
    fn still_holds(&mut self, _table: &Table, earlier: &Cuts, now: &Cuts) -> Result<bool> {
        Ok(earlier.basis == now.basis)
    }

    /// The format in which the table's rows can be handed over undecoded.
    fn wire(&self, _table: &Table) -> Option<Wire> {
        None
    }
}

pub trait Reader: Send {
    /// Puts every row of the part into `out`.
    fn read(&mut self, table: &Table, part: Part, out: &mut Outlet<'_>) -> Result<()>;

    /// A reader that takes turns with this one on its connection, so that one snapshot can feed several writers.
    fn another(&self) -> Option<Box<dyn Reader>> {
        None
    }
}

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
    /// So many narrow rows stay in the processor's first cache.
    const MOST_ROWS: usize = 64;

    pub fn new(out: &Outlet<'_>) -> Self {
        Self { rows: Vec::with_capacity(Self::MOST_ROWS), bytes: 0, room: out.room(), row_size: out.batch.row_size() }
    }

    #[inline]
    pub fn push(&mut self, row: &'a [u8]) {
        self.rows.push(row);
        self.bytes += row.len();
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.len() == Self::MOST_ROWS || self.bytes + self.rows.len() * self.row_size >= self.room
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
