//! A run: connected and planned, and then carried out.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use intact_connectors::source::{Consistency, Source};
use intact_connectors::target::{Staged, Target};
use intact_connectors::{Cancel, Endpoint};
use intact_core::dialect::Dialect;
use intact_core::plan::{Load, Mode, Plan, Planned, Selection, SourceTables, TableState, TargetPlanner};
use intact_core::schema::{Entry, EntryKind, Table, TableName};
use intact_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::copy::{self, Copied, Destination};
use crate::pipeline::Limits;
use crate::{Changed, Pipeline, Progress, Query, Summary, TableSummary, TargetSummary};

/// A pipeline that has been planned against its source and targets, with nothing changed yet.
pub struct Run {
    source: Box<dyn Source>,
    tables: SourceTables,
    query: Option<Query>,
    /// Leaves out a target that names no server.
    targets: Vec<Box<dyn Target>>,
    planned: Planned,
    consistency: Consistency,
    limits: Limits,
    stop: Stop,
}

#[derive(Clone)]
struct Stop {
    /// The caller's token.
    asked: Cancel,
    /// The run's own, which a failure cancels too.
    own: Cancel,
}

impl Stop {
    /// Whatever failed after the caller asked to stop, failed because of that.
    fn conclude(&self, error: Error) -> Error {
        self.own.settle();
        if self.asked.is_cancelled() { Error::interrupted() } else { error }
    }
}

enum Place {
    Server(Endpoint),
    Offline(Box<dyn Dialect>),
}

impl Run {
    /// Connects, reads the catalogs and plans.
    ///
    /// # Errors
    /// If a setting is wrong, or an endpoint cannot be read. A plan with refusals is no error: see [`Plan::is_runnable`].
    pub fn open(pipeline: &Pipeline, cancel: &Cancel) -> Result<Self> {
        let stop = Stop { asked: cancel.clone(), own: cancel.child() };
        Self::plan_for(pipeline, stop.clone()).map_err(|error| stop.conclude(error))
    }

    fn plan_for(pipeline: &Pipeline, stop: Stop) -> Result<Self> {
        // Whatever can be wrong without a server is found before any is asked.
        let (selection, limits) = (pipeline.selection()?, pipeline.limits()?);
        let endpoint = Endpoint::parse(&pipeline.source)?;
        let mut places = Vec::new();
        for target in &pipeline.targets {
            let place = Endpoint::offline(&target.url)?.map_or_else(
                || Endpoint::parse(&target.url).map(Place::Server),
                |dialect| Ok(Place::Offline(dialect)),
            )?;
            places.push((place, target.settings.choices()?));
        }
        if places.is_empty() {
            return Err(Error::usage("there is no target"));
        }

        let mut source = endpoint.source(&stop.own)?;
        let tables = read_catalog(&mut *source, pipeline.query.as_ref(), &selection);
        let tables = tables.map_err(|error| in_context(error, format!("cannot read {}", endpoint.label())))?;
        let mut planned =
            Planned::new(tables.report(endpoint.label(), source.explain(pipeline.consistency).to_owned(), &selection));
        // Each table that the run touches, with the target that writes it.
        let mut used: HashMap<String, Option<usize>> =
            read_places(&mut *source, &tables)?.into_iter().map(|place| (place, None)).collect();
        let (mut targets, several) = (Vec::new(), places.len() > 1);
        for (index, ((place, choices), given)) in places.iter().zip(&pipeline.targets).enumerate() {
            let endpoint = match place {
                Place::Server(endpoint) => endpoint,
                Place::Offline(dialect) => {
                    let schema = dialect.default_schema().map(|default| choices.schema.as_deref().unwrap_or(default));
                    TargetPlanner::new(&tables, &**dialect, schema, choices, several)?.finish(
                        given.url.clone(),
                        None,
                        &mut planned,
                    )?;
                    continue;
                }
            };
            let target = endpoint.target(&given.settings.target_options(), &stop.own)?;
            let mut planner =
                TargetPlanner::new(&tables, target.dialect(), target.default_schema().as_deref(), choices, several)?;
            let existing = target
                .describe(planner.names())
                .map_err(|error| in_context(error, format!("cannot open {}", endpoint.label())))?;
            for (table, place) in planner.names().iter().map(|name| target.place(name)).enumerate().collect::<Vec<_>>()
            {
                // A file inside a table's folder would become part of that table.
                let inside_source =
                    Path::new(&place).ancestors().any(|outer| used.get(&*outer.to_string_lossy()) == Some(&None));
                match used.entry(place).or_insert(Some(index)).filter(|_| !inside_source) {
                    None => planner.refuse_overlap(table, "the target is the same table, or file, that the run reads"),
                    Some(other) if other != index => {
                        planner.refuse_overlap(table, "another target of the run is the same table")
                    }
                    Some(_) => {}
                }
            }
            planner.finish(endpoint.label(), Some(&existing), &mut planned)?;
            targets.push(target);
        }
        let (query, consistency) = (pipeline.query.clone(), pipeline.consistency);
        Ok(Self { source, tables, query, targets, planned, consistency, limits, stop })
    }

