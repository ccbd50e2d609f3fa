//! The `sync` command.

use std::process::ExitCode;

use intact::{Progress, Result, SyncOptions, Syncer};

use crate::args::LogFormat;
use crate::job::Job;
use crate::metrics::Metrics;
use crate::sync_log::Log;
use crate::{SET_ASIDE, plan_text, summary_text};

pub fn run(job @ Job { options, pipeline, cancel }: &Job<'_>) -> Result<ExitCode> {
    let syncer = Syncer::open(pipeline, cancel)?;
    let targets = Vec::from_iter(syncer.plan().targets.iter().map(|target| target.endpoint.clone()));
    let log = Log::new(&targets, options.log == Some(LogFormat::Json));
    if syncer.plan().decisions() > 0 {
        job.report_plan(syncer.plan())?;
    } else {
        plan_text::warnings(syncer.plan()).iter().for_each(|warning| log.warn(warning));
    }
    let metrics = options.metrics.map(|address| Metrics::serve(address, targets)).transpose()?;
    let mut how = SyncOptions::default();
    (how.once, how.sequences) = (options.once, options.sequences);
    let summary = syncer.run(&how, &|target, event| {
        metrics.iter().for_each(|metrics| metrics.count(target, event));
        match event {
            // The error that follows says that the run has stopped, whether or not this could be printed.
            Progress::Refused { plan } => _ = job.report_plan(plan),
            event => log.show(target, event),
        }
    })?;
    job.report(&summary, || summary_text::synced(&summary))?;
    Ok(if summary.targets.iter().any(|target| target.rejected > 0) { SET_ASIDE.into() } else { ExitCode::SUCCESS })
}
