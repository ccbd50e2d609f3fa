//! A table's files while they are written: on a disk under temporary names, in a bucket as uploads that are still open.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use intact_core::schema::TableName;
use intact_core::{Error, Result};
use parking_lot::Mutex;

use super::{Place, at};
use crate::cloud::{Upload, Uploaded};

/// All the files of one table.
pub(crate) struct Temporary {
    pub(super) stage: TableName,
    /// The temporary name of its first file. Each run that works on a stage writes a piece of its own.
    pub piece: String,
    /// The name that it will have: its file's, or its folder's if it is split.
    pub path: Place,
    /// If not, its one part need not wait for the disk, since the whole file is about to.
    pub has_parts: bool,
    /// If it is split, what stands before and after each file's number.
    pub(super) series: Option<(String, String)>,
    pub(super) whole: Mutex<Vec<Whole>>,
}

/// A file that waits for its name.
pub(super) struct Whole {
    pub piece: PathBuf,
    pub path: Place,
    pub rows: u64,
    pub bytes: u64,
    upload: Option<Uploaded>,
}

/// The file that is being written.
pub(crate) struct Out {
    piece: PathBuf,
    path: Place,
    pub bytes: u64,
    /// Of an upload, this says only which it is, so that it can be aborted after a crash.
    pub file: File,
    upload: Option<Upload>,
    /// Why the upload has failed. The libraries that write to it keep only an error's words.
    failure: Option<Error>,
}

impl Out {
    pub(super) fn create(piece: PathBuf, path: Place) -> Result<Self> {
        let mut file = File::create_new(&piece).map_err(at(&path))?;
        let upload = path.bucket.as_ref().map(|bucket| bucket.upload(&path)).transpose()?;
        if let Some(upload) = &upload {
            file.write_all(format!("{}\n{}", upload.id, path.display()).as_bytes()).map_err(at(&piece))?;
        }
        Ok(Self { piece, path, bytes: 0, file, upload, failure: None })
    }

    /// The error behind one that a library has passed on.
    pub fn blame(&self, error: impl std::fmt::Display) -> Error {
        self.failure.clone().unwrap_or_else(|| at(&self.path)(error))
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match (&mut self.upload, &mut self.failure) {
            (None, _) => self.file.write(bytes)?,
            (_, Some(failure)) => return Err(io::Error::other(failure.clone())),
            (Some(upload), failure) => upload
                .write(bytes)
                .map(|()| bytes.len())
                .map_err(|error| io::Error::other(failure.insert(error).clone()))?,
        };
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Aborts the upload that a piece stands for. One that cannot be is left to the bucket's own rules.
pub(super) fn abort(piece: &std::path::Path, folder: &Place) {
    if let Some(bucket) = &folder.bucket
        && let Ok(text) = fs::read_to_string(piece)
        && let Some((id, path)) = text.split_once('\n')
    {
        let _ = bucket.abort(path.as_ref(), id);
    }
}

impl Temporary {
    /// Takes a file that has all its bytes, once they would outlast a power cut.
    pub fn close(&self, out: &mut Out, rows: u64) -> Result<()> {
        out.failure.clone().map_or(Ok(()), Err)?;
        let upload = out.upload.as_mut().map(Upload::finish).transpose()?;
        if upload.is_none() {
            out.file.sync_all().map_err(at(&out.path))?;
        }
        self.whole.lock().push(Whole {
            piece: out.piece.clone(),
            path: out.path.clone(),
            rows,
            bytes: out.bytes,
            upload,
        });
        Ok(())
    }

    /// In the files that are closed.
    pub fn rows(&self) -> u64 {
        self.whole.lock().iter().map(|file| file.rows).sum()
    }
}

impl Whole {
    /// Gives it its name, all at once.
    pub fn place(&self) -> Result<()> {
        match &self.upload {
            Some(upload) => upload.complete().and_then(|()| Place::local(&self.piece).remove()),
            None => fs::rename(&self.piece, &*self.path).map_err(at(&self.path)),
        }
    }
}
