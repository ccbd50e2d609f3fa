//! A sync to a target that has no transactions. Each commit's changes first go to a folder of their own, the state
//! commits, and only then are they published. So nothing is seen that is not committed, and a replay is the very same.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use intact_core::plan::Load;
use intact_core::schema::TableName;
use intact_core::{Error, Result};

use super::{Lot, Replica, RowHash, Script, State};
use crate::Cancel;
use crate::files::{at, file_name, sync_folder};
use crate::journal::{boundary, fingerprint};
use crate::sqlite::Database;
use crate::target::WriteError;

const STATE: &str = "state.db";

pub(crate) trait Outbox: Send {
    /// As [`Replica::pace`].
    const PACE: Option<Duration> = None;

    fn adopt(&mut self, loads: &[Load], state: &State) -> Result<()>;

    /// Puts all of the script into the folder, or none of it.
    fn write(&mut self, batch: &Path, script: &Script) -> Result<(), WriteError>;

    /// Waits until what is in the folder would outlast a power cut.
    fn close(&mut self, batch: &Path) -> Result<()>;

    /// Hands on what is in a folder that was closed. After a crash, it is called again.
    fn publish(&mut self, batch: &Path) -> Result<()>;
}

/// Where a target keeps the state of its syncs.
pub(crate) struct Desk {
    folder: PathBuf,
    /// A target is opened for one source.
    database: OnceLock<Database>,
}

impl Desk {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), database: OnceLock::new() }
    }

    /// As [`Target::replica`](crate::target::Target::replica).
    pub fn replica<'a>(
        &'a self,
        source: &str,
        creates: bool,
        outbox: impl Outbox + 'a,
        cancel: &Cancel,
    ) -> Result<Option<Box<dyn Replica + 'a>>> {
        let folder = self.folder.join(format!("sync_{}", fingerprint(&source)));
        if !folder.join(STATE).exists() {
            if !creates {
                return Ok(None);
            }
            fs::create_dir_all(&folder).map_err(at(&folder)).and_then(|()| sync_folder(&self.folder))?;
        }
        let state = self.database.get_or_init(|| Database::new(folder.join(STATE))).replica(source, cancel)?;
        Ok(Some(Box::new(Posting { state, outbox, folder, turn: None, batch: None })))
    }
}

/// Fails for an update that leaves columns out, since whoever gets it takes it for the whole row.
pub(crate) fn check_whole(load: &Load, lot: &Lot) -> Result<()> {
    match lot.is_keys || lot.columns.len() == load.columns.len() {
        true => Ok(()),
        false => Err(Error::failed(format!("the source gives only part of a changed row of {}", load.name))
            .with_help("follow it with --capture polling or reconstruction")),
    }
}

struct Posting<'a, O> {
    state: Box<dyn Replica + 'a>,
    outbox: O,
    folder: PathBuf,
    /// The stored state's, once this holds the sync.
    turn: Option<u64>,
    /// The folder that is being written. It is named after the turn that commits it.
    batch: Option<PathBuf>,
}

impl<O: Outbox> Posting<'_, O> {
    /// Publishes the batches that are committed, and removes all.
    fn settle(&mut self, committed: u64) -> Result<()> {
        let entries = self.folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let entries: Vec<PathBuf> = entries.map_err(at(&self.folder))?;
        let mut batches =
            Vec::from_iter(entries.iter().filter_map(|path| Some((file_name(path).parse::<u64>().ok()?, path))));
        batches.sort();
        for (turn, batch) in &batches {
            if *turn <= committed {
                self.outbox.publish(batch)?;
                boundary("changes-published");
            }
            fs::remove_dir_all(batch).map_err(at(batch))?;
        }
        // A later turn would commit a batch that came back.
        if batches.last().is_some_and(|(turn, _)| *turn > committed) { sync_folder(&self.folder) } else { Ok(()) }
    }

    fn held(&mut self) -> Result<u64> {
        if let Some(turn) = self.turn {
            return Ok(turn);
        }
        self.state.hold()?;
        let turn = self.state.read()?.map_or(0, |state| state.course.turn);
        self.settle(turn).map(|()| *self.turn.insert(turn))
    }
}

impl<O: Outbox> Replica for Posting<'_, O> {
    fn read(&mut self) -> Result<Option<State>> {
        self.state.read().map_err(|error| error.context(self.folder.join(STATE).display()))
    }

    fn is_running(&mut self) -> Result<bool> {
        self.state.is_running()
    }

    fn hold(&mut self) -> Result<()> {
        self.state.hold()
    }

    /// A load must come after all that is committed.
    fn make_way(&mut self) -> Result<()> {
        self.held().map(drop)
    }

    fn adopt(&mut self, loads: &[Load], state: &State) -> Result<()> {
        self.held().and_then(|_| self.outbox.adopt(loads, state))
    }

    fn pace(&self) -> Option<Duration> {
        O::PACE
    }

    fn moves_keys(&self) -> bool {
        false
    }

    fn apply(&mut self, script: &Script) -> Result<(), WriteError> {
        let batch = self.held().map(|turn| self.folder.join((turn + 1).to_string()))?;
        if self.batch.is_none() {
            fs::create_dir(&batch).map_err(at(&batch))?;
        }
        self.outbox.write(self.batch.insert(batch), script)
    }

    fn commit(&mut self, state: &mut State) -> Result<()> {
        let batch = self.held().map(|_| self.batch.take())?;
        if let Some(batch) = &batch {
            self.outbox.close(batch).and_then(|()| sync_folder(&self.folder))?;
        }
        self.state.commit(state)?;
        self.turn = Some(state.course.turn);
        if batch.is_some() { self.settle(state.course.turn) } else { Ok(()) }
    }

    /// The state goes first, since it would pass over the batches that are gone.
    fn forget(&mut self) -> Result<()> {
        fs::remove_file(self.folder.join(STATE))
            .and_then(|()| fs::remove_dir_all(&self.folder))
            .map_err(at(&self.folder))
    }

    fn advance(&mut self, _table: &TableName, _column: &str, _last: i128) -> Result<bool> {
        Ok(false)
    }

    fn hashes(&mut self, table: &TableName) -> Result<Vec<RowHash>> {
        self.state.hashes(table)
    }

    fn store_hashes(&mut self, table: &TableName, hashes: &[(RowHash, String)], replaces: bool) -> Result<()> {
        self.state.store_hashes(table, hashes, replaces)
    }

    fn take_hashes(&mut self, table: &TableName, hashes: &[RowHash]) -> Result<Vec<String>> {
        self.state.take_hashes(table, hashes)
    }

    fn clear_hashes(&mut self, table: &TableName) -> Result<()> {
        self.state.clear_hashes(table)
    }
}
