//! Reading: ranges of pages or of the key, side by side, under one exported snapshot.

use std::collections::HashMap;
use std::sync::Arc;

use intact_core::Result;
use intact_core::dialect::postgres::{has_portable_binary, heirs_note};
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::schema::{Column, Entry, Table, TableName};
use intact_core::structure::Structure;

use super::catalog::{Facts, Server};
use super::changes::{FLUSH, MOMENT};
use super::client::Client;
use super::reader::PostgresReader;
use super::snapshot::{self, EXPORT};
use super::{Settings, split};
use crate::source::{Consistency, Cuts, Grain, Reader, Source, Split};
use crate::sql::{self, Connection};
use crate::{Cancel, Wire};

pub(super) struct PostgresSource {
    settings: Settings,
    cancel: Cancel,
    client: Client,
    server: Server,
    facts: HashMap<TableName, Facts>,
    /// The oldest transaction that the snapshot may not see. Without one, no table is split.
    horizon: Option<String>,
    /// The name under which the snapshot is shared with other processes.
    shared_as: Option<String>,
    /// The session that then holds it.
    holder: Option<Client>,
    places_in_log: bool,
    moment: Option<String>,
}

impl PostgresSource {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        let server = Server::read(&mut client)?;
        Ok(Self {
            settings: settings.clone(),
            cancel: cancel.clone(),
            client,
            server,
            facts: HashMap::new(),
            horizon: None,
            shared_as: None,
            holder: None,
            places_in_log: false,
            moment: None,
        })
    }

    fn own_rows(&self, table: &Table) -> Option<String> {
        let facts = self.facts.get(&table.name).filter(|_| table.query.is_none())?;
        Some(format!("{}{}", facts.only(), self.server.dialect.qualified(&table.name)))
    }
}

impl Source for PostgresSource {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.server.default_schema.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        Server::list(&mut self.client)
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        let relations = sql::all_found(names, self.server.describe(&mut self.client, names)?)?;
        let tables = relations.into_iter().map(|mut relation| {
            relation.table.notes.extend(heirs_note(&relation.facts.heirs));
            self.facts.insert(relation.table.name.clone(), relation.facts);
            relation.table
        });
        Ok(tables.collect())
    }

    fn describe_query(&mut self, query: &str, name: TableName) -> Result<Table> {
        let nested = format!("SELECT * FROM (\n{}\n) AS query", sql::bare_query(query));
        let statement = self.client.prepare(&nested)?;
        let spell = |column: &tokio_postgres::Column| {
            format!("format_type({}, {})", column.type_().oid(), column.type_modifier())
        };
        let types = self
            .client
            .query(&format!("SELECT {}", statement.columns().iter().map(spell).collect::<Vec<_>>().join(", ")))?;
        let columns = statement.columns().iter().zip(types.iter().flatten());
        sql::query_table(
            query,
            name,
            columns.map(|(column, ty)| Column::new(column.name(), self.server.dialect.column_type(ty), true)).collect(),
        )
    }

    fn structure(&mut self) -> Result<Option<Structure>> {
        super::structure::QUERIES.read(&mut self.client).map(Some)
    }

    fn explain(&self, consistency: Consistency) -> &'static str {
        match consistency {
            Consistency::None => "each table is read at its own moment, by one reader; it needs SELECT",
            _ => {
                "all readers share one snapshot; it needs SELECT, and holds off only changes to the tables' definitions"
            }
        }
    }

    fn share_moment(&mut self, name: &str) {
        self.shared_as = Some(name.to_owned());
    }

    fn place_in_log(&mut self) {
        self.places_in_log = true;
    }

    fn moment(&self) -> Option<String> {
        self.moment.clone()
    }

    fn begin(&mut self, tables: &[Table], consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let relation = |table: &Table| Some((table.name.clone(), self.own_rows(table)?));
        let relations: Arc<HashMap<_, _>> = Arc::new(tables.iter().filter_map(relation).collect());
        // TRUNCATE, REFRESH and a rewrite change a table even for an older snapshot, so the locks come before it. A
        // SELECT takes them on any kind of relation, and needs no more than a grant on one column.
        let locks: String = relations.values().map(|name| format!("; SELECT FROM {name} LIMIT 0")).collect();
        self.client.execute(&format!("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY{locks}"))?;
        let exported = match &self.shared_as {
            _ if self.places_in_log => {
                let [snapshot, horizon, moment] = self.client.row(&format!("{EXPORT}, {MOMENT}"))?;
                // A crash must not take a commit back that the snapshot sees.
                Client::connect(&self.settings, &self.cancel)?.execute(FLUSH)?;
                self.moment = Some(moment);
                Some([snapshot, horizon])
            }
            _ if consistency == Consistency::None => None,
            None => Some(self.client.row(EXPORT)?),
            Some(name) => {
                let mut holder = Client::connect(&self.settings, &self.cancel)?;
                let (exported, moment) = snapshot::share(&mut holder, name)?;
                (self.holder, self.moment) = (Some(holder), Some(moment));
                Some(exported)
            }
        };
        let snapshot;
        (snapshot, self.horizon) = exported.map(|[snapshot, horizon]| (snapshot, horizon)).unzip();
        let reader = |_| -> Result<Box<dyn Reader>> {
            let (identity, snapshot, relations) = (&self.server.identity, snapshot.clone(), relations.clone());
            Ok(Box::new(PostgresReader::connect(&self.settings, identity, snapshot, relations, &self.cancel)?))
        };
        (0..most).map(reader).collect()
    }

    fn split(&mut self, table: &Table, grain: Grain) -> Result<Split> {
        let (Some(from), Some(facts)) = (self.own_rows(table), self.facts.get(&table.name)) else {
            return Ok(Split::whole(None));
        };
        match self.horizon.as_ref().filter(|_| facts.leaves.iter().all(|(kind, ..)| matches!(kind, 'r' | 'm'))) {
            Some(horizon) => split::split(&mut self.client, table, facts, &from, horizon, grain),
            None => Ok(Split::whole(facts.rows())),
        }
    }

    fn still_holds(&mut self, table: &Table, earlier: &Cuts, _now: &Cuts) -> Result<bool> {
        match (self.own_rows(table), self.facts.get(&table.name), &self.horizon) {
            (Some(from), Some(facts), Some(_)) => split::still_holds(&mut self.client, table, facts, &from, earlier),
            _ => Ok(false),
        }
    }

    fn identity(&self, table: &Table) -> String {
        self.facts.get(&table.name).map(|facts| facts.id.clone()).unwrap_or_default()
    }

    fn wire(&self, table: &Table) -> Option<Wire> {
        table.columns.iter().all(|column| has_portable_binary(&column.ty)).then_some(Wire::PostgresBinary)
    }
}
