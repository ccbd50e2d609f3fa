//! Moving the rows. Workers take parts of tables; each reads a part once, while a thread for each target writes it.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use intact_connectors::Cancel;
use intact_connectors::source::{Outlet, Part, Reader, Source, Split};
use intact_connectors::target::{Session, Staged, Target, expect_rows};
use intact_core::batch::Batch;
use intact_core::plan::{Load, LoadColumn};
use intact_core::schema::{Column, Table};
use intact_core::{Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::Progress;
use crate::feed::{Feed, Message};
use crate::pipeline::Limits;

/// Batches that may wait between a reader and a writer.
const QUEUE: usize = 2;
/// A batch should stay in the processor's cache, and still be worth a statement.
const BATCH_BYTES: std::ops::RangeInclusive<usize> = 16 << 10..=1 << 20;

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
    pub rows: u64,
    pub dropped: u64,
    pub time: Duration,
    /// By target and column.
    pub changed: Vec<Vec<u64>>,
}

pub(crate) struct Job<'a> {
    index: usize,
    table: &'a Table,
    split: Split,
    /// Rows pass through undecoded.
    raw: bool,
    state: Mutex<JobState>,
}

#[derive(Default)]
struct JobState {
    /// Set once the table is staged.
    started: Option<Instant>,
    parts_done: usize,
    copied: Copied,
}

pub(crate) fn jobs<'a>(
    source: &mut dyn Source,
    tables: &'a [Table],
    destinations: &[Destination<'_>],
    readers: usize,
) -> Result<Vec<Job<'a>>> {
    let parts = if destinations.iter().any(|to| to.target.keeps_order()) { 1 } else { readers };
    let job = |(index, table): (usize, &'a Table)| {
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
        let raw =
            source.wire(table).is_some_and(|wire| destinations.iter().all(|destination| takes(wire, destination)));
        Ok(Job { index, table, split: source.split(table, parts)?, raw, state: Mutex::default() })
    };
    tables.iter().enumerate().map(job).collect()
}

pub(crate) fn run(
    jobs: Vec<Job<'_>>,
    readers: Vec<Box<dyn Reader>>,
    destinations: &[Destination<'_>],
    limits: Limits,
    cancel: &Cancel,
    progress: &(dyn Fn(Progress<'_>) + Sync),
) -> Result<Vec<Copied>> {
    jobs.iter().for_each(|job| progress(Progress::Queued { table: &job.table.name, rows: job.split.rows }));
    // The largest go first, so that no worker is left alone with one at the end.
    let mut parts: Vec<(&Job<'_>, usize)> =
        jobs.iter().flat_map(|job| (0..job.split.parts.len()).map(move |part| (job, part))).collect();
    parts.sort_by_key(|(job, _)| Reverse(job.split.rows));
    let workers = limits.jobs.min(parts.len()).max(1);
    // Half the memory is for batches and half for what writers hold back; a growing buffer can take twice its contents.
    let share = limits.memory / 4 / workers;
    let batches = QUEUE + 2 + 2 * destinations.len();
    let crew = Crew {
        destinations,
        parts: Mutex::new(parts.into()),
        readers: Mutex::new(readers),
        reader_freed: Condvar::new(),
        batch_bytes: (share / batches).clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end()),
        session_bytes: share / destinations.len(),
        failure: Mutex::new(None),
        cancel,
        progress,
    };
    thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(|| crew.attempt(|| crew.work())))));
    match crew.failure.into_inner() {
        Some(error) => Err(error),
        None => Ok(jobs.into_iter().map(|job| job.state.into_inner().copied).collect()),
    }
}

