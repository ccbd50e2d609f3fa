//! The catalog, in a fixed number of queries however many tables there are.

use std::collections::{BTreeSet, HashMap};

use intact_core::dialect::tsql::{self, TSql, literal};
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::domain::Domain;
use intact_core::schema::{
    Column, ColumnType, Entry, EntryKind, Filled, Generator, OWN_PREFIX, Role, Table, TableName, Withheld,
};
use intact_core::{Error, Result, script};

use super::babelfish;
use super::client::Client;
use crate::sql::Connection;

/// The last two say whether the catalog has what later versions added.
const SERVER: &str = "
    SELECT CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(40)), CAST(SERVERPROPERTY('EngineEdition') AS int),
      CONCAT(@@SERVERNAME, ' ', DB_NAME()), ISNULL(SCHEMA_NAME(), 'dbo'), snapshot_isolation_state,
      is_read_committed_snapshot_on, CAST(@@VERSION AS nvarchar(40)),
      (SELECT COUNT(*) FROM sys.all_columns WHERE object_id = OBJECT_ID('sys.columns') AND name = 'vector_dimensions'),
      ISNULL(OBJECT_ID('sys.security_predicates'), 0)
    FROM sys.databases WHERE name = DB_NAME()";

const PREVIEW: &str = "SELECT 1 FROM sys.database_scoped_configurations WHERE name = 'PREVIEW_FEATURES' AND CAST(value AS nvarchar(20)) = '1'";

/// The tables that SSMS keeps its diagrams in count as shipped with the server.
const ENTRIES: &str = "
    SELECT SCHEMA_NAME(schema_id), name, 1 - is_external FROM sys.tables WHERE is_ms_shipped = 0 AND name <> 'sysdiagrams'
    UNION ALL SELECT SCHEMA_NAME(schema_id), name, 0 FROM sys.views WHERE is_ms_shipped = 0";

/// Past this many tables, a list of their names costs the server more than it saves.
const MOST_LISTED: usize = 200;

/// What a transaction can count on in the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Isolation {
    Snapshot,
    /// Each statement sees one moment.
    StatementSnapshot,
    Locking,
}

pub(super) struct Server {
    pub dialect: TSql,
    pub default_schema: String,
    pub isolation: Isolation,
    pub is_babelfish: bool,
    identity: String,
    has_vectors: bool,
    has_policies: bool,
}

/// A table, with what the connector needs beyond what the planner does.
#[derive(Debug)]
pub(super) struct Relation {
    pub table: Table,
    pub is_view: bool,
    pub unique_keys: Vec<Vec<String>>,
    /// The other tables that have a foreign key to it.
    pub referrers: Vec<TableName>,
    pub has_triggers: bool,
    /// A row-level security policy filters its rows.
    pub is_filtered: bool,
    /// A column that was made under `ANSI_PADDING OFF`.
    pub trimming: Option<String>,
}

/// Names are matched without their case, as nearly every database's collation does.
pub(super) fn folded(name: &TableName) -> TableName {
    TableName { schema: name.schema.as_deref().map(str::to_lowercase), name: name.name.to_lowercase() }
}

