//! The bytes by which two values of one domain are the same value. Nothing is rounded, and only padding is trimmed.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::interval::Interval;
use super::number::Number;
use super::{Cell, array, json, variant};
use crate::domain::{Domain, JsonForm};

/// Parsed JSON that lies deeper is compared as its text.
const MAX_DEPTH: usize = 100;

/// Appends bytes that no other value of the domain has, and that no other value's start with.
#[inline]
pub fn write(domain: &Domain, cell: Option<Cell<'_>>, out: &mut Vec<u8>) {
    match cell {
        None => out.push(0),
        Some(Cell::Int(int)) => match i64::try_from(int) {
            Ok(small) => tagged(1, small.to_le_bytes(), out),
            Err(_) => tagged(2, int.to_le_bytes(), out),
        },
        Some(Cell::Float(float)) => tagged(3, of_float(float), out),
        Some(Cell::Bytes(bytes)) => {
            tagged(4, [0; size_of::<usize>()], out);
            let start = out.len();
            write_bytes(domain, bytes, out);
            let length = (out.len() - start).to_le_bytes();
            out[start - length.len()..start].copy_from_slice(&length);
        }
    }
}

#[inline(always)]
fn tagged<const N: usize>(tag: u8, bytes: [u8; N], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&bytes);
}

/// Every NaN is one value.
#[inline]
pub fn of_float(float: f64) -> [u8; 8] {
    if float.is_nan() { f64::NAN } else { float }.to_le_bytes()
}

/// Bytes that no other value of the domain has: its own where they will do, or else some that are put in `room`.
#[inline]
pub fn of_bytes<'a>(domain: &Domain, bytes: &'a [u8], room: &'a mut Vec<u8>) -> &'a [u8] {
    match domain {
        Domain::Text(text) if text.padded => unpadded(bytes),
        Domain::Text(_) | Domain::Binary(_) | Domain::Uuid => bytes,
        _ => {
            room.clear();
            write_bytes(domain, bytes, room);
            room
        }
    }
}

#[inline]
fn unpadded(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)]
}

fn write_bytes(domain: &Domain, bytes: &[u8], out: &mut Vec<u8>) {
    match domain {
        Domain::Text(text) if text.padded => out.extend_from_slice(unpadded(bytes)),
        Domain::Decimal(_) => write_number(bytes, out),
        Domain::Json(JsonForm::Decimals | JsonForm::Floats | JsonForm::Numbers)
            if let Ok(text) = str::from_utf8(bytes) =>
        {
            write_json(text.trim(), 0, out)
        }
        Domain::Interval { .. } if let Some(interval) = Interval::parse(bytes) => interval.write(out),
        Domain::Array(element) if let Some(mut elements) = array::Elements::new(bytes) => {
            let mut text = Vec::new();
            while let Some(is_present) = elements.next_into(&mut text) {
                write(element, is_present.then_some(Cell::Bytes(&text)), out);
            }
        }
        Domain::Variant => {
            // The base type's number. The declared length that follows it is not read back.
            let (typed, text) = variant::unpack(bytes);
            out.extend(typed.first().into_iter().chain(text));
        }
        _ => out.extend_from_slice(bytes),
    }
}

/// A decimal is its value, so `1.5` and `1.50` are one.
fn write_number(text: &[u8], out: &mut Vec<u8>) {
    let Some(number) = Number::parse(text) else { return out.extend_from_slice(text) };
    if let Some((lowest, highest)) = number.lowest().zip(number.highest()) {
        tagged(u8::from(number.negative), highest.to_le_bytes(), out);
        out.extend((lowest..=highest).map(|power| number.digit(power)));
    }
}

/// An engine that parses JSON keeps neither its blanks nor its members' order.
fn write_json(text: &str, depth: usize, out: &mut Vec<u8>) {
    let inner = |value: &RawValue, out: &mut Vec<u8>| {
        let mut own = Vec::new();
        write_json(value.get(), depth + 1, &mut own);
        write(&Domain::Uuid, Some(Cell::Bytes(&own)), out);
    };
    out.extend(text.bytes().next().filter(|first| !matches!(first, b'-' | b'0'..=b'9')));
    match text.as_bytes() {
        [b'{', ..]
            if depth < MAX_DEPTH
                && let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) =>
        {
            for (name, value) in members {
                json::write_string(name.as_bytes(), out);
                inner(value, out);
            }
        }
        [b'[', ..]
            if depth < MAX_DEPTH
                && let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) =>
        {
            items.into_iter().for_each(|item| inner(item, out))
        }
        string @ [b'"', ..] if let Some(string) = json::unquote(string) => out.extend_from_slice(&string),
        other => write_number(other, out),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialect::{Engine, newest};

    #[test]
    fn values_are_one_only_where_their_type_keeps_no_difference() {
        for (ty, a, b, are_one) in [
            ("numeric", "1.50", "15e-1", true),
            ("numeric", "1.5", "15", false),
            ("char(3)", "a  ", "a", true),
            ("text", "a ", "a", false),
            ("jsonb", r#"{"b": [1.0], "a": "\u00e9"}"#, r#"{"a":"é","b":[1]}"#, true),
            ("jsonb", r#"["a","b"]"#, r#"["ab"]"#, false),
            ("jsonb", "1", r#""1""#, false),
            ("json", "[1]", "[ 1]", false),
            ("text[]", r#"{"a"}"#, "{a}", true),
            ("text[]", r#"{"NULL"}"#, "{NULL}", false),
            ("interval", "1 mon", "30 days", false),
        ] {
            let domain = newest(Engine::Postgres).parse_type(ty).unwrap().domain;
            let [of_a, of_b] = [a, b].map(|text| {
                let mut out = Vec::new();
                write(&domain, Some(Cell::Bytes(text.as_bytes())), &mut out);
                out
            });
            assert_eq!(of_a == of_b, are_one, "{a} {b}");
        }
    }
}
