//! Reading: each file once for its columns and types, and once more for its rows.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use intact_core::dialect::Engine;
use intact_core::drift::Drift;
use intact_core::mapping::{Records, TableMap};
use intact_core::schema::{Entry, EntryKind, Role, Table, TableName};
use intact_core::selector::Selector;
use intact_core::{Error, Result};
use tempfile::NamedTempFile;

use super::csv::Csv;
use super::file::TextFile;
use super::json::{Json, Tree};
use super::scan::{Scan, Scanned, Slots};
use super::seen::{Seen, Spellings};
use super::{Format, Location, TextFormat, folder, section};
use crate::Cancel;
use crate::files::{self, Place, at};
use crate::journal::fingerprint;
use crate::source::{Consistency, Grain, Outlet, Part, Reader, Source, Split};

const STANDARD_INPUT: &str = "stdin";

pub(super) struct TextSource {
    engine: Engine,
    named: Place,
    format: TextFormat,
    formats: Vec<(Selector, TextFormat)>,
    /// Standard input or another pipe, which is read twice like any file.
    spooled: Option<NamedTempFile>,
    tables: BTreeMap<String, Place>,
    maps: HashMap<TableName, TableMap>,
    scanned: HashMap<TableName, Arc<Scanned>>,
    jobs: usize,
    cancel: Cancel,
}

/// It waits in a thread of its own, so that Ctrl-C does not wait for the end of the input.
fn spool(pipe: &Path, cancel: &Cancel) -> Result<NamedTempFile> {
    let no_room = |error| {
        Error::failed(format!("cannot keep standard input in a temporary file: {error}"))
            .with_help("name a folder that has room in TMPDIR")
    };
    let spooled = NamedTempFile::with_prefix("intact-").map_err(no_room)?;
    let mut file = spooled.reopen().map_err(no_room)?;
    let pipe = pipe.to_owned();
    cancel.await_thread(std::time::Duration::MAX, move || {
        let copied = match pipe == Path::new("-") {
            true => std::io::copy(&mut std::io::stdin().lock(), &mut file),
            false => std::io::copy(&mut std::fs::File::open(&pipe).map_err(at(&pipe))?, &mut file),
        };
        copied.map_err(no_room)
    })?;
    Ok(spooled)
}

impl TextSource {
    pub fn open(location: &Location, cancel: &Cancel) -> Result<Self> {
        let Location { engine, path, format, tables: formats } = location;
        let is_pipe = path == Path::new("-") || path.metadata().is_ok_and(|facts| !facts.is_file() && !facts.is_dir());
        let spooled = is_pipe.then(|| spool(path, cancel)).transpose()?;
        let named = Place::survey(path, cancel)?;
        let tables = match &spooled {
            Some(file) => [(STANDARD_INPUT.to_owned(), Place::local(file.path()))].into(),
            None => folder::tables(&named, *engine, false)?,
        };
        let (format, formats, cancel) = (format.clone(), formats.clone(), cancel.clone());
        Ok(Self {
            engine: *engine,
            named,
            format,
            formats,
            spooled,
            tables,
            maps: HashMap::new(),
            scanned: HashMap::new(),
            jobs: 1,
            cancel,
        })
    }

    fn format_of(&self, name: &TableName) -> Result<TextFormat> {
        let (mut format, names) =
            (self.format.clone(), Vec::from_iter(self.tables.keys().map(|name| TableName::new(None, name))));
        for (selector, own) in &self.formats {
            match selector.pick(names.iter(), |name| (*name, None)) {
                picked if picked.is_empty() => {
                    return Err(Error::usage(format!("`{selector}` matches no table of the source")));
                }
                picked if picked.contains(&name) => format.merge(own.clone()),
                _ => {}
            }
        }
        Ok(format)
    }

