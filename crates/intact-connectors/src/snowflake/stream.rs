//! Arrow's stream format. The library's reader turns down a NULL that is marked in a record's members alone, which the
//! maker's drivers take.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::read_record_batch;
use arrow_schema::{DataType, Field, FieldRef, Schema};
use intact_core::{Error, Result};

use super::window;

const CONTINUATION: u32 = u32::MAX;
/// A larger batch is read in pieces of about this size.
const BATCH_BYTES: u64 = 4 << 20;

pub(super) fn damaged(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("a result cannot be read: {error}"))
}

fn nullable(field: &FieldRef) -> Field {
    let ty = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(nullable).collect()),
        other => other.clone(),
    };
    Field::new(field.name(), ty, true)
}

fn word(bytes: &mut impl Read) -> Result<u32> {
    let mut word = [0; 4];
    bytes.read_exact(&mut word).map(|()| u32::from_le_bytes(word)).map_err(damaged)
}

pub(super) fn piece(bytes: &mut impl Read, length: u64) -> Result<Vec<u8>> {
    let mut piece = Vec::new();
    piece.try_reserve_exact(usize::try_from(length).map_err(damaged)?).map_err(damaged)?;
    let read = bytes.take(length).read_to_end(&mut piece).map_err(damaged)?;
    if read as u64 == length { Ok(piece) } else { Err(damaged("it is cut short")) }
}

pub(super) fn batches(bytes: impl Read, take: &mut dyn FnMut(&RecordBatch) -> Result<()>) -> Result<()> {
    batches_within(BATCH_BYTES, bytes, take)
}

pub(super) fn batches_within(
    limit: u64,
    bytes: impl Read,
    take: &mut dyn FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    let (mut bytes, mut schema) = (BufReader::with_capacity(1 << 16, bytes), Arc::new(Schema::empty()));
    while !bytes.fill_buf().map_err(damaged)?.is_empty() {
        let length = word(&mut bytes)?;
        if length == CONTINUATION || length == 0 {
            continue;
        }
        let head = piece(&mut bytes, length.into())?;
        let message = arrow_ipc::root_as_message(&head).map_err(damaged)?;
        let size = message.bodyLength().unsigned_abs();
        if let Some(rows) = message.header_as_record_batch().filter(|rows| size > limit && rows.compression().is_none())
        {
            window::each((&mut bytes).take(size), rows, &schema, size.div_ceil(limit), take)?;
            continue;
        }
        let body = piece(&mut bytes, size)?.into();
        if let Some(own) = message.header_as_schema() {
            let fields = try_fb_to_schema(own).map_err(damaged)?.fields;
            schema = Arc::new(Schema::new(Vec::from_iter(fields.iter().map(nullable))));
        } else if let Some(rows) = message.header_as_record_batch() {
            let batch = read_record_batch(&body, rows, schema.clone(), &HashMap::new(), None, &message.version());
            take(&batch.map_err(damaged)?)?;
        }
    }
    Ok(())
}
