//! One copy by several processes.
//!
//! Each shard has a journal of its own, with a record of its share of every table. The records of one table name one stage
//! and one set of cuts: those of the shard that came first. A shard that has staged its share leaves. Once all have, the
//! next to start gathers their records into one, and finishes the copy as any run would that finds all parts done.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::str::FromStr;

use intact_core::schema::TableName;
use intact_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::claim::await_death;
use super::{Head, Journal, Ledger, Record, Store, keys_of, own_records};
use crate::Cancel;

const MOST_SHARDS: u32 = 1000;

/// One of several processes that share a copy or a verification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// `index` counts from 0.
    ///
    /// # Errors
    /// Unless it is below `count`, and that is at most 1,000.
    pub fn new(index: u32, count: u32) -> Result<Self> {
        let wrong = || {
            Error::usage(format!(
                "there is no shard {index}/{count}: I counts from 0, and N is from 1 to {MOST_SHARDS}"
            ))
        };
        (index < count && count <= MOST_SHARDS).then_some(Self { index, count }).ok_or_else(wrong)
    }

    /// Which it is, from 0.
    pub fn index(self) -> u32 {
        self.index
    }

    /// How many there are.
    pub fn count(self) -> u32 {
        self.count
    }

    /// Whether the thing of that number falls to it, when things are dealt out in turn.
    pub fn has(self, number: usize) -> bool {
        number as u64 % u64::from(self.count) == u64::from(self.index)
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let (index, count) = numbers.ok_or_else(|| Error::usage(format!("`{text}` is not a shard such as 0/4")))?;
        Self::new(index, count)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

/// What a head says of a copy in shards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    /// `None` once the shares are gathered.
    pub index: Option<u32>,
    pub count: u32,
    /// A hash of all tables' plans, in order.
    pub plan: String,
    /// The moment of the source at which the table was cut.
    pub moment: String,
}

impl Head {
    /// The shard whose share it is about.
    pub fn shard(&self) -> Option<Shard> {
        self.share.as_ref().and_then(|share| Shard::new(share.index?, share.count).ok())
    }
}

/// What a run does about the shards that have been at its tables.
pub(super) enum Role {
    Join(Shard),
    /// It does all that is left. It has these records of the shards'.
    Alone(Vec<Record>),
}

fn shares<'a>(ledger: &'a Ledger, own: &[Record]) -> Vec<&'a Record> {
    let keys = keys_of(own);
    ledger.records().filter(|record| record.head.shard().is_some() && keys.contains(record.head.key.as_str())).collect()
}

/// The shards that have not left.
fn awaited(shares: &[&Record], count: u32) -> Vec<u32> {
    let gone: BTreeSet<u32> =
        shares.iter().filter(|it| it.has_left).filter_map(|it| Some(it.head.shard()?.index)).collect();
    (0..count).filter(|index| !gone.contains(index)).collect()
}

pub(super) fn role(ledger: &Ledger, fresh: &mut [Record]) -> Result<Role> {
    let (shares, own) = (shares(ledger, fresh), fresh.first().and_then(|record| record.head.share.clone()));
    let keys = keys_of(fresh);
    let earlier = || ledger.records().filter(|record| record.has_work() && keys.contains(record.head.key.as_str()));
    let is_gathered = earlier().any(|record| record.head.share.as_ref().is_some_and(|share| share.index.is_none()));
    let terms = |share: Option<&Share>| share.map(|share| (share.count, share.plan.clone()));
    if let Some(Record { head, .. }) =
        earlier().find(|record| !is_gathered && terms(record.head.share.as_ref()) != terms(own.as_ref()))
    {
        let how = match (&head.share, &own) {
            (None, _) => "without shards".to_owned(),
            (Some(theirs), Some(own)) if theirs.count == own.count => {
                "in shards that have another plan or source".to_owned()
            }
            (Some(theirs), _) => format!("in {} shards", theirs.count),
        };
        return Err(Error::failed(format!("{} has an unfinished copy {how}, begun {}", head.target, head.started))
            .with_help("finish that copy with its own command, or remove it with `intact clean`"));
    }
    let shard = fresh.first().and_then(|record| record.head.shard());
    if let Some(shard) = shard.filter(|shard| !is_gathered && !awaited(&shares, shard.count).is_empty()) {
        return Ok(Role::Join(shard));
    }
    let ungroup = |record: &mut Record| record.head.share.iter_mut().for_each(|share| share.index = None);
    let mut gathered: BTreeMap<&TableName, Record> = BTreeMap::new();
    for share in shares.into_iter().filter(|_| !is_gathered) {
        let whole =
            gathered.entry(&share.stage).or_insert_with(|| Record::new(share.stage.clone(), share.head.clone()));
        whole.parts.extend(share.parts.clone());
    }
    gathered.values_mut().chain(fresh).for_each(ungroup);
    Ok(Role::Alone(gathered.into_values().collect()))
}

