//! The socket to a server, with or without TLS.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use rustls::{ClientConnection, StreamOwned};
use socket2::{SockRef, TcpKeepalive};

use super::Settings;
use crate::sql::{LONG_ANSWER_BYTES, NAP};

pub(super) const BUFFER_BYTES: usize = 128 << 10;
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) trait Socket: Read + Write + Send {}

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

/// It lets a long answer gather. It lies under TLS, which gives a record at a time however much has come.
struct Napping {
    socket: TcpStream,
    /// Bytes since the last request.
    answered: usize,
    has_caught_up: bool,
}

impl Read for Napping {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_caught_up && self.answered > LONG_ANSWER_BYTES {
            std::thread::sleep(NAP);
        }
        let count = self.socket.read(buffer)?;
        self.answered = self.answered.saturating_add(count);
        self.has_caught_up = count < buffer.len().min(BUFFER_BYTES) / 2;
        Ok(count)
    }
}

impl Write for Napping {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.answered = 0;
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}

pub(super) fn connect(settings: &Settings) -> io::Result<Box<dyn Socket>> {
    #[cfg(unix)]
    if let Some(path) = &settings.socket {
        // It holds too little to be napped on.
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
                return Ok(Box::new(Napping { socket: stream, answered: 0, has_caught_up: false }));
            }
            Err(error) => last = error,
        }
    }
    Err(last)
}

pub(super) fn encrypted(socket: Box<dyn Socket>, session: ClientConnection) -> Box<dyn Socket> {
    Box::new(StreamOwned::new(session, ReadAhead(BufReader::with_capacity(BUFFER_BYTES, socket))))
}
