"""The HTML pages of `plan` and `verify`, in headless Chromium."""

import itertools
import os
import shutil
import tomllib
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from command import intact, tables

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
REFUSED, DIFFERENT = 3, 4
SHOP = """
CREATE TABLE Orders (Id int PRIMARY KEY, PlacedAt datetime2(7), DeliverTo geography, Route geography);
CREATE TABLE Depots (Id int PRIMARY KEY, Site geography, Note nvarchar(20));
CREATE TABLE Counts (Id int PRIMARY KEY, Total bigint);
"""
HOSTILE = [
    "__proto__",
    "constructor",
    "</script><script>document.title='run'</script>",
    "<!--<script><img src=x onerror=\"document.title='run'\">",
    'it\'s "a.b*" = \\',
    'two\nlines"]\nskip = true',
    "${X} $& \x7f\u2028",
    'a".columns."b',
]


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("INTACT_CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.fail("there is no Chromium; put it on the path, or name the program in INTACT_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *QUIET])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a command's page. Any error in it, or any request that it makes, fails the test."""
    context, faults, numbers = browser.new_context(offline=True), [], itertools.count()

    def open_page(*words, code=0):
        file, page = tmp_path / f"page-{next(numbers)}.html", context.new_page()
        file.write_text(intact(*words, "--format", "html", code=code).stdout, encoding="utf-8")
        page.on("pageerror", lambda error: faults.append(error.stack))
        # What the page's own policy blocks makes no request, and shows here.
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.fixture
def show_script(show, tmp_path):
    def open_page(script, *words):
        (tmp_path / "source.sql").write_text(script, encoding="utf-8")
        return show("plan", tmp_path / "source.sql", *words, "--dialect", "sqlserver", code=REFUSED)

    return open_page


def saved(page, press=None):
    """The file that the page saves, which must be the one that it shows."""
    with page.expect_download() as download:
        (press or page.get_by_role("button", name="Save intact.toml").first.click)()
    file = download.value.path()
    assert download.value.suggested_filename == "intact.toml"
    assert file.read_text(encoding="utf-8") == page.locator("#file pre").text_content()
    return file


def settings(page):
    return tomllib.loads(page.locator("#file pre").text_content())


def planned_types(page):
    """Plans the saved file, which must leave nothing refused."""
    found = tables("plan", "--file", saved(page))
    return {name: {it["source"]: it["target_type"] for it in table["columns"]} for name, table in found.items()}


def card(page, name):
    return page.locator("article").filter(has=page.locator("h3", has_text=name))


def standing(page):
    return page.locator(".bar [role=status]")


def listed(page):
    return page.locator("#tables .screen-only summary bdi").all_text_contents()


def remedies(page, column):
    """Opens the remedies of a column, among the tables."""
    page.get_by_role("searchbox").fill(column)
    page.locator("#tables").get_by_text("Remedies", exact=True).click()
    return page.locator("#tables")


