//! Changes as a target runs them: rows in its own domains, and the steps that use them.

use intact_core::batch::Vector;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Act {
    /// Removes every row.
    Clear,
    /// The row must be there.
    Delete,
    /// Removes the row if it is there.
    Discard,
    /// The row must be there.
    Update,
    Upsert,
    Insert,
}

/// Rows of one table that have the same columns, in the order in which the steps use them.
#[derive(Debug)]
pub struct Lot {
    pub table: usize,
    /// They only pick the rows to change.
    pub is_keys: bool,
    /// Indexes into the load's columns.
    pub columns: Vec<usize>,
    pub values: Vec<Vector>,
    pub len: usize,
}

/// A lot's rows from `first` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub lot: usize,
    pub first: usize,
}

/// Rows that can be written by one statement. No two of them have one key.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub table: usize,
    pub act: Act,
    /// An update has these only if it changes its row's key, and is then of one row. So is a delete without a key.
    pub keys: Option<Slice>,
    pub rows: Option<Slice>,
    pub count: usize,
}

#[derive(Debug, Default)]
pub struct Script {
    pub lots: Vec<Lot>,
    pub steps: Vec<Step>,
}
