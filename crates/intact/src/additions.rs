//! Giving new tables what the plan adds to them once their rows are in.

use std::collections::BTreeSet;
use std::thread;

use intact_connectors::Cancel;
use intact_connectors::journal::boundary;
use intact_core::plan::{Addition, TablePlan};
use intact_core::structure::With;
use intact_core::{Cause, Error, Result};
use parking_lot::Mutex;

use crate::copy::Destination;
use crate::reading::joined;

/// One that the server turns down does not keep the others from being made. An earlier run may have made some.
pub(crate) fn make(
    destination: &Destination<'_>,
    tables: &[TablePlan],
    may_have_some: bool,
    with_keys: bool,
    jobs: usize,
    cancel: &Cancel,
) -> Result<()> {
    let target = destination.target;
    let looks = may_have_some && tables.iter().any(|table| !table.with.is_empty());
    let there =
        looks.then(|| target.structure()).transpose().map_err(|error| destination.failed(error))?.unwrap_or_default();
    let there: BTreeSet<_> =
        there.items.iter().map(|item| (target.key(&item.table), item.detail.kind().0, &item.name)).collect();
    // Numbering that is not one transaction may be half made, and is made again.
    let is_atomic = target.dialect().additions().is_some_and(|it| it.numbers_atomically());
    let is_made = |table: &TablePlan, addition: &Addition| {
        (addition.kind != With::Identity || is_atomic)
            && there.contains(&(target.key(&table.target), addition.kind, &addition.name))
    };
    let failures = Mutex::new(Vec::new());
    // Foreign keys come last and one at a time, since each locks two tables.
    for (are_keys, workers) in [(false, jobs.min(destination.target.max_sessions())), (true, usize::from(with_keys))] {
        let is_due = |addition: &&Addition| (addition.kind == With::ForeignKeys) == are_keys;
        let due: Vec<&TablePlan> = tables.iter().filter(|table| table.with.iter().any(|it| is_due(&it))).collect();
        let queue = Mutex::new(due.iter());
        let work = || {
            let mut session = destination.target.session(0)?;
            while let Some(table) = { queue.lock().next() } {
                for Addition { name, sql, .. } in table.with.iter().filter(is_due).filter(|it| !is_made(table, it)) {
                    cancel.check()?;
                    match session.execute(sql) {
                        Ok(()) => boundary("added"),
                        Err(error) if error.cause() == Cause::Passing => return Err(error),
                        Err(error) => failures.lock().push(format!(
                            "{}: {name}: {error}\n    {};",
                            table.target,
                            sql.join(";\n    ")
                        )),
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
        .with_help("mend what the server names, and run the command again")),
    }
}
