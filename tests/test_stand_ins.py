"""What a live engine does beyond a plain copy, on Oracle and Sybase ASE."""

import time
from random import Random

import pytest

from command import intact, killed, paused, tables
from following import Running, numbers, once, until
from judge import assert_same
from test_routes import SEED
from workload import Workload


@pytest.fixture(params=["oracle", "sybase"])
def store(request, new):
    return new(request.param)


def test_rows_are_set_aside_upserted_and_repaired(new, store, tmp_path):
    intact("copy", source := numbers(new("postgres")), store)
    source.run("DELETE FROM t WHERE id = 1; UPDATE t SET v = 0; INSERT INTO t VALUES (4, 4)")
    intact("copy", source, store, "--if-exists", "append", code=1)
    assert len(store.rows()) == 3
    intact("copy", source, store, "--if-exists", "append", "--rejects", tmp_path / "aside", code=5)
    assert store.rows() == [(1, 1), (2, 2), (3, 3), (4, 4)]
    intact("copy", source, store, "--if-exists", "upsert")
    assert store.rows() == [(1, 1), (2, 0), (3, 0), (4, 4)]
    twice = ["--query", "SELECT 2 AS id, v FROM t", "--as", "t", "--key", "t.id", "--if-exists", "upsert"]
    assert "two rows with the key id = 2" in intact("copy", source, store, *twice, code=1).stderr
    intact("verify", source, store, code=4)
    intact("verify", source, store, "--repair")
    assert (store.rows(), store.tables()) == (source.rows(), ["t"])


def test_a_new_table_names_a_key_that_repeats_and_sets_aside_keys_that_are_null(new, store, tmp_path):
    source = new("postgres").create("t", {"a": "int", "b": "int"}, [(1, 1), (1, 1), (2, 2)])
    words = ["copy", source, store, "--key", "t.a", "--key", "t.b"]
    assert "two rows with the key a = 1, b = 1" in intact(*words, code=1).stderr
    assert store.tables() == []
    source.run("INSERT INTO t VALUES (3, NULL), (3, NULL)")
    for if_exists in ["stop", "upsert"]:
        intact(*words, "--if-exists", if_exists, "--rejects", tmp_path / if_exists, code=5)
        assert store.rows() == [(1, 1), (2, 2)]


def test_drift_widens_adds_and_rebuilds_columns(new, store):
    old = {"id": "int", "v": "int NOT NULL", "n": "numeric(5,2)", "gone": "int NOT NULL"}
    intact("copy", source := new("postgres").create("t", old, [(1, 7, 1, 0)], key=["id"]), store)
    source.run("DROP TABLE t")
    source.create("t", {"id": "int", "v": "text", "n": "numeric(9,2)", "more": "int"}, [(2, "é", 10**6, 1)], ["id"])
    intact("copy", source, store, "--if-exists", "append", "--drift", "widen")
    names = ", ".join(map(store.quote, ["id", "v", "n", "gone", "more"]))
    found = store.query(f"SELECT {names} FROM {store.quote('t')} ORDER BY 1")
    assert found == [(1, "7", 1, 0, None), (2, "é", 10**6, None, 1)]


def test_tables_with_foreign_keys_are_replaced_together(new, store):
    source = numbers(numbers(new("postgres"), table="child"), table="parent")
    intact("copy", source, store)
    child, parent, v, key = map(store.quote, ["child", "parent", "v", "id"])
    store.run(f"ALTER TABLE {child} ADD FOREIGN KEY ({v}) REFERENCES {parent} ({key})")
    assert "foreign key" in intact("copy", source, store, "--if-exists=replace", "--table=parent", code=3).stdout
    intact("copy", source.run("UPDATE child SET v = 1"), store, "--if-exists=replace")
    assert store.rows("child") == source.rows("child")


@pytest.mark.parametrize("boundary", ["part-written", "part-committed", "table-renamed"])
def test_a_killed_copy_goes_on(new, store, boundary):
    source = numbers(new("postgres"), 2000).run("ANALYZE t")
    killed(boundary, *(words := ["copy", source, store, "--part-size", "20kB", "--jobs", "1"]))
    assert tables(*words)["t"]["resumed"] > 0 or boundary == "part-written"
    assert (store.rows(), store.tables()) == (source.rows(), ["t"])


def test_a_live_run_keeps_another_out(new, store):
    run = paused("part-committed", *(words := ["copy", numbers(new("sqlite")), store]))
    assert "another run is writing" in intact(*words, code=1).stderr
    run.communicate("\n")
    assert (run.returncode, store.tables()) == (0, ["t"])


