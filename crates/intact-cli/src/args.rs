//! The flags that describe a run, and the pipeline that they stand for.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use intact::{
    Apply, Capture, Compression, Consistency, DataFormat, Drift, EmptyRows, Engine, Error, Identity, IfExists, Mapping,
    Names, Pipeline, Query, Result, Rule, Settings, TableMapping, TextFormat, Translator,
};

pub const DEFAULT_FILE: &str = "intact.toml";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For a terminal
    Text,
    /// For scripts
    Json,
    /// For `plan` and `verify`: one page, which can be mailed
    Html,
    /// For `plan`: the DDL, with each finding as a comment
    Sql,
    /// For `plan`: the JSON Schema of each table's messages
    JsonSchema,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    /// An object on each line
    Json,
}

#[derive(Args)]
pub struct Options {
    /// postgres://USER@HOST/DATABASE, or the same with mysql, sqlserver, oracle, sybase or snowflake; sqlite:FILE;
    /// parquet:PATH, csv:PATH, json:PATH or jsonl:PATH (- is standard input); or a script with --dialect. A password
    /// goes after USER: or, better, in the engine's own variable, such as PGPASSWORD or MYSQL_PWD
    #[arg(requires = "target", conflicts_with = "file")]
    source: Option<String>,
    /// One or more, of the same forms, or kafka://HOST:PORT, pubsub://PROJECT or fabric-mirror:PATH; for `plan` and
    /// `init` also ENGINE[@VERSION], with no server
    target: Vec<String>,
    /// A pipeline file in place of SOURCE and TARGET; flags win over it [default: intact.toml]
    #[arg(long, short, value_name = "FILE")]
    file: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,

    /// Try the checks and losses on the real values
    #[arg(long, help_heading = "Proof")]
    pub scan: bool,
    /// Verify afterwards
    #[arg(long, help_heading = "Proof")]
    pub verify: bool,
    /// Put right the rows that differ
    #[arg(long, help_heading = "Proof")]
    pub repair: bool,
    /// The most differing rows to list for each table [default: 100]
    #[arg(long, value_name = "N", help_heading = "Proof")]
    pub limit: Option<usize>,
    /// Put rows' keys and values in the page of --format html
    #[arg(long, help_heading = "Proof")]
    pub show_values: bool,

    /// Set aside the rows that do not fit, or that a target turns down, and go on
    #[arg(long, value_name = "FOLDER", help_heading = "Faults")]
    rejects: Option<PathBuf>,
    /// Stop once more rows than this would be set aside [default: 10000]
    #[arg(long, value_name = "N", help_heading = "Faults")]
    max_rejects: Option<u64>,
    /// Try again so many times in a row after a passing fault, such as a lost connection [default: 8; no limit for a
    /// sync without --once]
    #[arg(long, value_name = "N", help_heading = "Faults")]
    retries: Option<u32>,
    /// How much of a table is committed at a time [default: a sixteenth, from 64MiB to 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = intact::parse_size, help_heading = "Faults")]
    part_size: Option<u64>,
    /// Show what would be removed, and remove nothing
    #[arg(long, help_heading = "Faults")]
    pub dry_run: bool,

    /// Copy only these tables: TABLE or SCHEMA.TABLE, with * and ?
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    table: Vec<String>,
    /// Leave these tables out
    #[arg(long, value_name = "GLOB", help_heading = "Selection")]
    skip_table: Vec<String>,
    /// Leave these columns out
    #[arg(long, value_name = "TABLE.COLUMN", help_heading = "Selection")]
    skip_column: Vec<String>,
    /// Copy a query's rows in place of tables
    #[arg(long, value_name = "SQL", requires = "as_table", allow_hyphen_values = true, help_heading = "Selection")]
    query: Option<String>,
    /// The table that the rows of a query, of one table, or of all of a folder's files become
    #[arg(long = "as", value_name = "TABLE", help_heading = "Selection")]
    as_table: Option<String>,

    /// The engine whose SQL the source is in, when that is a DDL script or a folder of them
    #[arg(long, value_name = "ENGINE", help_heading = "Scripts")]
    dialect: Option<Engine>,
    /// The script's encoding, if it has no byte order mark [default: utf-8]
    #[arg(long, value_name = "NAME", help_heading = "Scripts")]
    script_encoding: Option<String>,
    /// The folder with an exported file for each of the script's tables
    #[arg(long, value_name = "FOLDER", help_heading = "Scripts")]
    data: Option<String>,
    /// The kind of those files [default: csv if they have a header, and otherwise bcp]
    #[arg(long, value_name = "csv|bcp", help_heading = "Scripts")]
    data_format: Option<DataFormat>,

