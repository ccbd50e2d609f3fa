//! SAP (Sybase) ASE 15.5 and later.

use super::limits::{limit_columns, limit_key_columns, move_widest, share_key};
use super::profile::Setting;
use super::spelling::{Shape, sized};
use super::{Candidate, Dialect, Engine, Kind, Medium, NameKind, Profile, SqlDialect, tsql, unknown_type};
use crate::Result;
use crate::convert::ServerRisk;
use crate::domain::{BinaryDomain, Charset, Domain, FloatDomain, Gaps, TemporalDomain, TemporalKind, TextDomain};
use crate::schema::ColumnType;

pub(super) const PROFILE: Profile = Profile {
    options: &["page_size=2k", "page_size=4k", "page_size=8k", "page_size=16k"],
    at_version: |version, setting| matches!(version, (16, _) | (15, None | Some(5..))).then(|| configured(setting)),
    widest: Some(|| Box::new(Sybase::widest())),
    kind: |ty| match Kind::of(ty.domain.claimed()) {
        Kind::Unsigned16 => Kind::Int32,
        Kind::Unsigned32 => Kind::Int64,
        kind => kind,
    },
    ..Profile::new("sybase", Medium::Database, configured)
};

const LARGE_BYTES: u64 = 1 << 31;
/// What a large value leaves in its row.
const POINTER_BYTES: u64 = 16;

/// The limits, in bytes, that follow from a server's page size.
#[derive(Clone, Copy, Debug)]
pub struct Sybase {
    row: u64,
    column: u32,
    key: u64,
}

/// For pages of 2, 4, 8 and 16 kB.
const PAGES: [Sybase; 4] = [
    Sybase { row: 1962, column: 1948, key: 600 },
    Sybase { row: 4010, column: 3988, key: 1250 },
    Sybase { row: 8100, column: 8058, key: 2600 },
    Sybase { row: 16_298, column: 16_228, key: 5300 },
];

impl Default for Sybase {
    /// What fits the smallest page fits every server.
    fn default() -> Self {
        PAGES[0]
    }
}

fn configured(setting: Setting) -> Box<dyn Dialect> {
    Box::new(Sybase::with_page(setting.unwrap_or(0)))
}

fn is_large(ty: &ColumnType) -> bool {
    ["text", "unitext", "image"].contains(&ty.name.as_str())
}

/// The most bytes that a value takes.
fn width(ty: &ColumnType) -> u64 {
    match &ty.domain {
        Domain::Text(text) => text.longest() << u32::from(ty.name.starts_with("uni")),
        Domain::Binary(binary) => binary.max_bytes,
        Domain::Bool => 1,
        Domain::Int(int) => u64::from((int.max - int.min).ilog2() / 8 + 1),
        Domain::Decimal(number) if !number.money => {
            number.digits.map_or(17, |digits| u64::from(digits.precision) * 5 / 12 + 2)
        }
        _ => 8,
    }
}

fn offer(name: &str) -> ColumnType {
    let ty = Sybase::widest().resolve(name).map_or(Domain::Opaque(name.to_owned()), |ty| ty.domain);
    ColumnType::new(name, ty)
}

impl Sybase {
    /// For pages of `2 << index` kB.
    pub fn with_page(index: usize) -> Self {
        PAGES.get(index).copied().unwrap_or_default()
    }

    /// A column may be declared wider than any page holds.
    pub fn widest() -> Self {
        Self { column: 16_384, ..PAGES[3] }
    }

    pub fn resolve(&self, text: &str) -> Option<ColumnType> {
        let shape = Shape::parse(text)?.standard(&tsql::SYNONYMS);
        let (name, domain) = tsql::shared(&shape, 6).or_else(|| self.string(&shape)).or_else(|| other(&shape))?;
        Some(ColumnType::new(name, domain))
    }

    fn string(&self, shape: &Shape) -> Option<(String, Domain)> {
        let (base, brackets) = shape.split();
        let length = match (brackets, shape.sizes.as_slice()) {
            ("", _) => 1,
            ("(#)", &[length]) => u64::from(sized(length, 1, self.column >> u32::from(base.starts_with("uni")))?),
            _ => return None,
        };
        let text = match base {
            "char" | "nchar" | "varchar" | "nvarchar" => TextDomain::varying(length),
            "unichar" | "univarchar" => TextDomain::utf16(length),
            // Where it may be NULL, `binary` is stored as `varbinary`.
            "binary" | "varbinary" => return Some((format!("{base}({length})"), Domain::binary(length))),
            _ => return None,
        };
        let padded = !base.contains("var");
        Some((format!("{base}({length})"), Domain::Text(TextDomain { padded, empty: false, ..text })))
    }

