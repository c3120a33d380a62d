"""Brings the paths of worktrees and their unsaved work up to date after a workspace or repository has moved."""

from contextlib import suppress
from pathlib import Path
from typing import Self

from papabot.checkouts.work import UnsavedWork
from papabot.core.errors import PapabotError
from papabot.core.model import FrozenModel
from papabot.core.settings import Settings
from papabot.process.files import write_atomically
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import relink
from papabot.workspace.paths import POINTER, Workspace


class Location(FrozenModel):
    """Says where a workspace was when its worktrees were last used."""

    root: Path
    scratch: Path
    # These worktrees do not move with the workspace.
    outside_worktrees: Path

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        return cls(root=workspace.root, scratch=workspace.scratch, outside_worktrees=workspace.outside_worktrees)


class Relocation:
    """One move or copy of a workspace. Each step can be repeated after a crash."""

    def __init__(self, old: Location, workspace: Workspace, *, is_copy: bool) -> None:
        self._old = old
        self._workspace = workspace
        # The original of a copy may still be in use, so nothing of it is changed.
        self._is_copy = is_copy
        self._homes = {old.scratch / "worktrees": workspace.scratch / "worktrees"}
        self._homes[old.outside_worktrees] = workspace.outside_worktrees

    def move_worktrees(self, repositories: set[Path]) -> None:
        """Bring along the worktrees that lie outside the workspace, and tell the repositories where all now are."""
        old_home, new_home = self._old.outside_worktrees, self._workspace.outside_worktrees
        if not self._is_copy and old_home.is_dir() and not new_home.exists():
            new_home.parent.mkdir(parents=True, exist_ok=True)
            old_home.rename(new_home)
        for home in filter(Path.is_dir, self._homes.values()):
            write_atomically(home / POINTER, bytes(self._workspace.root), durable=False)
        for path in repositories:
            with suppress(PapabotError):
                was_copied_too = path.is_relative_to(self._workspace.root) or self._workspace.root.is_relative_to(path)
                if was_copied_too or not self._is_copy:
                    relink(Repository(path), self.moved)

    def moved(self, worktree: Path) -> Path:
        home = next((old for old in self._homes if worktree.is_relative_to(old)), None)
        return self._homes[home] / worktree.relative_to(home) if home else worktree


def in_current_repository(unsaved: UnsavedWork, workspace: Workspace, settings: Settings) -> UnsavedWork:
    """Return the work with the paths of its project's repository as it is now, if that has the worktree's entry."""
    with suppress(PapabotError):
        repository = Repository(workspace.repository(settings, unsaved.attempt_id.key.project))
        # An entry's name has a random part, so it is not found in an unrelated repository.
        if (git_dir := repository.common_dir / "worktrees" / unsaved.git_dir.name).is_dir():
            return unsaved.replace(repository=repository.path, git_dir=git_dir)
    return unsaved
