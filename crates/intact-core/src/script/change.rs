//! Applying what `ALTER TABLE` and its like change.

use super::catalog::Catalog;
use super::column::Item;
use super::draft::{DraftTable, same_name};
use super::fault::{Parsed, Place};
use crate::dialect::Engine;
use crate::schema::{Attributes, EntryKind, Generator, TableName};

#[derive(Clone, Debug)]
pub(super) enum Change {
    Add {
        item: Item,
        guarded: bool,
    },
    Drop {
        name: String,
        guarded: bool,
    },
    /// The column is declared anew.
    Redefine {
        name: String,
        item: Item,
    },
    /// The column changes only in what the item says.
    Modify(Item),
    Move {
        name: String,
        after: Option<String>,
    },
    Sparse {
        name: String,
        sparse: bool,
    },
    Generate {
        name: String,
        generator: Option<Generator>,
    },
    RenameColumn {
        name: String,
        to: String,
    },
    /// With a name, the constraint of that name, which may be the key.
    DropKey {
        name: Option<String>,
    },
    RenameKey {
        name: String,
        to: String,
    },
    /// A part that the new name lacks stays as it is.
    Rename(TableName),
    Swap(TableName),
    Partition {
        name: TableName,
        attached: bool,
    },
    Inherit {
        parent: TableName,
        inherits: bool,
    },
    CharacterSet {
        defaults: Attributes,
        converts: bool,
    },
}

/// One statement's changes to one table.
#[derive(Clone, Debug)]
pub(super) struct Alteration {
    pub table: TableName,
    pub place: Place,
    /// Or why the statement could not be read.
    pub changes: Parsed<Vec<Change>>,
    /// It may be meant for a database in another state, so what it cannot find is no fault.
    pub guarded: bool,
    /// The tables that inherit from it change too.
    pub descends: bool,
}

impl Catalog {
    pub fn alter(&mut self, alteration: Alteration) {
        match self.find(&self.tables, &alteration.table) {
            Some(index) => self.alter_at(index, &alteration),
            // A later file may create the table. What takes something away is for a table from an earlier run.
            None => {
                let adds = |change: &Change| {
                    !matches!(change, Change::Drop { .. } | Change::DropKey { .. } | Change::Rename(_))
                };
                if alteration.changes.as_ref().map_or(true, |changes| changes.iter().any(adds)) {
                    let table = self.placed(alteration.table.clone(), alteration.place).unwrap_or(alteration.table);
                    self.early.push(Alteration { table, ..alteration });
                }
            }
        }
    }

    /// Applies what came before its table's `CREATE`.
    pub fn alter_late(&mut self) {
        for alteration in std::mem::take(&mut self.early) {
            let Alteration { table, place, guarded, .. } = &alteration;
            match self.find(&self.tables, table) {
                // In one file, such a statement is for a table that the file goes on to replace.
                Some(index) if self.tables.items[index].1.place.file == place.file => {}
                Some(index) => self.alter_at(index, &alteration),
                None if *guarded => self.note(place.fault(format!("the table {table} is altered, and never created"))),
                None => {
                    let fault = Some(place.fault("it is altered, and the script never creates it"));
                    self.tables.put(table.clone(), DraftTable { fault, ..DraftTable::new(EntryKind::Table, *place) });
                }
            }
        }
    }

    fn alter_at(&mut self, index: usize, alteration: &Alteration) {
        let is_own =
            |change: &Change| matches!(change, Change::Rename(_) | Change::Partition { .. } | Change::Inherit { .. });
        let descends =
            alteration.descends && alteration.changes.as_ref().is_ok_and(|changes| !changes.iter().all(is_own));
        let (mut family, mut seen) = (vec![index], std::collections::HashSet::from([index]));
        while let Some(member) = family.pop() {
            let table = &self.tables.items[member].1;
            let intact = table.kind != EntryKind::View && table.fault.is_none();
            let changes = alteration.changes.clone().and_then(|changes| {
                changes.into_iter().try_for_each(|change| match change {
                    Change::Rename(_) | Change::Swap(_) | Change::Partition { .. } | Change::Inherit { .. }
                        if member == index =>
                    {
                        self.change_table(index, change, alteration.place)
                    }
                    _ if intact => self.change_in(member, change, alteration, member != index),
                    _ => Ok(()),
                })
            });
            let table = &mut self.tables.items[member].1;
            table.fault = table.fault.take().or(changes.err());
            family.extend(table.heirs.iter().take_while(|_| descends).filter(|heir| seen.insert(**heir)));
            if self.spend(1, alteration.place).is_err() {
                return;
            }
        }
    }

