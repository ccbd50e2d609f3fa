//! A run: connected and planned, and then carried out.

use std::time::Instant;

use intact_connectors::Cancel;
use intact_connectors::source::Consistency;
use intact_connectors::target::{Staged, Target};
use intact_core::plan::{Load, Mode, Plan, Planned, TableState};
use intact_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::copy::{self, Copied, Destination};
use crate::pipeline::Limits;
use crate::survey::{Purpose, Survey, check_unchanged, in_context};
use crate::{Pipeline, Progress, Summary};

/// A pipeline that has been planned against its source and targets, with nothing changed yet.
pub struct Run {
    survey: Survey,
    consistency: Consistency,
    limits: Limits,
    stop: Stop,
}

struct Stop {
    /// The caller's token.
    asked: Cancel,
    /// The run's own, which a failure cancels too.
    own: Cancel,
}

impl Stop {
    /// Whatever failed after the caller asked to stop, failed because of that.
    fn conclude(&self, error: Error) -> Error {
        self.own.settle();
        if self.asked.is_cancelled() { Error::interrupted() } else { error }
    }
}

impl Run {
    /// Connects, reads the catalogs and plans.
    ///
    /// # Errors
    /// If a setting is wrong, or an endpoint cannot be read. A plan with refusals is no error: see [`Plan::is_runnable`].
    pub fn open(pipeline: &Pipeline, cancel: &Cancel) -> Result<Self> {
        let (limits, stop) = (pipeline.limits()?, Stop { asked: cancel.clone(), own: cancel.child() });
        let survey = Survey::take(pipeline, Purpose::Loading, &stop.own).map_err(|error| stop.conclude(error))?;
        Ok(Self { survey, consistency: pipeline.consistency, limits, stop })
    }

    /// What the run would do.
    pub fn plan(&self) -> &Plan {
        self.survey.planned.plan()
    }

    /// Tries every `checked` and `lossy` column on the real values, and gives the plan with what that found.
    ///
    /// # Errors
    /// If the source cannot be read. Values that do not fit are no error.
    pub fn scan(mut self) -> Result<Plan> {
        let scanned = crate::scan::run(&mut self.survey, self.consistency, self.limits.jobs, &self.stop.own);
        scanned.map_err(|error| self.stop.conclude(in_context(error, "read", &self.plan().source.endpoint)))?;
        Ok(self.plan().clone())
    }

