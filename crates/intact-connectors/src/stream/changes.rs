//! A sync's changes as messages, which wait in a file from their commit until they are acknowledged.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use intact_core::dialect::events::topic;
use intact_core::plan::Load;
use intact_core::{Error, Result};

use super::message::{Encoder, Message, Op, Subject};
use super::{Producer, StreamTarget, new_epoch};
use crate::files::{at, sync_folder};
use crate::follow::outbox::{Outbox, check_whole};
use crate::follow::{Act, Script, State};
use crate::target::WriteError;

/// The file is stored, so a change to its records needs another name here.
const FILE: &str = "messages.1";
/// No JSON, topic or id holds these.
const FIELD_END: u8 = 0x1f;
const RECORD_END: u8 = 0x1e;
const EPOCH_TIME: Duration = Duration::from_secs(1);
const PRODUCER_BYTES: usize = 16 << 20;
/// Messages are written to the file about this many bytes at a time.
const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct Spool<'a> {
    target: &'a StreamTarget,
    loads: Vec<Load>,
    encoders: Vec<Encoder>,
    /// The latest message's.
    place: (u64, u64),
    /// When its epoch began.
    renewed: Option<Instant>,
    file: Option<File>,
    /// With the topics that it was made for.
    producer: Option<(Box<dyn Producer + 'a>, BTreeSet<String>)>,
}

fn write_record(topic: &str, message: &Message<'_>, out: &mut Vec<u8>) {
    let texts = [topic, message.op.letter(), message.position, message.id].map(str::as_bytes);
    for field in texts.into_iter().chain([message.key, message.body].map(Option::unwrap_or_default)) {
        out.extend_from_slice(field);
        out.push(FIELD_END);
    }
    out.push(RECORD_END);
}

fn read_record(record: &[u8]) -> Option<(&str, Message<'_>)> {
    let [topic, op, position, id, key, body, [RECORD_END]] =
        Vec::from_iter(record.split(|byte| *byte == FIELD_END))[..]
    else {
        return None;
    };
    let op = Op::ALL.into_iter().find(|own| own.letter().as_bytes() == op)?;
    let ([topic, position, id], [key, body]) = (
        [topic, position, id].map(|text| str::from_utf8(text).ok()),
        [key, body].map(|it| (!it.is_empty()).then_some(it)),
    );
    Some((topic?, Message { op, position: position?, id: id?, key, body }))
}

