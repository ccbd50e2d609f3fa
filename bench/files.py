"""Times CSV into PostgreSQL beside psql's \\copy, and measures the memory that a JSON array of 2 GB takes."""

import sys
import tempfile
from pathlib import Path

import duckdb

import servers
from routes import (
    CREATE,
    FINGERPRINT,
    HEADING,
    HERE,
    INTACT,
    POSTGRES_SETTINGS,
    SCRIPT,
    Measure,
    report,
    shuffled,
    side_by_side,
    timed,
    words,
)

RUNS = 9
CSV_ROWS, JSON_ROWS = 2_000_000, 5_400_000
BARE = CREATE.replace(" PRIMARY KEY", "")


class Bench:
    def __init__(self, postgres: servers.Postgres, scratch: Path) -> None:
        self.postgres, self.scratch = postgres, scratch
        self.psql = words(postgres.programs / "psql", "-Xq", "-vON_ERROR_STOP=1", postgres.url("postgres"))

    def run(self, *statements: str) -> None:
        timed(self.psql + " " + words(*(part for statement in statements for part in ("-c", statement))), self.scratch)

    def fingerprint(self) -> list[str]:
        with self.postgres.connect() as connection:
            return list(map(str, connection.execute(FINGERPRINT.format("lineitem")).fetchall()[0]))

    def export(self, rows: int, path: Path) -> list[str]:
        """Writes the table as CSV, and gives its fingerprint."""
        self.run("DROP TABLE IF EXISTS lineitem")
        (self.scratch / "fill.sql").write_text(SCRIPT)
        timed(f"{self.psql} {words(f'-vrows={rows}', '-f', self.scratch / 'fill.sql')}", self.scratch)
        self.run(f"\\copy lineitem TO '{path}' (FORMAT csv, HEADER)")
        return self.fingerprint()

    def bare_load(self) -> str:
        """Writes the table in two halves of ready bytes, and gives the command that loads them side by side."""
        loads = []
        for half in range(2):
            file = self.scratch / f"half{half}"
            self.run(f"\\copy (SELECT * FROM lineitem WHERE l_id % 2 = {half}) TO '{file}' (FORMAT binary)")
            loads.append(self.psql + " " + words("-c", f"\\copy lineitem FROM '{file}' (FORMAT binary)"))
        return side_by_side(loads)

    def race(self, route: str, commands: dict[str, tuple[list[str], str]], expected: list[str], runs: int) -> None:
        """Each contender has the statements that come before it, and its command."""
        results: dict[str, list[Measure]] = {name: [] for name in commands}
        for run in range(runs):
            for name in shuffled(commands, run):
                before, command = commands[name]
                self.run("DROP TABLE IF EXISTS lineitem", *before, "CHECKPOINT")
                results[name].append(timed(command, self.scratch))
                if self.fingerprint() != expected:
                    sys.exit(f"no right result from {name}")
        report(route, results)


def main(bench: Bench, jobs: list[str]) -> None:
    text, array, url = bench.scratch / "lineitem.csv", bench.scratch / "lineitem.json", bench.postgres.url("postgres")
    if "csv" in jobs:
        ours = words(INTACT, "copy", text, url)
        copy = bench.psql + " " + words("-c", f"\\copy lineitem FROM '{text}' (FORMAT csv, HEADER)")
        expected = bench.export(CSV_ROWS, text)
        commands = {
            "intact": ([], ours),
            "psql \\copy": ([BARE], copy),
            "adbc": ([], words(sys.executable, HERE / "peers.py", "adbc-csv", text, url)),
            "bare load": ([BARE], bench.bare_load()),
            "intact, table exists": ([BARE], ours),
        }
        bench.race("csv-postgres", commands, expected, RUNS)
    if "json" in jobs:
        expected = bench.export(JSON_ROWS, text)
        duckdb.sql(f"COPY (FROM '{text}') TO '{array}' (ARRAY)")
        route = f"json-postgres, {array.stat().st_size / 1e9:.1f} GB"
        bench.race(route, {"intact": ([], words(INTACT, "copy", array, url))}, expected, 1)


if __name__ == "__main__":
    with servers.Postgres(POSTGRES_SETTINGS) as server, tempfile.TemporaryDirectory() as folder:
        print(HEADING)
        main(Bench(server, Path(folder)), sys.argv[1:] or ["csv", "json"])
