//! Loads that no later run goes on with: the empty tables of `prepare`, and repairs.

use intact_connectors::Cancel;
use intact_connectors::journal::Head;
use intact_connectors::target::{Inlet, Staged, Target, WriteError};
use intact_core::plan::{IfExists, Load, Mode};
use intact_core::{Error, Result};

use crate::resume::head_of;

const SESSION_BYTES: usize = 1 << 20;

/// Writes each load from its inlet. Tables that exist get their rows in one transaction.
pub(crate) fn load(
    target: &dyn Target,
    source: &str,
    loads: &[Load],
    inlets: &mut [impl Inlet],
    cancel: &Cancel,
) -> Result<()> {
    let head = |load: &Load| Head {
        source: source.to_owned(),
        plan: format!("once {}", jiff::Timestamp::now()),
        if_exists: IfExists::Upsert,
        ..head_of(target, load)
    };
    let mut write = || {
        target.begin(loads, loads.iter().map(head).collect())?;
        let (mut session, mut existing) = (target.session(SESSION_BYTES)?, Vec::new());
        for (load, inlet) in loads.iter().zip(&mut *inlets) {
            let mut fill = || {
                cancel.check().and_then(|()| session.stage(load))?;
                let tally = session.write(load, 0, inlet).map_err(|error| match error {
                    WriteError::Row { reason, .. } => Error::failed(format!("it turns down a row: {reason}")),
                    WriteError::Other(error) => error,
                })?;
                let staged = Staged { load, rows: tally.rows };
                session.finish(staged).map(|()| existing.extend((load.mode != Mode::Create).then_some(staged)))
            };
            fill().map_err(|error| error.context(format!("table {}", load.name)))?;
        }
        drop(session);
        if existing.is_empty() { Ok(()) } else { target.commit(&existing) }
    };
    let (written, ended) = (write(), target.end(&|_| false));
    written.and(ended).map(drop)
}
