//! Writing: the statements of a staged load.

use std::collections::{BTreeSet, HashMap};

use intact_core::dialect::SqlDialect;
use intact_core::dialect::sybase::Sybase;
use intact_core::domain::Domain;
use intact_core::plan::{Alteration, IfExists, Load, Mode};
use intact_core::schema::{ColumnType, Existing, Generator, Table, TableName};
use intact_core::structure::Structure;
use intact_core::{Cause, Error, Result};
use parking_lot::Mutex;

use super::catalog::{Relation, Server};
use super::client::Client;
use super::field::Field;
use super::load::Loader;
use super::{Settings, literal};
use crate::Cancel;
use crate::sql::table_lock::TableLocks;
use crate::sql::{self, Connection, SqlEngine, Swap};
use crate::target::{Inlet, Staged, TargetOptions, WriteError, expect_rows};

pub(super) struct SybaseTarget {
    settings: Settings,
    server: Server,
    user: String,
    /// Of each table that exists and has one.
    pub identities: Mutex<HashMap<TableName, String>>,
    pub locks: TableLocks,
}

impl SybaseTarget {
    pub fn open(settings: &Settings, options: &TargetOptions, cancel: &Cancel) -> Result<Self> {
        let mut server = Server::read(&mut Client::connect(settings, cancel)?)?;
        let user = server.schema.clone();
        server.schema = options.schema.clone().unwrap_or(server.schema);
        let locks = TableLocks::new(options.state_schema.clone().unwrap_or_else(|| server.schema.clone()));
        Ok(Self { settings: settings.clone(), server, user, identities: Mutex::default(), locks })
    }

    /// Says how many of the query's rows the load's table took.
    pub fn insert_rows(&self, client: &mut Client, load: &Load, select: &str) -> Result<u64> {
        let (table, columns) =
            (self.dialect().qualified(&load.name), self.dialect().name_list(&mut load.column_names()));
        let is_numbered =
            self.identities.lock().get(&load.name).is_some_and(|own| load.column_names().any(|name| name == own));
        let switch = |client: &mut Client, state| {
            is_numbered.then(|| client.run(&format!("SET IDENTITY_INSERT {table} {state}"))).transpose()
        };
        switch(client, "ON")?;
        let inserted = client.execute(&format!("INSERT INTO {table} ({columns}) {select}"));
        let switched = switch(client, "OFF");
        inserted.and_then(|inserted| switched.map(|_| inserted))
    }

    /// `sp_rename` takes no owner, so it runs as that user.
    fn rename_sql(&self, table: &TableName, arguments: &[&str]) -> String {
        let rename = format!("EXEC sp_rename {}", Vec::from_iter(arguments.iter().copied().map(literal)).join(", "));
        match table.schema.as_ref().filter(|owner| **owner != self.user) {
            Some(owner) => format!("SETUSER {}\n{rename}\nSETUSER", literal(owner)),
            None => rename,
        }
    }

    /// `sp_rename` reports no error when it fails.
    fn find(&self, client: &mut Client, table: &TableName) -> Result<Option<Table>> {
        Ok(self.server.describe(client, std::slice::from_ref(table))?.pop().flatten().map(|found| found.table))
    }
}

fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !name.starts_with(|c: char| c.is_ascii_digit())
}

fn rounds(column: &str, scale: u32) -> String {
    format!("CONVERT(decimal(38,{scale}), CONVERT(float, {column})) <> {column}")
}

/// Whether the server turns each value into the one that a copy would write.
fn keeps_values(from: &ColumnType, to: &ColumnType) -> bool {
    match (Field::of(from), &from.domain, &to.domain) {
        // A tick would show its thirds of a millisecond, and money only two decimals.
        (Some(Field::Time | Field::DateTime), ..) => false,
        (_, Domain::Decimal(own), Domain::Text(_)) => !own.money,
        (_, Domain::Int(_) | Domain::Text(_), _) => true,
        (.., to) => !matches!(to, Domain::Text(_)),
    }
}

