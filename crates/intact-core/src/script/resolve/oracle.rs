//! Oracle's columns: objects with their attributes, virtual columns, and defaults.

use std::collections::HashSet;

use super::{Resolver, taken_as_text};
use crate::dialect::Engine;
use crate::dialect::oracle::{self, Structured};
use crate::domain::Domain;
use crate::schema::{Column, ColumnType, DefaultValue, Generator, Role, Table, TableName};
use crate::script::draft::{DraftColumn, DraftTable, DraftType, MAX_COLUMNS};
use crate::script::fault::Parsed;
use crate::script::token::{self, Kind, Start};
use crate::script::types::TypeRef;

const MAX_NESTING: usize = 16;
/// A table has at most this many columns, its objects' attributes included.
const MAX_ATTRIBUTES: usize = 4096;
/// Oracle's own types that a script may name without their schema.
const UNLISTED: [&str; 8] =
    ["ANYDATA", "ANYDATASET", "ANYTYPE", "URITYPE", "HTTPURITYPE", "XDBURITYPE", "DBURITYPE", "SDO_GEORASTER"];

impl<'a> Resolver<'a> {
    pub(super) fn oracle_columns(&mut self, draft: &'a DraftTable, table: &mut Table) -> Parsed<()> {
        let mut taken: HashSet<String> = draft.columns.iter().map(|column| column.name.clone()).collect();
        for column in &draft.columns {
            let structured = match &column.ty {
                Some(ty) => self.oracle_type(ty, 0)?,
                None => Structured::plain(virtual_type(draft, column, &mut table.notes)?),
            };
            let mut whole = Column::new(&column.name, structured.ty.clone(), column.nullable.unwrap_or(true));
            whole.traits.generator =
                column.traits.generator.clone().map(|generator| self.settle(generator, column, &whole.ty));
            whole.traits.role = if structured.leaves.is_empty() { Role::Plain } else { Role::Object };
            if column.ty.as_ref().is_some_and(
                |ty| matches!(self.users(ty), Ok(Some((index, _))) if self.catalog.supertypes.contains(&index)),
            ) {
                table.notes.push(format!(
                    "{} can hold objects of subtypes, whose further attributes are not planned",
                    column.name
                ));
            }
            let attributes = structured.attributes(&whole, &mut taken);
            let attributes =
                attributes.ok_or_else(|| column.place.fault("an attribute has the name of another column"))?;
            table.columns.extend([whole].into_iter().chain(attributes.into_iter().map(|(column, _)| column)));
            if table.columns.len() > MAX_COLUMNS {
                return Err(column
                    .place
                    .fault(format!("with its objects' attributes it has more than {MAX_COLUMNS} columns")));
            }
        }
        Ok(())
    }

    /// A default as the column takes it, now that its type and every sequence are known.
    fn settle(&self, generator: Generator, column: &DraftColumn, ty: &ColumnType) -> Generator {
        let Generator::Default(default) = generator else { return generator };
        Generator::Default(match (default, &ty.domain) {
            (DefaultValue::Next(mut sequence), _) => {
                let sequences = &self.catalog.sequences;
                sequence = self
                    .catalog
                    .find(sequences, &sequence.name)
                    .map_or(sequence, |index| Box::new(sequences.items[index].1.clone()));
                sequence.name.schema = sequence.name.schema.or(self.default_schema.map(str::to_owned));
                DefaultValue::Next(sequence)
            }
            (DefaultValue::Literal(text), Domain::Text(_))
                if column.has_typed_default
                    && text.parse::<i128>().map(|whole| whole.to_string()).as_ref() != Ok(&text) =>
            {
                DefaultValue::Other(text)
            }
            (DefaultValue::Literal(text), Domain::Text(own)) if own.padded => {
                let has = if ty.name.contains("CHAR)") || ty.name.starts_with('N') {
                    text.chars().count()
                } else {
                    text.len()
                };
                let blanks = usize::try_from(own.longest()).unwrap_or(0).saturating_sub(has);
                DefaultValue::Literal(text + &" ".repeat(blanks))
            }
            (other, _) => other,
        })
    }

