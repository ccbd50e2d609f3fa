//! One table's captured changes, a page at a time.

use intact_core::batch::{Batch, Vector};
use intact_core::dialect::tsql::TSql;
use intact_core::dialect::{Dialect, SqlDialect};
use intact_core::schema::{Column, Role, Table, TableName};
use intact_core::value::Cell;
use intact_core::{Error, Result};

use super::super::client::Client;
use super::super::source::read_all;
use super::{Instance, Lsn};
use crate::follow::{Changes, Kind, identifying_columns};

/// The columns of a change table's own index, each with its type.
const ORDER: [(&str, &str); 4] =
    [("__$start_lsn", "binary(10)"), ("__$command_id", "int"), ("__$seqval", "binary(10)"), ("__$operation", "int")];
const PAGE_ROWS: std::ops::RangeInclusive<usize> = 16..=4096;
const PAGE_BYTES: usize = 1 << 20;

/// A change's place among all tables' changes, as the values of [`ORDER`].
pub(super) type Place = (Lsn, i128, Lsn, i128);

pub(super) struct Queue {
    index: usize,
    table: Table,
    pub instance: Instance,
    /// Its load had the changes up to here.
    pub loaded: Lsn,
    /// The table's columns, and then those of [`ORDER`].
    captured: Table,
    page: Batch,
    /// The page's next row.
    row: usize,
    /// Whether the window has rows after the page.
    has_more: bool,
    /// The key that the row of the next change had before it.
    before: Option<Vec<Vector>>,
}

fn unexpected() -> Error {
    Error::failed("a change table has a row without its place in the log")
}

impl Queue {
    pub fn new(index: usize, table: &Table, instance: Instance, loaded: Lsn) -> Result<Self> {
        let order = ORDER.iter().map(|(name, ty)| Ok(Column::new(*name, TSql::widest().parse_type(ty)?, true)));
        let columns = table.columns.iter().cloned().map(Ok).chain(order).collect::<Result<_>>()?;
        let captured = Table { columns, ..Table::new(TableName::new(Some("cdc"), &format!("{}_CT", instance.name))) };
        let (table, page) = (table.clone(), Batch::default());
        Ok(Self { index, table, instance, loaded, captured, page, row: 0, has_more: false, before: None })
    }

    pub fn name(&self) -> &TableName {
        &self.table.name
    }

    fn place(&self, row: usize) -> Option<Place> {
        let [commit, command, sequence, operation] =
            self.page.columns.last_chunk()?.each_ref().map(|values| values.get(row));
        let lsn = |cell| match cell {
            Some(Cell::Bytes(bytes)) => Some(Lsn(bytes.iter().fold(0, |number, byte| number << 8 | u128::from(*byte)))),
            _ => None,
        };
        let int = |cell| if let Some(Cell::Int(int)) = cell { Some(int) } else { None };
        Some((lsn(commit)?, int(command)?, lsn(sequence)?, int(operation)?))
    }

    fn read(&mut self, client: &mut Client, after: &str, to: Lsn) -> Result<()> {
        let dialect = TSql::widest();
        // A column set's values come in its sparse columns.
        let item = |column: &Column| match (dialect.quote(&column.name), &column.traits.role) {
            (name, Role::ColumnSet) => format!("CAST(NULL AS xml) AS {name}"),
            (name, _) => format!("{name} AS {name}"),
        };
        let rows = (PAGE_BYTES * self.page.rows / self.page.size.max(1)).clamp(*PAGE_ROWS.start(), *PAGE_ROWS.end());
        self.captured.query = Some(format!(
            "SELECT TOP {rows} {} FROM {} WHERE {after} AND [__$start_lsn] <= {to} ORDER BY {}",
            Vec::from_iter(self.captured.columns.iter().map(item)).join(", "),
            dialect.qualified(&self.captured.name),
            dialect.name_list(&mut ORDER.iter().map(|(name, _)| *name))
        ));
        (self.page, self.row) = (read_all(client, &self.captured)?, 0);
        self.has_more = self.page.rows == rows;
        Ok(())
    }

    /// Starts on the transactions after `from`, up to `to`.
    pub fn open(&mut self, client: &mut Client, from: Lsn, to: Lsn) -> Result<()> {
        self.read(client, &format!("[__$start_lsn] > {}", from.max(self.loaded)), to)
    }

    /// The place of its next change in the window that ends at `to`.
    pub fn peek(&mut self, client: &mut Client, to: Lsn) -> Result<Option<Place>> {
        if self.row == self.page.rows && self.has_more {
            let (commit, command, sequence, operation) = self.place(self.row - 1).ok_or_else(unexpected)?;
            let after = format!(
                "[__$start_lsn] >= {commit} AND ([__$start_lsn] > {commit} OR [__$command_id] > {command} OR [__$command_id] = {command} \
                 AND ([__$seqval] > {sequence} OR [__$seqval] = {sequence} AND [__$operation] > {operation}))"
            );
            self.read(client, &after, to)?;
        }
        (self.row < self.page.rows).then(|| self.place(self.row).ok_or_else(unexpected)).transpose()
    }

    /// Moves the change that [`peek`](Self::peek) gave.
    pub fn take(&mut self, (.., operation): Place, changes: &mut Changes) -> Result<()> {
        let (row, key) = (self.row, identifying_columns(&self.table));
        self.row += 1;
        let own_key = || Vec::from_iter(key.iter().map(|column| self.page.columns[*column].pick([row])));
        let moves = |old: &Vec<Vector>| {
            old.iter().zip(&key).any(|(old, column)| old.get(0) != self.page.columns[*column].get(row))
        };
        let (kind, old) = match operation {
            1 => (Kind::Delete, Some(own_key())),
            2 => (Kind::Insert, None),
            3 => {
                self.before = Some(own_key());
                return Ok(());
            }
            4 => (Kind::Update, self.before.take().filter(moves)),
            _ => return Err(unexpected()),
        };
        let lacks_value = |(column, values): (&Column, &Vector)| !column.nullable && values.get(row).is_none();
        if kind != Kind::Delete && self.table.columns.iter().zip(&self.page.columns).any(lacks_value) {
            changes.stale.insert(
                self.index,
                "a change was captured without the value of a column that takes no NULL".to_owned(),
            );
            return Ok(());
        }
        let images = changes.images(self.index, &self.table);
        old.iter().flatten().zip(&key).for_each(|(values, column)| images.old.columns[*column].push_from(values, 0));
        for (out, values) in images.new.columns.iter_mut().zip(&self.page.columns).filter(|_| kind != Kind::Delete) {
            out.push_from(values, row);
        }
        changes.push(self.index, kind, old.is_some(), Vec::new(), self.page.size / self.page.rows);
        Ok(())
    }
}
