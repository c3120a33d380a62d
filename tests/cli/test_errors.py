"""A bug exits 70 and names a log, wherever it happens. `--verbose` logs the git calls."""

import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from papabot import __version__
from papabot.board.index import reading
from papabot.process.bug_log import report_bug
from papabot.vcs.git import Git

SECRET = "correct-horse-battery"


def broken(*args, **options):
    raise KeyError(f"a bug that shows {SECRET}")


def log_named_in(text):
    assert "Traceback" not in text and SECRET not in text
    return Path(re.search(r"The details are in (\S+\.log)", text)[1]).read_text()


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", SECRET)


def test_a_bug_without_a_workspace_exits_70_and_names_a_log(tmp_path):
    code = "import papabot.cli.base as base; base.find_workspace = None; from papabot.cli import main; main()"
    argv = [sys.executable, "-c", code, "reply", "1", "see redis://:hunter2hunter@hub"]
    env = os.environ | {"XDG_STATE_HOME": str(tmp_path / "state")}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (70, "", 1)
    assert str(tmp_path / "state/papabot/bugs") in done.stderr
    text = log_named_in(done.stderr)
    assert f"papabot: {__version__}\n" in text and "command: papabot reply 1 'see redis://" in text
    assert re.search(r"Python: 3\..*\ngit: \d.*\nOS: \w", text)
    assert "in open_board" in text and "TypeError" in text and "hunter2hunter" not in text


@pytest.mark.parametrize(
    "place",
    [
        "papabot.executor.loop.Executor.serve",
        "papabot.coordinator.loop.Coordinator.serve",
        "papabot.reports.notifications.Notifier.send_due",
    ],
)
def test_a_bug_in_a_thread_of_the_runner_exits_70(ws, monkeypatch, place):
    ws.expects_bugs = True
    monkeypatch.setattr(place, broken)
    text = log_named_in(ws("run", code=70).err)
    assert "in broken" in text and "a bug that shows [redacted:" in text


def test_a_logged_exception_and_a_dying_thread_print_one_line_each(ws):
    code = """if True:
        import logging, threading
        from papabot.cli.errors import error_boundary
        with error_boundary():
            for name in ("papabot.anything", "some_library"):
                try:
                    {}[name]
                except KeyError:
                    logging.getLogger(name).exception("it failed")
            thread = threading.Thread(target=lambda: 1 / 0)
            thread.start(), thread.join()
    """
    lines = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()
    assert len(lines) == 3
    assert "KeyError" in log_named_in(lines[1]) and "ZeroDivisionError" in log_named_in(lines[2])


def test_a_bug_that_recurs_keeps_one_private_log(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for _ in range(3):
        with pytest.raises(KeyError) as caught:
            broken()
        path = report_bug(caught.value)
    assert list(path.parent.iterdir()) == [path] and path.stat().st_mode & 0o077 == 0


def test_the_log_goes_to_the_temporary_folder_if_the_state_folder_is_unusable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    path = report_bug(KeyError("lost"))
    assert path.parent == tmp_path and "KeyError: 'lost'" in path.read_text()


@pytest.mark.parametrize("arguments", [("--verbose", "run"), ("run", "--verbose")])
def test_verbose_logs_each_git_call(ws, arguments):
    ws.task("touch a")
    logged = ws(*arguments).err
    assert re.search(rf"git rev-list .*\(in {re.escape(str(ws.repo))}, exit 0, \d+ ms\)\n", logged)
    assert "git update-ref" in logged and "hooksPath" not in logged
    assert "git " not in ws("diff", 1).err


@pytest.mark.parametrize(
    "url", ["https://me:s3cret@x/r", "https://s3cret@x/r", "https://me:a/b@s3cret@x/r", "https://x/r?t=s3cret"]
)
def test_verbose_leaves_credentials_out(ws, caplog, url):
    with caplog.at_level(logging.DEBUG, "papabot.vcs.git"):
        Git(ws.repo)("remote", "add", "--", "origin", url)
    assert "git remote add -- origin" in caplog.text and "x/r" in caplog.text and "s3cret" not in caplog.text


@pytest.mark.parametrize("name", ["parse_task", "Entry"])
def test_a_bug_in_reading_one_task_leaves_the_others_running(ws, monkeypatch, name):
    real = getattr(reading, name)
    monkeypatch.setattr(reading, name, lambda first, *rest: 1 / 0 if "cursed" in repr(first) else real(first, *rest))
    ws.task("touch a", description="cursed"), ws.task("touch b")
    assert "papabot hit a bug on this file (ZeroDivisionError)" in ws("run", code=1).out
    assert ws.landed() == ["app/002"]
