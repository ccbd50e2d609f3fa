"""`--drift`, for tables and for files that disagree. INTACT_SEED picks other values."""

import itertools
import json
import math
import os
import random
import struct
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from command import columns, intact, tables
from judge import canonical

WIDEN, RANK = (["--if-exists", "append", "--drift", rule] for rule in ["widen", "rank"])
ALTERED = ["postgres", "mysql", "sqlite", "parquet", "sqlserver"]


def whole(bits):
    return lambda rng: rng.choice([-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, rng.getrandbits(bits - 1)])


def decimal(digits, scale):
    return lambda rng: Decimal(f"{rng.choice([1 - 10**digits, rng.randrange(10**digits)])}e-{scale}")


def floating(code):
    def make(rng):
        value = struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0]
        return value if math.isfinite(value) and abs(value) > 1e-37 else 0.5

    return make


def text(length):
    return lambda rng: "".join(rng.choices("a7 é語🦀'\\", k=length - 1)) + "x"


# PostgreSQL's types, each with a maker of its values.
TYPES = {
    "boolean": lambda rng: rng.random() < 0.5,
    "smallint": whole(16),
    "integer": whole(32),
    "bigint": whole(64),
    "numeric(9,7)": decimal(9, 7),
    "numeric(30,2)": decimal(30, 2),
    "real": floating("f"),
    "float8": floating("d"),
    "date": lambda rng: date(1, 1, 1) + timedelta(rng.randrange(3_652_000)),
    "timestamp(0)": lambda rng: datetime(1000, 1, 1) + timedelta(seconds=rng.randrange(10**11)),
    "timestamp": lambda rng: datetime(1000, 1, 1) + timedelta(microseconds=rng.randrange(10**17)),
    "varchar(3)": text(3),
    "varchar(9)": text(9),
    "text": text(40),
    "bytea": lambda rng: rng.randbytes(rng.randrange(5)),
    "uuid": lambda rng: uuid.UUID(int=rng.getrandbits(128)),
}


def same(kind, sent, held_as, arrived):
    """A float is held by text that reads back as it, and bytes by their hexadecimal."""
    if kind == "bytes" and isinstance(arrived, str):
        arrived = bytes.fromhex(arrived.removeprefix("\\x"))
    if kind == "boolean" and held_as != "boolean" and str(arrived)[0].isdigit():
        return canonical(kind, kind, sent) == Decimal(str(arrived))
    if kind == "number" and held_as in ("single", "double"):
        return Decimal(sent) == Decimal(float.fromhex(canonical(held_as, held_as, arrived)))
    ways = [held_as, "single"] if kind == "single" else [held_as]
    return any(canonical(kind, kind, sent) == canonical(kind, way, arrived) for way in ways)


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite"])
def test_widening_never_changes_a_value(new, engine):
    rng, target = random.Random(os.environ.get("INTACT_SEED", 1)), new(engine)
    sources = new("postgres"), new("postgres")
    # A table for each old type has a column for each new one.
    for (number, old), run in itertools.product(enumerate(TYPES), range(2)):
        types = {f"c{place}": ty if run else old for place, ty in enumerate(TYPES)}
        rows = [[20 * run + row, *(TYPES[ty](rng) for ty in types.values())] for row in range(20)]
        sources[run].create(f"t{number}", {"id": "int"} | types, rows, key=["id"])
    for source in sources:
        intact("copy", source, target, *WIDEN)
    for table, source in itertools.product(target.tables(), sources):
        before, after = source.read(table), target.read(table)
        places = {int(key): place for place, key in enumerate(after["id"].values)}
        for name, column in before.items():
            for key, sent in zip(before["id"].values, column.values, strict=True):
                arrived = after[name].values[places[int(key)]]
                assert same(column.kind, sent, after[name].kind, arrived), (
                    column.type,
                    after[name].type,
                    sent,
                    arrived,
                )
    # The type is settled, whichever side comes again.
    for source in sources:
        assert not any(table["changes"] for table in tables("plan", source, target, *WIDEN).values())


