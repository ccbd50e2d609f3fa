//! What the file connectors share.

mod manifest;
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
#[cfg(any(feature = "fabric-mirror", feature = "kafka", feature = "pubsub"))]
pub(crate) use shelf::in_folder;
pub(crate) use shelf::{Shelf, Temporary, sync_folder};

/// A file's length and time, by which a change to it shows.
pub(crate) type Stamp = (u64, Option<SystemTime>);

pub(crate) fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|facts| (facts.len(), facts.modified().ok()))
}

/// A stamp as a journal stores it.
pub(crate) fn spelled(stamp: Option<Stamp>) -> String {
    let nanos = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).ok().map(|since| since.as_nanos());
    stamp.map(|(bytes, time)| format!("{bytes} {}", time.and_then(nanos).unwrap_or(0))).unwrap_or_default()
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
    tables: &mut std::collections::BTreeMap<String, PathBuf>,
    name: String,
    path: &Path,
) -> Result<()> {
    tables.insert(name, path.to_owned()).map_or(Ok(()), |other| {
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
