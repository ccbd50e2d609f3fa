//! Setting aside the rows that do not fit, or that a target turns down.

mod line;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use intact_connectors::journal::{Record, Tally};
use intact_connectors::piles::{self, Pile, PileWriter};
use intact_connectors::source::Consistency;
use intact_connectors::target::{Bin, Staged, Target};
use intact_connectors::{Cancel, Endpoint, TextFormat};
use intact_core::batch::Batch;
use intact_core::convert::Converter;
use intact_core::plan::{Load, shell_word};
use intact_core::schema::{Column, ColumnType, Table, TableName};
use intact_core::value;
use intact_core::{Cause, Error, Result};
use line::Line;
use parking_lot::Mutex;

use crate::Pipeline;
use crate::pipeline::Limits;
use crate::reading::Reading;

const DEFAULT_MOST: u64 = 10_000;
/// For a translator that skips rows, unless a folder is named.
pub(crate) const DEFAULT_FOLDER: &str = "intact-rejects";

pub(crate) const WAY_PAST: &str = "to set such rows aside and go on: --rejects FOLDER";

pub(crate) struct Rejects {
    folder: PathBuf,
    most: u64,
    /// Over all tables and targets, with those of earlier runs.
    count: AtomicU64,
    /// The targets, from which staged rows are read back.
    urls: Vec<String>,
    cancel: Cancel,
}

impl Rejects {
    pub fn open(folder: &Path, pipeline: &Pipeline, cancel: &Cancel) -> Result<Self> {
        let unusable = |error: Error| error.context("cannot set rows aside").with_help("name another folder");
        let folder = std::path::absolute(folder).map_err(|error| unusable(Error::failed(error)))?;
        folder.to_str().ok_or_else(|| unusable(Error::failed("the folder's name is not UTF-8")))?;
        piles::prepare(&folder).map_err(unusable)?;
        Ok(Self {
            folder,
            most: pipeline.max_rejects.unwrap_or(DEFAULT_MOST),
            count: AtomicU64::new(0),
            urls: pipeline.targets.iter().map(|target| target.url.clone()).collect(),
            cancel: cancel.clone(),
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Counts rows, and says whether the limit still holds.
    pub fn admit(&self, rows: u64) -> bool {
        self.count.fetch_add(rows, Ordering::Relaxed) + rows <= self.most
    }

    /// For the error about the row that was one too many.
    pub fn past_limit(&self, error: Error) -> Error {
        error
            .context(format!("more than {} rows would be set aside", self.most))
            .with_more_help("`plan --scan` counts the values that do not fit, and --max-rejects raises the limit")
    }

    fn pile<'a>(&self, record: &'a Record, lot: i64) -> PileWriter<'a> {
        PileWriter::new(record, Pile { folder: self.folder.clone(), lot })
    }
}

/// The flags that load a file of rejected rows into its table.
pub(crate) fn load_flags(table: &TableName) -> String {
    let schema = table.schema.iter().map(|schema| format!(" --target-schema {}", shell_word(schema)));
    let (name, schema) = (shell_word(&format!("--as={}", table.name)), String::from_iter(schema));
    let name = if shell_word(&table.name) == table.name { format!("--as {}", table.name) } else { name };
    format!("{name}{schema} --skip-column '*.{}' --if-exists append", line::REASON)
}

/// A row's line without the source's columns that are `unknown`, and for each column whether an accepted loss would change
/// it. A value is kept as the target would have it, unless that would lose something of the source's.
pub(crate) fn line_of(
    table: &Table,
    load: &Load,
    (batch, row): (&Batch, usize),
    unknown: &[usize],
    refusal: Option<String>,
) -> (Vec<u8>, Vec<u64>) {
    let (mut line, mut reasons, mut changed) = (Line::new(), Vec::from_iter(refusal), vec![0; load.columns.len()]);
    for (column, changed) in load.columns.iter().zip(&mut changed).filter(|(own, _)| !unknown.contains(&own.source)) {
        let (own, given) = (&table.columns[column.source], batch.columns[column.source].pick([row]));
        let mut converter = Converter::new(&column.conversion);
        match converter.try_all(&given) {
            (value, []) if given.flaws().is_empty() => {
                let ty = ColumnType { domain: column.domain.clone(), ..column.ty.clone() };
                line.add(&column.name, &Column::new(&column.name, ty, true), value);
            }
            (_, events) => {
                line.add(&column.name, own, &given);
                let risks = events.iter().filter_map(|(_, risk)| *risk);
                reasons.extend(risks.map(|risk| format!("{}: {}", column.name, risk.reason(&column.ty.name))));
            }
        }
        *changed = converter.changed();
    }
    let place = batch.file.as_ref().zip(batch.lines.get(row)).map(|(file, line)| format!(" ({file}, line {line})"));
    (line.end(&(reasons.join("; ") + &place.unwrap_or_default())), changed)
}

/// The rows that are set aside of one part.
pub(crate) struct Aside<'a> {
    pub rejects: &'a Rejects,
    table: &'a Table,
    load: &'a Load,
    pile: PileWriter<'a>,
    /// For each column, the values of these rows that an accepted loss would have changed.
    pub changed: Vec<u64>,
}