@pytest.mark.parametrize("engine", ALTERED)
def test_the_plan_shows_each_change_and_nothing_is_altered_unasked(new, engine):
    old = new("postgres").create("t", {"id": "int", "n": "smallint", "gone": "int NOT NULL"}, [(1, 2, 3)], key=["id"])
    now = new("postgres").create(
        "t", {"id": "int", "n": "text", "c": "varchar(3) NOT NULL"}, [(2, "x", "new")], key=["id"]
    )
    intact("copy", old, target := new(engine))
    if getattr(target, "babelfish", False):
        pytest.skip("Babelfish's ALTER COLUMN drops no NOT NULL")
    assert "--drift widen" in intact("copy", now, target, "--if-exists", "append", code=3).stdout
    changes = tables("plan", now, target, *WIDEN)["t"]["changes"]
    assert [(it["kind"], it["column"]) for it in changes] == [("retype", "n"), ("add", "c"), ("allow-null", "gone")]
    assert "let gone take NULL" in intact("plan", now, target, *WIDEN).stdout and target.rows() == [(1, 2, 3)]
    assert "change n from" in intact("copy", now, target, *WIDEN).stderr
    assert target.rows() == [(1, "2", 3, None), (2, "x", None, "new")] and target.key() == ["id"]


@pytest.mark.parametrize("engine", ALTERED)
def test_under_rank_a_float_wins_and_the_old_rows_are_checked(new, engine):
    floats = new("postgres").create("t", {"id": "int", "v": "float8"}, [(2, 0.5)], key=["id"])
    for value in [9007199254740993, 7]:
        intact(
            "copy",
            new("postgres").create("t", {"id": "int", "v": "bigint"}, [(1, value)], key=["id"]),
            target := new(engine),
        )
        assert columns(floats, target, *RANK)["v"]["fidelity"] == "checked"
        run = intact("copy", floats, target, *RANK, code=int(value != 7))
        assert value == 7 or ("id = 1" in run.stderr and str(value) in run.stderr and target.rows() == [(1, value)])
    assert repr(target.rows()) == "[(1, 7.0), (2, 0.5)]"
    wide = new("postgres").create("t", {"id": "int", "v": "numeric(20,0)"}, [(3, 9007199254740993)], key=["id"])
    assert "id = 3" in intact("copy", wide, target, *RANK, code=1).stderr


def test_sql_servers_values_are_widened_to_their_full_text(new):
    values = {"money": "1.2345", "datetime": "2024-01-31 10:00:00.997", "float": "0.30000000000000004", "int": "7"}
    target = new("sqlserver").create("t", {f"c_{ty}": ty for ty in values}, [list(values.values())])
    intact("copy", new("sqlite").create("t", {f"c_{ty}": "text" for ty in values}, []), target, *WIDEN)
    arrived = {ty: target.read()[f"c_{ty}"].values[0] for ty in values}
    assert arrived | {"float": repr(float(arrived["float"]))} == values


def test_under_rank_json_beats_text_from_either_side(new):
    texts, documents = (new("postgres").create("t", {"v": ty}, [(v,)]) for ty, v in [("text", "1"), ("json", "[1]")])
    for first, second in [(texts, documents), (documents, texts)]:
        intact("copy", first, target := new("postgres"))
        intact("copy", second, target, *RANK)
        assert sorted(target.read()["v"].values) == ['"1"', "[1]"]


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite"])
def test_an_altered_table_keeps_its_defaults_and_indexes_also_under_prepare(new, engine):
    target = new(engine).run("""CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 5 NOT NULL, w int DEFAULT 6);
        CREATE UNIQUE INDEX on_w ON t (w); INSERT INTO t VALUES (1, 1, 1)""")
    source = new("postgres").create("t", {"id": "int", "v": "bigint"}, [], key=["id"])
    intact("prepare", source, target, "--drift", "widen")
    target.run(f"INSERT INTO t (id) VALUES (2); INSERT INTO t VALUES (3, NULL, 3), (4, {2**40}, 4)")
    with pytest.raises(Exception, match="(?i)unique|duplicate"):
        target.run("INSERT INTO t (id) VALUES (5)")
    assert target.rows() == [(1, 1, 1), (2, 5, 6), (3, None, 3), (4, 2**40, 4)]


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite"])
def test_a_load_that_fails_alters_nothing(new, engine):
    target = new(engine).create("t", {"id": "int", "v": "int"}, [(1, 1)], key=["id"])
    source = new("postgres").create("t", {"id": "int", "v": "text", "w": "text"}, [(2, "x", "y")], key=["id"])
    intact("copy", source, target, *WIDEN, "--cast", "t.w=int", code=1)
    assert target.rows() == [(1, 1)]


