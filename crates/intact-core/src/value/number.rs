//! Decimal and float text, read and written digit by digit.

use std::io::Write;

use super::{INFINITY, NAN, NEGATIVE_INFINITY};

/// A finite decimal number as it was written.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    pub negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Number<'a> {
    /// Reads `-12.5`, `.5` or `1e-3`.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, text) = match text {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] => (false, rest),
            _ => (false, text),
        };
        let (whole, rest) = split_digits(text);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', power @ ..] => str::from_utf8(power).ok()?.parse::<i32>().ok()?.into(),
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent })
    }

    /// Like `007`, which is more likely a code than a number.
    pub fn has_leading_zero(&self) -> bool {
        matches!(self.whole, [b'0', _, ..])
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = &u8> {
        self.whole.iter().chain(self.fraction)
    }

    /// The digits after the point as written, which may be negative with an exponent.
    pub fn written_scale(&self) -> i64 {
        count(self.fraction.len()) - self.exponent
    }

    /// The power of ten of the first digit that is not zero; `None` for zero.
    pub fn highest(&self) -> Option<i64> {
        let zeros = self.digits().position(|digit| *digit != b'0')?;
        Some(count(self.whole.len()) - 1 - count(zeros) + self.exponent)
    }

    /// The power of ten of the last digit that is not zero; `None` for zero.
    pub fn lowest(&self) -> Option<i64> {
        Some(count(self.digits().rev().position(|digit| *digit != b'0')?) - self.written_scale())
    }

    /// The digit that counts `10^power`.
    pub fn digit(&self, power: i64) -> u8 {
        let Ok(at) = usize::try_from(count(self.whole.len()) - 1 + self.exponent - power) else { return 0 };
        let digit = self.whole.get(at).or_else(|| self.fraction.get(at - self.whole.len()));
        digit.map_or(0, |digit| digit - b'0')
    }

    pub fn equals(&self, other: &Number<'_>) -> bool {
        let span = (self.lowest(), self.highest());
        span == (other.lowest(), other.highest())
            && match span {
                (Some(low), Some(high)) => {
                    self.negative == other.negative && (low..=high).all(|power| self.digit(power) == other.digit(power))
                }
                _ => true,
            }
    }

    /// The value times `10^scale`, less any digits beyond that.
    pub fn scaled(&self, scale: u32) -> Option<i128> {
        let Some(highest) = self.highest() else { return Some(0) };
        let size = (-i64::from(scale)..=highest)
            .rev()
            .try_fold(0i128, |sum, power| sum.checked_mul(10)?.checked_add(self.digit(power).into()))?;
        Some(if self.negative { -size } else { size }).filter(|value| super::is_finite(*value))
    }

    /// Writes the number with `scale` decimals. Further digits round half away from zero, or are cut.
    pub fn write_fixed(&self, scale: i64, round: bool, out: &mut Vec<u8>) {
        let start = out.len();
        let mut carry = u8::from(round && self.digit(-scale - 1) >= 5);
        let (mut power, top) = (-scale.max(0), self.highest().unwrap_or(0).max(0));
        while power <= top || carry > 0 {
            if power == 0 && scale > 0 {
                out.push(b'.');
            }
            let mut digit = 0;
            if power >= -scale {
                digit = self.digit(power) + carry;
                carry = digit / 10;
            }
            out.push(b'0' + digit % 10);
            power += 1;
        }
        while matches!(out[start..], [.., b'0'..=b'9', b'0']) {
            out.pop();
        }
        if self.negative && out[start..].iter().any(|digit| *digit > b'0') {
            out.push(b'-');
        }
        out[start..].reverse();
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

fn count(length: usize) -> i64 {
    i64::try_from(length).unwrap_or(i64::MAX)
}

/// Reads decimal text that has at most `scale` decimals as a scaled integer.
#[inline]
pub fn parse_scaled(text: &[u8], scale: u32) -> Option<i128> {
    parse_short(text, scale).or_else(|| {
        let number = Number::parse(text).filter(|n| n.lowest().is_none_or(|lowest| lowest >= -i64::from(scale)))?;
        number.scaled(scale)
    })
}

/// What servers send nearly always: up to 18 digits, with exactly `scale` after the point.
#[inline]
fn parse_short(text: &[u8], scale: u32) -> Option<i128> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let point = match scale {
        _ if digits.is_empty() || digits.len() > 18 => return None,
        0 => usize::MAX,
        _ => digits.len().checked_sub(scale as usize + 1).filter(|at| digits[*at] == b'.')?,
    };
    let mut size = 0i64;
    for (at, byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => size = size * 10 + i64::from(byte - b'0'),
            _ if at == point => {}
            _ => return None,
        }
    }
    Some(i128::from(if digits.len() < text.len() { -size } else { size }))
}

