//! The ways in which Oracle and Sybase ASE print dates, turned into ISO 8601.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// `31-JAN-2024 10.15.00.5 PM`, `Jan 31 2024 10:15:00:500PM` or `-0044-03-15`, with whatever follows the time kept.
/// `None` for any other spelling.
pub(super) fn date(text: &str) -> Result<Option<String>, &'static str> {
    // Oracle has no year 0, so its year -1 is 1 BC.
    if let Some(date) = text.strip_prefix('-').filter(|date| !date.starts_with("0000")) {
        return Ok(Some(format!("{date} BC")));
    }
    let mut rest = text;
    let mut part = || {
        let (part, after) = rest.split_once([' ', '-']).unwrap_or((rest, ""));
        rest = after.trim_start();
        part
    };
    let (first, second, year) = (part(), part(), part());
    let month = |name: &str| MONTHS.iter().position(|month| name.eq_ignore_ascii_case(month));
    let named = month(first).map(|month| (month, second)).or_else(|| Some((month(second)?, first)));
    let date = match named.and_then(|(month, day)| Some((month + 1, day.parse::<u8>().ok()?))) {
        Some(_) if year.len() < 4 => {
            return Err("its year could be in any century; export dates with YYYY in NLS_DATE_FORMAT");
        }
        Some((month, day)) => format!("{year}-{month:02}-{day:02}"),
        None if rest.ends_with(['M', 'm']) => format!("{first}-{second}-{year}"),
        None => return Ok(None),
    };
    Ok(if rest.is_empty() { Some(date) } else { clock(rest).map(|clock| format!("{date} {clock}")) })
}

/// A time that may have AM or PM, on the 24-hour clock.
pub(super) fn clock(text: &str) -> Option<String> {
    let (time, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !":.".contains(c)).unwrap_or(text.len()));
    let mut parts = time.split([':', '.']);
    let (mut hour, minute) = (parts.next()?.parse::<u8>().ok()?, parts.next()?);
    let (second, fraction) = (parts.next().unwrap_or("00"), parts.next().unwrap_or("0"));
    // After a colon Sybase ASE counts milliseconds, so `:5` is not `.5`.
    let zeros = if time.matches(':').count() == 3 { 3usize.saturating_sub(fraction.len()) } else { 0 };
    let half = rest.trim_start().split_at_checked(2).filter(|(_, after)| after.is_empty() || after.starts_with(' '));
    let half =
        half.and_then(|(half, after)| Some((["am", "pm"].iter().position(|it| half.eq_ignore_ascii_case(it))?, after)));
    if let Some((afternoon, _)) = half {
        hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + if afternoon == 1 { 12 } else { 0 };
    }
    let after = half.map_or(rest, |(_, after)| after);
    parts.next().is_none().then(|| format!("{hour:02}:{minute}:{second}.{}{fraction}{after}", "0".repeat(zeros)))
}

/// `2024-06-01 08:00:00 Europe/Paris`, with its offset. In the hour that a region has twice, `CEST` or its like must follow.
pub(super) fn with_region(text: &str) -> Option<Result<String, &'static str>> {
    let at = text.match_indices(' ').find(|(at, _)| text[at + 1..].starts_with(|c: char| c.is_ascii_alphabetic()))?.0;
    let (local, names) = (&text[..at], &text[at + 1..]);
    let (region, abbreviation) = names.split_once(' ').unwrap_or((names, ""));
    let (zone, clock) = (jiff::tz::db().get(region).ok()?, local.parse::<DateTime>().ok()?);
    let is_named = |offset: &Offset| {
        offset
            .to_timestamp(clock)
            .is_ok_and(|instant| zone.to_offset_info(instant).abbreviation().eq_ignore_ascii_case(abbreviation))
    };
    let offset = match zone.to_ambiguous_timestamp(clock).offset() {
        AmbiguousOffset::Unambiguous { offset } if abbreviation.is_empty() || is_named(&offset) => Ok(offset),
        AmbiguousOffset::Unambiguous { .. } => {
            Err("what follows its region is not the region's abbreviation at that time")
        }
        AmbiguousOffset::Gap { .. } => Err("its region's clocks skipped that time"),
        AmbiguousOffset::Fold { before, after } => [before, after]
            .into_iter()
            .find(is_named)
            .ok_or("its region's clocks showed that time twice; export it with TZR TZD"),
    };
    Some(offset.map(|offset| format!("{local}{offset}[{}]", zone.iana_name().unwrap_or(region))))
}
