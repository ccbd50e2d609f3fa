//! What a source's tables have beside their columns and key.

use serde::{Deserialize, Serialize};

use crate::schema::{DefaultValue, TableName};

/// What a new table gets beside its columns and key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum With {
    /// Defaults that have a true equivalent.
    Defaults,
    /// Numbering that goes on past the copied values.
    Identity,
    /// Unique and other indexes.
    Indexes,
    /// Foreign keys, with their actions.
    ForeignKeys,
    /// Each of the others.
    All,
}

crate::parse_by_name!(With);

#[derive(Clone, Debug, Default)]
pub struct Structure {
    pub items: Vec<Item>,
    /// The triggers and routines, each with its kind.
    pub code: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub table: TableName,
    /// For a default or an identity, its column's.
    pub name: String,
    pub columns: Vec<String>,
    pub detail: Detail,
    /// Why no target can have it.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Detail {
    Default(DefaultValue),
    /// `last` is the latest number that the source has handed out.
    Identity {
        last: i128,
        step: i128,
    },
    Index {
        unique: bool,
        descending: Vec<bool>,
    },
    /// The rules are SQL that was built here.
    ForeignKey {
        parent: TableName,
        parent_columns: Vec<String>,
        rules: String,
    },
}

impl Detail {
    pub fn kind(&self) -> (With, &'static str) {
        match self {
            Self::Default(_) => (With::Defaults, "the default of"),
            Self::Identity { .. } => (With::Identity, "the numbering of"),
            Self::Index { .. } => (With::Indexes, "the index"),
            Self::ForeignKey { .. } => (With::ForeignKeys, "the foreign key"),
        }
    }
}

/// A default as a catalog spells it. `None` for NULL.
pub fn parse_default(sql: &str) -> Option<DefaultValue> {
    let is_cast = |rest: &str| {
        rest.is_empty()
            || rest.strip_prefix("::").is_some_and(|ty| ty.chars().all(|c| c.is_alphanumeric() || " _.\"".contains(c)))
    };
    let quoted = sql.strip_prefix('\'').and_then(|rest| rest.rsplit_once('\''));
    if let Some((text, _)) = quoted.filter(|(text, rest)| is_cast(rest) && !text.replace("''", "").contains('\'')) {
        return Some(DefaultValue::Literal(text.replace("''", "'")));
    }
    let lower = sql.to_lowercase();
    Some(match lower.trim_end_matches(|c: char| c.is_ascii_digit() || "()".contains(c)) {
        word if word.strip_prefix("null").is_some_and(is_cast) => return None,
        "now" | "current_timestamp" | "localtimestamp" => DefaultValue::Now,
        "current_date" | "curdate" => DefaultValue::Today,
        "true" | "false" => DefaultValue::Literal(lower),
        _ if crate::value::number::Number::parse(sql.as_bytes()).is_some() => DefaultValue::Literal(lower),
        _ => DefaultValue::Other(sql.to_owned()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_value_is_a_literal() {
        for (sql, text) in [("'it''s'::character varying", "it's"), ("-1.50", "-1.50"), ("''", ""), ("TRUE", "true")] {
            assert_eq!(parse_default(sql), Some(DefaultValue::Literal(text.to_owned())));
        }
        for sql in ["'a' || 'b'", "'abc'::varchar(2)", "1 + 2", "now() + 1", "nullif(1, 2)"] {
            assert_eq!(parse_default(sql), Some(DefaultValue::Other(sql.to_owned())));
        }
        assert_eq!(parse_default("NULL::text"), None);
    }
}
