//! What a journal says of one table, and the entries in which that is stored.

use std::collections::{BTreeMap, BTreeSet};

use intact_core::plan::IfExists;
use intact_core::schema::TableName;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::piles::Pile;
use crate::source::Cuts;

const FORMAT: u32 = 1;
/// An entry is plain ASCII that needs no escaping in a line or in any engine's string.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'\'').add(b'\\');

pub(crate) const HEAD: i64 = -1;
const SEAL: i64 = -2;
/// In a file, which is only added to: the stage's earlier entries no longer count.
const GONE: i64 = -3;
const LEFT: i64 = -4;
/// From here down, each entry is about staged rows that were taken out again.
const FIRST_SIFTING: i64 = -10;

/// Which copy of which table it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    /// The source, without any password.
    pub source: String,
    pub table: TableName,
    /// A hash of what makes the source's table this very one.
    pub identity: String,
    /// A hash of what decides the values.
    pub plan: String,
    pub cuts: Cuts,
    pub started: String,
    pub target: TableName,
    pub columns: Vec<String>,
    pub creates: bool,
    pub if_exists: IfExists,
    /// What the target tells its tables apart by.
    pub key: String,
    /// The state of the file that is added to.
    pub ground: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<super::Share>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sending: Option<Sending>,
}

/// A copy whose rows are seen as they are written, and cannot be taken back.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sending {
    /// Above that of all earlier messages.
    pub epoch: u64,
    /// It first says that the earlier rows are void.
    pub empties: bool,
}

/// What became of some rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    pub rejected: u64,
    /// Where the rejected rows are.
    pub piles: BTreeSet<Pile>,
    /// For each of the load's columns, the values that accepted losses changed. Empty for none.
    pub changed: Vec<u64>,
    /// The moments of the source at which shards read them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub moments: BTreeSet<String>,
}

/// A part that is committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    pub tally: Tally,
    /// By which the target can tell later that the rows are still as they were written.
    pub proof: String,
}

/// The staged rows are put in place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seal {
    /// A file is sealed first, and in place once its temporary name is gone.
    pub file: Option<SealedFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedFile {
    pub piece: String,
    /// Within the target's folder.
    pub path: String,
    pub stamp: String,
    /// With those that it had before.
    pub rows: u64,
    /// Set for a file in a bucket, or the first of several: the stamp that its name had before. It is in place once
    /// that name shows another, and its own `stamp` is just its length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Record {
    /// The name of the staging table, or the start of the temporary files' names.
    pub stage: TableName,
    pub head: Head,
    pub parts: BTreeMap<usize, Done>,
    /// Each took the staged rows that the table turns down out again.
    pub siftings: BTreeMap<i64, Done>,
    pub seal: Option<Seal>,
    /// Its rows are in the table itself.
    pub is_placed: bool,
    /// Its shard has staged its share of every table.
    pub has_left: bool,
}

#[derive(Serialize, Deserialize)]
struct Opening {
    schema: Option<String>,
    head: Head,
}

/// The format, the stage, the part, the body and their checksum.
pub(crate) type Entry = [String; 5];

/// Why a journal cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    Newer,
}

/// The same text for the same value, in every release.
pub fn fingerprint(value: &impl Serialize) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(value).unwrap_or_default()))
}

fn entry(stage: &TableName, part: impl ToString, body: &impl Serialize) -> Entry {
    let fields = [FORMAT.to_string(), stage.name.clone(), part.to_string(), escape(body)];
    let checksum = fingerprint(&fields);
    let [format, stage, part, body] = fields;
    [format, stage, part, body, checksum]
}

pub(crate) fn escape(body: &impl Serialize) -> String {
    utf8_percent_encode(&serde_json::to_string(body).unwrap_or_default(), ESCAPED).to_string()
}

pub(crate) fn unescape<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    serde_json::from_slice(&Vec::from_iter(percent_decode_str(text))).map_err(|_| Unreadable::Damaged)
}

impl Tally {
    pub fn add(&mut self, more: &Self) {
        self.rows += more.rows;
        self.rejected += more.rejected;
        self.piles.extend(more.piles.iter().cloned());
        self.moments.extend(more.moments.iter().cloned());
        self.changed.resize(self.changed.len().max(more.changed.len()), 0);
        self.changed.iter_mut().zip(&more.changed).for_each(|(sum, more)| *sum += more);
    }

    /// Counts rows that were staged as rejected.
    pub fn take_out(&mut self, sifted: &Self) {
        self.rows = self.rows.saturating_sub(sifted.rejected);
        self.add(sifted);
    }

    pub fn next_sifting(&self) -> i64 {
        self.piles.iter().map(|pile| pile.lot.saturating_sub(1)).fold(FIRST_SIFTING, i64::min)
    }
}

impl Done {
    pub(crate) fn entry(&self, stage: &TableName, part: impl ToString) -> Entry {
        entry(stage, part, self)
    }
}

impl Seal {
    pub(crate) fn entry(&self, stage: &TableName) -> Entry {
        entry(stage, SEAL, self)
    }
}

