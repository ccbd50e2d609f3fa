//! Finding the staged rows that their tables turn down, in numbered copies of the stages.
//!
//! Keys that repeat and rows without a parent are found by queries. For the rest the rows are put into their tables, in a
//! transaction that is rolled back.

use std::collections::BTreeMap;

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::plan::Mode;
use intact_core::schema::TableName;
use intact_core::structure::{Detail, Item};

use super::bisect::bisect;
use super::engine::OwnNames;
use super::{Connection, SqlEngine, Swap, odd_answer};
use crate::target::Bin;

const LISTED_ROWS: usize = 1000;

pub(super) struct Sieve<'a, E: SqlEngine> {
    pub engine: &'a E,
    pub connection: &'a mut E::Connection,
    pub bin: &'a mut dyn Bin,
    /// Each has the numbered copy for its stage.
    pub swaps: &'a [Swap<'a>],
    /// For each of them, the numbers of the rows that are out, with the reasons.
    pub out: Vec<BTreeMap<u64, String>>,
}

pub(super) fn number_sql<E: SqlEngine>(engine: &E, copy: &TableName, stage: &str) -> Vec<String> {
    let OwnNames { row: number, is_out, .. } = OwnNames::of(engine.dialect());
    let columns = format!("{} AS {number}, 0 AS {is_out}", engine.row_number_sql());
    engine.copy_sql(copy, stage, &columns, &number)
}

/// A query for the rows that are not out.
pub(super) fn rest_sql(Swap { columns, stage, own: OwnNames { is_out, .. }, .. }: &Swap<'_>) -> String {
    format!("SELECT {columns} FROM {stage} WHERE {is_out} = 0")
}

/// Conditions that together pick these rows.
fn conditions(number: &str, rows: impl Iterator<Item = u64>) -> Vec<String> {
    let rows: Vec<String> = rows.map(|row| row.to_string()).collect();
    rows.chunks(LISTED_ROWS).map(|rows| format!("{number} IN ({})", rows.join(", "))).collect()
}

/// Queries for the rows that are out, each with its number.
pub(super) fn out_sql(swap: &Swap<'_>, out: &BTreeMap<u64, String>) -> Vec<String> {
    let Swap { columns, stage, own: OwnNames { row: number, .. }, .. } = swap;
    let query = |these| format!("SELECT {number}, {columns} FROM {stage} WHERE {these}");
    conditions(number, out.keys().copied()).into_iter().map(query).collect()
}

