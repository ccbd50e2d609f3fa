//! SQLite, where a declared type only sets an affinity and any column can hold any value.

use super::limits::limit_columns;
use super::spelling::{Spelling, sized};
use super::{Additions, Candidate, Constraints, Dialect, Engine, Medium, NameKind, Profile, SqlDialect, unknown_type};
use crate::Result;
use crate::domain::{DecimalDomain, Domain, FloatDomain, JsonForm, TemporalDomain, TemporalKind, TextDomain, TextForm};
use crate::plan::Mapping;
use crate::schema::ColumnType;
use crate::value::calendar::{DAY, midnight};
use crate::value::number;
use crate::value::packed::Stored;

pub(super) const PROFILE: Profile = Profile {
    at_version: |(major, _), _| if major == 3 { Some(Box::new(Sqlite)) } else { None },
    restore: |declaration| Some(column_type(&declaration.name)),
    ..Profile::new("sqlite", Medium::Database, |_| Box::new(Sqlite))
};

/// The bundled library's limit on a string or blob.
const MAX_BYTES: u64 = 1_000_000_000;

/// A REAL column stores NaN as NULL, and negative zero as zero.
const REAL: FloatDomain = FloatDomain { nan: false, negative_zero: false, ..FloatDomain::DOUBLE };

#[derive(Clone, Copy, Debug)]
pub struct Sqlite;

/// What a column turns values into, where it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    Integer,
    Text,
    Blob,
    Real,
    Numeric,
}

impl Affinity {
    pub fn of(declared: &str) -> Self {
        let declared = declared.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        match () {
            () if has(&["INT"]) => Self::Integer,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            () if has(&["BLOB"]) || declared.trim().is_empty() => Self::Blob,
            () if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            () => Self::Numeric,
        }
    }

    /// Whether the value would be stored in the class that it has.
    pub fn keeps(self, value: Stored<'_>) -> bool {
        match (self, value) {
            (Self::Blob, _) | (_, Stored::Blob(_)) | (Self::Text, Stored::Text(_)) => true,
            (Self::Text, _) | (Self::Real, Stored::Integer(_)) => false,
            (_, Stored::Text(text)) => !number::looks_numeric(text),
            (_, Stored::Integer(_)) => true,
            (Self::Real, Stored::Real(real)) => real != 0.0 || real.is_sign_positive(),
            (_, Stored::Real(real)) => real.fract() != 0.0 || real.abs() >= 2f64.powi(63),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Integer => "INTEGER",
            Self::Text => "TEXT",
            Self::Blob => "BLOB",
            Self::Real => "REAL",
            Self::Numeric => "NUMERIC",
        }
    }
}

/// A declaration that is only a type, with no constraint hidden among its words.
fn plain_spelling(declared: &str) -> Option<Spelling> {
    const CONSTRAINTS: &str = "constraint primary not null unique check default collate references generated as";
    let spelling =
        Spelling::parse(declared).filter(|spelling| spelling.numbers().is_some_and(|args| args.len() <= 2))?;
    let ends_well = spelling.args.is_empty() || declared.trim_end().ends_with(')');
    let constrains = spelling.words.split(' ').any(|word| CONSTRAINTS.split(' ').any(|known| known == word));
    (ends_well && !constrains).then_some(spelling)
}

/// The type of a column with this declaration. It claims no domain if the declaration says nothing that we know.
pub fn column_type(declared: &str) -> ColumnType {
    let affinity = Affinity::of(declared);
    let spelling = plain_spelling(declared);
    let name = if spelling.is_some() || declared.is_empty() { declared.trim() } else { affinity.name() };
    let spelling = spelling.unwrap_or_default();
    let args = spelling.numbers().unwrap_or_default();
    let dated = |kind| Domain::Temporal(TemporalDomain::new(kind, 6, midnight(1, 1, 1), midnight(10_000, 1, 1)));
    let claimed = match (affinity, spelling.words.as_str(), args.as_slice()) {
        // These have INT in them by chance.
        (Affinity::Integer, "point" | "interval", _) => None,
        (Affinity::Integer, ..) => Some(Domain::signed(64)),
        (Affinity::Real, ..) => Some(Domain::Float(REAL)),
        (Affinity::Text, _, &[length]) if length > 0 => {
            Some(Domain::Text(TextDomain::varying(length.unsigned_abs().into())))
        }
        (Affinity::Text, ..) | (_, "uuid" | "guid", _) => Some(Domain::Text(TextDomain::unbounded(MAX_BYTES))),
        (Affinity::Blob, ..) => (!name.is_empty()).then(|| Domain::binary(MAX_BYTES)),
        (_, "numeric" | "decimal" | "number", &[precision]) => sized(precision, 1, 1000).map(|p| Domain::decimal(p, 0)),
        (_, "numeric" | "decimal" | "number", &[precision, scale @ 0..=1000]) => {
            sized(precision, 1, 1000).map(|precision| Domain::decimal(precision, scale))
        }
        (_, "numeric" | "decimal" | "number" | "money", _) => Some(Domain::Decimal(DecimalDomain::default())),
        (_, "boolean" | "bool", _) => Some(Domain::Bool),
        (_, "date", _) => Some(dated(TemporalKind::Date)),
        (_, "datetime" | "timestamp" | "timestamp without time zone", _) => Some(dated(TemporalKind::Timestamp)),
        (_, "timestamptz" | "timestamp with time zone", _) => Some(dated(TemporalKind::Instant)),
        (_, "time", _) => Some(Domain::Temporal(TemporalDomain::new(TemporalKind::Time, 6, 0, DAY))),
        (_, "json", _) => Some(Domain::Json(JsonForm::Verbatim)),
        _ => None,
    };
    ColumnType::new(name, Domain::Dynamic(claimed.map(Box::new)))
}

