//! Reading: one snapshot for one reader, or for several if the tables may be locked while they take it.

use std::sync::Arc;

use intact_core::Result;
use intact_core::dialect::mysql::snapshot_note;
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::schema::{Entry, Table, TableName};
use intact_core::structure::Structure;

use super::Settings;
use super::catalog::Server;
use super::changes::Place;
use super::client::{Client, failure};
use super::reader::{Keys, MySqlReader, range_column};
use super::scout::{Scout, Sizes, Terrain};
use crate::Cancel;
use crate::source::{Consistency, Grain, Reader, Source, Split};
use crate::sql::{self, Connection};

pub(super) struct MySqlSource {
    settings: Settings,
    cancel: Cancel,
    client: Client,
    server: Server,
    sizes: Sizes,
    keys: Keys,
    places_in_log: bool,
    moment: Option<String>,
}

impl MySqlSource {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        // It may come to wait behind someone who is waiting for this run's own readers.
        client.execute("SET lock_wait_timeout = 60")?;
        let server = Server::read(&mut client)?;
        Ok(Self {
            settings: settings.clone(),
            cancel: cancel.clone(),
            client,
            server,
            sizes: Sizes::new(),
            keys: Keys::new(),
            places_in_log: false,
            moment: None,
        })
    }
}

impl Source for MySqlSource {
    fn engine(&self) -> Engine {
        Engine::Mysql
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.settings.database.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        Server::list(&mut self.client, &self.settings.database)
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        let relations = sql::all_found(names, self.server.describe(&mut self.client, names)?)?;
        let tables = relations.into_iter().map(|mut relation| {
            relation.table.notes.extend(relation.untransactional.as_deref().map(snapshot_note));
            self.sizes.insert(relation.table.name.clone(), (relation.rows, relation.bytes));
            let key = relation.untransactional.is_none().then(|| relation.table.key.clone());
            self.keys.insert(relation.table.name.clone(), key.unwrap_or_default());
            relation.table
        });
        Ok(tables.collect())
    }

    fn describe_query(&mut self, query: &str, name: TableName) -> Result<Table> {
        let (_, columns) = self.client.driver.prepare(sql::bare_query(query)).map_err(failure)?;
        let columns = columns.iter().map(|column| self.server.query_column(column)).collect::<Result<_>>()?;
        sql::query_table(query, name, columns)
    }

    fn structure(&mut self) -> Result<Option<Structure>> {
        super::structure::read(&mut self.client, self.server.dialect.mariadb).map(Some)
    }

    fn explain(&self, consistency: Consistency) -> &'static str {
        match consistency {
            Consistency::Snapshot => {
                "one reader holds one snapshot; it needs SELECT (--consistency lock allows more readers)"
            }
            Consistency::Lock => {
                "all readers share one snapshot, and writes wait while they take it; it needs SELECT and LOCK TABLES"
            }
            Consistency::None => {
                "each reader takes its own snapshot, so ranges may show different moments; it needs SELECT"
            }
        }
    }

    fn place_in_log(&mut self) {
        self.places_in_log = true;
    }

    fn moment(&self) -> Option<String> {
        self.moment.clone()
    }

    fn begin(&mut self, tables: &[Table], consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let names: Vec<String> = tables
            .iter()
            .filter(|table| table.query.is_none())
            .map(|table| self.server.dialect.qualified(&table.name))
            .collect();
        let count =
            if consistency == Consistency::Snapshot && !self.places_in_log || names.is_empty() { 1 } else { most };
        let mut clients =
            (0..count).map(|_| Client::connect(&self.settings, &self.cancel)).collect::<Result<Vec<_>>>()?;
        clients.iter_mut().try_for_each(Client::enlarge_servers_buffer)?;
        let mut take_snapshots = || {
            clients.iter_mut().try_for_each(|client| {
                client.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
                client.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").map(drop)
            })
        };
        if self.places_in_log {
            self.moment =
                Some(Place::hold_still(&mut self.client, &self.server.dialect, &names, take_snapshots)?.text());
        } else if consistency == Consistency::Lock && count > 1 {
            self.client.execute(&format!("LOCK TABLES {} READ", names.join(" READ, ")))?;
            take_snapshots()?;
            self.client.execute("UNLOCK TABLES")?;
        } else {
            take_snapshots()?;
        }
        // This holds off changes to the definitions. It also fails if a column is hidden from this user, and so from the plan.
        for client in &mut clients {
            names.iter().try_for_each(|name| client.execute(&format!("SELECT * FROM {name} LIMIT 0")).map(drop))?;
        }
        let keys = Arc::new(self.keys.clone());
        // Not every server that speaks this protocol has InnoDB.
        let pool_bytes = self.client.number("SELECT @@innodb_buffer_pool_size").unwrap_or(u64::MAX);
        let terrain = Terrain::new(&self.settings, &self.cancel, &self.sizes, pool_bytes);
        let reader = |client| {
            Box::new(MySqlReader::new(client, keys.clone(), Scout::new(&terrain), &self.cancel)) as Box<dyn Reader>
        };
        Ok(clients.into_iter().map(reader).collect())
    }

    fn split(&mut self, table: &Table, grain: Grain) -> Result<Split> {
        let (rows, bytes) = self.sizes.get(&table.name).copied().unwrap_or_default();
        let parts = grain.parts(bytes);
        let Some(column) = range_column(table) else { return Ok(Split::whole(rows)) };
        let (column, name) = (self.server.dialect.quote(&column.name), self.server.dialect.qualified(&table.name));
        let range = format!("SELECT MIN({column}), MAX({column}) FROM {name}");
        sql::split_by_integer(&mut self.client, &range, parts, rows).map(|split| split.resting_on(column))
    }
}
