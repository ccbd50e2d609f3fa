//! What fitting a table to an engine's limits has in common.

use crate::convert::ServerRisk;
use crate::domain::{Domain, TextForm};
use crate::schema::ColumnType;

/// A column of a new table while its type may still change.
#[derive(Debug)]
pub struct Candidate<'a> {
    pub ty: &'a mut ColumnType,
    pub source: &'a Domain,
    pub key: bool,
    /// The user or the mapping chose the type.
    pub fixed: bool,
    /// It takes no room while it is NULL.
    pub sparse: bool,
    /// What the table's limits leave for the server to find.
    pub risk: &'a mut Option<ServerRisk>,
}

impl Candidate<'_> {
    /// Whether it is text or bytes whose length we may choose.
    pub(super) fn is_resizable(&self) -> bool {
        !self.fixed
            && match &self.ty.domain {
                Domain::Text(text) => text.form == TextForm::Free,
                other => matches!(other, Domain::Binary(_)),
            }
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self.ty.domain, Domain::Text(_))
    }
}

pub(super) fn limit_columns(count: usize, most: usize, what: &str) -> Result<(), String> {
    if count > most { Err(format!("it has {count} {what}, and the target allows {most}")) } else { Ok(()) }
}

pub(super) fn limit_key_columns(columns: &[Candidate<'_>], most: usize) -> Result<(), String> {
    limit_columns(columns.iter().filter(|column| column.key).count(), most, "key columns")
}

/// Shares an index entry's bytes among a key's columns: narrow ones keep their length, and the others split the rest.
///
/// `resize` is given each resizable column with the bytes that it may take.
pub(super) fn share_key(
    columns: &mut [Candidate<'_>],
    limit: u64,
    width: impl Fn(&ColumnType) -> u64,
    resize: impl Fn(&mut Candidate<'_>, u64),
) -> Result<(), String> {
    let (mut resizable, settled): (Vec<_>, Vec<_>) =
        columns.iter_mut().filter(|column| column.key).partition(|column| column.is_resizable());
    let too_wide = || format!("its key needs more than the {limit} bytes that an index holds");
    let mut room = limit.checked_sub(settled.iter().map(|column| width(column.ty)).sum()).ok_or_else(too_wide)?;
    resizable.sort_by_key(|column| width(column.ty));
    for (left, column) in (1..=resizable.len() as u64).rev().zip(resizable) {
        resize(column, width(column.ty).min(room / left));
        room = room.saturating_sub(width(column.ty));
    }
    Ok(())
}

/// Moves the widest columns out of the row until it fits, and says whether it does.
///
/// A column that has moved still takes `floor` bytes.
pub(super) fn move_widest(
    columns: &mut [Candidate<'_>],
    limit: u64,
    floor: u64,
    bytes: impl Fn(&ColumnType) -> u64,
    move_out: impl Fn(&mut Candidate<'_>),
) -> bool {
    let mut stored: Vec<_> = columns.iter_mut().filter(|column| !column.sparse).collect();
    let mut total: u64 = stored.iter().map(|column| bytes(column.ty)).sum();
    stored.retain(|column| !column.key && column.is_resizable() && bytes(column.ty) > floor);
    stored.sort_by_key(|column| bytes(column.ty));
    while total > limit {
        let Some(widest) = stored.pop() else { return false };
        total -= bytes(widest.ty);
        move_out(widest);
        total += bytes(widest.ty);
    }
    true
}
