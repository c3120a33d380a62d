"""Remembers what `setup` depended on and what it made in a worktree, so that it runs again only when it must."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from papabot.core.model import FrozenModel
from papabot.core.settings import ProjectSettings
from papabot.vcs.worktree import Worktree

# Without `setup_inputs`, a change to one of these still wipes the `keep` folders, or a dropped dependency would stay.
_MANIFESTS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "**/requirements/*.txt", "Pipfile"),
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "bun.lockb"),
    *("*.lock", "environment.yml", "Gemfile", "composer.json"),
)


class SetupRecord(FrozenModel):
    """Describes the last run of `setup` in a worktree, which succeeded."""

    fingerprint: str
    # These are the digests of its inputs, and of the files that it made and git does not ignore.
    files: dict[str, str]
    # These are the files and folders that it made and git ignores.
    ignored: tuple[str, ...] = ()
    # These are the other files that it made.
    untracked: tuple[str, ...] = ()
    # The commit for which it ran, if the agent was then paused before it did anything.
    unused_on: str | None = None

    def is_intact(self, worktree: Path) -> bool:
        """Return False if a command has since changed an input, as `npm uninstall` does, or deleted what setup made."""
        is_there = all(os.path.lexists(worktree / path) for path in self.ignored)
        return is_there and _digests(worktree, self.files) == self.files


class SetupInputs:
    """Holds what `setup` depends on, for the commit that is checked out."""

    def __init__(self, worktree: Worktree, rules: ProjectSettings, copies: Iterable[Path]) -> None:
        self._worktree = worktree
        self._rules = rules
        entries = worktree.tracked(_MANIFESTS if rules.setup_inputs is None else rules.setup_inputs)
        self._paths = list(entries)
        copied = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in copies]
        # A virtual environment holds its own path, so it does not survive a move.
        facts = (rules.setup, rules.setup_inputs, rules.keep, worktree.path, entries, copied)
        self.fingerprint = hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]

    def record(self, copies: Sequence[str]) -> SetupRecord:
        """Describe the worktree as `setup` has just left it."""
        worktree, keep = self._worktree, self._rules.keep
        ignored = ignored_output(worktree, keep)
        if self._rules.setup_inputs is None:
            return SetupRecord(fingerprint=self.fingerprint, files={}, ignored=ignored)
        untracked = sorted(set(worktree.untracked([*keep, "__pycache__/"])) - set(copies))
        files = _digests(worktree.path, [*self._paths, *untracked])
        return SetupRecord(fingerprint=self.fingerprint, files=files, ignored=ignored, untracked=untracked)


def ignored_output(worktree: Worktree, keep: Sequence[str]) -> list[str]:
    """Return the ignored files and folders that are worth keeping for the next use of the worktree."""
    # Python trusts bytecode whose source has the same size and second, so that of another commit must not stay.
    return [path for path in worktree.ignored(keep) if not path.endswith("__pycache__/")]


def _digests(folder: Path, paths: Iterable[str]) -> dict[str, str]:
    def digest(file: Path) -> str:
        if not file.is_file():
            return ""
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:16]

    return {path: digest(folder / path) for path in paths}
