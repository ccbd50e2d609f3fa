//! T-SQL's system procedures that do what other engines have statements for.

use super::catalog::Catalog;
use super::change::{Alteration, Change};
use super::cursor::Cursor;
use super::draft::same_name;
use super::fault::{Parsed, Place};
use super::token::{Kind, Token};
use crate::schema::TableName;

/// The names of each procedure's first, second and third parameter.
const PARAMETERS: [&str; 3] =
    ["@typename @objname @dbname", "@phystype @newname @optname", "@nulltype @objtype @optvalue"];

/// `None` if one of them is a variable.
fn arguments(cursor: &mut Cursor<'_>) -> Parsed<Option<[Option<String>; 3]>> {
    let mut arguments = [None, None, None];
    for mut position in 0.. {
        if cursor.ahead(1).is_some_and(|next| next.is("=")) {
            position = PARAMETERS.iter().position(|names| cursor.is_any(names)).unwrap_or(usize::MAX);
            cursor.at += 2;
        }
        let is_variable = cursor.peek().is_some_and(|token| token.kind == Kind::Word && token.text.starts_with('@'));
        let (false, Ok(mut value)) = (is_variable, cursor.text()) else { return Ok(None) };
        // A type may be written without quotes.
        let start = cursor.at;
        value.extend(cursor.group()?.map(|_| cursor.since(start)));
        arguments.get_mut(position).into_iter().for_each(|argument| *argument = Some(value.clone()));
        if !cursor.eat(",") {
            break;
        }
    }
    Ok(Some(arguments))
}

/// A database's name, or the gap in `db..t`, comes before the parts that count.
fn name_parts(cursor: &mut Cursor<'_>) -> Parsed<Vec<String>> {
    let mut parts = vec![cursor.name()?];
    while cursor.eat(".") {
        if cursor.eat(".") {
            parts.clear();
        }
        parts.push(cursor.name()?);
    }
    Ok(parts)
}

fn named(parts: &[String]) -> TableName {
    TableName { name: parts.last().cloned().unwrap_or_default(), schema: parts.iter().rev().nth(1).cloned() }
}

impl Catalog {
    /// The cursor is after the procedure's name.
    pub fn call(&mut self, procedure: Token<'_>, cursor: &mut Cursor<'_>) -> Parsed<()> {
        let (start, place) = (*cursor, cursor.place());
        let Some(arguments) = arguments(cursor)? else {
            self.note(place.fault(format!("{} is given a variable, so it is not followed", procedure.text)));
            return Ok(());
        };
        match (procedure.text.to_ascii_lowercase().as_str(), arguments.each_ref().map(Option::as_deref)) {
            ("sp_addtype", [Some(name), Some(base), nullability]) => self.add_alias(name, base, nullability, &start)?,
            ("sp_droptype", [Some(name), ..]) => self.drop_type(&TableName::new(None, name), false, place)?,
            ("sp_dboption", [_, Some(option), Some(value)])
                if option.to_ascii_lowercase().starts_with("allow nulls") =>
            {
                self.nulls_by_default = value.eq_ignore_ascii_case("true");
            }
            ("sp_rename", [Some(old), Some(to), kind]) => {
                let parts = super::with_cursor(old, &start, name_parts).unwrap_or_default();
                self.rename_anything(parts, to, &kind.unwrap_or("null").to_ascii_lowercase(), place)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn rename_anything(&mut self, mut parts: Vec<String>, to: &str, kind: &str, place: Place) -> Parsed<()> {
        let whole = named(&parts);
        let (old, owner) = (parts.pop().unwrap_or_default(), named(&parts));
        let is_table = |name| self.find(&self.tables, name).is_some();
        let (table, change) = match kind {
            "userdatatype" => return self.rename_type(&whole, TableName::new(None, to), place),
            "object" | "null" if is_table(&whole) => (whole, Change::Rename(TableName::new(None, to))),
            "column" | "null" if is_table(&owner) => (owner, Change::RenameColumn { name: old, to: to.to_owned() }),
            // It may be a key's name, which a later statement can drop it by.
            _ => {
                self.spend(self.tables.items.len() / 100, place)?;
                let names = self.tables.items.iter_mut().filter_map(|(_, table)| table.key.as_mut()?.name.as_mut());
                names.filter(|name| same_name(name, &old, self.engine)).for_each(|name| to.clone_into(name));
                return Ok(());
            }
        };
        self.alter(Alteration { table, place, changes: Ok(vec![change]), guarded: true, descends: false });
        Ok(())
    }

    /// A part that the new name lacks stays as it is.
    pub fn rename_type(&mut self, old: &TableName, to: TableName, place: Place) -> Parsed<()> {
        let Some(index) = self.find(&self.types, old) else { return Ok(()) };
        let name = to.or(&self.types.items[index].0);
        self.types.rename(index, name, place)
    }
}
