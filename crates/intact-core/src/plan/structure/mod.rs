//! The statements that give new tables their defaults, numbering, indexes and foreign keys.

mod defaults;
mod numbering;

use std::collections::{BTreeSet, HashMap};
use std::mem::discriminant;

use serde::Serialize;

use super::names::{self, Wish};
use super::{Choices, Clause, Fidelity, Finding, Load, LoadColumn, Mode, SourceTables, TablePlan};
use crate::Result;
use crate::dialect::{Engine, NameKind, SqlDialect};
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

/// Statements, or why there are none.
type Made = std::result::Result<Vec<String>, String>;

pub(super) struct Builder<'a> {
    pub source: &'a SourceTables,
    pub sql: &'a dyn SqlDialect,
    pub choices: &'a Choices,
    pub loads: &'a [Load],
}

fn names_of<'a>(columns: &[&'a LoadColumn]) -> impl Iterator<Item = &'a str> {
    columns.iter().map(|column| column.name.as_str())
}

impl Builder<'_> {
    fn engine(&self) -> Engine {
        self.sql.engine().family()
    }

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
                _ if self.sql.engine() == Engine::Sqlite => Err("SQLite cannot add it to a table".to_owned()),
                Detail::ForeignKey { parent, parent_columns, rules } => {
                    let parent = *places.get(parent).ok_or_else(|| format!("{parent} is not copied"))?;
                    let referred = self.columns(parent, parent_columns)?;
                    if !unique[parent].contains(&names_of(&referred).collect()) {
                        return Err(
                            "what it refers to is neither the key nor a unique index that is carried".to_owned()
                        );
                    }
                    self.foreign_key(&name, [(load, &columns), (&self.loads[parent], &referred)], rules)
                        .map(|sql| (name, sql))
                }
                Detail::Default(default) => Ok((columns[0].name.clone(), self.default(table, columns[0], default)?)),
                Detail::Identity { last, step } => {
                    let sql = self.identity(load, columns[0], &name, *last, *step)?;
                    if self.engine() == Engine::SqlServer {
                        if clauses.last().is_some_and(|(numbered, ..)| *numbered == table) {
                            return Err("SQL Server numbers only one column of a table".to_owned());
                        }
                        clauses.push((table, columns[0].name.clone(), Clause::Identity { step: *step }));
                    }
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
        let mut scopes: HashMap<_, Vec<usize>> = HashMap::new();
        for (at, (table, item)) in items.iter().enumerate() {
            let is_key = item.detail.kind().0 == With::ForeignKeys;
            let by_table = is_key != [Engine::Mysql, Engine::SqlServer].contains(&self.engine());
            scopes.entry((&self.loads[*table].name.schema, by_table.then_some(table), is_key)).or_default().push(at);
        }
        let mut found = vec![String::new(); items.len()];
        for ((schema, table, _), own) in scopes {
            let tables = self.loads.iter().filter(|load| load.name.schema == *schema);
            let tables = (table.is_none() && self.engine() != Engine::Mysql).then_some(tables).into_iter().flatten();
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

    /// SQL Server takes NULLs for equal in a unique index, as no other source does.
    fn without_nulls(&self, columns: &[&LoadColumn]) -> String {
        let differs = self.engine() == Engine::SqlServer && self.source.engine.family() != Engine::SqlServer;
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

    fn foreign_key(&self, name: &str, ends: [(&Load, &[&LoadColumn]); 2], rules: &str) -> Made {
        let (is_mysql, is_tsql) = (self.engine() == Engine::Mysql, self.engine() == Engine::SqlServer);
        let has_manner = rules.contains("DEFERRABLE") || rules.contains("MATCH");
        if (is_mysql && rules.contains("SET DEFAULT")) || ((is_mysql || is_tsql) && has_manner) {
            return Err(format!("{} has no{rules}", if is_mysql { "MySQL" } else { "SQL Server" }));
        }
        // They differ only for a key that can be deferred.
        let rules = if is_tsql { rules.replace("RESTRICT", "NO ACTION") } else { rules.to_owned() };
        let pairs = |(own, other): &(&&LoadColumn, &&LoadColumn)| match (&own.domain, &other.domain) {
            _ if is_tsql => self.sql.type_sql(&own.ty) == self.sql.type_sql(&other.ty),
            (Domain::Text(_), Domain::Text(_)) => {
                !is_mysql || (self.sql.can_index(&own.ty) && own.ty.attributes == other.ty.attributes)
            }
            _ if is_mysql => own.ty.name == other.ty.name,
            (own, other) => discriminant(own) == discriminant(other),
        };
        if let Some((own, other)) = ends[0].1.iter().zip(ends[1].1).find(|pair| !pairs(pair)) {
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
