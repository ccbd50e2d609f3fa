//! The plan as text: first what needs a decision, then what to know, and the exact columns in a line.

use std::collections::{BTreeMap, BTreeSet};

use intact::{ColumnPlan, Fidelity, Finding, Plan, Remedy, SourcePlan, TablePlan, TableState, TargetPlan, With};

use crate::output::counted;

const WIDTH: usize = 110;
const LEFT_OUT: &str = "views, and foreign, virtual and extensions' tables, are copied only when --table names them:";
const KEYS_ONLY: &str = "Indexes, foreign keys, numbering and defaults come only under --with.";

type Placed<'a> = (&'a TablePlan, &'a ColumnPlan);

/// With `as_toml`, remedies are lines for the pipeline file and not flags.
pub fn render(plan: &Plan, as_toml: bool) -> String {
    let several_schemas =
        plan.tables().any(|table| Some(&table.source.schema) != plan.tables().next().map(|first| &first.source.schema));
    let mut page = Page { lines: Vec::new(), as_toml, several_schemas };
    for target in &plan.targets {
        page.target(&plan.source, target);
    }
    page.lines.push(format!("Reading: {}.", plan.source.consistency));
    for note in &plan.source.notes {
        page.list(0, format!("Note: {note}").split(", ").map(str::to_owned));
    }
    if !plan.source.views_left_out.is_empty() {
        page.lines.push(format!("Note: {LEFT_OUT}"));
        page.list(2, plan.source.views_left_out.iter().map(ToString::to_string));
    }
    if !plan.source.refusals.is_empty() {
        page.lines.push(format!("\n{} cannot be followed until each of these is settled:", plan.source.endpoint));
        plan.source.refusals.iter().for_each(|finding| page.finding(finding));
    }
    page.lines.join("\n") + "\n"
}

/// What a run says before it starts, since the user may not have read the plan: losses, new names and notes.
pub fn warnings(plan: &Plan) -> Vec<String> {
    let left_out: Vec<String> = plan.source.views_left_out.iter().map(ToString::to_string).collect();
    let mut lines = Vec::from_iter((!left_out.is_empty()).then(|| format!("note: {LEFT_OUT} {}", left_out.join(", "))));
    lines.extend(plan.source.notes.iter().map(|note| format!("note: {note}")));
    let added = plan.targets.iter().map(additions).filter(|added| !added.is_empty());
    lines.extend(added.map(|added| format!("note: once the rows are in, it adds {added}")));
    for table in plan.tables() {
        let kind = |finding: &Finding| if finding.fidelity == Fidelity::Lossy { "lossy" } else { "note" };
        lines.extend(
            table.findings.iter().map(|finding| format!("{}: {}: {}", kind(finding), table.source, finding.reason)),
        );
        lines.extend(table.changes.iter().map(|change| format!("drift: {}: {change}", table.target)));
        for column in &table.columns {
            for finding in column.findings.iter().filter(|finding| {
                finding.fidelity == Fidelity::Lossy || ["renamed", "as-literal"].contains(&finding.code)
            }) {
                lines.push(format!("{}: {}.{}: {}", kind(finding), table.source, column.source, finding.reason));
            }
        }
    }
    lines
}

/// As in `24 indexes, 1 foreign key`.
fn additions(target: &TargetPlan) -> String {
    let kinds = [
        (With::Defaults, "default", "defaults"),
        (With::Identity, "numbered column", "numbered columns"),
        (With::Indexes, "index", "indexes"),
        (With::ForeignKeys, "foreign key", "foreign keys"),
    ];
    let said = |(kind, one, many)| match target
        .tables
        .iter()
        .flat_map(|table| &table.with)
        .filter(|added| added.kind == kind)
        .count()
    {
        0 => None,
        1 => Some(format!("1 {one}")),
        count => Some(format!("{count} {many}")),
    };
    Vec::from_iter(kinds.into_iter().filter_map(said)).join(", ")
}

struct Page {
    lines: Vec<String>,
    as_toml: bool,
    several_schemas: bool,
}

