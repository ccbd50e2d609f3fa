//! Telling a running sync's lag from damage: a row is damaged only if it differs in the very same way after the sync has
//! caught up, and again after that.

use std::collections::HashSet;

/// How often the tables are compared, at most.
pub(super) const COMPARISONS: usize = 3;

/// The rows of one table that differ, each as one hash of both sides' values.
#[derive(Default)]
pub(super) struct Suspects {
    /// Those of the comparison before, if the sync has caught up since.
    earlier: Option<HashSet<u128>>,
    now: HashSet<u128>,
}

impl Suspects {
    /// Says whether the row counts as differing.
    pub fn admit(&mut self, hash: u128) -> bool {
        let has_stayed = self.earlier.as_ref().is_none_or(|earlier| earlier.contains(&hash));
        self.now.extend(has_stayed.then_some(hash));
        has_stayed
    }

    pub fn note_catching_up(&mut self) {
        self.earlier = Some(std::mem::take(&mut self.now));
    }
}
