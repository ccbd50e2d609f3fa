//! From a value as the log stores it to what a copy reads for it.

use std::io::Write;

use intact_core::batch::{Layout, Vector};
use intact_core::convert::Risk;
use intact_core::dialect::mysql::charset_name;
use intact_core::domain::{Domain, TemporalKind, TextForm};
use intact_core::schema::ColumnType;
use intact_core::value::calendar::{MICROSECOND, SECOND, lenient_midnight};
use intact_core::value::{hex_text, number};
use intact_core::{Error, Result};

use super::super::client::Client;
use super::super::decode;
use super::json;
use crate::sql::Connection;

/// The bytes that a decimal takes for a group of so many digits.
const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
/// In these, a byte below 128 is not always that character of ASCII.
const UNLIKE_ASCII: [&str; 7] = ["ucs2", "utf16", "utf16le", "utf32", "swe7", "sjis", "cp932"];

/// How the log stores a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stored {
    Int(usize),
    Float(usize),
    Decimal(u8, u8),
    Year,
    Date,
    /// Each of these three has the bytes of its fraction.
    Timestamp(usize),
    Datetime(usize),
    Time(usize),
    Bits(usize),
    Enum(usize),
    Set(usize),
    /// Each of these two has the bytes of its length.
    Bytes(usize),
    Json(usize),
}

pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The digits in each group of a decimal, before and after its point.
fn groups(precision: u8, scale: u8) -> [impl Iterator<Item = usize>; 2] {
    let (whole, scale) = (usize::from(precision.saturating_sub(scale)), usize::from(scale));
    let side = |first, nines, last| [first].into_iter().chain(std::iter::repeat_n(9, nines)).chain([last]);
    [side(whole % 9, whole / 9, 0), side(0, scale / 9, scale % 9)].map(|side| side.filter(|digits| *digits > 0))
}

/// The first bit is the opposite of the sign, and a negative number has all its bits turned.
pub(super) fn decimal_text(bytes: &[u8], precision: u8, scale: u8, out: &mut Vec<u8>) -> Option<()> {
    let is_negative = bytes.first()? & 0x80 == 0;
    let mut bytes = bytes.iter().enumerate().map(|(at, byte)| {
        let byte = if at == 0 { byte ^ 0x80 } else { *byte };
        if is_negative { !byte } else { byte }
    });
    out.extend(is_negative.then_some(b'-'));
    let start = out.len();
    out.push(b'0');
    for (side, groups) in groups(precision, scale).into_iter().enumerate() {
        if side == 1 {
            let zeros = out[start..out.len() - 1].iter().take_while(|digit| **digit == b'0').count();
            out.drain(start..start + zeros);
            out.extend((scale > 0).then_some(b'.'));
        }
        for digits in groups {
            let group = (0..GROUP_BYTES[digits]).try_fold(0, |group, _| Some(group << 8 | u32::from(bytes.next()?)))?;
            write!(out, "{group:0digits$}").ok()?;
        }
    }
    Some(())
}

/// A date and a time of day, or a time alone, as the server packs them without their fraction.
pub(super) struct Packed(pub u64);

impl Packed {
    pub fn date(&self) -> [i64; 3] {
        let months = self.0 >> 22;
        [months / 13, months % 13, self.0 >> 17 & 31].map(u64::cast_signed)
    }

    pub fn clock(&self, has_date: bool) -> [u64; 3] {
        [self.0 >> 12 & if has_date { 31 } else { 1023 }, self.0 >> 6 & 63, self.0 & 63]
    }

    fn nanos(&self, has_date: bool) -> i128 {
        let [hours, minutes, seconds] = self.clock(has_date);
        i128::from(hours * 3600 + minutes * 60 + seconds) * SECOND
    }
}

/// Each byte of a fraction counts two more digits.
fn fraction(count: u64, bytes: usize) -> i128 {
    i128::from(count) * [0, 10_000, 100, 1][bytes] * MICROSECOND
}