    fn change_table(&mut self, index: usize, change: Change, place: Place) -> Parsed<()> {
        let own = self.tables.items[index].0.clone();
        let other = |name: &TableName| {
            self.find(&self.tables, name).ok_or_else(|| place.fault(format!("the script has not created {name}")))
        };
        match change {
            Change::Rename(name) => {
                // The key keeps the name that it got from the table's old one.
                self.tables.items[index]
                    .1
                    .key
                    .iter_mut()
                    .for_each(|key| _ = key.name.get_or_insert(format!("{}_pkey", own.name)));
                let name = if self.engine == Engine::Mysql && !self.path.is_empty() {
                    self.placed(name, place)?
                } else {
                    name
                };
                self.tables.rename(index, name.or(&own), place)?;
            }
            Change::Inherit { parent, inherits } => {
                let parent = other(&parent)?;
                let heirs = &mut self.tables.items[parent].1.heirs;
                if inherits { heirs.push(index) } else { heirs.retain(|heir| *heir != index) }
            }
            Change::Swap(name) => {
                if let Ok([(_, a), (_, b)]) =
                    other(&name).map(|other| [index, other]).map(|both| self.tables.items.get_disjoint_mut(both))?
                {
                    std::mem::swap(a, b);
                }
            }
            Change::Partition { name, attached } => {
                let part = other(&name)?;
                self.tables.items[part].1.kind = if attached { EntryKind::Partition } else { EntryKind::Table };
                let heirs = &mut self.tables.items[index].1.heirs;
                if attached { heirs.push(part) } else { heirs.retain(|heir| *heir != part) }
            }
            _ => {}
        }
        Ok(())
    }

    fn change_in(&mut self, index: usize, change: Change, alteration: &Alteration, inherited: bool) -> Parsed<()> {
        let place = alteration.place;
        self.spend(self.tables.items[index].1.columns.len() / 100, place)?;
        let mut table = std::mem::replace(&mut self.tables.items[index].1, DraftTable::new(EntryKind::Table, place));
        let default_key_name = format!("{}_pkey", self.tables.items[index].0.name);
        let changed = match change {
            // A key is not inherited, though a partition has its parent's.
            Change::Add { item, guarded } if inherited && table.kind != EntryKind::Partition => {
                self.change_columns(&mut table, Change::Add { item: Item { key: None, ..item }, guarded }, true, place)
            }
            Change::DropKey { name } => {
                let is_meant = |own: &Option<String>| {
                    name.as_ref()
                        .is_none_or(|name| same_name(own.as_ref().unwrap_or(&default_key_name), name, self.engine))
                };
                // Only on Oracle does NOT NULL go with the key.
                for column in table
                    .key
                    .take_if(|key| is_meant(&key.name))
                    .iter()
                    .flat_map(|key| &key.columns)
                    .filter(|_| self.engine != Engine::Oracle)
                {
                    table
                        .position(column, self.engine)
                        .into_iter()
                        .for_each(|at| table.columns[at].nullable = Some(false));
                }
                let freed = table.columns.iter_mut().filter(|column| name.is_some() && column.not_null_name == name);
                freed.for_each(|column| column.nullable = Some(true));
                Ok(())
            }
            Change::RenameKey { name, to } => {
                let is_meant =
                    |own: &Option<String>| same_name(own.as_ref().unwrap_or(&default_key_name), &name, self.engine);
                table.key.iter_mut().filter(|key| is_meant(&key.name)).for_each(|key| key.name = Some(to.clone()));
                Ok(())
            }
            change => self.change_columns(&mut table, change, alteration.guarded || inherited, place),
        };
        self.tables.items[index].1 = table;
        changed
    }

