//! Patterns that pick tables and columns: `orders`, `sales.*`, `"a.b".price`.

use std::fmt;

use wildmatch::WildMatch;

use crate::schema::TableName;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
struct Part {
    text: String,
    glob: bool,
}

impl Part {
    fn matches(&self, name: &str, ignore_case: bool) -> bool {
        match (self.glob, ignore_case) {
            (false, false) => self.text == name,
            (false, true) => self.text.to_lowercase() == name.to_lowercase(),
            (true, false) => WildMatch::new(&self.text).matches(name),
            (true, true) => WildMatch::new_case_insensitive(&self.text).matches(name),
        }
    }
}

/// A pattern for tables, or for their columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    schema: Option<Part>,
    table: Part,
    column: Option<Part>,
    text: String,
}

impl Selector {
    /// Reads `table` or `schema.table`.
    pub fn table(text: &str) -> Result<Self> {
        Self::from_parts(text, parts(text)?, None, "TABLE or SCHEMA.TABLE")
    }

    /// Reads `table.column` or `schema.table.column`.
    pub fn column(text: &str) -> Result<Self> {
        let mut parts = parts(text)?;
        let column = parts.pop();
        Self::from_parts(text, parts, column, "TABLE.COLUMN or SCHEMA.TABLE.COLUMN")
    }

    fn from_parts(text: &str, mut parts: Vec<Part>, column: Option<Part>, form: &str) -> Result<Self> {
        match (parts.pop(), parts.pop(), parts.is_empty()) {
            (Some(table), schema, true) => Ok(Self { schema, table, column, text: text.to_owned() }),
            _ => Err(Error::usage(format!("`{text}` is not of the form {form}"))
                .with_help("put a name that holds a dot in double quotes")),
        }
    }

    /// Whether it spells one table's name, with no wildcard in that part.
    pub fn names_one_table(&self) -> bool {
        !self.table.glob
    }

    /// The part for a column, as it is spelled.
    pub fn column_name(&self) -> &str {
        self.column.as_ref().map_or("", |part| &part.text)
    }

    /// The same pattern for whole tables.
    #[must_use]
    pub fn without_column(&self) -> Self {
        Self { column: None, ..self.clone() }
    }

    /// The items that it picks. A name that is spelled exactly wins; otherwise letter case is ignored.
    pub fn pick<'a, T>(
        &self,
        items: impl Iterator<Item = T> + Clone,
        names: impl Fn(&T) -> (&'a TableName, Option<&'a str>),
    ) -> Vec<T> {
        let search = |ignore_case: bool| -> Vec<T> {
            let part = |part: &Option<Part>, name: Option<&str>| match part {
                Some(part) => name.is_some_and(|name| part.matches(name, ignore_case || part.glob)),
                None => true,
            };
            let picked = |item: &T| {
                let (table, column) = names(item);
                self.table.matches(&table.name, ignore_case || self.table.glob)
                    && part(&self.schema, table.schema.as_deref())
                    && part(&self.column, column)
            };
            items.clone().filter(picked).collect()
        };
        Some(search(false)).filter(|exact| !exact.is_empty()).unwrap_or_else(|| search(true))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn parts(text: &str) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut part = Part { text: String::new(), glob: false };
    let mut quoted = false;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' if quoted && chars.next_if_eq(&'"').is_some() => part.text.push('"'),
            '"' => quoted = !quoted,
            '.' if !quoted => parts.push(std::mem::replace(&mut part, Part { text: String::new(), glob: false })),
            _ => {
                part.glob |= !quoted && matches!(c, '*' | '?');
                part.text.push(c);
            }
        }
    }
    parts.push(part);
    if quoted {
        return Err(Error::usage(format!("`{text}` has a double quote that is never closed"))
            .with_help("put such a name in double quotes, and double the quotes inside it"));
    }
    Ok(parts)
}

/// A name as one part of a selector that picks it alone.
pub fn quote(name: &str) -> String {
    if name.contains(['.', '*', '?', '"', '=']) {
        format!("\"{}\"", name.replace('"', "\"\""))
    } else {
        name.to_owned()
    }
}

/// Splits `SELECTOR=VALUE` at the first `=` outside double quotes.
pub fn split_assignment(text: &str) -> Option<(&str, &str)> {
    let mut quoted = false;
    text.split_once(|c| {
        quoted ^= c == '"';
        c == '=' && !quoted
    })
}

/// Splits a selector of columns into that of their tables, and their own part.
pub fn split_column(text: &str) -> Option<(&str, &str)> {
    let mut quoted = false;
    let is_between = |(_, c): &(usize, char)| {
        quoted ^= *c == '"';
        *c == '.' && !quoted
    };
    let (dot, _) = text.char_indices().rev().find(is_between)?;
    Some((&text[..dot], &text[dot + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(pattern: &str) -> Vec<String> {
        let tables = [("public", "Orders"), ("public", "orders"), ("sales", "ORDER_LINES"), ("sales", "a.b*")];
        let tables = tables.map(|(schema, name)| TableName::new(Some(schema), name));
        let selector = Selector::table(pattern).unwrap();
        selector.pick(tables.iter(), |table| (*table, None)).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn an_exact_name_wins_and_otherwise_case_is_ignored() {
        assert_eq!(picked("Orders"), ["public.Orders"]);
        assert_eq!(picked("ORDERS"), ["public.Orders", "public.orders"]);
        assert_eq!(picked("order*"), ["public.Orders", "public.orders", "sales.ORDER_LINES"]);
    }

    #[test]
    fn quotes_make_dots_and_stars_plain() {
        assert_eq!(picked(&format!("sales.{}", quote("a.b*"))), ["sales.a.b*"]);
        assert_eq!(picked("\"order*\""), [""; 0]);
        assert_eq!(split_assignment("t.\"a=b\"=enum('=')"), Some(("t.\"a=b\"", "enum('=')")));
        assert_eq!(split_column("s.\"t.u\".\"a.b\""), Some(("s.\"t.u\"", "\"a.b\"")));
        assert!(Selector::table("a.b.c").is_err() && Selector::column("a").is_err() && Selector::table("\"a").is_err());
    }
}
