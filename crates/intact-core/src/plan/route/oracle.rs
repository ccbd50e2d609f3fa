//! The fixed routes from Oracle.

use super::named;
use crate::dialect::Dialect;
use crate::dialect::oracle::{Builtin, Unit, is_unlisted};
use crate::dialect::tsql::collation;
use crate::domain::{Digits, Domain, SpanDomain};
use crate::plan::refusal::Refusal;
use crate::schema::ColumnType;

fn missing(reason: impl Into<String>) -> Refusal {
    Refusal::of_type("type-missing", reason)
}

fn refuse_unlisted(ty: &ColumnType) -> Result<(), Refusal> {
    if is_unlisted(ty) {
        Err(missing("nested tables, references, BFILE and Oracle's other special types have no mapping"))
    } else {
        Ok(())
    }
}

/// The type, which is `None` for a VARRAY, unless every other engine refuses it.
fn portable(ty: &ColumnType, key: bool, finest: u32) -> Result<Option<Builtin>, Refusal> {
    refuse_unlisted(ty)?;
    match Builtin::parse(&ty.name) {
        Some(Builtin::WithLocalZone { .. }) => Err(missing("what a value reads as depends on the session's time zone")),
        Some(Builtin::Json) => {
            Err(missing("Oracle's JSON can hold dates, bytes and floats, which JSON text has no types for"))
        }
        Some(Builtin::Timestamp { precision } | Builtin::WithZone { precision }) if precision > finest => {
            Err(missing(format!("the target keeps {finest} fractional digits, and this has {precision}")))
        }
        Some(Builtin::RowId { .. }) if key => {
            Err(Refusal::of_type("unstable-key", "a row's address can change, so it cannot identify a row"))
        }
        None if key => Err(Refusal::not_indexable(ty)),
        builtin => Ok(builtin),
    }
}

pub(super) fn to_postgres(ty: &ColumnType, key: bool, target: &dyn Dialect) -> Result<ColumnType, Refusal> {
    match portable(ty, key, 6)? {
        Some(Builtin::Number { precision, scale }) => named(&format!("numeric({precision},{scale})"), target)
            .map_err(|_| missing("a scale below 0 or above the precision needs PostgreSQL 15")),
        Some(Builtin::AnyPrecision { .. }) => Err(missing("PostgreSQL cannot declare a scale without a precision")),
        Some(Builtin::Float { .. }) => Err(missing("PostgreSQL has no decimal type that is sized in bits")),
        Some(Builtin::Interval(SpanDomain { precision: Some(precision @ 7..), .. })) => {
            Err(missing(format!("the target keeps 6 fractional digits, and this has {precision}")))
        }
        Some(Builtin::Char { unit: Unit::Bytes, .. } | Builtin::RowId { .. } | Builtin::Vector(_)) | None => {
            named("text", target)
        }
        Some(_) => Ok(target.exact(&ty.domain, key)),
    }
}

pub(super) fn to_tsql(ty: &ColumnType, key: bool, target: &dyn Dialect) -> Result<ColumnType, Refusal> {
    let wide =
        |base: &str, length: u32| if length > 4000 { "nvarchar(max)".to_owned() } else { format!("{base}({length})") };
    let name = match portable(ty, key, 7)? {
        Some(Builtin::Number { precision, scale }) => match (Digits { precision, scale }).ordinary() {
            (precision @ ..=38, scale) => format!("decimal({precision},{scale})"),
            _ => "varchar(172)".to_owned(),
        },
        Some(Builtin::AnyNumber | Builtin::AnyPrecision { .. } | Builtin::Float { .. }) => "varchar(172)".to_owned(),
        Some(Builtin::BinaryFloat { .. } | Builtin::Interval(_) | Builtin::RowId { .. }) => {
            format!("varchar({})", ty.domain.as_text().longest())
        }
        Some(Builtin::Char { length, unit: Unit::Chars, .. }) => wide("nvarchar", 2 * length),
        Some(Builtin::Char { length, unit: Unit::Bytes, .. }) if key => wide("nvarchar", length),
        Some(Builtin::Char { length, unit: Unit::National, padded }) => {
            wide(if padded { "nchar" } else { "nvarchar" }, length)
        }
        Some(Builtin::Char { .. }) | None => "nvarchar(max)".to_owned(),
        Some(Builtin::Xml) => "xml".to_owned(),
        Some(Builtin::Vector(_)) => "varchar(max)".to_owned(),
        Some(_) => target.exact(&ty.domain, key).name,
    };
    let mapped = named(&name, target)?;
    match &mapped.domain {
        _ if key && !target.can_index(&mapped) => Err(Refusal::not_indexable(&mapped)),
        Domain::Text(_) if key => named(&format!("{name} COLLATE {}", collation::FOR_KEYS), target),
        _ => Ok(mapped),
    }
}

pub(super) fn to_oracle(ty: &ColumnType, target: &dyn Dialect) -> Result<ColumnType, Refusal> {
    refuse_unlisted(ty)?;
    Ok(target.adopt(ty).map_err(missing)?.unwrap_or_else(|| ty.clone()))
}