    /// The files' encoding or code page, if they have no byte order mark [default: utf-8]
    #[arg(long, value_name = "NAME", help_heading = "Text files")]
    encoding: Option<String>,
    /// What stands between fields [default: a comma in CSV, and \t in .tsv and bcp]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Text files")]
    delimiter: Option<String>,
    /// What ends a row of a bcp file, or of CSV that is written [default: \n]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Text files")]
    row_terminator: Option<String>,
    /// The text that stands for NULL [default: an empty field]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Text files")]
    null: Option<String>,
    /// The files have no header
    #[arg(long, help_heading = "Text files")]
    no_header: bool,
    /// They have one, though a translator maps them by ordinal
    #[arg(long, conflicts_with = "no_header", help_heading = "Text files")]
    header: bool,
    /// Leave out so many lines at the start of each file
    #[arg(long, value_name = "N", help_heading = "Text files")]
    skip_lines: Option<u64>,
    /// The mark that may stand before a quote within quotes, such as \\
    #[arg(long, value_name = "MARK", help_heading = "Text files")]
    escape: Option<char>,
    /// Whether a row with nothing in it is left out, or is a row of NULLs
    #[arg(long, value_name = "skip|keep", help_heading = "Text files")]
    empty_rows: Option<EmptyRows>,
    /// How numbers and dates are written, as in de-DE
    #[arg(long, value_name = "NAME", help_heading = "Text files")]
    culture: Option<String>,
    /// How dates are written, as in dd/MM/yyyy; repeatable
    #[arg(long, value_name = "FORMAT", help_heading = "Text files")]
    date_format: Vec<String>,
    /// Compress the files that are written to a folder
    #[arg(long, value_name = "gzip|zstd", help_heading = "Text files")]
    compression: Option<Compression>,
    /// Write CSV that a spreadsheet can open safely: text that it would run gets a ' before it
    #[arg(long, help_heading = "Text files")]
    spreadsheet: bool,

    /// Make these columns the key, in this order; repeatable
    #[arg(long, value_name = "TABLE.COLUMN", help_heading = "Mapping")]
    key: Vec<String>,
    /// Make a column of each member of a JSON record's inner objects
    #[arg(long, help_heading = "Mapping")]
    flatten: bool,
    /// Make a row of each element of this array in a JSON record
    #[arg(long, value_name = "PATH", help_heading = "Mapping")]
    each: Option<String>,
    /// Follow a Data Factory translator, activity, pipeline or ARM template
    #[arg(long, value_name = "FILE", help_heading = "Mapping")]
    translator: Option<PathBuf>,
    /// Its copy activity, if it has several
    #[arg(long, value_name = "NAME", help_heading = "Mapping")]
    activity: Option<String>,
    /// One of its datasets; repeatable, with the source's first
    #[arg(long, value_name = "FILE", help_heading = "Mapping")]
    dataset: Vec<PathBuf>,
    /// A value for one of its parameters or expressions; @FILE reads it from a file
    #[arg(long, value_name = "NAME=VALUE", value_parser = Settings::split, help_heading = "Mapping")]
    param: Vec<(String, String)>,

    /// How target types are chosen [default: exact]
    #[arg(long, value_name = "exact|general|classic", help_heading = "Types")]
    mapping: Option<Mapping>,
    /// Choose a column's target type; values are checked against it
    #[arg(long, value_name = "TABLE.COLUMN=TYPE", value_parser = Settings::split, help_heading = "Types")]
    cast: Vec<(String, String)>,
    /// How a column's values are written as text, or the unit of its Unix time
    #[arg(long, value_name = "TABLE.COLUMN=FORMAT", value_parser = Settings::split, help_heading = "Types")]
    cast_format: Vec<(String, String)>,
    /// The culture of a column's text
    #[arg(long, value_name = "TABLE.COLUMN=NAME", value_parser = Settings::split, help_heading = "Types")]
    cast_culture: Vec<(String, String)>,
    /// Choose the target type for a source type
    #[arg(long, value_name = "FROM=TO", value_parser = Settings::split, help_heading = "Types")]
    cast_type: Vec<(String, String)>,
    /// Accept a loss, and count it: round, utc, truncate, null or replace
    #[arg(long, value_name = "TABLE.COLUMN=RULE", value_parser = accepted, help_heading = "Types")]
    accept: Vec<(String, Rule)>,
    /// Carry a column's values without its default, generator or expression
    #[arg(long, value_name = "TABLE.COLUMN", help_heading = "Types")]
    values_only: Vec<String>,
    /// Stop at any value that a loss would change
    #[arg(long, help_heading = "Types")]
    strict: bool,