    fn oracle_type(&mut self, ty: &'a TypeRef, depth: usize) -> Parsed<Structured> {
        if let Some(object) = &ty.spelled.refers_to {
            return Ok(Structured::reference(&self.short(object)));
        }
        let name = ty.spelled.name.as_ref().ok_or_else(|| self.unknown(ty))?;
        let is_oracles =
            name.schema.as_deref().is_some_and(|schema| ["SYS", "PUBLIC", "MDSYS", "XDB", "ORDSYS"].contains(&schema));
        let Some((index, draft)) = self.users(ty)? else {
            let builtin = |resolver: &mut Self, ty: &TypeRef| {
                oracle::builtin(&ty.spelled.text).ok_or_else(|| resolver.unknown(ty))
            };
            return match self.cached(ty, None, builtin) {
                _ if name.schema.is_some() && !is_oracles => Err(self.unknown(ty)),
                Ok(builtin) => Ok(Structured::plain(builtin)),
                Err(unknown) => Structured::spatial(&name.name)
                    .or_else(|| {
                        (is_oracles || UNLISTED.contains(&name.name.as_str())).then(|| Structured::unlisted(name))
                    })
                    .ok_or(unknown),
            };
        };
        match self.structured.get(&index) {
            Some(Some(known)) => return Ok(known.clone()),
            None if depth < MAX_NESTING => self.structured.insert(index, None),
            _ => {
                return Err(ty
                    .place
                    .fault(format!("the type {name} holds itself, or nests more than {MAX_NESTING} deep")));
            }
        };
        let structured = self.structure(&self.short(&self.catalog.types.items[index].0), draft, ty, depth);
        match &structured {
            Ok(structured) => self.structured.insert(index, Some(structured.clone())),
            Err(_) => self.structured.remove(&index),
        };
        structured
    }

    fn structure(&mut self, name: &TableName, draft: &'a DraftType, ty: &TypeRef, depth: usize) -> Parsed<Structured> {
        match draft {
            DraftType::Record(fields) if !fields.is_empty() => {
                let (mut attributes, mut count) = (Vec::new(), 0);
                for (field, inner) in fields {
                    let inner = self.oracle_type(inner, depth + 1)?;
                    count += inner.leaves.len().max(1);
                    if count > MAX_ATTRIBUTES {
                        return Err(ty
                            .place
                            .fault(format!("the type {name} has more than {MAX_ATTRIBUTES} attributes")));
                    }
                    attributes.push((field.clone(), inner));
                }
                Ok(Structured::object(name, attributes))
            }
            DraftType::Collection { limit, element } => {
                Ok(Structured::collection(name, *limit, &self.oracle_type(element, depth + 1)?.ty))
            }
            _ => Err(ty.place.fault(format!("the type {name} is named, and its attributes are never declared"))),
        }
    }

    /// A type in the default schema goes to the target's.
    fn short(&self, name: &TableName) -> TableName {
        TableName::new(name.schema.as_deref().filter(|schema| Some(*schema) != self.default_schema), &name.name)
    }
}

/// Arithmetic on numbers is a `NUMBER`. Anything else is taken as text.
fn virtual_type(table: &DraftTable, column: &DraftColumn, notes: &mut Vec<String>) -> Parsed<ColumnType> {
    let is_number = |name: &str| {
        let declared = table.position(name, Engine::Oracle).and_then(|position| table.columns[position].ty.as_ref());
        declared
            .and_then(|ty| oracle::builtin(&ty.spelled.text))
            .is_some_and(|ty| matches!(ty.domain, Domain::Decimal(_)))
    };
    let (mut rest, mut numeric) =
        (column.expression.as_deref().ok_or_else(|| column.place.fault("the column has no type"))?, true);
    while numeric && !rest.is_empty() {
        let Start::Token(token) = token::start(rest, Engine::Oracle) else { break };
        let name = if token.kind == Kind::Word { token.text.to_uppercase() } else { token.value(Engine::Oracle) };
        numeric = token.kind == Kind::Number
            || token.is_any("+ - * / ( ) , round trunc nvl coalesce abs mod ceil floor greatest least")
            || (token.kind != Kind::String && is_number(&name));
        rest = rest[token.text.len()..].trim_start();
    }
    notes.extend((!numeric).then(|| taken_as_text(&column.name)));
    oracle::builtin(if numeric { "NUMBER" } else { "VARCHAR2(4000)" })
        .ok_or_else(|| column.place.fault("the column has no type"))
}
