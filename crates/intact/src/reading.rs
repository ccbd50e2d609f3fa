//! Reading tables without writing them anywhere, for a scan or a verification.

use std::thread;

use intact_connectors::Cancel;
use intact_connectors::source::{Consistency, Grain, Outlet, Reader, Source, Split};
use intact_core::batch::Batch;
use intact_core::schema::Table;
use intact_core::{Error, Result};
use parking_lot::Mutex;

const BATCH_BYTES: usize = 512 << 10;

/// A source's readers, which stay at one moment however often a table is read.
pub(crate) struct Reading {
    readers: Vec<Box<dyn Reader>>,
    splits: Vec<Split>,
    cancel: Cancel,
}

impl Reading {
    pub fn begin(
        source: &mut dyn Source,
        tables: &[Table],
        consistency: Consistency,
        jobs: usize,
        cancel: &Cancel,
    ) -> Result<Self> {
        let readers = source.begin(tables, consistency, jobs)?;
        let splits =
            tables.iter().map(|table| source.split(table, Grain::among(readers.len()))).collect::<Result<_>>()?;
        Ok(Self { readers, splits, cancel: cancel.clone() })
    }

    /// Gives each batch of the table at `index` to `take`, with the state of the thread that read it.
    pub fn fold<S: Send>(
        &mut self,
        index: usize,
        table: &Table,
        start: impl Fn() -> S + Sync,
        take: impl Fn(&mut S, &Batch) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let (cuts, cancel) = (&self.splits[index].cuts, &self.cancel);
        let parts = Mutex::new(Vec::from_iter((0..cuts.count()).map(|part| cuts.part(part))));
        let work = |reader: &mut Box<dyn Reader>| {
            let mut state = start();
            let mut exchange = |mut batch: Batch| {
                cancel.check().and_then(|()| take(&mut state, &batch))?;
                batch.clear();
                Ok(batch)
            };
            let mut out = Outlet::new(
                Batch::new(table.columns.iter().map(|column| &column.ty.domain)),
                false,
                BATCH_BYTES,
                &mut exchange,
            );
            while let Some(part) = { parts.lock().pop() } {
                reader.read(table, part, &mut out).and_then(|()| out.flush()).inspect_err(|_| parts.lock().clear())?;
            }
            Ok(state)
        };
        let states = thread::scope(|scope| {
            let workers: Vec<_> =
                self.readers.iter_mut().take(cuts.count()).map(|reader| scope.spawn(|| work(reader))).collect();
            workers.into_iter().map(joined).collect::<Result<_>>()
        });
        states.map_err(|error: Error| error.context(format!("cannot read the table {}", table.name)))
    }
}

pub(crate) fn joined<T>(worker: thread::ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    worker
        .join()
        .unwrap_or_else(|_| Err(Error::failed("internal error").with_help("this is a bug in Intact; please report it")))
}
