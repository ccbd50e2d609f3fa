//! A dialect's words, strings and comments.

use crate::dialect::Engine::{self, Mysql, Oracle, Postgres, Snowflake, SqlServer, Sqlite, Sybase};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// In double quotes, brackets or backticks.
    Quoted,
    String,
    Number,
    Symbol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// As it is written, with any quotes.
    pub text: &'a str,
}

/// What the text starts with.
pub(super) enum Start<'a> {
    Token(Token<'a>),
    /// So many bytes of blanks or of a comment.
    Space(usize),
    /// The thing that is never closed.
    Unclosed(&'static str),
}

/// The rest of the line, without its end.
pub(super) fn line(text: &str) -> &str {
    &text[..memchr::memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len())]
}

/// Files that were joined keep their byte order marks, and old editors end a file with Ctrl-Z.
fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}')
}

/// `text` is not empty.
pub(super) fn start(text: &str, engine: Engine) -> Start<'_> {
    let token = |kind, length: Option<usize>, what| match length {
        Some(length) => Start::Token(Token { kind, text: &text[..length] }),
        None => Start::Unclosed(what),
    };
    let name = |close, backslash| token(Kind::Quoted, quoted(text, close, backslash), "a quoted name");
    match (text.as_bytes(), engine) {
        _ if text.starts_with(is_space) => Start::Space(text.find(|c| !is_space(c)).unwrap_or(text.len())),
        ([b'-', b'-', ..], _) | ([b'#', ..], Mysql) | ([b'/', b'/', ..], Snowflake) => Start::Space(line(text).len()),
        ([b'/', b'*', ..], _) => {
            let nests = matches!(engine, SqlServer | Sybase | Postgres);
            comment(text, nests).map_or(Start::Unclosed("a comment"), Start::Space)
        }
        ([b'\'', ..], _) => token(Kind::String, quoted(text, b'\'', matches!(engine, Mysql | Snowflake)), "a string"),
        ([b'"', ..], _) => name(b'"', engine == Mysql),
        ([b'`', ..], Mysql | Sqlite) => name(b'`', false),
        ([b'[', ..], SqlServer | Sybase | Sqlite) => name(b']', false),
        ([b'$', ..], Postgres | Snowflake) if let Some(tag) = dollar_tag(text) => {
            token(Kind::String, text[tag.len()..].find(tag).map(|at| at + 2 * tag.len()), "a string")
        }
        ([b'u' | b'U', b'&', quote @ (b'"' | b'\''), ..], Postgres) => {
            let kind = if *quote == b'"' { Kind::Quoted } else { Kind::String };
            token(kind, quoted(&text[2..], *quote, false).map(|length| length + 2), "a string")
        }
        ([b':', b':', ..], _) => token(Kind::Symbol, Some(2), ""),
        _ => match (number(text), word(text, engine)) {
            (0, 0) => token(Kind::Symbol, text.chars().next().map(char::len_utf8), ""),
            (0, length) => match prefixed_string(&text[..length], &text[length..], engine) {
                Some(rest) => token(Kind::String, rest.map(|rest| length + rest), "a string"),
                None => token(Kind::Word, Some(length), ""),
            },
            // On MySQL a name can start with a digit.
            (digits, length) if engine == Mysql && length > digits => token(Kind::Word, Some(length), ""),
            (digits, _) => token(Kind::Number, Some(digits), ""),
        },
    }
}

fn comment(text: &str, nests: bool) -> Option<usize> {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 2, 1usize);
    while depth > 0 {
        at += memchr::memchr2(b'*', b'/', bytes.get(at..)?)?;
        match bytes.get(at..at + 2)? {
            b"*/" => (depth, at) = (depth - 1, at + 2),
            b"/*" if nests => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

/// The length of something in quotes, in which a doubled closing quote stands for itself.
fn quoted(text: &str, close: u8, backslash: bool) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        at += memchr::memchr2(close, if backslash { b'\\' } else { close }, bytes.get(at..)?)?;
        if bytes[at] == close && bytes.get(at + 1) != Some(&close) {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// `$$` or `$name$`.
fn dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + text[1..].find(|c: char| !c.is_alphanumeric() && c != '_')?;
    (text[end..].starts_with('$') && !text[1..].starts_with(|c: char| c.is_ascii_digit())).then(|| &text[..=end])
}

fn number(text: &str) -> usize {
    let bytes = text.as_bytes();
    let run = |from: usize, is: fn(&u8) -> bool| from + bytes[from..].iter().take_while(|byte| is(byte)).count();
    let mut end = match bytes {
        [b'0', b'x' | b'X', ..] => return run(2, u8::is_ascii_hexdigit),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => run(0, u8::is_ascii_digit),
        _ => return 0,
    };
    if bytes.get(end) == Some(&b'.') {
        end = run(end + 1, u8::is_ascii_digit);
    }
    match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
            run(end + 2, u8::is_ascii_digit)
        }
        _ => end,
    }
}

