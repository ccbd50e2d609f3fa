//! What the file connectors share.

mod manifest;
mod out;
mod pending;
mod place;
mod publish;
mod shelf;
mod store;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use intact_core::{Cause, Error, Result};
#[cfg(feature = "parquet")]
pub(crate) use manifest::read_versioned;
pub(crate) use out::{Out, Temporary};
pub(crate) use place::{Contents, Place};
pub(crate) use shelf::Shelf;

/// Why a table cannot be split.
pub(crate) const UNSPLIT: &str = "it is one file; remove that, or leave out --file-size";

/// A file's length, and its time or a hash of its ETag, by which a change to it shows.
pub(crate) type Stamp = (u64, u128);

pub(crate) fn stamp(path: &Path) -> Option<Stamp> {
    let nanos = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).ok().map(|since| since.as_nanos());
    path.metadata().ok().map(|facts| (facts.len(), facts.modified().ok().and_then(nanos).unwrap_or(0)))
}

/// A stamp as a journal stores it.
pub(crate) fn spelled(stamp: Option<Stamp>) -> String {
    stamp.map(|(bytes, version)| format!("{bytes} {version}")).unwrap_or_default()
}

/// Where the progress of writing to a target that cannot hold it is kept, unless the user chooses.
pub(crate) fn state_home() -> Option<PathBuf> {
    let shared = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(shared.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("intact"))
}

pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).map_or(Ok(()), |handle| handle.sync_all()).map_err(at(folder))
}

/// Keeps other runs from publishing in the folder meanwhile, on systems that can open one.
pub(crate) fn in_folder<T>(folder: &Path, change: impl FnOnce() -> Result<T>) -> Result<T> {
    let _lock = File::open(folder).inspect(|handle| _ = handle.lock());
    change()
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A file's path within the folder that the user named, or its name if the user named the file itself.
pub(crate) fn within(named: &Path, file: &Path) -> String {
    let inner = file.strip_prefix(named).ok().filter(|inner| *inner != Path::new(""));
    inner.map_or_else(
        || file_name(file),
        |inner| inner.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/"),
    )
}

/// Adds a table's file or folder, unless another has its name.
pub(crate) fn add_table(
    tables: &mut std::collections::BTreeMap<String, Place>,
    name: String,
    path: &Place,
) -> Result<()> {
    tables.insert(name, path.clone()).map_or(Ok(()), |other| {
        Err(Error::failed(format!("{} and {} would be the same table", other.display(), path.display()))
            .with_help("move or rename one of them"))
    })
}

/// Gives a file other contents, all at once and for good. The caller holds its folder's lock.
pub(crate) fn rewrite(path: &Path, temporary: &Path, text: &str) -> Result<()> {
    let mut file = File::create(temporary).map_err(at(path))?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.and_then(|()| fs::rename(temporary, path)).map_err(at(path))?;
    path.parent().map_or(Ok(()), sync_folder)
}

pub(crate) fn changed(path: &Path) -> Error {
    at(path)("it changed during the run").with_help("run the command again")
}

pub(crate) fn overtaken(path: &Path) -> Error {
    at(path)("someone else wrote it during the copy").with_help("run the command again")
}

/// An error of the file system or the library, with the file that it is about.
pub(crate) fn at<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| {
        let error =
            Error::failed(format!("{}: {}", path.display(), cause.to_string().trim_start_matches("External: ")));
        let says = |words: &str| error.to_string().contains(words);
        if says("No space left") || says("quota") {
            error.with_help("free space, then run the command again").because(Cause::Surroundings)
        } else if says("os error") {
            error.because(Cause::Surroundings)
        } else {
            error
        }
    }
}
