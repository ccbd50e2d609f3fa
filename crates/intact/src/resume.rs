//! Planning with what earlier runs of the same copy have done.

use std::collections::HashMap;

use intact_connectors::journal::{self, Head, Ledger, Record, Store, fingerprint};
use intact_connectors::source::{Cuts, Grain, Lasting, Source, Split};
use intact_connectors::target::Target;
use intact_core::Result;
use intact_core::plan::{IfExists, Load, LoadColumn, Mode, Planned, TargetPlanner};
use intact_core::schema::{Existing, Table, TableName};

use crate::Settings;

/// What one target's tables are copied from, and how.
pub(crate) struct Course<'a> {
    pub source: &'a str,
    pub tables: &'a [Table],
    /// One for each table.
    pub identities: &'a [String],
    pub target: &'a dyn Target,
    pub settings: &'a Settings,
}

/// A table that is in place: when its run began, or what keeps this run from taking it for its own.
type Verdict = Result<String, String>;

/// A hash of all that decides which values a table gets. Stored records are compared by it, so it must not drift.
fn plan_hash(table: &Table, load: &Load, settings: &Settings) -> String {
    let column = |to: &LoadColumn| {
        let from = table.columns.get(to.source).map(|from| (from.name.clone(), from.ty.name.clone()));
        (from, to.name.clone(), to.ty.name.clone(), to.nullable, to.choices.clone())
    };
    let format = &settings.text_format;
    let written =
        (&format.delimiter, &format.row_terminator, &format.null, format.header, &format.encoding, format.spreadsheet);
    fingerprint(&(&table.query, Vec::from_iter(load.columns.iter().map(column)), &load.key, written))
}

pub(crate) fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// The part of a head that follows from the load alone.
pub(crate) fn head_of(target: &dyn Target, load: &Load) -> Head {
    Head {
        target: load.name.clone(),
        columns: load.column_names().map(str::to_owned).collect(),
        creates: load.mode == Mode::Create,
        key: target.key(&load.name),
        started: now(),
        ..Head::default()
    }
}

impl Course<'_> {
    fn if_exists(&self) -> IfExists {
        self.settings.if_exists.unwrap_or_default()
    }

    /// One for each load, as yet without cuts.
    pub fn heads(&self, loads: &[Load]) -> Vec<Head> {
        let head = |((table, identity), load): ((&Table, &String), &Load)| Head {
            source: self.source.to_owned(),
            table: table.name.clone(),
            identity: fingerprint(identity),
            plan: plan_hash(table, load, self.settings),
            if_exists: self.if_exists(),
            ..head_of(self.target, load)
        };
        self.tables.iter().zip(self.identities).zip(loads).map(head).collect()
    }

    /// For each table, the record of an earlier copy of it, if there is one with anything done.
    pub fn earlier(&self, names: &[TableName]) -> Result<Vec<Option<Record>>> {
        let read = |mut store: Box<dyn Store + '_>| Ledger::read_sound(&mut *store).inspect(|_| store.release());
        let ledger = self.target.store()?.map(read).transpose()?.unwrap_or_default();
        let own = ledger.records().filter(|record| record.head.source == self.source && record.has_work());
        let own: HashMap<_, _> = own.map(|record| ((record.head.key.clone(), &record.head.table), record)).collect();
        let record = |(name, table): (&TableName, &Table)| {
            own.get(&(self.target.key(name), &table.name)).map(|it| (*it).clone())
        };
        Ok(names.iter().zip(self.tables).map(record).collect())
    }

    /// Plans as if no earlier run had put tables in place, wherever this run can take those for its own.
    pub fn plan<'p>(
        &self,
        planner: impl Fn() -> Result<TargetPlanner<'p>>,
        label: &str,
        existing: &[Option<Existing>],
        earlier: &[Option<Record>],
        planned: &mut Planned,
    ) -> Result<()> {
        let is_placed = |(index, record): (usize, &'_ Option<Record>)| {
            let record = record.as_ref().filter(|it| it.is_placed && it.head.serves(self.if_exists()))?;
            existing[index].as_ref().map(|_| (index, Ok(record.head.started.clone())))
        };
        let mut placed: Vec<(usize, Verdict)> = earlier.iter().enumerate().filter_map(is_placed).collect();
        let finish = |placed: &[(usize, Verdict)], planned: &mut Planned| {
            let (mut planner, mut existing) = (planner()?, existing.to_vec());
            for (index, verdict) in placed {
                let (table, creates) =
                    (&mut existing[*index], earlier[*index].as_ref().is_some_and(|it| it.head.creates));
                match verdict {
                    Ok(started) => {
                        planner.note_resumed(
                            *index,
                            format!("the run of {started} has put it in place, so it is not copied again"),
                        );
                        table.iter_mut().for_each(|table| table.has_rows = false);
                        table.take_if(|_| creates);
                    }
                    Err(_) if matches!(self.if_exists(), IfExists::Replace | IfExists::Upsert) => {}
                    Err(why) => planner.refuse_resuming(
                        *index,
                        format!("a run that did not end has put its rows in place, but {why}"),
                    ),
                }
            }
            planner.finish(label.to_owned(), Some(&existing), planned)
        };
        if !placed.is_empty() {
            let mut trial = Planned::new(planned.plan().source.clone());
            finish(&placed, &mut trial)?;
            if let (Some([loads]), Some(mut store)) = (trial.approve(), self.target.store()?) {
                let heads = self.heads(loads);
                for (index, verdict) in &mut placed {
                    let objection =
                        earlier[*index].as_ref().map(|record| journal::objection(&mut *store, record, &heads[*index]));
                    objection.transpose()?.flatten().into_iter().for_each(|why| *verdict = Err(why));
                }
            }
        }
        finish(&placed, planned)
    }
}

/// Cuts a table as an earlier run did, if its parts are still of use. `targets` has each target's record and head.
pub(crate) fn split<'a>(
    source: &mut dyn Source,
    table: &Table,
    mut targets: impl Iterator<Item = (&'a Option<Record>, &'a Head)>,
    grain: Grain,
) -> Result<Split> {
    let fresh = source.split(table, grain)?;
    let is_alike = |then: &Head, now: &Head| (&then.plan, &then.identity) == (&now.plan, &now.identity);
    let earlier: Option<&Cuts> = targets.find_map(|(record, now)| {
        record.as_ref().filter(|it| !it.is_placed && is_alike(&it.head, now)).map(|it| &it.head.cuts)
    });
    match earlier.filter(|_| grain.lasting != Lasting::No) {
        None => Ok(fresh),
        Some(cuts) if cuts.count() == 1 || source.still_holds(table, cuts, &fresh.cuts)? => {
            Ok(Split { cuts: cuts.clone(), ..fresh })
        }
        Some(_) => source.split(table, Grain { lasting: Lasting::Yes, ..grain }),
    }
}
