//! How far a sync has come. It is stored in the target, so a change to it is a change of that format.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use intact_core::plan::Capture;
use intact_core::schema::TableName;
use serde::{Deserialize, Serialize};

use super::Stamp;

/// What holds for all tables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Course {
    /// What the source knows this sync by.
    pub name: String,
    /// The source, without any password.
    pub source: String,
    pub capture: Capture,
    /// In the log's own terms.
    pub position: Option<String>,
    /// The target has all that the source had committed by then, in milliseconds since 1970.
    pub as_of: Option<i64>,
    /// How often it has caught up with an end of the source that it took after the time before.
    pub laps: u64,
    pub changes: u64,
    /// Makes each saving differ from the last.
    pub turn: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Only a copy that was begun under this ticket counts. `again` says why a table that was followed is loaded.
    Loading {
        ticket: String,
        again: Option<String>,
    },
    Following,
    /// Why it must be loaded again.
    Stale(String),
}

/// One table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub source: TableName,
    pub target: TableName,
    pub phase: Phase,
    /// A hash of the source's columns, and of what decides their values.
    pub shape: String,
    /// A hash of the target's columns, once it has them.
    pub held: Option<String>,
    pub stamp: Stamp,
    /// How far its own rows have come, in the terms of the way that changes are found.
    pub mark: String,
    /// The target may lack rows that the source has, or have others: some were set aside, or were there before.
    pub is_loose: bool,
    /// It was added to, so it may have rows that are not the source's.
    pub is_shared: bool,
    /// The foreign keys that it gets once all tables show one moment, each with its name and statements.
    pub foreign_keys: Vec<(String, Vec<String>)>,
    /// The file with the changes that were set aside, and how many of its bytes are committed.
    pub rejects: Option<(PathBuf, u64)>,
}

#[derive(Debug)]
pub struct State {
    pub course: Course,
    members: BTreeMap<TableName, Member>,
    /// The tables whose records differ from the stored ones.
    unsaved: BTreeSet<TableName>,
    /// The checksum of the stored course, if there is one.
    pub stored: Option<String>,
}

impl State {
    pub fn new(source: &str, capture: Capture) -> Self {
        let name = format!("intact_{:016x}", fastrand::u64(..));
        let source = source.to_owned();
        let course = Course { name, source, capture, position: None, as_of: None, laps: 0, changes: 0, turn: 0 };
        Self::of(course, Vec::new(), None)
    }

    pub fn of(course: Course, members: Vec<Member>, stored: Option<String>) -> Self {
        let members = members.into_iter().map(|member| (member.source.clone(), member)).collect();
        Self { course, members, unsaved: BTreeSet::new(), stored }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn member(&self, table: &TableName) -> Option<&Member> {
        self.members.get(table)
    }

    /// Does nothing if it has no such table.
    pub fn change(&mut self, table: &TableName, change: impl FnOnce(&mut Member)) {
        self.unsaved.extend(self.members.get_mut(table).map(change).map(|()| table.clone()));
    }

    pub fn insert(&mut self, member: Member) {
        self.unsaved.insert(member.source.clone());
        self.members.insert(member.source.clone(), member);
    }

    pub fn remove(&mut self, table: &TableName) {
        self.unsaved.extend(self.members.remove(table).map(|member| member.source));
    }

    pub fn take_unsaved(&mut self) -> BTreeSet<TableName> {
        std::mem::take(&mut self.unsaved)
    }
}
