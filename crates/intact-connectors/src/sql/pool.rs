//! Sessions that wait to be used again, for an engine whose logins are slow.

use std::sync::Arc;

use parking_lot::Mutex;

/// As many as a run's own business needs at once. A sync holds them for as long as it runs.
const MOST_IDLE: usize = 3;

pub(crate) struct Pool<S, T> {
    /// For a new login.
    pub settings: S,
    idle: Mutex<Vec<T>>,
}

impl<S, T> Pool<S, T> {
    pub fn new(settings: S) -> Arc<Self> {
        Arc::new(Self { settings, idle: Mutex::default() })
    }

    /// The server may have ended it meanwhile.
    pub fn take(&self) -> Option<T> {
        self.idle.lock().pop()
    }

    /// It must be in no transaction, and as its login left it.
    pub fn keep(&self, session: T) {
        let mut idle = self.idle.lock();
        if idle.len() < MOST_IDLE {
            idle.push(session);
        }
    }
}
