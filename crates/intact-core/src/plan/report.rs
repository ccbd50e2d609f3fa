//! The plan as people and scripts read it. Serialised, it is the plan's JSON.

use std::fmt;

use serde::Serialize;

use crate::dialect::Engine;
use crate::schema::TableName;

/// What a run would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The version of this format.
    pub version: u32,
    /// Where the rows come from.
    pub source: SourcePlan,
    /// One for each target, in the order given.
    pub targets: Vec<TargetPlan>,
}

/// How the source is read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SourcePlan {
    /// The source's engine.
    pub engine: Engine,
    /// Where it is, without any password.
    pub endpoint: String,
    /// The consistency that the copy gets, with the locks and grants that it needs.
    pub consistency: String,
    /// The views that are left out because nothing names them.
    pub views_left_out: Vec<TableName>,
    /// What to know about the source as a whole, such as a script's statements that were not followed.
    pub notes: Vec<String>,
    /// The settings and grants that it, or a target, lacks for its changes to be followed.
    pub refusals: Vec<Finding>,
}

/// What one target gets.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TargetPlan {
    /// The target's engine.
    pub engine: Engine,
    /// The version that it is planned for, if its types differ by version.
    pub engine_version: Option<String>,
    /// Where it is, without any password.
    pub endpoint: String,
    /// Whether a value that an accepted loss would change stops the run.
    pub strict: bool,
    /// One for each selected table.
    pub tables: Vec<TablePlan>,
    #[serde(skip)]
    pub(super) ddl: Option<String>,
    /// For a stream, one for each table.
    #[serde(skip)]
    pub(super) message_schemas: Option<Vec<serde_json::Value>>,
}

/// What becomes of one table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TablePlan {
    /// Its name in the source.
    pub source: TableName,
    /// Its name in the target.
    pub target: TableName,
    /// Whether the target has it already.
    pub state: TableState,
    /// The target table has rows and nothing says what to do with them, so a copy would stop.
    pub occupied: bool,
    /// What keeps an existing table from matching.
    pub differences: Vec<String>,
    /// What `drift` alters in the table that exists.
    pub changes: Vec<Change>,
    /// What a new table gets once the rows are in.
    pub with: Vec<super::Addition>,
    /// The ways on, if the table differs or is occupied.
    pub remedies: Vec<Remedy>,
    /// Findings about the table as a whole.
    pub findings: Vec<Finding>,
    /// Its columns, in the source's order.
    pub columns: Vec<ColumnPlan>,
}

/// One change to a table that exists.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The column's name in the target.
    pub column: String,
    /// What happens to it.
    pub kind: ChangeKind,
    /// Its type before; `None` if it is added.
    pub from: Option<String>,
    /// Its type afterwards.
    pub to: String,
}

/// What happens to a column of a table that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is added, and is NULL in the old rows.
    Add,
    /// It gets another type, and the old rows' values are converted.
    Retype,
    /// It loses its `NOT NULL`.
    AllowNull,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { column, to, .. } = self;
        match self.kind {
            ChangeKind::Add => write!(f, "add {column} {to}"),
            ChangeKind::Retype => {
                write!(f, "change {column} from {} to {to}", self.from.as_deref().unwrap_or_default())
            }
            ChangeKind::AllowNull => write!(f, "let {column} take NULL"),
        }
    }
}

/// Whether a target has a table already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TableState {
    /// It will be created.
    Missing,
    /// It exists, and can take the rows.
    Matches,
    /// It exists and cannot, or the source's files disagree.
    Differs,
    /// There is no server to ask.
    Unknown,
}

/// What becomes of one column.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ColumnPlan {
    /// Its name in the source.
    pub source: String,
    /// Its type there.
    pub source_type: String,
    /// Its name in the target.
    pub target: String,
    /// Its bare type there; `None` if it is refused.
    pub target_type: Option<String>,
    /// Its collation there, if that is not the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collation: Option<String>,
    /// Its default there, as SQL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    /// What follows its name there, if the target works its values out: an expression, or a column set's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derived: Option<String>,
    /// Whether it is sparse there.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sparse: bool,
    /// Whether the target column takes NULL.
    pub nullable: bool,
    /// Whether it is part of the primary key.
    pub key: bool,
    /// The worst of its findings.
    pub fidelity: Fidelity,
    /// Everything that there is to say about it.
    pub findings: Vec<Finding>,
    /// What its values did, if they were tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan: Option<super::Scan>,
}

/// How faithfully values arrive, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fidelity {
    /// The target type holds every value of the source type.
    Exact,
    /// Every value is kept, as text that parses back to it.
    Text,
    /// A value that does not fit stops the run.
    Checked,
    /// A named loss is applied, and the values that it changes are counted.
    Lossy,
    /// It cannot be carried, and nothing is created until that is settled.
    Refused,
}

/// One thing to know about a column or a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name for scripts to match.
    pub code: &'static str,
    /// What it means for the values.
    pub fidelity: Fidelity,
    /// The finding in words.
    pub reason: String,
    /// The ways on.
    pub remedies: Vec<Remedy>,
}

/// One way on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    /// What it does.
    pub summary: String,
    /// What to add to the command, quoted for a shell.
    pub flag: Option<String>,
    /// What to add to the pipeline file.
    pub toml: Option<String>,
}

impl fmt::Display for Fidelity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Finding {
    pub(super) fn new(
        code: &'static str,
        fidelity: Fidelity,
        reason: impl Into<String>,
        remedies: Vec<Remedy>,
    ) -> Self {
        Self { code, fidelity, reason: reason.into(), remedies }
    }
}

impl Plan {
    /// Every table of every target.
    pub fn tables(&self) -> impl Iterator<Item = &TablePlan> {
        self.targets.iter().flat_map(|target| &target.tables)
    }

    /// How many things must be settled before a copy can run: refusals, and tables that are in the way.
    pub fn decisions(&self) -> usize {
        self.source.refusals.len() + self.tables().map(TablePlan::decisions).sum::<usize>()
    }

    /// Whether nothing is refused and every existing table matches.
    pub fn is_runnable(&self) -> bool {
        self.source.refusals.is_empty()
            && self.tables().all(|table| !table.is_refused() && table.state != TableState::Differs)
    }
}

impl TargetPlan {
    /// The script that creates its missing tables, if it has SQL.
    pub fn ddl(&self) -> Option<&str> {
        self.ddl.as_deref()
    }
}

impl TablePlan {
    fn decisions(&self) -> usize {
        let is_refused = self.findings.iter().any(|finding| finding.fidelity == Fidelity::Refused);
        let columns = self.columns.iter().filter(|column| column.fidelity == Fidelity::Refused).count();
        columns + usize::from(is_refused || self.state == TableState::Differs || self.occupied)
    }

    /// Whether the table or any of its columns is refused.
    pub fn is_refused(&self) -> bool {
        let columns = self.columns.iter().map(|column| column.fidelity);
        columns
            .chain(self.findings.iter().map(|finding| finding.fidelity))
            .any(|fidelity| fidelity == Fidelity::Refused)
    }
}
