//! Enums, domains, composites and ranges: resolving them, and creating them elsewhere.

use super::Postgres;
use crate::dialect::SqlDialect;
use crate::dialect::spelling::Spelling;
use crate::domain::{Domain, TextDomain};
use crate::schema::{ColumnType, Declaration, Definition, UserType};

/// Far above real use. It stops the cycle that a damaged file could describe.
const MAX_NESTING: usize = 16;

impl Postgres {
    pub(super) fn user_type(&self, text: &str, depth: usize) -> Option<ColumnType> {
        let (name, modifiers) = match text.rsplit_once('(').filter(|_| text.ends_with(')')) {
            Some((name, modifiers)) => (name.trim(), Spelling::parse(&format!("x({modifiers}")).filter(|s| !s.quoted)?),
            None => (text, Spelling::default()),
        };
        let (name, definition) =
            self.user_types.get_key_value(name).or_else(|| self.user_types.get_key_value(&name.to_lowercase()))?;
        split_name(name).filter(|_| depth < MAX_NESTING)?;
        let spelled = format!("{name}{}", modifiers.brackets());
        let mut ty = ColumnType::new(spelled.clone(), Domain::Opaque(spelled));
        let mut needs = Vec::new();
        let mut definition = definition.clone();
        // Each inner type is spelled anew, so that only text built here reaches a statement.
        let mut inner = |text: &mut String| {
            let inner = self.resolve(text, depth + 1)?;
            *text = inner.name;
            for needed in inner.needs {
                if !needs.contains(&needed) {
                    needs.push(needed);
                }
            }
            Some(inner.domain)
        };
        match &mut definition {
            Definition::Enum { labels } => ty.domain = Domain::Text(TextDomain::labels(labels.as_slice().into())),
            Definition::Domain { base, .. } => ty.domain = inner(base)?,
            Definition::Composite { fields } => fields.iter_mut().try_for_each(|(_, field)| inner(field).map(drop))?,
            Definition::Range { subtype, multirange } => split_name(multirange).and(inner(subtype)).map(drop)?,
            Definition::Multirange { range } => inner(range).map(drop)?,
            Definition::Collection { .. } => return None,
            Definition::External => {}
        }
        needs.push(UserType { name: name.clone(), definition });
        if ty.domain == Domain::Opaque(ty.name.clone()) {
            // Two databases can mean different things by one name.
            ty.domain = Domain::Opaque(format!("{} {needs:?}", ty.name));
        }
        Some(ColumnType { needs, ..ty })
    }

    pub(super) fn define(&self, ty: &UserType) -> Option<(Option<String>, String)> {
        let name = &ty.name;
        let list = |items: Vec<String>| items.join(", ");
        let statement = match &ty.definition {
            Definition::Enum { labels } => {
                format!("CREATE TYPE {name} AS ENUM ({})", list(labels.iter().map(|label| literal(label)).collect()))
            }
            Definition::Domain { base, not_null, checks } => {
                format!(
                    "CREATE DOMAIN {name} AS {base} {} {}",
                    if *not_null { "NOT NULL" } else { "" },
                    checks.join(" ")
                )
            }
            Definition::Composite { fields } => {
                let fields = fields.iter().map(|(field, ty)| format!("{} {ty}", self.quote(field)));
                format!("CREATE TYPE {name} AS ({})", list(fields.collect()))
            }
            Definition::Range { subtype, multirange } => {
                format!("CREATE TYPE {name} AS RANGE (subtype = {subtype}, multirange_type_name = {multirange})")
            }
            Definition::Multirange { .. } | Definition::Collection { .. } | Definition::External => return None,
        };
        Some((split_name(name)?.0, statement))
    }
}

/// A string constant that reads the same under every setting.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// The keywords that cannot be just any name.
const KEYWORDS: &str = "\
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both case \
    cast char character check coalesce collate collation column concurrently constraint create cross current_catalog \
    current_date current_role current_schema current_time current_timestamp current_user dec decimal default \
    deferrable desc distinct do else end except exists extract false fetch float for foreign freeze from full grant \
    greatest group grouping having ilike in initially inner inout int integer intersect interval into is isnull join \
    json json_array json_arrayagg json_exists json_object json_objectagg json_query json_scalar json_serialize \
    json_table json_value lateral leading least left like limit localtime localtimestamp merge_action national \
    natural nchar none normalize not notnull null nullif numeric offset on only or order out outer overlaps overlay \
    placing position precision primary real references returning right row select session_user setof similar \
    smallint some substring symmetric system_user table tablesample then time timestamp to trailing treat trim true \
    union unique user using values varchar variadic verbose when where window with xmlattributes xmlconcat \
    xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable";

/// A name as the server prints it: in quotes only if it needs them.
pub fn identifier(name: &str) -> String {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if plain && name.starts_with(|c: char| !c.is_ascii_digit()) && !KEYWORDS.split(' ').any(|keyword| keyword == name) {
        name.to_owned()
    } else {
        Postgres::default().quote(name)
    }
}

