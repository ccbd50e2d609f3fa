"""A script's tables filled from exported files."""

import pytest

from command import intact, stops_at, tables

ZONED = "TIMESTAMP WITH TIME ZONE"


@pytest.fixture
def source(tmp_path):
    """Writes a script and its files, and gives the words that name them."""

    def write(dialect, script, **files):
        (tmp_path / "s.sql").write_text(script)
        (tmp_path / "data").mkdir(exist_ok=True)
        for name, content in files.items():
            (tmp_path / "data" / name.replace("_", ".")).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return [tmp_path / "s.sql", "--dialect", dialect, "--data", tmp_path / "data"]

    return write


@pytest.mark.parametrize(
    ("dialect", "cases"),
    [
        (
            "sqlserver",
            [
                ("datetime2", "1969-12-31 23:59:59.9999995", "1970-01-01 00:00:00", 1),
                ("datetime2", "1900-01-01 00:00:00.0000004", "1900-01-01 00:00:00", 1),
                ("datetime2", "9999-12-31 23:59:59.9999999", "10000-01-01 00:00:00", 1),
                ("datetime2", "0001-01-01 00:00:00.0000010", "0001-01-01 00:00:00.000001", 0),
                ("time", "23:59:59.9999999", "24:00:00", 1),
                ("datetimeoffset(3)", "2024-06-01 00:30:00.123 +05:45", "2024-05-31 18:45:00.123+00", 1),
                ("datetime", "1753-01-01 23:59:59.997", "1753-01-01 23:59:59.997", 0),
                ("money", "-922337203685477.5808", "-922337203685477.5808", 0),
                ("decimal(38,38)", "." + "9" * 38, "0." + "9" * 38, 0),
                ("float", "0.10000000000000001", "0.1", 0),
                ("real", "3.4028235E+38", "3.4028235e+38", 0),
                ("bit", "1", "t", 0),
                ("uniqueidentifier", "0A0B0C0D-0506-0708-090A-0B0C0D0E0F10", "0a0b0c0d-0506-0708-090a-0b0c0d0e0f10", 0),
                ("hierarchyid", "8160", "/3.1/", 0),
                ("hierarchyid", "/-1/", "/-1/", 0),
                ("rowversion", "0x00000000000007D1", b"\0\0\0\0\0\0\x07\xd1", 0),
                ("xml", "<a b='1'/> tail", "<a b='1'/> tail", 0),
                ("nchar(3)", "😀", "😀  ", 0),
            ],
        ),
        (
            "oracle",
            [
                (
                    "NUMBER",
                    "1.234567890123456789012345678901234567891E+100",
                    "1234567890" * 3 + "1234567891" + "0" * 61,
                    0,
                ),
                ("NUMBER", "-1E-130", "-0." + "0" * 129 + "1", 0),
                ("BINARY_FLOAT", "Nan", "NaN", 0),
                ("DATE", "-4712-01-01 00:00:01", "4712-01-01 00:00:01 BC", 0),
                (ZONED, "2024-06-01 08:00:00 America/New_York", "2024-06-01 12:00:00+00", 1),
                ("INTERVAL YEAR(9) TO MONTH", "-000000001-02", "-1 years -2 mons", 0),
                ("INTERVAL DAY TO SECOND", "-01 02:03:04.500000", "-1 days -02:03:04.5", 0),
                ("VARCHAR2(5)", '""', None, 0),
                ("CLOB", '""', "", 0),
                ("RAW(2)", "00FF", b"\0\xff", 0),
            ],
        ),
    ],
)
def test_values_reach_postgres_as_the_mapping_says(new, source, dialect, cases):
    names = [f"c{number}" for number in range(len(cases))]
    declared = ", ".join(f'"{name}" {case[0]}' for name, case in zip(names, cases, strict=True))
    csv = f"{','.join(names)}\r\n{','.join(case[1] for case in cases)}\r\n"
    target = new("postgres")
    copied = tables("copy", *source(dialect, f'CREATE TABLE "t" ({declared})', t_csv=csv), target)["t"]
    arrived = [column.values[0] for column in target.read().values()]
    assert arrived == [case[2] for case in cases]
    changed = [name for name, case in zip(names, cases, strict=True) if case[3]]
    assert [column["column"] for column in copied["changed_columns"]] == changed


def test_a_value_that_the_target_or_the_declared_type_cannot_hold_stops_the_run(new, source):
    script = "CREATE TABLE t (id int PRIMARY KEY, a nvarchar(2), at time)"
    for row, flags, column, value in [
        ("7,a\0,", [], "a", "a\\0"),
        ("7,abc,", [], "a", "abc"),
        ("7,,01:00:00.0000001", ["--strict"], "at", "01:00:00.0000001"),
    ]:
        target = new("postgres")
        stops_at(column, "id = 7", value, *source("sqlserver", script, t_csv=f"id,a,at\n{row}\n"), target, *flags)
        assert target.tables() == []


