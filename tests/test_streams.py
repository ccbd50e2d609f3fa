"""Copies and syncs to Kafka and Pub/Sub."""

import itertools
import json
import os
import signal
import time
from pathlib import Path
from random import Random

import grpc
import jsonschema
import pytest

import values
from command import intact, killed, stops_at, tables
from following import SOURCES, Running, fails, numbers, once, running, session, status
from judge import assert_same
from servers import HOST, free_port
from streams import STREAMS, parse
from test_routes import SEED
from workload import Workload

pytestmark = pytest.mark.logged


def pairs(rows):
    return sorted((int(row["id"]), int(row["v"])) for row in rows)


@pytest.mark.parametrize("to", STREAMS)
@pytest.mark.parametrize("engine", SOURCES)
def test_every_type_arrives_with_all_its_digits_and_fits_the_schema(new, engine, to):
    source, target = values.fill(new(engine), Random(f"{SEED} {engine}"), count=150), new(to).create("t")
    intact("copy", source, *target.words())
    assert_same(source, target.like(source))
    [schema] = json.loads(intact("plan", source, *target.words(), "--format", "json-schema").stdout)
    assert schema["title"] == f"{target.name}.t"
    validator = jsonschema.Draft202012Validator(schema)
    for message in target.messages():
        validator.validate(body := json.loads(message.text))
    assert not validator.is_valid({**body, "after": {**body["after"], "id": "1"}})


@pytest.mark.skipif("INTACT_CASES" not in os.environ, reason="INTACT_CASES names no folder of scripts with hard values")
@pytest.mark.parametrize("to", STREAMS)
@pytest.mark.parametrize("engine", SOURCES)
def test_each_hard_table_arrives_exactly(new, engine, to):
    source, target = new(engine).run((Path(os.environ["INTACT_CASES"]) / f"{engine}.sql").read_text()), new(to)
    planned = tables("plan", source, to, target.words()[1], by_schema=True)
    topics = {name: table["target"]["name"] for (_, name), table in planned.items()}
    intact("copy", source, *target.create(*(table["target"]["name"] for table in planned.values())).words())
    for table in source.tables():
        assert_same(source, target.like(source, table), table, topics[table])


@pytest.mark.parametrize("to", STREAMS)
def test_values_have_the_forms_of_the_manual(new, to):
    columns = {"id": "int", "n": "numeric", "f": "float8", "z": "float8", "b": "bytea", "at": "timestamptz"}
    row = (1, "12345678901234567890.123456789012345678901", "-inf", "-0", b"\xfb\0", "2024-03-04 12:00:00.000001+02")
    source = new("postgres").create("t", {**columns, "j": "jsonb", "k": "jsonb"}, [(*row, "null", None)], key=["id"])
    intact("copy", source, *(target := new(to).create("t")).words())
    [message] = target.messages()
    assert message.key == '{"id":1}'
    assert message.text.startswith(
        b'{"before":null,"after":{"id":1,"n":12345678901234567890.123456789012345678901,"f":"-Infinity","z":-0.0,'
        b'"b":"+wA=","at":"2024-03-04T10:00:00.000001+00:00","j":"null","k":null},'
        b'"source":{"connector":"intact","schema":"public","table":"t","snapshot":true,"position":"'
    )
    assert message.op == "r" and abs(int(message.body["ts_ms"]) / 1000 - time.time()) < 60
    stops_at("j", "id = 1", "null", source, *target.words(), "--cast", "t.j=json")


def test_what_only_claims_to_be_a_time_goes_as_it_is(new):
    source = new("sqlite").create("t", {"at": "datetime"}, [("2024-03-04 12:00 or so",)])
    intact("copy", source, *(target := new("kafka")).words())
    assert target.rows() == [{"at": "2024-03-04 12:00 or so"}]


