"""Following SQL Server, and syncing to it.

The first test replays `recordings/`, which INTACT_RECORD=1 makes anew on an imitation. The others need a live server.
"""

import os
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from command import intact, killed
from following import APPLY, fails, numbers, once
from imitation import TABLES, Imitation, rewritten
from judge import assert_same
from replay import conversation
from sqlserver import connect

FLAGS = {"cdc": [], "tracking": ["--capture=polling"], "rowversion": ["--capture=polling", "--skip-column=*.rv"]}


@pytest.mark.parametrize("mode", list(FLAGS))
def test_a_workload_arrives_by_each_of_sql_servers_own_ways(new, mode):
    store = new("sqlserver") if os.environ.get("INTACT_RECORD") else None
    url = urlsplit(store.url if store else "sqlserver://sa:x@127.0.0.1/any")
    path, source, target = Path(__file__).parent / f"recordings/{mode}.json", Imitation(store, mode), new("postgres")
    scene = []
    with conversation(path, store and (url.hostname, url.port or 1433), rewrite=rewritten, scene=scene) as port:
        words = [f"sqlserver://{url.username}:{url.password}@127.0.0.1:{port}{url.path}?encrypt=false", target]
        words += [*FLAGS[mode], "--jobs=1", "--table=dbo.*", "--memory=1MB"]
        for number in range(4):
            source.work()
            # The first load sees rows whose changes are captured only after it.
            source.capture() if number > 0 else None
            scene[:] = [number]
            if number == 2:
                killed("changes-written", "sync", *words, "--once")
            once(*words, "--apply", APPLY[number % 2])
            for table in TABLES:
                assert sorted(target.rows(table)) == sorted(
                    (id, Decimal(v), s) for id, v, s in source.rows[table].values()
                )
        source.work()
        source.capture()
        source.lose_history()
        scene[:] = [4]
        assert "a reload is needed" in fails(*words)


def test_a_server_that_captures_nothing_is_told_how_to(new):
    said = fails(numbers(new("sqlserver")), new("sqlite"), code=3)
    assert "sp_cdc_enable_db" in said and "sp_cdc_enable_table" in said


@pytest.mark.parametrize("ty", ["datetimeoffset(6)", "datetime2(6)", "datetime"])
def test_a_cursor_is_passed_exactly_and_a_late_commit_is_not_lost(new, ty):
    source = new("sqlserver").create("t", {"id": "int", "at": ty}, [], key=["id"])
    source.run("INSERT INTO t VALUES (1, '2024-03-04T12:00:00.100')")
    once(*(words := [source, target := new("postgres"), "--capture=polling", "--cursor=t.at"]))
    late = connect(source.name)
    late.cursor().execute("BEGIN TRANSACTION; INSERT INTO t VALUES (2, '2024-03-04T12:00:00.200')")
    source.run("INSERT INTO t VALUES (3, '2024-03-04T12:00:00.500')")
    # SQL Server's readers wait for a writer, unless the database has snapshots.
    once(*words) if source.babelfish else None
    late.cursor().execute("COMMIT; USE master")
    late.close()
    once(*words)
    assert_same(source, target)
    assert once(*words)["changes"] == 1


def test_reconstruction_keeps_a_variants_base_type(new):
    source, target = new("sqlserver").run("CREATE TABLE t (id int PRIMARY KEY, v sql_variant)"), new("sqlserver")
    for ty in ["int", "smallint", "nvarchar(5)"]:
        source.run(f"DELETE FROM t; INSERT INTO t VALUES (1, CAST(7 AS {ty}))")
        assert once(source, target, "--capture=reconstruction")["changes"] == 1
        assert target.query("SELECT CAST(SQL_VARIANT_PROPERTY(v, 'BaseType') AS varchar(20)) FROM t") == [
            (ty.split("(")[0],)
        ]


@pytest.mark.logged
@pytest.mark.parametrize("apply", APPLY)
def test_sql_server_takes_changes(new, apply):
    source, target = numbers(new("postgres"), 9), new("sqlserver")
    source.run("""
        CREATE TABLE k (id serial PRIMARY KEY, s text, at timestamp); CREATE TABLE n (v int, s varchar(5));
        ALTER TABLE n REPLICA IDENTITY FULL; ALTER TABLE k ALTER s SET STORAGE EXTERNAL""")
    once(*(words := [source, target, "--apply", apply, "--with=identity"]))
    source.run("""
        UPDATE t SET id = 0 WHERE id = 1; DELETE FROM t WHERE id > 7; UPDATE t SET v = -v;
        INSERT INTO k (s) VALUES (repeat('é', 9000)), (''), (NULL); UPDATE k SET at = '2024-01-01';
        UPDATE k SET id = 7 WHERE id = 2;
        INSERT INTO n VALUES (1, 'a'), (1, 'a'), (1, 'A'), (NULL, NULL);
        DELETE FROM n WHERE ctid IN ('(0,1)', '(0,4)')""")
    once(*words, "--sequences")
    for table in "tkn":
        assert_same(source, target, table)
    assert target.run("INSERT INTO k (s) VALUES ('next')").query("SELECT max(id) FROM k") == [(8,)]
    intact("clean", source, target)
    assert target.tables() == ["k", "n", "t"]
