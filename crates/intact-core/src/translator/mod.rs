//! An Azure Data Factory copy activity, as a column mapping.

mod dataset;
mod document;
mod expression;
mod interim;
mod legacy;

use serde_json::Value;

use crate::domain::Domain;
use crate::mapping::{ColumnMap, JsonPath, Records, TableMap, Take};
use crate::notation::{Culture, Notation};
use crate::schema::Declared;
use crate::{Error, Result, nearest};
use dataset::Dataset;
pub use dataset::FileSettings;
use expression::Values;

const KEYS: [&str; 8] = [
    "type",
    "mappings",
    "collectionReference",
    "mapComplexValuesToString",
    "typeConversion",
    "typeConversionSettings",
    "columnMappings",
    "schemaMapping",
];
const SETTINGS: [&str; 8] = [
    "allowDataTruncation",
    "treatBooleanAsNumber",
    "dateTimeFormat",
    "dateTimeOffsetFormat",
    "timeSpanFormat",
    "culture",
    "dateFormat",
    "timeFormat",
];
/// An activity's settings that bear on its rows, each under its side, with what stands in for it here.
const NOT_FOLLOWED: [(&str, &str, &str); 6] = [
    ("source", "sqlReaderQuery sqlReaderStoredProcedureName oracleReaderQuery query", "give the query with --query"),
    ("source", "dateFilterColumn", "every row of the source is copied"),
    ("sink", "preCopyScript", "to empty the table first, add --if-exists replace"),
    ("sink", "upsertSettings", "rows are updated only under --if-exists upsert"),
    ("sink", "sqlWriterStoredProcedureName", "rows go into the table"),
    ("", "redirectIncompatibleRowSettings", "rows are set aside in the folder that --rejects names"),
];

/// The files' texts, and what the user says beside them.
pub struct Request<'a> {
    pub text: &'a str,
    pub activity: Option<&'a str>,
    pub datasets: &'a [String],
    pub parameters: &'a [(String, String)],
    /// Whether the source is JSON, and whether every target is.
    pub are_json: [bool; 2],
}

#[derive(Debug)]
pub struct Translation {
    pub map: TableMap,
    /// For the source's files, and for the sink's.
    pub files: [FileSettings; 2],
    /// What the activity says that is not followed.
    pub notes: Vec<String>,
    /// The activity goes on past a row that does not fit.
    pub skips_rows: bool,
}

struct Translator<'a> {
    values: Values<'a>,
    datasets: [Dataset; 2],
    /// What holds for every column.
    shared: Declared,
    /// The activity's `additionalColumns`. One whose value is not known is an error only if it is used.
    added: Vec<(String, Result<Take>)>,
    is_headerless: bool,
}

fn check_keys(object: &Value, what: &str, known: &[&str]) -> Result<()> {
    let members = object.as_object().filter(|_| !object.is_null());
    if members.is_none() && !object.is_null() {
        return Err(Error::usage(format!("{what} is not an object")));
    }
    members.into_iter().flat_map(|members| members.keys()).find(|key| !known.contains(&key.as_str())).map_or(
        Ok(()),
        |key| {
            let help = nearest(key, known.iter().copied())
                .map_or_else(|| format!("its keys are {}", known.join(", ")), |near| format!("did you mean `{near}`?"));
            Err(Error::usage(format!("{what} has the unknown key `{key}`")).with_help(help))
        },
    )
}

