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
def test_a_broken_task_file_is_left_alone_and_named(ws, content, cause):
    (path := ws.tasks / "pending" / NAME).write_text(content)
    ws.task("touch a")
    ws("run", code=1)
    assert ws.landed() == ["app/001"] and path.read_text() == content
    (problem,) = ws("validate", "--json", code=1).json["problems"]
    assert problem["file"].endswith(NAME) and cause in problem["cause"] and problem["fix"]
    assert ws("status", "--json").json["problems"] == [problem]


@pytest.mark.parametrize(
    ("name", "raw"),
    [
        (NAME, TEXT.encode("utf-8-sig")),
        (NAME, TEXT.encode("utf-16")),
        (NAME, TEXT.replace("\n", "\r\n").encode()),
        ("2026-02-17-app-9-1-0-九-2-1.JSON", json.dumps(GOOD | {"task_id": 9, "status": "PENDING"}).encode()),
    ],
)
def test_a_file_as_people_save_it_works(ws, name, raw):
    (ws.tasks / "pending" / name).write_bytes(raw)
    for litter in (f".{name}.swp", f"{name}~", f"#{name}#", ".DS_Store"):
        (ws.tasks / "pending" / litter).write_bytes(raw)
    ws("run")
    assert ws.landed() == ["app/009"]


def test_two_new_files_with_one_id_are_never_run(ws):
    for name in (NAME, NAME.replace("nine", "other")):
        (ws.tasks / "pending" / name).write_text(TEXT)
    assert ws("run", code=1).out.count("duplicate id") == 2
    assert ws.landed() == []


def test_a_missing_project_and_one_without_a_commit(ws):
    (loose := ws.root / "papabot-projects/loose").mkdir()
    (loose / "file").write_text("mine")
    ws.task("true", project="loose"), ws.task("true", project="apq"), ws.task("touch a")
    out = ws("run", code=1).out
    assert "has files but no commit" in out and 'project "apq" is missing' in out and 'mean "app"' in out
    assert ws.landed() == ["app/001"] and [path.name for path in loose.iterdir()] == ["file"]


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
        ('\r\nagent =\u00a0"claude"', "line 2, column 8: a no-break space"),
        ("agent = \u201cclaude\u201d", "a curly quote"),
        ('[projects.app]\nchecks = ["make\u00a0test"]', "holds a no-break space"),
    ],
)
def test_a_bad_setting_exits_2(ws, text, hint):
    ws.settings(text)
    err = ws("run", code=2).err
    assert "papabot.toml" in err and hint in err


def test_text_stays_text(ws):
    title = "-rf [bold]$(touch pwned)[/] \x1b[2J`x`"
    ws("add", "--run", "touch a", "--", title)
    out = ws("run").out + ws("list").out + ws("show", 1).out
    assert "[bold]$(touch pwned)[/]" in out and "\x1b" not in out
    assert git(ws.repo, "log", "-1", "--format=%s") == "-rf [bold]$(touch pwned)[/] `x`"
    assert not list(ws.root.rglob("pwned"))


def test_a_board_from_a_newer_papabot_is_refused_untouched(ws):
    (ws.tasks / "board.toml").write_text('format = 99\nid = "x"\n')
    ws.task("touch a")
    before = sorted(ws.root.rglob("*"))
    assert "Upgrade" in ws("run", code=2).err
    assert sorted(ws.root.rglob("*")) == before


def test_nothing_lands_while_the_settings_are_invalid(ws):
    gate = ws.gate()
    ws.task(f"{gate.command}; touch a", max_attempts=1)
    coordinator, _ = ws.coordinator(), ws.executor("a")
    gate.reached()
    ws.settings('timout = "1m"\n[projects.app]\nchecks = ["test ! -e a"]')
    gate.open()
    until(lambda: "timout" in coordinator.log.read_text() and "handed in" in coordinator.log.read_text())
    ws.settings('[projects.app]\nchecks = ["test ! -e a"]')
    ws.reach(1, "escalated")


def test_a_misspelt_project_table_does_not_land_work_unchecked(ws):
    blog = ws.project("blog")
    ws.settings('[projects.blgo]\nchecks = ["false"]')
    ws.task("touch a", project="blog")
    assert 'Did you mean "blog"' in ws("run", code=1).out
    assert ws.landed(blog) == []


def test_a_damaged_project_record_holds_only_its_project(ws):
    ws.project("other")
    ws.sweep()
    (ws.tasks / "records/other/project.state").write_text("{")
    ws.task("true", project="other"), ws.task("touch a")
    assert "damaged" in ws("run", code=1).out
    assert ws.landed() == ["app/001"]
