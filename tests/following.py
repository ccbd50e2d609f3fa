"""Running `intact sync`, and waiting for what it does."""

import contextlib
import json
import subprocess
import tempfile
import time

from command import arguments, environment, intact

SOURCES = ["postgres", "mysql"]
DATABASES = ["postgres", "mysql", "sqlite"]
APPLY = ["ordered", "collapse"]


def once(*words, **options):
    """Catches up, and gives the first target's summary with the log as `said`."""
    run = intact("sync", *words, "--once", "--format", "json", **options)
    return {**json.loads(run.stdout)["targets"][0], "said": run.stderr}


def fails(*words, code=1):
    run = intact("sync", *words, "--once", code=code)
    return run.stdout + run.stderr


def status(*words):
    return json.loads(intact("status", *words, "--format", "json").stdout)["targets"][0]["sync"]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return outcome


class Running:
    """A sync that follows until it is stopped. Its log goes to a file, which never fills as a pipe would."""

    def __init__(self, *words, name="sync"):
        self.log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        command = arguments([name, *words])
        self.process = subprocess.Popen(command, text=True, env=environment(), stdout=self.log, stderr=self.log)

    def said(self):
        with open(self.log.name) as log:
            return log.read()

    def until(self, condition):
        def while_alive():
            assert self.process.poll() is None, self.said()
            return condition()

        return until(while_alive, seconds=180)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.said()


@contextlib.contextmanager
def running(*words):
    """Returns once it has loaded its tables, and expects it to stop cleanly."""
    sync = Running(*words)
    try:
        sync.until(lambda: "following" in sync.said())
        yield sync
        if sync.process.returncode is None:
            sync.stop()
    finally:
        sync.kill()


def numbers(store, count=3, table="t"):
    return store.create(table, {"id": "int", "v": "int"}, [(n, n) for n in range(1, count + 1)], key=["id"])


def session(store):
    """A second connection, in a transaction."""
    connection = store.server.connect(store.name)
    connection.cursor().execute("BEGIN")
    return connection
