//! A schema's tables, columns and keys.

use std::collections::{HashMap, HashSet};

use intact_core::dialect::oracle::{Oracle, Structured};
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::schema::{
    Column, DefaultValue, Entry, EntryKind, Filled, Generator, Role, Sequence, Table, TableName,
};
use intact_core::script::{File, ScriptReader};
use intact_core::structure::Structure;
use intact_core::{Error, Result};

use super::client::{Client, Views};
use super::literal;
use super::types::{Declared, Types};
use crate::sql::{self, Connection, StructureRows};

const NAMED_AT_MOST: usize = 200;
const COLUMNS: [&str; 18] = [
    "table_name",
    "column_name",
    "hidden_column",
    "user_generated",
    "nullable",
    "data_default",
    "virtual_column",
    "identity_column",
    "default_on_null",
    "data_type_owner",
    "data_type",
    "data_type_mod",
    "data_length",
    "char_length",
    "data_precision",
    "data_scale",
    "char_used",
    "vector_info",
];

pub(super) struct Server {
    pub dialect: Oracle,
    pub schema: String,
    pub charset: String,
    /// Whether that is the national character set, as the driver takes for granted.
    pub has_utf16: bool,
    pub name: String,
}

pub(super) struct Relation {
    pub table: Table,
    pub unique_keys: Vec<Vec<String>>,
    /// How a query names each column that is an object's attribute.
    pub paths: HashMap<String, String>,
}

pub(super) struct Listed {
    pub entry: Entry,
    pub rows: Option<u64>,
    pub bytes: u64,
}

/// A default as a script's reader takes it.
fn default_of(column: &Column, text: &str) -> Option<Generator> {
    let ty = if column.ty.needs.is_empty() { &column.ty.name } else { "CLOB" };
    let read = || {
        let mut reader = ScriptReader::new(Engine::Oracle)?;
        let text = format!("CREATE TABLE t (c {ty} DEFAULT ({text}\n));");
        reader.read(File { name: String::new(), text: text.into() }, &mut |_, _| Ok(None))?;
        reader.finish().table(&TableName::new(None, "T"))
    };
    let other = || Some(Generator::Default(DefaultValue::Other(text.trim().to_owned())));
    read().ok().and_then(|mut table| table.columns.pop()).map_or_else(other, |column| column.traits.generator)
}

fn sequence(client: &impl Views, name: TableName, schema: &str) -> Result<Sequence> {
    let name = TableName::new(name.schema.as_deref().or(Some(schema)), &name.name);
    let [owner, own] = [name.schema.as_deref().unwrap_or(schema), &name.name].map(literal);
    let rest = format!("all_sequences WHERE sequence_owner = {owner} AND sequence_name = {own}");
    let found = client.view(&rest, ["last_number", "increment_by", "min_value", "max_value", "cycle_flag"])?.pop();
    let Some([numbers @ .., cycles]) = found else { return Ok(Sequence::new(name)) };
    let [next, increment, min, max] = numbers.map(|number| number.parse().ok());
    Ok(Sequence { name, next, increment: increment.unwrap_or(1), min, max, cycle: cycles == "Y" })
}

/// A further condition that `column` has one of the names, unless they are many.
fn only(column: &str, names: &[&str]) -> String {
    match names.len() <= NAMED_AT_MOST {
        true => format!(" AND {column} IN ({})", Vec::from_iter(names.iter().copied().map(literal)).join(", ")),
        false => String::new(),
    }
}

impl Server {
    pub fn read(client: &mut Client) -> Result<Self> {
        let context = ["CURRENT_SCHEMA", "SERVER_HOST", "DB_UNIQUE_NAME", "CON_NAME"]
            .map(|it| format!("SYS_CONTEXT('USERENV', '{it}')"));
        let [schema, names @ ..] = client.row::<4>(&format!("SELECT {} FROM DUAL", context.join(", ")))?;
        let sets = client.rows(
            "SELECT parameter, value FROM nls_database_parameters \
             WHERE parameter IN ('NLS_CHARACTERSET', 'NLS_NCHAR_CHARACTERSET')",
        )?;
        let set = |name| sets.iter().find(|[own, _]| own == name).map(|[_, value]| value.clone());
        let charset = set("NLS_CHARACTERSET").ok_or_else(sql::odd_answer)?;
        let has_utf16 = set("NLS_NCHAR_CHARACTERSET").is_none_or(|name| name == "AL16UTF16");
        // Few users may read this.
        let size =
            client.rows("SELECT value FROM v$parameter WHERE name = 'max_string_size'").unwrap_or_default().pop();
        let extended = size.map(|[size]| size.eq_ignore_ascii_case("extended"));
        Ok(Self {
            dialect: Oracle { version: client.version()?, extended },
            schema,
            charset,
            has_utf16,
            name: names.join(" "),
        })
    }

