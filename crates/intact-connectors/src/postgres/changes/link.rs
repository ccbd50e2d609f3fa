//! A replication connection, which the driver cannot open. It has the same settings and TLS as the driver's.

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use intact_core::{Cause, Error, Result};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::frontend;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::Config;
use tokio_postgres::config::{self, Host, SslMode, SslNegotiation};
use tokio_rustls::TlsConnector;

use super::super::Settings;
use super::super::catalog::IDENTITY;
use super::super::client::{SESSION, cause_of_code};
use crate::Cancel;
use crate::follow::PAUSE;

const BUFFER_BYTES: usize = 256 << 10;
const LOGIN_TIME: Duration = Duration::from_secs(20);
/// The server sends each change by itself, and to be woken for each costs both sides more than the change does.
const NAP: Duration = Duration::from_millis(10);
/// Over loopback each change would also be a packet of its own, unless the window closes during the nap.
const LOOPBACK_WINDOW: usize = 32 << 10;

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

struct Wire {
    socket: Box<dyn Socket>,
    received: BytesMut,
}

pub(super) struct Link {
    wire: Wire,
    /// After the wire, so that it is dropped after it.
    runtime: Runtime,
    is_drained: bool,
}

fn gone(error: io::Error) -> Error {
    Error::failed(format!("the replication connection was lost: {error}")).because(Cause::Passing)
}

fn unexpected() -> Error {
    Error::failed("the server's answer on the replication connection is unexpected")
}

fn refusal(body: &[u8]) -> Error {
    let field = |tag: u8| body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[tag]));
    let [code, message] = [b'C', b'M'].map(|tag| String::from_utf8_lossy(field(tag).unwrap_or_default()));
    // A slot is in use until the server has seen its last reader go.
    Error::failed(message).because(if code == "55006" { Cause::Passing } else { cause_of_code(&code) })
}

fn infallible(write: fn(&mut BytesMut)) -> impl FnOnce(&mut BytesMut) -> io::Result<()> {
    move |out| {
        write(out);
        Ok(())
    }
}

impl Wire {
    async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(Error::failed)?;
        self.socket.write_all(&message).await.map_err(gone)?;
        self.socket.flush().await.map_err(gone)
    }

    /// The next message that has come whole, but for notices.
    fn buffered(&mut self) -> Result<Option<(u8, Bytes)>> {
        while let Some(&[tag, length @ ..]) = self.received.first_chunk::<5>() {
            let length =
                usize::try_from(u32::from_be_bytes(length)).ok().filter(|it| *it >= 4).ok_or_else(unexpected)?;
            if self.received.len() <= length {
                break;
            }
            let body = self.received.split_to(length + 1).freeze().slice(5..);
            match tag {
                b'E' => return Err(refusal(&body)),
                b'N' | b'S' => {}
                _ => return Ok(Some((tag, body))),
            }
        }
        Ok(None)
    }

    async fn read(&mut self) -> Result<usize> {
        self.received.reserve(BUFFER_BYTES / 2);
        match self.socket.read_buf(&mut self.received).await.map_err(gone)? {
            0 => Err(gone(io::Error::other("it was closed"))),
            count => Ok(count),
        }
    }

    async fn next(&mut self) -> Result<(u8, Bytes)> {
        loop {
            if let Some(message) = self.buffered()? {
                return Ok(message);
            }
            self.read().await?;
        }
    }

    /// Reads up to the message with this tag, and gives the value of the last row that has just one.
    async fn until(&mut self, end: u8) -> Result<Bytes> {
        let mut value = Bytes::new();
        loop {
            match self.next().await? {
                (tag, _) if tag == end => return Ok(value),
                (b'D', row) if row.len() >= 6 => value = row.slice(6..),
                _ => {}
            }
        }
    }

    /// The next step of signing in, with its number.
    async fn challenge(&mut self) -> Result<(u32, Bytes)> {
        let (b'R', mut body) = self.next().await? else { return Err(unexpected()) };
        Ok((body.try_get_u32().map_err(|_| unexpected())?, body))
    }

    async fn sign_in(&mut self, config: &Config, binding: Option<Vec<u8>>) -> Result<()> {
        let user = config.get_user().unwrap_or_default();
        let parameters = [
            ("user", Some(user)),
            ("database", config.get_dbname()),
            ("options", config.get_options()),
            ("application_name", config.get_application_name()),
            ("client_encoding", Some("UTF8")),
            ("replication", Some("database")),
        ];
        let parameters = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
        self.send(|out| frontend::startup_message(parameters, out)).await?;
        let (password, (way, body)) = (config.get_password().unwrap_or_default(), self.challenge().await?);
        let can_bind = way == 10 && body.split(|byte| *byte == 0).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
        let binding = binding.filter(|_| config.get_channel_binding() != config::ChannelBinding::Disable);
        if config.get_channel_binding() == config::ChannelBinding::Require && !(can_bind && binding.is_some()) {
            return Err(Error::failed("the server did not use channel binding"));
        }
        match way {
            0 => return Ok(()),
            3 => self.send(|out| frontend::password_message(password, out)).await?,
            5 => {
                let hash = md5_hash(user.as_bytes(), password, *body.first_chunk().ok_or_else(unexpected)?);
                self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
            }
            10 => {
                let (mechanism, binding) = match binding {
                    Some(hash) if can_bind => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
                    Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                    None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
                };
                let mut scram = ScramSha256::new(password, binding);
                self.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out)).await?;
                scram.update(&self.challenge().await?.1).map_err(Error::failed)?;
                self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                scram.finish(&self.challenge().await?.1).map_err(Error::failed)?;
            }
            _ => return Err(Error::failed("the server asks for a way to sign in that Intact lacks")),
        }
        if self.challenge().await?.0 == 0 { Ok(()) } else { Err(unexpected()) }
    }
}

