"""Times reading from and loading into the server that INTACT_TEST_SQLSERVER_URL names, beside freebcp and Python."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

import duckdb
import mssql_python

import servers
from routes import CREATE, FINGERPRINT, HEADING, HERE, INTACT, SCRIPT, Measure, report, timed, words

RUNS = 3
# The load is the smaller, since its peer takes a minute even so.
ROWS = {"load": 300_000, "read": 2_000_000}
DATABASE = "intact_bench"
URL = urlsplit(os.environ["INTACT_TEST_SQLSERVER_URL"])
USER, PASSWORD, PORT = unquote(URL.username or ""), unquote(URL.password or ""), URL.port or 1433
LOGIN = f"Server={URL.hostname},{PORT};UID={USER};PWD={{{PASSWORD}}};Encrypt=no;TrustServerCertificate=yes"
# No contender encrypts its rows.
PLAIN = "encrypt=false&trust_server_certificate=true"
IN_TSQL = FINGERPRINT.replace("EXTRACT(DAY FROM l_shipdate)", "DAY(l_shipdate)").replace("length(", "LEN(")
# Each contender's command, and how to read its result's fingerprint.
Contenders = dict[str, tuple[str, Callable[[], list[str]]]]


def execute(sql: str, database: str = DATABASE) -> list[str]:
    connection = mssql_python.connect(f"{LOGIN};Database={database}", autocommit=True)
    cursor = connection.cursor().execute(sql)
    row = list(map(str, cursor.fetchall()[0])) if cursor.description else []
    connection.close()
    return row


def of_file(source: str) -> list[str]:
    return list(map(str, duckdb.sql(FINGERPRINT.format(source)).fetchall()[0]))


def of_server() -> list[str]:
    return execute(IN_TSQL.replace("sum(l_partkey)", "sum(CAST(l_partkey AS bigint))").format("lineitem"))


def race(route: str, contenders: Contenders, expected: list[str], scratch: Path) -> None:
    results: dict[str, list[Measure]] = {name: [] for name in contenders}
    for _ in range(RUNS):
        for name, (command, fingerprint) in contenders.items():
            if route.endswith("sqlserver"):
                execute("DROP TABLE IF EXISTS lineitem")
                if name != "intact":
                    execute(CREATE.replace("PRIMARY KEY", "NOT NULL"))
            results[name].append(timed(command, scratch))
            if fingerprint() != expected:
                sys.exit(f"no right result from {name}")
    report(route, results)


def main(job: str, scratch: Path) -> None:
    source, copy, text = scratch / "lineitem.parquet", scratch / "copy.parquet", scratch / "lineitem.tsv"
    with servers.Postgres([]) as postgres:
        (scratch / "fill.sql").write_text(SCRIPT)
        url = postgres.url("postgres")
        fill = words(postgres.programs / "psql", "-Xq", f"-vrows={ROWS[job]}", "-f", scratch / "fill.sql", url)
        timed(f"{fill} && {words(INTACT, 'copy', url, source)}", scratch)
    duckdb.sql(f"COPY (FROM '{source}') TO '{text}' (DELIMITER '\t', HEADER false)")
    expected, url = of_file(f"'{source}'"), URL._replace(path=f"/{DATABASE}", query=PLAIN).geturl()
    login = ["-c", "-S", f"{URL.hostname}:{PORT}", "-U", USER, "-P", PASSWORD, "-D", DATABASE]
    # On Babelfish neither freebcp nor mssql-python can load.
    loads: Contenders = {
        "intact": (words(INTACT, "copy", source, url), of_server),
        "python-tds": (words(sys.executable, HERE / "peers.py", "python-tds", text, url), of_server),
    }
    if job == "load":
        return race("parquet-sqlserver", loads, expected, scratch)

    timed(words(INTACT, "copy", source, url), scratch)
    names = duckdb.sql(f"FROM '{source}'").columns
    # freebcp prints a date with a time of day.
    dates = "types={'l_shipdate': 'TIMESTAMP'}"
    python = words(sys.executable, HERE / "peers.py", "mssql-python", f"{LOGIN};Database={DATABASE}", copy)
    reads: Contenders = {
        "intact": (words(INTACT, "copy", url, copy, "--if-exists", "replace"), lambda: of_file(f"'{copy}'")),
        "freebcp": (
            words("freebcp", "lineitem", "out", text, *login),
            lambda: of_file(f"read_csv('{text}', delim='\t', header=false, names={names}, {dates})"),
        ),
        "mssql-python": (python, lambda: of_file(f"'{copy}'")),
    }
    race("sqlserver-file", reads, expected, scratch)


if __name__ == "__main__":
    mssql_python.pooling(enabled=False)
    execute(f"CREATE DATABASE {DATABASE}", "master")
    try:
        print(HEADING)
        for job in sys.argv[1:] or ROWS:
            execute("DROP TABLE IF EXISTS lineitem")
            with tempfile.TemporaryDirectory() as folder:
                main(job, Path(folder))
    finally:
        execute(f"DROP DATABASE {DATABASE}", "master")
