"""Compares two branches that have grown apart."""

from papabot.vcs.git import GitError
from papabot.vcs.repository import Repository


def conflicting_paths(repository: Repository, ours: str, theirs: str) -> list[str]:
    """Return the paths where a plain merge conflicts, which is how a forge decides it."""
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    return [
        path for path in repository.git.run("merge-tree", *options, ours, theirs, ok=(0, 1))[1].split("\0")[1:] if path
    ]


def changes_since_fork(repository: Repository, theirs: str, ours: str) -> str:
    """Return one commit with all that `theirs` has changed since the two parted. It can be applied like any work."""
    if (fork := repository.git.ask("merge-base", ours, theirs)) is None:
        raise GitError(f"{theirs[:10]} and {ours[:10]} have no commit in common")
    return repository.commit(repository.tree(theirs), fork, f"Changes up to {theirs}")
