"""Flags and the pipeline file: selection, casts, accepted losses, names, and the plan that shows them."""

import datetime
import json
import os
import pty
import shlex
import subprocess
import tomllib
from decimal import Decimal

import pytest

from command import ROOT, arguments, columns, intact, stops_at, tables
from judge import assert_same

SHOP = ROOT / "examples/shop.db"


@pytest.fixture
def prices(new):
    rows = [(1, "1.005", "2024-01-01 10:00:00.6"), (2, "2.5", "2024-01-01 10:00:00"), (3, "NaN", None)]
    return new("postgres").create("t", {"id": "int", "price": "numeric", "at": "timestamp"}, rows, key=["id"])


def test_the_readme_example_matches_its_script(new):
    files = new("parquet")
    assert "Copied 13 rows in 3 tables" in intact("copy", SHOP, files).stdout
    scripted = new("sqlite").run((ROOT / "examples/shop.sql").read_text())
    for table in ["customers", "orders", "products"]:
        assert_same(scripted, files, table)


def test_tables_and_columns_are_chosen_by_selectors():
    assert list(tables("plan", SHOP, "mysql", "--table", "*ERS", "--skip-table", "Cust*")) == ["orders"]
    assert list(columns(SHOP, "mysql", "--skip-column", "*.*_*", table="orders")) == ["id", "sku", "quantity"]


def test_the_plans_json_has_the_promised_shape():
    plan = json.loads(intact("plan", SHOP, "postgres@14", "--table", "products", "--format", "json").stdout)
    (table,) = plan["targets"][0]["tables"]
    price = table["columns"][2]
    assert (plan["version"], plan["targets"][0]["engine"], table["state"]) == (1, "postgres", "unknown")
    assert (table["source"], table["target"]) == (
        {"schema": None, "name": "products"},
        {"schema": "public", "name": "products"},
    )
    assert {**price, "findings": None} == {
        "source": "price",
        "source_type": "NUMERIC(10,2)",
        "target": "price",
        "target_type": "numeric(10,2)",
        "nullable": False,
        "key": False,
        "fidelity": "checked",
        "findings": None,
    }
    (digits,) = (finding for finding in price["findings"] if finding["code"] == "surplus-digits")
    assert tomllib.loads(digits["remedies"][1]["toml"]) == {
        "tables": {"products": {"columns": {"price": {"accept": "round"}}}}
    }


def test_accepted_losses_are_planned_applied_and_counted(new, prices):
    target = new("mysql")
    flags = ["--cast", "t.price=decimal(5,2)", "--cast-type", "timestamp=datetime"]
    stops_at("price", "id = 1", "1.005", prices, target, *flags)
    flags += ["--accept", "t.*=round", "--accept", "t.price=null"]
    assert [column["fidelity"] for column in columns(prices, target, *flags).values()] == ["exact", "lossy", "lossy"]
    stops_at("price", "id = 1", "1.005", prices, target, *flags, "--strict")
    summary = tables("copy", prices, target, *flags)["t"]
    assert summary["changed_columns"] == [{"column": "price", "values": 2}, {"column": "at", "values": 1}]
    ten = datetime.datetime(2024, 1, 1, 10)
    assert target.rows() == [(1, Decimal("1.01"), ten.replace(second=1)), (2, Decimal("2.50"), ten), (3, None, None)]
    run = intact("copy", prices, target, *flags, "--if-exists", "replace")
    assert "3 (price 2, at 1)" in run.stdout and "lossy: public.t.price" in run.stderr


def test_every_remedy_of_a_refusal_can_be_pasted_as_a_flag_or_into_the_file(new, tmp_path):
    table, column = "it's a.b", 'odd "c"=$x'
    source = (
        new("postgres").create(table, {"id": "int", column: "date"}, [(1, "2024-01-01")]).create("u", {"a": "int"}, [])
    )
    cast = ["--cast-type", "date=uuid"]
    text = intact("copy", source, new("postgres"), *cast, code=3).stdout
    assert "1 refused" in text.splitlines()[0] and text.index("Refused") < text.index("Exact: 2 of 3")
    refused = columns(source, "postgres", *cast, table=table, code=3)[column]
    assert refused["target_type"] is None and len(refused["findings"][0]["remedies"]) == 4
    for remedy in refused["findings"][0]["remedies"]:
        assert remedy["flag"] in text
        intact("copy", source, new("postgres"), *cast, *shlex.split(remedy["flag"]))
        file = tmp_path / "intact.toml"
        file.write_text(f'version = 1\n[source]\nurl = "{source.url}"\n[[targets]]\nurl = "postgres"\n{remedy["toml"]}')
        intact("plan", "--file", file, *cast)