pub fn translate(request: &Request<'_>) -> Result<Translation> {
    let document = document::parse(request.text)?;
    let activity = document::activity(&document, request.activity)?;
    let (properties, values) =
        (&activity.value["typeProperties"], Values { given: request.parameters, defaults: activity.parameters });
    let given = request
        .datasets
        .iter()
        .map(|text| document::parse(text).map_err(|error| error.context("a dataset")))
        .collect::<Result<Vec<_>>>()?;
    let [source, sink] = document::datasets(&document, &activity.value, &given)?;
    let datasets =
        [Dataset::read(&source, &properties["source"], &values)?, Dataset::read(&sink, &properties["sink"], &values)?];
    let mut translator = values.structure(&properties["translator"], "translator")?;
    translator = translator.get("translator").cloned().unwrap_or(translator);
    check_keys(&translator, "the translator", &KEYS)?;

    let mut own = Translator { values, datasets, shared: Declared::default(), added: Vec::new(), is_headerless: false };
    own.shared = own.settings(&translator, request.are_json)?;
    own.added = own.additional_columns(&properties["source"]["additionalColumns"])?;
    let (mappings, is_legacy) = own.mappings(&translator, request.are_json)?;
    // Where nothing says otherwise, a mapping by ordinal alone is for text without a header.
    let is_by_ordinal =
        |mapping: &Value| mapping["source"].get("ordinal").is_some() && mapping["source"].get("name").is_none();
    let mut files = own.datasets.each_ref().map(|dataset| dataset.file.clone());
    files[0].header = files[0].header.or(mappings.iter().any(is_by_ordinal).then_some(false));
    own.is_headerless = files[0].header == Some(false);

    let column =
        |(index, mapping)| own.column(mapping).map_err(|error| error.context(format!("mapping {}", index + 1)));
    let mut columns = mappings.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
    columns.sort_by_key(|(place, _)| place.unwrap_or(usize::MAX));
    if let Some(gap) =
        (1..).zip(&columns).find(|(at, (place, _))| place.is_some_and(|place| place != *at)).map(|(at, _)| at)
    {
        return Err(Error::usage(format!("the sink's ordinal {gap} is not mapped exactly once")));
    }
    let mut columns: Vec<ColumnMap> = columns.into_iter().map(|(_, column)| column).collect();
    for (name, from) in own.added.iter().filter(|_| mappings.is_empty()) {
        columns.push(ColumnMap { from: from.clone()?, to: vec![name.clone()], declared: None });
    }
    let each = [&translator["collectionReference"], &own.datasets[0].format["jsonNodeReference"]]
        .into_iter()
        .find(|each| !each.is_null());
    let each = own.values.text(each.unwrap_or(&Value::Null), "collectionReference")?.filter(|each| !each.is_empty());
    let records = Records {
        drops_empty: each.is_some(),
        each: each.as_deref().map(JsonPath::of_array).transpose()?,
        flatten: false,
    };
    let expected = own.datasets[0].names().into_iter().filter(|name| {
        is_legacy && !request.are_json[0] && matches!(own.by_name(name), Ok(Take::Name(own)) if own == *name)
    });
    let (expected, selects, declared) =
        (expected.map(str::to_owned).collect(), !mappings.is_empty(), Some(own.shared.clone()));
    let key = own
        .values
        .structure(&properties["sink"]["upsertSettings"]["keys"], "keys")
        .ok()
        .and_then(|keys| serde_json::from_value(keys).ok());
    let is_upsert = properties["sink"]["writeBehavior"].as_str().is_some_and(|way| way.eq_ignore_ascii_case("upsert"));
    let map =
        TableMap { columns, selects, key: key.filter(|_| is_upsert).unwrap_or_default(), records, declared, expected };
    let skips_rows = own.flag(properties, "enableSkipIncompatibleRow", false)?;
    let notes = own.datasets.into_iter().flat_map(|dataset| dataset.notes).chain(not_followed(properties)).collect();
    Ok(Translation { map, files, notes, skips_rows })
}

fn not_followed(properties: &Value) -> Vec<String> {
    let each =
        NOT_FOLLOWED.iter().flat_map(|(side, keys, instead)| keys.split(' ').map(move |key| (*side, key, instead)));
    let is_set = |value: &Value| !value.is_null() && *value != false && *value != "";
    let set =
        each.filter(|(side, key, _)| is_set(if side.is_empty() { &properties[key] } else { &properties[side][key] }));
    set.map(|(_, key, instead)| format!("the activity's {key} is not followed: {instead}")).collect()
}

