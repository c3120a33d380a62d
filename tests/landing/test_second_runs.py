"""Passes that are reused, failures that are run again, red heads, and conflicts that take turns."""

import pytest
from harness import commit, git, until
from teams import APPROVE, calls, prompt, result, team

from papabot.process.locks import is_held


def lines(ws, name):
    file = ws.root / name
    return file.read_text().splitlines() if file.exists() else []


def checks(ws, command="true"):
    return f"checks = ['git rev-parse HEAD^{{tree}} >> {ws.root}/checked; {command}']"


def test_the_checks_before_a_review_are_those_of_the_landing(ws):
    team(ws, project=checks(ws), review=result(APPROVE))
    ws.task()
    ws("run")
    assert lines(ws, "checked") == [git(ws.repo, "rev-parse", "HEAD^{tree}")]
    assert [run.tree for run in ws.entry(1).state.checks if run.passed] == lines(ws, "checked")


@pytest.mark.parametrize("change", ["head", "copied file", "command", "coordinator"])
def test_a_pass_is_not_reused_after_a_change(ws, change):
    gate, settings = ws.gate(), f'{checks(ws)}\ncopy = ["local"]'
    (ws.repo / "local").write_text("one")
    team(ws, project=settings, review=f"{gate.command}; {result(APPROVE)}")
    ws.task()
    daemon = ws.executor("a") if change == "coordinator" else ws.start("run")
    gate.reached()
    if change == "head":
        commit(ws.repo, {"other": ""})
    elif change == "copied file":
        (ws.repo / "local").write_text("two")
    elif change == "command":
        file = ws.root / "papabot.toml"
        (staged := ws.root / "staged").write_text(file.read_text().replace("; true", "; true; true"))
        staged.rename(file)
    elif change == "coordinator":
        daemon = ws.coordinator()
    gate.open()
    ws.reach(1, "approved")
    assert len(lines(ws, "checked")) == 2 and daemon.poll() in (None, 0)


@pytest.mark.parametrize("pipeline", [["dev"], ["dev", "review"]])
def test_a_flaky_failure_costs_no_agent_run_and_is_reported(ws, pipeline):
    team(ws, pipeline, project=checks(ws, f"test $(wc -l < {ws.root}/checked) != 1"), review=result(APPROVE))
    ws.task()
    assert "Flaky checks" in ws("run").out
    assert calls(ws) == pipeline and ws.entry(1).state.failures == 0 and len(lines(ws, "checked")) == 2
    assert ws("show", 1, "--json").json["flaky"] and ws("stats", "--json").json["flaky"][0]["times"] == 1


def test_a_real_failure_goes_back_to_the_agent_after_the_head_has_passed(ws):
    team(ws, ["dev"], project=checks(ws, "test ! -e bad"), dev="test -e bad && rm bad || touch bad; touch work")
    ws.task()
    ws("run")
    bad, again, head, good = lines(ws, "checked")
    assert (bad, head, good) == (again, *git(ws.repo, "rev-parse", "HEAD~^{tree}", "HEAD^{tree}").split())
    assert ws.entry(1).state.failures == 1


def test_a_red_head_blames_nobody_and_everything_goes_on_once_it_is_fixed(ws):
    top, project = "pause_after = 2\nmax_attempts = 2", checks(ws, "echo no green here; test -e green")
    team(ws, ["dev"], top, project, dev="echo x >> $PAPABOT_TASK_ID")
    for _ in range(3):
        ws.task()
    ws.task("touch deploy", once=True)
    ws.work(), ws.sweep()
    out = ws("run", "-j", 1, code=1).out
    assert git(ws.repo, "rev-parse", "HEAD")[:10] in out and "no green here" in out
    assert [ws.entry(number).state.attempt for number in (1, 2, 3, 4)] == [2, 2, 0, 0]
    assert {ws.entry(number).state.failures for number in (1, 2)} == {0}
    assert "was there before you started" in prompt(ws, 2)
    commit(ws.repo, {"green": ""})
    ws("run")
    assert len(ws.landed()) == 4 and len(calls(ws)) == 5 and not ws("status", "--json").json["red_heads"]


def test_the_first_task_of_a_project_whose_checks_cannot_pass_yet(ws):
    team(ws, ["dev"], project=checks(ws, "test $(wc -l < work) -ge 2"))
    ws.task(), ws.task(after=1)
    ws("run")
    assert calls(ws) == ["dev"] * 3 and ws.entry(1).state.failures == 0


def test_a_task_can_repair_the_setup(ws):
    team(ws, ["dev"], project='setup = "test -e lock"\nchecks = ["true"]', dev="touch lock")
    ws.task()
    ws("run")
    assert calls(ws) == ["dev"] and ws.entry(1).state.failures == 0


