"""A sync under a random workload, kills and restarts. INTACT_SYNC_ROUNDS says how many, and INTACT_SEED which."""

import itertools
import os
import sqlite3
import time
from random import Random

import pytest

from command import intact, killed
from following import APPLY, DATABASES, SOURCES, Running, numbers, once, running, until
from judge import assert_same
from mishaps import Relay
from workload import Workload

pytestmark = pytest.mark.logged

SEED = int(os.environ.get("INTACT_SEED", "1"))
ROUTES = [("postgres", "mysql"), ("mysql", "postgres"), ("postgres", "sqlite"), ("mysql", "sqlite")]
ROUTES += [("postgres", "postgres"), ("mysql", "mysql")]
MODES = [("native-cdc", "ordered"), ("native-cdc", "collapse"), ("polling", "ordered"), ("reconstruction", "ordered")]
# Each six rounds in a row have every route, and each 24 have every mode on each.
ROUNDS = [(*ROUTES[n % 6], *MODES[(n + n // 12) % 4], n) for n in range(int(os.environ.get("INTACT_SYNC_ROUNDS", "8")))]


def restart(store, *others):
    store.server.crash()
    store.server.start()
    for own in [store, *others]:
        if getattr(own, "server", None) is store.server:
            own.connect()


def balance(target):
    try:
        return target.query("SELECT sum(balance) FROM accounts")[0][0] if "accounts" in target.tables() else None
    except sqlite3.OperationalError as busy:
        assert "locked" in str(busy)


@pytest.mark.parametrize(("engine", "to", "capture", "apply", "number"), ROUNDS)
def test_a_workload_arrives_through_kills_and_restarts(new, engine, to, capture, apply, number):
    random, source, target = Random(f"{SEED} {number}"), new(engine), new(to)
    workload = Workload(source, capture, f"{SEED} {number}")
    words = [source, target, *workload.flags, "--apply", apply, "--memory", random.choice(["1MB", "128MB"])]
    mishaps = ["kill", "kill", "kill", "stop", random.choice(["source", "target" if to != "sqlite" else "source"])]
    random.shuffle(mishaps)
    with workload:
        sync = Running(*words)
        try:
            for mishap in [*mishaps, "none"]:
                if random.random() < 0.5 or mishap == "none":
                    said = sync.said().count("following")
                    sync.until(lambda own=sync, said=said: own.said().count("following") >= max(said, 1))
                deadline = time.monotonic() + random.uniform(0.05, 1.2)
                while time.monotonic() < deadline:
                    assert not balance(target), "the target shows part of a transaction"
                    time.sleep(0.02)
                assert sync.process.poll() is None, sync.said()
                if mishap in ("source", "target"):
                    restart(*([source, target] if mishap == "source" else [target, source]))
                    # A server that is away when a run starts is an error, as a wrong address is.
                    if "following" not in sync.said():
                        sync.kill()
                        sync = Running(*words)
                elif mishap != "none":
                    sync.kill() if mishap == "kill" or "following" not in sync.said() else sync.stop()
                    sync = Running(*words)
        finally:
            sync.kill()
    assert "again:" not in once(*words)["said"]
    assert workload.commits > 20
    for table in workload.tables:
        assert_same(source, target, table)
    intact("clean", source, target)
    assert target.tables() == sorted(workload.tables)


BOUNDARIES = ["claimed", "part-committed", "table-renamed", "table-finished", "loaded", "reported", "clearing"]
STOPS = [(name, 1) for name in BOUNDARIES] + [
    (f"changes-{it}", n) for it in ["written", "committed"] for n in [1, 3, 4]
]


@pytest.mark.parametrize(("engine", "to"), ROUTES[:3])
def test_a_first_load_that_is_killed_at_any_commit_joins_with_no_gap_and_no_double(new, engine, to):
    source = numbers(new(engine)).create("u", {"n": "int"}, [(1,), (1,), (2,)])
    source.run("ALTER TABLE u REPLICA IDENTITY FULL" if engine == "postgres" else "DO 0")
    for n, (boundary, count) in enumerate(STOPS, 10):
        killed(boundary, "sync", source, target := new(to), "--once", "--jobs", "1", count=count)
        source.run(f"INSERT INTO u VALUES ({n}); UPDATE t SET id = id + 100, v = v + 1")
        once(source, target)
        assert (target.rows("t"), target.rows("u")) == (source.rows("t"), source.rows("u")), (boundary, count)
        assert target.tables() == ["_intact_sync", "t", "u"]
        intact("clean", source, target)


@pytest.mark.parametrize("boundary", ["changes-written", "changes-committed"])
@pytest.mark.parametrize(("engine", "to"), ROUTES[:3])
def test_a_transaction_larger_than_memory_lands_once(new, engine, to, boundary):
    source, target = new(engine).create("t", {"n": "int", "s": "text"}, []), new(to)
    source.run("ALTER TABLE t REPLICA IDENTITY FULL" if engine == "postgres" else "DO 0")
    once(source, target)
    source.run("INSERT INTO t VALUES " + ", ".join(f"({n // 2}, '{'x' * 2000}')" for n in range(1000)))
    killed(boundary, "sync", source, target, "--once", "--memory", "1MB")
    assert len(target.rows()) == (1000 if boundary == "changes-committed" else 0)
    once(source, target, "--memory", "1MB")
    assert target.rows() == source.rows()


@pytest.mark.parametrize("tells_server", [True, False])
@pytest.mark.parametrize(("engine", "to"), ROUTES[:2])
def test_cut_connections_are_made_anew(new, engine, to, tells_server):
    source, target = numbers(new(engine)), new(to)
    relays = [Relay(store.server) for store in (source, target)]
    try:
        with running(relays[0].url(source), relays[1].url(target)) as sync:
            for relay, n in zip(relays * 2, itertools.count(10)):
                source.run(f"INSERT INTO t VALUES ({n}, 0)")
                relay.cut(tells_server)
                source.run("UPDATE t SET v = v + 1")
                sync.until(lambda: target.rows() == source.rows())
    finally:
        for relay in relays:
            relay.close()


@pytest.mark.parametrize("apply", APPLY)
@pytest.mark.parametrize("to", DATABASES[:2])
def test_a_commit_whose_reply_is_lost_is_not_made_twice(new, to, apply):
    source, target = new(SOURCES[0]).run("CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL"), new(to)
    relay = Relay(target.server)
    try:
        once(source, relay.url(target))
        source.run("INSERT INTO t VALUES (1), (1)")
        relay.commits_to_pass = 0
        once(source, relay.url(target), "--apply", apply)
        assert until(lambda: relay.has_lost) and target.rows() == [(1,), (1,)]
    finally:
        relay.close()
