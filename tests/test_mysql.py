"""What is particular to MySQL and MariaDB."""

import contextlib
import struct
import threading
from decimal import Decimal

import pytest

from command import columns, intact, stops_at, tables
from judge import assert_same
from mishaps import Relay


@pytest.fixture
def source(new):
    return new("mysql")


@pytest.fixture(params=["mysql", "mysql-inserts"])
def target(request, new):
    return new(request.param)


def test_every_character_set_arrives_in_both_directions(source, new):
    names = [row[0] for row in source.query("SHOW CHARACTER SET") if row[0] != "binary"]
    source.run(f"CREATE TABLE t ({', '.join(f'`{name}` varchar(20) CHARACTER SET {name}' for name in names)})")
    # Each column gets those of the characters that its set has.
    source.run("SET sql_mode = ''").query(
        f"INSERT INTO t VALUES ({', '.join(['%s'] * len(names))})", ["aÄéЖαאก語한"] * len(names)
    )
    for target in [new("postgres"), new("mysql")]:
        intact("copy", source, target)
        assert_same(source, target)


def test_a_byte_that_stands_for_no_character_is_named_and_never_a_question_mark(source, new):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v varchar(5) CHARACTER SET cp1250)").run(
        "INSERT INTO t VALUES (1, '?'), (2, _cp1250 x'6181')"
    )
    target = new("postgres")
    stops_at("v", "id = 2", "\\x6181", source, target)
    assert tables("copy", source, target, "--accept", "t.v=replace")["t"]["changed"] == 1
    assert target.rows() == [(1, "?"), (2, "a?")]


def test_tinyint_1_is_a_boolean_only_on_request(source, new):
    source.create("t", {"id": "int", "v": "tinyint(1)"}, [(1, 1), (2, 7), (3, -1)], key=["id"])
    target = new("postgres")
    stops_at("v", "id = 2", "7", source, target, "--cast-type", "tinyint(1)=boolean")
    intact("copy", source, target)
    assert (target.read()["v"].type, target.rows()) == ("smallint", [(1, 1), (2, 7), (3, -1)])


@pytest.mark.parametrize(
    ("ty", "good", "bad"),
    [
        ("varchar(3)", "abc", "abc "),
        ("char(5)", "a", "a "),
        ("decimal(5,2)", "1.25", "1.255"),
        ("int unsigned", "1", "-1"),
        ("float(5,2)", "1.25", "1.255"),
        ("float", "0.5", "16777217"),
        ("year", "1999", "99"),
        ("datetime", "2024-01-01 00:00:00", "2024-01-01 00:00:00.5"),
        ("timestamp NULL", "2024-01-01 00:00:00", "1960-01-01 00:00:00"),
        ("binary(2)", "ab", "a"),
        ("enum('a','2')", "2", "A"),
        ("varchar(5) CHARACTER SET latin1", "€", "Ж"),
        ("varchar(5) CHARACTER SET utf8mb3", "Ж", "🦀"),
        ("varchar(5) CHARACTER SET cp1251", "Ж", "é"),
    ],
)
def test_values_are_checked_against_the_types_that_an_existing_table_has(new, target, ty, good, bad):
    source = new("postgres").create("t", {"id": "int", "v": "text"}, [(1, good), (2, bad)], key=["id"])
    target.create("t", {"v": ty, "id": "bigint"}, [], key=["id"])
    stops_at("v", "id = 2", bad, source, target)
    intact("copy", source.run("DELETE FROM t WHERE id = 2"), target)
    assert target.read()["v"].values == [good.encode() if "binary" in ty else good]


def test_a_number_that_the_json_type_would_round_is_named(new, target):
    wide = '{"a": 0.12345678901234567890123}'
    source = new("postgres").create("t", {"id": "int", "v": "jsonb"}, [(1, "[0.5, 1e3]"), (2, wide)], key=["id"])
    if target.mariadb:
        intact("copy", source, target, "--cast", "t.v=json")
        assert_same(source, target)
    else:
        stops_at("v", "id = 2", wide, source, target, "--cast", "t.v=json")


