//! Applying changes in the transaction that also saves how far they reach, and naming the one that does not fit.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use intact_connectors::follow::{Change, Changes, Kind, LACKS_ROW, Phase, Replica, State};
use intact_connectors::target::WriteError;
use intact_core::convert::Risk;
use intact_core::plan::{Apply, Capture};
use intact_core::{Error, Result};

use super::aside::Aside;
use super::follower::Spell;
use super::round::changes_of;
use super::script::{Converted, Converters, Manner, Op};
use super::{SyncedTarget, collapse, now, script};
use crate::feed::{Offender, with_remedies};
use crate::rejects::{self, Rejects};
use crate::{Progress, TableSummary};

/// How often it looks for changes to tables that no log shows.
const CHECK_EVERY: Duration = Duration::from_secs(5);
const MOST_POSTPONED: usize = 10_000;
const BATCH_BYTES: std::ops::RangeInclusive<usize> = 32 << 10..=8 << 20;

/// What is applied and not yet committed.
#[derive(Default)]
struct Counts {
    loaded: u64,
    changes: u64,
    changed: u64,
    rejected: u64,
    files: Vec<PathBuf>,
}

pub(super) struct Applier<'a> {
    pub spell: Spell<'a>,
    pub replica: Box<dyn Replica + 'a>,
    pub state: State,
    pub summary: &'a mut SyncedTarget,
    /// The size of the changes that it takes at a time.
    pub batch_bytes: usize,
    /// Changes may come that the target has already.
    pub overlaps: bool,
    /// A table waits to be loaded again.
    pub has_stale: bool,
    postponed: Option<Vec<Changes>>,
    aside: Option<Aside>,
    pending: Counts,
    commits: &'a mut u64,
    checked: Instant,
}

/// Why one change cannot be applied.
struct Refusal {
    /// An index into the load's columns.
    column: Option<usize>,
    reason: String,
    risk: Option<Risk>,
}

