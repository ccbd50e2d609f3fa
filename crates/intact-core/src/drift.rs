//! Which type a column takes when two disagree. The rules are symmetric.

use std::fmt;

use serde::Deserialize;

use crate::convert::Conversion;
use crate::dialect::{Engine, newest};
use crate::domain::{
    Charset, DecimalDomain, Domain, FloatDomain, GIGABYTE, Gaps, Grain, IntDomain, IntForm, JsonForm, TemporalDomain,
    TemporalKind, TextDomain, ZonedDomain,
};
use crate::{Error, Result};

/// What happens to a table whose source has changed.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, serde::Serialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Drift {
    /// It is listed as not matching, and nothing is altered.
    #[default]
    Stop,
    /// A column becomes the narrowest type that holds every value of both, or else text.
    Widen,
    /// The same, but the ranking picks the type.
    Rank,
}

/// The ranking's types. Among the numbers, each beats those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Boolean,
    Smallint,
    Integer,
    Bigint,
    Decimal,
    Double,
    Real,
    Float,
    Date,
    Timestamp,
    String,
    Variant,
}

/// With each one's name, its other names, and a PostgreSQL type of its domain.
const RANKS: [(Rank, &str, &str, &str); 12] = [
    (Rank::Boolean, "BOOLEAN", "BOOL", "boolean"),
    (Rank::Smallint, "SMALLINT", "", "smallint"),
    (Rank::Integer, "INTEGER", "INT", "integer"),
    (Rank::Bigint, "BIGINT", "", "bigint"),
    (Rank::Decimal, "DECIMAL", "NUMERIC NUMBER", "numeric"),
    (Rank::Double, "DOUBLE PRECISION", "DOUBLE", "float8"),
    (Rank::Real, "REAL", "", "float8"),
    (Rank::Float, "FLOAT", "", "float8"),
    (Rank::Date, "DATE", "", "date"),
    (Rank::Timestamp, "TIMESTAMP", "DATETIME", "timestamp"),
    (Rank::String, "STRING", "VARCHAR TEXT", "text"),
    (Rank::Variant, "VARIANT", "OBJECT RECORD JSON", "json"),
];

impl Rank {
    fn against(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (lower, Self::Date | Self::Timestamp) if lower <= Self::Float => Self::String,
            (_, higher) => higher,
        }
    }
}

/// The winner between two of the ranking's types, by its name there.
///
/// # Errors
/// If either is not one of them, or `drift` is [`Drift::Stop`], under which nothing wins.
pub fn conflict(a: &str, b: &str, drift: Drift) -> Result<&'static str> {
    let find = |text: &str| {
        let name =
            text.split('(').next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ").to_uppercase();
        let found = RANKS
            .iter()
            .find(|(_, own, others, _)| *own == name || others.split_whitespace().any(|other| other == name));
        let known = || format!("its types are {}", RANKS.map(|(_, name, ..)| name).join(", "));
        let (rank, .., ty) =
            found.ok_or_else(|| Error::usage(format!("`{text}` is not in the ranking")).with_help(known()))?;
        Ok::<_, Error>((*rank, newest(Engine::Postgres).parse_type(ty)?.domain))
    };
    let ((a, of_a), (b, of_b)) = (find(a)?, find(b)?);
    let winner = match drift {
        Drift::Stop => {
            return Err(Error::usage("under `stop` no type wins").with_help("choose --drift rank or --drift widen"));
        }
        Drift::Widen if matches!(widen(&of_a, &of_b), Domain::Text(_)) => Rank::String,
        _ => a.against(b),
    };
    Ok(RANKS.iter().find(|(rank, ..)| *rank == winner).map_or("", |(_, name, ..)| name))
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Drift {
    /// The domain that a column takes. The ranking differs from widening only where a float or JSON wins.
    #[doc(hidden)]
    pub fn winner(self, a: &Domain, b: &Domain) -> Domain {
        let is_number =
            |domain: &Domain| matches!(domain, Domain::Bool | Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_));
        match (self, a, b) {
            (Self::Rank, Domain::Float(float), other) | (Self::Rank, other, Domain::Float(float))
                if is_number(other) && a != b =>
            {
                let both = if let Domain::Float(other) = other { floats(float, other) } else { floats(float, float) };
                Domain::Float(FloatDomain { single: false, ..both })
            }
            (Self::Rank, Domain::Json(_), _) | (Self::Rank, _, Domain::Json(_)) if a != b => {
                Domain::Json(JsonForm::Verbatim)
            }
            _ => widen(a, b),
        }
    }
}

