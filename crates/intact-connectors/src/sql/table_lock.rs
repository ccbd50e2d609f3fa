//! Locks for an engine that gives users none. Each is an empty table, which a session of its own keeps locked.

use intact_core::dialect::SqlDialect;
use intact_core::schema::TableName;
use intact_core::{Cause, Result};

use super::{Connection, SqlEngine};
use crate::Cancel;

const PREFIX: &str = "_intact_lock_";
const TRIES: usize = 3;

pub(crate) enum Grab {
    Taken,
    Busy,
    Missing,
}

pub(crate) trait LocksTables: Connection {
    /// Locks a table without waiting, in a transaction that it leaves open if it succeeds.
    fn grab(&mut self, table: &str) -> Result<Grab>;
}

pub(crate) struct TableLock<C: LocksTables> {
    pub id: i64,
    table: String,
    session: C,
}

fn release(session: &mut impl Connection, table: &str) -> Result<()> {
    session.execute("ROLLBACK").and_then(|_| session.drop_table(table))
}

impl<C: LocksTables> TableLock<C> {
    /// `schema` is where Intact's own tables live.
    pub fn take<E: SqlEngine<Connection = C>>(engine: &E, schema: Option<&str>, id: i64) -> Result<Option<Self>> {
        // Every run and every `clean` comes this way.
        if id == super::store::DOOR {
            Self::sweep(engine, schema)?;
        }
        let name = TableName::new(schema, &format!("{PREFIX}{id:x}"));
        let (table, mut session) = (engine.dialect().qualified(&name), engine.connect(&Cancel::default())?);
        let mut created = Ok(0);
        // Its last holder may drop it at any moment, and another may create it.
        for _ in 0..TRIES {
            match session.grab(&table)? {
                Grab::Taken => return Ok(Some(Self { id, table, session })),
                Grab::Busy => return Ok(None),
                Grab::Missing => created = session.execute(&format!("CREATE TABLE {table} (n int)")),
            }
        }
        let help = "where this user may not create tables, name another schema with --state-schema";
        created.map(|_| None).map_err(|error| error.context(format!("cannot create {name}")).with_more_help(help))
    }

    pub fn is_held<E: SqlEngine<Connection = C>>(engine: &E, schema: Option<&str>, id: i64) -> Result<bool> {
        let table = engine.dialect().qualified(&TableName::new(schema, &format!("{PREFIX}{id:x}")));
        let mut session = engine.connect(&Cancel::default())?;
        let grab = session.grab(&table)?;
        session.execute("ROLLBACK").map(|_| matches!(grab, Grab::Busy))
    }

    /// Drops those that killed runs have left.
    pub fn sweep<E: SqlEngine<Connection = C>>(engine: &E, schema: Option<&str>) -> Result<()> {
        let mut session = engine.connect(&Cancel::default())?;
        for [owner, name] in session.rows(&engine.list_sql(schema))?.iter().filter(|[_, name]| name.starts_with(PREFIX))
        {
            let table =
                engine.dialect().qualified(&TableName::new(Some(owner.as_str()).filter(|it| !it.is_empty()), name));
            if let Grab::Taken = session.grab(&table)? {
                let _ = release(&mut session, &table);
            }
        }
        Ok(())
    }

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
