"""What is particular to PostgreSQL."""

import contextlib
import os
import socket
import struct
import threading
import time
from decimal import Decimal

import pyarrow.parquet
import pytest

import servers
from command import columns, intact, paused, stops_at, tables
from following import until
from judge import assert_same
from mishaps import Relay
from stores import PostgresStore


@pytest.fixture
def source(new):
    return new("postgres")


@pytest.fixture
def target(new):
    return new("postgres")


@pytest.fixture
def login(postgres_server):
    """Makes a role with a password, and gives a store's URL for it, without that password."""

    def make(store, role):
        store.run(f"DROP ROLE IF EXISTS {role}; CREATE ROLE {role} LOGIN PASSWORD 'p@ss/w:rd'")
        return store.url.replace("postgres@", f"{role}@")

    return make


def test_each_row_is_copied_once_and_a_view_only_when_named(source, target):
    source.run("""
        CREATE TABLE parts (id int PRIMARY KEY, pad text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (1000);
        CREATE TABLE high PARTITION OF parts DEFAULT PARTITION BY HASH (id);
        CREATE TABLE even PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF high FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO parts SELECT g, repeat('x', 500) FROM generate_series(1, 30000) g;
        CREATE TABLE parent (id int, twice int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO parent VALUES (1);
        CREATE TABLE child (more text) INHERITS (parent); INSERT INTO child (id, more) VALUES (2, 'x');
        CREATE VIEW seen AS SELECT id FROM parent; CREATE MATERIALIZED VIEW kept AS SELECT 1.5::numeric(4,2) AS n""")
    assert "public.kept, public.seen" in intact("plan", source, target).stdout
    intact("copy", source, target, "--jobs", "3")
    assert (target.tables(), target.rows("parent"), target.rows("child")) == (
        ["child", "parent", "parts"],
        [(1, 2)],
        [(2, 4, "x")],
    )
    assert_same(source, target, "parts")
    intact("copy", source, target, "--table", "seen", "--table", "kept", "--table", "low")
    assert (target.rows("seen"), target.rows("kept"), len(target.rows("low"))) == (
        [(1,), (2,)],
        [(Decimal("1.50"),)],
        999,
    )
    assert "partition" in intact("plan", source, target, "--skip-table", "low", code=2).stderr


def test_ranges_share_one_snapshot_while_the_source_is_written(source, new):
    source.run(
        "CREATE TABLE t AS SELECT g AS id, 10 AS amount, repeat('x', 400) AS pad FROM generate_series(1, 40000) g"
    )
    source.run("CREATE INDEX ON t (id)")
    done = threading.Event()

    def transfer():
        with source.server.connect(source.name) as connection:
            for step in range(1, 20_000):
                if not done.is_set():
                    connection.execute(
                        f"UPDATE t SET amount = amount + sign(id - 20000) WHERE id IN ({step}, {40001 - step})"
                    )

    writer = threading.Thread(target=transfer)
    writer.start()
    files = new("parquet")
    try:
        intact("copy", source, files, "--jobs", "4")
    finally:
        done.set()
        writer.join()
    copied = files.read()
    assert (sorted(copied["id"].values), sum(copied["amount"].values)) == (list(range(1, 40_001)), 400_000)


def test_arrays_become_lists_of_their_elements_type(source, new):
    source.run(r"""CREATE TABLE t AS SELECT '{1.50,NULL}'::numeric(4,2)[] a,
        '{"2024-02-29 01:02:03.5+00"}'::timestamptz[] b,
        ARRAY['\x00ff'::bytea] c, '{t,f}'::bool[] d, '{0.1,NaN}'::real[] e,
        '{"0044-03-15 BC"}'::date[] f, '{ab}'::char(3)[] g""")
    files, back = new("parquet"), new("postgres")
    intact("copy", source, files, "--skip-column", "t.f")
    (row,) = files.rows()
    assert (row[0], row[1][0].isoformat(), row[2], row[3]) == (
        [Decimal("1.50"), None],
        "2024-02-29T01:02:03.500000+00:00",
        [b"\0\xff"],
        [True, False],
    )
    intact("copy", source, files, "--if-exists", "replace")
    intact("copy", files, back)
    assert back.read() == source.read()