def test_half_a_surrogate_pair_stops_the_run_until_its_loss_is_accepted(new, source):
    wide = "\ufeff1\ta\ud83d\r\n".encode("utf-16-le", "surrogatepass")
    words = [*source("sqlserver", "CREATE TABLE t (id int PRIMARY KEY, a nvarchar(9))", t_bcp=wide), new("postgres")]
    stops_at("a", "id = 1", "", *words)
    intact("copy", *words, "--accept", "t.a=replace")
    assert words[-1].rows() == [(1, "a\ufffd")]


def test_each_table_has_its_own_terminators_and_code_page(new, source, tmp_path):
    script = """
        CREATE TABLE a (id int, s varchar(9)) CREATE TABLE b (id int, s varchar(9), skipped int)
        CREATE TABLE sales.a (id int, s nvarchar(9))
        BULK INSERT sales.a FROM 'C:\\out\\theirs.txt'
            WITH (FIELDTERMINATOR = '+|', ROWTERMINATOR = '&|\\n', CODEPAGE = '932')
    """
    source(
        "sqlserver",
        script,
        a_dat="1;Ärger\r\n2;\0\r\n3;\r\n".encode("cp850"),
        other_out="1~~€\n~~9<end>".encode("cp1252"),
        theirs_txt="1+|表示&|\n".encode("cp932"),
    )
    target = new("postgres")
    (tmp_path / "intact.toml").write_text(f"""
        version = 1
        source = {{ url = "s.sql", dialect = "sqlserver", data = "data", skip_columns = ["b.skipped"] }}
        targets = [{{ url = "{target.url}" }}]
        tables."dbo.a".data = {{ delimiter = ";", encoding = "cp850" }}
        tables.b.data = {{ file = "other.out", delimiter = "~~", row_terminator = "<end>", encoding = "windows-1252" }}
    """)
    intact("copy", cwd=tmp_path)
    assert (target.rows("a"), target.rows("b")) == ([(1, "Ärger"), (2, ""), (3, None)], [(1, "€\n")])
    assert target.query("SELECT * FROM sales.a") == [(1, "表示")]


def test_a_missing_file_or_a_wrong_header_is_found_before_anything_is_created(new, source):
    script, target = "CREATE TABLE a (id int) CREATE TABLE b (id int)", new("sqlite")
    assert (
        "has no file for dbo.b" in intact("plan", *source("sqlserver", script, a_csv="id\n1\n"), target, code=2).stderr
    )
    message = intact("copy", *source("sqlserver", script, b_csv="key\n1\n"), target, code=2).stderr
    assert "b.csv, line 1: the header has 'key'" in message and target.tables() == []


def test_oracles_defaults_are_kept_and_its_sequences_continue(new, source):
    script = """
        CREATE SEQUENCE ahead START WITH 500 INCREMENT BY 10 MAXVALUE 9999999999999999999999999999;
        CREATE SEQUENCE behind;
        CREATE TYPE spot AS OBJECT (x NUMBER(3), tags VARCHAR2(9));
        CREATE TABLE t (id NUMBER(9) DEFAULT behind.NEXTVAL PRIMARY KEY, n NUMBER DEFAULT "AHEAD"."NEXTVAL", at spot,
            price NUMBER(5,2) DEFAULT -.5, code CHAR(3) DEFAULT 'a''', day DATE DEFAULT TRUNC(SYSDATE),
            seen TIMESTAMP WITH TIME ZONE DEFAULT SYSTIMESTAMP,
            wait INTERVAL DAY TO SECOND DEFAULT INTERVAL '90' MINUTE, made DATE DEFAULT SYSDATE);
    """
    words = source("oracle", script, t_csv="id,n,at_x,at_tags,price,code,day,seen,wait,made\n41,3,5,x,,,,,,\n")
    target = new("postgres")
    assert "--values-only T.MADE" in intact("copy", *words, target, "--names", "lower", code=3).stdout
    intact("copy", *words, target, "--names", "lower", "--values-only", "T.MADE")
    assert target.query("SELECT at_x, at_tags, price FROM t") == [(5, "x", None)]
    fresh = "id, n, price::text, code, day = current_date, seen = statement_timestamp(), wait::text, made"
    assert target.query(f"INSERT INTO t DEFAULT VALUES RETURNING {fresh}") == [
        (42, 500, "-0.50", "a' ", True, True, "01:30:00", None)
    ]
