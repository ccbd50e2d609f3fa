//! Putting a table's files in place, so that a reader finds all of them or none.

use std::collections::BTreeSet;
use std::fs;

use intact_core::Result;
use intact_core::plan::Mode;

use super::out::Whole;
use super::{Place, Shelf, Temporary, at, file_name, overtaken, pending, spelled, stamp, within};
use crate::journal::{Seal, SealedFile, boundary};

impl Shelf {
    /// Records that a table's files are whole. `file` is the first.
    fn seal_by(&self, own: &Temporary, file: &Whole) -> Result<()> {
        // Only a single file on a disk loses its temporary name in the very step that puts it in place.
        let replaces = (own.series.is_some() || file.path.bucket.is_some()).then(|| spelled(file.path.stamp()));
        let stamp = if replaces.is_some() { file.bytes.to_string() } else { spelled(stamp(&file.piece)) };
        let path = within(&self.folder, &file.path);
        let file = SealedFile { piece: own.piece.clone(), path, stamp, rows: file.rows, replaces };
        self.note(&[Seal { file: Some(file) }.entry(&own.stage)], true)
    }

    /// For a file that someone else moves.
    #[cfg(feature = "fabric-mirror")]
    pub fn seal(&self, own: &Temporary) -> Result<()> {
        own.whole.lock().iter().try_for_each(|file| self.seal_by(own, file))
    }

    /// `files` lists those of a table's folder.
    pub fn publish(&self, own: &Temporary, mode: Mode, files: impl Fn(&Place) -> Result<Vec<Place>>) -> Result<()> {
        let whole = std::mem::take(&mut *own.whole.lock());
        let first = whole.first().ok_or_else(|| at(&own.path)("it is not whole"))?;
        let seal = || {
            self.seal_by(own, first)
                .map(|()| boundary(if mode == Mode::Create { "table-renamed" } else { "rows-moved" }))
        };
        match own.series {
            Some(_) => publish_series(&own.path, &whole, mode, &files, &seal)?,
            None => self.publish_one(first, mode, &seal)?,
        }
        boundary("file-placed");
        whole.iter().for_each(|file| self.list(&within(&self.folder, &file.path), file.rows));
        Ok(())
    }

    fn publish_one(
        &self,
        file @ Whole { piece, path, .. }: &Whole,
        mode: Mode,
        seal: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let folder = path.parent().filter(|_| self.single.is_none()).unwrap_or_else(|| self.folder.clone());
        folder.locked(|| {
            if path.stamp_anew()? != self.seen(path) && mode != Mode::Replace {
                return Err(overtaken(path));
            }
            if let Some(old) = path.bucket.is_none().then(|| path.metadata().ok()).flatten() {
                fs::set_permissions(piece, old.permissions()).map_err(at(path))?;
            }
            seal().and_then(|()| file.place())
        })?;
        // One sync, when the run settles, does for all the new files of a folder.
        if mode == Mode::Create && self.single.is_none() && *folder == *self.folder { Ok(()) } else { folder.sync() }
    }

    /// Whether a file that keeps no temporary name is in place.
    pub(super) fn shows(&self, file: &SealedFile, replaced: &str) -> Result<bool> {
        let path = self.folder.join(&file.path);
        let stamp = if path.exists() { path.stamp() } else { path.stamp_anew()? };
        let is_hidden = match path.parent().filter(|folder| folder.join(pending::NAME).exists()) {
            Some(folder) => pending::read(&folder)?.is_some_and(|hidden| hidden.contains(&file_name(&path))),
            None => false,
        };
        Ok(stamp.is_some() && spelled(stamp) != replaced && !is_hidden)
    }
}

fn publish_series(
    folder: &Place,
    whole: &[Whole],
    mode: Mode,
    files: &dyn Fn(&Place) -> Result<Vec<Place>>,
    seal: &dyn Fn() -> Result<()>,
) -> Result<()> {
    if folder.bucket.is_none() {
        folder.make_folder().and_then(|()| folder.parent().map_or(Ok(()), |parent| parent.sync()))?;
    }
    folder.locked(|| {
        pending::sweep(folder).and_then(|()| folder.list_anew())?;
        let old = if folder.is_dir() { files(folder)? } else { Vec::new() };
        if mode == Mode::Create && !old.is_empty() {
            return Err(overtaken(folder));
        }
        // The list of files that do not count has only the folder's own.
        if mode == Mode::Replace && old.iter().any(|file| within(folder, file).contains('/')) {
            return Err(at(folder)("it has folders, whose rows cannot be replaced").with_help("remove them"));
        }
        let new = BTreeSet::from_iter(whole.iter().map(|file| file_name(&file.path)));
        pending::write(folder, &new).and_then(|()| seal())?;
        whole.iter().try_for_each(|file| file.place().map(|()| boundary("file-pending")))?;
        folder.sync()?;
        // A run on another machine is kept out of a bucket by nothing else.
        if pending::read(folder)? != Some(new) {
            return Err(overtaken(folder));
        }
        if mode != Mode::Replace {
            return folder.join(pending::NAME).remove().and_then(|()| folder.sync());
        }
        pending::write(folder, &old.iter().map(|file| file_name(file)).collect())?;
        boundary("files-swapped");
        pending::sweep(folder)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_in_an_inner_folder_stop_a_replacement() {
        let home = tempfile::tempdir().unwrap();
        let files = |folder: &Place| Ok(vec![folder.join("inner").join("old.parquet")]);
        let published = publish_series(&Place::local(home.path()), &[], Mode::Replace, &files, &|| Ok(()));
        assert!(published.unwrap_err().to_string().contains("cannot be replaced"));
    }
}
