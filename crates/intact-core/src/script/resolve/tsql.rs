//! The columns of SQL Server and Sybase ASE: alias types, collations, and computed columns.

use super::computed::Inference;
use super::{Resolver, taken_as_text};
use crate::dialect::Engine;
use crate::dialect::sybase::Sybase;
use crate::dialect::tsql::{self, TSql};
use crate::schema::{Column, ColumnType, Generator, Piece, Table};
use crate::script::cursor::{Cursor, Origin, Variables};
use crate::script::draft::{DraftColumn, DraftTable, DraftType};
use crate::script::fault::Parsed;
use crate::script::types::TypeRef;
use crate::script::{self, with_cursor};

impl<'a> Resolver<'a> {
    pub(super) fn tsql_columns(&mut self, draft: &'a DraftTable, table: &mut Table) -> Parsed<()> {
        let stored =
            |column: &'a DraftColumn| column.ty.as_ref().map(|ty| self.stored_column(draft, column, ty)).transpose();
        let mut columns: Vec<Option<Column>> = draft.columns.iter().map(stored).collect::<Parsed<_>>()?;
        for (position, column) in draft.columns.iter().enumerate() {
            if let Some(expression) = column.expression.as_ref().filter(|_| column.ty.is_none()) {
                columns[position] =
                    Some(self.computed_column(draft, &columns, column, expression, &mut table.notes)?);
            }
        }
        table.columns = columns.into_iter().flatten().collect();
        Ok(())
    }

    pub(super) fn tsql_builtin(&self, text: &str, collation: Option<&str>) -> Option<ColumnType> {
        match self.catalog.engine {
            Engine::Sybase => Sybase::widest().resolve(text),
            _ => TSql::widest().resolve(text, collation),
        }
    }

    /// The built-in type that a type is or stands for.
    pub(super) fn tsql_type(&self, ty: &TypeRef, collation: Option<&str>) -> Parsed<ColumnType> {
        let written = &ty.spelled;
        if let Some(collection) = &written.refers_to {
            return Ok(tsql::typed_xml(written.tail == "(document)", collection));
        }
        let is_system = written
            .name
            .iter()
            .all(|name| name.schema.as_ref().is_none_or(|schema| schema.eq_ignore_ascii_case("sys")));
        match (self.tsql_builtin(&written.text, collation).filter(|_| is_system), self.users(ty)?) {
            (Some(builtin), _) => Ok(builtin),
            (_, Some((_, DraftType::Alias { base, .. }))) => {
                self.tsql_builtin(&base.spelled.text, collation).ok_or_else(|| self.unknown(base))
            }
            (_, Some((index, _))) => Ok(tsql::clr_type(&self.catalog.types.items[index].0)),
            _ => Err(self.unknown(ty)),
        }
    }

    fn stored_column(&mut self, table: &DraftTable, draft: &DraftColumn, ty: &'a TypeRef) -> Parsed<Column> {
        let collation = collation(table, draft)?;
        let resolved =
            self.cached(ty, collation.map(str::to_owned), |resolver, ty| resolver.tsql_type(ty, collation))?;
        let alias = match self.users(ty)? {
            Some((_, DraftType::Alias { nullable, .. })) => Some(*nullable),
            _ => None,
        };
        let by_default = match self.catalog.engine {
            Engine::Sybase => resolved.name == "timestamp" || (self.catalog.nulls_by_default && resolved.name != "bit"),
            _ => resolved.name != "rowversion" && !ty.spelled.text.eq_ignore_ascii_case("sysname"),
        };
        let mut column = Column::new(&draft.name, resolved, draft.nullable.or(alias.flatten()).unwrap_or(by_default));
        column.traits = draft.traits.clone();
        column.traits.alias_typed = alias.is_some();
        Ok(column)
    }

    fn computed_column(
        &self,
        table: &DraftTable,
        columns: &[Option<Column>],
        draft: &DraftColumn,
        expression: &str,
        notes: &mut Vec<String>,
    ) -> Parsed<Column> {
        let (engine, variables) = (self.catalog.engine, &Variables::default());
        let outer = Cursor { engine, tokens: &[], at: 0, origin: Origin::Within(draft.place), variables };
        let inferred = with_cursor(expression, &outer, |cursor| Ok(Inference::run(self, table, columns, cursor)))?;
        let position = |name: &str| table.position(name, engine);
        let computed =
            script::computed(expression, engine, &|name| position(name).map(|at| table.columns[at].name.clone()));
        // It has the collation of the first column that it reads which has one.
        let pieces = if let Some(Generator::Computed { expression, .. }) = &computed { &expression[..] } else { &[] };
        let read = pieces.iter().find_map(|piece| match piece {
            Piece::Column(name) => columns[position(name)?].as_ref()?.ty.attributes.collation.as_deref(),
            Piece::Sql(_) => None,
        });
        let collation = if draft.attributes.collation.is_some() {
            collation(table, draft)?
        } else {
            read.or(collation(table, draft)?)
        };
        let ty = inferred.and_then(|name| self.tsql_builtin(&name, collation)).or_else(|| {
            notes.push(taken_as_text(&draft.name));
            self.tsql_builtin(if engine == Engine::Sybase { "unitext" } else { "nvarchar(max)" }, None)
        });
        let mut column = Column::new(
            &draft.name,
            ty.ok_or_else(|| draft.place.fault("the column has no type"))?,
            draft.nullable.unwrap_or(true),
        );
        column.traits.generator = draft.traits.generator.clone().or(computed);
        Ok(column)
    }
}

/// The column's own collation, or the database's if the script names that.
fn collation<'c>(table: &'c DraftTable, column: &'c DraftColumn) -> Parsed<Option<&'c str>> {
    let own = column.attributes.collation.as_deref().filter(|name| !name.eq_ignore_ascii_case("database_default"));
    match own.or(table.defaults.collation.as_deref()) {
        Some(name) if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => {
            Err(column.place.fault(format!("`{name}` is not the name of a collation")))
        }
        name => Ok(name),
    }
}
