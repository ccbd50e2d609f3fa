//! What syncs and unfinished copies keep in their targets, as text.

use indicatif::{HumanBytes, HumanCount};
use intact::{Status, SyncStatus, TableStatus, TargetStatus};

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

fn following(endpoint: &str, sync: &SyncStatus) -> Vec<String> {
    let (tables, state) =
        (counted(sync.tables.len() + sync.other_tables, "table"), if sync.running { "running" } else { "stopped" });
    let lag =
        sync.lag_seconds.zip(sync.as_of.as_ref()).map(|(seconds, as_of)| format!("{seconds:.1} s, as of {as_of}"));
    let facts = [
        ("name", Some(sync.name.clone())),
        ("position", sync.position.clone()),
        ("lag", lag),
        ("retained log", sync.retained_bytes.map(|bytes| HumanBytes(bytes).to_string())),
        ("changes", Some(HumanCount(sync.changes).to_string())),
        ("trouble", sync.trouble.clone()),
    ];
    let mut lines = vec![format!("{endpoint} follows {tables} by {}, and is {state}:", sync.capture)];
    lines.extend(facts.into_iter().filter_map(|(name, value)| Some(format!("  {name:12}  {}", value?))));
    for table in &sync.tables {
        let reason = table.reason.as_ref().map(|reason| format!(", since {reason}")).unwrap_or_default();
        lines.extend((table.state != "following").then(|| format!("  {} is {}{reason}", table.target, table.state)));
        lines.extend(
            table
                .rejects_file
                .iter()
                .map(|file| format!("  {} has changes set aside in {}", table.target, file.display())),
        );
    }
    lines
}

pub fn progress(status: &Status) -> String {
    let mut lines = Vec::new();
    for target in &status.targets {
        lines.extend(target.sync.iter().flat_map(|sync| following(&target.endpoint, sync)));
        if target.tables.is_empty() {
            lines.extend(
                target.sync.is_none().then(|| format!("{} has no unfinished copy from this source.", target.endpoint)),
            );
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
        if let Some(sync) = &target.sync {
            lines.extend(
                sync.tables.iter().map(|table| format!("  the sync of {}; the table and its rows stay", table.target)),
            );
            lines.extend((sync.other_tables == 0).then(|| {
                format!("  the state of {}, and any slot and publication that it has on the source", sync.name)
            }));
        }
        lines.extend(target.damaged.iter().map(|name| format!("  {name}, which is damaged")));
        lines.extend(target.leftovers.iter().map(|name| format!("  {name}, which no run can use")));
        lines.extend(others(target));
    }
    lines.join("\n") + "\n"
}
