//! Reading tables without writing them anywhere, for a scan or a verification.

use std::thread;

use intact_connectors::Cancel;
use intact_connectors::journal::Shard;
use intact_connectors::source::{Consistency, Grain, Outlet, Part, Reader, Source, Split, Stripe};
use intact_core::batch::Batch;
use intact_core::schema::{Table, TableName};
use intact_core::value::Cell;
use intact_core::{Error, Result};
use parking_lot::Mutex;

use crate::Progress;
use crate::memory::{Pauses, Ration};
use crate::pipeline::Limits;

const BATCH_BYTES: usize = 512 << 10;

/// A source's readers, which stay at one moment however often a table is read.
pub(crate) struct Reading {
    readers: Vec<Box<dyn Reader>>,
    splits: Vec<Split>,
    /// Set to give only the rows that fall to a shard by the column at this place.
    pub stripe: Option<(usize, Shard)>,
    limits: Limits,
    cancel: Cancel,
}

impl Reading {
    pub fn begin(
        source: &mut dyn Source,
        tables: &[Table],
        consistency: Consistency,
        limits: Limits,
        cancel: &Cancel,
    ) -> Result<Self> {
        let readers = source.begin(tables, consistency, limits.jobs)?;
        let splits =
            tables.iter().map(|table| source.split(table, Grain::among(readers.len()))).collect::<Result<_>>()?;
        Ok(Self { readers, splits, stripe: None, limits, cancel: cancel.clone() })
    }

    pub fn announce(&self, index: usize, table: &TableName, progress: &dyn Fn(Progress<'_>)) {
        progress(Progress::Queued { table, rows: self.splits[index].rows });
        progress(Progress::Started { table });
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
        let stripe = self
            .stripe
            .and_then(|(place, shard)| Some((place, Stripe { column: &table.columns.get(place)?.name, shard })));
        let part = |part| Part { stripe: stripe.map(|(_, stripe)| stripe), ..cuts.part(part) };
        let parts = Mutex::new(Vec::from_iter((0..cuts.count()).map(part)));
        // A verification reads two sides at once.
        let ration = Ration::new(self.limits, self.readers.len().min(cuts.count()), 1, Pauses::None);
        let work = |reader: &mut Box<dyn Reader>| {
            let mut state = start();
            let mut exchange = |mut batch: Batch| {
                ration.check(table, &batch)?;
                let narrowed = stripe.and_then(|(place, stripe)| narrowed(&batch, place, stripe));
                cancel.check().and_then(|()| take(&mut state, narrowed.as_ref().unwrap_or(&batch)))?;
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

/// The rows that are in the stripe, unless all are.
fn narrowed(batch: &Batch, place: usize, stripe: Stripe<'_>) -> Option<Batch> {
    let number = |row| if let Some(Cell::Int(number)) = batch.columns[place].get(row) { Some(number) } else { None };
    let rows = Vec::from_iter((0..batch.rows).filter(|row| stripe.has(number(*row))));
    let columns = || batch.columns.iter().map(|values| values.pick(rows.iter().copied())).collect();
    (rows.len() < batch.rows).then(|| Batch { columns: columns(), rows: rows.len(), ..Batch::default() })
}

pub(crate) fn joined<T>(worker: thread::ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    worker
        .join()
        .unwrap_or_else(|_| Err(Error::failed("internal error").with_help("this is a bug in Intact; please report it")))
}
