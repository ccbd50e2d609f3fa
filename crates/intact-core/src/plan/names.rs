//! Target names: kept where the target can, and otherwise replaced by ones that are distinct and stable.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::selection::matching_tables;
use super::{Choices, Names, SourceTables};
use crate::dialect::{Dialect, NameKind, Schemas};
use crate::schema::{DefaultValue, Generator, OWN_PREFIX, TableName};
use crate::{Error, Result};

/// A name that is asked for.
pub(super) struct Wish {
    /// The source's name, from which any replacement derives.
    pub original: String,
    pub wanted: String,
    /// The user typed it, so it is used as it is or not at all.
    pub explicit: bool,
}

impl Names {
    pub(super) fn apply(self, name: &str) -> String {
        match self {
            Self::Keep => name.to_owned(),
            Self::Lower => name.to_lowercase(),
            Self::Snake => Some(snake_case(name)).filter(|snake| !snake.is_empty()).unwrap_or_else(|| name.to_owned()),
        }
    }
}

fn snake_case(name: &str) -> String {
    let chars: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (at, c) in chars.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| chars[at]), chars.get(at + 1));
        let separates = c.is_whitespace() || (c.is_ascii_punctuation() && *c != '_');
        let starts_word = c.is_uppercase()
            && before.is_some_and(|b| b.is_lowercase() || b.is_numeric() || after.is_some_and(|a| a.is_lowercase()));
        if (separates || starts_word) && !snake.is_empty() && !snake.ends_with('_') {
            snake.push('_');
        }
        if !separates {
            snake.extend(c.to_lowercase());
        }
    }
    if !name.ends_with('_') && snake.ends_with('_') {
        snake.pop();
    }
    snake
}

/// One name for each wish. A name that needs no change is never the one to give way.
pub(super) fn distinct(dialect: &dyn Dialect, kind: NameKind, wishes: &[Wish]) -> Result<Vec<String>> {
    distinct_in(dialect, None, kind, wishes)
}

fn distinct_in(dialect: &dyn Dialect, schema: Option<&str>, kind: NameKind, wishes: &[Wish]) -> Result<Vec<String>> {
    let accepts = |name: &str| match kind {
        NameKind::Table => dialect.accepts_table(schema, name) && !name.starts_with(OWN_PREFIX),
        _ => dialect.accepts_name(name, kind),
    };
    let mut taken = HashSet::new();
    let mut claim = |name: &str| accepts(name) && taken.insert(dialect.name_key(name, kind));
    let mut order: Vec<usize> = (0..wishes.len()).collect();
    order.sort_by_key(|index| (!wishes[*index].explicit, wishes[*index].wanted != wishes[*index].original));
    order.retain(|index| !claim(&wishes[*index].wanted));
    let mut names: Vec<String> = wishes.iter().map(|wish| wish.wanted.clone()).collect();
    for index in order {
        let Wish { original, wanted, explicit } = &wishes[index];
        if *explicit {
            return Err(Error::usage(format!("{original} cannot be named `{wanted}` on {}", dialect.engine()))
                .with_help("choose a name that is shorter, plainer and not in use"));
        }
        let mut stem: String =
            wanted.chars().map(|c| if accepts(&format!("x{c}x")) { c } else { '_' }).take(200).collect();
        if !accepts(&format!("{}_x", stem.chars().take(9).collect::<String>())) {
            stem.insert(0, 'x');
        }
        let mut hash = fnv(original);
        names[index] = loop {
            let name = format!("{stem}_{hash:08x}");
            if claim(&name) {
                break name;
            }
            if accepts(&name) {
                hash = hash.wrapping_add(1);
            } else if stem.pop().is_none() {
                return Err(Error::usage(format!("{original} has no name that {} takes", dialect.engine())));
            }
        };
    }
    Ok(names)
}

