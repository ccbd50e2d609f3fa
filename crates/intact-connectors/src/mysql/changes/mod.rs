//! The binary log, read as a replica would. `mysql_common` has a reader for it, but that allocates each value, gives the
//! year 0 as 1900, and does not know MariaDB's events.

mod cascades;
mod checks;
mod gtids;
mod json;
mod place;
mod rows;
mod statement;
mod stream;
mod transactions;
mod values;

use intact_core::Result;
use intact_core::plan::Obstacle;
use intact_core::schema::Table;
pub(super) use place::Place;

use super::Settings;
use super::catalog::Server;
use super::client::Client;
use crate::Cancel;
use crate::follow::{Followed, Log, Stream, lost, read_position};
use crate::sql::Connection;

pub(super) struct MySqlLog {
    settings: Settings,
    cancel: Cancel,
    client: Client,
    server: Server,
}

/// How to ask for the changes after a place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Offset,
    /// Its file is gone, or it is another server's.
    Gtids,
}

impl MySqlLog {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut client = Client::connect(settings, cancel)?;
        let server = Server::read(&mut client)?;
        Ok(Self { settings: settings.clone(), cancel: cancel.clone(), client, server })
    }

    /// Each file's name and size, from the oldest on.
    fn files(&mut self) -> Result<Vec<(String, u64)>> {
        let file = |row: Vec<String>| Some((row.first()?.clone(), row.get(1)?.parse().ok()?));
        Ok(self.client.query("SHOW BINARY LOGS")?.into_iter().filter_map(file).collect())
    }

    fn way_to(&mut self, place: &Place) -> Result<Way> {
        let (now, files) = (Place::read(&mut self.client, &self.server.dialect)?, self.files()?);
        let (is_same_server, Place { file, .. }) = (now.server == place.server, place);
        let is_purged = files.first().is_some_and(|(first, _)| place::number_of(first) > place::number_of(file));
        let why = match files.iter().find(|(name, _)| name == file && is_same_server) {
            // A replica can ask for no offset past 4 GB.
            Some((_, size)) if place.offset <= *size && u32::try_from(place.offset).is_ok() => return Ok(Way::Offset),
            Some((_, size)) if place.offset <= *size => format!("{file} is over 4 GB, and the server has no GTIDs"),
            _ if !is_same_server => {
                "the source is another server, which lacks the transactions that were applied".to_owned()
            }
            None if is_purged => format!("{file} has been purged"),
            _ => return Err(lost("the source's log ends before the target's position, as after a restore")),
        };
        match place.gtids.as_ref().zip(now.gtids.as_ref()) {
            Some((applied, executed)) if applied.is_within(executed) => Ok(Way::Gtids),
            _ => Err(lost(why)),
        }
    }
}

impl Log for MySqlLog {
    fn obstacles(&mut self, tables: &[Table]) -> Result<Vec<Obstacle>> {
        checks::obstacles(self, tables)
    }

    fn start(&mut self, _name: &str) -> Result<String> {
        Place::hold_still(&mut self.client, &self.server.dialect, &[], || Ok(())).map(|place| place.text())
    }

    fn check(&mut self, _name: &str, position: &str) -> Result<()> {
        self.way_to(&read_position(position)?).map(drop)
    }

    fn retained(&mut self, _name: &str, position: &str) -> Result<Option<u64>> {
        let place: Place = read_position(position)?;
        let from = self.files()?.into_iter().skip_while(|(name, _)| *name != place.file);
        Ok(from.map(|(_, size)| size).reduce(u64::saturating_add).map(|bytes| bytes.saturating_sub(place.offset)))
    }

    fn follow(&mut self, name: &str, position: &str, tables: &[Followed<'_>]) -> Result<Box<dyn Stream>> {
        let place = read_position(position)?;
        let way = self.way_to(&place)?;
        Ok(Box::new(stream::MySqlStream::open(self, name, place, way, tables)?))
    }
}
