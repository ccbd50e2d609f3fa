//! How far a target's sync has come, and ending it.

use std::time::{Duration, Instant};

use intact_connectors::follow::{Member, Phase, Replica, State};
use intact_connectors::target::Target;
use intact_connectors::{Cancel, Endpoint};
use intact_core::plan::Capture;
use intact_core::schema::TableName;
use intact_core::{Error, Result};
use serde::Serialize;

use super::now;
use crate::survey::in_context;

/// How far one target has followed the source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SyncStatus {
    /// What the source knows it by: on PostgreSQL, its slot and its publication.
    pub name: String,
    /// How it finds changes.
    pub capture: Capture,
    /// Whether a process is following now.
    pub running: bool,
    /// Where it is in the source's log, as that source spells it.
    pub position: Option<String>,
    /// The target has all that the source had committed by this time.
    pub as_of: Option<String>,
    /// How long ago that is.
    pub lag_seconds: Option<f64>,
    /// The log that the source has from the position on. `None` if it has no log, or cannot be asked.
    pub retained_bytes: Option<u64>,
    /// Why the source could not be asked, or why the sync cannot go on.
    pub trouble: Option<String>,
    /// The changes that it has applied in all its runs.
    pub changes: u64,
    /// The selected tables that it follows.
    pub tables: Vec<FollowedTable>,
    /// How many others it follows.
    pub other_tables: usize,
}

/// One table of a sync.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FollowedTable {
    /// Its name in the source.
    pub source: TableName,
    /// Its name in the target.
    pub target: TableName,
    /// `loading`, `following`, or `stale` while it waits to be loaded again.
    pub state: &'static str,
    /// Why it is loaded again.
    pub reason: Option<String>,
    /// The file with its changes that were set aside.
    pub rejects_file: Option<std::path::PathBuf>,
}

impl FollowedTable {
    fn new(member: &Member) -> Self {
        let (state, reason) = match &member.phase {
            Phase::Loading { again, .. } => ("loading", again.clone()),
            Phase::Following => ("following", None),
            Phase::Stale(reason) => ("stale", Some(reason.clone())),
        };
        let rejects_file = member.rejects.as_ref().map(|(path, _)| path.clone());
        Self { source: member.source.clone(), target: member.target.clone(), state, reason, rejects_file }
    }
}

fn open<'a>(target: &'a dyn Target, source: &Endpoint) -> Result<Option<(Box<dyn Replica + 'a>, State)>> {
    let Some(mut replica) = target.replica(&source.home, false)? else { return Ok(None) };
    Ok(replica.read()?.map(|state| (replica, state)))
}

impl SyncStatus {
    pub(crate) fn read(target: &dyn Target, source: &Endpoint, cancel: &Cancel) -> Result<Option<Self>> {
        let Some((mut replica, state)) = open(target, source)? else { return Ok(None) };
        let course = &state.course;
        let lag = course.as_of.map(|as_of| Duration::from_millis(now().saturating_sub(as_of).try_into().unwrap_or(0)));
        let as_of = course.as_of.and_then(|as_of| jiff::Timestamp::from_millisecond(as_of).ok());
        let mut status = Self {
            name: course.name.clone(),
            capture: course.capture,
            running: replica.is_running()?,
            position: course.position.as_ref().map(|position| source.shown_position(position)),
            as_of: as_of.map(|time| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()),
            lag_seconds: lag.map(|lag| lag.as_secs_f64()),
            retained_bytes: None,
            trouble: None,
            changes: course.changes,
            tables: state.members().map(FollowedTable::new).collect(),
            other_tables: 0,
        };
        if let Some(position) = &course.position {
            let mut ask = || {
                let Some(mut log) = source.log(cancel).map_err(|error| in_context(error, "read", &source.label()))?
                else {
                    return Ok(());
                };
                status.retained_bytes = log.retained(&course.name, position)?;
                // A sync that is running moves on between reading its position and checking it.
                if status.running { Ok(()) } else { log.check(&course.name, position) }
            };
            status.trouble = ask().err().map(|error| error.to_string());
        }
        Ok(Some(status))
    }

    /// Stops following the tables that it lists. With the last of them goes all that the sync has, in the source too.
    pub(crate) fn clean(&self, target: &dyn Target, source: &Endpoint, cancel: &Cancel) -> Result<()> {
        let Some((mut replica, _)) = open(target, source)? else { return Ok(()) };
        replica.hold()?;
        let Some(mut state) = replica.read()? else { return Ok(()) };
        let names = Vec::from_iter(self.tables.iter().map(|table| &table.source));
        let is_last = state.members().all(|member| names.contains(&&member.source));
        // The target's record of the slot goes last, since nothing else could find that.
        let on_source = |work: &dyn Fn(&mut dyn intact_connectors::follow::Log) -> Result<()>| {
            let log =
                (self.capture == Capture::NativeCdc && source.keeps_log_for_readers()).then(|| source.log(cancel));
            let done = log.transpose().and_then(|log| log.flatten().map_or(Ok(()), |mut log| work(&mut *log)));
            done.map_err(|error| in_context(error, "clean", &source.label()))
        };
        if is_last {
            on_source(&|log| log.remove(&self.name))?;
            return replica.forget();
        }
        for name in &names {
            (self.capture == Capture::Reconstruction).then(|| replica.clear_hashes(name)).transpose()?;
            state.remove(name);
        }
        replica.commit(&mut state).and_then(|()| on_source(&|log| log.dismiss(&self.name, &names)))
    }
}

pub(crate) fn is_running(target: &dyn Target, source: &Endpoint) -> Result<bool> {
    target.replica(&source.home, false)?.map_or(Ok(false), |mut replica| replica.is_running())
}

/// Waits until a running sync has applied all that the source has committed by now. `false` if none is running, or
/// if that takes too long.
pub(crate) fn await_catching_up(target: &dyn Target, source: &Endpoint, cancel: &Cancel) -> Result<bool> {
    // The end that the next lap reaches may have been noted before now, and so may that of the one after.
    const LAPS: u64 = 3;
    const PATIENCE: Duration = Duration::from_secs(300);
    let Some((mut replica, first)) = open(target, source)? else { return Ok(false) };
    let (mut idle, started) = (0, Instant::now());
    while let Some(state) = replica.read()? {
        if state.course.laps >= first.course.laps + LAPS {
            return Ok(true);
        }
        // A sync lets go for a moment whenever it plans anew.
        idle = if replica.is_running()? { 0 } else { idle + 1 };
        if idle > 10 || started.elapsed() > PATIENCE {
            break;
        }
        cancel.sleep(Duration::from_millis(200))?;
    }
    Ok(false)
}

/// Makes the sync, if there is one, load these tables again: rows that others write are ahead of its position.
pub(crate) fn outdate(target: &dyn Target, source: &Endpoint, tables: &[&TableName], why: &str) -> Result<()> {
    let Some((mut replica, mut state)) = open(target, source)? else { return Ok(()) };
    let written = state.members().filter(|member| tables.contains(&&member.target));
    let written = Vec::from_iter(written.map(|member| member.source.clone()));
    let Some(first) = written.first() else { return Ok(()) };
    if replica.is_running()? {
        return Err(Error::failed(format!("a sync is following {first}")).with_help("stop it first"));
    }
    written.iter().for_each(|table| state.change(table, |member| member.phase = Phase::Stale(why.to_owned())));
    replica.commit(&mut state)
}
