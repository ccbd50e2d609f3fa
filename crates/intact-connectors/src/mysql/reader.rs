//! Reading a part. Workers that must share one snapshot take turns on its connection, a page of rows at a time.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use intact_core::dialect::SqlDialect;
use intact_core::dialect::mysql::{MySql, charset_name};
use intact_core::domain::{Domain, IntForm};
use intact_core::schema::{Column, Table, TableName};
use intact_core::{Cause, Error, Result};
use mysql_common::value::Value;
use parking_lot::FairMutex;

use super::client::{Client, failure};
use super::decode::{Decoder, Role};
use super::scout::{Scout, Stretch};
use crate::source::{Block, Bound, Outlet, Part, Reader};
use crate::{Cancel, sql};

/// The warnings that a result was cut short or turned into NULL for its size.
const CUT_SHORT: [&str; 2] = ["1260", "1301"];
const FIRST_PAGE_ROWS: usize = 1000;
/// Within the batches that a writer has room for, so that the turn is over before the reader has to wait.
const LEAST_PAGE_BYTES: usize = 4 << 20;
/// A page that lasts longer gains little, and the other writers run dry meanwhile.
const ROUND_TRIPS_IN_A_PAGE: u32 = 32;
/// Time for the worker that broke the connection to say why.
const GRACE: Duration = Duration::from_secs(1);

/// Each table's primary key as the server has it, which `--key` does not change. Empty for a table outside the snapshot,
/// whose rows could move between two pages.
pub(super) type Keys = HashMap<TableName, Vec<String>>;

pub(super) struct MySqlReader {
    /// `None` after a failure, since rows may be left unread.
    client: Arc<FairMutex<Option<Client>>>,
    keys: Arc<Keys>,
    scout: Scout,
    cancel: Cancel,
}

/// The column by whose values a table is cut into ranges.
pub(super) fn range_column(table: &Table) -> Option<&Column> {
    let first = table.key.first()?;
    table.columns.iter().find(|column| {
        column.name == *first && matches!(column.ty.domain, Domain::Int(int) if int.form == IntForm::Plain)
    })
}

/// The expressions that give a column as UTF-8, if it is text in another character set.
fn as_utf8(column: &Column, name: &str) -> Option<Vec<String>> {
    let Domain::Text(text) = &column.ty.domain else { return None };
    let (charset, converted) = (charset_name(&column.ty.attributes), format!("CONVERT({name} USING utf8mb4)"));
    let own = format!("CAST(CONCAT({name}) AS BINARY)");
    let unfaithful =
        format!("IF(CAST(CONVERT({converted} USING {charset}) AS BINARY) <=> {own}, NULL, LEFT({own}, 64))");
    (!charset.starts_with("utf8"))
        .then(|| [converted].into_iter().chain(text.ill_formed.then_some(unfaithful)).collect())
}

/// What is selected for a table's columns.
struct Selection<'a> {
    table: &'a Table,
    expressions: String,
    roles: Vec<Role<'a>>,
    converts: bool,
    /// The place of the column that the rows are paged by.
    key: Option<usize>,
}

/// How one answer went.
#[derive(Default)]
struct Page {
    rows: usize,
    size: usize,
    last_key: Option<i128>,
    /// Whether starting it kept the connection idle for a good share of its time, and for longer than the writer did.
    was_too_short: bool,
}

impl Page {
    /// Short pages keep every writer busy, and long ones the connection.
    fn rows_for_next(&self) -> usize {
        let rows = if self.was_too_short { self.rows.saturating_mul(2) } else { self.rows / 2 };
        rows.max(LEAST_PAGE_BYTES / (self.size / self.rows.max(1)).max(1)).max(1)
    }
}

