//! Comparing one table, in whatever order each side gives its rows.
//!
//! The first reading sums the rows' hashes into buckets by key. If any sums differ, a second one spills just the rows of
//! those buckets, in parts that each fit in memory, and pairs them up.

use std::collections::HashMap;
use std::thread;

use intact_core::Result;
use intact_core::batch::Batch;
use intact_core::plan::Load;
use intact_core::value::{self, Cell};
use parking_lot::Mutex;

use super::lag::Suspects;
use super::repair::Repairs;
use super::report::{ColumnDifference, Difference, DifferenceKind, KeyPart, TableVerification};
use super::side::{Hasher, Hashes, Side, Value, write_identity};
use super::spill::{Row, Spill, SpillReader};
use super::{Extra, VerifyOptions};
use crate::Progress;
use crate::reading::{Reading, joined};

const BUCKETS: usize = 1 << 14;
const ROWS_IN_MEMORY: u64 = 250_000;
/// Each is an open file.
const MOST_PARTS: u64 = 500;
/// What is shown of a long value before its first difference.
const LEAD_BYTES: usize = 40;

/// A side, with its readers and its table's index among theirs.
pub(super) type Readable<'a> = (&'a mut Reading, usize, &'a Side);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Bucket {
    rows: u64,
    sum: u128,
}

fn bucket_of(hashes: Hashes) -> usize {
    usize::try_from(hashes.key % BUCKETS as u128).unwrap_or(0)
}

/// Runs `read` on the source and on the target at once.
fn on_both<T: Send>(
    [source, target]: &mut [Readable<'_>; 2],
    read: impl Fn(&mut Readable<'_>, bool) -> Result<T> + Sync,
) -> Result<[T; 2]> {
    thread::scope(|scope| {
        let of_target = scope.spawn(|| read(target, false));
        Ok([read(source, true)?, joined(of_target)?])
    })
}

/// The side's buckets, and how many of its values an accepted loss changes.
fn sum(
    (reading, index, side): &mut Readable<'_>,
    load: &Load,
    count: impl Fn(u64) + Sync,
) -> Result<(Vec<Bucket>, u64)> {
    let add = |bucket: &mut Bucket, rows, sum| {
        *bucket = Bucket { rows: bucket.rows + rows, sum: bucket.sum.wrapping_add(sum) }
    };
    let by_thread = reading.fold(
        *index,
        &side.table,
        || (Hasher::new(side, load), vec![Bucket::default(); BUCKETS]),
        |(hasher, buckets), batch| {
            count(batch.rows as u64);
            hasher.rows(batch, |hashes, _| {
                add(&mut buckets[bucket_of(hashes)], 1, hashes.row);
                Ok(())
            })
        },
    )?;
    let mut all = vec![Bucket::default(); BUCKETS];
    by_thread
        .iter()
        .for_each(|(_, buckets)| all.iter_mut().zip(buckets).for_each(|(all, own)| add(all, own.rows, own.sum)));
    Ok((all, by_thread.iter().map(|(hasher, _)| hasher.accepted()).sum()))
}

pub(super) struct Comparison<'a> {
    pub load: &'a Load,
    pub options: &'a VerifyOptions,
    pub report: &'a mut TableVerification,
    pub repairs: Option<&'a mut Repairs>,
    /// Set beside a running sync.
    pub suspects: Option<&'a mut Suspects>,
    pub progress: &'a (dyn Fn(Progress<'_>) + Sync),
}

