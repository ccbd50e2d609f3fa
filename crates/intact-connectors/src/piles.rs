//! The files of rows that are set aside.
//!
//! Each part's are a hidden pile, which is on the disk before the part commits. A table's piles are joined into the file
//! that the user sees before the table gets its rows. So a row is in the table or in that file, and never in both.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use intact_core::Result;
use intact_core::schema::{OWN_PREFIX, TableName};
use serde::{Deserialize, Serialize};

use crate::files::{at, sync_folder};
use crate::journal::{Record, Tally};

const NAME_CHARS: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pile {
    pub folder: PathBuf,
    /// The number of a part, or of a sifting.
    pub lot: i64,
}

impl Pile {
    fn path(&self, record: &Record) -> PathBuf {
        hidden(&self.folder, record, self.lot)
    }
}

fn hidden(folder: &Path, record: &Record, lot: impl std::fmt::Display) -> PathBuf {
    folder.join(format!(".{}.{lot}.rejects", record.stage.name))
}

/// Rows on their way into a pile.
pub struct PileWriter<'a> {
    record: &'a Record,
    pile: Pile,
    /// It has no name, so a run that dies leaves nothing of it.
    lines: Option<BufWriter<File>>,
    rows: u64,
}

impl<'a> PileWriter<'a> {
    pub fn new(record: &'a Record, pile: Pile) -> Self {
        Self { record, pile, lines: None, rows: 0 }
    }

    pub fn push(&mut self, line: &[u8]) -> Result<()> {
        let folder = &self.pile.folder;
        let lines = match &mut self.lines {
            Some(lines) => lines,
            none => none.insert(BufWriter::new(tempfile::tempfile_in(folder).map_err(at(folder))?)),
        };
        self.rows += 1;
        lines.write_all(line).map_err(at(folder))
    }

    pub fn finish(&mut self) -> Result<Tally> {
        let Some(mut lines) = self.lines.take() else { return Ok(Tally::default()) };
        let path = self.pile.path(self.record);
        let mut save = || {
            let mut file = File::create(&path)?;
            lines.rewind().and_then(|()| io::copy(lines.get_mut(), &mut file))?;
            file.sync_data()
        };
        save().map_err(at(&path)).and_then(|()| sync_folder(&self.pile.folder))?;
        Ok(Tally { rejected: self.rows, piles: [self.pile.clone()].into(), ..Tally::default() })
    }
}

/// Makes a file that has been added to outlast a power cut, and gives its length.
pub fn settle(file: &File, path: &Path) -> Result<u64> {
    let length = file.sync_data().and_then(|()| file.metadata()).map_err(at(path))?.len();
    path.parent().map_or(Ok(()), sync_folder).map(|()| length)
}

/// Makes the folder, and sees that files can be made in it.
pub fn prepare(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).map(drop).map_err(at(folder))
}

/// The file with a table's rejected rows, if it has any. Its name is that of no other copy's.
pub fn file(record: &Record, tally: &Tally) -> Option<PathBuf> {
    let stage = record.stage.name.trim_start_matches(OWN_PREFIX);
    tally.piles.first().map(|pile| named(&pile.folder, &record.head.target, stage))
}

/// A file for rows of a table, which `id` tells from others.
pub fn named(folder: &Path, table: &TableName, id: &str) -> PathBuf {
    let plain = |c: char| if c.is_alphanumeric() { c } else { '_' };
    let table: String = table.name.chars().take(NAME_CHARS).map(plain).collect();
    folder.join(format!("{table}-{id}.jsonl"))
}

pub fn publish(record: &Record, tally: &Tally) -> Result<()> {
    let (Some(path), Some(Pile { folder, .. })) = (file(record, tally), tally.piles.first()) else { return Ok(()) };
    let temporary = hidden(folder, record, "all");
    let mut whole = File::create(&temporary).map_err(at(&path))?;
    for pile in tally.piles.iter().map(|pile| pile.path(record)) {
        File::open(&pile).and_then(|mut lines| io::copy(&mut lines, &mut whole)).map_err(at(&pile))?;
    }
    whole.sync_data().and_then(|()| fs::rename(&temporary, &path)).map_err(at(&path))?;
    sync_folder(folder)
}

pub(crate) fn are_there(record: &Record) -> bool {
    record.tally().piles.iter().all(|pile| pile.path(record).is_file())
}

/// Removes a record's piles, and their file unless the table has the other rows. They may be on another machine.
pub(crate) fn forget(record: &Record) {
    let tally = record.tally();
    let piles = tally.piles.iter().flat_map(|pile| [pile.path(record), hidden(&pile.folder, record, "all")]);
    piles.chain(file(record, &tally).filter(|_| !record.is_placed)).for_each(|path| _ = fs::remove_file(path));
}
