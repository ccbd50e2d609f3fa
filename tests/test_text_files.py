"""CSV, JSON and JSON Lines, as sources and as targets."""

import csv
import gzip
import json
import os
import random
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest

import values
from command import columns, intact, stops_at, tables
from judge import assert_same
from test_routes import HARD

KINDS = ["csv", "json", "jsonl"]
CLEAN = 'id,name,price,day\n1,Zoë,1234.50,2025-04-03\n2,"a, b",0.25,2025-12-31\n'
ROWS = [(1, "Zoë", Decimal("1234.50"), date(2025, 4, 3)), (2, "a, b", Decimal("0.25"), date(2025, 12, 31))]


@pytest.fixture
def file(tmp_path):
    def write(content, name="t.csv"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def types_of(store, table="t"):
    return {name: column.type for name, column in store.describe(table).items()}


def assert_survives(source, target, path):
    intact("prepare", source, target)
    intact("copy", source, path)
    intact("copy", path, target)
    assert_same(source, target)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("to", ["postgres", "mysql"])
@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_every_type_survives_a_trip_into_its_prepared_table(new, tmp_path, engine, to, kind):
    source = values.fill(new(engine), random.Random(f"{os.environ.get('INTACT_SEED', 1)} {engine}"), count=200)
    assert_survives(source, new(to), tmp_path / f"t.{kind}")


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_hard_values_and_every_sort_of_null_survive(new, tmp_path, kind):
    hard = [(ty, value) for engine, ty, value, _ in HARD if engine == "postgres"]
    hard += [("jsonb", "null"), ("json", '"1"'), ("text", ""), ("text", "\\."), ("char(3)", "a"), ("bytea", b"")]
    types = {f"c{number}": ty for number, (ty, _) in enumerate(hard)}
    source = new("postgres").create("t", types, [[value for _, value in hard], [None] * len(hard)])
    assert_survives(source, new("postgres"), tmp_path / f"t.{kind}")


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_table_survives(new, tmp_path, kind):
    assert_survives(new("postgres").create("t", {"id": "int"}, [], key=["id"]), new("postgres"), tmp_path / f"t.{kind}")


def test_other_readers_get_the_values(new, tmp_path):
    source = new("postgres").run(r"""CREATE TABLE t (id bigint, s text, d numeric, b bytea, j jsonb, at timestamp);
        INSERT INTO t VALUES (9007199254740993, E'a"\n,', 0.10, '\x00ff', '{"a": [1]}', '2024-02-29 01:02:03.5'),
            (2, '', NULL, NULL, NULL, NULL), (3, NULL, 'NaN', '', NULL, NULL)""")
    intact("copy", source, *(tmp_path / f"t.{kind}" for kind in [*KINDS, "csv.gz", "csv.zst"]))
    back = new("postgres")
    intact("prepare", source, back)
    with back.connection.cursor().copy("COPY t FROM STDIN (FORMAT csv, HEADER)") as copy:
        copy.write((tmp_path / "t.csv").read_bytes())
    assert_same(source, back)
    assert gzip.decompress((tmp_path / "t.csv.gz").read_bytes()) == (tmp_path / "t.csv").read_bytes()
    assert duckdb.sql(f"SELECT max(id) FROM '{tmp_path}/t.csv.zst'").fetchall() == [(9007199254740993,)]
    records = json.loads((tmp_path / "t.json").read_text(), parse_float=str)
    first = {"id": 9007199254740993, "s": 'a"\n,', "d": "0.10", "b": "AP8=", "j": {"a": [1]}}
    assert records[0] == first | {"at": "2024-02-29T01:02:03.5"}
    assert [(record["s"], record["d"]) for record in records[1:]] == [("", None), (None, "NaN")]
    assert [json.loads(line, parse_float=str) for line in (tmp_path / "t.jsonl").read_text().splitlines()] == records


def test_types_come_from_the_whole_file(new, file):
    usual = "7,1,1,2024-01-01,true,,1,2024-01-01T10:00:00Z,2024-01-01T10:00:00Z,1.5,1\n"
    last = f'007,9007199254740993,2.125,2024-01-01 10:00:00.5,FALSE,"",1E5,,2024-01-01T10:00:00+02:00,1e+300,{"9" * 30}'
    intact("copy", file("code,big,d,at,ok,s,e,utc,zoned,f,wide\n" + usual * 50_000 + last), target := new("postgres"))
    assert list(types_of(target).values()) == [
        *["text", "bigint", "numeric(38,3)", "timestamp(6) without time zone", "boolean", "text", "text"],
        *["timestamp(6) with time zone", "text", "double precision", "numeric(38,0)"],
    ]
    at = datetime(2024, 1, 1, 10, 0, 0, 500_000)
    assert target.query("SELECT * FROM t WHERE s IS NOT NULL") == [
        ("007", 9007199254740993, Decimal("2.125"), at, False, "", "1E5", None, "2024-01-01T10:00:00+02:00", 1e300)
        + (10**30 - 1,)
    ]


@pytest.mark.parametrize("text", ["x" * 900, '"' + "1,x\n" * 225 + '"'], ids=["plain", "lines in quotes"])
def test_a_large_file_keeps_its_rows_and_their_lines_when_it_is_read_in_sections(new, file, text):
    path = file("id,s\n" + "".join(f"{number},{text}\n" for number in range(40_000)))
    intact("copy", path, target := new("postgres"), "--jobs", "3")
    summed = "SELECT count(DISTINCT id), count(*), max(id), min(s), max(s) FROM t"
    assert target.query(summed) == [(40_000, 40_000, 39_999, text.strip('"'), text.strip('"'))]
    message = intact("copy", path, new("postgres"), "--cast", "t.id=smallint", "--jobs", "1", code=1).stderr
    assert f"line {2 + 32_768 * (1 + text.count(chr(10)))}\n" in message


def test_an_existing_table_or_a_cast_gives_the_type(new, file):
    path = file("id,v,w\n1,1.50,7\n2,1.5,40000\n")
    target = new("postgres").run("CREATE TABLE t (w int, v text, id smallint PRIMARY KEY)")
    assert {column["fidelity"] for column in columns(path, target).values()} == {"exact"}
    intact("copy", path, target)
    assert target.rows() == [(40000, "1.5", 2), (7, "1.50", 1)]
    message = stops_at("w", "id = 2", "40000", path, new("postgres"), "--cast", "t.w=smallint", "--key", "t.id")
    assert "t.csv, line 3" in message


@pytest.mark.parametrize(
    ("content", "named", "flags"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), None, []),
        (CLEAN.encode("utf-16"), None, []),
        (gzip.compress(CLEAN.encode()), None, []),
        ("\n,,,\n" + CLEAN.replace("\n", "\n\n") + "  \n", None, []),
        (CLEAN.replace("\n", ",\n"), None, []),
        (CLEAN.encode("cp1252"), "line 2", ["--encoding", "windows-1252"]),
        ('Sales "2025\n\n' + CLEAN, "--skip-lines", ["--skip-lines", "1"]),
        ("Sales,,,\n" + CLEAN, "--skip-lines", ["--skip-lines", "1"]),
        (CLEAN + ",,,\n", "line 4", ["--empty-rows", "skip"]),
        (
            "id;name;price;day\n1;Zoë;1.234,50;03.04.2025\n2;a, b;0,25;31.12.2025\n",
            "--delimiter ';'",
            ["--delimiter", ";", "--culture", "de-DE"],
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_file_as_people_save_it_gives_the_clean_result_or_names_the_flag(new, file, content, named, flags):
    path, target = file(content), new("postgres")
    if named:
        run = intact("copy", path, target, code=(1, 3))
        assert named in run.stdout + run.stderr and flags[0] in run.stdout + run.stderr and target.tables() == []
    intact("copy", path, target, *flags)
    assert target.rows() == ROWS


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("n\n1\n2\nTotal\n", "`Total`"),
        ("n\nkg\n1\n2\n", "`kg`"),
        ("n;m\n1,5;1\n", "--culture"),
        ('n\n1\n""\n', "--null"),
        ("n\n31 Jan 2024\n", "--date-format"),
        ("Sales;;Costs\nn;m;n\n", "--skip-lines"),
    ],
)
def test_what_keeps_a_column_from_its_type_is_noted(file, content, named):
    assert named in intact("plan", file(content), "postgres", "--delimiter", ";").stdout


