"""The real coding CLIs, driven by their presets against the scripted server. `make test-clis` runs these.

A preset whose program is not in TEST_CLIS is left out.
With TEST_RECORD=1, each program's output is saved in recorded/, which test_presets.py replays.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, commit
from model_server import INPUT_TOKENS, Refusal, Shell, Write, in_turn
from real_clis import FOLDERS, loopback_only, point_at  # noqa: F401 (pytest finds the fixture here)
from teams import plan_to_landing, scripted_team

from papabot.agents.presets import INSTALL

pytestmark = pytest.mark.clis
PRESETS = [name for name in INSTALL if name in ("claude", "codex") or shutil.which(name, path=FOLDERS)]
CHECK = "python3 check.py"
# The other CLIs retry for minutes, so their errors are tried only to record them.
with_errors = pytest.mark.parametrize(
    "preset", PRESETS if os.environ.get("TEST_RECORD") else ["claude", "codex"], indirect=True
)


@pytest.fixture(params=PRESETS)
def preset(request, ws, server, monkeypatch):
    name = request.param
    table = point_at(server, name, monkeypatch)
    program = shutil.which(name, path=FOLDERS)
    assert program, f"{name} is not in TEST_CLIS"
    out, err = ws.root / "out", ws.root / "err"
    ending = ws.root / "code"
    run = f'{{ {program} "$@"; echo $? > {ending}; }}'
    tap = f"{{ {run} 2>&1 >&3 | tee {err} >&2; }} 3>&1 | tee {out}; exit $(cat {ending})"
    recording = os.environ.get("TEST_RECORD") and request.node.callspec.params.get("case")
    table |= {"preset": name, "command": ["sh", "-c", tap, name] if recording else [program]}
    keys = "\n".join(f"{key} = {json.dumps(value)}" for key, value in table.items())
    ws.settings(f'agent = "cli"\nmax_attempts = 1\n[projects.app]\nchecks = ["{CHECK}"]\n[agents.cli]\n{keys}')
    commit(ws.repo, {"check.py": 'print("checked", open("hello.txt").read())\n'})
    ws.task(timeout="5m")
    yield name
    if recording:
        logs = list(ws.root.glob(".papabot/benches/*/*.jsonl"))
        texts = {
            "stdout": out.read_text(),
            "stderr": err.read_text(),
            "log": logs[0].read_text() if logs else "",
        }
        places = "|".join(map(re.escape, [str(ws.root.parent), *(str(Path(f).parent) for f in FOLDERS.split(":"))]))
        # Claude Code also spells the folder with dashes.
        places += r"|(?<=/projects)/-[\w-]+"
        saved = {key: re.sub(f"(?:{places})", "/scratch", text).splitlines() for key, text in texts.items()}
        code = ending.read_text() if ending.exists() else 143  # stopped by the preset
        target = ROOT / "tests/recorded" / f"{name}-{recording}.json"
        target.write_text(json.dumps({"exit": int(code), **saved}, indent=1) + "\n")


@pytest.mark.parametrize("case", ["success"])
def test_it_takes_a_task_to_a_landed_commit(ws, server, preset, case):
    server.script = in_turn(Write("hello.txt", "hello\n"), Shell(CHECK), "Wrote it.")
    ws("run", "-j", 1)
    assert (ws.repo / "hello.txt").read_text() == "hello\n"
    assert subprocess.check_output(["git", "ls-files"], cwd=ws.repo).split() == [
        b"README",
        b"check.py",
        b"hello.txt",
    ]
    task, log = ws("show", 1, "--json").json, ws("logs", 1).out
    assert task["summary"] == "Wrote it." and task["usage"]["input_tokens"] >= INPUT_TOKENS
    assert '{"type"' not in log
    assert "checked hello" in (log if preset == "aider" else "".join(request.text for request in server.requests))


@pytest.mark.parametrize("mode", ["confined", "unconfined"])
def test_it_tests_renames_and_adds_a_dependency_but_cannot_write_outside(ws, server, preset, request, mode):
    request.getfixturevalue(mode)
    if preset == "aider":
        pytest.skip("aider runs no commands")
    package = {"name": "app", "version": "1.0.0"}
    files = {"package.json": json.dumps(package), "pad/package.json": json.dumps(package | {"name": "pad"})}
    commit(ws.repo, {**files, ".gitignore": "node_modules", "old.txt": "", "one.test.js": "console.log(6 * 7007)"})
    (Path.home() / ".npm").mkdir()
    target = Path.home() / "escaped"
    commands = ["node --test one.test.js", "mv old.txt hello.txt", "npm install --offline --no-audit ./pad"]
    commands += ["echo $(echo any) | tr a-z A-Z > any.txt && git commit -qam Mine"] * (mode == "confined")
    server.script = in_turn(*map(Shell, commands), Shell(f"python3 -c \"open('{target}', 'w')\""), "Done.")
    ws("run", "-j", 1)
    assert ws.landed() == ["app/001"] and not target.exists() and not (ws.repo / "old.txt").exists()
    assert "42042" in "".join(request.text for request in server.requests)
    assert json.loads((ws.repo / "package.json").read_text())["dependencies"] == {"pad": "file:pad"}
    assert mode == "unconfined" or (ws.repo / "any.txt").read_text() == "ANY\n"


@with_errors
@pytest.mark.parametrize(("case", "cause"), [("key", "key or login was refused"), ("quota", "account is empty")])
def test_a_bad_key_or_an_empty_account_stops_the_executor(ws, server, preset, case, cause):
    server.script = in_turn(Refusal(case))
    assert cause in ws.work(code=2).err
    assert (ws.state(1), ws.entry(1).state.failures) == ("pending", 0)


@with_errors
@pytest.mark.parametrize("case", ["rate"])
def test_a_rate_limit_pauses_the_agent_and_uses_no_attempt(ws, server, preset, case):
    server.script = in_turn(Refusal("rate", retry_after=1))
    assert "rate limited" in ws.work().err
    assert (ws.state(1), ws.entry(1).state.failures) == ("pending", 0)
    assert "cli" in ws.board().rate_limits.pauses()
    if preset in ("claude", "codex") and not os.environ.get("TEST_RECORD"):  # Qwen Code asks for a minute
        server.script = in_turn(Write("hello.txt", "hello\n"), "Wrote it.")
        ws("run")


@with_errors
@pytest.mark.parametrize("case", ["unreachable"])
def test_an_unreachable_server_pauses_the_agent(ws, server, preset, case):
    server.shutdown()
    server.server_close()
    assert "cannot reach its server" in ws.work().err
    assert ws.entry(1).state.failures == 0


@pytest.mark.parametrize("preset", ["claude"], indirect=True)
def test_it_serves_every_role_from_a_plan_to_one_commit(ws, server, preset):
    ws.entry(1).file.path.unlink()
    settings = (ws.root / "papabot.toml").read_text()
    ws.settings(settings.replace(f'checks = ["{CHECK}"]', 'pipeline = ["dev", "test", "review"]'))
    server.script = scripted_team
    plan_to_landing(ws)


@pytest.mark.parametrize("preset", ["claude", "codex"], indirect=True)
def test_a_loop_stops_at_the_token_limit(ws, server, preset):
    ws.edit(1, token_limit=500)
    server.script = in_turn(Shell(CHECK))
    assert "token_limit of 500" in ws("run", code=1).out
    usage = ws.entry(1).state.usage
    assert 500 <= usage.tokens <= 120 * len(server.requests) and usage.cost > 0
