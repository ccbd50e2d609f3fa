//! Writing: the statements of a staged load.

use std::collections::{BTreeSet, HashMap, HashSet};

use intact_core::batch::Vector;
use intact_core::convert::{Risk, ServerRisk};
use intact_core::dialect::SqlDialect;
use intact_core::dialect::oracle::{Builtin, Oracle};
use intact_core::domain::Domain;
use intact_core::plan::{Alteration, IfExists, Load, LoadColumn, Mode};
use intact_core::schema::{ColumnType, Existing, Filled, Role, TableName, UserType};
use intact_core::structure::Structure;
use intact_core::value::json::{self, Token};
use intact_core::value::number;
use intact_core::{Cause, Error, Result};

use super::bind::Values;
use super::catalog::{Relation, Server};
use super::client::{Client, is};
use super::shape::Shape;
use super::types::Types;
use super::{Settings, literal};
use crate::Cancel;
use crate::journal::RunId;
use crate::sql::table_lock::TableLock;
use crate::sql::{self, Connection, SqlEngine, Swap};
use crate::target::{Inlet, Rows, Staged, TargetOptions, WriteError};

const ARRAY_ROWS: usize = 1000;
const HAS_KEY: &str = "ORA-02260";

pub(super) struct OracleTarget {
    settings: Settings,
    server: Server,
    state_schema: String,
    /// Whose a sync's scratch tables are.
    pub scratch: RunId,
}

