//! `CREATE TABLE`.

use std::collections::HashSet;

use super::catalog::Catalog;
use super::column::{self, Item};
use super::cursor::Cursor;
use super::draft::{DraftColumn, DraftTable, DraftType, MAX_COLUMNS};
use super::fault::{Parsed, Place};
use crate::dialect::Engine;
use crate::schema::{Attributes, EntryKind, TableName};

/// What to do if there is a table of that name already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfTaken {
    Fail,
    Keep,
    Replace,
}

/// MySQL's storage engines without transactions, as its catalog spells them.
const UNTRANSACTIONAL: [&str; 8] =
    ["MyISAM", "MEMORY", "MRG_MYISAM", "ARCHIVE", "CSV", "BLACKHOLE", "FEDERATED", "Aria"];

impl Catalog {
    /// The cursor is after `TABLE`. A table that cannot be read is kept with its fault, so that it can be skipped.
    pub fn create_table(&mut self, cursor: &mut Cursor<'_>, kind: EntryKind, mut if_taken: IfTaken) -> Parsed<()> {
        if cursor.eat("if not exists") {
            if_taken = IfTaken::Keep;
        }
        let place = cursor.place();
        let database = cursor.database();
        let written = cursor.qualified()?;
        let is_temporary = match cursor.engine {
            Engine::SqlServer | Engine::Sybase => {
                written.name.starts_with('#') || database.as_deref() == Some("tempdb")
            }
            Engine::Sqlite => written.name.starts_with("sqlite_") || written.schema.as_deref() == Some("temp"),
            _ => written.schema.as_deref() == Some("pg_temp"),
        };
        if is_temporary {
            return Ok(());
        }
        let kind = if self.is_shadow(&written) { EntryKind::View } else { kind };
        let name = self.placed(written, place)?;
        let mut table =
            DraftTable { defaults: self.defaults_in(name.schema.as_deref()), ..DraftTable::new(kind, place) };
        table.database = database;
        let mut parents = Vec::new();
        if kind != EntryKind::View {
            table.fault = self.definition(cursor, &mut table, &mut parents).err();
        }
        if let Some(index) = self.add_table(name, table, if_taken) {
            parents.into_iter().for_each(|parent: usize| self.tables.items[parent].1.heirs.push(index));
        }
        Ok(())
    }

    /// Whether a virtual table of SQLite's keeps its rows in this one.
    fn is_shadow(&self, table: &TableName) -> bool {
        let suffixes =
            ["data", "idx", "content", "docsize", "config", "segments", "segdir", "stat", "node", "parent", "rowid"];
        let owner = table
            .name
            .rsplit_once('_')
            .filter(|(_, suffix)| self.engine == Engine::Sqlite && suffixes.contains(suffix));
        let owner = owner.and_then(|(owner, _)| self.tables.find(&TableName::new(None, owner)));
        owner.is_some_and(|owner| self.tables.items[owner].1.kind == EntryKind::View)
    }

    /// The table's index, unless an earlier one stands in its place.
    pub fn add_table(&mut self, name: TableName, mut table: DraftTable, if_taken: IfTaken) -> Option<usize> {
        table.database = table.database.or(self.database.clone());
        // A view goes with what it reads, which is not followed, so one never stands in a table's way.
        let holder = self.tables.holder(&name).map(|index| &mut self.tables.items[index].1);
        match holder.filter(|earlier| earlier.kind != EntryKind::View) {
            Some(earlier)
                if earlier.database.is_some() && table.database.is_some() && earlier.database != table.database =>
            {
                earlier.fault =
                    Some(table.place.fault("two databases have a table of this name, so plan one at a time"));
            }
            Some(earlier) if if_taken != IfTaken::Replace => {
                let again = format!("the table {name} is created a second time, with other columns");
                match if_taken {
                    _ if earlier.starts_as(&table) => {}
                    IfTaken::Fail => {
                        earlier.fault = earlier.fault.take().or(table.fault).or(Some(table.place.fault(again)))
                    }
                    _ => self.note(table.place.fault(again + "; the first is planned")),
                }
            }
            _ => {
                self.first_schema = self.first_schema.take().or(name.schema.clone());
                return Some(self.tables.put(name, table));
            }
        }
        None
    }

