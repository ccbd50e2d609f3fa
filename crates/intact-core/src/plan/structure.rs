//! The statements that give new tables their defaults, numbering, indexes and foreign keys.

use std::collections::{BTreeSet, HashMap};
use std::mem::discriminant;

use serde::Serialize;

use super::names::{self, Wish};
use super::{Choices, Fidelity, Finding, Load, LoadColumn, Mode, SourceTables, TablePlan};
use crate::Result;
use crate::batch::Vector;
use crate::convert::{Conversion, Converter};
use crate::dialect::{Engine, NameKind, SqlDialect, postgres};
use crate::domain::{Domain, IntForm, TemporalKind};
use crate::schema::{Column, DefaultValue, TableName, Written};
use crate::structure::{Detail, Item, With};
use crate::value::calendar::Style;

const MYSQL_INDEX_BYTES: u64 = 3072;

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

/// A value by the way that the column's values go, if it arrives unchanged.
fn converted(text: &str, source: &Column, column: &LoadColumn) -> Option<String> {
    let own = source.ty.domain.claimed();
    // SQLite's rows come with a storage class, which a default has not.
    let onward =
        if *own == source.ty.domain { column.conversion.clone() } else { Conversion::between(own, &column.domain)? };
    let (parsing, mut given) =
        (Conversion::between(&Written::any_text(), own)?, Vector::new(Written::any_text().layout()));
    given.push_bytes(text.as_bytes());
    let (mut parser, mut converter, mut out) = (Converter::new(&parsing), Converter::new(&onward), Vec::new());
    let (values, losses) =
        converter.try_all(parser.convert(&given).ok().filter(|_| !matches!(own, Domain::Dynamic(_)))?);
    crate::value::write_text(&column.domain, values.get(0).filter(|_| losses.is_empty())?, Style::Iso, &mut out);
    String::from_utf8(out).ok()
}

