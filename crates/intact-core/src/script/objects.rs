//! Statements about what tables rest on: types, domains and sequences.

use super::catalog::Catalog;
use super::cursor::Cursor;
use super::draft::DraftType;
use super::fault::Parsed;
use super::token::Kind;
use super::types::{self, TypeRef};
use crate::dialect::Engine;
use crate::schema::{Sequence, TableName};

impl Catalog {
    fn bound_type(&self, cursor: &mut Cursor<'_>) -> Parsed<TypeRef> {
        let mut ty = types::read(cursor)?;
        self.bind(&mut ty);
        Ok(ty)
    }

    /// The cursor is after `TYPE` or `DOMAIN`. A type that cannot be read is a fault only in a table that uses it.
    pub fn create_type(&mut self, cursor: &mut Cursor<'_>, is_domain: bool) -> Parsed<()> {
        cursor.eat("if not exists");
        let place = cursor.place();
        let name = self.placed(cursor.qualified()?, place)?;
        let ty = if is_domain { self.domain(cursor) } else { self.type_body(cursor, &name) };
        if let Ok(DraftType::Range { multirange, .. }) = &ty {
            self.types.put(multirange.clone(), DraftType::Multirange(name.clone()));
        }
        self.types.put(name, ty.unwrap_or_else(DraftType::Broken));
        Ok(())
    }

    fn type_body(&mut self, cursor: &mut Cursor<'_>, name: &TableName) -> Parsed<DraftType> {
        if cursor.eat("from") {
            let base = types::read(cursor)?;
            let nullable = if cursor.eat("not null") { Some(false) } else { cursor.eat("null").then_some(true) };
            return Ok(DraftType::Alias { base, nullable, checks: Vec::new() });
        }
        while cursor.engine == Engine::Oracle && !cursor.is_any("as is under") && !cursor.ends_statement() {
            cursor.skip()?;
        }
        if cursor.eat("under") {
            let (place, parent) = (cursor.place(), cursor.qualified()?);
            self.supertypes.extend(self.find(&self.types, &parent));
            let Some(DraftType::Record(inherited)) =
                self.find(&self.types, &parent).map(|index| &self.types.items[index].1)
            else {
                return Err(place.fault(format!("the type {parent} was never declared")));
            };
            return Ok(DraftType::Record([inherited.clone(), self.fields(cursor)?].concat()));
        }
        if !cursor.eat_any("as is") {
            return Ok(DraftType::External);
        }
        if cursor.eat("enum") {
            let (mut list, mut labels) = (cursor.needed_group()?, Vec::new());
            while list.peek().is_some() {
                labels.push(list.text()?);
                list.eat(",");
            }
            Ok(DraftType::Enum(labels))
        } else if cursor.eat("range") {
            self.range(&mut cursor.needed_group()?, name)
        } else if cursor.eat("varray") || cursor.eat("varying array") {
            let limit = cursor.needed_group()?.integer()?.try_into().ok();
            cursor.expect("of")?;
            Ok(DraftType::Collection { limit, element: self.bound_type(&mut cursor.group()?.unwrap_or(*cursor))? })
        } else if cursor.eat("table of") {
            Ok(DraftType::Collection {
                limit: None,
                element: self.bound_type(&mut cursor.group()?.unwrap_or(*cursor))?,
            })
        } else if cursor.eat("object") || cursor.is("(") {
            Ok(DraftType::Record(self.fields(cursor)?))
        } else {
            Ok(DraftType::External)
        }
    }

    fn fields(&self, cursor: &mut Cursor<'_>) -> Parsed<Vec<(String, TypeRef)>> {
        let (mut list, mut fields) = (cursor.needed_group()?, Vec::new());
        while list.peek().is_some() {
            let mut method = list;
            while method.eat_any("member static map order constructor overriding final instantiable not") {}
            let is_method = list.engine == Engine::Oracle
                && (list.is("pragma") || (method.at > list.at && method.is_any("function procedure")));
            if !is_method {
                fields.push((list.name()?, self.bound_type(&mut list)?));
                let _ = list.eat("collate") && list.qualified().is_ok();
            }
            let after = list;
            list.skip_item()?;
            if (!is_method && list.at > after.at && !after.is("external")) || (!list.eat(",") && list.peek().is_some())
            {
                return Err(after.expected("a comma or a closing bracket"));
            }
        }
        Ok(fields)
    }

