//! One side of a comparison: its rows in the target's domains, and their hashes.

use std::collections::HashMap;

use intact_core::batch::{Batch, Layout, Vector};
use intact_core::convert::{Conversion, Converter, Passage};
use intact_core::domain::{Domain, IntForm};
use intact_core::plan::Load;
use intact_core::schema::Table;
use intact_core::value::{Cell, identity};
use intact_core::{Error, Result};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

/// A table, and how each column of a load comes from it.
pub(super) struct Side {
    pub table: Table,
    /// For each of the load's columns, its index in the table.
    columns: Vec<(usize, Conversion)>,
}

/// A row's hashes. Without a key, the two are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Hashes {
    pub key: u128,
    pub row: u128,
}

/// A value in its column's domain, or how to show one that has no place there.
pub(super) type Value<'a> = Result<Option<Cell<'a>>, &'a str>;

impl Side {
    pub fn of_source(table: &Table, load: &Load) -> Self {
        Self {
            table: table.clone(),
            columns: load.columns.iter().map(|column| (column.source, column.conversion.clone())).collect(),
        }
    }

    /// The place of the column that leads the load's key, if that is an integer here and in the load.
    pub fn leading_integer(&self, load: &Load) -> Option<usize> {
        let first = *load.key.first()?;
        let (place, _) = self.columns.get(first)?;
        let is_plain = |domain: &Domain| matches!(domain, Domain::Int(int) if int.form == IntForm::Plain);
        let own = &self.table.columns[*place];
        (own.traits.written.is_none() && is_plain(&own.ty.domain) && is_plain(&load.columns[first].domain))
            .then_some(*place)
    }

    /// `table` is the target's, as a source describes it.
    pub fn of_target(mut table: Table, load: &Load) -> Result<Self> {
        // A reader splits a table by its key, so that is read whether it is compared or not.
        table.columns.retain(|own| table.key.contains(&own.name) || load.column_names().any(|name| name == own.name));
        let column = |planned: &intact_core::plan::LoadColumn| {
            let place = table.columns.iter().position(|own| own.name == planned.name);
            let own = place
                .map(|place| &table.columns[place])
                .ok_or_else(|| Error::failed(format!("{} has no column {}", load.name, planned.name)))?;
            let conversion = Passage::back(own, &planned.domain)
                .ok_or_else(|| Error::failed(format!("{} cannot be read back from {}", planned.name, load.name)))?;
            Ok((place.unwrap_or_default(), conversion))
        };
        // A JSON file without records has no columns.
        let columns = load.columns.iter().filter(|_| !table.columns.is_empty()).map(column).collect::<Result<_>>()?;
        Ok(Self { table, columns })
    }
}

/// One thread's work on a side.
pub(super) struct Hasher<'a> {
    side: &'a Side,
    load: &'a Load,
    converters: Vec<Converter<'a>>,
    room: Vec<u8>,
}

#[inline(always)]
fn hash_int(int: i128) -> u128 {
    match i64::try_from(int) {
        Ok(small) => xxh3_128(&small.to_le_bytes()),
        Err(_) => xxh3_128(&int.to_le_bytes()),
    }
}

#[inline(always)]
fn hash_cell(domain: &Domain, cell: Option<Cell<'_>>, room: &mut Vec<u8>) -> u128 {
    match cell {
        None => 0,
        Some(Cell::Int(int)) => hash_int(int),
        Some(Cell::Float(float)) => xxh3_128(&identity::of_float(float)),
        Some(Cell::Bytes(bytes)) => xxh3_128(identity::of_bytes(domain, bytes, room)),
    }
}

/// Takes a column's hashes into the rows'. The step can be undone, so a difference in one column always shows.
fn chain(rows: &mut [u128], cells: &[u128]) {
    const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    rows.iter_mut().zip(cells).for_each(|(row, cell)| *row = (row.rotate_left(59) ^ cell).wrapping_mul(ODD));
}

/// A value as messages show it. Where that cuts it or stands in for its bytes, their hash follows.
fn told_apart(batch: &Batch, table: &Table, column: usize, row: usize) -> String {
    let (shown, values) = (batch.show(table, column, row), &batch.columns[column]);
    let (domain, bytes) = match (values.flaws().iter().find(|flaw| flaw.row == row), values.get(row)) {
        (Some(flaw), _) => (&Domain::Opaque(String::new()), flaw.whole.as_bytes()),
        (_, Some(Cell::Bytes(bytes))) => (&table.columns[column].ty.domain, bytes),
        _ => return shown,
    };
    if intact_core::value::is_shown_whole(domain, bytes) { shown } else { format!("{shown} #{:032x}", xxh3_128(bytes)) }
}

pub(super) fn write_identity(domain: &Domain, value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Ok(cell) => identity::write(domain, cell, out),
        Err(shown) => out.extend([u8::MAX].into_iter().chain(shown.bytes()).chain([u8::MAX])),
    }
}

impl<'a> Hasher<'a> {
    pub fn new(side: &'a Side, load: &'a Load) -> Self {
        Self {
            side,
            load,
            converters: side.columns.iter().map(|(_, conversion)| Converter::new(conversion)).collect(),
            room: Vec::new(),
        }
    }

    /// The values that accepted losses have changed so far.
    pub fn accepted(&self) -> u64 {
        self.converters.iter().map(Converter::changed).sum()
    }

    /// Gives each row's hashes, and a way to its values by the load's columns.
    pub fn rows(
        &mut self,
        batch: &Batch,
        mut take: impl for<'v> FnMut(Hashes, &'v dyn Fn(usize) -> Value<'v>) -> Result<()>,
    ) -> Result<()> {
        let (mut columns, mut unfit) = (Vec::<&Vector>::new(), HashMap::new());
        let (mut wholes, mut keys, mut cells) = (vec![0; batch.rows], vec![0; batch.rows], vec![0; batch.rows]);
        for (index, (converter, (place, _))) in self.converters.iter_mut().zip(&self.side.columns).enumerate() {
            let (values, events) = converter.try_all(&batch.columns[*place]);
            let domain = &self.load.columns[index].domain;
            if values.layout() == Layout::Int && !values.has_nulls() {
                cells.iter_mut().zip(values.ints()).for_each(|(hash, int)| *hash = hash_int(*int));
            } else {
                for (row, hash) in cells.iter_mut().enumerate() {
                    *hash = hash_cell(domain, values.get(row), &mut self.room);
                }
            }
            for &(row, _) in events.iter().filter(|(row, risk)| risk.is_some() && values.get(*row).is_none()) {
                let shown = told_apart(batch, &self.side.table, *place, row);
                cells[row] = xxh3_128_with_seed(shown.as_bytes(), 1);
                unfit.insert((row, index), shown);
            }
            chain(&mut wholes, &cells);
            if self.load.key.contains(&index) {
                chain(&mut keys, &cells);
            }
            columns.push(values);
        }
        for row in 0..batch.rows {
            let value = |index: usize| match columns[index].get(row) {
                None if !unfit.is_empty()
                    && let Some(shown) = unfit.get(&(row, index)) =>
                {
                    Err(shown.as_str())
                }
                cell => Ok(cell),
            };
            // Rows' hashes are summed, which must not undo the chain.
            let mixed = |chained: u128| xxh3_128(&chained.to_le_bytes());
            let whole = mixed(wholes[row]);
            let key = if self.load.key.is_empty() { whole } else { mixed(keys[row]) };
            take(Hashes { key, row: whole }, &value)?;
        }
        Ok(())
    }
}
