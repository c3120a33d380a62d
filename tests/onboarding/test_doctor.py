"""doctor finds what would spoil a run."""


def faults(ws, *args):
    result = ws("doctor", "--json", *args, code=None)
    found = [finding["text"] for finding in result.json if finding["level"] == "fault"]
    assert result.code == bool(found)
    return found


def test_a_sound_workspace(ws):
    ws.agent("true", '[projects.app]\nchecks = ["test -e README"]')
    assert faults(ws) == []
    assert "setup and checks pass on main" in ws("doctor").out


def test_a_red_head_and_an_agent_that_cannot_start(ws):
    ws.settings('agent = "openai:gpt-4o"\n[projects.app]\nchecks = ["false"]')
    key, red = faults(ws)
    assert "OPENAI_API_KEY" in key and "check `false` exited 1" in red
    assert faults(ws, "--quick") == [key]


def test_a_hook_that_cannot_run(ws):
    ws.script(ws.repo / ".git/hooks/pre-commit", "no-such-linter")
    assert "pre-commit hook refuses it, and exited" in faults(ws)[0]
