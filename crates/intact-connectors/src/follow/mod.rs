//! What connectors offer for following changes: a source's log or cursors, and a target that replays them.

mod changes;
#[cfg(any(feature = "fabric-mirror", feature = "kafka", feature = "pubsub"))]
pub(crate) mod outbox;
mod script;
mod state;

use std::collections::BTreeSet;
use std::time::Duration;

pub use changes::{Change, Changes, Images, Kind, identifying_columns};
use intact_core::plan::{Load, Obstacle};
use intact_core::schema::{Column, Table, TableName};
use intact_core::{Error, Result};
pub use script::{Act, Lot, Script, Slice, Step};
use serde::{Deserialize, Serialize};
pub use state::{Course, Member, Phase, State};

use crate::target::WriteError;

/// The reason with which a [`Replica`] turns down an update or a delete of a row that is not there.
pub const LACKS_ROW: &str = "it lacks a row that the source has changed";
/// How long a [`Stream`] waits for more before it returns.
pub const PAUSE: Duration = Duration::from_millis(25);
/// Among [open transactions](Cursors::open_transactions): one that may be any of those that were open before.
pub const ANY_TRANSACTION: &str = "any";

/// A source's own record of its changes. `name` tells apart the syncs that read it.
pub trait Log: Send {
    /// What keeps the tables from being followed, and what to know if they are. It changes nothing.
    fn obstacles(&mut self, tables: &[Table]) -> Result<Vec<Obstacle>>;

    /// Asks that no change leave out the columns that it has [kept](Change::kept).
    fn give_whole_rows(&mut self) {}

    /// Makes the source keep its changes from now on, and gives that position.
    fn start(&mut self, name: &str) -> Result<String>;

    /// Fails, as [`lost`], unless all changes since the position are still there.
    fn check(&mut self, name: &str, position: &str) -> Result<()>;

    /// Returns once every change to the tables that a new snapshot would not see is sure to be in the log.
    fn admit(&mut self, _name: &str, _tables: &[&Table]) -> Result<()> {
        Ok(())
    }

    /// Stops keeping changes for these tables.
    fn dismiss(&mut self, _name: &str, _tables: &[&TableName]) -> Result<()> {
        Ok(())
    }

    /// Removes all that [`start`](Self::start) made.
    fn remove(&mut self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// One for each table.
    fn stamps(&mut self, _name: &str, tables: &[&Table]) -> Result<Vec<Stamp>> {
        Ok(vec![Stamp::default(); tables.len()])
    }

    /// The bytes of log from the position on, if the source can tell.
    fn retained(&mut self, name: &str, position: &str) -> Result<Option<u64>>;

    /// Whether it may give changes that a table's load had already.
    fn overlaps(&self) -> bool {
        false
    }

    fn follow(&mut self, name: &str, position: &str, tables: &[Followed<'_>]) -> Result<Box<dyn Stream>>;
}

/// A table whose changes are wanted.
#[derive(Clone, Copy)]
pub struct Followed<'a> {
    pub table: &'a Table,
    /// With the columns that are left out.
    pub described: &'a Table,
    /// What its load saw, as [`Source::moment`](crate::source::Source::moment) or [`Stamp::start`] gave it.
    pub moment: &'a str,
}

/// What shows that a table has changed in a way that its log leaves out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stamp {
    pub form: String,
    /// Each of these also changes for harmless reasons. When both have, the values may have been rewritten.
    pub storage: String,
    pub definitions: String,
    /// For a log that [overlaps](Log::overlaps): a position that any later snapshot has passed.
    pub start: String,
}

impl Stamp {
    pub fn is_outdated_by(&self, now: &Self) -> bool {
        self.form != now.form || (self.storage != now.storage && self.definitions != now.definitions)
    }
}

/// Committed transactions, in order.
pub trait Stream: Send {
    /// Adds changes until a transaction ends, `changes` is full, or there have been none for a moment.
    fn fill(&mut self, changes: &mut Changes) -> Result<()>;

    fn is_between_transactions(&self) -> bool;

    /// Where to go on from, between transactions.
    fn position(&self) -> String;

    /// Notes where the log ends now. With `is_last`, that is past every commit that anyone has seen.
    fn aim(&mut self, is_last: bool) -> Result<()>;

    /// Whether it has come to that end.
    fn has_arrived(&self) -> bool;

