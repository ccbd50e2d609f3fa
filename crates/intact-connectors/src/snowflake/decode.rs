//! From a result's Arrow arrays to values. The server picks the narrowest array for each batch.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_schema::DataType;
use intact_core::batch::Vector;
use intact_core::convert::Risk;
use intact_core::dialect::snowflake;
use intact_core::domain::{Domain, TemporalDomain, TemporalKind};
use intact_core::schema::ColumnType;
use intact_core::value::calendar::{DAY, MINUTE, SECOND};
use intact_core::value::number::{self, Number};
use intact_core::value::{self, Cell, json, zoned};
use intact_core::{Error, Result};
use serde::Deserialize;

/// An offset comes as minutes from this.
const UTC: i128 = 1440;

/// A result's column.
#[derive(Default, Deserialize)]
pub(super) struct Field {
    pub name: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(rename = "extTypeName")]
    declared: Option<String>,
    length: Option<u64>,
    precision: Option<u32>,
    scale: Option<u32>,
}

impl Field {
    pub fn column_type(&self) -> Result<ColumnType> {
        let (kind, scale) = (self.kind.to_lowercase(), self.scale.unwrap_or(0));
        let spatial = self.declared.as_deref().filter(|name| ["GEOGRAPHY", "GEOMETRY"].contains(name));
        let name = match (kind.as_str(), self.length.map(|length| length.max(1))) {
            _ if let Some(name) = spatial => name.to_owned(),
            ("fixed", _) => format!("number({},{scale})", self.precision.filter(|digits| *digits > 0).unwrap_or(38)),
            ("text" | "binary", Some(length)) => format!("{kind}({length})"),
            ("time" | "timestamp_ntz" | "timestamp_ltz" | "timestamp_tz", _) => format!("{kind}({scale})"),
            ("map" | "vector", _) => "variant".to_owned(),
            _ => kind,
        };
        snowflake::resolve(&name).ok_or_else(|| {
            Error::failed(format!("{} is of the type {name}, which Intact cannot read", self.name))
                .with_help("cast it to another in a query")
        })
    }
}

/// With 0 for NULL.
fn integers(array: &dyn Array) -> Option<Vec<i128>> {
    fn widen<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> Option<Vec<i128>> {
        Some(array.as_primitive_opt::<T>()?.iter().map(|value| value.map_or(0, Into::into)).collect())
    }
    match array.data_type() {
        DataType::Int8 => widen::<Int8Type>(array),
        DataType::Int16 => widen::<Int16Type>(array),
        DataType::Int32 => widen::<Int32Type>(array),
        DataType::Date32 => widen::<Date32Type>(array),
        DataType::Int64 => widen::<Int64Type>(array),
        _ => widen::<Decimal128Type>(array),
    }
}

fn member(array: &dyn Array, name: &str) -> Option<Vec<i128>> {
    integers(array.as_struct_opt()?.column_by_name(name)?)
}

/// A time is a count at the column's scale, alone or in a record; or whole seconds, with nanoseconds beside them.
fn nanoseconds(array: &dyn Array, field: &Field, kind: TemporalKind) -> Option<Vec<i128>> {
    let counts = if array.as_struct_opt().is_some() { member(array, "epoch") } else { integers(array) }?;
    if let Some(fractions) = member(array, "fraction") {
        return Some(counts.into_iter().zip(fractions).map(|(seconds, nanos)| seconds * SECOND + nanos).collect());
    }
    let unit = if kind == TemporalKind::Date { DAY } else { 10i128.pow(9u32.checked_sub(field.scale?)?) };
    counts.into_iter().map(|count| count.checked_mul(unit)).collect()
}

/// Calls `push` for each row that is not NULL.
#[inline]
fn each(array: &dyn Array, out: &mut Vector, mut push: impl FnMut(usize, &mut Vector) -> Option<()>) -> Option<()> {
    let first = array.as_struct_opt().and_then(|record| record.columns().first()).filter(|_| array.null_count() == 0);
    let nulls = first.map_or_else(|| array.logical_nulls(), |member| member.logical_nulls());
    for row in 0..array.len() {
        match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            true => out.push_null(),
            false => push(row, out)?,
        }
    }
    Some(())
}

