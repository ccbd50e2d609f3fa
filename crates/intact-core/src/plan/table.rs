//! One target's tables: which columns each has, and their types fitted to the target's limits.

use std::collections::HashMap;

use super::column::ColumnPlanner;
use super::column_choices::ColumnChoices;
use super::existing::Comparison;
use super::generator::Surroundings;
use super::landing::Landing;
use super::names::{self, Wish};
use super::remedy::{self, Remedies};
use super::route::Route;
use super::{
    Alteration, Choices, Derived, Fidelity, Finding, IfExists, Load, Mode, Planned, Purpose, Run, SourceTables,
    TablePlan, TableState, TargetPlan, ddl, refusal,
};
use crate::dialect::{Candidate, Dialect, NameKind};
use crate::schema::{Column, ColumnType, Existing, Filled, Generator, Piece, Role, Table, TableName, Written};
use crate::{Error, Result};

/// Plans one target, in two steps so that the caller can look up the tables by their names in between.
pub struct TargetPlanner<'a> {
    pub(super) source: &'a SourceTables,
    pub(super) dialect: &'a dyn Dialect,
    pub(super) choices: &'a Choices,
    run: &'a Run,
    route: Route,
    plain: [ColumnType; 2],
    names: Vec<TableName>,
    /// The target name of each of the source's sequences.
    sequences: HashMap<TableName, TableName>,
    /// By table index and column name.
    columns: HashMap<(usize, &'a str), ColumnChoices>,
    /// What the caller has found out about single tables.
    found: HashMap<usize, Finding>,
}

/// The table without what only a load would mind.
fn as_readable(existing: &Existing) -> Existing {
    let mut readable = Existing { obstacle: None, ..existing.clone() };
    readable.table.notes.clear();
    readable.table.columns.iter_mut().for_each(|column| (column.nullable, column.filled) = (true, Filled::ByDefault));
    readable
}

/// A JSON file without records has no columns, and is taken to have those of the table that it goes to.
fn without_records(source: &Table, existing: &Existing) -> Option<Table> {
    let column = |own: &Column| {
        let mut column = Column::new(&own.name, ColumnType::new("text", Written::any_text()), false);
        column.traits.written = Some(Box::default());
        column
    };
    let columns = || existing.table.columns.iter().filter(|own| own.filled != Filled::Always).map(column).collect();
    source.columns.is_empty().then(|| Table { columns: columns(), ..source.clone() })
}

impl<'a> TargetPlanner<'a> {
    pub fn new(
        source: &'a SourceTables,
        dialect: &'a dyn Dialect,
        default_schema: Option<&str>,
        choices: &'a Choices,
        run: &'a Run,
    ) -> Result<Self> {
        if let Some(schema) = choices.schema.as_ref().filter(|schema| !dialect.accepts_name(schema, NameKind::Schema)) {
            return Err(Error::usage(format!("`{schema}` cannot be the name of a schema on {}", dialect.engine())));
        }
        if choices.if_exists == IfExists::Upsert && dialect.sql().is_none() {
            return Err(Error::usage(format!("{} has no rows to update, so it takes no upsert", dialect.engine()))
                .with_help("choose --if-exists append or --if-exists replace"));
        }
        if !choices.with.is_empty() && dialect.additions().is_none() {
            return Err(Error::usage(format!(
                "--with is for PostgreSQL, MySQL, SQL Server and SQLite, and the target is {}",
                dialect.engine()
            )));
        }
        let names = names::table_names(source, dialect, default_schema, choices)?;
        let columns = ColumnChoices::gather(source, dialect, choices, run)?;
        let route = Route::of(source.engine, dialect, choices.mapping);
        let sequences = names::sequence_names(source, dialect, default_schema, choices)?;
        Ok(Self {
            source,
            dialect,
            choices,
            run,
            route,
            plain: refusal::plain_types(dialect),
            names,
            sequences,
            columns,
            found: HashMap::new(),
        })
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
        self.found.insert(table, Finding::new("same-table", Fidelity::Refused, reason, remedies));
    }

