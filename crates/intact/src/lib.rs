//! Copies tables between database engines with every value intact.
//!
//! A value arrives exactly; or the [`Plan`] says beforehand what it loses; or the column is refused before anything is
//! created; or the run stops and names the table, column, key and value.
//!
//! ```
//! use intact::{Cancel, Pipeline, Run};
//!
//! # let out = std::env::temp_dir().join(format!("intact-example-{}", std::process::id()));
//! # let shop = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/shop.db");
//! let mut pipeline = Pipeline::new(shop, [format!("parquet:{}", out.display())]);
//! pipeline.tables.push("products".to_owned());
//!
//! let run = Run::open(&pipeline, &Cancel::default())?;
//! assert!(run.plan().is_runnable());
//! let summary = run.copy(&|_progress| {})?;
//! assert_eq!(summary.targets[0].tables[0].rows, 5);
//! # std::fs::remove_dir_all(out)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

mod additions;
mod attempt;
mod copy;
mod feed;
mod file;
mod kubernetes;
mod mapping;
mod memory;
mod once;
mod page;
mod pipeline;
mod reading;
mod rejects;
mod resume;
mod run;
mod scan;
mod shard;
mod status;
mod summary;
mod survey;
mod sync;
mod verify;

pub use intact_connectors::journal::Shard;
pub use intact_connectors::source::Consistency;
pub use intact_connectors::{Cancel, Compression, DataFormat, EmptyRows, TextFormat};
pub use intact_core::convert::Rule;
pub use intact_core::dialect::Engine;
pub use intact_core::drift::{Drift, conflict};
pub use intact_core::plan::{
    Addition, Apply, Capture, Change, ChangeKind, ColumnPlan, Example, Fidelity, Finding, Identity, IfExists, Mapping,
    Names, Plan, Remedy, Scan, SourcePlan, TablePlan, TableState, TargetPlan,
};
pub use intact_core::schema::TableName;
pub use intact_core::structure::With;
pub use intact_core::systems::{Provider, Translation, TypeQuery};
pub use intact_core::{Error, ErrorKind, Result};
pub use kubernetes::KubernetesJob;
pub use mapping::{ColumnMapping, Origin, TableMapping, Translator};
pub use page::Page;
pub use pipeline::{Pipeline, Query, Settings, Target, parse_interval, parse_size};
pub use run::Run;
pub use status::{Status, TableStatus, TargetStatus};
pub use summary::{Changed, Progress, ShardSummary, Summary, TableSummary, TargetSummary};
pub use sync::status::{FollowedTable, SyncStatus};
pub use sync::{SyncOptions, SyncSummary, SyncedTarget, Syncer};
pub use verify::{
    ColumnDifference, Difference, DifferenceKind, Extra, KeyPart, TableVerification, TargetVerification, Verification,
    Verifier, VerifyOptions,
};