impl<'a> Aside<'a> {
    pub fn new(rejects: &'a Rejects, table: &'a Table, load: &'a Load, record: &'a Record, part: usize) -> Self {
        let pile = rejects.pile(record, part.try_into().unwrap_or(i64::MAX));
        Self { rejects, table, load, pile, changed: vec![0; load.columns.len()] }
    }

    pub fn keep(&mut self, batch: &Batch, row: usize, refusal: Option<String>) -> Result<()> {
        let (line, changed) = line_of(self.table, self.load, (batch, row), &[], refusal);
        self.changed.iter_mut().zip(changed).for_each(|(all, own)| *all += own);
        self.pile.push(&line)
    }

    pub fn finish(&mut self) -> Result<Tally> {
        self.pile.finish()
    }
}

/// A table whose rows are all staged.
pub(crate) struct Whole<'a> {
    pub load: &'a Load,
    pub record: &'a Record,
    pub tally: &'a mut Tally,
}

/// Runs the step that puts staged rows in place. With `rejects`, rows that the target turns down are taken out until it works.
pub(crate) fn place(
    rejects: Option<&Rejects>,
    (index, target): (usize, &dyn Target),
    tables: &mut [Whole<'_>],
    mut step: impl FnMut(&[Staged<'_>]) -> Result<()>,
) -> Result<()> {
    loop {
        tables.iter().try_for_each(|table| piles::publish(table.record, table.tally))?;
        let staged = Vec::from_iter(tables.iter().map(|table| Staged { load: table.load, rows: table.tally.rows }));
        let (error, rejects) = match (step(&staged), rejects) {
            (Err(error), Some(rejects)) if error.cause() == Cause::Data => (error, rejects),
            (outcome, _) => return outcome,
        };
        let sifted = target.sift(&staged, &mut StagedBin { rejects, url: &rejects.urls[index], tables })?;
        if sifted.iter().all(|tally| tally.rejected == 0) {
            return Err(error.with_more_help("no single row is to blame, so none could be set aside"));
        }
        tables.iter_mut().zip(&sifted).for_each(|(table, sifted)| table.tally.take_out(sifted));
    }
}

struct StagedBin<'a> {
    rejects: &'a Rejects,
    url: &'a str,
    tables: &'a [Whole<'a>],
}

impl Bin for StagedBin<'_> {
    fn admit(&mut self, load: usize, reason: &str) -> Result<()> {
        let error = || Error::failed(format!("{} turns down a row: {reason}", self.tables[load].load.name));
        if self.rejects.admit(1) { Ok(()) } else { Err(self.rejects.past_limit(error())) }
    }

    fn keep(&mut self, load: usize, queries: &[String], reasons: &BTreeMap<u64, String>) -> Result<Tally> {
        let (Whole { load, record, tally }, cancel) = (&self.tables[load], &self.rejects.cancel);
        let pile = Mutex::new(self.rejects.pile(record, tally.next_sifting()));
        for query in queries {
            let mut source = Endpoint::parse(self.url, &TextFormat::default(), Vec::new())?.source(cancel)?;
            let table = source.describe_query(query, load.name.clone())?;
            let keep = |(): &mut (), batch: &Batch| {
                (0..batch.rows).try_for_each(|row| pile.lock().push(&staged_line(load, &table, batch, row, reasons)?))
            };
            Reading::begin(&mut *source, std::slice::from_ref(&table), Consistency::None, Limits::ONE_JOB, cancel)?
                .fold(0, &table, || (), keep)?;
        }
        let tally = pile.into_inner().finish()?;
        intact_connectors::target::expect_rows(reasons.len() as u64, tally.rejected).map(|()| tally)
    }
}

/// The batch has each row's number, and then the load's columns.
fn staged_line(
    load: &Load,
    table: &Table,
    batch: &Batch,
    row: usize,
    reasons: &BTreeMap<u64, String>,
) -> Result<Vec<u8>> {
    let number = batch.columns[0].get(row);
    let reason = value::show(&table.columns[0].ty.domain, number).parse().ok().and_then(|number| reasons.get(&number));
    let mut line = Line::new();
    for (name, (column, values)) in load.column_names().zip(table.columns.iter().zip(&batch.columns).skip(1)) {
        line.add(name, column, &values.pick([row]));
    }
    Ok(line.end(reason.ok_or_else(|| Error::failed("a staged row has lost its number"))?))
}
