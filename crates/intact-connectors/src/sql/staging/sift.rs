//! Taking the rows that their tables turn down out of the stages.

use std::collections::BTreeMap;

use intact_core::Result;
use intact_core::plan::Mode;
use intact_core::schema::TableName;

use super::SqlTarget;
use crate::journal::{Done, Tally, boundary};
use crate::sql::sieve::{self, Sieve};
use crate::sql::{Connection, Replays, Swap, parents_first};
use crate::target::{Bin, Staged, Target};

impl<E: Replays> SqlTarget<E> {
    /// `copies` are the names for the numbered copies of the stages.
    pub(super) fn sift_in(&self, copies: &[TableName], loads: &[Staged<'_>], bin: &mut dyn Bin) -> Result<Vec<Tally>> {
        let (engine, mut swaps) = (&self.engine, Vec::new());
        let connection = &mut engine.connect(&self.cancel)?;
        for (staged, copy) in loads.iter().zip(copies) {
            let statements = sieve::number_sql(engine, copy, &self.sql(&self.record(staged.load)?.stage));
            statements.iter().try_for_each(|statement| connection.execute(statement).map(drop))?;
            swaps.push(Swap::new(engine, *staged, self.sql(copy)));
        }
        let mut sieve = Sieve { engine, connection, bin, swaps: &swaps, out: vec![BTreeMap::new(); loads.len()] };
        sieve.take_out_unfit()?;
        if loads.iter().all(|staged| staged.load.mode != Mode::Create) {
            let keys = self.structure()?.items;
            sieve.take_out_orphans(&keys, |table| self.key(table))?;
            self.begin_altered(sieve.connection, loads)?;
            sieve.take_out_refused(&parents_first(&swaps, &keys, |table| self.key(table)).0)?;
            sieve.take_out_orphans(&keys, |table| self.key(table))?;
        }
        let Sieve { bin, out, .. } = sieve;
        let keep = |(table, (swap, out)): (usize, (&Swap<'_>, _))| bin.keep(table, &sieve::out_sql(swap, out), out);
        let tallies = swaps.iter().zip(&out).enumerate().map(keep).collect::<Result<Vec<Tally>>>()?;
        // The trial's settings must not hold for this.
        let connection = &mut engine.connect(&self.cancel)?;
        engine.begin(connection, self.run.0)?;
        for (swap, tally) in swaps.iter().zip(&tallies) {
            let (stage, Some(pile)) = (&self.record(swap.load)?.stage, tally.piles.first()) else { continue };
            connection.execute(&format!("DELETE FROM {}", self.sql(stage)))?;
            connection.execute(&format!(
                "INSERT INTO {} ({}) {}",
                self.sql(stage),
                swap.columns,
                sieve::rest_sql(swap)
            ))?;
            self.note(connection, stage, |proof| Done { tally: tally.clone(), proof }.entry(stage, pile.lot))?;
        }
        boundary("sifted");
        connection.execute("COMMIT").map(|_| tallies)
    }
}
