//! The packets on a connection.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use mysql_common::io::ParseBuf;
use mysql_common::proto::{MyDeserialize, MySerialize};
use rustls::{ClientConfig, ClientConnection};

use super::Settings;
use super::socket::{BUFFER_BYTES, Socket, connect, encrypted};

/// The most that a server can be set to allow.
pub(super) const MAX_PACKET_BYTES: u32 = 1 << 30;
/// A packet is sent in frames of this size, and a last that is shorter.
const FULL_FRAME: usize = 0xff_ffff;
/// A frame's length and its number.
const HEAD_BYTES: usize = 4;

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

    fn too_large() -> Self {
        Self::Unusable("a row is over the protocol's limit of 1 GB".to_owned())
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

/// The number and the whole size of the frame that `bytes` start with.
#[inline]
fn head(bytes: &[u8]) -> Option<(u8, usize)> {
    let &[low, middle, high, number] = bytes.first_chunk()?;
    Some((number, HEAD_BYTES + u32::from_le_bytes([low, middle, high, 0]) as usize))
}

/// Packets, lent from where they were received.
#[derive(Clone)]
pub(super) struct Packets<'a> {
    first: Option<&'a [u8]>,
    /// A frame for each of the others.
    frames: &'a [u8],
}

impl<'a> Iterator for Packets<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.first.take().or_else(|| self.frames.split_off(..head(self.frames)?.1)?.get(HEAD_BYTES..))
    }
}

/// It frames packets itself, since the library would copy each of them.
pub(super) struct Link {
    socket: Box<dyn Socket>,
    received: Vec<u8>,
    unread: Range<usize>,
    /// The latest packet, if it came in several frames.
    joined: Vec<u8>,
    /// That of the next frame, in either direction.
    number: u8,
}

impl Link {
    fn over(socket: Box<dyn Socket>, number: u8) -> Self {
        Self { socket, received: Vec::new(), unread: 0..0, joined: Vec::new(), number }
    }

    pub fn open(settings: &Settings) -> Result<Self, Fault> {
        Ok(Self::over(connect(settings)?, 0))
    }

    /// Nothing that came in the clear may pass for what the server says under TLS, so that is dropped.
    pub fn encrypt(self, config: Arc<ClientConfig>, host: &str) -> Result<Self, Fault> {
        let unusable = |error: &dyn std::error::Error| Fault::Unusable(error.to_string());
        let name = host.to_owned().try_into().map_err(|error| unusable(&error))?;
        let session = ClientConnection::new(config, name).map_err(|error| unusable(&error))?;
        Ok(Self::over(encrypted(self.socket, session), self.number))
    }

