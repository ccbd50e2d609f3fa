//! Reads the tables that a DDL script leaves behind, with no server.

mod alter;
mod catalog;
mod change;
mod client;
mod column;
mod create;
mod cursor;
mod default;
mod definition;
mod draft;
mod dropping;
mod dynamic;
mod expression;
mod fault;
mod objects;
mod options;
mod procedures;
mod resolve;
mod schemas;
mod statement;
#[cfg(test)]
pub(crate) mod tests;
mod token;
mod types;

use std::collections::HashMap;

use crate::dialect::Engine;
use crate::schema::{Entry, EntryKind, Table, TableName};
use crate::{Error, Result};
use catalog::Catalog;
use client::{Client, Unit};
use cursor::{Cursor, Origin, Variables};
pub use definition::Definition;
pub use expression::computed;
pub use fault::File;
use fault::{Fault, Parsed};
use statement::Scan;

/// The engines whose scripts can be read.
pub const DIALECTS: [Engine; 7] = [
    Engine::SqlServer,
    Engine::Oracle,
    Engine::Postgres,
    Engine::Mysql,
    Engine::Sybase,
    Engine::Snowflake,
    Engine::Sqlite,
];

/// For files that include files, and for SQL in strings.
const MAX_DEPTH: usize = 16;
const SHOWN_NOTES: usize = 20;

/// How a script's `BULK INSERT` says that a table's file is written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExportFormat {
    pub file: Option<String>,
    /// Each option's name in lower case, and its value.
    pub options: Vec<(String, String)>,
}

/// Given the name of the file that includes another and the path that it writes, gives that file if it is there.
pub type Includes<'a> = dyn FnMut(&str, &str) -> Result<Option<File>> + 'a;

/// Follows a script's files, in the order in which it is given them.
pub struct ScriptReader {
    catalog: Catalog,
    variables: Variables,
    files: Vec<File>,
}

/// What a script leaves behind.
#[derive(Debug)]
pub struct Script {
    pub default_schema: Option<String>,
    pub entries: Vec<Entry>,
    pub formats: HashMap<TableName, ExportFormat>,
    /// What the user should know about statements that were not followed.
    pub notes: Vec<String>,
    tables: HashMap<TableName, Parsed<Table>>,
    files: Vec<File>,
}

impl ScriptReader {
    pub fn new(engine: Engine) -> Result<Self> {
        if !DIALECTS.contains(&engine.family()) {
            let known = DIALECTS.map(Engine::name).join(", ");
            return Err(
                Error::usage(format!("{engine} has no DDL scripts")).with_help(format!("the dialects are {known}"))
            );
        }
        Ok(Self { catalog: Catalog::new(engine.family()), variables: Variables::default(), files: Vec::new() })
    }

    pub fn read(&mut self, file: File, includes: &mut Includes<'_>) -> Result<()> {
        // Each file of a folder is run by a client of its own.
        let path = self.catalog.path.clone();
        self.read_file(file, includes, 0)?;
        if self.catalog.engine == Engine::Postgres {
            self.catalog.path = path;
        }
        Ok(())
    }

