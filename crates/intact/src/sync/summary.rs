//! What a sync reports when it ends.

use std::collections::BTreeSet;
use std::path::PathBuf;

use intact_core::dialect::Engine;
use intact_core::plan::TargetPlan;
use serde::Serialize;

/// What one run of a sync did. Serialised, it is the JSON that `sync` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SyncSummary {
    /// The version of this format.
    pub version: u32,
    /// The time that it took, after planning.
    pub seconds: f64,
    /// In the plan's order.
    pub targets: Vec<SyncedTarget>,
}

/// What one target has committed in the run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SyncedTarget {
    /// Its engine.
    pub engine: Engine,
    /// Where it is, without any password.
    pub endpoint: String,
    /// The rows that were copied by loads.
    pub loaded: u64,
    /// The changes that were applied.
    pub changes: u64,
    /// The values that accepted losses changed.
    pub changed: u64,
    /// The rows and changes that were set aside.
    pub rejected: u64,
    /// The files that have them.
    pub rejects_files: BTreeSet<PathBuf>,
    /// The identity columns that were brought up to date, each as its table and name.
    pub sequences: Vec<String>,
}

impl SyncedTarget {
    pub(super) fn new(plan: &TargetPlan) -> Self {
        Self {
            engine: plan.engine,
            endpoint: plan.endpoint.clone(),
            loaded: 0,
            changes: 0,
            changed: 0,
            rejected: 0,
            rejects_files: BTreeSet::new(),
            sequences: Vec::new(),
        }
    }
}
