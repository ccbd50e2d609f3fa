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

    /// Fails unless each staged row is for one row of its own, and says how many of those exist.
    pub(super) fn count_matches<E: SqlEngine>(&self, engine: &E, connection: &mut E::Connection) -> Result<u64> {
        let (stage, load) = (&self.stage, self.load);
        let list = |each: &dyn Fn(&String) -> String| self.key.iter().map(each).collect::<Vec<_>>().join(", ");
        let shown = |values: &[String]| {
            load.key_names().zip(values).map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>().join(", ")
        };
        let (keys, of_stage) = (list(&|key| format!("s.{key}")), list(&|key| E::text_sql(&format!("s.{key}"))));
        if let Some(key) = connection.first(&of_stage, &format!("{stage} s GROUP BY {keys} HAVING count(*) > 1"))? {
            return Err(Error::failed(format!("the source has two rows with the key {}", shown(&key)))
                .with_help("remove one, or name the whole key with --key")
                .because(Cause::Data));
        }
        let joined = format!("{stage} s JOIN {} t ON {}", self.own_rows, self.same_key());
        let texts = load.key.iter().map(|key| &load.columns[*key]).filter(|column| {
            matches!(column.domain, Domain::Text(_) | Domain::Dynamic(_) | Domain::Opaque(_) | Domain::Interval { .. })
        });
        let differs = texts
            .map(|column| engine.dialect().quote(&column.name))
            .map(|key| format!("{} <> {}", E::exact_sql(&format!("t.{key}")), E::exact_sql(&format!("s.{key}"))));
        let both = format!("{of_stage}, {}", list(&|key| E::text_sql(&format!("t.{key}"))));
        let alike =
            differs.reduce(|any, one| format!("{any} OR {one}")).map(|differs| format!("{joined} WHERE {differs}"));
        for rest in alike.into_iter().chain(self.respelled_moments::<E>()) {
            let Some(row) = connection.first(&both, &rest)? else { continue };
            let (new, old) = row.split_at(self.key.len().min(row.len()));
            return Err(Error::failed(format!(
                "it takes the key {} for the one that it has, {}",
                shown(new),
                shown(old)
            ))
            .with_help("spell the key as the table does, or give its column a binary collation")
            .because(Cause::Data));
        }
        connection.number(&format!("SELECT {} FROM {joined}", E::COUNT))
    }
}
