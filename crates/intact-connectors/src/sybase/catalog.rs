//! A database's tables, columns and keys.

use std::collections::HashMap;

use intact_core::dialect::sybase::Sybase;
use intact_core::domain::Domain;
use intact_core::schema::{Column, ColumnType, Entry, EntryKind, Filled, Generator, Table, TableName};
use intact_core::structure::Structure;
use intact_core::{Error, Result};

use super::client::Client;
use super::text::Scripts;
use super::{literal, types};
use crate::sql::{self, Connection, StructureRows};

/// Bits of `syscolumns.status`, `status2` and `status3`, and of `sysindexes.status`.
const TAKES_NULL: i32 = 8;
const IDENTITY: i32 = 128;
const COMPUTED: i32 = 16;
const DECRYPT_DEFAULT: i32 = 4096;
const HIDDEN: i32 = 1;
const PRIMARY_KEY: i32 = 2048;
const FOREIGN_KEY_COLUMNS: usize = 16;

#[derive(Clone)]
pub(super) struct Server {
    pub dialect: Sybase,
    pub schema: String,
    pub scripts: Scripts,
    pub page_bytes: u64,
    name: String,
}

pub(super) struct Relation {
    pub table: Table,
    pub unique_keys: Vec<Vec<String>>,
    pub is_view: bool,
    pub has_triggers: bool,
}

fn number(text: &str) -> i32 {
    text.parse().unwrap_or(0)
}

fn column(name: &str, facts: [i32; 9], table: &mut Table) -> Column {
    let [code, user_type, bytes, precision, scale, status, status2, _, default] = facts;
    // Such as a Java class.
    let unknown = || ColumnType::new(format!("type {code}"), Domain::Opaque(format!("type {code}")));
    let mut column = Column::new(
        name,
        types::of(code, user_type, bytes, [precision, scale]).unwrap_or_else(unknown),
        status & TAKES_NULL != 0,
    );
    if column.ty.name.starts_with("binary") && !column.nullable {
        column.ty.domain = Domain::fixed_binary(bytes.unsigned_abs().into());
    }
    column.traits.generator = (status & IDENTITY != 0).then_some(Generator::Identity);
    column.filled = match () {
        () if status2 & COMPUTED != 0 || column.ty.name == "timestamp" => Filled::Always,
        () if status & IDENTITY != 0 || default != 0 => Filled::ByDefault,
        () => Filled::Never,
    };
    if status2 & DECRYPT_DEFAULT != 0 {
        table
            .notes
            .push(format!("{name} is encrypted, and a user who may not decrypt it reads a default in its place"));
    }
    column
}

impl Server {
    pub fn read(client: &mut Client) -> Result<Self> {
        let [schema, page, charset, letter, name @ ..] = client.row::<7>(
            "SELECT user_name(), @@maxpagesize, (SELECT s.name FROM master.dbo.syscharsets s, master.dbo.syscurconfigs c \
             WHERE c.config = 131 AND s.id = c.value AND s.type < 2000), \
             CONVERT(varbinary(2), CONVERT(univarchar(1), 'a')), @@servername, CONVERT(varchar(30), @@boottime, 109), db_name()",
        )?;
        let page_bytes: u64 = page.parse().map_err(|_| sql::odd_answer())?;
        let dialect = Sybase::with_page((page_bytes / 2048).checked_ilog2().unwrap_or(0) as usize);
        let normalizes = client.any(
            "SELECT 1 FROM master.dbo.sysconfigures s, master.dbo.syscurconfigs c \
             WHERE s.name = 'enable unicode normalization' AND c.config = s.config AND c.value = 1",
        )?;
        let scripts = Scripts { charset, is_big_endian: letter.starts_with("00"), normalizes };
        Ok(Self { dialect, schema, scripts, page_bytes, name: name.join(" ") })
    }

    pub fn place(&self, table: &TableName) -> String {
        format!("sybase {} {:?}", self.name, (&table.schema, &table.name))
    }

    pub fn list(client: &mut Client) -> Result<Vec<Entry>> {
        let rows = client.rows("SELECT user_name(uid), name, type FROM sysobjects WHERE type IN ('U', 'V') AND name <> 'sysquerymetrics' ORDER BY 1, 2")?;
        let entry = |[owner, name, kind]: [String; 3]| Entry {
            name: TableName::new(Some(&owner), &name),
            kind: if kind.starts_with('V') { EntryKind::View } else { EntryKind::Table },
        };
        Ok(rows.into_iter().map(entry).collect())
    }

