//! What each engine says about types, names and DDL.
//!
//! An engine answers two questions: which domain each of its types has, and which of its types it offers for a domain.

mod additions;
mod engine;
pub mod events;
mod limits;
pub mod mirror;
pub mod mysql;
pub mod oracle;
pub mod parquet;
pub mod postgres;
mod profile;
pub mod snowflake;
mod spelling;
mod sql;
pub mod sqlite;
pub mod sybase;
pub mod text_file;
pub mod tsql;

pub use additions::{Additions, Constraints, Made, NameScope};
pub use engine::{Engine, has_files, newest, offline, widest};
pub use limits::Candidate;
use profile::{Medium, Profile};
pub use sql::SqlDialect;

use crate::convert::ServerRisk;
use crate::domain::{Domain, TemporalKind, TextDomain};
use crate::plan::{Load, Mapping};
use crate::schema::{ColumnType, Declaration};
use crate::{Error, Result};

/// The type that a file says a column had. The file may come from anyone, so it is parsed and spelled anew.
pub fn restore(declaration: &Declaration) -> Option<ColumnType> {
    let profile = engine::profile(declaration.engine);
    if profile.medium == Medium::Database { (profile.restore)(declaration) } else { None }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Schema,
    Table,
    Column,
}

/// Where a target can put tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schemas {
    None,
    /// All in one, which the user may choose.
    One,
    /// With the default one's name, if that is the same on every server.
    Many(Option<&'static str>),
}

impl Schemas {
    /// The schema that tables go to when there is no server to ask.
    pub fn offline(self, chosen: Option<&str>) -> Option<&str> {
        match self {
            Self::None => None,
            Self::One => chosen,
            Self::Many(default) => chosen.or(default),
        }
    }
}

pub trait Dialect: Send + Sync {
    fn engine(&self) -> Engine;

    /// As `ENGINE@VERSION` takes it, if the engine's types differ by version.
    fn version(&self) -> Option<String> {
        None
    }

    /// A type as a user spells it.
    fn parse_type(&self, text: &str) -> Result<ColumnType>;

    /// Equal for two spellings of one type.
    fn canonical(&self, ty: &ColumnType) -> String {
        ty.name.to_lowercase()
    }

    /// The narrowest ordinary type that holds the domain; failing that, the natural one; failing that, text.
    fn exact(&self, domain: &Domain, key: bool) -> ColumnType;

    /// The one type for a kind of value. `None` where `general` is `exact`.
    fn general(&self, _kind: Kind, _domain: &Domain, _key: bool) -> Option<ColumnType> {
        None
    }

    /// The mapping that it has whichever is asked for, if it has only one.
    fn only_mapping(&self) -> Option<Mapping> {
        None
    }

    /// Whether a type's bare name only stands for a default size, such as 1.
    fn has_default_sizes(&self) -> bool {
        false
    }

    /// Whether it takes an object whole, and not as a column for each attribute.
    fn has_objects(&self) -> bool {
        false
    }

    /// Whether a time always gets a spelling of the engine's own.
    fn respells_times(&self) -> bool {
        false
    }

    /// Whether numbers and booleans are written as text too, so that a culture applies to them.
    fn has_only_text(&self) -> bool {
        false
    }

    /// A type from another database of this engine, as it would be here. `Ok(None)` asks for the nearest type.
    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String>;

    /// What a column of this type holds when it is given values of `source`, or why it cannot be written.
    fn receiving(&self, ty: &ColumnType, _source: &Domain) -> Result<Domain, String> {
        Ok(ty.domain.clone())
    }

    /// Whether what [`receiving`](Self::receiving) warns of has been done to the engine's own values already.
    fn takes_own_values_unchanged(&self) -> bool {
        false
    }

    /// What the server alone can find wrong with values of another type.
    fn server_risk(&self, _ty: &ColumnType, _source: &Domain, _key: bool) -> Option<ServerRisk> {
        None
    }

    fn can_index(&self, _ty: &ColumnType) -> bool {
        true
    }

    /// The limit on the bytes of an index's entry, if these types can pass it.
    fn exceeded_index_bytes(&self, _types: &[&ColumnType]) -> Option<u64> {
        None
    }

