//! The summary of a run, as text.

use indicatif::HumanCount;
use intact::{ShardSummary, Summary, SyncSummary, TargetSummary};

use crate::output::counted;

const SEVERAL_SNAPSHOTS: &str =
    "The rows no longer come from one snapshot. If the source has changed meanwhile, `intact verify` shows where.";

pub fn prepared(summary: &Summary) -> String {
    let target = |target: &TargetSummary| {
        let created: Vec<String> =
            target.tables.iter().filter(|table| table.created).map(|table| format!("  {}\n", table.target)).collect();
        let there = target.tables.len() - created.len();
        format!(
            "Created {} in {}; {there} existed already.\n{}",
            counted(created.len(), "table"),
            target.endpoint,
            created.concat()
        )
    };
    summary.targets.iter().map(target).collect()
}

pub fn synced(summary: &SyncSummary) -> String {
    let mut lines = Vec::new();
    for target in &summary.targets {
        let (rows, changes) = (counted(target.loaded, "row"), counted(target.changes, "change"));
        let (endpoint, changed) = (&target.endpoint, changed_values(target.changed));
        lines
            .push(format!("Loaded {rows} and applied {changes} to {endpoint} in {:.1} s. {changed}.", summary.seconds));
        lines.extend((target.rejected > 0).then(|| format!("{} set aside in:", counted(target.rejected, "row"))));
        lines.extend(target.rejects_files.iter().map(|file| format!("  {}", file.display())));
        lines.extend(
            (!target.sequences.is_empty()).then(|| format!("Numbering goes on in: {}", target.sequences.join(", "))),
        );
    }
    lines.join("\n") + "\n"
}

fn changed_values(count: u64) -> String {
    match count {
        0 => "No value changed".to_owned(),
        changed => format!("{} changed, as the plan says", counted(changed, "value")),
    }
}

pub fn copied(summary: &Summary) -> String {
    let mut lines = Vec::new();
    let verb = if summary.is_only_a_share() { "Staged" } else { "Copied" };
    for target in &summary.targets {
        let width = target.tables.iter().map(|table| table.target.to_string().chars().count()).fold(5, usize::max);
        let row = |name: &str, rows: &str, time: &str, changed: &str| {
            format!("  {name:width$}  {rows:>13}  {time:>9}  {changed}")
        };
        lines.extend([String::new(), row("table", "rows", "time", "changed values")]);
        for table in &target.tables {
            let columns: Vec<String> = table
                .changed_columns
                .iter()
                .map(|changed| format!("{} {}", changed.column, HumanCount(changed.values)))
                .collect();
            let changed = if columns.is_empty() {
                "0".to_owned()
            } else {
                format!("{} ({})", HumanCount(table.changed), columns.join(", "))
            };
            lines.push(row(
                &table.target.to_string(),
                &HumanCount(table.rows).to_string(),
                &format!("{:.1} s", table.seconds),
                &changed,
            ));
        }
        let total = |part: fn(&intact::TableSummary) -> u64| target.tables.iter().map(part).sum::<u64>();
        let changed = changed_values(total(|table| table.changed));
        let (rows, tables) = (counted(total(|table| table.rows), "row"), counted(target.tables.len(), "table"));
        let dropped = Some(total(|table| table.dropped)).filter(|dropped| *dropped > 0);
        let dropped = dropped
            .map(|dropped| format!(" {} with an empty array dropped.", counted(dropped, "record")))
            .unwrap_or_default();
        lines.push(format!(
            "\n{verb} {rows} in {tables} to {} in {:.1} s. {changed}.{dropped}",
            target.endpoint, summary.seconds
        ));
        let resumed = Some(total(|table| table.resumed)).filter(|rows| *rows > 0 && summary.shard.is_none());
        lines.extend(resumed.map(|rows| format!("It went on from {} copied earlier.", counted(rows, "row"))));
        for (table, file) in target.tables.iter().filter_map(|table| Some((table, table.rejects_file.as_ref()?))) {
            lines.push(format!(
                "\n{} of {} set aside in {}",
                counted(table.rejected, "row"),
                table.target,
                file.display()
            ));
            lines.push(format!("  once mended: intact copy FILE TARGET {}", table.rejects_flags()));
        }
    }
    lines.extend(summary.shard.as_ref().map(|ShardSummary { index, count, finished, awaited, .. }| {
        let state = match Vec::from_iter(awaited.iter().map(u32::to_string)).join(", ") {
            _ if *finished => "all shards are done, and the tables are in place".to_owned(),
            awaited if awaited.is_empty() => "another shard puts the tables in place".to_owned(),
            awaited => format!("the tables appear once these shards are done too: {awaited}"),
        };
        format!("Shard {index}/{count}: {state}.")
    }));
    lines.extend(summary.several_snapshots.then(|| SEVERAL_SNAPSHOTS.to_owned()));
    lines.join("\n") + "\n"
}
