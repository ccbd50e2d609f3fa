//! Polling.

use std::collections::BTreeSet;

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::{Postgres, literal};
use intact_core::schema::{Column, Table};

use super::client::Client;
use crate::follow::{ANY_TRANSACTION, Cursors};
use crate::sql::{Connection, from_floor, needed, polled_replica};
use intact_core::plan::Obstacle;

/// Every transaction has such a lock from its start, which is when `now()` is fixed, and anyone may see it. A prepared
/// one has lost it.
const OPEN: &str = "
    SELECT virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND granted AND datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()";
const PREPARED: &str = "SELECT FROM pg_prepared_xacts WHERE database = current_database()";

pub(super) struct PostgresCursors(pub Client);

impl Cursors for PostgresCursors {
    fn obstacles(&mut self, _tables: &[(&Table, Option<&Column>)]) -> Result<Vec<Obstacle>> {
        Ok(Vec::from_iter(self.0.any("SELECT WHERE pg_is_in_recovery()")?.then(polled_replica)))
    }

    fn highest(&mut self, table: &Table, cursor: Option<&Column>) -> Result<Option<String>> {
        let (dialect, cursor) = (Postgres::default(), needed(cursor)?);
        let name = dialect.quote(&cursor.name);
        let [highest] = self.0.row(&format!("SELECT max({name}) FROM {}", dialect.qualified(&table.name)))?;
        Ok(Some(highest).filter(|text| !text.is_empty()))
    }

    fn open_transactions(&mut self) -> Result<BTreeSet<String>> {
        let open = BTreeSet::from_iter(self.0.rows(OPEN)?.into_iter().map(|[name]| name));
        Ok(open.into_iter().chain(self.0.any(PREPARED)?.then(|| ANY_TRANSACTION.to_owned())).collect())
    }

    fn since(&self, _table: &Table, cursor: Option<&Column>, floor: &str) -> Result<String> {
        Ok(from_floor(&Postgres::default(), needed(cursor)?, &literal(floor)))
    }
}
