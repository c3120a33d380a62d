"""A command imports only what it needs, since imports are most of the time of a short one."""

import subprocess
import sys

import pytest

_REPORT = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from papabot.cli import main; main()"


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        (["--version"], {"typer", "pydantic"}),
        (["status"], {"yaml", "git", "papabot.vcs.merge", "papabot.checkouts", "rich.console", "papabot.cli.run"}),
    ],
)
def test_a_command_leaves_slow_imports_alone(ws, arguments, unused):
    ws.task()
    done = subprocess.run([sys.executable, "-c", _REPORT, *arguments], cwd=ws.root, capture_output=True, text=True)
    modules = set(done.stdout.split())
    assert done.returncode == 0 and "papabot.cli" in modules and not modules & unused
