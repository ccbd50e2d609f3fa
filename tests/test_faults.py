"""Bad input and bad luck: one clear message, the right exit code, and the target's old rows still there."""

import resource
import signal
import socket

import pytest

import servers
from command import ROOT, intact, start
from following import until
from stores import ENGINES, MySqlStore, PostgresStore

SHOP = ROOT / "examples/shop.db"
OLD = [(0, "old")]
SIMPLE = {"id": "int", "v": "text"}


def stalled(source, target, *flags):
    """Starts a copy whose source sends many batches and then waits for a lock, and returns once it does."""
    if source.engine == "postgres":
        source.query("SELECT pg_advisory_lock(1)")
        value = "repeat('x', 200) || CASE WHEN n = 9000 THEN pg_advisory_lock(n / 9000)::text ELSE '' END"
        waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"
    else:
        source.query("SELECT GET_LOCK(DATABASE(), 0)")
        value = "CONCAT(REPEAT('x', 200), IF(n = 9000, GET_LOCK(DATABASE(), n), ''))"
        waiting = "SELECT id FROM information_schema.processlist WHERE state = 'User lock' AND db = DATABASE()"
    source.create("numbers", {"n": "int"}, [(n,) for n in range(1, 9001)], key=["n"])
    query = f"SELECT n AS id, {value} AS v FROM numbers"
    run = start("copy", source, target, "--query", query, "--as", "t", "--cast", "t.v=text", "--memory", "1MB", *flags)
    until(lambda: source.query(waiting))
    return run, waiting


def failure(run):
    _, message = run.communicate(timeout=60)
    assert (
        run.returncode == 1
        and message.count("\nerror:") + message.startswith("error:") == 1
        and "internal" not in message
    ), message
    return message


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["postgres://me:hunter2@127.0.0.1:port/db", "sqlite"], "port"),
        (["postgres://me:hunter2/x@127.0.0.1/db", "sqlite"], "%2F"),
        (["mysql://me:12?hunter2@127.0.0.1/db", "sqlite"], "%3F"),
        (["postgres://me:hunter2@127.0.0.1/db?sslmod=require", "sqlite"], "`sslmode`"),
        (["postgres://me:hunter2@127.0.0.1/db?sslmode=on", "sqlite"], "verify-full"),
        (["postgress://me:hunter2@127.0.0.1/db", "sqlite"], "postgres://USER"),
        (["me:hunter2@127.0.0.1/db", "sqlite"], "postgres://USER"),
        (["host=127.0.0.1 password=hunter2", "sqlite"], "postgres://USER"),
        (["mysql://me:hunter2@127.0.0.1", "sqlite"], "no database"),
        (["--jobs", "mysql://me:hunter2@127.0.0.1/db"], "--jobs"),
        ([SHOP], "TARGET"),
        ([SHOP, "postgres@9"], "supported version"),
        ([SHOP, "mysql", "--tabel", "x"], "--table"),
        ([SHOP, "mysql", "--table", "order"], "`orders`"),
        ([SHOP, "mysql", "--skip-column", "orders.quantiy"], "`quantity`"),
        ([SHOP, "mysql", "--skip-column", "orders.id"], "in the key"),
        ([SHOP, "mysql", "--cast", "orders.sku=int; DROP TABLE x"], "not a type of mysql"),
        ([SHOP, "postgres", "--cast", "orders.sku=numeric(2000)"], "out of range"),
        ([SHOP, "mysql", "--cast", "orders=int"], "TABLE.COLUMN"),
        ([SHOP, "mysql", "--cast-type", "DATTEIME=text"], "`DATETIME`"),
        ([SHOP, "mysql", "--accept", "orders.sku=cut"], "truncate"),
        ([SHOP, "mysql", "--if-exists", "merge"], "replace"),
        ([SHOP, "mysql", "--query", "SELECT 1"], "--as"),
        ([SHOP, "mysql", "--jobs", "0"], "from 1"),
        ([SHOP, "mysql", "--memory", "64"], "unit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_usage_is_named_without_the_password(words, message):
    run = intact("plan", *words, code=2)
    assert message in run.stderr and "hunter2" not in run.stderr and run.stdout == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('version = 1\nmaping = "exact"', "`mapping`"),
        ("version = 1\n[sorce]", "`source`"),
        ('version = 1\n[source]\nulr = "x"', "[source] has the unknown key `ulr`"),
        ('version = 1\n[source]\nurl = "a.db"\n[[targets]]\nurll = "mysql"', "`url`"),
        ('version = 1\n[source]\nurl = "a.db"\n[tables.t.columns.c]\nacept = "round"', "`accept`"),
        ('version = 1\n[source]\nurl = "${NOT_SET}"', "NOT_SET"),
        ('version = 1\n[source]\nurl = "mysql://me:hunter2@127.0.0.1/db', "line 3"),
        ('version = 1\nsource = "mysql://me:hunter2@127.0.0.1/db"', "source"),
        ("version = 1\n[source]\nurl = “a.db”", "curly quotes"),
        ("version = 2", "newer release"),
        ("", "version = 1"),
    ],
)
def test_a_wrong_pipeline_file_is_named_without_the_password(tmp_path, text, message):
    (tmp_path / "intact.toml").write_text(text)
    run = intact("plan", cwd=tmp_path, code=2)
    assert message in run.stderr and "intact.toml" in run.stderr and "hunter2" not in run.stderr


