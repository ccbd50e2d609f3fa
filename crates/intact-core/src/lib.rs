//! The part of Intact that needs no server: what each type can hold, how values convert, DDL scripts, and the planner.
//!
//! This crate is internal. The `intact` crate is the public library.

pub mod batch;
pub mod convert;
pub mod dialect;
pub mod domain;
pub mod drift;
mod error;
pub mod mapping;
pub mod notation;
pub mod plan;
pub mod schema;
pub mod script;
pub mod selector;
pub mod structure;
pub mod systems;
pub mod translator;
pub mod value;

pub use error::{Cause, Error, ErrorKind, Result, nearest, redact};
