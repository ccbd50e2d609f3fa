//! What each engine says about types, names and DDL.
//!
//! An engine answers two questions: which domain each of its types has, and which of its types it offers for a domain.

pub mod mysql;
pub mod parquet;
pub mod postgres;
mod spelling;
pub mod sqlite;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::convert::ServerRisk;
use crate::domain::{Domain, TemporalKind};
use crate::plan::Load;
use crate::schema::{ColumnType, Declaration, TableName};
use crate::{Error, Result};

/// A kind of database or file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Engine {
    /// PostgreSQL.
    Postgres,
    /// MySQL and MariaDB.
    Mysql,
    /// SQLite.
    Sqlite,
    /// Parquet files.
    Parquet,
}

impl Engine {
    const NAMES: [(Self, &str); 4] =
        [(Self::Postgres, "postgres"), (Self::Mysql, "mysql"), (Self::Sqlite, "sqlite"), (Self::Parquet, "parquet")];
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES.iter().find(|(engine, _)| engine == self).map_or("", |(_, name)| name))
    }
}

/// The dialect that `ENGINE[@VERSION]` names, for planning without a server. `None` if it names no engine.
pub fn offline(text: &str) -> Option<Result<Box<dyn Dialect>>> {
    let (name, version) = text.split_once('@').map_or((text, None), |(name, version)| (name, Some(version)));
    let (engine, _) = Engine::NAMES.into_iter().find(|(_, known)| *known == name)?;
    let major = version.map(|version| version.split('.').next().and_then(|major| major.parse::<u32>().ok()));
    Some(match (engine, major) {
        (Engine::Postgres, None) => Ok(Box::new(postgres::Postgres::default())),
        (Engine::Postgres, Some(Some(version @ postgres::OLDEST..))) => {
            Ok(Box::new(postgres::Postgres { version, ..Default::default() }))
        }
        (Engine::Mysql, None) => Ok(Box::new(mysql::MySql::default())),
        (Engine::Mysql, Some(Some(major @ 8..))) => {
            Ok(Box::new(mysql::MySql { version: (major, 0), ..Default::default() }))
        }
        (Engine::Sqlite, None | Some(Some(3))) => Ok(Box::new(sqlite::Sqlite)),
        (Engine::Parquet, None) => Ok(Box::new(parquet::Parquet)),
        _ => Err(Error::usage(format!("`{text}` is not a supported version of {engine}"))
            .with_help(format!("`{engine}` alone plans for the newest"))),
    })
}

/// The type that a file says a column had. The file may come from anyone, so it is parsed and spelled anew.
pub fn restore(declaration: &Declaration) -> Option<ColumnType> {
    match declaration.engine {
        Engine::Postgres => postgres::restore(declaration),
        Engine::Mysql => mysql::restore(declaration),
        Engine::Sqlite => Some(sqlite::column_type(&declaration.name)),
        Engine::Parquet => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Schema,
    Table,
    Column,
}

/// A column of a new table while its type may still change.
#[derive(Debug)]
pub struct Candidate<'a> {
    pub ty: &'a mut ColumnType,
    pub key: bool,
    /// The user chose the type.
    pub fixed: bool,
}

pub trait Dialect: Send + Sync {
    fn engine(&self) -> Engine;

    /// A type as a user spells it.
    fn parse_type(&self, text: &str) -> Result<ColumnType>;

    /// The narrowest ordinary type that holds the domain; failing that, the natural one; failing that, text.
    fn exact(&self, domain: &Domain, key: bool) -> ColumnType;

    /// The one type for a kind of value. `None` where `general` is `exact`.
    fn general(&self, _kind: Kind, _key: bool) -> Option<ColumnType> {
        None
    }

    /// A type from another database of this engine, as it would be here. `Ok(None)` asks for the nearest type.
    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String>;

    /// What a column of this type holds when it is given values of `source`, or why it cannot be written.
    fn receiving(&self, ty: &ColumnType, _source: &Domain) -> Result<Domain, String> {
        Ok(ty.domain.clone())
    }

    /// What the server alone can find wrong with values of another type.
    fn server_risk(&self, _ty: &ColumnType, _key: bool) -> Option<ServerRisk> {
        None
    }

    fn can_index(&self, _ty: &ColumnType) -> bool {
        true
    }

    /// Changes types until the table is within the limits on rows and keys, or says which limit it breaks.
    fn fit_table(&self, columns: &mut [Candidate<'_>]) -> Result<(), String>;

    /// Whether an existing column of one type may stand where the plan has the other.
    fn accepts_existing(&self, _existing: &ColumnType, _planned: &ColumnType) -> bool {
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

    /// The default schema when there is no server to ask. `None` if a target has no schemas to choose among.
    fn default_schema(&self) -> Option<&'static str> {
        None
    }

    /// Whether the engine stores the name just as it is.
    fn accepts_name(&self, name: &str, kind: NameKind) -> bool;

    /// Equal for names that the engine takes for the same.
    fn name_key(&self, name: &str, kind: NameKind) -> String;
}

/// A dialect that has DDL.
pub trait SqlDialect: Dialect {
    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// The type with its attributes, as a column's definition has it.
    fn type_sql(&self, ty: &ColumnType) -> String;

    /// What follows a `CREATE TABLE`'s columns.
    fn table_options(&self) -> &'static str {
        ""
    }

    fn qualified(&self, table: &TableName) -> String {
        let schema = table.schema.as_ref().map(|schema| self.quote(schema) + ".");
        schema.unwrap_or_default() + &self.quote(&table.name)
    }

    fn name_list<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> String
    where
        Self: Sized,
    {
        names.into_iter().map(|name| self.quote(name)).collect::<Vec<_>>().join(", ")
    }

    /// The load's table under the name `name`, with or without its key.
    fn create_table(&self, name: &TableName, load: &Load, with_key: bool) -> String
    where
        Self: Sized,
    {
        let columns = load.columns.iter().map(|column| {
            let null = if column.nullable { "NULL" } else { "NOT NULL" };
            format!("{} {} {null}", self.quote(&column.name), self.type_sql(&column.ty))
        });
        let key =
            (with_key && !load.key.is_empty()).then(|| format!("PRIMARY KEY ({})", self.name_list(load.key_names())));
        let body = columns.chain(key).collect::<Vec<_>>().join(", ");
        format!("CREATE TABLE {} ({body}){}", self.qualified(name), self.table_options())
    }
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
            Domain::Interval { .. } => Self::Span,
            Domain::Binary(_) | Domain::Spatial(_) => Self::Binary,
            _ => Self::Text,
        }
    }
}

fn unknown_type(text: &str, engine: Engine) -> Error {
    Error::usage(format!("`{text}` is not a {engine} type, or its size is out of range"))
}

fn limit_columns(count: usize, most: usize, what: &str) -> Result<(), String> {
    if count > most { Err(format!("it has {count} {what}, and the target allows {most}")) } else { Ok(()) }
}
