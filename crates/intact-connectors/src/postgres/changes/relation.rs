//! From the messages of `pgoutput` about one relation's rows to changes.

use std::collections::HashMap;

use bytes::Buf;
use intact_core::batch::Batch;
use intact_core::schema::Table;

use super::super::decode::Decoder;
use super::moment::Moment;
use super::values;
use crate::follow::{Changes, Kind, identifying_columns};

/// A table that is followed.
pub(super) struct Wanted {
    pub table: Table,
    pub moment: Moment,
    /// The relations that hold its rows.
    pub leaves: Vec<u32>,
    /// The type and modifier of every column that it has, by name.
    pub types: HashMap<String, (u32, i32)>,
    pub is_stale: bool,
}

/// How a relation's rows are sent.
pub(super) struct Layout {
    /// For each of the table's columns: its place in a row, and whether the replica identity has it.
    columns: Vec<(usize, Decoder, bool)>,
    identifying: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field<'a> {
    Null,
    /// A large value that an update has left where it was.
    Unchanged,
    Text(&'a [u8]),
    Binary(&'a [u8]),
}

/// A row before and after its change.
pub(super) struct Tuples<'a> {
    old: Option<Vec<Field<'a>>>,
    new: Option<Vec<Field<'a>>>,
    bytes: usize,
}

impl<'a> Tuples<'a> {
    /// `message` starts after the relation's id.
    pub fn read(mut message: &'a [u8]) -> Option<Self> {
        let mut tuples = Self { old: None, new: None, bytes: message.len() };
        while let Some(tag) = message.split_off_first() {
            *(if *tag == b'N' { &mut tuples.new } else { &mut tuples.old }) = Some(fields(&mut message)?);
        }
        Some(tuples)
    }

    /// As a delete of the row would have them.
    pub fn deleted(self) -> Self {
        Self { old: self.old.or(self.new), new: None, bytes: self.bytes }
    }
}

fn word<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let word = rest.split_off(..memchr::memchr(0, rest)?)?;
    rest.split_off_first().map(|_| word)
}

fn fields<'a>(rest: &mut &'a [u8]) -> Option<Vec<Field<'a>>> {
    let count = usize::from(rest.try_get_u16().ok()?);
    let mut fields = Vec::with_capacity(count);
    for _ in 0..count {
        fields.push(match rest.try_get_u8().ok()? {
            b'n' => Field::Null,
            b'u' => Field::Unchanged,
            form @ (b't' | b'b') => {
                let length = usize::try_from(rest.try_get_u32().ok()?).ok()?;
                rest.split_off(..length).map(if form == b't' { Field::Text } else { Field::Binary })?
            }
            _ => return None,
        });
    }
    Some(fields)
}

impl Layout {
    /// `message` starts after the relation's id. `None` unless its rows are those of the table as it was planned.
    pub fn read(mut message: &[u8], wanted: &Wanted) -> Option<Self> {
        let rest = &mut message;
        let (_schema, _name, _identity) = (word(rest)?, word(rest)?, rest.try_get_u8().ok()?);
        let mut sent = HashMap::new();
        for place in 0..usize::from(rest.try_get_u16().ok()?) {
            let (is_identity, name) = (rest.try_get_u8().ok()? & 1 == 1, str::from_utf8(word(rest)?).ok()?);
            let ty = (rest.try_get_u32().ok()?, rest.try_get_i32().ok()?);
            wanted.types.get(name).filter(|planned| **planned == ty)?;
            sent.insert(name, (place, is_identity));
        }
        let columns = wanted.table.columns.iter().map(|column| {
            sent.get(&*column.name).map(|&(place, is_identity)| (place, Decoder::of(&column.ty.domain), is_identity))
        });
        let (columns, identifying) = (columns.collect::<Option<Vec<_>>>()?, identifying_columns(&wanted.table));
        identifying.iter().all(|column| columns[*column].2).then_some(Self { columns, identifying })
    }

    fn push(&self, table: &Table, column: usize, field: Field<'_>, batch: &mut Batch) -> Option<()> {
        let values = &mut batch.columns[column];
        match field {
            Field::Text(text) => values::push(self.columns[column].1, &table.columns[column].ty.domain, text, values)?,
            Field::Binary(bytes) => self.columns[column].1.push(&[Some(bytes)], values)?,
            Field::Null | Field::Unchanged => values.push_null(),
        }
        Some(())
    }

    fn before<'a>(&self, tuples: &Tuples<'a>, column: usize) -> Option<Field<'a>> {
        let (place, _, is_identity) = self.columns[column];
        tuples.old.as_ref()?.get(place).copied().filter(|field| is_identity && *field != Field::Unchanged)
    }

    fn after<'a>(&self, tuples: &Tuples<'a>, column: usize) -> Option<Field<'a>> {
        match *tuples.new.as_ref()?.get(self.columns[column].0)? {
            Field::Unchanged => self.before(tuples, column).or(Some(Field::Unchanged)),
            field => Some(field),
        }
    }

    /// The columns whose values an update leaves out.
    pub fn lacking(&self, tuples: &Tuples<'_>) -> Vec<usize> {
        (0..self.columns.len()).filter(|column| self.after(tuples, *column) == Some(Field::Unchanged)).collect()
    }

    /// The key that the row has after its change, by column.
    pub fn key<'a>(&self, tuples: &Tuples<'a>) -> Option<Vec<(usize, Field<'a>)>> {
        self.identifying.iter().map(|column| Some((*column, self.after(tuples, *column)?))).collect()
    }

    pub fn fill<'a>(&self, tuples: &mut Tuples<'a>, column: usize, text: Option<&'a str>) -> Option<()> {
        *tuples.new.as_mut()?.get_mut(self.columns[column].0)? =
            text.map_or(Field::Null, |text| Field::Text(text.as_bytes()));
        tuples.bytes += text.map_or(0, str::len);
        Some(())
    }

    /// `None` if it is malformed.
    pub fn change(
        &self,
        kind: Kind,
        tuples: &Tuples<'_>,
        index: usize,
        table: &Table,
        changes: &mut Changes,
    ) -> Option<()> {
        let (before, after) = (|column| self.before(tuples, column), |column| self.after(tuples, column));
        let moves = || table.key.is_empty() || self.identifying.iter().any(|column| before(*column) != after(*column));
        let (has_old, images, mut kept) = (tuples.old.is_some() && moves(), changes.images(index, table), Vec::new());
        for &column in self.identifying.iter().filter(|_| has_old) {
            self.push(table, column, before(column)?, &mut images.old)?;
        }
        for column in (0..self.columns.len()).filter(|_| kind != Kind::Delete) {
            let field = after(column)?;
            kept.extend((field == Field::Unchanged).then_some(column));
            self.push(table, column, field, &mut images.new)?;
        }
        let is_identified = kept.iter().all(|column| !self.identifying.contains(column));
        (is_identified && (has_old || kind != Kind::Delete))
            .then(|| changes.push(index, kind, has_old, kept, tuples.bytes))
    }
}
