//! Steps that change how a value is held.

use super::check::Check;
use super::{Conversion, Risk, Rule, Slot};
use crate::domain::{DecimalDomain, Domain, TemporalKind, ZonedDomain};
use crate::notation::Spelling;
use crate::value::calendar::{self, Style};
use crate::value::interval::Interval;
use crate::value::number::{self, Number};
use crate::value::packed::{self, Stored};
use crate::value::{self, Cell, array, hierarchy, json, span, zoned};

#[derive(Clone, Debug)]
pub(super) enum Transform {
    /// A check of a count, before it turns into text.
    Check(Check),
    /// All of another conversion.
    Whole(Box<Conversion>),
    /// From a spelling to canonical text.
    Respell(Spelling),
    /// From canonical text to a spelling.
    Spell(Spelling),
    /// A JSON string to its text. Any other JSON stays as it is written.
    Unquote,
    Trim,
    AsJson(Domain),
    Multiply(i128),
    Divide(i128),
    /// To canonical text.
    Format(Domain),
    /// From the canonical text of a value of this domain.
    Read(Domain),
    /// Any number's text to the canonical text of this domain.
    FitDecimal(DecimalDomain),
    /// Canonical decimal text to an integer with this scale.
    Scale(u32),
    ParseFloat {
        single: bool,
    },
    ParseTemporal(TemporalKind),
    /// A time with an offset to the text of this domain. `clock` fits the reading itself.
    FitZoned {
        domain: ZonedDomain,
        clock: Box<Conversion>,
    },
    IntervalToTime,
    /// To a count of months, or else of nanoseconds.
    IntervalToSpan {
        months: bool,
    },
    SpanToInterval {
        months: bool,
    },
    PathToBytes,
    /// A single float's text, with an exponent wherever every digit would be longer.
    FormatSingle,
    /// A number's text to a dynamic value: an integer if it is one, and otherwise a real.
    StoreNumber,
    /// An SQL literal back to the dynamic value that it stands for.
    StoreLiteral,
    /// Exact numbers have one zero.
    UnsignedZero,
    /// `1E5` bound for an integer is more likely a code than a number.
    NoExponent,
    IntToBits(u32),
    BitsToInt,
    /// All the digits of a bit field to its number. No number that fits the field is written that way.
    BitsOrNumber(u32),
    /// Converts each element of a list or an array literal. With `literal`, writes an array literal of that domain.
    Elements {
        from_literal: bool,
        each: Box<Conversion>,
        literal: Option<Domain>,
    },
    /// By storage class: integer, real, text, blob.
    Dynamic(Box<[Option<Conversion>; 4]>),
}

