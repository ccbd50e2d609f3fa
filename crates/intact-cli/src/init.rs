//! `intact init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use intact::{Cancel, Error, Result, Run};

use crate::args::{DEFAULT_FILE, Options};
use crate::output::{counted, print, say};

#[derive(Args)]
pub struct Init {
    /// The file to write, or - for standard output
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    /// Write over that file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: Options,
}

impl Init {
    pub fn run(&self, cancel: &Cancel) -> Result<()> {
        let (pipeline, name) = (self.options.pipeline()?, self.output.display());
        let run = Run::open(&pipeline, cancel)?;
        let text = pipeline.to_toml(run.plan())?;
        if self.output == Path::new("-") {
            return print(&text);
        }
        let file = if self.force { File::create(&self.output) } else { File::create_new(&self.output) };
        file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Error::usage(format!("{name} exists")).with_help("name another file with --output, or add --force")
            }
            _ => Error::failed(format!("cannot write {name}: {error}")),
        })?;
        let next = if self.output == Path::new(DEFAULT_FILE) { String::new() } else { format!(" --file {name}") };
        say(&match run.plan().decisions() {
            0 => format!("Wrote {name}. Nothing is left to decide; `intact plan{next}` shows what it does."),
            open => format!("Wrote {name}. Make its {}, and then run `intact plan{next}`.", counted(open, "decision")),
        });
        Ok(())
    }
}
