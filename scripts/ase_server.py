"""A small TDS 5.0 server for the real FreeTDS to talk to. It is not ASE: PostgreSQL runs its statements.

Usage: ase_server.py PORT POSTGRES_URL CHARSET. The databases are PostgreSQL's, each with `ase_sql.CATALOG` in it.
"""

import contextlib
import re
import socket
import socketserver
import struct
import sys
from typing import Any

import psycopg

from ase_sql import ALONE, filled, statements, translated
from ase_types import Type, bulk_rows

PORT, POSTGRES, CHARSET = sys.argv[1:]
ENCODING = {"utf8": "utf8", "iso_1": "latin1"}[CHARSET]
PASSWORD, PACKET_BYTES = b"made_up", 2048
LANGUAGE, LOGIN, ATTENTION, BULK, NORMAL = 1, 2, 6, 7, 15
MORE, ERROR, COUNTED, ATTENDED = 1, 2, 16, 32
NUMBERS = {"23505": 2601, "23502": 233, "23503": 546, "23514": 548, "22001": 9502, "22003": 247, "40P01": 1205}
NUMBERS |= {"42P01": 208, "42P07": 2714, "42501": 10330, "55P03": 12207}
EXPRESSIONS = {17: "varbinary(16384)", 20: "bigint", 21: "smallint", 23: "int", 700: "real", 701: "float"}
EXPRESSIONS |= {1082: "date", 1083: "bigtime", 1114: "bigdatetime", 1700: "numeric(38,0)"}


class Refusal(Exception):
    pass


def token(kind: int, body: bytes) -> bytes:
    return struct.pack("<BH", kind, len(body)) + body


def done(status: int, count: int = 0) -> bytes:
    return struct.pack("<BHHi", 0xFD, status, 0, count)


def message(number: int, text: str) -> bytes:
    body, severity = text.encode(ENCODING, "replace")[:900], 10 if number == 12207 else 16
    return token(0xE5, struct.pack("<iBBBBHH", number, 1, severity, 0, 0, 0, len(body)) + body + bytes(4))


def change(kind: int, value: str) -> bytes:
    return token(0xE3, bytes([kind, len(value)]) + value.encode() + b"\0")


