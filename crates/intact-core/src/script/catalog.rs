//! Everything that a script has declared so far, and how its names are looked up.

use std::collections::{HashMap, HashSet};

use super::ExportFormat;
use super::change::Alteration;
use super::draft::{DraftTable, DraftType, Shelf};
use super::fault::{Fault, Parsed, Place};
use super::types::TypeRef;
use crate::dialect::Engine;
use crate::schema::{Attributes, Sequence, TableName};

/// A script can multiply its columns, with `LIKE` or with objects in objects. No real one makes this many.
const MAX_COPIED: usize = 2_000_000;

#[derive(Debug)]
pub(super) struct Catalog {
    pub engine: Engine,
    pub tables: Shelf<DraftTable>,
    pub types: Shelf<DraftType>,
    pub sequences: Shelf<Sequence>,
    /// With what each returns, where a computed column may need that.
    pub functions: Shelf<Option<TypeRef>>,
    /// The columns of each, by its name.
    pub unique_indexes: HashMap<String, Vec<String>>,
    /// Where an unqualified name is looked for. The first is where it is created.
    pub path: Vec<String>,
    /// The names of the temporary tables, which hide any others of those names.
    pub temporary: HashSet<String>,
    /// The database that is in use, in lower case.
    pub database: Option<String>,
    /// Oracle's types that others are declared under.
    pub supertypes: HashSet<usize>,
    /// Oracle's `NLS_LENGTH_SEMANTICS` is `CHAR`.
    pub counts_chars: bool,
    /// The schema of the first table that has one.
    pub first_schema: Option<String>,
    /// The character set and collation of each MySQL database, and under `None` of any other.
    pub database_defaults: HashMap<Option<String>, Attributes>,
    /// An extension brings types that the script does not declare.
    pub has_extensions: bool,
    pub is_mariadb: bool,
    /// As a dump names it. The range of `timestamp` depends on it.
    pub mariadb_version: Option<(u32, u32)>,
    /// Sybase ASE's option of this name.
    pub nulls_by_default: bool,
    /// Alterations of tables that did not exist yet.
    pub early: Vec<Alteration>,
    pub history_tables: Vec<(TableName, Place)>,
    /// Tables that are dropped by another file than their own, or under a condition.
    pub dropped: Vec<(TableName, Place)>,
    pub formats: Vec<(TableName, ExportFormat)>,
    pub notes: Vec<Fault>,
    /// Set once the script has passed a limit, which ends the reading.
    pub excess: Option<Fault>,
    copied: usize,
}

impl Catalog {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            tables: Shelf::new(engine),
            types: Shelf::new(engine),
            sequences: Shelf::new(engine),
            functions: Shelf::new(engine),
            unique_indexes: HashMap::new(),
            path: Vec::from_iter(Self::usual_schema(engine).map(str::to_owned)),
            temporary: HashSet::new(),
            database: None,
            supertypes: HashSet::new(),
            counts_chars: false,
            first_schema: None,
            database_defaults: HashMap::new(),
            has_extensions: false,
            is_mariadb: false,
            mariadb_version: None,
            nulls_by_default: false,
            early: Vec::new(),
            history_tables: Vec::new(),
            dropped: Vec::new(),
            formats: Vec::new(),
            notes: Vec::new(),
            excess: None,
            copied: 0,
        }
    }

    /// The default schema, where that does not depend on the login.
    pub fn usual_schema(engine: Engine) -> Option<&'static str> {
        match engine {
            Engine::Postgres => Some("public"),
            Engine::SqlServer | Engine::Sybase => Some("dbo"),
            Engine::Snowflake => Some("PUBLIC"),
            _ => None,
        }
    }

    pub fn note(&mut self, note: Fault) {
        self.notes.push(note);
    }

    /// Counts columns that the script's text does not spell out.
    pub fn spend(&mut self, columns: usize, place: Place) -> Parsed<()> {
        self.copied += columns;
        if self.copied > MAX_COPIED {
            let excess = || place.fault(format!("the script copies or changes more than {MAX_COPIED} columns"));
            return Err(self.excess.get_or_insert_with(excess).clone());
        }
        Ok(())
    }

    /// The name under which something is created.
    pub fn placed(&self, mut name: TableName, place: Place) -> Parsed<TableName> {
        let usual = Self::usual_schema(self.engine);
        name.schema = match name.schema {
            Some(schema) if self.engine == Engine::Sqlite && schema.eq_ignore_ascii_case("main") => None,
            Some(schema) if self.engine == Engine::Sqlite => {
                return Err(place.fault(format!("SQLite has no schemas, and {} is in {schema}", name.name)));
            }
            Some(schema) if usual == Some("dbo") && schema.eq_ignore_ascii_case("dbo") => Some("dbo".to_owned()),
            Some(schema) => Some(schema),
            None => self.path.first().map(String::as_str).or(usual).map(str::to_owned),
        };
        Ok(name)
    }

    pub fn find<T>(&self, shelf: &Shelf<T>, name: &TableName) -> Option<usize> {
        let within = |schema: Option<&str>| shelf.find(&TableName::new(schema, &name.name));
        let usual = Self::usual_schema(self.engine);
        match &name.schema {
            // Where the login decides the default schema, a script may name a table both with it and without.
            Some(_) => shelf.find(name).or_else(|| within(None)),
            None if self.path.is_empty() => within(usual).or_else(|| within(self.first_schema.as_deref())),
            None => self
                .path
                .iter()
                .find_map(|schema| within(Some(schema)))
                .or_else(|| within(usual.filter(|usual| *usual == "dbo"))),
        }
    }

    /// Ties a type to what it means now: the user's type of that name, or a length in the session's unit.
    pub fn bind(&self, ty: &mut TypeRef) {
        let text = &mut ty.spelled.text;
        let is_sized = ["CHAR(", "VARCHAR(", "VARCHAR2("].iter().any(|start| text.starts_with(start));
        if self.counts_chars && is_sized && text.ends_with(')') && !text.contains(' ') {
            text.insert_str(text.len() - 1, " CHAR");
        }
        if !self.types.items.is_empty() {
            ty.bound = ty.bound.or_else(|| self.find(&self.types, ty.spelled.name.as_ref()?));
        }
    }

    pub fn defaults_in(&self, schema: Option<&str>) -> Attributes {
        let database = schema.filter(|_| self.engine == Engine::Mysql).map(str::to_owned);
        self.database_defaults.get(&database).cloned().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_name_that_starts_as_a_sized_type_gets_no_unit() {
        let catalog = Catalog { counts_chars: true, ..Catalog::new(Engine::Oracle) };
        for (text, bound) in [("CHAR(5)", "CHAR(5 CHAR)"), ("CHAR(é", "CHAR(é")] {
            let mut ty = TypeRef::default();
            ty.spelled.text = text.to_owned();
            catalog.bind(&mut ty);
            assert_eq!(ty.spelled.text, bound);
        }
    }
}
