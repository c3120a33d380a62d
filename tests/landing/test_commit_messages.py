"""A commit's message comes from the task and its agent, and has passed the commit-msg hook."""

from harness import git
from teams import APPROVE, calls, prompt, result, team

CONVENTIONAL = 'grep -q "^feat: " "$1" || { echo "Start with feat:"; exit 1; }'


def hook(ws, script):
    ws.script("hook", script).rename(ws.repo / ".git/hooks/commit-msg")


def test_a_refused_message_costs_no_attempt_and_no_second_review(ws):
    hook(ws, f'{CONVENTIONAL}; grep -q "^Signed-off-by: " "$1"')
    dev = f"touch work; test $PAPABOT_ATTEMPT = 1 || {result({'message': 'feat: it'})}"
    team(ws, project="signoff = true\nmax_attempts = 1", dev=dev, review=result(APPROVE))
    ws.task()
    ws("run")
    assert calls(ws) == ["dev", "review", "dev"] and "Start with feat:" in prompt(ws, 3)
    message = git(ws.repo, "log", "-1", "--format=%B")
    assert message.startswith("feat: it\n\nSigned-off-by: Test <test@example.org>\nPapabot-Task: app/001")
    assert "Papabot-Reviewer" in message


def test_refusals_are_bounded(ws):
    hook(ws, "exit 1")
    team(ws, ["dev"], project="max_attempts = 1")
    ws.task()
    ws("run", code=1)
    assert (calls(ws), ws.state(1), ws.landed()) == (["dev", "dev"], "escalated", [])


def test_a_run_task_waits_for_a_new_title_and_the_hook_may_rewrite_it(ws):
    hook(ws, f'{CONVENTIONAL}; printf "\\nFor the spring release.\\n" >> "$1"')
    ws.task(f"touch work; echo ran >> {ws.root}/calls")
    assert "papabot edit app/001 --title" in ws("run", code=1).out
    ws("edit", 1, "--title", "feat: it")
    ws("run")
    assert calls(ws) == ["ran"] and ws.landed() == ["app/001"]
    assert git(ws.repo, "log", "-1", "--format=%B").startswith("feat: it\n\nFor the spring release.\n\nPapabot-Task")
