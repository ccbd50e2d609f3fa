"""Each engine's types, with their extremes and a maker of random values."""

import json
import math
import struct
import uuid
from decimal import Decimal

import pyarrow as pa

from judge import array_literal

AWKWARD = [
    "",
    " ",
    "  pad  ",
    "NULL",
    "\\N",
    "\\.",
    "a\tb,c\nd\r\n",
    "\"'`%_\\",
    "007",
    "1e3",
    "🦀👨‍👩‍👧",
    "e\u0301",
    "Ж語",
]
ALPHABET = "abcXYZ 019\t\n\r\\\"',{}éЖ語🦀\u2028\ufeff"
BYTES = [b"", bytes(range(256)), b"\\N", b"\t\n\\", b"\0"]


def text(length, alphabet=ALPHABET):
    return lambda random: "".join(random.choices(alphabet, k=random.randint(0, length)))


def blob(length):
    return lambda random: random.randbytes(random.randint(0, length))


def between(least, most):
    """Short numbers are as likely as long ones."""
    return [least, most, max(least, 0)], lambda r: max(least, r.randint(least, most) >> r.randrange(most.bit_length()))


def signed(bits):
    return between(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def unsigned(bits):
    return between(0, 2**bits - 1)


def mapped(make, extremes_and_maker):
    extremes, maker = extremes_and_maker
    return [make(value) for value in extremes], lambda random: make(maker(random))


def decimal(precision, scale):
    extremes, maker = between(1 - 10**precision, 10**precision - 1)
    return mapped(lambda digits: Decimal(f"{digits}e{-scale}"), ([*extremes, 1, -1, 10 ** (precision - 1)], maker))


def floats(code):
    def maker(random):
        (value,) = struct.unpack(code, random.randbytes(struct.calcsize(code)))
        return value if math.isfinite(value) and value else 1.0

    largest, smallest = {"f": (3.4028234663852886e38, 1.401298464324817e-45), "d": (1.7976931348623157e308, 5e-324)}[
        code
    ]
    return [0.0, largest, -largest, smallest, 16777215.0, 0.5], maker


def day(random, first=1, last=9999):
    return f"{random.randint(first, last):04}-{random.randint(1, 12):02}-{random.randint(1, 28):02}"


def clock(random, digits=6, hours=23):
    fraction = f".{random.randrange(10**digits):0{digits}}" if digits else ""
    return f"{random.randint(0, hours):02}:{random.randint(0, 59):02}:{random.randint(0, 59):02}{fraction}"


def timestamps(digits, suffix=""):
    extremes = [
        "0001-01-01 00:00:00",
        "1969-12-31 23:59:59",
        "9999-12-31 23:59:59" + ".999999"[: digits and digits + 1],
    ]
    return mapped(lambda value: value + suffix, (extremes, lambda random: f"{day(random)} {clock(random, digits)}"))


def document(random):
    return json.dumps({text(5)(random): [random.randint(-(2**63), 2**64 - 1), text(9)(random), None, 0.5]})


def array(element):
    return lambda r: array_literal([None if r.random() < 0.2 else element(r) for _ in range(r.randint(0, 4))])


def only(*values):
    return list(values), lambda random: random.choice(values)


DATES = ["0001-01-01", "0999-12-31", "1582-10-10", "2000-02-29", "9999-12-31"], day
TIMES = ["00:00:00", "23:59:59.999999"], clock

POSTGRES_SETUP = """
    CREATE TYPE mood AS ENUM ('', 'it''s fine', 'OK', 'ok', 'a\\b');
    CREATE DOMAIN amount AS numeric(20,8) CHECK (VALUE >= 0);
    CREATE TYPE pair AS (feeling mood, size amount);
    CREATE TYPE floatrange AS RANGE (subtype = float8)"""

POSTGRES = {
    "boolean": only(True, False),
    "smallint": signed(16),
    "integer": signed(32),
    "bigint": signed(64),
    "oid": mapped(str, unsigned(32)),
    "real": mapped(repr, floats("f")),
    "double precision": mapped(repr, floats("d")),
    **{
        f"numeric({p},{s})": decimal(p, s)
        for p, s in [(1, 0), (9, 9), (15, 2), (18, 5), (19, 3), (38, 29), (38, 0), (65, 30)]
    },
    "numeric": mapped(lambda value: value.normalize() if abs(value) < 1000 else value, decimal(50, 25)),
    "money": mapped(lambda cents: format(Decimal(f"{cents}e-2"), "f"), signed(64)),
    "text": (AWKWARD, text(200)),
    "character varying(12)": (AWKWARD, text(12)),
    "character(12)": (AWKWARD, text(12)),
    "name": (AWKWARD, text(15)),
    "bytea": (BYTES, blob(100)),
    "date": DATES,
    "timestamp(0) without time zone": timestamps(0),
    "timestamp without time zone": timestamps(6),
    "timestamp(3) with time zone": timestamps(3, "+00"),
    "time without time zone": TIMES,
    "time with time zone": (["24:00:00-15:59"], lambda r: f"{clock(r)}+05:45"),
    "interval": (
        ["0", "178956970 years 7 mons 2147483647 days 2147483647:00:00", "-1 mons +1 day -00:00:00.000001"],
        lambda r: f"{r.randint(-99, 99):+} mons {r.randint(-99, 99):+} days {r.choice('+-')}{clock(r, hours=999)}",
    ),
    "uuid": ([str(uuid.UUID(int=0)), str(uuid.UUID(int=2**128 - 1))], lambda r: str(uuid.UUID(int=r.getrandbits(128)))),
    "json": (['{"b": 1,  "a": 2, "a": 3}', "null", '"\\u0000"', "1e999"], document),
    "jsonb": (["null", '"123"', "[123456789012345678901234567890, 0.12345678901234567890123]"], document),
    "bit(5)": (["00000"], lambda r: f"{r.getrandbits(5):05b}"),
    "bit varying(70)": (["", "0"], text(70, "01")),
    "integer[]": (["{}", "{NULL}"], array(signed(32)[1])),
    "text[]": ([array_literal(AWKWARD)], array(text(6))),
    "mood": only("", "it's fine", "OK", "ok", "a\\b"),
    "mood[]": only("{}", '{"",OK,NULL}'),
    "amount": mapped(abs, decimal(20, 8)),
    "pair": only("(,)", '("it\'s fine",1.5)'),
    "floatrange": only("empty", "[0.1,)"),
    "int4range": only("empty", "(,5)", "[1,10)"),
    "tstzrange": only('["2024-01-01 00:00:00.5+00",infinity)'),
    "int8multirange": only("{}", "{[1,3),[7,9)}"),
    "inet": only("192.0.2.5/24", "192.0.2.5", "2001:db8::1"),
    "cidr": only("192.0.2.0/24"),
    "macaddr": only("08:00:2b:01:02:03"),
    "point": only("(0.1,-1e+300)"),
    "box[]": only("{(1,1),(0,0);(3,3),(2,2)}"),
    "tsvector": only("", "'a b':1A 'it''s':2,3"),
    "xml": only("<a b='c'>é &amp;</a>", "text only"),
    "pg_lsn": only("FFFFFFFF/FFFFFFFF"),
    '"char"': only("a", " "),
    "regclass": only("pg_class"),
}

MYSQL = {
    **{
        f"{name}{sign}": maker(bits)
        for name, bits in [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)]
        for sign, maker in [("", signed), (" unsigned", unsigned)]
    },
    "tinyint(1)": signed(8),
    "int(6) zerofill": unsigned(32),
    **{f"decimal({p},{s})": decimal(p, s) for p, s in [(1, 0), (15, 2), (30, 30), (38, 18), (65, 0), (65, 30)]},
    "decimal(50,2) zerofill": mapped(lambda value: value.copy_abs(), decimal(50, 2)),
    "float": floats("f"),
    "double": floats("d"),
    **{f"bit({bits})": unsigned(bits) for bits in [1, 7, 64]},
    "year": ([0, 1901, 2155], lambda r: r.randint(1901, 2155)),
    "char(12)": (AWKWARD, text(12)),
    "varchar(12)": (AWKWARD, text(12)),
    "tinytext": (AWKWARD, text(60)),
    "longtext": (["x" * 70_000], text(200)),
    "varchar(20) CHARACTER SET latin1": (["€ÿ“\u0081"], text(20, "aé€ \\")),
    "varchar(20) CHARACTER SET ascii": (["\x7f"], text(20, "a? \\")),
    "text CHARACTER SET utf8mb3": (["\uffff"], text(20, "aЖ語")),
    "varchar(20) CHARACTER SET utf16": (AWKWARD, text(20)),
    "char(20) CHARACTER SET utf32": (AWKWARD, text(20)),
    "varchar(20) CHARACTER SET ucs2": (["\uffff"], text(20, "aЖ語")),
    "varchar(20) CHARACTER SET cp1251": (["ЖЯ"], text(20, "aЖя? ")),
    "text CHARACTER SET cp932": (["表ソ"], text(20, "a語表ソ\\")),
    "varchar(20) CHARACTER SET gbk": (["语"], text(20, "a语言")),
    "enum('2','1','a,b','it''s','\\\\n','é')": only("2", "1", "a,b", "it's", "\\n", "é"),
    "set('a','b c','3') CHARACTER SET latin1": only("", "a", "a,b c,3", "3"),
    "binary(4)": ([b"\0\0\0\0", b"    "], lambda r: r.randbytes(4)),
    "varbinary(256)": (BYTES, blob(256)),
    "mediumblob": (BYTES, blob(300)),
    "date": DATES,
    "datetime": timestamps(0),
    "datetime(6)": timestamps(6),
    "timestamp(3) NULL": (
        ["1970-01-01 00:00:01", "2038-01-19 03:14:07.999"],
        lambda r: f"{day(r, 1971, 2037)} {clock(r, 3)}",
    ),
    "time(6)": (["-838:59:59", "838:59:59", "-00:00:00.000001"], lambda r: r.choice(["", "-"]) + clock(r, hours=837)),
    "json": (["null", '"123"', "[18446744073709551615, 9007199254740993, 0.1]"], document),
    "geometry": only(struct.pack("<IBIdd", 0, 1, 1, 0.1, -2.5), struct.pack("<IBIdd", 3857, 1, 1, 9.0, 10.0)),
}

