//! .NET's formats for dates, times and spans, as a list of fields and literals.

use super::Culture;

/// Far above any real format.
const MAX_LENGTH: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Item {
    Literal(String),
    /// A specifier's letter, and how often it is written.
    Field(char, usize),
}

/// What a format of one letter stands for.
fn standard(letter: char, culture: Culture) -> Option<String> {
    let date = culture.date_format();
    Some(match letter {
        'o' | 'O' => "yyyy-MM-dd'T'HH':'mm':'ss.fffffffK".to_owned(),
        's' => "yyyy-MM-dd'T'HH':'mm':'ss".to_owned(),
        'u' => "yyyy-MM-dd HH':'mm':'ssK".to_owned(),
        'd' => date,
        _ => return None,
    })
}

pub(super) fn parse(format: &str, culture: Culture) -> Result<Vec<Item>, String> {
    if format.len() > MAX_LENGTH {
        return Err(format!("it is over {MAX_LENGTH} bytes long"));
    }
    let mut letters = format.chars();
    if let (Some(letter), None) = (letters.next(), letters.next()) {
        let unknown = || format!("the standard formats are d, o, s and u; for one field alone, write %{letter}");
        return parse(&standard(letter, culture).ok_or_else(unknown)?, culture);
    }
    let (mut items, mut letters) = (Vec::new(), format.chars().peekable());
    let cut_short = || "it ends inside a quote or an escape".to_owned();
    while let Some(letter) = letters.next() {
        items.push(match letter {
            '%' => continue,
            '\\' => Item::Literal(letters.next().ok_or_else(cut_short)?.into()),
            '/' => Item::Literal(culture.date_mark().into()),
            ':' => Item::Literal(culture.time_mark().into()),
            '\'' | '"' => {
                let mut text = String::new();
                loop {
                    match letters.next().ok_or_else(cut_short)? {
                        '\\' => text.push(letters.next().ok_or_else(cut_short)?),
                        end if end == letter => break Item::Literal(text),
                        other => text.push(other),
                    }
                }
            }
            'Y' | 'D' => return Err(format!("{letter} is no field: the year is yyyy, the month MM, and the day dd")),
            _ if "dMyhHmsfFtzKg".contains(letter) => {
                let count = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
                if count > 9 {
                    return Err(format!("it has {letter} more than nine times in a row"));
                }
                Item::Field(letter, count)
            }
            other => Item::Literal(other.into()),
        });
    }
    Ok(items)
}