    /// Notes that a run which did not end has put the table in place.
    pub fn note_resumed(&mut self, table: usize, reason: String) {
        self.found.entry(table).or_insert(Finding::new("resumed", Fidelity::Exact, reason, Vec::new()));
    }

    /// Refuses a table that such a run has put in place, where this run cannot take it for its own.
    pub fn refuse_resuming(&mut self, table: usize, reason: String) {
        let remedies = vec![
            remedy::for_run("if-exists", "replace", "copy it anew"),
            remedy::by_hand("forget that run with `intact clean`, which leaves the table as it is"),
            self.remedies(table).skip_table(),
        ];
        self.found.entry(table).or_insert(Finding::new("not-resumable", Fidelity::Refused, reason, remedies));
    }

    /// Adds the target to the plan. `existing` has an item for each name, and is `None` without a server.
    pub fn finish(
        mut self,
        endpoint: String,
        existing: Option<&[Option<Existing>]>,
        planned: &mut Planned,
    ) -> Result<()> {
        let (mut tables, mut loads, mut ddl) = (Vec::new(), Vec::new(), ddl::Script::new(self.dialect));
        for index in 0..self.names.len() {
            let (mut table, load) = self.table(index, existing.and_then(|tables| tables.get(index)?.as_ref()))?;
            // A source's files can disagree among themselves, whatever the target has.
            if existing.is_none() && table.state != TableState::Differs {
                table.state = TableState::Unknown;
            }
            if let Some(finding) = self.found.remove(&index) {
                table.findings.push(finding);
                table.occupied = false;
            }
            tables.push(table);
            loads.push(load);
        }
        if let Some(sql) = self.dialect.additions().filter(|_| !self.choices.with.is_empty()) {
            let builder = super::structure::Builder { source: self.source, sql, choices: self.choices, loads: &loads };
            for (table, name, clause) in builder.add_to(&mut tables)? {
                let named = loads[table].columns.iter_mut().filter(|column| column.name == name);
                named.for_each(|column| column.clause = Some(clause.clone()));
            }
        }
        ddl.iter_mut().for_each(|ddl| tables.iter().zip(&loads).for_each(|(table, load)| ddl.add(table, load)));
        planned.plan.targets.push(TargetPlan {
            ddl: ddl.map(ddl::Script::finish),
            message_schemas: loads.iter().map(|load| self.dialect.message_schema(load)).collect(),
            engine: self.dialect.engine(),
            engine_version: self.dialect.version(),
            endpoint,
            strict: self.choices.strict,
            tables,
        });
        planned.loads.push(loads);
        Ok(())
    }

    fn remedies(&self, index: usize) -> Remedies {
        Remedies::of(self.source, index, self.run.targets.len() > 1)
    }

