//! Loading a stage.
//!
//! A bulk copy cannot be part of a transaction, and FreeTDS knows only the row format of allpages locking. So the rows go
//! into a temporary table, are read back, and move on from there within the transaction.

use intact_core::batch::Batch;
use intact_core::dialect::SqlDialect;
use intact_core::plan::{Load, LoadColumn};
use intact_core::value::Cell;
use intact_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::catalog::{Server, unreadable};
use super::client::Client;
use super::field::Field;
use crate::sql::Connection;
use crate::target::{Inlet, Rows, WriteError, expect_rows};

const CARRIER: &str = "#intact";
/// Under allpages locking, of those that take NULL.
const MOST_COLUMNS: u8 = 254;
const BATCH_BYTES: usize = 60_000;

pub(super) struct Loader<'a> {
    server: &'a Server,
    load: &'a Load,
    fields: Vec<Field>,
    /// The row that was written last.
    values: Vec<Vec<u8>>,
}

impl<'a> Loader<'a> {
    pub fn new(server: &'a Server, load: &'a Load) -> Result<Self> {
        let field =
            |column: &LoadColumn| Field::of(&column.ty).ok_or_else(|| unreadable(&column.name, &column.ty.name));
        let fields = load.columns.iter().map(field).collect::<Result<Vec<_>>>()?;
        Ok(Self { server, load, values: vec![Vec::new(); fields.len()], fields })
    }

    /// Says how many rows the stage took.
    pub fn run(&mut self, client: &mut Client, stage: &str, inlet: &mut dyn Inlet) -> Result<u64, WriteError> {
        let insert = format!("INSERT INTO {stage} ({})", self.server.dialect.name_list(&mut self.load.column_names()));
        match u8::try_from(self.fields.len()) {
            Ok(columns) if columns <= MOST_COLUMNS && !client.has_open_transaction() => {
                let rows = self.by_bulk(client, columns, inlet)?;
                // In place of a lock for each row, of which the server has few.
                client.execute(&format!("LOCK TABLE {stage} IN EXCLUSIVE MODE"))?;
                Ok(client.execute(&format!("{insert} {rows}"))?)
            }
            _ => self.by_statements(client, &insert, inlet),
        }
    }

    /// Fills `values`, and gives a hash of them.
    fn write(&mut self, rows: &Rows<'_>, row: usize) -> Result<u64, WriteError> {
        let mut hash = 0;
        for (at, (column, out)) in self.load.columns.iter().zip(&mut self.values).enumerate() {
            let unfit = |reason: &str| WriteError::Row { row, column: Some(at), reason: reason.to_owned() };
            let field = self.fields[at];
            out.clear();
            let cell = rows.columns[at].get(row).map(|cell| match (field, cell) {
                // The plan has made sure that they are only padding.
                (Field::Narrow(_) | Field::Wide(_), Cell::Bytes(text)) if !text.is_empty() => {
                    Cell::Bytes(&text[..=text.iter().rposition(|byte| *byte != b' ').unwrap_or(0)])
                }
                _ => cell,
            });
            cell.map(|cell| field.write(cell, &self.server.scripts, out)).transpose().map_err(unfit)?;
            if column.ty.name.starts_with("binary") && !column.nullable && field != Field::Bytes(out.len() as u64) {
                return Err(unfit("the server would pad it with zeros"));
            }
            hash = xxh3_64_with_seed(out, hash);
        }
        Ok(hash)
    }

    fn by_statements(&mut self, client: &mut Client, insert: &str, inlet: &mut dyn Inlet) -> Result<u64, WriteError> {
        let (mut taken, mut batch) = (0, String::new());
        while let Some(rows) = inlet.next()? {
            for row in 0..rows.len {
                self.write(&rows, row)?;
                let constant = |(at, column): (usize, &LoadColumn)| {
                    rows.columns[at]
                        .get(row)
                        .map_or("NULL".to_owned(), |cell| self.fields[at].constant(&column.ty, cell, &self.values[at]))
                };
                batch += &format!(
                    "{insert} VALUES ({})\n",
                    Vec::from_iter(self.load.columns.iter().enumerate().map(constant)).join(", ")
                );
                if batch.len() > BATCH_BYTES || row + 1 == rows.len {
                    client.query(&std::mem::take(&mut batch))?;
                }
            }
            taken += rows.len as u64;
        }
        Ok(taken)
    }

    /// Gives a query for the rows.
    fn by_bulk(&mut self, client: &mut Client, columns: u8, inlet: &mut dyn Inlet) -> Result<String, WriteError> {
        let (mut items, mut values) = (Vec::new(), Vec::new());
        for (at, (column, field)) in self.load.columns.iter().zip(&self.fields).enumerate() {
            items.push(format!("c{at} {} NULL", field.carrier().as_ref().unwrap_or(&column.ty.name)));
            values.push(field.unpacked(&format!("c{at}")));
        }
        client.drop_table(CARRIER)?;
        client.run(&format!("CREATE TABLE {CARRIER} ({}) LOCK ALLPAGES", items.join(", ")))?;
        let (mut sent, mut sum) = (0, 0u64);
        let mut send = || {
            while let Some(rows) = inlet.next()? {
                for row in 0..rows.len {
                    sum = sum.wrapping_add(self.write(&rows, row)?);
                    (sent == 0).then(|| client.link.start_bulk(CARRIER, columns)).transpose()?;
                    client.link.send_row(&self.values)?;
                    sent += 1;
                }
            }
            Ok::<_, WriteError>(())
        };
        let outcome = send();
        let taken = if sent > 0 { client.link.end_bulk() } else { Ok(0) };
        outcome?;
        expect_rows(sent, taken?)?;
        if self.read_back(client, &values)? != Some(sum) {
            return Err(Error::failed("the rows that FreeTDS has copied read back with other values")
                .with_help("try the latest FreeTDS, and report this with the table's types")
                .into());
        }
        Ok(format!("SELECT {} FROM {CARRIER}", values.join(", ")))
    }

    /// The sum of the rows' hashes, if they could be sent.
    fn read_back(&mut self, client: &mut Client, values: &[String]) -> Result<Option<u64>> {
        let selected = Vec::from_iter(self.fields.iter().zip(values).map(|(field, value)| field.selected(value)));
        let (mut row, mut sum) = (Batch::new(self.load.columns.iter().map(|column| &column.ty.domain)), Some(0u64));
        client.open(&format!("SELECT {} FROM {CARRIER}", selected.join(", ")))?;
        while client.fetch(&self.fields, &self.server.scripts, &mut row.columns)?.is_some() {
            let hash = self.write(&Rows { columns: row.columns.iter().collect(), raw: &[], len: 1 }, 0).ok();
            sum = sum.zip(hash).map(|(sum, hash)| sum.wrapping_add(hash));
            row.clear();
        }
        Ok(sum)
    }
}
