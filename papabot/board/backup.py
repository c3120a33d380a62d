"""Commits the board to its own git repository, and writes its heartbeat file. Only the coordinator does this."""

import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import PurePosixPath

from papabot.core.errors import PapabotError
from papabot.core.strict_json import render
from papabot.core.text import listed, one_line, plural
from papabot.core.times import format_instant
from papabot.process.files import write_atomically
from papabot.scheduling.board_state import BoardState
from papabot.tasks.entry import ARCHIVE
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.transition_feed import TransitionFeed
from papabot.vcs.snapshot_repository import SnapshotRepository
from papabot.workspace.paths import Workspace

log = logging.getLogger(__name__)
BATCH_SECONDS = 2.0
# Nobody else commits to the board, so a lock of this age has no owner.
_STALE_SECONDS = 60
_VERBS = {"A": "added", "M": "edited", "D": "deleted"}


class BoardCommitter:
    """Commits in batches on a thread of its own, so that no task ever waits for one."""

    def __init__(self, workspace: Workspace, scan: Callable[[], TaskSnapshot]) -> None:
        self._workspace = workspace
        self._scan = scan
        self._repository = SnapshotRepository(workspace.board)
        self._feed = TransitionFeed(since=self._repository.last_commit_at())
        self._changed, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def commit_soon(self) -> None:
        self._changed.set()

    def close(self) -> None:
        self._closing.set()
        self._changed.set()
        self._thread.join()

    def _run(self) -> None:
        # A commit reads every file, so a larger board is committed less often.
        failures, last, took = 0, False, 0.0
        while not last and self._changed.wait():
            last = self._closing.wait(max(BATCH_SECONDS, 20 * took))
            started = time.monotonic()
            if not last:
                self._changed.clear()
            try:
                self._commit()
                failures = 0
            except (PapabotError, OSError) as error:
                # git gives up when a file moves while it reads the folder, so a single failure is not reported.
                failures += 1
                self._changed.set()
                if failures == 10 or last:
                    log.warning("the board's history is behind: %s", error)
            took = min(time.monotonic() - started, 3)
            if self._closing.is_set():
                self._changed.set()

    def _commit(self) -> None:
        self._repository.unlock(older_than=time.time() - _STALE_SECONDS)
        if not (changes := self._repository.stage()):
            return
        snapshot = self._scan()
        steps = self._feed.read(snapshot)
        edits = _other_changes(changes, {state.file for item in steps if (state := snapshot.state(item.key))})
        latest = {item.key: item.step.status for item in steps}
        subject = listed((f"{key} {status}" for key, status in latest.items()), 3)
        if not subject:
            subject = edits[0] if len(edits) == 1 else f"Change {plural(len(edits) or len(changes), 'file')}"
        self._repository.commit(one_line(subject) + "\n\n" + "\n".join([*map(str, steps), *map(one_line, edits)]))
        self._repository.pack()

    def beat(self, board_state: BoardState) -> None:
        state = {
            "at": format_instant(board_state.now),
            "pid": os.getpid(),
            "counts": board_state.snapshot.counts,
            "executors": [info.name for info in board_state.executors],
            "problems": len(board_state.problems),
        }
        write_atomically(self._workspace.board / "heartbeat.json", render(state), durable=False)


def _other_changes(changes: list[tuple[str, str]], explained: set[str]) -> list[str]:
    """Describe the changes to task files that no transition explains."""
    verbs: dict[str, str] = {}
    for letter, location in changes:
        path = PurePosixPath(location)
        if path.suffix.lower() == ".json" and path.name not in explained:
            moved = "archived" if path.parts[0] == ARCHIVE else "moved"
            verbs[path.name] = moved if path.name in verbs else _VERBS.get(letter, "edited")
    return [f"{verb} {name}" for name, verb in verbs.items()]
