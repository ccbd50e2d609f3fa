//! Finding the statements about tables in a unit, and stepping over everything else.
//!
//! Procedural code is not parsed. `CREATE`, `ALTER` and `DROP` are reserved words, so each one outside a routine's
//! body starts a statement, whatever guard or block it stands in.

use super::catalog::Catalog;
use super::change::{Alteration, Change};
use super::create::{IfTaken, character_set, from_query};
use super::cursor::Cursor;
use super::draft::DraftTable;
use super::fault::{Parsed, Place};
use super::token::{Kind, Token};
use super::{ExportFormat, alter, types};
use crate::dialect::Engine::{Mysql, Oracle, Postgres, Snowflake, SqlServer, Sybase};
use crate::schema::{EntryKind, TableName};

/// What can stand between `CREATE` and the kind of thing that it creates.
const MODIFIERS: &str = "or replace alter global local private temporary temp unlogged transient volatile hybrid iceberg \
    virtual external foreign dynamic event existing materialized secure recursive force no noforce editionable \
    noneditionable editioning sharded duplicated immutable blockchain unique clustered nonclustered aggregate constraint";

/// How far the reading of one unit has come.
pub(super) struct Scan<'c, 'a> {
    pub catalog: &'c mut Catalog,
    pub cursor: Cursor<'a>,
    /// What follows may run or not, depending on the database.
    pub guarded: bool,
    /// The unit is a block's body, where `SELECT INTO` fills variables.
    pub in_block: bool,
}

/// SQL in a string, which the script runs.
pub(super) struct Inner {
    pub sql: String,
    pub place: Place,
}

