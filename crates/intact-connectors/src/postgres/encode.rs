//! From a batch to COPY's rows: binary where every column has an encoder, and text otherwise.

use intact_core::batch::Vector;
use intact_core::domain::{Domain, JsonForm, TemporalKind, TextForm};
use intact_core::value::calendar::{self, DAY, MICROSECOND, Style};
use intact_core::value::interval::Interval;
use intact_core::value::number::{self, Number};
use intact_core::value::{self, Cell, INFINITY, NAN, NEGATIVE_INFINITY};

use super::{EPOCH, sign};
use crate::sql::escape_field;
use crate::sql::lines::{Lines, Strip};
use crate::target::{Rows, WriteError};

const NULL: &[u8] = &(-1i32).to_be_bytes();

#[derive(Clone, Copy, Debug)]
pub(super) enum Encoder {
    Bool,
    Int2,
    Int4,
    Int8,
    Oid,
    Float4,
    Float8,
    Scaled(u16),
    DecimalText,
    Date,
    Timestamp,
    Time,
    Interval,
    Jsonb,
    Bytes,
}

impl Encoder {
    /// `None` for a type whose values only the server can parse.
    pub fn of(domain: &Domain) -> Option<Self> {
        Some(match domain {
            Domain::Bool => Self::Bool,
            Domain::Int(int) if int.min == 0 => Self::Oid,
            Domain::Int(int) if int.fits_signed(16) => Self::Int2,
            Domain::Int(int) if int.fits_signed(32) => Self::Int4,
            Domain::Int(_) => Self::Int8,
            Domain::Decimal(decimal) if decimal.money => Self::Int8,
            Domain::Decimal(decimal) => match decimal.scaled() {
                Some(scaled) => Self::Scaled(scaled.scale.try_into().ok()?),
                None => Self::DecimalText,
            },
            Domain::Float(float) if float.single => Self::Float4,
            Domain::Float(_) => Self::Float8,
            Domain::Temporal(temporal) => match temporal.kind {
                TemporalKind::Date => Self::Date,
                TemporalKind::Time => Self::Time,
                TemporalKind::Timestamp | TemporalKind::Instant => Self::Timestamp,
            },
            Domain::Interval { .. } => Self::Interval,
            Domain::Json(JsonForm::Decimals) => Self::Jsonb,
            Domain::Text(text) if matches!(text.form, TextForm::Bits { .. }) => return None,
            Domain::Text(_) | Domain::Json(_) | Domain::Binary(_) | Domain::Uuid => Self::Bytes,
            _ => return None,
        })
    }

    /// Writes each length and value. It fails at a value outside the type, which the plan's checks rule out.
    fn add(self, values: &Vector, strip: &mut Strip<'_>) -> Result<(), usize> {
        let micros = |nanos| i64::try_from(calendar::whole(nanos, MICROSECOND)).ok();
        match self {
            Self::Bool => add_fixed(values, strip, |int| Some([u8::from(int != 0)])),
            Self::Int2 => add_fixed(values, strip, |int| int.try_into().ok().map(i16::to_be_bytes)),
            Self::Int4 => add_fixed(values, strip, |int| int.try_into().ok().map(i32::to_be_bytes)),
            Self::Int8 => add_fixed(values, strip, |int| int.try_into().ok().map(i64::to_be_bytes)),
            Self::Oid => add_fixed(values, strip, |int| int.try_into().ok().map(u32::to_be_bytes)),
            Self::Date => add_fixed(values, strip, |nanos| match nanos {
                INFINITY => Some(i32::MAX.to_be_bytes()),
                NEGATIVE_INFINITY => Some(i32::MIN.to_be_bytes()),
                _ => calendar::whole(nanos - EPOCH, DAY).try_into().ok().map(i32::to_be_bytes),
            }),
            Self::Timestamp => add_fixed(values, strip, |nanos| match nanos {
                INFINITY => Some(i64::MAX.to_be_bytes()),
                NEGATIVE_INFINITY => Some(i64::MIN.to_be_bytes()),
                _ => micros(nanos - EPOCH).map(i64::to_be_bytes),
            }),
            Self::Time => add_fixed(values, strip, |nanos| micros(nanos).map(i64::to_be_bytes)),
            Self::Scaled(scale) => strip.add_ints(values, NULL, |int, out| scaled(int, scale, out)),
            Self::Bytes => strip.add_bytes(values, NULL, |bytes, out| {
                out.extend_from_slice(&i32::try_from(bytes.len).ok()?.to_be_bytes());
                bytes.write(out);
                Some(())
            }),
            _ => strip.add_cells(values, NULL, |cell, out| match (self, cell) {
                (Self::Float4, Cell::Float(float)) => fixed(number::narrow(float).to_be_bytes(), out),
                (Self::Float8, Cell::Float(float)) => fixed(float.to_be_bytes(), out),
                (Self::DecimalText, Cell::Bytes(text)) => decimal_text(text, out),
                (Self::Interval, Cell::Bytes(text)) => {
                    let Interval { months, days, nanos } = Interval::parse(text)?;
                    field(&[&micros(nanos)?.to_be_bytes(), &days.to_be_bytes(), &months.to_be_bytes()], out)
                }
                (Self::Jsonb, Cell::Bytes(text)) => field(&[&[1], text], out),
                _ => None,
            }),
        }
    }
}

