"""What is particular to Sybase ASE, through the real FreeTDS."""

import os
import shutil
import signal
import socket
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

import ase
import services
from ase import SybaseStore
from command import columns, intact, start, stops_at
from following import numbers
from judge import assert_same

BIG = "é🦀 " * 20_000
# The least and the greatest value of each type.
VALUES = {
    "bit": [0, 1],
    "tinyint": [0, 255],
    "smallint": [-(2**15), 2**15 - 1],
    "int": [-(2**31), 2**31 - 1],
    "bigint": [-(2**63), 2**63 - 1],
    "unsigned smallint": [0, 2**16 - 1],
    "unsigned int": [0, 2**32 - 1],
    "unsigned bigint": [0, 2**64 - 1],
    "numeric(38,10)": [Decimal("-" + "9" * 28 + "." + "9" * 10), Decimal("0.0000000001")],
    "decimal(3,3)": [Decimal("-0.001"), Decimal("0.999")],
    "money": [Decimal("-922337203685477.5808"), Decimal("922337203685477.5807")],
    "smallmoney": [Decimal("-214748.3648"), Decimal("0.0001")],
    "real": [-3.4028234e38, 0.1],
    "float": [1.7976931348623157e308, 0.30000000000000004],
    "date": ["0001-01-01", "9999-12-31"],
    "smalldatetime": ["1900-01-01 00:00", "2079-06-06 23:59"],
    "datetime": ["1753-01-01 00:00:00.003", "9999-12-31 23:59:59.996"],
    "time": ["00:00:00.006", "23:59:59.996"],
    "bigdatetime": ["0001-01-01 00:00:00.000001", "9999-12-31 23:59:59.999999"],
    "bigtime": ["00:00:00.000001", "23:59:59.999999"],
    "char(4)": ["a", "éé"],
    "nchar(4)": ["a", "語"],
    "varchar(300)": ["it's \\\n", "é" * 150],
    "nvarchar(9)": [" a", "🦀"],
    "unichar(3)": ["a", "語🦀"],
    "univarchar(200)": ["\u0100", "🦀" * 100],
    "sysname": ["a", "b" * 30],
    "longsysname": ["a", "b" * 255],
    "binary(3)": [b"\0\0\1", b"\xff\0\1"],
    "varbinary(300)": [b"\0\1", b"\xff" * 300],
    "timestamp": [b"\0" * 7 + b"\1", b"\1" * 8],
    "text": ["a ", BIG],
    "unitext": ["a ", BIG],
    "image": [b"\0", BIG.encode() + b"\0"],
}


@pytest.fixture
def ours(sybase_server):
    if ase.URL:
        pytest.skip("it needs our own server")
    return sybase_server


def every_type(store, null):
    types = {ty: f"{ty}{'' if ty == 'bit' else null}" for ty in VALUES if not (ase.URL and ty == "timestamp")}
    rows = [(at, *(VALUES[ty][at] for ty in types)) for at in range(2)]
    rows += [] if null else [(2, 0, *[None] * (len(types) - 1))]
    return store.create("t", {"id": "int"} | types, rows, key=["id"])


@pytest.mark.parametrize("null", ["", " NOT NULL"])
def test_every_type_is_read_and_bulk_copied(new, null):
    source, there, back = every_type(new("sybase"), null), new("postgres"), new("sybase")
    intact("copy", source, there, "--verify")
    assert_same(source, there)
    assert there.query('SELECT "unsigned bigint", "datetime"::text FROM t WHERE id = 1') == [
        (2**64 - 1, "9999-12-31 23:59:59.996")
    ]
    intact("copy", source, back, "--verify")
    assert_same(source, back)
    assert {it.type for it in back.describe("t").values()} >= {"bit", "smallmoney", "unichar", "time", "unsigned int"}


def test_every_type_is_inserted_within_a_transaction(new, tmp_path):
    source, target = every_type(new("sybase"), ""), new("sybase")
    intact("copy", source, target, "--rejects", tmp_path / "aside")
    assert_same(source, target)


