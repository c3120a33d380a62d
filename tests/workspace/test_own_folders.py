"""A workspace that is a git repository keeps its board where `git clean` and `git stash` do not reach."""

import shutil

import pytest
from harness import ROOT, commit, git

from papabot.workspace import own_folders

SETTINGS = '[projects.app]\npath = "."\nchecks = ["test ! -e bad"]\n'
ROLE = "Write everything in Latin."


@pytest.fixture
def own(ws, monkeypatch):
    """The user's own repository as the workspace, with an uncommitted papabot.toml."""
    monkeypatch.setattr(own_folders, "_SAVE_SECONDS", 0)
    ws.root = ws.repo = ws.repo.rename(ws.root.with_name("app"))
    ws.tasks = ws.root / "papabot-tasks"
    ws("init")
    ws.settings(SETTINGS)
    return ws


def write_role(ws):
    (ws.root / "papabot-roles").mkdir()
    (path := ws.root / "papabot-roles/dev.md").write_text(ROLE)
    return path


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


@pytest.mark.parametrize("command", ["clean -ffdx", "clean -fd", "stash -u"])
def test_a_role_outlives_the_loss_of_all_untracked_files(own, command):
    own("add", "One")
    write_role(own)
    own("list")
    git(own.root, *command.split())
    shown = own("show", 1, "--prompt")
    assert ROLE in shown.out and "dev.md" in shown.err
    if "stash" in command:
        git(own.root, "stash", "pop")
    assert (own.root / "papabot-roles/dev.md").read_text() == ROLE


def test_a_committed_role_stands_in_on_a_branch_without_it_and_ends_when_it_is_deleted(own):
    git(own.root, "branch", "old")
    commit(own.root, {"papabot-roles/dev.md": ROLE})
    own("add", "One")
    git(own.root, "switch", "--quiet", "old")
    assert ROLE in own("show", 1, "--prompt").out
    git(own.root, "switch", "--quiet", "main")
    git(own.root, "rm", "--quiet", "papabot-roles/dev.md")
    git(own.root, "commit", "--quiet", "-m", "Use the built-in role")
    shown = own("show", 1, "--prompt")
    assert ROLE not in shown.out and "dev.md has been deleted" in shown.err
    assert own("show", 1, "--prompt").err == ""


def test_a_role_that_was_put_back_can_be_deleted_as_the_warning_says(own):
    own("add", "One")
    role = write_role(own)
    own("list")
    role.unlink()
    copy = own.root / ".git/papabot/papabot-roles/dev.md"
    assert f"delete {copy} too" in own("show", 1, "--prompt").err
    role.unlink(), copy.unlink()
    assert ROLE not in own("show", 1, "--prompt").out


@pytest.fixture
def linked(own):
    """A linked worktree of the user's own repository, with committed settings at its top and in a folder."""
    commit(own.root, {"papabot.toml": SETTINGS, "web/papabot.toml": SETTINGS})
    git(own.root, "worktree", "add", "--quiet", path := own.root.with_name("feature"))
    return path


@pytest.mark.parametrize("folder", [".", "web"])
def test_a_linked_worktrees_board_is_its_own_and_outlives_it(own, linked, folder):
    assert own("add", "Precious", folder=linked / folder).err == ""
    git(own.root, "worktree", "move", linked, moved := linked.with_name("moved"))
    assert (titles(own, own.root / folder), titles(own, moved / folder)) == ([], ["Precious"])
    git(own.root, "worktree", "remove", moved)
    git(own.root, "worktree", "add", "--quiet", linked, "feature")
    assert "the board of a removed one" in own("list", folder=linked / folder).err
    assert (
        titles(own, linked / folder / "papabot-tasks") == ["Precious"] and own("list", folder=linked / folder).err == ""
    )


@pytest.mark.parametrize("opened_in", ["feature", "app"])
def test_a_board_in_a_linked_worktrees_git_directory_moves_out_by_itself(own, linked, opened_in):
    """The stored board is one that the second release made there."""
    old = shutil.copytree(ROOT / "tests/stored/linked-worktree", own.root / ".git/worktrees/feature/papabot")
    (linked / "papabot-tasks").symlink_to("../app/.git/worktrees/feature/papabot/papabot-tasks")
    files = {path.relative_to(old): path.read_bytes() for path in old.glob("papabot-tasks/**/*") if path.is_file()}
    assert own("list", folder=linked.with_name(opened_in)).err == ""
    assert {name: (linked / name).read_bytes() for name in files} == files
    git(own.root, "worktree", "remove", linked)
    git(own.root, "worktree", "add", "--quiet", linked, "feature")
    tasks = own("list", "--json", folder=linked).json
    assert {task["task"]: task["status"] for task in tasks} == {"Asks": "escalated", "Waits": "pending"}
    assert "Which one?" in own("show", 1, folder=linked).out


def test_a_link_whose_board_is_gone_is_reported(own):
    shutil.rmtree(own.root / ".git")
    assert "which is missing" in own("list", code=2).err