def test_an_endpoint_that_is_not_there_is_named(new, tmp_path):
    (tmp_path / "notes.db").write_text("not a database, though long enough to have a header" * 9)
    for url, message in [
        (f"postgres://me:hunter2@127.0.0.1:{servers.free_port()}/db", "server is running"),
        (f"mysql://me:hunter2@127.0.0.1:{servers.free_port()}/db", "server is running"),
        (new("postgres").url + "x", "database's name"),
        (new("mysql").url + "x", "database's name"),
        (tmp_path / "missing.db", "No such file"),
        (tmp_path / "missing.parquet", "No such file"),
        (tmp_path / "notes.db", "not a database"),
    ]:
        run = intact("copy", url, tmp_path / "out.db", code=1)
        assert message in run.stderr and "hunter2" not in run.stderr
    assert not (tmp_path / "out.db").exists()
    assert "`plan` only" in intact("copy", SHOP, "postgres", code=2).stderr


@pytest.mark.parametrize(("engine", "to"), [("mysql", "postgres")] + [("postgres", to) for to in ENGINES])
def test_ctrl_c_stops_a_waiting_run_and_clears_up(new, engine, to):
    source, target = new(engine), new(to).create("t", SIMPLE, OLD)
    run, waiting = stalled(source, target, "--if-exists", "replace")
    run.send_signal(signal.SIGINT)
    assert "interrupted" in failure(run)
    assert (target.rows(), target.tables(), source.query(waiting)) == (OLD, ["t"], [])


@pytest.mark.parametrize("to", ENGINES)
def test_a_killed_run_leaves_no_table_and_the_next_clears_up_after_it(new, to):
    target = new(to)
    run, _ = stalled(new("postgres"), target)
    staged = target.tables() if to != "sqlite" else None
    # A live run's tables are left alone. SQLite takes one run at a time.
    intact("copy", SHOP, target, "--table", "orders", code=1 if to == "sqlite" else 0)
    assert to == "sqlite" or target.tables() == sorted([*staged, "orders"])
    run.kill()
    run.communicate()
    assert "t" not in target.tables() and any("_intact_" in name for name in target.tables())
    until(lambda: intact("copy", SHOP, target, "--if-exists", "replace") and len(target.tables()) == 3)


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_a_source_connection_that_ends_is_never_taken_for_the_tables_end(new, engine):
    source, target = new(engine), new("parquet").create("t", SIMPLE, OLD)
    run, waiting = stalled(source, target, "--if-exists", "append", "--retries", "0")
    ((session,),) = source.query(waiting)
    source.query(f"SELECT pg_terminate_backend({session})" if engine == "postgres" else f"KILL {session}")
    assert "cannot read the table" in failure(run)
    assert (target.rows(), target.tables()) == (OLD, ["t"])


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_a_target_server_that_goes_away_is_named(new, engine):
    source = new("postgres")
    with servers.Postgres() if engine == "postgres" else servers.MySql() as server:
        target = PostgresStore(server, "doomed") if engine == "postgres" else MySqlStore(server, "doomed", True)
        run, _ = stalled(source, target, "--retries", "0")
    source.query("SELECT pg_advisory_unlock(1)")
    assert f"cannot write to {target.url.replace('postgresql', 'postgres')}" in failure(run)


@pytest.mark.parametrize("to", ["sqlite", "parquet"])
def test_a_disk_that_takes_no_more_leaves_the_old_rows(new, to):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    target, query = (
        new(to).create("t", SIMPLE, OLD),
        "SELECT g AS id, md5(g::text) AS v FROM generate_series(1, 50000) g",
    )
    words = ["copy", new("postgres"), target, "--query", query, "--as", "t", "--if-exists", "replace"]
    assert "cannot write to" in intact(*words, code=1, preexec_fn=limit_files).stderr
    assert (target.rows(), target.tables()) == (OLD, ["t"])


def test_a_target_table_that_is_altered_during_the_load_gets_no_rows(new):
    source, target = new("postgres"), new("postgres").create("t", SIMPLE, OLD)
    run, _ = stalled(source, target, "--if-exists", "replace")
    target.run("ALTER TABLE t ALTER id TYPE real")
    source.query("SELECT pg_advisory_unlock(1)")
    assert "altered" in failure(run)
    assert target.rows() == OLD


def test_a_failure_says_which_tables_stay(new):
    source = new("sqlite").create("good", SIMPLE, [(1, "a"), (2, "b")]).create("bad", SIMPLE, [(1, b"bytes")])
    target = new("postgres")
    assert "whole and stay: public.good" in intact("copy", source, target, "--jobs", "1", code=1).stderr
    intact("clean", source, target)
    assert target.tables() == ["good"]


@pytest.mark.parametrize(("scheme", "limit"), [("postgres", "connect_timeout"), ("mysql", "connect-timeout")])
def test_a_server_that_never_answers_times_out_or_can_be_interrupted(scheme, limit):
    with socket.create_server((servers.HOST, 0)) as silent:
        url = f"{scheme}://me@{servers.HOST}:{silent.getsockname()[1]}/db?{limit}="
        run = start("plan", url + "600", "sqlite")
        with silent.accept()[0]:
            run.send_signal(signal.SIGINT)
            assert "interrupted" in failure(run)
        assert "in time" in intact("plan", url + "1", "sqlite", code=1).stderr
