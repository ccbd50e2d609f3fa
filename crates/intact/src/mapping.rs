//! Column mappings as users give them: by hand, or as a Data Factory translator.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use intact_connectors::source::Source;
use intact_connectors::{Endpoint, Maps, TextFormat};
use intact_core::dialect::Engine;
use intact_core::mapping::{ColumnMap, JsonPath, TableMap, Take};
use intact_core::plan::{Selection, matching_tables};
use intact_core::schema::{Entry, EntryKind, TableName};
use intact_core::selector::Selector;
use intact_core::translator::{self, FileSettings, Request, Translation};
use intact_core::{Error, Result};

use crate::Pipeline;
use crate::file::read_text;

/// How a table's columns are chosen and named before it is planned. Selectors then go by the mapped names.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableMapping {
    /// All of its columns, in order. If empty, it has the source's.
    pub map: Vec<ColumnMapping>,
    /// Columns that follow those.
    pub add: Vec<ColumnMapping>,
    /// Its key, in place of the source's.
    pub key: Vec<String>,
    /// For JSON: the path of an array, each element of which gives a row.
    pub each: Option<String>,
    /// For JSON: whether each member of an inner object becomes a column.
    pub flatten: bool,
}

/// One mapped column.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ColumnMapping {
    /// Where its values come from.
    pub from: Origin,
    /// Its name; by default the source's.
    pub name: Option<String>,
    /// In place of a name: a path such as `address.city`, which makes it a member of the object in the column `address`.
    pub nest: Option<String>,
}

/// Where a mapped column's values come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Origin {
    /// The source's column of this name.
    Column(String),
    /// The source's column at this place, from 1.
    Ordinal(usize),
    /// A path into a JSON record. Without `$` it starts at the element of [`TableMapping::each`].
    Path(String),
    /// This text, in every row.
    Value(String),
    /// The path of the row's file, within the source's folder.
    FilePath,
}

/// An Azure Data Factory copy activity whose mapping is followed.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Translator {
    /// A translator, an activity, a pipeline or an ARM template.
    pub file: PathBuf,
    /// The copy activity's name, if there are several.
    pub activity: Option<String>,
    /// Its datasets, unless the file has them. For a bare translator, the source's comes first.
    pub datasets: Vec<PathBuf>,
    /// Its parameters' names, each with a value, or with `@` and the file that holds that.
    pub params: Vec<(String, String)>,
}

impl ColumnMapping {
    /// A column under the source's name.
    pub fn new(from: Origin) -> Self {
        Self { from, name: None, nest: None }
    }

    fn settle(&self) -> Result<ColumnMap> {
        let from = match &self.from {
            Origin::Column(name) => Take::Name(name.clone()),
            Origin::Ordinal(place) => Take::Ordinal(*place),
            Origin::Path(path) => Take::Path(path.parse()?),
            Origin::Value(text) => Take::Constant(text.clone()),
            Origin::FilePath => Take::FilePath,
        };
        let to = match (&self.name, &self.nest) {
            (Some(_), Some(_)) => return Err(Error::usage("a mapped column has a `name` or a `nest`, and not both")),
            (_, Some(nest)) => {
                (nest.parse::<JsonPath>()?.members().filter(|names| !names.is_empty())).ok_or_else(|| {
                    Error::usage(format!("nothing can be written to {nest}, which is no member of an object"))
                })?
            }
            (None, _) if matches!(from, Take::Constant(_) | Take::FilePath) => {
                return Err(Error::usage("a constant or a file's path needs a `name`"));
            }
            (name, _) => name.iter().cloned().collect(),
        };
        Ok(ColumnMap { from, to, declared: None })
    }
}

impl TableMapping {
    /// Lays it over what was said of the table before.
    fn merge_into(&self, map: &mut TableMap) -> Result<()> {
        if !self.map.is_empty() {
            (map.columns, map.selects) = (Vec::new(), true);
        }
        map.columns.extend(self.map.iter().chain(&self.add).map(ColumnMapping::settle).collect::<Result<Vec<_>>>()?);
        if !self.key.is_empty() {
            map.key.clone_from(&self.key);
        }
        map.records.each = self.each.as_deref().map(JsonPath::of_array).transpose()?.or(map.records.each.take());
        map.records.flatten |= self.flatten;
        Ok(())
    }
}