    fn definition(&mut self, cursor: &mut Cursor<'_>, table: &mut DraftTable, parents: &mut Vec<usize>) -> Parsed<()> {
        let _ = cursor.eat("sharing =") && cursor.eat_any("metadata data none extended") && cursor.eat("data");
        // Snowflake's GET_DDL puts this before the columns.
        if cursor.eat("cluster by") {
            cursor.eat("linear");
            cursor.group()?;
        }
        let typed = cursor.eat("of");
        if typed {
            table.columns = self.columns_of_type(cursor)?;
        } else if cursor.eat("partition of") {
            table.kind = EntryKind::Partition;
            parents.push(self.copy_columns(cursor, table)?);
            return Ok(());
        } else if cursor.eat_any("like clone") {
            let original = self.copy_columns(cursor, table)?;
            table.key.clone_from(&self.tables.items[original].1.key);
            return Ok(());
        } else if cursor.is("as") || cursor.is("select") {
            return self.copy_of_query(cursor, table);
        }
        if !typed || cursor.is("(") {
            let mut items = cursor.needed_group()?;
            self.items(&mut items, table, typed)?;
            if table.columns.is_empty() && cursor.engine != Engine::Postgres {
                return Err(items.expected("a column"));
            }
            if cursor.is_any(", )") || column::starts_column(*cursor) {
                return Err(cursor.expected("no more columns after the closing bracket"));
            }
        }
        self.table_options(cursor, table, parents)?;
        table.columns.shrink_to_fit();
        let mut seen = HashSet::new();
        let tells_case =
            table.defaults.collation.as_ref().is_some_and(|name| name.contains("_CS_") || name.contains("_BIN"));
        let folds = |name: &str| match cursor.engine {
            Engine::Mysql | Engine::SqlServer if !tells_case => name.to_lowercase(),
            Engine::Sqlite => name.to_ascii_lowercase(),
            _ => name.to_owned(),
        };
        match table.columns.iter().find(|column| !seen.insert(folds(&column.name))) {
            Some(column) => Err(column.place.fault(format!("the column {} is declared twice", column.name))),
            None => Ok(()),
        }
    }

    fn items(&mut self, cursor: &mut Cursor<'_>, table: &mut DraftTable, typed: bool) -> Parsed<()> {
        while cursor.peek().is_some() {
            if cursor.on(&[Engine::Postgres, Engine::Mysql]) && cursor.eat("like") {
                let (original, start) = (self.copy_columns(cursor, table)?, cursor.at);
                cursor.skip_item()?;
                let asked = cursor.since(start).to_lowercase();
                let indexes = ["including all", "including indexes"].iter().any(|words| asked.contains(words));
                if cursor.engine == Engine::Mysql || (indexes && !asked.contains("excluding indexes")) {
                    table.key.clone_from(&self.tables.items[original].1.key);
                }
            } else if typed && !column::is_constraint(cursor) {
                // Such an item only adds options to a column that the type gave.
                let mut options = *cursor;
                cursor.skip_item()?;
                let (name, words) = (options.name()?, cursor.since(options.at).to_lowercase());
                let position = table
                    .position(&name, cursor.engine)
                    .ok_or_else(|| options.place().fault(format!("its type has no {name}")))?;
                table.columns[position].nullable = words.contains("not null").then_some(false);
                if words.contains("primary key") {
                    table.key = Some(super::draft::Key { columns: vec![name], name: None, place: options.place() });
                }
            } else if cursor.engine == Engine::Sybase && cursor.ahead(1).is_some_and(|next| next.is("=")) {
                // A constraint's options have commas between them too.
                cursor.skip_item()?;
            } else {
                let item = column::item(cursor)?;
                if let Some(second) = item.key.as_ref().filter(|_| table.key.is_some()) {
                    return Err(second.place.fault("it has a second primary key"));
                }
                self.add_item(table, item)?;
            }
            if !cursor.eat(",") && cursor.peek().is_some() {
                return Err(cursor.expected("a comma, a closing bracket or a known option"));
            }
        }
        Ok(())
    }

