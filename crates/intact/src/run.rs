//! A run: connected and planned, and then carried out.

use std::time::{Duration, Instant};

use intact_connectors::Cancel;
use intact_connectors::journal::{Record, Tally, boundary};
use intact_connectors::target::{Inlet, Rows};
use intact_core::plan::{Load, Mode, Plan};
use intact_core::{Cause, Error, Result};

use crate::attempt::{Attempt, Stop, approved};
use crate::copy::Copied;
use crate::survey::{Purpose, Survey, in_context};
use crate::{Pipeline, Progress, Summary};

pub(crate) const DEFAULT_RETRIES: u32 = 8;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A pipeline that has been planned against its source and targets, with nothing changed yet.
pub struct Run {
    pipeline: Pipeline,
    survey: Survey,
    stop: Stop,
}

impl Run {
    /// Connects, reads the catalogs and plans.
    ///
    /// # Errors
    /// If a setting is wrong, or an endpoint cannot be read. A plan with refusals is no error: see [`Plan::is_runnable`].
    pub fn open(pipeline: &Pipeline, cancel: &Cancel) -> Result<Self> {
        let stop = pipeline.limits().map(|_| Stop::under(cancel))?;
        let survey = Survey::take(pipeline, Purpose::Loading, &stop.own).map_err(|error| stop.conclude(error))?;
        Ok(Self { pipeline: pipeline.clone(), survey, stop })
    }

    /// What the run would do.
    pub fn plan(&self) -> &Plan {
        self.survey.planned.plan()
    }

