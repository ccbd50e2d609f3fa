//! One target's sync: planning, loading what is due, and following, again and again.

use std::time::Duration;

use intact_connectors::follow::{Log, Member, Phase, State};
use intact_connectors::journal::fingerprint;
use intact_connectors::target::Target;
use intact_connectors::{Cancel, Endpoint};
use intact_core::plan::{Capture, IfExists, Load, SourceTables};
use intact_core::{Error, ErrorKind, Result};

use super::apply::Applier;
use super::{SyncOptions, SyncedTarget, checks, join, log, numbering, polling, reconstruction};
use crate::attempt::{Stop, approved, check_unoccupied};
use crate::run::{DEFAULT_RETRIES, Patience};
use crate::survey::{Purpose, Survey, in_context};
use crate::{Pipeline, Progress};

/// Keeps a table that goes stale again and again from being loaded without a break.
const BETWEEN_RELOADS: Duration = Duration::from_millis(200);

pub(super) struct Follower<'a> {
    /// With its one target.
    pub pipeline: &'a Pipeline,
    pub options: &'a SyncOptions,
    pub progress: &'a (dyn Fn(Progress<'_>) + Sync),
    pub summary: &'a mut SyncedTarget,
}

/// How a spell on one plan ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    CaughtUp,
    Loaded,
    /// A table is no longer as it was planned.
    Outdated,
}

/// What holds for as long as the plan does.
#[derive(Clone, Copy)]
pub(super) struct Spell<'a> {
    pub pipeline: &'a Pipeline,
    pub capture: Capture,
    pub once: bool,
    pub endpoint: &'a Endpoint,
    pub source: &'a SourceTables,
    pub target: &'a dyn Target,
    /// The target's.
    pub label: &'a str,
    pub loads: &'a [Load],
    pub progress: &'a (dyn Fn(Progress<'_>) + Sync),
    pub cancel: &'a Cancel,
}

impl Spell<'_> {
    pub fn reading(&self, error: Error) -> Error {
        in_context(error, "read", &self.endpoint.label())
    }

    pub fn writing(&self, error: Error) -> Error {
        in_context(error, "write to", self.label)
    }

    /// Fails if that would remove rows which never were the source's, and nobody has allowed it.
    pub fn check_may_empty(&self, member: &Member, why: &str) -> Result<()> {
        if !member.is_shared
            || self.pipeline.targets.iter().all(|own| own.settings.if_exists == Some(IfExists::Replace))
        {
            return Ok(());
        }
        let message = format!("{} {why}; that would also remove any rows that it had of its own", member.target);
        Err(Error::new(ErrorKind::Refused, message).with_help("allow that with --if-exists replace"))
    }

    /// For each table that the target has, a hash of its columns.
    pub fn held(&self) -> Result<Vec<Option<String>>> {
        let found = self.target.describe(&Vec::from_iter(self.loads.iter().map(|load| load.name.clone())));
        let found = found.map_err(|error| self.writing(error))?.into_iter().zip(self.loads);
        Ok(Vec::from_iter(found.map(|(table, load)| {
            let written =
                table?.table.columns.into_iter().filter(|own| load.column_names().any(|name| name == own.name));
            Some(fingerprint(&Vec::from_iter(written.map(|own| (own.name, own.ty.name, own.ty.attributes)))))
        })))
    }
}

