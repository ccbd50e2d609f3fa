//! What a connector offers as a source.

use intact_core::Result;
use intact_core::dialect::Engine;
use intact_core::drift::Drift;
use intact_core::mapping::{Records, TableMap};
use intact_core::schema::{Entry, Table, TableName};
use intact_core::structure::Structure;
use serde::Deserialize;

use crate::Wire;
pub(crate) use crate::outlet::Block;
pub use crate::outlet::Outlet;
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
