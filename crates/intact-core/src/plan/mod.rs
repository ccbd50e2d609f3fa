//! The planner: from a source's tables and the user's choices to what each target gets. It does no I/O.

mod choices;
mod column;
mod ddl;
mod existing;
mod generator;
mod names;
mod refusal;
mod remedy;
mod report;
mod route;
mod selection;
mod table;
#[cfg(test)]
mod tests;

pub use choices::{Apply, Capture, Choices, Identity, IfExists, Mapping, Names, Run};
pub use report::{ColumnPlan, Fidelity, Finding, Plan, Remedy, SourcePlan, TablePlan, TableState, TargetPlan};
pub use selection::{Selection, SourceTables};
pub use table::TargetPlanner;

use crate::convert::{Conversion, Risk};
use crate::domain::Domain;
use crate::schema::{ColumnType, Declaration, Sequence, TableName};

/// One table of one target, ready to be written. Only [`Planned::approve`] hands these out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Load {
    pub name: TableName,
    pub mode: Mode,
    /// The columns that are written, in the source's order.
    pub columns: Vec<LoadColumn>,
    pub derived: Vec<Derived>,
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
    /// Its index among the source table's columns.
    pub source: usize,
    pub name: String,
    pub ty: ColumnType,
    /// The domain of the values that the writer is given.
    pub domain: Domain,
    pub nullable: bool,
    /// Only a new table's columns have one.
    pub clause: Option<Clause>,
    pub conversion: Conversion,
    /// What a file should remember of the column.
    pub origin: Option<Box<Declaration>>,
    pub findings: Vec<Finding>,
    /// Too unlikely for the plan to list, and kept for their remedies.
    pub rare_findings: Vec<Finding>,
}

/// What a column's definition has beside its type.
#[derive(Clone, Debug)]
pub enum Clause {
    Sparse,
    Default { sql: String, sequence: Option<Sequence> },
}

/// A column whose values the target works out.
#[derive(Clone, Debug)]
pub struct Derived {
    /// Its index among all of the target table's columns.
    pub position: usize,
    pub name: String,
    /// What follows its name in its definition.
    pub sql: String,
}

impl Load {
    /// Each column that draws its default from a sequence.
    pub fn sequences(&self) -> impl Iterator<Item = (&LoadColumn, &Sequence)> {
        self.columns.iter().filter_map(|column| match &column.clause {
            Some(Clause::Default { sequence, .. }) => Some((column, sequence.as_ref()?)),
            _ => None,
        })
    }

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
