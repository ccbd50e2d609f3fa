//! What a column's numbers need of a type.

use intact_core::domain::{DecimalDomain, Domain, FloatDomain, IntDomain, IntForm};
use intact_core::value::number::{self, Number};

/// A double keeps any number of this many digits.
const DOUBLE_DIGITS: usize = 15;
/// No engine declares a wider decimal.
const MAX_DIGITS: i64 = 1000;

#[derive(Clone, Debug)]
pub(super) struct Numbers {
    min: i128,
    max: i128,
    whole: i64,
    scale: i64,
    is_integer: bool,
    is_double: bool,
    pub has_finite: bool,
    has_exponent: bool,
    negative_zero: bool,
    nan: bool,
    infinity: bool,
    pub is_spelled: bool,
}

impl Default for Numbers {
    fn default() -> Self {
        Self {
            min: i128::MAX,
            max: i128::MIN,
            whole: 1,
            scale: 0,
            is_integer: true,
            is_double: true,
            has_finite: false,
            has_exponent: false,
            negative_zero: false,
            nan: false,
            infinity: false,
            is_spelled: false,
        }
    }
}

fn is_double(text: &[u8], number: &Number<'_>) -> bool {
    let mut shortest = Vec::new();
    number::parse_float(text, false).into_iter().for_each(|float| number::write_float(float, false, &mut shortest));
    Number::parse(&shortest).is_some_and(|shortest| shortest.equals(number))
}

impl Numbers {
    /// Says whether the text is a number that would come back as it is written. `007`, `+1` and `1E5` are codes.
    #[inline(always)]
    pub fn add(&mut self, text: &[u8], is_json: bool) -> bool {
        let is_usual =
            |(digits, _): &(i64, u32)| (*digits != 0 || !text.starts_with(b"-")) && text.len() <= DOUBLE_DIGITS;
        let Some((digits, scale)) = number::parse_plain(text).filter(is_usual) else {
            return self.add_unusual(text, is_json);
        };
        let whole = text.len() - usize::from(digits < 0) - if scale > 0 { scale as usize + 1 } else { 0 };
        (self.min, self.max) = (self.min.min(digits.into()), self.max.max(digits.into()));
        (self.whole, self.scale) = (self.whole.max(whole.try_into().unwrap_or(i64::MAX)), self.scale.max(scale.into()));
        (self.is_integer, self.has_finite) = (self.is_integer && scale == 0, true);
        true
    }

    fn add_unusual(&mut self, text: &[u8], is_json: bool) -> bool {
        if [&b"NaN"[..], b"Infinity", b"-Infinity"].contains(&text) {
            *(if text == b"NaN" { &mut self.nan } else { &mut self.infinity }) = true;
            self.is_integer = false;
            return true;
        }
        let has_exponent = text.iter().any(|byte| matches!(byte, b'e' | b'E'));
        let is_code = !is_json && has_exponent && !text[1..].iter().any(|byte| matches!(byte, b'.' | b'-' | b'+'));
        let is_plain = |number: &Number<'_>| {
            !number.has_leading_zero() && !text.starts_with(b"+") && !text.ends_with(b".") && !is_code
        };
        let Some(number) = Number::parse(text).filter(is_plain) else { return false };
        let integer = number::parse_scaled(text, 0).filter(|_| !has_exponent && !text.contains(&b'.'));
        (self.min, self.max) = integer.map_or((self.min, self.max), |it| (self.min.min(it), self.max.max(it)));
        self.whole = self.whole.max(number.highest().unwrap_or(0) + 1);
        self.scale = self.scale.max(number.written_scale());
        self.negative_zero |= number.negative && number.highest().is_none();
        self.is_double = self.is_double && (number.highest().is_none() || is_double(text, &number));
        (self.is_integer, self.has_finite, self.has_exponent) =
            (self.is_integer && integer.is_some(), true, self.has_exponent || has_exponent);
        true
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            is_integer: self.is_integer && other.is_integer,
            is_double: self.is_double && other.is_double,
            has_finite: self.has_finite || other.has_finite,
            has_exponent: self.has_exponent || other.has_exponent,
            negative_zero: self.negative_zero || other.negative_zero,
            nan: self.nan || other.nan,
            infinity: self.infinity || other.infinity,
            is_spelled: self.is_spelled || other.is_spelled,
        }
    }

    pub fn domains(&self) -> Vec<Domain> {
        let (nan, infinity, digits) = (self.nan, self.infinity, self.whole + self.scale);
        let int = Some(IntDomain { min: self.min, max: self.max, form: IntForm::Plain })
            .filter(|int| self.is_integer && int.fits_signed(64));
        let sized = u32::try_from(digits).ok().zip(i32::try_from(self.scale).ok()).filter(|_| digits <= MAX_DIGITS);
        let decimal = sized.map(|(precision, scale)| {
            Domain::Decimal(DecimalDomain { nan, infinity, ..DecimalDomain::new(precision, scale) })
        });
        let exact = int.map(Domain::Int).or(decimal).filter(|_| !self.negative_zero);
        let float = FloatDomain { nan, infinity, negative_zero: self.negative_zero, ..FloatDomain::DOUBLE };
        let mut domains: Vec<Domain> =
            exact.into_iter().chain(self.is_double.then_some(Domain::Float(float))).collect();
        if self.has_exponent && digits > 38 {
            domains.reverse();
        }
        domains
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_usual_number_shows_what_it_would_by_the_full_route() {
        for text in ["0", "7", "-12", "0.00", "-0", "-0.0", "0.5", "-0.05", "123456.75", "007", "1.", "1.2.3"] {
            let (mut quick, mut full, text) = (Numbers::default(), Numbers::default(), text.as_bytes());
            assert_eq!((quick.add(text, false), quick.domains()), (full.add_unusual(text, false), full.domains()));
        }
    }
}
