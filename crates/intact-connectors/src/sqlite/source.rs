//! Reading: each value with the storage class that it really has.

use std::path::Path;
use std::sync::Arc;

use intact_core::dialect::sqlite::{Sqlite, column_type};
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::domain::Domain;
use intact_core::schema::{Column, Entry, Table, TableName};
use intact_core::structure::Structure;
use intact_core::value::packed::Stored;
use intact_core::{Error, Result};
use parking_lot::Mutex;
use rusqlite::OpenFlags;
use rusqlite::types::ValueRef;

use super::{Client, Database, catalog, failure};
use crate::Cancel;
use crate::files::{spelled, stamp};
use crate::source::{Consistency, Grain, Outlet, Part, Reader, Source, Split};
use crate::sql::{self, Connection};

/// About what a value takes, for the size of a table.
const BYTES_PER_VALUE: u64 = 12;
const ROWID: &str = "_rowid_";

/// One connection serves the catalog and the reader, so that both see one snapshot.
#[derive(Clone)]
pub(super) struct SqliteSource {
    place: String,
    client: Arc<Mutex<Client>>,
}

impl SqliteSource {
    pub fn open(database: &Database, cancel: &Cancel) -> Result<Self> {
        let mut client = database.open(OpenFlags::SQLITE_OPEN_READ_ONLY, cancel)?;
        client.any("SELECT 1 FROM sqlite_schema")?;
        Ok(Self { place: database.place(), client: Arc::new(Mutex::new(client)) })
    }
}

fn from_clause(table: &Table) -> String {
    table.query.as_ref().map_or_else(|| Sqlite.qualified(&table.name), |query| format!("(\n{query}\n)"))
}

/// A column that declares no type that we know claims the one storage class that all its values have, if they do.
fn claim_by_content(client: &mut Client, mut table: Table) -> Result<Table> {
    let from = from_clause(&table);
    let unclaimed: Vec<&mut Column> =
        table.columns.iter_mut().filter(|column| column.ty.domain == Domain::Dynamic(None)).collect();
    if unclaimed.is_empty() {
        return Ok(table);
    }
    let classes =
        |column: &&mut Column| format!("group_concat(DISTINCT nullif(typeof({}), 'null'))", Sqlite.quote(&column.name));
    let found = client
        .query(&format!("SELECT {} FROM {from}", unclaimed.iter().map(classes).collect::<Vec<_>>().join(", ")))?;
    for (column, classes) in
        unclaimed.into_iter().zip(found.iter().flatten()).filter(|(_, classes)| !classes.contains(','))
    {
        column.ty.domain = column_type(if classes.is_empty() { "text" } else { classes }).domain;
    }
    Ok(table)
}

impl Source for SqliteSource {
    fn engine(&self) -> Engine {
        Engine::Sqlite
    }

    fn default_schema(&self) -> Option<String> {
        None
    }

    fn place(&self, _table: &TableName) -> String {
        self.place.clone()
    }

    fn file(&self) -> Option<String> {
        Some(self.place.clone())
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        catalog::list(&mut self.client.lock())
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        let client = &mut *self.client.lock();
        let found = names.iter().map(|name| catalog::describe(client, name)).collect::<Result<_>>()?;
        sql::all_found(names, found)?.into_iter().map(|(table, _)| claim_by_content(client, table)).collect()
    }

