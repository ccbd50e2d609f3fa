//! At cut-over: moving a target's identity columns past the numbers that the source has handed out.

use std::collections::HashMap;

use intact_core::schema::{Column, DefaultValue, Generator};
use intact_core::structure::{Detail, Item, Structure};
use intact_core::{Error, Result};

use super::apply::Applier;

/// Each identity column, with the latest number that it has handed out and its step.
fn numbered(structure: &Structure) -> impl Iterator<Item = (&Item, &String, i128, i128)> {
    structure.items.iter().filter_map(|item| match item.detail {
        Detail::Identity { last, step } => Some((item, item.columns.first()?, last, step)),
        _ => None,
    })
}

/// The highest number that the sequence of a column's default can have handed out.
fn last_drawn(column: &Column) -> Option<i128> {
    let Some(Generator::Default(DefaultValue::Next(sequence))) = &column.traits.generator else { return None };
    sequence.next?.checked_sub(sequence.increment)
}

pub(super) fn advance(applier: &mut Applier<'_>) -> Result<()> {
    let spell = applier.spell;
    let ours =
        spell.endpoint.source(spell.cancel)?.structure().map_err(|error| spell.reading(error))?.unwrap_or_default();
    let ours: HashMap<_, _> = numbered(&ours).map(|(item, column, last, _)| ((&item.table, column), last)).collect();
    let theirs = spell.target.structure().map_err(|error| spell.writing(error))?;
    let indexes: HashMap<_, usize> = spell.loads.iter().map(|load| spell.target.key(&load.name)).zip(0..).collect();
    for (item, name, _, step) in numbered(&theirs) {
        let Some(&index) = indexes.get(&spell.target.key(&item.table)) else { continue };
        let (table, load) = (&spell.source.tables[index], &spell.loads[index]);
        let Some(column) = load.columns.iter().find(|column| column.name == *name) else { continue };
        let own = &table.columns[column.source];
        let last = ours.get(&(&table.name, &own.name)).copied().or_else(|| last_drawn(own)).unwrap_or(0);
        if step < 1 || !applier.replica.advance(&load.name, name, last).map_err(|error| spell.writing(error))? {
            let message = format!(
                "the rows are up to date, but {}.{name} counts down, or has no sequence that can be moved",
                load.name
            );
            return Err(Error::failed(message).with_help("move its numbering by hand"));
        }
        applier.summary.sequences.push(format!("{}.{name}", load.name));
    }
    Ok(())
}
