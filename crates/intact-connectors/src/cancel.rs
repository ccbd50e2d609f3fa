//! Stopping a run, also while it waits for a server.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use intact_core::{Error, Result};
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
    /// What ties a child to its parent.
    tie: Mutex<Option<Hook>>,
}

impl Cancel {
    /// Asks the run to stop, and interrupts the statements that it is waiting for.
    pub fn cancel(&self) {
        if !self.0.cancelled.swap(true, Ordering::SeqCst) {
            let hooks: Vec<Hook> = self.0.hooks.lock().iter().filter_map(Weak::upgrade).collect();
            // A hook may have to reach a server that has gone, and nothing should wait for that.
            hooks.into_iter().for_each(|hook| drop(std::thread::spawn(move || hook())));
        }
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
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
