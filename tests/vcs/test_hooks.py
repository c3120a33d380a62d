import subprocess

import pytest
from harness import git

from papabot.vcs.repository import Repository


def set_hook(ws, name, event, command):
    git(ws.repo, "config", "--add", f"hook.{name}.event", event)
    git(ws.repo, "config", f"hook.{name}.command", command)
    if subprocess.run(["git", "hook", "list", event], cwd=ws.repo, capture_output=True).returncode:
        pytest.skip("this git has no hooks in its config")


def test_a_hook_runs_at_the_top_with_its_arguments(ws):
    ws.script("papabot-projects/app/.git/hooks/commit-msg", 'echo "$PWD $1"; exit 3')
    (ws.repo / "folder").mkdir()
    argv = Repository(ws.repo).hook("commit-msg").argv("a $b")
    done = subprocess.run(argv, cwd=ws.repo / "folder", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, f"{ws.repo} a $b\n")
    assert Repository(ws.repo).hook("pre-commit") is None


def test_hooks_in_the_config_run_as_git_runs_them(ws):
    ws.script("papabot-projects/app/.git/hooks/commit-msg", "echo file")
    for name, command in {"First": "echo first", "refuses": "false", "off": "echo off"}.items():
        set_hook(ws, name, "commit-msg", command)
    git(ws.repo, "config", "hook.off.enabled", "false")
    ours = subprocess.run(Repository(ws.repo).hook("commit-msg").argv("x y"), cwd=ws.repo, capture_output=True)
    gits = subprocess.run(["git", "hook", "run", "commit-msg", "--", "x y"], cwd=ws.repo, capture_output=True)
    assert (ours.returncode, ours.stdout) == (gits.returncode, gits.stderr) == (1, b"first x y\nfile\n")


def test_a_pre_commit_hook_in_the_config_is_obeyed(ws):
    set_hook(ws, "leaks", "pre-commit", "test ! -e secret")
    ws.task("touch secret", max_attempts=1), ws.task("touch a")
    ws("run", code=1)
    assert ws.landed() == ["app/002"]


def test_other_hooks_in_the_config_do_not_run(ws, origin):
    for event in ("reference-transaction", "post-index-change", "post-checkout", "post-merge", "pre-push"):
        set_hook(ws, "other", event, f"touch {ws.root}/other; false")
    ws.settings('[projects.app]\nremote = "origin"')
    ws.task("touch a")
    ws("run")
    assert ws.landed() == ["app/001"] and not (ws.root / "other").exists()
