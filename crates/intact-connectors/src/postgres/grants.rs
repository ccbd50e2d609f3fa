//! What a target's user may not do, so that the plan can say it before anything is created.

use std::collections::BTreeSet;

use intact_core::dialect::SqlDialect;
use intact_core::plan::{Mend, Obstacle, TablePlan, TableState};
use intact_core::{Cause, Result};

use super::client::Client;
use crate::sql::Connection;

pub(super) const SUSPEND_FOREIGN_KEYS: &str = "SET session_replication_role = replica";
const CLOSED_SCHEMAS: &str = "SELECT quote_ident(current_user), coalesce(nspname, '') FROM (SELECT) one \
    LEFT JOIN pg_namespace n ON NOT has_schema_privilege(n.oid, 'CREATE')";

pub(super) struct Grants {
    /// Quoted where it must be.
    user: String,
    /// Those in which it may create nothing.
    closed_schemas: BTreeSet<String>,
}

impl Grants {
    pub fn read(client: &mut Client) -> Result<Self> {
        let (mut users, closed_schemas): (Vec<_>, _) =
            client.rows(CLOSED_SCHEMAS)?.into_iter().map(|[user, schema]| (user, schema)).unzip();
        Ok(Self { user: users.pop().unwrap_or_default(), closed_schemas })
    }

    /// Only notes, since a plan is often made under a login that can just read.
    pub fn for_creating(&self, tables: &[TablePlan], sql: &dyn SqlDialect) -> Vec<Obstacle> {
        let missing = tables.iter().filter(|table| table.state == TableState::Missing);
        let schemas: BTreeSet<&String> = missing.filter_map(|table| table.target.schema.as_ref()).collect();
        let note = |schema: &String| {
            let grant = format!("GRANT CREATE ON SCHEMA {} TO {}", sql.quote(schema), self.user);
            Obstacle::note(None, format!("a copy would fail until this is run on the target: {grant};"))
        };
        schemas.into_iter().filter(|schema| self.closed_schemas.contains(*schema)).map(note).collect()
    }

    /// It is tried, since cloud services give this right in ways that the catalog does not show.
    pub fn for_following_with_foreign_keys(&self, client: &mut Client) -> Result<Option<Obstacle>> {
        match client.execute(SUSPEND_FOREIGN_KEYS) {
            Ok(_) => Ok(None),
            Err(error) if error.cause() == Cause::Passing => Err(error),
            Err(_) => {
                let reason = "the target's tables get foreign keys, which a sync must switch off for its own session";
                let without = Mend::ByHand("or sync without them: --with indexes,identity,defaults".to_owned());
                let grant = Mend::ByHand(self.to_suspend_foreign_keys());
                Ok(Some(Obstacle::of_source("target-grant", reason, grant).or(without)))
            }
        }
    }

    pub fn to_suspend_foreign_keys(&self) -> String {
        format!("on the target, run: GRANT SET ON PARAMETER session_replication_role TO {};", self.user)
    }
}
