"""Checks submodules out in a worktree from the user's own, so that no host is called and no setting changes."""

import os
from pathlib import Path

from papabot.process.files import remove_tree
from papabot.vcs.git import Git, GitError
from papabot.vcs.private_git import NO_PUSH_URL


def mirror(git: Git, source: Path) -> None:
    """Check out the submodules that the user has in `source`, at the commits that the worktree records."""
    if not (git.folder / ".gitmodules").exists():
        return
    for item in git.paths("ls-files", "--stage", "-z"):
        info, _, path = item.partition("\t")
        mode, commit, _ = info.split()
        if mode == "160000" and (source / path / ".git").exists():
            inner = Git(git.folder / path)
            if _has_lost_its_source(inner.folder / ".git"):
                remove_tree(inner.folder)
            if not (inner.folder / ".git").exists():
                options = ("--quiet", "--shared", "--no-checkout", f"--config=remote.origin.pushurl={NO_PUSH_URL}")
                Git(source)("clone", *options, str(source / path), str(inner.folder))
            if inner.ask("rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}") is None:
                raise GitError(f"{source / path} lacks commit {commit[:10]}. Run `git submodule update` in {source}")
            inner("checkout", "--quiet", "--force", "--detach", commit)
            inner("clean", "-ffdxq")
            mirror(inner, source / path)


def _has_lost_its_source(git_dir: Path) -> bool:
    """Return whether a clone borrows its objects from a repository that has since moved."""
    alternates = git_dir / "objects/info/alternates"
    return alternates.exists() and not Path(os.fsdecode(alternates.read_bytes()).partition("\n")[0]).exists()


def changed(git: Git) -> list[str]:
    """Return the submodules with changes, which a commit of the worktree would leave out or leave dangling."""
    if not (git.folder / ".gitmodules").exists():
        return []
    lines = git.paths("status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=none")
    entries = (line.split(" ", 8) for line in lines if line.startswith("1 "))
    # Running its code leaves bytecode behind, which is no change.
    new = ("ls-files", "-z", "--others", "--exclude-standard", "--exclude=__pycache__/")
    return [
        path
        for _, staged, state, *_, path in entries
        if state[0] == "S" and (state[1:3] != ".." or staged[0] != "." or Git(git.folder / path).paths(*new))
    ]
