"""Following a log: joining it, applying it, and what can change meanwhile."""

import json
import urllib.request
from pathlib import Path

import pytest

from command import intact, killed, paused, tables
from following import APPLY, DATABASES, SOURCES, Running, fails, numbers, once, running, session, status, until
from judge import assert_same
from servers import HOST, free_port

pytestmark = pytest.mark.logged
ACROSS = [("postgres", "mysql"), ("mysql", "postgres")]


@pytest.mark.parametrize("apply", APPLY)
@pytest.mark.parametrize("to", DATABASES)
@pytest.mark.parametrize("engine", SOURCES)
def test_keys_that_move_and_tables_that_are_emptied(new, engine, to, apply):
    source = numbers(numbers(new(engine), 9), table="u")
    source.create("k", {"a": "varchar(5)", "b": "int"}, [("x", 1), ("y", 1)], key=["b", "a"])
    assert once(*(words := [source, target := new(to), "--apply", apply]))["loaded"] == 14
    source.run("""
        UPDATE t SET id = 0 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 0;
        DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (3, 30), (10, 10); DELETE FROM t WHERE id IN (4, 10);
        UPDATE t SET v = v + 1; UPDATE k SET a = 'X' WHERE a = 'x';
        INSERT INTO u VALUES (4, 4); TRUNCATE u; INSERT INTO u VALUES (1, 11)""")
    summary = once(*words)
    assert (summary["loaded"], summary["changes"]) == (0, 20)
    assert [target.rows(name) for name in "tuk"] == [source.rows(name) for name in "tuk"]


@pytest.mark.parametrize(("apply", "versions"), [("ordered", [*range(10, 30)]), ("collapse", [28, 29])])
@pytest.mark.parametrize("to", DATABASES)
def test_ordered_writes_every_version_in_order_and_collapse_the_last(new, to, apply, versions):
    source, target = numbers(new("postgres")), new(to)
    once(source, target)
    note = "INSERT INTO seen (v) VALUES (NEW.v);"
    body = {"postgres": "EXECUTE FUNCTION note()", "mysql": note, "sqlite": f"BEGIN {note} END"}[to]
    target.run(f"CREATE TABLE seen (n {'integer' if to == 'sqlite' else 'serial'} PRIMARY KEY, v int)")
    if to == "postgres":
        target.run(f"CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {note} RETURN NEW; END'")
    target.run(f"CREATE TRIGGER noted AFTER UPDATE ON t FOR EACH ROW {body}")
    source.run(";".join(f"UPDATE t SET v = {v} WHERE id = {1 + v % 2}" for v in range(10, 30)))
    once(source, target, "--apply", apply)
    assert [v for (v,) in target.query("SELECT v FROM seen ORDER BY n")] == versions


@pytest.mark.parametrize("apply", APPLY)
@pytest.mark.parametrize(("engine", "to"), ACROSS)
def test_unique_indexes_and_foreign_keys_of_the_target_are_no_obstacle(new, engine, to, apply):
    source = numbers(new(engine)).run("""
        CREATE UNIQUE INDEX by_v ON t (v);
        CREATE TABLE a (id int PRIMARY KEY, t int, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE);
        INSERT INTO a VALUES (1, 3), (2, 1)""")
    once(*(words := [source, target := new(to), "--with", "all", "--apply", apply]))
    source.run("""
        UPDATE t SET v = 0 WHERE id = 1; UPDATE t SET v = 1 WHERE id = 2; UPDATE t SET v = 2 WHERE id = 1;
        INSERT INTO t VALUES (4, 4); INSERT INTO a VALUES (3, 4); DELETE FROM t WHERE id = 3""")
    once(*words)
    assert (target.rows(), target.rows("a")) == ([(1, 2), (2, 1), (4, 4)], [(2, 1), (3, 4)])


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
@pytest.mark.parametrize("apply", APPLY)
@pytest.mark.parametrize("to", DATABASES)
def test_a_large_value_that_an_update_leaves_stays(new, to, apply, identity):
    source = new("postgres").run(f"""
        CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, b text, n int);
        ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL, REPLICA IDENTITY {identity};
        INSERT INTO t SELECT n, repeat('a' || n, 10000), repeat('b' || n, 10000), 0 FROM generate_series(1, 4) n""")
    once(*(words := [source, target := new(to), "--apply", apply]))
    source.run("""
        UPDATE t SET n = 1; UPDATE t SET a = repeat('c', 20000) WHERE id = 1; UPDATE t SET b = NULL WHERE id < 3;
        UPDATE t SET id = 9 WHERE id = 3; INSERT INTO t VALUES (3, repeat('d', 20000), repeat('e', 20000));
        UPDATE t SET n = 2""")
    assert once(*words)["loaded"] == 0
    assert target.rows() == source.rows()


