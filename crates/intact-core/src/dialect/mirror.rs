//! Fabric Open Mirroring: Parquet files with one type for each kind of value.

use super::{Candidate, Dialect, Engine, Kind, NameKind, Schemas, parquet, unknown_type};
use crate::Result;
use crate::domain::{Domain, TemporalDomain, TemporalKind};
use crate::schema::ColumnType;

/// The column that tells Fabric what to do with a row.
const ROW_MARKER: &str = "__rowMarker__";

#[derive(Clone, Copy, Debug)]
pub struct FabricMirror;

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
        known.into_iter().find(is_meant).ok_or_else(|| unknown_type(text, Engine::FabricMirror))
    }

    fn exact(&self, domain: &Domain, _key: bool) -> ColumnType {
        offer(Kind::of(domain))
    }

    fn general(&self, kind: Kind, _domain: &Domain, _key: bool) -> Option<ColumnType> {
        Some(offer(kind))
    }

    fn adopt(&self, _ty: &ColumnType) -> Result<Option<ColumnType>, String> {
        Ok(None)
    }

    fn fit_table(&self, _columns: &mut [Candidate<'_>]) -> Result<(), String> {
        Ok(())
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
