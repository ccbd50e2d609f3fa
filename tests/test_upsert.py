"""`--if-exists upsert`, on every database engine."""

import pytest

from command import intact, tables

DATABASES = ["postgres", "mysql", "sqlite", "sqlserver"]
UPSERT = ["--if-exists", "upsert"]


@pytest.mark.parametrize("engine", DATABASES)
def test_rows_are_updated_by_key_and_the_rest_added(new, engine):
    target = new(engine).create("t", {"id": "int", "v": "text", "own": "int"}, [(1, "a", 5), (2, "b", 6)], key=["id"])
    rows = [(2, None), *((number, "new") for number in range(3, 3000))]
    source = new("postgres").create("t", {"id": "int", "v": "text"}, rows, key=["id"])
    for _ in range(2):
        assert tables("copy", source, target, *UPSERT)["t"]["rows"] == len(rows)
        assert target.query("SELECT * FROM t ORDER BY id") == [(1, "a", 5), (2, None, 6)] + [
            (*row, None) for row in rows[1:]
        ]


@pytest.mark.parametrize("engine", DATABASES)
def test_a_file_is_upserted_by_a_named_key_or_the_targets(new, tmp_path, engine):
    path, target, key = tmp_path / "t.csv", new(engine), ["--key", "t.$Org", "--key", "t.id"]
    path.write_text("$Org,id,v\na,1,x\n")
    assert "--key" in intact("copy", path, target, *UPSERT, code=3).stdout
    intact("copy", path, target, *UPSERT, *key)
    path.write_text("$Org,id,v\na,1,y\n")
    intact("copy", path, target, *UPSERT)
    for rows, named in [("b,2,z\n,1,z", "NULL"), ("b,2,z\nb,2,w", "b")]:
        path.write_text(f"$Org,id,v\n{rows}\n")
        assert named in intact("copy", path, target, *UPSERT, *key, code=1).stderr
    assert target.rows() == [("a", 1, "y")] and target.tables() == ["t"]


@pytest.mark.parametrize(
    ("engine", "ty"), [("mysql", "varchar(5)"), ("sqlite", "text COLLATE NOCASE"), ("sqlserver", "nvarchar(5)")]
)
def test_a_key_that_the_target_takes_for_another_overwrites_nothing(new, engine, ty):
    target = new(engine).create("t", {"k": ty, "v": "int"}, [("a", 1)], key=["k"])
    source = new("postgres").create("t", {"k": "varchar(5)", "v": "int"}, [("A", 2)], key=["k"])
    assert "k = A for the one that it has, k = a" in intact("copy", source, target, *UPSERT, code=1).stderr
    assert target.rows() == [("a", 1)]


@pytest.mark.parametrize("engine", DATABASES)
def test_another_unique_index_never_picks_the_row(new, engine):
    target = new(engine).create("t", {"id": "int", "u": "int NOT NULL UNIQUE"}, [(1, 7)], key=["id"])
    intact(
        "copy",
        new("sqlite").create("t", {"id": "integer", "u": "int"}, [(2, 7)], key=["id"]),
        target,
        *UPSERT,
        "--cast-type",
        "int*=int",
        code=1,
    )
    assert target.rows() == [(1, 7)]


@pytest.mark.parametrize("engine", DATABASES)
def test_an_updated_row_may_refer_to_a_parent_of_the_same_run(new, engine):
    script = """CREATE TABLE z (id int PRIMARY KEY);
        CREATE TABLE a (id int PRIMARY KEY, z int, FOREIGN KEY (z) REFERENCES z (id));"""
    source = new("postgres").run(f"{script} INSERT INTO z VALUES (1), (2); INSERT INTO a VALUES (1, 2)")
    target = new(engine).run(f"{script} INSERT INTO z VALUES (1); INSERT INTO a VALUES (1, 1)")
    intact("copy", source, target, *UPSERT)
    assert (target.rows("z"), target.rows("a")) == ([(1,), (2,)], [(1, 2)])


def test_the_key_must_be_unique_in_the_target(new):
    source, target = (
        new("postgres").create("t", {"id": "int"}, [(1,)], key=["id"]),
        new("postgres").create("t", {"id": "int"}, [(1,)]),
    )
    assert "no primary key or unique index" in intact("copy", source, target, *UPSERT, code=3).stdout
    intact("copy", source, target.run("CREATE UNIQUE INDEX ON t (id) INCLUDE (id)"), *UPSERT)
    assert target.rows() == [(1,)]


@pytest.mark.parametrize(
    ("engine", "trigger"),
    [
        (
            "postgres",
            """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
            CREATE TRIGGER x BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()""",
        ),
        ("sqlite", "CREATE TRIGGER x BEFORE UPDATE ON t BEGIN SELECT raise(IGNORE); END"),
    ],
)
def test_a_trigger_that_drops_an_update_fails_the_run(new, tmp_path, engine, trigger):
    target = new(engine).create("t", {"id": "int", "v": "int"}, [(1, 1)], key=["id"]).run(trigger)
    (path := tmp_path / "t.csv").write_text("id,v\n1,5\n")
    assert "has triggers" in intact("copy", path, target, *UPSERT, code=1).stderr


def test_a_unique_column_that_takes_null_can_be_the_key(new, tmp_path):
    (path := tmp_path / "t.csv").write_text("id,v\n1,5\n")
    target = new("mysql").create("t", {"id": "int UNIQUE", "v": "int"}, [(1, 1)])
    intact("copy", path, target, *UPSERT, "--key", "t.id")
    assert target.rows() == [(1, 5)]


@pytest.mark.parametrize("old", ["2024-01-10", "2024-01-10T00:00:00", "2024-01-10 00:00:00.000"])
def test_a_moment_that_sqlite_has_in_another_spelling_gets_no_second_row(new, old):
    rows = [("2024-01-10 00:00:00", 1), ("2024-01-01 00:00:00", 1)]
    source = new("postgres").create("t", {"at": "timestamp(0)", "v": "int"}, rows, key=["at"])
    target = new("sqlite").create("t", {"at": "datetime", "v": "int"}, [(old, 0)], key=["at"])
    assert f"the one that it has, at = {old}" in intact("copy", source, target, "--if-exists", "upsert", code=1).stderr
    target.run("UPDATE t SET at = '2024-01-10 00:00:01'")
    intact("copy", source, target, "--if-exists", "upsert")
    assert len(target.rows()) == 3
