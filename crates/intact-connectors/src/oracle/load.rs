//! Loading by array DML.

use intact_core::batch::Vector;
use intact_core::convert::{Risk, ServerRisk};
use intact_core::dialect::SqlDialect;
use intact_core::dialect::oracle::{Builtin, Oracle};
use intact_core::plan::{Load, LoadColumn};
use intact_core::schema::{ColumnType, TableName};
use intact_core::value::json::{self, Token};
use intact_core::value::number;
use intact_core::{Error, Result};

use super::bind::{Bind, Values};
use super::client::{Client, Pending};
use super::shape::Shape;
use crate::sql::{self, Connection};
use crate::target::{Inlet, Rows, WriteError};

const ARRAY_ROWS: usize = 1000;

/// What follows `VALUES`, and the rows for it.
type Array = (String, Vec<Vec<Bind>>);

/// A JSON array of numbers as a column of this type would give it back.
fn as_stored(client: &mut Client, ty: &ColumnType, list: &[u8]) -> Result<String> {
    if Builtin::parse(&ty.name) == Some(Builtin::Json) {
        let sql = format!(
            "SELECT JSON_SERIALIZE(JSON({}) RETURNING CLOB) FROM DUAL",
            Client::long_text(&String::from_utf8_lossy(list))
        );
        return client.row(&sql).map(|[stored]| stored);
    }
    // A vector without a format takes text as singles.
    let (single, is_whole, mut stored) = (!ty.name.contains("FLOAT64"), ty.name.contains("INT8"), Vec::new());
    for token in json::tokens(list) {
        let Token::Number(text) = token else { continue };
        let value = number::parse_float(text, single).unwrap_or(0.0);
        number::write_float(if is_whole { value.round() } else { value }, single, &mut stored);
        stored.push(b',');
    }
    String::from_utf8(stored).map_err(Error::failed)
}

fn check_numbers(client: &mut Client, load: &Load, rows: &Rows<'_>) -> Result<(), WriteError> {
    let is_parsed =
        |(_, (column, _)): &(_, (&LoadColumn, &&Vector))| column.has_risk(Risk::Server(ServerRisk::JsonNumber));
    for (index, (column, values)) in load.columns.iter().zip(&rows.columns).enumerate().filter(is_parsed) {
        if let Some((row, reason)) =
            sql::changed_numbers(values, |list| as_stored(client, &column.ty, &list))?.pop_first()
        {
            return Err(WriteError::Row { row, column: Some(index), reason });
        }
    }
    Ok(())
}

/// `order` has the columns as the statement lists them.
fn arrays(load: &Load, shapes: &[Shape], order: &[usize], rows: &Rows<'_>) -> Result<Vec<Array>, WriteError> {
    let mut arrays: Vec<Array> = Vec::new();
    for row in 0..rows.len {
        let mut values = Values { binds: Vec::with_capacity(order.len()), ..Values::default() };
        for index in order.iter().copied() {
            values.sql += if values.sql.is_empty() { "" } else { ", " };
            let reason = || format!("{} cannot hold it", load.columns[index].ty.name);
            let unfit = || WriteError::Row { row, column: Some(index), reason: reason() };
            values.add(&shapes[index], rows.columns[index].get(row)).ok_or_else(unfit)?;
        }
        match arrays.last_mut().filter(|(sql, array)| *sql == values.sql && array.len() < ARRAY_ROWS) {
            Some((_, array)) => array.push(values.binds),
            None => arrays.push((values.sql, vec![values.binds])),
        }
    }
    Ok(arrays)
}

/// Says how many rows the server took. It works on one batch while the next is bound.
pub(super) fn run(
    client: &mut Client,
    dialect: &Oracle,
    stage: &TableName,
    load: &Load,
    inlet: &mut dyn Inlet,
) -> Result<u64, WriteError> {
    let shapes = load.columns.iter().map(|column| Shape::of(&column.ty)).collect::<Result<Vec<_>>>()?;
    // The server takes no value that may be long after one for a LOB.
    let mut order = Vec::from_iter(0..shapes.len());
    order.sort_by_key(|index| shapes[*index].is_large());
    let mut names = order.iter().map(|index| load.columns[*index].name.as_str());
    let start = format!("INSERT INTO {} ({})", dialect.qualified(stage), dialect.name_list(&mut names));
    let settle = |client: &Client, sent: Option<Pending<u64>>| sent.map_or(Ok(0), |sent| client.wait(sent));
    let (mut taken, mut sent) = (0, None);
    let mut send_all = || {
        while let Some(rows) = inlet.next()? {
            check_numbers(client, load, &rows)?;
            for (values, array) in arrays(load, &shapes, &order, &rows)? {
                taken += settle(client, sent.take())?;
                sent = Some(client.send_array(format!("{start} VALUES ({values})"), array)?);
            }
            // No two batches of those are held at once.
            if shapes.iter().any(Shape::is_large) {
                taken += settle(client, sent.take())?;
            }
        }
        Ok::<_, WriteError>(())
    };
    let outcome = send_all();
    // Also after a failure, or a rollback could overtake it.
    taken += settle(client, sent)?;
    outcome.map(|()| taken)
}
