//! Logical replication: a slot and a publication of the sync's own, read through `pgoutput`.

mod checks;
mod link;
mod moment;
mod refill;
mod relation;
mod stream;
mod values;

use std::time::Duration;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::literal;
use intact_core::plan::Obstacle;
use intact_core::schema::{Table, TableName};
use intact_core::{Cause, Error, Result};
pub(super) use moment::{FLUSH, MOMENT};
use serde::{Deserialize, Serialize};

use super::Settings;
use super::catalog::Server;
use super::client::Client;
use crate::follow::{Followed, Log, Stamp, Stream, lost, read_position};
use crate::sql::Connection;
use crate::{Cancel, journal};

/// The partitions that hold a table's rows, or else the table itself.
const LEAVES: &str =
    "SELECT relid::oid FROM pg_partition_tree(c.oid) WHERE isleaf UNION SELECT c.oid WHERE c.relkind <> 'p'";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Position {
    /// Every transaction that was committed before it is applied.
    lsn: u64,
    /// Where the latest transaction's commit lies, and its time, by which a source shows that it still has it.
    latest: Option<(u64, i64)>,
}

impl Position {
    fn text(self) -> String {
        serde_json::to_string(&self).unwrap_or_default()
    }
}

fn spelled(lsn: u64) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn & u64::from(u32::MAX))
}

pub(super) fn shown(position: &str) -> Option<String> {
    read_position(position).ok().map(|Position { lsn, .. }| spelled(lsn))
}

pub(super) struct PostgresLog {
    settings: Settings,
    cancel: Cancel,
    client: Client,
    server: Server,
    gives_whole_rows: bool,
}

impl PostgresLog {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        let server = Server::read(&mut client)?;
        Ok(Self { settings: settings.clone(), cancel: cancel.clone(), client, server, gives_whole_rows: false })
    }

    /// What follows `FROM`, to have each table as `c`, or NULLs if it is gone, and its index from 1 as `place`.
    fn classes<'a>(&self, tables: impl Iterator<Item = &'a TableName>) -> String {
        let names = Vec::from_iter(tables.map(|table| literal(&self.server.dialect.qualified(table)))).join(", ");
        format!(
            "unnest(ARRAY[{names}]::text[]) WITH ORDINALITY wanted(name, place) LEFT JOIN pg_class c ON c.oid = to_regclass(name)"
        )
    }

    /// The tables that the publication has, or else those that it lacks, as a list for SQL.
    fn listed(&mut self, name: &str, tables: &[&TableName], are_in: bool) -> Result<Option<String>> {
        let rows = self.client.rows(&format!(
            "SELECT name FROM {} WHERE c.oid IS NOT NULL AND {are_in} = EXISTS (SELECT FROM pg_publication_rel r \
             JOIN pg_publication p ON p.oid = prpubid WHERE pubname = {} AND prrelid = c.oid)",
            self.classes(tables.iter().copied()),
            literal(name)
        ))?;
        Ok(rows.into_iter().map(|[table]| format!("ONLY {table}")).reduce(|all, one| format!("{all}, {one}")))
    }

    /// The caller holds the sync, so whoever has the slot is a session that has lost its client.
    fn free_slot(&mut self, name: &str) -> Result<()> {
        let end = format!(
            "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = {} AND active",
            literal(name)
        );
        match journal::within(Duration::from_secs(10), &self.cancel, || Ok(!self.client.any(&end)?))? {
            true => Ok(()),
            false => Err(Error::failed(format!("the slot {name} is still in use")).because(Cause::Passing)),
        }
    }
}

impl Log for PostgresLog {
    fn obstacles(&mut self, tables: &[Table]) -> Result<Vec<Obstacle>> {
        checks::obstacles(self, tables)
    }

    fn give_whole_rows(&mut self) {
        self.gives_whole_rows = true;
    }

    fn start(&mut self, name: &str) -> Result<String> {
        self.remove(name)?;
        let generated =
            if self.server.dialect.version >= 18 { " WITH (publish_generated_columns = stored)" } else { "" };
        // The slot looks the publication up as it was at each change, so that comes first.
        self.client.execute(&format!("CREATE PUBLICATION {}{generated}", self.server.dialect.quote(name)))?;
        let create =
            format!("SELECT lsn - '0/0' FROM pg_create_logical_replication_slot({}, 'pgoutput')", literal(name));
        Ok(Position { lsn: self.client.number(&create)?, latest: None }.text())
    }

