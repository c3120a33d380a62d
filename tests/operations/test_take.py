"""`take` hands a task to a person, who hands it in like any agent."""

from pathlib import Path

from harness import git
from teams import APPROVE, calls, result, team


def test_the_agent_stops_and_the_person_finishes_its_work(ws, monkeypatch):
    gate = ws.gate()
    team(ws, dev=f"echo half > work; {gate.command}", review=result(APPROVE))
    ws.task(timeout="1h")
    running = ws.start("run")
    gate.reached()
    taken = ws("take", 1, "--json").json
    worktree = Path(taken["worktree"])
    assert (worktree / "work").read_text() == "half\n" and taken["timeout"] is None
    assert running.wait(60) == 1 and "papabot done app/001" in running.log.read_text()

    ws.edit(1, timeout="1ms")
    ws.sweep()
    ws.edit(1, timeout="1h")
    (worktree / "work").write_text("whole\n")
    assert ws("take", 1, "--json").json == taken
    assert "not the worktree" in ws("done", code=2).err
    monkeypatch.chdir(worktree)
    ws("done", "--summary", "Finished by hand.", folder=worktree)
    monkeypatch.chdir(ws.root)
    ws("run")
    assert calls(ws) == ["dev", "review"] and git(ws.repo, "show", "main:work") == "whole"
    assert "Finished by hand.\n\nPapabot-Task: app/001\nPapabot-Executor: user" in git(
        ws.repo, "log", "-1", "--format=%b"
    )
    assert "too late to take app/001" in ws("take", 1, code=1).err


def test_finished_work_that_is_taken_does_not_land_and_can_go_back_to_an_agent(ws):
    team(ws, ["dev"])
    ws.task()
    ws.task(after=1)
    assert "waits for app/001" in ws("take", 2, code=1).err
    ws.work()
    (Path(ws("take", 1, "--json").json["worktree"]) / "mine").write_text("x\n")
    ws.sweep()
    assert ws.landed() == []
    ws("retry", 1)
    ws("run")
    assert git(ws.repo, "show", "main^:mine", "main^:work") == "x\nx\nx"
