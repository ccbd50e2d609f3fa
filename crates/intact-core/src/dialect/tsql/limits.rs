//! Fitting a table's types, together, within the limits on keys and rows.

use super::{TSql, base_name};
use crate::convert::ServerRisk;
use crate::dialect::Dialect;
use crate::dialect::limits::{Candidate, limit_columns, limit_key_columns, move_widest, share_key};
use crate::domain::{Domain, Gaps, TemporalDomain, TemporalKind};
use crate::schema::ColumnType;

pub(super) const CLUSTERED_BYTES: u64 = 900;
pub(super) const NONCLUSTERED_BYTES: u64 = 1700;
const ROW_BYTES: u64 = 8060;
/// What a value that has moved off the page leaves in it, with its offset.
const OFF_PAGE_BYTES: u64 = 26;

/// Whether the type is stored apart from its row, and cannot be indexed.
pub(super) fn is_large(ty: &ColumnType) -> bool {
    ty.name.ends_with("(max)")
        || !ty.needs.is_empty()
        || ["text", "ntext", "image", "xml", "json", "vector", "geography", "geometry"].contains(&base_name(ty))
}

fn is_varying(ty: &ColumnType) -> bool {
    is_large(ty) || ty.name.contains("var") || ty.domain == Domain::Hierarchy
}

/// The most bytes that a value takes.
pub(super) fn width(ty: &ColumnType) -> u64 {
    let time = |time: &TemporalDomain| 3 + u64::from(time.precision.saturating_sub(1) / 2).min(2);
    match &ty.domain {
        Domain::Text(text) => text.max_utf16.map_or(text.longest(), |units| 2 * units),
        Domain::Binary(binary) => binary.max_bytes,
        Domain::Bool => 1,
        Domain::Int(int) => u64::from((int.max - int.min).ilog2() / 8 + 1),
        Domain::Decimal(decimal) => match decimal.digits.map_or(38, |digits| digits.precision) {
            digits if decimal.money => {
                if digits > 10 {
                    8
                } else {
                    4
                }
            }
            ..=9 => 5,
            10..=19 => 9,
            20..=28 => 13,
            _ => 17,
        },
        Domain::Float(float) => {
            if float.single {
                4
            } else {
                8
            }
        }
        Domain::Temporal(temporal) => match (temporal.kind, temporal.gaps) {
            (TemporalKind::Date, _) => 3,
            (TemporalKind::Time, _) => time(temporal),
            (_, Gaps::Seconds) => 4,
            (_, Gaps::BetweenTicks(_)) => 8,
            _ => time(temporal) + 3,
        },
        Domain::Zoned(zoned) => time(&zoned.instant) + 5,
        Domain::Uuid => 16,
        Domain::Hierarchy => 892,
        _ => 8016,
    }
}

impl TSql {
    /// Makes text or bytes varying, with room for so many bytes, or for any number.
    fn resize(&self, column: &mut Candidate<'_>, bytes: Option<u64>) {
        let (base, unit) = match &column.ty.domain {
            Domain::Text(text) if text.max_utf16.is_some() => ("nvarchar", 2),
            Domain::Text(_) => ("varchar", 1),
            _ => ("varbinary", 1),
        };
        let size = bytes.map_or("max".to_owned(), |bytes| (bytes / unit).max(1).to_string());
        *column.ty = self.offer(&format!("{base}({size})"), column.ty.attributes.collation.as_deref());
    }

    pub(super) fn fit_key(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        limit_key_columns(columns, 32)?;
        for column in columns.iter_mut().filter(|column| column.key && column.fixed) {
            // A cast that names no collation still must not merge keys.
            if column.ty.attributes.collation.is_none() {
                *column.ty = self.in_key(column.ty.clone());
            }
        }
        // A type that cannot be indexed, and is not ours to change, is refused by itself.
        if columns.iter().any(|column| column.key && !column.is_resizable() && !self.can_index(column.ty)) {
            return Ok(());
        }
        let total = |columns: &[Candidate<'_>], counts: fn(&ColumnType) -> bool| -> u64 {
            columns.iter().filter(|column| column.key && counts(column.ty)).map(|column| width(column.ty)).sum()
        };
        let unbounded = columns.iter().any(|column| column.key && is_large(column.ty));
        if unbounded || total(columns, |ty| !is_varying(ty)) > NONCLUSTERED_BYTES {
            let roomy = unbounded && total(columns, |ty| !is_large(ty)) <= CLUSTERED_BYTES / 2;
            share_key(columns, if roomy { CLUSTERED_BYTES } else { NONCLUSTERED_BYTES }, width, |column, bytes| {
                if width(column.ty) > bytes {
                    self.resize(column, Some(bytes));
                }
            })?;
        }
        // The server takes a wider declaration of varying types, and turns down the values that are too long.
        if total(columns, |_| true) > NONCLUSTERED_BYTES {
            for column in columns.iter_mut().filter(|column| column.key && is_varying(column.ty)) {
                *column.risk = Some(ServerRisk::KeySize);
            }
        }
        Ok(())
    }

    pub(super) fn fit_row(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        let dense = columns.iter().filter(|column| !column.sparse).count();
        limit_columns(dense, 1024, "columns")?;
        limit_columns(columns.len(), 30_000, "columns")?;
        // A row's header and its flags for NULL take the rest; eight bits share a byte.
        let bits = columns.iter().filter(|column| !column.sparse && column.ty.domain == Domain::Bool).count();
        let room = ROW_BYTES - 6 - (dense.div_ceil(8) + bits.div_ceil(8)) as u64;
        let fixed = |ty: &ColumnType| if is_varying(ty) || ty.domain == Domain::Bool { 0 } else { width(ty) };
        if !move_widest(columns, room, 0, fixed, |column| self.resize(column, None)) {
            return Err(format!("a row needs more than {ROW_BYTES} bytes"));
        }
        let in_page = |ty: &ColumnType| if is_varying(ty) { (width(ty) + 2).min(OFF_PAGE_BYTES) } else { fixed(ty) };
        if columns.iter().filter(|column| !column.sparse).map(|column| in_page(column.ty)).sum::<u64>() > room {
            for column in columns.iter_mut().filter(|column| is_varying(column.ty)) {
                column.risk.get_or_insert(ServerRisk::RowSize);
            }
        }
        Ok(())
    }
}
