//! Moving the rows. Workers take parts of tables; each reads a part once, while a thread for each target writes it.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use intact_connectors::journal::{Shard, Standing, Tally, boundary};
use intact_connectors::source::{Outlet, Part, Reader, Split};
use intact_connectors::target::{Session, Staged, Target};
use intact_connectors::{Cancel, Wire};
use intact_core::batch::Batch;
use intact_core::plan::{Load, LoadColumn};
use intact_core::schema::{Column, Table, TableName};
use intact_core::{Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::Progress;
use crate::feed::{Feed, Message};
use crate::memory::{Pauses, Ration};
use crate::pipeline::Limits;
use crate::rejects::{self, Aside, Rejects, Whole};

pub(crate) struct Destination<'a> {
    pub target: &'a dyn Target,
    /// One for each source table.
    pub loads: &'a [Load],
    pub label: &'a str,
}

impl Destination<'_> {
    pub fn failed(&self, error: Error) -> Error {
        error.context(format!("cannot write to {}", self.label))
    }
}

/// What has been copied of one table.
#[derive(Debug, Default)]
pub(crate) struct Copied {
    pub dropped: u64,
    pub time: Duration,
    pub targets: Vec<Landed>,
}

/// What one target has of a table.
#[derive(Debug, Default)]
pub(crate) struct Landed {
    pub tally: Tally,
    /// The rows that it had from earlier runs.
    pub resumed: u64,
    /// The file with the rows that were set aside.
    pub rejects: Option<std::path::PathBuf>,
}

/// What the workers of a copy share, and what must be known of it also if it fails.
#[derive(Default)]
pub(crate) struct Trail {
    /// The rows that are committed, over all targets.
    pub rows: AtomicU64,
    /// The tables whose staged rows a target has turned down as a whole.
    pub spoiled: Mutex<Vec<TableName>>,
    /// Set if rows are set aside.
    pub rejects: Option<Rejects>,
    /// The moment of the source that a shard or a sync's load reads.
    pub moment: std::sync::OnceLock<String>,
}

pub(crate) struct Job<'a> {
    index: usize,
    table: &'a Table,
    pub split: Split,
    /// One for each target.
    pub standings: Vec<Standing>,
    /// Set if rows pass through undecoded.
    wire: Option<Wire>,
    state: Mutex<JobState>,
    /// Held while a part is copied, where parts must take turns.
    turn: Mutex<()>,
}

#[derive(Default)]
struct JobState {
    /// Set once the table is staged.
    started: Option<Instant>,
    parts_left: usize,
    copied: Copied,
}

impl<'a> Job<'a> {
    pub fn new(
        index: usize,
        table: &'a Table,
        split: Split,
        wire: Option<Wire>,
        destinations: &[Destination<'_>],
    ) -> Self {
        let takes = |wire, destination: &Destination<'_>| {
            let load = &destination.loads[index];
            let unchanged = |(from, to): (&Column, &LoadColumn)| {
                from.ty.name == to.ty.name
                    && from.ty.domain == to.domain
                    && to.conversion.is_identity()
                    && to.conversion.risks().is_empty()
            };
            destination.target.wire(load) == Some(wire)
                && table.columns.len() == load.columns.len()
                && table.columns.iter().zip(&load.columns).all(unchanged)
        };
        let wire = wire.filter(|wire| destinations.iter().all(|destination| takes(*wire, destination)));
        Self { index, table, split, standings: Vec::new(), wire, state: Mutex::default(), turn: Mutex::default() }
    }

    /// Set if it is only a shard's share of the table.
    pub fn shard(&self) -> Option<Shard> {
        self.standings.first()?.record.head.shard()
    }

    fn lacks(&self, target: usize, part: usize) -> bool {
        let record = &self.standings[target].record;
        !record.is_whole()
            && !record.parts.contains_key(&part)
            && self.shard().is_none_or(|shard| shard.has(self.index + part))
    }

    fn is_lacked(&self, part: usize) -> bool {
        (0..self.standings.len()).any(|target| self.lacks(target, part))
    }

