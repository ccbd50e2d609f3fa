"""Times tables of other shapes than `lineitem`, from PostgreSQL to PostgreSQL and to Parquet."""

import argparse
import asyncio
import os
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

import servers
from routes import HEADING, HERE, INTACT, POSTGRES_SETTINGS, Failed, Measure, report, shuffled, timed, words

DELAY_SECONDS = 0.020
ENDS = ["postgres", "parquet"]
PLAIN = "md5(g::text) AS v, g % 1000 AS a, (g % 100000 / 100.0)::numeric(9,2) AS b, date '2000-01-01' + g % 9999 AS c"
WIDE = ", ".join(f"(g * {n + 1}::bigint % 100000)::{'text' if n % 4 == 0 else 'int'} AS c{n}" for n in range(498))
# A hundred kilobytes of each that does not compress away.
NOISE = "(SELECT string_agg(md5((g * 4000 + i)::text), '') FROM generate_series(1, 3200) i)"


@dataclass
class Shape:
    """Each table has a whole number `n` and a text `v`, by which a Parquet file is checked."""

    columns: str
    rows: int
    key: str = "n"
    tables: int = 1
    is_far: bool = False


SHAPES = {
    "500 columns": Shape(f"g AS n, md5(g::text) AS v, {WIDE}", 130_000),
    "large values": Shape(f"g AS n, {NOISE} AS v, decode({NOISE}, 'hex') AS b", 10_000),
    "uuid key": Shape(f"md5(g::text)::uuid AS id, g AS n, {PLAIN}", 5_000_000, key="id"),
    "composite key": Shape(f"'region ' || g % 5 AS r, g AS n, {PLAIN}", 4_500_000, key="r, n"),
    "skewed key": Shape(f"CASE WHEN g % 100 = 0 THEN g * 1000000::bigint ELSE g END AS n, {PLAIN}", 6_500_000),
    "no key": Shape(f"g AS n, {PLAIN}", 11_000_000, key=""),
    "2,000 tables": Shape(f"g AS n, {PLAIN}", 500, tables=2000),
    "20 ms away": Shape(f"g AS n, {PLAIN}", 50_000, tables=40, is_far=True),
}


