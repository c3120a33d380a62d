"""One task under its lock. This is the only code that writes a task."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

from papabot.board.index.reading import INTENT, STATE
from papabot.board.index.scanner import Index
from papabot.core.errors import Refused, describe
from papabot.core.names import Key
from papabot.core.strict_json import MAX_BYTES, render
from papabot.process import files
from papabot.process.locks import Lock
from papabot.process.small_files import write_model
from papabot.secrets.redaction import Filter
from papabot.tasks.entry import Entry, TaskFile
from papabot.tasks.history import Status
from papabot.tasks.lifecycle import check_transition
from papabot.tasks.state import PendingMove, TaskState
from papabot.workspace.paths import Workspace

log = logging.getLogger(__name__)


class LockedTask:
    def __init__(
        self, workspace: Workspace, index: Index, key: Key, lock: Lock, load_filter: Callable[[], Filter]
    ) -> None:
        self._load_filter = load_filter
        self._workspace = workspace
        self._index = index
        self.key = key
        self.lock = lock
        self.reload()

    def reload(self) -> None:
        self.snapshot = self._index.scan_task(self.key)
        # The entry is None if the file is missing or unreadable. The state can still change without it.
        self.entry: Entry | None = self.snapshot.entries.get(self.key)
        self.state = self.entry.state if self.entry else self.snapshot.state(self.key) or TaskState()

    @property
    def deleted(self) -> bool:
        return self.entry is None and self.key not in self.snapshot.unreadable

    def readable_entry(self) -> Entry:
        """Return the entry. Raises Refused if the task's file is unreadable or gone."""
        if self.entry is None:
            raise Refused(str(self.snapshot.unreadable.get(self.key, f"{self.key} is gone")))
        return self.entry

    def open_entry(self, verb: str) -> Entry:
        """Return the entry of a task that a person may still steer. Raises Refused if it has landed."""
        entry = self.readable_entry()
        if entry.status is Status.APPROVED:
            # Work on a group's branch may still be waiting for its pull request.
            done = "is committed" if entry.summary.branch else "has landed"
            what = f"{done} as {self.state.landed[:10]}" if self.state.landed else "is done"
            refusal = Refused(f"it is too late to {verb} {self.key}: it {what}. Add a task that follows it up")
            raise refusal.advising("To undo it", "revert", self.key) if self.state.landed else refusal
        return entry

    def write(self, state: TaskState) -> None:
        """Store the task's new state, and make its file follow.

        The change takes effect once the intent file is written. If a crash, an editor or a stale copy keeps the task
        file from following, the next holder of the lock finishes the job.
        """
        check_transition(self.state, state)
        state = state.redacted(self.state, self._for_history, self._for_prompts)
        file, unfinished = self.entry.file if self.entry else None, self.state.pending_move
        if file is None:
            move = None if self.deleted else unfinished or PendingMove(folder=self.state.status, status=None)
        else:
            state = state.replace(file=file.path.name)
            in_sync = state.history == self.state.history and not unfinished and Entry(file, state).in_sync
            move = None if in_sync else PendingMove(folder=file.folder, status=file.task.status)
        state = state.replace(pending_move=move)
        intent_path, state_path = (self._index.record_path(self.key, suffix) for suffix in (INTENT, STATE))
        if state != self.snapshot.state(self.key):
            write_model(intent_path if move or unfinished else state_path, state)
        try:
            if (move or unfinished) and (self.deleted or (file and self._sync_file(file, state))):
                intent_path.replace(state_path)
        except OSError as error:
            # If the state has changed, the caller must go on accordingly, so the error is only logged.
            if state == self.state:
                raise
            log.warning("%s: its file cannot follow yet: %s", self.key, describe(error))
        self.reload()

    @cached_property
    def _filter(self) -> Filter:
        return self._load_filter()

    def _for_history(self, text: str) -> str:
        return text and self._filter(text)

    def _for_prompts(self, text: str) -> str:
        """Remove secrets but keep addresses, since no other process could turn their placeholders back."""
        return text and self._filter.with_addresses(self._filter(text))

    def _sync_file(self, file: TaskFile, state: TaskState) -> bool:
        """Rewrite and move the task file. Return False if a person changed it meanwhile."""
        # The content changes first, so that the file is complete when it appears in its new folder.
        if file.task.status is not state.status or file.task.history != state.history:
            content = _render(file.document, state)
            if content != file.raw and not files.replace_if_unchanged(file.path, file.raw, content):
                return False
        if file.folder is not state.status:
            try:
                files.move(file.path, self._workspace.board / state.status / file.path.name)
            except (FileExistsError, FileNotFoundError):
                return False
        return True


def _render(document: dict[str, Any], state: TaskState) -> bytes:
    """Return the content of a task file, within the size limit.

    A file that would be too large loses its indentation, then its oldest transitions, and at last its `status` key.
    The folder and the stored state still have all of those.
    """
    history = [step.model_dump(mode="json", exclude_none=True) for step in state.history]
    content = render(document | {"status": state.status.value, "history": history})
    while len(content) > MAX_BYTES and history:
        content = render(document | {"status": state.status.value, "history": history}, indent=None)
        history = history[(len(history) + 1) // 2 :]
    if len(content) > MAX_BYTES:
        content = render(
            {key: value for key, value in document.items() if key not in ("status", "history")}, indent=None
        )
    return content
