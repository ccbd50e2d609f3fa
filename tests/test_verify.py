"""`verify`, its `--repair`, and `plan --scan`."""

import json
import math
import random
import re
from decimal import Context, Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import values
from command import columns, intact, tables
from judge import assert_same
from stores import ENGINES

DATABASES = ["postgres", "mysql", "sqlite", "sqlserver"]
FILES = ["csv", "json", "jsonl"]


def differences(*words, code=4):
    """Each as its kind, its key's values, and its columns with both values."""
    found = tables("verify", *words, code=code)["t"]["differences"]
    return [
        (it["kind"], [part["value"] for part in it["key"]], [tuple(column.values()) for column in it["columns"]])
        for it in found
    ]


@pytest.mark.parametrize("to", [*ENGINES, *FILES])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_good_copy_of_every_type_has_no_difference(new, tmp_path, engine, to):
    source = values.fill(new(engine), random.Random(engine), count=100)
    run = intact("copy", source, tmp_path / f"out.{to}" if to in FILES else new(to), "--verify", "--format", "json")
    [table] = json.loads(run.stdout)["verification"]["targets"][0]["tables"]
    assert table["rows"] == len(source.read()["id"].values) and table["differences"] == []


# A PostgreSQL type, a value, and the nearest other ones.
MUTATIONS = [
    ("boolean", "t", "f"),
    ("bigint", "9007199254740993", "9007199254740992"),
    ("numeric(38,10)", "1.0000000001", "1.0000000002"),
    ("numeric", "0.1234567890123456789012", "0.1234567890123456789013"),
    ("real", "0.1", "0.10000001"),
    ("float8", "0.3", "0.30000000000000004"),
    ("text", "a", "a ", "A", "á"),
    ("text", "", None),
    ("text", "x" * 9000 + "a", "x" * 9000 + "b"),
    ("varchar(3)", "é", "e\u0301"),
    ("char(3)", "a", " a"),
    ("bytea", "\\x00", "\\x0000", "\\x"),
    ("date", "2024-02-29", "2024-03-01"),
    ("time", "01:02:03.000001", "01:02:03"),
    ("timestamp", "2024-02-29 01:02:03.000001", "2024-02-29 01:02:03.000002"),
    ("timestamptz", "2024-02-29 01:02:03+00", "2024-02-29 01:02:03+01"),
    ("interval", "1 mon", "30 days"),
    ("uuid", "00112233-4455-6677-8899-aabbccddeeff", "33221100-4455-6677-8899-aabbccddeeff"),
    ("json", '{"a":1}', '{"a":"1"}'),
    ("jsonb", "null", None),
    ("jsonb", "[9007199254740993]", "[9007199254740992]"),
    ("int[]", "{1,NULL}", "{NULL,1}"),
    ("inet", "10.0.0.1", "10.0.0.1/8"),
]


@pytest.mark.parametrize("to", [*ENGINES, "csv", "jsonl"])
def test_every_smallest_change_is_named(new, tmp_path, to):
    """The target is a copy of a twin of the source, in which each row has one value changed."""
    types, usual = {f"c{at}": ty for at, (ty, *_) in enumerate(MUTATIONS)}, [value for _, value, *_ in MUTATIONS]
    changes = [(at, other) for at, (_, _, *others) in enumerate(MUTATIONS) for other in others]
    rows = [[number, *usual] for number in range(len(changes) + 1)]
    source = new("postgres").create("t", {"id": "int"} | types, rows, key=["id"])
    for row, (at, other) in zip(rows, changes, strict=False):
        row[1 + at] = other
    twin = new("postgres").create("t", {"id": "int"} | types, rows, key=["id"])
    intact("copy", twin, target := tmp_path / f"t.{to}" if to in FILES else new(to))
    found = {int(key[0]): (kind, changed) for kind, key, changed in differences(source, target)}
    assert {key: (kind, [name for name, *_ in changed]) for key, (kind, changed) in found.items()} == {
        number: ("changed", [f"c{at}"]) for number, (at, _) in enumerate(changes)
    }
    assert all(ours != theirs for _, changed in found.values() for _, ours, theirs in changed)


def nearest(value, ty, others):
    """One step away in its last place, where it has one."""
    if type(value) is int and not re.match("NUMERIC|year", str(ty)):
        return value + 1000 if str(ty) == "timestamp[ns]" else value ^ 1
    if isinstance(value, Decimal):
        return Context(prec=99).subtract(value, Decimal(1).scaleb(value.as_tuple().exponent).copy_sign(value))
    if isinstance(value, float) and str(ty) in ("double", "REAL"):
        return math.nextafter(value, 0)
    if isinstance(value, bytes) and value and "geometry" not in str(ty):
        return value[:-1] + bytes([value[-1] ^ 1])
    if isinstance(value, str) and re.fullmatch(r"-?\d+[-:]\d\d[-:][\d :.]+", value):
        return value[:-1] + "1234567878"[int(value[-1])]
    return next(other for other in others if other != value)


