//! Tables and types as the script has left them so far. Types are resolved at its end, since a folder's files come
//! in any order.

use std::collections::HashMap;

use super::fault::{Fault, Parsed, Place};
use super::types::TypeRef;
use crate::dialect::Engine;
use crate::schema::{Attributes, EntryKind, TableName, Traits};

/// Above the widest table of any engine.
pub(super) const MAX_COLUMNS: usize = 32_000;

#[derive(Clone, Debug, Default)]
pub(super) struct DraftColumn {
    pub name: String,
    pub place: Place,
    /// `None` where an expression gives the type.
    pub ty: Option<TypeRef>,
    /// `None` where the script leaves it to the type or the engine.
    pub nullable: Option<bool>,
    /// The name of its `NOT NULL` constraint.
    pub not_null_name: Option<String>,
    /// Its default is a number or a date, which becomes text by the session's settings.
    pub has_typed_default: bool,
    pub attributes: Attributes,
    /// On SQLite, such a key is not the rowid.
    pub is_descending_key: bool,
    /// MySQL's `BINARY` after a character type.
    pub binary: bool,
    pub traits: Traits,
    /// What a computed or virtual column is worked out by.
    pub expression: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Key {
    pub columns: Vec<String>,
    pub name: Option<String>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub(super) struct DraftTable {
    pub kind: EntryKind,
    pub place: Place,
    /// The database that it was created in, where a script can have several and that is known.
    pub database: Option<String>,
    pub columns: Vec<DraftColumn>,
    pub key: Option<Key>,
    /// The inherited columns that it declares NOT NULL.
    pub not_null: Vec<String>,
    /// The character set and collation of its columns that name none.
    pub defaults: Attributes,
    /// The tables that inherit its columns, by their indexes.
    pub heirs: Vec<usize>,
    /// Its storage engine on MySQL, if that has no transactions.
    pub untransactional: Option<String>,
    /// SQLite's `STRICT` and `WITHOUT ROWID`.
    pub strict: bool,
    pub without_rowid: bool,
    /// Why it cannot be planned. It can still be skipped.
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug)]
pub(super) enum DraftType {
    /// An alias type, or a domain.
    Alias {
        base: TypeRef,
        nullable: Option<bool>,
        checks: Vec<(Option<String>, String)>,
    },
    Enum(Vec<String>),
    /// A composite type, or an object type.
    Record(Vec<(String, TypeRef)>),
    Range {
        subtype: TypeRef,
        multirange: TableName,
    },
    Multirange(TableName),
    Collection {
        limit: Option<u32>,
        element: TypeRef,
    },
    /// Its definition is not in SQL.
    External,
    /// Its statement could not be read.
    Broken(Fault),
}

/// Things with names, in the order in which they were created.
#[derive(Clone, Debug)]
pub(super) struct Shelf<T> {
    engine: Engine,
    /// What has been dropped stays, so that indexes hold.
    pub items: Vec<(TableName, T)>,
    /// By the name in lower case.
    live: HashMap<TableName, Vec<usize>>,
    /// What has been in each schema, by its name in lower case.
    schemas: HashMap<Option<String>, Vec<usize>>,
}

fn lower(name: &TableName) -> TableName {
    TableName { schema: name.schema.as_deref().map(str::to_lowercase), name: name.name.to_lowercase() }
}

/// Whether two names of columns or constraints are one.
pub(super) fn same_name(a: &str, b: &str, engine: Engine) -> bool {
    a == b || (!keeps_case(engine) && a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase)))
}

/// These fold a name as they read it, and then tell every spelling apart.
fn keeps_case(engine: Engine) -> bool {
    matches!(engine, Engine::Postgres | Engine::Oracle | Engine::Snowflake)
}

impl<T> Shelf<T> {
    pub fn new(engine: Engine) -> Self {
        Self { engine, items: Vec::new(), live: HashMap::new(), schemas: HashMap::new() }
    }

    /// The item that a new one of this name would collide with.
    pub fn holder(&self, name: &TableName) -> Option<usize> {
        // MySQL and Sybase ASE can have both `t` and `T`, though many servers take either for the other.
        let ignores_case = matches!(self.engine, Engine::SqlServer | Engine::Sqlite);
        self.find(name).filter(|index| ignores_case || self.items[*index].0 == *name)
    }

    pub fn find(&self, name: &TableName) -> Option<usize> {
        let alike = self.live.get(&lower(name))?;
        let exact = alike.iter().find(|index| self.items[**index].0 == *name);
        exact.or(alike.first().filter(|_| !keeps_case(self.engine))).copied()
    }

    /// An item of that name is replaced where it stands, so that what refers to it follows.
    pub fn put(&mut self, name: TableName, item: T) -> usize {
        if let Some(index) = self.holder(&name) {
            self.items[index] = (name, item);
            return index;
        }
        self.enter(&name, self.items.len());
        self.items.push((name, item));
        self.items.len() - 1
    }

    fn enter(&mut self, name: &TableName, index: usize) {
        let name = lower(name);
        self.schemas.entry(name.schema.clone()).or_default().push(index);
        self.live.entry(name).or_default().push(index);
    }

    pub fn remove(&mut self, index: usize) {
        self.live.entry(lower(&self.items[index].0)).or_default().retain(|live| *live != index);
    }

    pub fn rename(&mut self, index: usize, name: TableName, place: Place) -> Parsed<()> {
        if self.holder(&name).is_some_and(|holder| holder != index) {
            return Err(place.fault(format!("the name {name} is taken")));
        }
        self.remove(index);
        self.enter(&name, index);
        self.items[index].0 = name;
        Ok(())
    }

    /// The indexes of what has not been dropped, in order.
    pub fn live(&self) -> Vec<usize> {
        let mut indexes: Vec<usize> = self.live.values().flatten().copied().collect();
        indexes.sort_unstable();
        indexes
    }

    pub fn in_schema(&mut self, schema: &str) -> Vec<usize> {
        let key = Some(schema.to_lowercase());
        let mut indexes = self.schemas.remove(&key).unwrap_or_default();
        indexes.retain(|index| {
            self.find(&self.items[*index].0) == Some(*index) && lower(&self.items[*index].0).schema == key
        });
        self.schemas.insert(key, indexes.clone());
        indexes.retain(|index| {
            self.items[*index].0.schema.as_deref().is_some_and(|own| same_name(own, schema, self.engine))
        });
        indexes
    }
}

impl DraftTable {
    pub fn new(kind: EntryKind, place: Place) -> Self {
        Self {
            kind,
            place,
            database: None,
            columns: Vec::new(),
            key: None,
            not_null: Vec::new(),
            defaults: Attributes::default(),
            heirs: Vec::new(),
            untransactional: None,
            strict: false,
            without_rowid: false,
            fault: None,
        }
    }

    pub fn position(&self, name: &str, engine: Engine) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column.name == name);
        exact.or_else(|| self.columns.iter().position(|column| same_name(&column.name, name, engine)))
    }

    /// Whether a second `CREATE` says what the first did. Later statements may have added columns to that.
    pub fn starts_as(&self, other: &Self) -> bool {
        other.fault.is_none()
            && other.columns.len() <= self.columns.len()
            && self.columns.iter().zip(&other.columns).all(|(own, other)| own.is_like(other))
    }
}

impl DraftColumn {
    pub fn is_like(&self, other: &Self) -> bool {
        let spelled = |column: &Self| column.ty.as_ref().map(|ty| ty.spelled.text.to_lowercase());
        self.name == other.name && spelled(self) == spelled(other)
    }
}
