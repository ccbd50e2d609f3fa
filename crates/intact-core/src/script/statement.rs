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
use crate::dialect::Engine::{Mysql, Oracle, Postgres, Snowflake, SqlServer, Sqlite, Sybase};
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
    /// What follows runs only if something has failed.
    pub in_handler: bool,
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
        while let Some(mut token) = self.cursor.advance() {
            if token.kind == Kind::Quoted && token.text.starts_with("[sp_") {
                token = Token { kind: Kind::Word, text: &token.text[1..token.text.len() - 1] };
            } else if matches!(token.kind, Kind::String | Kind::Quoted) {
                self.note_unread(token);
            }
            let mut word = [0; 16];
            let Some(word) = word.get_mut(..token.text.len()).filter(|_| token.kind == Kind::Word) else { continue };
            word.copy_from_slice(token.text.as_bytes());
            word.make_ascii_lowercase();
            let before = self.cursor.tokens[..self.cursor.at - 1].last().copied();
            let first = before.is_none_or(|before| before.is(";"));
            match (&*word, self.cursor.engine) {
                (b"create", _) => self.create()?,
                (b"alter", _) => self.alter()?,
                (b"drop", _) if !self.in_handler => self.drop()?,
                (b"table", _)
                    if let Some(verb) = before.filter(|verb| is_slip(*verb, "create") || is_slip(*verb, "alter")) =>
                {
                    return Err(Cursor { at: self.cursor.at - 2, ..self.cursor }
                        .place()
                        .fault(format!("`{}` is no statement", verb.text)));
                }
                (b"grant" | b"revoke", _) | (b"deny", SqlServer) => self.skip_privileges(),
                (b"audit" | b"noaudit", Oracle) if first => self.skip_privileges(),
                (b"comment" | b"show" | b"explain" | b"security", _) if first => self.cursor.skip_statement()?,
                (b"catch", SqlServer) => self.in_handler = before.is_some_and(|before| before.is("begin")),
                (b"exception", _) => self.in_handler |= self.cursor.is("when"),
                (b"end", _) => self.in_handler &= self.cursor.is_any("if loop case") || self.cursor.engine == SqlServer,
                (b"if" | b"begin", _) => {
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
                    self.catalog.call(token, &mut self.cursor)?;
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

    /// `GRANT CREATE TABLE` creates none.
    fn skip_privileges(&mut self) {
        while self.cursor.peek().is_some() && !self.cursor.eat_any("; to from on by") && !self.cursor.is("(") {
            self.cursor.at += 1;
        }
    }

    /// A string may be run later, in a way that cannot be followed.
    fn note_unread(&mut self, token: Token<'_>) {
        if !token
            .text
            .as_bytes()
            .windows(6)
            .any(|window| window[0].is_ascii_whitespace() && window[1..].eq_ignore_ascii_case(b"table"))
        {
            return;
        }
        // The statement may go on in the next strings, with a name between them.
        let next = (0..6).filter_map(|count| self.cursor.ahead(count)).filter(|next| next.kind == Kind::String);
        let text =
            [token].into_iter().chain(next).map(|token| token.text.to_ascii_lowercase()).collect::<Vec<_>>().join(" ");
        let words: Vec<&str> =
            text.split(|c: char| !c.is_alphanumeric() && !"_#".contains(c)).filter(|word| !word.is_empty()).collect();
        let adds_column =
            words.windows(2).any(|pair| pair[0] == "add" && !["constraint", "foreign", "default"].contains(&pair[1]));
        let changes = |triple: &[&str]| {
            triple[1] == "table"
                && !triple[2].starts_with('#')
                && (triple[0] == "create" || (triple[0] == "alter" && adds_column))
        };
        if [&words[..], &[""]].concat().windows(3).any(changes) {
            let place = self.cursor.origin.place(token.text);
            self.catalog.note(place.fault("a string holds a statement about a table, which is not followed"));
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
            _ if is_slip(what, "table") => Err(Cursor { at: cursor.at - 1, ..*cursor }.expected("`TABLE`")),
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
            Oracle => {
                (cursor.is("create") && !cursor.tokens[cursor.at - 1].is_any("before after or of"))
                    || cursor.is("alter table")
            }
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
                if cursor.eat("type ::") {
                    return catalog.rename_type(&cursor.qualified()?, TableName::new(Some(&name), ""), place);
                }
                cursor.eat("object ::");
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
            ("session", Oracle) if cursor.eat("set nls_length_semantics =") => {
                cursor.text().map(|unit| self.catalog.counts_chars = unit.eq_ignore_ascii_case("char"))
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
                let is_meant = |index: &usize| {
                    let (own, table) = &catalog.tables.items[*index];
                    let is_elsewhere = (name.schema.is_some() && own.schema.is_none() && cursor.engine != Sqlite)
                        || (table.database.is_some() && table.database != catalog.database);
                    !is_elsewhere && (!what.is("view") || table.kind == EntryKind::View)
                };
                if let Some(index) = catalog.find(&catalog.tables, &name).filter(is_meant) {
                    catalog.drop_table(index, place, self.guarded);
                }
            } else if what.is("schema")
                || (what.is("database") && cursor.engine == Mysql)
                || (what.is("user") && cursor.engine == Oracle)
            {
                catalog.spend(catalog.tables.items.len() / 100, place)?;
                catalog
                    .tables
                    .in_schema(&name.name)
                    .into_iter()
                    .for_each(|index| catalog.drop_table(index, place, self.guarded));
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
            SqlServer | Sybase if verb.is("use") && !cursor.is_any("hint plan") => {
                self.catalog.database = cursor.name().ok().map(|name| name.to_lowercase());
            }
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

/// Whether a word is one slip of the finger from a keyword.
fn is_slip(word: Token<'_>, keyword: &str) -> bool {
    word.kind == Kind::Word
        && word.text.len() < 8
        && !word.is("after")
        && strsim::damerau_levenshtein(&word.text.to_ascii_lowercase(), keyword) == 1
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
    fn drop_table(&mut self, index: usize, place: Place, guarded: bool) {
        let mut family = vec![index];
        while let Some(member) = family.pop() {
            let (name, table) = &mut self.tables.items[member];
            if (guarded || table.place.file != place.file) && table.kind == EntryKind::Table {
                self.dropped.push((name.clone(), place));
            }
            family.append(&mut table.heirs);
            self.tables.remove(member);
        }
    }

    pub fn drop_type(&mut self, name: &TableName, cascades: bool, place: Place) -> Parsed<()> {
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
