//! Fabric Open Mirroring: Parquet files with one type for each kind of value.

use super::{Candidate, Dialect, Engine, Kind, Medium, NameKind, Profile, Schemas, parquet, unknown_type};
use crate::Result;
use crate::domain::{Domain, TemporalDomain, TemporalKind};
use crate::plan::{Load, LoadColumn, Mapping};
use crate::schema::ColumnType;

pub(super) const PROFILE: Profile = Profile {
    options: &["types=fabric", "types=standard"],
    ..Profile::new("fabric-mirror", Medium::OneWay, |setting| {
        Box::new(FabricMirror { is_standard: setting == Some(1) })
    })
};

/// The column that tells Fabric what to do with a row.
const ROW_MARKER: &str = "__rowMarker__";
pub const REBUILD: &str =
    "rebuild it: delete its folder, wait until the table is gone from Fabric, and run the command again";
/// The widest decimal that Delta tables have.
const MAX_DIGITS: u32 = 38;

#[derive(Clone, Copy, Debug, Default)]
pub struct FabricMirror {
    /// Decimals, dates and timestamps get the Parquet types that are made for them.
    pub is_standard: bool,
}

fn standard(domain: &Domain) -> Option<ColumnType> {
    match domain {
        Domain::Int(int) if !int.fits_signed(64) => Some(parquet::decimal(int.digits(), 0)),
        Domain::Decimal(number) => Some(match number.digits.map(|digits| digits.ordinary()) {
            Some((precision @ ..=MAX_DIGITS, scale)) => parquet::decimal(precision, scale.cast_signed()),
            _ => offer(Kind::Text),
        }),
        Domain::Temporal(time) if time.kind != TemporalKind::Time => Some(parquet::temporal(time.kind, 6)),
        Domain::Zoned(_) => Some(parquet::temporal(TemporalKind::Instant, 6)),
        _ => None,
    }
}

fn offer(kind: Kind) -> ColumnType {
    let (name, domain) = match kind {
        Kind::Boolean => ("BOOLEAN", Domain::Bool),
        Kind::Byte => ("INT32 (UINT_8)", Domain::unsigned(8)),
        Kind::Int16 | Kind::Unsigned16 | Kind::Int32 => ("INT32", Domain::signed(32)),
        Kind::Unsigned32 | Kind::Int64 => ("INT64", Domain::signed(64)),
        Kind::Single => ("FLOAT", parquet::float(true).domain),
        Kind::Double => ("DOUBLE", parquet::float(false).domain),
        Kind::Unsigned64 | Kind::Decimal => ("DECIMAL(38,18)", Domain::decimal(38, 18)),
        // The format counts nanoseconds, of which Fabric keeps microseconds.
        Kind::DateTime | Kind::WithOffset => {
            ("INT96", Domain::Temporal(TemporalDomain::four_digit_years(TemporalKind::Timestamp, 6)))
        }
        Kind::Span => ("INT64 (TIME_MICROS)", Domain::Temporal(TemporalDomain::time_of_day(6))),
        Kind::Guid => ("FIXED_LEN_BYTE_ARRAY(16) (UUID)", Domain::Uuid),
        Kind::Binary => ("BYTE_ARRAY", parquet::binary(None).domain),
        Kind::Text => ("BYTE_ARRAY (STRING)", parquet::string().domain),
    };
    ColumnType::new(name, domain)
}

pub fn with_row_marker(mut load: Load) -> Load {
    load.columns
        .extend(LoadColumn::plain(ROW_MARKER, offer(Kind::Int32)).map(|own| LoadColumn { nullable: false, ..own }));
    load
}

impl Dialect for FabricMirror {
    fn engine(&self) -> Engine {
        Engine::FabricMirror
    }

    fn parse_type(&self, text: &str) -> Result<ColumnType> {
        use Kind::{Binary, Boolean, Byte, DateTime, Decimal, Double, Guid, Int32, Int64, Single, Span, Text};
        let squeezed = |name: &str| name.to_uppercase().replace(' ', "");
        let wanted = squeezed(text);
        let known =
            [Boolean, Byte, Int32, Int64, Single, Double, Decimal, DateTime, Span, Guid, Binary, Text].map(offer);
        let is_meant = |ty: &ColumnType| squeezed(&ty.name) == wanted || ty.name.ends_with(&format!(" ({wanted})"));
        let is_standard = |ty: &ColumnType| standard(&ty.domain).as_ref() == Some(ty);
        let other = || parquet::Parquet.parse_type(text).ok().filter(is_standard);
        known.into_iter().find(is_meant).or_else(other).ok_or_else(|| unknown_type(text, Engine::FabricMirror))
    }

    fn exact(&self, domain: &Domain, _key: bool) -> ColumnType {
        standard(domain).filter(|_| self.is_standard).unwrap_or_else(|| offer(Kind::of(domain)))
    }

    fn general(&self, kind: Kind, domain: &Domain, _key: bool) -> Option<ColumnType> {
        standard(domain).filter(|_| self.is_standard && kind != Kind::Text).or(Some(offer(kind)))
    }

    fn only_mapping(&self) -> Option<Mapping> {
        Some(Mapping::General)
    }

    fn adopt(&self, _ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        Ok(None)
    }

    fn fit_table(&self, _columns: &mut [Candidate<'_>]) -> Result<(), String> {
        Ok(())
    }

    fn accepts_existing(&self, existing: &ColumnType, planned: &ColumnType, _source: Engine) -> bool {
        existing.name == planned.name
    }

    fn requires_key(&self) -> bool {
        false
    }

    fn rebuild(&self) -> Option<&'static str> {
        Some(REBUILD)
    }

    fn without_key(&self, follows: bool) -> Option<&'static str> {
        follows.then_some("it has no key, so Fabric can only add to it: an update or a delete stops the sync")
    }

    fn schemas(&self) -> Schemas {
        Schemas::Many(Some("dbo"))
    }

    fn accepts_name(&self, name: &str, kind: NameKind) -> bool {
        match kind {
            NameKind::Column => !name.is_empty() && !name.eq_ignore_ascii_case(ROW_MARKER),
            // A folder whose name ends so is taken for a schema's.
            _ => parquet::is_file_name(name) && !name.ends_with(".schema"),
        }
    }

    fn name_key(&self, name: &str, _kind: NameKind) -> String {
        name.to_lowercase()
    }
}
