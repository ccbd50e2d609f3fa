//! Results go to standard output, and everything else to standard error.

use std::io::{BufWriter, ErrorKind, Write, stderr, stdout};

use intact::{Error, Result};

pub fn print(text: &str) -> Result<()> {
    print_bytes(text.as_bytes())
}

pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    printed(stdout().write_all(bytes).and_then(|()| stdout().flush()))
}

pub fn print_json(result: &impl serde::Serialize) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, result).map_err(std::io::Error::from);
    printed(written.and_then(|()| out.write_all(b"\n")).and_then(|()| out.flush()))
}

fn printed(outcome: std::io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot print the result: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn say(line: &str) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(stderr(), "{}", printable(line));
}

/// Names and values come from users' databases, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && c != '\n' { shown.extend(c.escape_debug()) } else { shown.push(c) }
    }
    shown
}

/// `1 table`, `2,000 tables`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
