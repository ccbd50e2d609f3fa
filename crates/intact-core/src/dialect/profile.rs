//! What is known of an engine before there is a server, or a version of it.

use super::{Dialect, Engine, Kind, widest};
use crate::schema::{ColumnType, Declaration};

/// A major number, and a minor one if it is given.
pub(super) type Version = (u32, Option<u32>);

/// The index of the one of its [options](Profile::options) that is chosen.
pub(super) type Setting = Option<usize>;

/// Where an engine keeps rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Medium {
    Database,
    TypedFiles,
    TextFiles,
    /// It hands them on to others.
    OneWay,
}

pub(super) struct Profile {
    pub name: &'static str,
    pub other_names: &'static [&'static str],
    pub medium: Medium,
    /// The engine whose types it has, if that is another.
    pub family: Option<Engine>,
    /// What may follow its name after a `?`.
    pub options: &'static [&'static str],
    pub newest: fn(Setting) -> Box<dyn Dialect>,
    /// Gives `None` for a version that is not supported.
    pub at_version: fn(Version, Setting) -> Option<Box<dyn Dialect>>,
    /// Set where some of its servers can declare more than the newest does with its usual settings.
    pub widest: Option<fn() -> Box<dyn Dialect>>,
    /// See [`restore`](super::restore). Only a database is asked.
    pub restore: fn(&Declaration) -> Option<ColumnType>,
    /// The row of the `general` mapping for one of its types.
    pub kind: fn(&ColumnType) -> Kind,
}

impl Profile {
    pub const fn new(name: &'static str, medium: Medium, newest: fn(Setting) -> Box<dyn Dialect>) -> Self {
        Self {
            name,
            other_names: &[],
            medium,
            family: None,
            options: &[],
            newest,
            at_version: |_, _| None,
            widest: None,
            restore: |declaration| widest(declaration.engine).parse_type(&declaration.name).ok(),
            kind: |ty| Kind::of(ty.domain.claimed()),
        }
    }
}
