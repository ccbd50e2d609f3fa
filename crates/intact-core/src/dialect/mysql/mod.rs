//! MySQL 8 and later, and MariaDB.

mod additions;
mod limits;
mod types;

use std::collections::BTreeSet;

use super::spelling::is_word;
use super::{
    Additions, Candidate, Dialect, Engine, Kind, Medium, NameKind, Profile, Schemas, SqlDialect, unknown_type,
};
use crate::Result;
use crate::convert::ServerRisk;
use crate::domain::{Charset, Domain, IntDomain, IntForm, TemporalKind, TextDomain};
use crate::schema::{Attributes, ColumnType, Declaration};
pub use types::{char_width, charset_name};

pub(super) const PROFILE: Profile = Profile {
    at_version: |version, _| match version {
        (major @ 8.., minor) => Some(Box::new(MySql { version: (major, minor.unwrap_or(0)), ..Default::default() })),
        _ => None,
    },
    restore,
    ..Profile::new("mysql", Medium::Database, |_| Box::new(MySql::default()))
};

/// The facts about one server that bear on its types and names.
#[derive(Clone, Debug)]
pub struct MySql {
    pub mariadb: bool,
    pub version: (u32, u32),
    /// `lower_case_table_names` is not 0.
    pub folds_table_names: bool,
    /// Its pages have the usual size, and it turns down a table whose rows might not fit in one.
    pub strict_pages: bool,
    /// The names of its collations; `None` without a server.
    pub collations: Option<BTreeSet<String>>,
}

impl Default for MySql {
    fn default() -> Self {
        Self { mariadb: false, version: (9, 0), folds_table_names: false, strict_pages: true, collations: None }
    }
}

fn restore(declaration: &Declaration) -> Option<ColumnType> {
    let Attributes { charset, collation, .. } = &declaration.attributes;
    let plain = charset.iter().chain(collation).all(|name| is_word(name));
    let maria = MySql { mariadb: true, version: (11, 8), ..MySql::default() };
    [MySql::default(), maria]
        .iter()
        .find_map(|server| server.resolve(&declaration.name, &declaration.attributes))
        .filter(|_| plain)
}

/// What the plan says of a table whose storage engine has no transactions.
pub fn snapshot_note(engine: &str) -> String {
    format!("its engine, {engine}, has no snapshots, so it is read as it is at that moment")
}

/// A string constant that reads the same under every SQL mode.
pub fn literal(text: &str) -> String {
    format!("_utf8mb4 x'{}'", hex::encode(text))
}

impl MySql {
    /// A type as the catalog spells it. One that nobody planned for travels as its text.
    pub fn column_type(&self, text: &str, attributes: &Attributes) -> ColumnType {
        self.resolve(text, attributes).unwrap_or_else(|| ColumnType::new(text, Domain::Opaque(text.to_owned())))
    }

    /// Compares bytes, trailing blanks included, so that keys which differ anywhere stay apart.
    fn key_collation(&self) -> &'static str {
        if self.mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }
    }

    fn offer(&self, name: &str, key: bool) -> ColumnType {
        let mut ty = self.column_type(name, &Attributes::default());
        if key && matches!(ty.domain, Domain::Text(_)) {
            ty.attributes.collation = Some(self.key_collation().to_owned());
        }
        ty
    }
}

fn int_name(int: &IntDomain) -> String {
    let sizes = [("tinyint", 8), ("smallint", 16), ("int", 32), ("bigint", 64)];
    let signed = sizes.iter().find(|(_, bits)| int.fits_signed(*bits));
    match (int.form, signed, sizes.iter().find(|(_, bits)| int.fits_unsigned(*bits))) {
        (IntForm::Bits(width), ..) => format!("bit({width})"),
        (_, Some((name, bits)), unsigned) if unsigned.is_none_or(|(_, fewer)| fewer >= bits) => (*name).to_owned(),
        (_, _, Some((name, _))) => format!("{name} unsigned"),
        _ => format!("decimal({},0)", int.digits()),
    }
}

fn text_name(text: &TextDomain) -> String {
    match text.max_chars {
        Some(length @ ..=255) if text.padded => format!("char({length})"),
        Some(length @ ..=16_383) => format!("varchar({length})"),
        _ => large_name("text", text.max_bytes),
    }
}

fn large_name(family: &str, bytes: u64) -> String {
    let size = match bytes {
        ..0x1_0000 => "",
        0x1_0000..0x100_0000 => "medium",
        _ => "long",
    };
    format!("{size}{family}")
}

fn exact_name(domain: &Domain) -> String {
    match domain {
        Domain::Bool => "tinyint(1)".into(),
        Domain::Int(int) => int_name(int),
        Domain::Decimal(decimal) => {
            let (precision, scale) = decimal.digits.map_or((65, 30), |digits| digits.within(65, 30));
            format!("decimal({precision},{scale})")
        }
        Domain::Float(float) => if float.single { "float" } else { "double" }.into(),
        Domain::Text(text) => text_name(text),
        Domain::Binary(binary) => match binary.max_bytes {
            length @ ..=255 if binary.fixed => format!("binary({length})"),
            length @ ..=16_383 => format!("varbinary({length})"),
            length => large_name("blob", length),
        },
        Domain::Spatial(_) => "geometry".into(),
        Domain::Temporal(temporal) => match (temporal.kind, temporal.precision.min(6)) {
            (TemporalKind::Date, _) => "date".into(),
            (TemporalKind::Time, precision) => format!("time({precision})"),
            (_, precision) => format!("datetime({precision})"),
        },
        Domain::Zoned(zoned) => exact_name(&Domain::Temporal(zoned.instant)),
        Domain::Uuid => "char(36)".into(),
        // JSON too, since the json type rounds wide numbers.
        other => text_name(&TextDomain { padded: false, ..other.as_text() }),
    }
}

