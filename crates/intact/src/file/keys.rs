//! The keys of a pipeline file. Their comments are the descriptions in its JSON Schema.

use std::collections::BTreeMap;
use std::path::PathBuf;

use intact_connectors::source::Consistency;
use intact_connectors::{Compression, DataFormat, EmptyRows, TextFormat};
use intact_core::convert::Rule;
use intact_core::drift::Drift;
use intact_core::plan::{Apply, Capture, Identity, IfExists, Mapping, Names};
use intact_core::structure::With;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use toml::{Table, Value};

/// The keys at the top of the file that are no target's settings.
pub(super) const RUN_KEYS: [&str; 14] = [
    "version",
    "source",
    "translator",
    "targets",
    "consistency",
    "capture",
    "apply",
    "interval",
    "jobs",
    "memory",
    "part_size",
    "retries",
    "rejects",
    "max_rejects",
];

#[derive(Deserialize, JsonSchema)]
pub(super) struct RunKeys {
    /// Where the rows come from.
    #[schemars(required)]
    pub source: Option<SourceKeys>,
    /// A Data Factory mapping to follow.
    pub translator: Option<TranslatorKeys>,
    /// Each gets every selected table.
    #[serde(default)]
    #[schemars(schema_with = "targets")]
    pub targets: Vec<Table>,
    /// Which moment of the source the copy shows.
    #[serde(default)]
    pub consistency: Consistency,
    /// How changes are found.
    pub capture: Option<Capture>,
    /// How those changes are written.
    #[serde(default)]
    pub apply: Apply,
    /// From one round of a sync to the next, as in "10s".
    pub interval: Option<String>,
    /// How many tables or ranges are copied at once.
    pub jobs: Option<usize>,
    /// The memory for rows in flight, as in "128MiB".
    pub memory: Option<String>,
    /// How much of a table is committed at a time, as in "64MiB".
    pub part_size: Option<String>,
    /// How often in a row to try again after a passing fault.
    pub retries: Option<u32>,
    /// The folder in which rows that do not fit are set aside.
    pub rejects: Option<PathBuf>,
    /// The most rows to set aside.
    pub max_rejects: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SourceKeys {
    /// Its URL or path. `${NAME}` reads the environment, here and in any other string.
    #[serde(default)]
    pub url: String,
    /// The engine whose SQL it is in, if it is a DDL script.
    pub dialect: Option<String>,
    /// The script's encoding.
    pub script_encoding: Option<String>,
    /// The folder with an exported file for each of the script's tables.
    pub data: Option<String>,
    /// The kind of those files.
    pub data_format: Option<DataFormat>,
    /// Its text files' encoding or code page.
    pub encoding: Option<String>,
    /// What stands between fields.
    pub delimiter: Option<String>,
    /// What ends a row of a bcp file.
    pub row_terminator: Option<String>,
    /// The text that stands for NULL.
    pub null: Option<String>,
    /// Whether the first row names the columns.
    pub header: Option<bool>,
    /// The lines to leave out at the start of each file.
    pub skip_lines: Option<u64>,
    /// The mark that may stand before a quote within quotes.
    pub escape: Option<char>,
    /// What a row with nothing in it is.
    pub empty_rows: Option<EmptyRows>,
    /// How numbers and dates are written, as in "de-DE".
    pub culture: Option<String>,
    /// How dates are written, as in "dd/MM/yyyy".
    #[serde(default)]
    pub date_formats: Vec<String>,
    /// A query to copy in place of tables.
    pub query: Option<String>,
    /// The table that the rows of a query, of one table, or of all of a folder's files become.
    #[serde(rename = "as")]
    pub table: Option<String>,
    /// Selectors of the tables to copy; all of them, if there are none.
    #[serde(default)]
    pub tables: Vec<String>,
    /// Selectors of tables to leave out.
    #[serde(default)]
    pub skip_tables: Vec<String>,
    /// Selectors of columns to leave out.
    #[serde(default)]
    pub skip_columns: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TranslatorKeys {
    /// A translator, activity, pipeline or ARM template.
    pub file: String,
    /// Its copy activity, if it has several.
    pub activity: Option<String>,
    /// The files of its datasets, with the source's first.
    #[serde(default)]
    pub datasets: Vec<String>,
    /// Values for its parameters and expressions. "@FILE" reads one from a file.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
}

// At the top of the file for every target, or under one. The tables keep the file's order.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SettingKeys {
    /// How target types are chosen.
    pub mapping: Option<Mapping>,
    /// Whether a value that an accepted loss would change stops the run.
    pub strict: Option<bool>,
    /// How target names are spelled.
    pub names: Option<Names>,
    /// The schema for every table, or the database on MySQL.
    #[serde(alias = "target_schema")]
    pub schema: Option<String>,
    /// The schema for Intact's own tables.
    pub state_schema: Option<String>,
    /// What to do with a table that has rows.
    pub if_exists: Option<IfExists>,
    /// What an identity column of an existing SQL Server table gets.
    pub identity: Option<Identity>,
    /// What new tables get beside their columns and key.
    pub with: Option<Vec<With>>,
    /// What to do with a table whose source has changed.
    pub drift: Option<Drift>,
    /// The encoding of the text files that are written.
    pub encoding: Option<String>,
    /// What stands between their fields.
    pub delimiter: Option<String>,
    /// What ends their rows.
    pub row_terminator: Option<String>,
    /// The text that stands for NULL in them.
    pub null: Option<String>,
    /// Whether their first row names the columns.
    pub header: Option<bool>,
    /// How numbers and dates are written as text, as in "de-DE".
    pub culture: Option<String>,
    /// How dates are written as text, as in "dd/MM/yyyy".
    pub date_formats: Vec<String>,
    /// Writes each table as a folder of files of about this size, as in "256MB".
    pub file_size: Option<String>,
    /// How the text files in a folder are compressed.
    pub compression: Option<Compression>,
    /// Whether text that a spreadsheet would run gets a ' before it.
    pub spreadsheet: Option<bool>,
    /// Source types, each with its target type.
    #[schemars(with = "BTreeMap<String, String>")]
    pub cast_types: Table,
    /// Column selectors, each with a target type.
    #[schemars(with = "BTreeMap<String, String>")]
    pub casts: Table,
    /// Column selectors, each with the losses to accept.
    #[schemars(schema_with = "rules_by_column")]
    pub accept: Table,
    /// Selectors of columns whose values are carried without their default, generator or expression.
    pub values_only: Vec<String>,
    /// Table selectors, each with its settings.
    #[schemars(with = "BTreeMap<String, TableKeys>")]
    pub tables: Table,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TableKeys {
    /// Its name in the target.
    pub name: Option<String>,
    /// Whether to leave it out.
    pub skip: bool,
    /// Selectors of its columns to leave out.
    pub skip_columns: Vec<String>,
    /// Column selectors, each with its settings.
    #[schemars(with = "BTreeMap<String, ColumnKeys>")]
    pub columns: Table,
    /// How its text files differ from the source's others.
    #[schemars(with = "Option<TextFormat>")]
    pub data: Option<Value>,
    /// All of its columns, in order, in place of the source's.
    #[schemars(schema_with = "mapped_columns")]
    pub map: Vec<Value>,
    /// Columns that follow those.
    #[schemars(schema_with = "mapped_columns")]
    pub add: Vec<Value>,
    /// Its key, in place of the source's.
    pub key: Vec<String>,
    /// For polling: the column that rises with every write.
    pub cursor: Option<String>,
    /// For JSON: the path of an array, each element of which gives a row.
    pub each: Option<String>,
    /// For JSON: whether each member of an inner object becomes a column.
    pub flatten: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ColumnKeys {
    /// Its name in the target.
    pub name: Option<String>,
    /// Whether to leave it out.
    pub skip: bool,
    /// Its target type. Values are checked against it.
    pub cast: Option<String>,
    /// The losses to accept. The values that they change are counted.
    #[schemars(schema_with = "rules")]
    pub accept: Option<Value>,
    /// Whether its values are carried without its default, generator or expression.
    pub values_only: bool,
    /// How its values are written as text, or the unit of its Unix time.
    pub format: Option<String>,
    /// The culture of its text.
    pub culture: Option<String>,
}

/// One entry of `map` or `add`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct MapKeys {
    /// Its values are those of the source's column of this name.
    pub from: Option<String>,
    /// They are those of the source's column at this place, from 1.
    pub ordinal: Option<usize>,
    /// They are at this path in a JSON record.
    pub path: Option<String>,
    /// It has this value in every row.
    #[schemars(with = "Option<serde_json::Value>")]
    pub value: Option<Value>,
    /// It has the path of the row's file.
    pub file_path: bool,
    /// Its name; by default the source's.
    pub name: Option<String>,
    /// In place of a name: a path such as "address.city", which makes it a member of an object.
    pub nest: Option<String>,
    /// Its target type.
    pub cast: Option<String>,
    /// The losses to accept.
    #[schemars(schema_with = "rules")]
    pub accept: Option<Value>,
    /// How its values are written as text, or the unit of its Unix time.
    pub format: Option<String>,
    /// The culture of its text.
    pub culture: Option<String>,
}

fn rules(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [generator.subschema_for::<Rule>(), generator.subschema_for::<Vec<Rule>>()]})
}

