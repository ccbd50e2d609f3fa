//! What a run reports, while it goes and when it is done.

use std::time::{Duration, Instant};

use intact_core::Error;
use intact_core::dialect::Engine;
use intact_core::plan::{Load, Mode, Plan, TablePlan};
use intact_core::schema::TableName;
use serde::Serialize;

use crate::copy::{Copied, Destination, Landed};

/// Something that has just happened. Events come from several threads.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// It waits for its turn. Every table is announced before any is started.
    Queued {
        /// The table.
        table: &'a TableName,
        /// The source's estimate of the rows that are left, if it has one.
        rows: Option<u64>,
    },
    /// A target has some of its rows staged from an earlier run, and gets only the others.
    Resumed {
        /// The table.
        table: &'a TableName,
        /// How many it has.
        rows: u64,
    },
    /// What an earlier run left of it in a target is of no use, so it is copied from the start.
    Restarted {
        /// The table.
        table: &'a TableName,
        /// Why.
        reason: &'a str,
    },
    /// The run has met a passing fault, and will connect again. Every table is then announced anew.
    Retrying {
        /// The fault.
        error: &'a Error,
        /// How long it waits first.
        wait: Duration,
    },
    /// A sync must load a table that it was following again.
    Reloading {
        /// The table.
        table: &'a TableName,
        /// Why.
        reason: &'a str,
    },
    /// A sync is about to load tables, which waits for the source's open transactions or long statements.
    Preparing,
    /// A sync has every table loaded, and goes on to their changes.
    Following {
        /// How many tables.
        tables: usize,
    },
    /// A sync has committed. While it reads a log, it does so about once a second even if nothing has changed.
    Applied {
        /// The changes in that commit.
        changes: u64,
        /// The rows that it has set aside.
        rejected: u64,
        /// The target has all that the source had committed so long ago.
        lag: Option<Duration>,
    },
    /// A sync has planned anew, and stops since that plan does not run.
    Refused {
        /// The plan.
        plan: &'a Plan,
    },
    /// Its copy, scan or comparison begins.
    Started {
        /// The table.
        table: &'a TableName,
    },
    /// More of its rows were read.
    Read {
        /// The table.
        table: &'a TableName,
        /// How many more.
        rows: u64,
    },
    /// Every target has all its rows. A table that existed gets them at the end of the run.
    Finished {
        /// The table.
        table: &'a TableName,
        /// How many in all.
        rows: u64,
    },
    /// Its scan, or its comparison with one target, has ended.
    Examined {
        /// The table.
        table: &'a TableName,
    },
}

/// What a run did. Serialised, it is the JSON that `copy` and `prepare` print.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The version of this format.
    pub version: u32,
    /// The time that it took, after planning.
    pub seconds: f64,
    /// The copy went on from an earlier run or a fault, so its rows may show the source at several moments.
    pub several_snapshots: bool,
    /// Set for a shard.
    pub shard: Option<ShardSummary>,
    /// In the plan's order.
    pub targets: Vec<TargetSummary>,
}

/// How a shard has left the copy.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ShardSummary {
    /// Which it is, from 0.
    pub index: u32,
    /// How many there are.
    pub count: u32,
    /// It has put the tables in place, and counts every shard's rows. Otherwise it counts the share that it has staged.
    pub finished: bool,
    /// The shards that had not staged theirs by then.
    pub awaited: Vec<u32>,
}

/// What one target got.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TargetSummary {
    /// Its engine.
    pub engine: Engine,
    /// Where it is, without any password.
    pub endpoint: String,
    /// In the plan's order.
    pub tables: Vec<TableSummary>,
}

/// What one table got.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TableSummary {
    /// Its name in the source.
    pub source: TableName,
    /// Its name in the target.
    pub target: TableName,
    /// Whether this run created it.
    pub created: bool,
    /// The rows that were copied.
    pub rows: u64,
    /// Those of them that an earlier run, or this one before a fault, had copied.
    pub resumed: u64,
    /// From its first row until it was whole.
    pub seconds: f64,
    /// The values that accepted losses changed.
    pub changed: u64,
    /// The columns in which they did.
    pub changed_columns: Vec<Changed>,
    /// The records that gave no row, since the array that a translator applies is empty.
    pub dropped: u64,
    /// The rows that were set aside.
    pub rejected: u64,
    /// The file that has them.
    pub rejects_file: Option<std::path::PathBuf>,
    #[serde(skip)]
    pub(crate) moments: std::collections::BTreeSet<String>,
}

/// The values that accepted losses changed in one column.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Changed {
    /// The column's name in the source.
    pub column: String,
    /// How many.
    pub values: u64,
}

impl Summary {
    /// Whether it is of a shard that has left the tables for another to put in place.
    pub fn is_only_a_share(&self) -> bool {
        self.shard.as_ref().is_some_and(|shard| !shard.finished)
    }

    /// The rows that were set aside, over all tables and targets.
    pub fn rejected(&self) -> u64 {
        self.targets.iter().flat_map(|target| &target.tables).map(|table| table.rejected).sum()
    }

    pub(crate) fn new(plan: &Plan, destinations: &[Destination<'_>], copied: &[Copied], started: Instant) -> Self {
        let nothing = Copied::default();
        let several_snapshots = copied.iter().flat_map(|table| &table.targets).any(|landed| landed.resumed > 0);
        let targets = plan.targets.iter().zip(destinations).enumerate().map(|(index, (target, destination))| {
            let each = target.tables.iter().zip(destination.loads).enumerate();
            let tables = each
                .map(|(at, (table, load))| TableSummary::new(table, load, copied.get(at).unwrap_or(&nothing), index))
                .collect();
            TargetSummary { engine: target.engine, endpoint: target.endpoint.clone(), tables }
        });
        Self {
            version: 1,
            several_snapshots,
            shard: None,
            targets: targets.collect(),
            seconds: started.elapsed().as_secs_f64(),
        }
    }
}

impl TableSummary {
    /// The flags with which a copy loads the [`rejects_file`](Self::rejects_file) into the table, as a shell takes them.
    pub fn rejects_flags(&self) -> String {
        crate::rejects::load_flags(&self.target)
    }

    fn new(table: &TablePlan, load: &Load, copied: &Copied, target: usize) -> Self {
        let nothing = Landed::default();
        let Landed { tally, resumed, rejects } = copied.targets.get(target).unwrap_or(&nothing);
        let counts = load.columns.iter().zip(&tally.changed).filter(|(_, values)| **values > 0);
        let counts = counts.filter_map(|(written, &values)| {
            let column = table.columns.iter().find(|column| column.target == written.name)?;
            Some(Changed { column: column.source.clone(), values })
        });
        // The server gives every row of such a column a new number.
        let renumbered =
            table.columns.iter().filter(|column| column.findings.iter().any(|finding| finding.code == "renumbered"));
        let counts =
            counts.chain(renumbered.map(|column| Changed { column: column.source.clone(), values: tally.rows }));
        let changed_columns: Vec<Changed> = counts.filter(|changed| changed.values > 0).collect();
        Self {
            source: table.source.clone(),
            target: table.target.clone(),
            created: load.mode == Mode::Create,
            rows: tally.rows,
            resumed: *resumed,
            seconds: copied.time.as_secs_f64(),
            changed: changed_columns.iter().map(|changed| changed.values).sum(),
            changed_columns,
            dropped: copied.dropped,
            rejected: tally.rejected,
            rejects_file: rejects.clone(),
            moments: tally.moments.clone(),
        }
    }
}
