//! From a value's text to what a copy reads for it. A copy takes arrays, ranges and the like as the server's text,
//! and where a sync has any of those, `pgoutput` must send every value as text.

use intact_core::batch::Vector;
use intact_core::domain::Domain;
use intact_core::value::{self, calendar, number};

use super::super::decode::Decoder;

#[inline]
pub(super) fn push(decoder: Decoder, domain: &Domain, text: &[u8], column: &mut Vector) -> Option<()> {
    match (decoder, domain) {
        (_, Domain::Bool) => column.push_int((text == b"t").into()),
        (Decoder::Signed, Domain::Decimal(_)) => column.push_int(money(text)?),
        (Decoder::Signed | Decoder::Unsigned, _) => column.push_int(number::parse_scaled(text, 0)?),
        (Decoder::Scaled(scale), _) => {
            column.push_int(number::parse_scaled(text, scale).or_else(|| number::parse_special(text))?);
        }
        (Decoder::DecimalText, _) if let Some(special) = number::parse_special(text) => {
            column.push_with(|out| number::write_scaled(special, 0, out));
        }
        (_, Domain::Float(float)) => column.push_float(number::parse_float(text, float.single)?),
        (_, Domain::Temporal(temporal)) => {
            column.push_int(calendar::parse(temporal.kind, text).filter(|parsed| parsed.offset == 0)?.local);
        }
        (_, Domain::Uuid) => column.push_bytes(&value::parse_uuid(text)?),
        (_, Domain::Binary(_)) => column.push_bytes(&hex::decode(text.strip_prefix(b"\\x")?).ok()?),
        _ => column.push_text(text),
    }
    Some(())
}

/// Every locale spells all the digits of the stored integer, and no others.
fn money(text: &[u8]) -> Option<i128> {
    let size = number::parse_scaled(&Vec::from_iter(text.iter().copied().filter(u8::is_ascii_digit)), 0)?;
    Some(if str::from_utf8(text).ok()?.contains(['-', '−', '(']) { -size } else { size })
}
