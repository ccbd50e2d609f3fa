"""A reader of a landing zone, by Fabric's published rules. Like Fabric, it takes the files away."""

import json
import re
import shutil
import uuid
from dataclasses import dataclass, field

import pyarrow.parquet as pq

from stores import Column, ParquetStore, kind_of

MARKER = "__rowMarker__"


@dataclass
class Mirrored:
    key: list
    last: int = 0
    types: dict = field(default_factory=dict)
    # As the files' schema spells them.
    stored: dict = field(default_factory=dict)
    # By key, or by number without one. An insert does not look for its key.
    rows: dict = field(default_factory=dict)
    markers: list = field(default_factory=list)

    def apply(self, file):
        found = file.read()
        assert MARKER not in found.column_names[:-1]
        for own, leaf in zip(found.schema, file.schema, strict=True):
            assert self.types.setdefault(own.name, own.type) == own.type, "a column has another type"
            assert own.nullable or own.name == MARKER
            self.stored[own.name] = leaf
        columns = {name: ParquetStore.values(found[name]) for name in found.column_names}
        for values in zip(*columns.values(), strict=True):
            row = dict(zip(columns, values, strict=True))
            self.markers.append(marker := row.pop(MARKER, None))
            key = tuple(row[name] for name in self.key) if self.key else len(self.markers)
            assert marker in (None, 0) or self.key and marker in (1, 2, 4)
            twins = self.rows.get(key, []) if marker in (None, 0) else []
            self.rows[key] = [] if marker == 2 else [*twins, row]


class ZoneStore:
    engine = "fabric-mirror"

    def __init__(self, folder):
        self.folder, self.url, self.mirrored = folder, f"fabric-mirror:{folder}", {}

    def path(self, table="t"):
        return self.folder / "dbo.schema" / table

    def take(self, table="t"):
        """Applies the new files and removes them, the latest too."""
        folder = self.path(table)
        key = json.loads((folder / "_metadata.json").read_text()).get("keyColumns", [])
        mirrored = self.mirrored.setdefault(table, Mirrored(key))
        assert mirrored.key == key
        for path in sorted(path for path in folder.iterdir() if not path.name.startswith("_")):
            assert re.fullmatch(r"\d{20}\.parquet", path.name)
            assert int(path.stem) > mirrored.last, "a name is used again"
            # A listing may miss a file that comes meanwhile.
            if int(path.stem) > mirrored.last + 1:
                assert (folder / f"{mirrored.last + 1:020}.parquet").exists(), "there is a gap"
                break
            mirrored.apply(pq.ParquetFile(path, coerce_int96_timestamp_unit="us"))
            mirrored.last += 1
            path.unlink()
        return mirrored

    def drop(self, table="t"):
        shutil.rmtree(self.path(table))
        self.mirrored.pop(table, None)

    def rows(self, table="t"):
        return sorted((tuple(row.values()) for twins in self.take(table).rows.values() for row in twins), key=repr)

    def read(self, table="t"):
        mirrored = self.take(table)
        rows = [row for twins in mirrored.rows.values() for row in twins]

        def column(name, ty):
            values = [row.get(name) for row in rows]
            if mirrored.stored[name].logical_type.type == "UUID":
                values = [own and str(own if isinstance(own, uuid.UUID) else uuid.UUID(bytes=own)) for own in values]
            return Column(str(ty), kind_of(str(ty), ParquetStore.KINDS), True, values)

        return {name: column(name, ty) for name, ty in mirrored.types.items() if name != MARKER}

    def close(self):
        pass