    fn read_file(&mut self, file: File, includes: &mut Includes<'_>, depth: usize) -> Result<()> {
        let (engine, origin) = (self.catalog.engine, Origin::File { index: self.files.len(), text: &file.text });
        self.files.push(file.clone());
        self.read_dump_header(&file.text);
        let mut client = Client::new(without_undo(&file.text), engine, false);
        while let Some(unit) = client.next().map_err(|unclosed| never_closed(origin, unclosed).to_error(&self.files))? {
            match unit {
                Unit::Sql(tokens) => {
                    let cursor = Cursor { engine, tokens: &tokens, at: 0, origin, variables: &self.variables };
                    let read = follow(
                        Scan { catalog: &mut self.catalog, cursor, guarded: false, in_handler: false, in_block: false },
                        0,
                    );
                    read.and_then(|()| self.catalog.excess.clone().map_or(Ok(()), Err))
                        .map_err(|fault| fault.to_error(&self.files))?;
                }
                Unit::Variable { name, value } => {
                    let value = self.variables.expand(value.to_owned(), engine);
                    // Variables that hold each other could double at every line.
                    self.variables.0.insert(name.to_lowercase(), value.chars().take(1000).collect());
                }
                Unit::Include { line, .. } if depth == MAX_DEPTH => {
                    let fault =
                        origin.place(line).fault(format!("files include each other more than {MAX_DEPTH} deep"));
                    return Err(fault.to_error(&self.files));
                }
                Unit::Include { path, line } => {
                    match includes(&file.name, &self.variables.expand(path.to_owned(), engine))? {
                        Some(included) => self.read_file(included, includes, depth + 1)?,
                        None => self.catalog.note(
                            origin
                                .place(line)
                                .fault(format!("the file {path} is not there, so its tables are not planned")),
                        ),
                    }
                }
                Unit::Connect(database) if engine == Engine::Postgres => {
                    self.catalog.database = Some(database.to_owned())
                }
                Unit::Connect(user) => {
                    let user = self.variables.expand(user.to_owned(), engine).to_uppercase();
                    self.catalog.path =
                        Vec::from_iter(Some(user).filter(|user| !user.is_empty() && !user.contains(['&', '"'])));
                }
                Unit::Other => {}
            }
        }
        Ok(())
    }

    /// mysqldump names the database and the server only in its opening comment.
    fn read_dump_header(&mut self, text: &str) {
        let head = text[..text.floor_char_boundary(1000)].lines().filter(|_| self.catalog.engine == Engine::Mysql);
        for line in head {
            if let Some((_, database)) = line.strip_prefix("-- Host: ").and_then(|rest| rest.split_once("Database: ")) {
                self.catalog.path = Vec::from_iter(Some(database.trim().to_owned()).filter(|name| !name.is_empty()));
            }
            if let Some(version) = line.strip_prefix("-- Server version").filter(|rest| rest.contains("MariaDB")) {
                let mut numbers = version.trim().split('.').map_while(|number| number.parse().ok());
                self.catalog.is_mariadb = true;
                self.catalog.mariadb_version = numbers.next().zip(numbers.next());
            }
        }
    }

    pub fn finish(mut self) -> Script {
        let catalog = &mut self.catalog;
        catalog.alter_late();
        for (name, place) in std::mem::take(&mut catalog.history_tables) {
            if catalog.find(&catalog.tables, &name).is_none() {
                catalog.note(place.fault(format!("the server creates the history table {name}, so it is not planned")));
            }
        }
        for (name, place) in std::mem::take(&mut catalog.dropped) {
            if catalog.tables.find(&name).is_none() {
                catalog
                    .note(place.fault(format!("the table {name} is taken to be dropped here, so it is not planned")));
            }
        }
        let mut notes: Vec<String> =
            catalog.notes.iter().take(SHOWN_NOTES).map(|note| note.describe(&self.files)).collect();
        notes.extend(catalog.notes.len().checked_sub(SHOWN_NOTES + 1).map(|more| format!("and {} more", more + 1)));

        let live = catalog.tables.live();
        let entry = |index: &usize| Entry {
            name: catalog.tables.items[*index].0.clone(),
            kind: catalog.tables.items[*index].1.kind,
        };
        let entries: Vec<Entry> = live.iter().map(entry).collect();
        let named = |(name, format): &(TableName, ExportFormat)| {
            Some((catalog.tables.items[catalog.find(&catalog.tables, name)?].0.clone(), format.clone()))
        };
        let formats = catalog.formats.iter().filter_map(named).collect();
        let default_schema = default_schema(catalog.engine, &entries);
        let mut resolver = resolve::Resolver::new(catalog, default_schema.as_deref());
        let tables: HashMap<_, _> =
            live.iter().zip(&entries).map(|(index, entry)| (entry.name.clone(), resolver.table(*index))).collect();
        // The text is needed only to say where a fault is.
        let files = if tables.values().all(Result::is_ok) { Vec::new() } else { self.files };
        Script { default_schema, entries, formats, notes, tables, files }
    }
}

