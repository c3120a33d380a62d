"""Only checked commits land, once each, and the user's checkout is left as it was."""

import pytest
from harness import commit, git, is_alive, until


def test_a_graph_lands_as_one_commit_a_task(ws):
    ws.task("echo 1 > one", task="First of all")
    ws.task("cat one > two", after=1)
    ws.task("cat one > three", after=1)
    ws.task("cat two three > four", after="2+3")
    ws("run")
    assert sorted(ws.landed()) == ["app/001", "app/002", "app/003", "app/004"]
    assert (ws.repo / "four").read_text() == "1\n1\n"
    assert git(ws.repo, "status", "--porcelain") == ""
    message = git(ws.repo, "log", "-1", "--format=%B", "main~3").splitlines()
    assert message[:3] == ["First of all", "", "Papabot-Task: app/001"]
    assert message[3].startswith("Papabot-Executor: executor-") and message[4] == "Papabot-Attempt: 1"


def test_a_predecessor_may_be_in_another_project(ws):
    api = ws.project("api")
    ws.task(f"cp {api}/schema .", depends_on=["api/1"])
    ws.task("echo v1 > schema", project="api")
    ws("run")
    assert (ws.repo / "schema").read_text() == "v1\n"


def test_of_two_tasks_that_fail_together_one_lands(ws):
    ws.settings('max_attempts = 1\n[projects.app]\nchecks = ["! test -e a -a -e b"]')
    ws.task("touch a")
    ws.task("touch b")
    ws.work(), ws.work(), ws.sweep()
    assert ws.landed() == ["app/001"]
    assert ws.state(2) == "escalated"
    assert not (ws.repo / "b").exists()


def test_tasks_that_edit_one_line_all_land_without_using_attempts(ws):
    ws.settings("max_attempts = 1")
    for letter in "abcd":
        ws.task(f'echo "$(cat README){letter}" > README')
    for _ in range(4):
        ws.work()
    ws("run", "-j", 4)
    assert sorted((ws.repo / "README").read_text().strip().removeprefix("start")) == list("abcd")


def test_the_commit_that_lands_is_the_one_that_was_checked(ws):
    gate, seen = ws.gate(), ws.root / "seen"
    ws.task("touch a", checks=[f"git rev-parse HEAD >> {seen}; {gate.command}"])
    ws.work()
    ws.coordinator()
    gate.reached()
    users = commit(ws.repo, {"mine": "x"})
    gate.open()
    ws.reach(1, "approved")
    assert git(ws.repo, "rev-parse", "main", "main^").split() == [seen.read_text().split()[-1], users]


def test_a_task_cancelled_during_its_checks_does_not_land(ws):
    gate = ws.gate()
    ws.task("touch a", checks=[gate.command])
    ws.work()
    ws.coordinator()
    (pid,) = gate.reached()
    ws("cancel", 1)
    until(lambda: not is_alive(pid))
    assert ws.landed() == []
    assert ws.kept("a") == [""]


def test_a_check_added_during_the_checks_applies_at_once(ws):
    gate = ws.gate()
    ws.task("touch a", checks=[gate.command], max_attempts=1)
    ws.work()
    ws.coordinator()
    gate.reached()
    ws.edit(1, checks=[gate.command, "false"])
    gate.open()
    ws.reach(1, "escalated")
    assert ws.landed() == []


def test_checks_do_not_hold_up_other_duties(ws):
    gate = ws.gate()
    ws.task("touch a", checks=[gate.command])
    ws.task("false", max_attempts=1)
    ws.work()
    ws.coordinator()
    gate.reached()
    ws.work()
    ws.reach(2, "escalated")
    assert ws.state(1) == "success"


@pytest.mark.parametrize("change", ["echo > tests/a.py", "rm tests/a.py", "mv tests/a.py b.py", "touch papabot.toml"])
def test_a_change_to_a_protected_path_fails(ws, change):
    commit(ws.repo, {"tests/a.py": "assert False\n"})
    ws.task(change, protect=["tests/**"], max_attempts=1)
    assert "protected paths" in ws("run", code=1).out
    assert ws.landed() == []


def test_a_run_task_may_change_nothing_but_is_still_checked(ws):
    ws.task("true", checks=["test -e README"])
    ws.task("true", checks=["false"], max_attempts=1)
    ws("run", code=1)
    assert (ws.state(1), ws.state(2), ws.landed()) == ("approved", "escalated", [])


def test_work_without_checks_is_shown_as_unchecked(ws):
    ws.task("touch a")
    ws.task("touch b", checks=["true"])
    ws("run")
    assert [task["checked"] for task in ws("list", "--json").json] == [False, True]
    assert "unchecked" in ws("show", 1).out


