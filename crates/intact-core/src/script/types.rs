//! A type as a script writes it.

use super::cursor::Cursor;
use super::fault::{Parsed, Place};
use super::token::Kind;
use crate::dialect::Engine;
use crate::schema::TableName;

/// The words that end a type on SQLite, where any others are part of it.
const CONSTRAINTS: &str = "constraint primary not null unique check default collate references generated as";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Spelled {
    /// The whole type but for its schema, with any string in it as MySQL's catalog writes one.
    pub text: String,
    /// Its first word, in case that names a type of the user's.
    pub name: Option<TableName>,
    /// What follows that word.
    pub tail: String,
    pub is_quoted: bool,
    pub is_array: bool,
    /// The schema collection of a typed `xml`, or the object type of a `REF`.
    pub refers_to: Option<TableName>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct TypeRef {
    pub spelled: Spelled,
    pub place: Place,
    /// The user's type that it named when it was read, by its index.
    pub bound: Option<usize>,
}

/// The words that can go on a type which starts with `first`.
fn continuations(first: &str, engine: Engine) -> &'static str {
    match (first.to_ascii_lowercase().as_str(), engine) {
        ("national", _) => "character char text varchar varying",
        ("nchar", Engine::Mysql) => "varchar varying",
        ("character" | "char" | "nchar" | "binary" | "bit", _) => "varying",
        ("double", Engine::Mysql) => "precision unsigned signed zerofill",
        ("double", _) => "precision",
        ("unsigned", Engine::Sybase) => "tinyint smallint int integer bigint",
        ("long", _) => "raw varchar varbinary",
        ("interval", _) => "year month day hour minute second to",
        (_, Engine::Mysql) => "unsigned signed zerofill",
        _ => "",
    }
}

pub(super) fn read(cursor: &mut Cursor<'_>) -> Parsed<TypeRef> {
    let (place, start) = (cursor.place(), cursor.at);
    let mut spelled = Spelled::default();
    if cursor.engine == Engine::Sqlite {
        while cursor.is_name() && !cursor.is_any(CONSTRAINTS) {
            spelled.text += &format!("{}{}", if cursor.at > start { " " } else { "" }, cursor.text()?);
        }
        let words = cursor.at;
        if words > start && cursor.group()?.is_some() {
            spelled.text += &cursor.since(words - 1)[cursor.tokens[words - 1].text.len()..];
        }
        return Ok(TypeRef { spelled, place, bound: None });
    }
    if !cursor.is_name() || cursor.is_any(CONSTRAINTS) {
        return Err(cursor.expected("a type"));
    }
    if cursor.engine == Engine::Oracle && cursor.eat("ref") {
        spelled = Spelled { text: "REF".to_owned(), refers_to: Some(cursor.qualified()?), ..spelled };
        return Ok(TypeRef { spelled, place, bound: None });
    }
    let name = cursor.qualified()?;
    spelled.is_quoted = cursor.tokens[cursor.at - 1].kind == Kind::Quoted;
    let words = continuations(&name.name, cursor.engine);
    loop {
        let from = cursor.at;
        if let Some(inner) = cursor.group()? {
            spelled.tail += &arguments(&name.name, inner, &mut spelled.refers_to)?;
        } else if cursor.eat_any(words)
            || ["with time zone", "without time zone", "with local time zone"].iter().any(|zone| cursor.eat(zone))
        {
            spelled.tail += &format!(" {}", cursor.since(from));
        } else if cursor.engine == Engine::Postgres && cursor.eat_any("[ array") {
            spelled.is_array = true;
            if cursor.tokens[from].is("[") {
                cursor.at += usize::from(cursor.is_kind(Kind::Number));
                cursor.expect("]")?;
            }
        } else {
            break;
        }
    }
    spelled.text = format!("{}{}", name.name, spelled.tail);
    Ok(TypeRef { spelled: Spelled { name: Some(name), ..spelled }, place, bound: None })
}

/// A type's bracket, spelled anew.
fn arguments(base: &str, mut inner: Cursor<'_>, refers_to: &mut Option<TableName>) -> Parsed<String> {
    if base.eq_ignore_ascii_case("xml") && inner.engine == Engine::SqlServer {
        let document = inner.eat("document");
        let _ = document || (inner.ahead(1).is_some_and(|next| !next.is(".")) && inner.eat("content"));
        *refers_to = Some(inner.qualified()?);
        return Ok(if document { "(document)" } else { "(content)" }.to_owned());
    }
    let mut text = String::from("(");
    while let Some(token) = inner.advance() {
        if token.kind != Kind::Symbol && !text.ends_with(['(', ',', '-']) {
            text.push(' ');
        }
        let value = inner.variables.expand(token.value(inner.engine), inner.engine);
        match token.kind {
            // MySQL drops a label's trailing blanks.
            Kind::String | Kind::Quoted => {
                text += &format!("'{}'", value.trim_end_matches(' ').replace('\\', "\\\\").replace('\'', "''"))
            }
            _ => text += &value,
        }
    }
    Ok(text + ")")
}
