"""Each mistake gets the file, the cause and the fix. Nothing is lost, and the rest carries on."""

import json

import pytest
from harness import git, until

GOOD = {"task_id": "009", "task": "Nine", "project": "app", "run": "touch nine"}
NAME = "20260217-app-009-1-0-nine.json"
TEXT = json.dumps(GOOD, indent=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.replace('nine"\n', 'nine",\n'), "line 5: a trailing comma"),
        ("// note\n" + TEXT, "line 1: a comment"),
        (f"```json\n{TEXT}\n```", "code fence"),
        (TEXT[:30], "ends too early"),
        ("", "empty"),
        ("[]", "not a JSON object"),
        (json.dumps(GOOD | {"check": "x"}), 'misspelling of "checks"'),
        (json.dumps(GOOD | {"dependsOn": [1]}), 'misspelling of "depends_on"'),
        (json.dumps(GOOD | {"timeout": 5}), "duration with a unit"),
        (json.dumps(GOOD | {"status": "done?"}), '"status" should be'),
        (json.dumps(GOOD | {"task_id": 8}), "its name says app/009, but its JSON says app/008"),
        (json.dumps(GOOD | {"depends_on": [77]}), "unknown predecessor app/077"),
        (json.dumps(GOOD | {"depends_on": [9]}), "dependency cycle"),
        pytest.param(json.dumps(GOOD | {"x": "y" * 2**20}), "larger than 1 MiB", id="large"),
        pytest.param("[" * 100_000, "nests deeper", id="deep"),
    ],
)
def test_a_broken_task_file_is_left_alone_and_named(shop, content, cause):
    (path := shop.tasks / "pending" / NAME).write_text(content)
    shop.task("touch a")
    shop("run", code=1)
    assert shop.landed() == ["app/001"] and path.read_text() == content
    (problem,) = shop("validate", "--json", code=1).json["problems"]
    assert problem["file"].endswith(NAME) and cause in problem["cause"] and problem["fix"]
    assert shop("status", "--json").json["problems"] == [problem]


@pytest.mark.parametrize(
    ("name", "raw"),
    [
        (NAME, TEXT.encode("utf-8-sig")),
        (NAME, TEXT.encode("utf-16")),
        (NAME, TEXT.replace("\n", "\r\n").encode()),
        ("2026-02-17-app-9-1-0-九-2-1.JSON", json.dumps(GOOD | {"task_id": 9, "status": "PENDING"}).encode()),
    ],
)
def test_a_file_as_people_save_it_works(shop, name, raw):
    (shop.tasks / "pending" / name).write_bytes(raw)
    for litter in (f".{name}.swp", f"{name}~", f"#{name}#", ".DS_Store"):
        (shop.tasks / "pending" / litter).write_bytes(raw)
    shop("run")
    assert shop.landed() == ["app/009"]


def test_two_new_files_with_one_id_are_never_run(shop):
    for name in (NAME, NAME.replace("nine", "other")):
        (shop.tasks / "pending" / name).write_text(TEXT)
    assert shop("run", code=1).out.count("duplicate id") == 2
    assert shop.landed() == []


def test_a_missing_project_and_one_without_a_commit(shop):
    (loose := shop.root / "papabot-projects/loose").mkdir()
    (loose / "file").write_text("mine")
    shop.task("true", project="loose"), shop.task("true", project="apq"), shop.task("touch a")
    out = shop("run", code=1).out
    assert "has files but no commit" in out and 'project "apq" is missing' in out and 'mean "app"' in out
    assert shop.landed() == ["app/001"] and [path.name for path in loose.iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ('cooldwn = "1m"', 'Did you mean "cooldown"'),
        ("timeout = 30", "duration with a unit"),
        ('cooldown_mode = "fixd"', 'Did you mean "fixed"'),
        ('checks = ["x"]', "Move it under [projects.NAME]"),
        ('[projects.app]\ncheck = ["x"]', 'Did you mean "checks"'),
        ("max_attempts = 0", "max_attempts"),
        ("agent = claude", "not valid TOML"),
    ],
)
def test_a_bad_setting_exits_2(shop, text, hint):
    shop.settings(text)
    err = shop("run", code=2).err
    assert "papabot.toml" in err and hint in err


def test_text_stays_text(shop):
    title = "-rf [bold]$(touch pwned)[/] \x1b[2J`x`"
    shop("add", "--run", "touch a", "--", title)
    out = shop("run").out + shop("list").out + shop("show", 1).out
    assert "[bold]$(touch pwned)[/]" in out and "\x1b" not in out
    assert git(shop.repo, "log", "-1", "--format=%s") == "-rf [bold]$(touch pwned)[/] `x`"
    assert not list(shop.root.rglob("pwned"))


def test_a_board_from_a_newer_papabot_is_refused_untouched(shop):
    (shop.tasks / "board.toml").write_text('format = 99\nid = "x"\n')
    shop.task("touch a")
    before = sorted(shop.root.rglob("*"))
    assert "Upgrade" in shop("run", code=2).err
    assert sorted(shop.root.rglob("*")) == before


def test_nothing_lands_while_the_settings_are_invalid(shop):
    gate = shop.gate()
    shop.task(f"{gate.command}; touch a", max_attempts=1)
    coordinator, _ = shop.coordinator(), shop.executor("a")
    gate.reached()
    shop.settings('timout = "1m"\n[projects.app]\nchecks = ["false"]')
    gate.open()
    until(lambda: "timout" in coordinator.log.read_text() and "-> success" in coordinator.log.read_text())
    shop.settings('[projects.app]\nchecks = ["false"]')
    shop.reach(1, "escalated")


def test_a_misspelt_project_table_does_not_land_work_unchecked(shop):
    blog = shop.project("blog")
    shop.settings('[projects.blgo]\nchecks = ["false"]')
    shop.task("touch a", project="blog")
    assert 'Did you mean "blog"' in shop("run", code=1).out
    assert shop.landed(blog) == []


def test_a_damaged_project_record_holds_only_its_project(shop):
    shop.project("other")
    shop.sweep()
    (shop.tasks / "records/other/project.state").write_text("{")
    shop.task("true", project="other"), shop.task("touch a")
    assert "damaged" in shop("run", code=1).out
    assert shop.landed() == ["app/001"]
