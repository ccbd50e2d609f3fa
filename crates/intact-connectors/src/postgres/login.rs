//! Opening a [`Wire`], with the same settings and TLS as the driver's connections.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use intact_core::dialect::postgres::literal;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::frontend;
use rustls::ClientConfig;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::{TcpStream, lookup_host};
use tokio_postgres::Config;
use tokio_postgres::config::{self, Host, SslMode, SslNegotiation, TargetSessionAttrs};
use tokio_rustls::TlsConnector;

use super::Settings;
use super::catalog::IDENTITY;
use super::client::SESSION;
use super::fault::Fault;
use super::wire::{Socket, Wire};

/// Over loopback each change would be a packet of its own, unless the window closes while its reader naps.
const LOOPBACK_WINDOW: usize = 32 << 10;
const READ_AHEAD_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Rows,
    Replication,
}

#[derive(Clone)]
enum Address {
    /// With the name that its certificate must have.
    Tcp(SocketAddr, String),
    #[cfg(unix)]
    Unix(std::path::PathBuf),
}

/// One way to a server.
#[derive(Clone)]
struct Route {
    address: Address,
    config: Config,
    tls: Arc<ClientConfig>,
}

/// What it takes to interrupt a session's statement.
#[derive(Clone)]
pub(super) struct Key {
    route: Route,
    process: i32,
    secret: i32,
}

fn unusable(why: impl ToString) -> Fault {
    Fault::Unusable(why.to_string())
}

async fn addresses(config: &Config, host: usize) -> Result<Vec<Address>, Fault> {
    let port = config.get_ports().get(host).or(config.get_ports().first()).copied().unwrap_or(5432);
    let given = config.get_hostaddrs().get(host).map(ToString::to_string);
    let name = match (config.get_hosts().get(host), &given) {
        (Some(Host::Tcp(name)), _) | (_, Some(name)) => name,
        #[cfg(unix)]
        (Some(Host::Unix(folder)), None) => return Ok(vec![Address::Unix(folder.join(format!(".s.PGSQL.{port}")))]),
        (None, None) => return Ok(Vec::new()),
    };
    let found = lookup_host((given.as_deref().unwrap_or(name), port)).await?;
    Ok(found.map(|address| Address::Tcp(address, name.clone())).collect())
}

impl Route {
    async fn socket(&self, purpose: Purpose) -> std::io::Result<(Box<dyn Socket>, &str)> {
        let (address, name) = match &self.address {
            Address::Tcp(address, name) => (address, name),
            #[cfg(unix)]
            Address::Unix(path) => return Ok((Box::new(tokio::net::UnixStream::connect(path).await?), "")),
        };
        let (socket, config) = (TcpStream::connect(address).await?, &self.config);
        socket.set_nodelay(true)?;
        let options = SockRef::from(&socket);
        if purpose == Purpose::Replication && address.ip().is_loopback() {
            options.set_recv_buffer_size(LOOPBACK_WINDOW)?;
        }
        #[cfg(target_os = "linux")]
        options.set_tcp_user_timeout(config.get_tcp_user_timeout().copied())?;
        if config.get_keepalives() {
            let probes = TcpKeepalive::new().with_time(config.get_keepalives_idle());
            let probes = config.get_keepalives_interval().into_iter().fold(probes, TcpKeepalive::with_interval);
            let probes = config.get_keepalives_retries().into_iter().fold(probes, TcpKeepalive::with_retries);
            options.set_tcp_keepalive(&probes)?;
        }
        Ok((Box::new(socket), name))
    }

    /// Also gives what binds a login to this channel.
    async fn connect(&self, purpose: Purpose) -> Result<(Wire, Option<Vec<u8>>), Fault> {
        let ((socket, name), mode) = (self.socket(purpose).await?, self.config.get_ssl_mode());
        let (mut wire, mut encrypts) = (Wire::new(socket), mode != SslMode::Disable);
        if encrypts && self.config.get_ssl_negotiation() != SslNegotiation::Direct {
            wire.signal(frontend::ssl_request).await?;
            encrypts = wire.socket.read_u8().await? == b'S';
        }
        if !encrypts {
            return if mode == SslMode::Require { Err(unusable("the server has no TLS")) } else { Ok((wire, None)) };
        }
        let name = name.to_owned().try_into().map_err(|error| Fault::Lost(format!("TLS failed: {error}")))?;
        // TLS asks its socket for only 4 kB at a time.
        let ahead = BufReader::with_capacity(READ_AHEAD_BYTES, wire.socket);
        let socket = TlsConnector::from(self.tls.clone()).connect(name, ahead).await;
        let socket = socket.map_err(|error| Fault::Lost(format!("TLS failed: {error}")))?;
        let binding = socket.get_ref().1.peer_certificates().and_then(|chain| crate::tls::end_point(chain.first()?));
        Ok((Wire { socket: Box::new(socket), received: wire.received }, binding))
    }