struct Crew<'a> {
    destinations: &'a [Destination<'a>],
    parts: Mutex<VecDeque<(&'a Job<'a>, usize)>>,
    /// There may be fewer than workers. One is held only while it reads, so commits and keys overlap the next read.
    readers: Mutex<Vec<Box<dyn Reader>>>,
    reader_freed: Condvar,
    batch_bytes: usize,
    session_bytes: usize,
    failure: Mutex<Option<Error>>,
    cancel: &'a Cancel,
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
            sessions.push(destination.target.session(self.session_bytes).map_err(|error| destination.failed(error))?);
        }
        while let Some((job, part)) = { self.parts.lock().pop_front() } {
            self.cancel.check()?;
            self.stage(job, &mut sessions)?;
            let (rows, changed) = self.copy_part(job, part, &mut sessions).ok_or_else(Error::interrupted)?;
            let mut state = job.state.lock();
            state.copied.rows += rows;
            state
                .copied
                .changed
                .iter_mut()
                .flatten()
                .zip(changed.iter().flatten())
                .for_each(|(sum, more)| *sum += more);
            state.parts_done += 1;
            if state.parts_done == job.split.parts.len() {
                let rows = state.copied.rows;
                self.on_each_target(job, &mut sessions, |session, load| session.finish(Staged { load, rows }))?;
                state.copied.time = state.started.map(|started| started.elapsed()).unwrap_or_default();
                (self.progress)(Progress::Finished { table: &job.table.name, rows });
            }
        }
        Ok(())
    }

    fn on_each_target(
        &self,
        job: &Job<'_>,
        sessions: &mut [Box<dyn Session + '_>],
        step: impl Fn(&mut dyn Session, &Load) -> Result<()>,
    ) -> Result<()> {
        self.destinations.iter().zip(sessions).try_for_each(|(destination, session)| {
            let load = &destination.loads[job.index];
            step(&mut **session, load)
                .map_err(|error| destination.failed(error.context(format!("table {}", load.name))))
        })
    }

    fn stage(&self, job: &Job<'_>, sessions: &mut [Box<dyn Session + '_>]) -> Result<()> {
        let mut state = job.state.lock();
        if state.started.is_none() {
            state.started = Some(Instant::now());
            state.copied.dropped = job.table.dropped.as_ref().map_or(0, |dropped| dropped.count);
            state.copied.changed =
                self.destinations.iter().map(|to| vec![0; to.loads[job.index].columns.len()]).collect();
            (self.progress)(Progress::Started { table: &job.table.name });
            // The failure is noted before the lock is given up, so that it comes before its echoes.
            self.attempt(|| self.on_each_target(job, sessions, |session, load| session.stage(load)));
        }
        self.cancel.check()
    }

    /// The rows, and the changed values by target and column. `None` once a failure has been noted.
    fn copy_part(
        &self,
        job: &Job<'_>,
        part: usize,
        sessions: &mut [Box<dyn Session + '_>],
    ) -> Option<(u64, Vec<Vec<u64>>)> {
        let mut reader = {
            let mut readers = self.readers.lock();
            self.reader_freed.wait_while(&mut readers, |readers| readers.is_empty());
            readers.pop()?
        };
        thread::scope(|scope| {
            let (mut senders, mut writers) = (Vec::new(), Vec::new());
            for (destination, session) in self.destinations.iter().zip(sessions) {
                let (sender, receiver) = sync_channel(QUEUE);
                senders.push(sender);
                writers.push(scope.spawn(move || {
                    let mut feed = Feed::new(job.table, &destination.loads[job.index], job.raw, receiver);
                    self.attempt(|| feed.write_to(&mut **session, part, destination))
                        .map(|taken| (taken, feed.changed()))
                }));
            }
            let rows = self.attempt(|| self.read(job, job.split.parts[part], &mut *reader, &senders));
            drop(senders);
            self.readers.lock().push(reader);
            self.reader_freed.notify_one();

            let written: Vec<_> = writers.into_iter().map(|writer| writer.join().ok().flatten()).collect();
            let (taken, changed): (Vec<u64>, _) = written.into_iter().collect::<Option<_>>()?;
            let rows = rows?;
            self.attempt(|| {
                taken
                    .iter()
                    .try_for_each(|taken| expect_rows(rows, *taken))
                    .map_err(|error| error.context(&job.table.name))
            })?;
            Some((rows, changed))
        })
    }

    fn read(&self, job: &Job<'_>, part: Part, reader: &mut dyn Reader, senders: &[SyncSender<Message>]) -> Result<u64> {
        let send = |message: Message| {
            senders.iter().try_for_each(|sender| sender.send(message.clone()).map_err(|_| Error::interrupted()))
        };
        let fresh = || Batch::new(job.table.columns.iter().filter(|_| !job.raw).map(|column| &column.ty.domain));
        let (mut rows, mut in_flight) = (0, VecDeque::new());
        let mut exchange = |full: Batch| {
            self.cancel.check()?;
            rows += full.rows as u64;
            (self.progress)(Progress::Read { table: &job.table.name, rows: full.rows as u64 });
            let full = Arc::new(full);
            send(Message::Rows(full.clone()))?;
            in_flight.push_back(full);
            let written = in_flight.pop_front_if(|oldest| Arc::strong_count(oldest) == 1).and_then(Arc::into_inner);
            let mut batch = written.unwrap_or_else(fresh);
            batch.clear();
            Ok(batch)
        };
        let mut outlet = Outlet::new(fresh(), job.raw, self.batch_bytes, &mut exchange);
        let read = reader.read(job.table, part, &mut outlet).and_then(|()| outlet.flush());
        read.map_err(|error| error.context(format!("cannot read the table {}", job.table.name)))?;
        send(Message::End).map(|()| rows)
    }
}
