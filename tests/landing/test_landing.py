"""Only checked commits land, once each, and the user's checkout is left as it was."""

import pytest
from harness import commit, git, is_alive, until


def test_a_graph_lands_as_one_commit_a_task(shop):
    shop.task("echo 1 > one", task="First of all")
    shop.task("cat one > two", after=1)
    shop.task("cat one > three", after=1)
    shop.task("cat two three > four", after="2+3")
    shop("run")
    assert sorted(shop.landed()) == ["app/001", "app/002", "app/003", "app/004"]
    assert (shop.repo / "four").read_text() == "1\n1\n"
    assert git(shop.repo, "status", "--porcelain") == ""
    message = git(shop.repo, "log", "-1", "--format=%B", "main~3").splitlines()
    assert message[:3] == ["First of all", "", "Papabot-Task: app/001"]
    assert message[3].startswith("Papabot-Executor: executor-") and message[4] == "Papabot-Attempt: 1"


def test_a_predecessor_may_be_in_another_project(shop):
    api = shop.project("api")
    shop.task(f"cp {api}/schema .", depends_on=["api/1"])
    shop.task("echo v1 > schema", project="api")
    shop("run")
    assert (shop.repo / "schema").read_text() == "v1\n"


def test_of_two_tasks_that_fail_together_one_lands(shop):
    shop.settings('max_attempts = 1\n[projects.app]\nchecks = ["! test -e a -a -e b"]')
    shop.task("touch a")
    shop.task("touch b")
    shop.work(), shop.work(), shop.sweep()
    assert shop.landed() == ["app/001"]
    assert shop.state(2) == "escalated"
    assert not (shop.repo / "b").exists()


def test_tasks_that_edit_one_line_all_land_without_using_attempts(shop):
    shop.settings("max_attempts = 1")
    for letter in "abcd":
        shop.task(f'echo "$(cat README){letter}" > README')
    for _ in range(4):
        shop.work()
    shop("run", "-j", 4)
    assert sorted((shop.repo / "README").read_text().strip().removeprefix("start")) == list("abcd")


def test_the_commit_that_lands_is_the_one_that_was_checked(shop):
    gate, seen = shop.gate(), shop.root / "seen"
    shop.task("touch a", checks=[f"git rev-parse HEAD >> {seen}; {gate.command}"])
    shop.work()
    shop.coordinator()
    gate.reached()
    users = commit(shop.repo, {"mine": "x"})
    gate.open()
    shop.reach(1, "approved")
    assert git(shop.repo, "rev-parse", "main", "main^").split() == [seen.read_text().split()[-1], users]


def test_a_task_cancelled_during_its_checks_does_not_land(shop):
    gate = shop.gate()
    shop.task("touch a", checks=[gate.command])
    shop.work()
    shop.coordinator()
    (pid,) = gate.reached()
    shop("cancel", 1)
    until(lambda: not is_alive(pid))
    assert shop.landed() == []
    assert shop.kept("a") == [""]


def test_a_check_added_during_the_checks_applies_at_once(shop):
    gate = shop.gate()
    shop.task("touch a", checks=[gate.command], max_attempts=1)
    shop.work()
    shop.coordinator()
    gate.reached()
    shop.edit(1, checks=[gate.command, "false"])
    gate.open()
    shop.reach(1, "escalated")
    assert shop.landed() == []


def test_checks_do_not_hold_up_other_duties(shop):
    gate = shop.gate()
    shop.task("touch a", checks=[gate.command])
    shop.task("false", max_attempts=1)
    shop.work()
    shop.coordinator()
    gate.reached()
    shop.work()
    shop.reach(2, "escalated")
    assert shop.state(1) == "success"


@pytest.mark.parametrize("change", ["echo > tests/a.py", "rm tests/a.py", "mv tests/a.py b.py", "touch papabot.toml"])
def test_a_change_to_a_protected_path_fails(shop, change):
    commit(shop.repo, {"tests/a.py": "assert False\n"})
    shop.task(change, protect=["tests/**"], max_attempts=1)
    assert "protected paths" in shop("run", code=1).out
    assert shop.landed() == []


def test_a_run_task_may_change_nothing_but_is_still_checked(shop):
    shop.task("true", checks=["test -e README"])
    shop.task("true", checks=["false"], max_attempts=1)
    shop("run", code=1)
    assert (shop.state(1), shop.state(2), shop.landed()) == ("approved", "escalated", [])


def test_work_without_checks_is_shown_as_unchecked(shop):
    shop.task("touch a")
    shop.task("touch b", checks=["true"])
    shop("run")
    assert [task["checked"] for task in shop("list", "--json").json] == [False, True]
    assert "unchecked" in shop("show", 1).out