fn add_fixed<const N: usize>(
    values: &Vector,
    strip: &mut Strip<'_>,
    bytes: impl Fn(i128) -> Option<[u8; N]>,
) -> Result<(), usize> {
    strip.add_ints(values, NULL, |int, out| fixed(bytes(int)?, out))
}

#[inline(always)]
fn fixed<const N: usize>(bytes: [u8; N], out: &mut Vec<u8>) -> Option<()> {
    let mut field = [0, 0, 0, u8::try_from(N).ok()?, 0, 0, 0, 0, 0, 0, 0, 0];
    let field = field.get_mut(..4 + N)?;
    field[4..].copy_from_slice(&bytes);
    out.extend_from_slice(field);
    Some(())
}

#[inline(always)]
fn field(pieces: &[&[u8]], out: &mut Vec<u8>) -> Option<()> {
    let length = i32::try_from(pieces.iter().map(|piece| piece.len()).sum::<usize>()).ok()?;
    out.extend_from_slice(&length.to_be_bytes());
    pieces.iter().for_each(|piece| out.extend_from_slice(piece));
    Some(())
}

/// `groups` are of four digits each, and the first counts `10000^weight`.
#[inline]
fn numeric(
    sign: u16,
    weight: i16,
    scale: u16,
    groups: impl ExactSizeIterator<Item = u16>,
    out: &mut Vec<u8>,
) -> Option<()> {
    let count = u16::try_from(groups.len()).ok()?;
    out.extend_from_slice(&(8 + 2 * u32::from(count)).to_be_bytes());
    out.extend_from_slice([count, weight.cast_unsigned(), sign, scale].map(u16::to_be_bytes).as_flattened());
    groups.for_each(|group| out.extend_from_slice(&group.to_be_bytes()));
    Some(())
}

/// Up to four groups are written without a branch, since their number varies from row to row.
#[inline(always)]
fn scaled(value: i128, scale: u16, out: &mut Vec<u8>) -> Option<()> {
    let padding = [1u64, 1000, 100, 10][usize::from(scale % 4)];
    let size = i64::try_from(value).ok().and_then(|value| value.unsigned_abs().checked_mul(padding));
    let Some(size) = size.filter(|size| *size < 10u64.pow(16)) else { return wide_scaled(value, scale, out) };
    // From base 10,000 to base 65,536, by quotients of which none waits for another.
    let carry = |groups: u32| (size / 10_000u64.pow(groups)) << (16 * (groups - 1));
    let groups = size + (carry(1) + carry(2) + carry(3)) * ((1 << 16) - 10_000);
    // Zero keeps its last group.
    let leading = (groups | 1).leading_zeros() / 16;
    let count = u16::try_from(4 - leading - groups.trailing_zeros() / 16 % 4).ok()?;
    let weight = 3 - i16::try_from(leading).ok()? - scale.div_ceil(4).cast_signed();
    let sign = if value < 0 { sign::NEGATIVE } else { sign::POSITIVE };
    let head = (u64::from(8 + 2 * count) << 32) | (u64::from(count) << 16) | u64::from(weight.cast_unsigned());
    let (mut field, end) = ([0; 20], out.len() + 12 + 2 * usize::from(count));
    field[..8].copy_from_slice(&head.to_be_bytes());
    field[8..12].copy_from_slice([sign, scale].map(u16::to_be_bytes).as_flattened());
    field[12..].copy_from_slice(&(groups << (16 * leading)).to_be_bytes());
    out.extend_from_slice(&field);
    out.truncate(end);
    Some(())
}

