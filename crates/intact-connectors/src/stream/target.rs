//! A copy to a stream. A part is recorded once its messages are acknowledged, and is sent again if it was not.

use std::collections::HashMap;

use intact_core::dialect::events::{Events, topic};
use intact_core::dialect::{Dialect, Engine};
use intact_core::plan::{Load, Mode};
use intact_core::schema::{Existing, Table, TableName};
use intact_core::{Error, ErrorKind, Result};

use super::changes::Spool;
use super::message::{Encoder, Message, Op, Subject, Unfit};
use super::{Broker, Options, Producer, new_epoch};
use crate::Cancel;
use crate::files::Shelf;
use crate::follow::Replica;
use crate::follow::outbox::Desk;
use crate::journal::{Done, Head, Ledger, Record, Sending, Sight, Standing, Store, Tally};
use crate::target::{Inlet, Session, Staged, Target, TargetOptions, WriteError};

/// A load's numbers in its epoch.
const EMPTYING: u64 = 0;
const ROWS: u64 = 1;
/// A part has fewer rows than these bits can count.
const ROW_BITS: u32 = 40;

pub(crate) struct StreamTarget {
    pub(super) broker: Box<dyn Broker>,
    pub(super) dialect: Events,
    pub(super) shelf: Shelf,
    label: String,
    desk: Desk,
    options: TargetOptions,
    cancel: Cancel,
}

impl StreamTarget {
    pub fn open(
        (engine, label): (Engine, String),
        broker: impl Broker + 'static,
        own: &Options,
        options: &TargetOptions,
        cancel: &Cancel,
    ) -> Result<Box<dyn Target>> {
        let folder = own.folder(&label)?;
        let shelf = Shelf::handing_over(&folder, Box::new(|_, _| Sight::Intact), cancel);
        Ok(Box::new(Self {
            broker: Box::new(broker),
            dialect: Events { engine, is_flat: own.is_flat },
            shelf,
            label,
            desk: Desk::new(&folder),
            options: options.clone(),
            cancel: cancel.clone(),
        }))
    }

    pub(super) fn admit<'a>(&self, encoded: (&'a str, Message<'a>)) -> Result<(&'a str, Message<'a>), Unfit> {
        self.broker.objection(encoded.0, &encoded.1).map_or(Ok(encoded), |reason| Err((None, reason)))
    }

    fn encoder(&self, load: &Load) -> Result<(Encoder, Sending, &Record)> {
        let record = self.shelf.record(load)?;
        let sending = record.head.sending.ok_or_else(|| Error::failed("its record is not one of a stream"))?;
        let mut encoder = Encoder::new(load, &record.head.table, self.dialect.is_flat);
        encoder.tick();
        Ok((encoder, sending, record))
    }
}

impl Target for StreamTarget {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn default_schema(&self) -> Option<String> {
        self.options.schema.clone()
    }

    fn place(&self, table: &TableName) -> String {
        format!("{} {}", self.label, topic(table))
    }

    /// A topic has no columns, and takes more messages whatever it has.
    fn describe(&self, names: &[TableName]) -> Result<Vec<Option<Existing>>> {
        let existing = |name: &TableName| Existing {
            table: Table::new(name.clone()),
            unique_keys: Vec::new(),
            has_rows: false,
            obstacle: None,
        };
        let found = self.broker.find(&Vec::from_iter(names.iter().map(topic)))?;
        Ok(names.iter().zip(found).map(|(name, is_there)| is_there.then(|| existing(name))).collect())
    }

    fn key(&self, table: &TableName) -> String {
        topic(table)
    }

