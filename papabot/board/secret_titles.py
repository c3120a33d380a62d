"""Keeps a secret in a task's title out of the name of its group, which is pushed as a branch.

A task that names no group gets one that is named after its title. A person can edit that title until the task lands.
"""

from functools import cache

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.core.group_names import own_group
from papabot.tasks.entry import Entry


class SecretTitles:
    """Reads each project's secrets once, so it serves for one claim, one addition or one pass of the coordinator."""

    def __init__(self, board: Board) -> None:
        self._settings = board.settings
        self._filter = cache(board.filter)

    def harmless_group(self, entry: Entry) -> str | None:
        """Return the group to use in place of the task's own, if the name of that would show a secret."""
        project, summary = entry.key.project, entry.summary
        if summary.group or summary.once or not self._settings.project(project).pull_requests:
            return None
        return own_group("", entry.key) if self._filter(project)(summary.title) != summary.title else None

    def store_harmless_group(self, task: LockedTask) -> None:
        """Store that group, since another process may not know the secret."""
        if task.entry and (group := self.harmless_group(task.entry)):
            task.write(task.state.replace(group=group))
