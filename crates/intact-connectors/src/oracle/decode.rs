//! What a query selects for a column, and the value that those make.

use intact_core::batch::{Layout, Vector};
use intact_core::convert::Risk;
use intact_core::dialect::oracle::Builtin;
use intact_core::domain::Domain;
use intact_core::value::calendar::{self, DAY, HOUR, MINUTE, SECOND, Style};
use intact_core::value::{self, json, number, zoned};
use intact_core::{Error, Result};
use oracledb::{
    DbCollection, DbObject, FromDbValue, OracleIntervalDS, OracleIntervalYM, OracleTimestamp, Row, VectorData,
};

use super::client::failure;
use super::shape::Shape;

/// The expressions for a value. The driver gives an empty LOB, and may give a repeated object, as NULL; and it drops zones.
pub(super) fn selected(shape: &Shape, name: &str) -> Vec<String> {
    let is_there = || format!("CASE WHEN {name} IS NULL THEN 0 ELSE 1 END");
    match shape {
        Shape::Leaf(Builtin::WithZone { .. }, _) => {
            vec![
                format!("CAST({name} AS TIMESTAMP(9))"),
                format!("SYS_EXTRACT_UTC({name})"),
                format!("TO_CHAR({name}, 'TZR')"),
            ]
        }
        Shape::Leaf(Builtin::WithLocalZone { .. }, _) => vec![format!("SYS_EXTRACT_UTC({name})")],
        Shape::Leaf(Builtin::Xml, _) => vec![format!("XMLSERIALIZE(CONTENT {name} AS CLOB NO INDENT)"), is_there()],
        Shape::Leaf(Builtin::Json, _) => vec![format!("JSON_SERIALIZE({name} RETURNING CLOB)"), is_there()],
        Shape::Leaf(Builtin::Clob { .. } | Builtin::Blob, _) | Shape::Object(..) | Shape::List(..) => {
            vec![name.to_owned(), is_there()]
        }
        Shape::Leaf(..) => vec![name.to_owned()],
    }
}

/// A value as the driver gives it.
pub(super) trait Owned: for<'a> FromDbValue<'a> + 'static {}

impl<T: for<'a> FromDbValue<'a> + 'static> Owned for T {}

/// Where the driver has one value, or a collection's.
pub(super) trait Values {
    fn each<T: Owned>(self, take: impl FnMut(Option<T>) -> Result<()>) -> Result<()>;
}

impl Values for (&mut Row, usize) {
    fn each<T: Owned>(self, mut take: impl FnMut(Option<T>) -> Result<()>) -> Result<()> {
        take(self.0.take(self.1).map_err(failure)?)
    }
}

impl Values for (&mut DbObject, usize) {
    fn each<T: Owned>(self, mut take: impl FnMut(Option<T>) -> Result<()>) -> Result<()> {
        take(self.0.take(self.1).map_err(failure)?)
    }
}

impl Values for DbCollection {
    fn each<T: Owned>(self, take: impl FnMut(Option<T>) -> Result<()>) -> Result<()> {
        Vec::<Option<T>>::try_from(self).map_err(failure)?.into_iter().try_for_each(take)
    }
}

fn each<T: Owned>(
    values: impl Values,
    out: &mut Vector,
    mut push: impl FnMut(T, &mut Vector) -> Result<()>,
) -> Result<()> {
    values.each(|value| match value {
        Some(value) => push(value, out),
        None => {
            out.push_null();
            Ok(())
        }
    })
}

fn plain<T: Owned>(values: impl Values, out: &mut Vector, push: impl Fn(T, &mut Vector)) -> Result<()> {
    each(values, out, |value, out| {
        push(value, out);
        Ok(())
    })
}

/// It keeps a date's digits. Oracle has no year 0, and the Julian calendar's leap days.
fn nanoseconds(time: OracleTimestamp) -> i128 {
    let (year, month, day) = (i64::from(time.year()), time.month().into(), time.day().into());
    let midnight = calendar::real_midnight(year + i64::from(year < 0), month, day).filter(|_| year != 0);
    let clock = [(time.hour(), HOUR), (time.minute(), MINUTE), (time.second(), SECOND)];
    midnight.unwrap_or_else(|| calendar::lenient_midnight(year.max(0), month, day))
        + clock.into_iter().map(|(count, unit)| i128::from(count) * unit).sum::<i128>()
        + i128::from(time.nanoseconds())
}

fn span(time: OracleIntervalDS) -> i128 {
    let clock = [(time.hours(), HOUR), (time.minutes(), MINUTE), (time.seconds(), SECOND)];
    i128::from(time.days()) * DAY
        + clock.into_iter().map(|(count, unit)| i128::from(count) * unit).sum::<i128>()
        + i128::from(time.nanoseconds())
}

