//! Polling. Only an account's administrator sees others' open transactions, so each round reads back an hour.

use std::collections::BTreeSet;

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::snowflake::{Snowflake, literal};
use intact_core::domain::{Domain, TemporalKind};
use intact_core::plan::Obstacle;
use intact_core::schema::{Column, Table};

use super::client::Client;
use crate::follow::Cursors;
use crate::sql::{Connection, from_floor, needed};

const OVERLAP_SECONDS: i64 = 3600;

pub(super) struct SnowflakeCursors(pub Client);

fn is_clock(cursor: &Column) -> bool {
    match cursor.ty.domain {
        Domain::Temporal(time) => matches!(time.kind, TemporalKind::Timestamp | TemporalKind::Instant),
        ref other => matches!(other, Domain::Zoned(_)),
    }
}

impl Cursors for SnowflakeCursors {
    fn obstacles(&mut self, _tables: &[(&Table, Option<&Column>)]) -> Result<Vec<Obstacle>> {
        let late = "on Snowflake, polling misses a row that is committed over an hour after its cursor was set";
        Ok(vec![Obstacle::note(None, late)])
    }

    fn highest(&mut self, table: &Table, cursor: Option<&Column>) -> Result<Option<String>> {
        let (cursor, table) = (needed(cursor)?, Snowflake.qualified(&table.name));
        let mut highest = format!("MAX({})", Snowflake.quote(&cursor.name));
        if is_clock(cursor) {
            highest = format!("DATEADD(second, -{OVERLAP_SECONDS}, {highest})");
        }
        let [highest] = self.0.row(&format!("SELECT {highest} FROM {table}"))?;
        Ok(Some(highest).filter(|text| !text.is_empty()))
    }

    fn can_commit_late(&self, cursor: Option<&Column>) -> bool {
        !cursor.is_some_and(is_clock)
    }

    /// As if one started each hour, and lasted for two.
    fn open_transactions(&mut self) -> Result<BTreeSet<String>> {
        let hour = jiff::Timestamp::now().as_second() / OVERLAP_SECONDS;
        Ok([hour - 1, hour].map(|hour| hour.to_string()).into())
    }

    fn since(&self, _table: &Table, cursor: Option<&Column>, floor: &str) -> Result<String> {
        let cursor = needed(cursor)?;
        Ok(from_floor(&Snowflake, cursor, &format!("{}::{}", literal(floor), cursor.ty.name)))
    }
}
