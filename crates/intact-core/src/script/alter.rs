//! Reading `ALTER TABLE` into the changes that bear on the plan.

use super::change::Change;
use super::column::{self, is_constraint};
use super::create::character_set;
use super::cursor::Cursor;
use super::fault::Parsed;
use super::types;
use crate::dialect::Engine::{Mysql, Oracle, Postgres, Snowflake, SqlServer, Sqlite, Sybase};
use crate::schema::{Attributes, Generator, TableName};

/// The first words of the actions that leave columns and keys as they are.
const OTHER_ACTIONS: &str = "owner enable disable check nocheck validate set reset unset cluster replica force no inherit of \
    not options rebuild switch split merge truncate move shrink allocate deallocate cache nocache logging nologging \
    parallel noparallel compress nocompress row read pctfree pctused initrans maxtrans storage inmemory monitoring \
    nomonitoring minimize nominimize flashback exchange coalesce upgrade result_cache annotations ilm engine \
    auto_increment comment algorithm lock order discard import row_format key_block_size partition reorganize remove \
    analyze optimize repair tablespace encryption compression avg_row_length max_rows min_rows checksum pack_keys \
    stats_persistent stats_auto_recalc stats_sample_pages with without replace unpartition suspend resume recluster refresh \
    default memoptimize";

/// What `ADD`, `DROP` and `MODIFY` can be followed by that is no column.
fn is_other_object(cursor: &Cursor<'_>) -> bool {
    let words = match cursor.engine {
        Oracle => {
            "partition partitions subpartition subpartitions overflow lob unused clustering columns nested varray opaque default unique"
        }
        Mysql => "partition",
        Sybase => "partition",
        _ => "",
    };
    let snowflake = [
        "search optimization",
        "row access policy",
        "all row access",
        "clustering key",
        "data metric",
        "storage lifecycle",
    ];
    (cursor.is_any(words) && !column::starts_column(*cursor))
        || (cursor.engine == Snowflake && snowflake.iter().any(|phrase| cursor.is(phrase)))
}

/// The cursor is after the table's name.
pub(super) fn read(cursor: &mut Cursor<'_>) -> Parsed<Vec<Change>> {
    let _ = cursor.eat("with check") || cursor.eat("with nocheck");
    let (mut changes, mut verb, mut lists_columns) = (Vec::new(), *cursor, false);
    loop {
        // In some dialects a verb holds for the items that follow it.
        let verbs = "add drop modify alter";
        if !(cursor.at > verb.at
            && cursor.on(&[SqlServer, Sybase, Snowflake])
            && verb.is_any(verbs)
            && !cursor.is_any(verbs))
        {
            verb = *cursor;
            cursor.advance().ok_or_else(|| cursor.expected("an action"))?;
        }
        // On SQL Server a bare name is a constraint's, unless `COLUMN` came last of the two words.
        lists_columns =
            cursor.engine != SqlServer || cursor.is("column") || (lists_columns && !cursor.is("constraint"));
        action(&verb, cursor, lists_columns, &mut changes)?;
        let storage = "lob xmltype varray nested cascade online";
        if (cursor.engine == Oracle && (cursor.is_any(OTHER_ACTIONS) || cursor.is_any(storage)))
            || (cursor.engine == Sybase && cursor.is("with"))
        {
            cursor.skip_item()?;
        }
        if !cursor.eat(",") && !cursor.starts_clause() {
            // These two drop what a statement drops before they add anything.
            changes.sort_by_key(|change| {
                !cursor.on(&[Postgres, Mysql]) || !matches!(change, Change::Drop { .. } | Change::DropKey { .. })
            });
            return if cursor.ends_statement() {
                Ok(changes)
            } else {
                Err(cursor.expected("the end of the statement or a known option"))
            };
        }
    }
}

/// An action that does not bear on the plan. Only PostgreSQL and MySQL can go on to another after it.
fn skip_action(cursor: &mut Cursor<'_>) -> Parsed<()> {
    if cursor.on(&[Postgres, Mysql]) || cursor.is("lob") { cursor.skip_item() } else { cursor.skip_statement() }
}

