//! A verification as text: the rows that differ, and then a line for each table.

use indicatif::HumanCount;
use intact::{Difference, DifferenceKind, TableVerification, Verification};

use crate::output::counted;

fn difference(difference: &Difference, lines: &mut Vec<String>) {
    let key: Vec<String> = difference.key.iter().map(|part| format!("{} = {}", part.column, part.value)).collect();
    let kind = match difference.kind {
        DifferenceKind::Missing => "missing",
        DifferenceKind::Extra => "extra",
        _ => "changed",
    };
    lines.push(format!("  {kind:7}  {}", key.join(", ")));
    for column in &difference.columns {
        lines.push(format!("    {}\n      source: {}\n      target: {}", column.column, column.source, column.target));
    }
}

fn outcome(table: &TableVerification) -> String {
    let counts =
        [(table.missing, "missing"), (table.extra, "extra"), (table.changed, "changed"), (table.repaired, "repaired")];
    let mut words: Vec<String> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{} {what}", HumanCount(*count)))
        .collect();
    words.extend((table.lagging > 0).then(|| format!("{} on the way", counted(table.lagging, "row"))));
    words
        .extend((table.accepted > 0).then(|| format!("{} changed as the plan says", counted(table.accepted, "value"))));
    match (table.exists, table.is_same()) {
        (false, _) => "the target has no such table".to_owned(),
        (_, true) => [vec!["same".to_owned()], words].concat().join(", "),
        _ => words.join(", "),
    }
}

pub fn render(verification: &Verification) -> String {
    let mut lines = Vec::new();
    for target in &verification.targets {
        for table in target.tables.iter().filter(|table| table.exists && !table.is_same()) {
            lines.push(format!("\n{}", table.target));
            table.differences.iter().for_each(|own| difference(own, &mut lines));
            let unlisted = table.missing + table.extra + table.changed - table.differences.len() as u64;
            lines.extend((unlisted > 0).then(|| format!("  and {} more; --limit lists them", HumanCount(unlisted))));
        }
        let width = target.tables.iter().map(|table| table.target.to_string().chars().count()).fold(5, usize::max);
        lines.push(format!("\n  {:width$}  {:>13}  result", "table", "rows"));
        lines.extend(target.tables.iter().map(|table| {
            format!(
                "  {:width$}  {:>13}  {}",
                table.target.to_string(),
                HumanCount(table.rows).to_string(),
                outcome(table)
            )
        }));
        let (rows, tables) = (
            counted(target.tables.iter().map(|table| table.rows).sum::<u64>(), "row"),
            counted(target.tables.len(), "table"),
        );
        lines.push(match target.tables.iter().filter(|table| !table.is_same()).count() {
            0 => format!("\n{} holds the source's {rows} in {tables}.", target.endpoint),
            differing => format!("\n{} differs from the source in {differing} of {tables}.", target.endpoint),
        });
    }
    lines.join("\n") + "\n"
}
