//! Polling.

use std::collections::BTreeSet;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::oracle::Oracle;
use intact_core::domain::{Domain, TemporalKind};
use intact_core::plan::{Mend, Obstacle};
use intact_core::schema::{Column, Table};
use intact_core::value::number::Number;
use intact_core::{Cause, Result};

use super::client::Client;
use super::literal;
use crate::follow::{Cursors, damaged_position};
use crate::sql::{Connection, from_floor, needed, polled_replica};

const OPEN: &str = "SELECT inst_id, xidusn, xidslot, xidsqn FROM gv$transaction";

pub(super) struct OracleCursors(pub Client);

fn is_instant(cursor: &Column) -> bool {
    matches!(&cursor.ty.domain, Domain::Zoned(_))
        || matches!(&cursor.ty.domain, Domain::Temporal(time) if time.kind == TemporalKind::Instant)
}

impl Cursors for OracleCursors {
    fn obstacles(&mut self, _tables: &[(&Table, Option<&Column>)]) -> Result<Vec<Obstacle>> {
        let [user, role] = self.0.row("SELECT USER, SYS_CONTEXT('USERENV', 'DATABASE_ROLE') FROM DUAL")?;
        if role.contains("STANDBY") {
            return Ok(vec![polled_replica()]);
        }
        match self.0.query(OPEN) {
            Err(error) if error.cause() == Cause::Surroundings => {
                let reason = "this user may not see the open transactions, whose rows may be committed late";
                let grant = format!("GRANT SELECT ON sys.gv_$transaction TO {}", Oracle::default().quote(&user));
                Ok(vec![Obstacle::of_source("source-grant", reason, Mend::Statement(grant)).or(Mend::Reconstruct)])
            }
            other => other.map(|_| Vec::new()),
        }
    }

    fn highest(&mut self, table: &Table, cursor: Option<&Column>) -> Result<Option<String>> {
        let (cursor, dialect) = (needed(cursor)?, Oracle::default());
        let name = dialect.quote(&cursor.name);
        let highest = if is_instant(cursor) { format!("SYS_EXTRACT_UTC(MAX({name}))") } else { format!("MAX({name})") };
        let [highest] = self.0.row(&format!("SELECT {highest} FROM {}", dialect.qualified(&table.name)))?;
        Ok(Some(highest).filter(|text| !text.is_empty()))
    }

    fn open_transactions(&mut self) -> Result<BTreeSet<String>> {
        Ok(self.0.query(OPEN)?.iter().map(|row| row.join(".")).collect())
    }

    fn since(&self, _table: &Table, cursor: Option<&Column>, floor: &str) -> Result<String> {
        let cursor = needed(cursor)?;
        let floor = match cursor.ty.domain {
            _ if is_instant(cursor) => format!("TIMESTAMP {}", literal(&format!("{floor} +00:00"))),
            // A `DATE` that is compared with a timestamp loses its index.
            _ if cursor.ty.name == "DATE" => format!("CAST(TIMESTAMP {} AS DATE)", literal(floor)),
            Domain::Temporal(_) => format!("TIMESTAMP {}", literal(floor)),
            _ => Number::parse(floor.as_bytes()).map(|_| floor.to_owned()).ok_or_else(damaged_position)?,
        };
        Ok(from_floor(&Oracle::default(), cursor, &floor))
    }
}
