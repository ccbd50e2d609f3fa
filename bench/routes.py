"""Times Intact and its peers turn about on the same servers, and checks each result before it counts."""

import argparse
import contextlib
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb

import servers

HERE = Path(__file__).parent
INTACT = HERE.parent / "target/release/intact"
SCRIPT = (HERE / "lineitem.sql").read_text()
CREATE = SCRIPT[SCRIPT.index("CREATE TABLE lineitem") : SCRIPT.index(";")]
KEYLESS = CREATE.replace("PRIMARY KEY", "NOT NULL")
ADD_KEY = "ALTER TABLE lineitem ADD PRIMARY KEY (l_id)"
# The same on every engine, and different if a row is lost or a number, date or text is changed.
FINGERPRINT = """SELECT count(*), sum(l_id), sum(l_partkey), sum(CAST(l_extendedprice AS decimal(15,2))),
    sum(EXTRACT(DAY FROM l_shipdate)), sum(length(l_comment)), max(l_comment) FROM {}"""
POSTGRES_SETTINGS = ["shared_buffers=1GB", "min_wal_size=8GB", "max_wal_size=8GB", "ssl=off"]
# Without TLS, since only some of the tools would take it up.
MYSQL_SETTINGS = ["innodb-buffer-pool-size=2G", "tls-version="]
HEADING = "| Route | Tool | Seconds | Against Intact | CPU seconds | Peak MB |\n|---|---|--:|--:|--:|--:|"
ROUTES = ["postgres-parquet", "postgres-postgres", "mysql-postgres", "postgres-mysql"]


@dataclass
class Measure:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


class Failed(Exception):
    """A tool has failed, or given a wrong result."""


def words(*parts: object) -> str:
    return shlex.join(map(str, parts))


def shuffled(tools: Iterable[str], seed: int | str) -> list[str]:
    """No tool always comes after the same other."""
    order = list(tools)
    return random.Random(seed).sample(order, len(order))


def side_by_side(commands: list[str]) -> str:
    return f"{{ {commands[0]} & }} && {commands[1]} && wait $!"


class Bench:
    """Each server has a source database, with the table, and `target`, which is emptied before each run."""

    def __init__(self, postgres: servers.Postgres, mysql: servers.MySql, scratch: Path, source: str) -> None:
        self.postgres, self.mysql, self.scratch, self.source = postgres, mysql, scratch, source
        self.file = scratch / "lineitem.parquet"

    def psql(self, database: str, *statements: str) -> str:
        commands = [part for statement in statements for part in ("-c", statement)]
        return words(
            self.postgres.programs / "psql", "-Xq", "-vON_ERROR_STOP=1", self.postgres.url(database), *commands
        )

    def client(self, database: str, statement: str) -> str:
        program = self.mysql.programs.parent / "bin" / ("mariadb" if self.mysql.mariadb else "mysql")
        options = ["--no-defaults", f"-h{servers.HOST}", f"-P{self.mysql.port}", "-uroot", "--local-infile=1"]
        return words(program, *options, "--quick", "--batch", "--skip-column-names", "-e", statement, database)

    def pipe(self, route: str, into: str) -> str:
        """The engines' own clients, with the key built where each builds it fastest."""
        if route == "postgres-mysql":
            load = f"{CREATE}; LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE lineitem"
            return f"{self.psql(self.source, 'COPY lineitem TO STDOUT')} | {self.client(into, load)}"
        if route == "mysql-postgres":
            load = self.psql(into, KEYLESS, "COPY lineitem FROM STDIN", ADD_KEY)
            return f"{self.client(self.source, 'SELECT * FROM lineitem')} | {load}"
        load = self.psql(into, KEYLESS, "COPY lineitem FROM STDIN (FORMAT binary)", ADD_KEY)
        return f"{self.psql(self.source, 'COPY lineitem TO STDOUT (FORMAT binary)')} | {load}"

    def limit(self, route: str) -> tuple[str, str]:
        """What no tool can beat: reading the rows and dropping them, or loading ready bytes. On two connections."""
        with self.postgres.connect(self.source) as source:
            [(pages,)] = source.execute("SELECT relpages FROM pg_class WHERE relname = 'lineitem'").fetchall()
        halves = {self.scratch / f"half{at}": f"ctid {test} '({pages // 2},0)'" for at, test in enumerate(["<", ">="])}
        form = "text" if route.endswith("mysql") else "binary"
        read = {
            file: self.psql(self.source, f"COPY (SELECT * FROM lineitem WHERE {half}) TO STDOUT (FORMAT {form})")
            for file, half in halves.items()
        }

        if route.endswith("parquet"):
            return "bare read", side_by_side([f"{command} >/dev/null" for command in read.values()])
        timed(side_by_side([f"{command} >{words(file)}" for file, command in read.items()]), self.scratch)
        if route.endswith("mysql"):
            loads = [self.client("target", f"LOAD DATA LOCAL INFILE '{file}' INTO TABLE lineitem") for file in halves]
            return "bare load", f"{self.client('target', CREATE)} && {side_by_side(loads)}"
        loads = [self.psql("target", f"\\copy lineitem FROM '{file}' (FORMAT binary)") for file in halves]
        create = self.psql("target", KEYLESS)
        return "bare load", f"{create} && {side_by_side(loads)} && {self.psql('target', ADD_KEY)}"

    def url(self, engine: str, database: str) -> str:
        return str(self.file) if engine == "parquet" else self.server(engine).url(database)

    def server(self, engine: str) -> servers.Server:
        return self.postgres if engine == "postgres" else self.mysql

    def contenders(self, route: str) -> dict[str, str]:
        start, end = route.split("-")
        source, target = self.url(start, self.source), self.url(end, "target")

        def peer(name: str) -> str:
            return words(sys.executable, HERE / "peers.py", name, source, target)

        ours = {"intact": words(INTACT, "copy", source, target)}
        ours["fewest parts"] = f"{ours['intact']} --part-size 1000GB"
        if end == "parquet":
            return ours | {name: peer(name) for name in ["connectorx-1", "connectorx-2", "adbc"]}
        key = f" && {self.psql('target', ADD_KEY)}" if end == "postgres" else ""
        return ours | {"client pipe": self.pipe(route, "target"), "apitap": peer("apitap") + key}

    def fill(self, rows: int, mysql_too: bool) -> None:
        for server in (self.postgres, self.mysql):
            with server.connect() as connection:
                connection.cursor().execute(f"CREATE DATABASE {self.source}")
        load = words(self.postgres.programs / "psql", "-Xq", f"-vrows={rows}", self.postgres.url(self.source))
        subprocess.run(load, shell=True, input=SCRIPT.encode(), check=True)
        if mysql_too:
            analyse = self.client(self.source, "ANALYZE TABLE lineitem")
            pipe = self.pipe("postgres-mysql", self.source)
            subprocess.run(f"{pipe} && {analyse} >/dev/null", shell=True, check=True)

    def clear(self) -> None:
        self.file.unlink(missing_ok=True)
        for server in (self.mysql, self.postgres):
            with server.connect() as connection:
                connection.cursor().execute("DROP DATABASE IF EXISTS target")
                connection.cursor().execute("CREATE DATABASE target")
        with self.postgres.connect() as connection:
            connection.execute("CHECKPOINT")
        os.sync()

    def fingerprint(self, engine: str, database: str) -> list[str]:
        if engine == "parquet":
            return list(map(str, duckdb.sql(FINGERPRINT.format(f"'{self.file}'")).fetchall()[0]))
        with self.server(engine).connect(database) as connection:
            cursor = connection.cursor()
            cursor.execute(FINGERPRINT.format("lineitem"))
            return list(map(str, cursor.fetchone()))

    def measure(self, command: str, end: str, expected: list[str] | None) -> Measure:
        self.clear()
        measure = timed(command, self.scratch)
        if expected and self.fingerprint(end, "target") != expected:
            sys.exit(f"no right result from {command}")
        return measure

    def verify(self, route: str) -> Measure:
        start, end = route.split("-")
        return timed(words(INTACT, "verify", self.url(start, self.source), self.url(end, "target")), self.scratch)


