//! Which file holds each table's rows.

use std::collections::HashMap;

use intact_core::dialect::Engine;
use intact_core::schema::{Table, TableName};
use intact_core::script::Script;
use intact_core::{Error, Result};

use super::Export;
use crate::files::{Place, within};
use crate::{Cancel, Exports, TextFormat};

const EXTENSIONS: [&str; 6] = ["csv", "tsv", "bcp", "dat", "txt", "out"];
const SHOWN_TABLES: usize = 12;

pub(crate) struct Folder {
    exports: Exports,
    place: Place,
    /// By the name in lower case, without its extension, and with a dot after any subfolder's name.
    files: HashMap<String, Vec<Place>>,
    /// What the pipeline says of single tables.
    own: HashMap<TableName, TextFormat>,
    /// How many of the script's tables have each name, in lower case.
    uses: HashMap<String, usize>,
}

impl Folder {
    pub fn open(exports: &Exports, script: &Script, cancel: &Cancel) -> Result<Self> {
        let place = Place::survey(&exports.folder, cancel)?;
        if !place.is_dir() {
            return Err(Error::usage(format!("{} is not a folder", exports.folder.display()))
                .with_help("--data names the folder that holds the exported files"));
        }
        let mut files: HashMap<_, Vec<_>> = HashMap::new();
        let mut paths = Vec::new();
        for child in place.children()? {
            paths.extend(if child.is_dir() { child.children()? } else { vec![child] });
        }
        paths.sort_by(|a, b| (**a).cmp(b));
        for path in paths {
            let name = within(&place, &path).to_lowercase().replace('/', ".");
            if let Some((stem, _)) =
                name.rsplit_once('.').filter(|(_, extension)| EXTENSIONS.contains(extension) && path.is_file())
            {
                files.entry(stem.to_owned()).or_default().push(path);
            }
        }
        let mut own: HashMap<_, TextFormat> = HashMap::new();
        for (selector, format) in &exports.tables {
            let picked = selector.pick(script.entries.iter().map(|entry| &entry.name), |name| (*name, None));
            if picked.is_empty() {
                return Err(Error::usage(format!("`{selector}` matches no table of the source")));
            }
            picked.into_iter().for_each(|name| own.entry(name.clone()).or_default().merge(format.clone()));
        }
        let mut uses = HashMap::new();
        script.entries.iter().for_each(|entry| *uses.entry(entry.name.name.to_lowercase()).or_default() += 1);
        Ok(Self { exports: exports.clone(), place, files, own, uses })
    }

    /// Every table must have a file, and no file may stand for two.
    pub fn find(&self, tables: &[Table], script: &Script, engine: Engine) -> Result<HashMap<TableName, Export>> {
        let (mut found, mut missing, mut holders) = (HashMap::new(), Vec::new(), HashMap::new());
        for table in tables {
            let mut given = self.exports.format.clone();
            given.merge(self.own.get(&table.name).cloned().unwrap_or_default());
            let statement = script.formats.get(&table.name).filter(|_| given.format.is_none());
            let mut format = statement
                .map(TextFormat::of_bulk_insert)
                .transpose()
                .map_err(|option| {
                    Error::usage(format!("the script loads {} with {option}, which Intact does not follow", table.name))
                        .with_help("say how the file is written, starting with --data-format")
                })?
                .unwrap_or_default();
            format.merge(given);
            if !format.notation()?.is_empty() || format.empty_rows.is_some() {
                return Err(Error::usage(
                    "a script's exported files take no culture, date format or choice of empty rows",
                )
                .with_help("create the tables with `intact prepare`, then copy from csv:FOLDER"));
            }
            let named = format.file.as_ref().map(|file| self.place.join(file));
            let Some(path) = named.clone().map_or_else(|| self.file_of(&table.name, script), |path| Ok(Some(path)))?
            else {
                missing.push(table.name.to_string());
                continue;
            };
            if !path.is_file() {
                return Err(Error::usage(format!(
                    "{}, the file of the table {}, is not there",
                    path.display(),
                    table.name
                )));
            }
            if let Some(other) = holders.insert(path.to_path_buf(), &table.name).filter(|_| named.is_none()) {
                return Err(ambiguous(format!(
                    "{} could hold the rows of {other} or of {}",
                    path.display(),
                    table.name
                )));
            }
            let export =
                Export { format: format.settle(&path)?, path, declared: table.clone(), engine: engine.family() };
            found.insert(table.name.clone(), export);
        }
        if missing.is_empty() {
            return Ok(found);
        }
        let more = missing
            .len()
            .checked_sub(SHOWN_TABLES + 1)
            .map(|more| format!(", and {} more", more + 1))
            .unwrap_or_default();
        missing.truncate(SHOWN_TABLES);
        Err(Error::usage(format!("{} has no file for {}{more}", self.exports.folder.display(), missing.join(", ")))
            .with_help(
                "a table's file is TABLE.csv or SCHEMA.TABLE.csv, or the same with .tsv, .bcp, .dat, .txt or .out;\n\
             choose the tables that have one with --table, or leave the others out with --skip-table",
            ))
    }

    fn file_of(&self, table: &TableName, script: &Script) -> Result<Option<Place>> {
        let qualified =
            table.schema.iter().flat_map(|schema| [".", "_"].map(|mark| format!("{schema}{mark}{}", table.name)));
        let qualified = qualified.filter(|stem| !self.uses.contains_key(&stem.to_lowercase()));
        // The script's own path is for another machine, and may start with a variable.
        let loaded = script
            .formats
            .get(table)
            .and_then(|format| format.file.as_deref()?.rsplit(['/', '\\', ')']).next()?.rsplit_once('.'));
        let is_plain = table.schema == script.default_schema || self.uses.get(&table.name.to_lowercase()) == Some(&1);
        let mut stems =
            qualified.chain(is_plain.then(|| table.name.clone())).chain(loaded.map(|(stem, _)| stem.to_owned()));
        let Some((stem, paths)) =
            stems.find_map(|stem| self.files.get(&stem.to_lowercase()).map(|paths| (stem, paths)))
        else {
            return Ok(None);
        };
        let exact: Vec<&Place> =
            paths.iter().filter(|path| path.file_stem().is_some_and(|own| *own == *stem)).collect();
        match (exact.as_slice(), paths.as_slice()) {
            ([path], _) => Ok(Some((*path).clone())),
            (_, [first, second, ..]) => Err(ambiguous(format!(
                "both {} and {} could hold the rows of {table}",
                first.display(),
                second.display()
            ))),
            _ => Ok(paths.first().cloned()),
        }
    }
}

fn ambiguous(message: String) -> Error {
    Error::usage(message).with_help("rename a file, or name the table's own in a pipeline file")
}
