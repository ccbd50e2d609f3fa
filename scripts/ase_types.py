"""ASE's types as TDS 5.0 carries them in results, and as its rows hold them in a bulk copy."""

import datetime
import re
import struct
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

EXACT = Context(prec=80)
DAY_1900, DAY_0 = datetime.date(1900, 1, 1).toordinal(), -365
LONGCHAR, LONGBINARY, TEXT, IMAGE = 175, 225, 35, 34

# The code in the catalog, that with NULL, the user type, the layout, and PostgreSQL's type for it.
TYPES = {
    "bit": (50, 50, 16, "B", "smallint"),
    "tinyint": (48, 38, 5, "B", "smallint"),
    "smallint": (52, 38, 6, "h", "smallint"),
    "int": (56, 38, 7, "i", "int"),
    "bigint": (191, 38, 43, "q", "bigint"),
    "unsigned smallint": (65, 68, 44, "H", "int"),
    "unsigned int": (66, 68, 45, "I", "bigint"),
    "unsigned bigint": (67, 68, 46, "Q", "numeric(20)"),
    "real": (59, 109, 23, "f", "real"),
    "float": (62, 109, 8, "d", "float8"),
    "money": (60, 110, 11, "iI", "numeric(19,4)"),
    "smallmoney": (122, 110, 21, "i", "numeric(10,4)"),
    "decimal": (55, 106, 26, "", "numeric({})"),
    "numeric": (63, 108, 10, "", "numeric({})"),
    "date": (49, 123, 37, "i", "date"),
    "time": (51, 147, 38, "i", "time(3)"),
    "smalldatetime": (58, 111, 22, "HH", "timestamp(0)"),
    "datetime": (61, 111, 12, "ii", "timestamp(3)"),
    "bigtime": (190, 188, 49, "Q", "time"),
    "bigdatetime": (189, 187, 48, "Q", "timestamp"),
    "char": (47, 39, 1, "", "varchar({})"),
    "nchar": (47, 39, 24, "", "varchar({})"),
    "varchar": (39, 39, 2, "", "varchar({})"),
    "nvarchar": (39, 39, 25, "", "varchar({})"),
    "sysname": (39, 39, 18, "", "varchar(30)"),
    "longsysname": (39, 39, 42, "", "varchar(255)"),
    "unichar": (135, 155, 34, "", "varchar({})"),
    "univarchar": (155, 155, 35, "", "varchar({})"),
    "text": (35, 35, 19, "", "text"),
    "unitext": (174, 174, 36, "", "text"),
    "binary": (45, 37, 3, "", "bytea"),
    "varbinary": (37, 37, 4, "", "bytea"),
    "timestamp": (37, 37, 80, "", "bytea"),
    "image": (34, 34, 20, "", "bytea"),
}
SIZES = {"sysname": 30, "longsysname": 255, "timestamp": 8, "text": 16, "unitext": 16, "image": 16}
PATTERN = rf"({'|'.join(sorted(TYPES, key=len, reverse=True))})\b(?:\((\d+)(?:, ?(\d+))?\))?"


def micros(value: Any) -> int:
    return int(((value.hour * 60 + value.minute) * 60 + value.second) * 10**6 + value.microsecond)


def moment(day: int, count: int) -> datetime.datetime:
    return datetime.datetime.fromordinal(day) + datetime.timedelta(microseconds=count)


