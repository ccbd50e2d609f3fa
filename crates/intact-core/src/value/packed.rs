//! Values with inner structure, packed into bytes so that they travel like any other.

use super::{Cell, number};

/// Appends one element of a list.
pub fn push_element(element: Option<Cell<'_>>, out: &mut Vec<u8>) {
    match element {
        None => out.push(0),
        Some(Cell::Int(value)) => tagged(1, &value.to_le_bytes(), out),
        Some(Cell::Float(value)) => tagged(2, &value.to_le_bytes(), out),
        Some(Cell::Bytes(value)) => {
            tagged(3, &value.len().to_le_bytes(), out);
            out.extend_from_slice(value);
        }
    }
}

fn tagged(tag: u8, payload: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(payload);
}

/// The elements that [`push_element`] packed.
pub fn elements(mut list: &[u8]) -> impl Iterator<Item = Option<Cell<'_>>> {
    std::iter::from_fn(move || {
        let (element, rest) = match list.split_first()? {
            (0, rest) => (None, rest),
            (1, rest) => rest.split_first_chunk().map(|(v, rest)| (Some(Cell::Int(i128::from_le_bytes(*v))), rest))?,
            (2, rest) => rest.split_first_chunk().map(|(v, rest)| (Some(Cell::Float(f64::from_le_bytes(*v))), rest))?,
            (_, rest) => {
                let (length, rest) = rest.split_first_chunk()?;
                let (value, rest) = rest.split_at_checked(usize::from_le_bytes(*length))?;
                (Some(Cell::Bytes(value)), rest)
            }
        };
        list = rest;
        Some(element)
    })
}

/// A value of a dynamic column, with its storage class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored<'a> {
    Integer(i64),
    Real(f64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

impl<'a> Stored<'a> {
    pub fn pack(self, out: &mut Vec<u8>) {
        match self {
            Self::Integer(value) => tagged(0, &value.to_le_bytes(), out),
            Self::Real(value) => tagged(1, &value.to_le_bytes(), out),
            Self::Text(value) => tagged(2, value, out),
            Self::Blob(value) => tagged(3, value, out),
        }
    }

    pub fn unpack(bytes: &'a [u8]) -> Self {
        let (tag, payload) = bytes.split_first().unwrap_or((&3, &[]));
        match (tag, <[u8; 8]>::try_from(payload)) {
            (0, Ok(value)) => Self::Integer(i64::from_le_bytes(value)),
            (1, Ok(value)) => Self::Real(f64::from_le_bytes(value)),
            (2, _) => Self::Text(payload),
            _ => Self::Blob(payload),
        }
    }

    /// Writes an SQL literal, which keeps `1`, `1.0`, `'1'` and `x'31'` apart.
    pub fn write_literal(self, out: &mut Vec<u8>) {
        match self {
            Self::Integer(value) => number::write_scaled(value.into(), 0, out),
            Self::Real(value) if value.is_infinite() => {
                out.extend_from_slice(if value > 0.0 { b"9e999" } else { b"-9e999" });
            }
            Self::Real(value) => {
                let start = out.len();
                number::write_float(value, false, out);
                if !out[start..].iter().any(|byte| matches!(byte, b'.' | b'e')) {
                    out.extend_from_slice(b".0");
                }
            }
            Self::Text(text) => {
                out.push(b'\'');
                for byte in text {
                    out.extend((*byte == b'\'').then_some(b'\''));
                    out.push(*byte);
                }
                out.push(b'\'');
            }
            Self::Blob(bytes) => {
                out.extend_from_slice(b"x'");
                super::write_hex(bytes, out);
                out.push(b'\'');
            }
        }
    }
}

/// Packs the value that [`Stored::write_literal`] wrote as `literal`.
pub fn pack_literal(literal: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match literal {
        [b'\'', text @ .., b'\''] => Stored::Text(str::from_utf8(text).ok()?.replace("''", "'").as_bytes()).pack(out),
        [b'x', b'\'', digits @ .., b'\''] => Stored::Blob(&hex::decode(digits).ok()?).pack(out),
        _ if literal.iter().any(|byte| matches!(byte, b'.' | b'e')) => {
            Stored::Real(number::parse_float(literal, false)?).pack(out)
        }
        _ => Stored::Integer(str::from_utf8(literal).ok()?.parse().ok()?).pack(out),
    }
    Some(())
}
