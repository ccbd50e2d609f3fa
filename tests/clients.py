"""The servers' own command-line clients and dump programs."""

import shlex
import subprocess

from command import intact, tables


def mysql_command(store, program):
    name = {"client": ("mysql", "mariadb"), "dump": ("mysqldump", "mariadb-dump")}[program][store.mariadb]
    login = ["--no-defaults", "-h127.0.0.1", f"-P{store.server.port}", "-uroot", "--default-character-set=utf8mb4"]
    return [store.server.programs.parent / "bin" / name, *login]


def run_script(store, text):
    """Stops at the first error."""
    if store.engine == "postgres":
        command = [store.server.programs / "psql", "-Xq", "-vON_ERROR_STOP=1", store.url]
    else:
        command = [*mysql_command(store, "client"), store.name]
    run = subprocess.run(command, input=text.encode(), capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


def dump(store, path, *options):
    if store.engine == "postgres":
        command = [store.server.programs / "pg_dump", *options, store.url]
    else:
        command = [*mysql_command(store, "dump"), "--routines", *options, store.name]
    path.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    return path


def assert_dump_plans_alike(store, path, *options):
    script = [dump(store, path, *options), "--dialect", store.engine]
    for target in ["postgres", "mysql", "sqlserver"]:
        dumped, live = tables("plan", *script, target), tables("plan", store, target)
        assert list(dumped) == list(live)
        for name in live:
            assert dumped[name] == live[name], (target, name)


def offered_flags(*words):
    """The first cast, or --values-only, that each refusal of a plan offers."""
    flags = []
    for table in tables("plan", *words, by_schema=True, code=(0, 3)).values():
        for finding in (finding for column in table["columns"] for finding in column["findings"]):
            if finding["fidelity"] == "refused":
                flags += shlex.split(finding["remedies"][0]["flag"])
    assert set(flags[::2]) <= {"--cast", "--values-only"}
    return flags


def assert_ddl_creates_the_plan(store, *source):
    # The name `mysql` stands for MySQL, so a plan for MariaDB is made against the server.
    words = [*source, store if store.engine == "mysql" and store.mariadb else store.engine]
    words += offered_flags(*words)
    planned = {
        (table["target"]["schema"] or store.name, table["target"]["name"], column["target"], place)
        for table in tables("plan", *words, by_schema=True).values()
        for place, column in enumerate(table["columns"], 1)
    }
    run_script(store, intact("plan", *words, "--format", "sql").stdout)
    own = "= DATABASE()" if store.engine == "mysql" else "NOT IN ('pg_catalog', 'information_schema')"
    query = "SELECT table_schema, table_name, column_name, ordinal_position FROM information_schema.columns"
    assert set(store.query(f"{query} WHERE table_schema {own}")) == planned
