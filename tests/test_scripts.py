"""DDL scripts as a source, and the DDL that a plan prints."""

import pytest

from clients import assert_ddl_creates_the_plan, assert_dump_plans_alike, run_script
from command import columns, intact, tables
from values import POSTGRES_SETUP, TYPES

POSTGRES = """;
    CREATE SCHEMA "Sales";
    CREATE TYPE "Sales"."user" AS (name text, moods mood[]);
    CREATE DOMAIN year AS integer NOT NULL CHECK (VALUE > 1900);
    CREATE TABLE odd (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, m mood DEFAULT 'ok', u "Sales"."user"[], y year,
        r floatrange, mr floatmultirange, "a ""b"" --" varchar(5) COLLATE "C" NOT NULL DEFAULT '*/;', c "char",
        g numeric(5,1) GENERATED ALWAYS AS (id * 2) STORED, i interval day to second(3), grid int[3][3]);
    CREATE TABLE "Sales".parts (at date, n serial, PRIMARY KEY (n, at)) PARTITION BY RANGE (at);
    CREATE TABLE "Sales".part PARTITION OF "Sales".parts FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
    CREATE TABLE parent (a int NOT NULL, b text);
    CREATE TABLE child (c date, b text NOT NULL) INHERITS (parent);
    CREATE VIEW seen AS SELECT 1 AS one;
    CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN DROP TABLE odd; END $$;
    INSERT INTO parent VALUES (1, E'it''s\\n\\\\.\\nDROP TABLE odd;');
"""
MYSQL = r"""
    CREATE TABLE odd (id int unsigned AUTO_INCREMENT PRIMARY KEY, `a ``b`` --` varchar(5) NOT NULL DEFAULT '*/;',
        e enum('a''b', 'c\\d', 'É') CHARACTER SET latin1, b char(3) COLLATE utf8mb4_bin, n national varchar(4),
        g int AS (id2 * 2) VIRTUAL, id2 int COMMENT 'it''s', z int(5) zerofill, KEY (n(2)),
        at timestamp(3) NULL DEFAULT current_timestamp(3) ON UPDATE current_timestamp(3), CHECK (id2 > 0));
    CREATE TABLE old (a text, b blob) ENGINE=MyISAM DEFAULT CHARSET=latin1;
    CREATE TABLE parts (a int PRIMARY KEY) PARTITION BY HASH (a) PARTITIONS 2;
    CREATE VIEW seen AS SELECT 1 AS one;
    CREATE PROCEDURE p() BEGIN SELECT 1; DROP TABLE odd; END;
    INSERT INTO old VALUES ('it''s\\', x'27ff5c00');
"""


@pytest.mark.parametrize(
    ("engine", "options"),
    [("postgres", []), ("postgres", ["--clean", "--create", "--inserts"]), ("mysql", []), ("mysql", ["--databases"])],
)
def test_a_database_and_its_dump_give_the_same_plan(new, tmp_path, engine, options):
    store = new(engine).run(POSTGRES_SETUP + POSTGRES if engine == "postgres" else MYSQL)
    store.create("every_type", {f"c{number}": name for number, name in enumerate(TYPES[engine])}, [])
    assert_dump_plans_alike(store, tmp_path / "dump.sql", *options)


def test_a_sqlite_database_and_its_schema_give_the_same_plan(new, tmp_path):
    store = new("sqlite").create("t", {f"c{number}": name for number, name in enumerate(TYPES["sqlite"])}, [])
    store.run(
        "CREATE TABLE u (id INTEGER PRIMARY KEY, [a b] NVARCHAR( 5 ) NOT NULL); CREATE TABLE k (a TEXT PRIMARY KEY)"
    )
    (tmp_path / "s.sql").write_text(
        "".join(f"{sql};\n" for (sql,) in store.query("SELECT sql FROM sqlite_schema") if sql)
    )
    assert tables("plan", tmp_path / "s.sql", "mysql", "--dialect", "sqlite") == tables("plan", store, "mysql")


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_names_and_defaults_stay_text_in_the_printed_ddl(new, tmp_path, engine):
    odd = "a'b`c\\ -- */ ;\nDROP TABLE x; \\q $(y) :z"
    default = odd.replace("'", "''")
    script = tmp_path / "odd\n.sql"
    script.write_text(f"""CREATE TABLE "{odd}" (id INTEGER PRIMARY KEY, "{odd}" VARCHAR2(99) DEFAULT '{default}')""")
    target = new(engine)
    assert_ddl_creates_the_plan(target, script, "--dialect", "oracle")
    if engine == "postgres":
        target.query(f"""INSERT INTO {target.quote(odd)} ("ID") VALUES (1)""")
        assert target.rows(odd) == [(1, odd)]


