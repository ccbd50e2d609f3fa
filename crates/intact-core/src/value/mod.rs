//! Single values, and the canonical text of each.

pub mod array;
pub mod calendar;
pub mod hierarchy;
pub mod identity;
pub mod interval;
pub mod json;
pub mod number;
pub mod packed;
pub mod span;
pub mod variant;
pub mod zoned;

use crate::domain::Domain;
use calendar::Style;

/// Integers far outside every domain's range stand for the values that are not numbers.
pub const NAN: i128 = i128::MIN;
pub const NEGATIVE_INFINITY: i128 = i128::MIN + 1;
pub const INFINITY: i128 = i128::MAX;

#[inline]
pub fn is_finite(value: i128) -> bool {
    value > NEGATIVE_INFINITY && value < INFINITY
}

/// A value that is not NULL. Its domain says what it means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Int(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

/// Appends the text that parses back to the value.
#[inline]
pub fn write_text(domain: &Domain, cell: Cell<'_>, style: Style, out: &mut Vec<u8>) {
    match (domain, cell) {
        (Domain::Bool, Cell::Int(value)) => out.extend_from_slice(style.boolean(value != 0).as_bytes()),
        (Domain::Temporal(temporal), Cell::Int(value)) => calendar::write(temporal.kind, value, style, out),
        (Domain::Span(domain), Cell::Int(value)) => span::write(domain, value, out),
        (Domain::Decimal(decimal), Cell::Int(value)) => {
            number::write_scaled(value, decimal.digits.map_or(0, |digits| digits.scale.unsigned_abs()), out);
        }
        (_, Cell::Int(value)) => number::write_scaled(value, 0, out),
        (_, Cell::Float(value)) => {
            number::write_float(value, matches!(domain, Domain::Float(float) if float.single), out);
        }
        (Domain::Uuid, Cell::Bytes(bytes)) => match uuid::Uuid::from_slice(bytes) {
            Ok(id) => out.extend_from_slice(id.hyphenated().encode_lower(&mut [0; 36]).as_bytes()),
            Err(_) => write_hex(bytes, out),
        },
        (Domain::Binary(_) | Domain::Spatial(_), Cell::Bytes(bytes)) => {
            out.extend_from_slice(b"\\x");
            write_hex(bytes, out);
        }
        (Domain::List(element), Cell::Bytes(bytes)) => json::write_list(element, bytes, out),
        (Domain::Variant, Cell::Bytes(bytes)) => out.extend_from_slice(variant::unpack(bytes).1),
        (Domain::Dynamic(_), Cell::Bytes(bytes)) => packed::Stored::unpack(bytes).write_literal(out),
        (_, Cell::Bytes(bytes)) => out.extend_from_slice(bytes),
    }
}

pub fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    uuid::Uuid::try_parse_ascii(text).ok().map(uuid::Uuid::into_bytes)
}

fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    out.extend(bytes.iter().flat_map(|byte| [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]));
}

const SHOWN_CHARS: usize = 120;
/// Each takes two characters, and so does the `\x` before them.
const SHOWN_BYTES: usize = SHOWN_CHARS / 2 - 1;

/// The value for a message: on one line, and cut if it is long.
pub fn show(domain: &Domain, cell: Option<Cell<'_>>) -> String {
    let Some(cell) = cell else { return "NULL".to_owned() };
    // A value may take most of the memory, so the kinds that can are not spelled out whole.
    let mut spelled = Vec::new();
    let text = match (domain, cell) {
        (Domain::Binary(_) | Domain::Spatial(_), Cell::Bytes(bytes)) if bytes.len() > SHOWN_BYTES => {
            return format!("{}... ({} bytes)", hex_text(&bytes[..SHOWN_BYTES]), bytes.len());
        }
        (Domain::Text(_) | Domain::Json(_) | Domain::Opaque(_), Cell::Bytes(bytes)) => bytes,
        _ => {
            write_text(domain, cell, Style::Iso, &mut spelled);
            &spelled
        }
    };
    let quoted = matches!(domain, Domain::Text(_));
    let mut shown = String::from(if quoted { "'" } else { "" });
    let text = String::from_utf8_lossy(text);
    for c in text.chars().take(SHOWN_CHARS) {
        if c.is_control() { shown.extend(c.escape_debug()) } else { shown.push(c) }
    }
    shown.extend(quoted.then_some('\''));
    match text.chars().count() {
        length if length > SHOWN_CHARS => format!("{shown}... ({length} characters)"),
        _ => shown,
    }
}

/// Whether [`show`] gives all of a value that is held as bytes, and so tells it from every other.
pub fn is_shown_whole(domain: &Domain, bytes: &[u8]) -> bool {
    let mut text = Vec::new();
    write_text(domain, Cell::Bytes(bytes), Style::Iso, &mut text);
    str::from_utf8(&text).is_ok_and(|text| text.chars().nth(SHOWN_CHARS).is_none())
}

/// As [`show`], but a long value from about this byte on.
pub fn show_from(domain: &Domain, cell: Option<Cell<'_>>, start: usize) -> String {
    match (domain, cell) {
        (
            Domain::Text(_)
            | Domain::Binary(_)
            | Domain::Json(_)
            | Domain::Array(_)
            | Domain::Decimal(_)
            | Domain::Opaque(_),
            Some(Cell::Bytes(bytes)),
        ) if start > 0 => {
            let inside = bytes.iter().skip(start).take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
            let start = (start + if matches!(domain, Domain::Binary(_)) { 0 } else { inside }).min(bytes.len());
            format!("(from byte {start}) {}", show(domain, Some(Cell::Bytes(&bytes[start..]))))
        }
        _ => show(domain, cell),
    }
}

/// Text for a message, without quotes.
pub fn show_text(text: &[u8]) -> String {
    show(&Domain::Opaque(String::new()), Some(Cell::Bytes(text)))
}

/// Bytes that are not text, as `\x` and hexadecimal.
pub fn hex_text(bytes: &[u8]) -> String {
    format!("\\x{}", hex::encode(bytes))
}
