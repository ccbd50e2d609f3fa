"""Runs the built `intact`, as a user would."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent
BINARY = os.environ.get("INTACT_BINARY", str(ROOT / "target/debug/intact"))
# For every command of the test that is running.
VARIABLES = {}


def arguments(words):
    return [BINARY, *(str(getattr(word, "url", word)) for word in words)]


def environment(extra=None):
    own = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "MYSQL_"))}
    return {**own, **VARIABLES, "HOME": "/nonexistent", **(extra or {})}


def intact(*words, code=0, env=None, **options):
    """A store among the words stands for its URL. `code` may be a tuple of exit codes."""
    run = subprocess.run(arguments(words), capture_output=True, text=True, env=environment(env), timeout=300, **options)
    assert run.returncode in (code if isinstance(code, tuple) else (code,)), (
        f"exit {run.returncode}\n{run.stdout}\n{run.stderr}"
    )
    assert "panicked" not in run.stderr and "internal error" not in run.stderr, run.stderr
    return run


def start(*words, env=None):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(arguments(words), text=True, env=environment(env), **pipes)


def paused(boundary, *words, count=1):
    """Starts a command, and returns once it waits at a commit boundary. A line on its input lets it go on."""
    run, said = start(*words, env={"INTACT_PAUSE_AT": f"{boundary}:{count}"}), b""
    while not said.endswith(f"paused at {boundary}\n".encode()):
        said += (byte := os.read(run.stderr.fileno(), 1))
        assert byte, f"it ended before {boundary}: {said.decode()}"
    return run


def killed(boundary, *words, count=1):
    run = paused(boundary, *words, count=count)
    run.kill()
    run.communicate()


def tables(command, *words, by_schema=False, **options):
    """The first target's tables in a command's JSON, by source name."""
    result = json.loads(intact(command, *words, "--format", "json", **options).stdout)
    found = result["targets"][0]["tables"]
    return {tuple(table["source"].values()) if by_schema else table["source"]["name"]: table for table in found}


def columns(*words, table="t", **options):
    """A table's planned columns, by source name."""
    return {column["source"]: column for column in tables("plan", *words, **options)[table]["columns"]}


def stops_at(column, key, value, *words, table="t"):
    """Copies, and expects the run to stop and name the value."""
    message = intact("copy", *words, code=1).stderr
    lines = dict(line.strip().split(": ", 1) for line in message.splitlines() if line.startswith("  ") and ": " in line)
    assert lines["table"].strip().rsplit(".", 1)[-1] == table, message
    assert (lines["column"], lines["key"].strip()) == (column, key), message
    assert value in lines["value"], message
    return message