impl<'a> Applier<'a> {
    pub fn new(
        spell: Spell<'a>,
        replica: Box<dyn Replica + 'a>,
        state: State,
        rejects: Option<PathBuf>,
        summary: &'a mut SyncedTarget,
        commits: &'a mut u64,
    ) -> Result<Self> {
        let rejects = rejects.map(|folder| Rejects::open(&folder, spell.pipeline, spell.cancel)).transpose()?;
        rejects.iter().for_each(|rejects| _ = rejects.admit(summary.rejected));
        super::aside::take_back_uncommitted(&state)?;
        Ok(Self {
            batch_bytes: (spell.pipeline.limits()?.memory / 16).clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end()),
            spell,
            replica,
            state,
            summary,
            overlaps: false,
            has_stale: false,
            postponed: None,
            aside: rejects.map(Aside::new),
            pending: Counts::default(),
            commits,
            checked: Instant::now(),
        })
    }

    pub fn count_load(&mut self, table: &TableSummary) {
        self.pending.loaded += table.rows;
        self.pending.changed += table.changed;
        self.pending.rejected += table.rejected;
        self.pending.files.extend(table.rejects_file.clone());
    }

    pub fn commit(&mut self) -> Result<()> {
        let Counts { loaded, changes, changed, rejected, files } = std::mem::take(&mut self.pending);
        let written = self.aside.as_mut().map(|aside| aside.save(&mut self.state)).transpose()?;
        self.state.course.changes += changes;
        self.replica.commit(&mut self.state).map_err(|error| self.spell.writing(error))?;
        *self.commits += 1;
        let summary = &mut *self.summary;
        summary.loaded += loaded;
        summary.changes += changes;
        summary.changed += changed;
        summary.rejected += rejected;
        summary.rejects_files.extend(files.into_iter().chain(written.into_iter().flatten()));
        let lag = self
            .state
            .course
            .as_of
            .map(|as_of| Duration::from_millis(now().saturating_sub(as_of).try_into().unwrap_or(0)));
        (self.spell.progress)(Progress::Applied { changes, rejected, lag });
        Ok(())
    }

    pub fn is_check_due(&mut self) -> bool {
        let is_due = self.checked.elapsed() >= CHECK_EVERY;
        self.checked = if is_due { Instant::now() } else { self.checked };
        is_due
    }

    /// Values were checked against the columns as they were, and the server would round them to new ones.
    pub fn is_target_altered(&self) -> Result<bool> {
        let known = self
            .spell
            .source
            .tables
            .iter()
            .map(|table| self.state.member(&table.name).and_then(|own| own.held.as_ref()));
        Ok(self.spell.held()?.iter().zip(known).any(|(now, known)| now.as_ref() != known))
    }

    pub fn take(&mut self, changes: &Changes) -> Result<()> {
        if changes.list.is_empty() {
            return Ok(());
        }
        for change in changes.list.iter().filter(|change| change.kind == Kind::Truncate) {
            let member = self.state.member(&self.spell.source.tables[change.table].name);
            member.map_or(Ok(()), |member| {
                self.spell.check_may_empty(member, "must be emptied, as the source's table was")
            })?;
        }
        let mut converters = Converters::new(self.spell.loads, changes);
        let converted = converters.run(changes);
        let mut refused = BTreeSet::new();
        for (index, change) in changes.list.iter().enumerate().filter(|_| converted.has_events()) {
            match converted.judge(change) {
                Ok(changed) => self.pending.changed += changed,
                Err((is_old, column, risk)) => {
                    let reason = risk.reason(&self.spell.loads[change.table].columns[column].ty.name);
                    let refusal = Refusal { column: Some(column), reason, risk: Some(risk) };
                    // A row whose key does not fit was set aside when it came, so there is none to remove.
                    if !(is_old && change.new.is_none() && self.manner(change.table).is_loose) {
                        self.refuse(changes, change, is_old, refusal)?;
                    }
                    refused.insert(index);
                }
            }
        }
        // What the target turns down is halved until one change stands alone. That also puts right an order that a
        // unique index minds, and that collapsing has lost.
        let mut left = Vec::from_iter(std::iter::once(0..changes.list.len()));
        while let Some(range) = left.pop() {
            let Some((column, reason)) = self.try_range(changes, &converted, range.clone(), &refused)? else {
                continue;
            };
            match range.start + range.len() / 2 {
                alone if alone == range.start => {
                    let change = &changes.list[alone];
                    if !refused.insert(alone) {
                        return Err(self.error(
                            changes,
                            change,
                            change.old.is_some(),
                            &Refusal { column, reason, risk: None },
                        ));
                    }
                    if reason == LACKS_ROW && self.manner(change.table).is_loose {
                        self.outdate(
                            change.table,
                            "an update without its large values has come for a row that was set aside",
                        );
                    } else if !self.postpone(changes, change) {
                        self.refuse(changes, change, change.new.is_none(), Refusal { column, reason, risk: None })?;
                    }
                    left.push(range);
                }
                middle => left.extend([middle..range.end, range.start..middle]),
            }
        }
        self.pending.changes += (changes.list.len() - refused.len()) as u64;
        Ok(())
    }

    pub fn outdate(&mut self, table: usize, reason: &str) {
        self.state
            .change(&self.spell.source.tables[table].name, |member| member.phase = Phase::Stale(reason.to_owned()));
        self.has_stale = true;
    }

    /// A round reads rows in any order, so another may still hold a unique value that this one has taken over.
    fn postpone(&mut self, changes: &Changes, change: &Change) -> bool {
        let table = &self.spell.source.tables[change.table];
        let waiting =
            self.postponed.as_mut().filter(|waiting| change.kind == Kind::Upsert && waiting.len() < MOST_POSTPONED);
        let own = changes.images.get(&change.table).zip(change.new);
        let again = own.map(|(images, row)| changes_of(change.table, table, Kind::Upsert, &images.new, &[row]));
        waiting.zip(again).map(|(waiting, again)| waiting.push(again)).is_some()
    }

    /// Applies what `find` takes, and then once more what the target has turned down of that.
    pub fn in_any_order(&mut self, find: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.postponed = Some(Vec::new());
        find(self)?;
        self.postponed.take().into_iter().flatten().try_for_each(|changes| self.take(&changes))
    }

    fn manner(&self, table: usize) -> Manner {
        let member = self.state.member(&self.spell.source.tables[table].name);
        Manner {
            is_loose: self.overlaps
                || self.spell.capture != Capture::NativeCdc
                || member.is_some_and(|own| own.is_loose),
            has_key: !self.spell.loads[table].key.is_empty(),
            moves_keys: self.replica.moves_keys() && !self.collapses(),
        }
    }

    /// Only a log has an order to keep.
    fn collapses(&self) -> bool {
        self.spell.pipeline.apply == Apply::Collapse || self.spell.capture != Capture::NativeCdc
    }

    /// Gives the column and the reason, if the target turns down any of it.
    fn try_range(
        &mut self,
        changes: &Changes,
        converted: &Converted<'_>,
        range: Range<usize>,
        refused: &BTreeSet<usize>,
    ) -> Result<Option<(Option<usize>, String)>> {
        let (mut ops, mut manners) = (Vec::with_capacity(range.len()), BTreeMap::new());
        for index in range {
            let change = &changes.list[index];
            let manner = *manners.entry(change.table).or_insert_with(|| self.manner(change.table));
            match refused.contains(&index) {
                true => ops.extend(Op::instead_of(change, manner, converted)),
                false => Op::push_for(change, manner, &mut ops),
            }
        }
        let ops = if self.collapses() { collapse::collapse(ops, converted) } else { ops };
        match self.replica.apply(&script::build(&ops, converted)) {
            Ok(()) => Ok(None),
            Err(WriteError::Row { column, reason, .. }) => Ok(Some((column, reason))),
            Err(WriteError::Other(error)) => Err(self.spell.writing(error)),
        }
    }

    /// Sets a change's row aside, or else fails. With `is_old`, the fault is in the key that the row had.
    fn refuse(&mut self, changes: &Changes, change: &Change, is_old: bool, refusal: Refusal) -> Result<()> {
        let (table, load) = (&self.spell.source.tables[change.table], &self.spell.loads[change.table]);
        let error = || self.error(changes, change, is_old, &refusal);
        // A row that the table lacks is damage, and not a row that does not fit.
        let is_damage = refusal.reason == LACKS_ROW;
        let (Some(row), Some(images), false) = (change.new, changes.images.get(&change.table), is_damage) else {
            return Err(error());
        };
        match &self.aside {
            None => return Err(error().with_more_help(rejects::WAY_PAST)),
            Some(aside) if !aside.rejects.admit(1) => return Err(aside.rejects.past_limit(error())),
            Some(_) => {}
        }
        let name = refusal.column.map(|column| format!("{}: ", load.columns[column].name)).unwrap_or_default();
        let reason = (refusal.risk.is_none() || is_old).then(|| name + &refusal.reason);
        let (line, _) = rejects::line_of(table, load, (&images.new, row), &change.kept, reason);
        self.aside.as_mut().map(|aside| aside.keep(&self.state, table, load, &line)).transpose()?;
        self.state.change(&table.name, |member| member.is_loose = true);
        self.pending.rejected += 1;
        Ok(())
    }

    fn error(&self, changes: &Changes, change: &Change, is_old: bool, refusal: &Refusal) -> Error {
        let (table, load) = (&self.spell.source.tables[change.table], &self.spell.loads[change.table]);
        let Refusal { column, reason, risk } = refusal;
        let (Some(images), false) = (changes.images.get(&change.table), change.kind == Kind::Truncate) else {
            return self.spell.writing(Error::failed(format!("cannot empty {}: {reason}", load.name)));
        };
        let lacks_row = reason == LACKS_ROW;
        let (batch, row) = match change.old.filter(|_| is_old || lacks_row) {
            Some(row) => (&images.old, row),
            None => (&images.new, change.new.unwrap_or_default()),
        };
        let offender = Offender { table, load, batch: Some(batch), row, column: *column };
        let again = format!(
            "to load the table again: intact clean --table {}, and sync with --if-exists replace",
            crate::status::selector_of(&table.name)
        );
        match column {
            _ if lacks_row => offender.error(&format!("{} is damaged: {reason}", self.spell.label)).with_help(again),
            // The log keeps the value, whatever is done to the source's row.
            Some(column) => {
                with_remedies(offender.unfit(self.spell.label, reason), &load.columns[*column], risk.map(Risk::code))
                    .with_more_help(format!("once it is mended in the source, {again}"))
            }
            None => offender.unfit(self.spell.label, reason).with_help(format!("mend the target; or, {again}")),
        }
    }
}