impl Comparison<'_> {
    pub fn run(mut self, mut sides: [Readable<'_>; 2]) -> Result<()> {
        let (load, table, progress) = (self.load, &self.report.source, self.progress);
        let count = |rows, is_source| {
            if is_source {
                progress(Progress::Read { table, rows });
            }
        };
        let [(ours, accepted), (theirs, _)] =
            on_both(&mut sides, |side, is_source| sum(side, load, |rows| count(rows, is_source)))?;
        (self.report.rows, self.report.accepted) = (ours.iter().map(|bucket| bucket.rows).sum(), accepted);
        let suspects: u64 = ours
            .iter()
            .zip(&theirs)
            .filter(|(ours, theirs)| ours != theirs)
            .map(|(ours, theirs)| ours.rows + theirs.rows)
            .sum();
        if suspects == 0 {
            return Ok(());
        }
        let parts = (0..suspects.div_ceil(ROWS_IN_MEMORY).min(MOST_PARTS))
            .map(|_| Spill::new().map(Mutex::new))
            .collect::<Result<Vec<_>>>()?;
        on_both(&mut sides, |(reading, index, side), is_sources| {
            let spill = |hasher: &mut Hasher<'_>, batch: &Batch| {
                hasher.rows(batch, |hashes, value| match bucket_of(hashes) {
                    bucket if ours[bucket] == theirs[bucket] => Ok(()),
                    bucket => parts[bucket % parts.len()].lock().push(&Row::new(
                        hashes,
                        is_sources,
                        (0..load.columns.len()).map(value),
                    )),
                })
            };
            reading.fold(*index, &side.table, || Hasher::new(side, load), spill).map(drop)
        })?;
        parts.into_iter().try_for_each(|part| self.pair(&mut part.into_inner().into_reader()?))?;
        self.report.differences.sort();
        Ok(())
    }

    fn pair(&mut self, part: &mut SpillReader) -> Result<()> {
        // For each distinct row, how many more of it the source has, and where one of them lies.
        let (mut surplus, mut offset) = (HashMap::<Hashes, (i64, u64)>::new(), 0);
        while let Some(row) = part.next()? {
            surplus.entry(row.hashes).or_insert((0, offset)).0 += if row.is_sources { 1 } else { -1 };
            offset += row.size() as u64;
        }
        let mut left: Vec<_> = surplus.into_iter().filter(|(_, (count, _))| *count != 0).collect();
        left.sort_unstable();
        for same_key in left.chunk_by(|a, b| a.0.key == b.0.key) {
            let of = |sign: i64| {
                same_key
                    .iter()
                    .flat_map(move |(hashes, (count, offset))| (0..count * sign).map(move |_| (hashes.row, *offset)))
            };
            let (mut ours, mut theirs) = (of(1), of(-1));
            while let pair @ ((Some(_), _) | (_, Some(_))) = (ours.next(), theirs.next()) {
                let [source, target] = <[_; 2]>::from(pair).map(|side| side.map_or(0, |(hash, _)| hash));
                match self.suspects.as_mut().is_none_or(|suspects| suspects.admit(source ^ target.rotate_left(1))) {
                    true => self.note(part, (pair.0.map(|(_, offset)| offset), pair.1.map(|(_, offset)| offset)))?,
                    false => self.report.lagging += 1,
                }
            }
        }
        Ok(())
    }

    /// `pair` has where the source's row lies, and the target's.
    fn note(&mut self, part: &mut SpillReader, pair: (Option<u64>, Option<u64>)) -> Result<()> {
        let (kind, count) = match pair {
            (Some(_), Some(_)) => (DifferenceKind::Changed, &mut self.report.changed),
            (Some(_), None) => (DifferenceKind::Missing, &mut self.report.missing),
            _ if self.options.extra == Extra::Expected => return Ok(()),
            _ => (DifferenceKind::Extra, &mut self.report.extra),
        };
        *count += 1;
        let is_listed = self.report.differences.len() < self.options.limit;
        let rows = [pair.0, pair.1].into_iter().flatten().filter(|_| is_listed || self.repairs.is_some());
        let rows = rows.map(|offset| part.at(offset)).collect::<Result<Vec<Row>>>()?;
        if let Some((repairs, row)) = self.repairs.as_mut().zip(rows.first()) {
            repairs.add(self.load, kind, row)?;
        }
        self.report.differences.extend(is_listed.then(|| difference(self.load, kind, &rows)));
        Ok(())
    }
}

pub(super) fn key_of(load: &Load, row: &Row) -> Vec<KeyPart> {
    let values: Vec<Value<'_>> = row.values().collect();
    let columns: Vec<usize> = if load.key.is_empty() { (0..values.len()).collect() } else { load.key.clone() };
    let part = |index: usize| KeyPart {
        column: load.columns[index].name.clone(),
        value: values[index].map_or_else(str::to_owned, |cell| value::show(&load.columns[index].domain, cell)),
    };
    columns.into_iter().map(part).collect()
}

fn difference(load: &Load, kind: DifferenceKind, rows: &[Row]) -> Difference {
    let mut columns = Vec::new();
    if let [ours, theirs] = rows {
        for (column, values) in load.columns.iter().zip(ours.values().zip(theirs.values())) {
            let values = <[Value<'_>; 2]>::from(values);
            let [a, b] = values.map(|value| {
                let mut bytes = Vec::new();
                write_identity(&column.domain, value, &mut bytes);
                bytes
            });
            let alike = match values {
                [Ok(Some(Cell::Bytes(a))), Ok(Some(Cell::Bytes(b)))] => {
                    a.iter().zip(b).take_while(|(a, b)| a == b).count()
                }
                _ => 0,
            };
            let [source, target] = values.map(|value| {
                value.map_or_else(str::to_owned, |cell| {
                    value::show_from(&column.domain, cell, alike.saturating_sub(LEAD_BYTES))
                })
            });
            columns.extend((a != b).then(|| ColumnDifference { column: column.name.clone(), source, target }));
        }
    }
    Difference { kind, key: rows.first().map(|row| key_of(load, row)).unwrap_or_default(), columns }
}
