//! A session. A transaction starts with its first statement, since neither DDL nor a bulk copy may be in one.

use intact_core::batch::Vector;
use intact_core::convert::Risk;
use intact_core::domain::Domain;
use intact_core::value::calendar::Style;
use intact_core::value::{self, Cell};
use intact_core::{Cause, Error, Result};

use super::field::Field;
use super::freetds::{Described, LOG_FULL, Link, NOT_LOCKED, Next};
use super::text::Scripts;
use super::{Settings, literal, types};
use crate::Cancel;
use crate::sql::table_lock::{Grab, LocksTables, TableLock};
use crate::sql::{self, Connection, Own, Row};

/// Otherwise large values would be cut as they are read, and long or precise ones as they are written.
const SESSION: &str = "SET TEXTSIZE 2147483647\nSET STRING_RTRUNCATION ON\nSET ARITHABORT ARITH_OVERFLOW ON\n\
    SET ARITHABORT NUMERIC_TRUNCATION ON\nSET ROWCOUNT 0\nSET CHAINED OFF\nSET TRANSACTION ISOLATION LEVEL 1";
const NO_TABLE: i32 = 3701;

fn explain(number: i32, text: &str) -> Error {
    let failed = Error::failed(format!("{text} (error {number})"));
    let help = match number {
        // A deadlock, and a server that cannot be reached or has gone.
        1205 | 20003 | 20004 | 20006 | 20009 | 20017 | 20047 => return failed.because(Cause::Passing),
        220 | 233 | 247 | 511 | 515 | 546..=548 | 552 | 2601 | 2615 | 3606 | 9502 => {
            return failed.because(Cause::Data);
        }
        4002 | 20014 => "check the user and its password; a server may ask for encrypt_password=true",
        20043 => "encrypt_password needs FreeTDS 1.5 or later",
        20002 => "check that it is an ASE server, on a port without TLS, which FreeTDS lacks for it",
        208 | 229 | 230 | 262 | 911 | 916 | 10330 | 10331 | 10351 => "check the name, and the user's grants",
        268 | 11052 => "sp_dboption DATABASE, 'select into', true",
        306 => "give the table a key; the server cannot compare large values",
        12205 => "a write waits for the locks, and this reader behind it; copy with --jobs 1",
        1105 | LOG_FULL => "give the database, its log or tempdb more room, or lower --part-size",
        1204 => "raise the server's number of locks, or lower --part-size",
        1601 => "raise the server's number of user connections, or lower --jobs",
        _ => return failed,
    };
    failed.with_help(help).because(Cause::Surroundings)
}

