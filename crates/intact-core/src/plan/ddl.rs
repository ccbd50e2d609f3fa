//! The plan as each target's DDL, with its findings as comments.

use std::collections::HashSet;

use super::{Fidelity, Finding, Load, Mode, Plan, TablePlan, TableState};
use crate::dialect::postgres::Postgres;
use crate::dialect::{Dialect, SqlDialect};
use crate::{Error, Result};

/// The script for one target's missing tables. `None` for a target that has no SQL.
pub(super) fn script(
    dialect: &dyn Dialect,
    default_schema: Option<&str>,
    tables: &[TablePlan],
    loads: &[Load],
) -> Option<String> {
    let sql = dialect.sql()?;
    let mut script = Script { sql, text: String::new() };
    let is_created = |table: &TablePlan, load: &Load| load.mode == Mode::Create && !table.is_refused();
    let created = || tables.iter().zip(loads).filter(|(table, load)| is_created(table, load)).map(|(_, load)| load);

    let mut seen = HashSet::new();
    let needs = created().flat_map(|load| &load.columns).flat_map(|column| &column.ty.needs);
    let (homes, types): (Vec<_>, Vec<_>) =
        needs.filter(|ty| seen.insert(&ty.name)).filter_map(|ty| sql.create_type(ty)).unzip();
    let mut seen = HashSet::new();
    let sequences: Vec<_> =
        created().flat_map(Load::sequences).map(|(_, it)| it).filter(|it| seen.insert(&it.name)).collect();
    let named = created().map(|load| &load.name).chain(sequences.iter().map(|sequence| &sequence.name));
    let mut seen = HashSet::from([default_schema.unwrap_or_default()]);
    let schemas = named.map(|name| &name.schema).chain(&homes).flatten().filter(|schema| seen.insert(schema));
    let sequences = sequences.iter().map(|sequence| Postgres::default().create_sequence(sequence));
    for statement in schemas.filter_map(|schema| sql.create_schema(schema)).chain(types).chain(sequences) {
        script.statement(&statement);
    }
    for (table, load) in tables.iter().zip(loads) {
        script.text.push('\n');
        script.findings(table);
        if is_created(table, load) {
            let items = sql.table_items(load, true).join(",\n    ");
            script.statement(&format!(
                "CREATE TABLE {} (\n    {items}\n){}",
                sql.qualified(&load.name),
                sql.table_options()
            ));
        }
    }
    Some(script.text)
}

struct Script<'a> {
    sql: &'a dyn SqlDialect,
    text: String,
}

/// One line, whatever the names in it hold.
fn comment(text: &str) -> String {
    let mut line = String::from("-- ");
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') {
            line.extend(c.escape_default())
        } else {
            line.push(c)
        }
    }
    line + "\n"
}

impl Script<'_> {
    fn statement(&mut self, statement: &str) {
        self.text.extend([statement, self.sql.terminator(statement), "\n"]);
    }

    fn findings(&mut self, table: &TablePlan) {
        let state = match table.state {
            _ if table.is_refused() => " is not created, since it has refusals",
            TableState::Matches => " exists",
            TableState::Differs => " exists, and does not match",
            _ => "",
        };
        self.text += &comment(&format!("{}{state}", table.source));
        for difference in &table.differences {
            self.text += &comment(&format!("  {difference}"));
        }
        table.findings.iter().for_each(|finding| self.finding("", finding));
        for column in &table.columns {
            let subject = format!("{} {}: ", column.source, column.source_type);
            column.findings.iter().for_each(|finding| self.finding(&subject, finding));
        }
    }

    fn finding(&mut self, subject: &str, finding: &Finding) {
        self.text += &comment(&format!("  {subject}{} ({}): {}", finding.fidelity, finding.code, finding.reason));
        for remedy in finding.remedies.iter().filter(|_| finding.fidelity == Fidelity::Refused) {
            let flag = remedy.flag.iter().map(|flag| format!(": {flag}")).collect::<String>();
            self.text += &comment(&format!("    {}{flag}", remedy.summary));
        }
    }
}

impl Plan {
    /// The DDL that creates each target's missing tables, with every finding as a comment.
    ///
    /// # Errors
    /// If a target is a file or a stream that has no SQL.
    pub fn to_sql(&self) -> Result<String> {
        let scripts = self.targets.iter().map(|target| {
            let no_sql =
                || Error::usage(format!("{} has no DDL", target.engine)).with_help("choose --format text or json");
            let heading = comment(&format!("{} -> {}", self.source.endpoint, target.endpoint));
            Ok(heading + target.ddl.as_deref().ok_or_else(no_sql)?)
        });
        let notes: String = self.source.notes.iter().map(|note| comment(note)).collect();
        Ok(notes + &scripts.collect::<Result<Vec<_>>>()?.join("\n"))
    }
}
