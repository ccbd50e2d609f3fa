//! Finding out, before any row is read, whether each topic is there and takes this user's messages.

use std::collections::HashSet;
use std::time::Duration;

use google_cloud_gax::error::rpc::Code;
use google_cloud_gax::retry_policy::NeverRetry;
use google_cloud_pubsub::client::SchemaService;
use intact_core::{Cause, Error, ErrorKind, Result};
use parking_lot::Mutex;
use tonic::client::Grpc;
use tonic::transport::Endpoint;
use tonic_prost::ProstCodec;

use super::{Settings, Worker, failure};
use crate::Cancel;
use crate::with_causes;

const PUBLISH: &str = "pubsub.topics.publish";
const REQUEST_TIME: Duration = Duration::from_secs(30);
pub(super) const GRANT: &str = "grant this account roles/pubsub.publisher on it";

/// The topics that have passed.
#[derive(Default)]
pub(super) struct Found(Mutex<HashSet<String>>);

enum Asker {
    /// Its permission test serves topics too, and needs no right that a publisher lacks.
    Service(SchemaService),
    /// An emulator knows no permissions, and may speak only gRPC, in which the client cannot ask for a topic.
    Emulator(Grpc<tonic::transport::Channel>),
}

fn unreachable(error: &dyn std::error::Error) -> Error {
    Error::failed(with_causes(error)).with_help(format!("check {}", super::EMULATOR)).because(Cause::Passing)
}

impl Asker {
    async fn new(settings: &Settings) -> Result<Self> {
        if settings.is_emulated {
            let endpoint = Endpoint::from_shared(settings.endpoint.clone()).map_err(|error| unreachable(&error))?;
            return endpoint
                .connect()
                .await
                .map(|it| Self::Emulator(Grpc::new(it)))
                .map_err(|error| unreachable(&error));
        }
        let builder =
            SchemaService::builder().with_endpoint(&settings.endpoint).with_credentials(settings.credentials()?);
        // A run tries again by itself, and then says why.
        builder
            .with_retry_policy(NeverRetry)
            .build()
            .await
            .map(Self::Service)
            .map_err(|error| Error::failed(with_causes(&error)))
    }

    async fn may_publish(&mut self, path: String) -> Result<bool> {
        match self {
            Self::Service(client) => {
                match client.test_iam_permissions().set_resource(path).set_permissions([PUBLISH]).send().await {
                    Ok(answer) => Ok(answer.permissions.iter().any(|own| own == PUBLISH)),
                    Err(error) if error.status().is_some_and(|status| status.code == Code::NotFound) => Ok(false),
                    Err(error) => Err(failure(&error)),
                }
            }
            Self::Emulator(client) => {
                client.ready().await.map_err(|error| unreachable(&error))?;
                let method = "/google.pubsub.v1.Publisher/GetTopic".parse().map_err(Error::failed)?;
                // The request is a message with one string as its first field, which is how prost sends a string.
                match client.unary(tonic::Request::new(path), method, ProstCodec::<String, ()>::default()).await {
                    Ok(_) => Ok(true),
                    Err(status) if status.code() == tonic::Code::NotFound => Ok(false),
                    Err(status) => Err(unreachable(&status)),
                }
            }
        }
    }
}

impl Found {
    pub fn check(&self, settings: &Settings, topics: &[String], cancel: &Cancel) -> Result<()> {
        let mut found = self.0.lock();
        let new = Vec::from_iter(topics.iter().filter(|topic| !found.contains(*topic)));
        if new.is_empty() {
            return Ok(());
        }
        let (worker, mut lacking) = (Worker::new()?, Vec::new());
        let mut asker = worker.wait(REQUEST_TIME, cancel, Asker::new(settings))?;
        for topic in new {
            match worker.wait(REQUEST_TIME, cancel, asker.may_publish(settings.path(topic)))? {
                true => _ = found.insert(topic.clone()),
                false => lacking.push(topic.as_str()),
            }
        }
        if lacking.is_empty() {
            return Ok(());
        }
        let message = format!(
            "in {}, these topics are missing or closed to this account: {}",
            settings.project,
            lacking.join(", ")
        );
        Err(Error::new(ErrorKind::Refused, message)
            .with_help(format!("create each, with subscriptions that have message ordering on, and {GRANT}")))
    }
}
