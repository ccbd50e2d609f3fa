//! Sending batches: by LOAD DATA LOCAL, or by prepared inserts where the server has that off.
//!
//! LOAD DATA LOCAL turns errors into warnings and skips duplicate keys, so any warning or short count is a failure.
//! Each batch is one statement, which makes the server's row numbers the batch's.

use std::ops::Range;

use intact_core::batch::Vector;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::mysql::{MySql, charset_name};
use intact_core::domain::{Domain, IntForm, TextForm};
use intact_core::plan::{Load, LoadColumn};
use intact_core::schema::TableName;
use intact_core::{Cause, Error, Result};
use mysql_common::value::Value;

use super::client::{Client, failure};
use super::encode::{lines, write_value};
use super::probe::Probes;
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
