"""Times `intact sync` beside PostgreSQL's own subscription, and measures its lag and its memory."""

import argparse
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import servers
from routes import INTACT, MYSQL_SETTINGS, POSTGRES_SETTINGS, Failed, shuffled, timed, words

TABLES = """
    CREATE TABLE accounts (id bigint PRIMARY KEY, balance numeric(15,2) NOT NULL, name varchar(40), at timestamp(6));
    CREATE TABLE entries (id bigint PRIMARY KEY, account bigint NOT NULL, amount numeric(15,2), note varchar(40))"""
ROWS = """
    INSERT INTO accounts SELECT n, 0, md5(n::text), now() FROM generate_series(1, {0}) n;
    INSERT INTO entries SELECT -n, n, 1, md5(n::text) FROM generate_series(1, {0}) n"""
# Of each ten changes, five are updates of random rows, four are inserts and one is a delete, with the tables in turns.
BACKLOG = """
    DO $$ BEGIN FOR n IN 1..{1} LOOP
        FOR k IN 0..4 LOOP
            UPDATE accounts SET balance = balance + k + 0.25, at = now()
                WHERE id = (SELECT 1 + floor(random() * {0})::int);
            {2}
            IF k < 4 THEN INSERT INTO entries VALUES (4 * n + k, n, k, md5(n::text)); {2} END IF;
        END LOOP;
        DELETE FROM entries WHERE id = -n;
        COMMIT;
    END LOOP; END $$"""
FINGERPRINT = (
    """SELECT (SELECT sum(hashtext(a::text)) FROM accounts a), (SELECT sum(hashtext(e::text)) FROM entries e)"""
)
SHAPES = {"one change": "COMMIT;", "ten changes": ""}
TOOLS = ["subscription", "collapse", "ordered"]


def run(server: servers.Server, database: str, sql: str) -> list[Any]:
    with server.connect(database) as connection:
        cursor = connection.cursor()
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []


def wait(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.02)


