//! What a statement that is logged as text may have done to tables.

use intact_core::schema::TableName;

/// A table's database, if the statement names that, and its name. Both are in lower case.
pub(super) type Name = (Option<String>, String);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Nothing,
    Begin,
    Commit,
    /// The transaction ends, and its changes to transactional tables are taken back.
    Rollback,
    RollbackToSavepoint,
    /// Each has the transaction's id.
    XaEnd(String),
    XaCommit(String),
    Truncate(Name),
    /// These may have other columns or rows.
    Changes(Vec<Name>),
    /// It may write these, and through triggers, views and routines any other table of their databases.
    Writes(Vec<Name>),
    DropsDatabase(String),
}

#[derive(Debug, PartialEq, Eq)]
enum Token {
    Word(String),
    Quoted(String),
    Mark(char),
}

/// Leaves out strings and comments, but not the comments that a server runs. `fold` spells each word and name.
fn tokens(text: &str, fold: fn(&str) -> String) -> Vec<Token> {
    let (mut tokens, mut rest) = (Vec::new(), text);
    let is_word = |c: char| c.is_ascii_alphanumeric() || "_$".contains(c) || !c.is_ascii();
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let past = |end: &str| after.split_once(end).map_or("", |(_, rest)| rest);
        rest = match first {
            '/' if let Some(run) = after.strip_prefix("*!").or(after.strip_prefix("*M!")) => {
                run.trim_start_matches(|c: char| c.is_ascii_digit())
            }
            '/' if after.starts_with('*') => past("*/"),
            '*' if let Some(rest) = after.strip_prefix('/') => rest,
            '#' => past("\n"),
            '-' if after.strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_whitespace)) => past("\n"),
            '`' | '"' | '\'' => {
                let (mut inner, mut chars) = (String::new(), after.chars());
                while let Some(c) = chars.next().filter(|c| *c != first || chars.as_str().starts_with(first)) {
                    inner.extend(if c == first || c == '\\' && first == '\'' { chars.next() } else { Some(c) });
                }
                tokens.extend((first != '\'').then(|| Token::Quoted(fold(&inner))));
                chars.as_str()
            }
            _ if is_word(first) => {
                let (word, rest) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
                tokens.push(Token::Word(fold(word)));
                rest
            }
            _ => {
                tokens.extend((!first.is_whitespace()).then_some(Token::Mark(first)));
                after
            }
        };
    }
    tokens
}

impl Token {
    fn word(&self) -> &str {
        if let Self::Word(word) = self { word } else { "" }
    }

    fn name(&self) -> Option<String> {
        if let Self::Word(name) | Self::Quoted(name) = self { Some(name.clone()) } else { None }
    }
}

/// The name that the tokens start with, and what follows it.
fn name(tokens: &[Token]) -> Option<(Name, &[Token])> {
    match tokens {
        [database, Token::Mark('.'), table, rest @ ..] => Some(((Some(database.name()?), table.name()?), rest)),
        [table, rest @ ..] => Some(((None, table.name()?), rest)),
        [] => None,
    }
}

/// Whatever could be a table's name.
fn names(mut tokens: &[Token]) -> Vec<Name> {
    let mut found = Vec::new();
    while let Some((_, after)) = tokens.split_first() {
        tokens = name(tokens).map_or(after, |(name, rest)| {
            found.push(name);
            rest
        });
    }
    found
}

fn past<'a>(tokens: &'a [Token], words: &[&str]) -> &'a [Token] {
    &tokens[tokens.iter().take_while(|token| words.contains(&token.word())).count()..]
}

/// The tables whose columns or rows an `ALTER TABLE` may change. `tokens` start at its name.
fn altered(tokens: &[Token], drops_rows: bool) -> Vec<Name> {
    let Some((table, rest)) = name(tokens) else { return names(tokens) };
    let mut depth = 0;
    let clauses = rest.split(|token| {
        depth += i32::from(*token == Token::Mark('(')) - i32::from(*token == Token::Mark(')'));
        depth == 0 && *token == Token::Mark(',')
    });
    let (mut found, mut is_harmless) = (vec![table], !drops_rows);
    for clause in clauses {
        let words = Vec::from_iter(clause.iter().map(Token::word));
        // Another storage engine may drop the rows, as BLACKHOLE does.
        is_harmless &= !words.contains(&"engine") || words.contains(&"innodb");
        is_harmless &= !words.iter().any(|word| ["foreign", "primary"].contains(word))
            && matches!(
                words[..],
                ["add", "index" | "key" | "unique" | "fulltext" | "spatial" | "check" | "constraint" | "partition", ..]
                    | ["drop" | "rename", "index" | "key" | "check", ..]
                    | ["alter" | "algorithm" | "lock" | "comment" | "auto_increment" | "engine" | "force", ..]
                    | ["disable" | "enable", "keys"]
            );
        found.extend(if matches!(words[..], ["rename" | "exchange", ..]) { names(clause) } else { Vec::new() });
    }
    if is_harmless { Vec::new() } else { found }
}

