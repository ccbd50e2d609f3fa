"""Help, completions, man pages and the pipeline file's schema, and that they change only on purpose."""

import json
import os
import re
import shlex
import subprocess
import tomllib

import jsonschema
import pytest

from command import ROOT, intact


@pytest.fixture(scope="module")
def helps():
    listed = intact("--help").stdout.split("Commands:")[1].split("\n\n")[0]
    names = [name for name in re.findall(r"^  (\w+)", listed, re.MULTILINE) if name != "help"]
    return {name: intact(name, "--help").stdout for name in names}


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft7Validator(json.loads(intact("schema").stdout))


def assert_snapshot(path, text):
    if os.environ.get("INTACT_RECORD"):
        path.write_text(text)
    assert text == path.read_text(), "see docs/compatibility.md"


def test_the_command_line_is_its_snapshot(helps):
    def lines(name, text):
        shown = re.findall(r"^ {2,6}((?:-\w, )?--[\w-]+(?: <[^>]+>)*|[<\[][A-Z]+[>\]]\.*)(?:  |$)", text, re.MULTILINE)
        values = re.findall(r"^ +- ([\w-]+):|possible values: ([^\]]+)", text, re.MULTILINE)
        return [f"{name} {flag}" for flag in shown] + [f"{name} value {' '.join(''.join(it).split())}" for it in values]

    exits = " ".join(intact("--help").stdout.split("Exit codes:")[1].split())
    every = [line for name, text in helps.items() for line in lines(name, text)]
    assert_snapshot(ROOT / "tests/snapshots/commands.txt", "\n".join([*every, f"exit {exits}"]) + "\n")


def test_the_schema_is_its_snapshot():
    assert_snapshot(ROOT / "docs/intact.schema.json", intact("schema").stdout)


def test_each_commands_help_has_an_example_with_flags_that_it_takes(helps):
    assert {"plan", "init", "copy", "verify", "sync", "man"} < set(helps)
    for name, text in helps.items():
        examples = text.split("Example:\n")[1]
        assert examples.startswith(f"  intact {name} ")
        for flag in re.findall(r" (--[\w-]+)", examples):
            assert flag in text.split("Example:")[0]


def test_a_flag_of_another_command_is_left_out_of_the_help_and_says_whose_it_is(helps):
    assert "--repair" in helps["verify"] and "--repair" not in helps["copy"] and "--cast" not in helps["status"]
    assert "--repair is for `verify`" in intact("copy", "a.db", "b.db", "--repair", code=2).stderr
    assert "html is for `plan` and `verify`" in intact("copy", "a.db", "b.db", "--format", "html", code=2).stderr


def test_bash_completes_commands_flags_and_values():
    def completed(line):
        words = shlex.split(line)
        call = f"COMP_WORDS=({line}); COMP_CWORD={len(words) - 1}; _intact intact {words[-1]} {words[-2]}"
        script = f'{intact("completions", "bash").stdout}\n{call}; echo "${{COMPREPLY[@]}}"'
        return subprocess.run(["bash"], input=script, text=True, capture_output=True, check=True).stdout.split()

    assert completed("intact ver") == ["verify"]
    assert completed("intact copy --if-e") == ["--if-exists"]
    assert completed("intact plan --format h") == ["html"]
    assert all("skip-column" in intact("completions", shell).stdout for shell in ["zsh", "fish", "powershell"])


def test_each_command_has_a_man_page(helps, tmp_path):
    intact("man", "--output", tmp_path / "man1")
    pages = {page.name: page.read_text() for page in (tmp_path / "man1").iterdir()}
    assert set(pages) == {"intact.1", *(f"intact-{name}.1" for name in helps)}
    assert ".TH intact 1" in intact("man").stdout and r"\-\-repair" in pages["intact-verify.1"]


def test_the_schema_takes_a_file_with_every_key(schema):
    schema.check_schema(schema.schema)
    for file in (ROOT / "tests/stored").glob("*/*.toml"):
        schema.validate(tomllib.loads(file.read_text()))


@pytest.mark.parametrize(
    ("top", "end"),
    [
        ("version = 2", ""),
        ("", ""),
        ("version = 1\njbos = 2", ""),
        ("version = 1\nnames = 'camel'", ""),
        ("version = 1", "[[targets]]\nnames = 'snake'"),
        ("version = 1", "jobs = 2"),
        ("version = 1", "[tables.t.columns.c]\naccept = 'anything'"),
        ("version = 1", "[tables.t]\nmap = [{ form = 'a' }]"),
    ],
)
def test_the_schema_turns_down_what_the_program_does(schema, tmp_path, top, end):
    text = f"{top}\n[source]\nurl = '{ROOT}/examples/shop.db'\n[[targets]]\nurl = 'postgres'\n{end}"
    (file := tmp_path / "intact.toml").write_text(text)
    intact("plan", "--file", file, code=2)
    assert not schema.is_valid(tomllib.loads(text))
