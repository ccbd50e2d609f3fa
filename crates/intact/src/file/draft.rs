//! A pipeline as the sections of its file, spelled as remedies are, so that those can be merged into it.

use std::collections::HashMap;

use intact_connectors::Endpoint;
use intact_core::plan::{Plan, toml_string};
use intact_core::selector::{self, Selector};
use intact_core::{Error, Result, redact};
use serde::Serialize;
use toml::{Table, Value};

use crate::{ColumnMapping, Origin, Pipeline, Settings, TextFormat};

pub(super) const TOP: &str = "";
pub(super) const SOURCE: &str = "[source]";
pub(super) const TARGET: &str = "[[targets]]";
/// A parameter with one of these in its name is taken for a secret.
const SECRET_WORDS: [&str; 7] = ["pass", "pwd", "secret", "token", "credential", "key.pem", "%"];

#[derive(Default, Serialize)]
pub(crate) struct Draft {
    pub(super) sections: Vec<Section>,
    /// What stands in for the strings that hold secrets.
    pub(super) variables: Vec<Variable>,
    #[serde(skip)]
    places: HashMap<(Option<usize>, String), usize>,
}

#[derive(Serialize)]
pub(super) struct Section {
    /// Set if it must follow that target's `[[targets]]`.
    pub target: Option<usize>,
    pub header: String,
    /// Keys and values, as TOML.
    pub entries: Vec<(String, String)>,
    #[serde(skip)]
    pub comments: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Variable {
    pub name: String,
    /// What to set it to, without the secret.
    pub holds: String,
}

impl Draft {
    /// `plan` is the pipeline's own.
    pub fn of(pipeline: &Pipeline, plan: &Plan) -> Result<Self> {
        let mut writer = Writer { pipeline, draft: Self::default(), at: 0 };
        writer.run()?;
        writer.source(plan)?;
        writer.tables()?;
        let settings = Vec::from_iter(pipeline.targets.iter().map(|target| &target.settings));
        let shared = settings.first().filter(|first| settings.iter().all(|other| other == *first));
        shared.map_or(Ok(()), |settings| writer.settings(None, settings))?;
        for (index, (target, planned)) in pipeline.targets.iter().zip(&plan.targets).enumerate() {
            let name = if index == 0 { "TARGET_URL".to_owned() } else { format!("TARGET_{}_URL", index + 1) };
            let url = pinned(&target.url, planned.engine_version.as_deref());
            writer.under(Some(index), TARGET).guarded("url", &url, name, &planned.endpoint);
            if shared.is_none() {
                writer.settings(Some(index), &target.settings)?;
            }
        }
        Ok(writer.draft)
    }

    /// Makes the section if there is none yet.
    pub(super) fn place(&mut self, target: Option<usize>, header: &str) -> usize {
        *self.places.entry((target, header.to_owned())).or_insert_with(|| {
            self.sections.push(Section {
                target,
                header: header.to_owned(),
                entries: Vec::new(),
                comments: Vec::new(),
            });
            self.sections.len() - 1
        })
    }
}

/// An engine's name alone means its newest version, which a later release moves on.
fn pinned(url: &str, version: Option<&str>) -> String {
    let (engine, options) = url.trim().split_at(url.trim().find('?').unwrap_or(url.trim().len()));
    match version.filter(|_| !engine.contains('@') && matches!(Endpoint::offline(url), Ok(Some(_)))) {
        Some(version) => format!("{engine}@{version}{options}"),
        None => url.to_owned(),
    }
}

fn is_secret_name(name: &str) -> bool {
    SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word))
}

/// It errs toward yes. `${NAME}` in a secret's place is none.
fn holds_secret(url: &str) -> bool {
    let masked: String = url.split("${").enumerate().fold(String::new(), |text, (index, piece)| {
        match piece.split_once('}').filter(|_| index > 0) {
            Some((_, rest)) => text + "***" + rest,
            None => text + piece,
        }
    });
    let mut parameters = masked.split(['?', '&', ';']).filter_map(|pair| pair.split_once('='));
    redact(&masked) != masked || parameters.any(|(name, value)| is_secret_name(name) && value != "***")
}

struct Writer<'a> {
    pipeline: &'a Pipeline,
    draft: Draft,
    /// The section that entries go to.
    at: usize,
}