    fn range(&self, options: &mut Cursor<'_>, name: &TableName) -> Parsed<DraftType> {
        let derived = if name.name.contains("range") {
            name.name.replacen("range", "multirange", 1)
        } else {
            format!("{}_multirange", name.name)
        };
        let (start, mut subtype, mut multirange) = (*options, None, TableName { name: derived, ..name.clone() });
        while options.peek().is_some() {
            if options.eat("subtype =") {
                subtype = Some(self.bound_type(options)?);
            } else if options.eat("multirange_type_name =") {
                multirange = self.placed(options.qualified()?, start.place())?;
            } else {
                options.skip()?;
            }
        }
        Ok(DraftType::Range { subtype: subtype.ok_or_else(|| start.expected("a subtype"))?, multirange })
    }

    fn domain(&self, cursor: &mut Cursor<'_>) -> Parsed<DraftType> {
        cursor.eat("as");
        let mut domain = DraftType::Alias { base: self.bound_type(cursor)?, nullable: None, checks: Vec::new() };
        self.domain_constraints(cursor, &mut domain)?;
        Ok(domain)
    }

    fn domain_constraints(&self, cursor: &mut Cursor<'_>, domain: &mut DraftType) -> Parsed<()> {
        let DraftType::Alias { nullable, checks, .. } = domain else { return Ok(()) };
        while !cursor.ends_statement() {
            let name = cursor.eat("constraint").then(|| cursor.name()).transpose()?;
            if cursor.eat("drop not null") || cursor.eat("not null") {
                *nullable = Some(cursor.tokens[cursor.at - 3].is("drop"));
            } else if cursor.eat("check") {
                let start = cursor.at;
                // A check that calls a user's function stays behind, since the function does.
                if !self.calls_users_function(cursor.needed_group()?) && !cursor.is("not valid") {
                    checks.push((name, format!("CHECK {}", cursor.since(start))));
                }
            } else {
                cursor.skip()?;
            }
        }
        Ok(())
    }

    fn calls_users_function(&self, mut expression: Cursor<'_>) -> bool {
        while expression.peek().is_some() {
            let Ok(name) = expression.qualified() else {
                expression.advance();
                continue;
            };
            let is_users = name
                .schema
                .as_deref()
                .map_or_else(|| self.find(&self.functions, &name).is_some(), |schema| schema != "pg_catalog");
            if expression.is("(") && is_users {
                return true;
            }
        }
        false
    }

    /// The cursor is after `TYPE` or `DOMAIN`.
    pub fn alter_type(&mut self, cursor: &mut Cursor<'_>) -> Parsed<()> {
        let (place, name) = (cursor.place(), cursor.qualified()?);
        let Some(index) = self.find(&self.types, &name) else { return Ok(()) };
        let (own, mut ty) = self.types.items[index].clone();
        if cursor.eat("rename to") {
            return self.types.rename(index, TableName { name: cursor.name()?, ..own }, place);
        }
        if cursor.eat("set schema") {
            return self.types.rename(index, TableName { schema: Some(cursor.name()?), ..own }, place);
        }
        let changed = match &mut ty {
            DraftType::Enum(labels) => alter_labels(cursor, labels),
            DraftType::Record(fields) => self.alter_fields(cursor, fields),
            DraftType::Alias { checks, .. } if cursor.eat("drop constraint") => {
                cursor.eat("if exists");
                cursor.name().map(|name| checks.retain(|(own, _)| own.as_ref() != Some(&name)))
            }
            domain => self.domain_constraints(cursor, domain),
        };
        self.types.items[index].1 = changed.map_or_else(DraftType::Broken, |()| ty);
        Ok(())
    }

