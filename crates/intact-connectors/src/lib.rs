//! Intact's readers and writers: one module for each engine, behind the traits of [`source`] and [`target`].
//!
//! A connector moves values and never decides a type. This crate is internal; the `intact` crate is the public library.

// What the connectors share, not each of them uses.
#![cfg_attr(
    not(all(
        feature = "postgres",
        feature = "mysql",
        feature = "sqlserver",
        feature = "oracle",
        feature = "snowflake"
    )),
    allow(dead_code, unused_imports)
)]

mod cancel;
mod cloud;
mod encoding;
mod endpoint;
mod export;
mod files;
pub mod follow;
pub mod journal;
#[cfg(feature = "kafka")]
mod kafka;
mod mapped;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "oracle")]
mod oracle;
mod outlet;
#[cfg(feature = "parquet")]
mod parquet;
pub mod piles;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "pubsub")]
mod pubsub;
mod registry;
mod script;
#[cfg(feature = "snowflake")]
mod snowflake;
pub mod source;
mod split;
#[cfg(feature = "sql")]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlserver")]
mod sqlserver;
#[cfg(any(feature = "kafka", feature = "pubsub"))]
mod stream;
#[cfg(feature = "sybase")]
mod sybase;
pub mod target;
mod text;
#[cfg(any(feature = "postgres", feature = "mysql"))]
mod tls;
#[cfg(any(feature = "networked", feature = "kafka", feature = "pubsub"))]
mod url;

pub use cancel::Cancel;
pub use endpoint::Endpoint;
use intact_core::Result;
use intact_core::batch::Batch;
use intact_core::schema::Table;
pub use mapped::Maps;
pub use text::{Compression, DataFormat, EmptyRows, Exports, TextFormat};

/// A wire format. Where reader and writer name the same one, rows pass through without being decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    PostgresBinary,
}

impl Wire {
    /// The values of a batch that holds its rows in this format.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub fn decode(self, table: &Table, batch: &Batch) -> Result<Batch> {
        match self {
            #[cfg(feature = "postgres")]
            Self::PostgresBinary => postgres::decode_batch(table, batch),
            #[cfg(not(feature = "postgres"))]
            Self::PostgresBinary => Err(intact_core::Error::failed("this build has no PostgreSQL")),
        }
    }
}

/// An error with each of its causes.
fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes
        .map(ToString::to_string)
        .reduce(|all, cause| if all.contains(&cause) { all } else { format!("{all}: {cause}") })
        .unwrap_or_default()
}
