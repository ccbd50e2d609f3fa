"""Copies and syncs to a landing zone of Fabric Open Mirroring."""

import itertools
import json
import time
from decimal import Decimal
from random import Random

import pytest

from command import columns, intact, killed, stops_at, tables
from following import APPLY, SOURCES, Running, fails, numbers, once
from judge import assert_same, clock, moment
from test_routes import SEED
from workload import Workload

pytestmark = pytest.mark.logged

BOTH = pytest.mark.parametrize("kind", ["fabric-mirror", "onelake"])
TEXT, BYTES, WIDE = "BYTE_ARRAY String", "BYTE_ARRAY None", "FIXED_LEN_BYTE_ARRAY Decimal(precision=38, scale=18)"
GUID = "0a0b0c0d-0506-0708-090a-0b0c0d0e0f10"
# Each type with its Parquet type, a value as it is exported, and what arrives if that is not the same text.
SQL_SERVER = [
    ("bit", "BOOLEAN None", "1", True),
    ("tinyint", "INT32 Int(bitWidth=8, isSigned=false)", "255", 255),
    ("smallint", "INT32 Int(bitWidth=32, isSigned=true)", "-32768", -32768),
    ("int", "INT32 Int(bitWidth=32, isSigned=true)", "-2147483648", -(2**31)),
    ("bigint", "INT64 Int(bitWidth=64, isSigned=true)", "9223372036854775807", 2**63 - 1),
    ("real", "FLOAT None", "0.5", 0.5),
    ("float", "DOUBLE None", "0.1", 0.1),
    ("decimal(38,18)", WIDE, "-" + "9" * 20 + "." + "9" * 18, Decimal("-" + "9" * 20 + "." + "9" * 18)),
    ("numeric(5,2)", WIDE, "1.50", Decimal("1.5")),
    ("money", WIDE, "-922337203685477.5808", Decimal("-922337203685477.5808")),
    ("smallmoney", WIDE, "0.0001", Decimal("0.0001")),
    ("date", "INT96 None", "0001-01-01", moment("0001-01-01")),
    ("datetime", "INT96 None", "1753-01-01 23:59:59.997", moment("1753-01-01 23:59:59.997")),
    ("smalldatetime", "INT96 None", "2079-06-06 23:59:00", moment("2079-06-06 23:59:00")),
    ("datetime2(6)", "INT96 None", "9999-12-31 23:59:59.999999", moment("9999-12-31 23:59:59.999999")),
    ("datetime2", "INT96 None", "1969-12-31 23:59:59.9999990", -1000),
    ("datetimeoffset(3)", "INT96 None", "2024-06-01 00:30:00.123 +05:45", moment("2024-05-31 18:45:00.123")),
    (
        "time(6)",
        "INT64 Time(isAdjustedToUTC=false, timeUnit=microseconds)",
        "23:59:59.999999",
        clock("23:59:59.999999"),
    ),
    ("uniqueidentifier", "FIXED_LEN_BYTE_ARRAY UUID", GUID.upper(), GUID),
    *[(ty, TEXT, "abc", "abc") for ty in ["char(3)", "varchar(9)", "text", "nchar(3)", "sql_variant"]],
    *[(ty, TEXT, "é😀", "é😀") for ty in ["nvarchar(max)", "ntext"]],
    ("xml", TEXT, "<a/>", "<a/>"),
    ("json", TEXT, "[1.0]", "[1.0]"),
    ("hierarchyid", TEXT, "8160", "/3.1/"),
    *[(ty, BYTES, "00FF", b"\0\xff") for ty in ["binary(2)", "varbinary(max)", "image", "geography", "geometry"]],
    ("rowversion", BYTES, "00000000000007D1", b"\0\0\0\0\0\0\x07\xd1"),
]


