//! Finding a copy activity, and its datasets, in whatever file holds it.

use serde_json::{Value, json};

use crate::value::json::has_repeated_name;
use crate::{Error, Result, nearest};

/// A copy activity, with what its expressions can refer to.
pub(super) struct Activity<'a> {
    pub value: Value,
    /// Its pipeline's parameters, with their defaults.
    pub parameters: Option<&'a Value>,
}

pub(super) fn parse(text: &str) -> Result<Value> {
    let mut document: Value = serde_json::from_str(text).map_err(|error| {
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let help = if line.contains(['“', '”', '„', '\u{a0}']) {
            "the line has curly quotes or a no-break space; JSON needs plain ones"
        } else {
            "save the activity's or the pipeline's JSON whole"
        };
        Error::usage(format!("it is not JSON: {error}")).with_help(help)
    })?;
    // The parser would keep the last of two mappings of one column.
    for (at, key) in ["\"columnMappings\"", "\"schemaMapping\""].iter().flat_map(|key| text.match_indices(key)) {
        let rest = text[at + key.len()..].trim_start().strip_prefix(':').unwrap_or_default();
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
        if values.next().is_some() && has_repeated_name(&rest.as_bytes()[..values.byte_offset()]) {
            let line = text[..at].matches('\n').count() + 1;
            return Err(Error::usage(format!(
                "line {line}: {key} has a duplicate mapping of one of the source's columns"
            )));
        }
    }
    if document.get("resources").is_some() {
        let template = json!({"parameters": document["parameters"], "variables": document["variables"]});
        resolve(&mut document["resources"], &template);
    }
    Ok(document)
}

/// Gives an ARM template's strings their values, where those are a variable or a parameter's default.
fn resolve(value: &mut Value, template: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| resolve(item, template)),
        Value::Object(members) => {
            let unescaped = std::mem::take(members)
                .into_iter()
                .map(|(name, member)| (if name.starts_with("[[") { name[1..].to_owned() } else { name }, member));
            *members = unescaped.collect();
            members.values_mut().for_each(|member| resolve(member, template));
        }
        Value::String(text) if text.starts_with("[[") => drop(text.remove(0)),
        Value::String(text) => {
            let named = |function: &str| text.strip_prefix(&format!("[{function}('"))?.strip_suffix("')]");
            let known = named("variables")
                .map(|name| &template["variables"][name])
                .or_else(|| Some(&template["parameters"][named("parameters")?]["defaultValue"]));
            if let Some(known) = known.filter(|known| !known.is_null()) {
                *value = known.clone();
            }
        }
        _ => {}
    }
}

/// Every object within the value, with the parameters of the nearest pipeline around it.
fn objects<'a>(value: &'a Value, parameters: Option<&'a Value>, found: &mut Vec<(&'a Value, Option<&'a Value>)>) {
    let parameters =
        if value.get("activities").is_some() { value.get("parameters").or(parameters) } else { parameters };
    found.extend(value.is_object().then_some((value, parameters)));
    let inner = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|members| members.values()));
    inner.for_each(|inner| objects(inner, parameters, found));
}

pub(super) fn activity<'a>(document: &'a Value, wanted: Option<&str>) -> Result<Activity<'a>> {
    let mut copies = Vec::new();
    objects(document, None, &mut copies);
    copies.retain(|(value, _)| value["type"] == "Copy");
    let names: Vec<&str> = copies.iter().map(|(value, _)| value["name"].as_str().unwrap_or_default()).collect();
    let is_translator = ["TabularTranslator", "Expression"].iter().any(|ty| document["type"] == *ty)
        || ["mappings", "columnMappings", "schemaMapping"].iter().any(|key| document.get(key).is_some());
    let bare = |properties: Value| Ok(Activity { value: json!({"typeProperties": properties}), parameters: None });
    let listed = || {
        format!(
            "choose with --activity: {}",
            names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
        )
    };
    let picked: Vec<_> =
        copies.iter().filter(|(value, _)| wanted.is_none_or(|wanted| value["name"] == wanted)).collect();
    match (picked.as_slice(), wanted) {
        ([(value, parameters)], _) => Ok(Activity { value: (*value).clone(), parameters: *parameters }),
        ([], None) if is_translator => bare(json!({"translator": document})),
        ([], None) if document.get("translator").is_some() => bare(document.clone()),
        ([], _) if names.is_empty() => Err(Error::usage("it has no copy activity")
            .with_help("give a translator, an activity, a pipeline or an ARM template")),
        ([], Some(wanted)) => {
            let help =
                nearest(wanted, names.iter().copied()).map_or_else(listed, |near| format!("did you mean `{near}`?"));
            Err(Error::usage(format!("it has no copy activity `{wanted}`")).with_help(help))
        }
        (_, Some(wanted)) => Err(Error::usage(format!("it has several copy activities called `{wanted}`"))
            .with_help("save the one pipeline by itself")),
        _ => Err(Error::usage(format!("it has {} copy activities", names.len())).with_help(listed())),
    }
}

/// The properties of the source's dataset and the sink's, each null if it is not at hand.
pub(super) fn datasets(document: &Value, activity: &Value, given: &[Value]) -> Result<[Value; 2]> {
    let mut known = Vec::new();
    objects(document, None, &mut known);
    known.retain(|(value, _)| value["type"].as_str().is_some_and(|ty| ty.ends_with("datasets")));
    let references = ["inputs", "outputs"]
        .map(|side| activity[side][0]["referenceName"].as_str().or(activity[side][0]["name"].as_str()));
    // In a template its name is `[concat(parameters('factoryName'), '/name')]`.
    let is_called = |dataset: &Value, name: &str| {
        dataset["name"].as_str().is_some_and(|own| own.trim_end_matches("')]").rsplit('/').next() == Some(name))
    };
    if let Some(stray) = given.iter().find(|dataset| {
        references.iter().all(Option::is_some) && !references.iter().flatten().any(|name| is_called(dataset, name))
    }) {
        let names = references.map(Option::unwrap_or_default).join("` and `");
        return Err(Error::usage(format!(
            "the dataset {} is not one of the activity's, which are `{names}`",
            stray["name"]
        )));
    }
    Ok(std::array::from_fn(|side| {
        let found = match references[side] {
            Some(name) => {
                given.iter().chain(known.iter().map(|(value, _)| *value)).find(|dataset| is_called(dataset, name))
            }
            None => given.get(side),
        };
        let inline = &activity["typeProperties"][["source", "sink"][side]]["datasetSettings"];
        found.map_or(inline, |dataset| dataset.get("properties").unwrap_or(dataset)).clone()
    }))
}
