//! The domain of each built-in type, under the name that `format_type` gives it.

use super::Postgres;
use crate::dialect::spelling::{Spelling, sized};
use crate::domain::{
    DecimalDomain, Domain, FloatDomain, GIGABYTE, Grain, JsonForm, TemporalDomain, TemporalKind, TextDomain,
};
use crate::schema::ColumnType;
use crate::value::calendar::{DAY, HOUR, MINUTE, SECOND, midnight};

pub(super) const MAX_LENGTH: u32 = 10_485_760;

/// Types that have no order, and so cannot be a key.
pub(super) const UNORDERED: [&str; 10] =
    ["json", "xml", "jsonpath", "point", "line", "lseg", "box", "path", "polygon", "circle"];

/// With the unordered ones, the types whose values travel as the server's text.
const OPAQUE: &str = "inet cidr macaddr macaddr8 tsvector tsquery pg_lsn pg_snapshot txid_snapshot tid xid xid8 cid \
    int4range int8range numrange tsrange tstzrange daterange int4multirange int8multirange nummultirange tsmultirange \
    tstzmultirange datemultirange refcursor aclitem int2vector oidvector regclass regcollation regconfig regdictionary \
    regnamespace regoper regoperator regproc regprocedure regrole regtype";

impl Postgres {
    pub(super) fn builtin(&self, text: &str) -> Option<ColumnType> {
        let opaque = |name: String| Some(ColumnType::new(name.clone(), Domain::Opaque(name)));
        if text == "\"char\"" {
            return opaque(text.to_owned());
        }
        let mut spelling = Spelling::parse(text)?;
        spelling.words =
            spelling.words.replace("national ", "").replace("nchar", "char").replace("char varying", "varchar");
        let (words, brackets) = (spelling.words.as_str(), spelling.brackets());
        let plain = |name: &str, domain| (name.to_owned(), domain);
        let (name, domain) = match (words, spelling.numbers()?.as_slice()) {
            ("boolean" | "bool", []) => plain("boolean", Domain::Bool),
            ("smallint" | "int2", []) => plain("smallint", Domain::signed(16)),
            ("integer" | "int" | "int4", []) => plain("integer", Domain::signed(32)),
            ("bigint" | "int8", []) => plain("bigint", Domain::signed(64)),
            ("oid", []) => plain("oid", Domain::unsigned(32)),
            ("real" | "float4", []) | ("float", [1..=24]) => plain("real", Domain::Float(FloatDomain::SINGLE)),
            ("double precision" | "float8" | "float", []) | ("float", [25..=53]) => {
                plain("double precision", Domain::Float(FloatDomain::DOUBLE))
            }
            ("numeric" | "decimal" | "dec", []) => {
                plain("numeric", Domain::Decimal(DecimalDomain { nan: true, infinity: true, ..Default::default() }))
            }
            ("numeric" | "decimal" | "dec", &[precision]) => self.numeric(precision, 0)?,
            ("numeric" | "decimal" | "dec", &[precision, scale]) => self.numeric(precision, scale)?,
            ("money", []) => plain("money", Domain::money(19, self.money_scale)),
            ("text", []) => plain("text", self.text(None, false)),
            ("character varying" | "varchar", []) => plain("character varying", self.text(None, false)),
            ("character varying" | "varchar", &[length]) => {
                (format!("character varying{brackets}"), self.text(Some(sized(length, 1, MAX_LENGTH)?), false))
            }
            ("bpchar", []) => plain("bpchar", self.text(None, true)),
            ("character" | "char", []) => plain("character(1)", self.text(Some(1), true)),
            ("character" | "char" | "bpchar", &[length]) => {
                (format!("character{brackets}"), self.text(Some(sized(length, 1, MAX_LENGTH)?), true))
            }
            ("name", []) => plain("name", Domain::Text(self.in_database(TextDomain::unbounded(63)))),
            ("bytea", []) => plain("bytea", Domain::binary(GIGABYTE)),
            ("bit", []) => plain("bit(1)", Domain::Text(TextDomain::bits(Some(1), true))),
            ("bit varying" | "varbit", []) => plain("bit varying", Domain::Text(TextDomain::bits(None, false))),
            ("bit" | "bit varying" | "varbit", &[length]) => {
                let (fixed, length) = (words == "bit", sized(length, 1, 8 * MAX_LENGTH)?);
                let name = format!("bit{}{brackets}", if fixed { "" } else { " varying" });
                (name, Domain::Text(TextDomain::bits(Some(length.into()), fixed)))
            }
            ("uuid", []) => plain("uuid", Domain::Uuid),
            ("json", []) => plain("json", Domain::Json(JsonForm::Verbatim)),
            ("jsonb", []) => plain("jsonb", Domain::Json(JsonForm::Decimals)),
            ("date", []) => plain("date", dated(TemporalKind::Date, 0, midnight(5_874_898, 1, 1))),
            ("timetz" | "time with time zone", [] | [0..=6]) => {
                return opaque(format!("time{brackets} with time zone"));
            }
            (_, []) if UNORDERED.contains(&words) || OPAQUE.split_whitespace().any(|name| name == words) => {
                return opaque(words.to_owned());
            }
            (_, []) => with_precision(words, "", 6, self.version)?,
            (_, &[precision]) => with_precision(words, &brackets, sized(precision, 0, 6)?, self.version)?,
            _ => return None,
        };
        Some(ColumnType::new(name, domain))
    }

