use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::dialect::offline;
use crate::value::calendar::{self, Style};
use crate::value::{self, number};

/// The domain of `engine:type`.
fn domain(name: &str) -> Domain {
    let (engine, ty) = name.split_once(':').unwrap();
    offline(engine).unwrap().unwrap().parse_type(ty).unwrap().domain
}

fn convert(from: &Domain, to: &Domain, input: &Vector, rules: &[Rule]) -> Result<(Vector, u64), Risk> {
    let mut conversion = Conversion::between(from, to).unwrap();
    conversion.accept(rules);
    let mut converter = Converter::new(&conversion);
    let mut output = Vector::new(to.layout());
    let converted = converter.convert(input).map_err(|misfit| misfit.risk).inspect_err(|risk| {
        assert!(conversion.risks().contains(risk) || matches!(from, Domain::Text(_)), "the plan did not list {risk:?}");
    })?;
    converted.cells().for_each(|cell| match cell {
        Some(cell) => output.push(cell),
        None => output.push_null(),
    });
    Ok((output, converter.changed()))
}

/// What the value with this text becomes, as text, and how many values changed.
fn carry(text: &str, from: &str, to: &str, rules: &[Rule]) -> Result<(String, u64), Risk> {
    let (from, to) = (domain(from), domain(to));
    let mut written = Vector::new(Layout::Bytes);
    written.push_bytes(text.as_bytes());
    let (source, _) = convert(&domain("parquet:STRING"), &from, &written, &[]).unwrap();
    let (target, changed) = convert(&from, &to, &source, rules)?;
    Ok((value::show(&to, target.get(0)), changed))
}

