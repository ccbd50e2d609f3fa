//! Cutting a script as its engine's client does: into what goes to the server, and lines for the client itself.

use super::token::{self, Kind, Start, Token, line};
use crate::dialect::Engine::{self, Mysql, Oracle, Postgres, Snowflake, SqlServer, Sqlite, Sybase};

/// SQL*Plus's commands, which end with their line, and the shortest form of each.
const SQL_PLUS: [(&str, usize); 31] = [
    ("accept", 3),
    ("break", 3),
    ("btitle", 3),
    ("clear", 2),
    ("column", 3),
    ("compute", 4),
    ("connect", 4),
    ("define", 3),
    ("describe", 4),
    ("disconnect", 4),
    ("execute", 4),
    ("exit", 4),
    ("help", 4),
    ("host", 2),
    ("password", 5),
    ("pause", 3),
    ("print", 3),
    ("prompt", 3),
    ("quit", 4),
    ("remark", 3),
    ("repfooter", 4),
    ("repheader", 4),
    ("set", 3),
    ("show", 3),
    ("spool", 3),
    ("start", 3),
    ("timing", 4),
    ("ttitle", 3),
    ("undefine", 5),
    ("variable", 3),
    ("whenever", 8),
];

pub(super) enum Unit<'a> {
    /// A statement, or a batch or block of them.
    Sql(Vec<Token<'a>>),
    /// Another file to read, with the line that names it.
    Include {
        path: &'a str,
        line: &'a str,
    },
    Variable {
        name: &'a str,
        value: &'a str,
    },
    /// SQL*Plus logs in as this user, or psql to this database.
    Connect(&'a str),
    /// A line that changes nothing about tables.
    Other,
}

pub(super) struct Client<'a> {
    text: &'a str,
    at: usize,
    engine: Engine,
    delimiter: &'a str,
    /// Inside a MySQL comment that the server runs.
    in_versioned: bool,
    /// The text is a block's body or dynamic SQL, which no client sees.
    is_inner: bool,
}

/// The rest of the text from something that is never closed, and what that is.
pub(super) type Unclosed<'a> = (&'a str, &'static str);

impl<'a> Client<'a> {
    pub fn new(text: &'a str, engine: Engine, is_inner: bool) -> Self {
        Self { text, at: 0, engine, delimiter: ";", in_versioned: false, is_inner }
    }

    pub fn next(&mut self) -> Result<Option<Unit<'a>>, Unclosed<'a>> {
        let (mut tokens, mut starts_line) = (Vec::new(), self.starts_line());
        while self.at < self.text.len() {
            let rest = &self.text[self.at..];
            if let Some(length) = self.versioned_mark(rest) {
                self.at += length;
                continue;
            }
            if !self.is_inner && !rest.starts_with(char::is_whitespace) {
                if let Some(length) = self.terminator(rest, &tokens, starts_line) {
                    self.at += length;
                    self.skip_copied_rows(&tokens);
                    return Ok(Some(Unit::Sql(tokens)));
                }
                if let Some((unit, length)) = self.directive(rest, &tokens, starts_line) {
                    self.at += length;
                    match unit {
                        Unit::Other => continue,
                        _ if tokens.is_empty() => return Ok(Some(unit)),
                        _ => self.at -= length,
                    }
                    return Ok(Some(Unit::Sql(tokens)));
                }
            }
            match token::start(rest, self.engine) {
                Start::Unclosed(what) => return Err((rest, what)),
                Start::Space(length) => {
                    starts_line |= rest[..length].contains(['\n', '\r']);
                    self.at += length;
                }
                Start::Token(mut token) => {
                    // A delimiter such as `$$` ends the word that it follows.
                    if token.kind == Kind::Word && self.delimiter != ";" {
                        token.text = token
                            .text
                            .find(self.delimiter)
                            .filter(|at| *at > 0)
                            .map_or(token.text, |at| &token.text[..at]);
                    }
                    (self.at, starts_line) = (self.at + token.text.len(), false);
                    tokens.push(token);
                    // Wrapped code and Java are not SQL, so their quotes and comments need not close.
                    if self.engine == Oracle && tokens.len() < 12 && token.is_any("wrapped java") && is_pl_sql(&tokens)
                    {
                        self.at += up_to_line(&self.text[self.at..], "/");
                        return Ok(Some(Unit::Sql(tokens)));
                    }
                }
            }
        }
        Ok((!tokens.is_empty()).then_some(Unit::Sql(tokens)))
    }

