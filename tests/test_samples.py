"""Public sample databases, with no flags. INTACT_SAMPLES names a folder with the scripts that are read below."""

import csv
import json
import os
import re
import subprocess
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

from clients import assert_ddl_creates_the_plan, assert_dump_plans_alike, offered_flags, run_script
from command import intact, tables
from judge import assert_same

pytestmark = pytest.mark.samples


SAMPLES = Path(os.environ.get("INTACT_SAMPLES", "/nonexistent"))
LISTED = SAMPLES / "tables.tsv"
SCRIPTS = list(csv.reader(LISTED.read_text().splitlines()[1:], delimiter="\t")) if LISTED.exists() else []


def script(*names):
    return "".join((SAMPLES / name).read_text(encoding="utf-8-sig") for name in names)


def assert_all_arrived(source, target, count):
    assert len(target.tables()) == count
    intact("verify", source, target)
    for table in target.tables():
        assert_same(source, target, table)
        assert target.key(table) == source.key(table)


def test_sakila_goes_from_mysql_to_postgres(new, tmp_path):
    source, target = new("mysql"), new("postgres")
    text = (
        script("mysql/sakila.sql", "mysql/sakila_data.sql").replace("sakila;", f"{source.name};").replace("sakila.", "")
    )
    run_script(source, text)
    assert_dump_plans_alike(source, tmp_path / "sakila.sql")
    intact("copy", source.run(f"USE {source.name}"), target, "--with", "all")
    assert_all_arrived(source, target, 16)
    keys = "SELECT constraint_name, update_rule FROM information_schema.referential_constraints"
    assert sorted(target.query(keys)) == sorted(source.query(keys + " WHERE constraint_schema = DATABASE()"))
    indexes = """SELECT count(DISTINCT table_name, index_name) FROM information_schema.statistics
        WHERE table_schema = DATABASE() AND index_type = 'BTREE'"""
    assert target.query("SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'") == source.query(indexes)
    assert target.query("INSERT INTO actor (first_name, last_name) VALUES ('A', 'B') RETURNING actor_id") == [(201,)]
    assert len(target.rows("rental")) == 16_044


def test_pagila_goes_to_every_other_engine_and_comes_back_from_parquet(new, tmp_path):
    source, back = new("postgres"), new("postgres")
    text = script("postgres/pagila.sql", "postgres/pagila_data.sql")
    subprocess.run(
        [source.server.programs / "psql", "-Xq", "-o", os.devnull, source.url], input=text.encode(), check=True
    )
    assert_dump_plans_alike(source, tmp_path / "pagila.sql")
    for target in [new("mysql"), new("sqlite"), new("parquet")]:
        intact("copy", source, target, *([] if target.url.startswith("parquet") else ["--with", "all"]))
        assert_all_arrived(source, target, 15)
    intact("copy", target, back)
    assert_all_arrived(source, back, 15)
    assert [column.type for column in back.read("film").values()] == [
        column.type for column in source.read("film").values()
    ]
    assert len(back.rows("payment")) == 16_049


@pytest.mark.parametrize("to", ["postgres", "mysql"])
def test_chinook_goes_from_sqlite_to_both_servers(new, to):
    source, target = new("sqlite").run(script("sqlite/chinook.sql")), new(to)
    intact("copy", source, target)
    assert_all_arrived(source, target, 11)
    assert len(target.rows("Track")) == 3503


@pytest.mark.parametrize(("name", "dialect", "count"), SCRIPTS)
def test_every_script_plans_and_its_ddl_runs(new, name, dialect, count):
    source = [SAMPLES / name, "--dialect", dialect]
    for target in ["postgres", "sqlserver", "mysql"]:
        words = [*source, target, *offered_flags(*source, target)]
        assert len(tables("plan", *words, by_schema=True)) == int(count)
    for engine in ["postgres", "mysql"]:
        assert_ddl_creates_the_plan(new(engine), *source)


def path_of(node):
    """A hierarchyid's path, for the levels from 0 to 79."""
    bits, path = "".join(f"{byte:08b}" for byte in bytes.fromhex(node)), "/"
    patterns = {"01(..)": 0, "100(..)": 4, "101(...)": 8, "110(..)0(.)1(...)": 16}
    while "1" in bits:
        match, start = next((it, start) for shape, start in patterns.items() if (it := re.match(shape + "1", bits)))
        path, bits = f"{path}{start + int(''.join(match.groups()), 2)}/", bits[match.end() :]
    return path


def parsed(field, ty):
    readers = {
        "tinyint|smallint|int|bigint": int,
        "bit": lambda text: text == "1",
        "money|decimal": Decimal,
        "date": date.fromisoformat,
        "datetime": datetime.fromisoformat,
        "uniqueidentifier": UUID,
        "hierarchyid": path_of,
        "varbinary|geography": bytes.fromhex,
        "nchar": lambda text: text.ljust(int(ty[6:-1])),
        "nvarchar|xml": str,
    }
    (read,) = (read for names, read in readers.items() if re.fullmatch(names, ty.split("(")[0]))
    return None if field == "" else read("" if field == "\0" else field)