fn action<'a>(
    verb: &Cursor<'a>,
    cursor: &mut Cursor<'a>,
    lists_columns: bool,
    changes: &mut Vec<Change>,
) -> Parsed<()> {
    let names_object = verb.is_any("add drop modify");
    if names_object && is_other_object(cursor) {
        // MySQL lists partitions with commas, and lets no other action follow.
        if cursor.engine == Mysql { cursor.skip_statement() } else { skip_action(cursor) }
    } else if verb.is("add") {
        each(cursor, changes, add)
    } else if verb.is("drop") {
        drop(cursor, lists_columns, changes)
    } else if verb.is("set unused") && cursor.eat("unused") {
        cursor.eat("column");
        each(cursor, changes, drop_column)?;
        cursor.skip_item()
    } else if verb.is_any("modify change") && cursor.engine == Mysql {
        let _ = (cursor.eat("column"), cursor.eat("if exists"));
        let name = if verb.is("change") { cursor.name()? } else { cursor.clone().name()? };
        changes.push(Change::Redefine { name, item: column::item(cursor)? });
        position(cursor, changes)
    } else if verb.is("modify") && cursor.on(&[Oracle, Sybase]) {
        each(cursor, changes, modify)
    } else if verb.is_any("alter modify") {
        each(cursor, changes, alter_column)
    } else if verb.is("rename") {
        rename(cursor, changes)
    } else {
        *cursor = *verb;
        whole_table(cursor, changes)
    }
}

