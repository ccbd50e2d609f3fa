"""What keeps a sync from starting, or from going on."""

import re
import shutil
import time

import pytest

import servers
from command import intact
from following import fails, numbers, once, status
from stores import MySqlStore, PostgresStore

logged = pytest.mark.logged


def mends(*words, capture="native-cdc"):
    """The statements that a plan prints."""
    plan = intact("plan", *words, "--capture", capture, code=3).stdout
    return re.findall(r"on the source, run: (.*;)", re.sub(r"\n {6,}(?!\S*on the source|.*--)", " ", plan))


def test_a_server_without_a_log_is_told_how_to_get_one(new):
    target = new("sqlite")
    assert mends(numbers(new("postgres")), target) == ["ALTER SYSTEM SET wal_level = logical;"]
    assert "--log-bin" in fails(numbers(new("mysql")), target, code=3)
    assert "--capture reconstruction" in fails(numbers(new("sqlite")), target, code=3)
    assert target.tables() == []


def test_direct_log_is_planned_and_refused(new):
    source, target = numbers(new("sqlite")), new("sqlite")
    intact("plan", source, target, "--capture", "direct-log")
    assert "reconstruction" in fails(source, target, "--capture", "direct-log", code=3)
    assert "files" in fails(source, new("parquet"), "--capture", "reconstruction", code=2)


@logged
def test_postgres_tables_are_never_published_so_that_their_updates_fail(new):
    source = new("postgres").run("""
        CREATE TABLE keyless (n int); CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
        CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
        CREATE TABLE other (id int PRIMARY KEY, u int NOT NULL UNIQUE);
        ALTER TABLE other REPLICA IDENTITY USING INDEX other_u_key""")
    target = new("sqlite")
    fails(source, target, code=3)
    assert not source.query("SELECT 1 FROM pg_publication") and target.tables() == []
    statements = mends(source, target)
    assert len(statements) == 4
    assert "deferrable" in fails(source.run(" ".join(statements)), target, code=3)
    source.run("DROP TABLE deferred")
    once(source, target)
    for table in source.tables():
        column = next(iter(source.describe(table)))
        source.run(f"INSERT INTO {table} VALUES (1{', 1' * (table == 'other')}); UPDATE {table} SET {column} = 2")
    once(source, target)
    assert all(target.rows(table) == source.rows(table) for table in source.tables())


@logged
def test_a_generated_column_arrives_where_the_log_has_it(new):
    source = new("postgres").run("CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED)")
    words, is_logged = [source, target := new("sqlite")], source.connection.info.server_version >= 180_000
    if not is_logged:
        assert "--skip-column t.g" in fails(*words, code=3)
        words += ["--skip-column", "t.g"]
    once(*words)
    source.run("INSERT INTO t VALUES (1); UPDATE t SET id = 2")
    once(*words)
    assert target.rows() == [(2, 4) if is_logged else (2,)]


@logged
def test_a_postgres_user_gets_just_the_grants_that_the_plan_prints(new):
    source, target = numbers(new("postgres")), new("sqlite")
    source.run(f"CREATE ROLE {source.name} LOGIN PASSWORD 'secret'; GRANT SELECT ON t TO {source.name}")
    url = source.url.replace("postgres@127.0.0.1", f"{source.name}:secret@localhost")
    url += f"?sslmode=verify-full&sslrootcert={source.server.root_certificate}&channel_binding=require"
    source.run(" ".join(mends(url, target)))
    once(url, target)
    source.run("DELETE FROM t WHERE id = 1")
    assert once(url, target)["changes"] == 1
    assert b"secret" not in target.path.read_bytes()
    intact("clean", url, target)


@logged
@pytest.mark.parametrize("capture", ["native-cdc", "polling"])
def test_a_mysql_user_gets_just_the_grants_and_settings_that_the_plan_prints(new, capture):
    source, target = numbers(new("mysql")), new("sqlite")
    source.run(f"CREATE USER {source.name} IDENTIFIED BY 'secret'; GRANT SELECT ON {source.name}.* TO {source.name}")
    source.run("CREATE TABLE a (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)")
    source.run("INSERT INTO a VALUES (1)")
    source.run("SET GLOBAL binlog_row_image = MINIMAL" if capture == "native-cdc" else "DO 0")
    words = [source.url.replace("root@", f"{source.name}:secret@"), target, *["--cursor=*.id"] * (capture == "polling")]
    try:
        source.run(" ".join(mends(*words, capture=capture)))
        once(*words, "--capture", capture)
    finally:
        source.run("SET GLOBAL binlog_row_image = FULL")
    source.run("INSERT INTO t VALUES (4, 4)")
    source.run("DELETE FROM t WHERE id = 1" if capture == "native-cdc" else "DO 0")
    once(*words, "--capture", capture)
    assert (target.rows(), target.rows("a")) == (source.rows(), source.rows("a"))


def assert_needs_reload(source, target, why):
    rows = target.rows()
    for _ in range(2):
        said = fails(source, target)
        assert "a reload is needed" in said and why in said, said
    assert target.rows() == rows
    intact("clean", source, target)
    once(source, target, "--if-exists", "replace")
    assert target.rows() == source.rows()