class Session(socketserver.StreamRequestHandler):
    database: psycopg.Connection[Any] | None = None
    text_size, count, bulk_table, is_format_only = 32768, 0, "", False

    def receive(self) -> tuple[int, bytes]:
        pieces = []
        while len(head := self.rfile.read(8)) == 8:
            pieces.append(self.rfile.read(int.from_bytes(head[2:4], "big") - 8))
            if head[1] & 1:
                return head[0], b"".join(pieces)
        return 0, b""

    def send(self, data: bytes) -> None:
        room = PACKET_BYTES - 8
        pieces = [(data[at : at + room], at + room >= len(data)) for at in range(0, len(data), room)]
        self.wfile.write(b"".join(struct.pack(">BBHI", 4, last, len(own) + 8, 0) + own for own, last in pieces))

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.domains: set[str] = set()
        with contextlib.suppress(ConnectionError):
            while answer := self.answer(*self.receive()):
                self.send(answer)
        if self.database:
            self.database.close()

    def answer(self, kind: int, data: bytes) -> bytes:
        if kind == LOGIN:
            is_known = data[62 : 62 + data[92]] == PASSWORD
            accepted = token(0xAD, bytes([5 if is_known else 6, 5, 0, 0, 0, 3]) + b"ASE" + bytes([16, 0, 0, 0]))
            if not is_known:
                return message(4002, "Login failed.") + accepted + done(ERROR)
            return change(3, CHARSET) + change(4, str(PACKET_BYTES)) + accepted + done(0)
        if kind == ATTENTION:
            return done(ATTENDED)
        if kind == BULK:
            return self.copy(data)
        if kind == LANGUAGE or (kind == NORMAL and data[:1] == b"\x21"):
            return self.batch(data[6 if kind == NORMAL else 0 :].decode(ENCODING))
        return done(0) if kind else b""

    @property
    def postgres(self) -> psycopg.Connection[Any]:
        if not self.database:
            raise Refusal(208, "No database is in use.")
        return self.database

    def batch(self, text: str) -> bytes:
        answer, (parts, held) = (
            [],
            statements(re.sub(r"(?i)^(SET FMTONLY ON) ", r"\1\n", text.replace("select *", "SELECT *"))),
        )
        for number, sql in enumerate(parts, 1):
            more = MORE * (number < len(parts))
            try:
                answer += [self.run(sql, held), done(more | COUNTED, self.count)]
            except Refusal as refusal:
                answer += [message(*refusal.args), done(more | ERROR)]
            except psycopg.Error as error:
                if self.postgres.broken:
                    return b""
                code = (
                    3701
                    if sql.startswith("DROP") and error.sqlstate == "42P01"
                    else NUMBERS.get(error.sqlstate or "", 102)
                )
                answer += [message(code, str(error)), done(more | ERROR)]
        return b"".join(answer) or done(0)

    def run(self, sql: str, held: list[str]) -> bytes:
        words = filled(sql, held) if len(sql) < 500 else sql[:20]
        is_open = self.database and self.database.info.transaction_status != psycopg.pq.TransactionStatus.IDLE
        if is_open and ALONE.match(sql):
            raise Refusal(226, "That command is not allowed within a multi-statement transaction.")
        if not is_open and sql.startswith("LOCK"):
            raise Refusal(12202, "LOCK TABLE must be within a transaction.")
        if re.search(r"CROSS JOIN| OVER \(| LIMIT \d|IF EXISTS|VALUES \([^()]*\), \(|;", sql):
            raise Refusal(102, "Incorrect syntax.")
        if found := re.fullmatch(r'(?i)USE "?(\w+)"?', words):
            return self.use(found[1])
        if found := re.fullmatch(r"(?i)SET (\w+) .*?(\w*)", words):
            self.text_size = int(found[2]) if found[1] == "TEXTSIZE" else self.text_size
            self.is_format_only = found[2] == "ON" if found[1] == "FMTONLY" else self.is_format_only
            return b""
        if words == "SELECT @@rowcount":
            return self.result([""], [Type.parse("int")], [(self.count,)])
        if not self.database:
            # What FreeTDS asks as it logs in has no bearing here.
            return b""
        if found := re.fullmatch(r"insert bulk (.*)", sql):
            self.bulk_table = filled(translated(found[1], self.domain), held)
            return b""
        if found := re.fullmatch(r"EXEC sp_rename '(\w+)(?:\.(\w+))?', '\[?(.*?)\]?'(, 'column')?", words):
            column, new = f'"{found[2]}"' if found[2] else "", found[3].replace("''", "'")
            sql = f'ALTER TABLE "{found[1]}" RENAME {column} TO "{new}"'
        else:
            sql = filled(translated(sql, self.domain), held) + " LIMIT 0" * self.is_format_only
        return self.execute(sql, bool(is_open) and not re.match("SAVEPOINT|ROLLBACK|COMMIT", sql))

    def use(self, name: str) -> bytes:
        options = f"-c search_path=dbo,ase -c ase.charset={CHARSET} -c ase.encoding={ENCODING} -c jit=off"
        options += " -c timezone=UTC -c datestyle=ISO -c extra_float_digits=3"
        try:
            self.database = psycopg.connect(
                POSTGRES, dbname=name, options=options, autocommit=True, prepare_threshold=None
            )
        except psycopg.OperationalError:
            raise Refusal(
                911, f"Attempt to locate entry in sysdatabases for database '{name}' by name failed."
            ) from None
        return b""

    def domain(self, spelled: str) -> str:
        name, ty = spelled.lower().replace(", ", ","), Type.parse(spelled)
        if (
            name not in self.domains
            and not self.postgres.execute("SELECT FROM declared WHERE name = %s", [name]).rowcount
        ):
            # The session's own transaction may be rolled back.
            with psycopg.connect(POSTGRES, dbname=self.postgres.info.dbname) as own:
                facts = [name, ty.user_type, ty.bytes, ty.size, ty.scale]
                if own.execute(
                    "INSERT INTO ase.declared VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING", facts
                ).rowcount:
                    own.execute(f'CREATE DOMAIN ase."{name}" AS {ty.postgres}'.encode())
        self.domains.add(name)
        return f'ase."{name}"'

    def execute(self, sql: str, is_open: bool) -> bytes:
        """In ASE, a statement that fails leaves its transaction as it was."""
        if is_open:
            self.postgres.execute("SAVEPOINT statement")
        try:
            cursor = self.postgres.execute(sql.encode())
        except psycopg.Error:
            if is_open and not self.postgres.broken:
                self.postgres.execute("ROLLBACK TO statement; RELEASE statement")
            raise
        if is_open:
            self.postgres.execute("RELEASE statement")
        self.count = max(cursor.rowcount, 0)
        if cursor.description is None:
            return b""
        names = [column.name for column in cursor.description]
        return self.result(names, self.types(cursor, sql), cursor.fetchall())

    def types(self, cursor: psycopg.Cursor[Any], sql: str) -> list[Type]:
        """A column's is its domain. An expression's is what it is converted to, or the nearest to PostgreSQL's."""
        result, types = cursor.pgresult, []
        assert result
        query = """SELECT attrelid, attnum, typname, NOT attnotnull FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = ANY(%s::oid[]) AND typnamespace = 'ase'::regnamespace"""
        tables = list({result.ftable(at) for at in range(result.nfields)} - {0})
        known = {row[:2]: row[2:] for row in self.postgres.execute(query, [tables])} if tables else {}
        for at, column in enumerate(cursor.description or []):
            name = column.name if column.name in self.domains else EXPRESSIONS.get(column.type_code, "varchar(16384)")
            name, nullable = known.get((result.ftable(at), result.ftablecol(at)), (name, True))
            types.append(Type.parse(name, name != "bit" and (nullable or " JOIN " in sql), ENCODING))
        return types

    def result(self, names: list[str], types: list[Type], rows: list[Any]) -> bytes:
        described = b"".join(ty.describe(name) for name, ty in zip(names, types, strict=True))
        answer = [token(0xEE, struct.pack("<H", len(types)) + described)]
        for row in rows:
            cut = (
                value[: self.text_size] if ty.is_large and value else value
                for ty, value in zip(types, row, strict=True)
            )
            answer.append(b"\xd1" + b"".join(map(Type.field, types, cut)))
        return b"".join(answer)

    def copy(self, data: bytes) -> bytes:
        sql = f"SELECT * FROM {self.bulk_table} LIMIT 0"
        rows = bulk_rows(data, self.types(self.postgres.execute(sql.encode()), sql))
        with self.postgres.cursor().copy(f"COPY {self.bulk_table} FROM STDIN".encode()) as copy:
            for row in rows:
                copy.write_row(row)
        return done(COUNTED, len(rows))


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 64


Server(("127.0.0.1", int(PORT)), Session).serve_forever()
