//! Times with an offset, whose canonical text is RFC 9557's with a blank: `2024-06-01 08:00:00+02:00[Europe/Paris]`.

use super::calendar::{self, MINUTE, SECOND, Style, write_padded};
use crate::domain::TemporalKind;

/// The text up to its region, and the region's name.
pub fn split_region(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let region = text.strip_suffix(b"]").and_then(|rest| Some(rest.split_at(memchr::memchr(b'[', rest)?)));
    region.map_or((text, None), |(time, region)| (time, region.get(1..)))
}

/// `local` is the clock's reading, and `offset` how far that clock is ahead of UTC.
pub fn write(local: i128, offset: i128, region: Option<&[u8]>, out: &mut Vec<u8>) {
    calendar::write(TemporalKind::Timestamp, local, Style::Iso, out);
    out.push(if offset < 0 { b'-' } else { b'+' });
    let seconds = i64::try_from(offset.abs() / SECOND).unwrap_or(0);
    write_padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60].into_iter().take(if offset % MINUTE == 0 { 1 } else { 2 }) {
        out.push(b':');
        write_padded(part, 2, out);
    }
    if let Some(region) = region {
        out.push(b'[');
        out.extend_from_slice(region);
        out.push(b']');
    }
}
