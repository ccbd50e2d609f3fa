"""A value that a sync brings is the one that a copy would."""

import json
import os
import struct
from pathlib import Path
from random import Random

import pytest

import values
from command import intact
from following import APPLY, DATABASES, SOURCES, fails, once
from judge import assert_same
from test_routes import HARD, SEED

pytestmark = pytest.mark.logged


def by_row(store, table):
    columns = store.read(table)
    return list(columns), sorted(zip(*(column.values for column in columns.values()), strict=True), key=repr)


def rewrite(source, tables, check):
    """Brings each of the tables' values first by an insert, and then by an update. The tables start empty."""
    columns = {table: source.describe(table) for table in tables}
    for table in tables:
        names = ", ".join(map(source.quote, columns[table]))
        source.run(f"INSERT INTO {table} ({names}) SELECT {names} FROM kept_{table}")
    check()
    for table in tables:
        free = [source.quote(name) for name, column in columns[table].items() if column.nullable and name != "id"]
        if not free or source.key(table) != ["id"]:
            continue
        source.run(f"UPDATE {table} SET {', '.join(f'{name} = NULL' for name in free)}")
        if source.engine == "postgres":
            sets = ", ".join(f"{name} = k.{name}" for name in free)
            source.run(f"UPDATE {table} t SET {sets} FROM kept_{table} k WHERE k.id = t.id")
        else:
            sets = ", ".join(f"t.{name} = k.{name}" for name in free)
            source.run(f"UPDATE {table} t JOIN kept_{table} k ON k.id = t.id SET {sets}")
    check()


def empty(source, table):
    source.run(f"CREATE TABLE kept_{table} AS SELECT * FROM {table}; DELETE FROM {table}")


@pytest.mark.parametrize(("to", "apply"), [*((to, "ordered") for to in DATABASES), ("postgres", "collapse")])
@pytest.mark.parametrize("engine", SOURCES)
def test_every_type_arrives_as_an_insert_and_as_an_update(new, engine, to, apply):
    source, target, copy = values.fill(new(engine), Random(f"{SEED} {engine}"), count=150), new(to), new(to)
    intact("copy", source, copy)
    empty(source, "t")
    once(*(words := [source, target, "--table", "t", "--apply", apply]))

    def check():
        assert once(*words)["loaded"] == 0
        assert_same(source, target)
        assert by_row(target, "t") == by_row(copy, "t")

    rewrite(source, ["t"], check)


@pytest.mark.parametrize("to", DATABASES)
@pytest.mark.parametrize("engine", SOURCES)
def test_a_row_without_a_key_is_found_by_values_of_every_type(new, engine, to):
    source, target = values.fill(new(engine), Random(SEED), count=12), new(to)
    keyless = "DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL" if engine == "postgres" else "DROP PRIMARY KEY"
    source.run(f"ALTER TABLE t {keyless}; UPDATE t SET id = 0; INSERT INTO t SELECT * FROM t")
    once(source, target)
    source.run("UPDATE t SET id = 1")
    assert once(source, target)["changes"] == 24
    assert_same(source, target)


@pytest.mark.parametrize("apply", APPLY)
def test_a_hard_value_arrives_or_stops_the_sync_before_its_position(new, apply):
    sources, targets = {engine: new(engine) for engine in SOURCES}, {to: new(to) for to in DATABASES}
    for n, (engine, ty, value, holders) in enumerate(row for row in HARD if row[0] in SOURCES):
        to = DATABASES[(n + APPLY.index(apply)) % 3]
        source, target = sources[engine].create(table := f"t{n}", {"id": "int", "v": ty}, [], key=["id"]), targets[to]
        once(*(words := [source, target, "--table", table, "--apply", apply]))
        source.query(f"INSERT INTO {table} VALUES (1, NULL), (2, %s)", [value])
        if to not in holders.split() or (value == "-0" and to == "mysql" and target.mariadb):
            for _ in range(2):
                assert "column: v\n  key:    id = 2\n  value:  " in fails(*words)
            assert target.rows(table) == []
        else:
            once(*words)
            assert_same(source, target, table)
        intact("clean", source, target)


