//! A cluster's topics: which there are, what each takes, and making the missing ones.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use intact_core::{Cause, Error, Result};
use parking_lot::{Mutex, RwLock};
use rdkafka::admin::{
    AdminClient, AdminOptions, NewTopic, OwnedResourceSpecifier, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;

use super::Settings;
use super::producer::{Client, KafkaProducer, connect, failure};
use crate::stream::{Broker, Message, Producer};
use crate::{Cancel, journal};

const REQUEST_TIME: Duration = Duration::from_secs(30);
/// A broker's default for `max.message.bytes`.
const USUAL_LIMIT: usize = 1_048_588;
/// At most what a batch's header, a record's own fields and its headers' names add to a message.
const OVERHEAD: usize = 128;

pub(super) struct Cluster {
    pub settings: Settings,
    pub cancel: Cancel,
    /// The bytes that each prepared topic takes in a batch.
    pub limits: RwLock<HashMap<String, usize>>,
    client: Mutex<Option<Arc<Client>>>,
}

impl Cluster {
    pub fn new(settings: &Settings, cancel: &Cancel) -> Self {
        Self { settings: settings.clone(), cancel: cancel.clone(), limits: RwLock::default(), client: Mutex::default() }
    }

    /// The partitions of each topic that this user may see. To ask for one by name could create it.
    fn list(&self) -> Result<HashMap<String, usize>> {
        let mut known = self.client.lock();
        let client = known.take().map_or_else(|| connect(&self.settings.client).map(Arc::new), Ok)?;
        let (started, mut wait) = (Instant::now(), Duration::from_millis(250));
        loop {
            let own = client.clone();
            let fetch = move || {
                let listed = own.client().fetch_metadata(None, wait);
                Ok(listed
                    .map(|all| all.topics().iter().map(|it| (it.name().to_owned(), it.partitions().len())).collect()))
            };
            let error = match self.cancel.await_thread(Duration::MAX, fetch)? {
                Ok(topics) => {
                    client.poll(Duration::from_millis(1));
                    client.context().forget_trouble();
                    *known = Some(client);
                    return Ok(topics);
                }
                Err(error) => error,
            };
            client.poll(Duration::from_millis(10));
            if let Some(trouble) = client.context().trouble(started.elapsed() >= REQUEST_TIME) {
                return Err(trouble);
            } else if started.elapsed() >= REQUEST_TIME {
                return Err(failure(error.rdkafka_error_code(), &error.to_string()));
            }
            wait *= 2;
        }
    }

    /// As many as it has now, since partitions can be added at any time.
    pub fn partitions(&self, topic: &str) -> Result<i32> {
        let count = self.list()?.get(topic).and_then(|count| i32::try_from(*count).ok()).filter(|count| *count > 0);
        count.ok_or_else(|| Error::failed(format!("the topic {topic} is gone")).because(Cause::Passing))
    }

    /// On another thread, since a request cannot be interrupted.
    fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(&AdminClient<DefaultClientContext>, &AdminOptions) -> T + Send + 'static,
    ) -> Result<T> {
        let admin: AdminClient<_> = self.settings.client.create().map_err(Error::usage)?;
        let options = AdminOptions::new().request_timeout(Some(REQUEST_TIME));
        self.cancel.await_thread(Duration::MAX, move || Ok(request(&admin, &options)))
    }

    fn create(&self, topics: Vec<String>) -> Result<()> {
        let (Settings { partitions, replicas, .. }, names) = (self.settings.clone(), topics.join(", "));
        let outcomes = self.ask(move |admin, options| {
            let new = Vec::from_iter(
                topics.iter().map(|it| NewTopic::new(it, partitions, TopicReplication::Fixed(replicas))),
            );
            block_on(admin.create_topics(&new, options))
        })?;
        let refused = |names: &str, code, why: String| {
            failure(code, &why)
                .context(format!("the topic {names} is missing or hidden from this user, and cannot be created"))
                .with_help("create it, and let this user describe it and write to it")
        };
        let outcomes = outcomes.map_err(|error| refused(&names, error.rdkafka_error_code(), error.to_string()))?;
        let mut faults = outcomes.into_iter().filter_map(Result::err);
        let fault = faults.find(|(_, code)| *code != RDKafkaErrorCode::TopicAlreadyExists);
        fault.map_or(Ok(()), |(topic, code)| Err(refused(&topic, Some(code), code.to_string())))
    }

    /// Leaves out the topics whose settings this user may not read.
    fn read_limits(&self, topics: Vec<String>) -> Result<HashMap<String, usize>> {
        self.ask(move |admin, options| {
            let resources = Vec::from_iter(topics.iter().map(|topic| ResourceSpecifier::Topic(topic)));
            let described = block_on(admin.describe_configs(&resources, options)).unwrap_or_default();
            HashMap::from_iter(described.iter().flatten().filter_map(|resource| {
                let OwnedResourceSpecifier::Topic(topic) = &resource.specifier else { return None };
                Some((topic.clone(), resource.get("max.message.bytes")?.value.as_ref()?.parse().ok()?))
            }))
        })
    }
}

impl Broker for Cluster {
    fn find(&self, topics: &[String]) -> Result<Vec<bool>> {
        self.list().map(|listed| topics.iter().map(|topic| listed.contains_key(topic)).collect())
    }

    fn prepare(&self, topics: &[String]) -> Result<()> {
        if topics.is_empty() {
            return Ok(());
        }
        let mut listed = self.list()?;
        let missing = Vec::from_iter(topics.iter().filter(|topic| !listed.contains_key(*topic)).cloned());
        (!missing.is_empty()).then(|| self.create(missing)).transpose()?;
        // Every broker learns of a new topic in its own time.
        let has_all =
            |listed: &HashMap<String, usize>| topics.iter().all(|it| listed.get(it).is_some_and(|count| *count > 0));
        let look_again = || Ok(has_all(&listed) || self.list().map(|now| listed = now).map(|()| has_all(&listed))?);
        if !journal::within(REQUEST_TIME, &self.cancel, look_again)? {
            return Err(Error::failed("a topic has no partitions yet").because(Cause::Passing));
        }
        let (limits, own) = (self.read_limits(topics.to_vec())?, self.settings.most_bytes);
        self.limits.write().extend(topics.iter().map(|topic| {
            let most_bytes = limits.get(topic).copied().into_iter().chain(own).min().unwrap_or(USUAL_LIMIT);
            (topic.clone(), most_bytes)
        }));
        Ok(())
    }

    fn objection(&self, topic: &str, message: &Message<'_>) -> Option<String> {
        // No topic can be set to take less, in practice, and most messages so need no lock.
        let size = Some(message.size() + OVERHEAD).filter(|size| *size > 1000)?;
        let most = *self.limits.read().get(topic)?;
        (size > most).then(|| {
            format!("its message has about {size} bytes, and the topic takes {most}; raise its max.message.bytes")
        })
    }

    fn producer(&self, memory: usize) -> Result<Box<dyn Producer + '_>> {
        Ok(Box::new(KafkaProducer::new(self, memory)?))
    }
}