    /// Says where the table stands, and gives its parts that are left. One stands in for none, so that it is finished.
    fn announce(&self, trail: &Trail, progress: &dyn Fn(Progress<'_>)) -> Vec<usize> {
        let (table, mut state) = (&self.table.name, self.state.lock());
        let landed = |standing: &Standing| {
            let tally = standing.record.tally();
            Landed { resumed: tally.rows, tally, rejects: None }
        };
        state.copied.targets = self.standings.iter().map(landed).collect();
        state.copied.dropped = self.table.dropped.as_ref().map_or(0, |dropped| dropped.count);
        let resumed = || state.copied.targets.iter().map(|landed| landed.resumed);
        trail.rows.fetch_add(resumed().sum(), Ordering::Relaxed);
        trail.rejects.iter().for_each(|it| _ = it.admit(state.copied.targets.iter().map(|it| it.tally.rejected).sum()));
        let rows = resumed().min().unwrap_or(0);
        progress(Progress::Queued { table, rows: self.split.rows.map(|all| all.saturating_sub(rows)) });
        for Standing { record, restarted } in &self.standings {
            restarted.iter().for_each(|reason| progress(Progress::Restarted { table, reason }));
            if !record.parts.is_empty() && !record.is_placed {
                progress(Progress::Resumed { table, rows: record.tally().rows });
            }
        }
        let mut parts: Vec<usize> = (0..self.split.cuts.count()).filter(|part| self.is_lacked(*part)).collect();
        parts.extend((parts.is_empty() && self.shard().is_none()).then_some(0));
        state.parts_left = parts.len();
        parts
    }
}

pub(crate) fn run(
    jobs: &[Job<'_>],
    readers: Vec<Box<dyn Reader>>,
    destinations: &[Destination<'_>],
    limits: Limits,
    cancel: &Cancel,
    trail: &Trail,
    progress: &(dyn Fn(Progress<'_>) + Sync),
) -> Result<Vec<Copied>> {
    let mut parts: Vec<(&Job<'_>, usize)> =
        jobs.iter().flat_map(|job| job.announce(trail, progress).into_iter().map(move |part| (job, part))).collect();
    // The largest go first, so that no worker is left alone with one at the end.
    parts.sort_by_key(|(job, _)| Reverse(job.split.rows));
    let workers = limits.jobs.min(parts.len()).max(1);
    let pauses = match &readers[..] {
        _ if destinations.iter().any(|destination| destination.target.pauses_between_batches()) => Pauses::InWriting,
        [reader, _, ..] if reader.another().is_some() => Pauses::InReading,
        _ => Pauses::None,
    };
    let crew = Crew {
        destinations,
        parts: Mutex::new(parts.into()),
        readers: Mutex::new(readers),
        reader_freed: Condvar::new(),
        ration: Ration::new(limits, workers, destinations.len(), pauses),
        failure: Mutex::new(None),
        cancel,
        trail,
        progress,
    };
    thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(|| crew.attempt(|| crew.work())))));
    match crew.failure.into_inner() {
        Some(error) => Err(error),
        None => Ok(jobs.iter().map(|job| std::mem::take(&mut job.state.lock().copied)).collect()),
    }
}

struct Crew<'a> {
    destinations: &'a [Destination<'a>],
    parts: Mutex<VecDeque<(&'a Job<'a>, usize)>>,
    /// There may be fewer than workers. One is held only while it reads, so commits and keys overlap the next read.
    readers: Mutex<Vec<Box<dyn Reader>>>,
    reader_freed: Condvar,
    ration: Ration,
    failure: Mutex<Option<Error>>,
    cancel: &'a Cancel,
    trail: &'a Trail,
    progress: &'a (dyn Fn(Progress<'_>) + Sync),
}