def test_an_existing_column_must_have_the_planned_type_or_a_cast_to_its_own(source, target):
    source.create("t", {"id": "int", "v": "numeric(9,3)"}, [(1, "1.250"), (2, "1.255")], key=["id"])
    target.run("CREATE TABLE t (v numeric(9,2), id int GENERATED ALWAYS AS IDENTITY, added text NOT NULL DEFAULT 'x')")
    planned = tables("plan", source, target, code=3)["t"]
    assert planned["differences"] == ["column v is numeric(9,2), and the plan has numeric(9,3)"]
    stops_at("v", "id = 2", "1.255", source, target, "--cast", "t.v=numeric(9,2)")
    intact("copy", source, target, "--cast", "t.v=numeric(9,2)", "--accept", "t.v=truncate")
    assert target.rows() == [(Decimal("1.25"), 1, "x"), (Decimal("1.25"), 2, "x")]


def test_a_type_of_the_same_name_that_would_round_is_refused(source, target):
    source.run("CREATE DOMAIN amount AS numeric(9,3); CREATE TABLE t (v amount); INSERT INTO t VALUES (1.255)")
    target.run("CREATE DOMAIN amount AS numeric(9,2)")
    assert "another type by the name amount" in intact("copy", source, target, code=3).stdout
    assert target.tables() == []