impl Stored {
    /// Takes the type's own description from the start of `facts`. `None` for a type that no column is read from.
    pub fn read(ty: u8, facts: &mut &[u8]) -> Option<Self> {
        let mut next = || facts.split_off_first().copied();
        let length = |most: usize| Self::Bytes(if most > 255 { 2 } else { 1 });
        Some(match ty {
            1 => Self::Int(1),
            2 => Self::Int(2),
            9 => Self::Int(3),
            3 => Self::Int(4),
            8 => Self::Int(8),
            4 | 5 => Self::Float(next()?.into()),
            246 => Self::Decimal(next()?, next()?),
            13 => Self::Year,
            10 | 14 => Self::Date,
            17..=19 => {
                let bytes = usize::from(next().filter(|digits| *digits <= 6)?).div_ceil(2);
                [Self::Timestamp, Self::Datetime, Self::Time][usize::from(ty - 17)](bytes)
            }
            16 => Self::Bits(usize::from(next()? > 0) + usize::from(next()?)),
            15 | 253 => length(u16::from_le_bytes([next()?, next()?]).into()),
            // The first byte is the true type, with two bits of a long length turned in it.
            254 => match (next()?, usize::from(next()?)) {
                (247, bytes) => Self::Enum(bytes),
                (248, bytes) => Self::Set(bytes),
                (own, low) => length(usize::from(!own & 0x30) << 4 | low),
            },
            242 | 252 | 255 => Self::Bytes(next()?.into()),
            245 => Self::Json(next()?.into()),
            _ => return None,
        })
    }