    fn change_columns(&self, table: &mut DraftTable, change: Change, lenient: bool, place: Place) -> Parsed<()> {
        let (subject, guarded) = match &change {
            Change::Add { item, guarded } => (item.column.as_ref().map(|column| &column.name), *guarded),
            Change::Modify(item) => (item.column.as_ref().map(|column| &column.name), false),
            Change::Drop { name, guarded } => (Some(name), *guarded),
            Change::Redefine { name, .. }
            | Change::Move { name, .. }
            | Change::Sparse { name, .. }
            | Change::Generate { name, .. }
            | Change::RenameColumn { name, .. } => (Some(name), false),
            _ => (None, false),
        };
        let (subject, lenient) = (subject.cloned().unwrap_or_default(), lenient || guarded);
        match (change, table.position(&subject, self.engine)) {
            (Change::Add { item, .. }, None) => self.add_item(table, item),
            (Change::Add { item, .. }, Some(at))
                if lenient || item.column.as_ref().is_some_and(|new| new.is_like(&table.columns[at])) =>
            {
                Ok(())
            }
            (Change::Add { .. }, Some(_)) => Err(place.fault(format!("it has a column {subject} already"))),
            (Change::CharacterSet { defaults, converts }, _) => {
                for column in &mut table.columns {
                    let own = &mut column.attributes;
                    if (converts && own.charset.as_deref() != Some("binary"))
                        || (own.charset.is_none() && own.collation.is_none())
                    {
                        let from = if converts { &defaults } else { &table.defaults };
                        *own = Attributes { srid: own.srid, ..from.clone() };
                    }
                }
                table.defaults = defaults;
                Ok(())
            }
            (change, Some(at)) => self.change_column(table, at, change, place),
            (_, None) if lenient || subject.is_empty() => Ok(()),
            (_, None) => Err(place.fault(format!("it has no column {subject}"))),
        }
    }

    fn change_column(&self, table: &mut DraftTable, at: usize, change: Change, place: Place) -> Parsed<()> {
        let (engine, old) = (self.engine, table.columns[at].name.clone());
        let mut new_name = None;
        match change {
            Change::Drop { .. } => {
                table.columns.remove(at);
                // MySQL shortens the key, and the others drop it.
                let in_key = |name: &String| same_name(name, &old, engine);
                table
                    .key
                    .iter_mut()
                    .filter(|_| engine == Engine::Mysql)
                    .for_each(|key| key.columns.retain(|name| !in_key(name)));
                table.key.take_if(|key| key.columns.is_empty() || key.columns.iter().any(in_key));
            }
            Change::Redefine { item: Item { column: Some(mut new), key, .. }, .. } => {
                new.ty.iter_mut().for_each(|ty| self.bind(ty));
                new.traits.generator = table.columns[at].traits.generator.take();
                new_name = Some(std::mem::replace(&mut new.name, old.clone())).filter(|_| engine == Engine::Mysql);
                table.columns[at] = new;
                table.key = key.or(table.key.take());
            }
            Change::Modify(Item { column: Some(mut new), key, clears_default, .. }) => {
                let column = &mut table.columns[at];
                if let Some(mut ty) = new.ty.take() {
                    self.bind(&mut ty);
                    (column.ty, column.attributes) = (Some(ty), new.attributes);
                }
                column.nullable = new.nullable.or(column.nullable);
                column.not_null_name = new.not_null_name.or(column.not_null_name.take());
                column.has_typed_default |= new.has_typed_default;
                column.traits.generator =
                    new.traits.generator.or(column.traits.generator.take().filter(|_| !clears_default));
                table.key = key.or(table.key.take());
            }
            Change::Move { after, .. } => {
                let column = table.columns.remove(at);
                let find = |after: String| {
                    table.position(&after, engine).ok_or_else(|| place.fault(format!("it has no column {after}")))
                };
                let to = after.map(find).transpose()?.map_or(0, |before| before + 1);
                table.columns.insert(to, column);
            }
            Change::Sparse { sparse, .. } => table.columns[at].traits.sparse = sparse,
            Change::Generate { generator, .. } => table.columns[at].traits.generator = generator,
            Change::RenameColumn { to, .. } => new_name = Some(to),
            _ => {}
        }
        if let Some(to) = new_name {
            if table
                .columns
                .iter()
                .enumerate()
                .any(|(other, column)| other != at && same_name(&column.name, &to, engine))
            {
                return Err(place.fault(format!("it has a column {to} already")));
            }
            let in_key =
                table.key.iter_mut().flat_map(|key| &mut key.columns).filter(|name| same_name(name, &old, engine));
            in_key.chain([&mut table.columns[at].name]).for_each(|name| name.clone_from(&to));
        }
        Ok(())
    }
}