def test_the_ddl_of_a_refused_table_is_left_out_and_says_why(new, tmp_path):
    (tmp_path / "s.sql").write_text("CREATE TABLE a (g geography)\nCREATE TABLE sales.b (at time)")
    sql = intact("plan", tmp_path / "s.sql", "postgres", "--dialect", "sqlserver", "--format", "sql", code=3).stdout
    assert "--cast dbo.a.g=bytea" in sql and "lossy (fraction-rounded)" in sql
    target = new("postgres")
    run_script(target, sql)
    assert (target.tables(), target.query("SELECT * FROM sales.b")) == ([], [])


def test_a_folder_is_read_in_order_whatever_its_files_encodings(tmp_path):
    files = {
        "V2__tables.sql": ("CREATE TABLE t (id Id, Größe int)", "utf-16"),
        "V10__change.sql": ("ALTER TABLE t DROP COLUMN later\n:r parts\\more.inc", "utf-8-sig"),
        "V2.1__change.sql": ("ALTER TABLE t ADD later int", "utf-8"),
        "U2__undo.sql": ("DROP TABLE t", "utf-8"),
        "Keys/t.sql": ("ALTER TABLE t ADD PRIMARY KEY (id)", "utf-8"),
        "parts/more.inc": ("CREATE TYPE Id FROM bigint", "utf-8"),
    }
    for name, (text, encoding) in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding=encoding)
    planned = columns(tmp_path, "postgres", "--dialect", "sqlserver")
    assert {name: (it["target_type"], it["key"]) for name, it in planned.items()} == {
        "id": ("bigint", True),
        "Größe": ("integer", False),
    }


def test_a_code_page_matters_only_where_it_garbles_a_table(tmp_path):
    script, words = tmp_path / "s.sql", ["postgres", "--dialect", "sqlserver"]
    script.write_text("-- Größe\nCREATE TABLE t (a int)\nCREATE TABLE u (Größe int)", encoding="cp1252")
    assert list(tables("plan", script, *words, "--table", "t")) == ["t"]
    assert "--script-encoding" in intact("plan", script, *words, code=2).stderr
    assert list(columns(script, *words, "--encoding", "1252", table="u")) == ["Größe"]


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        ("CREATE TABLE [t] ([a] [int])", ["--dialect", "oracle"], ["line 1, column 14", "--dialect sqlserver"]),
        ("CREATE TABLE t (a NUMBER(5) NOT NULL ENABLE)", ["--dialect", "mysql"], ["column 38", "--dialect oracle"]),
        ("SELECT 1", ["--dialect", "mysql"], ["s.sql creates no tables"]),
        ("CREATE TABLE t (a int)", [], ["add --dialect"]),
        ("CREATE TABLE t (a int)", ["--dialect", "kafka"], ["kafka has no DDL scripts"]),
        ("CREATE TABLE t (a int)", ["--dialect", "mysql", "--delimiter", ";"], ["--data"]),
        ("\\i s.sql", ["--dialect", "postgres"], ["line 1, column 1", "more than 16 deep"]),
        ("PGDMP\0\0CREATE TABLE t (a int);", ["--dialect", "postgres"], ["is not UTF-8 text"]),
    ],
)
def test_bad_input_is_named(tmp_path, text, flags, said):
    (tmp_path / "s.sql").write_text(text)
    message = intact("plan", tmp_path / "s.sql", "postgres", *flags, code=2).stderr
    assert all(words in message for words in said), message


def test_a_script_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "s.sql", "wb") as file:
        file.truncate(1 << 30)
    assert "over 1 GiB" in intact("plan", tmp_path / "s.sql", "postgres", "--dialect", "mysql", code=2).stderr


def test_a_table_that_cannot_be_read_can_be_skipped_and_the_rest_prepared(new, tmp_path):
    (tmp_path / "s.sql").write_text("CREATE TABLE t (a int PRIMARY KEY)\nSELECT * INTO u FROM t")
    words = [tmp_path / "s.sql", target := new("sqlite"), "--dialect", "sqlserver"]
    assert "--skip-table" in intact("prepare", *words, code=2).stderr
    assert "--data" in intact("copy", *words, "--skip-table", "u", code=2).stderr
    intact("prepare", *words, "--skip-table", "u")
    assert (target.tables(), target.key()) == (["t"], ["a"])
