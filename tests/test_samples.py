"""Public sample databases, with no flags. INTACT_SAMPLES names a folder with the scripts that are read below."""

import os
import subprocess
from pathlib import Path

import pytest

from command import intact
from judge import assert_same

pytestmark = pytest.mark.samples


def script(*names):
    return "".join((Path(os.environ["INTACT_SAMPLES"]) / name).read_text(encoding="utf-8-sig") for name in names)


def assert_all_arrived(source, target, count):
    assert len(target.tables()) == count
    for table in target.tables():
        assert_same(source, target, table)
        assert target.key(table) == source.key(table)


def test_sakila_goes_from_mysql_to_postgres(new):
    source, target = new("mysql"), new("postgres")
    client = source.server.programs.parent / "bin" / ("mariadb" if source.mariadb else "mysql")
    text = (
        script("mysql/sakila.sql", "mysql/sakila_data.sql").replace("sakila;", f"{source.name};").replace("sakila.", "")
    )
    subprocess.run(
        [client, "--no-defaults", "-h127.0.0.1", f"-P{source.server.port}", "-uroot"], input=text.encode(), check=True
    )
    intact("copy", source.run(f"USE {source.name}"), target)
    assert_all_arrived(source, target, 16)
    assert len(target.rows("rental")) == 16_044


def test_pagila_goes_to_every_other_engine_and_comes_back_from_parquet(new):
    source, back = new("postgres"), new("postgres")
    text = script("postgres/pagila.sql", "postgres/pagila_data.sql")
    subprocess.run(
        [source.server.programs / "psql", "-Xq", "-o", os.devnull, source.url], input=text.encode(), check=True
    )
    for target in [new("mysql"), new("sqlite"), new("parquet")]:
        intact("copy", source, target)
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
