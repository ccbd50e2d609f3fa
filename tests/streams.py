"""Kafka and Pub/Sub, read by their makers' Python clients, and a consumer that parses numbers exactly."""

import base64
import collections
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import confluent_kafka as kafka
import grpc
from confluent_kafka.admin import AdminClient, NewTopic
from drongo.services.pubsub.emulator import PubSubEmulator
from google import pubsub_v1 as pubsub
from google.protobuf import empty_pb2
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from servers import HOST
from stores import Column

STREAMS = ["kafka", "pubsub"]


class Number(str):
    """A JSON number, as its digits."""


def parse(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is no JSON")

    return json.loads(text, parse_int=Number, parse_float=Number, parse_constant=refuse) if text else None


@dataclass
class Message:
    # The partition or ordering key, within which messages have an order.
    lane: object
    key: str | None
    text: bytes | None
    labels: dict

    def __post_init__(self):
        self.body = parse(self.text)
        self.is_envelope = bool(self.body) and list(self.body) == ["before", "after", "source", "op", "ts_ms"]
        own = {**self.body["source"], "op": self.body["op"]} if self.is_envelope else self.labels
        self.op, self.id, self.position = own["op"], own["id"], own["position"]
        assert all(own[name] == value for name, value in self.labels.items())
        self.row = self.body["after"] if self.is_envelope else self.body


def replay(messages):
    """The rows that a consumer ends with, which drops replays by their ids. It checks each key's order."""
    rows, latest, seen, texts, keyless = {}, {}, {}, {}, collections.Counter()
    emptied = max((message.position for message in messages if message.op == "t"), default="")
    for message in messages:
        said = (message.op, message.key, message.row)
        if message.id in seen or message.op == "t":
            assert seen.get(message.id, said) == said, "a replay differs from its first sending"
            continue
        seen[message.id] = said
        if message.key is None:
            own = message.row or message.body["before"]
            texts[row := json.dumps(own)] = own
            keyless[row] += (message.position > emptied) * (-1 if message.op == "d" else 1)
            continue
        lane, position = latest.get(message.key, (message.lane, ""))
        is_in_order = position < message.position or (position, message.op) == (message.position, "r")
        assert lane == message.lane and is_in_order, "a key's messages are out of order"
        latest[message.key] = (lane, message.position)
        rows[message.key] = message.row if message.position > emptied else None
    assert min(keyless.values(), default=0) >= 0
    return [row for row in rows.values() if row is not None] + [texts[row] for row in keyless.elements()]


class StreamStore:
    """Each has topics of its own, by a prefix, which `words` gives."""

    def __init__(self, name, state):
        self.name, self.state, self.got = name, state, collections.defaultdict(list)

    def words(self, **parameters):
        query = "&".join(f"{name}={value}" for name, value in {"state": self.state, **parameters}.items())
        return [f"{self.address}?{query}", f"--target-schema={self.name}"]

    def rows(self, table="t"):
        return replay(self.messages(table))

    def like(self, source, table="t"):
        """For the judge, with the kinds of the source's table."""
        self.columns = source.describe(table)
        return self

    def read(self, table="t"):
        def value(kind, held):
            if held is None or isinstance(held, Number):
                return held
            if kind in ("number", "single", "double"):
                assert held in ("NaN", "Infinity", "-Infinity", True, False)
            if kind == "moment":
                assert " " not in held
                return held.replace("T", " ").lower()
            return base64.b64decode(held, validate=True) if kind == "bytes" else held

        rows, columns = self.rows(table), {}
        for name, column in self.columns.items():
            values = [value(column.kind, row[name]) for row in rows]
            kind = "boolean" if any(isinstance(own, bool) for own in values) else column.kind
            columns[name] = Column("json", kind, True, values)
        return columns


class KafkaStore(StreamStore):
    engine = "kafka"

    def __init__(self, server, name, state):
        super().__init__(name, state)
        self.server, self.address = server, f"kafka://{server.address}"
        self.config = {"bootstrap.servers": server.address, "log_level": 0}

    def topics(self):
        listed = AdminClient(self.config).list_topics(timeout=30).topics
        return {name.split(".", 1)[1]: topic for name, topic in listed.items() if name.startswith(f"{self.name}.")}

    def create(self, *tables, config=None):
        admin = AdminClient(self.config)
        new = [NewTopic(f"{self.name}.{table}", 3, 1, config=config or {}) for table in tables]
        for outcome in admin.create_topics(new).values():
            outcome.result()
        return self

    def drop(self, *tables):
        admin = AdminClient(self.config)
        for outcome in admin.delete_topics([f"{self.name}.{table}" for table in tables]).values():
            outcome.result()

    def messages(self, table="t"):
        topic, found = self.topics()[table], []
        consumer = kafka.Consumer(
            {**self.config, "group.id": "test", "enable.partition.eof": True, "enable.auto.commit": False}
            | {"fetch.wait.max.ms": 10}
        )
        consumer.assign([kafka.TopicPartition(topic.topic, own, kafka.OFFSET_BEGINNING) for own in topic.partitions])
        left = set(topic.partitions)
        while left:
            assert (got := consumer.poll(60)) is not None
            if got.error():
                assert got.error().code() == kafka.KafkaError._PARTITION_EOF, got.error()
                left.discard(got.partition())
            else:
                labels = {name: value.decode() for name, value in got.headers() or []}
                found.append(Message(got.partition(), got.key() and got.key().decode(), got.value(), labels))
        consumer.close()
        return found

    def close(self):
        if topics := self.topics():
            self.drop(*topics)


class PubSub(PubSubEmulator):
    """drongo's emulator, with the service's limits. `mishap` may give a code for a request, before or after it."""

    def __enter__(self):
        self._grpc, self._pt, self._empty, self.mishap = grpc, pubsub.types, empty_pb2, lambda _: None
        sizes = [("grpc.max_receive_message_length", 10_000_000), ("grpc.max_send_message_length", -1)]
        self.server = grpc.server(ThreadPoolExecutor(1), handlers=self._build_handlers(), options=sizes)
        self.address = f"{HOST}:{self.server.add_insecure_port(f'{HOST}:0')}"
        self.server.start()
        os.environ["PUBSUB_EMULATOR_HOST"] = self.address
        channel = grpc.insecure_channel(self.address, [("grpc.max_receive_message_length", -1)])
        self.publisher = pubsub.PublisherClient(transport=PublisherGrpcTransport(channel=channel))
        self.subscriber = pubsub.SubscriberClient(transport=SubscriberGrpcTransport(channel=channel))
        return self

    def _publish(self, request, context):
        if len(request.messages) > 1000 or len({message.ordering_key for message in request.messages}) > 1:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "too many messages or ordering keys")
        if code := self.mishap("before"):
            context.abort(code, "turned down")
        answer = super()._publish(request, context)
        if code := self.mishap("after"):
            context.abort(code, "the answer is lost")
        return answer

    def __exit__(self, *_):
        self.server.stop(0)


class PubSubStore(StreamStore):
    engine, address = "pubsub", "pubsub://shop"

    def __init__(self, server, name, state):
        super().__init__(name, state)
        self.server, self.made = server, []

    def path(self, kind, table):
        return f"projects/shop/{kind}/{self.name}.{table}"

    def create(self, *tables):
        for table in tables:
            topic, name = self.path("topics", table), self.path("subscriptions", table)
            self.server.publisher.create_topic(name=topic)
            self.server.subscriber.create_subscription({"name": name, "topic": topic, "enable_message_ordering": True})
        self.made += tables
        return self

    def messages(self, table="t"):
        subscription, subscriber = self.path("subscriptions", table), self.server.subscriber
        while got := subscriber.pull(subscription=subscription, max_messages=1000).received_messages:
            for message in (own.message for own in got):
                labels = dict(message.attributes)
                self.got[table].append(Message(message.ordering_key, labels.pop("key", None), message.data, labels))
            subscriber.acknowledge(subscription=subscription, ack_ids=[own.ack_id for own in got])
        return self.got[table]

    def close(self):
        self.server.mishap = lambda _: None
        for table in self.made:
            self.server.subscriber.delete_subscription(subscription=self.path("subscriptions", table))
