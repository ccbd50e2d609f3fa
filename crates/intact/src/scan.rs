//! Trying the plan's checks and losses on the real values, and writing nothing.

use intact_connectors::Cancel;
use intact_connectors::source::Consistency;
use intact_core::Result;
use intact_core::batch::Batch;
use intact_core::convert::Converter;
use intact_core::plan::{Example, LoadColumn, Reach, Scan};
use intact_core::schema::Table;

use crate::Progress;
use crate::pipeline::Limits;
use crate::reading::Reading;
use crate::survey::{Survey, check_unchanged};

const EXAMPLES: usize = 3;

struct Trial<'a> {
    column: &'a LoadColumn,
    converter: Converter<'a>,
    scan: Scan,
    reach: Reach,
}

impl Trial<'_> {
    fn add(&mut self, table: &Table, batch: &Batch) {
        let (values, mut scratch) = (&batch.columns[self.column.source], Vec::new());
        let (_, events) = self.converter.try_all(values);
        for &(row, risk) in events {
            *(if risk.is_some() { &mut self.scan.unfit } else { &mut self.scan.changed }) += 1;
            if self.scan.examples.iter().filter(|example| example.code.is_some() == risk.is_some()).count() < EXAMPLES {
                self.scan.examples.push(Example::new(
                    batch.show_key(table, row),
                    batch.show(table, self.column.source, row),
                    risk,
                ));
            }
        }
        self.scan.rows += batch.rows as u64;
        values
            .cells()
            .flatten()
            .for_each(|cell| self.reach.add(&table.columns[self.column.source].ty.domain, cell, &mut scratch));
    }
}

fn merged<'a>(trials: impl Iterator<Item = &'a Trial<'a>>) -> (Scan, Reach) {
    let (mut scan, mut reach) = (Scan::default(), Reach::default());
    for trial in trials {
        (scan.rows, scan.unfit, scan.changed) =
            (scan.rows + trial.scan.rows, scan.unfit + trial.scan.unfit, scan.changed + trial.scan.changed);
        scan.examples.extend_from_slice(&trial.scan.examples);
        reach.merge(&trial.reach);
    }
    scan.examples.sort_by_key(|example| example.code.is_none());
    scan.examples.truncate(EXAMPLES);
    (scan, reach)
}

pub(crate) fn run(
    survey: &mut Survey,
    consistency: Consistency,
    limits: Limits,
    cancel: &Cancel,
    progress: &(dyn Fn(Progress<'_>) + Sync),
) -> Result<()> {
    let Survey { source, tables, targets, offline, planned, .. } = survey;
    let mut reading = Reading::begin(&mut **source, &tables.tables, consistency, limits, cancel)?;
    check_unchanged(&mut **source, &tables.described)?;
    let mut servers = targets.iter().map(|target| target.dialect());
    let dialects: Vec<_> = offline.iter().filter_map(|dialect| dialect.as_deref().or_else(|| servers.next())).collect();
    for (index, table) in tables.tables.iter().enumerate().filter(|(_, table)| !table.columns.is_empty()) {
        let loads = planned.loads_to_try().iter().enumerate();
        let columns = loads.flat_map(|(target, loads)| {
            loads[index].columns.iter().enumerate().map(move |(place, column)| ((target, index, place), column))
        });
        let (places, columns): (Vec<_>, Vec<&LoadColumn>) =
            columns.filter(|(_, column)| column.is_worth_trying()).unzip();
        if columns.is_empty() {
            continue;
        }
        let start = || {
            Vec::from_iter(columns.iter().map(|column| Trial {
                column,
                converter: Converter::new(&column.conversion),
                scan: Scan::default(),
                reach: Reach::default(),
            }))
        };
        reading.announce(index, &table.name, progress);
        let by_thread = reading.fold(index, table, start, |trials, batch| {
            trials.iter_mut().for_each(|trial| trial.add(table, batch));
            progress(Progress::Read { table: &table.name, rows: batch.rows as u64 });
            Ok(())
        })?;
        progress(Progress::Examined { table: &table.name });
        let found: Vec<_> = (0..places.len()).map(|at| merged(by_thread.iter().map(|trials| &trials[at]))).collect();
        places
            .into_iter()
            .zip(found)
            .for_each(|(place, found)| planned.add_scan(place, tables, dialects[place.0], found));
    }
    Ok(())
}
