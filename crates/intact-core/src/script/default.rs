//! A column's default. Only Oracle's bear on the plan.

use super::cursor::Cursor;
use super::draft::DraftColumn;
use super::fault::Parsed;
use super::token::Kind;
use crate::dialect::Engine;
use crate::domain::SpanDomain;
use crate::schema::{DefaultValue, Generator, Sequence};
use crate::value::calendar::{DAY, HOUR, MINUTE, SECOND};
use crate::value::{number, span};

/// Reads `DEFAULT` and its value, and says whether that is NULL.
pub(super) fn read(cursor: &mut Cursor<'_>, column: &mut DraftColumn) -> Parsed<bool> {
    cursor.expect("default")?;
    let on_null = cursor.engine == Engine::Oracle && cursor.eat("on null");
    let _ = on_null && (cursor.eat("for insert only") || cursor.eat("for insert and update"));
    let start = cursor.at;
    cursor.skip_expression()?;
    if cursor.engine != Engine::Oracle {
        return Ok(false);
    }
    let mut value = Cursor { tokens: &cursor.tokens[..cursor.at], at: start, ..*cursor };
    while let (Some(inner), None) = {
        let mut after = value;
        (after.group()?, after.peek())
    } {
        value = inner;
    }
    // An empty string is NULL too.
    let is_null = value.ahead(1).is_none() && value.peek().is_some_and(|token| token.is("null") || token.text == "''");
    column.has_typed_default = !value.is_kind(Kind::String);
    let other = || DefaultValue::Other(cursor.since(start));
    column.traits.generator = match known(&mut value).filter(|_| value.peek().is_none()) {
        _ if on_null => Some(Generator::DefaultOnNull),
        _ if is_null => None,
        Some(DefaultValue::Next(sequence)) if sequence.name.name.starts_with("ISEQ$$") => Some(Generator::Identity),
        known => Some(Generator::Default(known.unwrap_or_else(other))),
    };
    column.nullable = column.nullable.or(on_null.then_some(false));
    Ok(is_null)
}

fn known(value: &mut Cursor<'_>) -> Option<DefaultValue> {
    if value.eat("systimestamp") {
        value.group().ok()?;
        return Some(DefaultValue::Now);
    }
    if value.eat("trunc ( sysdate )") {
        return Some(DefaultValue::Today);
    }
    if value.eat("interval") {
        return interval(value).map(DefaultValue::Literal);
    }
    let sign = if value.eat("-") { "-" } else { "" };
    value.eat_any("+ date timestamp");
    if value.is_kind(Kind::Number) || value.is_any("true false") {
        let text = format!("{sign}{}", value.advance()?.text.to_ascii_lowercase());
        value.eat_any("f d");
        return Some(DefaultValue::Literal(text));
    }
    if value.is_kind(Kind::String) {
        return Some(DefaultValue::Literal(value.advance().filter(|_| sign.is_empty())?.value(Engine::Oracle)));
    }
    let (last, before) = value.tokens.split_last().filter(|_| sign.is_empty())?;
    let mut sequence = Cursor { tokens: before.split_last().filter(|(dot, _)| dot.is("."))?.1, ..*value };
    let name = sequence.qualified().ok().filter(|_| sequence.peek().is_none())?;
    value.at = value.tokens.len();
    last.value(Engine::Oracle)
        .eq_ignore_ascii_case("nextval")
        .then(|| DefaultValue::Next(Box::new(Sequence::new(name))))
}

/// An interval literal, as PostgreSQL writes one.
fn interval(value: &mut Cursor<'_>) -> Option<String> {
    let (text, mut fields) = (value.text().ok()?, Vec::new());
    while let Some(token) = value.peek() {
        value.skip().ok()?;
        fields.extend((token.kind == Kind::Word).then(|| token.text.to_ascii_lowercase()));
    }
    let months = fields.first().is_some_and(|field| ["year", "month"].contains(&field.as_str()));
    let unit = match fields.join(" ").as_str() {
        "year to month" | "day to second" => None,
        "year" => Some(12),
        "month" => Some(1),
        "day" => Some(DAY),
        "hour" => Some(HOUR),
        "minute" => Some(MINUTE),
        "second" => Some(SECOND),
        _ => return None,
    };
    let count = match unit {
        Some(unit) => number::parse_scaled(text.trim().as_bytes(), 0)?.checked_mul(unit)?,
        None => span::parse(&SpanDomain { leading: 9, precision: (!months).then_some(9) }, text.trim().as_bytes())?,
    };
    let mut written = Vec::new();
    span::to_interval(count, months)?.write(&mut written);
    String::from_utf8(written).ok()
}