/// Whether a `TRUNCATE` that ran in `database` spells this very table, in its own letter case.
pub(super) fn truncates(text: &str, database: &str, table: &TableName) -> bool {
    let tokens = tokens(text, str::to_owned);
    let has_keyword = tokens.get(1).is_some_and(|token| token.word().eq_ignore_ascii_case("table"));
    tokens.get(1 + usize::from(has_keyword)..).and_then(name).is_some_and(|((schema, name), _)| {
        name == table.name && table.schema.as_deref() == Some(schema.as_deref().unwrap_or(database))
    })
}

pub(super) fn effect(text: &str) -> Effect {
    // The server writes these itself, in one spelling.
    match text.split_at_checked(text.find(" X'").filter(|_| text.starts_with("XA ")).unwrap_or(text.len())) {
        Some(("BEGIN" | "XA START", _)) => return Effect::Begin,
        Some(("COMMIT", _)) => return Effect::Commit,
        Some(("ROLLBACK", _)) => return Effect::Rollback,
        Some(("XA END", id)) => return Effect::XaEnd(id.to_owned()),
        Some(("XA COMMIT", id)) => return Effect::XaCommit(id.to_owned()),
        _ => {}
    }
    let tokens = tokens(text, str::to_lowercase);
    let Some((verb, rest)) = tokens.split_first() else { return Effect::Nothing };
    let object = past(rest, &["or", "replace", "online", "ignore"]);
    let named = past(object.get(1..).unwrap_or_default(), &["if", "not", "exists"]);
    match (verb.word(), object.first().map_or("", Token::word)) {
        ("rollback", _) => Effect::RollbackToSavepoint,
        ("truncate", _) if let Some((name, _)) = name(past(rest, &["table"])) => Effect::Truncate(name),
        ("alter", "table") => {
            Effect::Changes(altered(named, rest.iter().take(2).any(|token| token.word() == "ignore")))
        }
        ("create", "table") => Effect::Changes(Vec::from_iter(name(named).map(|(name, _)| name))),
        ("drop", "table" | "tables") => Effect::Changes(names(named)),
        ("drop" | "create", "database" | "schema") if verb.word() == "drop" || object.len() < rest.len() => {
            Effect::DropsDatabase(named.first().and_then(Token::name).unwrap_or_default())
        }
        (
            "create" | "drop" | "alter" | "grant" | "revoke" | "analyze" | "optimize" | "flush" | "savepoint" | "xa",
            _,
        ) => Effect::Nothing,
        ("insert" | "update" | "delete" | "replace" | "load" | "select" | "do" | "call" | "with", _) => {
            Effect::Writes(names(rest))
        }
        _ => Effect::Changes(names(rest)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_statements_that_can_change_a_tables_rows_name_it() {
        for (text, changes) in [
            ("ALTER TABLE t ADD c int", true),
            ("/* note */ alter online table IF EXISTS `T` add index (a, b), drop c", true),
            ("/*!40000 ALTER TABLE `t` DISABLE KEYS */", false),
            ("ALTER TABLE t ADD UNIQUE (a, b) COMMENT 'x, drop \\', y', ALGORITHM = INPLACE", false),
            ("ALTER IGNORE TABLE t ADD UNIQUE (a)", true),
            ("ALTER TABLE t ADD CONSTRAINT k FOREIGN KEY (a) REFERENCES p (a) ON DELETE CASCADE", true),
            ("ALTER TABLE u ADD t int", false),
            ("ALTER TABLE t ENGINE = InnoDB", false),
            ("ALTER TABLE t COMMENT 'x' ENGINE=BLACKHOLE", true),
            ("ALTER TABLE u EXCHANGE PARTITION p WITH TABLE t", true),
            ("RENAME TABLE u TO old, -- swap\n t TO u", true),
            ("CREATE TABLE u LIKE t", false),
            ("CREATE OR REPLACE TABLE \"t\" (a int)", true),
            ("DROP TEMPORARY TABLE t", false),
            ("CREATE INDEX i ON t (a)", false),
            ("UPDATE t SET a = 1", true),
            ("UPDATE u SET a = 't'", false),
        ] {
            let names =
                if let Effect::Changes(names) | Effect::Writes(names) = effect(text) { names } else { Vec::new() };
            assert_eq!(names.contains(&(None, "t".to_owned())), changes, "{text}");
        }
        assert_eq!(effect("TRUNCATE `a``b`.t"), Effect::Truncate((Some("a`b".to_owned()), "t".to_owned())));
    }

    #[test]
    fn a_truncate_is_of_no_table_whose_name_differs_in_case() {
        for (text, table, is_meant) in [
            ("TRUNCATE t", "t", true),
            ("/* note */ truncate Table `orders`.`T` /* generated by server */", "T", true),
            ("TRUNCATE TABLE t", "T", false),
            ("TRUNCATE orders.Orders", "orders", false),
            ("TRUNCATE Orders.orders", "orders", false),
        ] {
            assert_eq!(truncates(text, "orders", &TableName::new(Some("orders"), table)), is_meant, "{text}");
        }
    }
}
