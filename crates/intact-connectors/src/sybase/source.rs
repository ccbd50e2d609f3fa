//! Reading. The server keeps no old versions of rows, so one moment takes locks.

use std::sync::Arc;

use intact_core::dialect::{Engine, SqlDialect};
use intact_core::schema::{Column, Entry, Table, TableName};
use intact_core::{Error, Result};
use parking_lot::Mutex;

use super::catalog::{Server, unreadable};
use super::client::Client;
use super::field::Field;
use super::{Settings, literal, types};
use crate::Cancel;
use crate::source::{Consistency, Grain, Outlet, Part, Reader, Source, Split};
use crate::sql::{self, Connection};

pub(super) struct SybaseSource {
    settings: Settings,
    /// It holds the locks, for as long as a reader is left.
    client: Arc<Mutex<Client>>,
    server: Server,
}

impl SybaseSource {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        let server = Server::read(&mut client)?;
        Ok(Self { settings: settings.clone(), client: Arc::new(Mutex::new(client)), server })
    }
}

impl Source for SybaseSource {
    fn engine(&self) -> Engine {
        Engine::Sybase
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.server.schema.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        Server::list(&mut self.client.lock())
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        let found = self.server.describe(&mut self.client.lock(), names)?;
        Ok(sql::all_found(names, found)?.into_iter().map(|relation| relation.table).collect())
    }

    fn describe_query(&mut self, query: &str, name: TableName) -> Result<Table> {
        let described =
            self.client.lock().open(&format!("SELECT * FROM (\n{}\n) t WHERE 1 = 0", sql::bare_query(query)))?;
        let columns = described.iter().map(|column| {
            let ty = types::of(column.code, column.user_type, column.bytes, column.digits);
            Ok(Column::new(
                &column.name,
                ty.ok_or_else(|| unreadable(&column.name, &format!("type {}", column.code)))?,
                true,
            ))
        });
        sql::query_table(query, name, columns.collect::<Result<_>>()?)
    }

    fn explain(&self, consistency: Consistency) -> &'static str {
        match consistency {
            Consistency::Snapshot => {
                "committed rows as they are reached, since the server has no snapshots: a row that changes meanwhile \
                 can be missed or read twice; it needs SELECT (--consistency lock gives one moment)"
            }
            Consistency::Lock => "one moment, and writes to the tables wait until all are read; it needs SELECT",
            Consistency::None => "each range at its own moment; it needs SELECT",
        }
    }

    fn begin(&mut self, tables: &[Table], consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let (mut keeper, locks) = (self.client.lock(), consistency == Consistency::Lock);
        if locks {
            keeper.execute("BEGIN")?;
            for table in tables {
                if table.query.is_some() {
                    return Err(
                        Error::usage("a query's tables cannot be locked").with_help("leave out --consistency lock")
                    );
                }
                keeper.execute(&format!("LOCK TABLE {} IN SHARE MODE", self.server.dialect.qualified(&table.name)))?;
            }
        }
        let reader = |_| {
            let mut client = Client::connect(&self.settings, &keeper.cancel)?;
            // It is never committed, so a user's query can change nothing.
            client.run("BEGIN TRANSACTION")?;
            // It may queue behind a write that waits for the locks.
            locks.then(|| client.run("SET LOCK WAIT 60")).transpose()?;
            let keeper = locks.then(|| self.client.clone());
            Ok(Box::new(SybaseReader { client, server: self.server.clone(), keeper }) as Box<dyn Reader>)
        };
        (0..if consistency == Consistency::Snapshot { 1 } else { most }).map(reader).collect()
    }

    fn split(&mut self, table: &Table, grain: Grain) -> Result<Split> {
        let (client, dialect) = (&mut *self.client.lock(), &self.server.dialect);
        let id = format!("db_id(), object_id({})", literal(&dialect.qualified(&table.name)));
        let [rows, pages] =
            client.row(&format!("SELECT row_count({id}), data_pages({id})"))?.map(|text| text.parse::<u64>().ok());
        sql::split_by_key(
            client,
            dialect,
            table,
            grain.parts(pages.unwrap_or(0).saturating_mul(self.server.page_bytes)),
            rows,
        )
    }
}

struct SybaseReader {
    client: Client,
    server: Server,
    keeper: Option<Arc<Mutex<Client>>>,
}

impl Reader for SybaseReader {
    fn read(&mut self, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        let dialect = &self.server.dialect;
        let field = |column: &Column| Field::of(&column.ty).ok_or_else(|| unreadable(&column.name, &column.ty.name));
        let fields = table.columns.iter().map(field).collect::<Result<Vec<_>>>()?;
        let selected =
            table.columns.iter().zip(&fields).map(|(column, field)| field.selected(&dialect.quote(&column.name)));
        let from = match &table.query {
            Some(query) => format!("(\n{query}\n) t"),
            None => format!("{}{}", dialect.qualified(&table.name), sql::key_filter(dialect, table, part)?),
        };
        self.client.open(&format!("SELECT {} FROM {from}", Vec::from_iter(selected).join(", ")))?;
        while let Some(bytes) = self.client.fetch(&fields, &self.server.scripts, &mut out.batch.columns)? {
            out.added(1, bytes)?;
        }
        // The locks would have gone with its session.
        self.keeper.iter().try_for_each(|keeper| keeper.lock().ping())
    }
}
