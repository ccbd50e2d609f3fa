//! A target's folder. Each file is written under a temporary name, synced, then renamed and listed in the manifest.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use intact_core::plan::Mode;
use intact_core::schema::OWN_PREFIX;
use intact_core::{Error, Result};
use parking_lot::Mutex;

use super::manifest::{Listed, Manifest};
use super::{Stamp, at, stamp};

const TEMPORARY_END: &str = ".tmp";

pub(crate) struct Shelf {
    pub folder: PathBuf,
    /// Set when the target is one file and not a folder.
    pub single: Option<PathBuf>,
    /// What the plan saw of each file that exists.
    seen: Mutex<HashMap<PathBuf, Stamp>>,
    published: Mutex<BTreeMap<String, Listed>>,
}

/// A file under its temporary name, which is locked for as long as its run lives.
pub(crate) struct Temporary {
    temporary: PathBuf,
    /// The name that it will have.
    pub path: PathBuf,
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}

/// Keeps other runs from publishing in the folder meanwhile, on systems that can open one. Syncs it afterwards.
fn in_folder(folder: &Path, change: impl FnOnce() -> Result<()>) -> Result<()> {
    let handle = File::open(folder).ok().inspect(|handle| _ = handle.lock());
    change()?;
    handle.map_or(Ok(()), |handle| handle.sync_all()).map_err(at(folder))
}

impl Shelf {
    pub fn new(path: &Path, is_file: bool) -> Self {
        let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        let folder = if is_file { parent } else { path }.to_owned();
        Self { folder, single: is_file.then(|| path.to_owned()), seen: Mutex::default(), published: Mutex::default() }
    }

    /// Whether the file exists. A later change to it fails the run.
    pub fn finds(&self, path: &Path) -> bool {
        stamp(path).map(|stamp| self.seen.lock().insert(path.to_owned(), stamp)).is_some()
    }

    /// `scheme` is how a folder of such files is named.
    pub fn check_room(&self, tables: usize, scheme: &str) -> Result<()> {
        if self.single.is_some() && tables > 1 {
            return Err(Error::usage(format!("one file holds one table, and {tables} are selected"))
                .with_help(format!("name a folder, as in {scheme}:FOLDER, or pick one table with --table")));
        }
        Ok(())
    }

    /// Makes the folder, and clears away what killed runs left.
    pub fn begin(&self) -> Result<()> {
        fs::create_dir_all(&self.folder).map_err(at(&self.folder))?;
        if self.single.is_none() {
            Manifest::read(&self.folder)?;
        }
        for entry in self.folder.read_dir().map_err(at(&self.folder))?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let temporary = name
                .strip_prefix('.')
                .is_some_and(|name| name.starts_with(OWN_PREFIX) && name.ends_with(TEMPORARY_END));
            // One that nobody has locked is a killed run's.
            if temporary && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    pub fn create(&self, path: PathBuf) -> Result<(Temporary, File)> {
        let temporary = self.folder.join(format!(".{OWN_PREFIX}{:016x}{TEMPORARY_END}", fastrand::u64(..)));
        let file = File::create_new(&temporary).map_err(at(&path))?;
        // Where files cannot be locked, none is ever taken for a killed run's either.
        let _ = file.try_lock();
        Ok((Temporary { temporary, path }, file))
    }

    /// Gives a file that is whole and synced its name.
    pub fn publish(&self, Temporary { temporary, path }: &Temporary, mode: Mode, rows: u64) -> Result<()> {
        let bytes = temporary.metadata().map_err(at(path))?.len();
        in_folder(path.parent().filter(|_| self.single.is_none()).unwrap_or(&self.folder), || {
            if mode != Mode::Replace && stamp(path) != self.seen.lock().get(path).copied() {
                return Err(at(path)("someone else wrote it during the copy").with_help("run the command again"));
            }
            if let Ok(old) = path.metadata() {
                fs::set_permissions(temporary, old.permissions()).map_err(at(path))?;
            }
            fs::rename(temporary, path).map_err(at(path))
        })?;
        let name = path.strip_prefix(&self.folder).unwrap_or(path).to_string_lossy().into_owned();
        self.published.lock().insert(name, Listed { rows, bytes });
        Ok(())
    }

    /// Lists what was published.
    pub fn end(&self) -> Result<()> {
        let published = std::mem::take(&mut *self.published.lock());
        if self.single.is_some() || published.is_empty() {
            return Ok(());
        }
        in_folder(&self.folder, || {
            let mut manifest = Manifest::read(&self.folder)?;
            manifest.files.extend(published);
            manifest.write(&self.folder)
        })
    }
}
