//! Sending messages, and waiting for their acknowledgements.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use intact_core::{Cause, Error, Result};
use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, Message as _, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use super::cluster::Cluster;
use crate::stream::{Message, Op, Producer};

const WAIT: Duration = Duration::from_millis(2);
/// The library's default, and its greatest `message.max.bytes`.
const BATCH_BYTES: usize = 1_000_000;
const MOST_BYTES: usize = 1_000_000_000;
/// About what the library keeps beside each message.
const KEPT_BYTES: usize = 256;
/// With more than a few batches for each partition, a copy is no faster.
const HELD_BYTES: std::ops::RangeInclusive<usize> = 256 << 10..=16 << 20;

pub(super) type Client = BaseProducer<Reports>;

/// What the library has told a client.
#[derive(Default)]
pub(super) struct Reports {
    acknowledged: AtomicU64,
    /// Of the messages that are not acknowledged.
    bytes: AtomicUsize,
    /// The first that was lost.
    loss: Mutex<Option<Error>>,
    /// What last went wrong with a connection, and whether none is left.
    connection: Mutex<(Option<Error>, bool)>,
}

pub(super) fn failure(code: Option<Code>, why: &str) -> Error {
    let error = Error::failed(why);
    match code {
        // The library also reports a connection that is lost during the handshake as a failed login.
        Some(Code::Authentication | Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism)
            if !["transport failure", "Timed out"].iter().any(|words| why.contains(words)) =>
        {
            error.with_help("check the user, the password and sasl.mechanism")
        }
        Some(Code::SSL) => {
            error.with_help("check security.protocol, and that ssl.ca.location is the broker's authority")
        }
        Some(Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed) => {
            error.with_help("let this user write to the topic").because(Cause::Surroundings)
        }
        Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => error
            .with_help("raise the topic's max.message.bytes; or give its limit as message.max.bytes in the URL")
            .because(Cause::Surroundings),
        Some(
            Code::InvalidRecord
            | Code::InvalidTopic
            | Code::InvalidTimestamp
            | Code::InvalidMessage
            | Code::InvalidConfig
            | Code::UnsupportedVersion
            | Code::PolicyViolation
            | Code::InvalidPartitions
            | Code::InvalidReplicationFactor
            | Code::UnsupportedFeature
            | Code::UnsupportedCompressionType,
        ) => error,
        _ => error
            .with_help("check the host, the port and security.protocol, and that the broker is running")
            .because(Cause::Passing),
    }
}

impl Reports {
    pub fn forget_trouble(&self) {
        *self.connection.lock() = (None, false);
    }

    /// What keeps the client from its brokers. Unless it `has_waited`, only what is sure to.
    pub fn trouble(&self, has_waited: bool) -> Option<Error> {
        let (error, is_cut_off) = &*self.connection.lock();
        error.clone().filter(|error| has_waited || *is_cut_off || error.cause() != Cause::Passing)
    }
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        let mut connection = self.connection.lock();
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => connection.1 = true,
            code => connection.0 = Some(failure(code, reason)),
        }
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, outcome: &DeliveryResult<'_>, bytes: usize) {
        self.bytes.fetch_sub(bytes, Ordering::Relaxed);
        self.acknowledged.fetch_add(1, Ordering::Relaxed);
        let Err((error, message)) = outcome else { return };
        // Those behind a lost message are purged, and may be reported before it.
        let is_echo = matches!(error.rdkafka_error_code(), Some(Code::PurgeQueue | Code::PurgeInflight));
        let mut loss = self.loss.lock();
        if loss.as_ref().is_none_or(|first| !is_echo && first.cause() == Cause::Passing) {
            let key = message.key().map(|key| format!(" with the key {}", intact_core::value::show_text(key)));
            let why = format!("{} has turned down the message{}: {error}", message.topic(), key.unwrap_or_default());
            *loss = Some(failure(error.rdkafka_error_code(), &why));
        }
    }
}

pub(super) fn connect(config: &ClientConfig) -> Result<Client> {
    config.create_with_context(Reports::default()).map_err(Error::usage)
}

pub(super) struct KafkaProducer<'a> {
    cluster: &'a Cluster,
    client: Client,
    memory: usize,
}

impl<'a> KafkaProducer<'a> {
    pub fn new(cluster: &'a Cluster, memory: usize) -> Result<Self> {
        let (mut config, topics) = (cluster.settings.client.clone(), cluster.limits.read());
        let limits = || topics.values().copied();
        // A topic's limit is on a whole batch.
        let batch = config.get("batch.size").and_then(|own| own.parse().ok()).unwrap_or(BATCH_BYTES);
        config.set("batch.size", limits().map(|most| most / 2).fold(batch, usize::min).max(1).to_string());
        config.set("message.max.bytes", limits().fold(BATCH_BYTES, usize::max).min(MOST_BYTES).to_string());
        Ok(Self { cluster, client: connect(&config)?, memory: memory.clamp(*HELD_BYTES.start(), *HELD_BYTES.end()) })
    }

    fn check(&self) -> Result<()> {
        self.cluster.cancel.check()?;
        let fatal = || self.client.client().fatal_error().map(|(code, why)| failure(Some(code), &why));
        if self.client.context().loss.lock().is_none() && fatal().is_none() {
            return Ok(());
        }
        // The reports that name the message may still be on their way.
        let _ = self.client.flush(100 * WAIT);
        self.client.context().loss.lock().clone().or_else(fatal).map_or(Ok(()), Err)
    }

