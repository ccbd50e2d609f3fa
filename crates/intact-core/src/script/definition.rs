//! A `CREATE TABLE` as its server keeps it, for altering a column where the server wants all of it said again.

use std::ops::Range;

use super::token::{self, Kind, Start};
use crate::dialect::Engine;

/// The words that end a column's type. On MySQL its collation is part of that.
const AFTER_TYPE: &str =
    "not null default primary unique check references constraint generated as auto_increment comment on invisible";
const NOT_COLUMNS: &str = "primary unique check foreign constraint";

struct Word<'a> {
    kind: Kind,
    text: &'a str,
    place: Range<usize>,
    /// It is within no brackets but the table's.
    is_outer: bool,
}

pub struct Definition<'a> {
    sql: &'a str,
    engine: Engine,
    /// Where the table's bracket opens.
    open: Option<usize>,
    /// Each column or constraint, with where it ends.
    items: Vec<(Vec<Word<'a>>, usize)>,
}

impl Word<'_> {
    fn is_one_of(&self, words: &str) -> bool {
        self.is_outer && self.kind == Kind::Word && words.split(' ').any(|word| word.eq_ignore_ascii_case(self.text))
    }

    fn names(&self, name: &str) -> bool {
        let quote = self.text.get(..1).filter(|_| matches!(self.kind, Kind::Quoted | Kind::String));
        let inner =
            quote.and_then(|quote| Some(self.text.get(1..self.text.len() - 1)?.replace(&quote.repeat(2), quote)));
        inner.as_deref().unwrap_or(self.text).to_lowercase() == name.to_lowercase()
    }
}

impl<'a> Definition<'a> {
    pub fn new(sql: &'a str, engine: Engine) -> Self {
        let (mut own, mut at, mut depth, mut item) =
            (Self { sql, engine, open: None, items: Vec::new() }, 0, 0, Vec::new());
        while at < sql.len() && (depth > 0 || own.open.is_none()) {
            let token = match token::start(&sql[at..], engine) {
                Start::Token(token) => token,
                Start::Space(length) => {
                    at += length;
                    continue;
                }
                Start::Unclosed(_) => break,
            };
            match (token.text, depth) {
                ("(", 0) => own.open = Some(at),
                ("," | ")", 1) => own.items.push((std::mem::take(&mut item), at)),
                (_, 0) => {}
                (text, _) => {
                    item.push(Word { kind: token.kind, text, place: at..at + text.len(), is_outer: depth == 1 })
                }
            }
            depth += i32::from(token.text == "(") - i32::from(token.text == ")");
            at += token.text.len();
        }
        own
    }

    /// All that follows the table's name.
    pub fn body(&self) -> Option<&'a str> {
        Some(&self.sql[self.open?..])
    }

    fn column(&self, name: &str) -> Option<&(Vec<Word<'a>>, usize)> {
        self.items
            .iter()
            .find(|(words, _)| words.first().is_some_and(|first| first.names(name) && !first.is_one_of(NOT_COLUMNS)))
    }

    /// Whether an index, a constraint or another column's expression may have the column.
    pub fn is_named_elsewhere(&self, name: &str) -> bool {
        self.items
            .iter()
            .flat_map(|(words, _)| words)
            .any(|word| !word.is_outer && word.kind == Kind::Quoted && word.names(name))
    }

    /// What follows a column's type, with or without its `NOT NULL`.
    pub fn constraints(&self, name: &str, allows_null: bool) -> Option<String> {
        let (words, end) = self.column(name)?;
        let ends_type = |word: &&Word<'_>| {
            word.is_one_of(AFTER_TYPE) || (self.engine == Engine::Sqlite && word.is_one_of("collate"))
        };
        let start = words.iter().skip(1).find(ends_type).map_or(*end, |word| word.place.start);
        let not_null =
            words.windows(2).find(|pair| allows_null && pair[0].is_one_of("not") && pair[1].is_one_of("null"));
        Some(match not_null {
            Some(pair) => [&self.sql[start..pair[0].place.start], &self.sql[pair[1].place.start..*end]].concat(),
            None => self.sql[start..*end].to_owned(),
        })
    }

    /// A column's constraints, with a default that is a literal made an expression.
    pub fn with_default_in_brackets(constraints: &str, engine: Engine) -> String {
        let sql = format!("({constraints})");
        let parsed = Definition::new(&sql, engine);
        let mut pairs = parsed.items.iter().flat_map(|(words, _)| words.windows(2));
        match pairs.find(|pair| pair[0].is_one_of("default") && matches!(pair[1].kind, Kind::String | Kind::Number)) {
            Some([_, Word { text, place, .. }]) => {
                format!("{}({text}){}", &sql[1..place.start], &sql[place.end..sql.len() - 1])
            }
            _ => constraints.to_owned(),
        }
    }

    /// The whole statement, with another type for the column.
    pub fn with_column(&self, name: &str, ty: &str, allows_null: bool) -> Option<String> {
        let ((words, end), rest) = (self.column(name)?, self.constraints(name, allows_null)?);
        Some(format!("{} {ty} {rest}{}", &self.sql[..words.first()?.place.end], &self.sql[*end..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_keeps_all_but_its_type() {
        let sql = "CREATE TABLE \"a(\" (x, [b,c] DECIMAL(5, 2) /* , */ NOT NULL CHECK (x IS NOT NULL), PRIMARY KEY (x)) STRICT";
        let altered = Definition::new(sql, Engine::Sqlite).with_column("B,c", "TEXT", true).unwrap();
        assert_eq!(altered, "CREATE TABLE \"a(\" (x, [b,c] TEXT NULL CHECK (x IS NOT NULL), PRIMARY KEY (x)) STRICT");
        let sql = "CREATE TABLE `t` (\n `a``` enum('not') COLLATE x DEFAULT 'not' COMMENT 'a, b',\n KEY `k` (`a```))";
        let mysql = Definition::new(sql, Engine::Mysql);
        assert_eq!(mysql.constraints("a`", false).unwrap(), "DEFAULT 'not' COMMENT 'a, b'");
        assert!(mysql.is_named_elsewhere("a`") && !mysql.is_named_elsewhere("k"));
    }
}
