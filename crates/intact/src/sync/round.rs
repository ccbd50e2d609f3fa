//! What polling and reconstruction share: reading the source again and again, with one commit for each round.

use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use intact_connectors::follow::{Changes, Kind, identifying_columns};
use intact_connectors::source::{Outlet, Part, Reader, Source};
use intact_core::batch::Batch;
use intact_core::schema::Table;
use intact_core::value::Cell;
use intact_core::{Error, Result};

use super::apply::Applier;
use super::follower::{Ending, Spell};
use super::{join, now};
use crate::reading::joined;
use crate::survey::{Opened, open_source};

/// The source at one moment.
pub(super) struct Round<'a> {
    spell: Spell<'a>,
    reader: Box<dyn Reader>,
    /// After the reader, since it holds the snapshot.
    _source: Box<dyn Source>,
    batch_bytes: usize,
}

/// A way of finding changes in rounds.
pub(super) trait Finder {
    /// The time from one round's start to the next one's, unless the pipeline gives another.
    const INTERVAL: Duration;

    /// Comes before the round's moment.
    fn prepare(&mut self, _applier: &mut Applier<'_>) -> Result<()> {
        Ok(())
    }

    fn find(&mut self, table: usize, round: &mut Round<'_>, applier: &mut Applier<'_>) -> Result<()>;
}

pub(super) fn follow<F: Finder>(applier: &mut Applier<'_>, mut finder: F) -> Result<Ending> {
    let spell = applier.spell;
    loop {
        let (started, as_of) = (Instant::now(), now());
        finder.prepare(applier)?;
        let Some(mut round) = Round::open(spell, applier.batch_bytes)? else { return Ok(Ending::Outdated) };
        (0..spell.loads.len())
            .try_for_each(|table| applier.in_any_order(|applier| finder.find(table, &mut round, applier)))?;
        drop(round);
        applier.state.course.as_of = Some(as_of);
        applier.state.course.laps += 1;
        applier.commit()?;
        if applier.is_check_due() && applier.is_target_altered()? {
            return Ok(Ending::Outdated);
        }
        if join::add_foreign_keys(applier)? {
            return Ok(Ending::Loaded);
        }
        if spell.once {
            return Ok(Ending::CaughtUp);
        }
        spell.cancel.sleep(spell.pipeline.interval.unwrap_or(F::INTERVAL).saturating_sub(started.elapsed()))?;
    }
}

impl<'a> Round<'a> {
    /// `None` if the tables are no longer as they were planned.
    fn open(spell: Spell<'a>, batch_bytes: usize) -> Result<Option<Self>> {
        let Opened { mut source, tables, .. } = open_source(spell.pipeline, spell.cancel)?;
        if tables.described != spell.source.described {
            return Ok(None);
        }
        let mut begin = || {
            let reader = source.begin(&tables.tables, spell.pipeline.consistency, 1)?.pop();
            Ok(reader.filter(|_| crate::survey::check_unchanged(&mut *source, &tables.described).is_ok()))
        };
        let reader = begin().map_err(|error| spell.reading(error))?;
        Ok(reader.map(|reader| Self { spell, reader, _source: source, batch_bytes }))
    }

    /// Gives the table's rows to `take`, or just those that meet a condition.
    pub fn read(
        &mut self,
        table: &Table,
        only: Option<&str>,
        mut take: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let (Self { spell, reader, batch_bytes, .. }, (sender, batches)) = (self, sync_channel(0));
        let fresh = || Batch::new(table.columns.iter().map(|column| &column.ty.domain));
        // A reader hands its batches on from within its driver's runtime, where no other driver can wait.
        thread::scope(|scope| {
            let read = scope.spawn(move || {
                let mut exchange = |batch| sender.send(batch).map(|()| fresh()).map_err(|_| Error::interrupted());
                let mut out = Outlet::new(fresh(), false, *batch_bytes, &mut exchange);
                reader.read(table, Part { only, ..Part::default() }, &mut out).and_then(|()| out.flush())
            });
            let taken = batches.into_iter().try_for_each(|batch| spell.cancel.check().and_then(|()| take(&batch)));
            taken.and(joined(read).map_err(|error| spell.reading(error.context(format!("table {}", table.name)))))
        })
    }
}

/// These rows of a batch as changes. For deletes, the batch has just the key's columns.
pub(super) fn changes_of(index: usize, table: &Table, kind: Kind, batch: &Batch, rows: &[usize]) -> Changes {
    let (mut changes, picked) = (Changes::new(0), batch.columns.iter().map(|values| values.pick(rows.iter().copied())));
    let images = changes.images(index, table);
    match kind {
        Kind::Delete => {
            identifying_columns(table).into_iter().zip(picked).for_each(|(at, values)| images.old.columns[at] = values)
        }
        _ => images.new.columns = picked.collect(),
    }
    rows.iter().for_each(|_| changes.push(index, kind, kind == Kind::Delete, Vec::new(), 0));
    changes
}

/// A hash of a row's values as the source has them. Hashes are stored, so it must not drift. `room` is for its work.
pub(super) fn row_hash(batch: &Batch, row: usize, seed: &str, room: &mut Vec<u8>) -> u128 {
    room.clear();
    room.extend_from_slice(seed.as_bytes());
    let mut add = |tag: u8, bytes: &[u8]| {
        room.push(tag);
        room.extend_from_slice(&(bytes.len() as u64).to_le_bytes());
        room.extend_from_slice(bytes);
    };
    for values in &batch.columns {
        match values.get(row) {
            None => add(0, &[]),
            Some(Cell::Int(int)) => add(1, &int.to_le_bytes()),
            Some(Cell::Float(float)) => add(2, &float.to_le_bytes()),
            Some(Cell::Bytes(bytes)) => add(3, bytes),
        }
        if let Ok(flaw) = values.flaws().binary_search_by_key(&row, |flaw| flaw.row) {
            add(4, values.flaws()[flaw].whole.as_bytes());
        }
    }
    xxhash_rust::xxh3::xxh3_128(room)
}