    fn check(&mut self, name: &str, position: &str) -> Result<()> {
        let Position { lsn, .. } = read_position(position)?;
        let found = self.client.rows(&format!(
            "SELECT wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, \
             confirmed_flush_lsn - '0/0' > {lsn}, pg_current_wal_lsn() - '0/0' < {lsn}, \
             NOT EXISTS (SELECT FROM pg_publication WHERE pubname = slot_name) \
             FROM pg_replication_slots s WHERE slot_name = {}",
            literal(name)
        ))?;
        let why = match found.first().map(|tests: &[String; 4]| tests.each_ref().map(|test| test == "t")) {
            None => format!("the slot {name} is gone"),
            Some([true, ..]) => format!("the server has given up the log that the slot {name} held"),
            Some([_, true, ..]) => format!("the slot {name} is past the target, which may have been restored"),
            Some([_, _, true, _]) => {
                "the source's log ends before the target's position, as after a restore".to_owned()
            }
            Some([.., true]) => format!("the publication {name} is gone"),
            Some(_) => return Ok(()),
        };
        Err(lost(why))
    }

    fn admit(&mut self, name: &str, tables: &[&Table]) -> Result<()> {
        if let Some(list) = self.listed(name, &Vec::from_iter(tables.iter().map(|table| &table.name)), false)? {
            self.client.execute(&format!("ALTER PUBLICATION {} ADD TABLE {list}", self.server.dialect.quote(name)))?;
        }
        // What a transaction wrote before now is not published, so the snapshot must wait until that has ended.
        let now: u64 = self.client.number("SELECT pg_current_xact_id()")?;
        for (id, list, database) in
            [("backend_xid", "pg_stat_activity", "datname"), ("transaction", "pg_prepared_xacts", "database")]
        {
            let open = format!(
                "SELECT FROM {list} WHERE {database} = current_database() AND age({id}) > age('{now}'::xid8::xid)"
            );
            journal::within(Duration::MAX, &self.cancel, || Ok(!self.client.any(&open)?))?;
        }
        Ok(())
    }

    fn dismiss(&mut self, name: &str, tables: &[&TableName]) -> Result<()> {
        let Some(list) = self.listed(name, tables, true)? else { return Ok(()) };
        self.client
            .execute(&format!("ALTER PUBLICATION {} DROP TABLE {list}", self.server.dialect.quote(name)))
            .map(drop)
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.free_slot(name)?;
        let slots = format!("pg_replication_slots WHERE slot_name = {}", literal(name));
        self.client.execute(&format!("SELECT pg_drop_replication_slot(slot_name) FROM {slots}"))?;
        self.client.execute(&format!("DROP PUBLICATION IF EXISTS {}", self.server.dialect.quote(name))).map(drop)
    }

    fn stamps(&mut self, name: &str, tables: &[&Table]) -> Result<Vec<Stamp>> {
        let columns = "FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped";
        // What a type's values are spelled by. One that lies deeper is seen when the sync next starts.
        let labels = "ARRAY(SELECT concat(e.enumlabel, f.attname, f.atttypid) FROM pg_type own \
            JOIN pg_type t ON t.oid IN (own.oid, own.typelem, own.typbasetype) LEFT JOIN pg_enum e ON e.enumtypid = t.oid \
            LEFT JOIN pg_attribute f ON f.attrelid = t.typrelid WHERE own.oid = a.atttypid ORDER BY 1)";
        // A partition may have been changed while it was detached.
        let attachments = "ARRAY(SELECT i.xmin::text FROM pg_partition_tree(c.oid) JOIN pg_inherits i ON inhrelid = relid ORDER BY 1)";
        let rows = self.client.rows(&format!(
            "SELECT encode(sha256(convert_to(concat_ws(' ', c.oid, ARRAY({LEAVES} ORDER BY 1), {attachments}, \
               ARRAY(SELECT ROW(attnum, attname, atttypid, atttypmod, {labels})::text {columns} ORDER BY attnum), \
               (SELECT r.oid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid \
                WHERE pubname = {} AND prrelid = c.oid)), 'UTF8')), 'hex'), \
             (SELECT sum(relfilenode::bigint) FROM pg_class WHERE oid IN ({LEAVES})), \
             (SELECT sum(a.xmin::text::bigint) {columns}) FROM {} ORDER BY place",
            literal(name),
            self.classes(tables.iter().map(|table| &table.name))
        ))?;
        let stamp =
            |[form, storage, definitions]: [String; 3]| Stamp { form, storage, definitions, ..Stamp::default() };
        Ok(rows.into_iter().map(stamp).collect())
    }

    fn retained(&mut self, name: &str, _position: &str) -> Result<Option<u64>> {
        let slots = format!("pg_replication_slots WHERE slot_name = {}", literal(name));
        let rows = self.client.rows(&format!("SELECT pg_current_wal_lsn() - restart_lsn FROM {slots}"))?;
        Ok(rows.first().and_then(|[bytes]| bytes.parse().ok()))
    }

    fn follow(&mut self, name: &str, position: &str, tables: &[Followed<'_>]) -> Result<Box<dyn Stream>> {
        self.free_slot(name)?;
        Ok(Box::new(stream::PostgresStream::open(self, name, read_position(position)?, tables)?))
    }
}
