//! The plan as each target's DDL, with its findings as comments.

use std::collections::HashSet;

use super::{Fidelity, Finding, Load, Mode, Plan, TablePlan, TableState};
use crate::dialect::postgres::Postgres;
use crate::dialect::{Dialect, Schemas, SqlDialect};
use crate::{Error, Result};

const SCHEMAS: usize = 0;
const TYPES: usize = 1;
const SEQUENCES: usize = 2;

/// The script for one target's missing tables, built a table at a time.
pub(super) struct Script<'a> {
    sql: &'a dyn SqlDialect,
    /// The statements for schemas, types and sequences, in this order, which come before every table's.
    setup: [String; 3],
    /// The names of what those create, or need not.
    seen: [HashSet<String>; 3],
    text: String,
    /// They come after every table.
    foreign_keys: String,
}

/// The text as one line, whatever the names in it hold, so that it can follow a comment's mark.
pub fn one_line(text: &str) -> String {
    let mut line = String::new();
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') {
            line.extend(c.escape_default())
        } else {
            line.push(c)
        }
    }
    line
}

fn comment(text: &str) -> String {
    format!("-- {}\n", one_line(text))
}

impl<'a> Script<'a> {
    /// `None` for a target that has no SQL.
    pub fn new(dialect: &'a dyn Dialect) -> Option<Self> {
        let mut script = Self {
            sql: dialect.sql()?,
            setup: Default::default(),
            seen: Default::default(),
            text: String::new(),
            foreign_keys: String::new(),
        };
        if let Schemas::Many(Some(default)) = dialect.schemas() {
            script.seen[SCHEMAS].insert(default.to_owned());
        }
        Some(script)
    }

    pub fn add(&mut self, table: &TablePlan, load: &Load) {
        self.text.push('\n');
        self.findings(table);
        if load.mode != Mode::Create || table.is_refused() || table.state == TableState::Differs {
            return;
        }
        self.need_schema(load.name.schema.as_deref());
        for ty in load.columns.iter().flat_map(|column| &column.ty.needs) {
            if let Some((home, statement)) = self.sql.create_type(ty) {
                self.need_schema(home.as_deref());
                self.need(TYPES, &ty.name, &statement);
            }
        }
        for (_, sequence) in load.sequences() {
            self.need_schema(sequence.name.schema.as_deref());
            self.need(SEQUENCES, &self.sql.qualified(&sequence.name), &Postgres::default().create_sequence(sequence));
        }
        let (name, items) = (self.sql.qualified(&load.name), self.sql.table_items(load, true).join(",\n    "));
        let statement = format!("CREATE TABLE {name} (\n    {items}\n){}", self.sql.table_options());
        self.text.extend([&statement, self.sql.terminator(&statement), "\n"]);
        for addition in &table.with {
            let text = if addition.kind == crate::structure::With::ForeignKeys {
                &mut self.foreign_keys
            } else {
                &mut self.text
            };
            text.extend(addition.sql.iter().flat_map(|sql| [sql, self.sql.terminator(sql), "\n"]));
        }
    }

    pub fn finish(self) -> String {
        self.setup.concat() + &self.text + &self.foreign_keys
    }

    fn need_schema(&mut self, schema: Option<&str>) {
        if let Some((schema, statement)) = schema.and_then(|schema| Some((schema, self.sql.create_schema(schema)?))) {
            self.need(SCHEMAS, schema, &statement);
        }
    }

    fn need(&mut self, kind: usize, name: &str, statement: &str) {
        if self.seen[kind].insert(name.to_owned()) {
            self.setup[kind].extend([statement, self.sql.terminator(statement), "\n"]);
        }
    }

    fn findings(&mut self, table: &TablePlan) {
        let state = match table.state {
            _ if table.is_refused() => " is not created, since it has refusals",
            TableState::Matches => " exists",
            TableState::Differs => " does not match",
            _ => "",
        };
        self.text += &comment(&format!("{}{state}", table.source));
        for difference in
            table.differences.iter().cloned().chain(table.changes.iter().map(|change| format!("to {change}")))
        {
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

    /// A JSON Schema for the messages of each table of each target, in order. A refused column is left out.
    ///
    /// # Errors
    /// If a target is no stream.
    pub fn to_json_schemas(&self) -> Result<Vec<serde_json::Value>> {
        let each = self.targets.iter().map(|target| {
            target.message_schemas.clone().ok_or_else(|| {
                Error::usage(format!("{} has no messages", target.engine)).with_help("choose --format text or json")
            })
        });
        each.collect::<Result<Vec<_>>>().map(|all| all.concat())
    }
}