SQLITE = {
    "INTEGER": signed(64),
    "REAL": floats("d"),
    "TEXT": (AWKWARD, text(200)),
    "NVARCHAR(12)": (AWKWARD, text(12)),
    "BLOB": (BYTES, blob(100)),
    "NUMERIC(10,2)": mapped(float, decimal(10, 2)),
    "NUMERIC": only(2**63 - 1, 0.1, 1e-20, -3),
    "BOOLEAN": only(0, 1),
    "DATE": DATES,
    "DATETIME": timestamps(6),
}

MICROS = between(-62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1)

PARQUET = {
    pa.bool_(): only(True, False),
    **{getattr(pa, f"int{bits}")(): signed(bits) for bits in [8, 16, 32, 64]},
    **{getattr(pa, f"uint{bits}")(): unsigned(bits) for bits in [8, 16, 32, 64]},
    pa.float32(): floats("f"),
    pa.float64(): floats("d"),
    pa.decimal128(5, 2): decimal(5, 2),
    pa.decimal128(38, 10): decimal(38, 10),
    pa.decimal256(65, 30): decimal(65, 30),
    pa.string(): (AWKWARD, text(200)),
    pa.binary(): (BYTES, blob(100)),
    pa.binary(3): ([b"\0\0\0"], lambda r: r.randbytes(3)),
    pa.date32(): between(-719_162, 2_932_896),
    pa.timestamp("ms"): mapped(lambda micros: micros // 1000, MICROS),
    pa.timestamp("us", "UTC"): MICROS,
    pa.timestamp("ns"): mapped(lambda micros: micros * 1000, signed(53)),
    pa.time32("ms"): between(0, 86_400_000 - 1),
    pa.time64("us"): between(0, 86_400_000_000 - 1),
}

TYPES = {"postgres": POSTGRES, "mysql": MYSQL, "sqlite": SQLITE, "parquet": PARQUET}


def fill(store, random, count, change=lambda columns: None):
    """Makes the table `t`, with a column of each of the engine's types: its extremes, a NULL, and random values."""
    types = TYPES[store.engine]
    if store.engine == "postgres":
        store.run(POSTGRES_SETUP)
    columns = [[*extremes, None, *(maker(random) for _ in range(count))][:count] for extremes, maker in types.values()]
    change(columns)
    names = {"id": "int", **{f"c{at}": ty for at, ty in enumerate(types)}}
    return store.create("t", names, list(zip(range(count), *columns, strict=True)), key=["id"])
