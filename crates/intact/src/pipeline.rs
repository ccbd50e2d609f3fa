//! Everything that a run can be told, whether by flags, a pipeline file or code.

use std::collections::HashMap;
use std::time::Duration;

use intact_connectors::source::Consistency;
use intact_connectors::target::TargetOptions;
use intact_connectors::{Endpoint, Exports, TextFormat};
use intact_core::convert::Rule;
use intact_core::dialect::Engine;
use intact_core::drift::Drift;
use intact_core::plan::{Apply, Capture, Choices, Identity, IfExists, Mapping, Names, Selection};
use intact_core::selector::{Selector, split_assignment};
use intact_core::translator::FileSettings;
use intact_core::{Error, Result};

use crate::mapping::under;
use crate::{TableMapping, Translator};

const DEFAULT_MEMORY: u64 = 128 << 20;
const LEAST_MEMORY: u64 = 1_000_000;
const LEAST_PART: u64 = 1000;
const MOST_JOBS: usize = 256;
/// More by default would take a large share of a server's connections.
const MOST_DEFAULT_JOBS: usize = 8;

/// A source, its targets, and how to copy. It has no `Debug`, since URLs hold passwords.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Pipeline {
    /// The source's URL or path.
    pub source: String,
    /// Set when the source is a DDL script, or a folder of them, in this engine's SQL.
    pub dialect: Option<Engine>,
    /// The script's encoding, if that is not UTF-8 and it has no byte order mark.
    pub script_encoding: Option<String>,
    /// The folder with the exported files of the script's tables.
    pub data: Option<String>,
    /// How those files are written, or a source's CSV or JSON files.
    pub text_format: TextFormat,
    /// Table selectors, each with what differs for those tables' files. A later entry wins over an earlier one.
    pub table_formats: Vec<(String, TextFormat)>,
    /// A query to copy in place of tables.
    pub query: Option<Query>,
    /// The name that the source's one table goes by. A folder's files are then all one table.
    pub alias: Option<String>,
    /// Table selectors, each with a mapping of their columns. A later entry is laid over an earlier one.
    pub mappings: Vec<(String, TableMapping)>,
    /// Selectors of the columns that make up tables' keys, in order, in place of the source's.
    pub keys: Vec<String>,
    /// A Data Factory mapping, for every selected table.
    pub translator: Option<Translator>,
    /// Selectors of the tables to copy; all of them, if empty.
    pub tables: Vec<String>,
    /// Selectors of tables to leave out.
    pub skip_tables: Vec<String>,
    /// Selectors of columns to leave out.
    pub skip_columns: Vec<String>,
    /// Each gets every selected table.
    pub targets: Vec<Target>,
    /// Which moment of the source the copy shows.
    pub consistency: Consistency,
    /// How changes are found. `None` plans a one-off copy, and has a sync read the source's log.
    pub capture: Option<Capture>,
    /// How those changes are written.
    pub apply: Apply,
    /// For polling: selectors of the columns that rise with every write, one for each table.
    pub cursors: Vec<String>,
    /// From one round of polling or reconstruction to the next; by default 1 and 10 seconds. From a log to a landing
    /// zone, it is the time between files; by default 5 seconds.
    pub interval: Option<Duration>,
    /// How many tables or ranges are copied at once; by default one for each core, up to 8.
    pub jobs: Option<usize>,
    /// The bytes that rows in flight may take; by default 128 MiB.
    pub memory: Option<u64>,
    /// The bytes of a table that are committed together; by default a sixteenth of it, from 64 to 512 MiB.
    pub part_size: Option<u64>,
    /// How often in a row a copy tries again after a passing fault; by default 8.
    pub retries: Option<u32>,
    /// The folder in which a copy sets aside the rows that do not fit, in place of stopping at the first.
    pub rejects: Option<std::path::PathBuf>,
    /// The most rows that it sets aside, over all tables and targets; by default 10,000.
    pub max_rejects: Option<u64>,
    /// Set if this process does only its share of a copy or a verification.
    pub shard: Option<crate::Shard>,
    pub(crate) joining: Option<crate::sync::join::Joining>,
    /// How its file spelled the strings that read the environment, so that no variable's value is written out.
    pub(crate) spellings: HashMap<String, String>,
}