    /// What the run would do.
    pub fn plan(&self) -> &Plan {
        self.planned.plan()
    }

    /// Creates the missing tables, empty.
    ///
    /// # Errors
    /// Of the kind [`Refused`](ErrorKind::Refused), with nothing created, unless the plan is runnable.
    pub fn prepare(self) -> Result<Summary> {
        let (started, destinations) = (Instant::now(), approved(&self.planned, &self.targets)?);
        let create = |destination: &Destination<'_>| {
            let loads: Vec<Load> = destination.loads.iter().filter(|load| load.mode == Mode::Create).cloned().collect();
            if loads.is_empty() {
                return Ok(());
            }
            destination.target.begin(&loads).map_err(|error| destination.failed(error))?;
            let mut session = destination.target.session(0).map_err(|error| destination.failed(error))?;
            loads.iter().try_for_each(|load| {
                self.stop.own.check()?;
                let created = session.stage(load).and_then(|()| session.finish(Staged { load, rows: 0 }));
                created.map_err(|error| destination.failed(error.context(format!("table {}", load.name))))
            })
        };
        let created = destinations.iter().try_for_each(create);
        end(&destinations, &self.stop, created)?;
        let nothing: Vec<Copied> = self.tables.tables.iter().map(|_| Copied::default()).collect();
        Ok(summary(self.plan(), &destinations, &nothing, started))
    }

    /// Creates the missing tables and loads every table.
    ///
    /// A new table appears when it is whole. Tables that existed get their rows together, at the end.
    ///
    /// # Errors
    /// Of the kind [`Refused`](ErrorKind::Refused), with nothing created, unless the plan is runnable and no table is
    /// [occupied](crate::TablePlan::occupied). Of the kind [`Failed`](ErrorKind::Failed) for a value that does not fit.
    pub fn copy(self, progress: &(dyn Fn(Progress<'_>) + Sync)) -> Result<Summary> {
        let Self { mut source, tables, query, targets, planned, consistency, limits, stop } = self;
        let (started, destinations) = (Instant::now(), approved(&planned, &targets)?);
        if let Some(table) = planned.plan().tables().find(|table| table.occupied) {
            let error = Error::new(
                ErrorKind::Refused,
                format!("the table {} has rows already; nothing was copied", table.target),
            );
            return Err(error.with_help("add --if-exists replace or --if-exists append"));
        }
        let in_place = Mutex::new(Vec::new());
        let note_new_tables = |event: Progress<'_>| {
            if let Progress::Finished { table, .. } = event {
                let mut new = planned.plan().tables().filter(|plan| plan.state == TableState::Missing);
                in_place.lock().extend(new.find(|plan| plan.source == *table).map(|plan| plan.target.to_string()));
            }
            progress(event);
        };
        let load = || {
            let workers = targets.iter().map(|target| target.max_sessions()).fold(limits.jobs, usize::min);
            let reading = |error| in_context(error, format!("cannot read {}", planned.plan().source.endpoint));
            let readers = source.begin(&tables.tables, consistency, workers).map_err(reading)?;
            check_unchanged(&mut *source, query.as_ref(), &tables.described).map_err(reading)?;
            let jobs = copy::jobs(&mut *source, &tables.tables, &destinations, readers.len()).map_err(reading)?;
            destinations.iter().try_for_each(|to| to.target.begin(to.loads).map_err(|error| to.failed(error)))?;
            let copied = copy::run(
                jobs,
                readers,
                &destinations,
                Limits { jobs: workers, ..limits },
                &stop.own,
                &note_new_tables,
            )?;
            // The source's locks must go first: a query may have read the very table that is now replaced.
            drop(source);
            for destination in &destinations {
                let staged =
                    destination.loads.iter().zip(&copied).map(|(load, copied)| Staged { load, rows: copied.rows });
                let existing: Vec<Staged<'_>> = staged.filter(|staged| staged.load.mode != Mode::Create).collect();
                if !existing.is_empty() {
                    stop.own.check()?;
                    destination.target.commit(&existing).map_err(|error| destination.failed(error))?;
                    in_place.lock().push(format!("every table of {}", destination.label));
                }
            }
            Ok(copied)
        };
        let copied = end(&destinations, &stop, load()).map_err(|error| with_what_stays(&error, &in_place.lock()))?;
        Ok(summary(planned.plan(), &destinations, &copied, started))
    }
}

