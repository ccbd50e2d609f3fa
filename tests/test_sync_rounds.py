"""Polling and reconstruction."""

import threading

import pytest

from command import intact, killed
from following import DATABASES, SOURCES, fails, numbers, once, running, session
from judge import assert_same
from test_routes import filled

POLL, COMPARE = ["--capture", "polling", "--cursor", "t.at"], ["--capture", "reconstruction"]
STAMPS = {"postgres": "timestamptz", "mysql": "datetime(6)", "sqlite": "DATETIME"}


def stamped(store, *times):
    return store.create("t", {"id": "int", "at": STAMPS[store.engine]}, list(enumerate(times)), key=["id"])


@pytest.mark.parametrize("opens_before_the_load", [True, False])
@pytest.mark.parametrize("engine", SOURCES)
def test_a_late_commit_is_not_lost(new, engine, opens_before_the_load):
    source, target = stamped(new(engine), "2023-12-01 09:00:00"), new("sqlite")
    if not opens_before_the_load:
        once(source, target, *POLL)
    (late := session(source)).cursor().execute("INSERT INTO t VALUES (10, '2024-01-01 10:00:00')")
    for n in [11, 12]:
        source.run(f"INSERT INTO t VALUES ({n}, '2024-01-{n} 10:00:00')")
        once(source, target, *POLL)
    late.cursor().execute("COMMIT")
    late.close()
    once(source, target, *POLL)
    assert_same(source, target)
    assert once(source, target, *POLL)["changes"] == 1


@pytest.mark.parametrize("engine", DATABASES)
def test_ties_fractions_and_nulls_of_a_cursor_are_not_lost(new, engine):
    source, target = stamped(new(engine), "2024-01-01 00:00:04", "2024-01-01 00:00:05.700001"), new("postgres")
    assert "sees no deletes" in once(source, target, *POLL)["said"]
    for n, (time, read) in enumerate([("05.700001", 2), ("05.700002", 3), (None, 2)], 2):
        source.query(f"INSERT INTO t VALUES ({n}, {source.placeholder})", [time and f"2024-01-01 00:00:{time}"])
        assert once(source, target, *POLL)["changes"] == read
        assert_same(source, target)


@pytest.mark.parametrize("engine", DATABASES)
def test_a_cursor_past_a_doubles_digits_is_exact_and_a_running_sync_writes_a_row_once(new, engine, tmp_path):
    source = new(engine).create("t", {"id": "int", "at": "bigint"}, [(0, 2**62), (1, 2**62 + 1)], key=["id"])
    (file := tmp_path / "intact.toml").write_text(f"""version = 1
        capture = "polling"
        interval = "50ms"
        source.url = "{source.url}"
        targets = [{{url = "{(target := new("postgres")).url}"}}]
        tables.t.cursor = "at"
    """)
    with running("--file", file) as sync:
        for n in [2, 3]:
            source.run(f"INSERT INTO t VALUES ({n}, {2**62 + n})")
            sync.until(lambda: target.rows() == source.rows())
    assert "applied 3 changes" in sync.said()


def test_what_cannot_be_polled_or_compared_is_refused(new):
    source = numbers(new("postgres")).run("CREATE TABLE u (n int, s text); INSERT INTO u VALUES (1, 'a'), (1, 'b')")
    target = new("sqlite")
    assert "--cursor t.COLUMN" in fails(source, target, "--capture=polling", code=3)
    assert "a cursor is a" in fails(source, target, "--capture=polling", "--cursor=u.s", "--table=u", code=3)
    assert "for polling" in fails(source, target, "--cursor=t.v", code=2)
    assert "--key u.COLUMN" in fails(source, target, *COMPARE, code=3)
    assert target.tables() == []
    assert "two rows with the key n = 1" in fails(source, target, *COMPARE, "--key=u.n")


@pytest.mark.parametrize(
    ("engine", "to"), list(zip([*DATABASES, "parquet"], [*DATABASES[1:], "postgres", "sqlite"], strict=True))
)
def test_reconstruction_brings_every_type_and_then_finds_nothing(new, engine, to):
    source, target = filled(new(engine)), new(to)
    assert once(source, target, *COMPARE)["changes"] == 300
    assert_same(source, target)
    assert once(source, target, *COMPARE)["changes"] == 0


