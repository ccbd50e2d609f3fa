//! Reading from the table the large values that an update has left as they were, and that the log so leaves out.

use std::time::Duration;

use bytes::BytesMut;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::postgres::Postgres;
use intact_core::schema::Table;
use intact_core::{Cause, Error, Result};
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};

use super::super::client::Client;
use super::super::decode::as_server_text;
use super::super::fault::failure;
use super::moment::{MOMENT, Moment};
use super::relation::Field;
use crate::sql::Connection;
use crate::{Cancel, journal};

pub(super) const NOTE: &str = "a large value that an update leaves as it was is read from the table, so until the later \
    changes have come it may be a later version's, or its row may be sent as deleted; REPLICA IDENTITY FULL avoids that";
/// A commit is in the log before anyone sees it, for as long as it waits for a synchronous standby.
const UNTIL_SEEN: Duration = Duration::from_secs(30);

pub(super) struct Refiller {
    cancel: Cancel,
    /// The latest transaction that queries are known to see.
    seen: Option<u32>,
}

/// The server gets back just what it has sent.
impl ToSql for Field<'_> {
    fn to_sql(&self, _ty: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let (Self::Text(bytes) | Self::Binary(bytes)) = self else { return Ok(IsNull::Yes) };
        out.extend_from_slice(bytes);
        Ok(IsNull::No)
    }

    fn accepts(_ty: &Type) -> bool {
        true
    }

    fn encode_format(&self, _ty: &Type) -> Format {
        if let Self::Binary(_) = self { Format::Binary } else { Format::Text }
    }

    to_sql_checked!();
}

impl Refiller {
    pub fn new(cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), seen: None }
    }

    fn await_commit(&mut self, client: &mut Client, transaction: u32) -> Result<()> {
        let is_seen = || {
            let [moment] = client.row(&format!("SELECT {MOMENT}"))?;
            Ok(Moment::parse(&moment).is_some_and(|moment| moment.has_seen(transaction, 0)))
        };
        if self.seen != Some(transaction) && !journal::within(UNTIL_SEEN, &self.cancel, is_seen)? {
            return Err(Error::failed("a commit that is in the log cannot be seen yet").because(Cause::Passing));
        }
        self.seen = Some(transaction);
        Ok(())
    }

    /// The columns' texts, from the partition with this id. `None` if no row has the key any more.
    pub fn read(
        &mut self,
        client: &mut Client,
        transaction: u32,
        (table, relation): (&Table, u32),
        key: &[(usize, Field<'_>)],
        columns: &[usize],
    ) -> Result<Option<Vec<Option<String>>>> {
        self.await_commit(client, transaction)?;
        let dialect = Postgres::default();
        let name = |column: &usize| dialect.quote(&table.columns[*column].name);
        let list = Vec::from_iter(columns.iter().map(|column| as_server_text(&name(column)))).join(", ");
        let tests =
            String::from_iter(key.iter().zip(1..).map(|((column, _), at)| format!(" AND {} = ${at}", name(column))));
        let query = format!("SELECT {list} FROM {} WHERE tableoid = {relation}{tests}", dialect.qualified(&table.name));
        let values = Vec::from_iter(key.iter().map(|(_, field)| field as &(dyn ToSql + Sync)));
        let row = client.link.wait(client.driver.query_opt(&query, &values)).map_err(failure)?;
        row.map(|row| (0..row.len()).map(|at| row.try_get(at)).collect()).transpose().map_err(failure)
    }
}
