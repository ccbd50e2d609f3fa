//! The `intact` command.

mod args;
mod metrics;
mod output;
mod plan_text;
mod progress;
mod status_text;
mod summary_text;
mod sync;
mod sync_log;
mod types;
mod verify_text;

use std::process::ExitCode;

use args::{Command, Format, LogFormat, Options};
use clap::Parser;
use intact::{
    Cancel, Error, ErrorKind, Extra, Fidelity, Pipeline, Plan, Result, Run, Status, Summary, Verification, Verifier,
    VerifyOptions,
};
use output::{print, print_json, say};

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const REFUSED: u8 = 3;
const DIFFERS: u8 = 4;
const SET_ASIDE: u8 = 5;

fn main() -> ExitCode {
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(help) if !help.use_stderr() => return if help.print().is_ok() { ExitCode::SUCCESS } else { FAILED.into() },
        Err(error) => {
            // It quotes the arguments, and so may hold a password.
            say(Error::usage(error).to_string().trim_end());
            return USAGE.into();
        }
    };
    // The library turns a panic in a file's decoder, or in a worker, into an error of its own.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted == "full") {
            report_panic(panic);
        }
    }));
    let outcome = std::panic::catch_unwind(|| execute(&command));
    let bug =
        || Err(Error::failed("internal error").with_help("please report it, with what RUST_BACKTRACE=full prints"));
    outcome.unwrap_or_else(|_| bug()).unwrap_or_else(|error| {
        if matches!(&command, Command::Sync(options) if options.log == Some(LogFormat::Json)) {
            sync_log::say_json(
                "error",
                "failed",
                serde_json::json!({"message": error.to_string(), "help": error.help()}),
            );
        } else {
            say(&format!("error: {error}"));
            error.help().into_iter().for_each(|help| say(&format!("help: {}", help.replace('\n', "\n      "))));
        }
        match error.kind() {
            ErrorKind::Usage => USAGE.into(),
            ErrorKind::Refused => REFUSED.into(),
            _ => FAILED.into(),
        }
    })
}

fn execute(command: &Command) -> Result<ExitCode> {
    let (name, options) = match command {
        Command::Plan(options) => ("plan", options),
        Command::Prepare(options) => ("prepare", options),
        Command::Copy(options) => ("copy", options),
        Command::Verify(options) => ("verify", options),
        Command::Sync(options) => ("sync", options),
        Command::Status(options) => ("status", options),
        Command::Clean(options) => ("clean", options),
        Command::Kubernetes(job) => return print_json(&job.manifest()?).map(|()| ExitCode::SUCCESS),
        Command::Types(options) => return translate(options),
    };
    let own_flags = [
        (matches!(options.format, Format::Sql), "--format sql", "plan"),
        (matches!(options.format, Format::JsonSchema), "--format json-schema", "plan"),
        (options.scan, "--scan", "plan"),
        (options.verify, "--verify", "copy"),
        (options.repair, "--repair", "verify"),
        (options.shard.is_some() && name != "verify", "--shard", "copy"),
        (options.dry_run, "--dry-run", "clean"),
        (options.once, "--once", "sync"),
        (options.log.is_some(), "--log", "sync"),
        (options.metrics.is_some(), "--metrics", "sync"),
    ];
    if let Some((_, flag, own)) = own_flags.iter().find(|(is_given, _, own)| *is_given && *own != name) {
        return Err(Error::usage(format!("{flag} is for `{own}`")));
    }
    let (mut pipeline, cancel) = (options.pipeline()?, cancel_on_signal()?);
    match command {
        Command::Plan(_) => plan(options, &pipeline, &cancel),
        Command::Sync(_) => sync::run(options, &pipeline, &cancel),
        Command::Prepare(_) => {
            let summary = open(options, &pipeline, &cancel, false)?.prepare()?;
            report(options, &summary, || summary_text::prepared(&summary)).map(|()| ExitCode::SUCCESS)
        }
        Command::Status(_) => {
            let status = Status::read(&pipeline, &cancel)?;
            report(options, &status, || status_text::progress(&status))?;
            status.check().map(|()| ExitCode::SUCCESS)
        }
        Command::Clean(_) => {
            let status = Status::read(&pipeline, &cancel)?;
            report(options, &status, || status_text::removals(&status, options.dry_run))?;
            if options.dry_run { Ok(()) } else { status.clean(&pipeline, &cancel) }.map(|()| ExitCode::SUCCESS)
        }
        Command::Copy(_) if options.capture.is_some() => {
            Err(Error::usage("a copy is made once, so it takes no --capture").with_help("use `intact sync`"))
        }
        _ => {
            pipeline.capture = None;
            if name == "copy" {
                return copy(options, &pipeline, &cancel);
            }
            let found = verify(options, &pipeline, &cancel, Extra::Damage)?;
            report(options, &found, || verify_text::render(&found)).map(|()| exit_code(&found))
        }
    }
}

fn report_plan(options: &Options, plan: &Plan) -> Result<()> {
    report(options, plan, || plan_text::render(plan, options.pipeline_file().is_some()))
}

