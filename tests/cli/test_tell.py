"""A message or an edit takes effect before the task lands, or the user is told that it is too late."""

from pathlib import Path

from harness import git, until
from teams import team

OBEYS = 'grep -q "in blue" $PAPABOT_PROMPT_FILE && echo blue > work || echo red > work'


def test_a_message_during_the_checks_sends_the_work_back_at_no_cost(ws):
    gate = ws.gate()
    team(ws, ["dev"], project=f'max_attempts = 1\nchecks = ["{gate.command}"]', dev=OBEYS)
    running = ws.start("run", "--watch")
    until(lambda: ws.board().executors.alive())
    ws.task()
    gate.reached()
    assert ws("tell", 1, "Do it in blue", "--json").json["delivery"] == "sent_back"
    gate.open()
    ws.reach(1, "approved")
    assert git(ws.repo, "show", "main:work") == "blue" and ws.entry(1).state.failures == 0
    assert "too late to tell app/001" in ws("tell", 1, "In green", code=1).err
    ws.task()
    ws.reach(2, "approved")
    running.terminate()
    assert running.wait(60) == 0 and "Landed 2 tasks" in running.log.read_text()


def test_an_outside_agent_cannot_hand_in_work_that_has_missed_a_new_description(ws, monkeypatch):
    team(ws, ["dev"], dev=OBEYS)
    ws.task(description="Do it in red")
    (Path(ws("claim", "--as", "me", "--json").json["worktree"]) / "work").write_text("red\n")
    monkeypatch.setenv("EDITOR", "sed -i.bak 's/in red/in blue/'")
    ws("edit", 1)
    assert ws("done", 1, "--attempt", 1, "--json").json["status"] == "pending"
    ws("run")
    assert git(ws.repo, "show", "main:work") == "blue"


def test_a_message_that_no_agent_would_read_is_refused(ws):
    ws.task("true")
    assert "no agent would read" in ws("tell", 1, "Hello", code=1).err