/// Some migration tools keep the statements that undo a file in that file, after a comment.
fn without_undo(text: &str) -> &str {
    let marks = ["\n-- migrate:down", "\n-- +goose Down", "\n-- +migrate Down", "\n--//@UNDO", "\n-- //@UNDO"];
    &text[..marks
        .iter()
        .filter_map(|mark| memchr::memmem::find(text.as_bytes(), mark.as_bytes()))
        .min()
        .unwrap_or(text.len())]
}

/// Where the login decides it, the one schema that every table is in is taken for the default.
fn default_schema(engine: Engine, entries: &[Entry]) -> Option<String> {
    let mut schemas = entries.iter().filter(|entry| entry.kind == EntryKind::Table).map(|entry| &entry.name.schema);
    let only = schemas.next().filter(|first| schemas.all(|schema| schema == *first));
    Catalog::usual_schema(engine).map(str::to_owned).or_else(|| only?.clone())
}

fn never_closed(origin: Origin<'_>, (rest, what): client::Unclosed<'_>) -> Fault {
    origin.place(rest).fault(format!("{what} starts here, and is never closed"))
}

/// Follows a unit's statements, and those in the strings that it runs.
fn follow(mut scan: Scan<'_, '_>, depth: usize) -> Parsed<()> {
    while let Some(inner) = scan.run()? {
        if depth == MAX_DEPTH {
            return Err(inner.place.fault(format!("strings of SQL nest more than {MAX_DEPTH} deep")));
        }
        let origin = Origin::Within(inner.place);
        let mut client = Client::new(&inner.sql, scan.cursor.engine, true);
        match client.next() {
            Ok(Some(Unit::Sql(tokens))) => {
                let cursor = Cursor { tokens: &tokens, at: 0, origin, ..scan.cursor };
                let in_block = cursor.engine == Engine::Postgres;
                follow(
                    Scan {
                        catalog: scan.catalog,
                        cursor,
                        guarded: scan.guarded,
                        in_handler: scan.in_handler,
                        in_block,
                    },
                    depth + 1,
                )?;
            }
            Ok(_) => {}
            // It may be in another language.
            Err(unclosed) => scan.catalog.note(never_closed(origin, unclosed)),
        }
    }
    Ok(())
}

/// Reads a piece of SQL that a statement holds as a string, or that was kept as text.
fn with_cursor<T>(sql: &str, outer: &Cursor<'_>, read: impl FnOnce(&mut Cursor<'_>) -> Parsed<T>) -> Parsed<T> {
    let origin = Origin::Within(outer.place());
    let unit = Client::new(sql, outer.engine, true).next().map_err(|unclosed| never_closed(origin, unclosed))?;
    let tokens = if let Some(Unit::Sql(tokens)) = unit { tokens } else { Vec::new() };
    read(&mut Cursor { tokens: &tokens, at: 0, origin, ..*outer })
}

impl Script {
    /// A table as the script leaves it, or the place in the script where it goes wrong.
    pub fn table(&self, name: &TableName) -> Result<Table> {
        match self.tables.get(name) {
            Some(Ok(table)) => Ok(table.clone()),
            Some(Err(fault)) => {
                let message = format!("table {name}: {}", fault.message);
                Err(Fault { message, ..*fault }.to_error(&self.files))
            }
            None => Err(Error::usage(format!("the script has no table {name}"))),
        }
    }

    /// Whether it has tables, and every one can be read.
    pub fn is_sound(&self) -> bool {
        let mut tables = self.entries.iter().filter(|entry| entry.kind == EntryKind::Table).peekable();
        tables.peek().is_some() && tables.all(|entry| self.tables.get(&entry.name).is_some_and(Result::is_ok))
    }
}
