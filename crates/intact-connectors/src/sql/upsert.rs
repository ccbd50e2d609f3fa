//! Upserts: the staged rows whose keys are in the table update those, and the rest are added.
//!
//! The engines' own statements for this go by any unique index, or by none that they can defer, so this is two joins.

use intact_core::dialect::SqlDialect;
use intact_core::domain::Domain;
use intact_core::plan::Mode;
use intact_core::{Cause, Error, Result};

use super::{Connection, SqlEngine, Swap};

impl Swap<'_> {
    /// Pairs the table, as `t`, with the stage, as `s`.
    pub fn same_key(&self) -> String {
        self.key.iter().map(|key| format!("t.{key} = s.{key}")).collect::<Vec<_>>().join(" AND ")
    }

    /// What an `UPDATE` sets, with `prefix` before each of the table's columns. `None` if it has nothing to do.
    pub fn assignments(&self, prefix: &str) -> Option<String> {
        let values = self.names.iter().filter(|name| !self.key.contains(name) && self.load.mode == Mode::Upsert);
        values.map(|name| format!("{prefix}{name} = s.{name}")).reduce(|all, one| format!("{all}, {one}"))
    }

    /// A query for the rows that are to be inserted.
    pub fn new_rows(&self) -> String {
        let columns = self.names.iter().map(|name| format!("s.{name}")).collect::<Vec<_>>().join(", ");
        let absent = self
            .key
            .first()
            .filter(|_| self.load.mode == Mode::Upsert)
            .map(|first| format!(" LEFT JOIN {} t ON {} WHERE t.{first} IS NULL", self.own_rows, self.same_key()));
        format!("SELECT {columns} FROM {} s{}", self.stage, absent.unwrap_or_default())
    }

    /// What follows `FROM`, to pair the rows whose keys are one date or time in two spellings.
    fn respelled_moments<E: SqlEngine>(&self) -> Option<String> {
        let (mut columns, mut tests) = (self.key.clone(), Vec::new());
        for (key, at) in self.key.iter().zip(&self.load.key) {
            let is_moment = matches!(self.load.columns[*at].ty.domain.claimed(), Domain::Temporal(_));
            match E::moment_sql(key).zip(E::moment_sql(&format!("s.{key}"))).filter(|_| is_moment) {
                Some((old, new)) => {
                    columns.push(format!("{old} AS _intact_{at}"));
                    tests.push(format!("t._intact_{at} = {new}"));
                }
                None => tests.push(format!("t.{key} = s.{key}")),
            }
        }
        // `DISTINCT` makes the engine store and index the subquery.
        let old = format!("(SELECT DISTINCT {} FROM {})", columns.join(", "), self.own_rows);
        let rest = format!("{} s JOIN {old} t ON {} WHERE NOT ({})", self.stage, tests.join(" AND "), self.same_key());
        (columns.len() > self.key.len()).then_some(rest)
    }

    fn each_key(&self, each: impl Fn(&String) -> String) -> String {
        self.key.iter().map(each).collect::<Vec<_>>().join(", ")
    }

    /// The staged key as text.
    fn staged_key<E: SqlEngine>(&self) -> String {
        self.each_key(|key| E::text_sql(&format!("s.{key}")))
    }

    fn shown(&self, values: &[String]) -> String {
        Vec::from_iter(self.load.key_names().zip(values).map(|(name, value)| format!("{name} = {value}"))).join(", ")
    }

    /// Fails if two staged rows have one key.
    pub fn check_unique<E: SqlEngine>(&self, connection: &mut E::Connection) -> Result<()> {
        let twice =
            format!("{} s GROUP BY {} HAVING count(*) > 1", self.stage, self.each_key(|key| format!("s.{key}")));
        connection.first(&self.staged_key::<E>(), &twice)?.map_or(Ok(()), |key| {
            Err(Error::failed(format!("the source has two rows with the key {}", self.shown(&key)))
                .with_help("remove one, or name the whole key with --key")
                .because(Cause::Data))
        })
    }

    /// Fails if the table has a staged key already.
    pub fn check_new<E: SqlEngine>(&self, connection: &mut E::Connection) -> Result<()> {
        let joined = format!("{} s JOIN {} t ON {}", self.stage, self.own_rows, self.same_key());
        connection.first(&self.staged_key::<E>(), &joined)?.map_or(Ok(()), |key| {
            Err(Error::failed(format!("it has a row with the key {} already", self.shown(&key)))
                .with_help("choose --if-exists upsert or --if-exists replace")
                .because(Cause::Data))
        })
    }

    /// Fails unless each staged row is for one row of its own, and says how many of those exist.
    pub(super) fn count_matches<E: SqlEngine>(&self, engine: &E, connection: &mut E::Connection) -> Result<u64> {
        self.check_unique::<E>(connection)?;
        let (stage, load, of_stage) = (&self.stage, self.load, self.staged_key::<E>());
        let joined = format!("{stage} s JOIN {} t ON {}", self.own_rows, self.same_key());
        let texts = load.key.iter().map(|key| &load.columns[*key]).filter(|column| {
            matches!(column.domain, Domain::Text(_) | Domain::Dynamic(_) | Domain::Opaque(_) | Domain::Interval { .. })
        });
        let differs = texts
            .map(|column| engine.dialect().quote(&column.name))
            .map(|key| format!("{} <> {}", E::exact_sql(&format!("t.{key}")), E::exact_sql(&format!("s.{key}"))));
        let both = format!("{of_stage}, {}", self.each_key(|key| E::text_sql(&format!("t.{key}"))));
        let alike =
            differs.reduce(|any, one| format!("{any} OR {one}")).map(|differs| format!("{joined} WHERE {differs}"));
        for rest in alike.into_iter().chain(self.respelled_moments::<E>()) {
            let Some(row) = connection.first(&both, &rest)? else { continue };
            let (new, old) = row.split_at(self.key.len().min(row.len()));
            return Err(Error::failed(format!(
                "it takes the key {} for the one that it has, {}",
                self.shown(new),
                self.shown(old)
            ))
            .with_help("spell the key as the table does, or give its column a binary collation")
            .because(Cause::Data));
        }
        connection.number(&format!("SELECT {} FROM {joined}", E::COUNT))
    }
}
