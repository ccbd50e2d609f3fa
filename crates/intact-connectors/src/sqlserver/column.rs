//! A column, from the catalog's row for it or from a query's description.

use std::collections::HashMap;

use intact_core::dialect::tsql::{self, TSql, literal};
use intact_core::domain::Domain;
use intact_core::schema::{Column, ColumnType, Filled, Generator, Role, TableName, Withheld};
use intact_core::{Error, Result};

use super::babelfish;
use super::client::{Client, Record};
use crate::sql::Connection;

/// What a row of `sys.columns` refers to, by id.
pub(super) struct Surroundings<'a> {
    pub types: &'a HashMap<String, Record>,
    pub xml_schemas: &'a HashMap<String, Record>,
    /// This user would get masks in place of its values.
    pub is_masked: bool,
}

/// A type as it would be declared. The length is in bytes.
fn spell(name: &str, length: &str, precision: &str, scale: &str) -> String {
    match name {
        "varchar" | "nvarchar" | "varbinary" if length == "-1" => format!("{name}(max)"),
        "char" | "varchar" | "binary" | "varbinary" => format!("{name}({length})"),
        "nchar" | "nvarchar" => format!("{name}({})", length.parse::<u32>().unwrap_or(0) / 2),
        "decimal" | "numeric" => format!("{name}({precision},{scale})"),
        "time" | "datetime2" | "datetimeoffset" => format!("{name}({scale})"),
        other => other.to_owned(),
    }
}

fn type_of(row: &Record, declared: Option<&Record>, base: Option<&Record>, around: &Surroundings<'_>) -> ColumnType {
    let name = |object: &Record| TableName::new(Some(object.get("home")), object.get("name"));
    let spelled = match base.or(declared).map_or("", |ty| ty.get("name")) {
        _ if row.is("vector_dimensions") => {
            format!("vector({},{})", row.get("vector_dimensions"), row.get("vector_base_type_desc"))
        }
        builtin => spell(builtin, row.get("max_length"), row.get("precision"), row.get("scale")),
    };
    let collation = Some(babelfish::collation(row.get("collation_name").to_owned())).filter(|name| !name.is_empty());
    let is_users_clr = declared.is_some_and(|ty| ty.is("is_user_defined") && ty.is("is_assembly_type"));
    match TSql::widest().resolve(&spelled, collation.as_deref()) {
        _ if row.is("encryption_type") => ColumnType::new("varbinary(max)", Domain::binary(1 << 31)),
        _ if let Some(schema) = around.xml_schemas.get(row.get("xml_collection_id")) => {
            tsql::typed_xml(row.is("is_xml_document"), &name(schema))
        }
        Some(builtin) if !is_users_clr => builtin,
        _ => tsql::clr_type(&declared.map_or_else(|| TableName::new(None, &spelled), name)),
    }
}

pub(super) fn described(row: &Record, around: &Surroundings<'_>) -> Column {
    // A user without a right on an alias type does not see it.
    let declared = around.types.get(row.get("user_type_id"));
    let is_alias = declared.is_none_or(|ty| ty.is("is_user_defined") && !ty.is("is_assembly_type"));
    let base = around.types.get(row.get("system_type_id")).filter(|_| is_alias);
    let mut column = Column::new(row.get("own"), type_of(row, declared, base, around), row.is("is_nullable"));
    let (is_identity, is_computed, is_encrypted) =
        (row.is("is_identity"), row.is("is_computed"), row.is("encryption_type"));
    column.filled = match () {
        () if is_computed || row.is("generated_always_type") || row.is("is_column_set") => Filled::Always,
        () if column.ty.name == "rowversion" => Filled::Always,
        () if is_identity || row.is("default_object_id") => Filled::ByDefault,
        () => Filled::Never,
    };
    let traits = &mut column.traits;
    (traits.alias_typed, traits.sparse, traits.encrypted) = (is_alias, row.is("is_sparse"), is_encrypted);
    traits.role = if row.is("is_column_set") { Role::ColumnSet } else { Role::Plain };
    traits.withheld = is_encrypted.then_some(Withheld::Encrypted).or(around.is_masked.then_some(Withheld::Masked));
    traits.generator = is_identity.then_some(Generator::Identity).or(is_computed.then_some(Generator::Persisted));
    column
}

/// Whether it was made under `ANSI_PADDING OFF`, and so drops trailing blanks or zeros.
pub(super) fn trims(row: &Record) -> bool {
    const VARBINARY: i64 = 165;
    const VARCHAR: i64 = 167;
    const BINARY: i64 = 173;
    let ty = row.number("system_type_id");
    let is_affected = [VARBINARY, VARCHAR].contains(&ty) || (ty == BINARY && row.is("is_nullable"));
    is_affected && row.get("is_ansi_padded") == "0" && row.number("max_length") > 0
}

/// The columns of a query's first result.
pub(super) fn of_query(client: &mut Client, query: &str) -> Result<Vec<Column>> {
    let rows = client.query(&format!("EXEC sp_describe_first_result_set {}", literal(query)))?;
    let column = |row: Vec<String>| {
        let field = |index: usize| row.get(index).map_or("", String::as_str);
        let (name, spelled) = (field(2), &spell(field(5), field(6), field(7), field(8)));
        if name.is_empty() {
            return Err(Error::usage(format!("its column {} has no name", field(1))).with_help("name it with AS"));
        }
        let collation = Some(babelfish::collation(field(9).to_owned())).filter(|name| !name.is_empty());
        let ty = TSql::widest()
            .resolve(spelled, collation.as_deref())
            .unwrap_or_else(|| tsql::clr_type(&TableName::new(None, spelled)));
        Ok(Column::new(name, ty, field(3) != "0"))
    };
    rows.into_iter().filter(|row| row.first().is_none_or(|hidden| hidden != "1")).map(column).collect()
}
