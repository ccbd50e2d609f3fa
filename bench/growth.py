"""Times each route at two sizes, turn about on the same servers: the larger has ten times the rows."""

import argparse
import statistics
import tempfile
from pathlib import Path

import servers
from routes import MYSQL_SETTINGS, POSTGRES_SETTINGS, ROUTES, Bench, Measure

FACTOR = 10
HEADING = """| Route | Seconds | At ten times the rows | Times as long | Least and most | Peak MB |
|---|--:|--:|--:|--:|--:|"""


def copy(bench: Bench, route: str, expected: list[str]) -> Measure:
    return bench.measure(bench.contenders(route)["intact"], route.split("-")[1], expected)


def compare(small: Bench, large: Bench, route: str, runs: int) -> None:
    """Each large copy is set against the small ones just before and after it, since the machine's speed drifts."""
    few, many = small.fingerprint("postgres", small.source), large.fingerprint("postgres", large.source)
    short: list[float] = []
    long: list[Measure] = []
    for _ in range(runs):
        before = copy(small, route, few)
        long.append(copy(large, route, many))
        short.append((before.seconds + copy(small, route, few).seconds) / 2)
    ratios = [measure.seconds / seconds for measure, seconds in zip(long, short, strict=True)]
    figures = [
        f"{statistics.median(short):.1f}",
        f"{statistics.median(measure.seconds for measure in long):.1f}",
        f"{statistics.median(ratios):.1f}",
        f"{min(ratios):.1f} to {max(ratios):.1f}",
        f"{max(measure.peak_megabytes for measure in long):.0f}",
    ]
    print(f"| {route} | {' | '.join(figures)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the smaller table")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--route", action="append", choices=ROUTES, help="repeatable; all by default")
    options = parser.parse_args()
    routes = options.route or ROUTES
    with (
        servers.Postgres(POSTGRES_SETTINGS) as postgres,
        servers.MySql(MYSQL_SETTINGS) as mysql,
        tempfile.TemporaryDirectory() as scratch,
    ):
        small, large = (Bench(postgres, mysql, Path(scratch), source) for source in ("small", "large"))
        large.fill(options.rows * FACTOR, mysql_too="mysql-postgres" in routes)
        small.fill(options.rows, mysql_too="mysql-postgres" in routes)
        print(HEADING)
        for route in routes:
            compare(small, large, route, options.runs)


if __name__ == "__main__":
    main()
