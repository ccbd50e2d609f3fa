//! Reading: every table as it was at one moment, by Time Travel.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use intact_core::dialect::snowflake::{Snowflake, literal};
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::schema::{Column, Entry, Table, TableName};
use intact_core::{Cause, Error, Result};

use super::catalog::{self, Listed};
use super::client::{Client, Sessions};
use super::{Settings, decode};
use crate::Cancel;
use crate::source::{Consistency, Grain, Outlet, Part, Reader, Source, Split};
use crate::sql::{self, Connection};

/// About how much smaller rows are in Snowflake's storage.
const COMPRESSION: u64 = 4;
const NO_HISTORY: &str = "it has no Time Travel, so it is read whole, at its own moment";

pub(super) struct SnowflakeSource {
    sessions: Arc<Sessions>,
    client: Client,
    listed: HashMap<TableName, Listed>,
    /// Whether the server has Time Travel at all, once a table has shown that.
    travels: Option<bool>,
    consistency: Consistency,
}

impl SnowflakeSource {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let (sessions, listed) = (Sessions::new(settings.clone()), HashMap::new());
        let client = Client::connect(&sessions, cancel)?;
        Ok(Self { sessions, client, listed, travels: None, consistency: Consistency::default() })
    }

    /// What follows a table's name, to read it as it is now.
    fn now(&mut self) -> Result<String> {
        let [now] = self.client.row("SELECT CURRENT_TIMESTAMP()")?;
        Ok(format!(" AT(TIMESTAMP => {}::TIMESTAMP_TZ)", literal(&now)))
    }

    fn has_history(&mut self, name: &TableName) -> Result<bool> {
        if !self.listed.get(name).is_some_and(|listed| listed.has_history) {
            return Ok(false);
        }
        if self.travels.is_none() {
            let (table, now) = (Snowflake.qualified(name), self.now()?);
            self.travels = Some(match self.client.query(&format!("SELECT 1 FROM {table}{now} LIMIT 0")) {
                Err(error) if error.cause() == Cause::Passing => return Err(error),
                // Any other trouble with the table shows here.
                Err(_) => self.client.query(&format!("SELECT 1 FROM {table} LIMIT 0")).map(|_| false)?,
                Ok(_) => true,
            });
        }
        Ok(self.travels == Some(true))
    }
}

impl Source for SnowflakeSource {
    fn engine(&self) -> Engine {
        Engine::Snowflake
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.sessions.settings.schema.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.sessions.settings.place(table)
    }

    fn notes(&self) -> Vec<String> {
        vec!["a row access policy hides rows from this role without a sign".to_owned()]
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        self.listed = catalog::list(&mut self.client)?;
        let mut entries = Vec::from_iter(self.listed.values().map(|listed| listed.entry.clone()));
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        if names.iter().any(|name| !self.listed.contains_key(name)) {
            self.list()?;
        }
        let found = sql::all_found(names, names.iter().map(|name| self.listed.get(name).cloned()).collect())?;
        let describe = |Listed { entry, .. }| {
            let mut table = catalog::describe(&mut self.client, &entry)?;
            table.notes.extend((!self.has_history(&entry.name)?).then(|| NO_HISTORY.to_owned()));
            Ok(table)
        };
        found.into_iter().map(describe).collect()
    }

    fn describe_query(&mut self, query: &str, name: TableName) -> Result<Table> {
        // Only a query can be nested, so nothing else is ever run.
        let fields = self.client.link.describe(&format!("SELECT * FROM (\n{}\n)", sql::bare_query(query)))?.fields;
        let columns = fields.iter().map(|field| Ok(Column::new(&field.name, field.column_type()?, true)));
        sql::query_table(query, name, columns.collect::<Result<_>>()?)
    }

    fn explain(&self, consistency: Consistency) -> &'static str {
        match consistency {
            Consistency::None => "each range is read at its own moment; it needs SELECT and a warehouse",
            _ => "all readers share one moment, by Time Travel; it needs SELECT and a warehouse",
        }
    }

    fn begin(&mut self, tables: &[Table], consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        self.consistency = consistency;
        let mut fixed = HashSet::new();
        for table in tables.iter().filter(|table| table.query.is_none() && consistency != Consistency::None) {
            fixed.extend(self.has_history(&table.name)?.then(|| table.name.clone()));
        }
        let moment = Arc::new(Moment { clause: self.now()?, tables: fixed });
        let reader = |_| {
            let client = Client::connect(&self.sessions, &self.client.link.cancel)?;
            Ok(Box::new(SnowflakeReader { client, moment: moment.clone() }) as Box<dyn Reader>)
        };
        (0..most).map(reader).collect()
    }

    fn identity(&self, table: &Table) -> String {
        self.listed.get(&table.name).map(|listed| listed.created.clone()).unwrap_or_default()
    }

    fn split(&mut self, table: &Table, grain: Grain) -> Result<Split> {
        let (rows, bytes) = self.listed.get(&table.name).map_or((None, 0), |listed| (listed.rows, listed.bytes));
        let can_cut = self.consistency == Consistency::None || self.has_history(&table.name)?;
        // The catalog's bytes lag, and are never fewer than one for each value.
        let bytes =
            bytes.saturating_mul(COMPRESSION).max(rows.unwrap_or(0).saturating_mul(8 * table.columns.len() as u64));
        sql::split_by_key(&mut self.client, &Snowflake, table, if can_cut { grain.parts(bytes) } else { 1 }, rows)
    }
}

struct Moment {
    clause: String,
    tables: HashSet<TableName>,
}

struct SnowflakeReader {
    client: Client,
    moment: Arc<Moment>,
}

impl Reader for SnowflakeReader {
    fn read(&mut self, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        let query = match &table.query {
            Some(query) => query.clone(),
            None => format!(
                "SELECT {} FROM {}{}{}",
                Snowflake.name_list(&mut table.columns.iter().map(|column| column.name.as_str())),
                Snowflake.qualified(&table.name),
                if self.moment.tables.contains(&table.name) { &self.moment.clause } else { "" },
                sql::key_filter(&Snowflake, table, part)?
            ),
        };
        let answer = self.client.answer(&query)?;
        let place = |column: &Column| answer.fields.iter().position(|field| field.name == column.name);
        let places: Option<Vec<usize>> = table.columns.iter().map(place).collect();
        let places = places.ok_or_else(|| Error::failed("the server sent other columns than the planned ones"))?;
        answer.each_batch(&self.client.link.cancel, |batch| {
            let held = batch.columns().iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0));
            let row_bytes = held.sum::<usize>() / batch.num_rows().max(1) + places.len() * size_of::<i128>();
            let step = (out.limit / 4 / row_bytes.max(1)).max(1);
            for first in (0..batch.num_rows()).step_by(step) {
                let (some, mut bytes) = (batch.slice(first, step.min(batch.num_rows() - first)), 0);
                for ((place, column), values) in places.iter().zip(&table.columns).zip(&mut out.batch.columns) {
                    let before = values.all_bytes().len();
                    decode::push(some.column(*place), &answer.fields[*place], &column.ty.domain, values)?;
                    bytes += values.all_bytes().len() - before;
                }
                out.added(some.num_rows(), bytes)?;
            }
            Ok(())
        })
    }
}
