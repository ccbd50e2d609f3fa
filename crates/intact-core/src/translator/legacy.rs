//! `columnMappings` and `schemaMapping`, as the `mappings` that they stand for.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::dataset::Dataset;
use crate::{Error, Result};

fn pairs(value: &Value, key: &str) -> Result<Vec<(String, String)>> {
    let wrong =
        || Error::usage(format!("{key} is not of the form {{\"source\": \"sink\"}} or \"source: sink, source: sink\""));
    match value {
        Value::Object(members) => {
            members.iter().map(|(from, to)| Ok((from.clone(), to.as_str().ok_or_else(wrong)?.to_owned()))).collect()
        }
        Value::String(text) => {
            let pair = |pair: &str| {
                pair.split_once(':').map(|(from, to)| (from.trim().to_owned(), to.trim().to_owned())).ok_or_else(wrong)
            };
            text.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect()
        }
        _ => Err(wrong()),
    }
}

pub(super) fn column_mappings(value: &Value, [source, sink]: &[Dataset; 2]) -> Result<Vec<Value>> {
    let (pairs, mut seen) = (pairs(value, "columnMappings")?, [HashSet::new(), HashSet::new()]);
    for (from, to) in &pairs {
        for (((name, dataset), side), seen) in
            [(from, source), (to, sink)].into_iter().zip(["source", "sink"]).zip(&mut seen)
        {
            if !seen.insert(name) {
                return Err(Error::usage(format!(
                    "columnMappings has a duplicate mapping of the {side}'s column `{name}`"
                )));
            } else if dataset.structure.is_some() && !dataset.names().contains(&name.as_str()) {
                let count = if side == "sink" && sink.names().len() < pairs.len() {
                    ", which has fewer columns than the mapping"
                } else {
                    ""
                };
                return Err(Error::usage(format!(
                    "columnMappings has `{name}`, which is not in the {side}'s structure{count}"
                )));
            }
        }
    }
    if let Some(unmapped) = sink.names().into_iter().find(|name| pairs.iter().all(|(_, to)| to != name)) {
        return Err(Error::usage(format!(
            "the sink's structure has more columns than columnMappings, which gives `{unmapped}` nothing"
        )));
    }
    Ok(pairs.iter().map(|(from, to)| json!({"source": source.column(from), "sink": sink.column(to)})).collect())
}

/// Each side is a column's name or a path, by what its store is.
pub(super) fn schema_mapping(value: &Value, [source, sink]: &[Dataset; 2], are_json: [bool; 2]) -> Result<Vec<Value>> {
    let side = |text: &str, dataset: &Dataset, is_json| {
        if is_json || text.starts_with(['[']) || text.starts_with("$.") || text.starts_with("$[") {
            json!({"path": text})
        } else {
            dataset.column(text)
        }
    };
    let mapping = |(from, to): &(String, String)| json!({"source": side(from, source, are_json[0]), "sink": side(to, sink, are_json[1])});
    Ok(pairs(value, "schemaMapping")?.iter().map(mapping).collect())
}