class Bench:
    def __init__(self, source: servers.Postgres, target: servers.Postgres, scratch: Path) -> None:
        self.source, self.target, self.scratch = source, target, scratch

    def sync(self, database: str, *flags: str) -> list[str]:
        return [str(INTACT), "sync", self.source.url("source"), self.target.url(database), *flags]

    def subscribe(self) -> None:
        run(self.source, "source", "CREATE PUBLICATION peer FOR ALL TABLES")
        run(self.target, "subscription", TABLES)
        link = f"CONNECTION '{self.source.url('source')}' PUBLICATION peer WITH (binary = true)"
        run(self.target, "subscription", f"CREATE SUBSCRIPTION peer {link}")
        wait(lambda: not run(self.target, "subscription", "SELECT 1 FROM pg_subscription_rel WHERE srsubstate <> 'r'"))
        run(self.target, "subscription", "ALTER SUBSCRIPTION peer DISABLE")
        wait(lambda: not run(self.target, "subscription", "SELECT 1 FROM pg_stat_subscription WHERE pid IS NOT NULL"))

    def catch_up(self, tool: str, last: int) -> float:
        """The last change deletes the entry `-last`. The subscription's time starts once its worker has."""
        if tool != "subscription":
            return timed(words(*self.sync(tool, "--once", "--apply", tool)), self.scratch).seconds
        with self.target.connect(tool) as connection:
            connection.execute("ALTER SUBSCRIPTION peer ENABLE")
            wait(lambda: connection.execute("SELECT 1 FROM pg_stat_subscription WHERE pid IS NOT NULL").fetchall())
            started = time.monotonic()
            wait(lambda: not connection.execute("SELECT 1 FROM entries WHERE id = %s", [-last]).fetchall())
            seconds = time.monotonic() - started
            connection.execute("DROP SUBSCRIPTION peer")
        return seconds

    def backlog(self, changes: int, shape: str, seed: int) -> dict[str, float]:
        """Every tool has its own copy of the tables, and gets the very same changes."""
        run(self.source, "", "CREATE DATABASE source")
        run(self.source, "source", f"{TABLES}; {ROWS.format(changes)}")
        for tool in TOOLS:
            run(self.target, "", f"CREATE DATABASE {tool}")
            self.subscribe() if tool == "subscription" else timed(words(*self.sync(tool, "--once")), self.scratch)
            run(self.target, tool, "VACUUM ANALYZE")
        with self.source.connect("source") as connection:
            connection.execute("SET synchronous_commit = off")
            connection.execute(BACKLOG.format(changes, changes // 10, SHAPES[shape]))
            connection.execute("VACUUM")
        seconds = {}
        for tool in shuffled(TOOLS, seed):
            run(self.source, "", "CHECKPOINT")
            run(self.target, "", "CHECKPOINT")
            seconds[tool] = self.catch_up(tool, changes // 10)
            if run(self.target, tool, FINGERPRINT) != run(self.source, "source", FINGERPRINT):
                raise Failed(f"{tool} has other rows than the source")
            run(self.target, "", f"DROP DATABASE {tool} (FORCE)")
        run(self.source, "", "DROP DATABASE source (FORCE)")
        return seconds


def lags(source: servers.Server, target: servers.Server, apply: str, seconds: int, rate: int) -> list[float]:
    """From each commit until a reader of the target sees it. Transactions have four changes."""
    for server in (source, target):
        run(server, "", f"CREATE DATABASE lag_{apply}")
    database, committed = f"lag_{apply}", list[float]()
    for statement in TABLES.split(";"):
        run(source, database, statement)
    run(source, database, "INSERT INTO accounts VALUES " + ", ".join(f"({n}, 0, 'x', NULL)" for n in range(10_000)))
    command = [str(INTACT), "sync", source.url(database), target.url(database), "--apply", apply]
    subprocess.run([*command, "--once"], check=True, capture_output=True)
    count, found = seconds * rate // 4, list[float]()

    def write() -> None:
        with source.connect(database) as connection:
            cursor, started = connection.cursor(), time.monotonic()
            for n in range(count):
                time.sleep(max(0, started + n * 4 / rate - time.monotonic()))
                updates = [f"UPDATE accounts SET balance = {n} WHERE id = {(n * 37 + k) % 10_000}" for k in range(3)]
                cursor.execute(f"BEGIN; {'; '.join(updates)}; INSERT INTO entries VALUES ({n}, 1, 1, 'x'); COMMIT")
                while cursor.nextset():
                    pass
                committed.append(time.monotonic())

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as sync:
        while sync.stderr and "following" not in sync.stderr.readline():
            if sync.poll() is not None:
                raise Failed("the sync has stopped")
        (writer := threading.Thread(target=write)).start()
        with target.connect(database) as reader:
            cursor = reader.cursor()
            while len(found) < count and sync.poll() is None:
                cursor.execute("SELECT max(id) FROM entries")
                seen, now = (cursor.fetchall()[0][0] or -1) + 1, time.monotonic()
                found += [now - at for at in committed[len(found) : seen]]
                time.sleep(0.01)
        writer.join()
        sync.terminate()
    if len(found) < count or committed[-1] - committed[0] > 1.05 * seconds:
        raise Failed("the sync has stopped, or the source did not keep the rate")
    for server in (source, target):
        run(server, "", f"DROP DATABASE {database}" + " (FORCE)" * isinstance(server, servers.Postgres))
    return found


def peak(source: servers.Server, target: servers.Postgres, apply: str, rows: int, scratch: Path) -> float:
    """With one transaction that inserts so many rows."""
    for server in (source, target):
        run(server, "", "CREATE DATABASE large")
    for statement in TABLES.split(";"):
        run(source, "large", statement)
    command = words(INTACT, "sync", source.url("large"), target.url("large"), "--once", "--apply", apply)
    timed(command, scratch)
    thousand = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(1000))
    numbers = f"SELECT a.n * 1000000 + b.n * 1000 + c.n AS n FROM k a, k b, k c WHERE a.n < {rows // 10**6}"
    run(source, "large", f"CREATE VIEW k AS {thousand}")
    run(source, "large", f"INSERT INTO entries SELECT n, n, 1, concat('a note on the entry ', n) FROM ({numbers}) s")
    megabytes = timed(command, scratch).peak_megabytes
    if run(target, "large", "SELECT count(*) FROM entries") != [(rows,)]:
        raise Failed("the target has other rows than the source")
    for server in (source, target):
        run(server, "", "DROP DATABASE large" + " (FORCE)" * isinstance(server, servers.Postgres))
    return megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=1_000_000, help="in the backlog")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["backlog", "lag", "memory"])
    options = parser.parse_args()
    with (
        servers.Postgres([*POSTGRES_SETTINGS, *servers.Postgres.LOGGED]) as source,
        servers.Postgres(POSTGRES_SETTINGS) as target,
        servers.MySql([*MYSQL_SETTINGS, *servers.MySql.LOGGED]) as mysql,
        tempfile.TemporaryDirectory() as scratch,
    ):
        if options.only in (None, "backlog"):
            bench = Bench(source, target, Path(scratch))
            print("| Each transaction has | Tool | Seconds | Times as fast as the subscription |\n|---|---|--:|--:|")
            for shape in SHAPES:
                rounds = [bench.backlog(options.changes, shape, seed) for seed in range(options.rounds)]
                for tool in TOOLS:
                    ratio = statistics.median(own["subscription"] / own[tool] for own in rounds)
                    seconds = statistics.median(own[tool] for own in rounds)
                    print(f"| {shape} | {tool} | {seconds:.1f} | {ratio:.2f} |", flush=True)
        routes = {"PostgreSQL to PostgreSQL": (source, target), "MySQL to PostgreSQL": (mysql, target)}
        if options.only in (None, "lag"):
            print("\n| 2,000 changes a second | Apply | Median lag, seconds | Greatest |\n|---|---|--:|--:|")
            for name, ends in {**routes, "PostgreSQL to MySQL": (source, mysql)}.items():
                for apply in TOOLS[1:]:
                    found = lags(*ends, apply, seconds=20, rate=2000)
                    print(f"| {name} | {apply} | {statistics.median(found):.2f} | {max(found):.2f} |", flush=True)
        if options.only in (None, "memory"):
            print("\n| A transaction of 5 million rows | Apply | Peak MB |\n|---|---|--:|")
            for (name, (start, _)), apply in zip(routes.items(), TOOLS[1:], strict=True):
                print(f"| {name} | {apply} | {peak(start, target, apply, 5_000_000, Path(scratch)):.0f} |", flush=True)


if __name__ == "__main__":
    main()
