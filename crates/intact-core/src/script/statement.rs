//! Finding the statements about tables in a unit, and stepping over everything else.
//!
//! Procedural code is not parsed. `CREATE`, `ALTER` and `DROP` are reserved words, so each one outside a routine's
//! body starts a statement, whatever guard or block it stands in.

use super::catalog::Catalog;
use super::change::{Alteration, Change};
use super::create::{IfTaken, from_query};
use super::cursor::Cursor;
use super::draft::DraftTable;
use super::dynamic::Inner;
use super::fault::Parsed;
use super::token::{Kind, Token};
use super::{ExportFormat, alter, types};
use crate::dialect::Engine::{Mysql, Oracle, Postgres, Snowflake, SqlServer, Sqlite, Sybase};
use crate::schema::EntryKind;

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
                (b"rollback" | b"undrop", Postgres | Sqlite | Snowflake) if first => {
                    self.catalog
                        .note(self.cursor.origin.place(token.text).fault(format!("{} is not followed", token.text)));
                }
                (b"reset", Postgres) if self.cursor.is_any("search_path all") => self.catalog.path.clear(),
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

    pub fn create(&mut self) -> Parsed<()> {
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
            ("table", engine) if has("temporary temp volatile") && (engine != Oracle || has("private")) => {
                cursor.eat("if not exists");
                cursor.qualified().map(|name| _ = self.catalog.temporary.insert(name.name))
            }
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
            (
                "function" | "procedure" | "proc" | "trigger" | "package" | "type" | "task" | "alert" | "rule"
                | "policy",
                _,
            ) => self.routine(what),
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
            Mysql | Snowflake => false,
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
                if changes.as_ref().is_ok_and(Vec::is_empty)
                    || table.name.starts_with('#')
                    || (table.schema.is_none() && self.catalog.temporary.contains(&table.name))
                {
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
            ("event", Mysql) | ("task" | "alert", Snowflake) => self.routine(what),
            _ if is_slip(what, "table") => Err(Cursor { at: cursor.at - 1, ..*cursor }.expected("`TABLE`")),
            ("extension" | "publication" | "default", _) => {
                self.cursor.at = self.cursor.tokens.len();
                Ok(())
            }
            _ => Ok(()),
        }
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