/// Removes records from another run's journal, and leaves their stages.
fn forget(store: &mut dyn Store, journal: &Journal, records: &[&Record]) -> Result<()> {
    match records.len() {
        0 => Ok(()),
        all if all == journal.records.iter().flatten().count() => store.destroy(&journal.name),
        _ => store.remove(&journal.name, records),
    }
}

/// For a run that has the gathered records.
pub(super) fn forget_shares(store: &mut dyn Store, ledger: &Ledger, own: &[Record]) -> Result<()> {
    let stages: HashSet<&TableName> = shares(ledger, own).into_iter().map(|record| &record.stage).collect();
    let is_spent = |record: &&Record| record.head.shard().is_some() && stages.contains(&record.stage);
    ledger
        .journals
        .iter()
        .try_for_each(|other| forget(store, other, &Vec::from_iter(other.records.iter().flatten().filter(is_spent))))
}

/// Starts a shard's journal, with what a dead run of the same shard has done. Gives a record for each of the `fresh`.
pub(super) fn join(
    store: &mut dyn Store,
    ledger: &Ledger,
    journal: &TableName,
    shard: Shard,
    fresh: &[Record],
    cancel: &Cancel,
) -> Result<Vec<Record>> {
    let keys = keys_of(fresh);
    let is_rival = |record: &&Record| {
        keys.contains(record.head.key.as_str()) && record.head.shard().is_none_or(|other| other == shard)
    };
    let rivals =
        ledger.journals.iter().map(|other| (other, Vec::from_iter(other.records.iter().flatten().filter(is_rival))));
    let rivals: Vec<_> = rivals.filter(|(_, records)| !records.is_empty()).collect();
    rivals.iter().try_for_each(|(other, records)| await_death(store, other, &records[0].head, cancel))?;
    store.create(journal)?;
    for (other, mut records) in rivals {
        store.silence(other.run);
        records.retain(|record| record.head.shard().is_some());
        if !records.is_empty() {
            store.transfer(&other.name, journal, &records).and_then(|()| forget(store, other, &records))?;
        }
    }
    let by_key = |record: Record| (record.head.key.clone(), record);
    let mut own: HashMap<_, _> = own_records(store, journal)?.into_iter().map(by_key).collect();
    let first: HashMap<_, _> = shares(ledger, fresh).into_iter().map(|record| (&record.head.key, record)).collect();
    let mut entries = Vec::new();
    let record = |fresh: &Record| {
        own.remove(&fresh.head.key).unwrap_or_else(|| {
            let model = first.get(&fresh.head.key).copied().unwrap_or(fresh);
            let mut record = Record::new(model.stage.clone(), model.head.clone());
            record.head.share.iter_mut().for_each(|share| share.index = Some(shard.index));
            entries.extend(record.entries());
            record
        })
    };
    let records = fresh.iter().map(record).collect();
    store.add(journal, &entries).map(|()| records)
}

/// How a copy stands as a shard leaves it.
#[derive(Clone, Debug)]
pub struct Departure {
    pub awaited: Vec<u32>,
    /// This very run's leaving has made the shares complete, which is true of no other.
    pub is_last: bool,
}

/// Records that a shard's share is staged.
#[cfg(any(feature = "sql", feature = "parquet"))]
pub(crate) fn leave(store: &mut dyn Store, journal: &TableName, cancel: &Cancel) -> Result<Departure> {
    super::exclusively(store, cancel, |store| {
        let own = own_records(store, journal)?;
        let marks = Vec::from_iter(own.iter().filter(|record| !record.has_left).map(Record::farewell));
        (!marks.is_empty()).then(|| store.add(journal, &marks)).transpose()?;
        let count = own.first().and_then(|record| record.head.shard()).map_or(0, Shard::count);
        let awaited = awaited(&shares(&Ledger::read_sound(store)?, &own), count);
        Ok(Departure { is_last: awaited.is_empty() && !marks.is_empty(), awaited })
    })
}
