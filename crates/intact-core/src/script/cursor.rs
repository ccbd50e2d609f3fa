//! Stepping through a unit's tokens.

use std::collections::HashMap;

use super::fault::{Fault, Parsed, Place};
use super::token::{self, Kind, Token};
use crate::dialect::Engine;
use crate::schema::TableName;

/// Far above what any engine takes.
pub(super) const MAX_NESTING: usize = 1000;

/// Where a unit's tokens come from.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    File {
        index: usize,
        text: &'a str,
    },
    /// A string that is run as SQL. Everything in it counts as being where it starts.
    Within(Place),
}

impl Origin<'_> {
    /// `part` is a slice of the text.
    pub fn place(self, part: &str) -> Place {
        match self {
            Self::File { index, text } => {
                Place { file: index, offset: part.as_ptr().addr().saturating_sub(text.as_ptr().addr()) }
            }
            Self::Within(place) => place,
        }
    }
}

/// A client's variables, by their names in lower case.
#[derive(Clone, Debug, Default)]
pub(super) struct Variables(pub HashMap<String, String>);

impl Variables {
    /// A variable that the script does not set stays as it is written.
    pub fn expand(&self, text: String, engine: Engine) -> String {
        if self.0.is_empty() || !text.contains(['$', '&']) {
            return text;
        }
        let (mut done, mut rest) = (String::new(), text.as_str());
        while let Some(c) = rest.chars().next() {
            let known = token::variable(rest, engine)
                .and_then(|(name, length)| Some((self.0.get(&name.to_lowercase())?, length)));
            done += known.map_or(&rest[..c.len_utf8()], |(value, _)| value);
            rest = &rest[known.map_or(c.len_utf8(), |(_, length)| length)..];
        }
        done
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub engine: Engine,
    pub tokens: &'a [Token<'a>],
    pub at: usize,
    pub origin: Origin<'a>,
    pub variables: &'a Variables,
}

