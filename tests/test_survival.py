"""Whatever stops a copy, wherever, the same command ends with every row exactly once.

INTACT_FAULT_RUNS says how many faults come at random moments, and INTACT_SEED which.
"""

import contextlib
import itertools
import os
import random
import time

import pytest

import servers
from command import intact, killed, paused, start
from mishaps import Disk, Relay
from stores import ENGINES, MySqlStore, ParquetStore, PostgresStore, SqliteStore

COLUMNS = {"id": "bigint", "v": "varchar(200)"}
KEYED = [(n, f"row {n} ".ljust(150, "x")) for n in range(1500)]
# Without a key, and with rows that are alike, so that nothing but the run's own record keeps them from doubling.
ADDED = [(n // 2, f"twin {n // 2}".ljust(150, "y")) for n in range(900)]
OLD = [(-1, "old")]
FAULTS = ["kill", "cut", "cut-unnoticed", "restart", "full-disk"]
# Each with the time that it is passed. Some come several times, and the first time is not the hardest.
BOUNDARIES = {
    "claimed": 1,
    "staged": 2,
    "part-written": 3,
    "part-committed": 3,
    "table-renamed": 1,
    "table-finished": 1,
    "rows-moved": 1,
    "rows-committed": 1,
    "added": 1,
    "reported": 1,
    "clearing": 1,
}
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def own_servers():
    """They are crashed, so every commit must last."""
    settings = ["innodb-flush-log-at-trx-commit=2", *servers.MySql.QUICK]
    with servers.Postgres(["fsync=off"]) as postgres, servers.MySql(settings) as mysql:
        found = {"postgres": (postgres, Relay(postgres)), "mysql": (mysql, Relay(mysql))}
        yield found
        for _, relay in found.values():
            relay.close()


class Scene:
    """A new table with a key and an index, and rows that are added to a table that has some."""

    def __init__(self, own_servers, folder, source, target, fault):
        self.servers, self.folder, self.fault, self.undo = own_servers, folder, fault, contextlib.ExitStack()
        self.source = self.store(source).create("keyed", COLUMNS, KEYED, key=["id"]).create("added", COLUMNS, ADDED)
        self.target = self.store(target, on_own_disk=fault == "full-disk").create("added", COLUMNS, OLD)
        self.served = [store for store in [self.target, self.source] if store.engine in own_servers]
        self.relays = {own_servers[store.engine][1] for store in self.served}
        urls = [own_servers[it.engine][1].url(it) if it in self.served else it for it in [self.source, self.target]]
        self.words = ["copy", *urls, "--if-exists", "append", "--part-size", "8kB", "--jobs", "2"]
        self.has_indexes = "parquet" not in (source, target)
        if self.has_indexes:
            self.source.run("CREATE INDEX one ON keyed (v); CREATE INDEX two ON keyed (v, id)")
            self.words += ["--with", "indexes"]
        if (source, target) == ("parquet", "postgres"):
            self.words += ["--cast", "added.v=varchar(200)"]
        # MariaDB aborts when a rollback finds no room, and nobody starts it while the run waits.
        self.may_abort = fault == "full-disk" and target == "mysql" and self.target.server.mariadb
        if self.may_abort:
            self.words += ["--retries", "1"]
        if source == "mysql":
            self.source.query("ANALYZE TABLE keyed")
        if source == "postgres":
            self.words[self.words.index("8kB")] = "40kB"

    def disk_at(self, folder, owner=None):
        self.disk = Disk(folder, owner)
        self.undo.callback(self.disk.close)
        return folder

    def store(self, engine, on_own_disk=False):
        name, server = f"faults_{next(NUMBERS)}", self.servers.get(engine, [None])[0]
        if engine == "postgres":
            if on_own_disk:
                with server.connect() as admin:
                    admin.execute(
                        f"CREATE TABLESPACE {name} LOCATION '{self.disk_at(server.folder / name, server.user)}'"
                    )
                self.undo.callback(lambda: server.connect().execute(f"DROP TABLESPACE {name}").connection.close())
            store = PostgresStore(server, name, f"TABLESPACE {name}" if on_own_disk else "")
        elif engine == "mysql":
            store = MySqlStore(server, name, True)
        else:
            folder = self.disk_at(self.folder / name) if on_own_disk else self.folder
            store = SqliteStore(folder / f"{name}.db") if engine == "sqlite" else ParquetStore(folder / name)
        self.undo.callback(store.close)
        if engine == "mysql" and on_own_disk:
            self.disk_at(server.data / name, server.user)
            self.undo.callback(lambda: [store.run(f"DROP TABLE {table}") for table in store.tables()])
        return store

    def start_again(self, server):
        server.start()
        for store in self.served:
            store.connect()

    def strike(self, run):
        """Gives the run's exit code and output."""
        if self.fault == "kill":
            run.kill()
        elif self.fault.startswith("cut"):
            for relay in self.relays:
                relay.cut(tells_server=self.fault == "cut")
        elif self.fault == "restart":
            server = self.served[0].server
            server.crash()
            with contextlib.suppress(BrokenPipeError):
                os.write(run.stdin.fileno(), b"\n")
            self.start_again(server)
        elif self.fault == "full-disk":
            self.disk.fill()
        output, message = run.communicate("\n", timeout=120)
        if self.fault == "full-disk":
            self.disk.free()
            if self.may_abort:
                self.target.server.crash()
                self.start_again(self.target.server)
        assert "internal error" not in message, message
        return run.returncode, output, message

    def finish(self, code, output, message, may_precede_the_plan=False):
        """Does what a user would: reads the message, and runs the command again unless it says that all is copied."""
        if self.fault not in ("kill", "full-disk"):
            assert code == 0 or (may_precede_the_plan and "trying again" not in message), message
        if code != 0:
            is_forgotten = "Copied" in output and "no unfinished" in intact("status", *self.words[1:]).stdout
            if not is_forgotten:
                intact(*self.words)
        self.check(message)

    def check(self, message):
        assert self.target.rows("keyed") == sorted(KEYED, key=repr), message
        assert self.target.rows("added") == sorted(OLD + ADDED, key=repr), message
        assert self.target.tables() == ["added", "keyed"], message
        indexes = {
            "postgres": "SELECT indexname FROM pg_indexes WHERE tablename = 'keyed'",
            "mysql": "SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE()",
            "sqlite": "SELECT name FROM sqlite_master WHERE type = 'index'",
        }
        assert not self.has_indexes or {("one",), ("two",)} <= set(self.target.query(indexes[self.target.engine]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for _, relay in self.servers.values():
            relay.reset()
        self.undo.close()


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("target", "boundary"), [pair for pair in itertools.product(ENGINES, BOUNDARIES) if pair != ("parquet", "added")]
)
def test_a_fault_at_a_commit_boundary(own_servers, tmp_path, target, boundary, fault):
    with Scene(own_servers, tmp_path, "postgres", target, fault) as scene:
        scene.finish(*scene.strike(paused(boundary, *scene.words, count=BOUNDARIES[boundary])))


@pytest.mark.parametrize("target", ["postgres", "mysql"])
def test_the_reply_to_each_commit_in_turn_is_lost(own_servers, tmp_path, target):
    for commit in itertools.count():
        with Scene(own_servers, tmp_path, "sqlite", target, "lost-reply") as scene:
            (relay,) = scene.relays
            relay.commits_to_pass = commit
            message = intact(*scene.words).stderr
            scene.check(message)
            if not relay.has_lost:
                break
    assert commit > 10


@pytest.mark.parametrize("target", ["postgres", "mysql"])
def test_a_cut_while_a_record_is_taken_over_holds_nothing_up(own_servers, tmp_path, target):
    with Scene(own_servers, tmp_path, "sqlite", target, "cut-unnoticed") as scene:
        (relay,) = scene.relays
        killed("part-committed", *scene.words, count=3)
        relay.last_words = b" WHERE stage IN "
        scene.check(intact(*scene.words).stderr)
        assert relay.has_lost


@pytest.mark.parametrize("target", ["postgres", "mysql"])
def test_a_cut_while_refused_rows_are_sought_holds_nothing_up(own_servers, tmp_path, target):
    with Scene(own_servers, tmp_path, "sqlite", target, "cut-unnoticed") as scene:
        (relay,) = scene.relays
        scene.source.run("INSERT INTO added VALUES (-2, 'refused')")
        scene.target.run("ALTER TABLE added ADD CHECK (id > -2)")
        # The trial of the first half of the rows, which the table takes.
        relay.last_words = f" <= {len(ADDED) // 2})".encode()
        scene.check(intact(*scene.words, "--rejects", tmp_path / "aside", code=5).stderr)
        assert relay.has_lost


@pytest.mark.parametrize("number", range(int(os.environ.get("INTACT_FAULT_RUNS", 24))))
def test_a_fault_at_a_random_moment(own_servers, tmp_path, number):
    rng = random.Random(f"{os.environ.get('INTACT_SEED', 1)} {number}")
    source, target = rng.choice(ENGINES), ENGINES[number % len(ENGINES)]
    fault = rng.choice(FAULTS if {source, target} & set(own_servers) else ["kill", "full-disk"])
    with Scene(own_servers, tmp_path, source, target, fault) as scene:
        # The moment is a short while after a boundary, so that it falls within the run on a machine of any speed.
        boundary = rng.choice([None, "claimed", "staged", "part-committed", "table-finished", "rows-committed"])
        run = paused(boundary, *scene.words) if boundary else start(*scene.words)
        os.write(run.stdin.fileno(), b"\n")
        time.sleep(rng.uniform(0, 0.01 if boundary == "rows-committed" else 0.04 if boundary else 0.15))
        scene.finish(*scene.strike(run), may_precede_the_plan=boundary is None)
