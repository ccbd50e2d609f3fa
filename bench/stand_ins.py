"""Times reading and loading Oracle's and Snowflake's stand-ins, beside each maker's Python client."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import servers
import services
from handover import fingerprint
from routes import HEADING, HERE, INTACT, POSTGRES_SETTINGS, SCRIPT, Failed, Measure, report, shuffled, timed, words

RUNS = 3


def compare(
    postgres: servers.Postgres, engine: str, urls: list[str], rows: int, scratch: Path, start: str = "parquet"
) -> None:
    """Each load has a schema or database of its own. What the other tool reads back is its check."""
    source, script = postgres.url("postgres"), f"DROP TABLE IF EXISTS lineitem; {SCRIPT}".encode()
    subprocess.run([postgres.programs / "psql", "-Xq", f"-vrows={rows}", source], input=script, check=True)
    subprocess.run(
        [INTACT, "copy", "--if-exists=replace", source, file := scratch / f"{engine}/lineitem.parquet"],
        check=True,
        capture_output=True,
    )
    loads: dict[str, list[Measure]] = {"intact": [], "python": []}
    reads: dict[str, list[Measure]] = {"intact": [], "python": []}
    peer, back = [sys.executable, HERE / "peers.py"], scratch / "back"
    for tool in (tool for seed in range(RUNS) for tool in shuffled(loads, seed)):
        url, other = urls.pop(), "python" if tool == "intact" else "intact"
        load = [INTACT, "copy"] if tool == "intact" else [*peer, f"{engine}-load"]
        loads[tool].append(timed(words(*load, file if start == "parquet" else source, url), scratch))
        shutil.rmtree(back, ignore_errors=True)
        back.mkdir()
        read = [INTACT, "copy"] if other == "intact" else [*peer, f"{engine}-read"]
        reads[other].append(timed(words(*read, url, back / "lineitem.parquet"), scratch))
        if fingerprint(f"'{back}/lineitem.parquet'") != fingerprint(f"'{file}'"):
            raise Failed(f"no right result from {tool}")
    report(f"{start}-{engine}", loads)
    report(f"{engine}-parquet", reads)


if __name__ == "__main__":
    with servers.Postgres(POSTGRES_SETTINGS) as server, tempfile.TemporaryDirectory() as name:
        print(HEADING)
        for start in ["postgres", "parquet"]:
            with services.Fakesnow() as snowflake:
                urls = [snowflake.url(f"D{n}") for n in range(2 * RUNS)]
                compare(server, "snowflake", urls, 2_000_000, Path(name), start)
        with services.Mirror(server) as mirror, server.connect(mirror.database) as admin:
            for user in mirror.users:
                admin.execute(f"CREATE SCHEMA IF NOT EXISTS {user}".encode())
            compare(server, "oracle", [mirror.url(user) for user in mirror.users], 50_000, Path(name))