def test_every_sql_server_type_has_its_parquet_type_and_its_value(new, tmp_path):
    names = [f"c{n}" for n in range(len(SQL_SERVER))]
    body = ", ".join(f"{name} {ty}" for name, (ty, *_) in zip(names, SQL_SERVER, strict=True))
    (tmp_path / "s.sql").write_text(f"CREATE TABLE t ({body}, PRIMARY KEY (c3, c1))")
    (tmp_path / "t.csv").write_text(",".join(names) + "\n" + ",".join(text for *_, text, _ in SQL_SERVER) + "\n")
    intact("copy", tmp_path / "s.sql", zone := new("fabric-mirror"), "--dialect", "sqlserver", "--data", tmp_path)
    assert sorted(path.name for path in zone.path().iterdir()) == [
        f"{1:020}.parquet",
        "_intact_table.json",
        "_metadata.json",
    ]
    assert json.loads((zone.folder / "_partnerEvents.json").read_text())["partnerName"] == "Intact"
    found, mirrored = zone.read(), zone.take()
    assert (mirrored.key, mirrored.markers) == (["c3", "c1"], [None])
    for name, (ty, stored, _, value) in zip(names, SQL_SERVER, strict=True):
        leaf = mirrored.stored[name]
        assert (f"{leaf.physical_type} {leaf.logical_type}", found[name].values) == (stored, [value]), ty


def test_a_decimal_that_does_not_fit_stops_the_run_unless_types_are_standard(new):
    types = {"id": "int", "n": "numeric(38,2)", "free": "numeric", "d": "date", "at": "timestamptz"}
    rows = [(1, "1e20", "1e-19", "2024-02-29", "2024-02-29 12:00:00.000001+00")]
    source, zone = new("postgres").create("t", types, rows, key=["id"]), new("fabric-mirror")
    stops_at("n", "id = 1", "100000000000000000000", source, zone)
    stops_at("free", "id = 1", "0.0000000000000000001", source, zone, "--skip-column", "t.n")
    assert not zone.path().exists()
    planned = columns(source, f"{zone.url}?types=standard").values()
    assert [own["target_type"] for own in planned][1:] == [
        "DECIMAL(38,2)",
        "BYTE_ARRAY (STRING)",
        "DATE",
        "TIMESTAMP(MICROS,UTC)",
    ]
    once(source, f"{zone.url}?types=standard")
    once(source.run("UPDATE t SET n = -n, d = d + 1"), f"{zone.url}?types=standard")
    assert_same(source, zone)


@pytest.mark.parametrize("apply", APPLY)
@pytest.mark.parametrize("engine", SOURCES)
def test_changes_have_their_markers(new, engine, apply):
    once(source := numbers(new(engine)), zone := new("fabric-mirror"))
    source.run("INSERT INTO t VALUES (4, 4); UPDATE t SET v = 0 WHERE id = 1; UPDATE t SET id = 5 WHERE id = 2")
    once(source, zone, "--apply", apply)
    assert zone.rows() == source.rows()
    assert zone.take().markers[3:] == ([0, 1, 2, 0] if apply == "ordered" else [2, 1, 0, 0])
    once(source, zone)
    assert zone.take().last == 2


STEPS = ["file-numbered", "file-counted"]


@pytest.mark.parametrize("boundary", ["part-committed", "table-renamed", *STEPS, "table-finished", "reported"])
@BOTH
def test_a_killed_copy_doubles_no_row_even_once_its_file_is_taken(new, kind, boundary, tmp_path):
    source, zone = numbers(new("postgres"), 2000).run("ANALYZE t"), new(kind)
    killed(boundary, *(words := ["copy", source, zone, "--part-size", "20kB", "--jobs", "1"]))
    assert (boundary == "part-committed" or zone.rows()) in (True, [], source.rows())
    intact(*words)
    assert zone.rows() == source.rows() and zone.take().last == 1
    assert "rebuild" in intact(*words, code=3).stdout
    assert not list(tmp_path.rglob("._intact*"))


@BOTH
def test_a_table_whose_folder_is_deleted_after_a_kill_is_copied_again(new, kind):
    killed("reported", "copy", source := numbers(new("postgres")), zone := new(kind))
    zone.drop()
    intact("copy", source, zone)
    assert zone.rows() == source.rows()


@pytest.mark.parametrize("boundary", ["changes-written", "changes-committed", *STEPS, "changes-published"])
@BOTH
def test_killed_changes_land_once_even_once_their_file_is_taken(new, kind, boundary):
    source, zone = numbers(new("postgres")).create("u", {"n": "int"}, [(1,)]), new(kind)
    once(source.run("ALTER TABLE u REPLICA IDENTITY FULL"), zone)
    source.run("INSERT INTO t VALUES (4, 4); INSERT INTO u VALUES (1)")
    killed(boundary, "sync", source, zone, "--once")
    assert len(zone.rows("u")) == (2 if boundary == "changes-published" else 1) and zone.rows()
    once(source.run("INSERT INTO u VALUES (2)"), zone)
    assert (zone.rows(), zone.rows("u")) == (source.rows(), source.rows("u"))


