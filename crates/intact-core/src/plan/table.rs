//! One target's tables: new ones fitted to its limits, and existing ones compared with what the copy needs.

use std::collections::HashMap;

use wildmatch::WildMatch;

use super::column::{ColumnChoices, ColumnPlanner, Landing};
use super::names::{self, Wish};
use super::remedy::{self, Remedies};
use super::{
    Choices, Fidelity, Finding, IfExists, Load, Mode, Planned, SourceTables, TablePlan, TableState, TargetPlan,
};
use crate::dialect::{Candidate, Dialect, NameKind};
use crate::schema::{Column, Existing, Filled, Table, TableName};
use crate::{Error, Result, nearest};

/// Plans one target, in two steps so that the caller can look up the tables by their names in between.
pub struct TargetPlanner<'a> {
    source: &'a SourceTables,
    dialect: &'a dyn Dialect,
    choices: &'a Choices,
    several_targets: bool,
    names: Vec<TableName>,
    /// By table index and column name.
    columns: HashMap<(usize, &'a str), ColumnChoices>,
    refusals: HashMap<usize, Finding>,
}

impl<'a> TargetPlanner<'a> {
    pub fn new(
        source: &'a SourceTables,
        dialect: &'a dyn Dialect,
        default_schema: Option<&str>,
        choices: &'a Choices,
        several_targets: bool,
    ) -> Result<Self> {
        if let Some(schema) = choices.schema.as_ref().filter(|schema| !dialect.accepts_name(schema, NameKind::Schema)) {
            return Err(Error::usage(format!("`{schema}` cannot be the name of a schema on {}", dialect.engine())));
        }
        let names = names::table_names(source, dialect, default_schema, choices)?;
        let mut columns: HashMap<_, ColumnChoices> = HashMap::new();
        let parse = |ty: &str| {
            dialect.parse_type(ty).map_err(|error| match several_targets {
                true => {
                    error.with_help("a cast applies to every target; in a pipeline file each target can have its own")
                }
                false => error,
            })
        };
        for (from, to) in &choices.cast_types {
            let ty = parse(to)?;
            for column in columns_of_type(source, from)? {
                columns.entry(column).or_default().cast = Some(ty.clone());
            }
        }
        for (selector, to) in &choices.casts {
            let ty = parse(to)?;
            for column in source.matching_columns(selector)? {
                columns.entry(column).or_default().cast = Some(ty.clone());
            }
        }
        for (selector, rule) in &choices.accepts {
            for column in source.matching_columns(selector)? {
                columns.entry(column).or_default().accepts.push(*rule);
            }
        }
        for (selector, name) in &choices.column_names {
            for column in source.matching_columns(selector)? {
                columns.entry(column).or_default().name = Some(name.clone());
            }
        }
        Ok(Self { source, dialect, choices, several_targets, names, columns, refusals: HashMap::new() })
    }

    /// The target name of each source table.
    pub fn names(&self) -> &[TableName] {
        &self.names
    }

    /// Refuses a table whose target is a table that the run also reads, or writes under another target.
    pub fn refuse_overlap(&mut self, table: usize, reason: &str) {
        let remedies = vec![
            remedy::by_hand("choose another target, or another schema or name in it"),
            self.remedies(table).skip_table(),
        ];
        self.refusals.insert(table, Finding::new("same-table", Fidelity::Refused, reason, remedies));
    }

    /// Adds the target to the plan. `existing` has an item for each name, and is `None` without a server.
    pub fn finish(
        mut self,
        endpoint: String,
        existing: Option<&[Option<Existing>]>,
        planned: &mut Planned,
    ) -> Result<()> {
        let (mut tables, mut loads) = (Vec::new(), Vec::new());
        for index in 0..self.names.len() {
            let (mut table, load) = self.table(index, existing.and_then(|tables| tables.get(index)?.as_ref()))?;
            if existing.is_none() {
                table.state = TableState::Unknown;
            }
            if let Some(refusal) = self.refusals.remove(&index) {
                table.findings.push(refusal);
                table.occupied = false;
            }
            tables.push(table);
            loads.push(load);
        }
        planned.plan.targets.push(TargetPlan {
            engine: self.dialect.engine(),
            endpoint,
            strict: self.choices.strict,
            tables,
        });
        planned.loads.push(loads);
        Ok(())
    }

    fn remedies(&self, index: usize) -> Remedies {
        let name = &self.source.tables[index].name;
        // The schema is spelled out wherever another could have a table of the same name.
        let several_schemas =
            self.source.entries.first().map(|e| &e.name.schema) != self.source.entries.last().map(|e| &e.name.schema);
        Remedies::new(name.schema.as_deref().filter(|_| several_schemas), &name.name, self.several_targets)
    }

