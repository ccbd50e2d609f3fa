"""`--shard`: several processes, one copy."""

import json
import os
import random

import pytest

from command import intact, killed, paused, start, tables
from stores import ENGINES

COLUMNS = {"id": "int", "v": "varchar(200)"}
ROWS = [(n * 4, f"row {n} ".ljust(150, "x")) for n in range(2000)]
SMALL = [(1, "one")]
SHARED = ["postgres", "mysql", "parquet"]


def source_of(new, engine="postgres", key=("id",)):
    source = new(engine).create("t", COLUMNS, ROWS, key=key).create("u", COLUMNS, SMALL)
    return source.run("ANALYZE TABLE t") if engine == "mysql" else source


def shard(source, target, index, *flags, count=3):
    return ["copy", source, target, "--part-size", "20kB", "--jobs", "1", "--shard", f"{index}/{count}", *flags]


def summary(*words):
    return json.loads(intact(*words, "--format", "json").stdout)


def assert_whole(target, old=()):
    assert (sorted(target.rows()), target.rows("u"), target.tables()) == ([*old, *ROWS], SMALL, ["t", "u"])


def ends_well(run):
    output, message = run.communicate("\n", timeout=120)
    assert run.returncode == 0, message
    return output


@pytest.mark.parametrize(
    ("engine", "to"), [("postgres", "sqlserver"), *zip(ENGINES * 2, sorted(ENGINES * 2), strict=True)]
)
def test_the_tables_appear_with_the_last_shard_however_often_the_others_run(new, engine, to):
    source, target = source_of(new, engine), new(to)
    for index, awaited in [(2, [0, 1]), (2, [0, 1]), (0, [1])]:
        assert summary(*shard(source, target, index))["shard"]["awaited"] == awaited
        assert not {"t", "u"} & set(target.tables())
    last = summary(*shard(source, target, 1, "--verify"))
    assert last["shard"]["finished"] and last["verification"]["targets"][0]["tables"][0]["rows"] == len(ROWS)
    intact(*shard(source, target, 0), code=3)
    assert_whole(target)


@pytest.mark.parametrize("to", SHARED)
def test_shards_that_start_at_once_add_each_row_once(new, to):
    source, target = source_of(new), new(to).create("t", COLUMNS, [(-1, "old")], key=["id"])
    runs = [start(*shard(source, target, index, "--if-exists", "append", count=6)) for index in range(6)]
    assert sum("tables are in place" in ends_well(run) for run in runs) == 1
    assert_whole(target, [(-1, "old")])


@pytest.mark.parametrize("key", [["id"], []])
def test_shards_that_overlap_in_time_read_one_snapshot(new, key):
    source, target = source_of(new, key=key), new("postgres")
    first = paused("claimed", *shard(source, target, 0))
    source.run("UPDATE t SET v = 'later'")
    second = paused("claimed", *shard(source, target, 1))
    ends_well(first)
    intact(*shard(source, target, 2))
    assert "snapshot" not in ends_well(second)
    assert_whole(target)


def test_shards_that_do_not_say_so_or_stop_where_rows_may_have_moved(new):
    for key, code, words in [(["id"], 0, "no longer come from one snapshot"), ([], 1, "may have moved")]:
        source, target = source_of(new, key=key), new("postgres")
        intact(*shard(source, target, 0, count=2))
        source.run("UPDATE t SET v = v WHERE id = 0")
        run = intact(*shard(source, target, 1, count=2), code=code)
        assert words in run.stdout + run.stderr and ("t" in target.tables()) == (code == 0)


@pytest.mark.parametrize("to", SHARED)
def test_another_count_or_plan_and_a_second_live_run_are_refused(new, to):
    source, target = source_of(new), new(to)
    first = paused("part-committed", *shard(source, target, 0))
    for words, message in [
        (shard(source, target, 0), "another run is writing"),
        (shard(source, target, 1, count=2), "in 3 shards"),
        (["copy", source, target], "in 3 shards"),
        (shard(source, target, 1, "--table", "t"), "another plan"),
        (shard(source, target, 1, "--skip-column", "t.v"), "another plan"),
    ]:
        assert message in intact(*words, code=1).stderr
    ends_well(first)
    assert "shard 0/3" in intact("status", source, target).stdout
    intact("clean", source, target)
    assert target.tables() == []


@pytest.mark.parametrize("to", SHARED)
@pytest.mark.parametrize(
    ("boundary", "count"),
    [("claimed", 1), ("part-written", 2), ("left", 1), ("claimed", 2), ("rows-moved", 1), ("rows-committed", 1)],
)
def test_the_last_shard_is_killed_and_run_again(new, to, boundary, count):
    source, target = source_of(new), new(to).create("t", COLUMNS, [(-1, "old")], key=["id"])
    first, last = (shard(source, target, index, "--if-exists", "append", count=2) for index in range(2))
    intact(*first)
    killed(boundary, *last, count=count)
    intact(*last)
    assert_whole(target, [(-1, "old")])


def test_staged_rows_that_were_lost_never_make_a_short_table(new):
    source, target = source_of(new), new("postgres")
    intact(*shard(source, target, 0, count=2))
    target.run(f"DROP TABLE {next(name for name in target.tables() if name.endswith('_0'))}")
    assert "its staging table has" in intact(*shard(source, target, 1, count=2)).stderr
    assert_whole(target)


@pytest.mark.parametrize(("engine", "to"), [("postgres", "mysql"), ("parquet", "postgres"), ("postgres", "sqlserver")])
def test_each_difference_is_named_by_one_verifying_shard(new, engine, to):
    intact("copy", source := source_of(new, engine), target := new(to))
    ids = random.Random(os.environ.get("INTACT_SEED", 1)).sample([id for id, _ in ROWS], 30)
    target.run(f"UPDATE t SET v = '' WHERE id IN {tuple(ids)}; INSERT INTO t VALUES (-7, ''); DELETE FROM u")
    found = [tables("verify", source, target, "--shard", f"{index}/4", code=(0, 4)) for index in range(4)]
    named = [int(difference["key"][0]["value"]) for own in found for difference in own["t"]["differences"]]
    assert sorted(named) == sorted([*ids, -7]) and sum(own["u"]["missing"] for own in found) == 1
    assert sum(own["t"]["rows"] for own in found) == len(ROWS)


def test_wrong_usage_is_named(new, tmp_path):
    source = source_of(new, "sqlite")
    for words, message in [
        ([new("parquet"), "--shard", "4/4"], "counts from 0"),
        ([new("parquet"), "--shard", "one"], "such as 0/4"),
        ([f"csv:{tmp_path / 'out'}", "--shard", "0/2"], "one writer"),
        ([new("parquet"), new("parquet"), "--shard", "0/2"], "several targets"),
    ]:
        assert message in intact("copy", source, *words, code=2).stderr
