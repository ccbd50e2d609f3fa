"""Every type over every route: extremes and seeded random values. INTACT_SEED picks other values."""

import os
import random
import re

import pyarrow as pa
import pytest

import values
from command import columns, intact, stops_at
from judge import assert_same
from stores import ENGINES, TARGETS

SEED = int(os.environ.get("INTACT_SEED", "1"))


def filled(store):
    return values.fill(store, random.Random(f"{SEED} {store.engine}"), count=300)


@pytest.mark.parametrize("to", TARGETS)
@pytest.mark.parametrize("engine", ENGINES)
def test_every_type_arrives(new, engine, to):
    source, target = filled(new(engine)), new(to)
    intact("copy", source, target)
    assert_same(source, target)


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite"])
@pytest.mark.parametrize("via_parquet", [False, True])
def test_the_same_engine_gets_the_same_declarations_also_through_parquet(new, engine, via_parquet):
    source, files, target = filled(new(engine)), new("parquet"), new(engine)
    # With a second target, no bytes pass through undecoded.
    intact("copy", source, files, *([] if via_parquet else [target]))
    if via_parquet:
        intact("copy", files, target)
    assert_same(source, target)
    assert [column.type for column in target.read().values()] == [column.type for column in source.read().values()]
    assert target.key() == ["id"]


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_a_query_is_typed_as_exactly_as_its_table(new, engine):
    source, target = filled(new(engine)), new("postgres")
    intact("copy", source, target, "--query", "SELECT * FROM t; ", "--as", "t")
    assert_same(source, target)
    of_table, of_query = (
        columns(source, "parquet"),
        columns(source, "parquet", "--query", "SELECT * FROM t", "--as", "t"),
    )
    assert {n: c["target_type"] for n, c in of_query.items()} == {n: c["target_type"] for n, c in of_table.items()}


@pytest.mark.parametrize("to", ["postgres", "mysql"])
@pytest.mark.parametrize("engine", ENGINES)
def test_general_keeps_every_value_that_it_does_not_stop_at(new, engine, to):
    source, target = filled(new(engine)), new(to)
    # MySQL's one decimal type and one span type cannot hold these columns' extremes.
    too_wide = {"surplus-digits", "calendar-span"}
    wide = [
        f"--cast=t.{name}=longtext"
        for name, column in columns(source, target, "--mapping", "general").items()
        if too_wide & {finding["code"] for finding in column["findings"]}
        or (column["target_type"] == "decimal(38,10)" and re.search(r"\(\d\d,[02]\)", column["source_type"]))
    ]
    wide = wide if to == "mysql" else []
    intact("copy", source, target, "--mapping", "general", *wide)
    assert_same(source, target)


# A value that only some engines can hold, and those engines.
HARD = [
    ("postgres", "numeric", "NaN", "postgres sqlite parquet"),
    ("postgres", "numeric", "-Infinity", "postgres sqlite parquet"),
    ("postgres", "numeric", "0." + "3" * 31, "postgres sqlite parquet"),
    ("postgres", "numeric", "9" * 36, "postgres sqlite parquet"),
    ("postgres", "numeric(12,2)", "NaN", "postgres sqlite"),
    ("postgres", "numeric(38,37)", "9." + "9" * 37, "postgres sqlite parquet"),
    ("postgres", "numeric(76,6)", "-" + "9" * 70 + ".999999", "postgres sqlite parquet"),
    ("postgres", "double precision", "NaN", "postgres parquet"),
    ("postgres", "real", "-Infinity", "postgres sqlite parquet"),
    ("postgres", "double precision", "-0", "postgres mysql parquet"),
    ("postgres", "date", "infinity", "postgres sqlite"),
    ("postgres", "date", "4714-11-24 BC", "postgres sqlite parquet"),
    ("postgres", "date", "5874897-12-31", "postgres sqlite parquet"),
    ("postgres", "timestamp", "-infinity", "postgres sqlite"),
    ("postgres", "timestamptz", "0001-12-31 23:59:59.999999+00 BC", "postgres sqlite parquet"),
    ("postgres", "timestamp", "294276-12-31 23:59:59.999999", "postgres sqlite"),
    ("postgres", "time", "24:00:00", "postgres mysql sqlite"),
    ("postgres", "integer[]", "{{1,2},{3,4}}", "postgres mysql sqlite"),
    ("postgres", "integer[]", "[0:1]={1,2}", "postgres mysql sqlite"),
    ("mysql", "date", "0000-00-00", "mysql sqlite"),
    ("mysql", "date", "2021-02-31", "mysql sqlite"),
    ("mysql", "datetime(3)", "2020-05-00 01:02:03.5", "mysql sqlite"),
    ("mysql", "timestamp NULL", "0000-00-00 00:00:00", "mysql sqlite"),
    ("mysql", "varchar(5)", "a\0b", "mysql sqlite parquet"),
    ("sqlite", "TEXT", "a\0b", "mysql sqlite parquet"),
    ("sqlite", "REAL", float("inf"), "postgres sqlite parquet"),
    ("sqlite", "INTEGER", "twelve", "sqlite"),
    ("sqlite", "INTEGER", 1.5, "sqlite"),
    ("sqlite", "TEXT", b"bytes", "sqlite"),
    ("sqlite", "BLOB", "text", "sqlite"),
    ("sqlite", "BOOLEAN", 2, "sqlite mysql"),
    ("sqlite", "VARCHAR(3)", "abc ", "sqlite parquet"),
    ("sqlite", "NUMERIC(10,2)", 0.1 + 0.2, "sqlite"),
    ("sqlite", "DATETIME", 1_700_000_000, "sqlite"),
    ("sqlite", "DATETIME", "2024-06-01 08:00:00+05:45", "sqlite"),
    ("sqlite", "DATE", "03/04/2025", "sqlite"),
    ("parquet", pa.timestamp("ns"), 1, "sqlite parquet"),
    ("parquet", pa.date32(), 2**31 - 2, "sqlite parquet"),
    ("parquet", pa.float64(), float("nan"), "postgres parquet"),
]


@pytest.mark.parametrize(("engine", "ty", "value", "holders"), HARD, ids=lambda value: str(value)[:20])
def test_a_hard_value_arrives_or_stops_the_run_as_the_plan_warned(new, engine, ty, value, holders):
    source = new(engine).create("t", {"id": "int", "v": ty}, [(1, None), (2, value)], key=["id"])
    for to in ENGINES:
        target = new(to)
        # MariaDB has no negative zero.
        if to not in holders.split() or (value == "-0" and to == "mysql" and target.mariadb):
            assert columns(source, target)["v"]["fidelity"] == "checked"
            stops_at("v", "id = 2", "", source, target)
            assert target.tables() == []
        elif engine == to == "sqlite":
            intact("copy", source, target)
            assert repr(target.rows()) == repr(source.rows())
        else:
            intact("copy", source, target)
            assert_same(source, target)
