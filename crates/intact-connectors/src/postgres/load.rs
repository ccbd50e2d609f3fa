//! COPY into a table, and finding the row that the server turns down or would change.

use std::pin::Pin;

use bytes::Bytes;
use futures_util::SinkExt;
use intact_core::batch::{Vector, held_bytes};
use intact_core::convert::{Risk, ServerRisk};
use intact_core::domain::Domain;
use intact_core::plan::{Load, LoadColumn};
use intact_core::value::Cell;
use intact_core::{Cause, Error, Result};
use tokio_postgres::CopyInSink;

use super::client::Client;
use super::encode::{self, Encoder};
use super::fault::failure;
use crate::sql::lines::Lines;
use crate::target::{Inlet, Rows, WriteError};

const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: &[u8] = b"\xff\xff";
/// The driver learns of a refused row only when a COPY ends, so none runs for longer than this.
const MAX_COPY_BYTES: usize = 64 << 20;
/// Both the driver and the server copy what is sent at once, and this much stays in the cache for that.
const PIECE_BYTES: usize = 96 << 10;

/// Says how many rows the server took. `table` is SQL.
pub(super) fn copy_in(client: &mut Client, table: &str, load: &Load, inlet: &mut dyn Inlet) -> Result<u64, WriteError> {
    let encoders: Option<Vec<Encoder>> = load.columns.iter().map(|column| Encoder::of(&column.domain)).collect();
    let binary = inlet.is_raw() || encoders.is_some();
    let format = if binary { "binary" } else { "text" };
    let statement = client.prepare(&format!("COPY {table} FROM STDIN (FORMAT {format})"))?;
    let copy = Copy { driver: &client.driver, statement, binary, open: None, sent: 0, taken: 0 };
    client.link.wait(copy.run(load, encoders.as_deref(), inlet))
}

/// The COPY statements of one part.
struct Copy<'a> {
    driver: &'a tokio_postgres::Client,
    statement: tokio_postgres::Statement,
    binary: bool,
    open: Option<Pin<Box<CopyInSink<Bytes>>>>,
    /// Bytes in the open statement.
    sent: usize,
    /// Rows in the finished ones.
    taken: u64,
}

impl Copy<'_> {
    async fn run(
        mut self,
        load: &Load,
        encoders: Option<&[Encoder]>,
        inlet: &mut dyn Inlet,
    ) -> Result<u64, WriteError> {
        let domains: Vec<&Domain> = load.columns.iter().map(|column| &column.domain).collect();
        // Where the server judges values, each batch is a statement, so that its line numbers are the batch's rows.
        let judged = [ServerRisk::Respelled, ServerRisk::Constraint, ServerRisk::Character];
        let judged = load.columns.iter().any(|column| judged.iter().any(|risk| column.has_risk(Risk::Server(*risk))));
        let raw = inlet.is_raw();
        // It starts while the reader is waiting for its first rows.
        self.send(Bytes::new()).await.map_err(failure)?;
        while let Some(rows) = inlet.next()? {
            // The server also judges whether a row is too large for it, which values that each fit can make it.
            let is_vast = held_bytes(rows.columns.iter().copied()) > MAX_COPY_BYTES;
            if is_vast {
                self.finish().await.map_err(failure)?;
            }
            match encoders {
                _ if raw => {
                    for piece in rows.raw.chunks(PIECE_BYTES) {
                        self.send(Bytes::copy_from_slice(piece)).await.map_err(failure)?;
                    }
                }
                Some(encoders) => self.send_binary(&rows, encoders).await?,
                None => {
                    let mut data = Vec::new();
                    encode::text(&rows, &domains, &mut data);
                    self.send(data.into()).await.map_err(failure)?;
                }
            }
            if judged || is_vast {
                self.finish().await.map_err(|error| refused_row(error, load))?;
                check_spellings(self.driver, load, &rows).await?;
            } else if self.sent > MAX_COPY_BYTES {
                self.finish().await.map_err(failure)?;
            }
        }
        self.finish().await.map_err(failure)?;
        Ok(self.taken)
    }

    async fn send_binary(&mut self, rows: &Rows<'_>, encoders: &[Encoder]) -> Result<(), WriteError> {
        let mut lines = Lines::of(rows);
        while !lines.is_done() {
            let mut piece = Vec::with_capacity(PIECE_BYTES + PIECE_BYTES / 4);
            while piece.len() < PIECE_BYTES && !lines.is_done() {
                encode::binary(rows, encoders, &mut lines, &mut piece)?;
            }
            self.send(piece.into()).await.map_err(failure)?;
        }
        Ok(())
    }

    async fn send(&mut self, mut data: Bytes) -> Result<(), tokio_postgres::Error> {
        let sink = match &mut self.open {
            Some(sink) => sink,
            None => {
                let sink = self.open.insert(Box::pin(self.driver.copy_in(&self.statement).await?));
                sink.feed(if self.binary { COPY_HEADER } else { b"" }.into()).await?;
                sink
            }
        };
        self.sent += data.len();
        // The server holds a message whole, and hangs up on one of a gigabyte.
        while data.len() > 2 * PIECE_BYTES {
            sink.send(data.split_to(PIECE_BYTES)).await?;
        }
        sink.send(data).await?;
        // The connection's task must get its turn before this thread waits for the next batch.
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), tokio_postgres::Error> {
        if let Some(mut sink) = self.open.take() {
            sink.feed(if self.binary { COPY_TRAILER } else { b"" }.into()).await?;
            self.taken += sink.as_mut().finish().await?;
            self.sent = 0;
        }
        Ok(())
    }
}

