//! Reading a part in one round trip. The rows are in binary COPY's form, but a query costs the server less than a COPY.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::{Postgres, literal};
use intact_core::schema::{Column, Table, TableName};
use intact_core::{Error, Result};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use tokio::runtime::Runtime;

use super::client::{SESSION, runtime};
use super::decode::{self, Decoder, as_server_text, garbled};
use super::fault::{Fault, failure};
use super::login::{Purpose, log_in};
use super::snapshot::BEGIN;
use super::wire::{Wire, take_message};
use super::{Settings, split};
use crate::Cancel;
use crate::cancel::Hook;
use crate::source::{Block, Bound, Outlet, Part, Reader};
use crate::sql::{LONG_ANSWER_BYTES, NAP};

const BINARY: i16 = 1;
/// A request has three parts, and the server says after each that it is ready.
const REQUEST_PARTS: usize = 3;

pub(super) struct PostgresReader {
    wire: Wire,
    /// After the wire, so that it is dropped after it.
    runtime: Runtime,
    /// To the last request.
    answer: Answer,
    snapshot: Option<String>,
    /// How a statement names each table's own rows.
    relations: Arc<HashMap<TableName, String>>,
    cancel: Cancel,
    _interrupt: Hook,
}

fn write_request(begin: &str, query: &str, out: &mut BytesMut) -> io::Result<()> {
    frontend::query(begin, out)?;
    frontend::parse("", query, [], out)?;
    let bound = frontend::bind("", "", [], [(); 0], |(), _| Ok(IsNull::Yes), [BINARY], out);
    bound.map_err(|_| io::Error::from(io::ErrorKind::InvalidInput))?;
    frontend::execute("", 0, out)?;
    frontend::sync(out);
    frontend::query("COMMIT", out)
}

impl PostgresReader {
    pub fn connect(
        settings: &Settings,
        identity: &str,
        snapshot: Option<String>,
        relations: Arc<HashMap<TableName, String>>,
        cancel: &Cancel,
    ) -> Result<Self> {
        let (own, settings, identity) = (runtime()?, settings.clone(), identity.to_owned());
        let ((wire, key), own) = cancel.await_thread(Duration::MAX, move || {
            Ok((own.block_on(log_in(&settings, &identity, Purpose::Rows)).map_err(Fault::at_login)?, own))
        })?;
        let interrupt = cancel.hook(move || drop(runtime().map(|other| other.block_on(key.interrupt()))));
        Ok(Self {
            wire,
            runtime: own,
            answer: Answer::default(),
            snapshot,
            relations,
            cancel: cancel.clone(),
            _interrupt: interrupt,
        })
    }

    /// What starts the part's transaction, and what its rows are selected from.
    fn statements(&self, table: &Table, part: Part<'_>) -> Result<(String, String)> {
        let mut begin = BEGIN.to_owned();
        begin.extend(self.snapshot.iter().map(|snapshot| format!("; SET TRANSACTION SNAPSHOT {}", literal(snapshot))));
        // A pooler may have lent another session since the last transaction. The lock's timeout ends a wait behind
        // someone who is waiting for this run's own locks.
        begin += &format!("; {SESSION}; SET LOCAL lock_timeout = '60s'");
        let from = match (&table.query, self.relations.get(&table.name)) {
            (Some(query), _) => format!("(\n{query}\n) AS query"),
            (None, Some(name)) => {
                begin += "; SET LOCAL max_parallel_workers_per_gather = 0";
                if matches!(part.from.or(part.to), Some(Bound::Key(_))) {
                    // This leaves a bitmap scan, which visits each page once and not for each of its rows.
                    begin += "; SET LOCAL enable_indexscan = off; SET LOCAL enable_seqscan = off";
                }
                let mut filter = split::filter(table, part)?;
                part.stripe.inspect(|stripe| {
                    stripe.narrow(&mut filter, &format!("{}::int8", Postgres::default().quote(stripe.column)))
                });
                name.clone() + &filter
            }
            (None, None) => return Err(Error::failed("the table is not in this run")),
        };
        Ok((begin, from))
    }
}