def test_partitions_arrive_in_one_table_also_when_they_come_and_go(new):
    source = new("postgres").run("""
        CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high (v int, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
        CREATE TABLE late (id int PRIMARY KEY, v int); INSERT INTO late VALUES (25, 25); INSERT INTO t VALUES (1, 1)""")
    once(*(words := [source, target := new("sqlite"), "--table", "t"]))
    for statement, reloads in [
        ("INSERT INTO t VALUES (2, 2), (11, 11); UPDATE t SET id = 12 WHERE id = 1", False),
        ("TRUNCATE high", True),
        ("ALTER TABLE t ATTACH PARTITION late FOR VALUES FROM (20) TO (30)", True),
        (
            "ALTER TABLE t DETACH PARTITION late; UPDATE late SET v = 0; ALTER TABLE t ATTACH PARTITION late DEFAULT",
            True,
        ),
        ("DROP TABLE low", True),
        ("TRUNCATE t; INSERT INTO t VALUES (13, 13)", False),
    ]:
        source.run(statement)
        assert ("again:" in once(*words)["said"], target.rows()) == (reloads, source.rows()), statement


@pytest.mark.parametrize(("engine", "to"), ACROSS)
def test_tables_are_added_later_and_left_out_only_on_purpose(new, engine, to):
    source, target = numbers(numbers(new(engine)), table="u"), new(to)
    once(source, target, "--table", "t")
    source.run("UPDATE t SET v = 0; UPDATE u SET id = id + 10")
    assert once(source, target)["loaded"] == 3
    source.run("DELETE FROM u WHERE id = 11")
    assert "intact clean --table" in fails(source, target, "--table", "t", code=3)
    once(source, target)
    assert (target.rows(), target.rows("u")) == (source.rows(), source.rows("u"))
    intact("clean", source, target, "--table", "u")
    source.run("DELETE FROM u; DELETE FROM t WHERE id = 1")
    assert once(source, target, "--table", "t")["changes"] == 1
    assert "has rows" in fails(source, target, code=3)
    once(source, target, "--if-exists", "replace")
    assert (target.rows(), target.rows("u")) == (source.rows(), [])


@pytest.mark.parametrize("engine", SOURCES)
def test_a_transaction_that_is_open_while_a_table_is_added_is_not_lost(new, engine):
    source, target = numbers(numbers(new(engine)), table="u"), new("sqlite")
    once(source, target, "--table", "t")
    (late := session(source)).cursor().execute("INSERT INTO u VALUES (4, 4)")
    sync = Running(source, target, "--once")
    until(
        lambda: (
            sync.process.poll() is not None or source.query(PUBLISHED if engine == "postgres" else "SELECT 0 LIMIT 0")
        )
    )
    late.cursor().execute("COMMIT")
    late.close()
    assert sync.process.wait(60) == 0, sync.said()
    once(source, target)
    assert target.rows("u") == source.rows("u")


PUBLISHED = "SELECT 1 FROM pg_publication_tables WHERE tablename = 'u'"


@pytest.mark.parametrize("capture", ["native-cdc", "polling", "reconstruction"])
@pytest.mark.parametrize(("engine", "to"), ACROSS)
def test_a_new_column_is_filled_for_old_rows_or_stops_the_sync(new, engine, to, capture):
    source, target = numbers(new(engine)), new(to)
    words = [source, target, "--capture", capture, *(["--cursor", "t.id"] if capture == "polling" else [])]
    once(*words)
    source.run("INSERT INTO t VALUES (4, 4); ALTER TABLE t ADD c varchar(3) NOT NULL DEFAULT 'new'")
    assert "it has no column c" in fails(*words, code=3)
    once(*words, "--drift", "widen")
    assert target.rows() == source.rows()
    source.run("ALTER TABLE t DROP COLUMN v; INSERT INTO t VALUES (5, 'x'); DELETE FROM t WHERE id = 1")
    source.run("ALTER TABLE t ADD d int")
    once(*words, "--drift", "widen")
    assert target.rows() == [(2, 2, "new", None), (3, 3, "new", None), (4, 4, "new", None), (5, None, "x", None)]


