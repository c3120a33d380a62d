"""An operation that is refused has changed nothing, whichever front end it came through."""

from pathlib import Path

import pytest
from harness import git
from teams import team

from papabot.core.errors import Refused
from papabot.operations import claim


def stored(ws):
    """All that an operation could change: the board, the record of the worktrees, and the refs."""
    files = (*ws.tasks.rglob("*"), *ws.root.glob(".papabot/benches/*.json"))
    return {path: path.read_bytes() for path in files if path.is_file()}, git(ws.repo, "for-each-ref")


@pytest.fixture
def worktree(ws):
    """The worktree of a task that a person has taken over and begun."""
    team(ws, ["dev"])
    ws.task()
    path = Path(ws("take", 1, "--json").json["worktree"])
    (path / "before").write_text("x\n")
    return path


def assert_later_edits_land(ws, worktree):
    (worktree / "after").write_text("x\n")
    ws("retry", 1)
    ws("run")
    assert {"before", "after"} <= set(git(ws.repo, "ls-files").split())


def test_refused_commands_leave_a_taken_task_as_it_is(ws, worktree):
    before = stored(ws)
    for command in (
        ("cancel", 1, "--seen", 0),
        ("cancel", 1, "--seen", "nonsense"),
        ("retry", 1, "--seen", 0),
        ("retry", 1, "--discard", "--seen", 0),
        ("ask", 1, " "),
        ("approve", 1),
        ("reject", 1),
        ("reply", 1, "Yes"),
        ("tell", 1, " "),
        ("edit", 1, "--title", "New", "--after", 1),
        ("edit", 1, "--title", ""),
        ("revert", 1, "--yes"),
        ("done", 1, "--attempt", 2),
        ("fail", 1, "--attempt", 2),
        ("claim", 1, "--as", "other"),
        ("add", "Later", "--after", 7),
    ):
        assert ws(*command, code=None).code in (1, 2) and stored(ws) == before, command
    assert_later_edits_land(ws, worktree)


def test_a_refused_done_does_not_settle_which_work_is_resumed(ws, worktree):
    git(worktree, "worktree", "add", "--quiet", "--detach", "inner")
    before = stored(ws)
    assert "The claim stands" in ws("done", 1, code=1).err and stored(ws) == before
    git(worktree, "worktree", "remove", "inner")
    assert_later_edits_land(ws, worktree)


def test_refused_work_from_elsewhere_does_not_replace_the_files_of_the_worktree(ws, worktree):
    (worktree / "README").write_text("mine\n")
    with pytest.raises(Refused, match="changed nothing"):
        claim.done(ws.board(), "1", 1, patch="")
    assert (worktree / "README").read_text() == "mine\n"


def test_a_refused_done_writes_no_message(ws):
    ws.task()
    ws.move(1, "running")
    ws.sweep()
    before = stored(ws)
    assert "not from `papabot claim`" in ws("done", 1, "--attempt", 1, code=1).err and stored(ws) == before


def test_a_take_that_cannot_start_ends_no_attempt(ws):
    ws.task()
    ws("claim", "--as", "other")
    (ws.root / "papabot-roles").mkdir()
    (ws.root / "papabot-roles/dev.md").write_text("---\nedits: perhaps\n---\nDevelop.\n")
    before = stored(ws)
    assert "dev.md" in ws("take", 1, code=2).err and stored(ws) == before