/// The steps from a column's old values to the type that won. Bytes become hexadecimal text, and anything JSON for it.
pub fn conversion(from: &Domain, to: &Domain) -> Option<Conversion> {
    let same = Conversion::between(from, from)?;
    match (from, to) {
        (Domain::Json(_), _) => Conversion::between(from, to),
        (_, Domain::Json(_)) => Some(same.into_json(from)),
        (Domain::Binary(_) | Domain::Spatial(_), Domain::Text(_)) => Some(same.into_text(from)),
        _ => Conversion::between(from, to),
    }
}

pub fn any_text() -> Domain {
    Domain::Text(TextDomain { nul: false, ..TextDomain::unbounded(GIGABYTE) })
}

fn widen(a: &Domain, b: &Domain) -> Domain {
    if a == b { a.clone() } else { holding(a, b).or_else(|| holding(b, a)).unwrap_or_else(any_text) }
}

fn floats(a: &FloatDomain, b: &FloatDomain) -> FloatDomain {
    let (nan, infinity, negative_zero) = (a.nan || b.nan, a.infinity || b.infinity, a.negative_zero || b.negative_zero);
    FloatDomain { single: a.single && b.single, nan, infinity, negative_zero, unsigned: false, digits: None }
}

fn as_int(domain: &Domain) -> Option<IntDomain> {
    let scaled = domain.scaled().filter(|_| matches!(domain, Domain::Bool | Domain::Int(_)))?;
    Some(IntDomain { min: scaled.min, max: scaled.max, form: IntForm::Plain })
}

fn decimals(a: &DecimalDomain, b: &DecimalDomain) -> DecimalDomain {
    let sized = a.digits.zip(b.digits).and_then(|(a, b)| {
        let scale = a.scale.max(b.scale).max(0);
        Some(DecimalDomain::new((a.whole().max(b.whole()).max(0) + i64::from(scale)).try_into().ok()?, scale))
    });
    DecimalDomain { nan: a.nan || b.nan, infinity: a.infinity || b.infinity, ..sized.unwrap_or_default() }
}

fn times(a: &TemporalDomain, b: &TemporalDomain) -> TemporalDomain {
    TemporalDomain {
        kind: a.kind,
        precision: a.precision.max(b.precision),
        min: a.min.min(b.min),
        max: a.max.max(b.max),
        infinity: a.infinity || b.infinity,
        irregular: a.irregular || b.irregular,
        gaps: Gaps::None,
    }
}

fn texts(a: &TextDomain, b: &TextDomain) -> TextDomain {
    let charset =
        [&a.charset, &b.charset].into_iter().find(|own| own.holds_all(&a.charset) && own.holds_all(&b.charset));
    let sized = a.max_chars.zip(b.max_chars).map(|(a, b)| TextDomain::varying(a.max(b)));
    TextDomain {
        max_utf16: a.max_utf16.zip(b.max_utf16).map(|(a, b)| a.max(b)),
        padded: a.padded && b.padded,
        nul: a.nul || b.nul,
        charset: charset.cloned().unwrap_or(Charset::Unicode),
        ..sized.unwrap_or_else(|| TextDomain::unbounded(a.longest_utf8().max(b.longest_utf8())))
    }
}

