//! The catalog, from `information_schema`, and the types of a query's columns.

use std::collections::HashMap;

use intact_core::dialect::mysql::{MySql, char_width, charset_name};
use intact_core::dialect::{Dialect, NameKind};
use intact_core::schema::{Attributes, Column, Entry, EntryKind, Filled, OWN_PREFIX, Table, TableName};
use intact_core::{Error, Result};
use mysql_common::constants::{ColumnFlags, ColumnType as Wire};

use super::client::Client;
use super::literal;
use crate::sql::Connection;

const SERVER: &str = "SELECT VERSION(), @@lower_case_table_names, @@local_infile, \
    @@innodb_strict_mode AND @@innodb_page_size = 16384, CONCAT_WS(' ', @@hostname, @@port, @@datadir)";

#[derive(Clone)]
pub(super) struct Server {
    pub dialect: MySql,
    pub local_infile: bool,
    /// By the number that a result's columns carry.
    collations: HashMap<u16, String>,
    identity: String,
}

/// A table, with what the connector needs beyond what the planner does.
pub(super) struct Relation {
    pub table: Table,
    pub is_view: bool,
    /// Its storage engine, if that has no transactions.
    pub untransactional: Option<String>,
    pub unique_keys: Vec<Vec<String>>,
    /// Both are estimates.
    pub rows: Option<u64>,
    pub bytes: u64,
}

impl Server {
    pub fn read(client: &mut Client) -> Result<Self> {
        let [version_text, folding, local_infile, strict_pages, identity] = client.row(SERVER)?;
        let mut numbers = version_text.split('.').map(|part| part.parse().unwrap_or(0));
        let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        let mariadb = version_text.contains("MariaDB");
        if version < if mariadb { (10, 6) } else { (8, 0) } {
            return Err(Error::failed(format!(
                "it is version {version_text}, and Intact needs MySQL 8 or MariaDB 10.6"
            )));
        }
        let collations = client.rows(if mariadb && version >= (10, 10) {
            "SELECT ID, FULL_COLLATION_NAME FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY"
        } else {
            "SELECT ID, COLLATION_NAME FROM information_schema.COLLATIONS"
        })?;
        let collations: HashMap<u16, String> =
            collations.into_iter().filter_map(|[id, name]| Some((id.parse().ok()?, name))).collect();
        let dialect = MySql {
            mariadb,
            version,
            folds_table_names: folding != "0",
            strict_pages: strict_pages == "1" && !mariadb,
            collations: Some(collations.values().cloned().collect()),
        };
        Ok(Self { dialect, local_infile: ["1", "ON"].contains(&local_infile.as_str()), collations, identity })
    }

    fn key(&self, name: &str) -> String {
        self.dialect.name_key(name, NameKind::Table)
    }

    pub fn place(&self, table: &TableName) -> String {
        format!(
            "mysql {} {:?} {:?}",
            self.identity,
            table.schema.as_deref().map(|schema| self.key(schema)),
            self.key(&table.name)
        )
    }

    pub fn list(client: &mut Client, database: &str) -> Result<Vec<Entry>> {
        let entry = |[name, kind]: [String; 2]| {
            let kind = if ["BASE TABLE", "SYSTEM VERSIONED"].contains(&kind.as_str()) {
                EntryKind::Table
            } else {
                EntryKind::View
            };
            (!name.starts_with(OWN_PREFIX)).then(|| Entry { name: TableName::new(Some(database), &name), kind })
        };
        Ok(client.rows("SHOW FULL TABLES")?.into_iter().filter_map(entry).collect())
    }

