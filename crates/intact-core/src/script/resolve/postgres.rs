//! PostgreSQL's types, spelled as `format_type` spells them.

use super::Resolver;
use crate::dialect::Dialect;
use crate::dialect::postgres::{Postgres, identifier};
use crate::schema::{ColumnType, Definition, TableName};
use crate::script::draft::DraftType;
use crate::script::fault::Parsed;
use crate::script::types::TypeRef;

const SERIALS: [(&str, &str); 3] =
    [("smallserial serial2", "smallint"), ("serial serial4", "integer"), ("bigserial serial8", "bigint")];

/// As deep as the dialect follows types in types.
const MAX_NESTING: usize = 16;

fn serial(ty: &TypeRef) -> Option<&'static str> {
    SERIALS.iter().find(|(names, _)| names.split(' ').any(|name| name == ty.spelled.text)).map(|(_, integer)| *integer)
}

pub(super) fn spelled(name: &TableName) -> String {
    let schema = name.schema.iter().filter(|schema| *schema != "public");
    schema.chain([&name.name]).map(|part| identifier(part)).collect::<Vec<_>>().join(".")
}

impl<'a> Resolver<'a> {
    pub(super) fn postgres_type(&mut self, ty: &'a TypeRef) -> Parsed<ColumnType> {
        let name = self.postgres_name(ty, 0)?;
        self.postgres.parse_type(&name).map_err(|_| self.unknown(ty))
    }

    /// Tells the dialect of the type, and of those that it rests on.
    fn postgres_name(&mut self, ty: &TypeRef, depth: usize) -> Parsed<String> {
        let (written, array) = (&ty.spelled, if ty.spelled.is_array { "[]" } else { "" });
        let name = written.name.as_ref().ok_or_else(|| self.unknown(ty))?;
        if name.schema.as_deref().is_none_or(|schema| schema == "pg_catalog") {
            let text =
                if written.is_quoted && name.name == "char" { "\"char\"" } else { serial(ty).unwrap_or(&written.text) };
            if let Ok(builtin) = Postgres::default().parse_type(text) {
                return Ok(builtin.name + array);
            }
        }
        if depth == MAX_NESTING {
            return Err(ty.place.fault(format!("types nest more than {MAX_NESTING} deep")));
        }
        let catalog = self.catalog;
        let own = match (self.users(ty)?, catalog.find(&catalog.tables, name)) {
            (Some((index, _)), _) => return Ok(format!("{}{}{array}", self.define(index, depth)?, written.tail)),
            (None, Some(table)) => spelled(&catalog.tables.items[table].0),
            (None, None) if catalog.has_extensions => spelled(name),
            (None, None) => return Err(self.unknown(ty)),
        };
        self.postgres.user_types.entry(own.clone()).or_insert(Definition::External);
        Ok(format!("{own}{}{array}", written.tail))
    }

    fn define(&mut self, index: usize, depth: usize) -> Parsed<String> {
        let types = &self.catalog.types;
        let (name, draft) = &types.items[index];
        // A type in the default schema that has a built-in one's name is reached only with its schema.
        let own = match spelled(name) {
            bare if Postgres::default().parse_type(&bare).is_ok() => format!("public.{bare}"),
            other => other,
        };
        if self.postgres.user_types.contains_key(&own) {
            return Ok(own);
        }
        let definition = match draft {
            DraftType::Enum(labels) => Definition::Enum { labels: labels.clone() },
            DraftType::Alias { base, nullable, checks } => Definition::Domain {
                base: self.postgres_name(base, depth + 1)?,
                not_null: *nullable == Some(false),
                checks: checks.iter().map(|(_, check)| check.clone()).collect(),
            },
            DraftType::Record(fields) => {
                let fields = fields.iter().map(|(name, ty)| Ok((name.clone(), self.postgres_name(ty, depth + 1)?)));
                Definition::Composite { fields: fields.collect::<Parsed<_>>()? }
            }
            DraftType::Range { subtype, multirange } => {
                Definition::Range { subtype: self.postgres_name(subtype, depth + 1)?, multirange: spelled(multirange) }
            }
            DraftType::Multirange(range) => {
                match types.find(range).filter(|range| matches!(types.items[*range].1, DraftType::Range { .. })) {
                    Some(range) => Definition::Multirange { range: self.define(range, depth)? },
                    None => Definition::External,
                }
            }
            _ => Definition::External,
        };
        self.postgres.user_types.insert(own.clone(), definition);
        Ok(own)
    }
}
