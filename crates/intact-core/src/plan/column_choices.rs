//! From the user's selectors to what holds for each column.

use std::collections::HashMap;

use super::{Choices, Run, SourceTables};
use crate::Result;
use crate::convert::Rule;
use crate::dialect::Dialect;
use crate::notation::Notation;
use crate::schema::ColumnType;

/// What the user said about one column.
#[derive(Clone, Debug, Default)]
pub(super) struct ColumnChoices {
    pub cast: Option<ColumnType>,
    pub accepts: Vec<Rule>,
    pub name: Option<String>,
    pub values_only: bool,
    pub notation: Notation,
}

impl ColumnChoices {
    /// By table index and column name.
    pub fn gather<'a>(
        source: &'a SourceTables,
        dialect: &dyn Dialect,
        choices: &Choices,
        run: &Run,
    ) -> Result<HashMap<(usize, &'a str), Self>> {
        let mut columns: HashMap<_, Self> = HashMap::new();
        let parse = |ty: &str| {
            dialect.parse_type(ty).map_err(|error| match run.targets.len() > 1 {
                true => {
                    error.with_help("a cast applies to every target; in a pipeline file each target can have its own")
                }
                false => error,
            })
        };
        for (from, to) in &choices.cast_types {
            let ty = parse(to)?;
            for column in source.columns_of_type(from)? {
                columns.entry(column).or_default().cast = Some(ty.clone());
            }
        }
        for (selector, to) in &choices.casts {
            let ty = parse(to)?;
            for column in source.matching_columns(selector)? {
                columns.entry(column).or_default().cast = Some(ty.clone());
            }
        }
        for (selector, rule) in &choices.accepts {
            for column in source.matching_columns(selector)? {
                columns.entry(column).or_default().accepts.push(*rule);
            }
        }
        for (selector, name) in &choices.column_names {
            for column in source.matching_columns(selector)? {
                columns.entry(column).or_default().name = Some(name.clone());
            }
        }
        for (selector, format) in &choices.formats {
            for column in source.matching_columns(selector)? {
                columns.entry(column).or_default().notation.format = Some(format.clone());
            }
        }
        for (selector, culture) in &choices.cultures {
            for column in source.matching_columns(selector)? {
                columns.entry(column).or_default().notation.culture = Some(*culture);
            }
        }
        for selector in &choices.values_only {
            for column in source.matching_columns(selector)? {
                columns.entry(column).or_default().values_only = true;
            }
        }
        Ok(columns)
    }
}
