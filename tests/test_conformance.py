"""What every connector must do, as a source and as a target. A new engine joins by an entry in `stores`."""

import json
import re

import pytest

import stores
from command import intact, stops_at, tables
from judge import assert_same
from stores import ENGINES

OTHERS = ["sqlserver", "oracle", "sybase", "snowflake"]
SOURCES, TARGETS = [*ENGINES, *OTHERS], [*stores.TARGETS, *OTHERS]
SIMPLE = {"id": "int NOT NULL", "v": "varchar(20)"}
ROWS = [(1, "one"), (2, None)]
NAMES = [
    "select",
    "with space",
    "a.b",
    'q"uote',
    "it's",
    "back`tick",
    "semi;--",
    "100%",
    "back\\slash",
    "名前",
    "Größe",
    "?",
]


def is_slow(pair):
    """Whether a server is written in Python."""
    return any(getattr(store, "stand_in", None) in ("seerdb", "ours") for store in pair)


@pytest.fixture(params=[("from", engine) for engine in SOURCES] + [("to", engine) for engine in TARGETS], ids="-".join)
def pair(request, new):
    """The connector as the source or as the target, with PostgreSQL at the other end."""
    role, engine = request.param
    return (new(engine), new("postgres")) if role == "from" else (new("postgres"), new(engine))


@pytest.fixture(params=TARGETS)
def target(request, new):
    return new(request.param)


@pytest.fixture
def source(new):
    return new("sqlite").create("t", SIMPLE, ROWS, key=["id"])


def test_keys_and_nullability_arrive(pair):
    source, target = pair
    columns = {"a": "int NOT NULL", "b": "varchar(5) NOT NULL", "must": "int NOT NULL", "may": "int"}
    source.create("t", columns, [(1, "x", 0, None), (2, "x", 0, 3)], key=["b", "a"])
    intact("copy", source, target)
    assert_same(source, target)
    assert target.key() == ["b", "a"]
    assert [column.nullable for column in target.read().values()] == [False, False, False, True]
    assert target.tables() == ["t"]


def test_empty_tables_and_tables_without_a_key_arrive(pair):
    source, target = pair
    source.create("empty", SIMPLE, [], key=["id"])
    # The tests of these two say what becomes of empty text there.
    least = " " if {source.engine, target.engine} & {"oracle", "sybase"} else ""
    source.create("heap", {"id": "int", "v": "text"}, [(1, "a"), (1, "a"), (None, None), (None, least)])
    source.create("lone", {"v": "text"}, [(least,), (None,), ("\\.",)])
    summary = tables("copy", source, target)
    assert {name: table["rows"] for name, table in summary.items()} == {"empty": 0, "heap": 4, "lone": 3}
    for table in summary:
        assert_same(source, target, table)


def test_awkward_names_are_kept(pair):
    source, target = pair
    table = "order 'by' `a.b` 表;--"
    if any(getattr(store, "stand_in", None) == "fakesnow" for store in pair):
        # It pastes a table's name into its own statements.
        table = table.replace("'", "")
    engines = {source.engine, target.engine}
    if "sybase" in engines:
        # Its procedures would take the dot for the end of an owner's name.
        table = table.replace(".", "")
    # These have no way to spell a double quote in a name.
    names = [name for name in NAMES if '"' not in name or not engines & {"oracle", "sybase"}]
    source.create(table, dict.fromkeys(names, "int"), [tuple(range(len(names)))], key=names[:4])
    for flags in [[], ["--if-exists", "replace", "--table", f'"{table}"']]:
        intact("copy", source, target, *flags)
        assert_same(source, target, table)


def test_many_batches_and_ranges_hold_each_row_once(pair):
    source, target = pair
    rows = [(number * number, f"{number:x}" * 60) for number in range(8_000 if is_slow(pair) else 40_000)]
    source.create("t", {"id": "bigint NOT NULL", "v": "text"}, rows, key=["id"])
    if source.engine == "mysql":
        source.run("ANALYZE TABLE t")
    intact("copy", source, target, "--jobs", "3", "--memory", "8MB", "--consistency", "lock")
    assert target.rows() == sorted(rows, key=repr)


def test_a_row_too_large_for_the_memory_limit_is_named_and_arrives_with_more(pair):
    source, target = pair
    # Over the 16 MB of a MySQL packet. The stand-ins take minutes for that, and show nothing more by it.
    is_stand_in = {source.engine, target.engine} & {"oracle", "sybase", "snowflake"}
    megabytes, memory = (2, "8MB") if is_stand_in else (18, "50MB")
    rows = [(1, "x" * 8001), (2, "é" * 500_000 * megabytes), (3, "x" * 8001)]
    source.create(
        "t", {"id": "int NOT NULL", "v": "longtext" if source.engine == "mysql" else "text"}, rows, key=["id"]
    )
    message = intact("copy", source, target, "--memory", memory, code=1).stderr
    assert (
        re.search(f"the row with id = 2 has ({megabytes}|{megabytes + 1}) MB", message) and "t" not in target.tables()
    )
    intact("copy", source, target, "--memory", re.search(r"give --memory (\w+)", message)[1])
    assert target.rows() == rows and target.tables() == ["t"]
    assert "the row with id = 2" in intact("verify", source, target, "--memory", memory, code=1).stderr
    intact("verify", source, target)


def test_a_row_too_large_that_has_no_key_is_named_by_the_start_of_its_first_value(new):
    source = new("postgres").create("t", {"v": "text"}, [("start" + "x" * 18_000_000,)])
    message = intact("copy", source, new("postgres"), "--memory", "50MB", code=1).stderr
    assert "startxxx" in message and "give --memory" in message and len(message) < 1000