fn rules_by_column(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": rules(generator)})
}

fn mapped_columns(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {"anyOf": [{"type": "string"}, generator.subschema_for::<MapKeys>()]}})
}

fn targets(generator: &mut SchemaGenerator) -> Schema {
    let url = json_schema!({
        "properties": {"url": {"description": "Its URL or path; or ENGINE@VERSION, to plan without a server.", "type": "string"}},
    });
    json_schema!({"type": "array", "items": beside_settings(&url, &["url"], generator)})
}

/// An object that has the keys of `own`, and a target's settings.
fn beside_settings(own: &Schema, required: &[&str], generator: &mut SchemaGenerator) -> Schema {
    let settings = SettingKeys::json_schema(generator);
    let each = [own, &settings].into_iter().filter_map(|schema| schema.get("properties")?.as_object());
    let mut properties: serde_json::Map<_, _> = each.flatten().map(|(key, it)| (key.clone(), it.clone())).collect();
    properties.extend(properties.get("schema").cloned().map(|schema| ("target_schema".to_owned(), schema)));
    json_schema!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// Draft 7, which is the one that editors of TOML know.
pub(super) fn schema() -> serde_json::Value {
    struct File;
    impl JsonSchema for File {
        fn schema_name() -> std::borrow::Cow<'static, str> {
            "Intact's pipeline file".into()
        }

        fn json_schema(generator: &mut SchemaGenerator) -> Schema {
            let mut run = RunKeys::json_schema(generator);
            if let Some(properties) = run.get_mut("properties") {
                let version =
                    serde_json::json!({"description": "The version of this format.", "const": super::VERSION});
                properties["version"] = version;
            }
            beside_settings(&run, &["version", "source"], generator)
        }
    }
    SchemaSettings::draft07().into_generator().into_root_schema_for::<File>().to_value()
}
