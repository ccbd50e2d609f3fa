//! From the log's events to changes, transaction by transaction.

use std::collections::{BTreeSet, HashMap};

use bytes::Buf;
use intact_core::{Error, Result};

use super::super::catalog::Server;
use super::super::client::Client;
use super::cascades::{self, Cascade};
use super::gtids::Gtid;
use super::rows::{self, Field, Row, RowEvent, Wanted, garbled};
use super::statement::{self, Effect, Name};
use super::values::Stored;
use super::{MySqlLog, Place};
use crate::follow::{Changes, Followed, Kind, read_position};

/// A server gives a table a new id whenever it opens that anew.
const MOST_MAPS: usize = 10_000;
/// Flags of MariaDB's first event of a transaction.
const STANDALONE: u8 = 1;
const PREPARED: u8 = 64;

/// What the events with one id are about.
struct Map {
    /// As it was sent.
    bytes: Vec<u8>,
    stored: Vec<Stored>,
    /// The table, if it is followed, and whether it is stored as planned.
    table: Option<(usize, bool)>,
    cascade: Option<Cascade>,
}

#[derive(Default)]
struct Open {
    id: Option<Gtid>,
    /// It goes on past its first statement.
    has_begun: bool,
    /// It is only prepared, and another will say whether it is committed.
    is_prepared: bool,
    touched: BTreeSet<usize>,
}

struct Tables {
    wanted: Vec<Wanted>,
    /// What each one's load saw, until it must be loaded again.
    moments: Vec<Option<Place>>,
}

pub(super) struct Transactions {
    server: Server,
    tables: Tables,
    /// By each table's place on the server.
    indexes: HashMap<String, usize>,
    cascades: HashMap<String, Cascade>,
    maps: HashMap<u64, Map>,
    /// The tables that each prepared transaction has written.
    prepared: HashMap<String, BTreeSet<usize>>,
    open: Option<Open>,
}

/// The open transaction, with where it starts and where its changes go.
struct Context<'a> {
    tables: &'a mut Tables,
    cascades: &'a HashMap<String, Cascade>,
    open: &'a mut Open,
    start: &'a Place,
    changes: &'a mut Changes,
}

