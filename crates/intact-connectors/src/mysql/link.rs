//! The socket to a server, and the packets on it.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use mysql_common::io::ParseBuf;
use mysql_common::proto::codec::PacketCodec;
use mysql_common::proto::codec::error::PacketCodecError;
use mysql_common::proto::sync_framed::MySyncFramed;
use mysql_common::proto::{MyDeserialize, MySerialize};
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use socket2::{SockRef, TcpKeepalive};

use super::Settings;

/// The most that a server can be set to allow.
pub(super) const MAX_PACKET_BYTES: u32 = 1 << 30;
const BUFFER_BYTES: usize = 128 << 10;
const KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) enum Fault {
    Refusal {
        code: u16,
        state: String,
        message: String,
    },
    Lost(io::Error),
    /// Trying again will not help.
    Unusable(String),
}

impl Fault {
    pub fn garbled() -> Self {
        Self::Unusable("the server's answer is not in MySQL's protocol".to_owned())
    }

    /// `packet` starts at the code.
    fn refusal(packet: &[u8]) -> Option<Self> {
        let (code, rest) = packet.split_first_chunk()?;
        let (state, message) =
            rest.strip_prefix(b"#").map_or(Some((&[][..], rest)), |rest| rest.split_at_checked(5))?;
        let [state, message] = [state, message].map(|text| String::from_utf8_lossy(text).into_owned());
        Some(Self::Refusal { code: u16::from_le_bytes(*code), state, message })
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
            Some(cause @ rustls::Error::InvalidCertificate(_)) => Self::Unusable(cause.to_string()),
            _ if error.kind() == ErrorKind::UnexpectedEof => Self::Lost(io::Error::other("it was closed")),
            _ => Self::Lost(error),
        }
    }
}

impl From<PacketCodecError> for Fault {
    fn from(error: PacketCodecError) -> Self {
        match error {
            PacketCodecError::Io(error) => error.into(),
            PacketCodecError::PacketTooLarge => Self::Unusable("a row is over the protocol's limit of 1 GB".to_owned()),
            // A server that ends a session says so out of turn.
            other => Self::Lost(io::Error::other(other.to_string())),
        }
    }
}

trait Socket: Read + Write + Send {}

impl<T: Read + Write + Send> Socket for T {}

/// TLS asks its socket for only 4 kB at a time.
struct ReadAhead(BufReader<Box<dyn Socket>>);

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for ReadAhead {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.get_mut().flush()
    }
}

fn connect(settings: &Settings) -> io::Result<Box<dyn Socket>> {
    #[cfg(unix)]
    if let Some(path) = &settings.socket {
        return Ok(Box::new(std::os::unix::net::UnixStream::connect(path)?));
    }
    let mut last = io::Error::other("the host has no address");
    let addresses: Vec<_> = (settings.host.as_str(), settings.port).to_socket_addrs()?.collect();
    for address in &addresses {
        // An address that never answers must leave time for the others.
        match TcpStream::connect_timeout(address, settings.timeout / u32::try_from(addresses.len()).unwrap_or(1)) {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
                return Ok(Box::new(stream));
            }
            Err(error) => last = error,
        }
    }
    Err(last)
}

pub(super) struct Link {
    frames: MySyncFramed<Box<dyn Socket>>,
    packet: Vec<u8>,
}

impl Link {
    pub fn open(settings: &Settings) -> Result<Self, Fault> {
        let mut codec = PacketCodec::default();
        codec.max_allowed_packet = MAX_PACKET_BYTES as usize;
        let frames =
            MySyncFramed::construct(BytesMut::with_capacity(BUFFER_BYTES), BytesMut::new(), codec, connect(settings)?);
        Ok(Self { frames, packet: Vec::new() })
    }

    pub fn encrypt(self, config: Arc<ClientConfig>, host: &str) -> Result<Self, Fault> {
        let unusable = |error: &dyn std::error::Error| Fault::Unusable(error.to_string());
        let name = host.to_owned().try_into().map_err(|error| unusable(&error))?;
        let session = ClientConnection::new(config, name).map_err(|error| unusable(&error))?;
        let (mut received, unsent, codec, socket) = self.frames.destruct();
        // Nothing that came in the clear may pass for what the server says under TLS.
        received.clear();
        let socket = StreamOwned::new(session, ReadAhead(BufReader::with_capacity(BUFFER_BYTES, socket)));
        Ok(Self { frames: MySyncFramed::construct(received, unsent, codec, Box::new(socket)), packet: self.packet })
    }

    pub fn close(&mut self) {
        self.frames = MySyncFramed::new(Box::new(io::empty()));
    }

    /// The next packet, unless it is an error.
    #[inline]
    pub fn receive(&mut self) -> Result<&[u8], Fault> {
        self.packet.clear();
        self.packet.shrink_to(16 * BUFFER_BYTES);
        if !self.frames.next_packet(&mut self.packet)? {
            return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
        }
        match self.packet.as_slice() {
            [0xff, error @ ..] => Err(Fault::refusal(error).unwrap_or_else(Fault::garbled)),
            packet => Ok(packet),
        }
    }

    pub fn send(&mut self, mut packet: &[u8]) -> Result<(), Fault> {
        Ok(self.frames.send(&mut packet)?)
    }

    /// Sends the first packet of an exchange.
    pub fn start(&mut self, packet: &[u8]) -> Result<(), Fault> {
        self.frames.codec_mut().reset_seq_id();
        self.send(packet)
    }
}

pub(super) fn parse<'a, T: MyDeserialize<'a>>(packet: &'a [u8], context: T::Ctx) -> Result<T, Fault> {
    ParseBuf(packet).parse(context).map_err(|_| Fault::garbled())
}

pub(super) fn packet(message: &impl MySerialize) -> Vec<u8> {
    let mut packet = Vec::new();
    message.serialize(&mut packet);
    packet
}
