//! The engines, and naming one in place of a server.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::profile::{Medium, Profile, Version};
use super::{Dialect, events, mirror, mysql, oracle, parquet, postgres, snowflake, sqlite, sybase, text_file, tsql};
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

/// One list gives both the engines and their profiles, so the compiler finds an engine that is not in it.
macro_rules! register {
    ($($engine:ident => $profile:path,)*) => {
        const ALL: &[Engine] = &[$(Engine::$engine),*];

        pub(super) fn profile(engine: Engine) -> &'static Profile {
            match engine {
                $(Engine::$engine => &$profile,)*
            }
        }
    };
}

register! {
    Postgres => postgres::PROFILE,
    Mysql => mysql::PROFILE,
    SqlServer => tsql::SQL_SERVER,
    AzureSql => tsql::AZURE_SQL,
    FabricSql => tsql::FABRIC_SQL,
    Oracle => oracle::PROFILE,
    Sybase => sybase::PROFILE,
    Snowflake => snowflake::PROFILE,
    Sqlite => sqlite::PROFILE,
    Parquet => parquet::PROFILE,
    Csv => text_file::CSV,
    Json => text_file::JSON,
    Jsonl => text_file::JSONL,
    FabricMirror => mirror::PROFILE,
    Kafka => events::KAFKA,
    Pubsub => events::PUBSUB,
}

impl Engine {
    /// Every engine.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        ALL.iter().copied()
    }

    /// Its name in commands and in the plan.
    pub fn name(self) -> &'static str {
        profile(self).name
    }

    /// Whether it is CSV, JSON or JSON Lines.
    pub fn is_text_file(self) -> bool {
        profile(self).medium == Medium::TextFiles
    }

    /// Whether it hands rows on to others, so that they cannot be read back, and each change must have its whole row.
    pub fn is_one_way(self) -> bool {
        profile(self).medium == Medium::OneWay
    }

    /// The engine whose types it has: SQL Server for its cloud editions, and otherwise itself.
    #[must_use]
    pub fn family(self) -> Self {
        profile(self).family.unwrap_or(self)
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
        let name = text.to_ascii_lowercase();
        let is_meant = |engine: &Self| engine.name() == name || profile(*engine).other_names.contains(&name.as_str());
        let names = Self::all().map(Self::name);
        Self::all().find(is_meant).ok_or_else(|| {
            let help = match nearest(&name, names.clone()) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("the engines are {}", names.collect::<Vec<_>>().join(", ")),
            };
            Error::usage(format!("`{text}` is not an engine")).with_help(help)
        })
    }
}

/// Whether each of the engine's tables is a file, or a folder of them.
pub fn has_files(engine: Engine) -> bool {
    matches!(profile(engine).medium, Medium::TypedFiles | Medium::TextFiles)
}

/// The dialect of an engine's newest version, with its usual settings.
pub fn newest(engine: Engine) -> Box<dyn Dialect> {
    (profile(engine).newest)(None)
}

/// The dialect that reads an engine's types as a source has them: whatever any of its servers can declare.
pub fn widest(engine: Engine) -> Box<dyn Dialect> {
    profile(engine.family()).widest.map_or_else(|| newest(engine), |widest| widest())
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
fn read_version(text: &str) -> Option<Version> {
    let mut numbers = text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next().transpose().ok()?))
}

/// `None` for a version that is not supported.
fn configured(engine: Engine, version: Option<Version>, option: &str) -> Result<Option<Box<dyn Dialect>>> {
    let Profile { options: settings, newest, at_version, .. } = profile(engine);
    let setting = settings.iter().position(|setting| *setting == option);
    if setting.is_none() && !option.is_empty() {
        let known =
            if settings.is_empty() { "it has none".to_owned() } else { format!("choose from {}", settings.join(", ")) };
        return Err(Error::usage(format!("`{option}` is not an option of {engine}")).with_help(known));
    }
    Ok(version.map_or_else(|| Some(newest(setting)), |version| at_version(version, setting)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_profile_is_of_its_own_engine() {
        for engine in Engine::all() {
            assert_eq!(serde_json::json!(engine), engine.name());
            assert_eq!(engine.name().parse::<Engine>().unwrap(), engine);
            assert_eq!(newest(engine).engine(), engine);
            assert_eq!(widest(engine).engine(), engine.family());
        }
    }

    #[test]
    fn only_known_versions_and_options_are_taken() {
        let taken = "postgresql@14 mysql@8.4 MSSQL@2016?preview_features=on oracle@19c?max_string_size=extended \
                     sybase@15.7?page_size=16k sqlite@3.45 fabric-mirror?types=standard pubsub?message=flat";
        for text in taken.split(' ') {
            assert!(offline(text).unwrap().is_ok(), "{text}");
        }
        let refused = "postgres@13 mysql@5.7 sqlserver@2014 sqlserver@2019.1 azure-sql@2022 oracle@10 sybase@15.0 \
                       sqlite@2 kafka@3 fabric-sql?preview_features=on";
        for text in refused.split(' ') {
            assert!(offline(text).unwrap().is_err(), "{text}");
        }
    }
}
