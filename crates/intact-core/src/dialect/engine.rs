//! The engines, and naming one in place of a server.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Dialect;
use super::events::Events;
use super::mirror::FabricMirror;
use super::mysql::MySql;
use super::oracle::Oracle;
use super::parquet::Parquet;
use super::postgres::{self, Postgres};
use super::snowflake::Snowflake;
use super::sqlite::Sqlite;
use super::sybase::Sybase;
use super::text_file::TextFile;
use super::tsql::{self, TSql};
use crate::{Error, Result, nearest};

/// A kind of database, file or stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Engine {
    /// PostgreSQL.
    Postgres,
    /// MySQL and MariaDB.
    Mysql,
    /// SQL Server.
    #[serde(rename = "sqlserver")]
    SqlServer,
    /// Azure SQL Database.
    AzureSql,
    /// SQL database in Fabric.
    FabricSql,
    /// Oracle Database.
    Oracle,
    /// SAP (Sybase) ASE.
    Sybase,
    /// Snowflake.
    Snowflake,
    /// SQLite.
    Sqlite,
    /// Parquet files.
    Parquet,
    /// CSV files.
    Csv,
    /// JSON files, each an array of records.
    Json,
    /// JSON Lines files.
    Jsonl,
    /// Fabric Open Mirroring.
    FabricMirror,
    /// Apache Kafka.
    Kafka,
    /// Google Pub/Sub.
    Pubsub,
}

const NAMES: [(Engine, &str); 16] = [
    (Engine::Postgres, "postgres"),
    (Engine::Mysql, "mysql"),
    (Engine::SqlServer, "sqlserver"),
    (Engine::AzureSql, "azure-sql"),
    (Engine::FabricSql, "fabric-sql"),
    (Engine::Oracle, "oracle"),
    (Engine::Sybase, "sybase"),
    (Engine::Snowflake, "snowflake"),
    (Engine::Sqlite, "sqlite"),
    (Engine::Parquet, "parquet"),
    (Engine::Csv, "csv"),
    (Engine::Json, "json"),
    (Engine::Jsonl, "jsonl"),
    (Engine::FabricMirror, "fabric-mirror"),
    (Engine::Kafka, "kafka"),
    (Engine::Pubsub, "pubsub"),
];

impl Engine {
    /// Every engine.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        NAMES.into_iter().map(|(engine, _)| engine)
    }

    /// Its name in commands and in the plan.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(engine, _)| *engine == self).map_or("", |(_, name)| name)
    }

    /// Whether it is CSV, JSON or JSON Lines.
    pub fn is_text_file(self) -> bool {
        matches!(self, Self::Csv | Self::Json | Self::Jsonl)
    }

    /// Whether it hands rows on to others, so that they cannot be read back, and each change must have its whole row.
    pub fn is_one_way(self) -> bool {
        matches!(self, Self::FabricMirror | Self::Kafka | Self::Pubsub)
    }

    /// The engine whose types it has: SQL Server for its cloud editions, and otherwise itself.
    #[must_use]
    pub fn family(self) -> Self {
        if matches!(self, Self::AzureSql | Self::FabricSql) { Self::SqlServer } else { self }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = match text.to_ascii_lowercase() {
            name if name == "postgresql" => "postgres".to_owned(),
            name if name == "mssql" => "sqlserver".to_owned(),
            name => name,
        };
        let names = Self::all().map(Self::name);
        Self::all().find(|engine| engine.name() == name).ok_or_else(|| {
            let help = match nearest(&name, names.clone()) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("the engines are {}", names.collect::<Vec<_>>().join(", ")),
            };
            Error::usage(format!("`{text}` is not an engine")).with_help(help)
        })
    }
}

/// The dialect of an engine's newest version, with its usual settings.
pub fn newest(engine: Engine) -> Box<dyn Dialect> {
    match engine {
        Engine::Postgres => Box::new(Postgres::default()),
        Engine::Mysql => Box::new(MySql::default()),
        Engine::SqlServer | Engine::AzureSql | Engine::FabricSql => Box::new(TSql::new(engine)),
        Engine::Oracle => Box::new(Oracle::default()),
        Engine::Sybase => Box::new(Sybase::default()),
        Engine::Snowflake => Box::new(Snowflake),
        Engine::Sqlite => Box::new(Sqlite),
        Engine::Parquet => Box::new(Parquet),
        Engine::Csv | Engine::Json | Engine::Jsonl => Box::new(TextFile::new(engine)),
        Engine::FabricMirror => Box::new(FabricMirror::default()),
        Engine::Kafka | Engine::Pubsub => Box::new(Events { engine, is_flat: false }),
    }
}

