//! Writing: COPY into a table without a key, which is built once the rows are in.

use std::collections::{BTreeSet, HashMap};
use std::pin::Pin;

use bytes::Bytes;
use futures_util::SinkExt;
use intact_core::batch::Vector;
use intact_core::convert::{Risk, ServerRisk};
use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::{Postgres, has_portable_binary, literal};
use intact_core::domain::Domain;
use intact_core::plan::{IfExists, Load, LoadColumn, Mode, Obstacle, TablePlan};
use intact_core::schema::{Existing, OWN_PREFIX, TableName};
use intact_core::structure::{Structure, With};
use intact_core::value::Cell;
use intact_core::{Cause, Error, Result};
use parking_lot::Mutex;
use tokio_postgres::CopyInSink;

use super::catalog::{Relation, Server};
use super::client::{Client, failure};
use super::encode::{self, Encoder};
use super::grants::Grants;
use super::{COPY_HEADER, COPY_TRAILER, Settings, alter};
use crate::sql::{self, Connection, SqlEngine, Swap};
use crate::target::{Inlet, Rows, TargetOptions, WriteError, expect_rows};
use crate::{Cancel, Wire};

/// The driver learns of a refused row only when a COPY ends, so none runs for longer than this.
const MAX_COPY_BYTES: usize = 64 << 20;

pub(super) struct PostgresTarget {
    settings: Settings,
    /// Puts the target schema first in a session's search path, which is where new types go.
    search_path: Option<String>,
    server: Server,
    pub(super) grants: Grants,
    /// How a statement names each existing table's own rows.
    own_rows: Mutex<HashMap<TableName, String>>,
}

fn connect(settings: &Settings, search_path: Option<&str>, cancel: &Cancel) -> Result<Client> {
    let mut client = Client::connect(settings, cancel)?;
    search_path.map(|set| client.execute(set)).transpose()?;
    Ok(client)
}

impl PostgresTarget {
    pub fn open(settings: &Settings, options: &TargetOptions, cancel: &Cancel) -> Result<Self> {
        let search_path = options.schema.as_deref().map(|schema| {
            let path = format!(
                "concat_ws(', ', quote_ident({}), nullif(current_setting('search_path'), ''))",
                literal(schema)
            );
            format!("SELECT set_config('search_path', {path}, false)")
        });
        let client = &mut connect(settings, search_path.as_deref(), cancel)?;
        let (mut server, grants) = (Server::read(client)?, Grants::read(client)?);
        if let Some(schema) = &options.schema {
            server.default_schema.clone_from(schema);
        }
        Ok(Self { settings: settings.clone(), search_path, server, grants, own_rows: Mutex::default() })
    }

    fn existing(
        &self,
        client: &mut Client,
        relation: Relation,
        run: &[TableName],
        if_exists: IfExists,
    ) -> Result<Existing> {
        let Relation { mut table, facts } = relation;
        let own_rows = format!("{}{}", facts.only(), self.server.dialect.qualified(&table.name));
        let mut referrers = facts.referrers.iter().map(|(schema, name)| TableName::new(Some(schema), name));
        let obstacle = match referrers.find(|referrer| if_exists == IfExists::Replace && !run.contains(referrer)) {
            Some(referrer) => Some(format!("{referrer} has a foreign key to it, and is not replaced in the same run")),
            None => (!matches!(facts.kind, 'r' | 'p')).then(|| "it is a view or a foreign table".to_owned()),
        };
        let has_rows =
            if_exists == IfExists::Stop && obstacle.is_none() && client.any(&format!("SELECT FROM {own_rows}"))?;
        table.notes.extend(facts.triggers.then(|| sql::TRIGGER_NOTE.to_owned()));
        self.own_rows.lock().insert(table.name.clone(), own_rows);
        Ok(Existing { unique_keys: facts.unique_keys, table, has_rows, obstacle })
    }
}

impl SqlEngine for PostgresTarget {
    type Dialect = Postgres;
    type Connection = Client;

    const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
    const FAIL_EARLY: Option<&str> = Some("SET CONSTRAINTS ALL IMMEDIATE");

    fn exact_sql(text: &str) -> String {
        format!("{text}::text COLLATE \"C\"")
    }

    fn own_rows(&self, table: &TableName) -> String {
        self.own_rows.lock().get(table).cloned().unwrap_or_else(|| self.dialect().qualified(table))
    }

    fn alter(&self, client: &mut Client, load: &Load) -> Result<()> {
        client.execute(&format!("LOCK TABLE {}", self.dialect().qualified(&load.name)))?;
        sql::check_old_rows(self, client, load, alter::rounds)?;
        alter::alter(client, self.dialect(), load)
    }