@dataclass
class Type:
    name: str
    size: int
    scale: int
    nullable: bool
    charset: str

    @classmethod
    def parse(cls, text: str, nullable: bool = True, charset: str = "utf-8") -> "Type":
        found = re.fullmatch(PATTERN, text.lower())
        assert found, text
        return cls(found[1], int(found[2] or SIZES.get(found[1], 1)), int(found[3] or 0), nullable, charset)

    def __post_init__(self) -> None:
        self.stored, with_null, self.user_type, layout, postgres = TYPES[self.name]
        self.layout, self.is_numeric = struct.Struct("<" + layout), self.name in ("decimal", "numeric")
        self.postgres = postgres.format(f"{self.size},{self.scale}" if self.is_numeric else self.size)
        self.is_binary, self.is_wide = postgres == "bytea", self.name.startswith("uni")
        self.is_large = self.name in ("text", "unitext", "image")
        self.bytes = self.layout.size or self.size * (2 if self.is_wide and not self.is_large else 1)
        if self.is_numeric:
            self.bytes = 1 + ((10**self.size).bit_length() + 7) // 8
        self.code = with_null if self.nullable or self.is_numeric or self.name.startswith("bigt") else self.stored
        if self.is_large:
            self.code = TEXT if self.name == "text" else IMAGE
        elif self.is_wide or self.bytes > 255:
            self.code = LONGBINARY if self.is_wide or self.is_binary else LONGCHAR
        elif self.name == "bigdatetime":
            self.code = with_null
        self.is_fixed = bool(layout) and self.code == self.stored

    def describe(self, name: str) -> bytes:
        """Its part of a ROWFMT token."""
        head = bytes([len(own := name.encode(self.charset))]) + own
        head += struct.pack("<BIB", 0x20 * self.nullable, self.user_type, self.code)
        if self.is_large:
            return head + struct.pack("<iH", 2**31 - 1, 1) + b"t\0"
        if self.code in (LONGCHAR, LONGBINARY):
            return head + struct.pack("<iB", self.bytes, 0)
        sizes = [self.size, self.scale] if self.is_numeric else [6] if self.code in (187, 188) else []
        return head + bytes([] if self.is_fixed else [self.bytes, *sizes]) + b"\0"

    def field(self, value: Any) -> bytes:
        """Its part of a ROW token."""
        body = b"" if value is None else self.pack(value)
        if self.is_large:
            # A value that was set to NULL keeps its pointer.
            return (
                b"\0" if value is None and self.is_wide else b"\x10" + bytes(24) + struct.pack("<i", len(body)) + body
            )
        if self.is_fixed:
            return body
        return len(body).to_bytes(4 if self.code in (LONGCHAR, LONGBINARY) else 1, "little") + body

    def pack(self, value: Any) -> bytes:
        """With the changes that ASE makes to text and bytes."""
        is_padded = not self.nullable and self.name in ("char", "nchar", "unichar", "binary")
        if self.is_binary:
            own: bytes = value if self.is_large else value.rstrip(b"\0")
            return own.ljust(self.size if is_padded else 1, b"\0")
        if isinstance(value, str):
            text = (value if self.is_large else value.rstrip(" ")) or " "
            encoding = "utf-16-le" if self.is_wide else self.charset
            # This character stands for one that is no character.
            body = text.replace("\ufffe", "\ud800").encode(encoding, "surrogatepass")
            return (body + " ".encode(encoding) * self.size)[: self.bytes] if is_padded else body
        if self.is_numeric:
            return bytes([value < 0]) + abs(int(EXACT.scaleb(value, self.scale))).to_bytes(self.bytes - 1, "big")
        match self.name:
            case "money":
                return self.layout.pack(*divmod(int(value * 10_000), 2**32))
            case "smallmoney":
                value *= 10_000
            case "date":
                value = value.toordinal() - DAY_1900
            case "time":
                value = round(micros(value) * 0.0003)
            case "smalldatetime":
                return self.layout.pack(value.toordinal() - DAY_1900, micros(value) // 60_000_000)
            case "datetime":
                return self.layout.pack(value.toordinal() - DAY_1900, round(micros(value) * 0.0003))
            case "bigtime":
                value = micros(value)
            case "bigdatetime":
                value = (value.toordinal() - DAY_0) * 86_400 * 10**6 + micros(value)
        return self.layout.pack(value if isinstance(value, float) else int(value))

    def unpack(self, body: bytes) -> Any:
        """Of a type that a bulk copy carries."""
        if self.is_binary:
            return body
        if self.is_numeric:
            return EXACT.scaleb(Decimal(int.from_bytes(body[1:], "big") * (-1 if body[0] else 1)), -self.scale)
        first, *second = self.layout.unpack(body)
        match self.name:
            case "money" | "smallmoney":
                return Decimal(first * 2**32 + second[0] if second else first).scaleb(-4)
            case "date":
                return datetime.date.fromordinal(first + DAY_1900)
            case "time":
                return moment(1, first * 10 // 3 * 1000).time()
            case "smalldatetime":
                return moment(first + DAY_1900, second[0] * 60_000_000)
            case "datetime":
                return moment(first + DAY_1900, second[0] * 10 // 3 * 1000)
            case "bigtime":
                return moment(1, first).time()
            case "bigdatetime":
                return moment(1, first + (DAY_0 - 1) * 86_400 * 10**6)
        return first


def offsets(row: bytes) -> list[int]:
    """Where each varying column of an allpages row starts, and where the last ends.

    The row ends in their low bytes, backwards. Before those, a byte for each further 256 says which
    is the first past it.
    """
    count = row[0] + 1
    low, before = row[: -count - 1 : -1], row[-count - 1 :: -1]
    for high in range(len(row) // 256, -1, -1):
        found = [byte + 256 * sum(first <= at + 1 for first in before[:high]) for at, byte in enumerate(low)]
        if found[-1] + high + (found[-1] // 256 == found[-2] // 256) + count == len(row):
            return found
        if found[-1] + high + 1 + count == len(row):
            return found
    raise ValueError("a row's offsets do not add up")


def bulk_rows(data: bytes, types: list[Type]) -> list[list[Any]]:
    """For a table all of whose columns take NULL. Large values follow their row."""
    rows, at = [], 0
    while at < len(data):
        end = at + 2 + int.from_bytes(data[at : at + 2], "little")
        row, at, large = data[at + 2 : end], end, dict[int, bytes]()
        while data[at : at + 2] == b"\0\0":
            place, length = struct.unpack_from("<Hi", data, at + 4)
            at += 10 + length
            large |= {place: data[at - length : at]} if length else {}
        bounds = offsets(row) if row[0] else []
        values = [
            None if start == end else large[start] if ty.is_large else ty.unpack(row[start:end])
            for ty, start, end in zip(types, bounds, bounds[1:], strict=False)
        ]
        rows.append(values + [None] * (len(types) - len(values)))
    return rows
