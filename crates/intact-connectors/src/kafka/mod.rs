//! Apache Kafka, through librdkafka.

mod cluster;
mod producer;

use std::time::Duration;

use intact_core::dialect::Engine;
use intact_core::{Error, Result};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

use crate::endpoint::Connector;
use crate::stream::{Options, StreamTarget};
use crate::target::{Target, TargetOptions};
use crate::{Cancel, url};

const DEFAULT_PORT: &str = "9092";
/// As in Java's client.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(120);
const DEFAULTS: [(&str, &str); 7] = [
    ("client.id", "intact"),
    ("partitioner", "murmur2_random"),
    ("compression.codec", "lz4"),
    ("enable.idempotence", "true"),
    ("acks", "all"),
    ("allow.auto.create.topics", "false"),
    // A message that timed out would leave a gap, so the whole producer is given up instead.
    ("message.timeout.ms", "0"),
];
/// Each of these would override its other name, or not, by chance.
const ALIASES: [(&str, &str); 5] = [
    ("compression.type", "compression.codec"),
    ("request.required.acks", "acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
];

#[derive(Clone)]
pub(crate) struct Settings {
    servers: String,
    client: ClientConfig,
    options: Options,
    /// For new topics; -1 leaves it to the broker.
    partitions: i32,
    replicas: i32,
    has_tombstones: bool,
    /// The user's own limit on a message.
    most_bytes: Option<usize>,
    /// How long to wait while nothing is acknowledged.
    patience: Duration,
}

fn value_of<T: std::str::FromStr>(name: &str, value: &str) -> Result<T> {
    value.parse().map_err(|_| Error::usage(format!("`{value}` is no value for the URL's `{name}`")))
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        let mut own = Self {
            servers: String::new(),
            client: ClientConfig::new(),
            options: Options::default(),
            partitions: -1,
            replicas: -1,
            has_tombstones: true,
            most_bytes: None,
            patience: DEFAULT_PATIENCE,
        };
        DEFAULTS.into_iter().for_each(|(name, value)| _ = own.client.set(name, value));
        let (mut hosts, mut ports) = (String::new(), String::new());
        for (name, value) in url::settings(text)? {
            match ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name.as_str(), |(_, name)| name) {
                "host" => hosts = value,
                "port" => ports = value,
                name => own.set(name, &value)?,
            }
        }
        if hosts.split(',').any(str::is_empty) {
            return Err(
                Error::usage("the Kafka URL lacks a broker").with_help("the form is kafka://HOST:PORT,HOST:PORT")
            );
        }
        let server = |(host, port): (&str, &str)| {
            let port = if port.is_empty() { DEFAULT_PORT } else { port };
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
        };
        let mut servers =
            Vec::from_iter(hosts.split(',').zip(ports.split(',').chain(std::iter::repeat(""))).map(server));
        servers.sort();
        own.servers = servers.join(",");
        own.complete().map(|()| own)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match name {
            _ if Options::NAMES.contains(&name) => self.options.set(name, value)?,
            "user" => _ = self.client.set("sasl.username", value),
            "password" => _ = self.client.set("sasl.password", value),
            "dbname" => {
                return Err(Error::usage("a Kafka URL has no path, since each table has its own topic")
                    .with_help("put a prefix before the topics' names with --target-schema"));
            }
            "partitions" => self.partitions = value_of::<std::num::NonZeroU16>(name, value)?.get().into(),
            "replicas" => self.replicas = value_of::<std::num::NonZeroU8>(name, value)?.get().into(),
            "tombstones" => self.has_tombstones = value_of(name, value)?,
            "message.max.bytes" => self.most_bytes = Some(value_of(name, value)?),
            "message.timeout.ms" => {
                self.patience =
                    Some(value_of(name, value)?).filter(|ms| *ms > 0).map_or(Duration::MAX, Duration::from_millis);
            }
            _ if name.rsplit('.').next() == Some("acks") && !["all", "-1"].contains(&value) => {
                return Err(Error::usage("with `acks` below all, a message could be lost after its progress is saved"));
            }
            "bootstrap.servers" | "metadata.broker.list" | "transactional.id" => {
                return Err(Error::usage(format!("`{name}` cannot be set in the Kafka URL")));
            }
            _ => _ = self.client.set(name, value),
        }
        Ok(())
    }

    /// Adds the settings that follow from the user's, and has the library check them all.
    fn complete(&mut self) -> Result<()> {
        let client = self.client.set("bootstrap.servers", &self.servers).set_log_level(RDKafkaLogLevel::Emerg);
        let is_idempotent = client.get("enable.idempotence").is_some_and(|own| own.eq_ignore_ascii_case("true"));
        let mut implied = vec![match is_idempotent {
            true => ("enable.gapless.guarantee", "true"),
            false => ("max.in.flight.requests.per.connection", "1"),
        }];
        if client.get("sasl.username").is_some() {
            implied.extend([("security.protocol", "sasl_ssl"), ("sasl.mechanism", "PLAIN")]);
        }
        // The built-in OpenSSL knows no system's own place for certificates.
        implied.extend(client.get("ssl.ca.pem").is_none().then_some(("ssl.ca.location", "probe")));
        for (name, value) in implied {
            client.get(name).is_none().then(|| client.set(name, value));
        }
        // The library's own message has the value, which may be a secret.
        client.create_native_config().map(drop).map_err(|error| match error {
            KafkaError::ClientConfig(_, why, ..) => {
                Error::usage(format!("a parameter of the Kafka URL is wrong: {why}"))
                    .with_help("it takes message, state, partitions, replicas, tombstones, and librdkafka's settings")
            }
            _ => Error::usage("a parameter of the Kafka URL holds a NUL"),
        })
    }
}

impl Connector for Settings {
    fn label(&self) -> String {
        format!("kafka://{}", self.servers)
    }

    fn target(&self, options: &TargetOptions, cancel: &Cancel) -> Result<Box<dyn Target>> {
        let cluster = cluster::Cluster::new(self, cancel);
        StreamTarget::open((Engine::Kafka, self.label()), cluster, &self.options, options, cancel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_sent_only_over_tls_unless_the_url_says_otherwise() {
        let settings = Settings::parse("me:p%2Fw@b,[::1]:9093?compression.type=zstd").unwrap();
        assert_eq!(settings.label(), "kafka://[::1]:9093,b:9092");
        let names = ["security.protocol", "sasl.password", "compression.codec"];
        assert_eq!(names.map(|name| settings.client.get(name).unwrap()), ["sasl_ssl", "p/w", "zstd"]);
        let plain = Settings::parse("me:pw@b?security.protocol=sasl_plaintext&enable.idempotence=false").unwrap();
        assert_eq!(plain.client.get("security.protocol"), Some("sasl_plaintext"));
        assert!(
            ["acks", "topic.acks", "request.required.acks"]
                .iter()
                .all(|name| { Settings::parse(&format!("b?enable.idempotence=false&{name}=1")).is_err() })
        );
        assert_eq!(plain.client.get("max.in.flight.requests.per.connection"), Some("1"));
    }
}
