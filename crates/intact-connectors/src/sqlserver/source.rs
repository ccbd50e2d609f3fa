//! Reading: under one snapshot where the database allows that, and in ranges of an integer key.

use intact_core::structure::Structure;
use std::collections::HashMap;
use std::sync::Arc;

use intact_core::batch::Batch;
use intact_core::dialect::tsql::TSql;
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::domain::Domain;
use intact_core::schema::{Column, Entry, Role, Table, TableName};
use intact_core::{Error, Result};
use mssql_tds::connection::tds_client::{BufferedRowPoll, ResultSet, StatementResult, TdsClient};
use parking_lot::Mutex;

use super::Settings;
use super::catalog::{Kind, folded};
use super::client::{Client, failure};
use super::column;
use super::decode::Decoder;
use super::server::{Isolation, Server};
use crate::Cancel;
use crate::source::{Consistency, Grain, Outlet, Part, Reader, Source, Split};
use crate::sql::{self, Connection};

/// The rows of each partition of each index, as the server last counted them.
const ROW_COUNTS: &str = "SELECT object_id, index_id, rows FROM sys.partitions";
/// A guess, which only decides whether a table is worth several readers.
const BYTES_PER_VALUE: u64 = 12;
const SEES_DEFINITIONS: &str =
    "SELECT ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION'), 0)";
const MASKS: &str = "SELECT 1 FROM sys.columns WHERE is_masked = 1 AND HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK') = 0";

pub(super) struct SqlServerSource {
    settings: Settings,
    cancel: Cancel,
    /// It holds the locks, where those make the readers agree, and is otherwise a reader too.
    client: Arc<Mutex<Client>>,
    server: Server,
    /// The object id and kind of each table that was described, by its folded name.
    described: HashMap<TableName, (String, Kind)>,
    /// By object id.
    rows: HashMap<String, u64>,
    /// A policy that this user cannot see may still filter rows.
    may_hide_policies: bool,
}

impl SqlServerSource {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        let server = Server::read(&mut client)?;
        let may_hide_policies = server.has_policies && client.number::<u8>(SEES_DEFINITIONS)? == 0;
        let (settings, cancel, client) = (settings.clone(), cancel.clone(), Arc::new(Mutex::new(client)));
        Ok(Self {
            settings,
            cancel,
            client,
            server,
            described: HashMap::new(),
            rows: HashMap::new(),
            may_hide_policies,
        })
    }

    fn facts(&self, table: &Table) -> Option<&(String, Kind)> {
        self.described.get(&folded(&table.name)).filter(|_| table.query.is_none())
    }
}

/// The column by whose values a table is cut into ranges.
fn range_column(table: &Table) -> Option<&Column> {
    let first = table.key.first()?;
    table.columns.iter().find(|column| column.name == *first && matches!(column.ty.domain, Domain::Int(_)))
}

impl Source for SqlServerSource {
    fn engine(&self) -> Engine {
        self.server.dialect.engine
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.server.default_schema.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn notes(&self) -> Vec<String> {
        let note =
            "without VIEW DEFINITION on the database, this user may not see a security policy that filters its rows";
        Vec::from_iter(self.may_hide_policies.then(|| note.to_owned()))
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        self.server.list(&mut self.client.lock())
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        let relations = sql::all_found(names, self.server.describe(&mut self.client.lock(), names)?)?;
        let tables = relations.into_iter().map(|mut relation| {
            let filtered = "a security policy filters its rows, so only those that this user may see are copied";
            relation.table.notes.extend(relation.is_filtered.then(|| filtered.to_owned()));
            let in_memory = "it is memory-optimized, so it can be read only with --consistency none";
            relation.table.notes.extend((relation.kind == Kind::MemoryOptimized).then(|| in_memory.to_owned()));
            self.described.insert(folded(&relation.table.name), (relation.id, relation.kind));
            relation.table
        });
        Ok(tables.collect())
    }

    fn describe_query(&mut self, query: &str, name: TableName) -> Result<Table> {
        let mut table = sql::query_table(query, name, column::of_query(&mut self.client.lock(), query)?)?;
        let masked = "the database has masked columns, and from any that the query reads this user gets the masks";
        table.notes.extend(self.client.lock().any(MASKS)?.then(|| masked.to_owned()));
        Ok(table)
    }

    fn structure(&mut self) -> Result<Option<Structure>> {
        self.server.structure(&mut self.client.lock()).map(Some)
    }

    fn explain(&self, consistency: Consistency) -> &'static str {
        match (consistency, self.server.isolation) {
            (Consistency::Snapshot, Isolation::Snapshot) => {
                "one reader holds one snapshot; it needs SELECT (--consistency lock allows more readers)"
            }
            (Consistency::Snapshot, Isolation::StatementSnapshot) => {
                "each table at its own moment, since ALLOW_SNAPSHOT_ISOLATION is off; it needs SELECT \
                 (--consistency lock gives one moment)"
            }
            (Consistency::Snapshot, Isolation::Locking) => {
                "committed rows as they are reached, since ALLOW_SNAPSHOT_ISOLATION is off: a row that changes meanwhile \
                 can be missed or read twice; it needs SELECT (--consistency lock gives one moment)"
            }
            (Consistency::Lock, Isolation::Snapshot) => {
                "all readers share one snapshot, and writes wait while they take it; it needs SELECT"
            }
            (Consistency::Lock, _) => "one moment, and writes to the tables wait until all are read; it needs SELECT",
            (Consistency::None, _) => "each range at its own moment; it needs SELECT",
        }
    }

