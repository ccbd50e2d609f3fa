//! The order in which tables with foreign keys can be filled.

use std::collections::HashMap;
use std::hash::Hash;

use intact_core::Result;
use intact_core::schema::TableName;
use intact_core::structure::{Detail, Item};

use super::{SqlEngine, Swap};

/// Each table after those that it refers to, and the foreign keys that a circle leaves against that order.
pub(crate) fn parents_first<'a, 'k, K: Eq + Hash>(
    swaps: &[Swap<'a>],
    keys: &'k [Item],
    key_of: impl Fn(&TableName) -> K,
) -> (Vec<Swap<'a>>, Vec<&'k Item>) {
    let places: HashMap<K, usize> = swaps.iter().map(|swap| key_of(&swap.load.name)).zip(0..).collect();
    let mut parents = vec![Vec::new(); swaps.len()];
    for key in keys {
        if let Detail::ForeignKey { parent, .. } = &key.detail
            && let (Some(&child), Some(&parent)) = (places.get(&key_of(&key.table)), places.get(&key_of(parent)))
            && child != parent
        {
            parents[child].push((parent, key));
        }
    }
    let (mut is_seen, mut is_done) = (vec![false; swaps.len()], vec![false; swaps.len()]);
    let (mut ordered, mut circular) = (Vec::new(), Vec::new());
    let mut path: Vec<usize> = (0..swaps.len()).rev().collect();
    while let Some(&table) = path.last() {
        is_seen[table] = true;
        match parents[table].pop() {
            Some((parent, _)) if !is_seen[parent] => path.push(parent),
            Some((parent, key)) => circular.extend((!is_done[parent]).then_some(key)),
            None => {
                ordered.extend((!std::mem::replace(&mut is_done[table], true)).then(|| swaps[table].clone()));
                path.pop();
            }
        }
    }
    (ordered, circular)
}

/// [`SqlEngine::swap`], where names compare as they are and no foreign key is switched off.
pub(crate) fn swap_parents_first<E: SqlEngine>(
    engine: &E,
    connection: &mut E::Connection,
    swaps: &[Swap<'_>],
) -> Result<()> {
    let keys = if swaps.len() > 1 { engine.structure(connection)?.items } else { Vec::new() };
    let (ordered, _) = parents_first(swaps, &keys, TableName::clone);
    engine.make_room(connection, &ordered)?;
    ordered.iter().try_for_each(|swap| swap.put(engine, connection))
}

/// Why a table cannot be replaced, if one that is not in the run refers to it.
pub(crate) fn outside_referrer(keys: &[Item], table: &TableName, run: &[TableName]) -> Option<String> {
    let refers = |key: &&Item| matches!(&key.detail, Detail::ForeignKey { parent, .. } if parent == table);
    let referrer = keys.iter().filter(refers).find(|key| !run.contains(&key.table))?;
    Some(format!("{} has a foreign key to it, and is not replaced in the same run", referrer.table))
}

/// Fails if a foreign key ties the tables that a sync follows. `switch_off` gives the statement that lifts one.
pub(crate) fn refuse_ties(
    keys: &[Item],
    is_followed: impl Fn(&TableName) -> bool,
    switch_off: impl Fn(&TableName, &str) -> String,
) -> Result<()> {
    let is_tied = |item: &&Item| {
        matches!(&item.detail, Detail::ForeignKey { parent, .. }
        if item.obstacle.is_none() && is_followed(parent) && is_followed(&item.table))
    };
    keys.iter().find(is_tied).map_or(Ok(()), |Item { table, name, .. }| {
        let reason = format!("{table} has the foreign key {name}, which no session can switch off for itself");
        Err(intact_core::Error::failed(reason).with_help(format!("until cut-over: {}", switch_off(table, name))))
    })
}
