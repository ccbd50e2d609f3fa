//! One writer's side of a part: it converts each batch, and names the value that does not fit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};

use intact_connectors::journal::Tally;
use intact_connectors::target::{Inlet, Rows, Session, WriteError, expect_rows};
use intact_core::batch::{Batch, Vector};
use intact_core::convert::{Converter, Misfit};
use intact_core::plan::{Load, LoadColumn};
use intact_core::schema::Table;
use intact_core::{Error, Result};

use crate::copy::Destination;
use crate::rejects::{Aside, WAY_PAST};

/// The columns that identify a row of a table without a key.
const SHOWN_COLUMNS: usize = 4;

#[derive(Clone)]
pub(crate) enum Message {
    Rows(Arc<Batch>),
    /// A writer drops it once it has written all that came before.
    Receipt(SyncSender<()>),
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
    aside: Option<Aside<'a>>,
    moment: Option<&'a String>,
    /// If rows of the latest batch were set aside: the others, and their values.
    rest: Option<(Vec<usize>, Vec<Vector>)>,
}

impl Inlet for Feed<'_> {
    fn is_raw(&self) -> bool {
        self.raw
    }

    fn next(&mut self) -> Result<Option<Rows<'_>>> {
        (self.latest, self.rest) = (None, None);
        let batch = loop {
            match self.receiver.recv().map_err(|_| Error::interrupted())? {
                Message::Rows(batch) => break batch,
                Message::Receipt(receipt) => drop(receipt),
                Message::End => return Ok(None),
            }
        };
        let batch = self.latest.insert(batch);
        let (mut columns, mut misfits) = (Vec::with_capacity(self.converters.len()), BTreeMap::new());
        let read = self.load.columns.iter().filter_map(|column| batch.columns.get(column.source));
        for (index, (converter, column)) in self.converters.iter_mut().zip(read).enumerate() {
            let (values, events) = converter.try_all(column);
            for (row, risk) in events.iter().filter_map(|&(row, risk)| Some((row, risk?))) {
                misfits.entry(row).or_insert((index, Misfit { row, risk }));
            }
            columns.push(values);
        }
        for (&row, &misfit) in &misfits {
            let Some(aside) = self.aside.as_mut().filter(|aside| aside.rejects.admit(1)) else {
                self.misfit = Some(misfit);
                return Err(Error::interrupted());
            };
            aside.keep(batch, row, None)?;
        }
        if !misfits.is_empty() {
            let rows: Vec<usize> = (0..batch.rows).filter(|row| !misfits.contains_key(row)).collect();
            let values = columns.iter().map(|values| values.pick(rows.iter().copied())).collect();
            columns = self.rest.insert((rows, values)).1.iter().collect();
        }
        let len = batch.rows - misfits.len();
        self.given += len as u64;
        Ok(Some(Rows { columns, raw: &batch.raw, len }))
    }

    fn sets_aside(&self) -> bool {
        self.aside.is_some()
    }

    fn refuse(&mut self, row: usize, column: Option<usize>, reason: String) -> Result<(), WriteError> {
        let row = self.rest.as_ref().map_or(row, |(rows, _)| rows[row]);
        let (Some(aside), Some(batch)) = (self.aside.as_mut().filter(|aside| aside.rejects.admit(1)), &self.latest)
        else {
            return Err(WriteError::Row { row, column, reason });
        };
        self.given -= 1;
        let name = column.map(|column| format!("{}: ", self.load.columns[column].name));
        Ok(aside.keep(batch, row, Some(name.unwrap_or_default() + &reason))?)
    }

    fn conclude(&mut self, taken: u64) -> Result<Tally> {
        expect_rows(self.given, taken)?;
        let mut changed: Vec<u64> = self.converters.iter().map(Converter::changed).collect();
        changed
            .iter_mut()
            .zip(self.aside.iter().flat_map(|aside| &aside.changed))
            .for_each(|(all, aside)| *all -= aside);
        changed.truncate(changed.iter().rposition(|values| *values > 0).map_or(0, |last| last + 1));
        let moments = self.moment.into_iter().cloned().collect();
        Ok(Tally {
            rows: taken,
            changed,
            moments,
            ..self.aside.as_mut().map(Aside::finish).transpose()?.unwrap_or_default()
        })
    }
}

