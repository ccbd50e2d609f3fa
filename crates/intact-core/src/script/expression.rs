//! A T-SQL computed column's expression, cut at the columns that it reads.

use super::cursor::{Cursor, Origin, Variables};
use super::fault::Place;
use super::token::Token;
use super::with_cursor;
use crate::dialect::Engine;
use crate::schema::{Generator, Piece};

/// The functions whose first argument is a type or a part of a date, whatever column may have its name.
const TAKE_A_WORD: &str = "convert try_convert dateadd datediff datediff_big datename datepart datetrunc date_bucket";

/// `column` gives the declared spelling of a name that is a column's. `None` if the expression has an open quote.
pub fn computed(expression: &str, engine: Engine, column: &dyn Fn(&str) -> Option<String>) -> Option<Generator> {
    let variables = &Variables::default();
    let outer = Cursor { engine, tokens: &[], at: 0, origin: Origin::Within(Place::default()), variables };
    with_cursor(expression, &outer, |cursor| Ok(cut(cursor, column))).ok()
}

fn cut(cursor: &mut Cursor<'_>, column: &dyn Fn(&str) -> Option<String>) -> Generator {
    let (mut expression, mut functions, mut from) = (Vec::new(), Vec::new(), 0);
    while cursor.peek().is_some() {
        let (at, before) = (cursor.at, &cursor.tokens[..cursor.at]);
        let is_keyword = cursor.is_any("case when then else end null and or not is in like between as")
            || matches!(before, [.., last] if last.is_any("as . collate"))
            || matches!(before, [.., function, open] if open.is("(") && function.is_any(TAKE_A_WORD));
        let mut named = *cursor;
        cursor.at += 1;
        let Some(name) = named.name().ok().filter(|_| !is_keyword && !named.is("(")) else { continue };
        if let Some(declared) = column(&name) {
            expression.extend([between(cursor, from, at), Piece::Column(declared)]);
            from = at + 1;
        } else if let (true, Ok(function), true) = (named.eat("."), named.name(), named.is("(")) {
            functions.push(format!("{name}.{function}"));
        }
    }
    expression.push(between(cursor, from, cursor.at));
    functions.dedup();
    Generator::Computed { expression, functions }
}

/// It is spelled with the token on either side, and those are cut off again, so that it keeps its outer blanks.
fn between(cursor: &Cursor<'_>, from: usize, to: usize) -> Piece {
    let (first, last) = (from.saturating_sub(1), (to + 1).min(cursor.tokens.len()));
    let sql = Cursor { at: last, ..*cursor }.since(first);
    let length = |tokens: &[Token<'_>]| tokens.iter().map(|token| token.text.len()).sum::<usize>();
    Piece::Sql(sql[length(&cursor.tokens[first..from])..sql.len() - length(&cursor.tokens[to..last])].to_owned())
}
