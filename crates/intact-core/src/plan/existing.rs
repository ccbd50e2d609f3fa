//! Comparing a table that the target has with what the copy needs.

use std::collections::HashMap;

use super::column::{ColumnPlanner, Landing};
use super::{Fidelity, Finding, Identity, TablePlan, remedy};
use crate::dialect::{Dialect, Engine, NameKind};
use crate::schema::{Column, Existing, Filled, Generator};

/// What the plan says of a column that SQL Server fills itself. One that the user aims at by name is a difference.
fn left_to_server(planner: &ColumnPlanner<'_>, column: &Column) -> Option<Finding> {
    let (code, fidelity, reason) = if column.ty.name == "rowversion" && planner.own.name.is_none() {
        (
            "server-filled",
            Fidelity::Exact,
            "it is left out, since the target's column is a rowversion, which the server fills",
        )
    } else if column.traits.generator == Some(Generator::Identity) && planner.choices.identity == Identity::Server {
        ("renumbered", Fidelity::Lossy, "its values are left out, and the target's identity column numbers the rows")
    } else {
        return None;
    };
    // A strict run changes no value.
    let fidelity = if planner.choices.strict && fidelity == Fidelity::Lossy { Fidelity::Refused } else { fidelity };
    let keep = (code == "renumbered").then(|| remedy::for_run("identity", "keep", "write the source's values"));
    (planner.dialect.engine().family() == Engine::SqlServer)
        .then(|| Finding::new(code, fidelity, reason, Vec::from_iter(keep)))
}

/// Pairs the columns by name, lands each on the existing one, and notes what differs.
pub(super) fn compare(
    dialect: &dyn Dialect,
    existing: &Existing,
    planners: &[ColumnPlanner<'_>],
    landings: &mut [Landing],
    plan: &mut TablePlan,
) {
    let name_key = |name: &str| dialect.name_key(name, NameKind::Column);
    let mut unpaired: HashMap<String, &Column> =
        existing.table.columns.iter().map(|c| (name_key(&c.name), c)).collect();
    for (planner, landing) in planners.iter().zip(landings.iter_mut()) {
        let (name, source) = (&landing.name, &planner.source.name);
        let skip = (!planner.key).then(|| planner.remedies.skip_column(source));
        let Some(column) = unpaired.remove(&name_key(name)) else {
            let like = unpaired.values().find(|column| column.name.to_lowercase() == name.to_lowercase());
            let hint = like.map(|column| format!(", though it has {}; see --names", column.name)).unwrap_or_default();
            plan.differences.push(format!("it has no column {name}{hint}"));
            plan.remedies.extend(skip);
            continue;
        };
        if let Some(finding) = left_to_server(planner, column) {
            let (name, ty, nullable) = (column.name.clone(), Ok(column.ty.clone()), Some(column.nullable));
            *landing = Landing { name, ty, risk: None, left_to_server: Some(finding), nullable };
            continue;
        }
        let own = &column.ty.name;
        let (difference, way_on) = match (&landing.ty, planner.convert_to(&column.ty)) {
            _ if planner.is_derived() && column.filled == Filled::Always => continue,
            _ if column.filled == Filled::Always => {
                (format!("column {name} is generated, and cannot be written"), skip)
            }
            (_, Err(reason)) => (format!("column {name} is {own}: {reason}"), skip),
            (Err(refusal), _) => (format!("column {name}: {}", refusal.reason), skip),
            (Ok(planned), _) if !dialect.accepts_existing(&column.ty, planned, planner.source_engine) => {
                let cast = planner.remedies.cast(source, own, format!("check the values against {own}"));
                (format!("column {name} is {own}, and the plan has {}", planned.name), Some(cast))
            }
            _ => {
                *landing = Landing {
                    name: column.name.clone(),
                    ty: Ok(column.ty.clone()),
                    risk: None,
                    left_to_server: None,
                    nullable: Some(column.nullable),
                };
                continue;
            }
        };
        plan.differences.push(difference);
        plan.remedies.extend(way_on);
    }
    for column in existing.table.columns.iter().filter(|column| unpaired.contains_key(&name_key(&column.name))) {
        if dialect.replaces_whole() || (!column.nullable && column.filled == Filled::Never) {
            plan.differences.push(format!("its column {} needs a value, and the source has none for it", column.name));
        }
    }
    let key: Vec<&str> =
        planners.iter().zip(landings.iter()).filter(|(p, _)| p.key).map(|(_, l)| l.name.as_str()).collect();
    let is_the_key =
        |unique: &Vec<String>| unique.len() == key.len() && unique.iter().all(|name| key.contains(&name.as_str()));
    if dialect.requires_key() && !key.is_empty() && !existing.unique_keys.iter().any(is_the_key) {
        plan.differences.push(format!("it has no primary key or unique index on ({})", key.join(", ")));
    }
}
