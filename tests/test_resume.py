"""What a run makes of an earlier one that did not end, and `status` and `clean`."""

import json
import random

import pytest

from command import intact, killed, paused, start, tables
from stores import ENGINES

COLUMNS = {"id": "int", "v": "varchar(200)"}
ROWS = [(n, f"row {n} ".ljust(150, "x")) for n in range(1000)]
DATABASES = ["postgres", "mysql", "sqlite", "sqlserver"]
EVERY = [*ENGINES, "sqlserver"]


def source_of(new, engine="postgres", key=("id",)):
    return new(engine).create("t", COLUMNS, ROWS, key=key)


def copy(source, *targets):
    return ["copy", source, *targets, "--part-size", "40kB", "--jobs", "1"]


def halfway(source, *targets):
    killed("part-committed", *(words := copy(source, *targets)), count=2 * len(targets))
    return words


def status(source, target):
    return json.loads(intact("status", source, target, "--format", "json").stdout)["targets"][0]


def own(target, journal):
    return next(name for name in target.tables() if "_intact_" in name and ("progress" in name) == journal)


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize("to", EVERY)
def test_the_same_command_copies_only_the_rest_and_says_that_the_snapshots_differ(new, to, key):
    words = halfway(source := source_of(new, key=key), target := new(to))
    [table] = status(source, target)["tables"]
    assert (table["parts_done"], table["running"], table["in_place"]) == (2, False, False) and 0 < table["rows"] < 1000
    summary = json.loads(intact(*words, "--format", "json").stdout)
    assert summary["several_snapshots"] and summary["targets"][0]["tables"][0]["resumed"] == table["rows"]
    assert sorted(target.rows()) == ROWS and target.tables() == ["t"] and status(source, target)["tables"] == []


@pytest.mark.parametrize("key", [["id"], []])
def test_a_table_is_cut_by_a_size_that_counts_the_values_outside_its_pages(new, key):
    rows = [(n, random.Random(n).randbytes(5000).hex()) for n in range(600)]
    source, target = new("postgres").create("t", {"id": "int", "v": "text"}, rows, key=key), new("postgres")
    killed("part-committed", *(words := ["copy", source, target, "--part-size", "1MB", "--jobs", "1"]))
    assert 0 < status(source, target)["tables"][0]["rows"] < 200
    intact(*words)
    assert sorted(target.rows()) == rows


@pytest.mark.parametrize("to", EVERY)
def test_rows_without_a_key_that_were_committed_are_not_added_again(new, to):
    source, target = new("postgres").create("t", COLUMNS, ROWS[:3]), new(to).create("t", COLUMNS, [])
    killed("rows-committed", *(words := ["copy", source, target, "--if-exists", "append"]))
    intact(*words)
    assert target.rows() == ROWS[:3]
    intact(*words)
    assert len(target.rows()) == 6


@pytest.mark.parametrize("key", [["id"], []])
def test_a_row_that_moves_between_runs_is_neither_lost_nor_doubled(new, key):
    words = halfway(source := source_of(new, key=key), target := new("postgres"))
    source.run("UPDATE t SET v = v WHERE id IN (1, 999)")
    intact(*words)
    assert sorted(target.rows()) == ROWS


@pytest.mark.parametrize(
    ("change", "flags", "reason"),
    [
        ("SELECT 1", ["--cast", "t.v=text"], "its plan has changed"),
        ("ALTER TABLE t ALTER v TYPE text", [], "has changed"),
        (
            "CREATE TABLE u AS SELECT * FROM t; DROP TABLE t; ALTER TABLE u RENAME TO t",
            [],
            "source's table has changed",
        ),
    ],
)
def test_a_changed_plan_or_source_table_starts_over(new, change, flags, reason):
    words = halfway(source := source_of(new), target := new("postgres"))
    source.run(change).run("UPDATE t SET v = 'new'")
    run = intact(*words, *flags)
    assert reason in run.stderr and "snapshot" not in run.stdout
    assert sorted(target.rows()) == [(id, "new") for id, _ in ROWS] and target.tables() == ["t"]


@pytest.mark.parametrize(
    ("to", "change"),
    [(to, change) for to in DATABASES for change in ["DELETE FROM {} WHERE id = 1", "DROP TABLE {}"]]
    + [("postgres", "UPDATE {} SET v = 'x' WHERE id = 1")],
)
def test_staged_rows_that_someone_changed_are_not_used(new, to, change):
    words = halfway(source_of(new), target := new(to))
    target.run(change.format(own(target, journal=False)))
    assert "staging table" in intact(*words).stderr
    assert sorted(target.rows()) == ROWS and target.tables() == ["t"]