impl Crew<'_> {
    /// The first failure is the run's, and stops everything else. Later ones are only its echoes.
    fn attempt<T>(&self, step: impl FnOnce() -> Result<T>) -> Option<T> {
        let bug = |panic: Box<dyn std::any::Any + Send>| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::failed(format!("internal error: {}", text.unwrap_or_default()))
                .with_help("this is a bug in Intact; please report it"))
        };
        let failed = |error| {
            self.failure.lock().get_or_insert(error);
            self.cancel.cancel();
        };
        catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(bug).map_err(failed).ok()
    }

    fn work(&self) -> Result<()> {
        let mut sessions = Vec::new();
        for destination in self.destinations {
            sessions.push(
                destination.target.session(self.ration.session_bytes).map_err(|error| destination.failed(error))?,
            );
        }
        while let Some((job, part)) = { self.parts.lock().pop_front() } {
            self.cancel.check()?;
            self.stage(job, &mut sessions)?;
            if job.is_lacked(part) {
                self.copy_part(job, part, &mut sessions).ok_or_else(Error::interrupted)?;
            }
            let mut state = job.state.lock();
            state.parts_left -= 1;
            if state.parts_left == 0 {
                self.on_each_target(job, &mut sessions, |target, session, load| {
                    if job.shard().is_some() {
                        return Ok(());
                    }
                    let (record, tally) = (&job.standings[target].record, &mut state.copied.targets[target].tally);
                    let (rejects, to) = (self.trail.rejects.as_ref(), (target, self.destinations[target].target));
                    let finish = |staged: &[Staged<'_>]| staged.iter().try_for_each(|staged| session.finish(*staged));
                    rejects::place(rejects, to, &mut [Whole { load, record, tally }], finish).inspect_err(|_| {
                        self.trail.spoiled.lock().extend((!self.cancel.is_cancelled()).then(|| load.name.clone()))
                    })
                })?;
                boundary("table-finished");
                state.copied.time = state.started.map(|started| started.elapsed()).unwrap_or_default();
                (self.progress)(Progress::Finished {
                    table: &job.table.name,
                    rows: state.copied.targets.iter().map(|landed| landed.tally.rows).max().unwrap_or(0),
                });
            }
        }
        Ok(())
    }

    /// Leaves out the targets in which the table is in place.
    fn on_each_target(
        &self,
        job: &Job<'_>,
        sessions: &mut [Box<dyn Session + '_>],
        mut step: impl FnMut(usize, &mut dyn Session, &Load) -> Result<()>,
    ) -> Result<()> {
        let each = self.destinations.iter().zip(sessions).enumerate();
        each.filter(|(target, _)| !job.standings[*target].record.is_placed).try_for_each(
            |(target, (destination, session))| {
                let load = &destination.loads[job.index];
                step(target, &mut **session, load)
                    .map_err(|error| destination.failed(error.context(format!("table {}", load.name))))
            },
        )
    }

    fn stage(&self, job: &Job<'_>, sessions: &mut [Box<dyn Session + '_>]) -> Result<()> {
        let mut state = job.state.lock();
        if state.started.is_none() {
            state.started = Some(Instant::now());
            (self.progress)(Progress::Started { table: &job.table.name });
            // The failure is noted before the lock is given up, so that it comes before its echoes.
            self.attempt(|| self.on_each_target(job, sessions, |_, session, load| session.stage(load)));
            boundary("staged");
        }
        self.cancel.check()
    }

    /// Gives the part to each target that lacks it. `None` once a failure has been noted.
    fn copy_part(&self, job: &Job<'_>, part: usize, sessions: &mut [Box<dyn Session + '_>]) -> Option<()> {
        let rejects = self.trail.rejects.as_ref();
        let locks_keys = |to: &Destination<'_>| to.target.locks_keys() && !to.loads[job.index].key.is_empty();
        let _turn = (rejects.is_some() && self.destinations.iter().any(locks_keys)).then(|| job.turn.lock());
        let mut reader = {
            let mut readers = self.readers.lock();
            self.reader_freed.wait_while(&mut readers, |readers| readers.is_empty());
            readers.pop()?
        };
        thread::scope(|scope| {
            let (mut senders, mut writers) = (Vec::new(), Vec::new());
            let each = self.destinations.iter().zip(sessions).enumerate();
            for (target, (destination, session)) in each.filter(|(target, _)| job.lacks(*target, part)) {
                let (sender, receiver) = sync_channel(self.ration.queue);
                senders.push(sender);
                writers.push(scope.spawn(move || {
                    let (load, record) = (&destination.loads[job.index], &job.standings[target].record);
                    let aside = rejects.map(|rejects| Aside::new(rejects, job.table, load, record, part));
                    let mut feed =
                        Feed::new(job.table, load, job.wire.is_some(), receiver, aside, self.trail.moment.get());
                    let tally = self.attempt(|| feed.write_to(&mut **session, part, destination))?;
                    self.trail.rows.fetch_add(tally.rows, Ordering::Relaxed);
                    job.state.lock().copied.targets[target].tally.add(&tally);
                    boundary("part-committed");
                    Some(())
                }));
            }
            let read = self.attempt(|| self.read(job, job.split.cuts.part(part), &mut *reader, &senders));
            drop(senders);
            self.readers.lock().push(reader);
            self.reader_freed.notify_one();

            writers.into_iter().map(|writer| writer.join().ok().flatten()).fold(read, Option::and)
        })
    }

    fn read(
        &self,
        job: &Job<'_>,
        part: Part<'_>,
        reader: &mut dyn Reader,
        senders: &[SyncSender<Message>],
    ) -> Result<()> {
        let send = |message: Message| {
            senders.iter().try_for_each(|sender| sender.send(message.clone()).map_err(|_| Error::interrupted()))
        };
        let fresh =
            || Batch::new(job.table.columns.iter().filter(|_| job.wire.is_none()).map(|column| &column.ty.domain));
        let mut in_flight = VecDeque::new();
        let mut exchange = |full: Batch| {
            self.cancel.check()?;
            let decoded =
                job.wire.filter(|_| self.ration.is_exceeded_by(full.size)).map(|wire| wire.decode(job.table, &full));
            self.ration.check(job.table, decoded.transpose()?.as_ref().unwrap_or(&full))?;
            (self.progress)(Progress::Read { table: &job.table.name, rows: full.rows as u64 });
            if self.ration.is_large(&full) {
                let (receipt, all_written) = sync_channel(0);
                send(Message::Rows(Arc::new(full))).and_then(|()| send(Message::Receipt(receipt)))?;
                let _ = all_written.recv();
                return Ok(fresh());
            }
            let full = Arc::new(full);
            send(Message::Rows(full.clone()))?;
            in_flight.push_back(full);
            let written = in_flight.pop_front_if(|oldest| Arc::strong_count(oldest) == 1).and_then(Arc::into_inner);
            let mut batch = written.unwrap_or_else(fresh);
            batch.clear();
            Ok(batch)
        };
        let mut outlet = Outlet::new(fresh(), job.wire.is_some(), self.ration.batch_bytes, &mut exchange);
        let read = reader.read(job.table, part, &mut outlet).and_then(|()| outlet.flush());
        read.map_err(|error| error.context(format!("cannot read the table {}", job.table.name)))?;
        send(Message::End)
    }
}