    /// Changes types until the table is within the limits on rows and keys, or says which limit it breaks.
    fn fit_table(&self, columns: &mut [Candidate<'_>]) -> Result<(), String>;

    /// Whether an existing column of one type may stand where the plan has the other.
    fn accepts_existing(&self, _existing: &ColumnType, _planned: &ColumnType, _source: Engine) -> bool {
        true
    }

    /// Whether a load can leave out an existing `rowversion` or identity column, for the server to fill.
    fn fills_columns(&self) -> bool {
        false
    }

    /// Whether a column of such text keeps its collation when it gets a wider type.
    fn keeps_collation(&self, _old: &TextDomain) -> bool {
        true
    }

    /// Whether an existing table must have the source's key.
    fn requires_key(&self) -> bool {
        true
    }

    /// Whether replacing a table's rows writes the table anew, as with a file.
    fn replaces_whole(&self) -> bool {
        false
    }

    /// The way on, if a table can neither be emptied nor get another type or key.
    fn rebuild(&self) -> Option<&'static str> {
        None
    }

    /// What a table without a key gives up here, in a copy or in a sync.
    fn without_key(&self, _follows: bool) -> Option<&'static str> {
        None
    }

    /// The JSON Schema of the table's messages, if it has any.
    fn message_schema(&self, _load: &Load) -> Option<serde_json::Value> {
        None
    }

    fn schemas(&self) -> Schemas {
        Schemas::None
    }

    fn sql(&self) -> Option<&dyn SqlDialect> {
        None
    }

    /// `None` if it takes no `--with`.
    fn additions(&self) -> Option<&dyn Additions> {
        None
    }

    /// Whether the engine stores the name just as it is.
    fn accepts_name(&self, name: &str, kind: NameKind) -> bool;

    /// The same for a table in this schema.
    fn accepts_table(&self, _schema: Option<&str>, name: &str) -> bool {
        self.accepts_name(name, NameKind::Table)
    }

    /// Equal for names that the engine takes for the same.
    fn name_key(&self, name: &str, kind: NameKind) -> String;
}

/// The rows of the `general` mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Byte,
    Int16,
    Int32,
    Int64,
    Unsigned16,
    Unsigned32,
    Unsigned64,
    Single,
    Double,
    Decimal,
    Guid,
    DateTime,
    WithOffset,
    Span,
    Binary,
    Text,
}

impl Kind {
    /// The row of an engine's type.
    pub fn of_type(engine: Engine, ty: &ColumnType) -> Self {
        (engine::profile(engine).kind)(ty)
    }

    pub fn of(domain: &Domain) -> Self {
        match domain {
            Domain::Bool => Self::Boolean,
            Domain::Int(int) if int.fits_unsigned(8) => Self::Byte,
            Domain::Int(int) if int.fits_signed(16) => Self::Int16,
            Domain::Int(int) if int.fits_unsigned(16) => Self::Unsigned16,
            Domain::Int(int) if int.fits_signed(32) => Self::Int32,
            Domain::Int(int) if int.fits_unsigned(32) => Self::Unsigned32,
            Domain::Int(int) if int.fits_signed(64) => Self::Int64,
            Domain::Int(_) => Self::Unsigned64,
            Domain::Float(float) if float.single => Self::Single,
            Domain::Float(_) => Self::Double,
            Domain::Decimal(_) => Self::Decimal,
            Domain::Uuid => Self::Guid,
            Domain::Temporal(temporal) => match temporal.kind {
                TemporalKind::Date | TemporalKind::Timestamp => Self::DateTime,
                TemporalKind::Instant => Self::WithOffset,
                TemporalKind::Time => Self::Span,
            },
            Domain::Zoned(_) => Self::WithOffset,
            Domain::Interval { .. } | Domain::Span(_) => Self::Span,
            Domain::Binary(_) | Domain::Spatial(_) => Self::Binary,
            _ => Self::Text,
        }
    }
}

fn unknown_type(text: &str, engine: Engine) -> Error {
    Error::usage(format!("`{text}` is not a type of {engine}, or its size is out of range"))
}