    fn numeric(&self, precision: i32, scale: i32) -> Option<(String, Domain)> {
        let scales = if self.version >= 15 { -1000..=1000 } else { 0..=precision };
        let decimal = DecimalDomain { nan: true, ..DecimalDomain::new(sized(precision, 1, 1000)?, scale) };
        scales.contains(&scale).then(|| (format!("numeric({precision},{scale})"), Domain::Decimal(decimal)))
    }

    fn text(&self, length: Option<u32>, padded: bool) -> Domain {
        let text = length.map_or(TextDomain::unbounded(GIGABYTE), |length| TextDomain::varying(length.into()));
        Domain::Text(TextDomain { padded, ..self.in_database(text) })
    }

    fn in_database(&self, text: TextDomain) -> TextDomain {
        TextDomain { nul: false, charset: self.charset.clone(), ..text }
    }
}

fn dated(kind: TemporalKind, precision: u32, end: i128) -> Domain {
    Domain::Temporal(TemporalDomain {
        infinity: true,
        ..TemporalDomain::new(kind, precision, midnight(-4713, 11, 24), end)
    })
}

/// The types that count fractions of a second.
fn with_precision(words: &str, brackets: &str, precision: u32, version: u32) -> Option<(String, Domain)> {
    let end = midnight(294_277, 1, 1);
    Some(match words {
        "timestamp" | "timestamp without time zone" => {
            (format!("timestamp{brackets} without time zone"), dated(TemporalKind::Timestamp, precision, end))
        }
        "timestamptz" | "timestamp with time zone" => {
            (format!("timestamp{brackets} with time zone"), dated(TemporalKind::Instant, precision, end))
        }
        "time" | "time without time zone" => {
            let time = TemporalDomain { max: DAY, ..TemporalDomain::new(TemporalKind::Time, precision, 0, DAY) };
            (format!("time{brackets} without time zone"), Domain::Temporal(time))
        }
        _ => {
            let grain = match words.strip_prefix("interval")?.trim_start() {
                "" | "second" | "day to second" | "hour to second" | "minute to second" => {
                    Grain::Nanos(SECOND / 10i128.pow(precision))
                }
                "minute" | "day to minute" | "hour to minute" => Grain::Nanos(MINUTE),
                "hour" | "day to hour" => Grain::Nanos(HOUR),
                "day" => Grain::Nanos(DAY),
                "month" | "year to month" => Grain::Months(1),
                "year" => Grain::Months(12),
                _ => return None,
            };
            (format!("{words}{brackets}"), Domain::Interval { grain, infinity: version >= 17 })
        }
    })
}
