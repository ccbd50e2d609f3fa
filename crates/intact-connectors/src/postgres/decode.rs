//! From rows in the binary format to a batch.

use intact_core::batch::{Batch, Vector};
use intact_core::domain::{Domain, JsonForm, TemporalKind, TextForm};
use intact_core::schema::Table;
use intact_core::value::calendar::{DAY, MICROSECOND};
use intact_core::value::number::write_scaled;
use intact_core::value::{INFINITY, NAN, NEGATIVE_INFINITY};
use intact_core::{Error, Result};

use super::{EPOCH, sign};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decoder {
    /// Booleans and money too.
    Signed,
    Unsigned,
    Float,
    Scaled(u32),
    DecimalText,
    Date,
    Timestamp,
    Time,
    Text,
    Jsonb,
    Bytes,
    /// The query asks for the value's text.
    ServerText,
}

impl Decoder {
    pub fn of(domain: &Domain) -> Self {
        match domain {
            Domain::Int(int) if int.min == 0 => Self::Unsigned,
            Domain::Bool | Domain::Int(_) => Self::Signed,
            Domain::Decimal(decimal) if decimal.money => Self::Signed,
            Domain::Decimal(decimal) => decimal.scaled().map_or(Self::DecimalText, |scaled| Self::Scaled(scaled.scale)),
            Domain::Float(_) => Self::Float,
            Domain::Temporal(temporal) => match temporal.kind {
                TemporalKind::Date => Self::Date,
                TemporalKind::Time => Self::Time,
                TemporalKind::Timestamp | TemporalKind::Instant => Self::Timestamp,
            },
            Domain::Text(text) if !matches!(text.form, TextForm::Bits { .. }) => Self::Text,
            Domain::Json(JsonForm::Decimals) => Self::Jsonb,
            Domain::Json(_) => Self::Text,
            Domain::Binary(_) | Domain::Uuid => Self::Bytes,
            _ => Self::ServerText,
        }
    }

    /// `None` if a field is malformed.
    pub fn push(self, fields: &[Option<&[u8]>], column: &mut Vector) -> Option<()> {
        match self {
            Self::Signed => column.read_ints(fields.iter().copied(), |field| signed(field).map(i128::from)),
            Self::Unsigned => column
                .read_ints(fields.iter().copied(), |field| Some(u32::from_be_bytes(field.try_into().ok()?).into())),
            Self::Scaled(scale) => {
                column.read_ints(fields.iter().copied(), |field| Numeric::parse(field)?.scaled(scale))
            }
            Self::Date => column.read_ints(fields.iter().copied(), |field| {
                Some(match i32::from_be_bytes(field.try_into().ok()?) {
                    i32::MAX => INFINITY,
                    i32::MIN => NEGATIVE_INFINITY,
                    days => EPOCH + i128::from(days) * DAY,
                })
            }),
            Self::Timestamp => column.read_ints(fields.iter().copied(), |field| {
                Some(match signed(field)? {
                    i64::MAX => INFINITY,
                    i64::MIN => NEGATIVE_INFINITY,
                    micros => EPOCH + i128::from(micros) * MICROSECOND,
                })
            }),
            Self::Time => {
                column.read_ints(fields.iter().copied(), |field| Some(i128::from(signed(field)?) * MICROSECOND))
            }
            Self::Float => column.read_each(fields, |field, column| {
                let single = field.try_into().map(|single| f32::from_be_bytes(single).into());
                single.or_else(|_| field.try_into().map(f64::from_be_bytes)).ok().map(|it| column.push_float(it))
            }),
            Self::DecimalText => column.read_each(fields, |field, column| {
                Numeric::parse(field).map(|numeric| column.push_with(|out| numeric.write(out)))
            }),
            Self::Jsonb => {
                column.read_each(fields, |field, column| field.strip_prefix(&[1]).map(|text| column.push_text(text)))
            }
            Self::Text | Self::ServerText => {
                column.extend_text(fields);
                Some(())
            }
            Self::Bytes => {
                column.extend_bytes(fields);
                Some(())
            }
        }
    }
}

/// A cast to text is not always the type's own output, and a row of NULLs is not NULL.
pub(super) fn as_server_text(column: &str) -> String {
    format!("CASE WHEN pg_catalog.num_nulls({column}) = 0 THEN pg_catalog.format('%s', {column}) END")
}

pub(super) fn garbled() -> Error {
    Error::failed("the server sent a row that is not in the binary format of its columns")
}

pub(crate) fn decode_batch(table: &Table, raw: &Batch) -> Result<Batch> {
    let domains = || table.columns.iter().map(|column| &column.ty.domain);
    let (decoders, mut rest) = (Vec::from_iter(domains().map(Decoder::of)), [&raw.raw[..]]);
    let mut batch = Batch { rows: raw.rows, size: raw.size, ..Batch::new(domains()) };
    (0..raw.rows).try_for_each(|_| take_rows(&mut rest, &decoders, &mut batch.columns)).ok_or_else(garbled)?;
    Ok(batch)
}