impl<'a> Cursor<'a> {
    pub fn peek(&self) -> Option<Token<'a>> {
        self.ahead(0)
    }

    pub fn ahead(&self, count: usize) -> Option<Token<'a>> {
        self.tokens.get(self.at + count).copied()
    }

    pub fn advance(&mut self) -> Option<Token<'a>> {
        self.peek().inspect(|_| self.at += 1)
    }

    pub fn is_kind(&self, kind: Kind) -> bool {
        self.peek().is_some_and(|token| token.kind == kind)
    }

    /// Whether these words come next, in this order.
    pub fn is(&self, phrase: &str) -> bool {
        // Most phrases fail at their first letter.
        let may_be = self.peek().and_then(|token| token.text.bytes().next()).map(|first| first.to_ascii_lowercase())
            == phrase.bytes().next();
        may_be
            && phrase.split(' ').enumerate().all(|(count, word)| self.ahead(count).is_some_and(|token| token.is(word)))
    }

    /// Whether any one of these words comes next.
    pub fn is_any(&self, words: &str) -> bool {
        self.peek().is_some_and(|token| token.is_any(words))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.is(phrase);
        self.at += if found { phrase.split(' ').count() } else { 0 };
        found
    }

    pub fn eat_any(&mut self, words: &str) -> bool {
        self.is_any(words) && self.advance().is_some()
    }

    /// Whether the script is of one of these engines.
    pub fn on(&self, engines: &[Engine]) -> bool {
        engines.contains(&self.engine)
    }

    pub fn place(&self) -> Place {
        let end = || self.tokens.last().map(|last| &last.text[last.text.len()..]);
        self.origin.place(self.peek().map(|token| token.text).or_else(end).unwrap_or_default())
    }

    pub fn expected(&self, what: &str) -> Fault {
        let found = match self.peek() {
            // A string may be a password.
            Some(token) if token.kind == Kind::String => "a string".to_owned(),
            Some(token) => format!("`{}`", token.text.chars().take(60).collect::<String>()),
            None => "the end of the statement".to_owned(),
        };
        self.place().fault(format!("expected {what}, and found {found}"))
    }

    pub fn expect(&mut self, phrase: &str) -> Parsed<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(&format!("`{}`", phrase.to_uppercase()))) }
    }

    /// Steps over a bracket, if one comes next, and gives a cursor on what it holds.
    pub fn group(&mut self) -> Parsed<Option<Self>> {
        if !self.is("(") {
            return Ok(None);
        }
        let (mut depth, open) = (0, *self);
        while let Some(token) = self.advance() {
            depth = depth + usize::from(token.is("(")) - usize::from(token.is(")"));
            if depth > MAX_NESTING {
                return Err(open.place().fault(format!("brackets nest more than {MAX_NESTING} deep")));
            }
            if depth == 0 {
                return Ok(Some(Self { tokens: &self.tokens[..self.at - 1], at: open.at + 1, ..open }));
            }
        }
        Err(open.place().fault("this bracket is never closed"))
    }

    pub fn needed_group(&mut self) -> Parsed<Self> {
        self.group()?.ok_or_else(|| self.expected("`(`"))
    }

    /// Steps over one token or one bracket.
    pub fn skip(&mut self) -> Parsed<()> {
        if self.group()?.is_none() {
            self.advance();
        }
        Ok(())
    }

    /// Steps up to the next comma or closing bracket of this level, or to the statement's end.
    pub fn skip_item(&mut self) -> Parsed<()> {
        while !self.ends_item() {
            self.skip()?;
        }
        Ok(())
    }

    pub fn skip_statement(&mut self) -> Parsed<()> {
        while !self.ends_statement() {
            self.skip()?;
        }
        Ok(())
    }

    pub fn ends_item(&self) -> bool {
        self.is_any(", )") || self.ends_statement() || self.starts_clause()
    }

    /// Oracle and Sybase ASE put no comma between two clauses of an `ALTER TABLE`.
    pub fn starts_clause(&self) -> bool {
        let others = "table view index procedure proc trigger default rule database function";
        match self.engine {
            Engine::Oracle => self.is_any("add modify") || self.is("drop (") || self.is("drop column"),
            Engine::Sybase => {
                self.is_any("add modify") || (self.is("drop") && !self.ahead(1).is_some_and(|it| it.is_any(others)))
            }
            _ => false,
        }
    }

    /// Some scripts have nothing between two statements, so the next one's first word ends one too.
    pub fn ends_statement(&self) -> bool {
        let Some(token) = self.peek() else { return true };
        let starts = "alter drop insert exec execute print if else begin end declare select use grant deny revoke \
            truncate while return raiserror throw commit rollback bulk dbcc merge checkpoint setuser goto waitfor \
            fetch open close deallocate break continue save reconfigure dump load backup restore kill revert";
        match self.engine {
            _ if token.is_any("; create") => true,
            Engine::SqlServer | Engine::Sybase => {
                // These also follow `ON DELETE` and `ON UPDATE`, or are what those follow.
                let in_reference = || self.at > 0 && self.tokens[self.at - 1].is_any("on delete update");
                (token.is_any(starts) && !self.is("drop column") && !self.is("drop constraint"))
                    || (token.is_any("set update delete") && !in_reference())
                    || self.is("enable trigger")
                    || self.is("disable trigger")
                    || (token.kind == Kind::Word && self.ahead(1).is_some_and(|label| label.is(":")))
            }
            Engine::Oracle => {
                token.is_any("grant")
                    || ["alter table", "alter index", "comment on", "drop table"].iter().any(|start| self.is(start))
            }
            _ => false,
        }
    }

    /// Whether a name comes next. SQLite takes a string for one.
    pub fn is_name(&self) -> bool {
        self.is_kind(Kind::Word)
            || self.is_kind(Kind::Quoted)
            || (self.engine == Engine::Sqlite && self.is_kind(Kind::String))
    }

    /// A name as the engine stores it.
    pub fn name(&mut self) -> Parsed<String> {
        let Some(token) = self.peek().filter(|_| self.is_name()) else { return Err(self.expected("a name")) };
        self.at += 1;
        let mut name = self.variables.expand(token.value(self.engine), self.engine);
        match (token.kind, self.engine) {
            (Kind::Word, Engine::Postgres) => name.make_ascii_lowercase(),
            (Kind::Word, Engine::Oracle | Engine::Snowflake) => name = name.to_uppercase(),
            _ => {}
        }
        if self.engine == Engine::Postgres {
            name.truncate(name.floor_char_boundary(63));
        }
        Ok(name)
    }

    /// A name with its schema, if it has one. A database's name before that is dropped.
    pub fn qualified(&mut self) -> Parsed<TableName> {
        let mut name = TableName { schema: None, name: self.name()? };
        while self.eat(".") {
            // `db..t` is in the default schema.
            let schema = (!self.eat(".")).then_some(name.name);
            name = TableName { schema, name: self.name()? };
        }
        Ok(name)
    }

    /// The database, in lower case, if the name that comes next starts with one.
    pub fn database(&self) -> Option<String> {
        let mut name = *self;
        let first = name.name().ok()?;
        (name.eat(".") && (name.is(".") || (name.name().is_ok() && name.is(".")))).then(|| first.to_lowercase())
    }

    /// A string's value. Some dialects write one in double quotes, or take a word for it.
    pub fn text(&mut self) -> Parsed<String> {
        match self.peek().filter(|token| token.kind != Kind::Symbol) {
            Some(token) => {
                self.at += 1;
                Ok(self.variables.expand(token.value(self.engine), self.engine))
            }
            None => Err(self.expected("a value")),
        }
    }

    pub fn integer(&mut self) -> Parsed<i128> {
        let sign = if self.eat("-") { -1 } else { 1 };
        self.eat("+");
        let number = self
            .peek()
            .and_then(|token| token.text.parse::<i128>().ok())
            .ok_or_else(|| self.expected("a whole number"))?;
        self.at += 1;
        Ok(sign * number)
    }

    /// The first name of each item in a bracket, such as a key's columns.
    pub fn name_list(&mut self) -> Parsed<Vec<String>> {
        let (mut list, mut names) = (self.needed_group()?, Vec::new());
        loop {
            names.push(list.name()?);
            list.skip_item()?;
            if !list.eat(",") {
                return Ok(names);
            }
        }
    }

    /// The tokens from `start` up to here, without comments, and with a blank wherever the script has space.
    pub fn since(&self, start: usize) -> String {
        let mut sql = String::new();
        let mut end = None;
        for token in &self.tokens[start..self.at] {
            let range = token.text.as_bytes().as_ptr_range();
            sql.extend(end.replace(range.end).is_some_and(|end| end != range.start).then_some(' '));
            sql += token.text;
        }
        sql
    }

    /// Steps over an expression that has no brackets to end it, such as a default.
    pub fn skip_expression(&mut self) -> Parsed<()> {
        loop {
            while self.eat_any("+ - ~ $") || self.eat("next value for") {}
            self.skip_operand()?;
            self.eat("at local");
            let mut operators = 0;
            while self.eat_any("+ - * / % | & ^ < > = !") || self.eat("at time zone") {
                operators += 1;
            }
            if operators == 0 {
                return Ok(());
            }
        }
    }

    fn skip_operand(&mut self) -> Parsed<()> {
        // ODBC's `{fn now()}`.
        if self.is("{") {
            while self.advance().is_some_and(|token| !token.is("}")) {}
            return Ok(());
        }
        let Some(first) = self.peek().filter(|token| token.kind != Kind::Symbol || token.is("(")) else {
            return Err(self.expected("a value"));
        };
        let mut cases = 0usize;
        loop {
            cases = (cases + usize::from(self.is("case"))).saturating_sub(usize::from(self.is("end")));
            self.skip()?;
            if cases == 0 {
                break;
            }
            self.peek().ok_or_else(|| self.expected("`END`"))?;
        }
        let _ = self.engine == Engine::Postgres
            && ["with time zone", "without time zone", "precision"].iter().any(|words| self.eat(words));
        // A typed literal, such as `DATE '2024-01-01'`, or a string that goes on in the next.
        while matches!(first.kind, Kind::Word | Kind::String) && !first.is("null") && self.is_kind(Kind::String) {
            self.at += 1;
        }
        if first.is("interval") {
            while self.eat_any("year month day hour minute second to") || self.group()?.is_some() {}
        }
        // T-SQL's `$0.50`.
        self.at += usize::from(first.text.starts_with('$') && self.is_kind(Kind::Number));
        // Oracle's `1.5f` and `2d`.
        if first.kind == Kind::Number && self.engine == Engine::Oracle {
            self.eat_any("f d");
        }
        loop {
            if self.eat("::") {
                super::types::read(self)?;
            } else if self.eat(".") {
                self.name()?;
            } else if self.is("[") {
                let mut depth = 0usize;
                while let Some(token) = self.advance() {
                    depth = depth + usize::from(token.is("[")) - usize::from(token.is("]"));
                    if depth == 0 {
                        break;
                    }
                }
            } else if self.group()?.is_none() {
                return Ok(());
            }
        }
    }
}