impl Writer<'_> {
    fn under(&mut self, target: Option<usize>, header: &str) -> &mut Self {
        self.at = self.draft.place(target, header);
        self
    }

    /// A key that is set again moves to the end, since a later entry wins.
    fn put(&mut self, key: &str, value: String) {
        let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let key = if is_bare { key.to_owned() } else { toml_string(key) };
        let entries = &mut self.draft.sections[self.at].entries;
        entries.retain(|(known, _)| *known != key);
        entries.push((key, value));
    }

    /// Writes nothing for `None`, or for an empty list.
    fn set(&mut self, key: &str, value: Option<impl Serialize>) -> Result<&mut Self> {
        let value = value.map(Value::try_from).transpose();
        let value =
            value.map_err(|error| Error::usage(format!("`{key}` cannot be put in a pipeline file: {error}")))?;
        if let Some(value) = value.filter(|value| !value.as_array().is_some_and(Vec::is_empty)) {
            self.put(key, self.spell(&value));
        }
        Ok(self)
    }

    /// As the pipeline's own file had it; or else so that it is not read as a variable.
    fn as_given(&self, text: &str) -> String {
        self.pipeline.spellings.get(text).cloned().unwrap_or_else(|| text.replace("${", "$${"))
    }

    fn spell(&self, value: &Value) -> String {
        match value {
            Value::String(text) => toml_string(&self.as_given(text)),
            Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(|it| self.spell(it))).join(", ")),
            Value::Table(table) => {
                let entries = table.iter().map(|(key, value)| format!("{key} = {}", self.spell(value)));
                format!("{{ {} }}", Vec::from_iter(entries).join(", "))
            }
            other => other.to_string(),
        }
    }

    /// Writes a variable in place of a text that holds a secret.
    fn guarded(&mut self, key: &str, text: &str, variable: String, shown: &str) {
        let mut text = self.as_given(text);
        let is_variable = self.pipeline.spellings.values().any(|known| *known == text) && text.starts_with("${");
        if holds_secret(&text) || is_secret_name(key) && !is_variable && !text.starts_with('@') {
            text = format!("${{{variable}}}");
            self.draft.variables.push(Variable { name: variable, holds: shown.to_owned() });
        }
        self.put(key, toml_string(&text));
    }

    fn run(&mut self) -> Result<()> {
        let pipeline = self.pipeline;
        self.under(None, TOP)
            .set("version", Some(super::VERSION))?
            .set("consistency", unless_default(pipeline.consistency))?
            .set("capture", pipeline.capture)?
            .set("apply", unless_default(pipeline.apply))?
            .set("interval", pipeline.interval.map(|interval| format!("{interval:?}")))?
            .set("jobs", pipeline.jobs)?
            .set("memory", pipeline.memory.map(size))?
            .set("part_size", pipeline.part_size.map(size))?
            .set("retries", pipeline.retries)?
            .set("rejects", pipeline.rejects.as_ref())?
            .set("max_rejects", pipeline.max_rejects)?;
        Ok(())
    }

    fn source(&mut self, plan: &Plan) -> Result<()> {
        let (pipeline, format) = (self.pipeline, &self.pipeline.text_format);
        self.under(None, SOURCE).guarded("url", &pipeline.source, "SOURCE_URL".to_owned(), &plan.source.endpoint);
        if let Some(query) = &pipeline.query {
            self.guarded("query", &query.sql, "SOURCE_QUERY".to_owned(), "the query");
        }
        self.set("as", pipeline.query.as_ref().map(|query| &query.table).or(pipeline.alias.as_ref()))?
            .set("dialect", pipeline.dialect)?
            .set("script_encoding", pipeline.script_encoding.as_ref())?
            .set("data", pipeline.data.as_ref())?
            .set("data_format", format.format)?
            .set("skip_lines", format.skip_lines)?
            .set("escape", format.escape)?
            .set("empty_rows", format.empty_rows)?
            .notation(format)?
            .set("tables", Some(&pipeline.tables))?
            .set("skip_tables", Some(&pipeline.skip_tables))?
            .set("skip_columns", Some(&pipeline.skip_columns))?;
        let Some(translator) = &pipeline.translator else { return Ok(()) };
        self.under(None, "[translator]")
            .set("file", Some(&translator.file))?
            .set("activity", translator.activity.as_ref())?
            .set("datasets", Some(&translator.datasets))?;
        for ((name, value), number) in translator.params.iter().zip(1..) {
            let shown = format!("the parameter {name}");
            self.under(None, "[translator.params]").guarded(name, value, format!("PARAMETER_{number}"), &shown);
        }
        Ok(())
    }

    /// What the files that are read and those that are written both have.
    fn notation(&mut self, format: &TextFormat) -> Result<&mut Self> {
        self.set("encoding", format.encoding.as_ref())?
            .set("delimiter", format.delimiter.as_ref())?
            .set("row_terminator", format.row_terminator.as_ref())?
            .set("null", format.null.as_ref())?
            .set("header", format.header)?
            .set("culture", format.culture.as_ref())?
            .set("date_formats", Some(&format.date_formats))
    }

    /// What holds for a table on every target.
    fn tables(&mut self) -> Result<()> {
        let pipeline = self.pipeline;
        for (table, format) in &pipeline.table_formats {
            self.under_table(None, table).set("data", Some(format))?;
        }
        for (table, mapping) in &pipeline.mappings {
            self.under_table(None, table)
                .set("map", Some(Vec::from_iter(mapping.map.iter().map(mapped))))?
                .set("add", Some(Vec::from_iter(mapping.add.iter().map(mapped))))?
                .set("key", Some(&mapping.key))?
                .set("each", mapping.each.as_ref())?
                .set("flatten", unless_default(mapping.flatten))?;
        }
        let mut keys: HashMap<&str, Vec<String>> = HashMap::new();
        for selector in &pipeline.keys {
            let (table, _) = halves(selector)?;
            let key = keys.entry(table).or_default();
            key.push(Selector::column(selector)?.column_name().to_owned());
            self.under_table(None, table).set("key", Some(key))?;
        }
        for selector in &pipeline.cursors {
            let (table, _) = halves(selector)?;
            self.under_table(None, table).set("cursor", Some(Selector::column(selector)?.column_name()))?;
        }
        Ok(())
    }

    fn under_table(&mut self, target: Option<usize>, table: &str) -> &mut Self {
        self.under_own(target, &format!("tables.{}", toml_string(table)))
    }

    fn under_own(&mut self, target: Option<usize>, path: &str) -> &mut Self {
        self.under(target, &format!("[{}{path}]", if target.is_some() { "targets." } else { "" }))
    }

    fn settings(&mut self, target: Option<usize>, settings: &Settings) -> Result<()> {
        self.under(target, if target.is_some() { TARGET } else { TOP })
            .set("mapping", settings.mapping)?
            .set("strict", settings.strict)?
            .set("names", settings.names)?
            .set("schema", settings.schema.as_ref())?
            .set("state_schema", settings.state_schema.as_ref())?
            .set("if_exists", settings.if_exists)?
            .set("identity", settings.identity)?
            .set("with", Some(&settings.with))?
            .set("drift", settings.drift)?
            .set("file_size", settings.file_size.map(size))?
            .notation(&settings.text_format)?
            .set("compression", settings.text_format.compression)?
            .set("spreadsheet", settings.text_format.spreadsheet)?
            .set("values_only", Some(&settings.values_only))?;
        for (path, pairs) in [("cast_types", &settings.cast_types), ("casts", &settings.casts)] {
            pairs.iter().try_for_each(|(key, ty)| self.under_own(target, path).set(key, Some(ty)).map(drop))?;
        }
        let mut accepted: HashMap<&str, Vec<_>> = HashMap::new();
        for (selector, rule) in &settings.accepts {
            let rules = accepted.entry(selector).or_default();
            rules.push(rule);
            self.under_own(target, "accept").set(selector, Some(rules))?;
        }
        for (table, name) in &settings.table_names {
            self.under_table(target, table).set("name", Some(name))?;
        }
        let by_column =
            [("name", &settings.column_names), ("format", &settings.formats), ("culture", &settings.cultures)];
        for (key, pairs) in by_column {
            for (selector, value) in pairs {
                let (table, column) = halves(selector)?;
                let path = format!("tables.{}.columns.{}", toml_string(table), toml_string(column));
                self.under_own(target, &path).set(key, Some(value))?;
            }
        }
        Ok(())
    }
}

