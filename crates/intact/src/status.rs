//! What runs that have not ended keep in their targets, and removing it.

use intact_connectors::journal::{self, Journal, Ledger, Record, Store, Unreadable};
use intact_connectors::target::Target;
use intact_connectors::{Cancel, Endpoint};
use intact_core::schema::TableName;
use intact_core::{Error, Result};
use serde::Serialize;

use crate::Pipeline;
use crate::survey::in_context;

/// How far a pipeline's copies have come. Serialised, it is the JSON that `status` and `clean` print.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The version of this format.
    pub version: u32,
    /// One for each target, in the order given.
    pub targets: Vec<TargetStatus>,
}

/// What runs keep in one target. A run that has ended well keeps nothing.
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

fn open(given: &crate::Target, cancel: &Cancel) -> Result<(Box<dyn Target>, String)> {
    let endpoint = Endpoint::parse(&given.url, &given.settings.text_format, Vec::new())?;
    Ok((endpoint.target(&given.settings.target_options(), cancel)?, endpoint.label()))
}

impl Status {
    /// Asks the targets. The source is only named, and need not be there.
    ///
    /// # Errors
    /// If a setting is wrong, or a target cannot be read.
    pub fn read(pipeline: &Pipeline, cancel: &Cancel) -> Result<Self> {
        let (source, selection) = (pipeline.endpoint(None)?.home, pipeline.selection()?);
        let read = |given| {
            let (target, endpoint) = open(given, cancel)?;
            let mut status = TargetStatus { endpoint, ..TargetStatus::default() };
            let filled =
                target.store().and_then(|store| store.map_or(Ok(()), |mut store| status.fill(&mut *store, &source)));
            filled.map_err(|error| in_context(error, "read", &status.endpoint))?;
            let names: Vec<TableName> = status.tables.iter().map(|table| table.source.clone()).collect();
            let selected = selection.among(&Vec::from_iter(&names));
            let only = pipeline.query.as_ref().map(|query| &query.table).or(pipeline.alias.as_ref());
            status.tables.retain(|table| {
                only.map_or_else(|| selected.contains(&&table.source), |name| table.source.name == *name)
            });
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

    /// Removes the records and staged rows that it lists, with the leftovers and the damaged records. Tables that are in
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
        for (status, given) in self.targets.iter().zip(&pipeline.targets).filter(|(status, _)| !status.is_clean()) {
            let (target, endpoint) = open(given, cancel)?;
            let clean =
                |mut store: Box<dyn Store + '_>| journal::exclusively(&mut *store, cancel, |store| status.clean(store));
            target
                .store()
                .and_then(|store| store.map_or(Ok(()), clean))
                .map_err(|error| in_context(error, "clean", &endpoint))?;
        }
        Ok(())
    }
}

impl TargetStatus {
    /// Whether there is nothing for [`Status::clean`] to remove.
    pub fn is_clean(&self) -> bool {
        self.tables.is_empty() && self.leftovers.is_empty() && self.damaged.is_empty()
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
