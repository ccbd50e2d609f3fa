//! Proving that a target holds the source's rows, by reading both back.

mod compare;
mod lag;
mod repair;
mod report;
mod side;
mod spill;

use std::collections::HashMap;
use std::time::Instant;

use intact_connectors::source::Consistency;
use intact_connectors::{Cancel, Endpoint};
use intact_core::plan::{IfExists, Load, Mode, Plan, TablePlan};
use intact_core::schema::{Table, TableName};
use intact_core::{Error, ErrorKind, Result};

use crate::pipeline::Limits;
use crate::reading::Reading;
use crate::survey::{Purpose, Survey, check_unchanged, in_context};
use crate::{Pipeline, Progress, sync};
use compare::Comparison;
use lag::Suspects;
use repair::Repairs;
pub use report::{
    ColumnDifference, Difference, DifferenceKind, KeyPart, TableVerification, TargetVerification, Verification,
};
use side::Side;

/// How to compare.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Whether to put right the rows that differ, and then compare again.
    pub repair: bool,
    /// The most rows that are listed for each table. All are counted.
    pub limit: usize,
    /// What rows that only the target has are.
    pub extra: Extra,
}

/// What rows that only the target has are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extra {
    /// Differences.
    Damage,
    /// Its own, if its setting is to `append` or `upsert`.
    Expected,
}

impl Default for VerifyOptions {
    fn default() -> Self {
        Self { repair: false, limit: 100, extra: Extra::Damage }
    }
}

/// A pipeline that has been planned for comparing its targets with its source.
pub struct Verifier {
    pipeline: Pipeline,
    survey: Survey,
    cancel: Cancel,
}

impl Verifier {
    /// Connects, reads the catalogs and plans. The targets' tables are taken with the types that they have.
    ///
    /// # Errors
    /// As [`Run::open`](crate::Run::open).
    pub fn open(pipeline: &Pipeline, cancel: &Cancel) -> Result<Self> {
        let mut as_read = pipeline.clone();
        pipeline.limits()?;
        Self::check_targets(pipeline)?;
        for target in &mut as_read.targets {
            // A strict plan has no losses to count, and a table that is replaced is not looked at.
            (target.settings.if_exists, target.settings.strict) = (Some(IfExists::Append), Some(false));
        }
        Ok(Self {
            survey: Survey::take(&as_read, Purpose::Verifying, cancel)?,
            pipeline: pipeline.clone(),
            cancel: cancel.clone(),
        })
    }

    /// Says, without connecting, whether the targets can be read back.
    ///
    /// # Errors
    /// If one is a stream or a landing zone.
    pub fn check_targets(pipeline: &Pipeline) -> Result<()> {
        let mut engines = pipeline.targets.iter().filter_map(|target| Endpoint::engine_of(&target.url));
        engines.find(|engine| engine.is_one_way()).map_or(Ok(()), |engine| {
            Err(Error::usage(format!("{engine} hands its rows on, so they cannot be read back to verify them"))
                .with_help("verify the table that they end in"))
        })
    }

    /// What the values are compared through.
    pub fn plan(&self) -> &Plan {
        self.survey.planned.plan()
    }