impl<'a> Feed<'a> {
    pub fn new(
        table: &'a Table,
        load: &'a Load,
        raw: bool,
        receiver: Receiver<Message>,
        aside: Option<Aside<'a>>,
        moment: Option<&'a String>,
    ) -> Self {
        let converters = load.columns.iter().map(|column| Converter::new(&column.conversion)).collect();
        Self { table, load, raw, receiver, converters, latest: None, misfit: None, given: 0, aside, moment, rest: None }
    }

    pub fn write_to(&mut self, session: &mut dyn Session, part: usize, destination: &Destination<'_>) -> Result<Tally> {
        let load = self.load;
        session.write(load, part, self).map_err(|error| match (self.misfit, error) {
            (Some((index, Misfit { row, risk })), _) => {
                let column = &load.columns[index];
                let error = self.about_value(row, Some(index), &risk.reason(&column.ty.name), destination);
                self.with_way_past(with_remedies(error, column, Some(risk.code())))
            }
            (None, WriteError::Row { row, column, reason }) => {
                let error = self.about_value(row, column, &reason, destination);
                self.with_way_past(
                    column.into_iter().fold(error, |error, index| with_remedies(error, &load.columns[index], None)),
                )
            }
            (None, WriteError::Other(error)) => destination.failed(error.context(format!("table {}", load.name))),
        })
    }

    fn with_way_past(&self, error: Error) -> Error {
        match &self.aside {
            Some(aside) => aside.rejects.past_limit(error),
            None => error.with_more_help(WAY_PAST),
        }
    }

    fn about_value(&self, row: usize, column: Option<usize>, reason: &str, destination: &Destination<'_>) -> Error {
        let (table, load, batch) = (self.table, self.load, self.latest.as_deref());
        Offender { table, load, batch, row, column }.unfit(destination.label, reason)
    }
}

/// The row that an error is about.
pub(crate) struct Offender<'a> {
    pub table: &'a Table,
    pub load: &'a Load,
    /// With the table's columns.
    pub batch: Option<&'a Batch>,
    pub row: usize,
    /// An index into the load's columns.
    pub column: Option<usize>,
}

impl Offender<'_> {
    /// A value as the source has it.
    fn shown(&self, column: usize) -> String {
        let batch = self.batch.filter(|batch| batch.columns.get(column).is_some_and(|values| self.row < values.len()));
        batch.map_or("?".to_owned(), |batch| batch.show(self.table, column, self.row))
    }

    pub fn unfit(&self, target: &str, reason: &str) -> Error {
        let what = if self.column.is_some() { "value" } else { "row" };
        self.error(&format!("a {what} does not fit in {target}: {reason}"))
    }

    /// Names the table, column, key and value under the headline.
    pub fn error(&self, headline: &str) -> Error {
        let in_source = |column: usize| self.load.columns[column].source;
        let column = self.column.map(in_source);
        let pair = |index: usize| format!("{} = {}", self.table.columns[index].name, self.shown(index));
        let (title, identity): (_, Vec<String>) = match self.load.key.as_slice() {
            [] => ("row:   ", (0..self.table.columns.len()).take(SHOWN_COLUMNS).map(pair).collect()),
            key => ("key:   ", key.iter().copied().map(in_source).map(pair).collect()),
        };
        let mut lines = vec![headline.to_owned(), format!("table:  {}", self.table.name)];
        lines.extend(column.map(|column| format!("column: {}", self.table.columns[column].name)));
        lines.push(format!("{title} {}", identity.join(", ")));
        lines.extend(column.map(|column| format!("value:  {}", self.shown(column))));
        if let Some(Batch { file: Some(file), lines: starts, .. }) = self.batch {
            let line = starts.get(self.row).map(|line| format!(", line {line}"));
            lines.push(format!("file:   {file}{}", line.unwrap_or_default()));
        }
        Error::failed(lines.join("\n  "))
    }
}

/// The plan's remedies for the finding `code`, or for any of the column's findings.
pub(crate) fn with_remedies(error: Error, column: &LoadColumn, code: Option<&str>) -> Error {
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
