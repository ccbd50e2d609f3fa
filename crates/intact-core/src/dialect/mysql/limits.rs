//! Fitting a table's types, together, within InnoDB's limits on keys and rows.

use super::types::{char_width, charset_name};
use super::{MySql, large_name};
use crate::dialect::limits::{Candidate, limit_columns, limit_key_columns, move_widest, share_key};
use crate::domain::{Domain, TemporalKind, TextForm};
use crate::schema::{Attributes, ColumnType};

pub(super) const MAX_KEY_BYTES: u64 = 3072;
const MAX_ROW_BYTES: u64 = 65_535;
/// Half a 16 kB page, less a record's header and system columns.
const MAX_IN_PAGE_BYTES: u64 = 8126 - 30;
/// What a value that can move off the page leaves in it.
const OFF_PAGE_BYTES: u64 = 41;

/// Whether the type is stored apart from its row, and cannot be indexed whole.
pub(super) fn is_large(ty: &ColumnType) -> bool {
    ty.name.ends_with("text") || ty.name.ends_with("blob") || matches!(ty.domain, Domain::Json(_) | Domain::Spatial(_))
}

/// The most bytes that a value takes.
pub(super) fn width(ty: &ColumnType) -> u64 {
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

    pub(super) fn fit_key(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        for column in columns.iter_mut().filter(|column| column.key && column.fixed) {
            // A cast that names no collation still must not merge keys.
            if column.ty.attributes == Attributes::default() {
                *column.ty = self.offer(&column.ty.name, true);
            }
        }
        limit_key_columns(columns, 16)?;
        // A large type that the user chose is refused by itself.
        if columns.iter().any(|column| column.key && !column.is_resizable() && is_large(column.ty)) {
            return Ok(());
        }
        share_key(columns, MAX_KEY_BYTES, width, |column, bytes| {
            if is_large(column.ty) || width(column.ty) > bytes {
                let chars = bytes / char_width(charset_name(&column.ty.attributes));
                self.retype(
                    column,
                    &if column.is_text() { format!("varchar({chars})") } else { format!("varbinary({bytes})") },
                );
            }
        })
    }

    pub(super) fn fit_row(&self, columns: &mut [Candidate<'_>]) -> Result<(), String> {
        limit_columns(columns.len(), 1017, "columns")?;
        let null_flags = columns.len().div_ceil(8) as u64;
        let move_out = |column: &mut Candidate<'_>| {
            self.retype(column, &large_name(if column.is_text() { "text" } else { "blob" }, width(column.ty)));
        };
        if !move_widest(columns, MAX_ROW_BYTES - null_flags, 12, |ty| row_bytes(ty).0, move_out) {
            return Err(format!("a row needs more than {MAX_ROW_BYTES} bytes"));
        }
        let fits = move_widest(columns, MAX_IN_PAGE_BYTES - null_flags, OFF_PAGE_BYTES, |ty| row_bytes(ty).1, move_out);
        // Where the estimate is close, or the server counts otherwise, the server has the last word.
        if !fits
            && self.strict_pages
            && columns.iter().map(|column| row_bytes(column.ty).1).sum::<u64>() > MAX_IN_PAGE_BYTES + 100
        {
            return Err("its columns need more than the 8,126 bytes that a row has in an InnoDB page".to_owned());
        }
        Ok(())
    }
}
