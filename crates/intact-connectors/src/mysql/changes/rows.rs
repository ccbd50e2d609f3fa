//! The log's events about one table's rows.

use intact_core::schema::{Table, TableName};
use intact_core::{Error, Result};
use mysql_common::io::ParseBuf;

use super::super::client::Client;
use super::values::{Stored, little_endian};
use crate::follow::{Changes, Kind, identifying_columns};

/// The flag of an event whose session had foreign keys off.
const UNCHECKED: u16 = 2;

pub(super) fn garbled() -> Error {
    Error::failed("the server sent an event that is not in the binary log's format")
}

/// The id by which a transaction's events name a table, their flags, and what follows.
pub(super) fn table_id(event: &[u8]) -> Option<(u64, u16, &[u8])> {
    let (id, rest) = event.split_first_chunk::<6>()?;
    let (flags, rest) = rest.split_first_chunk()?;
    Some((little_endian(id), u16::from_le_bytes(*flags), rest))
}

/// A table's name and how its columns are stored, up to the first of a type that is not read. `map` follows its id.
pub(super) fn read_map(map: &[u8]) -> Option<(TableName, Vec<Stored>)> {
    let mut map = ParseBuf(map);
    let mut name =
        || Some(String::from_utf8_lossy(map.checked_eat_lenenc_str()?).into_owned()).filter(|_| map.checked_skip(1));
    let table = TableName { schema: Some(name()?), name: name()? };
    let (types, mut facts) = (map.checked_eat_lenenc_str()?, map.checked_eat_lenenc_str()?);
    Some((table, types.iter().map_while(|ty| Stored::read(*ty, &mut facts)).collect()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field<'a> {
    /// The session that wrote it logs only some columns.
    Absent,
    Null,
    Value(&'a [u8]),
}

/// The rows of one event.
pub(super) struct RowEvent<'a> {
    pub kind: Kind,
    pub may_cascade: bool,
    columns: usize,
    /// Which columns its first image has, and its second.
    present: [&'a [u8]; 2],
    rest: &'a [u8],
}

/// A row before and after a change. One that the change does not have is empty.
#[derive(Default)]
pub(super) struct Row<'a> {
    pub old: Vec<Field<'a>>,
    pub new: Vec<Field<'a>>,
}

fn has(bits: &[u8], bit: usize) -> bool {
    bits.get(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1)
}

impl<'a> RowEvent<'a> {
    /// `body` follows the table's id. The second version of these events has extra data first.
    pub fn read(kind: Kind, has_extra: bool, flags: u16, body: &'a [u8]) -> Option<Self> {
        let extra = if has_extra { usize::from(u16::from_le_bytes(*body.first_chunk()?)) } else { 0 };
        let mut body = ParseBuf(body.get(extra..)?);
        let columns = usize::try_from(body.checked_eat_lenenc_int()?).ok()?;
        let first = body.checked_eat(columns.div_ceil(8))?;
        let second = if kind == Kind::Update { body.checked_eat(columns.div_ceil(8))? } else { first };
        Some(Self { kind, may_cascade: flags & UNCHECKED == 0, columns, present: [first, second], rest: body.0 })
    }

    pub fn has_more(&self) -> bool {
        !self.rest.is_empty()
    }

    fn image(&mut self, present: &[u8], stored: &[Stored], fields: &mut Vec<Field<'a>>) -> Option<()> {
        let count = (0..self.columns).filter(|column| has(present, *column)).count();
        let (nulls, mut given) = (self.rest.split_off(..count.div_ceil(8))?, 0..);
        fields.clear();
        for column in 0..self.columns {
            fields.push(match () {
                () if !has(present, column) => Field::Absent,
                () if has(nulls, given.next()?) => Field::Null,
                () => Field::Value(stored.get(column)?.take(&mut self.rest)?),
            });
        }
        (count > 0).then_some(())
    }

    /// `None` if it cannot be read.
    pub fn next(&mut self, stored: &[Stored], row: &mut Row<'a>) -> Option<()> {
        if self.kind != Kind::Insert {
            self.image(self.present[0], stored, &mut row.old)?;
        }
        if self.kind != Kind::Delete {
            self.image(self.present[1], stored, &mut row.new)?;
        }
        Some(())
    }
}

/// A table that is followed.
pub(super) struct Wanted {
    pub index: usize,
    table: Table,
    described: Table,
    /// For each of the table's columns, its place in the log's rows.
    places: Vec<usize>,
    identifying: Vec<usize>,
}

impl Wanted {
    pub fn new(index: usize, table: &Table, described: &Table) -> Self {
        let place = |name: &str| described.columns.iter().position(|column| column.name == name).unwrap_or(usize::MAX);
        let (places, identifying) =
            (table.columns.iter().map(|own| place(&own.name)).collect(), identifying_columns(table));
        Self { index, table: table.clone(), described: described.clone(), places, identifying }
    }

    pub fn name(&self) -> &TableName {
        &self.table.name
    }

    /// The log may have hidden columns after those of the catalog.
    pub fn is_stored_as(&self, stored: &[Stored]) -> bool {
        let suits =
            |place: &usize| stored.get(*place).is_some_and(|own| own.suits(&self.described.columns[*place].ty.domain));
        stored.len() >= self.described.columns.len() && self.places.iter().all(suits)
    }

    /// Whether the row has all that its change needs.
    pub fn is_whole(&self, row: &Row<'_>) -> bool {
        let lacks = |image: &[Field<'_>], column: usize| image.get(self.places[column]) == Some(&Field::Absent);
        !(self.identifying.iter().any(|column| lacks(&row.old, *column))
            || (0..self.places.len()).any(|column| lacks(&row.new, column)))
    }

    pub fn push(
        &self,
        kind: Kind,
        row: &Row<'_>,
        stored: &[Stored],
        changes: &mut Changes,
        server: &mut Client,
    ) -> Result<()> {
        let differs = |column: &usize| row.old.get(self.places[*column]) != row.new.get(self.places[*column]);
        let has_old = kind != Kind::Insert && (self.table.key.is_empty() || self.identifying.iter().any(differs));
        let (images, mut size) = (changes.images(self.index, &self.table), 0);
        let mut push = |image: &[Field<'_>], column: usize, batch: &mut intact_core::batch::Batch| {
            let (place, out) = (self.places[column], &mut batch.columns[column]);
            let Field::Value(bytes) = *image.get(place).ok_or_else(garbled)? else {
                out.push_null();
                return Ok(());
            };
            size += bytes.len();
            let own = &self.table.columns[column];
            stored[place]
                .push(bytes, &own.ty, out, server)
                .map_err(|error| error.context(format!("{}.{}", self.table.name, own.name)))
        };
        self.identifying.iter().filter(|_| has_old).try_for_each(|column| push(&row.old, *column, &mut images.old))?;
        (0..self.places.len())
            .filter(|_| kind != Kind::Delete)
            .try_for_each(|column| push(&row.new, column, &mut images.new))?;
        changes.push(self.index, kind, has_old, Vec::new(), size);
        Ok(())
    }
}
