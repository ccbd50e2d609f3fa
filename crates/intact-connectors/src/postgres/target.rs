//! Writing: COPY into a table without a key, which is built once the rows are in.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::{Postgres, has_portable_binary, literal};
use intact_core::plan::{IfExists, Load, Mode, Obstacle, TablePlan};
use intact_core::schema::{Existing, OWN_PREFIX, TableName};
use intact_core::structure::{Structure, With};
use parking_lot::Mutex;

use super::catalog::{Relation, Server};
use super::client::Client;
use super::grants::Grants;
use super::nudger::Nudger;
use super::{Settings, alter};
use crate::sql::{self, Connection, SqlEngine, Swap};
use crate::target::{Inlet, TargetOptions, WriteError, expect_rows};
use crate::{Cancel, Wire};

/// A connection that has waited longer may have been dropped on the way.
const SPARE_LASTS: Duration = Duration::from_secs(1);

pub(super) struct PostgresTarget {
    settings: Settings,
    /// Puts the target schema first in a session's search path, which is where new types go.
    search_path: Option<String>,
    server: Server,
    pub(super) grants: Grants,
    /// How a statement names each existing table's own rows.
    own_rows: Mutex<HashMap<TableName, String>>,
    /// One that has only read, and when it was done. It saves the next step a login.
    spare: Mutex<Option<(Client, Instant)>>,
    nudger: Nudger,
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
        let mut client = connect(settings, search_path.as_deref(), cancel)?;
        let (mut server, grants) = (Server::read(&mut client)?, Grants::read(&mut client)?);
        if let Some(schema) = &options.schema {
            server.default_schema.clone_from(schema);
        }
        let spare = Mutex::new(Some((client, Instant::now())));
        Ok(Self {
            settings: settings.clone(),
            search_path,
            server,
            grants,
            own_rows: Mutex::default(),
            spare,
            nudger: Nudger::default(),
        })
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
        let spare = self.spare.lock().take();
        match spare.filter(|(client, since)| client.cancel.is(cancel) && since.elapsed() < SPARE_LASTS) {
            Some((client, _)) => Ok(client),
            None => connect(&self.settings, self.search_path.as_deref(), cancel),
        }
    }

    fn release(&self, client: Client) {
        *self.spare.lock() = Some((client, Instant::now()));
    }

    fn describe(&self, names: &[TableName], if_exists: IfExists, cancel: &Cancel) -> Result<Vec<Option<Existing>>> {
        let mut client = self.connect(cancel)?;
        let relations = self.server.describe(&mut client, names)?;
        let existing = |found: Option<_>| found.map(|found| self.existing(&mut client, found, names, if_exists));
        let existing = relations.into_iter().map(existing).map(Option::transpose).collect::<Result<_>>()?;
        self.release(client);
        Ok(existing)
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
        client.nudging = Some(self.nudger.keep_going(&self.settings, &client.cancel));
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
        // A vacuum between two parts would hold a lock, for which the stage's last statement waits a second.
        let create = self.dialect().create_table(stage, load, false) + " WITH (autovacuum_enabled = off)";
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
        super::load::copy_in(client, &self.dialect().qualified(stage), load, inlet)
    }

    fn publish(&self, client: &mut Client, stage: &TableName, load: &Load) -> Result<()> {
        let dialect = self.dialect();
        // The key comes second, so that it is named after the table.
        let mut statements =
            format!("ALTER TABLE {} RENAME TO {}", dialect.qualified(stage), dialect.quote(&load.name.name));
        statements += &format!("; ALTER TABLE {} RESET (autovacuum_enabled)", dialect.qualified(&load.name));
        if !load.key.is_empty() {
            statements += &format!(", ADD PRIMARY KEY ({})", dialect.name_list(&mut load.key_names()));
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
