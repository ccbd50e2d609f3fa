//! From the text that names a source or a target to its connector.

use std::path::Path;

use intact_core::dialect::{self, Dialect, Engine};
use intact_core::selector::Selector;
use intact_core::{Error, Result};

use crate::cloud::Address;
use crate::follow::{Cursors, Log};
use crate::registry::{ENGINES, Form, Given, Registration};
use crate::source::Source;
use crate::target::{Target, TargetOptions};
use crate::{Cancel, Exports, TextFormat};

/// An engine and where to find it. Parsing one touches no server.
pub(crate) trait Connector {
    /// Where it is, without any password.
    fn label(&self) -> String;

    fn source(&self, _cancel: &Cancel) -> Result<Box<dyn Source>> {
        Err(Error::usage(format!("{} can only be a target", self.label())))
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>>;

    fn log(&self, _cancel: &Cancel) -> Result<Option<Box<dyn Log>>> {
        Ok(None)
    }

    /// Whether a [`Log`] makes anything on the source.
    fn keeps_log_for_readers(&self) -> bool {
        false
    }

    /// A [`Log`]'s position as the source spells it.
    fn shown_position(&self, _position: &str) -> Option<String> {
        None
    }

    fn cursors(&self, _cancel: &Cancel) -> Result<Option<Box<dyn Cursors>>> {
        Ok(None)
    }
}

pub struct Endpoint {
    pub engine: Engine,
    /// Its label, but the same from whatever folder a file is named.
    pub home: String,
    connector: Box<dyn Connector>,
}

impl Endpoint {
    /// The engine that the text names, if it names one.
    pub fn engine_of(text: &str) -> Option<Engine> {
        identify(text.trim()).ok().map(|(known, _)| known.engine)
    }

    /// The formats are for text files: for all, and then for single tables.
    pub fn parse(text: &str, format: &TextFormat, tables: Vec<(Selector, TextFormat)>) -> Result<Self> {
        let (known, location) = identify(text.trim())?;
        let (engine, has_scheme) = (known.engine, location.len() < text.trim().len());
        let parse = known.parse.ok_or_else(|| {
            Error::usage(format!("this build cannot reach {engine}"))
                .with_help(format!("build it with the feature `{engine}`"))
        })?;
        let connector = parse(Given { engine, location, has_scheme, format, tables })?;
        let home =
            if known.is_file() { format!("{engine}:{}", canonical(Path::new(location))) } else { connector.label() };
        Ok(Self { engine, home, connector })
    }

    /// A DDL script, or a folder of them, in this encoding.
    pub fn script(path: &str, dialect: Engine, encoding: Option<&str>, exports: Option<Exports>) -> Result<Self> {
        if path.contains("://") {
            return Err(Error::usage("a dialect is for a script, and the source is a URL"));
        }
        let encoding = encoding.map(str::parse).transpose()?.unwrap_or_default();
        let location = crate::script::Location { path: path.into(), dialect, encoding, exports };
        Ok(Self { engine: dialect, home: canonical(Path::new(path)), connector: Box::new(location) })
    }

    /// The dialect, if the text is `ENGINE[@VERSION]` and so names no server.
    pub fn offline(text: &str) -> Result<Option<Box<dyn Dialect>>> {
        dialect::offline(text.trim()).transpose()
    }

    pub fn label(&self) -> String {
        self.connector.label()
    }

    pub fn source(&self, cancel: &Cancel) -> Result<Box<dyn Source>> {
        let label = self.label();
        let named = |error: Error| {
            if error.to_string().contains(&label) { error } else { error.context(format!("cannot read {label}")) }
        };
        self.connector.source(cancel).map_err(named)
    }

    /// The source's own record of its changes, if its engine has one.
    pub fn log(&self, cancel: &Cancel) -> Result<Option<Box<dyn Log>>> {
        self.connector.log(cancel)
    }

    pub fn keeps_log_for_readers(&self) -> bool {
        self.connector.keeps_log_for_readers()
    }

    pub fn shown_position(&self, position: &str) -> String {
        self.connector.shown_position(position).unwrap_or_else(|| position.to_owned())
    }

    /// `None` if the source is no database.
    pub fn cursors(&self, cancel: &Cancel) -> Result<Option<Box<dyn Cursors>>> {
        self.connector.cursors(cancel)
    }

    pub fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        if options.file_size.is_some() && !dialect::has_files(self.engine) {
            return Err(Error::usage(format!("{} takes no file size", self.label()))
                .with_help("it is for a folder of Parquet, CSV or JSON files"));
        }
        self.connector.target(options, cancel).map_err(|error| error.context(format!("cannot open {}", self.label())))
    }
}

