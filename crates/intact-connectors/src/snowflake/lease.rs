//! Locks, which Snowflake lacks. Each is an empty table whose comment its holder renews.
//!
//! They only keep runs out of each other's way. What keeps a row from landing twice is the record that each commit updates.

use std::fs::File;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use intact_core::dialect::SqlDialect;
use intact_core::dialect::snowflake::{Snowflake, literal};
use intact_core::schema::TableName;
use intact_core::{Cause, Result};
use parking_lot::Mutex;

use super::link::Link;

const PREFIX: &str = "_intact_lock_";
const RENEWAL: Duration = Duration::from_secs(30);
/// With room for clocks that differ.
const LIFE_SECONDS: i64 = 300;

/// The session that keeps a target's locks. It is in no transaction, and outlives a stopped run.
pub(super) struct Warden {
    link: Mutex<Link>,
    schema: String,
    held: Mutex<Vec<Weak<Lease>>>,
}

pub(super) struct Lease {
    warden: Arc<Warden>,
    pub id: i64,
    table: TableName,
    /// Whoever finds it dead ends these, since they would hold their transactions open for hours.
    sessions: Mutex<Vec<i64>>,
    /// While it is locked, others on this machine need not wait for the lease to run out.
    _witness: Option<File>,
    /// Its renewal ends with this.
    _alive: mpsc::Sender<()>,
}

struct Found {
    table: TableName,
    sessions: Vec<i64>,
    is_live: bool,
}

fn witness(table: &TableName) -> PathBuf {
    std::env::temp_dir().join(&table.name)
}

fn start_of(id: i64) -> String {
    format!("{PREFIX}{id:x}_")
}

impl Warden {
    pub fn new(link: Link, schema: String) -> Arc<Self> {
        Arc::new(Self { link: Mutex::new(link), schema, held: Mutex::default() })
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.link.lock().run(sql).map(drop)
    }

    fn list(&self) -> Result<Vec<Found>> {
        let mut link = self.link.lock();
        let answer = link.run(&format!(
            "SELECT table_schema, table_name, comment FROM information_schema.tables WHERE table_name LIKE '{PREFIX}%'"
        ))?;
        let found = answer.named(["table_schema", "table_name", "comment"], &link.cancel)?.into_iter();
        let is_ours = |name: &str| {
            name.strip_prefix(PREFIX)
                .is_some_and(|rest| rest.bytes().all(|byte| byte == b'_' || byte.is_ascii_hexdigit()))
        };
        let found = found.filter(|[_, name, _]| is_ours(name)).map(|[schema, name, comment]| {
            let mut numbers = comment.split(' ').filter_map(|number| number.parse::<i64>().ok());
            let (table, renewed) = (TableName::new(Some(&schema), &name), numbers.next());
            let is_fresh = renewed.is_none_or(|second| jiff::Timestamp::now().as_second() - second < LIFE_SECONDS);
            let is_live = File::open(witness(&table)).map_or(is_fresh, |file| file.try_lock_shared().is_err());
            Found { table, sessions: numbers.collect(), is_live }
        });
        Ok(found.collect())
    }

    fn remove(&self, table: &TableName) -> Result<()> {
        self.run(&format!("DROP TABLE IF EXISTS {}", Snowflake.qualified(table)))?;
        let _ = std::fs::remove_file(witness(table));
        Ok(())
    }

    /// Ends what dead runs have left, as far as this user may, and gives the locks that are held.
    fn sweep(&self) -> Result<Vec<TableName>> {
        let (live, dead): (Vec<_>, Vec<_>) = self.list()?.into_iter().partition(|found| found.is_live);
        for Found { table, sessions, .. } in dead {
            sessions.iter().for_each(|id| _ = self.run(&format!("SELECT SYSTEM$ABORT_SESSION({id})")));
            let _ = self.remove(&table);
        }
        Ok(live.into_iter().map(|found| found.table).collect())
    }

    pub fn silence(&self) -> Result<()> {
        self.sweep().map(drop)
    }

    pub fn is_held(&self, id: i64) -> Result<bool> {
        Ok(self.list()?.iter().any(|found| found.is_live && found.table.name.starts_with(&start_of(id))))
    }

    /// Of two that ask at once, neither may get it.
    pub fn take(self: &Arc<Self>, id: i64, session: Option<i64>) -> Result<Option<Arc<Lease>>> {
        let table = TableName::new(Some(&self.schema), &format!("{}{:x}", start_of(id), fastrand::u64(..)));
        let (alive, ended) = mpsc::channel();
        let lease = Arc::new(Lease {
            warden: self.clone(),
            id,
            _witness: File::create_new(witness(&table)).ok().filter(|file| file.try_lock().is_ok()),
            table,
            sessions: Mutex::new(Vec::from_iter(session)),
            _alive: alive,
        });
        let name = Snowflake.qualified(&lease.table);
        let create = format!("CREATE TRANSIENT TABLE {name} (n int) COMMENT = {}", lease.comment());
        if let Err(error) = self.run(&create) {
            let schema = Snowflake.create_schema(&self.schema).filter(|_| error.cause() == Cause::Surroundings);
            schema.and_then(|sql| self.run(&sql).ok()).ok_or(error).and_then(|()| self.run(&create))?;
        }
        if self.sweep()?.iter().any(|other| *other != lease.table && other.name.starts_with(&start_of(id))) {
            drop(lease);
            std::thread::sleep(Duration::from_millis(fastrand::u64(..200)));
            return Ok(None);
        }
        let own = Arc::downgrade(&lease);
        let mut held = self.held.lock();
        held.retain(|lease| lease.strong_count() > 0);
        held.push(own.clone());
        std::thread::spawn(move || {
            while ended.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                own.upgrade().inspect(|lease| _ = lease.renew());
            }
        });
        Ok(Some(lease))
    }

    /// Notes that a session works for the holder of a lock.
    pub fn enlist(&self, id: i64, session: Option<i64>) -> Result<()> {
        let lease = self.held.lock().iter().filter_map(Weak::upgrade).find(|lease| lease.id == id);
        let Some((lease, session)) = lease.zip(session).filter(|(lease, own)| !lease.sessions.lock().contains(own))
        else {
            return Ok(());
        };
        lease.sessions.lock().push(session);
        lease.renew()
    }
}

impl Lease {
    fn comment(&self) -> String {
        let numbers = [jiff::Timestamp::now().as_second()].into_iter().chain(self.sessions.lock().clone());
        literal(&Vec::from_iter(numbers.map(|number| number.to_string())).join(" "))
    }

    fn renew(&self) -> Result<()> {
        let mut link = self.warden.link.lock();
        link.run(&format!("COMMENT ON TABLE {} IS {}", Snowflake.qualified(&self.table), self.comment())).map(drop)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.warden.remove(&self.table);
    }
}