    /// An item for each name. All are in one database.
    pub fn describe(&self, client: &mut Client, names: &[TableName]) -> Result<Vec<Option<Relation>>> {
        let Some(database) = names.first().and_then(|name| name.schema.as_deref()) else { return Ok(Vec::new()) };
        let tables: Vec<String> = names.iter().map(|name| literal(&name.name)).collect();
        let these = format!("WHERE TABLE_SCHEMA = {} AND TABLE_NAME IN ({})", literal(database), tables.join(", "));
        let mut found = HashMap::new();
        let query = format!(
            "SELECT TABLE_NAME, TABLE_TYPE, TABLE_ROWS, DATA_LENGTH, (SELECT e.ENGINE FROM information_schema.ENGINES e \
             WHERE e.ENGINE = t.ENGINE AND e.TRANSACTIONS = 'NO') FROM information_schema.TABLES t {these}"
        );
        for [name, kind, rows, bytes, engine] in client.rows(&query)? {
            let relation = Relation {
                table: Table::new(TableName::new(Some(database), &name)),
                is_view: kind == "VIEW",
                untransactional: Some(engine).filter(|engine| !engine.is_empty()),
                unique_keys: Vec::new(),
                rows: rows.parse().ok(),
                bytes: bytes.parse().unwrap_or(0),
            };
            found.insert(self.key(&name), relation);
        }
        let query = format!(
            "SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, COLLATION_NAME, {}, EXTRA, \
             COLUMN_DEFAULT IS NOT NULL FROM information_schema.COLUMNS {these} ORDER BY ORDINAL_POSITION",
            if self.dialect.mariadb { "NULL" } else { "SRS_ID" }
        );
        for [table, name, ty, nullable, collation, srid, extra, has_default] in client.rows(&query)? {
            let attributes = Attributes {
                charset: None,
                collation: Some(collation).filter(|name| !name.is_empty()),
                srid: srid.parse().ok(),
            };
            // MariaDB notes compression and old storage formats in a comment.
            let ty = ty.rsplit_once(" /*").filter(|_| ty.ends_with("*/")).map_or(&*ty, |(ty, _)| ty);
            let mut column = Column::new(name, self.dialect.column_type(ty, &attributes), nullable == "YES");
            column.filled = match () {
                () if extra.contains(" GENERATED") => Filled::Always,
                () if has_default == "1" || extra.contains("auto_increment") => Filled::ByDefault,
                () => Filled::Never,
            };
            found.entry(self.key(&table)).and_modify(|relation| relation.table.columns.push(column));
        }
        let query = format!(
            "SELECT TABLE_NAME, INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS {these} AND NON_UNIQUE = 0 \
             ORDER BY SEQ_IN_INDEX"
        );
        let mut indexes: HashMap<(String, String), Vec<String>> = HashMap::new();
        client
            .rows(&query)?
            .into_iter()
            .for_each(|[table, index, column]| indexes.entry((table, index)).or_default().push(column));
        for ((table, index), columns) in indexes {
            let Some(Relation { table, unique_keys, .. }) = found.get_mut(&self.key(&table)) else { continue };
            if index == "PRIMARY" && columns.iter().all(|name| table.columns.iter().any(|column| column.name == *name))
            {
                table.key.clone_from(&columns);
            }
            unique_keys.push(columns);
        }
        Ok(names.iter().map(|name| found.remove(&self.key(&name.name))).collect())
    }

    pub fn query_column(&self, column: &mysql_common::packets::Column) -> Result<Column> {
        let collation = self.collations.get(&column.character_set()).filter(|name| *name != "binary").cloned();
        let is_text = collation.is_some();
        let attributes = Attributes { collation, ..Attributes::default() };
        let (flags, length, decimals) =
            (column.flags(), u64::from(column.column_length()), u64::from(column.decimals()));
        let unsigned = flags.contains(ColumnFlags::UNSIGNED_FLAG);
        let int = |name: &str| format!("{name}{}", if unsigned { " unsigned" } else { "" });
        let fraction =
            |name: &str| if decimals == 0 { name.to_owned() } else { format!("{name}({})", decimals.min(6)) };
        let chars = length / if is_text { char_width(charset_name(&attributes)) } else { 1 };
        let name = match column.column_type() {
            Wire::MYSQL_TYPE_TINY => int("tinyint"),
            Wire::MYSQL_TYPE_SHORT => int("smallint"),
            Wire::MYSQL_TYPE_INT24 => int("mediumint"),
            Wire::MYSQL_TYPE_LONG => int("int"),
            Wire::MYSQL_TYPE_LONGLONG => int("bigint"),
            Wire::MYSQL_TYPE_NEWDECIMAL | Wire::MYSQL_TYPE_DECIMAL => {
                let precision = length.saturating_sub(u64::from(decimals > 0) + u64::from(!unsigned));
                format!("decimal({},{decimals})", precision.clamp(decimals.clamp(1, 65), 65))
            }
            Wire::MYSQL_TYPE_FLOAT => "float".to_owned(),
            Wire::MYSQL_TYPE_DOUBLE => "double".to_owned(),
            Wire::MYSQL_TYPE_BIT => format!("bit({length})"),
            Wire::MYSQL_TYPE_YEAR => "year".to_owned(),
            Wire::MYSQL_TYPE_DATE | Wire::MYSQL_TYPE_NEWDATE => "date".to_owned(),
            Wire::MYSQL_TYPE_TIME => fraction("time"),
            Wire::MYSQL_TYPE_DATETIME => fraction("datetime"),
            Wire::MYSQL_TYPE_TIMESTAMP => fraction("timestamp"),
            Wire::MYSQL_TYPE_JSON => "json".to_owned(),
            Wire::MYSQL_TYPE_GEOMETRY => "geometry".to_owned(),
            Wire::MYSQL_TYPE_STRING
                if chars <= 255 && !flags.intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG) =>
            {
                format!("{}({chars})", if is_text { "char" } else { "binary" })
            }
            _ if chars <= 16_383 && !flags.contains(ColumnFlags::BLOB_FLAG) => {
                format!("{}({})", if is_text { "varchar" } else { "varbinary" }, chars.max(1))
            }
            _ => {
                let size = [(0xffff, ""), (0xff_ffff, "medium")].into_iter().find(|(most, _)| length <= *most);
                format!("{}{}", size.map_or("long", |(_, name)| name), if is_text { "text" } else { "blob" })
            }
        };
        let label = str::from_utf8(column.name_ref()).map_err(|_| Error::failed("a column's name is not UTF-8"))?;
        Ok(Column::new(
            label,
            self.dialect.column_type(&name, &attributes),
            !flags.contains(ColumnFlags::NOT_NULL_FLAG),
        ))
    }
}