/// The dialect that reads an engine's types as a source has them: whatever any of its servers can declare.
pub fn widest(engine: Engine) -> Box<dyn Dialect> {
    match engine.family() {
        Engine::SqlServer => Box::new(TSql::widest()),
        Engine::Oracle => Box::new(Oracle::default()),
        Engine::Sybase => Box::new(Sybase::widest()),
        other => newest(other),
    }
}

/// The dialect that `ENGINE[@VERSION][?option=value]` names, for planning without a server. `None` if it names no engine.
pub fn offline(text: &str) -> Option<Result<Box<dyn Dialect>>> {
    let (named, option) = text.split_once('?').unwrap_or((text, ""));
    let (name, version) = named.split_once('@').map_or((named, None), |(name, version)| (name, Some(version)));
    let engine = name.parse().ok()?;
    let unsupported = || {
        Error::usage(format!("`{named}` is not a supported version of {engine}"))
            .with_help(format!("`{engine}` alone plans for the newest"))
    };
    let version = version.map(|version| read_version(version).ok_or_else(unsupported)).transpose();
    Some(version.and_then(|version| configured(engine, version, &option.to_ascii_lowercase())?.ok_or_else(unsupported)))
}

/// `19c` is 19, and `12.1` has a minor number.
fn read_version(text: &str) -> Option<(u32, Option<u32>)> {
    let mut numbers = text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next().transpose().ok()?))
}

/// `None` for a version that is not supported.
fn configured(engine: Engine, version: Option<(u32, Option<u32>)>, option: &str) -> Result<Option<Box<dyn Dialect>>> {
    let settings: &[&str] = match engine {
        Engine::SqlServer => &["preview_features=off", "preview_features=on"],
        Engine::Oracle => &["max_string_size=standard", "max_string_size=extended"],
        Engine::Sybase => &["page_size=2k", "page_size=4k", "page_size=8k", "page_size=16k"],
        Engine::FabricMirror => &["types=fabric", "types=standard"],
        Engine::Kafka | Engine::Pubsub => &["message=envelope", "message=flat"],
        _ => &[],
    };
    let setting = settings.iter().position(|setting| *setting == option);
    if setting.is_none() && !option.is_empty() {
        let known =
            if settings.is_empty() { "it has none".to_owned() } else { format!("choose from {}", settings.join(", ")) };
        return Err(Error::usage(format!("`{option}` is not an option of {engine}")).with_help(known));
    }
    Ok(Some(match (engine, version) {
        (Engine::Postgres, Some((version @ postgres::OLDEST.., _))) => {
            Box::new(Postgres { version, ..Default::default() })
        }
        (Engine::Mysql, Some((major @ 8.., minor))) => {
            Box::new(MySql { version: (major, minor.unwrap_or(0)), ..Default::default() })
        }
        (Engine::SqlServer, None | Some((tsql::OLDEST.., None))) => {
            let version = version.map_or(tsql::NEWEST, |(year, _)| year);
            Box::new(TSql { version, preview_features: setting == Some(1), ..TSql::new(engine) })
        }
        (Engine::Oracle, None | Some((11.., _))) => {
            let version = version.map_or(Oracle::default().version, |(major, minor)| (major, minor.unwrap_or(2)));
            Box::new(Oracle { version, extended: setting.map(|setting| setting == 1) })
        }
        (Engine::Sybase, None | Some((16, _) | (15, None | Some(5..)))) => {
            Box::new(Sybase::with_page(setting.unwrap_or(0)))
        }
        (Engine::FabricMirror, None) => Box::new(FabricMirror { is_standard: setting == Some(1) }),
        (Engine::Kafka | Engine::Pubsub, None) => Box::new(Events { engine, is_flat: setting == Some(1) }),
        (_, None) | (Engine::Sqlite, Some((3, _))) => newest(engine),
        _ => return Ok(None),
    }))
}
