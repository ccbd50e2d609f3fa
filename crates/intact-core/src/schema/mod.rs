//! Tables as a catalog describes them.

mod declaration;
mod written;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::convert::Risk;
use crate::dialect::Engine;
use crate::domain::Domain;
use crate::notation::Notation;
pub use declaration::{Attributes, Declaration, Definition, UserType};
pub use written::Written;

/// The prefix of the tables and files that Intact keeps for itself.
pub const OWN_PREFIX: &str = "_intact_";

/// A table's name, and its schema where the engine has schemas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    /// The schema, or the database on MySQL.
    pub schema: Option<String>,
    /// The table's own name.
    pub name: String,
}

impl TableName {
    /// A name from its parts.
    pub fn new(schema: Option<&str>, name: &str) -> Self {
        Self { schema: schema.map(str::to_owned), name: name.to_owned() }
    }

    /// With each part that it lacks taken from `other`.
    pub(crate) fn or(self, other: &Self) -> Self {
        let name = if self.name.is_empty() { other.name.clone() } else { self.name };
        Self { schema: self.schema.or(other.schema.clone()), name }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// Something with rows that a source offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: TableName,
    pub kind: EntryKind,
}

/// Only a table is copied without being named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Table,
    /// Its rows arrive with its parent's.
    Partition,
    /// A view, or a table whose rows are kept by something else.
    View,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// The names of the primary key's columns, in order.
    pub key: Vec<String>,
    /// Set when the rows are a query's.
    pub query: Option<String>,
    /// What the user should know about the table.
    pub notes: Vec<String>,
    /// The rows of its file with nothing in them, if nobody has said whether they are rows.
    pub empty_rows: Option<Places>,
    /// The records that give no row, since the array that is applied is empty.
    pub dropped: Option<Places>,
}

/// How often a file has something, and where first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Places {
    pub count: u64,
    pub first: String,
}

impl Table {
    pub fn new(name: TableName) -> Self {
        Self {
            name,
            columns: Vec::new(),
            key: Vec::new(),
            query: None,
            notes: Vec::new(),
            empty_rows: None,
            dropped: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: ColumnType,
    pub nullable: bool,
    pub filled: Filled,
    /// What the column was before it went into a file.
    pub origin: Option<Box<Declaration>>,
    pub traits: Traits,
}

/// What is known of a column beside its type, where that bears on the plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    pub role: Role,
    pub generator: Option<Generator>,
    /// Declared through another name for its type.
    pub alias_typed: bool,
    pub sparse: bool,
    /// Always Encrypted.
    pub encrypted: bool,
    /// Why the server would not give this reader the column's values.
    pub withheld: Option<Withheld>,
    /// Set for a column of a text file, whose values are the text that the file has.
    pub written: Option<Box<Written>>,
    /// Set for a column that a Data Factory translator maps.
    pub declared: Option<Box<Declared>>,
    pub conflict: Option<Conflict>,
    /// What can stop the run while its values are put together, before any target has them.
    pub checked: Vec<Risk>,
}

/// How a table's files disagree about a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub reason: String,
    /// It is only about what their text looks like, so a type from anywhere else settles it.
    pub is_of_text: bool,
}

/// What a Data Factory translator says of a column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declared {
    /// The interim types that its values pass through, in order.
    pub types: Vec<Domain>,
    pub read: Notation,
    pub write: Notation,
    /// Its text is read as in the United States, unless anything says otherwise.
    pub has_default_culture: bool,
    /// `allowDataTruncation`
    pub allows_loss: bool,
    /// `mapComplexValuesToString`
    pub complex_as_text: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withheld {
    Masked,
    /// The column's type is then that of its ciphertext.
    Encrypted,
}

/// A table lists an object both whole and by its attributes, and each target takes one of the two.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Plain,
    Object,
    /// An attribute of the object column of this name, at any depth.
    Attribute(String),
    /// The table's sparse columns again, as XML.
    ColumnSet,
    /// What a mapping's path leads to in a JSON file.
    Path,
}

/// How the source comes by a value that no one gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Generator {
    /// Worked out whenever it is read.
    Computed {
        expression: Vec<Piece>,
        functions: Vec<String>,
    },
    /// Worked out, and stored.
    Persisted,
    Identity,
    Virtual,
    DefaultOnNull,
    Default(DefaultValue),
}

/// A part of an expression. Columns stand apart, since the target may name them otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Sql(String),
    Column(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DefaultValue {
    /// As canonical text.
    Literal(String),
    Now,
    Today,
    Next(Box<Sequence>),
    /// As the source spells it. It is only ever shown.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequence {
    pub name: TableName,
    /// The first value that the source has not handed out; `None` if that is not known.
    pub next: Option<i128>,
    pub increment: i128,
    pub min: Option<i128>,
    pub max: Option<i128>,
    pub cycle: bool,
}

impl Sequence {
    pub fn new(name: TableName) -> Self {
        Self { name, next: None, increment: 1, min: None, max: None, cycle: false }
    }
}

impl Column {
    pub fn new(name: impl Into<String>, ty: ColumnType, nullable: bool) -> Self {
        Self { name: name.into(), ty, nullable, filled: Filled::Never, origin: None, traits: Traits::default() }
    }
}

/// When the server supplies a column's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filled {
    Never,
    ByDefault,
    Always,
}

/// A table that a target already has.
#[derive(Clone, Debug)]
pub struct Existing {
    pub table: Table,
    /// The columns of the primary key and of each unique index.
    pub unique_keys: Vec<Vec<String>>,
    pub has_rows: bool,
    /// Why no load can go into it.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnType {
    /// The bare type, in a spelling that the dialect built and so is safe in its SQL.
    pub name: String,
    pub attributes: Attributes,
    pub domain: Domain,
    /// The user-defined types that it rests on, each after those that it needs.
    pub needs: Vec<UserType>,
}

impl ColumnType {
    pub fn new(name: impl Into<String>, domain: Domain) -> Self {
        Self { name: name.into(), attributes: Attributes::default(), domain, needs: Vec::new() }
    }

    pub fn declaration(&self, engine: Engine) -> Declaration {
        Declaration { engine, name: self.name.clone(), attributes: self.attributes.clone(), needs: self.needs.clone() }
    }
}
