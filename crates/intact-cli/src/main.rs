//! The `intact` command.

mod args;
mod output;
mod plan_text;
mod progress;
mod summary_text;
mod types;

use std::process::ExitCode;

use args::{Command, Format, Options};
use clap::Parser;
use intact::{Cancel, Error, ErrorKind, Fidelity, Result, Run};
use output::{print, print_json, say};

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const REFUSED: u8 = 3;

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
        say(&format!("error: {error}"));
        error.help().into_iter().for_each(|help| say(&format!("help: {}", help.replace('\n', "\n      "))));
        match error.kind() {
            ErrorKind::Usage => USAGE.into(),
            ErrorKind::Refused => REFUSED.into(),
            _ => FAILED.into(),
        }
    })
}

fn execute(command: &Command) -> Result<ExitCode> {
    let options = match command {
        Command::Plan(options) | Command::Prepare(options) | Command::Copy(options) => options,
        Command::Types(options) => return translate(options),
    };
    let mut pipeline = options.pipeline()?;
    match (command, options.format, options.capture) {
        (Command::Plan(_), ..) => {}
        (_, Format::Sql, _) => return Err(Error::usage("--format sql is for `plan`")),
        (Command::Copy(_), _, Some(_)) => return Err(Error::usage("a copy is made once, so it takes no --capture")),
        (Command::Copy(_), ..) => pipeline.capture = None,
        _ => {}
    }
    let run = Run::open(&pipeline, &cancel_on_signal()?)?;
    let (plan, as_toml) = (run.plan(), options.pipeline_file().is_some());
    let stops = !plan.is_runnable() || matches!(command, Command::Copy(_)) && plan.tables().any(|table| table.occupied);
    if let Format::Sql = options.format {
        print(&plan.to_sql()?)?;
    } else if stops || matches!(command, Command::Plan(_)) {
        report(options, plan, || plan_text::render(plan, as_toml))?;
    } else {
        plan_text::warnings(plan).iter().for_each(|warning| say(warning));
    }
    let (summary, verb) = match command {
        Command::Plan(_) | Command::Types(_) => {
            // Freeing a large plan takes a tenth of the time, and a script has no connection to close.
            if pipeline.dialect.is_some() {
                std::mem::forget(run);
            }
            return Ok(if stops { REFUSED.into() } else { ExitCode::SUCCESS });
        }
        Command::Prepare(_) => (run.prepare()?, summary_text::prepared as fn(&_) -> _),
        Command::Copy(_) => {
            let display = progress::Display::default();
            (run.copy(&|event| display.show(event))?, summary_text::copied as _)
        }
    };
    report(options, &summary, || verb(&summary)).map(|()| ExitCode::SUCCESS)
}

fn report(options: &Options, result: &impl serde::Serialize, text: impl FnOnce() -> String) -> Result<()> {
    match options.format {
        Format::Text | Format::Sql => print(&output::printable(&text())),
        Format::Json => print_json(result),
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
            say("error: interrupted; the next run clears up");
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
