//! SQL in strings: followed where it is written out, and noted where it is not.

use super::fault::Place;
use super::statement::Scan;
use super::token::{Kind, Token};
use crate::dialect::Engine::Sybase;

/// SQL in a string, which the script runs.
pub(super) struct Inner {
    pub sql: String,
    pub place: Place,
}

impl Scan<'_, '_> {
    /// The SQL that an `EXECUTE` or a `DO` runs, if it is written out.
    pub fn dynamic(&mut self, verb: Token<'_>) -> Option<Inner> {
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

    /// A string may be run later, in a way that cannot be followed.
    pub fn note_unread(&mut self, token: Token<'_>) {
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
}
