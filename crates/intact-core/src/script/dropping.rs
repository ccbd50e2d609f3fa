//! `DROP`.

use super::catalog::Catalog;
use super::fault::{Parsed, Place};
use super::statement::Scan;
use crate::dialect::Engine::{Mysql, Oracle, Postgres, Sqlite, Sybase};
use crate::schema::{EntryKind, TableName};

impl Scan<'_, '_> {
    pub fn drop(&mut self) -> Parsed<()> {
        let (cursor, catalog) = (&mut self.cursor, &mut *self.catalog);
        let only_temporary = cursor.eat("temporary");
        cursor.eat_any("materialized foreign external");
        let Some(what) =
            cursor.peek().filter(|what| what.is_any("table tables view type domain sequence schema database user"))
        else {
            return Ok(());
        };
        cursor.at += 1;
        cursor.eat("if exists");
        while let (place, Ok(name)) = (cursor.place(), cursor.qualified()) {
            if (what.is("table") && name.schema.is_none() && catalog.temporary.remove(&name.name)) || only_temporary {
                // It hid any other table of its name.
            } else if what.is_any("type domain") && !name.name.eq_ignore_ascii_case("body") {
                catalog.drop_type(&name, cursor.is("cascade"), place)?;
            } else if what.is("sequence") {
                catalog.find(&catalog.sequences, &name).into_iter().for_each(|index| catalog.sequences.remove(index));
            } else if what.is_any("table tables view") {
                let is_meant = |index: &usize| {
                    let (own, table) = &catalog.tables.items[*index];
                    let is_elsewhere = (name.schema.is_some() && own.schema.is_none() && cursor.engine != Sqlite)
                        || (cursor.on(&[Mysql, Sybase]) && own.name != name.name)
                        || (catalog.database.is_some()
                            && table.database.is_some()
                            && table.database != catalog.database);
                    !is_elsewhere && (!what.is("view") || table.kind == EntryKind::View)
                };
                if let Some(index) = catalog.find(&catalog.tables, &name).filter(is_meant) {
                    catalog.drop_table(index, place, self.guarded);
                }
            } else if what.is("schema")
                || (what.is("database") && cursor.engine == Mysql)
                || (what.is("user") && cursor.engine == Oracle)
            {
                catalog
                    .tables
                    .in_schema(&name.name)
                    .into_iter()
                    .for_each(|index| catalog.drop_table(index, place, self.guarded));
            }
            if !cursor.eat(",") {
                break;
            }
        }
        Ok(())
    }
}

impl Catalog {
    /// Its partitions and heirs go with it.
    fn drop_table(&mut self, index: usize, place: Place, guarded: bool) {
        let mut family = vec![index];
        while let Some(member) = family.pop() {
            let (name, table) = &mut self.tables.items[member];
            if (guarded || table.place.file != place.file) && table.kind == EntryKind::Table {
                self.dropped.push((name.clone(), place));
            }
            family.append(&mut table.heirs);
            self.tables.remove(member);
        }
    }

    pub fn drop_type(&mut self, name: &TableName, cascades: bool, place: Place) -> Parsed<()> {
        let Some(index) = self.find(&self.types, name) else { return Ok(()) };
        self.types.remove(index);
        if cascades && self.engine == Postgres {
            self.spend(self.tables.items.len() / 10, place)?;
            for (_, table) in &mut self.tables.items {
                table.columns.retain(|column| column.ty.as_ref().is_none_or(|ty| ty.bound != Some(index)));
            }
        }
        Ok(())
    }
}
