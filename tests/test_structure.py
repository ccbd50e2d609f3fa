"""`--with`: indexes, foreign keys, numbering and defaults."""

import pytest

from clients import run_script
from command import intact, tables
from judge import assert_same

NUMBERED = {
    "postgres": "int GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "mysql": "int AUTO_INCREMENT PRIMARY KEY",
    "sqlite": "integer PRIMARY KEY",
    "sqlserver": "int IDENTITY PRIMARY KEY",
}
TARGETS = ["postgres", "mysql", "sqlserver"]


def turned_down():
    return pytest.raises(Exception, match="(?i)unique|duplicate|foreign key")


def family(store, engine):
    rows = "INSERT INTO parent (id, a, b) {} VALUES (1, 1, 2), (40, 3, 4)"
    rows = rows.format("OVERRIDING SYSTEM VALUE" if engine == "postgres" else "")
    if engine == "sqlserver":
        rows = f"SET IDENTITY_INSERT parent ON; {rows}; SET IDENTITY_INSERT parent OFF"
    text = "N'it''s é'" if engine == "sqlserver" else "'it''s é'"
    return store.run(f"""
        CREATE TABLE parent (id {NUMBERED[engine]}, a int NOT NULL, b int NOT NULL, UNIQUE (b, a));
        CREATE TABLE child (id int PRIMARY KEY, a int, b int, note varchar(9) DEFAULT {text}, n int DEFAULT -3,
            FOREIGN KEY (b, a) REFERENCES parent (b, a) ON DELETE CASCADE ON UPDATE SET NULL);
        CREATE INDEX by_n ON child (n DESC);
        {rows};
        INSERT INTO child (id, a, b) VALUES (1, 1, 2), (2, 3, 4)""")


def left_behind(*words):
    found = [finding for table in tables("plan", *words).values() for finding in table["findings"]]
    return [finding["reason"] for finding in found if finding["code"] == "left-behind"]


@pytest.mark.parametrize("to", TARGETS)
@pytest.mark.parametrize("engine", NUMBERED)
def test_the_new_tables_behave_as_the_sources(new, engine, to):
    source, target = family(new(engine), engine), new(to)
    words = [source, target, "--with", "all", "--cast", "child.note=varchar(9)"]
    assert left_behind(*words) == []
    intact("copy", *words, "--verify")
    target.run("INSERT INTO parent (a, b) VALUES (5, 6); INSERT INTO child (id) VALUES (3)")
    assert target.query("SELECT id FROM parent WHERE a = 5") == [(41,)]
    for wrong in ["INSERT INTO parent (a, b) VALUES (5, 6)", "INSERT INTO child (id, a, b) VALUES (4, 2, 1)"]:
        with turned_down():
            target.run(wrong)
    target.run("DELETE FROM parent WHERE id = 1; UPDATE parent SET a = 9 WHERE id = 40")
    assert target.query("SELECT * FROM child ORDER BY id") == [(id, None, None, "it's é", -3) for id in (2, 3)]


@pytest.mark.parametrize("to", TARGETS)
@pytest.mark.parametrize(
    ("engine", "defaults"),
    [
        ("postgres", ["bool DEFAULT true", "numeric(5,2) DEFAULT -1.5", "text DEFAULT 'a\\b😀'", "float8 DEFAULT 0.1"]),
        ("postgres", ["timestamptz DEFAULT '2024-01-02 03:04:05.6+02'", "date DEFAULT '2024-02-29'"]),
        ("postgres", ["uuid DEFAULT '00112233-4455-6677-8899-aabbccddeeff'", "char(3) DEFAULT ''"]),
        ("mysql", ["enum('a','b') DEFAULT 'b'", "tinyint(1) DEFAULT 1", "varchar(9) DEFAULT 'NULL'"]),
        ("mysql", ["timestamp NULL DEFAULT '2024-01-02 03:04:05'", "time DEFAULT '01:02:03'", "year DEFAULT 2024"]),
        ("sqlserver", ["bit DEFAULT 1", "decimal(5,2) DEFAULT (-1.5)", "nvarchar(9) DEFAULT N'(Ж)'", "int DEFAULT 0"]),
        ("sqlite", ["boolean DEFAULT 1", "real DEFAULT 0.1", "date DEFAULT '2024-02-29'", "text DEFAULT '007'"]),
    ],
)
def test_a_default_gives_the_value_that_the_source_would(new, engine, defaults, to):
    listed = ", ".join(f"c{at} {default}" for at, default in enumerate(defaults))
    source = new(engine).run(f"CREATE TABLE t (id int PRIMARY KEY, {listed})")
    intact("copy", source, target := new(to), "--with", "defaults")
    for store in (source, target):
        store.run("INSERT INTO t (id) VALUES (1)")
    assert_same(source, target)


def test_the_printed_ddl_has_them_too(new):
    source, target = family(new("mysql"), "mysql"), new("postgres")
    run_script(target, intact("plan", source, "postgres", "--with", "all", "--format", "sql").stdout)
    with turned_down():
        target.run("INSERT INTO child (id, a, b) VALUES (4, 2, 1)")


