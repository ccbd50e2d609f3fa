//! From a batch to the text that the server reads values from.

use intact_core::batch::{Layout, Vector};
use intact_core::domain::{Domain, Scaled, TemporalKind};
use intact_core::plan::Load;
use intact_core::value::calendar::{self, DAY, Style, midnight};
use intact_core::value::{self, Cell, number};

use super::driver::PIECE_BYTES;
use crate::sql::lines::{Lines, Strip};
use crate::sql::{escape_field, needs_escapes};
use crate::target::Rows;

const NULL: &[u8] = b"\\N\t";

pub(super) fn write_value(domain: &Domain, cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Bytes(bytes) if !matches!(domain, Domain::Uuid) => out.extend_from_slice(bytes),
        // The server reads a double and narrows it, so a single's own shortest text could round twice.
        Cell::Float(float) => number::write_float(float, false, out),
        _ => value::write_text(domain, cell, Style::MySql, out),
    }
}

/// Gives the rows as LOAD DATA's file, a piece at each call.
pub(super) fn lines<'a>(load: &'a Load, rows: &'a Rows<'_>) -> impl FnMut(&mut Vec<u8>) + 'a {
    let columns = load.columns.iter().zip(&rows.columns);
    let columns =
        Vec::from_iter(columns.map(|(column, values)| (&column.domain, *values, needs_escapes(values.all_bytes()))));
    let mut lines = Lines::of(rows);
    move |out| {
        while out.len() < PIECE_BYTES && !lines.is_done() {
            lines.write_strip(out, |mut strip| {
                for &(domain, values, has_specials) in &columns {
                    add_fields(&mut strip, domain, values, has_specials);
                }
                strip.lines.iter_mut().filter_map(|line| line.last_mut()).for_each(|end| *end = b'\n');
            });
        }
    }
}

/// `YYYYMMDD`, which is the quickest to write and for the server to read. It would misread a shorter year.
#[inline]
fn date_digits(nanos: i128) -> Option<i64> {
    let days = (midnight(1000, 1, 1)..midnight(10_000, 1, 1)).contains(&nanos).then(|| calendar::whole(nanos, DAY))?;
    let (year, month, day) = calendar::civil(days.try_into().ok()?);
    Some(year * 10_000 + month * 100 + day)
}

/// The commonest types each get a loop of their own.
fn add_fields(strip: &mut Strip<'_>, domain: &Domain, values: &Vector, has_specials: bool) {
    let end = |out: &mut Vec<u8>| {
        out.push(b'\t');
        Some(())
    };
    let _ = match (domain, domain.scaled(), values.layout()) {
        (Domain::Int(_) | Domain::Decimal(_), Some(Scaled { scale, .. }), Layout::Int) => {
            strip.add_ints(values, NULL, |int, out| {
                number::write_scaled(int, scale, out);
                end(out)
            })
        }
        (Domain::Temporal(time), _, Layout::Int) if time.kind == TemporalKind::Date => {
            strip.add_ints(values, NULL, |nanos, out| {
                match date_digits(nanos) {
                    Some(digits) => number::write_scaled(digits.into(), 0, out),
                    None => write_value(domain, Cell::Int(nanos), out),
                }
                end(out)
            })
        }
        (Domain::Text(_), _, Layout::Bytes) if !has_specials => strip.add_bytes(values, NULL, |text, out| {
            text.write(out);
            end(out)
        }),
        _ => strip.add_cells(values, NULL, |cell, out| {
            let start = out.len();
            write_value(domain, cell, out);
            if has_specials {
                escape_field(out, start);
            }
            end(out)
        }),
    };
}