@pytest.mark.parametrize(("engine", "to"), ACROSS)
def test_a_running_sync_follows_changes_to_definitions(new, engine, to):
    source, target = numbers(new(engine)), new(to)
    retype = "ALTER v TYPE bigint" if engine == "postgres" else "MODIFY v bigint"
    rewrite = "ALTER v TYPE bigint USING -v" if engine == "postgres" else "DROP v, ADD v bigint DEFAULT 7"
    with running(source, target, "--drift", "widen") as sync:
        source.run("CREATE INDEX by_v ON t (v); ALTER TABLE t ALTER v SET DEFAULT 1; UPDATE t SET v = 5")
        sync.until(lambda: target.rows() == source.rows())
        assert "again:" not in sync.said()
        for statement in [f"ALTER TABLE t {retype}; UPDATE t SET v = {2**40}", f"ALTER TABLE t {rewrite}"]:
            source.run(statement)
            sync.until(lambda: target.rows() == source.rows())
        target.run("DROP TABLE t")
        sync.until(lambda: "t" in target.tables() and target.rows() == source.rows())
    with running(source, target) as sync:
        source.run("ALTER TABLE t ADD c int; INSERT INTO t VALUES (9, 9, 9)")
        assert sync.process.wait(60) == 3 and "it has no column c" in sync.said()


@pytest.mark.parametrize(
    "script",
    [
        "SET binlog_format = STATEMENT; UPDATE t SET v = v * 2",
        "CREATE VIEW w AS SELECT * FROM t; SET binlog_format = STATEMENT; DELETE FROM w WHERE id = 1",
        "SET binlog_row_image = MINIMAL; UPDATE t SET id = 9 WHERE id = 1",
        "XA START 'x'; UPDATE t SET v = 0; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'",
        "XA START 'x'; UPDATE t SET v = 0; XA END 'x'; XA PREPARE 'x'; XA ROLLBACK 'x'",
        "XA START 'x'; UPDATE t SET v = 0; XA END 'x'; XA COMMIT 'x' ONE PHASE",
        "CREATE TABLE u LIKE t; INSERT INTO u VALUES (7, 7); RENAME TABLE t TO old, u TO t",
        "CREATE TABLE m (n int) ENGINE = MyISAM; BEGIN; UPDATE t SET v = 8; SAVEPOINT s; INSERT INTO m VALUES (1); "
        "DELETE FROM t; ROLLBACK TO s; COMMIT",
        "CREATE TABLE u AS SELECT * FROM t; FLUSH BINARY LOGS; UPDATE t SET v = 0",
    ],
)
def test_what_a_mysql_session_keeps_out_of_the_log_still_arrives(new, script):
    source, target = numbers(new("mysql")), new("sqlite")
    once(source, target, "--table", "t")
    source.run(script).run("SET binlog_format = ROW; INSERT INTO t VALUES (20, 20)")
    once(source, target, "--table", "t")
    assert target.rows() == source.rows()


@pytest.mark.parametrize("apply", APPLY)
@pytest.mark.parametrize("to", ["mysql", "sqlite"])
def test_changes_that_do_not_fit_are_set_aside_once(new, tmp_path, to, apply):
    source = new("postgres").create("t", {"id": "int", "v": "float8"}, [(1, 1), (2, 2)], key=["id"])
    target = new(to).run(
        f"CREATE TABLE t (id int PRIMARY KEY, v {'double' if to == 'mysql' else 'REAL'} CHECK (v < 100))"
    )
    once(*(words := [source, target, "--apply", apply]))
    source.run("INSERT INTO t VALUES (3, 3), (4, 100), (5, 5)")
    assert "key:    id = 4" in fails(*words) and len(target.rows()) == 2
    words += ["--rejects", tmp_path / "rejects"]
    source.run("UPDATE t SET v = 'NaN' WHERE id = 1")
    assert "more than 1 rows" in fails(*words, "--max-rejects", "1")
    assert once(*words, code=5)["rejected"] == 2
    assert target.rows() == [(2, 2), (3, 3), (5, 5)]
    source.run("UPDATE t SET v = 4 WHERE id = 4; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (6, 'NaN')")
    killed("changes-written", "sync", *words, "--once")
    (file,) = once(*words, code=5)["rejects_files"]
    assert sorted(json.loads(line)["id"] for line in Path(file).read_text().splitlines()) == [1, 4, 6]
    assert target.rows() == [(n, n) for n in range(2, 6)]


def test_a_row_that_was_set_aside_comes_back_with_its_large_value(new, tmp_path):
    source = new("postgres").run("""
        CREATE TABLE t (id int PRIMARY KEY, v float8, s text); ALTER TABLE t ALTER s SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, 1, repeat('x', 20000))""")
    once(*(words := [source, target := new("sqlite"), "--rejects", tmp_path]))
    source.run("UPDATE t SET v = 'NaN'")
    once(*words, code=5)
    source.run("UPDATE t SET v = 2")
    once(*words)
    assert target.rows() == source.rows()