    fn table(&self, index: usize, existing: Option<&Existing>) -> Result<(TablePlan, Load)> {
        let readable = existing.filter(|_| self.run.purpose == Purpose::Verifying).map(as_readable);
        let existing = readable.as_ref().or(existing);
        let stand_in = existing.and_then(|existing| without_records(&self.source.tables[index], existing));
        let source = stand_in.as_ref().unwrap_or(&self.source.tables[index]);
        let (remedies, no_choices) = (self.remedies(index), ColumnChoices::default());
        let key = self.key(index, source, existing);
        let planners: Vec<ColumnPlanner<'_>> = (source.columns.iter().enumerate())
            .filter(|(_, column)| self.takes(column))
            .map(|(position, column)| ColumnPlanner {
                plain: &self.plain,
                run: self.run,
                route: self.route,
                table: source,
                index: position,
                reads_changed_column: self.reads_changed_column(index, column),
                dialect: self.dialect,
                choices: self.choices,
                own: self.columns.get(&(index, column.name.as_str())).unwrap_or(&no_choices),
                remedies: &remedies,
                source_engine: self.source.engine,
                source: column,
                key: key.contains(&column.name),
            })
            .collect();
        let mut plan = TablePlan {
            source: source.name.clone(),
            target: self.names[index].clone(),
            state: if existing.is_some() { TableState::Matches } else { TableState::Missing },
            occupied: existing.is_some_and(|table| table.has_rows) && self.choices.if_exists == IfExists::Stop,
            differences: existing.and_then(|table| table.obstacle.clone()).into_iter().collect(),
            changes: Vec::new(),
            with: Vec::new(),
            remedies: Vec::new(),
            findings: Vec::new(),
            columns: Vec::with_capacity(planners.len()),
        };
        let notes = source.notes.iter().chain(existing.iter().flat_map(|existing| &existing.table.notes));
        plan.findings.extend(notes.map(|note| Finding::new("note", Fidelity::Exact, note, Vec::new())));
        plan.findings.extend(self.left_out(source));
        self.judge_files(source, &planners, existing, &mut plan);
        if self.choices.if_exists == IfExists::Upsert && key.is_empty() {
            let (reason, remedies) =
                ("an upsert needs a key, and it has none", vec![remedies.key(), remedies.skip_table()]);
            plan.findings.push(Finding::new("no-key", Fidelity::Refused, reason, remedies));
        }

        let keyless = self.dialect.without_key(self.run.capture.is_some()).filter(|_| key.is_empty());
        plan.findings.extend(keyless.map(|reason| Finding::new("note", Fidelity::Exact, reason, Vec::new())));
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
            (_, IfExists::Upsert) => Mode::Upsert,
        };
        let mut alterations = Vec::new();
        // Each record of a JSON file has its own members, and an empty CSV file has no columns yet.
        let has_columns = |table: &Existing| {
            !self.dialect.replaces_whole() || (mode != Mode::Replace && !table.table.columns.is_empty())
        };
        match existing.filter(|table| table.obstacle.is_none() && has_columns(table)) {
            Some(existing) => {
                let comparison =
                    Comparison { dialect: self.dialect, choices: self.choices, existing, plan: &mut plan, alterations };
                alterations = comparison.run(&planners, &mut landings);
                plan.changes.extend(alterations.iter().flat_map(Alteration::changes));
            }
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
            plan.remedies.extend(
                existing.map(|_| {
                    remedy::by_hand(self.dialect.rebuild().unwrap_or("change the table to match, or drop it"))
                }),
            );
            plan.remedies.push(remedies.skip_table());
        } else if plan.occupied {
            let replace = || remedy::for_run("if-exists", "replace", "swap the old rows for the new");
            plan.remedies.push(self.dialect.rebuild().map_or_else(replace, remedy::by_hand));
            // A sync that appends meets its own keys in the rows of an earlier copy.
            let can_append = self.run.capture.is_none() || self.dialect.sql().is_none();
            plan.remedies
                .extend(can_append.then(|| remedy::for_run("if-exists", "append", "add the new rows to the old")));
            let can_upsert = !key.is_empty() && self.dialect.sql().is_some();
            plan.remedies.extend(
                can_upsert.then(|| remedy::for_run("if-exists", "upsert", "update the rows whose keys are there")),
            );
        }

