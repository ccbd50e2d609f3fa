//! Each engine's connector, and the ways in which a user can name it.

use intact_core::Result;
use intact_core::dialect::Engine;
use intact_core::selector::Selector;

use crate::TextFormat;
use crate::endpoint::Connector;

/// What a connector is made from.
pub(crate) struct Given<'a> {
    pub engine: Engine,
    /// The path, the part of the URL after `://`, or all of a text that has no scheme.
    pub location: &'a str,
    pub has_scheme: bool,
    pub format: &'a TextFormat,
    pub tables: Vec<(Selector, TextFormat)>,
}

/// What follows an engine's scheme.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Url,
    /// A path, on a disk or in a bucket.
    Path,
    /// A path on a disk, with what to say of one that is not.
    LocalPath(&'static str),
    /// Anything, which the connector judges.
    Any,
}

type Parse = fn(Given<'_>) -> Result<Box<dyn Connector>>;

pub(crate) struct Registration {
    pub engine: Engine,
    pub schemes: &'static [&'static str],
    pub form: Form,
    /// The endings of the files that need no scheme. A text file's are [its connector's](crate::text::engine_of).
    pub endings: &'static [&'static str],
    /// `None` in a build without the engine's feature.
    pub parse: Option<Parse>,
}

impl Registration {
    const fn new(engine: Engine, schemes: &'static [&'static str], form: Form, parse: Option<Parse>) -> Self {
        Self { engine, schemes, form, endings: &[], parse }
    }

    const fn with_endings(self, endings: &'static [&'static str]) -> Self {
        Self { endings, ..self }
    }

    pub fn of(engine: Engine) -> Option<&'static Self> {
        ENGINES.iter().find(|own| own.engine == engine)
    }

    pub fn is_file(&self) -> bool {
        matches!(self.form, Form::Path | Form::LocalPath(_))
    }
}

macro_rules! with_feature {
    ($feature:literal, |$given:ident| $connector:expr) => {{
        #[cfg(feature = $feature)]
        let parse: Option<Parse> = Some(|$given| Ok(Box::new($connector)));
        #[cfg(not(feature = $feature))]
        let parse = None;
        parse
    }};
}

fn text(Given { engine, location, format, tables, .. }: Given<'_>) -> Result<Box<dyn Connector>> {
    Ok(Box::new(crate::text::Location { engine, path: location.into(), format: format.clone(), tables }))
}

pub(crate) const ENGINES: &[Registration] = &[
    Registration::new(
        Engine::Postgres,
        &["postgres", "postgresql"],
        Form::Url,
        with_feature!("postgres", |given| crate::postgres::Settings::parse(given.location)?),
    ),
    Registration::new(
        Engine::Mysql,
        &["mysql", "mariadb"],
        Form::Url,
        with_feature!("mysql", |given| crate::mysql::Settings::parse(given.location)?),
    ),
    Registration::new(
        Engine::SqlServer,
        &["sqlserver", "mssql"],
        Form::Url,
        with_feature!("sqlserver", |given| crate::sqlserver::Settings::parse(given.location, given.has_scheme)?),
    ),
    Registration::new(
        Engine::Oracle,
        &["oracle"],
        Form::Url,
        with_feature!("oracle", |given| crate::oracle::Settings::parse(given.location)?),
    ),
    Registration::new(
        Engine::Sybase,
        &["sybase"],
        Form::Url,
        with_feature!("sybase", |given| crate::sybase::Settings::parse(given.location)?),
    ),
    Registration::new(
        Engine::Snowflake,
        &["snowflake"],
        Form::Url,
        with_feature!("snowflake", |given| crate::snowflake::Settings::parse(given.location)?),
    ),
    Registration::new(
        Engine::Sqlite,
        &["sqlite"],
        Form::LocalPath("a SQLite database must be on a disk"),
        with_feature!("sqlite", |given| crate::sqlite::Database::new(given.location)),
    )
    .with_endings(&["db", "sqlite", "sqlite3"]),
    Registration::new(
        Engine::Parquet,
        &["parquet"],
        Form::Path,
        with_feature!("parquet", |given| crate::parquet::Location::new(given.location)),
    )
    .with_endings(&["parquet"]),
    Registration::new(Engine::Csv, &["csv"], Form::Path, Some(text)),
    Registration::new(Engine::Json, &["json"], Form::Path, Some(text)),
    Registration::new(Engine::Jsonl, &["jsonl", "ndjson"], Form::Path, Some(text)),
    Registration::new(
        Engine::FabricMirror,
        &["fabric-mirror"],
        Form::Any,
        with_feature!("fabric-mirror", |given| crate::parquet::mirror::Zone::parse(given.location)?),
    ),
    Registration::new(
        Engine::Kafka,
        &["kafka"],
        Form::Url,
        with_feature!("kafka", |given| crate::kafka::Settings::parse(given.location)?),
    ),
    Registration::new(
        Engine::Pubsub,
        &["pubsub"],
        Form::Url,
        with_feature!("pubsub", |given| crate::pubsub::Settings::parse(given.location)?),
    ),
];
