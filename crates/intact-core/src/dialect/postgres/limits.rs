//! The limits on keys and rows. They depend on the values, since the server compresses those, so no type changes.

use crate::convert::ServerRisk;
use crate::dialect::limits::{Candidate, limit_columns, limit_key_columns};
use crate::domain::{Domain, TemporalKind};

/// What one entry of a B-tree index holds.
pub(super) const MAX_INDEX_BYTES: u64 = 2692;
/// What a page holds, less a row's header.
const MAX_ROW_BYTES: u64 = 8160 - 24;
/// A longer value can move out of its row.
const IN_ROW_BYTES: u64 = 24;

/// The most bytes that a value of `source` takes in a column of `domain`.
pub(super) fn width(domain: &Domain, source: &Domain) -> u64 {
    match (domain, source) {
        (Domain::Text(text), _) => text.max_bytes.min(source.as_text().max_bytes),
        (Domain::Binary(_), Domain::Binary(binary)) | (Domain::Binary(binary), _) => binary.max_bytes,
        (Domain::Bool, _) => 1,
        (Domain::Int(int), _) => u64::from((int.max - int.min).ilog2() / 8 + 1),
        (Domain::Decimal(number), _) => {
            number.digits.map_or(IN_ROW_BYTES, |digits| u64::from(digits.precision.div_ceil(4)) * 2 + 3)
        }
        (Domain::Float(float), _) if float.single => 4,
        (Domain::Temporal(time), _) if time.kind == TemporalKind::Date => 4,
        (Domain::Float(_) | Domain::Temporal(_), _) => 8,
        (Domain::Uuid | Domain::Interval { .. }, _) => 16,
        _ => IN_ROW_BYTES,
    }
}

pub(super) fn fit(columns: &mut [Candidate<'_>]) -> Result<(), String> {
    limit_columns(columns.len(), 1600, "columns")?;
    limit_key_columns(columns, 32)?;
    let width = |column: &Candidate<'_>| width(&column.ty.domain, column.source);
    let key = columns.iter().filter(|column| column.key).map(width).fold(0, u64::saturating_add);
    let row: u64 = columns.iter().map(|column| width(column).min(IN_ROW_BYTES)).sum();
    let row_is_wide = row + columns.len().div_ceil(8) as u64 > MAX_ROW_BYTES;
    for column in columns {
        let varies = matches!(column.ty.domain, Domain::Text(_) | Domain::Binary(_));
        let in_key = (column.key && varies && key > MAX_INDEX_BYTES).then_some(ServerRisk::KeySize);
        *column.risk = in_key.or((row_is_wide && !column.key).then_some(ServerRisk::RowSize));
    }
    Ok(())
}
