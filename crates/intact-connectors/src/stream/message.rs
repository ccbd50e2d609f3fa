//! A row or a change as JSON.

use std::fmt::Write;

use intact_core::batch::Vector;
use intact_core::dialect::events::{ISO_8601, topic};
use intact_core::domain::Domain;
use intact_core::plan::Load;
use intact_core::schema::TableName;
use intact_core::value::{Cell, json};
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// What a message says of its row, by Debezium's letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Read,
    Create,
    Update,
    Delete,
    /// All rows with an earlier position are gone.
    Truncate,
}

impl Op {
    pub(super) const ALL: [Self; 5] = [Self::Read, Self::Create, Self::Update, Self::Delete, Self::Truncate];

    pub fn letter(self) -> &'static str {
        match self {
            Self::Read => "r",
            Self::Create => "c",
            Self::Update => "u",
            Self::Delete => "d",
            Self::Truncate => "t",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Message<'a> {
    pub op: Op,
    /// Compared as text, it rises with each change.
    pub position: &'a str,
    pub id: &'a str,
    pub key: Option<&'a [u8]>,
    pub body: Option<&'a [u8]>,
}

impl Message<'_> {
    /// What goes beside the body.
    pub fn labels(&self) -> [(&'static str, &str); 3] {
        [("op", self.op.letter()), ("position", self.position), ("id", self.id)]
    }

    pub fn size(&self) -> usize {
        self.position.len() + self.id.len() + [self.key, self.body].iter().flatten().map(|it| it.len()).sum::<usize>()
    }
}

/// Why a row can be no message, with its column's index in the load.
pub(super) type Unfit = (Option<usize>, String);

struct Member {
    /// With its quotes and its colon.
    name: Vec<u8>,
    domain: Domain,
    is_time_as_text: bool,
}

/// The row that a message is about.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    /// The load's columns; or for a delete, the key's if there is one.
    pub columns: &'a [&'a Vector],
    pub row: usize,
}

/// Writes one table's messages.
pub(super) struct Encoder {
    pub topic: String,
    members: Vec<Member>,
    key_columns: Vec<usize>,
    /// The envelope from its `source` up to what differs by message. `None` for flat rows.
    source: Option<Vec<u8>>,
    place: Option<(u64, u64)>,
    position: String,
    id: String,
    key: Vec<u8>,
    body: Vec<u8>,
    time: String,
}

