"""`--rejects`: each row is in the table or in the file, whole, and the file can be mended and loaded."""

import json
import random
import shlex
from pathlib import Path

import pytest

import values
from command import intact, killed, tables
from judge import assert_same
from stores import ENGINES, TARGETS

DATABASES = ["postgres", "mysql", "sqlite", "sqlserver"]
SIMPLE = {"id": "bigint", "v": "varchar(9)"}


@pytest.fixture
def aside(tmp_path):
    return ["--rejects", tmp_path / "aside"]


def lines(table):
    """The rejected rows of a table in a summary, each as its values and its reason."""
    rows = [json.loads(line) for line in Path(table["rejects_file"]).read_text().split("\n")[:-1]]
    assert len(rows) == table["rejected"]
    return [(tuple(row.values())[:-1], row["_intact_reason"]) for row in rows]


def sift(*words):
    return {name: lines(table) for name, table in tables("copy", *words, code=5).items() if table["rejected"]}


def load_back(output, target, mend=str):
    """Follows the summary's advice."""
    file = Path(output.split(" set aside in ")[1].splitlines()[0])
    file.write_text(mend(file.read_text()))
    intact("copy", file, target, *shlex.split(output.split("intact copy FILE TARGET ")[1].splitlines()[0]))


@pytest.mark.parametrize("to", [*TARGETS, "sqlserver"])
def test_rows_that_do_not_fit_are_kept_as_the_source_has_them(new, aside, to):
    rows = [(n, "x" if n % 1000 == 7 else str(n), f"it's {n}") for n in range(5000)]
    source = new("postgres").create("t", {"id": "int", "n": "text", "s": "text"}, rows, key=["id"])
    cast = {"parquet": "int32", "sqlite": "integer"}.get(to, "int")
    words = [source, target := new(to), f"--cast=t.n={cast}", "--part-size", "40kB", "--verify", *aside]
    found = sift(*words)["t"]
    assert sorted(row for row, _ in found) == rows[7::1000] and all(reason.startswith("n: ") for _, reason in found)
    assert sorted(target.rows()) == [(id, id, text) for id, n, text in rows if n != "x"]
    assert target.tables() == ["t"] and len(list(aside[1].iterdir())) == 1


def test_a_run_that_sets_nothing_aside_exits_0_and_leaves_no_file(new, aside):
    table = tables("copy", new("sqlite").create("t", SIMPLE, [(1, "a")]), new("postgres"), *aside)["t"]
    assert (table["rejected"], table["rejects_file"], list(aside[1].iterdir())) == (0, None, [])


@pytest.mark.parametrize("to", ["postgres", "mysql", "sqlite"])
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("found_by", ["conversion", "server"])
def test_rows_of_every_type_can_be_mended_and_loaded(new, aside, tmp_path, engine, to, found_by):
    source, target = values.fill(new(engine), random.Random(engine), count=30), new(to)
    intact("prepare", source, target)
    if found_by == "conversion":
        target.run("ALTER TABLE t ADD extra int")
        (file := tmp_path / "intact.toml").write_text(f"""version = 1
            source.url = "{source.url}"
            targets = [{{ url = "{target.url}" }}]
            tables.t.add = [{{ name = "extra", value = "oops", cast = "integer" }}]""")
        output = intact("copy", "--file", file, *aside, code=5).stdout
        load_back(output, target, lambda text: text.replace('"extra":"oops"', '"extra":1'))
        target.run("ALTER TABLE t DROP extra")
    else:
        target.run("ALTER TABLE t ADD extra int DEFAULT 1; CREATE UNIQUE INDEX once ON t (extra)")
        output = intact("copy", source, target, *aside, code=5).stdout
        target.run("DROP INDEX once" + " ON t" * (to == "mysql")).run("ALTER TABLE t DROP extra")
        load_back(output, target)
    assert_same(source, target)


@pytest.mark.parametrize("to", [*DATABASES, "mysql-inserts"])
def test_the_second_row_with_a_key_is_set_aside(new, aside, to):
    rows = [(n, "first") for n in range(300)]
    source = new("sqlite").create("t", SIMPLE, [*rows, (5, "second"), (None, "none")])
    found = sift(source, target := new(to), "--key", "t.id", "--jobs", "1", *aside)["t"]
    assert {row for row, _ in found} == {(5, "second"), (None, "none")}
    assert sorted(target.rows()) == rows and target.key() == ["id"] and target.tables() == ["t"]


@pytest.mark.parametrize("if_exists", ["append", "upsert", "replace"])
@pytest.mark.parametrize("to", DATABASES)
def test_rows_that_break_a_tables_constraints_are_set_aside(new, aside, to, if_exists):
    good = [(n, f"v{n}") for n in range(2, 200)]
    bad = [(200, "v7"), (201, "no"), (9, "again")]
    source, target = new("sqlite").create("t", SIMPLE, good + bad), new(to)
    target.run("CREATE TABLE t (id bigint PRIMARY KEY, v varchar(9) NOT NULL UNIQUE CHECK (v <> 'no'))")
    target.run("INSERT INTO t VALUES (1, 'old')")
    found = sift(source, target, "--if-exists", if_exists, *aside)["t"]
    assert sorted(row for row, _ in found) == sorted(bad) and all(reason for _, reason in found)
    assert sorted(target.rows()) == [(1, "old")] * (if_exists != "replace") + good and target.tables() == ["t"]


