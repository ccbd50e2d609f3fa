//! The catalog, in a fixed number of queries however many tables there are.
//!
//! Each query reads one view, and the rows are joined here. Some servers take seconds to parse a join for the first time.

use std::collections::{BTreeMap, HashMap, HashSet};

use intact_core::dialect::Engine;
use intact_core::schema::{Entry, EntryKind, OWN_PREFIX, Table, TableName};
use intact_core::{Result, script};

use super::babelfish;
use super::client::{Client, Record};
use super::column::{self, Surroundings};
use super::server::Server;
use crate::sql::Connection;

/// Past this many tables, a list of their ids costs the server more than it saves.
const MOST_LISTED: usize = 200;

const FILTERED: &str = "SELECT target_object_id FROM sys.security_predicates p
    JOIN sys.security_policies s ON s.object_id = p.object_id WHERE s.is_enabled = 1 AND p.predicate_type = 0";

const MASKED_FOR_USER: &str = "SELECT object_id, column_id FROM sys.columns WHERE is_masked = 1 AND 0 = COALESCE(
    HAS_PERMS_BY_NAME(QUOTENAME(OBJECT_SCHEMA_NAME(object_id)) + '.' + QUOTENAME(OBJECT_NAME(object_id)),
      'OBJECT', 'UNMASK', QUOTENAME(name), 'COLUMN'),
    HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK'), 0)";

/// A table, with what the connector needs beyond what the planner does.
#[derive(Debug)]
pub(super) struct Relation {
    pub id: String,
    pub table: Table,
    /// One for each of its columns.
    pub column_ids: Vec<String>,
    pub kind: Kind,
    pub unique_keys: Vec<Vec<String>>,
    /// A row-level security policy filters its rows.
    pub is_filtered: bool,
    /// A column that was made under `ANSI_PADDING OFF`.
    pub trimming: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Table,
    View,
    MemoryOptimized,
    Graph,
}

/// Names are matched without their case, as nearly every database's collation does.
pub(super) fn folded(name: &TableName) -> TableName {
    TableName { schema: name.schema.as_deref().map(str::to_lowercase), name: name.name.to_lowercase() }
}

/// The rows of a view, by one of its columns.
fn by(client: &mut Client, key: &str, query: &str) -> Result<HashMap<String, Record>> {
    Ok(client.records(query)?.into_iter().map(|row| (row.get(key).to_owned(), row)).collect())
}

pub(super) fn kind_of(object: &Record) -> Kind {
    match () {
        () if object.get("type").trim() == "V" => Kind::View,
        () if object.is("is_memory_optimized") => Kind::MemoryOptimized,
        () if object.is("is_node") || object.is("is_edge") => Kind::Graph,
        () => Kind::Table,
    }
}

/// The user's tables and views. The tables that SSMS keeps its diagrams in count as shipped with the server.
fn objects(client: &mut Client) -> Result<Vec<(TableName, Record)>> {
    let mut found = Vec::new();
    for view in ["tables", "views"] {
        let query =
            format!("SELECT SCHEMA_NAME(schema_id) AS home, CAST(name AS nvarchar(128)) AS own, * FROM sys.{view}");
        let own = client.records(&query)?.into_iter().filter(|row| !row.is("is_ms_shipped"));
        found.extend(own.map(|row| (TableName::new(Some(row.get("home")), row.get("own")), row)));
    }
    found.retain(|(name, _)| name.name != "sysdiagrams");
    Ok(found)
}

impl Server {
    pub fn list(&self, client: &mut Client) -> Result<Vec<Entry>> {
        let entry = |(name, row): (TableName, Record)| {
            let is_view = kind_of(&row) == Kind::View || row.is("is_external");
            Entry { name, kind: if is_view { EntryKind::View } else { EntryKind::Table } }
        };
        let mut entries = if self.is_babelfish {
            babelfish::entries(client)?
        } else {
            objects(client)?.into_iter().map(entry).collect()
        };
        entries.retain(|entry| !entry.name.name.starts_with(OWN_PREFIX));
        Ok(entries)
    }

    /// An item for each name.
    pub fn describe(&self, client: &mut Client, names: &[TableName]) -> Result<Vec<Option<Relation>>> {
        let wanted: HashSet<TableName> = names.iter().map(folded).collect();
        let mut found = HashMap::new();
        for (name, row) in objects(client)? {
            // Babelfish has a long name under another until it is spelled anew.
            if wanted.contains(&folded(&name)) || self.is_babelfish {
                let (id, table, kind) = (row.get("object_id").to_owned(), Table::new(name), kind_of(&row));
                let relation = Relation {
                    id,
                    table,
                    column_ids: Vec::new(),
                    kind,
                    unique_keys: Vec::new(),
                    is_filtered: false,
                    trimming: None,
                };
                found.insert(relation.id.clone(), relation);
            }
        }
        let mut these = String::new();
        if (1..=MOST_LISTED).contains(&found.len()) && !self.is_babelfish {
            these = format!(" WHERE object_id IN ({})", Vec::from_iter(found.keys().cloned()).join(", "));
        }
        let names_by_id = read_columns(client, &these, &mut found)?;
        read_keys(client, &these, &names_by_id, &mut found)?;
        for [id] in if self.has_policies { client.rows(FILTERED)? } else { Vec::new() } {
            found.get_mut(&id).into_iter().for_each(|relation| relation.is_filtered = true);
        }
        if self.is_babelfish {
            babelfish::respell(client, &mut found)?;
        }

        let mut by_name: HashMap<TableName, Vec<Relation>> = HashMap::new();
        found
            .into_values()
            .for_each(|relation| by_name.entry(folded(&relation.table.name)).or_default().push(relation));
        let take = |name: &TableName| {
            let alike = by_name.get_mut(&folded(name)).filter(|alike| !alike.is_empty())?;
            Some(alike.swap_remove(alike.iter().position(|relation| relation.table.name == *name).unwrap_or(0)))
        };
        Ok(names.iter().map(take).collect())
    }
}

