//! One writer's side of a part: it converts each batch, and names the value that does not fit.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use intact_connectors::journal::Tally;
use intact_connectors::target::{Inlet, Rows, Session, WriteError, expect_rows};
use intact_core::batch::Batch;
use intact_core::convert::{Converter, Misfit};
use intact_core::plan::{Load, LoadColumn};
use intact_core::schema::Table;
use intact_core::{Error, Result};

use crate::copy::Destination;

/// The columns that identify a row of a table without a key.
const SHOWN_COLUMNS: usize = 4;

#[derive(Clone)]
pub(crate) enum Message {
    Rows(Arc<Batch>),
    /// The whole part was read. A channel that closes without this means that the reader failed.
    End,
}

pub(crate) struct Feed<'a> {
    table: &'a Table,
    load: &'a Load,
    raw: bool,
    receiver: Receiver<Message>,
    converters: Vec<Converter<'a>>,
    latest: Option<Arc<Batch>>,
    misfit: Option<(usize, Misfit)>,
    /// The rows that the target was given.
    given: u64,
}

impl Inlet for Feed<'_> {
    fn is_raw(&self) -> bool {
        self.raw
    }

    fn next(&mut self) -> Result<Option<Rows<'_>>> {
        self.latest = None;
        let Message::Rows(batch) = self.receiver.recv().map_err(|_| Error::interrupted())? else { return Ok(None) };
        let batch = self.latest.insert(batch);
        let mut columns = Vec::with_capacity(self.converters.len());
        let read = self.load.columns.iter().filter_map(|column| batch.columns.get(column.source));
        for (index, (converter, column)) in self.converters.iter_mut().zip(read).enumerate() {
            columns.push(converter.convert(column).map_err(|misfit| {
                self.misfit = Some((index, misfit));
                Error::interrupted()
            })?);
        }
        self.given += batch.rows as u64;
        Ok(Some(Rows { columns, raw: &batch.raw, len: batch.rows }))
    }

    fn conclude(&mut self, taken: u64) -> Result<Tally> {
        expect_rows(self.given, taken)?;
        let mut changed: Vec<u64> = self.converters.iter().map(Converter::changed).collect();
        changed.truncate(changed.iter().rposition(|values| *values > 0).map_or(0, |last| last + 1));
        Ok(Tally { rows: taken, rejected: 0, changed })
    }
}

impl<'a> Feed<'a> {
    pub fn new(table: &'a Table, load: &'a Load, raw: bool, receiver: Receiver<Message>) -> Self {
        let converters = load.columns.iter().map(|column| Converter::new(&column.conversion)).collect();
        Self { table, load, raw, receiver, converters, latest: None, misfit: None, given: 0 }
    }

    pub fn write_to(&mut self, session: &mut dyn Session, part: usize, destination: &Destination<'_>) -> Result<Tally> {
        let load = self.load;
        session.write(load, part, self).map_err(|error| match (self.misfit, error) {
            (Some((index, Misfit { row, risk })), _) => {
                let column = &load.columns[index];
                let error = self.about_value(row, Some(index), &risk.reason(&column.ty.name), destination);
                with_remedies(error, column, Some(risk.code()))
            }
            (None, WriteError::Row { row, column, reason }) => {
                let error = self.about_value(row, column, &reason, destination);
                column.into_iter().fold(error, |error, index| with_remedies(error, &load.columns[index], None))
            }
            (None, WriteError::Other(error)) => destination.failed(error.context(format!("table {}", load.name))),
        })
    }

    /// A value as the source has it.
    fn shown(&self, row: usize, column: usize) -> String {
        let batch =
            self.latest.as_ref().filter(|batch| batch.columns.get(column).is_some_and(|values| row < values.len()));
        batch.map_or("?".to_owned(), |batch| batch.show(self.table, column, row))
    }

    fn about_value(&self, row: usize, column: Option<usize>, reason: &str, destination: &Destination<'_>) -> Error {
        let in_source = |column: usize| self.load.columns[column].source;
        let column = column.map(in_source);
        let pair = |index: usize| format!("{} = {}", self.table.columns[index].name, self.shown(row, index));
        let (title, identity): (_, Vec<String>) = match self.load.key.as_slice() {
            [] => ("row:   ", (0..self.table.columns.len()).take(SHOWN_COLUMNS).map(pair).collect()),
            key => ("key:   ", key.iter().copied().map(in_source).map(pair).collect()),
        };
        let what = if column.is_some() { "value" } else { "row" };
        let mut lines = vec![
            format!("a {what} does not fit in {}: {reason}", destination.label),
            format!("table:  {}", self.table.name),
        ];
        lines.extend(column.map(|column| format!("column: {}", self.table.columns[column].name)));
        lines.push(format!("{title} {}", identity.join(", ")));
        lines.extend(column.map(|column| format!("value:  {}", self.shown(row, column))));
        if let Some(Batch { file: Some(file), lines: starts, .. }) = self.latest.as_deref() {
            lines.push(format!(
                "file:   {file}{}",
                starts.get(row).map(|line| format!(", line {line}")).unwrap_or_default()
            ));
        }
        Error::failed(lines.join("\n  "))
    }
}

/// The plan's remedies for the finding `code`, or for any of the column's findings.
fn with_remedies(error: Error, column: &LoadColumn, code: Option<&str>) -> Error {
    let findings = column
        .findings
        .iter()
        .chain(&column.rare_findings)
        .filter(|finding| code.is_none_or(|code| finding.code == code));
    let mut ways = vec!["mend the value in the source, or change the target's column".to_owned()];
    for remedy in findings.flat_map(|finding| &finding.remedies) {
        let way = remedy.flag.iter().map(|flag| format!("or {}: {flag}", remedy.summary));
        ways.extend(way.filter(|way| !ways.contains(way)).collect::<Vec<_>>());
    }
    error.with_help(ways.join("\n"))
}
