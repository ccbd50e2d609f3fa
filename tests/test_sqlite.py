"""What is particular to SQLite: any column can hold any value, and affinity can change one."""

import pytest

from command import columns, intact, stops_at

MIXED = [1, 1.0, "1", b"1", "it's", -0.0, None]


def test_a_column_without_a_type_takes_the_one_that_all_its_values_have(new):
    rows = [(at, at, "x", 0.5, value) for at, value in enumerate(MIXED)]
    source, target, twin = (
        new("sqlite").create("t", dict.fromkeys(["id", "a", "b", "c", "mixed"], ""), rows),
        new("postgres"),
        new("sqlite"),
    )
    intact("copy", source, target, twin)
    assert [column.type for column in target.read().values()] == [
        "bigint",
        "bigint",
        "text",
        "double precision",
        "text",
    ]
    assert target.read()["mixed"].values == ["1", "1.0", "'1'", "x'31'", "'it''s'", "-0.0", None]
    assert columns(source, target)["mixed"]["findings"][0]["code"] == "as-literal"
    assert repr(twin.rows()) == repr(rows)


def test_any_in_a_strict_table_keeps_its_values_classes(new):
    source, target = (
        new("sqlite").run("CREATE TABLE t (v ANY) STRICT; INSERT INTO t VALUES ('1'), (1.0)"),
        new("sqlite"),
    )
    intact("copy", source, target)
    assert repr(target.rows()) == "[('1',), (1.0,)]"


def test_a_cast_to_text_carries_a_column_that_strays_from_its_type(new):
    source, target = (
        new("sqlite").create("t", {"id": "INTEGER", "v": "INTEGER"}, [(1, 12), (2, "n/a"), (3, 0.5)], key=["id"]),
        new("mysql"),
    )
    assert "--cast t.v=longtext" in stops_at("v", "id = 2", "'n/a'", source, target)
    intact("copy", source, target, "--cast", "t.v=longtext")
    assert target.rows() == [(1, "12"), (2, "n/a"), (3, "0.5")]


def test_text_that_is_not_utf8_and_a_null_key_are_named(new):
    source = new("sqlite").run(
        "CREATE TABLE t (k TEXT PRIMARY KEY, v TEXT); INSERT INTO t VALUES ('a', CAST(x'61ff' AS TEXT))"
    )
    stops_at("v", "k = 'a'", "a", source, new("parquet"))
    stops_at("k", "k = NULL", "NULL", source.run("UPDATE t SET k = NULL, v = ''"), new("parquet"))


@pytest.mark.parametrize(
    ("ty", "affinity", "good", "bad"),
    [
        ("numeric", "DECIMAL(30,10)", "1.25", "1.2345678901234567891"),
        ("numeric", "NUMERIC", "1152921504606847001", "9223372036854775809"),
        ("text", "STRING", "abc", " 007"),
        ("text", "INTEGER", "7", "007"),
        ("bigint", "REAL", "1", "9007199254740993"),
    ],
)
def test_an_existing_columns_affinity_changes_no_value(new, ty, affinity, good, bad):
    source = new("postgres").create("t", {"id": "int", "v": ty}, [(1, good), (2, bad)], key=["id"])
    target = new("sqlite").create("t", {"id": "INTEGER", "v": affinity}, [], key=["id"])
    stops_at("v", "id = 2", bad, source, target)
    intact("copy", source.run("DELETE FROM t WHERE id = 2"), target)
    assert str(target.rows()[0][1]).removesuffix(".0") == good


def test_a_tables_own_conflict_rule_replaces_no_row(new):
    source = new("sqlite").create("t", {"id": "INTEGER", "v": "TEXT"}, [(1, "new")], key=["id"])
    target = new("sqlite").run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY ON CONFLICT REPLACE, v TEXT); INSERT INTO t VALUES (1, 'old')"
    )
    assert "UNIQUE" in intact("copy", source, target, "--if-exists", "append", code=1).stderr
    assert target.rows() == [(1, "old")]


def test_a_query_and_a_view_are_typed_by_declaration_or_by_content(new):
    source = new("sqlite").run(
        "CREATE TABLE t (p NUMERIC(5,2)); INSERT INTO t VALUES (1.5); CREATE VIEW v AS SELECT p, 2 AS n FROM t"
    )
    for table, flags in [("v", ["--table", "v"]), ("q", ["--query", "SELECT p, count(*) AS n FROM t;", "--as", "q"])]:
        assert [column["target_type"] for column in columns(source, "postgres", *flags, table=table).values()] == [
            "numeric(5,2)",
            "bigint",
        ]


def test_planning_creates_no_file(new, tmp_path):
    intact("plan", new("sqlite").create("t", {"id": "int"}, []), tmp_path / "new/new.db", f"parquet:{tmp_path}/new")
    assert not (tmp_path / "new").exists()


def test_a_mixed_column_comes_back_from_parquet_and_a_cast_drops_its_quotes(new):
    rows = [(at, b"1", value) for at, value in enumerate(MIXED)]
    source, files = new("sqlite").create("t", dict.fromkeys(["id", "bytes", "v"], ""), rows), new("parquet")
    assert "SQL literal" in intact("copy", source, files).stderr
    back, server, cast = new("sqlite"), new("postgres"), new("postgres")
    intact("copy", files, back, server)
    assert (repr(back.rows()), server.rows()[0]) == (repr(rows), (0, b"1", "1"))
    intact("copy", source, cast, "--cast", "t.v=text", "--accept", "t.v=null")
    assert cast.read()["v"].values == ["1", "1", "1", None, "it's", "-0", None]


def test_a_loss_can_be_accepted_for_values_that_stray_from_their_type(new):
    source, files = new("sqlite"), new("parquet")
    source.run("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, v TEXT)")
    source.run("INSERT INTO t VALUES (1, 1.5, CAST(x'e9' AS TEXT))")
    assert "--accept t.n=round" in stops_at("n", "id = 1", "1.5", source, files)
    intact("copy", source, files, "--accept", "t.n=round", "--accept", "t.v=replace")
    assert files.rows() == [(1, 2, "\ufffd")]


def test_replace_leaves_no_new_orphan(new):
    source = new("sqlite").create("parent", {"id": "INTEGER"}, [(2,)], key=["id"])
    target = new("sqlite").create("parent", {"id": "INTEGER"}, [(1,)], key=["id"])
    target.create("child", {"id": "INTEGER REFERENCES parent ON DELETE CASCADE"}, [(1,)])
    assert "no parent" in intact("copy", source, target, "--if-exists", "replace", code=1).stderr
    assert (target.rows("parent"), target.rows("child")) == ([(1,)], [(1,)])