    fn begin(&mut self, tables: &[Table], consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        for [id, index, rows] in self.client.lock().rows(ROW_COUNTS)? {
            // The heap is index 0, and the clustered index 1.
            *self.rows.entry(id).or_default() +=
                rows.parse().ok().filter(|_| ["0", "1"].contains(&&*index)).unwrap_or(0);
        }
        let is_in_memory = |table: &&Table| matches!(self.facts(table), Some((_, Kind::MemoryOptimized)));
        if let Some(table) = tables.iter().find(is_in_memory).filter(|_| consistency != Consistency::None) {
            let why = "is memory-optimized, and such a table shares no snapshot or lock with others";
            return Err(Error::usage(format!("{} {why}", table.name)).with_help("add --consistency none"));
        }
        let names: Vec<String> =
            tables.iter().filter(|table| table.query.is_none()).map(|table| self.server.sql(&table.name)).collect();
        let has_snapshots = self.server.isolation == Isolation::Snapshot;
        let count = if consistency == Consistency::Snapshot || names.is_empty() { 1 } else { most };
        let locks = consistency == Consistency::Lock && !names.is_empty();
        let mut clients = Vec::from_iter((!locks).then(|| self.client.clone()));
        while clients.len() < count {
            clients.push(Arc::new(Mutex::new(Client::connect(&self.settings, &self.cancel)?)));
        }
        // Outside a transaction each statement has its own moment, which is all that a memory-optimized table allows.
        if tables.iter().any(|table| is_in_memory(&table)) {
            return Ok(readers(clients));
        }
        if locks {
            let each = names.iter().map(|name| format!("SELECT TOP 1 1 FROM {name} WITH (TABLOCK, HOLDLOCK);"));
            self.client.lock().execute(&format!("BEGIN TRANSACTION; {}", each.collect::<String>()))?;
        }
        let level = match (has_snapshots, locks) {
            (true, _) => "SNAPSHOT",
            // The locks keep every change out, and a reader that asked for its own would queue behind a waiting writer.
            // One that queues behind a change of definition would wait for ever, since that waits for the locks.
            (false, true) => "READ UNCOMMITTED; SET LOCK_TIMEOUT 60000",
            (false, false) => "READ COMMITTED",
        };
        for mut client in clients.iter().map(|client| client.lock()) {
            client.execute(&format!("SET TRANSACTION ISOLATION LEVEL {level}"))?;
            // It is never committed, so a user's query can change nothing. A snapshot is taken at its first read.
            let first_read =
                names.first().filter(|_| has_snapshots).map(|name| format!("; SELECT TOP 1 1 FROM {name}"));
            client.execute(&format!("BEGIN TRANSACTION{}", first_read.unwrap_or_default()))?;
        }
        if locks && has_snapshots {
            self.client.lock().execute("COMMIT")?;
        }
        Ok(readers(clients))
    }

