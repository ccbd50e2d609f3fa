//! The transactions that a slot sends.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Buf;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::literal;
use intact_core::{Cause, Error, ErrorKind, Result};

use super::super::catalog::from_json;
use super::super::client::Client;
use super::super::decode::Decoder;
use super::link::Link;
use super::moment::{FLUSH, Moment};
use super::refill::Refiller;
use super::relation::{Layout, Tuples, Wanted};
use super::{LEAVES, Position, PostgresLog};
use crate::follow::{Changes, Followed, Kind, Stream, damaged_position, lost, read_position};
use crate::sql::Connection;

/// From 1970 to 2000, from which the log counts.
const EPOCH_MILLISECONDS: i64 = 946_684_800_000;
const REPORT_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
struct Transaction {
    id: u32,
    commit: u64,
    /// The target has it already.
    is_repeated: bool,
}

pub(super) struct PostgresStream {
    link: Link,
    client: Client,
    /// Set if changes must have their whole rows.
    refiller: Option<Refiller>,
    tables: Vec<Wanted>,
    /// By relation: its table, and its layout if that is the planned one.
    relations: HashMap<u32, (usize, Option<Layout>)>,
    position: Position,
    /// The latest transaction, while the source has yet to show that it still has it.
    awaited: Option<(u64, i64)>,
    open: Option<Transaction>,
    /// How far the server has read.
    sent: u64,
    goal: u64,
    confirmed: u64,
    reported: Instant,
}

fn garbled() -> Error {
    Error::failed("the server sent a change that is not in the format of pgoutput")
}

fn restored() -> Error {
    lost("the source no longer has the last transaction that was applied, as after a restore")
}

