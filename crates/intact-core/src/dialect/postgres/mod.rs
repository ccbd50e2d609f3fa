//! PostgreSQL 14 and later.

mod additions;
mod builtin;
mod defaults;
mod limits;
mod user_types;

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Additions, Candidate, Dialect, Engine, Kind, Medium, NameKind, Profile, Schemas, SqlDialect, unknown_type,
};
use crate::Result;
use crate::convert::ServerRisk;
use crate::domain::{Charset, Domain, IntForm, TemporalKind, TextForm};
use crate::schema::{ColumnType, Definition, UserType};
use crate::value::calendar::DAY;
pub use user_types::{has_portable_binary, identifier, literal};

pub(super) const PROFILE: Profile = Profile {
    other_names: &["postgresql"],
    at_version: |version, _| match version {
        (version @ OLDEST.., _) => Some(Box::new(Postgres { version, ..Default::default() })),
        _ => None,
    },
    restore: user_types::restore,
    ..Profile::new("postgres", Medium::Database, |_| Box::new(Postgres::default()))
};

pub const OLDEST: u32 = 14;
const MAX_NAME_BYTES: usize = 63;

/// The facts about one database that bear on its types.
#[derive(Clone, Debug)]
pub struct Postgres {
    pub version: u32,
    /// The database's encoding.
    pub charset: Charset,
    /// The decimals of `money`, which follow `lc_monetary`.
    pub money_scale: i32,
    /// By name, as SQL.
    pub user_types: BTreeMap<String, Definition>,
    /// The names of its collations; `None` without a server.
    pub collations: Option<BTreeSet<String>>,
}

impl Default for Postgres {
    fn default() -> Self {
        Self { version: 18, charset: Charset::Unicode, money_scale: 2, user_types: BTreeMap::new(), collations: None }
    }
}

/// What the plan says of a table that others inherit from.
pub fn heirs_note(heirs: &[String]) -> Option<String> {
    let mut heirs = heirs.to_vec();
    heirs.sort();
    let note =
        |heirs| format!("only its own rows are copied with it; the inherited ones come with {heirs}, if selected");
    (!heirs.is_empty()).then(|| note(heirs.join(", ")))
}

impl Postgres {
    /// A type as the server's `format_type` spells it. One that nobody planned for travels as its text.
    pub fn column_type(&self, text: &str) -> ColumnType {
        self.resolve(text, 0).unwrap_or_else(|| ColumnType::new(text, Domain::Opaque(text.to_owned())))
    }

    fn resolve(&self, text: &str, depth: usize) -> Option<ColumnType> {
        let text = text.trim();
        let Some(element) = text.strip_suffix("[]") else {
            return self.builtin(text).or_else(|| self.user_type(text, depth));
        };
        let mut ty = self.resolve(element.trim_end_matches("[]"), depth)?;
        ty.name += "[]";
        ty.domain = match ty.domain {
            // Boxes are separated by semicolons, and the elements of an array of arrays are literals themselves.
            Domain::Opaque(name) if name == "box" => Domain::Opaque(ty.name.clone()),
            Domain::Array(_) => Domain::Opaque(ty.name.clone()),
            // Money prints with the symbols of a locale.
            Domain::Decimal(decimal) if decimal.money => Domain::Array(Box::new(Domain::Opaque("money".to_owned()))),
            element => Domain::Array(Box::new(element)),
        };
        Some(ty)
    }

    fn exact_name(&self, domain: &Domain) -> String {
        match domain {
            Domain::Bool => "boolean".into(),
            Domain::Int(int) => match int.form {
                IntForm::Bits(width) => format!("bit({width})"),
                _ if int.fits_signed(16) => "smallint".into(),
                _ if int.fits_signed(32) => "integer".into(),
                _ if int.fits_signed(64) => "bigint".into(),
                _ => format!("numeric({},0)", int.digits()),
            },
            Domain::Decimal(decimal) => match decimal.digits.map(|digits| digits.ordinary()) {
                Some((precision @ ..=1000, scale)) => format!("numeric({precision},{scale})"),
                _ => "numeric".into(),
            },
            Domain::Float(float) => if float.single { "real" } else { "double precision" }.into(),
            Domain::Text(text) => {
                match (text.max_chars.filter(|n| (1..=builtin::MAX_LENGTH.into()).contains(n)), &text.form) {
                    (Some(length), TextForm::Bits { .. }) => format!("bit varying({length})"),
                    (Some(length), _) if text.padded => format!("character({length})"),
                    (Some(length), _) => format!("character varying({length})"),
                    (None, _) => "text".into(),
                }
            }
            Domain::Binary(_) | Domain::Spatial(_) => "bytea".into(),
            Domain::Temporal(temporal) => match (temporal.kind, temporal.precision.min(6)) {
                (TemporalKind::Date, _) => "date".into(),
                (TemporalKind::Timestamp, precision) => format!("timestamp({precision}) without time zone"),
                (TemporalKind::Instant, precision) => format!("timestamp({precision}) with time zone"),
                (TemporalKind::Time, _) if temporal.min < 0 || temporal.max > DAY => "interval".into(),
                (TemporalKind::Time, precision) => format!("time({precision}) without time zone"),
            },
            Domain::Zoned(zoned) => self.exact_name(&Domain::Temporal(zoned.instant)),
            Domain::Span(span) => {
                if span.precision.is_some() { "interval day to second" } else { "interval year to month" }.into()
            }
            Domain::Interval { .. } => "interval".into(),
            Domain::Uuid => "uuid".into(),
            Domain::Json(_) => "json".into(),
            Domain::List(element) | Domain::Array(element) => self.exact_name(element) + "[]",
            _ if domain.is_xml() => "xml".into(),
            Domain::Hierarchy | Domain::Variant | Domain::Opaque(_) | Domain::Dynamic(_) => "text".into(),
        }
    }
}

