//! The file that `init` writes: a pipeline, with each open decision as comments in the section that settles it.

use std::collections::HashSet;

use intact_core::Result;
use intact_core::plan::{Fidelity, Finding, Plan, Remedy, TablePlan, TableState, one_line};

use super::draft::{Draft, SOURCE, TARGET, TOP};
use crate::Pipeline;

const OPEN: &str = "DECIDE";
const LOSSY: &str = "LOSSY";
/// The settings that most pipelines come to want.
const HINTS: [(&str, &str, &str); 8] = [
    (TOP, "names = \"snake\"", "how target names are spelled: keep, lower or snake"),
    (TOP, "schema = \"NAME\"", "the schema for every table"),
    (TOP, "with = [\"all\"]", "carry indexes, foreign-keys, identity and defaults too"),
    (TOP, "if_exists = \"replace\"", "for a table that has rows: stop, append, replace or upsert"),
    (TOP, "drift = \"widen\"", "for a table whose source has changed: stop, widen or rank"),
    (TOP, "rejects = \"rejected\"", "set the rows that do not fit aside in this folder, and go on"),
    (SOURCE, "tables = [\"sales.*\"]", "copy only these"),
    (SOURCE, "skip_tables = [\"tmp_*\"]", "leave these out"),
];

impl Pipeline {
    /// The text of a pipeline file for it, in which each open decision of its `plan` is a comment with the ways on.
    ///
    /// A URL that holds a secret becomes `${SOURCE_URL}` or `${TARGET_URL}`.
    ///
    /// # Errors
    /// If a path is not UTF-8, or a selector of columns names no table.
    pub fn to_toml(&self, plan: &Plan) -> Result<String> {
        let mut file = Commented { draft: Draft::of(self, plan)?, offered: HashSet::new() };
        plan.source.refusals.iter().for_each(|finding| file.finding(0, "the source", finding));
        for (index, target) in plan.targets.iter().enumerate() {
            let version = target.engine_version.as_ref().map(|it| format!("Planned for {} {it}.", target.engine));
            file.comments(Some(index), TARGET).extend(version);
            target.tables.iter().for_each(|table| file.table(index, table));
        }
        file.hints();
        Ok(file.text(plan.decisions()))
    }
}

struct Commented {
    draft: Draft,
    /// The questions and the remedies' lines that each section has, since many findings can share one.
    offered: HashSet<(usize, String)>,
}

impl Commented {
    fn comments(&mut self, target: Option<usize>, header: &str) -> &mut Vec<String> {
        let place = self.draft.place(target, header);
        &mut self.draft.sections[place].comments
    }

    fn table(&mut self, target: usize, table: &TablePlan) {
        let name = table.source.to_string();
        table.findings.iter().for_each(|finding| self.finding(target, &name, finding));
        if table.state == TableState::Differs || table.occupied {
            let why = if table.occupied { "it has rows already".to_owned() } else { table.differences.join("; ") };
            self.offer(target, &format!("{OPEN} {}: {why}", table.target), &table.remedies);
        }
        for column in &table.columns {
            let name = format!("{name}.{}, {}", column.source, column.source_type);
            column.findings.iter().for_each(|finding| self.finding(target, &name, finding));
        }
    }

    fn finding(&mut self, target: usize, subject: &str, finding: &Finding) {
        let mark = match finding.fidelity {
            Fidelity::Refused => OPEN,
            Fidelity::Lossy => LOSSY,
            _ => return,
        };
        self.offer(target, &format!("{mark} {subject}: {}", finding.reason), &finding.remedies);
    }

    /// The question goes with the first remedy that has a line, and with it the remedies that have none.
    fn offer(&mut self, target: usize, question: &str, remedies: &[Remedy]) {
        let mut placed = Vec::new();
        for remedy in remedies {
            let Some(toml) = &remedy.toml else { continue };
            let (header, line) = toml.split_once('\n').filter(|_| toml.starts_with('[')).unwrap_or((TOP, toml));
            let place = self.draft.place(header.starts_with("[targets.").then_some(target), header);
            placed.push((place, line, &remedy.summary));
        }
        let home = placed.first().map_or_else(|| self.draft.place(None, SOURCE), |(place, ..)| *place);
        if self.offered.insert((home, question.to_owned())) {
            let advice = remedies.iter().filter(|it| it.toml.is_none()).map(|it| format!("  or {}", it.summary));
            self.draft.sections[home].comments.extend([question.to_owned()].into_iter().chain(advice));
        }
        for (place, line, summary) in placed {
            if self.offered.insert((place, line.to_owned())) {
                let section = &mut self.draft.sections[place];
                let is_set = section.entries.iter().any(|(key, _)| line.starts_with(&format!("{key} = ")));
                let instead = if is_set { ", in place of the key above" } else { "" };
                section.comments.push(format!("{line}  # {summary}{instead}"));
            }
        }
    }

    fn hints(&mut self) {
        for (header, line, meaning) in HINTS.into_iter().rev() {
            let (key, place) = (line.split(' ').next().unwrap_or(line), self.draft.place(None, header));
            let section = &mut self.draft.sections[place];
            let is_offered = section.comments.iter().any(|comment| comment.starts_with(&format!("{key} = ")));
            if !is_offered && !section.entries.iter().any(|(set, _)| set == key) {
                section.comments.insert(0, format!("{line}  # {meaning}"));
            }
        }
    }

    fn text(mut self, open: usize) -> String {
        let mut lines =
            vec![comment("An Intact pipeline. `intact plan` shows what it does, and `intact copy` does it.")];
        if open > 0 {
            lines.push(comment(&format!(
                "Open decisions: {open}. Each is marked {OPEN}: take the # off one of its lines."
            )));
        }
        let variables = self.draft.variables.iter();
        lines.extend(variables.map(|it| comment(&format!("Set {} to {}, with its secret.", it.name, it.holds))));
        self.draft.sections.sort_by_key(|section| section.target);
        for section in &self.draft.sections {
            lines.extend((section.header != TOP).then(|| format!("\n{}", section.header)));
            lines.extend(section.entries.iter().map(|(key, value)| format!("{key} = {value}")));
            lines.extend(section.comments.iter().map(|text| comment(text)));
        }
        lines.join("\n") + "\n"
    }
}

fn comment(text: &str) -> String {
    format!("# {}", one_line(text))
}
