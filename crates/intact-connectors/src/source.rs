//! What a connector offers as a source.

use std::str::FromStr;

use intact_core::batch::Batch;
use intact_core::dialect::Engine;
use intact_core::schema::{Entry, Table, TableName};
use intact_core::{Error, Result};
use serde::Deserialize;

use crate::Wire;

/// Which moment of the source a copy shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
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

impl FromStr for Consistency {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "snapshot" => Ok(Self::Snapshot),
            "lock" => Ok(Self::Lock),
            "none" => Ok(Self::None),
            _ => Err(Error::usage(format!("unknown value `{text}`, expected one of `snapshot`, `lock`, `none`"))),
        }
    }
}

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

    fn list(&mut self) -> Result<Vec<Entry>>;

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>>;

    fn describe_query(&mut self, query: &str, name: TableName) -> Result<Table>;

    /// For the plan: what the choice means here, with the locks and grants that it needs.
    fn explain(&self, consistency: Consistency) -> &'static str;

    /// Fixes the moment to read, and opens from one to `most` readers of it.
    fn begin(&mut self, tables: &[Table], consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>>;

    /// Cuts a table into at most `most` parts that together hold each row once.
    fn split(&mut self, table: &Table, most: usize) -> Result<Split>;

    /// The format in which the table's rows can be handed over undecoded.
    fn wire(&self, _table: &Table) -> Option<Wire> {
        None
    }
}

#[derive(Clone, Debug)]
pub struct Split {
    pub parts: Vec<Part>,
    /// An estimate.
    pub rows: Option<u64>,
}

/// From `from` up to, but without, `to`, in whatever the source counts: pages, keys or row groups. `None` is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Part {
    pub from: Option<i128>,
    pub to: Option<i128>,
}

impl Split {
    /// Below this, another reader costs more than it saves.
    const LEAST_PART_BYTES: u64 = 4 << 20;

    pub fn whole(rows: Option<u64>) -> Self {
        Self { parts: vec![Part::default()], rows }
    }

    /// How many parts a table of this size is worth.
    pub fn worth(bytes: u64, most: usize) -> usize {
        usize::try_from(bytes / Self::LEAST_PART_BYTES).unwrap_or(most).clamp(1, most.max(1))
    }

    /// Equal parts of `from..to`. The outer two are open, so no row is lost if the bounds were only estimates.
    pub fn evenly(from: i128, to: i128, parts: usize, rows: Option<u64>) -> Self {
        let count = (parts as i128).clamp(1, (to - from).max(1));
        let cut = |index: i128| (1..count).contains(&index).then(|| from + (to - from) * index / count);
        Self { parts: (0..count).map(|index| Part { from: cut(index), to: cut(index + 1) }).collect(), rows }
    }
}

pub trait Reader: Send {
    /// Puts every row of the part into `out`.
    fn read(&mut self, table: &Table, part: Part, out: &mut Outlet<'_>) -> Result<()>;
}

/// Where a reader puts rows. It hands each batch on when that is full.
pub struct Outlet<'a> {
    pub batch: Batch,
    /// Rows go into `batch.raw` as they came.
    pub raw: bool,
    /// The size of a full batch, in bytes.
    pub limit: usize,
    /// Takes a full batch and gives an empty one.
    exchange: &'a mut dyn FnMut(Batch) -> Result<Batch>,
}

impl<'a> Outlet<'a> {
    pub fn new(batch: Batch, raw: bool, limit: usize, exchange: &'a mut dyn FnMut(Batch) -> Result<Batch>) -> Self {
        Self { batch, raw, limit, exchange }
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
            self.batch = (self.exchange)(std::mem::take(&mut self.batch))?;
        }
        Ok(())
    }
}