impl Dialect for Postgres {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn version(&self) -> Option<String> {
        Some(self.version.to_string())
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        self.resolve(text, 0).ok_or_else(|| unknown_type(text, Engine::Postgres))
    }

    fn exact(&self, domain: &Domain, key: bool) -> ColumnType {
        let ty = self.column_type(&self.exact_name(domain));
        if key && !self.can_index(&ty) { self.column_type("text") } else { ty }
    }

    fn general(&self, kind: Kind, _domain: &Domain, _key: bool) -> Option<ColumnType> {
        let name = match kind {
            Kind::Boolean => "boolean",
            Kind::Byte | Kind::Int16 => "smallint",
            Kind::Int32 | Kind::Unsigned16 => "integer",
            Kind::Int64 | Kind::Unsigned32 => "bigint",
            Kind::Unsigned64 => "numeric(20)",
            Kind::Single => "real",
            Kind::Double => "double precision",
            Kind::Decimal => "numeric",
            Kind::Guid => "uuid",
            Kind::DateTime => "timestamp",
            Kind::WithOffset => "timestamptz",
            Kind::Span => "interval",
            Kind::Binary => "bytea",
            Kind::Text => "text",
        };
        Some(ColumnType { name: name.to_owned(), ..self.column_type(name) })
    }

    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        for needed in &ty.needs {
            match self.user_types.get(&needed.name) {
                Some(own) if user_types::holds_the_same(own, &needed.definition) => {}
                Some(_) => return Err(format!("the target has another type by the name {}", needed.name)),
                None if needed.definition == Definition::External && self.collations.is_some() => {
                    return Err(format!(
                        "the target lacks the type {}, which an extension or a table defines",
                        needed.name
                    ));
                }
                None => {}
            }
        }
        let user_types = ty.needs.iter().map(|needed| (needed.name.clone(), needed.definition.clone())).collect();
        let here = Self { user_types, collations: None, charset: self.charset.clone(), ..*self };
        let Some(mut adopted) = here.resolve(&ty.name, 0) else { return Ok(None) };
        let known = |collation: &String| self.collations.as_ref().is_none_or(|known| known.contains(collation));
        adopted.attributes.collation = ty.attributes.collation.clone().filter(known);
        Ok(Some(adopted))
    }

    fn server_risk(&self, ty: &ColumnType, source: &Domain, key: bool) -> Option<ServerRisk> {
        let constrained = ty.needs.iter().any(|needed| {
            matches!(&needed.definition, Definition::Domain { not_null, checks, .. } if *not_null || !checks.is_empty())
        });
        let wide = key && limits::width(&ty.domain, source) > limits::MAX_INDEX_BYTES;
        constrained.then_some(ServerRisk::Constraint).or(wide.then_some(ServerRisk::KeySize))
    }

    fn can_index(&self, ty: &ColumnType) -> bool {
        !builtin::UNORDERED.contains(&ty.name.trim_end_matches("[]"))
    }

    fn fit_table(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        limits::fit(columns)
    }

    fn canonical(&self, ty: &ColumnType) -> String {
        // A precision of 6 is the default, whether it is written or not.
        match self.column_type(&ty.name).name {
            name if name.starts_with("time") || name.starts_with("interval") => name.replace("(6)", ""),
            name => name,
        }
    }

    fn accepts_existing(&self, existing: &ColumnType, planned: &ColumnType, _source: Engine) -> bool {
        self.canonical(existing) == self.canonical(planned)
    }

    fn requires_key(&self) -> bool {
        false
    }

    fn schemas(&self) -> Schemas {
        Schemas::Many(Some("public"))
    }

    fn sql(&self) -> Option<&dyn SqlDialect> {
        Some(self)
    }

    fn additions(&self) -> Option<&dyn Additions> {
        Some(self)
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        let reserved = match kind {
            NameKind::Schema => name.starts_with("pg_") || name == "information_schema",
            NameKind::Table => false,
            NameKind::Column => ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"].contains(&name),
        };
        (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0') && !reserved
    }

    fn name_key(&self, name: &str, _kind: NameKind) -> String {
        name.to_owned()
    }
}

impl SqlDialect for Postgres {
    fn create_schema(&self, name: &str) -> Option<String> {
        Some(format!("CREATE SCHEMA IF NOT EXISTS {}", self.quote(name)))
    }

    fn create_type(&self, ty: &UserType) -> Option<(Option<String>, String)> {
        self.define(ty).filter(|_| !self.user_types.contains_key(&ty.name))
    }

    fn type_sql(&self, ty: &ColumnType) -> String {
        match &ty.attributes.collation {
            Some(collation) => format!("{} COLLATE {}", ty.name, self.quote(collation)),
            None => ty.name.clone(),
        }
    }
}