def test_the_layout_of_a_json_file_is_no_part_of_its_values(new, file):
    text = json.dumps([{"o": {"a b": [1, 'x " y']}}], indent=2).replace("\n", "\r\n")
    intact("copy", file(text, "t.json"), target := new("sqlite"))
    assert target.rows() == [('{"a b":[1,"x \\" y"]}',)]


def test_the_order_of_a_date_is_never_guessed(new, file):
    path, kept, typed = file("day\n03/04/2025\n"), new("postgres"), new("postgres").run("CREATE TABLE t (day date)")
    assert "--date-format" in intact("copy", path, kept).stderr and kept.rows() == [("03/04/2025",)]
    assert "--cast-format" in intact("copy", path, typed, code=1).stderr
    for flags in [["--date-format", "dd/MM/yyyy"], ["--culture", "en-US"], ["--cast-format", "t.day=MM/dd/yyyy"]]:
        intact("copy", path, typed, "--if-exists", "append", *flags)
    assert typed.rows() == [(date(2025, 3, 4),), (date(2025, 3, 4),), (date(2025, 4, 3),)]


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("t.csv", 'a,b\n"1\n",2\n3\n', 4, "1 field"),
        ("t.csv", "a,b,a\n1,2,3\n", 1, "`a` twice"),
        ("t.csv", 'a,b\n1,2\n3,"4\n', 3, "never closed"),
        ("t.csv", b"a\nok\n\xff\n", 3, "--encoding"),
        ("t.csv", "," * 40_000 + "x", 1, "32000"),
        ("t.csv.gz", gzip.compress(b"a\n" + b"1\n" * 9)[:-9], 1, "cannot be read"),
        ("t.json", '[{"a": 1},\n{"a": 1,\n"a": 2}]', 3, "`a` twice"),
        ("t.json", '[{"a": 1},\n{“a”: 1}]', 2, "curly quotes"),
        ("t.json", '[{"a": 1},\n{"a": 2}', 2, "cut short"),
        ("t.json", '[{"a": 1},\n]', 2, "comma"),
        ("t.json", '[{"a": 1}\n{"a": 2}]', 2, "comma"),
        ("t.json", '{"a":' + "[" * 100_000, 1, "1000 deep"),
        ("t.jsonl", '{"a": 1}\n{"a": "x}\n{"a": 3}\n', 2, "not JSON"),
        ("t.jsonl", '{"a": 1}\n{"a": NaN}\n', 2, "not JSON"),
        ("t.jsonl", '{"a": "\\ud800"}\n', 1, "surrogate"),
        ("t.jsonl", b'{"a": 1}\n{"a": "\xe9"}\n', 2, "--encoding"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_damaged_file_is_named_with_its_line(new, file, name, content, line, cause):
    message = intact("copy", file(content, name), target := new("sqlite"), code=1).stderr
    assert f"{name}, line {line}:" in message and cause in message and target.tables() == []


def test_json_keeps_digits_kinds_and_names_apart(new, file):
    text = """{"a-b": 1, "a b": 9007199254740993, "s": "7", "mixed": 1, "o": {"x": [1.10]}, "n": null}
        {"a-b": null, "s": "", "mixed": "1", "o": null, "late": 0.1234567890123456789012}"""
    intact("copy", file(text, "t.jsonl"), target := new("postgres"), "--names", "snake")
    assert [column.values for column in target.read().values()] == [
        *[["1", None], ["9007199254740993", None], ["7", ""], ["1", '"1"'], ['{"x": [1.10]}', None], [None, None]],
        [None, "0.1234567890123456789012"],
    ]
    assert columns(file(text, "t.jsonl"), "snowflake")["o"]["target_type"] == "VARIANT"


def test_objects_are_flattened_and_arrays_applied(new, file):
    text = """[{"id": 1, "to": {"city": "Graz", "at": {"lat": 47.07}}, "legs": [{"id": 5, "km": 4}, {"km": 9}]},
        {"id": 2, "to": null, "legs": []}]"""
    intact("copy", file(text, "t.json"), target := new("postgres"), "--flatten", "--each", "legs")
    assert list(types_of(target)) == ["id", "to_city", "to_at_lat", "legs_id", "km"]
    graz = (1, "Graz", Decimal("47.07"))
    assert target.rows() == [(*graz, 5, 4), (*graz, None, 9), (2, None, None, None, None)]


def test_standard_input_and_folders_are_sources(new, file, tmp_path):
    intact("copy", "csv:-", target := new("postgres"), "--as", "t", input=CLEAN)
    assert target.rows() == ROWS
    for name, number in [("a.csv", 1), ("b/1.csv", 2), ("b/2.csv.gz", 3), ("b/_SUCCESS", 0)]:
        file(gzip.compress(b"n\n3\n") if name.endswith("gz") else f"n\n{number}\n", f"in/{name}")
    intact("copy", f"csv:{tmp_path}/in", target)
    intact("copy", f"csv:{tmp_path}/in", target, "--as", "all")
    assert [target.rows(name) for name in ["a", "b", "all"]] == [[(1,)], [(2,), (3,)], [(1,), (2,), (3,)]]


def test_null_and_the_empty_text_stay_apart_under_any_settings(new, tmp_path):
    source = new("sqlite").create("t", {"id": "int", "s": "text"}, [(1, None), (2, ""), (3, "NULL"), (4, "é;")])
    flags = ["--delimiter", ";", "--null", "NULL", "--encoding", "windows-1252"]
    intact("copy", source, path := tmp_path / "t.csv", *flags)
    assert path.read_bytes() == b'id;s\n1;NULL\n2;""\n3;"NULL"\n4;"\xe9;"\n'
    intact("copy", path, back := new("sqlite"), *flags)
    assert back.rows() == source.rows()
    source.query("INSERT INTO t VALUES (5, '語')")
    for encoding in ["windows-1252", "iso-8859-2"]:
        assert "語" in intact("copy", source, tmp_path / "other.csv", "--encoding", encoding, code=1).stderr


def test_csv_for_a_spreadsheet_quotes_formulas_and_says_so(new, tmp_path):
    texts = ["=1+1", "@x", "-2", "'=1+1", "plain"]
    source = new("postgres").create("t", {"=k": "text", "n": "int"}, [(text, -1) for text in texts], key=["=k"])
    exact, safe = tmp_path / "exact.csv", tmp_path / "safe.csv"
    assert tables("copy", source, exact)["t"]["changed"] == 0
    assert [row[0] for row in csv.reader(exact.open())] == ["=k", *texts]
    assert [it["fidelity"] for it in columns(source, safe, "--spreadsheet").values()] == ["lossy", "exact"]
    assert "=1+1" in intact("copy", source, safe, "--spreadsheet", "--strict", code=1).stderr
    assert tables("copy", source, safe, "--spreadsheet")["t"]["changed"] == 3
    header, *rows = csv.reader(safe.open(encoding="utf-8-sig"))
    assert header[0][0] != "=" and rows == [[text, "-1"] for text in ["'=1+1", "'@x", "-2", "''=1+1", "plain"]]


@pytest.mark.parametrize("name", ["t.csv", "t.json", "t.jsonl.gz"])
def test_a_file_that_has_rows_is_added_to_or_replaced_only_when_asked(new, tmp_path, name):
    first = new("sqlite").create("t", {"a": "int", "b": "text"}, [(1, "")])
    second, path = new("sqlite").create("t", {"b": "text", "a": "int"}, [(None, 2)]), tmp_path / name
    intact("copy", first, path)
    intact("copy", second, path, code=3)
    intact("copy", second, path, "--if-exists", "upsert", code=2)
    for choice, rows in [("append", [(1, ""), (2, None)]), ("replace", [(2, None)])]:
        intact("copy", second, path, "--if-exists", choice)
        intact("copy", path, back := new("sqlite"))
        assert back.query("SELECT a, b FROM t") == rows


def test_a_pipe_that_is_named_by_a_path_is_read_whole(new):
    intact("copy", "csv:/dev/stdin", target := new("postgres"), "--as", "t", input=CLEAN)
    assert target.rows() == ROWS


def test_digits_that_could_be_a_date_are_what_their_cast_says(new, file):
    path, target = file("day,id\n20250102,20240101\n0,20240102\n"), new("postgres")
    flags = ["--date-format", "yyyyMMdd", "--cast", "t.day=date", "--cast", "t.id=int", "--accept", "t.day=null"]
    assert tables("copy", path, target, *flags)["t"]["changed"] == 1
    assert target.rows() == [(None, 20240102), (date(2025, 1, 2), 20240101)]


def test_a_value_that_the_plan_calls_exact_arrives(new, file):
    path = file(f"n,g,j,column_4\n1e+05,{'-'.join('0' * count for count in [8, 4, 4, 4, 12])},TRUE,\n")
    words = [path, target := new("postgres"), "--cast", "t.n=int", "--cast", "t.g=bytea", "--cast", "t.j=json"]
    assert {column["fidelity"] for column in columns(*words).values()} <= {"exact", "text"}
    intact("copy", *words)
    assert target.rows() == [(100_000, bytes(16), True, None)]


def test_one_column_without_a_header_keeps_its_nulls(new, tmp_path):
    source, path = new("sqlite").create("t", {"a": "text"}, [(None,), ("x",), (None,)]), tmp_path / "t.csv"
    for _ in range(2):
        intact("copy", source, path, "--no-header", "--if-exists", "append")
    assert path.read_text() == "\nx\n\n" * 2


def test_an_append_in_another_encoding_drops_no_old_row(new, tmp_path):
    source, path = new("sqlite").create("t", {"a": "text"}, [("x",)]), tmp_path / "t.csv"
    path.write_bytes(old := "a\n日本\n".encode("utf-8-sig"))
    run = intact("copy", source, path, "--if-exists", "append", "--encoding", "windows-1252", code=1)
    assert "line 2" in run.stderr and path.read_bytes() == old


def test_json_keeps_each_values_kind_on_its_way_to_json(file, tmp_path):
    text = '{"a":-0,"b":1e99999,"c":"NaN"}\n{"a":12345678901234567891,"b":1,"c":true}\n'
    intact("copy", file(text, "t.jsonl"), path := tmp_path / "out.jsonl")
    assert path.read_text() == text


def test_an_array_within_an_object_is_not_repeated_in_its_rows(new, file):
    path = file('{"data": {"n": 2, "items": [{"i": 1}, {"i": 2}]}}', "t.json")
    intact("copy", path, target := new("sqlite"), "--each", "$.data.items[*]")
    assert target.query("SELECT * FROM t") == [(2, 1), (2, 2)]
    assert "no record has an array" in intact("plan", path, "sqlite", "--each", "data.item").stdout


def test_what_a_tables_folder_has_beside_its_rows_is_noted(file, tmp_path):
    file("n\n1\n", "in/t/day=1/a.csv"), file("", "in/t/b.csv.bz2")
    plan = intact("plan", f"csv:{tmp_path}/in", "sqlite").stdout
    assert "b.csv.bz2" in plan and "day=1/a.csv" in plan