impl Scan<'_, '_> {
    /// Reads on to the unit's end, or to SQL in a string that must be read before what follows it.
    pub fn run(&mut self) -> Parsed<Option<Inner>> {
        let mut selecting = false;
        while let Some(token) = self.cursor.advance() {
            if token.kind == Kind::String {
                self.note_unread(token);
            }
            if token.kind != Kind::Word {
                continue;
            }
            let first = self.cursor.at == 1 || self.cursor.tokens[self.cursor.at - 2].is(";");
            let mut word = [0; 16];
            let Some(word) = word.get_mut(..token.text.len()) else { continue };
            word.copy_from_slice(token.text.as_bytes());
            word.make_ascii_lowercase();
            match (&*word, self.cursor.engine) {
                (b"create", _) => self.create()?,
                (b"alter", _) => self.alter()?,
                (b"drop", _) => self.drop()?,
                (b"grant" | b"revoke" | b"deny" | b"audit" | b"noaudit", _) => self.skip_privileges(),
                (b"comment" | b"show" | b"explain" | b"security", _) if first => self.skip_to_end(),
                (b"if" | b"begin" | b"exception", _) => {
                    self.guarded |= !self.cursor.is_any("tran transaction") && self.cursor.peek().is_some()
                }
                (b"select", _) => selecting = true,
                (b"insert" | b"merge" | b"output" | b"fetch" | b"log", _) => selecting = false,
                (b"into", SqlServer | Sybase | Postgres) if selecting && !self.in_block => self.select_into()?,
                (b"use" | b"setuser", _) => self.choose_schema(token)?,
                (b"set", Postgres) if first => self.search_path()?,
                (b"rename", Mysql | Oracle) if first => self.rename()?,
                (b"bulk", SqlServer) if self.cursor.eat("insert") => self.bulk_insert()?,
                (b"sp_addtype" | b"sp_droptype" | b"sp_rename" | b"sp_dboption", SqlServer | Sybase) => {
                    self.procedure(token)?
                }
                (b"exec" | b"execute" | b"sp_executesql" | b"do", _) => {
                    if let Some(inner) = self.dynamic(token) {
                        return Ok(Some(inner));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn skip_to_end(&mut self) {
        while !self.cursor.ends_statement() {
            self.cursor.at += 1;
        }
    }

    /// `GRANT CREATE TABLE` creates none.
    fn skip_privileges(&mut self) {
        while self.cursor.peek().is_some() && !self.cursor.eat_any("; to from on by") && !self.cursor.is("(") {
            self.cursor.at += 1;
        }
    }

    /// A string may be run later, in a way that cannot be followed.
    fn note_unread(&mut self, token: Token<'_>) {
        let starts = |line: &str| {
            let mut words = line.split_whitespace();
            words.next().is_some_and(|word| word.to_ascii_lowercase().trim_start_matches(['n', '\'']) == "create")
                && words.next().is_some_and(|word| word.eq_ignore_ascii_case("table"))
        };
        if token.text.len() > 13 && token.text.lines().any(starts) {
            self.catalog
                .note(self.cursor.origin.place(token.text).fault("a string holds CREATE TABLE, which is not planned"));
        }
    }

    fn create(&mut self) -> Parsed<()> {
        let start = self.cursor.at;
        let cursor = &mut self.cursor;
        while cursor.eat_any(MODIFIERS) || skip_mysql_clause(cursor) {}
        let modifiers = &cursor.tokens[start..cursor.at];
        let has = |words| modifiers.iter().any(|token| token.is_any(words));
        let if_taken = match has("replace alter") {
            true => IfTaken::Replace,
            false if self.guarded => IfTaken::Keep,
            false => IfTaken::Fail,
        };
        let Some(what) = cursor.peek() else { return Ok(()) };
        cursor.at += 1;
        match (what.text.to_ascii_lowercase().as_str(), cursor.engine) {
            // Oracle's global temporary tables last, and only their rows do not.
            ("table", engine) if has("temporary temp volatile") && (engine != Oracle || has("private")) => Ok(()),
            ("table", _) if has("virtual external foreign dynamic event existing") => {
                self.catalog.create_table(cursor, EntryKind::View, if_taken)
            }
            ("table", _) => self.catalog.create_table(cursor, EntryKind::Table, if_taken),
            ("view", _) if !has("temporary temp") && !cursor.is("log on") => {
                self.catalog.create_table(cursor, EntryKind::View, IfTaken::Keep)
            }
            ("type", _) if !cursor.is("body") => self.catalog.create_type(cursor, false),
            ("domain", Postgres) => self.catalog.create_type(cursor, true),
            ("sequence", Oracle) => self.catalog.sequence(cursor, true),
            ("extension", _) => {
                self.catalog.has_extensions = true;
                Ok(())
            }
            ("index", Postgres) if has("unique") => self.unique_index(),
            ("database" | "schema", _) => self.database(what, true),
            ("function" | "procedure" | "proc" | "trigger" | "package" | "type" | "task" | "rule" | "policy", _) => {
                self.routine(what)
            }
            (_, Mysql) if has("event") => self.routine(what),
            _ => Ok(()),
        }
    }

    /// A routine's body runs when it is called, so what it creates is not part of the schema.
    fn routine(&mut self, what: Token<'_>) -> Parsed<()> {
        let (mut head, place) = (self.cursor, self.cursor.place());
        if what.is("function")
            && let Ok(name) = head.qualified().and_then(|name| self.catalog.placed(name, place))
        {
            let returns = (head.group().is_ok() && head.eat("returns")).then(|| types::read(&mut head).ok()).flatten();
            self.catalog.functions.put(name, returns);
        }
        let cursor = &mut self.cursor;
        // Oracle's bodies hold no DDL, so there a `CREATE` is the next statement of a script without slashes.
        let ends = |cursor: &Cursor<'_>| match cursor.engine {
            Oracle => cursor.is("create") || cursor.is("alter table"),
            SqlServer | Sybase => !what.is_any("procedure proc trigger") && cursor.is_any("create alter"),
            Mysql => false,
            _ => cursor.is(";"),
        };
        while cursor.peek().is_some() && !ends(cursor) {
            if cursor.eat("create table") && cursor.peek().is_some_and(|name| !name.text.contains('#')) {
                self.catalog
                    .note(cursor.place().fault("a routine creates this table when it is called, so it is not planned"));
            }
            cursor.advance();
        }
        Ok(())
    }

    fn unique_index(&mut self) -> Parsed<()> {
        let mut cursor = self.cursor;
        let _ = (cursor.eat("concurrently"), cursor.eat("if not exists"));
        let name = cursor.name()?;
        while cursor.peek().is_some() && !cursor.is("(") {
            cursor.at += 1;
        }
        self.catalog.unique_indexes.extend(cursor.name_list().ok().map(|columns| (name, columns)));
        Ok(())
    }

    /// `CREATE` or `ALTER`, of a database or a schema.
    fn database(&mut self, what: Token<'_>, creates: bool) -> Parsed<()> {
        let (cursor, catalog) = (&mut self.cursor, &mut *self.catalog);
        let _ = cursor.eat("if not exists") || cursor.eat("if exists") || cursor.eat("authorization");
        let (place, Ok(TableName { name, .. })) = (cursor.place(), cursor.qualified()) else { return Ok(()) };
        if what.is("schema") && cursor.engine != Mysql {
            let _ = cursor.eat("authorization") && cursor.name().is_ok();
            if cursor.eat("transfer") {
                let _ = cursor.eat("object ::");
                let changes = Ok(vec![Change::Rename(TableName::new(Some(&name), ""))]);
                catalog.alter(Alteration {
                    table: cursor.qualified()?,
                    place,
                    changes,
                    guarded: true,
                    descends: false,
                });
            } else if cursor.eat("rename to") {
                let schema = Some(cursor.qualified()?.name);
                for index in catalog.tables.in_schema(&name) {
                    catalog.tables.rename(
                        index,
                        TableName { schema: schema.clone(), ..catalog.tables.items[index].0.clone() },
                        place,
                    )?;
                }
            } else if creates && cursor.engine == Snowflake {
                catalog.path = vec![name];
            } else if creates && cursor.is("create") {
                return self.schema_elements(name);
            }
            return Ok(());
        }
        while cursor.on(&[Mysql, SqlServer]) && !cursor.ends_statement() {
            let database = Some(name.clone()).filter(|_| cursor.engine == Mysql);
            if !character_set(cursor, catalog.database_defaults.entry(database).or_default())? {
                cursor.skip()?;
            }
        }
        Ok(())
    }

    /// The tables that a `CREATE SCHEMA` goes on to create are in that schema.
    fn schema_elements(&mut self, schema: String) -> Parsed<()> {
        let path = std::mem::replace(&mut self.catalog.path, vec![schema]);
        while self.cursor.peek().is_some() && !self.cursor.is(";") && !self.cursor.is("create schema") {
            if self.cursor.advance().is_some_and(|token| token.is("create")) {
                self.create()?;
            }
        }
        self.catalog.path = path;
        Ok(())
    }

    fn alter(&mut self) -> Parsed<()> {
        let cursor = &mut self.cursor;
        cursor.eat_any("foreign iceberg online ignore");
        let Some(what) = cursor.peek().filter(|what| what.kind == Kind::Word && !what.is("create")) else {
            return Ok(());
        };
        cursor.at += 1;
        match (what.text.to_ascii_lowercase().as_str(), cursor.engine) {
            ("table", _) if !cursor.is("all in") => {
                let (guarded, descends) = (cursor.eat("if exists") || self.guarded, !cursor.eat("only"));
                let (place, table) = (cursor.place(), cursor.qualified()?);
                cursor.eat("*");
                let start = *cursor;
                let changes = alter::read(cursor);
                self.catalog.note_history_table(Cursor { tokens: &cursor.tokens[..cursor.at], ..start });
                if changes.as_ref().is_ok_and(Vec::is_empty) || table.name.starts_with('#') {
                    return Ok(());
                }
                self.catalog.alter(Alteration { table, place, changes, guarded, descends });
                Ok(())
            }
            ("type" | "domain", _) => self.catalog.alter_type(cursor),
            ("sequence", Oracle) => self.catalog.sequence(cursor, false),
            ("session", Oracle) if cursor.eat("set current_schema =") => {
                cursor.name().map(|schema| self.catalog.path = vec![schema])
            }
            ("database" | "schema", _) => self.database(what, false),
            ("procedure" | "proc" | "trigger" | "function", SqlServer | Sybase) => self.routine(what),
            ("extension" | "publication" | "default", _) => {
                self.cursor.at = self.cursor.tokens.len();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn drop(&mut self) -> Parsed<()> {
        let (cursor, catalog) = (&mut self.cursor, &mut *self.catalog);
        cursor.eat_any("materialized foreign external");
        let Some(what) =
            cursor.peek().filter(|what| what.is_any("table tables view type domain sequence schema database user"))
        else {
            return Ok(());
        };
        cursor.at += 1;
        cursor.eat("if exists");
        while let (place, Ok(name)) = (cursor.place(), cursor.qualified()) {
            if what.is_any("type domain") && !name.name.eq_ignore_ascii_case("body") {
                catalog.drop_type(&name, cursor.is("cascade"), place)?;
            } else if what.is("sequence") {
                catalog.find(&catalog.sequences, &name).into_iter().for_each(|index| catalog.sequences.remove(index));
            } else if what.is_any("table tables view") {
                let is_meant =
                    |index: &usize| !what.is("view") || catalog.tables.items[*index].1.kind == EntryKind::View;
                catalog
                    .find(&catalog.tables, &name)
                    .filter(is_meant)
                    .into_iter()
                    .for_each(|index| catalog.drop_table(index, place));
            } else if what.is("schema")
                || (what.is("database") && cursor.engine == Mysql)
                || (what.is("user") && cursor.engine == Oracle)
            {
                catalog.spend(catalog.tables.items.len() / 100, place)?;
                catalog.tables.in_schema(&name.name).into_iter().for_each(|index| catalog.drop_table(index, place));
            }
            if !cursor.eat(",") {
                break;
            }
        }
        Ok(())
    }

    fn select_into(&mut self) -> Parsed<()> {
        let cursor = &mut self.cursor;
        cursor.eat_any("unlogged table");
        let is_passing = cursor.is_any("temp temporary existing")
            || cursor.peek().is_some_and(|name| name.text.contains(['#', '@']));
        if let (place, false, Ok(name)) = (cursor.place(), is_passing, cursor.qualified()) {
            let table = DraftTable { fault: Some(from_query(place)), ..DraftTable::new(EntryKind::Table, place) };
            self.catalog.add_table(self.catalog.placed(name, place)?, table, IfTaken::Keep);
        }
        Ok(())
    }

    fn choose_schema(&mut self, verb: Token<'_>) -> Parsed<()> {
        let (engine, cursor) = (self.cursor.engine, &mut self.cursor);
        match engine {
            Mysql if cursor.at == 1 => self.catalog.path = vec![cursor.name()?],
            Snowflake if cursor.eat("schema") => self.catalog.path = vec![cursor.qualified()?.name],
            Sybase if verb.is("setuser") => {
                let named = cursor.is_kind(Kind::String) || cursor.is_kind(Kind::Quoted);
                self.catalog.path = vec![if named { cursor.text()? } else { "dbo".to_owned() }];
            }
            _ => {}
        }
        Ok(())
    }

    fn search_path(&mut self) -> Parsed<()> {
        let cursor = &mut self.cursor;
        cursor.eat_any("session local");
        if cursor.eat("schema") || (cursor.eat("search_path") && cursor.eat_any("= to")) {
            let mut path = Vec::new();
            while path.is_empty() || cursor.eat(",") {
                path.push(if cursor.is_name() { cursor.name()? } else { cursor.text()? });
            }
            path.retain(|schema| !["", "$user", "pg_catalog", "default"].contains(&schema.as_str()));
            self.catalog.path = path;
        }
        Ok(())
    }

    /// `RENAME TABLE a TO b, c TO d`, and Oracle's without `TABLE`.
    fn rename(&mut self) -> Parsed<()> {
        let cursor = &mut self.cursor;
        let mut more = cursor.eat_any("table tables") || cursor.engine == Oracle;
        while more {
            let (place, table, ()) = (cursor.place(), cursor.qualified()?, cursor.expect("to")?);
            let changes = Ok(vec![Change::Rename(cursor.qualified()?)]);
            self.catalog.alter(Alteration { table, place, changes, guarded: false, descends: false });
            more = cursor.eat(",");
        }
        Ok(())
    }

    /// The system procedures that do what other engines have statements for.
    fn procedure(&mut self, name: Token<'_>) -> Parsed<()> {
        let (start, mut arguments) = (self.cursor, Vec::new());
        let cursor = &mut self.cursor;
        while arguments.is_empty() || cursor.eat(",") {
            if cursor.ahead(1).is_some_and(|next| next.is("=")) {
                cursor.at += 2;
            }
            let Ok(argument) = cursor.text() else { return Ok(()) };
            arguments.push(argument);
        }
        let place = start.place();
        match (name.text.to_ascii_lowercase().as_str(), arguments.as_slice()) {
            ("sp_addtype", _) => self.catalog.add_alias(&arguments, &start)?,
            ("sp_droptype", [name]) => self.catalog.drop_type(&TableName::new(None, name), false, place)?,
            ("sp_dboption", [_, option, value]) if option.to_ascii_lowercase().starts_with("allow nulls") => {
                self.catalog.nulls_by_default = value.eq_ignore_ascii_case("true");
            }
            ("sp_rename", [old, to, kind @ ..])
                if kind.iter().all(|kind| ["column", "object"].contains(&kind.to_ascii_lowercase().as_str())) =>
            {
                // A name that cannot be read is in a variable.
                let Ok(mut parts) = super::with_cursor(old, &start, name_parts) else { return Ok(()) };
                let named = |parts: &[String]| {
                    Some(TableName { name: parts.last()?.clone(), schema: parts.iter().rev().nth(1).cloned() })
                };
                let is_table = !kind.iter().any(|kind| kind.eq_ignore_ascii_case("column"))
                    && named(&parts).is_some_and(|table| self.catalog.find(&self.catalog.tables, &table).is_some());
                let change = match is_table {
                    true => Change::Rename(TableName::new(None, to)),
                    false => Change::RenameColumn { name: parts.pop().unwrap_or_default(), to: to.clone() },
                };
                // Anything else that it renames is a constraint or an index.
                if let Some(table) =
                    named(&parts).filter(|table| self.catalog.find(&self.catalog.tables, table).is_some())
                {
                    self.catalog.alter(Alteration {
                        table,
                        place,
                        changes: Ok(vec![change]),
                        guarded: true,
                        descends: false,
                    });
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A script that loads its tables says how their files are written.
    fn bulk_insert(&mut self) -> Parsed<()> {
        let cursor = &mut self.cursor;
        let (table, mut format) = (cursor.qualified()?, ExportFormat::default());
        cursor.eat("from");
        format.file = cursor.is_kind(Kind::String).then(|| cursor.text()).transpose()?;
        let mut options = if cursor.eat("with") { cursor.group()? } else { None };
        while let Some(options) = &mut options
            && let Some(option) = options.advance()
        {
            if options.eat("=") {
                format.options.push((option.text.to_ascii_lowercase(), options.text().unwrap_or_default()));
            }
        }
        self.catalog.formats.push((table, format));
        Ok(())
    }

    /// The SQL that an `EXECUTE` or a `DO` runs, if it is written out.
    fn dynamic(&mut self, verb: Token<'_>) -> Option<Inner> {
        let mut cursor = self.cursor;
        cursor.eat("immediate");
        if verb.is("do") && cursor.eat("language") {
            cursor.at += 1;
        }
        if verb.is("sp_executesql") && cursor.ahead(1).is_some_and(|next| next.is("=")) {
            cursor.at += 2;
        }
        let bracketed = cursor.eat("(");
        let (place, mut sql) = (cursor.place(), String::new());
        loop {
            let is_string =
                cursor.is_kind(Kind::String) || (cursor.engine == Sybase && bracketed && cursor.is_kind(Kind::Quoted));
            sql += &is_string.then(|| cursor.text().ok())??;
            if !cursor.eat("+") && !cursor.eat("| |") {
                break;
            }
        }
        self.cursor = cursor;
        Some(Inner { sql, place })
    }
}

fn name_parts(cursor: &mut Cursor<'_>) -> Parsed<Vec<String>> {
    let mut parts = vec![cursor.name()?];
    while cursor.eat(".") {
        parts.push(cursor.name()?);
    }
    Ok(parts)
}

/// `DEFINER = user@host` and its like, which come before a view's or a routine's keyword.
fn skip_mysql_clause(cursor: &mut Cursor<'_>) -> bool {
    let found = cursor.engine == Mysql && cursor.eat_any("definer algorithm sql");
    while found && cursor.peek().is_some() && !cursor.is_any("view trigger procedure function event aggregate") {
        cursor.at += 1;
    }
    found
}

impl Catalog {
    /// Its partitions and heirs go with it.
    fn drop_table(&mut self, index: usize, place: Place) {
        let mut family = vec![index];
        while let Some(member) = family.pop() {
            let (name, table) = &mut self.tables.items[member];
            if table.place.file != place.file && table.kind == EntryKind::Table {
                self.dropped.push((name.clone(), place));
            }
            family.append(&mut table.heirs);
            self.tables.remove(member);
        }
    }

    fn drop_type(&mut self, name: &TableName, cascades: bool, place: Place) -> Parsed<()> {
        let Some(index) = self.find(&self.types, name) else { return Ok(()) };
        self.types.remove(index);
        if cascades && self.engine == Postgres {
            self.spend(self.tables.items.len() / 10, place)?;
            for (_, table) in &mut self.tables.items {
                table.columns.retain(|column| column.ty.as_ref().is_none_or(|ty| ty.bound != Some(index)));
            }
        }
        Ok(())
    }
}
