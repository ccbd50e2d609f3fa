//! Stopping a run, also while it waits for a server.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use intact_core::{Cause, Error, Result};
use parking_lot::Mutex;

/// Runs on cancellation, for as long as it is kept.
pub(crate) type Hook = Arc<dyn Fn() + Send + Sync>;

/// Stops a run from another thread. Clones stop the same run.
#[derive(Clone, Default)]
pub struct Cancel(Arc<State>);

#[derive(Default)]
struct State {
    cancelled: AtomicBool,
    hooks: Mutex<Vec<Weak<dyn Fn() + Send + Sync>>>,
    /// Closes when the last hook has ended.
    running: Mutex<Option<mpsc::Receiver<()>>>,
    /// What ties a child to its parent.
    tie: Mutex<Option<Hook>>,
}

impl Cancel {
    /// Asks the run to stop, and interrupts the statements that it is waiting for.
    pub fn cancel(&self) {
        let mut running = self.0.running.lock();
        if !self.0.cancelled.swap(true, Ordering::SeqCst) {
            let (alive, all_ended) = mpsc::channel();
            *running = Some(all_ended);
            let hooks: Vec<Hook> = self.0.hooks.lock().iter().filter_map(Weak::upgrade).collect();
            // A hook may have to reach a server that has gone, which must not hold up the others.
            for (hook, alive) in hooks.into_iter().zip(std::iter::repeat(alive)) {
                std::thread::spawn(move || (hook(), drop(alive)));
            }
        }
    }

    /// Waits a while for the interruptions to be delivered. A process that exits during a TLS handshake can abort.
    #[doc(hidden)]
    pub fn settle(&self) {
        let _ = self.0.running.lock().take().map(|all_ended| all_ended.recv_timeout(Duration::from_secs(5)));
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// A token that is cancelled with this one, and can also be cancelled alone.
    #[must_use]
    pub fn child(&self) -> Self {
        let child = Self::default();
        let state = Arc::downgrade(&child.0);
        let tie = self.hook(move || state.upgrade().into_iter().for_each(|state| Self(state).cancel()));
        *child.0.tie.lock() = Some(tie);
        if self.is_cancelled() {
            child.cancel();
        }
        child
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Waits, unless the run is stopped meanwhile.
    #[doc(hidden)]
    pub fn sleep(&self, time: Duration) -> Result<()> {
        let (stop, stopped) = mpsc::channel();
        let _wake = self.hook(move || _ = stop.send(()));
        self.check()?;
        let _ = stopped.recv_timeout(time);
        self.check()
    }

    /// Logs in on another thread, since a server that never answers cannot be interrupted.
    pub(crate) fn await_thread<T: Send + 'static>(
        &self,
        limit: Duration,
        login: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, outcome) = mpsc::channel();
        let stopped = done.clone();
        let _interrupt = self.hook(move || {
            // A moment for a login that is about to finish, so that the process does not exit in its handshake.
            std::thread::sleep(Duration::from_millis(500));
            let _ = stopped.send(Err(Error::interrupted()));
        });
        self.check()?;
        std::thread::spawn(move || done.send(login()).is_ok());
        outcome.recv_timeout(limit).unwrap_or_else(|_| {
            Err(Error::failed("the server did not answer in time")
                .with_help("check the host and port, and the URL's scheme")
                .because(Cause::Passing))
        })
    }

    pub(crate) fn hook(&self, interrupt: impl Fn() + Send + Sync + 'static) -> Hook {
        let hook: Hook = Arc::new(interrupt);
        let mut hooks = self.0.hooks.lock();
        hooks.retain(|hook| hook.strong_count() > 0);
        hooks.push(Arc::downgrade(&hook));
        hook
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cancel").field(&self.is_cancelled()).finish()
    }
}
