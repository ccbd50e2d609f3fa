//! The domain of each type, under its name with every size written out.

use super::{TSql, collation};
use crate::dialect::SqlDialect;
use crate::dialect::spelling::{Shape, is_word, sized};
use crate::domain::{
    Charset, Domain, FloatDomain, Gaps, JsonForm, PARSED_XML, TemporalDomain, TemporalKind, TextDomain, ZonedDomain,
};
use crate::schema::{ColumnType, Definition, TableName, UserType};
use crate::value::calendar::midnight;

/// What a MAX type holds.
pub(super) const LARGE_BYTES: u64 = 1 << 31;
pub(super) const MAX_SIZED_BYTES: u32 = 8000;

/// The SQL standard's names, longer ones first. Sybase ASE has them too.
pub(in crate::dialect) const SYNONYMS: [(&str, &str); 15] = [
    ("national character varying", "nvarchar"),
    ("national char varying", "nvarchar"),
    ("national character", "nchar"),
    ("national char", "nchar"),
    ("national text", "ntext"),
    ("nchar varying", "nvarchar"),
    ("character varying", "varchar"),
    ("char varying", "varchar"),
    ("character", "char"),
    ("binary varying", "varbinary"),
    ("double precision", "float"),
    ("integer", "int"),
    ("unsigned integer", "unsigned int"),
    ("dec", "decimal"),
    ("rowversion", "timestamp"),
];

/// The types that SQL Server and Sybase ASE have in common. They print a tick's milliseconds differently.
pub(in crate::dialect) fn shared(shape: &Shape, last_tick: u8) -> Option<(String, Domain)> {
    let (base, _) = shape.split();
    let decimal = |precision: i32, scale: i32| {
        let domain = Domain::decimal(sized(precision, 1, 38)?, scale);
        (0..=precision).contains(&scale).then(|| (format!("{base}({precision},{scale})"), domain))
    };
    let dated = |precision, first, end, gaps| {
        Domain::Temporal(
            TemporalDomain::new(TemporalKind::Timestamp, precision, midnight(first, 1, 1), end).with_gaps(gaps),
        )
    };
    let domain = match (shape.pattern.as_str(), shape.sizes.as_slice()) {
        ("bit", _) => Domain::Bool,
        ("tinyint", _) => Domain::unsigned(8),
        ("smallint", _) => Domain::signed(16),
        ("int", _) => Domain::signed(32),
        ("bigint", _) => Domain::signed(64),
        ("decimal" | "numeric", _) => return decimal(18, 0),
        ("decimal(#)" | "numeric(#)", &[precision]) => return decimal(precision, 0),
        ("decimal(#,#)" | "numeric(#,#)", &[precision, scale]) => return decimal(precision, scale),
        ("money", _) => Domain::money(19, 4),
        ("smallmoney", _) => Domain::money(10, 4),
        ("real", _) => Domain::Float(FloatDomain::finite(true)),
        ("date", _) => Domain::Temporal(TemporalDomain::four_digit_years(TemporalKind::Date, 0)),
        ("smalldatetime", _) => dated(0, 1900, midnight(2079, 6, 7), Gaps::Seconds),
        ("datetime", _) => dated(3, 1753, midnight(10_000, 1, 1), Gaps::BetweenTicks(last_tick)),
        ("image", _) => Domain::binary(LARGE_BYTES),
        _ => return None,
    };
    Some((base.to_owned(), domain))
}

/// `xml` that a schema collection checks and respells.
pub fn typed_xml(document: bool, collection: &TableName) -> ColumnType {
    let name =
        format!("xml({} {})", if document { "DOCUMENT" } else { "CONTENT" }, TSql::widest().qualified(collection));
    ColumnType::new(name, Domain::Opaque(PARSED_XML.to_owned()))
}

/// A CLR type of the user's, whose values are its bytes.
pub fn clr_type(name: &TableName) -> ColumnType {
    let name = TSql::widest().qualified(name);
    let needs = vec![UserType { name: name.clone(), definition: Definition::External }];
    ColumnType { needs, ..ColumnType::new(name, Domain::binary(LARGE_BYTES)) }
}