impl Transform {
    pub(super) fn apply(&self, slot: &mut Slot, accepted: &[Rule]) -> Result<(), Risk> {
        match self {
            Self::Check(check) => {
                check.test(Cell::Int(slot.int)).map_or(Ok(()), |risk| check.mend(risk, slot, accepted))?
            }
            Self::Whole(conversion) => conversion.run(slot, accepted)?,
            Self::Respell(spelling) if slot.is_bare && spelling.is_for_numbers() => {}
            Self::Respell(spelling) => slot.rewrite(|slot, out| spelling.read(&slot.bytes, out)).ok_or(Risk::Syntax)?,
            Self::Spell(spelling) => {
                if !slot.rewrite(|slot, out| spelling.write(&slot.bytes, out)).ok_or(Risk::Range)? {
                    slot.lose(Risk::Format, accepted)?;
                }
            }
            Self::Unquote => {
                slot.is_bare = !slot.bytes.starts_with(b"\"");
                if !slot.is_bare {
                    slot.rewrite(|slot, out| json::unquote(&slot.bytes).map(|text| out.extend_from_slice(&text)))
                        .ok_or(Risk::Syntax)?;
                }
            }
            Self::Trim => slot.rewrite(|slot, out| out.extend_from_slice(slot.bytes.trim_ascii())),
            Self::AsJson(domain) => {
                slot.rewrite(|slot, out| json::write_value(domain, Some(slot.cell(domain.layout())), out))
            }
            Self::Multiply(_) | Self::Divide(_) if !value::is_finite(slot.int) => {}
            Self::Multiply(factor) => slot.int = slot.int.checked_mul(*factor).ok_or(Risk::Range)?,
            Self::Divide(divisor) => {
                let rest = slot.int % divisor;
                slot.int /= divisor;
                if rest != 0 && slot.lose(Risk::Digits, accepted)? == Rule::Round && rest.abs() >= divisor / 2 {
                    slot.int += rest.signum();
                }
            }
            Self::Format(domain) => {
                slot.rewrite(|slot, out| value::write_text(domain, slot.cell(domain.layout()), Style::Iso, out));
            }
            Self::Read(domain) => read(domain, slot).ok_or(Risk::Syntax)?,
            Self::FitDecimal(domain) => {
                if slot.rewrite(|slot, out| fit_decimal(domain, &slot.bytes, accepted, out))? {
                    slot.changed = true;
                }
            }
            Self::Scale(scale) => slot.int = scaled(&slot.bytes, *scale).ok_or(Risk::Range)?,
            Self::ParseFloat { single } => parse_float(*single, slot, accepted)?,
            Self::ParseTemporal(kind) => {
                let (text, region) = zoned::split_region(&slot.bytes);
                let (parsed, regional) = (calendar::parse(*kind, text).ok_or(Risk::Syntax)?, region.is_some());
                slot.int = parsed.local;
                if parsed.offset != 0 || regional {
                    if calendar::is_irregular(parsed.local) {
                        return Err(Risk::ZeroDate);
                    }
                    slot.lose(Risk::Offset, accepted)?;
                    slot.int -= parsed.offset;
                    if *kind == TemporalKind::Time {
                        slot.int = slot.int.rem_euclid(calendar::DAY);
                    }
                }
            }
            Self::FitZoned { domain, clock } => fit_zoned(domain, clock, slot, accepted)?,
            Self::IntervalToSpan { months } => {
                let interval = Interval::parse(&slot.bytes).ok_or(Risk::Syntax)?;
                slot.int = span::from_interval(interval, *months).ok_or(Risk::IntervalPart)?;
            }
            Self::SpanToInterval { months } => {
                let interval = span::to_interval(slot.int, *months).ok_or(Risk::Range)?;
                slot.rewrite(|_, out| interval.write(out));
            }
            Self::PathToBytes => slot.rewrite(|slot, out| hierarchy::encode(&slot.bytes, out)).ok_or(Risk::Syntax)?,
            Self::FormatSingle => slot.rewrite(|slot, out| number::write_short_single(slot.float, out)),
            Self::StoreNumber => {
                let int = plain_number(&slot.bytes).ok().and_then(|_| number::parse_scaled(&slot.bytes, 0));
                let stored = match int.map(i64::try_from) {
                    Some(Ok(int)) => Stored::Integer(int),
                    _ => parse_float(false, slot, accepted).map(|()| Stored::Real(slot.float))?,
                };
                if matches!(stored, Stored::Real(real) if real.is_nan()) {
                    return Err(Risk::Nan);
                }
                slot.rewrite(|_, out| stored.pack(out));
            }
            Self::StoreLiteral => {
                slot.rewrite(|slot, out| packed::pack_literal(&slot.bytes, out)).ok_or(Risk::Syntax)?
            }
            Self::UnsignedZero if slot.float == 0.0 && slot.float.is_sign_negative() => {
                slot.lose(Risk::NegativeZero, accepted).map(drop)?
            }
            Self::NoExponent if memchr::memchr2(b'e', b'E', &slot.bytes).is_some() => return Err(Risk::Syntax),
            Self::UnsignedZero | Self::NoExponent => {}
            Self::IntervalToTime => match Interval::parse(&slot.bytes).ok_or(Risk::Syntax)? {
                Interval { months: 0, days: 0, nanos } => slot.int = nanos,
                _ => return Err(Risk::CalendarSpan),
            },
            Self::IntToBits(width) => {
                if slot.int < 0 || slot.int.checked_shr(*width).is_some_and(|rest| rest != 0) {
                    return Err(Risk::Range);
                }
                let digit = |int: i128, bit| if int.checked_shr(bit).is_some_and(|b| b & 1 == 1) { b'1' } else { b'0' };
                slot.rewrite(|slot, out| out.extend((0..*width).rev().map(|bit| digit(slot.int, bit))));
            }
            Self::BitsOrNumber(width) => {
                let digits = str::from_utf8(&slot.bytes)
                    .ok()
                    .filter(|digits| digits.len() == *width as usize && !digits.starts_with('+'));
                if let Some(int) = digits.and_then(|digits| u64::from_str_radix(digits, 2).ok()) {
                    slot.rewrite(|_, out| number::write_scaled(int.into(), 0, out));
                }
            }
            Self::BitsToInt => {
                let int = str::from_utf8(&slot.bytes).ok().and_then(|digits| u64::from_str_radix(digits, 2).ok());
                slot.int = int.ok_or(Risk::Range)?.into();
            }
            Self::Elements { from_literal, each, literal } => {
                let mut inner = slot.inner.take().unwrap_or_default();
                inner.changed = false;
                let mut list = ListWriter { each, literal: literal.as_ref(), accepted, slot: &mut inner };
                let result = slot.rewrite(|slot, out| list.convert(&slot.bytes, *from_literal, out));
                slot.changed |= inner.changed;
                slot.inner = Some(inner);
                result?;
            }
            Self::Dynamic(by_class) => {
                let packed = std::mem::replace(&mut slot.bytes, std::mem::take(&mut slot.spare));
                let (class, cell) = match Stored::unpack(&packed) {
                    Stored::Integer(int) => (0, Cell::Int(int.into())),
                    Stored::Real(float) => (1, Cell::Float(float)),
                    Stored::Text(text) => (2, Cell::Bytes(text)),
                    Stored::Blob(bytes) => (3, Cell::Bytes(bytes)),
                };
                slot.load(cell);
                slot.spare = packed;
                by_class[class].as_ref().ok_or(Risk::StorageClass)?.run(slot, accepted)?;
            }
        }
        Ok(())
    }
}

