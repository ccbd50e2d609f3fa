//! Sending batches: by LOAD DATA LOCAL, or by prepared inserts where the server has that off.
//!
//! LOAD DATA LOCAL turns errors into warnings and skips duplicate keys, so any warning or short count is a failure.
//! Each batch is one statement, which makes the server's row numbers the batch's.

use std::ops::Range;

use intact_core::batch::Vector;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::mysql::{MySql, charset_name};
use intact_core::domain::{Domain, IntForm, Scaled, TemporalKind, TextForm};
use intact_core::plan::{Load, LoadColumn};
use intact_core::schema::TableName;
use intact_core::value::calendar::{self, DAY, Style, midnight};
use intact_core::value::{self, Cell, number};
use intact_core::{Cause, Error, Result};
use mysql_common::value::Value;

use super::client::{Client, failure};
use super::driver::PIECE_BYTES;
use super::probe::Probes;
use crate::sql::lines::{Block, Lines};
use crate::sql::{escape_field, needs_escapes};
use crate::target::{Rows, WriteError, expect_rows};

const MAX_PARAMETERS: usize = 65_535;

pub(super) struct Loader<'a> {
    client: &'a mut Client,
    load: &'a Load,
    probes: Probes,
    way: Way,
}

enum Way {
    Infile { statement: String },
    Inserts { head: String, row: String },
}

/// How the server must be told to read a column's bytes, if it would not read them rightly by itself.
fn wrapped(column: &LoadColumn, bytes: &str) -> Option<String> {
    match &column.domain {
        // As text, a bit field would take the digits' own bits, and the year 0 would become 2000.
        Domain::Bool => Some(format!("CAST({bytes} AS UNSIGNED)")),
        Domain::Int(int) if int.form != IntForm::Plain => Some(format!("CAST({bytes} AS UNSIGNED)")),
        Domain::Text(text) if text.form == TextForm::Free && charset_name(&column.ty.attributes) == "utf8mb4" => None,
        Domain::Text(_) | Domain::Json(_) | Domain::Uuid | Domain::Opaque(_) => {
            Some(format!("CONVERT({bytes} USING utf8mb4)"))
        }
        _ => None,
    }
}

#[inline(always)]
fn write_value(domain: &Domain, cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Bytes(bytes) if !matches!(domain, Domain::Uuid) => out.extend_from_slice(bytes),
        // The server reads a double and narrows it, so a single's own shortest text could round twice.
        Cell::Float(float) => number::write_float(float, false, out),
        _ => value::write_text(domain, cell, Style::MySql, out),
    }
}

impl<'a> Loader<'a> {
    pub fn new(client: &'a mut Client, dialect: &MySql, stage: &TableName, load: &'a Load, infile: bool) -> Self {
        let table = dialect.qualified(stage);
        let way = if infile {
            let (mut fields, mut sets) = (Vec::new(), Vec::new());
            for (index, column) in load.columns.iter().enumerate() {
                let (name, variable) = (dialect.quote(&column.name), format!("@field{index}"));
                let set = wrapped(column, &variable).map(|value| format!("{name} = {value}"));
                fields.push(if set.is_some() { variable } else { name });
                sets.extend(set);
            }
            let sets = if sets.is_empty() { String::new() } else { format!(" SET {}", sets.join(", ")) };
            let statement = format!(
                "LOAD DATA LOCAL INFILE 'intact' INTO TABLE {table} CHARACTER SET binary ({}){sets}",
                fields.join(", ")
            );
            Way::Infile { statement }
        } else {
            // A bare parameter takes its column's type, by looser rules than a string does.
            let bytes = "CAST(? AS BINARY)";
            let values: Vec<String> =
                load.columns.iter().map(|column| wrapped(column, bytes).unwrap_or_else(|| bytes.to_owned())).collect();
            let head = format!("INSERT INTO {table} ({}) VALUES ", dialect.name_list(&mut load.column_names()));
            Way::Inserts { head, row: format!("({})", values.join(", ")) }
        };
        Self { client, load, probes: Probes::default(), way }
    }

