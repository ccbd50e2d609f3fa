//! The pipeline file, `intact.toml`: reading it.

mod decisions;
pub(crate) mod draft;
mod keys;

use std::collections::HashMap;
use std::path::Path;

use intact_connectors::TextFormat;
use intact_core::convert::Rule;
use intact_core::{Error, Result, nearest, selector};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::{ColumnMapping, Origin, Pipeline, Query, Settings, TableMapping, Target, Translator, parse_size};
use keys::{ColumnKeys, MapKeys, RUN_KEYS, RunKeys, SettingKeys, TableKeys, TranslatorKeys};

const VERSION: i64 = 1;
/// Far above any real file. It turns away a database that was named by mistake.
const MAX_BYTES: u64 = 64 << 20;

/// A file of settings, which may start with a byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    if path.metadata().map_err(Error::usage)?.len() > MAX_BYTES {
        return Err(Error::usage("it is over 64 MiB, which no file of settings is"));
    }
    let text = String::from_utf8(std::fs::read(path).map_err(Error::usage)?);
    let text = text.map_err(|_| Error::usage("it is not UTF-8 text").with_help("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

impl Pipeline {
    /// Reads a pipeline file. `${NAME}` in any of its strings reads the environment.
    ///
    /// # Errors
    /// Of the kind [`Usage`](crate::ErrorKind::Usage), naming the line or the key.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        read_text(path).and_then(|text| Self::from_toml(&text)).map_err(|error| error.context(path.display()))
    }

    /// Reads the text of a pipeline file.
    ///
    /// # Errors
    /// As [`from_file`](Self::from_file).
    pub fn from_toml(text: &str) -> Result<Self> {
        let unset = |name: &str| Error::usage(format!("it reads the variable {name}, which is not set"));
        Self::from_toml_with(text, &mut |name| std::env::var(name).map_err(|_| unset(name)))
    }

    /// The JSON Schema of a pipeline file, for editors.
    pub fn json_schema() -> serde_json::Value {
        keys::schema()
    }

    pub(crate) fn from_toml_with(text: &str, variable: &mut dyn FnMut(&str) -> Result<String>) -> Result<Self> {
        let mut top: Table = text.parse().map_err(|error| syntax_error(text, &error))?;
        let mut spellings = HashMap::new();
        top.iter_mut().try_for_each(|(_, value)| expand(value, variable, &mut spellings))?;
        let run: Table = RUN_KEYS.iter().filter_map(|key| top.remove_entry(*key)).collect();
        let keys = read(top.into(), "the top of the file", &RUN_KEYS)?;
        match run.get("version").and_then(Value::as_integer) {
            Some(VERSION) => {}
            Some(later @ 2..) => {
                return Err(
                    Error::usage(format!("it has version {later}, from a newer release")).with_help("upgrade Intact")
                );
            }
            _ => {
                return Err(Error::usage("it gives no version, or one that is not a whole number")
                    .with_help("start it with the line: version = 1"));
            }
        }
        let run: RunKeys = read(run.into(), "the top of the file", &[])?;
        let source = run
            .source
            .filter(|source| !source.url.is_empty())
            .ok_or_else(|| Error::usage("it has no `url` under [source]"))?;
        let (query, alias) = match (source.query, source.table) {
            (Some(sql), Some(table)) => (Some(Query { sql, table }), None),
            (None, alias) => (None, alias),
            _ => return Err(Error::usage("under [source], `query` and `as` go together")),
        };
        let mut text_format = TextFormat::default();
        (text_format.format, text_format.encoding, text_format.null) =
            (source.data_format, source.encoding, source.null);
        (text_format.delimiter, text_format.row_terminator) = (source.delimiter, source.row_terminator);
        (text_format.header, text_format.skip_lines, text_format.escape) =
            (source.header, source.skip_lines, source.escape);
        (text_format.empty_rows, text_format.culture) = (source.empty_rows, source.culture);
        text_format.date_formats = source.date_formats;
        let translator = run.translator.map(|TranslatorKeys { file, activity, datasets, params }| Translator {
            file: file.into(),
            activity,
            datasets: datasets.into_iter().map(Into::into).collect(),
            params: params.into_iter().collect(),
        });
        let mut pipeline = Self {
            source: source.url,
            dialect: source.dialect.as_deref().map(str::parse).transpose()?,
            script_encoding: source.script_encoding,
            data: source.data,
            text_format,
            table_formats: Vec::new(),
            query,
            alias,
            mappings: Vec::new(),
            keys: Vec::new(),
            translator,
            tables: source.tables,
            skip_tables: source.skip_tables,
            skip_columns: source.skip_columns,
            targets: Vec::new(),
            consistency: run.consistency,
            capture: run.capture,
            apply: run.apply,
            cursors: Vec::new(),
            interval: run.interval.as_deref().map(crate::parse_interval).transpose()?,
            joining: None,
            spellings,
            jobs: run.jobs,
            part_size: run.part_size.as_deref().map(crate::parse_size).transpose()?,
            retries: run.retries,
            rejects: run.rejects,
            shard: None,
            max_rejects: run.max_rejects,
            memory: run.memory.as_deref().map(parse_size).transpose()?,
        };
        let shared = settings(keys, Some(&mut pipeline))?;
        for mut keys in run.targets {
            let url = keys.remove("url");
            let mut merged = shared.clone();
            merged.merge(settings(read(keys.into(), "[[targets]]", &["url"])?, None)?);
            let Some(Value::String(url)) = url else { return Err(Error::usage("one of its [[targets]] has no `url`")) };
            pipeline.targets.push(Target { url, settings: merged });
        }
        Ok(pipeline)
    }
}

/// Names the place without quoting the line, which may hold a password.
fn syntax_error(text: &str, error: &toml::de::Error) -> Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let line = before.matches('\n').count();
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
    let error = Error::usage(format!("line {}, column {}: {}", line + 1, column + 1, error.message()));
    match text.lines().nth(line) {
        Some(line) if line.contains(['“', '”', '‘', '’', '\u{a0}']) => {
            error.with_help("the line has curly quotes or a no-break space; type plain ones")
        }
        Some(line) if line.contains('\\') => error.with_help("put a path with backslashes in single quotes"),
        _ => error,
    }
}

