"""Moves a branch forward without harming the checkout of the person who works on it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from papabot.core.errors import Refused
from papabot.core.text import listed, one_line
from papabot.vcs.git import Git, finish
from papabot.vcs.repository import Repository, drop_squash_message

_UNDER_WAY = {
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "SQUASH_MSG": "a squash merge",
    "rebase-apply": "a `git am`",
}
# The files change first, then the ref. One detached shell does both, so papabot's death cannot come between.
_UPDATE_FILES_THEN_COMMIT = '"$@" >/dev/null && rm -f -- "$0" && echo commit'


class LandingBlocked(Refused):
    """Something of the user's is in the way. It may be gone in a moment."""


class CheckoutPlan(NamedTuple):
    # This is the checkout that has the branch, if there is one.
    checkout: Git | None
    # These files already have their new content, as after a landing that was interrupted.
    done: list[str]


def ensure_can_fast_forward(repository: Repository, branch: str, old: str, new: str) -> CheckoutPlan:
    """Raise LandingBlocked if something is in the way. It takes no lock, so it can be polled."""
    ref = f"refs/heads/{branch}"
    # Mid-rebase the branch looks unused, yet `rebase --abort` would throw a landing away.
    for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
        if any(os.fsdecode(file.read_bytes()).strip() == ref for file in repository.common_dir.glob(pattern)):
            raise LandingBlocked(f"a rebase of {branch} is under way; finish or abort it")
    folder = _checkout_of(repository, ref)
    if folder is None:
        return CheckoutPlan(None, [])
    checkout = Git(folder)
    git_dir = _git_dir(repository, checkout)
    drop_squash_message(git_dir / "SQUASH_MSG", new)
    for name, what in _UNDER_WAY.items():
        if (git_dir / name).exists():
            raise LandingBlocked(f"{what} is under way in {folder} ({name} exists); finish or abort it")
    changed = repository.changed(old, new)
    # git would find out only after it had changed some of the other files.
    parents = {next(p for p in (folder / path).parents if p.exists()) for path in changed}
    if locked := [parent for parent in parents if parent.is_dir() and not os.access(parent, os.W_OK)]:
        raise LandingBlocked(f"{listed(locked)} is read-only; make it writable")
    overlap = _overlap(repository, checkout, old, new, changed)
    done = _already_landed(checkout, overlap, new)
    if paths := [path for path in overlap if path not in done]:
        raise LandingBlocked(f"your local changes to {listed(paths)} are in the way; commit, stash or move them")
    return CheckoutPlan(checkout, done)


def fast_forward(repository: Repository, branch: str, old: str, new: str, locks: Sequence[int]) -> bool:
    """Move the branch from `old` to `new`. Return False if it is no longer at `old`. Raises LandingBlocked.

    `merge --ff-only` alone would not do: it moves whichever branch is checked out by then, and
    brings back commits that the user has just reset away. So a prepared ref transaction pins the
    branch while the files change. The children hold `locks` until they are done.
    """
    ref = f"refs/heads/{branch}"
    checkout, done = ensure_can_fast_forward(repository, branch, old, new)
    if checkout and done:
        checkout("update-index", "--add", "--remove", "-z", "--stdin", stdin="\0".join(done) + "\0")
    git = checkout or repository.git
    argv = [*git.argv, "update-ref", "-m", "papabot: land", "--stdin"]
    transaction = git.start(argv, env=git.env | repository.git.identity, pass_fds=locks, bufsize=0)
    assert transaction.stdin and transaction.stdout
    errors, final_command = "", ""
    try:
        transaction.stdin.write(os.fsencode(f"start\nupdate {ref} {new} {old}\nprepare\n"))
        prepared = transaction.stdout.readline() and transaction.stdout.readline()
        if prepared and checkout is None:
            final_command = "commit\n"
        elif prepared and git.ask("symbolic-ref", "--quiet", "HEAD") == ref:
            merge = [*git.argv, "-c", f"branch.{branch}.mergeOptions=", "merge", "--quiet", "--squash", "--ff-only"]
            merge += ["--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures", new]
            script = ["/bin/sh", "-c", _UPDATE_FILES_THEN_COMMIT, str(_git_dir(repository, git) / "SQUASH_MSG")]
            env = git.env | repository.git.identity
            errors = finish(git.start([*script, *merge], env=env, stdout=transaction.stdin, pass_fds=locks))[1]
    finally:
        # End of input without `commit` aborts the transaction.
        errors += finish(transaction, final_command)[1]
    if repository.is_ancestor(new, ref):
        return True
    if repository.head(branch) != old or not errors:
        return False
    if lock := re.search(r"'([^']+\.lock)': File exists", errors):
        raise LandingBlocked(f"{lock[1]} exists; if no git is running there, delete it")
    raise LandingBlocked(f"git cannot update {git.folder}: {one_line(errors, 300)}")


def _git_dir(repository: Repository, checkout: Git) -> Path:
    if checkout.folder / ".git" == repository.common_dir:
        return repository.common_dir
    return Path(checkout("rev-parse", "--absolute-git-dir"))


def _checkout_of(repository: Repository, ref: str) -> Path | None:
    folder = None
    for line in repository.git.paths("worktree", "list", "--porcelain", "-z"):
        if line.startswith("worktree "):
            folder = Path(line.removeprefix("worktree "))
            # A submodule, or a repository with a separate git directory, lists that directory instead.
            folder = repository.path if folder == repository.common_dir else folder
        elif line == f"branch {ref}" and folder and folder.is_dir():
            return folder
    return None


def _overlap(repository: Repository, checkout: Git, old: str, new: str, changed: list[str]) -> dict[str, str]:
    """Return the status of each changed path that also has local changes.

    git's merge is the real guard. This names the files, and also catches one that the user deleted.
    """
    # Naming the paths spares git a look at every other file, as long as they fit on a command line.
    limit = [f":(literal){path}" for path in changed] if len(changed) < 200 else []
    lines = checkout.paths("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--", *limit)
    status = {line[3:]: line[:2] for line in lines}
    present = {path for path in changed if (checkout.folder / path).is_file()}
    untracked = present.intersection(repository.changed(old, new, only="A")) if present else set()
    return {path: status.get(path, "??") for path in changed if path in status or path in untracked}


def _already_landed(checkout: Git, overlap: dict[str, str], new: str) -> list[str]:
    def is_done(path: str) -> bool:
        wanted, file = (checkout.ask("rev-parse", "--quiet", "--verify", f"{new}:{path}"), checkout.folder / path)
        return wanted == checkout("hash-object", "--", path) if file.is_file() else not (wanted or file.exists())

    # A path is not done if the index holds a third version, which would be lost.
    return [path for path, status in overlap.items() if (" " in status or status == "??") and is_done(path)]