    /// Waits until so many bytes are unread.
    fn fill(&mut self, count: usize) -> io::Result<()> {
        if self.unread.len() < count {
            self.received.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            self.received.resize(self.received.len().max(count).max(BUFFER_BYTES), 0);
        }
        while self.unread.len() < count {
            match self.socket.read(&mut self.received[self.unread.end..]) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(read) => self.unread.end += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Where the next frame's payload is.
    fn frame(&mut self) -> Result<Range<usize>, Fault> {
        self.fill(HEAD_BYTES)?;
        let (number, size) = head(&self.received[self.unread.clone()]).ok_or_else(Fault::garbled)?;
        if number != self.number {
            // A server that ends a session says so out of turn.
            return Err(Fault::Lost(io::Error::other("a packet came out of turn")));
        }
        self.fill(size)?;
        let start = self.unread.start;
        (self.unread.start, self.number) = (start + size, number.wrapping_add(1));
        Ok(start + HEAD_BYTES..start + size)
    }

    /// Gives the place of the next packet's last frame. Any frames before that are joined with it.
    fn packet(&mut self) -> Result<Range<usize>, Fault> {
        self.joined = Vec::new();
        loop {
            let frame = self.frame()?;
            if self.joined.len() + frame.len() > MAX_PACKET_BYTES as usize {
                return Err(Fault::too_large());
            }
            if frame.len() == FULL_FRAME || !self.joined.is_empty() {
                self.joined.extend_from_slice(&self.received[frame.clone()]);
            }
            if frame.len() < FULL_FRAME {
                return Ok(frame);
            }
        }
    }

    fn unless_error(&self, last: Range<usize>) -> Result<&[u8], Fault> {
        match if self.joined.is_empty() { &self.received[last] } else { &self.joined } {
            [0xff, error @ ..] => Err(Fault::refusal(error).unwrap_or_else(Fault::garbled)),
            packet => Ok(packet),
        }
    }

    /// The next packet, unless it is an error.
    pub fn receive(&mut self) -> Result<&[u8], Fault> {
        let last = self.packet()?;
        self.unless_error(last)
    }

    /// The same, and if it starts with `mark`, the packets that have come after it and do so too.
    pub fn receive_run(&mut self, mark: u8) -> Result<Packets<'_>, Fault> {
        let last = self.packet()?;
        let is_marked = self.unless_error(last.clone())?.starts_with(&[mark]);
        while let unread = &self.received[self.unread.clone()]
            && let Some((number, size)) = head(unread).filter(|(_, size)| is_marked && *size < FULL_FRAME)
            && number == self.number
            && unread.get(HEAD_BYTES..size).is_some_and(|packet| packet.starts_with(&[mark]))
        {
            (self.unread.start, self.number) = (self.unread.start + size, number.wrapping_add(1));
        }
        Ok(Packets { frames: &self.received[last.end..self.unread.start], first: Some(self.unless_error(last)?) })
    }

    pub fn send(&mut self, packet: &[u8]) -> Result<(), Fault> {
        if packet.len() > MAX_PACKET_BYTES as usize {
            return Err(Fault::too_large());
        }
        for payload in packet.chunks(FULL_FRAME).chain(packet.len().is_multiple_of(FULL_FRAME).then_some(&[][..])) {
            let [low, middle, high, ..] = payload.len().to_le_bytes();
            self.socket.write_all(&[&[low, middle, high, self.number], payload].concat())?;
            self.number = self.number.wrapping_add(1);
        }
        Ok(self.socket.flush()?)
    }

    /// Sends the first packet of an exchange.
    pub fn start(&mut self, packet: &[u8]) -> Result<(), Fault> {
        self.number = 0;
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

#[cfg(test)]
mod tests {
    use super::*;

    /// It gives what it has been sent, so many bytes at a time.
    struct Echo(std::collections::VecDeque<u8>, usize);

    impl Read for Echo {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            Read::take(&mut self.0, self.1 as u64).read(buffer)
        }
    }

    impl Write for Echo {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn echoing(packets: &[Vec<u8>], at_once: usize) -> Link {
        let mut link = Link::over(Box::new(Echo([].into(), at_once)), 0);
        packets.iter().for_each(|packet| link.send(packet).unwrap());
        link.number = 0;
        link
    }

    #[test]
    fn packets_come_whole_however_their_bytes_arrive() {
        let short = Vec::from_iter((1..600).map(|length| vec![u8::from(length % 50 == 0); length]));
        let long = [1, FULL_FRAME - 1, 2, FULL_FRAME, 3, FULL_FRAME + 1, 0, 4].map(|length| vec![0; length]).to_vec();
        for (packets, at_once) in [(&short, 3), (&short, 5000), (&short, usize::MAX), (&long, usize::MAX)] {
            let (mut link, mut found) = (echoing(packets, at_once), Vec::new());
            while found.len() < packets.len() {
                let run = Vec::from_iter(link.receive_run(0).unwrap().map(<[u8]>::to_vec));
                assert!(run.len() == 1 || run.iter().all(|packet| packet[0] == 0));
                found.extend(run);
            }
            assert!(found == *packets);
            assert!(matches!(link.receive(), Err(Fault::Lost(_))));
        }
    }

    #[test]
    fn an_error_ends_a_run_and_a_packet_out_of_turn_the_connection() {
        let mut link = echoing(&[vec![0], vec![0], b"\xff\x25\x05#70100stopped".to_vec(), vec![0]], usize::MAX);
        assert_eq!(link.receive_run(0).unwrap().count(), 2);
        assert!(matches!(link.receive_run(0), Err(Fault::Refusal { code: 1317, .. })));
        link.number = 0;
        assert!(matches!(link.receive(), Err(Fault::Lost(_))));
    }
}
