//! Writing: the statements of a staged load.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::mysql::MySql;
use intact_core::plan::{IfExists, Load, Mode};
use intact_core::schema::{Existing, OWN_PREFIX, TableName};
use intact_core::structure::Structure;
use intact_core::{Cause, Error, Result};

use super::catalog::{Relation, Server};
use super::client::Client;
use super::load::Loader;
use super::{Settings, alter, literal};
use crate::sql::{self, Connection, SqlEngine, Swap};
use crate::target::{Inlet, TargetOptions, WriteError};
use crate::{Cancel, journal};

/// Well within what a server takes in one `UNION`.
const SESSIONS_AT_ONCE: usize = 200;
/// Strict, but for the dates that a MySQL source can hold; and a zero in an `AUTO_INCREMENT` column stays a zero.
const SESSION: &str = "SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', unique_checks = 1";

/// Each keeps a server from adding to a new table's definition. Some servers lack it, or reserve it for administrators.
const OPTIONAL: [&str; 2] = ["SET explicit_defaults_for_timestamp = 1", "SET sql_generate_invisible_primary_key = 0"];

pub(super) struct MySqlTarget {
    settings: Settings,
    server: Server,
    database: String,
}

impl MySqlTarget {
    pub fn open(settings: &Settings, options: &TargetOptions, cancel: &Cancel) -> Result<Self> {
        let server = Server::read(&mut Client::connect(settings, cancel)?)?;
        let database = options.schema.clone().unwrap_or_else(|| settings.database.clone());
        Ok(Self { settings: settings.clone(), server, database })
    }

    fn existing(
        &self,
        client: &mut Client,
        relation: Relation,
        probe: bool,
        triggered: &[[String; 1]],
    ) -> Result<Existing> {
        let Relation { mut table, is_view, untransactional, unique_keys, .. } = relation;
        let no_rollback = |engine| format!("its engine, {engine}, cannot take a failed load back; InnoDB can");
        let obstacle = is_view.then(|| "it is a view".to_owned()).or(untransactional.map(no_rollback));
        let has_rows =
            probe && !is_view && client.any(&format!("SELECT 1 FROM {}", self.dialect().qualified(&table.name)))?;
        table
            .notes
            .extend(triggered.iter().any(|[name]| *name == table.name.name).then(|| sql::TRIGGER_NOTE.to_owned()));
        Ok(Existing { table, unique_keys, has_rows, obstacle })
    }

    /// Fails if a foreign key to or from a swapped table has a row without its parent.
    fn check_foreign_keys(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        let (dialect, database) = (self.dialect(), literal(&self.database));
        let query = format!(
            "SELECT CONSTRAINT_NAME, TABLE_SCHEMA, TABLE_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, COLUMN_NAME, \
             REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL \
             AND {database} IN (TABLE_SCHEMA, REFERENCED_TABLE_SCHEMA)"
        );
        let mut keys: HashMap<_, Vec<_>> = HashMap::new();
        for [name, schema, table, parent_schema, parent, column, parent_column] in client.rows(&query)? {
            let tables = (name, TableName::new(Some(&schema), &table), TableName::new(Some(&parent_schema), &parent));
            keys.entry(tables).or_default().push((dialect.quote(&column), dialect.quote(&parent_column)));
        }
        let swapped: BTreeSet<String> = swaps.iter().map(|swap| self.place(&swap.load.name)).collect();
        for ((name, child, parent), columns) in keys {
            let given: String = columns.iter().map(|(column, _)| format!("c.{column} IS NOT NULL AND ")).collect();
            let same: String = columns.iter().map(|(column, other)| format!(" AND p.{other} = c.{column}")).collect();
            let (from, to) = (dialect.qualified(&child), dialect.qualified(&parent));
            let orphans =
                format!("SELECT 1 FROM {from} c WHERE {given}NOT EXISTS (SELECT 1 FROM {to} p WHERE TRUE{same})");
            if [&child, &parent].iter().any(|table| swapped.contains(&self.place(table))) && client.any(&orphans)? {
                return Err(Error::failed(format!(
                    "rows of {child} would have no parent in {parent}, against the foreign key {name}"
                ))
                .with_help("copy both tables in one run, or drop the foreign key first")
                .because(Cause::Data));
            }
        }
        Ok(())
    }
}

