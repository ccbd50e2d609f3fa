//! Finding changes by comparing the source with a hash of each row, which the target stores with the rows.

use std::time::Duration;

use intact_connectors::follow::{Changes, Kind, Member, Phase, RowHash, identifying_columns, lost};
use intact_connectors::journal::fingerprint;
use intact_core::batch::{Batch, Layout};
use intact_core::plan::{Load, Mode};
use intact_core::schema::Table;
use intact_core::value::Cell;
use intact_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::apply::Applier;
use super::follower::Ending;
use super::round::{self, Finder, Round, changes_of, row_hash};

const DELETES_AT_ONCE: usize = 10_000;

/// It is stored.
#[derive(Serialize, Deserialize)]
struct Mark {
    /// In every row's hash, so that a new one makes every row differ.
    seed: String,
    /// A hash of the key's columns, in whose terms the keys are stored.
    keys: String,
    /// The next round starts without the stored hashes, and with `empties` without the target's rows.
    forgets: bool,
    empties: bool,
}

/// `earlier` is its record, if it is loaded again.
pub(super) fn first_mark(table: &Table, load: &Load, earlier: Option<&Member>, seed: &str) -> String {
    let key = identifying_columns(table)
        .into_iter()
        .map(|column| (&table.columns[column].name, &table.columns[column].ty.name));
    let keys = fingerprint(&Vec::from_iter(key));
    // Someone else has written to a table that is stale, so its hashes say nothing.
    let earlier = earlier.map(|member| {
        !matches!(member.phase, Phase::Stale(_))
            && serde_json::from_str::<Mark>(&member.mark).is_ok_and(|mark| mark.keys == keys && !mark.forgets)
    });
    let empties = earlier.map_or(load.mode == Mode::Replace, |is_of_use| !is_of_use);
    serde_json::to_string(&Mark { seed: seed.to_owned(), keys, forgets: earlier != Some(true), empties })
        .unwrap_or_default()
}

/// A row's key as ASCII text, which is stored.
fn write_key(batch: &Batch, row: usize, key: &[usize], out: &mut String) {
    out.clear();
    for values in key.iter().map(|column| &batch.columns[*column]) {
        match values.get(row) {
            None => out.push('-'),
            Some(Cell::Int(int)) => out.push_str(itoa::Buffer::new().format(int)),
            Some(Cell::Float(float)) => out.push_str(itoa::Buffer::new().format(float.to_bits())),
            Some(Cell::Bytes(bytes)) => out.push_str(&hex::encode(bytes)),
        }
        out.push(',');
    }
}

/// `batch` has just the key's columns.
fn read_key(text: &str, batch: &mut Batch) -> Option<()> {
    let mut parts = text.split_terminator(',');
    for values in &mut batch.columns {
        match (parts.next()?, values.layout()) {
            ("-", _) => values.push_null(),
            (part, Layout::Int) => values.push_int(part.parse().ok()?),
            (part, Layout::Float) => values.push_float(f64::from_bits(part.parse().ok()?)),
            (part, Layout::Bytes) => values.push_bytes(&hex::decode(part).ok()?),
        }
    }
    Some(())
}

struct Hasher<'a> {
    key: Vec<usize>,
    seed: &'a str,
    /// The latest row's.
    key_text: String,
    room: Vec<u8>,
}

impl Hasher<'_> {
    fn hash(&mut self, batch: &Batch, row: usize) -> RowHash {
        let halves = |hash: u128| {
            [hash >> 64, hash & u128::from(u64::MAX)].map(|half| u64::try_from(half).unwrap_or(0).cast_signed())
        };
        write_key(batch, row, &self.key, &mut self.key_text);
        let key = halves(xxhash_rust::xxh3::xxh3_128(self.key_text.as_bytes()));
        RowHash { key, row: halves(row_hash(batch, row, self.seed, &mut self.room))[0] }
    }
}

fn has_key(hashes: &[RowHash], hash: &RowHash) -> bool {
    hashes.binary_search_by_key(&hash.key, |own| own.key).is_ok()
}