    fn starts_line(&self) -> bool {
        let before = self.text[..self.at].trim_end_matches([' ', '\t', '\u{feff}']);
        before.is_empty() || before.ends_with(['\n', '\r'])
    }

    /// The length of `/*!50001`, or of the `*/` that closes it.
    fn versioned_mark(&mut self, rest: &str) -> Option<usize> {
        if self.in_versioned && rest.starts_with("*/") {
            self.in_versioned = false;
            return Some(2);
        }
        let after = rest.strip_prefix("/*!").or_else(|| rest.strip_prefix("/*M!")).filter(|_| self.engine == Mysql)?;
        // No server has this version: MariaDB's dumps use it to talk to the client.
        self.in_versioned = !after.starts_with("99999");
        self.in_versioned.then(|| rest.len() - after.trim_start_matches(|c: char| c.is_ascii_digit()).len())
    }

    /// The length of what ends the unit, if the text starts with that.
    fn terminator(&self, rest: &str, tokens: &[Token<'_>], starts_line: bool) -> Option<usize> {
        let alone = |is: &dyn Fn(&str) -> bool| {
            let line = starts_line.then(|| line(rest))?;
            is(line.split("--").next().unwrap_or_default().split("/*").next().unwrap_or_default().trim())
                .then_some(())?;
            Some(line.find("/*").unwrap_or(line.len()))
        };
        match (self.engine, rest.as_bytes()) {
            (SqlServer | Sybase, [b'g' | b'G', b'o' | b'O', ..]) => alone(&|line| {
                line[2..].chars().all(|c| c.is_ascii_digit() || " \t;".contains(c))
                    && !line[2..].starts_with(char::is_numeric)
            }),
            (SqlServer | Sybase, _) => None,
            (Oracle, [b'/' | b'~', ..]) => alone(&|line| line.len() == 1),
            (Oracle, [b';', ..]) if is_pl_sql(tokens) => None,
            (Snowflake, [b';', ..]) if is_open_body(tokens) => None,
            (Mysql, [b'\\', b'g' | b'G', ..]) => Some(2),
            (Postgres, [b'\\', b'g', ..]) => Some(line(rest).len()),
            _ => rest.starts_with(self.delimiter).then_some(self.delimiter.len()),
        }
    }

    /// psql sends the lines after `COPY ... FROM stdin` as data, up to a `\.`.
    fn skip_copied_rows(&mut self, tokens: &[Token<'_>]) {
        let from_stdin = || tokens.windows(2).any(|pair| pair[0].is("from") && pair[1].is("stdin"));
        if self.engine == Postgres && tokens.first().is_some_and(|first| first.is("copy")) && from_stdin() {
            self.at += up_to_line(&self.text[self.at..], "\\.");
        }
    }

    /// A line for the client, and its length.
    fn directive(&mut self, rest: &'a str, tokens: &[Token<'_>], starts_line: bool) -> Option<(Unit<'a>, usize)> {
        let between = tokens.is_empty();
        let possible = match (self.engine, rest.as_bytes()) {
            (Postgres, [b'\\', ..]) => true,
            (SqlServer | Sybase, [b':', b'a'..=b'z' | b'A'..=b'Z', ..] | [b'!', b'!', ..]) => starts_line,
            (Sqlite, [b'.', ..]) | (Snowflake, [b'!', ..]) | (Mysql, _) => between && starts_line,
            (Oracle, _) => starts_line && (between || tokens.last().is_some_and(|last| last.is(";") || last.is(")"))),
            _ => false,
        };
        let line = possible.then(|| line(rest))?;
        if self.engine == Oracle
            && between
            && (line.starts_with(['!', '$']) || line.trim_end().eq_ignore_ascii_case("doc"))
        {
            return Some((Unit::Other, if line.starts_with(['!', '$']) { line.len() } else { up_to_line(rest, "#") }));
        }
        let (command, argument) = match line.strip_prefix('@').filter(|_| self.engine == Oracle) {
            Some(path) => ("@", path.trim_start_matches('@')),
            None => line.split_once(char::is_whitespace).unwrap_or((line, "")),
        };
        let (mut command, argument) = (command.trim_end_matches(';').to_ascii_lowercase(), argument.trim());
        if self.engine == Oracle && command != "@" {
            let is_meant = |(name, least): &&(&str, usize)| command.len() >= *least && name.starts_with(&command);
            command = SQL_PLUS.iter().find(is_meant)?.0.to_owned();
            // Within a statement or a block, only these are sure not to be SQL.
            let is_sql = command == "execute"
                && ["immediate", "create table", "alter table"]
                    .iter()
                    .any(|sql| argument.to_ascii_lowercase().contains(sql));
            if is_sql || (!between && !["remark", "prompt"].contains(&command.as_str())) {
                return None;
            }
        }
        let unit = match (self.engine, command.as_str()) {
            (Mysql, "delimiter") => {
                self.delimiter = argument.split_whitespace().next().unwrap_or(";");
                Unit::Other
            }
            // This one needs no delimiter.
            (Mysql, "use") if !line.contains(self.delimiter) => {
                let Start::Token(name) = token::start(Some(argument).filter(|name| !name.is_empty())?, Mysql) else {
                    return None;
                };
                Unit::Sql(vec![Token { kind: Kind::Word, text: &line[..3] }, name])
            }
            (
                _,
                ":r" | "\\i" | "\\ir" | "\\include" | "\\include_relative" | "source" | "\\." | ".read" | "!source"
                | "@" | "start",
            ) => Unit::Include { path: first_argument(argument, self.engine == Oracle), line },
            (Mysql, _) => return None,
            (Postgres, "\\connect" | "\\c") => Unit::Connect(argument),
            (Postgres, "\\copy") if argument.to_ascii_lowercase().contains("from stdin") => {
                return Some((Unit::Other, up_to_line(rest, "\\.")));
            }
            (Oracle, "connect") => Unit::Connect(argument.split(['/', '@', ' ', ';']).next().unwrap_or_default()),
            (_, ":setvar" | "define") => {
                let (name, value) =
                    argument.split_once(|c: char| c == '=' || c.is_whitespace()).unwrap_or((argument, ""));
                Unit::Variable { name, value: first_argument(value.trim_start_matches([' ', '\t', '=']), true) }
            }
            _ => Unit::Other,
        };
        Some((unit, if self.engine == Oracle && command != "remark" { continued(rest, line) } else { line.len() }))
    }
}

/// The length of the text up to the end of the first line that is only `mark`; failing that, of all of it.
fn up_to_line(text: &str, mark: &str) -> usize {
    let is_alone = |at: &usize| text[..*at].ends_with(['\n', '\r']) && line(&text[*at..]).trim_end() == mark;
    memchr::memmem::find_iter(text.as_bytes(), mark).find(is_alone).map_or(text.len(), |at| at + mark.len())
}

/// A SQL*Plus command goes on after a line that ends in a hyphen.
fn continued(rest: &str, first: &str) -> usize {
    let (mut end, mut last) = (first.len(), first);
    while last.trim_end().ends_with(" -") && end < rest.len() {
        end += if rest[end..].starts_with("\r\n") { 2 } else { 1 };
        last = line(&rest[end..]);
        end += last.len();
    }
    end
}

fn first_argument(text: &str, ends_at_blank: bool) -> &str {
    let quoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.split(quote).next());
    let bare = if ends_at_blank { text.split_whitespace().next().unwrap_or_default() } else { text };
    quoted.unwrap_or_else(|| bare.split("--").next().unwrap_or_default().trim().trim_end_matches(';'))
}

/// Whether the unit is a block or a stored program, which holds semicolons and ends at a slash.
fn is_pl_sql(tokens: &[Token<'_>]) -> bool {
    let mut words = tokens.iter();
    match words.next() {
        Some(first) if first.is("create") => {
            let mut kind =
                words.skip_while(|word| word.is_any("or replace editionable noneditionable and resolve compile"));
            match kind.next() {
                Some(word) if word.is("type") => kind.next().is_some_and(|word| word.is("body")),
                other => other.is_some_and(|word| word.is_any("procedure function package trigger java")),
            }
        }
        first => first.is_some_and(|first| first.is_any("declare begin <")),
    }
}

/// Whether the unit is one of Snowflake's tasks or procedures, with a block that is not in quotes and has not ended.
fn is_open_body(tokens: &[Token<'_>]) -> bool {
    let has = |within: usize, words| tokens.iter().take(within).any(|token| token.is_any(words));
    has(1, "create")
        && has(5, "task procedure alert")
        && has(200, "begin declare")
        && !tokens.last().is_some_and(|last| last.is("end"))
}