    fn text_name(&self, text: &TextDomain) -> String {
        let (prefix, length, most) = match text.charset {
            Charset::Ascii => ("", text.longest(), self.column),
            _ => ("uni", text.longest_utf16(), self.column / 2),
        };
        match length.max(1) {
            length if length > most.into() => format!("{prefix}text"),
            length if text.padded && text.max_chars == Some(length) => format!("{prefix}char({length})"),
            length => format!("{prefix}varchar({length})"),
        }
    }

    fn exact_name(&self, domain: &Domain) -> String {
        match domain {
            // A `bit` takes no NULL, and cannot be in a key.
            Domain::Bool => "tinyint".into(),
            Domain::Int(int) if int.fits_unsigned(8) => "tinyint".into(),
            Domain::Int(int) => {
                let sizes = [("smallint", 16), ("int", 32), ("bigint", 64)];
                let fitting = sizes.iter().find(|(_, bits)| int.fits_signed(*bits) || int.fits_unsigned(*bits));
                let (name, bits) = fitting.unwrap_or(&sizes[2]);
                format!("{}{name}", if int.fits_signed(*bits) { "" } else { "unsigned " })
            }
            Domain::Decimal(number) => {
                let (precision, scale) = number.digits.map_or((38, 18), |digits| digits.within(38, 38));
                format!("decimal({precision},{scale})")
            }
            Domain::Float(float) => if float.single { "real" } else { "float" }.into(),
            Domain::Text(text) => self.text_name(text),
            Domain::Binary(binary) if binary.max_bytes <= self.column.into() => {
                format!("varbinary({})", binary.max_bytes.max(1))
            }
            Domain::Binary(_) | Domain::Spatial(_) => "image".into(),
            Domain::Temporal(time) if time.kind == TemporalKind::Date => "date".into(),
            Domain::Temporal(time) if time.kind == TemporalKind::Time => "bigtime".into(),
            Domain::Temporal(_) | Domain::Zoned(_) => "bigdatetime".into(),
            other => self.text_name(&TextDomain { padded: false, ..other.as_text() }),
        }
    }
}

fn other(shape: &Shape) -> Option<(String, Domain)> {
    let name = |text| Domain::Text(TextDomain { empty: false, ..TextDomain::varying(text) });
    let domain = match (shape.pattern.as_str(), shape.sizes.as_slice()) {
        ("unsigned tinyint", _) => return Some(("tinyint".to_owned(), Domain::unsigned(8))),
        ("unsigned smallint", _) => Domain::unsigned(16),
        ("unsigned int", _) => Domain::unsigned(32),
        ("unsigned bigint", _) => Domain::unsigned(64),
        // The size counts decimal digits. SQL Server's spellings up to 53 are taken as well.
        ("float(#)", [1..=15]) => return Some(("real".to_owned(), Domain::Float(FloatDomain::finite(true)))),
        ("float", _) | ("float(#)", [16..=53]) => {
            return Some(("float".to_owned(), Domain::Float(FloatDomain::finite(false))));
        }
        ("time", _) => Domain::Temporal(TemporalDomain::time_of_day(3).with_gaps(Gaps::BetweenTicks(6))),
        ("bigtime", _) => Domain::Temporal(TemporalDomain::time_of_day(6)),
        ("bigdatetime", _) => Domain::Temporal(TemporalDomain::four_digit_years(TemporalKind::Timestamp, 6)),
        ("text", _) => Domain::Text(TextDomain::unbounded(LARGE_BYTES)),
        ("unitext", _) => Domain::Text(TextDomain { max_chars: None, ..TextDomain::utf16(LARGE_BYTES / 2) }),
        ("sysname", _) | ("sysname(#)", [30]) => return Some(("sysname".to_owned(), name(30))),
        ("longsysname", _) | ("longsysname(#)", [255]) => return Some(("longsysname".to_owned(), name(255))),
        ("timestamp", _) => Domain::binary(8),
        _ => return None,
    };
    Some((shape.spelled(), domain))
}

impl Dialect for Sybase {
    fn engine(&self) -> Engine {
        Engine::Sybase
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        self.resolve(text).ok_or_else(|| unknown_type(text, Engine::Sybase))
    }

    fn exact(&self, domain: &Domain, _key: bool) -> ColumnType {
        offer(&self.exact_name(domain))
    }