def test_keys_that_an_existing_table_would_merge_fail_the_run(new, target):
    source = new("postgres").create("t", {"v": "varchar(3)"}, [("k",), ("K",)], key=["v"])
    target.create("t", {"v": "varchar(3)"}, [("old",)], key=["v"])
    assert [finding["code"] for finding in columns(source, target)["v"]["findings"]] == ["key-merge"]
    assert "Duplicate entry 'K'" in intact("copy", source, target, "--if-exists", "replace", code=1).stderr
    assert (target.rows(), target.tables()) == ([("old",)], ["t"])


def test_an_existing_table_needs_the_key_and_transactions(source, new):
    source.create("t", {"id": "int"}, [(0,)], key=["id"])
    target = new("mysql").run("CREATE TABLE t (id int)")
    assert tables("plan", source, target, code=3)["t"]["differences"] == [
        "it has no primary key or unique index on (id)"
    ]
    target.run("ALTER TABLE t MODIFY id int AUTO_INCREMENT UNIQUE, ENGINE = MyISAM")
    assert "MyISAM" in intact("plan", source, target, code=3).stdout
    intact("copy", source, target.run("ALTER TABLE t ENGINE = InnoDB"))
    assert target.rows() == [(0,)]


def test_replace_never_cascades_and_leaves_no_orphan(source, new):
    schema = """CREATE TABLE z_parent (id int PRIMARY KEY); INSERT INTO z_parent VALUES ({0});
        CREATE TABLE a_child (id int, FOREIGN KEY (id) REFERENCES z_parent (id) ON DELETE CASCADE);
        INSERT INTO a_child VALUES ({0})"""
    source, target = source.run(schema.format(2)), new("mysql").run(schema.format(1))
    assert "no parent" in intact("copy", source, target, "--if-exists", "replace", "--table", "z_parent", code=1).stderr
    assert (target.rows("a_child"), target.rows("z_parent")) == ([(1,)], [(1,)])
    intact("copy", source, target, "--if-exists", "replace")
    assert (target.rows("a_child"), target.rows("z_parent")) == ([(2,)], [(2,)])


@pytest.mark.parametrize(
    "types", [["varchar(4000)"] * 9, ["varchar(60)"] * 150, ["char(20)"] * 190], ids=["row", "page", "padded"]
)
def test_a_wide_table_is_fitted_within_the_row_limits(new, types):
    row = ["🦀" * int(ty[:-1].split("(")[1]) for ty in types]
    source, target = new("postgres").create("t", {f"c{at}": ty for at, ty in enumerate(types)}, [row]), new("mysql")
    intact("copy", source, target)
    assert_same(source, target)


def test_generated_and_invisible_columns_are_copied_and_hidden_ones_are_an_error(source, new):
    source.run("CREATE TABLE t (a int, b int AS (a * 2), c int INVISIBLE DEFAULT 7); INSERT INTO t (a) VALUES (1)")
    target = new("sqlite")
    intact("copy", source, target)
    assert target.rows() == [(1, 2, 7)]
    source.run(
        "DROP USER IF EXISTS narrow; CREATE USER narrow IDENTIFIED BY 'hush-hush'; GRANT SELECT (a) ON t TO narrow"
    )
    url = source.url.replace("root@", "narrow@")
    assert "denied" in intact("copy", url, new("sqlite"), env={"MYSQL_PWD": "hush-hush"}, code=1).stderr
    refused = intact("plan", url.replace("@", ":hush-wrong@"), "sqlite", code=1).stderr
    assert "Access denied" in refused and "hush" not in refused


