//! What a live source has against following its tables.

use super::remedy::{self, Remedies};
use super::{Fidelity, Finding, Planned, SourceTables};

#[derive(Clone, Debug)]
pub struct Obstacle {
    /// An index among the selected tables; `None` if it is about the whole source.
    pub table: Option<usize>,
    pub code: &'static str,
    pub reason: String,
    /// It refuses nothing if it has none.
    pub mends: Vec<Mend>,
}

/// A way past an obstacle.
#[derive(Clone, Debug)]
pub enum Mend {
    /// To run on the source.
    Statement(String),
    ByHand(String),
    SkipColumn(String),
    Key,
    Cursor,
    Reconstruct,
}

impl Obstacle {
    pub fn of_source(code: &'static str, reason: impl Into<String>, mend: Mend) -> Self {
        Self { table: None, code, reason: reason.into(), mends: vec![mend] }
    }

    pub fn of_table(table: usize, code: &'static str, reason: impl Into<String>, mend: Mend) -> Self {
        Self { table: Some(table), ..Self::of_source(code, reason, mend) }
    }

    pub fn note(table: Option<usize>, reason: impl Into<String>) -> Self {
        Self { table, code: "note", reason: reason.into(), mends: Vec::new() }
    }

    #[must_use]
    pub fn or(mut self, mend: Mend) -> Self {
        self.mends.push(mend);
        self
    }
}

impl Planned {
    /// Adds an obstacle to the plan, once all its targets are in it.
    pub fn object(&mut self, source: &SourceTables, Obstacle { table, code, reason, mends }: Obstacle) {
        let own = table.map(|table| Remedies::of(source, table, false));
        let remedy = |mend: &Mend| match mend {
            Mend::Statement(sql) => Some(remedy::by_hand(format!("on the source, run: {sql};"))),
            Mend::ByHand(summary) => Some(remedy::by_hand(summary)),
            Mend::SkipColumn(column) => Some(own.as_ref()?.skip_column(column)),
            Mend::Key => Some(own.as_ref()?.key()),
            Mend::Cursor => Some(own.as_ref()?.cursor()),
            Mend::Reconstruct => Some(remedy::for_run("capture", "reconstruction", "find changes by comparing rows")),
        };
        let (fidelity, skip) = match mends.is_empty() {
            true => (Fidelity::Exact, None),
            false => (Fidelity::Refused, own.as_ref().map(Remedies::skip_table)),
        };
        let finding = Finding::new(code, fidelity, reason, mends.iter().filter_map(remedy).chain(skip).collect());
        match table {
            Some(table) => {
                let tables = self.plan.targets.iter_mut().filter_map(|target| target.tables.get_mut(table));
                tables.for_each(|table| table.findings.push(finding.clone()));
            }
            None if mends.is_empty() => self.plan.source.notes.push(finding.reason),
            None => self.plan.source.refusals.push(finding),
        }
    }
}
