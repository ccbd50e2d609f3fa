//! Connecting to a pipeline's source and targets, and giving the planner what their catalogs say.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use intact_connectors::journal::{Head, Record};
use intact_connectors::source::Source;
use intact_connectors::target::{Target, TargetOptions};
use intact_connectors::{Cancel, Endpoint, TextFormat};
use intact_core::dialect::{Dialect, Engine};
use intact_core::plan::{Choices, Load, Planned, Run, Selection, SourceTables, TargetPlanner};
use intact_core::schema::{Entry, EntryKind, Table, TableName};
use intact_core::translator::Translation;
use intact_core::{Error, ErrorKind, Result};

pub(crate) use intact_core::plan::Purpose;

use crate::resume::Course;
use crate::{Pipeline, Query, mapping};

pub(crate) struct Survey {
    pub source: Box<dyn Source>,
    pub tables: SourceTables,
    /// Leaves out a target that names no server.
    pub targets: Vec<Box<dyn Target>>,
    /// For each target, its dialect if it names no server.
    pub offline: Vec<Option<Box<dyn Dialect>>>,
    pub planned: Planned,
    /// For each target that is loaded, and each table.
    pub heads: Vec<Vec<Head>>,
    pub earlier: Vec<Vec<Option<Record>>>,
    /// The source, as journals name it.
    pub home: String,
    /// The folder for rows that are set aside.
    pub rejects: Option<PathBuf>,
}

enum Place {
    Server(Endpoint),
    Offline(Box<dyn Dialect>),
}

impl Place {
    fn parse(url: &str, format: &TextFormat) -> Result<Self> {
        Ok(match Endpoint::offline(url)? {
            Some(dialect) => Self::Offline(dialect),
            None => Self::Server(Endpoint::parse(url, format, Vec::new())?),
        })
    }

    fn engine(&self) -> Engine {
        match self {
            Self::Server(endpoint) => endpoint.engine,
            Self::Offline(dialect) => dialect.engine(),
        }
    }
}

/// A pipeline's source with its catalog read, and its targets not yet asked.
pub(crate) struct Opened {
    endpoint: Endpoint,
    pub source: Box<dyn Source>,
    pub tables: SourceTables,
    selection: Selection,
    translation: Option<Translation>,
    places: Vec<(Place, Choices)>,
}

pub(crate) fn open_source(pipeline: &Pipeline, cancel: &Cancel) -> Result<Opened> {
    // Whatever can be wrong without a server is found before any is asked.
    let mut selection = pipeline.selection()?;
    let translation = pipeline.translator.as_ref().map(|translator| translator.read(pipeline)).transpose()?;
    let files = |side: usize| translation.as_ref().map(|translation| &translation.files[side]);
    let endpoint = pipeline.endpoint(files(0))?;
    let places = pipeline.targets.iter().map(|target| {
        let mut format = mapping::under(files(1), &target.settings.text_format);
        // Quotes are written doubled, which is how every reader takes them.
        (format.escape, format.skip_lines) = (None, None);
        Ok((Place::parse(&target.url, &format)?, target.settings.choices()?))
    });
    let places = places.collect::<Result<Vec<_>>>()?;
    if places.is_empty() {
        return Err(Error::usage("there is no target"));
    }

    let mut source = endpoint.source(cancel)?;
    source
        .configure(places.iter().map(|(_, choices)| choices.drift).max().unwrap_or_default(), pipeline.limits()?.jobs);
    let reading = |error| in_context(error, "read", &endpoint.label());
    let translated = translation.as_ref().map(|translation| &translation.map);
    let mut source = mapping::apply(pipeline, translated, source, &mut selection).map_err(reading)?;
    let mut tables = read_catalog(&mut *source, pipeline.query.as_ref(), &selection).map_err(reading)?;
    if let Some(joining) = &pipeline.joining {
        for tables in [&mut tables.described, &mut tables.tables] {
            tables.retain(|table| joining.tickets.contains_key(&table.name));
        }
    }
    Ok(Opened { endpoint, source, tables, selection, translation, places })
}

