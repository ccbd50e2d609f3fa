"""Today's build goes on from what each release stored. `scripts/freeze.py` says how each fixture came about."""

import fcntl
import json
import shutil
import sqlite3

import pyarrow.parquet as pq
import pytest

from command import intact, tables
from following import once
from freeze import COMPARING, HOME, PARTS, POLLING, STORED
from zone import ZoneStore

LATER = "UPDATE t SET name = 'later', at = 302 WHERE id = 2"


@pytest.fixture(autouse=True, params=sorted(folder.name for folder in STORED.iterdir()))
def release(request, monkeypatch):
    with open(f"{HOME}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(HOME, ignore_errors=True)
        monkeypatch.chdir(shutil.copytree(STORED / request.param, HOME))
        monkeypatch.setenv("XDG_STATE_HOME", str(HOME / "state"))
        yield
        shutil.rmtree(HOME)


def rows(file="source.db", script=""):
    connection = sqlite3.connect(file)
    connection.executescript(script)
    found = connection.execute("SELECT * FROM t ORDER BY id").fetchall()
    connection.close()
    return found


def parquet_rows(*files):
    return sorted(tuple(row.values()) for file in files for row in pq.read_table(file).to_pylist())


def assert_within(old, new, path="plan"):
    """Fields may be added, and words may change."""
    if isinstance(old, dict):
        for key in old.keys() - {"reason", "summary", "notes", "consistency"}:
            assert_within(old[key], new[key], f"{path}.{key}")
        assert old.keys() <= new.keys(), path
    elif isinstance(old, list):
        assert len(old) == len(new), path
        for index, pair in enumerate(zip(old, new, strict=True)):
            assert_within(*pair, f"{path}[{index}]")
    else:
        assert old == new, path


def test_the_pipeline_file_gives_the_plan_that_it_gave():
    plan = intact("plan", "--format", "json", env={"SHOP": "inputs/shop.sql"}).stdout
    assert_within(json.loads((HOME / "plan.json").read_text()), json.loads(plan))


def test_a_copy_goes_on_from_its_record_in_a_table():
    assert 0 < tables("copy", "source.db", "half.db", *PARTS.split())["t"]["resumed"] < 300
    assert rows("half.db") == rows()


def test_a_copy_goes_on_from_its_record_in_a_file():
    assert 0 < tables("copy", "source.db", "parquet:half", *PARTS.split())["t"]["resumed"] < 300
    assert parquet_rows("half/t.parquet") == rows()


@pytest.mark.parametrize(("target", "flags"), [("compared.db", COMPARING), ("polled.db", POLLING)])
def test_a_sync_goes_on_from_its_state(target, flags):
    wanted = rows(script=LATER)
    summary = once("source.db", target, *flags.split())
    assert summary["loaded"] == 0 and 2 <= summary["changes"] <= 3 and rows(target) == wanted


def test_a_landing_zone_gets_its_unpublished_file_and_the_next():
    wanted, zone = rows(script=LATER), ZoneStore(HOME / "zone")
    assert once("source.db", "fabric-mirror:zone", *COMPARING.split())["changes"] == 1
    assert sorted(zone.rows()) == wanted and zone.take().last == 4


def test_a_stream_gets_its_unsent_messages(new):
    kafka = new("kafka")
    kafka.name, flags = "stored", [*COMPARING.split(), "--target-schema", "stored"]
    # The state's folder is named after the broker, whose port is another now. This also makes the topic.
    once("source.db", f"{kafka.address}?state=today", *flags)
    [today], [stored] = (HOME / "today").iterdir(), (HOME / "stream-state").iterdir()
    stored.rename(stored.with_name(today.name))
    before = len(kafka.messages())
    assert once("source.db", f"{kafka.address}?state=stream-state", *flags)["changes"] == 0
    messages = kafka.messages()
    assert len(messages) == before + 1
    assert [message.row["name"] for message in messages if message.row["id"] == "1"] == ["changed"] * 2


def test_pending_files_are_no_part_of_a_table():
    intact("copy", "parquet:split", "back.db")
    assert rows("back.db") == rows()
    intact("copy", "source.db", "parquet:split", "--file-size", "1MB", "--if-exists", "replace")
    assert parquet_rows(*(HOME / "split/t").iterdir()) == rows()


def test_parquet_metadata_restores_types_and_the_manifest_keeps_its_entries(new):
    intact("copy", "parquet:whole", target := new("postgres"))
    types = [column.type for column in target.describe("orders").values()]
    assert types == ["bigint", "mood", "numeric(12,2)", "timestamp(3) with time zone", "character varying(20)"]
    assert target.key("orders") == ["id"] and target.query("SELECT total::text FROM orders ORDER BY id") == [
        ("9999999999.99",),
        ("-0.01",),
    ]
    intact("copy", "source.db", "parquet:whole")
    files = json.loads((HOME / "whole/_intact_manifest.json").read_text())["files"]
    assert {name: file["rows"] for name, file in files.items()} == {"orders.parquet": 2, "t.parquet": 300}