#[test]
fn a_value_that_does_not_fit_stops_or_is_mended_and_counted() {
    let cases = [
        ("1.005", "postgres:numeric(9,3)", "mysql:decimal(5,2)", Risk::Digits, Rule::Round, "1.01"),
        ("-1.005", "postgres:numeric", "mysql:decimal(5,2)", Risk::Digits, Rule::Round, "-1.01"),
        ("-1.009", "postgres:numeric", "mysql:decimal(5,2)", Risk::Digits, Rule::Truncate, "-1.00"),
        ("1000", "postgres:numeric", "mysql:decimal(5,2)", Risk::Range, Rule::Null, "NULL"),
        ("NaN", "postgres:numeric(5,2)", "mysql:decimal(5,2)", Risk::Nan, Rule::Null, "NULL"),
        ("7", "mysql:tinyint(1)", "postgres:boolean", Risk::Range, Rule::Null, "NULL"),
        ("99", "postgres:int", "mysql:year", Risk::Range, Rule::Null, "NULL"),
        ("0.1", "postgres:float8", "postgres:real", Risk::FloatDigits, Rule::Round, "0.1"),
        ("9007199254740993", "postgres:bigint", "postgres:float8", Risk::FloatDigits, Rule::Round, "9007199254740992"),
        ("2.5", "postgres:float8", "postgres:int", Risk::Digits, Rule::Round, "3"),
        ("007", "postgres:text", "postgres:int", Risk::Syntax, Rule::Null, "NULL"),
        (
            "1969-12-31 23:59:59.5",
            "postgres:timestamp",
            "mysql:datetime",
            Risk::Fraction,
            Rule::Round,
            "1970-01-01 00:00:00",
        ),
        ("1969-12-31 23:59:59.5", "postgres:timestamp", "postgres:date", Risk::TimeOfDay, Rule::Truncate, "1969-12-31"),
        ("-00:00:01.5", "mysql:time(1)", "mysql:time", Risk::Fraction, Rule::Round, "-00:00:02"),
        ("2020-05-00", "mysql:date", "postgres:date", Risk::ZeroDate, Rule::Null, "NULL"),
        (
            "2024-06-01 08:00+05:45",
            "postgres:text",
            "postgres:timestamp",
            Risk::Offset,
            Rule::Utc,
            "2024-06-01 02:15:00",
        ),
        ("infinity", "postgres:interval", "postgres@16:interval", Risk::Infinity, Rule::Null, "NULL"),
        ("1E5", "postgres:text", "postgres:int", Risk::Syntax, Rule::Null, "NULL"),
        ("-0", "postgres:float8", "postgres:numeric", Risk::NegativeZero, Rule::Round, "0"),
        ("1.14", "postgres:float8", "mysql:double(10,2)", Risk::Range, Rule::Null, "NULL"),
        ("1 day", "postgres:interval", "mysql:time(6)", Risk::CalendarSpan, Rule::Null, "NULL"),
        ("a\0b", "mysql:text", "postgres:text", Risk::Nul, Rule::Replace, "'a\u{fffd}b'"),
        ("€🦀", "postgres:text", "mysql:text charset latin1", Risk::Character, Rule::Replace, "'€?'"),
        ("🦀🦀🦀", "postgres:text", "mysql:varchar(2)", Risk::Length, Rule::Truncate, "'🦀🦀'"),
        ("k ", "postgres:text", "mysql:char(3)", Risk::TrailingBlank, Rule::Truncate, "'k'"),
        ("A", "postgres:text", "mysql:enum('a')", Risk::Label, Rule::Null, "NULL"),
        ("b,a", "postgres:text", "mysql:set('a','b')", Risk::Label, Rule::Null, "NULL"),
        (r#"{"a":1,"a":2}"#, "postgres:json", "postgres:jsonb", Risk::RepeatedName, Rule::Null, "NULL"),
        (
            "{1.25,NULL}",
            "postgres:numeric(3,2)[]",
            "parquet:LIST<DECIMAL(3,1)>",
            Risk::Digits,
            Rule::Round,
            "[1.3,null]",
        ),
        ("[0:0]={1}", "postgres:int[]", "parquet:LIST<INT32>", Risk::Dimensions, Rule::Null, "NULL"),
    ];
    for (text, from, to, risk, rule, mended) in cases {
        assert_eq!(carry(text, from, to, &[]), Err(risk), "{text} to {to}");
        assert_eq!(carry(text, from, to, &[rule]), Ok((mended.to_owned(), 1)), "{text} to {to}");
    }
}

#[test]
fn rounding_that_leaves_the_range_still_stops() {
    assert_eq!(carry("999.995", "postgres:numeric", "mysql:decimal(5,2)", &[Rule::Round]), Err(Risk::Range));
    assert_eq!(carry("999.995", "postgres:numeric(6,3)", "mysql:decimal(5,2)", &[Rule::Round]), Err(Risk::Range));
    assert_eq!(carry("9999-12-31 23:59:59.9", "mysql:datetime(1)", "mysql:datetime", &[Rule::Round]), Err(Risk::Range));
}

#[test]
fn blanks_that_are_cut_to_nothing_do_not_become_null() {
    let (from, to) = (domain("oracle:char(5 char)"), domain("oracle:varchar2(3 char)"));
    let arrived = |text: &str| {
        let mut padded = Vector::new(Layout::Bytes);
        padded.push_bytes(text.as_bytes());
        convert(&from, &to, &padded, &[]).map(|(values, _)| value::show(&to, values.get(0)))
    };
    assert_eq!(arrived("ab   "), Ok("'ab'".to_owned()));
    assert_eq!(arrived("     "), Err(Risk::Empty));
}

#[test]
fn a_value_that_fits_is_not_counted() {
    let cases = [
        ("1.50", "postgres:numeric", "mysql:decimal(2,1)", "1.5"),
        ("1152921504606846976", "postgres:float8", "postgres:bigint", "1152921504606846976"),
        ("ab", "postgres:char(5)", "mysql:varchar(2)", "'ab'"),
        ("101", "postgres:bit(3)", "mysql:bit(8)", "5"),
        ("5", "mysql:bit(4)", "postgres:bit(4)", "'0101'"),
        ("-838:59:59", "mysql:time", "postgres:interval", "-838:59:59"),
        ("0044-03-15 BC", "postgres:date", "parquet:STRING", "'-0043-03-15'"),
        (r#"{"a,b",NULL,"NULL"}"#, "postgres:text[]", "postgres:json", r#"["a,b",null,"NULL"]"#),
    ];
    for (text, from, to, arrived) in cases {
        assert_eq!(carry(text, from, to, &[Rule::Round, Rule::Truncate, Rule::Null]), Ok((arrived.to_owned(), 0)));
    }
}

#[test]
fn an_exact_column_pays_for_no_check() {
    for (from, to) in
        [("mysql:int", "postgres:bigint"), ("postgres:varchar(9)", "mysql:text"), ("mysql:float", "postgres:real")]
    {
        assert!(Conversion::between(&domain(from), &domain(to)).unwrap().is_identity(), "{from} to {to}");
    }
}

fn round_trip(there: &Domain, via: &Domain, cell: Cell<'_>) -> Result<(), Risk> {
    let mut source = Vector::new(there.layout());
    source.push(cell);
    let (middle, _) = convert(there, via, &source, &[])?;
    let (back, _) = convert(via, there, &middle, &[]).unwrap();
    assert_eq!(back.get(0), Some(cell));
    Ok(())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(2000) })]

    #[test]
    fn a_decimal_that_arrives_comes_back(digits in any::<i128>(), shift in 0..38u32, scale in 0..=38, precision in 1..=60u32, to_scale in -3..=40) {
        let cell = Cell::Int(digits % 10i128.pow(38) / 10i128.pow(shift));
        let source = Domain::decimal(38, scale);
        round_trip(&source, &domain("parquet:STRING"), cell).unwrap();
        if let Err(risk) = round_trip(&source, &Domain::decimal(precision, to_scale), cell) {
            prop_assert!(matches!(risk, Risk::Range | Risk::Digits));
        }
    }

    #[test]
    fn a_float_comes_back_from_its_text(float in any::<f64>(), single in any::<f32>()) {
        for (float, single) in [(float, false), (single.into(), true)] {
            let mut text = Vec::new();
            number::write_float(float, single, &mut text);
            prop_assert!(text.len() <= 24);
            prop_assert_eq!(number::parse_float(&text, single).map(f64::to_bits), Some(float.to_bits()));
        }
        round_trip(&domain("postgres:float8"), &domain("postgres:numeric"), Cell::Float(float + 0.0)).unwrap();
    }

    #[test]
    fn a_moment_comes_back_from_its_text(nanos in -calendar::DAY * 3_000_000..calendar::DAY * 100_000_000) {
        for style in [Style::Iso, Style::Postgres] {
            let (kind, mut text) = (crate::domain::TemporalKind::Instant, Vec::new());
            calendar::write(kind, nanos, style, &mut text);
            prop_assert_eq!(calendar::parse(kind, &text).map(|parsed| parsed.local), Some(nanos));
        }
    }

    #[test]
    fn no_text_makes_a_parser_panic(text in r#"[-+0-9eE.:, TZ{}"\\a-z]{0,24}"#) {
        let mut written = Vector::new(Layout::Bytes);
        written.push_bytes(text.as_bytes());
        for ty in ["numeric", "numeric(5,-2)", "int", "real", "timestamptz", "time", "interval", "uuid", "jsonb"] {
            let outcome = convert(&domain("parquet:STRING"), &domain(&format!("postgres:{ty}")), &written, &[Rule::Round, Rule::Null]);
            prop_assert_eq!(outcome.map(|(values, _)| values.len()), Ok(1));
        }
    }
}