impl PostgresStream {
    pub fn open(log: &mut PostgresLog, name: &str, position: Position, followed: &[Followed<'_>]) -> Result<Self> {
        let rows = log.client.rows(&format!(
            "SELECT to_json(ARRAY({LEAVES})::bigint[]), (SELECT coalesce(json_object_agg(attname, \
             json_build_array(atttypid::bigint, atttypmod)), '{{}}') FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) \
             FROM {} ORDER BY place",
            log.classes(followed.iter().map(|own| &own.table.name))
        ))?;
        let wanted = |(own, [leaves, types]): (&Followed<'_>, [String; 2])| {
            let moment = Moment::parse(own.moment).ok_or_else(damaged_position)?;
            let (leaves, types) = (from_json(&leaves)?, from_json(&types)?);
            Ok(Wanted { table: own.table.clone(), moment, leaves, types, is_stale: false })
        };
        let tables = followed.iter().zip(rows).map(wanted).collect::<Result<Vec<_>>>()?;
        let leaves =
            tables.iter().enumerate().flat_map(|(index, own)| own.leaves.iter().map(move |leaf| (*leaf, index)));
        let relations = leaves.map(|(leaf, index)| (leaf, (index, None))).collect();
        let slot =
            format!("SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots WHERE slot_name = {}", literal(name));
        let confirmed: u64 = log.client.number(&slot)?;
        // A crash sets a slot back, and so does a restore. Only after a crash does the latest transaction come again.
        let awaited = position.latest.filter(|(commit, _)| *commit >= confirmed);
        let from = awaited.map_or(confirmed, |(commit, _)| commit);
        let mut columns = followed.iter().flat_map(|own| &own.table.columns);
        let is_binary = columns.all(|column| Decoder::of(&column.ty.domain) != Decoder::ServerText);
        let quoted = log.server.dialect.quote(name);
        let start = format!(
            "START_REPLICATION SLOT {quoted} LOGICAL {} (proto_version '1', binary '{is_binary}', publication_names '{}')",
            super::spelled(from),
            quoted.replace('\'', "''")
        );
        Ok(Self {
            link: Link::open(&log.settings, &log.server.identity, &start, &log.cancel)?,
            client: Client::connect(&log.settings, &log.cancel)?,
            refiller: log.gives_whole_rows.then(|| Refiller::new(&log.cancel)),
            tables,
            relations,
            position,
            awaited,
            open: None,
            sent: 0,
            goal: u64::MAX,
            confirmed,
            reported: Instant::now(),
        })
    }

    fn report(&mut self) -> Result<()> {
        self.reported = Instant::now();
        self.link.report(self.sent, self.confirmed, self.sent < self.goal && self.open.is_none())
    }

    fn has_sent(&mut self, lsn: u64) {
        self.sent = self.sent.max(lsn);
        self.position.lsn = self.position.lsn.max(lsn);
    }

    /// Whether the open transaction's changes to the table are wanted.
    fn wants(&self, table: usize) -> bool {
        let own = &self.tables[table];
        !own.is_stale && self.open.is_some_and(|open| !open.is_repeated && !own.moment.has_seen(open.id, open.commit))
    }

    fn give_up(&mut self, table: usize, reason: &str, changes: &mut Changes) {
        self.tables[table].is_stale = true;
        changes.stale.insert(table, reason.to_owned());
    }

    /// `None` if the message is malformed.
    fn take_row(&mut self, mut kind: Kind, mut body: &[u8], changes: &mut Changes) -> Option<Result<()>> {
        let relation = body.try_get_u32().ok()?;
        let (index, layout) = match self.relations.get(&relation).filter(|(table, _)| self.wants(*table)) {
            Some((table, Some(layout))) => (*table, layout),
            Some((table, None)) => {
                self.give_up(*table, "its columns or its replica identity have changed", changes);
                return Some(Ok(()));
            }
            None => return Some(Ok(())),
        };
        let found;
        let (mut tuples, table) = (Tuples::read(body)?, &self.tables[index].table);
        let lacking = if self.refiller.is_some() { layout.lacking(&tuples) } else { Vec::new() };
        if let Some(refiller) = self.refiller.as_mut().filter(|_| !lacking.is_empty()) {
            let key = layout.key(&tuples)?;
            found = refiller.read(&mut self.client, self.open?.id, (table, relation), &key, &lacking);
            match &found {
                Ok(Some(values)) => {
                    let mut each = lacking.iter().zip(values);
                    each.try_for_each(|(column, text)| layout.fill(&mut tuples, *column, text.as_deref()))?;
                }
                // A later change has removed the row, or moved it.
                Ok(None) => (kind, tuples) = (Kind::Delete, tuples.deleted()),
                Err(error) if error.cause() == Cause::Passing || error.kind() == ErrorKind::Interrupted => {
                    return Some(Err(error.clone()));
                }
                Err(error) => {
                    self.give_up(index, &format!("a large value of it could not be read: {error}"), changes);
                    return Some(Ok(()));
                }
            }
        }
        layout.change(kind, &tuples, index, table, changes).map(Ok)
    }

    /// `None` if the message is malformed.
    fn take(&mut self, tag: u8, mut body: &[u8], changes: &mut Changes) -> Option<Result<()>> {
        match tag {
            b'B' => {
                let (commit, time, id) = (body.try_get_u64().ok()?, body.try_get_i64().ok()?, body.try_get_u32().ok()?);
                if self.awaited.is_some_and(|awaited| awaited != (commit, time)) {
                    return Some(Err(restored()));
                }
                self.open = Some(Transaction { id, commit, is_repeated: self.awaited.take().is_some() });
            }
            b'C' => {
                let (_flags, commit) = (body.try_get_u8().ok()?, body.try_get_u64().ok()?);
                let (end, time) = (body.try_get_u64().ok()?, body.try_get_i64().ok()?);
                (self.open, self.position.latest) = (None, Some((commit, time)));
                changes.committed = Some(time / 1000 + EPOCH_MILLISECONDS);
                self.has_sent(end);
            }
            b'R' => {
                if let Some((table, layout)) = self.relations.get_mut(&body.try_get_u32().ok()?) {
                    *layout = Layout::read(body, &self.tables[*table]);
                }
            }
            b'I' => return self.take_row(Kind::Insert, body, changes),
            b'U' => return self.take_row(Kind::Update, body, changes),
            b'D' => return self.take_row(Kind::Delete, body, changes),
            b'T' => {
                let ids = Vec::from_iter(body.get(5..)?.as_chunks().0.iter().map(|id| u32::from_be_bytes(*id)));
                let mut tables = Vec::from_iter(ids.iter().filter_map(|id| Some(self.relations.get(id)?.0)));
                tables.sort_unstable();
                tables.dedup();
                tables.retain(|table| self.wants(*table));
                for table in tables {
                    match self.tables[table].leaves.iter().all(|leaf| ids.contains(leaf)) {
                        true => changes.push(table, Kind::Truncate, false, Vec::new(), 0),
                        false => self.give_up(table, "a partition of it was truncated", changes),
                    }
                }
            }
            // A type's name, and where a transaction came from.
            b'Y' | b'O' => {}
            _ => return None,
        }
        Some(Ok(()))
    }
}

impl Stream for PostgresStream {
    fn fill(&mut self, changes: &mut Changes) -> Result<()> {
        while let Some(message) = self.link.receive()? {
            match &*message {
                [b'w', rest @ ..] if let Some([tag, body @ ..]) = rest.get(24..) => {
                    self.take(*tag, body, changes).ok_or_else(garbled)??;
                }
                [b'k', rest @ .., wants_reply] if let Some(sent) = rest.first_chunk() => {
                    match (u64::from_be_bytes(*sent), self.awaited) {
                        (sent, Some((commit, _))) if sent > commit => return Err(restored()),
                        (sent, None) if self.open.is_none() => self.has_sent(sent),
                        _ => {}
                    }
                    (*wants_reply == 1).then(|| self.report()).transpose()?;
                }
                _ => return Err(garbled()),
            }
            if self.open.is_none() || changes.is_full() {
                break;
            }
        }
        Ok(())
    }

    fn is_between_transactions(&self) -> bool {
        self.open.is_none()
    }

    fn position(&self) -> String {
        self.position.text()
    }

    fn aim(&mut self, is_last: bool) -> Result<()> {
        self.goal = self.client.number(if is_last { FLUSH } else { "SELECT pg_current_wal_flush_lsn() - '0/0'" })?;
        self.report()
    }

    fn has_arrived(&self) -> bool {
        self.sent >= self.goal
    }

    fn confirm(&mut self, position: Option<&str>) -> Result<()> {
        // The slot must stay where it can show a restore, until there has been none.
        if let Some(position) = position.filter(|_| self.awaited.is_none()) {
            self.confirmed = self.confirmed.max(read_position::<Position>(position)?.lsn);
            return self.report();
        }
        if self.reported.elapsed() >= REPORT_EVERY { self.report() } else { Ok(()) }
    }
}
