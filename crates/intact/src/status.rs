//! What runs that have not ended keep in their targets, and removing it.

use intact_connectors::journal::{self, Journal, Ledger, Record, Store, Unreadable};
use intact_connectors::target::Target;
use intact_connectors::{Cancel, Endpoint};
use intact_core::plan::shell_word;
use intact_core::schema::TableName;
use intact_core::{Error, Result, selector};
use serde::Serialize;

use crate::survey::in_context;
use crate::{Pipeline, SyncStatus};

/// How far a pipeline's copies and syncs have come. Serialised, it is the JSON that `status` and `clean` print.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The version of this format.
    pub version: u32,
    /// One for each target, in the order given.
    pub targets: Vec<TargetStatus>,
}

/// What runs keep in one target. A copy that has ended well keeps nothing.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TargetStatus {
    /// Where it is, without any password.
    pub endpoint: String,
    /// The selected tables of the pipeline's source.
    pub tables: Vec<TableStatus>,
    /// The other sources that it has unfinished copies from.
    pub other_sources: Vec<String>,
    /// Intact's own tables or files that no run can use.
    pub leftovers: Vec<String>,
    /// Records of runs that are damaged, and keep any copy from starting.
    pub damaged: Vec<String>,
    /// Records of runs of a newer release, which do so too.
    pub newer: Vec<String>,
    /// Set if it follows the pipeline's source.
    pub sync: Option<SyncStatus>,
}

/// How far one table has come.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TableStatus {
    /// Its name in the source.
    pub source: TableName,
    /// Its name in the target.
    pub target: TableName,
    /// Whether its run is still going.
    pub running: bool,
    /// Set if this is only one shard's share of it, as `I/N`.
    pub shard: Option<String>,
    /// When its copy began.
    pub started: String,
    /// Whether its rows are in the table itself, and not only staged.
    pub in_place: bool,
    /// How many parts it is copied in.
    pub parts: usize,
    /// How many of them are committed.
    pub parts_done: usize,
    /// The rows of those.
    pub rows: u64,
    /// The table or file with its run's record.
    pub record: String,
    /// The tables or files with its staged rows.
    pub staging: Vec<String>,
}

pub(crate) fn open(given: &crate::Target, cancel: &Cancel) -> Result<(Box<dyn Target>, String)> {
    let endpoint = Endpoint::parse(&given.url, &given.settings.text_format, Vec::new())?;
    Ok((endpoint.target(&given.settings.target_options(), cancel)?, endpoint.label()))
}

/// A selector for just this table, as a shell takes it.
pub(crate) fn selector_of(table: &TableName) -> String {
    shell_word(&Vec::from_iter(table.schema.iter().chain([&table.name]).map(|part| selector::quote(part))).join("."))
}

/// Removes what dead runs have left of their copies of these tables of a source.
pub(crate) fn forget_copies(
    target: &dyn Target,
    source: &str,
    is_wanted: &dyn Fn(&TableName) -> bool,
    cancel: &Cancel,
) -> Result<()> {
    let (Some(mut store), mut status) = (target.store()?, TargetStatus::default()) else { return Ok(()) };
    status.fill(&mut *store, source)?;
    status.tables.retain(|table| is_wanted(&table.source) && !table.running);
    status.damaged.clear();
    if status.is_clean() { Ok(()) } else { journal::exclusively(&mut *store, cancel, |store| status.clean(store)) }
}

impl Status {
    /// Asks the targets. The source need not be there, and is asked only what log it keeps for a sync.
    ///
    /// # Errors
    /// If a setting is wrong, or a target cannot be read.
    pub fn read(pipeline: &Pipeline, cancel: &Cancel) -> Result<Self> {
        let (from, selection) = (pipeline.endpoint(None)?, pipeline.selection()?);
        let read = |given| {
            let (target, endpoint) = open(given, cancel)?;
            let mut status = TargetStatus { endpoint, ..TargetStatus::default() };
            let filled =
                target.store().and_then(|store| store.map_or(Ok(()), |mut store| status.fill(&mut *store, &from.home)));
            let sync = filled.and_then(|()| SyncStatus::read(&*target, &from, cancel));
            status.sync = sync.map_err(|error| in_context(error, "read", &status.endpoint))?;
            let followed = status.sync.iter().flat_map(|sync| &sync.tables).map(|table| table.source.clone());
            let names: Vec<TableName> =
                status.tables.iter().map(|table| table.source.clone()).chain(followed).collect();
            let selected = selection.among(&Vec::from_iter(&names));
            let only = pipeline.query.as_ref().map(|query| &query.table).or(pipeline.alias.as_ref());
            let is_selected =
                |table: &TableName| only.map_or_else(|| selected.contains(&table), |name| table.name == *name);
            status.tables.retain(|table| is_selected(&table.source));
            if let Some(sync) = &mut status.sync {
                sync.other_tables = sync.tables.extract_if(.., |table| !is_selected(&table.source)).count();
            }
            Ok(status)
        };
        Ok(Self { version: 1, targets: pipeline.targets.iter().map(read).collect::<Result<_>>()? })
    }

