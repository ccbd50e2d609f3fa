//! The files of changes that are set aside. A table's record says how much of its file is committed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use intact_connectors::follow::State;
use intact_connectors::journal::fingerprint;
use intact_connectors::piles;
use intact_core::plan::Load;
use intact_core::schema::{Table, TableName};
use intact_core::{Error, Result};

use crate::rejects::Rejects;

pub(super) struct Aside {
    pub rejects: Rejects,
    /// By table: the files that have got lines since the last commit.
    unsaved: BTreeMap<TableName, (PathBuf, File)>,
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::failed(format!("cannot set a row aside in {}: {error}", path.display()))
}

/// The changes of those lines will come again. A file that someone has shortened or taken away is left so.
pub(super) fn take_back_uncommitted(state: &State) -> Result<()> {
    let is_longer = |(path, committed): &&(PathBuf, u64)| path.metadata().is_ok_and(|facts| facts.len() > *committed);
    state.members().filter_map(|member| member.rejects.as_ref()).filter(is_longer).try_for_each(|(path, committed)| {
        File::options().write(true).open(path).and_then(|file| file.set_len(*committed)).map_err(at(path))
    })
}

impl Aside {
    pub fn new(rejects: Rejects) -> Self {
        Self { rejects, unsaved: BTreeMap::new() }
    }

    pub fn keep(&mut self, state: &State, table: &Table, load: &Load, line: &[u8]) -> Result<()> {
        if !self.unsaved.contains_key(&table.name) {
            // It is the same name until its first lines are committed, and never that of a file from before.
            let known =
                state.member(&table.name).and_then(|member| member.rejects.as_ref()).map(|(path, _)| path.clone());
            let known = known.filter(|path| path.parent() == Some(self.rejects.folder()));
            let id = fingerprint(&(&state.course.name, &table.name, state.course.turn));
            let path = known
                .clone()
                .unwrap_or_else(|| piles::named(self.rejects.folder(), &load.name, &format!("changes-{id}")));
            let file = File::options().create(true).append(true).open(&path).map_err(at(&path))?;
            known.map_or_else(|| file.set_len(0), |_| Ok(())).map_err(at(&path))?;
            self.unsaved.insert(table.name.clone(), (path, file));
        }
        self.unsaved.get_mut(&table.name).map_or(Ok(()), |(path, file)| file.write_all(line).map_err(at(path)))
    }

    /// Puts the new lines on the disk and their ends in the state, and gives their files.
    pub fn save(&mut self, state: &mut State) -> Result<Vec<PathBuf>> {
        let save = |(table, (path, file)): (TableName, (PathBuf, File))| {
            let length = piles::settle(&file, &path)?;
            state.change(&table, |member| member.rejects = Some((path.clone(), length)));
            Ok(path)
        };
        std::mem::take(&mut self.unsaved).into_iter().map(save).collect()
    }
}
