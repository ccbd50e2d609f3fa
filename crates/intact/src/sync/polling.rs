//! Finding changes by a cursor column.
//!
//! Each round reads the rows from a floor on, the floor included, so a tie is never lost. The floor rises to a value that
//! was once the highest only when every transaction that was open then has ended, so no late commit lies below it.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use intact_connectors::follow::{ANY_TRANSACTION, Cursors, Kind, PAUSE, identifying_columns, lost};

use intact_core::schema::{Column, OWN_PREFIX, Table, TableName};
use intact_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::apply::Applier;
use super::checks::{self, Cursor};
use super::follower::{Ending, Spell};
use super::round::{self, Finder, Round, changes_of, row_hash};

/// How long a load waits for open transactions, without whose end the first round reads every row again.
const FIRST_WAIT: Duration = Duration::from_secs(1);
/// Over all tables.
const MOST_REMEMBERED: usize = 500_000;

/// It is stored.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Mark {
    cursor: Option<String>,
    floor: Option<String>,
    /// The next floor, and the transactions that it waits for.
    next: Option<(Option<String>, BTreeSet<String>)>,
}

impl Mark {
    /// What holds once a read that starts after this has been applied. `open` was listed after `highest` was read.
    fn after(mut self, highest: Option<String>, open: &BTreeSet<String>) -> Self {
        if let Some((_, awaited)) = &mut self.next {
            let may_be_any = awaited.contains(ANY_TRANSACTION);
            *awaited = open
                .iter()
                .filter(|name| may_be_any || *name == ANY_TRANSACTION || awaited.contains(*name))
                .cloned()
                .collect();
        }
        self.settle();
        if self.next.is_none() && highest != self.floor {
            self.next = Some((highest, open.clone()));
            self.settle();
        }
        self
    }

    fn settle(&mut self) {
        self.next.take_if(|(_, awaited)| awaited.is_empty()).into_iter().for_each(|(floor, _)| self.floor = floor);
    }

    fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

struct Poller<'a> {
    spell: Spell<'a>,
    server: Box<dyn Cursors>,
    cursors: Vec<Option<&'a Column>>,
    /// For each table, its mark now and after this round.
    marks: Vec<(Mark, Mark)>,
    /// For each table, the rows that the last round read, which need not be written again.
    seen: Vec<HashSet<u128>>,
}

impl<'a> Poller<'a> {
    fn open(spell: Spell<'a>) -> Result<Self> {
        let mut server =
            spell.endpoint.cursors(spell.cancel)?.ok_or_else(|| Error::usage("only a database can be polled"))?;
        let (cursors, seen) = (
            checks::cursors(spell.pipeline, spell.source, &mut *server)?.into_iter().map(Cursor::column).collect(),
            vec![HashSet::new(); spell.loads.len()],
        );
        Ok(Self { spell, server, cursors, marks: Vec::new(), seen })
    }

    /// Each table's mark after a read that starts now. One for another cursor says nothing of this one.
    fn advance(&mut self, marks: &[(usize, Mark)]) -> Result<Vec<Mark>> {
        let Self { spell, server, cursors, .. } = self;
        let highest = marks.iter().map(|(table, _)| server.highest(&spell.source.tables[*table], cursors[*table]));
        let (highest, none) = (highest.collect::<Result<Vec<_>>>()?, BTreeSet::new());
        let waits = Vec::from_iter(marks.iter().map(|(table, _)| server.can_commit_late(cursors[*table])));
        let open = if waits.contains(&true) { server.open_transactions()? } else { BTreeSet::new() };
        let each = marks.iter().zip(highest).zip(waits);
        Ok(each
            .map(|(((_, mark), highest), waits)| mark.clone().after(highest, if waits { &open } else { &none }))
            .collect())
    }

    fn blank(&self, table: usize) -> Mark {
        Mark { cursor: self.cursors[table].map(|column| column.name.clone()), ..Mark::default() }
    }
}

/// The marks for tables whose load starts after this.
pub(super) fn first_marks(spell: &Spell<'_>, tables: &[usize]) -> Result<Vec<String>> {
    let (mut poller, started) = (Poller::open(*spell)?, Instant::now());
    let mut marks = Vec::from_iter(tables.iter().map(|table| (*table, poller.blank(*table))));
    loop {
        let next = poller.advance(&marks)?;
        if started.elapsed() >= FIRST_WAIT || next.iter().all(|mark| mark.floor.is_some() || mark.next.is_none()) {
            return Ok(next.iter().map(Mark::text).collect());
        }
        marks = tables.iter().copied().zip(next).collect();
        spell.cancel.sleep(PAUSE)?;
    }
}