/// The digits of a short number as it prints, and how many are decimals: no plus, leading zero, bare point or exponent.
#[inline]
pub fn parse_plain(text: &[u8]) -> Option<(i64, u32)> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.len() > 18 || matches!(digits, [] | [b'0', b'0'..=b'9', ..] | [b'.', ..] | [.., b'.']) {
        return None;
    }
    let (mut size, mut rest) = (0i64, digits);
    let mut take_digits = |rest: &mut &[u8]| {
        while let [digit @ b'0'..=b'9', after @ ..] = *rest {
            (size, *rest) = (size * 10 + i64::from(digit - b'0'), after);
        }
    };
    take_digits(&mut rest);
    let mut decimals = 0;
    if let [b'.', after @ ..] = rest {
        (decimals, rest) = (after.len().try_into().ok()?, after);
        take_digits(&mut rest);
    }
    rest.is_empty().then_some((if digits.len() < text.len() { -size } else { size }, decimals))
}

/// As SQLite's numeric affinity sees it: blanks around the number do not count, nor does an exponent's size.
pub fn looks_numeric(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    let text = text.trim_matches(|c| matches!(c, ' ' | '\t'..='\r'));
    text.bytes().any(|byte| byte.is_ascii_digit()) && text.parse::<f64>().is_ok()
}

/// The sentinel that `text` spells, if it is not a finite number.
pub fn parse_special(text: &[u8]) -> Option<i128> {
    [("NaN", NAN), ("Infinity", INFINITY), ("-Infinity", NEGATIVE_INFINITY)]
        .into_iter()
        .find_map(|(name, value)| text.eq_ignore_ascii_case(name.as_bytes()).then_some(value))
}

/// The eight digits of a number below 100,000,000, with the first in the lowest byte. Each step halves every group.
#[inline(always)]
pub(super) fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let high = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let pairs = high | ((fours - 100 * high) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((pairs - 10 * tens) << 8)
}

/// What makes text of [`eight_digits`].
pub(super) const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// A short number takes no branch on its length, which varies from row to row.
#[inline(always)]
pub fn write_scaled(value: i128, scale: u32, out: &mut Vec<u8>) {
    let (Ok(size @ ..100_000_000), ..8) = (u64::try_from(value), scale) else { return write_longer(value, scale, out) };
    let digits = eight_digits(size);
    let leading = (digits.trailing_zeros() / 8).min(7 - scale);
    let mut add = |bytes: u64, count: u32| {
        out.extend_from_slice(&bytes.to_le_bytes());
        out.truncate(out.len() - (8 - count) as usize);
    };
    add((digits | ZEROS) >> (8 * leading), 8 - leading - scale);
    if scale > 0 {
        add(((digits | ZEROS) >> (8 * (8 - scale)) << 8) | u64::from(b'.'), scale + 1);
    }
}

fn write_longer(value: i128, scale: u32, out: &mut Vec<u8>) {
    let (Ok(mut rest), ..20) = (u64::try_from(value.unsigned_abs()), scale) else {
        return write_longest(value, scale, out);
    };
    if value < 0 {
        out.push(b'-');
    }
    let (start, digits) = (out.len(), rest.checked_ilog10().unwrap_or(0).max(scale) + 1);
    // Room of a fixed size takes no call to make.
    out.extend_from_slice(&[b'.'; 24]);
    out.truncate(start + digits as usize + usize::from(scale > 0));
    let (whole, fraction) = out[start..].split_at_mut((digits - scale) as usize);
    let mut next = |place: &mut u8| (*place, rest) = (b'0' + (rest % 10) as u8, rest / 10);
    fraction.iter_mut().skip(1).rev().for_each(&mut next);
    whole.iter_mut().rev().for_each(next);
}

