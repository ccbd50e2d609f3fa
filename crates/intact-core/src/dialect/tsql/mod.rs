//! SQL Server 2016 and later, Azure SQL, and SQL database in Fabric.

mod additions;
pub mod collation;
mod limits;
mod types;

use std::collections::BTreeSet;

use super::profile::Setting;
use super::{
    Additions, Candidate, Dialect, Engine, Kind, Medium, NameKind, Profile, Schemas, SqlDialect, unknown_type,
};
use crate::Result;
use crate::convert::ServerRisk;
use crate::domain::{Charset, Domain, PARSED_XML, TemporalKind, TextDomain};
use crate::plan::Load;
use crate::schema::{ColumnType, Declaration};
pub(super) use types::{SYNONYMS, shared};
pub use types::{clr_type, typed_xml};

pub(super) const SQL_SERVER: Profile = Profile {
    other_names: &["mssql"],
    options: &["preview_features=off", "preview_features=on"],
    at_version: |version, setting| match version {
        (year @ OLDEST.., None) => Some(configured(year, setting)),
        _ => None,
    },
    widest: Some(|| Box::new(TSql::widest())),
    restore,
    ..Profile::new("sqlserver", Medium::Database, |setting| configured(NEWEST, setting))
};
pub(super) const AZURE_SQL: Profile = Profile {
    family: Some(Engine::SqlServer),
    restore,
    ..Profile::new("azure-sql", Medium::Database, |_| Box::new(TSql::new(Engine::AzureSql)))
};
pub(super) const FABRIC_SQL: Profile = Profile {
    family: Some(Engine::SqlServer),
    restore,
    ..Profile::new("fabric-sql", Medium::Database, |_| Box::new(TSql::new(Engine::FabricSql)))
};

pub const OLDEST: u32 = 2016;
pub const NEWEST: u32 = 2025;

/// The facts about one database that bear on its types.
#[derive(Clone, Debug)]
pub struct TSql {
    pub engine: Engine,
    /// The year in its name. The cloud editions count as the newest.
    pub version: u32,
    /// Whether it has the types that SQL Server offers only under `PREVIEW_FEATURES`.
    pub preview_features: bool,
    /// The names of its collations, in lower case; `None` without a server.
    pub collations: Option<BTreeSet<String>>,
}

fn configured(version: u32, setting: Setting) -> Box<dyn Dialect> {
    Box::new(TSql { version, preview_features: setting == Some(1), ..TSql::new(Engine::SqlServer) })
}

fn restore(declaration: &Declaration) -> Option<ColumnType> {
    TSql::widest().resolve(&declaration.name, declaration.attributes.collation.as_deref())
}

/// A type's name without its size.
pub fn base_name(ty: &ColumnType) -> &str {
    ty.name.split('(').next().unwrap_or_default()
}

/// A string constant.
pub fn literal(text: &str) -> String {
    format!("N'{}'", text.replace('\'', "''"))
}

impl TSql {
    pub fn new(engine: Engine) -> Self {
        Self { engine, version: NEWEST, preview_features: engine != Engine::SqlServer, collations: None }
    }

    /// A server that has every type.
    pub fn widest() -> Self {
        Self { preview_features: true, ..Self::new(Engine::SqlServer) }
    }

    /// A type under a name that was built here.
    fn offer(&self, name: &str, collation: Option<&str>) -> ColumnType {
        self.resolve(name, collation).unwrap_or_else(|| ColumnType::new(name, Domain::Opaque(name.to_owned())))
    }

    fn in_key(&self, ty: ColumnType) -> ColumnType {
        if matches!(ty.domain, Domain::Text(_)) { self.offer(&ty.name, Some(collation::FOR_KEYS)) } else { ty }
    }

    /// Why this server cannot declare the type.
    fn lacks(&self, ty: &ColumnType) -> Option<String> {
        let (name, here) = (&ty.name, format!("SQL Server {}", self.version));
        if ["json", "vector"].contains(&base_name(ty)) && self.version < 2025 {
            return Some(format!("{here} has no {} type, which came with 2025", base_name(ty)));
        }
        if name.ends_with("float16)") && !self.preview_features {
            return Some(format!("{name} needs the database scoped configuration PREVIEW_FEATURES"));
        }
        let collation = ty.attributes.collation.as_ref()?;
        match (&self.collations, collation::since(collation)) {
            (Some(known), _) if !known.contains(&collation.to_lowercase()) => {
                Some(format!("the target lacks the collation {collation}"))
            }
            (None, since) if since > self.version => {
                Some(format!("{here} lacks the collation {collation}, which came with {since}"))
            }
            _ => None,
        }
    }
}

fn sized_name(base: &str, size: u64, most: u32) -> String {
    if size > most.into() { format!("{base}(max)") } else { format!("{base}({})", size.max(1)) }
}

