"""Runs the shards of an Intact command as Spark tasks.

    spark-submit intact_spark.py --shards 8 copy --file /shared/intact.toml

Every executor needs the program, the files that the command names, and the variables that those read.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence

from pyspark.sql import SparkSession

FAILED = 1


def run(spark: SparkSession, command: Sequence[str], shards: int, program: str = "intact") -> list[tuple[int, str]]:
    """Gives each shard's exit code and output. Spark tries a shard again if it fails or is killed."""
    words = [program, *command]

    def run_shard(index: int) -> tuple[int, str]:
        done = subprocess.run([*words, "--shard", f"{index}/{shards}"], capture_output=True, text=True)
        sys.stderr.write(done.stderr)
        # With any other code, another try would end the same way.
        if done.returncode == FAILED or done.returncode < 0:
            raise RuntimeError(f"shard {index}/{shards} ended with {done.returncode}\n{done.stderr[-4000:]}")
        return done.returncode, done.stdout or done.stderr

    return list(spark.sparkContext.parallelize(range(shards), shards).map(run_shard).collect())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shards", type=int, required=True, choices=range(1, 1001), metavar="N")
    parser.add_argument("--program", default="intact", help="its path on the executors")
    parser.add_argument("command", choices=["copy", "verify"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    # A second try beside a live one would only be turned away.
    with SparkSession.builder.appName("intact").config("spark.speculation", "false").getOrCreate() as spark:
        results = run(spark, [options.command, *options.arguments], options.shards, options.program)
    print(*(output for _, output in results), sep="", end="")
    return min((code for code, _ in results if code), default=0)


if __name__ == "__main__":
    sys.exit(main())