fn write_longest(value: i128, scale: u32, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = match value {
        NAN => return out.extend_from_slice(b"NaN"),
        INFINITY => return out.extend_from_slice(b"Infinity"),
        NEGATIVE_INFINITY => return out.extend_from_slice(b"-Infinity"),
        _ => buffer.format(value.unsigned_abs()),
    }
    .as_bytes();
    if value < 0 {
        out.push(b'-');
    }
    let scale = scale as usize;
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// Writes the shortest text that reads back as the same float. One that a 64-bit integer could hold gets every digit,
/// since it may become one.
pub fn write_float(value: f64, single: bool, out: &mut Vec<u8>) {
    if value.is_infinite() {
        return write_scaled(if value > 0.0 { INFINITY } else { NEGATIVE_INFINITY }, 0, out);
    }
    // Writing to a Vec cannot fail.
    let _ = match value {
        _ if value.fract() == 0.0 && value.abs() < 1e20 => write!(out, "{value:.0}"),
        _ if single => write!(out, "{:?}", narrow(value)),
        _ => write!(out, "{value:?}"),
    };
}

/// Writes a single float in at most 15 characters.
pub fn write_short_single(value: f64, out: &mut Vec<u8>) {
    if value.is_finite() && value.abs() >= 1e14 {
        // Writing to a Vec cannot fail.
        let _ = write!(out, "{:e}", narrow(value));
    } else {
        write_float(value, true, out);
    }
}

pub fn parse_float(text: &[u8], single: bool) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    if single { text.parse::<f32>().ok().map(f64::from) } else { text.parse().ok() }
}

/// The nearest single float, which is the value itself if it was widened from one.
#[expect(clippy::cast_possible_truncation, reason = "callers pass widened singles, or compare the result")]
pub fn narrow(value: f64) -> f32 {
    value as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixed(text: &str, scale: i64, round: bool) -> String {
        let mut out = Vec::new();
        Number::parse(text.as_bytes()).unwrap().write_fixed(scale, round, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn fixed_text_rounds_half_away_from_zero() {
        assert_eq!(fixed("9.995", 2, true), "10.00");
        assert_eq!(fixed("-9.995", 2, false), "-9.99");
        assert_eq!(fixed("-0.004", 2, true), "0.00");
        assert_eq!(fixed("1.5e3", 0, true), "1500");
        assert_eq!(fixed("12e-4", 5, true), "0.00120");
        assert_eq!(fixed("950", -2, true), "1000");
        assert_eq!(fixed("49", -2, true), "0");
    }

    #[test]
    fn scaled_numbers_are_written_alike_at_every_length() {
        let edges = (0..37).map(|power| 10i128.pow(power)).chain([u64::MAX.into()]);
        for size in edges.flat_map(|edge| [edge - 1, edge, edge + 1, edge / 7]) {
            for (value, scale) in (0..=38).flat_map(|scale| [(size, scale), (-size, scale)]) {
                let mut text = b"1,".to_vec();
                write_scaled(value, scale, &mut text);
                let expected = fixed(&format!("{value}e-{scale}"), scale.into(), false);
                assert_eq!(String::from_utf8(text).unwrap(), format!("1,{expected}"));
            }
        }
    }

    #[test]
    fn numbers_compare_by_value() {
        let equal =
            |a: &str, b: &str| Number::parse(a.as_bytes()).unwrap().equals(&Number::parse(b.as_bytes()).unwrap());
        assert!(equal("1.50", "15e-1") && equal("0", "-0.0") && equal("100", "1e2"));
        assert!(!equal("1.5", "-1.5") && !equal("101", "111") && !equal("1", "10"));
    }

    #[test]
    fn scaled_text_keeps_every_digit_or_is_turned_down() {
        assert_eq!(parse_scaled(b"-0.01", 2), Some(-1));
        assert_eq!(parse_scaled(b"1.5", 3), Some(1500));
        assert_eq!(parse_scaled(b"922337203685477.5807", 4), Some(i64::MAX.into()));
        for bad in ["1.005", "", "-", "1.2.3", "1e40"] {
            assert_eq!(parse_scaled(bad.as_bytes(), 2), None, "{bad}");
        }
    }
}
