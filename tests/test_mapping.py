"""Column mappings in the pipeline file, and casts with formats and cultures."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from command import columns, intact, stops_at, tables

GUID = "00112233-4455-6677-8899-aabbccddeeff"


@pytest.fixture
def pipeline(tmp_path):
    def write(source, target, rest, source_keys=""):
        urls = [getattr(place, "url", place) for place in (source, target)]
        text = f"version = 1\n[source]\nurl = '{urls[0]}'\n{source_keys}\n[[targets]]\nurl = '{urls[1]}'\n{rest}"
        (path := tmp_path / "intact.toml").write_text(text)
        return ["--file", path]

    return write


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite", "parquet"])
def test_columns_are_selected_renamed_reordered_and_added(new, pipeline, engine):
    source = new(engine).create("t", {"id": "int", "a": "text", "b": "int"}, [(1, "x", 7), (2, None, 8)], key=["id"])
    mapping = """[tables.t]
        map = [{ ordinal = 3, name = "third", cast = "smallint" }, "a", { from = "id", name = "no" },
            { from = "a", name = "again" }, { name = "since", value = 2024-01-31, cast = "date" }]"""
    words = pipeline(source, target := new("postgres"), mapping)
    assert columns(*words)["third"]["fidelity"] == "checked"
    intact("copy", *words)
    assert list(target.describe("t")) == ["third", "a", "no", "again", "since"] and target.key() == ["no"]
    assert target.rows() == [(7, "x", 1, "x", date(2024, 1, 31)), (8, None, 2, None, date(2024, 1, 31))]


def test_text_without_a_header_needs_a_mapping_and_can_have_its_files_path(new, pipeline, tmp_path):
    (folder := tmp_path / "in/t/2025").mkdir(parents=True)
    (folder / "a.csv").write_text("1,x,007\n")
    (folder / "b.csv").write_text("2,y,8x\n")
    source, target = f"csv:{tmp_path}/in", new("mysql")
    assert "explicit mapping" in intact("copy", source, target, "--no-header", code=2).stderr
    mapping = """[tables.t]
        key = ["id"]
        map = [{ ordinal = 1, name = "id" }, { ordinal = 3, name = "code" }, { name = "file", file_path = true }]"""
    intact("copy", *pipeline(source, target, mapping, "header = false"))
    assert target.rows() == [(1, "007", "t/2025/a.csv"), (2, "8x", "t/2025/b.csv")] and target.key() == ["id"]


def test_parquet_rows_get_their_files_path(new, pipeline):
    source, target = new("parquet").create("t", {"id": "int"}, [(1,)]), new("sqlite")
    intact("copy", *pipeline(source, target, '[tables.t]\nadd = [{ name = "file", file_path = true }]'))
    assert target.rows() == [(1, "t.parquet")]


def test_json_is_mapped_by_path(new, pipeline, tmp_path):
    record = {"trip": 7, "to": {"a.b": [0, {"c": "x"}]}, "legs": [{"km": 4, "via": {"n": 1}}, {"km": 9}]}
    (path := tmp_path / "t.json").write_text(json.dumps(record))
    mapping = """[tables.t]
        each = "$.legs"
        map = [{ path = "$.trip" }, { path = "$.to['a.b'][1].c" }, { path = "km" },
            { path = "via" }, { path = "kn" }]"""
    assert (
        "no record has a value at ['kn']" in intact("copy", *pipeline(path, target := new("postgres"), mapping)).stderr
    )
    assert target.rows() == [(7, "x", 4, {"n": 1}, None), (7, "x", 9, None, None)]


def test_rows_are_written_as_nested_objects(pipeline, tmp_path):
    (source := tmp_path / "t.csv").write_text('id,city,lat\n1,"G""z",47.10\n2,,\n')
    mapping = '[tables.t]\nmap = ["id", { from = "city", nest = "to.city" }, { from = "lat", nest = "to.at.lat" }]'
    intact("copy", *pipeline(source, target := tmp_path / "t.json", mapping))
    assert json.loads(target.read_text(), parse_float=str) == [
        {"id": 1, "to": {"city": 'G"z', "at": {"lat": "47.10"}}},
        {"id": 2, "to": {"city": None, "at": {"lat": None}}},
    ]


@pytest.mark.parametrize(
    ("mapping", "named"),
    [
        ('map = ["nmae"]', "did you mean `name`"),
        ("map = [{ ordinal = 3 }]", "no column 3"),
        ('map = ["id", { from = "name", name = "id" }]', "two values to `id`"),
        ('map = [{ from = "id", ordinal = 1 }]', "needs one of"),
        ('map = [{ path = "$.a[*]" }]', "not a JSON path"),
        ('add = [{ name = "f", file_path = true }]', "no file"),
        ('each = "$.a"', "no JSON file"),
    ],
)
def test_a_wrong_mapping_is_named(new, pipeline, mapping, named):
    source = new("sqlite").create("t", {"id": "int", "name": "text"}, [])
    assert named in intact("plan", *pipeline(source, "postgres", f"[tables.t]\n{mapping}"), code=2).stderr


def test_an_existing_table_must_have_every_mapped_column(new, pipeline):
    source, target = (new("postgres").create("t", {"id": "int"}, []) for _ in range(2))
    words = pipeline(source, target, '[tables.t]\nadd = [{ name = "tag", value = "x" }]')
    assert tables("copy", *words, code=3)["t"]["differences"] == ["it has no column tag"]


# A type and its value, and how a format and a culture write that.
SPELLED = [
    ("numeric(9,2)", Decimal("-1234.50"), "#,##0.00", "de-DE", "-1.234,50"),
    ("double precision", 0.5, None, "fr-FR", "0,5"),
    ("integer", 7, "000", None, "007"),
    ("date", date(2025, 3, 4), "d. MMMM yyyy", "de-DE", "4. März 2025"),
    ("timestamp", datetime(2025, 3, 4, 13, 5), "MM/dd/yyyy h:mm tt", None, "03/04/2025 1:05 PM"),
    ("timestamp", datetime(1970, 1, 1, 0, 0, 1, 500_000), "milliseconds", None, "1500.000"),
    ("interval", timedelta(days=2, seconds=61), r"d\.hh\:mm\:ss", None, "2.00:01:01"),
    ("uuid", UUID(GUID), "B", None, f"{{{GUID}}}"),
    ("boolean", True, "ja/nein", None, "ja"),
    ("bytea", b"\0\xff", "base64", None, "AP8="),
    ("bytea", b"\0\xff", "hex", None, "00ff"),
]


@pytest.mark.parametrize(("ty", "value", "form", "culture", "text"), SPELLED, ids=lambda value: str(value)[:12])
def test_a_value_is_cast_to_text_and_back_by_its_format(new, ty, value, form, culture, text):
    source = new("postgres").create("t", {"v": ty}, [(value,), (None,)])
    flags = [f"--cast-format=t.v={form}"] * bool(form) + [f"--cast-culture=t.v={culture}"] * bool(culture)
    intact("copy", source, middle := new("sqlite"), "--cast", "t.v=text", *flags)
    assert middle.rows() == [(text,), (None,)]
    intact("copy", middle, back := new("postgres"), "--cast", f"t.v={ty}", *flags)
    assert back.rows() == source.rows()


@pytest.mark.parametrize(
    ("ty", "value", "form", "rule", "text"),
    [
        ("timestamp", "2025-03-04 13:05:00", "yyyyMMdd", "truncate", "20250304"),
        ("numeric", "1.255", "0.00", "round", "1.26"),
    ],
)
def test_a_format_that_loses_something_stops_the_run_unless_that_is_accepted(new, ty, value, form, rule, text):
    source = new("postgres").create("t", {"id": "int", "v": ty}, [(1, value)], key=["id"])
    words = [source, target := new("postgres"), "--cast", "t.v=text", f"--cast-format=t.v={form}"]
    assert columns(*words)["v"]["fidelity"] == "checked"
    stops_at("v", "id = 1", value, *words)
    assert tables("copy", *words, f"--accept=t.v={rule}")["t"]["changed"] == 1
    assert target.rows() == [(1, text)]


def test_a_format_that_has_no_use_is_refused(new):
    source = new("postgres").create("t", {"v": "text"}, [])
    assert "cast the column too" in intact("plan", source, "postgres", "--cast-format", "t.v=yyyy", code=3).stdout


def test_a_time_and_a_number_are_unix_seconds_unless_a_unit_is_named(new):
    moment = datetime(2023, 11, 14, 22, 13, 20)
    source = new("postgres").create("t", {"id": "int", "v": "timestamp"}, [(1, moment)], key=["id"])
    for ty, unit, count in [
        ("int", None, 17 * 10**8),
        ("float8", None, 1.7e9),
        ("bigint", "milliseconds", 17 * 10**11),
    ]:
        flags = [f"--cast-format=t.v={unit}"] * bool(unit)
        intact("copy", source, middle := new("postgres"), f"--cast=t.v={ty}", *flags)
        intact("copy", middle, back := new("mysql"), "--cast=t.v=datetime", *flags)
        assert (middle.rows(), back.rows()) == ([(1, count)], [(1, moment)])
    source.run("UPDATE t SET v = v + interval '0.5 s'")
    stops_at("v", "id = 1", "20.5", source, new("postgres"), "--cast=t.v=bigint")
    # Without a cast a date is no number.
    intact("copy", source, new("mysql").run("CREATE TABLE t (id int PRIMARY KEY, v bigint)"), code=3)


# Each of Langstack's types as a PostgreSQL type, with SQL Server's types for it, and a value as each side has it.
LANGSTACK = [
    ("varchar(1)", "char(1) varchar(1) nvarchar(1)", "x", "x"),
    ("text", "uniqueidentifier", GUID, GUID),
    ("uuid", "uniqueidentifier", GUID, GUID),
    ("text", "rowversion", "00000000000007d1", "00000000000007d1"),
    ("boolean", "bit", "1", "t"),
    ("bigint", "int bigint", "7", "7"),
    ("float8", "decimal(9,2) numeric(9,2) smallmoney money float real int bigint", "7", "7"),
    ("timestamp", "datetime date datetime2 smalldatetime", "2024-01-31", "2024-01-31 00:00:00"),
    ("timestamp", "int bigint float real numeric(18,0) decimal(18,3)", "86400", "1970-01-02 00:00:00"),
    ("json", "varchar(9) nvarchar(9)", "[{}]", "[{}]"),
]


def test_every_langstack_pair_is_a_cast(new, tmp_path):
    pairs = [(own, ty, given, arrived) for own, types, given, arrived in LANGSTACK for ty in types.split()]
    names = [f"c{number}" for number in range(len(pairs))]
    declared = ", ".join(f"{name} {ty}" for name, (_, ty, *_) in zip(names, pairs, strict=True))
    (tmp_path / "s.sql").write_text(f"CREATE TABLE t ({declared})")
    (tmp_path / "t.csv").write_text(",".join(names) + "\n" + ",".join(given for _, _, given, _ in pairs) + "\n")
    casts = [f"--cast=t.{name}={own}" for name, (own, *_) in zip(names, pairs, strict=True)]
    intact("copy", tmp_path / "s.sql", target := new("postgres"), "--dialect", "sqlserver", "--data", tmp_path, *casts)
    assert [column.values[0] for column in target.read().values()] == [arrived for *_, arrived in pairs]
    back = [f"--cast=t.{name}={ty}" for name, (_, ty, *_) in zip(names, pairs, strict=True) if ty != "rowversion"]
    assert all(column["fidelity"] != "refused" for column in columns(target, "sqlserver", *back).values())


def test_a_nested_member_that_may_not_fit_is_planned_and_named(new, pipeline):
    source = new("sqlite").create("t", {"id": "integer", "a": "integer"}, [(2, "x")], key=["id"])
    words = pipeline(source, new("postgres"), '[tables.t]\nmap = ["id", { from = "a", nest = "o.a" }]')
    assert columns(*words)["o"]["fidelity"] == "checked"
    stops_at("o.a", "id = 2", "x", *words)
