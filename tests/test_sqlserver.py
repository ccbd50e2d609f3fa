"""What is particular to SQL Server. All but the replays need INTACT_TEST_SQLSERVER_URL."""

import contextlib
import os
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from command import ROOT, columns, intact, stops_at, tables
from judge import assert_same
from replay import conversation

GUID = "00112233-4455-6677-8899-aabbccddeeff"
# Each type with its least and greatest value, as T-SQL and as PostgreSQL then prints them.
EXTREMES = {
    "bit": [("0", "f"), ("1", "t")],
    "tinyint": [("0", "0"), ("255", "255")],
    "smallint": [("-32768", "-32768"), ("32767", "32767")],
    "bigint": [("-9223372036854775807", "-9223372036854775807"), ("9223372036854775807", "9223372036854775807")],
    "decimal(38,0)": [("-" + "9" * 38, "-" + "9" * 38), ("9" * 38, "9" * 38)],
    "decimal(9,4)": [("-0.0001", "-0.0001"), ("99999.9999", "99999.9999")],
    "money": [("-922337203685477.5807", "-922337203685477.5807"), ("922337203685477.5807", "922337203685477.5807")],
    "smallmoney": [("-214748.3648", "-214748.3648"), ("214748.3647", "214748.3647")],
    "real": [("-3.4e38", "-3.4e+38"), ("0.1", "0.1")],
    "float": [("2.3e-308", "2.3e-308"), ("50000001", "50000001")],
    "date": [("'0001-01-01'", "0001-01-01"), ("'9999-12-31'", "9999-12-31")],
    "time(6)": [("'00:00:00'", "00:00:00"), ("'23:59:59.999999'", "23:59:59.999999")],
    "smalldatetime": [("'1900-01-01'", "1900-01-01 00:00:00"), ("'2079-06-06 23:59'", "2079-06-06 23:59:00")],
    "datetime": [("'1753-01-01'", "1753-01-01 00:00:00"), ("'9999-12-31 23:59:59.997'", "9999-12-31 23:59:59.997")],
    "datetime2(6)": [
        ("'0001-01-01'", "0001-01-01 00:00:00"),
        ("'9999-12-31 23:59:59.999999'", "9999-12-31 23:59:59.999999"),
    ],
    "datetimeoffset(3)": [
        ("'2024-06-01 00:30:00.123 +05:45'", "2024-05-31 18:45:00.123+00"),
        ("'2024-06-01 23:00:00 -08:00'", "2024-06-02 07:00:00+00"),
    ],
    "uniqueidentifier": [(f"'{GUID}'", GUID), (f"'{GUID[::-1][:8]}{GUID[8:]}'", GUID[::-1][:8] + GUID[8:])],
    "varchar(5)": [("''", ""), ("'a,b,€'", "a,b,€")],
    "nchar(2)": [("N'a'", "a "), ("N'語'", "語 ")],
    "nvarchar(20)": [("N'Ж\"' + NCHAR(10) + N'語'", 'Ж"\n語'), ("N'🦀'", "🦀")],
    "nvarchar(max)": [("N''", ""), ("N'🦀 é'", "🦀 é")],
    "ntext": [("N''", ""), ("N'語'", "語")],
    "varbinary(3)": [("0x", b""), ("0x00ff00", b"\0\xff\0")],
    "image": [("0x00", b"\0"), ("0xff", b"\xff")],
    "xml": [("'<a/>'", "<a/>"), ("N'<a b=\"é\">x</a>'", '<a b="é">x</a>')],
}


def fill_with_extremes(store):
    declared = ", ".join(f"c{number} {ty}" for number, ty in enumerate(EXTREMES))
    store.run(f"CREATE TABLE t (id int PRIMARY KEY, {declared}); INSERT INTO t (id) VALUES (2)")
    for row in range(2):
        store.run(f"INSERT INTO t VALUES ({row}, {', '.join(pair[row][0] for pair in EXTREMES.values())})")
    return store