/// A query as the source.
#[derive(Clone, Debug)]
pub struct Query {
    /// In the source's dialect.
    pub sql: String,
    /// The name of the table that its rows become.
    pub table: String,
}

/// One place that the tables go to.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Target {
    /// Its URL or path; or `ENGINE[@VERSION]`, to plan without a server.
    pub url: String,
    /// Its types and names.
    pub settings: Settings,
}

/// What can differ by target. In each list, a later entry wins over an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// How types are chosen.
    pub mapping: Option<Mapping>,
    /// Whether a value that an accepted loss would change stops the run.
    pub strict: Option<bool>,
    /// How names are spelled.
    pub names: Option<Names>,
    /// The schema for every table.
    pub schema: Option<String>,
    /// The schema for Intact's own tables.
    pub state_schema: Option<String>,
    /// What to do with a table that has rows.
    pub if_exists: Option<IfExists>,
    /// What an identity column of an existing SQL Server table gets.
    pub identity: Option<Identity>,
    /// What happens to a table whose source has changed.
    pub drift: Option<Drift>,
    /// What new tables get beside their columns and key.
    pub with: Vec<crate::With>,
    /// Splits each table into files of about so many bytes.
    pub file_size: Option<u64>,
    /// How its CSV or JSON files are written. The culture and date formats are also for every cast from or to text.
    pub text_format: TextFormat,
    /// Column selectors, each with the format of its text, or the unit of its Unix time.
    pub formats: Vec<(String, String)>,
    /// Column selectors, each with the culture of its text.
    pub cultures: Vec<(String, String)>,
    /// Column selectors, each with a target type.
    pub casts: Vec<(String, String)>,
    /// Source types, each with a target type.
    pub cast_types: Vec<(String, String)>,
    /// Column selectors, each with a loss to accept.
    pub accepts: Vec<(String, Rule)>,
    /// Selectors of columns whose values are carried without their default, generator or expression.
    pub values_only: Vec<String>,
    /// Table selectors, each with a target name.
    pub table_names: Vec<(String, String)>,
    /// Column selectors, each with a target name.
    pub column_names: Vec<(String, String)>,
}

impl Pipeline {
    /// Copies every table, with the default settings.
    pub fn new(source: impl Into<String>, targets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let targets = targets.into_iter().map(|url| Target { url: url.into(), ..Target::default() }).collect();
        Self { source: source.into(), targets, ..Self::default() }
    }

    /// Lays settings for text files over those of the source if it has CSV; else of targets that do; else of the source.
    pub fn merge_text_format(&mut self, mut format: TextFormat) {
        let mut written = TextFormat::default();
        (written.compression, written.spreadsheet) = (format.compression.take(), format.spreadsheet.take());
        let engine = Endpoint::engine_of(&self.source).filter(|engine| self.dialect.is_none() && engine.is_text_file());
        let has_target = |is_alike: &dyn Fn(Engine) -> bool| {
            self.targets.iter().filter_map(|target| Endpoint::engine_of(&target.url)).any(is_alike)
        };
        let writes_csv =
            engine != Some(Engine::Csv) && self.dialect.is_none() && has_target(&|engine| engine == Engine::Csv);
        if writes_csv {
            (written.delimiter, written.row_terminator) = (format.delimiter.take(), format.row_terminator.take());
            (written.null, written.header, written.encoding) =
                (format.null.take(), format.header.take(), format.encoding.take());
        }
        if writes_csv || engine.is_none() {
            (written.culture, written.date_formats) = (format.culture.take(), std::mem::take(&mut format.date_formats));
        }
        self.text_format.merge(format);
        self.targets.iter_mut().for_each(|target| target.settings.text_format.merge(written.clone()));
    }