def test_a_query_keeps_its_types_and_order_and_is_never_cut_short(source, new):
    source.create("t", {"id": "int"}, [(number,) for number in range(100)], key=["id"])
    files, query = new("parquet"), "SELECT id, CAST(7.25 AS decimal(12,4)) AS a, NULL AS b FROM t ORDER BY id DESC"
    intact("copy", source, files, "--query", query, "--as", "t", "--skip-column", "t.b")
    copied = files.read()
    assert (copied["id"].values[:2], copied["a"].type, copied["a"].values[0]) == (
        [99, 98],
        "decimal128(12, 4)",
        Decimal("7.25"),
    )
    long = "SELECT GROUP_CONCAT(REPEAT('x', 20000)) AS v FROM t"
    assert "cut" in intact("copy", source, files, "--query", long, "--as", "u", code=1).stderr


@pytest.mark.parametrize("consistency", ["snapshot", "lock"])
def test_tables_and_ranges_share_one_moment_while_the_source_is_written(source, new, consistency):
    for table in "ab":
        source.create(
            table, {"id": "int", "n": "int", "pad": "text"}, [(n, 0, "x" * 600) for n in range(15_000)], key=["id"]
        )
    source.run("ANALYZE TABLE a, b")
    done = threading.Event()

    def transfer():
        while not done.is_set():
            source.run(
                "BEGIN; UPDATE a SET n = n + 1 WHERE id IN (0, 14999); UPDATE b SET n = n - 2 WHERE id = 9000; COMMIT"
            )

    writer = threading.Thread(target=transfer)
    writer.start()
    target = new("postgres")
    try:
        intact("copy", source, target, "--jobs", "4", "--consistency", consistency)
    finally:
        done.set()
        writer.join()
    amounts = [n for (n,) in target.query("SELECT n FROM a UNION ALL SELECT n FROM b")]
    assert (len(amounts), sum(amounts), max(amounts) > 0) == (30_000, 0, True)