def assert_extremes(postgres):
    postgres.run("CREATE TABLE sorted AS SELECT * FROM t ORDER BY id")
    arrived = dict(zip(EXTREMES, (column.values for column in list(postgres.read("sorted").values())[1:]), strict=True))
    assert arrived == {ty: [least[1], most[1], None] for ty, (least, most) in EXTREMES.items()}


@contextlib.contextmanager
def recorded(new, name, set_up, cut=None):
    """The URL of a recording, and its store while it is being recorded."""
    store = set_up(new("sqlserver")) if os.environ.get("INTACT_RECORD") and not cut else None
    url = urlsplit(store.url if store else "sqlserver://anyone:x@127.0.0.1/any")
    path = Path(__file__).parent / f"recordings/{name}.json"
    with conversation(path, store and (url.hostname, url.port or 1433), cut) as port:
        yield f"sqlserver://{url.username}:{url.password}@127.0.0.1:{port}{url.path}?encrypt=false", store


def test_a_replayed_server_gives_each_types_extremes(new):
    with recorded(new, "read", fill_with_extremes) as (url, _):
        intact("copy", url, target := new("postgres"), "--jobs", "1")
    assert_extremes(target)


def test_a_replayed_server_is_sent_the_bytes_that_a_live_one_took(new):
    source = new("postgres").run(f"""
        CREATE TABLE t (id int PRIMARY KEY, d numeric(38,2), u uuid, at timestamp, z timestamptz,
            s text, b bytea, f float8);
        INSERT INTO t VALUES (1, -{"9" * 36}.99, '{GUID}', '0001-01-01', '2024-06-01 12:00:00.5+02',
            '🦀é', '\\x00ff', 0.1);
        INSERT INTO t (id, s, b) VALUES (2, '', ''), (3, NULL, NULL)""")
    with recorded(new, "write", lambda store: store) as (url, store):
        for flags in [[], ["--if-exists", "replace"]]:
            assert tables("copy", source, url, "--jobs", "1", *flags)["t"]["rows"] == 3
    if store:
        assert_same(source, store)


def test_each_types_extremes_go_to_sql_server_and_on_to_postgres(new):
    source, middle, target = fill_with_extremes(new("sqlserver")), new("sqlserver"), new("postgres")
    intact("copy", source, middle)
    assert_same(source, middle)
    assert [column.type for column in middle.read().values()] == [column.type for column in source.read().values()]
    intact("copy", middle, target)
    assert_extremes(target)
    offsets = "SELECT DATEPART(tzoffset, c15) FROM t WHERE id < 2 ORDER BY id"
    assert middle.query(offsets) == [(345,), (-480,)]


def test_lineitem_and_long_values_come_back_equal(new):
    source, middle, back = new("postgres"), new("sqlserver"), new("postgres")
    source.run((ROOT / "bench/lineitem.sql").read_text().replace(":rows", "30000").split("VACUUM")[0])
    source.create("t", {"s": "text", "b": "bytea"}, [("🦀x" * 70_000, os.urandom(300_000)), ("x" * 70_000, b"")])
    intact("copy", source, middle)
    intact("copy", middle, back)
    for table in ["lineitem", "t"]:
        assert_same(source, back, table)


def test_a_query_is_typed_as_its_table_is(new):
    source, target = new("sqlserver").create("t", {"id": "int", "v": "nvarchar(max)"}, [(1, "é")]), new("postgres")
    query = "SELECT CAST(7.25 AS decimal(12,4)) AS a, id, v FROM (SELECT * FROM t) w ORDER BY id"
    intact("copy", source, target, "--query", query, "--as", "t", "--skip-column", "t.id")
    assert {name: (it.type, it.values) for name, it in target.read().items()} == {
        "a": ("numeric(12,4)", ["7.2500"]),
        "v": ("text", ["é"]),
    }