@pytest.mark.parametrize("shape", ["envelope", "flat"])
@pytest.mark.parametrize("to", STREAMS)
def test_each_kind_of_change_has_its_message(new, to, shape):
    source, target = numbers(new("postgres"), 1), new(to).create("t")
    once(source, *(words := target.words(message=shape)))
    source.run("INSERT INTO t VALUES (2, 2); UPDATE t SET v = 3 WHERE id = 2; UPDATE t SET id = 4 WHERE id = 1")
    assert once(source, *words)["changes"] == 3
    found = sorted(target.messages(), key=lambda message: message.position)
    has_tombstone = to == "kafka" and shape == "envelope"
    deletes = [("d", '{"id":1}', shape == "envelope"), *[("d", '{"id":1}', False)] * has_tombstone]
    assert [(own.op, own.key, bool(own.body)) for own in found] == [
        *[("r", '{"id":1}', True), ("c", '{"id":2}', True), ("u", '{"id":2}', True)],
        *[*deletes, ("c", '{"id":4}', True)],
    ]
    assert all(own.is_envelope == (shape == "envelope") for own in found if own.body)
    assert shape == "flat" or found[3].body["before"] == parse('{"id":1}')
    assert pairs(target.rows()) == source.rows()
    source.run("TRUNCATE t; INSERT INTO t VALUES (5, 5)")
    once(source, *words)
    assert pairs(target.rows()) == [(5, 5)]
    assert {own.lane for own in target.messages() if own.op == "t"} >= {own.lane for own in found}
    assert status(source, *words)["changes"] == 5
    intact("clean", source, *words)
    assert status(source, *words) is None and not source.query("SELECT 1 FROM pg_publication")


def murmur2(data):
    mix, mask, whole = 0x5BD1E995, 0xFFFFFFFF, len(data) // 4 * 4
    state = 0x9747B28C ^ len(data)
    for at in range(0, whole, 4):
        word = int.from_bytes(data[at : at + 4], "little") * mix & mask
        state = (state * mix ^ (word ^ word >> 24) * mix) & mask
    state = (state ^ int.from_bytes(data[whole:], "little")) * mix & mask if data[whole:] else state
    state = (state ^ state >> 13) * mix & mask
    return state ^ state >> 15


def test_a_new_topic_is_partitioned_as_javas_client_does_it(new):
    assert murmur2(b"order-7") == 0x13429201
    source, target = numbers(new("sqlite"), 200), new("kafka")
    assert tables("plan", source, *target.words())["t"]["state"] == "missing" and not target.topics()
    intact("copy", source, *target.words(partitions=12, **{"compression.type": "zstd"}))
    found = target.messages()
    assert [own.lane for own in found] == [(murmur2(own.key.encode()) & 0x7FFFFFFF) % 12 for own in found]
    assert pairs(target.rows()) == sorted(source.rows())


