"""Times the planning of SQL Server scripts of growing size, beside sqlglot's parsing of the same scripts."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

INTACT = Path(__file__).parent.parent / "target/release/intact"
SIZES = [1_000, 10_000, 40_000]
RUNS = 3
# The peer is timed only where it takes less than a minute.
PEER_SIZE = 10_000
PEER = "import sys, sqlglot; sqlglot.parse(open(sys.argv[1]).read(), read='tsql')"
TABLE = """CREATE TABLE [dbo].[Table{0}] (
    [Id] [int] IDENTITY(1,1) NOT NULL,
    [ParentId] [bigint] NULL,
    [Code] [char](8) COLLATE Latin1_General_CI_AS NOT NULL,
    [Name] [nvarchar]({1}) NOT NULL,
    [Notes] [nvarchar](max) NULL,
    [Price] [money] NOT NULL DEFAULT ((0)),
    [Weight] [decimal](12, 3) NULL,
    [Active] [bit] NOT NULL,
    [RowGuid] [uniqueidentifier] NOT NULL,
    [ChangedAt] [datetime2](7) NOT NULL
);
ALTER TABLE [dbo].[Table{0}] ADD CONSTRAINT [PK_Table{0}] PRIMARY KEY ([Id]);
"""


def timed(*command: str | Path) -> tuple[float, bytes]:
    started = time.monotonic()
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return time.monotonic() - started, output


def main() -> None:
    print("| Tables | Text | JSON | SQL | sqlglot, parsing only |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            script = Path(folder) / "schema.sql"
            script.write_text("".join(TABLE.format(number, number % 400 + 1) for number in range(size)))
            plan: list[str | Path] = [INTACT, "plan", script, "postgres", "--dialect", "sqlserver", "--format"]
            if len(json.loads(timed(*plan, "json")[1])["targets"][0]["tables"]) != size:
                sys.exit("the plan lacks tables")
            figures = [
                statistics.median(timed(*plan, kind)[0] for _ in range(RUNS)) for kind in ["text", "json", "sql"]
            ]
            peer = f"{timed(sys.executable, '-c', PEER, script)[0]:.1f}" if size <= PEER_SIZE else ""
            print(f"| {size:,} | {' | '.join(f'{seconds:.2f}' for seconds in figures)} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