fn plan(options: &Options, pipeline: &Pipeline, cancel: &Cancel) -> Result<ExitCode> {
    let run = Run::open(pipeline, cancel)?;
    let show = |plan: &Plan| {
        match options.format {
            Format::Sql => print(&plan.to_sql()?),
            Format::JsonSchema => print_json(&plan.to_json_schemas()?),
            _ => report_plan(options, plan),
        }?;
        Ok(if plan.is_runnable() { ExitCode::SUCCESS } else { REFUSED.into() })
    };
    if options.scan {
        return show(&run.scan()?);
    }
    let code = show(run.plan());
    // Freeing a large plan takes a tenth of the time, and a script has no connection to close.
    if pipeline.dialect.is_some() {
        std::mem::forget(run);
    }
    code
}

/// Plans, and prints the plan if it would stop the run, and otherwise what the user should know of it.
fn open(options: &Options, pipeline: &Pipeline, cancel: &Cancel, loads_rows: bool) -> Result<Run> {
    let run = Run::open(pipeline, cancel)?;
    if !run.plan().is_runnable() || loads_rows && run.plan().tables().any(|table| table.occupied) {
        report_plan(options, run.plan())?;
    } else {
        plan_text::warnings(run.plan()).iter().for_each(|warning| say(warning));
    }
    Ok(run)
}

/// A copy's summary, with its verification if it has one.
#[derive(serde::Serialize)]
struct Copied<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    verification: Option<&'a Verification>,
}

fn copy(options: &Options, pipeline: &Pipeline, cancel: &Cancel) -> Result<ExitCode> {
    if options.verify && pipeline.source.ends_with(":-") {
        return Err(Error::usage("standard input cannot be read again to verify it").with_help("save it to a file"));
    }
    options.verify.then(|| Verifier::check_targets(pipeline)).transpose()?;
    let display = progress::Display::default();
    open(options, pipeline, cancel, true)?.copy_then(&|event| display.show(event), |summary| {
        // The shard that puts the tables in place verifies all of them.
        let mut whole = pipeline.clone();
        whole.shard = None;
        let found =
            (options.verify && !summary.is_only_a_share()).then(|| verify(options, &whole, cancel, Extra::Expected));
        let found =
            found.transpose().map_err(|error| error.context("the rows are copied, but could not be verified"))?;
        let text = || summary_text::copied(&summary) + &found.as_ref().map(verify_text::render).unwrap_or_default();
        report(options, &Copied { summary: &summary, verification: found.as_ref() }, text)?;
        Ok(match found {
            Some(found) if !found.lacks_only_rejects(&summary) => DIFFERS.into(),
            _ if summary.rejected() > 0 => SET_ASIDE.into(),
            _ => ExitCode::SUCCESS,
        })
    })
}

fn verify(options: &Options, pipeline: &Pipeline, cancel: &Cancel, extra: Extra) -> Result<Verification> {
    let (verifier, mut how) = (Verifier::open(pipeline, cancel)?, VerifyOptions::default());
    if !verifier.plan().is_runnable() {
        report_plan(options, verifier.plan())?;
    }
    (how.repair, how.limit, how.extra) = (options.repair, options.limit.unwrap_or(how.limit), extra);
    verifier.run(&how)
}

fn exit_code(verification: &Verification) -> ExitCode {
    if verification.is_same() { ExitCode::SUCCESS } else { DIFFERS.into() }
}

fn report(options: &Options, result: &impl serde::Serialize, text: impl FnOnce() -> String) -> Result<()> {
    match options.format {
        Format::Text | Format::Sql => print(&output::printable(&text())),
        Format::Json | Format::JsonSchema => print_json(result),
    }
}

fn translate(options: &types::Options) -> Result<ExitCode> {
    if let Some(winner) = options.winner()? {
        return match options.format {
            types::Format::Text => print(&format!("{winner}\n")),
            types::Format::Json => print_json(&serde_json::json!({"version": 1, "winner": winner})),
        }
        .map(|()| ExitCode::SUCCESS);
    }
    let answer = options.answer()?;
    match options.format {
        types::Format::Text => print(&output::printable(&answer.text()))?,
        types::Format::Json => print_json(&answer)?,
    }
    let refused =
        options.to.is_some() && answer.systems.iter().any(|system| system.fidelity == Some(Fidelity::Refused));
    Ok(if refused { REFUSED.into() } else { ExitCode::SUCCESS })
}

/// The first Ctrl-C or SIGTERM stops the run and clears up. The second does not wait for that.
fn cancel_on_signal() -> Result<Cancel> {
    let cancel = Cancel::default();
    let handle = cancel.clone();
    let stop = move || {
        if handle.is_cancelled() {
            say("error: interrupted; the same command goes on from there");
            std::process::exit(FAILED.into());
        }
        handle.cancel();
    };
    ctrlc::set_handler(stop).map_err(Error::failed)?;
    // With a handler, a file that outgrows the size limit is an error to report, and not the end of the process.
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default()).map_err(Error::failed)?;
    Ok(cancel)
}
