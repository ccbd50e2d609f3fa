"""SQL Server as a store, read and written by Microsoft's Python client.

INTACT_TEST_SQLSERVER_URL names a server, with a login that may create databases.
"""

import os
import re
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from stores import Column, SqlStore, kind_of

URL = os.environ.get("INTACT_TEST_SQLSERVER_URL")


def connect(database):
    import mssql_python  # It needs system libraries that a run without a server may lack.

    url = urlsplit(URL)
    settings = {"Server": f"{url.hostname},{url.port or 1433}", "Database": database, "UID": unquote(url.username)}
    settings["PWD"] = "{" + unquote(url.password).replace("}", "}}") + "}"
    for name, value in parse_qsl(url.query):
        settings[name.replace("_", "")] = {"true": "yes", "false": "no"}.get(value, value)
    return mssql_python.connect(";".join(f"{name}={value}" for name, value in settings.items()), autocommit=True)


class SqlServerStore(SqlStore):
    engine = "sqlserver"
    placeholder = "?"
    KINDS = {
        r"(tiny|small|big)?int|decimal|numeric|(small)?money": "number",
        "real": "single",
        "float": "double",
        "bit": "boolean",
        r"(var)?binary|image|timestamp|rowversion": "bytes",
        r"(small)?date.*": "moment",
        "time": "span",
        "n?char": "padded",
    }

    def __init__(self, name):
        if not URL:
            pytest.skip("not run: INTACT_TEST_SQLSERVER_URL names no SQL Server")
        self.name = f"intact_{os.getpid()}_{name}"
        self.url = urlsplit(URL)._replace(path=f"/{self.name}").geturl()
        self.connection = connect("master")
        self.run(f"CREATE DATABASE {self.name}").run(f"USE {self.name}")
        self.babelfish = self.query("SELECT @@VERSION")[0][0].startswith("Babelfish")
        if self.babelfish:
            self.run("EXEC sp_babelfish_configure '%', 'ignore'")

    def quote(self, name):
        return "[" + name.replace("]", "]]") + "]"

    def run(self, script):
        for batch in re.split(r"(?im)^\s*go\s*$", script):
            if batch.strip():
                cursor = self.connection.cursor()
                cursor.execute(batch)
                while cursor.nextset():
                    pass
        return self

    def create(self, table, columns, rows, key=()):
        """`text` is any text, as on the other engines. The client takes a `?` in a name for a parameter."""
        body = [f"{self.quote(name)} {re.sub('^text', 'nvarchar(max)', ty)}" for name, ty in columns.items()]
        body += [f"PRIMARY KEY ({', '.join(map(self.quote, key))})"] if key else []
        self.run(f"CREATE TABLE {self.quote(table)} ({', '.join(body)})")
        for start in range(0, len(rows), 1000):
            values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows[start : start + 1000])
            self.run(f"INSERT INTO {self.quote(table)} VALUES {values}")
        return self

    def tables(self):
        query = "SELECT CAST(TABLE_NAME AS nvarchar(128)) FROM INFORMATION_SCHEMA.TABLES"
        return sorted(name for (name,) in self.query(f"{query} WHERE TABLE_TYPE = 'BASE TABLE'"))

    def describe(self, table):
        query = "SELECT CAST(COLUMN_NAME AS nvarchar(128)), DATA_TYPE, IS_NULLABLE FROM INFORMATION_SCHEMA.COLUMNS"
        found = self.query(f"{query} WHERE TABLE_NAME = {literal(table)} ORDER BY ORDINAL_POSITION")
        return {name: Column(ty, kind_of(ty, self.KINDS), null == "YES", []) for name, ty, null in found}

    def as_text(self, name, column):
        if column.type == "datetimeoffset":
            return f"CAST(CAST(SWITCHOFFSET({name}, '+00:00') AS datetime2) AS varchar(40))"
        if column.kind in ("moment", "span"):
            return f"CAST(CAST({name} AS {'time' if column.kind == 'span' else 'datetime2'}) AS varchar(40))"
        return f"LOWER(CAST({name} AS varchar(36)))" if column.type == "uniqueidentifier" else name

    def key(self, table="t"):
        query = f"""SELECT CAST(c.name AS nvarchar(128)) FROM sys.indexes i
            JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
            JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
            WHERE i.is_primary_key = 1 AND i.object_id = OBJECT_ID({literal(self.quote(table))}) ORDER BY key_ordinal"""
        spelled = {name.lower(): name for name in self.describe(table)}
        return [spelled[name.lower()] for (name,) in self.query(query)]

    def close(self):
        self.run("USE master").run(f"DROP DATABASE {self.name}")
        self.connection.close()


def literal(value):
    if isinstance(value, str):
        return "N'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else f"0x{value.hex()}" if isinstance(value, bytes) else str(value)