/// A table's id and a column's.
type ColumnId = [String; 2];

fn column_id(row: &Record) -> ColumnId {
    ["object_id", "column_id"].map(|name| row.get(name).to_owned())
}

/// Gives each table its columns, and says what each column's name is.
fn read_columns(
    client: &mut Client,
    these: &str,
    found: &mut HashMap<String, Relation>,
) -> Result<HashMap<ColumnId, String>> {
    let mut rows = client.records(&format!("SELECT CAST(name AS nvarchar(128)) AS own, * FROM sys.columns{these}"))?;
    // A graph table's hidden columns cannot be selected. Their values are in `$node_id` and its like.
    rows.retain(|row| found.contains_key(row.get("object_id")) && !(row.is("is_hidden") && row.is("graph_type")));
    rows.sort_by_key(|row| row.number("column_id"));
    let has = |flag| rows.iter().any(|row| row.is(flag));
    let types = by(client, "user_type_id", "SELECT SCHEMA_NAME(schema_id) AS home, * FROM sys.types")?;
    let (mut xml_schemas, mut computed, mut masked) = (HashMap::new(), HashMap::new(), Vec::new());
    if has("xml_collection_id") {
        let query = "SELECT SCHEMA_NAME(schema_id) AS home, * FROM sys.xml_schema_collections";
        xml_schemas = by(client, "xml_collection_id", query)?;
    }
    if has("is_computed") {
        let query = format!("SELECT object_id, column_id, is_persisted, definition FROM sys.computed_columns{these}");
        computed.extend(client.records(&query)?.into_iter().map(|row| (column_id(&row), row)));
    }
    if has("is_masked") {
        masked = client.rows(MASKED_FOR_USER)?;
    }

    let (mut names, mut expressions) = (HashMap::new(), Vec::new());
    for row in &rows {
        let (id, Some(relation)) = (column_id(row), found.get_mut(row.get("object_id"))) else { continue };
        let around = Surroundings { types: &types, xml_schemas: &xml_schemas, is_masked: masked.contains(&id) };
        relation.table.columns.push(column::described(row, &around));
        relation.column_ids.push(row.get("column_id").to_owned());
        relation.trimming = column::trims(row).then(|| row.get("own").to_owned()).or(relation.trimming.take());
        // Its definition is empty for a user who may not see it.
        if let Some(how) = computed.get(&id).filter(|how| !how.is("is_persisted") && !how.get("definition").is_empty())
        {
            expressions.push((row.get("object_id"), relation.table.columns.len() - 1, how.get("definition")));
        }
        names.insert(id, row.get("own").to_owned());
    }
    for (id, position, expression) in expressions {
        let Some(Relation { table, .. }) = found.get_mut(id) else { continue };
        let declared = |name: &str| {
            table.columns.iter().map(|column| &column.name).find(|own| own.eq_ignore_ascii_case(name)).cloned()
        };
        table.columns[position].traits.generator = script::computed(expression, Engine::SqlServer, &declared);
    }
    Ok(names)
}

fn read_keys(
    client: &mut Client,
    these: &str,
    names: &HashMap<ColumnId, String>,
    found: &mut HashMap<String, Relation>,
) -> Result<()> {
    let mut columns: HashMap<[String; 2], BTreeMap<i64, String>> = HashMap::new();
    for row in client.records(&format!("SELECT * FROM sys.index_columns{these}"))? {
        if let Some(name) = names.get(&column_id(&row)).filter(|_| row.is("key_ordinal")) {
            let index = ["object_id", "index_id"].map(|name| row.get(name).to_owned());
            columns.entry(index).or_default().insert(row.number("key_ordinal"), name.clone());
        }
    }
    let indexes = client.records(&format!("SELECT * FROM sys.indexes{these}"))?;
    for index in
        indexes.iter().filter(|index| index.is("is_unique") && !index.is("has_filter") && !index.is("is_disabled"))
    {
        let key = columns.remove(&["object_id", "index_id"].map(|name| index.get(name).to_owned()));
        if let Some((relation, key)) = found.get_mut(index.get("object_id")).zip(key) {
            let key: Vec<String> = key.into_values().collect();
            if index.is("is_primary_key") {
                relation.table.key.clone_from(&key);
            }
            relation.unique_keys.push(key);
        }
    }
    Ok(())
}