/// The engine, and the path or the part of the URL after `://`.
fn identify(text: &str) -> Result<(&'static Registration, &str)> {
    let (scheme, rest) = text.split_once(':').unwrap_or_default();
    let extension = Path::new(text).extension().map(|extension| extension.to_string_lossy().to_lowercase());
    let url = rest.strip_prefix("//").filter(|_| !Address::is_one(text));
    let lower = scheme.to_lowercase();
    let by_scheme = ENGINES
        .iter()
        .find(|known| known.schemes.contains(&lower.as_str()) && (url.is_some() || known.form != Form::Url));
    let by_ending = |ending: &str| ENGINES.iter().find(|known| known.endings.contains(&ending));
    let whole = |engine| Registration::of(engine).map(|known| (known, text));
    let found = match (url, extension.as_deref()) {
        _ if let Some(known) = by_scheme => Some((known, url.unwrap_or(rest))),
        _ if is_connection_string(text) => whole(Engine::SqlServer),
        (None, _) if let Some(engine) = crate::text::engine_of(Path::new(text)) => whole(engine),
        (None, Some(ending)) if let Some(known) = by_ending(ending) => Some((known, text)),
        _ if Address::is_one(text) => {
            return Err(Address::parse(text).err().unwrap_or_else(|| {
                Error::usage(format!("{text} does not say what kind of files it has"))
                    .with_help("put parquet:, csv:, json:, jsonl: or fabric-mirror: before it")
            }));
        }
        (None, Some("sql" | "ddl")) => {
            let dialects = intact_core::script::DIALECTS.map(Engine::name).join(", ");
            return Err(Error::usage(format!("{text} is a script, which is a source only with its dialect"))
                .with_help(format!("add --dialect with one of {dialects}")));
        }
        _ => None,
    };

    if let Some((known, place)) = found
        && Address::parse(place.split("?types=").next().unwrap_or(place))?.is_some()
    {
        return match known.form {
            Form::LocalPath(why) => Err(Error::usage(why)),
            _ => Ok((known, place)),
        };
    }
    found.filter(|(known, place)| !known.is_file() || !(place.is_empty() || place.contains("://"))).ok_or_else(|| {
        // What is not a URL may still be a mistyped one, with a password that no rule can find.
        let shown = if text.contains(['@', '=']) {
            format!("{}...", scheme.chars().take_while(|c| c.is_alphanumeric()).collect::<String>())
        } else {
            text.to_owned()
        };
        Error::usage(format!("`{shown}` is not a source or target that Intact knows")).with_help(
            "use postgres://USER@HOST/DATABASE, the same with mysql://, sqlserver://, oracle://, sybase:// or snowflake://, \
             sqlite:FILE, or parquet:PATH, csv:PATH, \
             json:PATH or jsonl:PATH, with - for standard input or an s3://, gs://, az:// or abfss:// URL; \
             a target may also be kafka://HOST:PORT, \
             pubsub://PROJECT or fabric-mirror:FOLDER; \
             a script, or a folder of them, needs --dialect; \
             an engine's name alone is a target for `plan` only",
        )
    })
}

/// ADO.NET's `Server=host;Database=shop`.
fn is_connection_string(text: &str) -> bool {
    let names_server =
        |key: &str| ["server", "data source", "address", "addr"].iter().any(|it| key.trim().eq_ignore_ascii_case(it));
    text.split(';').any(|pair| pair.split_once('=').is_some_and(|(key, _)| names_server(key)))
}

/// A path in a form that is the same however it is reached, whether or not it exists yet.
pub(crate) fn canonical(path: &Path) -> String {
    if let Ok(Some(address)) = Address::parse(&path.to_string_lossy()) {
        return address.path.display().to_string();
    }
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|known| {
        let mut real = known.canonicalize().ok()?;
        real.extend(path.strip_prefix(known).ok()?);
        Some(real)
    });
    resolved.unwrap_or(path).display().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_engine_is_reached_by_its_name() {
        for engine in Engine::all().filter(|engine| engine.family() == *engine) {
            assert_eq!(Endpoint::engine_of(&format!("{engine}://place")), Some(engine));
        }
    }

    #[test]
    fn a_file_needs_only_its_ending() {
        for (text, engine) in [("a.DB", Engine::Sqlite), ("a.parquet", Engine::Parquet), ("a.tsv.gz", Engine::Csv)] {
            assert_eq!(Endpoint::engine_of(text), Some(engine));
        }
        for text in ["postgres:place", "sqlite:", "sqlite:s3://bucket/a.db", "a.sql", "other://place/a.db"] {
            assert_eq!(Endpoint::engine_of(text), None, "{text}");
        }
    }

    #[test]
    fn a_scheme_wins_over_what_looks_like_a_connection_string() {
        assert_eq!(Endpoint::engine_of("oracle://me:a;addr=b@127.0.0.1/shop"), Some(Engine::Oracle));
        assert_eq!(Endpoint::engine_of("Server=tcp:127.0.0.1;Database=shop"), Some(Engine::SqlServer));
    }
}