    fn table(&self, index: usize, existing: Option<&Existing>) -> Result<(TablePlan, Load)> {
        let source = &self.source.tables[index];
        let (remedies, no_choices) = (self.remedies(index), ColumnChoices::default());
        let planners: Vec<ColumnPlanner<'_>> = (source.columns.iter())
            .map(|column| ColumnPlanner {
                dialect: self.dialect,
                choices: self.choices,
                own: self.columns.get(&(index, column.name.as_str())).unwrap_or(&no_choices),
                remedies: &remedies,
                source_engine: self.source.engine,
                source: column,
                key: source.key.contains(&column.name),
            })
            .collect();
        let mut plan = TablePlan {
            source: source.name.clone(),
            target: self.names[index].clone(),
            state: if existing.is_some() { TableState::Matches } else { TableState::Missing },
            occupied: existing.is_some_and(|table| table.has_rows) && self.choices.if_exists == IfExists::Stop,
            differences: existing.and_then(|table| table.obstacle.clone()).into_iter().collect(),
            remedies: Vec::new(),
            findings: Vec::new(),
            columns: Vec::new(),
        };
        let notes = source.notes.iter().chain(existing.iter().flat_map(|existing| &existing.table.notes));
        plan.findings.extend(notes.map(|note| Finding::new("note", Fidelity::Exact, note, Vec::new())));

        if plan.target.name != self.choices.names.apply(&source.name.name) {
            let reason = format!("it is named `{}` in the target", plan.target.name);
            plan.findings.push(Finding::new("renamed", Fidelity::Exact, reason, Vec::new()));
        }

        let mut landings = self.new_columns(&planners)?;
        let fit = self.fit(&planners, &mut landings);
        let mode = match (existing, self.choices.if_exists) {
            (None, _) => Mode::Create,
            (_, IfExists::Stop) => Mode::Fill,
            (_, IfExists::Append) => Mode::Append,
            (_, IfExists::Replace) => Mode::Replace,
        };
        match existing
            .filter(|table| table.obstacle.is_none() && !(mode == Mode::Replace && self.dialect.replaces_whole()))
        {
            Some(existing) => self.compare(existing, &planners, &mut landings, &mut plan),
            None => {
                let refusal = |reason| {
                    let remedies = vec![remedy::by_hand("leave columns out, or cast them"), remedies.skip_table()];
                    Finding::new("table-limit", Fidelity::Refused, reason, remedies)
                };
                plan.findings.extend(fit.err().map(refusal));
            }
        }
        if !plan.differences.is_empty() {
            plan.state = TableState::Differs;
            plan.remedies.extend([remedy::by_hand("change the table to match, or drop it"), remedies.skip_table()]);
        } else if plan.occupied {
            plan.remedies.push(remedy::if_exists("replace", "swap the old rows for the new"));
            plan.remedies.push(remedy::if_exists("append", "add the new rows to the old"));
        }

        let mut load = Load { name: plan.target.clone(), mode, columns: Vec::new(), key: key_positions(source) };
        for (planner, landing) in planners.iter().zip(landings) {
            let (column, load_column) = planner.judge(landing);
            plan.columns.push(column);
            load.columns.extend(load_column);
        }
        Ok((plan, load))
    }

    fn new_columns(&self, planners: &[ColumnPlanner<'_>]) -> Result<Vec<Landing>> {
        let wish = |planner: &ColumnPlanner<'_>| Wish {
            original: planner.source.name.clone(),
            wanted: planner.own.name.clone().unwrap_or_else(|| self.choices.names.apply(&planner.source.name)),
            explicit: planner.own.name.is_some(),
        };
        let names = names::distinct(self.dialect, NameKind::Column, &planners.iter().map(wish).collect::<Vec<_>>())?;
        Ok(planners
            .iter()
            .zip(names)
            .map(|(planner, name)| Landing { name, ty: planner.choose_type(), nullable: None })
            .collect())
    }