/// For each table, its stored hashes in order, once they have been read.
struct Reconstructor(Vec<Option<Vec<RowHash>>>);

pub(super) fn follow(applier: &mut Applier<'_>) -> Result<Ending> {
    let tables = applier.spell.loads.len();
    round::follow(applier, Reconstructor(vec![None; tables]))
}

fn remove(applier: &mut Applier<'_>, index: usize, gone: &[RowHash]) -> Result<()> {
    let (spell, table) = (applier.spell, &applier.spell.source.tables[index]);
    let keys = applier.replica.take_hashes(&table.name, gone).map_err(|error| spell.writing(error))?;
    let mut batch = Batch::new(identifying_columns(table).into_iter().map(|column| &table.columns[column].ty.domain));
    keys.iter().try_for_each(|key| read_key(key, &mut batch)).ok_or_else(|| lost("a stored key is damaged"))?;
    applier.take(&changes_of(index, table, Kind::Delete, &batch, &Vec::from_iter(0..keys.len())))
}

impl Finder for Reconstructor {
    const INTERVAL: Duration = Duration::from_secs(10);

    /// A first reading only hashes, so that deletes can come first, and a table that has not changed is read once.
    fn find(&mut self, index: usize, round: &mut Round<'_>, applier: &mut Applier<'_>) -> Result<()> {
        let (spell, table) = (applier.spell, &applier.spell.source.tables[index]);
        let text = applier.state.member(&table.name).map_or("", |member| &member.mark);
        let mut mark: Mark =
            serde_json::from_str(text).map_err(|_| lost(format!("the record of {} is damaged", table.name)))?;
        if std::mem::take(&mut mark.forgets) {
            applier.replica.clear_hashes(&table.name).map_err(|error| spell.writing(error))?;
            let mut changes = Changes::new(0);
            std::mem::take(&mut mark.empties).then(|| changes.push(index, Kind::Truncate, false, Vec::new(), 0));
            applier.take(&changes)?;
            applier.state.change(&table.name, |member| member.mark = serde_json::to_string(&mark).unwrap_or_default());
        }
        let stored = || applier.replica.hashes(&table.name).map_err(|error| spell.writing(error));
        let mut known = self.0[index].take().map_or_else(stored, Ok)?;
        let mut hasher =
            Hasher { key: identifying_columns(table), seed: &mark.seed, key_text: String::new(), room: Vec::new() };
        let mut now = Vec::with_capacity(known.len());
        round.read(table, None, |batch| {
            now.extend((0..batch.rows).map(|row| hasher.hash(batch, row)));
            Ok(())
        })?;
        now.sort_unstable();
        let twice = now.windows(2).find(|pair| pair[0].key == pair[1].key).map(|pair| pair[0].key);
        let gone = Vec::from_iter(known.extract_if(.., |hash| !has_key(&now, hash)));
        gone.chunks(DELETES_AT_ONCE).try_for_each(|gone| remove(applier, index, gone))?;
        if now != known {
            now.clear();
            round.read(table, None, |batch| {
                let (mut rows, mut hashes) = (Vec::new(), Vec::new());
                for row in 0..batch.rows {
                    let hash = hasher.hash(batch, row);
                    if Some(hash.key) == twice {
                        let message =
                            format!("{} has two rows with the key {}", table.name, batch.show_key(table, row));
                        return Err(Error::failed(message).with_help("remove one, or name the whole key with --key"));
                    }
                    if known.binary_search(&hash).is_err() {
                        rows.push(row);
                        hashes.push((hash, hasher.key_text.clone()));
                    }
                }
                applier.take(&changes_of(index, table, Kind::Upsert, batch, &rows))?;
                now.extend(hashes.iter().map(|(hash, _)| *hash));
                applier
                    .replica
                    .store_hashes(&table.name, &hashes, !known.is_empty())
                    .map_err(|error| spell.writing(error))
            })?;
            now.sort_unstable();
            known.retain(|hash| !has_key(&now, hash));
            known.append(&mut now);
            known.sort_unstable();
        }
        self.0[index] = Some(known);
        Ok(())
    }
}
