//! A DDL script as a source, with its tables' rows in exported files.

mod files;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use intact_core::dialect::Engine;
use intact_core::schema::{Entry, EntryKind, Table, TableName};
use intact_core::script::{DIALECTS, Script};
use intact_core::{Error, Result};

use crate::Cancel;
use crate::Exports;
use crate::encoding::Encoding;
use crate::endpoint::{Connector, canonical};
use crate::export::{Export, ExportReader, Folder};
use crate::source::{Consistency, Grain, Reader, Source, Split};
use crate::target::{Target, TargetOptions};
use files::Files;

/// Up to this size, a script that fails is tried in the other dialects.
const MAX_RETRIED_BYTES: u64 = 8 << 20;

pub(crate) struct Location {
    pub path: PathBuf,
    pub dialect: Engine,
    pub encoding: Encoding,
    pub exports: Option<Exports>,
}

impl Location {
    /// The dialects in which every table can be read. SQLite takes almost anything, so it comes only alone.
    fn other_dialects(&self, cancel: &Cancel) -> Option<String> {
        let reads = |dialect: &Engine| {
            let mut files = Files::new(&self.path, self.encoding, cancel);
            *dialect != self.dialect.family() && files.read(*dialect).is_ok_and(|script| script.is_sound())
        };
        let mut others: Vec<Engine> = DIALECTS.into_iter().filter(reads).collect();
        others.retain(|dialect| *dialect != Engine::Sqlite);
        let flags: Vec<String> = others.iter().map(|dialect| format!("--dialect {dialect}")).collect();
        (!flags.is_empty())
            .then(|| format!("the dialect may be wrong: the script can be read with {}", flags.join(" or ")))
    }
}

impl Connector for Location {
    fn label(&self) -> String {
        self.path.display().to_string()
    }

    fn source(&self, cancel: &Cancel) -> Result<Box<dyn Source>> {
        let mut files = Files::new(&self.path, self.encoding, cancel);
        let script = files.read(self.dialect).and_then(|script| {
            let none = || {
                let notes: String = script.notes.iter().map(|note| format!("\n  {note}")).collect();
                Error::usage(format!("{} creates no tables{notes}", self.label()))
            };
            if script.entries.iter().any(|entry| entry.kind == EntryKind::Table) { Ok(script) } else { Err(none()) }
        });
        let is_doubtful = !script.as_ref().is_ok_and(Script::is_sound) && files.bytes <= MAX_RETRIED_BYTES;
        let doubt = is_doubtful.then(|| self.other_dialects(cancel)).flatten();
        let script = script.map_err(|error| doubt.iter().fold(error, Error::with_help))?;
        let folder = self.exports.as_ref().map(|exports| Folder::open(exports, &script, cancel)).transpose()?;
        let (engine, path, ill_formed) = (self.dialect, self.path.clone(), files.ill_formed);
        Ok(Box::new(ScriptSource { engine, path, script, doubt, ill_formed, folder, exports: HashMap::new() }))
    }

    fn target(&self, _options: &TargetOptions, _cancel: &Cancel) -> Result<Box<dyn Target>> {
        Err(Error::usage("a script is no target").with_help("`plan --format sql` prints one"))
    }
}

struct ScriptSource {
    engine: Engine,
    path: PathBuf,
    script: Script,
    /// Why the dialect may be the wrong one.
    doubt: Option<String>,
    ill_formed: Option<(String, String)>,
    folder: Option<Folder>,
    exports: HashMap<TableName, Export>,
}

impl ScriptSource {
    fn table(&self, name: &TableName) -> Result<Table> {
        let skip = "mend the script there, or leave the table out with --skip-table";
        let table = self.script.table(name).map_err(|error| {
            error.with_help(self.doubt.iter().fold(skip.to_owned(), |skip, doubt| format!("{doubt}\nor {skip}")))
        });
        match &self.ill_formed {
            Some((file, encoding)) if format!("{table:?}").contains(char::REPLACEMENT_CHARACTER) => {
                Err(Error::usage(format!("{file} is not {encoding}, which garbles the table {name}"))
                    .with_help("save it as UTF-8, or name its encoding, as in --script-encoding windows-1252"))
            }
            _ => table,
        }
    }
}

impl Source for ScriptSource {
    fn engine(&self) -> Engine {
        self.engine
    }

    fn default_schema(&self) -> Option<String> {
        self.script.default_schema.clone()
    }

    fn place(&self, table: &TableName) -> String {
        let file: &Path = self.exports.get(table).map_or(&self.path, |export| &export.path);
        if file.is_dir() { String::from("script") } else { canonical(file) }
    }

    fn has_files(&self) -> bool {
        true
    }

    fn notes(&self) -> Vec<String> {
        self.script.notes.clone()
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        Ok(self.script.entries.clone())
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        let mut tables = names.iter().map(|name| self.table(name)).collect::<Result<Vec<_>>>()?;
        if let Some(folder) = &self.folder {
            self.exports = folder.find(&tables, &self.script, self.engine)?;
            tables.iter_mut().for_each(|table| table.notes.extend(self.exports.get(&table.name).map(Export::describe)));
        }
        Ok(tables)
    }

    fn describe_query(&mut self, _query: &str, _name: TableName) -> Result<Table> {
        Err(Error::usage("a script has no server to run it"))
    }

    fn explain(&self, _consistency: Consistency) -> &'static str {
        if self.folder.is_some() {
            "each table from its exported file"
        } else {
            "the script alone, which has no rows to copy"
        }
    }

    fn begin(&mut self, tables: &[Table], _consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        if self.folder.is_none() {
            return Err(Error::usage("a script has no rows to copy").with_help(
                "name the folder of its exported files with --data, or create the tables empty with `intact prepare`",
            ));
        }
        tables
            .iter()
            .try_for_each(|table| self.exports.get(&table.name).map_or(Ok(()), |export| export.check(table)))?;
        let exports = Arc::new(self.exports.clone());
        Ok((0..most).map(|_| Box::new(ExportReader(exports.clone())) as Box<dyn Reader>).collect())
    }

    fn identity(&self, table: &Table) -> String {
        self.exports.get(&table.name).map(Export::identity).unwrap_or_default()
    }

    fn split(&mut self, _table: &Table, _grain: Grain) -> Result<Split> {
        Ok(Split::whole(None))
    }
}
