"""`intact init`: the file means what the command did, and each open decision is one line from settled."""

import json
import re
import tomllib

import jsonschema
import pytest

from command import ROOT, intact

ORDERS = [ROOT / "examples/orders.sql", "--dialect", "sqlserver"]
SHOP = ROOT / "examples/shop.db"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(*words, **options):
    text = intact("init", *words, "--output", "-", **options).stdout
    jsonschema.validate(tomllib.loads(text), json.loads(intact("schema").stdout))
    return text


def planned(*words, text=None, **options):
    if text is not None:
        with open("made.toml", "w") as file:
            file.write(text)
        words = ("--file", "made.toml")
    targets = json.loads(intact("plan", *words, "--format", "json", **options).stdout)["targets"]
    return [(target["strict"], target["engine_version"], target["tables"]) for target in targets]


def with_first_choices(text):
    return re.sub(r"^(# DECIDE .*\n(?:# (?!\w+ = ).*\n)*)# ", r"\1", text, flags=re.MULTILINE)


def test_each_line_that_it_offers_settles_the_decision():
    text = written(*ORDERS, "postgres")
    assert 'url = "postgres@18"' in text and "Open decisions: 1" in text and "# LOSSY " in text
    planned(text=text, code=3)
    offers = list(re.finditer(r"^# (?=cast = \"bytea\"|skip = true)", text, re.MULTILINE))
    assert len(offers) >= 3
    for offer in offers:
        settled = text[: offer.start()] + text[offer.end() :]
        if "leave the table out" not in text[offer.end() :].split("\n")[0]:
            planned(text=settled)
        else:
            assert tomllib.loads(settled)["tables"]["Orders"]["skip"]


def test_each_target_has_its_own_decisions(tmp_path):
    (script := tmp_path / "s.sql").write_text("CREATE TABLE t (id int, shape geography, tree sql_variant)")
    text = written(script, "postgres", "sqlserver", "oracle@19", "--dialect", "sqlserver")
    assert [target["url"] for target in tomllib.loads(text)["targets"]] == [
        "postgres@18",
        "sqlserver@2025",
        "oracle@19",
    ]
    targets = planned(text=with_first_choices(text))
    assert [column["target_type"] for column in targets[1][2][0]["columns"]] == ["int", "geography", "sql_variant"]


def test_tables_that_have_rows_are_one_setting_from_settled(new):
    intact("copy", SHOP, target := new("postgres"))
    assert "decisions" in intact("init", SHOP, target).stderr
    with open("intact.toml") as file:
        text = file.read()
    assert text.count('# if_exists = "replace"') == 1 and "Planned for postgres 1" in text
    planned(text=text.replace('# if_exists = "replace"', 'if_exists = "replace"'))
    intact("copy", "--file", "made.toml")


def test_the_file_plans_as_the_flags_did(tmp_path):
    (tmp_path / "in.csv").write_text("skipped\nId;a.b;${HOME};When;Gone\n1;1,5;x;24.12.2025;\n2;NA;y;25.12.2025;\n")
    flags = ["in.csv", "postgres", "mysql@8.4", "--as", "My Table", "--skip-lines", "1", "--delimiter", ";"]
    flags += ["--null", "NA", "--culture", "de-DE", "--date-format", "dd.MM.yyyy", "--skip-column", "*.Gone"]
    flags += ["--key", "My Table.Id", "--key", "My Table.${HOME}", "--cast", "*.*=text", "--cast", "*.I*=bigint"]
    flags += ["--cast", '*."a.b"=decimal(3,0)', "--accept", '*."a.b"=round', "--accept", '*."a.b"=null', "--strict"]
    flags += ["--cast", "*.${HOME}=varchar(5)", "--cast-format", "*.When=yyyy", "--names", "snake"]
    flags += ["--target-schema", "s${x}", "--memory", "1500kB", "--jobs", "3", "--interval", "1500ms"]
    text = written(*flags)
    assert planned(text=text) == planned(*flags)
    assert (tomllib.loads(text)["memory"], tomllib.loads(text)["jobs"]) == ("1500kB", 3)


def test_a_file_with_every_key_comes_back_the_same():
    for file in (ROOT / "tests/stored").glob("*/*.toml"):
        words, options = ["--file", file], {"cwd": file.parent, "env": {"SHOP": "inputs/shop.sql"}}
        text = written(*words, **options)
        again = json.loads(intact("plan", "--file", "/dev/stdin", "--format", "json", input=text, **options).stdout)
        assert [target["tables"] for target in again["targets"]] == [it[2] for it in planned(*words, **options)]


def test_no_password_and_no_variables_value_is_written(new):
    source, target = new("postgres").run("CREATE TABLE t (id int)"), new("postgres")
    secret = {"SOURCE_URL": source.url.replace("@", ":hush@"), "TARGET_URL": f"{target.url}?password=hush"}
    text = written(*secret.values())
    assert "hush" not in text and "Set SOURCE_URL to postgres" in text
    assert planned(text=text, env=secret) == planned(source, target)
    own = f'version = 1\n[source]\nurl = "{source.url.replace("@", ":${WORD}@")}"\n[[targets]]\nurl = "${{TO}}"'
    again = written("--file", "/dev/stdin", input=own, env={"WORD": "hush", "TO": secret["TARGET_URL"]})
    assert "hush" not in again and "${WORD}" in again and 'url = "${TO}"' in again


def test_a_name_stays_text(tmp_path):
    name = 'a"\n[source]\nurl = "x" # ${HOME}\\ \x7f'
    (script := tmp_path / "s.sql").write_text(
        f"CREATE TABLE [{name.replace(']', ']]')}] (id int, [{name[:2]}] geography)"
    )
    text = written(script, "postgres", "--dialect", "sqlserver")
    [(_, _, [table])] = planned(text=with_first_choices(text))
    assert table["source"]["name"] == name and table["columns"][1]["target_type"] == "bytea"


def test_a_file_that_exists_is_kept_unless_forced(tmp_path):
    (file := tmp_path / "intact.toml").write_text("mine")
    assert "--force" in intact("init", SHOP, "postgres", code=2).stderr and file.read_text() == "mine"
    intact("init", SHOP, "postgres", "--force")
    intact("plan")
    assert "cannot write" in intact("init", SHOP, "postgres", "--output", "no/such.toml", code=1).stderr
