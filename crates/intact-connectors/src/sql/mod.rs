//! What the SQL engines share.

mod bisect;
mod drift;
mod engine;
mod hashes;
mod order;
mod removal;
mod replay;
mod replica;
mod sieve;
mod staging;
mod store;
mod structure;
mod upsert;

use std::collections::HashSet;

pub(crate) use drift::check_old_rows;
pub(crate) use engine::{SqlEngine, Swap};
use intact_core::dialect::SqlDialect;
use intact_core::schema::{Column, Table, TableName};
use intact_core::{Error, Result};
pub(crate) use order::parents_first;
#[cfg(feature = "postgres")]
pub(crate) use replay::Replay;
pub(crate) use replay::{Form, Replays};
#[cfg(any(feature = "fabric-mirror", feature = "kafka", feature = "pubsub"))]
pub(crate) use replica::SqlReplica;
pub(crate) use staging::SqlTarget;
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
pub(crate) use structure::StructureQueries;
#[cfg(feature = "sqlserver")]
pub(crate) use structure::StructureRows;

#[cfg(any(feature = "mysql", feature = "sqlserver", feature = "sqlite"))]
use crate::source::Split;
use crate::source::{Bound, Part};

/// A result's row as text, with NULL as the empty string.
pub(crate) type Row = Vec<String>;

pub(crate) trait Connection: Send {
    /// Runs one statement, and says how many rows it changed.
    fn execute(&mut self, sql: &str) -> Result<u64>;

    fn query(&mut self, sql: &str) -> Result<Vec<Row>>;

    /// Runs a statement that gives no rows, now or in the round trip of the next one, which then fails if it does.
    fn execute_soon(&mut self, sql: &str) -> Result<()> {
        self.execute(sql).map(drop)
    }

    /// The rows of a query that has `N` columns.
    fn rows<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>> {
        self.query(sql)?.into_iter().map(|row| row.try_into().map_err(|_| odd_answer())).collect()
    }

    /// The first row of a query that has one.
    fn row<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        self.rows(sql)?.into_iter().next().ok_or_else(odd_answer)
    }

    fn number<T: std::str::FromStr>(&mut self, sql: &str) -> Result<T> {
        let [text] = self.row(sql)?;
        text.parse().map_err(|_| odd_answer())
    }

    /// Any one row of `SELECT {columns} FROM {rest}`.
    fn first(&mut self, columns: &str, rest: &str) -> Result<Option<Row>> {
        Ok(self.query(&format!("SELECT {columns} FROM {rest} LIMIT 1"))?.pop())
    }

    /// Whether a query gives any row.
    fn any(&mut self, sql: &str) -> Result<bool> {
        Ok(!self.query(&format!("{sql} LIMIT 1"))?.is_empty())
    }
}

fn odd_answer() -> Error {
    Error::failed("the server's answer to a catalog query has an unexpected form")
}

/// A user's query without the semicolon that would keep it from being nested.
pub(crate) fn bare_query(query: &str) -> &str {
    query.trim_end_matches(|c: char| c == ';' || c.is_whitespace())
}

pub(crate) fn query_table(query: &str, name: TableName, columns: Vec<Column>) -> Result<Table> {
    let mut seen = HashSet::new();
    if let Some(twice) = columns.iter().find(|column| !seen.insert(&column.name)) {
        return Err(
            Error::usage(format!("the query has two columns named `{}`", twice.name)).with_help("name each with AS")
        );
    }
    if columns.is_empty() {
        return Err(Error::usage("the query gives no columns").with_help("use a SELECT"));
    }
    Ok(Table { columns, query: Some(bare_query(query).to_owned()), ..Table::new(name) })
}

/// The tables that a catalog found, or an error for the first that it did not.
pub(crate) fn all_found<T>(names: &[TableName], found: Vec<Option<T>>) -> Result<Vec<T>> {
    let gone = |name| Error::failed(format!("{name} is no longer in the source")).with_help("run the command again");
    names.iter().zip(found).map(|(name, table)| table.ok_or_else(|| gone(name))).collect()
}

/// The condition that picks a part's rows, with its `WHERE`. `value` gives SQL for the bounds that suit the column.
pub(crate) fn part_filter(part: Part<'_>, column: &str, value: impl Fn(&Bound) -> Option<String>) -> Result<String> {
    let mut filter = part.only.map(|condition| format!(" WHERE ({condition})")).unwrap_or_default();
    for (test, bound) in [(">=", part.from), ("<", part.to)] {
        if let Some(bound) = bound {
            let value = value(bound).ok_or_else(|| Error::failed("the table's key has changed"))?;
            filter += &format!(" {} {column} {test} {value}", if filter.is_empty() { "WHERE" } else { "AND" });
        }
    }
    Ok(filter)
}

/// `range` is a query for the least and the greatest key.
#[cfg(any(feature = "mysql", feature = "sqlserver", feature = "sqlite"))]
pub(crate) fn split_by_integer(
    connection: &mut impl Connection,
    range: &str,
    parts: u64,
    rows: Option<u64>,
) -> Result<Split> {
    if parts == 1 {
        return Ok(Split::whole(rows));
    }
    let [least, greatest] = connection.row(range)?;
    Ok(Split::evenly(least.parse().unwrap_or(0), greatest.parse().unwrap_or(0), parts, rows))
}

pub(crate) fn integer(bound: &Bound) -> Option<String> {
    if let Bound::Count(key) = bound { Some(key.to_string()) } else { None }
}

/// Escapes the text from `start` on, as both COPY and LOAD DATA read a field.
#[cfg(any(feature = "postgres", feature = "mysql"))]
#[inline]
pub(crate) fn escape_field(out: &mut Vec<u8>, start: usize) {
    if !needs_escapes(&out[start..]) {
        return;
    }
    for byte in out.split_off(start) {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }
    }
}

#[cfg(any(feature = "postgres", feature = "mysql"))]
#[inline]
pub(crate) fn needs_escapes(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |any, byte| any | matches!(byte, b'\\' | b'\t' | b'\n' | b'\r'))
}

pub(crate) const TRIGGER_NOTE: &str =
    "the target table has triggers or rules, which fire for the copied rows and may change them";

/// The cursor of an engine that tracks no changes by itself.
#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlite"))]
pub(crate) fn needed(cursor: Option<&Column>) -> Result<&Column> {
    cursor.ok_or_else(|| Error::usage("the table has no cursor"))
}

/// The condition for the rows whose cursor is at least `floor`, which is SQL, or is NULL.
pub(crate) fn from_floor(dialect: &dyn SqlDialect, cursor: &Column, floor: &str) -> String {
    let name = dialect.quote(&cursor.name);
    format!("{name} >= {floor}{}", if cursor.nullable { format!(" OR {name} IS NULL") } else { String::new() })
}

#[cfg(any(feature = "postgres", feature = "mysql", feature = "sqlserver"))]
pub(crate) fn polled_replica() -> intact_core::plan::Obstacle {
    use intact_core::plan::{Mend, Obstacle};
    let reason = "it is a replica, which cannot see the open transactions whose rows may be committed late";
    Obstacle::of_source("source-setting", reason, Mend::ByHand("poll the primary".to_owned())).or(Mend::Reconstruct)
}