    /// Tells the source of a position that the target has committed since. It is called often, to keep the connection alive.
    fn confirm(&mut self, _position: Option<&str>) -> Result<()> {
        Ok(())
    }
}

/// For a log that no longer has what a target needs.
pub fn lost(why: impl std::fmt::Display) -> Error {
    Error::failed(format!("changes may be missing, so a reload is needed: {why}"))
        .with_help("run `intact clean`, and then the sync with --if-exists replace")
}

#[cfg(feature = "sql")]
pub(crate) fn damaged_position() -> Error {
    lost("the stored position is not one of this source's")
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
pub(crate) fn read_position<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|_| damaged_position())
}

/// How a source finds the rows that were written lately. A table without a `cursor` has the engine's own tracking.
pub trait Cursors: Send {
    /// What keeps the tables from being polled, each with its cursor.
    fn obstacles(&mut self, _tables: &[(&Table, Option<&Column>)]) -> Result<Vec<Obstacle>> {
        Ok(Vec::new())
    }

    /// Whether the engine tracks the table's changes.
    fn tracks(&mut self, _table: &Table) -> Result<bool> {
        Ok(false)
    }

    /// Whether a cursor need not be declared as a number or a time.
    fn takes_any_type(&self) -> bool {
        false
    }

    /// A value that no transaction which starts later will write below, as text at full precision.
    fn highest(&mut self, table: &Table, cursor: Option<&Column>) -> Result<Option<String>>;

    /// Whether transactions that are open may still commit values below [`highest`](Self::highest).
    fn can_commit_late(&self, _cursor: Option<&Column>) -> bool {
        true
    }

    /// A name for each transaction that is open.
    fn open_transactions(&mut self) -> Result<BTreeSet<String>>;

    /// The condition for the rows from such a value on.
    fn since(&self, table: &Table, cursor: Option<&Column>, floor: &str) -> Result<String>;

    /// For a tracked table: a query for the keys that are gone since then.
    fn removed(&self, _table: &Table, _floor: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Fails, as [`lost`], if the source can tell that it no longer finds all rows from there on.
    fn check(&mut self, _table: &Table, _cursor: Option<&Column>, _floor: &str) -> Result<()> {
        Ok(())
    }
}

/// What a row of a source hashed to when it was last applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowHash {
    pub key: [i64; 2],
    pub row: i64,
}

/// One session in a target, for the sync from one source. All that it writes waits for [`commit`](Self::commit).
pub trait Replica: Send {
    fn read(&mut self) -> Result<Option<State>>;

    /// Whether another process holds the sync.
    fn is_running(&mut self) -> Result<bool>;

    /// Takes the sync for this process, or fails.
    fn hold(&mut self) -> Result<()>;

    /// Lets a copy in, where the engine takes one run at a time.
    fn make_way(&mut self) -> Result<()>;

    /// Readies the session for these loads, by whose indexes scripts name their tables.
    fn adopt(&mut self, loads: &[Load], state: &State) -> Result<()>;

    /// Set if commits are dear: the time to leave between them, unless the user gives another.
    fn pace(&self) -> Option<Duration> {
        None
    }

    /// Whether an update can change a row's key.
    fn moves_keys(&self) -> bool;

    /// Runs all of the script, or none of it. A refusal's column is an index into the load's.
    fn apply(&mut self, script: &Script) -> Result<(), WriteError>;

    /// Saves what has changed in the state, and commits. Fails if someone else has saved it meanwhile.
    fn commit(&mut self, state: &mut State) -> Result<()>;

    /// Removes the state, at once.
    fn forget(&mut self) -> Result<()>;

    /// Moves a column's numbering past `last`, at once. `false` if it has none that can be moved.
    fn advance(&mut self, table: &TableName, column: &str, last: i128) -> Result<bool>;

    /// The stored hashes of a source table's rows, in order.
    fn hashes(&mut self, table: &TableName) -> Result<Vec<RowHash>>;

    /// Stores hashes, each with its row's key as ASCII text. With `replaces`, some of the keys may have one already.
    fn store_hashes(&mut self, table: &TableName, hashes: &[(RowHash, String)], replaces: bool) -> Result<()>;

    /// Removes these hashes, and gives their rows' keys.
    fn take_hashes(&mut self, table: &TableName, hashes: &[RowHash]) -> Result<Vec<String>>;

    fn clear_hashes(&mut self, table: &TableName) -> Result<()>;
}
