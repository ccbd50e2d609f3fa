"""Files in S3, Google Cloud Storage and Azure storage, and tables that are split into files."""

import csv
import gzip
import io
import itertools
import json
import os
import signal
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from azure.storage.blob import generate_container_sas

from buckets import S3, Azure, Bucket, Gate, Google
from command import ROOT, intact, killed, paused, start
from following import numbers, until
from judge import assert_same
from servers import HOST, free_port

CLOUDS = ["s3", "gs", "az"]
NUMBERS = itertools.count()


class Disk(Bucket):
    def __init__(self, folder):
        self.root = folder

    def names(self, start=""):
        names = (str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file())
        return sorted(name for name in names if name.startswith(start))

    def get(self, name):
        return (self.root / name).read_bytes()

    def open_uploads(self):
        return self.names("out/.")


@pytest.fixture
def reach(monkeypatch):
    """Has Intact look for a bucket at an address, with its credentials."""

    def use(bucket, address):
        for name, value in bucket.environment(address).items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture
def bucket(request, reach, tmp_path, monkeypatch):
    if request.param == "disk":
        return Disk(tmp_path / "disk")
    server = request.getfixturevalue("azure_server" if request.param == "az" else "s3_server")
    made = {"s3": S3, "gs": Google, "az": Azure}[request.param](server, f"test{next(NUMBERS)}")
    reach(made, server.address)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return made


def on(*kinds):
    return pytest.mark.parametrize("bucket", kinds, indirect=True)


