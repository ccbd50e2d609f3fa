//! Polling.

use std::collections::BTreeSet;

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::sqlite::Sqlite;
use intact_core::schema::{Column, Table};
use intact_core::value::packed::{Stored, pack_literal};

use super::Client;
use crate::follow::{Cursors, damaged_position};
use crate::sql::{Connection, from_floor, needed};

pub(super) struct SqliteCursors(pub Client);

impl Cursors for SqliteCursors {
    /// It keeps times as text, or as numbers of any kind.
    fn takes_any_type(&self) -> bool {
        true
    }

    fn highest(&mut self, table: &Table, cursor: Option<&Column>) -> Result<Option<String>> {
        let (name, table) = (Sqlite.quote(&needed(cursor)?.name), Sqlite.qualified(&table.name));
        let [highest] = self.0.row(&format!("SELECT quote(max(t.{name})) FROM {table} t"))?;
        Ok(Some(highest).filter(|text| text != "NULL"))
    }

    /// It has one writer at a time, so rows are committed in the order in which they are written.
    fn open_transactions(&mut self) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    fn since(&self, _table: &Table, cursor: Option<&Column>, floor: &str) -> Result<String> {
        let (mut packed, mut value) = (Vec::new(), Vec::new());
        pack_literal(floor.as_bytes(), &mut packed).ok_or_else(damaged_position)?;
        Stored::unpack(&packed).write_literal(&mut value);
        Ok(from_floor(&Sqlite, needed(cursor)?, &String::from_utf8_lossy(&value)))
    }
}
