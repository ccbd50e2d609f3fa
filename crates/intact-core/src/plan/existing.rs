//! Comparing a table that the target has with what the copy needs.

use std::collections::HashMap;

use super::column::ColumnPlanner;
use super::landing::Landing;
use super::{Alteration, Choices, Fidelity, Finding, Identity, IfExists, Remedy, TablePlan, remedy};
use crate::dialect::{Dialect, NameKind};
use crate::domain::Domain;
use crate::drift::Drift;
use crate::schema::{Column, ColumnType, Existing, Filled, Generator};

/// What the plan says of a column that the server fills itself. One that the user aims at by name is a difference.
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
    planner.dialect.fills_columns().then(|| Finding::new(code, fidelity, reason, Vec::from_iter(keep)))
}

/// One table that the target has, being paired with the copy's columns.
pub(super) struct Comparison<'a> {
    pub dialect: &'a dyn Dialect,
    pub choices: &'a Choices,
    pub existing: &'a Existing,
    pub plan: &'a mut TablePlan,
    pub alterations: Vec<Alteration>,
}

impl Comparison<'_> {
    fn drifts(&self) -> bool {
        self.choices.drift != Drift::Stop
    }

    /// `is_drift` says that `--drift` would settle it.
    fn differs(&mut self, difference: String, way_on: Option<Remedy>, is_drift: bool) {
        self.plan.differences.push(difference);
        self.plan.remedies.extend(way_on);
        let widen = remedy::widen();
        if is_drift && self.plan.remedies.iter().all(|remedy| remedy.flag != widen.flag) {
            self.plan.remedies.push(widen);
        }
    }

    /// Pairs the columns by name, lands each on the existing one, and notes what differs or must be altered.
    pub fn run(mut self, planners: &[ColumnPlanner<'_>], landings: &mut [Landing]) -> Vec<Alteration> {
        let (existing, dialect) = (self.existing, self.dialect);
        let name_key = |name: &str| dialect.name_key(name, NameKind::Column);
        let mut unpaired: HashMap<String, &Column> =
            existing.table.columns.iter().map(|c| (name_key(&c.name), c)).collect();
        for (planner, landing) in planners.iter().zip(landings.iter_mut()) {
            let name = &landing.name;
            let paired = unpaired.get(&name_key(name)).copied();
            // Data Factory tells names apart by their case, whatever the engine does.
            if let Some(column) =
                paired.filter(|column| planner.source.traits.declared.is_none() || column.name == *name)
            {
                unpaired.remove(&name_key(name));
                self.land(planner, landing, column);
                continue;
            }
            let like = unpaired.values().find(|column| column.name.to_lowercase() == name.to_lowercase());
            match (&landing.ty, like) {
                (Ok(ty), None) if self.drifts() && !planner.key => {
                    self.alterations.push(Alteration {
                        name: name.clone(),
                        from: None,
                        to: ty.clone(),
                        allows_null: false,
                        nullable: true,
                    });
                    landing.nullable = Some(true);
                }
                _ => {
                    let hint =
                        like.map(|column| format!(", though it has {}; see --names", column.name)).unwrap_or_default();
                    let skip = (!planner.key).then(|| planner.remedies.skip_column(&planner.source.name));
                    self.differs(format!("it has no column {name}{hint}"), skip, like.is_none() && !planner.key);
                }
            }
        }
        for column in existing.table.columns.iter().filter(|column| unpaired.contains_key(&name_key(&column.name))) {
            self.leave(column);
        }
        let key: Vec<&str> =
            planners.iter().zip(landings.iter()).filter(|(p, _)| p.key).map(|(_, l)| l.name.as_str()).collect();
        let is_the_key =
            |unique: &Vec<String>| unique.len() == key.len() && unique.iter().all(|name| key.contains(&name.as_str()));
        let is_loaded = planners.iter().all(|planner| planner.run.purpose == super::Purpose::Loading);
        let needs_key = is_loaded && dialect.requires_key() || self.choices.if_exists == IfExists::Upsert;
        if needs_key && !key.is_empty() && !existing.unique_keys.iter().any(is_the_key) {
            self.differs(format!("it has no primary key or unique index on ({})", key.join(", ")), None, false);
        }
        if dialect.rebuild().is_some() {
            self.check_what_is_fixed(&key);
        }
        self.alterations
    }

    /// For a table that can only be added to.
    fn check_what_is_fixed(&mut self, key: &[&str]) {
        let Existing { table, has_rows, .. } = self.existing;
        let retyped = self.alterations.extract_if(.., |alteration| alteration.retypes());
        let mut differences =
            Vec::from_iter(retyped.map(|own| format!("column {} cannot become {}", own.name, own.to.name)));
        if table.key.len() != key.len() || table.key.iter().any(|name| !key.contains(&name.as_str())) {
            differences.push(format!("its key is ({}), and cannot become ({})", table.key.join(", "), key.join(", ")));
        }
        let is_emptied = *has_rows && self.choices.if_exists == IfExists::Replace;
        differences.extend(is_emptied.then(|| "it must be loaded anew, and cannot be emptied".to_owned()));
        self.plan.differences.append(&mut differences);
    }

    /// A column for which the source has nothing.
    fn leave(&mut self, column: &Column) {
        let needs_value = !column.nullable && column.filled == Filled::Never;
        if self.drifts() && !self.existing.table.key.contains(&column.name) {
            let (name, ty) = (column.name.clone(), column.ty.clone());
            self.alterations.extend(needs_value.then(|| Alteration {
                name,
                from: Some(ty.clone()),
                to: ty,
                allows_null: true,
                nullable: true,
            }));
        } else if needs_value || self.dialect.replaces_whole() {
            let is_drift = !self.existing.table.key.contains(&column.name);
            self.differs(
                format!("its column {} needs a value, and the source has none for it", column.name),
                None,
                is_drift,
            );
        }
    }

    fn land(&mut self, planner: &ColumnPlanner<'_>, landing: &mut Landing, column: &Column) {
        let (name, own) = (landing.name.clone(), &column.ty.name);
        let skip = (!planner.key).then(|| planner.remedies.skip_column(&planner.source.name));
        let lands = |ty: ColumnType, nullable| Landing {
            nullable: Some(nullable),
            ..Landing::new(column.name.clone(), Ok(ty))
        };
        if let Some(finding) = left_to_server(planner, column) {
            *landing = Landing { left_to_server: Some(finding), ..lands(column.ty.clone(), column.nullable) };
            return;
        }
        let planned = match &landing.ty {
            _ if planner.is_derived() && column.filled == Filled::Always => return,
            _ if column.filled == Filled::Always => {
                return self.differs(format!("column {name} is generated, and cannot be written"), skip, false);
            }
            Err(refusal) => return self.differs(format!("column {name}: {}", refusal.reason), skip, false),
            // A text file's column takes any value.
            Ok(_) if self.dialect.engine().is_text_file() => return,
            Ok(planned) => planned,
        };
        if self.drifts() {
            let is_key = planner.key || self.existing.unique_keys.iter().flatten().any(|key| *key == column.name);
            let allows_null = planner.source.nullable
                && !column.nullable
                && !planner.key
                && !self.existing.table.key.contains(&column.name);
            let (to, nullable) = (
                planner.drifted(&column.ty, planned, is_key).unwrap_or_else(|| column.ty.clone()),
                column.nullable || allows_null,
            );
            let alteration = Alteration {
                name: column.name.clone(),
                from: Some(column.ty.clone()),
                to: to.clone(),
                allows_null,
                nullable,
            };
            // Old keys and new ones could be spelled otherwise, or rounded together.
            let is_padded = |domain: &Domain| matches!(domain, Domain::Text(text) if text.padded);
            let is_plain =
                |domain: &Domain| matches!(domain.claimed(), Domain::Text(_) | Domain::Int(_) | Domain::Uuid);
            if is_key
                && alteration.retypes()
                && (alteration.may_round()
                    || !self.dialect.can_index(&to)
                    || is_plain(&to.domain) && !is_plain(&column.ty.domain)
                    || is_padded(&column.ty.domain) && !is_padded(&to.domain))
            {
                return self.differs(
                    format!("column {name} is {own} and in a key, and cannot become {}", to.name),
                    None,
                    false,
                );
            }
            *landing = Landing { is_drifted: true, old_rows_checked: alteration.may_round(), ..lands(to, nullable) };
            self.alterations.extend((alteration.retypes() || allows_null).then_some(alteration));
        } else if let Err(reason) = planner.convert_to(&column.ty) {
            self.differs(format!("column {name} is {own}: {reason}"), skip, self.dialect.rebuild().is_none());
        } else if !planner.takes_as_it_is(&column.ty, planned) {
            let cast = planner.remedies.cast(&planner.source.name, own, format!("check the values against {own}"));
            self.differs(
                format!("column {name} is {own}, and the plan has {}", planned.name),
                Some(cast),
                self.dialect.rebuild().is_none(),
            );
        } else {
            *landing = lands(column.ty.clone(), column.nullable);
        }
    }
}