/// A second run must not add the finished tables' rows again.
fn with_what_stays(error: &Error, in_place: &[String]) -> Error {
    let stays = format!("these are whole and stay, so skip or replace them in the next run: {}", in_place.join(", "));
    let help: Vec<&str> = error.help().into_iter().chain((!in_place.is_empty()).then_some(&*stays)).collect();
    if help.is_empty() { error.clone() } else { Error::new(error.kind(), error).with_help(help.join("\n")) }
}

/// Says where a failure happened. A wrong setting needs no such context.
fn in_context(error: Error, doing: String) -> Error {
    if error.kind() == ErrorKind::Failed { error.context(doing) } else { error }
}

fn read_catalog(source: &mut dyn Source, query: Option<&Query>, selection: &Selection) -> Result<SourceTables> {
    let (entries, names) = match query {
        Some(query) => {
            let name = TableName { schema: source.default_schema(), name: query.table.clone() };
            (vec![Entry { name: name.clone(), kind: EntryKind::Table }], vec![name])
        }
        None => {
            let mut entries = source.list()?;
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            let names = selection.pick_tables(&entries)?;
            (entries, names)
        }
    };
    let described = describe(source, query, &names)?;
    SourceTables::new(source.engine(), source.default_schema(), entries, described, selection)
}

fn describe(source: &mut dyn Source, query: Option<&Query>, names: &[TableName]) -> Result<Vec<Table>> {
    match query {
        Some(query) => names
            .iter()
            .map(|name| source.describe_query(&query.sql, name.clone()).map_err(|error| error.context("the query")))
            .collect(),
        None => source.describe(names),
    }
}

/// What no target may be. A query is taken to read the table that it is named after, if there is one.
fn read_places(source: &mut dyn Source, tables: &SourceTables) -> Result<Vec<String>> {
    let mut places = Vec::from_iter(source.file());
    for table in &tables.tables {
        if table.query.is_none() || source.list()?.iter().any(|entry| entry.name == table.name) {
            places.push(source.place(&table.name));
        }
    }
    Ok(places)
}

/// The plan was made before the snapshot, and its types decide how bytes are read.
fn check_unchanged(source: &mut dyn Source, query: Option<&Query>, planned: &[Table]) -> Result<()> {
    let names: Vec<TableName> = planned.iter().map(|table| table.name.clone()).collect();
    match describe(source, query, &names)?.iter().zip(planned).find(|(now, then)| now != then) {
        Some((table, _)) => {
            Err(Error::failed(format!("the columns of {} changed after they were planned", table.name))
                .with_help("run the command again"))
        }
        None => Ok(()),
    }
}

fn approved<'a>(planned: &'a Planned, targets: &'a [Box<dyn Target>]) -> Result<Vec<Destination<'a>>> {
    let reports = &planned.plan().targets;
    if targets.len() != reports.len() {
        return Err(Error::usage("an engine's name alone is a target for `plan` only")
            .with_help("give the target's URL or path"));
    }
    let refused =
        || Error::new(ErrorKind::Refused, "the plan has refusals or tables that do not match; nothing was created");
    let each = targets.iter().zip(planned.approve().ok_or_else(refused)?).zip(reports);
    Ok(each
        .map(|((target, loads), report)| Destination { target: &**target, loads, label: &report.endpoint })
        .collect())
}

/// Clears up on every target. The run's own error counts for more than any from that.
fn end<T>(destinations: &[Destination<'_>], stop: &Stop, result: Result<T>) -> Result<T> {
    let clear = |to: &Destination<'_>| {
        to.target.end().map_err(|error| to.failed(error.context("the tables are in place, but clearing up failed")))
    };
    let cleared = destinations.iter().map(clear).fold(Ok(()), Result::and);
    let done = result.map_err(|error| stop.conclude(error))?;
    cleared.map(|()| done)
}

fn summary(plan: &Plan, destinations: &[Destination<'_>], copied: &[Copied], started: Instant) -> Summary {
    let targets = plan.targets.iter().zip(destinations).enumerate().map(|(index, (target, destination))| {
        let tables = target.tables.iter().zip(destination.loads).zip(copied).map(|((table, load), copied)| {
            let counts = table
                .columns
                .iter()
                .zip(copied.changed.get(index).into_iter().flatten())
                .filter(|(_, values)| **values > 0);
            let changed_columns: Vec<Changed> =
                counts.map(|(column, &values)| Changed { column: column.source.clone(), values }).collect();
            TableSummary {
                source: table.source.clone(),
                target: table.target.clone(),
                created: load.mode == Mode::Create,
                rows: copied.rows,
                seconds: copied.time.as_secs_f64(),
                changed: changed_columns.iter().map(|changed| changed.values).sum(),
                changed_columns,
            }
        });
        TargetSummary { engine: target.engine, endpoint: target.endpoint.clone(), tables: tables.collect() }
    });
    Summary { version: 1, targets: targets.collect(), seconds: started.elapsed().as_secs_f64() }
}
