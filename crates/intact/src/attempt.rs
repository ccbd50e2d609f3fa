//! One try at a copy, on one set of connections, and what it leaves for the next if it fails.

use std::collections::HashSet;
use std::time::Instant;

use intact_connectors::Cancel;
use intact_connectors::journal::{Departure, Head, Record, boundary};
use intact_connectors::source::{Grain, Lasting, Source};
use intact_connectors::target::Target;
use intact_core::dialect;
use intact_core::plan::{Mode, Plan, Planned, Remedy, SourceTables};
use intact_core::{Cause, Error, ErrorKind, Result};

use crate::copy::{self, Copied, Destination, Job, Trail};
use crate::pipeline::Limits;
use crate::rejects::{self, Rejects, Whole};
use crate::shard::Pact;
use crate::survey::{Survey, check_unchanged, in_context};
use crate::{Pipeline, Progress, ShardSummary, Summary, resume};
use intact_connectors::piles;

/// After a fault in the data, staged rows are kept only from this many on, or if the table is in parts.
const WORTH_KEEPING: u64 = 100_000;

pub(crate) struct Stop {
    /// The caller's token.
    pub asked: Cancel,
    /// The run's own, which a failure cancels too.
    pub own: Cancel,
}

impl Stop {
    pub fn under(asked: &Cancel) -> Self {
        Self { asked: asked.clone(), own: asked.child() }
    }

    /// Whatever failed after the caller asked to stop, failed because of that.
    pub fn conclude(&self, error: Error) -> Error {
        self.own.settle();
        if self.asked.is_cancelled() { Error::interrupted() } else { error }
    }
}

pub(crate) fn approved<'a>(planned: &'a Planned, targets: &'a [Box<dyn Target>]) -> Result<Vec<Destination<'a>>> {
    let reports = &planned.plan().targets;
    if targets.len() != reports.len() {
        return Err(Error::usage("an engine's name alone is a target for `plan` only")
            .with_help("give the target's URL or path"));
    }
    let refused = || refusal(planned.plan());
    let each = targets.iter().zip(planned.approve().ok_or_else(refused)?).zip(reports);
    Ok(each
        .map(|((target, loads), report)| Destination { target: &**target, loads, label: &report.endpoint })
        .collect())
}

/// A long plan scrolls away what it says first, so the grants that are missing are said again.
fn refusal(plan: &Plan) -> Error {
    if plan.source.refusals.is_empty() {
        return Error::new(
            ErrorKind::Refused,
            "the plan has refusals or tables that do not match; nothing was created",
        );
    }
    let ways_on = plan.source.refusals.iter().filter_map(|finding| finding.remedies.first());
    let said = |way: &Remedy| way.flag.as_ref().map_or(way.summary.clone(), |flag| format!("{}: {flag}", way.summary));
    let error = Error::new(ErrorKind::Refused, "the source cannot be followed yet; nothing was created");
    ways_on.map(said).fold(error, Error::with_more_help)
}

pub(crate) fn check_unoccupied(plan: &Plan) -> Result<()> {
    let Some(table) = plan.tables().find(|table| table.occupied) else { return Ok(()) };
    let message = match plan.tables().filter(|table| table.occupied).count() {
        1 => format!("the table {} has rows already; nothing was copied", table.target),
        count => format!("{count} tables have rows already, {} among them; nothing was copied", table.target),
    };
    let flags = Vec::from_iter(table.remedies.iter().filter_map(|remedy| remedy.flag.as_deref()));
    Err(Error::new(ErrorKind::Refused, message).with_help(format!("add {}", flags.join(" or "))))
}

pub(crate) struct Attempt {
    tables: SourceTables,
    targets: Vec<Box<dyn Target>>,
    planned: Planned,
    /// By target and table.
    heads: Vec<Vec<Head>>,
    earlier: Vec<Vec<Option<Record>>>,
    stop: Stop,
    trail: Trail,
    /// The folder for rows that are set aside.
    rejects: Option<std::path::PathBuf>,
    /// Set once a shard has staged its share.
    departure: Option<Departure>,
}

impl Attempt {
    pub fn new(
        Survey { source, tables, targets, planned, heads, earlier, rejects, .. }: Survey,
        stop: Stop,
    ) -> (Self, Box<dyn Source>) {
        (
            Self { tables, targets, planned, heads, earlier, stop, trail: Trail::default(), rejects, departure: None },
            source,
        )
    }

