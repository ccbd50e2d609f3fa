//! The catalog, in a fixed number of queries however many tables there are.

use std::collections::{BTreeMap, HashMap};

use intact_core::dialect::postgres::{OLDEST, Postgres, literal};
use intact_core::domain::Charset;
use intact_core::schema::{Column, Entry, EntryKind, Filled, OWN_PREFIX, Table, TableName};
use intact_core::{Error, Result};
use serde::Deserialize;

use super::client::Client;
use crate::sql::Connection;

const SERVER: &str = "
    SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding'),
           scale(0::money::numeric), coalesce(current_schema(), 'public')";

pub(super) const IDENTITY: &str =
    "concat_ws(' ', pg_postmaster_start_time(), current_setting('port'), current_database())";

/// A check that calls a user's function stays behind, since the function does.
const USER_TYPES: &str = "
    SELECT format_type(t.oid, NULL), CASE
      WHEN EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e')
        THEN json_build_object('kind', 'external')
      WHEN t.typtype = 'e' THEN json_build_object('kind', 'enum', 'labels',
        ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder))
      WHEN t.typtype = 'd' THEN json_build_object('kind', 'domain', 'base', format_type(t.typbasetype, t.typtypmod),
        'not_null', t.typnotnull, 'checks', ARRAY(
          SELECT pg_get_constraintdef(k.oid) FROM pg_constraint k
          WHERE k.contypid = t.oid AND k.contype = 'c' AND k.convalidated AND NOT EXISTS (
            SELECT FROM pg_depend WHERE classid = 'pg_constraint'::regclass AND objid = k.oid
              AND refclassid = 'pg_proc'::regclass)
          ORDER BY k.conname))
      WHEN c.relkind = 'c' THEN json_build_object('kind', 'composite', 'fields', ARRAY(
        SELECT json_build_array(attname, format_type(atttypid, atttypmod)) FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum))
      WHEN t.typtype = 'r' THEN (SELECT json_build_object('kind', 'range', 'subtype', format_type(rngsubtype, NULL),
        'multirange', format_type(rngmultitypid, NULL)) FROM pg_range WHERE rngtypid = t.oid)
      WHEN t.typtype = 'm' THEN (SELECT json_build_object('kind', 'multirange', 'range', format_type(rngtypid, NULL))
        FROM pg_range WHERE rngmultitypid = t.oid)
      ELSE json_build_object('kind', 'external') END
    FROM pg_type t LEFT JOIN pg_class c ON c.oid = t.typrelid
    WHERE t.typnamespace <> 'pg_catalog'::regnamespace AND t.typinput <> 'array_in'::regproc";

/// Those that need no schema. To ask `pg_collation_is_visible` about each is slow in a new session.
const COLLATIONS: &str = "SELECT collname FROM pg_collation c JOIN pg_namespace n ON n.oid = collnamespace
    WHERE nspname = ANY(current_schemas(true)) AND collencoding IN (-1, pg_char_to_encoding(getdatabaseencoding()))";

const ENTRIES: &str = "
    SELECT n.nspname, c.relname, CASE
      WHEN c.relispartition THEN 'partition'
      WHEN c.relkind IN ('r', 'p') AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') THEN 'table'
      END
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'";

const RELATIONS: &str = "
    SELECT json_build_object('schema', n.nspname, 'name', c.relname, 'kind', c.relkind,
      'columns', ARRAY(
        SELECT json_build_object('name', attname, 'ty', format_type(atttypid, atttypmod), 'not_null', attnotnull,
          'generated', attgenerated <> '', 'has_default', atthasdef OR attidentity <> '' OR t.typdefault IS NOT NULL,
          'collation', (SELECT collname FROM pg_collation WHERE oid = attcollation AND oid <> t.typcollation))
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
      'key', ARRAY(
        SELECT attname FROM pg_constraint k, unnest(k.conkey) WITH ORDINALITY AS u(number, place), pg_attribute
        WHERE k.conrelid = c.oid AND k.contype = 'p' AND attrelid = c.oid AND attnum = number ORDER BY place),
      'unique_keys', ARRAY(
        SELECT to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (indkey[:indnkeyatts - 1])))
        FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL),
      'heirs', ARRAY(SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = c.oid AND c.relkind = 'r' ORDER BY 1),
      'referrers', ARRAY(
        SELECT json_build_array(nspname, relname) FROM pg_constraint k, pg_class r, pg_namespace s
        WHERE k.oid = ANY (ARRAY(SELECT objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid))
          AND k.confrelid = c.oid AND k.conparentid = 0 AND r.oid = k.conrelid AND s.oid = r.relnamespace),
      'triggers', c.relhasrules OR EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = ANY (tree.members) AND NOT tgisinternal AND tgtype & 20 <> 0),
      'id', c.oid::text,
      'files', (SELECT string_agg(relfilenode::text, ',' ORDER BY oid) FROM pg_class WHERE oid = ANY (tree.members)),
      'toast_bytes', (SELECT coalesce(sum(pg_relation_size(reltoastrelid)), 0) FROM pg_class WHERE oid = ANY (tree.members)),
      'leaves', ARRAY(
        SELECT json_build_array(l.relkind, pg_relation_size(l.oid) / current_setting('block_size')::int, l.reltuples::bigint)
        FROM pg_class l WHERE l.relkind <> 'p' AND l.oid = ANY (tree.members)))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (SELECT c.oid || CASE
      WHEN c.relkind = 'p' THEN ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) END AS members) AS tree
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND (n.nspname, c.relname) IN";