/// Reads one item, or a bracket of them.
fn each(
    cursor: &mut Cursor<'_>,
    changes: &mut Vec<Change>,
    read: fn(&mut Cursor<'_>, &mut Vec<Change>) -> Parsed<()>,
) -> Parsed<()> {
    if cursor.is("column (") {
        cursor.at += 1;
    }
    let Some(mut list) = cursor.group()? else { return read(cursor, changes) };
    while list.peek().is_some() {
        read(&mut list, changes)?;
        if !list.eat(",") && list.peek().is_some() {
            return Err(list.expected("a comma, a closing bracket or a known option"));
        }
    }
    Ok(())
}

fn add(cursor: &mut Cursor<'_>, changes: &mut Vec<Change>) -> Parsed<()> {
    cursor.eat("column");
    let guarded = cursor.eat("if not exists");
    let item = column::item(cursor)?;
    if item.column.is_some() || item.key.is_some() || item.not_null.is_some() {
        changes.push(Change::Add { item, guarded });
    }
    position(cursor, changes)
}

/// MySQL's `FIRST` and `AFTER`, for the column of the last change.
fn position(cursor: &mut Cursor<'_>, changes: &mut Vec<Change>) -> Parsed<()> {
    if cursor.engine == Mysql && cursor.is("partition by") {
        return cursor.skip_statement();
    }
    if cursor.engine == Mysql
        && cursor.is_any("first after")
        && let Some(Change::Add { item, .. } | Change::Redefine { item, .. }) = changes.last()
        && let Some(name) = item.column.as_ref().map(|column| column.name.clone())
    {
        let after = if cursor.eat("first") { None } else { Some(cursor.expect("after").and_then(|()| cursor.name())?) };
        changes.push(Change::Move { name, after });
    }
    Ok(())
}

fn drop(cursor: &mut Cursor<'_>, lists_columns: bool, changes: &mut Vec<Change>) -> Parsed<()> {
    let is_key_index =
        cursor.engine == Mysql && cursor.is("index") && cursor.ahead(1).is_some_and(|name| name.text == "`PRIMARY`");
    if cursor.eat("primary key") || is_key_index {
        changes.push(Change::DropKey { name: None });
    } else if cursor.eat("constraint") || (!lists_columns && !is_constraint(cursor)) {
        cursor.eat("if exists");
        changes.push(Change::DropKey { name: Some(cursor.qualified()?.name) });
    } else if !is_constraint(cursor) {
        cursor.eat("column");
        each(cursor, changes, drop_column)?;
        if !cursor.ends_item() && !cursor.is_any("cascade restrict with checkpoint invalidate online") {
            return Err(cursor.expected("a comma or the end of the statement"));
        }
    }
    cursor.skip_item()
}

fn drop_column(cursor: &mut Cursor<'_>, changes: &mut Vec<Change>) -> Parsed<()> {
    let guarded = cursor.eat("if exists");
    changes.push(Change::Drop { name: cursor.name()?, guarded });
    Ok(())
}

/// Oracle's and Sybase ASE's, which changes only what it names.
fn modify(cursor: &mut Cursor<'_>, changes: &mut Vec<Change>) -> Parsed<()> {
    if is_constraint(cursor) {
        return cursor.skip_item();
    }
    cursor.eat("column");
    changes.push(Change::Modify(column::partial(cursor)?));
    Ok(())
}

fn alter_column(cursor: &mut Cursor<'_>, changes: &mut Vec<Change>) -> Parsed<()> {
    if !cursor.eat("column") && (is_constraint(cursor) || cursor.is("index")) {
        return cursor.skip_item();
    }
    let (start, name) = (*cursor, cursor.name()?);
    if cursor.engine == SqlServer && !cursor.is_any("add drop") {
        *cursor = start;
        changes.push(Change::Redefine { name, item: column::item(cursor)? });
        return Ok(());
    }
    let mut item = column::Item::default();
    let column = item.column.insert(super::draft::DraftColumn { name, place: start.place(), ..Default::default() });
    if cursor.engine == SqlServer {
        let adds = cursor.advance().is_some_and(|verb| verb.is("add"));
        let name = column.name.clone();
        changes.extend(cursor.is("sparse").then_some(Change::Sparse { name: name.clone(), sparse: adds }));
        changes.extend(
            cursor
                .is("persisted")
                .then_some(Change::Generate { name, generator: adds.then_some(Generator::Persisted) }),
        );
        return cursor.skip_item();
    }
    if cursor.eat("set not null") || cursor.eat("not null") || cursor.eat("add generated") {
        column.nullable = Some(false);
    } else if cursor.eat("drop not null") {
        column.nullable = Some(true);
    } else if cursor.eat("set data type")
        || cursor.eat("type")
        || (cursor.engine == Snowflake && !cursor.is_any("set unset drop comment"))
    {
        column.ty = Some(types::read(cursor)?);
        column.attributes.collation =
            cursor.eat("collate").then(|| cursor.qualified()).transpose()?.map(|name| name.name);
    } else {
        return cursor.skip_item();
    }
    changes.push(Change::Modify(item));
    cursor.skip_item()
}

fn rename(cursor: &mut Cursor<'_>, changes: &mut Vec<Change>) -> Parsed<()> {
    if cursor.is_any("index key partition subpartition") && !cursor.on(&[Postgres, Sqlite]) {
        return cursor.skip_item();
    }
    let is_constraint = cursor.eat("constraint");
    let is_column = cursor.eat("column") || cursor.ahead(1).is_some_and(|next| next.is("to"));
    changes.push(if is_constraint || is_column {
        let (name, _, to) = (cursor.name()?, cursor.expect("to")?, cursor.name()?);
        if is_constraint { Change::RenameKey { name, to } } else { Change::RenameColumn { name, to } }
    } else {
        cursor.eat_any("to as");
        Change::Rename(cursor.qualified()?)
    });
    Ok(())
}

fn whole_table(cursor: &mut Cursor<'_>, changes: &mut Vec<Change>) -> Parsed<()> {
    let mut defaults = Attributes::default();
    if cursor.eat("set schema") {
        changes.push(Change::Rename(TableName { schema: Some(cursor.name()?), name: String::new() }));
    } else if cursor.is("attach partition") || cursor.is("detach partition") {
        let attached = cursor.is("attach");
        cursor.at += 2;
        changes.push(Change::Partition { name: cursor.qualified()?, attached });
    } else if cursor.is("inherit") || cursor.is("no inherit") {
        let inherits = !cursor.eat("no");
        cursor.at += 1;
        changes.push(Change::Inherit { parent: cursor.qualified()?, inherits });
    } else if cursor.eat("swap with") {
        changes.push(Change::Swap(cursor.qualified()?));
    } else if cursor.engine == Mysql
        && (cursor.is("order by") || cursor.ahead(1).is_some_and(|next| next.is_any("partition by")))
    {
        return cursor.skip_statement();
    } else if cursor.engine == Mysql
        && (cursor.is_any("convert character charset collate")
            || cursor.is_any(OTHER_ACTIONS)
            || cursor.ahead(1).is_some_and(|next| next.is("=")))
    {
        // Table options need no commas between them.
        let converts = cursor.eat("convert to");
        while !cursor.ends_item() {
            if !character_set(cursor, &mut defaults)? {
                cursor.skip()?;
            }
        }
        changes.extend((defaults != Attributes::default()).then_some(Change::CharacterSet { defaults, converts }));
    } else if !cursor.eat_any(OTHER_ACTIONS) {
        return Err(cursor.expected("an action that ALTER TABLE has"));
    }
    skip_action(cursor)
}