def test_a_live_catalog_and_its_script_give_the_same_plan(new, tmp_path):
    script = """
        CREATE SCHEMA Sales
        GO
        CREATE TYPE Code FROM nchar(3) NOT NULL
        GO
        CREATE TABLE Sales.Orders (OrderId int IDENTITY, Line smallint NOT NULL, Unit Code NOT NULL, Price money,
            At datetime2(3), Note varchar(max), Twice AS Line * 2 PERSISTED, Version rowversion NOT NULL,
            Weight decimal(12,3), Scan varbinary(9), Extra sql_variant, PRIMARY KEY (Line, OrderId))
    """
    (tmp_path / "s.sql").write_text(script)
    store = new("sqlserver").run(script)
    for target in ["postgres", "mysql"]:
        live = tables("plan", store, target, code=(0, 3))
        assert live == tables("plan", tmp_path / "s.sql", target, "--dialect", "sqlserver", code=(0, 3))


def test_a_variant_keeps_its_base_type(new):
    source, target = new("sqlserver").run("CREATE TABLE t (id int PRIMARY KEY, v sql_variant)"), new("sqlserver")
    values = {"int": "7", "decimal(5,2)": "1.50", "nvarchar(5)": "N'é'", "varchar(5)": "'x'", "date": "'2024-01-31'"}
    for number, (ty, value) in enumerate(values.items()):
        source.run(f"INSERT INTO t VALUES ({number}, CAST({value} AS {ty}))")
    intact("copy", source, target)
    typed = "SELECT CAST(SQL_VARIANT_PROPERTY(v, 'BaseType') AS varchar(20)) FROM t ORDER BY id"
    assert target.query(typed) == source.query(typed)
    intact("copy", target, text := new("sqlite"))
    assert [value for _, value in text.rows()] == ["7", "1.50", "é", "x", "2024-01-31"]


def test_an_identity_column_gets_the_sources_values_or_the_servers(new):
    source = new("postgres").create("t", {"id": "int", "v": "int", "rv": "bytea"}, [(1, 1, b""), (40, 2, b"")])
    target = new("sqlserver").run("CREATE TABLE t (id int IDENTITY, v int, rv rowversion)")
    assert columns(source, target)["rv"]["findings"][0]["code"] == "server-filled"
    intact("copy", source, target)
    target.run("INSERT INTO t (v) VALUES (3)")
    assert tables("copy", source, target, "--if-exists", "append", "--identity", "server")["t"]["changed"] == 2
    assert target.query("SELECT id FROM t ORDER BY id") == [(1,), (40,), (41,), (42,), (43,)]


def test_tables_with_foreign_keys_are_replaced_in_their_order(new):
    script = "CREATE TABLE z (id int PRIMARY KEY); CREATE TABLE a (id int REFERENCES z (id));"
    source = new("sqlite").run(f"{script} INSERT INTO z VALUES (2); INSERT INTO a VALUES (2)")
    target = new("sqlserver").run(script).run("INSERT INTO z VALUES (1); INSERT INTO a VALUES (1)")
    assert (
        "has a foreign key" in intact("copy", source, target, "--table", "z", "--if-exists", "replace", code=3).stdout
    )
    intact("copy", source, target, "--if-exists", "replace")
    assert (target.rows("z"), target.rows("a")) == ([(2,)], [(2,)])


def test_float_keys_and_long_names_stay_distinct(new):
    names = {"k": "float", "a" * 63 + "1": "int", "a" * 63 + "2": "int", "é" * 32: "int"}
    source = new("sqlserver").create("t", names, [(50000001, 1, 2, 5), (50000002, 3, 4, 6)], key=["k"])
    intact("copy", source, target := new("postgres"))
    assert target.rows() == [(50000001, 1, 2, 5), (50000002, 3, 4, 6)]


def test_keys_that_differ_in_a_trailing_blank_are_never_merged(new):
    source = new("postgres").create("t", {"k": "varchar(3)"}, [("k",), ("k ",)], key=["k"])
    findings = columns(source, target := new("sqlserver"))["k"]["findings"]
    assert "key-merge" in [finding["code"] for finding in findings]
    run = intact("copy", source, target, code=(0, 1))
    assert len(target.rows()) == 2 if run.returncode == 0 else target.tables() == []