def test_rows_of_every_length_and_tables_of_any_width_arrive(new):
    rows = [(n, "a" * (n % 300 + 1), None if n % 3 else "b" * (n // 3 + 1), n % 2 or None) for n in range(900)]
    source = new("postgres").create("t", {"id": "int", "a": "varchar(300)", "b": "varchar(300)", "c": "int"}, rows)
    for width in [254, 300]:
        source.create(f"w{width}", {f"c{n}": "smallint" for n in range(width)}, [range(width), [None] * width])
    intact("copy", source, target := new("sybase"), "--cast", "t.a=varchar(300)", "--cast", "t.b=varchar(300)")
    for table in ["t", "w254", "w300"]:
        assert_same(source, target, table)


def test_tsql_reads_what_was_loaded(new):
    source = new("postgres").create("t", {"n": "numeric(38,10)", "s": "varchar(9)", "d": "date"}, [])
    source.run("INSERT INTO t VALUES (-1234567890123456789012345678.0123456789, 'é🦀', '2024-02-29')")
    intact("copy", source, target := new("sybase"))
    url, program = (
        ase.urlsplit(target.url),
        shutil.which("tsql", path=Path(ase.LIBRARY).parent.parent / "bin") or "tsql",
    )
    words = [program, "-H", url.hostname, "-p", str(url.port), "-U", url.username, "-P", url.password, "-J", "UTF-8"]
    script = f"USE {target.name}\ngo\nSELECT * FROM t\ngo\n"
    run = subprocess.run(
        [*words, "-o", "fhq"], input=script.encode(), capture_output=True, env={**os.environ, "TDSVER": "5.0"}
    )
    assert run.stdout.decode().split()[:5] == ["-1234567890123456789012345678.0123456789", "é🦀", "Feb", "29", "2024"]


@pytest.mark.parametrize(
    ("ty", "theirs", "value", "shown", "finding"),
    [
        ("text", "varchar(9)", "", "''", "empty"),
        ("text", "univarchar(9)", "a ", "'a '", "trailing"),
        ("bytea", "varbinary(9)", b"\1\0", "0100", "trailing"),
        ("bytea", "binary(2) NOT NULL", b"\1", "01", "length"),
        ("timestamp", "datetime", "2024-01-01 00:00:00.007", "00:00:00.007", "fraction"),
        ("boolean", "bit", None, "NULL", "null"),
    ],
)
def test_what_the_server_would_change_is_in_the_plan_and_stops_the_run(new, ty, theirs, value, shown, finding):
    source = new("postgres").create("t", {"id": "int", "v": ty}, [(1, value)], ["id"])
    target = new("sybase").create("t", {"id": "int", "v": theirs}, [], ["id"])
    assert finding in str(columns(source, target)["v"]["findings"]).lower()
    stops_at("v", "id = 1", shown, source, target)
    assert target.rows() == []


def test_text_is_in_the_servers_character_set_or_stops_the_run(new, ours):
    source = new("postgres").create("t", {"id": "int", "v": "text", "u": "text"}, [(1, "é", "€")], ["id"])
    with services.Ase(ours.postgres, "iso_1") as server:
        target = SybaseStore(lambda: server, "latin").create(
            "t", {"id": "int", "v": "varchar(9)", "u": "unitext"}, [], ["id"]
        )
        intact("copy", source, target, "--verify")
        assert_same(source, target)
        stops_at("v", "id = 1", "€", source.run("UPDATE t SET v = u"), target, "--if-exists", "replace")
        target.close()


@pytest.mark.parametrize("ty", ["univarchar(9)", "unitext"])
def test_half_a_surrogate_pair_is_not_read_as_another_character(new, ours, ty):
    source = new("sybase").create("t", {"id": "int", "v": ty}, [(1, "why?"), (2, "a\ufffeb")], ["id"])
    stops_at("v", "id = 2", "", source, new("postgres"))


def test_an_identity_column_takes_the_sources_values(new):
    target = new("sybase").create("t", {"id": "int IDENTITY", "v": "int"}, [], ["id"])
    intact("copy", source := numbers(new("postgres")).run("UPDATE t SET id = id + 10"), target)
    assert target.rows() == source.rows()


def test_ranges_are_read_under_locks_and_ctrl_c_ends_a_wait(new):
    source, target = numbers(new("sybase"), 3000), new("postgres")
    assert "no snapshots" in intact("plan", source, target).stdout
    intact("copy", source, target, *(flags := ["--consistency", "lock", "--part-size", "20kB"]))
    assert_same(source, target)
    writer = source.begin().run("UPDATE t SET v = 0 WHERE id = 1")
    run = start("copy", source, other := new("sqlite"), *flags)
    with pytest.raises(subprocess.TimeoutExpired):
        run.wait(2)
    run.send_signal(signal.SIGINT)
    assert "interrupted" in run.communicate(timeout=30)[1] and other.tables() == []
    writer.connection.close()


def test_each_failure_to_connect_has_its_cause(new, ours, tmp_path):
    url = numbers(new("sybase")).url

    def said(url, code=1, **env):
        return intact("plan", url, "postgres", code=code, env=env).stderr

    assert "install FreeTDS" in said(url, INTACT_FREETDS=str(tmp_path / "none.so"))
    assert "Login failed" in (wrong := said(url.replace("made_up", "hush"))) and "hush" not in wrong
    assert "nowhere" in said(url.rpartition("/")[0] + "/nowhere")
    assert "encrypt_password=true" in said(url.replace("made_up", "x" * 31), code=2)
    said(url.replace(":made_up", ""), code=0, SYBASE_PASSWORD="made_up")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        elsewhere = url.replace(ours.address, f"127.0.0.1:{silent.getsockname()[1]}")
        if "needs FreeTDS 1.5" not in (waited := said(elsewhere + "?connect_timeout=1&encrypt_password=true")):
            login = silent.accept()[0].recv(512)
            assert "did not answer" in waited and b"made_up" not in login and b"intact" in login
    assert "Unable to connect" in said(elsewhere)