fn fit_zoned(domain: &ZonedDomain, clock: &Conversion, slot: &mut Slot, accepted: &[Rule]) -> Result<(), Risk> {
    let (text, region) = zoned::split_region(&slot.bytes);
    let (parsed, regional) = (calendar::parse(TemporalKind::Instant, text).ok_or(Risk::Syntax)?, region.is_some());
    let mut offset = parsed.offset;
    slot.int = parsed.local;
    if offset % calendar::MINUTE != 0 || offset.abs() > i128::from(domain.max_offset) * calendar::MINUTE {
        slot.lose(Risk::Offset, accepted)?;
        slot.int -= std::mem::take(&mut offset);
    } else if regional && !domain.regions {
        slot.lose(Risk::Region, accepted)?;
    }
    clock.run(slot, accepted)?;
    if !calendar::is_irregular(slot.int) && !(domain.instant.min..=domain.instant.max).contains(&(slot.int - offset)) {
        return Err(Risk::Range);
    }
    slot.rewrite(|slot, out| {
        let region = zoned::split_region(&slot.bytes).1.filter(|_| domain.regions && offset == parsed.offset);
        zoned::write(slot.int, offset, region, out);
    });
    Ok(())
}

fn scaled(text: &[u8], scale: u32) -> Option<i128> {
    number::parse_scaled(text, scale).or_else(|| number::parse_special(text))
}

fn parse_bool(text: &[u8]) -> Option<i128> {
    let is = |names: [&str; 3]| names.iter().any(|name| text.eq_ignore_ascii_case(name.as_bytes()));
    if is(["true", "t", "1"]) { Some(1) } else { is(["false", "f", "0"]).then_some(0) }
}

fn read(domain: &Domain, slot: &mut Slot) -> Option<()> {
    match (domain, domain.scaled()) {
        (Domain::Bool, _) => slot.int = parse_bool(&slot.bytes)?,
        (_, Some(number)) => slot.int = scaled(&slot.bytes, number.scale)?,
        (Domain::Float(float), _) => slot.float = number::parse_float(&slot.bytes, float.single)?,
        (Domain::Temporal(temporal), _) => {
            slot.int = calendar::parse(temporal.kind, &slot.bytes).filter(|parsed| parsed.offset == 0)?.local;
        }
        (Domain::Span(domain), _) => slot.int = span::parse(domain, &slot.bytes)?,
        (Domain::Uuid, _) => slot.load(Cell::Bytes(&value::parse_uuid(&slot.bytes)?)),
        (Domain::Binary(_), _) => slot.rewrite(|slot, out| {
            let digits = slot.bytes.strip_prefix(b"\\x")?;
            out.resize(digits.len() / 2, 0);
            hex::decode_to_slice(digits, out).ok()
        })?,
        _ => {}
    }
    Some(())
}