def printed(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    return page.locator("body").inner_text()


def fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth <= 375")


def test_a_plan_is_filtered_and_settled_and_its_file_plans_cleanly(show_script):
    page = show_script(SHOP, "postgres", "--names", "snake")
    expect(page.locator("h1")).to_have_text("3 decisions to make")
    assert listed(page) == ["dbo.Counts", "dbo.Depots", "dbo.Orders"]
    assert fits_a_phone(page)
    page.get_by_role("checkbox", name="Refused").check()
    assert listed(page) == ["dbo.Depots", "dbo.Orders"]
    page.get_by_role("searchbox").fill("ORDERS deliver")
    assert page.locator("#tables tbody th bdi").all_text_contents() == ["DeliverTo"]
    page.locator("#decisions").get_by_label("Keep the values as bytea").check()
    expect(standing(page)).to_have_text("2 of 3 decisions open")
    intact("plan", "--file", saved(page), code=REFUSED)

    page.get_by_role("searchbox").fill("")
    card(page, "DeliverTo").get_by_role("button", name="Apply to all 3 geography columns").click()
    card(page, "Route").get_by_label("Leave the column out").check()
    card(page, "PlacedAt").get_by_label("Keep the values as text").check()
    expect(standing(page)).to_have_text("No decision is open")
    types = planned_types(page)
    assert types["Orders"] == {"Id": "integer", "PlacedAt": "text", "DeliverTo": "bytea"}
    assert types["Depots"]["Site"] == "bytea"
    assert settings(page)["names"] == "snake"
    page.locator("#ddl summary").click()
    expect(page.locator("#ddl pre")).to_contain_text("CREATE TABLE")


def test_leaving_a_table_out_settles_it_and_can_be_taken_back(show_script):
    page = show_script(SHOP, "postgres")
    card(page, "PlacedAt").get_by_label("Keep the values as text").check()
    card(page, "Site").get_by_label("Keep the values as bytea").check()
    card(page, "Route").get_by_label("Leave the table out").check()
    expect(card(page, "DeliverTo").get_by_label("Leave the table out")).to_be_checked()
    expect(card(page, "PlacedAt").get_by_label("Keep as planned")).to_be_disabled()
    assert settings(page)["tables"]["Orders"] == {"skip": True}
    assert set(planned_types(page)) == {"Counts", "Depots"}

    card(page, "DeliverTo").get_by_label("Keep the values as bytea").check()
    expect(standing(page)).to_have_text("1 of 3 decisions open")
    assert settings(page)["tables"]["Orders"] == {
        "columns": {"PlacedAt": {"cast": "text"}, "DeliverTo": {"cast": "bytea"}}
    }


def test_each_of_two_targets_gets_its_own_choices(show_script):
    page = show_script(SHOP, "postgres", "mysql")
    card(page, "Site").get_by_label("Keep the values as bytea").check()
    card(page, "Site").get_by_role("button", name="Apply to all").click()
    card(page, "Route").get_by_label("Leave the column out").check()
    page.get_by_role("combobox", name="Target").select_option(index=2)
    placed = remedies(page, "Orders.PlacedAt")
    placed.get_by_label("Round such values").check()
    placed.get_by_label("Write NULL").last.check()
    first, second = settings(page)["targets"]
    assert first["tables"]["Orders"]["columns"] == {"DeliverTo": {"cast": "bytea"}}
    assert second["tables"] == {"Orders": {"columns": {"PlacedAt": {"accept": ["round", "null"]}}}}
    assert "Route" not in planned_types(page)["Orders"]


def test_the_keyboard_alone_settles_a_plan(show_script):
    page = show_script(SHOP, "postgres")

    def tab_to(target, key="Tab"):
        for _ in range(20):
            page.keyboard.press(key)
            if target.evaluate("node => node === document.activeElement"):
                return
        pytest.fail(f"{key} does not reach {target}")

    tab_to(page.get_by_role("searchbox"))
    page.keyboard.type("depots")
    tab_to(card(page, "Site").get_by_label("Not decided yet"))
    page.keyboard.press("ArrowDown")
    tab_to(card(page, "Site").get_by_role("button", name="Apply to all"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("button", name="Save intact.toml").first, "Shift+Tab")
    intact("plan", "--file", saved(page, lambda: page.keyboard.press("Enter")))


@pytest.mark.samples
def test_adventureworks_is_settled_in_three_clicks(show):
    script = Path(os.environ["INTACT_SAMPLES"]) / "sqlserver/adventureworks_oltp.sql"
    page = show("plan", script, "postgres", "--dialect", "sqlserver", code=REFUSED)
    card(page, "Resume").get_by_label("Keep the values as xml").check()
    card(page, "Resume").get_by_role("button", name="Apply to all 6 xml columns").click()
    card(page, "SpatialLocation").get_by_label("Keep the values as bytea").check()
    expect(standing(page)).to_have_text("No decision is open")
    assert planned_types(page)["Store"]["Demographics"] == "xml"
    assert fits_a_phone(page)


def test_hostile_names_stay_text_on_the_page_and_in_the_file(show_script):
    quoted = ["[" + name.replace("]", "]]") + "]" for name in HOSTILE]
    page = show_script("".join(f"CREATE TABLE {name} (id int, {name} geography);\n" for name in quoted), "postgres")
    assert sorted(page.locator("#decisions h3").all_text_contents()) == sorted(f"dbo.{it}.{it}" for it in HOSTILE)
    for remedy, columns in [("Keep the values as bytea", 2), ("Leave the column out", 1)]:
        page.locator("#decisions").get_by_label(remedy).first.check()
        page.get_by_role("button", name="Apply to all").first.click()
        expect(standing(page)).to_have_text("No decision is open")
        found = {table: list(types) for table, types in planned_types(page).items()}
        assert found == {name: ["id", name][:columns] for name in HOSTILE}
    paper = printed(page)
    assert all(name.split()[0] in paper for name in HOSTILE)
    assert page.title() != "run" and page.locator("img, main script").count() == 0


def test_a_key_and_a_format_are_supplied_by_the_reader(show, new):
    source = new("postgres").create("t", {"${X}": "int", 'b"\x7f': "int", "day": "text"}, [(1, 2, "31.01.2020")])
    page = show("plan", source, "postgres", "--if-exists", "upsert", "--cast", "t.day=date", code=REFUSED)
    decision = page.locator("#decisions")
    decision.get_by_label("Name its key").check()
    expect(standing(page)).to_have_text("1 of 1 decision open")
    assert "tables" not in settings(page)
    decision.get_by_role("checkbox").nth(0).check()
    decision.get_by_role("checkbox").nth(1).check()
    day = remedies(page, "t.day")
    day.get_by_label("Say how the values are written").check()
    expect(day.get_by_label("Format")).to_have_value("dd/MM/yyyy")
    day.get_by_label("Format").fill("dd.MM.yyyy")
    columns = tables("plan", "--file", saved(page), "--scan")["t"]["columns"]
    assert [column["key"] for column in columns] == [True, True, False]
    assert columns[2]["scan"]["unfit"] == 0


def test_a_cursor_is_chosen_among_the_columns(show, new):
    source = new("sqlite").create("t", {"id": "INTEGER", "seen": "INTEGER NOT NULL"}, [], key=["id"])
    page = show("plan", source, new("sqlite"), "--capture", "polling", code=REFUSED)
    page.locator("#decisions").get_by_label("Name a column that rises").check()
    page.locator("#decisions").get_by_role("combobox").select_option("seen")
    assert settings(page)["tables"] == {"t": {"cursor": "seen"}}
    intact("plan", "--file", saved(page))


def test_tables_in_the_way_are_decisions(show, new):
    source, target, columns = new("sqlite"), new("sqlite"), dict.fromkeys(["id", "a", "b"], "INTEGER")
    for name in ["full_1", "full_2", "narrow"]:
        source.create(name, columns, [(1, 2, 3)], key=["id"])
    target.create("full_1", columns, [(4, 5, 6)], key=["id"]).create("full_2", columns, [(4, 5, 6)], key=["id"])
    target.create("narrow", {"id": "INTEGER"}, [], key=["id"])
    page = show("plan", source, target, code=REFUSED)
    expect(card(page, "narrow")).to_contain_text("it has no column b")
    card(page, "narrow").get_by_label("Leave the column out").check()
    card(page, "full_1").get_by_label("Add the new rows").check()
    card(page, "full_2").get_by_label("Swap the old rows").check()
    expect(card(page, "full_1").get_by_label("Swap the old rows")).to_be_checked()
    expect(standing(page)).to_have_text("No decision is open")
    intact("copy", "--file", saved(page))
    assert (target.rows("full_1"), target.rows("narrow")) == ([(1, 2, 3)], [(1,)])

    page = show("plan", source, target, "--if-exists", "replace", "--drift", "widen")
    expect(page.locator("h1")).to_have_text("Ready")
    expect(page.locator("#notes")).to_contain_text("add b INTEGER")


def test_a_choice_replaces_the_targets_own_setting_and_no_others(show, new, tmp_path):
    source, *targets = (new("sqlite").create("t", {"id": "INTEGER"}, [(1,)]) for _ in range(3))
    text = f"version = 1\n[source]\nurl = '{source.url}'\n"
    for target, setting in zip(targets, ["stop", "append"], strict=True):
        text += f"[[targets]]\nurl = '{target.url}'\nif_exists = '{setting}'\n"
    (tmp_path / "intact.toml").write_text(text)
    page = show("plan", "--file", tmp_path / "intact.toml")
    page.locator("#decisions").get_by_label("Swap the old rows").check()
    assert [target["if_exists"] for target in settings(page)["targets"]] == ["replace", "append"]


def test_what_the_source_lacks_is_a_decision(show, new):
    source = new("postgres").create("t", {"id": "int"}, [], key=["id"])
    page = show("plan", source, new("sqlite"), "--capture", "native-cdc", code=REFUSED)
    expect(card(page, "The source").first).to_contain_text("Outside this page: on the source, run: ALTER SYSTEM")
    expect(standing(page)).not_to_have_text("No decision is open")


def test_a_page_holds_no_password(show, new):
    source, target = new("postgres").create("t", {"id": "int"}, [(1,)], key=["id"]), new("sqlite")
    password = "open-sesame"
    url = source.url.replace("@", f":{password}@")
    page = show("plan", url, target)
    assert password not in page.content()
    expect(page.locator("#file li")).to_contain_text("SOURCE_URL")
    intact("copy", "--file", saved(page), env={"SOURCE_URL": url})
    assert password not in show("verify", url, target).content()


def test_a_scan_gives_values_only_when_asked(show, new):
    source = new("sqlite").create("t", {"id": "TEXT", "n": "INTEGER"}, [("key-one", "<b>hush</b>")], key=["id"])
    page = show("plan", source, "postgres", "--scan")
    expect(page.locator("h1")).to_have_text("A copy would stop")
    expect(page.locator("#scan")).to_contain_text("1 value would stop the copy")
    expect(page.locator("#scan")).to_contain_text("--show-values")
    assert "hush" not in page.content() and "key-one" not in page.content()
    card(page, "t.n").get_by_role("radio").nth(1).check()
    expect(standing(page)).to_have_text("No decision is open")
    assert planned_types(page)["t"]["n"] == "text"

    page = show("plan", source, "postgres", "--scan", "--show-values")
    expect(page.locator("#scan li")).to_contain_text("id = 'key-one': '<b>hush</b>'")


def test_paper_has_all_that_the_filter_matches_and_no_controls(show_script):
    script = "".join(f"CREATE TABLE t{number:03} (id int, site geography);\n" for number in range(110))
    page = show_script(script + "CREATE TABLE plain (id int);", "postgres")
    page.get_by_role("checkbox", name="Refused").check()
    card(page, "t000").get_by_label("Keep the values as bytea").check()
    assert "t109" not in page.locator("body").inner_text()
    text = printed(page)
    assert "dbo.t109.site" in text and "Chosen: Keep the values as bytea." in text
    assert "110 matching, of 111 tables" in text and "dbo.plain" not in text
    assert page.locator("#tables tbody tr:visible").count() == 110
    assert page.locator("input:visible, button:visible, nav:visible").count() == 0


def test_two_thousand_tables_keep_the_page_small(show_script):
    columns = ", ".join(f"c{number} int" for number in range(18))
    script = "".join(f"CREATE TABLE t{n:04} (id int PRIMARY KEY, site geography, {columns});\n" for n in range(2000))
    page = show_script(script, "postgres")
    expect(page.locator("h1")).to_have_text("2,000 decisions to make")
    page.locator("#decisions .pager").get_by_text("Next").click()
    card(page, "t0020").get_by_label("Keep the values as bytea").check()
    card(page, "t0020").get_by_text("Apply to all 2,000").click()
    expect(standing(page)).to_have_text("No decision is open")
    assert len(settings(page)["tables"]) == 2000
    assert page.locator("*").count() < 6000
    page.locator("[type=search]").fill("t1999")
    assert listed(page) == ["dbo.t1999"]


def test_a_verification_is_a_record_to_sign(show, new):
    source, target = new("sqlite"), new("sqlite")
    rows = [(f"key-{number}", "hush") for number in range(3)]
    source.create("orders", {"id": "TEXT", HOSTILE[2]: "TEXT"}, rows, key=["id"]).create("fine", {"n": "INT"}, [(1,)])
    intact("copy", source, target)
    page = show("verify", source, target)
    expect(page.locator("h1")).to_have_text("The copy matches the source")
    expect(page.locator("header")).to_contain_text("Holds the source's 4 rows in 2 tables.")
    paper = printed(page)
    assert all(words in paper for words in [str(source.path), str(target.path), "UTC", "Signature"])

    target.query("DELETE FROM orders WHERE id = 'key-0'")
    target.query(f"UPDATE orders SET {target.quote(HOSTILE[2])} = '<b>other</b>' WHERE id = 'key-1'")
    target.query("DROP TABLE fine")
    page = show("verify", source, target, code=DIFFERENT)
    expect(page.locator("h1")).to_have_text("The copy differs from the source")
    assert page.locator("tr", has_text="orders").locator("td").all_text_contents() == ["Differs", "3", "1", "0", "1"]
    expect(page.locator("tr", has_text="fine")).to_contain_text("No such table")
    expect(page.locator("article li")).to_have_text(f"{HOSTILE[2]}: 1 row")
    expect(page.locator("main")).to_contain_text("--show-values")
    assert not any(value in page.content() for value in ["hush", "key-1", "b>other"])

    page = show("verify", source, target, "--show-values", code=DIFFERENT)
    assert all(value in page.locator("main").inner_text() for value in ["'hush'", "id = 'key-1'", "'<b>other</b>'"])
    assert fits_a_phone(page)


def test_a_stray_value_of_a_file_is_named_only_when_asked(tmp_path):
    (file := tmp_path / "t.csv").write_text("n\n1\n2\nhush\n")
    assert "hush" in intact("plan", file, "postgres", "--format", "html", "--show-values").stdout
    page = intact("plan", file, "postgres", "--format", "html").stdout
    assert "hush" not in page and "it has a value of another type than the rest" in page
