"""Landings in a checkout, with refs as files and as a reftable."""

import os
import subprocess

import pytest
from harness import commit, git

from papabot.vcs.fast_forward import LandingBlocked, fast_forward
from papabot.vcs.repository import Repository


@pytest.fixture(params=["files", "reftable"])
def repo(request, tmp_path):
    subprocess.run(["git", "init", "-q", "repo"], env=os.environ | {"GIT_DEFAULT_REF_FORMAT": request.param})
    if request.param == "reftable" and not Repository(tmp_path / "repo").uses_reftable:
        pytest.skip("this git has no reftable")
    commit(tmp_path / "repo", {".gitignore": "*.local\n", "a": "old\n", "b": "old\n", "folder/tracked": ""})
    return tmp_path / "repo"


def candidate(repo, script):
    """Return the head, and a commit on it with the script's changes."""
    old = git(repo, "rev-parse", "HEAD")
    subprocess.run(["sh", "-ec", f"{script}; git add -Af; git commit -qm Work"], cwd=repo, check=True)
    new = git(repo, "rev-parse", "HEAD")
    git(repo, "reset", "--hard", old)
    return old, new


def test_the_files_follow_and_local_changes_stay(repo):
    old, new = candidate(repo, "echo new > a; rm -r folder; echo new > folder")
    (repo / "b").write_text("mine\n")
    os.utime(repo / "a", (1, 1))
    assert fast_forward(Repository(repo), "main", old, new, ())
    assert git(repo, "rev-parse", "HEAD") == new and git(repo, "status", "--porcelain") == "M b"
    assert not fast_forward(Repository(repo), "main", old, git(repo, "commit-tree", "-p", old, "-m", "x", "HEAD:"), ())


@pytest.mark.parametrize(
    ("work", "mine"),
    [
        ("echo new > a", "a"),
        ("echo new > x.local", "x.local"),
        ("echo new > x.local", "x.local/inside"),
        ("mkdir -p x.local/y; touch x.local/y/z", "x.local"),
        ("rm -r folder; touch folder", "folder/x.local"),
    ],
)
def test_no_file_of_the_users_is_overwritten(repo, work, mine):
    old, new = candidate(repo, work)
    (repo / mine).parent.mkdir(exist_ok=True)
    (repo / mine).write_text("mine")
    with pytest.raises(LandingBlocked, match=f"local changes to {mine} are"):
        fast_forward(Repository(repo), "main", old, new, ())
    assert (repo / mine).read_text() == "mine" and git(repo, "rev-parse", "HEAD") == old


def test_an_ignored_link_is_not_overwritten(repo):
    old, new = candidate(repo, "touch x.local")
    (repo / "x.local").symlink_to("unmounted")
    with pytest.raises(LandingBlocked, match=r"x\.local"):
        fast_forward(Repository(repo), "main", old, new, ())


def test_a_landing_waits_for_a_revert(repo):
    commit(repo, {"b": "second\n"})
    old, new = candidate(repo, "echo new > a")
    git(repo, "revert", "--no-commit", "HEAD")
    with pytest.raises(LandingBlocked, match="a revert is under way"):
        fast_forward(Repository(repo), "main", old, new, ())