fn text_name(text: &TextDomain) -> String {
    let (prefix, length, most) = match text.charset {
        Charset::Ascii => ("", text.longest(), types::MAX_SIZED_BYTES),
        _ => ("n", text.longest_utf16(), types::MAX_SIZED_BYTES / 2),
    };
    let padded = text.padded && text.max_chars == Some(length) && length <= most.into();
    sized_name(&format!("{prefix}{}", if padded { "char" } else { "varchar" }), length, most)
}

fn decimal_name(domain: &Domain) -> String {
    let digits = if let Domain::Decimal(decimal) = domain { decimal.digits } else { None };
    let (precision, scale) = digits.map_or((38, 18), |digits| digits.within(38, 38));
    format!("decimal({precision},{scale})")
}

fn exact_name(domain: &Domain) -> String {
    match domain {
        Domain::Bool => "bit".into(),
        Domain::Int(int) if int.fits_unsigned(8) => "tinyint".into(),
        Domain::Int(int) if int.fits_signed(16) => "smallint".into(),
        Domain::Int(int) if int.fits_signed(32) => "int".into(),
        Domain::Int(int) if int.fits_signed(64) => "bigint".into(),
        Domain::Int(int) => format!("decimal({},0)", int.digits()),
        Domain::Decimal(_) => decimal_name(domain),
        Domain::Float(float) => if float.single { "real" } else { "float" }.into(),
        Domain::Text(text) => text_name(text),
        Domain::Binary(binary) if binary.fixed && (1..=types::MAX_SIZED_BYTES.into()).contains(&binary.max_bytes) => {
            format!("binary({})", binary.max_bytes)
        }
        Domain::Binary(binary) => sized_name("varbinary", binary.max_bytes, types::MAX_SIZED_BYTES),
        Domain::Spatial(_) => "varbinary(max)".into(),
        Domain::Temporal(temporal) => match (temporal.kind, temporal.precision.min(7)) {
            (TemporalKind::Date, _) => "date".into(),
            (TemporalKind::Time, precision) => format!("time({precision})"),
            (TemporalKind::Timestamp, precision) => format!("datetime2({precision})"),
            (TemporalKind::Instant, precision) => format!("datetimeoffset({precision})"),
        },
        Domain::Zoned(zoned) => exact_name(&Domain::Temporal(zoned.instant)),
        Domain::Uuid => "uniqueidentifier".into(),
        // JSON and XML too, since their own types respell what they are given.
        other => text_name(&TextDomain { padded: false, ..other.as_text() }),
    }
}

impl Dialect for TSql {
    fn engine(&self) -> Engine {
        self.engine
    }

    fn version(&self) -> Option<String> {
        (self.engine == Engine::SqlServer).then(|| self.version.to_string())
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        let (name, collation) = match text.to_ascii_lowercase().find("collate ") {
            Some(at) => (&text[..at], Some(text[at + "collate ".len()..].trim())),
            None => (text, None),
        };
        let ty = self.resolve(name, collation).ok_or_else(|| unknown_type(text, self.engine))?;
        self.lacks(&ty).map_or(Ok(ty), |reason| Err(crate::Error::usage(reason)))
    }

    fn canonical(&self, ty: &ColumnType) -> String {
        self.offer(&ty.name, None).name
    }

    fn exact(&self, domain: &Domain, key: bool) -> ColumnType {
        if !key && matches!(domain, Domain::Opaque(name) if name == PARSED_XML) {
            return self.offer("xml", None);
        }
        self.offer(&exact_name(domain), key.then_some(collation::FOR_KEYS))
    }

    fn general(&self, kind: Kind, domain: &Domain, key: bool) -> Option<ColumnType> {
        let own =
            matches!(domain, Domain::Decimal(number) if number.digits.is_some_and(|digits| digits.ordinary().0 <= 38));
        let name = match kind {
            Kind::Boolean => "bit",
            Kind::Byte => "tinyint",
            Kind::Int16 => "smallint",
            Kind::Int32 | Kind::Unsigned16 => "int",
            Kind::Int64 | Kind::Unsigned32 => "bigint",
            Kind::Unsigned64 => "decimal(20)",
            Kind::Single => "real",
            Kind::Double => "float",
            Kind::Decimal if own => &decimal_name(domain),
            Kind::Decimal => "decimal(38,18)",
            Kind::Guid => "uniqueidentifier",
            Kind::DateTime => "datetime2",
            Kind::WithOffset => "datetimeoffset",
            Kind::Span => "time",
            Kind::Binary if key => "varbinary(900)",
            Kind::Binary => "varbinary(max)",
            Kind::Text if key => "nvarchar(450)",
            Kind::Text => "nvarchar(max)",
        };
        Some(ColumnType { name: name.to_owned(), ..self.offer(name, key.then_some(collation::FOR_KEYS)) })
    }

