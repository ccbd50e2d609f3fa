"""The manual's commands, pipeline files, links and finding codes.

In a `console` block, the lines after a command are what it prints. `...` stands for any lines, and more may follow.
"""

import os
import re
import shlex
import shutil
import tomllib
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

import pytest

from command import ROOT, intact
from following import Running

PAGES = [str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
VARIABLE = re.compile(r"[A-Z_0-9]+=")
SHOP_URLS = ["mysql://app@db/shop", "postgres://me@dw/shop"]


@dataclass
class Line:
    """One command of a block, without what is piped or redirected. `shown` is None outside a `console` block."""

    variables: dict
    program: str
    words: list
    shown: str | None

    @property
    def needs_no_server(self):
        if any("://" in word or word.startswith(("/", "$")) for word in self.words):
            return False
        return self.words[0] in ("types", "schema", "completions", "man") or "examples/" in "".join(self.words[1:2])


def text_of(page):
    return (ROOT / page).read_text()


def blocks(text, *kinds):
    return [(kind, body) for kind, body in FENCE.findall(text) if kind in kinds]


def lines(text):
    for kind, body in blocks(text, "sh", "console"):
        body = body.replace("\\\n", "")
        if kind == "sh":
            entries = [(line, None) for line in body.splitlines()]
        else:
            entries = [entry.split("\n", 1) for entry in re.split(r"(?m)^\$ ", body)[1:]]
        for line, shown in entries:
            line = re.sub(r"^(cargo run( -q| --release)* --|uvx --from \S+ intact) ", "intact ", line)
            for piece in re.split(r" (?:\||&&) ", line.removeprefix("export ")):
                words = list(takewhile(lambda word: word != ">", shlex.split(piece, comments=True)))
                variables = dict(word.split("=", 1) for word in takewhile(VARIABLE.match, words))
                program, *words = words[len(variables) :] or ["export"]
                yield Line(variables, program, words, shown)


def commands(text):
    return [line for line in lines(text) if line.program == "intact"]


def assert_shows(shown, printed):
    def without_times(text):
        return re.sub(r" +\d+\.\d s\b", " 0 s", text)

    pattern = "(?:.*\n)*?".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", without_times(shown))))
    assert re.match(pattern, without_times(printed)), f"the manual shows:\n{shown}\nbut it prints:\n{printed}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@cache
def flags_of(command):
    return {*re.findall(r"(?m)^ +(?:-\w, )?(--[a-z-]+)", intact(command, "--help").stdout), "--help"}


@pytest.mark.parametrize("page", [page for page in PAGES if commands(text_of(page))])
def test_each_command_is_understood(page):
    for line in commands(text_of(page)):
        # `--help` ends the run once all before it is parsed, so no example host is asked.
        intact(*line.words, "--help")
        flags = {word.partition("=")[0] for word in line.words[1:] if word.startswith("--")}
        assert not flags or flags <= flags_of(line.words[0]), line


@pytest.mark.parametrize("page", [page for page in PAGES if any(it.needs_no_server for it in commands(text_of(page)))])
def test_commands_that_need_no_server_print_what_is_shown(page, folder):
    for line in lines(text_of(page)):
        if line.program == "cat" and line.shown:
            assert (folder / line.words[0]).read_text() == line.shown
        elif line.program == "intact" and line.needs_no_server:
            run = intact(*line.words, code=(0, 3) if line.words[0] == "plan" else 0)
            assert_shows(line.shown or "", run.stdout)


def follow(text, urls, change, has_arrived):
    """Runs the steps that need servers, with ours in place of the manual's. A sync runs beside the steps after it."""
    ours = {url: store.url for url, store in urls.items()}
    exported, sync = {}, None

    def stop():
        sync.process.terminate()
        assert sync.process.wait(60) == 0, sync.said()

    try:
        for line in lines(text):
            variables = {name: ours[value] for name, value in line.variables.items()}
            if line.program == "export":
                exported |= variables
            if line.program != "intact" or line.needs_no_server or line.shown:
                continue
            words = [ours[word] if "://" in word else word for word in line.words]
            if "--once" in words:
                change(2)
                stop()
            if words[0] == "sync" and "--once" not in words:
                with pytest.MonkeyPatch.context() as patch:
                    patch.setattr(os, "environ", os.environ | exported)
                    sync = Running(*words[1:])
                sync.until(lambda sync=sync: "following" in sync.said())
                change(1)
                sync.until(lambda: has_arrived(1))
            else:
                intact(*words, env=exported | variables)
                assert "--once" not in words or has_arrived(2)
        stop()
    finally:
        if sync:
            sync.kill()


@pytest.mark.logged
def test_the_readmes_path_from_mysql_to_postgresql(new):
    source, target = new("mysql"), new("postgres")
    source.run("""
        CREATE TABLE customers (id int AUTO_INCREMENT PRIMARY KEY, name varchar(20), KEY by_name (name));
        CREATE TABLE orders (id int PRIMARY KEY, customer int, FOREIGN KEY (customer) REFERENCES customers (id));
        INSERT INTO customers VALUES (1, 'Süd'); INSERT INTO orders VALUES (9, 1)""")
    follow(
        text_of("README.md"),
        dict(zip(SHOP_URLS, [source, target], strict=True)),
        lambda id: source.run(f"INSERT INTO orders VALUES ({id}, 1)"),
        lambda id: (id, 1) in target.rows("orders"),
    )
    assert target.rows("orders") == [(1, 1), (9, 1)]
    assert target.query("SELECT tablename FROM pg_indexes WHERE indexname = 'by_name'") == [("customers",)]
    assert target.query("SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'f'") == [("orders",)]


@pytest.mark.logged
def test_the_readmes_failed_copy(new):
    source, target = new("mysql"), new("postgres")
    source.create("orders", {"id": "int", "shipped": "date"}, [(1, "2025-01-01"), (2, "0000-00-00")], ["id"])
    (line,) = (line for line in commands(text_of("README.md")) if line.shown and not line.needs_no_server)
    assert line.words == ["copy", *SHOP_URLS]
    said = re.sub(
        r"postgres(ql)?://\S+/\w+", "postgres://me@dw:5432/shop", intact("copy", source, target, code=1).stderr
    )
    assert_shows(line.shown, said.replace(source.name, "shop"))


def migrate(page, folder, new, source_url, source, add_customer, changed=lambda text: text):
    """Follows a guide with its own pipeline file, and gives the target and the rehearsal's."""
    text, target, rehearsal = changed(text_of(page)), new("postgres"), new("postgres")
    ((_, pipeline),) = blocks(text, "toml")
    # So that no round is waited for.
    (folder / "intact.toml").write_text(f'interval = "200ms"\n{pipeline}')

    def has_arrived(number):
        return target.query(f"SELECT 1 FROM customers WHERE name = 'new {number}'")

    urls = {source_url: source, "postgres://me@dw/shop": target, "postgres://me@dw/rehearsal": rehearsal}
    follow(text, urls, lambda number: add_customer(number, f"new {number}"), has_arrived)
    assert target.tables() == rehearsal.tables() == ["customers", "orders"]
    assert len(target.rows("customers")) == len(rehearsal.rows("customers")) + 2
    assert target.rows("orders") == rehearsal.rows("orders") != []
    return target


@pytest.mark.logged
def test_the_migration_from_sql_server(new, folder):
    source = new("sqlserver").run((folder / "examples/sqlserver/schema.sql").read_text())
    source.run("INSERT INTO Customers (Name) VALUES (N'Süd')")
    source.run("INSERT INTO Orders (CustomerId, Total, PlacedAt) VALUES (1, 25.5, '2025-06-01T12:00:00.123456')")

    def add_customer(_, name):
        source.run(f"INSERT INTO Customers (Name) VALUES (N'{name}')")

    def without_cdc(text):
        """Babelfish has none, and another server may have no Agent to run its job."""
        return text.replace("version = 1", 'version = 1\ncapture = "reconstruction"').replace(
            "--capture native-cdc", "--capture reconstruction"
        )

    target = migrate(
        "docs/from-sql-server.md", folder, new, "sqlserver://app@db/shop", source, add_customer, without_cdc
    )
    assert target.query("INSERT INTO customers (name) VALUES ('next') RETURNING customer_id") == [(4,)]


@pytest.mark.logged
def test_the_migration_from_oracle(new, folder):
    source = new("oracle").run((folder / "examples/oracle/schema.sql").read_text())

    def add_customer(number, name):
        source.run(f"INSERT INTO customers (customer_id, name) VALUES ({10 + number}, '{name}')")

    add_customer(0, "Süd")
    source.run("INSERT INTO orders VALUES (1, 10, 25.5, DATE '2025-06-01', TIMESTAMP '2025-06-01 12:00:00.123456')")
    migrate("docs/from-oracle.md", folder, new, "oracle://shop@db/orclpdb", source, add_customer)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(text_of(page), "toml")])