/// A column without a declared precision can hold more digits than its domain.
fn push_number(text: &str, domain: &Domain, out: &mut Vector) {
    let Some(range) = domain.scaled() else { return out.push_bytes(text.as_bytes()) };
    let fitting =
        number::parse_scaled(text.as_bytes(), range.scale).filter(|value| (range.min..=range.max).contains(value));
    out.push_int(fitting.unwrap_or(0));
    if fitting.is_none() {
        out.flag_last(Risk::Range, text.to_owned());
    }
}

fn write_vector(vector: &oracledb::Vector, out: &mut Vec<u8>) {
    let numbers = |data: &VectorData| -> Vec<f64> {
        match data {
            VectorData::Float32(all) => all.iter().map(|one| f64::from(*one)).collect(),
            VectorData::Float64(all) => all.clone(),
            VectorData::Int8(all) => all.iter().map(|one| f64::from(*one)).collect(),
            VectorData::Binary(all) => all.iter().map(|one| f64::from(*one)).collect(),
        }
    };
    let (data, all) = match vector {
        oracledb::Vector::Dense(data) => (data, numbers(data)),
        oracledb::Vector::Sparse(own) => {
            let mut all = vec![0.0; own.num_dimensions()];
            for (place, value) in own.indices().iter().zip(numbers(own.values())) {
                all.get_mut(*place).into_iter().for_each(|slot| *slot = value);
            }
            (own.values(), all)
        }
    };
    out.push(b'[');
    for (at, value) in all.into_iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        number::write_float(value, matches!(data, VectorData::Float32(_)), out);
    }
    out.push(b']');
}

/// Writes the values as JSON, with commas between them.
fn write_inner(values: impl Values, shape: &Shape, out: &mut Vec<u8>) -> Result<()> {
    let mut all = Vector::new(shape.domain().layout());
    push(values, shape, &mut all)?;
    if let Some(flaw) = all.flaws().first() {
        return Err(Error::failed(format!("an object or a VARRAY holds {}, which is outside its type", flaw.whole)));
    }
    for (at, cell) in all.cells().enumerate() {
        out.extend((at > 0).then_some(b','));
        json::write_value(shape.domain(), cell, out);
    }
    Ok(())
}

fn push_structured(values: impl Values, shape: &Shape, out: &mut Vector) -> Result<()> {
    match shape {
        Shape::Object(_, fields) => each(values, out, |mut object: DbObject, out| {
            if object.object_type().attributes().len() != fields.len() {
                return Err(Error::failed(format!(
                    "{} has other attributes than the planned type",
                    object.object_type().fqn()
                )));
            }
            out.push_with(|out| {
                for (at, (name, shape)) in fields.iter().enumerate() {
                    out.push(if at == 0 { b'{' } else { b',' });
                    json::write_string(name.as_bytes(), out);
                    out.push(b':');
                    write_inner((&mut object, at), shape, out)?;
                }
                out.push(b'}');
                Ok(())
            })
        }),
        Shape::List(_, element) => each(values, out, |list: DbCollection, out| {
            out.push_with(|out| {
                out.push(b'[');
                write_inner(list, element, out).map(|()| out.push(b']'))
            })
        }),
        Shape::Leaf(..) => {
            Err(Error::failed("the driver drops the zone of a time that is inside an object or a VARRAY")
                .with_help("leave the column out, or copy its attributes by a query"))
        }
    }
}

pub(super) fn push(values: impl Values, shape: &Shape, out: &mut Vector) -> Result<()> {
    let Shape::Leaf(builtin, domain) = shape else { return push_structured(values, shape, out) };
    match (builtin, domain) {
        (Builtin::Vector(_), _) => plain(values, out, |own, out| out.push_with(|out| write_vector(&own, out))),
        (_, Domain::Zoned(_)) => push_structured(values, shape, out),
        (_, Domain::Bool) => plain(values, out, |own: bool, out| out.push_int(own.into())),
        (_, Domain::Decimal(_)) => plain(values, out, |own: String, out| push_number(&own, domain, out)),
        (_, Domain::Float(float)) if float.single => plain(values, out, |own: f32, out| out.push_float(own.into())),
        (_, Domain::Float(_)) => plain(values, out, |own, out| out.push_float(own)),
        (_, Domain::Temporal(_)) => plain(values, out, |own, out| out.push_int(nanoseconds(own))),
        (_, Domain::Span(own)) if own.precision.is_some() => plain(values, out, |own, out| out.push_int(span(own))),
        (_, Domain::Span(_)) => plain(values, out, |own: OracleIntervalYM, out| {
            out.push_int(i128::from(own.years()) * 12 + i128::from(own.months()));
        }),
        (_, Domain::Binary(_)) => plain(values, out, |own: Vec<u8>, out| out.push_bytes(&own)),
        _ => plain(values, out, |own: String, out| out.push_bytes(own.as_bytes())),
    }
}

