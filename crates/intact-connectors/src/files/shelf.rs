//! A target's folder. Each file is written under a temporary name, synced, then renamed and listed in the manifest.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use intact_core::plan::{IfExists, Load, Mode};
use intact_core::schema::TableName;
use intact_core::{Error, Result};
use parking_lot::Mutex;

use super::manifest::{Listed, Manifest};
use super::store::{self, FileStore};
use super::{Stamp, at, spelled, stamp};
use crate::Cancel;
use crate::journal::{self, Done, Entry, Head, Record, RunId, Seal, SealedFile, Sight, Standing, Store, boundary};

pub(crate) struct Shelf {
    pub folder: PathBuf,
    /// Set when the target is one file and not a folder.
    pub single: Option<PathBuf>,
    /// What is in place is then someone else's to move, so it is not listed.
    pub hands_over: bool,
    pub(super) run: RunId,
    /// The run's journal, with the length of its whole lines.
    pub(super) journal: Mutex<Option<(File, u64)>>,
    /// Whether the parts of a file that is not yet whole can be used; or what was handed over is still there.
    pub(super) look: fn(&Self, &Record) -> Sight,
    cancel: Cancel,
    /// By table, as the run found or made them.
    records: OnceLock<HashMap<TableName, Record>>,
    /// What the plan saw of each file that exists.
    seen: Mutex<HashMap<PathBuf, Stamp>>,
    published: Mutex<BTreeMap<String, Listed>>,
}

/// A file under its temporary name.
pub(crate) struct Temporary {
    stage: TableName,
    /// Each run that works on a stage writes a piece of its own.
    pub piece: String,
    /// The name that it will have.
    pub path: PathBuf,
    /// If not, its one part need not wait for the disk, since the whole file is about to.
    pub has_parts: bool,
}

pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).map_or(Ok(()), |handle| handle.sync_all()).map_err(at(folder))
}

/// Keeps other runs from publishing in the folder meanwhile, on systems that can open one.
pub(crate) fn in_folder<T>(folder: &Path, change: impl FnOnce() -> Result<T>) -> Result<T> {
    let _lock = File::open(folder).inspect(|handle| _ = handle.lock());
    change()
}

impl Shelf {
    pub fn new(path: &Path, is_file: bool, look: fn(&Self, &Record) -> Sight, cancel: &Cancel) -> Self {
        let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        Self {
            folder: if is_file { parent } else { path }.to_owned(),
            single: is_file.then(|| path.to_owned()),
            hands_over: false,
            run: RunId::new(),
            journal: Mutex::default(),
            look,
            cancel: cancel.clone(),
            records: OnceLock::new(),
            seen: Mutex::default(),
            published: Mutex::default(),
        }
    }

    pub fn hidden(&self, name: &str) -> PathBuf {
        self.folder.join(format!(".{name}"))
    }

