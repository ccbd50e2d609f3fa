//! Polling: by a column, by `rowversion`, or by Change Tracking.

use std::collections::BTreeSet;

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::tsql::literal;
use intact_core::domain::Domain;
use intact_core::plan::{Mend, Obstacle};
use intact_core::schema::{Column, Table};

use super::client::Client;
use super::server::Server;
use super::target::SqlServerTarget;
use super::{Settings, babelfish};
use crate::Cancel;
use crate::follow::{Cursors, damaged_position, identifying_columns, lost};
use crate::sql::{Connection, SqlEngine, from_floor, polled_replica};

/// Those that can write, with the statements that commit by themselves.
const OPEN: &str = "SELECT transaction_id FROM sys.dm_tran_active_transactions WHERE transaction_type IN (1, 4)";

const IS_REPLICA: &str =
    "SELECT 1 AS n WHERE CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS varchar(20)) = 'READ_ONLY'";

pub(super) struct SqlServerCursors {
    client: Client,
    server: Server,
}

fn is_rowversion(cursor: &Column) -> bool {
    cursor.ty.name == "rowversion"
}

impl SqlServerCursors {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        Server::read(&mut client).map(|server| Self { client, server })
    }

    fn object(&self, table: &Table) -> String {
        format!("OBJECT_ID({})", literal(&self.server.sql(&table.name)))
    }

    /// The keys that have changed since a version, as `c`; and the condition that one is a row's of the table.
    fn changed(&self, table: &Table, version: &str, is_exact: bool) -> Result<(String, String)> {
        let (name, version) = (self.server.sql(&table.name), version.parse::<i64>().map_err(|_| damaged_position())?);
        let same = |column: usize| {
            let own = self.server.dialect.quote(&table.columns[column].name);
            let [ours, theirs] = [format!("{name}.{own}"), format!("c.{own}")];
            let exact = (is_exact && matches!(table.columns[column].ty.domain, Domain::Text(_))).then(|| {
                format!(" AND {} = {}", SqlServerTarget::exact_sql(&ours), SqlServerTarget::exact_sql(&theirs))
            });
            format!("{ours} = {theirs}{}", exact.unwrap_or_default())
        };
        let same = Vec::from_iter(identifying_columns(table).into_iter().map(same)).join(" AND ");
        Ok((format!("CHANGETABLE(CHANGES {name}, {version}) c"), same))
    }
}

impl Cursors for SqlServerCursors {
    fn obstacles(&mut self, tables: &[(&Table, Option<&Column>)]) -> Result<Vec<Obstacle>> {
        let [user, login] =
            self.client.row("SELECT USER_NAME(), SUSER_NAME()")?.map(|name| self.server.dialect.quote(&name));
        let mut found = Vec::new();
        let waits = tables.iter().any(|(_, cursor)| self.can_commit_late(*cursor));
        found.extend((waits && self.client.any(IS_REPLICA)?).then(polled_replica));
        if waits && self.open_transactions().is_err() {
            let (reason, grant) = (
                "this user may not see the open transactions",
                format!("USE master; GRANT VIEW SERVER STATE TO {login}"),
            );
            found.push(Obstacle::of_source("source-grant", reason, Mend::Statement(grant)));
        }
        for (index, (table, _)) in tables.iter().enumerate().filter(|(_, (_, cursor))| cursor.is_none()) {
            let name = self.server.sql(&table.name);
            if self
                .client
                .row(&format!("SELECT HAS_PERMS_BY_NAME({}, 'OBJECT', 'VIEW CHANGE TRACKING')", literal(&name)))?
                == ["0"]
            {
                let grant = Mend::Statement(format!("GRANT VIEW CHANGE TRACKING ON {name} TO {user}"));
                found.push(Obstacle::of_table(
                    index,
                    "source-grant",
                    "this user may not see its tracked changes",
                    grant,
                ));
            }
        }
        Ok(found)
    }

    fn tracks(&mut self, table: &Table) -> Result<bool> {
        self.client.any(&format!("SELECT 1 FROM sys.change_tracking_tables WHERE object_id = {}", self.object(table)))
    }

    fn highest(&mut self, table: &Table, cursor: Option<&Column>) -> Result<Option<String>> {
        let [highest] = self.client.row(&match cursor {
            None => "SELECT CHANGE_TRACKING_CURRENT_VERSION()".to_owned(),
            // Below it, no value is still to be committed.
            Some(cursor) if is_rowversion(cursor) => "SELECT MIN_ACTIVE_ROWVERSION()".to_owned(),
            Some(Column { name, ty, .. }) => {
                let style = if matches!(ty.domain, Domain::Temporal(_) | Domain::Zoned(_)) { ", 126" } else { "" };
                let (name, table) = (self.server.dialect.quote(name), self.server.sql(&table.name));
                format!("SELECT CONVERT(varchar(50), MAX({name}){style}) FROM {table}")
            }
        })?;
        Ok(Some(highest).filter(|text| !text.is_empty()))
    }

    fn can_commit_late(&self, cursor: Option<&Column>) -> bool {
        cursor.is_some_and(|cursor| !is_rowversion(cursor))
    }

    fn open_transactions(&mut self) -> Result<BTreeSet<String>> {
        let rows = self.client.rows(if self.server.is_babelfish { babelfish::OPEN_TRANSACTIONS } else { OPEN })?;
        Ok(rows.into_iter().map(|[id]| id).collect())
    }

    fn since(&self, table: &Table, cursor: Option<&Column>, floor: &str) -> Result<String> {
        let Some(cursor) = cursor else {
            return self
                .changed(table, floor, false)
                .map(|(keys, same)| format!("EXISTS (SELECT 1 FROM {keys} WHERE {same})"));
        };
        let floor = match floor.strip_prefix("0x").map(hex::decode) {
            Some(Ok(_)) if is_rowversion(cursor) => format!("CAST({floor} AS binary(8))"),
            _ => format!("CAST({} AS {})", literal(floor), cursor.ty.name),
        };
        Ok(from_floor(&self.server.dialect, cursor, &floor))
    }

    fn removed(&self, table: &Table, floor: &str) -> Result<Option<String>> {
        let ((keys, same), name) = (self.changed(table, floor, true)?, self.server.sql(&table.name));
        let item = |column: usize| format!("c.{0} AS {0}", self.server.dialect.quote(&table.columns[column].name));
        let items = Vec::from_iter(identifying_columns(table).into_iter().map(item)).join(", ");
        Ok(Some(format!("SELECT {items} FROM {keys} WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {same})")))
    }

    fn check(&mut self, table: &Table, cursor: Option<&Column>, floor: &str) -> Result<()> {
        if let Some(cursor) = cursor {
            // Both have all their digits.
            let is_set_back = is_rowversion(cursor) && self.highest(table, Some(cursor))?.as_deref() < Some(floor);
            return if is_set_back {
                Err(lost("the source's rowversion is below the target's, as after a restore"))
            } else {
                Ok(())
            };
        }
        let query = format!(
            "SELECT CHANGE_TRACKING_MIN_VALID_VERSION({}), CHANGE_TRACKING_CURRENT_VERSION()",
            self.object(table)
        );
        let [least, latest] = self.client.row(&query)?.map(|version| version.parse::<i64>().ok());
        match least.zip(latest).zip(floor.parse().ok()) {
            Some(((least, latest), floor)) if (least..=latest).contains(&floor) => Ok(()),
            _ => Err(lost(format!(
                "the tracked changes of {} do not reach the target's version, as after a cleanup, a TRUNCATE or a restore",
                table.name
            ))),
        }
    }
}
