//! Staged loads: into a heap by bulk load, and from there into place.

use std::collections::{BTreeSet, HashMap, HashSet};

use intact_core::convert::{Risk, ServerRisk};
use intact_core::dialect::SqlDialect;
use intact_core::dialect::tsql::{TSql, base_name, collation, literal};
use intact_core::plan::{Clause, IfExists, Load, LoadColumn, Mode};
use intact_core::schema::{Existing, Generator, OWN_PREFIX, TableName};
use intact_core::structure::{Detail, Item, Structure};
use intact_core::{Cause, Error, Result};
use parking_lot::Mutex;

use super::catalog::{Kind, Relation, folded};
use super::client::Client;
use super::server::Server;
use super::{Settings, alter, babelfish, load};
use crate::Cancel;
use crate::sql::{self, Connection, SqlEngine, Swap};
use crate::target::{Inlet, Staged, TargetOptions, WriteError, expect_rows};

/// The object id of each table that has triggers, and of each that another table has a foreign key to, with that table.
const TIES: &str = "SELECT parent_id, NULL, NULL FROM sys.triggers WHERE is_disabled = 0
    UNION ALL SELECT referenced_object_id, OBJECT_SCHEMA_NAME(parent_object_id), OBJECT_NAME(parent_object_id)
    FROM sys.foreign_keys WHERE is_disabled = 0 AND referenced_object_id <> parent_object_id";

pub(super) struct SqlServerTarget {
    settings: Settings,
    server: Server,
    /// Of each table that exists, by its folded name.
    ties: Mutex<HashMap<TableName, Ties>>,
}

#[derive(Default)]
struct Ties {
    identity: Option<String>,
    is_referred: bool,
}

/// Whether the server parses the column's text, and may not give it back as it was.
fn is_respelled(column: &LoadColumn) -> bool {
    // A vector is sent as its floats, each of which is checked here.
    base_name(&column.ty) != "vector"
        && [ServerRisk::Respelled, ServerRisk::JsonNumber].iter().any(|risk| column.has_risk(Risk::Server(*risk)))
}

impl SqlServerTarget {
    pub fn open(settings: &Settings, options: &TargetOptions, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        let mut server = Server::read(&mut client)?;
        server.read_collations(&mut client)?;
        server.default_schema = options.schema.clone().unwrap_or(server.default_schema);
        Ok(Self { settings: settings.clone(), server, ties: Mutex::default() })
    }