/// Reads keys into `T`. `also` are the keys that may stand beside its own.
fn read<T: DeserializeOwned>(value: Value, place: &str, also: &[&str]) -> Result<T> {
    value.try_into().map_err(|error: toml::de::Error| {
        let text = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        let Some((key, rest)) = text.strip_prefix("unknown field `").and_then(|rest| rest.split_once('`')) else {
            return Error::usage(format!("{place}: {}", text.replace("variant", "value")));
        };
        let (expected, place) = rest
            .rsplit_once(" in `")
            .map_or((rest, place.to_owned()), |(rest, inner)| (rest, format!("[{}]", inner.trim_end_matches('`'))));
        let known: Vec<&str> = expected.split('`').skip(1).step_by(2).chain(also.iter().copied()).collect();
        let help = nearest(key, known.iter().copied()).map(|near| format!("did you mean `{near}`?"));
        Error::usage(format!("{place} has the unknown key `{key}`"))
            .with_help(help.unwrap_or_else(|| format!("the keys there are {}", known.join(", "))))
    })
}

/// Replaces `${NAME}` after parsing, so that no variable's text is ever read as TOML. `$${` stands for `${`.
fn expand(
    value: &mut Value,
    variable: &mut dyn FnMut(&str) -> Result<String>,
    spellings: &mut HashMap<String, String>,
) -> Result<()> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| expand(item, variable, spellings))?,
        Value::Table(table) => table.iter_mut().try_for_each(|(_, value)| expand(value, variable, spellings))?,
        Value::String(text) if text.contains("${") => {
            let (mut done, mut rest) = (String::new(), text.as_str());
            while let Some((before, after)) = rest.split_once("${") {
                done += before;
                rest = after;
                if before.ends_with('$') {
                    done.push('{');
                    continue;
                }
                let (name, after) = after
                    .split_once('}')
                    .ok_or_else(|| Error::usage("a `${` is never closed").with_help("write $${ for a plain ${"))?;
                done += &variable(name)?;
                rest = after;
            }
            let expanded = done + rest;
            spellings.insert(expanded.clone(), std::mem::replace(text, expanded));
        }
        _ => {}
    }
    Ok(())
}

fn rules(selector: &str, value: Value) -> Result<Vec<(String, Rule)>> {
    let list = if value.is_array() { value } else { Value::Array(vec![value]) };
    Ok(read::<Vec<Rule>>(list, &format!("`accept` for {selector}"), &[])?
        .into_iter()
        .map(|rule| (selector.to_owned(), rule))
        .collect())
}

fn column_settings(selector: &str, keys: ColumnKeys, settings: &mut Settings) -> Result<()> {
    let own = |value| (selector.to_owned(), value);
    settings.column_names.extend(keys.name.map(own));
    settings.casts.extend(keys.cast.map(own));
    settings.formats.extend(keys.format.map(own));
    settings.cultures.extend(keys.culture.map(own));
    settings.accepts.extend(keys.accept.map(|value| rules(selector, value)).transpose()?.unwrap_or_default());
    settings.values_only.extend(keys.values_only.then(|| selector.to_owned()));
    Ok(())
}