impl Translator {
    /// The translator in this file.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    pub(crate) fn read(&self, pipeline: &Pipeline) -> Result<Translation> {
        let read = |path: &Path| read_text(path).map_err(|error| error.context(path.display()));
        let value = |(name, value): &(String, String)| {
            Ok((name.clone(), value.strip_prefix('@').map_or(Ok(value.clone()), |file| read(file.as_ref()))?))
        };
        let is_json =
            |url: &str| matches!(Endpoint::engine_of(url).or(url.parse().ok()), Some(Engine::Json | Engine::Jsonl));
        let request = Request {
            text: &read(&self.file)?,
            activity: self.activity.as_deref(),
            datasets: &self.datasets.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?,
            parameters: &self.params.iter().map(value).collect::<Result<Vec<_>>>()?,
            are_json: [is_json(&pipeline.source), pipeline.targets.iter().all(|target| is_json(&target.url))],
        };
        translator::translate(&request).map_err(|error| error.context(self.file.display()))
    }
}

/// The format that a dataset gives, with the user's own laid over it.
pub(crate) fn under(dataset: Option<&FileSettings>, own: &TextFormat) -> TextFormat {
    let (mut format, dataset) = (TextFormat::default(), dataset.cloned().unwrap_or_default());
    (format.delimiter, format.header, format.null) = (dataset.delimiter, dataset.header, dataset.null);
    (format.encoding, format.escape, format.skip_lines) = (dataset.encoding, dataset.escape, dataset.skip_lines);
    format.merge(own.clone());
    format
}

/// The source as the pipeline maps it. A table that goes by another name is then all that it offers.
pub(crate) fn apply(
    pipeline: &Pipeline,
    translated: Option<&TableMap>,
    mut source: Box<dyn Source>,
    selection: &mut Selection,
) -> Result<Box<dyn Source>> {
    let alias = pipeline.alias.as_ref().filter(|_| pipeline.query.is_none());
    if alias.is_none() && translated.is_none() && pipeline.mappings.is_empty() && pipeline.keys.is_empty() {
        return Ok(source);
    }
    let as_table = |name: &str, source: &dyn Source| Entry {
        name: TableName { schema: source.default_schema(), name: name.to_owned() },
        kind: EntryKind::Table,
    };
    let mut entries = match &pipeline.query {
        Some(query) => vec![as_table(&query.table, &*source)],
        None => source.list()?,
    };
    if (alias.is_some() || translated.is_some_and(|map| map.selects))
        && entries.len() > 1
        && selection.tables.is_empty()
        && selection.skip_tables.is_empty()
    {
        source.take_as_one()?;
        entries = source.list()?;
    }
    let (picked, mut maps) = (selection.pick_tables(&entries)?, Maps { tables: HashMap::new(), alias: None });
    if let Some(alias) = alias {
        let [own] = picked.as_slice() else {
            return Err(Error::usage(format!("--as names one table, and {} are selected", picked.len()))
                .with_help("pick one with --table"));
        };
        entries = vec![as_table(alias, &*source)];
        maps.alias = Some((own.clone(), entries[0].name.clone()));
        (selection.tables, selection.skip_tables) = (Vec::new(), Vec::new());
    }
    maps.tables.extend(translated.iter().flat_map(|map| picked.iter().map(|name| (name.clone(), (*map).clone()))));
    let own_names = |selector: &Selector| -> Result<Vec<TableName>> {
        let matched = matching_tables(selector, entries.iter())?.into_iter().cloned();
        Ok(if alias.is_some() {
            picked.clone()
        } else {
            matched.filter(|name| picked.binary_search(name).is_ok()).collect()
        })
    };
    for (selector, mapping) in &pipeline.mappings {
        for name in own_names(&Selector::table(selector)?)? {
            mapping
                .merge_into(maps.tables.entry(name).or_default())
                .map_err(|error| error.context(format!("the mapping of {selector}")))?;
        }
    }
    let mut keys: HashMap<TableName, Vec<String>> = HashMap::new();
    for selector in &pipeline.keys {
        let selector = Selector::column(selector)?;
        own_names(&selector.without_column())?
            .into_iter()
            .for_each(|name| keys.entry(name).or_default().push(selector.column_name().to_owned()));
    }
    keys.into_iter().for_each(|(name, key)| maps.tables.entry(name).or_default().key = key);
    maps.apply(source)
}