impl Follower<'_> {
    pub fn run(mut self, cancel: &Cancel) -> Result<()> {
        let most = self.pipeline.retries.unwrap_or(if self.options.once { DEFAULT_RETRIES } else { u32::MAX });
        let (mut patience, mut commits) = (Patience::new(most, cancel, self.progress), 0);
        loop {
            let stop = Stop::under(cancel);
            match self.attempt(&stop.own, &mut commits).map_err(|error| stop.conclude(error)) {
                Ok(Ending::CaughtUp) => return Ok(()),
                Ok(Ending::Loaded) => {}
                Ok(Ending::Outdated) => cancel.sleep(BETWEEN_RELOADS)?,
                Err(error) => {
                    patience.reached(commits);
                    patience.wait_out(error)?;
                }
            }
        }
    }

    fn attempt(&mut self, cancel: &Cancel, commits: &mut u64) -> Result<Ending> {
        let (pipeline, progress, capture) =
            (self.pipeline, self.progress, self.pipeline.capture.unwrap_or(Capture::NativeCdc));
        let Survey { source: server, tables, targets, planned, home, rejects, .. } =
            Survey::take(pipeline, Purpose::Loading, cancel)?;
        drop(server);
        if !planned.plan().is_runnable() {
            progress(Progress::Refused { plan: planned.plan() });
            return Err(Error::new(
                ErrorKind::Refused,
                "the source or the target has changed, and the plan no longer runs",
            )
            .with_help("settle what it lists; the sync then goes on from where it is"));
        }
        check_unoccupied(planned.plan())?;
        let (to, endpoint) = (approved(&planned, &targets)?.remove(0), &pipeline.endpoint(None)?);
        let (target, label, loads, once) = (to.target, to.label, to.loads, self.options.once);
        let spell =
            Spell { pipeline, capture, once, endpoint, source: &tables, target, label, loads, progress, cancel };
        let open = || {
            let mut replica = target.replica(&home, true)?.ok_or_else(|| Error::usage("it takes no changes"))?;
            // A run may have died between taking a load for done and clearing up after it.
            if let Some(state) = replica.read()? {
                let is_followed =
                    |table: &_| state.member(table).is_some_and(|own| !matches!(own.phase, Phase::Loading { .. }));
                crate::status::forget_copies(target, &home, &is_followed, cancel)?;
            }
            replica.hold()?;
            replica.read().map(|state| (replica, state.unwrap_or_else(|| State::new(&home, capture))))
        };
        let (replica, state) = open().map_err(|error| spell.writing(error))?;
        check_same_sync(&spell, &state)?;
        let mut log = (capture == Capture::NativeCdc)
            .then(|| checks::open_log(pipeline, endpoint, cancel))
            .transpose()
            .map_err(|error| spell.reading(error))?
            .flatten();
        let mut applier = Applier::new(spell, replica, state, rejects, self.summary, commits)?;
        let ending = follow(&mut applier, &mut log).map_err(|error| {
            match log.is_some() && error.kind() != ErrorKind::Interrupted {
                true if !error.help().is_some_and(|help| help.contains("intact clean")) => {
                    error.with_more_help("the same command goes on from there; `intact clean` ends the sync instead")
                }
                _ => error,
            }
        })?;
        if ending == Ending::CaughtUp && self.options.sequences {
            numbering::advance(&mut applier)?;
        }
        Ok(ending)
    }
}

fn check_same_sync(spell: &Spell<'_>, state: &State) -> Result<()> {
    if state.course.capture != spell.capture {
        let message = format!("{} follows this source by {}", spell.label, state.course.capture);
        return Err(Error::usage(message).with_help("give that as --capture; or end that sync with `intact clean`"));
    }
    let selected = std::collections::HashSet::<_>::from_iter(spell.source.tables.iter().map(|table| &table.name));
    match state.members().find(|member| !selected.contains(&member.source)) {
        Some(member) => {
            let message = format!(
                "{} follows {}, which is gone or not selected, and would fall behind",
                spell.label, member.source
            );
            let table = crate::status::selector_of(&member.source);
            Err(Error::new(ErrorKind::Refused, message)
                .with_help(format!("select it too, or stop following it: intact clean --table {table}")))
        }
        None => Ok(()),
    }
}

fn follow(applier: &mut Applier<'_>, log: &mut Option<Box<dyn Log>>) -> Result<Ending> {
    let spell = applier.spell;
    if let Some(log) = log {
        match &applier.state.course.position {
            Some(position) => log.check(&applier.state.course.name, position).map_err(|error| spell.reading(error))?,
            None => {
                (spell.progress)(Progress::Preparing);
                // The name is stored first, so that nothing is made on the source that `clean` could not find.
                applier.commit()?;
                applier.state.course.position =
                    Some(log.start(&applier.state.course.name).map_err(|error| spell.reading(error))?);
                applier.commit()?;
            }
        }
    }
    if join::load_due(applier, log)? {
        return Ok(Ending::Loaded);
    }
    applier.replica.adopt(spell.loads, &applier.state).map_err(|error| spell.writing(error))?;
    (spell.progress)(Progress::Following { tables: spell.loads.len() });
    match log {
        Some(log) => log::follow(applier, &mut **log),
        None if spell.capture == Capture::Polling => polling::follow(applier),
        None => reconstruction::follow(applier),
    }
}