impl Page {
    fn target(&mut self, source: &SourcePlan, target: &TargetPlan) {
        let columns: Vec<Placed<'_>> =
            target.tables.iter().flat_map(|table| table.columns.iter().map(move |column| (table, column))).collect();
        let having =
            |fidelity| columns.iter().copied().filter(|(_, column)| column.fidelity == fidelity).collect::<Vec<_>>();
        let refused = having(Fidelity::Refused);
        let refuses = |table: &&TablePlan| table.findings.iter().any(|finding| finding.fidelity == Fidelity::Refused);
        let refused_tables: Vec<&TablePlan> = target.tables.iter().filter(refuses).collect();
        let blocked: Vec<&TablePlan> = target
            .tables
            .iter()
            .filter(|table| !refuses(table) && (table.state == TableState::Differs || table.occupied))
            .collect();
        let decisions = refused.len() + refused_tables.len() + blocked.len();
        let verdict = match (decisions, refused.len() + refused_tables.len()) {
            (0, _) if columns.iter().any(|(_, column)| column.scan.as_ref().is_some_and(|scan| scan.unfit > 0)) => {
                "a copy would stop".to_owned()
            }
            (0, _) if !source.refusals.is_empty() => "ready, once the source is".to_owned(),
            (0, _) => "ready".to_owned(),
            (_, 0) => format!("{} to make", counted(decisions, "decision")),
            (_, refusals) => format!("{} to make, {refusals} refused", counted(decisions, "decision")),
        };
        self.lines.push(format!("{} -> {}: {verdict}", source.endpoint, target.endpoint));

        self.heading(
            !refused.is_empty() || !refused_tables.is_empty(),
            "Refused. Nothing is created until each is settled:",
        );
        for table in refused_tables {
            self.lines.push(format!("  {}", self.table_name(table)));
            table
                .findings
                .iter()
                .filter(|finding| finding.fidelity == Fidelity::Refused)
                .for_each(|finding| self.finding(finding));
        }
        refused.iter().for_each(|placed| self.column_in_full(*placed));
        self.heading(!blocked.is_empty(), "Tables that are in the way:");
        self.blocked_tables(&blocked);

        self.heading(target.tables.iter().any(|table| !table.changes.is_empty()), "Tables that are altered:");
        for table in target.tables.iter().filter(|table| !table.changes.is_empty()) {
            self.lines.push(format!("  {}", table.target));
            self.lines.extend(table.changes.iter().map(|change| format!("    {change}")));
        }
        for table in &target.tables {
            for finding in table.findings.iter().filter(|finding| finding.fidelity == Fidelity::Lossy) {
                self.lines.push(format!("\nLossy: {}: {}", self.table_name(table), finding.reason));
            }
        }

        self.scans(&columns);
        let lossy = having(Fidelity::Lossy);
        let effect =
            if target.strict { "A value that would change stops the run" } else { "Changed values are counted" };
        self.heading(!lossy.is_empty(), &format!("Lossy: {}. {effect}:", counted(lossy.len(), "column")));
        lossy.iter().for_each(|placed| self.column_in_full(*placed));
        let checked = having(Fidelity::Checked);
        self.grouped(&checked, "Checked", "A value that does not fit stops the run");
        self.legend(&checked);
        self.grouped(&having(Fidelity::Text), "As text", "Every value is kept");
        self.notes(target, &columns);

        let added = additions(target);
        if !added.is_empty() {
            self.lines.push(format!("\nAdded after the load: {added}."));
        } else if target.ddl().is_some() && target.tables.iter().any(|table| table.state == TableState::Missing) {
            self.lines.push(format!("\n{KEYS_ONLY}"));
        }

        let exact = having(Fidelity::Exact).len();
        self.lines.push(format!("\nExact: {exact} of {}.", counted(columns.len(), "column")));
        let states = [
            (TableState::Missing, "to create"),
            (TableState::Matches, "existing"),
            (TableState::Differs, "not matching"),
            (TableState::Unknown, "planned without a server"),
        ];
        for (state, words) in states {
            let names: Vec<String> = target
                .tables
                .iter()
                .filter(|table| table.state == state)
                .map(|table| table.target.to_string())
                .collect();
            if !names.is_empty() {
                self.lines.push(format!("{} {words}:", counted(names.len(), "table")));
                self.list(2, names);
            }
        }
        self.lines.push(String::new());
    }