def test_a_file_widens_only_the_columns_that_its_values_do_not_fit(new, tmp_path):
    target = new("postgres").run(
        "CREATE TABLE t (a smallint, b smallint, c float8, d bytea, e varchar(3), f numeric(3,2))"
    )
    (path := tmp_path / "t.csv").write_text("a,b,c,d,e,f\n7,1.5,0.30000000000000004,\\x00,7,100\n")
    assert [change["column"] for change in tables("plan", path, target, *WIDEN)["t"]["changes"]] == ["b", "f"]
    intact("copy", path, target, *WIDEN)
    assert target.rows() == [(7, Decimal("1.5"), 0.1 + 0.2, b"\0", "7", 100)]


def test_a_csv_target_gets_new_columns(new, tmp_path):
    (path := tmp_path / "t.csv").write_text('a,b\n1,""\n')
    source = new("sqlite").create("t", {"c": "int", "a": "int"}, [(3, 2)])
    intact("copy", source, path, "--if-exists", "append", code=3)
    intact("copy", source, path, *WIDEN)
    assert path.read_text() == 'a,b,c\n1,"",\n2,,3\n'


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_files_that_disagree_stop_the_plan_or_are_widened(new, tmp_path, kind):
    (folder := tmp_path / "in/t").mkdir(parents=True)
    for name, record in [("1", {"a": 1, "b": 1}), ("2", {"b": "x", "a": Decimal("2.5"), "c": True})]:
        path = folder / f"{name}.{kind}"
        if kind == "parquet":
            pa.parquet.write_table(pa.Table.from_pylist([record]), path)
        else:
            lines = ",".join(record) + "\n" + ",".join(map(str, record.values()))
            path.write_text(lines if kind == "csv" else json.dumps(record, default=float))
    source, target = f"{kind}:{folder.parent}", new("postgres")
    assert f"t/2.{kind}" in intact("copy", source, target, code=3).stdout and target.tables() == []
    intact("copy", source, target, "--drift", "widen")
    assert target.rows() == [(Decimal("1.0"), "1", None), (Decimal("2.5"), "x", True)]


def test_the_winner_of_a_conflict_is_printed_alone():
    for words, winner in [(["real", "BIGINT"], "REAL"), (["bigint", "double precision", "--drift", "widen"], "STRING")]:
        assert intact("types", "--conflict", *words).stdout == winner + "\n"
    assert "not in the ranking" in intact("types", "--conflict", "date", "point", code=2).stderr


def test_padded_values_keep_their_padding_or_their_type(new):
    def table(key, value, number):
        return new("postgres").create("t", {"k": key, "s": value, "n": "int"}, [("ab", "c", number)], key=["k"])

    target, flags = table("char(3)", "char(3)", 1), ["--if-exists", "upsert", "--drift", "widen"]
    assert "in a key" in intact("copy", table("text", "text", 2), target, *flags, code=3).stdout
    intact("copy", table("char(4)", "text", 2), target, *flags, "--skip-column", "t.n")
    assert target.rows() == [("ab  ", "c", 1)]
    intact("prepare", table("char(3)", "text", 2), target := table("char(3)", "char(3)", 1), *flags)
    assert target.rows() == [("ab ", "c  ", 1)]


@pytest.mark.parametrize(
    ("engine", "old", "now", "value", "default"),
    [
        ("mysql", "int NOT NULL DEFAULT 0", "text", "x", "0"),
        ("mysql", "varchar(2) CHARSET latin1 COLLATE latin1_bin DEFAULT 'é'", "varchar(3)", "🦀", "é"),
        ("postgres", "boolean DEFAULT true", "int", 7, 1),
    ],
)
def test_a_default_is_converted_with_its_column(new, engine, old, now, value, default):
    target = new(engine).create("t", {"id": "int", "v": old}, [], key=["id"])
    intact("copy", new("postgres").create("t", {"id": "int", "v": now}, [(1, value)], key=["id"]), target, *WIDEN)
    assert target.run("INSERT INTO t (id) VALUES (2)").rows() == [(1, value), (2, default)]


def test_parquet_files_that_rank_to_a_float_are_checked(new, tmp_path):
    for name, value in [("a", 9007199254740993), ("b", 1.5)]:
        pa.parquet.write_table(pa.Table.from_pylist([{"v": value}]), tmp_path / f"{name}.parquet")
    words = [f"parquet:{tmp_path}", new("postgres"), "--as", "t", "--drift", "rank"]
    assert "float-digits" in [finding["code"] for finding in columns(*words)["v"]["findings"]]
    assert "9007199254740993" in intact("copy", *words, code=1).stderr