@pytest.mark.parametrize("statement", ["TRUNCATE t", "ALTER TABLE t ALTER v TYPE int USING -v"])
def test_a_tables_own_rows_are_removed_only_with_leave(new, statement):
    source, target = numbers(new("postgres")), numbers(new("postgres"), 5)
    once(source, target, "--if-exists", "upsert")
    source.run(statement)
    assert "rows that it had of its own" in fails(source, target, code=3) and len(target.rows()) == 5
    once(source, target, "--if-exists", "replace")
    assert target.rows() == source.rows()


def test_a_table_that_a_copy_has_written_is_loaded_again(new):
    source, target = new("mysql").create("t", {"n": "int"}, [(1,)]), new("sqlite")
    once(source, target)
    intact("copy", source.run("INSERT INTO t VALUES (2)"), target, "--if-exists", "replace")
    assert "a copy has written" in once(source, target)["said"] and target.rows() == [(1,), (2,)]


@pytest.mark.parametrize(("engine", "to"), ACROSS)
def test_foreign_keys_wait_until_the_tables_show_one_moment(new, engine, to):
    source = numbers(new(engine)).run("CREATE TABLE u (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id))")
    killed("table-finished", "sync", *(words := [source, target := new(to), "--with=all", "--jobs=1"]))
    assert "t" in target.tables() and "u" not in target.tables()
    source.run("INSERT INTO t VALUES (4, 4); INSERT INTO u VALUES (4)")
    once(*words)
    assert target.rows("u") == [(4,)]
    with pytest.raises(Exception, match="foreign key"):
        target.run("INSERT INTO u VALUES (5)")


@pytest.mark.parametrize("to", ["postgres", "sqlite"])
def test_labels_of_an_enum_are_followed(new, to):
    source = new("postgres").run("""
        CREATE TYPE mood AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, m mood, ms mood[]);
        INSERT INTO t VALUES (1, 'a', '{a}')""")
    once(*(words := [source, target := new(to), "--drift", "widen"]))
    for change in ["ADD VALUE 'b'", "RENAME VALUE 'a' TO 'c'"]:
        source.run(f"ALTER TYPE mood {change}").run("INSERT INTO t SELECT max(id) + 1, 'b', '{b}' FROM t")
        if to == "postgres":
            assert "another type by the name mood" in fails(*words, code=3)
            target.run(f"ALTER TYPE mood {change}")
        once(*words)
        assert_same(source, target)


def test_an_accepted_loss_is_counted(new):
    source, target = new("postgres").create("t", {"id": "int", "v": "text"}, [], key=["id"]), new("mysql")
    once(*(words := [source, target, "--cast", "t.v=varchar(2)", "--accept", "t.v=truncate"]))
    source.run("INSERT INTO t VALUES (1, 'abc'), (2, 'ab')")
    assert (once(*words)["changed"], target.rows()) == (1, [(1, "ab"), (2, "ab")])


@pytest.mark.parametrize("to", DATABASES)
def test_a_row_that_the_target_has_lost_is_named_and_a_repair_puts_it_right(new, to):
    source, target = numbers(new("postgres"), 20), new(to)
    once(source, target)
    target.run("DELETE FROM t WHERE id = 12")
    source.run("UPDATE t SET v = 0; INSERT INTO t VALUES (21, 21)")
    assert "lacks a row" in (said := fails(source, target)) and "id = 12" in said
    intact("verify", source, target, "--repair")
    once(source, target)
    assert target.rows() == source.rows()


@pytest.mark.parametrize("engine", SOURCES)
def test_a_slow_target_holds_up_no_other_and_loses_nothing(new, engine):
    source, slow, quick = numbers(new(engine)), new("postgres"), new("mysql")
    with running(source, slow, quick) as sync:
        sync.until(lambda: sync.said().count("following") == 2)
        (lock := session(slow)).execute("LOCK TABLE t")
        for n in range(10, 13):
            source.run(f"INSERT INTO t VALUES ({n}, {n})")
            sync.until(lambda: quick.rows() == source.rows())
    lock.close()
    assert len(slow.rows()) == 3
    assert [
        it["changes"]
        for it in json.loads(intact("sync", source, slow, quick, "--once", "--format=json").stdout)["targets"]
    ] == [3, 0]
    assert slow.rows() == source.rows()