    pub fn add_item(&self, table: &mut DraftTable, item: Item) -> Parsed<()> {
        if let Some(mut column) = item.column {
            if table.columns.len() == MAX_COLUMNS {
                return Err(column.place.fault(format!("the table has more than {MAX_COLUMNS} columns")));
            }
            column.ty.iter_mut().for_each(|ty| self.bind(ty));
            table.columns.push(column);
        }
        if let Some(name) = item.not_null {
            match table.position(&name, self.engine) {
                Some(position) => table.columns[position].nullable = Some(false),
                None => table.not_null.push(name),
            }
        }
        if let Some(mut key) = item.key {
            if let Some(index) = item.key_index {
                let columns = self
                    .unique_indexes
                    .get(&index)
                    .ok_or_else(|| key.place.fault(format!("the index {index} is not declared")))?;
                (key.columns, key.name) = (columns.clone(), key.name.or(Some(index)));
            }
            table.key = Some(key);
        }
        Ok(())
    }

    /// What follows the columns. Most of it is about storage, and is left for the search for the next statement.
    fn table_options(
        &mut self,
        cursor: &mut Cursor<'_>,
        table: &mut DraftTable,
        parents: &mut Vec<usize>,
    ) -> Parsed<()> {
        let mut own = Attributes::default();
        while !cursor.ends_statement() {
            if cursor.engine == Engine::Postgres && cursor.eat("inherits") {
                self.inherit(&mut cursor.needed_group()?, table, parents)?;
            } else if cursor.engine == Engine::Mysql && (cursor.is_any("select as table") || cursor.is("( select")) {
                return Err(cursor.place().fault("a query gives it more columns, whose types only a server knows"));
            } else if cursor.engine == Engine::Mysql && cursor.eat("engine") {
                cursor.eat("=");
                let engine = cursor.text()?;
                table.untransactional =
                    UNTRANSACTIONAL.iter().find(|it| it.eq_ignore_ascii_case(&engine)).map(|it| (*it).to_owned());
            } else if cursor.engine == Engine::Sqlite && cursor.is_any("strict rowid") {
                *if cursor.is("strict") { &mut table.strict } else { &mut table.without_rowid } = true;
                cursor.at += 1;
            } else if cursor.is_any("as") && cursor.ahead(1).is_some_and(|next| next.is_any("node edge")) {
                self.note(cursor.place().fault("the hidden columns of a graph table are not planned"));
                cursor.at += 1;
            } else if cursor.engine == Engine::Mysql && character_set(cursor, &mut own)? {
                table.defaults.clone_from(&own);
            } else {
                let start = *cursor;
                cursor.skip()?;
                self.note_history_table(Cursor { tokens: &cursor.tokens[..cursor.at], ..start });
            }
        }
        Ok(())
    }

    /// The server creates a temporal table's history table if the script does not.
    pub fn note_history_table(&mut self, mut options: Cursor<'_>) {
        while options.engine == Engine::SqlServer && options.advance().is_some() {
            if options.eat("history_table =") {
                let place = options.place();
                self.history_tables.extend(options.qualified().ok().map(|name| (name, place)));
            }
        }
    }

    /// The parents' columns come first, and one that the table declares again is the same column.
    fn inherit(&mut self, list: &mut Cursor<'_>, table: &mut DraftTable, parents: &mut Vec<usize>) -> Parsed<()> {
        let own = std::mem::take(&mut table.columns);
        loop {
            parents.push(self.copy_columns(list, table)?);
            if !list.eat(",") {
                break;
            }
        }
        for column in std::mem::take(&mut table.columns).into_iter().chain(own) {
            match table.position(&column.name, Engine::Postgres) {
                Some(position) if column.nullable == Some(false) => table.columns[position].nullable = Some(false),
                Some(_) => {}
                None if table.not_null.contains(&column.name) => {
                    table.columns.push(DraftColumn { nullable: Some(false), ..column })
                }
                None => table.columns.push(column),
            }
        }
        Ok(())
    }

