//! The flag that would give a column of text another type.

use intact_core::value::number::Number;

pub(super) fn hint(text: &[u8], is_first: bool) -> Option<&'static str> {
    let groups = |marks: &[u8]| {
        text.split(|byte| marks.contains(byte))
            .map(|group| (!group.is_empty() && group.iter().all(u8::is_ascii_digit)).then_some(group.len()))
            .collect::<Option<Vec<_>>>()
    };
    let parts: Vec<&[u8]> = text.split(|byte| b"/.- ".contains(byte)).collect();
    let is_number =
        |part: &[u8], lengths: &[usize]| lengths.contains(&part.len()) && part.iter().all(u8::is_ascii_digit);
    match (text, parts.as_slice()) {
        (b"", _) if !is_first => {
            Some("it has \"\", which is an empty text; if that stands for NULL, add --null '\"\"'")
        }
        ([b' ', rest @ ..], _) if Number::parse(rest.trim_ascii()).is_some() => {
            Some("it has blanks around its numbers; cast it to read them as numbers")
        }
        (b"NULL" | b"null" | b"\\N" | b"NA" | b"N/A", _) => {
            Some("it has a word that may stand for NULL; if it does, name it with --null")
        }
        (_, [a, b, c, ..])
            if is_number(a, &[1, 2, 4])
                && (1..=3).contains(&b.len())
                && is_number(c, &[1, 2, 4])
                && a.len().max(c.len()) > 1
                && (parts.len() == 3 || text.contains(&b':'))
                && text.get(4) != Some(&b'-') =>
        {
            Some("it looks like dates that are not ISO 8601; say how they are written, as in --date-format dd/MM/yyyy")
        }
        _ if text.contains(&b',') && groups(b",. ").is_some() => {
            Some("it looks like numbers with commas; name their culture, as in --culture de-DE or --culture en-US")
        }
        _ => None,
    }
}
