"""Each form of Data Factory mapping, run into a real database."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from command import columns, intact, tables

TRIPS = [{"trip": 7, "by": {"name": "Ann"}, "legs": [{"km": 4}, {"km": 9}]}, {"trip": 8, "legs": []}]


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (path := tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


@pytest.fixture
def follow(file):
    return lambda document: ["--translator", file("adf.json", document)]


def translator(*pairs, **more):
    """A side that is text is a column's name."""
    sides = [[{"name": side} if isinstance(side, str) else side for side in pair] for pair in pairs]
    mappings = {"mappings": [{"source": source, "sink": sink} for source, sink in sides]} if pairs else {}
    return {"type": "TabularTranslator", **mappings, **more}


def activity(mapping, name="Copy", **source):
    references = {side: [{"referenceName": name}] for side, name in [("inputs", "In"), ("outputs", "Out")]}
    return {"name": name, "type": "Copy", "typeProperties": {"source": source, "translator": mapping}, **references}


def converting(*pairs, **settings):
    return translator(*pairs, typeConversion=True, typeConversionSettings=settings)


def dataset(name, *names, **properties):
    return {"name": name, "properties": {"structure": [{"name": name} for name in names], **properties}}


def test_names_are_mapped_with_their_case(new, follow):
    source = new("postgres").create("t", {"Sku": "text", "qty": "int", "other": "int"}, [("a", 2, 3)])
    target = new("mysql").run("CREATE TABLE t (amount bigint, item varchar(5))")
    intact("copy", source, target, *follow(translator(("qty", "amount"), ("Sku", "item"))))
    assert target.rows() == [(2, "a")]
    assert "did you mean `Sku`" in intact("plan", source, target, *follow(translator(("sku", "item"))), code=2).stderr
    assert "no column Item" in intact("plan", source, target, *follow(translator(("Sku", "Item"))), code=3).stdout


def test_ordinals_map_text_without_a_header(new, file, follow):
    mapping = translator(({"ordinal": "2", "type": "String"}, "code"), ({"ordinal": 1, "type": "Int32"}, "id"))
    intact("copy", file("t.csv", "1,7,x\n2,8,y\n"), target := new("postgres"), *follow(mapping))
    assert target.rows() == [("7", 1), ("8", 2)] and target.describe("t")["id"].type == "integer"


@pytest.mark.parametrize(
    "mapping",
    [
        translator(({"path": "$['trip']"}, "id"), ({"path": "$.by.name"}, "by"), ({"path": "['km']"}, "km")),
        translator(schemaMapping={"$.trip": "id", "$.by.name": "by", "km": "km"}),
    ],
)
def test_a_collection_is_applied_and_its_dropped_records_are_told(new, file, follow, mapping):
    words = [file("t.json", TRIPS), target := new("postgres"), *follow(mapping | {"collectionReference": "$['legs']"})]
    [finding] = tables("plan", *words)["t"]["findings"]
    assert (finding["code"], finding["fidelity"]) == ("records-dropped", "lossy")
    assert "t.json, line 1" in intact("copy", *words, "--strict", code=1).stderr and target.tables() == []
    assert tables("copy", *words)["t"]["dropped"] == 1
    assert target.rows() == [(7, "Ann", 4), (7, "Ann", 9)]


@pytest.mark.parametrize(("as_string", "ty"), [(True, "text"), (False, "json")])
def test_complex_values_are_carried_whole(new, file, follow, as_string, ty):
    mapping = translator(({"path": "$.legs"}, "legs"), mapComplexValuesToString=as_string)
    intact("copy", file("t.json", TRIPS), target := new("postgres"), *follow(mapping))
    assert (target.read()["legs"].type, target.read()["legs"].values) == (ty, ['[{"km": 4}, {"km": 9}]', "[]"])


def test_a_sinks_paths_make_nested_objects(new, follow):
    source, target = new("sqlite").create("t", {"id": "int", "city": "text"}, [(1, "Graz")]), new("postgres")
    intact("copy", source, target, *follow(translator(("id", {"path": "$.id"}), ("city", {"path": "$['to']['city']"}))))
    assert target.rows() == [(1, {"city": "Graz"})]


