//! Cutting a table into parts, which are read side by side and committed one by one.

use intact_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::journal::Shard;

/// Below this, another reader costs more than it saves.
const LEAST_SHARE_BYTES: u64 = 4 << 20;
/// A stopped run loses about this share of a table for each worker, within the bounds below.
const USUAL_PARTS: u64 = 16;
/// The least is a second or two of work. Each commit leaves its worker idle for a moment.
const USUAL_PART_BYTES: std::ops::RangeInclusive<u64> = 64 << 20..=512 << 20;
const MOST_PARTS: u64 = 10_000;

/// How finely tables are cut.
#[derive(Clone, Copy, Debug)]
pub struct Grain {
    pub readers: usize,
    pub lasting: Lasting,
    /// What the user asks for.
    pub part_bytes: Option<u64>,
}

/// Whether a later run is to go on from the parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lasting {
    No,
    IfCheap,
    /// Cheaper cuts have been lost already.
    Yes,
}

impl Grain {
    /// Parts that only share the work.
    pub fn among(readers: usize) -> Self {
        Self { readers, lasting: Lasting::No, part_bytes: None }
    }

    /// How many parts a table of this size is worth.
    pub(crate) fn parts(self, bytes: u64) -> u64 {
        let readers = self.readers.max(1) as u64;
        let shares = (bytes / LEAST_SHARE_BYTES).clamp(1, readers);
        let usual = (bytes / USUAL_PARTS).clamp(*USUAL_PART_BYTES.start(), *USUAL_PART_BYTES.end());
        match bytes / self.part_bytes.unwrap_or(usual).max(1) {
            parts if parts <= shares || self.lasting == Lasting::No => shares,
            // No reader is left alone with a last part.
            parts => parts.min(MOST_PARTS).next_multiple_of(readers),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    /// In whatever the source counts: pages, integer keys, files or row groups.
    Count(i128),
    /// A key, as its server spells it.
    Key(String),
}

/// Where each part but the first starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cuts {
    pub bounds: Vec<Bound>,
    /// What the bounds rest on, in the source's own terms.
    pub basis: String,
}

impl Cuts {
    pub fn count(&self) -> usize {
        self.bounds.len() + 1
    }

    /// The outer two are open, so no row is lost if the bounds were only estimates.
    pub fn part(&self, index: usize) -> Part<'_> {
        Part {
            from: index.checked_sub(1).and_then(|before| self.bounds.get(before)),
            to: self.bounds.get(index),
            stripe: None,
            only: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Split {
    pub cuts: Cuts,
    /// An estimate.
    pub rows: Option<u64>,
}

impl Split {
    pub fn whole(rows: Option<u64>) -> Self {
        Self { cuts: Cuts::default(), rows }
    }

    /// Equal parts of `from..to`.
    pub(crate) fn evenly(from: i128, to: i128, parts: u64, rows: Option<u64>) -> Self {
        let span = to.saturating_sub(from);
        let count = i128::from(parts).clamp(1, span.max(1));
        let bound = |index| Bound::Count(from + span / count * index + span % count * index / count);
        let bounds = (1..count).map(bound).collect();
        Self { cuts: Cuts { bounds, basis: String::new() }, rows }
    }

    #[must_use]
    pub fn resting_on(mut self, basis: String) -> Self {
        self.cuts.basis = basis;
        self
    }
}

/// From `from` up to, but without, `to`. `None` is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Part<'a> {
    pub from: Option<&'a Bound>,
    pub to: Option<&'a Bound>,
    /// A reader may leave out the rows that are not in it.
    pub stripe: Option<Stripe<'a>>,
    /// A condition from the source's own [cursors](crate::follow::Cursors). Only the rows that meet it are read.
    pub only: Option<&'a str>,
}

/// The rows that fall to a shard by the value of an integer column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stripe<'a> {
    pub column: &'a str,
    pub shard: Shard,
}

impl Stripe<'_> {
    /// A prime, so that keys which rise in even steps still spread.
    const MODULUS: i128 = 1_000_003;

    pub fn has(self, value: Option<i128>) -> bool {
        self.shard.has(usize::try_from((value.unwrap_or(0) % Self::MODULUS).abs()).unwrap_or(0))
    }

    /// Adds the same test to a `WHERE`, or to nothing. `column` is SQL.
    #[cfg(feature = "networked")]
    pub(crate) fn narrow(self, filter: &mut String, column: &str) {
        let (word, Self { shard, .. }) = (if filter.is_empty() { "WHERE" } else { "AND" }, self);
        *filter +=
            &format!(" {word} COALESCE(ABS({column} % {}), 0) % {} = {}", Self::MODULUS, shard.count(), shard.index());
    }
}

impl Part<'_> {
    /// Its share of items that are counted from 0.
    pub(crate) fn of<T>(self, items: &[T]) -> Result<&[T]> {
        let index = |bound: Option<&Bound>, open| match bound {
            None => Some(open),
            Some(Bound::Count(count)) => usize::try_from(*count).ok(),
            Some(Bound::Key(_)) => None,
        };
        let range = index(self.from, 0).zip(index(self.to, items.len()));
        range.and_then(|(from, to)| items.get(from..to)).ok_or_else(|| Error::failed("the table's files have changed"))
    }
}