fn unless_default<T: Default + PartialEq>(value: T) -> Option<T> {
    Some(value).filter(|value| *value != T::default())
}

fn halves(selector: &str) -> Result<(&str, &str)> {
    selector::split_column(selector)
        .ok_or_else(|| Error::usage(format!("`{selector}` is not of the form TABLE.COLUMN")))
}

/// In the largest unit that it is a whole number of.
fn size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1_000_000_000, "GB"), (1 << 20, "MiB"), (1_000_000, "MB"), (1000, "kB")];
    let (unit, name) = units.into_iter().find(|(unit, _)| bytes.is_multiple_of(*unit)).unwrap_or((1, "B"));
    format!("{}{name}", bytes / unit)
}

fn mapped(column: &ColumnMapping) -> Table {
    let origin = match &column.from {
        Origin::Column(name) => ("from", name.as_str().into()),
        Origin::Ordinal(place) => ("ordinal", i64::try_from(*place).unwrap_or(i64::MAX).into()),
        Origin::Path(path) => ("path", path.as_str().into()),
        Origin::Value(text) => ("value", text.as_str().into()),
        Origin::FilePath => ("file_path", true.into()),
    };
    let names = [("name", &column.name), ("nest", &column.nest)];
    let names = names.into_iter().filter_map(|(key, name)| Some((key, Value::from(name.as_deref()?))));
    [origin].into_iter().chain(names).map(|(key, value)| (key.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::holds_secret;

    #[test]
    fn a_secret_is_found_wherever_a_url_can_hold_one() {
        let secret = [
            "postgres://me:hush@db/shop",
            "postgres://me:hush@${HOST}/shop",
            "postgres://db/shop?pass%77ord=hush",
            "snowflake://me@account/db?private_key_file_pwd=hush",
            "Server=db; PWD  = hush",
        ];
        let open = ["postgres://me@db/shop?sslmode=require", "mysql://me:${WORD}@db/shop", "passengers.csv", "${URL}"];
        assert_eq!(secret.map(holds_secret), [true; 5]);
        assert_eq!(open.map(holds_secret), [false; 4]);
    }
}