/// Dividing 128 bits is no quicker than going by the digits, which are put at the end of `out` for the while.
fn wide_scaled(value: i128, scale: u16, out: &mut Vec<u8>) -> Option<()> {
    let special = [(NAN, sign::NAN), (INFINITY, sign::INFINITY), (NEGATIVE_INFINITY, sign::NEGATIVE_INFINITY)];
    if let Some((_, sign)) = special.into_iter().find(|(special, _)| *special == value) {
        return numeric(sign, 0, 0, [].into_iter(), out);
    }
    let start = out.len();
    number::write_scaled(value, scale.into(), out);
    let mut text = [0; 48];
    let text = text.get_mut(..out.len() - start)?;
    text.copy_from_slice(&out[start..]);
    out.truncate(start);
    decimal_text(text, out)
}

fn decimal_text(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let Some(number) = Number::parse(text) else { return wide_scaled(number::parse_special(text)?, 0, out) };
    let weight = |power: Option<i64>| i32::try_from(power.unwrap_or(0).div_euclid(4)).ok();
    let (first, last) = (weight(number.highest())?, weight(number.lowest())?);
    let group = |weight: i32| {
        (0..4).rev().fold(0, |sum, place| sum * 10 + u16::from(number.digit(4 * i64::from(weight) + place)))
    };
    let sign = if number.negative { sign::NEGATIVE } else { sign::POSITIVE };
    numeric(
        sign,
        first.try_into().ok()?,
        number.written_scale().try_into().ok()?,
        (last..first + 1).rev().map(group),
        out,
    )
}

/// Writes the next few rows.
pub(super) fn binary(
    rows: &Rows<'_>,
    encoders: &[Encoder],
    lines: &mut Lines,
    out: &mut Vec<u8>,
) -> Result<(), WriteError> {
    // The planner allows 1,600 columns.
    let count = i16::try_from(encoders.len()).unwrap_or(i16::MAX).to_be_bytes();
    lines.write_strip(out, |mut strip| {
        strip.lines.iter_mut().for_each(|line| line.extend_from_slice(&count));
        encoders.iter().zip(&rows.columns).enumerate().try_for_each(|(index, (encoder, values))| {
            encoder.add(values, &mut strip).map_err(|row| WriteError::Row {
                row,
                column: Some(index),
                reason: "the value is outside the column's type".to_owned(),
            })
        })
    })
}

pub(super) fn text(rows: &Rows<'_>, domains: &[&Domain], out: &mut Vec<u8>) {
    for row in 0..rows.len {
        for (index, (domain, column)) in domains.iter().zip(&rows.columns).enumerate() {
            out.extend((index > 0).then_some(b'\t'));
            let start = out.len();
            match column.get(row) {
                None => out.extend_from_slice(b"\\N"),
                Some(cell) => {
                    value::write_text(domain, cell, Style::Postgres, out);
                    escape_field(out, start);
                }
            }
        }
        out.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scaled_number_has_the_groups_of_its_text() {
        let edges = (0..38).map(|power| 10i128.pow(power));
        for size in edges.flat_map(|edge| [edge - 1, edge, edge + 1, edge / 7, edge / 7 * 10]) {
            for (value, scale) in (0..=38).flat_map(|scale| [(size, scale), (-size, scale)]).filter(|it| it.0 != 0) {
                let (mut text, mut own, mut by_text) = (Vec::new(), vec![7], vec![7]);
                number::write_scaled(value, scale.into(), &mut text);
                scaled(value, scale, &mut own).and_then(|()| decimal_text(&text, &mut by_text)).unwrap();
                assert_eq!(own, by_text, "{value} at scale {scale}");
            }
        }
    }
}
