"""The four engines, read and written by clients that are not Intact's.

`read` gives each column's kind and its values as the engine's own text, or as bytes.
"""

import json
import re
import sqlite3
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

ENGINES = ["postgres", "mysql", "sqlite", "parquet"]
TARGETS = [*ENGINES, "mysql-inserts"]
NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DAY = 86_400 * 10**9


@dataclass
class Column:
    type: str
    kind: str
    nullable: bool
    values: list


def kind_of(type_name, patterns):
    return next((kind for pattern, kind in patterns.items() if re.fullmatch(pattern, type_name, re.I | re.S)), "text")


class SqlStore:
    placeholder = "%s"

    def quote(self, name):
        return '"' + name.replace('"', '""') + '"'

    def query(self, sql, parameters=None):
        cursor = self.connection.cursor()
        cursor.execute(sql, *([] if parameters is None else [parameters]))
        return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def create(self, table, columns, rows, key=()):
        """`columns` has each name with its type."""
        body = [f"{self.quote(name)} {ty}" for name, ty in columns.items()]
        body += [f"PRIMARY KEY ({', '.join(map(self.quote, key))})"] if key else []
        self.query(f"CREATE TABLE {self.quote(table)} ({', '.join(body)})")
        name = self.quote(table).replace("%", "%%" if self.placeholder == "%s" else "%")
        insert = f"INSERT INTO {name} VALUES ({', '.join([self.placeholder] * len(columns))})"
        self.connection.cursor().executemany(insert, rows)
        return self

    def rows(self, table="t"):
        """As the client's own values, in order."""
        return sorted(self.query(f"SELECT * FROM {self.quote(table)}"), key=repr)

    def read(self, table="t"):
        described = self.describe(table)
        select = ", ".join(self.as_text(self.quote(name), column) for name, column in described.items())
        for row in self.query(f"SELECT {select} FROM {self.quote(table)}"):
            for column, value in zip(described.values(), row, strict=True):
                column.values.append(value)
        return described