impl Translator<'_> {
    fn text(&self, object: &Value, key: &str) -> Result<Option<String>> {
        Ok(self.values.text(&object[key], key)?.filter(|text| !text.is_empty()))
    }

    fn flag(&self, object: &Value, key: &str, default: bool) -> Result<bool> {
        let flag = self.text(object, key)?.map(|flag| flag.to_lowercase().parse());
        flag.unwrap_or(Ok(default)).map_err(|_| Error::usage(format!("{key} is neither true nor false")))
    }

    fn culture(&self, object: &Value) -> Result<Option<Culture>> {
        self.text(object, "culture")?.as_deref().map(str::parse).transpose()
    }

    fn settings(&self, translator: &Value, are_json: [bool; 2]) -> Result<Declared> {
        let complex_as_text = self.flag(translator, "mapComplexValuesToString", false)?;
        // Data Factory converts only between tabular stores.
        if !self.flag(translator, "typeConversion", false)? || are_json.contains(&true) {
            return Ok(Declared { complex_as_text, ..Declared::default() });
        }
        let settings = self.values.structure(&translator["typeConversionSettings"], "typeConversionSettings")?;
        check_keys(&settings, "typeConversionSettings", &SETTINGS)?;
        let boolean = if self.flag(&settings, "treatBooleanAsNumber", false)? { "1/0" } else { "True/False" };
        let write = Notation {
            culture: self.culture(&settings)?,
            format: None,
            dates: self
                .text(&settings, "dateTimeFormat")?
                .into_iter()
                .chain(self.text(&settings, "dateFormat")?)
                .collect(),
            offset_date: self.text(&settings, "dateTimeOffsetFormat")?,
            span: self.text(&settings, "timeSpanFormat")?.or(self.text(&settings, "timeFormat")?),
            boolean: Some(boolean.to_owned()),
        };
        let read = Notation { span: write.span.clone().or(Some("c".to_owned())), ..write.clone() };
        Ok(Declared {
            types: Vec::new(),
            has_default_culture: false,
            read,
            write,
            allows_loss: self.flag(&settings, "allowDataTruncation", true)?,
            complex_as_text,
        })
    }

    fn additional_columns(&self, list: &Value) -> Result<Vec<(String, Result<Take>)>> {
        let column = |column: &Value| {
            let name =
                self.text(column, "name")?.ok_or_else(|| Error::usage("one of the additionalColumns has no name"))?;
            let take = self.values.text(&column["value"], &name).map(Option::unwrap_or_default).map(|value| {
                let copied = value.strip_prefix("$$COLUMN:").map(|other| Take::Name(other.to_owned()));
                if value == "$$FILEPATH" { Take::FilePath } else { copied.unwrap_or(Take::Constant(value)) }
            });
            Ok((name, take))
        };
        self.values.structure(list, "additionalColumns")?.as_array().into_iter().flatten().map(column).collect()
    }

    /// And whether they are `columnMappings`.
    fn mappings(&self, translator: &Value, are_json: [bool; 2]) -> Result<(Vec<Value>, bool)> {
        let given = |key| {
            self.values.of(&translator[key], key).map(|value| {
                Some(value).filter(|value| !value.is_null() && *value != "" && *value != Value::Array(Vec::new()))
            })
        };
        let as_object = |value: Value| value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value);
        match (given("mappings")?, given("columnMappings")?, given("schemaMapping")?) {
            (Some(mappings), ..) => {
                let list = self.values.structure(&mappings, "mappings")?;
                Ok((list.as_array().cloned().ok_or_else(|| Error::usage("mappings is not an array"))?, false))
            }
            (_, Some(legacy), _) => Ok((legacy::column_mappings(&as_object(legacy), &self.datasets)?, true)),
            (_, _, Some(legacy)) => Ok((legacy::schema_mapping(&as_object(legacy), &self.datasets, are_json)?, false)),
            _ => Ok((Vec::new(), false)),
        }
    }

    fn by_name(&self, name: &str) -> Result<Take> {
        let [source, _] = &self.datasets;
        if let Some((_, added)) = self.added.iter().find(|(own, _)| own == name) {
            return added.clone();
        } else if let Some(path) = source.format["jsonPathDefinition"][name].as_str() {
            return path.parse().map(Take::Path);
        }
        // Without a header, the structure names the columns, or else their numbers do.
        let place =
            source.names().iter().position(|own| *own == name).or_else(|| name.strip_prefix("Prop_")?.parse().ok());
        Ok(place
            .filter(|_| self.is_headerless)
            .map_or_else(|| Take::Name(name.to_owned()), |place| Take::Ordinal(place.saturating_add(1))))
    }

    fn ordinal(&self, side: &Value) -> Result<Option<usize>> {
        let wrong = |text: &str| Error::usage(format!("its ordinal is {text}, and must be a number from 1"));
        self.text(side, "ordinal")?
            .map(|text| text.parse().ok().filter(|place| *place > 0).ok_or_else(|| wrong(&text)))
            .transpose()
    }

    /// With its place in the sink, if it has one.
    fn column(&self, mapping: &Value) -> Result<(Option<usize>, ColumnMap)> {
        let (source, sink) = (&mapping["source"], &mapping["sink"]);
        let path = |side| self.text(side, "path")?.as_deref().map(str::parse::<JsonPath>).transpose();
        let from = match (path(source)?, self.text(source, "name")?, self.ordinal(source)?) {
            (Some(path), ..) => match path.members().as_deref() {
                Some([name]) if self.added.iter().any(|(own, _)| own == name) => self.by_name(name)?,
                _ => Take::Path(path),
            },
            (_, Some(name), place) if place.is_none() || !self.is_headerless => self.by_name(&name)?,
            (_, _, Some(place)) => Take::Ordinal(place),
            _ => return Err(Error::usage("its source has no name, ordinal or path")),
        };
        let to = match (path(sink)?, self.text(sink, "name")?, self.ordinal(sink)?) {
            (Some(path), ..) => path.members().filter(|names| !names.is_empty()).ok_or_else(|| {
                Error::usage(format!("nothing can be written to {path}, which is no member of an object"))
            })?,
            (_, Some(name), _) => vec![name],
            (_, _, Some(place)) => vec![self.text(source, "name")?.unwrap_or_else(|| format!("Prop_{}", place - 1))],
            _ => return Err(Error::usage("its sink has no name, ordinal or path")),
        };
        Ok((self.ordinal(sink)?, ColumnMap { from, to, declared: Some(self.declared(source, sink)?) }))
    }

    fn declared(&self, source: &Value, sink: &Value) -> Result<Declared> {
        let names = [source, sink].map(|side| side["type"].as_str().unwrap_or_default());
        let types: Vec<Domain> =
            names.iter().filter_map(|name| interim::domain(name).transpose()).collect::<Result<_>>()?;
        if let [from, to] = types.as_slice()
            && !interim::converts(from, to)
        {
            return Err(Error::usage(format!("Data Factory does not convert {} to {}", names[0], names[1]))
                .with_help("make one side a String"));
        }
        let is_time = types.iter().any(|ty| matches!(ty, Domain::Temporal(_) | Domain::Zoned(_)));
        let own = |side| {
            Ok::<_, Error>(Notation {
                culture: self.culture(side)?,
                format: self.text(side, "format")?.filter(|_| is_time || types.len() < 2),
                ..Notation::default()
            })
        };
        let (mut read, write) = (own(source)?.or(&self.shared.read), own(sink)?.or(&self.shared.write));
        // People put a format on whichever side has the date's type.
        read.dates.extend(
            write.format.clone().filter(|_| matches!(types.last(), Some(Domain::Temporal(_) | Domain::Zoned(_)))),
        );
        read.culture = read.culture.or(write.culture);
        let has_default_culture = types.iter().any(|ty| !matches!(ty, Domain::Text(_)));
        Ok(Declared { types, read, write, has_default_culture, ..self.shared.clone() })
    }
}
