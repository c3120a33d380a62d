"""doctor finds what would spoil a run."""

import sys

from harness import commit


def faults(shop, *args):
    result = shop("doctor", "--json", *args, code=None)
    found = [finding["text"] for finding in result.json if finding["level"] == "fault"]
    assert result.code == bool(found)
    return found


def test_a_sound_workspace(shop):
    shop.agent("true", '[projects.app]\nchecks = ["test -e README"]')
    assert faults(shop) == []
    assert "setup and checks pass on main" in shop("doctor").out


def test_a_red_head_and_an_agent_that_cannot_start(shop):
    shop.settings('agent = "openai:gpt-4o"\n[projects.app]\nchecks = ["false"]')
    key, red = faults(shop)
    assert "OPENAI_API_KEY" in key and "check `false` exited 1" in red
    assert faults(shop, "--quick") == [key]


def test_checks_that_import_the_users_checkout(shop, monkeypatch):
    commit(shop.repo, {"src/thing.py": ""})
    monkeypatch.setenv("PYTHONPATH", str(shop.repo / "src"))
    shop.settings(f"[projects.app]\nchecks = [\"{sys.executable} -B -c 'import thing'\"]")
    (fault,) = faults(shop)
    assert "import src/thing.py from your checkout" in fault


def test_a_hook_that_cannot_run(shop):
    shop.script(shop.repo / ".git/hooks/pre-commit", "no-such-linter")
    assert "pre-commit hook exited" in faults(shop)[0]
