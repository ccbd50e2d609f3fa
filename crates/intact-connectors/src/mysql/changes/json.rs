//! From MySQL's binary JSON to the very text that the server gives a copy for it.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Buf;
use intact_core::value::json::write_string;

use super::values::{Packed, decimal_text, little_endian};

/// The server's own limit is 100.
const MAX_DEPTH: usize = 200;
/// Beyond this many places either way, a double is written with an exponent.
const PLAIN_PLACES: i32 = 15;
const BASE64_LINE: usize = 76;

pub(super) fn write(document: &[u8], out: &mut Vec<u8>) -> Option<()> {
    // A column that was added as NOT NULL is empty in the old rows.
    let (ty, bytes) = document.split_first().unwrap_or((&4, &[0]));
    value(*ty, bytes, 0, out)
}

fn value(ty: u8, mut bytes: &[u8], depth: usize, out: &mut Vec<u8>) -> Option<()> {
    match ty {
        0..=3 if depth < MAX_DEPTH => {
            return container(ty < 2, if ty.is_multiple_of(2) { 2 } else { 4 }, bytes, depth, out);
        }
        4 => write!(out, "{}", ["null", "true", "false"].get(usize::from(*bytes.first()?))?),
        5 => write!(out, "{}", bytes.try_get_i16_le().ok()?),
        6 => write!(out, "{}", bytes.try_get_u16_le().ok()?),
        7 => write!(out, "{}", bytes.try_get_i32_le().ok()?),
        8 => write!(out, "{}", bytes.try_get_u32_le().ok()?),
        9 => write!(out, "{}", bytes.try_get_i64_le().ok()?),
        10 => write!(out, "{}", bytes.try_get_u64_le().ok()?),
        11 => write!(out, "{}", double(bytes.try_get_f64_le().ok()?)?),
        12 => return string(counted(bytes)?, out),
        15 => return opaque(*bytes.first()?, counted(bytes.get(1..)?)?, out),
        _ => return None,
    }
    .ok()
}

fn string(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    str::from_utf8(text).ok().map(|_| write_string(text, out))
}

/// Bytes after their count, which has seven bits in each of its own.
fn counted(bytes: &[u8]) -> Option<&[u8]> {
    let (count, rest) = bytes.split_at(bytes.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1);
    rest.get(..count.iter().rev().fold(0, |count, byte| count << 7 | usize::from(byte & 0x7f)))
}

/// `width` is that of its counts and offsets.
fn container(is_object: bool, width: usize, bytes: &[u8], depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let number = |at: usize, width: usize| usize::try_from(little_endian(bytes.get(at..at + width)?)).ok();
    let (count, keys) = (number(0, width)?, 2 * width);
    let values = keys + if is_object { count * (width + 2) } else { 0 };
    out.push(if is_object { b'{' } else { b'[' });
    for index in 0..count {
        out.extend_from_slice(if index > 0 { b", " } else { b"" });
        if is_object {
            let entry = keys + index * (width + 2);
            string(bytes.get(number(entry, width)?..)?.get(..number(entry + width, 2)?)?, out)?;
            out.extend_from_slice(b": ");
        }
        let entry = values + index * (width + 1);
        let ty = *bytes.get(entry)?;
        let is_inline = matches!((ty, width), (4..=6, _) | (7 | 8, 4));
        value(ty, bytes.get(if is_inline { entry + 1 } else { number(entry + 1, width)? }..)?, depth + 1, out)?;
    }
    out.push(if is_object { b'}' } else { b']' });
    Some(())
}

fn double(value: f64) -> Option<String> {
    let scientific = format!("{value:e}");
    let (digits, exponent) = scientific.split_once('e')?;
    let (digits, places) = (digits.bytes().filter(u8::is_ascii_digit).count(), exponent.parse::<i32>().ok()? + 1);
    let has_fraction = i32::try_from(digits).ok()? > places;
    Some(match places > -PLAIN_PLACES && (places <= PLAIN_PLACES || has_fraction) {
        true if has_fraction => value.to_string(),
        true => format!("{value}.0"),
        false => scientific,
    })
}

/// A value of one of SQL's own types.
fn opaque(ty: u8, mut bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match (ty, bytes) {
        (246, [precision, scale, digits @ ..]) => return decimal_text(digits, *precision, *scale, out),
        (7 | 10..=12, _) => {
            let packed = bytes.try_get_i64_le().ok()?;
            let (micros, sign) = (packed.unsigned_abs() % (1 << 24), if packed < 0 { "-" } else { "" });
            let own = Packed(packed.unsigned_abs() >> 24);
            let ([year, month, day], [hours, minutes, seconds]) = (own.date(), own.clock(ty != 11));
            let (date, time) =
                (format!("{year:04}-{month:02}-{day:02}"), format!("{hours:02}:{minutes:02}:{seconds:02}.{micros:06}"));
            match ty {
                10 => write!(out, "\"{date}\""),
                11 => write!(out, "\"{sign}{time}\""),
                _ => write!(out, "\"{date} {time}\""),
            }
        }
        (253, _) => return string(bytes, out),
        _ => {
            let lines = Vec::from_iter(bytes.chunks(BASE64_LINE / 4 * 3).map(|line| STANDARD.encode(line)));
            return string(format!("base64:type{ty}:{}", lines.join("\n")).as_bytes(), out);
        }
    }
    .ok()
}
