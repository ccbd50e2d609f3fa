//! What Kafka and Pub/Sub share: a topic for each table, a JSON message for each row, and progress in a local folder.

mod changes;
mod message;
mod target;

use std::path::{Path, PathBuf};

use intact_core::{Error, Result};
pub(crate) use message::{Message, Op};
pub(crate) use target::StreamTarget;

use crate::files::{at, in_folder, rewrite, state_home};
use crate::journal::fingerprint;

pub(crate) trait Broker: Send + Sync {
    /// For each topic, whether it is there.
    fn find(&self, topics: &[String]) -> Result<Vec<bool>>;

    /// Makes those of the topics that are missing, and learns what each takes.
    fn prepare(&self, topics: &[String]) -> Result<()>;

    /// Why a prepared topic would turn the message down.
    fn objection(&self, topic: &str, message: &Message<'_>) -> Option<String>;

    /// For the topics that are prepared. It may hold about `memory` bytes of messages.
    fn producer(&self, memory: usize) -> Result<Box<dyn Producer + '_>>;
}

/// Keeps the order of the messages that have one key, and leaves no gap among them.
pub(crate) trait Producer: Send {
    fn send(&mut self, topic: &str, message: &Message<'_>) -> Result<()>;

    /// Returns once all messages are acknowledged.
    fn flush(&mut self) -> Result<()>;
}

/// The parameters of a stream's URL that are not its service's.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub is_flat: bool,
    state: Option<PathBuf>,
}

impl Options {
    pub const NAMES: [&str; 2] = ["message", "state"];

    /// `name` is one of the [`NAMES`](Self::NAMES).
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match (name, value) {
            ("message", "envelope" | "flat") => self.is_flat = value == "flat",
            ("message", _) => return Err(Error::usage("the URL's `message` must be envelope or flat")),
            _ => self.state = Some(value.into()),
        }
        Ok(())
    }

    /// Each address has a folder of its own, so that one's position is never taken for another's.
    fn folder(&self, label: &str) -> Result<PathBuf> {
        let parent = self.state.clone().or_else(state_home);
        let parent = parent.ok_or_else(|| Error::usage("this user has no home folder").with_help(CHOOSE_FOLDER))?;
        Ok(parent.join(fingerprint(&label)))
    }
}

const CHOOSE_FOLDER: &str = "name a folder for Intact's progress by adding state=FOLDER to the URL";

/// A number above any that the folder has given. It follows the clock, so that it also rises after the folder is lost.
fn new_epoch(folder: &Path) -> Result<u64> {
    std::fs::create_dir_all(folder).map_err(|error| at(folder)(error).with_help(CHOOSE_FOLDER))?;
    in_folder(folder, || {
        let path = folder.join("epoch");
        let last = std::fs::read_to_string(&path).ok().and_then(|text| text.parse::<u64>().ok());
        let epoch = jiff::Timestamp::now().as_millisecond().unsigned_abs().max(last.unwrap_or(0).saturating_add(1));
        rewrite(&path, &path.with_extension("new"), &epoch.to_string()).map(|()| epoch)
    })
}