impl<'a> Selection<'a> {
    fn of(table: &'a Table, key: Option<usize>) -> Self {
        let (mut selected, mut roles, mut converts) = (Vec::new(), Vec::new(), false);
        for (index, column) in table.columns.iter().enumerate() {
            let name = MySql::default().quote(&column.name);
            let expressions = as_utf8(column, &name).inspect(|_| converts = true).unwrap_or_else(|| vec![name]);
            roles.extend(
                [Role::Value(index, &column.ty.domain), Role::Unfaithful(index)].into_iter().take(expressions.len()),
            );
            selected.extend(expressions);
        }
        Self { table, expressions: selected.join(", "), roles, converts, key }
    }

    fn query(&self, part: Part<'_>) -> Result<String> {
        let (Self { table, expressions, .. }, dialect) = (self, MySql::default());
        Ok(match &table.query {
            // Nesting a query can lose its order, so it is nested only where it must be.
            Some(query) if !self.converts => query.clone(),
            Some(query) => format!("SELECT {expressions} FROM (\n{query}\n) AS `query`"),
            None => {
                let by = range_column(table).map(|column| dialect.quote(&column.name));
                let mut filter = sql::part_filter(part, &by.unwrap_or_default(), sql::integer)?;
                part.stripe.inspect(|stripe| stripe.narrow(&mut filter, &dialect.quote(stripe.column)));
                format!("SELECT {expressions} FROM {}{filter}", dialect.qualified(&table.name))
            }
        })
    }

    /// `None` unless the answer has every planned column, in its type.
    fn decoder(&self, columns: &[mysql_common::packets::Column], out: &Outlet<'_>) -> Option<Decoder<'a>> {
        let Self { table, roles, .. } = self;
        let by_name = |column: &mysql_common::packets::Column| {
            let place = table.columns.iter().position(|own| own.name.as_bytes() == column.name_ref());
            place.map_or(Role::Unused, |at| roles[at])
        };
        let is_as_written = table.query.is_some() && !self.converts;
        let roles = if is_as_written { columns.iter().map(by_name).collect() } else { roles.clone() };
        let is_whole = roles.iter().filter(|role| matches!(role, Role::Value(..))).count() == table.columns.len();
        Decoder::new(columns, &roles, &out.batch.columns).filter(|_| is_whole)
    }

    fn read(&self, client: &mut Client, query: &str, parameters: &[Value], out: &mut Outlet<'_>) -> Result<Page> {
        let (asked, waited) = (Instant::now(), out.waited);
        let columns = client.driver.execute(query, parameters).map_err(failure)?;
        let (mut page, lag, decoder) = (Page::default(), asked.elapsed(), self.decoder(&columns, out));
        let last_key = Cell::new(None);
        let decode = |rows: &mut [&[u8]], out: &mut Outlet<'_>| {
            let decoded = decoder.as_ref().and_then(|decoder| decoder.rows(rows, &mut out.batch.columns));
            last_key.set(self.key.and_then(|key| out.batch.columns[key].ints().last().copied()));
            decoded.ok_or_else(|| Error::failed("the server sent a row that is not of the planned columns and types"))
        };
        while !columns.is_empty()
            && let Some(rows) = client.driver.next_rows().map_err(failure)?
        {
            let mut block = Block::new(out);
            for row in rows {
                page.rows += 1;
                page.size += row.len() + out.batch.row_size();
                block.push(row);
                if block.is_full() {
                    block.hand_on(out, decode)?;
                }
            }
            block.hand_on(out, decode)?;
        }
        let worthwhile = client.round_trip.saturating_mul(ROUND_TRIPS_IN_A_PAGE).max(2 * lag);
        let was_too_short = asked.elapsed() < worthwhile && out.waited - waited <= lag;
        self.check_warnings(client).map(|()| Page { last_key: last_key.get(), was_too_short, ..page })
    }

