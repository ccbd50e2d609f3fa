//! Following a source's log: one thread reads it while another applies what was read before.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use intact_connectors::Cancel;
use intact_connectors::follow::{Changes, Followed, Log, PAUSE, Stream};
use intact_core::{Cause, Error, Result};
use parking_lot::Mutex;

use super::apply::Applier;
use super::follower::Ending;
use super::{join, now};
use crate::reading::joined;

/// How often it makes sure that it has caught up, and saves its position even if nothing has changed.
const LAP: Duration = Duration::from_secs(1);
/// A lap that takes this long is through a backlog.
const BEHIND: Duration = Duration::from_millis(200);

struct Parcel {
    changes: Changes,
    /// Set if it is to be committed, which is only at the end of a transaction.
    position: Option<String>,
    /// Set if that is past where the log ended at this time.
    lap: Option<i64>,
}

/// What the applier tells the reader.
#[derive(Default)]
struct Signals {
    committed: Mutex<Option<String>>,
    is_idle: AtomicBool,
    is_over: AtomicBool,
}

pub(super) fn follow(applier: &mut Applier<'_>, log: &mut dyn Log) -> Result<Ending> {
    let (spell, state) = (applier.spell, &applier.state);
    let each = spell.source.tables.iter().zip(&spell.source.described);
    let followed = each
        .filter_map(|(table, described)| Some(Followed { table, described, moment: &state.member(&table.name)?.mark }));
    let position = state.course.position.as_deref().unwrap_or_default();
    let stream =
        log.follow(&state.course.name, position, &Vec::from_iter(followed)).map_err(|error| spell.reading(error))?;
    applier.overlaps = log.overlaps();
    let (signals, (sender, receiver)) = (Signals::default(), sync_channel(0));
    let pace = applier.replica.pace().map(|own| spell.pipeline.interval.unwrap_or(own)).unwrap_or_default();
    let reader = Reader { stream, sender, signals: &signals, cancel: spell.cancel, pace };
    let (changes, once) = (Changes::new(applier.batch_bytes), spell.once);
    let (applied, read) = thread::scope(|scope| {
        let reader = scope.spawn(move || reader.run(changes, once));
        let applied = apply(applier, log, receiver, &signals);
        signals.is_over.store(true, Ordering::SeqCst);
        (applied, joined(reader))
    });
    match applied {
        Ok(Some(ending)) => Ok(ending),
        Ok(None) => Err(spell.reading(read.err().unwrap_or_else(Error::interrupted))),
        // A change may not fit only since its table has just been altered.
        Err(error) if error.cause() != Cause::Passing && is_outdated(applier, log).unwrap_or(false) => {
            Ok(Ending::Outdated)
        }
        Err(error) => Err(error),
    }
}

/// Whether a table has changed in a way that the log leaves out.
fn is_outdated(applier: &Applier<'_>, log: &mut dyn Log) -> Result<bool> {
    let (tables, state) = (Vec::from_iter(&applier.spell.source.tables), &applier.state);
    let stamps = log.stamps(&state.course.name, &tables).map_err(|error| applier.spell.reading(error))?;
    Ok(tables
        .iter()
        .zip(&stamps)
        .any(|(table, now)| state.member(&table.name).is_some_and(|own| own.stamp.is_outdated_by(now))))
}

/// `None` if the reader has failed.
fn apply(
    applier: &mut Applier<'_>,
    log: &mut dyn Log,
    parcels: Receiver<Parcel>,
    signals: &Signals,
) -> Result<Option<Ending>> {
    let spell = applier.spell;
    signals.is_idle.store(true, Ordering::Relaxed);
    for Parcel { changes, position, lap } in parcels {
        applier.take(&changes)?;
        changes.stale.iter().for_each(|(table, reason)| applier.outdate(*table, reason));
        if position.is_some() {
            let course = &mut applier.state.course;
            course.position.clone_from(&position);
            // The target is not up to date while a table waits to be loaded again.
            if !applier.has_stale {
                course.as_of = course.as_of.max(lap.or(changes.committed.map(|time| time.min(now()))));
                course.laps += u64::from(lap.is_some());
            }
            applier.commit()?;
            *signals.committed.lock() = position;
        }
        match lap {
            Some(_) if applier.has_stale => return Ok(Some(Ending::Outdated)),
            Some(_) if applier.is_check_due() && (is_outdated(applier, log)? || applier.is_target_altered()?) => {
                return Ok(Some(Ending::Outdated));
            }
            Some(_) if join::add_foreign_keys(applier)? => return Ok(Some(Ending::Loaded)),
            Some(_) if spell.once => return Ok(Some(Ending::CaughtUp)),
            _ => signals.is_idle.store(true, Ordering::Relaxed),
        }
    }
    Ok(None)
}

struct Reader<'a> {
    stream: Box<dyn Stream>,
    sender: SyncSender<Parcel>,
    signals: &'a Signals,
    cancel: &'a Cancel,
    /// The least time from one commit to the next.
    pace: Duration,
}

impl Reader<'_> {
    /// Says whether to go on.
    fn attend(&mut self) -> Result<bool> {
        let is_over = self.signals.is_over.load(Ordering::SeqCst);
        let committed = self.signals.committed.lock().take();
        self.cancel.check().and_then(|()| self.stream.confirm(committed.as_deref())).map(|()| !is_over)
    }

    fn hand_over(&mut self, mut parcel: Parcel) -> Result<()> {
        self.signals.is_idle.store(false, Ordering::Relaxed);
        loop {
            match self.sender.try_send(parcel) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Full(back)) => parcel = back,
                Err(TrySendError::Disconnected(_)) => return self.attend().and(Err(Error::interrupted())),
            }
            self.attend()?;
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// While the applier is busy, transactions gather. Behind a backlog, many parcels go into each commit: a server then
    /// tidies each page once for all of their changes.
    fn run(mut self, mut changes: Changes, once: bool) -> Result<()> {
        let (mut aimed, mut lapped) = (None::<(i64, Instant)>, None::<Instant>);
        let (mut committed, mut has_uncommitted) = (Instant::now(), false);
        while self.attend()? {
            if aimed.is_none() && lapped.is_none_or(|lapped| lapped.elapsed() >= LAP.max(self.pace)) {
                aimed = Some((now(), Instant::now()));
                self.stream.aim(once)?;
            }
            self.stream.fill(&mut changes)?;
            let (is_between, time) = (self.stream.is_between_transactions(), Instant::now());
            let lap = aimed.take_if(|_| is_between && self.stream.has_arrived()).map(|(time, _)| time);
            let is_behind = aimed.is_some_and(|(_, aimed)| time - aimed >= BEHIND);
            let is_awaited = !is_behind && self.signals.is_idle.load(Ordering::Relaxed);
            let is_due = (has_uncommitted || !changes.is_empty())
                && time - committed >= self.pace.max(if is_awaited { PAUSE } else { LAP });
            let commits = is_between && (lap.is_some() || is_due);
            if commits || changes.is_full() {
                let position = commits.then(|| self.stream.position());
                self.hand_over(Parcel { changes: changes.take(), position, lap })?;
                (committed, has_uncommitted) = if commits { (Instant::now(), false) } else { (committed, true) };
                lapped = lap.map(|_| committed).or(lapped);
            }
        }
        Ok(())
    }
}
