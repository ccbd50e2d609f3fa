//! Waking the server's WAL writer while a run writes.
//!
//! Left alone it wakes five times a second. A load fills the WAL buffers sooner, and then every session stands still
//! while one of them writes the buffers out. Nothing depends on a nudge, so the run neither waits for one nor hears of
//! its failure.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use intact_core::Result;
use parking_lot::Mutex;

use super::Settings;
use super::client::Client;
use crate::Cancel;
use crate::sql::Connection;

/// A run that is over by then is spared the login.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// The usual 16 MB of buffers last about twice as long while an index is written.
const PAUSE: Duration = Duration::from_millis(20);
/// A transaction that has an id and no changes leaves its commit to the WAL writer, and wakes it for that.
const NUDGE: &str =
    "SELECT pg_current_xact_id() WHERE pg_current_wal_insert_lsn() - pg_current_wal_flush_lsn() > 1048576";

/// The nudges go on for as long as one of these is kept.
pub(super) type Nudging = Arc<Sender<()>>;

#[derive(Default)]
pub(super) struct Nudger(Mutex<Weak<Sender<()>>>);

impl Nudger {
    pub fn keep_going(&self, settings: &Settings, cancel: &Cancel) -> Nudging {
        let mut latest = self.0.lock();
        latest.upgrade().unwrap_or_else(|| {
            let ((sender, receiver), settings, cancel) = (channel(), settings.clone(), cancel.clone());
            std::thread::spawn(move || nudge(&settings, &cancel, &receiver));
            let nudging = Arc::new(sender);
            *latest = Arc::downgrade(&nudging);
            nudging
        })
    }
}

fn nudge(settings: &Settings, cancel: &Cancel, wanted: &Receiver<()>) -> Result<()> {
    let is_wanted_after = |pause| wanted.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
    if is_wanted_after(FIRST_PAUSE) {
        let mut client = Client::connect(settings, cancel)?;
        while is_wanted_after(PAUSE) {
            client.execute(NUDGE)?;
        }
    }
    Ok(())
}