/// A domain of `a`'s kind that holds both, if there is one.
fn holding(a: &Domain, b: &Domain) -> Option<Domain> {
    Some(match (a, b) {
        (Domain::Int(a), _) => {
            let b = as_int(b)?;
            Domain::Int(IntDomain { min: a.min.min(b.min), max: a.max.max(b.max), form: IntForm::Plain })
        }
        (Domain::Decimal(a), Domain::Decimal(b)) => Domain::Decimal(decimals(a, b)),
        (Domain::Decimal(a), _) => Domain::Decimal(decimals(a, &DecimalDomain::new(as_int(b)?.digits(), 0))),
        (Domain::Float(a), Domain::Float(b)) => Domain::Float(floats(a, b)),
        (Domain::Float(a), _) => {
            let b = as_int(b).filter(|int| int.fits_signed(54))?;
            Domain::Float(FloatDomain { single: a.single && b.fits_signed(25), ..floats(a, a) })
        }
        (Domain::Temporal(a), Domain::Temporal(b))
            if a.kind == b.kind || (b.kind == TemporalKind::Date && a.kind != TemporalKind::Time) =>
        {
            Domain::Temporal(times(a, b))
        }
        (Domain::Zoned(a), Domain::Zoned(b)) => Domain::Zoned(ZonedDomain {
            instant: times(&a.instant, &b.instant),
            max_offset: a.max_offset.max(b.max_offset),
            regions: a.regions || b.regions,
        }),
        (Domain::Zoned(a), Domain::Temporal(b)) if matches!(b.kind, TemporalKind::Date | TemporalKind::Instant) => {
            Domain::Zoned(ZonedDomain { instant: times(&a.instant, b), ..*a })
        }
        (&Domain::Interval { grain, infinity }, &Domain::Interval { grain: other, infinity: too }) => {
            Domain::Interval { grain: grain.min(other), infinity: infinity || too }
        }
        (&Domain::Interval { grain, infinity }, Domain::Temporal(time)) if time.kind == TemporalKind::Time => {
            Domain::Interval { grain: grain.min(Grain::Nanos(time.unit())), infinity }
        }
        (Domain::Text(a), Domain::Text(b)) => Domain::Text(texts(a, b)),
        (Domain::Binary(a), Domain::Binary(b)) => Domain::binary(a.max_bytes.max(b.max_bytes)),
        (Domain::Json(_), Domain::Json(_)) => Domain::Json(JsonForm::Verbatim),
        (Domain::Array(a), Domain::Array(b)) => {
            Domain::Array(Box::new(Some(widen(a, b)).filter(|both| both == &**a || both == &**b)?))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each type, its winner against every type up to itself, by their places in this list.
    const WINNERS: [(&str, &str, &str); 12] = [
        ("BOOLEAN", "0", "0"),
        ("SMALLINT", "11", "11"),
        ("INTEGER", "222", "222"),
        ("BIGINT", "3333", "3333"),
        ("DECIMAL", "44444", "44444"),
        ("DOUBLE PRECISION", "555555", "555aa5"),
        ("REAL", "6666666", "666aa66"),
        ("FLOAT", "77777777", "777aa777"),
        ("DATE", "aaaaaaaa8", "aaaaaaaa8"),
        ("TIMESTAMP", "aaaaaaaa99", "aaaaaaaa99"),
        ("STRING", "aaaaaaaaaaa", "aaaaaaaaaaa"),
        ("VARIANT", "bbbbbbbbbbbb", "aaaaaaaaaaab"),
    ];

    #[test]
    fn every_pair_has_its_winner_in_both_orders() {
        for (a, by_rank, by_widening) in WINNERS {
            for (drift, winners) in [(Drift::Rank, by_rank), (Drift::Widen, by_widening)] {
                for ((b, ..), winner) in WINNERS.iter().zip(winners.chars()) {
                    let winner = WINNERS[winner.to_digit(16).unwrap() as usize].0;
                    assert_eq!(
                        [conflict(a, b, drift).unwrap(), conflict(b, a, drift).unwrap()],
                        [winner; 2],
                        "{a} {b} {drift}"
                    );
                }
            }
        }
        assert_eq!(conflict("varchar(5)", "object", Drift::Rank).unwrap(), "VARIANT");
    }

    #[test]
    fn decimals_keep_the_digits_of_both() {
        assert_eq!(widen(&Domain::decimal(5, 4), &Domain::decimal(9, 1)), Domain::decimal(12, 4));
        assert_eq!(widen(&Domain::signed(32), &Domain::decimal(3, 2)), Domain::decimal(12, 2));
    }
}