impl Survey {
    pub fn take(pipeline: &Pipeline, purpose: Purpose, cancel: &Cancel) -> Result<Self> {
        let Opened { endpoint, mut source, mut tables, selection, translation, places } =
            open_source(pipeline, cancel)?;
        if purpose == Purpose::Loading && places.iter().any(|(_, choices)| !choices.with.is_empty()) {
            let structure = source.structure().map_err(|error| in_context(error, "read", &endpoint.label()))?;
            let unread = || Error::usage("--with needs a live PostgreSQL, MySQL, SQL Server or SQLite as the source");
            tables.structure = structure.ok_or_else(unread)?;
        }
        let consistency = source.explain(pipeline.consistency).to_owned();
        let mut report = tables.report(endpoint.label(), consistency, &selection);
        report.notes = source.notes();
        report.notes.extend(translation.iter().flat_map(|translation| translation.notes.clone()));
        let skips_rows = translation.as_ref().is_some_and(|translation| translation.skips_rows);
        let rejects = pipeline.rejects.clone().or(skips_rows.then(|| crate::rejects::DEFAULT_FOLDER.into()));
        if pipeline.max_rejects.is_some() && rejects.is_none() {
            return Err(
                Error::usage("a limit on rejects is given, and no folder for them").with_help("add --rejects FOLDER")
            );
        }
        let note = |folder: &PathBuf| format!("rows that do not fit are set aside in {}", folder.display());
        report.notes.extend(rejects.iter().map(note));
        let code = &tables.structure.code;
        report.notes.extend((!code.is_empty()).then(|| format!("these stay behind: {}", code.join(", "))));
        let mut planned = Planned::new(report);
        let home = endpoint.home.clone();
        let mut touched = Touched::by_source(&mut *source, &tables)?;
        let ticket = |table: &Table| pipeline.joining.as_ref().and_then(|joining| joining.tickets.get(&table.name));
        let identity = |table| source.identity(table) + ticket(table).map_or("", String::as_str);
        let identities: Vec<String> = tables.tables.iter().map(identity).collect();
        let follows = pipeline.capture.is_some() && pipeline.joining.is_none() && purpose == Purpose::Loading;
        let (mut earlier, mut lacks) = (Vec::new(), Vec::new());
        let engines = places.iter().map(|(place, _)| place.engine()).collect();
        let (mut targets, run) =
            (Vec::new(), Run { targets: engines, capture: pipeline.capture, apply: pipeline.apply, purpose });
        for (index, ((place, choices), given)) in places.iter().zip(&pipeline.targets).enumerate() {
            match place {
                Place::Offline(dialect) => {
                    let schema = dialect.schemas().offline(choices.schema.as_deref());
                    let planner = TargetPlanner::new(&tables, &**dialect, schema, choices, &run)?;
                    planner.finish(given.url.clone(), None, &mut planned)?;
                }
                Place::Server(endpoint) => {
                    let mirrors = pipeline.joining.as_ref().is_some_and(|joining| joining.is_again);
                    let target = endpoint.target(
                        &TargetOptions {
                            joins: pipeline.joining.is_some(),
                            mirrors,
                            ..given.settings.target_options()
                        },
                        cancel,
                    )?;
                    let schema = target.default_schema();
                    let new_planner =
                        || TargetPlanner::new(&tables, target.dialect(), schema.as_deref(), choices, &run);
                    let opening = |error| in_context(error, "open", &endpoint.label());
                    let names = new_planner()?.names().to_vec();
                    let (mut existing, overlaps) =
                        (target.describe(&names).map_err(opening)?, touched.overlaps(index, &*target, &names));
                    let course = Course {
                        source: &home,
                        tables: &tables.tables,
                        identities: &identities,
                        target: &*target,
                        settings: &given.settings,
                    };
                    // Journals are read second, so that a table which a dying run has just put in place has its record.
                    let mut records =
                        if purpose == Purpose::Loading { course.earlier(&names).map_err(opening)? } else { Vec::new() };
                    // The rows of a table that a sync has taken on are its own, and so is any copy of them.
                    let replica = follows.then(|| target.replica(&home, false)).transpose().map_err(opening)?.flatten();
                    let state = replica.map(|mut replica| replica.read()).transpose().map_err(opening)?.flatten();
                    for (index, table) in tables.tables.iter().enumerate() {
                        if state
                            .as_ref()
                            .and_then(|state| state.member(&table.name))
                            .is_some_and(|own| own.target == names[index])
                        {
                            existing[index].iter_mut().for_each(|table| table.has_rows = false);
                            records[index] = None;
                        }
                    }
                    let planner = || {
                        let mut planner = new_planner()?;
                        overlaps.iter().for_each(|(table, reason)| planner.refuse_overlap(*table, reason));
                        Ok(planner)
                    };
                    course.plan(planner, &endpoint.label(), &existing, &records, &mut planned)?;
                    if let Some(plan) = planned.plan().targets.last().filter(|_| purpose == Purpose::Loading) {
                        lacks.extend(target.obstacles(&plan.tables, follows).map_err(opening)?);
                    }
                    earlier.push(records);
                    targets.push(target);
                }
            }
        }
        if follows {
            let obstacles = crate::sync::checks::obstacles(pipeline, &endpoint, &tables, cancel);
            lacks.extend(obstacles.map_err(|error| in_context(error, "read", &endpoint.label()))?);
        }
        lacks.into_iter().for_each(|obstacle| planned.object(&tables, obstacle));
        let heads = |((target, given), loads): ((&dyn Target, &crate::Target), &Vec<Load>)| {
            Course { source: &home, tables: &tables.tables, identities: &identities, target, settings: &given.settings }
                .heads(loads)
        };
        let heads = targets
            .iter()
            .map(Box::as_ref)
            .zip(&pipeline.targets)
            .zip(planned.approve().unwrap_or_default())
            .map(heads)
            .collect();
        let offline =
            places.into_iter().map(|(place, _)| if let Place::Offline(dialect) = place { Some(dialect) } else { None });
        Ok(Self { source, tables, targets, offline: offline.collect(), planned, heads, earlier, home, rejects })
    }
}

