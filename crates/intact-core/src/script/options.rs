//! The options of a column that do not bear on the plan. Only known ones are stepped over: any other word may be
//! the next column, with its comma forgotten.

use super::cursor::Cursor;
use super::fault::Parsed;
use crate::dialect::Engine;

/// What follows an option's words.
#[derive(Clone, Copy)]
enum Takes {
    /// Nothing, or a bracket.
    Bracket,
    /// A name, a number or a string, after any `=`; then any bracket.
    Value,
    /// A number, if there is one.
    Number,
    Expression,
}

/// Each list has options with `|` between them, the longer ones first.
type Options = [(Takes, &'static str)];

const EVERYWHERE: &Options = &[
    (Takes::Value, "references|match"),
    (
        Takes::Bracket,
        "unique key|unique|foreign key|check not for replication|check|not deferrable|deferrable|initially deferred|\
         initially immediate|not enforced|enforced|stored|virtual|on delete cascade|on delete restrict|\
         on delete no action|on delete set null|on delete set default|on update cascade|on update restrict|\
         on update no action|on update set null|on update set default",
    ),
];

const T_SQL: &Options = &[
    (
        Takes::Bracket,
        "not for replication|rowguidcol|filestream|hidden|masked with|clustered|nonclustered|hash|with values|with (|\
         asc|desc|include|not materialized|not compressed|off row|in row|encrypt|with no datacopy",
    ),
    (
        Takes::Value,
        "decrypt_default|index|on|filestream_on|with fillfactor|with max_rows_per_page|with reservepagegap|with",
    ),
    (Takes::Number, "compressed"),
];

const ORACLE: &Options = &[
    (
        Takes::Bracket,
        "enable|disable|validate|novalidate|rely|norely|precheck|noprecheck|visible|invisible|sort|nosort|\
         compute statistics|storage|logging|nologging|nocompress|noparallel|reverse|online|local|global partition by hash|global partition by range|global|encrypt|decrypt|\
         no salt|salt|with rowid|annotations|reservable|not reservable|nominvalue|nomaxvalue|nocache|noorder|order|\
         nocycle|cycle|nokeep|keep|noscale|scale|noextend|extend|noshard|drop identity|start with limit value",
    ),
    (
        Takes::Value,
        "partitions|pctfree|pctused|initrans|maxtrans|tablespace|exceptions into|identified by|scope is|domain|minvalue|maxvalue|\
         increment by|start with|cache|using",
    ),
    (Takes::Number, "compress|parallel"),
];

const POSTGRES: &Options = &[
    (Takes::Value, "using index tablespace|storage|compression"),
    (Takes::Bracket, "nulls not distinct|nulls distinct|no inherit|not valid|with|include|options"),
];

const MYSQL: &Options = &[
    (Takes::Expression, "on update"),
    (
        Takes::Value,
        "comment|column_format|storage|engine_attribute|secondary_engine_attribute|ref_system_id|compressed =",
    ),
    (
        Takes::Bracket,
        "visible|invisible|persistent|compressed|not secondary|with system versioning|without system versioning",
    ),
];

const SQLITE: &Options = &[(Takes::Value, "on conflict"), (Takes::Bracket, "asc|desc|autoincrement")];

const SNOWFLAKE: &Options = &[
    (
        Takes::Value,
        "comment|with masking policy|masking policy|with projection policy|projection policy|start with|start|\
         increment by|increment",
    ),
    (Takes::Bracket, "with tag|tag|with contact|using|order|noorder|enable|disable|validate|novalidate|rely|norely"),
];

/// Steps over one option, and says whether there was one.
pub(super) fn skip(cursor: &mut Cursor<'_>) -> Parsed<bool> {
    let own = match cursor.engine {
        Engine::SqlServer | Engine::Sybase => T_SQL,
        Engine::Oracle => ORACLE,
        Engine::Postgres => POSTGRES,
        Engine::Mysql => MYSQL,
        Engine::Snowflake => SNOWFLAKE,
        _ => SQLITE,
    };
    if cursor.engine == Engine::Oracle && cursor.eat("using index") {
        // The index's name is any word that is no option.
        if cursor.group()?.is_none() && cursor.is_name() && !cursor.is_any("constraint not null") && !skip(cursor)? {
            cursor.qualified()?;
        }
        return Ok(true);
    }
    let all =
        EVERYWHERE.iter().chain(own).flat_map(|(takes, list)| list.split('|').map(move |option| (*takes, option)));
    let Some((takes, option)) = all.into_iter().find(|(_, option)| cursor.is(option)) else { return Ok(false) };
    cursor.eat(option.trim_end_matches(" ("));
    match takes {
        Takes::Bracket => {}
        Takes::Expression => cursor.skip_expression()?,
        Takes::Number => {
            cursor.eat("=");
            let _ = cursor.integer();
        }
        Takes::Value => {
            cursor.eat_any("= -");
            if cursor.is_name() { drop(cursor.qualified()?) } else { drop(cursor.text()?) }
        }
    }
    // Oracle names a column's integrity algorithm after its cipher.
    cursor.at += usize::from(option == "using" && cursor.is_kind(super::token::Kind::String));
    cursor.group()?;
    Ok(true)
}
