//! From a row of the binary protocol to a batch.

use intact_core::batch::{Layout, Vector};
use intact_core::convert::Risk;
use intact_core::domain::Domain;
use intact_core::value::calendar::{self, DAY, MICROSECOND, SECOND};
use intact_core::value::number::{self, Number};
use intact_core::value::{self, hex_text};
use mysql_common::constants::{ColumnFlags, ColumnType};
use mysql_common::io::ParseBuf;
use mysql_common::packets::Column;

/// A row's map of NULLs starts with two bits that mean nothing.
const SPARE_BITS: usize = 2;

/// What a column of a result is for.
#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    /// The values of the batch's column with this index.
    Value(usize, &'a Domain),
    /// The own bytes of that column's value, where it does not convert faithfully.
    Unfaithful(usize),
    Unused,
}

/// How a value is sent, and where it goes.
#[derive(Clone, Copy)]
enum Step<'a> {
    Signed(Width),
    Unsigned(Width),
    Float,
    Double,
    Moment,
    Time,
    Scaled(u32),
    Text,
    Other(&'a Domain),
    Unfaithful,
    /// So many bytes, or as many as they say.
    Skip(Option<usize>),
}

#[derive(Clone, Copy)]
enum Width {
    One = 1,
    Two = 2,
    Four = 4,
    Eight = 8,
}

impl<'a> Step<'a> {
    /// `None` if the server sends something that the domain does not hold.
    fn of(column: &Column, role: Role<'a>, batch: &[Vector]) -> Option<(Self, usize)> {
        use ColumnType::*;
        let ty = column.column_type();
        let width = match ty {
            MYSQL_TYPE_TINY => Some(Width::One),
            MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => Some(Width::Two),
            MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 | MYSQL_TYPE_FLOAT => Some(Width::Four),
            MYSQL_TYPE_LONGLONG | MYSQL_TYPE_DOUBLE => Some(Width::Eight),
            _ => None,
        };
        let (index, domain) = match role {
            Role::Value(index, domain) => (index, domain),
            Role::Unfaithful(index) => return width.is_none().then_some((Self::Unfaithful, index)),
            Role::Unused => return Some((Self::Skip(width.map(|width| width as usize)), 0)),
        };
        let is_moment = matches!(ty, MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP);
        let step = match (ty, width, domain) {
            (MYSQL_TYPE_FLOAT, _, Domain::Float(_)) => Self::Float,
            (MYSQL_TYPE_DOUBLE, _, Domain::Float(_)) => Self::Double,
            (MYSQL_TYPE_TIME, _, Domain::Temporal(_)) => Self::Time,
            (_, _, Domain::Temporal(_)) if is_moment => Self::Moment,
            (MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE | MYSQL_TYPE_TIME, ..) => return None,
            (_, Some(width), Domain::Int(_) | Domain::Bool) => {
                if column.flags().contains(ColumnFlags::UNSIGNED_FLAG) {
                    Self::Unsigned(width)
                } else {
                    Self::Signed(width)
                }
            }
            _ if width.is_some() || is_moment => return None,
            (.., Domain::Decimal(decimal)) if batch.get(index)?.layout() == Layout::Int => {
                Self::Scaled(decimal.digits?.scale.unsigned_abs())
            }
            (.., Domain::Text(_) | Domain::Json(_) | Domain::Opaque(_)) => Self::Text,
            _ => Self::Other(domain),
        };
        Some((step, index))
    }
}

pub(super) struct Decoder<'a> {
    /// For each column of the result, with the batch's.
    steps: Vec<(Step<'a>, usize)>,
}

