//! Values as TDS has them, by [MS-TDS] section 2.2.5.5.

use intact_core::domain::{Domain, FloatDomain, TemporalDomain, TemporalKind, TextDomain};
use intact_core::value::calendar::{self, DAY, MILLISECOND, MINUTE, SECOND};
use intact_core::value::number::{self, Number};
use intact_core::value::{Cell, hierarchy, variant};
use mssql_tds::datatypes::sql_string::ResolvedEncoding;

/// The days from the year 1, and from 1900, to 1970.
pub(super) const DAYS_FROM_1: i128 = 719_162;
pub(super) const DAYS_FROM_1900: i128 = 25_567;
/// The sign and the full width, which a bulk load declares for every precision.
pub(super) const DECIMAL_BYTES: u8 = 17;

/// A type on the wire.
#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    Bit,
    Int { bytes: usize },
    Float { single: bool },
    Decimal { precision: u8, scale: u8 },
    Money { small: bool },
    Date,
    Time { scale: u8 },
    DateTime2 { scale: u8 },
    Offset { scale: u8 },
    DateTime { small: bool },
    Guid,
    Bytes,
    Hierarchy,
    Utf16,
    Narrow(ResolvedEncoding),
    Vector,
    Variant,
}

/// How a value's length, or that it is NULL, is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// A count of so many bytes.
    Counted(usize),
    /// In chunks, as MAX types are.
    Chunked,
}

/// Why a value cannot be sent.
pub(super) type Unfit = &'static str;
const WRONG: Unfit = "it is not a value of the column's type";

fn push_le(value: i128, bytes: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&value.to_le_bytes()[..bytes]);
}

fn push_time(nanos: i128, scale: u8, out: &mut Vec<u8>) -> Result<(), Unfit> {
    // A day's nanoseconds fit 64 bits, in which division is far quicker.
    let (nanos, unit) = (i64::try_from(nanos).map_err(|_| WRONG)?, 10i64.pow(9 - u32::from(scale.min(7))));
    push_le((nanos / unit).into(), 3 + usize::from(scale.saturating_sub(1) / 2).min(2), out);
    (nanos % unit == 0).then_some(()).ok_or("the server keeps fewer fractional digits than the column declares")
}

/// The days since 1970, and the nanoseconds since midnight.
fn split(nanos: i128) -> (i128, i128) {
    let days = calendar::whole(nanos, DAY);
    (days, nanos - days * DAY)
}

impl Field {
    /// What a value that is read as this type is, where no column says so.
    pub fn domain(self) -> Domain {
        let temporal = |kind| Domain::Temporal(TemporalDomain::four_digit_years(kind, 7));
        match self {
            Self::Bit | Self::Int { .. } => Domain::signed(64),
            Self::Float { single } => Domain::Float(FloatDomain::finite(single)),
            Self::Decimal { scale, .. } => Domain::decimal(38, scale.into()),
            Self::Money { .. } => Domain::money(19, 4),
            Self::Date => temporal(TemporalKind::Date),
            Self::Time { .. } => temporal(TemporalKind::Time),
            Self::DateTime2 { .. } | Self::DateTime { .. } => temporal(TemporalKind::Timestamp),
            Self::Guid => Domain::Uuid,
            Self::Bytes => Domain::binary(u64::MAX),
            _ => Domain::Text(TextDomain::unbounded(u64::MAX)),
        }
    }