    /// The type that a column is staged as, if that is not its own. The old large types are sent in a way of their own.
    fn stand_in(&self, column: &LoadColumn) -> Option<&'static str> {
        match base_name(&column.ty) {
            "text" => Some("varchar(max)"),
            "ntext" => Some("nvarchar(max)"),
            "image" => Some("varbinary(max)"),
            _ if is_respelled(column) => Some("nvarchar(max)"),
            other => babelfish::stand_in(other).filter(|_| self.server.is_babelfish),
        }
    }

    fn existing(
        &self,
        client: &mut Client,
        relation: Relation,
        tied: &[[String; 3]],
        run: &HashSet<TableName>,
        if_exists: IfExists,
    ) -> Result<Existing> {
        let Relation { id, mut table, kind, unique_keys, is_filtered, trimming, .. } = relation;
        let (triggers, keys): (Vec<_>, Vec<_>) =
            tied.iter().filter(|[own, ..]| *own == id).partition(|[.., name]| name.is_empty());
        let referrers: Vec<TableName> =
            keys.iter().map(|[_, schema, name]| TableName::new(Some(schema), name)).collect();
        let obstacle = match referrers
            .iter()
            .find(|referrer| if_exists == IfExists::Replace && !run.contains(&folded(referrer)))
        {
            Some(referrer) => Some(format!("{referrer} has a foreign key to it, and is not replaced in the same run")),
            None if kind == Kind::View => Some("it is a view".to_owned()),
            None if kind != Kind::Table => Some("it is a memory-optimized or a graph table".to_owned()),
            None if is_filtered && if_exists != IfExists::Append => Some(
                "a security policy may hide some of its rows from this user, so it can only be appended to".to_owned(),
            ),
            None => trimming.map(|name| {
                format!(
                    "{name} was made under ANSI_PADDING OFF, and drops trailing blanks or zeros until an ALTER COLUMN"
                )
            }),
        };
        let has_rows = if_exists == IfExists::Stop
            && kind == Kind::Table
            && client.any(&format!("SELECT 1 FROM {}", self.server.sql(&table.name)))?;
        table.notes.extend((!triggers.is_empty()).then(|| sql::TRIGGER_NOTE.to_owned()));
        let identity = table.columns.iter().find(|column| column.traits.generator == Some(Generator::Identity));
        let ties = Ties { identity: identity.map(|column| column.name.clone()), is_referred: !referrers.is_empty() };
        self.ties.lock().insert(folded(&table.name), ties);
        Ok(Existing { table, unique_keys, has_rows, obstacle })
    }

    /// Says how many of the query's rows the load's table took.
    pub fn insert_rows(&self, client: &mut Client, load: &Load, select: &str) -> Result<u64> {
        let (table, columns) =
            (self.dialect().qualified(&load.name), self.dialect().name_list(&mut load.column_names()));
        let identity = self.ties.lock().get(&folded(&load.name)).and_then(|ties| ties.identity.clone());
        let switch =
            |client: &mut Client, state| match load.column_names().any(|name| Some(name) == identity.as_deref()) {
                true => client.execute(&format!("SET IDENTITY_INSERT {table} {state}")).map(drop),
                false => Ok(()),
            };
        switch(client, "ON")?;
        // A trigger's own statements have counts too, so the insert's is asked for by name.
        let inserted = client.number(&format!("INSERT INTO {table} ({columns}) {select}; SELECT ROWCOUNT_BIG()"));
        let switched = switch(client, "OFF");
        inserted.and_then(|inserted| switched.map(|()| inserted))
    }

    /// The statements that switch foreign keys off, and those that check them and switch them on again.
    fn suspend(&self, keys: &[&Item]) -> [Vec<String>; 2] {
        let (dialect, mut statements) = (self.dialect(), [Vec::new(), Vec::new()]);
        for Item { table, name, columns, detail, .. } in keys {
            let Detail::ForeignKey { parent, parent_columns, rules } = detail else { continue };
            let (alter, own) = (format!("ALTER TABLE {}", self.server.sql(table)), dialect.quote(name));
            let [off, on] = if self.server.is_babelfish {
                let [columns, referred] =
                    [columns, parent_columns].map(|names| dialect.name_list(&mut names.iter().map(String::as_str)));
                let key = format!("FOREIGN KEY ({columns}) REFERENCES {} ({referred}){rules}", self.server.sql(parent));
                [format!("DROP CONSTRAINT {own}"), format!("ADD CONSTRAINT {own} {key}")]
            } else {
                [format!("NOCHECK CONSTRAINT {own}"), format!("WITH CHECK CHECK CONSTRAINT {own}")]
            };
            statements[0].push(format!("{alter} {off}"));
            statements[1].push(format!("{alter} {on}"));
        }
        statements
    }

    /// The condition of the values that would read back otherwise once the server has parsed them.
    fn respelled_sql(&self, column: &LoadColumn) -> String {
        let name = self.dialect().quote(&column.name);
        let back = format!("CAST(TRY_CAST({name} AS {}) AS nvarchar(max))", column.ty.name);
        let same = format!("{back} + '.' = ({name} + '.') COLLATE {}", collation::FOR_KEYS);
        format!("{name} IS NOT NULL AND CASE WHEN {same} THEN 0 ELSE 1 END = 1")
    }

    /// Fails at the first of them.
    fn check_respelling(&self, client: &mut Client, stage: &str, load: &Load, column: &LoadColumn) -> Result<()> {
        let dialect = self.dialect();
        let (name, ty) = (dialect.quote(&column.name), &column.ty.name);
        let pair =
            |key: &str| format!("{}, CONVERT(nvarchar(4000), {})", literal(&format!("{key} = ")), dialect.quote(key));
        let key = load.key_names().map(pair).collect::<Vec<_>>().join(", ', ', ");
        let query = format!(
            "SELECT TOP 1 CONCAT('', {}), LEFT({name}, 120) FROM {stage} WHERE {}",
            if key.is_empty() { "''" } else { &key },
            self.respelled_sql(column)
        );
        let Some([key, value]) = client.rows(&query)?.pop() else { return Ok(()) };
        let lines =
            format!("\n  table:  {}\n  column: {}\n  key:    {key}\n  value:  {value:?}", load.name, column.name);
        Err(Error::failed(Risk::Server(ServerRisk::Respelled).reason(ty) + &lines)
            .with_help("cast the column to nvarchar(max)")
            .because(Cause::Data))
    }
}