def test_mysql_types_that_the_log_stores_in_a_way_of_its_own_are_spelled_as_a_copy_has_them(new):
    source, target, copy, random = new("mysql"), new("sqlite"), new("sqlite"), Random(SEED)
    spans = [f"'{sign}{clock}'" for sign in ["", "-"] for clock in ["0:00:00.5", "0:00:01.1", "100:59:59.9", "0:0:0"]]
    cases = {f"time({digits})": spans for digits in range(1, 7)}
    for digits in range(1, 7):
        cases[f"datetime({digits})"] = cases[f"timestamp({digits}) NULL"] = ["'2001-02-03 04:05:06.7'", "0"]
    cases |= {f"decimal({p},{s})": ["0", "-0.5", "0.1", "-1", "9"] for p, s in [(2, 1), (10, 9), (19, 9), (40, 10)]}
    cases["char(255)"] = ["'a '", "REPEAT('🦀', 255)"]
    cases["enum('a','b')"] = ["'b'", "'none'"]
    cases[f"enum({','.join(repr(str(n)) for n in range(300))})"] = ["'299'"]
    cases[f"set({','.join(repr(f's{n}') for n in range(64))})"] = ["'s0,s63'"]
    if source.mariadb:
        cases["uuid"] = ["'00112233-4455-6677-8899-aabbccddee00'", "'6ccd780c-baba-1026-9564-5b8c65600000'"]
        cases |= {"inet6": ["'::'", "'2001:db8::'", "'::ffff:192.0.2.1'"], "inet4": ["'10.0.0.0'"]}
    else:
        doubles = [struct.unpack("d", random.randbytes(8))[0] for _ in range(200)]
        doubles += [
            sign * digits * 10.0**power
            for sign in (1, -1)
            for digits in (0, 1, 1.25, 1 / 3)
            for power in range(-20, 21)
        ]
        opaque = ["1.50", "-0.000", "DATE '2020-01-02'", "TIME '-100:00:00.5'", "TIMESTAMP '2020-01-02 03:04:05'"]
        opaque += ["x'00ff'", "REPEAT(x'ab', 200)", "b'101'", "CHAR(1, 8, 31, 127, 34, 47, 92 USING utf8mb4)"]
        cases["json"] = [
            f"'{json.dumps([double for double in doubles if abs(double) < float('inf')])}'",
            f"JSON_ARRAY({', '.join(opaque)})",
            "JSON_OBJECT('big', REPEAT('x', 70000), 'n', JSON_ARRAY(70000, -70000, 4294967295, true), '', '{}')",
        ]
    source.run("SET sql_mode = ''")
    for n, ty in enumerate(cases):
        source.run(f"CREATE TABLE t{n} (id serial, v {ty}, twice bigint AS (2 * LENGTH(v)) VIRTUAL, PRIMARY KEY (id))")
    once(source, target)
    for n, literals in enumerate(cases.values()):
        source.run(f"INSERT INTO t{n} (v) VALUES ({'), ('.join(literals)})")
    assert once(source, target)["loaded"] == 0
    intact("copy", source, copy)
    for n, ty in enumerate(cases):
        assert target.rows(f"t{n}") == copy.rows(f"t{n}"), ty


@pytest.mark.skipif("INTACT_CASES" not in os.environ, reason="INTACT_CASES names no folder of scripts with hard values")
@pytest.mark.parametrize("to", DATABASES)
@pytest.mark.parametrize("engine", SOURCES)
def test_each_hard_table_that_a_copy_carries_also_arrives_as_inserts_and_updates(new, engine, to):
    source = new(engine).run((Path(os.environ["INTACT_CASES"]) / f"{engine}.sql").read_text())
    copy, target, everything = new(to), new(to), source.tables()
    carried = [
        table for table in everything if not intact("copy", source, copy, "--table", table, code=(0, 1, 3)).returncode
    ]
    assert len(carried) > 0.8 * len(everything)
    for table in carried:
        empty(source, table)
        if engine == "postgres" and not source.key(table):
            source.run(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
    once(*(words := [source, target, *(f"--table={table}" for table in carried)]))

    def check():
        assert once(*words)["loaded"] == 0
        for table in carried:
            assert by_row(target, table) == by_row(copy, table), table

    rewrite(source, carried, check)