/// The socket to one of the hosts, and the name that its certificate must have.
async fn connect(config: &Config, index: usize) -> io::Result<(Box<dyn Socket>, String)> {
    let port = config.get_ports().get(index).or(config.get_ports().first()).copied().unwrap_or(5432);
    let name = match config.get_hosts().get(index) {
        Some(Host::Tcp(name)) => Some(name.clone()),
        #[cfg(unix)]
        Some(Host::Unix(folder)) => {
            let socket = tokio::net::UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?;
            return Ok((Box::new(socket), String::new()));
        }
        None => None,
    };
    let address = config.get_hostaddrs().get(index).map(ToString::to_string).or(name.clone()).unwrap_or_default();
    let socket = TcpStream::connect((address.as_str(), port)).await?;
    socket.set_nodelay(true)?;
    if socket.peer_addr()?.ip().is_loopback() {
        SockRef::from(&socket).set_recv_buffer_size(LOOPBACK_WINDOW)?;
    }
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(config.get_keepalives_idle()))?;
    Ok((Box::new(socket), name.unwrap_or(address)))
}

async fn log_in(config: &Config, index: usize, tls: TlsConnector) -> Result<Wire> {
    let (socket, name) = connect(config, index).await.map_err(gone)?;
    let (mut wire, mut binding) = (Wire { socket, received: BytesMut::with_capacity(BUFFER_BYTES) }, None);
    let mut encrypts = config.get_ssl_mode() != SslMode::Disable;
    if encrypts && config.get_ssl_negotiation() != SslNegotiation::Direct {
        wire.send(infallible(frontend::ssl_request)).await?;
        encrypts = wire.socket.read_u8().await.map_err(gone)? == b'S';
    }
    if encrypts {
        let socket = tls.connect(name.try_into().map_err(Error::failed)?, wire.socket).await.map_err(gone)?;
        binding = socket.get_ref().1.peer_certificates().and_then(|chain| crate::tls::end_point(chain.first()?));
        wire.socket = Box::new(socket);
    } else if config.get_ssl_mode() == SslMode::Require {
        return Err(Error::failed("the server has no TLS"));
    }
    wire.sign_in(config, binding).await?;
    wire.until(b'Z').await.map(|_| wire)
}

impl Link {
    /// Runs `start` on the server with this identity, whichever of the hosts that is.
    pub fn open(settings: &Settings, identity: &str, start: &str, cancel: &Cancel) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::failed)?;
        let mut first_error = None;
        for config in &settings.attempts {
            for index in 0..config.get_hosts().len().max(config.get_hostaddrs().len()) {
                let attempt = async {
                    let mut wire = log_in(config, index, settings.tls.clone().into()).await?;
                    wire.send(|out| frontend::query(&format!("{SESSION}; SELECT {IDENTITY}"), out)).await?;
                    if wire.until(b'Z').await? != identity {
                        return Err(
                            Error::failed("the replication connection reached another server").because(Cause::Passing)
                        );
                    }
                    wire.send(|out| frontend::query(start, out)).await?;
                    wire.until(b'W').await.map(|_| wire)
                };
                cancel.check()?;
                let limit = config.get_connect_timeout().copied().unwrap_or(LOGIN_TIME);
                match runtime.block_on(async { tokio::time::timeout(limit, attempt).await }) {
                    Ok(Ok(wire)) => return Ok(Self { wire, runtime, is_drained: false }),
                    Ok(Err(error)) => _ = first_error.get_or_insert(error),
                    Err(late) => _ = first_error.get_or_insert(gone(late.into())),
                }
            }
        }
        Err(first_error.unwrap_or_else(unexpected).context("cannot start replication"))
    }

    /// The next message of the stream, unless none comes for a moment.
    pub fn receive(&mut self) -> Result<Option<Bytes>> {
        loop {
            match self.wire.buffered()? {
                Some((b'd', message)) => return Ok(Some(message)),
                Some(_) => return Err(gone(io::Error::other("the server has ended the stream"))),
                None if self.is_drained => std::thread::sleep(NAP),
                None => {}
            }
            match self.runtime.block_on(async { tokio::time::timeout(PAUSE, self.wire.read()).await }) {
                Ok(count) => self.is_drained = count? < 4 << 10,
                Err(_) => return Ok(None),
            }
        }
    }

    /// Tells the server how far the stream has been read, and how far the target has committed it.
    pub fn report(&mut self, read: u64, committed: u64, wants_reply: bool) -> Result<()> {
        self.runtime.block_on(self.wire.send(|out| {
            let mut report = BytesMut::from(&b"r"[..]);
            [read.max(committed), committed, committed, 0].into_iter().for_each(|lsn| report.put_u64(lsn));
            report.put_u8(wants_reply.into());
            frontend::CopyData::new(report).map(|message| message.write(out))
        }))
    }
}

impl Drop for Link {
    /// The server reads the last report before it sees the end.
    fn drop(&mut self) {
        let goodbye = async {
            self.wire.send(infallible(frontend::terminate)).await?;
            while self.wire.read().await.is_ok() {
                self.wire.received.clear();
            }
            Ok::<_, Error>(())
        };
        let _ = self.runtime.block_on(async { tokio::time::timeout(10 * PAUSE, goodbye).await });
    }
}
