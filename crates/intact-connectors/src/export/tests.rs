use std::path::Path;

use intact_core::batch::Batch;
use intact_core::script::{File, ScriptReader};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{DataFormat, TextFormat};

/// Each row's values as messages show them.
fn rows(dialect: &str, columns: &str, format: &TextFormat, bytes: &[u8]) -> Result<Vec<String>> {
    let engine = dialect.parse()?;
    let mut reader = ScriptReader::new(engine)?;
    reader
        .read(File { name: String::new(), text: format!("CREATE TABLE t ({columns})").into() }, &mut |_, _| Ok(None))?;
    let script = reader.finish();
    let table = script.table(&script.entries[0].name)?;
    let export = Export {
        path: crate::files::Place::local("t.csv"),
        format: format.settle(Path::new("t.csv"))?,
        declared: table.clone(),
        engine,
    };
    let (fresh, mut rows) = (|| Batch::new(table.columns.iter().map(|column| &column.ty.domain)), Vec::new());
    let mut exchange = |batch: Batch| {
        let row = |row| {
            table
                .columns
                .iter()
                .zip(&batch.columns)
                .map(move |(column, values)| value::show(&column.ty.domain, values.get(row)))
        };
        rows.extend((0..batch.rows).map(|index| row(index).collect::<Vec<_>>().join(" ")));
        Ok(fresh())
    };
    let mut out = Outlet::new(fresh(), false, 1 << 16, &mut exchange);
    export.read(&mut Records::new(bytes, &export.format), &table, &mut out).and_then(|()| out.flush())?;
    Ok(rows)
}

fn bcp(delimiter: &str, end: &str) -> TextFormat {
    TextFormat {
        format: Some(DataFormat::Bcp),
        delimiter: Some(delimiter.to_owned()),
        row_terminator: Some(end.to_owned()),
        ..TextFormat::default()
    }
}

const THREE: &str = "id int, a nvarchar(max), b nvarchar(max)";

#[test]
fn values_are_read_as_each_engine_prints_them() {
    for case in [
        "sqlserver | money          | -.5000                             | -0.5000",
        "sqlserver | int            | +007                               | 7",
        "sqlserver | real           | 9.9999994E-2                       | 0.099999994",
        "sqlserver | datetimeoffset | 2024-06-01 08:00:00.1234567 -03:30 | 2024-06-01 08:00:00.1234567-03:30",
        "sqlserver | hierarchyid    | 0x6C60                             | /2/5/",
        "sqlserver | hierarchyid    | /3.1/                              | /3.1/",
        "sqlserver | uniqueidentifier | {01020304-0506-0708-090A-0B0C0D0E0F10} | 01020304-0506-0708-090a-0b0c0d0e0f10",
        "sqlserver | smallmoney     | 214748.3648                        | cannot hold a value outside its range",
        "sqlserver | datetime       | 2024-06-01 08:00:00.001            | cannot hold finer fractions",
        "sqlserver | float          | 1e999                              | cannot hold a value outside its range",
        "sqlserver | varchar(2)     | abc                                | cannot hold a value longer",
        "sybase    | datetime       | Jan  2 2024 12:05:09:3AM           | 2024-01-02 00:05:09.003",
        "sybase    | bigtime        | 1:05:09.000001PM                   | 13:05:09.000001",
        "oracle    | NUMBER         | -.125E-3                           | -0.000125",
        "oracle    | BINARY_DOUBLE  | -Inf                               | -Infinity",
        "oracle    | DATE           | -0044-03-15 12:00:00               | -0043-03-15 12:00:00",
        "oracle    | TIMESTAMP      | 31-JAN-2024 10.15.00.500000 PM     | 2024-01-31 22:15:00.5",
        "oracle    | DATE           | 31-JAN-24                          | could be in any century",
        "oracle    | NUMBER         | +-5                                | it is not a value",
        "postgres  | money          | \"-$1,234.50\"                       | -1234.50",
        "postgres  | money          | \"$1,50\"                            | it is not a value",
        "postgres  | money          | $1.200                             | it is not a value",
        "oracle    | TIMESTAMP WITH LOCAL TIME ZONE | 2024-06-01 08:00:00 | neither an offset nor a known region",
        "oracle    | TIMESTAMP WITH LOCAL TIME ZONE | 2024-06-01 08:00:00 Asia/Tokyo | 2024-05-31 23:00:00+00:00",
        "oracle    | TIMESTAMP WITH TIME ZONE | -0044-03-15 08:00:00 UTC | not the region's abbreviation",
        "oracle    | INTERVAL YEAR TO MONTH | -01-02                     | -000000001-02",
        "oracle    | TIMESTAMP WITH TIME ZONE | 2024-06-01 08:00:00 EUROPE/PARIS | 2024-06-01 08:00:00+02:00[Europe/Paris]",
        "oracle    | TIMESTAMP WITH TIME ZONE | 2024-10-27 02:30:00 Europe/Paris CET | 2024-10-27 02:30:00+01:00[Europe/Paris]",
        "oracle    | TIMESTAMP WITH TIME ZONE | 2024-10-27 02:30:00 Europe/Paris | showed that time twice",
        "oracle    | TIMESTAMP WITH TIME ZONE | 2024-06-01 08:00:00      | neither an offset nor a known region",
    ] {
        let [dialect, ty, text, expected] = case.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            unreachable!()
        };
        match rows(dialect, &format!("c {ty}"), &TextFormat::default(), format!("c\n{text}\n").as_bytes()) {
            Ok(rows) => assert_eq!(rows, [expected], "{case}"),
            Err(error) => assert!(error.to_string().contains(expected) && expected.contains(' '), "{case}: {error}"),
        }
    }
}

