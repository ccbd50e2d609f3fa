//! The commands, and which flags each takes.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory, FromArgMatches, Parser};

use crate::args::{Format, Options};
use crate::{init, kubernetes, types};

/// Copies and replicates tables between database engines with every value intact.
#[derive(Parser)]
#[command(name = "intact", version, max_term_width = 120)]
#[command(after_help = "Example:
  intact plan   mysql://me@db/shop postgres://me@dw/shop --with all
  intact copy   mysql://me@db/shop postgres://me@dw/shop --with all
  intact verify mysql://me@db/shop postgres://me@dw/shop

Exit codes:
  0 done, 1 failed, 2 wrong usage, 3 refused with nothing created, 4 differences found, 5 done with rows set aside")]
pub enum Command {
    /// Show what would happen, and change nothing
    #[command(after_help = "Example:
  intact plan schema.sql postgres --dialect sqlserver
  intact plan mysql://db/shop postgres://dw/shop --scan --format html > plan.html")]
    Plan(Options),
    /// Write a pipeline file, with each open decision in its place
    #[command(after_help = "Example:\n  intact init schema.sql postgres --dialect sqlserver --names snake")]
    Init(init::Init),
    /// Create the missing tables, empty
    #[command(after_help = "Example:\n  intact prepare shop.db postgres://dw/shop --names snake")]
    Prepare(Options),
    /// Plan, create the missing tables, and load
    #[command(after_help = "Example:
  intact copy mysql://db/shop postgres://dw/shop --with all --verify
  intact copy postgres://db/shop parquet:out --table 'sales.*'")]
    Copy(Options),
    /// Prove that the targets hold the source's rows
    #[command(after_help = "Example:\n  intact verify mysql://db/shop postgres://dw/shop --repair")]
    Verify(Options),
    /// Load the tables, and then follow the source's changes; no copy is needed first
    #[command(after_help = "Example:\n  intact sync mysql://db/shop postgres://dw/shop --with indexes")]
    Sync(Options),
    /// Show how far a sync, or a copy that has not ended, has come
    #[command(
        after_help = "It takes the run's own flags too.\n\nExample:\n  intact status mysql://db/shop postgres://dw/shop"
    )]
    Status(Options),
    /// Remove the records and staged rows of a copy that has stopped, and end a sync
    #[command(
        after_help = "It takes the run's own flags too.\n\nExample:\n  intact clean mysql://db/shop postgres://dw/shop --dry-run"
    )]
    Clean(Options),
    /// Show what one type is on another system, or on every other
    #[command(after_help = "Example:\n  intact types 'datetime2(7)' --from sqlserver --to postgres")]
    Types(types::Options),
    /// Print a Kubernetes Job that runs a pipeline file in shards
    #[command(
        after_help = "Example:\n  intact kubernetes --shards 8 --image registry.example/intact --secret dw | kubectl create -f -"
    )]
    Kubernetes(kubernetes::Options),
    /// Print the JSON Schema of the pipeline file
    #[command(after_help = "Example:\n  intact schema > intact.schema.json")]
    Schema,
    /// Print a shell's completions
    #[command(after_help = "Example:\n  intact completions bash > ~/.local/share/bash-completion/completions/intact")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:\n  intact man --output ~/.local/share/man/man1")]
    Man {
        /// Write a page for each command to this folder
        #[arg(long, short, value_name = "FOLDER")]
        output: Option<PathBuf>,
    },
}

const RUNS: [&str; 8] = ["plan", "init", "prepare", "copy", "verify", "sync", "status", "clean"];
/// The flags that only some commands take. Each takes the others, so that one command line serves them all.
const OWN_FLAGS: [(&str, &[&str]); 12] = [
    ("format", &["plan", "prepare", "copy", "verify", "sync", "status", "clean"]),
    ("scan", &["plan"]),
    ("verify", &["copy"]),
    ("repair", &["verify"]),
    ("limit", &["copy", "verify"]),
    ("show_values", &["plan", "verify"]),
    ("shard", &["copy", "verify"]),
    ("dry_run", &["clean"]),
    ("once", &["sync"]),
    ("sequences", &["sync"]),
    ("log", &["sync"]),
    ("metrics", &["sync"]),
];
const OWN_FORMATS: [(Format, &[&str]); 3] =
    [(Format::Html, &["plan", "verify"]), (Format::Sql, &["plan"]), (Format::JsonSchema, &["plan"])];

/// Whether a flag bears on what a command does.
fn matters(command: &str, flag: &Arg) -> bool {
    let (id, heading) = (flag.get_id().as_str(), flag.get_help_heading());
    match (OWN_FLAGS.iter().find(|(own, _)| *own == id), command) {
        (Some((_, commands)), _) => commands.contains(&command),
        (None, "status" | "clean") => {
            matches!(heading, None | Some("Selection")) || ["dialect", "target_schema", "state_schema"].contains(&id)
        }
        (None, "copy") => heading != Some("Changes"),
        (None, "prepare" | "verify") => !matches!(heading, Some("Changes" | "Faults")),
        _ => true,
    }
}

/// Each command's help has only the flags that matter to it.
pub fn tree() -> clap::Command {
    RUNS.iter().fold(Command::command(), |tree, name| {
        tree.mut_subcommand(name, |command| {
            command.mut_args(|flag| if matters(name, &flag) { flag } else { flag.hide(true) })
        })
    })
}

pub fn parse() -> Result<Command, clap::Error> {
    let matches = tree().try_get_matches()?;
    if let Some((name, given)) = matches.subcommand().filter(|(name, _)| RUNS.contains(name)) {
        let misplaced = |flag: String, commands: &[&str]| {
            let why = match commands {
                [_] | [_, _] => format!("is for `{}`", commands.join("` and `")),
                _ => format!("is not for `{name}`"),
            };
            Err(clap::Error::raw(ErrorKind::ArgumentConflict, format!("--{flag} {why}")))
        };
        let is_given = |id| given.value_source(id) == Some(ValueSource::CommandLine);
        if let Some((id, commands)) = OWN_FLAGS.iter().find(|(id, commands)| is_given(id) && !commands.contains(&name))
        {
            return misplaced(id.replace('_', "-"), commands);
        }
        let format = given.get_one::<Format>("format");
        if let Some((_, commands)) = OWN_FORMATS.iter().find(|(own, its)| Some(own) == format && !its.contains(&name)) {
            let value = given.get_raw("format").into_iter().flatten().next().unwrap_or_default();
            return misplaced(format!("format {}", value.display()), commands);
        }
    }
    Command::from_arg_matches(&matches)
}
