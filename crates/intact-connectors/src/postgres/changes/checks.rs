//! What logical replication needs of the server, the user and each table.

use intact_core::Result;
use intact_core::dialect::SqlDialect;
use intact_core::plan::{Mend, Obstacle};
use intact_core::schema::Table;
use serde::Deserialize;

use super::super::catalog::from_json;
use super::{LEAVES, PostgresLog};
use crate::follow::identifying_columns;
use crate::sql::Connection;

/// Hosted servers give the right to replicate through a role.
const SERVER: &str = "SELECT current_setting('wal_level'), pg_is_in_recovery(), \
    rolsuper OR rolreplication OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')), \
    has_database_privilege(current_database(), 'CREATE'), quote_ident(current_user), quote_ident(current_database()) \
    FROM pg_roles WHERE rolname = current_user";

#[derive(Deserialize)]
struct Facts {
    kind: char,
    is_own: bool,
    has_deferred_key: bool,
    stored: Vec<String>,
    unstored: Vec<String>,
    leaves: Vec<Leaf>,
}

#[derive(Deserialize)]
struct Leaf {
    /// As SQL.
    name: String,
    is_logged: bool,
    is_full: bool,
    can_have_large_values: bool,
    /// The columns of the index that is its replica identity.
    identity: Vec<String>,
    has_plain_key: bool,
}

pub(super) fn obstacles(log: &mut PostgresLog, tables: &[Table]) -> Result<Vec<Obstacle>> {
    let [level, is_standby, replicates, creates, user, database] = log.client.row(SERVER)?;
    let statement = |sql: &str| Mend::Statement(sql.to_owned());
    let of_server = [
        (level != "logical").then(|| {
            let reason = format!("wal_level is {level}, and must be logical, which takes a restart");
            Obstacle::of_source("source-setting", reason, statement("ALTER SYSTEM SET wal_level = logical"))
        }),
        (is_standby == "t").then(|| {
            let reason = "it is a standby, on which no publication can be made";
            Obstacle::of_source("source-setting", reason, Mend::ByHand("follow the primary".to_owned()))
        }),
        (replicates != "t").then(|| {
            let mend = statement(&format!("ALTER ROLE {user} REPLICATION"));
            Obstacle::of_source("source-grant", "this user may not replicate", mend)
        }),
        (creates != "t").then(|| {
            let mend = statement(&format!("GRANT CREATE ON DATABASE {database} TO {user}"));
            Obstacle::of_source("source-grant", "this user may not create a publication", mend)
        }),
    ];
    let generated = |kind| {
        format!(
            "ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped AND attgenerated = '{kind}')"
        )
    };
    let rows = log.client.rows(&format!(
        "SELECT json_build_object('kind', c.relkind, 'is_own', pg_has_role(c.relowner, 'USAGE'), 'stored', {}, 'unstored', {}, \
           'has_deferred_key', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate), \
           'leaves', ARRAY(SELECT json_build_object('name', l.oid::regclass::text, \
             'is_logged', l.relpersistence = 'p' AND l.relkind = 'r', 'is_full', l.relreplident = 'f', \
             'can_have_large_values', l.reltoastrelid <> 0, \
             'has_plain_key', EXISTS (SELECT FROM pg_index WHERE indrelid = l.oid AND indisprimary AND indimmediate), \
             'identity', ARRAY(SELECT attname FROM pg_attribute, pg_index WHERE indexrelid = pg_get_replica_identity_index(l.oid) \
               AND indimmediate AND attrelid = l.oid AND attnum = ANY (indkey[:indnkeyatts - 1]))) \
           FROM pg_class l WHERE l.oid IN ({LEAVES}))) FROM {} ORDER BY place",
        generated('s'),
        generated('v'),
        log.classes(tables.iter().map(|table| &table.name))
    ))?;
    let mut found = Vec::from_iter(of_server.into_iter().flatten());
    for (index, (table, [facts])) in tables.iter().zip(rows).enumerate() {
        let name = log.server.dialect.qualified(&table.name);
        let facts: Facts = from_json(&facts)?;
        found.extend((!facts.is_own).then(|| {
            let mend = Mend::Statement(format!("ALTER TABLE {name} OWNER TO {user}"));
            Obstacle::of_table(index, "source-grant", "only its owner may publish it", mend)
                .or(Mend::ByHand("or make this user a member of the role that owns it".to_owned()))
        }));
        let is_refilled =
            log.gives_whole_rows && facts.leaves.iter().any(|leaf| leaf.can_have_large_values && !leaf.is_full);
        found.extend(is_refilled.then(|| Obstacle::note(Some(index), super::refill::NOTE)));
        found.extend(of_table(index, table, &facts, log.server.dialect.version));
    }
    Ok(found)
}

fn of_table(index: usize, table: &Table, facts: &Facts, version: u32) -> Vec<Obstacle> {
    let refuse = |code, reason: &str, mend| Obstacle::of_table(index, code, reason, mend);
    if !matches!(facts.kind, 'r' | 'p') {
        return vec![refuse("not-logged", "it is no table, so the log has nothing of it", Mend::Reconstruct)];
    }
    if facts.has_deferred_key {
        let reason = "its primary key is deferrable, so two rows may have one key while its changes are applied";
        return vec![
            refuse("no-key", reason, Mend::ByHand("make the key NOT DEFERRABLE".to_owned())).or(Mend::Reconstruct),
        ];
    }
    // A partition that is made later would have no identity, and the source's updates of it would fail.
    if facts.kind == 'p' && (table.key.is_empty() || !facts.leaves.iter().all(|leaf| leaf.has_plain_key)) {
        let mend = Mend::ByHand("give it a primary key".to_owned());
        return vec![refuse("no-key", "it is partitioned, and has no primary key", mend)];
    }
    let is_left_out = |name: &String| facts.unstored.contains(name) || version < 18 && facts.stored.contains(name);
    let generated = table.columns.iter().filter(|column| is_left_out(&column.name)).map(|column| {
        let reason = format!("its column {} is generated, and this server's log leaves that out", column.name);
        refuse("not-logged", &reason, Mend::SkipColumn(column.name.clone())).or(Mend::Reconstruct)
    });
    let mut found = Vec::from_iter(generated);
    for Leaf { name, is_logged, is_full, identity, has_plain_key, .. } in &facts.leaves {
        let alter = |how: &str| Mend::Statement(format!("ALTER TABLE {name} {how}"));
        let identifies =
            identifying_columns(table).iter().all(|column| identity.contains(&table.columns[*column].name));
        if !is_logged {
            found.push(refuse("not-logged", &format!("{name} is not in the log"), alter("SET LOGGED")));
        } else if *is_full && !facts.unstored.is_empty() {
            let reason = "publishing a virtual column under REPLICA IDENTITY FULL would make the source's updates fail";
            let mend = if *has_plain_key { alter("REPLICA IDENTITY DEFAULT") } else { Mend::Reconstruct };
            found.push(refuse("no-identity", reason, mend));
        } else if !is_full && !identifies {
            let reason = format!("the replica identity of {name} does not say which row a change is to");
            let by_default = *has_plain_key && identity.is_empty();
            let mend = alter(if by_default { "REPLICA IDENTITY DEFAULT" } else { "REPLICA IDENTITY FULL" });
            found.push(refuse("no-identity", &reason, mend));
        }
    }
    let reloads =
        "it is loaded again whenever a partition is added, removed or emptied, since the log has no rows for that";
    found.extend((facts.kind == 'p').then(|| Obstacle::note(Some(index), reloads)));
    found
}