def test_the_adventureworks_exports_arrive_as_a_separate_parse_reads_them(new):
    files, target = sorted((SAMPLES / "sqlserver/adventureworks-data").iterdir()), new("postgres")
    words = [SAMPLES / "sqlserver/adventureworks_oltp.sql", target, "--dialect", "sqlserver", "--data", files[0].parent]
    words += [word for file in files for word in ("--table", file.stem)]
    words += offered_flags(*words)
    planned = tables("plan", *words)
    intact("copy", *words, "--verify")
    assert len(files) == 9
    for file in files:
        text, table = file.read_bytes().decode("utf-8-sig"), planned[file.stem]
        delimiter, end = ("+|", r"&\|\r?\n") if "+|" in text[:200] else ("\t", r"\r?\n")
        types = [column["source_type"] for column in table["columns"]]
        rows = [row.split(delimiter) for row in re.split(end, text)[:-1]]
        expected = {tuple(parsed(*pair) for pair in zip(row, types, strict=True)) for row in rows}
        arrived = target.query(f'SELECT * FROM "{table["target"]["schema"]}"."{file.stem}"')
        assert len(arrived) == len(rows) > 0 and set(arrived) == expected, file.stem


@pytest.mark.parametrize(("name", "count", "rows"), [("chinook", 11, 15_607), ("northwind", 13, 3308)])
def test_sql_server_samples_arrive_equal(new, name, count, rows):
    # Northwind turns its foreign keys off to load, which Babelfish cannot do.
    text = re.sub(r',\s*CONSTRAINT "FK_\w+" FOREIGN KEY[^)]*\)[^)]*\)', "", script(f"sqlserver/{name}.sql"))
    batches = re.split(r"(?im)^\s*go\s*$", text)
    # The tables and their rows go into the test's own database.
    elsewhere = r"(?im)^\s*(use\s|(create|drop|alter) database|create (view|proc)|exec sp_dboption)"
    source = new("sqlserver").run("\nGO\n".join(batch for batch in batches if not re.search(elsewhere, batch)))
    for target in [new("postgres"), new("mysql"), new("parquet")]:
        intact("copy", source, target, "--verify", *([] if target.engine == "parquet" else ["--with", "all"]))
        assert len(target.tables()) == count
        assert sum(len(target.rows(table)) for table in target.tables()) == rows
        for table in source.tables():
            assert_same(source, target, table)


def copy_activities(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    own = [value] if isinstance(value, dict) and value.get("type") == "Copy" else []
    return own + [found for item in inner for found in copy_activities(item)]


def file_for(mapping, folder):
    """A file with one record that has whatever the translator reads, and the columns that it should give."""
    sides = [(it["source"], it["sink"]["name"]) for it in mapping.get("mappings", [])]
    legacy = [pair.split(": ") for pair in mapping.get("columnMappings", "").split(", ") if pair]
    sides += [({"path": f"$.{source}"}, sink) for source, sink in legacy]
    sides += [({"path": path}, name.strip("[']")) for path, name in mapping.get("schemaMapping", {}).items()]
    if any("path" in source for source, _ in sides):
        path, text = folder / "t.json", "{}"
    elif any("ordinal" in source for source, _ in sides):
        path, text = folder / "t.csv", "a,b,c,d,e,f,g"
    else:
        path, text = folder / "t.csv", ",".join(source["name"] for source, _ in sides) or "a"
    path.write_text(json.dumps(dict.fromkeys(source for source, _ in legacy)) if legacy else text)
    return path, [sink for _, sink in sides] or ["a"]


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("adf/*.json")), ids=lambda path: path.stem)
def test_every_data_factory_copy_activity_is_understood(new, tmp_path, path):
    activities = copy_activities(json.loads(path.read_text(encoding="utf-8-sig")))
    assert activities
    for activity in activities:
        mapping = activity["typeProperties"].get("translator", {})
        source, expected = file_for(mapping, tmp_path)
        words = ["copy", source, target := new("postgres"), "--translator", path, "--activity", activity["name"]]
        if mapping.get("type") == "Expression":
            assert mapping["value"] in intact(*words, code=2).stderr
        else:
            intact(*words)
            assert list(target.describe("t")) == expected


@pytest.mark.skipif("INTACT_CASES" not in os.environ, reason="INTACT_CASES names no folder of scripts with hard values")
@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_each_hard_table_that_arrives_in_postgres_also_does_through_files(new, tmp_path, engine):
    source = new(engine).run((Path(os.environ["INTACT_CASES"]) / f"{engine}.sql").read_text())
    direct, prepared = new("postgres"), {kind: new("postgres") for kind in ["csv", "jsonl"]}
    for table in source.tables():
        intact("copy", source, direct, "--table", table, code=(0, 1))
    assert len(direct.tables()) > 0.9 * len(source.tables())
    selection = [f"--table={table}" for table in direct.tables()]
    for kind, target in prepared.items():
        intact("prepare", source, target, *selection)
        intact("copy", source, f"{kind}:{tmp_path / kind}", *selection)
        intact("copy", f"{kind}:{tmp_path / kind}", target)
        for copy in [direct, target, f"{kind}:{tmp_path / kind}"]:
            intact("verify", source, copy, *selection)
        for table in direct.tables():
            assert target.read(table) == direct.read(table), table
