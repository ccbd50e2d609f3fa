//! Change data capture: the tables that the server's capture job fills from its log.
//!
//! That job runs behind, so no snapshot has a known place among its changes. A table gets all of them from before its load
//! on, and takes those that it had already as upserts.

mod queue;
mod stream;

use std::fmt;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::tsql::literal;
use intact_core::plan::{Mend, Obstacle};
use intact_core::schema::{Generator, Role, Table};
use intact_core::{Error, Result};

use super::Settings;
use super::client::Client;
use super::server::Server;
use crate::Cancel;
use crate::follow::{Followed, Log, Stamp, Stream, damaged_position, lost};
use crate::journal::fingerprint;
use crate::sql::Connection;

const SERVER: &str = "SELECT OBJECT_ID('cdc.change_tables'), (SELECT is_cdc_enabled FROM sys.databases WHERE name = DB_NAME()), \
    HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DATABASE STATE'), USER_NAME()";
const IS_LARGE: &str = "(max_length = -1 OR TYPE_NAME(system_type_id) IN ('text', 'ntext', 'image'))";
const LIMITS_LARGE: &str = "SELECT 1 FROM sys.configurations WHERE name LIKE 'max text repl size%' \
    AND CAST(value_in_use AS int) BETWEEN 0 AND 2147483646";
const IS_RECODED: &str = "TYPE_NAME(system_type_id) IN ('char', 'varchar', 'text') AND COLLATIONPROPERTY(collation_name, 'CodePage') \
    <> COLLATIONPROPERTY(CAST(DATABASEPROPERTYEX(DB_NAME(), 'Collation') AS nvarchar(128)), 'CodePage')";
const LATEST: &str = "SELECT sys.fn_cdc_get_max_lsn()";

/// A log sequence number, of ten bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Lsn(u128);

impl Lsn {
    /// NULL is before every other.
    fn parse(text: &str) -> Result<Self> {
        match text.strip_prefix("0x") {
            Some(digits) => u128::from_str_radix(digits, 16).map(Self).map_err(|_| damaged_position()),
            None => text.is_empty().then(Self::default).ok_or_else(damaged_position),
        }
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:020X}", self.0)
    }
}

/// A table's capture.
struct Instance {
    name: String,
    /// The changes before it have been cleaned up, or were never captured.
    start: Lsn,
    /// Tells it from another of the same name.
    id: String,
    columns: Vec<String>,
}

/// A commit's number, and then its time, by which a source shows that it is the same commit.
fn position_at(client: &mut Client, lsn: Lsn) -> Result<String> {
    let query =
        format!("SELECT CONVERT(varchar(23), tran_end_time, 126) FROM cdc.lsn_time_mapping WHERE start_lsn = {lsn}");
    Ok(format!("{lsn} {}", client.rows(&query)?.pop().map(|[time]| time).unwrap_or_default()))
}

fn lsn_of(position: &str) -> Result<Lsn> {
    Lsn::parse(position.split(' ').next().unwrap_or_default())
}

fn latest(client: &mut Client) -> Result<Lsn> {
    client.row(LATEST).and_then(|[lsn]| Lsn::parse(&lsn))
}

pub(super) struct SqlServerLog {
    settings: Settings,
    cancel: Cancel,
    client: Client,
    server: Server,
}

impl SqlServerLog {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        let server = Server::read(&mut client)?;
        Ok(Self { settings: settings.clone(), cancel: cancel.clone(), client, server })
    }

    /// The newer one, where a table has two.
    fn instance(&mut self, table: &Table) -> Result<Option<Instance>> {
        let rows: Vec<[String; 4]> = self.client.rows(&format!(
            "SELECT t.capture_instance, t.start_lsn, t.object_id, s.name FROM cdc.change_tables t \
             JOIN cdc.captured_columns c ON c.object_id = t.object_id \
             JOIN sys.columns s ON s.object_id = t.source_object_id AND s.column_id = c.column_id WHERE t.source_object_id = OBJECT_ID({}) \
             ORDER BY t.create_date DESC, t.object_id, c.column_ordinal",
            literal(&self.server.sql(&table.name))
        ))?;
        let Some([name, start, id, _]) = rows.first().cloned() else { return Ok(None) };
        let columns = rows.into_iter().filter(|row| row[2] == id).map(|[.., column]| column.to_lowercase()).collect();
        Ok(Some(Instance { name, start: Lsn::parse(&start)?, id, columns }))
    }

    fn of_table(&mut self, index: usize, table: &Table, is_enabled: bool) -> Result<Vec<Obstacle>> {
        let [schema, name] = [table.name.schema.as_deref().unwrap_or_default(), &table.name.name].map(literal);
        let enable =
            format!("EXEC sys.sp_cdc_enable_table @source_schema = {schema}, @source_name = {name}, @role_name = NULL");
        let refuse = |code, reason: String, mend| Obstacle::of_table(index, code, reason, mend);
        let mut found = Vec::from_iter(table.key.is_empty().then(|| {
            refuse("no-key", "it has no key, by which a change that its load had already is told".to_owned(), Mend::Key)
        }));
        let own = format!("FROM sys.columns WHERE object_id = OBJECT_ID({})", literal(&self.server.sql(&table.name)));
        if self.client.any(&format!("SELECT 1 {own} AND {IS_LARGE} AND EXISTS ({LIMITS_LARGE})"))? {
            let reason = "once it is captured, the source refuses to write a large value of over `max text repl size`";
            let lift = Mend::Statement("EXEC sp_configure 'max text repl size', -1; RECONFIGURE".to_owned());
            found.push(refuse("source-setting", reason.to_owned(), lift));
        }
        let recoded: Vec<[String; 1]> = self.client.rows(&format!("SELECT name {own} AND {IS_RECODED}"))?;
        for column in table
            .columns
            .iter()
            .filter(|own| recoded.iter().any(|[name]| name.to_lowercase() == own.name.to_lowercase()))
        {
            let reason = format!(
                "{} is not in the database's code page, into which its captured values are turned",
                column.name
            );
            found.push(refuse("not-logged", reason, Mend::Reconstruct).or(Mend::SkipColumn(column.name.clone())));
        }
        let Some(instance) = is_enabled.then(|| self.instance(table)).transpose()?.flatten() else {
            found.push(refuse("not-logged", "its changes are not captured".to_owned(), Mend::Statement(enable)));
            return Ok(found);
        };
        for column in table.columns.iter().filter(|column| column.traits.role != Role::ColumnSet) {
            let (name, skip) = (&column.name, Mend::SkipColumn(column.name.clone()));
            if column.traits.generator == Some(Generator::Persisted) {
                let reason = format!("{name} is computed, and so is NULL in every captured change");
                found.push(refuse("not-logged", reason, skip).or(Mend::Reconstruct));
            } else if !instance.columns.contains(&name.to_lowercase()) {
                // Until a table is rebuilt, the default of a column that was added is captured as NULL.
                let (own, instance) = (self.server.sql(&table.name), literal(&format!("{}_2", instance.name)));
                let again = format!("ALTER TABLE {own} REBUILD; {enable}, @capture_instance = {instance}");
                found.push(refuse("not-logged", format!("{name} is not captured"), Mend::Statement(again)).or(skip));
            }
        }
        Ok(found)
    }
}