pub(super) struct Server {
    pub dialect: Postgres,
    pub default_schema: String,
    /// Tells this database from every other, its own replicas and clones too.
    pub identity: String,
}

/// A table, with what the connector needs beyond what the planner does.
pub(super) struct Relation {
    pub table: Table,
    pub facts: Facts,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Facts {
    pub kind: char,
    pub id: String,
    /// The files of its rows, which change when those are written anew.
    pub files: String,
    pub unique_keys: Vec<Vec<String>>,
    /// The tables that inherit from it.
    pub heirs: Vec<String>,
    /// The schema and name of each table with a foreign key to it.
    pub referrers: Vec<(String, String)>,
    pub triggers: bool,
    /// Of the large values, which lie outside the table's own pages.
    pub toast_bytes: u64,
    /// The kind, pages and estimated rows of the table, or of each of its partitions.
    pub leaves: Vec<(char, u64, i64)>,
}

#[derive(Deserialize)]
struct RelationRow {
    schema: String,
    name: String,
    columns: Vec<ColumnRow>,
    key: Vec<String>,
    #[serde(flatten)]
    facts: Facts,
}

#[derive(Deserialize)]
struct ColumnRow {
    name: String,
    ty: String,
    not_null: bool,
    generated: bool,
    has_default: bool,
    collation: Option<String>,
}

pub(super) fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::failed(format!("the catalog gave an unexpected answer: {error}")))
}

impl Facts {
    /// An estimate.
    pub fn rows(&self) -> Option<u64> {
        self.leaves.iter().map(|(.., rows)| u64::try_from(*rows).ok()).sum()
    }

    /// How a statement names the table's own rows: a partitioned table has none but its partitions'.
    pub fn only(&self) -> &'static str {
        if self.kind == 'p' { "" } else { "ONLY " }
    }
}

impl Server {
    pub fn read(client: &mut Client) -> Result<Self> {
        let [version, encoding, money_scale, default_schema, identity] =
            client.row(&format!("{SERVER}, {IDENTITY}"))?;
        let version = from_json(&version)?;
        if version < OLDEST {
            return Err(Error::failed(format!("it is PostgreSQL {version}, and Intact needs {OLDEST} or later")));
        }
        let user_types =
            client.rows(USER_TYPES)?.into_iter().map(|[name, definition]| Ok((name, from_json(&definition)?)));
        let dialect = Postgres {
            version,
            charset: if encoding == "UTF8" { Charset::Unicode } else { Charset::Other(encoding) },
            money_scale: from_json(&money_scale)?,
            user_types: user_types.collect::<Result<BTreeMap<_, _>>>()?,
            collations: Some(client.rows(COLLATIONS)?.into_iter().map(|[name]| name).collect()),
        };
        Ok(Self { dialect, default_schema, identity })
    }

    pub fn place(&self, table: &TableName) -> String {
        format!("postgres {} {:?} {:?}", self.identity, table.schema, table.name)
    }

    pub fn list(client: &mut Client) -> Result<Vec<Entry>> {
        let entry = |[schema, name, kind]: [String; 3]| {
            let kind = match kind.as_str() {
                "table" => EntryKind::Table,
                "partition" => EntryKind::Partition,
                _ => EntryKind::View,
            };
            (!name.starts_with(OWN_PREFIX)).then_some(Entry { name: TableName { schema: Some(schema), name }, kind })
        };
        Ok(client.rows(ENTRIES)?.into_iter().filter_map(entry).collect())
    }

    /// An item for each name.
    pub fn describe(&self, client: &mut Client, names: &[TableName]) -> Result<Vec<Option<Relation>>> {
        let array =
            |part: fn(&TableName) -> &str| names.iter().map(|name| literal(part(name))).collect::<Vec<_>>().join(",");
        let (schemas, tables) = (array(|name| name.schema.as_deref().unwrap_or_default()), array(|name| &name.name));
        let query = format!("{RELATIONS} (SELECT * FROM unnest(ARRAY[{schemas}]::name[], ARRAY[{tables}]::name[]))");
        let mut found = HashMap::new();
        for [row] in client.rows(&query)? {
            let RelationRow { schema, name, columns, key, facts } = from_json(&row)?;
            let name = TableName { schema: Some(schema), name };
            let columns = columns.into_iter().map(|column| self.column(column)).collect();
            found.insert(name.clone(), Relation { table: Table { columns, key, ..Table::new(name) }, facts });
        }
        Ok(names.iter().map(|name| found.remove(name)).collect())
    }

    fn column(&self, row: ColumnRow) -> Column {
        let mut column = Column::new(row.name, self.dialect.column_type(&row.ty), !row.not_null);
        column.ty.attributes.collation = row.collation;
        column.filled = match (row.generated, row.has_default) {
            (true, _) => Filled::Always,
            (_, true) => Filled::ByDefault,
            _ => Filled::Never,
        };
        column
    }
}