/// `None` if a row is malformed.
pub(super) fn rows(rows: &mut [&[u8]], decoders: &[Decoder], columns: &mut [Vector]) -> Option<()> {
    take_rows(rows, decoders, columns).filter(|()| rows.iter().all(|rest| rest.is_empty()))
}

/// Takes a row off the start of each.
fn take_rows(rows: &mut [&[u8]], decoders: &[Decoder], columns: &mut [Vector]) -> Option<()> {
    rows.iter_mut().try_for_each(|row| row.split_off(..size_of::<i16>()).map(drop))?;
    let mut fields = vec![None; rows.len()];
    for (decoder, column) in decoders.iter().zip(columns) {
        for (field, row) in fields.iter_mut().zip(&mut *rows) {
            let (length, mut rest) = row.split_first_chunk()?;
            *field = match usize::try_from(i32::from_be_bytes(*length)) {
                Ok(length) => Some(rest.split_off(..length)?),
                Err(_) => None,
            };
            *row = rest;
        }
        decoder.push(&fields, column)?;
    }
    Some(())
}

#[inline]
fn signed(field: &[u8]) -> Option<i64> {
    Some(match *field {
        [a] => a.into(),
        [a, b] => i16::from_be_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
        _ => i64::from_be_bytes(field.try_into().ok()?),
    })
}

/// Groups of four digits, of which the first counts `10000^weight`.
struct Numeric<'a> {
    weight: i32,
    sign: u16,
    scale: u16,
    groups: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    #[inline]
    fn parse(field: &'a [u8]) -> Option<Self> {
        let [_count, weight, sign, scale, groups @ ..] = field.as_chunks().0 else { return None };
        let (sign, scale) = (u16::from_be_bytes(*sign), u16::from_be_bytes(*scale));
        Some(Self { weight: i16::from_be_bytes(*weight).into(), sign, scale, groups })
    }

    #[inline]
    fn special(&self) -> Option<i128> {
        match self.sign {
            sign::NAN => Some(NAN),
            sign::INFINITY => Some(INFINITY),
            sign::NEGATIVE_INFINITY => Some(NEGATIVE_INFINITY),
            _ => None,
        }
    }

    /// `None` if the value has more digits than the scale, or than 128 bits hold.
    #[inline]
    fn scaled(&self, scale: u32) -> Option<i128> {
        let Some((last, groups)) = self.groups.split_last() else { return Some(self.special().unwrap_or(0)) };
        // The power of ten that the last group's last digit counts in the result.
        let power = 4 * (self.weight - i32::try_from(groups.len()).ok()?) + scale.cast_signed();
        let last = u16::from_be_bytes(*last);
        let (last, room) = match power {
            0.. => (last, 10_000),
            -1 if last % 10 == 0 => (last / 10, 1000),
            -2 if last % 100 == 0 => (last / 100, 100),
            -3 if last % 1000 == 0 => (last / 1000, 10),
            _ => return None,
        };
        let mut groups = groups.iter().map(|group| u16::from_be_bytes(*group));
        let mut size = if groups.len() < 4 {
            (groups.fold(0, |sum, group| sum * 10_000 + u64::from(group)) * room + u64::from(last)).into()
        } else {
            let high = groups.try_fold(0i128, |sum, group| sum.checked_mul(10_000)?.checked_add(group.into()))?;
            high.checked_mul(room.into())?.checked_add(last.into())?
        };
        if power > 0 {
            size = 10i128.checked_pow(power.unsigned_abs())?.checked_mul(size)?;
        }
        Some(if self.sign == sign::NEGATIVE { -size } else { size })
    }

    fn write(&self, out: &mut Vec<u8>) {
        if let Some(special) = self.special() {
            return write_scaled(special, 0, out);
        }
        let group = |weight: i32| {
            let at = usize::try_from(self.weight - weight).ok();
            at.and_then(|at| self.groups.get(at)).map_or(0, |group| u16::from_be_bytes(*group))
        };
        let digits = |weight: i32| [1000, 100, 10, 1].map(|unit| b"0123456789"[usize::from(group(weight) / unit % 10)]);
        out.extend((self.sign == sign::NEGATIVE).then_some(b'-'));
        write_scaled(group(self.weight.max(0)).into(), 0, out);
        out.extend((0..self.weight).rev().flat_map(digits));
        out.extend((self.scale > 0).then_some(b'.'));
        out.extend((1..).flat_map(|place| digits(-place)).take(self.scale.into()));
    }
}
