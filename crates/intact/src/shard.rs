//! What a shard agrees on with the others before it copies its share.

use intact_connectors::journal::{Head, Shard, Share, fingerprint};
use intact_connectors::source::{Grain, Lasting, Source, Split};
use intact_core::schema::Table;
use intact_core::{Error, Result};

use crate::copy::Destination;

pub(crate) struct Pact {
    shard: Shard,
    plan: String,
    /// The moment of the source that this process reads.
    pub moment: String,
}

impl Pact {
    /// Before the source begins. `heads` are the target's.
    pub fn new(
        shard: Shard,
        source: &mut dyn Source,
        destinations: &[Destination<'_>],
        heads: &[Head],
    ) -> Result<Self> {
        let unfit =
            |why: &str, help: &str| Err(Error::usage(format!("shards cannot share this copy: {why}")).with_help(help));
        match destinations {
            _ if !source.can_reopen() => return unfit("its source is a pipe", "save it to a file"),
            [to] if to.target.keeps_order() => {
                return unfit("a text file has one writer", "copy to Parquet, or without --shard");
            }
            [to] if to.target.dialect().engine().is_one_way() => {
                return unfit("a stream or a landing zone has one writer", "copy without --shard");
            }
            [to] if !to.target.keeps_parts() => {
                return unfit("a table in a bucket, or in several files, has one writer", "copy without --shard");
            }
            [_] => {}
            _ => return unfit("it has several targets", "run a set of shards for each"),
        }
        let terms =
            heads.iter().map(|it| (&it.source, &it.table, &it.identity, &it.plan, &it.key, it.creates, it.if_exists));
        let plan = fingerprint(&Vec::from_iter(terms));
        source.share_moment(&fingerprint(&(&plan, shard.count(), destinations[0].label)));
        Ok(Self { shard, plan, moment: fingerprint(&(std::process::id(), jiff::Timestamp::now().to_string())) })
    }

    /// Shards may start hours apart, so their cuts should outlast writes.
    pub fn grain(&self, own: Grain) -> Grain {
        Grain { readers: own.readers * self.shard.count() as usize, lasting: Lasting::Yes, ..own }
    }

    pub fn share(&self) -> Share {
        let (index, count) = (Some(self.shard.index()), self.shard.count());
        Share { index, count, plan: self.plan.clone(), moment: self.moment.clone() }
    }

    /// Takes the cuts that the first shard made in place of this one's own.
    pub fn adopt(&self, source: &mut dyn Source, table: &Table, agreed: &Head, split: &mut Split) -> Result<()> {
        let is_same_moment = agreed.share.as_ref().is_some_and(|share| share.moment == self.moment);
        if !is_same_moment && agreed.cuts.count() > 1 && !source.still_holds(table, &agreed.cuts, &split.cuts)? {
            return Err(Error::failed(format!("rows of {} may have moved since the first shard cut it", table.name))
                .with_help("run `intact clean`, and start the shards together, so that they share a snapshot"));
        }
        split.cuts = agreed.cuts.clone();
        split.rows = split.rows.map(|rows| rows / u64::from(self.shard.count()));
        Ok(())
    }
}
