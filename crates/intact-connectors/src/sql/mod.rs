//! What the SQL engines share.

mod bisect;
mod drift;
mod engine;
mod hashes;
mod json;
pub(crate) mod lines;
mod order;
mod pool;
mod removal;
mod replay;
mod replica;
mod sieve;
mod staging;
mod store;
mod structure;
pub(crate) mod table_lock;
mod upsert;

use std::collections::HashSet;
use std::time::Duration;

pub(crate) use drift::{HELPER, check_old_rows, half_rebuilt, rebuild_sql};
pub(crate) use engine::{SqlEngine, Swap};
use intact_core::dialect::SqlDialect;
use intact_core::domain::Domain;
use intact_core::schema::{Column, Table, TableName};
use intact_core::{Error, Result};
pub(crate) use json::changed_numbers;
pub(crate) use order::{outside_referrer, parents_first, refuse_ties, swap_parents_first};
pub(crate) use pool::Pool;
pub(crate) use replay::Replay;
pub(crate) use replay::{Form, Replays};
pub(crate) use replica::SqlReplica;
pub(crate) use staging::SqlTarget;
pub(crate) use structure::StructureQueries;
pub(crate) use structure::StructureRows;

use crate::source::Split;
use crate::source::{Bound, Part};

/// A result's row as text, with NULL as the empty string.
pub(crate) type Row = Vec<String>;

/// A value for one of Intact's own tables. Its text is ASCII, and needs no escaping.
#[derive(Clone, Copy)]
pub(crate) enum Own<'a> {
    Number(&'a dyn std::fmt::Display),
    Text(&'a str),
}

impl std::fmt::Display for Own<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "'{text}'"),
        }
    }
}

pub(crate) trait Connection: Send {
    /// How many rows or values one statement lists.
    const LISTED: usize = 500;

    /// Runs one statement, and says how many rows it changed.
    fn execute(&mut self, sql: &str) -> Result<u64>;

    fn query(&mut self, sql: &str) -> Result<Vec<Row>>;

    /// Runs a statement that gives no rows, now or in the round trip of the next one, which then fails if it does.
    fn execute_soon(&mut self, sql: &str) -> Result<()> {
        self.execute(sql).map(drop)
    }

    /// Adds rows to one of Intact's own tables, as [`execute_soon`](Self::execute_soon) would.
    fn insert<const N: usize>(&mut self, table: &str, rows: &[[Own<'_>; N]]) -> Result<()> {
        let rows = rows.iter().map(|row| format!("({})", row.map(|value| value.to_string()).join(", ")));
        self.execute_soon(&format!("INSERT INTO {table} VALUES {}", Vec::from_iter(rows).join(", ")))
    }

    /// A constant for such text, of any length.
    fn long_text(text: &str) -> String {
        Own::Text(text).to_string()
    }

    /// Drops a table, if it is there.
    fn drop_table(&mut self, table: &str) -> Result<()> {
        self.execute(&format!("DROP TABLE IF EXISTS {table}")).map(drop)
    }

    /// Fails if the session is lost.
    fn ping(&mut self) -> Result<()> {
        self.query("SELECT 1").map(drop)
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

pub(crate) fn odd_answer() -> Error {
    Error::failed("the server's answer to a catalog query has an unexpected form")
}

/// Text as a constant, for an engine that has no escape but the doubled quote.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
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

/// The column by whose values a table is cut into ranges: the first of its key, if that has only whole numbers.
fn range_column(table: &Table) -> Option<&Column> {
    let first = table.key.first().filter(|_| table.query.is_none())?;
    let is_whole = |domain: &Domain| *domain != Domain::Bool && domain.scaled().is_some_and(|number| number.scale == 0);
    table.columns.iter().find(|column| column.name == *first && !column.nullable && is_whole(&column.ty.domain))
}

pub(crate) fn split_by_key(
    connection: &mut impl Connection,
    dialect: &impl SqlDialect,
    table: &Table,
    parts: u64,
    rows: Option<u64>,
) -> Result<Split> {
    let Some(column) = range_column(table).map(|column| dialect.quote(&column.name)) else {
        return Ok(Split::whole(rows));
    };
    let range = format!("SELECT MIN({column}), MAX({column}) FROM {}", dialect.qualified(&table.name));
    split_by_integer(connection, &range, parts, rows).map(|split| split.resting_on(column))
}

/// The condition for a part that [`split_by_key`] has cut.
pub(crate) fn key_filter(dialect: &impl SqlDialect, table: &Table, part: Part<'_>) -> Result<String> {
    part_filter(part, &range_column(table).map(|column| dialect.quote(&column.name)).unwrap_or_default(), integer)
}

pub(crate) fn integer(bound: &Bound) -> Option<String> {
    if let Bound::Count(key) = bound { Some(key.to_string()) } else { None }
}

/// Escapes the text from `start` on, as both COPY and LOAD DATA read a field.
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

#[inline]
pub(crate) fn needs_escapes(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |any, byte| any | matches!(byte, b'\\' | b'\t' | b'\n' | b'\r'))
}

/// A server sends rows 8 or 16 kB at a time, and to be woken for each costs both sides more than the rows do.
pub(crate) const NAP: Duration = Duration::from_millis(1);
/// Only an answer that is longer than this is napped through.
pub(crate) const LONG_ANSWER_BYTES: usize = 256 << 10;

pub(crate) const TRIGGER_NOTE: &str =
    "the target table has triggers or rules, which fire for the copied rows and may change them";

/// The cursor of an engine that tracks no changes by itself.
pub(crate) fn needed(cursor: Option<&Column>) -> Result<&Column> {
    cursor.ok_or_else(|| Error::usage("the table has no cursor"))
}

/// The condition for the rows whose cursor is at least `floor`, which is SQL, or is NULL.
pub(crate) fn from_floor(dialect: &dyn SqlDialect, cursor: &Column, floor: &str) -> String {
    let name = dialect.quote(&cursor.name);
    format!("{name} >= {floor}{}", if cursor.nullable { format!(" OR {name} IS NULL") } else { String::new() })
}

pub(crate) fn polled_replica() -> intact_core::plan::Obstacle {
    use intact_core::plan::{Mend, Obstacle};
    let reason = "it is a replica, which cannot see the open transactions whose rows may be committed late";
    Obstacle::of_source("source-setting", reason, Mend::ByHand("poll the primary".to_owned())).or(Mend::Reconstruct)
}