@pytest.mark.parametrize(
    ("ty", "good", "bad"),
    [
        ("inet", "192.0.2.1", "nowhere"),
        ("numeric(3,1)[]", "{1.5}", "{1.55}"),
        ("positive", "1", "-1"),
        ("jsonb", "1", '"\\u0000"'),
    ],
)
def test_what_only_the_server_can_judge_is_still_named(source, target, ty, good, bad):
    source.create("t", {"id": "int", "v": "text"}, [(1, good), (2, bad)], key=["id"])
    target.run("CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
    stops_at("v", "id = 2", bad, source, target, "--cast", f"t.v={ty}")
    intact("copy", source.run("DELETE FROM t WHERE id = 2"), target, "--cast", f"t.v={ty}")
    assert target.read()["v"].values == [good]


def test_a_database_in_another_encoding_keeps_what_it_can_and_names_the_rest(source, postgres_server):
    source.create("t", {"id": "int", "v": "text"}, [(1, "é"), (2, "語")], key=["id"])
    latin = PostgresStore(postgres_server, "latin", "ENCODING LATIN1 TEMPLATE template0")
    assert columns(source, latin)["v"]["fidelity"] == "checked"
    stops_at("v", "id = 2", "語", source, latin)
    intact("copy", source.run("DELETE FROM t WHERE id = 2"), latin)
    assert latin.rows() == [(1, "é")]
    latin.close()


def test_replace_keeps_indexes_grants_and_foreign_keys_and_never_cascades(source, target):
    schema = """CREATE TABLE z_parent (id int PRIMARY KEY);
        CREATE TABLE a_child (id int REFERENCES z_parent ON DELETE CASCADE);
        CREATE INDEX mine ON a_child (id); GRANT SELECT ON a_child TO PUBLIC;
        INSERT INTO z_parent VALUES ({0}); INSERT INTO a_child VALUES ({0})"""
    source.run(schema.format(2))
    target.run(schema.format(1))
    assert "same run" in intact("copy", source, target, "--if-exists", "replace", "--table", "z_parent", code=3).stdout
    assert target.rows("a_child") == [(1,)]
    intact("copy", source, target, "--if-exists", "replace")
    kept = "SELECT has_table_privilege('public', 'a_child', 'SELECT'), 'mine'::regclass::text"
    assert (target.rows("a_child"), target.rows("z_parent"), target.query(kept)) == ([(2,)], [(2,)], [(True, "mine")])


def test_rows_that_a_trigger_drops_or_a_key_turns_down_fail_the_run(source, target):
    source.create("t", {"id": "int"}, [(1,), (2,)], key=["id"])
    target.create("t", {"id": "int"}, [(2,)], key=["id"])
    assert "(id)=(2)" in intact("copy", source, target, "--if-exists", "append", code=1).stderr
    target.run("""CREATE FUNCTION odd() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN RETURN CASE NEW.id WHEN 1 THEN NEW END; END';
        CREATE TRIGGER odd BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION odd()""")
    message = intact("copy", source, target, "--if-exists", "replace", code=1).stderr
    assert "has triggers" in message and "given 2 rows and took 1" in message
    assert target.rows() == [(2,)]


def test_a_query_can_fill_a_table_beside_its_own_but_cannot_write(source):
    source.create("t", {"id": "int"}, [(1,), (2,)])
    intact("copy", source, source, "--query", "SELECT id FROM t WHERE id > 1 -- late", "--as", "u")
    source.run("CREATE SEQUENCE s")
    assert "read-only" in intact("copy", source, source, "--query", "SELECT nextval('s')", "--as", "w", code=1).stderr
    assert (source.rows("u"), source.tables()) == ([(2,)], ["t", "u"])


def test_a_missing_right_or_a_row_policy_is_an_error_and_not_a_shorter_table(source, new, login):
    source.create("t", {"id": "int"}, [(1,), (2,)])
    url, files, secret = login(source, "reader"), new("parquet"), {"PGPASSWORD": "p@ss/w:rd"}
    assert "permission denied" in intact("copy", url, files, env=secret, code=1).stderr
    source.run(
        "GRANT SELECT ON t TO reader; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id = 1)"
    )
    assert "row-level security" in intact("copy", url, files, env=secret, code=1).stderr
    assert files.tables() == []
    source.run("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    assert (
        "permission denied"
        in intact("copy", source, url, "--query", "SELECT 1", "--as", "u", env=secret, code=1).stderr
    )


def test_a_password_comes_from_the_url_the_environment_or_the_file_and_is_never_shown(source, login, tmp_path):
    source.create("t", {"id": "int"}, [])
    url, port = login(source, "keeper"), str(source.server.port)
    file = tmp_path / ".pgpass"
    file.write_text(f"127.0.0.1:{port}:*:keeper:p@ss/w\\:rd\n")
    file.chmod(0o644)
    assert "0600" in intact("plan", url, "mysql", env={"HOME": str(tmp_path)}, code=1).stderr
    file.chmod(0o600)
    variables = {
        "PGHOST": "127.0.0.1",
        "PGPORT": port,
        "PGUSER": "keeper",
        "PGDATABASE": source.name,
        "PGPASSWORD": "p@ss/w:rd",
    }
    runs = [
        intact("plan", url, "mysql", env={"HOME": str(tmp_path)}),
        intact("plan", "postgres://", "mysql", "--format", "json", env=variables),
        intact("plan", url.replace("keeper@", "keeper:p@ss%2Fw:rd@"), "mysql"),
        intact("plan", url + "?password=p@ss/w:rd", "mysql"),
        intact("plan", url.replace("keeper@", "keeper:p@ss-wrong@"), "mysql", code=1),
    ]
    assert "password authentication failed" in runs[-1].stderr
    assert not any("p@ss" in run.stdout + run.stderr for run in runs)


@pytest.mark.parametrize(
    ("host", "mode", "root", "encrypted"),
    [
        ("127.0.0.1", "disable", "", False),
        ("127.0.0.1", "allow", "", False),
        ("127.0.0.1", "prefer", "other", True),
        ("127.0.0.1", "require", "", True),
        ("127.0.0.1", "require", "other", None),
        ("127.0.0.1", "verify-ca", "own", True),
        ("127.0.0.1", "verify-ca", "other", None),
        ("127.0.0.1", "verify-full", "own", None),
        ("localhost", "verify-full", "own", True),
        ("localhost", "verify-full", "", None),
    ],
)
def test_each_sslmode_means_what_it_does_in_libpq(source, new, roots, host, mode, root, encrypted):
    url = f"{source.url.replace('127.0.0.1', host)}?sslmode={mode}" + (
        f"&sslrootcert={roots(source)[root]}" if root else ""
    )
    target, query = new("sqlite"), "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    run = intact("copy", url, target, "--query", query, "--as", "t", code=1 if encrypted is None else 0)
    assert "certificate" in run.stderr if encrypted is None else target.rows() == [(encrypted,)]


def read_as(url, new, **variables):
    """Who a reader is to the server, and whether it has TLS."""
    query = "SELECT session_user::text, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    intact("copy", url, target := new("sqlite"), "--query", query, "--as", "t", env=variables)
    return target.rows()[0]


def test_a_reader_finds_the_host_that_answers_and_binds_its_password_to_the_channel(source, new, login):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = login(source, "bound").replace("@", f"@127.0.0.1:{deaf.getsockname()[1]},")
        found = read_as(f"{url}?sslmode=require&channel_binding=require", new, PGPASSWORD="p@ss/w:rd")
    assert found == ("bound", True)


def test_a_reader_that_waits_for_its_first_part_is_not_timed_out(source, target):
    source.create("t", {"id": "int"}, [(1,)])
    url = f"{source.url}?options=-cidle_session_timeout%3D500&target_session_attrs=read-write"
    run = paused("staged", "copy", url, target, "--retries", "0")
    time.sleep(1)
    message = run.communicate("\n")[1]
    assert (run.returncode, target.rows()) == (0, [(1,)]), message


def test_a_row_that_is_lost_on_the_way_from_the_server_stops_the_run(source, target, postgres_server):
    source.run("CREATE TABLE t AS SELECT generate_series(7000, 7009) AS id")
    with contextlib.closing(Relay(postgres_server)) as relay:
        relay.swallowed = struct.pack(">cihii", b"D", 14, 1, 4, 7005)
        assert "9 rows came, and the server counted 10" in intact("copy", relay.url(source), target, code=1).stderr
    assert "t" not in target.tables()


def test_the_login_that_plans_a_copy_also_keeps_its_journal(source, new, postgres_server):
    source.create("t", {"id": "int"}, [(1,)], key=["id"])

    def logins():
        with contextlib.closing(Relay(postgres_server)) as relay:
            intact("copy", source, relay.url(new("postgres")), "--jobs", "1")
            return len(relay.pairs)

    # The others load and clear up. One that a busy machine has kept waiting is replaced, and a slow load adds one.
    assert any(logins() == 3 for _ in range(5))


def test_the_wal_writer_is_woken_while_a_run_writes_and_only_if_it_is_behind(source):
    source.create("t", {"id": "int"}, [(1,)], key=["id"])
    with servers.Postgres(["fsync=off", "autovacuum=off", "wal_writer_delay=10s"]) as server:
        target = PostgresStore(server, "target")
        last_nudge = "SELECT query_start FROM pg_stat_activity WHERE query LIKE 'SELECT pg_current_xact_id()%'"
        unflushed = "SELECT pg_current_wal_insert_lsn() - pg_current_wal_flush_lsn()"
        ids_used = "SELECT pg_snapshot_xmax(pg_current_snapshot())"
        run = paused("part-committed", "copy", source, target)
        first, ids = until(lambda: target.query(last_nudge)), target.query(ids_used)
        until(lambda: target.query(last_nudge) != first)
        assert target.query(ids_used) == ids
        with server.connect("target") as writer:
            writer.execute("BEGIN; CREATE TABLE large AS SELECT generate_series(1, 100000)")
            until(lambda: target.query(ids_used) != ids)
            until(lambda: target.query(unflushed)[0][0] < 2_000_000)
        run.communicate("\n")
        assert (run.returncode, target.query("SELECT id FROM t")) == (0, [(1,)])


def test_a_copy_goes_on_without_the_connection_that_wakes_the_wal_writer(source, target):
    source.create("t", {"id": "int"}, [(1,)], key=["id"])
    run = paused("part-committed", "copy", source, target)
    end_it = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'SELECT pg_current_xact_id()%'"
    until(lambda: target.query(end_it))
    said = run.communicate("\n")[1]
    assert (run.returncode, target.query("SELECT id FROM t")) == (0, [(1,)]) and "trying again" not in said


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12e9, reason="it takes 8 GB of memory")
def test_a_row_over_a_gigabyte_is_named_though_each_value_fits(target, tmp_path):
    half = pyarrow.array([b"a", bytes(520 << 20)]).dictionary_encode()
    rows, file = pyarrow.table({"id": [1, 2], "v": half, "w": half}), tmp_path / "t.parquet"
    pyarrow.parquet.write_table(rows, file, compression="zstd", write_statistics=False, store_schema=False)
    message = intact("copy", file, target, "--key", "t.id", code=1).stderr
    assert "a row does not fit" in message and "key:    id = 2" in message and "trying again" not in message