/// A client's variable is part of the word that it stands in: `$(Name)` for sqlcmd, `&name.` for SQL*Plus.
fn word(text: &str, engine: Engine) -> usize {
    let marks = match engine {
        SqlServer | Sybase => "_$#@",
        Oracle => "_$#",
        _ => "_$",
    };
    let is_part = |c: char| c.is_ascii_alphanumeric() || marks.contains(c) || (!c.is_ascii() && !is_space(c));
    let mut end = 0;
    loop {
        let rest = &text[end..];
        end += match (variable(rest, engine), rest.chars().next()) {
            (Some((_, length)), _) => length,
            (_, Some(c)) if is_part(c) => c.len_utf8(),
            _ => return end,
        };
    }
}

/// The name of the variable that the text starts with, and the length of the whole mention.
pub(super) fn variable(text: &str, engine: Engine) -> Option<(&str, usize)> {
    let (open, close) = match (text.as_bytes(), engine) {
        ([b'$', b'(', ..], SqlServer) => (2, ')'),
        ([b'&', b'&', ..], Oracle) => (2, '.'),
        ([b'&', ..], Oracle) => (1, '.'),
        _ => return None,
    };
    let rest = &text[open..];
    let name = &rest[..rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len())];
    let closed = rest[name.len()..].starts_with(close);
    (!name.is_empty() && (closed || engine == Oracle)).then(|| (name, open + name.len() + usize::from(closed)))
}

/// If the word is a string's prefix: the length of the string after it, or `None` if that is never closed.
fn prefixed_string(word: &str, rest: &str, engine: Engine) -> Option<Option<usize>> {
    let inner = rest.strip_prefix('\'')?;
    match (word.to_ascii_lowercase().as_str(), engine) {
        ("q" | "nq", Oracle) => {
            let open = inner.chars().next()?;
            let close =
                "[]{}()<>".chars().skip_while(|c| *c != open).nth(1).filter(|_| "[{(<".contains(open)).unwrap_or(open);
            let (from, end) = (open.len_utf8(), format!("{close}'"));
            Some(inner[from..].find(&end).map(|at| 1 + from + at + end.len()))
        }
        ("e", Postgres) => Some(quoted(rest, b'\'', true)),
        ("n" | "x" | "b", _) => Some(quoted(rest, b'\'', matches!(engine, Mysql | Snowflake))),
        (word, Mysql) if word.starts_with('_') => Some(quoted(rest, b'\'', true)),
        _ => None,
    }
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(word)
    }

    /// Whether it is one of these words, which blanks keep apart.
    pub fn is_any(&self, words: &str) -> bool {
        let is = |word: &[u8]| word.eq_ignore_ascii_case(self.text.as_bytes());
        matches!(self.kind, Kind::Word | Kind::Symbol) && words.as_bytes().split(|byte| *byte == b' ').any(is)
    }

    /// What a string or a quoted name stands for; any other token as it is.
    pub fn value(&self, engine: Engine) -> String {
        if !matches!(self.kind, Kind::Quoted | Kind::String) {
            return self.text.to_owned();
        }
        if let Some(tag) = self.text.starts_with('$').then(|| dollar_tag(self.text)).flatten() {
            return self.text[tag.len()..self.text.len() - tag.len()].to_owned();
        }
        let (prefix, quoted) = self.text.split_at(self.text.find(['\'', '"', '`', '[']).unwrap_or(0));
        let (inner, close) = quoted[1..].split_at(quoted.len() - 2);
        match (prefix.to_ascii_lowercase().as_str(), engine, close) {
            ("q" | "nq", Oracle, _) => {
                let mut chars = inner.chars();
                let _ = (chars.next(), chars.next_back());
                chars.collect()
            }
            ("e", Postgres, _) | (_, Mysql | Snowflake, "'") | (_, Mysql, "\"") => unescape(inner, close),
            ("u&", Postgres, _) => unescape_unicode(&inner.replace(&close.repeat(2), close)),
            _ => inner.replace(&close.repeat(2), close),
        }
    }
}

fn unescape(inner: &str, quote: &str) -> String {
    let (mut value, mut chars) = (String::new(), inner.chars());
    while let Some(c) = chars.next() {
        let escaped = (c == '\\' || quote.starts_with(c)).then(|| chars.next()).flatten();
        value.push(match escaped {
            Some('0') => '\0',
            Some('b') => '\u{8}',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('Z') => '\u{1a}',
            other => other.unwrap_or(c),
        });
    }
    value
}

/// `\0041` and `\+000041` are both `A`.
fn unescape_unicode(inner: &str) -> String {
    let (mut value, mut rest) = (String::new(), inner);
    while let Some((before, after)) = rest.split_once('\\') {
        let (digits, tail) = after.strip_prefix('+').map_or((4, after), |tail| (6, tail));
        let coded = tail.get(..digits).and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
        value.extend(before.chars().chain([coded.unwrap_or('\\')]));
        rest = if coded.is_some() { &tail[digits..] } else { after.strip_prefix('\\').unwrap_or(after) };
    }
    value + rest
}