/// Runs a statement that writes rows, and fails at any warning about them.
pub(super) fn write_unwarned(client: &mut Client, statement: &str) -> Result<u64> {
    let taken = client.execute(statement)?;
    // 1592 is about the binary log's format, and not about the rows.
    let warning = client.warnings()?.into_iter().find(|(code, _)| code != "1592");
    warning.map_or(Ok(taken), |(_, text)| Err(Error::failed(text).because(Cause::Data)))
}

impl SqlEngine for MySqlTarget {
    type Dialect = MySql;
    type Connection = Client;

    const LONG_TEXT: &str = "longtext";
    const JOURNAL_OPTIONS: &str = " ENGINE = InnoDB CHARACTER SET ascii";
    const ALTER_COMMITS: bool = true;
    const LOCKS_KEYS: bool = true;

    /// Each batch is a LOAD DATA, which takes two round trips.
    fn pauses_between_batches(&self) -> bool {
        self.server.local_infile
    }

    /// MariaDB sorts for a window even if it has no order, and its sort is not stable.
    fn row_number_sql(&self) -> &'static str {
        if self.server.dialect.mariadb { "ROWNUM()" } else { "ROW_NUMBER() OVER ()" }
    }

    fn text_sql(value: &str) -> String {
        format!("CAST({value} AS CHAR)")
    }

    fn exact_sql(text: &str) -> String {
        format!("CAST({text} AS BINARY)")
    }

    fn alter(&self, client: &mut Client, load: &Load) -> Result<()> {
        client.execute(&format!("LOCK TABLES {} WRITE", self.dialect().qualified(&load.name)))?;
        sql::check_old_rows(self, client, load, alter::rounds)?;
        alter::alter(client, self.dialect(), load)?;
        // This also gives up the lock.
        client.execute(Self::BEGIN).map(drop)
    }

    fn dialect(&self) -> &MySql {
        &self.server.dialect
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.database.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn connect(&self, cancel: &Cancel) -> Result<Client> {
        let mut client = Client::connect(&self.settings, cancel)?;
        client.execute(SESSION)?;
        OPTIONAL.iter().for_each(|setting| _ = client.execute(setting));
        Ok(client)
    }

    fn describe(&self, names: &[TableName], if_exists: IfExists, cancel: &Cancel) -> Result<Vec<Option<Existing>>> {
        let probe = if_exists == IfExists::Stop;
        let mut client = Client::connect(&self.settings, cancel)?;
        let triggered = client.rows(&format!(
            "SELECT EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {}",
            literal(&self.database)
        ))?;
        let relations = self.server.describe(&mut client, names)?.into_iter();
        relations
            .map(|found| found.map(|found| self.existing(&mut client, found, probe, &triggered)).transpose())
            .collect()
    }

    fn set_up(&self, client: &mut Client, schemas: &BTreeSet<Option<String>>, _loads: &[Load]) -> Result<()> {
        let mut others = schemas.iter().flatten().filter(|schema| **schema != self.settings.database);
        others.try_for_each(|schema| {
            client.execute(&format!("CREATE DATABASE IF NOT EXISTS {}", self.dialect().quote(schema))).map(drop)
        })
    }

    fn structure(&self, client: &mut Client) -> Result<Structure> {
        client.execute(&format!("USE {}", self.dialect().quote(&self.database)))?;
        super::structure::read(client, self.server.dialect.mariadb)
    }

    fn try_lock(&self, client: &mut Client, id: i64) -> Result<bool> {
        Ok(client.number::<u8>(&format!("SELECT GET_LOCK('{OWN_PREFIX}{id}', 0)"))? == 1)
    }

    fn unlock(&self, client: &mut Client, id: i64) -> Result<()> {
        client.execute(&format!("DO RELEASE_LOCK('{OWN_PREFIX}{id}')")).map(drop)
    }

    /// The mark is a lock that is named after the run and the session.
    fn begin(&self, client: &mut Client, run: i64) -> Result<()> {
        client.execute(&format!("DO GET_LOCK(CONCAT('{OWN_PREFIX}{run}_', CONNECTION_ID()), 0)"))?;
        client.execute(Self::BEGIN).map(drop)
    }

    /// A killed session may still finish its statement, so this waits until it is gone.
    fn silence(&self, client: &mut Client, run: i64, keeper: bool) -> Result<()> {
        let are_gone = || {
            let (others, mut left) = (super::sessions::others(client)?, Vec::new());
            for some in others.chunks(SESSIONS_AT_ONCE) {
                let ids =
                    Vec::from_iter(some.iter().map(|other| format!("SELECT {} AS id", other.id))).join(" UNION ALL ");
                left.extend(client.rows(&format!(
                    "SELECT id FROM ({ids}) s WHERE id = IS_USED_LOCK(CONCAT('{OWN_PREFIX}{run}_', id)) \
                     OR {keeper} AND id = IS_USED_LOCK('{OWN_PREFIX}{run}')"
                ))?);
            }
            left.iter().for_each(|[id]| _ = client.execute(&format!("KILL {id}")));
            Ok(left.is_empty())
        };
        journal::within(Duration::from_secs(30), &Cancel::default(), are_gone).map(drop)
    }

    fn list_sql(&self, state_schema: Option<&str>) -> String {
        let list = |schema: &str| {
            format!(
                "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES \
                 WHERE TABLE_SCHEMA = {} AND TABLE_NAME LIKE '{OWN_PREFIX}%'",
                literal(schema)
            )
        };
        state_schema.into_iter().fold(list(&self.database), |own, schema| format!("{own} UNION {}", list(schema)))
    }

    fn load(
        &self,
        client: &mut Client,
        stage: &TableName,
        load: &Load,
        inlet: &mut dyn Inlet,
    ) -> Result<u64, WriteError> {
        let mut loader = Loader::new(client, self.dialect(), stage, load, self.server.local_infile);
        let mut taken = 0;
        while let Some(rows) = inlet.next()? {
            taken += loader.write(&rows)?;
        }
        Ok(taken)
    }

    fn publish(&self, client: &mut Client, stage: &TableName, load: &Load) -> Result<()> {
        client
            .execute(&format!(
                "RENAME TABLE {} TO {}",
                self.dialect().qualified(stage),
                self.dialect().qualified(&load.name)
            ))
            .map(drop)
    }

    /// TRUNCATE would commit, so rows are deleted. Foreign keys are checked at the end, so that none cascades.
    fn make_room(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        client.execute("SET foreign_key_checks = 0")?;
        for swap in swaps {
            swap.check_still_empty(
                client,
                &format!("SELECT 1 FROM (SELECT 1 FROM {} LIMIT 1 FOR UPDATE) AS found", swap.table),
            )?;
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
        let mut run = |statement: String| write_unwarned(client, &statement);
        if let Some(set) = swap.assignments("t.") {
            run(format!("UPDATE {table} t JOIN {stage} s ON {} SET {set}", swap.same_key()))?;
        }
        Ok((None, run(format!("INSERT INTO {table} ({columns}) {}", swap.new_rows()))?))
    }

    fn copy_sql(&self, table: &TableName, stage: &str, columns: &str, first: &str) -> Vec<String> {
        let table = self.dialect().qualified(table);
        vec![format!(
            "CREATE TABLE {table} (PRIMARY KEY ({first})) ENGINE = InnoDB SELECT {columns}, s.* FROM {stage} s"
        )]
    }

    fn swap(&self, client: &mut Client, swaps: &[Swap<'_>]) -> Result<()> {
        self.make_room(client, swaps)?;
        swaps.iter().try_for_each(|swap| swap.put(self, client))?;
        self.check_foreign_keys(client, swaps)
    }
}