def test_a_new_table_is_not_vacuumed_until_it_is_whole(source, target):
    source.create("t", {"id": "int"}, [(1,)], key=["id"])
    source.create("keyless", {"id": "int"}, [(1,)])
    options = "SELECT reloptions FROM pg_class WHERE relnamespace = 'public'::regnamespace AND reloptions IS NOT NULL"
    run = paused("part-committed", "copy", source, target, "--jobs", "1")
    assert target.query(options) == [(["autovacuum_enabled=off"],)]
    run.communicate("\n")
    assert (run.returncode, target.tables(), target.query(options)) == (0, ["keyless", "t"], [])


def test_a_server_can_insist_on_tls_or_a_client_certificate(source, new, login, tmp_path):
    source.create("t", {"id": "int"}, [])
    assert read_as(login(source, "only_tls") + "?sslmode=allow", new, PGPASSWORD="p@ss/w:rd") == ("only_tls", True)
    url, file = login(source, "by_certificate"), tmp_path / "client.pem"
    intact("plan", url, "mysql", code=1)
    source.server.authority.issue_cert(
        "client.example", common_name="by_certificate"
    ).private_key_and_cert_chain_pem.write_to_path(file)
    assert read_as(url, new, PGSSLCERT=str(file), PGSSLKEY=str(file)) == ("by_certificate", True)


