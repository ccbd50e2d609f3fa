//! Fitting a table's types, together, within InnoDB's limits on keys and rows.

use super::types::{char_width, charset_name};
use super::{MySql, large_name};
use crate::dialect::{Candidate, limit_columns};
use crate::domain::{Domain, TemporalKind, TextForm};
use crate::schema::{Attributes, ColumnType};

const MAX_KEY_BYTES: u64 = 3072;
const MAX_ROW_BYTES: u64 = 65_535;
/// Half a 16 kB page, less a record's header and system columns.
const MAX_IN_PAGE_BYTES: u64 = 8126 - 30;
/// What a value that can move off the page leaves in it.
const OFF_PAGE_BYTES: u64 = 41;

/// Whether the type is stored apart from its row, and cannot be indexed whole.
pub(super) fn is_large(ty: &ColumnType) -> bool {
    ty.name.ends_with("text") || ty.name.ends_with("blob") || matches!(ty.domain, Domain::Json(_) | Domain::Spatial(_))
}

/// Whether it is text or bytes whose length we may choose.
fn is_resizable(column: &Candidate<'_>) -> bool {
    !column.fixed
        && match &column.ty.domain {
            Domain::Text(text) => text.form == TextForm::Free,
            other => matches!(other, Domain::Binary(_)),
        }
}

/// The most bytes that a value takes.
fn width(ty: &ColumnType) -> u64 {
    let packed = |digits: u64| digits / 9 * 4 + (digits % 9).div_ceil(2);
    match &ty.domain {
        Domain::Text(text) if text.form == TextForm::Free => {
            text.max_chars.map_or(text.max_bytes, |chars| chars * char_width(charset_name(&ty.attributes)))
        }
        Domain::Binary(binary) => binary.max_bytes,
        Domain::Int(int) => u64::from((int.max - int.min).ilog2() / 8 + 1),
        Domain::Decimal(decimal) => decimal.digits.map_or(30, |digits| {
            let (precision, scale) = digits.ordinary();
            packed((precision - scale).into()) + packed(scale.into())
        }),
        Domain::Bool => 1,
        Domain::Float(float) if float.single => 4,
        Domain::Temporal(temporal) if temporal.kind == TemporalKind::Date => 3,
        Domain::Temporal(temporal) => 5 + u64::from(temporal.precision.div_ceil(2)),
        Domain::Uuid | Domain::Opaque(_) => 16,
        _ => 8,
    }
}

/// What a column counts toward the row's limit, and toward the page's.
fn row_bytes(ty: &ColumnType) -> (u64, u64) {
    let varying = matches!(ty.domain, Domain::Text(_) | Domain::Binary(_));
    match width(ty) {
        _ if is_large(ty) => (12, OFF_PAGE_BYTES),
        width @ 256.. => (width + 2, OFF_PAGE_BYTES),
        width => (width + u64::from(varying), width + u64::from(varying)),
    }
}

impl MySql {
    fn retype(&self, column: &mut Candidate<'_>, name: &str) {
        *column.ty = self.column_type(name, &column.ty.attributes);
    }

    /// Narrow columns keep their length, and the others share what is left.
    pub(super) fn fit_key(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        for column in columns.iter_mut().filter(|column| column.key && column.fixed) {
            // A cast that names no collation still must not merge keys.
            if column.ty.attributes == Attributes::default() {
                *column.ty = self.offer(&column.ty.name, true);
            }
        }
        let (mut resizable, settled): (Vec<_>, Vec<_>) =
            columns.iter_mut().filter(|column| column.key).partition(|column| is_resizable(column));
        limit_columns(resizable.len() + settled.len(), 16, "key columns")?;
        let taken: u64 = settled.iter().filter(|column| !is_large(column.ty)).map(|column| width(column.ty)).sum();
        let too_wide = || format!("its key needs more than the {MAX_KEY_BYTES} bytes that an index holds");
        let mut room = MAX_KEY_BYTES.checked_sub(taken).ok_or_else(too_wide)?;
        resizable.sort_by_key(|column| width(column.ty));
        let mut left = resizable.len() as u64;
        for column in resizable {
            if is_large(column.ty) || width(column.ty) > room / left {
                let bytes = width(column.ty).min(room / left);
                let name = match &column.ty.domain {
                    Domain::Text(_) => format!("varchar({})", bytes / char_width(charset_name(&column.ty.attributes))),
                    _ => format!("varbinary({bytes})"),
                };
                self.retype(column, &name);
            }
            room -= width(column.ty);
            left -= 1;
        }
        Ok(())
    }

    /// The widest columns fall back to unbounded types until the row fits.
    pub(super) fn fit_row(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        limit_columns(columns.len(), 1017, "columns")?;
        let null_flags = columns.len().div_ceil(8) as u64;
        let row: fn(&ColumnType) -> u64 = |ty| row_bytes(ty).0;
        for (limit, floor, bytes) in
            [(MAX_ROW_BYTES, 12, row), (MAX_IN_PAGE_BYTES, OFF_PAGE_BYTES, |ty| row_bytes(ty).1)]
        {
            while columns.iter().map(|column| bytes(column.ty)).sum::<u64>() + null_flags > limit {
                let movable =
                    columns.iter_mut().filter(|column| !column.key && is_resizable(column) && bytes(column.ty) > floor);
                match movable.max_by_key(|column| bytes(column.ty)) {
                    Some(widest) => {
                        let family = if matches!(widest.ty.domain, Domain::Text(_)) { "text" } else { "blob" };
                        self.retype(widest, &large_name(family, width(widest.ty)));
                    }
                    None if limit == MAX_ROW_BYTES => return Err(format!("a row needs more than {limit} bytes")),
                    // The server has the last word on its pages, whose size can differ.
                    None => break,
                }
            }
        }
        Ok(())
    }
}