/// `zone` is a region, or an offset.
fn push_zoned(times: [OracleTimestamp; 2], zone: &str, out: &mut Vector) {
    // The server spells a region in upper case.
    let (known, [local, utc]) = (jiff::tz::TimeZone::get(zone).ok(), times.map(nanoseconds));
    let region = known.as_ref().and_then(|known| known.iana_name()).unwrap_or(zone);
    let region = Some(region.as_bytes()).filter(|_| !zone.starts_with(['+', '-']));
    // Between the two lies a day that only one calendar has.
    let offset = Some(local - utc).filter(|offset| offset.abs() < DAY);
    out.push_with(|out| zoned::write(local, offset.unwrap_or(0), region, out));
    if offset.is_none() {
        out.flag_last(Risk::ZeroDate, format!("{} {zone}", times[0]));
    }
}

/// Adds the value of the `width` expressions from `first` on.
pub(super) fn push_selected(
    row: &mut Row,
    (first, width): (usize, usize),
    shape: &Shape,
    out: &mut Vector,
) -> Result<()> {
    if let Shape::Leaf(Builtin::WithZone { .. }, _) = shape {
        let Some(local) = row.get(first).map_err(failure)? else {
            out.push_null();
            return Ok(());
        };
        let utc = row.get(first + 1).map_err(failure)?;
        return row.get(first + 2).map(|zone| push_zoned([local, utc], zone, out)).map_err(failure);
    }
    if width == 1 {
        return push((row, first), shape, out);
    }
    let is_there = row.get::<u8>(first + 1).map_err(failure)? != 0;
    push_checked((row, first), is_there, shape, out)
}

/// `is_there` is the server's own word on whether the value is not NULL.
pub(super) fn push_checked(value: impl Values, is_there: bool, shape: &Shape, out: &mut Vector) -> Result<()> {
    let mut own = Vector::new(Layout::Bytes);
    push(value, shape, &mut own)?;
    match (own.valid() == [true] || !is_there, shape) {
        (true, _) => out.push_from(&own, 0),
        (false, Shape::Leaf(..)) => out.push_bytes(b""),
        (false, _) => return Err(Error::failed("the driver has lost an object")),
    }
    Ok(())
}

/// A value of a catalog query.
pub(super) fn text(row: &mut Row, place: usize) -> Result<String> {
    let ty = row.columns()[place].db_type();
    let builtin = match () {
        () if ty.is_date_type() => Builtin::Timestamp { precision: 9 },
        () if ty.is_binary_type() => Builtin::Blob,
        () => return row.take(place).map(Option::unwrap_or_default).map_err(failure),
    };
    let (shape, mut text) = (Shape::leaf(builtin), Vec::new());
    let mut own = Vector::new(shape.domain().layout());
    push((row, place), &shape, &mut own)?;
    own.get(0).inspect(|cell| value::write_text(shape.domain(), *cell, Style::Iso, &mut text));
    String::from_utf8(text).map_err(Error::failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(builtin: Builtin, push: impl Fn(&Domain, &mut Vector)) -> String {
        let domain = builtin.domain();
        let mut values = Vector::new(domain.layout());
        push(&domain, &mut values);
        values
            .flaws()
            .first()
            .map_or_else(|| value::show(&domain, values.get(0)), |flaw| format!("flawed {}", flaw.whole))
    }

    #[test]
    fn a_date_keeps_its_digits_before_the_reform_and_before_christ() {
        for ((year, month, day), text) in [
            ((9999, 12, 31), "9999-12-31"),
            ((1582, 10, 4), "1582-10-04"),
            ((1500, 2, 29), "1500-02-29"),
            ((-1, 2, 29), "0000-02-29"),
            ((-4712, 1, 1), "-4711-01-01"),
        ] {
            let time = OracleTimestamp::new_timestamp(year, month, day, 23, 59, 58, 999_999_999);
            let found = shown(Builtin::Timestamp { precision: 9 }, |_, out| out.push_int(nanoseconds(time)));
            assert_eq!(found, format!("{text} 23:59:58.999999999"));
        }
        assert!(calendar::is_irregular(nanoseconds(OracleTimestamp::new_date(1500, 2, 29))));
    }

    #[test]
    fn a_zone_keeps_its_offset_and_its_region() {
        let at = |day, hour, minute| OracleTimestamp::new_timestamp(2024, 10, day, hour, minute, 0, 1);
        for (local, zone, text) in [
            (at(27, 2, 30), "EUROPE/PARIS", "2024-10-27 02:30:00.000000001+02:00[Europe/Paris]"),
            (at(26, 21, 0), "-03:30", "2024-10-26 21:00:00.000000001-03:30"),
        ] {
            let push = |_: &Domain, out: &mut Vector| push_zoned([local, at(27, 0, 30)], zone, out);
            assert_eq!(shown(Builtin::WithZone { precision: 9 }, push), text);
        }
    }

    #[test]
    fn an_integer_of_over_38_digits_is_flawed() {
        let large = format!("1{}", "0".repeat(40));
        let found = shown(Builtin::AnyPrecision { scale: 0 }, |domain, out| push_number(&large, domain, out));
        assert_eq!(found, format!("flawed {large}"));
    }
}
