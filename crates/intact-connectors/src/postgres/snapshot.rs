//! One snapshot for several processes. Each exports it anew, and shows it in its session's name for those that come later.

use intact_core::Result;
use intact_core::dialect::postgres::literal;

use super::client::Client;
use crate::sql::Connection;

pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// Gives a snapshot's id, and the oldest transaction that it may not see.
pub(super) const EXPORT: &str = "SELECT pg_export_snapshot(), pg_snapshot_xmin(pg_current_snapshot())";

/// Makes `holder` hold the snapshot that goes by `name`, or a new one. Gives what [`EXPORT`] does, and its moment.
pub(super) fn share(holder: &mut Client, name: &str) -> Result<([String; 2], String)> {
    let (prefix, turn) = (format!("intact {name} "), format!("hashtext('intact'), hashtext({})", literal(name)));
    holder.execute(&format!("SELECT pg_advisory_lock({turn})"))?;
    let others = holder.rows(&format!(
        "SELECT split_part(application_name, ' ', 3), split_part(application_name, ' ', 4) FROM pg_stat_activity \
         WHERE usename = session_user AND datname = current_database() AND starts_with(application_name, {})",
        literal(&prefix)
    ))?;
    let mut moment = None;
    for [theirs, snapshot] in others {
        // Its process may have ended since.
        if holder.execute(&format!("{BEGIN}; SET TRANSACTION SNAPSHOT {}", literal(&snapshot))).is_ok() {
            moment = Some(theirs);
            break;
        }
        holder.execute("ROLLBACK")?;
    }
    moment.is_none().then(|| holder.execute(BEGIN)).transpose()?;
    let (moment, exported) = (moment.unwrap_or_else(|| format!("{:08x}", fastrand::u32(..))), holder.row(EXPORT)?);
    let shown = literal(&format!("{prefix}{moment} {}", exported[0]));
    holder.execute(&format!("SET application_name = {shown}; SELECT pg_advisory_unlock({turn})"))?;
    Ok((exported, moment))
}