    /// An item for each name.
    pub fn describe(&self, client: &mut Client, names: &[TableName]) -> Result<Vec<Option<Relation>>> {
        let mut found = HashMap::new();
        for some in names.chunks(Client::LISTED) {
            let listed = Vec::from_iter(some.iter().map(|name| literal(&name.name))).join(", ");
            let only = format!("o.type IN ('U', 'V') AND o.name IN ({listed})");
            // A column that takes NULL is stored as another type than it was declared with.
            let columns: Vec<[String; 14]> = client.rows(&format!(
                "SELECT user_name(o.uid), o.name, o.type, sign(o.instrig | o.updtrig | o.deltrig), c.name, \
                 coalesce(t.type, c.type), c.usertype, c.length, c.prec, c.scale, c.status, c.status2, c.status3, \
                 c.cdefault FROM sysobjects o JOIN syscolumns c ON c.id = o.id \
                 LEFT JOIN systypes t ON t.usertype = c.usertype WHERE {only} ORDER BY o.id, c.colid"
            ))?;
            for own in columns.chunk_by(|a, b| a[..2] == b[..2]) {
                let [owner, name, kind, triggers, ..] = &own[0];
                let mut table = Table::new(TableName::new(Some(owner), name));
                for [_, _, _, _, name, facts @ ..] in own.iter().filter(|row| number(&row[12]) & HIDDEN == 0) {
                    let column = column(name, facts.each_ref().map(|fact| number(fact)), &mut table);
                    table.columns.push(column);
                }
                let (is_view, has_triggers) = (kind.starts_with('V'), number(triggers) != 0);
                found.insert(table.name.clone(), Relation { table, unique_keys: Vec::new(), is_view, has_triggers });
            }
            let keys: Vec<[String; 5]> = client.rows(&format!(
                "SELECT user_name(o.uid), o.name, i.indid, i.status, index_col(o.name, i.indid, v.number, o.uid) \
                 FROM sysobjects o, sysindexes i, master.dbo.spt_values v WHERE {only} AND i.id = o.id AND i.status & 2 = 2 \
                 AND v.type = 'P' AND v.number BETWEEN 1 AND i.keycnt ORDER BY o.id, i.indid, v.number"
            ))?;
            for key in keys.chunk_by(|a, b| a[..3] == b[..3]) {
                let [owner, name, _, status, _] = &key[0];
                let Some(relation) = found.get_mut(&TableName::new(Some(owner), name)) else { continue };
                // The count of an index's keys may include the row's address, which has no name.
                let columns = Vec::from_iter(key.iter().map(|[.., name]| name.clone()).filter(|name| !name.is_empty()));
                if number(status) & PRIMARY_KEY != 0 {
                    relation.table.key.clone_from(&columns);
                }
                relation.unique_keys.push(columns);
            }
        }
        let owned = |name: &TableName| TableName::new(name.schema.as_deref().or(Some(&self.schema)), &name.name);
        Ok(names.iter().map(|name| found.remove(&owned(name))).collect())
    }

    /// Only the foreign keys within the database.
    pub fn foreign_keys(client: &mut Client) -> Result<Structure> {
        let pair = |at| format!("col_name(r.tableid, r.fokey{at}), col_name(r.reftabid, r.refkey{at})");
        let rows = client.query(&format!(
            "SELECT user_name(c.uid), c.name, object_name(r.constrid), user_name(p.uid), p.name, {} \
             FROM sysreferences r, sysobjects c, sysobjects p \
             WHERE c.id = r.tableid AND p.id = r.reftabid AND r.pmrydbname IS NULL AND r.frgndbname IS NULL",
            Vec::from_iter((1..=FOREIGN_KEY_COLUMNS).map(pair)).join(", ")
        ))?;
        let mut foreign_keys = Vec::new();
        for row in &rows {
            let [owner, table, name, parents_owner, parent, pairs @ ..] = row.as_slice() else {
                return Err(sql::odd_answer());
            };
            for [own, referred] in pairs.as_chunks().0.iter().filter(|[own, _]| !own.is_empty()) {
                foreign_keys.push(
                    [owner, table, name, own, "", parents_owner, parent, referred, "", "", ""].map(str::to_owned),
                );
            }
        }
        StructureRows { foreign_keys, ..StructureRows::default() }.join()
    }
}

pub(super) fn unreadable(column: &str, ty: &str) -> Error {
    Error::failed(format!("{column} is of {ty}, which FreeTDS cannot carry")).with_help("leave the column out")
}
