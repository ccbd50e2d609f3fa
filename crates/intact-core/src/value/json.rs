//! JSON stays text. These look inside it without turning any number into a float.

use std::borrow::Cow;
use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::calendar::Style;
use super::{Cell, packed};
use crate::domain::Domain;

/// How a file has JSON's own null as a column's value. To other readers it is a null like that for SQL's NULL.
pub const OWN_NULL: &[u8] = b" \tnull";

pub fn is_valid(text: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}

/// What matters in a valid document, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Open,
    Close,
    /// With its quotes, as is a string.
    Name(&'a [u8]),
    String(&'a [u8]),
    Number(&'a [u8]),
}

pub fn tokens(mut text: &[u8]) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let start = text.iter().position(|byte| matches!(byte, b'{' | b'}' | b'"' | b'-' | b'0'..=b'9'))?;
        let from = &text[start..];
        let length = match from[0] {
            b'{' | b'}' => 1,
            b'"' => string_length(from),
            _ => from.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')).count(),
        };
        let (token, rest) = from.split_at_checked(length)?;
        text = rest;
        Some(match from[0] {
            b'{' => Token::Open,
            b'}' => Token::Close,
            b'"' if rest.trim_ascii_start().starts_with(b":") => Token::Name(token),
            b'"' => Token::String(token),
            _ => Token::Number(token),
        })
    })
}

fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = text.get(at).filter(|byte| **byte != b'"') {
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    at + 1
}

/// Whether an object has two members of one name, of which a parsing engine would keep one.
pub fn has_repeated_name(text: &[u8]) -> bool {
    let mut objects: Vec<HashSet<String>> = Vec::new();
    tokens(text).any(|token| {
        match (token, objects.last_mut()) {
            (Token::Open, _) => objects.push(HashSet::new()),
            (Token::Close, _) => drop(objects.pop()),
            (Token::Name(name), Some(names)) => return serde_json::from_slice(name).is_ok_and(|n| !names.insert(n)),
            _ => {}
        }
        false
    })
}

/// Whether a name or a string holds `\u0000`.
pub fn has_nul(text: &[u8]) -> bool {
    memchr::memmem::find(text, b"\\u0000").is_some()
        && tokens(text).any(|token| match token {
            Token::Name(text) | Token::String(text) => {
                serde_json::from_slice::<String>(text).is_ok_and(|text| text.contains('\0'))
            }
            _ => false,
        })
}

/// The text of a string that is valid JSON. `None` if it has half a surrogate pair.
pub fn unquote(string: &[u8]) -> Option<Cow<'_, [u8]>> {
    match string {
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => Some(text.into()),
        _ => serde_json::from_slice::<String>(string).ok().map(|text| text.into_bytes().into()),
    }
}

pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    // Text in a batch is UTF-8, and writing to a Vec cannot fail.
    let _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
}

/// Writes a number with all its digits, a boolean, JSON as it is, and anything else as a string of its canonical text.
pub fn write_value(domain: &Domain, cell: Option<Cell<'_>>, out: &mut Vec<u8>) {
    let start = out.len();
    match (domain, cell) {
        (_, None) => out.extend_from_slice(b"null"),
        (Domain::Text(_) | Domain::Opaque(_), Some(Cell::Bytes(text))) => write_string(text, out),
        (_, Some(cell)) => {
            super::write_text(domain, cell, Style::Iso, out);
            let bare = match domain {
                Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => out.last().is_some_and(u8::is_ascii_digit),
                _ => matches!(domain, Domain::Bool | Domain::Json(_) | Domain::List(_)),
            };
            if !bare {
                // The only character of these texts that needs escaping is the backslash of `\x`.
                out.splice(
                    start..start,
                    if out.get(start) == Some(&b'\\') { &b"\"\\"[..] } else { b"\"" }.iter().copied(),
                );
                out.push(b'"');
            }
        }
    }
}

/// Writes valid JSON as it is, or without any blanks between its tokens if it is laid out over several lines.
pub fn write_on_one_line(mut text: &[u8], out: &mut Vec<u8>) {
    if text.starts_with(b"\"") && text.ends_with(b"\"") || memchr::memchr2(b'\n', b'\r', text).is_none() {
        return out.extend_from_slice(text);
    }
    while let [first, ..] = text.trim_ascii_start() {
        text = text.trim_ascii_start();
        let (token, rest) = text.split_at(if *first == b'"' { string_length(text).min(text.len()) } else { 1 });
        out.extend_from_slice(token);
        text = rest;
    }
}

/// As [`write_value`], in the forms that JSON files have: bytes in base64, and a `T` between a date and its time.
pub fn write_in_file(domain: &Domain, cell: Option<Cell<'_>>, out: &mut Vec<u8>) {
    let start = out.len();
    match (domain, cell) {
        (Domain::Binary(_) | Domain::Spatial(_), Some(Cell::Bytes(bytes))) => {
            write_string(BASE64_STANDARD.encode(bytes).as_bytes(), out)
        }
        (Domain::Json(_), Some(Cell::Bytes(text))) if text.trim_ascii() == b"null" => out.extend_from_slice(OWN_NULL),
        (Domain::Json(_), Some(Cell::Bytes(text))) => write_on_one_line(text.trim_ascii(), out),
        _ => write_value(domain, cell, out),
    }
    if matches!(domain, Domain::Temporal(_) | Domain::Zoned(_)) {
        out[start..].iter_mut().filter(|byte| **byte == b' ').for_each(|blank| *blank = b'T');
    }
}

pub fn write_list(element: &Domain, list: &[u8], out: &mut Vec<u8>) {
    out.push(b'[');
    for (index, cell) in packed::elements(list).enumerate() {
        out.extend((index > 0).then_some(b','));
        write_value(element, cell, out);
    }
    out.push(b']');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_repeats_only_within_one_object() {
        assert!(has_repeated_name(br#"{"a": 1, "b": {"c": 1}, "\u0061" : 2}"#));
        assert!(!has_repeated_name(br#"{"a": {"a": "a"}, "b": [{"a": 1}, {"a": "\"a\":"}]}"#));
    }

    #[test]
    fn an_escaped_backslash_is_no_nul() {
        assert!(has_nul(br#"["\u0000"]"#));
        assert!(!has_nul(br#"["\\u0000"]"#));
    }
}