@pytest.mark.parametrize(
    ("engine", "capture"), [("postgres", "native-cdc"), ("mysql", "polling"), ("mysql", "reconstruction")]
)
@BOTH
def test_a_workload_arrives_through_kills_while_files_are_taken(new, kind, engine, capture):
    random, source, zone = Random(f"{SEED} {capture}"), new(engine), new(kind)
    workload = Workload(source, capture, f"{SEED} {capture}")
    words = [source, zone, "--capture", capture, "--interval", "100ms", "--table", "accounts", "--table", "items"]
    words += ["--cursor", "*.at"] * (capture == "polling")
    with workload:
        for _ in range(5):
            sync = Running(*words)
            time.sleep(random.uniform(0.2, 1.5))
            assert sync.process.poll() is None, sync.said()
            sync.kill()
            for folder in zone.folder.glob("*/*/_metadata.json"):
                zone.take(folder.parent.name)
    once(*words)
    for table in ["accounts", "items"]:
        assert_same(source, zone, table)


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ALTER v TYPE bigint",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v)",
        "TRUNCATE t; INSERT INTO t VALUES (7, 7)",
    ],
)
@BOTH
def test_what_fabric_cannot_follow_needs_a_rebuild(new, kind, change):
    once(source := numbers(new("postgres")), zone := new(kind))
    assert "rebuild it: delete its folder" in fails(source.run(change), zone, "--drift", "widen", code=(1, 3))
    assert zone.take().last == 1
    zone.drop()
    once(source, zone)
    once(source.run("UPDATE t SET v = v + 10"), zone)
    assert zone.rows() == source.rows()


@BOTH
def test_an_append_may_add_a_column(new, kind):
    intact("prepare", source := numbers(new("postgres"), 1), zone := new(kind))
    assert zone.rows() == []
    intact("copy", source, zone)
    source.run("ALTER TABLE t ADD w text; UPDATE t SET id = 2, w = 'x'")
    assert "rebuild" in intact("copy", source, zone, "--if-exists", "replace", code=3).stdout
    intact("copy", source, zone, "--if-exists", "append", "--drift", "widen")
    assert zone.rows() == [(1, 1), (2, 1, "x")]
    assert tables("plan", source, zone)["t"]["state"] == "matches"


def test_a_table_without_a_key_takes_only_inserts(new):
    source, zone = new("mysql").create("t", {"v": "int"}, [(1,)]), new("fabric-mirror")
    assert "can only add to it" in once(source, zone)["said"]
    assert "no key to find it by" in fails(source.run("DELETE FROM t"), zone)
    assert zone.rows() == [(1,)]


@BOTH
def test_names_stay_in_the_zone_and_another_writers_table_is_left_alone(new, kind):
    source, zone = new("postgres").run('CREATE SCHEMA ".."; CREATE TABLE ".."."../x" ("__rowMarker__" int)'), new(kind)
    intact("copy", numbers(source, table="_own.schema"), zone)
    found = [path.relative_to(zone.folder).parts for path in zone.folder.parent.rglob("*.parquet")]
    assert len(found) == 2 and all(schema.endswith(".schema") and table[0] not in "._" for schema, table, _ in found)
    zone.path().mkdir()
    (zone.path() / "_metadata.json").write_text("{}")
    assert "another writer" in intact("copy", numbers(source), zone, "--table", "t", code=3).stdout
    assert "OneLake" in intact("copy", source, "fabric-mirror:https://127.0.0.1/a/b", code=2).stderr


def test_onelake_may_throttle_and_lose_answers_and_a_wrong_token_is_told(new, lake):
    source, zone, renames = numbers(new("postgres")), new("onelake"), itertools.cycle([503, "lost", None])
    assert "access is denied" in intact("plan", source, zone, env={"AZURE_STORAGE_TOKEN": "other"}, code=1).stderr
    others = itertools.cycle([None, 429, None, None, "lost", None, None])
    lake.mishap = lambda request: next(renames if request.headers["x-ms-rename-source"] else others)
    once(source, f"{zone.url}?types=standard")
    once(source.run("UPDATE t SET v = 0"), f"{zone.url}?types=standard")
    assert zone.rows() == source.rows() and zone.take().last == 2
