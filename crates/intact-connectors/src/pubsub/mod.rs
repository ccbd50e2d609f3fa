//! Google Pub/Sub, through Google's client.

mod publisher;
mod topics;

use std::time::Duration;

use google_cloud_auth::credentials::{self, Credentials};
use google_cloud_gax::error::rpc::Code;
use intact_core::dialect::Engine;
use intact_core::{Cause, Error, Result};
use tokio::runtime::{Builder, Runtime};

use crate::endpoint::Connector;
use crate::stream::{Broker, Message, Options, Producer, StreamTarget};
use crate::target::{Target, TargetOptions};
use crate::with_causes;
use crate::{Cancel, url};

const SERVICE: &str = "https://pubsub.googleapis.com";
const EMULATOR: &str = "PUBSUB_EMULATOR_HOST";
/// A request's 10 MB, less its topic's name and its framing.
const MOST_BYTES: usize = 10_000_000 - 1000;
const MOST_ATTRIBUTE_BYTES: usize = 1024;
const DEFAULT_LANES: u64 = 32;

#[derive(Clone)]
pub(crate) struct Settings {
    project: String,
    endpoint: String,
    is_emulated: bool,
    /// How many ordering keys a topic's rows are spread over.
    lanes: u64,
    options: Options,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        let (project, query) = text.split_once('?').unwrap_or((text, ""));
        let project = project.trim_end_matches('/');
        // An old project's id starts with a domain and a colon.
        if project.is_empty() || !project.chars().all(|c| c.is_ascii_alphanumeric() || "-.:_".contains(c)) {
            return Err(Error::usage("the Pub/Sub URL must name a project, and no topic").with_help(
                "the form is pubsub://PROJECT; put a prefix before the topics' names with --target-schema",
            ));
        }
        let mut own = Self {
            project: project.to_owned(),
            endpoint: SERVICE.to_owned(),
            is_emulated: false,
            lanes: DEFAULT_LANES,
            options: Options::default(),
        };
        for (name, value) in url::settings(&format!("?{query}"))? {
            match name.as_str() {
                name if Options::NAMES.contains(&name) => own.options.set(name, &value)?,
                "endpoint" => own.endpoint = if value.contains("://") { value } else { format!("https://{value}") },
                "ordering_keys" => {
                    own.lanes = value.parse().map_err(|_| Error::usage("the URL's `ordering_keys` must be a count"))?;
                }
                name => {
                    return Err(url::unknown_parameter(
                        name,
                        Options::NAMES.into_iter().chain(["endpoint", "ordering_keys"]),
                    ));
                }
            }
        }
        if let Some(host) = std::env::var(EMULATOR).ok().filter(|host| !host.is_empty()) {
            (own.endpoint, own.is_emulated) = (format!("http://{}", host.trim_start_matches("http://")), true);
        }
        Ok(own)
    }

    fn path(&self, topic: &str) -> String {
        format!("projects/{}/topics/{topic}", self.project)
    }

    /// Within a runtime.
    fn credentials(&self) -> Result<Credentials> {
        if self.is_emulated {
            return Ok(credentials::anonymous::Builder::new().build());
        }
        credentials::Builder::default().build().map_err(|error| Error::failed(with_causes(&error)).with_help(SIGN_IN))
    }
}

const SIGN_IN: &str =
    "name a key file in GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`";

impl Connector for Settings {
    /// What an emulator has acknowledged must not count for the service.
    fn label(&self) -> String {
        let emulator = self.is_emulated.then(|| format!(" at {}", self.endpoint));
        format!("pubsub://{}{}", self.project, emulator.unwrap_or_default())
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        let project = Project { settings: self.clone(), cancel: cancel.clone(), found: topics::Found::default() };
        StreamTarget::open((Engine::Pubsub, self.label()), project, &self.options, options, cancel)
    }
}

struct Project {
    settings: Settings,
    cancel: Cancel,
    found: topics::Found,
}

impl Broker for Project {
    fn find(&self, topics: &[String]) -> Result<Vec<bool>> {
        self.prepare(topics).map(|()| vec![true; topics.len()])
    }

    /// A topic is never made: it would have no subscription, and so drop every message.
    fn prepare(&self, topics: &[String]) -> Result<()> {
        self.found.check(&self.settings, topics, &self.cancel)
    }

    fn objection(&self, _topic: &str, message: &Message<'_>) -> Option<String> {
        match (message.size(), message.key.map_or(0, <[u8]>::len)) {
            (size, _) if size > MOST_BYTES => Some(format!("its message has {size} bytes, and Pub/Sub takes 10 MB")),
            (_, size) if size > MOST_ATTRIBUTE_BYTES => {
                Some(format!("its key has {size} bytes as JSON, and an attribute takes {MOST_ATTRIBUTE_BYTES}"))
            }
            _ => None,
        }
    }

    fn producer(&self, memory: usize) -> Result<Box<dyn Producer + '_>> {
        Ok(Box::new(publisher::Publishers::new(&self.settings, memory, &self.cancel)?))
    }
}

/// Runs the client's tasks. When it is dropped they end, so no message follows those of a later try.
struct Worker(Runtime);

impl Worker {
    fn new() -> Result<Self> {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().map(Self).map_err(Error::failed)
    }

    fn wait<T>(&self, limit: Duration, cancel: &Cancel, work: impl Future<Output = Result<T>>) -> Result<T> {
        const SLICE: Duration = Duration::from_millis(100);
        let (mut work, started) = (std::pin::pin!(work), std::time::Instant::now());
        while started.elapsed() < limit {
            if let Ok(outcome) = self.0.block_on(async { tokio::time::timeout(SLICE, &mut work).await }) {
                return outcome;
            }
            cancel.check()?;
        }
        Err(Error::failed(format!("Pub/Sub has not answered for {} seconds", limit.as_secs())).because(Cause::Passing))
    }
}

fn failure(error: &google_cloud_gax::error::Error) -> Error {
    let own = Error::failed(error.status().map_or_else(|| with_causes(error), |status| status.message.clone()));
    match error.status().map(|status| status.code) {
        Some(Code::Unauthenticated) => own.with_help(SIGN_IN),
        None if error.is_transient_and_before_rpc() => own.with_help(SIGN_IN).because(Cause::Passing),
        None if error.is_authentication() => own.with_help(SIGN_IN),
        Some(Code::PermissionDenied) => own.with_help(topics::GRANT).because(Cause::Surroundings),
        Some(Code::NotFound) => own.with_help("create the topic, and its subscriptions").because(Cause::Surroundings),
        Some(Code::InvalidArgument | Code::FailedPrecondition | Code::Unimplemented) => own,
        _ => own.because(Cause::Passing),
    }
}