/// The storage class that keeps a domain's values best.
fn natural(domain: &Domain) -> Affinity {
    match domain {
        Domain::Bool => Affinity::Integer,
        Domain::Int(int) if int.fits_signed(64) => Affinity::Integer,
        Domain::Float(_) => Affinity::Real,
        Domain::Binary(_) | Domain::Spatial(_) => Affinity::Blob,
        _ => Affinity::Text,
    }
}

impl Dialect for Sqlite {
    fn engine(&self) -> Engine {
        Engine::Sqlite
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        plain_spelling(text).map(|_| column_type(text)).ok_or_else(|| unknown_type(text, Engine::Sqlite))
    }

    fn exact(&self, domain: &Domain, _key: bool) -> ColumnType {
        match domain {
            Domain::Bool => column_type("BOOLEAN"),
            Domain::Text(TextDomain { max_chars: Some(length), form: TextForm::Free, .. }) => {
                column_type(&format!("VARCHAR({length})"))
            }
            other => column_type(natural(other).name()),
        }
    }

    fn only_mapping(&self) -> Option<Mapping> {
        Some(Mapping::Exact)
    }

    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        Ok(Some(ty.clone()))
    }

    fn receiving(&self, ty: &ColumnType, source: &Domain) -> Result<Domain, String> {
        let affinity = Affinity::of(&ty.name);
        if matches!(source, Domain::Dynamic(_))
            && (affinity == Affinity::Blob || *source == ty.domain && !ty.name.is_empty())
        {
            return Ok(Domain::Dynamic(None));
        }
        let text = TextDomain::unbounded(MAX_BYTES.max(source.as_text().max_bytes));
        Ok(match (affinity, source.claimed(), natural(source.claimed())) {
            (Affinity::Text, ..) => Domain::Text(text),
            (_, _, Affinity::Blob) => Domain::binary(MAX_BYTES),
            (Affinity::Integer, ..) | (Affinity::Numeric | Affinity::Blob, _, Affinity::Integer) => Domain::signed(64),
            (Affinity::Real, ..) | (_, _, Affinity::Real) => Domain::Float(REAL),
            (Affinity::Numeric, Domain::Int(_) | Domain::Decimal(_), _) => {
                Domain::Dynamic(Some(Box::new(Domain::Decimal(DecimalDomain::default()))))
            }
            (Affinity::Numeric, Domain::Temporal(_) | Domain::Zoned(_) | Domain::Uuid, _) | (Affinity::Blob, ..) => {
                Domain::Text(text)
            }
            (Affinity::Numeric, ..) => Domain::Text(TextDomain { form: TextForm::NotNumeric, ..text }),
        })
    }

    fn fit_table(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        limit_columns(columns.len(), 2000, "columns")
    }

    fn sql(&self) -> Option<&dyn SqlDialect> {
        Some(self)
    }

    fn additions(&self) -> Option<&dyn Additions> {
        Some(self)
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        let reserved = kind == NameKind::Table && name.to_ascii_lowercase().starts_with("sqlite_");
        !name.contains('\0') && !reserved
    }

    fn name_key(&self, name: &str, _kind: NameKind) -> String {
        name.to_ascii_lowercase()
    }
}

impl SqlDialect for Sqlite {}

impl Additions for Sqlite {
    fn constraints(&self) -> Result<&dyn Constraints, String> {
        Err("SQLite cannot add it to a table".to_owned())
    }
}
