//! Loading the tables that are new or stale, so that each joins the changes at a known moment.

use std::collections::{BTreeMap, BTreeSet};

use intact_connectors::follow::{Log, Member, Phase, Stamp};
use intact_connectors::journal::{boundary, fingerprint};
use intact_core::plan::{Capture, IfExists, Load, Mode, TablePlan};
use intact_core::schema::{Table, TableName};
use intact_core::structure::With;
use intact_core::{Error, Result};

use super::apply::Applier;
use super::follower::Spell;
use super::{polling, reconstruction};
use crate::{Pipeline, Progress, Run, Summary};

/// What makes a copy a sync's load.
#[derive(Clone, Debug)]
pub(crate) struct Joining {
    /// The tables to copy, each with its ticket.
    pub tickets: BTreeMap<TableName, String>,
    /// Each table must show one moment, at a known place in the source's log.
    pub is_in_log: bool,
    /// The tables were followed before.
    pub is_again: bool,
}

/// Stored records are compared by it, so it must not drift.
fn shape(described: &Table, table: &Table, load: &Load) -> String {
    let own = Vec::from_iter(
        described.columns.iter().map(|column| (&column.name, &column.ty.name, &column.ty.attributes, &column.ty.needs)),
    );
    let written = Vec::from_iter(load.columns.iter().map(|to| (&table.columns[to.source].name, &to.name, &to.choices)));
    fingerprint(&(own, &described.key, &described.query, written))
}

/// Why a table that is followed must be loaded again, if it must.
fn outdated(member: &Member, load: &Load, shape: &str, stamp: Option<&Stamp>, held: Option<&String>) -> Option<String> {
    let reason = match &member.phase {
        Phase::Stale(reason) => reason,
        Phase::Loading { again, .. } => again.as_ref()?,
        Phase::Following if load.mode == Mode::Create => "the target's table is gone",
        Phase::Following if member.shape != shape => "its columns, or the choices for them, have changed",
        Phase::Following if stamp.is_some_and(|now| member.stamp.is_outdated_by(now)) => "its definition has changed",
        Phase::Following if !load.alterations.is_empty() || member.held.is_some() && member.held.as_ref() != held => {
            "the target's table has been altered"
        }
        Phase::Following => return None,
    };
    Some(reason.to_owned())
}

/// Says whether it has loaded any table, after which the plan is out of date.
pub(super) fn load_due(applier: &mut Applier<'_>, log: &mut Option<Box<dyn Log>>) -> Result<bool> {
    let (spell, name) = (applier.spell, applier.state.course.name.clone());
    let tables = Vec::from_iter(&spell.source.tables);
    let stamps =
        log.as_mut().map(|log| log.stamps(&name, &tables)).transpose().map_err(|error| spell.reading(error))?;
    let (mut due, mut fresh) = (Vec::new(), Vec::new());
    for (index, ((table, load), held)) in tables.iter().zip(spell.loads).zip(spell.held()?).enumerate() {
        if !table.key.is_empty() && load.key.len() != table.key.len() {
            return Err(Error::usage(format!("{} must get the source's keys to be followed", load.name)));
        }
        let (shape, stamp) =
            (shape(&spell.source.described[index], table, load), stamps.as_ref().and_then(|all| all.get(index)));
        let member = applier.state.member(&table.name).filter(|member| member.target == load.name);
        let again = member.and_then(|member| outdated(member, load, &shape, stamp, held.as_ref()));
        if let Some((member, reason)) = member.zip(again.as_ref()).filter(|_| load.mode != Mode::Create) {
            spell.check_may_empty(member, &format!("must be loaded again, since {reason}"))?;
        }
        match member {
            Some(Member { phase: Phase::Following, held: known, .. }) if again.is_none() => {
                if known.is_none() {
                    applier.state.change(&table.name, |member| member.held = held);
                }
                continue;
            }
            // The copy goes on from where it was, if it can.
            Some(Member { phase: Phase::Loading { .. }, .. }) => {}
            _ => fresh.push((index, shape, again.clone())),
        }
        again.iter().for_each(|reason| (spell.progress)(Progress::Reloading { table: &table.name, reason }));
        due.push((index, again.is_some()));
    }
    enrol(applier, log, fresh)?;
    // A table that was followed comes first, since it has fallen behind the others.
    let Some(is_again) = due.iter().map(|(_, is_again)| *is_again).max() else { return Ok(false) };
    let ticket = |(index, _): &(usize, bool)| match &applier.state.member(&tables[*index].name)?.phase {
        Phase::Loading { ticket, .. } => Some((tables[*index].name.clone(), ticket.clone())),
        _ => None,
    };
    let tickets = due.iter().filter(|(_, own)| *own == is_again).filter_map(ticket).collect();
    let is_in_log = log.as_ref().is_some_and(|log| !log.overlaps());
    load(applier, Joining { tickets, is_in_log, is_again }).map(|()| true)
}

