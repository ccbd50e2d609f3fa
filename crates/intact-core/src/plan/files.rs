//! The findings that come from reading a table's files.

use super::column::ColumnPlanner;
use super::{Fidelity, Finding, TablePlan, TargetPlanner, remedy};
use crate::drift::Drift;
use crate::schema::{Conflict, Existing, Places, Table};

impl TargetPlanner<'_> {
    pub(super) fn judge_files(
        &self,
        source: &Table,
        planners: &[ColumnPlanner<'_>],
        existing: Option<&Existing>,
        plan: &mut TablePlan,
    ) {
        for planner in planners {
            let (traits, name) = (&planner.source.traits, &planner.source.name);
            let is_typed = existing.is_some()
                || planner.own.cast.is_some()
                || traits.declared.as_ref().is_some_and(|it| !it.types.is_empty());
            let hint = traits
                .written
                .as_ref()
                .and_then(|written| written.hint.as_ref())
                .filter(|_| !is_typed && !self.dialect.engine().is_text_file());
            plan.findings.extend(hint.map(|hint| {
                Finding::new("note", Fidelity::Exact, format!("{name} is kept as text: {hint}"), Vec::new())
            }));
            match traits.conflict.as_ref().filter(|conflict| !(conflict.is_of_text && is_typed)) {
                Some(Conflict { reason, .. }) if self.choices.drift == Drift::Stop => {
                    plan.remedies.extend(plan.remedies.is_empty().then(remedy::widen));
                    plan.differences.push(format!("its files disagree: {reason}"));
                }
                Some(Conflict { reason, .. }) => {
                    plan.findings.push(Finding::new("drift", Fidelity::Exact, reason, Vec::new()))
                }
                None => {}
            }
        }
        if planners.is_empty() && self.source.engine.is_text_file() && !self.dialect.engine().is_text_file() {
            let remedies = vec![remedy::by_hand("create the table first, or map its columns")];
            plan.findings.push(Finding::new(
                "no-columns",
                Fidelity::Refused,
                "it has no records, and so no columns",
                remedies,
            ));
        }
        if let Some(Places { count, first }) = &source.dropped {
            let effect = if self.choices.strict { "that stops the run, which is strict" } else { "those are dropped" };
            let reason = format!("the array is empty in {count} of its records, first at {first}; {effect}");
            plan.findings.push(Finding::new("records-dropped", Fidelity::Lossy, reason, Vec::new()));
        }
        if let Some(Places { count, first }) = &source.empty_rows {
            let found = format!("every field is empty in {count} of its rows, first at {first}");
            let remedies = [("skip", "leave such rows out"), ("keep", "take them for rows of NULLs")];
            let remedies = remedies.map(|(choice, summary)| remedy::for_source("empty-rows", choice, summary));
            // A table that was made to hold such rows is taken to mean them.
            plan.findings.push(
                match existing
                    .filter(|it| it.table.key.is_empty() && it.table.columns.iter().all(|column| column.nullable))
                {
                    Some(_) => Finding::new(
                        "empty-rows",
                        Fidelity::Exact,
                        found + "; they are rows of NULLs, unless --empty-rows skip is given",
                        remedies.into(),
                    ),
                    None => Finding::new("empty-rows", Fidelity::Refused, found, remedies.into()),
                },
            );
        }
    }
}
