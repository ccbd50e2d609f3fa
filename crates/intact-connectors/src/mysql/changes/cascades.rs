//! The rows that InnoDB changes by a foreign key's action, which its log leaves out.

use std::collections::{BTreeSet, HashMap};

use intact_core::Result;
use intact_core::schema::TableName;

use super::super::client::Client;
use super::super::literal;
use super::MySqlLog;
use crate::sql::Connection;

/// From MySQL 9.6 on, the server itself does the actions and logs their rows, unless this is on.
const ARE_LOGGED: &str = "SHOW VARIABLES WHERE Variable_name = 'innodb_native_foreign_keys' AND Value = 'OFF'";

const ACTIONS: &str = "
    SELECT k.TABLE_SCHEMA, k.TABLE_NAME, k.REFERENCED_TABLE_SCHEMA, k.REFERENCED_TABLE_NAME, k.REFERENCED_COLUMN_NAME,
      r.DELETE_RULE IN ('CASCADE', 'SET NULL'), r.UPDATE_RULE IN ('CASCADE', 'SET NULL')
    FROM information_schema.KEY_COLUMN_USAGE k JOIN information_schema.REFERENTIAL_CONSTRAINTS r
      ON r.CONSTRAINT_SCHEMA = k.CONSTRAINT_SCHEMA AND r.CONSTRAINT_NAME = k.CONSTRAINT_NAME AND r.TABLE_NAME = k.TABLE_NAME
    WHERE k.REFERENCED_TABLE_NAME IS NOT NULL
      AND (r.DELETE_RULE IN ('CASCADE', 'SET NULL') OR r.UPDATE_RULE IN ('CASCADE', 'SET NULL'))";

/// What a change to one table may do to those that are followed, which go by their indexes.
#[derive(Clone, Debug, Default)]
pub(super) struct Cascade {
    /// The table that changes.
    pub parent: TableName,
    pub on_delete: BTreeSet<usize>,
    /// By the place of the column that changes, or `None` for any.
    pub on_update: HashMap<Option<usize>, BTreeSet<usize>>,
}

impl Cascade {
    pub fn reached(&self) -> impl Iterator<Item = usize> {
        self.on_update.values().chain([&self.on_delete]).flatten().copied()
    }
}

/// Whether the database has a foreign key whose actions this user cannot see, as MariaDB hides them from readers.
pub(super) fn are_hidden(client: &mut Client) -> Result<bool> {
    client.any(
        "SELECT 1 FROM information_schema.KEY_COLUMN_USAGE k WHERE TABLE_SCHEMA = DATABASE() AND REFERENCED_TABLE_NAME IS NOT NULL \
         AND (TABLE_NAME, CONSTRAINT_NAME) NOT IN (SELECT TABLE_NAME, CONSTRAINT_NAME \
         FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = DATABASE())",
    )
}

/// By the [place](super::super::catalog::Server::place) of the table that changes.
pub(super) fn read(log: &mut MySqlLog, followed: &[&TableName]) -> Result<HashMap<String, Cascade>> {
    let (mut cascades, MySqlLog { client, server, .. }) = (HashMap::<String, Cascade>::new(), log);
    let actions: Vec<[String; 7]> =
        if client.query(ARE_LOGGED)?.is_empty() { client.rows(ACTIONS)? } else { Vec::new() };
    let place = |schema: &str, name: &str| server.place(&TableName::new(Some(schema), name));
    let ties = Vec::from_iter(actions.iter().map(|[a, b, c, d, ..]| (place(a, b), place(c, d))));
    let indexes: HashMap<String, usize> = followed.iter().map(|name| server.place(name)).zip(0..).collect();
    for ((child, parent), [_, _, schema, name, column, on_delete, on_update]) in ties.iter().zip(&actions) {
        let (mut reached, mut left) = (BTreeSet::new(), vec![child]);
        while let Some(table) = left.pop() {
            if reached.insert(table) {
                left.extend(ties.iter().filter(|(_, parent)| parent == table).map(|(child, _)| child));
            }
        }
        let reached = Vec::from_iter(reached.into_iter().filter_map(|table| indexes.get(table).copied()));
        if reached.is_empty() {
            continue;
        }
        let cascade = cascades.entry(parent.clone()).or_default();
        cascade.parent = TableName::new(Some(schema), name);
        cascade.on_delete.extend(reached.iter().filter(|_| on_delete == "1"));
        if on_update == "1" {
            let [schema, name, column] = [schema, name, column].map(|text| literal(text));
            let found = client.rows(&format!(
                "SELECT ORDINAL_POSITION - 1 FROM information_schema.COLUMNS \
                 WHERE TABLE_SCHEMA = {schema} AND TABLE_NAME = {name} AND COLUMN_NAME = {column}"
            ))?;
            cascade.on_update.entry(found.first().and_then(|[place]| place.parse().ok())).or_default().extend(reached);
        }
    }
    Ok(cascades)
}