    /// Reads both sides, and compares every row.
    ///
    /// # Errors
    /// Of the kind [`Refused`](ErrorKind::Refused) unless the plan is runnable. Differences are no error: see
    /// [`Verification::is_same`].
    pub fn run(self, options: &VerifyOptions, progress: &(dyn Fn(Progress<'_>) + Sync)) -> Result<Verification> {
        let (started, pipeline, cancel) = (Instant::now(), self.pipeline.clone(), self.cancel.clone());
        let source = self.plan().source.endpoint.clone();
        let interrupted = |error| if cancel.is_cancelled() { Error::interrupted() } else { error };
        let mut targets = self.compare_beside_syncs(options, progress).map_err(interrupted)?;
        if options.repair
            && targets.iter().flat_map(|target| &target.tables).any(|table| table.exists && !table.is_same())
        {
            let mut again = Self::open(&pipeline, &cancel)?
                .compare(&VerifyOptions { repair: false, ..options.clone() }, &mut HashMap::new(), progress)
                .map_err(interrupted)?;
            for (now, before) in again
                .iter_mut()
                .flat_map(|target| &mut target.tables)
                .zip(targets.iter().flat_map(|target| &target.tables))
            {
                now.repaired = before.missing + before.extra + before.changed;
            }
            targets = again;
        }
        Ok(Verification { version: 1, source, seconds: started.elapsed().as_secs_f64(), targets })
    }

    /// Where a sync is running, tables that differ are compared again once it has caught up.
    fn compare_beside_syncs(
        self,
        options: &VerifyOptions,
        progress: &(dyn Fn(Progress<'_>) + Sync),
    ) -> Result<Vec<TargetVerification>> {
        let (pipeline, cancel, source) = (self.pipeline.clone(), self.cancel.clone(), self.pipeline.endpoint(None)?);
        let mut suspects = HashMap::new();
        for (index, (target, plan)) in self.survey.targets.iter().zip(&self.plan().targets).enumerate() {
            if sync::status::is_running(&**target, &source)
                .map_err(|error| in_context(error, "read", &plan.endpoint))?
            {
                if options.repair {
                    return Err(Error::failed(format!(
                        "a sync is writing to {}, so nothing was repaired",
                        plan.endpoint
                    ))
                    .with_help("stop it first; its next run then loads the repaired tables again"));
                }
                suspects.extend(plan.tables.iter().map(|table| ((index, table.source.clone()), Suspects::default())));
            }
        }
        let mut targets = self.compare(options, &mut suspects, progress)?;
        for _ in 1..lag::COMPARISONS {
            let is_doubtful = |(index, target): &(usize, &TargetVerification)| {
                target
                    .tables
                    .iter()
                    .any(|table| !table.is_same() && suspects.contains_key(&(*index, table.source.clone())))
            };
            let mut caught_up = Vec::new();
            for (index, _) in targets.iter().enumerate().filter(is_doubtful) {
                let (target, label) = crate::status::open(&pipeline.targets[index], &cancel)?;
                let waited = sync::status::await_catching_up(&*target, &source, &cancel);
                caught_up.extend(waited.map_err(|error| in_context(error, "read", &label))?.then_some(index));
            }
            if caught_up.is_empty() {
                break;
            }
            // What differs in a target whose sync has stopped is not known to be lag.
            let is_same = |index: usize| targets[index].tables.iter().all(TableVerification::is_same);
            suspects.retain(|(index, _), _| caught_up.contains(index) || is_same(*index));
            suspects.values_mut().for_each(Suspects::note_catching_up);
            targets = Self::open(&pipeline, &cancel)?.compare(options, &mut suspects, progress)?;
        }
        Ok(targets)
    }

    /// `suspects` are by target and source table.
    fn compare(
        self,
        options: &VerifyOptions,
        suspects: &mut HashMap<(usize, TableName), Suspects>,
        progress: &(dyn Fn(Progress<'_>) + Sync),
    ) -> Result<Vec<TargetVerification>> {
        let Self { pipeline, survey: Survey { mut source, tables, targets, planned, home, .. }, cancel } = self;
        let (plan, limits) = (planned.plan(), pipeline.limits()?);
        if targets.len() != plan.targets.len() {
            return Err(Error::usage("an engine's name alone is a target for `plan` only")
                .with_help("give the target's URL or path"));
        }
        let loads = planned.approve().ok_or_else(|| {
            Error::new(ErrorKind::Refused, "the plan has refusals or tables that do not match; nothing was compared")
        })?;
        if let Some(file) =
            targets.iter().zip(&plan.targets).find(|(target, _)| options.repair && target.dialect().sql().is_none())
        {
            return Err(Error::usage(format!(
                "{} is files, whose rows cannot be repaired one by one",
                file.1.endpoint
            ))
            .with_help(repair::COPY_AGAIN));
        }
        let reading = |error| in_context(error, "read", &plan.source.endpoint);
        let mut ours =
            Reading::begin(&mut *source, &tables.tables, pipeline.consistency, limits, &cancel).map_err(reading)?;
        check_unchanged(&mut *source, &tables.described).map_err(reading)?;
        let (mut reports, mut repairs) = (Vec::new(), Vec::new());
        for ((given, target), loads) in pipeline.targets.iter().zip(&plan.targets).zip(loads) {
            let endpoint = Endpoint::parse(&given.url, &given.settings.text_format.as_written(), Vec::new())?;
            let mut found: Vec<TableVerification> =
                target.tables.iter().zip(loads).map(|(table, load)| nothing_yet(table, load)).collect();
            let adds = matches!(given.settings.if_exists, Some(IfExists::Append | IfExists::Upsert));
            let options = &VerifyOptions { extra: if adds { options.extra } else { Extra::Damage }, ..options.clone() };
            let mut compare = || {
                let Some((_kept_open, mut theirs, sides)) =
                    read_back(&endpoint, loads, pipeline.consistency, limits, &cancel)?
                else {
                    return Ok(Vec::new());
                };
                let mut needs = Vec::new();
                let existing = found
                    .iter_mut()
                    .zip(loads)
                    .zip(&tables.tables)
                    .enumerate()
                    .filter(|(_, ((report, _), _))| report.exists);
                for ((index, ((report, load), table)), (place, side)) in existing.zip(sides.iter().enumerate()) {
                    let own = Side::of_source(table, load);
                    let places = own.leading_integer(load).zip(side.leading_integer(load));
                    (ours.stripe, theirs.stripe) =
                        places.zip(pipeline.shard).map(|((a, b), shard)| ((a, shard), (b, shard))).unzip();
                    if places.is_none() && pipeline.shard.is_some_and(|shard| !shard.has(index)) {
                        continue;
                    }
                    let mut repairs = options.repair.then(Repairs::new).transpose()?;
                    let suspects = suspects.get_mut(&(reports.len(), table.name.clone()));
                    let comparison =
                        Comparison { load, options, report, repairs: repairs.as_mut(), suspects, progress };
                    ours.announce(index, &table.name, progress);
                    comparison.run([(&mut ours, index, &own), (&mut theirs, place, side)])?;
                    progress(Progress::Examined { table: &table.name });
                    needs.extend(repairs.filter(|_| !report.is_same()).map(|repairs| (load, repairs)));
                }
                Ok(needs)
            };
            repairs.push((compare().map_err(|error| in_context(error, "compare", &target.endpoint))?, endpoint, given));
            reports.push(TargetVerification {
                engine: target.engine,
                endpoint: target.endpoint.clone(),
                tables: found,
            });
        }
        drop((ours, source));
        for (needs, endpoint, given) in repairs {
            if !needs.is_empty() {
                let (target, names) =
                    (crate::status::open(given, &cancel)?.0, Vec::from_iter(needs.iter().map(|(load, _)| &load.name)));
                sync::status::outdate(&*target, &pipeline.endpoint(None)?, &names, "it was repaired")
                    .map_err(|error| in_context(error, "repair", &endpoint.label()))?;
            }
            let (removals, writes): (Vec<_>, Vec<_>) =
                needs.into_iter().map(|(load, Repairs { rows: [gone, new] })| ((load, gone), (load, new))).unzip();
            for (mut tables, removes) in [(removals, true), (writes, false)] {
                tables.retain(|(_, spill)| spill.rows > 0);
                if !tables.is_empty() {
                    let target = endpoint.target(&given.settings.target_options(), &cancel)?;
                    repair::apply(&*target, &home, tables, removes, &cancel)
                        .map_err(|error| in_context(error, "repair", &endpoint.label()))?;
                }
            }
        }
        Ok(reports)
    }
}

fn nothing_yet(table: &TablePlan, load: &Load) -> TableVerification {
    TableVerification {
        source: table.source.clone(),
        target: table.target.clone(),
        exists: load.mode != Mode::Create,
        rows: 0,
        missing: 0,
        extra: 0,
        changed: 0,
        accepted: 0,
        lagging: 0,
        repaired: 0,
        differences: Vec::new(),
    }
}

/// A target as a source, with its readers, and a side for each of the loads' tables that exists.
type ReadBack = (Box<dyn intact_connectors::source::Source>, Reading, Vec<Side>);

fn read_back(
    endpoint: &Endpoint,
    loads: &[Load],
    consistency: Consistency,
    limits: Limits,
    cancel: &Cancel,
) -> Result<Option<ReadBack>> {
    let loads: Vec<&Load> = loads.iter().filter(|load| load.mode != Mode::Create).collect();
    if loads.is_empty() {
        return Ok(None);
    }
    let mut source = endpoint.source(cancel)?;
    source.configure(intact_core::drift::Drift::Widen, limits.jobs);
    // A single file's table goes by the file's name, whatever the source calls it.
    let names: Vec<TableName> =
        match (source.has_files().then(|| source.list()).transpose()?.as_deref(), loads.as_slice()) {
            (Some([only]), [_]) => vec![only.name.clone()],
            _ => loads.iter().map(|load| load.name.clone()).collect(),
        };
    let sides = source
        .describe(&names)?
        .into_iter()
        .zip(loads)
        .map(|(table, load)| Side::of_target(table, load))
        .collect::<Result<Vec<_>>>()?;
    let tables: Vec<Table> = sides.iter().map(|side| side.table.clone()).collect();
    let reading = Reading::begin(&mut *source, &tables, consistency, limits, cancel)?;
    Ok(Some((source, reading, sides)))
}
