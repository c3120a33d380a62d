"""`tell` and `take` reach an executor on another machine."""

from pathlib import Path

import pytest
from harness import git, until
from hosts import ready, start_host

pytestmark = pytest.mark.slow


def test_a_remote_agent_is_told_and_then_relieved(ws, origin, bus):
    ws.settings(f'bus = "{bus.url}"\n[projects.app]\nremote = "origin"')
    ws.coordinator()
    agent = 'if grep -q "in blue"; then echo blue >> work; echo HEARD; else echo red > work; echo BEGUN; fi; sleep 600'
    ready(start_host(ws, "far", bus.url, agent=agent))
    ws.task()
    until(lambda: "BEGUN" in ws("logs", 1, code=None).out)
    assert ws("tell", 1, "Do it in blue", "--json").json["delivery"] == "running"
    until(lambda: "HEARD" in ws("logs", 1).out)
    assert ws.entry(1).state.attempt == 1
    assert (Path(ws("take", 1, "--json").json["worktree"]) / "work").read_text() == "red\nblue\n"
    ws("done", 1)
    ws.reach(1, "approved")
    assert git(origin.path, "show", "main:work") == "red\nblue" and ws.entry(1).state.failures == 0