impl Context<'_> {
    fn wants(&self, table: usize) -> bool {
        let id = self.open.id.as_ref();
        !self.start.has_applied(id)
            && self.tables.moments[table].as_ref().is_some_and(|moment| !moment.has_seen(self.start, id))
    }

    fn give_up(&mut self, tables: impl IntoIterator<Item = usize>, reason: &str) {
        for table in tables {
            if self.wants(table) {
                self.tables.moments[table] = None;
                self.changes.stale.insert(table, reason.to_owned());
            }
        }
    }

    fn give_up_all(&mut self, reason: &str) {
        self.give_up(0..self.tables.wanted.len(), reason);
    }

    /// The tables that a statement which ran in `database` means by a name.
    fn named(&self, database: &str, is_meant: impl Fn(&Name) -> bool) -> Vec<usize> {
        let is_named = |own: &&Wanted| {
            let (schema, name) = (own.name().schema.as_deref().map(str::to_lowercase), own.name().name.to_lowercase());
            (schema == Some(database.to_lowercase()) && is_meant(&(None, name.clone()))) || is_meant(&(schema, name))
        };
        self.tables.wanted.iter().filter(is_named).map(|own| own.index).collect()
    }

    fn cascade(&mut self, cascade: &Cascade, kind: Kind, row: Option<&Row<'_>>) {
        let is_same = |place: usize| {
            row.is_some_and(|row| {
                row.old.get(place) == row.new.get(place) && row.old.get(place) != Some(&Field::Absent)
            })
        };
        let updated = cascade.on_update.iter().filter(|(place, _)| kind == Kind::Update && !place.is_some_and(is_same));
        let deleted = cascade.on_delete.iter().filter(|_| kind == Kind::Delete);
        let tables = Vec::from_iter(updated.flat_map(|(_, tables)| tables).chain(deleted).copied());
        match self.open.is_prepared {
            true => self.open.touched.extend(tables),
            false => self.give_up(tables, "a foreign key's action may have changed it, which the log leaves out"),
        }
    }

    fn rows(&mut self, map: &Map, mut event: RowEvent<'_>, server: &mut Client) -> Result<()> {
        let (cascade, mut row) = (map.cascade.as_ref().filter(|_| event.may_cascade), Row::default());
        self.open.touched.extend(map.table.map(|(table, _)| table));
        let table = map.table.filter(|(table, _)| self.wants(*table) && !self.open.is_prepared);
        while event.has_more() && (table.is_some() || cascade.is_some()) {
            let is_read = event.next(&map.stored, &mut row).is_some();
            cascade.inspect(|cascade| self.cascade(cascade, event.kind, is_read.then_some(&row)));
            match table.filter(|(table, _)| self.tables.moments[*table].is_some()) {
                Some((table, true)) if is_read && self.tables.wanted[table].is_whole(&row) => {
                    self.tables.wanted[table].push(event.kind, &row, &map.stored, self.changes, server)?;
                }
                Some((table, true)) if is_read => {
                    self.give_up([table], "a session has logged only some of its columns")
                }
                Some((table, _)) => self.give_up([table], "its columns have changed"),
                None => {}
            }
            if !is_read {
                break;
            }
        }
        Ok(())
    }

    /// Says whether the transaction ends with it.
    fn statement(&mut self, database: &str, text: &[u8], prepared: &mut HashMap<String, BTreeSet<usize>>) -> bool {
        const REASON: &str = "a statement that is logged without its rows has changed it";
        // A name that is in another character set cannot be told from any other such name.
        let is_meant =
            |names: &[Name], own: &Name| names.contains(own) || !own.1.is_ascii() && str::from_utf8(text).is_err();
        match statement::effect(&String::from_utf8_lossy(text)) {
            Effect::Nothing => {}
            Effect::Begin => (self.open.has_begun, self.open.is_prepared) = (true, text.starts_with(b"XA")),
            Effect::Commit => return true,
            effect @ (Effect::Rollback | Effect::RollbackToSavepoint) => {
                self.give_up(self.open.touched.clone(), "the log has changes to it that were taken back");
                return effect == Effect::Rollback;
            }
            Effect::XaEnd(id) => _ = prepared.insert(id, self.open.touched.clone()),
            Effect::XaCommit(id) => {
                let tables = prepared.remove(&id).unwrap_or_else(|| (0..self.tables.wanted.len()).collect());
                self.give_up(tables, "a two-phase transaction may have changed it");
            }
            // Names are compared in lower case, so only one that is spelled as it is settles which table is meant.
            Effect::Truncate(name) => {
                for table in self.named(database, |own| is_meant(std::slice::from_ref(&name), own)) {
                    let own = self.tables.wanted[table].name();
                    match statement::truncates(&String::from_utf8_lossy(text), database, own) {
                        true if self.wants(table) => self.changes.push(table, Kind::Truncate, false, Vec::new(), 0),
                        _ => self.give_up([table], REASON),
                    }
                }
            }
            Effect::Changes(names) => {
                let is_named = |own: &&Cascade| names.iter().any(|(_, name)| *name == own.parent.name.to_lowercase());
                let children = Vec::from_iter(self.cascades.values().filter(is_named).flat_map(Cascade::reached));
                self.give_up(self.named(database, |own| is_meant(&names, own)), REASON);
                self.give_up(children, "a table whose changes cascade to it has been altered");
            }
            Effect::Writes(names) => {
                let is_near = |(schema, _): &Name| schema.is_none() || names.iter().any(|(named, _)| named == schema);
                self.give_up(
                    self.named(database, is_near),
                    "a statement that is logged without its rows may have changed it",
                );
            }
            Effect::DropsDatabase(name) => self.give_up(self.named("", |(own, _)| own.as_ref() == Some(&name)), REASON),
        }
        !self.open.has_begun
    }
}

/// The id of the transaction that an event starts, and whether that goes on past a statement or is only prepared.
fn opening(ty: u8, mut body: &[u8], server: u32) -> Option<Open> {
    Some(match ty {
        33 => Open {
            id: Some(Gtid::MySql(hex::encode(body.get(1..17)?), body.get(17..)?.try_get_u64_le().ok()?)),
            ..Open::default()
        },
        162 => {
            let (number, domain, flags) =
                (body.try_get_u64_le().ok()?, body.try_get_u32_le().ok()?, body.try_get_u8().ok()?);
            let id = Some(Gtid::MariaDb { domain, server, number });
            Open { id, has_begun: flags & STANDALONE == 0, is_prepared: flags & PREPARED != 0, ..Open::default() }
        }
        _ => Open::default(),
    })
}

