//! Polling.

use std::collections::BTreeSet;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::sybase::Sybase;
use intact_core::domain::Domain;
use intact_core::plan::{Mend, Obstacle};
use intact_core::schema::{Column, Table};
use intact_core::value::number::Number;
use intact_core::{Cause, Result};

use super::client::Client;
use super::field;
use crate::follow::{Cursors, damaged_position};
use crate::sql::{Connection, from_floor, needed};

const OPEN: &str = "SELECT xactkey, starttime FROM master.dbo.systransactions";

pub(super) struct SybaseCursors(pub Client);

impl Cursors for SybaseCursors {
    fn obstacles(&mut self, _tables: &[(&Table, Option<&Column>)]) -> Result<Vec<Obstacle>> {
        match self.0.query(OPEN) {
            Err(error) if error.cause() == Cause::Surroundings => {
                let reason = "this user may not see the open transactions, whose rows may be committed late";
                let grant = Mend::ByHand("grant it SELECT on systransactions, in master".to_owned());
                Ok(vec![Obstacle::of_source("source-grant", reason, grant).or(Mend::Reconstruct)])
            }
            other => other.map(|_| Vec::new()),
        }
    }

    fn highest(&mut self, table: &Table, cursor: Option<&Column>) -> Result<Option<String>> {
        let (name, table) = (Sybase::widest().quote(&needed(cursor)?.name), Sybase::widest().qualified(&table.name));
        let [highest] = self.0.row(&format!("SELECT MAX({name}) FROM {table}"))?;
        Ok(Some(highest).filter(|text| !text.is_empty()))
    }

    fn open_transactions(&mut self) -> Result<BTreeSet<String>> {
        Ok(self.0.query(OPEN)?.iter().map(|row| row.join(" ")).collect())
    }

    fn since(&self, _table: &Table, cursor: Option<&Column>, floor: &str) -> Result<String> {
        let cursor = needed(cursor)?;
        let floor = match cursor.ty.domain {
            Domain::Temporal(_) => field::moment(&cursor.ty, floor),
            _ => Number::parse(floor.as_bytes()).map(|_| floor.to_owned()).ok_or_else(damaged_position)?,
        };
        Ok(from_floor(&Sybase::widest(), cursor, &floor))
    }
}