    /// How target names are spelled [default: keep]
    #[arg(long, value_name = "keep|lower|snake", help_heading = "Target")]
    names: Option<Names>,
    /// The schema for every table, or the database on MySQL
    #[arg(long, value_name = "NAME", help_heading = "Target")]
    target_schema: Option<String>,
    /// Where the _intact_* tables live [default: the target schema]
    #[arg(long, value_name = "NAME", help_heading = "Target")]
    state_schema: Option<String>,
    /// For a table that has rows: stop, add to them, swap them once the new ones are whole, or merge by key
    /// [default: stop]
    #[arg(long, value_name = "stop|append|replace|upsert", help_heading = "Target")]
    if_exists: Option<IfExists>,
    /// What to do with a table whose source has changed, or whose files disagree [default: stop]
    #[arg(long, value_name = "stop|widen|rank", help_heading = "Target")]
    drift: Option<Drift>,
    /// Write each table as a folder of Parquet, CSV or JSON files of about this size
    #[arg(long, value_name = "SIZE", value_parser = intact::parse_size, help_heading = "Target")]
    file_size: Option<u64>,
    /// What an identity column of an existing SQL Server table gets [default: keep]
    #[arg(long, value_name = "keep|server", help_heading = "Target")]
    identity: Option<Identity>,
    /// Give new tables these too: indexes, foreign-keys, identity, defaults, or all
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Target")]
    with: Vec<intact::With>,

    /// How changes are found: by a rising column, in the engine's own log, or by comparing rows; direct-log can only be
    /// planned [default for `sync`: native-cdc]
    #[arg(long, value_name = "polling|native-cdc|direct-log|reconstruction", help_heading = "Changes")]
    pub capture: Option<Capture>,
    /// Write each change in order, or only the last for each key [default: ordered]
    #[arg(long, value_name = "ordered|collapse", help_heading = "Changes")]
    apply: Option<Apply>,
    /// For polling: the column that rises with every write to its table; repeatable
    #[arg(long, value_name = "TABLE.COLUMN", help_heading = "Changes")]
    cursor: Vec<String>,
    /// From one round to the next [default: 1s for polling, 10s for reconstruction, 5s from a log to a landing zone]
    #[arg(long, value_name = "TIME", value_parser = intact::parse_interval, help_heading = "Changes")]
    interval: Option<Duration>,
    /// Catch up and exit
    #[arg(long, help_heading = "Changes")]
    pub once: bool,
    /// With --once: move the targets' identity columns past the source's numbers
    #[arg(long, requires = "once", help_heading = "Changes")]
    pub sequences: bool,
    /// How to write its log [default: text]
    #[arg(long, value_enum, help_heading = "Changes")]
    pub log: Option<LogFormat>,
    /// Serve Prometheus metrics here, as in 127.0.0.1:9187
    #[arg(long, value_name = "ADDRESS:PORT", help_heading = "Changes")]
    pub metrics: Option<SocketAddr>,

    /// Which moment of the source the copy shows [default: snapshot]
    #[arg(long, value_name = "snapshot|lock|none", help_heading = "Resources")]
    consistency: Option<Consistency>,
    /// Tables or ranges at once [default: one for each core, up to 8]
    #[arg(long, short, value_name = "N", help_heading = "Resources")]
    jobs: Option<usize>,
    /// Do share I of N, from 0, while other processes do the rest
    #[arg(long, value_name = "I/N", help_heading = "Resources")]
    pub shard: Option<intact::Shard>,
    /// Memory for rows in flight [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = intact::parse_size, help_heading = "Resources")]
    memory: Option<u64>,
}

fn accepted(text: &str) -> Result<(String, Rule)> {
    let (selector, rule) = Settings::split(text)?;
    Ok((selector, rule.parse()?))
}

impl Options {
    pub fn pipeline_file(&self) -> Option<&Path> {
        let default = Some(Path::new(DEFAULT_FILE)).filter(|path| self.source.is_none() && path.exists());
        self.file.as_deref().or(default)
    }