    pub fn destinations(&self) -> Result<Vec<Destination<'_>>> {
        approved(&self.planned, &self.targets)
    }

    /// The rows that are committed, over all targets, with those of earlier runs.
    pub fn rows_done(&mut self) -> u64 {
        *self.trail.rows.get_mut()
    }

    /// Whether it has staged the last share, so that the next attempt can finish the copy.
    pub fn was_last_shard(&self) -> bool {
        self.departure.as_ref().is_some_and(|departure| departure.is_last)
    }

    fn check_may_start(&self) -> Result<()> {
        let plan = self.planned.plan();
        check_unoccupied(plan)?;
        let dropping = self.tables.tables.iter().find_map(|table| Some((&table.name, table.dropped.as_ref()?)));
        if let Some((table, dropped)) = dropping.filter(|_| plan.targets.iter().any(|target| target.strict)) {
            let message = format!("a record of {table} would be dropped, since its array is empty: {}", dropped.first);
            return Err(Error::failed(message)
                .with_help("run without --strict, or map the array with `each`, which keeps such records"));
        }
        Ok(())
    }

    /// Cuts the tables, and has each target take over what earlier runs did of them.
    fn begin<'a>(
        &'a self,
        source: &mut dyn Source,
        destinations: &[Destination<'_>],
        grain: Grain,
        pact: Option<&Pact>,
    ) -> Result<Vec<Job<'a>>> {
        let mut jobs = Vec::new();
        for (index, table) in self.tables.tables.iter().enumerate() {
            let targets = self.earlier.iter().zip(&self.heads).map(|(earlier, heads)| (&earlier[index], &heads[index]));
            let split = match (pact, self.trail.moment.get()) {
                (Some(pact), _) => source.split(table, pact.grain(grain)),
                // No later run can go on from parts of this moment.
                (None, Some(moment)) => {
                    source.split(table, Grain::among(grain.readers)).map(|split| split.resting_on(moment.clone()))
                }
                (None, None) => resume::split(source, table, targets, grain),
            };
            let split = split.map_err(|error| self.reading(error))?;
            let wire = source.wire(table).filter(|_| self.trail.rejects.is_none());
            jobs.push(Job::new(index, table, split, wire, destinations));
        }
        for (to, heads) in destinations.iter().zip(&self.heads) {
            let heads = heads.iter().zip(&jobs).map(|(head, job)| Head {
                cuts: job.split.cuts.clone(),
                share: pact.map(Pact::share),
                ..head.clone()
            });
            let standings = to.target.begin(to.loads, heads.collect()).map_err(|error| to.failed(error))?;
            jobs.iter_mut().zip(standings).for_each(|(job, standing)| job.standings.push(standing));
        }
        for (job, table) in jobs.iter_mut().zip(&self.tables.tables) {
            if let Some((pact, standing)) = pact.zip(job.standings.first()).filter(|_| job.shard().is_some()) {
                pact.adopt(source, table, &standing.record.head, &mut job.split)?;
            }
        }
        boundary("claimed");
        Ok(jobs)
    }

    fn reading(&self, error: Error) -> Error {
        in_context(error, "read", &self.planned.plan().source.endpoint)
    }

    pub fn carry_out(
        &mut self,
        mut source: Box<dyn Source>,
        pipeline: &Pipeline,
        progress: &(dyn Fn(Progress<'_>) + Sync),
    ) -> Result<Vec<Copied>> {
        self.destinations().and_then(|_| self.check_may_start())?;
        for to in self.destinations()?.iter().filter(|to| pipeline.joining.is_none() && to.target.has_sync()) {
            let (source, tables) = (pipeline.endpoint(None)?, Vec::from_iter(to.loads.iter().map(|load| &load.name)));
            crate::sync::status::outdate(to.target, &source, &tables, "a copy has written to it")
                .map_err(|error| to.failed(error))?;
        }
        self.trail.rejects =
            self.rejects.as_ref().map(|folder| Rejects::open(folder, pipeline, &self.stop.own)).transpose()?;
        let (destinations, limits, cancel) = (self.destinations()?, pipeline.limits()?, &self.stop.own);
        let workers = self.targets.iter().map(|target| target.max_sessions()).fold(limits.jobs, usize::min);
        let agree =
            |shard| Pact::new(shard, &mut *source, &destinations, self.heads.first().map_or(&[], Vec::as_slice));
        let mut pact = pipeline.shard.map(agree).transpose()?;
        let is_in_log = pipeline.joining.as_ref().is_some_and(|joining| joining.is_in_log);
        is_in_log.then(|| source.place_in_log());
        let mut readers =
            source.begin(&self.tables.tables, pipeline.consistency, workers).map_err(|error| self.reading(error))?;
        // Taking turns costs a reader time, which pays only if one writer cannot keep up, as none can into a database.
        if destinations.iter().any(|to| to.target.dialect().sql().is_some()) {
            readers.extend(Vec::from_iter((readers.len()..workers).filter_map(|_| readers.first()?.another())));
        }
        check_unchanged(&mut *source, &self.tables.described).map_err(|error| self.reading(error))?;
        pact.iter_mut().zip(source.moment()).for_each(|(pact, shared)| pact.moment = shared);
        let moment = pact.as_ref().map(|pact| pact.moment.clone()).or(source.moment().filter(|_| is_in_log));
        _ = moment.map(|moment| self.trail.moment.set(moment));
        let grain = match self.targets.iter().any(|target| target.keeps_order()) {
            true => Grain::among(1),
            false => Grain { readers: readers.len(), lasting: Lasting::IfCheap, part_bytes: limits.part_bytes },
        };
        let jobs = self.begin(&mut *source, &destinations, grain, pact.as_ref())?;
        let is_placed = |table: usize, target: usize| jobs[table].standings[target].record.is_placed;
        let mut copied = copy::run(
            &jobs,
            readers,
            &destinations,
            Limits { jobs: workers, ..limits },
            cancel,
            &self.trail,
            progress,
        )?;
        // The source's locks must go first: a query may have read a table that is now replaced.
        drop(source);
        if let [to] = &destinations[..]
            && jobs.iter().any(|job| job.shard().is_some())
        {
            let departure = to.target.leave().map_err(|error| to.failed(error))?;
            boundary("left");
            self.departure = Some(departure);
            return Ok(copied);
        }
        for (target, to) in destinations.iter().enumerate() {
            let mut due = Vec::new();
            for ((job, load), copied) in jobs.iter().zip(to.loads).zip(&mut copied) {
                let (record, tally) = (&job.standings[target].record, &mut copied.targets[target].tally);
                due.extend((load.mode != Mode::Create && !record.is_placed).then_some(Whole { load, record, tally }));
            }
            if !due.is_empty() {
                cancel.check()?;
                let rejects = self.trail.rejects.as_ref();
                rejects::place(rejects, (target, to.target), &mut due, |due| to.target.commit(due)).map_err(
                    |error| {
                        self.trail.spoiled.lock().extend(due.iter().map(|table| table.load.name.clone()));
                        to.failed(error)
                    },
                )?;
                boundary("rows-committed");
            }
            to.target.settle().map_err(|error| to.failed(error))?;
            for (job, copied) in jobs.iter().zip(&mut copied) {
                let landed = &mut copied.targets[target];
                landed.rejects = piles::file(&job.standings[target].record, &landed.tally);
            }
        }
        let made = destinations.iter().zip(&self.planned.plan().targets).enumerate().map(|(target, (to, plan))| {
            let may_have_some = (0..jobs.len()).any(|table| is_placed(table, target));
            crate::additions::make(to, &plan.tables, may_have_some, pipeline.joining.is_none(), limits.jobs, cancel)
        });
        made.fold(Ok(()), Result::and).map(|()| copied)
    }

    pub fn summary(&self, copied: &[Copied], pipeline: &Pipeline, started: Instant) -> Result<Summary> {
        let (plan, engine) = (self.planned.plan(), self.tables.engine);
        let mut summary = Summary::new(plan, &self.destinations()?, copied, started);
        if let Some(shard) = pipeline.shard {
            let moments: HashSet<_> =
                copied.iter().flat_map(|table| &table.targets).flat_map(|it| &it.tally.moments).collect();
            summary.several_snapshots = moments.len() > 1;
            let (finished, awaited) =
                (self.departure.is_none(), self.departure.iter().flat_map(|it| it.awaited.clone()).collect());
            summary.shard = Some(ShardSummary { index: shard.index(), count: shard.count(), finished, awaited });
            summary
                .targets
                .iter_mut()
                .flat_map(|target| &mut target.tables)
                .for_each(|table| table.created &= finished);
        }
        // Files that had changed would not have been resumed.
        summary.several_snapshots &= !(dialect::has_files(engine) || pipeline.dialect.is_some());
        Ok(summary)
    }

    /// Keeps what the next run can use, clears up the rest, and says so in the error.
    pub fn give_up(self, error: Error) -> Error {
        let (error, spoiled) = (self.stop.conclude(error), self.trail.spoiled.into_inner());
        let spoiled: HashSet<_> = spoiled.iter().collect();
        let is_no_fault_of_the_rows =
            error.kind() == ErrorKind::Interrupted || matches!(error.cause(), Cause::Passing | Cause::Surroundings);
        let keep = |record: &Record| {
            let is_large = record.head.cuts.count() > 1 || record.tally().rows >= WORTH_KEEPING;
            record.is_placed || is_no_fault_of_the_rows || (is_large && !spoiled.contains(&record.head.target))
        };
        let ended: Vec<_> = self.targets.iter().map(|target| target.end(&keep)).collect();
        const STANDINGS: [&str; 3] =
            ["these are whole and stay", "rows are staged for", "any rows that were sent stay in"];
        let standing =
            |record: &Record| if record.is_placed { 0 } else { 1 + usize::from(record.head.sending.is_some()) };
        let mut lines = Vec::from_iter(STANDINGS.iter().enumerate().filter_map(|(index, words)| {
            let kept = ended.iter().flatten().flatten().filter(|record| standing(record) == index);
            let names = kept.map(|record| record.head.target.to_string()).reduce(|all, one| format!("{all}, {one}"));
            names.map(|names| format!("{words}: {names}"))
        }));
        let placed = ended.iter().flatten().flatten().filter(|record| record.is_placed);
        let files = placed.filter_map(|record| Some((&record.head.target, piles::file(record, &record.tally())?)));
        lines.extend(files.map(|(table, file)| format!("rows of {table} are set aside in {}", file.display())));
        if !lines.is_empty() || ended.iter().any(Result::is_err) {
            lines.push("the same command goes on from there; `intact clean` forgets this run instead".to_owned());
        }
        lines.into_iter().fold(error, Error::with_more_help)
    }
}