    fn general(&self, kind: Kind, _domain: &Domain, key: bool) -> Option<ColumnType> {
        Some(offer(match kind {
            Kind::Boolean | Kind::Byte => "tinyint",
            Kind::Int16 | Kind::Unsigned16 => "smallint",
            Kind::Int32 | Kind::Unsigned32 => "int",
            Kind::Int64 => "bigint",
            Kind::Unsigned64 => "decimal(20)",
            Kind::Single => "real",
            Kind::Double => "float",
            Kind::Decimal => "decimal(38,18)",
            Kind::Guid => "varchar(36)",
            Kind::DateTime | Kind::WithOffset => "datetime",
            Kind::Span => "time",
            Kind::Binary if key => "varbinary(255)",
            Kind::Binary => "image",
            Kind::Text if key => "varchar(255)",
            Kind::Text => "varchar(1024)",
        }))
    }

    fn has_default_sizes(&self) -> bool {
        true
    }

    fn adopt(&self, ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        if matches!(ty.domain, Domain::Binary(BinaryDomain { fixed: true, .. })) {
            return Ok(Some(ty.clone()));
        }
        // The target would fill a timestamp column itself.
        Ok(self.resolve(if ty.name == "timestamp" { "varbinary(8)" } else { &ty.name }))
    }

    fn receiving(&self, ty: &ColumnType, _source: &Domain) -> Result<Domain, String> {
        let trimmed = !is_large(ty);
        Ok(match ty.domain.clone() {
            _ if ty.name == "timestamp" => {
                return Err("only the server writes a timestamp; varbinary(8) holds its values".to_owned());
            }
            Domain::Text(text) if ty.name.starts_with("uni") => {
                Domain::Text(TextDomain { trimmed, empty: false, ..text })
            }
            // Lengths count bytes, in a character set that only the server knows.
            Domain::Text(text) => {
                let charset = Charset::Other("the server's".to_owned());
                Domain::Text(TextDomain { max_bytes: text.longest(), charset, trimmed, empty: false, ..text })
            }
            Domain::Binary(binary) => {
                Domain::Binary(BinaryDomain { trimmed: trimmed && !binary.fixed, empty: false, ..binary })
            }
            own => own,
        })
    }

    fn takes_own_values_unchanged(&self) -> bool {
        true
    }

    /// The server's sort order may ignore case.
    fn server_risk(&self, ty: &ColumnType, source: &Domain, key: bool) -> Option<ServerRisk> {
        (key && matches!((&ty.domain, source), (Domain::Text(_), Domain::Text(_) | Domain::Opaque(_))))
            .then_some(ServerRisk::KeyMerge)
    }

    fn can_index(&self, ty: &ColumnType) -> bool {
        !is_large(ty) && ty.domain != Domain::Bool
    }

    fn fit_table(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        limit_columns(columns.len(), 1024, "columns")?;
        limit_key_columns(columns, 31)?;
        // The name, after any `uni`, that the column takes if it is text, and the one that it takes if it is bytes.
        let retype = |column: &mut Candidate<'_>, text: &str, bytes: &str| {
            let prefix = if column.ty.name.starts_with("uni") { "uni" } else { "" };
            *column.ty = offer(&if column.is_text() { format!("{prefix}{text}") } else { bytes.to_owned() });
        };
        if columns.iter().all(|column| !column.key || column.is_resizable() || self.can_index(column.ty)) {
            share_key(columns, self.key, width, |column, bytes| {
                if width(column.ty) > bytes {
                    let length = (bytes >> u32::from(column.ty.name.starts_with("uni"))).max(1);
                    retype(column, &format!("varchar({length})"), &format!("varbinary({})", bytes.max(1)));
                }
            })?;
        }
        // Each column that can be NULL or vary has an offset of two bytes.
        let in_row = |ty: &ColumnType| 2 + if is_large(ty) { POINTER_BYTES } else { width(ty) };
        if !move_widest(columns, self.row - 10, POINTER_BYTES + 2, in_row, |column| retype(column, "text", "image")) {
            // The server creates such a table with a warning, and turns down the rows that are too long.
            columns.iter_mut().filter(|column| !column.key).for_each(|column| *column.risk = Some(ServerRisk::RowSize));
        }
        Ok(())
    }

    fn sql(&self) -> Option<&dyn SqlDialect> {
        Some(self)
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        // Brackets have no escape, and isql reads a script by lines.
        let plain = !name.contains(|c: char| c.is_control() || "[]\"".contains(c)) && !name.ends_with(' ');
        (1..=253).contains(&name.len())
            && plain
            && !(kind == NameKind::Table && (name.starts_with('#') || name.contains('.')))
    }

    fn name_key(&self, name: &str, _kind: NameKind) -> String {
        name.to_lowercase()
    }
}

impl SqlDialect for Sybase {
    fn quote(&self, name: &str) -> String {
        format!("[{name}]")
    }

    /// The default locking scheme allows only 254 columns that vary or take NULL.
    fn table_options(&self) -> &'static str {
        " LOCK DATAROWS"
    }

    fn terminator(&self, _statement: &str) -> &'static str {
        "\ngo"
    }
}
