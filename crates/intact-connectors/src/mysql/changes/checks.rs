//! What reading the binary log needs of the server, the user and each table.

use std::collections::{BTreeSet, HashMap};

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::domain::{Domain, TextForm};
use intact_core::plan::{Mend, Obstacle};
use intact_core::schema::{Table, TableName};

use super::super::client::Client;
use super::super::link::Fault;
use super::super::literal;
use super::cascades::{self, Cascade};
use super::{MySqlLog, place};
use crate::sql::Connection;

/// Each with the value that it must have, on a server that has it.
const SETTINGS: [(&str, &str); 5] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_value_options", ""),
    ("binlog_transaction_compression", "OFF"),
    ("log_bin_compress", "OFF"),
];

pub(super) fn obstacles(log: &mut MySqlLog, tables: &[Table]) -> Result<Vec<Obstacle>> {
    let mut found = of_server(log)?;
    found.extend(of_tables(log, tables)?);
    Ok(found)
}

fn of_server(log: &mut MySqlLog) -> Result<Vec<Obstacle>> {
    let (client, dialect, database) = (&mut log.client, &log.server.dialect, &log.settings.database);
    let variables: HashMap<_, _> =
        client.rows("SHOW GLOBAL VARIABLES LIKE '%log%'")?.into_iter().map(|[a, b]| (a, b)).collect();
    let is = |name: &str, value: &str| variables.get(name).is_some_and(|own| own == value);
    let at_restart = |reason: &str, option: &str| {
        Obstacle::of_source("source-setting", reason, Mend::ByHand(format!("restart the server {option}")))
    };
    let set = if dialect.mariadb { "SET GLOBAL" } else { "SET PERSIST" };
    let wrong = SETTINGS.iter().filter_map(|(name, wanted)| {
        let own = variables.get(*name).filter(|own| own != wanted)?;
        let reason = format!("{name} is {own}; sessions that are open keep that until they connect again");
        Some(Obstacle::of_source("source-setting", reason, Mend::Statement(format!("{set} {name} = '{wanted}'"))))
    });
    let mut found = Vec::from_iter(wrong);
    if !is("log_bin", "ON") {
        found.push(at_restart("the server keeps no binary log", "with --log-bin and a --server-id"));
        return Ok(found);
    }
    let grant = |client: &mut Client, right: &str, reason: &str| {
        client.grant_sql(right).map(|sql| Obstacle::of_source("source-grant", reason, Mend::Statement(sql)))
    };
    let grants = client.query("SHOW GRANTS")?.concat();
    let has = |right: &str| {
        let on_all = grants.iter().filter_map(|line| line.split_once(" ON *.* ")).map(|(rights, _)| rights);
        on_all.into_iter().any(|rights| rights.contains(right) || rights.contains("ALL PRIVILEGES"))
    };
    if !has("REPLICATION SLAVE") {
        found.push(grant(client, "REPLICATION SLAVE", "this user may not read the log")?);
    }
    let can_lock = grants.iter().any(|line| line.contains("LOCK TABLES") || line.contains("ALL PRIVILEGES"));
    if !has("RELOAD") && !can_lock {
        found.push(grant(
            client,
            "RELOAD",
            "this user may not hold writes off while a load finds its place in the log",
        )?);
    }
    if !has("PROCESS") && (has("RELOAD") || !can_lock) {
        found.push(grant(
            client,
            "PROCESS",
            "this user may not see the long statements behind which a load must not lock",
        )?);
    }
    if cascades::are_hidden(client)? {
        found.push(grant(client, "REFERENCES", "this user may not see what the foreign keys do")?);
    }
    if let Err(Fault::Refusal { .. }) = client.driver.query("SHOW BINARY LOGS") {
        found.push(grant(client, "REPLICATION CLIENT", "this user may not see where the log ends")?);
        return Ok(found);
    }
    let status = place::status(client, dialect)?;
    let lists = |list: &str| list.split(',').any(|name| name == database);
    if !status[2].is_empty() && !lists(&status[2]) || lists(&status[3]) {
        found.push(at_restart("the log leaves this database out", "without --binlog-do-db and --binlog-ignore-db"));
    }
    if is("log_slave_updates", "OFF") || is("log_replica_updates", "OFF") {
        let is_replica = client.driver.query("SHOW REPLICA STATUS").map(|sources| !sources.is_empty());
        let reason = "the log leaves out what the server gets as a replica";
        found.extend(match is_replica {
            Ok(is_replica) => is_replica.then(|| at_restart(reason, "with --log-slave-updates")),
            Err(_) => Some(Obstacle::note(None, format!("{reason}, and this user may not see whether it is one"))),
        });
    }
    Ok(found)
}

fn of_tables(log: &mut MySqlLog, tables: &[Table]) -> Result<Vec<Obstacle>> {
    let names = Vec::from_iter(tables.iter().map(|table| table.name.clone()));
    let (relations, own) = (log.server.describe(&mut log.client, &names)?, literal(&log.settings.database));
    // MariaDB notes compression and old storage formats in a comment.
    let unusual: Vec<[String; 1]> = log.client.rows(&format!(
        "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = {own} AND TABLE_TYPE = 'SYSTEM VERSIONED' \
         UNION SELECT TABLE_NAME FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {own} AND COLUMN_TYPE LIKE '%*/'"
    ))?;
    let cascades = cascades::read(log, &Vec::<&TableName>::from_iter(&names))?;
    let cascaded = cascades.values().flat_map(Cascade::reached);
    let reloads = "the log lacks what its foreign keys' actions do, so it is loaded again whenever one may have acted";
    let mut found =
        Vec::from_iter(BTreeSet::from_iter(cascaded).into_iter().map(|table| Obstacle::note(Some(table), reloads)));
    for (index, (table, relation)) in tables.iter().zip(relations).enumerate() {
        let mut refuse = |reason: &str, mend| found.push(Obstacle::of_table(index, "not-logged", reason, mend));
        if relation.as_ref().is_none_or(|relation| relation.is_view) {
            refuse("it is no table, so the log has nothing of it", Mend::Reconstruct);
        } else if let Some(engine) = relation.and_then(|relation| relation.untransactional) {
            let alter = format!("ALTER TABLE {} ENGINE = InnoDB", log.server.dialect.qualified(&table.name));
            refuse(&format!("its engine, {engine}, has no snapshot that the log could join"), Mend::Statement(alter));
        } else if unusual.iter().any(|[name]| *name == table.name.name) {
            refuse("it is system-versioned, or has a compressed column or one in an old format", Mend::Reconstruct);
        }
        for column in &table.columns {
            if let Domain::Text(text) = &column.ty.domain
                && let TextForm::Labels(labels) | TextForm::Members(labels) = &text.form
                && labels.iter().any(|label| label.contains('?'))
            {
                let reason =
                    "the log has only its labels' numbers, and the catalog has a ? for any character past U+FFFF";
                refuse(&format!("{}: {reason}", column.name), Mend::Reconstruct);
            }
        }
    }
    Ok(found)
}