@pytest.mark.parametrize(
    ("ty", "first", "step"),
    [
        ("bigint", -(1 << 63), 1),
        ("bigint", (1 << 63) - 1, -(1 << 49)),
        ("bigint unsigned", (1 << 64) - 1, -(1 << 49)),
        ("bigint unsigned", (1 << 63) - 10_000, 1),
        ("int", -10_000, 1),
    ],
)
def test_workers_that_take_turns_on_one_snapshot_get_each_row_once(source, new, ty, first, step):
    rows = [(first + n * step, n // 3, "x" * 700) for n in range(24_000)]
    source.create("t", {"id": ty, "half": "int NOT NULL", "pad": "text"}, rows, key=["id"])
    source.run("ANALYZE TABLE t")
    intact("copy", source, target := new("postgres"), "--jobs", "3")
    assert target.query("SELECT id, half FROM t ORDER BY id") == sorted(row[:2] for row in rows)


@pytest.mark.parametrize(("connections", "has_scouts"), [(4, True), (2, False)])
def test_a_table_beyond_the_servers_memory_is_fetched_ahead_if_connections_allow(source, new, connections, has_scouts):
    rows = 100_000
    source.create("digits", {"n": "int"}, [(n,) for n in range(10)]).run(f"""
        CREATE TABLE t (id int PRIMARY KEY, pad text) SELECT ROW_NUMBER() OVER () * 3 AS id, REPEAT('x', 800) AS pad
        FROM digits a, digits b, digits c, digits d, digits e ORDER BY 1; ANALYZE TABLE t;
        DROP USER IF EXISTS few; CREATE USER few WITH MAX_USER_CONNECTIONS {connections}; GRANT SELECT ON t TO few""")
    with contextlib.closing(Relay(source.server)) as relay:
        relay.noted = b"FORCE INDEX (PRIMARY)"
        intact("copy", relay.url(source).replace("root@", "few@"), target := new("postgres"), "--jobs", "2")
        assert relay.has_noted == has_scouts and len(relay.pairs) == 4
    assert target.query("SELECT count(*), sum(id) FROM t") == [(rows, 3 * rows * (rows + 1) // 2)]


def test_a_key_that_the_user_names_is_not_trusted_to_page_by(source, new):
    rows = [(n, n // 7, "x" * 700) for n in range(24_000)]
    source.create("t", {"id": "int", "part": "int NOT NULL", "pad": "text"}, rows, key=["id"])
    source.run("ANALYZE TABLE t")
    target = new("postgres").create("t", {"id": "int", "part": "int", "pad": "text"}, [])
    intact("copy", source, target, "--jobs", "3", "--key", "t.part", "--if-exists", "append")
    assert target.query("SELECT count(*), count(DISTINCT id) FROM t") == [(24_000, 24_000)]


def test_a_merge_table_that_holds_each_key_twice_loses_no_row(source, new):
    source.create("seed", {"id": "int", "pad": "text"}, [(n, "x" * 700) for n in range(8000)])
    shape = "(id int PRIMARY KEY, pad text)"
    source.run(f"""CREATE TABLE a {shape} ENGINE = MyISAM SELECT * FROM seed WHERE id > 0;
        CREATE TABLE b {shape} ENGINE = MyISAM SELECT * FROM seed;
        CREATE TABLE t {shape} ENGINE = MERGE UNION = (a, b)""")
    target = new("postgres").create("t", {"id": "int", "pad": "text"}, [])
    intact("copy", source, target, "--table", "t", "--jobs", "3", "--if-exists", "append")
    assert target.query("SELECT count(*) FROM t") == [(15_999,)]


def test_a_late_value_is_named_while_another_worker_shares_the_connection(source, new):
    rows = [(n, "x" * 700) for n in range(24_000)]
    source.create("t", {"id": "int", "v": "text"}, rows, key=["id"])
    source.run("UPDATE t SET v = 'a\\0b' WHERE id = 20000; ANALYZE TABLE t")
    stops_at("v", "id = 20000", "'a\\0b'", source, new("postgres"), "--jobs", "3")


@pytest.mark.parametrize(
    ("host", "mode", "root", "encrypted"),
    [
        ("127.0.0.1", "DISABLED", "own", False),
        ("127.0.0.1", "PREFERRED", "other", True),
        ("127.0.0.1", "REQUIRED", "other", True),
        ("127.0.0.1", "VERIFY_CA", "own", True),
        ("127.0.0.1", "VERIFY_CA", "other", None),
        ("127.0.0.1", "VERIFY_IDENTITY", "own", None),
        ("localhost", "VERIFY_IDENTITY", "own", True),
    ],
)
def test_each_ssl_mode_means_what_it_does_in_the_client(source, new, roots, host, mode, root, encrypted):
    url = f"{source.url.replace('127.0.0.1', host)}?ssl-mode={mode}&ssl-ca={roots(source)[root]}"
    status = "information_schema" if source.mariadb else "performance_schema"
    query = f"SELECT variable_value <> '' AS v FROM {status}.session_status WHERE variable_name = 'Ssl_cipher'"
    target = new("sqlite")
    run = intact("copy", url, target, "--query", query, "--as", "t", code=1 if encrypted is None else 0)
    assert "certificate" in run.stderr if encrypted is None else target.rows() == [(encrypted,)]


@pytest.mark.parametrize("way", ["ssl-mode=disabled", "ssl-mode=required", "socket={folder}/socket"])
def test_a_password_is_taken_whether_or_not_the_server_remembers_it(source, new, way):
    source.create("t", {"id": "int"}, [(1,)])
    for host in ["%", "localhost"]:
        user = f"guest@'{host}'"
        source.run(f"DROP USER IF EXISTS {user}; CREATE USER {user} IDENTIFIED BY 'sésame, longer than the nonce'")
        source.run(f"GRANT SELECT ON t TO {user}")
    url = f"{source.url.replace('root@', 'guest@')}?{way.format(folder=source.server.folder)}"
    assert "Access denied" in intact("plan", url, "sqlite", env={"MYSQL_PWD": "sesame"}, code=1).stderr
    # The first of a run's connections puts it in the server's cache.
    intact("copy", url, target := new("sqlite"), env={"MYSQL_PWD": "sésame, longer than the nonce"})
    assert target.rows() == [(1,)]


def test_a_way_to_sign_in_that_is_not_built_is_named(source):
    plugin, password = "sha256_password", "BY 'x'"
    if source.mariadb:
        plugin, password = "mysql_old_password", "USING PASSWORD('x')"
        source.run("SET GLOBAL secure_auth = 0")
    source.run(f"DROP USER IF EXISTS odd; CREATE USER odd IDENTIFIED WITH {plugin} {password}")
    assert plugin in intact("plan", source.url.replace("root@", "odd:x@"), "sqlite", code=1).stderr


def test_an_authority_alone_is_trusted_only_if_it_is_named(source):
    assert "ssl-ca" in intact("plan", f"{source.url}?ssl-mode=verify_ca", "sqlite", code=2).stderr


def test_values_at_the_edges_of_a_length_and_of_a_packet_arrive(source, target):
    # With its id and its length, the one in the middle of the largest fills a packet exactly.
    sizes = [0, 250, 251, 65_535, 65_536, 1 << 17, *range((1 << 24) - 12, (1 << 24) - 9), 1 << 24]
    rows = ", ".join(f"({size}, REPEAT(x'fe', {size}))" for size in sizes)
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, v longblob); INSERT INTO t VALUES {rows}")
    intact("copy", source, target)
    sums = "SELECT id, length(v), sha2(v, 256) FROM t ORDER BY id"
    assert target.query(sums) == source.query(sums) and len(target.query(sums)) == len(sizes)


def test_a_server_that_takes_only_short_requests_is_read(source, new):
    source.create("t", {"id": "int"}, [(1,)])
    [(usual,)] = source.query("SELECT @@GLOBAL.max_allowed_packet")
    source.run("SET GLOBAL max_allowed_packet = 32768")
    try:
        intact("copy", source, target := new("sqlite"))
    finally:
        source.run(f"SET GLOBAL max_allowed_packet = {usual}")
    assert target.rows("t") == [(1,)]


def test_many_tables_leave_few_statements_prepared(source, new):
    for number in range(100):
        source.create(f"t{number}", {"id": "int"}, [(number,)])
    source.run("SET GLOBAL max_prepared_stmt_count = 50")
    try:
        intact("copy", source, target := new("sqlite"))
    finally:
        source.run("SET GLOBAL max_prepared_stmt_count = DEFAULT")
    assert [target.rows(f"t{number}") for number in range(100)] == [[(number,)] for number in range(100)]


def test_a_cast_key_still_keeps_keys_apart(new):
    source, target = new("postgres").create("t", {"v": "text"}, [("K",), ("k ",), ("k",)], key=["v"]), new("mysql")
    intact("copy", source, target, "--cast", "t.v=varchar(100)")
    assert target.rows() == source.rows()


def test_mariadbs_own_types_and_mysqls_vectors_arrive(source, new):
    if source.mariadb:
        source.create("t", {"a": "uuid", "b": "inet6"}, [("00112233-4455-4677-8899-aabbccddeeff", "fe80::1")])
        text = new("postgres").create("t", {"id": "int", "v": "text"}, [(1, "FE80::0001")], key=["id"])
        stops_at("v", "id = 1", "FE80::0001", text, new("mysql"), "--cast", "t.v=inet6")
    else:
        has_vectors = int(source.query("SELECT VERSION()")[0][0].split(".")[0]) >= 9
        source.create("t", {"a": "vector(2)" if has_vectors else "blob"}, [(struct.pack("<2f", 0.1, -3e38),)])
    for target in [new("mysql"), new("postgres")]:
        intact("copy", source, target)
        assert_same(source, target)


@pytest.mark.parametrize("parameter", ["ssl-ca", "ssl-cert", "ssl-key"])
def test_a_certificate_file_that_is_missing_is_named(source, tmp_path, parameter):
    url = f"{source.url}?ssl-mode=required&{parameter}={tmp_path}/absent.pem"
    assert "absent.pem" in intact("plan", url, "sqlite", code=1).stderr