        let load = self.judge_columns(&planners, landings, mode, &key, &mut plan);
        Ok((plan, Load { alterations, ..load }))
    }

    /// The source's key. An upsert from a source that has none goes by the target's.
    fn key(&self, index: usize, source: &Table, existing: Option<&Existing>) -> Vec<String> {
        let Some(existing) = existing.filter(|_| {
            source.key.is_empty()
                && (self.choices.if_exists == IfExists::Upsert || self.run.purpose == Purpose::Verifying)
        }) else {
            return source.key.clone();
        };
        let name_key = |name: &str| self.dialect.name_key(name, NameKind::Column);
        let in_target = |column: &Column| {
            let own = self.columns.get(&(index, column.name.as_str())).and_then(|own| own.name.clone());
            name_key(&own.unwrap_or_else(|| self.choices.names.apply(&column.name)))
        };
        let in_source = |name: &String| {
            Some(source.columns.iter().find(|column| in_target(column) == name_key(name))?.name.clone())
        };
        existing.table.key.iter().map(in_source).collect::<Option<_>>().unwrap_or_default()
    }

    fn reads_changed_column(&self, table: usize, column: &Column) -> bool {
        let Some(Generator::Computed { expression, .. }) = &column.traits.generator else { return false };
        let is_kept = |name: &str| {
            self.source.tables[table].columns.iter().any(|column| column.name == name)
                && self.columns.get(&(table, name)).is_none_or(|own| own.cast.is_none())
        };
        expression.iter().any(|piece| matches!(piece, Piece::Column(name) if !is_kept(name)))
    }

    /// A target takes either an object or its attributes. Only T-SQL has column sets.
    fn takes(&self, column: &Column) -> bool {
        match column.traits.role {
            Role::Plain | Role::Path => true,
            Role::Object => self.dialect.has_objects(),
            Role::Attribute(_) => !self.dialect.has_objects(),
            Role::ColumnSet => self.route == Route::SqlServerToTSql,
        }
    }

    /// A finding for each column whose values arrive in other columns.
    fn left_out(&self, table: &Table) -> Vec<Finding> {
        let finding = |column: &Column| {
            let (code, reason) = match column.traits.role {
                Role::Object => (
                    "flattened",
                    "becomes a column for each attribute, where a NULL object and one with only NULL attributes look alike",
                ),
                Role::ColumnSet => {
                    ("column-set", "is a column set, whose values arrive in the sparse columns themselves")
                }
                _ => return None,
            };
            Some(Finding::new(code, Fidelity::Exact, format!("{} {reason}", column.name), Vec::new()))
        };
        table.columns.iter().filter(|column| !self.takes(column)).filter_map(finding).collect()
    }

    fn judge_columns(
        &self,
        planners: &[ColumnPlanner<'_>],
        landings: Vec<Landing>,
        mode: Mode,
        key: &[String],
        plan: &mut TablePlan,
    ) -> Load {
        let named = planners
            .iter()
            .zip(&landings)
            .map(|(planner, landing)| (planner.source.name.as_str(), landing.name.clone()));
        let columns = if planners.iter().any(ColumnPlanner::is_derived) { named.collect() } else { HashMap::new() };
        let around = Surroundings { columns, sequences: &self.sequences };
        let mut load = Load {
            name: plan.target.clone(),
            mode,
            columns: Vec::new(),
            derived: Vec::new(),
            key: Vec::new(),
            alterations: Vec::new(),
        };
        for (position, (planner, landing)) in planners.iter().zip(landings).enumerate() {
            let (column, written) = planner.judge(landing, &around);
            load.derived.extend(column.derived.clone().map(|sql| Derived {
                position,
                name: column.target.clone(),
                sql,
            }));
            load.columns.extend(written);
            plan.columns.push(column);
        }
        if let Some(table) = planners.first().map(|planner| planner.table) {
            let position =
                |name: &String| load.columns.iter().position(|column| table.columns[column.source].name == *name);
            load.key = key.iter().filter_map(position).collect();
        }
        load
    }

    fn new_columns(&self, planners: &[ColumnPlanner<'_>]) -> Result<Vec<Landing>> {
        let wish = |planner: &ColumnPlanner<'_>| Wish {
            original: planner.source.name.clone(),
            wanted: planner.own.name.clone().unwrap_or_else(|| self.choices.names.apply(&planner.source.name)),
            explicit: planner.own.name.is_some(),
        };
        let names = names::distinct(self.dialect, NameKind::Column, &planners.iter().map(wish).collect::<Vec<_>>())?;
        Ok(planners.iter().zip(names).map(|(planner, name)| Landing::new(name, planner.choose_type())).collect())
    }

    fn fit(&self, planners: &[ColumnPlanner<'_>], landings: &mut [Landing]) -> Result<(), String> {
        let stored = planners.iter().zip(landings).filter(|(planner, _)| !planner.is_derived());
        let candidates = stored.filter_map(|(planner, Landing { ty, risk, .. })| {
            let fixed = planner.own.cast.is_some() || (self.route == Route::General && !planner.key);
            Some(Candidate {
                ty: ty.as_mut().ok()?,
                source: &planner.source.ty.domain,
                key: planner.key,
                fixed,
                sparse: planner.is_sparse(),
                risk,
            })
        });
        self.dialect.fit_table(&mut candidates.collect::<Vec<_>>())
    }
}
