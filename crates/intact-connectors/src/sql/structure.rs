//! Reading indexes, foreign keys, numbering and defaults, from queries whose rows are alike on every engine.

use intact_core::Result;
use intact_core::schema::{DefaultValue, TableName};
use intact_core::structure::{Detail, Item, Structure, parse_default};

use super::odd_answer;

const ACTIONS: [&str; 4] = ["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT"];
const MANNERS: [&str; 3] = ["MATCH FULL", "DEFERRABLE", "INITIALLY DEFERRED"];

/// Each row of the first three starts with a schema, a table, a name, a column, and why the thing cannot be carried.
pub(crate) struct StructureQueries<'a> {
    /// Then whether it is unique and whether the column descends, as 0 or 1. In the order of each index's columns.
    pub indexes: &'a str,
    /// Then the parent's schema, table and column, the two actions, and any of [`MANNERS`]. In the same order.
    pub foreign_keys: &'a str,
    /// Then `identity` with the last number and the step; or `literal` or `sql` with a default.
    pub columns: &'a [&'a str],
    /// The triggers and routines.
    pub code: &'a str,
}

fn table_name(schema: &str, table: &str) -> TableName {
    TableName::new(Some(schema).filter(|schema| !schema.is_empty()), table)
}

fn item([schema, table, name, column, obstacle]: [String; 5], detail: Detail) -> Item {
    Item {
        table: table_name(&schema, &table),
        name,
        columns: vec![column],
        detail,
        obstacle: Some(obstacle).filter(|why| !why.is_empty()),
    }
}

/// Adds an index or a foreign key, or its next column.
fn join(items: &mut Vec<Item>, next: Item) {
    let Some(last) = items
        .last_mut()
        .filter(|last| (&last.table, &last.name, last.detail.kind()) == (&next.table, &next.name, next.detail.kind()))
    else {
        return items.push(next);
    };
    last.columns.extend(next.columns);
    last.obstacle = last.obstacle.take().or(next.obstacle);
    match (&mut last.detail, next.detail) {
        (Detail::Index { descending, .. }, Detail::Index { descending: more, .. }) => descending.extend(more),
        (Detail::ForeignKey { parent_columns, .. }, Detail::ForeignKey { parent_columns: more, .. }) => {
            parent_columns.extend(more)
        }
        _ => {}
    }
}

impl StructureQueries<'_> {
    pub fn read(&self, connection: &mut impl super::Connection) -> Result<Structure> {
        let (indexes, foreign_keys) = (connection.rows(self.indexes)?, connection.rows(self.foreign_keys)?);
        let columns = self.columns.iter().map(|query| connection.rows(query)).collect::<Result<Vec<_>>>()?.concat();
        let code = connection.rows(self.code)?.into_iter().map(|[name]| name).collect();
        StructureRows { indexes, foreign_keys, columns, code }.join()
    }
}

/// The answers to [`StructureQueries`].
#[derive(Default)]
pub(crate) struct StructureRows {
    pub indexes: Vec<[String; 7]>,
    pub foreign_keys: Vec<[String; 11]>,
    pub columns: Vec<[String; 8]>,
    pub code: Vec<String>,
}

impl StructureRows {
    pub fn join(self) -> Result<Structure> {
        let mut items = Vec::new();
        for [head @ .., unique, descends] in self.indexes {
            join(&mut items, item(head, Detail::Index { unique: unique == "1", descending: vec![descends == "1"] }));
        }
        for [head @ .., schema, table, column, on_delete, on_update, manner] in self.foreign_keys {
            let action = |event, action: &str| ACTIONS.contains(&action).then(|| format!(" ON {event} {action}"));
            let [matching, deferrable, deferred] =
                MANNERS.map(|words| manner.contains(words).then(|| format!(" {words}")));
            let rules = [matching, action("DELETE", &on_delete), action("UPDATE", &on_update), deferrable, deferred];
            let (parent, rules) = (table_name(&schema, &table), rules.into_iter().flatten().collect());
            join(&mut items, item(head, Detail::ForeignKey { parent, parent_columns: vec![column], rules }));
        }
        for [head @ .., kind, value, step] in self.columns {
            let number = |text: &str| text.parse().map_err(|_| odd_answer());
            let detail = match kind.as_str() {
                "identity" => Some(Detail::Identity { last: number(&value)?, step: number(&step)? }),
                "literal" => Some(Detail::Default(DefaultValue::Literal(value))),
                _ => parse_default(&value).map(Detail::Default),
            };
            items.extend(detail.map(|detail| item(head, detail)));
        }
        Ok(Structure { items, code: self.code })
    }
}
