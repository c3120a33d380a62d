"""Rules of a task's life that only show with real commands: what lands, what repeats, and what is charged."""

import json

import pytest
from harness import git
from teams import APPROVE, calls, result, team

from papabot.core.strict_json import MAX_BYTES


@pytest.mark.parametrize("second_attempt_ends", ["exit 0", "exit 1"])
def test_work_that_an_agent_took_back_does_not_land(ws, second_attempt_ends):
    ws.agent(f"case $PAPABOT_ATTEMPT in 1) touch junk; exit 1;; 2) rm junk; {second_attempt_ends};; esac")
    ws.task(allow_empty=True)
    ws("run")
    assert ws.state(1) == "approved" and git(ws.repo, "ls-files") == "README"


def test_taking_all_work_back_is_changing_nothing(ws):
    ws.agent("rm junk || { touch junk; exit 1; }", "max_attempts = 2")
    ws.task()
    assert "the agent changed nothing" in ws("run", code=1).out


def test_a_time_in_milliseconds_is_read_and_a_senseless_one_is_a_problem_of_its_file(ws):
    for at in (1767225600000, 1e30, "yesterday"):
        ws.task("true", folder="success", history=[{"at": at, "status": "success", "by": "bot", "attempt": 1}])
    ws.task("touch a")
    assert ws("run", code=1).out.count('"history.at" should be a time such as') == 2
    assert ws.landed() == ["app/004"]
    assert ws("show", 1, "--json").json["history"][0]["at"] == "2026-01-01T00:00:00.000Z"


@pytest.mark.parametrize("command", [("reply", 1), ("retry", 1, "--note")])
def test_an_address_from_a_person_reaches_the_code_and_a_key_reaches_nothing(ws, command):
    key = "sk-" + "a1" * 20
    ws.agent(f"grep -o 'Use .* here' > conf || {result({'question': 'Which host?'})}")
    ws.task()
    ws("run", code=1)
    ws(*command, f"Use 192.168.1.20 here. The key is {key}")
    assert not any(key.encode() in path.read_bytes() for path in ws.tasks.glob("*/**/*.*") if path.is_file())
    ws("run")
    assert (ws.repo / "conf").read_text() == "Use 192.168.1.20 here\n"


@pytest.mark.parametrize("review_is_running", [False, True])
def test_removing_the_last_stage_midway_does_not_restart_dev(ws, review_is_running):
    team(ws)
    ws.task()
    ws.work()
    if review_is_running:
        ws("claim", "--as", "me", "--role", "review")
    team(ws, ["dev"])
    if review_is_running:
        ws("done", 1, "--attempt", 2, "--verdict", "approve")
    ws("run")
    assert calls(ws) == ["dev"] and ws.landed() == ["app/001"]


def test_a_reply_does_not_start_a_once_task_again_but_a_retry_does(ws):
    gate, deploys = ws.gate(), ws.root / "deploys"
    ws.task(f"echo >> {deploys}; {gate.command}", once=True)
    daemon = ws.start("run")
    gate.reached()
    ws("ask", 1, "Is this the right region?")
    daemon.wait(60), gate.open()
    assert "papabot retry app/001" in ws("reply", 1, "Yes").out
    ws("run", code=1)
    assert deploys.read_text() == "\n"
    ws("retry", 1), ws("run")
    assert deploys.read_text() == "\n\n"


@pytest.mark.parametrize("pipeline", [["dev"], ["dev", "review"]])
def test_a_missing_commit_is_not_empty_work_and_stops_no_other_task(ws, pipeline):
    team(ws, pipeline, dev="touch $PAPABOT_TASK_ID", review=result(APPROVE))
    ws.task()
    ws.work()
    work = ws.entry(1).state.work.commit
    git(ws.repo, "update-ref", "-d", git(ws.repo, "for-each-ref", "--format=%(refname)", "refs/papabot/"))
    (ws.repo / ".git/objects" / work[:2] / work[2:]).unlink()
    ws.task()
    assert f"its work, commit {work[:10]}, is not in" in ws("run", "-j", 1, code=1).out
    assert ws.landed() == ["app/002"] and ws.state(1) == "escalated"
    ws("retry", 1, "--discard"), ws("run")
    assert ws.landed() == ["app/002", "app/001"]


@pytest.mark.parametrize("room", [400, 20])
def test_a_task_file_never_grows_past_the_size_limit(ws, room):
    path = ws.task("touch a", notes=[0] * 200_000, padding="")
    document = json.loads(path.read_text())
    document["padding"] = "x" * (MAX_BYTES - room - len(json.dumps(document, separators=(",", ":"))))
    path.write_text(json.dumps(document, separators=(",", ":")))
    ws("run")
    written = ws.entry(1).file
    assert len(written.raw) <= MAX_BYTES and written.document["padding"] == document["padding"]
    assert written.folder == "approved" and len(ws("show", 1, "--json").json["history"]) == 3


def test_a_cancelled_external_claim_gives_its_worktree_back(ws):
    ws.settings('archive_after = "0s"')
    ws.task(), ws.task()
    first = ws("claim", "--as", "me", "--json").json["worktree"]
    ws("cancel", 1), ws.sweep()
    assert ws("claim", "--as", "me", "--json").json["worktree"] == first


def test_a_bug_on_one_task_is_its_problem_and_the_others_land(ws, monkeypatch):
    from papabot.board import claims

    real = claims.next_assignment

    def broken(board, snapshot, entry, *rest):
        return 1 / 0 if entry.key.number == 1 else real(board, snapshot, entry, *rest)

    ws.task("touch a"), ws.task("touch b")
    with monkeypatch.context() as patch:
        patch.setattr(claims, "next_assignment", broken)
        ws("run", code=1)
    assert ws.landed() == ["app/002"]
    (problem,) = ws("status", "--json").json["problems"]
    assert "app-001" in problem["file"] and "ZeroDivisionError" in problem["cause"]
    with open(problem["cause"].rpartition(" in ")[2], encoding="utf-8") as log:  # noqa: PTH123
        assert "Traceback" in log.read()
    ws("run")
    assert ws.landed() == ["app/002", "app/001"]
