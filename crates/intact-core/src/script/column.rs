//! One item of a table's definition: a column with its options, or a constraint.

use super::cursor::Cursor;
use super::draft::{DraftColumn, Key};
use super::fault::Parsed;
use super::{default, options, types};
use crate::dialect::Engine::{self, Mysql, Oracle, Postgres, Snowflake, SqlServer, Sqlite, Sybase};
use crate::schema::{Generator, Role};

#[derive(Clone, Debug, Default)]
pub(super) struct Item {
    pub column: Option<DraftColumn>,
    pub key: Option<Key>,
    /// The index that PostgreSQL's `PRIMARY KEY USING INDEX` takes its columns from.
    pub key_index: Option<String>,
    /// The column of PostgreSQL's `NOT NULL c`.
    pub not_null: Option<String>,
    /// Oracle's `DEFAULT NULL`, which takes a default away.
    pub clears_default: bool,
}

/// Whether a constraint or an index comes next, and not a column of such a name.
pub(super) fn is_constraint(cursor: &Cursor<'_>) -> bool {
    let phrases: &[&str] = match cursor.engine {
        Mysql => {
            &["key", "index", "fulltext", "spatial", "vector index", "vector key", "period for", "system versioning"]
        }
        SqlServer => &["index", "period for", "default", "connection ("],
        Postgres => &["exclude using", "exclude (", "not null"],
        Oracle => &["supplemental log", "period for", "scope for", "ref ("],
        Snowflake if cursor.ahead(2).is_some_and(|list| list.is("(")) && !starts_column(*cursor) => &["index"],
        _ => &[],
    };
    ["constraint", "primary key", "unique", "foreign key", "check"]
        .iter()
        .chain(phrases)
        .any(|phrase| cursor.is(phrase))
}

pub(super) fn item(cursor: &mut Cursor<'_>) -> Parsed<Item> {
    let mut item = Item::default();
    if is_constraint(cursor) {
        constraint(cursor, &mut item)?;
        return Ok(item);
    }
    let mut column = DraftColumn { place: cursor.place(), name: cursor.name()?, ..DraftColumn::default() };
    let computed =
        cursor.engine != Sqlite && (cursor.is("as") || cursor.is("generated always as") || cursor.is("compute"));
    if cursor.engine == SqlServer
        && column.name.eq_ignore_ascii_case("timestamp")
        && (cursor.is_any(", ) not null") || cursor.peek().is_none())
    {
        // A column may be only this one word, which is then its type too.
        cursor.at -= 1;
    }
    if !(computed || (cursor.engine == Oracle && cursor.is_any("invisible visible"))) {
        column.ty = Some(types::read(cursor)?);
    }
    let serials = ["serial", "smallserial", "bigserial", "serial2", "serial4", "serial8"];
    let is_serial =
        column.ty.as_ref().is_some_and(|ty| serials.iter().any(|serial| ty.spelled.text.eq_ignore_ascii_case(serial)));
    column.nullable = (is_serial && cursor.on(&[Postgres, Mysql])).then_some(false);
    column_options(cursor, column, item)
}

/// A column whose type may be left out, as in Oracle's `MODIFY`.
pub(super) fn partial(cursor: &mut Cursor<'_>) -> Parsed<Item> {
    let mut column = DraftColumn { place: cursor.place(), name: cursor.name()?, ..DraftColumn::default() };
    let options = "not null default constraint primary unique check references generated as collate visible invisible \
        encrypt decrypt annotations drop";
    if cursor.is_name() && !cursor.is_any(options) {
        column.ty = Some(types::read(cursor)?);
    }
    column_options(cursor, column, Item::default())
}

fn constraint_name(cursor: &mut Cursor<'_>) -> Parsed<Option<String>> {
    if !cursor.eat("constraint") || (cursor.engine == Mysql && cursor.is_any("primary unique foreign check")) {
        return Ok(None);
    }
    cursor.eat("if not exists");
    Ok(Some(cursor.qualified()?.name))
}

fn constraint(cursor: &mut Cursor<'_>, item: &mut Item) -> Parsed<()> {
    loop {
        let name = constraint_name(cursor)?;
        let mut is_listed = cursor.is("primary key");
        if is_listed {
            primary_key(cursor, name, None, item)?;
        } else if cursor.engine == Postgres && cursor.eat("not null") {
            item.not_null = Some(cursor.name()?).filter(|_| !cursor.is("not valid"));
        } else if (is_constraint(cursor) || cursor.is_any("references default"))
            && !(cursor.is("check") && starts_column(*cursor))
        {
            cursor.advance();
        } else {
            return Err(cursor.expected("a kind of constraint"));
        }
        // Nothing else in a constraint bears on the plan, but a column that follows it without a comma would be lost.
        while !cursor.ends_item() && !cursor.is("constraint") && !cursor.is("primary key") {
            if is_listed && starts_column(*cursor) {
                return Err(cursor.expected("a comma"));
            }
            is_listed |= cursor.is("(");
            cursor.skip()?;
        }
        if !cursor.is("constraint") && !cursor.is("primary key") {
            return Ok(());
        }
    }
}

/// Whether a name and a type come next.
pub(super) fn starts_column(mut cursor: Cursor<'_>) -> bool {
    let takes_name = "references on using for tablespace with where include comment collate textimage_on filestream_on \
        and or not is in as by";
    if cursor.is_any(takes_name) || cursor.engine == Sqlite || cursor.name().is_err() || !cursor.is_name() {
        return false;
    }
    let is_users = |ty: &types::TypeRef| ty.spelled.name.as_ref().is_some_and(|name| name.schema.is_some());
    let engine = cursor.engine;
    types::read(&mut cursor).is_ok_and(|ty| {
        (engine == SqlServer && is_users(&ty)) || crate::dialect::widest(engine).parse_type(&ty.spelled.text).is_ok()
    })
}