    fn dialect(&self) -> &Postgres {
        &self.server.dialect
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.server.default_schema.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn connect(&self, cancel: &Cancel) -> Result<Client> {
        connect(&self.settings, self.search_path.as_deref(), cancel)
    }

    fn describe(&self, names: &[TableName], if_exists: IfExists, cancel: &Cancel) -> Result<Vec<Option<Existing>>> {
        let mut client = self.connect(cancel)?;
        let relations = self.server.describe(&mut client, names)?;
        relations
            .into_iter()
            .map(|found| found.map(|found| self.existing(&mut client, found, names, if_exists)).transpose())
            .collect()
    }

    fn obstacles(&self, tables: &[TablePlan], follows: bool, cancel: &Cancel) -> Result<Vec<Obstacle>> {
        let mut found = self.grants.for_creating(tables, self.dialect());
        if follows && tables.iter().flat_map(|table| &table.with).any(|added| added.kind == With::ForeignKeys) {
            found.extend(self.grants.for_following_with_foreign_keys(&mut self.connect(cancel)?)?);
        }
        Ok(found)
    }

    fn wire(&self, load: &Load) -> Option<Wire> {
        load.columns.iter().all(|column| has_portable_binary(&column.ty)).then_some(Wire::PostgresBinary)
    }

    fn set_up(&self, client: &mut Client, schemas: &BTreeSet<Option<String>>, loads: &[Load]) -> Result<()> {
        let dialect = self.dialect();
        let mut seen = BTreeSet::new();
        let needs = loads.iter().flat_map(|load| &load.columns).flat_map(|column| &column.ty.needs);
        let needs = needs.filter(|ty| seen.insert(&ty.name));
        let (homes, types): (Vec<_>, Vec<_>) = needs.filter_map(|ty| dialect.create_type(ty)).unzip();
        let mut schemas: BTreeSet<&String> = schemas.iter().chain(&homes).flatten().collect();
        let sequences = || loads.iter().flat_map(Load::sequences).map(|(_, sequence)| sequence);
        schemas.extend(sequences().filter_map(|sequence| sequence.name.schema.as_ref()));
        schemas.extend(homes.contains(&None).then_some(&self.server.default_schema));
        // IF NOT EXISTS would need the right to create schemas even where there is nothing to create.
        client.rows("SELECT nspname FROM pg_namespace")?.iter().for_each(|[name]| _ = schemas.remove(name));
        let schemas = schemas.into_iter().map(|schema| format!("CREATE SCHEMA {}", dialect.quote(schema)));
        let sequences = sequences().map(|sequence| dialect.create_sequence(sequence));
        client.execute(&schemas.chain(types).chain(sequences).collect::<Vec<_>>().join("; ")).map(drop)
    }

    fn structure(&self, client: &mut Client) -> Result<Structure> {
        super::structure::QUERIES.read(client)
    }

    /// By the probes, the server learns within a minute that a machine with a lock is gone.
    fn try_lock(&self, client: &mut Client, id: i64) -> Result<bool> {
        let probes = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3";
        client.any(&format!("{probes}; SELECT WHERE pg_try_advisory_lock({id})"))
    }

    fn unlock(&self, client: &mut Client, id: i64) -> Result<()> {
        client.execute(&format!("SELECT pg_advisory_unlock({id})")).map(drop)
    }

    /// The mark is a lock on the two halves of the run's id, which `pg_locks` shows as it does the run's own.
    fn begin(&self, client: &mut Client, run: i64) -> Result<()> {
        let halves = format!("({run}::bigint >> 32)::int, {run}::bigint::bit(32)::int");
        client.execute_soon(&format!("{}; SELECT WHERE pg_advisory_xact_lock_shared({halves}) IS NULL", Self::BEGIN))
    }

    fn silence(&self, client: &mut Client, run: i64, keeper: bool) -> Result<()> {
        let end = format!(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory' AND granted \
             AND (classid::bigint << 32 | objid::bigint) = {run} AND (objsubid = 2 OR {keeper}) AND pid <> pg_backend_pid()"
        );
        client.execute(&end).map(drop)
    }

    fn list_sql(&self, _state_schema: Option<&str>) -> String {
        format!(
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE starts_with(relname, '{OWN_PREFIX}') AND relkind = 'r' AND pg_has_role(relowner, 'USAGE') \
             AND has_schema_privilege(n.oid, 'USAGE')"
        )
    }

    /// A savepoint gets an id of its own, which is later than that of every row before it.
    fn mark(&self, client: &mut Client, touch: &str) -> Result<Option<String>> {
        Ok(client.rows(&format!("SAVEPOINT mark; {touch} RETURNING xmin"))?.pop().map(|[id]| id))
    }

    fn written_since(&self, client: &mut Client, table: &str, marks: &[&str]) -> Result<bool> {
        let marks: Vec<String> = marks.iter().map(|mark| literal(mark)).collect();
        let latest = format!("(SELECT min(age(mark)) FROM unnest(ARRAY[{}]::xid[]) mark)", marks.join(", "));
        super::split::written_since(client, table, &format!("< {latest}"))
    }

    fn stage_sql(&self, stage: &TableName, load: &Load) -> String {
        let create = self.dialect().create_table(stage, load, false);
        // Rows for an existing table are logged when they move into it.
        if load.mode == Mode::Create { create } else { create.replacen("CREATE", "CREATE UNLOGGED", 1) }
    }

    fn load(
        &self,
        client: &mut Client,
        stage: &TableName,
        load: &Load,
        inlet: &mut dyn Inlet,
    ) -> Result<u64, WriteError> {
        let encoders: Option<Vec<Encoder>> = load.columns.iter().map(|column| Encoder::of(&column.domain)).collect();
        let binary = inlet.is_raw() || encoders.is_some();
        let format = if binary { "binary" } else { "text" };
        let statement =
            client.prepare(&format!("COPY {} FROM STDIN (FORMAT {format})", self.dialect().qualified(stage)))?;
        let copy = Copy { driver: &client.driver, statement, binary, open: None, sent: 0, taken: 0 };
        client.link.wait(copy.run(load, encoders.as_deref(), inlet))
    }

    fn publish(&self, client: &mut Client, stage: &TableName, load: &Load) -> Result<()> {
        let dialect = self.dialect();
        // The key comes second, so that it is named after the table.
        let mut statements =
            format!("ALTER TABLE {} RENAME TO {}", dialect.qualified(stage), dialect.quote(&load.name.name));
        if !load.key.is_empty() {
            let key = dialect.name_list(&mut load.key_names());
            statements += &format!("; ALTER TABLE {} ADD PRIMARY KEY ({key})", dialect.qualified(&load.name));
        }
        for (column, sequence) in load.sequences() {
            statements.extend(
                dialect
                    .advance_sequence(sequence, &load.name, &column.name, &column.domain)
                    .map(|sql| format!("; {sql}")),
            );
        }
        client.execute(&statements).map(drop)
    }

    fn make_room(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        let own_rows = |swap: &Swap<'_>| swap.own_rows.clone();
        for swap in swaps.iter().filter(|swap| swap.load.mode == Mode::Fill) {
            client.execute(&format!("LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE", own_rows(swap)))?;
            swap.check_still_empty(client, &format!("SELECT FROM {}", own_rows(swap)))?;
        }
        let replaced: Vec<String> = swaps.iter().filter(|swap| swap.load.mode == Mode::Replace).map(own_rows).collect();
        if !replaced.is_empty() {
            client.execute(&format!("TRUNCATE {}", replaced.join(", ")))?;
        }
        Ok(())
    }

    fn put(&self, client: &mut Client, swap: &Swap<'_>) -> Result<(Option<u64>, u64)> {
        Ok((update(swap).map(|update| client.execute(&update)).transpose()?, client.execute(&insert(swap))?))
    }

    /// One statement empties the tables and one fills them, so foreign keys among them hold in any order.
    fn swap(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        self.make_room(client, swaps)?;
        if let [swap] = swaps {
            return swap.put(self, client);
        }
        // Each with its table, and the rows that it must take.
        let updates = swaps.iter().filter_map(|swap| Some((update(swap)?, swap, swap.matches)));
        let statements: Vec<_> = updates.chain(swaps.iter().map(|swap| (insert(swap), swap, swap.rows))).collect();
        let parts: Vec<String> =
            statements.iter().enumerate().map(|(at, (sql, ..))| format!("t{at} AS ({sql} RETURNING 1)")).collect();
        let counts: Vec<String> = (0..parts.len()).map(|at| format!("((SELECT count(*) FROM t{at}))")).collect();
        let counts = client.rows(&format!("WITH {} VALUES {}", parts.join(", "), counts.join(", ")))?;
        let taken: Vec<u64> = counts.iter().filter_map(|[count]| count.parse().ok()).collect();
        statements.iter().enumerate().try_for_each(|(at, (_, swap, rows))| {
            expect_rows(*rows, taken.get(at).copied().unwrap_or(0)).map_err(|error| swap.failed(error))
        })
    }
}

fn insert(swap @ Swap { table, columns, .. }: &Swap<'_>) -> String {
    format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE {}", swap.new_rows())
}

fn update(swap @ Swap { own_rows, stage, .. }: &Swap<'_>) -> Option<String> {
    Some(format!("UPDATE {own_rows} t SET {} FROM {stage} s WHERE {}", swap.assignments("")?, swap.same_key()))
}

/// The COPY statements of one part.
struct Copy<'a> {
    driver: &'a tokio_postgres::Client,
    statement: tokio_postgres::Statement,
    binary: bool,
    open: Option<Pin<Box<CopyInSink<Bytes>>>>,
    /// Bytes in the open statement.
    sent: usize,
    /// Rows in the finished ones.
    taken: u64,
}