def test_additional_columns_are_added_or_mapped(new, file, follow):
    values = {"file": "$$FILEPATH", "twin": "$$COLUMN:id", "tag": "x"}
    values["run"] = {"value": "@pipeline().RunId", "type": "Expression"}
    added, source = [{"name": name, "value": value} for name, value in values.items()], file("t.csv", "id\n1\n")
    words = [source, target := new("postgres"), *follow(activity(None, additionalColumns=added))]
    assert "--param 'run=VALUE'" in intact("copy", *words, code=2).stderr
    intact("copy", *words, "--param", "run=r1")
    assert target.rows() == [(1, "t.csv", 1, "x", "r1")]
    mapped = activity(translator(("file", "origin"), ("id", "id")), additionalColumns=added[:3])
    intact("copy", source, target := new("postgres"), *follow(mapped))
    assert target.rows() == [("t.csv", 1)]


def test_types_formats_and_cultures_convert(new, file, follow):
    source = file("t.csv", "at;day;n;span;ok\n03.04.2025 13:05;4 Apr 2025;1.234,5;02:30;True\n")
    day = {"name": "day", "type": "DateTime", "format": "d MMM yyyy", "culture": "en-us"}
    mapping = converting(
        ({"name": "at", "type": "String"}, {"name": "at", "type": "DateTime"}),
        (day, {"name": "day", "type": "String", "format": "yyyyMMdd"}),
        ("n", {"name": "n", "type": "Decimal"}),
        ("span", {"name": "span", "type": "TimeSpan"}),
        ({"name": "ok", "type": "Boolean"}, {"name": "ok", "type": "String"}),
        culture="de-de",
        dateTimeFormat="dd.MM.yyyy HH:mm",
        timeSpanFormat="hh\\:mm",
        treatBooleanAsNumber=True,
    )
    intact("copy", source, target := new("postgres"), "--delimiter", ";", *follow(mapping))
    assert target.rows() == [(datetime(2025, 4, 3, 13, 5), "20250404", Decimal("1234.5"), timedelta(minutes=150), "1")]
    illegal = translator(({"name": "at", "type": "Guid"}, {"name": "at", "type": "Int32"}))
    assert "Guid to Int32" in intact("plan", source, "postgres", *follow(illegal), code=2).stderr


def test_allowed_truncation_is_planned_counted_and_stopped_by_strict(new, follow):
    types = {"n": "numeric(3,1)", "at": "timestamp", "s": "text"}
    source = new("postgres").create("t", types, [(1.7, "2025-03-04 13:05", "ab"), (2, "2025-03-05", "ab")])
    target = new("postgres").run("CREATE TABLE t (n int, at date, s varchar(2))")
    for stopping in [translator(), converting(allowDataTruncation=False)]:
        assert "1.7" in intact("copy", source, target, *follow(stopping), code=1).stderr
    words = [source, target, *follow(converting())]
    assert [column["fidelity"] for column in columns(*words).values()] == ["lossy", "lossy", "checked"]
    assert "1.7" in intact("copy", *words, "--strict", code=1).stderr
    assert tables("copy", *words)["t"]["changed"] == 2
    assert target.rows() == [(1, date(2025, 3, 4), "ab"), (2, date(2025, 3, 5), "ab")]


def test_a_translator_comes_from_a_pipelines_parameter(new, file, follow):
    copy = activity({"value": "@pipeline().parameters.colmap", "type": "Expression"})
    loop = {"name": "Each", "type": "ForEach", "typeProperties": {"activities": [copy]}}
    pipeline = {"properties": {"activities": [loop, activity(None, "Other")], "parameters": {"colmap": {}}}}
    source = file("t.csv", "a,b\n1,2\n")
    assert "`Copy`, `Other`" in intact("plan", source, "postgres", *follow(pipeline), code=2).stderr
    words = [*follow(pipeline), "--activity", "Copy"]
    assert "--param 'colmap=" in intact("plan", source, "postgres", *words, code=2).stderr
    for value in [json.dumps(translator(("b", "x"))), f"@{file('map.json', translator(('b', 'x')))}"]:
        intact("copy", source, target := new("sqlite"), *words, "--param", f"colmap={value}")
        assert target.query("SELECT x FROM t") == [(2,)]
    pipeline["properties"]["parameters"]["colmap"]["defaultValue"] = translator(("a", "y"))
    assert list(columns(source, "postgres", *follow(pipeline), "--activity", "Copy")) == ["y"]


