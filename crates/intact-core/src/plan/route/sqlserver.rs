//! The fixed routes from SQL Server.

use super::{Route, named};
use crate::dialect::tsql::base_name;
use crate::dialect::{Dialect, Engine};
use crate::domain::{Domain, TemporalDomain, ZonedDomain};
use crate::plan::refusal::{Refusal, WayOn};
use crate::plan::{Apply, Capture, Run};
use crate::schema::{Column, ColumnType, Generator, Table};

/// What neither route carries.
fn refuse_on_both(ty: &ColumnType, key: bool) -> Result<(), Refusal> {
    let (code, reason) = match base_name(ty) {
        _ if !ty.needs.is_empty() => ("type-missing", "a CLR type needs its assembly, which is not copied"),
        "xml" if ty.name != "xml" => ("type-missing", "typed xml needs its schema collection, which is not copied"),
        "rowversion" if key => ("unstable-key", "a rowversion changes with every update, so it cannot identify a row"),
        _ => return Ok(()),
    };
    Err(Refusal::of_type(code, reason))
}

pub(super) fn to_postgres(ty: &ColumnType, key: bool, target: &dyn Dialect) -> Result<ColumnType, Refusal> {
    refuse_on_both(ty, key)?;
    let seventh_digit = matches!(
        ty.domain,
        Domain::Temporal(TemporalDomain { precision: 7, .. })
            | Domain::Zoned(ZonedDomain { instant: TemporalDomain { precision: 7, .. }, .. })
    );
    match base_name(ty) {
        "geography" | "geometry" => Err(Refusal::of_type("type-missing", "PostgreSQL has no spatial type of its own")),
        "sql_variant" => {
            Err(Refusal::of_type("type-missing", "PostgreSQL has no type that keeps each value's base type"))
        }
        _ if key && seventh_digit => Err(Refusal::of_type(
            "key-precision",
            "PostgreSQL keeps six of the seven fractional digits, so two keys could become one",
        )),
        "vector" => named("text", target),
        _ => Ok(target.exact(&ty.domain, key)),
    }
}

pub(super) fn to_tsql(ty: &ColumnType, key: bool, target: &dyn Dialect) -> Result<ColumnType, Refusal> {
    refuse_on_both(ty, key)?;
    if ty.name == "sql_variant" && target.engine() == Engine::FabricSql {
        return Err(Refusal::of_type("type-missing", "sql_variant is carried only to SQL Server and Azure SQL"));
    }
    let adopted = target.adopt(ty).map_err(|reason| Refusal::of_type("type-missing", reason))?;
    let adopted = adopted.unwrap_or_else(|| target.exact(&ty.domain, key));
    if key && (ty.domain == Domain::Hierarchy || ty.name == "sql_variant" || !target.can_index(&adopted)) {
        return Err(Refusal::not_indexable(ty));
    }
    Ok(adopted)
}

/// Why a `sql_variant` would not keep each value's base type in this run.
pub(in crate::plan) fn variant_refusal(route: Route, run: &Run, table: &Table, column: &Column) -> Option<Refusal> {
    if column.ty.name != "sql_variant" {
        return None;
    }
    let traits = &column.traits;
    let special = [
        (traits.sparse, "is sparse"),
        (matches!(traits.generator, Some(Generator::Computed { .. } | Generator::Persisted)), "is computed"),
        (traits.alias_typed, "has an alias type"),
        (table.columns.iter().any(|column| column.traits.encrypted), "is in a table with an Always Encrypted column"),
    ];

    let (way_on, reason) = match (run.capture, special.iter().find(|(is, _)| *is && route == Route::SqlServerToTSql)) {
        (_, Some((_, why))) => (WayOn::Cast, format!("a sql_variant that {why} is not carried")),
        (None, _) => return None,
        (Some(Capture::Polling | Capture::NativeCdc), _) => {
            (WayOn::OtherCapture, "polling and native-cdc do not give each value's base type".to_owned())
        }
        _ if !run.keeps_variants() => {
            (WayOn::Cast, "its changes are carried only when every target is SQL Server or Azure SQL".to_owned())
        }
        _ if run.apply == Apply::Collapse => (WayOn::OrderedApply, "its changes must be applied in order".to_owned()),
        _ => return None,
    };
    Some(Refusal { code: "variant", reason, way_on })
}
