//! A row that is set aside, as a line of JSON that a copy can load into its table.

use intact_core::batch::Vector;
use intact_core::convert::{Converter, Passage};
use intact_core::domain::Domain;
use intact_core::schema::Column;
use intact_core::value::calendar::Style;
use intact_core::value::packed::Stored;
use intact_core::value::{self, Cell, json, number};

pub(super) const REASON: &str = "_intact_reason";

pub(super) struct Line(Vec<u8>);

impl Line {
    pub fn new() -> Self {
        Self(vec![b'{'])
    }

    /// `value` has the one row.
    pub fn add(&mut self, name: &str, column: &Column, value: &Vector) {
        let out = &mut self.0;
        json::write_string(name.as_bytes(), out);
        out.push(b':');
        match (value.flaws().first(), value.get(0), &column.traits.written) {
            (Some(flaw), ..) => json::write_string(flaw.whole.as_bytes(), out),
            (_, None, _) => out.extend_from_slice(b"null"),
            (_, Some(Cell::Bytes(text)), Some(written)) if written.is_json => json::write_on_one_line(text, out),
            (_, Some(Cell::Bytes(text)), Some(_)) => json::write_string(text, out),
            (_, Some(cell), _) => write(column, cell, out),
        }
        out.push(b',');
    }

    pub fn end(mut self, reason: &str) -> Vec<u8> {
        self.0.extend(format!("\"{REASON}\":").bytes());
        json::write_string(reason.as_bytes(), &mut self.0);
        self.0.extend_from_slice(b"}\n");
        self.0
    }
}

/// As a JSON file has it, or else as its text.
fn write(column: &Column, cell: Cell<'_>, out: &mut Vec<u8>) {
    if let (Domain::Dynamic(_), Cell::Bytes(packed)) = (&column.ty.domain, cell) {
        return match Stored::unpack(packed) {
            Stored::Integer(int) => number::write_scaled(int.into(), 0, out),
            real @ Stored::Real(_) => real.write_literal(out),
            Stored::Text(text) if str::from_utf8(text).is_err() => {
                json::write_string(value::hex_text(text).as_bytes(), out)
            }
            Stored::Text(text) => json::write_string(text, out),
            Stored::Blob(bytes) => json::write_in_file(&Domain::binary(u64::MAX), Some(Cell::Bytes(bytes)), out),
        };
    }
    let mut plain = Column::new(&column.name, column.ty.clone(), true);
    plain.origin.clone_from(&column.origin);
    if let Ok((domain, conversion)) = Passage::member(&plain)
        && let Ok(cell) = Converter::new(&conversion).convert_one(cell)
    {
        return json::write_in_file(&domain, Some(cell), out);
    }
    let mut text = Vec::new();
    value::write_text(&column.ty.domain, cell, Style::Iso, &mut text);
    json::write_string(&text, out);
}