    pub fn store(&self) -> Option<Box<dyn Store + '_>> {
        self.folder.is_dir().then(|| Box::new(FileStore { shelf: self, door: None }) as Box<dyn Store>)
    }

    pub fn record(&self, load: &Load) -> Result<&Record> {
        let record = self.records.get().and_then(|records| records.get(&load.name));
        record.ok_or_else(|| Error::failed("the table is not in this run"))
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

    /// Makes the folder, and takes over what earlier runs did of the tables. `home` is where each is.
    pub fn begin(&self, heads: Vec<Head>, home: impl Fn(&TableName) -> PathBuf) -> Result<Vec<Standing>> {
        fs::create_dir_all(&self.folder).map_err(at(&self.folder))?;
        if self.single.is_none() {
            Manifest::read(&self.folder)?;
        }
        let record = |(number, mut head): (usize, Head)| {
            if !head.creates && head.if_exists != IfExists::Replace {
                head.ground = spelled(self.seen.lock().get(&home(&head.target)).copied());
            }
            Record::new(self.run.name(None, number), head)
        };
        let names: Vec<TableName> = heads.iter().map(|head| head.target.clone()).collect();
        let (mut store, fresh) =
            (FileStore { shelf: self, door: None }, heads.into_iter().enumerate().map(record).collect());
        let standings = journal::claim(&mut store, &self.run.journal(None), fresh, &self.cancel)?;
        let records = || standings.iter().map(|standing| &standing.record);
        // The run that put them in place may not have listed them.
        records()
            .filter(|it| it.is_placed)
            .filter_map(|it| it.seal.as_ref()?.file.as_ref())
            .for_each(|file| self.list(file));
        self.records.get_or_init(|| names.into_iter().zip(records().cloned()).collect());
        Ok(standings)
    }

    fn list(&self, SealedFile { path, rows, .. }: &SealedFile) {
        let bytes = stamp(&self.folder.join(path)).map_or(0, |(bytes, _)| bytes);
        self.published.lock().extend((!self.hands_over).then(|| (path.clone(), Listed { rows: *rows, bytes })));
    }

    pub(super) fn note(&self, entries: &[Entry], syncs: bool) -> Result<()> {
        let (path, mut journal) = (self.hidden(&self.run.journal(None).name), self.journal.lock());
        let (file, whole) = journal.as_mut().ok_or_else(|| at(&path)("the run has not begun"))?;
        store::append(&path, file, *whole, entries, syncs).map(|length| *whole = length)
    }

    pub fn create(&self, load: &Load, path: PathBuf) -> Result<(Temporary, File)> {
        let Record { stage, head, .. } = self.record(load)?;
        let has_parts = head.cuts.count() > 1 || head.share.is_some();
        let piece = format!("{}.{:016x}", stage.name, self.run.0);
        let file = File::create_new(self.hidden(&piece)).map_err(at(&path))?;
        Ok((Temporary { stage: stage.clone(), piece, path, has_parts }, file))
    }

    /// Records a part whose rows are written.
    pub fn commit_part(&self, file: &Temporary, part: usize, done: &Done) -> Result<()> {
        boundary("part-written");
        self.note(&[done.entry(&file.stage, part)], file.has_parts)
    }

    /// Records a part, or with `None` the whole table, as sent.
    #[cfg(any(feature = "kafka", feature = "pubsub"))]
    pub fn note_sent(&self, load: &Load, part: Option<(usize, &Done)>) -> Result<()> {
        let stage = &self.record(load)?.stage;
        boundary(if part.is_some() { "part-written" } else { "rows-moved" });
        self.note(&[part.map_or_else(|| Seal::default().entry(stage), |(part, done)| done.entry(stage, part))], true)
    }

    /// Records that a file is whole and synced, and so is in place once its temporary name is gone.
    pub fn seal(&self, Temporary { stage, piece, path, .. }: &Temporary, rows: u64) -> Result<SealedFile> {
        let (stamp, path) = (spelled(stamp(&self.hidden(piece))), super::within(&self.folder, path));
        let file = SealedFile { piece: piece.clone(), path, stamp, rows };
        self.note(&[Seal { file: Some(file.clone()) }.entry(stage)], true).map(|()| file)
    }

    /// Gives a file that is whole and synced its name.
    pub fn publish(&self, own @ Temporary { piece, path, .. }: &Temporary, mode: Mode, rows: u64) -> Result<()> {
        let temporary = self.hidden(piece);
        let folder = path.parent().filter(|_| self.single.is_none()).unwrap_or(&self.folder);
        let file = in_folder(folder, || {
            if mode != Mode::Replace && stamp(path) != self.seen.lock().get(path).copied() {
                return Err(at(path)("someone else wrote it during the copy").with_help("run the command again"));
            }
            if let Ok(old) = path.metadata() {
                fs::set_permissions(&temporary, old.permissions()).map_err(at(path))?;
            }
            let file = self.seal(own, rows)?;
            boundary(if mode == Mode::Create { "table-renamed" } else { "rows-moved" });
            fs::rename(&temporary, path).map_err(at(path)).map(|()| file)
        })?;
        self.list(&file);
        // One sync, when the run settles, does for all the new files of a folder.
        if mode == Mode::Create && self.single.is_none() && folder == self.folder {
            Ok(())
        } else {
            sync_folder(folder)
        }
    }

    pub fn settle(&self) -> Result<()> {
        sync_folder(&self.folder)
    }

    #[cfg(feature = "parquet")]
    pub fn leave(&self) -> Result<journal::Departure> {
        journal::leave(&mut FileStore { shelf: self, door: None }, &self.run.journal(None), &self.cancel)
    }

    /// Lists what was published, and ends the run's journal.
    pub fn end(&self, keep: &dyn Fn(&Record) -> bool) -> Result<Vec<Record>> {
        if self.journal.lock().is_none() {
            return Ok(Vec::new());
        }
        let published = self.published.lock().clone();
        let list = || {
            let mut manifest = Manifest::read(&self.folder)?;
            manifest.files.extend(published.clone());
            // No manifest may outlast a name that it lists.
            sync_folder(&self.folder)?;
            manifest.write(&self.folder)
        };
        let listed =
            if self.single.is_none() && !published.is_empty() { in_folder(&self.folder, list) } else { Ok(()) };
        let keep = |record: &Record| keep(record) || (listed.is_err() && record.is_placed);
        let kept = journal::close(&mut FileStore { shelf: self, door: None }, &self.run.journal(None), &keep);
        self.run.end();
        listed.and(kept)
    }
}
