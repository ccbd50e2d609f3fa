//! Upserts: the staged rows whose keys are in the table update those, and the rest are added.
//!
//! The engines' own statements for this go by any unique index, or by none that they can defer, so this is two joins.

use intact_core::dialect::SqlDialect;
use intact_core::domain::Domain;
use intact_core::plan::Mode;
use intact_core::{Error, Result};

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

    /// Deletes the rows whose keys are staged. No form of `DELETE` with an alias suits every engine.
    pub(super) fn removal(&self) -> String {
        let same_key =
            self.key.iter().map(|key| format!("{}.{key} = s.{key}", self.table)).collect::<Vec<_>>().join(" AND ");
        format!("DELETE FROM {} WHERE EXISTS (SELECT 1 FROM {} s WHERE {same_key})", self.own_rows, self.stage)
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
                .with_help("remove one, or name the whole key with --key"));
        }
        let joined = format!("{stage} s JOIN {} t ON {}", self.own_rows, self.same_key());
        let texts = load.key.iter().map(|key| &load.columns[*key]).filter(|column| {
            matches!(column.domain, Domain::Text(_) | Domain::Dynamic(_) | Domain::Opaque(_) | Domain::Interval { .. })
        });
        let differs = texts
            .map(|column| engine.dialect().quote(&column.name))
            .map(|key| format!("{} <> {}", E::exact_sql(&format!("t.{key}")), E::exact_sql(&format!("s.{key}"))));
        let both = format!("{of_stage}, {}", list(&|key| E::text_sql(&format!("t.{key}"))));
        if let Some(differs) = differs.reduce(|any, one| format!("{any} OR {one}"))
            && let Some(row) = connection.first(&both, &format!("{joined} WHERE {differs}"))?
        {
            let (new, old) = row.split_at(self.key.len().min(row.len()));
            return Err(Error::failed(format!(
                "it takes the key {} for the one that it has, {}",
                shown(new),
                shown(old)
            ))
            .with_help("spell the key as the table does, or give its column a binary collation"));
        }
        connection.number(&format!("SELECT {} FROM {joined}", E::COUNT))
    }
}
