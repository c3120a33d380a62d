"""One task under its lock: the one place that writes a task."""

import logging
from collections.abc import Callable

from papabot.board.index.reading import INTENT, STATE
from papabot.board.index.scanner import Index
from papabot.core.errors import describe
from papabot.core.names import Key
from papabot.core.strict_json import render
from papabot.core.workspace import Workspace
from papabot.process import files
from papabot.process.locks import Lock
from papabot.process.small_files import write_model
from papabot.tasks.entry import Entry, TaskFile
from papabot.tasks.lifecycle import check_transition
from papabot.tasks.state import PendingMove, TaskState

log = logging.getLogger(__name__)


class LockedTask:
    def __init__(self, workspace: Workspace, index: Index, key: Key, lock: Lock, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._workspace = workspace
        self._index = index
        self.key = key
        self.lock = lock
        self.reload()

    def reload(self) -> None:
        self.snapshot = self._index.scan_task(self.key)
        # None where the file is missing or is a problem. The record can go on without it.
        self.entry: Entry | None = self.snapshot.entries.get(self.key)
        self.state = self.entry.state if self.entry else self.snapshot.state(self.key) or TaskState()

    @property
    def deleted(self) -> bool:
        return self.entry is None and self.key not in self.snapshot.unreadable

    def write(self, state: TaskState) -> None:
        """Make this the task's record, and bring its file in line.

        The intent is the point of no return. Whatever is left undone after it, because of a crash,
        an editor or a stale copy in the way, is done by whoever next holds the lock.
        """
        check_transition(self.state, state)
        state = state.fit_to_keep(self.state, self._redact)
        file, unfinished = self.entry.file if self.entry else None, self.state.pending_move
        if file is None:
            origin = None if self.deleted else unfinished or PendingMove(folder=self.state.status, status=None)
        else:
            state = state.replace(file=file.path.name)
            same_history = state.history == self.state.history
            in_sync = same_history and not unfinished and Entry(file, state).in_sync
            origin = None if in_sync else PendingMove(folder=file.folder, status=file.task.status)
        state = state.replace(pending_move=origin)
        intent_path, state_path = (self._index.record_path(self.key, suffix) for suffix in (INTENT, STATE))
        if state != self.snapshot.state(self.key):
            write_model(intent_path if origin or unfinished else state_path, state)
        try:
            if (origin or unfinished) and (self.deleted or (file and self._sync_file(file, state))):
                intent_path.replace(state_path)
        except OSError as error:
            # The change itself has happened, and whoever made it must go on accordingly.
            if state == self.state:
                raise
            log.warning("%s: its file cannot follow yet: %s", self.key, describe(error))
        self.reload()

    def _sync_file(self, file: TaskFile, state: TaskState) -> bool:
        # The content changes first, so that a file is whole and right when it appears in its new folder.
        if file.task.status is not state.status or file.task.history != state.history:
            history = [step.model_dump(mode="json", exclude_none=True) for step in state.history]
            content = render(file.document | {"status": state.status.value, "history": history})
            if not files.replace_if_unchanged(file.path, file.raw, content):
                return False
        if file.folder is not state.status:
            try:
                files.move(file.path, self._workspace.board / state.status / file.path.name)
            except (FileExistsError, FileNotFoundError):
                return False
        return True
