//! Snowflake.

use super::spelling::{Shape, sized};
use super::{Candidate, Dialect, Engine, Medium, NameKind, Profile, Schemas, SqlDialect, unknown_type};
use crate::Result;
use crate::domain::{
    DecimalDomain, Domain, FloatDomain, Floating, JsonForm, TemporalDomain, TemporalKind, TextDomain, ZonedDomain,
};
use crate::plan::Mapping;
use crate::schema::ColumnType;

pub(super) const PROFILE: Profile = Profile::new("snowflake", Medium::Database, |_| Box::new(Snowflake));

const MAX_TEXT_BYTES: u32 = 134_217_728;
const DEFAULT_TEXT_CHARS: i32 = 16_777_216;
const MAX_BINARY_BYTES: u32 = 67_108_864;
const DEFAULT_BINARY_BYTES: i32 = 8_388_608;

const SYNONYMS: [(&str, &str); 24] = [
    ("decimal", "number"),
    ("dec", "number"),
    ("numeric", "number"),
    ("double precision", "float"),
    ("double", "float"),
    ("real", "float"),
    ("float4", "float"),
    ("float8", "float"),
    ("char varying", "varchar"),
    ("character varying", "varchar"),
    ("nchar varying", "varchar"),
    ("character", "char"),
    ("nchar", "char"),
    ("string", "varchar"),
    ("text", "varchar"),
    ("nvarchar", "varchar"),
    ("nvarchar2", "varchar"),
    ("varchar2", "varchar"),
    ("varbinary", "binary"),
    ("datetime", "timestamp_ntz"),
    ("timestampntz", "timestamp_ntz"),
    ("timestampltz", "timestamp_ltz"),
    ("timestamptz", "timestamp_tz"),
    ("bool", "boolean"),
];

#[derive(Clone, Copy, Debug)]
pub struct Snowflake;

pub fn resolve(text: &str) -> Option<ColumnType> {
    let shape = Shape::parse(text)?.standard(&SYNONYMS);
    let number = |precision: i32, scale: i32| {
        let domain = Domain::decimal(sized(precision, 1, 38)?, scale);
        (0..=precision.min(37)).contains(&scale).then(|| (format!("number({precision},{scale})"), domain))
    };
    let text = |length| {
        let text = TextDomain::varying(sized(length, 1, MAX_TEXT_BYTES)?.into());
        let max_bytes = text.max_bytes.min(MAX_TEXT_BYTES.into());
        Some((format!("varchar({length})"), Domain::Text(TextDomain { max_bytes, ..text })))
    };
    let plain = |domain| (shape.spelled(), domain);
    let (name, domain) = match (shape.pattern.as_str(), shape.sizes.as_slice()) {
        ("number" | "int" | "integer" | "bigint" | "smallint" | "tinyint" | "byteint" | "long", _) => number(38, 0)?,
        ("number(#)", &[precision]) => number(precision, 0)?,
        ("number(#,#)", &[precision, scale]) => number(precision, scale)?,
        ("float", _) => plain(Domain::Float(FloatDomain::DOUBLE)),
        ("decfloat", _) | ("decfloat(#)", [38]) => {
            let floating = Some(Floating { digits: 38, least: -16_346, most: 16_384 });
            ("decfloat".to_owned(), Domain::Decimal(DecimalDomain { floating, ..Default::default() }))
        }
        ("char", _) => text(1)?,
        ("varchar", _) => text(DEFAULT_TEXT_CHARS)?,
        ("char(#)" | "varchar(#)", &[length]) => text(length)?,
        ("binary", _) | ("binary(#)", [DEFAULT_BINARY_BYTES]) => {
            ("binary".to_owned(), Domain::binary(DEFAULT_BINARY_BYTES.unsigned_abs().into()))
        }
        ("binary(#)", &[length]) => plain(Domain::binary(sized(length, 1, MAX_BINARY_BYTES)?.into())),
        ("boolean", _) => plain(Domain::Bool),
        ("uuid", _) => plain(Domain::Uuid),
        ("date", _) => plain(Domain::Temporal(TemporalDomain::four_digit_years(TemporalKind::Date, 0))),
        ("variant" | "object" | "array", _) => plain(Domain::Json(JsonForm::Floats)),
        ("geography" | "geometry" | "file", _) => plain(Domain::Opaque(shape.spelled())),
        ("vector(int,#)" | "vector(float,#)", [1..=4096]) => plain(Domain::Json(JsonForm::Numbers)),
        _ => with_precision(&shape)?,
    };
    Some(ColumnType::new(name.to_uppercase(), domain))
}

