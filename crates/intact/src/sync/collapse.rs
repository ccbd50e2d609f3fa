//! Keeping only what a run of changes comes to for each row, in an order that lets the target write them in bulk.

use std::collections::{BTreeMap, HashMap};

use intact_connectors::follow::Act;
use intact_core::value::{Cell, identity};
use xxhash_rust::xxh3::xxh3_128;

use super::script::{Converted, Op};

/// What is left to do for one key.
#[derive(Default)]
struct Net<'a> {
    /// About where its key lies in an index. Rows in that order touch each page once.
    place: i128,
    removal: Option<Op<'a>>,
    /// What gives the row its values.
    base: Option<Op<'a>>,
    /// Updates after that, each of which lacks some of the columns of those before it.
    patches: Vec<Op<'a>>,
}

/// One table's rows.
#[derive(Default)]
struct Pending<'a> {
    indexes: HashMap<u128, usize>,
    nets: Vec<Net<'a>>,
}

impl<'a> Net<'a> {
    /// `false` if the change cannot follow the earlier ones, which is then for the target to say.
    fn add(&mut self, op: Op<'a>) -> bool {
        match (op.act, self.base.map(|base| base.act), self.removal) {
            (Act::Insert, Some(_), _) | (Act::Delete | Act::Update, None, Some(_)) => return false,
            (Act::Delete | Act::Discard, first, _) => {
                let act = if first == Some(Act::Upsert) { Act::Discard } else { op.act };
                self.removal = self.removal.or((first != Some(Act::Insert)).then_some(Op { act, ..op }));
                (self.base, self.patches) = (None, Vec::new());
            }
            (_, None, _) => self.base = Some(op),
            (_, Some(Act::Update), _) if op.act == Act::Upsert => return false,
            (_, Some(act), _) if op.kept.is_empty() => (self.base, self.patches) = (Some(Op { act, ..op }), Vec::new()),
            _ => {
                let is_outdone = |earlier: &Op<'_>| op.kept.iter().all(|column| earlier.kept.contains(column));
                self.patches.retain(|patch| !is_outdone(patch));
                match self.base.as_mut().filter(|base| self.patches.is_empty() && is_outdone(base)) {
                    Some(base) => *base = op,
                    None => self.patches.push(op),
                }
            }
        }
        true
    }
}

impl<'a> Pending<'a> {
    fn flush(&mut self, out: &mut Vec<Op<'a>>) {
        let mut ops = Vec::with_capacity(self.nets.len());
        let nets = std::mem::take(self).nets;
        for Net { place, removal, base, patches } in &nets {
            let each = removal.iter().chain(base).map(|op| (0, op)).chain((1..).zip(patches));
            ops.extend(each.map(|(round, op)| (round, *place, op)));
        }
        ops.sort_by_key(|(round, place, op)| (*round, op.act, op.kept, *place));
        for round in ops.chunk_by(|a, b| a.0 == b.0) {
            out.extend(round.iter().enumerate().map(|(index, (.., op))| Op { is_free: index > 0, ..**op }));
        }
    }
}

fn place_of(first: Option<Cell<'_>>) -> i128 {
    match first {
        Some(Cell::Int(int)) => int,
        Some(Cell::Bytes(bytes)) => (0..15).fold(0, |place, at| place << 8 | i128::from(*bytes.get(at).unwrap_or(&0))),
        _ => 0,
    }
}

pub(super) fn collapse<'a>(ops: Vec<Op<'a>>, converted: &Converted<'_>) -> Vec<Op<'a>> {
    let (mut tables, mut out, mut key) = (BTreeMap::<usize, Pending<'a>>::new(), Vec::new(), Vec::new());
    for op in ops {
        let (load, pending) = (&converted.loads[op.table], tables.entry(op.table).or_default());
        match (op.key, op.values) {
            (None, None) => *pending = Pending::default(),
            // A row that moves without all its values needs those that the target has by then.
            (Some(_), Some(_)) => pending.flush(&mut out),
            _ if load.key.is_empty() => {}
            (Some(image), None) | (None, Some(image)) => {
                key.clear();
                for &column in &load.key {
                    identity::write(&load.columns[column].domain, converted.column(op.table, image, column), &mut key);
                }
                let count = pending.nets.len();
                let index = *pending.indexes.entry(xxh3_128(&key)).or_insert(count);
                let place = || place_of(converted.column(op.table, image, load.key[0]));
                pending.nets.extend((index == count).then(|| Net { place: place(), ..Net::default() }));
                if pending.nets[index].add(op) {
                    continue;
                }
                pending.flush(&mut out);
            }
        }
        out.push(op);
    }
    tables.values_mut().for_each(|pending| pending.flush(&mut out));
    out
}
