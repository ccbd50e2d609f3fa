"""Sybase ASE as a store, read and written by FreeTDS's own conversions to and from text.

INTACT_TEST_SYBASE_URL names a server, with a login that may create databases. Without it, the server is our own.
"""

import copy
import ctypes
import functools
import os
import re
from ctypes import c_char_p, c_int, c_void_p
from decimal import Decimal
from urllib.parse import unquote, urlsplit

from stores import Column, SqlStore, kind_of

URL = os.environ.get("INTACT_TEST_SYBASE_URL")
LIBRARY = os.environ.get("INTACT_FREETDS", "libsybdb.so.5")
CHAR, UNITEXT_USER_TYPE = 47, 36
WHOLE, FLOATS, BYTES, TEXTS = {48, 50, 52, 56, 65, 66, 67, 127}, {59, 62}, {34, 45, 225}, {35, 47, 174, 175}
DATES, TIMES = {49, 58, 61, 187}, {51, 188}
SAID = []


@ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_int, c_int, c_char_p)
def on_message(_, number, __, severity, text):
    SAID.append(text)
    return 2


@functools.cache
def freetds():
    library = ctypes.CDLL(LIBRARY)
    library.dblogin.restype = library.tdsdbopen.restype = library.dbdata.restype = c_void_p
    library.dbinit()
    library.dberrhandle(on_message)
    library.dbmsghandle(on_message)
    return library


class Connection:
    def __init__(self, url):
        self.db, url = freetds(), urlsplit(url)
        login = c_void_p(self.db.dblogin())
        for which, value in {2: unquote(url.username), 3: unquote(url.password), 10: "UTF-8"}.items():
            self.db.dbsetlname(login, value.encode(), which)
        self.db.dbsetlversion(login, 2)
        self.handle = c_void_p(self.db.tdsdbopen(login, f"{url.hostname}:{url.port or 5000}".encode(), 0))
        assert self.handle, SAID
        self.query(f"USE {url.path[1:]}\nSET TEXTSIZE 2147483647")

    def query(self, sql):
        SAID.clear()
        db, own, rows = self.db, self.handle, []
        db.dbcancel(own)
        assert db.dbcmd(own, sql.encode()) and db.dbsqlexec(own), SAID
        while (outcome := db.dbresults(own)) != 2:
            assert outcome, SAID
            columns = [(at, db.dbcoltype(own, at)) for at in range(1, db.dbnumcols(own) + 1)]
            while columns and db.dbnextrow(own) == -1:
                rows.append(tuple(self.value(*column) for column in columns))
        return rows

    def value(self, at, code):
        db, own = self.db, self.handle
        start, length = c_void_p(db.dbdata(own, at)), db.dbdatlen(own, at)
        if not length:
            return None
        if code in BYTES | TEXTS:
            data = ctypes.string_at(start, length)
            is_wide = db.dbcolutype(own, at) == UNITEXT_USER_TYPE
            return data.decode() if code in TEXTS else data.decode("utf-16-le") if is_wide else data
        if code in DATES | TIMES:
            db.dbanydatecrack(own, parts := (c_int * 12)(), code, start)
            year, _, month, day, _, _, _, hour, minute, second, nanos, _ = parts
            # A tick counts as the millisecond that it falls in.
            nanos = nanos if code > 180 else round(nanos * 3e-7) * 10 // 3 * 10**6
            clock = f"{hour:02}:{minute:02}:{second:02}.{nanos:09}"
            return clock if code in TIMES else f"{year:04}-{month + 1:02}-{day:02} {clock}"
        text = ctypes.create_string_buffer(100)
        size = db.dbconvert(own, code, start, length, CHAR, text, -1)
        return (int if code in WHOLE else float if code in FLOATS else Decimal)(text.raw[:size].decode())

    def close(self):
        self.db.dbclose(self.handle)


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else f"0x{value.hex()}" if isinstance(value, bytes) else str(value)


class SybaseStore(SqlStore):
    engine = "sybase"
    stand_in = None if URL else "ours"
    KINDS = {
        r"(tiny|small|big|u\w*)?int|decimal|numeric|(small)?money": "number",
        "real": "single",
        "float": "double",
        "bit": "boolean",
        r"(var)?binary|image|timestamp": "bytes",
        r"\w*date\w*": "moment",
        r"(big)?time": "span",
        "(n|uni)?char": "padded",
    }

    def __init__(self, server, name):
        self.name = f"intact_{os.getpid()}_{name}"
        if URL:
            self.url = urlsplit(URL)._replace(path=f"/{self.name}").geturl()
            self.administer(f"CREATE DATABASE {self.name} ON default = '400M'")
            self.administer(f"EXEC sp_dboption {self.name}, 'select into', true")
        else:
            self.server = server()
            self.url = self.server.create(self.name)
        self.connection = Connection(self.url)

    def administer(self, sql):
        if not URL:
            with self.server.postgres.connect() as admin:
                return admin.execute(f"{sql} (FORCE)")
        admin = Connection(urlsplit(URL)._replace(path="/master").geturl())
        admin.query(sql)
        admin.close()

    def begin(self):
        """The same store on a second connection, in a transaction."""
        other = copy.copy(self)
        other.connection = Connection(self.url)
        return other.run("BEGIN TRANSACTION")

    def quote(self, name):
        return f"[{name}]"

    def query(self, sql):
        return self.connection.query(sql)

    def run(self, script):
        for statement in filter(str.strip, re.split(r";\s*(?:\n|$)", script)):
            self.query(statement.strip())
        return self

    def create(self, table, columns, rows, key=()):
        """A column takes NULL unless it says otherwise, as in the other engines."""
        plain = {
            name: "" if name in key or re.search("NULL|IDENTITY|^bit", ty) else " NULL" for name, ty in columns.items()
        }
        body = [f"{self.quote(name)} {ty}{plain[name]}" for name, ty in columns.items()]
        body += [f"PRIMARY KEY ({', '.join(map(self.quote, key))})"] if key else []
        self.query(f"CREATE TABLE {self.quote(table)} ({', '.join(body)})")
        inserts = [f"INSERT INTO {self.quote(table)} VALUES ({', '.join(map(literal, row))})" for row in rows]
        for at in range(0, len(inserts), 200):
            self.query("\n".join(inserts[at : at + 200]))
        return self

    def tables(self):
        return sorted(name for (name,) in self.query("SELECT name FROM sysobjects WHERE type = 'U'"))

    def describe(self, table):
        found = self.query(f"""SELECT c.name, t.name, c.status FROM syscolumns c, systypes t
            WHERE c.id = object_id({literal(self.quote(table))}) AND t.usertype = c.usertype ORDER BY c.colid""")
        return {name: Column(ty, kind_of(ty, self.KINDS), bool(status & 8), []) for name, ty, status in found}

    def as_text(self, name, column):
        # The library's text has fewer decimals.
        return f"CONVERT(decimal(19,4), {name})" if "money" in column.type else name

    def key(self, table="t"):
        found = self.query(f"""SELECT index_col(o.name, i.indid, v.number, o.uid)
            FROM sysobjects o, sysindexes i, master.dbo.spt_values v WHERE o.name = {literal(table)} AND i.id = o.id
            AND i.status & 2048 = 2048 AND v.type = 'P' AND v.number BETWEEN 1 AND 31 ORDER BY v.number""")
        return [name for (name,) in found if name]

    def close(self):
        self.connection.close()
        self.administer(f"DROP DATABASE {self.name}")