/// `column` is the one that the key is written on, if any.
fn primary_key(cursor: &mut Cursor<'_>, name: Option<String>, column: Option<&str>, item: &mut Item) -> Parsed<()> {
    let place = cursor.place();
    let _ = cursor.eat("primary key") || cursor.eat("key");
    if column.is_none() && cursor.engine == Postgres && cursor.eat("using index") {
        item.key_index = Some(cursor.name()?);
        item.key = Some(Key { columns: Vec::new(), name, place });
        return Ok(());
    }
    while cursor.eat_any("clustered nonclustered hash") || cursor.eat("if not exists") {}
    // MySQL lets a name and a method come first.
    while column.is_none() && cursor.engine == Mysql && cursor.is_name() {
        cursor.at += 1;
    }
    let columns = match column {
        Some(column) if !cursor.is("(") => vec![column.to_owned()],
        _ => cursor.name_list()?,
    };
    item.key = Some(Key { columns, name, place });
    Ok(())
}

fn column_options(cursor: &mut Cursor<'_>, mut column: DraftColumn, mut item: Item) -> Parsed<Item> {
    while !cursor.ends_item() {
        let name = constraint_name(cursor)?;
        if cursor.is("primary key") || (cursor.engine == Mysql && cursor.is("key")) {
            primary_key(cursor, name, Some(&column.name), &mut item)?;
            column.is_descending_key = cursor.is("desc");
        } else if cursor.eat("not null") {
            // Rows from before the constraint may break it.
            cursor.eat_any("rely norely");
            let unchecked =
                cursor.engine == Oracle && (cursor.is_any("disable novalidate") || cursor.is("enable novalidate"));
            (column.nullable, column.not_null_name) = (Some(unchecked), name);
        } else if cursor.eat("null") {
            column.nullable = Some(true);
        } else if cursor.is("default") {
            item.clears_default = default::read(cursor, &mut column)?;
        } else if !(attribute(cursor, &mut column)? || generator(cursor, &mut column)? || options::skip(cursor)?) {
            break;
        }
    }
    item.column = Some(column);
    Ok(item)
}

fn attribute(cursor: &mut Cursor<'_>, column: &mut DraftColumn) -> Parsed<bool> {
    let engine: Engine = cursor.engine;
    if cursor.eat("collate") {
        let name = if cursor.is_name() { cursor.qualified()?.name } else { cursor.text()? };
        column.attributes.collation = Some(name);
    } else if engine == Mysql && (cursor.eat("character set") || cursor.eat("char set") || cursor.eat("charset")) {
        column.attributes.charset = Some(cursor.text()?);
    } else if engine == Mysql && cursor.is_any("ascii unicode byte") {
        let charset = if cursor.is("ascii") {
            "latin1"
        } else if cursor.is("byte") {
            "binary"
        } else {
            "ucs2"
        };
        (column.attributes.charset, cursor.at) = (Some(charset.to_owned()), cursor.at + 1);
    } else if engine == Mysql && cursor.eat("binary") {
        column.binary = true;
    } else if engine == Mysql && cursor.eat("srid") {
        column.attributes.srid = cursor.integer()?.try_into().ok();
    } else if engine == SqlServer && cursor.eat("sparse") {
        column.traits.sparse = true;
    } else if engine == SqlServer && cursor.eat("column_set for all_sparse_columns") {
        column.traits.role = Role::ColumnSet;
    } else if engine == SqlServer && cursor.eat("encrypted with") {
        column.traits.encrypted = cursor.group()?.is_some();
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn generator(cursor: &mut Cursor<'_>, column: &mut DraftColumn) -> Parsed<bool> {
    let generated = cursor.eat("generated");
    if generated {
        let _ = cursor.eat("always") || cursor.eat("by default on null") || cursor.eat("by default");
        let _ = cursor.eat("for insert only") || cursor.eat("for insert and update");
    }
    let counts = cursor.eat("as identity")
        || (cursor.on(&[SqlServer, Sybase, Snowflake]) && cursor.eat_any("identity autoincrement"))
        || cursor.eat("auto_increment")
        || (cursor.engine == Mysql && cursor.eat("serial default value"));
    if counts {
        cursor.group()?;
        column.traits.generator = Some(Generator::Identity);
        column.nullable = column.nullable.or((cursor.engine != Snowflake).then_some(false));
    } else if generated
        && ["row", "transaction_id", "sequence_number", "suser_sid", "suser_sname"]
            .iter()
            .any(|what| cursor.eat(&format!("as {what}")))
    {
        cursor.eat_any("start end");
    } else if cursor.eat("as") || (cursor.engine == Sybase && cursor.eat("compute")) {
        let start = cursor.at;
        cursor.skip_expression()?;
        column.expression = Some(cursor.since(start));
        column.traits.generator = (cursor.engine == Oracle).then_some(Generator::Virtual);
    } else if cursor.eat("persisted") || cursor.eat("materialized") {
        column.traits.generator =
            Some(Generator::Persisted).filter(|_| cursor.engine != Oracle).or(column.traits.generator.take());
    } else if generated {
        return Err(cursor.expected("`AS`"));
    } else {
        return Ok(false);
    }
    Ok(true)
}