impl Dialect for MySql {
    fn engine(&self) -> Engine {
        Engine::Mysql
    }

    fn version(&self) -> Option<String> {
        (!self.mariadb).then(|| format!("{}.{}", self.version.0, self.version.1))
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        // Labels come first and may hold anything, so attributes are looked for after them.
        let (head, tail) = text.split_at(text.rfind(')').map_or(0, |at| at + 1));
        let tail = tail.to_ascii_lowercase().replace("character set", "charset");
        let mut attributes = Attributes::default();
        let mut name = head.to_owned();
        let mut words = tail.split_whitespace();
        while let Some(word) = words.next() {
            let mut value =
                || words.next().filter(|value| is_word(value)).ok_or_else(|| unknown_type(text, Engine::Mysql));
            match word {
                "charset" => attributes.charset = Some(value()?.to_owned()),
                "collate" => attributes.collation = Some(value()?.to_owned()),
                _ => name = format!("{name} {word}"),
            }
        }
        self.resolve(&name, &attributes).ok_or_else(|| unknown_type(text, Engine::Mysql))
    }

    fn exact(&self, domain: &Domain, key: bool) -> ColumnType {
        self.offer(&exact_name(domain), key)
    }

    fn general(&self, kind: Kind, _domain: &Domain, key: bool) -> Option<ColumnType> {
        let name = match kind {
            Kind::Boolean => "tinyint(1)",
            Kind::Byte => "tinyint unsigned",
            Kind::Int16 => "smallint",
            Kind::Int32 => "int",
            Kind::Int64 => "bigint",
            Kind::Unsigned16 => "smallint unsigned",
            Kind::Unsigned32 => "int unsigned",
            Kind::Unsigned64 => "bigint unsigned",
            Kind::Single => "float",
            Kind::Double => "double",
            Kind::Decimal => "decimal(38,10)",
            Kind::Guid => "char(36)",
            Kind::DateTime | Kind::WithOffset => "datetime(6)",
            Kind::Span => "time(6)",
            Kind::Binary if key => "varbinary(255)",
            Kind::Binary => "longblob",
            Kind::Text if key => "varchar(255)",
            Kind::Text => "longtext",
        };
        Some(self.offer(name, key))
    }

    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        let known = |collation: &String| self.collations.as_ref().is_none_or(|known| known.contains(collation));
        let attributes = Attributes { srid: ty.attributes.srid.filter(|_| !self.mariadb), ..ty.attributes.clone() };
        Ok(self.resolve(&ty.name, &attributes).filter(|_| attributes.collation.iter().all(known)))
    }

    fn receiving(&self, ty: &ColumnType, _source: &Domain) -> Result<Domain, String> {
        match &ty.domain {
            Domain::Opaque(name) if !types::ADDRESSES.contains(&name.as_str()) => {
                Err(format!("what {name} does to a value is not known"))
            }
            domain => Ok(domain.clone()),
        }
    }

    fn server_risk(&self, ty: &ColumnType, _source: &Domain, key: bool) -> Option<ServerRisk> {
        let exact = ty
            .attributes
            .collation
            .as_deref()
            .is_some_and(|name| name.ends_with("0900_bin") || name.ends_with("nopad_bin"));
        (key && matches!(ty.domain, Domain::Text(_)) && !exact).then_some(ServerRisk::KeyMerge)
    }

    fn can_index(&self, ty: &ColumnType) -> bool {
        !limits::is_large(ty)
    }

    fn exceeded_index_bytes(&self, types: &[&ColumnType]) -> Option<u64> {
        Some(limits::MAX_KEY_BYTES).filter(|most| types.iter().copied().map(limits::width).sum::<u64>() > *most)
    }

    fn fit_table(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        self.fit_key(columns)?;
        self.fit_row(columns)
    }

    /// A collation is of one character set, and the wider type's is Unicode.
    fn keeps_collation(&self, old: &TextDomain) -> bool {
        old.charset == Charset::Unicode
    }

    fn schemas(&self) -> Schemas {
        Schemas::One
    }

    fn sql(&self) -> Option<&dyn SqlDialect> {
        Some(self)
    }

    fn additions(&self) -> Option<&dyn Additions> {
        Some(self)
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        let fits = if kind == NameKind::Column {
            !["db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"].contains(&name.to_lowercase().as_str())
        } else {
            // A table is also a file, whose name spends up to five bytes on each unusual character.
            name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '_' { 1 } else { 5 }).sum::<usize>() <= 245
        };
        fits && (1..=64).contains(&name.chars().count())
            && name.chars().all(|c| ('\u{1}'..='\u{ffff}').contains(&c))
            && !name.ends_with(|c| matches!(c, ' ' | '\t'..='\r'))
    }

    fn name_key(&self, name: &str, kind: NameKind) -> String {
        if kind == NameKind::Column || self.folds_table_names { name.to_lowercase() } else { name.to_owned() }
    }
}

impl SqlDialect for MySql {
    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn type_sql(&self, ty: &ColumnType) -> String {
        let Attributes { charset, collation, srid } = &ty.attributes;
        let charset = charset.iter().map(|name| format!(" CHARACTER SET {name}"));
        let collation = collation.iter().map(|name| format!(" COLLATE {name}"));
        charset
            .chain(collation)
            .chain(srid.map(|srid| format!(" SRID {srid}")))
            .fold(ty.name.clone(), |sql, part| sql + &part)
    }

    fn create_schema(&self, name: &str) -> Option<String> {
        Some(format!("CREATE DATABASE IF NOT EXISTS {}", self.quote(name)))
    }

    fn table_options(&self) -> &'static str {
        " ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4"
    }
}
