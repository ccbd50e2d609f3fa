//! MySQL's synonyms, character sets and collations, as its catalog settles them.

use super::Resolver;
use crate::dialect::mysql::{MySql, char_width, charset_name};
use crate::domain::Domain;
use crate::schema::{Attributes, ColumnType};
use crate::script::draft::{DraftColumn, DraftTable};
use crate::script::fault::Parsed;
use crate::script::types::TypeRef;

/// The longer ones first. Those with `national` in their meaning take the character set utf8mb3.
const SYNONYMS: [(&str, &str); 25] = [
    ("national character varying", "national varchar"),
    ("national char varying", "national varchar"),
    ("national character", "national char"),
    ("nchar varying", "national varchar"),
    ("nchar varchar", "national varchar"),
    ("nvarchar", "national varchar"),
    ("nchar", "national char"),
    ("char varying", "varchar"),
    ("long varbinary", "mediumblob"),
    ("long varchar", "mediumtext"),
    ("long", "mediumtext"),
    ("serial", "bigint unsigned"),
    ("int1", "tinyint"),
    ("int2", "smallint"),
    ("int3", "mediumint"),
    ("middleint", "mediumint"),
    ("int4", "int"),
    ("int8", "bigint"),
    ("float4", "float"),
    ("float8", "double"),
    ("real", "double"),
    ("fixed", "decimal"),
    ("year(4)", "year"),
    ("year(2)", "year"),
    ("geometrycollection", "geomcollection"),
];

/// The character sets whose default collation is not `general_ci`.
const LANGUAGES: [(&str, &str); 7] = [
    ("swedish", "latin1 dec8 swe7"),
    ("chinese", "big5 gb2312 gbk gb18030"),
    ("japanese", "sjis ujis cp932 eucjpms"),
    ("korean", "euckr"),
    ("thai", "tis620"),
    ("turkish", "latin5"),
    ("english", "hp8"),
];

impl<'a> Resolver<'a> {
    pub(super) fn mysql_type(
        &mut self,
        table: &DraftTable,
        column: &DraftColumn,
        ty: &'a TypeRef,
    ) -> Parsed<ColumnType> {
        let name = self.standard(ty);
        let national = Attributes { charset: Some("utf8mb3".to_owned()), ..Attributes::default() };
        let inherited = if name.starts_with("national ") { &national } else { &table.defaults };
        let collation = self.collation(column, inherited);
        let attributes = Attributes { charset: None, collation: collation.clone(), srid: column.attributes.srid };
        let key = collation
            .or(attributes.srid.map(|srid| srid.to_string()))
            .map(|key| format!("{key} {:?}", attributes.srid));
        self.cached(ty, key, |resolver, ty| {
            let name = sized_large(name.trim_start_matches("national "), &attributes);
            let name = match name.split_once('(').map_or(name.as_str(), |(base, _)| base) {
                "char" | "varchar" if attributes.collation.as_deref() == Some("binary") => {
                    name.replacen("char", "binary", 1)
                }
                base if base.ends_with("text") && attributes.collation.as_deref() == Some("binary") => {
                    name.replace("text", "blob")
                }
                _ => name,
            };
            let version = resolver.catalog.mariadb_version.unwrap_or((11, 8));
            let maria = MySql { mariadb: true, version, ..MySql::default() };
            let servers =
                if resolver.catalog.is_mariadb { [maria, MySql::default()] } else { [MySql::default(), maria] };
            let mut types = servers.iter().map(|server| server.column_type(&name, &attributes));
            let is_known = |ty: &ColumnType| !matches!(&ty.domain, Domain::Opaque(name) if !name.starts_with("inet"));
            types
                .find(is_known)
                .filter(|_| ty.spelled.name.iter().all(|name| name.schema.is_none()))
                .ok_or_else(|| resolver.unknown(ty))
        })
    }

    fn standard(&self, ty: &TypeRef) -> String {
        let text = &ty.spelled.text;
        // Labels keep their case.
        let (head, labels) = text.split_at(text.find('\'').unwrap_or(text.len()));
        let head = head.to_ascii_lowercase().replace(" signed", "");
        let synonyms =
            SYNONYMS.iter().filter(|(synonym, _)| !(self.catalog.is_mariadb && synonym.starts_with(['y', 'g'])));
        let respelled = synonyms.into_iter().find_map(|(synonym, standard)| {
            let rest = head.strip_prefix(synonym).filter(|rest| rest.is_empty() || rest.starts_with(['(', ' ']))?;
            Some(format!("{standard}{rest}"))
        });
        respelled.unwrap_or(head) + labels
    }

    /// `None` where nothing in the script names a character set.
    fn collation(&self, column: &DraftColumn, inherited: &Attributes) -> Option<String> {
        let own = &column.attributes;
        let stated = if own.charset.is_some() || own.collation.is_some() { own } else { inherited };
        let modern = |name: &str| match name.to_ascii_lowercase() {
            name if name == "utf8" || name.starts_with("utf8_") => name.replacen("utf8", "utf8mb3", 1),
            name => name,
        };
        let charset = modern(charset_name(stated));
        let language = LANGUAGES.iter().find(|(_, charsets)| charsets.split(' ').any(|known| known == charset));
        Some(match (&stated.collation, charset.as_str()) {
            (_, "binary") => charset,
            (Some(collation), _) if !column.binary || own.collation.is_some() => modern(collation),
            _ if column.binary => format!("{charset}_bin"),
            _ if stated.charset.is_none() => return None,
            (_, "utf8mb4") if !self.catalog.is_mariadb => "utf8mb4_0900_ai_ci".to_owned(),
            _ => format!("{charset}_{}_ci", language.map_or("general", |(language, _)| language)),
        })
    }
}

/// `text(n)` and `blob(n)` are the smallest large type that holds so much.
fn sized_large(name: &str, attributes: &Attributes) -> String {
    let sized = ["text", "blob"].into_iter().find_map(|family| {
        let length: u64 = name.strip_prefix(family)?.strip_prefix('(')?.strip_suffix(')')?.parse().ok()?;
        let bytes = length.saturating_mul(if family == "text" { char_width(charset_name(attributes)) } else { 1 });
        let size = [(1 << 8, "tiny"), (1 << 16, ""), (1 << 24, "medium")].into_iter().find(|(limit, _)| bytes < *limit);
        Some(format!("{}{family}", size.map_or("long", |(_, size)| size)))
    });
    sized.unwrap_or_else(|| name.to_owned())
}