def test_keys_that_differ_by_case_accent_or_blank_stay_apart(new, target):
    rows = [("abc",), ("ABC",), ("ábc",), ("abc ",), ("k" * 300 + "a",), ("k" * 300 + "b",)]
    source = new("postgres").create("t", {"v": "text"}, rows, key=["v"])
    if target.engine == "sqlserver":
        # No collation there tells trailing blanks apart, so the plan warns and the run stops.
        assert "key-merge" in intact("plan", source, target).stdout
        assert "trailing blanks" in intact("copy", source, target, code=1).stderr and target.tables() == []
        source.run("DELETE FROM t WHERE v = 'abc '")
    if target.engine == "sybase":
        # It drops trailing blanks, and the smallest page has room for a key of 300 characters.
        stops_at("v", "v = 'abc '", "abc", source, target)
        source.run("DELETE FROM t WHERE v = 'abc '; UPDATE t SET v = right(v, 300)")
    intact("copy", source, target)
    assert_same(source, target)


def test_plan_changes_nothing_and_prepare_creates_empty_tables(source, target):
    assert tables("plan", source, target)["t"]["state"] == "missing"
    assert target.tables() == []
    assert [tables("prepare", source, target)["t"]["created"] for _ in range(2)] == [True, False]
    assert (target.rows(), target.key(), tables("plan", source, target)["t"]["state"]) == ([], ["id"], "matches")
    intact("copy", source, target)
    assert target.rows() == ROWS


def test_a_table_with_rows_is_kept_added_to_or_replaced(source, target):
    intact("copy", source, target)
    source.run("UPDATE t SET id = id + 2")
    assert "--if-exists replace" in intact("copy", source, target, code=3).stdout
    assert target.rows() == ROWS
    intact("copy", source, target, "--if-exists", "append")
    assert target.rows() == [*ROWS, (3, "one"), (4, None)]
    intact("copy", source, target, "--if-exists", "replace")
    assert (target.rows(), target.tables()) == (source.rows(), ["t"])


@pytest.mark.parametrize("choice", ["append", "replace"])
def test_a_late_failure_leaves_every_old_row_and_nothing_else(source, target, choice):
    source.create("a_good_one", SIMPLE, ROWS, key=["id"])
    intact("copy", source, target)
    source.run("""
        UPDATE a_good_one SET id = id + 10; DELETE FROM t;
        WITH RECURSIVE n(id) AS (SELECT 10 UNION ALL SELECT id + 1 FROM n WHERE id < 5000)
        INSERT INTO t SELECT id, 'new' FROM n;
        INSERT INTO t VALUES (9999, x'ff')""")
    # Between two SQLite files every value fits, unless the column is given another type.
    if target.engine == "sqlite":
        target.run("DROP TABLE t").create("t", {"id": "int", "v": "TEXT"}, ROWS, key=["id"])
    stops_at("v", "id = 9999", "x'ff'", source, target, "--if-exists", choice, "--memory", "1MB", "--jobs", "1")
    assert (target.rows(), target.rows("a_good_one"), target.tables()) == (ROWS, ROWS, ["a_good_one", "t"])


def test_an_existing_tables_columns_pair_by_name(new, target):
    source = new("postgres").create("t", {"id": "int", "a": "text", "b": "text"}, [(1, "a", "b")], key=["id"])
    target.create("t", {"b": "text", "id": "int", "a": "text"}, [("B", 0, "A")], key=["id"])
    intact("copy", source, target, "--if-exists", "append")
    assert target.rows() == [("B", 0, "A"), ("b", 1, "a")]


def test_a_table_that_lacks_a_column_differs_and_nothing_is_created(source, target):
    source.create("other", SIMPLE, ROWS)
    target.create("t", {"id": "bigint"}, [], key=["id"])
    planned = tables("copy", source, target, code=3)["t"]
    assert (planned["state"], planned["differences"], target.tables()) == ("differs", ["it has no column v"], ["t"])
    intact("copy", source, target, *planned["remedies"][0]["flag"].split())
    assert target.rows() == [(1,), (2,)]


def test_null_for_a_column_that_forbids_it_is_named(new, target):
    source = new("postgres").create("t", {"id": "int", "v": "text"}, ROWS, key=["id"])
    target.create("t", {"id": "int", "v": "text NOT NULL"}, [], key=["id"])
    stops_at("v", "id = 2", "NULL", source, target)
    assert target.rows() == []


@pytest.mark.parametrize("engine", SOURCES)
def test_a_table_is_never_its_own_target(new, engine):
    store = new(engine).create("t", SIMPLE, ROWS, key=["id"])
    by_another_name = store.url.replace("127.0.0.1", "localhost").replace(":/tmp", ":/tmp/../tmp")
    assert "same table" in intact("copy", store, by_another_name, "--if-exists", "replace", code=3).stdout
    assert store.rows() == ROWS


def test_several_targets_get_the_rows_or_none_does(new):
    source = new("postgres").create("t", {"id": "int", "v": "text"}, ROWS, key=["id"])
    targets = [new(engine) for engine in ENGINES]
    targets[1].create("t", {"other": "int"}, [])
    intact("copy", source, *targets, code=3)
    assert [target.tables() for target in targets] == [[], ["t"], [], []]
    targets[1].run("DROP TABLE t")
    summary = json.loads(intact("copy", source, *targets, "--format", "json").stdout)
    assert [target["engine"] for target in summary["targets"]] == ENGINES
    assert [target.rows() for target in targets] == [ROWS] * 4
    assert "same table" in intact("plan", source, targets[0], targets[0], code=3).stdout
