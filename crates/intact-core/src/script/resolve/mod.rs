//! From drafts to tables: each column as its engine's catalog would describe it.

mod computed;
mod mysql;
mod oracle;
mod postgres;
mod tsql;

use std::collections::HashMap;

use super::catalog::Catalog;
use super::draft::{DraftColumn, DraftTable, DraftType};
use super::fault::{Fault, Parsed};
use super::types::{Spelled, TypeRef};
use crate::dialect::oracle::Structured;
use crate::dialect::postgres::{Postgres, heirs_note};
use crate::dialect::{Engine, mysql::snapshot_note, snowflake, sqlite};
use crate::domain::Domain;
use crate::schema::{Attributes, Column, ColumnType, EntryKind, Table};

pub(super) struct Resolver<'a> {
    catalog: &'a Catalog,
    default_schema: Option<&'a str>,
    /// Knows the script's types, once a column has needed one.
    postgres: Postgres,
    /// Oracle's types by their indexes. `None` marks one that is being worked out.
    structured: HashMap<usize, Option<Structured>>,
    /// Most columns have one of a few types.
    known: HashMap<(&'a Spelled, Option<usize>, Option<String>), ColumnType>,
}

impl<'a> Resolver<'a> {
    pub fn new(catalog: &'a Catalog, default_schema: Option<&'a str>) -> Self {
        Self {
            catalog,
            default_schema,
            postgres: Postgres::default(),
            structured: HashMap::new(),
            known: HashMap::new(),
        }
    }

    pub fn table(&mut self, index: usize) -> Parsed<Table> {
        let (catalog, engine) = (self.catalog, self.catalog.engine);
        let (name, draft) = &catalog.tables.items[index];
        if draft.kind == EntryKind::View {
            return Err(draft
                .place
                .fault("it is a view or an outside table, whose columns only a server can describe"));
        }
        draft.fault.clone().map_or(Ok(()), Err)?;
        let mut table = Table::new(name.clone());
        for key in draft.key.iter() {
            for name in &key.columns {
                let position = draft
                    .position(name, engine)
                    .ok_or_else(|| key.place.fault(format!("its key has {name}, which is no column")))?;
                table.key.extend(Some(draft.columns[position].name.clone()).filter(|name| !table.key.contains(name)));
            }
        }
        match engine {
            Engine::SqlServer | Engine::Sybase => self.tsql_columns(draft, &mut table)?,
            Engine::Oracle => self.oracle_columns(draft, &mut table)?,
            _ => {
                let columns = draft.columns.iter().map(|column| self.plain_column(draft, &table.key, column));
                table.columns = columns.collect::<Parsed<_>>()?;
            }
        }
        // Only SQLite lets a key hold NULL.
        for column in
            table.columns.iter_mut().filter(|_| engine != Engine::Sqlite || draft.strict || draft.without_rowid)
        {
            column.nullable &= !table.key.contains(&column.name);
        }
        table.columns.shrink_to_fit();
        table.notes.extend(draft.untransactional.as_deref().map(snapshot_note));
        let heirs = draft.heirs.iter().map(|heir| &catalog.tables.items[*heir]);
        let heirs = heirs.filter(|(name, heir)| heir.kind == EntryKind::Table && catalog.tables.find(name).is_some());
        table.notes.extend(heirs_note(&heirs.map(|(name, _)| postgres::spelled(name)).collect::<Vec<_>>()));
        Ok(table)
    }

    fn plain_column(&mut self, table: &'a DraftTable, key: &[String], draft: &'a DraftColumn) -> Parsed<Column> {
        let (engine, mut nullable) = (self.catalog.engine, draft.nullable.unwrap_or(true));
        let ty = declared(draft)?;
        let text = &ty.spelled.text;
        let resolved = match engine {
            Engine::Postgres => {
                let collation = draft.attributes.collation.clone().filter(|name| name != "default");
                ColumnType {
                    attributes: Attributes { collation, ..Attributes::default() },
                    ..self.cached(ty, None, Self::postgres_type)?
                }
            }
            Engine::Mysql => self.mysql_type(table, draft, ty)?,
            Engine::Snowflake => {
                // A structured type, such as `ARRAY(NUMBER)`, is read as the JSON that it prints.
                let base = text.split('(').next().filter(|base| ["ARRAY", "OBJECT", "MAP"].contains(base));
                let resolved =
                    snowflake::resolve(base.map_or(text, |base| if base == "MAP" { "OBJECT" } else { base }));
                ColumnType { attributes: draft.attributes.clone(), ..resolved.ok_or_else(|| self.unknown(ty))? }
            }
            _ if key == [draft.name.clone()]
                && text.eq_ignore_ascii_case("integer")
                && !table.without_rowid
                && !draft.is_descending_key =>
            {
                // Such a key is the rowid, the one column that is sure to hold integers.
                nullable = false;
                ColumnType { domain: Domain::signed(64), ..sqlite::column_type("INTEGER") }
            }
            // SQLite keeps a type as it is written, unless it is one of its own.
            _ if let Some(own) =
                ["INT", "INTEGER", "REAL", "TEXT", "BLOB"].iter().find(|own| own.eq_ignore_ascii_case(text)) =>
            {
                sqlite::column_type(own)
            }
            _ => sqlite::column_type(if table.strict && text.eq_ignore_ascii_case("any") { "" } else { text }),
        };
        Ok(Column::new(&draft.name, resolved, nullable))
    }

    fn cached(
        &mut self,
        ty: &'a TypeRef,
        collation: Option<String>,
        resolve: impl FnOnce(&mut Self, &'a TypeRef) -> Parsed<ColumnType>,
    ) -> Parsed<ColumnType> {
        let key = (&ty.spelled, ty.bound, collation);
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let resolved = resolve(self, ty)?;
        self.known.insert(key, resolved.clone());
        Ok(resolved)
    }

    /// The index of the user's type that a column names, with its definition.
    fn users(&self, ty: &TypeRef) -> Parsed<Option<(usize, &'a DraftType)>> {
        let types = &self.catalog.types;
        match ty
            .bound
            .or_else(|| self.catalog.find(types, ty.spelled.name.as_ref()?))
            .map(|index| (index, &types.items[index].1))
        {
            Some((_, DraftType::Broken(fault))) => Err(fault.clone()),
            found => Ok(found),
        }
    }

    fn unknown(&self, ty: &TypeRef) -> Fault {
        let (engine, Spelled { text, name, tail, .. }) = (self.catalog.engine, &ty.spelled);
        let schema =
            name.as_ref().and_then(|name| name.schema.as_ref()).map(|schema| format!("{schema}.")).unwrap_or_default();
        let shown: String = format!("{schema}{text}").chars().take(100).collect();
        let sized = if tail.contains('(') { ", or its size is out of range" } else { "" };
        ty.place.fault(format!("`{shown}` is not a type of {engine} and was never declared{sized}"))
    }
}

fn declared(column: &DraftColumn) -> Parsed<&TypeRef> {
    column.ty.as_ref().ok_or_else(|| column.place.fault(format!("the column {} has no type", column.name)))
}

/// For a computed column whose expression does not tell its type.
fn taken_as_text(column: &str) -> String {
    format!(
        "the type of the computed column {column} is not declared and could not be worked out, so it is taken as text"
    )
}