impl SqlEngine for SybaseTarget {
    type Dialect = Sybase;
    type Connection = Client;

    const COUNT: &str = "count_big(*)";
    const CROSS_JOIN: &str = ", ";
    const JOURNAL_OPTIONS: &str = " LOCK DATAROWS";
    const ALTER_COMMITS: bool = true;
    const SAVEPOINT: [&str; 3] = ["SAVE TRANSACTION attempt", "ROLLBACK TRANSACTION attempt", ""];

    fn row_number_sql(&self) -> &'static str {
        "identity(bigint)"
    }

    fn text_sql(value: &str) -> String {
        format!("CONVERT(univarchar(900), {value})")
    }

    fn exact_sql(text: &str) -> String {
        format!("CONVERT(varbinary(16384), {text})")
    }

    fn alter(&self, client: &mut Client, load: &Load) -> Result<()> {
        client.execute("COMMIT")?;
        sql::check_old_rows(self, client, load, rounds)?;
        let (dialect, mut statements) = (self.dialect(), Vec::new());
        for alteration @ Alteration { from, to, nullable, .. } in &load.alterations {
            let (table, name) = (dialect.qualified(&load.name), dialect.quote(&alteration.name));
            let is_large = |ty| Field::of(ty).is_some_and(Field::is_large);
            match from {
                None => statements.push(format!("ALTER TABLE {table} ADD {name} {} NULL", to.name)),
                Some(from) if alteration.retypes() && !keeps_values(from, to) => {
                    return Err(Error::failed(format!(
                        "the server would change the values of {name} from {} to {}",
                        from.name, to.name
                    )));
                }
                // A column can be altered neither to nor from a large type.
                Some(from) if is_large(from) || is_large(to) => {
                    if !is_plain(&load.name.name) || !is_plain(&alteration.name) {
                        return Err(Error::failed(format!("sp_rename takes no names such as {table} and {name}")));
                    }
                    let is_number = matches!(from.domain, Domain::Int(_) | Domain::Decimal(_));
                    let value = if is_number { format!("CONVERT(varchar(42), {name})") } else { name.clone() };
                    let [add, fill, ..] = sql::rebuild_sql(dialect, load, alteration, &value)?;
                    let rename = format!("{}.{}", load.name.name, sql::HELPER);
                    let rename = self.rename_sql(&load.name, &[&rename, &alteration.name, "column"]);
                    statements.extend([add + " NULL", fill, format!("ALTER TABLE {table} DROP {name}"), rename]);
                }
                Some(_) => {
                    statements.push(format!(
                        "ALTER TABLE {table} MODIFY {name} {} {}NULL",
                        to.name,
                        if *nullable { "" } else { "NOT " }
                    ));
                }
            }
        }
        statements.iter().try_for_each(|statement| client.execute(statement).map(drop))?;
        match self.find(client, &load.name)?.as_ref().and_then(sql::half_rebuilt) {
            Some(reason) => Err(Error::failed(reason)),
            None => client.execute(Self::BEGIN).map(drop),
        }
    }

    fn dialect(&self) -> &Sybase {
        &self.server.dialect
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.server.schema.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn connect(&self, cancel: &Cancel) -> Result<Client> {
        Client::connect(&self.settings, cancel)
    }

    fn describe(&self, names: &[TableName], if_exists: IfExists, cancel: &Cancel) -> Result<Vec<Option<Existing>>> {
        let client = &mut self.connect(cancel)?;
        let relations = self.server.describe(client, names)?;
        let replaces = if_exists == IfExists::Replace && relations.iter().any(Option::is_some);
        let keys = if replaces { self.structure(client)?.items } else { Vec::new() };
        let mut existing = |Relation { mut table, unique_keys, is_view, has_triggers }| {
            let obstacle = sql::outside_referrer(&keys, &table.name, names);
            let obstacle = obstacle.or(is_view.then(|| "it is a view".to_owned())).or(sql::half_rebuilt(&table));
            let identity = table.columns.iter().find(|column| column.traits.generator == Some(Generator::Identity));
            self.identities.lock().extend(identity.map(|column| (table.name.clone(), column.name.clone())));
            table.notes.extend(has_triggers.then(|| sql::TRIGGER_NOTE.to_owned()));
            let has_rows = if_exists == IfExists::Stop
                && client.any(&format!("SELECT 1 FROM {}", self.dialect().qualified(&table.name)))?;
            Ok(Existing { table, unique_keys, has_rows, obstacle })
        };
        relations.into_iter().map(|found| found.map(&mut existing).transpose()).collect()
    }

    fn set_up(&self, client: &mut Client, schemas: &BTreeSet<Option<String>>, _loads: &[Load]) -> Result<()> {
        for schema in schemas.iter().flatten() {
            if !client.any(&format!("SELECT 1 FROM sysusers WHERE name = {}", literal(schema)))? {
                return Err(Error::failed(format!("it has no user {schema}, and a schema is a user"))
                    .with_help("add that user, or put every table in one schema with --target-schema")
                    .because(Cause::Surroundings));
            }
        }
        Ok(())
    }

    fn structure(&self, client: &mut Client) -> Result<Structure> {
        Server::foreign_keys(client)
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
            "SELECT user_name(uid), name FROM sysobjects WHERE type = 'U' AND user_name(uid) IN ({own}, {state}) AND name LIKE '_intact_%'"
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
        Loader::new(&self.server, load)?.run(client, &self.dialect().qualified(stage), inlet)
    }

    fn check_stage(&self, client: &mut Client, stage: &TableName, staged: Staged<'_>) -> Result<()> {
        let swap = Swap::new(self, staged, self.dialect().qualified(stage));
        expect_rows(staged.rows, client.number(&format!("SELECT {} FROM {}", Self::COUNT, swap.stage))?)?;
        if staged.load.mode == Mode::Create && !swap.key.is_empty() {
            swap.check_unique::<Self>(client)
        } else {
            Ok(())
        }
    }

    fn publish(&self, client: &mut Client, stage: &TableName, load: &Load) -> Result<()> {
        let (dialect, name) = (self.dialect(), &load.name.name);
        // A run that was killed may have added it.
        if !load.key.is_empty() && self.find(client, stage)?.is_some_and(|own| own.key.is_empty()) {
            let key = dialect.name_list(&mut load.key_names());
            client.execute(&format!("ALTER TABLE {} ADD PRIMARY KEY ({key})", dialect.qualified(stage)))?;
        }
        for spelled in is_plain(name).then(|| name.clone()).into_iter().chain([dialect.quote(name)]) {
            client.execute(&self.rename_sql(stage, &[&stage.name, &spelled]))?;
            if self.find(client, &load.name)?.is_some() {
                return Ok(());
            }
        }
        Err(Error::failed("sp_rename did not give it its name")
            .with_help("create it first, as `plan --format sql` shows"))
    }

    /// Without a lock on the table there would be one for each row, of which the server has few.
    fn make_room(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        for swap in swaps.iter().rev() {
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
        swap @ Swap { load, table, stage, .. }: &Swap<'_>,
    ) -> Result<(Option<u64>, u64)> {
        let update = |set| format!("UPDATE {table} SET {set} FROM {table} t, {stage} s WHERE {}", swap.same_key());
        let updated = swap.assignments("").map(|set| client.execute(&update(set))).transpose()?;
        Ok((updated, self.insert_rows(client, load, &swap.new_rows())?))
    }

    fn copy_sql(&self, table: &TableName, stage: &str, columns: &str, first: &str) -> Vec<String> {
        let table = self.dialect().qualified(table);
        vec![
            format!("SELECT {columns}, s.* INTO {table} LOCK DATAROWS FROM {stage} s"),
            format!("CREATE INDEX by_row ON {table} ({first})"),
        ]
    }

    fn swap(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        sql::swap_parents_first(self, client, swaps)
    }
}