    /// Adds the columns of the table that is named next, and gives its index.
    fn copy_columns(&mut self, cursor: &mut Cursor<'_>, table: &mut DraftTable) -> Parsed<usize> {
        let (place, name) = (cursor.place(), cursor.qualified()?);
        let is_table = |index: &usize| self.tables.items[*index].1.kind != EntryKind::View;
        let index = self.find(&self.tables, &name).filter(is_table);
        let index = index
            .ok_or_else(|| place.fault(format!("its columns are those of {name}, which the script has not created")))?;
        let original = &self.tables.items[index].1;
        original.fault.clone().map_or(Ok(()), Err)?;
        self.spend(original.columns.len(), place)?;
        let original = &self.tables.items[index].1;
        let in_key = |column: &DraftColumn| original.key.iter().any(|key| key.columns.contains(&column.name));
        let copy = |column: &DraftColumn| DraftColumn {
            nullable: in_key(column).then_some(false).or(column.nullable),
            ..column.clone()
        };
        table.columns.extend(original.columns.iter().map(copy));
        table.defaults = original.defaults.clone();
        Ok(index)
    }

    /// Only `SELECT * FROM` one table has columns that the script tells.
    fn copy_of_query(&mut self, cursor: &mut Cursor<'_>, table: &mut DraftTable) -> Parsed<()> {
        let place = cursor.place();
        cursor.eat("as");
        if cursor.eat("select * from") || cursor.eat("table") {
            self.copy_columns(cursor, table)?;
            if cursor.ends_statement() || cursor.is_any("where limit with") {
                // Some engines keep NOT NULL and some do not, so a NULL is allowed for.
                let plain =
                    |column: DraftColumn| DraftColumn { nullable: Some(true), traits: Default::default(), ..column };
                table.columns = std::mem::take(&mut table.columns).into_iter().map(plain).collect();
                return Ok(());
            }
        }
        Err(from_query(place))
    }

    fn columns_of_type(&self, cursor: &mut Cursor<'_>) -> Parsed<Vec<DraftColumn>> {
        let (place, name) = (cursor.place(), cursor.qualified()?);
        let column = |(name, ty): &(String, _)| DraftColumn {
            name: name.clone(),
            place,
            ty: Some(Clone::clone(ty)),
            ..DraftColumn::default()
        };
        match self.find(&self.types, &name).map(|index| &self.types.items[index].1) {
            Some(DraftType::Record(fields)) => Ok(fields.iter().map(column).collect()),
            _ if name.name == "XMLTYPE" => {
                let ty = super::types::read(&mut Cursor {
                    at: cursor.at - 1,
                    tokens: &cursor.tokens[..cursor.at],
                    ..*cursor
                })?;
                Ok(vec![column(&("OBJECT_VALUE".to_owned(), ty))])
            }
            _ => Err(place.fault(format!("the type {name} was never declared"))),
        }
    }
}

pub(super) fn from_query(place: Place) -> super::fault::Fault {
    place.fault("a query gives it its columns, whose types only a server knows")
}

/// Reads a table's or a database's `CHARSET` or `COLLATE`, if one comes next.
pub(super) fn character_set(cursor: &mut Cursor<'_>, defaults: &mut Attributes) -> Parsed<bool> {
    let is_charset = cursor.eat("character set") || cursor.eat("charset");
    if !is_charset && !cursor.eat("collate") {
        return Ok(false);
    }
    cursor.eat("=");
    let name = cursor.text()?;
    if is_charset {
        defaults.collation.take_if(|collation| !collation.starts_with(&format!("{name}_")));
        defaults.charset = Some(name);
    } else {
        (defaults.charset, defaults.collation) = (None, Some(name));
    }
    Ok(true)
}