@pytest.mark.parametrize("to", ENGINES)
@pytest.mark.parametrize("engine", ENGINES)
def test_a_change_to_one_value_of_each_type_is_named(new, engine, to):
    types, first = list(values.TYPES[engine]), 20

    def change(columns):
        for at, (ty, column) in enumerate(zip(types, columns, strict=True)):
            column[first + at] = nearest(column[first + at], ty, column)

    source = values.fill(new(engine), random.Random(engine), first + len(types))
    intact("copy", values.fill(new(engine), random.Random(engine), first + len(types), change), target := new(to))
    found = {int(key[0]): [name for name, *_ in changed] for _, key, changed in differences(source, target)}
    assert found == {first + at: [f"c{at}"] for at in range(len(types))}


@pytest.mark.parametrize("engine", DATABASES)
def test_rows_are_named_by_a_composite_key_and_just_those_are_repaired(new, engine):
    rows = [(name, number, f"{name}{number}") for name in ["a", "B", "_"] for number in range(400)]
    source = new("postgres").create("t", {"k": "varchar(3)", "n": "int", "v": "text"}, rows, key=["k", "n"])
    intact("copy", source, target := new(engine))
    target.run("""ALTER TABLE t ADD own int; """).run("""UPDATE t SET own = 1; DELETE FROM t WHERE k = '_' AND n = 0;
        INSERT INTO t VALUES ('b', 1, 'x', 1); UPDATE t SET v = 'a2' WHERE k = 'a' AND n = 1;
        UPDATE t SET v = 'a1' WHERE k = 'a' AND n = 2""")
    assert differences(source, target) == [
        ("changed", ["'a'", "1"], [("v", "'a1'", "'a2'")]),
        ("changed", ["'a'", "2"], [("v", "'a2'", "'a1'")]),
        ("missing", ["'_'", "0"], []),
        ("extra", ["'b'", "1"], []),
    ]
    text = intact("verify", source, target, "--limit", "3", code=4).stdout
    assert "1 missing, 1 extra, 2 changed" in text and "and 1 more" in text
    assert tables("verify", source, target, "--repair")["t"]["repaired"] == 4
    assert sorted(target.query("SELECT k, n, v FROM t")) == sorted(rows)
    assert target.query("SELECT k, n FROM t WHERE own IS NULL") == [("_", 0)] and target.tables() == ["t"]


def test_duplicates_count_in_a_table_without_a_key(new):
    source = new("mysql").create("t", {"a": "int", "b": "text"}, [(1, "x")] * 3 + [(None, None)])
    target = new("postgres").create("t", {"a": "bigint", "b": "text"}, [(1, "x"), (None, None)])
    assert differences(source, target) == [("missing", ["1", "'x'"], [])] * 2
    intact("verify", source, target, "--repair")
    assert_same(source, target)
    target.run("INSERT INTO t VALUES (NULL, NULL)")
    assert differences(source, target) == [("extra", ["NULL", "NULL"], [])]
    assert "no key" in intact("verify", source, target, "--repair", code=1).stderr


def test_a_repair_keeps_a_good_row_that_shares_its_key_with_an_extra_one(new):
    source = new("postgres").create("t", {"id": "int", "v": "text"}, [(1, "a")], key=["id"])
    target = new("postgres").create("t", {"id": "int", "v": "text"}, [(1, "a"), (1, "b")])
    assert "none is removed" in intact("verify", source, target, "--repair", code=1).stderr
    assert sorted(target.rows()) == [(1, "a"), (1, "b")] and target.tables() == ["t"]


def test_an_accepted_loss_is_counted_apart_from_damage(new):
    source = new("postgres").create("t", {"id": "int", "v": "numeric"}, [(1, "1.25"), (2, "2")], key=["id"])
    words = [source, target := new("postgres"), "--cast", "t.v=numeric(3,1)"]
    intact("copy", *words, "--accept", "t.v=round")
    assert tables("verify", *words, "--accept", "t.v=round")["t"]["accepted"] == 1
    assert differences(*words) == [("changed", ["1"], [("v", "1.25", "1.3")])]
    assert "cannot hold 1.25" in intact("verify", *words, "--repair", code=1).stderr
    target.run("UPDATE t SET v = 1.2 WHERE id = 1")
    assert differences(*words, "--accept", "t.v=round") == [("changed", ["1"], [("v", "1.3", "1.2")])]


