//! The `intact` command.

mod args;
mod commands;
mod init;
mod job;
mod kubernetes;
mod metrics;
mod output;
mod plan_text;
mod progress;
mod reference;
mod status_text;
mod summary_text;
mod sync;
mod sync_log;
mod types;
mod verify_text;

use std::process::ExitCode;

use args::{LogFormat, Options};
use commands::Command;
use intact::{Cancel, Error, ErrorKind, Pipeline, Result};
use job::Job;
use output::{print_json, say};

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const REFUSED: u8 = 3;
const DIFFERS: u8 = 4;
const SET_ASIDE: u8 = 5;

fn main() -> ExitCode {
    let command = match commands::parse() {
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
    let with_pipeline = |options: &Options, run: fn(&Job<'_>) -> Result<ExitCode>| {
        run(&Job { options, pipeline: options.pipeline()?, cancel: cancel_on_signal()? })
    };
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Plan(options) => with_pipeline(options, job::plan),
        Command::Init(init) => init.run(&cancel_on_signal()?).map(done),
        Command::Prepare(options) => with_pipeline(options, job::prepare),
        Command::Copy(options) => with_pipeline(options, job::copy),
        Command::Verify(options) => with_pipeline(options, job::verify),
        Command::Sync(options) => with_pipeline(options, sync::run),
        Command::Status(options) => with_pipeline(options, job::status),
        Command::Clean(options) => with_pipeline(options, job::clean),
        Command::Kubernetes(job) => print_json(&job.manifest()?).map(done),
        Command::Types(options) => options.run(),
        Command::Schema => print_json(&Pipeline::json_schema()).map(done),
        Command::Completions { shell } => reference::completions(*shell).map(done),
        Command::Man { output } => reference::man(output.as_deref()).map(done),
    }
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
