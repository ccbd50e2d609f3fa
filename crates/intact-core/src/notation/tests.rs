use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::dialect::{Engine, newest};

fn spelling(ty: &str, format: &str, culture: &str, reading: bool) -> Result<Spelling, String> {
    let format = Some(format.to_owned()).filter(|format| !format.is_empty());
    let notation = Notation { format, culture: culture.parse().ok(), ..Notation::default() };
    let engine = if ty == "interval" { Engine::Postgres } else { Engine::SqlServer };
    Ok(notation.spelling(&newest(engine).parse_type(ty).unwrap().domain, reading)?.unwrap())
}

fn read(ty: &str, format: &str, culture: &str, text: &str) -> Option<String> {
    let mut out = Vec::new();
    spelling(ty, format, culture, true).unwrap().read(text.as_bytes(), &mut out)?;
    String::from_utf8(out).ok()
}

fn written(ty: &str, format: &str, culture: &str, value: &str) -> Option<(String, bool)> {
    let mut out = Vec::new();
    let whole = spelling(ty, format, culture, false).unwrap().write(value.as_bytes(), &mut out)?;
    Some((String::from_utf8(out).unwrap(), whole))
}

#[test]
fn each_format_writes_what_it_reads() {
    for (ty, format, culture, text, value) in [
        ("date", "dd/MM/yyyy", "", "03/04/2025", "2025-04-03"),
        ("date", "dd/MM/yyyy", "de-de", "03.04.2025", "2025-04-03"),
        ("date", "dddd, d. MMMM yyyy", "de-DE", "Montag, 3. März 2025", "2025-03-03"),
        ("date", "ddd MMM d \\'yy g", "", "Fri Dec 31 '49 A.D.", "2049-12-31"),
        ("date", "yyMMdd", "", "500101", "1950-01-01"),
        ("datetime2", "M/d/yyyy h:mm:ss tt", "", "1/2/0001 12:00:05 AM", "0001-01-02 00:00:05"),
        ("datetime2", "yyyy-MM-dd'T'HH:mm:ss.FFF", "", "2024-02-29T23:59:59", "2024-02-29 23:59:59"),
        ("datetime2", "o", "", "9999-12-31T23:59:59.9999999", "9999-12-31 23:59:59.9999999"),
        ("datetimeoffset", "yyyyMMddHHmm zzz", "", "202406010800 -03:30", "2024-06-01 08:00:00-03:30"),
        ("datetimeoffset", "u", "", "2024-06-01 08:00:00Z", "2024-06-01 08:00:00+00:00"),
        ("time", "hh\\:mm", "", "17:05", "17:05:00"),
        ("time", "h:mm t", "", "5:05 P", "17:05:00"),
        ("interval", "c", "", "-3.04:05:06.5", "-3 days -04:05:06.5"),
        ("money", "#,##0.00", "de-DE", "-1.234.567,50", "-1234567.50"),
        ("float", "", "fr-FR", "1,5e-7", "1.5e-7"),
        ("int", "000", "", "007", "7"),
        ("varbinary(9)", "base64", "", "aGk=", "hi"),
        ("varbinary(9)", "hex", "", "6869", "hi"),
    ] {
        assert_eq!(read(ty, format, culture, text).as_deref(), Some(value), "{format}");
        assert_eq!(written(ty, format, culture, value), Some((text.to_owned(), true)), "{format}");
    }
}

#[test]
fn text_that_only_nearly_matches_is_turned_down() {
    for (ty, format, culture, text) in [
        ("date", "dd/MM/yyyy", "", "3/04/2025"),
        ("date", "dd/MM/yyyy", "", "31/04/2025"),
        ("date", "dd/MM/yyyy", "", "03/04/2025 10:00"),
        ("date", "ddd yyyy-MM-dd", "", "Tue 2025-03-03"),
        ("datetime2", "yyyy-MM-dd hh:mm", "", "2025-03-03 13:00"),
        ("time", "h:mm t", "ja-JP", "5:05 午"),
        ("money", "", "de-DE", "1.5"),
        ("money", "", "de-DE", "0.123"),
        ("money", "", "de-DE", "10.10.10.100"),
        ("money", "", "en-US", "1,5"),
        ("money", "", "en-US", "-"),
    ] {
        assert_eq!(read(ty, format, culture, text), None, "{text}");
    }
    assert!(
        ["YYYY-MM-DD", "yyyy-mm-dd", "mm/yyyy", "dd/mm/yyyy HH:mm", "dd.MM.", "'yyyy", "x"]
            .iter()
            .all(|it| spelling("date", it, "", true).is_err())
    );
}

#[test]
fn a_culture_alone_gives_the_order_of_a_date() {
    let orders = [("en-US", "3/4/2025 1:05 PM"), ("en-GB", "04/03/2025 13:05"), ("de-DE", "4.3.2025 13:05:00")];
    for (culture, text) in orders {
        assert_eq!(read("datetime2", "", culture, text).unwrap(), "2025-03-04 13:05:00");
    }
    assert_eq!(read("money", "", "fr-FR", "1 234,5").unwrap(), "1234.5");
}

#[test]
fn a_format_that_leaves_something_out_says_so() {
    for (format, value) in
        [("yyyy-MM-dd", "2024-01-01 10:00:00"), ("yy-MM-dd", "1900-01-01"), ("yyyy-MM-dd hh", "2024-01-01 13:00:00")]
    {
        assert!(!written("datetime2", format, "", value).unwrap().1, "{format}");
    }
    assert!(!written("datetimeoffset", "s", "", "2024-01-01 10:00:00+02:00").unwrap().1);
    assert_eq!(written("datetime2", "s", "", "infinity"), None);
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_format_or_text_panics_and_whole_means_that_it_reads_back(
        format in r#"(yyyy.?MM.?dd)?([dMyhHmsfFtzKg]{1,5}|[-:/ .%'"\\é語]){0,9}"#,
        text in "([0-9]{1,4}|[-+:/ .,Zé語]|PM|Mär|Mo){0,9}",
        nanos in -62_135_596_800_000_000_000i128..253_402_300_800_000_000_000,
        unit in prop::sample::select(vec![1, calendar::SECOND, DAY]),
        culture in prop::sample::select(vec!["en-US", "de-DE", "ja-JP", "fi-FI", "ar-EG"]),
    ) {
        for ty in ["datetime2", "interval", "money"] {
            if let Ok(own) = spelling(ty, &format, culture, true) {
                own.read(text.as_bytes(), &mut Vec::new());
                own.write(text.as_bytes(), &mut Vec::new());
            }
        }
        let (mut value, nanos) = (Vec::new(), nanos.div_euclid(unit) * unit);
        calendar::write(TemporalKind::Timestamp, nanos, Style::Iso, &mut value);
        if !format.is_empty() && spelling("datetime2", &format, culture, true).is_ok()
            && let Some((text, true)) = written("datetime2", &format, culture, str::from_utf8(&value).unwrap())
        {
            let back = read("datetime2", &format, culture, &text).unwrap();
            prop_assert_eq!(calendar::parse(TemporalKind::Timestamp, back.as_bytes()).unwrap().local, nanos);
        }
    }
}
