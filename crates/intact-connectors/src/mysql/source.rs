//! Reading: one snapshot for one reader, or for several if the tables may be locked while they take it.

use std::collections::HashMap;

use intact_core::dialect::mysql::snapshot_note;
use intact_core::dialect::mysql::{MySql, charset_name};
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::domain::{Domain, IntForm};
use intact_core::schema::{Column, Entry, Table, TableName};
use intact_core::structure::Structure;
use intact_core::{Error, Result};

use super::Settings;
use super::catalog::Server;
use super::changes::Place;
use super::client::{Client, failure};
use super::decode::{Decoder, Role};
use crate::Cancel;
use crate::source::{Consistency, Grain, Outlet, Part, Reader, Source, Split};
use crate::sql::{self, Connection};

/// The warnings that a result was cut short or turned into NULL for its size.
const CUT_SHORT: [&str; 2] = ["1260", "1301"];

pub(super) struct MySqlSource {
    settings: Settings,
    cancel: Cancel,
    client: Client,
    server: Server,
    /// Each table's estimated rows and bytes.
    sizes: HashMap<TableName, (Option<u64>, u64)>,
    places_in_log: bool,
    moment: Option<String>,
}

impl MySqlSource {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        // It may come to wait behind someone who is waiting for this run's own readers.
        client.execute("SET lock_wait_timeout = 60")?;
        let server = Server::read(&mut client)?;
        Ok(Self {
            settings: settings.clone(),
            cancel: cancel.clone(),
            client,
            server,
            sizes: HashMap::new(),
            places_in_log: false,
            moment: None,
        })
    }
}

/// The column by whose values a table is cut into ranges.
fn range_column(table: &Table) -> Option<&Column> {
    let first = table.key.first()?;
    table.columns.iter().find(|column| {
        column.name == *first && matches!(column.ty.domain, Domain::Int(int) if int.form == IntForm::Plain)
    })
}

impl Source for MySqlSource {
    fn engine(&self) -> Engine {
        Engine::Mysql
    }

    fn default_schema(&self) -> Option<String> {
        Some(self.settings.database.clone())
    }

    fn place(&self, table: &TableName) -> String {
        self.server.place(table)
    }

    fn list(&mut self) -> Result<Vec<Entry>> {
        Server::list(&mut self.client, &self.settings.database)
    }

    fn describe(&mut self, names: &[TableName]) -> Result<Vec<Table>> {
        let relations = sql::all_found(names, self.server.describe(&mut self.client, names)?)?;
        let tables = relations.into_iter().map(|mut relation| {
            relation.table.notes.extend(relation.untransactional.as_deref().map(snapshot_note));
            self.sizes.insert(relation.table.name.clone(), (relation.rows, relation.bytes));
            relation.table
        });
        Ok(tables.collect())
    }

    fn describe_query(&mut self, query: &str, name: TableName) -> Result<Table> {
        let (_, columns) = self.client.driver.prepare(sql::bare_query(query)).map_err(failure)?;
        let columns = columns.iter().map(|column| self.server.query_column(column)).collect::<Result<_>>()?;
        sql::query_table(query, name, columns)
    }

    fn structure(&mut self) -> Result<Option<Structure>> {
        super::structure::read(&mut self.client, self.server.dialect.mariadb).map(Some)
    }

    fn explain(&self, consistency: Consistency) -> &'static str {
        match consistency {
            Consistency::Snapshot => {
                "one reader holds one snapshot; it needs SELECT (--consistency lock allows more readers)"
            }
            Consistency::Lock => {
                "all readers share one snapshot, and writes wait while they take it; it needs SELECT and LOCK TABLES"
            }
            Consistency::None => {
                "each reader takes its own snapshot, so ranges may show different moments; it needs SELECT"
            }
        }
    }

    fn place_in_log(&mut self) {
        self.places_in_log = true;
    }

    fn moment(&self) -> Option<String> {
        self.moment.clone()
    }

    fn begin(&mut self, tables: &[Table], consistency: Consistency, most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let names: Vec<String> = tables
            .iter()
            .filter(|table| table.query.is_none())
            .map(|table| self.server.dialect.qualified(&table.name))
            .collect();
        let count =
            if consistency == Consistency::Snapshot && !self.places_in_log || names.is_empty() { 1 } else { most };
        let mut clients =
            (0..count).map(|_| Client::connect(&self.settings, &self.cancel)).collect::<Result<Vec<_>>>()?;
        let mut take_snapshots = || {
            clients.iter_mut().try_for_each(|client| {
                client.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
                client.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").map(drop)
            })
        };
        if self.places_in_log {
            self.moment =
                Some(Place::hold_still(&mut self.client, &self.server.dialect, &names, take_snapshots)?.text());
        } else if consistency == Consistency::Lock && count > 1 {
            self.client.execute(&format!("LOCK TABLES {} READ", names.join(" READ, ")))?;
            take_snapshots()?;
            self.client.execute("UNLOCK TABLES")?;
        } else {
            take_snapshots()?;
        }
        // This holds off changes to the definitions. It also fails if a column is hidden from this user, and so from the plan.
        for client in &mut clients {
            names.iter().try_for_each(|name| client.execute(&format!("SELECT * FROM {name} LIMIT 0")).map(drop))?;
        }
        Ok(clients.into_iter().map(|client| Box::new(MySqlReader { client }) as Box<dyn Reader>).collect())
    }

    fn split(&mut self, table: &Table, grain: Grain) -> Result<Split> {
        let (rows, bytes) = self.sizes.get(&table.name).copied().unwrap_or_default();
        let parts = grain.parts(bytes);
        let Some(column) = range_column(table) else { return Ok(Split::whole(rows)) };
        let (column, name) = (self.server.dialect.quote(&column.name), self.server.dialect.qualified(&table.name));
        let range = format!("SELECT MIN({column}), MAX({column}) FROM {name}");
        sql::split_by_integer(&mut self.client, &range, parts, rows).map(|split| split.resting_on(column))
    }
}