class PostgresStore(SqlStore):
    engine = "postgres"
    KINDS = {
        r".*\[\]": "array",
        r"smallint|integer|bigint|oid|numeric.*|money": "number",
        "real": "single",
        "double precision": "double",
        "boolean": "boolean",
        "bytea": "bytes",
        r"date|timestamp.*": "moment",
        r"time\S* without.*": "span",
        r"character\(.*": "padded",
        "jsonb": "json",
        r"bit\(.*": "digits",
    }

    def __init__(self, server, name, options=""):
        self.server, self.name, self.url = server, name, server.url(name)
        with server.connect() as admin:
            admin.execute(f"CREATE DATABASE {name} {options}")
        self.connect()

    def connect(self):
        self.connection = self.server.connect(self.name)
        # A prepared query fails once its table has other types.
        self.connection.prepare_threshold = None
        self.run("SET timezone = UTC; SET datestyle = ISO; SET intervalstyle = postgres; SET extra_float_digits = 3")

    def run(self, script):
        self.connection.execute(script.encode())
        return self

    def tables(self):
        return sorted(name for (name,) in self.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"))

    def describe(self, table):
        query = """
            SELECT attname, format_type(atttypid, atttypmod), attnotnull,
                   CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) END
            FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        found = self.query(query, [self.quote(table)])
        return {name: Column(ty, kind_of(base or ty, self.KINDS), not must, []) for name, ty, must, base in found}

    def as_text(self, name, column):
        special = {"bytea": name, "money": f"{name}::numeric::text"}
        return special.get(column.type, f"CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END")

    def key(self, table="t"):
        query = """SELECT attname FROM pg_constraint, unnest(conkey) WITH ORDINALITY u(n, place), pg_attribute
            WHERE conrelid = %s::regclass AND contype = 'p' AND attrelid = conrelid AND attnum = n ORDER BY place"""
        return [name for (name,) in self.query(query, [self.quote(table)])]

    def close(self):
        self.connection.close()
        with self.server.connect() as admin:
            readers = f"FROM pg_replication_slots WHERE database = '{self.name}' AND active"
            admin.execute(f"SELECT pg_terminate_backend(active_pid, 5000) {readers}")
            admin.execute(f"DROP DATABASE {self.name} (FORCE)")


class MySqlStore(SqlStore):
    engine = "mysql"
    KINDS = {
        r"(tiny|small|medium|big)?int.*|decimal.*|year.*|bit.*": "number",
        r"float.*": "single",
        r"double.*": "double",
        r"(var)?binary.*|\w*blob|geometry|point|vector.*": "bytes",
        r"date.*|timestamp.*": "moment",
        r"time.*": "span",
        r"char.*": "padded",
        "json": "json",
    }

    def __init__(self, server, name, local_infile):
        self.server, self.name, self.url, self.mariadb = server, name, server.url(name), server.mariadb
        with server.connect() as admin:
            admin.query(f"CREATE DATABASE {name}")
        self.connect()
        if not local_infile:
            self.run("SET GLOBAL local_infile = 0")

    def connect(self):
        self.connection = self.server.connect(self.name)
        self.run("SET time_zone = '+00:00'; SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES'")

    def quote(self, name):
        return "`" + name.replace("`", "``") + "`"

    def run(self, script):
        cursor = self.connection.cursor()
        cursor.execute(script)
        while cursor.nextset():
            pass
        return self

    def tables(self):
        return sorted(name for name, kind in self.query("SHOW FULL TABLES") if kind == "BASE TABLE")

    def describe(self, table):
        found = self.query(f"SHOW COLUMNS FROM {self.quote(table)}")
        return {name: Column(ty, kind_of(ty, self.KINDS), null == "YES", []) for name, ty, null, *_ in found}

    def as_text(self, name, column):
        # A float prints only six digits until it is a double.
        widened = (
            f"{name} + 0" if column.type.startswith("bit") else f"{name} * 1e0" if column.kind == "single" else name
        )
        return f"CAST({widened} AS {'BINARY' if column.kind == 'bytes' else 'CHAR'})"

    def key(self, table="t"):
        return [row[4] for row in self.query(f"SHOW KEYS FROM {self.quote(table)} WHERE Key_name = 'PRIMARY'")]

    def close(self):
        self.run(f"DROP DATABASE {self.name}; SET GLOBAL local_infile = 1")
        self.connection.close()


class SqliteStore(SqlStore):
    engine = "sqlite"
    placeholder = "?"
    KINDS = {r"integer|numeric.*|boolean": "number", "real": "double", "blob": "bytes", r"date.*": "moment"}

    def __init__(self, path):
        self.path, self.url = path, f"sqlite:{path}"
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.run("PRAGMA synchronous = OFF")

    def run(self, script):
        self.connection.executescript(script)
        return self

    def tables(self):
        return sorted(name for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table'"))

    def describe(self, table):
        self.tables()  # Reloads the schema.
        found = self.query('SELECT name, type, "notnull" FROM pragma_table_info(?)', [table])
        return {name: Column(ty, kind_of(ty, self.KINDS), not must, []) for name, ty, must in found}

    def as_text(self, name, column):
        return name

    def key(self, table="t"):
        return [name for (name,) in self.query("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table])]

    def close(self):
        self.connection.close()


class ParquetStore:
    engine = "parquet"
    TYPES = {"int": pa.int32(), "bigint": pa.int64(), "text": pa.string(), "varchar": pa.string()}
    KINDS = {
        "list.*": "list",
        r"u?int.*|decimal.*": "number",
        "float": "single",
        "double": "double",
        "bool": "boolean",
        r".*binary.*": "bytes",
        r"date.*|timestamp.*": "moment",
        r"time.*": "span",
    }

    def __init__(self, folder):
        self.folder, self.url = folder, f"parquet:{folder}"
        folder.mkdir()

    def path(self, table="t"):
        return self.folder / f"{table}.parquet"

    def create(self, table, columns, rows, key=()):
        """A type is Arrow's, or one of the few that every engine spells alike."""
        types = [self.TYPES[re.match(r"\w+", ty)[0]] if isinstance(ty, str) else ty for ty in columns.values()]
        required = ["NOT NULL" in str(ty) for ty in columns.values()]
        schema = pa.schema([pa.field(n, ty, not must) for n, ty, must in zip(columns, types, required, strict=True)])
        schema = schema.with_metadata(
            {"intact.schema": json.dumps({"version": 1, "key": key, "columns": []})} if key else {}
        )
        arrays = [pa.array([row[at] for row in rows], ty) for at, ty in enumerate(types)]
        pq.write_table(pa.Table.from_arrays(arrays, schema=schema), self.path(table), row_group_size=20_000)
        return self

    def tables(self):
        """Anything left behind shows too."""
        return sorted(path.name.removesuffix(".parquet") for path in self.folder.iterdir() if path.suffix != ".json")

    def rows(self, table="t"):
        return sorted((tuple(row.values()) for row in pq.ParquetFile(self.path(table)).read().to_pylist()), key=repr)

    def read(self, table="t"):
        found = pq.ParquetFile(self.path(table)).read()
        return {
            field.name: Column(
                str(field.type), kind_of(str(field.type), self.KINDS), field.nullable, self.values(array)
            )
            for field, array in zip(found.schema, found.columns, strict=True)
        }

    @staticmethod
    def values(array):
        """Dates and times are nanoseconds, since Python's own types do not reach far enough."""
        if not pa.types.is_temporal(array.type):
            return array.to_pylist()
        counts = array.combine_chunks().view(pa.int32() if array.type.bit_width == 32 else pa.int64()).to_pylist()
        unit = DAY if pa.types.is_date(array.type) else NANOS[array.type.unit]
        return [None if count is None else count * unit for count in counts]

    def key(self, table="t"):
        return json.loads(pq.read_metadata(self.path(table)).metadata[b"intact.schema"])["key"]

    def close(self):
        pass
