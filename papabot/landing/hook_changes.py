"""Keeps what the pre-commit hook has changed in one task's work from conflicting with the work built on that."""

from collections.abc import Iterable

from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.vcs.trees import changes_between

_KEPT_FILES = 2000


class HookChanges:
    """A task that starts early edits its predecessor's files as they were before the hook reformatted them."""

    def __init__(self) -> None:
        # For each path and blob that the hook has produced, a tree that has the file as the hook found it.
        self._sources: dict[tuple[str, str | None], str] = {}

    def note(self, repository: Repository, before: str, after: str) -> None:
        """Remember that the hook has turned the tree `before` into `after`."""
        for change in changes_between(repository.git, before, after):
            if change.new:
                self._sources[change.path, change.new.id] = before
        for key in list(self._sources)[:-_KEPT_FILES]:
            del self._sources[key]

    def merge(self, repository: Repository, work: str, parent: str, conflicts: Iterable[str]) -> str | None:
        """Return the work as a commit on the parent, or None unless the hook's changes alone cause these conflicts.

        The result lacks the hook's changes to those files. The hook makes them again when the work is checked.
        """
        tree = repository.tree(parent)
        for path in conflicts:
            source = self._sources.get((path, repository.resolve(f"{parent}:{path}"))) if self._sources else None
            if source is None:
                return None
            tree = repository.restore_paths(tree, [path], source)
        merged = merge(repository, work, repository.commit(tree, parent, "Without the hook's changes"))
        return None if merged.conflicts else repository.commit(merged.tree, parent, "The work")
