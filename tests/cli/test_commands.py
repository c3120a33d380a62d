"""`init` and `add` write the right files, and every command finds its workspace."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PAPABOT, ROOT, commit, git

from papabot import __version__


@pytest.fixture
def repo(tmp_path):
    (folder := tmp_path / "My Repo").mkdir()
    git(folder, "init", "--quiet")
    commit(folder, {"Makefile": "test:\n\ttest ! -e broken\n", "src/a": ""})
    return folder


def test_init_makes_a_repository_a_project(ws, repo):
    assert "papabot run" in ws("init", folder=repo / "src").out
    ws("add", "Good", "--run", "pwd > where", folder=repo / "src")
    ws("add", "Bad", "--run", "touch broken", folder=repo)
    ws("run", folder=repo, code=1)
    assert ws.landed(repo) == ["my-repo/001"]
    assert git(repo, "status", "--porcelain") == "?? papabot.toml"
    assert str(repo) not in (repo / "where").read_text()


def test_init_keeps_existing_settings_and_makes_a_new_branch(ws, repo):
    ws("init", "--branch", "agents", folder=repo)
    before = (repo / "papabot.toml").read_bytes()
    assert "Kept" in ws("init", folder=repo).out
    assert (repo / "papabot.toml").read_bytes() == before
    assert git(repo, "branch", "--format=%(refname:short)%(HEAD)").split() == ["agents", "main*"]


def test_add_names_the_file_and_never_reuses_an_id(ws):
    ws.project("api")
    assert "--project" in ws("add", "Which?", code=2).err
    ws("add", "One", "-p", "app"), ws("add", "Two", "-p", "app"), ws("add", "Schema", "-p", "api")
    ws("add", "Größe ändern", "-p", "app", "--after", 1, "--after", "002", "--after", "api/1")
    path = ws.entry(3).file.path
    assert path.name.endswith("-app-003-2-1+2-größe-ändern.json")
    assert json.loads(path.read_bytes())["depends_on"] == ["api/001"]
    path.unlink()
    assert ws("add", "Next", "-p", "app", "--json").json["id"] == "app/004"
    assert "ambiguous" in ws("show", 1, code=2).err
    assert "no task app/077" in ws("add", "x", "-p", "app", "--after", 77, code=2).err


def test_the_workspace_is_found_by_flag_variable_or_walking_up(ws, monkeypatch):
    def papabot(*args, **options):
        return subprocess.run([*PAPABOT, *args], capture_output=True, text=True, **options)

    ws.task()
    assert papabot("--version").stdout == f"papabot {__version__}\n"
    lost = papabot("list")
    assert lost.returncode == 2 and "papabot init" in lost.stderr
    assert "Task 1" in papabot("list", cwd=ws.repo).stdout
    assert "Task 1" in papabot("list", "-C", str(ws.root)).stdout
    monkeypatch.setenv("PAPABOT_WORKSPACE", str(ws.root))
    assert "Task 1" in papabot("list").stdout


def test_task_ids_are_completed(ws, monkeypatch):
    ws.task()
    for name, value in {
        "_PAPABOT_COMPLETE": "complete_bash",
        "COMP_WORDS": "papabot show a",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)
    assert subprocess.check_output(PAPABOT, cwd=ws.root, text=True).split() == ["app/001"]


def test_the_examples_are_valid(ws):
    assert ws("validate", "--json", folder=ROOT / "examples", code=None).json["tasks"] == 10


def test_unsaved_work_survives_the_deletion_of_the_scratch_folder(ws, repo):
    ws("init", folder=repo)
    ws("add", "One", folder=repo)
    worktree = Path(ws("claim", "--as", "me", "--json", folder=repo).json["worktree"])
    (worktree / "precious").write_text("hours of work")
    shutil.rmtree((repo / ".papabot").resolve())
    ws("add", "Two", folder=repo)
    ws("claim", "--as", "me", folder=repo)
    ref = git(repo, "for-each-ref", "--format=%(refname)", "refs/papabot/found")
    assert git(repo, "show", f"{ref}:precious") == "hours of work"


@pytest.mark.parametrize("command", [[], ["list"], ["agent"], ["agent", "serve"]])
def test_help_gives_no_flag_a_value(ws, command):
    out = ws(*command, "--help").out
    assert "--help" in out and "<bool>" not in out
