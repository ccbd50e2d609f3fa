//! A replication connection.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use intact_core::{Cause, Result};
use postgres_protocol::message::frontend;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;

use super::super::Settings;
use super::super::client::runtime;
use super::super::fault::{Fault, failure};
use super::super::login::{Purpose, log_in};
use super::super::wire::Wire;
use crate::Cancel;
use crate::follow::PAUSE;

const START_TIME: Duration = Duration::from_secs(20);
/// The server sends each change by itself, and to be woken for each costs both sides more than the change does.
const NAP: Duration = Duration::from_millis(10);

pub(super) struct Link {
    wire: Wire,
    /// After the wire, so that it is dropped after it.
    runtime: Runtime,
    is_drained: bool,
}

impl Link {
    /// Runs `start` on the server with this identity.
    pub fn open(settings: &Settings, identity: &str, start: &str, cancel: &Cancel) -> Result<Self> {
        let (runtime, settings, identity, start) =
            (runtime()?, settings.clone(), identity.to_owned(), start.to_owned());
        let started = async move {
            let (mut wire, _) = log_in(&settings, &identity, Purpose::Replication).await?;
            let answer = tokio::time::timeout(START_TIME, wire.run(&start, b'W')).await;
            answer.map_err(std::io::Error::from)?.map(|_| wire)
        };
        let refused = |fault: Fault| match fault.is(&SqlState::OBJECT_IN_USE) {
            // A slot is in use until the server has seen its last reader go.
            true => failure(fault).because(Cause::Passing),
            false => failure(fault),
        };
        cancel.await_thread(Duration::MAX, move || {
            let wire = runtime.block_on(started).map_err(|fault| refused(fault).context("cannot start replication"))?;
            Ok(Self { wire, runtime, is_drained: false })
        })
    }

    /// The next message of the stream, unless none comes for a moment.
    pub fn receive(&mut self) -> Result<Option<Bytes>> {
        loop {
            match self.wire.buffered().map_err(failure)? {
                Some((b'd', message)) => return Ok(Some(message)),
                Some(_) => return Err(failure(Fault::Lost("the server has ended the stream".to_owned()))),
                None if self.is_drained => std::thread::sleep(NAP),
                None => {}
            }
            match self.runtime.block_on(async { tokio::time::timeout(PAUSE, self.wire.read()).await }) {
                Ok(count) => self.is_drained = count.map_err(failure)? < 4 << 10,
                Err(_) => return Ok(None),
            }
        }
    }

    /// Tells the server how far the stream has been read, and how far the target has committed it.
    pub fn report(&mut self, read: u64, committed: u64, wants_reply: bool) -> Result<()> {
        let sent = self.wire.send(|out| {
            let mut report = BytesMut::from(&b"r"[..]);
            [read.max(committed), committed, committed, 0].into_iter().for_each(|lsn| report.put_u64(lsn));
            report.put_u8(wants_reply.into());
            frontend::CopyData::new(report).map(|message| message.write(out))
        });
        self.runtime.block_on(sent).map_err(failure)
    }
}

impl Drop for Link {
    /// The server reads the last report before it sees the end.
    fn drop(&mut self) {
        let goodbye = async {
            self.wire.signal(frontend::terminate).await?;
            while self.wire.read().await.is_ok() {
                self.wire.received.clear();
            }
            Ok::<_, Fault>(())
        };
        let _ = self.runtime.block_on(async { tokio::time::timeout(10 * PAUSE, goodbye).await });
    }
}