struct MySqlReader {
    client: Client,
}

/// The expressions that give a column as UTF-8, if it is text in another character set.
fn as_utf8(column: &Column, name: &str) -> Option<Vec<String>> {
    let Domain::Text(text) = &column.ty.domain else { return None };
    let (charset, converted) = (charset_name(&column.ty.attributes), format!("CONVERT({name} USING utf8mb4)"));
    let own = format!("CAST(CONCAT({name}) AS BINARY)");
    let unfaithful =
        format!("IF(CAST(CONVERT({converted} USING {charset}) AS BINARY) <=> {own}, NULL, LEFT({own}, 64))");
    (!charset.starts_with("utf8"))
        .then(|| [converted].into_iter().chain(text.ill_formed.then_some(unfaithful)).collect())
}

impl Reader for MySqlReader {
    fn read(&mut self, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        let dialect = MySql::default();
        let (mut selected, mut roles, mut converts) = (Vec::new(), Vec::new(), false);
        for (index, column) in table.columns.iter().enumerate() {
            let name = dialect.quote(&column.name);
            let expressions = as_utf8(column, &name).inspect(|_| converts = true).unwrap_or_else(|| vec![name]);
            roles.extend(
                [Role::Value(index, &column.ty.domain), Role::Unfaithful(index)].into_iter().take(expressions.len()),
            );
            selected.extend(expressions);
        }
        let selected = selected.join(", ");
        let query = match &table.query {
            // Nesting a query can lose its order, so it is nested only where it must be.
            Some(query) if !converts => query.clone(),
            Some(query) => format!("SELECT {selected} FROM (\n{query}\n) AS `query`"),
            None => {
                let by = range_column(table).map(|column| dialect.quote(&column.name));
                let mut filter = sql::part_filter(part, &by.unwrap_or_default(), sql::integer)?;
                part.stripe.inspect(|stripe| stripe.narrow(&mut filter, &dialect.quote(stripe.column)));
                format!("SELECT {selected} FROM {}{filter}", dialect.qualified(&table.name))
            }
        };
        let columns = self.client.driver.execute(&query, &[]).map_err(failure)?;
        if table.query.is_some() && !converts {
            let role =
                |name: &[u8]| table.columns.iter().position(|own| own.name.as_bytes() == name).map(|at| roles[at]);
            roles = columns.iter().map(|column| role(column.name_ref()).unwrap_or(Role::Unused)).collect();
        }
        let is_whole = roles.iter().filter(|role| matches!(role, Role::Value(..))).count() == table.columns.len();
        let decoder = Decoder::new(&columns, &roles, &out.batch.columns).filter(|_| is_whole);
        while !columns.is_empty()
            && let Some(row) = self.client.driver.next_row().map_err(failure)?
        {
            let decoded = decoder.as_ref().and_then(|decoder| decoder.row(row, &mut out.batch.columns));
            let unplanned = || Error::failed("the server sent a row that is not of the planned columns and types");
            let added = decoded.ok_or_else(unplanned).and_then(|()| out.added(1, row.len()));
            // The other rows would have to be read before the connection were of use again.
            added.inspect_err(|_| self.client.driver.hang_up())?;
        }
        let (count, listed) = (usize::from(self.client.driver.outcome.warnings), self.client.warnings()?);
        let help = "raise the server's group_concat_max_len or max_allowed_packet";
        match listed.iter().find(|(code, _)| CUT_SHORT.contains(&code.as_str())) {
            Some((_, text)) => Err(Error::failed(text).with_help(help)),
            // Warnings about characters are expected where values are converted, and those values are marked.
            None if count > listed.len() && !converts => Err(Error::failed(format!(
                "the server gave {count} warnings, too many to tell whether a value was cut"
            ))
            .with_help("mend the query or the view so that it gives none")),
            None => Ok(()),
        }
    }
}
