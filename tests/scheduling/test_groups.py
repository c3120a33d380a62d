"""Which group a task joins, and cycles between groups. No forge is involved."""

import pytest


@pytest.fixture
def add(ws):
    ws.settings('[projects.app]\nremote = "origin"\npull_requests = true')

    def added(*options):
        ws("add", "Some work", *options)
        return ws("list", "--json").json[-1].get("group")

    return added


def test_a_task_joins_the_one_open_group_that_it_follows(ws, add):
    first, second = add(), add()
    assert first != second and first.startswith("some-work-")
    assert add("--after", "1") == first
    assert add("--after", "1", "--after", "3") == first
    assert add("--after", "1", "--group", "named") == "named"
    assert add("--after", "1", "--after", "2") not in (first, second)
    ws.task("true", number=7, after=1, once=True)
    assert add("--after", "1", "--after", "7") != first
    ws.task(number=9, folder="approved", group="merged-long-ago")
    assert add("--after", "9") != "merged-long-ago"
    assert ws("status", "--json").json["problems"] == []


@pytest.mark.parametrize("between", [{"group": "b"}, {"once": True}, {}])
def test_a_cycle_between_groups_is_a_problem(ws, add, between):
    ws.task(group="a")
    ws.task(after=1, **between)
    ws.task(after=2, group="a")
    ws.task(after=1, group="c")
    problems = ws("status", "--json").json["problems"]
    assert len(problems) == 2 and all(p["cause"].startswith("cycle between groups: ") for p in problems)


def test_a_group_belongs_to_one_project(ws, add):
    ws.project("api")
    ws.settings("".join(f'[projects.{name}]\nremote = "origin"\npull_requests = true\n' for name in ("app", "api")))
    ws("add", "One", "-p", "api", "--group", "shared")
    assert "belongs to the project api" in ws("add", "Two", "-p", "app", "--group", "shared", code=2).err


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("pull_requests = true", 'Add remote = "origin"'),
        ('remote = "origin"\nissue_label = "x"', "Add pull_requests = true"),
        ('forge = "githbu"', 'Did you mean "github"'),
        ('forge_token_env = "glpat-Abcdefghij0123456789"', "not the name of a variable"),
    ],
)
def test_wrong_settings_name_the_fix(ws, keys, words):
    ws.settings(f"[projects.app]\n{keys}")
    error = ws("status", code=2).err
    assert words in " ".join(error.split()) and "glpat" not in error
