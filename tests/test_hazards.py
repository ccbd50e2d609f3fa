"""Faults that users have met in other tools, each as a small input with its right result."""

import pytest

from command import columns, intact, stops_at
from judge import assert_same
from stores import ENGINES


@pytest.mark.parametrize(
    ("engine", "ty", "value"),
    [
        ("mysql", "decimal(30,12)", "1.000000000001"),
        ("mysql", "decimal(65,0)", str(10**64)),
        ("postgres", "numeric", "0.142857142857142857142857"),
        ("postgres", "numeric", "9007199254740993"),
        ("postgres", "timestamp", "0001-01-01 00:00:00"),
        ("postgres", "date", "9999-12-31"),
        ("postgres", "uuid", "00112233-4455-6677-8899-aabbccddeeff"),
        ("mysql", "varchar(4)", "\U0001f980"),
        ("mysql", "varchar(20)", 'Ж"\n語'),
        ("mysql", "varchar(5)", "a,b,c"),
        ("postgres", "varchar", "x" * 8001),
    ],
    ids=lambda value: value[:20],
)
def test_a_value_that_other_tools_change_arrives_everywhere(new, engine, ty, value):
    source = new(engine).create("t", {"v": f"{ty} NOT NULL"}, [(value,)])
    targets = [new(to) for to in ENGINES]
    intact("copy", source, *targets)
    for target in targets:
        assert_same(source, target)


def test_a_decimal_past_38_digits_is_checked_and_the_remedy_offers_text(new):
    source, target = (
        new("mysql").create("t", {"id": "int", "v": "decimal(65,0)"}, [(1, 10**64)], key=["id"]),
        new("mysql"),
    )
    assert columns(source, target, "--mapping", "general")["v"]["fidelity"] == "checked"
    assert "--cast t.v=longtext" in stops_at("v", "id = 1", str(10**64), source, target, "--mapping", "general")


def test_nul_bound_for_postgres_is_never_stripped_and_can_be_kept_or_replaced(new):
    source = new("mysql").create("t", {"id": "int", "v": "varchar(5)"}, [(1, "x\0y")], key=["id"])
    message = stops_at("v", "id = 1", "x\\0y", source, new("postgres"))
    for flag, arrived in [("--cast t.v=bytea", b"x\0y"), ("--accept t.v=replace", "x\ufffdy")]:
        target = new("postgres")
        intact("copy", source, target, *flag.split())
        assert flag in message and target.rows() == [(1, arrived)]


def test_float_keys_that_print_alike_are_two_rows(new):
    source = new("postgres").create("t", {"k": "real"}, [(50_000_000,), (50_000_004,)], key=["k"])
    for target in map(new, ENGINES):
        intact("copy", source, target)
        assert_same(source, target)


def test_a_column_added_after_a_load_stops_the_next_with_the_difference(new):
    source, target = new("mysql").create("t", {"id": "int"}, [(1,)]), new("postgres")
    intact("copy", source, target)
    source.run("ALTER TABLE t ADD c varchar(3) NOT NULL DEFAULT 'new'")
    assert "it has no column c" in intact("copy", source, target, "--if-exists", "append", code=3).stdout
