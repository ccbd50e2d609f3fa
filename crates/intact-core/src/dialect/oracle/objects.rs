//! Object types and collections.

use std::collections::HashSet;

use super::{Oracle, builtin};
use crate::dialect::SqlDialect;
use crate::domain::{Domain, JsonForm};
use crate::schema::{Column, ColumnType, Definition, Role, TableName, UserType};

/// A user-defined type, with what a column of it becomes where there are no objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Structured {
    pub ty: ColumnType,
    /// For an object, the path and type of each attribute that is not an object itself.
    pub leaves: Vec<(Vec<String>, ColumnType)>,
}

/// Oracle's own types are in this schema, and are never created.
const SPATIAL_SCHEMA: &str = "MDSYS";

impl Structured {
    pub fn plain(ty: ColumnType) -> Self {
        Self { ty, leaves: Vec::new() }
    }

    pub fn object(name: &TableName, attributes: Vec<(String, Self)>) -> Self {
        let fields = attributes.iter().map(|(name, inner)| (name.clone(), inner.ty.name.clone())).collect();
        let inner = attributes.iter().map(|(_, inner)| &inner.ty);
        let ty = defined(name, Definition::Composite { fields }, Domain::Opaque(spelled(name)), inner);
        let mut leaves = Vec::new();
        for (name, inner) in attributes {
            if inner.leaves.is_empty() {
                leaves.push((vec![name.clone()], inner.ty));
            }
            leaves.extend(inner.leaves.into_iter().map(|(path, ty)| ([vec![name.clone()], path].concat(), ty)));
        }
        Self { ty, leaves }
    }

    /// The columns for an object's attributes, each with its path. `None` if one has no name that is not `taken`.
    pub fn attributes(&self, whole: &Column, taken: &mut HashSet<String>) -> Option<Vec<(Column, &[String])>> {
        let mut columns = Vec::new();
        for (path, ty) in &self.leaves {
            // Oracle's own name for an attribute stands in where the usual one is taken.
            let names = ["_", "."].map(|mark| format!("{}{mark}{}", whole.name, path.join(mark)));
            let mut column = Column::new(names.into_iter().find(|name| taken.insert(name.clone()))?, ty.clone(), true);
            (column.traits.role, column.traits.generator) =
                (Role::Attribute(whole.name.clone()), whole.traits.generator.clone());
            columns.push((column, path.as_slice()));
        }
        Some(columns)
    }

    /// A VARRAY, or without a limit a nested table.
    pub fn collection(name: &TableName, limit: Option<u32>, element: &ColumnType) -> Self {
        let definition = Definition::Collection { limit, element: element.name.clone() };
        Self::plain(defined(name, definition, Domain::Json(JsonForm::Rendered), [element]))
    }

    /// A pointer to a row, which means nothing in another database.
    pub fn reference(to: &TableName) -> Self {
        let name = format!("REF {}", spelled(to));
        let needs = vec![UserType { name: name.clone(), definition: Definition::External }];
        Self::plain(ColumnType { needs, ..ColumnType::new(name.clone(), Domain::Opaque(name)) })
    }

    /// Another of Oracle's own types, known only by its name.
    pub fn unlisted(name: &TableName) -> Self {
        Self::plain(defined(name, Definition::External, Domain::Opaque(spelled(name)), []))
    }

    /// `SDO_GEOMETRY`, or one of the types that it is made of.
    pub fn spatial(name: &str) -> Option<Self> {
        let number = builtin("NUMBER")?;
        let numbers = |names: &[&str]| -> Vec<(String, Self)> {
            names.iter().map(|name| ((*name).to_owned(), Self::plain(number.clone()))).collect()
        };
        let own = TableName::new(Some(SPATIAL_SCHEMA), name);
        Some(match name {
            "SDO_POINT_TYPE" => Self::object(&own, numbers(&["X", "Y", "Z"])),
            "SDO_ELEM_INFO_ARRAY" | "SDO_ORDINATE_ARRAY" => Self::collection(&own, Some(1 << 20), &number),
            "SDO_GEOMETRY" => {
                let mut attributes = numbers(&["SDO_GTYPE", "SDO_SRID"]);
                for (attribute, ty) in [
                    ("SDO_POINT", "SDO_POINT_TYPE"),
                    ("SDO_ELEM_INFO", "SDO_ELEM_INFO_ARRAY"),
                    ("SDO_ORDINATES", "SDO_ORDINATE_ARRAY"),
                ] {
                    attributes.push((attribute.to_owned(), Self::spatial(ty)?));
                }
                Self::object(&own, attributes)
            }
            _ => return None,
        })
    }
}

/// In quotes only where it needs them, unless it could be taken for a built-in type.
fn spelled(name: &TableName) -> String {
    let part = |part: &str| {
        let plain = part.starts_with(|c: char| c.is_ascii_uppercase())
            && part.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | b'#'));
        if plain && builtin(part).is_none() { part.to_owned() } else { Oracle::default().quote(part) }
    };
    name.schema.iter().chain([&name.name]).map(|name| part(name)).collect::<Vec<_>>().join(".")
}

fn defined<'a>(
    name: &TableName,
    definition: Definition,
    domain: Domain,
    inner: impl IntoIterator<Item = &'a ColumnType>,
) -> ColumnType {
    let mut needs: Vec<UserType> = Vec::new();
    for needed in inner.into_iter().flat_map(|inner| &inner.needs) {
        if needs.iter().all(|known| known.name != needed.name) {
            needs.push(needed.clone());
        }
    }
    needs.push(UserType { name: spelled(name), definition });
    ColumnType { needs, ..ColumnType::new(spelled(name), domain) }
}

/// Whether the type is, or holds, a nested table, a reference, a file's locator, or another type with no mapping.
pub fn is_unlisted(ty: &ColumnType) -> bool {
    let is_file = |name: &String| name == "BFILE";
    is_file(&ty.name)
        || ty.needs.iter().any(|needed| match &needed.definition {
            Definition::Composite { fields } => fields.iter().any(|(_, field)| is_file(field)),
            Definition::Collection { limit, element } => limit.is_none() || is_file(element),
            _ => true,
        })
}

impl Oracle {
    pub(super) fn define(&self, UserType { name, definition }: &UserType) -> Option<String> {
        let body = match definition {
            _ if name.starts_with(&format!("{SPATIAL_SCHEMA}.")) => return None,
            Definition::Composite { fields } => {
                let fields: Vec<String> =
                    fields.iter().map(|(field, ty)| format!("{} {ty}", self.quote(field))).collect();
                format!("OBJECT ({})", fields.join(", "))
            }
            Definition::Collection { limit, element } => format!("VARRAY({}) OF {element}", (*limit)?),
            _ => return None,
        };
        Some(format!("CREATE TYPE {name} AS {body}"))
    }
}
