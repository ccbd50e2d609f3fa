//! What a verification found. Serialised, it is the JSON that `verify` prints.

use intact_core::dialect::Engine;
use intact_core::schema::TableName;
use serde::Serialize;

/// How each target compares with the source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The version of this format.
    pub version: u32,
    /// Where the source is, without any password.
    pub source: String,
    /// The time that it took, after planning.
    pub seconds: f64,
    /// In the plan's order.
    pub targets: Vec<TargetVerification>,
}

/// How one target compares.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TargetVerification {
    /// Its engine.
    pub engine: Engine,
    /// Where it is, without any password.
    pub endpoint: String,
    /// In the plan's order.
    pub tables: Vec<TableVerification>,
}

/// How one table compares.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TableVerification {
    /// Its name in the source.
    pub source: TableName,
    /// Its name in the target.
    pub target: TableName,
    /// Whether the target has the table. If not, nothing is read or counted.
    pub exists: bool,
    /// The source's rows.
    pub rows: u64,
    /// The rows that only the source has.
    pub missing: u64,
    /// The rows that only the target has.
    pub extra: u64,
    /// The rows whose key both have, with other values.
    pub changed: u64,
    /// The source's values that an accepted loss changes. They are no damage.
    pub accepted: u64,
    /// The rows that differ only since a running sync has yet to apply their latest changes. They are no damage.
    pub lagging: u64,
    /// The rows that were put right before this comparison.
    pub repaired: u64,
    /// The rows that differ, up to the limit.
    pub differences: Vec<Difference>,
}

/// One row that differs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// How it differs.
    pub kind: DifferenceKind,
    /// Its key; in a table without one, all its values.
    pub key: Vec<KeyPart>,
    /// For a changed row, the columns that differ.
    pub columns: Vec<ColumnDifference>,
}

/// How a row differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DifferenceKind {
    /// Both have its key, with other values.
    Changed,
    /// Only the source has it.
    Missing,
    /// Only the target has it.
    Extra,
}

/// One column of a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct KeyPart {
    /// Its name in the target.
    pub column: String,
    /// As messages show values: text in quotes, and a long value cut.
    pub value: String,
}

/// One column of a changed row. Of long values, the part around their first difference is shown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct ColumnDifference {
    /// Its name in the target.
    pub column: String,
    /// The source's value, as the plan makes it.
    pub source: String,
    /// The target's value.
    pub target: String,
}

impl TableVerification {
    /// Whether the target has just the source's rows.
    pub fn is_same(&self) -> bool {
        self.exists && self.missing + self.extra + self.changed == 0
    }
}

impl Verification {
    /// Whether each table of the copy is the same but for no more source rows than that copy set aside.
    pub fn lacks_only_rejects(&self, copy: &crate::Summary) -> bool {
        let copied = copy.targets.iter().flat_map(|target| &target.tables);
        self.targets.iter().flat_map(|target| &target.tables).zip(copied).all(|(found, copied)| {
            // A row whose key the table has already shows as changed, and one that it has whole does not show.
            found.exists && found.extra == 0 && found.missing + found.changed <= copied.rejected
        })
    }

    /// Whether every table of every target is the same as the source's.
    pub fn is_same(&self) -> bool {
        self.targets.iter().flat_map(|target| &target.tables).all(TableVerification::is_same)
    }
}