    /// `test` is true on a server that will do.
    async fn log_in(self, purpose: Purpose, test: &str) -> Result<(Wire, Key), Fault> {
        let (mut wire, binding) = self.connect(purpose).await?;
        sign_in(&mut wire, &self.config, binding, purpose).await?;
        let mut key = Key { route: self, process: 0, secret: 0 };
        while let (tag, mut body) = wire.next().await?
            && tag != b'Z'
        {
            if let (b'K', Ok(process), Ok(secret)) = (tag, body.try_get_i32(), body.try_get_i32()) {
                (key.process, key.secret) = (process, secret);
            }
        }
        if wire.run(&format!("{SESSION}; SELECT {test}"), b'Z').await? != "t" {
            return Err(Fault::Lost("it reached another server than the first connection did".to_owned()));
        }
        Ok((wire, key))
    }
}

impl Key {
    pub async fn interrupt(&self) -> Result<(), Fault> {
        let (mut wire, _) = self.route.connect(Purpose::Rows).await?;
        wire.signal(|out| frontend::cancel_request(self.process, self.secret, out)).await?;
        // The server hangs up once it has acted.
        wire.read().await.map(drop)
    }
}

/// The next step of signing in, with its number.
async fn challenge(wire: &mut Wire) -> Result<(u32, Bytes), Fault> {
    let (b'R', mut body) = wire.next().await? else { return Err(Fault::unexpected()) };
    Ok((body.try_get_u32().map_err(|_| Fault::unexpected())?, body))
}

async fn sign_in(wire: &mut Wire, config: &Config, binding: Option<Vec<u8>>, purpose: Purpose) -> Result<(), Fault> {
    let user = config.get_user().unwrap_or_default();
    let parameters = [
        ("user", Some(user)),
        ("database", config.get_dbname()),
        ("options", config.get_options()),
        ("application_name", config.get_application_name()),
        ("client_encoding", Some("UTF8")),
        ("replication", (purpose == Purpose::Replication).then_some("database")),
    ];
    let parameters = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    wire.send(|out| frontend::startup_message(parameters, out)).await?;
    let (password, (way, body)) = (config.get_password().unwrap_or_default(), challenge(wire).await?);
    let can_bind = way == 10 && body.split(|byte| *byte == 0).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
    let binding = binding.filter(|_| config.get_channel_binding() != config::ChannelBinding::Disable);
    if config.get_channel_binding() == config::ChannelBinding::Require && !(can_bind && binding.is_some()) {
        return Err(unusable("the server did not use channel binding"));
    }
    match way {
        0 => return Ok(()),
        3 => wire.send(|out| frontend::password_message(password, out)).await?,
        5 => {
            let hash = md5_hash(user.as_bytes(), password, *body.first_chunk().ok_or_else(Fault::unexpected)?);
            wire.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
        }
        10 => {
            let (mechanism, binding) = match binding {
                Some(hash) if can_bind => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            let mut scram = ScramSha256::new(password, binding);
            wire.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out)).await?;
            scram.update(&challenge(wire).await?.1).map_err(unusable)?;
            wire.send(|out| frontend::sasl_response(scram.message(), out)).await?;
            scram.finish(&challenge(wire).await?.1).map_err(unusable)?;
        }
        _ => return Err(unusable("the server asks for a way to sign in that Intact lacks")),
    }
    if challenge(wire).await?.0 == 0 { Ok(()) } else { Err(Fault::unexpected()) }
}

/// Logs in to the server with this identity, whichever of the hosts that is.
pub(super) async fn log_in(settings: &Settings, identity: &str, purpose: Purpose) -> Result<(Wire, Key), Fault> {
    let mut faults = Vec::new();
    for config in &settings.attempts {
        let hosts = config.get_hosts().len().max(config.get_hostaddrs().len());
        let test = match config.get_target_session_attrs() {
            _ if hosts > 1 || purpose == Purpose::Replication => &format!("{IDENTITY} = {}", literal(identity)),
            // One host may be a balancer, whose replicas all serve to read from.
            TargetSessionAttrs::ReadWrite => "current_setting('transaction_read_only') = 'off'",
            TargetSessionAttrs::ReadOnly => "current_setting('transaction_read_only') = 'on'",
            _ => "true",
        };
        let limit = config.get_connect_timeout().copied().unwrap_or(Duration::MAX);
        for host in 0..hosts {
            for address in addresses(config, host).await.map_err(|fault| faults.push(fault)).unwrap_or_default() {
                let route = Route { address, config: config.clone(), tls: settings.tls.clone() };
                match tokio::time::timeout(limit, route.log_in(purpose, test)).await {
                    Ok(Ok(opened)) => return Ok(opened),
                    Ok(Err(fault)) => faults.push(fault),
                    Err(_) => faults.push(Fault::Lost("the server did not answer in time".to_owned())),
                }
            }
        }
        if !faults.iter().any(Fault::is_about_tls) {
            break;
        }
    }
    // What a server says tells more than that another address has none.
    let told = faults.into_iter().min_by_key(|fault| (matches!(fault, Fault::Lost(_)), fault.is_about_tls()));
    Err(told.unwrap_or_else(Fault::unexpected))
}
