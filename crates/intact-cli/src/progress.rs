//! Progress: bars on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, MultiProgress, ProgressBar, ProgressState, ProgressStyle};
use intact::{Progress, TableName};
use parking_lot::Mutex;

use crate::output::{counted, printable, say};

const LINE_EVERY: Duration = Duration::from_secs(5);

pub struct Display {
    bars: Option<MultiProgress>,
    tables: Mutex<HashMap<TableName, Meter>>,
}

struct Meter {
    /// It counts also while it is hidden.
    bar: ProgressBar,
    last_line: Instant,
}

impl Default for Display {
    fn default() -> Self {
        let bars = Some(MultiProgress::new()).filter(|bars| stderr().is_terminal() && !bars.is_hidden());
        Self { bars, tables: Mutex::default() }
    }
}

/// `1,200,000 rows, 400,000 rows/s, about 2 seconds left`. The total is an estimate, and may be passed.
fn figures(rows: u64, total: Option<u64>, elapsed: Duration) -> String {
    let rate = u64::try_from(u128::from(rows) * 1000 / elapsed.as_millis().max(1)).unwrap_or(u64::MAX);
    let left = total.and_then(|total| total.checked_sub(rows).filter(|left| *left > 0)?.checked_div(rate));
    let left = left.map(|seconds| format!(", about {} left", HumanDuration(Duration::from_secs(seconds + 1))));
    format!("{}, {} rows/s{}", counted(rows, "row"), HumanCount(rate), left.unwrap_or_default())
}

fn style(has_total: bool) -> ProgressStyle {
    let template = if has_total { "{prefix:24!} [{bar:20}] {figures}" } else { "{prefix:24!} {spinner} {figures}" };
    let write = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        _ = out.write_str(&figures(state.pos(), state.len(), state.elapsed()))
    };
    ProgressStyle::with_template(template)
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .with_key("figures", write)
        .progress_chars("=> ")
}

impl Display {
    pub fn say(&self, line: &str) {
        match &self.bars {
            Some(bars) => bars.suspend(|| say(line)),
            None => say(line),
        }
    }

    pub fn show(&self, event: Progress<'_>) {
        let mut tables = self.tables.lock();
        match event {
            Progress::Queued { table, rows } => {
                let bar = ProgressBar::with_draw_target(rows, indicatif::ProgressDrawTarget::hidden());
                tables.insert(table.clone(), Meter { bar, last_line: Instant::now() });
            }
            Progress::Started { table } => {
                let Some(Meter { bar, last_line }) = tables.get_mut(table) else { return };
                *last_line = Instant::now();
                bar.reset_elapsed();
                if let Some(bars) = &self.bars {
                    bar.set_style(style(bar.length().is_some()));
                    bar.set_prefix(printable(&table.to_string()));
                    bars.add(bar.clone()).enable_steady_tick(Duration::from_millis(200));
                }
            }
            Progress::Read { table, rows } => {
                let Some(Meter { bar, last_line }) = tables.get_mut(table) else { return };
                bar.inc(rows);
                if self.bars.is_none() && last_line.elapsed() >= LINE_EVERY {
                    *last_line = Instant::now();
                    say(&format!("{table}: {}", figures(bar.position(), bar.length(), bar.elapsed())));
                }
            }
            Progress::Finished { table, rows } => {
                let Some(Meter { bar, .. }) = tables.remove(table) else { return };
                let line = format!("{table}: loaded {} in {:.1} s", counted(rows, "row"), bar.elapsed().as_secs_f64());
                bar.finish_and_clear();
                self.say(&line);
            }
            Progress::Examined { table } => {
                tables.remove(table).into_iter().for_each(|meter| meter.bar.finish_and_clear());
            }
            Progress::Resumed { table, rows } => {
                self.say(&format!("{table}: going on from {} that are staged", counted(rows, "row")))
            }
            Progress::Restarted { table, reason } => {
                self.say(&format!("{table}: starting over, and not from an earlier run's rows: {reason}"));
            }
            Progress::Retrying { error, wait } => {
                tables.drain().for_each(|(_, meter)| meter.bar.finish_and_clear());
                self.say(&format!("warning: {error}; trying again in {:.1} s", wait.as_secs_f64()));
            }
            _ => {}
        }
    }
}
