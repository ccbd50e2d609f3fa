//! Writing: the statements of a staged load.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::oracle::Oracle;
use intact_core::plan::{IfExists, Load, Mode};
use intact_core::schema::{Existing, Filled, Role, TableName, UserType};
use intact_core::structure::Structure;
use intact_core::{Cause, Error, Result};

use super::catalog::{Relation, Server};
use super::client::{Client, Sessions, Views, is};
use super::types::Types;
use super::{Settings, alter, literal, load};
use crate::Cancel;
use crate::sql::table_lock::TableLocks;
use crate::sql::{self, Connection, SqlEngine, Swap};
use crate::target::{Inlet, Staged, TargetOptions, WriteError};

const HAS_KEY: &str = "ORA-02260";

pub(super) struct OracleTarget {
    sessions: Arc<Sessions>,
    server: Server,
    pub locks: TableLocks,
}

impl OracleTarget {
    pub fn open(settings: &Settings, options: &TargetOptions, cancel: &Cancel) -> Result<Self> {
        let settings = Settings { schema: options.schema.clone().or(settings.schema.clone()), ..settings.clone() };
        let sessions = Sessions::new(settings);
        let connected = Client::connect(&sessions, cancel);
        let no_user = |error| {
            if is(&error, "ORA-01435") { error.with_help("a schema is a user, which must be there") } else { error }
        };
        let server = Server::read(&mut connected.map_err(no_user)?)?;
        if server.charset != "AL32UTF8" {
            return Err(Error::failed(format!(
                "its character set, {}, would replace characters without a sign",
                server.charset
            ))
            .with_help("choose a database in AL32UTF8"));
        }
        let locks = TableLocks::new(options.state_schema.clone().unwrap_or_else(|| server.schema.clone()));
        Ok(Self { sessions, server, locks })
    }

    /// `ALWAYS` or `BY DEFAULT`, for each identity column.
    pub fn identities(&self, client: &Client) -> Result<HashMap<(TableName, String), String>> {
        let rest = format!("all_tab_identity_cols WHERE owner = {}", literal(&self.server.schema));
        let rows = client.view(&rest, ["owner", "table_name", "column_name", "generation_type"])?.into_iter();
        Ok(rows.map(|[owner, table, column, kind]| ((TableName::new(Some(&owner), &table), column), kind)).collect())
    }

    /// One of that name that is there must be the same, or it would round values.
    fn create_type(&self, client: &mut Client, ty: &UserType) -> Result<()> {
        let Some((_, create)) = self.dialect().create_type(ty) else { return Ok(()) };
        let (schema, name) =
            ty.name.rsplit_once('.').map_or((None, ty.name.as_str()), |(schema, name)| (Some(schema), name));
        let name = TableName::new(schema.map(|it| it.trim_matches('"')), name.trim_matches('"'));
        let own = Types::new(&*client, &self.server.schema).read(
            name.schema.as_ref().unwrap_or(&self.server.schema),
            &name,
            0,
        )?;
        match own.map(|own| own.ty.needs.last() == Some(ty)) {
            None => client.execute(&create).map(drop),
            Some(true) => Ok(()),
            Some(false) => Err(Error::failed(format!("it has another type of the name {name}"))
                .with_help("drop that, or choose another schema")),
        }
    }
}

impl SqlEngine for OracleTarget {
    type Dialect = Oracle;
    type Connection = Client;

    const BIGINT: &str = "number(19)";
    const LONG_TEXT: &str = "clob";
    const ALTER_COMMITS: bool = true;
    const SAVEPOINT: [&str; 3] = ["SAVEPOINT attempt", "ROLLBACK TO attempt", ""];

