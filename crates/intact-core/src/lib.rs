//! The part of Intact that needs no server: what each type can hold, how values convert, DDL scripts, and the planner.
//!
//! This crate is internal. The `intact` crate is the public library.

pub mod batch;
pub mod convert;
pub mod dialect;
pub mod domain;
mod error;
pub mod plan;
pub mod schema;
pub mod script;
pub mod selector;
pub mod systems;
pub mod value;

pub use error::{Error, ErrorKind, Result, nearest, redact};
