//! What a connector offers as a target.
//!
//! A run calls [`Target::begin`]; then, for each table that is not in place, [`Session::stage`], [`Session::write`] for
//! each part that is not done, and [`Session::finish`]; then [`Target::commit`]; and, however it went, [`Target::end`].

use std::collections::BTreeMap;

use intact_core::batch::Vector;
use intact_core::dialect::Dialect;
use intact_core::plan::{IfExists, Load, Obstacle, TablePlan};
use intact_core::schema::{Existing, TableName};
use intact_core::structure::Structure;
use intact_core::{Error, Result};

use crate::Wire;
use crate::follow::Replica;
use crate::journal::{Departure, Head, Record, Standing, Store, Tally};

#[derive(Clone, Debug, Default)]
pub struct TargetOptions {
    /// In place of the default schema.
    pub schema: Option<String>,
    /// Where Intact's own tables live.
    pub state_schema: Option<String>,
    pub if_exists: IfExists,
    /// It is a sync's load, after which tables may show different moments, so foreign keys are not checked.
    pub joins: bool,
    /// A replaced table keeps the values of the columns that only it has.
    pub mirrors: bool,
    /// Each table is a folder of files of about so many bytes.
    pub file_size: Option<u64>,
}

pub trait Target: Send + Sync {
    fn dialect(&self) -> &dyn Dialect;

    fn default_schema(&self) -> Option<String>;

    /// See [`crate::source::Source::place`].
    fn place(&self, table: &TableName) -> String;

    /// An item for each name. It changes nothing.
    fn describe(&self, names: &[TableName]) -> Result<Vec<Option<Existing>>>;

    /// The grants that its user lacks for these tables. `follows` is set for a sync.
    fn obstacles(&self, _tables: &[TablePlan], _follows: bool) -> Result<Vec<Obstacle>> {
        Ok(Vec::new())
    }

    /// How many sessions can write at once.
    fn max_sessions(&self) -> usize {
        usize::MAX
    }

    /// Whether two parts that have one key wait for each other, so that only one at a time can set it aside.
    fn locks_keys(&self) -> bool {
        false
    }

    /// Whether a session stands idle between two batches, so that longer ones pay.
    fn pauses_between_batches(&self) -> bool {
        false
    }

    /// Whether what one run has staged of a table is of use to another.
    fn keeps_parts(&self) -> bool {
        true
    }

    /// Whether its rows have an order, so that a table is best read in one part.
    fn keeps_order(&self) -> bool {
        false
    }

    /// The format in which the load can take rows undecoded.
    fn wire(&self, _load: &Load) -> Option<Wire> {
        None
    }

    /// What its journals tell its tables apart by.
    fn key(&self, table: &TableName) -> String;

    /// Its journals and staged rows, if it exists at all.
    fn store(&self) -> Result<Option<Box<dyn Store + '_>>>;

    /// Once its journals have been read: whether any sync keeps its state in it.
    fn has_sync(&self) -> bool {
        false
    }