    fn row_number_sql(&self) -> &'static str {
        "ROW_NUMBER() OVER (ORDER BY s.ROWID)"
    }

    fn text_sql(value: &str) -> String {
        format!("CAST({value} AS VARCHAR2(4000))")
    }

    /// The session compares by bytes.
    fn exact_sql(text: &str) -> String {
        text.to_owned()
    }

    fn alter(&self, client: &mut Client, load: &Load) -> Result<()> {
        alter::run(self, client, load)
    }

    fn dialect(&self) -> &Oracle {
        &self.server.dialect
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.server.schema.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn connect(&self, cancel: &Cancel) -> Result<Client> {
        Client::connect(&self.sessions, cancel)
    }

    fn describe(&self, names: &[TableName], if_exists: IfExists, cancel: &Cancel) -> Result<Vec<Option<Existing>>> {
        let client = &mut self.connect(cancel)?;
        let relations = self.server.describe(client, names)?;
        if relations.iter().all(Option::is_none) {
            return Ok(vec![None; names.len()]);
        }
        let owners =
            Vec::from_iter(BTreeSet::from_iter(names.iter().filter_map(|name| name.schema.as_deref().map(literal))))
                .join(", ");
        let mut named = |query: String| {
            let rows = client.rows(&query)?.into_iter();
            Ok::<_, Error>(HashSet::<TableName>::from_iter(
                rows.map(|[owner, name]| TableName::new(Some(&owner), &name)),
            ))
        };
        let views = named(format!("SELECT owner, view_name FROM all_views WHERE owner IN ({owners})"))?;
        let triggered = named(format!(
            "SELECT table_owner, table_name FROM all_triggers WHERE table_owner IN ({owners}) AND status = 'ENABLED'"
        ))?;
        let keys = if if_exists == IfExists::Replace { self.structure(client)?.items } else { Vec::new() };
        let identities = self.identities(client)?;
        let mut existing = |Relation { mut table, unique_keys, .. }| {
            let obstacle = sql::outside_referrer(&keys, &table.name, names);
            let obstacle = obstacle
                .or(views.contains(&table.name).then(|| "it is a view".to_owned()))
                .or(sql::half_rebuilt(&table));
            table.columns.retain(|column| !matches!(column.traits.role, Role::Attribute(_)));
            for column in &mut table.columns {
                if identities.get(&(table.name.clone(), column.name.clone())).is_some_and(|kind| kind == "ALWAYS") {
                    column.filled = Filled::Always;
                }
            }
            table.notes.extend(triggered.contains(&table.name).then(|| sql::TRIGGER_NOTE.to_owned()));
            let has_rows = if_exists == IfExists::Stop
                && client.any(&format!("SELECT 1 FROM {}", self.dialect().qualified(&table.name)))?;
            Ok(Existing { table, unique_keys, has_rows, obstacle })
        };
        relations.into_iter().map(|found| found.map(&mut existing).transpose()).collect()
    }

    fn set_up(&self, client: &mut Client, schemas: &BTreeSet<Option<String>>, loads: &[Load]) -> Result<()> {
        for schema in schemas.iter().flatten().filter(|schema| **schema != self.server.schema) {
            if !client.any(&format!("SELECT 1 FROM all_users WHERE username = {}", literal(schema)))? {
                return Err(Error::failed(format!("it has no user {schema}, and a schema is a user"))
                    .with_help("create that user, or put every table in one schema with --target-schema")
                    .because(Cause::Surroundings));
            }
        }
        let mut made = HashSet::new();
        let needs = loads.iter().flat_map(|load| &load.columns).flat_map(|column| &column.ty.needs);
        needs.filter(|ty| made.insert(&ty.name)).try_for_each(|ty| self.create_type(client, ty))
    }

    fn structure(&self, client: &mut Client) -> Result<Structure> {
        Server::foreign_keys(client, &self.server.schema)
    }

    fn try_lock(&self, client: &mut Client, id: i64) -> Result<bool> {
        self.locks.take(self, client, id)
    }

    fn unlock(&self, client: &mut Client, id: i64) -> Result<()> {
        TableLocks::give_up(client, id)
    }

    fn is_locked(&self, _client: &mut Client, run: i64) -> Result<bool> {
        self.locks.is_held(self, run)
    }

    fn silence(&self, _client: &mut Client, _run: i64, _keeper: bool) -> Result<()> {
        self.locks.sweep(self)
    }

    /// Another schema's runs keep their locks there, so they would look dead.
    fn list_sql(&self, _state_schema: Option<&str>) -> String {
        let [own, state] = [&self.server.schema, &self.locks.schema].map(|schema| literal(schema));
        format!(
            "SELECT owner, table_name FROM all_tables WHERE owner IN ({own}, {state}) AND table_name LIKE '_intact_%'"
        )
    }

    fn stage_sql(&self, stage: &TableName, load: &Load) -> String {
        self.dialect().create_table(stage, load, false)
    }

    fn load(
        &self,
        client: &mut Client,
        stage: &TableName,
        load: &Load,
        inlet: &mut dyn Inlet,
    ) -> Result<u64, WriteError> {
        load::run(client, self.dialect(), stage, load, inlet)
    }

    fn publish(&self, client: &mut Client, stage: &TableName, load: &Load) -> Result<()> {
        let (dialect, stage) = (self.dialect(), self.dialect().qualified(stage));
        if !load.key.is_empty() {
            let added = client.execute(&format!(
                "ALTER TABLE {stage} ADD PRIMARY KEY ({})",
                dialect.name_list(&mut load.key_names())
            ));
            // A run that was killed may have come this far.
            if let Some(error) = added.err().filter(|error| !is(error, HAS_KEY)) {
                if error.cause() != Cause::Passing {
                    // The server does not say which key repeats.
                    Swap::new(self, Staged { load, rows: 0 }, stage).check_unique::<Self>(client)?;
                }
                return Err(error);
            }
        }
        client.execute(&format!("ALTER TABLE {stage} RENAME TO {}", dialect.quote(&load.name.name))).map(drop)
    }

    fn make_room(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        for swap in swaps.iter().rev().filter(|swap| matches!(swap.load.mode, Mode::Fill | Mode::Replace)) {
            client.execute(&format!("LOCK TABLE {} IN EXCLUSIVE MODE", swap.table))?;
            swap.check_still_empty(client, &format!("SELECT 1 FROM {}", swap.table))?;
            if swap.load.mode == Mode::Replace {
                client.execute(&format!("DELETE FROM {}", swap.table)).map_err(|error| swap.failed(error))?;
            }
        }
        Ok(())
    }

    fn put(
        &self,
        client: &mut Client,
        swap @ Swap { table, stage, columns, .. }: &Swap<'_>,
    ) -> Result<(Option<u64>, u64)> {
        let merge = |set| {
            format!("MERGE INTO {table} t USING {stage} s ON ({}) WHEN MATCHED THEN UPDATE SET {set}", swap.same_key())
        };
        let updated = swap.assignments("").map(|set| client.execute(&merge(set))).transpose()?;
        Ok((updated, client.execute(&format!("INSERT INTO {table} ({columns}) {}", swap.new_rows()))?))
    }

    fn swap(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        sql::swap_parents_first(self, client, swaps)
    }
}