def noise(store, count=3000, width=100):
    rows = [(n, os.urandom(width // 2).hex()) for n in range(count)]
    return store.create("t", {"id": "int", "s": "text"}, rows, key=["id"])


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def read_back(new, url):
    intact("copy", url, back := new("sqlite"), "--as", "t")
    return sorted(back.rows())


@on(*CLOUDS)
def test_lineitem_goes_there_and_back_equal(new, bucket):
    source, back, there = new("postgres"), new("postgres"), f"parquet:{bucket.root}/a b/ü"
    source.run((ROOT / "bench/lineitem.sql").read_text().replace(":rows", "30000").split("VACUUM")[0])
    intact("copy", source, there)
    assert bucket.names() == ["a b/ü/_intact_manifest.json", "a b/ü/lineitem.parquet"]
    file, manifest = bucket.get("a b/ü/lineitem.parquet"), json.loads(bucket.get("a b/ü/_intact_manifest.json"))
    assert manifest["files"] == {
        "lineitem.parquet": {"rows": pq.read_table(io.BytesIO(file)).num_rows, "bytes": len(file)}
    }
    intact("verify", source, there)
    intact("copy", there, back)
    assert_same(source, back, "lineitem")


@on("s3", "az")
@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_a_large_file_goes_in_parts_and_comes_in_ranges_through_faults(new, bucket, reach, name):
    source, faults = (
        noise(new("sqlite"), 1000, 20_000),
        itertools.cycle([503, None, None, 429, None, "cut", None, None]),
    )
    # A request that may have been carried out is repeated only if that does no harm.
    with Gate(bucket.server, lambda request: next(faults) if request.command != "POST" else None) as gate:
        reach(bucket, gate.address)
        intact("copy", source, f"{bucket.root}/{name}")
        assert read_back(new, f"{bucket.root}/{name}") == sorted(source.rows())
    assert max(size for *_, size in gate.requests) == 8 << 20 and len(bucket.get(name)) > 16 << 20
    assert all(span for verb, path, span, _ in gate.requests if verb == "GET" and path.endswith(name))


@on("s3")
@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "t.json", "t.jsonl.zst"])
def test_one_file_is_written_added_to_and_replaced(new, bucket, name):
    source, url = numbers(new("sqlite")), f"{bucket.root}/in/{name}"
    intact("copy", source, url)
    intact("copy", source, url, code=3)
    intact("copy", source.run("UPDATE t SET id = id + 10"), url, "--if-exists", "append")
    assert [key for key, _ in read_back(new, url)] == [1, 2, 3, 11, 12, 13]
    for _ in range(2):
        intact("copy", source, url, "--if-exists", "replace")
    assert read_back(new, url) == sorted(source.rows())
    assert bucket.names() == [f"in/{name}"] and not bucket.open_uploads()


@on(*CLOUDS)
def test_a_table_without_rows_is_an_empty_file(new, bucket):
    intact("copy", numbers(new("sqlite"), 0), f"jsonl:{bucket.root}")
    assert bucket.get("t.jsonl") == b""


@on("s3")
def test_other_writers_folders_are_read_as_on_a_disk(new, bucket, tmp_path):
    for name in ["lake/", "lake/t/", "lake/t/_SUCCESS"]:
        bucket.put(name, b"")
    bucket.put("lake/t/day=a%2Fb/000000_0", parquet(n=[1]))
    bucket.put("lake/t/day=c/part-0.parquet", parquet(n=[2]))
    bucket.put("lake/t.x.parquet", parquet(n=[3]))
    intact("copy", f"parquet:{bucket.root}/lake/", back := new("sqlite"))
    assert (back.rows(), back.rows("t.x")) == ([(1, "a/b"), (2, "c")], [(3,)])
    bucket.put("ice/metadata/v1.metadata.json", b"{}")
    bucket.put("ice/data/0.parquet", parquet(n=[1]))
    assert "Iceberg" in intact("plan", f"parquet:{bucket.root}/ice/data", "postgres", code=1).stderr
    (tmp_path / "s.sql").write_text("CREATE TABLE u (n int)")
    bucket.put("data/dbo/u.csv", b"n\n7\n")
    intact("copy", tmp_path / "s.sql", back, "--dialect", "sqlserver", "--data", f"{bucket.root}/data")
    assert back.rows("u") == [(7,)]


@on("s3", "az")
@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_a_file_that_is_replaced_while_it_is_read_stops_the_run(new, bucket, reach, name):
    first, second = (parquet(n=[n]) if "parquet" in name else f"n\n{n}\n".encode() for n in [1, 2])
    bucket.put(name, first)
    reads = itertools.count()
    with Gate(bucket.server, lambda it: it.command == "GET" and next(reads) == 1 and bucket.put(name, second)) as gate:
        reach(bucket, gate.address)
        assert "changed during the run" in intact("copy", f"{bucket.root}/{name}", back := new("sqlite"), code=1).stderr
    assert back.tables() == []


@on("s3")
def test_a_file_that_someone_writes_meanwhile_is_left_alone(new, bucket):
    run = paused("part-written", "copy", numbers(new("sqlite")), f"{bucket.root}/t.csv")
    bucket.put("t.csv", b"theirs")
    assert "someone else wrote it" in run.communicate("\n")[1]
    assert bucket.get("t.csv") == b"theirs" and not bucket.open_uploads()


@on("disk", "s3")
@pytest.mark.parametrize("kind", ["parquet", "csv", "json", "jsonl"])
def test_a_table_is_split_into_files_that_each_stand_alone(new, bucket, kind):
    source, url, size = noise(new("sqlite"), 20_000), f"{kind}:{bucket.root}/out", 600_000

    def found():
        files = [bucket.get(name) for name in bucket.names("out/t/")]
        assert len(files) > 3 and max(map(len, files)) < size * 1.05
        read = {
            "parquet": lambda file: pq.read_table(io.BytesIO(file)).to_pylist(),
            "csv": lambda file: csv.DictReader(file.decode().splitlines()),
            "json": json.loads,
            "jsonl": lambda file: map(json.loads, file.splitlines()),
        }[kind]
        assert len(json.loads(bucket.get("out/_intact_manifest.json"))["files"]) == len(files)
        return sorted((int(row["id"]), row["s"]) for file in files for row in read(file))

    intact("copy", *(words := [source, url, "--file-size", size]))
    assert found() == (rows := sorted(source.rows()))
    intact("verify", *words)
    intact("copy", *words, code=3)
    intact("copy", source, url, "--if-exists", "replace", code=3)
    intact("copy", source.run("UPDATE t SET id = id + 20000"), *words[1:], "--if-exists", "append")
    assert found() == sorted(rows + source.rows())
    intact("copy", *words, "--if-exists", "replace")
    assert found() == sorted(source.rows()) == read_back(new, url)


def test_split_files_are_compressed_and_a_size_that_cannot_apply_is_refused(new, tmp_path):
    source, out = noise(new("sqlite"), 10_000), tmp_path / "out"
    (tmp_path / "intact.toml").write_text(
        'version = 1\nfile_size = "100kB"\ncompression = "gzip"\n'
        f'[source]\nurl = "{source.url}"\n[[targets]]\nurl = "csv:{out}"\n'
    )
    intact("copy", cwd=tmp_path)
    lines = [gzip.decompress(file.read_bytes()).splitlines() for file in sorted((out / "t").glob("*.csv.gz"))]
    assert len(lines) > 2 and [int(line.split(b",")[0]) for file in lines for line in file[1:]] == list(range(10_000))
    intact("copy", source, f"parquet:{out}")
    assert "it is one file" in intact("copy", source, f"parquet:{out}", "--file-size", "1MB", code=3).stdout
    for target, size, cause in [
        (tmp_path / "t.csv", "1MB", "cannot be split"),
        (new("sqlite"), "1MB", "takes no file size"),
        (f"json:{out}", "256", "too little"),
    ]:
        assert cause in intact("copy", source, target, "--file-size", size, code=2).stderr
    words = ["copy", source, f"parquet:{tmp_path}/shared", "--file-size", "1MB", "--shard", "1/2"]
    assert "one writer" in intact(*words, code=2).stderr


@on("disk", "s3")
@pytest.mark.parametrize(
    ("mode", "boundary"),
    [
        *[("stop", at) for at in ["part-written", "table-renamed", "file-pending", "file-placed"]],
        *[("append", at) for at in ["file-pending", "file-placed"]],
        *[("replace", at) for at in ["file-pending", "files-swapped"]],
    ],
)
def test_a_killed_copy_to_several_files_shows_all_or_none_and_doubles_nothing(new, bucket, mode, boundary):
    source, url, old = noise(new("sqlite"), 12_000), f"parquet:{bucket.root}/out", []
    words = ["copy", source, url, "--file-size", "400kB", "--if-exists", mode]
    if mode != "stop":
        intact(*words)
        old = sorted(source.rows())
        source.run("UPDATE t SET id = id + 20000")
    whole = sorted(source.rows() + old * (mode == "append"))
    killed(boundary, *words)
    if seen := whole if boundary in ("file-placed", "files-swapped") else old:
        assert read_back(new, url) == seen
    else:
        intact("copy", f"{url}/t", new("sqlite"), code=(1, 2))
    intact(*words)
    assert bucket.table("out/t/") == whole
    assert all(name.endswith(".parquet") for name in bucket.names("out/t/")) and not bucket.open_uploads()


@on("s3", "az")
@pytest.mark.parametrize("boundary", ["part-written", "rows-moved", "file-placed"])
def test_a_killed_append_to_one_file_lands_once(new, bucket, boundary):
    intact("copy", source := numbers(new("sqlite"), 1), url := f"{bucket.root}/t.parquet")
    killed(boundary, *(words := ["copy", source.run("UPDATE t SET id = 2"), url, "--if-exists", "append"]))
    intact(*words)
    assert bucket.table("t") == [(1, 1), (2, 1)] and not bucket.open_uploads()


@on("s3")
def test_clean_and_ctrl_c_leave_nothing_in_the_bucket(new, bucket, reach):
    words = [noise(new("sqlite"), 12_000), f"parquet:{bucket.root}/out", "--file-size", "400kB"]
    killed("file-pending", "copy", *words)
    assert bucket.names() and bucket.open_uploads()
    intact("clean", *words)
    assert not bucket.names() and not bucket.open_uploads()
    with Gate(bucket.server, lambda request: "partNumber" in request.path and 503) as gate:
        reach(bucket, gate.address)
        run = start("copy", *words)
        until(lambda: any("partNumber" in path for _, path, *_ in gate.requests))
        run.send_signal(signal.SIGINT)
        assert "interrupted" in run.communicate(timeout=60)[1]
    assert not bucket.names() and not bucket.open_uploads()


@on(*CLOUDS)
def test_what_is_missing_is_told_by_the_plan(new, bucket, reach):
    source = numbers(new("sqlite"))
    # MinIO does not tell a stranger which buckets there are.
    cause = "access is denied" if isinstance(bucket, Google) else "is not there"
    assert cause in intact("plan", source, f"csv:{bucket.root}not/out", code=1).stderr
    assert cause in intact("plan", f"{bucket.root}not/t.csv", "postgres", code=1).stderr
    assert "has nothing there" in intact("plan", f"{bucket.root}/t.csv", "postgres", code=1).stderr
    assert "put parquet:" in intact("plan", f"{bucket.root}/out", "postgres", code=2).stderr
    assert "on a disk" in intact("plan", source, f"{bucket.root}/t.db", code=2).stderr
    reach(bucket, f"{HOST}:{free_port()}")
    assert "refused" in intact("plan", source, f"csv:{bucket.root}", code=1).stderr


@on("s3")
def test_a_missing_permission_is_found_before_any_row_and_no_secret_is_shown(new, bucket, reach):
    words = ["copy", numbers(new("sqlite")), f"csv:{bucket.root}/out"]
    said = intact(*words, env={"AWS_SECRET_ACCESS_KEY": "hush"}, code=1).stderr
    assert "access is denied" in said and "hush" not in said
    with Gate(bucket.server, lambda request: request.command != "GET" and 403) as gate:
        reach(bucket, gate.address)
        assert "access is denied" in intact(*words, code=1).stderr
        assert [path for verb, path, *_ in gate.requests if verb in ("PUT", "POST")] == [
            f"/{bucket.name}/out/_intact_probe"
        ]
        gate.decide = lambda request: 400
        said = intact(*words, env={"AWS_SESSION_TOKEN": "hush"}, code=1).stderr
        assert "TurnedDown" in said and "hush" not in said


@on("s3")
def test_an_aws_profile_gives_the_keys(new, bucket, tmp_path, monkeypatch):
    keys = [f"{name.lower()} = {os.environ[name]}" for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]]
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    # Should no keys be found, the client asks here.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", f"http://{bucket.server.address}")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text("\n".join(["# mine", "[work]", *keys]))
    (tmp_path / ".aws/config").write_text("[profile work]\ns3 =\n  x = 1\n[profile sso]\nsso_account_id = 1\n")
    words, home = ["copy", numbers(new("sqlite")), f"{bucket.root}/t.csv"], {"HOME": str(tmp_path)}
    for name in ["sso", "none"]:
        assert "export-credentials" in intact(*words, env={**home, "AWS_PROFILE": name}, code=2).stderr
    intact(*words, env={**home, "AWS_PROFILE": "work"})
    assert bucket.names() == ["t.csv"]


@on("az")
def test_azure_takes_a_signature_and_an_account_in_the_url(new, bucket, monkeypatch):
    server, expiry = bucket.server, datetime.now(UTC) + timedelta(hours=1)
    monkeypatch.delenv("AZURE_STORAGE_CONNECTION_STRING")
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"http://{server.address}/{server.account}")
    words = ["copy", numbers(new("sqlite")), f"csv:abfss://{bucket.name}@{server.account}.dfs.core.windows.net/out"]
    for permission, code in [("rl", 1), ("rwdl", 0)]:
        token = generate_container_sas(server.account, bucket.name, server.key, permission=permission, expiry=expiry)
        assert "sig=" not in intact(*words, env={"AZURE_STORAGE_SAS_TOKEN": token}, code=code).stderr
    assert bucket.names() == ["out/_intact_manifest.json", "out/t.csv"]
    said = intact(
        "plan", f"{bucket.root}/out/t.csv?{token}", "postgres", env={"AZURE_STORAGE_SAS_TOKEN": token}, code=2
    )
    assert "takes no parameters" in said.stderr and "sig=" not in said.stderr
