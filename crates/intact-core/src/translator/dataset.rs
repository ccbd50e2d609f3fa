//! What an activity's dataset says of its columns and of its file.

use serde_json::Value;

use super::expression::Values;
use crate::{Error, Result};

/// How a dataset's delimited or JSON files are written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileSettings {
    pub delimiter: Option<String>,
    pub header: Option<bool>,
    pub null: Option<String>,
    pub encoding: Option<String>,
    pub escape: Option<char>,
    pub skip_lines: Option<u64>,
}

pub(super) struct Dataset {
    /// Its columns, each with a `name`, and perhaps a `type`, `format` and `culture`.
    pub structure: Option<Vec<Value>>,
    pub file: FileSettings,
    /// Its legacy `format`, or its own properties.
    pub format: Value,
    /// What it says that is not followed.
    pub notes: Vec<String>,
}

fn parsed<T: std::str::FromStr>(text: Option<String>, key: &str, wanted: &str) -> Result<Option<T>> {
    text.map(|text| text.parse().map_err(|_| Error::usage(format!("{key} is `{text}`, and must be {wanted}"))))
        .transpose()
}

impl Dataset {
    /// `side` is the activity's `source` or `sink`.
    pub fn read(properties: &Value, side: &Value, values: &Values<'_>) -> Result<Self> {
        let format = properties["typeProperties"].get("format").unwrap_or(&properties["typeProperties"]).clone();
        // A setting that hangs on a dataset's parameter is left to the flags.
        let text = |value: &Value| values.text(value, "").ok().flatten().filter(|text| !text.is_empty());
        let mut file = FileSettings { encoding: text(&format["encodingName"]), ..FileSettings::default() };
        if properties["type"] == "DelimitedText" || format["type"] == "TextFormat" {
            let header = &format["firstRowAsHeader"];
            file.header =
                if header.is_null() { Some(false) } else { text(header).map(|flag| flag.eq_ignore_ascii_case("true")) };
            (file.delimiter, file.null) = (text(&format["columnDelimiter"]), text(&format["nullValue"]));
            file.escape = parsed(text(&format["escapeChar"]), "escapeChar", "one character")?;
        }
        let skipped = text(&side["formatSettings"]["skipLineCount"]).or(text(&format["skipLineCount"]));
        file.skip_lines = parsed(skipped, "skipLineCount", "a whole number")?;
        let is_other = |key: &str, usual: &[&str]| text(&format[key]).is_some_and(|own| !usual.contains(&own.as_str()));
        if is_other("quoteChar", &["\""]) || is_other("rowDelimiter", &["\n", "\r\n", "\r"]) {
            return Err(Error::usage("a dataset has another quoteChar or rowDelimiter than CSV's")
                .with_help("export the file with double quotes and line ends"));
        }
        let keys = [
            "columnDelimiter",
            "firstRowAsHeader",
            "nullValue",
            "encodingName",
            "escapeChar",
            "quoteChar",
            "rowDelimiter",
            "skipLineCount",
        ];
        let unknown = keys.into_iter().filter(|key| values.text(&format[key], "").is_err());
        let mut notes: Vec<String> = unknown
            .map(|key| format!("a dataset's {key} is an expression, and is not followed: say it with a flag"))
            .collect();
        notes.extend(values.text(&side["formatSettings"]["skipLineCount"], "").is_err().then(|| {
            "the activity's skipLineCount is an expression, and is not followed: say it with a flag".to_owned()
        }));
        notes.extend(
            (format["quoteChar"] == "")
                .then(|| "a dataset has no quoteChar, and here a field in double quotes loses them".to_owned()),
        );
        let structure = values.structure(&properties["structure"], "structure")?;
        Ok(Self { structure: structure.as_array().filter(|columns| !columns.is_empty()).cloned(), file, format, notes })
    }

    pub fn names(&self) -> Vec<&str> {
        self.structure.iter().flatten().filter_map(|column| column["name"].as_str()).collect()
    }

    /// A column as a side of a mapping, with the type that the structure gives it.
    pub fn column(&self, name: &str) -> Value {
        let own = self.structure.iter().flatten().find(|column| column["name"] == name);
        own.cloned().unwrap_or_else(|| serde_json::json!({"name": name}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_to_skip_that_only_a_run_knows_are_noted() {
        let side = serde_json::json!({"formatSettings": {"skipLineCount": "@item().lines"}});
        let dataset = Dataset::read(&Value::Null, &side, &Values { given: &[], defaults: None }).unwrap();
        assert!(matches!(&dataset.notes[..], [note] if note.contains("skipLineCount")));
    }
}