    /// Appends a value with its length, or NULL.
    #[inline]
    pub fn write(self, framing: Framing, cell: Option<Cell<'_>>, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let Some(cell) = cell else {
            match framing {
                Framing::Counted(2) => out.extend([0xff; 2]),
                Framing::Counted(bytes) => push_le(0, bytes, out),
                Framing::Chunked => out.extend([0xff; 8]),
            }
            return Ok(());
        };
        let count = match framing {
            Framing::Counted(bytes) => bytes,
            Framing::Chunked => {
                // The whole length is left unsaid, and one chunk follows.
                push_le(-2, 8, out);
                4
            }
        };
        let start = out.len() + count;
        out.resize(start, 0);
        self.write_body(cell, out)?;
        let length = out.len() - start;
        if length >= if count == 2 { 0xffff } else { 1 << 31 } {
            return Err("it is longer than the column's limit");
        }
        out[start - count..start].copy_from_slice(&length.to_le_bytes()[..count]);
        if framing == Framing::Chunked && length > 0 {
            out.extend([0; 4]);
        }
        Ok(())
    }

    #[inline]
    pub fn write_body(self, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<(), Unfit> {
        match (self, cell) {
            (Self::Bit, Cell::Int(value)) => push_le(value, 1, out),
            (Self::Int { bytes }, Cell::Int(value)) => push_le(value, bytes, out),
            (Self::Float { single: true }, Cell::Float(value)) => out.extend(number::narrow(value).to_le_bytes()),
            (Self::Float { .. }, Cell::Float(value)) => out.extend(value.to_le_bytes()),
            (Self::Decimal { .. }, Cell::Int(value)) => {
                out.push(u8::from(value >= 0));
                push_le(value.abs(), usize::from(DECIMAL_BYTES - 1), out);
            }
            (Self::Money { small }, Cell::Int(value)) => {
                push_le(value >> 32, if small { 0 } else { 4 }, out);
                push_le(value, 4, out);
            }
            (Self::Date, Cell::Int(value)) => push_le(split(value).0 + DAYS_FROM_1, 3, out),
            (Self::Time { scale }, Cell::Int(value)) => push_time(value, scale, out)?,
            (Self::DateTime2 { scale }, Cell::Int(value)) => {
                let (days, time) = split(value);
                push_time(time, scale, out)?;
                push_le(days + DAYS_FROM_1, 3, out);
            }
            (Self::Offset { scale }, Cell::Bytes(text)) => {
                let parsed = calendar::parse(TemporalKind::Instant, text).ok_or(WRONG)?;
                Self::DateTime2 { scale }.write_body(Cell::Int(parsed.local - parsed.offset), out)?;
                push_le(parsed.offset / MINUTE, 2, out);
            }
            (Self::DateTime { small }, Cell::Int(value)) => {
                let (days, time) = split(value);
                let (time, bytes) =
                    if small { (time / MINUTE, 2) } else { ((time * 300 + 500 * MILLISECOND) / SECOND, 4) };
                push_le(days + DAYS_FROM_1900, bytes, out);
                push_le(time, bytes, out);
            }
            (Self::Guid, Cell::Bytes(bytes)) => {
                out.extend(uuid::Uuid::from_slice(bytes).map_err(|_| WRONG)?.to_bytes_le())
            }
            (Self::Bytes, Cell::Bytes(bytes)) => out.extend_from_slice(bytes),
            (Self::Hierarchy, Cell::Bytes(path)) => hierarchy::encode(path, out).ok_or(WRONG)?,
            (Self::Utf16, Cell::Bytes(text)) => write_utf16(text, out).ok_or(WRONG)?,
            (Self::Narrow(_), Cell::Bytes(text)) if text.is_ascii() => out.extend_from_slice(text),
            (Self::Narrow(encoding), Cell::Bytes(text)) => {
                // Some code pages take a character for the nearest that they have, so only the way back tells.
                let text = str::from_utf8(text).map_err(|_| WRONG)?;
                let (bytes, ..) = encoding.encode(text);
                if encoding.decode_without_bom_handling(&bytes).0 != text {
                    return Err("it has a character outside the column's code page");
                }
                out.extend_from_slice(&bytes);
            }
            (Self::Vector, Cell::Bytes(json)) => {
                write_vector(json, out).ok_or("it is not an array of numbers that 32-bit floats hold")?
            }
            (Self::Variant, Cell::Bytes(packed)) => match variant::unpack(packed).0 {
                [] => return Err("an exported file does not say which base type it has"),
                typed => out.extend_from_slice(typed),
            },
            _ => return Err(WRONG),
        }
        Ok(())
    }
}

/// The text is UTF-8, in which three bytes may stand for half a surrogate pair.
fn write_utf16(mut text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    if text.is_ascii() {
        let start = out.len();
        out.resize(start + 2 * text.len(), 0);
        out[start..].chunks_exact_mut(2).zip(text).for_each(|(unit, byte)| unit[0] = *byte);
        return Some(());
    }
    while let Some(valid) = text.utf8_chunks().next().map(|chunk| chunk.valid()) {
        out.extend(valid.encode_utf16().flat_map(u16::to_le_bytes));
        text = match &text[valid.len()..] {
            [0xed, second, third, rest @ ..] => {
                out.extend((0xd000 | u16::from(second & 0x3f) << 6 | u16::from(third & 0x3f)).to_le_bytes());
                rest
            }
            rest => rest.is_empty().then_some(rest)?,
        };
    }
    Some(())
}

fn write_vector(json: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let numbers = str::from_utf8(json).ok()?.trim().strip_prefix('[')?.strip_suffix(']')?.split(',');
    // The format's mark and version, the dimensions, and the base type with its padding.
    out.extend([0xa9, 1].into_iter().chain(u16::try_from(numbers.clone().count()).ok()?.to_le_bytes()).chain([0; 4]));
    let mut shortest = Vec::new();
    numbers.into_iter().try_for_each(|text| {
        let (written, float) = (Number::parse(text.trim().as_bytes())?, text.trim().parse::<f32>().ok()?);
        shortest.clear();
        number::write_short_single(float.into(), &mut shortest);
        Number::parse(&shortest)?.equals(&written).then(|| out.extend(float.to_le_bytes()))
    })
}
