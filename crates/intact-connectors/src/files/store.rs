//! Journals as hidden files, with a line for each entry. A run holds a lock on its own.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use intact_core::Result;
use intact_core::schema::TableName;

use super::{Place, Shelf, at, out, pending, spelled, sync_folder};
use crate::journal::{Entry, Record, RunId, SealedFile, Sight, Store, run_of};

pub(super) struct FileStore<'a> {
    shelf: &'a Shelf,
    door: Option<File>,
}

/// Adds whole lines, after any that a crash or a full disk cut off.
pub(super) fn append(path: &Path, file: &mut File, whole: u64, entries: &[Entry], syncs: bool) -> Result<u64> {
    let lines: String = entries.iter().map(|entry| entry.join("\t") + "\n").collect();
    file.set_len(whole)
        .and_then(|()| file.write_all(lines.as_bytes()))
        .and_then(|()| if syncs { file.sync_data() } else { Ok(()) })
        .map_err(at(path))?;
    Ok(whole + lines.len() as u64)
}

fn whole_lines(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = fs::read(path).map_err(at(path))?;
    bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    Ok(bytes)
}

fn sealed(record: &Record) -> Option<&SealedFile> {
    record.seal.as_ref()?.file.as_ref()
}

impl<'a> FileStore<'a> {
    pub fn new(shelf: &'a Shelf) -> Self {
        Self { shelf, door: None }
    }

    fn is_as_sealed(&self, file: &SealedFile) -> bool {
        let stamp = self.shelf.folder.join(&file.path).stamp();
        match file.replaces {
            Some(_) => stamp.is_some_and(|(bytes, _)| bytes.to_string() == file.stamp),
            None => spelled(stamp) == file.stamp,
        }
    }

    fn path(&self, name: &TableName) -> PathBuf {
        self.shelf.hidden(&name.name)
    }
}

impl Store for FileStore<'_> {
    fn names(&mut self) -> Result<Vec<TableName>> {
        let mut names = Vec::new();
        for entry in self.shelf.desk.read_dir().map_err(at(&self.shelf.desk))? {
            let name = entry.map_err(at(&self.shelf.desk))?.file_name();
            let name = name.to_str().and_then(|name| name.strip_prefix('.')).filter(|name| run_of(name).is_some());
            names.extend(name.map(|name| TableName::new(None, name)));
        }
        names.sort();
        Ok(names)
    }

    fn rows(&mut self, journal: &TableName) -> Result<Vec<Vec<String>>> {
        let bytes = whole_lines(&self.path(journal))?;
        Ok(String::from_utf8_lossy(&bytes).lines().map(|line| line.split('\t').map(str::to_owned).collect()).collect())
    }

    fn create(&mut self, journal: &TableName) -> Result<()> {
        let path = self.path(journal);
        let file = File::options().append(true).create_new(true).open(&path).map_err(at(&path))?;
        // Where files cannot be locked, no run is ever taken for dead either.
        let _ = file.lock();
        *self.shelf.journal.lock() = Some((file, 0));
        sync_folder(&self.shelf.desk)
    }

    fn add(&mut self, journal: &TableName, entries: &[Entry]) -> Result<()> {
        if *journal == self.shelf.run.journal(None) {
            return self.shelf.note(entries, true);
        }
        let path = self.path(journal);
        let mut file = File::options().append(true).open(&path).map_err(at(&path))?;
        append(&path, &mut file, whole_lines(&path)?.len() as u64, entries, true).map(drop)
    }

    fn remove(&mut self, journal: &TableName, records: &[&Record]) -> Result<()> {
        self.add(journal, &Vec::from_iter(records.iter().map(|record| record.tombstone())))
    }

    /// A crash in between leaves the record in both, which the next run takes for one.
    fn transfer(&mut self, from: &TableName, to: &TableName, records: &[&Record]) -> Result<()> {
        let mut rows = self.rows(from)?;
        rows.retain(|row| records.iter().any(|record| row.get(1) == Some(&record.stage.name)));
        self.add(to, &Vec::from_iter(rows.into_iter().filter_map(|row| row.try_into().ok())))?;
        self.remove(from, records)
    }

    fn destroy(&mut self, name: &TableName) -> Result<()> {
        let path = self.path(name);
        if name.name.contains('.') {
            out::abort(&path, &self.shelf.folder);
        }
        Place::local(path).remove()
    }

    fn is_live(&mut self, run: RunId) -> Result<bool> {
        Ok(File::open(self.path(&run.journal(None))).is_ok_and(|file| file.try_lock_shared().is_err()))
    }

    fn try_enter(&mut self) -> Result<bool> {
        // Some systems can neither open nor lock a folder.
        self.door = File::open(&self.shelf.desk).ok();
        Ok(!self.door.as_ref().is_some_and(|folder| matches!(folder.try_lock(), Err(TryLockError::WouldBlock))))
    }

    fn leave(&mut self) -> Result<()> {
        self.door = None;
        Ok(())
    }

    fn look(&mut self, record: &Record) -> Result<Sight> {
        Ok(match (record.is_placed, sealed(record)) {
            (false, _) if !self.shelf.keeps_parts() => Sight::Void,
            (is_placed, _) if !is_placed || self.shelf.hands_over => (self.shelf.look)(self.shelf, record),
            (_, Some(file)) if self.is_as_sealed(file) => Sight::Intact,
            (_, Some(file)) => Sight::Changed(format!("{} has changed or is gone", file.path)),
            (_, None) => Sight::Changed("its temporary file is gone".to_owned()),
        })
    }

    fn shows(&mut self, record: &Record) -> Result<Option<bool>> {
        sealed(record).and_then(|file| Some(self.shelf.shows(file, file.replaces.as_ref()?))).transpose()
    }

    fn tidy(&mut self, record: &Record) -> Result<()> {
        let folder = sealed(record).and_then(|file| self.shelf.folder.join(&file.path).parent());
        let folder = folder.filter(|folder| folder.join(pending::NAME).exists());
        folder.map_or(Ok(()), |folder| folder.locked(|| pending::sweep(&folder)))
    }

    fn shown(&self, name: &TableName) -> String {
        self.path(name).display().to_string()
    }
}