    fn check_warnings(&self, client: &mut Client) -> Result<()> {
        let (count, listed) = (usize::from(client.driver.outcome.warnings), client.warnings()?);
        let help = "raise the server's group_concat_max_len or max_allowed_packet";
        match listed.iter().find(|(code, _)| CUT_SHORT.contains(&code.as_str())) {
            Some((_, text)) => Err(Error::failed(text).with_help(help)),
            // Warnings about characters are expected where values are converted, and those values are marked.
            None if count > listed.len() && !self.converts => Err(Error::failed(format!(
                "the server gave {count} warnings, too many to tell whether a value was cut"
            ))
            .with_help("mend the query or the view so that it gives none")),
            None => Ok(()),
        }
    }
}

impl MySqlReader {
    pub fn new(client: Client, keys: Arc<Keys>, scout: Scout, cancel: &Cancel) -> Self {
        Self { client: Arc::new(FairMutex::new(Some(client))), keys, scout, cancel: cancel.clone() }
    }

    /// The place of the column by which a part is read in pages: an integer that is all of the primary key.
    fn paging_key(&self, table: &Table, part: Part<'_>) -> Option<usize> {
        let is_range = table.query.is_none() && part.only.is_none() && part.from.or(part.to).is_some();
        let key = &range_column(table).filter(|_| is_range && Arc::strong_count(&self.client) > 1)?.name;
        let is_primary = self.keys.get(&table.name)? == std::slice::from_ref(key);
        table.columns.iter().position(|column| is_primary && column.name == *key)
    }

    fn in_turn(&self, read: impl FnOnce(&mut Client) -> Result<Page>) -> Result<Page> {
        let mut turn = self.client.lock();
        let Some(mut client) = turn.take() else {
            drop(turn);
            self.cancel.sleep(GRACE)?;
            return Err(Error::failed("an earlier read was broken off").because(Cause::Passing));
        };
        self.cancel.check().and_then(|()| read(&mut client)).inspect(|_| *turn = Some(client))
    }
}

impl Reader for MySqlReader {
    fn another(&self) -> Option<Box<dyn Reader>> {
        let (client, keys, scout) = (self.client.clone(), self.keys.clone(), self.scout.another());
        Some(Box::new(Self { client, keys, scout, cancel: self.cancel.clone() }))
    }

    fn read(&mut self, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        let selection = Selection::of(table, self.paging_key(table, part));
        let query = selection.query(part)?;
        let Some(key) = selection.key.map(|key| MySql::default().quote(&table.columns[key].name)) else {
            return self.in_turn(|client| selection.read(client, &query, &[], out)).map(drop);
        };
        // The server tests every row against each condition, so there is just one.
        let (condition, step, end) = match part.to {
            None => (format!("{key} > ?"), 0, i128::MAX),
            Some(&Bound::Count(to)) => (format!("{key} BETWEEN ? AND {}", to.saturating_sub(1)), 1, to),
            Some(Bound::Key(_)) => return Err(Error::failed("the table's key has changed")),
        };
        let rest = selection.query(Part { from: None, to: None, only: Some(&condition), ..part })?;
        let from = if let Some(&Bound::Count(from)) = part.from { Some(from) } else { None };
        let (mut bound, mut most) = (None, FIRST_PAGE_ROWS);
        loop {
            let query = format!("{} ORDER BY {key} LIMIT ?", if bound.is_some() { &rest } else { &query });
            let parameters = bound.map(integer).into_iter().chain([Ok(most.into())]).collect::<Result<Vec<_>>>()?;
            let page = self.in_turn(|client| selection.read(client, &query, &parameters, out))?;
            let next = page.last_key.map(|last| last + step).filter(|next| page.rows >= most && *next < end);
            let Some(next) = next else { return Ok(()) };
            most = page.rows_for_next();
            if let Some(start) = bound.replace(next).or(from) {
                self.scout.visit(&table.name, &key, &Stretch { keys: start..next, rows: page.rows }.next(most, end));
            }
        }
    }
}

fn integer(key: i128) -> Result<Value> {
    i64::try_from(key).map(Value::Int).or_else(|_| u64::try_from(key).map(Value::UInt)).map_err(Error::failed)
}
