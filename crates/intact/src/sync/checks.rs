//! What the plan says of following a live source.

use intact_connectors::follow::{Cursors, Log};
use intact_connectors::{Cancel, Endpoint};
use intact_core::dialect::Engine;
use intact_core::domain::{Domain, TemporalKind};
use intact_core::plan::{Capture, Mend, Obstacle, SourceTables};
use intact_core::schema::{Column, Table};
use intact_core::selector::Selector;
use intact_core::{Error, Result};

use crate::{Pipeline, TableMapping};

const BLIND: &str = "polling sees no deletes and no key that a row has left, no version that is overwritten between two \
    rounds, and no write that leaves its cursor as it was or sets it below an earlier write's";

/// How a table's latest rows are found.
#[derive(Clone, Copy)]
pub(super) enum Cursor<'a> {
    Column(&'a Column),
    Tracked,
    Missing,
}

impl<'a> Cursor<'a> {
    pub fn column(self) -> Option<&'a Column> {
        if let Self::Column(column) = self { Some(column) } else { None }
    }
}

/// For each table: the column that is named, or else the engine's tracking, or else its `rowversion`.
pub(super) fn cursors<'a>(
    pipeline: &Pipeline,
    source: &'a SourceTables,
    server: &mut dyn Cursors,
) -> Result<Vec<Cursor<'a>>> {
    let mut named = vec![None; source.described.len()];
    for selector in &pipeline.cursors {
        source
            .matching_columns(&Selector::column(selector)?)?
            .into_iter()
            .for_each(|(table, name)| named[table] = Some(name));
    }
    let cursor = |(table, name): (&'a Table, Option<&str>)| {
        let is_meant = |column: &&Column| name.map_or(column.ty.name == "rowversion", |name| column.name == name);
        let column = table.columns.iter().find(is_meant).map_or(Cursor::Missing, Cursor::Column);
        Ok(if name.is_none() && server.tracks(table)? { Cursor::Tracked } else { column })
    };
    source.described.iter().zip(named).map(cursor).collect()
}

fn of_cursor(index: usize, cursor: &Column, server: &dyn Cursors) -> Option<Obstacle> {
    let Column { name, ty, .. } = cursor;
    match ty.domain.claimed() {
        Domain::Temporal(own) if own.kind == TemporalKind::Timestamp => Some(Obstacle::note(
            Some(index),
            format!("its cursor, {name}, has no time zone, so writes are missed if its clock is ever put back"),
        )),
        Domain::Temporal(own) if own.kind != TemporalKind::Time => None,
        Domain::Int(_) | Domain::Zoned(_) => None,
        Domain::Decimal(own) if !own.money => None,
        _ if ty.name == "rowversion" || server.takes_any_type() => None,
        _ => {
            let reason =
                format!("{name} is {}, and a cursor is a whole or decimal number, a date or a timestamp", ty.name);
            Some(Obstacle::of_table(index, "no-cursor", reason, Mend::Cursor))
        }
    }
}

fn of_polling(
    pipeline: &Pipeline,
    endpoint: &Endpoint,
    source: &SourceTables,
    cancel: &Cancel,
) -> Result<Vec<Obstacle>> {
    let Some(mut server) = endpoint.cursors(cancel)? else {
        return Ok(vec![Obstacle::of_source("no-cursor", "only a database can be polled", Mend::Reconstruct)]);
    };
    let cursors = cursors(pipeline, source, &mut *server)?;
    let polled = source.tables.iter().zip(cursors.iter().map(|cursor| cursor.column()));
    let mut found = if cursors.iter().any(|cursor| matches!(cursor, Cursor::Missing)) {
        Vec::new()
    } else {
        server.obstacles(&Vec::from_iter(polled))?
    };
    found.extend(cursors.iter().any(|cursor| cursor.column().is_some()).then(|| Obstacle::note(None, BLIND)));
    found.extend(cursors.into_iter().enumerate().filter_map(|(index, cursor)| match cursor {
        Cursor::Column(column) => of_cursor(index, column, &*server),
        Cursor::Tracked => Some(Obstacle::note(Some(index), "Change Tracking gives only each row's latest version")),
        Cursor::Missing => {
            Some(Obstacle::of_table(index, "no-cursor", "it has no cursor", Mend::Cursor).or(Mend::Reconstruct))
        }
    }));
    Ok(found)
}

pub(super) fn open_log(pipeline: &Pipeline, source: &Endpoint, cancel: &Cancel) -> Result<Option<Box<dyn Log>>> {
    let mut log = source.log(cancel)?;
    if pipeline.targets.iter().filter_map(|target| Endpoint::engine_of(&target.url)).any(Engine::is_one_way) {
        log.iter_mut().for_each(|log| log.give_whole_rows());
    }
    Ok(log)
}

/// A script has no server to ask, so its plan is about types alone.
pub(crate) fn obstacles(
    pipeline: &Pipeline,
    endpoint: &Endpoint,
    source: &SourceTables,
    cancel: &Cancel,
) -> Result<Vec<Obstacle>> {
    let maps = |own: &TableMapping| !(own.map.is_empty() && own.add.is_empty());
    let is_reshaped = pipeline.query.is_some()
        || pipeline.alias.is_some()
        || pipeline.translator.is_some()
        || pipeline.mappings.iter().any(|(_, mapping)| maps(mapping));
    let mut found = match pipeline.capture {
        Some(capture) if capture != Capture::Polling && !pipeline.cursors.is_empty() => {
            return Err(Error::usage("a cursor is for polling").with_help("add --capture polling"));
        }
        None | Some(Capture::DirectLog) => return Ok(Vec::new()),
        _ if pipeline.dialect.is_some() => return Ok(Vec::new()),
        Some(Capture::Reconstruction) => Vec::new(),
        _ if is_reshaped => {
            let reason = "a query, --as or a column mapping can be followed only by comparing rows";
            return Ok(vec![Obstacle::of_source("not-logged", reason, Mend::Reconstruct)]);
        }
        Some(Capture::Polling) => of_polling(pipeline, endpoint, source, cancel)?,
        Some(_) => {
            let no_log = || {
                Obstacle::of_source(
                    "not-logged",
                    format!("{} keeps no log of changes", source.engine),
                    Mend::Reconstruct,
                )
            };
            return open_log(pipeline, endpoint, cancel)?
                .map_or_else(|| Ok(vec![no_log()]), |mut log| log.obstacles(&source.tables));
        }
    };
    let keyless = source.tables.iter().enumerate().filter(|(_, table)| table.key.is_empty());
    found.extend(keyless.map(|(index, _)| {
        Obstacle::of_table(index, "no-key", "it has no key by which to find a changed row", Mend::Key)
    }));
    Ok(found)
}
