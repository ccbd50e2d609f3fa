//! Locks for an engine that gives users none. Each is an empty table, which a session of its own keeps locked.

use intact_core::dialect::SqlDialect;
use intact_core::plan::Load;
use intact_core::schema::TableName;
use intact_core::{Cause, Result};

use super::{Connection, SqlEngine};
use crate::Cancel;
use crate::journal::RunId;

const PREFIX: &str = "_intact_lock_";
const TRIES: usize = 3;

pub(crate) enum Grab {
    Taken,
    Busy,
    Missing,
}

pub(crate) trait LocksTables: Connection + Sized {
    /// Locks a table without waiting, in a transaction that it leaves open if it succeeds.
    fn grab(&mut self, table: &str) -> Result<Grab>;

    /// Those that end with this connection.
    fn locks(&mut self) -> &mut Vec<TableLock<Self>>;
}

pub(crate) struct TableLock<C: LocksTables> {
    id: i64,
    table: String,
    session: C,
}

fn release(session: &mut impl Connection, table: &str) -> Result<()> {
    session.execute("ROLLBACK").and_then(|_| session.drop_table(table))
}

/// A target's locks.
pub(crate) struct TableLocks {
    /// Where Intact's own tables live.
    pub schema: String,
    /// Whose a sync's scratch tables are.
    scratch: RunId,
}

impl TableLocks {
    pub fn new(schema: String) -> Self {
        Self { schema, scratch: RunId::new() }
    }

    fn name(&self, id: i64) -> TableName {
        TableName::new(Some(&self.schema), &format!("{PREFIX}{id:x}"))
    }

    pub fn take<C: LocksTables>(
        &self,
        engine: &impl SqlEngine<Connection = C>,
        holder: &mut C,
        id: i64,
    ) -> Result<bool> {
        // Every run and every `clean` comes this way.
        if id == super::store::DOOR {
            self.sweep(engine)?;
        }
        let name = self.name(id);
        let (table, mut session) = (engine.dialect().qualified(&name), engine.connect(&Cancel::default())?);
        let mut created = Ok(0);
        // Its last holder may drop it at any moment, and another may create it.
        for _ in 0..TRIES {
            match session.grab(&table)? {
                Grab::Taken => {
                    holder.locks().push(TableLock { id, table, session });
                    return Ok(true);
                }
                Grab::Busy => return Ok(false),
                Grab::Missing => created = session.execute(&format!("CREATE TABLE {table} (n int)")),
            }
        }
        let help = "where this user may not create tables, name another schema with --state-schema";
        created.map(|_| false).map_err(|error| error.context(format!("cannot create {name}")).with_more_help(help))
    }

    pub fn give_up(holder: &mut impl LocksTables, id: i64) -> Result<()> {
        holder.locks().retain(|lock| lock.id != id);
        Ok(())
    }

    pub fn is_held(&self, engine: &impl SqlEngine<Connection: LocksTables>, id: i64) -> Result<bool> {
        let mut session = engine.connect(&Cancel::default())?;
        let grab = session.grab(&engine.dialect().qualified(&self.name(id)))?;
        session.execute("ROLLBACK").map(|_| matches!(grab, Grab::Busy))
    }

    /// Drops those that killed runs have left.
    pub fn sweep(&self, engine: &impl SqlEngine<Connection: LocksTables>) -> Result<()> {
        let mut session = engine.connect(&Cancel::default())?;
        let tables = session.rows(&engine.list_sql(Some(&self.schema)))?;
        for [owner, name] in tables.iter().filter(|[_, name]| name.starts_with(PREFIX)) {
            let table =
                engine.dialect().qualified(&TableName::new(Some(owner.as_str()).filter(|it| !it.is_empty()), name));
            if let Grab::Taken = session.grab(&table)? {
                let _ = release(&mut session, &table);
            }
        }
        Ok(())
    }

    /// See [`Replays::make_scratch`](super::Replays::make_scratch). Its lock keeps others from removing it.
    pub fn make_scratch<C: LocksTables>(
        &self,
        engine: &impl SqlEngine<Connection = C>,
        holder: &mut C,
        name: TableName,
        load: &Load,
    ) -> Result<TableName> {
        if holder.locks().iter().all(|lock| lock.id != self.scratch.0) {
            self.take(engine, holder, self.scratch.0)?;
        }
        let name = self.scratch.name(name.schema, fastrand::u32(..));
        holder.execute(&engine.dialect().create_table(&name, load, true)).map(|_| name)
    }
}

impl<C: LocksTables> TableLock<C> {
    /// Fails if its session is lost, and the lock with it.
    pub fn check(&mut self) -> Result<()> {
        self.session.ping().map_err(|error| error.because(Cause::Passing))
    }
}

impl<C: LocksTables> Drop for TableLock<C> {
    fn drop(&mut self) {
        let _ = release(&mut self.session, &self.table);
    }
}