@pytest.mark.parametrize("legacy", [{"sku": "item", "qty": "amount"}, "sku: item, qty: amount"])
def test_column_mappings_take_their_structures_from_a_template(new, file, follow, legacy):
    text = {"type": "AzureBlob", "typeProperties": {"format": {"type": "TextFormat", "columnDelimiter": "|"}}}
    datasets = [
        dataset("[concat(parameters('f'), '/In')]", "qty", "sku", **text),
        dataset("[variables('o')]", "item", "amount"),
    ]
    resources = [{"type": "Microsoft.DataFactory/factories/datasets", **own} for own in datasets]
    resources.append({"properties": {"activities": [activity(translator(columnMappings=legacy))]}})
    template = {"variables": {"o": "Out"}, "resources": resources}
    intact("copy", file("t.csv", "2|a\n"), target := new("postgres"), *follow(template))
    assert target.query("SELECT item, amount FROM t") == [("a", 2)]


@pytest.mark.parametrize(
    ("mapping", "source", "sink", "named"),
    [
        ("a: x", "a gone", "x", "no column `gone`"),
        ("a: x, b: z", "a b", "x z", "no column z"),
        ("a: x", "a b", "x y", "more columns"),
        ("a: x, b: y", "a b", "x", "fewer columns"),
        ("a: x, b: x", "a b", "x", "duplicate mapping"),
    ],
)
def test_column_mappings_fail_as_they_do_there(new, file, follow, mapping, source, sink, named):
    words = follow(activity(translator(columnMappings=mapping)))
    for name, names in [("In", source), ("Out", sink)]:
        words += ["--dataset", file(f"{name}.json", dataset(name, *names.split()))]
    target = new("sqlite").run("CREATE TABLE t (x int, y int)")
    run = intact("copy", file("t.csv", "a,b\n1,2\n"), target, *words, code=(2, 3))
    assert named in run.stdout + run.stderr and target.rows() == []


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('{"type":\n“TabularTranslator”}', "curly quotes"),
        ('{"columnMappings": {"a": "x", "a": "y"}}', "duplicate mapping"),
        ('{"type": "TabularTranslator", "mapings": []}', "did you mean `mappings`"),
        (json.dumps(translator(({"name": "a", "type": "Int33"}, "a"))), "did you mean `Int32`"),
        ("[" * 1000, "not JSON"),
    ],
    ids=lambda value: value[:12],
)
def test_a_wrong_translator_is_named(file, follow, text, named):
    message = intact("plan", file("t.csv", "a\n1\n"), "postgres", *follow(text), code=2).stderr
    assert "adf.json" in message and named in message


def test_what_an_activity_says_beside_its_mapping_is_noted(file, follow):
    words = follow("\ufeff" + json.dumps(activity(None, sqlReaderQuery="SELECT 1")))
    assert "sqlReaderQuery is not followed" in intact("plan", file("t.csv", "a\n1\n"), "postgres", *words).stdout


def test_the_users_culture_wins_over_the_default_one(new, file, follow):
    mapping = translator(*((name, {"name": name, "type": ty}) for name, ty in [("n", "Decimal"), ("d", "DateTime")]))
    words = [file("t.csv", "n;d\n1,234;03.04.2025\n"), target := new("postgres"), "--delimiter", ";"]
    intact("copy", *words, "--culture", "de-DE", *follow(mapping))
    assert target.rows() == [(Decimal("1.234"), date(2025, 4, 3))]


@pytest.mark.parametrize("value", ["run @{pipeline().RunId}", "[parameters('env')]", "[concat('a', 'b')]"])
def test_no_expression_is_loaded_as_data(file, follow, value):
    added, source = [{"name": "x", "value": value}], file("t.csv", "a\n1\n")
    assert value in intact("plan", source, "sqlite", *follow(activity(None, additionalColumns=added)), code=2).stderr
    unused = activity(translator(columnMappings="a: b", mappings=[]), additionalColumns=added)
    assert list(columns(source, "sqlite", *follow(unused))) == ["b"]


def test_a_constant_keeps_its_digits_or_is_refused(new, file, follow):
    source, digits = file("t.csv", "id\n1\n"), "12345678901234567890123.10"
    quoted = json.dumps(activity(None, additionalColumns=[{"name": "n", "value": digits}]))
    bare = quoted.replace(f'"{digits}"', digits)
    assert "double quotes" in intact("copy", source, target := new("sqlite"), *follow(bare), code=2).stderr
    intact("copy", source, target, *follow(quoted))
    assert target.rows() == [(1, digits)]


def test_a_count_of_lines_that_is_no_number_is_refused(file, follow):
    skipping = activity(None, formatSettings={"skipLineCount": "two"})
    assert "skipLineCount is `two`" in intact("plan", file("t.csv", "id\n"), "sqlite", *follow(skipping), code=2).stderr
