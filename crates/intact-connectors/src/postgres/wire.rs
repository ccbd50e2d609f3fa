//! Messages on a socket of our own. The driver has no replication, and takes longer over a row than decoding it does.

use std::io;

use bytes::{Bytes, BytesMut};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::fault::Fault;

const BUFFER_BYTES: usize = 256 << 10;
/// A message's tag and length.
const HEAD_BYTES: usize = 5;

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

pub(super) struct Wire {
    pub socket: Box<dyn Socket>,
    /// It starts with a message.
    pub received: BytesMut,
}

/// The tag and the whole size of the message that `bytes` start with.
#[inline]
fn head(bytes: &[u8]) -> Option<(u8, usize)> {
    let &[tag, length @ ..] = bytes.first_chunk::<HEAD_BYTES>()?;
    Some((tag, u32::from_be_bytes(length) as usize + 1))
}

/// Takes the tag and the body of the first message, if that has come whole.
#[inline]
pub(super) fn take_message<'a>(bytes: &mut &'a [u8]) -> Result<Option<(u8, &'a [u8])>, Fault> {
    let Some((tag, message)) = head(bytes).and_then(|(tag, size)| Some((tag, bytes.split_off(..size)?))) else {
        return Ok(None);
    };
    match (tag, message.get(HEAD_BYTES..).ok_or_else(Fault::unexpected)?) {
        (b'E', body) => Err(Fault::refusal(body)),
        message => Ok(Some(message)),
    }
}

impl Wire {
    pub fn new(socket: Box<dyn Socket>) -> Self {
        Self { socket, received: BytesMut::with_capacity(BUFFER_BYTES) }
    }

    /// Sends messages that cannot fail to be written.
    pub async fn signal(&mut self, write: impl FnOnce(&mut BytesMut)) -> Result<(), Fault> {
        let write = |out: &mut BytesMut| {
            write(out);
            Ok(())
        };
        self.send(write).await
    }

    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<(), Fault> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(|error| Fault::Unusable(error.to_string()))?;
        self.socket.write_all(&message).await?;
        Ok(self.socket.flush().await?)
    }

    /// The next message that has come whole, but for notices.
    pub fn buffered(&mut self) -> Result<Option<(u8, Bytes)>, Fault> {
        while let Some((tag, body)) = take_message(&mut &self.received[..])? {
            let message = self.received.split_to(HEAD_BYTES + body.len());
            if !matches!(tag, b'N' | b'S') {
                return Ok(Some((tag, message.freeze().slice(HEAD_BYTES..))));
            }
        }
        Ok(None)
    }

    /// Waits for more bytes, and says how many came.
    pub async fn read(&mut self) -> Result<usize, Fault> {
        self.received.reserve(BUFFER_BYTES / 2);
        match self.socket.read_buf(&mut self.received).await? {
            0 => Err(Fault::Lost("it was closed".to_owned())),
            count => Ok(count),
        }
    }

    pub async fn next(&mut self) -> Result<(u8, Bytes), Fault> {
        loop {
            if let Some(message) = self.buffered()? {
                return Ok(message);
            }
            self.read().await?;
        }
    }

    /// Runs statements up to the message with the tag `end`, and gives the value of the last row that has just one.
    pub async fn run(&mut self, sql: &str, end: u8) -> Result<Bytes, Fault> {
        self.send(|out| frontend::query(sql, out)).await?;
        let mut value = Bytes::new();
        loop {
            match self.next().await? {
                (tag, _) if tag == end => return Ok(value),
                (b'D', row) if row.len() >= 6 => value = row.slice(6..),
                _ => {}
            }
        }
    }
}
