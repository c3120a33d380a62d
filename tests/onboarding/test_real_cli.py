"""The real Claude Code, driven by the scripted server, may run the test command that `init` writes."""

import json
import shutil

import pytest
from harness import commit
from model_server import Shell, Write, in_turn
from real_clis import FOLDERS, loopback_only, point_at  # noqa: F401 (pytest finds the fixture here)

from papabot.onboarding.toolchains import detect

pytestmark = pytest.mark.clis


def test_with_no_sandbox_it_may_add_arguments_to_the_python_tests(ws, server, folder, unconfined, monkeypatch):
    point_at(server, "claude", monkeypatch)
    (check,) = detect(folder({"test_a.py": ""})).checks
    # This module stands in for pytest, which cannot be installed without a network.
    commit(ws.repo, {"pytest.py": "import sys\nprint(len(sys.argv) * 10101)\n"})
    project = f'setup = "python3 -m venv --without-pip .venv"\nchecks = [{json.dumps(check)}]'
    agent = f'preset = "claude"\ncommand = ["{shutil.which("claude", path=FOLDERS)}"]'
    ws.settings(f'agent = "cli"\nmax_attempts = 1\n[projects.app]\n{project}\n[agents.cli]\n{agent}')
    ws.task(timeout="5m")
    server.script = in_turn(Write("hello.txt", "hello\n"), Shell(check), Shell(f"{check} -k one"), "Done.")
    ws("run", "-j", 1)
    seen = server.requests[-1].text
    assert "20202" in seen and "40404" in seen
