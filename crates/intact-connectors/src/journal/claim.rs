//! The start of a run: which tables it goes on with, and which it starts anew.

use std::collections::{HashMap, HashSet};

use intact_core::plan::IfExists;
use intact_core::schema::TableName;
use intact_core::{Error, Result};

use super::shards::{self, Role};
use super::{
    GRACE, Head, Journal, Ledger, Record, Sight, Store, discard, exclusively, is_live, keys_of, own_records, within,
};
use crate::Cancel;

/// Where a table stands as a run begins.
#[derive(Clone, Debug)]
pub struct Standing {
    pub record: Record,
    /// Why an earlier run's rows were given up.
    pub restarted: Option<String>,
}

impl Head {
    /// Whether it is a copy of the same table of the same source.
    pub fn has_source_of(&self, other: &Self) -> bool {
        (&self.source, &self.table) == (&other.source, &other.table)
    }

    /// Whether a run that does this with tables that exist takes the copy for its own, once that is in place.
    pub fn serves(&self, if_exists: IfExists) -> bool {
        self.if_exists == if_exists || matches!(if_exists, IfExists::Stop | IfExists::Append)
    }
}

/// What keeps a run from going on with a record. An empty reason is nothing that the user needs to hear of.
pub fn objection(store: &mut dyn Store, record: &Record, now: &Head) -> Result<Option<String>> {
    let then = &record.head;
    let is_same_way = match record.is_placed {
        true => then.serves(now.if_exists),
        false => then.creates || then.if_exists == now.if_exists,
    };
    // To start over also voids the rows that were sent, and that the source no longer has.
    let is_better_anew = record.parts.is_empty() && then.sending.is_some_and(|sending| sending.empties);
    let why = if !record.has_work() || is_better_anew {
        ""
    } else if !then.has_source_of(now) {
        "they are from another source"
    } else if then.creates != now.creates || !is_same_way {
        "the table, or what --if-exists does with it, has changed"
    } else if then.identity != now.identity {
        "the source's table has changed"
    } else if then.plan != now.plan {
        "its plan has changed"
    } else if !record.is_whole() && then.cuts != now.cuts {
        "the source's rows may have moved"
    } else if !record.is_placed && then.ground != now.ground {
        "the file that they are added to has changed"
    } else if !record.is_placed && !crate::piles::are_there(record) {
        "the rows that it set aside are no longer in their folder"
    } else {
        return Ok(match store.look(record)? {
            Sight::Intact => None,
            Sight::Void => Some(String::new()),
            Sight::Changed(how) => Some(how),
        });
    };
    Ok(Some(why.to_owned()))
}

/// Starts `journal` with the `fresh` records, or with those that dead runs have for the same tables.
pub(crate) fn claim(
    store: &mut dyn Store,
    journal: &TableName,
    mut fresh: Vec<Record>,
    cancel: &Cancel,
) -> Result<Vec<Standing>> {
    let mut earlier: HashMap<String, Vec<Record>> = HashMap::new();
    let (joined, taken) = exclusively(store, cancel, |store| {
        let ledger = Ledger::read_sound(store)?;
        match shards::role(&ledger, &mut fresh)? {
            Role::Join(shard) => Ok((Some(shards::join(store, &ledger, journal, shard, &fresh, cancel)?), false)),
            Role::Alone(gathered) => Ok((None, take_over(store, &ledger, journal, [&fresh, &gathered], cancel)?)),
        }
    })?;
    if let Some(records) = joined {
        return Ok(records.into_iter().map(|record| Standing { record, restarted: None }).collect());
    }
    let stages: HashSet<&TableName> = fresh.iter().map(|record| &record.stage).collect();
    let own = if taken { own_records(store, journal)? } else { Vec::new() };
    for record in own.into_iter().filter(|record| !stages.contains(&record.stage)) {
        earlier.entry(record.head.key.clone()).or_default().push(record);
    }
    // Counting rows takes time, so it is done with the door open.
    let (mut standings, mut spent) = (Vec::new(), Vec::new());
    for record in fresh {
        let (mut standing, mut is_fresh) = (Standing { record, restarted: None }, true);
        for old in earlier.remove(&standing.record.head.key).unwrap_or_default() {
            let now = &standing.record.head;
            match objection(store, &old, now)? {
                None if std::mem::take(&mut is_fresh) => spent.push(std::mem::replace(&mut standing.record, old)),
                Some(why)
                    if old.is_placed
                        && old.head.has_source_of(now)
                        && !now.creates
                        && now.if_exists == IfExists::Append =>
                {
                    let message = format!("an earlier run has just put its rows into {}, and {why}", now.target);
                    return Err(Error::failed(message).with_help("run the command again"));
                }
                why => {
                    standing.restarted = why.filter(|why| !why.is_empty() && (now.creates || !old.is_placed));
                    spent.push(old);
                }
            }
        }
        standings.push(standing);
    }
    discard(store, journal, &Vec::from_iter(&spent), spent.len() + standings.len())?;
    Ok(standings)
}

/// Fails unless the run that has a record with this head is dead, or dies within a moment.
pub(super) fn await_death(store: &mut dyn Store, other: &Journal, head: &Head, cancel: &Cancel) -> Result<()> {
    if within(GRACE, cancel, || Ok(!is_live(store, other.run)?))? {
        return Ok(());
    }
    let message = format!("another run is writing to {}, since {}", head.target, head.started);
    Err(Error::failed(message).with_help("wait until that run has ended; `intact status` shows it"))
}

/// Says whether it took any record from another run.
fn take_over(
    store: &mut dyn Store,
    ledger: &Ledger,
    journal: &TableName,
    [fresh, gathered]: [&[Record]; 2],
    cancel: &Cancel,
) -> Result<bool> {
    let keys = keys_of(fresh);
    let is_wanted = |record: &&Record| keys.contains(record.head.key.as_str()) && record.head.shard().is_none();
    let mut dead = Vec::new();
    for other in &ledger.journals {
        match other.records.iter().flatten().find(is_wanted) {
            Some(record) => await_death(store, other, &record.head, cancel)?,
            None if is_live(store, other.run)? => continue,
            None => {}
        }
        dead.push(other);
    }
    store.create(journal)?;
    store.add(journal, &Vec::from_iter(fresh.iter().chain(gathered).flat_map(Record::entries)))?;
    shards::forget_shares(store, ledger, fresh)?;
    let mut has_taken = !gathered.is_empty();
    for other in dead {
        store.silence(other.run);
        let wanted: Vec<&Record> = other.records.iter().flatten().filter(is_wanted).collect();
        if !wanted.is_empty() {
            store.transfer(&other.name, journal, &wanted)?;
            has_taken = true;
        }
        // What is not this run's to use, it need not be able to remove.
        let _ = own_records(store, &other.name).and_then(|left| {
            discard(store, &other.name, &Vec::from_iter(left.iter().filter(|record| !record.has_work())), left.len())
        });
    }
    ledger.strays(store)?.iter().for_each(|stray| _ = store.destroy(stray));
    Ok(has_taken)
}
