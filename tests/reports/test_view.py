"""The view says what is so, and every front end shows the same of it."""

import os
import re
import signal

from harness import until
from teams import APPROVE, PLAN, result, team

from papabot.reports.view import View


def activities(ws):
    return {str(activity.key): str(activity) for activity in View(ws.board()).at_work}


def test_a_task_is_set_up_then_with_its_agent_then_checked(ws):
    setup, agent, check = (ws.gate(name) for name in ("setup", "agent", "check"))
    settings = f"setup = '{setup.command}'\nchecks = ['test ! -e work || {{ {check.command}; }}']"
    team(ws, ["dev"], project=settings, dev=f"{agent.command}; touch work")
    ws.task()
    running = ws.start("run", "-j", "1")
    for gate, words in ((setup, "being set up for dev"), (agent, "dev agent at work"), (check, "being checked")):
        gate.reached()
        until(lambda words=words: activities(ws) == {"app/001": words})
        assert re.search(f"app/001 +Task 1 +{words}", ws("status").out)
        gate.open()
    assert running.wait(60) == 0


def test_an_attempt_whose_executor_is_dead_is_interrupted_and_gets_no_message(ws):
    gate = ws.gate()
    team(ws, ["dev"], dev=gate.command)
    ws.task()
    executor = ws.executor("a")
    gate.reached()
    assert ws("tell", 1, "Hello", "--json").json["delivery"] == "running"
    os.kill(executor.pid, signal.SIGKILL)
    executor.wait()
    until(lambda: not activities(ws))
    assert "was interrupted, since a is no longer running" in ws("inbox").out
    assert ws("show", 1, "--json").json["activity"] == "interrupted"
    assert ws("tell", 1, "Hello", "--json").json["delivery"] == "next_attempt"


def test_a_run_tells_of_a_failed_check_in_plain_words(ws):
    ws.settings('[projects.app]\nchecks = ["test ! -e bad"]\nmax_attempts = 1')
    ws.task("touch bad", task="Break it")
    ws.task("touch good", task="Mend it")
    events = re.findall(r"(?m)^\d\d:\d\d:\d\d app/00\d (.*)", ws("run", "-j", "1", code=1).out)
    assert not any("->" in event or "success" in event for event in events)
    broken = [event.removeprefix("Break it: ") for event in events if event.startswith("Break it: ")]
    assert [event.split(":")[0].split(";")[0] for event in broken] == [
        *("executor-a starts on it", "handed in", "failed", "needs you")
    ]
    assert any(event.startswith("Mend it: landed as ") for event in events)


def test_every_front_end_counts_the_same_needs(ws):
    ws.settings('[projects.app]\napproval = "manual"')
    for name in "abc":
        ws.task(f"touch {name}", group="feature")
    ws.task("false", max_attempts=1)
    ws("run", code=1)
    (ws.tasks / "pending" / "20260217-app-009-1-0-broken.json").write_text("{")
    assert [need.kind for need in View(ws.board()).needs] == ["group_approval", "escalation", "problem"]
    assert len(ws("inbox", "--json").json) == ws("inbox").out.count("→") == ws("status").out.count("→") == 3
    assert "3 need you" in ws("report").out


def test_a_revert_is_not_done_until_it_lands(ws):
    ws.settings('[projects.app]\napproval = "manual"')
    ws.task("touch a")
    ws("run", code=1)
    ws("approve", 1)
    ws("run")
    ws("revert", 1, "--yes")
    ws("run", code=1)
    task = ws("show", 1, "--json").json
    assert (task["reverted_by"], task["pending_revert"]) == (None, "app/002")
    assert "to be reverted by app/002" in ws("list").out
    assert "has yet to land" in ws("revert", 1, "--yes", code=1).err
    ws("approve", 2)
    ws("run")
    task = ws("show", 1, "--json").json
    assert (task["reverted_by"], task["pending_revert"]) == ("app/002", None)


def test_planning_counts_once_in_the_stats_and_towards_the_daily_budget(ws):
    plan = {"tasks": [*PLAN["tasks"], {"task_id": 2, "task": "More"}], "usage": {"cost": 2}}
    team(ws, top="daily_budget = 1", requirement=result(plan), review=result(APPROVE))
    ws("plan", "Do some work", "--yes")
    planning = ws("stats", "--json").json["roles"]["planning"]
    assert (planning["attempts"], planning["cost"]) == (1, 2)
    ws("claim", "--as", "me")
    ws("fail", 1, "--attempt", 1)
    project = ws("stats", "--json").json["projects"]["app"]
    assert (project["tasks"], project["attempts"], project["cost"]) == (1, 1, 2)
    assert "daily_budget of $1.00 is spent" in ws("plan", "Do more", "--yes", code=1).err


def test_a_dependant_is_named_until_its_own_revert_has_landed(ws):
    ws.task("touch a")
    ws.task("touch b", after=1)
    ws("run")
    ws("revert", 2, "--yes")
    assert re.search("app/002 .* to be reverted by app/003", ws("revert", 1, "--yes").out)
    ws("cancel", 4)
    ws("run")
    assert "No task depends on it" in ws("revert", 1, "--yes").out
