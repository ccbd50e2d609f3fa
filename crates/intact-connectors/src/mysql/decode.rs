//! From rows of the binary protocol to a batch.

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

    fn push(self, fields: Fields<'_, '_>, out: &mut Vector) -> Option<()> {
        match self {
            Self::Signed(Width::One) => fields.integers(out, i8::from_le_bytes),
            Self::Signed(Width::Two) => fields.integers(out, i16::from_le_bytes),
            Self::Signed(Width::Four) => fields.integers(out, i32::from_le_bytes),
            Self::Signed(Width::Eight) => fields.integers(out, i64::from_le_bytes),
            Self::Unsigned(Width::One) => fields.integers(out, u8::from_le_bytes),
            Self::Unsigned(Width::Two) => fields.integers(out, u16::from_le_bytes),
            Self::Unsigned(Width::Four) => fields.integers(out, u32::from_le_bytes),
            Self::Unsigned(Width::Eight) => fields.integers(out, u64::from_le_bytes),
            Self::Float => fields.floats(out, f32::from_le_bytes),
            Self::Double => fields.floats(out, f64::from_le_bytes),
            Self::Moment => fields.ints(out, |rest| moment(counted(rest)?)),
            Self::Time => fields.ints(out, |rest| time(counted(rest)?)),
            Self::Scaled(scale) => fields.ints(out, |rest| number::parse_scaled(counted(rest)?, scale)),
            Self::Text => fields.cut(None).map(|texts| out.extend_text(texts)),
            Self::Other(domain) => out.read_each(fields.cut(None)?, |bytes, out| other(bytes, domain, out)),
            Self::Unfaithful => {
                let owns = fields.cut(None)?;
                for (row, own) in (out.len().checked_sub(owns.len())?..).zip(owns) {
                    own.inspect(|own| out.flag(row, Risk::IllFormed, hex_text(own)));
                }
                Some(())
            }
            Self::Skip(width) => fields.cut(width).map(drop),
        }
    }
}

/// The next column of some rows. Each way to read it takes its values off the rows.
struct Fields<'a, 'row> {
    rests: &'a mut [&'row [u8]],
    /// For each row, unless none is.
    is_null: Option<&'a [bool]>,
    /// Room for each row's value.
    cut: &'a mut [Option<&'row [u8]>],
}

impl<'a, 'row> Fields<'a, 'row> {
    /// Without a width, each value says its own.
    #[inline(always)]
    fn cut(self, width: Option<usize>) -> Option<&'a [Option<&'row [u8]>]> {
        for (row, (field, rest)) in self.cut.iter_mut().zip(self.rests).enumerate() {
            *field = match width {
                _ if self.is_null.is_some_and(|is_null| is_null[row]) => None,
                Some(width) => Some(rest.split_off(..width)?),
                None => Some(counted(rest)?),
            };
        }
        Some(self.cut)
    }

    #[inline(always)]
    fn ints(self, out: &mut Vector, take: impl Fn(&mut &[u8]) -> Option<i128>) -> Option<()> {
        let Some(is_null) = self.is_null else {
            let mut is_sound = true;
            out.extend_ints(self.rests.iter_mut().map(|rest| {
                take(rest).unwrap_or_else(|| {
                    is_sound = false;
                    0
                })
            }));
            return is_sound.then_some(());
        };
        for (rest, is_null) in self.rests.iter_mut().zip(is_null) {
            if *is_null { out.push_null() } else { out.push_int(take(rest)?) }
        }
        Some(())
    }

    fn integers<const N: usize, T: Into<i128>>(self, out: &mut Vector, read: impl Fn([u8; N]) -> T) -> Option<()> {
        self.ints(out, |rest| Some(read(rest.split_off(..N)?.try_into().ok()?).into()))
    }

    fn floats<const N: usize, T: Into<f64>>(self, out: &mut Vector, read: impl Fn([u8; N]) -> T) -> Option<()> {
        let push =
            |field: &[u8], out: &mut Vector| field.try_into().ok().map(|bytes| out.push_float(read(bytes).into()));
        out.read_each(self.cut(Some(N))?, push)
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

    /// `None` if a row is malformed.
    pub fn rows(&self, rows: &mut [&[u8]], batch: &mut [Vector]) -> Option<()> {
        let head = 1 + (self.steps.len() + SPARE_BITS).div_ceil(8);
        let mut heads = Vec::with_capacity(rows.len());
        rows.iter_mut().try_for_each(|row| row.split_off(..head).map(|head| heads.push(head)))?;
        let mut any_null = vec![0; head];
        heads.iter().for_each(|head| any_null.iter_mut().zip(*head).for_each(|(any, own)| *any |= own));
        let (mut cut, mut nulls) = (vec![None; rows.len()], Vec::new());
        for (bit, &(step, index)) in (8 + SPARE_BITS..).zip(&self.steps) {
            let is_null = |head: &[u8]| head[bit / 8] >> (bit % 8) & 1 == 1;
            let is_null = is_null(&any_null).then(|| {
                nulls.clear();
                nulls.extend(heads.iter().copied().map(is_null));
                nulls.as_slice()
            });
            step.push(Fields { rests: rows, is_null, cut: &mut cut }, batch.get_mut(index)?)?;
        }
        rows.iter().all(|rest| rest.is_empty()).then_some(())
    }
}

/// The value of a row that has one column, of bytes.
pub(super) fn only_value(row: &[u8]) -> Option<&[u8]> {
    counted(&mut row.strip_prefix(&[0, 0])?)
}

/// Bytes that follow their count.
#[inline(always)]
fn counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    if let [count @ ..=250, after @ ..] = *rest {
        let bytes;
        (bytes, *rest) = after.split_at_checked((*count).into())?;
        return Some(bytes);
    }
    let mut buffer = ParseBuf(rest);
    let bytes = buffer.checked_eat_lenenc_str();
    *rest = buffer.0;
    bytes
}

/// What is zero at the end of a date or time is left out.
#[inline(always)]
fn clock(bytes: &[u8]) -> Option<i128> {
    let Some((&[hours, minutes, seconds], micros)) = bytes.split_first_chunk() else {
        return bytes.is_empty().then_some(0);
    };
    let micros = if micros.is_empty() { 0 } else { u32::from_le_bytes(micros.try_into().ok()?) };
    let seconds = u32::from(hours) * 3600 + u32::from(minutes) * 60 + u32::from(seconds);
    Some(i128::from(seconds) * SECOND + i128::from(micros) * MICROSECOND)
}

#[inline(always)]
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