/// Each table's place, with the target that writes it, or `None` if the run reads it.
struct Touched(HashMap<String, Option<usize>>);

impl Touched {
    /// A query is taken to read the table that it is named after, if there is one.
    fn by_source(source: &mut dyn Source, tables: &SourceTables) -> Result<Self> {
        let mut places = Vec::from_iter(source.file());
        for table in &tables.tables {
            if table.query.is_none() || source.list()?.iter().any(|entry| entry.name == table.name) {
                places.push(source.place(&table.name));
            }
        }
        Ok(Self(places.into_iter().map(|place| (place, None)).collect()))
    }

    /// The tables that cannot be written, each with the reason.
    fn overlaps(&mut self, index: usize, target: &dyn Target, names: &[TableName]) -> Vec<(usize, &'static str)> {
        let mut overlaps = Vec::new();
        for (table, place) in names.iter().map(|name| target.place(name)).enumerate() {
            // A file inside a table's folder would become part of that table.
            if Path::new(&place).ancestors().any(|outer| self.0.get(&*outer.to_string_lossy()) == Some(&None)) {
                overlaps.push((table, "the target is the same table, or file, that the run reads"));
            } else if *self.0.entry(place).or_insert(Some(index)) != Some(index) {
                overlaps.push((table, "another target of the run is the same table"));
            }
        }
        overlaps
    }
}

/// Says where a failure happened. A wrong setting needs no such context.
pub(crate) fn in_context(error: Error, verb: &str, endpoint: &str) -> Error {
    if error.kind() == ErrorKind::Failed { error.context(format!("cannot {verb} {endpoint}")) } else { error }
}

fn read_catalog(source: &mut dyn Source, query: Option<&Query>, selection: &Selection) -> Result<SourceTables> {
    let (entries, described) = match query {
        Some(query) => {
            let name = TableName { schema: source.default_schema(), name: query.table.clone() };
            let table = source.describe_query(&query.sql, name.clone()).map_err(|error| error.context("the query"))?;
            (vec![Entry { name, kind: EntryKind::Table }], vec![table])
        }
        None => {
            let mut entries = source.list()?;
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            let described = source.describe(&selection.pick_tables(&entries)?)?;
            (entries, described)
        }
    };
    SourceTables::new(source.engine(), source.default_schema(), entries, described, selection)
}

/// The plan was made before the snapshot, and its types decide how bytes are read.
pub(crate) fn check_unchanged(source: &mut dyn Source, planned: &[Table]) -> Result<()> {
    let now = match planned {
        [Table { query: Some(query), name, .. }] => vec![source.describe_query(query, name.clone())?],
        _ => source.describe(&planned.iter().map(|table| table.name.clone()).collect::<Vec<_>>())?,
    };
    match now.iter().zip(planned).find(|(now, then)| now != then) {
        Some((table, _)) => {
            Err(Error::failed(format!("{} changed after it was planned", table.name))
                .with_help("run the command again"))
        }
        None => Ok(()),
    }
}