impl Copy<'_> {
    async fn run(
        mut self,
        load: &Load,
        encoders: Option<&[Encoder]>,
        inlet: &mut dyn Inlet,
    ) -> Result<u64, WriteError> {
        let domains: Vec<&Domain> = load.columns.iter().map(|column| &column.domain).collect();
        // Where the server judges values, each batch is a statement, so that its line numbers are the batch's rows.
        let judged = [ServerRisk::Respelled, ServerRisk::Constraint, ServerRisk::Character];
        let judged = load.columns.iter().any(|column| judged.iter().any(|risk| column.has_risk(Risk::Server(*risk))));
        let (raw, mut size) = (inlet.is_raw(), 0);
        // It starts while the reader is waiting for its first rows.
        self.send(Bytes::new()).await.map_err(failure)?;
        while let Some(rows) = inlet.next()? {
            let mut data = Vec::with_capacity(size + size / 8);
            match encoders {
                _ if raw => data.extend_from_slice(rows.raw),
                Some(encoders) => encode::binary(&rows, encoders, &mut data)?,
                None => encode::text(&rows, &domains, &mut data),
            }
            size = data.len();
            self.send(data.into()).await.map_err(failure)?;
            if judged {
                self.finish().await.map_err(|error| refused_row(error, load))?;
                check_spellings(self.driver, load, &rows).await?;
            } else if self.sent > MAX_COPY_BYTES {
                self.finish().await.map_err(failure)?;
            }
        }
        self.finish().await.map_err(failure)?;
        Ok(self.taken)
    }

    async fn send(&mut self, data: Bytes) -> Result<(), tokio_postgres::Error> {
        let sink = match &mut self.open {
            Some(sink) => sink,
            None => {
                let sink = self.open.insert(Box::pin(self.driver.copy_in(&self.statement).await?));
                sink.feed(if self.binary { COPY_HEADER } else { b"" }.into()).await?;
                sink
            }
        };
        self.sent += data.len();
        sink.send(data).await?;
        // The connection's task must get its turn before this thread waits for the next batch.
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), tokio_postgres::Error> {
        if let Some(mut sink) = self.open.take() {
            sink.feed(if self.binary { COPY_TRAILER } else { b"" }.into()).await?;
            self.taken += sink.as_mut().finish().await?;
            self.sent = 0;
        }
        Ok(())
    }
}

