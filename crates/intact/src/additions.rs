//! Giving new tables what the plan adds to them once their rows are in.

use std::thread;

use intact_connectors::Cancel;
use intact_core::plan::{Addition, TablePlan};
use intact_core::structure::With;
use intact_core::{Error, Result};
use parking_lot::Mutex;

use crate::copy::Destination;
use crate::reading::joined;

/// One that the server turns down does not keep the others from being made.
pub(crate) fn make(destination: &Destination<'_>, tables: &[TablePlan], jobs: usize, cancel: &Cancel) -> Result<()> {
    let failures = Mutex::new(Vec::new());
    // Foreign keys come last and one at a time, since each locks two tables.
    for (are_keys, workers) in [(false, jobs.min(destination.target.max_sessions())), (true, 1)] {
        let is_due = |addition: &&Addition| (addition.kind == With::ForeignKeys) == are_keys;
        let due: Vec<&TablePlan> = tables.iter().filter(|table| table.with.iter().any(|it| is_due(&it))).collect();
        let queue = Mutex::new(due.iter());
        let work = || {
            let mut session = destination.target.session(0)?;
            while let Some(table) = { queue.lock().next() } {
                for Addition { name, sql, .. } in table.with.iter().filter(is_due) {
                    cancel.check()?;
                    if let Err(error) = sql.iter().try_for_each(|statement| session.execute(statement)) {
                        failures.lock().push(format!(
                            "{}: {name}: {error}\n    {};",
                            table.target,
                            sql.join(";\n    ")
                        ));
                    }
                }
            }
            Ok(())
        };
        thread::scope(|scope| {
            Vec::from_iter((0..workers.min(due.len())).map(|_| scope.spawn(work))).into_iter().try_for_each(joined)
        })
        .map_err(|error| destination.failed(error))?;
    }
    match failures.into_inner() {
        failures if failures.is_empty() => Ok(()),
        failures => Err(Error::failed(format!(
            "the tables are whole in {}, but lack these:\n  {}",
            destination.label,
            failures.join("\n  ")
        ))
        .with_help("mend what the server names, and run those statements")),
    }
}