    /// Tries every `checked` and `lossy` column on the real values, and gives the plan with what that found.
    ///
    /// # Errors
    /// If the source cannot be read. Values that do not fit are no error.
    pub fn scan(mut self, progress: &(dyn Fn(Progress<'_>) + Sync)) -> Result<Plan> {
        let limits = self.pipeline.limits()?;
        let scanned = crate::scan::run(&mut self.survey, self.pipeline.consistency, limits, &self.stop.own, progress);
        scanned.map_err(|error| self.stop.conclude(in_context(error, "read", &self.plan().source.endpoint)))?;
        Ok(self.plan().clone())
    }

    /// Creates the missing tables, empty, and makes the changes that `drift` asks for.
    ///
    /// # Errors
    /// Of the kind [`Refused`](crate::ErrorKind::Refused), with nothing created, unless the plan is runnable.
    pub fn prepare(self) -> Result<Summary> {
        let (started, destinations) = (Instant::now(), approved(&self.survey.planned, &self.survey.targets)?);
        let jobs = self.pipeline.limits()?.jobs;
        let mut summary = Summary::new(self.plan(), &destinations, &[], started);
        for ((to, plan), done) in destinations.iter().zip(&self.plan().targets).zip(&mut summary.targets) {
            let is_there: Vec<bool> =
                plan.tables.iter().map(|it| it.findings.iter().any(|it| it.code == "resumed")).collect();
            done.tables.iter_mut().zip(&is_there).for_each(|(table, is_there)| table.created &= !is_there);
            let needed =
                to.loads.iter().zip(&is_there).filter(|(load, is_there)| {
                    !**is_there && (load.mode == Mode::Create || !load.alterations.is_empty())
                });
            let mut loads: Vec<Load> = needed.map(|(load, _)| load.clone()).collect();
            // Adding no rows to a table alters it, and does nothing else.
            loads.iter_mut().filter(|load| load.mode != Mode::Create).for_each(|load| load.mode = Mode::Append);
            let create = || {
                if !loads.is_empty() {
                    let inlets = &mut vec![NoRows; loads.len()];
                    crate::once::load(to.target, &self.survey.home, &loads, inlets, &self.stop.own)
                        .map_err(|error| to.failed(error))?;
                }
                crate::additions::make(
                    to,
                    &plan.tables,
                    is_there.contains(&true),
                    self.pipeline.joining.is_none(),
                    jobs,
                    &self.stop.own,
                )
            };
            create().map_err(|error| self.stop.conclude(error))?;
        }
        Ok(Summary { seconds: started.elapsed().as_secs_f64(), ..summary })
    }

    /// Creates the missing tables and loads every table, going on from where an earlier run of the same copy stopped.
    ///
    /// A new table appears when it is whole. Tables that existed get their rows together, at the end. After a passing
    /// fault, such as a lost connection, it connects again and goes on.
    ///
    /// # Errors
    /// Of the kind [`Refused`](crate::ErrorKind::Refused), with nothing created, unless the plan is runnable and no table
    /// is [occupied](crate::TablePlan::occupied). Of the kind [`Failed`](crate::ErrorKind::Failed) for a value that does
    /// not fit.
    pub fn copy(self, progress: &(dyn Fn(Progress<'_>) + Sync)) -> Result<Summary> {
        self.copy_then(progress, Ok)
    }

    /// As [`copy`](Self::copy), but the targets remember the copy until `then` has succeeded too.
    ///
    /// So a program that dies while it verifies or reports, and is run again, does not add the rows a second time.
    ///
    /// # Errors
    /// Those of [`copy`](Self::copy), and of `then`.
    pub fn copy_then<T>(
        self,
        progress: &(dyn Fn(Progress<'_>) + Sync),
        then: impl FnOnce(Summary) -> Result<T>,
    ) -> Result<T> {
        let (started, pipeline, cancel) = (Instant::now(), self.pipeline.clone(), self.stop.asked.clone());
        let most = pipeline.retries.unwrap_or(DEFAULT_RETRIES);
        let mut patience = Patience::new(most, &cancel, progress);
        let (can_reopen, course) = (self.survey.source.can_reopen(), course_of(&self.survey));
        let mut run = Ok(self);
        let (attempt, copied): (Attempt, Vec<Copied>) = loop {
            let error = match run {
                Ok(Self { survey, stop, .. }) => {
                    let (mut attempt, source) = Attempt::new(survey, stop);
                    match attempt.carry_out(source, &pipeline, progress) {
                        Ok(_) if attempt.was_last_shard() => {
                            // What it fails to end here, the next attempt takes over.
                            attempt.destinations()?.iter().for_each(|to| _ = to.target.end(&|_| true));
                            drop(attempt);
                            run = Self::open(&pipeline, &cancel);
                            continue;
                        }
                        Ok(copied) => break (attempt, copied),
                        Err(error) => {
                            patience.reached(attempt.rows_done());
                            attempt.give_up(error)
                        }
                    }
                }
                Err(error) => error,
            };
            if can_reopen { patience.wait_out(error) } else { Err(error) }?;
            run = Self::open(&pipeline, &cancel).and_then(|run| match course_of(&run.survey) == course {
                true => Ok(run),
                false => Err(Error::failed("the source or a target has changed since the run began")
                    .with_help("run the command again, to see the new plan")),
            });
        };
        let done = attempt.summary(&copied, &pipeline, started).and_then(then);
        let keep = |_: &Record| done.is_err();
        boundary("reported");
        patience.failures = 0;
        for to in attempt.destinations()? {
            while let (Err(error), true) = (to.target.end(&keep), done.is_ok()) {
                let error = to.failed(error.context("the tables are in place, but clearing up failed"));
                patience
                    .wait_out(error.with_more_help("the copy is done, so run `intact clean` and not the copy again"))?;
            }
        }
        done
    }
}

/// What must be the same for a run to go on by itself.
fn course_of(survey: &Survey) -> Vec<[String; 3]> {
    survey.heads.iter().flatten().map(|head| [head.key.clone(), head.plan.clone(), head.identity.clone()]).collect()
}

/// Waits longer after each passing fault, until the copy gets further than it has been.
pub(crate) struct Patience<'a> {
    most: u32,
    failures: u32,
    furthest: u64,
    cancel: &'a Cancel,
    progress: &'a (dyn Fn(Progress<'_>) + Sync),
}

impl<'a> Patience<'a> {
    pub fn new(most: u32, cancel: &'a Cancel, progress: &'a (dyn Fn(Progress<'_>) + Sync)) -> Self {
        Self { most, failures: 0, furthest: 0, cancel, progress }
    }

    pub fn reached(&mut self, rows: u64) {
        if rows > self.furthest {
            (self.furthest, self.failures) = (rows, 0);
        }
    }

    /// Gives the error back, unless it is worth another try.
    pub fn wait_out(&mut self, error: Error) -> Result<()> {
        if error.cause() != Cause::Passing || self.failures >= self.most {
            return Err(error);
        }
        let wait = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(self.failures)).min(LONGEST_WAIT);
        self.failures += 1;
        (self.progress)(Progress::Retrying { error: &error, wait });
        self.cancel.sleep(wait)
    }
}

#[derive(Clone)]
struct NoRows;

impl Inlet for NoRows {
    fn is_raw(&self) -> bool {
        false
    }

    fn next(&mut self) -> Result<Option<Rows<'_>>> {
        Ok(None)
    }

    fn conclude(&mut self, _taken: u64) -> Result<Tally> {
        Ok(Tally::default())
    }
}