#[test]
fn null_and_empty_stay_apart() {
    let read = |format: &TextFormat, text: &str| rows("sqlserver", THREE, format, text.as_bytes()).unwrap();
    assert_eq!(
        read(&TextFormat::default(), "B,id,a\r\n,1,\"\"\r\n\r\n\"x\"\"\n\",2,NULL"),
        ["1 '' NULL", "2 'NULL' 'x\"\\n'"]
    );
    assert_eq!(
        read(&TextFormat { null: Some("NULL".into()), ..TextFormat::default() }, "id,a,b\n1,NULL,\n2,\"NULL\",x"),
        ["1 NULL ''", "2 'NULL' 'x'"]
    );
    assert_eq!(read(&bcp("+|", "&|\\n"), "1+|\0+|&|\r\n2+|\"a\"\n+|b&|"), ["1 '' NULL", "2 '\"a\"\\n' 'b'"]);
    assert_eq!(read(&bcp("\\t", "\\n"), "1\tab\tc\r\n\r\n"), ["1 'ab' 'c'"]);
    assert_eq!(read(&bcp("|", "|"), "1|a|b|2|||"), ["1 'a' 'b'", "2 NULL NULL"]);
}

#[test]
fn a_damaged_file_is_named_with_its_line() {
    let (csv, tabs) = (TextFormat::default(), bcp("\\t", "\\n"));
    let headless = TextFormat { header: Some(false), ..TextFormat::default() };
    for (format, bytes, expected) in [
        (&csv, &b""[..], "line 1: the file is empty"),
        (&csv, b"id,a\n", "line 1: the header has no column b"),
        (&csv, b"id;a;b\n", "line 1: the header has 'id;a;b', which is no column"),
        (&csv, b"id,a,b\n1,\"x\ny\",z\n2,x\n", "line 4: the row has 2 fields, and should have 3"),
        (&csv, b"id,a,b\n1,\"x,y\n", "line 2: a quote opens in this row"),
        (&csv, b"id,a,b\n1,caf\xe9,y\n", "line 2: it is not UTF-8 text"),
        (&tabs, b"1\ta\n2\tb\n", "line 1: the row has 2 fields"),
        (&tabs, b"1\ta\tb\n\n2\ta\tb\n", "line 2: the line is empty"),
        (&headless, b"1,\"a\",b\n", "line 1: a field starts with a quote"),
        (&csv, b"id,a,b\n--,-,-\n", "line 2: the row is the line that a client draws"),
        (&tabs, b"1\ta\tb\tc\n", "line 1: the row has 4 fields"),
        (&tabs, b"1\ta\tb\n2\ta\tcut sho", "line 2: the file ends before this row's terminator"),
        (&tabs, b"1\ta\tb\n2\ta\tb\r\n", "line 2: this row ends in CR LF"),
        (&tabs, b"id\ta\tb\n", "line 1: the first row holds the columns' names"),
    ] {
        let message = rows("sqlserver", THREE, format, bytes).unwrap_err().to_string();
        assert!(message.starts_with(&format!("t.csv, {expected}")), "{message}");
    }
}

#[test]
fn no_row_depends_on_where_a_read_ends() {
    for padding in (1 << 18) - 40..(1 << 18) - 10 {
        let long = "x".repeat(padding);
        let csv = format!("id,a,b\r\n1,{long},\r\n2,\"é\"\"\",\"\"\r\n3,,\r\n");
        assert_eq!(
            rows("sqlserver", THREE, &TextFormat::default(), csv.as_bytes()).unwrap()[1..],
            ["2 'é\"' ''", "3 NULL NULL"]
        );
        let plain = format!("1+|{long}+|&|\r\n2+|é&|+|b&|\r\n3+|+|&|\r\n");
        assert_eq!(
            rows("sqlserver", THREE, &bcp("+|", "&|\\n"), plain.as_bytes()).unwrap()[1..],
            ["2 'é&|' 'b'", "3 NULL NULL"]
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_comes_back_from_csv(values in prop::collection::vec(prop::option::of("[\",\r\n aé]{0,5}"), 2)) {
        let field = |value: &Option<String>| value.as_ref().map_or(String::new(), |text| format!("\"{}\"", text.replace('"', "\"\"")));
        let csv = format!("id,a,b\n1,{},{}\n", field(&values[0]), field(&values[1]));
        let expected = |index: usize| values[index].as_ref().map_or("NULL".to_owned(), |text| shown(text.as_bytes()));
        prop_assert_eq!(rows("sqlserver", THREE, &TextFormat::default(), csv.as_bytes()).unwrap(), [format!("1 {} {}", expected(0), expected(1))]);
    }

    #[test]
    fn any_bytes_give_rows_or_a_line(text in "([\",\t\r\n\0|é -]|[0-9.:]{1,5}|JAN|PM|2024-01-31 |UTC|0x|/){0,24}", stray in any::<u8>()) {
        let typed = [("sqlserver", "a hierarchyid, b money"), ("oracle", "a TIMESTAMP WITH TIME ZONE, b NUMBER"), ("sybase", "a time null, b float null")];
        for (dialect, columns) in typed {
            for (format, head) in [(TextFormat::default(), "a,b\n"), (bcp("\\t", "\\n"), ""), (bcp("|", "|\\n"), ""), (bcp("||", "|"), "")] {
                if let Err(error) = rows(dialect, columns, &format, &[head.as_bytes(), text.as_bytes(), &[stray]].concat()) {
                    prop_assert!(error.to_string().starts_with("t.csv, line "), "{error}");
                }
            }
        }
    }
}