    fn split(&mut self, table: &Table, grain: Grain) -> Result<Split> {
        let rows = self.facts(table).and_then(|(id, _)| self.rows.get(id)).copied();
        let parts = grain.parts(rows.unwrap_or(0).saturating_mul(BYTES_PER_VALUE * table.columns.len() as u64));
        let Some(column) = range_column(table) else { return Ok(Split::whole(rows)) };
        let (column, name) = (self.server.dialect.quote(&column.name), self.server.sql(&table.name));
        let range = format!("SELECT (SELECT MIN({column}) FROM {name}), (SELECT MAX({column}) FROM {name})");
        sql::split_by_integer(&mut *self.client.lock(), &range, parts, rows).map(|split| split.resting_on(column))
    }

    fn identity(&self, table: &Table) -> String {
        self.facts(table).map(|(id, _)| id.clone()).unwrap_or_default()
    }
}

struct SqlServerReader(Arc<Mutex<Client>>);

fn readers(clients: Vec<Arc<Mutex<Client>>>) -> Vec<Box<dyn Reader>> {
    clients.into_iter().map(|client| Box::new(SqlServerReader(client)) as Box<dyn Reader>).collect()
}

fn select(table: &Table, part: Part<'_>) -> Result<String> {
    let dialect = TSql::widest();
    // A column set's values come in its sparse columns.
    let item = |column: &Column| {
        if column.traits.role == Role::ColumnSet { "NULL".to_owned() } else { dialect.quote(&column.name) }
    };
    let by = range_column(table).map(|column| dialect.quote(&column.name));
    let mut filter = sql::part_filter(part, &by.unwrap_or_default(), sql::integer)?;
    part.stripe.inspect(|stripe| stripe.narrow(&mut filter, &dialect.quote(stripe.column)));
    let items: Vec<String> = table.columns.iter().map(item).collect();
    Ok(format!("SELECT {} FROM {}{filter}", items.join(", "), dialect.qualified(&table.name)))
}

async fn read(driver: &mut TdsClient, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
    let first =
        driver.execute(table.query.clone().map_or_else(|| select(table, part), Ok)?, ()).await.map_err(failure)?;
    if !matches!(first, StatementResult::Rows) && !driver.advance_to_rows().await.map_err(failure)? {
        return Err(Error::failed("the query gave no result"));
    }
    let described = driver.get_metadata().iter().enumerate();
    let place = |(index, name): (usize, &str)| match table.query {
        Some(_) => table.columns.iter().position(|column| column.name == name),
        None => Some(index),
    };
    let places = described.map(|(index, column)| place((index, &column.column_name)));
    let columns = places.map(|place| Some((place?, &table.columns.get(place?)?.ty.domain))).collect();
    let mut decoder = Decoder::new(std::mem::take(&mut out.batch), columns, driver.get_collation());
    loop {
        // Most rows are in the packet that has been read, and need no waiting.
        let more = match driver.try_next_buffered_row_into(&mut decoder).map_err(failure)? {
            BufferedRowPoll::Complete => true,
            BufferedRowPoll::Partial => driver.finish_row_into(&mut decoder).await.map(|()| true).map_err(failure)?,
            BufferedRowPoll::Pending => driver.next_row_into(&mut decoder).await.map_err(failure)?,
            BufferedRowPoll::Exhausted => false,
        };
        if let Some((place, _)) = decoder.wrong.and_then(|column| decoder.columns[column]) {
            return Err(Error::failed(format!(
                "the server sent a value that is not of the type of {}",
                table.columns[place].name
            )));
        }
        decoder.batch.count(usize::from(more), std::mem::take(&mut decoder.bytes));
        if !more || decoder.batch.size >= out.limit {
            out.batch = std::mem::take(&mut decoder.batch);
            if !more {
                return driver.close_query().await.map_err(failure);
            }
            out.flush()?;
            decoder.batch = std::mem::take(&mut out.batch);
        }
    }
}

/// The rows of a table or query that has few.
pub(super) fn read_all(Client { driver, link }: &mut Client, table: &Table) -> Result<Batch> {
    let (batch, mut keep) = (Batch::new(table.columns.iter().map(|column| &column.ty.domain)), Ok);
    let mut out = Outlet::new(batch, false, usize::MAX, &mut keep);
    link.wait(read(driver, table, Part::default(), &mut out))?;
    out.flush().map(|()| out.batch)
}

impl Reader for SqlServerReader {
    fn read(&mut self, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        let Client { driver, link } = &mut *self.0.lock();
        link.wait(read(driver, table, part, out))
    }
}