@logged
@pytest.mark.parametrize(
    ("statement", "why"),
    [
        ("SELECT pg_drop_replication_slot('{}')", "is gone"),
        ("DROP PUBLICATION {}", "is gone"),
        ("SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())", "past the target"),
    ],
)
def test_a_slot_that_lacks_changes_is_never_skipped_past(new, statement, why):
    source, target = numbers(new("postgres")), new("sqlite")
    once(source, target)
    source.run("UPDATE t SET v = 0").run(statement.format(status(source, target)["name"]))
    assert why in status(source, target)["trouble"]
    assert_needs_reload(source, target, why)


def restart(store, change):
    store.server.crash()
    change()
    store.server.start()
    store.connect()


def copy_folder(server, origin, destination):
    shutil.rmtree(destination, ignore_errors=True)
    shutil.copytree(origin, destination)
    for path in [destination, *destination.rglob("*")] if server.user else []:
        shutil.chown(path, server.user)


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_a_restored_source_is_noticed_even_once_it_has_written_past_the_position(new, engine):
    kind = servers.Postgres if engine == "postgres" else servers.MySql
    with kind(kind.LOGGED) as server:
        source = PostgresStore(server, "db") if engine == "postgres" else MySqlStore(server, "db", local_infile=True)
        once(numbers(source), target := new("sqlite"))
        restart(source, lambda: copy_folder(server, server.data, server.folder / "backup"))
        source.run("INSERT INTO t VALUES (4, 4)")
        once(source, target)
        # A binary log is known by the second in which it was begun, and MariaDB restarts within one.
        time.sleep(1)
        restart(source, lambda: copy_folder(server, server.folder / "backup", server.data))
        for n in range(5, 200):
            source.run(f"INSERT INTO t VALUES ({n}, {n})")
        assert_needs_reload(source, target, "restore")


@pytest.mark.parametrize("has_gtids", [False, True])
def test_mysql_goes_on_by_gtid_where_its_file_is_gone_or_the_server_is_another(new, has_gtids):
    gtids = [
        f"loose-gtid-mode={'ON' if has_gtids else 'OFF'}",
        "loose-enforce-gtid-consistency=ON",
        "loose-innodb-native-foreign-keys=ON",
    ]
    with servers.MySql([*servers.MySql.LOGGED, *gtids]) as server:
        source, target = numbers(MySqlStore(server, "db", local_infile=True)), new("sqlite")

        def purge():
            # A server keeps a file until it no longer needs that for recovery.
            restart(source, lambda: None)
            source.run(f"PURGE BINARY LOGS TO '{source.query('SHOW BINARY LOGS')[-1][0]}'")
            assert len(source.query("SHOW BINARY LOGS")) == 1

        def become_another():
            (server.data / "auto.cnf").unlink(missing_ok=True)
            server.options.append("server-id=2")

        once(source, target)
        for n, change in enumerate([purge, lambda: restart(source, become_another)], 10):
            change()
            source.run(f"INSERT INTO t VALUES ({n}, {n})")
            if has_gtids or server.mariadb:
                assert once(source, target)["changes"] == 1 and target.rows() == source.rows()
            else:
                assert_needs_reload(source, target, ["purged", "another server"][n - 10])
        source.run("UPDATE t SET v = 0")
        purge()
        assert_needs_reload(source, target, "")
        source.run("""
            CREATE TABLE a (id int PRIMARY KEY, t int, FOREIGN KEY (t) REFERENCES t (id) ON UPDATE CASCADE);
            INSERT INTO a VALUES (1, 1)""")
        once(source, target)
        assert once(source.run("UPDATE t SET v = 5"), target)["loaded"] == 0
        once(source.run("UPDATE t SET id = 0 WHERE id = 1"), target)
        assert target.rows("a") == [(1, 0)]


@logged
@pytest.mark.parametrize(("change", "why"), [("body = body || ' '", "damaged"), ("format = 2", "newer release")])
def test_a_state_that_cannot_be_read_is_not_guessed_at(new, change, why):
    source, target = numbers(new("postgres")), new("sqlite")
    once(source, target)
    assert "by native-cdc" in fails(source, target, "--capture", "reconstruction", code=2)
    target.run(f"UPDATE _intact_sync SET {change}")
    assert why in fails(source, target)


@logged
def test_the_grants_that_a_postgres_target_lacks_are_named_before_anything_is_created(new):
    source, target = new("postgres"), new("postgres")
    source.run("CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p)")
    user = f"writer_{target.name}"
    target.run(f"CREATE ROLE {user} LOGIN PASSWORD 'x'; REVOKE CREATE ON SCHEMA public FROM public")
    url = target.url.replace("postgres@", f"{user}:x@")
    assert (grant := f'GRANT CREATE ON SCHEMA "public" TO {user}') in intact("plan", source, url).stdout
    target.run(grant)
    assert "GRANT" not in intact("plan", source, url, "--with", "all").stdout
    said = intact("sync", source, url, "--once", "--with", "all", code=3).stderr
    assert f"session_replication_role TO {user};" in said and target.tables() == []
    once(source, url, "--with", "indexes")


@logged
def test_a_sync_after_a_copy_says_that_it_loads_the_tables_itself(new):
    source, target = numbers(numbers(new("postgres")), table="u"), new("sqlite")
    intact("copy", source, target)
    said = fails(source, target, code=3)
    assert "2 tables have rows already" in said and "loads its tables itself" in said and "append" not in said
    assert once(source, target, "--if-exists", "replace")["loaded"] == 6
