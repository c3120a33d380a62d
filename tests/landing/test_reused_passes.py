"""Work is checked before its review and where it lands, and no tree is checked twice."""

import pytest
from harness import commit, git, until
from teams import APPROVE, checks, lines, result, team


def test_the_checks_before_a_review_are_those_of_the_landing(ws):
    team(ws, project=checks(ws), review=result(APPROVE))
    ws.task()
    ws("run")
    assert lines(ws, "checked") == [git(ws.repo, "rev-parse", "HEAD^{tree}")]
    assert [run.tree for run in ws.entry(1).state.check_results if run.passed] == lines(ws, "checked")


@pytest.mark.parametrize("change", ["head", "copied file", "command", "coordinator"])
def test_a_pass_is_not_reused_after_a_change(ws, change):
    gate, settings = ws.gate(), f'{checks(ws)}\ncopy = ["local"]'
    (ws.repo / "local").write_text("one")
    team(ws, project=settings, review=f"{gate.command}; {result(APPROVE)}")
    ws.task()
    if change == "coordinator":
        ws.work(), ws.sweep()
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


def test_status_tells_checking_from_queued(ws):
    gate = ws.gate()
    ws.settings(f"parallel_checks = 1\n[projects.app]\nchecks = ['{gate.command}']")
    for name in "ab":
        ws.task(f"touch {name}"), ws.work()
    ws.coordinator()
    gate.reached()
    until(lambda: [task["checking"] for task in ws("status", "--json").json["active"]].count(True) == 1)
    first, second = (next(row for row in ws("status").out.split("\n") if f"app/00{n}" in row) for n in (1, 2))
    assert "being checked" in first and "queued" in second


def test_a_commit_msg_hook_does_not_repeat_the_checks(ws):
    ws.script(ws.repo / ".git/hooks/commit-msg", f"echo hook >> {ws.root}/hooks")
    team(ws, project=checks(ws), review=result(APPROVE))
    ws.task()
    ws("run")
    assert (len(lines(ws, "checked")), lines(ws, "hooks")) == (1, ["hook"])


def test_a_skipped_setup_is_no_pass(ws):
    ws.settings('[projects.app]\nsetup = "true"\nsetup_inputs = ["deps"]\nchecks = ["test -e README"]')
    ws.task("touch a"), ws.task("touch b", after=1)
    ws("run", "-j", 1)
    assert [ws.entry(number).state.check_results[-1].commands[0].step for number in (1, 2)] == ["setup", "check"]


def test_a_landing_does_not_restart_the_checks_before_a_review(ws):
    gate = ws.gate()
    team(ws, project=checks(ws, f"test ! -e work -o -e other || {{ {gate.command}; }}"), review=result(APPROVE))
    ws.task()
    ws.start("run")
    gate.reached()
    ws.task("touch other")
    ws.reach(2, "approved"), gate.open(), ws.reach(1, "approved")
    assert len(lines(ws, "checked")) == len(set(lines(ws, "checked"))) == 3


def test_executors_run_no_checks_and_say_that_a_coordinator_must(ws):
    team(ws, project=checks(ws), review=result(APPROVE))
    ws.task(), ws.work()
    assert "only a coordinator runs" in ws.work(code=3).err
    assert "only a coordinator runs" in ws("claim", 1, "--as", "me", "--role", "review", code=3).err
    assert "no coordinator is running" in ws("status").out and not lines(ws, "checked")
    ws.sweep(), ws.work()
    assert [step.status for step in ws.entry(1).state.history] == ["running", "pending", "running", "success"]


def test_a_claim_waits_for_the_checks_that_a_coordinator_is_running(ws):
    gate = ws.gate()
    team(ws, project=checks(ws, gate.command))
    ws.task(), ws.work(), ws.coordinator()
    gate.reached()
    until(
        lambda: (
            [(task["status"], task["checking"]) for task in ws("status", "--json").json["active"]]
            == [("pending", True)]
        )
    )
    claim = ws.start("claim", "--as", "me", "--role", "review")
    gate.open()
    assert claim.wait(60) == 0 and ws.state(1) == "running"


def test_cleared_work_does_not_wait_for_an_unrelated_review(ws):
    gate = ws.gate()
    team(ws, project=checks(ws), review=f"{gate.command}; {result(APPROVE)}")
    ws.task(priority=9)
    ws.start("run")
    gate.reached()
    ws.task("touch other")
    ws.reach(2, "approved")
    assert ws.state(1) == "running"


def test_a_signed_commit_does_not_have_those_behind_it_checked_again(ws):
    signer = ws.script("signer", """echo >&2; echo '[GNUPG:] SIG_CREATED ' >&2; cat >/dev/null; echo signature""")
    git(ws.repo, "config", "gpg.program", str(signer)), git(ws.repo, "config", "commit.gpgsign", "true")
    ws.settings(f"[projects.app]\n{checks(ws)}")
    for name in "abc":
        ws.task(f"touch {name}"), ws.work()
    ws.sweep()
    assert len(ws.landed()) == len(lines(ws, "checked")) == 3 and "gpgsig" in git(ws.repo, "cat-file", "commit", "main")


def test_a_dependant_is_checked_beside_its_predecessor_and_not_again(ws):
    gate = ws.gate()
    team(ws, project=checks(ws, gate.command), dev="touch $PAPABOT_TASK_ID", review=result(APPROVE))
    ws.task(), ws.task(after=1)
    daemon = ws.start("run")
    gate.reached(2), gate.open()
    assert daemon.wait(60) == 0 and len(lines(ws, "checked")) == 2
