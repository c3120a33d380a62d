"""Landings in a checkout, with refs as files and as a reftable."""

import os
import subprocess
import sys
from ctypes.util import find_library

import pytest
from harness import ROOT, commit, git, until

from papabot.vcs.fast_forward import LandingBlocked, fast_forward
from papabot.vcs.repository import Repository
from papabot.vcs.trees import file_at, write_blob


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


def test_names_that_differ_in_case_are_two_files_where_the_disk_says_so(repo):
    if (repo / "A").exists():
        pytest.skip("this disk ignores case")
    old, new = candidate(repo, "git mv a A")
    (repo / "A").write_text("mine")
    with pytest.raises(LandingBlocked, match="local changes to A are"):
        fast_forward(Repository(repo), "main", old, new, ())


@pytest.fixture(scope="module")
def folding_disk(tmp_path_factory, installing):
    """A folder on a disk that ignores case: the real one on a Mac, and elsewhere a stand-in on FUSE."""
    folder = tmp_path_factory.mktemp("folding")
    (disk := folder / "disk").mkdir()
    if (folder / "DISK").exists():
        yield disk
        return
    if not (find_library("fuse") and os.access("/dev/fuse", os.W_OK)):
        pytest.skip("this machine has no FUSE")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / "site", "fusepy==3.0.1"]
    subprocess.run(install, env=installing, check=True)
    (folder / "files").mkdir()
    command = [sys.executable, ROOT / "tests/folding_disk.py", folder / "files", disk]
    with subprocess.Popen(command, env=installing | {"PYTHONPATH": str(folder / "site")}) as server:
        try:
            until(lambda: disk.is_mount() or server.poll() is not None)
            if not disk.is_mount():
                pytest.skip("this machine does not allow a FUSE mount")
            yield disk
        finally:
            server.terminate()


@pytest.fixture
def respelling(repo, folding_disk, tmp_path):
    """Gives a clone on that disk, with its head and a candidate. The candidate is made without touching the disk."""

    def clone(renames, content=None):
        old = git(repo, "rev-parse", "HEAD")
        tool = Repository(repo).git
        files = {}
        for before, after in renames.items():
            file = file_at(tool, old, before)
            files |= {before: None, after: file._replace(id=write_blob(tool, content)) if content else file}
        new = Repository(repo).commit(Repository(repo).edit_tree(old, files), old, "Work")
        git(repo, "branch", "work", new)
        ref_format = "reftable" if Repository(repo).uses_reftable else "files"
        command = ["git", "clone", "--quiet", "--no-local", repo, path := folding_disk / tmp_path.name]
        subprocess.run(command, env=os.environ | {"GIT_DEFAULT_REF_FORMAT": ref_format}, check=True)
        return path, old, new

    return clone


RESPELLINGS = [{"a": "A"}, {"folder/tracked": "Folder/tracked"}, {"a": "A/inside"}, {"folder/tracked": "Folder"}]


def assert_landed(clone, new, renames):
    assert git(clone, "rev-parse", "HEAD") == new and git(clone, "status", "--porcelain") == ""
    listed = {path.relative_to(clone).as_posix() for path in (*clone.glob("*"), *clone.glob("*/*"))}
    assert set(renames.values()) <= listed


@pytest.mark.slow
@pytest.mark.parametrize("content", [None, b"new\n"])
@pytest.mark.parametrize("renames", RESPELLINGS, ids=str)
def test_a_rename_that_changes_only_the_case_lands(respelling, renames, content):
    clone, old, new = respelling(renames, content)
    assert fast_forward(Repository(clone), "main", old, new, ())
    assert_landed(clone, new, renames)


@pytest.mark.slow
@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("renames", RESPELLINGS[:2], ids=str)
def test_such_a_landing_goes_on_after_it_was_interrupted(respelling, renames, has_index):
    clone, old, new = respelling(renames, b"new\n")
    git(clone, "read-tree", "-m", "-u", old, new)
    if not has_index:
        git(clone, "read-tree", old)
    assert fast_forward(Repository(clone), "main", old, new, ())
    assert_landed(clone, new, renames)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("renames", "mine"),
    [*zip(RESPELLINGS, ("a", "folder/tracked", "a", "folder/x.local"), strict=True), ({"a": "X.LOCAL"}, "x.local")],
    ids=str,
)
def test_such_a_landing_overwrites_nothing_of_the_users(respelling, renames, mine):
    clone, old, new = respelling(renames)
    (clone / mine).write_text("mine")
    with pytest.raises(LandingBlocked, match=f"(?i)local changes to .*{mine}"):
        fast_forward(Repository(clone), "main", old, new, ())
    assert (clone / mine).read_text() == "mine"