    pub fn pipeline(&self) -> Result<Pipeline> {
        let mut pipeline = match (self.pipeline_file(), &self.source) {
            (Some(path), _) => Pipeline::from_file(path)?,
            (None, Some(source)) => Pipeline::new(source, &self.target),
            (None, None) => {
                return Err(Error::usage(format!("there is no SOURCE and TARGET, and no {DEFAULT_FILE} here"))
                    .with_help("give them, or name a pipeline file with --file"));
            }
        };
        if !self.table.is_empty() {
            pipeline.tables.clone_from(&self.table);
        }
        pipeline.skip_tables.extend_from_slice(&self.skip_table);
        pipeline.skip_columns.extend_from_slice(&self.skip_column);
        let query = self.query.clone().zip(self.as_table.clone()).map(|(sql, table)| Query { sql, table });
        pipeline.query = query.or(pipeline.query);
        pipeline.alias = self.as_table.clone().filter(|_| self.query.is_none()).or(pipeline.alias);
        pipeline.dialect = self.dialect.or(pipeline.dialect);
        pipeline.script_encoding = self.script_encoding.clone().or(pipeline.script_encoding);
        pipeline.data = self.data.clone().or(pipeline.data);
        pipeline.merge_text_format(self.text_format());
        self.map(&mut pipeline)?;
        pipeline.consistency = self.consistency.unwrap_or(pipeline.consistency);
        pipeline.capture = self.capture.or(pipeline.capture);
        pipeline.apply = self.apply.unwrap_or(pipeline.apply);
        pipeline.cursors.extend_from_slice(&self.cursor);
        pipeline.interval = self.interval.or(pipeline.interval);
        pipeline.rejects = self.rejects.clone().or(pipeline.rejects);
        pipeline.max_rejects = self.max_rejects.or(pipeline.max_rejects);
        pipeline.retries = self.retries.or(pipeline.retries);
        pipeline.part_size = self.part_size.or(pipeline.part_size);
        pipeline.shard = self.shard;
        pipeline.jobs = self.jobs.or(pipeline.jobs);
        pipeline.memory = self.memory.or(pipeline.memory);
        pipeline.targets.iter_mut().for_each(|target| target.settings.merge(self.settings()));
        Ok(pipeline)
    }

    fn map(&self, pipeline: &mut Pipeline) -> Result<()> {
        pipeline.keys.extend_from_slice(&self.key);
        if self.flatten || self.each.is_some() {
            let mut mapping = TableMapping::default();
            (mapping.flatten, mapping.each) = (self.flatten, self.each.clone());
            pipeline.mappings.push(("*".to_owned(), mapping));
        }
        pipeline.translator = self.translator.as_ref().map(Translator::new).or(pipeline.translator.take());
        match &mut pipeline.translator {
            Some(translator) => {
                translator.activity = self.activity.clone().or(translator.activity.take());
                translator.datasets.extend_from_slice(&self.dataset);
                translator.params.extend_from_slice(&self.param);
                Ok(())
            }
            None if self.activity.is_none() && self.dataset.is_empty() && self.param.is_empty() => Ok(()),
            None => Err(Error::usage("--activity, --dataset and --param are for a --translator")),
        }
    }

    fn text_format(&self) -> TextFormat {
        let mut format = TextFormat::default();
        format.format = self.data_format;
        format.encoding.clone_from(&self.encoding);
        format.delimiter.clone_from(&self.delimiter);
        format.row_terminator.clone_from(&self.row_terminator);
        format.null.clone_from(&self.null);
        format.header = (self.no_header || self.header).then_some(self.header);
        (format.skip_lines, format.escape, format.empty_rows) = (self.skip_lines, self.escape, self.empty_rows);
        (format.culture, format.date_formats) = (self.culture.clone(), self.date_format.clone());
        (format.compression, format.spreadsheet) = (self.compression, self.spreadsheet.then_some(true));
        format
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.mapping = self.mapping;
        settings.strict = self.strict.then_some(true);
        settings.names = self.names;
        settings.schema.clone_from(&self.target_schema);
        settings.state_schema.clone_from(&self.state_schema);
        settings.if_exists = self.if_exists;
        settings.identity = self.identity;
        settings.with.clone_from(&self.with);
        settings.drift = self.drift;
        settings.file_size = self.file_size;
        settings.formats.clone_from(&self.cast_format);
        settings.cultures.clone_from(&self.cast_culture);
        settings.casts.clone_from(&self.cast);
        settings.cast_types.clone_from(&self.cast_type);
        settings.accepts.clone_from(&self.accept);
        settings.values_only.clone_from(&self.values_only);
        settings
    }
}
