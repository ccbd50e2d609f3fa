//! The statements that give new tables their defaults, numbering, indexes and foreign keys.

mod defaults;

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::names::{self, Wish};
use super::{Choices, Clause, Fidelity, Finding, Load, LoadColumn, Mode, SourceTables, TablePlan};
use crate::Result;
use crate::dialect::{Additions, Constraints, Made, NameKind, NameScope};
use crate::domain::Domain;
use crate::schema::TableName;
use crate::structure::{Detail, Item, With};

/// One thing that a new table gets once the rows are in.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Addition {
    /// What it is.
    pub kind: With,
    /// Its name in the target; for a default or an identity, its column's.
    pub name: String,
    /// The statements that make it.
    pub sql: Vec<String>,
}

pub(super) struct Builder<'a> {
    pub source: &'a SourceTables,
    pub sql: &'a dyn Additions,
    pub choices: &'a Choices,
    pub loads: &'a [Load],
}

fn names_of<'a>(columns: &[&'a LoadColumn]) -> impl Iterator<Item = &'a str> {
    columns.iter().map(|column| column.name.as_str())
}

impl Builder<'_> {
    /// Gives what cannot be added afterwards: by a table's index and a column's name, what its definition must have.
    pub fn add_to(&self, plans: &mut [TablePlan]) -> Result<Vec<(usize, String, Clause)>> {
        let mut clauses: Vec<(usize, String, Clause)> = Vec::new();
        let own = self.source.tables.iter().enumerate().filter(|(_, table)| table.query.is_none());
        let places: HashMap<&TableName, usize> = own.map(|(index, table)| (&table.name, index)).collect();
        let is_wanted =
            |item: &&Item| self.choices.with.iter().any(|with| [With::All, item.detail.kind().0].contains(with));
        let wanted = self.source.structure.items.iter().filter(is_wanted);
        let mut items: Vec<(usize, &Item)> =
            wanted.filter_map(|item| Some((*places.get(&item.table)?, item))).collect();
        items.sort_by_key(|(table, item)| (item.detail.kind().0, *table, &item.name));
        // For each table, the columns that a foreign key can refer to.
        let mut unique: Vec<Vec<BTreeSet<&str>>> =
            self.loads.iter().map(|load| vec![load.key_names().collect()]).collect();
        for (&(table, item), name) in items.iter().zip(self.names(&items)?) {
            let (load, (kind, words)) = (&self.loads[table], item.detail.kind());
            if load.mode != Mode::Create {
                continue;
            }
            let columns = item.obstacle.clone().map_or_else(|| self.columns(table, &item.columns), Err);
            let made = columns.and_then(|columns| match &item.detail {
                Detail::Index { unique: is_unique, descending } => {
                    let filter = if *is_unique { self.without_nulls(&columns) } else { String::new() };
                    let sql = self.index(load, &name, &columns, *is_unique, descending)? + &filter;
                    unique[table].extend((*is_unique && filter.is_empty()).then(|| names_of(&columns).collect()));
                    Ok((name, vec![sql]))
                }
                Detail::ForeignKey { parent, parent_columns, rules } => {
                    let constraints = self.sql.constraints()?;
                    let parent = *places.get(parent).ok_or_else(|| format!("{parent} is not copied"))?;
                    let referred = self.columns(parent, parent_columns)?;
                    if !unique[parent].contains(&names_of(&referred).collect()) {
                        return Err(
                            "what it refers to is neither the key nor a unique index that is carried".to_owned()
                        );
                    }
                    self.foreign_key(constraints, &name, [(load, &columns), (&self.loads[parent], &referred)], rules)
                        .map(|sql| (name, sql))
                }
                Detail::Default(default) => {
                    Ok((columns[0].name.clone(), self.default(self.sql.constraints()?, table, columns[0], default)?))
                }
                Detail::Identity { last, step } => {
                    let constraints = self.sql.constraints()?;
                    let sql = constraints.numbering(load, columns[0], &name, *last, *step)?;
                    let is_second = clauses.last().is_some_and(|(numbered, ..)| *numbered == table);
                    let clause = constraints.numbering_clause(*step, is_second)?;
                    clauses.extend(clause.map(|clause| (table, columns[0].name.clone(), clause)));
                    Ok((columns[0].name.clone(), sql))
                }
            });
            match made {
                Ok((name, sql)) => plans[table].with.push(Addition { kind, name, sql }),
                Err(why) => {
                    let reason = format!("{words} {} stays behind: {why}", item.name);
                    plans[table].findings.push(Finding::new("left-behind", Fidelity::Exact, reason, Vec::new()));
                }
            }
        }
        for (plan, _) in plans.iter_mut().zip(self.loads).filter(|(_, load)| load.mode != Mode::Create) {
            plan.findings.push(Finding::new(
                "left-behind",
                Fidelity::Exact,
                "the table exists, so --with adds nothing to it",
                Vec::new(),
            ));
        }
        Ok(clauses)
    }

    /// A name for each item, distinct from all others that the engine keeps in one place with it.
    fn names(&self, items: &[(usize, &Item)]) -> Result<Vec<String>> {
        let scope = |is_key| if is_key { self.sql.foreign_key_names() } else { self.sql.index_names() };
        let mut scopes: HashMap<_, Vec<usize>> = HashMap::new();
        for (at, (table, item)) in items.iter().enumerate() {
            let is_key = item.detail.kind().0 == With::ForeignKeys;
            let by_table = scope(is_key) == NameScope::Table;
            scopes.entry((&self.loads[*table].name.schema, by_table.then_some(table), is_key)).or_default().push(at);
        }
        let mut found = vec![String::new(); items.len()];
        for ((schema, _, is_key), own) in scopes {
            let tables = self.loads.iter().filter(|load| load.name.schema == *schema);
            let tables = (scope(is_key) == NameScope::AmongTables).then_some(tables).into_iter().flatten();
            let taken = tables.flat_map(|load| [load.name.name.clone(), format!("{}_pkey", load.name.name)]);
            let mut wishes: Vec<Wish> =
                taken.map(|name| Wish { original: name.clone(), wanted: name, explicit: false }).collect();
            let first = wishes.len();
            wishes.extend(own.iter().map(|at| {
                let Item { table, name, detail, .. } = items[*at].1;
                let is_named = matches!(detail, Detail::Index { .. } | Detail::ForeignKey { .. });
                let wanted = if is_named { name.clone() } else { format!("{}_{name}_seq", table.name) };
                Wish { original: format!("{table}.{name}"), wanted: self.choices.names.apply(&wanted), explicit: false }
            }));
            let names = names::distinct(self.sql, NameKind::Column, &wishes)?;
            own.into_iter().zip(names.into_iter().skip(first)).for_each(|(at, name)| found[at] = name);
        }
        Ok(found)
    }

    fn columns(&self, table: usize, names: &[String]) -> std::result::Result<Vec<&LoadColumn>, String> {
        let (source, load) = (&self.source.tables[table], &self.loads[table]);
        let column = |name: &String| {
            let found = load
                .columns
                .iter()
                .find(|column| source.columns.get(column.source).is_some_and(|own| own.name == *name));
            found.ok_or_else(|| format!("{}.{name} is not copied", source.name.name))
        };
        names.iter().map(column).collect()
    }

    /// Where the target takes NULLs for equal in a unique index, as no other engine does.
    fn without_nulls(&self, columns: &[&LoadColumn]) -> String {
        let differs = self.sql.has_equal_nulls() && self.source.engine.family() != self.sql.engine().family();
        let nullable = columns.iter().filter(|column| differs && column.nullable);
        let tests = Vec::from_iter(nullable.map(|column| format!("{} IS NOT NULL", self.sql.quote(&column.name))));
        if tests.is_empty() { String::new() } else { format!(" WHERE {}", tests.join(" AND ")) }
    }

    fn index(
        &self,
        load: &Load,
        name: &str,
        columns: &[&LoadColumn],
        is_unique: bool,
        descending: &[bool],
    ) -> Result<String, String> {
        if let Some(column) =
            columns.iter().find(|column| !self.sql.can_index(&column.ty) || matches!(column.domain, Domain::Spatial(_)))
        {
            return Err(format!("{} is {}, which has no index", column.name, column.ty.name));
        }
        if let Some(most) = self.sql.exceeded_index_bytes(&Vec::from_iter(columns.iter().map(|column| &column.ty))) {
            return Err(format!("its columns can take more than {most} bytes"));
        }
        let part =
            |(name, is_descending): (&str, &bool)| self.sql.quote(name) + if *is_descending { " DESC" } else { "" };
        let (parts, kind) = (
            Vec::from_iter(names_of(columns).zip(descending).map(part)).join(", "),
            if is_unique { "UNIQUE INDEX" } else { "INDEX" },
        );
        Ok(format!("CREATE {kind} {} ON {} ({parts})", self.sql.quote(name), self.sql.qualified(&load.name)))
    }

    fn foreign_key(
        &self,
        constraints: &dyn Constraints,
        name: &str,
        ends: [(&Load, &[&LoadColumn]); 2],
        rules: &str,
    ) -> Made {
        let rules = constraints.foreign_key_rules(rules)?;
        if let Some((own, other)) =
            ends[0].1.iter().zip(ends[1].1).find(|(own, other)| !constraints.can_refer(own, other))
        {
            return Err(format!(
                "{} is {}, and refers to {}; cast them to one type",
                own.name,
                self.sql.type_sql(&own.ty),
                self.sql.type_sql(&other.ty)
            ));
        }
        let [(table, own), (parent, referred)] =
            ends.map(|(load, columns)| (self.sql.qualified(&load.name), self.sql.name_list(&mut names_of(columns))));
        Ok(vec![format!(
            "ALTER TABLE {table} ADD CONSTRAINT {} FOREIGN KEY ({own}) REFERENCES {parent} ({referred}){rules}",
            self.sql.quote(name)
        )])
    }
}