def test_a_value_that_sqlite_stores_as_another_type_is_damage(new):
    source = new("postgres").create("t", {"id": "int", "v": "text"}, [(1, "a")], key=["id"])
    intact("copy", source, target := new("sqlite"))
    target.run("UPDATE t SET v = x'61'")
    assert differences(source, target) == [("changed", ["1"], [("v", "'a'", "x'61'")])]


def test_many_differences_are_all_counted(new):
    source = new("postgres").run("CREATE TABLE t AS SELECT g AS id, g AS v FROM generate_series(1, 200000) g")
    intact("copy", source, target := new("postgres"), "--key", "t.id")
    target.run("UPDATE t SET v = 0 WHERE id % 2 = 0")
    found = tables("verify", source, target, code=4)["t"]
    assert (found["changed"], found["missing"], len(found["differences"])) == (100_000, 0, 100)


def test_a_table_that_the_target_lacks_is_a_difference_and_appended_rows_are_none(new):
    source, target = new("sqlite").create("t", {"id": "int"}, [(1,)]), new("sqlite")
    assert "no such table" in intact("verify", source, target, code=4).stdout
    for _ in range(2):
        intact("copy", source, target, "--if-exists", "append", "--verify")
    intact("verify", source, target, code=4)


def test_a_scan_counts_what_would_fail_or_change_and_writes_nothing(new):
    rows = [(1, "1.5", "2024-01-01", "a"), (2, "0." + "3" * 31, "infinity", "b"), (3, "NaN", None, "c")]
    types = {"id": "int", "n": "numeric", "d": "date", "s": "text"}
    source, target = new("postgres").create("t", types, rows[:2], key=["id"]), new("mysql")
    words = [source, target, "--scan", "--cast", "t.s=varchar(1)", "--accept", "t.n=round"]
    found = {name: column.get("scan") for name, column in columns(*words).items()}
    assert found["id"] is None and (found["s"]["rows"], found["s"]["unfit"], found["s"]["cast"]) == (2, 0, None)
    assert (found["n"]["changed"], found["d"]["unfit"]) == (1, 1)
    assert found["d"]["examples"] == [{"key": "id = 2", "value": "infinity", "code": "infinity"}]
    assert "a copy would stop" in intact("plan", *words).stdout and target.tables() == []
    intact("copy", source, target, *(word for name in "nd" for word in found[name]["cast"]["flag"].split()))
    assert_same(source, target)


def test_a_scan_offers_the_narrowest_cast_also_without_a_server(new):
    types = {"i": pa.int64(), "n": pa.decimal128(30, 10), "s": "text"}
    source = new("parquet").create("t", types, [(40_000, Decimal("123.45"), "abcd"), (1, Decimal("0.001"), "é")])
    casts = ["--cast=t.i=smallint", "--cast=t.n=numeric(3,1)", "--cast=t.s=varchar(2)"]
    offered = [column["scan"]["cast"]["flag"] for column in columns(source, "postgres", "--scan", *casts).values()]
    assert offered == ["--cast t.i=integer", "--cast 't.n=numeric(6,3)'", "--cast 't.s=character varying(4)'"]


@pytest.mark.parametrize("engine", DATABASES)
def test_a_repair_removes_children_first_and_never_cascades(new, engine):
    source = new("sqlite").create("a", {"id": "int"}, [(1,)], key=["id"])
    source.create("b", {"id": "int", "a": "int"}, [(1, 1)], key=["id"])
    intact("copy", source, target := new(engine))
    target.run("""DROP TABLE b; CREATE TABLE b (id bigint PRIMARY KEY, a bigint,
        FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE)""")
    target.run("INSERT INTO a VALUES (2); INSERT INTO b VALUES (1, 1), (2, 2)")
    assert "refer to its extra rows" in intact("verify", source, target, "--table", "a", "--repair", code=1).stderr
    assert target.rows("b") == [(1, 1), (2, 2)]
    intact("verify", source, target, "--repair")
    assert (target.rows("a"), target.rows("b")) == ([(1,)], [(1, 1)])


@pytest.mark.parametrize("pair", [(b"\xfe", b"\xff"), (b"\xff" * 200 + b"a", b"\xff" * 200 + b"b")])
def test_values_that_fit_neither_side_are_compared_whole(tmp_path, pair):
    def file(name, value):
        (tmp_path / name).mkdir()
        pq.write_table(pa.table({"id": [1], "v": pa.array([value]).view(pa.string())}), tmp_path / name / "t.parquet")
        return f"parquet:{tmp_path / name}"

    intact("verify", source := file("source", pair[0]), file("twin", pair[0]))
    assert [kind for kind, _, _ in differences(source, file("other", pair[1]))] == ["missing", "extra"]