impl Log for SqlServerLog {
    fn obstacles(&mut self, tables: &[Table]) -> Result<Vec<Obstacle>> {
        let [catalog, is_enabled, sees_state, user] = self.client.row(SERVER)?;
        let grant = |right: &str| Mend::Statement(format!("GRANT {right} TO {}", self.server.dialect.quote(&user)));
        let mut found = vec![Obstacle::note(
            None,
            "a captured table takes no TRUNCATE, and rows that ALTER TABLE ... SWITCH moves are not captured",
        )];
        found.extend((sees_state == "0").then(|| {
            Obstacle::of_source(
                "source-grant",
                "this user may not see how far the capture job is",
                grant("VIEW DATABASE STATE"),
            )
        }));
        if catalog.is_empty() && is_enabled == "1" {
            found.push(Obstacle::of_source(
                "source-grant",
                "this user may not read the captured changes",
                grant("SELECT ON SCHEMA::cdc"),
            ));
            return Ok(found);
        }
        found.extend(catalog.is_empty().then(|| {
            let enable = Mend::Statement("EXEC sys.sp_cdc_enable_db".to_owned());
            Obstacle::of_source("source-setting", "the database captures no changes", enable)
        }));
        for (index, table) in tables.iter().enumerate() {
            found.extend(self.of_table(index, table, !catalog.is_empty())?);
        }
        Ok(found)
    }

    fn start(&mut self, _name: &str) -> Result<String> {
        latest(&mut self.client).and_then(|lsn| position_at(&mut self.client, lsn))
    }

    fn check(&mut self, _name: &str, position: &str) -> Result<()> {
        let lsn = lsn_of(position)?;
        // Once it has been cleaned up, each table's start says whether anything after it has too.
        let is_kept = self.client.any(&format!("SELECT 1 FROM cdc.lsn_time_mapping WHERE start_lsn <= {lsn}"))?;
        match latest(&mut self.client)? < lsn || is_kept && position_at(&mut self.client, lsn)? != position {
            true => Err(lost("the source no longer has the last transaction that was applied, as after a restore")),
            false => Ok(()),
        }
    }

    fn stamps(&mut self, _name: &str, tables: &[&Table]) -> Result<Vec<Stamp>> {
        let latest = latest(&mut self.client)?;
        let stamp = |table: &&Table| {
            let columns = self.client.query(&format!(
                "SELECT column_id, name, user_type_id, max_length, precision, scale FROM sys.columns \
                 WHERE object_id = OBJECT_ID({}) ORDER BY column_id",
                literal(&self.server.sql(&table.name))
            ))?;
            let Some(Instance { id, start, .. }) = self.instance(table)? else { return Ok(Stamp::default()) };
            let start = latest.max(Lsn(start.0.saturating_sub(1))).to_string();
            Ok(Stamp { form: fingerprint(&(id, columns)), start, ..Stamp::default() })
        };
        tables.iter().map(stamp).collect()
    }

    fn retained(&mut self, _name: &str, _position: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    fn overlaps(&self) -> bool {
        true
    }

    fn follow(&mut self, _name: &str, position: &str, tables: &[Followed<'_>]) -> Result<Box<dyn Stream>> {
        let queue = |(index, own): (usize, &Followed<'_>)| {
            let gone = || Error::failed(format!("the changes of {} are no longer captured", own.table.name));
            queue::Queue::new(index, own.table, self.instance(own.table)?.ok_or_else(gone)?, Lsn::parse(own.moment)?)
        };
        let queues = tables.iter().enumerate().map(queue).collect::<Result<_>>()?;
        Ok(Box::new(stream::SqlServerStream::new(Client::connect(&self.settings, &self.cancel)?, queues, position)?))
    }
}