    fn store(&self) -> Result<Option<Box<dyn Store + '_>>> {
        Ok(self.shelf.store())
    }

    fn has_sync(&self) -> bool {
        true
    }

    fn replica(&self, source: &str, creates: bool) -> Result<Option<Box<dyn Replica + '_>>> {
        let replica = self.desk.replica(source, creates, Spool::new(self), &self.cancel);
        replica.map_err(|error| error.with_help(super::CHOOSE_FOLDER))
    }

    fn begin(&self, loads: &[Load], mut heads: Vec<Head>) -> Result<Vec<Standing>> {
        let epoch = new_epoch(&self.shelf.desk)?;
        let ledger =
            self.shelf.store().map(|mut store| Ledger::read_sound(&mut *store)).transpose()?.unwrap_or_default();
        let earlier = HashMap::<_, _>::from_iter(ledger.records().map(|record| (&record.head.key, record)));
        for (head, load) in heads.iter_mut().zip(loads) {
            let earlier = earlier.get(&head.key).filter(|record| record.head.has_source_of(head));
            if load.mode == Mode::Create && earlier.is_some_and(|record| !record.parts.is_empty()) {
                return Err(Error::failed(format!(
                    "the topic {} is gone, with what an earlier run sent to it",
                    head.key
                ))
                .with_help("run `intact clean`, and then the command again"));
            }
            // What a stopped load has sent may have been deleted before this one's moment.
            let empties = load.mode == Mode::Replace || self.options.joins && earlier.is_some();
            if empties && load.mode == Mode::Append {
                let message = format!("the load of {} must start over, which voids all rows of that topic", head.key);
                return Err(Error::new(ErrorKind::Refused, message).with_help("allow that with --if-exists replace"));
            }
            // The topic is there before its rows are, so the next run will find it.
            (head.creates, head.sending) = (false, Some(Sending { epoch, empties }));
        }
        self.broker.prepare(&Vec::from_iter(heads.iter().map(|head| head.key.clone())))?;
        self.shelf.begin(heads, |_| std::path::PathBuf::new())
    }

    fn session(&self, memory: usize) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(StreamSession { target: self, producer: self.broker.producer(memory)? }))
    }

    fn commit(&self, _loads: &[Staged<'_>]) -> Result<()> {
        Ok(())
    }

    /// What is sent stays sent, so its record stays too.
    fn end(&self, keep: &dyn Fn(&Record) -> bool) -> Result<Vec<Record>> {
        self.shelf.end(&|record| !record.is_placed || keep(record))
    }
}

struct StreamSession<'a> {
    target: &'a StreamTarget,
    producer: Box<dyn Producer + 'a>,
}

impl Session for StreamSession<'_> {
    fn stage(&mut self, load: &Load) -> Result<()> {
        let (mut encoder, Sending { epoch, empties }, record) = self.target.encoder(load)?;
        if !empties || !record.parts.is_empty() {
            return Ok(());
        }
        let encoded = encoder.encode(Op::Truncate, (epoch, EMPTYING), 0, None);
        let (topic, message) = encoded.map_err(|(_, reason)| Error::failed(reason))?;
        self.producer.send(topic, &message).and_then(|()| self.producer.flush())
    }

    fn write(&mut self, load: &Load, part: usize, inlet: &mut dyn Inlet) -> Result<Tally, WriteError> {
        let ((mut encoder, Sending { epoch, .. }, _), mut taken) = (self.target.encoder(load)?, 0);
        let sets_aside = inlet.sets_aside();
        while let Some(rows) = inlet.next()? {
            let mut refused = Vec::new();
            encoder.tick();
            for row in 0..rows.len {
                let (subject, ordinal) = (Subject { columns: &rows.columns, row }, (part as u64) << ROW_BITS | taken);
                let encoded = encoder.encode(Op::Read, (epoch, ROWS), ordinal, Some(subject));
                match encoded.and_then(|encoded| self.target.admit(encoded)) {
                    Ok((topic, message)) => self.producer.send(topic, &message).map(|()| taken += 1)?,
                    Err(unfit) if sets_aside => refused.push((row, unfit)),
                    Err((column, reason)) => return Err(WriteError::Row { row, column, reason }),
                }
            }
            refused.into_iter().try_for_each(|(row, (column, reason))| inlet.refuse(row, column, reason))?;
        }
        self.producer.flush()?;
        let done = Done { tally: inlet.conclude(taken)?, proof: String::new() };
        self.target.shelf.note_sent(load, Some((part, &done)))?;
        Ok(done.tally)
    }

    fn finish(&mut self, staged: Staged<'_>) -> Result<()> {
        self.target.shelf.note_sent(staged.load, None)
    }
}
