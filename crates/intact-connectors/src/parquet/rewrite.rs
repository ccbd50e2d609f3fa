//! Drift in a file, which has no way to alter a column but to write its rows anew.

use intact_core::batch::{Batch, Vector};
use intact_core::convert::{Conversion, Converter};
use intact_core::plan::Load;
use intact_core::schema::{Column, Table};
use intact_core::{Error, Result, drift, value};

use super::file::ParquetFile;
use super::folder::TableFile;
use super::source::read_group;
use crate::files::Place;
use crate::source::Outlet;

/// How the values that a file has for a column become those of its table's type.
pub(super) struct Widening {
    /// As the file has it.
    pub column: Column,
    ty: String,
    conversion: Conversion,
}

impl Widening {
    pub fn new(own: &Column, ty: &intact_core::schema::ColumnType) -> Result<Self> {
        let conversion = drift::conversion(&own.ty.domain, &ty.domain);
        let conversion = conversion.ok_or_else(|| Error::failed(format!("{} cannot become {}", own.name, ty.name)))?;
        Ok(Self { column: own.clone(), ty: ty.name.clone(), conversion })
    }
}

/// Reads a file's row groups, and gives each batch with its columns converted.
pub(super) fn read_widened(
    opened: &ParquetFile,
    file: &TableFile,
    groups: impl IntoIterator<Item = usize>,
    (table, widenings): (&Table, &[Widening]),
    limit: usize,
    take: &mut dyn FnMut(&[&Vector], usize) -> Result<()>,
) -> Result<()> {
    let table = Table { columns: widenings.iter().map(|widening| widening.column.clone()).collect(), ..table.clone() };
    let mut converters: Vec<_> = widenings.iter().map(|widening| Converter::new(&widening.conversion)).collect();
    let mut exchange = |mut batch: Batch| {
        let mut columns = Vec::new();
        for (index, (converter, values)) in converters.iter_mut().zip(&batch.columns).enumerate() {
            columns.push(converter.convert(values).map_err(|misfit| {
                let shown =
                    |index: usize| value::show(&table.columns[index].ty.domain, batch.columns[index].get(misfit.row));
                let key = batch.show_key(&table, misfit.row);
                let reason = misfit.risk.reason(&widenings[index].ty);
                crate::target::old_value(
                    &file.path.display(),
                    &reason,
                    [&table.name.to_string(), &table.columns[index].name, &key, &shown(index)],
                )
            })?);
        }
        take(&columns, batch.rows)?;
        batch.clear();
        Ok(batch)
    };
    let mut out =
        Outlet::new(Batch::new(table.columns.iter().map(|column| &column.ty.domain)), false, limit, &mut exchange);
    groups.into_iter().try_for_each(|group| read_group(opened, file, group, &table, &mut out))?;
    out.flush()
}

/// Gives the rows of the file at `path` with the load's columns and types.
pub(super) fn old_rows(
    old: &ParquetFile,
    path: &Place,
    load: &Load,
    take: &mut dyn FnMut(&[&Vector], usize) -> Result<()>,
) -> Result<()> {
    const BATCH_BYTES: usize = 1 << 20;
    let table = old.table(&load.name, path)?;
    let widening = |column: &intact_core::plan::LoadColumn| {
        let added = Column::new(&column.name, column.ty.clone(), true);
        Widening::new(table.columns.iter().find(|own| own.name == column.name).unwrap_or(&added), &column.ty)
    };
    let widenings = load.columns.iter().map(widening).collect::<Result<Vec<_>>>()?;
    let file = TableFile { path: path.clone(), partition: Vec::new() };
    read_widened(old, &file, 0..old.metadata().num_row_groups(), (&table, &widenings), BATCH_BYTES, take)
}