    /// What trying the columns on their values found.
    fn scans(&mut self, columns: &[Placed<'_>]) {
        let scans = || columns.iter().filter_map(|placed| Some((*placed, placed.1.scan.as_ref()?)));
        let clean = scans().filter(|(_, scan)| scan.unfit + scan.changed == 0).count();
        self.heading(
            scans().count() > 0,
            &format!(
                "Scanned: {}, of which {clean} have no value that fails or changes.",
                counted(scans().count(), "column")
            ),
        );
        for (placed, scan) in scans().filter(|(_, scan)| scan.unfit + scan.changed > 0) {
            let counts = [(scan.unfit, "would stop the run"), (scan.changed, "would be changed")]
                .into_iter()
                .filter(|(count, _)| *count > 0);
            let counts: Vec<String> =
                counts.map(|(count, what)| format!("{} {what}", counted(count, "value"))).collect();
            self.lines.push(format!(
                "  {}  {}: in {}, {}",
                self.column_name(placed),
                types(placed.1),
                counted(scan.rows, "row"),
                counts.join(" and ")
            ));
            let code = |code: Option<&str>| code.map(|code| format!("  [{code}]")).unwrap_or_default();
            self.lines.extend(
                scan.examples
                    .iter()
                    .map(|example| format!("    {}: {}{}", example.key, example.value, code(example.code))),
            );
            self.remedies(&scan.cast);
        }
        let untried: Vec<String> =
            scans().filter(|(_, scan)| !scan.untried.is_empty()).map(|(placed, _)| self.column_name(placed)).collect();
        if !untried.is_empty() {
            self.lines.push("  These also have checks that only the target can make:".to_owned());
            self.list(6, untried);
        }
    }

    fn heading(&mut self, needed: bool, text: &str) {
        self.lines.extend(needed.then(|| format!("\n{text}")));
    }

    fn table_name(&self, table: &TablePlan) -> String {
        if self.several_schemas { table.source.to_string() } else { table.source.name.clone() }
    }

    fn column_name(&self, (table, column): Placed<'_>) -> String {
        format!("{}.{}", self.table_name(table), column.source)
    }

    /// Those that have rows, and the same ways on, are listed together.
    fn blocked_tables(&mut self, tables: &[&TablePlan]) {
        let mut occupied: BTreeMap<Vec<&str>, Vec<&TablePlan>> = BTreeMap::new();
        for table in tables {
            if table.state == TableState::Differs {
                self.lines.push(format!("  {} does not match", table.target));
                self.lines.extend(table.differences.iter().map(|difference| format!("    {difference}")));
                self.remedies(&table.remedies);
            } else {
                occupied.entry(table.remedies.iter().map(|it| &*it.summary).collect()).or_default().push(table);
            }
        }
        for tables in occupied.values() {
            if let [table] = tables.as_slice() {
                self.lines.push(format!("  {} has rows already", table.target));
            } else {
                self.lines.push(format!("  {} have rows already:", counted(tables.len(), "table")));
                self.list(4, tables.iter().map(|table| table.target.to_string()));
            }
            self.remedies(tables.iter().take(1).flat_map(|table| &table.remedies));
        }
    }

    fn column_in_full(&mut self, placed @ (_, column): Placed<'_>) {
        self.lines.push(format!("  {}  {}", self.column_name(placed), types(column)));
        column
            .findings
            .iter()
            .filter(|finding| finding.fidelity >= Fidelity::Checked)
            .for_each(|finding| self.finding(finding));
    }

    fn finding(&mut self, finding: &Finding) {
        self.lines.push(format!("    {}", finding.reason));
        self.remedies(&finding.remedies);
    }

    fn remedies<'a>(&mut self, remedies: impl IntoIterator<Item = &'a Remedy>) {
        for remedy in remedies {
            match if self.as_toml { &remedy.toml } else { &remedy.flag } {
                Some(text) if self.as_toml => {
                    self.lines.push(format!("      # {}\n      {}", remedy.summary, text.replace('\n', "\n      ")))
                }
                Some(flag) => self.lines.push(format!("      {}:  {flag}", remedy.summary)),
                None => self.lines.push(format!("      {}", remedy.summary)),
            }
        }
    }