@pytest.mark.parametrize("to", DATABASES)
def test_orphans_are_set_aside_with_the_rows_that_hang_from_them(new, aside, to):
    source = new("sqlite").create("a", {"id": "int", "b": "int"}, [(1, 1), (2, 2), (3, 3), (4, None), (5, 9)])
    source.create("b", {"id": "int", "up": "int"}, [(1, 4), (2, 7), (3, 2), (4, None)])
    target = new(to).run("""CREATE TABLE b (id bigint PRIMARY KEY, up bigint, FOREIGN KEY (up) REFERENCES b (id));
        CREATE TABLE a (id bigint PRIMARY KEY, b bigint, FOREIGN KEY (b) REFERENCES b (id))""")
    found = sift(source, target, *aside)
    assert {name: sorted(row[0] for row, _ in rows) for name, rows in found.items()} == {"a": [2, 3, 5], "b": [2, 3]}
    assert all("no parent" in reason for rows in found.values() for _, reason in rows)
    assert (target.rows("a"), target.rows("b")) == ([(1, 1), (4, None)], [(1, 4), (4, None)])


@pytest.mark.parametrize("to", ["postgres", "mysql", "sqlite"])
def test_a_triggers_refusal_is_the_reason(new, aside, to):
    start = "CREATE TRIGGER guard BEFORE INSERT ON t FOR EACH ROW"
    trigger = {
        "postgres": f"""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''unlucky''; END';
            {start} WHEN (NEW.id = 13) EXECUTE FUNCTION refuse()""",
        "mysql": f"{start} IF NEW.id = 13 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'unlucky'; END IF",
        "sqlite": f"{start} WHEN NEW.id = 13 BEGIN SELECT RAISE(ABORT, 'unlucky'); END",
    }
    source = new("sqlite").create("t", SIMPLE, [(n, "v") for n in range(20)])
    [(row, reason)] = sift(source, target := new(to).create("t", SIMPLE, []).run(trigger[to]), *aside)["t"]
    assert row == (13, "v") and "unlucky" in reason and len(target.rows()) == 19


def test_a_files_row_is_named_by_its_line(new, aside, tmp_path):
    (file := tmp_path / "t.csv").write_text("id,v\n1,a\nx,b\n")
    [(row, reason)] = sift(file, target := new("postgres").create("t", SIMPLE, []), *aside)["t"]
    assert row == ("x", "b") and "line 3" in reason and target.rows() == [(1, "a")]


def test_bytes_that_are_no_text_are_kept(new, aside):
    source = new("sqlite").run("CREATE TABLE t (v text); INSERT INTO t VALUES (CAST(x'63ff' AS text))")
    assert sift(source, new("postgres"), *aside)["t"][0][0] == ("\\x63ff",)


@pytest.mark.parametrize("wrong", ["much too long", "no"])
def test_one_row_past_the_limit_stops_the_run_and_leaves_nothing(new, aside, wrong):
    source = new("sqlite").create("t", SIMPLE, [(1, "a"), (2, wrong), (3, wrong)], key=["id"])
    target = new("postgres").run("CREATE TABLE t (id bigint, v varchar(9) CHECK (v <> 'no'))")
    assert "more than 1 row" in intact("copy", source, target, *aside, "--max-rejects", "1", code=1).stderr
    assert (target.rows(), target.tables(), list(aside[1].iterdir())) == ([], ["t"], [])
    assert len(sift(source, target, *aside, "--max-rejects", "2")["t"]) == 2


@pytest.mark.parametrize("boundary", ["part-written", "part-committed", "sifted", "rows-moved", "rows-committed"])
@pytest.mark.parametrize("to", ["postgres", "mysql", "sqlite"])
def test_a_killed_run_sets_each_row_aside_once(new, aside, to, boundary):
    rows = [(n, {3: "x", 4: "-1"}.get(n % 500, "1"), "pad" * 30) for n in range(2000)]
    source = new("postgres").create("t", {"id": "int", "n": "text", "s": "text"}, rows, key=["id"])
    target = new(to).run("CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0), s text)")
    words = [source, target, "--cast=t.n=integer", "--part-size", "40kB", "--if-exists", "append", *aside]
    killed(boundary, "copy", *words, count=2 if boundary.startswith("part") else 1)
    assert sorted(row[0] for row, _ in sift(*words)["t"]) == [id for id, n, _ in rows if n != "1"]
    assert sorted(row[0] for row in target.rows()) == [id for id, n, _ in rows if n == "1"]
    assert target.tables() == ["t"] and len(list(aside[1].iterdir())) == 1


def test_a_translator_that_skips_incompatible_rows_sets_them_aside(new, tmp_path):
    mappings = [{"source": {"name": name}, "sink": {"name": name}} for name in SIMPLE]
    properties = {"enableSkipIncompatibleRow": True, "translator": {"type": "TabularTranslator", "mappings": mappings}}
    (activity := tmp_path / "copy.json").write_text(json.dumps({"type": "Copy", "typeProperties": properties}))
    (file := tmp_path / "t.csv").write_text("id,v\n1,a\nx,b\n")
    target = new("postgres").create("t", SIMPLE, [])
    table = tables("copy", file, target, "--translator", activity, code=5, cwd=tmp_path)["t"]
    assert Path(table["rejects_file"]).parent == tmp_path / "intact-rejects" and lines(table)[0][0] == ("x", "b")


def test_a_folder_that_cannot_be_made_stops_the_run_before_any_table(new, tmp_path):
    (tmp_path / "file").touch()
    source, target = new("sqlite").create("t", SIMPLE, []), new("postgres")
    assert "cannot set rows aside" in intact("copy", source, target, "--rejects", tmp_path / "file", code=1).stderr
    assert target.tables() == []