fn with_precision(shape: &Shape) -> Option<(String, Domain)> {
    let precision = match shape.sizes.as_slice() {
        [] => 9,
        [precision] => sized(*precision, 0, 9)?,
        _ => return None,
    };
    let dated = |kind| TemporalDomain::four_digit_years(kind, precision);
    let (name, domain) = match shape.pattern.replace("(#)", "").as_str() {
        "time" => ("time", Domain::Temporal(TemporalDomain::time_of_day(precision))),
        "timestamp" | "timestamp_ntz" | "timestamp without time zone" => {
            ("timestamp_ntz", Domain::Temporal(dated(TemporalKind::Timestamp)))
        }
        "timestamp_ltz" | "timestamp with local time zone" => {
            ("timestamp_ltz", Domain::Temporal(dated(TemporalKind::Instant)))
        }
        "timestamp_tz" | "timestamp with time zone" => {
            let instant = dated(TemporalKind::Instant);
            ("timestamp_tz", Domain::Zoned(ZonedDomain { instant, max_offset: 24 * 60 - 1, regions: false }))
        }
        _ => return None,
    };
    Some((format!("{name}({precision})"), domain))
}

fn exact_name(domain: &Domain) -> String {
    match domain {
        Domain::Bool => "boolean".into(),
        Domain::Int(int) => format!("number({})", int.digits()),
        Domain::Decimal(number) => {
            let (precision, scale) = number.digits.map_or((38, 18), |digits| digits.within(38, 37));
            format!("number({precision},{scale})")
        }
        Domain::Float(_) => "float".into(),
        Domain::Binary(_) | Domain::Spatial(_) => "binary".into(),
        Domain::Temporal(time) => match (time.kind, time.precision) {
            (TemporalKind::Date, _) => "date".into(),
            (TemporalKind::Time, precision) => format!("time({precision})"),
            (TemporalKind::Timestamp, precision) => format!("timestamp_ntz({precision})"),
            (TemporalKind::Instant, precision) => format!("timestamp_tz({precision})"),
        },
        Domain::Zoned(zoned) => exact_name(&Domain::Temporal(zoned.instant)),
        Domain::Json(_) | Domain::List(_) => "variant".into(),
        other => format!("varchar({})", other.as_text().longest().clamp(1, MAX_TEXT_BYTES.into())),
    }
}

impl Dialect for Snowflake {
    fn engine(&self) -> Engine {
        Engine::Snowflake
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        resolve(text).ok_or_else(|| unknown_type(text, Engine::Snowflake))
    }

    fn exact(&self, domain: &Domain, _key: bool) -> ColumnType {
        let name = exact_name(domain);
        resolve(&name).unwrap_or_else(|| ColumnType::new(name.clone(), Domain::Opaque(name)))
    }

    fn only_mapping(&self) -> Option<Mapping> {
        Some(Mapping::Exact)
    }

    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        Ok(Some(ty.clone()))
    }

    fn fit_table(&self, _columns: &mut [Candidate<'_>]) -> Result<(), String> {
        Ok(())
    }

    fn schemas(&self) -> Schemas {
        Schemas::Many(Some("PUBLIC"))
    }

    fn sql(&self) -> Option<&dyn SqlDialect> {
        Some(self)
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        let reserved: &[&str] = match kind {
            NameKind::Schema => &["INFORMATION_SCHEMA"],
            NameKind::Table => &[],
            NameKind::Column => {
                &["CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER", "LOCALTIME", "LOCALTIMESTAMP"]
            }
        };
        (1..=255).contains(&name.chars().count()) && !name.contains('\0') && !reserved.contains(&name)
    }

    fn name_key(&self, name: &str, _kind: NameKind) -> String {
        name.to_owned()
    }
}

/// A string constant.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

impl SqlDialect for Snowflake {
    fn own_name(&self, name: &str) -> String {
        self.quote(name)
    }

    fn type_sql(&self, ty: &ColumnType) -> String {
        let collate = |name, spec: &String| format!("{name} COLLATE {}", literal(spec));
        ty.attributes.collation.iter().fold(ty.name.clone(), collate)
    }

    fn create_schema(&self, name: &str) -> Option<String> {
        Some(format!("CREATE SCHEMA IF NOT EXISTS {}", self.quote(name)))
    }
}
