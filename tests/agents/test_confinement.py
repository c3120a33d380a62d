"""What an agent may run, and which credentials it gets."""

from pathlib import Path

import pytest
from harness import commit, git
from model_server import Call, in_turn, results, use_model

from papabot.agents.confinement import clis_named_by, foreign_credentials
from papabot.agents.presets.allow_list import allowed_commands

VALUE = "x7Kq2Lm9Zt4Rw8Vb"


@pytest.mark.parametrize(
    ("name", "value", "kept_by"),
    [
        ("ANTHROPIC_API_KEY", VALUE, "claude opencode unknown"),
        ("CLAUDE_CODE_OAUTH_TOKEN", VALUE, "claude opencode unknown"),
        ("OPENAI_API_KEY", VALUE, "codex opencode unknown"),
        ("OPENROUTER_API_KEY", VALUE, "opencode unknown"),
        ("GATEWAY_TOKEN", VALUE, "codex"),
        ("AWS_SECRET_ACCESS_KEY", VALUE, ""),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/keys/prod.json", ""),
        ("DATABASE_URL", f"postgres://app:{VALUE}@db.example.org/app", ""),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/test", "claude codex opencode unknown"),
        ("https_proxy", f"http://me:{VALUE}@proxy.example.org", "claude codex opencode unknown"),
        ("AWS_REGION", "eu-west-1", "claude codex opencode unknown"),
    ],
)
def test_an_agent_keeps_only_its_own_providers_credentials(name, value, kept_by):
    (Path.home() / ".codex").mkdir()
    (Path.home() / ".codex/config.toml").write_text('[model_providers.ours]\nenv_key = "GATEWAY_TOKEN"\n')
    agents = {"claude": ["claude"], "codex": ["codex"], "opencode": ["opencode"], "unknown": []}
    assert [agent for agent, clis in agents.items() if not foreign_credentials(clis, {name: value})] == kept_by.split()


@pytest.mark.parametrize(
    ("argv", "clis"),
    [
        (["sh", "-c", "claude -p | codex exec"], ["claude", "codex"]),
        (["npx", "@agentclientprotocol/claude-agent-acp"], ["claude"]),
        (["python3", "raider.py", "--notes", ".claude/notes"], []),
    ],
)
def test_a_command_names_its_clis(argv, clis):
    assert clis_named_by(argv) == clis


def test_the_allow_list_follows_the_checks_and_the_toolchain(tmp_path):
    (tmp_path / "package.json").touch()
    allowed = allowed_commands(tmp_path, ["CI=1 npm run lint | tee log", "flake8 *.py"], ["make docs"])
    assert allowed[:4] == ["CI=1 npm run lint", "tee log", "npm run lint", "make docs"]
    assert {"npm install", "npm test", "mv", "git diff"} < set(allowed)
    assert not {"pytest", "flake8 *.py", "rm", "npm run", "git push"} & set(allowed)


def test_the_model_agent_deletes_and_renames_inside_its_worktree_only(ws, server):
    (outside := ws.root / "outside").write_text("not yours")
    (ws.repo / "link").symlink_to(outside)
    git(ws.repo, "add", "link")
    commit(ws.repo, {"old/a": "a", "gone": "", "conf/app": "", ".gitignore": "conf/.env\n"})
    (ws.repo / "conf/.env").write_text("mode: private\n")
    use_model(ws, server, '[projects.app]\ncopy = ["conf/.env"]')
    calls = {
        ("delete_file", "gone"): "Deleted",
        ("delete_file", "link"): "Deleted",
        ("rename_file", "old", "lib/new"): "Renamed",
        ("delete_file", "lib"): "is a folder",
        ("delete_file", "gone/"): "No such file",
        ("delete_file", str(outside)): "outside the worktree",
        ("delete_file", ".git/HEAD"): "private",
        ("rename_file", "gone", "back"): "there is no gone",
        ("rename_file", "README", "lib/new/a"): "exists already",
        ("rename_file", "README", "../README"): "outside the worktree",
        ("rename_file", "conf/.env", "public"): "private",
        ("rename_file", "conf", "public"): "private",
    }
    steps = (Call(tool, dict(zip(("path", "new_path"), paths, strict=False))) for tool, *paths in calls)
    server.script = in_turn(*steps, "Done.")
    ws.task(max_attempts=1)
    ws("run")
    assert [words for words, result in zip(calls.values(), results(server), strict=True) if words not in result] == []
    assert git(ws.repo, "ls-files").split() == [".gitignore", "README", "conf/app", "lib/new/a"] and outside.exists()