    pub fn place(&self, table: &TableName) -> String {
        format!("oracle {} {:?}", self.name, (&table.schema, &table.name))
    }

    /// Without the tables that Oracle keeps for others: nested ones, and those of indexes and of logs.
    pub fn list(client: &Client, schema: &str) -> Result<Vec<Listed>> {
        let rest = |view| format!("{view} WHERE owner = {}", literal(schema));
        let entry = |name: &str, kind| Entry { name: TableName::new(Some(schema), name), kind };
        let facts = [
            "table_name",
            "num_rows",
            "avg_row_len",
            "iot_name",
            "temporary",
            "external",
            "nested",
            "secondary",
            "dropped",
        ];
        let materialized = client.view(&rest("all_mviews"), ["mview_name"])?.concat();
        let mut listed = Vec::new();
        for [name, rows, width, iot, temporary, external, inner @ ..] in client.view(&rest("all_tables"), facts)? {
            let is_kept = ["MLOG$_", "RUPD$_", "AQ$_"].iter().any(|start| name.starts_with(start));
            let is_own = temporary != "Y" && external != "YES" && !materialized.contains(&name) && !is_kept;
            let (rows, kind) = (rows.parse::<u64>().ok(), if is_own { EntryKind::Table } else { EntryKind::View });
            let bytes = rows.unwrap_or(0).saturating_mul(width.parse().unwrap_or(0));
            if iot.is_empty() && !inner.iter().any(|flag| flag.starts_with('Y')) {
                listed.push(Listed { entry: entry(&name, kind), rows, bytes });
            }
        }
        for [name] in client.view(&rest("(SELECT owner, view_name FROM all_views) v"), ["view_name"])? {
            listed.push(Listed { entry: entry(&name, EntryKind::View), rows: None, bytes: 0 });
        }
        listed.sort_by(|a, b| a.entry.name.cmp(&b.entry.name));
        Ok(listed)
    }

    fn column<V: Views>(
        client: &V,
        types: &mut Types<'_, V>,
        schema: &str,
        row: &[String; 18],
    ) -> Result<(Column, Structured)> {
        let [
            _,
            name,
            _,
            _,
            nullable,
            default,
            is_virtual,
            identity,
            on_null,
            owner,
            ty,
            modifier,
            bytes,
            chars,
            precision,
            scale,
            unit,
            vector,
        ] = row;
        let (ty, length) =
            (if vector.is_empty() { ty } else { vector }, if ty.contains("CHAR") { chars } else { bytes });
        let structured = types.resolve(&Declared { owner, name: ty, modifier, length, precision, scale, unit }, 0)?;
        let mut column = Column::new(name, structured.ty.clone(), nullable == "Y");
        column.traits.role = if structured.leaves.is_empty() { Role::Plain } else { Role::Object };
        column.traits.generator = match () {
            () if identity == "YES" => Some(Generator::Identity),
            // A column of XML is virtual too, since another holds its bytes.
            () if default.trim().is_empty() => None,
            () if is_virtual == "YES" => Some(Generator::Virtual),
            () if on_null == "YES" => Some(Generator::DefaultOnNull),
            () => default_of(&column, default),
        };
        if let Some(Generator::Default(DefaultValue::Next(own))) = &mut column.traits.generator {
            **own = sequence(client, own.name.clone(), schema)?;
        }
        column.filled = match column.traits.generator {
            None => Filled::Never,
            Some(Generator::Virtual) => Filled::Always,
            Some(_) => Filled::ByDefault,
        };
        Ok((column, structured))
    }

