"""Times PostgreSQL to Kafka beside a Python loop, and to a landing zone beside plain Parquet."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import confluent_kafka as kafka
import duckdb

import servers
import services
from routes import (
    FINGERPRINT,
    HEADING,
    HERE,
    INTACT,
    POSTGRES_SETTINGS,
    SCRIPT,
    Failed,
    Measure,
    report,
    shuffled,
    timed,
    words,
)

RUNS, ROWS = 3, 2_000_000


def fingerprint(rows: str) -> list[object]:
    return list(duckdb.sql(FINGERPRINT.format(rows)).fetchall()[0])


def to_kafka(source: str, tool: str, scratch: Path) -> tuple[Measure, list[object]]:
    """Each run has a new broker."""
    with services.Kafka() as broker:
        ours = words(INTACT, "copy", source, f"kafka://{broker.address}?state={scratch}")
        theirs = words(sys.executable, HERE / "peers.py", "kafka-loop", source, broker.address)
        measure = timed(ours if tool == "intact" else theirs, scratch)
        # This broker answers a fetch with all that it has.
        settings = {"bootstrap.servers": broker.address, "group.id": "bench", "receive.message.max.bytes": 2 * 10**9}
        consumer = kafka.Consumer(settings)
        consumer.assign([kafka.TopicPartition("lineitem", 0, kafka.OFFSET_BEGINNING)])
        with (scratch / "messages.jsonl").open("wb") as file:
            while messages := consumer.consume(10_000, timeout=10):
                file.writelines((message.value() or b"") + b"\n" for message in messages)
        consumer.close()
    return measure, fingerprint(f"(SELECT unnest(after) FROM '{scratch}/messages.jsonl')")


def to_files(source: str, tool: str, scratch: Path) -> tuple[Measure, list[object]]:
    shutil.rmtree(folder := scratch / "files", ignore_errors=True)
    target = f"{'fabric-mirror' if tool == 'intact' else 'parquet'}:{folder}"
    return timed(words(INTACT, "copy", source, target), scratch), fingerprint(f"'{folder}/**/*.parquet'")


def main(postgres: servers.Postgres, scratch: Path) -> None:
    source = postgres.url("postgres")
    subprocess.run([postgres.programs / "psql", "-Xq", f"-vrows={ROWS}", source], input=SCRIPT.encode(), check=True)
    with postgres.connect() as connection:
        expected = list(connection.execute(FINGERPRINT.format("lineitem")).fetchall()[0])
    print(HEADING)
    for route, run, peer in [("postgres-zone", to_files, "intact, to Parquet"), ("postgres-kafka", to_kafka, "python")]:
        results: dict[str, list[Measure]] = {"intact": [], peer: []}
        for tool in (tool for seed in range(RUNS) for tool in shuffled(results, seed)):
            measure, found = run(source, tool, scratch)
            if found != expected:
                raise Failed(f"no right result from {tool}")
            results[tool].append(measure)
        report(route, results)


if __name__ == "__main__":
    with servers.Postgres(POSTGRES_SETTINGS) as server, tempfile.TemporaryDirectory() as name:
        main(server, Path(name))