fn each_record(path: &Path, mut take: impl FnMut(&str, Message<'_>) -> Result<()>) -> Result<()> {
    let (mut file, mut record) = (BufReader::new(File::open(path).map_err(at(path))?), Vec::new());
    while file.read_until(RECORD_END, &mut record).map_err(at(path))? > 0 {
        let damaged = || crate::follow::lost(format!("{} is damaged", path.display()));
        read_record(&record).ok_or_else(damaged).and_then(|(topic, message)| take(topic, message))?;
        record.clear();
    }
    Ok(())
}

impl<'a> Spool<'a> {
    pub fn new(target: &'a StreamTarget) -> Self {
        Self {
            target,
            loads: Vec::new(),
            encoders: Vec::new(),
            place: (0, 0),
            renewed: None,
            file: None,
            producer: None,
        }
    }

    fn encode(&mut self, script: &Script, mut save: impl FnMut(&[u8]) -> Result<()>) -> Result<(), WriteError> {
        let (lots, mut out) = (Vec::from_iter(script.lots.iter().map(|lot| Vec::from_iter(&lot.values))), Vec::new());
        for lot in &script.lots {
            check_whole(&self.loads[lot.table], lot)?;
        }
        for step in &script.steps {
            let (op, slice) = match step.act {
                Act::Clear => (Op::Truncate, None),
                Act::Delete | Act::Discard => (Op::Delete, step.keys),
                Act::Update | Act::Upsert => (Op::Update, step.rows),
                Act::Insert => (Op::Create, step.rows),
            };
            let encoder = &mut self.encoders[step.table];
            encoder.tick();
            for row in 0..step.count {
                self.place.1 += 1;
                let subject = slice.map(|slice| Subject { columns: &lots[slice.lot], row: slice.first + row });
                let unfit = |(column, reason)| WriteError::Row { row, column, reason };
                match self.target.admit(encoder.encode(op, self.place, 0, subject).map_err(unfit)?) {
                    Ok((topic, message)) => write_record(topic, &message, &mut out),
                    // A row whose key is too large was never sent.
                    Err(_) if step.act == Act::Discard => {}
                    Err(objection) => return Err(unfit(objection)),
                }
                if out.len() >= CHUNK_BYTES {
                    save(&out).map(|()| out.clear())?;
                }
            }
        }
        Ok(save(&out)?)
    }

    fn connect(&mut self, topics: BTreeSet<String>) -> Result<()> {
        let broker = &*self.target.broker;
        broker.prepare(&Vec::from_iter(topics.iter().cloned()))?;
        self.producer = Some((broker.producer(PRODUCER_BYTES)?, topics));
        Ok(())
    }
}

impl Outbox for Spool<'_> {
    fn adopt(&mut self, loads: &[Load], state: &State) -> Result<()> {
        let sources = HashMap::<_, _>::from_iter(state.members().map(|member| (&member.target, &member.source)));
        let encoder = |load: &Load| {
            Encoder::new(load, sources.get(&load.name).unwrap_or(&&load.name), self.target.dialect.is_flat)
        };
        (self.encoders, self.loads) = (loads.iter().map(encoder).collect(), loads.to_vec());
        self.connect(loads.iter().map(|load| topic(&load.name)).collect())
    }

    fn write(&mut self, batch: &Path, script: &Script) -> Result<(), WriteError> {
        let path = batch.join(FILE);
        // Positions keep up with the clock, so that they also pass those of a copy from elsewhere.
        if self.renewed.is_none_or(|renewed| renewed.elapsed() >= EPOCH_TIME) {
            (self.place, self.renewed) = ((new_epoch(&self.target.shelf.desk)?, 0), Some(Instant::now()));
        }
        let open = || File::options().append(true).create_new(true).open(&path);
        let mut file = self.file.take().map_or_else(open, Ok).map_err(at(&path))?;
        let whole = file.metadata().map_err(at(&path))?.len();
        let written = self.encode(script, |records| file.write_all(records).map_err(at(&path)));
        written.is_err().then(|| file.set_len(whole)).transpose().map_err(at(&path))?;
        self.file = Some(file);
        written
    }

    fn close(&mut self, batch: &Path) -> Result<()> {
        self.file.take().map_or(Ok(()), |file| file.sync_data()).map_err(at(batch)).and_then(|()| sync_folder(batch))
    }

    fn publish(&mut self, batch: &Path) -> Result<()> {
        let path = batch.join(FILE);
        // A crash has come while the folder was being removed.
        if path.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return match batch.read_dir().map_err(at(batch))?.next() {
                Some(_) => Err(at(batch)("it is from a newer release").with_help("go on with that release")),
                None => Ok(()),
            };
        }
        // An earlier run has left it. A topic that is gone must not come back here, or it would never be loaded again.
        if self.loads.is_empty() {
            let mut topics = BTreeSet::new();
            each_record(&path, |topic, _| Ok(_ = topics.insert(topic.to_owned())))?;
            let topics = Vec::from_iter(topics);
            let found = self.target.broker.find(&topics)?;
            self.connect(
                topics.into_iter().zip(found).filter_map(|(topic, is_there)| is_there.then_some(topic)).collect(),
            )?;
        }
        let (producer, topics) = self.producer.as_mut().ok_or_else(Error::interrupted)?;
        each_record(
            &path,
            |topic, message| if topics.contains(topic) { producer.send(topic, &message) } else { Ok(()) },
        )?;
        producer.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_message_comes_back_and_a_cut_one_does_not() {
        let message = Message { op: Op::Delete, position: "1-2", id: "1-2", key: Some(b"{\"a\":\t1}\n"), body: None };
        let mut record = Vec::new();
        write_record("shop.t", &message, &mut record);
        assert_eq!(record, b"shop.t\x1fd\x1f1-2\x1f1-2\x1f{\"a\":\t1}\n\x1f\x1f\x1e");
        assert_eq!(read_record(&record), Some(("shop.t", message)));
        assert!((0..record.len()).all(|end| read_record(&record[..end]).is_none()));
    }
}
