//! Having the server fetch a worker's next rows from its disk, while another worker has the snapshot's connection.
//!
//! InnoDB reads most leaves of a scan one at a time, as it comes to them. A scout is outside the snapshot. Nothing that
//! it reads is used, so the copy goes on without one that fails.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::mysql::MySql;
use intact_core::schema::TableName;

use super::Settings;
use super::client::Client;
use crate::Cancel;
use crate::sql::Connection;

/// The usual size of a leaf of InnoDB's tree.
const LEAF_BYTES: u64 = 16 << 10;
const MOST_PROBES: u16 = 4000;

/// Each table's estimated rows and bytes.
pub(super) type Sizes = HashMap<TableName, (Option<u64>, u64)>;

/// What a run's scouts share.
pub(super) struct Terrain {
    settings: Settings,
    cancel: Cancel,
    /// Empty if the tables are likely to be in the server's memory, where scouting only costs time.
    rows_in_a_leaf: HashMap<TableName, u64>,
}

impl Terrain {
    pub fn new(settings: &Settings, cancel: &Cancel, sizes: &Sizes, pool_bytes: u64) -> Arc<Self> {
        let is_on_disk = sizes.values().map(|(_, bytes)| bytes).sum::<u64>() > pool_bytes / 2;
        let rows_in_a_leaf = sizes
            .iter()
            .filter(|_| is_on_disk)
            .filter_map(|(name, &(rows, bytes))| Some((name.clone(), rows?.checked_div(bytes / LEAF_BYTES)?.max(1))));
        Arc::new(Self { settings: settings.clone(), cancel: cancel.clone(), rows_in_a_leaf: rows_in_a_leaf.collect() })
    }

    fn connect(&self) -> Result<Client> {
        let mut client = Client::connect(&self.settings, &self.cancel)?;
        // It may come to wait behind someone who is waiting for this run's snapshot.
        client.execute("SET lock_wait_timeout = 1").map(|_| client)
    }
}

/// So many rows, whose keys are spread over a range.
pub(super) struct Stretch {
    pub keys: Range<i128>,
    pub rows: usize,
}

impl Stretch {
    /// The `rows` that come next, or as many as come before `end`, if they are as dense as these.
    pub fn next(&self, rows: usize, end: i128) -> Self {
        let (start, span) = (self.keys.end, (self.keys.end - self.keys.start).max(1));
        let end = end.min(start.saturating_add(span.saturating_mul(rows as i128) / self.rows.max(1) as i128));
        let fitting = (end - start).saturating_mul(self.rows as i128) / span;
        Self { keys: start..end, rows: fitting.try_into().unwrap_or(rows) }
    }

    /// Evenly spread, and a quarter more than the leaves, since those are not equally full.
    fn probes(&self, rows_in_a_leaf: u64) -> impl Iterator<Item = i128> {
        let (leaves, Range { start, end }) = (self.rows as u64 / rows_in_a_leaf, self.keys.clone());
        let count = i128::from(leaves.saturating_add(leaves / 4).clamp(1, MOST_PROBES.into()));
        (0..count).map(move |at| start + (end - start) / count * at + (end - start) % count * at / count)
    }
}

pub(super) struct Scout {
    terrain: Arc<Terrain>,
    /// Made when it is first needed.
    client: Option<Client>,
    has_failed: bool,
}

impl Scout {
    pub fn new(terrain: &Arc<Terrain>) -> Self {
        Self { terrain: terrain.clone(), client: None, has_failed: false }
    }

    pub fn another(&self) -> Self {
        Self::new(&self.terrain)
    }

    /// Looks up a key in each leaf that the rows are expected to fill. `key` is SQL.
    pub fn visit(&mut self, table: &TableName, key: &str, rows: &Stretch) {
        let Some(rows_in_a_leaf) = self.terrain.rows_in_a_leaf.get(table).filter(|_| !self.has_failed) else { return };
        let probes = Vec::from_iter(rows.probes(*rows_in_a_leaf).map(|probe| probe.to_string())).join(",");
        let table = MySql::default().qualified(table);
        let query = format!("SELECT COUNT(*) FROM {table} FORCE INDEX (PRIMARY) WHERE {key} IN ({probes})");
        let client = self.client.take().map_or_else(|| self.terrain.connect(), Ok);
        self.client = client.and_then(|mut client| client.execute(&query).map(|_| client)).ok();
        self.has_failed = self.client.is_none();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn probes(read: Range<i128>, rows: usize, end: i128) -> Vec<i128> {
        Stretch { keys: read, rows: 100 }.next(rows, end).probes(50).collect()
    }

    #[test]
    fn probes_follow_the_density_of_the_keys_up_to_the_end() {
        assert_eq!(probes(-100..-50, 200, i128::MAX), [-50, -30, -10, 10, 30]);
        assert_eq!(probes(-100..-50, 200, 0), [-50, -25]);
        assert_eq!(probes(6..7, 1, 8), [7]);
    }

    #[test]
    fn probes_are_few_however_far_the_keys_reach() {
        let (read, end) = (i64::MIN.into()..i128::from(i64::MAX), u64::MAX.into());
        assert!(probes(read.clone(), usize::MAX, end).iter().all(|key| (read.end..end).contains(key)));
        assert_eq!(probes(read, usize::MAX, i128::MAX).len(), usize::from(MOST_PROBES));
    }
}
