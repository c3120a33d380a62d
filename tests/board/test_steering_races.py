"""Steering a task while its commit is being checked either takes effect, or is refused as too late."""

import json

import pytest
from harness import git

from papabot.operations.edit import editable

pytestmark = pytest.mark.slow


@pytest.fixture
def finish_checks(ws):
    """Start the checks of one task. Calling this lets them pass, and waits for the run to end."""
    gate = ws.gate()
    ws.agent("touch work; if grep -q 'Use tabs'; then touch tabs; fi", f"[projects.app]\nchecks = ['{gate.command}']")
    ws.task(max_attempts=1)
    run = ws.start("run")
    gate.reached()
    return lambda: (gate.open(), run.wait())


@pytest.fixture
def edit(ws, monkeypatch):
    def in_editor(keys, code=0):
        (ws.root / "edited").write_text(json.dumps(editable(ws.entry(1)) | keys))
        monkeypatch.setenv("EDITOR", f"cp {ws.root}/edited")
        return ws("edit", 1, code=code)

    return in_editor


@pytest.mark.parametrize("keys", [None, {"description": "Use tabs"}, {"enforced_rules": ["Use tabs"]}])
def test_a_message_a_description_or_a_rule_reaches_the_agent(ws, finish_checks, edit, keys):
    edit(keys) if keys else ws("tell", 1, "Use tabs")
    finish_checks()
    assert ws.landed() == ["app/001"] and "tabs" in git(ws.repo, "ls-tree", "--name-only", "main")


def test_a_task_that_is_taken_does_not_land(ws, finish_checks):
    ws("take", 1)
    finish_checks()
    assert ws.landed() == [] and ws.entry(1).state.is_taken


def test_a_new_title_is_the_subject(ws, finish_checks):
    ws("edit", 1, "--title", "Better")
    finish_checks()
    assert git(ws.repo, "log", "-1", "--format=%s", "main") == "Better"


@pytest.mark.parametrize("keys", [{"checks": ["test ! -e work"]}, {"protect": ["work"]}])
def test_a_new_check_or_protected_path_holds(ws, finish_checks, edit, keys):
    edit(keys)
    finish_checks()
    assert ws.landed() == []


def test_it_is_too_late_for_a_new_stage(ws, finish_checks, edit):
    assert "too late to change the pipeline" in edit({"pipeline": ["dev", "review"]}, code=1).err
    finish_checks()
    assert ws.landed() == ["app/001"]


def test_a_stage_that_is_added_while_the_agent_works_is_done(ws, edit):
    gate = ws.gate()
    ws.agent(f"touch work {ws.root}/$PAPABOT_ROLE; {gate.command}")
    ws.task(max_attempts=1)
    run = ws.start("run")
    gate.reached()
    edit({"pipeline": ["dev", "review"]})
    gate.open(), run.wait()
    assert (ws.root / "review").exists()