def test_verify_names_a_change_to_each_type(new):
    intact("copy", source := fill_with_extremes(new("sqlserver")), target := new("sqlserver"), "--verify")
    target.run(
        f"UPDATE t SET {', '.join(f'c{at} = {most[0]}' for at, (_, most) in enumerate(EXTREMES.values()))} WHERE id = 0"
    )
    [difference] = tables("verify", source, target, code=4)["t"]["differences"]
    assert [column["column"] for column in difference["columns"]] == [f"c{at}" for at in range(len(EXTREMES))]


def test_a_seventh_fractional_digit_arrives_or_is_named(new, tmp_path):
    (tmp_path / "t.csv").write_text("id,at\n1,2024-01-31 12:00:00.1234567\n")
    (tmp_path / "s.sql").write_text("CREATE TABLE t (id int PRIMARY KEY, at datetime2(7))")
    words = [tmp_path / "s.sql", target := new("sqlserver"), "--dialect", "sqlserver", "--data", tmp_path]
    if target.babelfish:
        assert "id = 1" in intact("copy", *words, code=1).stderr and target.tables() == []
    else:
        intact("copy", *words)
        assert target.query("SELECT CAST(at AS varchar(30)) FROM t") == [("2024-01-31 12:00:00.1234567",)]


def test_an_existing_column_that_trims_is_turned_down(new):
    target = new("sqlserver")
    if target.babelfish:
        pytest.skip("Babelfish has no ANSI_PADDING OFF")
    target.run("SET ANSI_PADDING OFF").run("CREATE TABLE t (v varchar(5))").run("SET ANSI_PADDING ON")
    source = new("sqlite").create("t", {"v": "varchar(5)"}, [("a ",)])
    assert "ANSI_PADDING" in intact("copy", source, target, code=3).stdout


def test_a_character_outside_the_code_page_is_named(new):
    source = new("postgres").create("t", {"id": "int", "v": "text"}, [(1, "€"), (2, "語")], key=["id"])
    stops_at("v", "id = 2", "語", source, target := new("sqlserver"), "--cast", "t.v=varchar(9)")
    assert target.tables() == []


def test_a_failed_login_gives_the_servers_error_and_no_password(new):
    url = urlsplit(new("sqlserver").url)
    for source in [
        url._replace(netloc=url.netloc.replace(url.password, "wr0ng-one")).geturl(),
        f"Server={url.hostname},{url.port or 1433};UID={url.username};PWD=wr0ng-one;TrustServerCertificate=True",
    ]:
        message = intact("plan", source, "postgres", code=1).stderr
        assert url.username in message and "SQLCMDPASSWORD" in message and "wr0ng" not in message


def test_a_missing_right_gives_the_servers_error_and_the_way_on(new):
    store = new("sqlserver")
    login, url = f"{store.name}_reader", urlsplit(store.url)
    store.run(f"CREATE LOGIN {login} WITH PASSWORD = 'Few-Rights-1'").run(f"CREATE USER {login} FOR LOGIN {login}")
    target = url._replace(netloc=f"{login}:Few-Rights-1@{url.netloc.rpartition('@')[2]}").geturl()
    try:
        message = intact("copy", new("sqlite").create("t", {"id": "int"}, [(1,)]), target, code=1).stderr
    finally:
        store.run(f"DROP USER {login}").run(f"DROP LOGIN {login}")
    assert "permission" in message and "grant this user that right" in message and "--state-schema" in message


def test_a_connection_that_drops_within_the_rows_leaves_no_table(new):
    with recorded(new, "read", fill_with_extremes, cut="SELECT [id]") as (url, _):
        message = intact("copy", url, target := new("postgres"), "--jobs", "1", "--retries", "0", code=1).stderr
    assert "the connection to the server was lost" in message and target.tables() == []


@pytest.mark.parametrize("consistency", ["snapshot", "lock", "none"])
def test_each_consistency_reads_every_row(new, consistency):
    source, target = new("sqlserver").create("t", {"id": "int"}, [(1,), (2,)], key=["id"]), new("sqlite")
    intact("copy", source, target, "--consistency", consistency)
    assert target.rows() == [(1,), (2,)]
