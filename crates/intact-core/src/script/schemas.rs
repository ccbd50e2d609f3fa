//! Statements about databases and schemas, and those that choose where an unqualified name is.

use super::catalog::Catalog;
use super::change::{Alteration, Change};
use super::create::character_set;
use super::fault::Parsed;
use super::statement::Scan;
use super::token::{Kind, Token};
use crate::dialect::Engine::{Mysql, Snowflake, SqlServer, Sybase};
use crate::schema::TableName;

impl Scan<'_, '_> {
    /// `CREATE` or `ALTER`, of a database or a schema.
    pub fn database(&mut self, what: Token<'_>, creates: bool) -> Parsed<()> {
        let (cursor, catalog) = (&mut self.cursor, &mut *self.catalog);
        let _ = cursor.eat("if not exists") || cursor.eat("if exists") || cursor.eat("authorization");
        let (place, Ok(TableName { schema: database, name })) = (cursor.place(), cursor.qualified()) else {
            return Ok(());
        };
        if creates && cursor.engine == Snowflake {
            if cursor.is("clone") {
                catalog.note(place.fault(format!("the tables that {name} clones are not planned")));
            }
            catalog.use_in_snowflake(database, name, what.is("schema"));
            return Ok(());
        }
        if what.is("schema") && cursor.engine != Mysql {
            let _ = cursor.eat("authorization") && cursor.name().is_ok();
            if cursor.eat("transfer") {
                if cursor.eat("type ::") {
                    return catalog.rename_type(&cursor.qualified()?, TableName::new(Some(&name), ""), place);
                }
                cursor.eat("object ::");
                let changes = Ok(vec![Change::Rename(TableName::new(Some(&name), ""))]);
                catalog.alter(Alteration {
                    table: cursor.qualified()?,
                    place,
                    changes,
                    guarded: true,
                    descends: false,
                });
            } else if cursor.eat("rename to") {
                let schema = Some(cursor.qualified()?.name);
                for index in catalog.tables.in_schema(&name) {
                    catalog.tables.rename(
                        index,
                        TableName { schema: schema.clone(), ..catalog.tables.items[index].0.clone() },
                        place,
                    )?;
                }
            } else if creates && cursor.is("create") {
                return self.schema_elements(name);
            }
            return Ok(());
        }
        while cursor.on(&[Mysql, SqlServer]) && !cursor.ends_statement() {
            let database = Some(name.clone()).filter(|_| cursor.engine == Mysql);
            if !character_set(cursor, catalog.database_defaults.entry(database).or_default())? {
                cursor.skip()?;
            }
        }
        Ok(())
    }

    /// The tables that a `CREATE SCHEMA` goes on to create are in that schema.
    fn schema_elements(&mut self, schema: String) -> Parsed<()> {
        let path = std::mem::replace(&mut self.catalog.path, vec![schema]);
        while self.cursor.peek().is_some() && !self.cursor.is(";") && !self.cursor.is("create schema") {
            if self.cursor.advance().is_some_and(|token| token.is("create")) {
                self.create()?;
            }
        }
        self.catalog.path = path;
        Ok(())
    }

    pub fn choose_schema(&mut self, verb: Token<'_>) -> Parsed<()> {
        let (engine, cursor) = (self.cursor.engine, &mut self.cursor);
        match engine {
            Mysql if cursor.at == 1 => self.catalog.path = vec![cursor.name()?],
            Snowflake if !cursor.is_any("role warehouse secondary") => {
                let is_schema = cursor.eat("schema");
                cursor.eat("database");
                let TableName { schema: database, name } = cursor.qualified()?;
                self.catalog.use_in_snowflake(database, name, is_schema);
            }
            SqlServer | Sybase if verb.is("use") && !cursor.is_any("hint plan") => {
                self.catalog.database = cursor.name().ok().map(|name| name.to_lowercase());
            }
            Sybase if verb.is("setuser") => {
                let named = cursor.is_kind(Kind::String) || cursor.is_kind(Kind::Quoted);
                self.catalog.path = vec![if named { cursor.text()? } else { "dbo".to_owned() }];
            }
            _ => {}
        }
        Ok(())
    }

    pub fn search_path(&mut self) -> Parsed<()> {
        let cursor = &mut self.cursor;
        cursor.eat_any("session local");
        if cursor.eat("schema") || (cursor.eat("search_path") && cursor.eat_any("= to")) {
            let mut path = Vec::new();
            while path.is_empty() || cursor.eat(",") {
                path.push(if cursor.is_name() { cursor.name()? } else { cursor.text()? });
            }
            path.retain(|schema| !["", "$user", "pg_catalog", "default"].contains(&schema.as_str()));
            self.catalog.path = path;
        }
        Ok(())
    }
}

impl Catalog {
    /// A name with a database before it is a schema's.
    fn use_in_snowflake(&mut self, database: Option<String>, name: String, is_schema: bool) {
        let (database, schema) =
            if is_schema || database.is_some() { (database, Some(name)) } else { (Some(name), None) };
        self.database = database.map(|name| name.to_lowercase()).or(self.database.take());
        self.path = Vec::from_iter(schema);
    }
}
