//! Asking for the log, and keeping track of the place in it.

use bytes::Buf;
use intact_core::dialect::mysql::MySql;
use intact_core::{Error, Result};
use mysql_common::constants::Command;

use super::super::client::{Client, failure};
use super::super::link::Fault;
use super::gtids::Gtids;
use super::rows::garbled;
use super::transactions::Transactions;
use super::{MySqlLog, Place, Way};
use crate::follow::{Changes, Followed, PAUSE, Stream, lost};
use crate::sql::Connection;

const ROTATE: u8 = 4;
const FORMAT: u8 = 15;
const HEADER_BYTES: usize = 19;
/// The server cannot give the log from there on.
const UNREADABLE: u16 = 1236;

pub(super) struct MySqlStream {
    dump: Client,
    /// For questions, while the other connection sends the log.
    client: Client,
    dialect: MySql,
    transactions: Transactions,
    /// Within a transaction, it is where that starts.
    place: Place,
    /// Where the latest event ends.
    offset: u64,
    has_checksums: bool,
    /// Set while a request by GTIDs has yet to say where it starts: the server's id.
    arriving_at: Option<String>,
    goal: Option<Place>,
}

fn request(place: &Place, way: Way, replica: u32) -> Result<Vec<u8>> {
    let replica = replica.to_le_bytes();
    Ok(match (way, &place.gtids) {
        (Way::Gtids, Some(gtids @ Gtids::MySql(_))) => {
            let (gtids, through_gtids) = (gtids.encode(), [Command::COM_BINLOG_DUMP_GTID as u8, 4, 0]);
            let length = u32::try_from(gtids.len()).map_err(Error::failed)?.to_le_bytes();
            [&through_gtids[..], &replica, &[0; 4], &4_u64.to_le_bytes(), &length, &gtids].concat()
        }
        _ => {
            let (file, offset) = if way == Way::Offset { (&*place.file, place.offset) } else { ("", 4) };
            let offset = u32::try_from(offset).map_err(Error::failed)?.to_le_bytes();
            [&[Command::COM_BINLOG_DUMP as u8][..], &offset, &[0; 2], &replica, file.as_bytes()].concat()
        }
    })
}

impl MySqlStream {
    pub fn open(log: &mut MySqlLog, name: &str, place: Place, way: Way, tables: &[Followed<'_>]) -> Result<Self> {
        let transactions = Transactions::new(log, tables)?;
        let now = Place::read(&mut log.client, &log.server.dialect)?;
        let mut dump = Client::connect(&log.settings, &log.cancel)?;
        // It takes checksums, and has none until a file says so. The heartbeats let a wait end.
        let period = PAUSE.as_nanos();
        dump.execute(&format!(
            "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, \
             @master_heartbeat_period = {period}, @source_heartbeat_period = {period}"
        ))?;
        if let (Way::Gtids, Some(gtids @ Gtids::MariaDb(_))) = (way, &place.gtids) {
            dump.execute(&format!("SET @slave_connect_state = '{}'", String::from_utf8_lossy(&gtids.encode())))?;
        }
        // A server ends an older connection with the same id, so this is far from those that people choose.
        let replica =
            u32::try_from(xxhash_rust::xxh3::xxh3_64(name.as_bytes()) >> 34).map_err(Error::failed)? | 1 << 30;
        dump.driver.request(&request(&place, way, replica)?).map_err(failure)?;
        Ok(Self {
            dump,
            client: Client::connect(&log.settings, &log.cancel)?,
            dialect: log.server.dialect.clone(),
            transactions,
            offset: place.offset,
            place,
            has_checksums: false,
            arriving_at: (way == Way::Gtids).then_some(now.server),
            goal: None,
        })
    }

    fn take_event(&mut self, changes: &mut Changes) -> Result<()> {
        let event = match self.dump.driver.receive() {
            Ok([0, event @ ..]) => event,
            Ok(_) => return Err(failure(Fault::Lost(std::io::Error::other("the server has ended the log")))),
            Err(Fault::Refusal { code: UNREADABLE, message, .. }) => return Err(lost(message)),
            Err(fault) => return Err(failure(fault)),
        };
        let mut header = event.get(..HEADER_BYTES).ok_or_else(garbled)?;
        let (time, ty, origin, _size) =
            (header.get_u32_le(), header.get_u8(), header.get_u32_le(), header.get_u32_le());
        let end = header.get_u32_le();
        if ty == FORMAT {
            self.has_checksums = event.last_chunk().is_some_and(|[algorithm, _, _, _, _]| *algorithm == 1);
            if *self.place.born.get_or_insert(time) != time {
                return Err(lost(format!(
                    "{} is not the file that was read, as after a restore or a reset",
                    self.place.file
                )));
            }
        }
        let (event, checksum) = event.split_at(event.len() - if self.has_checksums { 4 } else { 0 });
        if self.has_checksums && ty != FORMAT && crc32fast::hash(event).to_le_bytes() != checksum {
            return Err(Error::failed(format!("an event in {} after {} is damaged", self.place.file, self.offset)));
        }
        let body = event.get(HEADER_BYTES..).ok_or_else(garbled)?;
        if ty == ROTATE {
            let (offset, file) = body.split_first_chunk().ok_or_else(garbled)?;
            let (file, server) = (String::from_utf8_lossy(file), self.arriving_at.take());
            self.place.born.take_if(|_| file != self.place.file || server.is_some());
            server.into_iter().for_each(|server| (self.place.server, self.place.has_moved) = (server, true));
            (self.place.file, self.offset) = (file.into_owned(), u64::from_le_bytes(*offset));
        } else {
            let was_open = self.transactions.is_open();
            self.transactions.take((ty, origin), body, &mut self.place, changes, &mut self.client)?;
            // An event has only the lower half of its offset, and none if it is not from there.
            let own = u32::try_from(self.offset & u64::from(u32::MAX)).unwrap_or(0);
            let is_later = end > own || (end != 0 && was_open && own - end > 1 << 31);
            self.offset += if is_later { u64::from(end.wrapping_sub(own)) } else { 0 };
        }
        if !self.transactions.is_open() {
            self.place.offset = self.offset;
            self.place.has_moved &= !self.has_arrived();
            changes.committed =
                Some(i64::from(time) * 1000).filter(|_| !changes.is_empty() && time > 0).or(changes.committed);
        }
        Ok(())
    }
}

impl Stream for MySqlStream {
    fn fill(&mut self, changes: &mut Changes) -> Result<()> {
        self.take_event(changes)?;
        while self.transactions.is_open() && !changes.is_full() {
            self.take_event(changes)?;
        }
        Ok(())
    }

    fn is_between_transactions(&self) -> bool {
        !self.transactions.is_open()
    }

    fn position(&self) -> String {
        self.place.text()
    }

    fn aim(&mut self, _is_last: bool) -> Result<()> {
        Place::read(&mut self.client, &self.dialect).map(|end| self.goal = Some(end))
    }

    fn has_arrived(&self) -> bool {
        self.place.born.is_some()
            && self.arriving_at.is_none()
            && self.goal.as_ref().is_some_and(|goal| !self.place.is_before(goal))
    }
}