def test_an_existing_tables_composite_must_have_the_same_fields(source, target):
    source.run("CREATE TYPE place AS (street text, city text); CREATE TABLE t AS SELECT ('s', 'c')::place AS v")
    target.run("CREATE TYPE place AS (city text, street text); CREATE TABLE t (v place)")
    assert "another type by the name place" in intact("copy", source, target, code=3).stdout


def test_an_array_cast_converts_each_element(source, target):
    source.run(r"""CREATE TABLE t AS SELECT ARRAY['\x41'] AS a, '{t,NULL}'::bool[] AS b, '{{1},{2}}'::int[] AS c""")
    intact("copy", source, target, "--cast", "t.a=bytea[]", "--cast", "t.b=int[]", "--cast", "t.c=bigint[]")
    assert target.rows() == [([rb"\x41"], [1, None], [[1], [2]])]


def test_a_grant_on_some_columns_and_in_one_schema_is_enough(source, target, login):
    source.run("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS id, 'x' AS secret")
    url = login(source, "narrow")
    source.run("GRANT USAGE ON SCHEMA s TO narrow; GRANT SELECT (id) ON s.t TO narrow")
    target.run("REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE SCHEMA s AUTHORIZATION narrow")
    intact(
        "copy", url, url.replace(source.name, target.name), "--skip-column", "t.secret", env={"PGPASSWORD": "p@ss/w:rd"}
    )
    assert target.query("SELECT * FROM s.t") == [(1,)]