#[inline]
fn plain(array: &dyn Array, out: &mut Vector, push: impl Fn(usize, &mut Vector)) -> Option<()> {
    each(array, out, |row, out| {
        push(row, out);
        Some(())
    })
}

/// Snowflake takes years that it does not promise to keep.
fn check_range(time: &TemporalDomain, nanos: i128, out: &mut Vector) {
    if !(time.min..=time.max).contains(&nanos) {
        out.flag_last(Risk::Range, value::show(&Domain::Temporal(*time), Some(Cell::Int(nanos))));
    }
}

fn push_floating(array: &dyn Array, out: &mut Vector) -> Option<()> {
    let digits = array.as_struct_opt()?.column_by_name("significand")?.as_binary_opt::<i32>()?;
    let exponents = member(array, "exponent")?;
    each(array, out, |row, out| {
        let text = format!("{}e{}", num_bigint::BigInt::from_signed_bytes_be(digits.value(row)), exponents[row]);
        let number = Number::parse(text.as_bytes())?;
        out.push_with(|out| number.write_fixed(-number.lowest().unwrap_or(0).min(0), false, out));
        Some(())
    })
}

fn push_vectors(array: &dyn Array, out: &mut Vector) -> Option<()> {
    let lists = array.as_fixed_size_list_opt()?;
    each(array, out, |row, out| {
        let (list, mut text) = (lists.value(row), vec![b'[']);
        let (floats, whole) = (list.as_primitive_opt::<Float32Type>(), integers(&list));
        for at in 0..list.len() {
            text.extend((at > 0).then_some(b','));
            match floats {
                Some(floats) => number::write_float(floats.value(at).into(), true, &mut text),
                None => number::write_scaled(whole.as_ref()?[at], 0, &mut text),
            }
        }
        text.push(b']');
        push_json(&text, out);
        Some(())
    })
}

/// A `VARIANT` may hold `undefined` or `NaN`.
fn push_json(text: &[u8], out: &mut Vector) {
    if json::is_valid(text) {
        return out.push_with(|out| json::write_on_one_line(text, out));
    }
    out.push_bytes(b"null");
    out.flag_last(Risk::Syntax, String::from_utf8_lossy(text).into_owned());
}

fn push_known(array: &dyn Array, field: &Field, domain: &Domain, out: &mut Vector) -> Option<()> {
    match (domain, array.data_type()) {
        (_, DataType::Null) => each(array, out, |_, _| None),
        (Domain::Bool, _) => {
            let values = array.as_boolean_opt()?;
            plain(array, out, |row, out| out.push_int(values.value(row).into()))
        }
        (Domain::Float(_), _) => {
            let values = array.as_primitive_opt::<Float64Type>()?;
            plain(array, out, |row, out| out.push_float(values.value(row)))
        }
        (Domain::Decimal(_), DataType::Struct(_)) if domain.scaled().is_none() => push_floating(array, out),
        (Domain::Decimal(_), _) => {
            let values = integers(array).filter(|_| domain.scaled().map(|own| own.scale) == field.scale.or(Some(0)))?;
            plain(array, out, |row, out| out.push_int(values[row]))
        }
        (Domain::Temporal(time), _) => {
            let values = nanoseconds(array, field, time.kind)?;
            each(array, out, |row, out| {
                out.push_int(values[row].clamp(time.min, time.max));
                check_range(time, values[row], out);
                Some(())
            })
        }
        (Domain::Zoned(zoned), _) => {
            let (values, zones) = (nanoseconds(array, field, TemporalKind::Instant)?, member(array, "timezone")?);
            each(array, out, |row, out| {
                let offset = (zones[row] - UTC) * MINUTE;
                out.push_with(|out| zoned::write(values[row] + offset, offset, None, out));
                check_range(&zoned.instant, values[row], out);
                Some(())
            })
        }
        (Domain::Json(_), DataType::FixedSizeList(..)) => push_vectors(array, out),
        (Domain::Binary(_) | Domain::Opaque(_), DataType::Binary) => {
            let (values, is_spatial) = (array.as_binary_opt::<i32>()?, matches!(domain, Domain::Opaque(_)));
            plain(array, out, |row, out| match is_spatial {
                true => out.push_bytes(hex::encode_upper(values.value(row)).as_bytes()),
                false => out.push_bytes(values.value(row)),
            })
        }
        _ => {
            let values = array.as_string_opt::<i32>()?;
            let text = |row| values.value(row).as_bytes();
            match domain {
                Domain::Text(_) | Domain::Opaque(_) => plain(array, out, |row, out| out.push_bytes(text(row))),
                Domain::Json(_) => plain(array, out, |row, out| push_json(text(row), out)),
                Domain::Uuid => {
                    each(array, out, |row, out| value::parse_uuid(text(row)).map(|own| out.push_bytes(&own)))
                }
                _ => None,
            }
        }
    }
}