    /// Without their keys.
    pub fn tables(&self, client: &impl Views, schema: &str, names: &[&str]) -> Result<HashMap<String, Relation>> {
        let (owner, wanted) = (literal(schema), HashSet::<&&str>::from_iter(names));
        let mut rows = client.view(
            &format!(
                "all_tab_cols WHERE owner = {owner}{} ORDER BY table_name, column_id, column_name",
                only("table_name", names)
            ),
            COLUMNS,
        )?;
        // An invisible column is the user's own; the other hidden ones are Oracle's.
        rows.retain(|[table, _, hidden, is_users, ..]| {
            wanted.contains(&table.as_str()) && (hidden != "YES" || is_users != "NO")
        });
        let (mut types, mut relations) = (Types::new(client, &self.schema), HashMap::new());
        for own in rows.chunk_by(|a, b| a[0] == b[0]) {
            let (mut table, mut paths) = (Table::new(TableName::new(Some(schema), &own[0][0])), HashMap::new());
            let mut taken = own.iter().map(|row| row[1].clone()).collect();
            for row in own {
                let (whole, structured) = Self::column(client, &mut types, schema, row)?;
                let clash = || Error::failed(format!("an attribute of {} has the name of another column", whole.name));
                let attributes = structured.attributes(&whole, &mut taken).ok_or_else(clash)?;
                for (column, path) in &attributes {
                    let parts = [&whole.name].into_iter().chain(*path).map(|part| self.dialect.quote(part));
                    paths.insert(column.name.clone(), Vec::from_iter(parts).join("."));
                }
                table.columns.extend([whole].into_iter().chain(attributes.into_iter().map(|(column, _)| column)));
            }
            relations.insert(own[0][0].clone(), Relation { table, unique_keys: Vec::new(), paths });
        }
        Ok(relations)
    }

    fn relations(&self, client: &mut Client, schema: &str, names: &[&str]) -> Result<HashMap<String, Relation>> {
        let (owner, mut relations) = (literal(schema), self.tables(client, schema, names)?);
        if relations.is_empty() {
            return Ok(relations);
        }
        // A key that is disabled, or was never validated, promises nothing.
        let keys: Vec<[String; 4]> = client.rows(&format!(
            "SELECT c.table_name, c.constraint_name, c.constraint_type, k.column_name FROM all_constraints c \
             JOIN all_cons_columns k ON k.owner = c.owner AND k.constraint_name = c.constraint_name AND k.table_name = c.table_name \
             WHERE c.owner = {owner}{} AND c.constraint_type IN ('P', 'U') AND c.status = 'ENABLED' AND c.validated = 'VALIDATED' \
             ORDER BY 1, 2, k.position",
            only("c.table_name", names)
        ))?;
        for key in keys.chunk_by(|a, b| a[..2] == b[..2]) {
            let Some(Relation { table, unique_keys, .. }) = relations.get_mut(&key[0][0]) else { continue };
            let columns = Vec::from_iter(key.iter().map(|[.., name]| name.clone()));
            if key[0][2] == "P" && columns.iter().all(|name| table.columns.iter().any(|column| column.name == *name)) {
                table.key.clone_from(&columns);
            }
            unique_keys.push(columns);
        }
        Ok(relations)
    }

    /// An item for each name.
    pub fn describe(&self, client: &mut Client, names: &[TableName]) -> Result<Vec<Option<Relation>>> {
        let (mut by_schema, mut found) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        let schema_of = |name: &TableName| name.schema.clone().unwrap_or_else(|| self.schema.clone());
        names.iter().for_each(|name| by_schema.entry(schema_of(name)).or_default().push(name.name.as_str()));
        for (schema, names) in by_schema {
            let relations = self.relations(client, &schema, &names)?;
            found.insert(schema, relations);
        }
        Ok(names.iter().map(|name| found.get_mut(&schema_of(name))?.remove(&name.name)).collect())
    }

    /// Only the foreign keys that are enforced, to and from a schema's tables.
    pub fn foreign_keys(client: &mut Client, schema: &str) -> Result<Structure> {
        let foreign_keys = client.rows(&format!(
            "SELECT c.owner, c.table_name, c.constraint_name, k.column_name, NULL, p.owner, p.table_name, p.column_name, \
             c.delete_rule, NULL, NULL FROM all_constraints c \
             JOIN all_cons_columns k ON k.owner = c.owner AND k.constraint_name = c.constraint_name \
             JOIN all_cons_columns p ON p.owner = c.r_owner AND p.constraint_name = c.r_constraint_name AND p.position = k.position \
             WHERE c.constraint_type = 'R' AND c.status = 'ENABLED' AND {} IN (c.owner, c.r_owner) ORDER BY 1, 2, 3, k.position",
            literal(schema)
        ))?;
        StructureRows { foreign_keys, ..StructureRows::default() }.join()
    }
}