@pytest.mark.parametrize("to", TARGETS)
def test_numbering_keeps_a_zero_and_goes_on_past_deleted_rows_and_the_clock_is_a_default(new, to):
    source = new("mysql").run("""SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
        CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, at datetime(3) DEFAULT CURRENT_TIMESTAMP(3));
        INSERT INTO t (id) VALUES (0), (7), (90); DELETE FROM t WHERE id = 90""")
    # Babelfish numbers no more than 18 digits.
    cast = ["--cast", "t.id=bigint"] if to == "sqlserver" else []
    intact("copy", source, target := new(to), "--with", "identity,defaults", *cast)
    assert_same(source, target)
    assert target.run("INSERT INTO t (at) VALUES (DEFAULT)").query("SELECT max(id), count(at) FROM t") == [(91, 3)]


@pytest.mark.parametrize("to", ["postgres", "sqlite"])
def test_only_an_index_whose_name_clashes_is_renamed(new, to):
    source = new("mysql").run("CREATE TABLE a (x int, KEY ix (x)); CREATE TABLE b (x int, KEY ix (x), KEY own (x))")
    words = [source, target := new(to), "--with", "indexes"]
    first, second, third = (added["name"] for table in tables("plan", *words).values() for added in table["with"])
    assert (first, second[:3], third) == ("ix", "ix_", "own")
    intact("copy", *words)
    target.run(f"DROP INDEX {first}; DROP INDEX {second}; DROP INDEX {third}")


def test_the_plan_lists_what_stays_behind(new):
    source = new("postgres").run("""CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (p int REFERENCES p, r float8 DEFAULT random(), s text, n numeric DEFAULT 1.25);
        CREATE INDEX lowered ON t (lower(s)); CREATE UNIQUE INDEX few ON t (p) WHERE p > 0; CREATE INDEX long ON t (s);
        CREATE FUNCTION one() RETURNS int RETURN 1""")
    words = [source, "mysql", "--with", "all", "--skip-table", "p", "--cast=t.n=decimal(3,1)", "--accept=t.n=round"]
    assert left_behind(*words) == [
        "the default of n stays behind: decimal(3,1) cannot hold 1.25 as it is",
        "the default of r stays behind: random() has no sure equivalent",
        "the index few stays behind: it is partial",
        "the index long stays behind: s is longtext, which has no index",
        "the index lowered stays behind: it is on an expression",
        "the foreign key t_p_fkey stays behind: public.p is not copied",
    ]
    assert "routine one" in intact("plan", *words).stdout
    assert "--with" in intact("plan", source, "parquet", "--with", "all", code=2).stderr


def test_a_key_that_the_rows_break_is_named_and_the_rest_is_made(new):
    source = family(new("sqlite"), "sqlite").run("INSERT INTO child (id, a, b) VALUES (9, 7, 7)")
    error = intact("copy", source, target := new("postgres"), "--with", "all", code=1).stderr
    assert "the tables are whole" in error and "FOREIGN KEY" in error
    assert_same(source, target, "child")
    target.run("DROP INDEX by_n")


def test_a_unique_index_still_takes_many_nulls_in_sql_server(new):
    source = new("postgres").run("CREATE TABLE t (a int UNIQUE); INSERT INTO t VALUES (NULL), (NULL), (1)")
    [added] = tables("plan", source, "sqlserver", "--with", "indexes")["t"]["with"]
    assert added["sql"] == ["CREATE UNIQUE INDEX [t_a_key] ON [dbo].[t] ([a]) WHERE [a] IS NOT NULL"]


def test_a_float_default_that_mysql_shows_rounded_stays_behind(new):
    source = new("mysql").run("CREATE TABLE t (a float DEFAULT 1.0000001, b float DEFAULT 0, c float)")
    [reason] = left_behind(source, "postgres", "--with", "defaults")
    assert reason == "the default of a stays behind: the catalog may not spell it exactly"


@pytest.mark.parametrize("to", TARGETS)
def test_tables_that_refer_to_each_other_load_and_keep_their_keys(new, to):
    source, target = new("postgres"), new(to)
    for name in "ab":
        source.create(name, {"id": "int", "other": "int"}, [(1, 1)], key=["id"])
        target.create(name, {"id": "int", "other": "int"}, [], key=["id"])
    for name, other in ["ab", "ba"]:
        target.run(f"ALTER TABLE {name} ADD CONSTRAINT to_{other} FOREIGN KEY (other) REFERENCES {other} (id)")
    for _ in range(2):
        intact("copy", source, target, "--if-exists", "replace")
    source.run("UPDATE b SET other = 2")
    assert "to_a" in intact("copy", source, target, "--if-exists", "replace", code=1).stderr
    assert target.rows("a") == target.rows("b") == [(1, 1)]
    for name in "ab":
        with turned_down():
            target.run(f"INSERT INTO {name} VALUES (2, 9)")
