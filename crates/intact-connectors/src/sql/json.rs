//! Numbers inside JSON, which a server that parses it may round without a warning.

use std::collections::BTreeMap;

use intact_core::Result;
use intact_core::batch::Vector;
use intact_core::value::json::{self, Token};
use intact_core::value::number::Number;

/// Each row with a number that the server would change, and why. `parse` gives an array as the server stores it.
pub(crate) fn changed_numbers(
    values: &Vector,
    mut parse: impl FnMut(Vec<u8>) -> Result<String>,
) -> Result<BTreeMap<usize, String>> {
    let numbers = |text| {
        json::tokens(text).filter_map(|token| if let Token::Number(number) = token { Some(number) } else { None })
    };
    let is_small_integer = |number: &[u8]| str::from_utf8(number).is_ok_and(|number| number.parse::<i64>().is_ok());
    let doubtful: Vec<(usize, &[u8])> = (0..values.len())
        .flat_map(|row| numbers(values.bytes(row)).map(move |number| (row, number)))
        .filter(|(_, number)| !is_small_integer(number))
        .collect();
    let reason =
        |number: &[u8], fate: &str| format!("json would {fate} the number {}", String::from_utf8_lossy(number));
    let too_large = |number: &[u8]| intact_core::value::number::parse_float(number, false).is_none_or(f64::is_infinite);
    let (refused, doubtful): (Vec<_>, Vec<_>) = doubtful.into_iter().partition(|(_, number)| too_large(number));
    let mut found = BTreeMap::from_iter(refused.into_iter().map(|(row, number)| (row, reason(number, "refuse"))));
    for chunk in doubtful.chunks(10_000) {
        let list = [b"[", &chunk.iter().map(|(_, number)| *number).collect::<Vec<_>>().join(&b',')[..], b"]"].concat();
        let back = parse(list)?;
        let mut back = json::tokens(back.as_bytes());
        for (row, number) in chunk {
            let stored = if let Some(Token::Number(stored)) = back.next() { Number::parse(stored) } else { None };
            if !stored.zip(Number::parse(number)).is_some_and(|(stored, sent)| stored.equals(&sent)) {
                found.entry(*row).or_insert_with(|| reason(number, "round"));
            }
        }
    }
    Ok(found)
}
