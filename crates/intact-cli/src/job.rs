//! The commands that run a pipeline once: each calls the library, prints its result, and picks the exit code.

use std::process::ExitCode;

use intact::{
    Cancel, Error, Extra, Page, Pipeline, Plan, Result, Run, Status, Summary, Verification, Verifier, VerifyOptions,
};

use crate::args::{Format, Options};
use crate::output::{print, print_json, printable, say};
use crate::progress::Display;
use crate::{DIFFERS, REFUSED, SET_ASIDE, plan_text, status_text, summary_text, verify_text};

pub struct Job<'a> {
    pub options: &'a Options,
    pub pipeline: Pipeline,
    pub cancel: Cancel,
}

impl Job<'_> {
    pub fn report(&self, result: &impl serde::Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.options.format == Format::Json { print_json(result) } else { print(&printable(&text())) }
    }

    pub fn report_plan(&self, plan: &Plan) -> Result<()> {
        match self.options.format {
            Format::Html => print(&self.page().of_plan(&self.pipeline, plan)?),
            Format::Sql => print(&plan.to_sql()?),
            Format::JsonSchema => print_json(&plan.to_json_schemas()?),
            _ => self.report(plan, || plan_text::render(plan, self.options.pipeline_file().is_some())),
        }
    }

    fn page(&self) -> Page {
        let mut page = Page::default();
        page.show_values = self.options.show_values;
        page
    }

    /// The pipeline for a copy or a comparison, though its file may be a sync's.
    fn one_off(&self) -> Pipeline {
        let mut pipeline = self.pipeline.clone();
        pipeline.capture = None;
        pipeline
    }

    /// Plans, and prints the plan if it would stop the run, and otherwise what the user should know of it.
    fn open(&self, pipeline: &Pipeline, loads_rows: bool) -> Result<Run> {
        let run = Run::open(pipeline, &self.cancel)?;
        if !run.plan().is_runnable() || loads_rows && run.plan().decisions() > 0 {
            self.report_plan(run.plan())?;
        } else {
            plan_text::warnings(run.plan()).iter().for_each(|warning| say(warning));
        }
        Ok(run)
    }

    fn compare(&self, pipeline: &Pipeline, extra: Extra) -> Result<Verification> {
        let (verifier, mut how) = (Verifier::open(pipeline, &self.cancel)?, VerifyOptions::default());
        if !verifier.plan().is_runnable() {
            self.report_plan(verifier.plan())?;
        }
        (how.repair, how.limit, how.extra) = (self.options.repair, self.options.limit.unwrap_or(how.limit), extra);
        let display = Display::default();
        verifier.run(&how, &|event| display.show(event))
    }
}

pub fn plan(job: &Job<'_>) -> Result<ExitCode> {
    let run = Run::open(&job.pipeline, &job.cancel)?;
    let show = |plan: &Plan| {
        job.report_plan(plan)?;
        Ok(if plan.is_runnable() { ExitCode::SUCCESS } else { REFUSED.into() })
    };
    if job.options.scan {
        let display = Display::default();
        return show(&run.scan(&|event| display.show(event))?);
    }
    let code = show(run.plan());
    // Freeing a large plan takes a tenth of the time, and a script has no connection to close.
    if job.pipeline.dialect.is_some() {
        std::mem::forget(run);
    }
    code
}

pub fn prepare(job: &Job<'_>) -> Result<ExitCode> {
    let summary = job.open(&job.pipeline, false)?.prepare()?;
    job.report(&summary, || summary_text::prepared(&summary)).map(|()| ExitCode::SUCCESS)
}

/// A copy's summary, with its verification if it has one.
#[derive(serde::Serialize)]
struct Copied<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    verification: Option<&'a Verification>,
}

pub fn copy(job: &Job<'_>) -> Result<ExitCode> {
    let (options, pipeline) = (job.options, job.one_off());
    if options.capture.is_some() {
        return Err(Error::usage("a copy is made once, so it takes no --capture").with_help("use `intact sync`"));
    }
    if options.verify && pipeline.source.ends_with(":-") {
        return Err(Error::usage("standard input cannot be read again to verify it").with_help("save it to a file"));
    }
    options.verify.then(|| Verifier::check_targets(&pipeline)).transpose()?;
    let display = Display::default();
    job.open(&pipeline, true)?.copy_then(&|event| display.show(event), |summary| {
        // The shard that puts the tables in place verifies all of them.
        let mut whole = pipeline.clone();
        whole.shard = None;
        let found = (options.verify && !summary.is_only_a_share()).then(|| job.compare(&whole, Extra::Expected));
        let found =
            found.transpose().map_err(|error| error.context("the rows are copied, but could not be verified"))?;
        let text = || summary_text::copied(&summary) + &found.as_ref().map(verify_text::render).unwrap_or_default();
        job.report(&Copied { summary: &summary, verification: found.as_ref() }, text)?;
        Ok(match found {
            Some(found) if !found.lacks_only_rejects(&summary) => DIFFERS.into(),
            _ if summary.rejected() > 0 => SET_ASIDE.into(),
            _ => ExitCode::SUCCESS,
        })
    })
}

pub fn verify(job: &Job<'_>) -> Result<ExitCode> {
    let found = job.compare(&job.one_off(), Extra::Damage)?;
    match job.options.format {
        Format::Html => print(&job.page().of_verification(&found)?),
        _ => job.report(&found, || verify_text::render(&found)),
    }?;
    if found.is_same() {
        return Ok(ExitCode::SUCCESS);
    }
    if !job.options.repair {
        say("help: --repair puts right the rows that differ; if a sync has stopped, running it again may do so");
    }
    Ok(DIFFERS.into())
}

pub fn status(job: &Job<'_>) -> Result<ExitCode> {
    let status = Status::read(&job.pipeline, &job.cancel)?;
    job.report(&status, || status_text::progress(&status))?;
    status.check().map(|()| ExitCode::SUCCESS)
}

pub fn clean(job @ Job { options, pipeline, cancel }: &Job<'_>) -> Result<ExitCode> {
    let status = Status::read(pipeline, cancel)?;
    job.report(&status, || status_text::removals(&status, options.dry_run))?;
    if options.dry_run { Ok(()) } else { status.clean(pipeline, cancel) }.map(|()| ExitCode::SUCCESS)
}