/// The database that a statement ran in, and its text. `fixed` is the length of the event's first part.
fn query(body: &[u8], fixed: usize) -> Option<(&[u8], &[u8])> {
    let settings = usize::from(u16::from_le_bytes(*body.get(11..)?.first_chunk()?));
    let (database, text) = body.get(fixed + settings..)?.split_at_checked(body[8].into())?;
    Some((database, text.get(1..)?))
}

impl Transactions {
    pub fn new(log: &mut MySqlLog, followed: &[Followed<'_>]) -> Result<Self> {
        let names = Vec::from_iter(followed.iter().map(|own| &own.table.name));
        let wanted =
            followed.iter().enumerate().map(|(index, own)| Wanted::new(index, own.table, own.described)).collect();
        let moments = followed.iter().map(|own| read_position(own.moment).map(Some)).collect::<Result<_>>()?;
        Ok(Self {
            tables: Tables { wanted, moments },
            indexes: names.iter().map(|name| log.server.place(name)).zip(0..).collect(),
            cascades: cascades::read(log, &names)?,
            server: log.server.clone(),
            maps: HashMap::new(),
            prepared: HashMap::new(),
            open: None,
        })
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    fn map(&mut self, body: &[u8]) -> Option<()> {
        let (id, _, bytes) = rows::table_id(body)?;
        if self.maps.get(&id).is_none_or(|known| known.bytes != bytes) {
            let (name, stored) = rows::read_map(bytes)?;
            let place = self.server.place(&name);
            let table =
                self.indexes.get(&place).map(|table| (*table, self.tables.wanted[*table].is_stored_as(&stored)));
            self.maps
                .insert(id, Map { bytes: bytes.to_vec(), stored, table, cascade: self.cascades.get(&place).cloned() });
        }
        Some(())
    }

    /// `place` is where the open transaction starts, and gets its id when it ends.
    pub fn take(
        &mut self,
        (ty, origin): (u8, u32),
        body: &[u8],
        place: &mut Place,
        changes: &mut Changes,
        server: &mut Client,
    ) -> Result<()> {
        match ty {
            33 | 34 | 42 | 162 if self.open.is_some() => {
                return Err(Error::failed("the log has a transaction that never ends"));
            }
            33 | 34 | 42 | 162 => {
                if self.maps.len() > MOST_MAPS {
                    self.maps.clear();
                }
                return opening(ty, body, origin).map(|open| self.open = Some(open)).ok_or_else(garbled);
            }
            19 => return self.map(body).ok_or_else(garbled),
            2 | 16 | 18 | 23..=26 | 30..=32 | 38..=40 | 165..=171 => {}
            _ => return Ok(()),
        }
        let open = self.open.get_or_insert_default();
        let mut context = Context { tables: &mut self.tables, cascades: &self.cascades, open, start: place, changes };
        let ends = match ty {
            2 | 18 => {
                let (database, text) = query(body, if ty == 2 { 13 } else { 26 }).ok_or_else(garbled)?;
                context.statement(&String::from_utf8_lossy(database), text, &mut self.prepared)
            }
            23..=25 | 30..=32 => {
                let kind = [Kind::Insert, Kind::Update, Kind::Delete][usize::from(ty - if ty < 30 { 23 } else { 30 })];
                let (id, flags, body) = rows::table_id(body).ok_or_else(garbled)?;
                // An event that only ends a statement has no table.
                if let Some(map) = self.maps.get(&id).filter(|map| map.table.is_some() || map.cascade.is_some()) {
                    context.rows(map, RowEvent::read(kind, ty >= 30, flags, body).ok_or_else(garbled)?, server)?;
                }
                false
            }
            38 if body.first() == Some(&1) => {
                context.give_up(context.open.touched.clone(), "an XA transaction has changed it");
                true
            }
            16 | 38 => true,
            _ => {
                context.give_up_all("the log has an incident, or an event that a session has compressed or cut down");
                ty == 40 || !context.open.has_begun
            }
        };
        if let Some(open) = self.open.take_if(|_| ends) {
            place.gtids = place.gtids.take().zip(open.id).map(|(mut gtids, id)| {
                gtids.add(id);
                gtids
            });
        }
        Ok(())
    }
}
