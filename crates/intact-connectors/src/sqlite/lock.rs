//! A lock on a file beside the database. SQLite takes one writer, so one run at a time holds it.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use intact_core::Result;

use crate::files::at;

pub(super) struct RunLock {
    pub id: i64,
    path: PathBuf,
    _file: File,
}

impl RunLock {
    /// `None` if someone has it.
    pub fn take(path: PathBuf, id: i64) -> Result<Option<Self>> {
        let mut file = File::options().append(true).create(true).open(&path).map_err(at(&path))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(at(&path)(error)),
        }
        // Its last holder has removed it since it was opened.
        #[cfg(unix)]
        if file.metadata().is_ok_and(|facts| std::os::unix::fs::MetadataExt::nlink(&facts) == 0) {
            return Self::take(path, id);
        }
        // The id only tells `status` which run is live, so a full disk must not keep `clean` out.
        let _ = file.set_len(0).and_then(|()| write!(file, "{id}"));
        Ok(Some(Self { id, path, _file: file }))
    }

    pub fn holder(path: &Path) -> Option<i64> {
        File::open(path).ok()?.try_lock_shared().err().and_then(|_| fs::read_to_string(path).ok()?.parse().ok())
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