impl<'a> Decoder<'a> {
    pub fn new(columns: &[Column], roles: &[Role<'a>], batch: &[Vector]) -> Option<Self> {
        let steps = columns.iter().zip(roles).map(|(column, role)| Step::of(column, *role, batch));
        Some(Self { steps: steps.collect::<Option<_>>().filter(|_| columns.len() == roles.len())? })
    }

    #[inline]
    pub fn row(&self, row: &[u8], batch: &mut [Vector]) -> Option<()> {
        let (nulls, mut rest) = row.get(1..)?.split_at_checked((self.steps.len() + SPARE_BITS).div_ceil(8))?;
        let rest = &mut rest;
        for (bit, &(step, index)) in (SPARE_BITS..).zip(&self.steps) {
            let out = batch.get_mut(index)?;
            if nulls[bit / 8] >> (bit % 8) & 1 == 1 {
                if !matches!(step, Step::Unfaithful | Step::Skip(_)) {
                    out.push_null();
                }
                continue;
            }
            match step {
                Step::Signed(Width::One) => out.push_int(i8::from_le_bytes(take(rest)?).into()),
                Step::Signed(Width::Two) => out.push_int(i16::from_le_bytes(take(rest)?).into()),
                Step::Signed(Width::Four) => out.push_int(i32::from_le_bytes(take(rest)?).into()),
                Step::Signed(Width::Eight) => out.push_int(i64::from_le_bytes(take(rest)?).into()),
                Step::Unsigned(Width::One) => out.push_int(u8::from_le_bytes(take(rest)?).into()),
                Step::Unsigned(Width::Two) => out.push_int(u16::from_le_bytes(take(rest)?).into()),
                Step::Unsigned(Width::Four) => out.push_int(u32::from_le_bytes(take(rest)?).into()),
                Step::Unsigned(Width::Eight) => out.push_int(u64::from_le_bytes(take(rest)?).into()),
                Step::Float => out.push_float(f32::from_le_bytes(take(rest)?).into()),
                Step::Double => out.push_float(f64::from_le_bytes(take(rest)?)),
                Step::Moment => out.push_int(moment(counted(rest)?)?),
                Step::Time => out.push_int(time(counted(rest)?)?),
                Step::Scaled(scale) => out.push_int(number::parse_scaled(counted(rest)?, scale)?),
                Step::Text => out.push_text(counted(rest)?),
                Step::Other(domain) => other(counted(rest)?, domain, out)?,
                Step::Unfaithful => out.flag_last(Risk::IllFormed, hex_text(counted(rest)?)),
                Step::Skip(Some(width)) => *rest = rest.get(width..)?,
                Step::Skip(None) => _ = counted(rest)?,
            }
        }
        rest.is_empty().then_some(())
    }
}

/// The value of a row that has one column, of bytes.
pub(super) fn only_value(row: &[u8]) -> Option<&[u8]> {
    counted(&mut row.strip_prefix(&[0, 0])?)
}

#[inline(always)]
fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    let taken;
    (taken, *rest) = rest.split_first_chunk()?;
    Some(*taken)
}

/// Bytes that follow their count.
#[inline(always)]
fn counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut buffer = ParseBuf(rest);
    let bytes = match *rest {
        [count @ ..=250, after @ ..] => {
            buffer.0 = after;
            buffer.checked_eat((*count).into())
        }
        _ => buffer.checked_eat_lenenc_str(),
    };
    *rest = buffer.0;
    bytes
}

/// What is zero at the end of a date or time is left out.
#[inline]
fn clock(bytes: &[u8]) -> Option<i128> {
    let Some((&[hours, minutes, seconds], micros)) = bytes.split_first_chunk() else {
        return bytes.is_empty().then_some(0);
    };
    let micros = if micros.is_empty() { 0 } else { u32::from_le_bytes(micros.try_into().ok()?) };
    let seconds = u32::from(hours) * 3600 + u32::from(minutes) * 60 + u32::from(seconds);
    Some(i128::from(seconds) * SECOND + i128::from(micros) * MICROSECOND)
}

#[inline]
fn moment(bytes: &[u8]) -> Option<i128> {
    let (&[low, high, month, day], rest) =
        if bytes.is_empty() { (&[0; 4], bytes) } else { bytes.split_first_chunk()? };
    Some(calendar::lenient_midnight(u16::from_le_bytes([low, high]).into(), month.into(), day.into()) + clock(rest)?)
}

fn time(bytes: &[u8]) -> Option<i128> {
    let (&[is_negative, days @ ..], rest) =
        if bytes.is_empty() { (&[0; 5], bytes) } else { bytes.split_first_chunk()? };
    let span = i128::from(u32::from_le_bytes(days)) * DAY + clock(rest)?;
    Some(if is_negative == 1 { -span } else { span })
}

pub(super) fn other(bytes: &[u8], domain: &Domain, out: &mut Vector) -> Option<()> {
    match domain {
        Domain::Decimal(decimal) => {
            let scale = decimal.digits?.scale;
            // ZEROFILL pads the text.
            let number = Number::parse(bytes).filter(|number| number.written_scale() <= scale.into())?;
            out.push_with(|out| number.write_fixed(scale.into(), false, out));
        }
        Domain::Bool | Domain::Int(_) if bytes.len() <= 8 => {
            let bits = bytes.iter().fold(0, |bits, byte| bits << 8 | i128::from(*byte));
            out.push_int(Some(bits).filter(|bits| domain.scaled().is_some_and(|range| *bits <= range.max))?);
        }
        Domain::Uuid => out.push_bytes(&value::parse_uuid(bytes)?),
        Domain::Binary(_) | Domain::Spatial(_) => out.push_bytes(bytes),
        _ => return None,
    }
    Some(())
}
