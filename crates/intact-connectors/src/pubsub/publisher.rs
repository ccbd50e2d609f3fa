//! Publishing messages, and waiting for their acknowledgements.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use google_cloud_pubsub::client::{BasePublisher, Publisher};
use google_cloud_pubsub::error::PublishError;
use google_cloud_pubsub::publisher::PublishFuture;
use intact_core::{Cause, Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::{Settings, Worker, failure};
use crate::Cancel;
use crate::stream::{Message, Op, Producer};
use crate::with_causes;

/// The service's limit, and a size far enough below its other one for the framing that the client does not count.
const BATCH_MESSAGES: u32 = 1000;
const BATCH_BYTES: u32 = 1_000_000;
/// About what the client keeps beside each message.
const KEPT_BYTES: usize = 1024;
const HELD_BYTES: std::ops::RangeInclusive<usize> = 256 << 10..=16 << 20;
/// Past the 10 minutes for which the client tries a request again.
const PATIENCE: Duration = Duration::from_secs(660);

pub(super) struct Publishers<'a> {
    settings: &'a Settings,
    cancel: &'a Cancel,
    base: BasePublisher,
    topics: HashMap<String, Publisher>,
    /// Each with its size, the oldest first.
    waiting: VecDeque<(PublishFuture, usize)>,
    held: usize,
    memory: usize,
    worker: Worker,
}

impl<'a> Publishers<'a> {
    pub fn new(settings: &'a Settings, memory: usize, cancel: &'a Cancel) -> Result<Self> {
        let connect = async {
            let builder = BasePublisher::builder().with_endpoint(&settings.endpoint);
            builder
                .with_credentials(settings.credentials()?)
                .build()
                .await
                .map_err(|error| Error::failed(with_causes(&error)))
        };
        let (worker, memory) = (Worker::new()?, memory.clamp(*HELD_BYTES.start(), *HELD_BYTES.end()));
        let base = worker.wait(PATIENCE, cancel, connect)?;
        Ok(Self { settings, cancel, base, topics: HashMap::new(), waiting: VecDeque::new(), held: 0, memory, worker })
    }

    /// Waits until no more than so many bytes are unacknowledged.
    fn drain(&mut self, to: usize) -> Result<()> {
        while let Some((outcome, bytes)) = self.waiting.pop_front_if(|_| self.held > to) {
            let acknowledged = async {
                outcome.await.map_err(|error| match &error {
                    PublishError::Rpc(error) => failure(error),
                    _ => Error::failed(error).because(Cause::Passing),
                })
            };
            self.worker.wait(PATIENCE, self.cancel, acknowledged)?;
            self.held -= bytes;
        }
        Ok(())
    }

    fn enqueue(&mut self, topic: &str, message: &Message<'_>, lane: Option<u64>) -> Result<()> {
        let bytes = message.size() + KEPT_BYTES;
        if self.held + bytes > self.memory {
            self.drain(self.memory / 2)?;
        }
        let key = message.key.map(str::from_utf8).transpose().map_err(Error::failed)?;
        let own = google_cloud_pubsub::model::Message::new()
            .set_data(message.body.unwrap_or_default().to_vec())
            .set_attributes(message.labels().into_iter().chain(key.map(|key| ("key", key))))
            .set_ordering_key(lane.map(|lane| lane.to_string()).unwrap_or_default());
        let _within = self.worker.0.enter();
        let publisher = self.topics.entry(topic.to_owned()).or_insert_with(|| {
            let builder = self.base.publisher(self.settings.path(topic));
            builder.set_message_count_threshold(BATCH_MESSAGES).set_byte_threshold(BATCH_BYTES).build()
        });
        self.waiting.push_back((publisher.publish(own), bytes));
        self.held += bytes;
        Ok(())
    }
}

impl Producer for Publishers<'_> {
    /// A request has one ordering key, so rows share a few. Which one a key gets must not drift.
    fn send(&mut self, topic: &str, message: &Message<'_>) -> Result<()> {
        let lanes = self.settings.lanes;
        if message.op == Op::Truncate && lanes > 0 {
            return (0..lanes).try_for_each(|lane| self.enqueue(topic, message, Some(lane)));
        }
        self.enqueue(topic, message, xxh3_64(message.key.unwrap_or(message.id.as_bytes())).checked_rem(lanes))
    }

    fn flush(&mut self) -> Result<()> {
        self.drain(0)
    }
}