    fn alter_fields(&self, cursor: &mut Cursor<'_>, fields: &mut Vec<(String, TypeRef)>) -> Parsed<()> {
        while cursor.ahead(1).is_some_and(|next| next.is("attribute")) {
            let verb = *cursor;
            cursor.at += 2;
            let mut list = cursor.group()?.unwrap_or(*cursor);
            loop {
                list.eat("if exists");
                let name = list.name()?;
                let at = fields.iter().position(|(own, _)| *own == name);
                let _ = verb.is("alter") && (list.eat("set data type") || list.eat("type"));
                match at {
                    None if verb.is("add") => fields.push((name, self.bound_type(&mut list)?)),
                    Some(at) if verb.is("drop") => drop(fields.remove(at)),
                    Some(at) if verb.is("rename") => fields[at].0 = list.expect("to").and_then(|()| list.name())?,
                    Some(at) => fields[at].1 = self.bound_type(&mut list)?,
                    None => {}
                }
                if list.tokens.len() == cursor.tokens.len() || !list.eat(",") {
                    break;
                }
            }
            cursor.skip_item()?;
            cursor.eat(",");
        }
        Ok(())
    }

    /// `sp_addtype name, 'type(size)', 'not null'`
    pub fn add_alias(&mut self, name: &str, base: &str, nullability: Option<&str>, cursor: &Cursor<'_>) -> Parsed<()> {
        let base = super::with_cursor(base, cursor, types::read);
        let nullable = nullability.map(|word| word.eq_ignore_ascii_case("null"));
        let alias = base.map_or_else(DraftType::Broken, |base| DraftType::Alias { base, nullable, checks: Vec::new() });
        self.types.put(self.placed(TableName::new(Some("dbo"), name), cursor.place())?, alias);
        Ok(())
    }

    /// The cursor is after `SEQUENCE`. Only Oracle's are carried.
    pub fn sequence(&mut self, cursor: &mut Cursor<'_>, creates: bool) -> Parsed<()> {
        let _ = cursor.eat("if not exists") || cursor.eat("if exists");
        let (place, name) = (cursor.place(), cursor.qualified()?);
        let name = self.placed(name, place)?;
        let index = match self.find(&self.sequences, &name) {
            Some(index) if !creates => index,
            _ if creates => self.sequences.put(name.clone(), Sequence::new(name)),
            _ => return Ok(()),
        };
        let (sequence, mut knows_start) = (&mut self.sequences.items[index].1, creates);
        while !cursor.ends_statement() && !cursor.is_any("alter drop") {
            if cursor.eat("start with") {
                // A start that is not written out is not known.
                sequence.next = cursor.integer().ok();
                knows_start = sequence.next.is_some();
            } else if cursor.eat("increment by") {
                sequence.increment = Some(cursor.integer()?)
                    .filter(|step| *step != 0)
                    .ok_or_else(|| place.fault("its increment is 0"))?;
            } else if cursor.is_any("minvalue maxvalue") {
                let bound = if cursor.is("minvalue") { &mut sequence.min } else { &mut sequence.max };
                cursor.at += 1;
                // A bound such as 1E27 is past what the target counts to.
                *bound = cursor.integer().ok();
            } else {
                sequence.cycle = cursor.is("cycle") || (sequence.cycle && !cursor.is("nocycle"));
                cursor.at += 1;
            }
        }
        let first = if sequence.increment > 0 { sequence.min.unwrap_or(1) } else { sequence.max.unwrap_or(-1) };
        sequence.next = sequence.next.or(knows_start.then_some(first));
        Ok(())
    }
}

fn alter_labels(cursor: &mut Cursor<'_>, labels: &mut Vec<String>) -> Parsed<()> {
    let position = |labels: &[String], label: &String| labels.iter().position(|own| own == label);
    if cursor.eat("rename value") {
        let (old, _, new) = (cursor.text()?, cursor.expect("to")?, cursor.text()?);
        position(labels, &old).into_iter().for_each(|at| labels[at].clone_from(&new));
    } else if cursor.eat("add value") {
        cursor.eat("if not exists");
        let (label, after) = (cursor.text()?, usize::from(cursor.is("after")));
        let beside =
            (cursor.eat_any("before after") && cursor.is_kind(Kind::String)).then(|| cursor.text()).transpose()?;
        if position(labels, &label).is_none() {
            labels.insert(
                beside.and_then(|beside| position(labels, &beside)).map_or(labels.len(), |at| at + after),
                label,
            );
        }
    }
    Ok(())
}
