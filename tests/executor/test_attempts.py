"""Failures, retries, timeouts, deaths and stops."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import PAPABOT, commit, git, is_alive, until

from papabot.coordinator.loop import Coordinator
from papabot.process.wakeup import Wakeup


def test_a_retry_resumes_the_work_and_is_told_what_went_wrong(ws):
    ws.agent(f"cat > {ws.root}/prompt$PAPABOT_ATTEMPT; echo $PAPABOT_ATTEMPT >> work")
    ws.task(checks=["grep 2 work || { echo a-telling-error; exit 1; }"], enforced_rules=["Be brief"])
    ws("run")
    assert (ws.repo / "work").read_text() == "1\n2\n"
    assert "a-telling-error\n" in (ws.root / "prompt2").read_text()
    assert (ws.root / "prompt1").read_text().startswith("## Enforced rules\n\n- Be brief")


def test_a_run_task_starts_clean(ws):
    ws.task("echo $PAPABOT_ATTEMPT >> work; test $PAPABOT_ATTEMPT = 2")
    ws("run")
    assert (ws.repo / "work").read_text() == "2\n"


def test_an_agent_that_changes_nothing_has_failed(ws):
    ws.agent("true")
    ws.task()
    ws.task("touch a", after=1)
    out = ws("run", code=1).out
    assert "gave up after 3 failed attempts: the agent changed nothing" in out
    assert "after 001; app/001 is escalated" in out


def test_conflict_markers_never_land(ws):
    ws.agent("test $PAPABOT_ATTEMPT = 1 && echo mine > README; touch other", "max_attempts = 1")
    ws.task()
    ws.work()
    commit(ws.repo, {"README": "theirs\n"})
    assert "conflict markers are left in README" in ws("run", code=1).out
    assert ws.landed() == []


def test_a_summary_reaches_dependants(ws):
    summary = json.dumps({"summary": "made the widget"})
    ws.agent(f"cat > prompt$PAPABOT_TASK_ID; echo '{summary}' > $PAPABOT_RESULT_FILE")
    ws.task()
    ws.task(after=1)
    ws("run")
    assert "made the widget" in (ws.repo / "prompt002").read_text()


def test_a_timeout_ends_every_process_and_keeps_the_work(ws):
    pids = ws.root / "pids"
    stubborn = f"trap '' TERM; echo $$ >> {pids}; sleep 600"
    script = ws.script("stubborn.sh", stubborn)
    ws.task(f"echo half > work; (setsid {script} &); {stubborn}", timeout="2s", max_attempts=1)
    assert "timed out after 2s" in ws("run", code=1).out
    assert not any(is_alive(int(pid)) for pid in pids.read_text().split())
    assert ws.kept("work") == ["half"]


def test_a_claim_past_its_timeout_is_reset_and_its_result_refused(ws):
    ws.task()
    old = ws("claim", "--as", "me", "--json").json
    Path(old["worktree"], "work").write_text("old")
    ws.sweep()
    assert ws.state(1) == "running"
    with Coordinator(ws.board(clock=lambda: time.time() + 1801), Wakeup()) as later:
        later.sweep()
    assert ws.state(1) == "pending"
    new = ws("claim", "--as", "me", "--json").json
    assert new["attempt"] == 2 and new["worktree"] != old["worktree"]
    assert Path(new["worktree"], "work").read_text() == "old"
    Path(new["worktree"], "work").write_text("new")
    assert "attempt 1 of app/001 is refused" in ws("done", 1, "--attempt", 1, code=1).err
    ws("done", 1, "--attempt", 2)
    ws("done", 1, "--attempt", 2, code=1)
    ws.sweep()
    assert (ws.repo / "work").read_text() == "new"


def test_another_executor_resumes_after_a_kill(ws):
    gate = ws.gate()
    ws.agent(f"echo $PAPABOT_EXECUTOR >> work; test $PAPABOT_ATTEMPT = 2 || {{ {gate.command}; }}")
    ws.task()
    ws.coordinator()
    first = ws.executor("first")
    (pid,) = gate.reached()
    ws.executor("second")
    first.kill()
    ws.reach(1, "approved")
    assert (ws.repo / "work").read_text() == "first\nsecond\n"
    assert not is_alive(pid)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_graceful_stop_hands_the_task_back_without_using_an_attempt(ws, number):
    gate = ws.gate()
    ws.agent(f"echo $PAPABOT_ATTEMPT >> work; {gate.command}", "max_attempts = 1")
    ws.task()
    daemon = ws.start("run", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    (pid,) = gate.reached()
    daemon.send_signal(number)
    assert daemon.wait(30) == 1
    assert ws.state(1) == "pending" and not is_alive(pid)
    gate.open()
    ws("run")
    assert (ws.repo / "work").read_text() == "1\n2\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_once_task_is_never_started_twice(ws, number):
    gate = ws.gate()
    ws.task(gate.command, once=True)
    daemon = ws.executor("first")
    gate.reached()
    daemon.send_signal(number)
    daemon.wait(30)
    gate.open()
    ws("run", code=1)
    assert (ws.state(1), len(gate.reached())) == ("escalated", 1)
    ws("retry", 1)
    ws("run")
    assert len(gate.reached()) == 2


def test_a_rate_limit_waits_and_uses_no_attempt(ws):
    ws.agent("test $PAPABOT_ATTEMPT = 1 && exit 75; touch work", "max_attempts = 1")
    ws.task()
    ws.work()
    ws.work("another", code=3)
    ws("run")
    assert ws.landed() == ["app/001"]


def test_an_agent_that_cannot_start_stops_its_executor_and_uses_no_attempt(ws):
    ws.settings('agent = "x"\n[agents.x]\ncommand = ["no-such-program"]')
    ws.task()
    assert "no-such-program was not found" in ws("run", code=2).err
    ws.agent("")
    (ws.root / "agent.sh").write_text("#!/no/such/interpreter\n")
    assert "cannot start" in ws("run", code=2).err and "cannot start" in ws("status").out
    assert (ws.state(1), ws.entry(1).state.failures) == ("pending", 0)


def test_tasks_that_use_up_their_attempts_in_a_row_pause_their_project(ws):
    ws.settings("max_attempts = 1\npause_after = 2")
    for n in range(3):
        ws.task(f"touch {n}", checks=["test -e green"])
    ws.work(), ws.work(), ws.sweep()
    assert "papabot resume app" in ws("run", code=1).out
    assert ws.state(3) == "pending"
    commit(ws.repo, {"green": ""})
    ws("resume")
    ws("run", code=1)
    assert ws.landed() == ["app/003"]


def test_worktrees_are_reused_prepared_and_wiped(ws):
    commit(ws.repo, {".gitignore": "junk\n.venv\n"})
    (ws.repo / ".env").write_text("KEY=1")
    ws.settings('[projects.app]\ncopy = [".env"]\nsetup = "mkdir -p .venv; echo x >> .venv/n; touch made"')
    ws.task("test -e .env && touch junk && pwd > first")
    ws.task("test ! -e junk && pwd > second && cp .venv/n setups", after=1)
    ws("run", "-j", 1)
    assert (ws.repo / "first").read_text() == (ws.repo / "second").read_text()
    assert (ws.repo / "setups").read_text() == "x\nx\n"
    assert git(ws.repo, "ls-files").split() == [".gitignore", "README", "first", "second", "setups"]


def test_commands_get_their_variables(ws):
    gate = ws.gate()
    for n in (1, 2):
        ws.task(f"{gate.command}; env > env{n}")
    daemon = ws.start("run")
    gate.reached(2)
    gate.open()
    assert daemon.wait(60) == 0
    first, second = (
        dict(line.partition("=")[::2] for line in (ws.repo / f"env{n}").read_text().splitlines()) for n in (1, 2)
    )
    assert first["PAPABOT_WORKSPACE"] == str(ws.root)
    assert [first[f"PAPABOT_{name}"] for name in ("PROJECT", "TASK_ID", "ATTEMPT")] == ["app", "001", "1"]
    assert first["PAPABOT_SLOT"] != second["PAPABOT_SLOT"] and first["PWD"] != second["PWD"]


def test_a_flood_of_invalid_output_harms_nothing(ws):
    ws.task(r"printf '\377\033[2J'; head -c 100000000 /dev/zero; echo the-end; exit 1", max_attempts=1)
    ws("run", code=1)
    out = ws("logs", 1).out
    assert "bytes left out" in out and "the-end" in out and "\x1b" not in out


def test_logs_follow_until_the_task_ends(ws):
    gate = ws.gate()
    ws.task(f"echo early; {gate.command}; echo late")
    follower = ws.start("logs", "1", "-f")
    ws.start("run")
    until(lambda: "early\n" in follower.log.read_text())
    gate.open()
    assert follower.wait(60) == 0
    assert "\nlate\n" in follower.log.read_text()


def test_a_read_only_folder_does_not_ruin_a_worktree(ws, unprivileged):
    lock = "mkdir -p build/d && touch build/d/f && chmod 555 build/d"
    commit(ws.repo, {".gitignore": "build\n"})
    for n in (1, 2):
        ws.task(f"{lock}; touch {n}", after=n - 1, checks=[lock], max_attempts=1)
    done = subprocess.run([*unprivileged, *PAPABOT, "run", "-j", "1"], cwd=ws.root, capture_output=True)
    assert done.returncode == 0, done