impl OracleTarget {
    pub fn open(settings: &Settings, options: &TargetOptions, cancel: &Cancel) -> Result<Self> {
        let settings = Settings { schema: options.schema.clone().or(settings.schema.clone()), ..settings.clone() };
        let connected = Client::connect(&settings, cancel);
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
        let state_schema = options.state_schema.clone().unwrap_or_else(|| server.schema.clone());
        Ok(Self { settings, server, state_schema, scratch: RunId::new() })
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
        let own = Types::new(client, &self.server.schema).read(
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

/// A JSON array of numbers as a column of this type would give it back.
fn as_stored(client: &mut Client, ty: &ColumnType, list: &[u8]) -> Result<String> {
    if Builtin::parse(&ty.name) == Some(Builtin::Json) {
        let sql = format!(
            "SELECT JSON_SERIALIZE(JSON({}) RETURNING CLOB) FROM DUAL",
            Client::long_text(&String::from_utf8_lossy(list))
        );
        return client.row(&sql).map(|[stored]| stored);
    }
    // A vector without a format takes text as singles.
    let (single, is_whole, mut stored) = (!ty.name.contains("FLOAT64"), ty.name.contains("INT8"), Vec::new());
    for token in json::tokens(list) {
        let Token::Number(text) = token else { continue };
        let value = number::parse_float(text, single).unwrap_or(0.0);
        number::write_float(if is_whole { value.round() } else { value }, single, &mut stored);
        stored.push(b',');
    }
    String::from_utf8(stored).map_err(Error::failed)
}

fn check_numbers(client: &mut Client, load: &Load, rows: &Rows<'_>) -> Result<(), WriteError> {
    let is_parsed =
        |(_, (column, _)): &(_, (&LoadColumn, &&Vector))| column.has_risk(Risk::Server(ServerRisk::JsonNumber));
    for (index, (column, values)) in load.columns.iter().zip(&rows.columns).enumerate().filter(is_parsed) {
        if let Some((row, reason)) =
            sql::changed_numbers(values, |list| as_stored(client, &column.ty, &list))?.pop_first()
        {
            return Err(WriteError::Row { row, column: Some(index), reason });
        }
    }
    Ok(())
}

fn rounds(column: &str, _scale: u32) -> String {
    format!("CAST(CAST({column} AS BINARY_DOUBLE) AS NUMBER) <> {column}")
}

/// A column's values as another type. `None` where the server can alter a column that has values.
fn converted(name: &str, from: &ColumnType, to: &ColumnType) -> Option<String> {
    use Builtin::{AnyNumber, Char, Number, Raw, Timestamp};
    let time = |format: &str| format!("TO_CHAR({name}, '{format}')");
    Some(match (Builtin::parse(&from.name)?, Builtin::parse(&to.name)?, &to.domain) {
        (Number { .. }, Number { .. } | AnyNumber, _)
        | (Raw { .. }, Raw { .. }, _)
        | (Timestamp { .. }, Timestamp { .. }, _) => return None,
        (Char { padded, .. }, Char { padded: stays, .. }, _) if padded == stays => return None,
        (Char { padded: true, .. }, ..) => format!("RTRIM({name}, ' ')"),
        (Builtin::Date, _, Domain::Text(_)) => time("YYYY-MM-DD HH24:MI:SS"),
        (Timestamp { .. }, _, Domain::Text(_)) => time("YYYY-MM-DD HH24:MI:SS.FF9"),
        (Builtin::WithZone { .. }, _, Domain::Text(_)) => time("YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM"),
        (Raw { .. } | Builtin::Blob, _, Domain::Text(_)) => format!("'\\x' || LOWER(RAWTOHEX({name}))"),
        (Builtin::BinaryFloat { single: true }, _, Domain::Text(_)) => {
            format!("TO_CHAR(CAST({name} AS BINARY_DOUBLE))")
        }
        (Builtin::Boolean, _, Domain::Text(_)) => format!("LOWER(TO_CHAR({name}))"),
        (_, _, Domain::Text(_)) if !matches!(from.domain, Domain::Text(_)) => format!("TO_CHAR({name})"),
        _ => name.to_owned(),
    })
}

/// Fails if to rebuild the column would lose an index, or change a value.
fn check_rebuild(client: &mut Client, dialect: &Oracle, load: &Load, alteration: &Alteration) -> Result<()> {
    let (table, name) = (dialect.qualified(&load.name), dialect.quote(&alteration.name));
    let (spoiled, what) = match alteration.from.as_ref().and_then(|from| Builtin::parse(&from.name)) {
        Some(Builtin::Char { padded: true, .. }) => (format!("RTRIM({name}, ' ') IS NULL"), "a value of only blanks"),
        Some(Builtin::Date | Builtin::Timestamp { .. }) => {
            (format!("{name} < DATE '0001-01-01'"), "a year before Christ")
        }
        Some(Builtin::WithZone { .. }) => (format!("TO_CHAR({name}, 'TZR') NOT LIKE '%:%'"), "a zone's region"),
        Some(Builtin::Blob) => ("1 = 1".to_owned(), "a BLOB"),
        _ => ("1 = 0".to_owned(), ""),
    };
    if client.any(&format!("SELECT 1 FROM {table} WHERE {name} IS NOT NULL AND {spoiled}"))? {
        return Err(Error::failed(format!(
            "{name} has {what}, which would not become {} unchanged",
            alteration.to.name
        )));
    }
    let [owner, own, column] =
        [load.name.schema.as_deref().unwrap_or_default(), &load.name.name, &alteration.name].map(literal);
    let indexes = format!(
        "SELECT 1 FROM all_ind_columns WHERE table_owner = {owner} AND table_name = {own} AND column_name = {column}"
    );
    if client.any(&indexes)? { Err(Error::failed(format!("to rebuild {name} would drop its index"))) } else { Ok(()) }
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
        client.execute("COMMIT")?;
        sql::check_old_rows(self, client, load, rounds)?;
        let (dialect, mut statements) = (self.dialect(), Vec::new());
        for alteration @ Alteration { from, to, allows_null, nullable, .. } in &load.alterations {
            let (table, name) = (dialect.qualified(&load.name), dialect.quote(&alteration.name));
            let change = |how: &str| format!("ALTER TABLE {table} MODIFY ({name} {how})");
            match from.as_ref().filter(|_| alteration.retypes()).map(|from| converted(&name, from, to)) {
                None if from.is_none() => statements.push(format!("ALTER TABLE {table} ADD {name} {}", to.name)),
                Some(Some(value)) => {
                    check_rebuild(client, dialect, load, alteration)?;
                    statements.extend(sql::rebuild_sql(dialect, load, alteration, &value)?);
                    statements.extend((!nullable).then(|| change("NOT NULL")));
                }
                retyped => {
                    statements.extend(retyped.map(|_| change(&to.name)));
                    statements.extend(allows_null.then(|| change("NULL")));
                }
            }
        }
        statements.push(Self::BEGIN.to_owned());
        statements.iter().try_for_each(|statement| client.execute(statement).map(drop))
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
        Client::connect(&self.settings, cancel)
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
        Ok(TableLock::take(self, Some(&self.state_schema), id)?.map(|lock| client.locks.push(lock)).is_some())
    }

    fn unlock(&self, client: &mut Client, id: i64) -> Result<()> {
        client.locks.retain(|lock| lock.id != id);
        Ok(())
    }

    fn is_locked(&self, _client: &mut Client, run: i64) -> Result<bool> {
        TableLock::is_held(self, Some(&self.state_schema), run)
    }

    fn silence(&self, _client: &mut Client, _run: i64, _keeper: bool) -> Result<()> {
        TableLock::sweep(self, Some(&self.state_schema))
    }

    /// Another schema's runs keep their locks there, so they would look dead.
    fn list_sql(&self, _state_schema: Option<&str>) -> String {
        let [own, state] = [&self.server.schema, &self.state_schema].map(|schema| literal(schema));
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
        let shapes = load.columns.iter().map(|column| Shape::of(&column.ty)).collect::<Result<Vec<_>>>()?;
        // The server takes no value that may be long after one for a LOB.
        let mut order = Vec::from_iter(0..shapes.len());
        order.sort_by_key(|index| shapes[*index].is_large());
        let mut names = order.iter().map(|index| load.columns[*index].name.as_str());
        let (table, columns) = (self.dialect().qualified(stage), self.dialect().name_list(&mut names));
        let mut taken = 0;
        while let Some(rows) = inlet.next()? {
            check_numbers(client, load, &rows)?;
            let mut arrays: Vec<(String, Vec<_>)> = Vec::new();
            for row in 0..rows.len {
                let mut values = Values::default();
                for index in order.iter().copied() {
                    values.sql += if values.sql.is_empty() { "" } else { ", " };
                    let unfit = || WriteError::Row {
                        row,
                        column: Some(index),
                        reason: format!("{} cannot hold it", load.columns[index].ty.name),
                    };
                    values.add(&shapes[index], rows.columns[index].get(row)).ok_or_else(unfit)?;
                }
                match arrays.last_mut().filter(|(sql, array)| *sql == values.sql && array.len() < ARRAY_ROWS) {
                    Some((_, array)) => array.push(values.binds),
                    None => arrays.push((values.sql, vec![values.binds])),
                }
            }
            for (values, array) in arrays {
                taken += client.execute_array(format!("INSERT INTO {table} ({columns}) VALUES ({values})"), array)?;
            }
        }
        Ok(taken)
    }

    fn publish(&self, client: &mut Client, stage: &TableName, load: &Load) -> Result<()> {
        let (dialect, stage) = (self.dialect(), self.dialect().qualified(stage));
        if !load.key.is_empty() {
            let added = client.execute(&format!(
                "ALTER TABLE {stage} ADD PRIMARY KEY ({})",
                dialect.name_list(&mut load.key_names())
            ));
            // A run that was killed may have come this far.
            added.map(drop).or_else(|error| is(&error, HAS_KEY).then_some(()).ok_or(error))?;
        }
        client.execute(&format!("ALTER TABLE {stage} RENAME TO {}", dialect.quote(&load.name.name))).map(drop)
    }

    fn check_stage(&self, client: &mut Client, stage: &TableName, staged: Staged<'_>) -> Result<()> {
        let swap = Swap::new(self, staged, self.dialect().qualified(stage));
        // The server would not say which key.
        if staged.load.mode == Mode::Create && !swap.key.is_empty() {
            swap.check_unique::<Self>(client)
        } else {
            Ok(())
        }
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