    fn has_default_sizes(&self) -> bool {
        true
    }

    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        // The target would number a rowversion column itself.
        let name = if ty.name == "rowversion" { "binary(8)" } else { &ty.name };
        let Some(adopted) = self.resolve(name, ty.attributes.collation.as_deref()) else { return Ok(None) };
        self.lacks(&adopted).map_or(Ok(Some(adopted)), Err)
    }

    fn receiving(&self, ty: &ColumnType, _source: &Domain) -> Result<Domain, String> {
        if ty.name == "rowversion" {
            return Err("only the server writes a rowversion; binary(8) holds its values".to_owned());
        }
        Ok(ty.domain.clone())
    }

    fn server_risk(&self, ty: &ColumnType, source: &Domain, key: bool) -> Option<ServerRisk> {
        // Comparisons pad text with blanks, and bytes with zeros.
        let merges = match (&ty.domain, source) {
            (Domain::Text(_), Domain::Text(text)) => {
                text.has_trailing_blanks() || !ty.attributes.collation.as_deref().is_some_and(collation::is_binary)
            }
            (Domain::Text(_), other) => other.as_text().has_trailing_blanks(),
            (Domain::Binary(_), Domain::Binary(binary)) => !binary.fixed,
            _ => false,
        };
        match base_name(ty) {
            "json" | "vector" => Some(ServerRisk::JsonNumber),
            "geography" | "geometry" => Some(ServerRisk::Constraint),
            _ => (key && merges).then_some(ServerRisk::KeyMerge),
        }
    }

    fn can_index(&self, ty: &ColumnType) -> bool {
        let barred = self.engine == Engine::FabricSql && ["hierarchyid", "sql_variant"].contains(&base_name(ty));
        !(barred || limits::is_large(ty))
    }

    fn exceeded_index_bytes(&self, types: &[&ColumnType]) -> Option<u64> {
        Some(limits::NONCLUSTERED_BYTES).filter(|most| types.iter().copied().map(limits::width).sum::<u64>() > *most)
    }

    fn fit_table(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        self.fit_key(columns)?;
        self.fit_row(columns)
    }

    fn accepts_existing(&self, existing: &ColumnType, planned: &ColumnType, source: Engine) -> bool {
        let collation = |ty: &ColumnType| ty.attributes.collation.as_deref().map(str::to_lowercase);
        let same_type = self.canonical(existing) == self.canonical(planned);
        match source.family() {
            Engine::SqlServer => same_type && collation(planned).is_none_or(|name| Some(name) == collation(existing)),
            Engine::Oracle => same_type,
            _ => true,
        }
    }

    fn fills_columns(&self) -> bool {
        true
    }

    fn schemas(&self) -> Schemas {
        Schemas::Many(Some("dbo"))
    }

    fn sql(&self) -> Option<&dyn SqlDialect> {
        Some(self)
    }

    fn additions(&self) -> Option<&dyn Additions> {
        Some(self)
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        let barred = match kind {
            NameKind::Schema => ["sys", "information_schema"].iter().any(|own| name.eq_ignore_ascii_case(own)),
            // Such a table would be a temporary one.
            NameKind::Table => name.starts_with('#'),
            NameKind::Column => self.engine == Engine::FabricSql && name.contains(|c| " \t\r\n,;{}()=".contains(c)),
        };
        (1..=128).contains(&name.encode_utf16().count())
            && !name.contains(['\0', '\u{ffff}'])
            && !name.ends_with(' ')
            && !barred
    }

    fn name_key(&self, name: &str, _kind: NameKind) -> String {
        name.to_lowercase()
    }
}

impl SqlDialect for TSql {
    fn quote(&self, name: &str) -> String {
        format!("[{}]", name.replace(']', "]]"))
    }

    fn type_sql(&self, ty: &ColumnType) -> String {
        ty.attributes.collation.iter().fold(ty.name.clone(), |name, collation| format!("{name} COLLATE {collation}"))
    }

    /// `CREATE SCHEMA` must be alone in its batch.
    fn create_schema(&self, name: &str) -> Option<String> {
        let create = literal(&format!("CREATE SCHEMA {}", self.quote(name)));
        Some(format!("IF SCHEMA_ID({}) IS NULL EXEC({create})", literal(name)))
    }

    fn key_sql(&self, load: &Load) -> &'static str {
        let bytes: u64 = load.key.iter().map(|column| limits::width(&load.columns[*column].ty)).sum();
        if bytes > limits::CLUSTERED_BYTES { "PRIMARY KEY NONCLUSTERED" } else { "PRIMARY KEY" }
    }
}

/// Moves a table's identity past `last`. `table` is SQL.
pub fn reseed_sql(table: &str, last: i128, step: i128) -> String {
    let (own, last) = (literal(table), last.max(0));
    // Babelfish's DBCC misreads the `N`, which a name in ASCII does not need.
    let own = own.strip_prefix('N').filter(|_| own.is_ascii()).unwrap_or(&own);
    // A table that has had no row hands out the seed itself.
    format!(
        "IF NOT EXISTS (SELECT 1 FROM {table}) DBCC CHECKIDENT({own}, RESEED, {}) \
         ELSE IF IDENT_CURRENT({own}) < {last} DBCC CHECKIDENT({own}, RESEED, {last})",
        last + step
    )
}