def test_each_pipeline_file_is_accepted(page, folder):
    """`kubernetes` reads the file and opens nothing. A part of one is given its version, source and target."""
    for _, body in blocks(text_of(page), "toml"):
        keys = tomllib.loads(body)
        if keys.keys() & {"dependencies", "package"}:
            continue
        if "version" not in keys:
            body = f"version = 1\n{body}"
            body += "" if "source" in keys else '\n[source]\nurl = "shop.db"'
            body += "" if "targets" in keys else '\n[[targets]]\nurl = "parquet:out"'
        (folder / "intact.toml").write_text(body)
        intact("kubernetes", "--shards", 1, "--image", "intact", "--secret", "shop")


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", path.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", text_of(page)))
    return [link.partition("#")[::2] for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


@pytest.mark.parametrize("page", PAGES)
def test_each_link_resolves(page):
    for name, anchor in links(page):
        path = (ROOT / page).parent / name if name else ROOT / page
        assert path.exists(), name
        assert not anchor or anchor in anchors(path), f"{name}#{anchor}"


def test_the_readme_names_every_page():
    assert set(PAGES[1:]) <= {name for name, _ in links("README.md")}


def test_the_findings_page_has_the_sources_codes():
    code = r'"([a-z]+(?:-[a-z]+)*)"'
    anywhere = [
        rf"\b(?:Finding::new|of_type|of_source|refuse|note)\(\s*{code}",
        rf"\bof_table\(\s*\w+,\s*{code}",
        rf"\bcode: {code}",
        rf"\(\s*{code},\s*Fidelity::",
    ]
    # The planner also has them in pairs of a code and its reason.
    paired = rf'(?:=>|\{{)\s*\(\s*{code},\s*"'
    found = set()
    for path in ROOT.glob("crates/*/src/**/*.rs"):
        is_planner = "intact-core/src/plan/" in str(path) and path.name != "remedy.rs" or path.name == "risk.rs"
        for pattern in anywhere + [paired] * is_planner:
            found.update(re.findall(pattern, path.read_text()))
    table = text_of("docs/findings.md").partition("## Findings\n")[2]
    listed = [code for cell in re.findall(r"(?m)^\| (`.*?) \|", table) for code in re.findall(r"`(.*?)`", cell)]
    assert set(listed) == found and len(listed) == len(found)