    fn fit(&self, planners: &[ColumnPlanner<'_>], landings: &mut [Landing]) -> Result<(), String> {
        let candidates = planners.iter().zip(landings).filter_map(|(planner, landing)| {
            Some(Candidate { ty: landing.ty.as_mut().ok()?, key: planner.key, fixed: planner.own.cast.is_some() })
        });
        self.dialect.fit_table(&mut candidates.collect::<Vec<_>>())
    }

    /// Pairs the columns by name, lands each on the existing one, and notes what differs.
    fn compare(
        &self,
        existing: &Existing,
        planners: &[ColumnPlanner<'_>],
        landings: &mut [Landing],
        plan: &mut TablePlan,
    ) {
        let name_key = |name: &str| self.dialect.name_key(name, NameKind::Column);
        let mut unpaired: HashMap<String, &Column> =
            existing.table.columns.iter().map(|c| (name_key(&c.name), c)).collect();
        for (planner, landing) in planners.iter().zip(landings.iter_mut()) {
            let (name, source) = (&landing.name, &planner.source.name);
            let skip = (!planner.key).then(|| planner.remedies.skip_column(source));
            let Some(column) = unpaired.remove(&name_key(name)) else {
                let like = unpaired.values().find(|column| column.name.to_lowercase() == name.to_lowercase());
                let hint =
                    like.map(|column| format!(", though it has {}; see --names", column.name)).unwrap_or_default();
                plan.differences.push(format!("it has no column {name}{hint}"));
                plan.remedies.extend(skip);
                continue;
            };
            let own = &column.ty.name;
            let (difference, way_on) = match (&landing.ty, planner.convert_to(&column.ty)) {
                _ if column.filled == Filled::Always => {
                    (format!("column {name} is generated, and cannot be written"), skip)
                }
                (_, Err(reason)) => (format!("column {name} is {own}: {reason}"), skip),
                (Err(reason), _) => (format!("column {name}: {reason}"), skip),
                (Ok(planned), _) if !self.dialect.accepts_existing(&column.ty, planned) => {
                    let cast = planner.remedies.cast(source, own, format!("check the values against {own}"));
                    (format!("column {name} is {own}, and the plan has {}", planned.name), Some(cast))
                }
                _ => {
                    *landing = Landing {
                        name: column.name.clone(),
                        ty: Ok(column.ty.clone()),
                        nullable: Some(column.nullable),
                    };
                    continue;
                }
            };
            plan.differences.push(difference);
            plan.remedies.extend(way_on);
        }
        for column in existing.table.columns.iter().filter(|column| unpaired.contains_key(&name_key(&column.name))) {
            if self.dialect.replaces_whole() || (!column.nullable && column.filled == Filled::Never) {
                plan.differences
                    .push(format!("its column {} needs a value, and the source has none for it", column.name));
            }
        }
        let key: Vec<&str> =
            planners.iter().zip(landings.iter()).filter(|(p, _)| p.key).map(|(_, l)| l.name.as_str()).collect();
        let is_the_key =
            |unique: &Vec<String>| unique.len() == key.len() && unique.iter().all(|name| key.contains(&name.as_str()));
        if self.dialect.requires_key() && !key.is_empty() && !existing.unique_keys.iter().any(is_the_key) {
            plan.differences.push(format!("it has no primary key or unique index on ({})", key.join(", ")));
        }
    }
}

fn key_positions(table: &Table) -> Vec<usize> {
    table.key.iter().filter_map(|name| table.columns.iter().position(|column| column.name == *name)).collect()
}

/// The columns whose source type is `pattern`. A bare name that no column has exactly stands for every size of it.
fn columns_of_type<'a>(source: &'a SourceTables, pattern: &str) -> Result<Vec<(usize, &'a str)>> {
    let squeeze = |name: &str| name.to_lowercase().split_whitespace().collect::<String>();
    let parsed =
        crate::dialect::offline(&source.engine.to_string()).and_then(|dialect| dialect.ok()?.parse_type(pattern).ok());

    let spellings = [Some(pattern), parsed.as_ref().map(|ty| ty.name.as_str())];
    let columns =
        || source.described.iter().enumerate().flat_map(|(index, table)| table.columns.iter().map(move |c| (index, c)));
    let search = |spell: &dyn Fn(&str) -> String| -> Vec<(usize, &'a str)> {
        let patterns: Vec<WildMatch> =
            spellings.iter().flatten().map(|spelling| WildMatch::new(&spell(spelling))).collect();
        let picked =
            columns().filter(|(_, column)| patterns.iter().any(|pattern| pattern.matches(&spell(&column.ty.name))));
        picked.map(|(index, column)| (index, column.name.as_str())).collect()
    };
    let without_size = |name: &str| match (name.split_once('('), name.rsplit_once(')')) {
        (Some((before, _)), Some((_, after))) => squeeze(&format!("{before}{after}")),
        _ => squeeze(name),
    };
    let any_size = || if pattern.contains('(') { Vec::new() } else { search(&without_size) };
    let picked = Some(search(&squeeze)).filter(|exact| !exact.is_empty()).unwrap_or_else(any_size);
    // SQLite takes any word for a type, so there a slip shows only by matching nothing.
    let known = parsed.is_some_and(|ty| ty.domain != crate::domain::Domain::Dynamic(None));
    if picked.is_empty() && !known {
        let hint = nearest(pattern, columns().map(|(_, column)| column.ty.name.as_str()));
        return Err(Error::usage(format!("`{pattern}` is not the type of any selected column"))
            .with_help(hint.map_or("spell it as the plan does".to_owned(), |name| format!("did you mean `{name}`?"))));
    }
    Ok(picked)
}
