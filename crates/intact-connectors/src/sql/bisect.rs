//! Finding the rows that a server turns down, by halving what it is given until they stand alone.

use std::ops::Range;

use intact_core::batch::Vector;
use intact_core::plan::Load;
use intact_core::schema::TableName;
use intact_core::{Cause, Result};

use super::{Connection, SqlEngine};
use crate::journal::Tally;
use crate::target::{Inlet, Rows, WriteError};

/// Does the work for all of `range` but the rows that fail it alone, which go to `refused`. A transaction is open.
pub(super) fn bisect<E: SqlEngine>(
    connection: &mut E::Connection,
    range: Range<usize>,
    mut work: impl FnMut(&mut E::Connection, Range<usize>) -> Result<(), WriteError>,
    mut refused: impl FnMut(usize, Option<usize>, String) -> Result<()>,
) -> Result<()> {
    let ([save, undo, release], mut left) = (E::SAVEPOINT, vec![range]);
    while let Some(range) = left.pop().filter(|range| !range.is_empty()) {
        connection.execute(save)?;
        let failure = match work(connection, range.clone()) {
            Ok(()) => None,
            Err(WriteError::Row { column, reason, .. }) => Some((column, reason)),
            Err(WriteError::Other(error)) if error.cause() == Cause::Data => Some((None, error.to_string())),
            Err(WriteError::Other(error)) => return Err(error),
        };
        if let Some((column, reason)) = failure {
            // A trigger may have ended the whole transaction.
            connection.execute(undo).map_err(|error| error.context(format!("cannot go on after this: {reason}")))?;
            match range.start + range.len() / 2 {
                row if row == range.start => refused(row, column, reason)?,
                middle => left.extend([middle..range.end, range.start..middle]),
            }
        }
        (!release.is_empty()).then(|| connection.execute(release)).transpose()?;
    }
    Ok(())
}

/// Some rows, as a whole part.
pub(super) struct Few<'a>(pub Option<Rows<'a>>);

impl Inlet for Few<'_> {
    fn is_raw(&self) -> bool {
        false
    }

    fn next(&mut self) -> Result<Option<Rows<'_>>> {
        Ok(self.0.take())
    }

    fn conclude(&mut self, rows: u64) -> Result<Tally> {
        Ok(Tally { rows, ..Tally::default() })
    }
}

/// As [`SqlEngine::load`], but it gives the rows that the stage turns down back to the inlet.
pub(super) fn load<E: SqlEngine>(
    engine: &E,
    connection: &mut E::Connection,
    stage: &TableName,
    load: &Load,
    inlet: &mut dyn Inlet,
) -> Result<u64, WriteError> {
    let mut taken = 0;
    while let Some(rows) = inlet.next()? {
        let mut refusals = Vec::new();
        let send = |connection: &mut E::Connection, range: Range<usize>| {
            let some = rows.columns.iter().filter(|_| range.len() < rows.len);
            let some: Vec<Vector> = some.map(|values| values.pick(range.clone())).collect();
            let columns = if some.is_empty() { rows.columns.clone() } else { some.iter().collect() };
            let mut few = Few(Some(Rows { columns, raw: &[], len: range.len() }));
            engine.load(connection, stage, load, &mut few).map(|rows| taken += rows)
        };
        bisect::<E>(connection, 0..rows.len, send, |row, column, reason| {
            refusals.push((row, column, reason.replace(&stage.name, &load.name.name)));
            Ok(())
        })?;
        refusals.into_iter().try_for_each(|(row, column, reason)| inlet.refuse(row, column, reason))?;
    }
    Ok(taken)
}