def test_the_users_files_are_untouched_by_a_landing(ws):
    commit(ws.repo, {"staged": "0", "unstaged": "0", ".gitignore": "ignored\n"})
    mine = {"staged": b"1", "unstaged": b"2", "untracked": b"3", "ignored": b"4"}
    for name, content in mine.items():
        (ws.repo / name).write_bytes(content)
    git(ws.repo, "add", "staged")
    before = git(ws.repo, "status", "--porcelain", "--ignored")
    ws.task("echo new > new; echo changed > README")
    ws("run")
    assert {name: (ws.repo / name).read_bytes() for name in mine} == mine
    assert git(ws.repo, "status", "--porcelain", "--ignored") == before
    assert (ws.repo / "README").read_text() == "changed\n"


@pytest.mark.parametrize("kind", ["staged", "unstaged", "untracked", "ignored"])
def test_an_overlap_waits_says_why_and_then_lands_by_itself(ws, kind):
    name = "README" if kind.endswith("staged") else "new"
    (ws.repo / name).write_text("mine")
    if kind == "staged":
        git(ws.repo, "add", name)
    if kind == "ignored":
        (ws.repo / ".git/info/exclude").write_text("new\n")
    ws.task(f"echo theirs > {name}; git add -f {name}")
    assert f"your local changes to {name} are in the way" in ws("run", code=1).out
    assert (ws.state(1), (ws.repo / name).read_text()) == ("success", "mine")
    ws.coordinator()
    git(ws.repo, "stash", "--all")
    ws.reach(1, "approved")
    assert (ws.repo / name).read_text() == "theirs\n"


def test_manual_approval(ws):
    count = ws.root / "count"
    ws.settings(f'[projects.app]\napproval = "manual"\nchecks = ["echo >> {count}"]')
    ws.task("touch a")
    ws.task("touch b", after=1)
    assert "papabot approve app/001" in ws("run", code=1).out
    assert (ws.state(1), ws.state(2), count.read_text()) == ("success", "pending", "\n")
    assert "new file" in ws("diff", 1).out
    ws("approve", 1)
    ws("run", code=1)
    assert ws.landed() == ["app/001"]
    ws("reject", 2, "--note", "not like that")
    ws.sweep()
    assert ws.state(2) == "pending"
    assert "not like that" in ws.entry(2).state.user_notes and ws.entry(2).state.failures == 0


def test_landing_on_a_branch_that_is_not_checked_out(ws):
    git(ws.repo, "branch", "agents")
    ws.settings('[projects.app]\nbranch = "agents"')
    ws.task("touch a")
    ws("run")
    assert (ws.landed(branch="agents"), ws.landed()) == (["app/001"], [])
    assert not (ws.repo / "a").exists()


def test_the_first_branch_seen_is_remembered(ws):
    ws.sweep()
    git(ws.repo, "switch", "--create", "experiment")
    ws.task("touch a")
    ws("run")
    assert (ws.landed(), ws.landed(branch="experiment")) == (["app/001"], [])


def test_an_empty_folder_becomes_a_project(ws):
    (folder := ws.root / "papabot-projects/new").mkdir()
    ws.task("touch a", project="new")
    ws("run")
    assert ws.landed(folder) == ["new/001"]


def test_a_landing_cut_off_halfway_is_finished(ws):
    ws.task("echo changed > README; echo new > new; touch more")
    ws.work()
    (ws.repo / "README").write_text("changed\n")
    (ws.repo / "new").write_text("new\n")
    ws("run")
    assert git(ws.repo, "status", "--porcelain") == "" and (ws.repo / "more").exists()


@pytest.mark.parametrize("afterwards", ["true", "git checkout -B elsewhere"])
def test_an_agents_own_commit_does_not_stay_on_the_branch(ws, afterwards):
    git(ws.repo, "branch", "bot")
    ws.settings('max_attempts = 1\n[projects.app]\nbranch = "bot"\nchecks = ["test ! -e bad"]')
    for name in ("bad", "good"):
        ws.task(f"git checkout bot && touch {name} && git add . && git commit -m Mine && {afterwards}")
    ws("run", "-j", 1, code=1)
    assert git(ws.repo, "log", "--format=%s", "bot", "--").splitlines() == ["Task 2", "Start"]
    git(ws.repo, "switch", "bot")


def test_checks_see_the_commit_whatever_setup_and_copy_do(ws):
    commit(ws.repo, {"lock": "old\n", "local": "committed\n"})
    (ws.repo / "local").write_text("uncommitted\n")
    ws.settings('max_attempts = 1\n[projects.app]\nsetup = "echo new > lock"\ncopy = ["local"]')
    ws.task("true", checks=["grep new lock || grep uncommitted local"])
    ws.work(), ws.sweep()
    ws.task("echo new > lock")
    ws("run", code=1)
    assert (ws.state(1), (ws.repo / "lock").read_text()) == ("escalated", "new\n")
