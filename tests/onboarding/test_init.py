"""`init` tries its guesses, asks for what it cannot guess, and knows a monorepo's folders."""

import json
import os
import pty
import subprocess
import tomllib

import pytest
from harness import PAPABOT, commit, git


@pytest.fixture
def repo(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    git(folder, "init", "--quiet")
    return folder


@pytest.fixture
def node_project(repo, tmp_path, monkeypatch):
    """A stand-in for npm runs scripts/NAME for `npm run NAME`, and installs nothing."""
    (npm := tmp_path / "bin/npm").parent.mkdir()
    npm.write_text('#!/bin/sh\nif [ "$1" = run ]; then . "./scripts/$2"; fi\n')
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", f"{npm.parent}:{os.environ['PATH']}")

    def make(**scripts):
        files = {f"scripts/{name}": script for name, script in scripts.items()}
        commit(repo, files | {"package.json": json.dumps({"scripts": scripts})})

    return make


def projects(repo):
    return tomllib.loads((repo / "papabot.toml").read_text())["projects"]


def test_a_linter_that_is_red_already_is_left_out(ws, repo, node_project):
    node_project(lint="no-such-linter", typecheck="true", test="true")
    assert "untried" in ws("init", folder=repo).out
    assert len(projects(repo)["shop"]["checks"]) == 3
    out = ws("init", "--try", folder=repo).out
    assert "left out  CI=1 npm run lint" in out and "`no-such-linter` is not installed" in out
    assert projects(repo)["shop"]["checks"] == ["CI=1 npm run typecheck", "CI=1 npm run test"]


def test_it_warns_when_the_only_check_is_left_out(ws, repo, node_project):
    node_project(lint="false")
    out = ws("init", "--try", folder=repo).out
    assert "already fails on main: it exited 1" in out and "No check remains" in out
    assert projects(repo)["shop"]["checks"] == []


def test_with_no_checks_nothing_is_tried(ws, repo):
    commit(repo, {"README": ""})
    out = ws("init", "--try", folder=repo).out
    assert "work lands unchecked" in out and "Trying" not in out


def test_tests_that_are_red_are_kept_and_shown(ws, repo, node_project):
    node_project(test="echo 1 + 1 is not 3; false")
    out = ws("init", "--try", folder=repo).out
    assert "1 + 1 is not 3" in out and "Nothing can land" in out
    assert projects(repo)["shop"]["checks"] == ["CI=1 npm run test"]


def on_a_terminal(repo, typed, *arguments):
    terminal, other_end = pty.openpty()
    os.write(terminal, typed)
    subprocess.run([*PAPABOT, "init", *arguments], cwd=repo, stdin=other_end, stdout=other_end, check=True, timeout=120)
    shown = b""
    while b"Next" not in shown:
        shown += os.read(terminal, 10_000)
    os.close(terminal), os.close(other_end)
    return shown


def test_on_a_terminal_it_asks_before_it_tries_a_command_from_ci(repo):
    commit(repo, {"test.sh": "true", ".gitlab-ci.yml": "a: {script: sh test.sh}"})
    shown = on_a_terminal(repo, b"n\n", "--try")
    assert shown.index(b"sh test.sh") < shown.index(b"Try the checks now?") and b"Trying" not in shown


def test_on_a_terminal_it_asks_for_the_tests_and_offers_to_try_them(repo):
    commit(repo, {"verify": "true"})
    shown = on_a_terminal(repo, b'sh "verify"\n\n')
    assert b"Try the checks now?" in shown and b"passed" in shown
    assert projects(repo)["shop"]["checks"] == ['sh "verify"']


def test_a_command_from_ci_is_shown_before_it_is_tried(ws, repo):
    steps = "    - run: sh test.sh\n    - run: shellcheck test.sh\n"
    commit(repo, {"test.sh": "true", ".github/workflows/ci.yml": f"on: push\njobs:\n  a:\n    steps:\n{steps}"})
    out = ws("init", "--try", folder=repo).out
    assert "copied from .github/workflows/ci.yml" in out and "  shellcheck test.sh" in out
    assert "Trying" not in out and "Commit papabot.toml" in out
    assert "passed    sh test.sh" in ws("init", "--try", folder=repo).out


def test_a_missing_tool_is_named(ws, repo, monkeypatch):
    commit(repo, {"go.mod": ""})
    monkeypatch.setattr("shutil.which", lambda name, **_: None if name == "go" else name)
    assert "not on your PATH: go" in ws("init", folder=repo).out


def test_folders_of_a_monorepo_become_projects_of_one_workspace(ws, repo):
    make = "test:\n\ttest -e here\n"
    commit(
        repo, {"a/api/Makefile": make, "a/api/here": "", "a/api/src/x": "", "b/api/Makefile": make, "b/api/here": ""}
    )
    assert "Wrote" in ws("init", folder=repo / "a/api/src").out
    assert "Added to" in ws("init", folder=repo / "b/api").out
    assert "passed    make test" in ws("init", "--try", folder=repo / "b/api").out
    assert {name: table["path"] for name, table in projects(repo).items()} == {"api": "a/api", "api-2": "b/api"}


def test_sandbox_exceptions_are_written_and_shown(ws, repo):
    commit(repo, {"requirements.txt": "-i https://me:${INDEX_KEY}@example.org/simple", "test_a.py": ""})
    assert "opens INDEX_KEY, since packages come from a private" in ws("init", folder=repo).out
    assert tomllib.loads((repo / "papabot.toml").read_text())["sandbox"] == {"env": ["INDEX_KEY"]}
