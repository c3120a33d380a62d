"""`revert` lands the inverse commit without an agent, and what depends on the task waits."""

import io

from harness import git
from teams import calls, prompt, result, team


def test_a_revert_needs_no_agent_and_dependants_wait(ws, monkeypatch):
    ws.settings('[projects.app]\nchecks = ["sh -c \'! test -e test_a.py || test -e a\'"]\npipeline = ["dev", "review"]')
    ws.task("touch a test_a.py", task="Add a")
    ws.task("touch b", after=1)
    ws("run")
    ws.task("touch c", after=1)
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    shown = ws("revert", 1, code=1).out
    assert "has landed, and stays" in shown and "will wait" in shown and len(ws.board().scan().entries) == 3
    assert "Added app/004, which reverts app/001" in ws("revert", 1, "--yes", "--reason", "It was a mistake.").out
    assert "app/004 reverts app/001 already" in ws("revert", 1, "--yes", code=1).err
    assert "app/001 is reverted by app/004" in ws("run", code=1).out
    assert git(ws.repo, "ls-tree", "--name-only", "main").split() == ["README", "b"]
    body = f'Revert "Add a"\n\nThis reverts commit {ws.entry(1).state.landed}.\n\nIt was a mistake.\n\nPapabot-Task'
    assert git(ws.repo, "log", "-1", "--format=%B").startswith(body)
    assert "reverted by `app/004`" in ws("report").out

    ws("revert", 4, "--yes")
    ws("run")
    assert git(ws.repo, "ls-tree", "--name-only", "main").split() == ["README", "a", "b", "c", "test_a.py"]


def test_a_cancelled_revert_holds_nothing_up_and_an_agent_resolves_a_conflict(ws):
    team(ws, ["dev"], dev=f"echo resolved > file; {result({'summary': 'Resolved it'})}")
    ws.task("echo one > file")
    assert "has not landed" in ws("revert", 1, "--yes", code=1).err
    ws("run")
    ws("revert", 1, "--yes")
    ws("cancel", 2)
    ws.task("echo two > file", number=3, after=1)
    ws("run")
    ws("revert", 1, "--yes")
    ws("run")
    assert calls(ws) == ["dev"] and "app/003: Task 3" in prompt(ws, 2)
    assert ws.landed() == ["app/001", "app/003", "app/004"] and "Resolved it" not in git(ws.repo, "log", "-1")