def test_run_waits_for_a_service_that_dies_and_comes_back(ws):
    (service := ws.root / "service").touch()
    team(ws, ["dev"], "pause_after = 1\nmax_attempts = 1", checks(ws, f"test -e {service}"))
    ws.task()
    ws("run")
    service.unlink()
    ws.task()
    daemon = ws.start("run")
    until(lambda: ws("status", "--json").json["red_heads"])
    service.touch()
    assert daemon.wait(60) == 0
    assert calls(ws) == ["dev"] * 2 and ws.entry(2).state.failures == 0


def test_a_check_that_hangs_on_the_head_blames_nobody(ws):
    ws.task("touch a"), ws.work()
    ws.settings(f"[projects.app]\ntimeout = '1s'\nchecks = ['{ws.gate().command}']")
    assert "timed out" in ws("run", code=1).out
    assert (ws.state(1), ws.entry(1).state.failures) == ("success", 0)


def test_a_task_that_reaches_its_cost_limit_on_a_red_head_lands_later(ws):
    dev = "echo x >> work; " + result({"summary": "Done", "usage": {"cost": 3}})
    team(ws, ["dev"], "cost_limit = 5", checks(ws, "test -e green"), dev=dev)
    ws.task()
    ws("run", code=1)
    assert ws.state(1) == "success" and len(calls(ws)) == 2
    commit(ws.repo, {"green": ""})
    ws("run")
    assert len(calls(ws)) == 2


def test_tasks_that_change_one_spot_each_resolve_one_conflict(ws):
    dev = "grep -v '^[<=>]' README > new; grep -q $PAPABOT_TASK_ID new || echo $PAPABOT_TASK_ID >> new; mv new README"
    team(ws, ["dev"], project=checks(ws), dev=dev)
    for _ in range(4):
        ws.task(), ws.work()
    ws("run", "-j", 3)
    assert sorted(ws.entry(number).state.conflicts for number in range(1, 5)) == [0, 1, 1, 1]
    assert sorted((ws.repo / "README").read_text().split()) == ["001", "002", "003", "004", "start"]


def test_status_tells_checking_from_queued(ws):
    gate = ws.gate()
    ws.settings(f"parallel_checks = 1\n[projects.app]\nchecks = ['{gate.command}']")
    for name in "ab":
        ws.task(f"touch {name}"), ws.work()
    ws.coordinator()
    gate.reached()
    until(lambda: [task["checking"] for task in ws("status", "--json").json["active"]].count(True) == 1)
    first, second = (next(row for row in ws("status").out.split("\n") if f"app/00{n}" in row) for n in (1, 2))
    assert "checking" in first and "queued" in second


