//! Putting right just the rows that differ, by staged loads like any others.

use intact_connectors::Cancel;
use intact_connectors::journal::Tally;
use intact_connectors::target::{Inlet, Rows, Target, expect_rows};
use intact_core::batch::Batch;
use intact_core::plan::{Load, Mode};
use intact_core::schema::TableName;
use intact_core::{Error, Result};

use super::compare::key_of;
use super::report::DifferenceKind;
use super::spill::{Row, Spill, SpillReader};

const BATCH_BYTES: usize = 1 << 20;
pub(super) const COPY_AGAIN: &str = "copy the table again, with --if-exists replace";

/// What one table needs.
pub(super) struct Repairs {
    /// The target's rows that must go, and the source's that must be written.
    pub rows: [Spill; 2],
}

impl Repairs {
    pub fn new() -> Result<Self> {
        Ok(Self { rows: [Spill::new()?, Spill::new()?] })
    }

    /// `row` is the source's, if it has one.
    pub fn add(&mut self, load: &Load, kind: DifferenceKind, row: &Row) -> Result<()> {
        let is_extra = kind == DifferenceKind::Extra;
        let cannot = |why: String| {
            let key: Vec<String> =
                key_of(load, row).iter().map(|part| format!("{} = {}", part.column, part.value)).collect();
            Error::failed(format!("cannot repair {}: {why}\n  key:    {}", load.name, key.join(", ")))
        };
        if is_extra && load.key.is_empty() {
            return Err(cannot("it has no key by which to remove a row".to_owned())
                .with_help(format!("name one with --key, or {COPY_AGAIN}")));
        }
        let unfit = row
            .values()
            .enumerate()
            .find_map(|(index, value)| Some((index, value.err()?)).filter(|_| !is_extra || load.key.contains(&index)));
        if let Some((index, shown)) = unfit {
            let column = &load.columns[index];
            return Err(cannot(format!("{} is {}, which cannot hold {shown}", column.name, column.ty.name))
                .with_help("mend the value, or change the target's column"));
        }
        self.rows[usize::from(!is_extra)].push(row)
    }
}

struct Spilled {
    total: u64,
    rows: SpillReader,
    /// For each column that is written, its index in the spilled rows.
    columns: Vec<usize>,
    batch: Batch,
}

impl Inlet for Spilled {
    fn is_raw(&self) -> bool {
        false
    }

    fn next(&mut self) -> Result<Option<Rows<'_>>> {
        self.batch.clear();
        while self.batch.size < BATCH_BYTES
            && let Some(row) = self.rows.next()?
        {
            let values: Vec<_> = row.values().map(|value| value.ok().flatten()).collect();
            for (index, out) in self.columns.iter().zip(&mut self.batch.columns) {
                match values[*index] {
                    Some(cell) => out.push(cell),
                    None => out.push_null(),
                }
            }
            self.batch.count(1, row.size());
        }
        Ok((self.batch.rows > 0).then(|| Rows {
            columns: self.batch.columns.iter().collect(),
            raw: &[],
            len: self.batch.rows,
        }))
    }

    fn conclude(&mut self, taken: u64) -> Result<Tally> {
        expect_rows(self.total, taken).map(|()| Tally { rows: taken, ..Tally::default() })
    }
}

/// Removes, or else writes, the rows of each table, all in one transaction.
pub(super) fn apply(
    target: &dyn Target,
    source: &str,
    tables: Vec<(&Load, Spill)>,
    removes: bool,
    cancel: &Cancel,
) -> Result<()> {
    let (mut loads, mut inlets) = (Vec::new(), Vec::new());
    for (whole, spill) in tables {
        let columns: Vec<usize> = if removes { whole.key.clone() } else { (0..whole.columns.len()).collect() };
        let mode = if whole.key.is_empty() { Mode::Append } else { Mode::Upsert };
        let load = whole.with_only(&columns, if removes { Mode::Delete } else { mode });
        let batch = Batch::new(load.columns.iter().map(|column| &column.domain));
        inlets.push(Spilled { total: spill.rows, rows: spill.into_reader()?, columns, batch });
        loads.push(load);
    }
    target.describe(&loads.iter().map(|load| load.name.clone()).collect::<Vec<TableName>>())?;
    crate::once::load(target, source, &loads, &mut inlets, cancel)
}