impl Server {
    pub fn read(client: &mut Client) -> Result<Self> {
        let [version, edition, identity, default_schema, snapshot, statement_snapshot, product, vectors, policies] =
            client.row(SERVER)?;
        let is_babelfish = babelfish::is(&product);
        let engine = match edition.as_str() {
            _ if is_babelfish => Engine::SqlServer,
            "5" => Engine::AzureSql,
            "12" => Engine::FabricSql,
            "6" | "11" => {
                return Err(Error::failed(
                    "it is a Synapse pool or a Fabric warehouse, whose types and loads are not SQL Server's",
                ));
            }
            _ => Engine::SqlServer,
        };
        let year = match version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
            _ if vectors != "0" || engine != Engine::SqlServer => tsql::NEWEST,
            Some(13) => 2016,
            Some(14) => 2017,
            Some(15) => 2019,
            // A managed instance, like Babelfish, calls itself 12.
            major if major > Some(15) || edition == "8" || is_babelfish => 2022,
            _ => {
                return Err(Error::failed(format!(
                    "it is version {version}, and Intact needs SQL Server 2016 or later"
                )));
            }
        };
        let mut dialect = TSql { version: year, ..TSql::new(engine) };
        dialect.preview_features |= engine == Engine::SqlServer && year >= 2025 && client.any(PREVIEW)?;
        let isolation = match (snapshot.as_str(), statement_snapshot.as_str()) {
            ("1", _) => Isolation::Snapshot,
            (_, "1") => Isolation::StatementSnapshot,
            _ => Isolation::Locking,
        };
        Ok(Self {
            dialect,
            default_schema,
            isolation,
            identity,
            is_babelfish,
            has_vectors: vectors != "0",
            has_policies: policies != "0",
        })
    }

    pub fn read_collations(&mut self, client: &mut Client) -> Result<()> {
        let names = client.rows("SELECT name FROM sys.fn_helpcollations()")?.into_iter();
        self.dialect.collations = Some(names.map(|[name]| babelfish::collation(name).to_lowercase()).collect());
        Ok(())
    }

    pub fn place(&self, table: &TableName) -> String {
        format!("sqlserver {} {:?}", self.identity.to_lowercase(), folded(table))
    }

    pub fn list(&self, client: &mut Client) -> Result<Vec<Entry>> {
        let entry = |[schema, name, is_table]: [String; 3]| {
            let kind = if is_table == "1" { EntryKind::Table } else { EntryKind::View };
            (!name.starts_with(OWN_PREFIX)).then_some(Entry { name: TableName { schema: Some(schema), name }, kind })
        };
        let query = if self.is_babelfish { babelfish::ENTRIES } else { ENTRIES };
        Ok(client.rows(query)?.into_iter().filter_map(entry).collect())
    }

    /// An item for each name.
    pub fn describe(&self, client: &mut Client, names: &[TableName]) -> Result<Vec<Option<Relation>>> {
        let listed: BTreeSet<String> = names.iter().map(|name| literal(&name.name)).collect();
        let mut these = "o.type IN ('U', 'V') AND o.is_ms_shipped = 0".to_owned();
        if (1..=MOST_LISTED).contains(&listed.len()) && !self.is_babelfish {
            these += &format!(" AND o.name IN ({})", Vec::from_iter(listed).join(", "));
        }
        let mut found: HashMap<String, Relation> = HashMap::new();
        let query = format!(
            "SELECT o.object_id, SCHEMA_NAME(o.schema_id), CAST(o.name AS nvarchar(128)), o.type FROM sys.objects o WHERE {these}"
        );
        for [id, schema, name, kind] in client.rows(&query)? {
            let (table, is_view) = (Table::new(TableName { schema: Some(schema), name }), kind.trim() == "V");
            found.insert(
                id,
                Relation {
                    table,
                    is_view,
                    unique_keys: Vec::new(),
                    referrers: Vec::new(),
                    has_triggers: false,
                    is_filtered: false,
                    trimming: None,
                },
            );
        }
        self.read_columns(client, &these, &mut found)?;
        read_keys(client, &these, &mut found)?;
        self.read_ties(client, &mut found)?;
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

    fn read_columns(&self, client: &mut Client, these: &str, found: &mut HashMap<String, Relation>) -> Result<()> {
        let vector = if self.has_vectors { "c.vector_dimensions, c.vector_base_type_desc" } else { "NULL, NULL" };
        let query = format!(
            "SELECT c.object_id, CAST(c.name AS nvarchar(128)), t.name, SCHEMA_NAME(t.schema_id), t.is_user_defined, t.is_assembly_type,
               TYPE_NAME(c.system_type_id), c.max_length, c.precision, c.scale, c.collation_name, {vector},
               SCHEMA_NAME(x.schema_id), x.name, c.is_xml_document, c.is_nullable, c.is_identity, c.is_computed,
               k.is_persisted, k.definition, c.is_sparse, c.is_column_set, c.generated_always_type, c.default_object_id,
               c.encryption_type, CASE WHEN c.is_masked = 0 THEN 0 ELSE 1 - COALESCE(
                 HAS_PERMS_BY_NAME(QUOTENAME(SCHEMA_NAME(o.schema_id)) + '.' + QUOTENAME(o.name), 'OBJECT', 'UNMASK', QUOTENAME(c.name), 'COLUMN'),
                 HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK'), 0) END
             FROM sys.objects o JOIN sys.columns c ON c.object_id = o.object_id
             LEFT JOIN sys.types t ON t.user_type_id = c.user_type_id
             LEFT JOIN sys.computed_columns k ON k.object_id = c.object_id AND k.column_id = c.column_id
             LEFT JOIN sys.xml_schema_collections x ON x.xml_collection_id = c.xml_collection_id AND c.xml_collection_id > 0
             WHERE {these} ORDER BY c.object_id, c.column_id"
        );
        let mut expressions = Vec::new();
        for row in client.rows(&query)? {
            let row = ColumnRow::from(row);
            if let Some(Relation { table, .. }) = found.get_mut(&row.table) {
                table.columns.push(row.column);
                expressions.extend(row.expression.map(|expression| (row.table, table.columns.len() - 1, expression)));
            }
        }
        for (id, position, expression) in expressions {
            let Some(Relation { table, .. }) = found.get_mut(&id) else { continue };
            let declared = |name: &str| {
                table.columns.iter().map(|column| &column.name).find(|own| own.eq_ignore_ascii_case(name)).cloned()
            };
            table.columns[position].traits.generator = script::computed(&expression, Engine::SqlServer, &declared);
        }
        Ok(())
    }

    fn read_ties(&self, client: &mut Client, found: &mut HashMap<String, Relation>) -> Result<()> {
        let mut query = "
            SELECT referenced_object_id, 1, OBJECT_SCHEMA_NAME(parent_object_id), OBJECT_NAME(parent_object_id)
            FROM sys.foreign_keys WHERE is_disabled = 0 AND referenced_object_id <> parent_object_id
            UNION ALL SELECT parent_id, 2, NULL, NULL FROM sys.triggers WHERE is_disabled = 0
            UNION ALL SELECT object_id, 4, NULL, name FROM sys.columns WHERE is_ansi_padded = 0 AND max_length > 0
              AND (system_type_id IN (165, 167) OR system_type_id = 173 AND is_nullable = 1)"
            .to_owned();
        if self.has_policies {
            query += " UNION ALL SELECT target_object_id, 3, NULL, NULL FROM sys.security_predicates p
                JOIN sys.security_policies s ON s.object_id = p.object_id WHERE s.is_enabled = 1 AND p.predicate_type = 0";
        }
        for [id, kind, schema, name] in client.rows(&query)? {
            match (found.get_mut(&id), kind.as_str()) {
                (Some(relation), "1") => relation.referrers.push(TableName { schema: Some(schema), name }),
                (Some(relation), "2") => relation.has_triggers = true,
                (Some(relation), "4") => relation.trimming = Some(name),
                (Some(relation), _) => relation.is_filtered = true,
                (None, _) => {}
            }
        }
        Ok(())
    }

    /// The columns of a query's first result.
    pub fn query_columns(&self, client: &mut Client, query: &str) -> Result<Vec<Column>> {
        let rows = client.query(&format!("EXEC sp_describe_first_result_set {}", literal(query)))?;
        let column = |row: Vec<String>| {
            let field = |index: usize| row.get(index).map_or("", String::as_str);
            let (name, spelled) = (field(2), &spell(field(5), field(6), field(7), field(8)));
            if name.is_empty() {
                return Err(Error::usage(format!("its column {} has no name", field(1))).with_help("name it with AS"));
            }
            let collation = Some(babelfish::collation(field(9).to_owned())).filter(|name| !name.is_empty());
            let ty = TSql::widest()
                .resolve(spelled, collation.as_deref())
                .unwrap_or_else(|| tsql::clr_type(&TableName::new(None, spelled)));
            Ok(Column::new(name, ty, field(3) != "0"))
        };
        rows.into_iter().filter(|row| row.first().is_none_or(|hidden| hidden != "1")).map(column).collect()
    }

    pub fn sql(&self, table: &TableName) -> String {
        self.dialect.qualified(table)
    }
}

fn read_keys(client: &mut Client, these: &str, found: &mut HashMap<String, Relation>) -> Result<()> {
    let query = format!(
        "SELECT i.object_id, i.index_id, i.is_primary_key, CAST(c.name AS nvarchar(128)) FROM sys.objects o
         JOIN sys.indexes i ON i.object_id = o.object_id AND i.is_unique = 1 AND i.has_filter = 0
         JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id AND k.key_ordinal > 0
         JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
         WHERE {these} ORDER BY i.object_id, i.index_id, k.key_ordinal"
    );
    for index in client.rows::<4>(&query)?.chunk_by(|a, b| a[..2] == b[..2]) {
        let (columns, [id, _, is_primary, _]) =
            (index.iter().map(|[.., name]| name.clone()).collect::<Vec<_>>(), &index[0]);
        if let Some(relation) = found.get_mut(id) {
            if is_primary == "1" {
                relation.table.key.clone_from(&columns);
            }
            relation.unique_keys.push(columns);
        }
    }
    Ok(())
}

/// A type as it would be declared. The length is in bytes.
fn spell(name: &str, length: &str, precision: &str, scale: &str) -> String {
    match name {
        "varchar" | "nvarchar" | "varbinary" if length == "-1" => format!("{name}(max)"),
        "char" | "varchar" | "binary" | "varbinary" => format!("{name}({length})"),
        "nchar" | "nvarchar" => format!("{name}({})", length.parse::<u32>().unwrap_or(0) / 2),
        "decimal" | "numeric" => format!("{name}({precision},{scale})"),
        "time" | "datetime2" | "datetimeoffset" => format!("{name}({scale})"),
        other => other.to_owned(),
    }
}

/// One column, as the catalog describes it.
pub(super) struct ColumnRow {
    table: String,
    pub column: Column,
    /// Set if it is computed whenever it is read, and this user may see how.
    expression: Option<String>,
}

impl From<[String; 27]> for ColumnRow {
    fn from(row: [String; 27]) -> Self {
        let [
            table,
            name,
            ty,
            ty_schema,
            is_users,
            is_clr,
            base,
            length,
            precision,
            scale,
            collation,
            dimensions,
            element,
            rest @ ..,
        ] = row;
        let [xml_schema, xml_name, is_document, nullable, identity, computed, persisted, definition, rest @ ..] = rest;
        let [sparse, column_set, generated, default, encryption, masked] = rest;
        let is = |flag: &str| !["", "0"].contains(&flag);
        let is_alias = (is(&is_users) && !is(&is_clr)) || ty.is_empty();
        let builtin = if is_alias { &base } else { &ty };
        let spelled = match is(&dimensions) {
            true => format!("vector({dimensions},{element})"),
            false => spell(builtin, &length, &precision, &scale),
        };
        let collation = Some(babelfish::collation(collation)).filter(|name| !name.is_empty());
        let ty = match TSql::widest().resolve(&spelled, collation.as_deref()) {
            _ if is(&encryption) => ColumnType::new("varbinary(max)", Domain::binary(1 << 31)),
            _ if !xml_name.is_empty() => {
                tsql::typed_xml(is(&is_document), &TableName::new(Some(&xml_schema), &xml_name))
            }
            Some(builtin) if !(is(&is_users) && is(&is_clr)) => builtin,
            _ => tsql::clr_type(&TableName::new(Some(&ty_schema), &ty)),
        };
        let mut column = Column::new(name, ty, is(&nullable));
        column.filled = match () {
            () if is(&computed) || is(&generated) || is(&column_set) || column.ty.name == "rowversion" => {
                Filled::Always
            }
            () if is(&identity) || is(&default) => Filled::ByDefault,
            () => Filled::Never,
        };
        let traits = &mut column.traits;
        (traits.alias_typed, traits.sparse, traits.encrypted) = (is_alias, is(&sparse), is(&encryption));
        traits.role = if is(&column_set) { Role::ColumnSet } else { Role::Plain };
        traits.withheld = is(&encryption).then_some(Withheld::Encrypted).or(is(&masked).then_some(Withheld::Masked));
        traits.generator =
            is(&identity).then_some(Generator::Identity).or(is(&computed).then_some(Generator::Persisted));
        Self { table, column, expression: Some(definition).filter(|sql| !sql.is_empty() && !is(&persisted)) }
    }
}
