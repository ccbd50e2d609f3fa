"""Decides whether two engines hold the same values, from what their own clients read. It never lowers precision."""

import datetime
import json
import math
import re
import struct
from collections import Counter
from decimal import Decimal

from stores import DAY

CYCLE_DAYS = 146_097


def clock(text):
    sign, hours, minutes, seconds, fraction = re.fullmatch(r"(-?)(\d+):(\d\d):(\d\d)\.?(\d*)", text).groups()
    nanos = ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 10**9 + int(fraction.ljust(9, "0"))
    return -nanos if sign else nanos


def moment(text):
    if "infinity" in text:
        return text
    pattern = r"([-+]?\d+)-(\d\d)-(\d\d)(?: ([\d:.]+)(?:\+00(?::00)?)?)?( BC)?"
    year, month, day, time, before_christ = re.fullmatch(pattern, text).groups()
    cycles, year = divmod(1 - int(year) if before_christ else int(year), 400)
    try:
        days = (datetime.date(2000 + year, int(month), int(day)) - datetime.date(1970, 1, 1)).days
    except ValueError:
        return cycles, year, month, day, clock(time or "0:00:00")
    return (days + (cycles - 5) * CYCLE_DAYS) * DAY + clock(time or "0:00:00")


def array_literal(items):
    """A list of texts or integers, as PostgreSQL prints it."""

    def element(item):
        text = str(item)
        plain = text and text.upper() != "NULL" and not re.search(r'[{},"\\ \t-\r]', text)
        return "NULL" if item is None else text if plain else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'

    return "{" + ",".join(map(element, items)) + "}"


def canonical(kind, held_as, value):
    """A value of the source's `kind`, read from a column of the kind `held_as`."""
    if value is None:
        return None
    if kind == "boolean" or held_as == "boolean":
        return {"t": 1, "true": 1, "1": 1, "f": 0, "false": 0, "0": 0}[str(value).lower()]
    match kind:
        case "number":
            number = Decimal(int(value, 2) if held_as == "digits" else str(value))
            return "NaN" if number.is_nan() else number
        case "single" | "double":
            # A single's shortest text is a different double, so it is narrowed first.
            number = struct.unpack("f", struct.pack("f", float(value)))[0] if held_as == "single" else float(value)
            return "NaN" if math.isnan(number) else number.hex()
        case "moment" | "span":
            return value if isinstance(value, int) else moment(value) if kind == "moment" else clock(value)
        case "json":
            return json.dumps(json.loads(value, parse_float=lambda text: str(Decimal(text).as_tuple())), sort_keys=True)
        case "padded":
            return value.rstrip(" ")
        case "array":
            return array_literal(value) if held_as == "list" else value
        case "bytes":
            return bytes(value)
    return str(value)


def assert_same(source, target, table="t", target_table=None):
    """The tables have the same rows, duplicates counted, with columns paired by name."""
    before, after = source.read(table), target.read(target_table or table)
    assert sorted(before) == sorted(after)

    def values(side, name):
        return [canonical(before[name].kind, side[name].kind, value) for value in side[name].values]

    ours, theirs = ([values(side, name) for name in before] for side in (before, after))
    for name, sent, arrived in zip(before, ours, theirs, strict=True):
        lost, gained = Counter(sent) - Counter(arrived), Counter(arrived) - Counter(sent)
        assert not lost and not gained, f"{name} as {after[name].type}: {list(lost)[:3]} became {list(gained)[:3]}"
    assert Counter(zip(*ours, strict=True)) == Counter(zip(*theirs, strict=True))