pub(super) fn follow(applier: &mut Applier<'_>) -> Result<Ending> {
    let spell = applier.spell;
    round::follow(applier, Poller::open(spell).map_err(|error| spell.reading(error))?)
}

impl Finder for Poller<'_> {
    const INTERVAL: Duration = Duration::from_secs(1);

    fn prepare(&mut self, applier: &mut Applier<'_>) -> Result<()> {
        let stored = |(index, table): (usize, &Table)| {
            let text = applier.state.member(&table.name).map_or("", |member| &member.mark);
            let mark: Mark =
                serde_json::from_str(text).map_err(|_| lost(format!("the cursor of {} is damaged", table.name)))?;
            match (self.blank(index), &mark.cursor) {
                (blank, _) if blank.cursor == mark.cursor => Ok((index, mark)),
                (Mark { cursor: None, .. }, _) => Err(lost(format!("{} was polled by a cursor until now", table.name))),
                (blank, _) => Ok((index, blank)),
            }
        };
        let marks = self.spell.source.tables.iter().enumerate().map(stored).collect::<Result<Vec<_>>>()?;
        let next = self.advance(&marks).map_err(|error| self.spell.reading(error))?;
        self.marks = marks.into_iter().map(|(_, mark)| mark).zip(next).collect();
        Ok(())
    }

    fn find(&mut self, index: usize, round: &mut Round<'_>, applier: &mut Applier<'_>) -> Result<()> {
        let (spell, cursor, (mark, next)) = (self.spell, self.cursors[index], &self.marks[index]);
        let (table, floor) = (&spell.source.tables[index], mark.floor.as_deref());
        let check = |server: &mut dyn Cursors| {
            floor.map_or(Ok(()), |floor| server.check(table, cursor, floor)).map_err(|error| spell.reading(error))
        };
        check(&mut *self.server)?;
        if let Some(query) =
            floor.filter(|_| cursor.is_none()).map(|floor| self.server.removed(table, floor)).transpose()?.flatten()
        {
            let columns = identifying_columns(table).into_iter().map(|column| table.columns[column].clone()).collect();
            let keys = Table { columns, query: Some(query), ..Table::new(TableName::new(None, OWN_PREFIX)) };
            round.read(&keys, None, |batch| {
                // Without a snapshot, such a row may be back by the next read.
                self.seen[index].clear();
                applier.take(&changes_of(index, table, Kind::Delete, batch, &Vec::from_iter(0..batch.rows)))
            })?;
        }
        let only = floor.map(|floor| self.server.since(table, cursor, floor)).transpose()?;
        let (before, mut seen, mut room) = (std::mem::take(&mut self.seen[index]), HashSet::new(), Vec::new());
        round.read(table, only.as_deref(), |batch| {
            let mut is_new = |row: &usize| {
                let hash = row_hash(batch, *row, "", &mut room);
                seen.extend((seen.len() < MOST_REMEMBERED / spell.loads.len()).then_some(hash));
                !before.contains(&hash)
            };
            applier.take(&changes_of(
                index,
                table,
                Kind::Upsert,
                batch,
                &Vec::from_iter((0..batch.rows).filter(&mut is_new)),
            ))
        })?;
        // The tracking may have been cleared while it was read.
        check(&mut *self.server)?;
        self.seen[index] = seen;
        if mark != next {
            applier.state.change(&table.name, |member| member.mark = next.text());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_waits_for_the_transactions_that_were_open_when_it_was_highest() {
        let mut mark = Mark::default();
        let rounds = [
            ("5", "a b", None),
            ("7", "b c", None),
            ("8", "any c", None),
            ("8", "d", None),
            ("9", "e", Some("5")),
            ("10", "", Some("10")),
        ];
        for (highest, open, floor) in rounds {
            mark = mark.after(Some(highest.to_owned()), &open.split_whitespace().map(str::to_owned).collect());
            assert_eq!(mark.floor.as_deref(), floor, "{highest} {open}");
        }
    }
}