impl Builder<'_> {
    pub fn add_to(&self, plans: &mut [TablePlan]) -> Result<()> {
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
                    let sql = self.index(load, &name, &columns, *is_unique, descending)?;
                    unique[table].extend(is_unique.then(|| names_of(&columns).collect()));
                    Ok((name, sql))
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
                    Ok((columns[0].name.clone(), self.identity(load, columns[0], &name, *last, *step)?))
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
        Ok(())
    }

    /// A name for each item, distinct from all others that the engine keeps in one place with it.
    fn names(&self, items: &[(usize, &Item)]) -> Result<Vec<String>> {
        let mut scopes: HashMap<_, Vec<usize>> = HashMap::new();
        for (at, (table, item)) in items.iter().enumerate() {
            let is_key = item.detail.kind().0 == With::ForeignKeys;
            let by_table = is_key != (self.sql.engine() == Engine::Mysql);
            scopes.entry((&self.loads[*table].name.schema, by_table.then_some(table), is_key)).or_default().push(at);
        }
        let mut found = vec![String::new(); items.len()];
        for ((schema, table, is_key), own) in scopes {
            let tables = self.loads.iter().filter(|load| load.name.schema == *schema);
            let tables = (table.is_none() && !is_key).then_some(tables).into_iter().flatten();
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

    fn index(&self, load: &Load, name: &str, columns: &[&LoadColumn], is_unique: bool, descending: &[bool]) -> Made {
        if let Some(column) =
            columns.iter().find(|column| !self.sql.can_index(&column.ty) || matches!(column.domain, Domain::Spatial(_)))
        {
            return Err(format!("{} is {}, which has no index", column.name, column.ty.name));
        }
        let bytes = |column: &&LoadColumn| match &column.domain {
            Domain::Text(text) => text.max_chars.map_or(0, |chars| chars * 4),
            Domain::Binary(binary) => binary.max_bytes,
            _ => 8,
        };
        if self.sql.engine() == Engine::Mysql && columns.iter().map(bytes).sum::<u64>() > MYSQL_INDEX_BYTES {
            return Err(format!("its columns can take more than {MYSQL_INDEX_BYTES} bytes"));
        }
        let part =
            |(name, is_descending): (&str, &bool)| self.sql.quote(name) + if *is_descending { " DESC" } else { "" };
        let (parts, kind) = (
            Vec::from_iter(names_of(columns).zip(descending).map(part)).join(", "),
            if is_unique { "UNIQUE INDEX" } else { "INDEX" },
        );
        Ok(vec![format!("CREATE {kind} {} ON {} ({parts})", self.sql.quote(name), self.sql.qualified(&load.name))])
    }

    fn foreign_key(&self, name: &str, ends: [(&Load, &[&LoadColumn]); 2], rules: &str) -> Made {
        let is_mysql = self.sql.engine() == Engine::Mysql;
        if is_mysql && (rules.contains("SET DEFAULT") || rules.contains("DEFERRABLE") || rules.contains("MATCH")) {
            return Err(format!("MySQL has no{rules}"));
        }
        let pairs = |(own, other): &(&&LoadColumn, &&LoadColumn)| match (&own.domain, &other.domain) {
            (Domain::Text(_), Domain::Text(_)) => {
                !is_mysql || (self.sql.can_index(&own.ty) && own.ty.attributes == other.ty.attributes)
            }
            _ if is_mysql => own.ty.name == other.ty.name,
            (own, other) => discriminant(own) == discriminant(other),
        };
        if let Some((own, other)) = ends[0].1.iter().zip(ends[1].1).find(|pair| !pairs(pair)) {
            return Err(format!(
                "{} is {}, and refers to {}; cast them to one type",
                own.name, own.ty.name, other.ty.name
            ));
        }
        let [(table, own), (parent, referred)] =
            ends.map(|(load, columns)| (self.sql.qualified(&load.name), self.sql.name_list(&mut names_of(columns))));
        Ok(vec![format!(
            "ALTER TABLE {table} ADD CONSTRAINT {} FOREIGN KEY ({own}) REFERENCES {parent} ({referred}){rules}",
            self.sql.quote(name)
        )])
    }

    fn default(&self, table: usize, column: &LoadColumn, default: &DefaultValue) -> Made {
        let (is_mysql, source) =
            (self.sql.engine() == Engine::Mysql, &self.source.tables[table].columns[column.source]);
        let value = match (default, &column.domain) {
            (DefaultValue::Other(sql), _) => return Err(format!("{sql} has no sure equivalent")),
            (
                DefaultValue::Literal(text),
                Domain::Bool
                | Domain::Int(_)
                | Domain::Decimal(_)
                | Domain::Float(_)
                | Domain::Text(_)
                | Domain::Temporal(_)
                | Domain::Interval { .. }
                | Domain::Uuid,
            ) => {
                let text = converted(text, source, column)
                    .ok_or_else(|| format!("{} cannot hold {text} as it is", column.ty.name))?;
                match &column.domain {
                    _ if !is_mysql => postgres::literal(&text),
                    Domain::Bool | Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => text,
                    Domain::Temporal(_) => format!("'{}'", text.trim_end_matches("+00:00")),
                    // In hexadecimal it means the same under every `sql_mode`.
                    _ => {
                        let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
                        // MariaDB misprints the short form when it stores it as an expression.
                        if self.sql.can_index(&column.ty) {
                            format!("_utf8mb4 x'{hex}'")
                        } else {
                            format!("CONVERT(x'{hex}' USING utf8mb4)")
                        }
                    }
                }
            }
            // SQLite's clock is in UTC, as is a timestamp that came from an instant; the target's is the session's.
            (DefaultValue::Now | DefaultValue::Today, Domain::Temporal(time)) if matches!(source.ty.domain, Domain::Temporal(own) if own.kind == time.kind) => {
                match (default, time.kind) {
                    (_, TemporalKind::Date) => "(CURRENT_DATE)".to_owned(),
                    (DefaultValue::Now, TemporalKind::Timestamp | TemporalKind::Instant) => {
                        format!("CURRENT_TIMESTAMP({})", time.precision)
                    }
                    _ => return Err(format!("it has no sure equivalent for {}", column.ty.name)),
                }
            }
            _ => return Err(format!("it has no sure equivalent for {}", column.ty.name)),
        };
        let table = self.sql.qualified(&self.loads[table].name);
        let is_instant = matches!(column.domain, Domain::Temporal(time) if time.kind == TemporalKind::Instant);
        let in_utc = (is_mysql && is_instant).then(|| "SET time_zone = '+00:00'".to_owned());
        let statement = match is_mysql {
            true if self.sql.can_index(&column.ty) => {
                format!("ALTER TABLE {table} MODIFY {} DEFAULT {value}", self.sql.column_sql(column))
            }
            true => format!("ALTER TABLE {table} MODIFY {} DEFAULT ({value})", self.sql.column_sql(column)),
            false => format!("ALTER TABLE {table} ALTER {} SET DEFAULT {value}", self.sql.quote(&column.name)),
        };
        Ok(in_utc.into_iter().chain([statement]).collect())
    }

    fn identity(&self, load: &Load, column: &LoadColumn, sequence: &str, last: i128, step: i128) -> Made {
        let (table, name) = (self.sql.qualified(&load.name), self.sql.quote(&column.name));
        let is_integer = matches!(column.domain, Domain::Int(int) if int.form == IntForm::Plain);
        if self.sql.engine() == Engine::Mysql {
            if !is_integer || step != 1 || load.key_names().next() != Some(&column.name) {
                return Err("MySQL numbers only an integer that leads the key, and in steps of 1".to_owned());
            }
            // Without that mode, a row whose number is 0 would get another.
            let mode = "SET sql_mode = CONCAT(@@sql_mode, ',NO_AUTO_VALUE_ON_ZERO')".to_owned();
            return Ok(vec![
                mode,
                format!(
                    "ALTER TABLE {table} MODIFY {} AUTO_INCREMENT, AUTO_INCREMENT = {}",
                    self.sql.column_sql(column),
                    last.max(0) + 1
                ),
            ]);
        }
        if step < 1 || !(is_integer || matches!(column.domain, Domain::Decimal(_))) {
            return Err("only a number that counts upwards is carried".to_owned());
        }
        let sequence = self.sql.qualified(&TableName::new(load.name.schema.as_deref(), sequence));
        let mut sql = if !column.nullable && ["smallint", "integer", "bigint"].contains(&column.ty.name.as_str()) {
            vec![format!(
                "ALTER TABLE {table} ALTER {name} ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME {sequence} INCREMENT BY {step})"
            )]
        } else {
            vec![
                format!("CREATE SEQUENCE {sequence} INCREMENT BY {step} OWNED BY {table}.{name}"),
                format!("ALTER TABLE {table} ALTER {name} SET DEFAULT nextval({})", postgres::literal(&sequence)),
            ]
        };
        let highest = format!("SELECT greatest(max({name}), {last})::bigint AS n FROM {table}");
        sql.push(format!("SELECT setval({}, n) FROM ({highest}) highest WHERE n > 0", postgres::literal(&sequence)));
        Ok(sql)
    }
}