/// Records that tables are being loaded, once no change to them can be missed. Each has its shape, and why it is again.
fn enrol(
    applier: &mut Applier<'_>,
    log: &mut Option<Box<dyn Log>>,
    fresh: Vec<(usize, String, Option<String>)>,
) -> Result<()> {
    if fresh.is_empty() {
        return Ok(());
    }
    let (spell, name) = (applier.spell, applier.state.course.name.clone());
    let tables = Vec::from_iter(fresh.iter().map(|(index, ..)| &spell.source.tables[*index]));
    if log.is_some() && applier.state.members().next().is_some() {
        (spell.progress)(Progress::Preparing);
    }
    let stamps = log.as_mut().map(|log| log.admit(&name, &tables).and_then(|()| log.stamps(&name, &tables)));
    let mut stamps = stamps.transpose().map_err(|error| spell.reading(error))?.unwrap_or_default().into_iter();
    let marks = (spell.capture == Capture::Polling)
        .then(|| polling::first_marks(&spell, &Vec::from_iter(fresh.iter().map(|own| own.0))));
    let mut marks = marks.transpose().map_err(|error| spell.reading(error))?.unwrap_or_default().into_iter();
    for (table, (index, shape, again)) in tables.into_iter().zip(fresh) {
        let (earlier, stamp) = (applier.state.member(&table.name), stamps.next().unwrap_or_default());
        let ticket = fingerprint(&(&name, applier.state.course.turn));
        let mark = match spell.capture {
            Capture::Reconstruction => {
                reconstruction::first_mark(table, &spell.loads[index], earlier.filter(|_| again.is_some()), &ticket)
            }
            _ => marks.next().unwrap_or_else(|| stamp.start.clone()),
        };
        applier.state.insert(Member {
            source: table.name.clone(),
            target: spell.loads[index].name.clone(),
            rejects: earlier.and_then(|earlier| earlier.rejects.clone()),
            is_loose: again.is_none() && spell.loads[index].mode == Mode::Upsert,
            is_shared: again.is_none() && matches!(spell.loads[index].mode, Mode::Append | Mode::Upsert),
            foreign_keys: earlier.map(|earlier| earlier.foreign_keys.clone()).unwrap_or_default(),
            phase: Phase::Loading { ticket, again },
            shape,
            held: None,
            stamp,
            mark,
        });
    }
    applier.commit()
}

fn load(applier: &mut Applier<'_>, joining: Joining) -> Result<()> {
    let Spell { pipeline, progress, cancel, capture, .. } = applier.spell;
    // Passing faults are the follower's to wait out, since its own session may be lost too.
    let mut own = Pipeline { joining: Some(joining.clone()), retries: Some(0), ..pipeline.clone() };
    own.targets
        .iter_mut()
        .filter(|_| joining.is_again)
        .for_each(|target| target.settings.if_exists = Some(IfExists::Replace));
    applier.replica.make_way()?;
    let run = Run::open(&own, cancel)?;
    if !run.plan().is_runnable() {
        progress(Progress::Refused { plan: run.plan() });
    }
    let keys_of = |table: &TablePlan| {
        let keys = table.with.iter().filter(|addition| addition.kind == With::ForeignKeys);
        Vec::from_iter(keys.map(|key| (key.name.clone(), key.sql.clone())))
    };
    let keys = Vec::from_iter(run.plan().tables().map(keys_of));
    let mut join = |summary: Summary| {
        for (table, keys) in summary.targets.iter().flat_map(|target| &target.tables).zip(&keys) {
            let moment = table.moments.first().filter(|_| table.moments.len() == 1);
            if joining.is_in_log && moment.is_none() {
                return Err(Error::failed(format!("the load of {} is not of one moment", table.source)));
            }
            applier.state.change(&table.source, |member| {
                (member.phase, member.is_loose) = (Phase::Following, member.is_loose || table.rejected > 0);
                moment.into_iter().for_each(|moment| member.mark.clone_from(moment));
                member.foreign_keys.extend_from_slice(keys);
            });
            applier.count_load(table);
        }
        boundary("loaded");
        applier.commit()
    };
    // Without stored hashes, the first round finds every row changed.
    if capture == Capture::Reconstruction { run.prepare().and_then(join) } else { run.copy_then(progress, &mut join) }
}

/// Once the target has caught up, and so shows one moment. Says whether any were due.
pub(super) fn add_foreign_keys(applier: &mut Applier<'_>) -> Result<bool> {
    let (spell, due) = (applier.spell, applier.state.members().filter(|member| !member.foreign_keys.is_empty()));
    let due = Vec::from_iter(due.cloned());
    if due.is_empty() {
        return Ok(false);
    }
    let add = || {
        let items = spell.target.structure()?.items;
        let mut there = BTreeSet::from_iter(
            items.iter().map(|item| (spell.target.key(&item.table), item.detail.kind().0, &item.name)),
        );
        let mut session = spell.target.session(0)?;
        for Member { target, foreign_keys, .. } in &due {
            for (name, sql) in foreign_keys
                .iter()
                .filter(|(name, _)| there.insert((spell.target.key(target), With::ForeignKeys, name)))
            {
                session
                    .execute(sql)
                    .map_err(|error| error.context(format!("cannot give {target} its foreign key {name}")))?;
            }
        }
        Ok(())
    };
    add().map_err(|error| spell.writing(error))?;
    due.iter().for_each(|member| applier.state.change(&member.source, |member| member.foreign_keys.clear()));
    applier.commit().map(|()| true)
}