    /// Creates the missing tables, empty, and makes the changes that `drift` asks for.
    ///
    /// # Errors
    /// Of the kind [`Refused`](ErrorKind::Refused), with nothing created, unless the plan is runnable.
    pub fn prepare(self) -> Result<Summary> {
        let (started, destinations) = (Instant::now(), approved(&self.survey.planned, &self.survey.targets)?);
        let create = |destination: &Destination<'_>| {
            let needed =
                destination.loads.iter().filter(|load| load.mode == Mode::Create || !load.alterations.is_empty());
            let mut loads: Vec<Load> = needed.cloned().collect();
            // Adding no rows to a table alters it, and does nothing else.
            loads.iter_mut().filter(|load| load.mode != Mode::Create).for_each(|load| load.mode = Mode::Append);
            if loads.is_empty() {
                return Ok(());
            }
            destination.target.begin(&loads).map_err(|error| destination.failed(error))?;
            let mut session = destination.target.session(0).map_err(|error| destination.failed(error))?;
            loads.iter().try_for_each(|load| {
                self.stop.own.check()?;
                let created = session.stage(load).and_then(|()| session.finish(Staged { load, rows: 0 }));
                created.map_err(|error| destination.failed(error.context(format!("table {}", load.name))))
            })?;
            drop(session);
            let altered: Vec<Staged<'_>> =
                loads.iter().filter(|load| load.mode != Mode::Create).map(|load| Staged { load, rows: 0 }).collect();
            if altered.is_empty() {
                Ok(())
            } else {
                destination.target.commit(&altered).map_err(|error| destination.failed(error))
            }
        };
        let created = destinations.iter().try_for_each(create);
        end(&destinations, &self.stop, created)?;
        add_to_tables(&destinations, self.plan(), self.limits.jobs, &self.stop)?;
        let nothing: Vec<Copied> = self.survey.tables.tables.iter().map(|_| Copied::default()).collect();
        Ok(Summary::new(self.plan(), &destinations, &nothing, started))
    }

    /// Creates the missing tables and loads every table.
    ///
    /// A new table appears when it is whole. Tables that existed get their rows together, at the end.
    ///
    /// # Errors
    /// Of the kind [`Refused`](ErrorKind::Refused), with nothing created, unless the plan is runnable and no table is
    /// [occupied](crate::TablePlan::occupied). Of the kind [`Failed`](ErrorKind::Failed) for a value that does not fit.
    pub fn copy(self, progress: &(dyn Fn(Progress<'_>) + Sync)) -> Result<Summary> {
        let Self { survey: Survey { mut source, tables, targets, planned, .. }, consistency, limits, stop } = self;
        let (started, destinations) = (Instant::now(), approved(&planned, &targets)?);
        if let Some(table) = planned.plan().tables().find(|table| table.occupied) {
            let error = Error::new(
                ErrorKind::Refused,
                format!("the table {} has rows already; nothing was copied", table.target),
            );
            return Err(error.with_help("add --if-exists replace or --if-exists append"));
        }
        let dropping = tables.tables.iter().find_map(|table| Some((&table.name, table.dropped.as_ref()?)));
        if let Some((table, dropped)) = dropping.filter(|_| planned.plan().targets.iter().any(|target| target.strict)) {
            let message = format!("a record of {table} would be dropped, since its array is empty: {}", dropped.first);
            return Err(Error::failed(message)
                .with_help("run without --strict, or map the array with `each`, which keeps such records"));
        }
        let in_place = Mutex::new(Vec::new());
        let note_new_tables = |event: Progress<'_>| {
            if let Progress::Finished { table, .. } = event {
                let mut new = planned.plan().tables().filter(|plan| plan.state == TableState::Missing);
                in_place.lock().extend(new.find(|plan| plan.source == *table).map(|plan| plan.target.to_string()));
            }
            progress(event);
        };
        let load = || {
            let workers = targets.iter().map(|target| target.max_sessions()).fold(limits.jobs, usize::min);
            let reading = |error| in_context(error, "read", &planned.plan().source.endpoint);
            let readers = source.begin(&tables.tables, consistency, workers).map_err(reading)?;
            check_unchanged(&mut *source, &tables.described).map_err(reading)?;
            let jobs = copy::jobs(&mut *source, &tables.tables, &destinations, readers.len()).map_err(reading)?;
            destinations.iter().try_for_each(|to| to.target.begin(to.loads).map_err(|error| to.failed(error)))?;
            let limits = Limits { jobs: workers, ..limits };
            let copied = copy::run(jobs, readers, &destinations, limits, &stop.own, &note_new_tables)?;
            // The source's locks must go first: a query may have read a table that is now replaced.
            drop(source);
            for destination in &destinations {
                let staged =
                    destination.loads.iter().zip(&copied).map(|(load, copied)| Staged { load, rows: copied.rows });
                let existing: Vec<Staged<'_>> = staged.filter(|staged| staged.load.mode != Mode::Create).collect();
                if !existing.is_empty() {
                    stop.own.check()?;
                    destination.target.commit(&existing).map_err(|error| destination.failed(error))?;
                    in_place.lock().push(format!("every table of {}", destination.label));
                }
            }
            Ok(copied)
        };
        let copied = end(&destinations, &stop, load()).map_err(|error| with_what_stays(&error, &in_place.lock()))?;
        add_to_tables(&destinations, planned.plan(), limits.jobs, &stop)?;
        Ok(Summary::new(planned.plan(), &destinations, &copied, started))
    }
}

fn add_to_tables(destinations: &[Destination<'_>], plan: &Plan, jobs: usize, stop: &Stop) -> Result<()> {
    let made = destinations
        .iter()
        .zip(&plan.targets)
        .map(|(to, target)| crate::additions::make(to, &target.tables, jobs, &stop.own));
    made.fold(Ok(()), Result::and).map_err(|error| stop.conclude(error))
}

/// A second run must not add the finished tables' rows again.
fn with_what_stays(error: &Error, in_place: &[String]) -> Error {
    let stays = format!("these are whole and stay, so skip or replace them in the next run: {}", in_place.join(", "));
    let help: Vec<&str> = error.help().into_iter().chain((!in_place.is_empty()).then_some(&*stays)).collect();
    if help.is_empty() { error.clone() } else { Error::new(error.kind(), error).with_help(help.join("\n")) }
}

fn approved<'a>(planned: &'a Planned, targets: &'a [Box<dyn Target>]) -> Result<Vec<Destination<'a>>> {
    let reports = &planned.plan().targets;
    if targets.len() != reports.len() {
        return Err(Error::usage("an engine's name alone is a target for `plan` only")
            .with_help("give the target's URL or path"));
    }
    let refused =
        || Error::new(ErrorKind::Refused, "the plan has refusals or tables that do not match; nothing was created");
    let each = targets.iter().zip(planned.approve().ok_or_else(refused)?).zip(reports);
    Ok(each
        .map(|((target, loads), report)| Destination { target: &**target, loads, label: &report.endpoint })
        .collect())
}

/// Clears up on every target. The run's own error counts for more than any from that.
fn end<T>(destinations: &[Destination<'_>], stop: &Stop, result: Result<T>) -> Result<T> {
    let clear = |to: &Destination<'_>| {
        to.target.end().map_err(|error| to.failed(error.context("the tables are in place, but clearing up failed")))
    };
    let cleared = destinations.iter().map(clear).fold(Ok(()), Result::and);
    let done = result.map_err(|error| stop.conclude(error))?;
    cleared.map(|()| done)
}