    /// Waits until no more than so many bytes are unacknowledged, for as long as acknowledgements keep coming.
    fn drain(&self, to: usize) -> Result<()> {
        let reports = self.client.context();
        let (mut count, mut since) = (reports.acknowledged.load(Ordering::Relaxed), Instant::now());
        while reports.bytes.load(Ordering::Relaxed) > to {
            if to == 0 {
                _ = self.client.flush(WAIT)
            } else {
                self.client.poll(WAIT)
            }
            self.check()?;
            if std::mem::replace(&mut count, reports.acknowledged.load(Ordering::Relaxed)) != count {
                since = Instant::now();
                reports.forget_trouble();
            } else if since.elapsed() > self.cluster.settings.patience {
                let stalled = format!("no message was acknowledged for {} seconds", since.elapsed().as_secs());
                return Err(reports
                    .trouble(true)
                    .map_or_else(|| failure(None, &stalled), |error| error.context(&stalled)));
            }
        }
        self.check()
    }

    fn enqueue(&self, topic: &str, message: &Message<'_>, partition: Option<i32>) -> Result<()> {
        let (bytes, held) = (message.size() + KEPT_BYTES, &self.client.context().bytes);
        if held.load(Ordering::Relaxed) + bytes > self.memory {
            self.drain(self.memory * 3 / 4)?;
        }
        let header =
            |headers: OwnedHeaders, (key, value): (&str, &str)| headers.insert(Header { key, value: Some(value) });
        let mut record = BaseRecord::<[u8], [u8], usize>::with_opaque_to(topic, bytes);
        (record.key, record.payload, record.partition) = (message.key, message.body, partition);
        // An envelope has them itself.
        if self.cluster.settings.options.is_flat || message.body.is_none() {
            record.headers = Some(message.labels().into_iter().fold(OwnedHeaders::new(), header));
        }
        while let Err((error, back)) = self.client.send(record) {
            if error.rdkafka_error_code() != Some(Code::QueueFull) || held.load(Ordering::Relaxed) == 0 {
                return self.check().and(Err(failure(error.rdkafka_error_code(), &format!("{topic}: {error}"))));
            }
            record = self.drain(held.load(Ordering::Relaxed) / 2).map(|()| back)?;
        }
        // Reports are taken on this thread, so none can come first.
        held.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }
}

impl Producer for KafkaProducer<'_> {
    fn send(&mut self, topic: &str, message: &Message<'_>) -> Result<()> {
        match message {
            Message { op: Op::Truncate, .. } => {
                let partitions = self.cluster.partitions(topic)?;
                (0..partitions).try_for_each(|partition| self.enqueue(topic, message, Some(partition)))
            }
            Message { op: Op::Delete, key: Some(_), body: Some(_), .. } if self.cluster.settings.has_tombstones => {
                self.enqueue(topic, message, None)?;
                self.enqueue(topic, &Message { body: None, ..*message }, None)
            }
            _ => self.enqueue(topic, message, None),
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.drain(0)
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::consumer::{BaseConsumer, Consumer};
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr as Answer};
    use rdkafka::{Offset, TopicPartitionList};

    use super::*;
    use crate::Cancel;
    use crate::kafka::Settings;

    /// Sends the numbers below 500 while the broker first gives these answers. Gives the outcome, and what it then has.
    fn send_against(answers: &[Answer]) -> (Result<()>, Vec<u32>) {
        let mock = MockCluster::new(1).unwrap();
        mock.create_topic("t", 1, 1).unwrap();
        mock.request_errors(RDKafkaApiKey::Produce, answers);
        let url = format!("{}?batch.num.messages=50&retry.backoff.ms=1", mock.bootstrap_servers());
        let cluster = Cluster::new(&Settings::parse(&url).unwrap(), &Cancel::default());
        let mut producer = KafkaProducer::new(&cluster, 0).unwrap();
        let sent = (0..500).map(|n| n.to_string()).try_for_each(|n| {
            producer.send(
                "t",
                &Message { op: Op::Create, position: &n, id: &n, key: Some(n.as_bytes()), body: Some(b"{}") },
            )
        });
        let outcome = sent.and_then(|()| producer.flush());
        drop(producer);
        let mut config = ClientConfig::new();
        let consumer: BaseConsumer =
            config.set("bootstrap.servers", mock.bootstrap_servers()).set("group.id", "g").create().unwrap();
        let (mut all, time) = (TopicPartitionList::new(), Duration::from_secs(30));
        all.add_partition_offset("t", 0, Offset::Beginning).unwrap();
        consumer.assign(&all).unwrap();
        let read = |_| str::from_utf8(consumer.poll(time).unwrap().unwrap().key().unwrap()).unwrap().parse().unwrap();
        (outcome, (0..consumer.fetch_watermarks("t", 0, time).unwrap().1).map(read).collect())
    }

    #[test]
    fn a_brokers_passing_errors_cost_no_message_and_no_order() {
        let (outcome, stored) = send_against(&[
            Answer::RD_KAFKA_RESP_ERR_NO_ERROR,
            Answer::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
            Answer::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
            Answer::RD_KAFKA_RESP_ERR__TRANSPORT,
            Answer::RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT,
        ]);
        outcome.unwrap();
        assert_eq!(stored, Vec::from_iter(0..500));
    }

    #[test]
    fn a_message_that_is_turned_down_is_named_and_none_passes_it() {
        let (outcome, stored) =
            send_against(&[Answer::RD_KAFKA_RESP_ERR_NO_ERROR, Answer::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
        let (error, count) = (outcome.unwrap_err(), u32::try_from(stored.len()).unwrap());
        assert!(error.to_string().contains(&format!("with the key {count}:")), "{error}");
        assert_eq!((error.cause(), stored), (Cause::Surroundings, Vec::from_iter(0..count)));
    }
}
