"""Snowflake as a store, read and written by its maker's Python client.

INTACT_TEST_SNOWFLAKE_URL names an account, with a password and a role that may create databases. Without it, the
server is fakesnow.
"""

import os
import re
import tempfile
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from stores import Column, SqlStore, kind_of

URL = os.environ.get("INTACT_TEST_SNOWFLAKE_URL")


def connect(url, **more):
    import snowflake.connector

    url = urlsplit(url)
    settings = {"user": unquote(url.username), "password": unquote(url.password), "account": url.hostname}
    settings |= {"host": url.hostname, "port": url.port} if url.port else {}
    settings |= dict(parse_qsl(url.query)) | {"database": url.path[1:], "schema": "PUBLIC"}
    quiet = {"CLIENT_TELEMETRY_ENABLED": False, "CLIENT_OUT_OF_BAND_TELEMETRY_ENABLED": False, "TIMEZONE": "UTC"}
    settings |= {"platform_detection_timeout_seconds": 0, "network_timeout": 5, "session_parameters": quiet}
    return snowflake.connector.connect(**settings | more)


class SnowflakeStore(SqlStore):
    engine = "snowflake"
    stand_in = None if URL else "fakesnow"
    KINDS = {
        "number.*": "number",
        "float": "double",
        "boolean": "boolean",
        "binary.*": "bytes",
        r"date|timestamp.*": "moment",
        r"time.*": "span",
        "variant": "json",
    }

    def __init__(self, server, name):
        self.server, self.name = server, f"intact_{os.getpid()}_{name}"
        self.url = urlsplit(URL)._replace(path=f"/{self.name}").geturl() if URL else server.url(self.name)
        self.connection = connect(self.url)
        if URL:
            self.run(f"CREATE DATABASE {self.name}")

    def run(self, script):
        self.connection.execute_string(script)
        return self

    def create(self, table, columns, rows, key=()):
        body = [f"{self.quote(name)} {ty}" for name, ty in columns.items()]
        body += [f"PRIMARY KEY ({', '.join(map(self.quote, key))})"] if key else []
        self.query(f"CREATE TABLE {self.quote(table)} ({', '.join(body)})")
        if len(repr(rows)) > 100_000:
            return self.load(table, columns, rows)
        if rows:
            values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
            self.query(f"INSERT INTO {self.quote(table)} VALUES {values}")
        return self

    def load(self, table, names, rows):
        with tempfile.TemporaryDirectory() as folder:
            pq.write_table(pa.table(dict(zip(names, zip(*rows, strict=True), strict=True))), f"{folder}/rows.parquet")
            self.query("CREATE OR REPLACE STAGE own")
            self.query(f"PUT 'file://{folder}/rows.parquet' @own AUTO_COMPRESS = FALSE")
        options = "FILE_FORMAT = (TYPE = PARQUET) MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE"
        self.query(f"COPY INTO {self.quote(table)} FROM @own {options}")
        return self

    def tables(self):
        query = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'PUBLIC'"
        return sorted(name for (name,) in self.query(query))

    def rows(self, table="t"):
        """The client gives a whole number as a decimal if the array is wide."""
        rows = (tuple(map(plain, row)) for row in self.query(f"SELECT * FROM {self.quote(table)}"))
        return sorted(rows, key=repr)

    def describe(self, table):
        found = self.query(f"DESCRIBE TABLE {self.quote(table)}")
        return {name: Column(ty, kind_of(ty, self.KINDS), null == "Y", []) for name, ty, _, null, *_ in found}

    def as_text(self, name, column):
        # fakesnow gives the client a timestamp that is NULL as 1970.
        return f"{name}::VARCHAR" if self.stand_in and column.type.startswith("TIMESTAMP") else name

    def read(self, table="t"):
        found = super().read(table)
        for column in found.values():
            if column.kind in ("moment", "span"):
                column.values = [None if value is None else str(value) for value in column.values]
        return found

    def key(self, table="t"):
        return [
            row[4]
            for row in sorted(self.query(f"SHOW PRIMARY KEYS IN TABLE {self.quote(table)}"), key=lambda row: row[5])
        ]

    def close(self):
        if URL:
            self.run(f"DROP DATABASE {self.name}")
        self.connection.close()


def plain(value):
    return int(value) if re.fullmatch(r"Decimal\('-?\d+'\)", repr(value)[:60]) else value


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"
    return "NULL" if value is None else f"TO_BINARY('{value.hex()}', 'HEX')" if isinstance(value, bytes) else str(value)


def staged(file):
    return [tuple(row.values()) for row in pq.read_table(pa.BufferReader(file)).to_pylist()]