pub(super) fn push(array: &dyn Array, field: &Field, domain: &Domain, out: &mut Vector) -> Result<()> {
    push_known(array, field, domain, out).ok_or_else(|| {
        Error::failed(format!("the server sent {} as {}, which is not its planned type", field.name, array.data_type()))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{
        ArrayRef, BinaryArray, Decimal128Array, FixedSizeListArray, Int8Array, Int16Array, Int32Array, Int64Array,
        StringArray, StructArray,
    };

    use super::*;

    fn record(members: Vec<(&str, ArrayRef)>) -> ArrayRef {
        Arc::new(StructArray::try_from(members).unwrap())
    }

    fn shown(kind: &str, scale: u32, array: &dyn Array) -> String {
        let field = Field { kind: kind.to_owned(), scale: Some(scale), ..Field::default() };
        let domain = field.column_type().unwrap().domain;
        let mut values = Vector::new(domain.layout());
        push(array, &field, &domain, &mut values).unwrap();
        let flaw = values.flaws().first().map(|flaw| format!("flawed {}", flaw.whole));
        flaw.unwrap_or_else(|| value::show(&domain, values.get(0)))
    }

    #[test]
    fn each_form_of_a_time_keeps_its_nanoseconds_and_its_offset() {
        let epoch = |count: i64| ("epoch", Arc::new(Int64Array::from(vec![count])) as ArrayRef);
        let small = |name, count: i32| (name, Arc::new(Int32Array::from(vec![count])) as ArrayRef);
        for (kind, scale, array, text) in [
            ("time", 3, small("", 86_399_999).1, "23:59:59.999"),
            ("time", 9, epoch(86_399_999_999_999).1, "23:59:59.999999999"),
            ("timestamp_ntz", 7, epoch(-1).1, "1969-12-31 23:59:59.9999999"),
            ("timestamp_ntz", 9, record(vec![epoch(-1), small("fraction", 1)]), "1969-12-31 23:59:59.000000001"),
            ("timestamp_ltz", 0, epoch(253_402_300_799).1, "9999-12-31 23:59:59+00:00"),
            ("timestamp_ntz", 0, epoch(253_402_300_800).1, "flawed +10000-01-01 00:00:00"),
            (
                "timestamp_tz",
                3,
                record(vec![epoch(1_717_208_100_001), small("timezone", 1785)]),
                "2024-06-01 08:00:00.001+05:45",
            ),
            (
                "timestamp_tz",
                9,
                record(vec![epoch(0), small("fraction", 999_999_999), small("timezone", 1410)]),
                "1969-12-31 23:30:00.999999999-00:30",
            ),
        ] {
            assert_eq!(shown(kind, scale, &array), text);
        }
    }

    #[test]
    fn each_form_of_a_number_keeps_its_digits() {
        assert_eq!(shown("fixed", 10, &Int8Array::from(vec![-5])), "-0.0000000005");
        assert_eq!(shown("fixed", 0, &Decimal128Array::from(vec![10i128.pow(38) - 1])), "9".repeat(38));
        let floating = |exponent: i16| {
            let digits = Arc::new(BinaryArray::from(vec![&[0xfb, 0x2e][..]]));
            record(vec![("exponent", Arc::new(Int16Array::from(vec![exponent]))), ("significand", digits)])
        };
        assert_eq!([-5, 2].map(|exponent| shown("decfloat", 0, &floating(exponent))), ["-0.01234", "-123400"]);
        let vector = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>([Some([Some(0.5), Some(-2.0)])], 2);
        assert_eq!(shown("vector", 0, &vector), "[0.5,-2]");
        assert_eq!(shown("variant", 0, &StringArray::from(vec!["[undefined]"])), "flawed [undefined]");
    }
}
