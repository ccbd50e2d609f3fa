//! What the user can decide about a run, and about one target.

use serde::Deserialize;

use crate::convert::Rule;
use crate::dialect::Engine;
use crate::drift::Drift;
use crate::notation::{Culture, Notation};
use crate::selector::Selector;

/// How target types are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mapping {
    /// Keep length, precision and scale.
    #[default]
    Exact,
    /// One target type for each kind of value.
    General,
    /// `exact` from SQL Server and Oracle to the targets that have a fixed mapping, and `general` elsewhere.
    Classic,
}

/// How target names are spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Names {
    /// As in the source.
    #[default]
    Keep,
    /// `OrderID` becomes `orderid`.
    Lower,
    /// `OrderID` becomes `order_id`.
    Snake,
}

/// What to do with a target table that has rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum IfExists {
    /// Copy nothing.
    #[default]
    Stop,
    /// Add the new rows to the old.
    Append,
    /// Swap the old rows for the new, once those are whole.
    Replace,
    /// Update the rows whose keys are there, and add the others.
    Upsert,
}

/// What an identity column of an existing SQL Server table gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Identity {
    /// The source's values.
    #[default]
    Keep,
    /// The server's own numbers.
    Server,
}

/// How a source's changes are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Capture {
    /// By asking again for the rows past a cursor.
    Polling,
    /// From the engine's own stream of changes.
    NativeCdc,
    /// From the transaction log itself.
    DirectLog,
    /// By comparing the source with stored hashes of its rows.
    Reconstruction,
}

impl std::fmt::Display for Capture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

/// How changes are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Apply {
    /// Each one, in order.
    #[default]
    Ordered,
    /// Only the last one for each key.
    Collapse,
}

/// What holds for every target.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub targets: Vec<Engine>,
    /// `None` for a one-off copy.
    pub capture: Option<Capture>,
    pub apply: Apply,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Loading,
    /// The targets' tables are only read, so whatever has the columns will do.
    Verifying,
}

impl Run {
    /// Whether every target can take a change to a `sql_variant`.
    pub(super) fn keeps_variants(&self) -> bool {
        self.targets.iter().all(|target| matches!(target, Engine::SqlServer | Engine::AzureSql))
    }
}

/// Gives enums a `FromStr` that takes the names that a pipeline file does.
#[macro_export]
macro_rules! parse_by_name {
    ($($choice:ty),*) => {$(
        impl std::str::FromStr for $choice {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                let name = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(text);
                Self::deserialize(name).map_err(|error| $crate::Error::usage(error.to_string().replace("variant", "value")))
            }
        }
    )*};
}

parse_by_name!(Mapping, Names, IfExists, Identity, Capture, Apply, Drift, crate::systems::Provider);

/// Where two entries of a list pick the same thing, the later one wins.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub mapping: Mapping,
    pub strict: bool,
    pub names: Names,
    pub schema: Option<String>,
    pub if_exists: IfExists,
    pub identity: Identity,
    pub drift: Drift,
    pub with: Vec<crate::structure::With>,
    /// For every cast from or to text, and for a text file's values.
    pub notation: Notation,
    pub formats: Vec<(Selector, String)>,
    pub cultures: Vec<(Selector, Culture)>,
    pub casts: Vec<(Selector, String)>,
    pub cast_types: Vec<(String, String)>,
    pub accepts: Vec<(Selector, Rule)>,
    pub values_only: Vec<Selector>,
    pub table_names: Vec<(Selector, String)>,
    pub column_names: Vec<(Selector, String)>,
}
