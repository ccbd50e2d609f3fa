//! The changes that the server makes without a warning: mapping a character to a look-alike, rounding a number inside
//! JSON, and respelling an address. Only the server knows which values it would change, so it is asked before each batch.

use std::collections::{BTreeMap, HashSet};

use intact_core::batch::Vector;
use intact_core::convert::{Risk, ServerRisk};
use intact_core::dialect::mysql::charset_name;
use intact_core::plan::Load;
use intact_core::{Error, Result};
use mysql_common::value::Value;

use super::client::{Client, failure};
use super::decode::only_value;
use crate::sql::changed_numbers;
use crate::target::{Rows, WriteError};

#[derive(Default)]
pub(super) struct Probes {
    /// The characters that are known to arrive in each column.
    faithful: BTreeMap<usize, HashSet<char>>,
}

impl Probes {
    pub fn check(&mut self, client: &mut Client, load: &Load, rows: &Rows<'_>) -> Result<(), WriteError> {
        for (index, (column, values)) in load.columns.iter().zip(&rows.columns).enumerate() {
            let changed = if column.has_risk(Risk::Server(ServerRisk::Character)) {
                changed_character(
                    client,
                    charset_name(&column.ty.attributes),
                    values,
                    self.faithful.entry(index).or_default(),
                )?
            } else if column.has_risk(Risk::Server(ServerRisk::JsonNumber)) {
                let parse = "SELECT CAST(CONVERT(CAST(? AS BINARY) USING utf8mb4) AS JSON)";
                changed_numbers(values, |list| ask(client, parse, list))?.pop_first()
            } else if column.has_risk(Risk::Server(ServerRisk::Respelled)) {
                changed_spelling(client, &column.ty.name, values)?
            } else {
                None
            };
            if let Some((row, reason)) = changed {
                return Err(WriteError::Row { row, column: Some(index), reason });
            }
        }
        Ok(())
    }
}

fn ask(client: &mut Client, query: &str, text: Vec<u8>) -> Result<String> {
    client.driver.execute(query, &[Value::Bytes(text)]).map_err(failure)?;
    let mut answer = None;
    while let Some(row) = client.driver.next_row().map_err(failure)? {
        answer = only_value(row).map(<[u8]>::to_vec);
    }
    answer
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .ok_or_else(|| Error::failed("the server could not convert a sample"))
}

fn changed_character(
    client: &mut Client,
    charset: &str,
    values: &Vector,
    faithful: &mut HashSet<char>,
) -> Result<Option<(usize, String)>> {
    let mut new = Vec::new();
    for row in 0..values.len() {
        new.extend(
            String::from_utf8_lossy(values.bytes(row)).chars().filter(|c| faithful.insert(*c)).map(|c| (row, c)),
        );
    }
    if new.is_empty() {
        return Ok(None);
    }
    let query =
        format!("SELECT CONVERT(CONVERT(CONVERT(CAST(? AS BINARY) USING utf8mb4) USING {charset}) USING utf8mb4)");
    let back = ask(client, &query, new.iter().map(|(_, c)| c).collect::<String>().into_bytes())?;
    let mut back = back.chars();
    Ok(new
        .into_iter()
        .find(|(_, c)| back.next() != Some(*c))
        .map(|(row, c)| (row, format!("{charset} has no character {c:?}"))))
}

fn changed_spelling(client: &mut Client, ty: &str, values: &Vector) -> Result<Option<(usize, String)>> {
    let query = format!("SELECT coalesce(CONCAT(CAST(CONVERT(CAST(? AS BINARY) USING utf8mb4) AS {ty})), 'NULL')");
    for row in (0..values.len()).filter(|row| values.valid()[*row]) {
        let back = ask(client, &query, values.bytes(row).to_vec())?;
        if back.as_bytes() != values.bytes(row) {
            return Ok(Some((row, format!("{ty} would store it as {back}"))));
        }
    }
    Ok(None)
}
