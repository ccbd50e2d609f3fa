//! Column mapping: which columns a table has once it is mapped, and where each takes its values from.

mod path;

use std::collections::{HashMap, HashSet};

use crate::convert::Passage;
use crate::domain::{Domain, JsonForm, TextDomain};
use crate::schema::{Column, ColumnType, Declared, Generator, Role, Table, Traits};
use crate::{Error, Result, nearest};
pub use path::{JsonPath, Step};

/// The longest path of a file.
const PATH_BYTES: u64 = 4096;

/// What the user says of one table. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableMap {
    pub columns: Vec<ColumnMap>,
    /// `columns` are all that the table has, and do not follow the source's own.
    pub selects: bool,
    /// In place of the source's, by the mapped names.
    pub key: Vec<String>,
    pub records: Records,
    /// For every column that says nothing else. Set by a Data Factory translator.
    pub declared: Option<Declared>,
    /// Columns that the source must have, whether they are copied or not.
    pub expected: Vec<String>,
}

/// How JSON records become rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Records {
    /// The array whose elements each give a row.
    pub each: Option<JsonPath>,
    /// A record whose array is empty gives no row, in place of one with NULLs.
    pub drops_empty: bool,
    /// Each member of an inner object is a column.
    pub flatten: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnMap {
    pub from: Take,
    /// Its name; or the name of an object's column, and then the way to it within. Empty for the source's name.
    pub to: Vec<String>,
    pub declared: Option<Declared>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Take {
    Name(String),
    /// From 1.
    Ordinal(usize),
    Path(JsonPath),
    Constant(String),
    FilePath,
}

/// Where a mapped column's values come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Feed {
    /// By its index among the columns that are read.
    Column(usize),
    Constant(String),
    FilePath,
    Object(Vec<(String, Feed)>),
    /// A member of an object, as the column that it would otherwise be.
    Member(Box<(Column, Feed)>),
}

/// A table after its mapping.
#[derive(Clone, Debug)]
pub struct Mapped {
    pub table: Table,
    /// The source's table, with only the columns that are read.
    pub read: Table,
    /// By the name of each of `table`'s columns.
    pub feeds: HashMap<String, Feed>,
}

impl TableMap {
    pub fn paths(&self) -> impl Iterator<Item = &JsonPath> {
        self.columns.iter().filter_map(|column| if let Take::Path(path) = &column.from { Some(path) } else { None })
    }

    /// Whether it needs the columns that a source has of itself.
    pub fn needs_own_columns(&self) -> bool {
        !self.selects
            || !self.expected.is_empty()
            || self.columns.iter().any(|column| matches!(column.from, Take::Name(_) | Take::Ordinal(_)))
    }

    /// A JSON source has a column for each path, which is named as the path is printed.
    pub fn apply(&self, source: &Table) -> Result<Mapped> {
        let own = || source.columns.iter().filter(|column| column.traits.role != Role::Path);
        self.expected.iter().try_for_each(|name| self.find(source, &Take::Name(name.clone())).map(drop))?;
        let kept: Vec<ColumnMap> = own()
            .filter(|_| !self.selects)
            .map(|column| ColumnMap { from: Take::Name(column.name.clone()), to: Vec::new(), declared: None })
            .collect();
        let empty = Table { columns: Vec::new(), key: Vec::new(), ..source.clone() };
        let mut mapped =
            Mapped { read: Table { key: source.key.clone(), ..empty.clone() }, table: empty, feeds: HashMap::new() };
        let (mut places, mut renamed) = (HashMap::new(), HashMap::new());
        let mut in_place = own();
        for (position, entry) in kept.iter().chain(&self.columns).enumerate() {
            let (mut column, feed) = match &entry.from {
                Take::Constant(value) => (
                    added(TextDomain {
                        nul: value.contains('\0'),
                        ..TextDomain::unbounded(u64::from(u16::MAX).max(value.len() as u64))
                    }),
                    Feed::Constant(value.clone()),
                ),
                Take::FilePath => {
                    (added(TextDomain { nul: false, ..TextDomain::unbounded(PATH_BYTES) }), Feed::FilePath)
                }
                other => {
                    let found = match in_place.next().filter(|_| position < kept.len()) {
                        Some(in_place) => in_place,
                        None => self.find(source, other)?,
                    };
                    let place = *places.entry(&found.name).or_insert_with(|| {
                        mapped.read.columns.push(found.clone());
                        mapped.read.columns.len() - 1
                    });
                    (found.clone(), Feed::Column(place))
                }
            };
            if let [name] | [name, _, ..] = entry.to.as_slice() {
                let was = std::mem::replace(&mut column.name, name.clone());
                renamed.extend((entry.to.len() == 1 && !renamed.contains_key(&was)).then(|| (was, name.clone())));
            } else if let Take::Path(path) = &entry.from {
                let last = path
                    .steps
                    .iter()
                    .rev()
                    .find_map(|step| if let Step::Member(name) = step { Some(name) } else { None });
                column.name = last.map_or("value", String::as_str).to_owned();
            } else {
                renamed.insert(column.name.clone(), column.name.clone());
            }
            if self.selects || position >= kept.len() {
                // An expression names columns that may now be others, and each entry is a column in its own right.
                column.traits.generator.take_if(|generator| matches!(generator, Generator::Computed { .. }));
                column.traits.role = Role::Plain;
            }
            column.traits.declared = entry.declared.clone().or(self.declared.clone()).map(Box::new);
            mapped.add(column, entry.to.get(1..).unwrap_or_default(), feed)?;
        }
        if mapped.read.columns.is_empty() && !source.columns.is_empty() {
            return Err(Error::usage("it takes no column from the source"));
        }
        mapped.table.key =
            source.key.iter().map(|name| renamed.get(name).cloned()).collect::<Option<_>>().unwrap_or_default();
        if !self.key.is_empty() {
            mapped.table.key = self.key_of(&mapped.table)?;
        } else if mapped.table.key.len() < source.key.len() {
            mapped
                .table
                .notes
                .push("the mapping leaves out a column of its key, so it is copied without a key".to_owned());
        }
        Ok(mapped)
    }

