//! The Parquet files of a load, and what takes their values into a table's columns.
//!
//! Dates and times go as text, which alone holds nanoseconds over 9,999 years, and an offset.

use std::sync::Arc;

use bytes::Bytes;
use intact_core::batch::{Layout, Vector};
use intact_core::domain::Domain;
use intact_core::plan::{Load, LoadColumn};
use intact_core::value::calendar::Style;
use intact_core::{Error, Result, value};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use crate::parquet::write::{ColumnEncoder, append_group};

/// The server loads files side by side, and each is held twice while it is closed.
const FILE_BYTES: usize = 16 << 20;

/// Its type in a file and that type's annotation; `None` if it goes as text.
fn stored(domain: &Domain) -> Option<(&'static str, String)> {
    Some(match (domain, domain.scaled()) {
        (Domain::Bool, _) => ("boolean", String::new()),
        (Domain::Float(_), _) => ("double", String::new()),
        (Domain::Binary(_), _) => ("binary", String::new()),
        (_, Some(number)) if number.max.max(-number.min) < 10i128.pow(18) && number.scale <= 18 => {
            ("int64", if number.scale > 0 { format!(" (DECIMAL(18,{}))", number.scale) } else { String::new() })
        }
        (Domain::Decimal(_), Some(number)) => ("fixed_len_byte_array(16)", format!(" (DECIMAL(38,{}))", number.scale)),
        _ => return None,
    })
}

/// What a `COPY INTO` selects of a file.
pub(super) fn selected(load: &Load) -> String {
    let value = |(index, LoadColumn { ty, domain, .. }): (usize, &LoadColumn)| match domain {
        Domain::Json(_) if ty.name == "VARIANT" => format!("PARSE_JSON($1:c{index}::VARCHAR)"),
        Domain::Json(_) => format!("PARSE_JSON($1:c{index}::VARCHAR)::{}", ty.name),
        Domain::Opaque(_) => format!("TO_{}($1:c{index}::VARCHAR)", ty.name),
        _ => format!("$1:c{index}::{}", ty.name),
    };
    Vec::from_iter(load.columns.iter().enumerate().map(value)).join(", ")
}

pub(super) struct Files<'a> {
    load: &'a Load,
    schema: SchemaDescriptor,
    properties: Arc<WriterProperties>,
    /// Empty between files.
    encoders: Vec<ColumnEncoder>,
    text: Vector,
}

impl<'a> Files<'a> {
    pub fn new(load: &'a Load) -> Result<Self> {
        let field = |(index, column): (usize, &LoadColumn)| {
            let (ty, annotation) = stored(&column.domain).unwrap_or(("binary", " (STRING)".to_owned()));
            format!("optional {ty} c{index}{annotation};")
        };
        let fields: String = load.columns.iter().enumerate().map(field).collect();
        let schema = parse_message_type(&format!("message rows {{ {fields} }}")).map_err(Error::failed)?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_data_page_size_limit((FILE_BYTES / 4 / load.columns.len().max(1)).min(1 << 20))
            .set_statistics_enabled(EnabledStatistics::None);
        Ok(Self {
            load,
            schema: SchemaDescriptor::new(Arc::new(schema)),
            properties: Arc::new(properties.build()),
            encoders: Vec::new(),
            text: Vector::new(Layout::Bytes),
        })
    }

    /// Gives a file once it is full.
    pub fn push(&mut self, columns: &[&Vector]) -> Result<Option<Bytes>> {
        let leaves = self.encoders.len()..columns.len();
        self.encoders.extend(leaves.map(|leaf| ColumnEncoder::new(&self.schema, leaf, &self.properties)));
        for ((encoder, values), LoadColumn { domain, .. }) in
            self.encoders.iter_mut().zip(columns).zip(&self.load.columns)
        {
            let written = if stored(domain).is_some() || matches!(domain, Domain::Text(_) | Domain::Json(_)) {
                encoder.write(values, domain)
            } else {
                self.text.clear();
                for cell in values.cells() {
                    match cell {
                        Some(cell) => self.text.push_with(|out| value::write_text(domain, cell, Style::Iso, out)),
                        None => self.text.push_null(),
                    }
                }
                encoder.write(&self.text, &Domain::Opaque(String::new()))
            };
            written.map_err(Error::failed)?;
        }
        if self.encoders.iter().map(ColumnEncoder::size).sum::<usize>() >= FILE_BYTES { self.close() } else { Ok(None) }
    }

    /// `None` if no row has come since the last file.
    pub fn close(&mut self) -> Result<Option<Bytes>> {
        let write = |encoders: Vec<ColumnEncoder>| {
            let mut file =
                SerializedFileWriter::new(Vec::new(), self.schema.root_schema_ptr(), self.properties.clone())?;
            let columns = encoders.into_iter().map(ColumnEncoder::close).collect::<Result<Vec<_>, _>>()?;
            append_group::<Bytes>(&mut file, columns)?;
            file.into_inner().map(Bytes::from)
        };
        let encoders = Some(std::mem::take(&mut self.encoders)).filter(|encoders| !encoders.is_empty());
        encoders.map(write).transpose().map_err(Error::failed)
    }
}