/// Finds the row and column in a context such as `COPY t, line 3, column price: "x"`.
fn refused_row(error: tokio_postgres::Error, load: &Load) -> WriteError {
    let place = error.as_db_error().and_then(|refusal| {
        let (_, rest) = refusal.where_()?.split_once(", line ")?;
        let (line, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        let named = |column: &LoadColumn| {
            let after = rest.strip_prefix(", column ").and_then(|rest| rest.strip_prefix(&column.name));
            after.is_some_and(|after| after.is_empty() || after.starts_with(": "))
        };
        Some((line.parse::<usize>().ok()?.checked_sub(1)?, load.columns.iter().position(named)))
    });
    match (place, failure(error)) {
        (Some((row, column)), error) if !matches!(error.cause(), Cause::Passing | Cause::Surroundings) => {
            WriteError::Row { row, column, reason: error.to_string() }
        }
        (_, error) => error.into(),
    }
}

/// A type that parses text may also round or tidy it, so each value must read back as it was sent.
async fn check_spellings(driver: &tokio_postgres::Client, load: &Load, rows: &Rows<'_>) -> Result<(), WriteError> {
    let parsed = load.columns.iter().zip(&rows.columns).enumerate();
    for (index, (column, values)) in
        parsed.filter(|(_, (column, _))| column.has_risk(Risk::Server(ServerRisk::Respelled)))
    {
        let query = format!(
            "SELECT place, back FROM unnest($1::text[]) WITH ORDINALITY AS sent(value, place), \
             format('%s', value::{}) AS back WHERE back <> value LIMIT 1",
            column.ty.name
        );
        if let Some(found) = driver.query_opt(&query, &[&texts(values)]).await.map_err(failure)? {
            let (place, back): (i64, String) = (found.try_get(0).map_err(failure)?, found.try_get(1).map_err(failure)?);
            let row = usize::try_from(place - 1).map_err(Error::failed)?;
            return Err(WriteError::Row {
                row,
                column: Some(index),
                reason: format!("{} would store it as {back}", column.ty.name),
            });
        }
    }
    Ok(())
}

fn texts(values: &Vector) -> Vec<Option<&str>> {
    values
        .cells()
        .map(|cell| if let Some(Cell::Bytes(text)) = cell { str::from_utf8(text).ok() } else { None })
        .collect()
}