    /// A name that is spelled exactly wins. Data Factory takes no other.
    fn named<'a>(&self, mut columns: impl Iterator<Item = &'a Column> + Clone, name: &str) -> Result<&'a Column> {
        let mut alike = columns
            .clone()
            .filter(|column| self.declared.is_none() && column.name.to_lowercase() == name.to_lowercase());
        let all = columns.clone();
        columns
            .find(|column| column.name == name)
            .or_else(|| alike.next().filter(|_| alike.next().is_none()))
            .ok_or_else(|| {
                let near = nearest(name, all.map(|column| column.name.as_str()));
                let help = near
                    .map_or("check the name against the source".to_owned(), |near| format!("did you mean `{near}`?"));
                Error::usage(format!("the source has no column `{name}`")).with_help(help)
            })
    }

    fn find<'a>(&self, source: &'a Table, take: &Take) -> Result<&'a Column> {
        let own = source.columns.iter().filter(|column| column.traits.role != Role::Path);
        match take {
            Take::Ordinal(place) => own.clone().nth(place.wrapping_sub(1)).ok_or_else(|| {
                Error::usage(format!("there is no column {place}: the source has {}, which count from 1", own.count()))
            }),
            Take::Path(path) => {
                let name = path.to_string();
                match (
                    source.columns.iter().find(|column| column.traits.role == Role::Path && column.name == name),
                    path.members().as_deref(),
                ) {
                    (Some(found), _) => Ok(found),
                    (None, Some([member])) => self.named(own, member),
                    _ => Err(Error::usage(format!("{path} is a path into JSON, and the source is no JSON file"))),
                }
            }
            Take::Name(name) => self.named(own, name),
            Take::Constant(_) | Take::FilePath => Err(Error::usage("a constant is no column of the source")),
        }
    }

    fn key_of(&self, table: &Table) -> Result<Vec<String>> {
        let mut seen = HashSet::new();
        let names = self.key.iter().map(|name| Ok(self.named(table.columns.iter(), name)?.name.clone()));
        names.filter(|name| name.as_ref().map_or(true, |name| seen.insert(name.clone()))).collect()
    }
}

fn added(text: TextDomain) -> Column {
    Column::new("", ColumnType::new("text", Domain::Text(text)), false)
}

impl Mapped {
    /// Adds a column, or with `within` a member of the object that is that column.
    fn add(&mut self, column: Column, within: &[String], feed: Feed) -> Result<()> {
        let twice = || {
            Error::usage(format!(
                "it maps two values to `{}`",
                [std::slice::from_ref(&column.name), within].concat().join(".")
            ))
            .with_help("give each a name of its own")
        };
        let Some((last, outer)) = within.split_last() else {
            return match self.feeds.insert(column.name.clone(), feed) {
                Some(_) => Err(twice()),
                None => {
                    self.table.columns.push(column);
                    Ok(())
                }
            };
        };
        let no_meaning = |why| {
            Error::usage(format!(
                "the member {last} of {} has no meaning as the type that it is given. {why}",
                column.name
            ))
        };
        let risks = Passage::member(&column).map_err(no_meaning)?.1.risks().to_vec();
        let mut object = self.feeds.entry(column.name.clone()).or_insert_with(|| {
            let mut whole =
                Column::new(&column.name, ColumnType::new("object", Domain::Json(JsonForm::Rendered)), false);
            whole.traits =
                Traits { declared: column.traits.declared.as_ref().map(|_| Box::default()), ..Traits::default() };
            self.table.columns.push(whole);
            Feed::Object(Vec::new())
        });
        if let Some(whole) = self.table.columns.iter_mut().find(|whole| whole.name == column.name) {
            whole.traits.checked.extend(risks);
            whole.traits.withheld = whole.traits.withheld.or(column.traits.withheld);
        }
        for name in outer {
            let Feed::Object(members) = object else { return Err(twice()) };
            let place = members.iter().position(|(own, _)| own == name).unwrap_or_else(|| {
                members.push((name.clone(), Feed::Object(Vec::new())));
                members.len() - 1
            });
            object = &mut members[place].1;
        }
        match object {
            Feed::Object(members) if members.iter().all(|(own, _)| own != last) => {
                members.push((last.clone(), Feed::Member(Box::new((column.clone(), feed)))))
            }
            _ => return Err(twice()),
        }
        Ok(())
    }
}
