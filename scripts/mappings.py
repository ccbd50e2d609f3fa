"""Prints docs/mappings.md, from what the planner says of each type. Usage: python scripts/mappings.py PATH_TO_INTACT"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

INTRODUCTION = """# Mapping tables

What the planner makes of each type; `scripts/mappings.py` writes this page. A column is `exact` unless a
[fidelity](types.md#fidelity) follows its type, and the plan gives the reasons. Sizes are examples. For any other type,
size, version or target, and for a column in a key, ask `intact types`.
"""
NAMES = {
    "sqlserver": "SQL Server",
    "oracle": "Oracle",
    "postgres": "PostgreSQL",
    "mysql": "MySQL",
    "sybase": "Sybase ASE",
    "snowflake": "Snowflake",
    "sqlite": "SQLite",
    "parquet": "Parquet",
    "fabric-mirror": "Fabric Open Mirroring",
    "kafka": "Kafka, Pub/Sub",
}
DATABASES = ["postgres", "sqlserver", "mysql", "oracle", "sybase"]
OTHERS = ["snowflake", "sqlite", "parquet", "fabric-mirror", "kafka"]
DECLARATIONS = {
    "oracle": "CREATE TYPE a_varray AS VARRAY(5) OF DATE;",
    "postgres": "CREATE TYPE an_enum AS ENUM ('on');",
}
TYPES = {
    "sqlserver": """bit; tinyint; smallint; int; bigint; decimal(12,2); money; smallmoney; real; float; char(10);
        varchar(50); varchar(max); nchar(10); nvarchar(50); nvarchar(max); binary(16); varbinary(max); rowversion; date;
        time(3); time(7); smalldatetime; datetime; datetime2(6); datetime2(7); datetimeoffset(3); uniqueidentifier; xml;
        xml(CONTENT a_collection); json; vector(3); hierarchyid; geography; sql_variant""",
    "oracle": """NUMBER(10,2); NUMBER(5,-2); NUMBER(10,40); NUMBER; INTEGER; FLOAT; BINARY_FLOAT; BINARY_DOUBLE;
        CHAR(10 CHAR); VARCHAR2(50 CHAR); VARCHAR2(50 BYTE); NCHAR(10); NVARCHAR2(50); CLOB; RAW(16); BLOB; DATE;
        TIMESTAMP(6); TIMESTAMP(9); TIMESTAMP(6) WITH TIME ZONE; TIMESTAMP(6) WITH LOCAL TIME ZONE;
        INTERVAL YEAR TO MONTH; INTERVAL DAY TO SECOND; BOOLEAN; ROWID; XMLTYPE; JSON; VECTOR; A_VARRAY; BFILE""",
    "postgres": """boolean; smallint; integer; bigint; numeric(12,2); numeric; money; real; double precision; char(10);
        varchar(50); text; an_enum; bit(8); bytea; date; time; timestamp; timestamptz; interval; uuid; jsonb; xml;
        integer[]; inet""",
    "mysql": """tinyint; tinyint(1); tinyint unsigned; int; int unsigned; bigint unsigned; year; bit(1); bit(8);
        decimal(65,30); float; double; char(10); varchar(50); longtext; enum('on'); binary(16); blob; point; date; time;
        datetime(6); timestamp; json""",
    "sybase": """bit; unsigned smallint; unsigned int; unsigned bigint; numeric(12,2); money; float; varchar(50);
        univarchar(50); text; varbinary(16); image; timestamp; date; time; bigtime; datetime; bigdatetime""",
    "snowflake": """BOOLEAN; NUMBER(12,2); INTEGER; FLOAT; VARCHAR(50); VARCHAR; BINARY; DATE; TIME; TIMESTAMP_NTZ(6);
        TIMESTAMP_LTZ(6); TIMESTAMP_TZ(6); VARIANT; GEOGRAPHY""",
    "sqlite": "INTEGER; REAL; TEXT; VARCHAR(50); BLOB; DECIMAL(12,2); BOOLEAN; DATE; DATETIME",
}
# Each row of the general mapping, with a type that takes it.
KINDS = {
    "mysql": """bit(1); tinyint unsigned; smallint; int; bigint; smallint unsigned; int unsigned; bigint unsigned;
        float; double; decimal(12,2); datetime(6); time; longblob; longtext""",
    "sqlserver": "uniqueidentifier; datetimeoffset(7)",
}


def cell(column: dict[str, Any]) -> str:
    if column["fidelity"] == "refused":
        return "**refused**"
    return f"`{column['target_type']}`" + ("" if column["fidelity"] == "exact" else f" {column['fidelity']}")


def rows(intact: str, dialect: str, listed: str, targets: list[str], mapping: str) -> list[list[str]]:
    types = [name.strip() for name in listed.split(";")]
    tables = [f"CREATE TABLE t{number:03} (c {name});" for number, name in enumerate(types)]
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / "types.sql"
        script.write_text("\n".join([DECLARATIONS.get(dialect, ""), *tables]))
        flags = ["--dialect", dialect, "--mapping", mapping, "--format", "json"]
        plan = json.loads(subprocess.run([intact, "plan", script, *targets, *flags], stdout=subprocess.PIPE).stdout)
    cells = [[cell(table["columns"][0]) for table in target["tables"]] for target in plan["targets"]]
    return [[f"`{name}`", *row] for name, *row in zip(types, *cells, strict=True)]


def table(title: str, targets: list[str], body: list[list[str]]) -> str:
    lines = [[title, *(NAMES[target] for target in targets)], ["---"] * (len(targets) + 1), *body]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page(intact: str) -> str:
    parts = [INTRODUCTION]
    for dialect, listed in TYPES.items():
        parts.append(f"## From {NAMES[dialect]}\n")
        parts += [table("Type", to, rows(intact, dialect, listed, to, "exact")) for to in (DATABASES, OTHERS)]
    general = [
        [f"{NAMES[dialect]} {name}", *row]
        for dialect, listed in KINDS.items()
        for name, *row in rows(intact, dialect, listed, DATABASES, "general")
    ]
    return "\n".join([*parts, "## The `general` mapping\n", table("A kind, by example", DATABASES, general)])


if __name__ == "__main__":
    print(page(sys.argv[1]), end="")
