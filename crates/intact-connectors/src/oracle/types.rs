//! A type, from the catalog's words for it.

use std::collections::HashMap;

use intact_core::Result;
use intact_core::dialect::oracle::{self, Structured};
use intact_core::schema::TableName;

use super::client::Views;
use super::literal;

/// An object may hold itself.
const MAX_NESTING: usize = 16;

/// As the views of columns, attributes and collections give it.
pub(super) struct Declared<'a> {
    pub owner: &'a str,
    pub name: &'a str,
    /// `REF` for a pointer.
    pub modifier: &'a str,
    pub length: &'a str,
    pub precision: &'a str,
    pub scale: &'a str,
    /// `C` if the length counts characters.
    pub unit: &'a str,
}

impl Declared<'_> {
    fn spelled(&self) -> String {
        let Self { name, length, precision, scale, .. } = *self;
        match (name, precision, scale) {
            ("NUMBER" | "DECIMAL", "", "") | ("FLOAT", "", _) => name.to_owned(),
            ("NUMBER" | "DECIMAL", "", _) => format!("NUMBER(*,{scale})"),
            ("NUMBER" | "DECIMAL", _, "" | "0") => format!("NUMBER({precision})"),
            ("NUMBER" | "DECIMAL", ..) => format!("NUMBER({precision},{scale})"),
            ("FLOAT", ..) => format!("FLOAT({precision})"),
            ("CHAR" | "VARCHAR2", ..) if self.unit == "C" => format!("{name}({length} CHAR)"),
            ("CHAR" | "VARCHAR2" | "NCHAR" | "NVARCHAR2" | "RAW", ..) => format!("{name}({length})"),
            // An attribute's type has its sizes apart, and its zone in short.
            ("INTERVAL DAY TO SECOND", ..) if !scale.is_empty() => {
                format!("INTERVAL DAY({precision}) TO SECOND({scale})")
            }
            ("INTERVAL YEAR TO MONTH", ..) if !precision.is_empty() => format!("INTERVAL YEAR({precision}) TO MONTH"),
            _ if let Some(zone) =
                name.strip_prefix("TIMESTAMP").filter(|rest| !rest.contains('(') && !scale.is_empty()) =>
            {
                format!("TIMESTAMP({scale}){}", zone.replace("TZ", "TIME ZONE"))
            }
            _ => name.to_owned(),
        }
    }
}

pub(super) struct Types<'a, V> {
    client: &'a V,
    /// Its types are named without it, and so go to the target's.
    schema: &'a str,
    known: HashMap<TableName, Structured>,
}

impl<'a, V: Views> Types<'a, V> {
    pub fn new(client: &'a V, schema: &'a str) -> Self {
        Self { client, schema, known: HashMap::new() }
    }

    pub fn resolve(&mut self, declared: &Declared<'_>, depth: usize) -> Result<Structured> {
        let Declared { owner, name, .. } = *declared;
        let short = TableName::new(Some(owner).filter(|owner| !["", self.schema].contains(owner)), name);
        let is_oracles = ["", "SYS", "PUBLIC", "MDSYS"].contains(&owner);
        if declared.modifier == "REF" {
            return Ok(Structured::reference(&short));
        }
        if is_oracles || depth > MAX_NESTING {
            let known =
                oracle::builtin(&declared.spelled()).map(Structured::plain).or_else(|| Structured::spatial(name));
            return Ok(known.filter(|_| is_oracles).unwrap_or_else(|| Structured::unlisted(&short)));
        }
        if let Some(known) = self.known.get(&short) {
            return Ok(known.clone());
        }
        let found = self.read(owner, &short, depth)?.unwrap_or_else(|| Structured::unlisted(&short));
        self.known.insert(short, found.clone());
        Ok(found)
    }

    /// An object type or a collection. One with subtypes is none, since a value may have further attributes.
    pub fn read(&mut self, owner: &str, short: &TableName, depth: usize) -> Result<Option<Structured>> {
        let (client, [owner, name]) = (self.client, [owner, &short.name].map(literal));
        let mut inner = |[own, owner, name, modifier, length, precision, scale, unit]: &[String; 8]| {
            let declared = Declared { owner, name, modifier, length, precision, scale, unit };
            Ok((own.clone(), self.resolve(&declared, depth + 1)?))
        };
        let filter = format!("WHERE owner = {owner} AND type_name = {name}");
        let element = [
            "upper_bound",
            "elem_type_owner",
            "elem_type_name",
            "elem_type_mod",
            "length",
            "precision",
            "scale",
            "char_used",
        ];
        if let Some(row) = client.view(&format!("all_coll_types {filter}"), element)?.first() {
            return inner(row)
                .map(|(limit, element)| Some(Structured::collection(short, limit.parse().ok(), &element.ty)));
        }
        let is_open = client.view(&format!("all_types {filter}"), ["final"])? == [["NO"]];
        if is_open
            && !client
                .view(&format!("all_types WHERE supertype_owner = {owner} AND supertype_name = {name}"), [])?
                .is_empty()
        {
            return Ok(None);
        }
        let attribute = [
            "attr_name",
            "attr_type_owner",
            "attr_type_name",
            "attr_type_mod",
            "length",
            "precision",
            "scale",
            "char_used",
        ];
        let rows = client.view(&format!("all_type_attrs {filter} ORDER BY attr_no"), attribute)?;
        let attributes = rows.iter().map(inner).collect::<Result<Vec<_>>>()?;
        Ok((!attributes.is_empty()).then(|| Structured::object(short, attributes)))
    }
}