    /// Says how many rows the server took.
    pub fn write(&mut self, rows: &Rows<'_>) -> Result<u64, WriteError> {
        self.probes.check(self.client, self.load, rows)?;
        let mut done = 0;
        while done < rows.len {
            let (sent, result) = match &self.way {
                Way::Infile { statement } => (rows.len, self.client.driver.load(statement, lines(self.load, rows))),
                Way::Inserts { head, row } => {
                    // Powers of two keep the number of statements to prepare small.
                    let count =
                        1 << (rows.len - done).min(MAX_PARAMETERS / self.load.columns.len().max(1)).min(1024).ilog2();
                    let statement = head.clone() + &vec![row.as_str(); count].join(", ");
                    let values = parameters(self.load, rows, done..done + count);
                    (count, self.client.driver.execute(&statement, &values).map(drop))
                }
            };
            result.map_err(|error| self.locate(failure(error), done..done + sent))?;
            let taken = self.client.driver.outcome.affected_rows;
            if let Some((_, warning)) = self.client.warnings()?.into_iter().next() {
                return Err(self.locate(Error::failed(warning).because(Cause::Data), done..done + sent));
            }
            expect_rows(sent as u64, taken)?;
            done += sent;
        }
        Ok(done as u64)
    }

    /// Finds the row and column in a message that ends like `for column 'price' at row 3`.
    fn locate(&self, error: Error, sent: Range<usize>) -> WriteError {
        let text = error.to_string();
        let place = text
            .rsplit_once(" at row ")
            .and_then(|(reason, row)| Some((reason, sent.clone().nth(row.parse::<usize>().ok()?.checked_sub(1)?)?)));
        let Some((reason, row)) = place else { return error.into() };
        let named = |column: &LoadColumn| {
            ['\'', '`'].iter().any(|quote| reason.ends_with(&format!("{quote}{}{quote}", column.name)))
        };
        WriteError::Row { row, column: self.load.columns.iter().position(named), reason: reason.to_owned() }
    }
}

/// Gives the rows as text, a piece at each call.
fn lines<'a>(load: &'a Load, rows: &'a Rows<'_>) -> impl FnMut(&mut Vec<u8>) + 'a {
    let columns = load.columns.iter().zip(&rows.columns);
    let columns =
        Vec::from_iter(columns.map(|(column, values)| (&column.domain, *values, needs_escapes(values.all_bytes()))));
    let mut lines = Lines::of(rows);
    move |out| {
        while out.len() < PIECE_BYTES && !lines.is_done() {
            lines.write_block(out, |mut block| {
                for &(domain, values, has_specials) in &columns {
                    add_fields(&mut block, domain, values, has_specials);
                }
                block.lines.iter_mut().filter_map(|line| line.last_mut()).for_each(|end| *end = b'\n');
            });
        }
    }
}

/// `YYYYMMDD`, which is the quickest to write and for the server to read. It would misread a shorter year.
#[inline]
fn date_digits(nanos: i128) -> Option<i64> {
    let days = (midnight(1000, 1, 1)..midnight(10_000, 1, 1)).contains(&nanos).then(|| calendar::whole(nanos, DAY))?;
    let (year, month, day) = calendar::civil(days.try_into().ok()?);
    Some(year * 10_000 + month * 100 + day)
}

/// The commonest types each get a loop of their own.
fn add_fields(block: &mut Block<'_>, domain: &Domain, values: &Vector, has_specials: bool) {
    #[inline(always)]
    fn add(block: &mut Block<'_>, values: &Vector, write: impl Fn(Cell<'_>, &mut Vec<u8>)) {
        let _ = block.add(values, b"\\N\t", |cell, out| {
            write(cell, out);
            out.push(b'\t');
            Some(())
        });
    }
    match (domain, domain.scaled()) {
        (Domain::Int(_) | Domain::Decimal(_), Some(Scaled { scale, .. })) => {
            add(block, values, |cell, out| match cell {
                Cell::Int(int) => number::write_scaled(int, scale, out),
                _ => write_value(domain, cell, out),
            })
        }
        (Domain::Temporal(time), _) if time.kind == TemporalKind::Date => add(block, values, |cell, out| match cell {
            Cell::Int(nanos) if let Some(digits) = date_digits(nanos) => number::write_scaled(digits.into(), 0, out),
            _ => write_value(domain, cell, out),
        }),
        _ => add(block, values, |cell, out| {
            let start = out.len();
            write_value(domain, cell, out);
            if has_specials {
                escape_field(out, start);
            }
        }),
    }
}

fn parameters(load: &Load, rows: &Rows<'_>, range: Range<usize>) -> Vec<Value> {
    let value = |row, (column, values): (&LoadColumn, &&Vector)| {
        values.get(row).map_or(Value::NULL, |cell| {
            let mut bytes = Vec::new();
            write_value(&column.domain, cell, &mut bytes);
            Value::Bytes(bytes)
        })
    };
    range.flat_map(|row| load.columns.iter().zip(&rows.columns).map(move |column| value(row, column))).collect()
}
