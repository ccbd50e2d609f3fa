//! A target's folder, with the run's journal. Each file is hidden until it is whole, and then listed in the manifest.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use intact_core::plan::{IfExists, Load};
use intact_core::schema::TableName;
use intact_core::{Error, Result};
use parking_lot::Mutex;

use super::manifest::{Listed, Manifest};
use super::store::{self, FileStore};
use super::{Out, Place, Stamp, Temporary, at, place, spelled};
use crate::Cancel;
use crate::journal::{self, Done, Entry, Head, Record, RunId, Sight, Standing, Store, boundary};

const LEAST_FILE_BYTES: u64 = 64_000;

type Look = Box<dyn Fn(&Shelf, &Record) -> Sight + Send + Sync>;

pub(crate) struct Shelf {
    pub folder: Place,
    /// Where the journals and the temporary files are: the folder itself, unless that is in a bucket.
    pub desk: PathBuf,
    /// Set when the target is one file and not a folder.
    pub single: Option<Place>,
    /// Set when each table is split into files.
    pub file_size: Option<u64>,
    /// What is in place is then someone else's to move, so it is not listed.
    pub(super) hands_over: bool,
    pub(super) run: RunId,
    /// The run's journal, with the length of its whole lines.
    pub(super) journal: Mutex<Option<(File, u64)>>,
    /// Whether the parts of a file that is not yet whole can be used; or what was handed over is still there.
    pub(super) look: Look,
    cancel: Cancel,
    /// By table, as the run found or made them.
    records: OnceLock<HashMap<TableName, Record>>,
    /// What the plan saw of each file that exists.
    seen: Mutex<HashMap<PathBuf, Stamp>>,
    published: Mutex<BTreeMap<String, Listed>>,
}

