//! The planner: from a source's tables and the user's choices to what each target gets. It does no I/O.

mod alter;
mod choices;
mod column;
mod column_choices;
mod ddl;
mod existing;
mod files;
mod generator;
mod landing;
mod names;
mod obstacle;
mod private;
mod refusal;
mod remedy;
mod report;
mod route;
mod scan;
mod selection;
mod structure;
mod table;
#[cfg(test)]
mod tests;

pub use choices::{Apply, Capture, Choices, Identity, IfExists, Mapping, Names, Purpose, Run};
pub use ddl::one_line;
pub use obstacle::{Mend, Obstacle};
pub use private::stray_value;
pub use remedy::{shell_word, toml_string};
pub use report::{
    Change, ChangeKind, ColumnPlan, Fidelity, Finding, Plan, Remedy, SourcePlan, TablePlan, TableState, TargetPlan,
};
pub use scan::{Example, Reach, Scan};
pub use selection::{Selection, SourceTables, matching_tables};
pub use structure::Addition;
pub use table::TargetPlanner;

use crate::convert::{Conversion, Risk};
use crate::dialect::Dialect;
use crate::domain::Domain;
use crate::schema::{ColumnType, Declaration, Sequence, Table, TableName};

/// The column that [`Load::numbered`] adds.
pub const ROW_NUMBER: &str = "_intact_number";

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
    /// What the table that exists needs before the rows go in.
    pub alterations: Vec<Alteration>,
}

/// A column that drift adds to a table, or changes.
#[derive(Clone, Debug)]
pub struct Alteration {
    pub name: String,
    /// `None` for a column that is added.
    pub from: Option<ColumnType>,
    pub to: ColumnType,
    /// It loses its `NOT NULL`.
    pub allows_null: bool,
    /// Whether it takes NULL afterwards.
    pub nullable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Create,
    /// The table exists, and must still be empty when the rows go in.
    Fill,
    Append,
    Replace,
    Upsert,
    /// The rows are the keys of those to remove.
    Delete,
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
    /// What the user chose that bears on its values, beside its type. Stored plans are compared by it.
    pub choices: String,
    /// What a file should remember of the column.
    pub origin: Option<Box<Declaration>>,
    pub findings: Vec<Finding>,
    /// Too unlikely for the plan to list, and kept for their remedies.
    pub rare_findings: Vec<Finding>,
}

/// What a column's definition has beside its type.
#[derive(Clone, Debug)]
pub enum Clause {
    /// SQL Server numbers the column.
    Identity {
        step: i128,
    },
    Sparse,
    Default {
        sql: String,
        sequence: Option<Sequence>,
    },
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

    /// The load with the other columns of the table that exists, in that table's order. Rows have NULL in those.
    #[must_use]
    pub fn with_columns_of(&self, existing: &Table) -> Self {
        let mut columns = self.columns.clone();
        for own in existing.columns.iter().filter(|own| !self.column_names().any(|name| name == own.name)) {
            let column = LoadColumn::plain(&own.name, own.ty.clone());
            columns.extend(column.map(|column| LoadColumn { origin: own.origin.clone(), ..column }));
        }
        columns.sort_by_key(|column| {
            existing.columns.iter().position(|own| own.name == column.name).unwrap_or(usize::MAX)
        });
        let key =
            existing.key.iter().filter_map(|name| columns.iter().position(|column| column.name == *name)).collect();
        Self { columns, key, ..self.clone() }
    }

    /// A load into the table that exists of just these columns, which have all of the key.
    #[must_use]
    pub fn with_only(&self, columns: &[usize], mode: Mode) -> Self {
        let key = self.key.iter().filter_map(|key| columns.iter().position(|column| column == key)).collect();
        let column = |index: &usize| LoadColumn {
            nullable: self.columns[*index].nullable && !self.key.contains(index),
            ..self.columns[*index].clone()
        };
        Self {
            name: self.name.clone(),
            mode,
            columns: columns.iter().map(column).collect(),
            derived: Vec::new(),
            key,
            alterations: Vec::new(),
        }
    }

    /// The load with a number for each row after its columns, and that as its key.
    #[must_use]
    pub fn numbered(mut self, dialect: &dyn Dialect) -> Self {
        let domain = Domain::signed(64);
        self.key = vec![self.columns.len()];
        self.columns.extend(LoadColumn::plain(ROW_NUMBER, dialect.exact(&domain, true)).map(|column| LoadColumn {
            nullable: false,
            domain,
            ..column
        }));
        self
    }

    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|column| self.columns[*column].name.as_str())
    }

    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }
}

impl LoadColumn {
    /// One that no source column feeds.
    pub(crate) fn plain(name: &str, ty: ColumnType) -> Option<Self> {
        Some(Self {
            source: usize::MAX,
            name: name.to_owned(),
            domain: ty.domain.clone(),
            conversion: Conversion::between(&ty.domain, &ty.domain)?,
            ty,
            nullable: true,
            clause: None,
            choices: String::new(),
            origin: None,
            findings: Vec::new(),
            rare_findings: Vec::new(),
        })
    }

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
