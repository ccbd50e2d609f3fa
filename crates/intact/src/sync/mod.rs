//! A first load, and then the source's changes. Each target is followed by itself, from a position of its own.

mod apply;
mod aside;
pub(crate) mod checks;
mod collapse;
mod follower;
pub(crate) mod join;
mod log;
mod numbering;
mod polling;
mod reconstruction;
mod round;
mod script;
pub(crate) mod status;
mod summary;

use std::thread;
use std::time::Instant;

use intact_connectors::Cancel;
use intact_core::plan::{Capture, Plan};
use intact_core::{Error, ErrorKind, Result};

use crate::attempt::{approved, check_unoccupied};
use crate::copy::Destination;
use crate::reading::joined;
use crate::survey::{Purpose, Survey};
use crate::{Pipeline, Progress};
use follower::Follower;
pub use summary::{SyncSummary, SyncedTarget};

/// How long to follow.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SyncOptions {
    /// Whether to end once the targets have all that the source had committed when the run began.
    pub once: bool,
    /// Whether to then move the targets' identity columns past the numbers that the source has handed out.
    pub sequences: bool,
}

/// A pipeline that has been planned for following its source's changes, with nothing changed yet.
pub struct Syncer {
    pipeline: Pipeline,
    survey: Survey,
    cancel: Cancel,
}

/// Milliseconds since 1970.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Syncer {
    /// Connects, reads the catalogs and plans. Unless the pipeline says otherwise, changes come from the source's log.
    ///
    /// # Errors
    /// As [`Run::open`](crate::Run::open), and of the kind [`Refused`](ErrorKind::Refused) for [`Capture::DirectLog`].
    pub fn open(pipeline: &Pipeline, cancel: &Cancel) -> Result<Self> {
        let mut pipeline = pipeline.clone();
        if *pipeline.capture.get_or_insert(Capture::NativeCdc) == Capture::DirectLog {
            let why = "direct-log can only be planned: SQL Server's log has no documented format, and no reader of it \
                       has been run against a real server";
            return Err(Error::new(ErrorKind::Refused, why)
                .with_help("choose --capture native-cdc or polling; or reconstruction, which also keeps sql_variant"));
        }
        if pipeline.shard.is_some() {
            return Err(Error::usage("a sync takes no shards"));
        }
        pipeline.limits()?;
        let survey = Survey::take(&pipeline, Purpose::Loading, cancel)?;
        Ok(Self { pipeline, survey, cancel: cancel.clone() })
    }

    /// What the run would do.
    pub fn plan(&self) -> &Plan {
        self.survey.planned.plan()
    }

    /// Loads the tables that a target does not follow yet, and applies changes until it is cancelled or, with
    /// [`once`](SyncOptions::once), has caught up. `progress` also gets the index of the target that an event is about.
    ///
    /// # Errors
    /// Of the kind [`Refused`](ErrorKind::Refused) if the plan is not runnable, now or after the source has changed. Of the
    /// kind [`Failed`](ErrorKind::Failed) for a change that does not fit, or a log that lacks changes. To be cancelled is
    /// an error only with `once`.
    pub fn run(self, options: &SyncOptions, progress: &(dyn Fn(usize, Progress<'_>) + Sync)) -> Result<SyncSummary> {
        let (Self { pipeline, survey, cancel }, started) = (self, Instant::now());
        if options.sequences && !options.once {
            return Err(Error::usage("sequences are brought up to date at cut-over").with_help("add --once"));
        }
        let destinations = approved(&survey.planned, &survey.targets)?;
        let is_files =
            |to: &&Destination<'_>| to.target.dialect().sql().is_none() && !to.target.dialect().engine().is_one_way();
        if let Some(files) = destinations.iter().find(is_files) {
            return Err(Error::usage(format!("{} is files, whose rows cannot be changed one by one", files.label))
                .with_help("sync to a database, a stream or a landing zone, or make a copy"));
        }
        if !survey.source.can_reopen() {
            return Err(Error::usage("standard input cannot be read again to follow it").with_help("save it to a file"));
        }
        check_unoccupied(survey.planned.plan()).map_err(|error| {
            error.with_more_help(
                "a sync loads its tables itself, since an earlier copy's place in the changes is unknown",
            )
        })?;
        let mut targets = Vec::from_iter(survey.planned.plan().targets.iter().map(SyncedTarget::new));
        drop(destinations);
        drop(survey);
        let all = cancel.child();
        let follow = |index: usize, summary: &mut SyncedTarget| {
            let own = Pipeline { targets: vec![pipeline.targets[index].clone()], ..pipeline.clone() };
            let progress = &|event: Progress<'_>| progress(index, event);
            // On a thread of its own, so that a bug in it stops the others too.
            let follower = Follower { pipeline: &own, options, progress, summary };
            thread::scope(|scope| joined(scope.spawn(|| follower.run(&all)))).inspect_err(|_| all.cancel())
        };
        let outcomes: Vec<Result<()>> = thread::scope(|scope| {
            let each =
                targets.iter_mut().enumerate().map(|(index, summary)| scope.spawn(move || follow(index, summary)));
            Vec::from_iter(each).into_iter().map(joined).collect()
        });
        let is_stop = |error: &Error| error.kind() == ErrorKind::Interrupted;
        match outcomes.into_iter().filter_map(Result::err).min_by_key(is_stop) {
            Some(error) if options.once || !is_stop(&error) => Err(error),
            _ => Ok(SyncSummary { version: 1, seconds: started.elapsed().as_secs_f64(), targets }),
        }
    }
}