fn plain_number(text: &[u8]) -> Result<Number<'_>, Risk> {
    // The zeros of `007` and the plus of `+15551234` would not come back.
    Number::parse(text).filter(|number| !number.has_leading_zero() && !text.starts_with(b"+")).ok_or(Risk::Syntax)
}

/// Says whether digits were lost.
fn fit_decimal(domain: &DecimalDomain, text: &[u8], accepted: &[Rule], out: &mut Vec<u8>) -> Result<bool, Risk> {
    match number::parse_special(text) {
        Some(value::NAN) if !domain.nan => return Err(Risk::Nan),
        Some(value::INFINITY | value::NEGATIVE_INFINITY) if !domain.infinity => return Err(Risk::Infinity),
        Some(special) => {
            number::write_scaled(special, 0, out);
            return Ok(false);
        }
        None => {}
    }
    let number = plain_number(text)?;
    let (whole, mut scale) = domain.reach();
    if let (Some(floating), Some(top)) = (domain.floating, number.highest()) {
        if top < floating.least.into() {
            return Err(Risk::Range);
        }
        scale = i64::from(floating.digits) - 1 - top;
    }
    if domain.digits.is_none() {
        scale = scale.min(number.written_scale().max(0));
    }
    let out_of_range = |n: &Number<'_>| n.highest().is_some_and(|top| top >= whole || (domain.unsigned && n.negative));
    if out_of_range(&number) {
        return Err(Risk::Range);
    }
    let surplus = number.lowest().is_some_and(|lowest| lowest < -scale);
    let rule = Risk::Digits.settled_by(accepted);
    if surplus && !matches!(rule, Some(Rule::Round | Rule::Truncate)) {
        return Err(Risk::Digits);
    }
    number.write_fixed(scale, rule == Some(Rule::Round), out);
    if surplus && Number::parse(out).is_none_or(|rounded| out_of_range(&rounded)) {
        return Err(Risk::Range);
    }
    Ok(surplus)
}

/// A float holds a decimal when its own text is that same number.
fn parse_float(single: bool, slot: &mut Slot, accepted: &[Rule]) -> Result<(), Risk> {
    slot.float = number::parse_float(&slot.bytes, single).ok_or(Risk::Syntax)?;
    if number::parse_special(&slot.bytes).is_some() {
        return Ok(());
    }
    let written = plain_number(&slot.bytes)?;
    if slot.float.is_infinite() {
        return Err(Risk::Range);
    }
    slot.spare.clear();
    number::write_float(slot.float, single, &mut slot.spare);
    if !Number::parse(&slot.spare).is_some_and(|shortest| shortest.equals(&written)) {
        slot.lose(Risk::FloatDigits, accepted)?;
    }
    Ok(())
}

struct ListWriter<'a> {
    each: &'a Conversion,
    literal: Option<&'a Domain>,
    accepted: &'a [Rule],
    slot: &'a mut Slot,
}

impl ListWriter<'_> {
    fn convert(&mut self, input: &[u8], from_literal: bool, out: &mut Vec<u8>) -> Result<(), Risk> {
        out.extend(self.literal.map(|_| b'{'));
        if from_literal {
            let mut elements = array::Elements::new(input).ok_or(Risk::Dimensions)?;
            while let Some(present) = elements.next_into(&mut self.slot.bytes) {
                self.push(present, out)?;
            }
        } else {
            for element in packed::elements(input) {
                if let Some(cell) = element {
                    self.slot.load(cell);
                }
                self.push(element.is_some(), out)?;
            }
        }
        if self.literal.is_some() {
            out.pop_if(|last| *last == b',');
            out.push(b'}');
        }
        Ok(())
    }

    fn push(&mut self, present: bool, out: &mut Vec<u8>) -> Result<(), Risk> {
        if present {
            self.each.run(self.slot, self.accepted)?;
        }
        match self.literal {
            None => packed::push_element(present.then(|| self.slot.cell(self.each.layout)), out),
            Some(_) if !present => out.extend_from_slice(b"NULL,"),
            Some(domain) => {
                self.slot
                    .rewrite(|slot, text| value::write_text(domain, slot.cell(domain.layout()), Style::Postgres, text));
                array::write_element(&self.slot.bytes, out);
                out.push(b',');
            }
        }
        Ok(())
    }
}