impl<E: SqlEngine> Sieve<'_, E> {
    fn mark(&mut self, table: usize, rows: impl Iterator<Item = u64>) -> Result<()> {
        let Swap { stage, own: OwnNames { row: number, is_out, .. }, .. } = &self.swaps[table];
        let mark = |these| format!("UPDATE {stage} SET {is_out} = 1 WHERE {these}");
        conditions(number, rows).into_iter().try_for_each(|these| self.connection.execute(&mark(these)).map(drop))
    }

    /// Takes out the rows that a query finds in `FROM {rest}`, as `c`. Says whether there were any.
    fn take_out(&mut self, table: usize, rest: &str, reason: &str) -> Result<bool> {
        // They are counted first, so that no more are read than the bin takes.
        let count: u64 = self.connection.number(&format!("SELECT {} FROM {rest}", E::COUNT))?;
        if count == 0 {
            return Ok(false);
        }
        (0..count).try_for_each(|_| self.bin.admit(table, reason))?;
        let rows = self.connection.rows(&format!("SELECT c.{} FROM {rest}", self.swaps[table].own.row))?;
        let rows = rows.iter().map(|[row]| row.parse().map_err(|_| odd_answer())).collect::<Result<Vec<u64>>>()?;
        self.out[table].extend(rows.iter().map(|row| (*row, reason.to_owned())));
        self.mark(table, rows.into_iter()).map(|()| true)
    }

    /// Values that the server would change, and keys that repeat where no table is there yet to say so.
    pub fn take_out_unfit(&mut self) -> Result<()> {
        for (table, Swap { load, stage, key, own, .. }) in self.swaps.iter().enumerate() {
            let OwnNames { row: number, is_out, .. } = own;
            for (condition, reason) in self.engine.unfit(load) {
                self.take_out(table, &format!("{stage} c WHERE {is_out} = 0 AND {condition}"), &reason)?;
            }
            if matches!(load.mode, Mode::Create | Mode::Upsert) && !key.is_empty() {
                let (keys, same) = (key.join(", "), Vec::from_iter(key.iter().map(|key| format!("c.{key} = e.{key}"))));
                let later = format!(
                    "{stage} c JOIN (SELECT {keys}, MIN({number}) AS {number} FROM {stage} WHERE {is_out} = 0 \
                     GROUP BY {keys} HAVING count(*) > 1) e ON {} WHERE c.{is_out} = 0 AND c.{number} > e.{number}",
                    same.join(" AND ")
                );
                self.take_out(table, &later, "another row has the same key")?;
            }
        }
        Ok(())
    }

    /// Rows without a parent, and then those whose parents they were.
    pub fn take_out_orphans(&mut self, keys: &[Item], key_of: impl Fn(&TableName) -> String) -> Result<()> {
        let places: BTreeMap<String, usize> = self.swaps.iter().map(|swap| key_of(&swap.load.name)).zip(0..).collect();
        let query = |key: &Item| {
            let Detail::ForeignKey { parent, parent_columns, .. } = &key.detail else { return None };
            let (child, staged) = (*places.get(&key_of(&key.table))?, places.get(&key_of(parent)).copied());
            let rest = self.orphans_sql((child, &key.columns), (parent, staged, parent_columns))?;
            Some((child, rest, format!("it has no parent in {parent}, against the foreign key {}", key.name)))
        };
        let (queries, mut has_found) = (Vec::from_iter(keys.iter().filter_map(query)), true);
        while std::mem::take(&mut has_found) {
            for (child, rest, reason) in &queries {
                has_found |= self.take_out(*child, rest, reason)?;
            }
        }
        Ok(())
    }

    /// `None` if the server fills one of the columns.
    fn orphans_sql(
        &self,
        (child, columns): (usize, &[String]),
        (parent, staged, referred): (&TableName, Option<usize>, &[String]),
    ) -> Option<String> {
        let (dialect, child, staged) = (self.engine.dialect(), &self.swaps[child], staged.map(|at| &self.swaps[at]));
        let [columns, referred] = [columns, referred].map(|all| Vec::from_iter(all.iter().map(|it| dialect.quote(it))));
        let has = |swap: &Swap<'_>, names: &[String]| {
            names.iter().all(|name| swap.names.iter().any(|own| own.eq_ignore_ascii_case(name)))
        };
        if !has(child, &columns) || staged.is_some_and(|staged| !has(staged, &referred)) {
            return None;
        }
        let is_out = &child.own.is_out;
        let new =
            staged.map(|it| format!("(SELECT DISTINCT {} FROM {} WHERE {is_out} = 0)", referred.join(", "), it.stage));
        let old = staged.is_none_or(|it| it.load.mode != Mode::Replace).then(|| dialect.qualified(parent));
        let mut rest = format!("{} c", child.stage);
        let mut tests = Vec::from_iter(columns.iter().map(|column| format!("c.{column} IS NOT NULL")));
        for (at, parents) in new.into_iter().chain(old).enumerate() {
            let same =
                Vec::from_iter(columns.iter().zip(&referred).map(|(own, other)| format!("p{at}.{other} = c.{own}")));
            rest += &format!(" LEFT JOIN {parents} p{at} ON {}", same.join(" AND "));
            tests.push(format!("p{at}.{} IS NULL", referred.first()?));
        }
        Some(format!("{rest} WHERE c.{is_out} = 0 AND {}", tests.join(" AND ")))
    }

    /// Puts the rows into their tables, parents first, within the open transaction, and rolls that back.
    pub fn take_out_refused(&mut self, ordered: &[Swap<'_>]) -> Result<()> {
        let (engine, mut found) = (self.engine, Vec::new());
        E::FAIL_EARLY.map(|setting| self.connection.execute(setting)).transpose()?;
        engine.make_room(self.connection, ordered)?;
        for swap in ordered {
            let table = self.swaps.iter().position(|own| own.stage == swap.stage).ok_or_else(odd_answer)?;
            let number = &swap.own.row;
            let put = |connection: &mut E::Connection, rows: std::ops::Range<usize>| {
                let stage = format!("({} AND {number} > {} AND {number} <= {})", rest_sql(swap), rows.start, rows.end);
                let some = Swap { stage, ..swap.clone() };
                (some.load.mode == Mode::Upsert).then(|| some.count_matches(engine, connection)).transpose()?;
                match engine.put(connection, &some) {
                    // The parent may be among the rows that are still to come. Foreign keys are checked last.
                    Err(error) if error.to_string().to_lowercase().contains("foreign key") => {
                        connection.execute(E::SAVEPOINT[1]).map(drop)
                    }
                    outcome => outcome.map(drop),
                }
                .map_err(Into::into)
            };
            let count = usize::try_from(swap.rows).map_err(|_| odd_answer())?;
            bisect::<E>(self.connection, 0..count, put, |place, _, reason| {
                self.bin.admit(table, &reason).map(|()| found.push((table, place as u64 + 1, reason)))
            })?;
        }
        self.connection.execute("ROLLBACK")?;
        for own in found.chunk_by(|a, b| a.0 == b.0) {
            self.out[own[0].0].extend(own.iter().map(|(_, row, reason)| (*row, reason.clone())));
            self.mark(own[0].0, own.iter().map(|(_, row, _)| *row))?;
        }
        Ok(())
    }
}
