//! Types as Parquet metadata stores them. A change here is a change of that format.

use serde::{Deserialize, Serialize};

use crate::dialect::Engine;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub srid: Option<u32>,
}

/// A type as its engine declared it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    pub engine: Engine,
    #[serde(rename = "type")]
    pub name: String,
    #[serde(flatten)]
    pub attributes: Attributes,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<UserType>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserType {
    /// As SQL, with its schema unless that is the default one.
    pub name: String,
    #[serde(flatten)]
    pub definition: Definition,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Definition {
    Enum {
        labels: Vec<String>,
    },
    Domain {
        base: String,
        not_null: bool,
        checks: Vec<String>,
    },
    /// Each field's name and type.
    Composite {
        fields: Vec<(String, String)>,
    },
    Range {
        subtype: String,
        multirange: String,
    },
    Multirange {
        range: String,
    },
    /// Oracle's VARRAY; without a limit, its nested table.
    Collection {
        limit: Option<u32>,
        element: String,
    },
    /// An extension's type or a table's row type, which only the user can create.
    External,
}