impl Member {
    #[inline]
    fn write(&self, cell: Option<Cell<'_>>, out: &mut Vec<u8>) -> Result<(), &'static str> {
        out.extend_from_slice(&self.name);
        let start = out.len();
        match (&self.domain, cell) {
            // Most parsers would take `-0` for an integer, and so lose its sign.
            (_, Some(Cell::Float(zero))) if zero == 0.0 && zero.is_sign_negative() => out.extend_from_slice(b"-0.0"),
            (Domain::Json(_), Some(Cell::Bytes(text))) if text.trim_ascii() == b"null" => {
                return Err("JSON's own null would be taken for SQL's NULL, unless the column is cast to string");
            }
            (Domain::Json(_), Some(Cell::Bytes(text))) => out.extend_from_slice(text),
            (domain, cell) => json::write_in_file(domain, cell, out),
        }
        if self.is_time_as_text
            && let Some(blank) = out[start..].iter_mut().find(|byte| **byte == b' ')
        {
            *blank = b'T';
        }
        Ok(())
    }
}

/// `cells` has each with its column's index.
fn write_object<'a>(
    members: &[Member],
    cells: impl Iterator<Item = (usize, Option<Cell<'a>>)>,
    out: &mut Vec<u8>,
) -> Result<(), Unfit> {
    out.push(b'{');
    for (count, (column, cell)) in cells.enumerate() {
        out.extend((count > 0).then_some(b','));
        members[column].write(cell, out).map_err(|reason| (Some(column), reason.to_owned()))?;
    }
    out.push(b'}');
    Ok(())
}

impl Encoder {
    pub fn new(load: &Load, source: &TableName, is_flat: bool) -> Self {
        let text = |name: Option<&String>| serde_json::json!(name).to_string();
        let members = load.columns.iter().map(|column| Member {
            name: (text(Some(&column.name)) + ":").into_bytes(),
            domain: column.domain.clone(),
            is_time_as_text: column.ty.name == ISO_8601,
        });
        let (schema, table) = (text(source.schema.as_ref()), text(Some(&source.name)));
        let source = format!(r#","source":{{"connector":"intact","schema":{schema},"table":{table},"snapshot":"#);
        Self {
            topic: topic(&load.name),
            members: members.collect(),
            key_columns: load.key.clone(),
            source: (!is_flat).then(|| source.into_bytes()),
            place: None,
            position: String::new(),
            id: String::new(),
            key: Vec::new(),
            body: Vec::new(),
            time: String::new(),
        }
    }

    /// Reads the clock for the messages that follow.
    pub fn tick(&mut self) {
        self.time = jiff::Timestamp::now().as_millisecond().to_string();
    }

    fn write_row(&mut self, op: Op, Subject { columns, row }: Subject<'_>) -> Result<(), Unfit> {
        let has_key = !self.key_columns.is_empty();
        if has_key {
            let own = |(at, column): (usize, &usize)| {
                (*column, columns[if op == Op::Delete { at } else { *column }].get(row))
            };
            write_object(&self.members, self.key_columns.iter().enumerate().map(own), &mut self.key)?;
        }
        match (op, has_key, &self.source) {
            (Op::Delete, true, Some(_)) => self.body.extend_from_slice(&self.key),
            (Op::Delete, true, None) => {}
            (Op::Delete, false, None) => {
                return Err((
                    None,
                    "a flat message cannot remove a row that has no key, as an envelope can".to_owned(),
                ));
            }
            _ => write_object(&self.members, columns.iter().map(|values| values.get(row)).enumerate(), &mut self.body)?,
        }
        Ok(())
    }

    /// `place` is the epoch and the number in it. All rows of a load share one, so their ids go by their values, and without
    /// a key also by `ordinal`.
    pub fn encode(
        &mut self,
        op: Op,
        place: (u64, u64),
        ordinal: u64,
        subject: Option<Subject<'_>>,
    ) -> Result<(&str, Message<'_>), Unfit> {
        if self.place.replace(place) != Some(place) {
            self.position = format!("{:013}-{:013}", place.0, place.1);
        }
        self.key.clear();
        self.body.clear();
        let [opening, closing] = match (&self.source, op) {
            (None, _) => ["", ""],
            (_, Op::Delete) => [r#"{"before":"#, r#","after":null"#],
            (_, Op::Truncate) => [r#"{"before":null,"after":null"#, ""],
            _ => [r#"{"before":null,"after":"#, ""],
        };
        self.body.extend_from_slice(opening.as_bytes());
        match subject {
            Some(subject) => self.write_row(op, subject)?,
            // A compacted topic takes no message without a key.
            None => self.key.extend_from_slice(b"{}"),
        }
        self.id.clone_from(&self.position);
        if op == Op::Read {
            let seed = if self.key.is_empty() { ordinal } else { 0 };
            // Writing to a String cannot fail.
            let _ = write!(self.id, "-{:032x}", xxh3_128_with_seed(&self.body[opening.len()..], seed));
        }
        if let Some(source) = &self.source {
            self.body.extend(closing.as_bytes().iter().chain(source));
            let snapshot = if op == Op::Read { "true" } else { "false" };
            let (position, id, time) = (self.position.as_str(), self.id.as_str(), self.time.as_str());
            [
                snapshot,
                r#","position":""#,
                position,
                r#"","id":""#,
                id,
                r#""},"op":""#,
                op.letter(),
                r#"","ts_ms":"#,
                time,
                "}",
            ]
            .iter()
            .for_each(|piece| self.body.extend_from_slice(piece.as_bytes()));
        }
        let [key, body] = [&self.key, &self.body].map(|bytes| (!bytes.is_empty()).then_some(&bytes[..]));
        Ok((&self.topic, Message { op, position: &self.position, id: &self.id, key, body }))
    }
}