def timed(command: str, scratch: Path) -> Measure:
    usage = scratch / "usage"
    line = [str(shutil.which("time")), "-f", "%U %S %M", "-o", str(usage), "bash", "-o", "pipefail", "-c", command]
    started = time.monotonic()
    run = subprocess.run(line, capture_output=True, text=True, env={**os.environ, "DO_NOT_TRACK": "1"})
    seconds = time.monotonic() - started
    if run.returncode:
        raise Failed(f"{shlex.split(command)[0]} failed\n{run.stderr}")
    user, system, kilobytes = map(float, usage.read_text().split())
    return Measure(seconds, user + system, kilobytes * 1024 / 1e6)


def report(route: str, results: dict[str, list[Measure]]) -> None:
    for name, measures in results.items():
        ratios = [theirs.seconds / ours.seconds for theirs, ours in zip(measures, results["intact"], strict=True)]
        figures = [
            f"{statistics.median(measure.seconds for measure in measures):.1f}",
            f"{statistics.median(ratios):.2f}",
            f"{statistics.median(measure.cpu_seconds for measure in measures):.1f}",
            f"{max(measure.peak_megabytes for measure in measures):.0f}",
        ]
        print(f"| {route} | {name} | {' | '.join(figures)} |", flush=True)


def route_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--route", action="append", choices=ROUTES, help="repeatable; all by default")
    return parser


@contextlib.contextmanager
def benches(*sources: str) -> Iterator[list[Bench]]:
    """One for each source database, all on the same servers."""
    with (
        servers.Postgres(POSTGRES_SETTINGS) as postgres,
        servers.MySql(MYSQL_SETTINGS) as mysql,
        tempfile.TemporaryDirectory() as scratch,
    ):
        yield [Bench(postgres, mysql, Path(scratch), source) for source in sources]


def main() -> None:
    parser = route_options(__doc__)
    parser.add_argument("--against", action="append", help="repeatable; the start of a name, or none; all by default")
    options = parser.parse_args()
    routes = options.route or ROUTES
    with benches("source") as [bench]:
        bench.fill(options.rows, mysql_too="mysql-postgres" in routes)
        expected = bench.fingerprint("postgres", bench.source)
        print(HEADING)
        for route in routes:
            chosen = tuple(options.against or [""])
            commands = bench.contenders(route) | dict([bench.limit(route)] if "bare".startswith(chosen) else [])
            commands = {name: run for name, run in commands.items() if name == "intact" or name.startswith(chosen)}
            results: dict[str, list[Measure]] = {name: [] for name in commands}
            for run in range(options.runs):
                for name in shuffled(commands, run):
                    result = None if name == "bare read" else expected
                    results[name].append(bench.measure(commands[name], route.split("-")[1], result))
                    if name == "intact":
                        results.setdefault("intact verify", []).append(bench.verify(route))
            report(route, results)


if __name__ == "__main__":
    main()
