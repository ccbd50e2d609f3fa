//! Statements and their answers. Rows are lent from the packet, since allocating each value costs more than decoding it.

use std::collections::HashMap;

use mysql_common::constants::{Command, StatusFlags};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{
    Column, ComStmtClose, ComStmtExecuteRequestBuilder, ComStmtSendLongData, CommonOkPacket, OkPacketDeserializer,
    OkPacketKind, OldEofPacket, StmtPacket,
};
use mysql_common::value::Value;

use super::Settings;
use super::link::{Fault, Link, Packets, packet, parse};
use super::login::{CAPABILITIES, log_in};

/// A server's prepared statements are limited over all sessions.
const KEPT_STATEMENTS: usize = 32;
/// The server works on one piece of a file or a long value while the next is made.
pub(super) const PIECE_BYTES: usize = 64 << 10;
const WANTS_FILE: u8 = 0xfb;
const NULL: u8 = 0xfb;
const BINARY_ROW: u8 = 0;

/// How the last statement ended.
#[derive(Clone, Copy, Default)]
pub(super) struct Outcome {
    pub affected_rows: u64,
    pub warnings: u16,
    has_more: bool,
}

impl Outcome {
    fn read<Kind: OkPacketKind>(packet: &[u8]) -> Result<Self, Fault> {
        let end = parse::<OkPacketDeserializer<'_, Kind>>(packet, CAPABILITIES)?.into_inner();
        let has_more = end.status_flags().contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS);
        Ok(Self { affected_rows: end.affected_rows(), warnings: end.warnings(), has_more })
    }
}

pub(super) struct Driver {
    link: Link,
    pub id: u32,
    pub outcome: Outcome,
    /// Each with its id, and the columns of its rows.
    statements: HashMap<String, (u32, Vec<Column>)>,
}

impl Driver {
    pub fn open(settings: &Settings) -> Result<Self, Fault> {
        let (link, id) = log_in(settings)?;
        Ok(Self { link, id, outcome: Outcome::default(), statements: HashMap::new() })
    }

    /// Sends a command whose answer is read with [`receive`](Self::receive).
    pub fn request(&mut self, command: &[u8]) -> Result<(), Fault> {
        self.link.start(command)
    }

    pub fn receive(&mut self) -> Result<&[u8], Fault> {
        self.link.receive()
    }

    fn start(&mut self, command: Command, sql: &str) -> Result<(), Fault> {
        self.outcome = Outcome::default();
        self.link.start(&[&[command as u8], sql.as_bytes()].concat())
    }

    fn columns(&mut self, count: u64) -> Result<Vec<Column>, Fault> {
        let columns: Vec<Column> = (0..count).map(|_| parse(self.link.receive()?, ())).collect::<Result<_, _>>()?;
        if count > 0 {
            self.link.receive()?;
        }
        Ok(columns)
    }

    /// The columns of the rows that follow. Without any, the statement has ended.
    fn answer(&mut self) -> Result<Vec<Column>, Fault> {
        match self.link.receive()? {
            packet @ [0, ..] => {
                self.outcome = Outcome::read::<CommonOkPacket>(packet)?;
                Ok(Vec::new())
            }
            [WANTS_FILE, ..] => Err(Fault::garbled()),
            count => {
                let count = ParseBuf(count).checked_eat_lenenc_int().ok_or_else(Fault::garbled)?;
                self.columns(count)
            }
        }
    }

    /// The next row of an answer that has columns.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<&[u8]>, Fault> {
        match self.link.receive()? {
            end @ [0xfe, ..] if end.len() < 9 => {
                self.outcome = Outcome::read::<OldEofPacket>(end)?;
                Ok(None)
            }
            row => Ok(Some(row)),
        }
    }

    /// The next rows of an answer in the binary protocol: one, and those that have come with it.
    pub fn next_rows(&mut self) -> Result<Option<Packets<'_>>, Fault> {
        let packets = self.link.receive_run(BINARY_ROW)?;
        match packets.clone().next() {
            Some([BINARY_ROW, ..]) => Ok(Some(packets)),
            Some(end @ [0xfe, ..]) => {
                self.outcome = Outcome::read::<OldEofPacket>(end)?;
                Ok(None)
            }
            _ => Err(Fault::garbled()),
        }
    }

    /// Gives the rows as text, with NULL as an empty one.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Fault> {
        self.start(Command::COM_QUERY, sql)?;
        let mut rows = Vec::new();
        loop {
            let columns = self.answer()?.len();
            while columns > 0
                && let Some(row) = self.next_row()?
            {
                let mut row = ParseBuf(row);
                let mut text = || match row.0 {
                    [NULL, ..] => row.checked_skip(1).then(String::new),
                    _ => Some(String::from_utf8_lossy(row.checked_eat_lenenc_str()?).into_owned()),
                };
                rows.push((0..columns).map(|_| text()).collect::<Option<_>>().ok_or_else(Fault::garbled)?);
            }
            if !self.outcome.has_more {
                return Ok(rows);
            }
        }
    }

    /// Gives the statement's id, and the columns of its rows.
    pub fn prepare(&mut self, sql: &str) -> Result<&(u32, Vec<Column>), Fault> {
        if !self.statements.contains_key(sql) {
            if self.statements.len() >= KEPT_STATEMENTS {
                self.statements
                    .drain()
                    .try_for_each(|(_, (id, _))| self.link.start(&packet(&ComStmtClose::new(id))))?;
            }
            self.start(Command::COM_STMT_PREPARE, sql)?;
            let statement: StmtPacket = parse(self.link.receive()?, ())?;
            self.columns(statement.num_params().into())?;
            let columns = self.columns(statement.num_columns().into())?;
            self.statements.insert(sql.to_owned(), (statement.statement_id(), columns));
        }
        self.statements.get(sql).ok_or_else(Fault::garbled)
    }

    /// Runs a statement by the binary protocol. If this gives columns, all the rows must be read.
    pub fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Column>, Fault> {
        let id = self.prepare(sql)?.0;
        let (request, is_long) = ComStmtExecuteRequestBuilder::new(id).build(parameters);
        for (index, parameter) in (0..=u16::MAX).zip(parameters).filter(|_| is_long) {
            let Value::Bytes(bytes) = parameter else { continue };
            for piece in bytes.chunks(PIECE_BYTES).chain(bytes.is_empty().then_some(&[][..])) {
                self.link.start(&packet(&ComStmtSendLongData::new(id, index, piece)))?;
            }
        }
        self.outcome = Outcome::default();
        self.link.start(&packet(&request))?;
        self.answer()
    }

    /// Runs a LOAD DATA LOCAL. Whatever file the server names, it gets what `fill` gives, until that is nothing.
    pub fn load(&mut self, sql: &str, mut fill: impl FnMut(&mut Vec<u8>)) -> Result<(), Fault> {
        self.start(Command::COM_QUERY, sql)?;
        let [WANTS_FILE, ..] = self.link.receive()? else { return Err(Fault::garbled()) };
        let mut data = Vec::with_capacity(2 * PIECE_BYTES);
        loop {
            data.clear();
            fill(&mut data);
            if data.is_empty() {
                self.link.send(&[])?;
                return self.answer().map(drop);
            }
            data.chunks(2 * PIECE_BYTES).try_for_each(|piece| self.link.send(piece))?;
        }
    }
}

impl Drop for Driver {
    /// A server counts the connections that end unannounced.
    fn drop(&mut self) {
        let _ = self.start(Command::COM_QUIT, "");
    }
}
