//! What unfinished runs keep in their targets, as text.

use indicatif::HumanCount;
use intact::{Status, TableStatus, TargetStatus};

use crate::output::counted;

fn others(target: &TargetStatus) -> impl Iterator<Item = String> {
    target.other_sources.iter().map(|source| format!("It also has an unfinished copy from {source}."))
}

fn state(table: &TableStatus) -> String {
    match table.in_place {
        true => "in place".to_owned(),
        false => format!("{} of {} staged", table.parts_done, counted(table.parts, "part")),
    }
}

pub fn progress(status: &Status) -> String {
    let mut lines = Vec::new();
    for target in &status.targets {
        if target.tables.is_empty() {
            lines.push(format!("{} has no unfinished copy from this source.", target.endpoint));
        } else {
            let width = target.tables.iter().map(|table| table.target.to_string().chars().count()).fold(5, usize::max);
            let row = |[name, rows, state, run]: [&str; 4]| format!("  {name:width$}  {rows:>13}  {state:24}  {run}");
            lines.extend([
                format!("{} has an unfinished copy:", target.endpoint),
                row(["table", "rows", "state", "run"]),
            ]);
            for table in &target.tables {
                let shard = table.shard.as_ref().map(|shard| format!("shard {shard}, ")).unwrap_or_default();
                let run =
                    format!("{shard}{}, begun {}", if table.running { "going" } else { "stopped" }, table.started);
                lines.push(row([&table.target.to_string(), &HumanCount(table.rows).to_string(), &state(table), &run]));
            }
            let has_stopped = target.tables.iter().any(|table| !table.running);
            lines.extend(has_stopped.then(|| "The same `copy` goes on from there, and `clean` forgets it.".to_owned()));
        }
        let leftovers = Some(&target.leftovers).filter(|names| !names.is_empty());
        lines.extend(
            leftovers.map(|names| format!("No run can use these, and `clean` removes them: {}", names.join(", "))),
        );
        lines.extend(others(target));
    }
    lines.join("\n") + "\n"
}

pub fn removals(status: &Status, is_dry_run: bool) -> String {
    let mut lines = Vec::new();
    for target in &status.targets {
        lines.push(match (target.is_clean(), is_dry_run) {
            (true, _) => format!("There is nothing to remove from {}.", target.endpoint),
            (false, true) => format!("This would be removed from {}:", target.endpoint),
            (false, false) => format!("Removing from {}:", target.endpoint),
        });
        for table in &target.tables {
            let stays = if table.in_place { "; the table and its rows stay" } else { "" };
            lines.push(format!("  the record of {} in {}{stays}", table.target, table.record));
            lines
                .extend(table.staging.iter().map(|name| format!("  {name}, with the staged rows of {}", table.target)));
        }
        lines.extend(target.damaged.iter().map(|name| format!("  {name}, which is damaged")));
        lines.extend(target.leftovers.iter().map(|name| format!("  {name}, which no run can use")));
        lines.extend(others(target));
    }
    lines.join("\n") + "\n"
}