def test_the_users_files_are_untouched_by_a_landing(shop):
    commit(shop.repo, {"staged": "0", "unstaged": "0", ".gitignore": "ignored\n"})
    mine = {"staged": b"1", "unstaged": b"2", "untracked": b"3", "ignored": b"4"}
    for name, content in mine.items():
        (shop.repo / name).write_bytes(content)
    git(shop.repo, "add", "staged")
    before = git(shop.repo, "status", "--porcelain", "--ignored")
    shop.task("echo new > new; echo changed > README")
    shop("run")
    assert {name: (shop.repo / name).read_bytes() for name in mine} == mine
    assert git(shop.repo, "status", "--porcelain", "--ignored") == before
    assert (shop.repo / "README").read_text() == "changed\n"


@pytest.mark.parametrize("kind", ["staged", "unstaged", "untracked", "ignored"])
def test_an_overlap_waits_says_why_and_then_lands_by_itself(shop, kind):
    name = "README" if kind.endswith("staged") else "new"
    (shop.repo / name).write_text("mine")
    if kind == "staged":
        git(shop.repo, "add", name)
    if kind == "ignored":
        (shop.repo / ".git/info/exclude").write_text("new\n")
    shop.task(f"echo theirs > {name}; git add -f {name}")
    assert f"your local changes to {name} are in the way" in shop("run", code=1).out
    assert (shop.state(1), (shop.repo / name).read_text()) == ("success", "mine")
    shop.coordinator()
    git(shop.repo, "stash", "--all")
    shop.reach(1, "approved")
    assert (shop.repo / name).read_text() == "theirs\n"


def test_manual_approval(shop):
    count = shop.root / "count"
    shop.settings(f'[projects.app]\napproval = "manual"\nchecks = ["echo >> {count}"]')
    shop.task("touch a")
    shop.task("touch b", after=1)
    assert "papabot approve app/001" in shop("run", code=1).out
    assert (shop.state(1), shop.state(2), count.read_text()) == ("success", "pending", "\n")
    assert "new file" in shop("diff", 1).out
    shop("approve", 1)
    shop("run", code=1)
    assert shop.landed() == ["app/001"]
    shop("reject", 2, "--note", "not like that")
    shop.sweep()
    assert shop.state(2) == "pending"
    assert "not like that" in shop.entry(2).record.feedback


def test_landing_on_a_branch_that_is_not_checked_out(shop):
    git(shop.repo, "branch", "agents")
    shop.settings('[projects.app]\nbranch = "agents"')
    shop.task("touch a")
    shop("run")
    assert (shop.landed(branch="agents"), shop.landed()) == (["app/001"], [])
    assert not (shop.repo / "a").exists()


def test_the_first_branch_seen_is_remembered(shop):
    shop.sweep()
    git(shop.repo, "switch", "--create", "experiment")
    shop.task("touch a")
    shop("run")
    assert (shop.landed(), shop.landed(branch="experiment")) == (["app/001"], [])


def test_an_empty_folder_becomes_a_project(shop):
    (folder := shop.root / "papabot-projects/new").mkdir()
    shop.task("touch a", project="new")
    shop("run")
    assert shop.landed(folder) == ["new/001"]


def test_a_landing_cut_off_halfway_is_finished(shop):
    shop.task("echo changed > README; echo new > new; touch more")
    shop.work()
    (shop.repo / "README").write_text("changed\n")
    (shop.repo / "new").write_text("new\n")
    shop("run")
    assert git(shop.repo, "status", "--porcelain") == "" and (shop.repo / "more").exists()


@pytest.mark.parametrize("afterwards", ["true", "git checkout -B elsewhere"])
def test_an_agents_own_commit_does_not_stay_on_the_branch(shop, afterwards):
    git(shop.repo, "branch", "bot")
    shop.settings('max_attempts = 1\n[projects.app]\nbranch = "bot"\nchecks = ["test ! -e bad"]')
    for name in ("bad", "good"):
        shop.task(f"git checkout bot && touch {name} && git add . && git commit -m Mine && {afterwards}")
    shop("run", "-j", 1, code=1)
    assert git(shop.repo, "log", "--format=%s", "bot", "--").splitlines() == ["Task 2", "Start"]
    git(shop.repo, "switch", "bot")


def test_checks_see_the_commit_whatever_setup_and_copy_do(shop):
    commit(shop.repo, {"lock": "old\n", "local": "committed\n"})
    (shop.repo / "local").write_text("uncommitted\n")
    shop.settings('max_attempts = 1\n[projects.app]\nsetup = "echo new > lock"\ncopy = ["local"]')
    shop.task("true", checks=["grep new lock || grep uncommitted local"])
    shop.work(), shop.sweep()
    shop.task("echo new > lock")
    shop("run", code=1)
    assert (shop.state(1), (shop.repo / "lock").read_text()) == ("escalated", "new\n")
