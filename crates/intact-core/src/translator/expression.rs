//! Expressions. Only a pipeline's parameters are worked out; any other needs its value given.

use serde_json::Value;

use crate::{Error, Result};

pub(super) struct Values<'a> {
    pub given: &'a [(String, String)],
    pub defaults: Option<&'a Value>,
}

fn expression(value: &Value) -> Option<&str> {
    let text = if value["type"] == "Expression" { &value["value"] } else { value };
    // An ARM template's own are a function's call in brackets.
    let is_templates = |text: &str| {
        text.ends_with(")]") && text.strip_prefix('[').is_some_and(|call| call.starts_with(char::is_alphabetic))
    };
    text.as_str()
        .filter(|text| (text.starts_with('@') || text.contains("@{") || is_templates(text)) && !text.starts_with("@@"))
}

/// A parameter's name, and then the members that are taken from it.
fn parameter(expression: &str) -> Option<Vec<&str>> {
    if let Some(name) = expression.strip_prefix("[parameters('").and_then(|rest| rest.strip_suffix("')]")) {
        return Some(vec![name]);
    }
    let mut rest = expression.strip_prefix('@')?.trim();
    for (open, close) in [("{", "}"), ("json(", ")"), ("string(", ")")] {
        rest = rest.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).map_or(rest, str::trim);
    }
    let names: Vec<&str> = rest.strip_prefix("pipeline().parameters.")?.split('.').collect();
    names.iter().all(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_')).then_some(names)
}

impl Values<'_> {
    fn given(&self, name: &str) -> Option<Value> {
        self.given.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.as_str().into())
    }

    /// The value itself, or what its expression stands for. `name` is what it is called where no parameter holds it.
    pub fn of(&self, value: &Value, name: &str) -> Result<Value> {
        let Some(expression) = expression(value) else {
            let plain = if value["type"] == "Expression" { &value["value"] } else { value };
            return Ok(plain
                .as_str()
                .and_then(|text| text.strip_prefix('@'))
                .map_or_else(|| plain.clone(), Value::from));
        };
        let path = parameter(expression).unwrap_or_else(|| vec![name]);
        let default =
            || self.defaults?.get(path[0])?.get("defaultValue").filter(|_| parameter(expression).is_some()).cloned();
        let whole = self.given(path[0]).or_else(|| self.given(expression)).or_else(default).ok_or_else(|| {
            Error::usage(format!("{name} is the expression {expression}, whose value only a run in Data Factory has"))
                .with_help(format!("give it with --param '{}=VALUE', or from a file with --param '{0}=@FILE'", path[0]))
        })?;
        path[1..].iter().try_fold(whole, |outer, member| {
            let found = structured(outer, path[0])?.get(member).cloned();
            found.ok_or_else(|| Error::usage(format!("the parameter {} has no member {member}", path[0])))
        })
    }

    /// The same, for what must be an object or an array.
    pub fn structure(&self, value: &Value, name: &str) -> Result<Value> {
        structured(self.of(value, name)?, name)
    }

    /// Text or a number, if that can be known.
    pub fn text(&self, value: &Value, name: &str) -> Result<Option<String>> {
        Ok(match self.of(value, name)? {
            Value::Null => None,
            Value::String(text) => Some(text),
            other if has_float(&other) => {
                return Err(Error::usage(format!("{name} has a number whose digits could change as it is read"))
                    .with_help("put the value in double quotes"));
            }
            other => Some(other.to_string()),
        })
    }
}

/// JSON's parser keeps a whole number of up to 64 bits, and rounds any other.
fn has_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(members) => members.values().any(has_float),
        other => other.is_f64(),
    }
}

fn structured(value: Value, name: &str) -> Result<Value> {
    match value {
        Value::String(text) => {
            super::document::parse(&text).map_err(|error| error.context(format!("the value for {name}")))
        }
        other => Ok(other),
    }
}