    /// Takes one value from the start of a row, without any length before it.
    #[inline]
    pub fn take<'a>(self, row: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = match self {
            Self::Int(bytes) | Self::Float(bytes) | Self::Bits(bytes) | Self::Enum(bytes) | Self::Set(bytes) => bytes,
            Self::Decimal(precision, scale) => {
                groups(precision, scale).into_iter().flatten().map(|digits| GROUP_BYTES[digits]).sum()
            }
            Self::Year => 1,
            Self::Date => 3,
            Self::Timestamp(fraction) => 4 + fraction,
            Self::Datetime(fraction) => 5 + fraction,
            Self::Time(fraction) => 3 + fraction,
            Self::Bytes(width) | Self::Json(width) => usize::try_from(little_endian(row.split_off(..width)?)).ok()?,
        };
        row.split_off(..length)
    }

    /// Whether a column of this type could be stored so.
    pub fn suits(self, domain: &Domain) -> bool {
        match (self, domain) {
            (Self::Int(bytes), Domain::Int(int)) => int.max - int.min == (1 << (8 * bytes)) - 1,
            (Self::Float(bytes), Domain::Float(float)) => bytes == if float.single { 4 } else { 8 },
            (Self::Decimal(precision, scale), Domain::Decimal(decimal)) => {
                decimal.digits.is_some_and(|own| (own.precision, own.scale) == (precision.into(), scale.into()))
            }
            (Self::Date, Domain::Temporal(own)) => own.kind == TemporalKind::Date,
            (Self::Timestamp(_), Domain::Temporal(own)) => own.kind == TemporalKind::Instant,
            (Self::Datetime(_), Domain::Temporal(own)) => own.kind == TemporalKind::Timestamp,
            (Self::Time(_), Domain::Temporal(own)) => own.kind == TemporalKind::Time,
            (_, Domain::Text(text)) => matches!(
                (self, &text.form),
                (Self::Enum(_), TextForm::Labels(_))
                    | (Self::Set(_), TextForm::Members(_))
                    | (Self::Bytes(_), TextForm::Free)
            ),
            (Self::Year, Domain::Int(_))
            | (Self::Bits(_), Domain::Int(_) | Domain::Bool)
            | (Self::Json(_), Domain::Json(_)) => true,
            (Self::Bytes(_), _) => domain.layout() == Layout::Bytes && !matches!(domain, Domain::Decimal(_)),
            _ => false,
        }
    }

    /// Adds a value of a column that it [suits](Self::suits). The server is asked for what only it can spell.
    #[inline]
    pub fn push(self, bytes: &[u8], ty: &ColumnType, out: &mut Vector, server: &mut Client) -> Result<()> {
        let pushed = match (self, &ty.domain) {
            (Self::Bytes(_), Domain::Text(_)) => return push_text(bytes, charset_name(&ty.attributes), out, server),
            (Self::Bytes(_), Domain::Opaque(name)) if let Some(length) = address_bytes(name) => {
                let [text] =
                    server.row(&format!("SELECT CAST(x'{}' AS {name})", hex::encode(padded(bytes, length))))?;
                out.push_text(text.as_bytes());
                Some(())
            }
            (_, domain) => self.push_plain(bytes, domain, out),
        };
        pushed.ok_or_else(|| Error::failed(format!("the log has a value that is no {}", ty.name)))
    }

    #[inline]
    fn push_plain(self, bytes: &[u8], domain: &Domain, out: &mut Vector) -> Option<()> {
        match (self, domain) {
            (Self::Int(width), Domain::Int(int)) => {
                let own = i128::from(little_endian(bytes));
                out.push_int(if own > int.max { own - (1 << (8 * width)) } else { own });
            }
            (Self::Float(4), _) => out.push_float(f32::from_le_bytes(bytes.try_into().ok()?).into()),
            (Self::Float(_), _) => out.push_float(f64::from_le_bytes(bytes.try_into().ok()?)),
            (Self::Decimal(precision, scale), _) => {
                let mut text = Vec::new();
                decimal_text(bytes, precision, scale, &mut text)?;
                match out.layout() {
                    Layout::Int => out.push_int(number::parse_scaled(&text, scale.into())?),
                    _ => decode::other(&text, domain, out)?,
                }
            }
            (Self::Year, _) => {
                out.push_int(Some(little_endian(bytes)).filter(|year| *year > 0).map_or(0, |year| 1900 + year).into())
            }
            (Self::Date, _) => {
                let own = little_endian(bytes).cast_signed();
                out.push_int(lenient_midnight(own >> 9, own >> 5 & 15, own & 31));
            }
            (Self::Timestamp(width), _) => out.push_int(match [&bytes[..4], &bytes[4..]].map(big_endian) {
                [0, 0] => lenient_midnight(0, 0, 0),
                [seconds, rest] => i128::from(seconds) * SECOND + fraction(rest, width),
            }),
            (Self::Datetime(width), _) => {
                let own = Packed(big_endian(&bytes[..5]).checked_sub(1 << 39)?);
                let [year, month, day] = own.date();
                out.push_int(
                    lenient_midnight(year, month, day) + own.nanos(true) + fraction(big_endian(&bytes[5..]), width),
                );
            }
            (Self::Time(width), _) => {
                let own = big_endian(bytes).cast_signed() - (1 << (23 + 8 * width));
                let (whole, rest) = (own.unsigned_abs() >> (8 * width), own.unsigned_abs() % (1 << (8 * width)));
                out.push_int(i128::from(own.signum()) * (Packed(whole).nanos(false) + fraction(rest, width)));
            }
            (Self::Enum(_) | Self::Set(_), Domain::Text(text)) => {
                let own = little_endian(bytes);
                match (&text.form, usize::try_from(own).ok().and_then(|number| number.checked_sub(1))) {
                    (TextForm::Labels(labels), Some(index)) => out.push_text(labels.get(index)?.as_bytes()),
                    (TextForm::Members(members), _) => {
                        let chosen = members.iter().zip(0..64).filter(|(_, bit)| own >> bit & 1 == 1);
                        out.push_text(Vec::from_iter(chosen.map(|(member, _)| member.as_str())).join(",").as_bytes());
                    }
                    _ => out.push_text(b""),
                }
            }
            (Self::Json(_), _) => out.push_with(|out| json::write(bytes, out))?,
            (_, Domain::Json(_)) => out.push_text(bytes),
            // The log leaves out the zeros at the end of a fixed length.
            (_, Domain::Binary(own)) if own.fixed => out.push_bytes(&padded(bytes, own.max_bytes.try_into().ok()?)),
            (_, Domain::Uuid) => out.push_bytes(&padded(bytes, 16)),
            _ => decode::other(bytes, domain, out)?,
        }
        Some(())
    }
}

fn address_bytes(ty: &str) -> Option<usize> {
    [("inet4", 4), ("inet6", 16)].into_iter().find_map(|(name, bytes)| (name == ty).then_some(bytes))
}

fn padded(bytes: &[u8], length: usize) -> Vec<u8> {
    bytes.iter().copied().chain(std::iter::repeat(0)).take(length.max(bytes.len())).collect()
}

fn push_text(bytes: &[u8], charset: &str, out: &mut Vector, server: &mut Client) -> Result<()> {
    if charset.starts_with("utf8") || bytes.is_ascii() && !UNLIKE_ASCII.contains(&charset) {
        out.push_text(bytes);
    } else if charset == "latin1" {
        out.push_text(encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.as_bytes());
    } else {
        let own = hex::encode_upper(bytes);
        let converted = format!("SELECT CONVERT(CONVERT(x'{own}' USING {charset}) USING utf8mb4) AS u");
        let [text, back] = server.row(&format!("SELECT u, HEX(CONVERT(u USING {charset})) FROM ({converted}) v"))?;
        out.push_text(text.as_bytes());
        if back != own {
            out.flag_last(Risk::IllFormed, hex_text(&bytes[..bytes.len().min(64)]));
        }
    }
    Ok(())
}
