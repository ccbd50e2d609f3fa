//! Which tables and columns a run covers.

use std::collections::{BTreeSet, HashMap};

use wildmatch::WildMatch;

use super::SourcePlan;
use crate::dialect::{self, Engine};
use crate::domain::Domain;
use crate::schema::{ColumnType, Entry, EntryKind, Role, Table, TableName};
use crate::selector::Selector;
use crate::{Error, Result, nearest};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Every table, if empty.
    pub tables: Vec<Selector>,
    pub skip_tables: Vec<Selector>,
    pub skip_columns: Vec<Selector>,
}

impl Selection {
    /// Those of the names that it covers. A selector may match none.
    pub fn among<'a>(&self, names: &[&'a TableName]) -> Vec<&'a TableName> {
        let picked = |selectors: &[Selector]| -> Vec<&TableName> {
            selectors.iter().flat_map(|selector| selector.pick(names.iter().copied(), |name| (*name, None))).collect()
        };
        let (wanted, skipped) = (picked(&self.tables), picked(&self.skip_tables));
        let is_covered =
            |name: &&TableName| (self.tables.is_empty() || wanted.contains(name)) && !skipped.contains(name);
        names.iter().copied().filter(is_covered).collect()
    }

    pub fn pick_tables(&self, entries: &[Entry]) -> Result<Vec<TableName>> {
        let mut picked = BTreeSet::new();
        if self.tables.is_empty() {
            picked.extend(entries.iter().filter(|entry| entry.kind == EntryKind::Table).map(|entry| &entry.name));
        }
        for selector in &self.tables {
            let offered = entries.iter().filter(|entry| entry.kind == EntryKind::Table || selector.names_one_table());
            picked.extend(matching_tables(selector, offered)?);
        }
        for selector in &self.skip_tables {
            let skipped = matching_tables(selector, entries.iter())?;
            let is_partition = |name: &&&TableName| {
                entries.iter().any(|entry| entry.name == ***name && entry.kind == EntryKind::Partition)
            };
            if skipped.iter().filter(|name| picked.remove(**name)).count() == 0
                && let Some(name) = skipped.iter().find(is_partition)
            {
                return Err(Error::usage(format!("{name} is a partition, and its rows come with its parent's"))
                    .with_help("name the partitions to copy with --table, or filter the rows with --query"));
            }
        }
        if picked.is_empty() {
            let why = if self.skip_tables.is_empty() { "the source has no tables" } else { "every table is skipped" };
            return Err(Error::usage(format!("there is nothing to copy: {why}")));
        }
        Ok(picked.into_iter().cloned().collect())
    }
}

pub fn matching_tables<'a>(
    selector: &Selector,
    entries: impl Iterator<Item = &'a Entry> + Clone,
) -> Result<Vec<&'a TableName>> {
    let picked = selector.pick(entries.clone().map(|entry| &entry.name), |name| (*name, None));
    if picked.is_empty() {
        return Err(matches_nothing(selector, "table", entries.map(|entry| entry.name.name.as_str())));
    }
    Ok(picked)
}

fn matches_nothing<'a>(selector: &Selector, what: &str, names: impl Iterator<Item = &'a str>) -> Error {
    let text = selector.to_string();
    let help = match nearest(text.rsplit('.').next().unwrap_or_default(), names) {
        Some(name) => format!("did you mean the {what} `{name}`?"),
        None => format!("check the name, and that this user may read the {what}"),
    };
    Error::usage(format!("`{text}` matches no {what} of the source")).with_help(help)
}

/// The source as the planner sees it.
#[derive(Clone, Debug)]
pub struct SourceTables {
    /// Empty unless a target asks for any of it.
    pub structure: crate::structure::Structure,
    pub engine: Engine,
    pub default_schema: Option<String>,
    /// Everything that it offers, selected or not, so that a table's target name does not depend on the selection.
    pub entries: Vec<Entry>,
    /// The selected tables as the catalog has them.
    pub described: Vec<Table>,
    /// The same, without the skipped columns.
    pub tables: Vec<Table>,
}

