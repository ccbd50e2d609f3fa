//! What the first reading finds in each file, and the one table that those make.

use std::collections::HashMap;

use intact_core::schema::{Conflict, Places, Role, Table};

use super::Format;
use super::file::TextFile;
use super::json::Tree;
use super::seen::{Seen, Spellings};

/// Far past what any engine takes.
pub(super) const MAX_COLUMNS: usize = 32_000;

/// What one file has.
pub(super) struct Scan {
    pub columns: Vec<(String, Seen)>,
    pub rows: u64,
    pub lines: u64,
    pub note: Option<String>,
    pub empty_rows: Option<Places>,
    pub dropped: Option<Places>,
}

/// A table whose files have been read once.
pub(super) struct Scanned {
    pub table: Table,
    /// Files, or sections of them, each with its path within the source's folder, and how it is written.
    pub files: Vec<(TextFile, String, Format)>,
    pub rows: u64,
    pub json: Option<Slots>,
}

/// A JSON table's tree, and each column's slot in it by the column's name and whether it is a path's.
pub(super) type Slots = (Tree, HashMap<(String, bool), usize>);

fn add(total: &mut Option<Places>, more: Option<Places>) {
    match (total.as_mut(), more) {
        (Some(total), Some(more)) => total.count += more.count,
        (None, more) => *total = more,
        _ => {}
    }
}

/// One column of several files.
struct Merged<'a> {
    seen: Seen,
    /// What the first file with a value in it shows.
    first: Option<(&'static str, &'a str)>,
    files: Vec<usize>,
    conflict: Option<Conflict>,
}

impl<'a> Merged<'a> {
    fn add(&mut self, name: &str, seen: Seen, index: usize, file: &'a str) {
        if let Some(kind) = seen.kind() {
            let (first, first_file) = *self.first.get_or_insert((kind, file));
            let reason = || format!("{name} is {first} in {first_file}, and {kind} in {file}");
            self.conflict = self
                .conflict
                .take()
                .or_else(|| (kind != first).then(|| Conflict { reason: reason(), is_of_text: true }));
        }
        if self.files.is_empty() {
            self.seen = seen
        } else {
            self.seen.merge(seen)
        }
        self.files.push(index);
    }
}

impl Scanned {
    /// Gives the table the columns of all its files.
    pub fn merge(&mut self, scans: Vec<Scan>, spellings: &Spellings) {
        let (mut columns, mut places, mut headed) = (Vec::<(String, Merged<'_>)>::new(), HashMap::new(), Vec::new());
        for (index, (scan, (_, file, _))) in scans.into_iter().zip(&self.files).enumerate() {
            self.rows += scan.rows;
            self.table.notes.extend(scan.note.filter(|_| index == 0));
            add(&mut self.table.empty_rows, scan.empty_rows);
            add(&mut self.table.dropped, scan.dropped);
            headed.extend((!scan.columns.is_empty()).then_some(index));
            for (position, (name, seen)) in scan.columns.into_iter().enumerate() {
                // Every JSON file has been given the same columns.
                let place =
                    if self.json.is_some() { position } else { *places.entry(name.clone()).or_insert(columns.len()) };
                if place == columns.len() {
                    columns.push((
                        name.clone(),
                        Merged { seen: Seen::default(), first: None, files: Vec::new(), conflict: None },
                    ));
                }
                columns[place].1.add(&name, seen, index, file);
            }
        }
        let own = columns.len() - self.json.as_ref().map_or(0, |(tree, _)| tree.paths.len()).min(columns.len());
        for (position, (name, merged)) in columns.into_iter().enumerate() {
            let lacking =
                headed.iter().find(|file| merged.files.binary_search(file).is_err()).zip(merged.files.first());
            let lacking = lacking.map(|(lacks, has)| {
                format!("{name} is in {}, and not in {}", self.files[*has].1, self.files[*lacks].1)
            });
            let mut column = merged.seen.column(name, self.rows, self.json.is_some(), &spellings.notation);
            column.traits.conflict = lacking.map(|reason| Conflict { reason, is_of_text: false }).or(merged.conflict);
            if position >= own {
                column.traits.role = Role::Path;
                self.table.notes.extend(
                    (merged.seen.values == 0 && self.rows > 0)
                        .then(|| format!("no record has a value at {}", column.name)),
                );
            }
            self.table.columns.push(column);
        }
    }
}