/// An entry is a column's name, or a table of keys. Those about its type go to the settings, by its mapped name.
fn mapped_column(table: &str, entry: Value, settings: &mut Settings) -> Result<ColumnMapping> {
    let place = format!("a mapped column of {table}");
    let keys: MapKeys = match entry {
        Value::String(name) => MapKeys { from: Some(name), ..MapKeys::default() },
        other => read(other, &place, &[])?,
    };
    let MapKeys { from, ordinal, path, value, file_path, name, nest, cast, accept, format, culture } = keys;
    if cast.is_some() || accept.is_some() || format.is_some() || culture.is_some() {
        let own = name.as_ref().or(from.as_ref()).filter(|_| nest.is_none());
        let own = own.ok_or_else(|| {
            Error::usage(format!("{place} needs a `name`, and no `nest`, to have a cast, rule, format or culture"))
        })?;
        column_settings(
            &format!("{table}.{}", selector::quote(own)),
            ColumnKeys { cast, accept, format, culture, ..ColumnKeys::default() },
            settings,
        )?;
    }
    let value = value.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let origins = [
        from.map(Origin::Column),
        ordinal.map(Origin::Ordinal),
        path.map(Origin::Path),
        value.map(Origin::Value),
        file_path.then_some(Origin::FilePath),
    ];
    let mut origins = origins.into_iter().flatten();
    match (origins.next().or(name.clone().map(Origin::Column)), origins.next()) {
        (Some(from), None) => Ok(ColumnMapping { from, name, nest }),
        _ => Err(Error::usage(format!("{place} needs one of `from`, `ordinal`, `path`, `value` and `file_path`"))),
    }
}

/// `selection` takes what is skipped and how files are read, which only the top of the file can say.
fn settings(keys: SettingKeys, selection: Option<&mut Pipeline>) -> Result<Settings> {
    let pairs = |table: Table, place| {
        table.into_iter().map(|(key, value)| Ok((key, read(value, place, &[])?))).collect::<Result<_>>()
    };
    let mut settings = Settings {
        mapping: keys.mapping,
        strict: keys.strict,
        names: keys.names,
        schema: keys.schema,
        state_schema: keys.state_schema,
        if_exists: keys.if_exists,
        identity: keys.identity,
        with: keys.with.clone().unwrap_or_default(),
        drift: keys.drift,
        file_size: keys.file_size.as_deref().map(parse_size).transpose()?,
        casts: pairs(keys.casts, "`casts`")?,
        cast_types: pairs(keys.cast_types, "`cast_types`")?,
        values_only: keys.values_only,
        ..Settings::default()
    };
    let format = &mut settings.text_format;
    (format.encoding, format.delimiter, format.row_terminator) = (keys.encoding, keys.delimiter, keys.row_terminator);
    (format.null, format.header, format.culture, format.date_formats) =
        (keys.null, keys.header, keys.culture, keys.date_formats);
    (format.compression, format.spreadsheet) = (keys.compression, keys.spreadsheet);
    let mut mappings = Vec::new();
    for (selector, value) in keys.accept {
        settings.accepts.extend(rules(&selector, value)?);
    }
    let (mut skip_tables, mut skip_columns, mut formats, mut cursors) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (table, value) in keys.tables {
        let keys: TableKeys = read(value, &format!("the table {table}"), &[])?;
        settings.table_names.extend(keys.name.map(|name| (table.clone(), name)));
        if let Some(data) = keys.data {
            formats.push((table.clone(), read(data, &format!("`data` of the table {table}"), &[])?));
        }
        if !(keys.map.is_empty() && keys.add.is_empty() && keys.key.is_empty()) || keys.each.is_some() || keys.flatten {
            let mut columns = |entries: Vec<Value>| {
                entries.into_iter().map(|entry| mapped_column(&table, entry, &mut settings)).collect::<Result<_>>()
            };
            let (map, add) = (columns(keys.map)?, columns(keys.add)?);
            mappings.push((
                table.clone(),
                TableMapping { map, add, key: keys.key, each: keys.each, flatten: keys.flatten },
            ));
        }
        cursors.extend(keys.cursor.map(|column| format!("{table}.{}", selector::quote(&column))));
        skip_tables.extend(keys.skip.then(|| table.clone()));
        skip_columns.extend(keys.skip_columns.iter().map(|column| format!("{table}.{column}")));
        for (column, value) in keys.columns {
            let selector = format!("{table}.{column}");
            let keys: ColumnKeys = read(value, &format!("the column {selector}"), &[])?;
            skip_columns.extend(keys.skip.then(|| selector.clone()));
            column_settings(&selector, keys, &mut settings)?;
        }
    }
    if let Some(pipeline) = selection {
        pipeline.skip_tables.extend(skip_tables);
        pipeline.skip_columns.extend(skip_columns);
        pipeline.table_formats.extend(formats);
        pipeline.mappings.extend(mappings);
        pipeline.cursors.extend(cursors);
    } else if !cursors.is_empty() {
        return Err(Error::usage("a table's `cursor` is given for one target only").with_help("put it under [tables]"));
    } else if !mappings.is_empty() {
        return Err(Error::usage("a table's columns are mapped for one target only")
            .with_help("every target gets the same ones; map them under [tables]"));
    } else if !formats.is_empty() {
        return Err(Error::usage("a table's `data` is given for one target only").with_help("put it under [tables]"));
    } else if !skip_tables.is_empty() || !skip_columns.is_empty() {
        return Err(Error::usage("a table or column is skipped for one target only")
            .with_help("every target gets the same ones; skip it under [tables]"));
    }
    Ok(settings)
}