impl SourceTables {
    pub fn new(
        engine: Engine,
        default_schema: Option<String>,
        entries: Vec<Entry>,
        described: Vec<Table>,
        selection: &Selection,
    ) -> Result<Self> {
        let mut source =
            Self { structure: Default::default(), engine, default_schema, entries, described, tables: Vec::new() };
        let mut tables = source.described.clone();
        for selector in &selection.skip_columns {
            for (table, name) in source.matching_columns(selector)? {
                let table = &mut tables[table];
                let holds = |key: &String| {
                    key == name
                        || table
                            .columns
                            .iter()
                            .any(|it| it.name == *key && it.traits.role == Role::Attribute(name.to_owned()))
                };
                if table.key.iter().any(holds) {
                    return Err(Error::usage(format!("{}.{name} is in the key, so it cannot be left out", table.name))
                        .with_help("leave the table out, or cast the column"));
                }
                let is_part = |role: &Role| matches!(role, Role::Attribute(object) if object == name);
                table.columns.retain(|column| column.name != name && !is_part(&column.traits.role));
                if table.columns.iter().all(|column| matches!(column.traits.role, Role::Object | Role::ColumnSet)) {
                    return Err(Error::usage(format!("every column of {} is skipped", table.name))
                        .with_help("leave the table out with --skip-table"));
                }
            }
        }
        source.tables = tables;
        Ok(source)
    }

    /// Each as a table's index and a column's name. A selector for a table outside this run picks none.
    pub fn matching_columns(&self, selector: &Selector) -> Result<Vec<(usize, &str)>> {
        let offered = matching_tables(&selector.without_column(), self.entries.iter())?;
        let offered: BTreeSet<&TableName> = offered.into_iter().collect();
        let tables = self.described.iter().enumerate().filter(|(_, table)| offered.contains(&table.name));
        let columns =
            tables.flat_map(|(index, table)| table.columns.iter().map(move |column| (index, column.name.as_str())));
        let picked = selector.pick(columns.clone(), |(table, column)| (&self.described[*table].name, Some(*column)));
        if picked.is_empty() && columns.clone().next().is_some() {
            return Err(matches_nothing(selector, "column", columns.map(|(_, name)| name)));
        }
        Ok(picked)
    }

    /// The columns whose source type is `pattern`. A bare name that no column has exactly stands for every size of it.
    pub(super) fn columns_of_type(&self, pattern: &str) -> Result<Vec<(usize, &str)>> {
        let dialect = dialect::widest(self.engine);
        let parsed = dialect.parse_type(pattern).ok().filter(|_| !self.engine.is_text_file());
        let columns = || {
            self.described.iter().enumerate().flat_map(|(index, table)| table.columns.iter().map(move |c| (index, c)))
        };
        let search = |picks: &dyn Fn(&ColumnType) -> bool| -> Vec<(usize, &str)> {
            let mut by_name = HashMap::new();
            let picked =
                columns().filter(|(_, column)| *by_name.entry(&column.ty.name).or_insert_with(|| picks(&column.ty)));
            picked.map(|(index, column)| (index, column.name.as_str())).collect()
        };
        let squeeze = |name: &str| name.to_lowercase().split_whitespace().collect::<String>();
        let without_size = |name: &str| match (name.split_once('('), name.rsplit_once(')')) {
            (Some((before, _)), Some((_, after))) => squeeze(&format!("{before}{after}")),
            _ => squeeze(name),
        };
        // Oracle's `NUMBER(*,0)` is a type, and no glob.
        let glob = WildMatch::new(&squeeze(pattern));
        let mut picked = match parsed.as_ref().map(|ty| dialect.canonical(ty)) {
            Some(canonical) => search(&|ty| dialect.canonical(ty) == canonical),
            None => search(&|ty| glob.matches(&squeeze(&ty.name))),
        };
        // Where a bare name only stands for a default size, the user means every size.
        if !pattern.contains('(') && (picked.is_empty() || dialect.has_default_sizes()) {
            let bare = parsed.as_ref().map(|ty| without_size(&ty.name));
            picked = search(&|ty| glob.matches(&without_size(&ty.name)) || bare == Some(without_size(&ty.name)));
        }
        // SQLite takes any word for a type, so there a slip shows only by matching nothing.
        if picked.is_empty() && parsed.is_none_or(|ty| ty.domain == Domain::Dynamic(None)) {
            let hint = nearest(pattern, columns().map(|(_, column)| column.ty.name.as_str()));
            return Err(Error::usage(format!("`{pattern}` is not the type of any selected column")).with_help(
                hint.map_or("spell it as the plan does".to_owned(), |name| format!("did you mean `{name}`?")),
            ));
        }
        Ok(picked)
    }

    pub fn report(&self, endpoint: String, consistency: String, selection: &Selection) -> SourcePlan {
        let views = self.entries.iter().filter(|entry| entry.kind == EntryKind::View && selection.tables.is_empty());
        SourcePlan {
            engine: self.engine,
            endpoint,
            consistency,
            notes: Vec::new(),
            refusals: Vec::new(),
            views_left_out: views.map(|view| view.name.clone()).collect(),
        }
    }
}
