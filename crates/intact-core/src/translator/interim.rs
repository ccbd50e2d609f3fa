//! Data Factory's interim types, and which of them it converts to which.

use crate::domain::{DecimalDomain, Domain, FloatDomain, TemporalDomain, TemporalKind, ZonedDomain};
use crate::schema::Written;
use crate::value::calendar::DAY;
use crate::{Error, Result, nearest};

const NAMES: [&str; 18] = [
    "Boolean",
    "Byte",
    "Byte[]",
    "DateTime",
    "DateTimeOffset",
    "Decimal",
    "Double",
    "Guid",
    "Int16",
    "Int32",
    "Int64",
    "SByte",
    "Single",
    "String",
    "TimeSpan",
    "UInt16",
    "UInt32",
    "UInt64",
];
/// .NET counts ticks of 100 nanoseconds.
const TICK_DIGITS: u32 = 7;
const MOST_DAYS: i128 = 10_675_199;

/// `None` for a name that says nothing of the values.
pub(super) fn domain(name: &str) -> Result<Option<Domain>> {
    let time = |kind| TemporalDomain::four_digit_years(kind, TICK_DIGITS);
    Ok(Some(match name.to_lowercase().as_str() {
        "boolean" => Domain::Bool,
        "byte" => Domain::unsigned(8),
        "sbyte" => Domain::signed(8),
        "int16" => Domain::signed(16),
        "int32" => Domain::signed(32),
        "int64" => Domain::signed(64),
        "uint16" => Domain::unsigned(16),
        "uint32" => Domain::unsigned(32),
        "uint64" => Domain::unsigned(64),
        "decimal" => Domain::Decimal(DecimalDomain::default()),
        "single" => Domain::Float(FloatDomain::SINGLE),
        "double" => Domain::Float(FloatDomain::DOUBLE),
        "string" | "xml" | "char[]" => Written::any_text(),
        "byte[]" => Domain::binary(crate::domain::GIGABYTE),
        "guid" => Domain::Uuid,
        "date" => Domain::Temporal(TemporalDomain::four_digit_years(TemporalKind::Date, 0)),
        "datetime" => Domain::Temporal(time(TemporalKind::Timestamp)),
        "datetimeoffset" => {
            Domain::Zoned(ZonedDomain { instant: time(TemporalKind::Instant), max_offset: 14 * 60, regions: false })
        }
        "timespan" | "time" => {
            Domain::Temporal(TemporalDomain::new(TemporalKind::Time, TICK_DIGITS, -MOST_DAYS * DAY, MOST_DAYS * DAY))
        }
        "" | "object" | "array" => return Ok(None),
        _ => {
            let help = nearest(name, NAMES)
                .map_or_else(|| format!("they are {}", NAMES.join(", ")), |near| format!("did you mean `{near}`?"));
            return Err(Error::usage(format!("`{name}` is not an interim type")).with_help(help));
        }
    }))
}

/// Types convert within their family, and to and from text.
pub(super) fn converts(from: &Domain, to: &Domain) -> bool {
    let family = |domain: &Domain| match domain {
        Domain::Bool | Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => Some(0),
        Domain::Temporal(time) if time.kind == TemporalKind::Time => Some(1),
        Domain::Temporal(_) | Domain::Zoned(_) => Some(2),
        Domain::Binary(_) => Some(3),
        Domain::Uuid => Some(4),
        _ => None,
    };
    family(from).zip(family(to)).is_none_or(|(from, to)| from == to)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::convert::Conversion;

    #[test]
    fn every_pair_that_data_factory_converts_has_a_conversion_here() {
        let all = NAMES.map(|name| domain(name).unwrap().unwrap());
        let pairs = || all.iter().flat_map(|from| all.iter().map(move |to| (from, to)));
        // 12 numbers and 2 dates among themselves, 3 others alone, and each to and from a string.
        assert_eq!(pairs().filter(|(from, to)| converts(from, to)).count(), 12 * 12 + 2 * 2 + 3 + 2 * 17 + 1);
        for (from, to) in pairs().filter(|(from, to)| converts(from, to)) {
            assert!(Conversion::between(from, to).is_some(), "{from:?} {to:?}");
        }
    }
}
