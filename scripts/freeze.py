"""Adds this release's fixtures of every stored format to tests/stored. See docs/compatibility.md.

. scripts/setup && cargo build && python scripts/freeze.py
"""

import contextlib
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import services

ROOT = Path(__file__).parent.parent
BINARY = os.environ.get("INTACT_BINARY", str(ROOT / "target/debug/intact"))
STORED = ROOT / "tests/stored"
# Records name their source by its path, so the fixtures are made and opened in this one place.
HOME = Path("/tmp/intact-stored")
PARTS = "--part-size 1kB --jobs 1"
POLLING = "--capture polling --cursor t.at"
COMPARING = "--capture reconstruction"


def intact(line: str) -> str:
    return subprocess.check_output([BINARY, *line.split()], text=True)


def killed(boundary: str, line: str) -> None:
    environment = {**os.environ, "INTACT_PAUSE_AT": boundary}
    pipe = subprocess.PIPE
    with subprocess.Popen([BINARY, *line.split()], env=environment, stdin=pipe, stderr=pipe, text=True) as run:
        assert run.stderr and any(said.startswith("paused at") for said in run.stderr), line
        run.kill()


def change(script: str) -> None:
    with contextlib.closing(sqlite3.connect("source.db")) as source:
        source.executescript(script)


def make(kafka: str) -> None:
    change("""CREATE TABLE t (id integer PRIMARY KEY, name varchar(40) NOT NULL, at integer NOT NULL);
        WITH n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 300)
        INSERT INTO t SELECT id, printf('%.30c', 'é') || id, id FROM n""")
    zone, stream = "fabric-mirror:zone", f"kafka://{kafka}?state=stream-state --target-schema stored"
    for target in ("compared.db", zone, stream):
        intact(f"sync source.db {target} {COMPARING} --once")
    intact(f"sync source.db polled.db {POLLING} --once")
    change("UPDATE t SET name = 'changed', at = 301 WHERE id = 1")
    for target in (zone, stream):
        killed("changes-committed:1", f"sync source.db {target} {COMPARING} --once")

    killed("part-committed:2", f"copy source.db half.db {PARTS}")
    killed("part-committed:2", f"copy source.db parquet:half {PARTS}")
    intact("copy source.db parquet:split --file-size 1MB")
    killed("files-swapped:1", "copy source.db parquet:split --file-size 1MB --if-exists replace")

    intact("copy inputs/shop.sql parquet:whole --dialect postgres --data inputs --table orders")
    os.environ["SHOP"] = "inputs/shop.sql"
    Path("plan.json").write_text(intact("plan --file intact.toml --format json"))


def main() -> None:
    folder, latest = STORED / intact("--version").split()[1], max(STORED.iterdir())
    assert not (folder / "plan.json").exists(), f"{folder} exists, and is never changed"
    shutil.rmtree(HOME, ignore_errors=True)
    shutil.copytree(latest / "inputs", HOME / "inputs")
    shutil.copy(latest / "intact.toml", HOME)
    os.environ["XDG_STATE_HOME"] = str(HOME / "state")
    with contextlib.chdir(HOME), services.Kafka() as kafka:
        make(kafka.address)
    shutil.copytree(HOME, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*-intact-lock"))
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