@pytest.mark.parametrize(("engine", "to"), [*ACROSS, ("postgres", "sqlite")])
def test_status_logs_metrics_and_clean(new, engine, to):
    source, target, address = numbers(new(engine)), new(to), f"{HOST}:{free_port()}"
    with running(source, target, "--log", "json", "--metrics", address) as sync:
        source.run("UPDATE t SET v = 0")
        found = sync.until(lambda: (found := status(source, target))["changes"] == 3 and found)
        assert found["running"] and found["lag_seconds"] < 30 and found["tables"][0]["state"] == "following"
        scraper = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = scraper.open(f"http://{address}/metrics").read().decode()
        figures = {line.split("{")[0]: float(line.split()[-1]) for line in page.splitlines() if line[0] != "#"}
        assert (figures["intact_sync_changes_total"], figures["intact_sync_loaded_rows_total"]) == (3, 3)
        assert "still writing" in intact("clean", source, target, code=1).stderr
        assert "another run" in fails(source, target)
        events = [json.loads(line)["event"] for line in sync.said().splitlines()]
        assert events[:4] == ["preparing", "loading", "loaded", "following"]
    source.run("INSERT INTO t VALUES " + ", ".join(f"({n}, 0)" for n in range(10, 2000)))
    stopped = status(source, target)
    assert not stopped["running"] and stopped["retained_bytes"] > 10_000 and stopped["trouble"] is None
    assert stopped["position"] in intact("status", source, target).stdout
    intact("clean", source, target)
    assert (status(source, target), target.tables()) == (None, ["t"])
    if engine == "postgres":
        assert not source.query("SELECT 1 FROM pg_replication_slots WHERE database = current_database()")
        assert not source.query("SELECT 1 FROM pg_publication")


def test_an_idle_slot_advances(new):
    source, busy = numbers(new("postgres")), numbers(new("postgres"))
    with running(source, new("sqlite")) as sync:
        ((end,),) = busy.run("UPDATE t SET v = 0").query("SELECT pg_current_wal_lsn()")
        slots = "pg_replication_slots WHERE database = current_database()"
        sync.until(lambda: source.query(f"SELECT 1 FROM {slots} AND confirmed_flush_lsn >= %s", [end]))


def test_verify_beside_a_running_sync_tells_lag_from_damage(new):
    source, target = numbers(new("mysql")), new("postgres")
    once(source, target)
    target.run("UPDATE t SET v = 99 WHERE id = 3")
    source.run("UPDATE t SET v = 0 WHERE id = 1")
    sync = paused("changes-written", "sync", source, target)
    try:
        assert "a sync is writing" in intact("verify", source, target, "--repair", code=1).stderr
        verifier = Running(source, target, "--format", "json", name="verify")
        waits = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SET tcp_keepalives%' AND datname = current_database()"
        verifier.until(
            lambda: target.query(
                f"{waits} AND backend_start < now() - interval '1 s' AND state_change > now() - interval '0.2 s'"
            )
        )
        source.run("UPDATE t SET v = 0 WHERE id = 2")
        sync.stdin.write("\n")
        sync.stdin.flush()
        assert verifier.process.wait(60) == 4
        (table,) = json.loads(verifier.said().split("\nhelp: --repair")[0])["targets"][0]["tables"]
        assert [row["key"][0]["value"] for row in table["differences"]] == ["3"]
        target.run("UPDATE t SET v = 3 WHERE id = 3")
        assert tables("verify", source, target)["t"]["changed"] == 0
    finally:
        sync.kill()
        sync.communicate()


@pytest.mark.parametrize(("engine", "to"), ACROSS)
def test_sequences_are_brought_up_to_date_at_cut_over(new, engine, to):
    source = new(engine).run(
        "CREATE TABLE t (id serial PRIMARY KEY, v int)"
        if engine == "postgres"
        else "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, v int)"
    )
    once(*(words := [source, target := new(to), "--with", "identity"]))
    source.run("INSERT INTO t (v) VALUES (1), (2), (3); DELETE FROM t WHERE v = 3")
    assert len(once(*words, "--apply", "collapse", "--sequences")["sequences"]) == 1
    assert target.run("INSERT INTO t (v) VALUES (4)").rows() == [(1, 1), (2, 2), (4, 4)]


def test_names_stay_names(new):
    name = "a'\"; $$ `b"
    source = new("postgres").create(name, {name: "int", "found": "text", "t": "int"}, [], key=[name])
    targets = [new(to) for to in DATABASES]
    once(source, *targets)
    table = source.quote(name)
    source.run("".join(f"INSERT INTO {table} VALUES ({n}, 'x', 0); UPDATE {table} SET t = {n};" for n in range(5)))
    once(source, *targets)
    assert [target.rows(name) for target in targets] == [source.rows(name)] * 3