    /// Columns with the same findings, and the same types but for their lengths, are listed together.
    fn grouped(&mut self, columns: &[Placed<'_>], title: &str, meaning: &str) {
        self.heading(!columns.is_empty(), &format!("{title}: {}. {meaning}:", counted(columns.len(), "column")));
        let mut groups: BTreeMap<String, Vec<Placed<'_>>> = BTreeMap::new();
        for placed @ (_, column) in columns {
            let checks: Vec<&str> = checks(column).map(|finding| finding.code).collect();
            let checks = if checks.is_empty() { String::new() } else { format!("  [{}]", checks.join(", ")) };
            groups.entry(without_sizes(&types(column)) + &checks).or_default().push(*placed);
        }
        for (general, members) in groups {
            let spellings: BTreeSet<String> = members.iter().map(|(_, column)| types(column)).collect();
            let title = match spellings.first().filter(|_| spellings.len() == 1) {
                Some(only) => general.replacen(&without_sizes(only), only, 1),
                None => general,
            };
            self.lines.push(format!("  {title}"));
            self.list(6, Vec::from_iter(members.into_iter().map(|placed| self.column_name(placed))));
        }
    }

    /// Explains each check once, with its remedies for one of the columns.
    fn legend(&mut self, columns: &[Placed<'_>]) {
        let mut examples: BTreeMap<&str, &Finding> = BTreeMap::new();
        for finding in columns.iter().flat_map(|(_, column)| checks(column)) {
            let example = examples.entry(finding.code).or_insert(finding);
            if finding.remedies.len() > example.remedies.len() {
                *example = finding;
            }
        }
        let is_scanned = columns.iter().any(|(_, column)| column.scan.is_some());
        let when =
            if is_scanned { "ever has such values" } else { "has such values; `plan --scan` says whether any has" };
        self.heading(!examples.is_empty(), &format!("  The checks, and what to add if a column {when}:"));
        for (code, finding) in examples {
            self.lines.push(format!("  {code}: {}", finding.reason));
            let flags: Vec<&str> = finding.remedies.iter().filter_map(|remedy| remedy.flag.as_deref()).collect();
            if self.as_toml {
                self.remedies(finding.remedies.first());
            } else if !flags.is_empty() {
                self.lines.push(format!("      {}", flags.join("  or  ")));
            }
        }
    }

    fn notes(&mut self, target: &TargetPlan, columns: &[Placed<'_>]) {
        let is_note = |finding: &&Finding| finding.fidelity <= Fidelity::Text && finding.code != "as-text";
        let mut notes: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for table in &target.tables {
            for finding in table.findings.iter().filter(is_note) {
                notes.entry(&finding.reason).or_default().push(self.table_name(table));
            }
        }
        for placed @ (_, column) in columns {
            for finding in column.findings.iter().filter(is_note) {
                notes.entry(&finding.reason).or_default().push(self.column_name(*placed));
            }
        }
        self.heading(!notes.is_empty(), "Notes:");
        for (note, names) in notes {
            self.lines.push(format!("  {note}"));
            self.list(6, names);
        }
    }

    /// Items with commas between them, wrapped.
    fn list(&mut self, indent: usize, items: impl IntoIterator<Item = String>) {
        let mut line = String::new();
        for item in items {
            if !line.is_empty() && line.len() + item.len() > WIDTH {
                self.lines.push(std::mem::take(&mut line) + ",");
            }
            line = if line.is_empty() { format!("{:indent$}{item}", "") } else { format!("{line}, {item}") };
        }
        self.lines.push(line);
    }
}

fn types(column: &ColumnPlan) -> String {
    let named = |name: &str| if name.is_empty() { "no type".to_owned() } else { name.to_owned() };
    let target = column.target_type.as_deref().filter(|target| *target != column.source_type);
    named(&column.source_type) + &target.map(|target| format!(" -> {}", named(target))).unwrap_or_default()
}

/// `varchar(45) -> nvarchar(45)` becomes `varchar(n) -> nvarchar(n)`. Sizes that differ stay.
fn without_sizes(types: &str) -> String {
    let sizes = types.split('(').filter_map(|piece| piece.split_once(')')?.0.parse::<u64>().ok());
    match Vec::from_iter(sizes.collect::<BTreeSet<_>>())[..] {
        [size] => types.replace(&format!("({size})"), "(n)"),
        _ => types.to_owned(),
    }
}

fn checks(column: &ColumnPlan) -> impl Iterator<Item = &Finding> {
    column.findings.iter().filter(|finding| finding.fidelity == Fidelity::Checked)
}