fn is(error: &Error, number: i32) -> bool {
    error.to_string().contains(&format!("(error {number})"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transaction {
    None,
    Due,
    Open,
}

pub(super) struct Client {
    pub link: Link,
    pub cancel: Cancel,
    settings: Settings,
    transaction: Transaction,
    locks: Vec<TableLock<Self>>,
}

/// A value of one of Intact's own queries.
fn as_text(column: &Described, bytes: &[u8]) -> Option<String> {
    let (ty, mut text) = (types::of(column.code, column.user_type, column.bytes, column.digits)?, Vec::new());
    match ty.domain {
        Domain::Text(_) => text.extend(bytes),
        Domain::Binary(_) => return Some(hex::encode(bytes)),
        _ => value::write_text(&ty.domain, Cell::Int(Field::of(&ty)?.count(bytes)?), Style::Iso, &mut text),
    }
    // The server has a blank for empty text.
    String::from_utf8(text).ok().map(|text| if text == " " { String::new() } else { text })
}

impl Client {
    pub fn connect(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let (own, stop) = (settings.clone(), cancel.clone());
        let link = cancel.await_thread(settings.connect_timeout, move || Link::open(&own, stop, explain))?;
        let (settings, cancel) = (settings.clone(), cancel.clone());
        let mut client = Self { link, cancel, settings, transaction: Transaction::None, locks: Vec::new() };
        client.run(&format!("USE [{}]", client.settings.database))?;
        client.run(SESSION).map(|_| client)
    }

    /// Runs a batch as it is, without starting a transaction that is due.
    pub fn run(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.link.send(sql).and_then(|()| self.rest())
    }

    /// The rows of the batch's last result.
    fn rest(&mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        while let Some(columns) = self.link.next_result()? {
            rows.clear();
            while !matches!(self.link.next_row()?, Next::End) {
                let text =
                    |(at, column)| self.link.value(at).map_or(Some(String::new()), |bytes| as_text(column, bytes));
                rows.push(columns.iter().enumerate().map(text).collect::<Option<_>>().ok_or_else(sql::odd_answer)?);
            }
        }
        Ok(rows)
    }

    pub fn has_open_transaction(&self) -> bool {
        self.transaction == Transaction::Open
    }

    /// Starts a query, and gives its columns.
    pub fn open(&mut self, query: &str) -> Result<Vec<Described>> {
        self.link.send(&format!("{query}\nSELECT @@error"))?;
        self.link.next_result()?.ok_or_else(sql::odd_answer)
    }

    /// An overflow may end a query early with a mere notice.
    fn check_end(&mut self) -> Result<()> {
        match self.rest()?.concat().concat().as_str() {
            "0" => Ok(()),
            number => Err(Error::failed(format!("the server ended the query early (error {number})"))),
        }
    }

    /// Adds the query's next row, and says how many bytes it had. `None` once all have come.
    pub fn fetch(&mut self, fields: &[Field], scripts: &Scripts, columns: &mut [Vector]) -> Result<Option<usize>> {
        let (mut size, mut is_unexplained) = (0, false);
        match self.link.next_row()? {
            Next::End => return self.check_end().map(|()| None),
            Next::Garbled => is_unexplained = true,
            Next::Row => {}
        }
        let is_garbled = is_unexplained;
        for (at, (field, values)) in fields.iter().zip(columns).enumerate() {
            let bytes = self.link.value(at);
            field
                .push(bytes, scripts, values)
                .ok_or_else(|| Error::failed(format!("column {} has another type now", at + 1)))?;
            size += bytes.map_or(0, <[u8]>::len);
            // That is what the library puts in place of bytes that are no character.
            let is_text = is_garbled && matches!(field, Field::Narrow(_) | Field::Wide(_) | Field::Text);
            if let Some(text) = bytes.filter(|text| is_text && text.contains(&b'?')) {
                values.flag_last(Risk::IllFormed, value::show_text(text));
                is_unexplained = false;
            }
        }
        match is_unexplained {
            true => Err(Error::failed("a row has text that ends in half a character")
                .with_help("mend it, or leave its column out")),
            false => Ok(Some(size)),
        }
    }
}

impl Connection for Client {
    /// Each listed value takes room in the server's procedure cache.
    const LISTED: usize = 200;

    fn execute(&mut self, sql: &str) -> Result<u64> {
        let starts = |words: &[&str]| words.iter().any(|word| sql.starts_with(word));
        let is_ddl = starts(&["CREATE ", "ALTER ", "DROP ", "EXEC ", "SETUSER ", "SELECT "]);
        match (sql, self.transaction) {
            ("BEGIN", Transaction::None) => self.transaction = Transaction::Due,
            ("BEGIN", _) => {}
            ("COMMIT" | "ROLLBACK", was) => {
                self.transaction = Transaction::None;
                (was == Transaction::Open).then(|| self.run(&format!("{sql} TRANSACTION"))).transpose()?;
            }
            (_, Transaction::Open) if is_ddl => return Self::connect(&self.settings, &self.cancel)?.execute(sql),
            _ if is_ddl => _ = self.run(sql)?,
            // A trigger's own statements have counts too, so this one's is asked for by name.
            _ if starts(&["INSERT ", "UPDATE ", "DELETE "]) => {
                return self.number(&format!("{sql}\nSELECT @@rowcount"));
            }
            _ => _ = self.query(sql)?,
        }
        Ok(0)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        if self.transaction == Transaction::Due && !sql.starts_with("SELECT ") {
            self.run("BEGIN TRANSACTION")?;
            self.transaction = Transaction::Open;
        }
        self.run(sql)
    }

    fn insert<const N: usize>(&mut self, table: &str, rows: &[[Own<'_>; N]]) -> Result<()> {
        let insert =
            |row: &[Own<'_>; N]| format!("INSERT INTO {table} VALUES ({})\n", row.map(|it| it.to_string()).join(", "));
        self.query(&String::from_iter(rows.iter().map(insert))).map(drop)
    }

    fn drop_table(&mut self, table: &str) -> Result<()> {
        let dropped = self.execute(&format!("DROP TABLE {table}"));
        dropped.map(drop).or_else(|error| is(&error, NO_TABLE).then_some(()).ok_or(error))
    }

    fn ping(&mut self) -> Result<()> {
        self.locks.iter_mut().try_for_each(TableLock::check)?;
        self.run("SELECT 1").map(drop)
    }

    fn first(&mut self, columns: &str, rest: &str) -> Result<Option<Row>> {
        Ok(self.query(&format!("SELECT TOP 1 {columns} FROM {rest}"))?.pop())
    }

    fn any(&mut self, sql: &str) -> Result<bool> {
        Ok(!self.query(&format!("SELECT 1 WHERE EXISTS ({sql})"))?.is_empty())
    }
}

impl LocksTables for Client {
    fn locks(&mut self) -> &mut Vec<TableLock<Self>> {
        &mut self.locks
    }

    fn grab(&mut self, table: &str) -> Result<Grab> {
        self.execute("BEGIN")?;
        let Err(error) = self.execute(&format!("LOCK TABLE {table} IN EXCLUSIVE MODE NOWAIT")) else {
            return Ok(Grab::Taken);
        };
        self.execute("ROLLBACK")?;
        match self.row(&format!("SELECT object_id({})", literal(table)))? {
            _ if is(&error, NOT_LOCKED) => Ok(Grab::Busy),
            [id] if id.is_empty() || is(&error, 208) => Ok(Grab::Missing),
            _ => Err(error),
        }
    }
}