    /// `dataset` is what a translator says of the source's files.
    pub(crate) fn endpoint(&self, dataset: Option<&FileSettings>) -> Result<Endpoint> {
        // The one table of a source that is renamed is the one that any selector means.
        let table = |(table, format): &(String, TextFormat)| {
            Ok((Selector::table(if self.alias.is_some() { "*" } else { table })?, format.clone()))
        };
        let tables = self.table_formats.iter().map(table).collect::<Result<_>>()?;
        if let Some(engine) = Endpoint::engine_of(&self.source)
            .filter(|engine| engine.is_text_file() && self.dialect.is_none() && self.data.is_none())
        {
            let own = &self.text_format;
            if engine != Engine::Csv && (own.delimiter.is_some() || own.null.is_some() || own.header.is_some()) {
                return Err(Error::usage(
                    "a delimiter, a text for NULL and a header are for CSV, and the source is JSON",
                ));
            }
            return Endpoint::parse(&self.source, &under(dataset, own), tables);
        }
        let mut for_data = self.text_format.clone();
        // Without exported files, the script is the only text that an encoding can be meant for.
        let encoding = self.script_encoding.clone().or(for_data.encoding.take_if(|_| self.data.is_none()));
        let describes_data = for_data != TextFormat::default();
        match (self.dialect, &self.data) {
            (None, None) if encoding.is_none() && !describes_data => Endpoint::parse(&self.source, &for_data, tables),
            (None, _) => {
                Err(Error::usage("formats and encodings are for text files, and for a source that is a script")
                    .with_help(
                        "give csv:PATH as the source or a target; or give the script as the source, with its --dialect",
                    ))
            }
            (Some(_), None) if describes_data => {
                Err(Error::usage("the format of exported files is given, and their folder is not")
                    .with_help("name it with --data"))
            }
            (Some(dialect), folder) => {
                let exports = folder.as_ref().map(|folder| Exports { folder: folder.into(), format: for_data, tables });
                Endpoint::script(&self.source, dialect, encoding.as_deref(), exports)
            }
        }
    }

    pub(crate) fn selection(&self) -> Result<Selection> {
        if self.query.as_ref().is_some_and(|query| query.table.is_empty()) || self.alias.as_deref() == Some("") {
            return Err(Error::usage("the name for the table is empty"));
        }
        if self.query.is_some() && !(self.tables.is_empty() && self.skip_tables.is_empty()) {
            return Err(Error::usage("a query is copied alone, so tables cannot be chosen or skipped with it"));
        }
        let parse = |texts: &[String], parse: fn(&str) -> Result<Selector>| {
            texts.iter().map(|text| parse(text)).collect::<Result<_>>()
        };
        Ok(Selection {
            tables: parse(&self.tables, Selector::table)?,
            skip_tables: parse(&self.skip_tables, Selector::table)?,
            skip_columns: parse(&self.skip_columns, Selector::column)?,
        })
    }