def far_port(port: int) -> int:
    """A port that leads to the other, with the delay added to each round trip."""
    loop = asyncio.new_event_loop()

    async def carry(origin: asyncio.StreamReader, destination: asyncio.StreamWriter) -> None:
        on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(64)

        async def deliver() -> None:
            while True:
                due, data = await on_the_way.get()
                await asyncio.sleep(max(0, due - loop.time()))
                if not data:
                    return destination.close()
                with suppress(OSError):
                    destination.write(data)
                    await destination.drain()

        delivery = loop.create_task(deliver())
        with suppress(OSError):
            while data := await origin.read(1 << 20):
                await on_the_way.put((loop.time() + DELAY_SECONDS / 2, data))
        await on_the_way.put((0, b""))
        await delivery

    async def connect(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, server = await asyncio.open_connection(servers.HOST, port, limit=1 << 20)
        await asyncio.gather(carry(requests, server), carry(replies, client))

    listener = loop.run_until_complete(asyncio.start_server(connect, servers.HOST, 0, limit=1 << 20))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(listener.sockets[0].getsockname()[1])


class Bench:
    def __init__(self, postgres: servers.Postgres, scratch: Path, shape: Shape) -> None:
        self.postgres, self.scratch, self.shape, self.folder = postgres, scratch, shape, scratch / "out"
        self.tables = [f"t{number}" for number in range(shape.tables)]
        self.renew("source")
        with postgres.connect("source") as source:
            for table in self.tables:
                source.execute(
                    f"CREATE TABLE {table} AS SELECT {shape.columns} FROM generate_series(1, {shape.rows}) g"
                )
            for statement in [*self.keys(), "VACUUM (FREEZE, ANALYZE)"]:
                source.execute(statement)

    def keys(self) -> list[str]:
        return [f"ALTER TABLE {table} ADD PRIMARY KEY ({self.shape.key})" for table in self.tables if self.shape.key]

    def renew(self, database: str) -> None:
        with self.postgres.connect() as admin:
            for statement in [
                f"DROP DATABASE IF EXISTS {database} (FORCE)",
                f"CREATE DATABASE {database}",
                "CHECKPOINT",
            ]:
                admin.execute(statement)

    def clear_folder(self) -> None:
        """Files are emptied and moved aside: ext4 makes new ones slowly for a while after thousands were deleted."""
        if self.folder.exists():
            for file in self.folder.iterdir():
                file.write_bytes(b"")
            self.folder.rename(tempfile.mkdtemp(dir=self.scratch))
        self.folder.mkdir()
        os.sync()

    def fingerprints(self, database: str, sums: str) -> list[list[int]]:
        with self.postgres.connect(database) as connection:
            return [list(map(int, connection.execute(f"{sums} FROM {table} t").fetchall()[0])) for table in self.tables]

    def contenders(self, end: str) -> dict[str, str]:
        port = far_port(self.postgres.port) if self.shape.is_far else self.postgres.port
        source, target = (
            self.postgres.url(name).replace(f":{self.postgres.port}/", f":{port}/") for name in ["source", "target"]
        )

        def peer(name: str, target: object) -> str:
            return words(sys.executable, HERE / "peers.py", name, source, target, *self.tables)

        if end == "parquet":
            # Intact ends with its files on the disk.
            sync = words("sync", "--file-system", self.folder)
            peers = {name: f"{peer(name, self.folder)} && {sync}" for name in ["connectorx-1", "connectorx-2", "adbc"]}
            return {"intact": words(INTACT, "copy", source, f"parquet:{self.folder}")} | peers
        (keys := self.scratch / "keys.sql").write_text(";\n".join(self.keys()))
        psql = words(self.postgres.programs / "psql", "-Xq", "-vON_ERROR_STOP=1", target)
        dump = words(self.postgres.programs / "pg_dump", source)
        apitap = f"{peer('apitap', target)} && {psql} {words('-f', keys)}"
        return {"intact": words(INTACT, "copy", source, target), "apitap": apitap, "pg_dump pipe": f"{dump} | {psql}"}

    def race(self, name: str, end: str, runs: int, against: tuple[str, ...]) -> None:
        whole_rows = "sum(hashtextextended(t::text, 0)::numeric)"
        sums = f"SELECT count(*), {'sum(n), sum(length(v))' if end == 'parquet' else whole_rows}"
        expected, commands = self.fingerprints("source", sums), self.contenders(end)
        results: dict[str, list[Measure]] = {tool: [] for tool in commands if tool.startswith(("intact", *against))}
        for tool in [tool for run in range(runs) for tool in shuffled(results, f"{name} {end} {run}")]:
            if tool not in results:
                continue
            self.renew("target")
            self.clear_folder()
            try:
                results[tool].append(timed(commands[tool], self.scratch))
                files = (
                    duckdb.sql(f"{sums} FROM '{self.folder / table}.parquet'").fetchall()[0] for table in self.tables
                )
                if (list(map(list, files)) if end == "parquet" else self.fingerprints("target", sums)) != expected:
                    raise Failed(f"no right result from {tool}")
            except Failed as failure:
                if tool == "intact":
                    raise
                print(f"| {name}, to {end} | {tool} | {str(failure).splitlines()[-1][:80]} | | | |")
                del results[tool]
        report(f"{name}, to {end}", results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--shape", action="append", choices=SHAPES, help="repeatable; all by default")
    parser.add_argument("--to", action="append", choices=ENDS, help="repeatable; both by default")
    parser.add_argument("--against", action="append", help="repeatable; the start of a name, or none; all by default")
    options = parser.parse_args()
    with servers.Postgres(POSTGRES_SETTINGS) as postgres, tempfile.TemporaryDirectory() as scratch:
        print(HEADING)
        for name in options.shape or SHAPES:
            bench = Bench(postgres, Path(scratch), SHAPES[name])
            for end in options.to or ENDS:
                bench.race(name, end, options.runs, tuple(options.against or [""]))


if __name__ == "__main__":
    main()