/// How far the server has come with a request.
#[derive(Default)]
struct Answer {
    /// The parts that it has not finished answering.
    awaited: usize,
    rows: u64,
    /// How many rows it says that it has sent.
    claimed: Option<u64>,
}

impl Answer {
    fn is_at_rows(&self) -> bool {
        self.awaited == REQUEST_PARTS - 1
    }

    /// A pooler or a proxy may have cut the rows short, or answered in parts of its own.
    fn check_whole(&self) -> Result<()> {
        let claimed = self.claimed.map_or("gave no count".to_owned(), |count| format!("counted {count}"));
        let short = || {
            Error::failed(format!("{} rows came, and the server {claimed}", self.rows))
                .with_help("connect to the server itself, and not through a proxy")
        };
        (self.claimed == Some(self.rows)).then_some(()).ok_or_else(short)
    }
}

fn claimed_rows(completion: &[u8]) -> Option<u64> {
    str::from_utf8(completion).ok()?.strip_prefix("SELECT ")?.strip_suffix('\0')?.parse().ok()
}

/// Hands on the rows that have come whole, and says how many bytes it has used.
fn take_rows(received: &[u8], answer: &mut Answer, decoders: &[Decoder], out: &mut Outlet<'_>) -> Result<usize> {
    let (mut rest, mut block) = (received, Block::new(out));
    let mut hand_on = |block: &mut Block<'_>| {
        block.hand_on(out, |rows, out| {
            if !out.raw {
                return decode::rows(rows, decoders, &mut out.batch.columns).ok_or_else(garbled);
            }
            rows.iter().for_each(|row| out.batch.raw.extend_from_slice(row));
            Ok(())
        })
    };
    while answer.awaited > 0
        && let Some((tag, body)) = take_message(&mut rest).map_err(failure)?
    {
        match tag {
            b'D' if answer.is_at_rows() => {
                answer.rows += 1;
                block.push(body);
                if block.is_full() {
                    hand_on(&mut block)?;
                }
            }
            b'C' if answer.is_at_rows() => answer.claimed = claimed_rows(body),
            b'Z' => answer.awaited -= 1,
            _ => {}
        }
    }
    hand_on(&mut block).map(|()| received.len() - rest.len())
}

impl Reader for PostgresReader {
    fn read(&mut self, table: &Table, part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        self.cancel.check()?;
        if self.answer.awaited > 0 {
            return Err(failure(Fault::Lost("an earlier read was broken off".to_owned())));
        }
        let decoders: Vec<Decoder> = table.columns.iter().map(|column| Decoder::of(&column.ty.domain)).collect();
        let select = |(column, decoder): (&Column, &Decoder)| match Postgres::default().quote(&column.name) {
            name if *decoder == Decoder::ServerText && !out.raw => as_server_text(&name),
            name => name,
        };
        let columns = table.columns.iter().zip(&decoders).map(select).collect::<Vec<_>>().join(", ");
        let (begin, from) = self.statements(table, part)?;
        let Self { wire, runtime, answer, .. } = self;
        *answer = Answer { awaited: REQUEST_PARTS, ..Answer::default() };
        let request = |bytes: &mut _| write_request(&begin, &format!("SELECT {columns} FROM {from}"), bytes);
        runtime.block_on(wire.send(request)).map_err(failure)?;
        let mut received = 0;
        while answer.awaited > 0 {
            let read = async {
                if received > LONG_ANSWER_BYTES {
                    match wire.read().now_or_never() {
                        Some(count) => return count,
                        None => std::thread::sleep(NAP),
                    }
                }
                wire.read().await
            };
            received = received.saturating_add(runtime.block_on(read).map_err(failure)?);
            let used = take_rows(&wire.received, answer, &decoders, out)?;
            wire.received.advance(used);
        }
        answer.check_whole()
    }
}

impl Drop for PostgresReader {
    /// A goodbye, so that the server logs no broken connection.
    fn drop(&mut self) {
        let _context = self.runtime.enter();
        let _ = self.wire.signal(frontend::terminate).now_or_never();
    }
}
