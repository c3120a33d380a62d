"""A workspace that is a git repository keeps its board where `git clean` and `git stash` do not reach."""

import shutil

import pytest
from harness import ROOT, commit, git

from papabot.board import store

SETTINGS = '[projects.app]\npath = "."\nchecks = ["test ! -e bad"]\n'


@pytest.fixture
def own(ws, monkeypatch):
    """The user's own repository as the workspace, with an uncommitted papabot.toml."""
    monkeypatch.setattr(store, "_SAVE_SECONDS", 0)
    ws.root = ws.repo = ws.repo.rename(ws.root.with_name("app"))
    ws.tasks = ws.root / "papabot-tasks"
    ws("init")
    ws.settings(SETTINGS)
    return ws


def titles(ws, folder=None):
    return [task["task"] for task in ws("list", "--json", folder=folder).json]


@pytest.mark.parametrize("command", ["clean -ffdx", "clean -fd", "stash -a", "stash -u"])
def test_a_run_goes_on_through_the_loss_of_all_untracked_files(own, command):
    gate = own.gate()
    own("add", "Good", "--run", f"{gate.command}; touch good")
    own("add", "Bad", "--run", "touch bad", "--after", 1)
    run = own.start("run", "-j", "1")
    gate.reached()
    git(own.root, *command.split())
    assert own("coordinate", "--once", code=None).code != 0, "the coordinator's lock is still held"
    gate.open()
    assert run.wait(60) == 1 and own.landed() == ["app/001"]
    if "stash" in command:
        git(own.root, "stash", "pop")
    assert (own.root / "papabot.toml").read_text() == SETTINGS
    assert "app/001" in git(own.tasks, "log") and len(list(own.tasks.glob("approved/*.json"))) == 1
    assert git(own.root, "status", "--porcelain") == "?? papabot.toml"


def test_a_board_of_the_first_release_moves_by_itself(ws):
    shutil.copytree(ROOT / "tests/stored/format-1", ws.repo / "papabot-tasks")
    (ws.repo / ".papabot/logs/app/003").mkdir(parents=True)
    (ws.repo / ".papabot/logs/app/003/1.log").write_text("the old log\n")
    (ws.repo / "papabot.toml").write_text(SETTINGS)
    before = ws("list", "--json", folder=ws.repo).json
    git(ws.repo, "clean", "-ffdx")
    assert ws("list", "--json", folder=ws.repo).json == before and len(before) == 5
    assert "the old log" in ws("logs", 3, folder=ws.repo).out


def test_files_are_listed_and_moved_through_the_link(own):
    own("add", "One")
    assert own("show", 1, "--json").json["file"].startswith(("papabot-tasks/pending/", str(own.root)))
    own.move(1, "cancelled")
    own.sweep()
    assert own.state(1) == "cancelled" and titles(own, own.tasks / "cancelled") == ["One"]


def test_a_task_written_while_the_link_is_missing_joins_the_board(own):
    own("add", "One")
    git(own.root, "clean", "-ffdx")
    own.tasks.mkdir()
    own.task(number=2)
    assert titles(own) == ["One", "Task 2"] and own.tasks.is_symlink()


@pytest.mark.parametrize("symlinks", [True, False])
def test_a_copy_has_a_board_of_its_own(own, symlinks):
    own("add", "One")
    copy = shutil.copytree(own.root, own.root.with_name("copy"), symlinks=symlinks)
    own("add", "Two", folder=copy)
    assert (titles(own), titles(own, copy)) == (["One"], ["One", "Two"])


def test_committed_settings_stand_in_on_a_branch_without_them(own):
    git(own.root, "branch", "old")
    commit(own.root, {"papabot.toml": SETTINGS})
    own("add", "Bad", "--run", "touch bad")
    git(own.root, "switch", "--quiet", "old")
    own("run", code=1)
    git(own.root, "switch", "--quiet", "main")
    assert own.landed() == []


def test_init_writes_new_settings_and_keeps_the_lost_ones(own):
    (own.root / "papabot.toml").unlink()
    assert "Wrote" in own("init").out
    assert [path.read_text() for path in own.root.glob(".git/papabot/papabot.toml-*")] == [SETTINGS]


def test_a_board_that_the_repository_tracks_stays_in_place(ws):
    commit(ws.repo, {"papabot.toml": SETTINGS, "papabot-tasks/pending/.keep": ""})
    ws("add", "One", folder=ws.repo)
    assert not (ws.repo / "papabot-tasks").is_symlink() and git(ws.repo, "status", "--porcelain") == ""


def test_a_board_that_the_user_keeps_elsewhere_stays_there(ws):
    (ws.repo / "papabot.toml").write_text(SETTINGS)
    (ws.repo / "papabot-tasks").symlink_to(ws.tasks)
    ws("add", "One", folder=ws.repo)
    git(ws.repo, "clean", "-ffdx")
    assert titles(ws, ws.repo) == ["One"] and len(list(ws.tasks.glob("pending/*.json"))) == 1


def test_a_link_whose_board_is_gone_is_reported(own):
    shutil.rmtree(own.root / ".git")
    assert "which is missing" in own("list", code=2).err
