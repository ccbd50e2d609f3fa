"""Times each route at two sizes, turn about on the same servers: with --rows, and with ten times as many."""

import statistics

from routes import ROUTES, Bench, Measure, benches, route_options

FACTOR = 10
HEADING = """| Route | Seconds | At ten times the rows | Times as long | Least and most | Peak MB |
|---|--:|--:|--:|--:|--:|"""


def compare(small: Bench, large: Bench, expected: dict[Bench, list[str]], route: str, runs: int) -> None:
    """Each large copy is set against the small ones just before and after it, since the machine's speed drifts."""

    def copy(bench: Bench) -> Measure:
        return bench.measure(bench.contenders(route)["intact"], route.split("-")[1], expected[bench])

    short: list[float] = []
    long: list[Measure] = []
    for _ in range(runs):
        before = copy(small)
        long.append(copy(large))
        short.append((before.seconds + copy(small).seconds) / 2)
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
    options = route_options(__doc__).parse_args()
    routes = options.route or ROUTES
    with benches("small", "large") as [small, large]:
        large.fill(options.rows * FACTOR, mysql_too="mysql-postgres" in routes)
        small.fill(options.rows, mysql_too="mysql-postgres" in routes)
        expected = {bench: bench.fingerprint("postgres", bench.source) for bench in (small, large)}
        print(HEADING)
        for route in routes:
            compare(small, large, expected, route, options.runs)


if __name__ == "__main__":
    main()