impl SqlEngine for SqlServerTarget {
    type Dialect = TSql;
    type Connection = Client;

    const BEGIN: &str = "BEGIN TRANSACTION";
    const COUNT: &str = "COUNT_BIG(*)";
    const LONG_TEXT: &str = "varchar(max)";
    const SAVEPOINT: [&str; 3] = ["SAVE TRANSACTION attempt", "ROLLBACK TRANSACTION attempt", ""];
    const FAIL_EARLY: Option<&str> = Some("SET XACT_ABORT OFF");

    fn row_number_sql(&self) -> &'static str {
        "ROW_NUMBER() OVER (ORDER BY (SELECT NULL))"
    }

    fn text_sql(value: &str) -> String {
        format!("CONVERT(nvarchar(4000), {value})")
    }

    /// The dot makes trailing blanks count.
    fn exact_sql(text: &str) -> String {
        format!("CAST(CAST({text} AS nvarchar(max)) + N'.' AS varbinary(max))")
    }

    fn alter(&self, client: &mut Client, load: &Load) -> Result<()> {
        client.any(&format!("SELECT 1 FROM {} WITH (TABLOCKX, HOLDLOCK)", self.server.sql(&load.name)))?;
        sql::check_old_rows(self, client, load, alter::rounds)?;
        alter::statements(self.dialect(), load).iter().try_for_each(|statement| client.execute(statement).map(drop))
    }

    fn dialect(&self) -> &TSql {
        &self.server.dialect
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.server.default_schema.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn connect(&self, cancel: &Cancel) -> Result<Client> {
        Client::connect(&self.settings, cancel)
    }

    fn describe(&self, names: &[TableName], if_exists: IfExists, cancel: &Cancel) -> Result<Vec<Option<Existing>>> {
        let (mut client, run) = (self.connect(cancel)?, names.iter().map(folded).collect());
        let relations = self.server.describe(&mut client, names)?;
        let tied = if relations.iter().any(Option::is_some) { client.rows(TIES)? } else { Vec::new() };
        relations
            .into_iter()
            .map(|found| found.map(|found| self.existing(&mut client, found, &tied, &run, if_exists)).transpose())
            .collect()
    }

    fn set_up(&self, client: &mut Client, schemas: &BTreeSet<Option<String>>, _loads: &[Load]) -> Result<()> {
        let mut statements = schemas.iter().flatten().filter_map(|schema| self.dialect().create_schema(schema));
        statements.try_for_each(|statement| client.execute(&statement).map(drop))
    }

    fn try_lock(&self, client: &mut Client, id: i64) -> Result<bool> {
        let ask = format!(
            "DECLARE @result int; EXEC @result = sp_getapplock @Resource = N'intact {id}', @LockMode = 'Exclusive', \
             @LockOwner = 'Session', @LockTimeout = 0; SELECT @result"
        );
        let is_taken = client.number::<i32>(&ask)? >= 0;
        if !is_taken && self.server.is_babelfish {
            babelfish::forget_errors(client);
        }
        Ok(is_taken)
    }

    fn unlock(&self, client: &mut Client, id: i64) -> Result<()> {
        client.execute(&format!("EXEC sp_releaseapplock @Resource = N'intact {id}', @LockOwner = 'Session'")).map(drop)
    }

    fn list_sql(&self, _state_schema: Option<&str>) -> String {
        format!("SELECT SCHEMA_NAME(schema_id), name FROM sys.tables WHERE name LIKE '{OWN_PREFIX}%'")
    }

    fn stage_sql(&self, stage: &TableName, load: &Load) -> String {
        let dialect = self.dialect();
        let columns = load.columns.iter().map(|column| {
            let mut staged = column.clone();
            staged.clause = None;
            self.stand_in(column).into_iter().for_each(|name| name.clone_into(&mut staged.ty.name));
            dialect.column_sql(&staged)
        });
        format!("CREATE TABLE {} ({})", dialect.qualified(stage), columns.collect::<Vec<_>>().join(", "))
    }

    fn load(
        &self,
        client: &mut Client,
        stage: &TableName,
        load: &Load,
        inlet: &mut dyn Inlet,
    ) -> Result<u64, WriteError> {
        load::load(client, &self.server.sql(stage), load, inlet)
    }

    /// The driver keeps the server's count of a bulk load to itself, so the rows are counted here.
    fn check_stage(&self, client: &mut Client, stage: &TableName, Staged { load, rows }: Staged<'_>) -> Result<()> {
        let stage = self.server.sql(stage);
        expect_rows(rows, client.number(&format!("SELECT COUNT_BIG(*) FROM {stage}"))?)?;
        load.columns
            .iter()
            .filter(|column| is_respelled(column))
            .try_for_each(|column| self.check_respelling(client, &stage, load, column))
    }

    fn publish(&self, client: &mut Client, stage: &TableName, load: &Load) -> Result<()> {
        let (dialect, table, stage) = (self.dialect(), self.server.sql(&load.name), self.server.sql(stage));
        let is_as_staged = load.derived.is_empty()
            && load.columns.iter().all(|column| column.clause.is_none() && self.stand_in(column).is_none());
        let mut statements = Vec::new();
        if is_as_staged {
            statements.push(format!("EXEC sp_rename {}, {}, 'OBJECT'", literal(&stage), literal(&load.name.name)));
        } else {
            let columns = dialect.name_list(&mut load.column_names());
            statements.push(dialect.create_table(&load.name, load, false));
            let is_numbered = load.columns.iter().any(|column| matches!(column.clause, Some(Clause::Identity { .. })));
            let switch = |state| is_numbered.then(|| format!("SET IDENTITY_INSERT {table} {state}"));
            let insert = format!("INSERT INTO {table} WITH (TABLOCK) ({columns}) SELECT {columns} FROM {stage}");
            statements.extend([switch("ON"), Some(insert), switch("OFF")].into_iter().flatten());
            statements.push(format!("DROP TABLE {stage}"));
        }
        if !load.key.is_empty() {
            statements.push(format!(
                "ALTER TABLE {table} ADD {} ({})",
                dialect.key_sql(load),
                dialect.name_list(&mut load.key_names())
            ));
        }
        statements.iter().try_for_each(|statement| client.execute(statement).map(drop))
    }

    /// `TRUNCATE` cannot be used on a table that a foreign key points to, and would start its identity over.
    fn make_room(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        for swap in swaps.iter().rev() {
            swap.check_still_empty(client, &format!("SELECT 1 FROM {} WITH (TABLOCKX, HOLDLOCK)", swap.table))?;
            if swap.load.mode == Mode::Replace {
                client
                    .execute(&format!("DELETE FROM {} WITH (TABLOCK)", swap.table))
                    .map_err(|error| swap.failed(error))?;
            }
        }
        Ok(())
    }

    fn put(
        &self,
        client: &mut Client,
        swap @ Swap { load, table, stage, .. }: &Swap<'_>,
    ) -> Result<(Option<u64>, u64)> {
        if let Some(set) = swap.assignments("") {
            client.execute(&format!("UPDATE t SET {set} FROM {table} t JOIN {stage} s ON {}", swap.same_key()))?;
        }
        Ok((None, self.insert_rows(client, load, &swap.new_rows())?))
    }

    fn copy_sql(&self, table: &TableName, stage: &str, columns: &str, first: &str) -> Vec<String> {
        let table = self.server.sql(table);
        vec![
            format!("SELECT {columns}, s.* INTO {table} FROM {stage} s"),
            format!("CREATE INDEX by_row ON {table} ({first})"),
        ]
    }

    fn unfit(&self, load: &Load) -> Vec<(String, String)> {
        let reason = |column: &LoadColumn| Risk::Server(ServerRisk::Respelled).reason(&column.ty.name);
        let respelled = load.columns.iter().filter(|column| is_respelled(column));
        respelled.map(|column| (self.respelled_sql(column), format!("{}: {}", column.name, reason(column)))).collect()
    }

    fn structure(&self, client: &mut Client) -> Result<Structure> {
        self.server.structure(client)
    }

    fn swap(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        let is_referred =
            |swap: &Swap<'_>| self.ties.lock().get(&folded(&swap.load.name)).is_some_and(|it| it.is_referred);
        let has_keys = swaps.len() > 1 && swaps.iter().any(is_referred);
        let keys = if has_keys { self.server.structure(client)?.items } else { Vec::new() };
        let (ordered, circular) = sql::parents_first(swaps, &keys, folded);
        let [off, on] = self.suspend(&circular);
        off.iter().try_for_each(|statement| client.execute(statement).map(drop))?;
        self.make_room(client, &ordered)?;
        ordered.iter().try_for_each(|swap| swap.put(self, client))?;
        on.iter().try_for_each(|statement| client.execute(statement).map(drop))
    }
}
