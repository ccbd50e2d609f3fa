//! Reading: ranges of pages or of the key, side by side, under one exported snapshot.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::TryStreamExt;
use intact_core::dialect::postgres::heirs_note;
use intact_core::dialect::postgres::{Postgres, has_portable_binary, literal};
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::schema::{Column, Entry, Table, TableName};
use intact_core::structure::Structure;
use intact_core::{Error, Result};

use super::catalog::{Facts, Server};
use super::changes::{FLUSH, MOMENT};
use super::client::{Client, SESSION, failure};
use super::decode::{self, Decoder, garbled};
use super::snapshot::{self, BEGIN, EXPORT};
use super::{COPY_HEADER, COPY_TRAILER, Settings, split};
use crate::source::{Bound, Consistency, Cuts, Grain, Outlet, Part, Reader, Source, Split};
use crate::sql::{self, Connection};
use crate::{Cancel, Wire};

const LONG_STREAM_BYTES: u64 = 256 << 10;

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
            let client = Client::connect(&self.settings, &self.cancel)?;
            Ok(Box::new(PostgresReader { client, snapshot: snapshot.clone(), relations: relations.clone() }))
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

struct PostgresReader {
    client: Client,
    snapshot: Option<String>,
    /// How a statement names each table's own rows.
    relations: Arc<HashMap<TableName, String>>,
}

impl Reader for PostgresReader {
    fn read(&mut self, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        let mut begin = BEGIN.to_owned();
        begin.extend(self.snapshot.iter().map(|snapshot| format!("; SET TRANSACTION SNAPSHOT {}", literal(snapshot))));
        // A pooler may have lent another session since the last transaction. The lock's timeout ends a wait behind
        // someone who is waiting for this run's own locks.
        begin += &format!("; {SESSION}; SET LOCAL lock_timeout = '60s'");
        let from = match (&table.query, self.relations.get(&table.name)) {
            (Some(query), _) => format!("(\n{query}\n) AS query"),
            (None, Some(name)) => {
                begin += "; SET LOCAL max_parallel_workers_per_gather = 0";
                if matches!(part.from.or(part.to), Some(Bound::Key(_))) {
                    // This leaves a bitmap scan, which visits each page once and not for each of its rows.
                    begin += "; SET LOCAL enable_indexscan = off; SET LOCAL enable_seqscan = off";
                }
                let mut filter = split::filter(table, part)?;
                part.stripe.inspect(|stripe| {
                    stripe.narrow(&mut filter, &format!("{}::int8", Postgres::default().quote(stripe.column)))
                });
                name.clone() + &filter
            }
            (None, None) => return Err(Error::failed("the table is not in this run")),
        };
        let decoders: Vec<Decoder> = table.columns.iter().map(|column| Decoder::of(&column.ty.domain)).collect();
        let select = |(column, decoder): (&Column, &Decoder)| match Postgres::default().quote(&column.name) {
            name if *decoder == Decoder::ServerText && !out.raw => as_server_text(&name),
            name => name,
        };
        let columns = table.columns.iter().zip(&decoders).map(select).collect::<Vec<_>>().join(", ");
        self.client.execute_soon(&begin)?;
        let copy = self.client.prepare(&format!("COPY (SELECT {columns} FROM {from}) TO STDOUT (FORMAT binary)"))?;
        let copied = self.client.link.wait(copy_out(&self.client, &copy, &decoders, out));
        self.client.link.set_napping(false);
        copied.and_then(|()| self.client.execute("COMMIT").map(drop))
    }
}

/// The server sends each row as one message, with the header before the first.
async fn copy_out(
    client: &Client,
    copy: &tokio_postgres::Statement,
    decoders: &[Decoder],
    out: &mut Outlet<'_>,
) -> Result<()> {
    let mut messages = pin!(client.driver.copy_out(copy).await.map_err(failure)?);
    let (mut header, mut whole, mut bytes) = (Some(COPY_HEADER), false, 0);
    while let Some(message) = messages.try_next().await.map_err(failure)? {
        let row = header.take().map_or(Some(&*message), |header| message.strip_prefix(header)).ok_or_else(garbled)?;
        whole = row == COPY_TRAILER;
        if whole {
            continue;
        }
        if out.raw {
            out.batch.raw.extend_from_slice(row);
        } else {
            decode::row(row, decoders, &mut out.batch.columns).filter(|rest| rest.is_empty()).ok_or_else(garbled)?;
        }
        bytes += row.len() as u64;
        client.link.set_napping(bytes > LONG_STREAM_BYTES);
        out.added(1, row.len())?;
    }
    whole.then_some(()).ok_or_else(garbled)
}

/// A cast to text is not always the type's own output, and a row of NULLs is not NULL.
pub(super) fn as_server_text(column: &str) -> String {
    format!("CASE WHEN pg_catalog.num_nulls({column}) = 0 THEN pg_catalog.format('%s', {column}) END")
}
