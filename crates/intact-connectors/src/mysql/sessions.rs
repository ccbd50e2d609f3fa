//! The server's other sessions.

use intact_core::Result;

use super::client::Client;
use crate::sql::{Connection, Row};

pub(super) struct Session {
    pub id: u64,
    pub user: String,
    pub command: String,
    pub seconds: u64,
    pub state: String,
    /// The start of its statement, if it is running one.
    pub statement: String,
}

/// MySQL cannot read `information_schema.PROCESSLIST` while any statement holds a character past U+FFFF.
pub(super) fn others(client: &mut Client) -> Result<Vec<Session>> {
    let session = |row: Row| {
        let [id, user, _host, _database, command, seconds, state, statement] = row.first_chunk()?.clone();
        Some(Session { id: id.parse().ok()?, user, command, seconds: seconds.parse().unwrap_or(0), state, statement })
    };
    let own: u64 = client.number("SELECT CONNECTION_ID()")?;
    Ok(client.query("SHOW PROCESSLIST")?.into_iter().filter_map(session).filter(|other| other.id != own).collect())
}