def test_a_staged_file_that_someone_changed_is_not_used(new):
    words = halfway(source_of(new), target := new("parquet"))
    piece = target.folder / own(target, journal=False)
    piece.write_bytes(piece.read_bytes()[:-99])
    assert tables(*words)["t"]["resumed"] == 0 and sorted(target.rows()) == ROWS


@pytest.mark.parametrize("to", DATABASES)
def test_a_table_that_someone_changed_after_it_was_in_place_is_refused(new, to):
    killed("table-finished", *(words := copy(source_of(new), target := new(to))))
    target.run("DELETE FROM t WHERE id = 1")
    assert "has 999 rows, and was left with 1000" in " ".join(intact(*words, code=3).stdout.split())
    intact(*words, "--if-exists", "replace")
    assert sorted(target.rows()) == ROWS and target.tables() == ["t"]


@pytest.mark.parametrize("to", EVERY)
def test_a_live_run_turns_another_away_and_a_killed_one_does_not(new, to):
    words = copy(source := source_of(new), target := new(to))
    first = paused("part-committed", *words)
    assert "another run is writing" in intact(*words, code=1).stderr
    assert status(source, target)["tables"][0]["running"]
    assert "nothing was removed" in intact("clean", source, target, code=1).stderr
    first.kill()
    second = start(*words)
    assert (second.communicate(timeout=60), first.communicate()) and second.returncode == 0
    assert sorted(target.rows()) == ROWS and target.tables() == ["t"]


@pytest.mark.parametrize("to", ENGINES)
@pytest.mark.parametrize("fault", ["damaged", "newer release"])
def test_a_record_that_cannot_be_read_is_refused_and_left_as_it_is(new, to, fault):
    words = halfway(source := source_of(new), target := new(to))
    journal = own(target, journal=True)
    if to == "parquet":
        read = (path := target.folder / journal).read_text
        path.write_text(read().replace('"rows":', '"rows":1') if fault == "damaged" else "2" + read()[1:])
    else:
        target.run(
            f"UPDATE {journal} SET " + ("body = REPLACE(body, 'rows', 'x')" if fault == "damaged" else "format = 2")
        )

        def read():
            return target.rows(journal)

    before = read(), target.tables()
    for command in (words, ["status", source, target]):
        message = intact(*command, code=1).stderr
        assert fault in message and "help:" in message and (read(), target.tables()) == before
    intact("clean", source, target, code=0 if fault == "damaged" else 1)
    assert target.tables() == ([] if fault == "damaged" else before[1])


@pytest.mark.parametrize("to", EVERY)
def test_clean_shows_and_removes_only_this_copys_own(new, to):
    target = new(to).create("_intact_mine", COLUMNS, [])
    other = halfway(new("postgres").create("u", COLUMNS, ROWS, key=["id"]), target)
    others = target.tables()
    halfway(source := source_of(new), target)
    made = set(target.tables()) - set(others)
    shown = intact("clean", source, target, "--dry-run").stdout
    assert made and all(name in shown for name in made) and made < set(target.tables())
    intact("clean", source, target)
    assert target.tables() == others and tables(*other)["u"]["resumed"] > 0


def test_each_of_several_targets_goes_on_from_its_own_place(new):
    targets = [new("sqlite"), new("mysql"), new("parquet")]
    words = halfway(source := source_of(new), *targets)
    intact("clean", source, targets[1])
    summary = json.loads(intact(*words, "--format", "json").stdout)
    assert [target["tables"][0]["resumed"] > 0 for target in summary["targets"]] == [True, False, True]
    assert all(sorted(target.rows()) == ROWS for target in targets)


@pytest.mark.parametrize("boundary", ["part-committed", "rows-moved", "rows-committed"])
def test_a_text_file_that_is_added_to_gets_each_row_once(new, tmp_path, boundary):
    (file := tmp_path / "t.csv").write_text("id,v\n-1,old\n")
    killed(boundary, *(words := ["copy", source_of(new), file, "--if-exists", "append"]))
    intact(*words)
    assert file.read_text().splitlines() == ["id,v", "-1,old", *(f"{id},{v}" for id, v in ROWS)]
    assert list(tmp_path.iterdir()) == [file]


def test_a_fault_in_the_data_is_not_tried_again(new):
    source = new("sqlite").create("t", COLUMNS, [(1, "a"), (1, "b")])
    assert "trying again" not in intact("copy", source, new("postgres"), "--key", "t.id", code=1).stderr