@pytest.mark.parametrize("copy_changes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_work_is_checked_on_a_new_head_while_its_review_runs(ws, copy_changes):
    (ws.repo / "local").write_text("one")
    together, review = ws.gate("together"), ws.gate("review")
    project = checks(ws, f"{together.command}; sleep 0.5") + '\ncopy = ["local"]'
    team(ws, project=project, review=f"{review.command}; {result(APPROVE)}")
    ws.task("touch a"), ws.task("touch b"), ws.work(), ws.work()
    ws.coordinator()
    # Two runs that pass side by side show that an extra one cannot collide.
    together.reached(2), together.open()
    ws.reach(2, "approved")
    ws.task(), ws.executor("a")
    review.reached()
    commit(ws.repo, {"other": ""})
    until(lambda: len(lines(ws, "checked")) == 4)
    if copy_changes:
        (ws.repo / "local").write_text("two")
    review.open()
    ws.reach(3, "approved")
    assert lines(ws, "checked")[3:] == [git(ws.repo, "rev-parse", "HEAD^{tree}")] * (1 + copy_changes)


def test_a_commit_msg_hook_does_not_repeat_the_checks(ws):
    ws.script(ws.repo / ".git/hooks/commit-msg", f"echo hook >> {ws.root}/hooks")
    team(ws, project=checks(ws), review=result(APPROVE))
    ws.task()
    ws("run")
    assert (len(lines(ws, "checked")), lines(ws, "hooks")) == (1, ["hook"])


def test_a_try_that_fails_leaves_the_finished_work_to_land(ws):
    dev = "test $PAPABOT_ATTEMPT = 1 && echo sound > work || { echo junk > work; exit 1; }"
    team(ws, ["dev"], "max_attempts = 2", checks(ws, "test -e green"), dev=dev)
    ws.task()
    ws("run", code=1)
    assert (ws.state(1), ws.entry(1).state.failures) == ("success", 0)
    commit(ws.repo, {"green": ""})
    assert "has moved since" in ws("status").out
    ws("run")
    assert (ws.repo / "work").read_text() == "sound\n" and len(calls(ws)) == 2


def test_held_work_is_checked_again_once_the_check_is_corrected(ws):
    ws.settings("[projects.app]\nchecks = ['tset -e first']")
    ws.task("touch first")
    assert "the branch is red" in ws("run", code=1).out.partition("Landed")[0]
    ws.settings("[projects.app]\nchecks = ['test -e first']")
    ws("run")
    assert ws.entry(1).state.attempt == 1


def test_a_new_check_has_not_passed_before(ws):
    ws.settings("max_attempts = 1\n[projects.app]\nchecks = ['test ! -e bad']")
    ws.task("touch bad")
    ws("run", code=1)
    ws.settings("[projects.app]\nchecks = ['tset']")
    ws.task("touch good")
    assert "Trying again until" not in ws("run", code=1).out


@pytest.mark.parametrize("formatter", ["true", "echo tidy > README"])
def test_a_hook_that_fails_on_the_head_blames_nobody(ws, formatter):
    ws.script(ws.repo / ".git/hooks/pre-commit", f"{formatter}; ls green")
    ws.task("touch a")
    assert "Red branch" in ws("run", code=1).out and ws.entry(1).state.failures == 0
    commit(ws.repo, {"green": ""})
    ws("run")


def test_a_hook_that_needs_staged_files_does_not_make_the_head_red(ws):
    ws.script(ws.repo / ".git/hooks/pre-commit", "set -e; git diff --cached --name-only | grep .; test ! -e bad")
    ws.task("touch bad", max_attempts=1)
    assert "Red branch" not in ws("run", code=1).out and ws.state(1) == "escalated"


def test_an_agent_gets_its_setup_once_the_branch_is_mended(ws):
    team(ws, ["dev"], project='setup = "test -e lock && touch made"\nchecks = ["true"]', dev="cp made work")
    ws.task("true")
    ws("run", code=1)
    commit(ws.repo, {"lock": ""})
    ws.task(priority=1)
    ws.work()
    assert ws.state(2) == "success" and "was there before you started" not in prompt(ws, 1)


def test_a_check_stays_known_as_flaky_in_the_next_run(ws):
    team(ws, ["dev"], project=checks(ws, f"! echo 1 3 4 | grep -q $(wc -l < {ws.root}/checked)"))
    for _ in range(2):
        ws.task()
        ws("run")
    assert calls(ws) == ["dev"] * 2 and len(lines(ws, "checked")) == 5


def test_a_second_run_does_not_collide_with_the_checks_before_a_review(ws):
    gate = ws.gate()
    check = (
        f"mkdir {ws.root}/port || exit 1; test $PAPABOT_TASK_ID != 002 || {{ {gate.command}; }}; rmdir {ws.root}/port"
    )
    team(ws, project=checks(ws, check), review=result(APPROVE))
    ws.task("touch a", pipeline=["dev"]), ws.work()
    ws.task(), ws.executor("a")
    gate.reached()
    ws.coordinator()
    until(lambda: len(lines(ws, "checked")) >= 3 and is_held(ws.board().workspace.lock("checks-queue", "app")))
    gate.open()
    ws.reach(1, "approved")
    assert ws.entry(1).state.attempt == 1 and not ws.entry(1).state.checks[0].passed


def test_a_skipped_setup_is_no_pass(ws):
    ws.settings('[projects.app]\nsetup = "true"\nsetup_inputs = ["deps"]\nchecks = ["test -e README"]')
    ws.task("touch a"), ws.task("touch b", after=1)
    ws("run", "-j", 1)
    assert [ws.entry(number).state.checks[-1].has_passed("true") for number in (1, 2)] == [True, False]


def test_work_whose_reviews_end_together_is_stacked_while_they_run(ws):
    together, first, second = (ws.gate(name) for name in ("together", "first", "second"))
    review = f"if test $PAPABOT_TASK_ID = 004; then {first.command}; else {second.command}; fi; {result(APPROVE)}"
    team(ws, project=checks(ws, together.command), review=review, dev="touch $PAPABOT_TASK_ID")
    ws.task("touch a", pipeline=["dev"]), ws.task("touch b", pipeline=["dev"]), ws.work(), ws.work()
    ws.task(), ws.work(), ws.task(priority=1), ws.work()
    ws.coordinator()
    # Both reviews begin while the first two checks are held, and so closer together than those take.
    together.reached(2), ws.executor("a"), together.reached(3), ws.executor("b"), together.reached(4), together.open()
    first.reached(), second.reached(), ws.reach(2, "approved")
    until(lambda: len(lines(ws, "checked")) == 6)
    first.open(), ws.reach(4, "approved"), second.open(), ws.reach(3, "approved")
    assert sorted(lines(ws, "checked")[4:]) == sorted(git(ws.repo, "rev-parse", "HEAD~^{tree}", "HEAD^{tree}").split())