    fn scan(&self, name: &TableName) -> Result<Scanned> {
        let home = self.tables.get(&name.name).ok_or_else(|| Error::failed(format!("{name} is not in the folder")))?;
        let (given, map) = (self.format_of(name)?, self.maps.get(name).cloned().unwrap_or_default());
        if self.engine == Engine::Csv && given.header == Some(false) && !map.selects {
            return Err(Error::usage(format!("{name} has no header, so its columns need an explicit mapping"))
                .with_help("list them by ordinal under `map` in a pipeline file, or give a --translator"));
        }
        let mut spellings = Spellings::new(given.notation()?).map_err(Error::usage)?;
        let mut files = Vec::new();
        for path in folder::files(home, self.engine)? {
            let (format, mut file) = (given.for_file(&folder::uncompressed(&path).0)?, TextFile::new(path));
            let mut within = files::within(&self.named, &file.path);
            if self.spooled.is_some() {
                (file.shown, within) = ("standard input".to_owned(), STANDARD_INPUT.to_owned());
            }
            files.push((file, within, format));
        }
        let (mut scans, mut json, mut parts) = (Vec::new(), None, Vec::new());
        if self.engine == Engine::Csv {
            for (file, within, format) in &files {
                let (scan, sections) = section::scan(file, format, &spellings, self.jobs, &self.cancel)?;
                parts.extend(sections.into_iter().map(|section| (section, within.clone(), format.clone())));
                scans.push(scan);
            }
        } else {
            (scans, json) = self.scan_json(&files, &map, &mut spellings).map(|(scans, json)| (scans, Some(json)))?;
            parts.clone_from(&files);
        }
        let mut scanned = Scanned { table: Table::new(name.clone()), files, rows: 0, json };
        scanned.merge(scans, &spellings);
        scanned.files = parts;
        scanned.table.notes.extend(folder::notes(home, self.engine)?);
        if scanned.table.columns.is_empty() && self.engine == Engine::Csv {
            return Err(at(home)("it is empty, without even a header").with_help("export the table again"));
        }
        Ok(scanned)
    }

    fn scan_json(
        &self,
        files: &[(TextFile, String, Format)],
        map: &TableMap,
        spellings: &mut Spellings,
    ) -> Result<(Vec<Scan>, Slots)> {
        let (mut tree, mut found) = (Tree::new(map), Vec::new());
        for (file, _, format) in files {
            let mut json = Json::open(file, format, self.engine == Engine::Jsonl)?;
            found.push((json.scan(&mut tree, spellings, &self.cancel)?, json.dropped));
        }
        let own =
            tree.columns(|slot| found.iter().any(|((seen, _), _)| seen.get(slot).is_some_and(|seen| seen.values > 0)));
        let columns: Vec<&(String, usize)> = own.iter().chain(&tree.paths).collect();
        let scan = |((seen, rows), dropped): ((Vec<Seen>, u64), _)| {
            let columns =
                columns.iter().map(|(name, slot)| (name.clone(), seen.get(*slot).cloned().unwrap_or_default()));
            Scan { columns: columns.collect(), rows, lines: 0, note: None, empty_rows: None, dropped }
        };
        let mut scans: Vec<Scan> = found.into_iter().map(scan).collect();
        if let Some((each, first)) = map.records.each.as_ref().zip(scans.first_mut()).filter(|_| !tree.has_met_each) {
            first.note = Some(format!("no record has an array at {each}"));
        }
        let slots = columns.iter().map(|(name, slot)| ((name.clone(), slot % 2 == 1), *slot)).collect();
        Ok((scans, (tree, slots)))
    }
}

impl Source for TextSource {
    fn engine(&self) -> Engine {
        self.engine
    }

    fn default_schema(&self) -> Option<String> {
        None
    }

    fn place(&self, table: &TableName) -> String {
        self.tables.get(&table.name).map(Place::canonical).unwrap_or_default()
    }

    fn has_files(&self) -> bool {
        true
    }

    fn configure(&mut self, _drift: Drift, jobs: usize) {
        self.jobs = jobs;
    }

