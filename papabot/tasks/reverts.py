"""Tells which landed tasks have been reverted."""

from papabot.core.names import Key
from papabot.tasks.history import Status
from papabot.tasks.snapshot import TaskSnapshot


def reverted_by(snapshot: TaskSnapshot, key: Key) -> Key | None:
    """Return the task that has undone this one, or is about to. One that was cancelled or undone in turn is none."""
    entry = snapshot.entries.get(key)
    if entry is None or entry.summary.revert is None or entry.status is not Status.APPROVED:
        return None
    revert = Key(key.project, entry.summary.revert)
    other = snapshot.entries.get(revert) or snapshot.orphans.get(revert)
    if other is None or other.status is Status.CANCELLED:
        return None
    undoing = reverted_by(snapshot, revert)
    return revert if undoing is None or undoing in snapshot.unfinished else None
