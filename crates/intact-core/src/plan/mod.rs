//! The planner: from a source's tables and the user's choices to what each target gets. It does no I/O.

mod choices;
mod column;
mod names;
mod remedy;
mod report;
mod selection;
mod table;
#[cfg(test)]
mod tests;

pub use choices::{Choices, IfExists, Mapping, Names};
pub use report::{ColumnPlan, Fidelity, Finding, Plan, Remedy, SourcePlan, TablePlan, TableState, TargetPlan};
pub use selection::{Selection, SourceTables};
pub use table::TargetPlanner;

use crate::convert::{Conversion, Risk};
use crate::domain::Domain;
use crate::schema::{ColumnType, Declaration, TableName};

/// One table of one target, ready to be written. Only [`Planned::approve`] hands these out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Load {
    pub name: TableName,
    pub mode: Mode,
    /// In the source's order.
    pub columns: Vec<LoadColumn>,
    /// Indexes into `columns`.
    pub key: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Create,
    /// The table exists, and must still be empty when the rows go in.
    Fill,
    Append,
    Replace,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoadColumn {
    pub name: String,
    pub ty: ColumnType,
    /// The domain of the values that the writer is given.
    pub domain: Domain,
    pub nullable: bool,
    pub conversion: Conversion,
    /// What a file should remember of the column.
    pub origin: Option<Declaration>,
    pub findings: Vec<Finding>,
    /// Too unlikely for the plan to list, and kept for their remedies.
    pub rare_findings: Vec<Finding>,
}

impl Load {
    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|column| self.columns[*column].name.as_str())
    }

    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }
}

impl LoadColumn {
    pub fn has_risk(&self, risk: Risk) -> bool {
        self.conversion.risks().contains(&risk)
    }
}

/// A plan, and the loads that carry it out if it can be.
#[derive(Debug)]
pub struct Planned {
    plan: Plan,
    loads: Vec<Vec<Load>>,
}

impl Planned {
    pub fn new(source: SourcePlan) -> Self {
        Self { plan: Plan { version: 1, source, targets: Vec::new() }, loads: Vec::new() }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// For each target, a load for each source table. `None` while anything, on any target, is refused or differs.
    pub fn approve(&self) -> Option<&[Vec<Load>]> {
        self.plan.is_runnable().then_some(&self.loads)
    }
}
