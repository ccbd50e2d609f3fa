//! Which rules choose the types between two engines.

mod oracle;
mod sqlserver;
#[cfg(test)]
mod tests;

use super::Mapping;
use super::refusal::Refusal;
use crate::convert::Rule;
use crate::dialect::{Dialect, Engine};
use crate::schema::ColumnType;
pub(super) use sqlserver::variant_refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// One type for each kind of value.
    General,
    /// The narrowest type that holds every value.
    Nearest,
    // The fixed routes, whose rules go type by type.
    SqlServerToPostgres,
    SqlServerToTSql,
    OracleToPostgres,
    OracleToTSql,
    OracleToOracle,
}

impl Route {
    pub fn of(source: Engine, target: &dyn Dialect, mapping: Mapping) -> Self {
        let exact = match (source.family(), target.engine().family()) {
            (Engine::SqlServer, Engine::Postgres) => Self::SqlServerToPostgres,
            (Engine::SqlServer, Engine::SqlServer) => Self::SqlServerToTSql,
            (Engine::Oracle, Engine::Postgres) => Self::OracleToPostgres,
            (Engine::Oracle, Engine::SqlServer) => Self::OracleToTSql,
            (Engine::Oracle, Engine::Oracle) => Self::OracleToOracle,
            _ => Self::Nearest,
        };
        match (target.only_mapping().unwrap_or(mapping), exact) {
            (Mapping::General, _) | (Mapping::Classic, Self::Nearest) => Self::General,
            _ => exact,
        }
    }

    /// The type that a fixed route gives. `None` on any other.
    pub fn fixed_type(self, ty: &ColumnType, key: bool, target: &dyn Dialect) -> Option<Result<ColumnType, Refusal>> {
        Some(match self {
            Self::General | Self::Nearest => return None,
            Self::SqlServerToPostgres => sqlserver::to_postgres(ty, key, target),
            Self::SqlServerToTSql => sqlserver::to_tsql(ty, key, target),
            Self::OracleToPostgres => oracle::to_postgres(ty, key, target),
            Self::OracleToTSql => oracle::to_tsql(ty, key, target),
            Self::OracleToOracle => oracle::to_oracle(ty, target),
        })
    }

    /// The losses that a date or time takes without being asked. None of them can merge two keys.
    pub fn unasked(self, key: bool) -> &'static [Rule] {
        match self {
            Self::General | Self::SqlServerToPostgres if !key => &[Rule::Round, Rule::Utc],
            Self::General | Self::SqlServerToPostgres | Self::OracleToPostgres | Self::OracleToTSql => &[Rule::Utc],
            _ => &[],
        }
    }
}

/// A type under a name that a fixed route gives.
fn named(name: &str, target: &dyn Dialect) -> Result<ColumnType, Refusal> {
    target.parse_type(name).map_err(|error| Refusal::of_type("type-missing", error.to_string()))
}
