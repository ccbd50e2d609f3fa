//! What a collation's name says.

/// Compares code units, so keys that differ stay apart, but for trailing blanks.
pub const FOR_KEYS: &str = "Latin1_General_100_BIN2";

const UTF_8: u32 = 65_001;

/// The start of the names of each code page's Windows collations.
const CODE_PAGES: [(u32, &str); 14] = [
    (874, "thai"),
    (932, "japanese"),
    (936, "chinese_prc chinese_simplified"),
    (949, "korean"),
    (950, "chinese_taiwan chinese_hong_kong chinese_traditional"),
    (1250, "albanian bosnian_latin croatian czech hungarian polish romanian serbian_latin slovak slovenian turkmen"),
    (1251, "azeri_cyrillic bashkir bosnian_cyrillic cyrillic kazakh macedonian serbian_cyrillic tatar ukrainian yakut"),
    (1252, "latin1 modern_spanish traditional_spanish french german danish finnish icelandic norwegian sami welsh"),
    (1253, "greek"),
    (1254, "turkish azeri_latin uzbek_latin"),
    (1255, "hebrew"),
    (1256, "arabic dari persian uighur urdu"),
    (1257, "estonian latvian lithuanian"),
    (1258, "vietnamese"),
];

/// The code page of `char`, `varchar` and `text` under a collation, if it is one that we know.
pub fn code_page(collation: &str) -> Option<u32> {
    let name = collation.to_ascii_lowercase();
    if name.ends_with("_utf8") {
        return Some(UTF_8);
    }
    if name.starts_with("sql_") {
        let number = name.split('_').find_map(|part| part.strip_prefix("cp")?.parse().ok())?;
        return Some(if number == 1 { 1252 } else { number }).filter(|_| !name.contains("ebcdic"));
    }
    CODE_PAGES.iter().find(|(_, starts)| starts.split(' ').any(|start| name.starts_with(start))).map(|(page, _)| *page)
}

/// The first version of SQL Server that has the collation.
pub(super) fn since(collation: &str) -> u32 {
    match code_page(collation) {
        Some(UTF_8) => 2019,
        _ if collation.contains("_140_") => 2017,
        _ => super::OLDEST,
    }
}

pub(super) fn is_binary(collation: &str) -> bool {
    collation.split('_').any(|part| part.eq_ignore_ascii_case("bin") || part.eq_ignore_ascii_case("bin2"))
}