impl Shelf {
    fn on(folder: Place, desk: PathBuf, look: Look, cancel: &Cancel) -> Self {
        Self {
            folder,
            desk,
            single: None,
            file_size: None,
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

    pub fn new(
        (path, is_file): (Place, bool),
        file_size: Option<u64>,
        look: fn(&Self, &Record) -> Sight,
        cancel: &Cancel,
    ) -> Result<Self> {
        match file_size {
            Some(_) if is_file => Err(Error::usage("one file cannot be split").with_help("name a folder")),
            Some(bytes @ ..LEAST_FILE_BYTES) => Err(Error::usage(format!("{bytes} bytes is too little for a file"))
                .with_help("give at least 64kB, with its unit")),
            _ => Ok(()),
        }?;
        let folder = path.parent().filter(|_| is_file).unwrap_or_else(|| path.clone());
        let desk = folder.desk()?.unwrap_or_else(|| folder.to_path_buf());
        Ok(Self { single: is_file.then_some(path), file_size, ..Self::on(folder, desk, Box::new(look), cancel) })
    }

    /// For a target that takes what is whole out of this folder.
    #[cfg(any(feature = "fabric-mirror", feature = "kafka", feature = "pubsub"))]
    pub fn handing_over(folder: &Path, look: Look, cancel: &Cancel) -> Self {
        Self { hands_over: true, ..Self::on(Place::local(folder), folder.to_owned(), look, cancel) }
    }

    /// Whether a table is written to one temporary file, which another run can read.
    pub fn keeps_parts(&self) -> bool {
        self.folder.bucket.is_none() && self.file_size.is_none()
    }

    pub fn hidden(&self, name: &str) -> PathBuf {
        self.desk.join(format!(".{name}"))
    }

    pub fn store(&self) -> Option<Box<dyn Store + '_>> {
        self.desk.is_dir().then(|| Box::new(FileStore::new(self)) as Box<dyn Store>)
    }

    pub fn record(&self, load: &Load) -> Result<&Record> {
        let record = self.records.get().and_then(|records| records.get(&load.name));
        record.ok_or_else(|| Error::failed("the table is not in this run"))
    }

    /// Whether the file exists. A later change to it fails the run.
    pub fn finds(&self, path: &Place) -> bool {
        path.stamp().map(|stamp| self.seen.lock().insert(path.to_path_buf(), stamp)).is_some()
    }

    pub(super) fn seen(&self, path: &Path) -> Option<Stamp> {
        self.seen.lock().get(path).copied()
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
        self.folder.make_folder()?;
        fs::create_dir_all(&self.desk).map_err(|error| at(&self.desk)(error).with_help(place::CHOOSE_DESK))?;
        if self.single.is_none() {
            Manifest::read(&self.folder)?;
        }
        let record = |(number, mut head): (usize, Head)| {
            if !head.creates && head.if_exists != IfExists::Replace {
                head.ground = spelled(self.seen(&home(&head.target)));
            }
            Record::new(self.run.name(None, number), head)
        };
        let names: Vec<TableName> = heads.iter().map(|head| head.target.clone()).collect();
        let (mut store, fresh) = (FileStore::new(self), heads.into_iter().enumerate().map(record).collect());
        let standings = journal::claim(&mut store, &self.run.journal(None), fresh, &self.cancel)?;
        let records = || standings.iter().map(|standing| &standing.record);
        // The run that put them in place may not have listed them.
        for file in records().filter(|it| it.is_placed).filter_map(|it| it.seal.as_ref()?.file.as_ref()) {
            self.list(&file.path, file.rows);
        }
        self.records.get_or_init(|| names.into_iter().zip(records().cloned()).collect());
        Ok(standings)
    }

    /// `path` is within the folder.
    pub(super) fn list(&self, path: &str, rows: u64) {
        let bytes = self.folder.join(path).stamp().map_or(0, |(bytes, _)| bytes);
        self.published.lock().extend((!self.hands_over).then(|| (path.to_owned(), Listed { rows, bytes })));
    }

    pub(super) fn note(&self, entries: &[Entry], syncs: bool) -> Result<()> {
        let (path, mut journal) = (self.hidden(&self.run.journal(None).name), self.journal.lock());
        let (file, whole) = journal.as_mut().ok_or_else(|| at(&path)("the run has not begun"))?;
        store::append(&path, file, *whole, entries, syncs).map(|length| *whole = length)
    }

    /// `path` is the table's file; or if it is split its folder, whose files get the `ending`.
    pub fn create(&self, load: &Load, path: Place, ending: &str) -> Result<(Temporary, Out)> {
        let Record { stage, head, .. } = self.record(load)?;
        let has_parts = self.keeps_parts() && (head.cuts.count() > 1 || head.share.is_some());
        let piece = format!("{}.{:016x}", stage.name, self.run.0);
        // The files that a later run adds come later by name too.
        let start = format!("part-{}-{:08x}-", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%3f"), fastrand::u32(..));
        let series = self.file_size.map(|_| (start, ending.to_owned()));
        let own = Temporary { stage: stage.clone(), piece, path, has_parts, series, whole: Mutex::default() };
        self.next_file(&own).map(|out| (own, out))
    }

    /// The file that follows those that are closed.
    pub fn next_file(&self, own: &Temporary) -> Result<Out> {
        let number = own.whole.lock().len();
        let piece =
            if number == 0 { own.piece.clone() } else { format!("{}.{:016x}", own.stage.name, fastrand::u64(..)) };
        let path = own.series.as_ref().map(|(start, ending)| own.path.join(format!("{start}{number:05}{ending}")));
        Out::create(self.hidden(&piece), path.unwrap_or_else(|| own.path.clone()))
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
        self.note(
            &[part.map_or_else(|| journal::Seal::default().entry(stage), |(part, done)| done.entry(stage, part))],
            true,
        )
    }

    pub fn settle(&self) -> Result<()> {
        self.folder.sync()
    }

    #[cfg(feature = "parquet")]
    pub fn leave(&self) -> Result<journal::Departure> {
        journal::leave(&mut FileStore::new(self), &self.run.journal(None), &self.cancel)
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
            self.folder.sync()?;
            manifest.write(&self.folder)
        };
        let listed = if self.single.is_none() && !published.is_empty() { self.folder.locked(list) } else { Ok(()) };
        let keep = |record: &Record| match record.is_placed {
            true => keep(record) || listed.is_err(),
            false => self.keeps_parts() && keep(record),
        };
        let kept = journal::close(&mut FileStore::new(self), &self.run.journal(None), &keep);
        self.run.end();
        listed.and(kept)
    }
}