/// FNV-1a. Replacement names are stored in users' databases, so this must never change.
fn fnv(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// The target name of each selected table.
pub(super) fn table_names(
    source: &SourceTables,
    dialect: &dyn Dialect,
    default_schema: Option<&str>,
    choices: &Choices,
) -> Result<Vec<TableName>> {
    let mut explicit = HashMap::new();
    for (selector, name) in &choices.table_names {
        explicit.extend(matching_tables(selector, source.entries.iter())?.into_iter().map(|table| (table, name)));
    }
    let mut names =
        place(source.entries.iter().map(|entry| &entry.name), &explicit, source, dialect, default_schema, choices)?;
    Ok(source.tables.iter().map(|table| names.remove(&table.name).unwrap_or_else(|| table.name.clone())).collect())
}

/// The target name of each sequence that a default draws from.
pub(super) fn sequence_names(
    source: &SourceTables,
    dialect: &dyn Dialect,
    default_schema: Option<&str>,
    choices: &Choices,
) -> Result<HashMap<TableName, TableName>> {
    let columns = source.described.iter().flat_map(|table| &table.columns);
    let sequences: BTreeSet<&TableName> = columns
        .filter_map(|column| match &column.traits.generator {
            Some(Generator::Default(DefaultValue::Next(sequence))) => Some(&sequence.name),
            _ => None,
        })
        .collect();
    let names = place(sequences.iter().copied(), &HashMap::new(), source, dialect, default_schema, choices)?;
    Ok(names.into_iter().map(|(name, target)| (name.clone(), target)).collect())
}

/// Gives each of the source's names a schema, and a name of its own there.
fn place<'a>(
    tables: impl Iterator<Item = &'a TableName> + Clone,
    explicit: &HashMap<&TableName, &String>,
    source: &SourceTables,
    dialect: &dyn Dialect,
    default_schema: Option<&str>,
    choices: &Choices,
) -> Result<HashMap<&'a TableName, TableName>> {
    let mut uses: HashMap<&str, usize> = HashMap::new();
    tables.clone().for_each(|table| *uses.entry(&table.name).or_default() += 1);

    let is_other = |schema: &&str| Some(*schema) != source.default_schema.as_deref();
    let others: BTreeSet<&str> = tables.clone().filter_map(|table| table.schema.as_deref()).filter(is_other).collect();
    let wish =
        |other: &&str| Wish { original: (*other).to_owned(), wanted: choices.names.apply(other), explicit: false };
    let keeps_schemas = matches!(dialect.schemas(), Schemas::Many(_)) && choices.schema.is_none();
    let wishes: Vec<Wish> = others.iter().filter(|_| keeps_schemas).map(wish).collect();
    let mut schemas: HashMap<&str, String> =
        others.into_iter().zip(distinct(dialect, NameKind::Schema, &wishes)?).collect();
    // One that the target takes for its default schema shares the names there.
    for (schema, default) in schemas.values_mut().zip(default_schema.into_iter().cycle()) {
        if dialect.name_key(schema, NameKind::Schema) == dialect.name_key(default, NameKind::Schema) {
            default.clone_into(schema);
        }
    }

    let mut by_schema: HashMap<Option<String>, (Vec<&TableName>, Vec<Wish>)> = HashMap::new();
    for table in tables {
        let other = table.schema.as_deref().filter(is_other);
        let (schema, prefix) = match other {
            Some(other) if !matches!(dialect.schemas(), Schemas::Many(_)) => {
                (default_schema.map(str::to_owned), Some(other))
            }
            Some(other) if keeps_schemas => (schemas.get(other).cloned(), None),
            _ => (default_schema.map(str::to_owned), other.filter(|_| uses[table.name.as_str()] > 1)),
        };
        let prefix = prefix.map(|prefix| choices.names.apply(prefix) + "_").unwrap_or_default();
        let original = other.map_or_else(|| table.name.clone(), |_| table.to_string());
        let wanted =
            explicit.get(table).map_or_else(|| prefix + &choices.names.apply(&table.name), |name| (*name).clone());
        let (tables, wishes) = by_schema.entry(schema).or_default();
        tables.push(table);
        wishes.push(Wish { original, wanted, explicit: explicit.contains_key(table) });
    }

    let mut names = HashMap::new();
    for (schema, (tables, wishes)) in by_schema {
        let targets = distinct_in(dialect, schema.as_deref(), NameKind::Table, &wishes)?
            .into_iter()
            .map(|name| TableName { schema: schema.clone(), name });
        names.extend(tables.into_iter().zip(targets));
    }
    Ok(names)
}