impl Record {
    pub(crate) fn new(stage: TableName, head: Head) -> Self {
        Self {
            stage,
            head,
            parts: BTreeMap::new(),
            siftings: BTreeMap::new(),
            seal: None,
            is_placed: false,
            has_left: false,
        }
    }

    /// Of the parts that are committed.
    pub fn tally(&self) -> Tally {
        let mut sum = Tally::default();
        self.parts.values().for_each(|done| sum.add(&done.tally));
        self.siftings.values().for_each(|done| sum.take_out(&done.tally));
        sum
    }

    pub fn is_whole(&self) -> bool {
        self.parts.len() == self.head.cuts.count()
    }

    /// Whether a later run could spare itself anything by it.
    pub fn has_work(&self) -> bool {
        self.is_placed || !self.parts.is_empty() || self.head.shard().is_some() || self.head.sending.is_some()
    }

    pub(crate) fn entries(&self) -> Vec<Entry> {
        let opening = entry(&self.stage, HEAD, &Opening { schema: self.stage.schema.clone(), head: self.head.clone() });
        let parts = self.parts.iter().map(|(part, done)| done.entry(&self.stage, *part));
        let siftings = self.siftings.iter().map(|(lot, done)| done.entry(&self.stage, lot));
        [opening]
            .into_iter()
            .chain(parts)
            .chain(siftings)
            .chain(self.seal.iter().map(|seal| seal.entry(&self.stage)))
            .collect()
    }

    #[cfg(any(feature = "sql", feature = "parquet"))]
    pub(crate) fn farewell(&self) -> Entry {
        entry(&self.stage, LEFT, &())
    }

    pub(crate) fn tombstone(&self) -> Entry {
        entry(&self.stage, GONE, &())
    }

    /// A journal's records, from its rows. Those of a file are in order, and those of a table need not be.
    pub(crate) fn read_all(rows: &[Vec<String>]) -> Result<Vec<Self>, Unreadable> {
        if rows.iter().any(|row| row.first().and_then(|it| it.parse::<u32>().ok()).is_some_and(|it| it > FORMAT)) {
            return Err(Unreadable::Newer);
        }
        let mut stages: BTreeMap<&str, BTreeMap<i64, &str>> = BTreeMap::new();
        for row in rows {
            let [_, stage, part, text, checksum, ..] = &row[..] else { return Err(Unreadable::Damaged) };
            match part.parse().ok().filter(|_| fingerprint(&&row[..4]) == *checksum).ok_or(Unreadable::Damaged)? {
                GONE => drop(stages.remove(stage.as_str())),
                part => _ = stages.entry(stage).or_default().insert(part, text),
            }
        }
        let record = |(name, mut entries): (&str, BTreeMap<i64, &str>)| {
            let Opening { schema, head } = unescape(entries.remove(&HEAD).ok_or(Unreadable::Damaged)?)?;
            let stage = TableName { schema, name: name.to_owned() };
            let mut record = Self { seal: entries.remove(&SEAL).map(unescape).transpose()?, ..Self::new(stage, head) };
            record.has_left = entries.remove(&LEFT).is_some();
            for (part, text) in entries {
                if part <= FIRST_SIFTING {
                    record.siftings.insert(part, unescape(text)?);
                    continue;
                }
                let part = usize::try_from(part).ok().filter(|part| *part < record.head.cuts.count());
                record.parts.insert(part.ok_or(Unreadable::Damaged)?, unescape(text)?);
            }
            let is_sound = super::run_of(name).is_some() && (record.seal.is_none() || record.is_whole());
            is_sound.then_some(record).ok_or(Unreadable::Damaged)
        };
        stages.into_iter().map(record).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows() -> Vec<Vec<String>> {
        let head = Head { table: TableName::new(Some("it's"), "a\\b\t%ü\n"), ..Head::default() };
        let mut record = Record::new(TableName::new(None, "_intact_0123456789abcdef_0"), head);
        record.parts.insert(0, Done { tally: Tally { rows: 7, ..Tally::default() }, proof: String::new() });
        record.entries().into_iter().map(Vec::from).collect()
    }

    #[test]
    fn any_name_is_stored_as_plain_text_and_comes_back() {
        let mut rows = rows();
        assert!(rows.concat().concat().chars().all(|c| c.is_ascii_graphic() && !"'\\".contains(c)));
        rows.reverse();
        let records = Record::read_all(&rows).unwrap();
        assert_eq!((records[0].head.table.name.as_str(), records[0].tally().rows), ("a\\b\t%ü\n", 7));
    }

    #[test]
    fn a_change_to_any_field_or_a_lost_head_is_damage() {
        for field in 1..5 {
            let mut rows = rows();
            rows[1][field].insert(0, '1');
            assert_eq!(Record::read_all(&rows).unwrap_err(), Unreadable::Damaged);
        }
        assert_eq!(Record::read_all(&rows()[1..]).unwrap_err(), Unreadable::Damaged);
        assert_eq!(Record::read_all(&[vec!["2".to_owned()]]).unwrap_err(), Unreadable::Newer);
    }
}