    /// Fails if a target has a record that keeps copies from starting.
    ///
    /// # Errors
    /// That which a copy would give.
    pub fn check(&self) -> Result<()> {
        let fault = |target: &TargetStatus| {
            let newer = target.newer.first().map(|name| journal::unreadable(name, Unreadable::Newer));
            newer.or_else(|| target.damaged.first().map(|name| journal::unreadable(name, Unreadable::Damaged)))
        };
        self.targets.iter().find_map(fault).map_or(Ok(()), Err)
    }

    /// Removes the records and staged rows that it lists, with the leftovers and the damaged records, and ends the
    /// sync of its tables. Tables that are in
    /// place stay. `pipeline` is the one that it was read for.
    ///
    /// # Errors
    /// With nothing removed, if a listed table's run is still going or a record is from a newer release.
    pub fn clean(&self, pipeline: &Pipeline, cancel: &Cancel) -> Result<()> {
        if let Some(name) = self.targets.iter().find_map(|target| target.newer.first()) {
            return Err(journal::unreadable(name, Unreadable::Newer).context("nothing was removed"));
        }
        if let Some(table) = self.targets.iter().flat_map(|target| &target.tables).find(|table| table.running) {
            return Err(Error::failed(format!("nothing was removed: a run is still copying {}", table.source))
                .with_help("stop it, or wait until it has ended"));
        }
        if let Some(target) = self.targets.iter().find(|target| target.sync.as_ref().is_some_and(|sync| sync.running)) {
            return Err(Error::failed(format!("nothing was removed: a sync is still writing to {}", target.endpoint))
                .with_help("stop it first"));
        }
        for (status, given) in self.targets.iter().zip(&pipeline.targets).filter(|(status, _)| !status.is_clean()) {
            let (target, endpoint) = open(given, cancel)?;
            let clean =
                |mut store: Box<dyn Store + '_>| journal::exclusively(&mut *store, cancel, |store| status.clean(store));
            target
                .store()
                .and_then(|store| store.map_or(Ok(()), clean))
                .and_then(|()| {
                    status.sync.iter().try_for_each(|sync| sync.clean(&*target, &pipeline.endpoint(None)?, cancel))
                })
                .map_err(|error| in_context(error, "clean", &endpoint))?;
        }
        Ok(())
    }
}

impl TargetStatus {
    /// Whether there is nothing for [`Status::clean`] to remove.
    pub fn is_clean(&self) -> bool {
        let has_no_sync = self.sync.as_ref().is_none_or(|sync| sync.tables.is_empty() && sync.other_tables > 0);
        has_no_sync && self.tables.is_empty() && self.leftovers.is_empty() && self.damaged.is_empty()
    }

    fn fill(&mut self, store: &mut dyn Store, source: &str) -> Result<()> {
        let ledger = Ledger::read(store)?;
        for Journal { name, run, records } in &ledger.journals {
            let (running, shown) = (journal::is_live(store, *run)?, store.shown(name));
            match records {
                Err(Unreadable::Newer) => self.newer.push(shown),
                Err(Unreadable::Damaged) => self.damaged.push(shown),
                Ok(records) if records.is_empty() => self.leftovers.extend((!running).then_some(shown)),
                Ok(records) => {
                    let (own, others): (Vec<_>, Vec<_>) =
                        records.iter().partition(|record| record.head.source == source);
                    self.other_sources.extend(others.iter().map(|record| record.head.source.clone()));
                    self.tables.extend(own.into_iter().map(|record @ Record { head, .. }| TableStatus {
                        source: head.table.clone(),
                        target: head.target.clone(),
                        running,
                        shard: head.shard().map(|shard| shard.to_string()),
                        started: head.started.clone(),
                        in_place: record.is_placed,
                        parts: head.cuts.count(),
                        parts_done: record.parts.len(),
                        rows: record.tally().rows,
                        record: shown.clone(),
                        staging: ledger.pieces_of(record).map(|piece| store.shown(piece)).collect(),
                    }));
                }
            }
        }
        if self.newer.is_empty() {
            self.leftovers.extend(ledger.strays(store)?.iter().map(|stray| store.shown(stray)));
        }
        self.tables.sort_by(|a, b| (&a.source, &a.shard).cmp(&(&b.source, &b.shard)));
        self.other_sources.sort();
        self.other_sources.dedup();
        Ok(())
    }

    /// A run may have taken a table over since this was read, and then its record is in another journal.
    fn clean(&self, store: &mut dyn Store) -> Result<()> {
        let ledger = Ledger::read(store)?;
        for Journal { name, run, records } in &ledger.journals {
            let (shown, records) = (store.shown(name), records.as_deref().unwrap_or_default());
            let is_listed =
                |record: &&Record| self.tables.iter().any(|it| it.record == shown && it.target == record.head.target);
            let listed: Vec<&Record> = records.iter().filter(is_listed).collect();
            let goes = !listed.is_empty() || self.damaged.contains(&shown) || self.leftovers.contains(&shown);
            if goes && !journal::is_live(store, *run)? {
                store.silence(*run);
                journal::discard(store, name, &listed, records.len())?;
            }
        }
        for stray in ledger.strays(store)? {
            if self.leftovers.contains(&store.shown(&stray)) {
                store.destroy(&stray)?;
            }
        }
        Ok(())
    }
}
