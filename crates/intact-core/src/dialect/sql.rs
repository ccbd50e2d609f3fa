//! DDL.

use super::Dialect;
use crate::plan::{Clause, Load, LoadColumn};
use crate::schema::{ColumnType, TableName, UserType};

/// A dialect that has DDL.
pub trait SqlDialect: Dialect {
    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// A column or an alias of Intact's own, which most engines take without quotes.
    fn own_name(&self, name: &str) -> String {
        name.to_owned()
    }

    /// The type with its attributes, as a column's definition has it.
    fn type_sql(&self, ty: &ColumnType) -> String {
        ty.name.clone()
    }

    /// What follows a `CREATE TABLE`'s columns.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// What follows a statement in a script for the engine's own client.
    fn terminator(&self, _statement: &str) -> &'static str {
        ";"
    }

    /// A statement that creates the schema unless it is there. `None` where that is not for a script to do.
    fn create_schema(&self, _name: &str) -> Option<String> {
        None
    }

    /// The statement that creates a type, and the schema that it names, if any.
    fn create_type(&self, _ty: &UserType) -> Option<(Option<String>, String)> {
        None
    }

    fn key_sql(&self, _load: &Load) -> &'static str {
        "PRIMARY KEY"
    }

    fn qualified(&self, table: &TableName) -> String {
        let schema = table.schema.as_ref().map(|schema| self.quote(schema) + ".");
        schema.unwrap_or_default() + &self.quote(&table.name)
    }

    fn name_list(&self, names: &mut dyn Iterator<Item = &str>) -> String {
        names.map(|name| self.quote(name)).collect::<Vec<_>>().join(", ")
    }

    fn column_sql(&self, column: &LoadColumn) -> String {
        let clause = match &column.clause {
            Some(Clause::Identity { step }) => format!(" IDENTITY(1, {step})"),
            Some(Clause::Sparse) => " SPARSE".to_owned(),
            Some(Clause::Default { sql, .. }) => format!(" DEFAULT {sql}"),
            None => String::new(),
        };
        let null = if column.nullable { "NULL" } else { "NOT NULL" };
        format!("{} {}{clause} {null}", self.quote(&column.name), self.type_sql(&column.ty))
    }

    /// The definition of each column of the load's table in order, then its key if that is asked for.
    fn table_items(&self, load: &Load, with_key: bool) -> Vec<String> {
        let mut items: Vec<String> = load.columns.iter().map(|column| self.column_sql(column)).collect();
        for derived in &load.derived {
            items.insert(derived.position.min(items.len()), format!("{} {}", self.quote(&derived.name), derived.sql));
        }
        if with_key && !load.key.is_empty() {
            items.push(format!("{} ({})", self.key_sql(load), self.name_list(&mut load.key_names())));
        }
        items
    }

    /// The load's table under the name `name`, with or without its key.
    fn create_table(&self, name: &TableName, load: &Load, with_key: bool) -> String {
        let body = self.table_items(load, with_key).join(", ");
        format!("CREATE TABLE {} ({body}){}", self.qualified(name), self.table_options())
    }
}