    pub(crate) fn limits(&self) -> Result<Limits> {
        if let Some(bytes @ ..LEAST_PART) = self.part_size {
            return Err(Error::usage(format!("{bytes} bytes is too little for a part"))
                .with_help("give at least 1kB, with its unit"));
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_DEFAULT_JOBS);
        match (self.jobs.unwrap_or_else(cores), self.memory.unwrap_or(DEFAULT_MEMORY)) {
            (jobs @ 1..=MOST_JOBS, memory @ LEAST_MEMORY..) => Ok(Limits {
                jobs,
                memory: memory.try_into().unwrap_or(usize::MAX),
                is_memory_given: self.memory.is_some(),
                part_bytes: self.part_size,
            }),
            (1..=MOST_JOBS, memory) => Err(Error::usage(format!("{memory} bytes of memory is too little"))
                .with_help("give at least 1MB, with its unit")),
            (jobs, _) => Err(Error::usage(format!("jobs must be from 1 to {MOST_JOBS}, and is {jobs}"))),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub jobs: usize,
    pub memory: usize,
    /// The default does not stop a row that is too large for it.
    pub is_memory_given: bool,
    pub part_bytes: Option<u64>,
}

impl Limits {
    pub const ONE_JOB: Self = Self { jobs: 1, memory: usize::MAX, is_memory_given: false, part_bytes: None };
}

impl Settings {
    /// Lays `other` over these settings.
    pub fn merge(&mut self, other: Self) {
        self.mapping = other.mapping.or(self.mapping);
        self.strict = other.strict.or(self.strict);
        self.names = other.names.or(self.names);
        self.schema = other.schema.or(self.schema.take());
        self.state_schema = other.state_schema.or(self.state_schema.take());
        self.if_exists = other.if_exists.or(self.if_exists);
        self.identity = other.identity.or(self.identity);
        self.drift = other.drift.or(self.drift);
        self.file_size = other.file_size.or(self.file_size);
        self.text_format.merge(other.text_format);
        self.with.extend(other.with);
        self.formats.extend(other.formats);
        self.cultures.extend(other.cultures);
        self.casts.extend(other.casts);
        self.cast_types.extend(other.cast_types);
        self.accepts.extend(other.accepts);
        self.values_only.extend(other.values_only);
        self.table_names.extend(other.table_names);
        self.column_names.extend(other.column_names);
    }

    /// Splits a flag's `SELECTOR=VALUE`, where the selector may hold a `=` in double quotes.
    ///
    /// # Errors
    /// If there is no `=`.
    pub fn split(text: &str) -> Result<(String, String)> {
        let (selector, value) = split_assignment(text).ok_or_else(|| Error::usage("it needs an = and a value"))?;
        Ok((selector.to_owned(), value.to_owned()))
    }

    pub(crate) fn choices(&self) -> Result<Choices> {
        fn selected<T: Clone>(list: &[(String, T)], parse: fn(&str) -> Result<Selector>) -> Result<Vec<(Selector, T)>> {
            list.iter().map(|(text, value)| Ok((parse(text)?, value.clone()))).collect()
        }
        Ok(Choices {
            mapping: self.mapping.unwrap_or_default(),
            strict: self.strict.unwrap_or_default(),
            names: self.names.unwrap_or_default(),
            schema: self.schema.clone(),
            if_exists: self.if_exists.unwrap_or_default(),
            identity: self.identity.unwrap_or_default(),
            drift: self.drift.unwrap_or_default(),
            with: self.with.clone(),
            notation: self.text_format.notation()?,
            formats: selected(&self.formats, Selector::column)?,
            cultures: self
                .cultures
                .iter()
                .map(|(text, culture)| Ok((Selector::column(text)?, culture.parse()?)))
                .collect::<Result<_>>()?,
            casts: selected(&self.casts, Selector::column)?,
            cast_types: self.cast_types.clone(),
            accepts: selected(&self.accepts, Selector::column)?,
            values_only: self.values_only.iter().map(|text| Selector::column(text)).collect::<Result<_>>()?,
            table_names: selected(&self.table_names, Selector::table)?,
            column_names: selected(&self.column_names, Selector::column)?,
        })
    }

    pub(crate) fn target_options(&self) -> TargetOptions {
        let if_exists = self.if_exists.unwrap_or_default();
        TargetOptions {
            schema: self.schema.clone(),
            state_schema: self.state_schema.clone(),
            if_exists,
            file_size: self.file_size,
            ..TargetOptions::default()
        }
    }
}

/// Reads a size such as `64MB` or `1GiB`, in bytes.
///
/// # Errors
/// If the text is no size.
pub fn parse_size(text: &str) -> Result<u64> {
    let size: Result<bytesize::ByteSize, _> = text.trim().parse();
    size.map(|size| size.as_u64()).map_err(|_| Error::usage(format!("`{text}` is not a size such as 64MB or 1GiB")))
}

/// Reads a length of time such as `500ms`, `10s` or `5m`.
///
/// # Errors
/// If the text is none.
pub fn parse_interval(text: &str) -> Result<Duration> {
    let span = text.trim().parse::<jiff::SignedDuration>().ok().and_then(|span| span.try_into().ok());
    span.ok_or_else(|| Error::usage(format!("`{text}` is not a length of time such as 500ms, 10s or 5m")))
}