@pytest.mark.parametrize("to", DATABASES)
def test_reconstruction_finds_inserts_updates_and_deletes_once(new, to):
    rows = [(f"k{n}", bytes([n % 7]), n) for n in range(1200)]
    source = new("postgres").create("t", {"a": "varchar(9)", "b": "bytea", "v": "int"}, rows, key=["a", "b"])
    once(*(words := [source, target := new(to), *COMPARE, "--memory", "1MB"]))
    source.run("""
        DELETE FROM t WHERE v < 600; UPDATE t SET v = NULL WHERE v = 700; UPDATE t SET a = 'K800' WHERE v = 800;
        INSERT INTO t VALUES ('', '', 0)""")
    killed("changes-written", "sync", *words, "--once")
    assert once(*words)["changes"] == 604
    assert_same(source, target)
    intact("clean", source, target)
    assert target.tables() == ["t"]
    source.run("DELETE FROM t WHERE v > 1000")
    fails(*words, code=3)
    once(*words, "--if-exists", "replace")
    assert_same(source, target)


def test_reconstruction_follows_a_query_and_a_file(new, tmp_path):
    source, target, file = numbers(new("mysql")), new("sqlite"), tmp_path / "f.csv"
    for text, statement in [("id,s\n1,a\n2,b\n", "DO 0"), ("id,s\n2,c\n3,d\n", "UPDATE t SET v = 3 - id")]:
        file.write_text(text)
        once(file, target, *COMPARE, "--key", "f.id")
        once(source.run(statement), target, *COMPARE, "--query", "SELECT * FROM t WHERE v > 1", "--as=q", "--key=q.id")
    assert (target.rows("f"), target.rows("q")) == ([(2, "c"), (3, "d")], [(1, 2)])


@pytest.mark.parametrize("capture", [POLL, COMPARE])
@pytest.mark.parametrize("to", DATABASES)
def test_rows_may_trade_a_unique_value_between_rounds(new, to, capture):
    source = new("postgres").create(
        "t", {"id": "int", "v": "int UNIQUE", "at": "int"}, [(1, 1, 1), (2, 2, 1)], key=["id"]
    )
    once(*(words := [source, target := new(to), *capture, "--with", "indexes"]))
    source.run("UPDATE t SET v = -v; UPDATE t SET v = 3 + v, at = 2")
    once(*words)
    assert target.rows() == [(1, 2, 2), (2, 1, 2)]


def test_a_row_that_a_repair_has_brought_is_removed_with_the_sources(new):
    source, target = numbers(new("sqlite")), new("postgres")
    once(source, target, *COMPARE)
    intact("verify", source.run("INSERT INTO t VALUES (4, 4)"), target, "--repair")
    once(source.run("DELETE FROM t WHERE id = 4"), target, *COMPARE)
    assert target.rows() == source.rows()


@pytest.mark.logged
@pytest.mark.parametrize("odd", ["🦀".encode(), b"\xff\xfe"])
@pytest.mark.parametrize("flags", [["--capture=native-cdc"], ["--capture=polling", "--cursor=t.v"]])
def test_others_statements_that_mysqls_own_lists_cannot_spell_stop_nothing(new, flags, odd):
    source, target, stopped = numbers(numbers(new("mysql")), table="u"), new("mysql"), threading.Event()

    def write():
        with source.server.connect(source.name) as connection:
            while not stopped.is_set():
                connection.query(b"UPDATE u SET v = length(_binary'" + odd + b"') WHERE id = 1 AND sleep(0.3) = 0")

    (writer := threading.Thread(target=write)).start()
    try:
        killed("part-committed", "sync", *(words := [source, target, "--table=t", *flags]), "--once")
        once(*words)
        source.run("UPDATE t SET v = 9")
        once(*words)
    finally:
        stopped.set()
        writer.join()
    assert target.rows() == source.rows()


def test_a_sequence_that_no_column_owns_is_moved_also_from_a_source_without_numbering(new, tmp_path):
    (source := tmp_path / "t.csv").write_text("id,v\n7,1\n41,2\n")
    target = new("postgres").run(
        "CREATE SEQUENCE s; CREATE TABLE t (id bigint PRIMARY KEY DEFAULT nextval('s'), v bigint)"
    )
    assert once(source, target, "--key", "t.id", "--capture", "reconstruction", "--sequences")["sequences"] == [
        "public.t.id"
    ]
    assert target.query("INSERT INTO t (v) VALUES (3) RETURNING id") == [(42,)]