/// Finds the row and column in a context such as `COPY t, line 3, column price: "x"`.
fn refused_row(error: tokio_postgres::Error, load: &Load) -> WriteError {
    let place = error.as_db_error().and_then(|refusal| {
        let (_, rest) = refusal.where_()?.split_once(", line ")?;
        let (line, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        let named = |column: &LoadColumn| {
            let after = rest.strip_prefix(", column ").and_then(|rest| rest.strip_prefix(&column.name));
            after.is_some_and(|after| after.is_empty() || after.starts_with(": "))
        };
        Some((line.parse::<usize>().ok()?.checked_sub(1)?, load.columns.iter().position(named)))
    });
    match (place, failure(error)) {
        (Some((row, column)), error) if !matches!(error.cause(), Cause::Passing | Cause::Surroundings) => {
            WriteError::Row { row, column, reason: error.to_string() }
        }
        (_, error) => error.into(),
    }
}

/// A type that parses text may also round or tidy it, so each value must read back as it was sent.
async fn check_spellings(driver: &tokio_postgres::Client, load: &Load, rows: &Rows<'_>) -> Result<(), WriteError> {
    let parsed = load.columns.iter().zip(&rows.columns).enumerate();
    for (index, (column, values)) in
        parsed.filter(|(_, (column, _))| column.has_risk(Risk::Server(ServerRisk::Respelled)))
    {
        let query = format!(
            "SELECT place, back FROM unnest($1::text[]) WITH ORDINALITY AS sent(value, place), \
             format('%s', value::{}) AS back WHERE back <> value LIMIT 1",
            column.ty.name
        );
        if let Some(found) = driver.query_opt(&query, &[&texts(values)]).await.map_err(failure)? {
            let (place, back): (i64, String) = (found.try_get(0).map_err(failure)?, found.try_get(1).map_err(failure)?);
            let row = usize::try_from(place - 1).map_err(Error::failed)?;
            return Err(WriteError::Row {
                row,
                column: Some(index),
                reason: format!("{} would store it as {back}", column.ty.name),
            });
        }
    }
    Ok(())
}

fn texts(values: &Vector) -> Vec<Option<&str>> {
    values
        .cells()
        .map(|cell| if let Some(Cell::Bytes(text)) = cell { str::from_utf8(text).ok() } else { None })
        .collect()
}