@pytest.mark.parametrize(("to", "size"), [("kafka", 1_100_000), ("pubsub", 10_000_000)])
def test_a_row_that_is_too_large_is_named_and_never_cut(new, to, size, tmp_path):
    rows = [(1, "a" * (size * 9 // 10)), (2, "b" * size), (3, "c")]
    source, target = new("postgres").create("t", {"id": "int", "s": "text"}, rows, key=["id"]), new(to).create("t")
    said = intact("copy", source, *target.words(), code=1).stderr
    assert "key:    id = 2" in said and "bytes" in said and "were sent stay" in said
    intact("clean", source, *target.words())
    words = [source, *target.words(), "--rejects", tmp_path / "aside"]
    assert once(*words, code=5)["rejected"] == 1
    source.run("UPDATE t SET s = s || s WHERE id = 1; UPDATE t SET s = 'd' WHERE id = 3")
    assert "key:    id = 1" in fails(*words[:-2])
    assert once(*words, code=5)["rejected"] == 1
    assert [row["s"] for row in target.rows()] == ["d"]


def test_a_topics_own_limit_counts(new):
    source = new("sqlite").create("t", {"id": "int", "s": "text"}, [(n, "a" * 3000) for n in range(99)], key=["id"])
    target = new("kafka").create("t", config={"max.message.bytes": "5000"})
    intact("copy", source, *target.words())
    assert len(target.rows()) == 99
    source.run("UPDATE t SET s = s || s WHERE id = 7")
    assert "key:    id = 7" in intact("copy", source, *target.words(), code=1).stderr


@pytest.mark.parametrize("boundary", ["staged", "part-written", "part-committed", "rows-moved", "reported"])
@pytest.mark.parametrize("to", STREAMS)
def test_a_killed_copy_goes_on_and_its_replays_have_the_same_ids(new, to, boundary):
    source, target = numbers(new("postgres"), 2000).run("ANALYZE t"), new(to)
    target.create("t") if to == "pubsub" else None
    words = ["copy", source, *target.words(), "--part-size", "20kB", "--jobs", "1"]
    killed(boundary, *words)
    intact(*words)
    found = target.messages()
    assert len({message.id for message in found}) == 2000 and pairs(target.rows()) == sorted(source.rows())
    assert (len(found) > 2000) == (boundary == "part-written") and len(found) < 3000


@pytest.mark.parametrize(("flags", "ids"), [([], [1, 2, 3]), (["--if-exists", "replace"], [2, 3])])
def test_rows_that_change_before_a_copy_goes_on_are_not_taken_for_replays(new, flags, ids):
    source, target = numbers(new("postgres")), new("kafka").create("t")
    killed("part-written", *(words := ["copy", source, *target.words(), *flags]))
    source.run("UPDATE t SET v = 0 WHERE id = 2; DELETE FROM t WHERE id = 1")
    intact(*words)
    assert pairs(target.rows()) == [(id, 0 if id == 2 else id) for id in ids]


def test_a_key_that_is_too_long_for_an_attribute_can_be_set_aside(new, tmp_path):
    source, target = new("postgres").create("t", {"id": "text"}, [("a",)], key=["id"]), new("pubsub").create("t")
    once(source, *target.words())
    source.run("INSERT INTO t VALUES (repeat('b', 1100)), ('c'); DELETE FROM t WHERE id < 'c'")
    assert "an attribute takes 1024" in fails(source, *target.words())
    assert once(source, *target.words(), "--rejects", tmp_path / "aside", code=5)["rejected"] == 1
    assert target.rows() == [{"id": "c"}]


@pytest.mark.parametrize("to", STREAMS)
def test_a_stopped_first_load_and_a_replace_say_that_earlier_rows_are_void(new, to):
    source, target = numbers(new("postgres")), new(to).create("t")
    killed("part-written", "sync", source, *target.words(), "--once")
    source.run("DELETE FROM t WHERE id = 1")
    assert "voids all rows" in fails(source, *target.words(), "--if-exists", "append", code=3)
    once(source, *target.words())
    assert pairs(target.rows()) == source.rows()
    intact("copy", source.run("DELETE FROM t WHERE id = 2"), *target.words(), "--if-exists", "replace")
    assert pairs(target.rows()) == [(3, 3)]
    assert "a copy has written to it" in once(source, *target.words())["said"]


@pytest.mark.parametrize("boundary", ["changes-written", "changes-committed", "changes-published"])
@pytest.mark.parametrize("capture", ["native-cdc", "reconstruction"])
def test_no_change_is_seen_before_it_is_committed_and_none_is_lost_after(new, capture, boundary):
    source, target = numbers(new("postgres")), new("kafka")
    for _ in range(2):
        once(*(words := [source, *target.words(), "--capture", capture]))
    source.run("INSERT INTO t VALUES (4, 4); UPDATE t SET v = 9 WHERE id = 1")
    killed(boundary, "sync", *words, "--once")
    assert len(target.rows()) == (4 if boundary == "changes-published" else 3)
    source.run("DELETE FROM t WHERE id = 4; UPDATE t SET v = 1 WHERE id = 1; INSERT INTO t VALUES (5, 5)")
    once(*words)
    assert pairs(target.rows()) == source.rows()


@pytest.mark.parametrize("key", ["int", "text", "inet"])
def test_an_update_that_leaves_a_large_value_out_of_the_log_still_has_it(new, key):
    ids = [f"10.0.0.{n}" if key == "inet" else n for n in range(6)]
    large = [Random(n).randbytes(5000).hex() for n in range(3)]
    rows = [(ids[n], 0, large[n]) for n in range(3)]
    source, target = new("postgres").create("t", {"id": key, "v": "int", "s": "text"}, rows, key=["id"]), new("kafka")
    assert "REPLICA IDENTITY FULL" in once(source, *target.words())["said"]
    source.run(f"UPDATE t SET v = 1; DELETE FROM t WHERE id = '{ids[0]}'")
    for old, moved in [(1, 4), (4, 5)]:
        source.run(f"UPDATE t SET id = '{ids[moved]}' WHERE id = '{ids[old]}'")
    assert once(source, *target.words())["loaded"] == 0
    assert_same(source, target.like(source))
    assert all(message.row["s"] in large for message in target.messages() if message.row)


def test_a_table_without_a_key_is_told_what_it_gives_up(new):
    source = new("mysql").create("t", {"v": "int"}, [(1,), (1,), (2,)])
    target = new("kafka")
    assert "neither have its messages" in once(source, *target.words())["said"]
    source.run("DELETE FROM t WHERE v = 1 LIMIT 1; UPDATE t SET v = 3 WHERE v = 2")
    assert "a flat message cannot remove" in fails(source, *target.words(message="flat"))
    once(source, *target.words())
    assert_same(source, target.like(source))


def test_a_topic_that_is_gone_is_loaded_again(new):
    once(source := numbers(new("postgres")), *(target := new("kafka")).words())
    source.run("UPDATE t SET v = 7 WHERE id = 1")
    killed("changes-committed", "sync", source, *target.words(), "--once")
    target.drop("t")
    assert once(source, *target.words())["loaded"] == 3
    assert pairs(target.rows()) == source.rows()


def test_a_missing_pubsub_topic_is_found_before_any_row_is_sent(new):
    source, target = numbers(numbers(new("postgres")), table="u"), new("pubsub").create("t")
    for command in ["plan", "copy", "sync"]:
        assert (
            f"missing or closed to this account: {target.name}.u"
            in intact(command, source, *target.words(), code=3).stderr
        )
    assert not target.messages() and not source.query("SELECT 1 FROM pg_publication")


def test_throttling_and_lost_answers_slow_pubsub_and_lose_nothing(new):
    source, target, count = numbers(new("postgres"), 3000), new("pubsub").create("t"), itertools.count()
    codes = {"before": grpc.StatusCode.RESOURCE_EXHAUSTED, "after": grpc.StatusCode.UNAVAILABLE}
    target.server.mishap = lambda when: codes[when] if next(count) % 11 in (0, 4) else None
    once(source, *(words := target.words(ordering_keys=2)))
    for _ in range(3):
        source.run("UPDATE t SET v = v + 1")
    once(source, *words)
    assert pairs(target.rows()) == sorted(source.rows()) and len(target.messages()) > 12_000
    target.server.mishap = lambda _: grpc.StatusCode.PERMISSION_DENIED
    assert "roles/pubsub.publisher" in fails(source.run("DELETE FROM t WHERE id > 1"), *words)
    target.server.mishap = lambda _: None
    once(source, *words)
    assert pairs(target.rows()) == [(1, 4)]


ROUNDS = [("postgres", "kafka", "native-cdc"), ("mysql", "pubsub", "native-cdc"), ("mysql", "kafka", "reconstruction")]


@pytest.mark.parametrize(("engine", "to", "capture"), ROUNDS)
def test_a_workload_arrives_through_kills_and_broker_faults(new, engine, to, capture):
    random, source, target = Random(f"{SEED} {to}"), new(engine), new(to)
    workload = Workload(source, capture, f"{SEED} {to}")
    target.create(*workload.tables)
    patience = {"message.timeout.ms": 1000} if to == "kafka" else {"ordering_keys": 4}
    words = [source, *target.words(**patience), *workload.flags]
    with workload:
        sync = Running(*words)
        try:
            for mishap in ["kill", "kill", "stall", "kill", "away", "kill"]:
                sync.until(lambda own=sync, mishap=mishap: mishap == "kill" or "following" in own.said())
                time.sleep(random.uniform(0.05, 1))
                assert sync.process.poll() is None, sync.said()
                if mishap == "kill":
                    sync.kill()
                    sync = Running(*words)
                elif to == "pubsub":
                    lost, end = "before" if mishap == "away" else "after", time.monotonic() + 0.5
                    target.server.mishap = lambda when, lost=lost, end=end: (
                        when == lost and time.monotonic() < end and grpc.StatusCode.UNAVAILABLE
                    )
                elif mishap == "stall":
                    target.server.process.send_signal(signal.SIGSTOP)
                    time.sleep(2)
                    target.server.process.send_signal(signal.SIGCONT)
                else:
                    # This broker acknowledges messages even after it has saved its last ones, to any client.
                    sync.process.send_signal(signal.SIGSTOP)
                    target.topics()
                    time.sleep(0.3)
                    target.server.stop()
                    sync.process.send_signal(signal.SIGCONT)
                    time.sleep(0.3)
                    target.server.start()
        finally:
            sync.kill()
    once(*words)
    for table in workload.tables:
        assert_same(source, target.like(source, table), table)


def test_a_transaction_is_sent_only_once_it_is_committed_and_sigterm_ends_the_sync(new):
    source, target = numbers(new("postgres")), new("kafka")
    with running(source, *target.words()) as sync:
        (writer := session(source)).execute("UPDATE t SET v = 0")
        source.run("INSERT INTO t VALUES (4, 4)")
        sync.until(lambda: len(target.rows()) == 4)
        assert (1, 1) in pairs(target.rows())
        assert "another run" in fails(source, *target.words())
        writer.execute("COMMIT")
        sync.until(lambda: pairs(target.rows()) == source.rows())


@pytest.mark.parametrize(
    ("url", "code", "said"),
    [
        ("kafka://", 2, "lacks a broker"),
        ("kafka://{0}/orders", 2, "--target-schema"),
        ("kafka://{0}?acks=1", 2, "could be lost"),
        ("kafka://{0}?sasl.pasword=hunter2", 2, "sasl.pasword"),
        ("kafka://{0}?message=avro", 2, "envelope or flat"),
        ("kafka://me:hunter2@{0}?state={1}", 1, "refused"),
        ("pubsub://shop/orders", 2, "no topic"),
        ("pubsub://shop?endpont=x", 2, "did you mean `endpoint`"),
        ("pubsub://shop?state={1}", 1, "PUBSUB_EMULATOR_HOST"),
    ],
)
def test_a_wrong_address_is_explained_without_its_secret(new, tmp_path, url, code, said):
    nobody = f"{HOST}:{free_port()}"
    run = intact(
        "copy", numbers(new("sqlite")), url.format(nobody, tmp_path), code=code, env={"PUBSUB_EMULATOR_HOST": nobody}
    )
    assert said in run.stderr and "hunter2" not in run.stderr


def test_what_a_stream_cannot_do_is_refused_before_anything_is_sent(new):
    source, target = numbers(new("sqlite"), table="my table/ü"), new("kafka")
    for words in [["verify"], ["copy", "--verify"], ["copy", "--shard", "0/2"], ["copy", "--if-exists", "upsert"]]:
        intact(*words, source, *target.words(), code=2)
    assert "can only be a target" in intact("copy", target.address, new("sqlite"), code=2).stderr
    assert not target.topics()
    intact("copy", source, *target.words())
    [topic] = target.topics()
    assert topic.startswith("my_table") and target.messages(topic)[0].body["source"]["table"] == "my table/ü"
