//! Changes in flight, as the source has their values.

use std::collections::BTreeMap;

use intact_core::batch::Batch;
use intact_core::schema::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Insert,
    Update,
    /// The target may or may not have the row.
    Upsert,
    Delete,
    Truncate,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub table: usize,
    pub kind: Kind,
    /// Its row among the table's old images. An update has one only if its key changes, or if the table has none.
    pub old: Option<usize>,
    pub new: Option<usize>,
    /// The columns that an update leaves as they were, and does not give. They are NULL in the new image.
    pub kept: Vec<usize>,
}

/// One table's rows, before and after their changes.
#[derive(Debug)]
pub struct Images {
    /// Only the [`identifying_columns`] have values.
    pub old: Batch,
    pub new: Batch,
}

/// The key's columns, or all of them in a table that has none.
pub fn identifying_columns(table: &Table) -> Vec<usize> {
    let identifies = |index: &usize| table.key.is_empty() || table.key.contains(&table.columns[*index].name);
    (0..table.columns.len()).filter(identifies).collect()
}

/// Some changes, in order. The first and the last may be parts of transactions.
#[derive(Debug, Default)]
pub struct Changes {
    pub list: Vec<Change>,
    pub images: BTreeMap<usize, Images>,
    /// The tables that must be loaded again, each with the reason.
    pub stale: BTreeMap<usize, String>,
    /// When the latest transaction was committed, in milliseconds since 1970.
    pub committed: Option<i64>,
    size: usize,
    limit: usize,
}

impl Changes {
    /// It is full at about `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Leaves it empty.
    #[must_use]
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.limit))
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.stale.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.size >= self.limit
    }

    pub fn images(&mut self, index: usize, table: &Table) -> &mut Images {
        let batch = || Batch::new(table.columns.iter().map(|column| &column.ty.domain));
        self.images.entry(index).or_insert_with(|| Images { old: batch(), new: batch() })
    }

    /// Adds a change whose images have just got their values, with `bytes` of variable-length data among them.
    pub fn push(&mut self, table: usize, kind: Kind, has_old: bool, kept: Vec<usize>, bytes: usize) {
        let mut change = Change { table, kind, old: None, new: None, kept };
        if let Some(Images { old, new }) = self.images.get_mut(&table).filter(|_| kind != Kind::Truncate) {
            let has_new = kind != Kind::Delete;
            (change.old, change.new) = (has_old.then_some(old.rows), has_new.then_some(new.rows));
            old.rows += usize::from(has_old);
            new.rows += usize::from(has_new);
            self.size += new.columns.len() * size_of::<i128>();
        }
        self.size += bytes + size_of::<Change>();
        self.list.push(change);
    }
}
