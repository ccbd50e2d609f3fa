//! Ways on, each as a flag and as lines for the pipeline file.

use super::Remedy;
use crate::convert::Rule;
use crate::selector;

/// Writes the remedies for one table.
pub(super) struct Remedies {
    /// A selector that picks the table alone.
    table: String,
    /// The same, as a key of the pipeline file.
    table_key: String,
    /// With several targets, a type or a rule belongs under one of them.
    several_targets: bool,
}

impl Remedies {
    pub fn new(schema: Option<&str>, table: &str, several_targets: bool) -> Self {
        let schema = schema.map(|schema| selector::quote(schema) + ".").unwrap_or_default();
        let table = schema + &selector::quote(table);
        Self { table_key: toml_string(&table), table, several_targets }
    }

    pub fn of(source: &super::SourceTables, table: usize, several_targets: bool) -> Self {
        // The schema is spelled out wherever another could have a table of the same name.
        let several_schemas =
            source.entries.first().map(|e| &e.name.schema) != source.entries.last().map(|e| &e.name.schema);
        let name = &source.tables[table].name;
        Self::new(name.schema.as_deref().filter(|_| several_schemas), &name.name, several_targets)
    }

    pub fn cast(&self, column: &str, ty: &str, summary: String) -> Remedy {
        self.setting(summary, "cast", column, ty)
    }

    pub fn accept(&self, column: &str, rule: Rule) -> Remedy {
        let summary = match rule {
            Rule::Round => "round such values, and count them",
            Rule::Utc => "move such values to UTC, and count them",
            Rule::Truncate => "cut such values, and count them",
            Rule::Null => "write NULL for such values, and count them",
            Rule::Quote => "quote such text, and count the values",
            Rule::Replace => "replace such characters, and count the values",
        };
        self.setting(summary.to_owned(), "accept", column, &rule.to_string())
    }

    /// With an example of a format.
    pub fn format(&self, column: &str, example: &str) -> Remedy {
        let remedy = self.setting("say how the values are written".to_owned(), "cast-format", column, example);
        Remedy { toml: Some(self.column_key(column, "format", &toml_string(example))), ..remedy }
    }

    pub fn key(&self) -> Remedy {
        Remedy {
            summary: "name its key".to_owned(),
            flag: Some(format!("--key {}", self.column_word("COLUMN"))),
            toml: Some(format!("[tables.{}]\nkey = [\"COLUMN\"]", self.table_key)),
        }
    }

    pub fn cursor(&self) -> Remedy {
        Remedy {
            summary: "name a column that rises with every write".to_owned(),
            flag: Some(format!("--cursor {}", self.column_word("COLUMN"))),
            toml: Some(format!("[tables.{}]\ncursor = \"COLUMN\"", self.table_key)),
        }
    }

    fn setting(&self, summary: String, name: &str, column: &str, value: &str) -> Remedy {
        let flag =
            ["--", name, " ", &shell_word(&[&self.table, ".", &selector::quote(column), "=", value].concat())].concat();
        // In a file's value, `${` would read the environment.
        let value = toml_string(&value.replace("${", "$${"));
        Remedy { summary, flag: Some(flag), toml: Some(self.column_key(column, name, &value)) }
    }

    pub fn values_only(&self, column: &str) -> Remedy {
        Remedy {
            summary: "carry the values alone".to_owned(),
            flag: Some(format!("--values-only {}", self.column_word(column))),
            toml: Some(self.column_key(column, "values_only", "true")),
        }
    }

    fn column_key(&self, column: &str, name: &str, value: &str) -> String {
        let scope = if self.several_targets { "targets." } else { "" };
        ["[", scope, &self.column_path(column), "]\n", name, " = ", value].concat()
    }

    fn column_word(&self, column: &str) -> String {
        shell_word(&format!("{}.{}", self.table, selector::quote(column)))
    }

    pub fn skip_column(&self, column: &str) -> Remedy {
        Remedy {
            summary: "leave the column out".to_owned(),
            flag: Some(format!("--skip-column {}", self.column_word(column))),
            toml: Some(format!("[{}]\nskip = true", self.column_path(column))),
        }
    }

    pub fn skip_table(&self) -> Remedy {
        Remedy {
            summary: "leave the table out".to_owned(),
            flag: Some(format!("--skip-table {}", shell_word(&self.table))),
            toml: Some(format!("[tables.{}]\nskip = true", self.table_key)),
        }
    }

    fn column_path(&self, column: &str) -> String {
        ["tables.", &self.table_key, ".columns.", &toml_string(&selector::quote(column))].concat()
    }
}

/// A setting of the whole run, by its flag's name.
pub(super) fn for_run(name: &str, choice: &str, summary: &str) -> Remedy {
    Remedy {
        summary: summary.to_owned(),
        flag: Some(format!("--{name} {choice}")),
        toml: Some(format!("{} = \"{choice}\"", name.replace('-', "_"))),
    }
}

pub(super) fn for_source(name: &str, choice: &str, summary: &str) -> Remedy {
    let remedy = for_run(name, choice, summary);
    Remedy { toml: remedy.toml.map(|line| format!("[source]\n{line}")), ..remedy }
}

pub(super) fn widen() -> Remedy {
    for_run("drift", "widen", "add and widen columns as needed")
}

/// Something to do outside Intact.
pub(super) fn by_hand(summary: impl Into<String>) -> Remedy {
    Remedy { summary: summary.into(), flag: None, toml: None }
}

pub fn shell_word(text: &str) -> String {
    if !text.starts_with('=') && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.=".contains(c)) {
        text.to_owned()
    } else {
        ["'", &text.replace('\'', "'\\''"), "'"].concat()
    }
}

/// JSON's escapes are all valid in a TOML string.
pub fn toml_string(text: &str) -> String {
    if !text.contains(|c: char| c.is_control() || c == '"' || c == '\\') {
        return ["\"", text, "\""].concat();
    }
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