def test_names_and_schemas_follow_the_flags(new):
    source, target, flat = new("postgres"), new("postgres"), new("mysql")
    source.run("""
        CREATE SCHEMA "Sales"; CREATE TABLE "Sales"."OrderLines" ("LineID" int); CREATE TABLE "OrderLines" (a int);
        CREATE TABLE "Sales"."Notes" ("Val" int, val int); INSERT INTO "Sales"."Notes" VALUES (1, 2)""")
    intact("copy", source, target, flat, "--names", "snake")
    intact("copy", source, target, "--target-schema", "stage", "--state-schema", "own")
    assert target.query(
        "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname !~ 'pg_|inf' ORDER BY 1"
    ) == [
        (name,)
        for name in [
            "public.order_lines",
            "sales.notes",
            "sales.order_lines",
            "stage.Notes",
            "stage.OrderLines",
            "stage.Sales_OrderLines",
        ]
    ]
    assert flat.tables() == ["order_lines", "sales_notes", "sales_order_lines"]
    assert (list(flat.read("sales_order_lines")), flat.rows("sales_notes")) == (["line_id"], [(1, 2)])


def test_names_that_the_target_would_cut_stay_distinct_from_run_to_run(new):
    names = ["a" * 63 + "1", "a" * 63 + "2", "é" * 32]
    source, target = new("mysql"), new("postgres")
    for table in names:
        source.create(table, dict.fromkeys(names, "int"), [(1, 2, 3)])
    planned = tables("plan", source, target)
    for table in reversed(names):
        assert "is named" in intact("copy", source, target, "--table", table).stderr
    for table in planned.values():
        assert list(target.read(table["target"]["name"])) == [column["target"] for column in table["columns"]]
        assert target.rows(table["target"]["name"]) == [(1, 2, 3)]
    assert len(target.tables()) == 3


def test_a_pipeline_file_sets_each_target_and_flags_win_over_it(new, prices, tmp_path):
    first, second = new("postgres"), new("sqlite")
    (tmp_path / "intact.toml").write_text(
        f"""\ufeffversion = 1
        jobs = 1
        memory = "16 MiB"
        if_exists = "stop"
        [source]
        url = "${{SHOP_URL}}"
        [[targets]]
        url = "{first.url}"
        cast_types = {{ "timestamp without time zone" = "timestamp(0)" }}
        [[targets]]
        url = "{second.url}"
        tables.t.name = "prices"
        [tables."public.t"]
        skip_columns = ["price"]
        columns.at = {{ name = "placed_at", accept = "round" }}
    """.replace("\n", "\r\n")
    )
    for flags in [[], ["--file", "intact.toml", "--if-exists", "replace"]]:
        intact("copy", *flags, cwd=tmp_path, env={"SHOP_URL": prices.url})
    assert first.read()["placed_at"].values == ["2024-01-01 10:00:01", "2024-01-01 10:00:00", None]
    assert second.rows("prices") == [(1, "2024-01-01 10:00:00.6"), (2, "2024-01-01 10:00:00"), (3, None)]


def test_a_terminal_gets_bars_and_anything_else_plain_lines(new):
    source = new("postgres")
    slow = "SELECT g, repeat('x', 2000) AS pad, pg_sleep(0.001)::text FROM generate_series(1, 700) g"
    words = ["copy", source, new("sqlite"), "--query", slow, "--as", "t", "--memory", "1MB", "--if-exists", "replace"]
    plain = intact(*words).stderr
    assert "\x1b" not in plain and "t: loaded 700 rows" in plain
    screen, terminal = pty.openpty()
    subprocess.run(arguments(words), stdout=subprocess.DEVNULL, stderr=terminal, env={"TERM": "xterm"}, check=True)
    assert b" rows/s" in os.read(screen, 1 << 16)
