//! A file or a folder, on a disk or in cloud storage.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use intact_core::{Error, Result};

use super::{Stamp, at, file_name, pending};
use crate::Cancel;
use crate::cloud::{Address, Bucket};

pub(super) const CHOOSE_DESK: &str = "name a folder for Intact's progress in XDG_STATE_HOME";
const FIRST_READ: u64 = 64 << 10;
const LARGEST_READ: u64 = 4 << 20;

/// It derefs to its path for the sake of its name. In a bucket, it answers by what was last listed.
#[derive(Clone)]
pub(crate) struct Place {
    path: PathBuf,
    pub bucket: Option<Arc<Bucket>>,
}

impl Deref for Place {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl Place {
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), bucket: None }
    }

    /// What a user's path or URL names. A folder in a bucket is not listed yet.
    pub fn reach(named: &Path, cancel: &Cancel) -> Result<Self> {
        let Some(address) = Address::parse(&named.to_string_lossy())? else { return Ok(Self::local(named)) };
        let (path, bucket) = (address.path.clone(), Bucket::connect(address, cancel)?);
        bucket.greet(&path).map(|()| Self { path, bucket: Some(Arc::new(bucket)) })
    }

    /// The same, with all that is within it known.
    pub fn survey(named: &Path, cancel: &Cancel) -> Result<Self> {
        let place = Self::reach(named, cancel)?;
        // Some tools mark a folder with an empty object.
        if place.stamp().is_none_or(|(bytes, _)| bytes == 0) {
            place.list_anew()?;
        }
        Ok(place)
    }

    pub fn list_anew(&self) -> Result<()> {
        self.bucket.as_ref().map_or(Ok(()), |bucket| bucket.list(self, true))
    }

    fn beside(&self, path: PathBuf) -> Self {
        Self { path, bucket: self.bucket.clone() }
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        self.beside(self.path.join(name))
    }

    pub fn parent(&self) -> Option<Self> {
        let parent =
            self.path.parent().filter(|parent| self.bucket.as_ref().is_none_or(|bucket| bucket.holds(parent)))?;
        Some(self.beside(if parent == Path::new("") { ".".into() } else { parent.to_owned() }))
    }

    pub fn is_dir(&self) -> bool {
        self.bucket.as_ref().map_or_else(|| self.path.is_dir(), |bucket| !bucket.within(self, 1).is_empty())
    }

    pub fn is_file(&self) -> bool {
        self.bucket
            .as_ref()
            .map_or_else(|| self.path.is_file(), |bucket| bucket.stamp(self).is_some() && !self.is_dir())
    }

    pub fn exists(&self) -> bool {
        self.stamp().is_some()
    }

    /// Fails, with the cause, unless it exists.
    pub fn check(&self) -> Result<()> {
        let found = match &self.bucket {
            None => self.path.metadata().map(drop).map_err(Error::failed),
            Some(_) => self.exists().then_some(()).ok_or_else(|| Error::failed("the bucket has nothing there")),
        };
        found.map_err(|error| error.with_help("check the path"))
    }

    pub fn stamp(&self) -> Option<Stamp> {
        let Some(bucket) = &self.bucket else { return super::stamp(self) };
        bucket.stamp(self).or_else(|| self.is_dir().then_some((0, 0)))
    }

    pub fn stamp_anew(&self) -> Result<Option<Stamp>> {
        self.bucket.as_ref().map_or(Ok(()), |bucket| bucket.look(self)).map(|()| self.stamp())
    }

    /// The same however it is reached.
    pub fn canonical(&self) -> String {
        crate::endpoint::canonical(self)
    }

    /// Without links or dots.
    pub fn resolved(&self) -> Result<Self> {
        if self.bucket.is_some() {
            Ok(self.clone())
        } else {
            self.path.canonicalize().map(Self::local).map_err(at(self))
        }
    }

    /// A folder's files and folders in no order, without those of a copy that is not whole.
    pub fn children(&self) -> Result<Vec<Self>> {
        let mut paths: Vec<PathBuf> = match &self.bucket {
            Some(bucket) => {
                let child = |path: &PathBuf| Some(self.path.join(path.strip_prefix(&self.path).ok()?.iter().next()?));
                bucket.within(self, usize::MAX).iter().filter_map(child).collect()
            }
            None => {
                let entries = self.path.read_dir().map_err(at(self))?;
                entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>().map_err(at(self))?
            }
        };
        paths.dedup();
        if paths.iter().any(|path| path.ends_with(pending::NAME)) {
            let hidden = pending::read(self)?.ok_or_else(|| super::changed(self))?;
            paths.retain(|path| !hidden.contains(&file_name(path)));
        }
        Ok(paths.into_iter().map(|path| self.beside(path)).collect())
    }

    /// Fails for a link to a folder that it is within, whose files would be read again and again.
    pub fn refuse_loop(&self) -> Result<()> {
        let real =
            (self.bucket.is_none() && self.path.is_symlink()).then(|| self.path.canonicalize().map_err(at(self)));
        let is_above =
            |real| self.path.ancestors().skip(1).any(|folder| folder.canonicalize().is_ok_and(|own| own == real));
        match real.transpose()?.is_some_and(is_above) {
            true => Err(at(self)("it is a link that leads in a loop").with_help("remove it")),
            false => Ok(()),
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Contents>> {
        let Some(bucket) = self.bucket.clone() else { return Ok(Box::new(File::open(&self.path)?)) };
        let (length, _) = bucket.stamp(self).ok_or(ErrorKind::NotFound)?;
        let path = self.path.clone();
        Ok(Box::new(Download { bucket, path, length, position: 0, ahead: Bytes::new(), step: FIRST_READ }))
    }

    /// A small file as it is now.
    pub fn text(&self) -> Result<Option<String>> {
        let bytes = match &self.bucket {
            Some(bucket) => bucket.fetch(self)?.map(Vec::from),
            None => match fs::read(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                other => Some(other.map_err(at(self))?),
            },
        };
        bytes.map(String::from_utf8).transpose().map_err(at(self))
    }

    /// Gives a file other contents, all at once and for good. On a disk they first go to the file `temporary` beside
    /// it, and the caller holds the folder's lock.
    pub fn rewrite(&self, temporary: &str, text: &str) -> Result<()> {
        match &self.bucket {
            Some(bucket) => bucket.put(self, text),
            None => super::rewrite(self, &self.path.with_file_name(temporary), text),
        }
    }

    /// Removes a file, if it is there.
    pub fn remove(&self) -> Result<()> {
        let Some(bucket) = &self.bucket else {
            let gone =
                |error: io::Error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(at(self)(error)) };
            return fs::remove_file(&self.path).or_else(gone);
        };
        bucket.delete(self)
    }

    /// Makes a folder. In a bucket, which needs none, it finds out whether this user may write there.
    pub fn make_folder(&self) -> Result<()> {
        let Some(bucket) = &self.bucket else { return fs::create_dir_all(&self.path).map_err(at(self)) };
        let probe = self.join("_intact_probe");
        // A copy that only adds files needs no right to delete.
        bucket.put(&probe, "").map(|()| _ = bucket.delete(&probe))
    }

    /// For a folder in a bucket, the folder on this machine that holds the progress of writing to it.
    pub fn desk(&self) -> Result<Option<PathBuf>> {
        let Some(bucket) = &self.bucket else { return Ok(None) };
        let home =
            super::state_home().ok_or_else(|| Error::usage("this user has no home folder").with_help(CHOOSE_DESK))?;
        Ok(Some(home.join(crate::journal::fingerprint(&(bucket.server(), self.canonical())))))
    }

    /// Waits until the names in a folder would outlast a power cut.
    pub fn sync(&self) -> Result<()> {
        if self.bucket.is_some() { Ok(()) } else { super::sync_folder(self) }
    }

    /// As [`in_folder`](super::in_folder). A bucket has no locks.
    pub fn locked<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.bucket.is_some() { change() } else { super::in_folder(self, change) }
    }
}

pub(crate) trait Contents: Read + Seek + Send {}

impl<T: Read + Seek + Send> Contents for T {}

/// Reads an object in ranges, which grow for as long as it is read straight on.
struct Download {
    bucket: Arc<Bucket>,
    path: PathBuf,
    length: u64,
    position: u64,
    ahead: Bytes,
    step: u64,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ahead.is_empty() && self.position < self.length {
            let range = self.position..self.length.min(self.position + self.step);
            self.ahead = self.bucket.read(&self.path, &[range]).map_err(io::Error::other)?.pop().unwrap_or_default();
            self.step = LARGEST_READ.min(self.step * 4);
        }
        let count = buffer.len().min(self.ahead.len());
        self.ahead.copy_to_slice(&mut buffer[..count]);
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Download {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        (self.position, self.ahead, self.step) = (position.ok_or(ErrorKind::InvalidInput)?, Bytes::new(), FIRST_READ);
        Ok(self.position)
    }
}