    fn describe_query(&mut self, query: &str, name: TableName) -> Result<Table> {
        let client = &mut *self.client.lock();
        let column = |column: rusqlite::Column<'_>| {
            Column::new(column.name(), column_type(column.decl_type().unwrap_or_default()), true)
        };
        let columns = client.driver.prepare(query).map_err(failure)?.columns().map(column).collect();
        claim_by_content(client, sql::query_table(query, name, columns)?)
    }

    fn structure(&mut self) -> Result<Option<Structure>> {
        super::structure::QUERIES.read(&mut *self.client.lock()).map(Some)
    }

    fn explain(&self, _consistency: Consistency) -> &'static str {
        "one reader holds one transaction; writers wait for it unless the file is in WAL mode"
    }

    fn begin(&mut self, _tables: &[Table], _consistency: Consistency, _most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let mut client = self.client.lock();
        client.execute("BEGIN")?;
        client.any("SELECT 1 FROM sqlite_schema")?;
        Ok(vec![Box::new(self.clone())])
    }

    fn split(&mut self, table: &Table, grain: Grain) -> Result<Split> {
        // Counting a table is quick, but counting a view or a query would run it twice.
        let client = &mut *self.client.lock();
        let is_table =
            format!("SELECT 1 FROM pragma_table_list({}) WHERE type = 'table'", catalog::literal(&table.name.name));
        let counts = table.query.is_none() && client.any(&is_table)?;
        if !counts {
            return Ok(Split::whole(None));
        }
        let (name, from) = (catalog::literal(&table.name.name), from_clause(table));
        let rows: u64 = client.number(&format!("SELECT count(*) FROM {from}"))?;
        let lacks_rowid = format!(
            "SELECT 1 FROM pragma_table_list({name}) WHERE wr \
 UNION ALL SELECT 1 FROM pragma_table_xinfo({name}) WHERE name = '{ROWID}' COLLATE NOCASE"
        );
        if client.any(&lacks_rowid)? {
            return Ok(Split::whole(Some(rows)));
        }
        // A rowid that is not the key lasts only until the file is next changed.
        let is_key = table.columns.iter().any(|column| !matches!(column.ty.domain, Domain::Dynamic(_)));
        let log = stamp(Path::new(&format!("{}-wal", self.place))).filter(|(bytes, _)| *bytes > 0);
        let basis = if is_key { ROWID.to_owned() } else { spelled(stamp(Path::new(&self.place))) + &spelled(log) };
        let range = format!("SELECT (SELECT min({ROWID}) FROM {from}), (SELECT max({ROWID}) FROM {from})");
        let parts = grain.parts(rows.saturating_mul(BYTES_PER_VALUE * table.columns.len() as u64));
        sql::split_by_integer(client, &range, parts, Some(rows)).map(|split| split.resting_on(basis))
    }
}

impl Reader for SqliteSource {
    fn read(&mut self, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        let client = self.client.lock();
        // With its table's name, a column that is gone is an error and not a string.
        let columns: Vec<String> =
            table.columns.iter().map(|column| format!("t.{}", Sqlite.quote(&column.name))).collect();
        let filter = sql::part_filter(part, &format!("t.{ROWID}"), sql::integer)?;
        let query = format!("SELECT {} FROM {} AS t{filter}", columns.join(", "), from_clause(table));
        let mut statement = client.driver.prepare(&query).map_err(failure)?;
        let mut rows = statement.query([]).map_err(failure)?;
        while let Some(row) = rows.next().map_err(failure)? {
            let mut size = 0;
            for (index, (column, values)) in table.columns.iter().zip(&mut out.batch.columns).enumerate() {
                let stored = match row.get_ref(index).map_err(failure)? {
                    ValueRef::Null => None,
                    ValueRef::Integer(int) => Some(Stored::Integer(int)),
                    ValueRef::Real(real) => Some(Stored::Real(real)),
                    ValueRef::Text(text) => Some(Stored::Text(text)),
                    ValueRef::Blob(bytes) => Some(Stored::Blob(bytes)),
                };
                match (stored, &column.ty.domain) {
                    (None, _) => values.push_null(),
                    (Some(stored), Domain::Dynamic(_)) => {
                        values.push_with(|bytes| stored.pack(bytes));
                        size += values.bytes(values.len() - 1).len();
                    }
                    (Some(Stored::Integer(int)), _) => values.push_int(int.into()),
                    _ => {
                        return Err(Error::failed(format!(
                            "the rowid column {} holds something else than an integer",
                            column.name
                        )));
                    }
                }
            }
            out.added(1, size)?;
        }
        Ok(())
    }
}