    fn take_as_one(&mut self) -> Result<()> {
        if self.spooled.is_none() {
            self.tables = folder::tables(&self.named, self.engine, true)?;
        }
        Ok(())
    }

    fn shape(&mut self, table: &TableName, map: &TableMap) -> bool {
        self.maps.insert(table.clone(), map.clone());
        self.engine != Engine::Csv || map.records == Records::default()
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        Ok(self.tables.keys().map(|name| Entry { name: TableName::new(None, name), kind: EntryKind::Table }).collect())
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for name in names {
            let scanned = self.scanned.get(name).cloned().map_or_else(|| self.scan(name).map(Arc::new), Ok)?;
            tables.push(scanned.table.clone());
            self.scanned.insert(name.clone(), scanned);
        }
        Ok(tables)
    }

    fn describe_query(&mut self, _query: &str, _name: TableName) -> Result<Table> {
        Err(Error::usage("a file cannot run a query").with_help("choose with --table and --skip-column"))
    }

    fn explain(&self, _consistency: Consistency) -> &'static str {
        "each file is read whole for its types, and again for its rows; one that changes meanwhile stops the run"
    }

    fn begin(&mut self, _tables: &[Table], _consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let reader = |_| {
            Box::new(TextReader { tables: self.scanned.clone(), is_lines: self.engine == Engine::Jsonl })
                as Box<dyn Reader>
        };
        Ok((0..most).map(reader).collect())
    }

    fn split(&mut self, table: &Table, grain: Grain) -> Result<Split> {
        let Some(Scanned { files, rows, .. }) = self.scanned.get(&table.name).map(|scanned| &**scanned) else {
            return Ok(Split::whole(None));
        };
        let size = |file: &TextFile| {
            file.section.as_ref().map(|it| it.bytes.end - it.bytes.start).or(file.stamp.map(|it| it.0))
        };
        let bytes = files.iter().filter_map(|(file, ..)| size(file)).sum();
        let starts: Vec<_> = files.iter().map(|(file, ..)| file.section.as_ref().map(|it| it.bytes.start)).collect();
        Ok(Split::evenly(0, files.len() as i128, grain.parts(bytes), Some(*rows)).resting_on(fingerprint(&starts)))
    }

    fn identity(&self, table: &Table) -> String {
        let files = self.scanned.get(&table.name).into_iter().flat_map(|scanned| &scanned.files);
        let mut files: Vec<_> =
            files.map(|(file, within, format)| (within, files::spelled(file.stamp), format.spelled())).collect();
        files.dedup();
        fingerprint(&files)
    }

    fn can_reopen(&self) -> bool {
        self.spooled.is_none()
    }
}

struct TextReader {
    tables: HashMap<TableName, Arc<Scanned>>,
    is_lines: bool,
}

impl Reader for TextReader {
    fn read(&mut self, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        let scanned = self.tables.get(&table.name).ok_or_else(|| Error::failed("the table is not in this run"))?;
        let mut json = scanned.json.as_ref().map(|(tree, slots)| {
            let mut places = vec![Vec::new(); tree.slots()];
            for (place, column) in table.columns.iter().enumerate() {
                slots
                    .get(&(column.name.clone(), column.traits.role == Role::Path))
                    .into_iter()
                    .for_each(|slot| places[*slot].push(place));
            }
            (tree.clone(), places)
        });
        for (file, within, format) in part.of(&scanned.files)? {
            // The plan's checks rest on what the first reading saw.
            let check = || (file.path.stamp() == file.stamp).then_some(()).ok_or_else(|| files::changed(&file.path));
            check()?;
            out.start_file(within)?;
            let read = match &mut json {
                Some((tree, places)) => Json::open(file, format, self.is_lines)?.read(tree, places, out),
                None => Csv::open(file, format)?.read(table, out),
            };
            check().and(read)?;
        }
        Ok(())
    }
}