    /// A session for the sync from a source. `None` if it takes no changes, or is not there and `creates` is off.
    fn replica(&self, _source: &str, _creates: bool) -> Result<Option<Box<dyn Replica + '_>>> {
        Ok(None)
    }

    /// The indexes, foreign keys, numbering and defaults that its tables have.
    fn structure(&self) -> Result<Structure> {
        Ok(Structure::default())
    }

    /// Creates what the loads rest on, and takes over what earlier runs did of them. Each load has a head.
    fn begin(&self, loads: &[Load], heads: Vec<Head>) -> Result<Vec<Standing>>;

    /// A session may hold `memory` bytes of rows back.
    fn session(&self, memory: usize) -> Result<Box<dyn Session + '_>>;

    /// Puts the staged rows into the tables that existed before the run.
    fn commit(&self, loads: &[Staged<'_>]) -> Result<()>;

    /// Takes the staged rows that the tables turn down out of their stages, and says for each load what that was.
    fn sift(&self, loads: &[Staged<'_>], _bin: &mut dyn Bin) -> Result<Vec<Tally>> {
        Ok(vec![Tally::default(); loads.len()])
    }

    /// For a shard, in place of finishing and committing: records that its share is staged.
    fn leave(&self) -> Result<Departure> {
        Err(Error::usage("it takes no shards"))
    }

    /// Waits until the tables that are in place would outlast a power cut.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// Removes the run's records and staged rows, but for those that it keeps and gives. It may be called again if it fails.
    fn end(&self, keep: &dyn Fn(&Record) -> bool) -> Result<Vec<Record>>;
}

/// Where staged rows go that a table turns down.
pub trait Bin {
    /// Fails if that is one more than it takes.
    fn admit(&mut self, load: usize, reason: &str) -> Result<()>;

    /// Saves a load's rows. The target gives them for the queries, each with its number and then the load's columns.
    fn keep(&mut self, load: usize, queries: &[String], reasons: &BTreeMap<u64, String>) -> Result<Tally>;
}

/// A load whose rows are all staged.
#[derive(Clone, Copy, Debug)]
pub struct Staged<'a> {
    pub load: &'a Load,
    pub rows: u64,
}

pub trait Session: Send {
    /// Makes the place that the rows go to, unless an earlier run has, under a name that nobody takes for the table.
    fn stage(&mut self, load: &Load) -> Result<()>;

    /// Writes one part and the record of it, all or nothing.
    fn write(&mut self, load: &Load, part: usize, inlet: &mut dyn Inlet) -> Result<Tally, WriteError>;

    /// Checks that the table is whole. A new table then gets its key and its name.
    fn finish(&mut self, staged: Staged<'_>) -> Result<()>;

    /// Runs statements that the plan holds, all or nothing where the engine can.
    fn execute(&mut self, _statements: &[String]) -> Result<()> {
        Err(Error::failed("it takes no SQL"))
    }
}

/// Where a writer gets rows.
pub trait Inlet {
    /// Whether the rows come in the format that [`Target::wire`] named.
    fn is_raw(&self) -> bool;

    /// `None` only once the reader has read the whole part.
    fn next(&mut self) -> Result<Option<Rows<'_>>>;

    /// Whether it takes back the rows that the target turns down.
    fn sets_aside(&self) -> bool {
        false
    }

    /// Gives back a row of the latest batch, of which the target has kept nothing.
    fn refuse(&mut self, row: usize, column: Option<usize>, reason: String) -> Result<(), WriteError> {
        Err(WriteError::Row { row, column, reason })
    }

    /// Told how many rows the target took, before they are committed. Fails unless those are all.
    fn conclude(&mut self, taken: u64) -> Result<Tally>;
}

/// A batch whose values all fit their columns' domains.
#[derive(Debug)]
pub struct Rows<'a> {
    pub columns: Vec<&'a Vector>,
    pub raw: &'a [u8],
    pub len: usize,
}

#[derive(Debug)]
pub enum WriteError {
    /// The target turned down a row of the latest batch.
    Row {
        row: usize,
        column: Option<usize>,
        reason: String,
    },
    Other(Error),
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Fails unless the target holds as many rows as it was given.
pub fn expect_rows(given: u64, held: u64) -> Result<()> {
    if given == held {
        Ok(())
    } else {
        Err(Error::failed(format!("the target was given {given} rows and took {held}")))
    }
}

/// For a value that is in `holder` already, and that its column's new type cannot hold.
#[cfg(any(feature = "sql", feature = "parquet"))]
pub(crate) fn old_value(holder: &dyn std::fmt::Display, reason: &str, [table, column, key, value]: [&str; 4]) -> Error {
    let lines = format!("\n  table:  {table}\n  column: {column}\n  key:    {key}\n  value:  {value}");
    Error::failed(format!("a value in {holder} does not fit its column's new type: {reason}{lines}"))
        .with_help("choose --drift widen, which changes no value")
}
