//! A sync's log: lines for people, or an object on each line.

use std::time::{Duration, Instant};

use intact::Progress;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::output::{counted, say};
use crate::progress::Display;

/// Commits are far too many for a line each.
const REPORT_EVERY: Duration = Duration::from_secs(10);

pub struct Log {
    targets: Vec<TargetLog>,
    is_json: bool,
}

struct TargetLog {
    endpoint: String,
    display: Display,
    /// The changes and the rejected rows since the last line, and when that was.
    unreported: Mutex<(u64, u64, Instant)>,
}

/// `fields` is an object.
pub fn say_json(level: &str, event: &str, mut fields: Value) {
    (fields["time"], fields["level"], fields["event"]) =
        (jiff::Timestamp::now().to_string().into(), level.into(), event.into());
    // JSON leaves some control characters as they are, and the terminal's own escapes for them would not be JSON.
    let escape = |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    say(&fields.to_string().chars().map(escape).collect::<String>());
}

impl Log {
    pub fn new(endpoints: &[String], is_json: bool) -> Self {
        let target = |endpoint: &String| TargetLog {
            endpoint: endpoint.clone(),
            display: Display::default(),
            unreported: Mutex::new((0, 0, Instant::now())),
        };
        Self { targets: endpoints.iter().map(target).collect(), is_json }
    }

    pub fn warn(&self, warning: &str) {
        if self.is_json { say_json("warning", "plan", json!({"message": warning})) } else { say(warning) }
    }

    pub fn show(&self, target: usize, event: Progress<'_>) {
        let TargetLog { endpoint, display, unreported } = &self.targets[target];
        let (level, name, mut fields, line) = match event {
            Progress::Preparing => {
                let line = "finding a place in the source's log, which waits for any long transaction or statement";
                ("info", "preparing", json!({}), line.to_owned())
            }
            Progress::Following { tables } => {
                ("info", "following", json!({"tables": tables}), format!("following {}", counted(tables, "table")))
            }
            Progress::Reloading { table, reason } => (
                "warning",
                "reloading",
                json!({"table": table, "reason": reason}),
                format!("loading {table} again: {reason}"),
            ),
            Progress::Applied { changes, rejected, lag } => {
                let mut since = unreported.lock();
                let (changes, rejected) = (since.0 + changes, since.1 + rejected);
                if changes + rejected == 0 || since.2.elapsed() < REPORT_EVERY {
                    return (since.0, since.1) = (changes, rejected);
                }
                *since = (0, 0, Instant::now());
                let lag = lag.map(|lag| lag.as_secs_f64());
                let mut line = format!("applied {}", counted(changes, "change"));
                line.extend((rejected > 0).then(|| format!(", set {} aside", counted(rejected, "row"))));
                line.extend(lag.map(|lag| format!(", {lag:.1} s behind")));
                ("info", "applied", json!({"changes": changes, "rejected": rejected, "lag_seconds": lag}), line)
            }
            _ if !self.is_json => return display.show(event),
            Progress::Started { table } => ("info", "loading", json!({"table": table}), String::new()),
            Progress::Finished { table, rows } => {
                ("info", "loaded", json!({"table": table, "rows": rows}), String::new())
            }
            Progress::Retrying { error, wait } => {
                let fields = json!({"message": error.to_string(), "wait_seconds": wait.as_secs_f64()});
                ("warning", "retrying", fields, String::new())
            }
            _ => return,
        };
        fields["target"] = endpoint.as_str().into();
        if self.is_json { say_json(level, name, fields) } else { display.say(&format!("{endpoint}: {line}")) }
    }
}
