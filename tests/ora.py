"""Oracle as a store, read and written by its maker's Python client.

INTACT_TEST_ORACLE_URL names a server, with a user that may create users. Without it, the server is seerdb's Mirror.
"""

import copy
import os
import re
from decimal import Decimal
from urllib.parse import unquote, urlsplit

import oracledb

from stores import Column, SqlStore, kind_of

URL = os.environ.get("INTACT_TEST_ORACLE_URL")
oracledb.defaults.fetch_decimals, oracledb.defaults.fetch_lobs = True, False


def connect(url):
    url = urlsplit(url)
    address = url.netloc.rpartition("@")[2] + url.path
    connection = oracledb.connect(user=unquote(url.username), password=unquote(url.password), dsn=address)
    connection.autocommit = True
    connection.cursor().execute("ALTER SESSION SET TIME_ZONE = '+00:00'")
    return connection


class OracleStore(SqlStore):
    engine = "oracle"
    stand_in = None if URL else "seerdb"
    KINDS = {
        "number|float": "number",
        "binary_float": "single",
        "binary_double": "double",
        "boolean": "boolean",
        "raw|blob": "bytes",
        r"date|timestamp.*": "moment",
        "n?char": "padded",
    }

    def __init__(self, server, number):
        if URL:
            self.name, url = f"INTACT_{os.getpid()}_{number}", urlsplit(URL)
            self.url = url._replace(netloc=f"{self.name}:made_up@{url.netloc.rpartition('@')[2]}").geturl()
            grants = "CREATE SESSION, RESOURCE, CREATE VIEW, UNLIMITED TABLESPACE, SELECT ANY DICTIONARY"
            self.administer(f"CREATE USER {self.name} IDENTIFIED BY made_up", f"GRANT {grants} TO {self.name}")
        else:
            self.server = server()
            self.name = self.server.users[number]
            self.url = self.server.url(self.name)
            self.administer(f"CREATE SCHEMA IF NOT EXISTS {self.name}")
        self.connection = connect(self.url)

    def administer(self, *statements):
        with connect(URL) if URL else self.server.postgres.connect(self.server.database) as admin:
            for statement in statements:
                admin.cursor().execute(statement)

    def begin(self):
        """The same store on a second connection, in a transaction."""
        other = copy.copy(self)
        other.connection = connect(self.url)
        other.connection.autocommit = False
        return other

    def run(self, script):
        for statement in filter(str.strip, re.split(r";\s*(?:\n|$)", script)):
            self.query(statement)
        return self

    def create(self, table, columns, rows, key=()):
        """The types that the other engines share become Oracle's."""
        own = {"int": "NUMBER(10)", "bigint": "NUMBER(19)", "text": "CLOB", "varchar": "VARCHAR2"}
        columns = {name: re.sub(r"^\w+", lambda it: own.get(it[0], it[0]), ty) for name, ty in columns.items()}
        body = [f"{self.quote(name)} {ty}" for name, ty in columns.items()]
        body += [f"PRIMARY KEY ({', '.join(map(self.quote, key))})"] if key else []
        self.query(f"CREATE TABLE {self.quote(table)} ({', '.join(body)})")
        marks = ", ".join(f":{at + 1}" for at in range(len(columns)))
        if rows:
            self.connection.cursor().executemany(f"INSERT INTO {self.quote(table)} VALUES ({marks})", rows)
        return self

    def tables(self):
        return sorted(name for (name,) in self.query("SELECT table_name FROM user_tables"))

    def rows(self, table="t"):
        def plain(value):
            return int(value) if isinstance(value, Decimal) and value == int(value) else value

        return sorted((tuple(map(plain, row)) for row in self.query(f"SELECT * FROM {self.quote(table)}")), key=repr)

    def describe(self, table):
        query = "SELECT column_name, data_type, nullable FROM user_tab_columns WHERE table_name = :1 ORDER BY column_id"
        found = self.query(query, [table])
        return {name: Column(ty, kind_of(ty, self.KINDS), null == "Y", []) for name, ty, null in found}

    def as_text(self, name, column):
        return f"SYS_EXTRACT_UTC({name})" if "ZONE" in column.type else name

    def read(self, table="t"):
        found = super().read(table)
        for column in (column for column in found.values() if column.kind == "moment"):
            column.values = [value and str(value) for value in column.values]
        return found

    def key(self, table="t"):
        query = """SELECT k.column_name FROM user_constraints c
            JOIN user_cons_columns k ON k.constraint_name = c.constraint_name
            WHERE c.constraint_type = 'P' AND c.table_name = :1 ORDER BY k.position"""
        return [name for (name,) in self.query(query, [table])]

    def close(self):
        self.connection.close()
        self.administer(f"DROP {'USER' if URL else 'SCHEMA'} {self.name} CASCADE")
