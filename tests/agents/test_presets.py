"""Each preset reads its CLI's real output, replayed from recorded/. Also plug-ins."""

import json
import re
import sys
from pathlib import Path

import pytest
from harness import ROOT, commit

from papabot.agents.presets import INSTALL

REPLAY = """
import json, os, pathlib, sys
recording = json.loads(pathlib.Path(sys.argv[1]).read_text())
pathlib.Path(os.environ["PAPABOT_WORKSPACE"], "argv").write_text(json.dumps(sys.argv[2:]))
pathlib.Path("hello.txt").touch()
for argument in sys.argv:
    if argument.startswith("--analytics-log="):
        pathlib.Path(argument.partition("=")[2]).write_text("\\n".join(recording["log"]))
print(*recording["stderr"], sep="\\n", file=sys.stderr, flush=True)
print(*recording["stdout"], sep="\\n")
sys.exit(recording["exit"])
"""


def replay(ws, preset, case, table="", **task):
    command = [sys.executable, "-c", REPLAY, str(ROOT / f"tests/recorded/{preset}-{case}.json")]
    ws.settings(f'agent = "x"\n[agents.x]\npreset = "{preset}"\ncommand = {json.dumps(command)}\n{table}')
    commit(ws.repo, {"check.py": ""})
    ws.task(**task)


@pytest.mark.parametrize("preset", INSTALL)
def test_summary_usage_and_cost(ws, preset):
    replay(ws, preset, "success")
    ws("run")
    state = ws.entry(1).state
    assert state.summary == "Wrote it."
    assert state.usage.input_tokens == 5 * state.usage.output_tokens >= 100
    assert (state.usage.cost is None) == (preset in ("codex", "qwen"))  # The recordings name no real model.
    assert '{"type"' not in ws("logs", 1).out


@pytest.mark.parametrize("preset", INSTALL)
@pytest.mark.parametrize(
    ("case", "code", "cause"),
    [
        ("key", 2, "key or login was refused"),
        ("quota", 2, "account is empty"),
        ("unreachable", 0, "cannot reach its server"),
        ("rate", 0, "is rate limited"),
    ],
)
def test_what_is_not_the_tasks_fault(ws, preset, case, code, cause):
    replay(ws, preset, case)
    assert cause in ws.work(code=code).err
    assert (ws.state(1), ws.entry(1).state.failures) == ("pending", 0)


def test_a_models_own_words_are_never_taken_for_an_error(ws):
    said = {
        "type": "item.completed",
        "item": {"type": "agent_message", "text": "Handled 401 and 429 rate limit"},
    }
    script = ws.script("codex", f"echo '{json.dumps(said)}'; echo '{{\"type\": \"turn.failed\"}}'; exit 1")
    ws.settings(f'agent = "x"\n[agents.x]\npreset = "codex"\ncommand = ["{script}"]')
    ws.task()
    ws.work()
    assert ws.state(1) == "failed"


@pytest.mark.parametrize("preset", ["claude", "opencode", "qwen"])
def test_a_limit_is_enforced_during_the_attempt(ws, preset):
    replay(ws, preset, "success", token_limit=100)
    ws.work()
    assert ws.state(1) == "escalated" and ws.entry(1).state.usage.tokens < 200


def test_a_preset_is_adjustable_and_never_bypasses_permissions_unconfined(ws, unconfined):
    table = 'model = "big"\nargs = ["--extra"]\nallow = ["make"]\ninput_price = 10\noutput_price = 0'
    replay(ws, "claude", "success", table, checks=["ruff check && pytest -q"])
    ws.work()
    argv = json.loads((ws.root / "argv").read_text())
    assert argv[-3:] == ["--model", "big", "--extra"]
    assert {"Bash(make *)", "Bash(ruff check)", "Bash(pytest -q *)"} <= set(argv)
    assert not re.search("bypass|dangerous|yolo", str(argv)) and ws.entry(1).state.usage.cost == 0.003


@pytest.mark.parametrize("mode", ["confined", "unconfined"])
def test_a_preset_gets_any_command_or_foreign_credentials_but_never_both(ws, request, monkeypatch, mode):
    request.getfixturevalue(mode)
    for name in ("ANTHROPIC_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY", "NAMED_TOKEN", "OWN_TOKEN"):
        monkeypatch.setenv(name, "x7Kq2Lm9Zt4Rw8Vb")
    record = 'printf "%s\\n" "$@" > argv; head -n 1 > prompt; env | cut -d= -f1 > names; touch ~/.claude/session'
    script = ws.script("stand-in", f"""{record}; echo '{{"type": "result", "result": "Done."}}'""")
    table = f'preset = "claude"\ncommand = ["{script}"]\nenv.OWN_TOKEN = "mine"'
    ws.settings(f'agent = "x"\nsandbox.env = ["NAMED_TOKEN"]\n[agents.x]\n{table}')
    ws.task(max_attempts=1)
    ws("run", "-j", 1)
    argv, prompt, names = ((ws.repo / name).read_text() for name in ("argv", "prompt", "names"))
    assert {"ANTHROPIC_AUTH_TOKEN", "NAMED_TOKEN", "OWN_TOKEN"} < set(names.split())
    facts = ["Bash" in argv.split(), "`git mv`" not in prompt, "AWS_SECRET_ACCESS_KEY" not in names]
    assert [*facts, (Path.home() / ".claude/session").exists()] == [mode == "confined"] * 4


def test_a_missing_program_names_its_install_command(ws, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda _: None)
    assert "npm install -g @openai/codex" in ws("run", "--agent", "codex", code=2).err


def test_the_documented_plug_in_works(ws, tmp_path, monkeypatch):
    page = (ROOT / "docs/agents.md").read_text("utf-8")
    (tmp_path / "papabot_notes.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (info := tmp_path / "papabot_notes-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: papabot-notes\nVersion: 1\n")
    entry = re.search(r'\[project.entry-points."papabot.agents"\]\n(.*)', page)[1].replace('"', "")
    (info / "entry_points.txt").write_text(f"[papabot.agents]\n{entry}\n")
    monkeypatch.syspath_prepend(tmp_path)
    ws.task(task="Remember the milk")
    ws("run", "--agent", "notes")
    assert "Remember the milk" in (ws.repo / "NOTES.md").read_text()