impl TSql {
    /// A built-in type, whether or not this server has it. Only character types take the collation.
    pub fn resolve(&self, text: &str, collation: Option<&str>) -> Option<ColumnType> {
        let shape = Shape::parse(text)?.standard(&SYNONYMS);
        if collation.is_some_and(|name| !is_word(name)) {
            return None;
        }
        let (name, domain) = shared(&shape, 7).or_else(|| string(&shape, collation)).or_else(|| other(&shape))?;
        let mut ty = ColumnType::new(name, domain);
        ty.attributes.collation = collation.filter(|_| matches!(ty.domain, Domain::Text(_))).map(str::to_owned);
        Some(ty)
    }
}

fn string(shape: &Shape, collation: Option<&str>) -> Option<(String, Domain)> {
    let (base, brackets) = shape.split();
    let wide = base.starts_with('n');
    let (name, length) = match (base, brackets, shape.sizes.as_slice()) {
        ("sysname", "", _) => return string(&Shape::parse("nvarchar(128)")?, collation),
        ("text" | "ntext", "", _) | ("varchar" | "nvarchar" | "varbinary", "(max)", _) => (shape.spelled(), None),
        ("text" | "ntext", ..) => return None,
        (_, "", _) => (format!("{base}(1)"), Some(1)),
        (_, "(#)", &[length]) => {
            (shape.spelled(), Some(u64::from(sized(length, 1, MAX_SIZED_BYTES >> u32::from(wide))?)))
        }
        _ => return None,
    };
    let text = match (base, length) {
        ("binary", Some(length)) => return Some((name, Domain::fixed_binary(length))),
        ("varbinary", _) => return Some((name, Domain::binary(length.unwrap_or(LARGE_BYTES)))),
        ("nchar" | "nvarchar" | "ntext", _) => {
            TextDomain { max_chars: length, ..TextDomain::utf16(length.unwrap_or(LARGE_BYTES / 2)) }
        }
        ("char" | "varchar" | "text", _) => {
            let charset = Charset::code_page(collation.and_then(collation::code_page));
            let bytes = length.unwrap_or(LARGE_BYTES) * if charset == Charset::Unicode { 1 } else { 3 };
            TextDomain { max_chars: length, charset, ..TextDomain::unbounded(bytes) }
        }
        _ => return None,
    };
    Some((name, Domain::Text(TextDomain { padded: base.ends_with("char") && !base.contains("var"), ..text })))
}

fn other(shape: &Shape) -> Option<(String, Domain)> {
    let (base, _) = shape.split();
    let precision = || shape.sizes.first().map_or(Some(7), |precision| sized(*precision, 0, 7));
    let precise = |domain: fn(u32) -> Domain| precision().map(|digits| (format!("{base}({digits})"), domain(digits)));
    let vector = |name| Some((name, Domain::Json(JsonForm::Numbers)));
    let domain = match (shape.pattern.as_str(), shape.sizes.as_slice()) {
        ("float(#)", [1..=24]) => return Some(("real".to_owned(), Domain::Float(FloatDomain::finite(true)))),
        ("float", _) | ("float(#)", [25..=53]) => {
            return Some(("float(53)".to_owned(), Domain::Float(FloatDomain::finite(false))));
        }
        ("time" | "time(#)", _) => return precise(|digits| Domain::Temporal(TemporalDomain::time_of_day(digits))),
        ("datetime2" | "datetime2(#)", _) => {
            return precise(|digits| {
                Domain::Temporal(TemporalDomain::four_digit_years(TemporalKind::Timestamp, digits))
            });
        }
        ("datetimeoffset" | "datetimeoffset(#)", _) => {
            return precise(|digits| {
                let instant = TemporalDomain::four_digit_years(TemporalKind::Instant, digits);
                Domain::Zoned(ZonedDomain { instant, max_offset: 14 * 60, regions: false })
            });
        }
        ("timestamp", _) => return Some(("rowversion".to_owned(), Domain::fixed_binary(8))),
        ("vector(#)" | "vector(#,float32)", &[size @ 1..=1998]) => return vector(format!("vector({size})")),
        ("vector(#,float16)", [1..=3996]) => return vector(shape.spelled()),
        ("uniqueidentifier", _) => Domain::Uuid,
        ("xml", _) => Domain::Opaque(PARSED_XML.to_owned()),
        ("json", _) => Domain::Json(JsonForm::Decimals),
        ("hierarchyid", _) => Domain::Hierarchy,
        // SQL Server's own serialisation, which starts with the SRID, and has curves and measures that WKB lacks.
        ("geography" | "geometry", _) => Domain::binary(LARGE_BYTES),
        ("sql_variant", _) => Domain::Variant,
        _ => return None,
    };
    Some((base.to_owned(), domain))
}