def test_a_query_is_typed_and_only_a_query_is_run(new, store):
    t, key = numbers(store).quote("t"), store.quote("id")
    intact("copy", store, target := new("postgres"), "--query", f"SELECT {key} FROM {t} WHERE {key} > 1;", "--as", "t")
    assert target.rows() == [(2,), (3,)]
    intact("copy", store, target, "--query", f"DELETE FROM {t}", "--as", "u", code=1)
    assert len(store.rows()) == 3


def test_polling_finds_a_late_commit_and_reconstruction_a_delete(new, store):
    ty, constant = ("TIMESTAMP(6)", "TIMESTAMP ") if store.engine == "oracle" else ("bigdatetime", "")
    store.create("t", {"id": "int", "at": ty}, [], ["id"])
    insert = f"INSERT INTO {store.quote('t')} VALUES ({{}}, {constant}'2024-01-01 10:00:05.00000{{}}')".format
    once(store.run(insert(1, 1)), *(words := [target := new("postgres"), "--capture=polling", "--cursor=t.at"]))
    late = store.begin()
    late.run(insert(2, 2))
    once(store.run(insert(3, 3)), *words)
    assert len(target.rows()) == 2
    late.run("COMMIT").connection.close()
    once(store, *words)
    assert_same(store, target)
    other = new("postgres")
    for key in [1, 2]:
        store.run(f"DELETE FROM {store.quote('t')} WHERE {store.quote('id')} = {key}")
        once(store, other, "--capture=reconstruction")
    assert_same(store, other)


@pytest.mark.logged
def test_one_of_two_equal_rows_is_deleted(new, store):
    source = numbers(new("postgres")).create("u", {"n": "int", "s": "varchar(5)"}, [(1, None)] * 4 + [(2, "x")])
    once(source.run("ALTER TABLE u REPLICA IDENTITY FULL"), store)
    source.run("""DELETE FROM u WHERE ctid = '(0,1)'; UPDATE u SET n = 5 WHERE ctid = '(0,2)';
        UPDATE t SET id = 9 WHERE id = 1""")
    once(source, store)
    assert (store.rows(), store.rows("u")) == (source.rows(), source.rows("u"))


@pytest.mark.logged
@pytest.mark.parametrize("engine", ["oracle", "sybase", "snowflake"])
def test_rows_that_equal_a_removed_one_stay_with_the_targets_own_columns(new, engine, tmp_path):
    source = new("postgres").create("t", {"n": "int", "v": "numeric(5,2)"}, [(1, 1)] * 4 + [(2, 2)])
    once(source.run("ALTER TABLE t REPLICA IDENTITY FULL"), store := new(engine))
    t, own = store.quote("t"), store.quote("own")
    store.run(f"ALTER TABLE {t} ADD {own} int NULL").run(f"UPDATE {t} SET {own} = 7")
    once(source.run("DELETE FROM t WHERE ctid IN ('(0,1)', '(0,5)')"), store)
    assert store.rows() == [(1, 1, 7)] * 3
    # The older version of a row that is set aside goes too.
    source.run("UPDATE t SET v = 'NaN' WHERE ctid = '(0,2)'")
    intact("sync", source, store, "--once", "--rejects", tmp_path / "aside", code=5)
    assert store.rows() == [(1, 1, 7)] * 2
    assert [name for name in store.tables() if name != "_intact_sync"] == ["t"]


@pytest.mark.logged
def test_a_key_moves_with_a_value_that_the_log_leaves_out(new, store):
    source = new("postgres").create("t", {"id": "int", "n": "int", "s": "text"}, [], key=["id"])
    once(
        source.run("ALTER TABLE t ALTER s SET STORAGE EXTERNAL; INSERT INTO t VALUES (1, 1, repeat('ab', 3000))"), store
    )
    once(source.run("UPDATE t SET id = 2, n = 2"), store)
    assert store.rows() == source.rows()


@pytest.mark.logged
@pytest.mark.parametrize("capture", ["native-cdc", "reconstruction"])
def test_a_workload_arrives_through_kills(new, store, capture):
    random, source = Random(f"{SEED} {capture}"), new("postgres")
    workload, words = Workload(source, capture, f"{SEED} {capture}"), [source, store, "--capture", capture]
    words += ["--table", "items"]
    for _ in range(2):
        sync = Running(*words, "--interval", "100ms")
        sync.until(lambda sync=sync: "following" in sync.said())
        # These servers would never catch up with one that ran all the time.
        with workload:
            until(lambda last=workload.commits + 15: workload.commits > last)
        workload.stopped.clear()
        time.sleep(random.random() * 2)
        sync.kill()
    once(*words)
    assert_same(source, store, "items")
    intact("clean", *words)
    assert store.tables() == ["items"]
