"""`intact types`, and the parts of the manual that the planner writes."""

import json
import shlex

import pytest

import mappings
from command import BINARY, ROOT, intact


@pytest.mark.parametrize(
    ("words", "answer", "note"),
    [
        ("datetime2 --from sqlserver --to postgres", "timestamp(6) without time zone", "lossy"),
        ("'varchar(50)' --from mysql --to oracle --mapping general --key", "VARCHAR2(4000)", "empty"),
        ("money --from sqlserver --to ssis-buffer", "DT_CY", ""),
        ("money --from sqlserver --to ssis-buffer --provider adonet", "DT_NUMERIC", ""),
        ("'numeric(9,2)' --from sqlserver --to ssis-variable@2008", "Object", "before SSIS 2012"),
        ("datetime --from sqlserver --to oledb", "DATE", "whole seconds"),
        ("'nvarchar(max)' --from sqlserver --to adonet", "none", "cannot be parameters"),
        ("table --from sqlserver --to ssis-variable", "Object", "not supported"),
        ("uuid --from postgres --to ssis-variable", "String", "braces"),
        ("tinyint --from sqlserver --to adf", "Int16", "Azure SQL"),
        ("tinyint --from azure-sql --to adf", "Byte", ""),
        ("UInt64 --from adf --to postgres", "numeric(20,0)", "by way of sqlserver"),
        ("dt_wstr --from ssis-buffer --to sqlserver", "nchar, nvarchar, sql_variant", "sample rows"),
        ("bigint --from sqlserver --to langstack", "integer, numerical, timestamp", "Unix seconds"),
        ("numerical --from langstack --to sqlserver", "decimal, numeric, smallmoney, money, float, real", ""),
        ("RECORD --from boomi --to snowflake", "VARIANT", ""),
        ("DATE --from snowflake --to boomi", "TIMESTAMP", ""),
        ("BINARY --from snowflake --to boomi", "STRING", ""),
    ],
)
def test_a_type_is_alone_on_the_first_line_with_its_notes_below(words, answer, note):
    first, _, notes = intact("types", *shlex.split(words)).stdout.partition("\n")
    assert first == answer and note in notes


def test_without_a_target_every_other_system_is_listed():
    systems = json.loads(intact("types", "geography", "--from", "sqlserver", "--format", "json").stdout)["systems"]
    by_name = {system["system"]: system for system in systems}
    assert len(by_name) == 19 and by_name["postgres"]["fidelity"] == "refused"
    assert by_name["fabric-mirror"]["types"] == ["BYTE_ARRAY"]
    lines = intact("types", "geography", "--from", "sqlserver").stdout.splitlines()
    assert [line.split()[0] for line in lines[:19]] == list(by_name)


def test_a_refusal_and_a_slip_have_their_exit_codes():
    assert intact("types", "json", "--from", "sqlserver", "--to", "sqlserver@2022", code=3).stdout.startswith("refused")
    assert "`ssis-buffer`" in intact("types", "int", "--from", "sqlserver", "--to", "ssis-bufer", code=2).stderr
    assert "`DT_I4`" in intact("types", "DT_I44", "--from", "ssis-buffer", code=2).stderr
    assert "not a type of oracle" in intact("types", "DATE, b DATE", "--from", "oracle", code=2).stderr


def test_the_mapping_tables_are_current():
    written = (ROOT / "docs/mappings.md").read_text()
    assert written == mappings.page(BINARY), "run: python scripts/mappings.py target/debug/intact > docs/mappings.md"