/// The schema and name in `name` or `schema.name`, each bare or quoted. `None` for any other text.
fn split_name(text: &str) -> Option<(Option<String>, String)> {
    match read_identifier(text)? {
        (name, "") => Some((None, name)),
        (schema, rest) => match read_identifier(rest.strip_prefix('.')?)? {
            (name, "") => Some((Some(schema), name)),
            _ => None,
        },
    }
}

fn read_identifier(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (name, rest) =
            text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()));
        return (!name.is_empty()).then(|| (name.to_owned(), rest));
    };
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        name += part;
        match after.strip_prefix('"') {
            Some(more) => rest = more,
            None => return Some((name, after)),
        }
        name.push('"');
    }
}

/// Whether a type that the target has keeps values as the source's does. A domain's checks only turn values down.
pub(super) fn holds_the_same(own: &Definition, source: &Definition) -> bool {
    match (own, source) {
        (Definition::Enum { labels: own }, Definition::Enum { labels }) => {
            labels.iter().all(|label| own.contains(label))
        }
        (Definition::Domain { base: own, .. }, Definition::Domain { base, .. }) => own == base,
        _ => own == source,
    }
}

/// Whether the type's binary form means the same in another database.
pub fn has_portable_binary(ty: &ColumnType) -> bool {
    // These hold a catalog's numbers, or have no binary form.
    let portable = |name: &str| !["reg", "aclitem", "pg_node", "gtsvector"].iter().any(|start| name.starts_with(start));
    portable(&ty.name)
        && ty.needs.iter().all(|needed| match &needed.definition {
            Definition::Domain { base: inner, .. } | Definition::Range { subtype: inner, .. } => portable(inner),
            Definition::Composite { fields } => fields.iter().all(|(_, field)| portable(field)),
            Definition::Enum { .. } | Definition::Multirange { .. } => true,
            Definition::Collection { .. } | Definition::External => false,
        })
}

pub(super) fn restore(declaration: &Declaration) -> Option<ColumnType> {
    let mut dialect = Postgres::default();
    for UserType { name, mut definition } in declaration.needs.iter().cloned() {
        if let Definition::Domain { checks, .. } = &mut definition {
            checks.retain(|check| is_plain_check(check));
        }
        dialect.user_types.insert(name, definition);
    }
    let mut ty = dialect.resolve(&declaration.name, 0)?;
    ty.attributes.collation.clone_from(&declaration.attributes.collation);
    Some(ty)
}

/// Whether a check only compares: no call, statement or comment that a file could use to run code on the target.
fn is_plain_check(check: &str) -> bool {
    const WORDS: &str = "VALUE AND OR NOT IS NULL ANY ALL ARRAY true false length char_length lower upper btrim \
        smallint integer bigint numeric real double precision text character varying bpchar date";
    let Some(body) = check.strip_prefix("CHECK (").and_then(|body| body.strip_suffix(')')) else { return false };
    let code = body.split('\'').step_by(2).collect::<Vec<_>>().join(" ");
    let mut depth = 0;
    let nested = code.chars().all(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth >= 0
    });
    let known =
        |word: &str| word.bytes().all(|byte| byte.is_ascii_digit()) || WORDS.split_whitespace().any(|w| w == word);
    nested
        && depth == 0
        && body.matches('\'').count() % 2 == 0
        && !["--", "/*"].iter().any(|comment| code.contains(comment))
        && code.split(|c| " ()[],.:<>=!~+-*/%".contains(c)).all(known)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialect::Engine;

    fn restored(name: &str, base: &str, check: &str) -> Option<Vec<UserType>> {
        let definition = Definition::Domain { base: base.into(), not_null: false, checks: vec![check.into()] };
        let needs = vec![UserType { name: name.into(), definition }];
        let declaration =
            Declaration { engine: Engine::Postgres, name: name.into(), attributes: Default::default(), needs };
        restore(&declaration).map(|ty| ty.needs)
    }

    #[test]
    fn a_file_can_restore_a_domain_but_cannot_carry_sql() {
        let checks = |check| match &restored("year", "integer", check).unwrap()[0].definition {
            Definition::Domain { checks, .. } => checks.len(),
            _ => unreachable!(),
        };
        assert_eq!(checks("CHECK (((VALUE >= 1901) AND ((VALUE)::text <> 'a;b''c'::text)))"), 1);
        assert_eq!(checks("CHECK (pg_sleep(9) IS NULL)"), 0);
        assert_eq!(checks("CHECK (true); DROP TABLE t; SELECT (1)"), 0);
        assert_eq!(restored("year; DROP TABLE t", "integer", ""), None);
        assert_eq!(restored("year", "integer); DROP TABLE t", ""), None);
        assert_eq!(restored("year", "year", ""), None);
    }
}
